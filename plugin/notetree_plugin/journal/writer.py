"""The one way in which notetree changes a vault: record the change, then make all of it or none.

    lock -> guards -> record -> stage -> swap each file -> git's index -> clear up

A failure reverts the earlier steps. After a crash, the next writer finishes the change or reverts
it. `Writer.write` takes the lock, `Writing.make` runs the steps, and `steps.py` moves the files.
"""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from notetree.errors import ConflictError, NotetreeError, UnavailableError, WriteError
from notetree.vault.change import Files, VaultChange
from notetree_plugin.disk.files import write_error
from notetree_plugin.git.state import APPROVALS_PATIENCE
from notetree_plugin.journal.entries import APPROVAL, Journal, JournalEntry, Progress, Recovery
from notetree_plugin.journal.guards import PATIENCE, require_inside, require_safe_moves
from notetree_plugin.journal.lock import interruptions, vault_lock
from notetree_plugin.journal.replace import ACL
from notetree_plugin.journal.steps import ATTEMPTS, Steps, merge_later_edits

# Takes the planned changes of files that were edited meanwhile, and merges in those edits or
# raises.
Rebase = Callable[[Files], Files]


class Writer:
    """Applies changes to the vault in `root` atomically, under its lock and through its journal.

    `tell` is called with a message for the user when an interrupted change is recovered, or text
    that an editor saved during a write is rescued. `data` is the folder for the journal of a vault
    that has no repository.
    """

    def __init__(
        self, root: Path, data: Path | None = None, tell: Callable[[str], None] = lambda _line: None
    ) -> None:
        self.journal, self._tell = Journal(root, data), tell
        self.root = self.journal.root
        # The entries of the changes that this writer has made.
        self.written: list[JournalEntry] = []

    def write(self, entry: JournalEntry) -> JournalEntry:
        """Write all the file changes in `entry` to the vault, or write none and raise.

        Return the entry with its number in the undo journal. An empty entry is not recorded, and
        keeps the number 0. If `entry.is_kept` is false, the journal afterwards keeps only the file
        versions that the change discarded (`set_aside`).
        """
        if entry.set_aside and not entry.is_kept:
            self.written.append(
                self.journal.add_finished(replace(entry, change=VaultChange(), index=None))
            )
            entry = replace(entry, set_aside={}, remarks={})
        if not (entry.change or entry.index or entry.set_aside or entry.settles):
            return entry
        with self.locked():
            writing = Writing(self.journal, entry)
            try:
                writing.make()
            except NotetreeError as error:
                raise writing.abandon(error) from None
            self._close(writing)
        if entry.is_kept:
            self.written.append(writing.entry)
        return writing.entry

    def _close(self, writing: "Writing") -> None:
        """Delete the scratch files of the completed `writing`, and mark it finished in the journal.

        If an editor saved a file during the write and that save was kept as a copy, tell the user.
        """
        writing.close()
        if remark := _recovery_remark(writing.steps.recovered):
            self._tell(f"a save in an editor clashed with {writing.entry.command}{remark}")

    def recover(self) -> None:
        """Finish or revert each change that a crash interrupted.

        Call this before planning a new change.
        """
        if self.journal.unfinished():
            with self.locked():
                pass

    def interrupted(self) -> list[JournalEntry]:
        """Return the journal entries of the changes that a crash left half applied. Write nothing.

        The list is empty while another process holds the vault's lock.
        """
        with suppress(UnavailableError, WriteError):
            if self.journal.unfinished():
                with vault_lock(self.journal.top, patience=0):
                    return [e for e, how in self._unfinished() if how is not Progress.MADE]
        return []

    @contextmanager
    def locked(self, sparing: str | None = None) -> Iterator[None]:
        """Hold the vault's write lock for a `with` block.

        First finish or revert each write that a crash interrupted. The one whose journal entry has
        the token `sparing` is left as it is, for the caller to resume.
        """
        with vault_lock(self.journal.top):
            for entry, progress in self._unfinished():
                if entry.token != sparing:
                    self._recover(Writing(self.journal, entry), progress)
            yield

    def _unfinished(self) -> Iterator[tuple[JournalEntry, Progress]]:
        """Yield (entry, how far it got) for each write that the undo journal records as unfinished.

        Entries of other vaults are skipped, since this process does not hold their lock.
        """
        for number, progress in self.journal.unfinished().items():
            entry = self.journal.get(number)
            # Skip other vaults' entries: we do not hold their lock, so they may still be running.
            if entry and entry.root.is_relative_to(self.journal.top) and entry.root.is_dir():
                yield entry, progress

    def _recover(self, writing: "Writing", progress: Progress) -> None:
        """Finish one interrupted write to the vault if that is safe, and otherwise revert it.

        `progress` is how far the journal says that `writing` got. If someone has used git on its
        files since, they are left as they are.
        """
        entry, root = writing.entry, writing.entry.root
        name = f"an interrupted {entry.command}"
        if writing.is_made():
            self._close(writing)
            return
        if entry.command == APPROVAL and not writing.steps.has_begun():
            # The approval wrote nothing, or another server has finished it and cleaned up.
            writing.discard()
            return
        is_open = progress is Progress.OPEN
        is_same_merge = not entry.index or entry.index.is_current(root)
        # Once a person has reset or staged the files of a `solve`, no markers may come back.
        is_taken_over = entry.index and not entry.index.is_untouched(root)
        if is_open and is_same_merge and writing.is_worth_finishing():
            with suppress(NotetreeError):
                writing.make(None if is_taken_over else partial(merge_later_edits, root))
                hint = f"; to undo it: notetree undo {entry.number}" if entry.is_kept else ""
                self._tell(f"finished {name}{hint}")
                self._close(writing)
                return
        if is_taken_over or not is_same_merge:
            self._close(writing)
            self._tell(f"left the files of {name} as they are, as git has been used on them since")
            return
        try:
            self._tell(f"took back {name}{_recovery_remark(writing.take_back())}")
        except NotetreeError as error:
            raise error.about(f"{name} must be taken back first") from None


