"""Make the appends of a change set: when it is proposed, and anew if the note has changed since.

A merge would take two equal lines of a log for one, and two that start alike for a conflict.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from notetree.editing.appending import appended, locate
from notetree.errors import InputError, LimitError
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

# Each one reads the whole note again.
_MOST_APPENDS = 20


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
        for some in _by_note(recorded(found)).values():
            if (count := sum(one["op"] == "append" for one in some)) > _MOST_APPENDS:
                raise LimitError(
                    f"a set may append to a note {_MOST_APPENDS} times; put more lines in one text"
                )
            if 0 < count < len(some) and not self._may_read:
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
    proposal: Proposal,
    edits: Sequence[FileEdit],
    current: Contents,
    followed: Mapping[str, str],
    dialect: Dialect,
) -> tuple[list[FileEdit], list[Obstacle]]:
    """Return the edits, with each that only appends made on its note as that is now.

    Where a heading or a note has moved, the edit is left to the merge, which follows such moves.
    The obstacles are for appends that could not be made when they were proposed, and still cannot.
    """
    operations, found, obstacles = operations_of(proposal), [*edits], []
    if any(one["op"] == "move" for one in operations):
        return found, []
    by_note, old_names = _by_note(operations), {new: old for old, new in followed.items()}
    for number, edit in enumerate(edits):
        named, now = by_note.get(old_names.get(edit.name, edit.name), []), current.get(edit.name)
        if edit.hindrance or {one["op"] for one in named} != {"append"}:
            continue
        appends = [*map(AppendOperation.model_validate, named)]
        is_unmade = (edit.proposed or b"") == (edit.base or b"")
        # A note that is gone or emptied is in the way, as for any other edit.
        is_gone = bool(edit.base) and not now
        is_in_place = not (is_gone or edit.name in old_names)
        try:
            if is_unmade and is_gone:
                raise InputError("the note was deleted or renamed since the proposal")
            if is_unmade or (now != edit.base and is_in_place and _fit(appends, edit.base, now)):
                text = _with_appends(decode_note(now or b""), edit.name, appends, dialect)
                data = encoded(text, encoding_of(now or b""))
                old_path = None if now is None else edit.name
                found[number] = replace(edit, old_path=old_path, base=now, proposed=data)
        except InputError as error:
            if is_unmade:
                obstacles.append(Obstacle(f"the text cannot be appended: {error}", edit.name))
    return found, obstacles


def _fit(appends: Iterable[AppendOperation], base: bytes | None, now: bytes | None) -> bool:
    """Say whether each heading that the appends found in `base` names the same section `now`."""
    old, new = (parse_note(decode_note(data or b"")) for data in (base, now))
    for heading in {one.heading for one in appends}:
        (was, was_missing), (section, missing) = locate(old, heading), locate(new, heading)
        # `Day[2]` names another section once a day is put above it.
        is_other = was.heading_path != section.heading_path or heading.rstrip().endswith("]")
        if len(missing) > len(was_missing) or (is_other and not was_missing):
            return False
    return True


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
        with suppress(InputError):
            found[nfc(vault_path(str(one.get("path", ""))))].append(one)
    return found
