"""The interface that notetree needs from a version control system, and its commit types.

Git and Muse each have an implementation.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from notetree.errors import ConflictError, NotetreeError
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.snapshots import StoredSnapshot


class StagedTextError(ConflictError):
    """Raised when a commit would overwrite staged text that exists only in git's index."""


class Trailer(StrEnum):
    """The keys of the `Key: value` lines that notetree appends to commit messages.

    They are written by `notetree sync`, and by the server that commits approved proposals.
    """

    # The id of the proposal whose approval the commit records.
    PROPOSAL = "Proposal-Id"
    # A checksum of the commit's change, written if that is one whole approval. It stops matching
    # once the commit is amended, or a rebase has dropped a part.
    CHANGE = "Proposal-Change"
    # On a commit of a person's own edits: the id of the approved proposal that builds on them.
    BASE_OF = "Base-Of-Proposal"

    # Marks a commit of the files as they were on disk, which may hold more than the approval.
    AS_FOUND = "Proposal-Files"

    # The name of the device on which `sync` made a commit.
    DEVICE = "Device"
    # As JSON, the files of one dispute: a conflict that `sync` left for `solve` to resolve.
    DISPUTE = "Dispute"
    # The key of a dispute without a conflict copy, once a person has resolved it.
    SETTLED = "Settled-Dispute"

    def line(self, value: str) -> str:
        """Return the commit message line `Key: value` for this trailer, with its newline."""
        return f"{self}: {value}\n"


@dataclass(frozen=True, slots=True)
class Agent:
    """The AI agent or other program that wrote a commit. A field that is not recorded is ""."""

    id: str = ""
    model: str = ""
    toolchain: str = ""


@dataclass(frozen=True, slots=True)
class Commit:
    """The metadata of one git or Muse commit: its id, parents, author, dates and trailers."""

    id: str
    parents: tuple[str, ...]
    author: str
    # When it was written, and when it entered the history. A rebase changes only the latter.
    authored: datetime
    committed: datetime
    subject: str
    agent: Agent | None = None
    co_authors: tuple[str, ...] = ()
    # True at the boundary of a shallow clone, where the commit's parents are missing.
    is_cut_off: bool = False
    # The lines at the end of its message, each as `Key: value`.
    trailers: tuple[str, ...] = ()
    # True if the commit was made for an approval, and its change is known to differ from that now.
    is_amended: bool = False

    @property
    def proposal_ids(self) -> list[str]:
        """Return the ids of the approved proposals that this commit's trailers name."""
        return self.values_of(Trailer.PROPOSAL)

    def values_of(self, key: Trailer) -> list[str]:
        """Return the distinct values of this commit's trailers that have `key`, in their order."""
        pairs = (line.partition(":") for line in self.trailers)
        return [*dict.fromkeys(value.strip() for name, _, value in pairs if name == key)]


class Repository(Protocol):
    """The interface to a version control system (git or Muse): read commits and files, and commit.

    Paths are relative to the root, in the Unicode form in which they are stored. A "version" is the
    id of a file's content, such as a git blob id. No method starts a process per commit.
    """

    @property
    def kind(self) -> str:
        """Return the name of the repository's version control system: "git" or "muse"."""

    @property
    def root(self) -> Path: ...

    def find_commit(self, revision: str) -> str | None:
        """Return the full id of the commit that `revision` names, or None if it names no commit."""

    def commits(self, start: str) -> Iterator[Commit]:
        """Yield the commit `start` and its ancestors, newest first, children before parents."""

    def merge_base(self, one: str, other: str) -> str | None:
        """Return the nearest common ancestor of two commits, or None if they have none."""

    def snapshot(self, commit: str | None, scope: FileFilter) -> StoredSnapshot:
        """Return a snapshot of the files in `commit` that pass the filter `scope`.

        If `commit` is None, the snapshot is empty, as before the first commit.
        """

    def working_snapshot(self, scope: FileFilter) -> StoredSnapshot:
        """Return a snapshot of the working tree's files that pass `scope`, as they are on disk."""

    def version(self, commit: str, path: str) -> str | None:
        """Return the content id of the file `path` in `commit`, or None if it has no such file."""

    def differences(self, old: str, new: str) -> tuple[dict[str, str], dict[str, str]]:
        """Return the files that differ between two commits, as two dicts from path to content id.

        The first dict is for `old` and the second for `new`. A file that a commit lacks is not in
        its dict.
        """

    def read_blob(self, version: str) -> bytes:
        """Return the bytes stored under the content id `version`, without applying any filter."""

    def read_file(self, version: str, path: str) -> bytes:
        """Return the bytes of the content id `version`, with any git filter for `path` undone.

        So a file that git-crypt encrypts is returned as plain text.
        """

    def as_checked_out(self, path: str, content: bytes) -> bytes:
        """Return `content` with the line ends and encoding that a checkout would give `path`."""

    def checked_out(self, commit: str, paths: Collection[str]) -> dict[str, bytes]:
        """Return the bytes that a checkout of `commit` would write to each of `paths`, by path.

        The size limit for notes does not apply.
        """

    def is_executable(self, commit: str, path: str) -> bool:
        """Return whether the file `path` has its executable bit set in `commit`."""

    def tracks_modes(self) -> bool:
        """Return whether the repository counts a change of a file's executable bit as a change."""

    def content_id(self, data: bytes) -> str:
        """Return the id, such as a git blob id, under which `data` would be stored."""

    def private_folder(self) -> Path:
        """Return the folder in which git or Muse keeps its own files: usually `.git` or `.muse`."""

    def is_ready_to_commit(self) -> bool:
        """Return whether HEAD is on a branch, with no merge, rebase or the like in progress."""

    def branch_tips(self) -> list[str]:
        """Return the id of the newest commit of each branch. In git, remote branches count too."""

    def ignored(self, paths: Collection[str]) -> set[str]:
        """Return the `paths` that the repository's ignore rules keep out of a commit."""

    def commit_files(
        self,
        parent: str | None,
        files: Mapping[str, bytes | None],
        message: str,
        author: str | None,
        agent: str = "",
    ) -> str:
        """Commit `files` and nothing else on top of `parent`, and return the new commit's id.

        `files` maps each path to its content, or to None to delete the file. With no `author`, the
        repository's configured user is named. Raise `ConflictError` if HEAD is no longer `parent`,
        or if the repository is on no branch or in use.
        """

    def close(self) -> None: ...


def not_ready_error() -> NotetreeError:
    """Return the error that refuses a commit with a detached HEAD, or during a merge or rebase."""
    return ConflictError("the repository is on no branch, or amid a merge or rebase")
