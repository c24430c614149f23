"""Open a vault's files by path for untrusted callers, refusing paths that are not to be read."""

import os
import re
import stat
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import reduce
from itertools import islice
from pathlib import Path

from notetree.errors import NotetreeError, NotFoundError, SettingsError, UnavailableError
from notetree.markdown.inlines import ATTACHMENT
from notetree.markdown.parse import is_note_path
from notetree.paths import invalid_path, vault_path
from notetree.text.encoding import decode_note
from notetree.text.words import nfc
from notetree.vault.change import VaultChange
from notetree_plugin.disk.file_filter import OWNER_IGNORE, FileFilter
from notetree_plugin.disk.files import read_note_bytes

_MAX_NAME = 255
IS_WINDOWS = os.name == "nt"


def checked_note_path(
    path: str, scope: FileFilter, is_kind: Callable[[str], bool] = is_note_path
) -> str:
    """Return `path` normalised, or raise `InvalidPathError` if it may not be read as a note.

    A path is refused if it leaves the vault, fails the filter `scope`, or fails `is_kind`. No file
    is touched.
    """
    require_plain_names(cleaned := vault_path(path))
    if not scope.holds(cleaned):
        raise invalid_path(
            "dot-files, dot-folders and folders that the settings ignore are not read"
        )
    if not is_kind(cleaned):
        raise not_a_note()
    return cleaned


def require_plain_names(path: str) -> None:
    """On Windows, raise `InvalidPathError` for a path that would open another file or a device.

    There `Private./a.md` is `Private/a.md`, `a.md:b.md` is a stream inside `a.md`, and `CON.md` may
    be the console.
    """
    if IS_WINDOWS and (
        re.search(r'[\\:*?"<>|]|[. ](?:/|\Z)', path)
        or any(os.path.abspath(f"C:/{name}").startswith("\\\\.") for name in path.split("/"))  # noqa: PTH100 - asks Windows
    ):
        raise invalid_path("Windows cannot have a file of that name")


def followed(file: Path) -> Path:
    """Return `file` with symlinks and Windows' short names resolved.

    If there are none, the same object is returned, so the path keeps the case that it was given in.
    """
    real = os.path.realpath(file)
    return file if real == str(file) or Path(real) == file else Path(real)


def is_linked_file(path: str) -> bool:
    """Return whether `path` is, by its suffix, an attachment or a `.canvas` or `.base` file."""
    return bool(ATTACHMENT.search(path)) or path.lower().endswith((".canvas", ".base"))


def not_a_note() -> NotetreeError:
    """Return the error that refuses a path because it lacks a note's suffix."""
    return invalid_path("only notes (.md, .markdown, .mdx, .qmd or .Rmd) are read")


def note_not_found(path: str) -> NotetreeError:
    """Return the error which says that there is no note at `path`."""
    return NotFoundError(f"Note not found: {path}")


