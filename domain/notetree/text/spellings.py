"""Find a name in any text, however that text escapes it or joins its words."""

import html
import re
from unicodedata import normalize
from urllib.parse import unquote

from notetree.text.lines import with_lf
from notetree.text.words import nfc

WORD = re.compile(r"[^\W_]+")
_ESCAPE = re.compile(r"%[\da-f]{2}(?:%[\da-f]{2})*|\\u[\da-f]{4}(?:\\u[\da-f]{4})*|&#?\w+;", re.I)


def plain(text: str) -> str:
    """Return text in lower case, without escapes and accents. Each line keeps its number."""
    text = _ESCAPE.sub(_unescaped, with_lf(text))
    # A backslash before a word is taken for Windows's slash, and any other for an escape.
    text = re.sub(r"\\(?=[^\W_])", "/", text).replace("\\", "").lower()
    return text if text.isascii() else nfc(re.sub("[\u0300-\u036f]", "", normalize("NFD", text)))


def name_pattern(name: str) -> re.Pattern[str]:
    """Return a pattern that finds `what's new` in `plain` text, also as `whats-new`."""
    joined = r"(?:[^\w\n]|_){0,5}".join(WORD.findall(name))
    return re.compile(rf"(?:{re.escape(name)}|{joined or '(?!)'})(?![^\W_])")


def _unescaped(found: re.Match[str]) -> str:
    if found[0][0] == "\\":
        text = bytes.fromhex(found[0].lower().replace("\\u", "")).decode("utf-16-be", "replace")
    else:
        text = unquote(found[0]) if found[0][0] == "%" else html.unescape(found[0])
    return re.sub(r"\s", " ", text)
