"""A file of git's working tree, as `solve` reads it and plans to replace it."""

import tempfile
from collections.abc import Iterable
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
from notetree_plugin.git.process import try_git
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.git.snapshots import hashed


class WorkingFile:
    """A path as it is on disk now. It is replaced only if it stays so."""

    def __init__(self, repository: GitRepository, path: str) -> None:
        self._repository, self._root, self.path = repository, repository.root, path
        self._file = self._root / path
        if self._file.resolve() != self._file:
            raise InputError("it is now reached through a symlink")
        self.data = read_file(self._file) if self._file.exists() else None
        self.content = self.data and repository.filters.content_of(path, self.data)

    @property
    def text(self) -> str | None:
        return _text(self.content)

    @cached_property
    def _version(self) -> str:
        return hashed(self._root, [self.path])[self.path]

    def holds(self, content: Content | None) -> bool:
        """Whether it is that, but for the line ends that git may give it."""
        if content is None or self.content is None:
            return content is self.content
        if isinstance(content, str):
            if self._version == content:
                return True
            content = self._read(content) or b"\0"
        return content.replace(b"\r\n", b"\n") == self.content.replace(b"\r\n", b"\n")

    def is_one_of(
        self, results: list[Content | None], inputs: Iterable[VaultFile], labels: Iterable[str]
    ) -> bool:
        """Whether a program wrote it and nobody edited it, whatever the style of its markers."""
        if any(map(self.holds, results)):
            return True
        if not (text := self.text) or "<<<" not in text:
            return False
        versions = [Sides(*(self.text_of(one) or "" for one in f.versions)) for f in inputs]
        marked = MarkedFile(text, Sides(*map("\n".join, zip(*versions, strict=True))))
        return marked.is_one_of([*filter(None, map(self.text_of, results))], labels)

    def text_of(self, content: Content | None) -> str | None:
        return _text(self._read(content) if isinstance(content, str) else content)

    def changed_to(self, content: Content | None) -> dict[str, FileChange]:
        """Plan to give it that content. The plan is empty if it has that already."""
        if self.holds(content):
            return {}
        return {
            self.path: FileChange(self.data, None if content is None else self.checked_out(content))
        }

    def checked_out(self, content: Content) -> bytes:
        """Return some content as git would write it to this path."""
        filters = self._repository.filters
        if isinstance(content, str):
            return filters.checked_out(self.path, content)
        return filters.as_checked_out(self.path, content)

    def _read(self, version: str) -> bytes | None:
        try:
            return self._repository.read_file(version, self.path)
        except InputError:
            return None


def _text(content: bytes | None) -> str | None:
    try:
        return None if content is None else with_lf(decode_note(content))
    except InputError:
        # Git marks text of any encoding, and Latin-1 carries any bytes.
        return None if not content or b"\0" in content else with_lf(content.decode("latin-1"))


def line_merge(root: Path, files: Sides[bytes], *flags: str) -> bytes | None:
    """What git writes by itself. None for what it takes for binary, which UTF-16 is too."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, data in files._asdict().items():
            Path(scratch, name).write_bytes(data)
        inputs = [f"{scratch}/{name}" for name in ("ours", "base", "theirs")]
        labels = ("-L", "ours", "-L", "base", "-L", "theirs")
        merged = try_git(root, "merge-file", "--stdout", *flags, *labels, *inputs)
    return merged.stdout if merged.returncode < 128 else None
