"""Lines as Markdown counts them: only LF, CRLF and CR end one, unlike `str.splitlines`."""

import re

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_LEADING_BLANK_LINES = re.compile(r"\A[ \t\n]*\n")


def split_lines(text: str) -> list[str]:
    """The lines of `text`, each with its own ending."""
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
