"""Decide which files of three states of a vault are one file."""

from collections.abc import Iterator

from notetree.diff.correspondence import find_renames
from notetree.errors import NotetreeError
from notetree.merge.model import Sides
from notetree.snapshot import Snapshot
from notetree.text.encoding import decode_note
from notetree.text.likeness import likeness, shingles

# Below this, a note beside an exact copy of its old self was started anew, and not edited.
_STILL_ITSELF = 0.8


def identities(snapshots: Sides[Snapshot]) -> Iterator[Sides[str | None]]:
    """The three paths of each file. None where a state lacks it."""
    base, ours, theirs = (snapshot.versions for snapshot in snapshots)
    our_names = _renames(snapshots.base, snapshots.ours, snapshots.theirs)
    their_names = _renames(snapshots.base, snapshots.theirs, snapshots.ours)
    our_own, their_own = set(ours), set(theirs)
    for path in base:
        our, their = our_names.get(path, path), their_names.get(path, path)
        our_own.discard(our)
        their_own.discard(their)
        yield Sides(path, our if our in ours else None, their if their in theirs else None)
    for path in sorted(our_own | their_own):
        yield Sides(None, path if path in our_own else None, path if path in their_own else None)


def _renames(base: Snapshot, side: Snapshot, other: Snapshot) -> dict[str, str]:
    """Those that matter, because the other side touched the file or took its new name."""
    touched = {path for path, _ in base.versions.items() - other.versions.items()}
    added = side.versions.keys() - base.versions.keys()
    wanted = {
        path
        for path in added
        if other.versions.get(path, side.versions[path]) != side.versions[path]
    }
    found = find_renames(base, side) if wanted or touched - side.versions.keys() else {}
    renames = {was: now for was, now in found.items() if was in touched or now in wanted}
    copies = {side.versions[path]: path for path in sorted(added - set(found.values()))}
    for path in sorted(touched & side.versions.keys()):
        if base.versions[path] in copies and _is_started_anew(base, side, path):
            renames[path] = copies.pop(base.versions[path])
    # One blank note is not another one under a new name.
    return {was: now for was, now in renames.items() if _text(base, was) != ""}


def _is_started_anew(base: Snapshot, side: Snapshot, path: str) -> bool:
    """As when an inbox is filed away under another name, and a fresh one takes its place."""
    old, new = _text(base, path), _text(side, path)
    return (
        bool(old)
        and new is not None
        and likeness(shingles(old or ""), shingles(new)) < _STILL_ITSELF
    )


def _text(snapshot: Snapshot, path: str) -> str | None:
    try:
        return decode_note(snapshot.read(path)).strip() if snapshot.is_note(path) else None
    except NotetreeError:
        return None
