"""Apply the operations of a change set in memory, to get each file's base and proposed text."""

from collections.abc import Sequence
from contextlib import suppress
from posixpath import basename
from unicodedata import normalize

from notetree.editing.note import proposed_text, with_provenance_of
from notetree.errors import InputError, NotetreeError
from notetree.limits import check_note_size
from notetree.markdown.embedded import runs_code
from notetree.markdown.parse import is_note_path, parse_note
from notetree.paths import invalid_path, moved_path, vault_path
from notetree.records.frontmatter import split_frontmatter
from notetree.records.javascript import json_of
from notetree.records.rules import member_name, set_members
from notetree.records.values import NULL
from notetree.text.encoding import BOM, decode_note, encoded, encoding_of
from notetree.text.lines import line_endings, usual_ending, with_lf
from notetree.text.words import nfc
from notetree_bridge.proposals.appends import Appender
from notetree_bridge.proposals.attaching import attach
from notetree_bridge.proposals.base_texts import ProposalBases
from notetree_bridge.proposals.code_notes import RUNS_CODE
from notetree_bridge.proposals.draft_files import (
    MOST_BYTES,
    DraftFile,
    DraftFiles,
    open_for_proposal,
    operation_error,
    too_large,
)
from notetree_bridge.proposals.moving import Mover, split_heading
from notetree_bridge.proposals.wire import (
    MOST_FILES,
    AppendOperation,
    AttachOperation,
    MoveOperation,
    NoteOperation,
    Operation,
    ReplaceOperation,
    WriteOperation,
)
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.store.records import FileEdit
from notetree_plugin.disk.vault import is_linked_file, note_not_found


class ChangeSet:
    """Applies a new proposal's operations to files in memory, and returns the resulting edits."""

    def __init__(self, index: VaultIndex, bases: ProposalBases, appender: Appender) -> None:
        self._vault, self._bases, self._files = index.vault, bases, DraftFiles(index.vault, bases)
        self._index, self.mover, self._appender = index, Mover(index, self._files), appender

    def apply_alone(self, write: WriteOperation) -> tuple[FileEdit]:
        """Return the one edit of a proposal that was sent as a single note's body and frontmatter.

        Unlike in a proposal that is a list of operations, `write` may name a symlink, and may
        change nothing.
        """
        path, real, data = open_for_proposal(self._vault, write.path)
        # It may be a symlink with another suffix.
        if runs_code(real.name):
            raise invalid_path(RUNS_CODE)
        self._register_bases([write])
        data = self._bases.as_read(path, data)
        self._check_base(file := DraftFile(None if data is None else path, path, data, data), write)
        text = proposed_text(decode_note(file.data or b""), write.body, write.frontmatter or {})
        parse_note(text)
        self._put(file, text)
        return (file.edit(),)

    def apply_all(self, operations: list[Operation], *, keeps_noops: bool) -> tuple[FileEdit, ...]:
        """Apply a proposal's `operations` in memory, and return an edit for each changed file.

        Edits that only repair links come last. With `keeps_noops`, a note that was written but is
        unchanged gets an edit too. Raise if there are no edits, or too many.
        """
        self._register_bases(operations)
        for number, operation in enumerate(operations, 1):
            try:
                self._apply(operation, number)
            except NotetreeError as error:
                # Make the queued moves, so that an error in an earlier operation is reported first.
                self.mover.finish()
                raise operation_error(error, number, operation.op) from None
        self.mover.finish()
        edits = [
            file.edit()
            for file in self._files.all
            # A note into which an empty one was merged is unchanged, but has a redirect.
            if file.is_changed
            or ((keeps_noops or file.redirects) and file.is_stamped and file.data is not None)
        ]
        if not edits:
            raise InputError("these operations change nothing")
        if len(edits) > MOST_FILES or sum(len(edit.proposed or b"") for edit in edits) > MOST_BYTES:
            raise too_large()
        return tuple(sorted(edits, key=lambda edit: edit.is_repair))

    def _apply(self, operation: Operation, number: int) -> None:
        """Apply one of a proposal's operations in memory, or queue it if it is a move.

        `number` is its position in the proposal, counted from 1.
        """
        if isinstance(operation, MoveOperation):
            self.mover.add(operation, number, lambda file: self._check_base(file, operation))
            return
        if isinstance(operation, AttachOperation):
            self.mover.finish()
            attach(self._files, operation)
            return
        if is_linked_file(path := vault_path(operation.path)):
            raise invalid_path(
                "it is no note. A set can move such a file, but not change or delete it"
            )
        if not is_note_path(path):
            raise invalid_path(
                "this operation is only for notes; name a whole one, with its extension"
            )
        self.mover.finish()
        self._check_base(file := self._files.open(operation.path), operation)
        if isinstance(operation, WriteOperation):
            self._write(file, operation)
        elif isinstance(operation, AppendOperation):
            self._put(file, self._appender.text_after(operation, file))
        elif file.data is None:
            raise note_not_found(file.path)
        elif isinstance(operation, ReplaceOperation):
            self._put(file, _replaced(decode_note(file.data), operation.old, operation.new))
        else:
            file.data = None

    def _register_bases(self, operations: Sequence[Operation]) -> None:
        """Record which version of each note the proposer read, according to the `operations`.

        This must be done before any note is opened, since the version may be named only by a later
        operation. A note that the proposal renames is recorded under its original path.
        """
        renames: list[tuple[str, str]] = []
        for operation in operations:
            if isinstance(operation, AttachOperation):
                continue
            given = (
                split_heading(operation.source)[0]
                if isinstance(operation, MoveOperation)
                else operation.path
            )
            # A faulty path is reported when its operation is applied.
            with suppress(InputError):
                path = nfc(vault_path(given))
                if state := (operation.base_state_id or "").strip():
                    self._bases.expect(_original_path(path, renames), state)
                elif isinstance(operation, WriteOperation) and operation.body is not None:
                    self._bases.expect_body(_original_path(path, renames), operation.body)
                if (
                    isinstance(operation, MoveOperation)
                    and given == operation.source
                    and not operation.merge
                ):
                    renames.append((path, self._new_name(path, operation)))

    def _new_name(self, path: str, move: MoveOperation) -> str:
        """Return the path that `move` gives to the file or folder at `path`.

        That is normally `move.to`. But a file goes inside `move.to` if that ends in `/`, and a
        folder goes inside it if it is an existing folder.
        """
        if move.source.endswith("/"):
            is_into = bool(self._index.below(nfc(vault_path(move.to))))
        else:
            is_into = move.to.endswith("/")
        return nfc(vault_path(f"{move.to.rstrip('/')}/{basename(path)}" if is_into else move.to))

    def _check_base(self, file: DraftFile, operation: NoteOperation) -> None:
        """Check that the proposer read the version of `file` that the proposal is applied to.

        `operation.base_state_id` names the version that was read. A mismatch marks the proposal as
        outdated. Without that id, do nothing.
        """
        if state := (operation.base_state_id or "").strip():
            self._bases.check(state, file.base)

    def _write(self, file: DraftFile, operation: WriteOperation) -> None:
        """Apply a proposal's "write" `operation` to the note `file`, in memory.

        It may replace the body, set frontmatter fields, and add to or remove from lists such as
        `tags`. Raise if it does none of these, or only edits lists of a note that does not exist.
        """
        changes = (operation.frontmatter, operation.add, operation.remove)
        if operation.body is None and not any(changes):
            raise InputError("give a body, frontmatter, add or remove")
        # A mistyped path must not become a note that has nothing but a tag.
        if file.data is None and operation.body is None and not operation.frontmatter:
            raise note_not_found(file.path)
        old = decode_note(file.data or b"")
        text = proposed_text(old, operation.body, operation.frontmatter or {})
        if operation.body is not None:
            self._bases.check_frontmatter(
                file.old_path, old, proposed_text(old, operation.body, {})
            )
        added, removed = operation.add or {}, operation.remove or {}
        for key in {**added, **removed}:
            text = _with_members(text, key, added.get(key, []), removed.get(key, []))
        self._put(file, text)

    def _put(self, file: DraftFile, text: str) -> None:
        """Set the proposed text of `file` in memory, keeping its encoding. Raise if it is too long.

        The file is marked to get provenance fields: frontmatter that says where a change came from.
        """
        data = encoded(text, encoding_of(file.data or b""))
        check_note_size(len(data))
        file.data, file.is_stamped = data, True


