"""Read and write whole git trees as dicts by path, without touching the working tree."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from notetree.errors import RepositoryError
from notetree_plugin.git.index import IndexEntry
from notetree_plugin.git.process import git, line, records

Tree = Mapping[str, IndexEntry]
PLAIN_FILE = "100644"


def read_tree(root: Path, commit: str | None) -> dict[str, IndexEntry]:
    """Map each path in `commit`, even symlinks and submodules, to its entry. None gives {}."""
    if not commit:
        return {}
    tree = {}
    for record in records(git(root, "ls-tree", "-r", "-z", commit)):
        columns, _, path = record.partition("\t")
        mode, _, version = columns.split()
        tree[path] = IndexEntry(mode, version)
    return tree


def store_tree(root: Path, tree: Tree, scratch: Path) -> str:
    """Write `tree`, entries by path, to git's object store, and return the tree's id.

    A temporary index is made in the folder `scratch`. Raise `RepositoryError` if git rejects a
    path.
    """
    index = {"GIT_INDEX_FILE": f"{tempfile.mkdtemp(dir=scratch)}/index"}
    rows = "".join(f"{entry.mode} {entry.version}\t{path}\0" for path, entry in tree.items())
    git(root, "update-index", "-z", "--index-info", stdin=os.fsencode(rows), env=index)
    written = line(git(root, "write-tree", env=index))
    # `update-index` skips an invalid or clashing path with only a warning.
    if missing := tree.keys() - read_tree(root, written).keys():
        raise RepositoryError(f"git would not store a file at {min(missing)}")
    return written
