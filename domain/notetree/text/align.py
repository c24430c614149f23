"""Find what two sequences have in common, at a cost that stays close to linear in their length."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from operator import lt
from typing import NamedTuple, TypeVar

from rapidfuzz.distance import LCSseq, Levenshtein

T = TypeVar("T")
# An index in the old sequence, and the matching index in the new sequence.
Pair = tuple[int, int]

# An exact alignment costs the product of the two lengths, so longer input is aligned in windows of
# this many items.
_WINDOW = 3000
# Finding shared runs costs the number of lines times the number of differences. This limit on that
# product is about a second of work.
_MAX_RUN_COST = 5_000_000_000


class Hunk(NamedTuple):
    """One difference between two sequences, as index ranges.

    `old[old_start:old_end]` became `new[new_start:new_end]`. Either range may be empty.
    """

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def equal_pairs(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Pair]:
    """Return the ascending (old index, new index) pairs of a longest common subsequence.

    For very long input the subsequence is long, but may not be the longest.
    """
    numbers: dict[Hashable, int] = {}
    left = [numbers.setdefault(item, len(numbers)) for item in old]
    right = [numbers.setdefault(item, len(numbers)) for item in new]
    if len(left) * len(right) <= _WINDOW**2:
        return _exact_pairs(left, right)
    anchors = _unique_pairs(left, right)
    pairs = list(anchors)
    for i, i_end, j, j_end in gaps(anchors, len(left), len(right)):
        if i < i_end and j < j_end:
            pairs += [(i + a, j + b) for a, b in _windowed_pairs(left[i:i_end], right[j:j_end])]
    return sorted(pairs)


def common_prefix_length(first: Sequence[object], second: Sequence[object]) -> int:
    """Return how many items at the start of two sequences are equal."""
    differing = (k for k, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def shared_runs(texts: Sequence[str]) -> list[tuple[list[int], int]]:
    """Find the runs of whole lines that all of `texts` have in common.

    Each run is returned as (its start offset in each text, its length), in characters. Unlike
    `equal_pairs` this does no work in Python for each line. It returns no runs if two texts differ
    in too many lines to compare quickly.
    """
    first, runs = texts[0].split("\n"), [([0], len(texts[0]))]
    for text in texts[1:]:
        runs = list(_overlaps(runs, list(_equal_blocks(first, text.split("\n")))))
    return runs


def _equal_blocks(old: list[str], new: list[str]) -> Iterator[tuple[int, int, int]]:
    """Yield each run of equal lines as (old offset, new offset, length), all in characters.

    Yield nothing if the two lists of lines differ too much to compare quickly.
    """
    max_distance = _MAX_RUN_COST // max(len(old), len(new))
    distance = Levenshtein.distance(old, new, score_cutoff=max_distance, score_hint=64)
    if distance > max_distance:
        return
    old_done = new_done = old_offset = new_offset = 0
    for i, j, count in Levenshtein.editops(old, new, score_hint=distance).as_matching_blocks():
        old_offset += sum(map(len, old[old_done:i])) + i - old_done
        new_offset += sum(map(len, new[new_done:j])) + j - new_done
        old_done, new_done, lines = i, j, old[i : i + count]
        # rapidfuzz compares only hashes, so the lines themselves are compared here. The text after
        # the last newline is not a whole line, and is left out.
        if lines and lines == new[j : j + count]:
            whole = lines[:-1] if i + count == len(old) or j + count == len(new) else lines
            yield old_offset, new_offset, sum(map(len, whole)) + len(whole)


def _overlaps(
    runs: list[tuple[list[int], int]], blocks: list[tuple[int, int, int]]
) -> Iterator[tuple[list[int], int]]:
    """Narrow the `runs` of lines that some texts share to the parts that one more text has too.

    A run is (its start offset in each text so far, its length), and each yielded run has one more
    offset. `blocks` are what the first and the new text share, as (offset in the first, offset in
    the new, length).
    """
    k = 0
    for starts, length in runs:
        while k < len(blocks) and blocks[k][0] < starts[0] + length:
            i, j, size = blocks[k]
            low, high = max(i, starts[0]), min(i + size, starts[0] + length)
            if low < high:
                yield [*(start + low - starts[0] for start in starts), j + low - i], high - low
            if i + size > high:
                break
            k += 1


def hunks(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Hunk]:
    """Return the differences between two sequences in order, like a diff's hunks."""
    return list(gaps(equal_pairs(old, new), len(old), len(new)))


