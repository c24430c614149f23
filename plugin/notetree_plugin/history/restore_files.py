"""Plan the change that restores whole files from a commit: one attachment, or a whole folder."""

import os
import stat
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path

from notetree.errors import ConflictError, NotFoundError
from notetree.markdown.links import file_key
from notetree.text.words import nfc
from notetree.vault.change import FileChange, VaultChange
from notetree.vault.correspondence import find_renames
from notetree.vault.snapshot import Subset, differing_paths
from notetree_plugin.disk.file_filter import folded
from notetree_plugin.disk.files import read_file
from notetree_plugin.disk.snapshots import LINK, walk_files
from notetree_plugin.disk.vault import as_on_disk, on_disk
from notetree_plugin.history.attachments import Attachment
from notetree_plugin.history.lookup import find_removals
from notetree_plugin.history.names import Name
from notetree_plugin.history.restore import executable_mode
from notetree_plugin.history.states import WORKING, States
from notetree_plugin.journal.replace import is_file
from notetree_plugin.journal.writer import folders_above
from notetree_plugin.settings.special_files import RULE_FILES, is_named

_NOT_COMMITTED = "it is new, and not committed"


@dataclass
class Restoration:
    """A plan to restore whole files from a commit, with remarks to show the user.

    `change` has the writes. The remarks are keyed by path: why a file is skipped, where a moved
    copy of it remains, and whether it was executable.
    """

    change: VaultChange = field(default_factory=VaultChange)
    # The reason why each skipped file is left as it is.
    passed_over: dict[str, str] = field(default_factory=dict)
    # For a restored file that had been moved away: the path at which the moved file remains.
    moved_to: dict[str, str] = field(default_factory=dict)
    # Whether the file was executable in the commit, if the disk differs. The journal cannot undo a
    # change of mode, so the mode is reported but not changed.
    was_executable: dict[str, bool] = field(default_factory=dict)


def last_folder(states: States, start: str, name: Name) -> tuple[str, str] | None:
    """Search back from `start` for the last deletion of files in the folder `name`.

    Return the commit just before that deletion, and the folder's path. Return None if there was
    none.
    """
    found = find_removals(states, start, lambda _, gone: name.folder_among(gone))
    return next(((parent, folder) for _, _, parent, folder in found), None)


def restore_attachment(states: States, then: Attachment, path: str) -> Restoration:
    """Plan to write the content of the earlier attachment `then` to `path`.

    Raise `ConflictError` if a symlink, a folder or another file is in the way.
    """
    plan = _Plan(states, then.state, path)
    if reason := plan.obstacle(then.path, path):
        raise ConflictError(f"{path} cannot be restored: {reason}")
    plan.sources[path] = then.path
    if path not in plan.now.versions:
        plan.record_moves([path])
    return plan.finish({path: then.path})


def restore_folder(states: States, commit: str, folder: str) -> Restoration:
    """Plan to make `folder` as it was in `commit`. `folder` ends in a slash, or is "" for the root.

    A file that was added since is deleted only if HEAD has it and it was not moved in from
    elsewhere. Files that cannot safely be replaced are skipped, and the plan says why. Raise
    `NotFoundError` if the commit has no such folder.
    """
    plan = _Plan(states, commit, folder)
    then, now, passed_over = plan.then, plan.now, plan.result.passed_over
    if not (inside := {path: path for path in then.versions if path.startswith(folder)}):
        raise NotFoundError(f"commit {commit[:12]} has no folder '{folder or './'}'")
    differing = [path for path in differing_paths(then, now) if path.startswith(folder)]
    for path in differing:
        if path not in then.versions and (reason := plan.take_away(path)):
            passed_over[path] = reason
    renamed = {*plan.renames.values()}
    for path in differing:
        if path in then.versions and path not in renamed:
            if reason := plan.obstacle(path, path) or plan.reason_not_to_replace(path):
                passed_over[path] = reason
            else:
                plan.sources[path] = path
    plan.record_moves(plan.sources.keys() - now.versions.keys())
    return plan.finish(inside)


