"""Follow a file through the commits of one side of a merge.

A note that was renamed on Monday and rewritten on Tuesday is no longer like its old self. But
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
    parent: str
    commit: str


_StepsByPath = defaultdict[str, list[_Step]]


class Renames:
    """The renames of a side, whose range of `commits` leads from `base` to `tree`."""

    def __init__(self, repository: GitRepository, base: Tree, tree: Tree, commits: str) -> None:
        self._repository, self._base, self._tree, self._commits = repository, base, tree, commits
        self._successors = cache(self._read_step)

    def last_name(self, path: str) -> str | None:
        """Return the name that a file of the base has on this side, or None if it seems gone."""
        if path in self._tree:
            return path
        # A conflict copy that is gone was settled, not renamed.
        if any(one.is_sure for one in find_copies([path])):
            return None
        names = (find(path) for find in (self._through_commits, self._overall.file))
        return next((name for name in names if name in self._tree), None)

    @cached_property
    def _overall(self) -> Successors:
        """Compare the base with the tip, for a file that one commit deleted and another added."""
        old, new = (
            self._snapshot({path: one.version for path, one in tree.items() if one.is_file})
            for tree in (self._base, self._tree)
        )
        return Successors(old, new)

    def _through_commits(self, path: str) -> str | None:
        """Return the name at which a file's committed renames end.

        Return None if the file was deleted, or if one of its names may also have been another's.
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

    def _is_before(self, one: _Step, other: _Step) -> bool:
        return self._repository.merge_base(one.commit, other.commit) == one.commit

    def _may_reuse_name(self, step: _Step, path: str) -> bool:
        """Say whether what looks like an edit of `path` may have put another note in its place.

        That is so if hardly any of its text is left, or if the step adds a file like the old note.
        """
        old, new = self._repository.differences(*step)
        before, after = (self._snapshot({path: files[path]}) for files in (old, new))
        was, now = (shingles(text_at(one, path) or "") for one in (before, after))
        arrivals = self._snapshot({name: new[name] for name in new.keys() - old.keys()})
        return bool(was and overlap(was, now) < RELATED_BLOCKS) or bool(
            find_renames(before, arrivals)
        )

    @cached_property
    def _steps_by_path(self) -> tuple[_StepsByPath, _StepsByPath, _StepsByPath]:
        """Return, for each path, the steps that added it, that removed it, and that changed it."""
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
        old, new = map(self._snapshot, self._repository.differences(*step))
        whole = cache(lambda: self._snapshot(self._repository.files(step.parent)))
        return Successors(old, new, whole)

    def _snapshot(self, files: dict[str, str]) -> StoredSnapshot:
        """Return some files without the conflict copies, which would be taken for their notes."""
        copies = {one.path for one in find_copies(files) if one.is_sure}
        rest = {path: version for path, version in files.items() if path not in copies}
        return StoredSnapshot(rest, self._repository.read_file, None)
