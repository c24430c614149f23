"""Conflicts in git's index: read them, and change them together with the files."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from notetree.errors import NotetreeError
from notetree.threeway import Sides
from notetree_plugin.git.process import detached_git, git, line, records, writing_git

_FILE_MODES = ("100644", "100755")

# What the index has for one path, each row as "MODE VERSION STAGE". With none it is not tracked.
Rows = list[str]


class IndexEntry(NamedTuple):
    """One stage of a path in the index."""

    mode: str
    version: str

    @property
    def is_file(self) -> bool:
        """Not a symlink or a submodule."""
        return self.mode in _FILE_MODES

    @property
    def is_submodule(self) -> bool:
        return self.mode == "160000"


Unmerged = Mapping[str, Sides[IndexEntry | None]]


def unmerged(root: Path) -> Unmerged:
    stages: dict[str, list[IndexEntry | None]] = defaultdict(lambda: [None] * 3)
    for record in records(git(root, "ls-files", "--unmerged", "-z")):
        columns, _, path = record.partition("\t")
        mode, version, stage = columns.split()
        stages[path][int(stage) - 1] = IndexEntry(mode, version)
    return {path: Sides(*entries) for path, entries in stages.items()}


def resolved_by_hand(root: Path) -> set[str]:
    """The paths that were in conflict, and have been staged since."""
    listing = records(git(root, "ls-files", "--resolve-undo", "-z"))
    return {record.partition("\t")[2] for record in listing}


def stage_link(root: Path, path: str, entry: IndexEntry | None) -> None:
    """Put a symlink or a submodule into the index, and the former onto the disk."""
    if entry is None:
        git(root, "update-index", "--force-remove", "--", path)
        if (root / path).is_symlink():
            (root / path).unlink()
        return
    git(root, "update-index", "--add", "--cacheinfo", f"{entry.mode},{entry.version},{path}")
    git(root, "checkout-index", "--force", "--index", "--", path)


def conflict_rows(versions: Sides[str | None]) -> Rows:
    """Return the rows that put a path into conflict, so that git refuses to commit it as it is."""
    return [f"100644 {version} {stage}" for stage, version in enumerate(versions, 1) if version]


class IndexChange(NamedTuple):
    """What a change of files does to git's index, and to the branch."""

    # It names HEAD, and the merge that git was in the middle of.
    state: str
    before: Mapping[str, Rows]
    # None means: stage the file as it is on disk, or its deletion if it is gone.
    after: Mapping[str, Rows | None]
    # The commit that the branch then moves on to. Git itself checks out what else differs between
    # the tree `start` and that commit.
    commit: str | None = None
    start: str | None = None

    @property
    def head(self) -> str:
        """Return the commit that HEAD was on, or "" before the first."""
        return self.state.split()[0].removeprefix("HEAD")

    def is_current(self, root: Path) -> bool:
        """Say whether git is still on the same commit, and in the same merge."""
        return _state(root) == self.state

    def is_untouched(self, root: Path) -> bool:
        """Say whether the index still has the rows that this change starts from."""
        return _rows_of(root, self.before) == self.before

    def make(self, root: Path) -> None:
        staged = [path for path, rows in self.after.items() if rows is None]
        _update_index(root, "--add", "--remove", "--stdin", lines=staged)
        _set_rows(root, {path: rows for path, rows in self.after.items() if rows is not None})
        if self.commit:
            self._fast_forward(root, self.commit)

    def _fast_forward(self, root: Path, commit: str) -> None:
        head = self.head
        try:
            if self.is_current(root):
                _refresh(root)
                trees = filter(None, (self.start, commit))
                writing_git(root, "read-tree", "-mu", "--no-recurse-submodules", *trees)
                writing_git(root, "update-ref", "-m", "notetree sync", "HEAD", commit, head)
        except NotetreeError:
            # If HEAD has moved, the new files stay. They may be committed by now, and to bring
            # back the old ones would then revert the pull.
            if self.is_current(root):
                raise

    def take_back(self, root: Path) -> None:
        present = _rows_of(root, self.before)
        _set_rows(root, {path: rows for path, rows in self.before.items() if rows != present[path]})

    def inverse(self, root: Path) -> "IndexChange | None":
        """Return the change that leads back from the index as it is now, if any is needed."""
        return None if self.is_untouched(root) else index_change(root, self.before)


def index_change(root: Path, after: Mapping[str, Rows | None]) -> IndexChange | None:
    """Plan to give some paths other rows in the index. Return None if there are no paths."""
    return IndexChange(_state(root), _rows_of(root, after), after) if after else None


def fast_forwarding(
    root: Path, after: Mapping[str, Rows | None], commit: str, start: str | None
) -> IndexChange:
    """Plan to give some paths other rows in the index, and then to move on to `commit`."""
    return IndexChange(_state(root), _rows_of(root, after), after, commit, start)


def _state(root: Path) -> str:
    names = b"HEAD\nMERGE_HEAD\nREBASE_HEAD\nCHERRY_PICK_HEAD\nREVERT_HEAD\n"
    answers = git(root, "cat-file", "--batch-check=%(objectname)", stdin=names)
    return " ".join(answers.decode().splitlines())


def _rows_of(root: Path, paths: Iterable[str]) -> dict[str, Rows]:
    rows: dict[str, Rows] = {path: [] for path in paths}
    for record in records(git(root, "ls-files", "--stage", "-z")):
        row, _, path = record.partition("\t")
        if path in rows:
            rows[path].append(row)
    return rows


def _set_rows(root: Path, rows: Mapping[str, Rows]) -> None:
    if not rows:
        return
    # The mode 0 removes all of a path's rows. Git wants an id of the right length beside it.
    removal = f"0 {line(git(root, 'hash-object', '--stdin'))}"
    lines = [f"{row}\t{path}" for path, some in rows.items() for row in (removal, *some)]
    _update_index(root, "--index-info", lines=lines)
    _refresh(root)


def _update_index(root: Path, *options: str, lines: list[str]) -> None:
    if lines:
        listing = os.fsencode("".join(f"{one}\0" for one in lines))
        writing_git(root, "update-index", "-z", *options, stdin=listing)


def _refresh(root: Path) -> None:
    """Give the index the files' times, without which git takes the files for edited."""
    detached_git(root, "update-index", "-q", "--unmerged", "--refresh")
