"""Follow a file through the commits of one side of a merge.

A note that was renamed on Monday and rewritten on Tuesday is no longer like its old self. But
Monday's commit shows the rename, with the text still the same.
"""

from collections import defaultdict
from functools import cache, cached_property
from typing import NamedTuple

from notetree.vault.successors import Successors
from notetree_plugin.disk.stored import StoredSnapshot
from notetree_plugin.git.process import git
from notetree_plugin.git.repository import GitRepository


class _Step(NamedTuple):
    parent: str
    commit: str


class CommittedRenames:
    """The renames in the commits that `tip` has and `other` lacks. Nothing is read until asked."""

    def __init__(self, repository: GitRepository, tip: str, other: str) -> None:
        self._repository, self._commits = repository, f"{other}..{tip}"
        self._successors = cache(self._read_step)

    def last_name(self, path: str) -> str | None:
        """Return the name at which a file's renames end.

        Return None if the file was deleted, or if one of its names may also have been another's.
        """
        added, removed = self._steps_by_path
        if added[path]:
            return None
        previous: _Step | None = None
        while steps := removed[path]:
            if len(steps) > 1 or (previous and not self._is_before(previous, steps[0])):
                return None
            name = self._successors(steps[0]).file(path)
            if not name or len(added[name]) > 1:
                return None
            path, previous = name, steps[0]
        return path

    def _is_before(self, one: _Step, other: _Step) -> bool:
        return self._repository.merge_base(one.commit, other.commit) == one.commit

    @cached_property
    def _steps_by_path(self) -> tuple[dict[str, list[_Step]], dict[str, list[_Step]]]:
        """Return, for each path, the steps that added it and those that removed it."""
        listing = ("rev-list", "--parents", "--min-parents=1", "--max-parents=1", self._commits)
        added, removed = defaultdict[str, list[_Step]](list), defaultdict[str, list[_Step]](list)
        for row in git(self._repository.root, *listing, "--").decode().splitlines():
            commit, parent = row.split()
            old, new = self._repository.differences(parent, commit)
            for path in new.keys() - old.keys():
                added[path].append(_Step(parent, commit))
            for path in old.keys() - new.keys():
                removed[path].append(_Step(parent, commit))
        return added, removed

    def _read_step(self, step: _Step) -> Successors:
        def snapshot(files: dict[str, str]) -> StoredSnapshot:
            return StoredSnapshot(files, self._repository.read_file, None)

        old, new = map(snapshot, self._repository.differences(*step))
        return Successors(old, new, cache(lambda: snapshot(self._repository.files(step.parent))))
