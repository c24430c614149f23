"""Replace or rename one file without losing a save that an editor makes at the same moment.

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

# Is called to preserve the bytes of a file that was swapped out and cannot be put back.
Rescue = Callable[[bytes], None]

ACL = "system.posix_acl_access"
_AT_CWD = -100
# The rename flags, each as (Linux's value, macOS's value).
_SWAP, _NO_REPLACE = (2, 2), (1, 4)
_SYSTEM: Any = ctypes.CDLL(None) if os.name == "posix" else None


def scratch_folder(beside: Path, token: str) -> Path:
    """Return the folder inside `beside` for the temporary files of the change with the id `token`.

    It is on the same disk as the files there, which an atomic swap needs. Git and Muse never enter
    a folder called `.git`, so neither can commit what a crash leaves in it.
    """
    return beside / f".notetree-{token}" / ".git"


class Replacement(NamedTuple):
    """One step of a crash-safe change to a vault, which writes, creates or deletes one file.

    The bytes `after` are first written to the temporary file `scratch`, which is then swapped with
    `file` if that still holds `before`. None means no file. The methods raise `OSError`.
    """

    file: Path
    before: bytes | None
    after: bytes | None
    scratch: Path
    rescue: Rescue

    @property
    def receipt(self) -> Path:
        """Return the path of a marker file for this replacement of a file's content.

        The marker is created once the new content is completely written to its temporary file.
        """
        return self.scratch.with_suffix(".done")

    def present(self) -> bytes | None:
        """Return the bytes that the target file holds now, or None if it does not exist."""
        return content_of(self.file)

    def stage(self, like: Iterable[Path] = (), mode: int | None = None) -> None:
        """Write a file's new content to a temporary file, ready to be swapped in.

        The temporary file gets the owner and permissions of the most private file in `like`. A
        given `mode` overrides those permissions. Nothing is written if the file is to be deleted.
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
        """Replace a file with its new content, or delete it, and return whether that worked.

        The new content, `after`, must be in a temporary file already. If `after` is None, the file
        is deleted. This fails if the file no longer holds the expected old content.
        """
        return self._exchange(self.before, self.after) and self.is_made()

    def take_back(self) -> bool:
        """Undo this write or deletion of a file, and return whether that worked.

        It fails if the file has changed since, or if the temporary copy of the old content is gone.
        """
        is_at_hand = content_of(self.scratch) == self.before
        return is_at_hand and self._exchange(self.after, self.before) and not self.is_made()

    def is_made(self) -> bool:
        """Return whether this write or deletion of a file is done, judging by its temporary files.

        If the write displaced a version that an editor had just saved, that version is first
        restored.
        """
        if self._holds_a_save():
            self._give_back()
        if self.after is None:
            return is_file(self.scratch)
        return is_file(self.receipt) and content_of(self.scratch) != self.after

    def forget(self) -> None:
        """Delete the temporary files used to replace a file, which are the record of that step.

        If the step displaced a version that an editor had just saved, that version is rescued
        first.
        """
        if self._holds_a_save():
            self._rescue()
        _remove(self.receipt)
        _remove(self.scratch)

    def _exchange(self, present: bytes | None, wanted: bytes | None) -> bool:
        """Exchange the target file with the scratch file, if the target holds the bytes `present`.

        `wanted` is what the target is to hold. None, for either, means no file. Return whether the
        exchange was made.
        """
        if present is None:
            return _place_if_free(self.scratch, self.file)
        if self.present() != present:
            return False
        if wanted is None:
            return move_if_free(self.file, self.scratch)
        return _swap(self.scratch, self.file, self.rescue)

    def _holds_a_save(self) -> bool:
        """Return whether replacing a file displaced a version that an editor had just saved.

        A file is replaced by swapping it with a temporary file. It displaced a save if the
        temporary file now holds neither the expected old content nor the new. Any half-done swap is
        first completed or rolled back.
        """
        settle_swap(self.scratch, self.file, self.rescue)
        is_whole = self.after is None or is_file(self.receipt)
        return is_whole and content_of(self.scratch) not in (None, self.before, self.after)

    def _give_back(self) -> None:
        """Put back a version that an editor saved just before the file was replaced.

        That version is now in the temporary scratch file. If the file has since been saved again,
        the newer save stays, and the displaced one is passed to the `rescue` callback.
        """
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
        """Hand a displaced version of the file to the `rescue` callback, so that it is not lost.

        That version is in the temporary scratch file, which is then deleted.
        """
        self.rescue(self.scratch.read_bytes())
        _remove(self.scratch)


