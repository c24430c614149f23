"""The interface to one state of a vault, such as a commit or the working tree, and its helpers."""

from collections.abc import Callable, Container, Iterable, Mapping
from typing import Protocol

from notetree.errors import InputError
from notetree.paths import is_dotted
from notetree.text.encoding import decode_note

# Wraps a loop over paths to show its progress. It is given the paths and a description of the work.
Tracker = Callable[[list[str], str], Iterable[str]]


class Snapshot(Protocol):
    """Read-only access to the files of one state of a vault, like a commit or the working tree."""

    @property
    def versions(self) -> Mapping[str, str]:
        """Return a map from each file's path to a token for its content, such as a hash."""

    def is_note(self, path: str) -> bool:
        """Return whether `path` is a regular file named like a note or another supported document.

        Such documents include mind maps and project graphs in JSON.
        """

    def read(self, path: str) -> bytes:
        """Return the bytes of the file `path`. Raise `NotetreeError` if it cannot be read."""


class Subset:
    """A view of the snapshot `whole` that lists only the files at `paths`."""

    def __init__(self, whole: Snapshot, paths: Container[str]) -> None:
        self.versions = {path: version for path, version in whole.versions.items() if path in paths}
        self.is_note, self.read = whole.is_note, whole.read
        self.stored_names = stored_names(whole)


def stored_names(snapshot: Snapshot) -> Mapping[str, str]:
    """Return a map from paths in `snapshot` to their spelling on disk or in the repository.

    The two can differ in Unicode form. The map is empty if the snapshot does not record spellings.
    """
    return getattr(snapshot, "stored_names", {})


def without_dot_files(snapshot: Snapshot) -> Snapshot:
    """Return a snapshot without its dot-files and dot-folders, which no link leads to or from."""
    dotted = {*filter(is_dotted, snapshot.versions)}
    return Subset(snapshot, snapshot.versions.keys() - dotted) if dotted else snapshot


def without_progress(paths: list[str], _activity: str) -> Iterable[str]:
    """Return `paths` unchanged. This is the `Tracker` that shows no progress."""
    return paths


def differing_paths(old: Snapshot, new: Snapshot) -> list[str]:
    """Return the sorted paths of the files added, deleted or modified from `old` to `new`."""
    return sorted({path for path, _ in old.versions.items() ^ new.versions.items()})


def text_at(snapshot: Snapshot, path: str) -> str | None:
    """Return the text of the note or other supported document, such as a mind map, at `path`.

    Return None if the file is missing, is of another kind, or cannot be read as text.
    """
    try:
        return decode_note(snapshot.read(path)) if snapshot.is_note(path) else None
    except InputError:
        return None
