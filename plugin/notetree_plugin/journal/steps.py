"""Apply one journal entry's change file by file, or revert it.

A person may edit the files at any moment, and the process may die at any step. So each step first
checks whether it was applied already, and any method here can be called again after a crash.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from hashlib import sha256
from itertools import count
from pathlib import Path, PurePosixPath

from notetree.errors import ConflictError
from notetree.merge.options import MergeOptions
from notetree.vault.change import FileChange, Files, VaultChange, lines_of
from notetree.vault.copy_names import copy_name
from notetree_plugin.disk.file_filter import folded
from notetree_plugin.disk.files import remove_file, write_error
from notetree_plugin.journal.entries import Journal, JournalEntry
from notetree_plugin.journal.folders import FolderRename
from notetree_plugin.journal.guards import is_treated_alike
from notetree_plugin.journal.replace import (
    Rename,
    Replacement,
    content_of,
    is_file,
    scratch_folder,
    settle_swap,
    sync_folder,
)

# How many times to try a file that keeps changing.
ATTEMPTS = 5


def merge_later_edits(root: Path, files: Files) -> Files:
    """Return the planned writes `files`, merged with edits made on disk since they were planned.

    `root` is the vault's folder. Raise `ConflictError` if a write conflicts with such an edit.
    """
    # Imported only now, as most writes meet no edit and the merge is slow to load.
    from notetree.vault.rebase import rebased

    return rebased(files, {path: content_of(root / path) for path in files}, MergeOptions())


class Steps:
    """Applies or reverts the file writes and renames of one change, in a crash-safe order.

    Which of them have been applied is read from temporary files on disk, so another process can
    resume.
    """

    def __init__(self, entry: JournalEntry, journal: Journal) -> None:
        self._journal = journal
        self._root, self._token, self._log = entry.root, entry.token, entry.log
        self._is_checkout, self._at = entry.is_checkout, entry.at
        self._files, self._old_path = entry.change.files, entry.change.old_path
        self._folders = {now: was for was, now in entry.folders.items()}
        self._sources = {source for file in self._files.values() for source in file.sources}
        created = [path for path, file in self._files.items() if file.before is None]
        removed = [path for path, file in self._files.items() if file.after is None]
        # Deletions that must come first, and the creations that wait for them, as when a folder
        # replaces a file of the same name.
        self._in_the_way, self._blocked = _clashing(removed, created), _clashing(created, removed)
        self.replacements = {
            path: Replacement(
                self._root / path,
                change.before,
                change.after,
                self._scratch(path, n),
                partial(self._preserve, path),
            )
            for n, (path, change) in enumerate(self._files.items())
        }
        step = FolderRename if entry.folders else Rename
        self._renames = {
            now: step(self._root / was, self._root / now, self._scratch(was, f"rename-{n}.done"))
            for n, (was, now) in enumerate((entry.folders or entry.change.renames).items())
        }
        self._order = sorted(self._files, key=self._rank)
        # Where each rescued version was put, worded for a message.
        self.recovered: list[str] = []

    def _rank(self, path: str) -> tuple[int, ...]:
        """Return the sort key that decides when `path` is written, among the files of one change.

        Files that are in another's way come first, then creations, edits and deletions. Text that
        moves between files is added to the one before it is removed from the other.
        """
        file = self._files[path]
        return (
            path not in self._in_the_way,
            file.before is not None,
            file.after is None,
            # First the files that only gain moved text, then those that gain and lose, then the
            # rest.
            (path in self._sources) + (path in self._sources and not file.sources),
            len(file.before or b"") - len(file.after or b""),
        )

    def _scratch(self, path: str, name: object) -> Path:
        """Return the path of the temporary file `name`, for writing or renaming the file `path`.

        It is in a temporary folder beside `path`, or higher up if a folder above `path` changes.
        """
        # The scratch folder must lie above any parent that the change moves, or turns from a folder
        # into a file or back.
        parents = PurePosixPath(path).parents
        above = (
            parent
            for parent in parents
            if str(parent) in self._files or str(parent) in self._folders
        )
        beside = next(above, PurePosixPath(path)).parent
        return scratch_folder(self._root / beside, self._token) / str(name)

    def has_begun(self) -> bool:
        """Return whether any write or rename of the change has been applied."""
        for path, step in self._all_steps():
            with _writing(path):
                if step.is_made():
                    return True
        return False

    def require_reachable(self) -> None:
        """Raise `WriteError` if a file that is to be written or renamed cannot be examined.

        The rights may be lacking, for example. Such a change could not be reverted either, so this
        is called before it is recorded.
        """
        for path, step in self._all_steps():
            with _writing(path):
                is_file(step.file)
                is_file(step.receipt)

    def has_pending(self) -> bool:
        """Return whether any write or rename of the change has yet to be applied."""
        is_renamed = all(rename.is_made() for rename in self._renames.values())
        return not is_renamed or any(map(self._is_pending, self._files))

    def is_reverted(self) -> bool:
        """Return whether someone has undone any file write or rename that this change already made.

        `git reset` does that, for example.
        """
        is_back = any(step.was_tried() and not step.is_made() for step in self._renames.values())
        return is_back or any(map(self._is_reverted, self._files))

    def stale(self) -> dict[str, FileChange]:
        """Return, by path, the writes not yet made whose file no longer has the expected content.

        Somebody has edited such a file since the write was planned. A write that still waits for a
        rename, or for another file to get out of its way, is not checked.
        """
        found, is_way_clear = {}, not any(map(self._is_pending, self._in_the_way))
        for path in filter(self._is_pending, self._files):
            folder = next((moved for moved in self._folders if path.startswith(f"{moved}/")), None)
            rename, file = self._renames.get(folder or path), self._files[path]
            is_waiting = (rename and not rename.is_made()) or (
                path in self._blocked and not is_way_clear
            )
            with _writing(path):
                if not is_waiting and self.replacements[path].present() != file.before:
                    found[path] = file
        return found

    def forget(self, paths: Iterable[str]) -> None:
        """Delete the temporary files prepared for writing `paths`, whose writes were never made."""
        for path in paths:
            with _writing(path):
                self.replacements[path].forget()

    def make(self) -> bool:
        """Apply all pending renames and writes. Return False if a file has been edited meanwhile.

        All new content is first written to scratch files, so a full disk stops this before it has
        changed anything. Raise `ConflictError` if a rename is no longer possible, or if moved text
        is missing from its destination.
        """
        pending = [path for path in self._order if path in self._blocked or self._is_pending(path)]
        for path in pending:
            with _writing(path):
                if not self._is_in_effect(path):
                    self.replacements[path].stage(
                        self._permission_sources(path), self._files[path].mode
                    )
        for path, rename in self._renames.items():
            old = self._folders.get(path) or self._old_path(path)
            with _writing(f"{old} as {path}"):
                if not (rename.is_made() or rename.make()):
                    raise ConflictError(f"{old} is gone, or another file has taken the name {path}")
        for path in pending:
            with _writing(path):
                if self._is_pending(path) and not self.replacements[path].make():
                    return False
        for folder in {step.file.parent for _, step in self._all_steps()}:
            sync_folder(folder)
        # An editor that had a file open may have written into the version that was swapped out.
        if any(map(self._is_pending, pending)):
            return False
        if pending:
            self._require_arrived()
        return True

    def _is_pending(self, path: str) -> bool:
        """Return whether `path` has yet to be written with its new content.

        Return False if the file holds that content already, or if it was written and then edited.
        """
        step = self.replacements[path]
        with _writing(path):
            return not self._is_in_effect(path) and step.present() != step.after

    def _is_in_effect(self, path: str) -> bool:
        """Return whether the planned write of the file `path` was made, and not reverted since."""
        return self.replacements[path].is_made() and not self._is_reverted(path)

    def _is_reverted(self, path: str) -> bool:
        """Return whether the file `path` was written as planned, but has its old content again.

        This is always False for a file that the change created, or removed to make way for another.
        """
        step = self.replacements[path]
        # On a disk that ignores case, a removed name may lead to the file that has taken its place.
        if path in self._in_the_way or step.before in (None, step.after):
            return False
        return step.is_made() and step.present() == step.before

    def _permission_sources(self, path: str) -> list[Path]:
        """Return the files whose permissions limit those of `path` when it is written.

        They are `path`, its name before a rename, and for a new file the files that its text comes
        from. The most private of them decides.
        """
        file = self._files[path]
        names = [path, self._old_path(path)]
        if file.before is None or not file.is_same_file:
            names += file.sources
        return [self._root / name for name in names]

    def _require_arrived(self) -> None:
        """Raise `ConflictError` if moved text is missing from its destination file.

        That happens when an editor saves an older copy over the file.
        """
        for path, file in self._files.items():
            present = self.replacements[path].present() if file.sources else file.after
            if present != file.after and not file.gained() <= lines_of(present).keys():
                raise ConflictError(f"{path} was edited while text was being moved into it")

    def take_back(self, *, after_crash: bool) -> None:
        """Revert the applied writes and renames, the last first, and keep any edits made since.

        A failure stops this at once, so moved text never leaves its new place before it is back in
        the old place. Pass `after_crash` if another process began the change.
        """
        has_begun = self.has_begun()
        self._rescue_from_extras()
        for path in reversed(self._order):
            step, file = self.replacements[path], self._files[path]
            with _writing(path):
                was_made = step.is_made()
                if was_made and not step.take_back():
                    self._merge_back(path)
                elif (
                    after_crash
                    and path not in self._blocked
                    and file.before is None
                    and step.present()
                ):
                    # This new file may be ours with an edit, or a person's, so it is only reported.
                    self.recovered.append(path)
                is_source = has_begun and path in self._sources
                # A checkout rescues only files that it wrote. A change to any other is a person's.
                is_at_risk = was_made or ((is_source or after_crash) and not self._is_checkout)
                if is_at_risk and self._lacks_text(
                    path, was_made=was_made, is_source=is_source, after_crash=after_crash
                ):
                    self._preserve(path, file.before or b"")
                step.forget()
        for path, rename in reversed(self._renames.items()):
            with _writing(path):
                if rename.was_tried() and not rename.take_back():
                    # Another file has the old name, so both stay.
                    self.recovered.append(path)
                rename.forget()

    def _lacks_text(self, path: str, *, was_made: bool, is_source: bool, after_crash: bool) -> bool:
        """Return whether undoing a change failed to restore lines that it removed from `path`.

        `was_made` says that the file was written, and `is_source` that text was moved out of it.
        The lines are looked for in only two cases, and otherwise the answer is False:
        - The file is missing, and `was_made` or `is_source` is set.
        - `after_crash` is set, and the file is a source or still has the changed content. Someone
          may have removed moved text that they found twice, or deleted the temporary files.
        """
        file, present = self._files[path], self.replacements[path].present()
        is_gone = present is None and (was_made or is_source)
        is_doubtful = after_crash and (is_source or present == file.after)
        return (is_gone or is_doubtful) and not file.lost() <= lines_of(present).keys()

    def _merge_back(self, path: str) -> None:
        """Revert the change of `path` by a merge, because the file was edited after it was written.

        If that merge conflicts, restore the old content and preserve the edited content as a copy.
        """
        step, file = self.replacements[path], self._files[path]
        inverse = VaultChange({path: file}).inverse().files
        for _ in range(ATTEMPTS):
            if (present := step.present()) in (None, file.before):
                return
            assert present is not None
            if file.after is None:
                # Another file has taken the name of the one that was removed.
                self._preserve(path, file.before or b"")
                return
            try:
                fitted = merge_later_edits(self._root, inverse)[path]
            except ConflictError:
                self._preserve(path, present)
                fitted = replace(file, before=present, after=file.before)
            if fitted.after == present or self._replace_once(path, step.file, fitted):
                return
        raise ConflictError(f"{path} keeps changing")

    def _preserve(self, path: str, version: bytes) -> None:
        """Save `version`, content of `path` that would be lost, as a "recovered" copy beside it.

        If the copy's name would get other treatment than `path`, such as other git filters or
        ignore rules, the content goes into the undo journal instead.
        """
        pure, created = PurePosixPath(path), FileChange(None, version, mode=self._files[path].mode)
        for number in count(1):
            mark = f"recovered {self._token[:8]}"
            if number > 1:
                mark += f" {number}"
            name = str(pure.with_name(f"{pure.stem[:50]} ({mark}){pure.suffix}"))
            if self._is_checkout:
                # The file will be synced, so name it as a conflict copy that `solve --copies`
                # finds.
                name = copy_name(path, mark, datetime.fromtimestamp(self._at))
            if not is_treated_alike(self._root, path, name):
                entry = self._journal.add_finished(
                    JournalEntry(self._root, "recovery", set_aside={path: version})
                )
                self.recovered.append(f"a version of {path} (notetree undo --show {entry.number})")
                return
            file = self._root / name
            if content_of(file) == version or self._replace_once(path, file, created):
                self.recovered.append(name)
                return

    def _rescue_from_extras(self) -> None:
        """Delete the `extra-*` temporary files that a crash left in the middle of a recovery.

        If one holds content that an editor saved meanwhile, that is first kept as a "recovered"
        copy.
        """
        paths = [*self._files]
        folders = {step.scratch.parent for step in self.replacements.values()}
        for folder in filter(os.path.isdir, folders):
            with _writing(folder.parent.name):
                for old in folder.glob("extra-*.old"):
                    step = self.replacements[paths[int(old.name.split("-")[1])]]
                    settle_swap(old.with_suffix(""), step.file, step.rescue)
                for extra in sorted(folder.glob("extra-*")):
                    _, number, *expected = extra.stem.split("-")
                    # A removal stages nothing, and so has no receipt.
                    is_whole = expected[1] == _digest(None) or extra.with_suffix(".done").exists()
                    if extra.suffix == ".done" or not is_whole:
                        continue
                    if _digest(held := extra.read_bytes()) not in expected:
                        self._preserve(paths[int(number)], held)
                for extra in folder.glob("extra-*"):
                    remove_file(extra)

    def _replace_once(self, path: str, file: Path, change: FileChange) -> bool:
        """Try once to write `change` to `file`, with no undo record. Return whether it worked.

        It fails if `file` does not hold the change's old content. This is for restoring or rescuing
        content of the vault's file `path`, whose temporary folder it uses.
        """
        main_step = self.replacements[path]
        # The journal lacks these two versions, so the scratch file's name records their hashes.
        name = f"extra-{main_step.scratch.name}-{_digest(change.before)}-{_digest(change.after)}"
        step = Replacement(
            file, change.before, change.after, main_step.scratch.with_name(name), main_step.rescue
        )
        step.stage([main_step.file, main_step.scratch], change.mode)
        is_made = step.make()
        step.forget()
        return is_made

    def clear_up(self) -> None:
        """Delete the change's scratch files. After this, nothing shows which steps were applied."""
        self._rescue_from_extras()
        folders = {step.receipt.parent.parent for _, step in self._all_steps()}
        if self._log:
            folders.add(self._scratch(self._log, 0).parent.parent)
        for path, step in self._all_steps():
            with _writing(path):
                step.forget()
        for folder in filter(os.path.isdir, folders):
            with _writing(folder.name):
                shutil.rmtree(folder)

    def respell_folders(self) -> None:
        """Fix the letter case of a folder whose files were all recreated in another case.

        A disk that ignores case puts the new files into the folder under its old spelling.
        """
        created = {folded(path): path for path in self._blocked}
        moved = {self._root / path for path in self._blocked}
        for was in self._in_the_way:
            if now := created.get(folded(was)):
                rename = Rename(self._root / was, self._root / now, self._scratch(was, 0))
                rename.respell_if_all_in(moved)

    def _all_steps(self) -> Iterator[tuple[str, Replacement | Rename]]:
        """Yield (path, operation) for each rename in this change, and then for each file write."""
        yield from self._renames.items()
        yield from self.replacements.items()


def _digest(data: bytes | None) -> str:
    """Return a short hash of `data` for use in a file name, or "none" for None."""
    return "none" if data is None else sha256(data).hexdigest()[:16]


def _clashing(paths: list[str], others: list[str]) -> set[str]:
    """Return the `paths` that may be unable to exist on disk together with one of `others`.

    Two paths clash if they are equal but for case, or if either is a folder above the other.
    """

    def folders(path: str) -> set[str]:
        """Return the case-folded paths of all folders above `path`."""
        return {*map(str, PurePosixPath(folded(path)).parents)}

    if not (paths and others):
        return set()
    files = {*map(folded, others)}
    taken = files.union(*map(folders, others))
    return {path for path in paths if folded(path) in taken or folders(path) & files}


@contextmanager
def _writing(path: str) -> Iterator[None]:
    """Turn an `OSError` in the block into a `WriteError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise write_error(path, error) from None