class Writing:
    """One attempt to write a journal entry's file changes to the vault, which can be reverted.

    Use it only while the vault's lock is held.
    """

    def __init__(self, journal: Journal, entry: JournalEntry, *, is_resumed: bool = False) -> None:
        """Prepare to write `entry`'s file changes to the vault, recording progress in `journal`.

        Pass `is_resumed` if another server may have begun to write them.
        """
        self._journal, self.entry, self.steps = journal, entry, Steps(entry, journal)
        self._is_resumed = is_resumed or bool(entry.number)

    def is_made(self) -> bool:
        """Return whether this write to the vault is known to have completed.

        The undo journal must say so, or the log file that an approval writes last must exist. The
        files' contents are not looked at, so later edits do not matter.
        """
        entry = self.entry
        # An approval's log is written last, perhaps by another server with a separate journal.
        has_log = entry.log is not None and os.path.isfile(entry.root / entry.log)  # noqa: PTH113 - never raises
        return has_log or (entry.number > 0 and self._journal.is_made(entry.number))

    def is_worth_finishing(self) -> bool:
        """Return whether an interrupted write to the vault should be finished, not reverted.

        The first of these that applies decides:
        - its journal entry's `after_crash` says to revert: no
        - no file operation is left to do: yes
        - someone has reverted some of it: no
        - it has begun, or `after_crash` says to finish: yes

        Otherwise, or on an error, the answer is no.
        """
        if self.entry.after_crash is Recovery.TAKE_BACK:
            return False
        with suppress(OSError, WriteError):
            is_due = self.entry.after_crash is Recovery.FINISH or self.steps.has_begun()
            return not self.steps.has_pending() or (is_due and not self.steps.is_reverted())
        return False

    def make(self, rebase: Rebase | None = None) -> None:
        """Write a planned change to the vault's files, or the rest of it if it was interrupted.

        The change is first checked, and recorded in the undo journal if it is new. The files are
        written next, and then git's index. If a file was edited since the planning, `rebase` is
        called to merge in that edit. Without `rebase`, raise `ConflictError`.
        """
        root = self.entry.root
        change = self.entry.change
        require_inside(root, VaultChange(change.files, self.entry.folders or change.renames))
        patience = APPROVALS_PATIENCE if self.entry.command == APPROVAL else PATIENCE
        if not self.entry.is_checkout:
            require_safe_moves(root, self.entry.change, patience)
        if not self.entry.number:
            self.steps.require_reachable()
            self._adopt(self._journal.add(_with_state_of_disk(self.entry)))
        for _ in range(ATTEMPTS):
            if stale := self.steps.stale():
                if rebase is None:
                    raise ConflictError(f"{min(stale)} was changed meanwhile; try again")
                # After the rebase, their staged versions would be mistaken for an editor's saves.
                self.steps.forget(stale)
                change = self.entry.change
                change = VaultChange({**change.files, **rebase(stale)}, change.renames)
                entry = replace(self.entry, change=change)
                self._journal.save(entry)
                self._adopt(entry)
            if self.steps.make():
                if self.entry.index:
                    # Git runs the user's filters here, and one of those may hang.
                    with interruptions(are_held=False):
                        self.entry.index.make(root)
                self._journal.record_settled(self.entry.settles)
                self._mark(Progress.MADE)
                return
        raise ConflictError("a file keeps changing, or something else is in its place; try again")

    def close(self) -> None:
        """Delete the scratch files of a completed write, and mark it finished in the undo journal.

        An entry that is not to be kept for undo is deleted instead. A failure is ignored, since the
        next command that writes will try again.
        """
        with suppress(WriteError, OSError):
            self._mark(Progress.MADE)
            self.steps.respell_folders()
            self.steps.clear_up()
            if self.entry.is_kept:
                self._mark(None)
            else:
                self._journal.remove(self.entry.number)

    def take_back(self) -> list[str]:
        """Revert what this write changed on disk and in git's index, and delete its journal entry.

        Return the names of any extra files that were left behind so that no text is lost.
        """
        if not (self.entry.number or self._is_resumed):
            return []
        # The index goes first, so that from then on any change of it is known to be a person's.
        if self.entry.index:
            self.entry.index.take_back(self.entry.root)
        with suppress(WriteError):
            self._mark(Progress.UNDOING)
        try:
            self.steps.take_back(after_crash=self._is_resumed)
        except OSError as error:
            raise write_error("the vault", error) from None
        self.discard()
        return self.steps.recovered

    def discard(self) -> None:
        """Delete the scratch files, empty new folders and journal entry of an abandoned write."""
        self.steps.clear_up()
        remove_if_empty(self.entry.root, self.entry.new_folders)
        try:
            self._journal.remove(self.entry.number)
        except OSError as error:
            raise write_error("the journal", error) from None

    def abandon(self, error: NotetreeError) -> NotetreeError:
        """Try to revert a write that failed with `error`, and return the error with a remark.

        The remark says that nothing was changed, or which files were left so as to lose no text, or
        that the write is still half made.
        """
        try:
            remark = _recovery_remark(self.take_back())
        except NotetreeError:
            return error.adding(
                "the change is half made, and no text is lost; "
                "the next command that writes finishes it or takes it back"
            )
        return error.adding(
            f"the change was taken back{remark}" if remark else "nothing was changed"
        )

    def _adopt(self, entry: JournalEntry) -> None:
        """Continue this write with an updated journal `entry`, and plan its file operations anew.

        The list of extra files that were left so far, to avoid losing text, is kept.
        """
        recovered = self.steps.recovered
        self.entry, self.steps = entry, Steps(entry, self._journal)
        self.steps.recovered = recovered

    def _mark(self, progress: Progress | None) -> None:
        """Record in the undo journal how far this write has got. None means finished."""
        try:
            self._journal.mark(self.entry.number, progress)
        except OSError as error:
            raise write_error("the journal", error) from None


