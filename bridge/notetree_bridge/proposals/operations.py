"""Apply the operations of a change set in memory, to get each file's base and proposed text."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path
from posixpath import basename, splitext
from unicodedata import normalize

from notetree.contracts.source import names_state
from notetree.editing.proposed import with_provenance_of, written
from notetree.errors import (
    ConflictError,
    InputError,
    LimitError,
    NotetreeError,
    NotFoundError,
    UsageError,
)
from notetree.limits import check_note_size
from notetree.markdown.embedded import runs_code
from notetree.markdown.parse import NOTE_SUFFIXES, is_note_path, parse_note
from notetree.paths import invalid_path, vault_path
from notetree.records.frontmatter import split_frontmatter
from notetree.records.javascript import json_of
from notetree.records.rules import member_name, set_members
from notetree.records.values import NULL
from notetree.text.encoding import BOM, decode_note, encoded, encoding_of
from notetree.text.lines import line_endings, printable, usual_ending, with_lf
from notetree.text.words import nfc
from notetree.vault.change import Change, ChangedSnapshot
from notetree.vault.rearrange import (
    TextMove,
    folder_renames,
    merge_notes,
    move_files,
    move_section,
    move_text,
    rename_heading,
    require_new_names,
)
from notetree.vault.snapshot import Snapshot
from notetree_bridge.errors import ApiError, as_api_error
from notetree_bridge.proposals.code_notes import RUNS_CODE
from notetree_bridge.proposals.earlier import FindState, as_it_was_read
from notetree_bridge.proposals.renames import Move, are_independent, causes_of, folder_move
from notetree_bridge.proposals.wire import (
    MOST_FILES,
    MoveOperation,
    Operation,
    ReplaceOperation,
    WriteOperation,
)
from notetree_bridge.search.index import VaultIndex, folder_keys
from notetree_bridge.search.neighbourhood import Contents, Neighbourhood, is_settings_path
from notetree_bridge.store.records import FileEdit
from notetree_plugin.disk.vault import Vault, as_on_disk, is_linked_file, note_not_found, on_disk
from notetree_plugin.history.approval_logs import is_log_path
from notetree_plugin.journal.folders import require_still_hidden
from notetree_plugin.settings.merging import load_merge_settings

_MOST_BYTES = 64 * 1024 * 1024
_SECTION = re.compile(f"(?is)(.*?(?:{'|'.join(map(re.escape, NOTE_SUFFIXES))}))#(.*)")


def open_for_proposal(vault: Vault, given: str) -> tuple[str, Path, bytes | None]:
    """Return a clean path, its file and its bytes, or raise if a proposal may not name it."""
    path = nfc(vault_path(given))
    file, data = vault.read_for_writing(path)
    if is_log_path(path) or is_log_path(file.relative_to(vault.root).as_posix()):
        raise invalid_path("approvals/ holds the approval logs, which only the server writes")
    if path != printable(path).strip() or "\t" in path:
        raise invalid_path("it holds a control character, or starts or ends with a space")
    return path, file, data


def open_for_change_set(vault: Vault, path: str) -> bytes | None:
    """Return the bytes at a clean path, or raise if a change set may not name it."""
    _, real, data = open_for_proposal(vault.for_path(path), path)
    if is_settings_path(path):
        raise invalid_path("config/ holds the vault's settings")
    if nfc(real.relative_to(vault.root).as_posix()) != path:
        raise invalid_path("it is a symlink or lies behind one; name the file itself")
    return data


@dataclass(slots=True, eq=False)
class _File:
    """One file, followed through the operations. Without `data` it is deleted, or not yet made."""

    old_path: str | None
    path: str
    base: bytes | None
    data: bytes | None
    is_stamped: bool = False
    moves: dict[str, list[list[str] | str]] = field(default_factory=dict)
    redirects: dict[str, str] = field(default_factory=dict)

    @property
    def is_changed(self) -> bool:
        return self.data != self.base or (self.data is not None and self.path != self.old_path)

    def edit(self) -> FileEdit:
        path = None if self.data is None else self.path
        is_stamped = self.is_stamped and self.data is not None
        return FileEdit(
            self.old_path, path, self.base, self.data, is_stamped, self.moves, self.redirects
        )


class ChangeSet:
    def __init__(self, index: VaultIndex, find: FindState) -> None:
        self._index, self._vault, self._find = index, index.vault, find
        self._files: list[_File] = []
        self._at: dict[str, _File] = {}
        self._bytes_read = 0
        # Consecutive moves wait here, to be made in one pass. Each is under its old and new path.
        self._waiting: dict[str, Move] = {}
        # The path of each note whose state was named, and whether the id fitted.
        self.named_bases: dict[str, bool] = {}
        # Each pair of paths between which a move took text, as (from, to).
        self.flows: list[tuple[str, str]] = []

    def apply_alone(self, write: WriteOperation) -> tuple[FileEdit]:
        """Return the edit of a write that is all of its proposal.

        As on the Hub, it may name any note that can be read, and it may change nothing.
        """
        path, real, data = open_for_proposal(self._vault, write.path)
        # It may be a symlink with another suffix.
        if runs_code(real.name):
            raise invalid_path(RUNS_CODE)
        self._take_base(file := _File(None if data is None else path, path, data, data), write)
        text = written(decode_note(file.data or b""), write.body, write.frontmatter or {})
        parse_note(text)
        self._put(file, text)
        return (file.edit(),)

    def apply_all(self, operations: list[Operation], *, keeps_idle: bool) -> tuple[FileEdit, ...]:
        """Return the edits of the files that the operations name, and then the repairs."""
        for number, operation in enumerate(operations, 1):
            try:
                self._apply(operation, number)
            except NotetreeError as error:
                # An earlier operation's fault is told first.
                self._move_waiting()
                raise _refusal(error, number, operation.op) from None
        self._move_waiting()
        edits = [
            file.edit()
            for file in self._files
            # A note into which an empty one was merged is unchanged, but has a redirect.
            if file.is_changed
            or ((keeps_idle or file.redirects) and file.is_stamped and file.data is not None)
        ]
        if not edits:
            raise InputError("these operations change nothing")
        if len(edits) > MOST_FILES or sum(len(one.proposed or b"") for one in edits) > _MOST_BYTES:
            raise _too_large()
        return tuple(sorted(edits, key=lambda edit: edit.is_repair))

    def _apply(self, operation: Operation, number: int) -> None:
        move = operation if isinstance(operation, MoveOperation) else None
        name = operation.source if isinstance(operation, MoveOperation) else operation.path
        given, heading = _split(name) if move else (name, None)
        if move and given.endswith("/"):
            self._move_waiting()
            self._move_folder(move, number)
            return
        if not (is_note_path(path := nfc(vault_path(given))) or (move and is_linked_file(path))):
            what = "a folder with a slash at its end, or a file" if move else "a whole note"
            raise invalid_path(f"name {what} with its extension")
        new, new_heading = _goal_of(path, move) if move else ("", None)
        if not (move and self._waiting.keys().isdisjoint([path, new])):
            self._move_waiting()
        self._take_base(file := self._open(given), operation)
        if isinstance(operation, WriteOperation):
            self._write(file, operation)
        elif file.data is None:
            raise note_not_found(file.path)
        elif isinstance(operation, ReplaceOperation):
            self._put(file, _replaced(decode_note(file.data), operation.old, operation.new))
        elif move:
            plan = self._text_plan(file, self._open(new), heading, new_heading, move.merge)
            self._waiting[path] = self._waiting[new] = Move(path, new, number, plan)
        else:
            file.data = None

    def _take_base(self, file: _File, operation: Operation) -> None:
        """Check an operation's `base_state_id`.

        If a new body was written for an older state of the note, that state becomes its base.
        """
        if state := (operation.base_state_id or "").strip():
            fits = names_state(state, None if file.base is None else decode_note(file.base))
            self.named_bases[file.path] = fits and self.named_bases.get(file.path, True)
            is_body = isinstance(operation, WriteOperation) and operation.body is not None
            if is_body and not (fits or file.is_changed):
                file.base = file.data = as_it_was_read(self._find, file.path, state, file.base)
                file.old_path = None if file.base is None else file.path

    def _open(self, given: str) -> _File:
        if (path := nfc(vault_path(given))) not in self._at:
            data = open_for_change_set(self._vault, path)
            self._bytes_read += len(data or b"")
            if self._bytes_read > _MOST_BYTES or len(self._files) > 2 * MOST_FILES:
                raise _too_large()
            self._add(_File(None if data is None else path, path, data, data))
        return self._at[path]

    def _add(self, file: _File) -> None:
        self._files.append(file)
        self._at[file.path] = file

    def _write(self, file: _File, operation: WriteOperation) -> None:
        changes = (operation.frontmatter, operation.add, operation.remove)
        if operation.body is None and not any(changes):
            raise InputError("give a body, frontmatter, add or remove")
        # A mistyped path must not become a note that has nothing but a tag.
        if file.data is None and operation.body is None and not operation.frontmatter:
            raise note_not_found(file.path)
        text = written(decode_note(file.data or b""), operation.body, operation.frontmatter or {})
        added, removed = operation.add or {}, operation.remove or {}
        for key in {**added, **removed}:
            text = _with_members(text, key, added.get(key, []), removed.get(key, []))
        self._put(file, text)

    def _put(self, file: _File, text: str) -> None:
        data = encoded(text, encoding_of(file.data or b""))
        check_note_size(len(data))
        file.data, file.is_stamped = data, True

    @cached_property
    def _near(self) -> Neighbourhood:
        return Neighbourhood(self._index)

    def _text_plan(
        self, source: _File, target: _File, heading: str | None, new: str | None, merges: bool
    ) -> Callable[[Snapshot], TextMove] | None:
        """Return how to merge two notes, move a section or rename a heading. None for a file."""
        scanner, path, to = self._near.scanner, source.path, target.path
        if merges and (heading, new) != (None, None):
            raise InputError("merge takes two whole notes; a section is moved without it")
        if new is not None and (heading is None or target is not source):
            raise InputError("a heading is renamed within its note; move the section first")
        if merges:
            if target.data is None:
                raise note_not_found(to)
            self._require_still_hidden({path: to})
            rules = load_merge_settings(self._vault.root).fields
            return lambda files: merge_notes(files, scanner, path, to, rules)
        if heading is None:
            return None
        if new is None:
            return lambda files: move_section(files, scanner, path, heading, to)
        return lambda files: rename_heading(files, scanner, path, heading, new)

    def _move_folder(self, move: MoveOperation, number: int) -> None:
        """Move those files of a folder that a change set may name, and never mention the others."""
        old, new = (nfc(vault_path(one)) for one in (move.source, move.to))
        if move.merge or move.base_state_id:
            raise InputError("merge and base_state_id are for a note, and not for a folder")
        near, root, holds = self._near, self._vault.root, self._vault.scope.holds
        is_vacated = any(path.startswith(f"{new}/") for path in self._at)
        is_there = holds(new) and not is_vacated and os.path.isdir(on_disk(root, new))  # noqa: PTH112 - never raises
        if self._files_in(new) or (is_there and new.casefold() != old.casefold()):
            new = f"{new}/{basename(old)}"
        if not (renames := folder_renames(self._files_in(old), old, new)):
            raise NotFoundError(f"Folder not found: {old}/")
        if self._files_in(new):
            raise ConflictError(f"'{new}' is in the way, and nothing is overwritten")
        for path in (*renames, *renames.values()):
            self._open(path)
        self._require_still_hidden(renames)
        place = folder_move(self._index, old, new, renames)
        for file in map(self._at.__getitem__, renames):
            # An earlier move of a folder around this file now ends at the new place.
            file.redirects |= {k: place(v) for k, v in file.redirects.items() if k[-1] == "/"}
            file.redirects.setdefault(f"{old}/", new)

        def plan(files: Snapshot) -> Change:
            require_new_names(files.versions, renames)
            return move_files(files, near.scanner, renames, place)

        keys = folder_keys([basename(old)])
        change = self._planned(plan, {*renames, *renames.values()}, renames, keys)
        self._take(change, dict.fromkeys([*change.renames.values(), *change.files], (number,)))

    def _require_still_hidden(self, renames: Mapping[str, str]) -> None:
        root = self._vault.root
        require_still_hidden(root, as_on_disk(root, Change(renames=renames)).renames)

    def _files_in(self, folder: str) -> list[str]:
        """Return the notes and attachments in a folder, as the operations so far have left it."""
        kinds = self._index.below(folder).items()
        paths = {
            p for p, kind in kinds if kind == "note" or (kind == "other" and is_linked_file(p))
        }
        paths |= {path for path in self._at if path.startswith(f"{folder}/")}
        return sorted(p for p in paths if p not in self._at or self._at[p].data is not None)

    def _move_waiting(self) -> None:
        waiting, self._waiting = [*dict.fromkeys(self._waiting.values())], {}
        for _, batch in groupby(waiting, key=lambda one: one.plan is None):
            self._move_in_halves([*batch])

    def _move_in_halves(self, batch: list[Move]) -> None:
        """Make moves in one pass. If they fail or depend on each other, try each half by itself."""
        try:
            if not batch[0].plan:
                return self._rename(batch)
            if are_independent(batch, self._contents(), self._near):
                return self._move_text(batch)
        except NotetreeError as error:
            if len(batch) == 1:
                raise _refusal(error, batch[0].number, "move") from None
        self._move_in_halves(batch[: len(batch) // 2])
        return self._move_in_halves(batch[len(batch) // 2 :])

    def _rename(self, batch: list[Move]) -> None:
        renames = {one.old: one.new for one in batch}

        def plan(files: Snapshot) -> Change:
            require_new_names(files.versions, renames)
            return move_files(files, self._near.scanner, renames)

        change = self._planned(plan, {*renames, *renames.values()}, renames)
        self._take(change, causes_of(change, batch, self._contents(), self._near))

    def _move_text(self, batch: list[Move]) -> None:
        near, ends = self._near, {path for one in batch for path in (one.old, one.new)}
        files = self._around(ends, {}, ())
        moves = [one.plan(files) for one in batch if one.plan]
        merged = {path: goal for move in moves for path, goal in move.merged.items()}
        change = self._planned(lambda some: move_text(some, near.scanner, *moves), {*ends}, merged)
        self._take(change, causes_of(change, batch, self._contents(), near))
        for path in ends:
            self._at[path].is_stamped = True
        after = near.scanner.index(ChangedSnapshot(files, change))
        for path, (to, line) in merged.items():
            source, target = self._at[path], self._at[to]
            tops = (one.name for one in after.anchors(to) if one.level and one.line == line)
            target.redirects |= {k: v for k, v in source.redirects.items() if k[-1] != "/"}
            target.redirects[source.old_path or path] = next(tops, "")

    def _contents(self) -> Contents:
        return {path: file.data for path, file in self._at.items()}

    def _planned(
        self,
        plan: Callable[[Snapshot], Change],
        touched: set[str],
        leaving: Iterable[str],
        folders: Collection[str] = (),
    ) -> Change:
        """Run `plan` on the `touched` files, their neighbours, and those that link to `folders`.

        A repair can change a heading, so it is run again with the notes that it repaired.
        """
        gone = dict.fromkeys(leaving)
        while more := (change := plan(self._around(touched, gone, folders))).files.keys() - touched:
            touched |= {self._open(path).path for path in sorted(more)}
        return change

    def _take(self, change: Change, causes: Mapping[str, Iterable[int]]) -> None:
        """Make a planned change, and record in each file the operations that are its `causes`."""
        self.flows += change.flows()
        for old, new in change.renames.items():
            self._at[new] = self._at[old]
            self._at[new].path = new
            self._add(_File(None, old, None, None))
        for path, numbers in sorted(causes.items()):
            file = self._at[path]
            data = change.files[path].after if path in change.files else file.data
            if data != file.data or path != change.old_path(path):
                is_edited = data != file.data and is_note_path(path)
                places = changed_places(file.data, data) if is_edited else []
                file.moves |= dict.fromkeys(map(str, sorted(numbers)), places)
                file.data = data

    def _around(self, touched: set[str], leaving: Contents, folders: Collection[str]) -> Snapshot:
        """Return the neighbourhood of these files, as the operations so far have left it."""
        near, contents = self._near, {path: self._at[path].data for path in touched}
        on_disk = near.around(contents, leaving).files | self._index.linking(folders)
        keys = [near.keys(path, data) for path, data in contents.items()]
        names = set[str]().union(*(one.names for one in keys))
        named = names.union(*(one.links for one in keys))
        for path, file in self._at.items():
            own = near.keys(path, file.data)
            is_near = not (own.names.isdisjoint(named) and own.links.isdisjoint(names))
            if path in on_disk or is_near or folders:
                contents[path] = file.data
        return near.snapshot(on_disk, contents)


def _goal_of(source: str, move: MoveOperation) -> tuple[str, str | None]:
    """Return the clean path that a move goes to and any new heading, or refuse another kind."""
    given, heading = (source, move.to[1:]) if move.to.startswith("#") else _split(move.to)
    if given.endswith("/") and not move.merge and _split(move.source)[1] is None:
        given += basename(source)
    if is_note_path(source) and not is_note_path(given):
        raise invalid_path("give the whole path of a note, with .md")
    if not is_note_path(source) and splitext(given)[1] != splitext(source)[1]:
        raise invalid_path("an attachment keeps its extension")
    return nfc(vault_path(given)), heading


def _refusal(error: NotetreeError, number: int, op: str) -> ApiError:
    cause = as_api_error(InputError(str(error)) if isinstance(error, UsageError) else error)
    message = f"operation {number} ({op}): {cause}"
    return ApiError(cause.status, cause.code, message, operation=number)


def _too_large() -> NotetreeError:
    return LimitError(
        f"with its repairs, a set may touch {MOST_FILES:,} files and {_MOST_BYTES >> 20} MiB"
    )


def _split(name: str) -> tuple[str, str | None]:
    """Return a path and the heading after it, if any. The path itself may hold a `#`."""
    found = _SECTION.fullmatch(name)
    return (found[1], found[2]) if found else (name, None)


def _replaced(text: str, old: str, new: str) -> str:
    """Return a note with its one `old` text replaced. It keeps its own line ends."""
    if len(line_endings(text)) == 1 or old not in text:
        old, new = (with_lf(one).replace("\n", usual_ending(text)) for one in (old, new))
    old = next((one for one in (old, nfc(old), normalize("NFD", old)) if one in text), old)
    if (start := text.find(old)) < 0:
        raise InputError("the note does not have the old text; copy it exactly as it stands")
    if text.find(old, start + 1) >= 0:
        raise InputError("the note has the old text more than once; give more of what is near it")
    return with_provenance_of(text, text[:start] + new + text[start + len(old) :])


def _with_members(text: str, key: str, added: list[str], removed: list[str]) -> str:
    values = split_frontmatter(text.removeprefix(BOM))[0].values
    # `Tags` is the field `tags`, so it must not get a second one.
    key = key if key in values else next((one for one in values if one.lower() == key.lower()), key)
    value = values.get(key, NULL)
    if (had := set_members(value)) is None:
        raise InputError(f"the field '{key}' is no list of names")
    gone, known = ({member_name(key, one) for one in some} for some in (removed, had))
    new = {member_name(key, one): one.strip() for one in added if one.strip()}
    if not (gone & known or new.keys() - known):
        return text
    # Members of a list keep their types, so that their spelling stays.
    is_listed = isinstance(value, list) and len(value) == len(had)
    typed = [json_of(one) for one in value] if isinstance(value, list) and is_listed else had
    kept = [
        name if isinstance(one, list) else one
        for one, name in zip(typed, had, strict=True)
        if member_name(key, name) not in gone
    ]
    return written(text, None, {key: kept + [new[name] for name in new if name not in known]})


def changed_places(old: bytes | None, new: bytes | None) -> list[list[str] | str]:
    """Return the heading paths of the sections that differ, and the keys of the fields that do."""
    notes = (parse_note(decode_note(data or b"")) for data in (old, new))
    before, after = (
        Counter[tuple[tuple[str, ...] | str, str]](
            [(one.heading_path, (one.heading_source + one.body).strip()) for one in note.walk()]
            + [(one.key, one.text) for one in note.frontmatter.fields]
        )
        for note in notes
    )
    places = dict.fromkeys(place for place, _ in (before - after) + (after - before))
    return [place if isinstance(place, str) else list(place) for place in places]
