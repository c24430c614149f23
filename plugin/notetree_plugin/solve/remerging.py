"""Redo a git merge with the whole vault in view, and fix what merging file by file got wrong.

Git and its driver take one file at a time. So they duplicate a section that the sides moved to two
notes, stop on an edit to a section that moved to another note, and leave a link to what the other
side renamed. Git also mistakes a new note for a renamed note if the two share a template.

This module handles a merge that has stopped, and `finished_merge.py` one that went through.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property

from notetree.errors import InputError
from notetree.formats.registry import is_document_path
from notetree.merge.answers import Answer
from notetree.merge.markers import without_markers
from notetree.merge.options import Take
from notetree.render.merge_summary import outcome_summary
from notetree.text.lines import split_lines
from notetree.threeway import Sides, is_trivial_merge
from notetree.tree.node import SIDES, other_side
from notetree.vault.copy_names import find_copies
from notetree.vault.files import FileOutcome, VaultFile, merge_file
from notetree.vault.merge import VaultMerge, astray_summary, merge_vault
from notetree.vault.snapshot import Snapshot
from notetree_plugin.disk.files import read_note_bytes
from notetree_plugin.disk.snapshots import StoredSnapshot
from notetree_plugin.git.index import Unmerged, conflict_rows, resolved_by_hand
from notetree_plugin.git.operation import Operation
from notetree_plugin.git.process import git, records
from notetree_plugin.git.snapshots import hash_files
from notetree_plugin.journal.entries import Journal
from notetree_plugin.journal.guards import LinkGuard
from notetree_plugin.journal.undo import paths_put_back
from notetree_plugin.settings.dialect import merge_dialect
from notetree_plugin.solve.case import (
    Case,
    Choice,
    MergedFile,
    SolveOutcome,
    misdirected_link_outcome,
)
from notetree_plugin.solve.disk_file import WorkingFile
from notetree_plugin.solve.git_files import GitFiles, read_for_merge

# Paths that must be merged together, as when text moved between them.
Group = frozenset[str]
_Disks = Mapping[str, WorkingFile]

_KEEP = "mend it by hand, or keep it as it is here: notetree solve --ours"


class Remerger(ABC):
    """Redoes one git merge across the whole vault, and builds a job for each group of notes.

    Notes form a group if git could not merge them one at a time, as when text moved between them.
    If `commit` is given, the current files are read from that commit instead of from the disk.
    """

    writes_conflicts: bool

    def __init__(
        self, operation: Operation, files: GitFiles, unmerged: Unmerged, commit: str | None = None
    ) -> None:
        self._commit = commit
        self._operation, self._files, self._unmerged = operation, files, unmerged
        self._repository, self._root = files.repository, files.repository.root
        self._trees = [self._repository.files(tip) if tip else {} for tip in operation.commits]
        self._untracked = self._untracked_notes() if operation.is_stash else {}
        self._trees[-1] |= self._untracked | self._newly_unmerged()
        # A conflict copy has its note's text, which would seem to have moved there.
        self._copies = copies = {
            copy.path for tree in self._trees for copy in find_copies(tree) if copy.is_sure
        }
        self._trees = [{p: v for p, v in tree.items() if p not in copies} for tree in self._trees]
        self._unstored = set(self._untracked)
        self._snapshots = Sides[Snapshot](
            *(StoredSnapshot(t, self._read, None) for t in self._trees)
        )
        self._merged = cache(self._merge)
        # By path, why its group was left alone. The file may still be resolved on its own.
        self.remarks: dict[str, str] = {}

    def _untracked_notes(self) -> dict[str, str]:
        """Map each untracked note on disk to the blob id that it would get.

        A stash leaves out new files, though a section may have been moved to such a file.
        """
        others = records(git(self._root, "ls-files", "--others", "--exclude-standard", "-z"))
        notes = [
            path
            for path in filter(is_document_path, others)
            if not ((self._root / path).is_symlink() or any(path in tree for tree in self._trees))
        ]
        return {
            path: blob
            for path, blob in hash_files(self._root, notes).items()
            if blob != "unreadable"
        }

    def _newly_unmerged(self) -> dict[str, str]:
        """Return blob ids, by path, of conflicted notes that no commit of a stash pop contains.

        They were untracked, and an earlier run of `notetree solve` marked them as conflicted in
        git's index. For any operation but a stash pop, the result is empty.
        """
        return {
            path: stages.theirs.version
            for path, stages in self._unmerged.items()
            if self._operation.is_stash and stages.theirs
            if not any(path in tree for tree in self._trees)
        }

    def _read(self, version: str, path: str) -> bytes:
        """Return the content of git's blob `version`, which is a version of the file `path`.

        If `path` is an untracked note that git has not stored, it is read from disk instead.
        """
        if path in self._unstored:
            return self._repository.filters.content_of(path, read_note_bytes(self._root / path))
        is_unchanged = all(tree.get(path) == version for tree in self._trees)
        return read_for_merge(self._repository, version, path, is_on_disk=is_unchanged)

    def _merge(
        self, take: Take | None, answers: Mapping[str, Sequence[Answer]] | None = None
    ) -> VaultMerge:
        """Merge the whole vault in memory, and return the result for all files.

        `take` (ours, theirs or both) resolves every conflict, and None leaves them. `answers` has,
        by path, an answer to each of a file's conflicts.
        """
        options = self._files.options._replace(take=take, may_link=LinkGuard(self._root).may_link)
        dialect = merge_dialect(self._root, self._snapshots.ours.versions)
        return merge_vault(
            self._snapshots,
            options,
            has_own_rule=self._files.has_own_rule,
            dialect=dialect,
            answers=answers,
        )

    @cached_property
    def _false_renames(self) -> list[VaultFile]:
        """Return each new note that git took for a renamed note, and merged an edit into."""
        return [file for side in SIDES for file in self._false_renames_by(side)]

    def _false_renames_by(self, side: int) -> Iterator[VaultFile]:
        """Yield each note that `side` added, and git took for a rename of one that it deleted.

        Git then merged the other side's edit of the deleted note into the new note.
        """
        sources, files = self._merged(None).sources.values(), self._files
        deleted = [
            source
            for source in sources
            if not (source.paths[side] or is_trivial_merge(*source.versions))
        ]
        if not deleted:
            return
        for new in sources:
            if not new.is_note or new.paths.base or new.paths[other_side(side)]:
                continue
            with suppress(InputError):
                disk = WorkingFile.read(self._repository, new.path, self._commit)
                if disk.holds(new.versions[side]):
                    continue
                for old in deleted:
                    paths = Sides(
                        *(was or now for was, now in zip(old.paths, new.paths, strict=True))
                    )
                    file = VaultFile(new.path, paths, self._snapshots)
                    if files.is_untouched(disk, files.automatic_results(file), [file]):
                        yield file

    def groups(self, *, can_choose: bool) -> Iterator[Group]:
        """Yield each set of paths that git could not merge correctly one file at a time.

        An example is two notes between which text moved. Each set is to be merged again as a whole.
        A conflict over a file's name is usually left to git, unless the user `can_choose` a side.
        """
        return self.tied_files(can_choose=can_choose)

    def tied_files(self, *, can_choose: bool) -> Iterator[Group]:
        """Yield each group of paths that git could not merge correctly one file at a time.

        A conflict over a file's name is usually left to git, unless the user `can_choose` a side. A
        group whose files have different git filters is skipped. The untracked notes of each yielded
        group are first written to git's object store.
        """
        merged = self._merged(None)
        for file in self._false_renames:
            merged.join(*filter(None, file.paths))
        for group in sorted(set(merged.groups.values()), key=sorted):
            # Git reports a conflict over a name itself. The group is needed only to resolve it.
            is_left_to_git = not group.isdisjoint(merged.spares.values()) or (
                self._has_two_names(group)
                and (group.isdisjoint(self._unmerged) or not can_choose)
                and not any(map(self._has_unnoticed_names, self._sources(group)))
            )
            if not is_left_to_git and self._repository.filters.are_alike(group):
                # Its notes are about to change on disk, so their versions go into git's store.
                hash_files(self._root, sorted(group & self._unstored), write=True)
                self._unstored -= group
                yield group

    def case_for(self, group: Group) -> Case | list[SolveOutcome]:
        """Return the job (`Case`) of redoing git's merge for the paths in `group`, together.

        If a person has edited or resolved those files after git's merge, return instead a list of
        outcomes that say why they are left alone. The list is empty if there is nothing to report,
        as when the files are right already, or are to be resolved one by one.
        """
        is_clean = self._is_clean(group, None)
        # A choice of side is only for what is in conflict.
        take = None if is_clean else self._files.options.take
        disks = {
            path: WorkingFile.read(self._repository, path, self._commit) for path in sorted(group)
        }
        is_done = self._is_on_disk(disks, take) and self._is_clean(group, take)
        if is_done and is_clean and group.isdisjoint(self._unmerged):
            return []
        if not (is_done or self._is_on_disk(disks, None) or self._is_as_git_left_it(disks)):
            return self._left_alone(disks)

        def merge(choice: Choice) -> dict[str, MergedFile]:
            """Merge the whole vault, with conflicts resolved as the user's `choice` says.

            Return, by path, the results for just the files that are being solved together.
            """
            if choice.answers:
                merged = self._merge(None, choice.answers)
            else:
                merged = self._merged(None if is_clean else choice.take)
            paths = sorted(group & merged.outcomes.keys())
            return {path: MergedFile(merged.outcomes[path], merged.sources[path]) for path in paths}

        def conclude(outcomes: list[SolveOutcome], choice: Choice) -> list[SolveOutcome]:
            """Return the `outcomes` of a redone merge, with updates for git's index or notetree's
            log.

            An outcome is dropped if it changes no file and its path was not in conflict. `choice`
            is how the user decided the conflicts, which may be logged so that they are not asked
            again.
            """
            disputed = {
                p for p in group if p in self._unmerged or not self._outcome(p, None).is_clean
            }
            return self._concluded(
                group, [o for o in outcomes if o.files or o.path in disputed], choice
            )

        writes_conflicts = self.writes_conflicts and not self._has_two_names(group)
        return Case([*disks.values()], self._files.options, merge, conclude, writes_conflicts)

    @abstractmethod
    def _concluded(
        self, group: Group, outcomes: list[SolveOutcome], choice: Choice
    ) -> list[SolveOutcome]:
        """Return the `outcomes` of merging the paths `group` again, with bookkeeping added.

        That is any update of git's index, and any record of the user's `choice` of how to resolve
        conflicts, kept so that they are not asked again.
        """

    @abstractmethod
    def _has_no_manual_changes(self, paths: Group) -> bool:
        """Return False if git's records show that a person resolved or changed any of `paths`."""

    def _written_by_git(self, path: str) -> list[str]:
        """Return `[blob id]` of what git's merge wrote at `path` before it stopped, or else `[]`.

        By default, and so for a merge that git has finished, it is always `[]`, since a person may
        have edited what was committed.
        """
        return []

    def _has_unnoticed_names(self, file: VaultFile) -> bool:
        """Return whether both sides renamed `file`, and git silently committed both names.

        This default always returns False, as only a merge that git has finished can have done so.
        """
        return False

    def _is_on_disk(self, disks: _Disks, take: Take | None) -> bool:
        """Return whether the files `disks` already hold what merging the whole vault gives them.

        `take` is the user's choice for all conflicts (ours, theirs or both), or None for no choice.
        """
        return all(disk.holds(self._outcome(path, take).content) for path, disk in disks.items())

    def _is_as_git_left_it(self, disks: _Disks) -> bool:
        """Return whether all the files `disks` are still as git's merge wrote them.

        If a person has edited or resolved even one of them, they may have meant to drop a change
        that merging again would bring back.
        """
        files = self._files
        sources = [*self._sources(frozenset(disks)), *self._false_renames]
        for path, disk in disks.items():
            alone = files.file_of(path, Sides(*(tree.get(path) for tree in self._trees)))
            # Git may have followed a rename or not, so the merged text may be under either name.
            renamed = [file for file in sources if path in file.paths and file.paths != alone.paths]
            results = [*files.automatic_results(alone), *self._written_by_git(path)]
            results += (
                result for file in renamed for result in files.automatic_results(file) if result
            )
            if any(file.path != path for file in renamed):
                results.append(None)
            if not files.is_untouched(disk, results, [alone, *renamed]):
                return False
        return self._has_no_manual_changes(frozenset(disks))

    def _left_alone(self, disks: _Disks) -> list[SolveOutcome]:
        """Return what to report for the notes `disks`, which were edited since git merged them.

        Such notes are not merged again. One is reported only if it still has lines or links that
        merging the whole vault would fix. With `--ours`, it is instead recorded as kept as it is.
        Return [] if any is still in conflict in git, or the user has already accepted them.
        """
        group = frozenset(disks)
        why = f"{' or '.join(disks)} was edited or settled since the merge"
        if len(self._sources(group)) > 1:
            self.remarks |= dict.fromkeys(group, f"text moved between notes, but {why}")
        if not group.isdisjoint(self._unmerged) or self._is_accepted(group):
            return []
        stale = {path: self._sides_with_stale_lines(disk) for path, disk in disks.items()}
        is_unmended = set().union(*stale.values()) == set(SIDES)
        paths = [path for path, sides in stale.items() if sides and is_unmended]
        left = {
            path: misdirected_link_outcome(path, astray_summary(lines))
            for path, disk in disks.items()
            if (lines := self._misdirected_link_lines(disk))
        }
        for path in paths:
            wanted = outcome_summary(self._outcome(path, None))
            message = f"left alone, as {why}; it would be: {wanted}"
            left[path] = SolveOutcome(path, False, message, (_KEEP,))
        if self._files.options.take is Take.OURS:
            return [
                SolveOutcome(p, True, "kept as it is", settles=(self._journal_key(group),))
                for p in left
            ]
        return [*left.values()]

    def _misdirected_link_lines(self, disk: WorkingFile) -> list[int]:
        """Return the numbers of the lines in the file `disk` that have a link the merge broke.

        Such a link no longer leads to the text that its author meant, and cannot be repaired. A
        line that has been edited since is not counted.
        """
        if not (numbers := self._merged(None).astray.get(disk.path)):
            return []
        texts = disk.decode(self._outcome(disk.path, None).content), disk.text
        merged, now = ([line.strip() for line in split_lines(text or "")] for text in texts)
        lines = {line for number, line in enumerate(merged, 1) if number in numbers}
        return [number for number, line in enumerate(now, 1) if line in lines]

    def _sides_with_stale_lines(self, disk: WorkingFile) -> set[int]:
        """Return the sides from which git's merge left superfluous lines in the file `disk`.

        Those are lines that merging the file alone keeps, but merging the whole vault removes, such
        as text that moved to another note. A side counts only if all such lines from it are still
        in the file.
        """
        if (file := self._merged(None).sources.get(disk.path)) is None:
            return set()
        outcomes = (
            merge_file(file, self._files.unchosen),
            self._outcome(disk.path, None),
        )
        alone, mended = (
            without_markers(disk.decode(outcome.content) or "") for outcome in outcomes
        )
        stale = {side: _lines(alone[side]) - _lines(mended[side]) for side in SIDES}
        return {side for side, lines in stale.items() if lines and lines <= _lines(disk.text or "")}

    def _outcome(self, path: str, take: Take | None) -> FileOutcome:
        """Return what becomes of the file `path` when the whole vault is merged in memory.

        `take` is the user's choice for all conflicts (ours, theirs or both), or None for no choice.
        A path that the merge does not have gets an outcome with no content.
        """
        return self._merged(take).outcomes.get(path, FileOutcome(None))

    def _is_clean(self, group: Group, take: Take | None) -> bool:
        """Return whether every path in `group` is free of conflicts when the whole vault is merged.

        `take` is the user's choice for all conflicts (ours, theirs or both), or None for no choice.
        """
        return all(self._outcome(path, take).is_clean for path in group)

    def _sources(self, group: Group) -> list[VaultFile]:
        """Return the merge's input (base, ours and theirs) for each path in `group`."""
        return [file for path in sorted(group) if (file := self._merged(None).sources.get(path))]

    def _has_two_names(self, group: Group) -> bool:
        """Return whether a file of `group` was renamed in two ways, or renamed and deleted."""
        return any(not is_trivial_merge(*file.paths) for file in self._sources(group))

    def _is_accepted(self, group: Group) -> bool:
        """Return whether the user has already settled the merge of the files in `group`.

        Such a choice, like keeping the files as they are, is looked up in notetree's journal on
        disk. It is kept there so that `notetree solve` does not ask again.
        """
        return self._journal_key(group) in Journal(self._root).settled()

    def _journal_key(self, group: Group) -> str:
        """Return a hash of the paths in `group` and of their base, our and their versions.

        notetree logs it to remember that the user has settled the merge of these files.
        """
        inputs = [(file.path, *file.versions) for file in self._sources(group)]
        return hashlib.sha256(repr(inputs).encode(errors="replace")).hexdigest()[:16]

    def _with_choice_recorded(
        self, group: Group, outcomes: list[SolveOutcome], choice: Choice
    ) -> list[SolveOutcome]:
        """Return the merge `outcomes`, marked if need be so that `group` gets logged as settled.

        `group` is a set of paths that are merged together. The mark is added if the user made a
        `choice`, all files are solved, and the notes alone would not show that choice, as after
        keeping both sides. Without it, the next `notetree solve` would ask again.
        """
        is_unseen = choice.take is Take.BOTH or not any(outcome.files for outcome in outcomes)
        is_unseen |= any(map(self._has_unnoticed_names, self._sources(group)))
        is_unseen |= not group.isdisjoint(self._merged(None).astray)
        if choice != Choice() and is_unseen and all(outcome.solved for outcome in outcomes):
            return [outcome._replace(settles=(self._journal_key(group),)) for outcome in outcomes]
        return outcomes


