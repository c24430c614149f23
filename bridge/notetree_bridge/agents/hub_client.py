"""The MCP server's HTTP client for the server that has the notes (the hub).

A notetree server or a Knowtation Hub checks the agent's token itself. The hub may also be a bare
store: the storage behind Knowtation's hosted Hub, which checks nothing. Then we verify the token.
"""

import json
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

from notetree.contracts.source import NoteState
from notetree.errors import SettingsError
from notetree.text.lines import to_json
from notetree_bridge.agents.tools import ToolError
from notetree_bridge.auth.rights import Caller, Feature, role_of
from notetree_bridge.auth.tokens import Claims, claimed_limits, verify
from notetree_bridge.errors import ApiError
from notetree_bridge.gateway.accounts import Access, Accounts, checked_url
from notetree_bridge.outbound import CallError, Outbound
from notetree_bridge.settings import ServerSettings

_SECONDS, _MAX_BYTES = 30, 64 * 1024 * 1024


class UpstreamError(ToolError):
    """A failed call from the MCP server to the notes server.

    `status` is the HTTP status, or None if no usable reply came. The message has only the status
    and our own `reason`, as the notes server's message may name its files.
    """

    def __init__(self, status: int | None, reason: str = "") -> None:
        cause = f"{status}: {reason}" if status and reason else status or reason
        super().__init__(f"Upstream {cause}", "UPSTREAM_ERROR")
        self.status = status

    @property
    def is_not_found(self) -> bool:
        return self.status == 404

    @property
    def is_forbidden(self) -> bool:
        return self.status == 403


@dataclass(frozen=True, slots=True)
class Session:
    """The context of one agent's MCP request: who it is, and how to call the notes server for it.

    It has the caller, the headers to send, and the features of that server.
    """

    caller: Caller
    headers: dict[str, str] = field(repr=False)
    # Set if the hub is a bare store, which checks no rights, so that we must enforce the caller's.
    access: Access | None = None
    features: frozenset[str] = frozenset()
    # Knowtation's own Hub names no features. `knowtation.py` works around its faults.
    is_knowtation: bool = False

    @property
    def is_notetree(self) -> bool:
        """Whether the notes server is notetree's own.

        Such a server has more routes, and its error messages are safe to pass on to the agent.
        """
        return Feature.FINDING in self.features

    def require_path(self, path: object) -> None:
        """Raise a 403 if the caller is limited to some folders and `path` is outside them."""
        try:
            if self.access:
                self.access.require_paths([path])
        except ApiError as error:
            raise UpstreamError(error.status) from None


