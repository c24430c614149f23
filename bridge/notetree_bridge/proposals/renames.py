"""Tell which of the renames that were made in one pass each changed file depends on.

A reviewer may approve some renames of a set, and gets only the repairs that belong to those.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from notetree.vault.change import Change
from notetree.vault.link_index import link_key
from notetree.vault.rearrange import spells_path
from notetree_bridge.search.neighbourhood import Contents, Neighbourhood


class Rename(NamedTuple):
    old: str
    new: str
    # The number of its operation.
    number: int


def causes_of(
    change: Change, batch: Sequence[Rename], before: Contents, near: Neighbourhood
) -> dict[str, set[int]]:
    """Return the numbers of the operations behind each file's new name and links, by its path.

    A path between two files that both move depends on both, even if it stays as it is.
    """
    by_name, causes = defaultdict[str, set[int]](set), {one.new: {one.number} for one in batch}
    for old, new, number in batch:
        for key in near.keys(old, before[old]).names | near.keys(new, before[old]).names:
            by_name[key].add(number)
    for path in causes.keys() | change.files.keys():
        old, own = change.old_path(path), causes.get(path, set())
        was = near.links(old, before[old])
        now = near.links(path, change.files[path].after) if path in change.files else was
        pairs = zip(was, now, strict=True)
        keys = {link_key(a) for a, b in pairs if a != b or (own and spells_path(a))}
        # A link to a heading changes with a link in that heading, and then any rename may be why.
        causes[path] = own.union(*(by_name[key] for key in keys)) or {one.number for one in batch}
    return causes
