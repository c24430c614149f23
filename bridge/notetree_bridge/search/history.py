"""A vault's history as callers see it, without closed folders: logs, old texts and citations."""

import threading
from collections.abc import Callable, Iterator, Set
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from typing import Any

from notetree.errors import InputError, NotFoundError, RepositoryError, UnavailableError
from notetree.formats.registry import is_document_path, read_document
from notetree.markdown.address import Addresses
from notetree.markdown.model import Note, Section
from notetree.text.encoding import decode_note
from notetree.text.words import nfc
from notetree.vault.snapshot import Snapshot, stored_names
from notetree_bridge.search.closed_notes import ClosedNotes
from notetree_plugin.discovery import open_repository
from notetree_plugin.disk.vault import Vault, checked_note_path, note_not_found
from notetree_plugin.history import citations, walk
from notetree_plugin.history.follow import follow
from notetree_plugin.history.lookup import note_path_at
from notetree_plugin.history.report import log_report
from notetree_plugin.history.revisions import require_commit
from notetree_plugin.history.states import WORKING, States, vault_states
from notetree_plugin.history.targets import Target, find_target, target_in

Report = dict[str, Any]
# Returns the citation of a section as JSON, or None if its text is not committed.
Citer = Callable[[Note, Section], Report | None]


class VaultHistory:
    """Answers the API's questions about a vault's past commits, hiding the folders it ignores.

    The history is kept by git, or by Muse, another version control system.
    """

    def __init__(self, vault: Vault) -> None:
        self._vault, self._lock = vault, threading.Lock()
        self._is_prepared = False
        # Each file of the commit `_head`, with its version and the time of its last change.
        self._head: str | None = None
        self._committed: dict[str, tuple[str, datetime]] = {}
        # The cache of `ever_removed`: the last commit that it saw, and its result at that commit.
        self._removed = "", frozenset[str]()

    @contextmanager
    def states(self) -> Iterator[States]:
        """Open the vault's repository, and yield a reader of its files at any commit or on disk."""
        self._vault.require_present()
        with open_repository(self._vault.root) as repository:
            yield vault_states(repository, self._vault.root, self._vault.scope)

    def log(self, states: States, path: str, heading: str, at: str | None, limit: int) -> Report:
        """Return, as JSON, up to `limit` commits that changed a note or its section `heading`.

        The log goes back from the revision `at`, or from the files on disk.
        """
        found = self._target(
            states, path, heading, require_commit(states.repository, at) if at else WORKING
        )
        return log_report(found, walk.log(states, found.state, found.place), limit)

    def cite(self, states: States, path: str, heading: str, at: str | None) -> Report:
        """Return a JSON citation of the note `path`, or its section `heading`, at one commit.

        The commit is the revision `at`, or HEAD. `states` reads the vault's history.
        """
        commit = require_commit(states.repository, at or "HEAD")
        return citations.cite(states, self._target(states, path, heading, commit)).model_dump()

    def resolve(self, states: States, citation: object) -> Report:
        """Return, as JSON, whether a citation's text is current, changed, moved or removed.

        A citation names a note or section at one commit. It is compared with the files on disk.
        """
        cited = citations.read_citation(citation)
        return citations.resolve_citation(states, cited, WORKING).model_dump()

    def resolve_without_leaking(self, states: States, citation: object) -> Report:
        """Return, as JSON, whether a citation's text is current, changed, moved or removed.

        A citation names a note or section at one commit. One that the commit never had is reported
        as removed too, since an error would let a caller find out which deleted notes once existed.
        """
        cited = citations.read_citation(citation)
        if commit := states.repository.find_commit(cited.revision):
            try:
                find_target(states, commit, cited.id)
            except InputError:
                gone = citations.CitationStatus(
                    status="removed", changed=True, citation=cited, now=None
                )
                return gone.model_dump()
        return self.resolve(states, citation)

    def as_it_stood(self, states: States, path: str, at: str) -> Target:
        """Return the note at `path` as it was at the revision `at`, if an API caller may see that.

        Raise `NotFoundError` unless `at` is in HEAD's history and the note still exists, under
        whatever name. Raise it too if the old text may since have moved to a folder that the
        settings hide from callers. The owner may have deleted or moved the text in order to hide
        it.
        """
        repository, path = states.repository, nfc(checked_note_path(path, self._vault.scope))
        commit, head = (require_commit(repository, name) for name in (at, "HEAD"))
        if repository.merge_base(commit, head) != commit:
            raise NotFoundError("that revision is not in the history of this branch")
        then = target_in(states, commit, note_path_at(states, path, commit))
        now = follow(states, then, WORKING)
        # Another note may have taken its name, so following it backwards must find the same note.
        if now is None or walk.place_at(states, WORKING, now.place, commit) != then.place:
            raise note_not_found(path)
        # If a note was moved to a closed folder and a new one made in its place, history shows only
        # an edit.
        old, new = (target.note.text.encode() for target in (then, now))
        committed_ms = int(next(repository.commits(commit)).authored.timestamp() * 1000)

        def committed(name: str) -> bytes | None:
            """Return the bytes of the file `name` in the requested commit, or None if absent."""
            version = states.version(commit, name)
            return states.content(version, name) if version else None

        if ClosedNotes(self._vault).may_have_received(old, new, committed_ms, committed):
            raise note_not_found(path)
        return then

    def ever_removed(self) -> frozenset[str]:
        """Return every path that a commit on this branch has deleted or renamed away.

        The result is cached, so each commit is read only once. If the history cannot be read, the
        paths found by earlier calls are returned.
        """
        with suppress(RepositoryError, InputError), self.states() as states:
            walked, paths = self._removed[0], {*self._removed[1]}
            head = states.repository.find_commit("HEAD")
            if head:
                for _, state, (parent, *_) in states.history(head, until=walked):
                    old, new = states.surroundings(parent, state)()
                    paths |= old.versions.keys() - new.versions.keys()
            self._removed = head or "", frozenset(paths)
        return self._removed[1]

    def prepare(self) -> None:
        """Cache the date of each note's last commit, so that the first search need not wait for it.

        Search results cite those dates. Only the first call does anything.
        """
        if not self._is_prepared:
            self._is_prepared = True
            with self.citing():
                pass

    @contextmanager
    def citing(self) -> Iterator[Citer]:
        """Yield a function that cites a note's section, by naming a commit that has its text.

        The function takes a note read from disk and one of its sections. It returns None if that
        text differs from HEAD's, or if the history cannot be read.
        """
        with ExitStack() as stack:
            cite: Citer | None = None
            # A search answers without citations if history cannot be read.
            with suppress(RepositoryError, InputError, UnavailableError):
                states = stack.enter_context(self.states())
                if head := states.repository.find_commit("HEAD"):
                    cite = _Citer(states, head, self._files_of(states, head))
            yield cite or (lambda _note, _section: None)

    def _target(self, states: States, path: str, heading: str, state: str) -> Target:
        """Validate a caller's `path`, and return that note or its section `heading` in `state`.

        `state` is a commit, or `WORKING` for the files on disk.
        """
        checked = checked_note_path(path, self._vault.scope, is_document_path)
        return find_target(states, state, f"{checked}#{heading}")

    def _files_of(self, states: States, head: str) -> dict[str, tuple[str, datetime]]:
        """Return the blob id and the time of last change of each note in `head`, by path.

        The result is cached. When `head` changes, only the notes that differ are dated again.
        """
        with self._lock:
            if head != self._head:
                if self._head and states.repository.find_commit(self._head):
                    old, new = states.surroundings(self._head, head)()
                    kept = {p: file for p, file in self._committed.items() if p not in old.versions}
                else:
                    kept, new = {}, states.snapshot(head)
                dates = _last_changes(states, head, new)
                self._committed = kept | {path: (new.versions[path], at) for path, at in dates}
                self._head = head
            return self._committed


