"""Apply a proposal's append operations: when it is made, and again if the note has changed since.

Appends are redone and not merged, because a merge keeps only one of two equal lines and reports
similar lines as a conflict.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from notetree.diff.model import DiffWarning, WarningCode
from notetree.editing.appending import appended, locate
from notetree.errors import InputError, LimitError
from notetree.markdown.dialects import Dialect
from notetree.markdown.embedded import runs_code
from notetree.markdown.model import Note
from notetree.markdown.parse import parse_note
from notetree.paths import invalid_path, vault_path
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.text.words import nfc
from notetree.vault.mistakes import bare_words
from notetree_bridge.errors import forbidden
from notetree_bridge.proposals.attaching import namesakes
from notetree_bridge.proposals.code_notes import RUNS_CODE
from notetree_bridge.proposals.daily import DailyNote, daily_note
from notetree_bridge.proposals.draft_files import DraftFile, operation_error
from notetree_bridge.proposals.edits import MergedProposal, Obstacle, before_and_after
from notetree_bridge.proposals.wire import (
    DAILY,
    AppendOperation,
    MoveOperation,
    Operation,
    operations_of,
)
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.neighbourhood import Contents
from notetree_bridge.store.records import FileEdit, Proposal

# The most appends to one note in a set. Each append parses the whole note.
_MOST_APPENDS = 20
_HEADING_REUSED = (
    "a section has changed whose heading the proposal gives to a new one; propose again"
)
_NO_TEMPLATE = (
    "this daily note starts without its template, "
    "which is closed, missing or encrypted, or needs Obsidian to fill it"
)
# An operation as the JSON object that is stored with the proposal.
_StoredOperation = Mapping[str, object]


class Appender:
    """Applies the append operations of one new proposal to the notes' texts in memory."""

    def __init__(self, index: VaultIndex, now: datetime, may_read: bool) -> None:
        self._index, self._now, self._may_read = index, now, may_read
        self._daily: DailyNote | None = None
        # The notes in which an append of a caller who may not read has failed.
        self._failed = set[str]()

    def resolved(self, operations: Sequence[Operation]) -> list[Operation]:
        """Return a proposal's `operations`, with the path `daily` in appends set to today's note.

        Raise if one note gets too many appends. Raise too if a caller who may not read notes
        combines an append with another change to the same note.
        """
        found = [*operations]
        for number, operation in enumerate(operations):
            if isinstance(operation, AppendOperation) and operation.path == DAILY:
                try:
                    self._daily = self._daily or daily_note(self._index.vault, self._now)
                except InputError as error:
                    raise operation_error(error, number + 1, operation.op) from None
                found[number] = operation.model_copy(update={"path": self._daily.path})
        named = [operation for operation in found if not isinstance(operation, MoveOperation)]
        totals = Counter(_clean_path(operation.path) for operation in named)
        appends = (operation for operation in named if operation.op == "append")
        for path, count in Counter(_clean_path(append.path) for append in appends).items():
            if count > _MOST_APPENDS:
                raise LimitError(
                    f"a set may append to a note {_MOST_APPENDS} times; put more lines in one text"
                )
            if path and count < totals[path] and not self._may_read:
                raise forbidden("to append to a note and also change it otherwise needs notes:read")
        return found

    def text_after(self, append: AppendOperation, file: DraftFile) -> str:
        """Return the text of `file` with `append` applied. A new daily note uses its template.

        Raise for a note whose code runs in a build, such as MDX. If the caller may not read notes,
        an error could reveal the note's text. So for that caller, an append that fails because of
        that text returns the original text, and the reviewer sees the error later.
        """
        if runs_code(file.path):
            raise invalid_path(RUNS_CODE)
        text, dialect = decode_note(file.data or b""), self._index.dialect
        if file.data is None and self._daily and self._daily.path == file.path:
            text = self._daily.template or ""
        if self._may_read:
            return _with_appends(text, file.path, [append], dialect)
        # An error in the appended text itself reveals nothing, so let that one be raised.
        _with_appends("", file.path, [append.model_copy(update={"heading": ""})], dialect)
        if file.path not in self._failed:
            try:
                return _with_appends(text, file.path, [append], dialect)
            except InputError:
                self._failed.add(file.path)
        return decode_note(file.base or b"")


