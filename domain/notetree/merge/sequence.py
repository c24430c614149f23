"""The one mechanism that merges a sequence, be it of blocks, of lines or of sentences.

Each side is paired with the base. A unit that both keep is settled by itself. Between two such
units, the sides' deletions and insertions all apply, unless they are tangled: then that stretch
is settled as a whole, which usually means merging it at a finer grain.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from notetree.merge.bullets import restyle
from notetree.merge.cutting import PROSE
from notetree.merge.insertions import Settle, both_inserted, have_twins
from notetree.merge.lines import small_conflict
from notetree.merge.model import OURS, THEIRS, Resolution, Rule, Sides
from notetree.merge.pairing import pair_units
from notetree.merge.units import Part, Run, Unit, taken, text_of_run
from notetree.merge.wording import only_laid_out
from notetree.text.align import Hunk, gaps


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
    base, ours, theirs = runs
    in_ours, in_theirs = pair_units(base, ours), pair_units(base, theirs)
    kept = [(i, j, in_theirs[i]) for i, j in in_ours.items() if i in in_theirs]
    b = o = t = 0
    for i, j, k in (*kept, (len(base), len(ours), len(theirs))):
        if (b, o, t) != (i, j, k):
            stretch = Sides(base[b:i], ours[o:j], theirs[t:k])
            edits = (
                _edits(side, stretch, {n - b: pairs[n] - start for n in range(b, i) if n in pairs})
                for side, pairs, start in ((OURS, in_ours, o), (THEIRS, in_theirs, t))
            )
            around = [Sides(base[b - 1], ours[o - 1], theirs[t - 1])]
            around += [Sides(base[i], ours[j], theirs[k])] if i < len(base) else []
            if not stretch.base and not _fits(stretch, around, grain):
                yield Part(small_conflict(Sides(*map(text_of_run, stretch))), stretch)
            elif (parts := _apply(stretch.base, *edits, grain=grain)) is not None:
                yield from parts
            else:
                yield Part(grain.settle(stretch), stretch)
        if i < len(base):
            one = Sides[Run]((base[i],), (ours[j],), (theirs[k],))
            yield Part(grain.settle(one), one)
        b, o, t = i + 1, j + 1, k + 1


def _fits(inserted: Sides[Run], around: list[Sides[Unit]], grain: Grain) -> bool:
    """Whether new units still suit their neighbours, which the other side may have changed."""
    for side, other in ((OURS, THEIRS), (THEIRS, OURS)):
        if not restyle(inserted[side], around[0].base, around[0][other]):
            return False
        # A new sentence was written for its neighbours as they were.
        leans = any(u.kind in PROSE and not grain.stands_alone(u) for u in inserted[side])
        if leans and any(
            unit[other].key != unit[side].key
            and not only_laid_out(unit.base.text, unit[other].text)
            for unit in around
        ):
            return False
    return True


def _edits(side: int, stretch: Sides[Run], kept: dict[int, int]) -> _Edits:
    run = stretch[side]
    return _Edits(side, run, kept, list(gaps(list(kept.items()), len(stretch.base), len(run))))


def _apply(base: Run, ours: _Edits, theirs: _Edits, *, grain: Grain) -> list[Part] | None:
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
        parts = both_inserted(left, right, grain.settle)
        rivals = (
            parts
            and any(part.runs.ours and not part.runs.theirs for part in parts)
            and any(part.runs.theirs and not part.runs.ours for part in parts)
        )
        replaces = bool(base) and _overlap(ours, theirs)
        if rivals and (replaces or not all(map(grain.stands_alone, left + right))):
            return None
        if replaces and parts and not any(all(part.runs[OURS:]) for part in parts):
            return None
        return parts
    if have_twins(left, right) or (new and _overlap(ours, theirs)):
        return None
    rule = Rule.SAME_CHANGE if _overlap(ours, theirs) else Rule.SEPARATE_PARTS
    decision = Part([Resolution(rule, base[0].heading_path)], Sides((), (), ()))
    return [decision, *(part for _, side, run in new for part in taken(side, run))]


def _drops_an_edit(base: Run, edits: _Edits) -> bool:
    """Whether this side edited a unit, which the other side no longer has."""
    return not all(only_laid_out(base[i].text, edits.run[j].text) for i, j in edits.kept.items())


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
