"""Conflicts in git's index: read them, end them, and start one."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from notetree.threeway import Sides
from notetree_plugin.git.process import git, records

_FILE_MODES = ("100644", "100755")


class Entry(NamedTuple):
    """One stage of a path in the index."""

    mode: str
    version: str

    @property
    def is_file(self) -> bool:
        """Not a symlink or a submodule."""
        return self.mode in _FILE_MODES


Unmerged = Mapping[str, Sides[Entry | None]]


def unmerged(root: Path) -> Unmerged:
    stages: dict[str, list[Entry | None]] = defaultdict(lambda: [None] * 3)
    for record in records(git(root, "ls-files", "--unmerged", "-z")):
        columns, _, path = record.partition("\t")
        mode, version, stage = columns.split()
        stages[path][int(stage) - 1] = Entry(mode, version)
    return {path: Sides(*entries) for path, entries in stages.items()}


def resolved_by_hand(root: Path) -> set[str]:
    """The paths that were in conflict, and have been staged since."""
    listing = records(git(root, "ls-files", "--resolve-undo", "-z"))
    return {record.partition("\t")[2] for record in listing}


def stage(root: Path, path: str, *, is_tracked: bool = True) -> None:
    """As it is on disk, which may be not at all."""
    how = ("--add", "--remove") if is_tracked else ("--force-remove",)
    git(root, "update-index", *how, "--", path)


def stage_entry(root: Path, path: str, entry: Entry | None) -> None:
    """Put a symlink or a submodule into the index, and the former onto the disk."""
    if entry is None:
        stage(root, path, is_tracked=False)
        if (root / path).is_symlink():
            (root / path).unlink()
        return
    git(root, "update-index", "--add", "--cacheinfo", f"{entry.mode},{entry.version},{path}")
    git(root, "checkout-index", "--force", "--index", "--", path)


def mark_unmerged(root: Path, path: str, versions: Sides[str | None]) -> None:
    """So that git refuses to commit it as it is."""
    numbered = [(n, version) for n, version in enumerate(versions, 1) if version]
    rows = [f"0 {'0' * len(numbered[0][1])}", *(f"100644 {one} {n}" for n, one in numbered)]
    listing = os.fsencode("".join(f"{row}\t{path}\0" for row in rows))
    git(root, "update-index", "-z", "--index-info", stdin=listing)
