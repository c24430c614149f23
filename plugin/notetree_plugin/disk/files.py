"""Read and write single files, and turn each `OSError` into one of notetree's errors.

The git merge driver imports this module, which therefore avoids `pathlib`, as that is slow to load.
"""

import errno
import os
import re
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader

from notetree.errors import (
    BusyError,
    InputError,
    NotetreeError,
    ReadError,
    SettingsError,
    WriteError,
)
from notetree.limits import MAX_NOTE_BYTES, check_note_size
from notetree.records.values import Value
from notetree.text.encoding import BOM, decode_note

AnyPath = str | os.PathLike[str]

# On Windows, a file that is open elsewhere often gives the same error as a lack of permission.
_OR_IN_USE = ", or another program has it open" if os.name == "nt" else ""
_NOT_ALLOWED = (
    f"permission is denied{_OR_IN_USE}; let this user write to it and its folder, and try again"
)
_IN_USE = "another program has it open; close it there, and try again"
# Windows fails to rename or remove an open file with code 32, and to replace one with code 5.
_SHARING_VIOLATION, _ACCESS_DENIED = 32, 5
# What a network share or a cloud drive answers for a file that is locked, or not downloaded yet.
_PASSING_FAILURES = (errno.EBUSY, errno.EAGAIN, errno.EDEADLK, errno.ETIMEDOUT)
_WRITE_FAILURES = {
    errno.ENOSPC: "the disk is full; free some space, and try again",
    errno.EDQUOT: "the disk quota is used up; free some space, and try again",
    errno.EFBIG: "it is larger than the system allows a file to be; raise that limit",
    errno.EROFS: "the disk is read-only; mount it for writing, and try again",
    errno.EACCES: _NOT_ALLOWED,
    errno.EPERM: _NOT_ALLOWED,
    errno.ENAMETOOLONG: "the name is too long; choose a shorter one",
    errno.EIO: "the disk reports a fault; check it, and try again",
}


def read_note_bytes(path: AnyPath) -> bytes:
    """Return the bytes of a file or a pipe. Raise `TooLargeError` above the size limit for notes.

    A huge file is refused without being read.
    """
    try:
        with open(path, "rb", 0) as file:
            size = os.fstat(file.fileno()).st_size
            check_note_size(size)
            if size:
                data = file.readall()
            else:
                # A pipe reports no size, and an unbuffered read would return only its first part.
                with BufferedReader(file) as buffered:
                    data = buffered.read(MAX_NOTE_BYTES + 1)
    except OSError as error:
        raise read_error("the file cannot be read", error) from None
    check_note_size(len(data))
    return data


def read_file(path: AnyPath) -> bytes:
    """Return all the bytes of a file, with no size limit. Raise `ReadError` if that fails."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise read_error(f"cannot read {path}", error) from None


def read_named_note(path: AnyPath, name: str) -> bytes:
    """Return the bytes of a note, after checking that they are within the size limit and are text.

    Otherwise raise an `InputError` whose message calls the file `name`.
    """
    try:
        data = read_note_bytes(path)
        decode_note(data)
    except InputError as error:
        raise error.about(name) from None
    return data


def write_atomically(path: AnyPath, data: bytes) -> None:
    """Write `data` to `path` through a temporary file and a rename.

    So a reader, or a crash, finds the old content or the new, and never a part. An existing file
    keeps its permissions. A device or a pipe is appended to instead.
    """
    try:
        mode = os.stat(path).st_mode if os.path.exists(path) else None
        # `/dev/stdout` may lead to a file that the shell is still writing.
        if os.path.dirname(path) in ("/dev", "/dev/fd") or stat.S_ISFIFO(mode or 0):
            with open(path, "ab") as stream:
                stream.write(data)
            return
        path = os.path.realpath(path)
        scratch = os.path.join(os.path.dirname(path), f".notetree-{os.urandom(8).hex()}.tmp")
        try:
            with open(scratch, "xb") as file:
                if mode is not None:
                    os.chmod(scratch, stat.S_IMODE(mode))
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            patiently(os.replace, scratch, path)
        finally:
            with suppress(FileNotFoundError):
                remove_file(scratch)
    except OSError as error:
        raise write_error(path, error) from None


def patiently(step: Callable[..., object], *paths: AnyPath) -> None:
    """Call `step(*paths)` to rename or delete a file, and retry while Windows says it is in use.

    A virus scanner, a sync client or our own server may have it open for a moment. The retries take
    up to a second.
    """
    for pause in (0.01, 0.04, 0.15, 0.3, 0.5, None):
        try:
            step(*paths)
            return
        except PermissionError as error:
            if not pause or _windows_code(error) not in (_SHARING_VIOLATION, _ACCESS_DENIED):
                raise
            time.sleep(pause)


def remove_file(path: AnyPath) -> None:
    """Delete a file, even a read-only file on Windows."""
    if os.name == "nt" and not os.access(path, os.W_OK):
        os.chmod(path, stat.S_IWRITE)
    patiently(os.unlink, path)


def _windows_code(error: OSError) -> int | None:
    """Return the Windows error code of `error`, or None on other systems."""
    return getattr(error, "winerror", None)


def relative_path(path: AnyPath, start: AnyPath = ".") -> str:
    """Return `path` relative to `start`, with forward slashes. On another drive it is absolute."""
    try:
        return os.path.relpath(path, start).replace(os.sep, "/")
    except ValueError:
        return os.path.abspath(path).replace(os.sep, "/")


def read_error(what: str, error: OSError) -> ReadError:
    """Return the error to raise for a failed read, with a message that starts with `what`.

    The result is a `BusyError` if a retry may succeed, as for a locked file, and otherwise a plain
    `ReadError`.
    """
    maybe_locked = _OR_IN_USE if error.errno == errno.EACCES else ""
    kind = BusyError if maybe_locked or error.errno in _PASSING_FAILURES else ReadError
    return kind(f"{what}: {error.strerror}{maybe_locked}")


def write_error(name: object, error: OSError | WriteError) -> WriteError:
    """Return a `WriteError` that says why `name` could not be written, and what to do about it."""
    if isinstance(error, WriteError):
        return WriteError(name, error.cause)
    if _windows_code(error) == _SHARING_VIOLATION:
        return WriteError(name, _IN_USE)
    cause = _WRITE_FAILURES.get(error.errno or 0, f"the system says: {error.strerror}")
    return WriteError(name, cause)


def read_yaml_file(path: AnyPath) -> dict[str, Value]:
    """Return the top-level mapping of a YAML settings file, or raise `SettingsError`."""
    # Imported here so that a command with no settings file does not pay for PyYAML.
    from notetree.records.yaml_reader import InvalidYamlError, read_mapping

    try:
        source = decode_note(read_note_bytes(path)).removeprefix(BOM)
        return read_mapping(source)[1]
    except InvalidYamlError as error:
        has_bare_glob = re.search(r"[-:,[]\s*\*[*./]", source)
        hint = "; a value that starts with * needs quotes" if has_bare_glob else ""
        raise invalid_settings(path, f"{error} near line {error.line + 1}{hint}") from None
    except InputError as error:
        raise invalid_settings(path, str(error)) from None


def invalid_settings(path: AnyPath, problem: str) -> NotetreeError:
    """Return the `SettingsError` which says that the settings file at `path` has `problem`."""
    name = os.fspath(path).replace(os.sep, "/")
    return SettingsError(f"cannot use the settings in {name}: {problem}")
