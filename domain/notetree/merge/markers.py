"""Conflict markers: write them as git does, and read them back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from notetree.markdown.events import has_line_outside_code
from notetree.text.lines import line_endings, split_lines, with_lf
from notetree.threeway import Conflict, Piece, Sides

_MARKER = re.compile(r"(?m)^(<{3,}|\|{3,}|={3,}|>{3,})(?: .*)?$")


@dataclass(frozen=True, slots=True, kw_only=True)
class Markers:
    """Labels and size, as for `git merge-file`. With `diff3`, the base is shown as well."""

    ours: str = "ours"
    base: str = "base"
    theirs: str = "theirs"
    size: int = 7
    diff3: bool = False


def with_markers(pieces: Sequence[Piece], markers: Markers) -> str:
    size = _unambiguous_size(pieces, markers.size)

    def marker(sign: str, label: str) -> str:
        return " ".join([sign * size, *label.split()]) + "\n"

    parts = []
    for piece in pieces:
        if isinstance(piece, str):
            parts.append(piece)
        elif isinstance(piece, Conflict):
            parts += [marker("<", markers.ours), piece.ours]
            parts += [marker("|", markers.base), piece.base] if markers.diff3 else []
            parts += [marker("=", ""), piece.theirs, marker(">", markers.theirs)]
    return "".join(parts)


def without_markers(text: str) -> Sides[str]:
    """A marked text with every conflict decided for ours, and for theirs; and the bases shown."""
    base: list[str] = []
    ours: list[str] = []
    theirs: list[str] = []
    into, size = [ours, theirs], 0
    for line in split_lines(with_lf(text)):
        signs = found[1] if (found := _MARKER.match(line)) else ""
        if not size and signs.startswith("<" * 7):
            into, size = [ours], len(signs)
        elif size and signs == "|" * size and into[0] is ours:
            into = [base]
        elif size and line == "=" * size + "\n" and into[0] is not theirs:
            into = [theirs]
        elif size and signs == ">" * size:
            into, size = [ours, theirs], 0
        else:
            for lines in into:
                lines.append(line)
    return Sides("".join(base), "".join(ours), "".join(theirs))


def marker_lines(text: str) -> list[str]:
    """The lines that could open or close a conflict, or its base."""
    return re.findall(r"(?m)^(?:<{7,}|\|{7,}|>{7,})(?: .*)?$", with_lf(text))


def holds_markers(text: str) -> bool:
    """Whether a note has a conflict's opening or closing marker, other than in a fence."""
    if "<<<<<<<" not in text and ">>>>>>>" not in text:
        return False
    return has_line_outside_code(with_lf(text), "(?:<{7,}|>{7,})(?: .*)?")


def _unambiguous_size(pieces: Sequence[Piece], size: int) -> int:
    """Outgrow quoted markers, and an `=======` underline inside a conflict."""
    taken: set[int] = set()
    for piece in pieces:
        if isinstance(piece, Conflict):
            taken.update(map(len, _MARKER.findall(piece.base + piece.ours + piece.theirs)))
        elif isinstance(piece, str):
            taken.update(len(signs) for signs in _MARKER.findall(piece) if signs[0] == "<")
    return max(taken) + 4 if size in taken else size


class MarkedFile:
    def __init__(self, text: str, inputs: Sides[str]) -> None:
        self._text, self._inputs = text, inputs
        self._quoted = {line for one in inputs for line in marker_lines(one)}
        self._markers = [line for line in marker_lines(text) if line not in self._quoted]

    @property
    def labels(self) -> dict[str, str]:
        """They say which branch is which, so they are worth keeping."""
        sides = {"<": "ours", "|": "base", ">": "theirs"}
        return {sides[line[0]]: _label(line) for line in self._markers}

    def is_one_of(self, results: list[str], recorded: str | None) -> bool:
        """Tools differ in the style and labels of their markers, so only the two sides count.

        `recorded` is what git wrote, if it kept that. Then the labels can be checked as well.
        """
        labels = {(line[0], _label(line)) for line in self._markers}
        known = {"ours", "base", "theirs", *map(_label, marker_lines(recorded or ""))}
        if len(labels) > len(dict(labels)) or (
            recorded and not known.issuperset(self.labels.values())
        ):
            return False
        shown_base = without_markers(self._text).base.split("\n")[:-1]
        return set(with_lf(self._inputs.base).split("\n")).issuperset(shown_base) and any(
            self._essence(result) == self._essence(self._text)
            for result in (*results, *([recorded] if recorded else []))
        )

    def _essence(self, text: str) -> object:
        quoted = {line for line in marker_lines(text) if line in self._quoted}
        return without_markers(text)[1:], quoted, line_endings(text).keys() == {"\r\n"}


def _label(marker: str) -> str:
    return marker.partition(" ")[2]
