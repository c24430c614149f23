"""Say whether a version of a file has an approval's change in it, whatever else was edited."""

import re
from contextlib import suppress

from rapidfuzz.distance import Indel

from notetree.errors import InputError
from notetree.formats.registry import merge_bytes
from notetree.merge.options import MergeOptions
from notetree.records.frontmatter import split_frontmatter
from notetree.records.rules import EDITED_AT, PROVENANCE_KEYS, instant
from notetree.records.values import Scalar
from notetree.text.encoding import BOM, decode_note
from notetree.text.lines import with_lf
from notetree.threeway import Sides
from notetree.vault.change import FileChange

_SENTENCE_END = re.compile(r"(?<=[.!?]) +|(?<=[。！？])")


def has_change(version: bytes | None, path: str, change: FileChange) -> bool:
    """Say whether applying a change to a version would change nothing. None is no file."""
    if is_same_text(version, change.after):
        return True
    is_stamped = (stamp_of(version) or 0) >= (stamp_of(change.after) or 0)
    return is_stamped and _has_text(version, path, change)


def lacks_change(version: bytes | None, path: str, change: FileChange) -> bool:
    """Say whether a change was taken away whole, as by a stash, and not just edited since."""
    before, after, now = map(stamp_of, (change.before, change.after, version))
    if before != after and now == after:
        return False
    if before != after and now == before and version is not None:
        return is_same_text(version, change.before) or not _has_text(version, path, change)
    return _has_text(version, path, change.inverse())


def is_same_text(one: bytes | None, other: bytes | None) -> bool:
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
        stamp = split_frontmatter(decode_note(note or b"").removeprefix(BOM))[0].values.get(
            EDITED_AT
        )
        return instant(stamp.text) if isinstance(stamp, Scalar) else None
    return None


def _has_text(version: bytes | None, path: str, change: FileChange) -> bool:
    """Say whether a version has a change, stamps aside.

    It has if each sentence that came is there, and none that went: then the shortest way from
    the old file to the version leads through the new file. A merge could not tell that, as it
    makes a conflict of an edit right beside the change. But only a merge sees into a list of tags.
    """
    if version is None or change.after is None:
        return version == change.after
    sides = Sides(change.before or b"", version, change.after)
    try:
        old, now, new = map(_sentences, sides)
        if Indel.distance(old, now) == Indel.distance(old, new) + Indel.distance(new, now):
            return True
        merged, result = merge_bytes(sides, path, MergeOptions())
    except InputError:
        return version == change.after
    return result.clean and not differs_beyond_stamps(merged, version)


def _sentences(data: bytes) -> list[str]:
    pieces = (piece for line in _unstamped_lines(data) for piece in _SENTENCE_END.split(line))
    return [piece.rstrip() for piece in pieces if piece.strip()]


def _unstamped_lines(data: bytes) -> list[str]:
    lines = with_lf(decode_note(data).removeprefix(BOM)).split("\n")
    kept = [line for line in lines if not line.startswith(PROVENANCE_KEYS)]
    # A note with no frontmatter gets one for its stamps.
    return kept[2:] if kept[:2] == ["---", "---"] else kept
