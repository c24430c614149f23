"""Find a name in any text, however that text escapes it or joins its words."""

import html
import re
from unicodedata import normalize
from urllib.parse import unquote

from notetree.text.lines import with_lf
from notetree.text.words import nfc

WORD = re.compile(r"[^\W_]+")
# A letter or digit that makes a name longer. Thai, Chinese, Japanese and Korean may put
# no space around a name.
_LETTER = r"[^\W_\u0e00-\u0e7f\u2e80-\u9fff\uac00-\ud7af]"
_ESCAPE = re.compile(r"(?:%[\da-f]{2})+|(?:\\u[\da-f]{4})+|&#?\w{1,32};", re.I)


def plain(text: str) -> str:
    """Return `text` in lower case, with escapes decoded and accents removed, ready for searching.

    The result has as many lines as `text`, so line numbers stay valid.
    """
    text = _ESCAPE.sub(_unescaped, with_lf(text))
    # A backslash before a word is taken for Windows's slash, and any other for an escape.
    text = re.sub(r"\\(?=[^\W_])", "/", text).replace("\\", "").lower()
    return text if text.isascii() else nfc(re.sub("[\u0300-\u036f]", "", normalize("NFD", text)))


def name_pattern(name: str) -> str:
    """Return a regular expression that finds `name` as a whole, whatever joins its words.

    The pattern is for text that `plain()` has normalised. It finds `what's new` also as
    `whats-new`, but not in `whats-newer` or `whats-new-here`.
    """
    joined = r"(?:[^\w\n]|_){0,5}".join(WORD.findall(name)) or "(?!)"
    # `plain` turns the `\n` and `\t` of a JSON string into `/n` and `/t`.
    start = rf"(?:(?<!{_LETTER})(?<!{_LETTER}[-_])|(?<=/[nt]))"
    return rf"{start}(?:{re.escape(name)}|{joined})(?![-_]?{_LETTER})"


def _unescaped(found: re.Match[str]) -> str:
    """Decode one matched percent escape, Unicode escape or HTML entity.

    Any white space in the result becomes a plain space.
    """
    if found[0][0] == "\\":
        text = bytes.fromhex(found[0].lower().replace("\\u", "")).decode("utf-16-be", "replace")
    else:
        text = unquote(found[0]) if found[0][0] == "%" else html.unescape(found[0])
    return re.sub(r"\s", " ", text)
