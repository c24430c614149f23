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
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from notetree_plugin.disk.files import write_error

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

    @property
    def receipt(self) -> Path:
        """Return the empty file that says that `after` was staged whole."""
        return self.scratch.with_suffix(".done")

    def stage(self, like: Iterable[Path] = (), mode: int | None = None) -> None:
        """Write the new content to the scratch file.

        It gets `mode`, or else the mode of the most private file in `like`, and that file's owner.
        """
        self.scratch.parent.mkdir(parents=True, exist_ok=True)
        self.forget()
        if self.after is None:
            return
        statuses = [path.stat() for path in like if _is_file(path)]
        model = min(statuses, key=lambda status: status.st_mode & 0o77, default=None)
        if mode is None and model:
            mode = stat.S_IMODE(model.st_mode)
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
            return _is_file(self.scratch)
        return _is_file(self.receipt) and content_of(self.scratch) != self.after

    def forget(self) -> None:
        """Remove the step's scratch files, after which it counts as not made."""
        if self._holds_a_save():
            self._put_beside()
        for file in filter(_is_file, (self.receipt, self.scratch)):
            file.unlink()

    def _exchange(self, present: bytes | None, wanted: bytes | None) -> bool:
        if present is None:
            return move_if_free(self.scratch, self.file)
        if content_of(self.file) != present:
            return False
        if wanted is None:
            return move_if_free(self.file, self.scratch)
        return _swap(self.scratch, self.file)

    def _holds_a_save(self) -> bool:
        """Say whether the scratch file holds what an editor saved just as it was swapped out."""
        is_whole = self.after is None or _is_file(self.receipt)
        return is_whole and content_of(self.scratch) not in (None, self.before, self.after)

    def _give_back(self) -> None:
        if (present := content_of(self.file)) is None:
            is_back = move_if_free(self.scratch, self.file)
        else:
            # A second save, made over our version, is the newer one and stays.
            is_back = present in (self.before, self.after) and _swap(self.scratch, self.file)
        if not is_back:
            self._put_beside()

    def _put_beside(self) -> None:
        token = self.scratch.parent.parent.name.removeprefix(".notetree-")
        next(name for name in recovery_names(self.file, token) if move_if_free(self.scratch, name))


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
        if _is_file(self.old) and move_if_free(self.old, self.file):
            return True
        self.forget()
        return False

    def take_back(self) -> bool:
        """Return False if another file has taken the old name."""
        return move_if_free(self.file, self.old)

    def is_made(self) -> bool:
        return _is_file(self.receipt) and _is_file(self.file)

    def forget(self) -> None:
        if _is_file(self.receipt):
            self.receipt.unlink()


def create_if_missing(file: Path, data: bytes, token: str) -> None:
    """Create a file whole, unless it exists, and clear up after any earlier try with `token`."""
    folder = scratch_folder(file.parent, token)
    scratch = folder / "new"
    try:
        if not file.exists():
            folder.mkdir(parents=True, exist_ok=True)
            scratch.unlink(missing_ok=True)
            _write(scratch, data)
            move_if_free(scratch, file)
            sync_folder(file.parent)
    except OSError as error:
        raise write_error(file.name, error) from None
    finally:
        shutil.rmtree(folder.parent, ignore_errors=True)


def recovery_names(file: Path, token: str) -> Iterator[Path]:
    """Yield names beside `file` for a version of it that would otherwise be nowhere."""
    for number in count(1):
        mark = f"recovered {token[:8]}" + f" {number}" * (number > 1)
        yield file.with_name(f"{file.stem[:50]} ({mark}){file.suffix}")


def move_if_free(old: Path, new: Path) -> bool:
    """Rename a file, unless `new` exists. On a disk that ignores case, `new` may be `old`."""
    new.parent.mkdir(parents=True, exist_ok=True)
    if _system_rename(old, new, *_NO_REPLACE):
        return True
    if new.is_dir() and not new.is_symlink():
        # A file may take the place of folders that hold nothing.
        for folder, _, _ in os.walk(new, topdown=False):
            with suppress(OSError):
                Path(folder).rmdir()
    if os.path.lexists(new):
        is_listed = any(entry.name == new.name for entry in new.parent.iterdir())
        if is_listed or not old.samefile(new):
            return False
    old.rename(new)
    return True


def content_of(file: Path) -> bytes | None:
    """Return a file's bytes, or None if no file has that path."""
    try:
        return file.read_bytes() if _is_file(file) else None
    except FileNotFoundError:
        return None


def _is_file(path: Path) -> bool:
    """Say whether a file has this path. None has a name that is too long for the disk."""
    try:
        return path.is_file()
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            return False
        raise


def sync_folder(folder: Path) -> None:
    """Make the renames in a folder outlast a power cut, on the systems that can be asked to."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _write(
    new: Path, data: bytes, mode: int | None = None, owner: os.stat_result | None = None
) -> None:
    """Create a file durably. It gets its mode before it holds any text."""
    with new.open("xb") as file:
        if mode is not None:
            new.chmod(mode)
        if owner:
            with suppress(PermissionError, AttributeError):
                os.chown(new, owner.st_uid, owner.st_gid)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _swap(scratch: Path, path: Path) -> bool:
    """Exchange two files. Return False if `path` is gone.

    Without the system's swap, only a save in place is noticed afterwards.
    """
    if _system_rename(scratch, path, *_SWAP):
        return True
    old = scratch.with_suffix(".old")
    old.unlink(missing_ok=True)
    try:
        os.link(path, old)
    except FileNotFoundError:
        return False
    except OSError:
        old.write_bytes(path.read_bytes())
    scratch.replace(path)
    old.replace(scratch)
    return True


def _system_rename(old: Path, new: Path, linux_flag: int, macos_flag: int) -> bool:
    """Rename with a flag that Python lacks. Return False if that failed, or cannot be done here."""
    # Audit hooks hear of this as they do of Python's own renames.
    sys.audit("os.rename", old, new, -1, -1)
    one, other = os.fsencode(old), os.fsencode(new)
    if hasattr(_SYSTEM, "renameat2"):
        return not _SYSTEM.renameat2(_AT_CWD, one, _AT_CWD, other, linux_flag)
    return hasattr(_SYSTEM, "renamex_np") and not _SYSTEM.renamex_np(one, other, macos_flag)
