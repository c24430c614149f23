"""Decide which unit of a side is which unit of the base."""

from notetree.markdown.model import BlockKind
from notetree.merge.cutting import PROSE, cells
from notetree.merge.units import Run, Unit
from notetree.text.align import equal_pairs, gaps, heaviest_ascending
from notetree.text.words import Shingles, best_pairs, likeness, overlap
from notetree.tree.match import RELATED, SIMILAR

# So many shingles of one unit, found in another, show that text went from the one to the other.
_STRAYED = 4


def pair_units(base: Run, side: Run) -> dict[int, int]:
    """Positions in the base and in the side, both ascending. The first two are always a pair."""
    keys = ([unit.key for unit in run[1:]] for run in (base, side))
    pairs = [(0, 0), *((i + 1, j + 1) for i, j in equal_pairs(*keys))]
    for i, i_end, j, j_end in list(gaps(pairs, len(base), len(side))):
        if i < i_end and j < j_end:
            pairs += [(i + a, j + b) for a, b in _edited(base[i:i_end], side[j:j_end])]
    return dict(sorted(pairs))


def _edited(old: Run, new: Run) -> list[tuple[int, int]]:
    def score(i: int, j: int) -> float:
        one, other = old[i], new[j]
        if one.kind is not other.kind and not (one.kind in PROSE and other.kind in PROSE):
            return 0
        alike = likeness(one.words, other.words)
        grown = overlap(one.words, other.words) >= 0.8 and alike >= RELATED
        in_place = len(old) == len(new) and i == j and alike >= RELATED
        alone = len(old) == len(new) == 1 and one.kind not in PROSE
        return (
            alike + 0.01
            if alike >= SIMILAR or grown or in_place or alone or same_row(one, other)
            else 0
        )

    found = best_pairs([unit.words for unit in old], [unit.words for unit in new], score)
    in_order = heaviest_ascending([j for _, j in found], [len(old[i].words) + 1 for i, _ in found])
    pairs = [found[k] for k in sorted(in_order)]
    # A paragraph that was split or joined is no one unit: an edit to it may belong in either half.
    dropped = _all_words(old, {i for i, _ in pairs})
    added = _all_words(new, {j for _, j in pairs})
    return [
        (i, j)
        for i, j in pairs
        if not _strayed(old[i].words - new[j].words, added)
        and not _strayed(new[j].words - old[i].words, dropped)
    ]


def same_row(one: Unit, other: Unit) -> bool:
    """Whether two table rows have the same name in their first cell."""
    if not (one.kind is other.kind is BlockKind.TABLE and one.text.count("\n") == 1):
        return False
    first, second = (cells(unit.text.lstrip(" \t>|"))[0].strip() for unit in (one, other))
    return first == second and any(character.isalpha() for character in first)


def _all_words(run: Run, leaving_out: set[int]) -> Shingles:
    return frozenset().union(*(unit.words for k, unit in enumerate(run) if k not in leaving_out))


def _strayed(words: Shingles, elsewhere: Shingles) -> bool:
    return len(words & elsewhere) >= max(_STRAYED, len(words) / 2)
