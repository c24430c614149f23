"""A git repository: its revisions and its objects."""

import subprocess
from pathlib import Path
from typing import Self

from notetree.errors import NotetreeError
from notetree.limits import MAX_NOTE_BYTES, check_note_size
from notetree_plugin.git.process import git, line, try_git


class GitRepository:
    """Use it in a `with` block, which ends the one process that serves all blobs."""

    def __init__(self, folder: Path) -> None:
        found = try_git(folder, "rev-parse", "--show-toplevel")
        if found.returncode:
            reason = found.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise NotetreeError(
                f"this needs a git working tree ({reason.removeprefix('fatal: ')})",
                "REPOSITORY_ERROR",
            )
        self.root = Path(line(found.stdout)).resolve()
        self._blobs: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._blobs is not None:
            with self._blobs as process:
                process.kill()
            self._blobs = None

    def find_tree(self, revision: str) -> str | None:
        """The tree that `revision` names. Before the first commit, HEAD names the empty one."""
        named = self._verify(revision)
        if named is None and revision == "HEAD":
            return line(git(self.root, "hash-object", "-t", "tree", "--stdin"))
        return named and self._verify(f"{named}^{{tree}}")

    def tree(self, revision: str) -> str:
        if tree := self.find_tree(revision):
            return tree
        raise NotetreeError(f"'{revision}' is no file, folder or git revision", "NOT_FOUND")

    def merge_base(self, one: str, other: str) -> str:
        for revision in (one, other):
            self.tree(revision)
        found = try_git(self.root, "merge-base", "--end-of-options", one, other)
        if found.returncode:
            raise NotetreeError(f"'{one}' and '{other}' have no common ancestor", "NOT_FOUND")
        return line(found.stdout)

    def read_blob(self, object_id: str) -> bytes:
        if self._blobs is None:
            self._blobs = subprocess.Popen(
                ["git", "cat-file", "--batch"],
                cwd=self.root,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        requests, replies = self._blobs.stdin, self._blobs.stdout
        assert requests and replies
        requests.write(f"{object_id}\n".encode())
        requests.flush()
        header = replies.readline().split()
        size = int(header[2]) if len(header) == 3 else -1
        data = replies.read(size + 1) if 0 <= size <= MAX_NOTE_BYTES else b""
        if not data or len(data) != size + 1:
            # Starting again is quicker than reading past a huge blob, and survives a dead git.
            self.close()
            check_note_size(size)
            raise NotetreeError(
                f"git's object {object_id[:12]} is missing or corrupt; run git fsck",
                "REPOSITORY_ERROR",
            )
        return data[:-1]

    def _verify(self, name: str) -> str | None:
        found = try_git(self.root, "rev-parse", "--verify", "--quiet", "--end-of-options", name)
        return None if found.returncode else line(found.stdout)
