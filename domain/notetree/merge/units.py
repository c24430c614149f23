"""What a sequence merge works on: units of text, and the white space between them."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from notetree.markdown.model import BlockKind
from notetree.text.words import Shingles, shingles
from notetree.threeway import Piece, Sides
from notetree.tree.node import BASE, OURS, THEIRS, HeadingPath

ITEMS = (BlockKind.ITEM, BlockKind.TASK)
# These may follow their own kind with no blank line between.
STACKED = (*ITEMS, BlockKind.DEFINITION, BlockKind.FOOTNOTE)


@dataclass(slots=True, eq=False)
class Unit:
    """A block, a line or a sentence of one version. Its text is empty only at the two ends."""

    text: str
    # Units with equal keys are the same unit, even if their wrapping or list markers differ.
    key: Hashable
    kind: BlockKind
    # A unit owns the deeper ones that follow it. Headings lie below zero.
    depth: int = 0
    # Whether it carries on the list before it.
    continues: bool = False
    # Whether, without a blank line above it, it would read as a part of the text there.
    runs_on: bool = False
    heading_path: HeadingPath = ()
    # For a block that the base has once: the sides that still have it, wherever it now is.
    kept_by: tuple[int, ...] = ()
    gap_after: str = ""
    previous: "Unit | None" = None
    _words: Shingles | None = None

    @property
    def gap_before(self) -> str:
        return self.previous.gap_after if self.previous else ""

    @property
    def words(self) -> Shingles:
        if self._words is None:
            self._words = shingles(self.key if isinstance(self.key, str) else self.text)
        return self._words


Run = Sequence[Unit]


class Part(NamedTuple):
    """A stretch of the result, and the units of each version that it stands for."""

    pieces: list[Piece]
    runs: Sides[Run]


def edge() -> Unit:
    """Stands before the first unit and after the last, so that every gap lies between two."""
    return Unit("", None, BlockKind.BLANK)


def is_next_in_list(previous: Unit, kind: BlockKind, depth: int) -> bool:
    """Whether a block of this kind and depth would carry on a list that `previous` is a part of."""
    alike = previous.kind is kind or (previous.kind in ITEMS and kind in ITEMS)
    return kind in STACKED and (previous.depth > depth or (alike and previous.depth == depth))


def chained(units: list[Unit]) -> list[Unit]:
    for before, unit in pairwise(units):
        unit.previous = before
    return units


def text_of_run(run: Run) -> str:
    """With the gaps inside the run, and none around it."""
    if len(run) == 1:
        return run[0].text
    return "".join(
        (_between([before], [unit]) if before else "") + unit.text
        for before, unit in pairwise([None, *run])
        if unit
    )


def texts_of(runs: Sides[Run]) -> Sides[str]:
    return Sides(*map(text_of_run, runs))


def path_of(runs: Sides[Run]) -> HeadingPath:
    return (runs.ours or runs.theirs or runs.base)[0].heading_path


def taken(side: int, run: Run) -> list[Part]:
    """Units that go into the result as one side has them."""
    return [
        Part([unit.text], Sides(*((unit,) if k == side else () for k in (BASE, OURS, THEIRS))))
        for unit in run
    ]


def joined(parts: Iterable[Part]) -> list[Piece]:
    pieces: list[Piece] = []
    before = None
    for part in parts:
        if any(part.runs):
            pieces += [_gap(before, part)] if before else []
            before = part
        pieces += part.pieces
    return pieces


def _gap(before: Part, after: Part) -> str:
    """The gap of the versions in which the two are neighbours, merged three ways."""
    base, *sides = (
        one[-1].gap_after if one and other and other[0].previous is one[-1] else None
        for one, other in zip(before.runs, after.runs, strict=True)
    )
    if gaps := {gap for gap in sides if gap is not None}:
        return _widest(gaps - {base} or gaps)
    lasts = [run[-1] for run in before.runs[OURS:] if run]
    firsts = [run[0] for run in after.runs[OURS:] if run]
    return _between(lasts, firsts) if lasts and firsts else base or ""


def _between(lasts: list[Unit], firsts: list[Unit]) -> str:
    """A gap for two units that may be neighbours in no version, from those that each had."""
    last, first = lasts[0], firsts[0]
    afters = {unit.gap_after for unit in lasts}
    befores = {unit.gap_before for unit in firsts if unit.previous and unit.previous.text}
    if first.previous is last or not last.text:
        return _widest(afters)
    if not first.text:
        return _widest({unit.gap_before for unit in firsts})
    gaps = afters | befores
    if is_next_in_list(last, first.kind, first.depth):
        # Only a gap within the list says whether it is loose or tight.
        within = [unit.gap_before for unit in (*firsts, *lasts) if unit.continues]
        return within[0] if within else ""
    if first.kind in ITEMS and first.depth > last.depth >= 0:
        return _widest(afters if first.continues else befores or afters)
    runs_on = first.runs_on or (last.runs_on and not first.key)
    return _widest(gaps) or ("\n" if runs_on and last.depth >= 0 else "")


def _widest(gaps: set[str]) -> str:
    return max(gaps, key=lambda gap: (gap.count("\n"), len(gap), gap))
