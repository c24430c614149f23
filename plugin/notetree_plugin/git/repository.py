"""The git implementation of the `Repository` interface, whose docstrings describe its methods."""

import tempfile
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, lru_cache
from pathlib import Path

from notetree.errors import NoRepositoryError
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.snapshots import StoredSnapshot
from notetree_plugin.git.filters import FILTER, Filters, checked_out_files, ignored_among
from notetree_plugin.git.log import corruption_error, read_commits
from notetree_plugin.git.objects import Objects
from notetree_plugin.git.process import (
    Pipe,
    config_value,
    current_branch,
    git,
    line,
    merge_base,
    records,
    rev_parse,
    try_git,
)
from notetree_plugin.git.snapshots import (
    WorkingSnapshot,
    blob_id,
    file_version,
    not_checked_out,
    parse_versions,
    staged_versions,
)
from notetree_plugin.git.state import git_state
from notetree_plugin.repository import Commit, not_ready_error

# `git diff-tree --stdin` echoes a line that names no commit. No record starts with a slash, so this
# line marks the end of an answer.
_END = b"/\n"


class GitRepository:
    """The git repository that contains `folder`, behind the `Repository` interface.

    It keeps git processes running to answer queries, so call `close` when done.
    """

    kind = "git"

    def __init__(self, folder: Path) -> None:
        found = try_git(folder, "rev-parse", "--show-toplevel")
        if found.returncode:
            reason = found.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise NoRepositoryError(
                f"this needs a git working tree ({reason.removeprefix('fatal: ')})"
            )
        self.root = Path(line(found.stdout)).resolve()
        self.filters = Filters(self.root)
        self._objects = Objects(self.root)
        self._diffs = Pipe(self.root, "diff-tree", "--stdin", "-r", "-z", "--no-commit-id")
        self._executables = lru_cache(maxsize=1)(self._list_executables)

    def close(self) -> None:
        self.filters.close()
        self._objects.close()
        self._diffs.close()

    def find_commit(self, revision: str) -> str | None:
        # This takes two steps, since `^{commit}` would become part of a search such as `:/message`.
        named = rev_parse(self.root, revision)
        return named and rev_parse(self.root, f"{named}^{{commit}}")

    def commits(self, start: str) -> Iterator[Commit]:
        for batch in read_commits(self.root, start):
            self._objects.expect(name for commit in batch for name in (commit.id, *commit.parents))
            yield from batch

    def merge_base(self, one: str, other: str) -> str | None:
        return merge_base(self.root, one, other)

    def snapshot(self, commit: str | None, scope: FileFilter) -> StoredSnapshot:
        return StoredSnapshot(self.files(commit) if commit else {}, self.read_file, scope)

    def index_snapshot(self, scope: FileFilter) -> StoredSnapshot:
        """Return a snapshot of the files staged in git's index that pass the filter `scope`."""
        return StoredSnapshot(staged_versions(self.root), self.read_file, scope)

    def working_snapshot(self, scope: FileFilter) -> StoredSnapshot:
        return WorkingSnapshot(self.root, self.read_file, self.filters, scope)

    def version(self, commit: str, path: str) -> str | None:
        """Return the blob id of the file `path` in `commit`, or None if it has no such file."""
        if "\n" in path:
            return self.files(commit).get(path)
        return self._objects.version(commit, path)

    def differences(self, old: str, new: str) -> tuple[dict[str, str], dict[str, str]]:
        """Return the files that differ between two commits, as old and new blob ids by path."""
        answers, answer = self._diffs.ask(f"{new} {old}\n".encode() + _END), bytearray(b"\0")
        while not answer.endswith(b"\0" + _END):
            if not (more := answers.readline()):
                self._diffs.close()
                raise corruption_error(f"the tree of {new[:12]} or {old[:12]}")
            answer += more
        found = records(bytes(answer[1:]))
        sides: tuple[dict[str, str], dict[str, str]] = ({}, {})
        for header, path in zip(found[::2], found[1::2], strict=True):
            columns = header.removeprefix(":").split()
            for side, files in enumerate(sides):
                if version := file_version(columns[side], columns[2 + side]):
                    files[path] = version
        return sides

    def read_blob(self, version: str) -> bytes:
        return self._objects.read(version)

    def read_file(self, version: str, path: str) -> bytes:
        """Return the bytes of the blob `version`, with any git filter for `path` undone."""
        if self._has_filters and self.filters.has(path, FILTER):
            return self.filters.smudged(path, version)
        return self.read_blob(version)

    @cached_property
    def _has_filters(self) -> bool:
        """Return whether git's settings define any filter, as `filter` attributes need."""
        return not try_git(self.root, "config", "--get-regexp", r"^filter\.").returncode

    def as_checked_out(self, path: str, content: bytes) -> bytes:
        """Return `content` as git would write it to `path`, converting line ends or encoding."""
        return self.filters.as_checked_out(path, content)

    def checked_out(self, commit: str, paths: Collection[str]) -> dict[str, bytes]:
        """Return the bytes that a checkout of `commit` would write to each of `paths`, by path."""
        with tempfile.TemporaryDirectory() as scratch:
            return checked_out_files(self.root, commit, paths, Path(scratch)) if paths else {}

    def is_executable(self, commit: str, path: str) -> bool:
        return path in self._executables(commit)

    def _list_executables(self, commit: str) -> set[str]:
        """Return the paths of the files that are marked as executable in `commit`."""
        rows = records(git(self.root, "ls-tree", "-r", "-z", commit))
        return {row.partition("\t")[2] for row in rows if row.startswith("100755")}

    def tracks_modes(self) -> bool:
        """Return whether git counts a change of a file's executable bit, by `core.fileMode`."""
        return config_value(self.root, "core.fileMode", "--type=bool") != "false"

    def content_id(self, data: bytes) -> str:
        """Return the blob id that git would give `data`."""
        return blob_id(data, self._any_id)

    @cached_property
    def _any_id(self) -> str:
        """Return the empty blob's id, whose length shows whether git uses SHA-1 or SHA-256."""
        return line(git(self.root, "hash-object", "--stdin"))

    def absent_snapshot(self, scope: FileFilter) -> StoredSnapshot:
        """Return a snapshot of the index entries that are not checked out.

        These are the files that a sparse checkout skips, and uninitialised submodules, which are
        listed as symlinks.
        """
        return StoredSnapshot(not_checked_out(self.root), self.read_file, scope)

    def private_folder(self) -> Path:
        return self._private_folder

    @cached_property
    def _private_folder(self) -> Path:
        return Path(line(git(self.root, "rev-parse", "--absolute-git-dir")))

    def is_ready_to_commit(self) -> bool:
        return bool(current_branch(self.root)) and not git_state(self.root, patience=60).stopped

    def branch_tips(self) -> list[str]:
        return git(self.root, "rev-parse", "--branches", "--remotes").decode().split()

    def ignored(self, paths: Collection[str]) -> set[str]:
        """Return the `paths` that are untracked and match git's ignore rules."""
        return ignored_among(self.root, paths, even_if_tracked=False)

    def commit_files(
        self,
        parent: str | None,
        files: Mapping[str, bytes | None],
        message: str,
        author: str | None,
        agent: str = "",
    ) -> str:
        # Imported only now, so that the commands which only read start sooner.
        from notetree_plugin.git.commit import commit_files

        if not self.is_ready_to_commit():
            raise not_ready_error()
        trailer = f"Agent-Id: {agent}\n" if agent else ""
        return commit_files(self.root, parent, files, message + trailer, author)

    def files(self, commit: str) -> dict[str, str]:
        """Map the path of every file and symlink in a commit or a tree to its blob id."""
        return parse_versions(git(self.root, "ls-tree", "-r", "-z", commit), id_column=2)
