"""Find and resolve conflicts about whole files: an edit's file is gone, or its name is taken."""

from collections.abc import Mapping, Sequence

from notetree.formats.registry import is_document_path
from notetree.markdown.parse import is_note_path
from notetree.merge.answers import Answer, OwnText
from notetree.merge.envelope import without_envelope
from notetree.merge.note import answered
from notetree.merge.options import MergeOptions, Take
from notetree.text.encoding import encoded, encoding_of
from notetree.threeway import Conflict, MergeResult, Reason, Sides
from notetree_bridge.proposals.edits import (
    Obstacle,
    decoded_or_none,
)
from notetree_bridge.proposals.moved_text import destination_names
from notetree_bridge.search.neighbourhood import Contents
from notetree_bridge.store.records import FileEdit

# For each obstacle, the reviewer's answers to its conflicts, in order.
Answers = Mapping[Obstacle, Sequence[Answer]]
_GONE = "the note was deleted or renamed since the proposal"


def file_obstacles(edits: Sequence[FileEdit], current: Contents) -> dict[int, Obstacle]:
    """Return {index: reason to refuse} for the `edits` whose file is gone or new name is taken.

    `current` has the vault's files as they are now. An emptied note counts as gone. A new note is
    not refused for a taken name, as the two may be merged, but a new attachment is. If a file
    cannot be renamed, any edit that wants its old name is refused too.
    """
    found: dict[int, Obstacle] = {}
    movers = {edit.old_path for edit in edits if edit.old_path}
    wanting = {edit.path: n for n, edit in enumerate(edits) if edit.path != edit.old_path}
    for number, edit in enumerate(edits):
        if not (old := edit.old_path):
            # Two new notes may be joined, but a new attachment never meets another file.
            is_free = edit.name in movers or current[edit.name] in (None, edit.proposed)
            if not (is_free or is_document_path(edit.name)):
                found[number] = _name_taken(edit, current)
            continue
        is_taken = edit.path not in movers and current[edit.name] is not None
        if edit.follow_problem or current[old] is None or (current[old] == b"" and edit.base):
            # An editor that saves in place empties the file first.
            message = _GONE if current[old] is None else "the note is empty now, or is being saved"
            elsewhere = edit.follow_problem
            if edit.moved_lines:
                elsewhere = f"the note's text has moved to {destination_names(edit.moved_lines)}"
            gone = whole_file_conflict(
                Reason.DELETED_AND_CHANGED, old, edit.base, None, edit.proposed
            )
            is_chained = old in wanting or (edit.path != old and edit.path in movers)
            must_be_skipped = is_chained or not is_note_path(old) or bool(edit.path and is_taken)
            must_be_skipped |= bool(elsewhere)
            found[number] = Obstacle(
                elsewhere or message,
                old,
                (gone,),
                is_whole_file=True,
                must_be_skipped=must_be_skipped,
            )
        elif edit.path and is_taken:
            found[number] = _name_taken(edit, current)
    stuck = [*found]
    for number in stuck:
        name = edits[number].old_path
        if name and current[name] is not None and wanting.get(name, number) not in found:
            stuck.append(wanting[name])
            found[wanting[name]] = _name_taken(edits[wanting[name]], current)
    return found


def _name_taken(edit: FileEdit, current: Contents) -> Obstacle:
    """Return the reason that blocks a proposal's `edit` when another file now has its new path.

    It holds a whole-file conflict between the proposed file and that file, whose bytes are in
    `current`.
    """
    both = whole_file_conflict(
        Reason.BOTH_INSERTED, edit.name, None, current[edit.name], edit.proposed
    )
    message = "another file has taken that name since the proposal"
    return Obstacle(message, edit.path, (both,), is_whole_file=True, must_be_skipped=True)


def answered_edit(
    edit: FileEdit, obstacle: Obstacle, current: Contents, answers: Answers
) -> FileEdit | None:
    """Return the edit to write for a proposed `edit` whose note is gone, or None to skip it.

    `obstacle` is that conflict, and `answers` may hold the reviewer's decision on it: to recreate
    the note, with the proposed text or their own. The edit is skipped by default, if their own text
    is empty, or if the obstacle allows no choice, as when the edit's new path is taken. `current`
    has the vault's files as they are now.
    """
    (answer,) = answers.get(obstacle, [Take.OURS])
    old, path, data = edit.old_path, edit.path, edit.proposed
    if answer == Take.OURS or obstacle.must_be_skipped or not old:
        return None
    if isinstance(answer, OwnText):
        result = MergeResult("", obstacle.conflicts, pieces=obstacle.conflicts)
        texts = Sides(decoded_or_none(edit.base) or "", "", decoded_or_none(data) or "")
        if not (text := answered(result, texts, [answer], MergeOptions()).text):
            return None
        data, path = encoded(text, encoding_of(data or b"")), edit.name
    is_stamped = data is not None and (edit.is_stamped or data != edit.proposed)
    was = None if current[old] is None else old
    return FileEdit(was, path, current[old], data, is_stamped, edit.moves, edit.redirects)


def whole_file_conflict(reason: Reason, path: str, *versions: bytes | None) -> Conflict:
    """Return a conflict whose three sides are whole files. `versions` are base, ours and theirs.

    A side's text is "" if its version is None, or if `path` is not a note.
    """
    texts = (
        without_envelope(decoded_or_none(data) or "") if is_note_path(path) else ""
        for data in versions
    )
    base, ours, theirs = texts
    return Conflict(reason, base, ours, theirs)
