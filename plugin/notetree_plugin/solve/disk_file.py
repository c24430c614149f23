"""A file of the vault, as `solve` reads it and plans to replace it."""

from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from notetree.errors import InputError
from notetree.merge.markers import MarkedFile
from notetree.text.encoding import decode_note
from notetree.text.lines import with_lf
from notetree.threeway import Sides
from notetree.vault.change import FileChange
from notetree.vault.files import Content, VaultFile
from notetree_plugin.disk.files import read_file
from notetree_plugin.git.process import line, try_git
from notetree_plugin.git.repository import GitRepository


def read_unless_symlinked(root: Path, path: str) -> bytes | None:
    """Return a file's bytes, or None if there is no file. Refuse one behind a symlink."""
    file = root / path
    if file.resolve() != file:
        raise InputError("it is now reached through a symlink")
    return read_file(file) if file.is_file() else None


class DiskFile:
    """A path that holds `data`. It is replaced only if it stays so.

    `read` gives the bytes of a stored version.
    """

    def __init__(self, path: str, data: bytes | None, read: Callable[[str], bytes]) -> None:
        self.path, self.data, self._read_version = path, data, read
        # As it is merged, which is not as it is on disk where git converts its encoding.
        self.content = data

    @property
    def text(self) -> str | None:
        return _text(self.content)

    def holds(self, content: Content | None) -> bool:
        return self.data == (None if content is None else self.checked_out(content))

    def checked_out(self, content: Content) -> bytes:
        """Return some content as it is to be written to this path."""
        return self._read_version(content) if isinstance(content, str) else content

    def decode(self, content: Content | None) -> str | None:
        return _text(self._read(content) if isinstance(content, str) else content)

    def changed_to(self, content: Content | None) -> dict[str, FileChange]:
        """Plan to give it that content. The plan is empty if it has that already."""
        if self.holds(content):
            return {}
        after = None if content is None else self.checked_out(content)
        return {self.path: FileChange(self.data, after)}

    def _read(self, version: str) -> bytes | None:
        try:
            return self._read_version(version)
        except InputError:
            return None


class WorkingFile(DiskFile):
    """A file of git's working tree, which git may filter and convert."""

    def __init__(self, repository: GitRepository, path: str, data: bytes | None) -> None:
        super().__init__(path, data, lambda version: repository.read_file(version, path))
        self._repository = repository
        self.content = data and repository.filters.content_of(path, data)

    @classmethod
    def read(cls, repository: GitRepository, path: str, commit: str | None = None) -> "WorkingFile":
        """Read a file from the disk, or as it would be there if `commit` were checked out."""
        if not commit:
            return cls(repository, path, read_unless_symlinked(repository.root, path))
        version = repository.version(commit, path)
        return cls(
            repository, path, repository.filters.checked_out(path, version) if version else None
        )

    @cached_property
    def _version(self) -> str:
        hashing = ("hash-object", "--stdin", f"--path={self.path}")
        return line(try_git(self._repository.root, *hashing, stdin=self.data or b"").stdout)

    def holds(self, content: Content | None) -> bool:
        """Say whether it is that, but for the line ends that git may give it."""
        if content is None or self.content is None:
            return content is self.content
        if isinstance(content, str):
            if self._version == content:
                return True
            content = self._read(content) or b"\0"
        return content.replace(b"\r\n", b"\n") == self.content.replace(b"\r\n", b"\n")

    def checked_out(self, content: Content) -> bytes:
        filters = self._repository.filters
        if isinstance(content, str):
            return filters.checked_out(self.path, content)
        return filters.as_checked_out(self.path, content)

    def is_one_of(
        self, results: list[Content | None], inputs: Iterable[VaultFile], labels: Iterable[str]
    ) -> bool:
        """Say whether a program wrote it and nobody edited it, whatever its markers' style."""
        if any(map(self.holds, results)):
            return True
        if not (text := self.text) or "<<<" not in text:
            return False
        versions = [Sides(*(self.decode(one) or "" for one in f.versions)) for f in inputs]
        marked = MarkedFile(text, Sides(*map("\n".join, zip(*versions, strict=True))))
        return marked.is_one_of([*filter(None, map(self.decode, results))], labels)


def _text(content: bytes | None) -> str | None:
    try:
        return None if content is None else with_lf(decode_note(content))
    except InputError:
        # Git marks text of any encoding, and Latin-1 carries any bytes.
        return None if not content or b"\0" in content else with_lf(content.decode("latin-1"))
