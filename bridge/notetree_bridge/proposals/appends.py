"""Make the appends of a change set: when it is proposed, and anew if the note has changed since.

A merge would take two equal lines of a log for one, and two that start alike for a conflict.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from notetree.editing.appending import appended, locate
from notetree.errors import InputError, NotetreeError
from notetree.markdown.dialects import Dialect
from notetree.markdown.parse import parse_note
from notetree.paths import vault_path
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.text.words import nfc
from notetree_bridge.errors import forbidden
from notetree_bridge.proposals.content import Obstacle
from notetree_bridge.proposals.daily import DailyNote, daily_note
from notetree_bridge.proposals.draft_files import DraftFile, refusal
from notetree_bridge.proposals.wire import (
    DAILY,
    AppendOperation,
    Operation,
    operations_of,
    recorded,
)
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.neighbourhood import Contents
from notetree_bridge.store.records import FileEdit, Proposal


class Appender:
    """Makes the appends of one new proposal."""

    def __init__(self, index: VaultIndex, now: datetime, may_read: bool) -> None:
        self._index, self._now, self._may_read = index, now, may_read
        self._daily: DailyNote | None = None
        # The notes in which an append of a caller who may not read has failed.
        self._failed = set[str]()

    def resolved(self, operations: Sequence[Operation]) -> list[Operation]:
        """Return the operations, with the path of today's note in place of `daily`."""
        found = [*operations]
        for number, one in enumerate(operations):
            if isinstance(one, AppendOperation) and one.path == DAILY:
                try:
                    self._daily = self._daily or daily_note(self._index.vault, self._now)
                except InputError as error:
                    raise refusal(error, number + 1, one.op) from None
                found[number] = one.model_copy(update={"path": self._daily.path})
        if not self._may_read and any(
            len({one["op"] == "append" for one in some}) > 1
            for some in _by_note(recorded(found)).values()
        ):
            raise forbidden("to append to a note and also change it otherwise needs notes:read")
        return found

    def text_after(self, append: AppendOperation, file: DraftFile) -> str:
        """Return the text of a note once `append` is made.

        A refusal tells of the note's text. So for a caller who may not read, the note is left as
        it was, and the reviewer is told when `appended_anew` fails likewise.
        """
        text, dialect = decode_note(file.data or b""), self._index.dialect
        if file.data is None and self._daily and self._daily.path == file.path:
            text = self._daily.template
        if self._may_read:
            return _with_appends(text, file.path, [append], dialect)
        # What is wrong with the text itself can be said.
        _with_appends("", file.path, [append.model_copy(update={"heading": ""})], dialect)
        if file.path not in self._failed:
            try:
                return _with_appends(text, file.path, [append], dialect)
            except InputError:
                self._failed.add(file.path)
        return decode_note(file.base or b"")


def appended_anew(
    proposal: Proposal, edits: Sequence[FileEdit], current: Contents, dialect: Dialect
) -> tuple[list[FileEdit], list[Obstacle]]:
    """Return the edits, with each that only appends made on its note as that is now.

    One that cannot be, as when its heading was renamed, is left to the merge.
    """
    by_note, found, obstacles = _by_note(operations_of(proposal)), [*edits], []
    for number, edit in enumerate(edits):
        named, now = by_note.get(edit.name, []), current.get(edit.name)
        if edit.moves or edit.hindrance or {one["op"] for one in named} != {"append"}:
            continue
        is_unmade = (edit.proposed or b"") == (edit.base or b"")
        # A note that is gone or emptied is in the way, as for any other edit.
        if not is_unmade and (now == edit.base or (edit.base and not now) or now is None):
            continue
        appends = [*map(AppendOperation.model_validate, named)]
        try:
            _require_headings_kept(edit, now, appends)
            text = _with_appends(decode_note(now or b""), edit.name, appends, dialect)
        except NotetreeError as error:
            obstacles += [Obstacle(f"the text cannot be appended: {error}", edit.name)] * is_unmade
            continue
        data, old_path = encoded(text, encoding_of(now or b"")), None if now is None else edit.name
        found[number] = replace(edit, old_path=old_path, base=now, proposed=data)
    return found, obstacles


def _require_headings_kept(
    edit: FileEdit, now: bytes | None, appends: Iterable[AppendOperation]
) -> None:
    """Refuse to make a heading again that the note had when the appends were proposed."""
    old, new = (parse_note(decode_note(data or b""), edit.name) for data in (edit.base, now))
    for heading in {one.heading for one in appends}:
        section, missing = locate(new, heading)
        # An ambiguous heading that a person has since made clear may lead anywhere.
        if edit.proposed != edit.base:
            was, was_missing = locate(old, heading)
            is_other = not was_missing and was.heading_path != section.heading_path
            if len(missing) > len(was_missing) or is_other or heading.endswith("]"):
                raise InputError("its heading has changed since the proposal")


def _with_appends(
    text: str, path: str, appends: Iterable[AppendOperation], dialect: Dialect
) -> str:
    for one in appends:
        text = appended(parse_note(text, path), one.text, one.heading, dialect)
    return text


def _by_note(
    operations: Iterable[Mapping[str, object]],
) -> dict[str, list[Mapping[str, object]]]:
    """Group the operations that have a `path` by that path."""
    found = defaultdict(list)
    for one in operations:
        try:
            found[nfc(vault_path(str(one.get("path", ""))))].append(one)
        except InputError:
            continue
    return found
