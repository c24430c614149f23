"""Split and normalise lines as Markdown does, and format short texts for output.

In Markdown only LF, CRLF and CR end a line.
"""

import re

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_LEADING_BLANK_LINES = re.compile(r"\A[ \t\n]*\n")

# Control characters can send commands to a terminal, and invisible characters can disguise text.
_UNSAFE = (
    "[\0-\x08\n-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]"
    # One variation selector picks a character's form. A second one can only hide data.
    "|(?<=[\ufe00-\ufe0f\U000e0100-\U000e01ef])[\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)


def split_lines(text: str) -> list[str]:
    """Split `text` at LF, CRLF and CR. Each line keeps its line ending."""
    # `str.splitlines` is far quicker, but it also ends a line at each of these characters.
    if len(text) > 1000 and not any(sign in text for sign in "\v\f\x1c\x1d\x1e\x85\u2028\u2029"):
        return text.splitlines(keepends=True)
    return _LINE.findall(text)


def with_lf(text: str) -> str:
    """Return `text` with every CRLF and CR turned into LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def line_endings(text: str) -> dict[str, int]:
    """Count how often LF, CRLF and a lone CR occur in `text`, leaving out counts of zero.

    The keys are the line endings themselves.
    """
    crlf = text.count("\r\n")
    counts = {"\n": text.count("\n") - crlf, "\r\n": crlf, "\r": text.count("\r") - crlf}
    return {ending: count for ending, count in counts.items() if count}


def usual_ending(text: str) -> str:
    """Return the most common line ending in `text`, or LF if the text has no line ending."""
    endings = line_endings(text)
    return max(endings, key=endings.__getitem__, default="\n")


def trimmed(text: str) -> str:
    """Return `text` with LF endings, and without leading blank lines or trailing white space.

    The first line keeps its indent.
    """
    return _LEADING_BLANK_LINES.sub("", with_lf(text).rstrip(" \t\n"))


def printable(text: str) -> str:
    r"""Return `text` as one line that is safe to print in a terminal.

    Newlines, invisible characters and control characters other than tab become escapes, such as
    `\x1b`.
    """
    if text.isascii() and text.isprintable():
        return text
    return re.sub(_UNSAFE, lambda found: ascii(found[0])[1:-1], text)


def to_json(value: object) -> str:
    """Return `value` as one line of compact JSON.

    Non-ASCII characters stay as they are, except lone surrogates, which UTF-8 cannot encode.
    """
    # Imported only now, as the merge driver has no use for it.
    import json

    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return re.sub("[\ud800-\udfff]", lambda found: f"\\u{ord(found[0]):04x}", text)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun in the singular or plural, such as `1 note` or `2,000 notes`."""
    plural = noun.replace(" or ", "s or ") + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"
