"""Quote the two sides of a conflict, briefly enough for a message of one line."""

import re
from posixpath import commonprefix

from notetree.diff.encoded import without_encoded_data
from notetree.text.lines import printable
from notetree.threeway import Conflict

# In characters: what is shown on each side of a difference, and the most that a quote shows.
_CONTEXT, _LONGEST = 16, 60
_SECRET_NAME = r"key(?!word)|token|passw|passphrase|secret|credential"
# Such a name with a value after it, as in `token: abc`, `"apiKey": "abc"` or `?key=abc`.
_SECRET_PAIR = rf"""(?i)(?:{_SECRET_NAME})[\w-]{{,40}}+["'*]*+ ?[:=]"""


def quoted_sides(conflict: Conflict) -> tuple[str, str] | None:
    """Return short quotes of our and their side of `conflict`, cut to where the two differ.

    An empty side is "". Return None if the sides may hold a secret, or if they would read alike.
    """
    if not conflict.is_quotable or _may_hold_a_secret(conflict):
        return None
    texts = (_without_key(text, conflict.field) for text in (conflict.ours, conflict.theirs))
    ours, theirs = (" ".join(text.split()) for text in without_encoded_data(*texts))
    if ours == theirs:
        return None
    start = len(commonprefix([ours, theirs]))
    tail = len(commonprefix([ours[start:][::-1], theirs[start:][::-1]]))
    return _quoted(ours, start, len(ours) - tail), _quoted(theirs, start, len(theirs) - tail)


def _may_hold_a_secret(conflict: Conflict) -> bool:
    """Return whether a conflict's field, or a `name: value` in its text, is named like a secret."""
    has_pair = re.search(_SECRET_PAIR, f"{conflict.ours}\n{conflict.theirs}")
    return bool(has_pair or re.search(_SECRET_NAME, conflict.field or "", re.IGNORECASE))


def _without_key(text: str, key: str | None) -> str:
    """Return the unquoted value if `text` is just `key: value` or `key = value`, else `text`."""
    line = re.fullmatch(rf"""{re.escape(key)}(?::| =) (["']?)(.+)\1\n""", text) if key else None
    return line[2] if line else text


def _quoted(text: str, start: int, end: int) -> str:
    """Return `text[start:end]` in quotation marks, with context, cut to about 60 characters.

    The text is cut between words where possible, and an ellipsis marks each cut.
    """
    first = start - _CONTEXT if start > _CONTEXT and len(text) > _LONGEST // 2 else 0
    if first and (space := text.find(" ", first - 1, start)) >= 0:
        first = space + 1
    last = min(max(end + _CONTEXT, _LONGEST // 2), first + _LONGEST)
    space = text.rfind(" ", max(start + 1, last - _CONTEXT), last + 1)
    if last < len(text) and space > 0:
        last = space
    # Never cut inside the label that replaces encoded data.
    for words in re.finditer("⟨encoded data[^⟩]{,9}⟩", text):
        first = words.start() if words.start() < first < words.end() else first
        last = words.end() if words.start() < last < words.end() else last
    shown = ("…" if first > 0 else "") + text[first:last] + ("…" if last < len(text) else "")
    # A record or a list in JSON has quotation marks of its own.
    mark = '"' if text and not text.startswith(('{"', '["')) else ""
    return mark + printable(shown) + mark
