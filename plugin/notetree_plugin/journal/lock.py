"""The lock that the commands and the server take to write a vault's files."""

import hashlib
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from notetree.errors import UnavailableError
from notetree_plugin.disk.files import write_error

_PATIENCE_SECONDS = 30


@contextmanager
def vault_lock(top: Path, patience: float = _PATIENCE_SECONDS) -> Iterator[None]:
    """Lock the folder `top` for the block, or raise `UnavailableError` after `patience` seconds.

    The folder itself is locked, so that all users share one lock whatever their data folder. The
    system releases it if this process dies. Except on Windows, Ctrl-C and a closed terminal take
    effect only after the block.
    """
    if sys.platform == "win32":
        # Windows locks no folders.
        import tempfile

        from filelock import FileLock, Timeout

        name = hashlib.sha256(os.fsencode(top).lower()).hexdigest()[:16]
        try:
            held = FileLock(f"{tempfile.gettempdir()}/notetree-{name}.lock").acquire(patience)
        except Timeout:
            raise _busy() from None
        with held:
            yield
        return
    try:
        descriptor = os.open(top, os.O_RDONLY)
    except OSError as error:
        raise write_error("the vault", error) from None
    try:
        deadline = time.monotonic() + patience
        while not _try_to_lock(descriptor):
            if time.monotonic() >= deadline:
                raise _busy()
            time.sleep(0.005)
        with interruptions(are_held=True):
            yield
    finally:
        os.close(descriptor)


@contextmanager
def interruptions(*, are_held: bool) -> Iterator[None]:
    """Block SIGINT, SIGTERM and SIGHUP during the `with` block, or unblock them if not `are_held`.

    A blocked signal takes effect afterwards. On Windows, do nothing.
    """
    if sys.platform == "win32":
        yield
        return
    how = signal.SIG_BLOCK if are_held else signal.SIG_UNBLOCK
    before = signal.pthread_sigmask(how, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _try_to_lock(descriptor: int) -> bool:
    """Try to lock an open folder without waiting. Return False only if it is already locked."""
    import fcntl

    # A disk without locks is still safe: a file is replaced only if it is unchanged since it was
    # read.
    with suppress(OSError):
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def _busy() -> UnavailableError:
    """Return the error which says that another notetree holds the vault's lock."""
    return UnavailableError("another notetree is writing to the vault; try again when it is done")
