"""The HTTP client for Muse: it looks up an approval's ref, and proxies read-only requests.

A *ref* is the `external_ref` of a proposal: a string that names the commit of its approval.
"""

import json
import re
from dataclasses import dataclass
from typing import Literal, Self
from urllib.parse import urlencode

from notetree.records import javascript
from notetree_bridge.lineage.proxy_path import proxy_target
from notetree_bridge.lineage.reasons import NoRefReason, warn
from notetree_bridge.lineage.settings import LineageSettings
from notetree_bridge.outbound import TIMEOUT, TOO_LARGE, CallError, HttpReply, Outbound

_MAX_LOOKUP_BYTES = 1024 * 1024
# A shorter API key occurs in ordinary text by chance, so it is redacted only after "Bearer".
_MIN_DISTINCT_KEY = 6
_MAX_UNITS = 512
_FORBIDDEN = re.compile("[\0-\x1f\x7f\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Lookup:
    """The result of asking a Muse version control server for an approved proposal's commit id.

    `outcome` is "resolved" with that id in `ref`, "none" if Muse answered without one, "failed" if
    a retry may help, and "off" if no Muse is configured. `reason` is for people and `code` for
    programs. Neither quotes anything that Muse sent.
    """

    outcome: Literal["off", "resolved", "none", "failed"]
    ref: str = ""
    status: int | None = None
    reason: str = ""
    code: str = ""


@dataclass(frozen=True, slots=True)
class ProxyReply:
    """The status, content type and body of the upstream server's reply to a proxied request."""

    status: int
    content_type: str
    body: bytes


class ProxyError(Exception):
    """A proxied request was refused or failed. It has the status and code to reply with."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class LineageClient:
    """An async HTTP client for a server of Muse, a version control system.

    It asks for the commit id of an approved proposal, and proxies GETs. It makes no calls while
    `settings` is None. The settings can be given later.
    """

    def __init__(self, settings: LineageSettings | None) -> None:
        self.settings = settings
        self._outbound = Outbound()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._outbound.aclose()

    async def lookup(self, proposal_id: str, vault_id: str = "default") -> Lookup:
        """Ask the Muse version control server for the id of an approved proposal's commit.

        This never raises: a failure is logged, and reported in the result. If no server is
        configured, the result's outcome is "off".
        """
        if (settings := self.settings) is None:
            return Lookup("off")
        query = urlencode({"proposal_id": proposal_id, "vault_id": vault_id}, errors="replace")
        try:
            target = f"/knowtation/v1/lineage-ref?{query}"
            reply = await self._get(settings, target, "application/json", _MAX_LOOKUP_BYTES)
            found = _parse_reply(reply, settings)
        except CallError as error:
            found = _after_error(error)
        if not found.ref:
            warn(
                "the lookup gave no ref",
                proposal_id=proposal_id,
                vault_id=vault_id,
                reason=found.reason,
                code=found.code,
            )
        return found

    async def proxy(self, path: str) -> ProxyReply:
        """GET `path` from the Muse version control server, and return the reply.

        Any 2xx status becomes 200, and our API key is normally redacted from the reply. Raise
        `ProxyError` if no server is configured, the path is not allowed, or no usable reply comes.
        An error status is returned, not raised.
        """
        if (settings := self.settings) is None:
            raise ProxyError(404, "NOT_FOUND", "Not found")
        if (target := proxy_target(path, settings.prefixes)) is None:
            raise ProxyError(400, "BAD_REQUEST", "path is not allowed")
        try:
            status, headers, body = await self._get(
                settings, target, "*/*", settings.proxy_max_bytes
            )
        except CallError as error:
            warn("the proxy call failed", reason=str(error))
            raise ProxyError(
                502, "BAD_GATEWAY", f"Muse did not answer properly ({error})"
            ) from None
        content_type = _without_key(headers.get("content-type", "").encode(), settings)
        return ProxyReply(
            200 if status < 300 else status, content_type.decode(), _without_key(body, settings)
        )

    async def _get(
        self, settings: LineageSettings, target: str, accept: str, max_bytes: int
    ) -> HttpReply:
        """Send the Muse server a GET for `target` (a path and query), and return the reply.

        `settings` give the URL, the API key and the timeout. `accept` is the `Accept` header, and
        `max_bytes` limits the reply's size.
        """
        key = {"Authorization": f"Bearer {settings.api_key}"} if settings.api_key else {}
        headers = {"Accept": accept, "Accept-Encoding": "gzip", **key}
        seconds = settings.timeout_ms / 1000
        return await self._outbound.call(
            "GET", settings.base_url, target, headers, seconds=seconds, max_bytes=max_bytes
        )


def _parse_reply(reply: HttpReply, settings: LineageSettings) -> Lookup:
    """Read an approved proposal's commit id from a version control server's JSON `reply`.

    The result's outcome is "resolved" with that id, "failed" for an error status or invalid JSON,
    or "none" if there is no valid id. An id that would reveal the API key in `settings` is invalid.
    """
    status = reply.status
    try:
        parsed = None if status == 204 else json.loads(reply.body)
    except (ValueError, RecursionError):
        # This may be a login page, or another server at a wrong URL, so a retry may help.
        return _failed(status, "the reply is no JSON", "NOT_JSON")
    fields = parsed if isinstance(parsed, dict) else {}
    if not _is_success(status):
        known = next((reason for reason in NoRefReason if reason == fields.get("reason")), None)
        return Lookup("failed", "", status, f"status {status}", str(known or f"HTTP_{status}"))
    ref = normalize_external_ref(fields.get("external_ref"))
    if ref and _without_key(ref.encode(), settings) == ref.encode():
        return Lookup("resolved", ref, status)
    return Lookup("none", "", status, "no valid ref", "NO_REF")


def _after_error(error: CallError) -> Lookup:
    """Return the result of asking a server for a commit id, when the HTTP call raised `error`.

    The outcome is "failed", which allows a retry. But for a 2xx JSON reply that was too large it is
    "none", since a retry would not help.
    """
    if error.status is None:
        code = "TIMEOUT" if str(error) == TIMEOUT else "UNREACHABLE"
        return Lookup("failed", "", None, str(error), code)
    if _is_success(error.status) and str(error) == TOO_LARGE and "json" in error.content_type:
        return Lookup("none", "", error.status, str(error), "TOO_LARGE")
    return _failed(error.status, str(error), "NOT_JSON")


def _failed(status: int, reason: str, code: str) -> Lookup:
    """Return a "failed" result for a commit id lookup whose HTTP reply has an unreadable body.

    If the HTTP `status` is not 2xx, it is reported in place of `reason` and `code`.
    """
    if not _is_success(status):
        reason, code = f"status {status}", f"HTTP_{status}"
    return Lookup("failed", "", status, reason, code)


def _is_success(status: int) -> bool:
    return 200 <= status < 300


def _without_key(data: bytes, settings: LineageSettings) -> bytes:
    """Return `data` with the API key replaced by `[redacted]`, also if JSON- or URL-encoded.

    An error page may quote the request's headers. A short key could match ordinary text, so it is
    replaced only as `Bearer KEY`.
    """
    if not settings.api_key:
        return data
    key = (
        settings.api_key
        if len(settings.api_key) >= _MIN_DISTINCT_KEY
        else f"Bearer {settings.api_key}"
    )
    quoted = json.dumps(key)[1:-1]
    forms = (key, quoted, quoted.replace("/", "\\/"), urlencode({"": key}, errors="replace")[1:])
    for form in forms:
        data = data.replace(form.encode(errors="replace"), b"[redacted]")
    return data


def normalize_external_ref(value: object) -> str:
    """Return `value` trimmed if it is acceptable as the name of a commit, and otherwise "".

    Any string is, if it has no control characters and at most 512 UTF-16 units. A longer one is not
    truncated, since it would then name something else.
    """
    ref = javascript.trim(value) if isinstance(value, str) else ""
    return "" if _FORBIDDEN.search(ref) or javascript.length(ref) > _MAX_UNITS else ref
