"""The core of `solve`: merge each case, ask about its conflicts, and write all results at once."""

import os
from collections.abc import Iterable
from dataclasses import replace

from notetree.merge.options import Take
from notetree.render.merge_summary import SET_ASIDE, outcome_summary
from notetree.vault.change import FileChange, VaultChange
from notetree.vault.files import FileOutcome
from notetree.vault.merge import spare_names
from notetree_plugin.git.index import index_change
from notetree_plugin.journal.entries import JournalEntry
from notetree_plugin.journal.guards import is_treated_alike, require_safe_moves
from notetree_plugin.journal.writer import Writer, folders_above, remove_if_empty
from notetree_plugin.solve.case import (
    Case,
    Choice,
    MergedFile,
    SolveOutcome,
    misdirected_link_outcome,
)
from notetree_plugin.solve.disk_file import DiskFile, read_unless_symlinked
from notetree_plugin.solve.questions import Ask, ask_for_choice, can_keep_both, shown_conflicts


class Solver:
    """Merges conflicted files for `notetree solve`, and then writes all the results as one change.

    A conflict is resolved by the side `take` if that is given, or else by asking the user with
    `ask`.
    """

    def __init__(self, writer: Writer, take: Take | None = None, ask: Ask | None = None) -> None:
        self.root, self.take = writer.root, take
        self._writer, self._ask = writer, ask
        self._outcomes: list[SolveOutcome] = []
        self._files: dict[str, FileChange] = {}

    @property
    def can_choose(self) -> bool:
        """Return whether conflicts can be decided: the user named a side, or can be asked."""
        return bool(self.take or self._ask)

    @property
    def planned(self) -> VaultChange:
        """Return the file changes that are planned for resolving conflicts, and not yet written."""
        return VaultChange(
            {path: file for path, file in self._files.items() if file.before != file.after}
        )

    def without_choice(self) -> "Solver":
        """Return a new `Solver` for this vault that picks no side in conflicts, and never asks."""
        return Solver(self._writer)

    def read(self, path: str) -> bytes | None:
        """Return the bytes that `path` will have once the planned merges are written.

        Return None if there will be no such file.
        """
        return (
            self._files[path].after
            if path in self._files
            else read_unless_symlinked(self.root, path)
        )

    def settle(self, case: Case) -> list[SolveOutcome]:
        """Merge the conflicted files of `case`, plan the writes, and return the outcomes to report.

        If conflicts remain and no side was chosen in advance, the user is asked, where that is
        possible. If some remain even then, the files stay as they are, unless `case` says to write
        conflict markers. If the only conflicts are links that now lead to the wrong text, the merge
        is planned without asking. Nothing is written until `write` is called.
        """
        choice = Choice(self.take)
        merged = case.merge(choice)
        unsettled = {path: file for path, file in merged.items() if not file.outcome.is_clean}
        if all(file.outcome.is_only_astray for file in unsettled.values()):
            # A misdirected link has no sides to ask about or to mark, so the merged files are
            # written.
            unsettled = {}
        if unsettled and self._ask and not self.take:
            choice = ask_for_choice(case, unsettled, self._ask)
            merged = case.merge(choice)
            unsettled = {path: file for path, file in merged.items() if not file.outcome.is_clean}
        if unsettled and not case.writes_conflicts:
            # Nothing is written, so also report the conflicts that the choice did resolve.
            if choice != Choice():
                merged = case.merge(Choice())
            left = {path: file for path, file in merged.items() if not file.outcome.is_clean}
            outcomes = [_described(case, path, file) for path, file in (left or unsettled).items()]
        else:
            gone = MergedFile(FileOutcome(None))
            outcomes = [
                self._planned(case, disk, merged.get(disk.path, gone)) for disk in case.disks
            ]
            require_safe_moves(
                self.root, VaultChange({p: f for o in outcomes for p, f in o.files.items()})
            )
        return self.add(case.conclude(outcomes, choice))

    def add(self, outcomes: Iterable[SolveOutcome]) -> list[SolveOutcome]:
        """Queue the file changes of `outcomes` to be written later. Return the outcomes.

        Successive changes of one file are combined into one.
        """
        added = [*outcomes]
        for path, file in (item for outcome in added for item in outcome.files.items()):
            if earlier := self._files.get(path):
                sources = tuple(dict.fromkeys(earlier.sources + file.sources))
                file = replace(file, before=earlier.before, sources=sources)
            self._files[path] = file
        self._outcomes += added
        return added

    def write(self, option: str = "") -> None:
        """Write all the planned conflict resolutions to disk, as one change that can be undone.

        Git's index is updated too, and folders that this empties are deleted. `option` is a
        command-line option, such as `--copies`, to show in the undo history.
        """
        outcomes, files, change = self._outcomes, self._files, self.planned
        self._outcomes, self._files = [], {}
        entry = JournalEntry(
            self.root,
            "solve",
            change,
            f"{option} --{self.take}".strip() if self.take else option,
            set_aside={path: data for each in outcomes for path, data in each.set_aside.items()},
            remarks={path: each.message for each in outcomes for path in each.set_aside},
            settles={key: True for each in outcomes for key in each.settles},
            index=index_change(
                self.root, {p: r for each in outcomes for p, r in each.rows.items()}
            ),
        )
        self._writer.write(entry)
        remove_if_empty(self.root, folders_above(p for p in files if files[p].after is None))
        for outcome in outcomes:
            if outcome.afterwards:
                outcome.afterwards()

    def _planned(self, case: Case, disk: DiskFile, merged: MergedFile) -> SolveOutcome:
        """Plan to replace the file `disk` with the merge result `merged`, and return that outcome.

        `case` is the group of conflicted files that it belongs to. A version that the merge
        discarded is to be saved in the undo journal, or in a second file if the user wants both. A
        file that one side merely stopped tracking stays on disk. Nothing is written yet.
        """
        (outcome, file), path = merged, disk.path
        described, set_aside = _described(case, path, merged), {}
        message = described.message
        if file and outcome.left_out and (version := file.versions[outcome.left_out]):
            set_aside[path] = disk.checked_out(version)
            message += f"; {SET_ASIDE}"
        if file and file.is_untracked_by_one and outcome.is_clean and outcome.content is None:
            message = "no longer tracked, as on one side; it stays on disk"
            return described._replace(message=message, set_aside=set_aside, rows={path: []})
        files = disk.changed_to(outcome.content)
        if path in files and outcome.content is not None:
            # Any file of a case may take text from any other.
            others = tuple(other.path for other in case.disks if other is not disk)
            files[path] = replace(files[path], sources=others)
        if outcome.rival:
            rival, names = disk.checked_out(outcome.rival), spare_names(path)
            spare = next(
                p for p in names if not (os.path.lexists(self.root / p) or p in self._files)
            )
            if is_treated_alike(self.root, path, spare):
                files[spare] = FileChange(None, rival, (path,))
                message += f"; the other one is {spare}"
            else:
                set_aside[path] = rival
                message += f"; {SET_ASIDE}, as a new name would not be guarded like this one"
        return described._replace(message=message, files=files, set_aside=set_aside)


def _described(case: Case, path: str, merged: MergedFile) -> SolveOutcome:
    """Return the outcome that tells the user how the file `path` merged, with no writes planned.

    For a conflict, it lists the conflicting texts and the commands that would resolve them. `case`
    is the group of conflicted files that it belongs to.
    """
    outcome = merged.outcome
    if outcome.is_clean:
        return SolveOutcome(path, True, outcome_summary(outcome, owners=case.owners))
    if outcome.is_only_astray:
        return misdirected_link_outcome(path, outcome_summary(outcome))
    takes = [*Take] if can_keep_both(case, outcome) else [Take.OURS, Take.THEIRS]
    remedies = tuple(f"{case.command} --{take}" for take in takes)
    # The disputes show the texts, so the message need not quote them.
    message = outcome_summary(outcome, quotes=False, owners=case.owners)
    return SolveOutcome(path, False, message, remedies, [*shown_conflicts(case, path, merged)])
