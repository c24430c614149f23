"""Bring a stash back onto a branch that has moved on.

Muse keeps the whole tree and not the commit under it, so its own `stash pop` would undo whatever
was committed or merged since. We note that commit, and merge.
"""

from typing import Any

from notetree.merge.markers import Markers
from notetree.merge.model import Sides
from notetree_plugin.muse.host import Host
from notetree_plugin.muse.merging import Merged, merge_manifests
from notetree_plugin.muse.store import Manifest, Store

STASHES = "stash.json"
# For the time of each stash, the commit that it was made on.
_BASES = "notetree/stash-bases.v1.json"


def stashes(store: Store) -> list[dict[str, Any]]:
    found = store.read_json(STASHES, "stash") if (store.folder / STASHES).exists() else []
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


def note_base(store: Store) -> None:
    """For the newest stash."""
    times, known = [str(entry.get("stashed_at")) for entry in stashes(store)], _bases(store)
    bases = {time: known.get(time) for time in times[1:]} | {times[0]: store.head()}
    store.write_json(store.folder / _BASES, bases)


def merge_stash(
    store: Store, host: Host, stashed_at: str, stash: Manifest, head: Manifest
) -> Merged:
    """With no base on record, whatever differs counts as written by both."""
    base = store.manifest(_bases(store).get(stashed_at))
    return merge_manifests(
        store, host, Sides(base, head, stash), Markers(ours="HEAD", theirs="stash")
    )


def _bases(store: Store) -> dict[str, str | None]:
    found = store.read_json(_BASES, "record of stashes") if (store.folder / _BASES).exists() else {}
    return found if isinstance(found, dict) else {}
