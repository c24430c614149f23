"""Speak to a hub on behalf of one caller. The hub judges the token; we only pass it on."""

import json
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from notetree.contracts.source import NoteState
from notetree.errors import NotetreeError
from notetree.wire import to_json
from notetree_bridge.agents.tools import ToolError
from notetree_bridge.auth.rights import Caller, Role, role_of
from notetree_bridge.auth.tokens import Claims, claimed_scopes, verify
from notetree_bridge.errors import ApiError
from notetree_bridge.gateway.upstream import checked_url
from notetree_bridge.outbound import CallError, Outbound
from notetree_bridge.settings import ServerSettings

_SECONDS, _MAX_BYTES = 30, 64 * 1024 * 1024


class UpstreamError(ToolError):
    """It says nothing but the status: a hub's own words may name its files."""

    def __init__(self, status: int | None, reason: str = "") -> None:
        super().__init__(f"Upstream {status or reason}", "UPSTREAM_ERROR")
        self.status = status


@dataclass(frozen=True, slots=True)
class Session:
    caller: Caller
    headers: dict[str, str] = field(repr=False)


class HubClient:
    def __init__(self, settings: ServerSettings, url: str) -> None:
        self._url, self._vault_id = (
            checked_url(url, "the hub's URL"),
            settings.knowtation_hub_vault_id,
        )
        self._jwt_secret = settings.gateway_secret()
        self._gateway_auth = settings.canister_auth_secret.get_secret_value()
        if self._gateway_auth and not self._jwt_secret:
            raise NotetreeError(
                "with CANISTER_AUTH_SECRET we vouch for callers, "
                "so set SESSION_SECRET or HUB_JWT_SECRET to verify them",
                "INVALID_SETTINGS",
            )
        self.outbound = Outbound()

    async def session(self, token: str) -> Session:
        """Asked for each request, so that a revocation or a new role counts at once."""
        headers = {
            "Authorization": f"Bearer {token}",
            "X-Vault-Id": self._vault_id,
            "Accept": "application/json",
        }
        if claims := self._verified(token):
            headers["X-User-Id"] = claims.sub
            headers |= {"X-Gateway-Auth": self._gateway_auth} if self._gateway_auth else {}
        try:
            said = await self._call("GET", "settings", headers)
        except UpstreamError as error:
            # A bare store has no settings, and relies on our having verified the token.
            if not (claims and self._gateway_auth and error.status == 404):
                raise
            said = {"role": role_of(claims.role) or Role.VIEWER, "user_id": claims.sub}
        if (role := role_of(said.get("role"))) is None:
            raise UpstreamError(403)
        user = str(said.get("user_id") or (claims.sub if claims else ""))
        # A Knowtation Hub knows no scopes. They only narrow, so the token's own word will do.
        return Session(
            Caller(user, role, claimed_scopes(token)),
            headers | {"X-User-Id": user} if claims else headers,
        )

    async def read_note(self, session: Session, path: str) -> NoteState:
        said = await self._call(
            "GET", f"notes/{quote(path, safe='', errors='replace')}", session.headers
        )
        frontmatter, body = said.get("frontmatter"), said.get("body")
        if not isinstance(body, str):
            raise UpstreamError(None, "sent no note")
        # A canister keeps it as text.
        return NoteState(
            _parsed(frontmatter) or {} if isinstance(frontmatter, str) else frontmatter or {}, body
        )

    async def propose(self, session: Session, draft: dict[str, object]) -> dict[str, Any]:
        headers = session.headers | {"Content-Type": "application/json"}
        return await self._call("POST", "proposals", headers, to_json(draft).encode())

    def _verified(self, token: str) -> Claims | None:
        try:
            return verify(self._jwt_secret, token) if self._jwt_secret else None
        except ApiError:
            if self._gateway_auth:
                raise UpstreamError(401) from None
            return None

    async def _call(
        self, method: str, route: str, headers: dict[str, str], body: bytes | None = None
    ) -> dict[str, Any]:
        try:
            reply = await self.outbound.call(
                method,
                self._url,
                f"/api/v1/{route}",
                headers,
                seconds=_SECONDS,
                max_bytes=_MAX_BYTES,
                body=body,
            )
        except CallError as error:
            raise UpstreamError(None, f"failed ({error})") from None
        if not 200 <= reply.status < 300:
            raise UpstreamError(reply.status)
        if not isinstance(said := _parsed(reply.body), dict):
            raise UpstreamError(None, "sent no JSON")
        return said


def _parsed(text: str | bytes) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
