"""How alike two texts are, and which of many texts are most alike."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product

from notetree.text.align import Pair
from notetree.text.words import nfc, words

Shingles = frozenset[str]

# Above this many possible pairs, only texts that share a rare shingle are compared.
_ALL_PAIRS = 400
_RARE = 8
_CANDIDATES = 5


def shingles(text: str) -> Shingles:
    """Words and pairs of neighbouring words. Words alone make any two long texts look alike."""
    found = words(nfc(text).lower())
    return frozenset((*found, *map(" ".join, pairwise(found))))


def likeness(one: Shingles, other: Shingles) -> float:
    """From 0 for nothing in common to 1 for the same words."""
    return 2 * len(one & other) / (len(one) + len(other)) if one and other else 0.0


def overlap(one: Shingles, other: Shingles) -> float:
    """The share of the shorter text that the longer one holds."""
    return len(one & other) / min(len(one), len(other)) if one and other else 0.0


def best_pairs(
    old: Sequence[Shingles], new: Sequence[Shingles], score: Callable[[int, int], float]
) -> list[Pair]:
    """Pair positions one to one, best score first. A score of 0 forbids a pair."""
    scored = [(-score(i, j), abs(i - j), i, j) for i, j in _candidates(old, new)]
    partners: dict[int, int] = {}
    taken = set()
    for negated, _, i, j in sorted(scored):
        if negated and i not in partners and j not in taken:
            partners[i] = j
            taken.add(j)
    return sorted(partners.items())


def _candidates(old: Sequence[Shingles], new: Sequence[Shingles]) -> Iterator[Pair]:
    if len(old) * len(new) <= _ALL_PAIRS:
        yield from product(range(len(old)), range(len(new)))
        return
    holders: dict[str, list[int]] = defaultdict(list)
    for j, text in enumerate(new):
        for shingle in text:
            holders[shingle].append(j)
    for i, text in enumerate(old):
        held = (holders.get(shingle, ()) for shingle in text)
        votes = Counter(j for found in held if len(found) <= _RARE for j in found)
        # Ties go to the position, since the order of a set varies from run to run.
        ranked = sorted((-count, abs(i - j), j) for j, count in votes.items())
        yield from ((i, j) for _, _, j in ranked[:_CANDIDATES])
