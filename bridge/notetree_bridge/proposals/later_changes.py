"""Find out what has changed in a vault since a proposal's *base time*, when its notes were read.

No copy of the vault is kept from that time. The journal, the history and the search index each know
a part, and the index forgets its part when the server stops. Modification times are never used,
since checkouts, sync tools and copies set them freely.
"""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cached_property, partial
from itertools import pairwise
from typing import TypeVar

from notetree.errors import ConflictError, InputError, NotetreeError
from notetree.markdown.parse import is_note_path
from notetree.search import index_words
from notetree.vault.applied import with_stamps_of
from notetree.vault.change import MemorySnapshot
from notetree.vault.successors import Successors, is_started_anew
from notetree_bridge.proposals.draft_files import open_for_change_set
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.keys import SECTION_BITS, checksum_of
from notetree_bridge.search.sightings import ListedFile
from notetree_bridge.store.records import Proposal
from notetree_plugin.discovery import open_vault_history
from notetree_plugin.disk.vault import on_disk
from notetree_plugin.history.approval_logs import is_log_path
from notetree_plugin.history.follow import route_between
from notetree_plugin.history.states import States
from notetree_plugin.journal.guards import require_like_filters
from notetree_plugin.journal.renames import RecordedChanges

T = TypeVar("T")
# A search for some lines asks for about this many phrases at most, each of this many words.
_PHRASES, _PHRASE_WORDS = 300, 3
# The most sections that one phrase may find, and the most notes that a whole search returns.
_HITS, _NOTES = 12, 40
# A git that hangs must not hold up an approval.
_PATIENCE_SECONDS = 5


