"""What the domain needs to know of a place where notes live."""

from collections.abc import Mapping
from typing import Protocol


class Snapshot(Protocol):
    """One state of a vault."""

    @property
    def versions(self) -> Mapping[str, str]:
        """Each file's path, and a token that is equal wherever the content is."""

    def is_note(self, path: str) -> bool:
        """Whether it is an ordinary file whose name says that it may be a note, map or graph."""

    def read(self, path: str) -> bytes:
        """A note's bytes, or `NotetreeError`."""
