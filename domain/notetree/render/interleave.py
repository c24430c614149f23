"""Combine the old and the new version of a sequence into one list, to display both at once.

The entries are a note's blocks, or a table's rows or columns. The result has every old entry in the
old order and every new one in the new order. So an entry that moved is there twice: where it left,
and where it arrived.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from notetree.text.align import Pair, equal_pairs, gaps, heaviest_ascending
from notetree.text.words import Shingles, best_pairs, likeness, shingles
from notetree.tree.matcher import RELATED, SIMILAR

# Three words and their two pairs. So short a text can be reworded with no word left in common.
_FEW_SHINGLES = 5


class Fate(StrEnum):
    """What happened to a block, row or column between the old version and the new.

    KEPT means that it kept its place, though its text may have changed. An entry that moved is LEFT
    at its old place and ARRIVED at its new one.
    """

    KEPT = "kept"
    ADDED = "added"
    REMOVED = "removed"
    ARRIVED = "arrived"
    LEFT = "left"


class OverlayStep(NamedTuple):
    """One block, row or column in a diff that shows two versions merged into one sequence.

    Its `fate` says whether it was kept, added, removed or moved. `old` and `new` are its indexes in
    the two versions, or None where a version lacks it.
    """

    fate: Fate
    old: int | None
    new: int | None

    @property
    def is_gone(self) -> bool:
        """Return whether this block, row or column of a diff was removed or moved away."""
        return self.fate in (Fate.REMOVED, Fate.LEFT)

    def css_class(self, is_changed: bool) -> str:
        """Return the CSS class that shows what happened to this block, row or column in a diff.

        It is "added" or "removed", or "arrived" or "left" for the two ends of a move. One that kept
        its place gets "changed" if `is_changed`, and otherwise "".
        """
        if self.fate is not Fate.KEPT:
            return self.fate
        return "changed" if is_changed else ""


@dataclass(frozen=True)
class Clues:
    """The features by which a block, row or column is matched with its other version."""

    # Equal for entries that did not change.
    content: Hashable
    # Such as a column's header. It counts only if no other changed entry has it.
    name: Hashable
    text: str
    # Entries of different families are never versions of each other.
    family: str = ""
    # True for a heading. If a landmark and other entries swap places, the others count as moved.
    is_landmark: bool = False

    @cached_property
    def shingles(self) -> Shingles:
        """Return the words and adjacent word pairs of `text`, by which similarity is measured."""
        return shingles(self.text)


def interleaved(old: Sequence[Clues], new: Sequence[Clues]) -> list[OverlayStep]:
    """Return one sequence that shows both the `old` and `new` blocks, rows or columns of a diff.

    Each step says whether its entry was kept, added, removed or moved. A moved entry has two steps,
    at its old and its new position. Between two kept entries, those that were removed or moved away
    come before those that arrived.
    """
    pairing = _Pairing(old, new)
    new_of, kept = pairing.new_of, pairing.kept()
    old_of = {j: i for i, j in new_of.items()}
    steps: list[OverlayStep] = []
    old_done = new_done = 0
    for i, j in (*kept, (len(old), len(new))):
        for k in range(old_done, i):
            steps.append(OverlayStep(Fate.LEFT if k in new_of else Fate.REMOVED, k, new_of.get(k)))
        for k in range(new_done, j):
            steps.append(OverlayStep(Fate.ARRIVED if k in old_of else Fate.ADDED, old_of.get(k), k))
        steps.append(OverlayStep(Fate.KEPT, i, j))
        old_done, new_done = i + 1, j + 1
    return steps[:-1]


def move_remarks(steps: Sequence[OverlayStep], ways: tuple[str, str]) -> list[str]:
    """Return a label for each of `steps`, the blocks, rows or columns of a diff in display order.

    A moved one gets a label such as "moved up" at its old place, and "moved here" at its new place.
    All others get "", as do all but the first of several that moved together. `ways` names the two
    directions, such as ("up", "down").
    """
    backward, forward = ways
    remarks, passed = [], 0
    for position, step in enumerate(steps):
        fate, old, new = step
        before = steps[position - 1] if position else None
        if old is None or new is None or fate is Fate.KEPT or before == (fate, old - 1, new - 1):
            remarks.append("")
        elif fate is Fate.ARRIVED:
            remarks.append("moved here")
        else:
            remarks.append(f"moved {forward if new >= passed else backward}")
        passed += not step.is_gone
    return remarks


class _Pairing:
    """Matches the old blocks, table rows or columns of a diff with their new versions.

    It tries equal content, then equal names, then similar text, and then position. `new_of` maps
    each matched old index to its new index.
    """

    def __init__(self, old: Sequence[Clues], new: Sequence[Clues]) -> None:
        self._old, self._new = old, new
        self.new_of = dict(equal_pairs([e.content for e in old], [e.content for e in new]))
        self._taken = {*self.new_of.values()}
        everywhere = range(len(old)), range(len(new))
        self._pair_equal(*self._unpaired(*everywhere))
        self._pair_named(*self._unpaired(*everywhere))
        for place in self._places():
            self._pair_alike(*place, least=SIMILAR)
        self._pair_alike(*self._unpaired(*everywhere), least=SIMILAR)
        for place in self._places():
            self._pair_alike(*place, least=RELATED)
        for place in self._places():
            self._pair_short(*place)

    def kept(self) -> list[Pair]:
        """Return (old index, new index) for each matched entry of a diff that did not move.

        These are the largest set of matches that are in the same order in both versions, with
        entries such as headings preferred. They are returned in that order.
        """
        pairs = sorted(self.new_of.items())
        weights = [len(pairs) if self._new[j].is_landmark else 1 for _, j in pairs]
        ascending = heaviest_ascending([j for _, j in pairs], weights)
        return [pairs[k] for k in sorted(ascending)]

    def _pair(self, i: int, j: int) -> None:
        """Record that the old entry `i` matches the new entry `j`."""
        self.new_of[i] = j
        self._taken.add(j)

    def _unpaired(self, old: range, new: range) -> tuple[list[int], list[int]]:
        """Return the indexes in `old`, and those in `new`, that are not yet matched."""
        return [i for i in old if i not in self.new_of], [j for j in new if j not in self._taken]

    def _places(self) -> Iterator[tuple[list[int], list[int]]]:
        """Yield (old indexes, new indexes) of a diff's unmatched entries, one gap at a time.

        A gap lies between two matched entries that did not move, or at either end.
        """
        for i, i_end, j, j_end in gaps(self.kept(), len(self._old), len(self._new)):
            yield self._unpaired(range(i, i_end), range(j, j_end))

    def _pair_equal(self, gone: list[int], come: list[int]) -> None:
        """Match old and new entries of a diff, such as blocks, with equal, non-blank content.

        `gone` and `come` are the indexes of the old and the new entries that are still unmatched.
        """
        waiting = defaultdict[Hashable, deque[int]](deque)
        for j in come:
            waiting[self._new[j].content].append(j)
        for i in gone:
            # A horizontal rule that is removed here and added elsewhere does not count as moved.
            if self._old[i].text.strip() and (equal := waiting[self._old[i].content]):
                self._pair(i, equal.popleft())

    def _pair_named(self, gone: list[int], come: list[int]) -> None:
        """Match old and new entries of a diff that have the same name, such as a column's header.

        `gone` and `come` are the indexes of the old and the new entries that are still unmatched.
        The name must occur just once in each, and both entries must be of one kind.
        """
        old_counts = Counter(self._old[i].name for i in gone)
        new_counts = Counter(self._new[j].name for j in come)
        named = {self._new[j].name: j for j in come}
        for i in gone:
            name = self._old[i].name
            is_only = name and old_counts[name] == 1 == new_counts[name]
            if is_only and self._old[i].family == self._new[named[name]].family:
                self._pair(i, named[name])

    def _pair_alike(self, gone: list[int], come: list[int], least: float) -> None:
        """Match old and new entries of a diff whose texts have a similarity of `least` or more.

        `gone` and `come` are the indexes of the old and the new entries that are still unmatched.
        If `least` is low, only matches that keep their order are made, as a faint likeness shows no
        move.
        """
        if not (gone and come):
            return
        old, new = [self._old[i] for i in gone], [self._new[j] for j in come]

        def score(i: int, j: int) -> float:
            """Return the text similarity of a diff's old entry `i` and its new entry `j`.

            Return 0 if that is below the minimum `least`, or if the entries are of different kinds.
            """
            alike = likeness(old[i].shingles, new[j].shingles)
            return alike if alike >= least and old[i].family == new[j].family else 0

        pairs = best_pairs([e.shingles for e in old], [e.shingles for e in new], score)
        if least < SIMILAR:
            # A faint likeness is no evidence of a move.
            pairs = [pairs[k] for k in heaviest_ascending([j for _, j in pairs], [1] * len(pairs))]
        for i, j in pairs:
            self._pair(gone[i], come[j])

    def _pair_short(self, gone: list[int], come: list[int]) -> None:
        """Match very short old and new entries of a diff, such as blocks, by their position.

        `gone` and `come` are the indexes of the old and the new entries still unmatched at one
        place. If they are equally many, the nth of each are matched, provided that both are short
        and of one kind.
        """
        if len(gone) != len(come):
            return
        for i, j in zip(gone, come, strict=True):
            old, new = self._old[i], self._new[j]
            is_short = max(len(old.shingles), len(new.shingles)) <= _FEW_SHINGLES
            if is_short and old.family == new.family:
                self._pair(i, j)
