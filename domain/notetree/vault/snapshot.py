"""One state of a vault, wherever its files are kept."""

from collections.abc import Callable, Container, Iterable, Mapping
from typing import Protocol

from notetree.errors import InputError
from notetree.paths import is_dotted
from notetree.text.encoding import decode_note

# Wraps a loop over paths, to show how far it has come. It is told what the loop does.
Tracker = Callable[[list[str], str], Iterable[str]]


class Snapshot(Protocol):
    """One state of a vault."""

    @property
    def versions(self) -> Mapping[str, str]:
        """Each file's path, and a token that is equal wherever the content is."""

    def is_note(self, path: str) -> bool:
        """Whether it is an ordinary file whose name says that it may be a note, map or graph."""

    def read(self, path: str) -> bytes:
        """A note's bytes, or `NotetreeError`."""


class Subset:
    """Some files of a snapshot."""

    def __init__(self, whole: Snapshot, paths: Container[str]) -> None:
        self.versions = {path: one for path, one in whole.versions.items() if path in paths}
        self.is_note, self.read = whole.is_note, whole.read
        self.stored_names = stored_names(whole)


def stored_names(snapshot: Snapshot) -> Mapping[str, str]:
    """Return how the disk or the repository spells each path, if the snapshot knows."""
    return getattr(snapshot, "stored_names", {})


def without_dot_files(snapshot: Snapshot) -> Snapshot:
    """Return a snapshot without its dot-files and dot-folders, which no link leads to or from."""
    dotted = {*filter(is_dotted, snapshot.versions)}
    return Subset(snapshot, snapshot.versions.keys() - dotted) if dotted else snapshot


def without_progress(paths: list[str], _activity: str) -> Iterable[str]:
    return paths


def differing_paths(old: Snapshot, new: Snapshot) -> list[str]:
    return sorted({path for path, _ in old.versions.items() ^ new.versions.items()})


def text_at(snapshot: Snapshot, path: str) -> str | None:
    """None if it is no note, map or graph that can be read."""
    try:
        return decode_note(snapshot.read(path)) if snapshot.is_note(path) else None
    except InputError:
        return None
