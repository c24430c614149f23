"""Merge the order of things that have names: frontmatter keys, and the members of a set."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import TypeVar

from notetree.merge.model import Sides

K = TypeVar("K", bound=Hashable)


def merged_order(names: Sides[Sequence[K]]) -> list[K]:
    """Every name of the three. A new one follows what it followed on its side, ours first."""
    rank = {name: k for k, name in enumerate(names.base)}
    kept = [[rank[name] for name in side if name in rank] for side in names[1:]]
    reordered = min((ranks for ranks in kept if ranks != sorted(ranks)), default=[])
    order = _with_additions([names.base[k] for k in reordered], [names.base])
    return _with_additions(order, names[1:])


def _with_additions(order: list[K], sides: Sequence[Sequence[K]]) -> list[K]:
    placed = set(order)
    following: dict[K | None, list[K]] = defaultdict(list)
    for side in sides:
        follows = None
        additions: dict[K | None, list[K]] = defaultdict(list)
        for name in side:
            if name in placed:
                follows = name
            else:
                additions[follows].append(name)
        # Additions at the end stay there, in the order of the sides, even after a deletion.
        if order and follows is not None and len(sides) > 1:
            at_end = additions.pop(follows, [])
            additions[order[-1]] += at_end
        for neighbour, added in additions.items():
            following[neighbour] += added
    merged = [*following[None], *(n for name in order for n in (name, *following[name]))]
    return list(dict.fromkeys(merged))
