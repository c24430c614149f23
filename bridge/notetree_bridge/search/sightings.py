"""The search index's recent history: when it saw each file added, changed or removed."""

from collections import deque
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import NamedTuple

from notetree_bridge.clock import now_ms

_KEPT = 100_000


class ListedFile(NamedTuple):
    """The size and checksum that the search index had for a file."""

    size: int
    # None if the index had not read it yet.
    checksum: int | None


class Sightings:
    """A bounded log of the file changes that the search index has seen.

    Use it only while holding the index's lock.
    """

    def __init__(self) -> None:
        # Each item is a time, a path, and the file that was at that path before, or None.
        self._seen = deque[tuple[int, str, ListedFile | None]](maxlen=_KEPT)
        self._began_ms = now_ms()
        # Replaced at each change, so that a caller can tell whether anything has changed.
        self.version = object()

    def add(self, paths: Iterable[str], before: Mapping[str, ListedFile]) -> None:
        """Record that the files at `paths` changed just now.

        `before` has the size and checksum that each had until now. A new file is not in it.
        """
        for path in paths:
            self._seen.append((now_ms(), path, before.get(path)))
            self.version = object()

    def since(self, at_ms: int) -> dict[str, ListedFile | None] | None:
        """Map each path seen to change after `at_ms` to its size and checksum at that time.

        The value is None for a path that had no file at that time. Return None in place of the dict
        if changes are not remembered as far back as `at_ms`.
        """
        if at_ms < (self._seen[0][0] if len(self._seen) == _KEPT else self._began_ms):
            return None
        later = takewhile(lambda change: change[0] > at_ms, reversed(self._seen))
        return {path: listed for _, path, listed in later}
