"""The one mechanism that merges a sequence, be it of blocks, of lines or of sentences.

Each side is paired with the base. A unit that both keep is settled by itself. Between two such
units, the sides' deletions and insertions all apply, unless they are tangled: then that stretch
is settled as a whole, which usually means merging it at a finer grain.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from notetree.merge.bullets import restyle
from notetree.merge.cutting import VERBATIM
from notetree.merge.insertions import Settle, both_inserted, have_twins
from notetree.merge.lines import small_conflict
from notetree.merge.pairing import pair_units
from notetree.merge.stretches import stretches
from notetree.merge.units import Part, Run, Unit, path_of, taken, texts_of
from notetree.merge.wording import only_laid_out
from notetree.text.align import Hunk, gaps
from notetree.threeway import Resolution, Rule, Sides, located
from notetree.tree.node import OURS, THEIRS


class Grain(NamedTuple):
    settle: Settle
    # Whether a unit makes sense whatever is put beside it, as an item does and a line of code not.
    stands_alone: Callable[[Unit], bool]


class _Edits(NamedTuple):
    """What one side did to a stretch of the base."""

    side: int
    run: Run
    kept: dict[int, int]
    hunks: list[Hunk]

    @property
    def new(self) -> list[tuple[float, Run]]:
        """Each run of new units, with its place among the base's."""
        return [
            ((hunk.old_start + hunk.old_end) / 2, self.run[hunk.new_start : hunk.new_end])
            for hunk in self.hunks
            if hunk.new_end > hunk.new_start
        ]


def merge_sequence(runs: Sides[Run], grain: Grain) -> Iterator[Part]:
    """Merge three runs whose first units are known to be one."""
    pairs = {side: pair_units(runs.base, runs[side]) for side in (OURS, THEIRS)}
    before = Sides(*(run[0] for run in runs))
    for starts, stretch, after in stretches(runs, pairs[OURS], pairs[THEIRS]):
        if any(stretch):
            ours, theirs = (_edits(side, stretch, starts, pairs[side]) for side in pairs)
            if not stretch.base and not _fit_in(stretch, before):
                yield Part(located(small_conflict(texts_of(stretch)), path_of(stretch)), stretch)
            elif (parts := _apply(stretch.base, ours, theirs, grain)) is not None:
                yield from parts
            else:
                yield Part(grain.settle(stretch), stretch)
        if after:
            one = Sides[Run]((after.base,), (after.ours,), (after.theirs,))
            yield Part(grain.settle(one), one)
            before = after


def _fit_in(inserted: Sides[Run], before: Sides[Unit]) -> bool:
    """Fit new items to a list that the other side restyled. False if that is in doubt."""
    sides = ((OURS, THEIRS), (THEIRS, OURS))
    return all(restyle(inserted[side], before.base, before[other]) for side, other in sides)


def _is_edit(was: Unit, now: Unit) -> bool:
    verbatim = was.kind in VERBATIM
    return was.depth != now.depth or not only_laid_out(was.text, now.text, verbatim=verbatim)


def _edits(side: int, stretch: Sides[Run], starts: Sides[int], pairs: dict[int, int]) -> _Edits:
    base, run = stretch.base, stretch[side]
    positions = enumerate(range(starts.base, starts.base + len(base)))
    kept = {k: pairs[i] - starts[side] for k, i in positions if i in pairs}
    return _Edits(side, run, kept, list(gaps(list(kept.items()), len(base), len(run))))


def _apply(base: Run, ours: _Edits, theirs: _Edits, grain: Grain) -> list[Part] | None:
    """Both sides' edits to a stretch in which no unit survives on both. None if they tangle."""
    if _drops_an_edit(base, ours) or _drops_an_edit(base, theirs):
        return None
    if not (ours.hunks and theirs.hunks):
        return taken(OURS, ours.run) if ours.hunks else taken(THEIRS, theirs.run)
    if _is_undercut(base, ours, theirs) or _is_undercut(base, theirs, ours):
        return None
    new = sorted((place, e.side, run) for e in (ours, theirs) for place, run in e.new)
    left, right = ([unit for _, run in edits.new for unit in run] for edits in (ours, theirs))
    if len(new) == 2 and new[0][0] == new[1][0]:
        # A template's empty bullet is there to be filled, by both sides if need be.
        replaces = _overlap(ours, theirs) and any(unit.key for unit in base)
        return _at_one_place(left, right, grain, replaces=replaces)
    if have_twins(left, right) or (new and _overlap(ours, theirs)):
        return None
    rule = Rule.SAME_CHANGE if _overlap(ours, theirs) else Rule.SEPARATE_PARTS
    decision = Part([Resolution(rule, base[0].heading_path)], Sides((), (), ()))
    return [decision, *(part for _, side, run in new for part in taken(side, run))]


def _at_one_place(ours: Run, theirs: Run, grain: Grain, *, replaces: bool) -> list[Part] | None:
    """Where both replace the same units, one side's new units must all be among the other's."""
    parts = both_inserted(ours, theirs, grain.settle)
    makers = {(bool(part.runs.ours), bool(part.runs.theirs)) for part in parts or ()}
    rivals = {(True, False), (False, True)} <= makers
    if rivals and (replaces or not all(map(grain.stands_alone, (*ours, *theirs)))):
        return None
    return parts


def _drops_an_edit(base: Run, edits: _Edits) -> bool:
    """Whether this side edited a unit, which the other side no longer has."""
    return any(_is_edit(base[i], edits.run[j]) for i, j in edits.kept.items())


def _overlap(ours: _Edits, theirs: _Edits) -> bool:
    """Whether some unit of the base is gone from both sides."""
    one, other = (
        {i for hunk in edits.hunks for i in range(hunk.old_start, hunk.old_end)}
        for edits in (ours, theirs)
    )
    return not one.isdisjoint(other)


def _is_undercut(base: Run, inserting: _Edits, other: _Edits) -> bool:
    """Whether one side's insertion lost its context to the other side."""
    inserted = {
        hunk.old_start: inserting.run[hunk.new_start]
        for hunk in inserting.hunks
        if hunk.old_start == hunk.old_end
    }
    for hunk in other.hunks:
        gone, instead = (
            base[hunk.old_start : hunk.old_end],
            other.run[hunk.new_start : hunk.new_end],
        )
        if any(place in inserted for place in range(hunk.old_start + 1, hunk.old_end)):
            return True
        after, before = inserted.get(hunk.old_end), inserted.get(hunk.old_start)
        if gone and after and after.depth > min(unit.depth for unit in (*gone, *instead)):
            return True
        for new, neighbour in ((after, gone[-1]), (before, gone[0])) if gone else ():
            # Beside text that moved away or was rewritten, there is no telling where it belongs.
            rewritten = instead and len(gone) + len(instead) > 2
            if (
                new
                and min(new.depth, neighbour.depth) >= 0
                and (rewritten or other.side in neighbour.kept_by)
            ):
                return True
    return False
