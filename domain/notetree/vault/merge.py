"""Merge three states of a vault: follow each file through renames, then merge its content."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from notetree.errors import NotetreeError
from notetree.text.encoding import decode_note
from notetree.text.words import likeness, shingles
from notetree.threeway import Sides, changed, is_settled
from notetree.tree.node import OURS, THEIRS, HeadingPath, place
from notetree.vault.correspondence import Snapshot, correspond, differing_paths, find_renames

# A stored version to keep, or new content.
Content = str | bytes

# Below this, a note beside an exact copy of its old self was started anew, and not edited.
_STILL_ITSELF = 0.8

# A section of the base: its note, and its position there.
_Section = tuple[str, int]


class FileOutcome(NamedTuple):
    """`content` is None if the file is to go."""

    content: Content | None
    problem: str | None = None
    # Their version, if it has to be kept beside ours for a person to choose.
    rival: Content | None = None


@dataclass(frozen=True, slots=True)
class ContestedFile:
    """A file that both sides changed. A side that lacks it has None for its path."""

    path: str
    paths: Sides[str | None]
    snapshots: Sides[Snapshot]

    @property
    def versions(self) -> Sides[str | None]:
        return Sides(*(path and side.versions[path] for path, side in self._places()))

    @property
    def is_note(self) -> bool:
        return all(side.is_note(path) for path, side in self._places() if path)

    def read(self) -> Sides[bytes]:
        return Sides(*(side.read(path) if path else b"" for path, side in self._places()))

    def _places(self) -> Iterator[tuple[str | None, Snapshot]]:
        return zip(self.paths, self.snapshots, strict=True)


@dataclass(slots=True)
class VaultMerge:
    """The whole merged tree. Even with conflicts, it holds all that either side wrote."""

    files: dict[str, Content] = field(default_factory=dict)
    conflicts: dict[str, str] = field(default_factory=dict)
    # Where the other version of a path was put, if both could not stand there.
    set_aside: dict[str, str] = field(default_factory=dict)

    def flag(self, path: str, problem: str) -> None:
        self.conflicts[path] = "; ".join(filter(None, (self.conflicts.get(path), problem)))


def merge_vault(
    snapshots: Sides[Snapshot], settle: Callable[[ContestedFile], FileOutcome]
) -> VaultMerge:
    """`settle` decides each file that both sides changed."""
    merged = VaultMerge()
    rivals: list[tuple[str, Content]] = []
    for paths in corresponding_paths(snapshots):
        path = changed(*paths) or paths.ours or paths.theirs
        if path is None:
            continue
        outcome = _merge_file(ContestedFile(path, paths, snapshots), settle)
        if outcome.problem:
            merged.flag(path, outcome.problem)
        if outcome.rival is not None:
            rivals.append((path, outcome.rival))
        if outcome.content is None:
            continue
        if merged.files.setdefault(path, outcome.content) != outcome.content:
            merged.flag(path, "two different files would have this name")
            ours_is_later = paths.ours == path
            rivals.append((path, merged.files[path] if ours_is_later else outcome.content))
            if ours_is_later:
                merged.files[path] = outcome.content
    for path, problem in sections_moved_apart(snapshots):
        merged.flag(path, problem)
    folders = {folder for path in merged.files for folder in _folders(path)}
    for path in sorted(folders & merged.files.keys()):
        merged.flag(path, "it is a file on one side and a folder on the other")
        rivals.append((path, merged.files.pop(path)))
    for path, content in rivals:
        spare = next(p for p in _spare_names(path) if p not in merged.files and p not in folders)
        merged.files[spare], merged.set_aside[spare] = content, path
        merged.flag(path, f"the other version is {posixpath.basename(spare)}")
    return merged


def undecided(file: ContestedFile, problem: str) -> FileOutcome:
    """A conflict that keeps every version which a side still has."""
    _, ours, theirs = file.versions
    return FileOutcome(ours or theirs, problem, ours and theirs)


def _merge_file(file: ContestedFile, settle: Callable[[ContestedFile], FileOutcome]) -> FileOutcome:
    paths, versions = file.paths, file.versions
    if is_settled(*versions):
        outcome = FileOutcome(changed(*versions))
    else:
        try:
            outcome = settle(file)
        except NotetreeError as error:
            if error.code not in ("NOT_TEXT", "LIMIT_EXCEEDED", "INVALID_INPUT"):
                raise
            outcome = undecided(file, f"both changed it, and {error}")
    if is_settled(*paths):
        return outcome
    if paths.ours and paths.theirs:
        problem = f"the other side renamed {paths.base} to {paths.theirs}"
        return outcome._replace(problem="; ".join(filter(None, (problem, outcome.problem))))
    return undecided(file, f"one side renamed {paths.base} to this, and the other deleted it")


def _folders(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _spare_names(path: str) -> Iterator[str]:
    stem, suffix = posixpath.splitext(path)
    yield f"{stem} (other version){suffix}"
    yield from (f"{stem} (other version {number}){suffix}" for number in count(2))


def corresponding_paths(snapshots: Sides[Snapshot]) -> Iterator[Sides[str | None]]:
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


def sections_moved_apart(snapshots: Sides[Snapshot]) -> Iterator[tuple[str, str]]:
    """Sections that one side moved to another note, and the other moved elsewhere or deleted.

    Yields the note that each is in now, and what is wrong.
    """
    base = snapshots.base
    changed = {side: differing_paths(base, snapshots[side]) for side in (OURS, THEIRS)}
    shared = sorted(set(changed[OURS]) & set(changed[THEIRS]) & base.versions.keys())
    if not any(len(paths) > 1 for paths in changed.values()):
        return
    # Matching only the shared notes is cheap, and mostly shows that nothing left on both sides.
    ours, theirs = (_sections_moved_out(base, snapshots[side], shared) for side in changed)
    if not ours.keys() & theirs.keys():
        return
    ours, theirs = (
        _sections_moved_out(base, snapshots[side], paths) for side, paths in changed.items()
    )
    for section in sorted(ours.keys() & theirs.keys()):
        (name, one), (_, other) = ours[section], theirs[section]
        for here, there in ((one, other), (other, one)) if one != other else ():
            if here:
                fate = f"moved it to {there}" if there else "deleted it"
                yield here, f"{place(name)} came here from {section[0]}, but the other side {fate}"


def _sections_moved_out(
    base: Snapshot, side: Snapshot, paths: list[str]
) -> dict[_Section, tuple[HeadingPath, str | None]]:
    """Each section that is no longer in its note, with the note that it is in now, if any."""
    found = correspond(base, side, paths)
    return {
        (was, position): (section.heading_path, found.migrations.departed_to.get(section))
        for path, matching in found.matchings.items()
        if (was := found.files[path].old)
        for position, section in enumerate(matching.old.nodes)
        if section not in matching.new_of
    }
