"""Apply a new proposal's move operations and repair links, several moves at once where possible."""

import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from itertools import groupby
from posixpath import basename, splitext

from notetree.errors import ConflictError, InputError, NotetreeError, NotFoundError
from notetree.markdown.parse import NOTE_SUFFIXES, is_note_path
from notetree.paths import invalid_path, vault_path
from notetree.text.words import nfc
from notetree.vault.change import ChangedSnapshot, VaultChange
from notetree.vault.rearrange import (
    TextMove,
    folder_renames,
    move_files,
    move_note_into,
    move_section,
    move_text,
    rename_heading,
    require_new_names,
)
from notetree.vault.snapshot import Snapshot
from notetree_bridge.proposals.draft_files import (
    DraftFile,
    DraftFiles,
    changed_places,
    operation_error,
)
from notetree_bridge.proposals.move_records import (
    QueuedMove,
    are_independent,
    causes_of,
    folder_move,
    record_folder_move,
    record_text_move,
)
from notetree_bridge.proposals.wire import MoveOperation
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.keys import folder_keys
from notetree_bridge.search.neighbourhood import Contents, Neighbourhood
from notetree_plugin.disk.vault import as_on_disk, is_linked_file, note_not_found
from notetree_plugin.journal.folders import require_still_hidden
from notetree_plugin.journal.guards import require_heading_stays_encrypted
from notetree_plugin.settings.merging import load_merge_settings

_SECTION = re.compile(f"(?is)(.*?(?:{'|'.join(map(re.escape, NOTE_SUFFIXES))}))#(.*)")


