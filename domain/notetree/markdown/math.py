"""Display math, which the parser knows only within a paragraph."""

import re

_OPENING = re.compile(rb"(?m)^[ \t>]*+\$\$(?![^\n]*\$\$)[^\n]*\n")
# A code fence, or a heading after a blank line, shows that the `$$` was never closed.
_ENDING = re.compile(rb"(?m)(\$\$)|^[ \t>]*+(?:```|~~~)|^\r?\n#{1,6} ")
_CONTENT = re.compile(rb"(?m)^([ \t>]*+)([^\r\n]+)")


def masked_math(source: bytes) -> tuple[bytes, list[range]]:
    """`source` with the lines between `$$` fences blotted out, and where those lines are.

    Otherwise a line of `=` in a formula would make a heading, and `- x` a list.
    """
    if b"$$" not in source:
        return source, []
    masked = bytearray(source)
    spans = []
    position = 0
    while (opening := _OPENING.search(source, position)) and (
        ending := _ENDING.search(source, opening.end())
    ):
        position = ending.end()
        if ending[1]:
            formula = source[opening.end() : ending.start()]
            masked[opening.end() : ending.start()] = _CONTENT.sub(_blotted, formula)
            spans.append(range(opening.start(), ending.end()))
    return bytes(masked), spans


def _blotted(line: re.Match[bytes]) -> bytes:
    return line[1] + b"x" * len(line[2])
