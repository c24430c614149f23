"""Replace a file only if it is still as it was read, though an editor may save at any moment.

Checking and then renaming leaves a gap. So the new file is swapped with the old one, and the old
one is checked afterwards, when nothing can reach it by name. If it had changed, it is put back.
"""

import ctypes
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from notetree.errors import NotetreeError
from notetree_plugin.disk.files import write_error

_AT_CWD = -100
# Each flag as Linux and as macOS have it.
_SWAP, _NO_REPLACE = (2, 2), (1, 4)


def replace_if_unchanged(
    path: Path, expected: bytes | None, data: bytes | None, token: str
) -> bool:
    """None stands for no file. `token` names the scratch file."""
    return Replacement(path, expected, data, token).make_and_forget()


class Replacement(NamedTuple):
    """One write, or with no `data` a removal, of which a later process can tell if it was made.

    The file's content cannot tell, since a person may have edited it by then. So a write leaves
    a receipt beside it, and a removal only sets it aside, until `forget`.
    """

    path: Path
    expected: bytes | None
    data: bytes | None
    token: str
    # The file that `data` is moved or copied from. The new file is no less private than that.
    source: Path | None = None

    def make(self) -> bool:
        """False if the file is not as expected."""
        try:
            is_made = self._set_aside() if self.data is None else self._write(self.data)
            _sync_folder(self.path.parent)
        except OSError as error:
            self.is_made()
            what = "file cannot be removed" if self.data is None else "note cannot be written"
            raise write_error(f"the {what}", error) from None
        return is_made

    def make_and_forget(self) -> bool:
        self.forget()
        try:
            return self.make()
        finally:
            self.forget()

    def is_made(self) -> bool:
        """If it was cut short, this also clears up after it."""
        with suppress(OSError):
            held = _content(self._scratch)
            if self.data is None:
                if held is None or held == self.expected:
                    return held is not None
                self.put_back()
            elif held not in (None, self.expected):
                self._receipt.unlink(missing_ok=True)
        self._settle()
        return os.path.lexists(self._receipt)

    def put_back(self) -> None:
        """Undo a removal. If another file has taken its place, it gets a name beside that."""
        if not rename_if_free(self._scratch, self.path):
            self._recover_scratch()

    def keep_in_sight(self, version: bytes) -> None:
        """For one of two versions, where there is no way to tell which is wanted."""
        for name in self._spare_names():
            copy = Replacement(name, None, version, f"{self.token}-copy", source=self.path)
            if _content(name) == version or copy.make_and_forget():
                return

    def forget(self) -> None:
        with suppress(OSError):
            self._receipt.unlink(missing_ok=True)
        self._settle()

    @property
    def _scratch(self) -> Path:
        return self.path.with_name(f".notetree-{self.token}.tmp")

    @property
    def _receipt(self) -> Path:
        return self.path.with_name(f".notetree-{self.token}.done.tmp")

    def _write(self, data: bytes) -> bool:
        """The receipt comes first. It counts once the new content has left the scratch file."""
        path, scratch, expected = self.path, self._scratch, self.expected
        path.parent.mkdir(parents=True, exist_ok=True)
        _stage(scratch, data, like=filter(None, (path, self.source)))
        self._receipt.touch()
        if expected is None:
            is_swapped, is_made = False, _create(scratch, path)
        else:
            is_swapped = _content(path) == expected and _swap(scratch, path)
            is_made = is_swapped and _content(scratch) == expected
        if not is_made:
            self._receipt.unlink()
            # A second save, made over ours, is the newer one and stays.
            if is_swapped and _content(path) == data:
                scratch.replace(path)
        scratch.unlink(missing_ok=True)
        return is_made

    def _set_aside(self) -> bool:
        self.path.rename(self._scratch)
        return self.is_made()

    def _settle(self) -> None:
        """After a crash, the scratch file may hold an edit that was swapped out."""
        with suppress(OSError, NotetreeError):
            if (held := _content(self._scratch)) is None:
                return
            if held == self.expected or (self.data or b"").startswith(held):
                self._scratch.unlink()
            elif _content(self.path) == self.data:
                self._scratch.replace(self.path)
            else:
                self._recover_scratch()

    def _recover_scratch(self) -> None:
        next(name for name in self._spare_names() if rename_if_free(self._scratch, name))

    def _spare_names(self) -> Iterator[Path]:
        for number in count(1):
            mark = f"recovered {self.token[:8]}" + f" {number}" * (number > 1)
            yield self.path.with_name(f"{self.path.stem[:50]} ({mark}){self.path.suffix}")


def rename_if_free(old: Path, new: Path) -> bool:
    """False if `new` exists. On a disk that ignores case, it may be `old` in another case."""
    try:
        new.parent.mkdir(parents=True, exist_ok=True)
        if _system_rename(old, new, *_NO_REPLACE):
            return True
        is_listed = any(entry.name == new.name for entry in new.parent.iterdir())
        if is_listed or (os.path.lexists(new) and not old.samefile(new)):
            return False
        old.rename(new)
    except OSError as error:
        raise write_error("the file cannot be moved there", error) from None
    return True


def _stage(scratch: Path, data: bytes, like: Iterable[Path]) -> None:
    """It gets the mode and the owner of the most private of those files."""
    with scratch.open("xb") as file:
        with suppress(FileNotFoundError, ValueError):
            status = min(map(Path.stat, filter(Path.exists, like)), key=lambda s: s.st_mode & 0o77)
            scratch.chmod(stat.S_IMODE(status.st_mode))
            with suppress(PermissionError, AttributeError):
                os.chown(scratch, status.st_uid, status.st_gid)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _create(scratch: Path, path: Path) -> bool:
    if _system_rename(scratch, path, *_NO_REPLACE):
        return True
    try:
        os.link(scratch, path)
    except OSError:
        # It exists, or this file system has no hard links.
        if os.path.lexists(path):
            return False
        scratch.rename(path)
    return True


def _swap(scratch: Path, path: Path) -> bool:
    """False if the file is gone. Without the system's swap, only a save in place is noticed."""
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
    """False if it failed, or the system has no such call."""
    one, other = os.fsencode(old), os.fsencode(new)
    system = ctypes.CDLL(None) if os.name == "posix" else None
    if system and hasattr(system, "renameat2"):
        return not system.renameat2(_AT_CWD, one, _AT_CWD, other, linux_flag)
    return bool(
        system and hasattr(system, "renamex_np") and not system.renamex_np(one, other, macos_flag)
    )


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _sync_folder(folder: Path) -> None:
    """A rename is durable only once its folder is. Not every system can be asked."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
