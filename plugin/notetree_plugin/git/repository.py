"""The reader of a git repository."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from notetree.errors import NotetreeError
from notetree.limits import MAX_NOTE_BYTES, check_note_size
from notetree_plugin.git.commit import commit_files, private_folder
from notetree_plugin.git.log import damaged, read_commits
from notetree_plugin.git.process import Pipe, git, line, records, try_git
from notetree_plugin.git.snapshots import WorkingSnapshot, file_version, listed, staged
from notetree_plugin.repository import Commit
from notetree_plugin.scope import Scope
from notetree_plugin.stored import StoredSnapshot

# Git echoes a line that names no commit. No record starts with a slash, so it ends the answer.
_END = b"/\n"


class GitRepository:
    """`close` ends the processes that serve it."""

    kind = "git"

    def __init__(self, folder: Path) -> None:
        found = try_git(folder, "rev-parse", "--show-toplevel")
        if found.returncode:
            reason = found.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise NotetreeError(
                f"this needs a git working tree ({reason.removeprefix('fatal: ')})",
                "REPOSITORY_ERROR",
            )
        self.root = Path(line(found.stdout)).resolve()
        self._blobs = Pipe(self.root, "cat-file", "--batch")
        self._ids = Pipe(self.root, "cat-file", "--batch-check")
        self._diffs = Pipe(self.root, "diff-tree", "--stdin", "-r", "-z", "--no-commit-id")

    def close(self) -> None:
        for pipe in (self._blobs, self._ids, self._diffs):
            pipe.close()

    def find_commit(self, revision: str) -> str | None:
        # In two steps, as the ending would become a part of a name such as `:/message`.
        named = self._verify(revision)
        return named and self._verify(f"{named}^{{commit}}")

    def commits(self, start: str) -> Iterator[Commit]:
        return read_commits(self.root, start)

    def merge_base(self, one: str, other: str) -> str | None:
        found = try_git(self.root, "merge-base", one, other)
        return None if found.returncode else line(found.stdout)

    def snapshot(self, commit: str | None, scope: Scope) -> StoredSnapshot:
        return StoredSnapshot(self._files(commit) if commit else {}, self.read_blob, scope)

    def index_snapshot(self, scope: Scope) -> StoredSnapshot:
        return StoredSnapshot(staged(self.root), self.read_blob, scope)

    def working_snapshot(self, scope: Scope) -> StoredSnapshot:
        return WorkingSnapshot(self.root, self.read_blob, scope)

    def version(self, commit: str, path: str) -> str | None:
        if "\n" in path:
            return self._files(commit).get(path)
        answer = self._ids.ask(os.fsencode(f"{commit}:{path}\n")).readline().split()
        if not answer:
            self._ids.close()
            raise damaged(f"the tree of {commit[:12]}")
        return answer[0].decode() if answer[-2] == b"blob" and answer[-1].isdigit() else None

    def differences(self, old: str, new: str) -> tuple[dict[str, str], dict[str, str]]:
        answers, answer = self._diffs.ask(f"{new} {old}\n".encode() + _END), bytearray(b"\0")
        while not answer.endswith(b"\0" + _END):
            if not (more := answers.readline()):
                self._diffs.close()
                raise damaged(f"the tree of {new[:12]} or {old[:12]}")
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
        replies = self._blobs.ask(f"{version}\n".encode())
        header = replies.readline().split()
        size = int(header[2]) if len(header) == 3 else -1
        data = replies.read(size + 1) if 0 <= size <= MAX_NOTE_BYTES else b""
        if not data or len(data) != size + 1:
            # Starting again is quicker than reading past a huge blob, and survives a dead git.
            self._blobs.close()
            check_note_size(size)
            raise damaged(f"git's object {version[:12]}")
        return data[:-1]

    def private_folder(self) -> Path:
        return private_folder(self.root)

    def commit_files(
        self, files: Mapping[str, bytes], message: str, author: str, agent: str
    ) -> str:
        trailer = f"Agent-Id: {agent}\n" if agent else ""
        return commit_files(self.root, self.find_commit("HEAD"), files, message + trailer, author)

    def _files(self, commit: str) -> dict[str, str]:
        return listed(git(self.root, "ls-tree", "-r", "-z", commit), id_column=2)

    def _verify(self, name: str) -> str | None:
        if "\0" in name:
            return None
        found = try_git(self.root, "rev-parse", "--verify", "--quiet", "--end-of-options", name)
        return None if found.returncode else line(found.stdout)
