"""Read one note of a vault folder on behalf of a caller who is not trusted with the rest."""

import os
import unicodedata
from pathlib import Path

from notetree.errors import NotetreeError
from notetree.markdown.parse import is_note_path
from notetree.paths import invalid_path, vault_path
from notetree.text.encoding import decode_note
from notetree.text.words import nfc
from notetree_plugin.files import read_note_bytes
from notetree_plugin.scope import Scope


def checked_note_path(path: str, scope: Scope) -> str:
    """The clean form of `path`, if it could name a note. No file is touched."""
    cleaned = vault_path(path)
    if not scope.holds(cleaned):
        raise invalid_path(
            "dot-files, dot-folders and folders that the settings ignore are not read"
        )
    if not is_note_path(cleaned):
        raise invalid_path("only notes (.md or .markdown) are read")
    return cleaned


def note_not_found(path: str) -> NotetreeError:
    return NotetreeError(f"Note not found: {path}", "NOT_FOUND")


class Vault:
    def __init__(self, root: Path, scope: Scope) -> None:
        if not root.is_dir():
            raise NotetreeError(f"the vault {root} is not a folder", "INVALID_SETTINGS")
        self._root, self._scope = root.resolve(), scope

    def read_note(self, path: str) -> str:
        path = checked_note_path(path, self._scope)
        try:
            found = self._root
            for name in path.split("/"):
                found = _entry(found, name)
            # A symlink must lead to what could have been asked for directly.
            real = Path(os.path.realpath(found))
            if not real.is_relative_to(self._root):
                raise invalid_path("a symlink leads out of the vault")
            if not real.is_file():
                raise note_not_found(path)
        except (OSError, UnicodeError):
            raise note_not_found(path) from None
        checked_note_path(real.relative_to(self._root).as_posix(), self._scope)
        return decode_note(read_note_bytes(real))


def _entry(folder: Path, name: str) -> Path:
    """The entry called `name`, in whichever Unicode form the disk has it."""
    forms = (folder / form for form in (name, nfc(name), unicodedata.normalize("NFD", name)))
    return next((path for path in forms if os.path.lexists(path)), folder / name)
