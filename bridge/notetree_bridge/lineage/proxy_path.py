"""The one form of a proxied path: what is checked is what is sent."""

import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

from notetree.records.javascript import trim

_MAX_LENGTH = 4096
_REFUSED = re.compile(r"[\0-\x1f\x7f\\\ud800-\udfff]|\.\.")
_ESCAPE = re.compile("%([0-9a-fA-F]{2})")


def proxy_target(path: str, prefixes: Iterable[str]) -> str | None:
    """The path and query to send, in ASCII, or None if that is not allowed."""
    path = trim(path)
    if (
        len(path) > _MAX_LENGTH
        or path[:1] != "/"
        or "%" in _ESCAPE.sub("", path)
        or _has_forbidden(path)
    ):
        return None
    route, mark, query = _normalized(path.partition("#")[0]).partition("?")
    route = re.sub(r"/\.(?=/)|(?<=/)\.\Z", "", route)
    bases = (_normalized(prefix).rstrip("/") for prefix in prefixes)
    target = route + mark + query
    return target if any(f"{target}/".startswith(f"{base}/") for base in bases) else None


def _has_forbidden(path: str) -> bool:
    """Whether it holds something refused at any depth of encoding, as a server may decode twice."""
    try:
        while not _REFUSED.search(path):
            if (decoded := unquote(path, errors="strict")) == path:
                return False
            path = decoded
    except UnicodeDecodeError:
        pass
    return True


def _normalized(text: str) -> str:
    def unescaped(escape: re.Match[str]) -> str:
        character = chr(int(escape[1], 16))
        return character if re.fullmatch(r"[A-Za-z0-9._~-]", character) else escape[0]

    return quote(_ESCAPE.sub(unescaped, text), safe="%/?:@!$&'()*+,;=", errors="replace")
