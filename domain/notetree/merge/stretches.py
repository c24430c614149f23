"""Walk three sequences in step, from one item that all of them keep to the next."""

from collections.abc import Iterator, Sequence

from notetree.threeway import Sides, T


def stretches(
    versions: Sides[Sequence[T]], in_ours: dict[int, int], in_theirs: dict[int, int]
) -> Iterator[tuple[Sides[int], Sides[Sequence[T]], Sides[T] | None]]:
    """Where each stretch starts, what it holds, and the kept item after it. The last has none.

    `in_ours` and `in_theirs` say, in ascending order, where the base's items now stand.
    """
    base, ours, theirs = versions
    kept = [(i, j, in_theirs[i]) for i, j in in_ours.items() if i in in_theirs]
    b = o = t = 0
    for i, j, k in (*kept, (len(base), len(ours), len(theirs))):
        item = Sides(base[i], ours[j], theirs[k]) if i < len(base) else None
        yield Sides(b, o, t), Sides(base[b:i], ours[o:j], theirs[t:k]), item
        b, o, t = i + 1, j + 1, k + 1
