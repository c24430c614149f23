"""Read and write single files, turning the system's errors into ours."""

import os
import stat
from pathlib import Path

from notetree.errors import NotetreeError
from notetree.limits import MAX_NOTE_BYTES, check_note_size
from notetree.text.encoding import decode_note


def read_note_bytes(path: Path | str) -> bytes:
    """At most a note's worth of bytes is read, whatever the file's size. Pipes work too."""
    try:
        with open(path, "rb") as file:  # noqa: PTH123 - a Path costs as much as a small read
            size = os.fstat(file.fileno()).st_size
            check_note_size(size)
            data = file.read() if size else file.read(MAX_NOTE_BYTES + 1)
    except OSError as error:
        raise io_error("the file cannot be read", error) from None
    check_note_size(len(data))
    return data


def read_named_note(path: Path, name: str) -> bytes:
    """The bytes of a file that must be a note. An error says which file it is about."""
    try:
        data = read_note_bytes(path)
        decode_note(data)
    except NotetreeError as error:
        raise NotetreeError(f"{name}: {error}", error.code) from None
    return data


def write_atomically(path: Path, data: bytes) -> None:
    """A reader, or a crash, finds the old content or the new and never a part of either."""
    try:
        # `/dev/stdout` may lead to a file that the shell is still writing.
        if path.is_relative_to("/dev/fd") or path.parent == Path("/dev") or path.is_fifo():
            with path.open("ab") as stream:
                stream.write(data)
            return
        path = path.resolve()
        scratch = path.with_name(f".notetree-{os.urandom(8).hex()}.tmp")
        try:
            with scratch.open("xb") as file:
                if path.exists():
                    scratch.chmod(stat.S_IMODE(path.stat().st_mode))
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise io_error(f"cannot write {path}", error) from None


def io_error(what: str, error: OSError) -> NotetreeError:
    return NotetreeError(f"{what}: {error.strerror}", "IO_ERROR")
