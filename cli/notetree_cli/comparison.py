"""Work out from the arguments of `diff` which two things to compare."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from notetree import NotetreeError
from notetree.snapshot import Snapshot
from notetree.text.words import nfc
from notetree_plugin.files import read_named_note
from notetree_plugin.folder import FolderSnapshot, NoteSnapshot
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.git.snapshots import WorkingSnapshot, index_snapshot, revision_snapshot
from notetree_plugin.scope import Scope
from notetree_plugin.settings import load_settings


class Comparison(NamedTuple):
    old: Snapshot
    new: Snapshot
    title: str
    wanted: Callable[[str], bool] = lambda _: True
    is_one_note: bool = False


@contextmanager
def open_comparison(names: list[str], paths: list[str], staged: bool) -> Iterator[Comparison]:
    if len(names) > 2:
        raise _usage("give at most two things to compare; put paths after --")
    if len(names) == 2 and not staged and all(Path(name).exists() for name in names):
        yield _on_disk(Path(names[0]), Path(names[1]), paths)
        return
    try:
        repository = GitRepository(Path.cwd())
    except NotetreeError as error:
        missing = [name for name in names if not Path(name).exists()]
        if len(names) == 2 and missing:
            raise NotetreeError(f"no such file or folder: {missing[0]}", "NOT_FOUND") from None
        raise NotetreeError(f"{error}; or name two files or two folders", error.code) from None
    with repository:
        yield _in_repository(repository, names, paths, staged)


def _on_disk(old: Path, new: Path, paths: list[str]) -> Comparison:
    title = f"{_short_name(old)} → {_short_name(new)}"
    if old.is_dir() and new.is_dir():
        scope = _scope(new)
        before, after = FolderSnapshot(old, scope), FolderSnapshot(new, scope)
        patterns = {path: os.path.normpath(path) for path in paths}
        return Comparison(before, after, title, _filter(patterns, before, after))
    if old.is_dir() or new.is_dir():
        raise _usage("one is a file and the other a folder; name two files or two folders")
    if paths:
        raise _usage("paths after -- apply to folders and revisions, not to two files")
    name = _short_name(old if str(new) == os.devnull else new)
    return Comparison(_note(old, name), _note(new, name), title, is_one_note=True)


def _in_repository(
    repository: GitRepository, names: list[str], paths: list[str], staged: bool
) -> Comparison:
    if names and Path(names[-1]).exists() and not repository.find_tree(names[-1]):
        names, paths = names[:-1], [names[-1], *paths]
    if len(names) == 1 and (span := re.fullmatch(r"(.*?)(\.\.\.?)(?!/)(.*)", names[0])):
        first, second = span[1] or "HEAD", span[3] or "HEAD"
        names = [repository.merge_base(first, second) if span[2] == "..." else first, second]
    if staged and len(names) == 2:
        raise _usage("--staged compares one revision with the index")
    if len(names) == 2 and Path(names[0]).exists() and not repository.find_tree(names[0]):
        raise NotetreeError(f"no such file or folder: {names[1]}", "NOT_FOUND")
    scope, names = _scope(repository.root), names or ["HEAD"]
    old = revision_snapshot(repository, names[0], scope)
    if len(names) == 2:
        new, new_name = revision_snapshot(repository, names[1], scope), names[1]
    elif staged:
        new, new_name = index_snapshot(repository, scope), "index"
    else:
        new, new_name = WorkingSnapshot(repository, scope), "working tree"
    patterns = {path: os.path.relpath(path or ".", repository.root) for path in paths}
    return Comparison(old, new, f"{names[0]} → {new_name}", _filter(patterns, old, new))


def _scope(root: Path) -> Scope:
    # Unlike a read for an outside caller, a diff hides `templates` only when told to.
    return Scope(("node_modules", *(load_settings(root).ignore or ())))


def _note(file: Path, name: str) -> Snapshot:
    return NoteSnapshot(name, read_named_note(file, _short_name(file)))


def _short_name(path: Path) -> str:
    """Reports hold no absolute path."""
    return nfc(path.name if path.is_absolute() or ".." in path.parts else path.as_posix())


def _filter(patterns: dict[str, str], old: Snapshot, new: Snapshot) -> Callable[[str], bool]:
    """`patterns` maps what was typed to a file, folder or glob relative to the vault."""
    cleaned = {typed: nfc(pattern.replace(os.sep, "/")) for typed, pattern in patterns.items()}
    for typed, pattern in cleaned.items():
        if not any(_selects(pattern, path) for side in (old, new) for path in side.versions):
            raise NotetreeError(f"'{typed}' matches no note or attachment", "NOT_FOUND")
    return lambda path: not cleaned or any(_selects(pattern, path) for pattern in cleaned.values())


def _selects(pattern: str, path: str) -> bool:
    return pattern in (".", path) or path.startswith(f"{pattern}/") or fnmatchcase(path, pattern)


def _usage(message: str) -> NotetreeError:
    return NotetreeError(message, "USAGE_ERROR")