def merged_with_appends(
    proposal: Proposal,
    edits: Sequence[FileEdit],
    current: Contents,
    followed: Mapping[str, str],
    dialect: Dialect,
    merge: Callable[[list[FileEdit], Contents], MergedProposal],
) -> MergedProposal:
    """Merge a proposal's `edits` with the `current` files, redoing its appends on today's text.

    Where a note has changed since the proposal, its appended text is simply appended again. All
    other changes, and appends whose heading has moved, go through the three-way `merge`. `followed`
    maps each renamed note's old path to its current path. The result has the merged edits, or what
    prevents the merge.
    """
    operations = operations_of(proposal)
    by_note = _by_note(operations, followed)
    redone: dict[int, _Redone] = {}
    obstacles: list[Obstacle] = []
    edit_counts = Counter(path for edit in edits for path in {edit.old_path, edit.path})
    not_redone = {path for path, listed in by_note.items() if _appends(listed)}
    for number, edit in enumerate(edits):
        paths = [path for path in dict.fromkeys((edit.old_path, edit.path)) if path in not_redone]
        if (
            edit.follow_problem
            or not (paths and edit.path)
            or any(edit_counts[path] > 1 for path in paths)
        ):
            continue
        note_operations = [operation for path in paths for operation in by_note[path]]
        now = current[_current_path(edit)]
        # An append that failed for a proposer who may not read has left the note unchanged.
        is_unchanged = (edit.proposed or b"") == (edit.base or b"")
        has_failed = is_unchanged and len(_appends(note_operations)) == len(note_operations)
        # A note that is gone or emptied is left to the merge, which reports a conflict.
        is_gone = bool(edit.base) and not now
        try:
            if has_failed and is_gone:
                raise InputError("the note was deleted or renamed since the proposal")
            if has_failed:
                redone[number] = _Redone(
                    edit.proposed, _bytes_with_appends(now, edit.name, note_operations, dialect)
                )
            elif (
                now != edit.base
                and not is_gone
                and _headings_unchanged(_appends(note_operations), edit.base, now)
            ):
                if _would_mix_sections(edit, now, note_operations):
                    obstacles.append(Obstacle(_HEADING_REUSED, edit.name))
                elif (
                    base := _appended_base(edit, note_operations, operations, dialect)
                ) is not None:
                    redone[number] = _Redone(
                        base, _bytes_with_appends(now, edit.name, note_operations, dialect)
                    )
        except InputError as error:
            if has_failed:
                obstacles.append(Obstacle(f"the text cannot be appended: {error}", edit.name))
    if obstacles:
        return MergedProposal(edits, obstacles, current)
    found = _with_redone(edits, current, redone, merge)
    merged = merge(found, current)
    for edit, new in zip(edits, found, strict=True):
        if new.base != edit.base or not (edit.moves or current[_current_path(edit)] != edit.base):
            not_redone -= {edit.old_path, edit.path}
    left = {path: by_note[path] for path in sorted(not_redone)}
    all_current = {**current, **merged.current}
    if duplicates := [*_duplicate_line_obstacles(left, edits, all_current, merged.destinations)]:
        return MergedProposal(found, duplicates, current)
    return merged


class _Redone(NamedTuple):
    """A note's base text and its current text, each with the proposal's appends added."""

    base: bytes | None
    now: bytes


def _appended_base(
    edit: FileEdit,
    note_operations: Sequence[_StoredOperation],
    operations: Sequence[_StoredOperation],
    dialect: Dialect,
) -> bytes | None:
    """Return a note as it would be with only a proposal's appends, and none of its other changes.

    `edit` has the note's base and proposed text. `note_operations` are the operations on this note,
    and `operations` are all of the proposal's. Return None if the appends cannot be separated from
    the other changes.
    """
    proposed = _parsed(edit.proposed)
    others = [operation for operation in note_operations if operation["op"] != "append"]
    if edit.base is not None:
        base = _bytes_with_appends(edit.base, edit.name, note_operations, dialect)
        was, made, wanted = (
            {section.heading_path for section in note.walk()}
            for note in (_parsed(edit.base), _parsed(base), proposed)
        )
        # A heading that only this text has was created by an append, perhaps because an earlier
        # operation renamed a section to it. Then the appends cannot be applied alone.
        return base if made == was or made <= wanted else None
    # A new note has only its template and the appends, unless other text was put into it.
    moves = (operations[int(move) - 1] for move in edit.moves)
    goals = (
        str(move["to"]).partition("#")[0] or str(move["from"]).partition("#")[0] for move in moves
    )
    if any(edit.name.startswith(_clean_path(goal)) for goal in goals):
        return None
    if any(operation["op"] != "write" or operation.get("body") is not None for operation in others):
        return None
    if others:
        return proposed.text.removeprefix(proposed.frontmatter.text).encode()
    return proposed.text.encode()


