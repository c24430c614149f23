"""Admit a request to the self-hosted API: its token, its rate, its rights and its vault."""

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

# It only tells OpenAPI that a token is needed.
BEARER = Depends(HTTPBearer(auto_error=False))


@dataclass(frozen=True, slots=True)
class Visit:
    hub: Hub
    limits: Limits
    caller: Caller
    vault_id: str

    @property
    def vault(self) -> Vault:
        return self.hub.vault(self.caller, self.vault_id)

    @property
    def index(self) -> VaultIndex:
        self.hub.vault(self.caller, self.vault_id)
        return self.hub.indexes[self.vault_id]

    @property
    def history(self) -> VaultHistory:
        self.hub.vault(self.caller, self.vault_id)
        return self.hub.histories[self.vault_id]

    @property
    def earlier(self) -> KnownVersions:
        self.hub.vault(self.caller, self.vault_id)
        return self.hub.earlier[self.vault_id]


def admit(
    request: Request, identify: Callable[[Hub], Caller], action: Action, vault_id: str | None
) -> Visit:
    """A vault that is named is checked here. The default one is checked where it is used."""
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
    def dependency(
        request: Request,
        _: Annotated[object, BEARER],
        x_vault_id: Annotated[str, Header()] = "",
        vault_id: Annotated[str, Query()] = "",
    ) -> Visit:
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