class _Plan:
    """Collects which files a restore will write, rename and delete.

    `finish` turns that into a change.
    """

    def __init__(self, states: States, commit: str, within: str) -> None:
        """Start an empty plan to restore `within`, a folder or a single file, from `commit`."""
        self._within = within
        self._states, self._commit, self._repository = states, commit, states.repository
        self.then, self.now = states.snapshot(commit), states.snapshot(WORKING)
        self._names = {**self.then.stored_names, **self.now.stored_names}
        self.result = Restoration()
        # For each path to write: the path in the commit of the file whose content it gets.
        self.sources: dict[str, str] = {}
        # For each file to rename back: its present path, mapped to its old path.
        self.renames: dict[str, str] = {}
        # The files to delete, grouped by their path with case and Unicode form normalized.
        self._removed = defaultdict[str, list[str]](list)

    @cached_property
    def _earlier_names(self) -> dict[str, str]:
        """Return {present path: old path} for the files renamed since the commit being restored.

        A vault may have thousands of new notes. To avoid reading them all, a new file outside the
        restored folder is considered only if it has the name or the content of a file missing from
        that folder.
        """
        then, now = self.then.versions, self.now.versions
        missed = {path for path in then.keys() - now.keys() if path.startswith(self._within)}
        # A file whose content still exists outside the folder was copied into it, not moved.
        elsewhere = {now[path] for path in now if not path.startswith(self._within)}
        gone = missed | {path for path in then.keys() - now.keys() if then[path] not in elsewhere}
        versions, keys = {then[path] for path in missed}, {*map(file_key, missed)}
        new = {
            path
            for path in now.keys() - then.keys()
            if path.startswith(self._within) or now[path] in versions or file_key(path) in keys
        }
        renames = find_renames(Subset(self.then, gone), Subset(self.now, new))
        return {path: was for was, path in renames.items()}

    @cached_property
    def _committed(self) -> Collection[str]:
        """Return the paths of the vault's files in HEAD."""
        return self._states.snapshot(self._repository.find_commit("HEAD")).versions

    def take_away(self, path: str) -> str | None:
        """Plan to remove `path`, a file that the commit being restored does not have.

        If it was renamed since, it gets its old name back where possible. Otherwise it is deleted.
        Return None if that was planned. Else return why the file must stay: for example, it is not
        committed, is a symlink, or was moved in from outside the restored folder.
        """
        was = self._earlier_names.get(path)
        if self._is_linked(path):
            return "it is a symlink"
        if not is_file(self._file(path)):
            return "it is not checked out"
        if was and not was.startswith(self._within):
            return f"it was moved here from {was}"
        if reason := self.reason_to_keep(path):
            return reason
        is_unchanged = was and self.then.versions[was] == self.now.versions[path]
        if was and (is_unchanged or path in self._committed) and self._may_rename(path, was):
            self.renames[path] = was
            if not is_unchanged:
                self.sources[was] = was
        elif path in self._committed:
            self._removed[folded(path)].append(path)
        else:
            return _NOT_COMMITTED
        return None

    def obstacle(self, source: str, path: str) -> str | None:
        """Return why an old commit's file `source` cannot be restored to `path`, or else None.

        It cannot if `source` was a symlink, if `path` is or lies behind a symlink, if a file has
        the name of one of its folders, or if `path` is a folder with files. Files that the restore
        will delete anyway do not count.
        """
        if self.then.versions[source].endswith(LINK):
            return "it was a symlink"
        if self._is_linked(path):
            return "it is a symlink, or lies behind one"
        if blocking := next(
            (above for above in self._files_above(path) if self._stays(above)), None
        ):
            return f"{blocking} is a file now"
        if (file := self._file(path)).is_dir():
            below = walk_files(file, lambda _: True)
            if any(self._stays(f"{path}/{nfc(name)}") for name in below):
                return "a folder has taken its name"
        return None

    def reason_to_keep(self, path: str) -> str | None:
        """Return why restoring a folder must leave the file at `path` alone, or else None.

        That applies to a file on disk that is untracked, or that says which files are ignored,
        encrypted or hidden, as `.gitignore` does. The user must name such a file to restore it.
        """
        if not (is_file(self._file(path)) and self._stays(path)):
            return None
        if is_named(path, *RULE_FILES):
            return "it says which files are ignored, encrypted or closed"
        return None if path in self.now.versions else "the file there now is not tracked"

    def reason_not_to_replace(self, path: str) -> str | None:
        """Return why restoring a folder must not overwrite the file at `path`, or else None.

        A file on disk is kept if it is not committed in HEAD, or if it says which files are
        ignored, encrypted or hidden, as `.gitignore` does.
        """
        is_new = path in self.now.versions and path not in self._committed
        return self.reason_to_keep(path) or (_NOT_COMMITTED if is_new else None)

    def record_moves(self, returning: Collection[str]) -> None:
        """Record the files that will exist twice after a restore: under an old and a newer name.

        `returning` has the old paths that the restore writes again. If such a file was renamed
        since, and the renamed file stays, `result.moved_to` maps the old path to the newer one.
        """
        if not returning:
            return
        for now, was in self._earlier_names.items():
            if was in returning and now not in self.renames and self._stays(now):
                self.result.moved_to[was] = now

    def finish(self, wanted: Mapping[str, str]) -> Restoration:
        """Read the files to restore from an old commit, and return the finished plan.

        Nothing is written yet. `wanted` maps each requested path, even an unchanged one, to the
        file's path in that commit.
        """
        repository, stored = self._repository, self.then.stored_names
        contents = repository.checked_out(self._commit, {stored[p] for p in self.sources.values()})
        renaming, files = VaultChange(renames=self.renames), {}
        for path in chain(*self._removed.values()):
            files[path] = FileChange(read_file(self._file(path)), None)
        for path, source in self.sources.items():
            file = self._file(present := renaming.old_path(path))
            before = read_file(file) if is_file(file) and self._stays(present) else None
            is_executable = before is None and self._was_executable(source)
            if (after := contents[stored[source]]) != before:
                mode = executable_mode() if is_executable else None
                sources = () if source == path else (source,)
                files[path] = FileChange(before, after, sources, mode=mode)
        if repository.tracks_modes():
            self._record_modes(wanted, renaming)
        self.result.change = as_on_disk(
            repository.root, VaultChange(files, self.renames), self._names
        )
        return self.result

    def _record_modes(self, wanted: Mapping[str, str], renaming: VaultChange) -> None:
        """Record each restored file whose executable bit is not as it was in the old commit.

        This is only to tell the user: no mode is changed. `wanted` maps each path to restore to the
        file's path in that commit. `renaming` has the planned renames, which tell where the file is
        now.
        """
        for path, source in wanted.items():
            file = self._file(present := renaming.old_path(path))
            if path not in self.result.passed_over and not file.is_symlink() and is_file(file):
                was = self._was_executable(source)
                if self._stays(present) and was != bool(file.stat().st_mode & stat.S_IXUSR):
                    self.result.was_executable[path] = was

    def _was_executable(self, path: str) -> bool:
        """Return whether the file at `path` is executable in the commit that is being restored."""
        return self._repository.is_executable(self._commit, self.then.stored_names[path])

    def _file(self, path: str) -> Path:
        """Return the location on disk of the vault's `path`, in its stored Unicode form."""
        return on_disk(self._repository.root, self._names.get(path, path))

    def _files_above(self, path: str) -> list[str]:
        """Return the ancestors of `path` that are regular files on disk, and so block it."""
        return [folder for folder in folders_above([path]) if is_file(self._file(folder))]

    def _is_linked(self, path: str) -> bool:
        """Return whether `path` or any folder above it is a symlink on disk."""
        return any(self._file(name).is_symlink() for name in (path, *folders_above([path])))

    def _stays(self, path: str) -> bool:
        """Return whether the restore being planned will not delete the file at `path`."""
        return not any(self._is_same(path, other) for other in self._removed.get(folded(path), ()))

    def _may_rename(self, path: str, goal: str) -> bool:
        """Return whether `path` can be renamed to `goal`, with no file or symlink in the way."""
        is_free = not os.path.lexists(self._file(goal)) or self._is_same(goal, path)
        return is_free and not (self._files_above(goal) or self._is_linked(goal))

    def _is_same(self, path: str, other: str) -> bool:
        """Return whether two paths that match, ignoring letter case, are one existing file on disk.

        `a.md` and `A.md` are on some disks.
        """
        file = self._file(path)
        return folded(path) == folded(other) and is_file(file) and file.samefile(self._file(other))