def _would_mix_sections(
    edit: FileEdit, now: bytes | None, note_operations: Sequence[_StoredOperation]
) -> bool:
    """Return whether redoing an append would put a person's new lines into the wrong section.

    That happens if the proposal renames or moves a section and appends under its old heading, and a
    person has since changed the section. `now` is the note's current content.

        base: # Week, a      now: # Week, a, b      proposed: # Done, a, # Week, NEW
        -> True: b belongs under Done, but would stay under Week
    """
    notes = [*map(_parsed, (edit.base, now, edit.proposed))]
    was, is_now, wanted = (
        {section.heading_path: _line_counts([section.body.encode()]) for section in note.walk()}
        for note in notes
    )
    for section, missing in (
        locate(notes[0], append.heading) for append in _appends(note_operations) if append.heading
    ):
        had, has = was[path := section.heading_path], wanted.get(path)
        # An empty section has no lines to compare, so it counts as renamed if any heading is new.
        is_replaced = has is not None and not had & has and bool(had or wanted.keys() - was.keys())
        if not missing and is_replaced and is_now.get(path) != had:
            return True
    return False


def _with_redone(
    edits: Sequence[FileEdit],
    current: Contents,
    redone: Mapping[int, _Redone],
    merge: Callable[[list[FileEdit], Contents], MergedProposal],
) -> list[FileEdit]:
    """Return a proposal's `edits`, with those that append to a note rebased on its current text.

    `redone` maps the index of each such edit to its note's base and current text, both with the
    appends added. The proposal's other changes to that note are merged in by `merge`. All three
    sides have the appended line, so it is not confused with a line that a person has added since:

        base: a, NEW      now: a, b, NEW      proposed: tag, a, NEW      -> tag, a, b, NEW

    If that merge is not clean, the edits with other changes are returned as they were.
    """

    def rebased(edit: FileEdit, data: bytes | None) -> FileEdit:
        """Return a copy of a proposal's `edit` that turns the note's current bytes into `data`."""
        now = current[_current_path(edit)]
        return replace(
            edit, old_path=None if now is None else _current_path(edit), base=now, proposed=data
        )

    # A move must also repair the links that the note has gained since.
    found, has_moves = [*edits], any(edit.moves for edit in edits)
    staged, present = {n: edit for n, edit in enumerate(edits) if not edit.follow_problem}, {}
    for number, (base, now) in redone.items():
        if base == (edit := edits[number]).proposed and not has_moves:
            found[number] = rebased(edit, now)
        else:
            staged[number] = replace(edit, old_path=_current_path(edit), base=base)
            present[_current_path(edit)] = now
    if not present:
        return found
    # Treat the other notes as unchanged, so that their conflicts do not count yet.
    merged = merge([*staged.values()], {**before_and_after(staged.values())[0], **present})
    if merged.obstacles or merged.destinations:
        return found
    results = {(edit.old_path, edit.path): edit.proposed for edit in merged.edits}
    for number, edit in staged.items():
        data = results.get((edit.old_path, edit.path), edit.proposed)
        if edit.old_path in present:
            found[number] = rebased(edit, data)
        elif number not in redone:
            found[number] = replace(edit, proposed=data)
    return found


def _duplicate_line_obstacles(
    by_note: Mapping[str, Sequence[_StoredOperation]],
    edits: Sequence[FileEdit],
    current: Contents,
    destinations: Sequence[str],
) -> Iterator[Obstacle]:
    """Yield a reason to refuse a proposal that appends a line which a person has since added too.

    A merge would keep only one of the two equal lines. `by_note` has the proposal's operations by
    note path, and each note gives at most one reason. The person's line is looked for in the
    `current` text of those notes, of the notes that the proposal's moves change, and of
    `destinations`, the notes to which a person has moved text.
    """
    if not by_note:
        return
    near = [
        edit
        for edit in edits
        if by_note.keys() & {edit.old_path, edit.path} or (edit.moves and not edit.is_repair)
    ]
    gained = _line_counts(current.get(path) for path in {*map(_current_path, near), *destinations})
    gained -= _line_counts(edit.base for edit in near)
    for path, note_operations in by_note.items():
        if gained & _line_counts(append.text.encode() for append in _appends(note_operations)):
            why = "the note has gained a line that this appends, and has changed otherwise too"
            yield Obstacle(f"{why}; propose again", path)


