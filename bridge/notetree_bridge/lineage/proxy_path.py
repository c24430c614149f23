"""Check and normalise a path to proxy to Muse, so that the path that is sent is the one checked."""

import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

from notetree.records.javascript import trim

_MAX_LENGTH = 4096
_REFUSED = re.compile(r"[\0-\x1f\x7f\\\ud800-\udfff]|\.\.")
_ESCAPE = re.compile("%([0-9a-fA-F]{2})")


def proxy_target(path: str, prefixes: Iterable[str]) -> str | None:
    """Return the URL `path` and its query normalised to ASCII, or None if it may not be proxied.

    It must start with `/` and be below one of `prefixes`. It must not be too long, or have `..`, a
    backslash, a control character or a stray `%`. A `#fragment` is dropped.
    """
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
    """Return whether `path` has `..`, a backslash, a control character or invalid UTF-8.

    Every depth of percent-encoding is checked, since a server may decode twice.
    """
    try:
        while not _REFUSED.search(path):
            if (decoded := unquote(path, errors="strict")) == path:
                return False
            path = decoded
    except UnicodeDecodeError:
        pass
    return True


def _normalized(text: str) -> str:
    """Return URL `text` with needless percent-escapes decoded, and unsafe characters escaped."""

    def unescaped(escape: re.Match[str]) -> str:
        """Decode a `%XX` match of an ASCII letter, digit or one of `._~-`, and keep any other."""
        character = chr(int(escape[1], 16))
        return character if re.fullmatch(r"[A-Za-z0-9._~-]", character) else escape[0]

    return quote(_ESCAPE.sub(unescaped, text), safe="%/?:@!$&'()*+,;=", errors="replace")
