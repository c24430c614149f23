"""Merge three texts by lines alone, as git does. Changes to the same or adjacent lines conflict."""

from collections.abc import Iterator, Sequence

from notetree.text.align import Hunk, common_prefix_length, hunks
from notetree.text.lines import split_lines
from notetree.threeway import (
    Conflict,
    Piece,
    Reason,
    Sides,
    is_trivial_merge,
    join_pieces,
    trivial_merge_pieces,
)
from notetree.tree.node import SIDES


def merge_lines(texts: Sides[str]) -> list[Piece]:
    """Merge three texts line by line as git does, and return the lines and conflicts in order."""
    base, ours, theirs = map(split_lines, texts)
    in_ours, in_theirs = _kept(base, ours), _kept(base, theirs)
    pieces: list[Piece] = []
    kept = [(i, j, in_theirs[i]) for i, j in in_ours.items() if i in in_theirs]
    b = o = t = 0
    for i, j, k in (*kept, (len(base), len(ours), len(theirs))):
        if (b, o, t) != (i, j, k):
            pieces += _region(Sides(base[b:i], ours[o:j], theirs[t:k]))
        pieces += base[i : i + 1]
        b, o, t = i + 1, j + 1, k + 1
    return pieces


def small_conflict(texts: Sides[str], reason: Reason | None = None) -> list[Piece]:
    """Return [shared first lines..., one conflict, shared last lines...] for our and their text.

    Without a `reason`, the conflict's is "deleted and changed" if a side is blank, else "both
    inserted" if the base is blank, and else "both changed".
    """
    base, ours, theirs = map(split_lines, texts)
    start = common_prefix_length(ours, theirs)
    end = len(ours) - common_prefix_length(ours[start:][::-1], theirs[start:][::-1])
    before, after = ours[:start], ours[end:]
    base = base[common_prefix_length(base, before) :]
    base = base[: len(base) - common_prefix_length(base[::-1], after[::-1])]
    rest = Sides(*map("".join, (base, ours[start:end], theirs[start : len(theirs) - len(after)])))
    if reason is None:
        reason = Reason.BOTH_CHANGED if texts.base.strip() else Reason.BOTH_INSERTED
        if not (texts.ours.strip() and texts.theirs.strip()):
            reason = Reason.DELETED_AND_CHANGED
    return [*before, Conflict(reason, *rest), *after]


def conflict_in_lines(texts: Sides[str]) -> list[Piece]:
    """Merge three texts by lines, such that choosing a side in all conflicts gives its exact text.

    Return the shared lines and the conflicts, in order. If a normal merge by lines cannot ensure
    that, as when it takes one side's edit without a conflict, return one conflict from the first
    line on which ours and theirs differ to the last.
    """
    pieces = merge_lines(texts)
    is_whole = all(join_pieces(pieces, side) == texts[side] for side in SIDES)
    return pieces if is_whole else small_conflict(texts)


def _region(lines: Sides[Sequence[str]]) -> list[Piece]:
    """Merge the base's, our and their lines for one region, and return a list of the results.

    If only one side changed the region, or both alike, that is its text. Otherwise it is one
    conflict, with the first and last lines that the sides share outside it.
    """
    texts = Sides(*map("".join, lines))
    return trivial_merge_pieces(texts) if is_trivial_merge(*texts) else small_conflict(texts)


def _kept(base: list[str], side: list[str]) -> dict[int, int]:
    """Map the index of each line of `base` that `side` keeps to the line's index in `side`."""
    kept: dict[int, int] = {}
    i = j = 0
    for hunk in (*_slid(base, side), Hunk(len(base), len(base), len(side), len(side))):
        kept |= zip(range(i, hunk.old_start), range(j, hunk.new_start), strict=True)
        i, j = hunk.old_end, hunk.new_end
    return kept


def _slid(base: list[str], side: list[str]) -> Iterator[Hunk]:
    """Yield the hunks from `base` to `side`, each slid as far down as repeated lines allow.

    Among repeated lines, an insertion or a deletion could be at several positions. Taking the last,
    as git does, makes two changes to the same spot line up. Hunks that meet are joined.
    """
    found = hunks(base, side)
    carried = None
    for k, hunk in enumerate(found):
        i, i_end, j, j_end = hunk
        if carried:
            i, j, carried = carried.old_start, carried.new_start, None
        limit = found[k + 1].old_start if k + 1 < len(found) else len(base)
        while i_end < limit and (i == i_end or j == j_end) and base[i] == side[j]:
            i, i_end, j, j_end = i + 1, i_end + 1, j + 1, j_end + 1
        if i_end == limit and k + 1 < len(found):
            carried = Hunk(i, i_end, j, j_end)
        else:
            yield Hunk(i, i_end, j, j_end)
