"""A canister-style store. It trusts our headers, so only a verified caller may reach it."""

import json
from collections.abc import Mapping

import structlog

from notetree.errors import NotetreeError
from notetree_bridge.auth.rights import Caller, Role, role_of
from notetree_bridge.auth.tokens import verify
from notetree_bridge.errors import ApiError, forbidden
from notetree_bridge.lineage.settings import URL_RULE, valid_url
from notetree_bridge.outbound import CallError, Outbound, Reply
from notetree_bridge.settings import ServerSettings

_SECONDS, _ROLE_SECONDS = 60, 5
_MAX_BYTES = 64 * 1024 * 1024


class Upstream:
    def __init__(self, settings: ServerSettings, url: str, outbound: Outbound) -> None:
        self._settings, self._outbound = settings, outbound
        self._url = checked_url(url, "the upstream URL")
        self._role_url = settings.bridge_url and checked_url(settings.bridge_url, "BRIDGE_URL")
        self._secret = settings.gateway_secret()
        if not self._secret:
            raise NotetreeError(
                "a gateway keeps nothing, so it needs SESSION_SECRET or HUB_JWT_SECRET",
                "INVALID_SETTINGS",
            )

    async def caller(self, token: str, *, trust_claim: bool = True) -> Caller:
        """The admin list decides; else the role service, if there is one; else the token."""
        claims = verify(self._secret, token)
        may_approve = self._settings.hub_evaluator_may_approve == "1"
        if claims.sub in self._settings.admins:
            role: Role | None = Role.ADMIN
        elif self._role_url:
            answer = await self._ask_role(token)
            role, may_approve = (
                role_of(answer.get("role")),
                answer.get("may_approve_proposals") is True,
            )
        else:
            role = role_of(claims.role) if trust_claim else None
        return Caller(claims.sub, role or Role.VIEWER, claims.scopes, (), may_approve)

    async def call(
        self,
        caller: Caller,
        vault_id: str,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
    ) -> Reply:
        ours = {"X-User-Id": caller.sub, "X-Actor-Id": caller.sub, "X-Vault-Id": vault_id}
        if secret := self._settings.canister_auth_secret.get_secret_value():
            ours["X-Gateway-Auth"] = secret
        try:
            return await self._outbound.call(
                method,
                self._url,
                target,
                {**headers, **ours},
                seconds=_SECONDS,
                max_bytes=_MAX_BYTES,
                body=body,
            )
        except CallError as error:
            structlog.get_logger().error("the upstream failed", reason=str(error))
            raise ApiError(
                502, "BAD_GATEWAY", f"the upstream did not answer properly ({error})"
            ) from None

    async def _ask_role(self, token: str) -> dict[str, object]:
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json"}
        try:
            reply = await self._outbound.call(
                "GET",
                self._role_url,
                "/api/v1/role",
                headers,
                seconds=_ROLE_SECONDS,
                max_bytes=65_536,
            )
            if reply.status == 200 and isinstance(answer := json.loads(reply.body), dict):
                return answer
        except (CallError, ValueError, RecursionError):
            pass
        raise forbidden("the role service did not name a role")


def checked_url(url: str, what: str) -> str:
    if valid := valid_url(url):
        return valid
    raise NotetreeError(f"{what} is invalid: {URL_RULE}", "INVALID_SETTINGS")
