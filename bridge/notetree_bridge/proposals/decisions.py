"""Turn a stored `Decision` into a journal entry, and merge in what people save during the write."""

from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from notetree.vault.change import FileChange, Files, VaultChange
from notetree_bridge.clock import iso
from notetree_bridge.proposals.approval_log import log_path
from notetree_bridge.proposals.edits import (
    NOTE_CHANGED,
    conflict_error,
    read_current,
    stamped,
    with_sources,
)
from notetree_bridge.proposals.merging import merge_edits
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.store.proposals import ProposalStore
from notetree_bridge.store.records import Decision, FileEdit
from notetree_plugin.disk.vault import followed, on_disk
from notetree_plugin.journal.entries import APPROVAL, Journal, JournalEntry, Recovery
from notetree_plugin.journal.steps import Steps

# How much the clocks of two replicas may differ.
_SKEW_SECONDS = 3600


class DecidedChange:
    """Prepares the file changes of one approved proposal, to be written to the vault crash-safely.

    If a person saves one of the files meanwhile, `rebase` merges that in, and updates `decision`
    (the approval's plan) here and in the database.
    """

    def __init__(
        self, store: ProposalStore, index: VaultIndex, decision: Decision, proposed_by: str
    ) -> None:
        self._store, self._index, self._root = store, index, index.vault.root
        self.decision, self._proposed_by = decision, proposed_by
        self._on_disk = {path: self._real_path(path) for path in decision.change.files}

    def _real_path(self, path: str) -> str:
        """Return `path` as the disk spells it, resolving a symlink that stays inside the vault."""
        file = on_disk(self._root, path)
        real = followed(file)
        return (
            (real if real.is_relative_to(self._root) else file).relative_to(self._root).as_posix()
        )

    def entry(self) -> JournalEntry:
        """Return an approved proposal's file changes as a new entry for the vault's undo journal.

        That journal records each change before it is written, so that it can be undone after a
        crash. Nothing is saved here.
        """
        decision, names = self.decision, self._on_disk
        files = {
            names[path]: replace(file, sources=tuple(names[source] for source in file.sources))
            for path, file in with_sources(decision.change, decision.notes or ()).files.items()
        }
        stamped_paths = {names[path] for path in decision.stamped if path in names}
        repairs = (
            path
            for path, file in files.items()
            if file.is_same_file
            and None not in (file.before, file.after)
            and path not in stamped_paths
        )
        return JournalEntry(
            self._root,
            APPROVAL,
            VaultChange(files),
            f"{decision.proposal_id}, proposed by {self._proposed_by}",
            who=decision.approved_by,
            at=decision.approved_ms / 1000,
            token=decision.proposal_id,
            log=log_path(decision),
            repairs=tuple(repairs),
            # Only the server knows whether an approval is still wanted, and it redoes that itself.
            after_crash=Recovery.TAKE_BACK,
        )

    def resumed(self, entry: JournalEntry, journal: Journal) -> JournalEntry:
        """Return the record of file changes with which to continue an approval after a crash.

        `entry` is the newly planned record, and `journal` is the vault's log of writes. If the
        interrupted attempt left no record there, return `entry`. Otherwise return that old record
        with the file changes of `entry`, and save it if it is unfinished.
        """
        recent = takewhile(lambda other: other.at > entry.at - _SKEW_SECONDS, journal.entries())
        found = next(
            (
                recorded
                for recorded in recent
                if (recorded.token, recorded.at) == (entry.token, entry.at)
            ),
            None,
        )
        if found is None:
            return entry
        # Another replica may have merged an edit into the decision since.
        entry = replace(found, change=entry.change)
        if entry != found and found.number in journal.unfinished():
            journal.save(entry)
        return entry

    def rebase(self, stale: Files) -> Files:
        """Merge a person's last-minute edits into the file changes of an approved proposal.

        `stale` has the planned changes of the files that were edited on disk before the approval
        could write them. Return the changes that had to be revised, by path, and store the revised
        approval in the database. Raise a 409 if an edit does not merge.
        """
        fitted, files = {}, dict(self.decision.change.files)
        for path, name in self._on_disk.items():
            if name not in stale:
                continue
            file, data = stale[name], read_current(self._index.vault, path, stale[name].before)
            if self._has_stamp(path, data):
                # The file was written and then edited, but a power cut lost the write's record.
                fitted[name] = replace(file, after=data)
            elif data not in (file.before, file.after):
                fitted[name] = files[path] = self._merged(path, file, data)
        self.decision = replace(self.decision, change=VaultChange(files))
        self._store.decide(self.decision, is_revised=True)
        return fitted

    def _merged(self, path: str, file: FileChange, data: bytes | None) -> FileChange:
        """Return an approval's planned change `file`, merged with an edit that a person just saved.

        `data` is what `path` holds now, or None if it is gone. Raise a 409 if any of these holds:
        - The merge conflicts, or another file has taken the name.
        - The approval renames the file.
        - The reviewer approved only the exact version that they saw.
        """
        decision = self.decision
        if decision.is_pinned:
            raise conflict_error(NOTE_CHANGED)
        if file.before is None and path not in decision.stamped:
            raise conflict_error(f"another file has taken the name {path}")
        if not file.is_same_file:
            raise conflict_error(f"{path} has changed while it was being renamed")
        old, new = (None if side is None else path for side in (file.before, file.after))
        merged = merge_edits(
            self._index, [FileEdit(old, new, file.before, file.after)], {path: data}
        )
        if merged.obstacle:
            raise merged.conflict_error()
        after = merged.edits[0].proposed
        if path in decision.stamped:
            after = stamped(after, self._proposed_by, decision.approved_by, decision.approved_ms)
        return replace(file, before=data, after=after)

    def _has_stamp(self, path: str, data: bytes | None) -> bool:
        """Return whether `data`, the content of `path`, shows that this approval already wrote it.

        It does if the approval puts its time into that note, and `data` has that time while the
        note before did not.
        """
        stamp = iso(self.decision.approved_ms).encode()
        before = self.decision.change.files[path].before
        # Without its zero bytes, a note in UTF-16 spells the time as UTF-8 does.
        has, had = (stamp in (version or b"").replace(b"\0", b"") for version in (data, before))
        return path in self.decision.stamped and has and not had


def adopt_released_scratch(entry: JournalEntry, journal: Journal) -> None:
    """Move an unfinished approval's temp files from where notetree 0.1.0 kept them.

    That version kept them beside the notes. They go where the current version looks for them, as
    they show which files were already written. `entry` is the approval's record in the `journal`.
    Any other temp files of that approval are deleted.
    """
    steps = Steps(entry, journal).replacements.values()
    for number, step in enumerate(steps):
        name = f".notetree-{entry.token}-{number}" if number else f".notetree-{entry.token}"
        # Move the receipt last: without its scratch file, it would say that the step was done.
        goals = {
            ".old": step.scratch.with_suffix(".old"),
            ".tmp": step.scratch,
            ".done.tmp": step.receipt,
        }
        for suffix, goal in goals.items():
            if (old := step.file.with_name(name + suffix)).is_file():
                goal.parent.mkdir(parents=True, exist_ok=True)
                old.replace(goal)
    for folder in {(entry.root / str(entry.log)).parent, *(step.file.parent for step in steps)}:
        for leftover in filter(Path.is_file, folder.glob(f".notetree-{entry.token}*")):
            leftover.unlink()
