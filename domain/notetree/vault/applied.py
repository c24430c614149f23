"""Say whether a version of a file has an approval's change in it, whatever else was edited."""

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
    """Say whether applying a change to a version would change nothing. None is no file."""
    if equals_as_text(version, change.after):
        return True
    is_stamped = (stamp_of(version) or 0) >= (stamp_of(change.after) or 0)
    return is_stamped and _has_text(version, path, change)


def was_discarded(version: bytes | None, path: str, change: FileChange) -> bool:
    """Say whether a change was taken away whole, as by a stash, and not just edited since.

    A file that is gone counts so, and so does any file in the place of one that it deleted.
    """
    if version is None or change.after is None:
        return version != change.after
    if equals_as_text(version, change.before):
        return True
    before, after, now = (stamp_of(one) or 0 for one in (change.before, change.after, version))
    if before == after or now > after:
        return _has_text(version, path, change.inverse())
    if now == after or not differs_beyond_stamps(version, change.after):
        return False
    # The stamp is gone. Text that was removed can be missing for any reason, so it proves nothing.
    return not (changed_sentences(change)[1] and _has_text(version, path, change))


def changed_sentences(change: FileChange) -> tuple[set[str], set[str]]:
    """Return the sentences that a change removes, and those that it adds."""
    before, after = (Counter(file_sentences(one)) for one in (change.before, change.after))
    return {*(before - after)}, {*(after - before)}


def change_checksum(changes: Iterable[FileChange]) -> str:
    """Return a checksum of the sentences that some files lose and gain, in their order.

    It stays the same through a rebase onto edits of other sentences.
    """
    files = []
    for change in changes:
        old, new = file_sentences(change.before), file_sentences(change.after)
        edits = hunks(old, new)
        lost = [one for edit in edits for one in old[edit.old_start : edit.old_end]]
        gained = [one for edit in edits for one in new[edit.new_start : edit.new_end]]
        files.append([lost, gained])
    return sha256(json.dumps(sorted(files)).encode()).hexdigest()[:16]


def file_sentences(data: bytes | None) -> list[str]:
    """Return a file's sentences, stamps aside. A file that is no text counts as one."""
    try:
        lines = _unstamped_lines(data or b"")
    except InputError:
        return [sha256(data or b"").hexdigest()]
    pieces = (piece for line in lines for piece in _SENTENCE_END.split(line))
    return [piece.rstrip() for piece in pieces if piece.strip()]


def equals_as_text(one: bytes | None, other: bytes | None) -> bool:
    """Say whether two files are equal but for their line ends and encoding."""
    if one == other or one is None or other is None:
        return one == other
    with suppress(InputError):
        return with_lf(decode_note(one)) == with_lf(decode_note(other))
    return False


def differs_beyond_stamps(one: bytes | None, other: bytes | None) -> bool:
    """Say whether two files differ in more than their line ends and provenance keys."""
    if one is not None and other is not None:
        with suppress(InputError):
            return _unstamped_lines(one) != _unstamped_lines(other)
    return one != other


def stamp_of(note: bytes | None) -> float | None:
    """Return the time of the last approval that stamped a note, if one has."""
    with suppress(InputError):
        return instant(str(_stamps(note or b"")[EDITED_AT]))
    return None


def with_stamps_of(other: bytes, note: bytes) -> bytes:
    """Return `note` with another's provenance keys. Invalid frontmatter stays as it is."""
    with suppress(InputError):
        if (wanted := _stamps(other)) != _stamps(note):
            text = revised(decode_note(note), None, wanted)
            # A frontmatter that was there only for the stamps goes with them.
            text = re.sub(rf"\A({BOM}?)---\r?\n---\r?\n", r"\1", text)
            return encoded(text, encoding_of(note))
    return note


def _stamps(note: bytes) -> dict[str, object]:
    """Return the value of each provenance key in a note, or None where it has none."""
    values = split_frontmatter(decode_note(note).removeprefix(BOM))[0].values
    present = {key: json_of(value) for key, value in values.items() if key in PROVENANCE_KEYS}
    return present | {key: None for key in PROVENANCE_KEYS if key not in present}


def _has_text(version: bytes | None, path: str, change: FileChange) -> bool:
    """Say whether a version has a change, stamps aside.

    It has if each sentence that came is there, and none that went. A merge alone would miss many,
    as an edit right beside the change is a conflict to it. But only a merge sees into a line, such
    as a list of tags that both have added to.
    """
    if version is None or change.after is None:
        return version == change.after
    sides = Sides(change.before or b"", version, change.after)
    try:
        sentences = Sides(*map(file_sentences, sides))
        if sentences.base == sentences.theirs:
            # The change is one of layout, which a merge may pass over.
            return _keeps_all_edits(*map(_unstamped_lines, sides))
        if _keeps_all_edits(*sentences):
            return True
        merged, result = merge_bytes(sides, path, MergeOptions())
    except InputError:
        return version == change.after
    return result.clean and not differs_beyond_stamps(merged, version)


def _keeps_all_edits(old: list[str], version: list[str], new: list[str]) -> bool:
    """Say whether `version` keeps every insertion and deletion that turned `old` into `new`."""
    return Indel.distance(old, version) == Indel.distance(old, new) + Indel.distance(new, version)


def _unstamped_lines(data: bytes) -> list[str]:
    lines = with_lf(decode_note(data).removeprefix(BOM)).split("\n")
    kept = [line for line in lines if not line.startswith(PROVENANCE_KEYS)]
    # A note with no frontmatter gets one for its stamps.
    return kept[2:] if kept[:2] == ["---", "---"] else kept