def _original_path(path: str, renames: Sequence[tuple[str, str]]) -> str:
    """Return the path that the file at `path` had before `renames`, which are (old, new) pairs."""
    for old, new in reversed(renames):
        path = moved_path(path, new, old)
    return path


def _replaced(text: str, old: str, new: str) -> str:
    """Return the note `text` with `old` replaced by `new`. Raise unless `old` occurs exactly once.

    `old` is found even with other line endings or in another Unicode form. The note keeps its line
    endings, and the frontmatter fields that say who proposed and approved it.
    """
    if len(line_endings(text)) == 1 or old not in text:
        old, new = (with_lf(spelling).replace("\n", usual_ending(text)) for spelling in (old, new))
    old = next(
        (spelling for spelling in (old, nfc(old), normalize("NFD", old)) if spelling in text), old
    )
    if (start := text.find(old)) < 0:
        raise InputError("the note does not have the old text; copy it exactly as it stands")
    if text.find(old, start + 1) >= 0:
        raise InputError("the note has the old text more than once; give more of what is near it")
    return with_provenance_of(text, text[:start] + new + text[start + len(old) :])


def _with_members(text: str, key: str, added: list[str], removed: list[str]) -> str:
    """Return the note `text` with names added to and removed from the frontmatter list `key`.

    `key` matches ignoring letter case, and a name that is already there is not added again. Raise
    `InputError` if the field is not a list of names.
    """
    values = split_frontmatter(text.removeprefix(BOM))[0].values
    # `Tags` is the field `tags`, so it must not get a second one.
    if key not in values:
        key = next((name for name in values if name.lower() == key.lower()), key)
    value = values.get(key, NULL)
    if (had := set_members(value)) is None:
        raise InputError(f"the field '{key}' is no list of names")
    gone, known = ({member_name(key, member) for member in members} for members in (removed, had))
    new = {member_name(key, member): member.strip() for member in added if member.strip()}
    if not (gone & known or new.keys() - known):
        return text
    # Members of a list keep their types, so that their spelling stays.
    is_listed = isinstance(value, list) and len(value) == len(had)
    typed = [json_of(member) for member in value] if isinstance(value, list) and is_listed else had
    kept = [
        name if isinstance(member, list) else member
        for member, name in zip(typed, had, strict=True)
        if member_name(key, name) not in gone
    ]
    return proposed_text(text, None, {key: kept + [new[name] for name in new if name not in known]})
