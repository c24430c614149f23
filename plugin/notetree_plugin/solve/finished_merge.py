"""Mend a merge that git has already finished, as `notetree solve` does after a clean pull."""

from collections.abc import Iterator
from functools import cached_property, partial

from notetree.merge.options import is_per_device
from notetree.threeway import is_trivial_merge
from notetree.vault.files import VaultFile, whole_file_outcome
from notetree_plugin.git.operation import pending_autostash
from notetree_plugin.git.process import git
from notetree_plugin.git.pulls import close_operation
from notetree_plugin.journal.entries import Journal
from notetree_plugin.solve.case import (
    Case,
    Choice,
    SolveOutcome,
    single_file_merge,
)
from notetree_plugin.solve.disk_file import WorkingFile
from notetree_plugin.solve.dispute_records import recorded_disputes
from notetree_plugin.solve.remerging import Group, Remerger


class FinishedRemerger(Remerger):
    """Redoes, across the whole vault, a merge, rebase or autostash that git has already finished.

    Nothing is staged, and no conflict marker is written, since a sync tool would commit it unseen.
    """

    writes_conflicts = False

    def groups(self, *, can_choose: bool) -> Iterator[Group]:
        """Return each set of paths that a finished git merge got wrong by going file by file.

        A set may also be one deleted file that the merge brought back. Sets that the user has
        already settled, or that `notetree sync` recorded as a conflict, are left out. A conflict
        over a file's name is usually left to git, unless the user `can_choose` a side. If nothing
        is left to check, record that, so that this merge is not examined again.
        """
        revived = (frozenset([path]) for path in self._revived)
        # A conflict that a sync has recorded is resolved through its conflict copies instead.
        records = (file for dispute in recorded_disputes(self._root)[0] for file in dispute.files)
        apart = {file.path for file in records if file.merge == self._operation.written}
        found = {*filter(apart.isdisjoint, self.tied_files(can_choose=can_choose)), *revived}
        # The merge stays open for a day after a group is accepted, so that `undo` can reopen it.
        for_good = Journal(self._root).settled(days_ago=1)
        self._open = {
            group
            for group in found
            if not (self._journal_key(group) in for_good and self._is_committed(group))
        }
        if not self._open:
            close_operation(self._root, self._operation)
        return iter(sorted((group for group in found if not self._is_accepted(group)), key=sorted))

    def case_for(self, group: Group) -> Case | list[SolveOutcome]:
        path = min(group)
        found = self._revived_case(path) if path in self._revived else super().case_for(group)
        if not found and not self._commit and self._is_committed(group):
            self._open.discard(group)
            if not self._open:
                close_operation(self._root, self._operation)
        return found

    def _has_unnoticed_names(self, file: VaultFile) -> bool:
        if is_trivial_merge(*file.paths) or None in file.paths:
            return False
        if not all(self._files.written(name or "") for name in file.paths[1:]):
            return False
        # If git saw both renames it stopped, and a person then chose to keep both files.
        base, *sides = (commit or "" for commit in self._operation.commits)
        renames = ("diff-tree", "-r", "--find-renames", "--diff-filter=R", "--name-only")
        names = [f":(literal){path}" for path in file.paths]
        return not all(git(self._root, *renames, base, side, "--", *names) for side in sides)

    def _is_committed(self, group: Group) -> bool:
        """Return whether no path in `group` has uncommitted changes."""
        names = (f":(literal){path}" for path in group)
        return not git(self._root, "--no-optional-locks", "status", "--porcelain", "--", *names)

    def _revived_case(self, path: str) -> Case | list[SolveOutcome]:
        """Return the `Case` that asks whether to keep a deleted file which the merge brought back.

        Return an empty list if the file has been changed or deleted since.
        """
        disk, options = WorkingFile.read(self._repository, path), self._files.options
        if not disk.holds(self._trees[0][path]):
            return []
        file = self._merged(None).sources[path]
        problem = "one side deleted or renamed it, and the merge brought it back"
        merge = single_file_merge(file, options, partial(whole_file_outcome, file, problem))
        return Case([disk], options, merge, partial(self._with_choice_recorded, frozenset([path])))

    @cached_property
    def _revived(self) -> list[str]:
        """Return the paths that git's merge kept, though one side deleted them and none edited.

        The git in obsidian-git's phone app deletes no file in a merge that has a conflict. Return
        [] for a stash, and for a merge whose files equal one parent's, since that was meant. Some
        files are exempt, such as per-device settings.
        """
        merged, (base, *sides) = self._merged(None), self._trees
        if self._operation.is_stash or not self._operation.written:
            return []
        written = self._repository.files(self._operation.written)
        written = {path: written[path] for path in written.keys() - self._copies}
        if written in sides:
            # A merge whose files equal one parent's was meant to drop the other parent's changes.
            return []
        return [
            path
            for path in base
            if written.get(path) == base[path] and not is_per_device(path)
            if {side.get(path) for side in sides} == {None, base[path]}
            and path not in merged.groups
        ]

    def _concluded(
        self, group: Group, outcomes: list[SolveOutcome], choice: Choice
    ) -> list[SolveOutcome]:
        """Return the `outcomes` of merging the paths `group` again, with any warnings added.

        If the files alone would not show the user's `choice`, it is to be recorded in the undo
        journal. An unsolved outcome gets a warning if git mistook another note for a rename of its
        note, and put an edit there.
        """
        strayed = {
            file.paths.base: f"; git put that change into {file.path}, which may be another note"
            for file in self._false_renames
        }
        return [
            outcome
            if outcome.solved
            else outcome._replace(message=outcome.message + strayed.get(outcome.path, ""))
            for outcome in self._with_choice_recorded(group, outcomes, choice)
        ]

    def _has_no_manual_changes(self, paths: Group) -> bool:
        """Return whether `paths` hold only what git's finished merge wrote, going by git's records.

        They do not if a later commit or a pending autostash changes one of them, or if a person
        chose to keep a file that one side deleted and the other changed.
        """
        if not paths.isdisjoint(self._autostashed):
            return False
        if self._operation.is_stash:
            return True
        # Git stops on a file that one side deleted and one changed, so a person chose to keep it.
        for path in paths:
            base, *sides = (tree.get(path) for tree in self._trees)
            if base and None in sides and base not in sides and self._files.written(path):
                return False
        # A later commit counts even if it was reverted, since its author chose that content.
        since = ("rev-list", "--cherry-pick", "--right-only", "--max-count=1")
        names = (f":(literal){path}" for path in paths)
        later = f"{self._operation.written}...{self._commit or 'HEAD'}"
        return not git(self._root, *since, later, "--", *names)

    @cached_property
    def _autostashed(self) -> list[str]:
        """Return the paths that git's pending autostash is about to change."""
        return pending_autostash(self._root)
