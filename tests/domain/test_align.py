import random
from itertools import combinations, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from notetree.text.align import equal_pairs, heaviest_ascending


@pytest.mark.parametrize("alphabet", [3, 1_000_000], ids=["repetitive", "distinct"])
def test_long_sequences_are_aligned_well(alphabet):
    chance = random.Random(1)
    old = [chance.randrange(alphabet) for _ in range(12_000)]
    new = [item for item in old if chance.random() > 0.02]
    pairs = equal_pairs(old, new)
    assert all(old[i] == new[j] for i, j in pairs)
    assert all(a < c and b < d for (a, b), (c, d) in pairwise(pairs))
    assert len(pairs) > 0.99 * len(new)


@given(st.permutations(range(6)), st.lists(st.integers(0, 5), min_size=6, max_size=6))
def test_no_ascending_run_is_heavier(values, weights):
    def ascends(positions):
        return all(values[a] < values[b] for a, b in pairwise(positions))

    chosen = sorted(heaviest_ascending(values, weights))
    runs = (run for size in range(7) for run in combinations(range(6), size) if ascends(run))
    assert ascends(chosen)
    assert sum(weights[k] for k in chosen) == max(sum(weights[k] for k in run) for run in runs)
