"""What is known of a vault's past, from the moment at which a proposal read its notes.

No copy of the vault is kept from then. The journal, the history and the index each know a part.
"""

import os
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice, pairwise
from typing import TypeVar

from notetree.errors import ConflictError, InputError, NotetreeError
from notetree.search import searchable
from notetree.text.words import words
from notetree.vault.change import MemorySnapshot
from notetree.vault.successors import Successors, is_started_anew
from notetree_bridge.errors import ApiError
from notetree_bridge.proposals.operations import open_for_change_set
from notetree_bridge.search.index import SECTION_BITS, VaultIndex
from notetree_bridge.store.records import Proposal
from notetree_plugin.discovery import open_vault_history
from notetree_plugin.disk.vault import on_disk
from notetree_plugin.history.approval_logs import is_log_path
from notetree_plugin.history.follow import route_between
from notetree_plugin.history.states import States
from notetree_plugin.journal.guards import require_like_filters
from notetree_plugin.journal.renames import RecordedChanges

T = TypeVar("T")
# A search for some lines asks for this many phrases, of this many words.
_PHRASES, _PHRASE_WORDS = 300, 3
# It takes this many sections for each phrase, and in the end this many notes.
_HITS, _NOTES = 12, 40
# How far back the history is searched for a proposal that recorded no commit.
_COMMITS = 2000
# A git that hangs must not hold up an approval.
_PATIENCE_SECONDS = 5
# Files are stamped by a clock that can lag by a tick.
_TICK_SECONDS = 0.01


