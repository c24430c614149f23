"""Follow a file's renames commit by commit, along one side of a merge.

A note that was renamed on Monday and rewritten on Tuesday no longer resembles its base version. But
Monday's commit shows the rename, with the text still the same.
"""

from collections import defaultdict
from functools import cache, cached_property
from typing import NamedTuple

from notetree.text.words import overlap, shingles
from notetree.tree.matcher import RELATED_BLOCKS
from notetree.vault.copy_names import find_copies
from notetree.vault.correspondence import find_renames
from notetree.vault.snapshot import text_at
from notetree.vault.successors import Successors
from notetree_plugin.disk.snapshots import StoredSnapshot
from notetree_plugin.git.process import git
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.sync.trees import Tree


class _Step(NamedTuple):
    """A non-merge commit together with its parent, so that the two can be compared."""

    parent: str
    commit: str


_StepsByPath = defaultdict[str, list[_Step]]


class Renames:
    """Finds what one side of a git merge renamed each file to, from the `base` tree to its `tree`.

    `commits` is that side's revision range, such as `theirs..ours`.
    """

    def __init__(self, repository: GitRepository, base: Tree, tree: Tree, commits: str) -> None:
        self._repository, self._base, self._tree, self._commits = repository, base, tree, commits
        self._successors = cache(self._read_step)

    def last_name(self, path: str) -> str | None:
        """Return the path that the merge base's file `path` has on one side, after any renames.

        Return None if that side deleted it. If that side still has any file at `path`, return
        `path`. A conflict copy that is gone always counts as deleted.
        """
        if path in self._tree:
            return path
        # A conflict copy that is gone was settled, not renamed.
        if any(copy.is_sure for copy in find_copies([path])):
            return None
        names = (find(path) for find in (self._through_commits, self._overall.file))
        return next((name for name in names if name in self._tree), None)

    @cached_property
    def _overall(self) -> Successors:
        """Return a rename detector that compares a merge's base directly with one side's last
        commit.

        By skipping the commits between, it finds a file that one commit deleted and another added
        under a new name.
        """
        old, new = (
            self._snapshot({path: entry.version for path, entry in tree.items() if entry.is_file})
            for tree in (self._base, self._tree)
        )
        return Successors(old, new)

    def _through_commits(self, path: str) -> str | None:
        """Follow the renames of `path` commit by commit, and return the file's final path.

        Return None if the file was deleted, or if another file may also have used one of its names.
        """
        added, removed, changed = self._steps_by_path
        if added[path]:
            return None
        previous: _Step | None = None
        while not any(self._may_reuse_name(step, path) for step in changed[path]):
            if not (steps := removed[path]):
                return path
            if len(steps) > 1 or (previous and not self._is_before(previous, steps[0])):
                return None
            name = self._successors(steps[0]).file(path)
            if not name or len(added[name]) != 1:
                return None
            path, previous = name, steps[0]
        return None

    def _is_before(self, first: _Step, second: _Step) -> bool:
        """Return whether the commit of `first` is, or is an ancestor of, that of `second`."""
        return self._repository.merge_base(first.commit, second.commit) == first.commit

    def _may_reuse_name(self, step: _Step, path: str) -> bool:
        """Return whether a commit that seems to edit `path` may have put another note in its place.

        That is so if hardly any of the old text is left, or if the commit adds a file that
        resembles the old note.
        """
        old, new = self._repository.differences(*step)
        before, after = (self._snapshot({path: files[path]}) for files in (old, new))
        was, now = (shingles(text_at(snapshot, path) or "") for snapshot in (before, after))
        arrivals = self._snapshot({name: new[name] for name in new.keys() - old.keys()})
        return bool(was and overlap(was, now) < RELATED_BLOCKS) or bool(
            find_renames(before, arrivals)
        )

    @cached_property
    def _steps_by_path(self) -> tuple[_StepsByPath, _StepsByPath, _StepsByPath]:
        """Return three dicts from a path to the commits that added, deleted and changed it.

        They cover the non-merge commits of one side of a merge. Each commit is given with its
        parent.
        """
        listing = ("rev-list", "--parents", "--min-parents=1", "--max-parents=1", self._commits)
        added, removed, changed = (defaultdict[str, list[_Step]](list) for _ in range(3))
        for row in git(self._repository.root, *listing, "--").decode().splitlines():
            commit, parent = row.split()
            old, new = self._repository.differences(parent, commit)
            for path in old.keys() | new.keys():
                if path not in old:
                    steps = added
                elif path not in new:
                    steps = removed
                else:
                    steps = changed
                steps[path].append(_Step(parent, commit))
        return added, removed, changed

    def _read_step(self, step: _Step) -> Successors:
        """Return a rename detector for the changes of one commit against its parent."""
        old, new = map(self._snapshot, self._repository.differences(*step))
        whole = cache(lambda: self._snapshot(self._repository.files(step.parent)))
        return Successors(old, new, whole)

    def _snapshot(self, files: dict[str, str]) -> StoredSnapshot:
        """Return a snapshot of `files`, blob ids by path, for detecting renames.

        Conflict copies, the extra files that hold the other side of a sync conflict, are left out.
        A copy would be mistaken for its note under a new name.
        """
        copies = {copy.path for copy in find_copies(files) if copy.is_sure}
        rest = {path: version for path, version in files.items() if path not in copies}
        return StoredSnapshot(rest, self._repository.read_file, None)
