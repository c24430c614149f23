"""Work out what in one state of a vault is what in another: files first, then sections."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from notetree.diff.migrations import find_migrations
from notetree.diff.model import DiffWarning, WarningCode
from notetree.diff.renames import Versions, pair_files
from notetree.diff.sections import Migrations
from notetree.documents import is_attachment, read_document
from notetree.errors import NotetreeError
from notetree.markdown.model import Note, Section
from notetree.markdown.parse import parse_note
from notetree.snapshot import Snapshot
from notetree.text.encoding import decode_note
from notetree.tree.match import Matching, match_trees

# Wraps a loop over paths, to show how far it has come. It is told what the loop does.
Tracker = Callable[[list[str], str], Iterable[str]]


def untracked(paths: list[str], _activity: str) -> Iterable[str]:
    return paths


@dataclass(frozen=True, slots=True)
class Readings:
    """The notes at some paths of two snapshots, and why any could not be read."""

    old: dict[str, Note]
    new: dict[str, Note]
    warnings: dict[str, DiffWarning]


@dataclass(frozen=True, slots=True)
class Correspondence:
    """The changed files, each under its new path, or its old one if it is gone.

    `pairs` and `matchings` hold the readable notes. One that came or went pairs with an empty note.
    """

    notes: Readings
    files: dict[str, Versions]
    pairs: dict[str, tuple[Note, Note]]
    matchings: dict[str, Matching[Section]]
    migrations: Migrations


def differing_paths(old: Snapshot, new: Snapshot) -> list[str]:
    return sorted({path for path, _ in old.versions.items() ^ new.versions.items()})


def correspond(
    old: Snapshot, new: Snapshot, changed: list[str], track: Tracker = untracked
) -> Correspondence:
    notes = _read(old, new, track(changed, "Reading notes"))
    files = {v.new or v.old or "": v for v in pair_files(changed, old, new, notes.old, notes.new)}
    pairs = {
        path: (notes.old[was] if was else _empty(path), notes.new[now] if now else _empty(path))
        for path, (was, now) in files.items()
        if (was is None or was in notes.old) and (now is None or now in notes.new)
    }
    matchings = {
        path: match_trees(pairs[path][0].root, pairs[path][1].root)
        for path in track(list(pairs), "Matching sections")
    }
    return Correspondence(notes, files, pairs, matchings, find_migrations(matchings, files))


def find_renames(old: Snapshot, new: Snapshot) -> dict[str, str]:
    """Each renamed file's new path, by its old one. No note is read unless it has to be."""
    paths = sorted(old.versions.keys() ^ new.versions.keys())
    files = pair_files(paths, old, new, {}, {})
    gone, come = ([v[side] for v in files if not v[1 - side]] for side in (0, 1))
    if gone and come:
        rest = [path for path in gone + come if path]
        notes = _read(old, new, rest)
        files += pair_files(rest, old, new, notes.old, notes.new)
    return {was: now for was, now in files if was and now}


def _read(old: Snapshot, new: Snapshot, paths: Iterable[str]) -> Readings:
    found = Readings({}, {}, {})
    for path in paths:
        for snapshot, notes in ((old, found.old), (new, found.new)):
            if path in snapshot.versions and snapshot.is_note(path):
                try:
                    notes[path] = read_document(decode_note(snapshot.read(path)), path)
                except NotetreeError as error:
                    # A bad note stops nothing, but a broken repository does.
                    if error.code == "REPOSITORY_ERROR":
                        raise
                    if is_attachment(path, error):
                        continue
                    message = f"in the old version, {error}" if snapshot is old else str(error)
                    found.warnings[path] = DiffWarning(
                        WarningCode.UNREADABLE_NOTE, path, message, cause=error.code
                    )
    return found


def _empty(path: str) -> Note:
    return parse_note("", path)
