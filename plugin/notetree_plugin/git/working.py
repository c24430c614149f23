"""The files of git's working tree and index, as `solve` reads and replaces them."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from notetree.errors import NotetreeError
from notetree.merge.markers import MarkedFile
from notetree.text.encoding import decode_note
from notetree.text.lines import with_lf
from notetree.threeway import Sides
from notetree.vault.files import Content, VaultFile
from notetree_plugin.files import read_file
from notetree_plugin.git.process import git, records, try_git
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.git.snapshots import hashed
from notetree_plugin.outcome import save_version
from notetree_plugin.replace import replace_if_unchanged

_FILE_MODES = ("100644", "100755")


class Entry(NamedTuple):
    """One stage of a path in the index."""

    mode: str
    version: str

    @property
    def is_file(self) -> bool:
        """Not a symlink or a submodule."""
        return self.mode in _FILE_MODES


class WorkingFile:
    """A path as it is on disk now. It is replaced only if it stays so."""

    def __init__(self, repository: GitRepository, path: str) -> None:
        self._repository, self._root, self.path = repository, repository.root, path
        self._file = self._root / path
        if self._file.resolve() != self._file:
            raise NotetreeError("it is now reached through a symlink")
        self._raw = read_file(self._file) if self._file.exists() else None
        self.content = self._raw and repository.filters.content_of(path, self._raw)

    @property
    def text(self) -> str | None:
        return _text(self.content)

    def holds(self, content: Content | None) -> bool:
        """Whether it is that, but for the line ends that git may give it."""
        if content is None or self.content is None:
            return content is self.content
        if isinstance(content, str):
            if hashed(self._root, [self.path])[self.path] == content:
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

    def write(self, content: Content | None) -> None:
        if self.holds(content):
            return
        if content is None:
            is_done = read_file(self._file) == self._raw
            if is_done:
                self._file.unlink()
                with suppress(OSError):
                    for folder in Path(self.path).parents[:-1]:
                        (self._root / folder).rmdir()
        else:
            filters = self._repository.filters
            version = content if isinstance(content, str) else filters.store(self.path, content)
            data = filters.checked_out(self.path, version)
            is_done = replace_if_unchanged(self._file, self._raw, data, os.urandom(8).hex())
        if not is_done:
            raise NotetreeError("it was saved just now; solve again")

    def save(self, version: str | None = None) -> str:
        """Keep a version of it, by default the one on disk. Returns where."""
        data = self._repository.filters.checked_out(self.path, version) if version else self._raw
        return save_version(self._repository.private_folder() / "notetree", self.path, data or b"")

    def _read(self, version: str) -> bytes | None:
        try:
            return self._repository.read_file(version, self.path)
        except NotetreeError as error:
            if error.code == "REPOSITORY_ERROR":
                raise
            return None


def _text(content: bytes | None) -> str | None:
    try:
        return None if content is None else with_lf(decode_note(content))
    except NotetreeError:
        # Git marks text of any encoding, and Latin-1 carries any bytes.
        return None if not content or b"\0" in content else with_lf(content.decode("latin-1"))


def line_merge(root: Path, files: Sides[bytes]) -> bytes:
    """What git writes by itself."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, data in files._asdict().items():
            Path(scratch, name).write_bytes(data)
        inputs = [f"{scratch}/{name}" for name in ("ours", "base", "theirs")]
        labels = ("-L", "ours", "-L", "base", "-L", "theirs")
        merged = try_git(root, "merge-file", "--stdout", *labels, *inputs)
    # Git takes UTF-16 for binary, and leaves our side in the file.
    return merged.stdout if merged.returncode < 128 else files.ours


def unmerged(root: Path) -> dict[str, Sides[Entry | None]]:
    stages: dict[str, list[Entry | None]] = defaultdict(lambda: [None] * 3)
    for record in records(git(root, "ls-files", "--unmerged", "-z")):
        columns, _, path = record.partition("\t")
        mode, version, stage = columns.split()
        stages[path][int(stage) - 1] = Entry(mode, version)
    return {path: Sides(*entries) for path, entries in stages.items()}


def resolved_by_hand(root: Path) -> set[str]:
    """The paths that were in conflict, and have been staged since."""
    listing = records(git(root, "ls-files", "--resolve-undo", "-z"))
    return {record.partition("\t")[2] for record in listing}


def stage(root: Path, path: str, *, is_tracked: bool = True) -> None:
    """As it is on disk, which may be not at all."""
    how = ("--add", "--remove") if is_tracked else ("--force-remove",)
    git(root, "update-index", *how, "--", path)


def stage_entry(root: Path, path: str, entry: Entry | None) -> None:
    """Put a symlink or a submodule into the index, and the former onto the disk."""
    if entry is None:
        stage(root, path, is_tracked=False)
        if (root / path).is_symlink():
            (root / path).unlink()
        return
    git(root, "update-index", "--add", "--cacheinfo", f"{entry.mode},{entry.version},{path}")
    git(root, "checkout-index", "--force", "--index", "--", path)


def mark_unmerged(root: Path, path: str, versions: Sides[str | None]) -> None:
    """So that git refuses to commit it as it is."""
    numbered = [(n, version) for n, version in enumerate(versions, 1) if version]
    rows = [f"0 {'0' * len(numbered[0][1])}", *(f"100644 {one} {n}" for n, one in numbered)]
    listing = os.fsencode("".join(f"{row}\t{path}\0" for row in rows))
    git(root, "update-index", "-z", "--index-info", stdin=listing)
