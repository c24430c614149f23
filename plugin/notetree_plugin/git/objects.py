"""Look up and read git blobs through long-running `git cat-file` processes, reading ahead.

Requests are sent in batches, since a round trip costs several times what git takes to find an
object.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path
from typing import IO

from notetree.errors import RepositoryError, TooLargeError
from notetree.limits import MAX_NOTE_BYTES, check_note_size
from notetree_plugin.git.log import corruption_error
from notetree_plugin.git.process import Pipe

# The most bytes of requests in one batch. No answer is read until all requests are written, so more
# than the smallest pipe buffer holds could deadlock both ends.
_MOST_ASKED = 4096
_LARGEST_READ_AHEAD = 100_000


class Objects:
    """Looks up blob ids and reads blobs from git, prefetching for the commits of a history walk.

    A prefetched object may never be needed, so an error in it is raised only when it is requested.
    """

    def __init__(self, root: Path) -> None:
        self._ids = Pipe(root, "cat-file", "--batch-check")
        self._blobs = Pipe(root, "cat-file", "--batch")
        self.expect(())

    def close(self) -> None:
        self._ids.close()
        self._blobs.close()

    def expect(self, commits: Iterable[str]) -> None:
        """Set the `commits` that a history walk will visit next, and empty the caches.

        Looking up a path in any of these commits then prefetches it for the commits that follow.
        """
        self._commits = dict.fromkeys(commits)
        self._versions: dict[tuple[str, str], str | None] = {}
        self._unread: dict[str, None] = {}
        self._contents: dict[str, bytes] = {}

    def version(self, commit: str, path: str) -> str | None:
        """Return the blob id of `path` in `commit`, or None if that commit has no such file."""
        if commit in self._commits and (commit, path) not in self._versions:
            with suppress(RepositoryError, TooLargeError):
                self._look_ahead(commit, path)
        if (commit, path) in self._versions:
            return self._versions[commit, path]
        return self._found(self._ids.ask(_question(commit, path)), commit)[0]

    def read(self, version: str) -> bytes:
        """Return the bytes of the blob `version`. Raise if it is missing or too large."""
        if version in self._unread:
            with suppress(RepositoryError, TooLargeError):
                self._read_ahead(version)
        if version in self._contents:
            return self._contents[version]
        return self._content(self._blobs.ask(_question(version)), version)

    def _look_ahead(self, first: str, path: str) -> None:
        """Cache the blob id of `path` in the commit `first` and in the next expected commits.

        Small blobs are queued to be prefetched.
        """
        unknown = (commit for commit in self._commits if (commit, path) not in self._versions)
        commits = _batch(unknown, first, len(_question(first, path)))
        answers = self._ids.ask(b"".join([_question(commit, path) for commit in commits]))
        for commit in commits:
            version, size = self._found(answers, commit)
            self._versions[commit, path] = version
            if version and size <= _LARGEST_READ_AHEAD and version not in self._contents:
                self._unread[version] = None

    def _read_ahead(self, first: str) -> None:
        """Read the blob `first`, and the blobs queued after it, into the cache with one request."""
        versions = _batch(self._unread, first, len(_question(first)))
        for version in versions:
            del self._unread[version]
        answers = self._blobs.ask(b"".join(map(_question, versions)))
        # All or none: after one answer of the wrong length, the rest would be out of step.
        self._contents |= {version: self._content(answers, version) for version in versions}

    def _found(self, answers: IO[bytes], commit: str) -> tuple[str | None, int]:
        """Read one answer of `git cat-file --batch-check`, and return the blob's id and size.

        Return `(None, 0)` if the object is missing or is no blob. `commit` is only for an error
        message.
        """
        answer = answers.readline().split()
        if not answer:
            self._ids.close()
            raise corruption_error(f"the tree of {commit[:12]}")
        is_file = answer[-2] == b"blob" and answer[-1].isdigit()
        return (answer[0].decode(), int(answer[-1])) if is_file else (None, 0)

    def _content(self, answers: IO[bytes], version: str) -> bytes:
        """Read one answer of `git cat-file --batch`, and return the bytes of the blob `version`."""
        header = answers.readline().split()
        size = int(header[2]) if len(header) == 3 and header[0] == version.encode() else -1
        data = answers.read(size + 1) if 0 <= size <= MAX_NOTE_BYTES else b""
        if len(data) != size + 1 or not data.endswith(b"\n"):
            # Starting again is quicker than reading past a huge blob, and survives a dead git.
            self._blobs.close()
            check_note_size(size)
            raise corruption_error(f"git's object {version[:12]}")
        return data[:-1]


def _question(*name: str) -> bytes:
    """Return a request line for `git cat-file`: the parts of `name`, joined by a colon.

    `name` is a blob id, or a commit and a path.
    """
    return os.fsencode(":".join(name) + "\n")


def _batch(names: Iterable[str], first: str, question_size: int) -> list[str]:
    """Return the `names` from `first` onwards, as many as git can be asked about in one pipe write.

    The request for each name takes `question_size` bytes.
    """
    return [*dropwhile(first.__ne__, names)][: _MOST_ASKED // question_size]
