"""A file's current content as `solve` sees it, to compare with merge results and to replace."""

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
    """Return a file's bytes, or None if missing. Raise `InputError` if a symlink leads to it."""
    file = root / path
    if file.resolve() != file:
        raise InputError("it is now reached through a symlink")
    return read_file(file) if file.is_file() else None


class DiskFile:
    """The path and current bytes of a file on disk, which `notetree solve` may overwrite.

    `data` is None if the file does not exist. `read` returns the bytes of a stored version by its
    id.
    """

    def __init__(self, path: str, data: bytes | None, read: Callable[[str], bytes]) -> None:
        self.path, self.data, self._read_version = path, data, read
        # The bytes to merge. They differ from `data` where git converts the file's encoding.
        self.content = data

    @property
    def text(self) -> str | None:
        """Return the file as text with LF line ends, or None if it is missing or binary."""
        return _text(self.content)

    def holds(self, content: Content | None) -> bool:
        """Return whether the file has `content`: bytes, a version's id, or None for no file."""
        return self.data == (None if content is None else self.checked_out(content))

    def checked_out(self, content: Content) -> bytes:
        """Return the bytes to write for `content`, which is bytes or the id of a stored version."""
        return self._read_version(content) if isinstance(content, str) else content

    def decode(self, content: Content | None) -> str | None:
        """Return `content`, bytes or a version's id, as text with LF line ends.

        Return None if it is None, unreadable or binary.
        """
        return _text(self._read(content) if isinstance(content, str) else content)

    def changed_to(self, content: Content | None) -> dict[str, FileChange]:
        """Return the change, by path, that gives this file `content`, or deletes it for None.

        The result is empty if the file has that content already.
        """
        if self.holds(content):
            return {}
        after = None if content is None else self.checked_out(content)
        return {self.path: FileChange(self.data, after)}

    def _read(self, version: str) -> bytes | None:
        """Return the bytes of the stored version with this id, or None if they cannot be read."""
        try:
            return self._read_version(version)
        except InputError:
            return None


class WorkingFile(DiskFile):
    """A `DiskFile` in git's working tree, aware of git's filters, encodings and line ends."""

    def __init__(self, repository: GitRepository, path: str, data: bytes | None) -> None:
        super().__init__(path, data, lambda version: repository.read_file(version, path))
        self._repository = repository
        self.content = data and repository.filters.content_of(path, data)

    @classmethod
    def read(cls, repository: GitRepository, path: str, commit: str | None = None) -> "WorkingFile":
        """Return the `WorkingFile` for `path`, read from disk, or from `commit` if given."""
        if not commit:
            return cls(repository, path, read_unless_symlinked(repository.root, path))
        version = repository.version(commit, path)
        return cls(
            repository, path, repository.filters.checked_out(path, version) if version else None
        )

    @cached_property
    def _version(self) -> str:
        """Return the blob id that git would give this file's current bytes."""
        hashing = ("hash-object", "--stdin", f"--path={self.path}")
        return line(try_git(self._repository.root, *hashing, stdin=self.data or b"").stdout)

    def holds(self, content: Content | None) -> bool:
        """Return whether the file has `content`, bytes or a blob id, ignoring CRLF against LF.

        None matches a missing file.
        """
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
        """Return whether this file is unedited: it equals one of the automatic merge `results`.

        The style of the conflict markers may differ. `inputs` are the files that were merged, and
        `labels` are the marker labels to expect. None in `results` stands for a deleted file.
        """
        if any(map(self.holds, results)):
            return True
        if not (text := self.text) or "<<<" not in text:
            return False
        versions = [Sides(*(self.decode(version) or "" for version in f.versions)) for f in inputs]
        marked = MarkedFile(text, Sides(*map("\n".join, zip(*versions, strict=True))))
        return marked.is_one_of([*filter(None, map(self.decode, results))], labels)


def _text(content: bytes | None) -> str | None:
    """Decode `content` to text with LF line ends. Return None if it is None or binary.

    Text that is neither UTF-8 nor UTF-16 is read as Latin-1.
    """
    try:
        return None if content is None else with_lf(decode_note(content))
    except InputError:
        # Git writes markers into text of any encoding, and Latin-1 can decode any bytes.
        return None if not content or b"\0" in content else with_lf(content.decode("latin-1"))
