"""Change one file only if it is still as it was read, though an editor may save at any moment.

Checking and then renaming leaves a gap. So the new file is swapped with the old one, and the old
one is checked afterwards, when nothing can reach it by name. If it had changed, it is put back.

Each step has a scratch file, which holds whichever version is not in place:

                    the file    the scratch file
    staged          before      after
    made            after       before

So a later process can tell whether a step was made, even if a person has edited the file since.
And taking a step back is another swap, which needs no room on the disk.
"""

import ctypes
import errno
import os
import shutil
import sys
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from notetree_plugin.disk.file_filter import folded
from notetree_plugin.disk.files import patiently, remove_file, write_error

# It is called with a version that was swapped out and cannot be put back.
Rescue = Callable[[bytes], None]

ACL = "system.posix_acl_access"
_AT_CWD = -100
# Each flag as Linux and as macOS have it.
_SWAP, _NO_REPLACE = (2, 2), (1, 4)
_SYSTEM: Any = ctypes.CDLL(None) if os.name == "posix" else None


def scratch_folder(beside: Path, token: str) -> Path:
    """Return the folder in `beside` for the scratch files of the change that `token` names.

    It is on the same disk as the files there, which a swap needs. Git and Muse never enter a
    folder called `.git`, so neither can commit what a crash leaves in it.
    """
    return beside / f".notetree-{token}" / ".git"


class Replacement(NamedTuple):
    """The step that writes, creates or removes one file. A failure is an `OSError`."""

    file: Path
    before: bytes | None
    after: bytes | None
    scratch: Path
    rescue: Rescue

    @property
    def receipt(self) -> Path:
        """Return the empty file that says that `after` was staged whole."""
        return self.scratch.with_suffix(".done")

    def present(self) -> bytes | None:
        """Return what the file holds now, or None if there is none."""
        return content_of(self.file)

    def stage(self, like: Iterable[Path] = (), mode: int | None = None) -> None:
        """Write the new content to the scratch file.

        It gets the owner and the permissions of the most private file in `like`, and then `mode`.
        """
        self.scratch.parent.mkdir(parents=True, exist_ok=True)
        self.forget()
        if self.after is None:
            return
        model = min(
            filter(is_file, like), key=lambda path: path.stat().st_mode & 0o77, default=None
        )
        _write(self.scratch, self.after, mode, model)
        self.receipt.touch()

    def make(self) -> bool:
        """Put the staged version in place. Return False if the file is not as expected."""
        return self._exchange(self.before, self.after) and self.is_made()

    def take_back(self) -> bool:
        """Undo a step that was made. Return False if the file is no longer as the step left it."""
        is_at_hand = content_of(self.scratch) == self.before
        return is_at_hand and self._exchange(self.after, self.before) and not self.is_made()

    def is_made(self) -> bool:
        """Say whether the step is made, after giving back any save that it swapped out."""
        if self._holds_a_save():
            self._give_back()
        if self.after is None:
            return is_file(self.scratch)
        return is_file(self.receipt) and content_of(self.scratch) != self.after

    def forget(self) -> None:
        """Remove the step's scratch files, after which it counts as not made."""
        if self._holds_a_save():
            self._rescue()
        _remove(self.receipt)
        _remove(self.scratch)

    def _exchange(self, present: bytes | None, wanted: bytes | None) -> bool:
        if present is None:
            return _place_if_free(self.scratch, self.file)
        if self.present() != present:
            return False
        if wanted is None:
            return move_if_free(self.file, self.scratch)
        return _swap(self.scratch, self.file, self.rescue)

    def _holds_a_save(self) -> bool:
        """Say whether the scratch file holds what an editor saved just as it was swapped out."""
        settle_swap(self.scratch, self.file, self.rescue)
        is_whole = self.after is None or is_file(self.receipt)
        return is_whole and content_of(self.scratch) not in (None, self.before, self.after)

    def _give_back(self) -> None:
        if (present := self.present()) is None:
            is_back = _place_if_free(self.scratch, self.file)
        else:
            # A second save, made over our version, is the newer one and stays.
            is_back = present in (self.before, self.after) and _swap(
                self.scratch, self.file, self.rescue
            )
        if not is_back:
            self._rescue()

    def _rescue(self) -> None:
        self.rescue(self.scratch.read_bytes())
        _remove(self.scratch)