class HubClient:
    """The HTTP client with which the MCP server calls the notes server (the hub) for an agent."""

    def __init__(self, settings: ServerSettings, url: str) -> None:
        self._url = checked_url(url, "the hub's URL")
        self._vault_id = settings.knowtation_hub_vault_id
        self._keys = settings.gateway_keys()
        verifies_callers = bool(settings.canister_auth_secret.get_secret_value())
        if verifies_callers and not self._keys:
            raise SettingsError(
                "with CANISTER_AUTH_SECRET we vouch for callers, "
                "so set SESSION_SECRET or HUB_JWT_SECRET to verify them"
            )
        self.outbound = Outbound()
        self._accounts = Accounts(settings, self.outbound) if verifies_callers else None

    async def session(self, token: str) -> Session:
        """Return the `Session` for an agent's `token`: its role, and the notes server's features.

        The notes server is asked anew for every request, so that a revocation or a new role takes
        effect at once. Raise `UpstreamError` if the token is refused.
        """
        # A Knowtation Hub may ignore a token's scopes and vaults, so we enforce them. They only
        # take rights away, so they need no verifying.
        scopes, vaults = claimed_limits(token)
        try:
            claims, access = await self._verified(token)
        except ApiError as error:
            raise UpstreamError(error.status) from None
        if vaults is not None and self._vault_id not in vaults:
            raise UpstreamError(403, "the token's vault_ids lack KNOWTATION_HUB_VAULT_ID")
        headers = {
            "Authorization": f"Bearer {token}",
            "X-Vault-Id": self._vault_id,
            "Accept": "application/json",
        }
        if access:
            headers |= access.headers
        elif claims:
            headers["X-User-Id"] = claims.sub
        try:
            settings = await self._call("GET", "settings", headers)
        except UpstreamError as error:
            # A bare store has no settings, and relies on our having verified the token.
            if access and error.status == 404:
                return Session(access.caller, headers, access, _features({}, access))
            raise
        if (role := role_of(settings.get("role"))) is None:
            raise UpstreamError(403)
        user = str(settings.get("user_id") or (claims.sub if claims else ""))
        if claims and not (access and access.is_confined):
            headers["X-User-Id"] = user
        caller, features = Caller(user, role, scopes), _features(settings, access)
        return Session(caller, headers, access, features, not access and "features" not in settings)

    async def read_note(self, session: Session, path: str, state_id: str = "") -> NoteState:
        """Fetch the frontmatter and the body of the note `path` from the notes server.

        If `state_id`, the hash of an earlier version, is given, notetree's own server returns that
        version. Other servers always return the current one.
        """
        session.require_path(path)
        route = f"notes/{quote(path, safe='', errors='replace')}"
        if state_id and session.is_notetree:
            route += f"?{urlencode({'state_id': state_id}, errors='replace')}"
        answer = await self._call("GET", route, session.headers)
        frontmatter, body = answer.get("frontmatter"), answer.get("body")
        if not isinstance(body, str):
            raise UpstreamError(None, "sent no note")
        # Knowtation's hosted store sends the frontmatter as a string of JSON.
        if isinstance(frontmatter, str):
            frontmatter = _parsed(frontmatter)
        return NoteState(frontmatter or {}, body)

    async def propose(
        self, session: Session, draft: dict[str, object], key: str = ""
    ) -> dict[str, Any]:
        """Create a proposal from `draft` on the notes server, and return its record.

        `key` is an idempotency key.
        """
        session.require_path(draft.get("path"))
        headers = session.headers | ({"Idempotency-Key": key} if key else {})
        return await self._call("POST", "proposals", headers, draft, explains=session.is_notetree)

    async def get(self, session: Session, route: str, **query: object) -> dict[str, Any]:
        """GET an API `route` of the notes server as `session`'s user, and return the JSON reply.

        `query` values that are None or "" are left out.
        """
        given = {name: value for name, value in query.items() if value not in (None, "")}
        target = f"{route}?{urlencode(given, doseq=True, errors='replace')}"
        return await self._call("GET", target, session.headers, explains=session.is_notetree)

    async def post(self, session: Session, route: str, body: dict[str, object]) -> dict[str, Any]:
        """POST `body` as JSON to an API `route` of the notes server, and return its JSON reply."""
        return await self._call("POST", route, session.headers, body, explains=session.is_notetree)

    async def download(self, session: Session, route: str) -> bytes:
        """GET an API `route` of the notes server, and return the bytes of its reply."""
        return await self._send("GET", route, session.headers, None, session.is_notetree)

    async def _verified(self, token: str) -> tuple[Claims | None, Access | None]:
        """Verify an agent's `token` with our keys, and return (its claims, its vault access).

        If the notes server behind us checks no tokens, we must: an invalid token raises an error,
        and the account's access is looked up. Otherwise the access is always None, and the claims
        are None too if our keys do not verify the token.
        """
        if self._accounts:
            claims = verify(self._keys, token)
            return claims, await self._accounts.access(claims, token, self._vault_id)
        try:
            return verify(self._keys, token), None
        except ApiError:
            return None, None

    async def _call(
        self,
        method: str,
        route: str,
        headers: dict[str, str],
        body: dict[str, object] | None = None,
        *,
        explains: bool = False,
    ) -> dict[str, Any]:
        """Send a request to the notes server, and return the JSON object of its reply.

        Raise `ToolError` on a failure. With `explains`, that error may quote the server's own
        message.
        """
        answer = _parsed(await self._send(method, route, headers, body, explains))
        if not isinstance(answer, dict):
            raise UpstreamError(None, "sent no JSON")
        return answer

    async def _send(
        self,
        method: str,
        route: str,
        headers: dict[str, str],
        body: dict[str, object] | None,
        explains: bool,
    ) -> bytes:
        """Send a request to the notes server, and return the body of its reply.

        Raise `ToolError` unless the status is 2xx. With `explains`, the error has that server's own
        message and code, if it sent them. Otherwise it has only the status.
        """
        headers = headers | ({} if body is None else {"Content-Type": "application/json"})
        try:
            reply = await self.outbound.call(
                method,
                self._url,
                f"/api/v1/{route}",
                headers,
                seconds=_SECONDS,
                max_bytes=_MAX_BYTES,
                body=None if body is None else to_json(body).encode(),
            )
        except CallError as error:
            raise UpstreamError(None, f"failed ({error})") from None
        if not 200 <= reply.status < 300:
            answer = _parsed(reply.body)
            if explains and isinstance(answer, dict) and answer.keys() >= {"error", "code"}:
                raise ToolError(str(answer["error"]), str(answer["code"]))
            raise UpstreamError(reply.status)
        return reply.body


def _features(settings: dict[str, Any], access: Access | None) -> frozenset[str]:
    """Return the names of the notes server's optional features that this caller may use.

    They come from `settings`, its reply to `GET /settings`. If that has no list of features, as on
    another maker's server, they are lists and search.

    `access`, the caller's rights, is given only for a server that checks no rights itself. The
    result is then just lists, or nothing for a caller who is limited to some vaults or folders.
    """
    if access:
        is_whole = access.folders is None and not access.is_confined
        return frozenset((Feature.LISTS,) if is_whole else ())
    named = settings.get("features")
    return frozenset(
        map(str, named) if isinstance(named, list) else (Feature.LISTS, Feature.SEARCH)
    )


def _parsed(text: str | bytes) -> object:
    """Parse JSON, or return None if it is invalid."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
