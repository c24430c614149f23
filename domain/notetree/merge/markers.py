"""Conflict markers: write them as git does, and read them back."""

import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from notetree.markdown.events import has_line_outside_code
from notetree.text.encoding import BOM
from notetree.text.lines import split_lines, with_lf
from notetree.threeway import Conflict, Piece, Reason, Sides, join_pieces
from notetree.tree.node import BASE, OURS, THEIRS

_MARKER = re.compile(r"(?m)^(<{3,}|\|{3,}|={3,}|>{3,})(?: .*)?$")


@dataclass(frozen=True, slots=True, kw_only=True)
class Markers:
    """The style of conflict markers: their labels and their length, as for `git merge-file`.

    With `diff3`, each conflict shows the base's text as well.
    """

    ours: str = "ours"
    base: str = "base"
    theirs: str = "theirs"
    size: int = 7
    diff3: bool = False


def with_markers(pieces: Sequence[Piece], markers: Markers) -> str:
    """Join the `pieces` of a merge into one text, with git's markers around each conflict.

    The markers are made longer than `markers.size` if the text has lines that look like them.
    """
    size = _unambiguous_size(pieces, markers.size)

    def marker(sign: str, label: str) -> str:
        """Return one marker line, such as `<<<<<<< ours`, with its newline."""
        return " ".join([sign * size, *label.split()]) + "\n"

    parts = []
    for piece in pieces:
        if isinstance(piece, str):
            parts.append(piece)
        elif isinstance(piece, Conflict):
            parts += [marker("<", markers.ours), piece.ours]
            if markers.diff3:
                parts += [marker("|", markers.base), piece.base]
            parts += [marker("=", ""), piece.theirs, marker(">", markers.theirs)]
    return "".join(parts)


def read_markers(text: str, quoted: Container[str] = ()) -> list[Piece]:
    """Parse a text with conflict markers into its plain lines and its conflicts, in order.

    A line in `quoted` only looks like a marker, and opens no conflict. An unclosed conflict runs to
    the end of the text.
    """
    pieces: list[Piece] = []
    versions: Sides[list[str]] = Sides([], [], [])
    side = size = 0
    for line in split_lines(text):
        bare = line.rstrip("\r\n")
        signs = found[1] if (found := _MARKER.match(bare)) else ""
        if not size:
            if signs.startswith("<" * 7) and bare not in quoted:
                versions, side, size = Sides([], [], []), OURS, len(signs)
            else:
                pieces.append(line)
        elif signs == "|" * size and side == OURS:
            side = BASE
        elif bare == "=" * size and side != THEIRS:
            side = THEIRS
        elif signs == ">" * size:
            pieces.append(Conflict(Reason.BOTH_CHANGED, *Sides(*map("".join, versions))))
            size = 0
        else:
            versions[side].append(line)
    unclosed = [Conflict(Reason.BOTH_CHANGED, *Sides(*map("".join, versions)))] if size else []
    return [*pieces, *unclosed]


def has_unambiguous_markers(text: str, quoted: Container[str] = ()) -> bool:
    """Return whether every conflict in `text` is closed, not nested, and has just one divider.

    Git's `=======` can be confused with the underline of a heading inside a conflict. Lines in
    `quoted` are not markers. A text without markers gives True.
    """
    signs = re.findall(r"(?m)^(?:(?:<{7,}|>{7,})(?: .*)?|={7,})$", with_lf(text.removeprefix(BOM)))
    shape, size = "", 0
    for line in (line for line in signs if line not in quoted):
        if line[0] != "=" or len(line) == size:
            shape += line[0]
            size = 0 if line[0] == ">" else len(line.partition(" ")[0])
    return shape == "<=>" * (len(shape) // 3)


def without_markers(text: str) -> Sides[str]:
    """Return `text` with all marked conflicts resolved, once as `ours` and once as `theirs`.

    Line endings become LF. The result's `base` is not a whole text: it has only the base sections
    that diff3 markers show.
    """
    pieces = read_markers(with_lf(text))
    bases = "".join(piece.base for piece in pieces if isinstance(piece, Conflict))
    return Sides(bases, join_pieces(pieces, OURS), join_pieces(pieces, THEIRS))


def marker_lines(text: str) -> list[str]:
    """Return the lines of `text` that look like `<<<<<<<`, `|||||||` or `>>>>>>>` markers."""
    return re.findall(r"(?m)^(?:<{7,}|\|{7,}|>{7,})(?: .*)?$", with_lf(text))


def holds_markers(text: str) -> bool:
    """Return whether `text` has an opening or a closing conflict marker outside code."""
    if "<<<<<<<" not in text and ">>>>>>>" not in text:
        return False
    return has_line_outside_code(with_lf(text), "(?:<{7,}|>{7,})(?: .*)?")


def _unambiguous_size(pieces: Sequence[Piece], size: int) -> int:
    """Return the length of conflict marker to write: `size`, or more if `size` would be ambiguous.

    It is ambiguous if the text in `pieces` quotes an opening marker of that length, or if a
    conflict holds a line like any marker of that length, such as a heading's `=======` underline.
    """
    taken: set[int] = set()
    for piece in pieces:
        if isinstance(piece, Conflict):
            taken.update(map(len, _MARKER.findall(piece.base + piece.ours + piece.theirs)))
        elif isinstance(piece, str):
            taken.update(len(signs) for signs in _MARKER.findall(piece) if signs[0] == "<")
    return max(taken) + 4 if size in taken else size


class MarkedFile:
    """The text of a file that may hold conflict markers from a merge of `inputs`.

    It can tell whether a person has edited the file since the merge. All texts must have LF
    endings.
    """

    def __init__(self, text: str, inputs: Sides[str]) -> None:
        self._text, self._inputs = text, inputs
        self._quoted = {line for side in inputs[1:] for line in marker_lines(side)}
        self._markers = [line for line in marker_lines(text) if line not in self._quoted]

    def is_one_of(self, results: list[str], labels: Iterable[str]) -> bool:
        """Return whether this conflicted file is unedited: it equals one of the merge `results`.

        Tools differ in the length of markers, in their labels, such as `HEAD`, and in showing the
        base, so that is ignored. These do count as edits:
        - text typed after a known label (one in `labels` or `results`)
        - two different labels on the same kind of marker
        - a line shown as the base's that the base does not have
        """
        used = {(line[0], _label(line)) for line in self._markers}
        known = {*labels, *(_label(line) for result in results for line in marker_lines(result))}
        is_typed_on = any(
            label not in known
            and label.startswith(tuple(f"{known_label} " for known_label in known))
            for _, label in used
        )
        if is_typed_on or len(used) > len(dict(used)):
            return False
        shown_base = without_markers(self._text).base.split("\n")[:-1]
        return set(with_lf(self._inputs.base).split("\n")).issuperset(shown_base) and any(
            self._essence(result) == self._essence(self._text) for result in results
        )

    def _essence(self, text: str) -> object:
        """Return a value that is equal for texts which differ only in their markers' style.

        The value has the text resolved for each side, and the marker-like lines that came from the
        inputs.
        """
        quoted = {line for line in marker_lines(text) if line in self._quoted}
        return without_markers(text)[1:], quoted


def _label(marker: str) -> str:
    """Return the text after the signs of a marker line, such as `HEAD` for `<<<<<<< HEAD`."""
    return marker.partition(" ")[2]
