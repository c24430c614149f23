"""Replace a file only if it is still as it was read, though an editor may save at any moment.

Checking and then renaming leaves a gap. So the new file is swapped with the old one, and the old
one is checked afterwards, when nothing can reach it by name. If it had changed, it is put back.
"""

import ctypes
import os
import stat
from contextlib import suppress
from pathlib import Path

from notetree_plugin.files import io_error

_AT_CWD = -100
# Each flag as Linux and as macOS have it.
_SWAP, _NO_REPLACE = (2, 2), (1, 4)


def replace_if_unchanged(path: Path, expected: bytes | None, data: bytes, token: str) -> bool:
    """`expected` is None for a file that must not exist. `token` names the scratch file."""
    scratch = _scratch(path, token)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _stage(scratch, data, like=path)
        if expected is None:
            done = _create(scratch, path)
        elif done := _content(path) == expected:
            done = _swap(scratch, path) and _keep_or_put_back(scratch, path, expected, data)
        scratch.unlink(missing_ok=True)
        _sync_folder(path.parent)
    except OSError as error:
        settle_interrupted(path, expected, data, token)
        raise io_error("the note cannot be written", error) from None
    return done


def remove_if_unchanged(path: Path, expected: bytes | None, token: str) -> bool:
    scratch = _scratch(path, token)
    try:
        path.rename(scratch)
        is_unchanged = _content(scratch) == expected
        # If it cannot be put back, a second save is there, which is the newer one.
        if is_unchanged or not rename_if_free(scratch, path):
            scratch.unlink()
    except OSError as error:
        raise io_error("the file cannot be removed", error) from None
    return is_unchanged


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
        raise io_error("the file cannot be moved there", error) from None
    return True


def settle_interrupted(path: Path, expected: bytes | None, data: bytes, token: str) -> None:
    """After a crash, the scratch file may hold an edit that was swapped out and not put back."""
    scratch = _scratch(path, token)
    with suppress(OSError):
        if (held := _content(scratch)) is None:
            return
        if held != expected and not data.startswith(held):
            if _content(path) != data:
                # Two edits, and no way to tell which is wanted. This one stays in sight.
                scratch.rename(
                    path.with_name(f"{path.stem[:50]} (recovered {token[:8]}){path.suffix}")
                )
                return
            scratch.replace(path)
        scratch.unlink(missing_ok=True)


def _keep_or_put_back(scratch: Path, path: Path, expected: bytes, data: bytes) -> bool:
    if _content(scratch) == expected:
        return True
    # A second save, made over ours, is the newer one and stays.
    if _content(path) == data:
        scratch.replace(path)
    return False


def _scratch(path: Path, token: str) -> Path:
    return path.with_name(f".notetree-{token}.tmp")


def _stage(scratch: Path, data: bytes, like: Path) -> None:
    with scratch.open("xb") as file:
        with suppress(FileNotFoundError):
            status = like.stat()
            scratch.chmod(stat.S_IMODE(status.st_mode))
            with suppress(PermissionError, AttributeError):
                os.chown(scratch, status.st_uid, status.st_gid)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _create(scratch: Path, path: Path) -> bool:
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