def gaps(pairs: Sequence[Pair], old_length: int, new_length: int) -> Iterator[Hunk]:
    """Yield the unmatched index ranges before, between and after the matched `pairs`.

    `pairs` are (old index, new index) in ascending order.
    """
    old_start = new_start = 0
    for i, j in (*pairs, (old_length, new_length)):
        if i > old_start or j > new_start:
            yield Hunk(old_start, i, new_start, j)
        old_start, new_start = i + 1, j + 1


def unpaired(items: Iterable[T], others: Iterable[T], key: Callable[[T], Hashable]) -> list[T]:
    """Return the `items` that are left when each of `others` cancels one item with an equal `key`.

    The earliest items are cancelled first: `a b a c` against `a c` leaves `b a`.
    """
    counts, left = Counter(map(key, others)), []
    for item in items:
        item_key = key(item)
        counts[item_key] -= 1
        if counts[item_key] < 0:
            left.append(item)
    return left


def heaviest_ascending(values: Sequence[int], weights: Sequence[int]) -> set[int]:
    """Return the indexes of the increasing subsequence of `values` with the greatest total weight.

    The values must be distinct. With equal weights this is a longest increasing subsequence.
    """
    if all(map(lt, values, values[1:])):
        return set(range(len(values)))
    # `best[k]` is (total weight, last index) of the best subsequence so far that ends with the
    # value `tops[k]`. The values and the totals both ascend.
    tops: list[int] = []
    best: list[tuple[int, int]] = []
    previous: list[int] = []
    for position, (value, weight) in enumerate(zip(values, weights, strict=True)):
        start = end = bisect_left(tops, value)
        total, before = best[start - 1] if start else (0, -1)
        total += weight
        previous.append(before)
        while end < len(best) and best[end][0] <= total:
            end += 1
        tops[start:end], best[start:end] = [value], [(total, position)]
    chosen = set()
    position = best[-1][1] if best else -1
    while position >= 0:
        chosen.add(position)
        position = previous[position]
    return chosen


def _exact_pairs(old: list[int], new: list[int]) -> list[Pair]:
    """Return the index pairs of a longest common subsequence, at quadratic cost."""
    return [
        (block.a + step, block.b + step)
        for block in LCSseq.editops(old, new).as_matching_blocks()
        for step in range(block.size)
    ]


def _unique_pairs(old: list[int], new: list[int]) -> list[Pair]:
    """Return (old index, new index) for items that are unique in each list and keep their order.

    These are the anchors of a patience diff.
    """
    old_counts, new_counts = Counter(old), Counter(new)
    place = {item: j for j, item in enumerate(new) if new_counts[item] == 1 == old_counts[item]}
    pairs = [(i, place[item]) for i, item in enumerate(old) if item in place]
    return [pairs[k] for k in sorted(heaviest_ascending([j for _, j in pairs], [1] * len(pairs)))]


def _windowed_pairs(old: list[int], new: list[int]) -> list[Pair]:
    """Return the (old index, new index) pairs of a common subsequence, found one window at a time.

    Only the first half of each window's pairs is kept, since the later pairs were chosen without
    seeing the items after the window.
    """
    pairs: list[Pair] = []
    i = j = 0
    while (len(old) - i) * (len(new) - j) > _WINDOW**2:
        found = _exact_pairs(old[i : i + _WINDOW], new[j : j + _WINDOW])
        if len(found) > _WINDOW // 20:
            pairs += [(i + a, j + b) for a, b in found[: len(found) // 2]]
            i, j = pairs[-1][0] + 1, pairs[-1][1] + 1
        elif len(old) - i > len(new) - j:
            i += _WINDOW // 2
        else:
            j += _WINDOW // 2
    return pairs + [(i + a, j + b) for a, b in _exact_pairs(old[i:], new[j:])]