def remove_if_empty(root: Path, folders: Iterable[str]) -> None:
    """Delete each of the `folders` below `root` that is empty, except the working directory."""
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            if not (root / folder).samefile("."):
                (root / folder).rmdir()


def folders_above(paths: Iterable[str]) -> set[str]:
    """Return every folder above any of the relative `paths`: `a/b/c.md` gives `a` and `a/b`."""
    return {str(folder) for path in paths for folder in PurePosixPath(path).parents[:-1]}


def _with_state_of_disk(entry: JournalEntry) -> JournalEntry:
    """Return `entry` with what a revert needs from the disk: deleted files' modes, new folders."""
    root, files = entry.root, dict(entry.change.files)
    for path, file in entry.change.files.items():
        with suppress(OSError):
            if file.after is None:
                files[path] = replace(file, mode=_mode_of(root / path))
    folders = folders_above([*files, *entry.change.renames.values()])
    new = tuple(sorted(folder for folder in folders if not os.path.isdir(root / folder)))  # noqa: PTH112 - never raises
    return replace(entry, change=VaultChange(files, entry.change.renames), new_folders=new)


def _mode_of(file: Path) -> int:
    """Return the permission bits of `file`, without the group's bits if it has an ACL.

    With an ACL those bits are only a mask, so a file recreated with them could give the group more
    access than it had.
    """
    mode = stat.S_IMODE(file.stat().st_mode)
    with suppress(AttributeError, OSError):
        # With an ACL, the group's bits are its mask and not the group's rights, so drop them.
        if ACL in os.listxattr(file):
            return mode & ~stat.S_IRWXG
    return mode


def _recovery_remark(recovered: list[str]) -> str:
    """Return "; to lose no text, it left a.md, b.md" for the `recovered` paths, or "" for none."""
    return f"; to lose no text, it left {', '.join(recovered)}" if recovered else ""
