"""Apply the operations of a change set in memory, to get each file's base and proposed text."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from posixpath import basename, splitext
from unicodedata import normalize

from notetree.contracts.source import names_state
from notetree.editing.proposed import with_provenance_of, written
from notetree.errors import InputError, LimitError, NotetreeError, UsageError
from notetree.limits import check_note_size
from notetree.markdown.embedded import runs_code
from notetree.markdown.parse import is_note_path, parse_note
from notetree.paths import invalid_path, vault_path
from notetree.records.frontmatter import split_frontmatter
from notetree.records.javascript import json_of
from notetree.records.rules import member_name, set_members
from notetree.records.values import NULL
from notetree.text.encoding import BOM, decode_note, encoded, encoding_of
from notetree.text.lines import line_endings, printable, usual_ending, with_lf
from notetree.text.words import nfc
from notetree.vault.change import Change
from notetree.vault.rearrange import move_file, move_section, rename_heading
from notetree.vault.snapshot import Snapshot
from notetree_bridge.errors import ApiError, as_api_error
from notetree_bridge.proposals.code_notes import RUNS_CODE
from notetree_bridge.proposals.earlier import FindState, as_it_was_read
from notetree_bridge.proposals.wire import (
    MOST_FILES,
    MoveOperation,
    Operation,
    ReplaceOperation,
    WriteOperation,
)
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.neighbourhood import Neighbourhood, is_settings_path
from notetree_bridge.store.records import FileEdit
from notetree_plugin.disk.vault import Vault, is_linked_file, note_not_found
from notetree_plugin.history.approval_logs import is_log_path

_MOST_BYTES = 64 * 1024 * 1024
_SECTION = re.compile(r"(?is)(.*?\.(?:md|markdown|mdx|qmd|rmd))#(.*)")


def open_for_proposal(vault: Vault, given: str) -> tuple[str, Path, bytes | None]:
    """The clean path, its file and its bytes, if a proposal may name it."""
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

    @property
    def is_changed(self) -> bool:
        return self.data != self.base or (self.data is not None and self.path != self.old_path)

    def edit(self) -> FileEdit:
        path = None if self.data is None else self.path
        is_stamped = self.is_stamped and self.data is not None
        return FileEdit(self.old_path, path, self.base, self.data, is_stamped, self.moves)


class ChangeSet:
    def __init__(self, index: VaultIndex, find: FindState) -> None:
        self._index, self._vault, self._find = index, index.vault, find
        self._files: list[_File] = []
        self._at: dict[str, _File] = {}
        self._bytes_read = 0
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
                self._apply(operation, str(number))
            except NotetreeError as error:
                cause = as_api_error(
                    InputError(str(error)) if isinstance(error, UsageError) else error
                )
                message = f"operation {number} ({operation.op}): {cause}"
                raise ApiError(cause.status, cause.code, message, operation=number) from None
        edits = [
            file.edit()
            for file in self._files
            if file.is_changed or (keeps_idle and file.is_stamped and file.data is not None)
        ]
        if not edits:
            raise InputError("these operations change nothing")
        if len(edits) > MOST_FILES or sum(len(one.proposed or b"") for one in edits) > _MOST_BYTES:
            raise _too_large()
        return tuple(sorted(edits, key=lambda edit: edit.is_repair))

    def _apply(self, operation: Operation, number: str) -> None:
        is_move = isinstance(operation, MoveOperation)
        name = operation.source if isinstance(operation, MoveOperation) else operation.path
        given, heading = _split(name) if is_move else (name, None)
        if not (is_note_path(path := vault_path(given)) or (is_move and is_linked_file(path))):
            what = "one note, section or attachment, and no folder" if is_move else "a whole note"
            raise invalid_path(f"name {what}, with its extension")
        self._take_base(file := self._open(given), operation)
        if isinstance(operation, WriteOperation):
            self._write(file, operation)
        elif file.data is None:
            raise note_not_found(file.path)
        elif isinstance(operation, ReplaceOperation):
            self._put(file, _replaced(decode_note(file.data), operation.old, operation.new))
        elif isinstance(operation, MoveOperation):
            self._move(file, heading, operation.to, number)
        else:
            file.data = None

    def _take_base(self, file: _File, operation: Operation) -> None:
        """Check the state that an operation names. A stale body starts from that, if found."""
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

    def _move(self, source: _File, heading: str | None, to: str, number: str) -> None:
        given, new_heading = (source.path, to[1:]) if to.startswith("#") else _split(to)
        if heading is None and given.endswith("/"):
            given += basename(source.path)
        if is_note_path(source.path) and not is_note_path(given):
            raise invalid_path("give the whole path of a note, with .md")
        if not is_note_path(source.path) and splitext(given)[1] != splitext(source.path)[1]:
            raise invalid_path("an attachment keeps its extension")
        target, scanner = self._open(given), self._near.scanner
        if new_heading is not None and (heading is None or target is not source):
            raise InputError("a heading is renamed within its note; move the section first")

        def move(files: Snapshot) -> Change:
            if heading is None:
                return move_file(files, scanner, source.path, target.path)
            if new_heading is None:
                return move_section(files, scanner, source.path, heading, target.path)
            return rename_heading(files, scanner, source.path, heading, new_heading)

        # A repair can change a heading, so the notes that link to the repaired ones count too.
        touched = {source.path, target.path}
        leaving = {source.path: None} if heading is None else {}
        while more := (change := move(self._around(touched, leaving))).files.keys() - touched:
            touched |= {self._open(path).path for path in sorted(more)}
        self.flows += change.flows()
        if change.renames:
            vacated = _File(None, source.path, None, None)
            source.path, source.moves[number] = target.path, []
            self._at[target.path] = source
            self._add(vacated)
        for path, moved in change.files.items():
            if (file := self._at[path]).data != (data := moved.after):
                file.moves[number] = changed_places(file.data, data) if is_note_path(path) else []
                file.data = data
                file.is_stamped |= heading is not None and file in (source, target)

    def _around(self, touched: set[str], leaving: dict[str, None]) -> Snapshot:
        """The neighbourhood of these files, as the operations so far have left it."""
        near, contents = self._near, {path: self._at[path].data for path in touched}
        on_disk = near.around(contents, leaving).files
        keys = [near.keys(path, data) for path, data in contents.items()]
        names = set[str]().union(*(one.names for one in keys))
        named = names.union(*(one.links for one in keys))
        for path, file in self._at.items():
            own = near.keys(path, file.data)
            if path in on_disk or not (own.names.isdisjoint(named) and own.links.isdisjoint(names)):
                contents[path] = file.data
        return near.snapshot(on_disk, contents)


def _too_large() -> NotetreeError:
    return LimitError(
        f"with its repairs, a set may touch {MOST_FILES:,} files and {_MOST_BYTES >> 20} MiB"
    )


def _split(name: str) -> tuple[str, str | None]:
    """A path, and the heading after it. The path itself may hold a `#`."""
    found = _SECTION.fullmatch(name)
    return (found[1], found[2]) if found else (name, None)


def _replaced(text: str, old: str, new: str) -> str:
    """The note keeps its own line ends."""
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
    """The heading paths of the sections that differ, and the keys of the fields that do."""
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
