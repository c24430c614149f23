"""Admit a request to the self-hosted API, by checking its token, rate limit, rights and vault.

A route declares the right that it needs by the type of its `visit` parameter, such as `Reader`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header, Query, Request
from fastapi.security import HTTPBearer

from notetree_bridge.auth.directory import DEFAULT_VAULT
from notetree_bridge.auth.rights import Action, Caller
from notetree_bridge.auth.tokens import bearer_token
from notetree_bridge.errors import ApiError
from notetree_bridge.http.limits import Limits
from notetree_bridge.hub import Hub
from notetree_bridge.proposals.base_texts import KnownVersions
from notetree_bridge.search.history import VaultHistory
from notetree_bridge.search.index import VaultIndex
from notetree_plugin.disk.vault import Vault

# This dependency checks nothing. It only tells OpenAPI that a token is needed.
BEARER = Depends(HTTPBearer(auto_error=False))


@dataclass(frozen=True, slots=True)
class Visit:
    """The context of one authenticated request: the server, the caller and the requested vault.

    Each property checks that the caller may use that vault.
    """

    hub: Hub
    limits: Limits
    caller: Caller
    vault_id: str

    @property
    def vault(self) -> Vault:
        """The requested vault. Raises a 403 or a 404 if the caller cannot use it."""
        return self.hub.vault(self.caller, self.vault_id)

    @property
    def index(self) -> VaultIndex:
        """The requested vault's search index. Raises a 403 or 404 if the caller cannot use it."""
        self.hub.vault(self.caller, self.vault_id)
        return self.hub.indexes[self.vault_id]

    @property
    def history(self) -> VaultHistory:
        """The requested vault's history. Raises a 403 or 404 if the caller cannot use the vault."""
        self.hub.vault(self.caller, self.vault_id)
        return self.hub.histories[self.vault_id]

    @property
    def earlier(self) -> KnownVersions:
        """The requested vault's earlier note versions, on which a proposal may be based."""
        self.hub.vault(self.caller, self.vault_id)
        return self.hub.earlier[self.vault_id]


def admit(
    request: Request, identify: Callable[[Hub], Caller], action: Action, vault_id: str | None
) -> Visit:
    """Authenticate a request with `identify`, apply the rate limit, and return its context.

    Raise a 401, 403 or 429 unless the caller may do `action`. Access to `vault_id` is checked here.
    Without one, the default vault is meant, and access is checked only when a route uses it.
    """
    hub: Hub = request.app.state.hub
    limits: Limits = request.app.state.limits
    try:
        caller = identify(hub)
    except ApiError:
        limits.count(request, None)
        raise
    limits.count(request, caller.sub)
    caller.require(action)
    if vault_id:
        hub.vault(caller, vault_id)
    return Visit(hub, limits, caller, vault_id or DEFAULT_VAULT)


def _may(action: Action) -> Callable[..., Visit]:
    """Return a FastAPI dependency that admits only callers whose bearer token allows `action`."""

    def dependency(
        request: Request,
        _: Annotated[object, BEARER],
        x_vault_id: Annotated[str, Header()] = "",
        vault_id: Annotated[str, Query()] = "",
    ) -> Visit:
        """Admit the request by its bearer token, for the vault in `X-Vault-Id` or `vault_id`."""
        header = request.headers.get("authorization")
        named = x_vault_id.strip() or vault_id.strip()
        return admit(request, lambda hub: hub.directory.caller(bearer_token(header)), action, named)

    return dependency


Anyone = Annotated[Visit, Depends(_may(Action.IDENTIFY))]
Reader = Annotated[Visit, Depends(_may(Action.READ))]
Downloader = Annotated[Visit, Depends(_may(Action.DOWNLOAD))]
Proposer = Annotated[Visit, Depends(_may(Action.PROPOSE))]
Approver = Annotated[Visit, Depends(_may(Action.APPROVE))]
Monitor = Annotated[Visit, Depends(_may(Action.MONITOR))]
Admin = Annotated[Visit, Depends(_may(Action.ADMINISTER))]
