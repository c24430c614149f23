"""Find the text that a proposal's author read, if the note has changed since.

The proposal is merged from that text. Taken from the note as it is, it would undo the later edits.
"""

import threading
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from notetree.contracts.source import names_state
from notetree.errors import InputError, RepositoryError
from notetree.markdown.parse import is_note_path
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree_bridge.clock import now_ms
from notetree_bridge.search.history import VaultHistory
from notetree_bridge.store.records import Base, FileEdit
from notetree_plugin.journal.renames import JournaledRenames

_KEPT_CHARACTERS, _KEPT_TEXTS = 16_000_000, 4000
# How far back the history is searched.
_COMMITS, _BYTES = 200, 4_000_000


class EarlierText(NamedTuple):
    text: str
    # A time at which the note held it.
    at_ms: int
    # If it comes from history: its commit, under the key `git` or `muse`.
    heads: dict[str, str] | None = None


class EarlierStates:
    """The known texts of one vault's notes: those lately served, in memory, and those in history.

    A served text is found again only for the account that read it, which has it anyway.
    """

    def __init__(self, history: VaultHistory) -> None:
        self._history, self._lock = history, threading.Lock()
        self._served, self._size = OrderedDict[tuple[str, str, str], EarlierText](), 0

    def remember(self, account: str, path: str, state_id: str, text: str) -> None:
        """Record that an account is being served the text which a note holds now."""
        with self._lock:
            if known := self._served.pop((account, path, state_id), None):
                self._size -= len(known.text)
            self._served[account, path, state_id] = EarlierText(text, now_ms())
            self._size += len(text)
            while self._size > _KEPT_CHARACTERS or len(self._served) > _KEPT_TEXTS:
                self._size -= len(self._served.popitem(last=False)[1].text)

    def find(self, account: str, path: str, state_id: str, now: str | None) -> EarlierText | None:
        """Return the text with this id, or None if that is unknown or is the note's text `now`.

        A served text comes first even if the id fits `now`, since an id ignores YAML comments.
        """
        if served := self._served.get((account, path, state_id)):
            return None if served.text == now else served
        if not (names_state(state_id, now) or names_state(state_id, None)):
            with suppress(RepositoryError, InputError):
                return self._committed(path, state_id)
        return None

    def _committed(self, path: str, state_id: str) -> EarlierText | None:
        with self._history.states() as states:
            repository, seen, size = states.repository, set[str](), 0
            head = repository.find_commit("HEAD")
            for commit in islice(repository.commits(head) if head else (), _COMMITS):
                if size > _BYTES:
                    break
                if (version := states.version(commit.id, path)) and version not in seen:
                    seen.add(version)
                    size += len(data := states.content(version, path))
                    if names_state(state_id, text := decode_note(data)):
                        # This raises if that note has since been deleted or closed.
                        self._history.as_it_stood(states, path, commit.id)
                        at_ms = min(round(commit.authored.timestamp() * 1000), now_ms())
                        return EarlierText(text, at_ms, {repository.kind: commit.id})
        return None


class NamedBases:
    """The states that the operations of one proposal name, and the texts found for them."""

    def __init__(self, earlier: EarlierStates, account: str) -> None:
        self._earlier, self._account = earlier, account
        self._named: dict[str, str] = {}
        self._found: dict[str, EarlierText] = {}
        self._fits: list[bool] = []

    def expect(self, path: str, state_id: str) -> None:
        """Announce a note's state before any operation opens it. The first for a path counts."""
        self._named.setdefault(path, state_id)

    def as_read(self, path: str, data: bytes | None) -> bytes | None:
        """Return a note in its announced state, if that is known. Otherwise return its `data`."""
        if path in self._named and is_note_path(path):
            now = None if data is None else decode_note(data)
            if found := self._earlier.find(self._account, path, self._named[path], now):
                self._found[path] = found
                return encoded(found.text, encoding_of(data or b""))
        return data

    def check(self, state_id: str, base: bytes | None) -> None:
        """Record whether a state that an operation names is the `base` which its note got."""
        self._fits.append(names_state(state_id, None if base is None else decode_note(base)))

    @property
    def standing(self) -> Base:
        return Base.ASSUMED if not self._fits else Base.NAMED if all(self._fits) else Base.STALE

    def earliest(self, edits: Iterable[FileEdit], renames: JournaledRenames) -> EarlierText | None:
        """Return the oldest text that was found. The merge follows what has moved since its time.

        Return None if a note that was opened later has a name which another note gave up in
        between, as its edit would then follow that other note.
        """
        if not self._found:
            return None
        oldest = min(self._found, key=lambda path: self._found[path].at_ms)
        between = renames.since(self._found[oldest].at_ms / 1000)
        others = {edit.old_path for edit in edits if edit.old_path} - {oldest}
        return None if any(between.last_name(p) != p for p in others) else self._found[oldest]
