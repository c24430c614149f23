"""What notetree needs of a version control system. Git and Muse each have a reader."""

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
    """A commit conflicts with text that a person has staged, and that is nowhere else."""


class Trailer(StrEnum):
    """The keys of the lines with which the adapter or `sync` ends a commit's message."""

    # The id of an approval that the commit was made for.
    PROPOSAL = "Proposal-Id"
    # The `checksum_of` the commit's change, if that is all of one approval's. It no longer fits
    # once the commit is amended, or a rebase has dropped a part.
    CHANGE = "Proposal-Change"
    # In a commit of a person's edits, the id of the approval that builds on them.
    BASE_OF = "Base-Of-Proposal"

    # It marks a commit of files as they were found, which may hold more than the approval.
    AS_FOUND = "Proposal-Files"

    # The name of the device on which `sync` made a commit.
    DEVICE = "Device"
    # The files of one dispute that `sync` kept apart, as JSON.
    DISPUTE = "Dispute"
    # The key of a dispute that has no copy, and that a person has settled.
    SETTLED = "Settled-Dispute"

    def line(self, value: str) -> str:
        return f"{self}: {value}\n"


@dataclass(frozen=True, slots=True)
class Agent:
    """What a commit says of the program that wrote it. An unknown part is empty."""

    id: str = ""
    model: str = ""
    toolchain: str = ""


@dataclass(frozen=True, slots=True)
class Commit:
    id: str
    parents: tuple[str, ...]
    author: str
    # When it was written, and when it entered the history. A rebase changes only the latter.
    authored: datetime
    committed: datetime
    subject: str
    agent: Agent | None = None
    co_authors: tuple[str, ...] = ()
    # It has parents, which a shallow clone lacks.
    is_cut_off: bool = False
    # The lines at the end of its message, each as `Key: value`.
    trailers: tuple[str, ...] = ()
    # It was made for an approval, and is known to have another change by now.
    is_amended: bool = False

    @property
    def proposal_ids(self) -> list[str]:
        """Return the ids of the approvals that this commit was made for."""
        return self.values_of(Trailer.PROPOSAL)

    def values_of(self, key: Trailer) -> list[str]:
        pairs = (line.partition(":") for line in self.trailers)
        return [*dict.fromkeys(value.strip() for name, _, value in pairs if name == key)]


class Repository(Protocol):
    """Paths are spelled as stored, from the root. No method starts a process for each commit."""

    @property
    def kind(self) -> str:
        """`git` or `muse`."""

    @property
    def root(self) -> Path: ...

    def find_commit(self, revision: str) -> str | None: ...

    def commits(self, start: str) -> Iterator[Commit]:
        """`start` and its ancestors, newest first, and never a parent before its child."""

    def merge_base(self, one: str, other: str) -> str | None: ...

    def snapshot(self, commit: str | None, scope: FileFilter) -> StoredSnapshot:
        """With None, the empty state before the first commit."""

    def working_snapshot(self, scope: FileFilter) -> StoredSnapshot: ...

    def version(self, commit: str, path: str) -> str | None:
        """The id of the file's content, if the commit has the file."""

    def differences(self, old: str, new: str) -> tuple[dict[str, str], dict[str, str]]:
        """The versions, in each commit, of the files that differ between the two."""

    def read_blob(self, version: str) -> bytes:
        """As it is stored."""

    def read_file(self, version: str, path: str) -> bytes:
        """As its author wrote it, which differs where git has a filter for the path."""

    def as_checked_out(self, path: str, content: bytes) -> bytes:
        """Return content as a checkout would write it, which may convert line ends or encoding."""

    def checked_out(self, commit: str, paths: Collection[str]) -> dict[str, bytes]:
        """Return some files of a commit, whatever their size, as a checkout would write them."""

    def is_executable(self, commit: str, path: str) -> bool: ...

    def tracks_modes(self) -> bool:
        """Say whether it counts as a change when a file on disk gains or loses its `x` bit."""

    def content_id(self, data: bytes) -> str:
        """The version of a file that is stored with this content."""

    def private_folder(self) -> Path:
        """Where the system keeps its own files."""

    def is_ready_to_commit(self) -> bool:
        """Whether it is on a branch, and not amid a merge or a rebase."""

    def branch_tips(self) -> list[str]: ...

    def ignored(self, paths: Collection[str]) -> set[str]:
        """Return those of some paths that its ignore rules keep out of a commit."""

    def commit_files(
        self,
        parent: str | None,
        files: Mapping[str, bytes | None],
        message: str,
        author: str | None,
        agent: str = "",
    ) -> str:
        """Commit these files and nothing else, and return the commit. None removes a file.

        With no `author`, it is the repository's own user. Raise `ConflictError` if HEAD is no
        longer `parent`, or if the repository is on no branch or in use.
        """

    def close(self) -> None: ...


def not_ready_error() -> NotetreeError:
    """Why nothing can be committed while `is_ready_to_commit` is false."""
    return ConflictError("the repository is on no branch, or amid a merge or rebase")
