"""Judge whether a version of a file contains an approval's change, whatever else was edited.

"Stamps" are the provenance fields that an approval writes into a note's frontmatter.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256

from rapidfuzz.distance import Indel

from notetree.editing.note import revised
from notetree.errors import InputError
from notetree.formats.registry import merge_bytes
from notetree.merge.options import MergeOptions
from notetree.records.frontmatter import split_frontmatter
from notetree.records.javascript import json_of
from notetree.records.rules import EDITED_AT, PROVENANCE_KEYS, instant
from notetree.text.align import hunks
from notetree.text.encoding import BOM, decode_note, encoded, encoding_of
from notetree.text.lines import with_lf
from notetree.threeway import Sides
from notetree.vault.change import FileChange

_SENTENCE_END = re.compile(r"(?<=[.!?]) +|(?<=[。！？])")


def has_change(version: bytes | None, path: str, change: FileChange) -> bool:
    """Return whether the content `version` of the file `path` already contains `change`.

    Other edits do not matter. `version` is None if the file does not exist. An approved proposal
    writes its time into the note's frontmatter. Return False if `change` has such a time, and that
    of `version` is older or missing.
    """
    if equals_as_text(version, change.after):
        return True
    is_stamped = (stamp_of(version) or 0) >= (stamp_of(change.after) or 0)
    return is_stamped and _has_text(version, path, change)


def was_discarded(version: bytes | None, path: str, change: FileChange) -> bool:
    """Return whether a file's content `version` shows that `change` was undone, as by a git stash.

    The change must be gone as a whole: a further edit of the changed text does not count. A missing
    file (None) counts as undone. If the change deleted the file, it is the other way round: any
    file at `path` counts as undone.
    """
    if version is None or change.after is None:
        return version != change.after
    if equals_as_text(version, change.before):
        return True
    before, after, now = (stamp_of(data) or 0 for data in (change.before, change.after, version))
    if before == after or now > after:
        return _has_text(version, path, change.inverse())
    if now == after or not differs_beyond_stamps(version, change.after):
        return False
    # The approval's stamp is gone. Text that the change removed can be missing for any reason, so
    # only text that it added shows that it is still there.
    return not (changed_sentences(change)[1] and _has_text(version, path, change))


def changed_sentences(change: FileChange) -> tuple[set[str], set[str]]:
    """Return two sets: the sentences that `change` removes, and the sentences that it adds.

    A sentence counts if it occurs less or more often afterwards, so one that only moved does not.
    """
    before, after = (Counter(file_sentences(data)) for data in (change.before, change.after))
    return {*(before - after)}, {*(after - before)}


def change_checksum(changes: Iterable[FileChange]) -> str:
    """Return a checksum of the sentences that `changes` remove from files and add to them.

    It stays the same when the changes are rebased onto edits of other sentences.
    """
    files = []
    for change in changes:
        old, new = file_sentences(change.before), file_sentences(change.after)
        edits = hunks(old, new)
        lost = [sentence for edit in edits for sentence in old[edit.old_start : edit.old_end]]
        gained = [sentence for edit in edits for sentence in new[edit.new_start : edit.new_end]]
        files.append([lost, gained])
    return sha256(json.dumps(sorted(files)).encode()).hexdigest()[:16]


def file_sentences(data: bytes | None) -> list[str]:
    """Return the sentences of a file, without the frontmatter fields that record its approval.

    Those fields say who proposed and approved an edit, and when. A line end also ends a sentence. A
    binary file gives one "sentence", its hash. None, a missing file, gives an empty list.
    """
    try:
        lines = _unstamped_lines(data or b"")
    except InputError:
        return [sha256(data or b"").hexdigest()]
    pieces = (piece for line in lines for piece in _SENTENCE_END.split(line))
    return [piece.rstrip() for piece in pieces if piece.strip()]


def equals_as_text(one: bytes | None, other: bytes | None) -> bool:
    """Return whether two files are equal apart from line endings and encoding.

    None is a missing file.
    """
    if one == other or one is None or other is None:
        return one == other
    with suppress(InputError):
        return with_lf(decode_note(one)) == with_lf(decode_note(other))
    return False


def differs_beyond_stamps(one: bytes | None, other: bytes | None) -> bool:
    """Return whether two files differ in more than line endings and the record of an approval.

    That record is the frontmatter fields that say who proposed and approved an edit, and when. None
    is a missing file.
    """
    if one is not None and other is not None:
        with suppress(InputError):
            return _unstamped_lines(one) != _unstamped_lines(other)
    return one != other


def stamp_of(note: bytes | None) -> float | None:
    """Return the Unix time at which an approved proposal last edited `note`, by its frontmatter.

    Return None if the frontmatter records no such time, or cannot be read.
    """
    with suppress(InputError):
        return instant(str(_stamps(note or b"")[EDITED_AT]))
    return None


def with_stamps_of(other: bytes, note: bytes) -> bytes:
    """Return `note` with the frontmatter fields about its last approval copied from `other`.

    An approval writes these fields, such as the time of the edit. `note` is returned unchanged if
    either frontmatter is invalid.
    """
    with suppress(InputError):
        if (wanted := _stamps(other)) != _stamps(note):
            text = revised(decode_note(note), None, wanted)
            # Remove a frontmatter that held nothing but those fields.
            text = re.sub(rf"\A({BOM}?)---\r?\n---\r?\n", r"\1", text)
            return encoded(text, encoding_of(note))
    return note


def _stamps(note: bytes) -> dict[str, object]:
    """Map each frontmatter key that approving a proposal writes to its value in `note`, or None."""
    values = split_frontmatter(decode_note(note).removeprefix(BOM))[0].values
    present = {key: json_of(value) for key, value in values.items() if key in PROVENANCE_KEYS}
    return present | {key: None for key in PROVENANCE_KEYS if key not in present}


def _has_text(version: bytes | None, path: str, change: FileChange) -> bool:
    """Return whether `version`, the content of the file `path`, contains the edits of `change`.

    It does if it has each added sentence and no removed one, or if merging the change into it
    alters nothing. Both tests are needed: a merge fails on an edit right beside the change, but
    only a merge looks inside a line, such as a list of tags.

    The fields that say who approved the note, and when, are ignored. A change of layout alone is
    compared by line. A missing file (None) contains only a deletion.
    """
    if version is None or change.after is None:
        return version == change.after
    sides = Sides(change.before or b"", version, change.after)
    try:
        sentences = Sides(*map(file_sentences, sides))
        if sentences.base == sentences.theirs:
            # The change only affects layout, which a merge may ignore.
            return _keeps_all_edits(*map(_unstamped_lines, sides))
        if _keeps_all_edits(*sentences):
            return True
        merged, result = merge_bytes(sides, path, MergeOptions())
    except InputError:
        return version == change.after
    return result.clean and not differs_beyond_stamps(merged, version)


def _keeps_all_edits(old: list[str], version: list[str], new: list[str]) -> bool:
    """Return whether `version` has every insertion and deletion that turned `old` into `new`.

    The three are lists of lines or sentences. `version` may have further edits, if they undo none
    of those.
    """
    return Indel.distance(old, version) == Indel.distance(old, new) + Indel.distance(new, version)


def _unstamped_lines(data: bytes) -> list[str]:
    """Return a file's lines, without the fields that say who proposed and approved it, and when.

    Frontmatter that is then empty is dropped too.
    """
    lines = with_lf(decode_note(data).removeprefix(BOM)).split("\n")
    kept = [line for line in lines if not line.startswith(PROVENANCE_KEYS)]
    # An approval adds frontmatter to a note that has none, so an empty frontmatter is dropped too.
    return kept[2:] if kept[:2] == ["---", "---"] else kept