def _last_changes(states: States, head: str, files: Snapshot) -> Iterator[tuple[str, datetime]]:
    """Yield the path of each note in `files`, with the date of the last commit that changed it.

    The walk goes back from `head`. A merge commit counts only if the note differs from every
    parent's.
    """
    names = stored_names(files)
    undated = {names.get(path, path): path for path in filter(files.is_note, files.versions)}
    for commit, state, parents in states.history(head):
        if not (undated and commit):
            return
        changed: Set[str] = undated.keys()
        for parent in parents:
            if parent is None:
                changed = changed & {*states.snapshot(state).stored_names.values()}
            elif changed:
                changed = changed & states.repository.differences(parent, state)[1].keys()
        yield from [(undated.pop(name), commit.authored) for name in [*changed]]


class _Citer:
    """A callable that gives a search result a citation: a reference to its section at a commit.

    It cites only text that is in the commit `head`, and caches the committed notes that it reads.
    """

    def __init__(self, states: States, head: str, files: dict[str, tuple[str, datetime]]) -> None:
        self._states, self._head, self._files = states, head, files
        self._read: dict[Note, Note] = {}

    def __call__(self, note: Note, section: Section) -> Report | None:
        """Return a JSON reference to the text in HEAD of `section`, which was read from disk.

        Return None if HEAD lacks the section or has other text in it, or cannot be read.
        """
        with suppress(RepositoryError, InputError, KeyError):
            version, changed = self._files[note.path]
            if note not in self._read:
                text = decode_note(self._states.content(version, note.path))
                self._read[note] = note if text == note.text else read_document(text, note.path)
            then = now = Target(self._head, note, section)
            if (committed := self._read[note]) is not note:
                heading = now.address.removeprefix(note.path)[1:]
                found = Addresses(committed).find(heading) if section.level else committed.root
                then = Target(self._head, committed, found)
            if then is now or citations.has_same_content(then, now):
                return citations.citation_of(then, changed).model_dump()
        return None
