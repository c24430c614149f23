"""Work out a gateway caller's rights, from the list of admins, the role service and the token.

The role service is the server at `BRIDGE_URL`, which knows hosted accounts' roles and vaults.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from notetree.errors import SettingsError
from notetree.paths import vault_path
from notetree_bridge.auth.rights import Caller, Role, require_vault, role_of
from notetree_bridge.auth.tokens import Claims, is_account, names_in
from notetree_bridge.errors import forbidden
from notetree_bridge.lineage.settings import URL_RULE, valid_url
from notetree_bridge.outbound import CallError, Outbound
from notetree_bridge.settings import ServerSettings

_SECONDS, _MAX_BYTES = 5, 65_536
Answer = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Access:
    """A caller's verified permission to use one vault through this server, acting as a proxy.

    `headers` are sent with each request that is forwarded to the server which stores the vault.
    """

    caller: Caller
    vault_id: str
    # The headers that the store trusts: the workspace's owner, the acting account, the vault and
    # our shared secret.
    headers: dict[str, str] = field(repr=False)
    # Whether the workspace may have vaults that are not for this caller.
    is_confined: bool
    # The folders that the caller is limited to, or None if they may use the whole vault.
    folders: tuple[str, ...] | None

    def require_paths(self, paths: Sequence[object]) -> None:
        """Raise a 403 unless all `paths` lie in folders that the caller may use.

        An empty `paths` means the whole vault, which a caller who is limited to folders may not
        use.
        """
        if (folders := self.folders) is None:
            return
        allowed = (isinstance(path, str) and vault_path(path).startswith(folders) for path in paths)
        if not (paths and all(allowed)):
            raise forbidden(
                "this account has a part of the vault, so it may only read and propose "
                "single notes in its folders"
            )


class Accounts:
    """Decides the role and vault access of a gateway's callers.

    It asks the role service at `BRIDGE_URL`, if one is set. `keys` are the keys that verify tokens.
    """

    def __init__(self, settings: ServerSettings, outbound: Outbound) -> None:
        self._settings, self._outbound = settings, outbound
        self._url = settings.bridge_url and checked_url(settings.bridge_url, "BRIDGE_URL")
        self.keys = settings.gateway_keys()
        if not self.keys:
            raise SettingsError(
                "a gateway keeps nothing, so it needs SESSION_SECRET or HUB_JWT_SECRET"
            )

    async def caller(self, claims: Claims, token: str, context: Answer | None = None) -> Caller:
        """Return who is calling and with which role, given a verified `token` and its `claims`.

        A listed admin is an admin. For anyone else the role service decides, or the claims if there
        is no such service. `context` is an earlier answer of the service, which is reused if it
        names a role. Raise a 403 if the service gives no answer.
        """
        role, may_approve = claims.role, self._settings.hub_evaluator_may_approve
        if claims.sub in self._settings.admins:
            role = Role.ADMIN
        elif self._url:
            answer = context if context and "role" in context else await self._ask("role", token)
            if answer is None:
                raise forbidden("the role service did not name a role")
            role = role_of(answer.get("role")) or Role.VIEWER
            may_approve = answer.get("may_approve_proposals") is True
        return Caller(claims.sub, role, claims.scopes, (), may_approve)

    async def access(self, claims: Claims, token: str, vault_id: str) -> Access:
        """Return a verified token's access to `vault_id`.

        Raise a 403 unless both the token and the role service, if there is one, allow that vault.
        """
        require_vault(vault_id, claims.vaults)
        context = (await self._ask("hosted-context", token, vault_id) if self._url else None) or {}
        if (allowed := context.get("allowed_vault_ids")) is not None:
            require_vault(vault_id, names_in(allowed))
        owner = context.get("effective_canister_user_id") or claims.sub
        if not (isinstance(owner, str) and is_account(owner)):
            raise forbidden("the role service did not name a workspace")
        headers = {"X-User-Id": owner, "X-Actor-Id": claims.sub, "X-Vault-Id": vault_id}
        if secret := self._settings.canister_auth_secret.get_secret_value():
            headers["X-Gateway-Auth"] = secret
        return Access(
            await self.caller(claims, token, context),
            vault_id,
            headers,
            is_confined=owner != claims.sub or claims.vaults is not None,
            folders=_folders(context.get("scope")),
        )

    async def _ask(self, route: str, token: str, vault_id: str = "") -> Answer | None:
        """Call a route of the role service with the caller's token, and return its JSON answer.

        Return None if the service has no such route. Any other failure raises a 403, as a guess
        could open a vault to the wrong caller.
        """
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json"}
        headers |= {"X-Vault-Id": vault_id} if vault_id else {}
        try:
            reply = await self._outbound.call(
                "GET",
                self._url,
                f"/api/v1/{route}",
                headers,
                seconds=_SECONDS,
                max_bytes=_MAX_BYTES,
            )
        except CallError as error:
            raise forbidden(f"the role service did not name a role: it failed ({error})") from None
        if reply.status == 404:
            return None
        if reply.status == 403 and vault_id:
            require_vault(vault_id, ())
        with suppress(ValueError, RecursionError):
            answer = json.loads(reply.body) if reply.status == 200 else None
            if isinstance(answer, dict) and not answer.get("error"):
                return answer
        raise forbidden(f"the role service did not name a role: it answered {reply.status}")


def checked_url(url: str, what: str) -> str:
    """Return the base `url` without trailing slashes, or raise `SettingsError` if it is invalid.

    `what` is how the error message refers to the URL.
    """
    if valid := valid_url(url):
        return valid
    raise SettingsError(f"{what} is invalid: {URL_RULE}")


def _folders(scope: object) -> tuple[str, ...] | None:
    """Return the folders that an account is limited to, or None if it may use the whole vault.

    `scope` is from the answer of the role service at `BRIDGE_URL`. Each folder ends in a slash. A
    scope that is malformed or names only projects gives (), no access, since a path does not show a
    note's project.
    """
    if not isinstance(scope, dict):
        return () if scope else None
    if not any(scope.values()):
        return None
    folders = scope.get("folders")
    return tuple(f"{str(f).strip('/')}/" for f in folders) if isinstance(folders, list) else ()