class Rename(NamedTuple):
    """One step of a crash-safe change to a vault, which renames the file `old` to `file`.

    Its methods raise `OSError`.
    """

    old: Path
    file: Path
    # An empty marker file, created just before the rename is attempted.
    receipt: Path

    def make(self) -> bool:
        """Rename the file. Return False if it is gone, or another file has the new name."""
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
        """Undo this rename of a file, and return whether that worked.

        It fails if the rename was not made, or if another file now has the old name.
        """
        if self._is_one_file():
            self._respell((new, old) for old, new in self._respelled())
            return True
        return self.is_made() and move_if_free(self.file, self.old)

    def is_made(self) -> bool:
        """Return whether the rename was started, and the file now has the new name only."""
        return self.was_tried() and not self._has_old_name()

    def was_tried(self) -> bool:
        """Return whether this rename of a file was started, and a file now has the new name.

        Anything that a crash left under a temporary name is recovered first.
        """
        self._recover_temporary_names()
        return is_file(self.receipt) and self._exists(self.file)

    def respell_if_all_in(self, moved: set[Path]) -> None:
        """Complete a rename that changes only letter case, by renaming the file's folders too.

        On a disk that ignores case, moving `House/a.md` to `house/a.md` leaves the folder as
        `House`. Do nothing if the folder holds a file that is not in `moved`, the paths that are
        being moved.
        """
        self._recover_temporary_names()
        if self._is_one_file() and not _is_listed(top := self._respelled()[-1][1]):
            held = (path for path in top.rglob("*") if ".git" not in path.relative_to(top).parts)
            if all(path in moved for path in held if is_file(path)):
                self._respell(self._respelled())

    def _exists(self, path: Path) -> bool:
        """Return whether `path` is a file. The subclass that renames folders tests for a folder."""
        return is_file(path)

    def _has_old_name(self) -> bool:
        """Return whether a file still exists under the old path, in exactly the old letter case."""
        places = [old for old, _ in self._respelled()] or [self.old]
        return is_file(self.old) and all(map(_is_listed, places))

    def _respelled(self) -> list[tuple[Path, Path]]:
        """Return (old, new) paths for each name that a rename changes only in case or Unicode form.

        `House/Roof.md` to `house/roof.md` gives two pairs: the file's, then the folder's. If the
        two paths differ in any other way, the list is empty.
        """
        if folded(str(self.old)) != folded(str(self.file)):
            return []
        pairs = zip((self.old, *self.old.parents), (self.file, *self.file.parents), strict=False)
        return [(old, new) for old, new in pairs if old.name != new.name]

    def _is_one_file(self) -> bool:
        """Return whether a rename's two paths differ in spelling, but name one existing file.

        That happens on a disk that ignores letter case or Unicode form.
        """
        pairs = self._respelled()
        is_there = bool(pairs) and self._exists(self.old) and self._exists(self.file)
        return is_there and not any(_is_listed(old) and _is_listed(new) for old, new in pairs)

    def _respell(self, pairs: Iterable[tuple[Path, Path]]) -> None:
        """Rename each (old, new) pair of paths that differ only in case or Unicode form."""
        for was, now in pairs:
            if not _is_listed(now):
                patiently(was.rename, now)
            # Some disks do nothing when they are asked to rename a file to itself.
            if not _is_listed(now):
                patiently(was.rename(self._temporary_name(was)).rename, now)

    def _recover_temporary_names(self) -> None:
        """Restore the old name of a file or folder that a crash left under a temporary name."""
        for old, _ in self._respelled():
            if os.path.lexists(self._temporary_name(old)):
                self._temporary_name(old).rename(old)

    def _temporary_name(self, place: Path) -> Path:
        """Return the temporary name that `place` has while its case is being changed."""
        mark = zlib.crc32(os.fsencode(folded(place.name)))
        return place.with_name(f"{self.receipt.parent.parent.name}-{mark:x}")

    def forget(self) -> None:
        """Delete the marker file which records that this rename was started, as if it never was."""
        _remove(self.receipt)


def create_if_missing(file: Path, data: bytes, token: str) -> None:
    """Atomically create `file` with `data`, unless it exists.

    `token` names the temporary folder, which is deleted along with anything that an earlier attempt
    left there.
    """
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
    """Rename `old` to `new` unless `new` exists, and return whether that was done.

    Missing parent folders are created, and empty folders at `new` are removed.
    """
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
    """Return whether `path` is a file. A name that is too long gives False, not an error."""
    try:
        return path.is_file()
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            return False
        raise


def _is_listed(path: Path) -> bool:
    """Return whether the parent folder lists `path` in exactly this case and Unicode form."""
    return any(entry.name == path.name for entry in path.parent.iterdir())


def _remove(scratch: Path) -> None:
    """Delete a scratch file if it exists."""
    if is_file(scratch):
        remove_file(scratch)


def sync_folder(folder: Path) -> None:
    """Flush a folder with `fsync`, so that renames in it survive a power cut. Ignore errors."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _write(new: Path, data: bytes, mode: int | None = None, model: Path | None = None) -> None:
    """Create the file `new` with `data`, and flush it to disk.

    Before it holds any text, it gets the owner and permissions of the file `model`, and then
    `mode`.
    """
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
    """Exchange the contents of the paths `scratch` and `path`, and return whether that worked.

    It fails if `path` is missing, or another program creates a file there during the swap. The old
    bytes are passed to `rescue` if they then cannot be put back.

    Without the system's atomic swap, the old file is moved aside for an instant. Renaming over it
    instead could overwrite a save that an editor makes at that moment.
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
    """Move `scratch` to `path` and return True, unless a file is there or appears just then."""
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
    """Clean up after a crash during the replacement of the file `path` by the new file `scratch`.

    The old file was set aside under a temporary name. If the new file is already in place, the old
    one ends up at `scratch`. Otherwise the old file is put back at `path`, or its bytes are passed
    to `rescue` if another file has taken that name.
    """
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
    """Rename `old` to `new` by `renameat2` or `renamex_np`, with a flag that Python does not offer.

    Return False if that failed, or if the system has neither call.
    """
    # Raise the audit event that Python's own renames raise, for the tests that inject faults.
    sys.audit("os.rename", old, new, -1, -1)
    source, target = os.fsencode(old), os.fsencode(new)
    if hasattr(_SYSTEM, "renameat2"):
        return not _SYSTEM.renameat2(_AT_CWD, source, _AT_CWD, target, linux_flag)
    return hasattr(_SYSTEM, "renamex_np") and not _SYSTEM.renamex_np(source, target, macos_flag)
