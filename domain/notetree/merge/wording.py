"""A text as tokens and gaps, for the rules that combine changes to the very same words."""

import re

from notetree.text.patterns import pattern
from notetree.text.words import chunks, spaced_tokens

_QUOTE_SIGNS = pattern(r"(?m)^[ \t>]+")
_LIST_NUMBER = pattern(r"\A([ \t>]*)\d+(?=[.)]\s)")


class Wording:
    """`gaps` holds the white space before each token, and at the end."""

    def __init__(self, text: str, *, verbatim: bool) -> None:
        self.text = text
        self.tokens: list[str] = []
        self.gaps = [""]
        for space, token in spaced_tokens(text):
            self.gaps[-1] += space
            if token == ">" and "\n" in self.gaps[-1] and not verbatim:
                # The quote signs of a wrapped line move with the wrapping.
                self.gaps[-1] += token
            elif not self.gaps[-1] and self.tokens and self._carries_on(token):
                self.tokens[-1] += token
            else:
                self.tokens.append(token)
                self.gaps.append("")
        self.gaps[-1] += text[len(text.rstrip()) :]

    def _carries_on(self, token: str) -> bool:
        """`###`, `..` and `-6` are each one thing, and no fuller form of `##`, `.` and `6`."""
        last = self.tokens[-1]
        is_sign = last == "-" and token[0].isdigit() and bool(self.gaps[-2])
        return is_sign or (token in "#." and last[-1] == token and len(last) < 7)


def only_laid_out(base: str, side: str, *, verbatim: bool) -> bool:
    """Whether a side changed no more than wrapping, spacing or the number of a list item.

    In `verbatim` text that means trailing space and blank lines. A new indent there is an edit.
    """
    if base == side:
        return True
    if verbatim:
        return _solid_lines(base) == _solid_lines(side)
    return _content(base) == _content(side) and _hard_breaks(base) == _hard_breaks(side)


def line_marks(text: str) -> tuple[int, int]:
    """What wrapping must not gain or lose: the depth of quoting, and hard breaks."""
    depth = max((signs.count(">") for signs in _QUOTE_SIGNS.findall(text)), default=0)
    return depth, _hard_breaks(text)


def breaks(gap: str) -> int:
    return gap.count("\n")


def _hard_breaks(text: str) -> int:
    return len(re.findall(r"  \n[ \t>]*+\S", text))


def _solid_lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.split("\n") if line.strip()]


def _content(text: str) -> list[str]:
    first, _, rest = _LIST_NUMBER.sub(r"\g<1>1", text).partition("\n")
    return chunks(f"{first}\n{_QUOTE_SIGNS.sub('', rest)}".replace("|", " | "))
