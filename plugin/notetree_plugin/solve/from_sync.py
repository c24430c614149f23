"""Find the conflicts that a sync left in conflict copies, and build the cases that resolve them.

The sync may have run on any device.
"""

import posixpath
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from notetree.errors import ConflictError, InputError, TooLargeError, UsageError
from notetree.markdown.parse import is_note_path
from notetree.merge.options import MergeOptions, Take
from notetree.text.encoding import decode_note
from notetree.text.words import nfc, overlap, shingles
from notetree.threeway import Sides, is_trivial_merge
from notetree.tree.node import OURS, THEIRS, other_side
from notetree.vault.copy_names import find_copies, is_copy_of_device
from notetree.vault.files import FileOutcome, VaultFile, choice_result, file_with, merge_file
from notetree.vault.rearrange import move_files
from notetree.vault.rejoining import (
    Pair,
    has_words_of_copy,
    is_edited_in_dispute,
    merge_disputed,
    with_later_edits,
)
from notetree.vault.snapshot import Snapshot
from notetree.vault.successors import Successors
from notetree_plugin.discovery import open_vault
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.files import relative_path
from notetree_plugin.disk.snapshots import StoredSnapshot
from notetree_plugin.disk.vault import as_on_disk
from notetree_plugin.git.process import config_value, git, records
from notetree_plugin.git.pulls import committed_merge, newest_known_commit, was_checked_out
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.journal.entries import Journal
from notetree_plugin.repository import Trailer
from notetree_plugin.settings.local import vault_root
from notetree_plugin.solve.case import (
    SOLVE,
    Case,
    Choice,
    Merge,
    MergedFile,
    SolveOutcome,
    combine_outcomes,
    orphaned_copy_outcome,
    single_file_merge,
)
from notetree_plugin.solve.disk_file import WorkingFile
from notetree_plugin.solve.dispute_records import (
    ApartFile,
    RecordedDispute,
    device_name,
    recorded_disputes,
)
from notetree_plugin.solve.solver import Solver

# A note less similar than this to its old text is taken for another note of the same name.
_STILL_ALIKE = 0.3


def open_disputes(
    repository: GitRepository, solver: Solver, options: MergeOptions
) -> list["SyncDispute"]:
    """Return the unresolved conflicts between devices that `notetree sync` recorded, oldest first.

    A conflict always counts while its conflict copy, a file with the other version, exists.
    """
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
    # A copy is found by its file name, since its folder may have moved. But a copy that is at a
    # recorded path belongs to that record.
    taken = {nfc(file.copy or "") for record in recorded for file in record.files}
    for record in recorded:
        places: dict[str, str] = {}
        for file in (file for file in record.files if file.copy):
            alike = copies[nfc(posixpath.basename(file.copy or ""))]
            fitting = (p for p in alike if nfc(p) == nfc(file.copy or "") or nfc(p) not in taken)
            if place := max(fitting, key=lambda path: nfc(path) in taken, default=None):
                places.setdefault(file.path, place)
                alike.remove(places[file.path])
        dispute = SyncDispute(repository, solver, options, record, places)
        if places or (record.key not in settled and dispute.is_open_without_a_copy()):
            found.append(dispute)
    return found[::-1]


