"""Merge three states of a vault: follow each file through renames, then merge its content."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from notetree.errors import NotetreeError
from notetree.merge.departures import clashing_departures
from notetree.merge.identities import identities
from notetree.merge.model import Sides, changed, is_settled
from notetree.snapshot import Snapshot

# A stored version to keep, or new content.
Content = str | bytes


class FileOutcome(NamedTuple):
    """`content` is None if the file is to go."""

    content: Content | None
    problem: str | None = None
    # Their version, if it has to be kept beside ours for a person to choose.
    rival: Content | None = None


@dataclass(frozen=True, slots=True)
class Dispute:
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


def merge_vault(snapshots: Sides[Snapshot], settle: Callable[[Dispute], FileOutcome]) -> VaultMerge:
    """`settle` decides each file that both sides changed."""
    merged = VaultMerge()
    rivals: list[tuple[str, Content]] = []
    for paths in identities(snapshots):
        path = changed(*paths) or paths.ours or paths.theirs
        if path is None:
            continue
        outcome = _merge_file(Dispute(path, paths, snapshots), settle)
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
    for path, problem in clashing_departures(snapshots):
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


def undecided(dispute: Dispute, problem: str) -> FileOutcome:
    """A conflict that keeps every version which a side still has."""
    _, ours, theirs = dispute.versions
    return FileOutcome(ours or theirs, problem, ours and theirs)


def _merge_file(file: Dispute, settle: Callable[[Dispute], FileOutcome]) -> FileOutcome:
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
