"""Remember when the index saw files come, change and go."""

from collections import deque
from collections.abc import Iterable, Set
from itertools import takewhile

from notetree_bridge.clock import now_ms

_KEPT = 100_000


class Sightings:
    """The latest changes since the index listed the vault. Use it under the index's lock."""

    def __init__(self) -> None:
        # Each has a time, a path, and whether a file was listed there until then.
        self._seen = deque[tuple[int, str, bool]](maxlen=_KEPT)
        self._began_ms = now_ms()
        # It differs after each change.
        self.version = object()

    def add(self, paths: Iterable[str], listed_before: Set[str]) -> None:
        for path in paths:
            self._seen.append((now_ms(), path, path in listed_before))
            self.version = object()

    def since(self, at_ms: int) -> dict[str, bool] | None:
        """Return each path that changed after a time, and whether it had a file at that time.

        Return None if that time is earlier than what is remembered.
        """
        if at_ms < (self._seen[0][0] if len(self._seen) == _KEPT else self._began_ms):
            return None
        later = takewhile(lambda one: one[0] > at_ms, reversed(self._seen))
        return {path: was_listed for _, path, was_listed in later}
