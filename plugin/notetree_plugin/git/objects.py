"""Look up and read git's files, many to a question where a walk is about to need them.

Waiting for an answer costs several times what git takes to find it.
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

# No answer is read until all is asked, so more than the smallest pipe holds could block both ends.
_MOST_ASKED = 4096
_LARGEST_READ_AHEAD = 100_000


class Objects:
    """What is read ahead may never be needed, so a fault in it waits until it is asked for."""

    def __init__(self, root: Path) -> None:
        self._ids = Pipe(root, "cat-file", "--batch-check")
        self._blobs = Pipe(root, "cat-file", "--batch")
        self.expect(())

    def close(self) -> None:
        self._ids.close()
        self._blobs.close()

    def expect(self, commits: Iterable[str]) -> None:
        """A path that is looked up in one of these will be looked up in those after it."""
        self._commits = dict.fromkeys(commits)
        self._versions: dict[tuple[str, str], str | None] = {}
        self._unread: dict[str, None] = {}
        self._contents: dict[str, bytes] = {}

    def version(self, commit: str, path: str) -> str | None:
        if commit in self._commits and (commit, path) not in self._versions:
            with suppress(RepositoryError, TooLargeError):
                self._look_ahead(commit, path)
        if (commit, path) in self._versions:
            return self._versions[commit, path]
        return self._found(self._ids.ask(_question(commit, path)), commit)[0]

    def read(self, version: str) -> bytes:
        if version in self._unread:
            with suppress(RepositoryError, TooLargeError):
                self._read_ahead(version)
        if version in self._contents:
            return self._contents[version]
        return self._content(self._blobs.ask(_question(version)), version)

    def _look_ahead(self, first: str, path: str) -> None:
        unknown = (commit for commit in self._commits if (commit, path) not in self._versions)
        commits = _batch(unknown, first, len(_question(first, path)))
        answers = self._ids.ask(b"".join([_question(commit, path) for commit in commits]))
        for commit in commits:
            version, size = self._found(answers, commit)
            self._versions[commit, path] = version
            if version and size <= _LARGEST_READ_AHEAD and version not in self._contents:
                self._unread[version] = None

    def _read_ahead(self, first: str) -> None:
        versions = _batch(self._unread, first, len(_question(first)))
        for version in versions:
            del self._unread[version]
        answers = self._blobs.ask(b"".join(map(_question, versions)))
        # All or none: after one answer of the wrong length, the rest would be out of step.
        self._contents |= {version: self._content(answers, version) for version in versions}

    def _found(self, answers: IO[bytes], commit: str) -> tuple[str | None, int]:
        answer = answers.readline().split()
        if not answer:
            self._ids.close()
            raise corruption_error(f"the tree of {commit[:12]}")
        is_file = answer[-2] == b"blob" and answer[-1].isdigit()
        return (answer[0].decode(), int(answer[-1])) if is_file else (None, 0)

    def _content(self, answers: IO[bytes], version: str) -> bytes:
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
    return os.fsencode(":".join(name) + "\n")


def _batch(names: Iterable[str], first: str, question_size: int) -> list[str]:
    return [*dropwhile(first.__ne__, names)][: _MOST_ASKED // question_size]
