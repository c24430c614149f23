"""Change several files of a vault together: all of them, or none."""

import os
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from notetree.errors import ConflictError, InvalidPathError, NotetreeError
from notetree.vault.changes import FileChanges
from notetree_plugin.disk.vault import on_disk
from notetree_plugin.journal.replace import rename_if_free, replace_if_unchanged

Step = Callable[[], bool]


def write_all(root: Path, changes: FileChanges, expected: Mapping[str, bytes]) -> None:
    """`expected` has the bytes of each file that is replaced or removed, by its present path.

    If a step fails, or finds that an editor has saved the file, the earlier steps are undone.
    Contents are written in their order, so text that moves should arrive before it leaves.
    """
    steps: list[tuple[str, Step, Step]] = []
    for was, now in changes.renames.items():
        old, new = _inside(root, was), _inside(root, now)
        steps.append((now, partial(rename_if_free, old, new), partial(rename_if_free, new, old)))
    for path, data in changes.contents.items():
        file, before = _inside(root, path), expected.get(changes.old_path(path))
        steps.append((path, partial(_put, file, before, data), partial(_put, file, data, before)))
    parents = (folder for path, *_ in steps for folder in on_disk(root, path).parents)
    new_folders = sorted({folder for folder in parents if not folder.exists()}, reverse=True)
    with _uninterrupted():
        for number, (path, step, _) in enumerate(steps):
            try:
                if not step():
                    raise ConflictError("something else is there now")
            except NotetreeError as error:
                stuck = [name for name, _, undo in reversed(steps[:number]) if not _tried(undo)]
                for folder in new_folders:
                    with suppress(OSError):
                        folder.rmdir()
                outcome = (
                    f"{', '.join(stuck)} could not be put back" if stuck else "nothing was changed"
                )
                raise NotetreeError(f"{path}: {error}; {outcome}", error.code) from None


def _inside(root: Path, path: str) -> Path:
    file = on_disk(root, path)
    if os.path.realpath(file) != str(file):
        raise InvalidPathError(f"'{path}' is a symlink or lies behind one")
    return file


def _put(file: Path, expected: bytes | None, data: bytes | None) -> bool:
    return replace_if_unchanged(file, expected, data, os.urandom(8).hex())


def _tried(step: Step) -> bool:
    with suppress(NotetreeError):
        return step()
    return False


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C or a closed terminal takes effect afterwards, where the system can hold it back."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    held = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, held)
