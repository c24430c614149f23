"""Supply the disputes that a sync has kept apart, on whichever device it ran."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial

from notetree.errors import ConflictError, InputError, TooLargeError
from notetree.merge.options import MergeOptions, Take
from notetree.text.words import nfc
from notetree.threeway import Sides, is_settled
from notetree.tree.node import BASE, OURS, THEIRS, other_side
from notetree.vault.copy_names import find_copies, is_copy_of_device
from notetree.vault.files import FileOutcome, VaultFile, choice, file_with, merge_file
from notetree.vault.rejoining import merge_disputed, with_later_edits
from notetree.vault.successors import Successors
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.git.device import device_name
from notetree_plugin.git.process import config_value, git, records
from notetree_plugin.git.pulls import committed_merge, had_of
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.journal.entries import Journal
from notetree_plugin.solve.case import (
    Case,
    Choice,
    Merge,
    Merged,
    Outcome,
    as_one,
    merge_of_one,
)
from notetree_plugin.solve.disk_file import WorkingFile
from notetree_plugin.solve.dispute_records import ApartFile, RecordedDispute, recorded_disputes
from notetree_plugin.solve.solver import Solver


def open_disputes(
    repository: GitRepository, solver: Solver, options: MergeOptions
) -> list["SyncDispute"]:
    """Return the disputes that nobody has settled, the oldest first."""
    recorded, settled = recorded_disputes(repository.root)
    if not recorded:
        return []
    settled |= Journal(repository.root).settled()
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--")
    copies = defaultdict(list)
    for path in {*records(git(repository.root, *listing, "*conflicted copy*"))}:
        if (repository.root / path).is_file():
            copies[nfc(posixpath.basename(path))].append(path)
    found = []
    # A copy is known by its name, as its folder may have moved. Its newest record gets it.
    taken = {nfc(file.copy or "") for record in recorded for file in record.files}
    for record in recorded:
        places: dict[str, str] = {}
        for file in (file for file in record.files if file.copy):
            alike = copies[nfc(posixpath.basename(file.copy or ""))]
            fitting = (p for p in alike if nfc(p) == nfc(file.copy or "") or nfc(p) not in taken)
            if place := max(fitting, key=lambda path: nfc(path) in taken, default=None):
                alike.remove(places.setdefault(file.path, place))
        dispute = SyncDispute(repository, solver, options, record, places)
        if places or (record.key not in settled and dispute.is_open_without_a_copy()):
            found.append(dispute)
    return found[::-1]


class SyncDispute:
    """One recorded dispute. `copies` has, by its file's recorded path, each copy that is left."""

    def __init__(
        self,
        repository: GitRepository,
        solver: Solver,
        options: MergeOptions,
        record: RecordedDispute,
        copies: Mapping[str, str],
    ) -> None:
        self._repository, self._solver, self._options = repository, solver, options
        self._record, self.copies = record, copies
        # Whoever deletes a copy has settled its file.
        self._files = [one for one in record.files if one.path in copies or not one.copy]

    @property
    def paths(self) -> list[str]:
        return [*map(self._path_now, self._files), *self.copies.values()]

    def is_open_without_a_copy(self) -> bool:
        """Say whether there is still something to decide about a file that got no copy.

        A version that is only in history waits for an answer. A dispute over a name or a deletion
        ends as soon as someone edits, moves or deletes the file.
        """
        for file in self._files:
            with suppress(InputError):
                disk = WorkingFile.read(self._repository, file.path)
                is_in_history = file.paths.ours == file.paths.theirs
                committed = self._repository.version(self._record.commit, file.path)
                if disk.data is not None and (is_in_history or disk.holds(committed)):
                    return True
        return False

    def case(self, *, is_note_ours: bool = False) -> Case | Outcome:
        """Return its case, or why there is none.

        Ours is this device's words wherever they stand, unless `is_note_ours`.
        """
        is_in_copy = not is_note_ours and self._are_own_words_in_copy()
        options = self._options._replace(device=THEIRS if is_in_copy else OURS)
        disks, merges = [], []
        for file in self._files:
            path, copy = self._path_now(file), self.copies.get(file.path)
            note, *others = map(self._disk, filter(None, (path, copy)))
            if note.content is None and copy:
                return Outcome(copy, False, f"a copy of {path}, which is gone; rename or delete it")
            if note.content is None:
                continue
            if not copy and (name := self._other_name(file)):
                others = [self._disk(name)]
                merges.append(_merge_of_names(note, others[0], options))
            else:
                versions = self._versions(file, note, others[0].content if others else None)
                merges.append(merge_of_one(versions, options, partial(merge_disputed, versions)))
            disks += [note, *others]

        def merge(chosen: Choice) -> dict[str, Merged]:
            return {path: one for part in merges for path, one in part(chosen).items()}

        return Case(disks, options, merge, self._concluded, names=self._names(is_in_copy))

    def _disk(self, path: str) -> WorkingFile:
        return WorkingFile(self._repository, path, self._solver.read(path))

    def _other_name(self, file: ApartFile) -> str | None:
        _, ours, theirs = file.paths
        is_renamed_twice = ours and theirs and not is_settled(*file.paths)
        return theirs if is_renamed_twice else None

    def _versions(self, file: ApartFile, note: WorkingFile, copy: bytes | None) -> VaultFile:
        """Return a file with the merge's base, with the note as ours, and the copy as theirs."""
        commit, own = self._record.commit, note.content or b""
        sides = Sides(*map(self._stored, self._commits, file.paths))
        base, kept, other = sides.base, sides[file.side], sides[other_side(file.side)]
        if copy is None and None in (kept, other):
            return file_with(note.path, Sides(base, kept and own, other and own))
        if copy is None:
            parents = file_with(file.path, Sides(base, kept, other))
            taken = merge_file(parents, self._options._replace(take=Take.THEIRS))
            other = copy = parents.content_of(taken.content or b"")
        else:
            other = self._stored(commit, file.copy)
        then = self._stored(commit, file.path) or b"", other or b""
        pair = with_later_edits(note.path, then, (own, copy), self._options)
        return file_with(note.path, Sides(base, *pair))

    def _stored(self, commit: str | None, path: str | None) -> bytes | None:
        """Return a file of a commit, whatever its size."""
        if not (commit and path and (version := self._repository.version(commit, path))):
            return None
        try:
            return self._repository.read_file(version, path)
        except TooLargeError:
            return self._repository.filters.checked_out(path, version)

    @cached_property
    def _merge_commit(self) -> str:
        named = self._record.files[0].merge
        return (named and self._repository.find_commit(named)) or self._record.commit

    @cached_property
    def _commits(self) -> Sides[str | None]:
        if merge := committed_merge(self._repository.root, self._merge_commit):
            return merge.commits
        if len(self.copies) < len(self._files):
            raise InputError("its other version is in a merge that this clone lacks")
        return Sides(None, None, None)

    def _are_own_words_in_copy(self) -> bool:
        """Say whether this device had the version that was not kept in the note."""
        root, version = self._repository.root, self._repository.version
        first, base = self._record.files[0], self._commits[BASE]
        if base and (had := had_of(root, self._merge_commit)):
            paths = {path for file in self._record.files for path in file.paths if path}
            is_second_parent = any(version(had, path) != version(base, path) for path in paths)
            return is_second_parent and first.side == OURS
        # Without a record of the pull, as in a new clone, the name of the copy may still tell.
        device = device_name(config_value(root, "notetree.device"))
        return device != self._record.device and is_copy_of_device(first.copy or "", device)

    def _names(self, is_in_copy: bool) -> tuple[str, str]:
        if not self.copies:
            return "this device", self._record.device if is_in_copy else "the other"
        if is_in_copy:
            return "this device (the copy)", f"{self._record.device} (the note)"
        return "this device (the note)", "the other (the copy)"

    def _path_now(self, file: ApartFile) -> str:
        """Return where a disputed file is now, or was last known to be."""
        root, name = self._repository.root, posixpath.basename(file.path)
        if not (copy := self.copies.get(file.path)):
            return file.path
        beside = posixpath.join(posixpath.dirname(copy), name)
        known = next((path for path in (beside, file.path) if (root / path).is_file()), None)
        return known or self._successors.file(file.path) or file.path

    @cached_property
    def _successors(self) -> Successors:
        repository, everything = self._repository, FileFilter(())
        then = repository.snapshot(self._record.commit, everything)
        now = repository.working_snapshot(everything)
        for snapshot in (then, now):
            for copy in [one.path for one in find_copies(snapshot.versions) if one.is_sure]:
                del snapshot.versions[copy]
        return Successors(then, now)

    def _concluded(self, outcomes: list[Outcome], _choice: Choice) -> list[Outcome]:
        """Tell of each note and its copy in one line, and record a dispute that had no copy."""
        if not all(one.solved for one in outcomes):
            return outcomes
        keys = (self._record.key,) if len(self.copies) < len(self._files) else ()
        said: list[Outcome] = []
        for outcome in outcomes:
            if outcome.path in self.copies.values():
                note = said.pop()
                said.append(
                    as_one([note, outcome], note.path, f"{note.message}; the copy is removed")
                )
            elif outcome.files or outcome.path in self.paths:
                said.append(outcome._replace(settles=keys))
        return said


def _merge_of_names(note: WorkingFile, other: WorkingFile, options: MergeOptions) -> Merge:
    """Return the `Merge` of a file that one side named as `note` is, and the other as `other`."""
    if other.data is not None:
        raise ConflictError(f"another file has taken its other name, {other.path}")

    def merge(chosen: Choice) -> dict[str, Merged]:
        if not chosen.take:
            problem = f"the two sides renamed it, and its other name is {other.path}"
            return {note.path: Merged(FileOutcome(note.content, problem=problem))}
        side = options._replace(take=chosen.take).preferred
        outcome = FileOutcome(note.content, choice(options.kept(side)))
        return {(note if side == OURS else other).path: Merged(outcome)}

    return merge
