"""Lay two versions of a sequence over each other: a note's blocks, or a table's rows or columns.

The result has every old entry in the old order and every new one in the new order. So an entry
that moved is there twice: where it left, and where it arrived.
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
    KEPT = "kept"
    ADDED = "added"
    REMOVED = "removed"
    ARRIVED = "arrived"
    LEFT = "left"


class OverlayStep(NamedTuple):
    """One place in the result, with the entry's position in each version that has it."""

    fate: Fate
    old: int | None
    new: int | None

    @property
    def is_gone(self) -> bool:
        """Whether only the old version has the entry at this place."""
        return self.fate in (Fate.REMOVED, Fate.LEFT)

    def css_class(self, is_changed: bool) -> str:
        """Return the entry's CSS class: its fate, or "changed" or "" if it kept its place."""
        if self.fate is not Fate.KEPT:
            return self.fate
        return "changed" if is_changed else ""


@dataclass(frozen=True)
class Clues:
    """What an entry is recognised by."""

    # Equal for entries that did not change.
    content: Hashable
    # Such as a column's header. It counts only if no other changed entry has it.
    name: Hashable
    text: str
    # Entries of different families are never versions of each other.
    family: str = ""
    # Where a landmark and other entries change places, it is the others that moved.
    is_landmark: bool = False

    @cached_property
    def shingles(self) -> Shingles:
        return shingles(self.text)


def interleaved(old: Sequence[Clues], new: Sequence[Clues]) -> list[OverlayStep]:
    """Return the steps that show both versions. At each place, what went precedes what came."""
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
    """Return a remark for each step, which is empty unless a run of moved entries starts there.

    `ways` names the two directions, the one towards the start first.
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
    """Pairs the entries by evidence, strongest first."""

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
        """Return the most pairs that keep their order. The others have moved."""
        pairs = sorted(self.new_of.items())
        weights = [len(pairs) if self._new[j].is_landmark else 1 for _, j in pairs]
        ascending = heaviest_ascending([j for _, j in pairs], weights)
        return [pairs[k] for k in sorted(ascending)]

    def _pair(self, i: int, j: int) -> None:
        self.new_of[i] = j
        self._taken.add(j)

    def _unpaired(self, old: range, new: range) -> tuple[list[int], list[int]]:
        return [i for i in old if i not in self.new_of], [j for j in new if j not in self._taken]

    def _places(self) -> Iterator[tuple[list[int], list[int]]]:
        """Yield the unpaired entries between each two kept pairs."""
        for i, i_end, j, j_end in gaps(self.kept(), len(self._old), len(self._new)):
            yield self._unpaired(range(i, i_end), range(j, j_end))

    def _pair_equal(self, gone: list[int], come: list[int]) -> None:
        waiting = defaultdict[Hashable, deque[int]](deque)
        for j in come:
            waiting[self._new[j].content].append(j)
        for i in gone:
            # A rule that went here and one that came there are no move.
            if self._old[i].text.strip() and (equal := waiting[self._old[i].content]):
                self._pair(i, equal.popleft())

    def _pair_named(self, gone: list[int], come: list[int]) -> None:
        old_counts = Counter(self._old[i].name for i in gone)
        new_counts = Counter(self._new[j].name for j in come)
        named = {self._new[j].name: j for j in come}
        for i in gone:
            name = self._old[i].name
            is_only = name and old_counts[name] == 1 == new_counts[name]
            if is_only and self._old[i].family == self._new[named[name]].family:
                self._pair(i, named[name])

    def _pair_alike(self, gone: list[int], come: list[int], least: float) -> None:
        if not (gone and come):
            return
        old, new = [self._old[i] for i in gone], [self._new[j] for j in come]

        def score(i: int, j: int) -> float:
            alike = likeness(old[i].shingles, new[j].shingles)
            return alike if alike >= least and old[i].family == new[j].family else 0

        pairs = best_pairs([e.shingles for e in old], [e.shingles for e in new], score)
        if least < SIMILAR:
            # A faint likeness is no evidence of a move.
            pairs = [pairs[k] for k in heaviest_ascending([j for _, j in pairs], [1] * len(pairs))]
        for i, j in pairs:
            self._pair(gone[i], come[j])

    def _pair_short(self, gone: list[int], come: list[int]) -> None:
        if len(gone) != len(come):
            return
        for i, j in zip(gone, come, strict=True):
            old, new = self._old[i], self._new[j]
            is_short = max(len(old.shingles), len(new.shingles)) <= _FEW_SHINGLES
            if is_short and old.family == new.family:
                self._pair(i, j)
