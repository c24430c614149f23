"""Remember when the index saw files come, change and go."""

from collections import deque
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import NamedTuple

from notetree_bridge.clock import now_ms

_KEPT = 100_000


class ListedFile(NamedTuple):
    """What the index had listed at a path."""

    size: int
    # None if the index had not read it yet.
    checksum: int | None


class Sightings:
    """The latest changes since the index listed the vault. Use it under the index's lock."""

    def __init__(self) -> None:
        # Each has a time, a path, and the file that was listed there until then.
        self._seen = deque[tuple[int, str, ListedFile | None]](maxlen=_KEPT)
        self._began_ms = now_ms()
        # This is another object after each change.
        self.version = object()

    def add(self, paths: Iterable[str], before: Mapping[str, ListedFile]) -> None:
        """Record that the `paths` have changed just now. Those in `before` had a file."""
        for path in paths:
            self._seen.append((now_ms(), path, before.get(path)))
            self.version = object()

    def since(self, at_ms: int) -> dict[str, ListedFile | None] | None:
        """Return each path that changed after a time, and the file that it had at that time.

        Return None if that time is earlier than what is remembered.
        """
        if at_ms < (self._seen[0][0] if len(self._seen) == _KEPT else self._began_ms):
            return None
        later = takewhile(lambda change: change[0] > at_ms, reversed(self._seen))
        return {path: listed for _, path, listed in later}