class Rename(NamedTuple):
    """The step that gives one file another name. A failure is an `OSError`."""

    old: Path
    file: Path
    # An empty file that says that the step may have been made.
    receipt: Path

    def make(self) -> bool:
        """Return False if the file is gone, or another has its new name."""
        self.receipt.parent.mkdir(parents=True, exist_ok=True)
        self.receipt.touch()
        if self._is_one_file():
            self._respell(self._respelled())
            return True
        if self._exists(self.old) and move_if_free(self.old, self.file):
            return True
        self.forget()
        return False

    def take_back(self) -> bool:
        """Return False if another file has taken the old name."""
        if self._is_one_file():
            self._respell((new, old) for old, new in self._respelled())
            return True
        return self.is_made() and move_if_free(self.file, self.old)

    def is_made(self) -> bool:
        return self.was_tried() and not self._has_old_name()

    def was_tried(self) -> bool:
        """Say whether the step may have been made, and a file has the new name."""
        self._settle()
        return is_file(self.receipt) and self._exists(self.file)

    def respell_if_all_in(self, moved: set[Path]) -> None:
        """Give the file's folders their new case, unless they hold a file that was not `moved`."""
        self._settle()
        if self._is_one_file() and not _is_listed(top := self._respelled()[-1][1]):
            held = (path for path in top.rglob("*") if ".git" not in path.relative_to(top).parts)
            if all(path in moved for path in held if is_file(path)):
                self._respell(self._respelled())

    def _exists(self, path: Path) -> bool:
        return is_file(path)

    def _has_old_name(self) -> bool:
        places = [old for old, _ in self._respelled()] or [self.old]
        return is_file(self.old) and all(map(_is_listed, places))

    def _respelled(self) -> list[tuple[Path, Path]]:
        """Return the old and new path of each name that changes only its case or Unicode form.

        `House/Roof.md` to `house/roof.md` gives two pairs, the file's first. A real move has none.
        """
        if folded(str(self.old)) != folded(str(self.file)):
            return []
        pairs = zip((self.old, *self.old.parents), (self.file, *self.file.parents), strict=False)
        return [(old, new) for old, new in pairs if old.name != new.name]

    def _is_one_file(self) -> bool:
        """Say whether both paths name the same file, as they can on a disk that ignores case."""
        pairs = self._respelled()
        is_there = bool(pairs) and self._exists(self.old) and self._exists(self.file)
        return is_there and not any(_is_listed(old) and _is_listed(new) for old, new in pairs)

    def _respell(self, pairs: Iterable[tuple[Path, Path]]) -> None:
        for was, now in pairs:
            if not _is_listed(now):
                patiently(was.rename, now)
            # Some disks do nothing when they are asked to rename a file to itself.
            if not _is_listed(now):
                patiently(was.rename(self._aside(was)).rename, now)

    def _settle(self) -> None:
        """Restore the old name of a file or folder that a crash left under a temporary name."""
        for old, _ in self._respelled():
            if os.path.lexists(self._aside(old)):
                self._aside(old).rename(old)

    def _aside(self, place: Path) -> Path:
        """Return the temporary name that `place` has while its case is being changed."""
        mark = zlib.crc32(os.fsencode(folded(place.name)))
        return place.with_name(f"{self.receipt.parent.parent.name}-{mark:x}")

    def forget(self) -> None:
        _remove(self.receipt)


def create_if_missing(file: Path, data: bytes, token: str) -> None:
    """Create a file whole, unless it exists, and clear up after any earlier try with `token`."""
    folder = scratch_folder(file.parent, token)
    scratch = folder / "new"
    try:
        if not file.exists():
            folder.mkdir(parents=True, exist_ok=True)
            _remove(scratch)
            _write(scratch, data)
            _place_if_free(scratch, file)
            sync_folder(file.parent)
    except OSError as error:
        raise write_error(file.name, error) from None
    finally:
        shutil.rmtree(folder.parent, ignore_errors=True)


