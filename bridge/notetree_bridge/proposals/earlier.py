"""Find the state of a note that a stale proposal was made from.

Compared with the note as it is, such a proposal would seem to undo whatever was edited since.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from notetree.contracts.source import names_state
from notetree.errors import InputError, RepositoryError
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree_bridge.search.history import VaultHistory

# From a path and a state id to the text.
FindState = Callable[[str, str], str | None]

_KEPT_CHARACTERS, _KEPT_TEXTS = 16_000_000, 4000
# How far back the history is searched.
_COMMITS, _BYTES = 200, 4_000_000


class EarlierStates:
    """Of one vault: the notes that were served last, which stay in memory, and its history.

    A served text is found again only for the account that read it, which has it anyway.
    """

    def __init__(self, history: VaultHistory) -> None:
        self._history, self._lock = history, threading.Lock()
        self._served, self._size = OrderedDict[tuple[str, str, str], str](), 0

    def remember(self, account: str, path: str, state_id: str, text: str) -> None:
        with self._lock:
            self._size += len(text) - len(self._served.pop((account, path, state_id), ""))
            self._served[account, path, state_id] = text
            while self._size > _KEPT_CHARACTERS or len(self._served) > _KEPT_TEXTS:
                self._size -= len(self._served.popitem(last=False)[1])

    def find(self, account: str, path: str, state_id: str) -> str | None:
        if (text := self._served.get((account, path, state_id))) is None:
            with suppress(RepositoryError, InputError):
                return self._committed(path, state_id)
        return text

    def _committed(self, path: str, state_id: str) -> str | None:
        with self._history.states() as states:
            head, seen, size = states.repository.find_commit("HEAD"), set[str](), 0
            for commit in islice(states.repository.commits(head) if head else (), _COMMITS):
                if (version := states.version(commit.id, path)) is None or size > _BYTES:
                    break
                if version not in seen:
                    seen.add(version)
                    size += len(data := states.content(version, path))
                    if names_state(state_id, text := decode_note(data)):
                        # This raises if the name was another note's then.
                        self._history.as_it_stood(states, path, commit.id)
                        return text
        return None


def as_it_was_read(find: FindState, path: str, state_id: str, now: bytes | None) -> bytes | None:
    """The note in that state, if that can be found. Otherwise it is as it is `now`."""
    if names_state(state_id, None):
        return None
    text = find(path, state_id)
    return now if text is None else encoded(text, encoding_of(now or b""))
