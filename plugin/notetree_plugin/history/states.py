"""The states of a vault that history passes through: commits, and the working tree."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from itertools import islice
from pathlib import Path

from notetree.errors import InputError, NoRepositoryError
from notetree.formats.registry import read_document
from notetree.history.shortcut import heading_path_at
from notetree.history.step import SectionRef, Surroundings
from notetree.markdown.chunks import Chunk, Recut, chunks_of, recut
from notetree.markdown.model import Note
from notetree.markdown.parse import is_note_path
from notetree.text.encoding import decode_note
from notetree.tree.node import HeadingPath
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.snapshots import StoredSnapshot
from notetree_plugin.history.names import Name
from notetree_plugin.history.revisions import parse_time, resolve
from notetree_plugin.repository import Commit, Repository, Trailer

WORKING = "working tree"
_KEPT = 8


class States:
    """A state is a commit's id, `WORKING`, or None for the nothing before the first commit."""

    def __init__(self, repository: Repository, scope: FileFilter) -> None:
        self.repository, self._scope = repository, scope
        self.snapshot = lru_cache(maxsize=2)(self._snapshot)
        # A walk meets each version twice: as what a commit made, and as what the next one changed.
        self._parsed = lru_cache(maxsize=_KEPT)(self._parse)
        self._read = lru_cache(maxsize=2)(self.content)
        self.attributed = lru_cache(maxsize=1)(self._attributed)
        self._chunks: dict[str | None, list[Chunk]] = {}
        self._spellings = cache(lambda path: list(scope.spellings(path)))
        self._version = lru_cache(maxsize=64)(repository.version)

    def with_dot_files(self) -> "States":
        """Return the same states with their tracked dot-files, which only the owner may see."""
        return States(self.repository, self._scope.with_tracked_dot_files())

    def for_name(self, name: Name) -> "States":
        """Return the states in which the owner finds `name`: with dot-files only if it spells one.

        So for any other note, a move into a dot-folder such as `.trash` is its deletion.
        """
        return self.with_dot_files() if name.spells_dot_path else self

    def history(
        self, start: str, until: str = ""
    ) -> Iterator[tuple[Commit | None, str, Sequence[str | None]]]:
        """Yield `start` and each state before it, newest first: its commit, itself, its parents.

        It ends just before the commit `until`.
        """
        head = self.repository.find_commit("HEAD") if start == WORKING else start
        if start == WORKING:
            yield None, WORKING, (head,)
        if not head:
            return
        for commit in self.repository.commits(head):
            if commit.id == until:
                return
            yield commit, commit.id, commit.parents or (None,)

    def _attributed(self, commit: Commit | None) -> Commit | None:
        """Return a commit as history is to name it. An approval's that was amended has no agent."""
        if not (commit and commit.values_of(Trailer.CHANGE)) or commit.is_cut_off:
            return commit
        # Imported only now, since it loads the merge and the journal.
        from notetree_plugin.history.approvals import ApprovalHistory

        is_exact = ApprovalHistory(self.repository).exact_change(commit) is not None
        return commit if is_exact else replace(commit, agent=None, is_amended=True)

    def version(self, state: str | None, path: str) -> str | None:
        if state is None or state == WORKING:
            return self.snapshot(state).versions.get(path)
        for name in self._spellings(path):
            if version := self._version(state, name):
                return version
        return None

    def content(self, version: str, path: str) -> bytes:
        return self.repository.read_file(version, self._spellings(path)[0])

    def chunks(self, state: str, path: str) -> list[Chunk]:
        version = self.version(state, path)
        return self._chunks.get(version) or self._keep(version, chunks_of(self.note(state, path)))

    def heading_path(self, state: str, place: SectionRef) -> HeadingPath:
        if is_note_path(place.path):
            return heading_path_at(self.chunks(state, place.path), place.position)
        return next(islice(self.note(state, place.path).walk(), place.position, None)).heading_path

    def recut(self, old: str | None, new: str, path: str) -> Recut | None:
        """The note's chunks in `old`, if those in `new` give them cheaply."""
        if (version := self.version(old, path)) is None:
            return None
        try:
            found = recut(self.chunks(new, path), decode_note(self._read(version, path)))
        except InputError:
            return None
        if found:
            self._keep(version, found.chunks)
        return found

    def _keep(self, version: str | None, chunks: list[Chunk]) -> list[Chunk]:
        if len(self._chunks) > _KEPT:
            del self._chunks[next(iter(self._chunks))]
        self._chunks[version] = chunks
        return chunks

    def readable_note(self, state: str | None, path: str) -> Note | None:
        try:
            return self.note(state, path) if self.version(state, path) else None
        except InputError:
            return None

    def surroundings(self, old: str | None, new: str) -> Surroundings:
        def read() -> tuple[StoredSnapshot, StoredSnapshot]:
            if old is None or new == WORKING:
                return self.snapshot(old), self.snapshot(new)
            before, after = (
                StoredSnapshot(files, self.repository.read_file, self._scope)
                for files in self.repository.differences(old, new)
            )
            return before, after

        return read

    def _snapshot(self, state: str | None) -> StoredSnapshot:
        return self._working if state == WORKING else self.repository.snapshot(state, self._scope)

    @cached_property
    def _working(self) -> StoredSnapshot:
        return self.repository.working_snapshot(self._scope)

    def note(self, state: str | None, path: str) -> Note:
        if state == WORKING:
            return read_document(decode_note(self._working.read(path)), path)
        return self._parsed(self.version(state, path), path)

    def _parse(self, version: str, path: str) -> Note:
        return read_document(decode_note(self._read(version, path)), path)


class CommitRange:
    """The commits made at or after a time, or those that a revision lacks. With None, all.

    A day counts from its start. What is not committed yet is in every period.
    """

    def __init__(self, states: States, since: str | None) -> None:
        self._states = states
        self._has: Callable[[Commit], bool] | None = None
        if since is None:
            return
        repository, moment = states.repository, parse_time(since, starts_day=True)
        if moment and not repository.find_commit(since):
            self._has = lambda commit: commit.committed >= moment
        elif last := resolve(repository, since):
            earlier = {commit.id for commit in repository.commits(last)}
            self._has = lambda commit: commit.id not in earlier

    def has(self, commit: Commit | None) -> bool:
        return not (commit and self._has) or self._has(commit)

    def end(self, start: str) -> str:
        """Return the commit at which a walk from `start` can stop, or "" if there is none.

        That need not be the first one outside the period, as a device's clock may be wrong.
        """
        if self._has is None:
            return ""
        end = ""
        for commit, state, _ in self._states.history(start):
            if self.has(commit):
                end = ""
            elif not end:
                end = state
        return end


def vault_states(repository: Repository, vault: Path, scope: FileFilter) -> States:
    if not vault.resolve().is_relative_to(repository.root):
        raise NoRepositoryError("the vault is not inside the repository")
    return States(repository, scope.at(vault.resolve().relative_to(repository.root).as_posix()))
