"""Read the conflicts in git's index, and plan, apply and revert changes to the index."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from notetree.errors import NotetreeError
from notetree.threeway import Sides
from notetree_plugin.git.process import detached_git, git, line, records, writing_git

_FILE_MODES = ("100644", "100755")

# The index entries of one path, each as "MODE BLOB-ID STAGE". An empty list means untracked.
Rows = list[str]


class IndexEntry(NamedTuple):
    """The file mode and object id that git's index, or a git tree, holds for one path."""

    mode: str
    version: str

    @property
    def is_file(self) -> bool:
        """Return whether the entry is a regular file, and not a symlink or a submodule."""
        return self.mode in _FILE_MODES

    @property
    def is_submodule(self) -> bool:
        return self.mode == "160000"


Unmerged = Mapping[str, Sides[IndexEntry | None]]


def unmerged(root: Path) -> Unmerged:
    """Map each path that is in conflict in git's index to its base, ours and theirs entries.

    A version that lacks the file is None.
    """
    stages: dict[str, list[IndexEntry | None]] = defaultdict(lambda: [None] * 3)
    for record in records(git(root, "ls-files", "--unmerged", "-z")):
        columns, _, path = record.partition("\t")
        mode, version, stage = columns.split()
        stages[path][int(stage) - 1] = IndexEntry(mode, version)
    return {path: Sides(*entries) for path, entries in stages.items()}


def resolved_by_hand(root: Path) -> set[str]:
    """Return the paths that were in conflict in git's index, and have been staged since."""
    listing = records(git(root, "ls-files", "--resolve-undo", "-z"))
    return {record.partition("\t")[2] for record in listing}


def stage_link(root: Path, path: str, entry: IndexEntry | None) -> None:
    """Stage the symlink or submodule `entry` at `path`, and check it out.

    If `entry` is None, remove the path from the index, and delete any symlink there.
    """
    if entry is None:
        git(root, "update-index", "--force-remove", "--", path)
        if (root / path).is_symlink():
            (root / path).unlink()
        return
    git(root, "update-index", "--add", "--cacheinfo", f"{entry.mode},{entry.version},{path}")
    git(root, "checkout-index", "--force", "--index", "--", path)


def conflict_rows(versions: Sides[str | None]) -> Rows:
    """Return index entries that mark a path as conflicted between the blob ids `versions`.

    Git then refuses to commit until the path is resolved.
    """
    return [f"100644 {version} {stage}" for stage, version in enumerate(versions, 1) if version]


class IndexChange(NamedTuple):
    """A planned change of git's index, and optionally a fast-forward of the branch.

    A journal entry stores it with a change of files, so that both are applied or reverted together.
    """

    # The ids of HEAD, MERGE_HEAD and the like when the change was planned.
    state: str
    before: Mapping[str, Rows]
    # The entries to set, by path. None stages the file as it is on disk, or its deletion.
    after: Mapping[str, Rows | None]
    # The commit to fast-forward the branch to, if any. Git itself checks out whatever else differs
    # between the tree `start` and that commit.
    commit: str | None = None
    start: str | None = None

    @property
    def head(self) -> str:
        """Return the commit at HEAD when this index change was planned, or "" if none."""
        return self.state.split()[0].removeprefix("HEAD")

    def is_current(self, root: Path) -> bool:
        """Return whether HEAD and any merge in progress are unchanged since this was planned."""
        return _state(root) == self.state

    def is_untouched(self, root: Path) -> bool:
        """Return whether git's index entries for this change's paths are as before it."""
        return _rows_of(root, self.before) == self.before

    def make(self, root: Path) -> None:
        """Apply this change to git's index, and fast-forward the branch if a `commit` is set."""
        staged = [path for path, rows in self.after.items() if rows is None]
        _update_index(root, "--add", "--remove", "--stdin", lines=staged)
        _set_rows(root, {path: rows for path, rows in self.after.items() if rows is not None})
        if self.commit:
            self._fast_forward(root, self.commit)

    def _fast_forward(self, root: Path, commit: str) -> None:
        """Fast-forward the branch to `commit`, with git checking out the files not yet written.

        Do nothing if HEAD has moved, or a merge has begun, since this change was planned.
        """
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
        """Restore the index entries from before this change. The branch is not moved."""
        present = _rows_of(root, self.before)
        _set_rows(root, {path: rows for path, rows in self.before.items() if rows != present[path]})

    def inverse(self, root: Path) -> "IndexChange | None":
        """Plan to undo this change to git's index, or return None if it is undone already."""
        return None if self.is_untouched(root) else index_change(root, self.before)


def index_change(root: Path, after: Mapping[str, Rows | None]) -> IndexChange | None:
    """Plan to set git's index entries to `after`, by path. Return None if `after` is empty.

    A value of None means that the file is to be staged as it is on disk.
    """
    return IndexChange(_state(root), _rows_of(root, after), after) if after else None


def fast_forwarding(
    root: Path, after: Mapping[str, Rows | None], commit: str, start: str | None
) -> IndexChange:
    """Return a plan to set the git index entries `after`, and then fast-forward to `commit`.

    Nothing is changed yet. The caller writes the files at the paths in `after`. Git will check out
    every other file that differs between `commit` and the tree `start`, which is normally HEAD's.
    """
    return IndexChange(_state(root), _rows_of(root, after), after, commit, start)


def _state(root: Path) -> str:
    """Return one string with the ids of HEAD, MERGE_HEAD and the like, to detect any change."""
    names = b"HEAD\nMERGE_HEAD\nREBASE_HEAD\nCHERRY_PICK_HEAD\nREVERT_HEAD\n"
    answers = git(root, "cat-file", "--batch-check=%(objectname)", stdin=names)
    return " ".join(answers.decode().splitlines())


def _rows_of(root: Path, paths: Iterable[str]) -> dict[str, Rows]:
    """Map each of `paths` to its entries in git's index. An untracked path gets an empty list."""
    rows: dict[str, Rows] = {path: [] for path in paths}
    for record in records(git(root, "ls-files", "--stage", "-z")):
        row, _, path = record.partition("\t")
        if path in rows:
            rows[path].append(row)
    return rows


def _set_rows(root: Path, rows: Mapping[str, Rows]) -> None:
    """Replace all index entries of each path in `rows` by the given entries."""
    if not rows:
        return
    # The mode 0 removes all of a path's rows. Git wants an id of the right length beside it.
    removal = f"0 {line(git(root, 'hash-object', '--stdin'))}"
    lines = [f"{row}\t{path}" for path, path_rows in rows.items() for row in (removal, *path_rows)]
    _update_index(root, "--index-info", lines=lines)
    _refresh(root)


def _update_index(root: Path, *options: str, lines: list[str]) -> None:
    """Run `git update-index` with `options`, feeding it `lines`. Do nothing if there are none."""
    if lines:
        listing = os.fsencode("".join(f"{text}\0" for text in lines))
        writing_git(root, "update-index", "-z", *options, stdin=listing)


def _refresh(root: Path) -> None:
    """Refresh the file times in git's index, without which git would treat the files as edited."""
    detached_git(root, "update-index", "-q", "--unmerged", "--refresh")