def move_if_free(old: Path, new: Path) -> bool:
    """Rename a file, unless `new` exists."""
    new.parent.mkdir(parents=True, exist_ok=True)
    if _system_rename(old, new, *_NO_REPLACE):
        return True
    if new.is_dir() and not new.is_symlink():
        # A file may take the place of folders that hold nothing.
        for folder, _, _ in os.walk(new, topdown=False):
            with suppress(OSError):
                Path(folder).rmdir()
    if os.path.lexists(new):
        return False
    patiently(old.rename, new)
    return True


def content_of(file: Path) -> bytes | None:
    """Return a file's bytes, or None if no file has that path."""
    try:
        return file.read_bytes() if is_file(file) else None
    except FileNotFoundError:
        return None


def is_file(path: Path) -> bool:
    """Say whether `path` is a file. Return False if the name is too long for the disk."""
    try:
        return path.is_file()
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            return False
        raise


def _is_listed(path: Path) -> bool:
    """Say whether its folder has it under exactly this name."""
    return any(entry.name == path.name for entry in path.parent.iterdir())


def _remove(scratch: Path) -> None:
    if is_file(scratch):
        remove_file(scratch)


def sync_folder(folder: Path) -> None:
    """Make the renames in a folder outlast a power cut, on the systems that can be asked to."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _write(new: Path, data: bytes, mode: int | None = None, model: Path | None = None) -> None:
    """Create a file durably. It gets its permissions before it holds any text."""
    with new.open("xb") as file:
        if model:
            # On Linux, the model's ACL and other extended attributes replace the folder's defaults.
            with suppress(AttributeError, OSError):
                os.removexattr(new, ACL)
            shutil.copystat(model, new)
            os.utime(new)
            status = model.stat()
            with suppress(PermissionError, AttributeError):
                os.chown(new, status.st_uid, status.st_gid)
        if mode is not None:
            new.chmod(mode)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _swap(scratch: Path, path: Path, rescue: Rescue) -> bool:
    """Exchange two files. Return False if `path` is gone, or was saved anew meanwhile.

    Without the system's swap, the file steps aside for an instant. To rename over it instead would
    overwrite a save that an editor renames into its place at that moment.
    """
    if _system_rename(scratch, path, *_SWAP):
        return True
    old = scratch.with_suffix(".old")
    try:
        patiently(path.replace, old)
    except FileNotFoundError:
        return False
    is_swapped = _place_if_free(scratch, path)
    settle_swap(scratch, path, rescue)
    return is_swapped


def _place_if_free(scratch: Path, path: Path) -> bool:
    """Move a scratch file to `path`, unless a file is there or comes there at this very moment."""
    if _system_rename(scratch, path, *_NO_REPLACE):
        return True
    if os.name == "nt":
        # There a plain rename replaces no file.
        return move_if_free(scratch, path)
    try:
        os.link(scratch, path)
    except OSError:
        # Something is there, its folder is missing, or this disk has no hard links.
        return move_if_free(scratch, path)
    _remove(scratch)
    return True


def settle_swap(scratch: Path, path: Path, rescue: Rescue) -> None:
    """Finish a swap by hand if its new file is in place, and else put the old one back."""
    if is_file(scratch) and is_file(path) and scratch.samefile(path):
        _remove(scratch)
    if not is_file(old := scratch.with_suffix(".old")):
        return
    if not is_file(scratch):
        patiently(old.replace, scratch)
    elif is_file(path) or not move_if_free(old, path):
        # Another file has taken the name, and may not have the old one's text.
        rescue(old.read_bytes())
        _remove(old)


def _system_rename(old: Path, new: Path, linux_flag: int, macos_flag: int) -> bool:
    """Rename with a flag that Python lacks. Return False if that failed, or cannot be done here."""
    # Audit hooks hear of this as they do of Python's own renames.
    sys.audit("os.rename", old, new, -1, -1)
    one, other = os.fsencode(old), os.fsencode(new)
    if hasattr(_SYSTEM, "renameat2"):
        return not _SYSTEM.renameat2(_AT_CWD, one, _AT_CWD, other, linux_flag)
    return hasattr(_SYSTEM, "renamex_np") and not _SYSTEM.renamex_np(one, other, macos_flag)
