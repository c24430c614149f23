"""The settings for calls to Muse, with the variable names and meanings of a Knowtation Hub."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import httpx

from notetree.records.javascript import trim
from notetree_bridge.lineage.reasons import warn

_MAX_URL = 2048
_MIB = 1024 * 1024


@dataclass(frozen=True, slots=True)
class LineageSettings:
    """How to call Muse, the server that gives commit ids: its URL, API key and timeout.

    It also has the size limit and the allowed paths for requests that are proxied to that server.
    """

    base_url: str
    api_key: str = field(default="", repr=False)
    timeout_ms: int = 5000
    proxy_max_bytes: int = _MIB
    prefixes: tuple[str, ...] = ("/knowtation/v1/",)

    @classmethod
    def from_env(cls, env: Mapping[str, str] | None = None, url: str = "") -> Self | None:
        """Read how to reach the server that gives commit ids from the `MUSE_*` variables in `env`.

        `env` defaults to the process's environment. `url` is used only if `MUSE_URL` is not set.
        Return None without a valid URL.
        """
        env = os.environ if env is None else env
        if not (given := trim(env.get("MUSE_URL", "")) or trim(url)):
            return None
        if (base_url := valid_url(given)) is None:
            warn("the Muse URL is invalid, so the bridge is off", rule=URL_RULE)
            return None
        listed = (env.get("MUSE_PROXY_PATH_PREFIXES") or "/knowtation/v1/").split(",")
        return cls(
            base_url,
            trim(env.get("MUSE_API_KEY", "")),
            _bounded(env.get("MUSE_LINEAGE_TIMEOUT_MS", ""), 5000, 1000, 60_000),
            _bounded(env.get("MUSE_PROXY_MAX_BYTES", ""), _MIB, 1024, 10 * _MIB),
            tuple("/" + name.removeprefix("/") for name in map(trim, listed) if name),
        )


URL_RULE = "it must start with http:// or https://, and hold no password, query or fragment"


def valid_url(text: str) -> str | None:
    """Return `text` without trailing slashes if it is a valid base URL, and otherwise None.

    It must be http or https, with no user, password, query or fragment.
    """
    url = trim(text).rstrip("/")
    if len(url) > _MAX_URL or not re.fullmatch(r"https?://[^\s\0-\x1f\x7f?#\\]+", url):
        return None
    try:
        parts = httpx.URL(url)
        is_valid = parts.host and 0 <= (parts.port or 0) < 65_536
    except (httpx.InvalidURL, ValueError):
        return None
    return url if is_valid and "@" not in url.split("/")[2] else None


def _bounded(text: str, default: int, minimum: int, maximum: int) -> int:
    """Return the positive integer at the start of `text`, clamped to the range, or else `default`.

    Trailing text is ignored, as by JavaScript's `parseInt`.
    """
    digits = re.match(r"\+?0*([1-9][0-9]{0,11})", trim(text))
    return min(max(int(digits[1]), minimum), maximum) if digits else default
