"""The two calls to Muse: the lookup, which never raises, and the read-only proxy."""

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
# A shorter key turns up in ordinary text, so it is hidden only after "Bearer".
_MIN_DISTINCT_KEY = 6
_MAX_UNITS = 512
_FORBIDDEN = re.compile("[\0-\x1f\x7f\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Lookup:
    """`none` is Muse's last word. After `failed`, asking again may help.

    `reason` is for people and `code` for programs. Neither holds anything that Muse wrote.
    """

    outcome: Literal["off", "resolved", "none", "failed"]
    ref: str = ""
    status: int | None = None
    reason: str = ""
    code: str = ""


@dataclass(frozen=True, slots=True)
class ProxyReply:
    status: int
    content_type: str
    body: bytes


class ProxyError(Exception):
    """With the status and the code to answer."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class LineageClient:
    """With None for `settings` the bridge is off, and makes no call. They can be set later."""

    def __init__(self, settings: LineageSettings | None) -> None:
        self.settings = settings
        self._outbound = Outbound()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._outbound.aclose()

    async def lookup(self, proposal_id: str, vault_id: str = "default") -> Lookup:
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
        """GET an allowed path. Any 2xx becomes 200, and no header but the type comes back."""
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
        key = {"Authorization": f"Bearer {settings.api_key}"} if settings.api_key else {}
        headers = {"Accept": accept, "Accept-Encoding": "gzip", **key}
        seconds = settings.timeout_ms / 1000
        return await self._outbound.call(
            "GET", settings.base_url, target, headers, seconds=seconds, max_bytes=max_bytes
        )


def _parse_reply(reply: HttpReply, settings: LineageSettings) -> Lookup:
    status = reply.status
    try:
        parsed = None if status == 204 else json.loads(reply.body)
    except (ValueError, RecursionError):
        # A login page, or another server under a wrong URL, is not Muse's word.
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
    if error.status is None:
        code = "TIMEOUT" if str(error) == TIMEOUT else "UNREACHABLE"
        return Lookup("failed", "", None, str(error), code)
    if _is_success(error.status) and str(error) == TOO_LARGE and "json" in error.content_type:
        return Lookup("none", "", error.status, str(error), "TOO_LARGE")
    return _failed(error.status, str(error), "NOT_JSON")


def _failed(status: int, reason: str, code: str) -> Lookup:
    """For a body that cannot be read. A status that is no success says more than that."""
    if not _is_success(status):
        reason, code = f"status {status}", f"HTTP_{status}"
    return Lookup("failed", "", status, reason, code)


def _is_success(status: int) -> bool:
    return 200 <= status < 300


def _without_key(data: bytes, settings: LineageSettings) -> bytes:
    """An error page may quote the request's headers, as they are or in JSON or a URL."""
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
    """The trimmed ref, or "" if it is none. A long one is not cut: it would name something else."""
    ref = javascript.trim(value) if isinstance(value, str) else ""
    return "" if _FORBIDDEN.search(ref) or javascript.length(ref) > _MAX_UNITS else ref