def _line_counts(texts: Iterable[bytes | None]) -> Counter[str]:
    """Count how often each non-blank line occurs in `texts`, ignoring layout and link targets.

    A line's key is its bare words, or the stripped line if it has no words.
    """
    lines = (line for data in texts for line in _as_text(data).splitlines() if line.strip())
    return Counter(bare_words(line) or line.strip() for line in lines)


def _as_text(data: bytes | None) -> str:
    """Decode a note's bytes. Return "" for a missing file or one that is not text."""
    with suppress(InputError):
        return decode_note(data or b"")
    return ""


def _current_path(edit: FileEdit) -> str:
    """Return the path that the note of a proposal's `edit` has in the vault before approval.

    That is the edit's old path, or its new path if the edit creates the note.
    """
    return edit.old_path or edit.name


def _parsed(data: bytes | None) -> Note:
    """Parse a note's bytes, treating None as an empty note."""
    return parse_note(decode_note(data or b""))


def _appends(operations: Iterable[_StoredOperation]) -> list[AppendOperation]:
    """Return the appends among a proposal's stored `operations`, parsed into objects."""
    return [
        AppendOperation.model_validate(operation)
        for operation in operations
        if operation["op"] == "append"
    ]


def _bytes_with_appends(
    data: bytes | None, path: str, operations: Iterable[_StoredOperation], dialect: Dialect
) -> bytes:
    """Return the note `data` with the appends among `operations` applied, in the same encoding."""
    text = _with_appends(decode_note(data or b""), path, _appends(operations), dialect)
    return encoded(text, encoding_of(data or b""))


def new_note_warnings(
    index: VaultIndex, proposal: Proposal, edits: Sequence[FileEdit]
) -> Iterator[DiffWarning]:
    """Yield warnings about the new notes that a proposal creates by appending to a missing note.

    Warn if another note already has the new note's name. Warn too if the new note is the daily note
    of the day of the proposal, and no template was found for it.
    """
    by_note, today = _by_note(operations_of(proposal), {}), None
    made = [
        edit.name
        for edit in edits
        if edit.base is None and edit.name in by_note and _appends(by_note[edit.name][:1])
    ]
    leaving = {edit.old_path for edit in edits if edit.path != edit.old_path}
    with suppress(InputError):
        at = datetime.fromtimestamp(proposal.created_ms / 1000, UTC).astimezone()
        today = daily_note(index.vault, at) if made else None
    for path in made:
        if today and today.path == path and today.template is None:
            yield DiffWarning(WarningCode.NO_TEMPLATE, path, _NO_TEMPLATE)
        if others := sorted(namesakes(index, path) - leaving):
            message = f"the append makes a new note, and {others[0]} has that name already"
            yield DiffWarning(WarningCode.DOUBLED_NAME, path, message)


def _headings_unchanged(
    appends: Iterable[AppendOperation], base: bytes | None, now: bytes | None
) -> bool:
    """Return whether `appends` would go to the same sections of a note `now` as in its `base`.

    Each append names its section by a heading. A heading that `base` lacks may be anywhere now. One
    that picks among equal headings in `base`, such as `Day[2]`, gives False, as it may now mean
    another section.
    """
    old, new = _parsed(base), _parsed(now)
    for heading in {append.heading for append in appends}:
        (was, was_missing), (section, missing) = locate(old, heading), locate(new, heading)
        # `Day[2]` names another section once a day is put above it.
        is_other = was.heading_path != section.heading_path or heading.rstrip().endswith("]")
        if len(missing) > len(was_missing) or (is_other and not was_missing):
            return False
    return True


def _with_appends(
    text: str, path: str, appends: Iterable[AppendOperation], dialect: Dialect
) -> str:
    """Return the note `text` with each of `appends` applied in order."""
    for append in appends:
        text = appended(parse_note(text, path), append.text, append.heading, dialect)
    return text


def _by_note(
    operations: Iterable[_StoredOperation], followed: Mapping[str, str]
) -> dict[str, list[_StoredOperation]]:
    """Group the operations that have a `path` by their note's current path.

    `followed` maps the old paths of renamed notes to their current ones.
    """
    found = defaultdict(list)
    for operation in operations:
        if path := _clean_path(str(operation.get("path", ""))):
            found[followed.get(path, path)].append(operation)
    return dict(found)


def _clean_path(given: str) -> str:
    """Return `given` as a normalised vault path, or "" if it is invalid."""
    with suppress(InputError):
        return nfc(vault_path(given))
    return ""
