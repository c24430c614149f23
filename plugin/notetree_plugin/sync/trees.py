"""Read and write whole trees of git, apart from the working tree."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from notetree.errors import RepositoryError
from notetree_plugin.git.filters import ignored_among
from notetree_plugin.git.index import IndexEntry
from notetree_plugin.git.process import git, line, records
from notetree_plugin.settings.special_files import RULE_FILES

Tree = Mapping[str, IndexEntry]
PLAIN_FILE = "100644"


def read_tree(root: Path, commit: str | None) -> dict[str, IndexEntry]:
    """Return all that a commit has, symlinks and submodules too. None is an empty tree."""
    tree = {}
    for record in records(git(root, "ls-tree", "-r", "-z", commit)) if commit else ():
        columns, _, path = record.partition("\t")
        mode, _, version = columns.split()
        tree[path] = IndexEntry(mode, version)
    return tree


def store_tree(root: Path, tree: Tree, scratch: Path) -> str:
    """Store a tree, and return its id."""
    index = {"GIT_INDEX_FILE": f"{tempfile.mkdtemp(dir=scratch)}/index"}
    rows = "".join(f"{one.mode} {one.version}\t{path}\0" for path, one in tree.items())
    git(root, "update-index", "-z", "--index-info", stdin=os.fsencode(rows), env=index)
    written = line(git(root, "write-tree", env=index))
    # `update-index` skips an invalid or clashing path with only a warning.
    if missing := tree.keys() - read_tree(root, written).keys():
        raise RepositoryError(f"git would not store a file at {min(missing)}")
    return written


def own_excludes(root: Path) -> Path:
    """Return the file of the patterns that git ignores in this clone alone."""
    return root / line(git(root, "rev-parse", "--git-path", "info/exclude"))


def rules_folder(root: Path, own: Tree, tree: Tree, scratch: Path) -> Path:
    """Return a repository in which paths are ignored, filtered and closed as they are in `tree`.

    That is `root` itself, which has `own` checked out, unless the two differ in a file of rules.
    """
    rules, own_rules = (
        {path: entry for path, entry in one.items() if path.endswith(RULE_FILES)}
        for one in (tree, own)
    )
    if rules == own_rules:
        return root
    folder = Path(tempfile.mkdtemp(dir=scratch))
    git(folder, "init", "--quiet")
    with suppress(OSError):
        (folder / ".git/info").mkdir(exist_ok=True)
        shutil.copy(own_excludes(root), folder / ".git/info/exclude")
    for path, entry in rules.items():
        if entry.is_file and {"..", ".git"}.isdisjoint(path.lower().split("/")):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(git(root, "cat-file", "blob", entry.version))
    return folder


def no_longer_shared(
    paths: Iterable[str], before: tuple[Tree, Path], after: tuple[Tree, Path]
) -> set[str]:
    """Return the `paths` that the commit `after` has stopped sharing.

    It ignores and does not track them, while `before` tracked them or did not ignore them.
    Each of the two commits is given as its tree and its `rules_folder`.
    """
    absent = [path for path in paths if path not in after[0]]
    ignored_before, ignored_after = (
        ignored_among(folder, absent, even_if_tracked=True) for _, folder in (before, after)
    )
    return (ignored_after - ignored_before) | (ignored_after & before[0].keys())
