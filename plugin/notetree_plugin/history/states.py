"""Read a vault in any of its states, and list those states.

A state is a commit or the working tree.
"""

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

# The name of the working tree's state, used wherever a commit's id could be.
WORKING = "working tree"
# How many parsed versions of notes each cache holds.
_CACHE_SIZE = 8


class States:
    """A caching reader of a vault's files and notes, at any commit or in the working tree.

    Its methods take a state: a commit's id, `WORKING`, or None for the empty vault before the first
    commit. `scope` says which of the repository's files belong to the vault.
    """

    def __init__(self, repository: Repository, scope: FileFilter) -> None:
        self.repository, self._scope = repository, scope
        self.snapshot = lru_cache(maxsize=2)(self._snapshot)
        # A walk reads each version twice: once as a commit's result, and once as its child's
        # starting point.
        self._parsed = lru_cache(maxsize=_CACHE_SIZE)(self._parse)
        self._read = lru_cache(maxsize=2)(self.content)
        self.attributed = lru_cache(maxsize=1)(self._attributed)
        self._chunks: dict[str | None, list[Chunk]] = {}
        self._spellings = cache(lambda path: list(scope.spellings(path)))
        self._version = lru_cache(maxsize=64)(repository.version)

    def with_dot_files(self) -> "States":
        """Return a reader of the vault's versions that also sees tracked dot-files and dot-folders.

        Use it only for the vault's owner, as others must not see those files.
        """
        return States(self.repository, self._scope.with_tracked_dot_files())

    def for_name(self, name: Name) -> "States":
        """Return a reader of the vault's history that can see the file called `name`.

        If `name` is a dot-file or in a dot-folder such as `.trash`, return a reader that includes
        such files. Otherwise return `self`, to which a move into a dot-folder looks like a
        deletion.
        """
        return self.with_dot_files() if name.spells_dot_path else self

    def history(
        self, start: str, until: str = ""
    ) -> Iterator[tuple[Commit | None, str, Sequence[str | None]]]:
        """Yield (commit, its id, its parents' ids) for `start` and each ancestor, newest first.

        If `start` is `WORKING` (the working tree), the first item is (None, `WORKING`, HEAD's id in
        a tuple). A root commit has the one parent None. The walk stops just before the commit
        `until`.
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
        """Return `commit` with the authorship that the log should show.

        A commit that was made for an agent's approved proposal may have had its files amended
        since. It is then no longer just the agent's work, so it loses its `agent` and is marked
        `is_amended`. Any other commit is returned unchanged.
        """
        if not (commit and commit.values_of(Trailer.CHANGE)) or commit.is_cut_off:
            return commit
        # Imported only now, since it loads the merge and the journal.
        from notetree_plugin.history.approvals import ApprovalHistory

        is_exact = ApprovalHistory(self.repository).exact_change(commit) is not None
        return commit if is_exact else replace(commit, agent=None, is_amended=True)

    def version(self, state: str | None, path: str) -> str | None:
        """Return the content id of the file `path` in `state` (a commit or the working tree).

        Return None if there is no such file. A `state` of None is an empty vault.
        """
        if state is None or state == WORKING:
            return self.snapshot(state).versions.get(path)
        for name in self._spellings(path):
            if version := self._version(state, name):
                return version
        return None

    def content(self, version: str, path: str) -> bytes:
        """Return the bytes with the content id `version`, decoded by any git filter for `path`."""
        return self.repository.read_file(version, self._spellings(path)[0])

    def chunks(self, state: str, path: str) -> list[Chunk]:
        """Return the note `path` in `state` (a commit or the working tree), cut into sections."""
        version = self.version(state, path)
        return self._chunks.get(version) or self._cache_chunks(
            version, chunks_of(self.note(state, path))
        )

    def heading_path(self, state: str, place: SectionRef) -> HeadingPath:
        """Return the headings from the top of a note down to the section `place`.

        `state` is the version to read: a commit's id, or `WORKING` for the working tree.
        """
        if is_note_path(place.path):
            return heading_path_at(self.chunks(state, place.path), place.position)
        return next(islice(self.note(state, place.path).walk(), place.position, None)).heading_path

    def recut(self, old: str | None, new: str, path: str) -> Recut | None:
        """Split the note `path` in the commit `old` into sections, without a full parse.

        The section boundaries of its version in `new` (a commit or the working tree) are reused.
        Return None if that does not work, or if the note is missing or unreadable in `old`.
        """
        if (version := self.version(old, path)) is None:
            return None
        try:
            found = recut(self.chunks(new, path), decode_note(self._read(version, path)))
        except InputError:
            return None
        if found:
            self._cache_chunks(version, found.chunks)
        return found

    def _cache_chunks(self, version: str | None, chunks: list[Chunk]) -> list[Chunk]:
        """Cache and return `chunks`, a note split into sections, under its content id `version`.

        If the cache is full, its oldest entry is evicted.
        """
        if len(self._chunks) > _CACHE_SIZE:
            del self._chunks[next(iter(self._chunks))]
        self._chunks[version] = chunks
        return chunks

    def readable_note(self, state: str | None, path: str) -> Note | None:
        """Return the parsed note at `path` in `state`, which is a commit's id or the working tree.

        Return None if the note is missing or cannot be parsed. A `state` of None has no files.
        """
        try:
            return self.note(state, path) if self.version(state, path) else None
        except InputError:
            return None

    def surroundings(self, old: str | None, new: str) -> Surroundings:
        """Return a function that gives snapshots of the vault in the commits `old` and `new`.

        It is a function because most callers never need them. The snapshots have only the files
        that differ. But they have all files if `old` is None (before the first commit) or `new` is
        the working tree.
        """

        def read() -> tuple[StoredSnapshot, StoredSnapshot]:
            """Return the vault before and after a change, with at least the files that differ."""
            if old is None or new == WORKING:
                return self.snapshot(old), self.snapshot(new)
            before, after = (
                StoredSnapshot(files, self.repository.read_file, self._scope)
                for files in self.repository.differences(old, new)
            )
            return before, after

        return read

    def _snapshot(self, state: str | None) -> StoredSnapshot:
        """Return a snapshot of all the vault's files in `state`: a commit or the working tree.

        A `state` of None gives no files.
        """
        return self._working if state == WORKING else self.repository.snapshot(state, self._scope)

    @cached_property
    def _working(self) -> StoredSnapshot:
        """Return a snapshot of the working tree, which is listed once and then reused."""
        return self.repository.working_snapshot(self._scope)

    def note(self, state: str | None, path: str) -> Note:
        """Return the parsed note at `path` in `state`: a commit's id, or `WORKING` for the disk.

        The file must exist there, so `state` cannot be None, the empty vault. Raise `InputError` if
        it is unreadable.
        """
        if state == WORKING:
            return read_document(decode_note(self._working.read(path)), path)
        return self._parsed(self.version(state, path), path)

    def _parse(self, version: str, path: str) -> Note:
        """Read the file with the content id `version`, and parse it in the format of `path`."""
        return read_document(decode_note(self._read(version, path)), path)


class CommitRange:
    """The commits that `log --since` lists: those after a time, or after a revision.

    If `since` is None, the range has all commits. A date means the start of that day.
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
        """Return whether `log --since` lists `commit`: it is after the given time or revision.

        None, which means uncommitted changes, is always listed.
        """
        return not (commit and self._has) or self._has(commit)

    def end(self, start: str) -> str:
        """Return the commit at which `log --since`, walking back from `start`, can stop, or "".

        That commit and all that follow it in the walk are too old to list. The first old commit may
        not do, since a device with a wrong clock puts dates out of order.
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
    """Return a reader of the history of the vault in the folder `vault`, which may be a subfolder.

    Raise `NoRepositoryError` if that folder is not inside `repository`.
    """
    if not vault.resolve().is_relative_to(repository.root):
        raise NoRepositoryError("the vault is not inside the repository")
    return States(repository, scope.at(vault.resolve().relative_to(repository.root).as_posix()))