class LaterChanges:
    """Answers questions about what has changed in the vault since a proposal's notes were read.

    It reads lazily and caches the answers, so use one instance for only one request.
    """

    def __init__(self, index: VaultIndex, proposal: Proposal) -> None:
        self.index, self._root = index, index.vault.root
        self._at_ms, self._heads = proposal.base_ms or proposal.created_ms, proposal.base_heads
        edits = proposal.texts.edits if proposal.texts else ()
        self._edited_paths = {edit.old_path for edit in edits if not edit.is_repair}
        self._texts: dict[str, bytes | None] = {}
        self._committed: dict[str, bytes | None] = {}
        self._is_history_hung = False

    @cached_property
    def journal(self) -> RecordedChanges:
        """Return the file changes, such as renames, that notetree has logged since the proposal.

        The log (the journal) has what its own commands and approvals did, but no edits by hand.
        """
        return self.index.renames.since(self._at_ms / 1000)

    def read(self, path: str) -> bytes | None:
        """Return the current bytes at `path`, or None if missing or off limits to proposals."""
        if path not in self._texts:
            self._texts[path] = None
            with suppress(InputError):
                self._texts[path] = open_for_change_set(self.index.vault, path)
        return self._texts[path]

    def may_follow(self, old: str, new: str) -> bool:
        """Return whether a proposal's edit of `old` may be applied to `new`, where its text moved.

        Return False if `new` is off limits to proposals, as in a hidden folder, or if the two paths
        have different git filters. A reply must then not reveal the name `new` either.
        """
        with suppress(InputError, ConflictError):
            open_for_change_set(self.index.vault, new)
            was, now = (on_disk(self._root, path).relative_to(self._root) for path in (old, new))
            require_like_filters(self._root, [(was.as_posix(), now.as_posix())])
            return True
        return False

    def notes_with(self, lines: Iterable[str], except_path: str) -> list[str]:
        """Search the index for notes with phrases from `lines`, and return the best few paths.

        `except_path` is left out. Return [] at once if the index knows that no other note has
        changed since the proposal. Raise a 503 while the index is being built.
        """
        if self._sightings is not None and all(
            path == except_path or is_log_path(path) for path in self._sightings
        ):
            return []
        query = (
            "SELECT DISTINCT path FROM (SELECT rowid AS number FROM words WHERE words MATCH ? "
            f"ORDER BY rowid DESC LIMIT {_HITS}) JOIN files ON id = number >> {SECTION_BITS}"
        )
        with self.index.complete(needs_links=False):
            votes = Counter(
                row[0] for phrase in _phrases(lines) for row in self.index.rows(query, phrase)
            )
        return [
            path for path, _ in votes.most_common(_NOTES) if path != except_path and self.read(path)
        ]

    def changed_among(self, paths: Collection[str]) -> list[str]:
        """Return those of `paths` that may have been created or changed since the proposal."""
        if self._sightings is not None:
            return [path for path in paths if path in self._sightings]
        committed = self._in_first_commit(paths)
        return [path for path in paths if committed.get(path) != self.read(path)]

    def maybe_new_among(self, paths: Collection[str]) -> list[str]:
        """Return those of `paths` whose files may have been created since the proposal.

        A file is left out if it is known to have existed then, even under another name.
        """
        sightings = self._sightings
        names = {
            path: self.journal.first_name(path)
            for path in paths
            if sightings is None or path in sightings
        }
        names = {path: name for path, name in names.items() if not self._listed_then(name)}
        committed = self._in_first_commit(names.values())
        return [path for path, name in names.items() if committed.get(name) is None]

    def is_new(self, path: str) -> bool:
        """Return whether the note at `path` has surely appeared only since the proposal was made.

        It may have been created, or be one of the proposal's own notes under a new name. Return
        False if it existed then, if it could be some other note that was renamed by hand, or if the
        search index has not been watching the vault since then.
        """
        if self._sightings is None or not self.maybe_new_among([path]):
            return False
        if not self.index.vault.scope.holds(self.journal.first_name(path)):
            return False
        # It may still be another note that was renamed by hand and perhaps edited. Each vanished
        # note of about its size may be that one, unless it is known to have gone elsewhere.
        read = ((name, self.read(name)) for name in self._sightings)
        present = {n: ListedFile(len(data), checksum_of(data)) for n, data in read if data}
        found = present.pop(path, ListedFile(0, None))
        known = {*self._edited_paths, *map(self.journal.first_name, (path, *present))}
        vanished = {
            listed
            for name, listed in self._sightings.items()
            if listed and is_note_path(name) and name not in known and not self.is_there(name)
        }
        if found in map(self._listed_then, filter(None, self._edited_paths)):
            # It has the exact bytes of a note of the proposal, so only a twin leaves a doubt.
            return vanished.isdisjoint((found, found._replace(checksum=None)))
        unexplained = vanished.difference(present.values())
        return not any(found.size / 2 <= listed.size <= found.size * 2 for listed in unexplained)

    def is_there(self, path: str) -> bool:
        """Return whether a file exists at `path` now, even in a folder that the server hides."""
        return on_disk(self._root, path).is_file()

    def earlier_texts(self, paths: Collection[str]) -> dict[str, bytes]:
        """Return the bytes that each of `paths` had when the proposal was made, where known.

        A note that was surely created later maps to b"".
        """
        names = {path: self.journal.first_name(path) for path in paths}
        committed = self._in_first_commit(names.values())
        found = {path: b"" for path in paths if self.is_new(path)}
        for path, name in names.items():
            # The note may have had changes that were not committed.
            if (data := committed.get(name)) is not None and self.had(path, data):
                found[path] = data
        return found

    def had(self, path: str, data: bytes) -> bool:
        """Return whether `path` is known to have held `data` when the proposal was made.

        The search index records a file's old size and checksum only when it sees the file change.
        So a file that has not changed since gives False.
        """
        listed = self._listed_then(self.journal.first_name(path))
        return listed == (len(data), checksum_of(data))

    def last_committed(self, path: str, base: bytes) -> tuple[str, bytes] | None:
        """Follow the file that held `base` at `path` through renames committed since the proposal.

        Return its path and bytes in HEAD, or None if it is gone or the history cannot tell.
        """

        def ask(states: States, first: str, head: str) -> tuple[str, bytes] | None:
            """Follow a file's renames from commit `first`, and return (path, bytes) at `head`.

            Return None if it is gone, or if no commit had a text like the proposal's base at its
            path.
            """
            name, is_found, route = path, False, route_between(states.repository, first, head)
            for old, new in pairwise([*route, head]):
                if not (version := states.version(old, name)):
                    continue
                # Until the proposal's own note is committed, the name may be another note's.
                is_found = is_found or _is_similar(name, base, states.content(version, name))
                if is_found and not states.version(new, name):
                    before, after = states.surroundings(old, new)()
                    whole = partial(states.snapshot, old)
                    name = Successors(before, after, whole).file(name) or name
            version = states.version(head, name) if is_found else None
            return (name, states.content(version, name)) if version else None

        return self._ask_history(ask)

    def committed_then(self, path: str) -> bytes | None:
        """Return the bytes that HEAD had at `path` when the proposal was made.

        Return None if it had no such file, or the history cannot be read. This works even in a
        folder that the server hides from its callers.
        """
        return self._in_first_commit([path]).get(path)

    def was_removed(self, path: str) -> bool:
        """Return whether any commit since the proposal removed `path`, even if it is back now.

        Return False if the history cannot be read.
        """

        def ask(states: States, first: str, head: str) -> bool:
            """Return whether a commit after `first`, up to `head`, removed the file asked about."""
            route = [*route_between(states.repository, first, head), head]
            versions = (states.version(commit, path) for commit in route)
            return any(old and not new for old, new in pairwise(versions))

        return bool(self._ask_history(ask))

    @cached_property
    def _sightings(self) -> dict[str, ListedFile | None] | None:
        """Return the files that the search index saw change since the proposal was made.

        Each path maps to the file's earlier size and checksum, or to None if there was no file. The
        whole result is None if the index has not been watching since then.
        """
        return self.index.changes_since(self._at_ms)

    def _listed_then(self, path: str) -> ListedFile | None:
        """Return the size and checksum that the file `path` had when the proposal was made.

        Return None unless the file existed then, and the search index has seen it change since.
        """
        return (self._sightings or {}).get(path)

    def _in_first_commit(self, paths: Iterable[str]) -> dict[str, bytes | None]:
        """Return a dict of bytes by path, from the commit that was HEAD when the proposal was made.

        It has `paths`, and all paths from earlier calls, with None for a file that the commit
        lacks. If the history cannot be read, `paths` are not added.
        """

        def ask(states: States, first: str, _head: str) -> dict[str, bytes | None]:
            """Return the bytes of each wanted path in commit `first`, None where it is missing."""
            versions = {path: states.version(first, path) for path in wanted}
            return {
                path: states.content(version, path) if version else None
                for path, version in versions.items()
            }

        if wanted := {*paths} - self._committed.keys():
            self._committed |= self._ask_history(ask) or {}
        return self._committed

    def _ask_history(self, ask: Callable[[States, str, str], T]) -> T | None:
        """Call `ask` with the history, the id of HEAD at proposal time, and that of HEAD now.

        Return its result, or None if the history cannot be read or takes too long. After a timeout,
        all later calls return None.
        """
        answers: list[T] = []

        def run() -> None:
            """Call `ask` with the vault's history, HEAD as of the proposal, and the current HEAD.

            Its result is appended to `answers`, as this runs in a thread. Nothing is appended if
            the history cannot be read or either commit is unknown.
            """
            # Include closed folders, so that a move into one is not mistaken for a deletion.
            with suppress(NotetreeError, OSError), open_vault_history(self._root, ()) as states:
                repository = states.repository
                recorded = (self._heads or {}).get(repository.kind)
                first = recorded and repository.find_commit(recorded)
                if first and (head := repository.find_commit("HEAD")):
                    answers.append(ask(states, first, head))

        if self._heads and not self._is_history_hung:
            (thread := threading.Thread(target=run, daemon=True)).start()
            thread.join(_PATIENCE_SECONDS)
            self._is_history_hung = thread.is_alive()
        return answers[0] if answers else None


def _is_similar(path: str, first: bytes, second: bytes) -> bool:
    """Return whether `first` and `second` share enough content to be versions of one file.

    If `path` is a note, the frontmatter fields that say who proposed and approved it are ignored.
    """
    if is_note_path(path):
        first = with_stamps_of(second, first)
    return not is_started_anew(MemorySnapshot({path: first}), MemorySnapshot({path: second}), path)


def _phrases(lines: Iterable[str]) -> list[str]:
    """Return full-text queries for phrases of up to three words, sampled evenly from `lines`.

    A small edit of the lines spoils only a few of the phrases.
    """
    runs = [
        " ".join(found[start : start + _PHRASE_WORDS])
        for found in map(index_words, lines)
        for start in range(max(len(found) - _PHRASE_WORDS + 1, bool(found)))
    ]
    runs = [*dict.fromkeys(runs)]
    return [f'"{run}"' for run in runs[:: len(runs) // _PHRASES + 1]]