class Vault:
    """A vault's folder, which opens files by untrusted paths and refuses the forbidden paths.

    A path must stay inside `root`, even through symlinks, and pass the filter `scope`. It must also
    pass `is_kind`, which by default accepts only the names of notes.
    """

    def __init__(
        self, root: Path, scope: FileFilter, is_kind: Callable[[str], bool] = is_note_path
    ) -> None:
        if not root.is_dir():
            raise SettingsError(f"the vault {root} is not a folder")
        self.root, self.scope, self._is_kind = root.resolve(), scope, is_kind
        self._at_start = self.root.stat()
        # If a vault had two entries or more and is empty later, its mount is taken to be lost. A
        # person may delete their only note, but does not delete everything at once.
        self.is_never_empty = self.count_entries(up_to=2) == 2

    def for_path(self, path: str) -> "Vault":
        """Return a `Vault` for the same folder that is allowed to open `path`'s type of file.

        For a note, that is this object. Otherwise it is a copy that accepts attachments and
        Obsidian's `.canvas` and `.base` files instead of notes.
        """
        if is_note_path(path):
            return self
        for_linked_files = copy(self)
        for_linked_files._is_kind = is_linked_file
        return for_linked_files

    def without_closed_folders(self) -> "Vault":
        """Return a copy of this `Vault` that can also read the folders hidden from agents.

        Nothing that is read through the copy may be sent to a client.
        """
        whole = copy(self)
        whole.scope = FileFilter(OWNER_IGNORE)
        return whole

    def count_entries(self, up_to: int) -> int:
        """Count the files and folders directly in the root, to at most `up_to`. Errors give 0."""
        with suppress(OSError), os.scandir(self.root) as entries:
            return len([*islice(entries, up_to)])
        return 0

    def is_present(self) -> bool:
        """Return whether the vault's folder is still available, and has not been unmounted.

        Any folder that is not empty passes. An empty one passes only if it is the very folder that
        was opened, and had at most one entry when it was opened.
        """
        if self.count_entries(up_to=1):
            return True
        with suppress(OSError):
            return not self.is_never_empty and os.path.samestat(self.root.stat(), self._at_start)
        return False

    def require_present(self) -> None:
        """Raise `UnavailableError` if the vault's folder is gone or emptied, as when unmounted."""
        if not self.is_present():
            raise UnavailableError("the vault's folder is gone, or is empty now")

    def read_note(self, path: str) -> str:
        """Return the text of the note at `path`. Raise if it is forbidden or missing."""
        file = self.locate(path)
        if not os.path.isfile(file):  # noqa: PTH113 - never raises
            self.require_present()
            raise note_not_found(vault_path(path))
        return decode_note(read_note_bytes(file))

    def locate(self, path: str) -> Path:
        """Return the real path on disk for the vault's `path`, whether or not a file exists there.

        Raise `InvalidPathError` if the path, or the target of a symlink on it, is forbidden.
        """
        try:
            found = on_disk(self.root, checked_note_path(path, self.scope, self._is_kind))
            real = followed(found)
        except (OSError, UnicodeError):
            raise note_not_found(vault_path(path)) from None
        if real is found:
            return real
        # A symlink must lead to what could have been asked for directly.
        if not real.is_relative_to(self.root):
            raise invalid_path("a symlink leads out of the vault")
        checked_note_path(real.relative_to(self.root).as_posix(), self.scope, self._is_kind)
        return real

    def read_for_writing(self, path: str) -> tuple[Path, bytes | None]:
        """Return a note's path on disk, and its current bytes or None if it does not exist yet.

        Raise `InvalidPathError` if no note can be written there, as when `path` is a folder.
        """
        file = self.locate(path)
        try:
            if not stat.S_ISREG(file.stat().st_mode):
                raise invalid_path("it is a folder, or no ordinary file")
        except FileNotFoundError:
            self.require_present()
            if any(len(os.fsencode(name)) > _MAX_NAME for name in file.parts):
                raise invalid_path("a name in it is too long") from None
            return file, None
        except OSError as error:
            self.require_present()
            raise invalid_path(f"no note can be there ({error.strerror})") from None
        # `roof.md` counts as missing beside `Roof.md`, as in git, so that a rename can change case.
        if IS_WINDOWS and os.path.realpath(file) != str(file):
            return file, None
        return file, read_note_bytes(file)


def as_on_disk(
    root: Path, change: VaultChange, names: Mapping[str, str] | None = None
) -> VaultChange:
    """Return `change` with each path respelled in the Unicode form that it has on disk.

    `names` maps some paths to a preferred spelling, which is tried first, and is used for a file
    that does not exist yet.
    """

    def spelled(path: str) -> str:
        """Return the vault's `path` as it is spelled on disk, where accents may be decomposed.

        A path that is a key of the outer `names` is first replaced by its value there.
        """
        return on_disk(root, (names or {}).get(path, path)).relative_to(root).as_posix()

    files = {
        spelled(path): replace(file, sources=tuple(map(spelled, file.sources)))
        for path, file in change.files.items()
    }
    return VaultChange(files, {spelled(was): spelled(now) for was, now in change.renames.items()})


def on_disk(root: Path, path: str) -> Path:
    """Return `root / path`, with each name in the Unicode form that exists on disk, if any does."""
    # ASCII has only one Unicode form, so the disk need not be asked.
    return root / f"./{path}" if path.isascii() else reduce(_entry, path.split("/"), root)


def _entry(folder: Path, name: str) -> Path:
    """Return `folder / name` in the Unicode form that exists on disk, or as given if none does."""
    names = dict.fromkeys((name, nfc(name), unicodedata.normalize("NFD", name)))
    # Without the dot, Windows would take `a:b.md` for a path on the drive A.
    forms = [folder / f"./{form}" for form in names]
    return next(filter(os.path.lexists, forms), forms[0])
