"""Subtract one list from another by a key, counting repeated items and keeping their order."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T")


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
