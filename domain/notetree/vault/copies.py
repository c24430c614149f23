"""Merge a sync tool's conflict copy back into its file."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from notetree.errors import InputError
from notetree.formats.registry import (
    SETTINGS,
    format_by_name,
    is_document_path,
    merge_bytes,
    read_document,
)
from notetree.markdown.parse import is_note_path, parse_note, title_of
from notetree.merge.answers import with_answers
from notetree.merge.check import worded_lines
from notetree.merge.envelope import without_envelope
from notetree.merge.lines import small_conflict
from notetree.merge.note import Draft, mark
from notetree.merge.options import FileRule, MergeOptions, Take
from notetree.records.frontmatter import body_of
from notetree.records.rules import Rules
from notetree.text.align import equal_pairs
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.text.words import likeness, shingles
from notetree.threeway import CHOICES, Conflict, MergeResult, Piece, Reason, Sides, join_pieces
from notetree.tree.node import OURS, THEIRS
from notetree.vault.revivals import brings_back, disputed, facts_in, field_removal, placed
from notetree.vault.units import Unit, lacking_from, removal_edits, units_of

# A sentence that is this much like another is taken for a new wording of it.
_REWORDED = 0.6
# Two versions of a short note, to each of which a line or two were added, are still this alike.
_SAME_NOTE = 1 / 3


def signs_of_copy(original: bytes, copy: bytes, path: str) -> int | None:
    """Count the signs that two files are versions of one: the same title, and much the same text.

    Return None if their titles differ, which speaks against it whatever else they share.
    """
    if original == copy:
        return 2 if original.strip() else 0
    with suppress(InputError):
        texts = [without_envelope(decode_note(one)) for one in (original, copy)]
        if is_note_path(path):
            # Parsed with no path, a note that has no title gets none from its file's name.
            one, other = (title_of(parse_note(text, "")) for text in texts)
            if one and other and one != other:
                return None
            is_alike = likeness(*(shingles(body_of(text)) for text in texts)) >= _SAME_NOTE
            return int(bool(one) and one == other) + is_alike
        if is_document_path(path):
            facts = (frozenset(map(repr, facts_in(read_document(text, path)))) for text in texts)
            return int(likeness(*facts) >= _SAME_NOTE)
    return 0


def merge_copy(
    original: bytes, copy: bytes, path: str, earlier: Iterable[str], options: MergeOptions
) -> tuple[bytes, MergeResult]:
    """Merge a copy, as theirs, into its file, as ours. Nothing that either has is dropped unasked.

    `earlier` are the file's committed versions, newest first. What one of them had, the file lacks
    and the copy would bring back is a conflict. Taking theirs or both brings it back.
    """
    options, files = options._replace(always_joins=True), Sides(b"", original, copy)
    if options.ruled_side(path) is not None:
        return merge_bytes(files, path, options)
    if format_by_name(path) is SETTINGS:
        merged, result = merge_bytes(files, path, options)
        return merged, result if options.takes_one_side else _with_choices_open(result)
    if options.rule_for(path) is FileRule.CONFLICT:
        return merge_bytes(files, path, options)
    if is_note_path(path):
        return _merge_note(files, path, earlier, options)
    return _merge_data(files, path, earlier, options)


def _with_choices_open(result: MergeResult) -> MergeResult:
    """In a pull this device's setting would stand. Here nothing says which file is the device's."""
    chosen = (step.field for step in result.resolutions if step.rule in CHOICES)
    clashes = [Conflict(Reason.BOTH_CHANGED, "", "", "", field=key) for key in chosen]
    return MergeResult(result.text, (*result.conflicts, *clashes)) if clashes else result


def _merge_data(
    files: Sides[bytes], path: str, earlier: Iterable[str], options: MergeOptions
) -> tuple[bytes, MergeResult]:
    """Merge a canvas, a map or the like. All that would come back is one conflict."""
    merged, result = merge_bytes(files, path, options)
    if options.take is Take.THEIRS or options.take is Take.BOTH:
        return merged, result
    for_ours = options._replace(take=Take.OURS)
    lean, kept = merge_bytes(files, path, for_ours)
    is_disputed = False
    with suppress(InputError):
        own, now = (facts_in(read_document(decode_note(one), path)) for one in (files.ours, lean))
        for version in earlier if now - own else ():
            with suppress(InputError):
                if brings_back(Sides(facts_in(read_document(version, path)), own, now)):
                    is_disputed = True
                    # With that version as the base, the merge repeats the file's removals.
                    sides = Sides(version.encode(), files.ours, lean)
                    lean, kept = merge_bytes(sides, path, for_ours)
                    now = facts_in(read_document(kept.text, path))
    if options.take or not is_disputed:
        return (lean, kept) if is_disputed else (merged, result)
    whole = Conflict(Reason.REMOVED, "", kept.text, result.text)
    return merged, replace(result, conflicts=(*result.conflicts, whole))


def _merge_note(
    files: Sides[bytes], path: str, earlier: Iterable[str], options: MergeOptions
) -> tuple[bytes, MergeResult]:
    """Join two notes, or merge them from a guessed base if that comes out better."""
    texts, unchosen = Sides(*map(decode_note, files)), options._replace(take=None)
    versions = [*dict.fromkeys(map(without_envelope, earlier))]
    if not versions:
        return merge_bytes(files, path, options)
    history = _History(texts, versions, options.field_rules)
    drafts = []
    for base in ("", *history.guessed_bases()):
        sides = files._replace(base=base.encode())
        merged, result = merge_bytes(sides, path, unchosen)
        plain = list(result.pieces) or [*result.resolutions, without_envelope(result.text)]
        pieces = history.with_disputes(plain)
        if history.doubles_a_line(join_pieces(pieces)):
            pieces = small_conflict(Sides(*map(without_envelope, texts)), Reason.FAILED_CHECK)
        elif result.clean and not base and join_pieces(pieces) == join_pieces(plain):
            return merged, result
        drafts.append((history.faults(pieces), sides, Draft(pieces, result.fallback)))
    _, sides, draft = min(drafts, key=lambda one: one[0])
    result = mark(draft, texts, options.for_note(path))
    return encoded(result.text, encoding_of(merged)), result


class _History:
    """A note, its copy and its earlier versions, as units."""

    def __init__(self, texts: Sides[str], versions: list[str], rules: Rules) -> None:
        self.text, self.versions, self.rules = without_envelope(texts.ours), versions, rules
        self._copy_text = without_envelope(texts.theirs)
        self.note, self.copy = units_of(self.text), units_of(self._copy_text)
        own, wanted = Counter(unit.key for unit in self.note), [unit.key for unit in self.copy]
        # How many more of each unit the note once had than it has now.
        self.removed = Counter[tuple[str, str]]()
        # The version that the copy is most like, and so was probably made from.
        self.nearest: tuple[int, str, list[Unit]] | None = None
        for body in dict.fromkeys(map(body_of, versions)):
            if body == body_of(self.text):
                continue
            with suppress(InputError):
                keys = [unit.key for unit in units_of(body)]
                self.removed |= Counter(keys) - own
                distance = len(keys) - 2 * len(equal_pairs(keys, wanted))
                if self.nearest is None or distance < self.nearest[0]:
                    self.nearest = distance, body, units_of(body)
        self.removed.update(self._reworded())

    def guessed_bases(self) -> Iterator[str]:
        """Yield the nearest version without what either file lacks, so that neither deletes."""
        if self.nearest:
            _, text, units = self.nearest
            gone = {*lacking_from(self.note, units), *lacking_from(self.copy, units)}
            pieces = disputed([text], removal_edits(units, gone, {}))
            takes = [Take.OURS for one in pieces if isinstance(one, Conflict)]
            yield join_pieces(with_answers(pieces, takes, Sides("", text, ""), MergeOptions()))

    def with_disputes(self, pieces: list[Piece]) -> list[Piece]:
        """Make a conflict of all in a merge that the note has removed."""
        units = units_of(text := join_pieces(pieces))
        gone, left = set[Unit](), self.removed.copy()
        for unit in (brought := lacking_from(self.note, units)):
            if left[unit.key] and (unit.fragment.slot or not unit.fragment.is_blank):
                left[unit.key] -= 1
                gone.add(unit)
        # If the old form of a block stands beside the note's, what it repeats goes with it.
        blocks, added = {unit.block for unit in gone}, lacking_from(self.note, self.copy)
        gone.update(unit for unit in lacking_from(added, brought) if unit.block in blocks)
        # A value that came back may have taken the place of the note's blank.
        displaced = Counter(one.key for one in self.note) - Counter(one.key for one in units)
        values = {
            one.fragment.slot: one.text
            for one in self.note
            if one.fragment.slot and displaced[one.key]
        }
        fields = field_removal(text, self.text, self.versions, self.rules)
        return placed(disputed(pieces, [*fields, *removal_edits(units, gone, values)]))

    def doubles_a_line(self, merged: str) -> bool:
        """Say whether a merge has an old line more often than the two files account for.

        Once half of a fence is deleted, the same lines are code in one file and prose in the other.
        """
        old = self.nearest[1] if self.nearest else ""
        texts = old, self.text, self._copy_text, merged
        was, note, copy, now = (Counter(worded_lines(text)) for text in texts)
        return any(now[k] > max(note[k], copy[k], note[k] + copy[k] - was[k]) for k in was)

    def faults(self, pieces: list[Piece]) -> tuple[int, ...]:
        """Count what is wrong with a merge, the worst first."""
        ours, theirs = (units_of(join_pieces(pieces, side)) for side in (OURS, THEIRS))
        lost = lacking_from(ours, self.note) + lacking_from(theirs + ours, self.copy)
        added = lacking_from(self.note, self.copy)
        doubled = lacking_from(self.note + added, theirs)
        new = [unit for unit in added if not self.removed[unit.key]]
        conflicts = [piece for piece in pieces if isinstance(piece, Conflict)]
        others = [one for one in conflicts if one.reason is not Reason.REMOVED]
        return len(lost), len(doubled), len(lacking_from(ours, new)), len(others)

    def _reworded(self) -> Iterator[tuple[str, str]]:
        """Yield the copy's new wordings of units that the note has removed."""
        units = self.nearest[2] if self.nearest else []
        gone = set(lacking_from(self.note, units)).intersection(lacking_from(self.copy, units))
        old = [
            (one.fragment.slot, shingles(one.fragment.words))
            for one in gone
            if not one.fragment.is_blank
        ]
        for unit in lacking_from(units + self.note, self.copy) if old else ():
            new = shingles(unit.fragment.words)
            if any(
                slot == unit.fragment.slot and likeness(new, was) >= _REWORDED for slot, was in old
            ):
                yield unit.key