class Mover:
    """Queues a proposal's consecutive move operations, and applies them together in memory.

    Call `finish` before any other operation, and at the end.
    """

    def __init__(self, index: VaultIndex, files: DraftFiles) -> None:
        self._index, self._vault, self._files = index, index.vault, files
        # The moves that are not made yet. Each is listed twice: by its old and by its new path.
        self._queued: dict[str, QueuedMove] = {}
        # Each pair of paths between which a move took text, as (from, to).
        self.flows: list[tuple[str, str]] = []

    def add(self, move: MoveOperation, number: int, check: Callable[[DraftFile], None]) -> None:
        """Queue the move of a file, section or heading. The move of a folder is applied at once.

        The moves queued so far are applied first if this one moves a folder or shares a file with
        them. `number` is the operation's position in the proposal, from 1. `check` is called with
        the file to be moved. Raise if that file is missing.
        """
        given, heading = split_heading(move.source)
        if given.endswith("/"):
            self.finish()
            self._move_folder(move, number)
            return
        if not (is_note_path(path := nfc(vault_path(given))) or is_linked_file(path)):
            raise invalid_path(
                "name a folder with a slash at its end, or a file with its extension"
            )
        new, new_heading = _target_of(path, move)
        if not self._queued.keys().isdisjoint([path, new]):
            self.finish()
        check(file := self._files.open(path))
        if file.data is None:
            raise note_not_found(path)
        plan = self._text_plan(file, self._files.open(new), heading, new_heading, move.merge)
        self._queued[path] = self._queued[new] = QueuedMove(path, new, number, plan)

    @cached_property
    def _near(self) -> Neighbourhood:
        """Return the helper that finds the files which link to, or are linked from, a file."""
        return Neighbourhood(self._index)

    def _text_plan(
        self,
        source: DraftFile,
        target: DraftFile,
        heading: str | None,
        new_heading: str | None,
        merges: bool,
    ) -> Callable[[Snapshot], TextMove] | None:
        """Return a function that plans one move of text, or None if the move only renames a file.

        With `merges`, all of `source` is merged into `target`. With `heading` and `new_heading`,
        the heading is renamed, and `target` must be `source`. With only `heading`, that section
        moves to `target`. With none of the three, return None. Raise for any other combination.
        """
        scanner, path, to = self._near.scanner, source.path, target.path
        if merges and (heading, new_heading) != (None, None):
            raise InputError("merge takes two whole notes; a section is moved without it")
        if new_heading is not None and (heading is None or target is not source):
            raise InputError("a heading is renamed within its note; move the section first")
        if merges:
            if target.data is None:
                raise note_not_found(to)
            self._require_still_hidden({path: to})
            rules = load_merge_settings(self._vault.root).fields
            return lambda files: move_note_into(files, scanner, path, to, rules, time.time())
        if heading is None:
            return None
        if new_heading is None:
            return lambda files: move_section(files, scanner, path, heading, to)
        return lambda files: rename_heading(files, scanner, path, heading, new_heading)

    def _move_folder(self, move: MoveOperation, number: int) -> None:
        """Move a folder's notes and attachments in a proposal's in-memory files, and repair links.

        If the destination folder exists, the folder goes inside it. Raise if there is nothing to
        move, or something would be overwritten. Files that a proposal may not touch, such as those
        hidden from agents, silently stay behind. `number` is the position of `move` among the
        proposal's operations.
        """
        old, new = (nfc(vault_path(given)) for given in (move.source, move.to))
        if move.merge or move.base_state_id:
            raise InputError("merge and base_state_id are for a note, and not for a folder")
        near = self._near
        is_vacated = any(path.startswith(f"{new}/") for path in self._files.at)
        # Use the index: the disk would reveal a folder that holds only closed files.
        if self._files_in(new) or (self._index.below(new) and not is_vacated):
            new = f"{new}/{basename(old)}"
        if not (renames := folder_renames(self._files_in(old), old, new)):
            raise NotFoundError(f"Folder not found: {old}/")
        if self._files_in(new):
            raise ConflictError(f"'{new}' is in the way, and nothing is overwritten")
        for path in (*renames, *renames.values()):
            self._files.open(path)
        self._require_still_hidden(renames)
        place = folder_move(self._index, old, new, renames)
        for path in renames:
            record_folder_move(self._files.at[path], old, new, place)

        def plan(files: Snapshot) -> VaultChange:
            """Return the change to `files` that moves a folder and repairs the links into it.

            Raise if a new path is taken or invalid.
            """
            require_new_names(files.versions, renames)
            return move_files(files, near.scanner, renames, place)

        keys = folder_keys([basename(old)])
        change = self._planned(plan, {*renames, *renames.values()}, renames, keys)
        self._apply(change, dict.fromkeys([*change.renames.values(), *change.files], (number,)))

    def _require_still_hidden(self, renames: Mapping[str, str]) -> None:
        """Raise if `renames` (old path to new) would expose an ignored or agent-hidden file.

        That happens if the rule that hides the old path, from git or from agents, does not cover
        the new path.
        """
        root = self._vault.root
        require_still_hidden(root, as_on_disk(root, VaultChange(renames=renames)).renames)

    def _files_in(self, folder: str) -> list[str]:
        """Return the sorted paths of the notes and attachments below `folder`.

        Files that the proposal's operations have so far created, moved or deleted are taken into
        account.
        """
        kinds = self._index.below(folder).items()
        paths = {
            p for p, kind in kinds if kind == "note" or (kind == "other" and is_linked_file(p))
        }
        paths |= {path for path in self._files.at if path.startswith(f"{folder}/")}
        return sorted(
            p for p in paths if p not in self._files.at or self._files.at[p].data is not None
        )

    def finish(self) -> None:
        """Apply the queued moves of files and text to a proposal's in-memory files."""
        waiting, self._queued = [*dict.fromkeys(self._queued.values())], {}
        for _, batch in groupby(waiting, key=lambda move: move.plan is None):
            self._move_in_halves([*batch])

    def _move_in_halves(self, batch: list[QueuedMove]) -> None:
        """Apply a proposal's queued moves of files or text, in one pass if possible.

        If that fails, or the moves affect each other, split `batch` in two and try each half
        likewise. If a single move fails, raise an error that gives its operation's number.
        """
        try:
            if not batch[0].plan:
                return self._rename(batch)
            if are_independent(batch, self._files.contents(), self._near):
                return self._move_text(batch)
        except NotetreeError as error:
            if len(batch) == 1:
                raise operation_error(error, batch[0].number, "move") from None
        self._move_in_halves(batch[: len(batch) // 2])
        return self._move_in_halves(batch[len(batch) // 2 :])

    def _rename(self, batch: list[QueuedMove]) -> None:
        """Rename the files of `batch` in memory in one pass, and repair the links to them."""
        renames = {move.old: move.new for move in batch}

        def plan(files: Snapshot) -> VaultChange:
            """Return the change to `files` that makes the queued renames and repairs links.

            Raise if a new path is taken or invalid.
            """
            require_new_names(files.versions, renames)
            return move_files(files, self._near.scanner, renames)

        change = self._planned(plan, {*renames, *renames.values()}, renames)
        self._apply(change, causes_of(change, batch, self._files.contents(), self._near))

    def _move_text(self, batch: list[QueuedMove]) -> None:
        """Apply section moves, heading renames and note merges in one pass, and repair links."""
        near, ends = self._near, {path for move in batch for path in (move.old, move.new)}
        files = self._around(ends, {}, ())
        moves = [move.plan(files) for move in batch if move.plan]
        merged = {path: goal for move in moves for path, goal in move.merged.items()}
        change = self._planned(
            lambda snapshot: move_text(snapshot, near.scanner, *moves), {*ends}, merged
        )
        # Only a renamed heading or a merged note gives links a heading that they did not have.
        for path in {move.new for move in batch if move.old == move.new or move.old in merged}:
            require_heading_stays_encrypted(self._vault.root, change, path)
        self._apply(change, causes_of(change, batch, self._files.contents(), near))
        for path in ends:
            self._files.at[path].is_stamped = True
        before, after = map(near.scanner.index, (files, ChangedSnapshot(files, change)))
        for move in moves:
            record_text_move(self._files.at, move, before, after)

    def _planned(
        self,
        plan: Callable[[Snapshot], VaultChange],
        touched: set[str],
        leaving: Iterable[str],
        folders: Collection[str] = (),
    ) -> VaultChange:
        """Call `plan` with a snapshot of the files that a move affects, and return its change.

        The snapshot has the `touched` files, the files that they link to or are linked from, and
        the notes that link into `folders` or to the vacated paths, `leaving`. Repairing a link can
        change a heading, and so break more links. So each repaired note is added to `touched`, and
        `plan` is called again, until it changes no further file.
        """
        gone = dict.fromkeys(leaving)
        while more := (change := plan(self._around(touched, gone, folders))).files.keys() - touched:
            touched |= {self._files.open(path).path for path in sorted(more)}
        return change

    def _apply(self, change: VaultChange, causes: Mapping[str, Iterable[int]]) -> None:
        """Apply the renames and edits of `change` to the in-memory files of a proposal being built.

        `causes` maps each file's new path to the numbers of the proposal's move operations that
        changed it. Each file's `moves` records those numbers, and where in the file they made
        changes.
        """
        self.flows += change.flows()
        for old, new in change.renames.items():
            self._files.at[new] = self._files.at[old]
            self._files.at[new].path = new
            self._files.add(DraftFile(None, old, None, None))
        for path, numbers in sorted(causes.items()):
            file = self._files.at[path]
            data = change.files[path].after if path in change.files else file.data
            if data != file.data or path != change.old_path(path):
                is_edited = data != file.data and is_note_path(path)
                places = changed_places(file.data, data) if is_edited else []
                file.moves |= dict.fromkeys(map(str, sorted(numbers)), places)
                file.data = data

    def _around(self, touched: set[str], leaving: Contents, folders: Collection[str]) -> Snapshot:
        """Return a snapshot of just the files that are needed to repair links after a move.

        It has these files, as the proposal's earlier operations left them:
        - The `touched` files, and the files that they link to or are linked from.
        - The notes that link into `folders`, or to the paths that the move vacates, `leaving`.
        """
        near, contents = self._near, {path: self._files.at[path].data for path in touched}
        on_disk = near.around(contents, leaving).files | self._index.linking(folders)
        keys = [near.keys(path, data) for path, data in contents.items()]
        names = set[str]().union(*(found.names for found in keys))
        named = names.union(*(found.links for found in keys))
        for path, file in self._files.at.items():
            file_keys = near.keys(path, file.data)
            is_near = not (file_keys.names.isdisjoint(named) and file_keys.links.isdisjoint(names))
            if path in on_disk or is_near or folders:
                contents[path] = file.data
        return near.snapshot(on_disk, contents)


def _target_of(source: str, move: MoveOperation) -> tuple[str, str | None]:
    """Return the path to which `move` takes the file `source`, and the new heading or None.

    A target `#New` means the same note, and `folder/` keeps the file's name. Raise if a note would
    stop being a note, or an attachment would change its extension.
    """
    given, heading = (source, move.to[1:]) if move.to.startswith("#") else split_heading(move.to)
    if given.endswith("/") and not move.merge and split_heading(move.source)[1] is None:
        given += basename(source)
    if is_note_path(source) and not is_note_path(given):
        raise invalid_path("give the whole path of a note, with .md")
    if not is_note_path(source) and splitext(given)[1] != splitext(source)[1]:
        raise invalid_path("an attachment keeps its extension")
    return nfc(vault_path(given)), heading


def split_heading(name: str) -> tuple[str, str | None]:
    """Split `A.md#Heading` into the path and the heading, which is None if there is none.

    The split is at the first `#` that directly follows a note's extension. So `C#.md` and `A#B`
    have no heading.
    """
    found = _SECTION.fullmatch(name)
    return (found[1], found[2]) if found else (name, None)
