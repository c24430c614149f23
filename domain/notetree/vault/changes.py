"""Changes to the files of a vault, and the vault as it would be after them."""

from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

from notetree.formats.registry import identify, is_document_path
from notetree.markdown.dialects import Dialect
from notetree.markdown.retargeting import Retarget
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.vault.snapshot import Snapshot


class FileChanges(NamedTuple):
    # Each new path, by the old one.
    renames: Mapping[str, str]
    # By the path after any rename. None removes the file.
    contents: Mapping[str, bytes | None]

    def old_path(self, path: str) -> str:
        return next((was for was, now in self.renames.items() if now == path), path)


class ChangedSnapshot:
    def __init__(self, base: Snapshot, changes: FileChanges) -> None:
        self._base, self._changes = base, changes
        self.versions = {changes.renames.get(p, p): one for p, one in base.versions.items()}
        for path, data in changes.contents.items():
            if data is None:
                del self.versions[path]
            else:
                self.versions[path] = f"changed {sha256(data).hexdigest()}"

    def is_note(self, path: str) -> bool:
        if path in self._changes.contents:
            return is_document_path(path)
        return self._base.is_note(self._changes.old_path(path))

    def read(self, path: str) -> bytes:
        data = self._changes.contents.get(path)
        return self._base.read(self._changes.old_path(path)) if data is None else data


def with_links(data: bytes, path: str, dialect: Dialect, retarget: Retarget) -> bytes:
    """A file with other destinations for some links, in its own encoding."""
    found, (file,) = identify(path, decode_note(data))
    return encoded(found.retargeted(file, dialect.at(path), retarget), encoding_of(data))
