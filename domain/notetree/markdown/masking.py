"""Display math and Obsidian's comments, whose lines are not Markdown."""

import re

from notetree.text.patterns import pattern

_OPENING = pattern(rb"(?m)^[ \t>]*+(\$\$|%%)(?![^\n]*\1)([^\n]*)\n")
# A code fence, or a heading after a blank line, shows that the opening was never closed.
_GIVE_UP = rb"|^[ \t>]*+(?:```|~~~)|^\r?\n#{1,6} "
_CONTENT = pattern(rb"(?m)^([ \t>]*+)([^\r\n]+)")


def masked(source: bytes) -> tuple[bytes, list[range]]:
    """`source` with the lines between `$$` or `%%` fences blotted out, and where the math is.

    Otherwise a line of `=` in a formula would make a heading, and `- x` a list.
    """
    if not any(sign in source and sign * 2 in source for sign in (b"$", b"%")):
        return source, []
    copy = bytearray(source)
    math = []
    position = 0
    while opening := _OPENING.search(source, position):
        # After prose such as "$$ is slang for money", any heading ends the search.
        stop = _GIVE_UP + (rb"|^#{1,6} " if opening[2].strip() else b"")
        closing = re.compile(rb"(?m)(" + re.escape(opening[1]) + rb")" + stop + rb"|\Z")
        ending = closing.search(source, opening.end())
        assert ending, "the end of the text always matches"
        position = ending.end()
        if ending[1]:
            inside = slice(opening.end(), ending.start())
            copy[inside] = _CONTENT.sub(_blotted, source[inside])
            math += [range(opening.start(), ending.end())] if opening[1] == b"$$" else []
    return bytes(copy), math


def _blotted(line: re.Match[bytes]) -> bytes:
    return line[1] + b"x" * len(line[2])
