"""Lines as Markdown counts them (only LF, CRLF and CR end one), and a line safe to show."""

import re

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_LEADING_BLANK_LINES = re.compile(r"\A[ \t\n]*\n")

# Controls can drive a terminal, and invisible characters can make text read as other text.
_UNSAFE = (
    "[\0-\x08\n-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]"
    # One variation selector picks a character's form. A second one can only hide data.
    "|(?<=[\ufe00-\ufe0f\U000e0100-\U000e01ef])[\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)


def split_lines(text: str) -> list[str]:
    """The lines of `text`, each with its own ending."""
    # Python's own way is far quicker, but it ends lines at more characters than Markdown does.
    if len(text) > 1000 and not any(sign in text for sign in "\v\f\x1c\x1d\x1e\x85\u2028\u2029"):
        return text.splitlines(keepends=True)
    return _LINE.findall(text)


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def line_endings(text: str) -> dict[str, int]:
    """How often each ending occurs, for those that do."""
    crlf = text.count("\r\n")
    counts = {"\n": text.count("\n") - crlf, "\r\n": crlf, "\r": text.count("\r") - crlf}
    return {ending: count for ending, count in counts.items() if count}


def usual_ending(text: str) -> str:
    endings = line_endings(text)
    return max(endings, key=endings.__getitem__, default="\n")


def trimmed(text: str) -> str:
    """`text` with LF endings and no blank lines around it. The first line keeps its indent."""
    return _LEADING_BLANK_LINES.sub("", with_lf(text).rstrip(" \t\n"))


def printable(text: str) -> str:
    """`text` on one line, with each unsafe character spelled out, as in `\\x1b`."""
    if text.isascii() and text.isprintable():
        return text
    return re.sub(_UNSAFE, lambda found: ascii(found[0])[1:-1], text)


def to_json(value: object) -> str:
    """One compact line. Only lone surrogates are escaped, since UTF-8 cannot carry them."""
    # Imported only now, as the merge driver has no use for it.
    import json

    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return re.sub("[\ud800-\udfff]", lambda found: f"\\u{ord(found[0]):04x}", text)


def counted(count: int, noun: str) -> str:
    """Such as `1 note` or `2,000 notes`."""
    plural = noun.replace(" or ", "s or ") + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"