class StoppedRemerger(Remerger):
    """Redoes, across the whole vault, a merge that git has stopped in and not yet committed.

    Clean results are staged. Conflicts get markers, and are marked as unmerged in git's index.
    """

    writes_conflicts = True

    def groups(self, *, can_choose: bool) -> Iterator[Group]:
        """Yield each set of paths that a stopped git merge got wrong by going file by file.

        A set is skipped if the merge made one of its links lead elsewhere, but none of its files is
        unmerged and the user chose to keep it as it is. A conflict over a file's name is usually
        left to git, unless the user `can_choose` a side.
        """
        misled = self._merged(None).astray
        for group in self.tied_files(can_choose=can_choose):
            is_staged = group.isdisjoint(self._unmerged)
            if group.isdisjoint(misled) or not (is_staged and self._is_accepted(group)):
                yield group

    def _concluded(
        self, group: Group, outcomes: list[SolveOutcome], choice: Choice
    ) -> list[SolveOutcome]:
        """Return the `outcomes` of merging the paths `group` again, with updates for git's index.

        A solved file is to be staged, unless it is untracked, and an unsolved file is to be marked
        as unmerged. If the files alone would not show the user's `choice` of how to resolve
        conflicts, it is to be logged, so that they are not asked again.
        """

        def with_rows(outcome: SolveOutcome) -> SolveOutcome:
            """Return a file's merge `outcome`, with the update that git's index needs for it.

            A solved file is to be staged, unless it is untracked. An unsolved file is to be marked
            as unmerged, unless it already is.
            """
            if not outcome.solved and outcome.path not in self._unmerged:
                rows = conflict_rows(self._merged(None).sources[outcome.path].versions)
                return outcome._replace(rows={outcome.path: rows})
            if outcome.solved and outcome.path not in self._untracked:
                return outcome.staged()
            return outcome

        return [*map(with_rows, self._with_choice_recorded(group, outcomes, choice))]

    def _has_no_manual_changes(self, paths: Group) -> bool:
        return paths.isdisjoint(self._staged_by_hand)

    @cached_property
    def _staged_by_hand(self) -> set[str]:
        """Return the paths whose merge conflict a person has resolved and staged in git.

        Paths that `notetree undo` restored are left out.
        """
        staged = resolved_by_hand(self._root) - self._unmerged.keys()
        return staged and staged - paths_put_back(self._root)

    def _written_by_git(self, path: str) -> list[str]:
        return [*filter(None, [self._files.written(path)])]


def _lines(text: str) -> set[str]:
    """Return the set of the lines of `text` that are not blank."""
    return {line for line in text.split("\n") if line.strip()}