class Since:
    """What has happened since a proposal's base, for one request. Nothing is read until asked."""

    def __init__(self, index: VaultIndex, proposal: Proposal) -> None:
        self.index, self._root = index, index.vault.root
        self._at_ms, self._heads = proposal.base_ms or proposal.created_ms, proposal.base_heads
        self._texts: dict[str, bytes | None] = {}
        self._committed: dict[str, bytes | None] = {}
        self._is_history_hung = False

    @cached_property
    def journal(self) -> RecordedChanges:
        return self.index.renames.since(self._at_ms / 1000)

    def read(self, path: str) -> bytes | None:
        """Return a file as it is now, or None if it is not there or no proposal may name it."""
        if path not in self._texts:
            self._texts[path] = None
            with suppress(InputError):
                self._texts[path] = open_for_change_set(self.index.vault, path)
        return self._texts[path]

    def may_follow(self, old: str, new: str) -> bool:
        """Say whether text that was proposed for `old` may go to `new`, and may name it."""
        with suppress(InputError, ConflictError):
            open_for_change_set(self.index.vault, new)
            was, now = (on_disk(self._root, one).relative_to(self._root) for one in (old, new))
            require_like_filters(self._root, [(was.as_posix(), now.as_posix())])
            return True
        return False

    @cached_property
    def knows_all_notes(self) -> bool:
        """Say whether the index has read every note. Until then, no text is known to be unique."""
        with suppress(ApiError), self.index.complete():
            return True
        return False

    def notes_with(self, lines: Iterable[str], but: str) -> list[str]:
        """Return the notes that have the most of some lines, or none if only `but` has changed."""
        if self._sightings is not None and all(
            path == but or is_log_path(path) for path in self._sightings
        ):
            return []
        unread = [] if self.knows_all_notes else [*filter(self.is_changed, self.index.unread())]
        query = (
            "SELECT DISTINCT path FROM (SELECT rowid AS number FROM words WHERE words MATCH ? "
            f"ORDER BY rowid DESC LIMIT {_HITS}) JOIN files ON id = number >> {SECTION_BITS}"
        )
        votes = Counter(row[0] for one in _phrases(lines) for row in self.index.rows(query, one))
        found = [path for path, _ in votes.most_common(_NOTES)] + unread
        return [path for path in found if path != but and self.read(path)]

    def is_changed(self, path: str) -> bool:
        """Say whether the file at a path may have come or changed since."""
        if self._sightings is not None:
            return path in self._sightings
        times = self._times(path)
        return bool(times) and (times[0][1] >= self._earliest or self._was_renamed(path))

    def new_among(self, paths: Collection[str]) -> list[str]:
        """Return those files that are known not to have been there, under any recorded name."""
        names = {path: self.journal.first_name(path) for path in paths if self.is_changed(path)}
        sightings = self._sightings or {}
        names = {path: name for path, name in names.items() if not sightings.get(name)}
        committed = self._in_first_commit(names.values())

        def is_new(path: str, name: str) -> bool:
            if committed.get(name) is not None:
                return False
            return name in committed or name in sightings or self._was_renamed(path)

        return [path for path, name in names.items() if is_new(path, name)]

    def earlier_texts(self, paths: Collection[str]) -> dict[str, bytes]:
        """Return what some notes held then, where that is recorded. A new one held nothing."""
        found = {path: self.journal.first_text(path) for path in paths}
        unknown = {path: self.journal.first_name(path) for path in paths if found[path] is None}
        committed = self._in_first_commit(unknown.values())
        found |= {path: committed.get(name) for path, name in unknown.items()}
        found |= dict.fromkeys(self.new_among(unknown), b"")
        return {path: data for path, data in found.items() if data is not None}

    def last_committed(self, path: str, base: bytes) -> tuple[str, bytes] | None:
        """Return the name and text that the commits since have left the file `path` with."""

        def ask(states: States, first: str, head: str) -> tuple[str, bytes] | None:
            name, is_found, route = path, False, route_between(states.repository, first, head)
            for old, new in pairwise([*route, head]):
                if not (version := states.version(old, name)):
                    continue
                # Until the proposal's own note is committed, the name may be another note's.
                is_found = is_found or not is_started_anew(
                    MemorySnapshot({name: base}),
                    MemorySnapshot({name: states.content(version, name)}),
                    name,
                )
                if is_found and not states.version(new, name):
                    before, after = states.surroundings(old, new)()
                    whole = partial(states.snapshot, old)
                    name = Successors(before, after, whole).file(name) or name
            version = states.version(head, name) if is_found else None
            return (name, states.content(version, name)) if version else None

        return self._ask_history(ask)

    @cached_property
    def _sightings(self) -> dict[str, bool] | None:
        return self.index.changes_since(self._at_ms)

    @property
    def _earliest(self) -> float:
        return self._at_ms / 1000 - _TICK_SECONDS

    def _times(self, path: str) -> list[tuple[float, float]]:
        """Return the times of modification and of change of a file, and of its folders."""
        file = on_disk(self._root, path)
        with suppress(OSError):
            found = map(os.lstat, (file, *file.parents[: path.count("/")]))
            return [(one.st_mtime, one.st_ctime) for one in found]
        return []

    def _was_renamed(self, path: str) -> bool:
        """Say whether a file or one of its folders has changed since, without being written."""
        return any(
            written < self._at_ms / 1000 and changed >= self._earliest and changed > written
            for written, changed in self._times(path)
        )

    def _in_first_commit(self, paths: Iterable[str]) -> dict[str, bytes | None]:
        """Return what HEAD then had at these paths, and maybe others. Without history, nothing."""

        def ask(states: States, first: str, _head: str) -> dict[str, bytes | None]:
            versions = {path: states.version(first, path) for path in wanted}
            return {
                path: states.content(one, path) if one else None for path, one in versions.items()
            }

        if wanted := {*paths} - self._committed.keys():
            self._committed |= self._ask_history(ask) or {}
        return self._committed

    def _ask_history(self, ask: Callable[[States, str, str], T]) -> T | None:
        """Call `ask` with the commits that HEAD was on then and is on now, if they can be read."""
        answers: list[T] = []

        def run() -> None:
            # Closed folders are seen here, so that a move into one is not taken for a deletion.
            with suppress(NotetreeError, OSError), open_vault_history(self._root, ()) as states:
                head = states.repository.find_commit("HEAD")
                if head and (first := self._first_commit(states, head)):
                    answers.append(ask(states, first, head))

        if self._heads != {} and not self._is_history_hung:
            (thread := threading.Thread(target=run, daemon=True)).start()
            thread.join(_PATIENCE_SECONDS)
            self._is_history_hung = thread.is_alive()
        return answers[0] if answers else None

    def _first_commit(self, states: States, head: str) -> str | None:
        repository = states.repository
        if self._heads is not None:
            recorded = self._heads.get(repository.kind)
            return repository.find_commit(recorded) if recorded else None
        commits = islice(repository.commits(head), _COMMITS)
        second = self._at_ms // 1000
        return next((one.id for one in commits if one.committed.timestamp() < second), None)


def _phrases(lines: Iterable[str]) -> list[str]:
    """Return queries for runs of words, from all over the lines. Some outlast any small edit."""
    runs = [
        " ".join(found[start : start + _PHRASE_WORDS])
        for found in (words(searchable(line)) for line in lines)
        for start in range(max(len(found) - _PHRASE_WORDS + 1, bool(found)))
    ]
    runs = [*dict.fromkeys(runs)]
    return [f'"{run}"' for run in runs[:: len(runs) // _PHRASES + 1]]