class SyncDispute:
    """One unresolved conflict between devices that `notetree sync` recorded, with its files now.

    `copies` maps a file's recorded path to the current path of its conflict copy (a second file
    with the other version), if that still exists.
    """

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
        self._files = [file for file in record.files if file.path in copies or not file.copy]

    @cached_property
    def paths(self) -> list[str]:
        """Return the current paths of the files that conflicted in a sync, then of their copies.

        Such a copy holds the other version of a file that two devices changed.
        """
        return [*filter(None, map(self._path_now, self._files)), *self.copies.values()]

    def is_open_without_a_copy(self) -> bool:
        """Return whether a conflict from syncing devices is unresolved, though no copy shows that.

        Usually a copy of the file holds the other version. A conflict over a rename or a deletion
        has none, and is open until someone edits, moves or deletes the file. A conflict whose other
        version is kept only in git's history is open as long as the file exists.
        """
        for file in self._files:
            with suppress(InputError):
                disk = WorkingFile.read(self._repository, file.path)
                is_in_history = file.paths.ours == file.paths.theirs
                committed = self._repository.version(self._record.commit, file.path)
                if disk.data is not None and (is_in_history or disk.holds(committed)):
                    return True
        return False

    def case(self, *, is_note_ours: bool = False) -> Case | SolveOutcome:
        """Return a `Case`: the files of a conflict between synced devices, and how to merge them.

        If the conflict cannot be resolved, return an outcome that says why. In the `Case`, "ours"
        is this device's text, whether that is in the note or in its conflict copy (the extra file
        with the other version). With `is_note_ours`, it is always the note.
        """
        own_side = None if is_note_ours else self._own_side()
        # If this device had neither version, `--ours` keeps the file rather than deleting it.
        is_kept_for_other = all(not (file.copy or file.paths[file.side]) for file in self._files)
        default_side = THEIRS if is_kept_for_other else OURS
        options = self._options._replace(device=own_side or default_side)
        disks, merges = [], []
        for file in self._files:
            path, copy = self._path_now(file), self.copies.get(file.path)
            if obstacle := copy and self._obstacle(file, path, copy, own_side):
                return obstacle
            note, *others = map(self._working_file, filter(None, (path, copy)))
            if note.content is None:
                continue
            if not copy and (name := self._other_name(file)):
                others = [self._working_file(name)]
                merges.append(_merge_of_names(note, others[0], options))
            else:
                versions = self._versions(file, note, others[0].content if others else None)
                merges.append(
                    single_file_merge(versions, options, partial(merge_disputed, versions))
                )
            disks += [note, *others]

        def merge(chosen: Choice) -> dict[str, MergedFile]:
            """Merge each file of a sync's conflict, and return the results by path.

            `chosen` is the user's decision: one side for all conflicts, an answer to each, or
            nothing yet.
            """
            return {path: result for part in merges for path, result in part(chosen).items()}

        case = Case(disks, options, merge, self._concluded)
        if not self.copies:
            return case
        our_label, their_label = (
            ("the copy", "the note") if own_side == THEIRS else ("the note", "the copy")
        )
        names = f"{our_label} (this device)" if own_side else our_label, their_label
        return replace(case, names=names, owners=(f"{our_label}'s", f"{their_label}'s"))

    def _obstacle(
        self, file: ApartFile, path: str | None, copy: str, own_side: int | None
    ) -> SolveOutcome | None:
        """Return an outcome that says why a sync conflict in `file` cannot be resolved, or None.

        `path` is where the file is now, or None if it is gone. `copy` is its conflict copy.
        `own_side` is OURS if this device's text is in the file, and THEIRS if it is in the copy.
        The possible reasons are:

         - The file is gone, or the file or the copy is a symlink.
         - `--ours` is ambiguous, since this device has written in both the file and the copy.
        """
        root = self._repository.root
        if not path or any((root / name).is_symlink() for name in (path, copy)):
            return orphaned_copy_outcome(copy, file.path)
        if own_side == THEIRS and self._options.take is Take.OURS and self._is_edited_here(path):
            note = self._working_file(path).content or b""
            if is_edited_in_dispute(path, self._as_synced(file), note, self._options):
                message = "this device's words are in the copy, but it has also edited the note's"
                remedies = (f"{SOLVE} --copies --ours", f"{SOLVE} --copies --theirs")
                return SolveOutcome(path, False, f"{message}; keep the note, or the copy", remedies)
        return None

    def _is_edited_here(self, path: str) -> bool:
        """Return whether this device has changed `path` since `notetree sync` recorded a conflict.

        Uncommitted changes count, and so do later commits that carry this device's name.
        """
        root, name = self._repository.root, f":(literal){path}"
        by_this_device = (
            "--fixed-strings",
            f"--grep={Trailer.DEVICE}: {self._device}",
            "--no-merges",
        )
        return bool(
            git(root, "--no-optional-locks", "status", "--porcelain", "--", name)
            or git(root, "rev-list", *by_this_device, f"{self._record.commit}..HEAD", "--", name)
        )

    def _as_synced(self, file: ApartFile) -> Pair:
        """Return the bytes of a conflicted file and its conflict copy, as `sync` left them.

        Both are read from the sync's commit. One that is missing there gives b"".
        """
        note, copy = (self._stored(self._record.commit, path) for path in (file.path, file.copy))
        return note or b"", copy or b""

    def _working_file(self, path: str) -> WorkingFile:
        """Return the working tree's file `path`, with the edits that this run has planned."""
        return WorkingFile(self._repository, path, self._solver.read(path))

    def _other_name(self, file: ApartFile) -> str | None:
        """Return the path that theirs gave `file`, if ours renamed it differently, or else None."""
        _, ours, theirs = file.paths
        is_renamed_twice = ours and theirs and not is_trivial_merge(*file.paths)
        return theirs if is_renamed_twice else None

    def _versions(self, file: ApartFile, note: WorkingFile, copy: bytes | None) -> VaultFile:
        """Return the base, ours and theirs with which to redo a merge that conflicted in a sync.

        Ours is `note`, the conflicted `file` as it is now. Theirs is `copy`, the content of its
        conflict copy, which holds the other device's version. Edits made to either since the sync
        are applied to both. With no copy, theirs is rebuilt from the parents of the sync's merge. A
        side that deleted the file stays absent.
        """
        commit, current = self._record.commit, note.content or b""
        sides = Sides(*map(self._stored, self._commits, file.paths))
        base, kept, other = sides.base, sides[file.side], sides[other_side(file.side)]
        if copy is None and None in (kept, other):
            return file_with(note.path, Sides(base, kept and current, other and current))
        if copy is None:
            parents = file_with(file.path, Sides(base, kept, other))
            taken = merge_file(parents, self._options._replace(take=Take.THEIRS))
            other = copy = parents.content_of(taken.content or b"")
        else:
            other = self._stored(commit, file.copy)
        then = self._stored(commit, file.path) or b"", other or b""
        pair = with_later_edits(note.path, then, (current, copy), self._options)
        return file_with(note.path, Sides(base, *pair))

    def _stored(self, commit: str | None, path: str | None) -> bytes | None:
        """Return the bytes of `path` in `commit`, of any size, or None if it has no such file."""
        if not (commit and path and (version := self._repository.version(commit, path))):
            return None
        try:
            return self._repository.read_file(version, path)
        except TooLargeError:
            return self._repository.filters.checked_out(path, version)

    @cached_property
    def _merge_commit(self) -> str:
        """Return the id of the merge commit in which this sync conflict arose.

        That is the commit in which the sync recorded it, unless the sync only repaired conflict
        markers that an earlier merge had committed.
        """
        named = self._record.files[0].merge
        return (named and self._repository.find_commit(named)) or self._record.commit

    @cached_property
    def _commits(self) -> Sides[str | None]:
        """Return the commit ids of the base and both parents of the merge behind a sync's conflict.

        This clone may lack that merge. Then return three Nones if every conflicted file has a
        conflict copy, and raise `InputError` if one has not, as its other version is out of reach.
        """
        if merge := committed_merge(self._repository.root, self._merge_commit):
            return merge.commits
        if len(self.copies) < len(self._files):
            raise InputError("its other version is in a merge that this clone lacks")
        return Sides(None, None, None)

    def _own_side(self) -> int | None:
        """Return which version in a sync's conflict is this device's text, or None if unknown.

        OURS means the version in the note itself. THEIRS means the other one, such as its conflict
        copy.
        """
        first = self._record.files[0]
        had = newest_known_commit(self._repository.root, self._merge_commit)
        if had and self._had_second_side(had):
            # This device had the words of the merge's second parent.
            return THEIRS if first.side == OURS else OURS
        if first.merge:
            # Git's merge names no device. If HEAD was ever on its first parent, that side is ours.
            if was_checked_out(self._repository.root, self._commits.ours):
                return first.side
        elif self._device == self._record.device:
            return first.side
        # Without a record of the pull, as in a new clone, the copy's name may show its device.
        return THEIRS if is_copy_of_device(first.copy or "", self._device) else None

    def _had_second_side(self, had: str) -> bool:
        """Return whether a conflicted merge's second parent holds this device's text.

        `had` is the newest commit on that parent's side which this device had before it pulled the
        merge. Return True if some conflicted file differs from the base in `had`. A file with a
        conflict copy counts only if, in `had`, it also equals the second parent's version or has
        that version's conflicting words.
        """
        version, (base, _, second) = self._repository.version, self._commits
        for file in self._record.files:
            for path in {*filter(None, file.paths)}:
                was, then, last = (
                    commit and version(commit, path) for commit in (base, had, second)
                )
                pair = self._as_synced(file) if file.side == OURS else self._as_synced(file)[::-1]
                has_words = file.copy and has_words_of_copy(pair, self._stored(had, path) or b"")
                if then != was and (then == last or has_words or not file.copy):
                    return True
        return False

    @cached_property
    def _device(self) -> str:
        """Return this device's name, as sync writes it into commits and the names of copies."""
        return device_name(config_value(self._repository.root, "notetree.device"))

    def _path_now(self, file: ApartFile) -> str | None:
        """Return the current path of a file that conflicted in a sync, or None if it is gone.

        Renames are followed only if the file has a conflict copy. Otherwise the recorded path is
        returned unchecked.
        """
        root, name = self._repository.root, posixpath.basename(file.path)
        if not (copy := self.copies.get(file.path)):
            return file.path
        beside = posixpath.join(posixpath.dirname(copy), name)
        known = next((path for path in (beside, file.path) if (root / path).is_file()), None)
        if known and not self._is_another_note(file, known):
            return known
        then, now = self._snapshots
        others = {path: version for path, version in now.versions.items() if path != known}
        found = Successors(then, StoredSnapshot(others, lambda _, path: now.read(path), None))
        return found.file(file.path)

    def _is_another_note(self, file: ApartFile, path: str) -> bool:
        """Return whether the note now at `path` is unrelated to the conflicted `file` of a sync.

        It is unrelated if it resembles neither the file nor its conflict copy, as the sync left
        them. Return False for a file that is not a readable note.
        """
        with suppress(InputError):
            text = shingles(decode_note(self._working_file(path).content or b""))
            then = (shingles(decode_note(version)) for version in self._as_synced(file))
            return is_note_path(path) and all(
                overlap(version, text) < _STILL_ALIKE for version in then
            )
        return False

    @cached_property
    def _snapshots(self) -> tuple[Snapshot, Snapshot]:
        """Return (the vault when `notetree sync` committed a conflict, the vault on disk now).

        Conflict copies, the extra files that hold another device's version, are left out of both.
        """
        repository, everything = self._repository, FileFilter(())
        then = repository.snapshot(self._record.commit, everything)
        now = repository.working_snapshot(everything)
        for snapshot in (then, now):
            for copy in [found.path for found in find_copies(snapshot.versions) if found.is_sure]:
                del snapshot.versions[copy]
        return then, now

    def _concluded(self, outcomes: list[SolveOutcome], _choice: Choice) -> list[SolveOutcome]:
        """Return the `outcomes` of resolving a sync conflict, combined into one for each note.

        Removing a note's conflict copy, or renaming the note, becomes part of the note's outcome.
        If some file has no copy whose removal shows that it is resolved, the outcomes also ask to
        record the conflict as resolved. If any outcome is unsolved, all are returned unchanged.
        """
        if not all(planned.solved for planned in outcomes):
            return outcomes
        keys = (self._record.key,) if len(self.copies) < len(self._files) else ()
        concluded: list[SolveOutcome] = []
        for outcome in outcomes:
            if outcome.path in self.copies.values():
                note = concluded.pop()
                concluded.append(
                    combine_outcomes(
                        [note, outcome], note.path, f"{note.message}; the copy is removed"
                    )
                )
            elif outcome.path in self.paths:
                concluded.append(outcome._replace(settles=keys))
            elif outcome.files:
                concluded.append(self._renamed(concluded.pop(), outcome))
        return concluded

    def _renamed(self, old: SolveOutcome, new: SolveOutcome) -> SolveOutcome:
        """Combine two planned outcomes, deleting a file and creating another, into one rename.

        `old` deletes and `new` creates. The result also repairs the links to the file. If they
        cannot be repaired, its message says to run `check --fix`.
        """
        top = self._repository.root
        root = max(vault_root((top / old.path).parent), top, key=lambda folder: len(folder.parts))
        files, message = {**old.files, **new.files}, f"renamed to {new.path}"
        try:
            with open_vault(root) as vault:
                was, now = (relative_path(top / outcome.path, root) for outcome in (old, new))
                # `move_files` does not validate the new name, which a device has used already.
                change = move_files(vault.current, vault.scanner, {nfc(was): nfc(now)})
            for name, repair in as_on_disk(root, change).files.items():
                path = (root / name).relative_to(top).as_posix()
                if path == new.path:
                    files[path] = replace(files[path], after=repair.after)
                elif self._solver.read(path) == repair.before:
                    files[path] = repair
                else:
                    raise ConflictError(f"{path} is being settled too")
        except (ConflictError, InputError, UsageError):
            message += "; to repair the links to it, run: notetree check --fix"
        return old._replace(message=message, files=files)


def _merge_of_names(note: WorkingFile, other: WorkingFile, options: MergeOptions) -> Merge:
    """Return a function that settles the name of a file which the two sides renamed differently.

    `note` is the file under its current name, and `other` is the place of the rival name. The
    function takes the user's choice of side, and returns {chosen path: file}, or a conflict if
    there is no choice yet. Raise `ConflictError` at once if a file already exists at `other`.
    """
    if other.data is not None:
        raise ConflictError(f"another file has taken its other name, {other.path}")

    def merge(chosen: Choice) -> dict[str, MergedFile]:
        """Return the merge result, by path, for a note that the two sides renamed differently.

        It gets the name from the side that the user has `chosen`. If no side is chosen, it stays
        where it is, with a conflict.
        """
        if not chosen.take:
            problem = f"the two sides renamed it, and its other name is {other.path}"
            return {note.path: MergedFile(FileOutcome(note.content, problem=problem))}
        side = options._replace(take=chosen.take).preferred
        outcome = FileOutcome(note.content, choice_result(options.kept(side)))
        return {(note if side == OURS else other).path: MergedFile(outcome)}

    return merge
