"""Work out from the arguments of `diff` which two things to compare."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from notetree.errors import NotetreeError, NotFoundError, UsageError
from notetree.formats.registry import read_document, reader_for
from notetree.markdown.dialects import Dialect
from notetree.text.encoding import decode_note
from notetree.text.words import nfc
from notetree.vault.correspondence import Reader
from notetree.vault.link_index import LinkContext, Scanner
from notetree.vault.snapshot import Snapshot
from notetree_plugin.discovery import open_repository
from notetree_plugin.disk.files import read_named_note, relative_path
from notetree_plugin.disk.snapshots import FolderSnapshot, NoteSnapshot
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.history.revisions import require_commit, resolve
from notetree_plugin.links.linked_vault import link_context, open_scanner
from notetree_plugin.repository import Repository
from notetree_plugin.settings.dialect import likely_dialect
from notetree_plugin.settings.local import owner_scope, vault_root


class Comparison(NamedTuple):
    """The two snapshots that `notetree diff` compares, and the options for comparing them.

    `wanted` says which paths to include. `is_one_note` is True if the user named two files.
    """

    old: Snapshot
    new: Snapshot
    title: str
    links: LinkContext
    wanted: Callable[[str], bool] = lambda _: True
    is_one_note: bool = False
    read: Reader = read_document


@contextmanager
def open_comparison(names: list[str], paths: list[str], staged: bool) -> Iterator[Comparison]:
    """Within a `with` block, give the two versions that `notetree diff` was asked to compare.

    `names` are up to two files, folders or revisions, `paths` are the arguments after `--`, and
    `staged` is `--staged`. Unless `staged` is set, two names that both exist on disk are taken as
    files or folders, and not as revisions.
    """
    if len(names) > 2:
        raise UsageError("give at most two things to compare; put paths after --")
    if len(names) == 2 and not staged and all(Path(name).exists() for name in names):
        yield _on_disk(Path(names[0]), Path(names[1]), paths)
        return
    with ExitStack() as stack:
        try:
            repository = stack.enter_context(open_repository(Path.cwd()))
        except NotetreeError as error:
            missing = [name for name in names if not Path(name).exists()]
            if len(names) == 2 and missing:
                raise NotFoundError(f"no such file or folder: {missing[0]}") from None
            raise NotetreeError(f"{error}; or name two files or two folders", error.code) from None
        yield _in_repository(repository, names, paths, staged, stack)


def _on_disk(old: Path, new: Path, paths: list[str]) -> Comparison:
    """Return the comparison of two files, or of two folders narrowed to `paths`."""
    title = f"{_short_name(old)} → {_short_name(new)}"
    if old.is_dir() and new.is_dir():
        # `git difftool -d` passes symlinks for the working tree's files, and for nothing else.
        is_difftool = "GIT_DIFFTOOL_DIRDIFF" in os.environ
        # The difftool passes only tracked files, so dot-files count too.
        scope = owner_scope(new).with_tracked_dot_files() if is_difftool else owner_scope(new)
        before, after = (
            FolderSnapshot(folder, scope, follows_links=is_difftool) for folder in (old, new)
        )
        patterns = {path: os.path.normpath(path) for path in paths}
        links = link_context(Scanner(likely_dialect(new)), new, lambda: after.versions)
        # The difftool passes only changed files, so we cannot tell whether a link's target exists.
        links = links._replace(unversioned=None) if is_difftool else links
        return Comparison(before, after, title, links, path_filter(patterns, before, after))
    if old.is_dir() or new.is_dir():
        raise UsageError("one is a file and the other a folder; name two files or two folders")
    if paths:
        raise UsageError("paths after -- apply to folders and revisions, not to two files")
    name = _short_name(old if str(new) == os.devnull else new)
    old_note, new_note = _note(old, name), _note(new, name)
    read = reader_for(name, *(decode_note(side.read(name)) for side in (old_note, new_note)))
    links = LinkContext(Scanner(likely_dialect(vault_root(new.absolute().parent))))
    return Comparison(old_note, new_note, title, links, is_one_note=True, read=read)


def _in_repository(
    repository: Repository, names: list[str], paths: list[str], staged: bool, stack: ExitStack
) -> Comparison:
    """Return the comparison of a revision with another revision, git's index or the working tree.

    As in git, `names` may be `A..B` or `A...B`, and a last name that is no revision may be a path.
    Whatever this opens is closed by `stack`.
    """
    if names and Path(names[-1]).exists() and not repository.find_commit(names[-1]):
        names, paths = names[:-1], [names[-1], *paths]
    if len(names) == 1 and (span := re.fullmatch(r"(.*?)(\.\.\.?)(?!/)(.*)", names[0])):
        first, second = span[1] or "HEAD", span[3] or "HEAD"
        names = [_merge_base(repository, first, second) if span[2] == "..." else first, second]
    if staged and len(names) == 2:
        raise UsageError("--staged compares one revision with the index")
    if len(names) == 2 and Path(names[0]).exists() and not repository.find_commit(names[0]):
        raise NotFoundError(f"no such file or folder: {names[1]}")
    scope, names = owner_scope(repository.root).with_tracked_dot_files(), names or ["HEAD"]
    old = repository.snapshot(resolve(repository, names[0]), scope)
    working = cache(partial(repository.working_snapshot, scope))
    if len(names) == 2:
        new, new_name = repository.snapshot(resolve(repository, names[1]), scope), names[1]
    elif not staged:
        new, new_name = working(), "working tree"
    elif isinstance(repository, GitRepository):
        new, new_name = repository.index_snapshot(scope), "index"
    else:
        raise UsageError("--staged is for git; Muse commits the working tree")
    patterns = {path: relative_path(path or ".", repository.root) for path in paths}
    dialect = _dialect_in(repository.root)
    scanner = stack.enter_context(open_scanner(dialect, repository, lambda: working().versions))
    links = link_context(scanner, repository.root, lambda: working().versions)
    return Comparison(old, new, f"{names[0]} → {new_name}", links, path_filter(patterns, old, new))


def _dialect_in(root: Path) -> Dialect:
    """Return the link dialect (one editor's rules for links) for the repository at `root`.

    If the command runs in an editor's vault that is a subfolder of the repository, that vault's
    dialect is used.
    """
    vault = vault_root(Path.cwd())
    if vault != root and (dialect := likely_dialect(vault)).is_editor:
        return dialect._replace(has_several_vaults=True, other_sites=None)
    return likely_dialect(root)


def _merge_base(repository: Repository, first: str, second: str) -> str:
    """Return the common ancestor of two revisions, or raise `NotFoundError` if they have none."""
    commits = require_commit(repository, first), require_commit(repository, second)
    if base := repository.merge_base(*commits):
        return base
    raise NotFoundError(f"'{first}' and '{second}' have no common ancestor")


def _note(file: Path, name: str) -> Snapshot:
    """Return a snapshot that holds only the contents of `file`, under the path `name`."""
    return NoteSnapshot(name, read_named_note(file, _short_name(file)))


def _short_name(path: Path) -> str:
    """Return a path as reports show it: only its name if the path is absolute or has `..`."""
    return nfc(path.name if path.is_absolute() or ".." in path.parts else path.as_posix())


def path_filter(patterns: dict[str, str], old: Snapshot, new: Snapshot) -> Callable[[str], bool]:
    """Return a function that says whether a path matches one of `patterns`. With none, all match.

    `patterns` maps each argument as typed to a file, folder or glob relative to the vault. Raise
    `NotFoundError` if a pattern matches nothing in either snapshot.
    """
    cleaned = {typed: nfc(pattern.replace(os.sep, "/")) for typed, pattern in patterns.items()}
    for typed, pattern in cleaned.items():
        if not any(_selects(pattern, path) for side in (old, new) for path in side.versions):
            raise NotFoundError(f"'{typed}' matches no note or attachment")
    return lambda path: not cleaned or any(_selects(pattern, path) for pattern in cleaned.values())


def _selects(pattern: str, path: str) -> bool:
    """Return whether `pattern` is `.`, is `path` or a folder above it, or matches it as a glob."""
    return pattern in (".", path) or path.startswith(f"{pattern}/") or fnmatchcase(path, pattern)
