"""Merge a sync tool's conflict copy back into its file.

The two have no known base, so a plain merge would restore text that was deleted from the file. The
file's committed versions show which text that is, and each such place becomes a conflict.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, groupby

from notetree.errors import InputError
from notetree.formats.registry import (
    SETTINGS,
    format_by_name,
    is_document_path,
    merge_bytes,
    read_document,
)
from notetree.markdown.model import Note
from notetree.markdown.parse import is_note_path, parse_note, title_of
from notetree.merge.answers import with_answers
from notetree.merge.envelope import without_envelope
from notetree.merge.frontmatter import merge_frontmatter
from notetree.merge.inventory import worded_lines
from notetree.merge.lines import small_conflict
from notetree.merge.note import MergeDraft, mark, with_heading_paths
from notetree.merge.options import FileRule, MergeOptions, Take
from notetree.records.frontmatter import Frontmatter, body_of, split_frontmatter
from notetree.records.rules import FieldRule, Rules, is_unfilled, rule_of, set_members
from notetree.records.values import Value, texts
from notetree.text.align import equal_pairs, hunks
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.text.lines import split_lines
from notetree.text.words import likeness, shingles
from notetree.threeway import (
    CHOICES,
    Conflict,
    MergeResult,
    Piece,
    Reason,
    Resolution,
    Sides,
    join_pieces,
)
from notetree.tree.node import OURS, THEIRS
from notetree.vault.units import TextEdit, Unit, lacking_from, removal_edits, units_of

# Counts what a document or a frontmatter holds. A fact is a path of keys, such as ("tags", "farm").
_Facts = Counter[tuple[str, ...]]
# A sentence that is this much like another is taken for a new wording of it.
_REWORDED = 0.6
# Two versions of a short note, to each of which a line or two were added, are still this alike.
_SAME_NOTE = 1 / 3


def signs_of_copy(original: bytes, copy: bytes, path: str) -> int | None:
    """Return a score, 0 to 2, for how likely the file `copy` is to be a version of `original`.

    An equal title gives one point, and similar content another. Identical files get 2, or 0 if
    blank. Return None if both are notes with titles that differ, which speaks against a copy
    whatever else they share. `path` gives the file type.
    """
    if original == copy:
        return 2 if original.strip() else 0
    with suppress(InputError):
        texts = [without_envelope(decode_note(data)) for data in (original, copy)]
        if is_note_path(path):
            # Parsed with no path, a note that has no title gets none from its file's name.
            one, other = (title_of(parse_note(text, "")) for text in texts)
            if one and other and one != other:
                return None
            is_alike = likeness(*(shingles(body_of(text)) for text in texts)) >= _SAME_NOTE
            return int(bool(one) and one == other) + is_alike
        if is_document_path(path):
            facts = (
                frozenset(map(repr, _document_facts(read_document(text, path)))) for text in texts
            )
            return int(likeness(*facts) >= _SAME_NOTE)
    return 0


def merge_copy(
    original: bytes, copy: bytes, path: str, earlier: Iterable[str], options: MergeOptions
) -> tuple[bytes, MergeResult]:
    """Merge a sync tool's conflict `copy`, as theirs, into the file `original`, as ours.

    Return the merged bytes and the merge's result. No text of either is dropped unless `options`
    choose a side. `earlier` holds the file's committed versions, newest first. In a note or canvas,
    for example, text that was deleted since one of those, and that the copy would restore, is a
    conflict. Taking theirs or both restores it.
    """
    options, files = options._replace(always_joins=True), Sides(b"", original, copy)
    if options.ruled_side(path) is not None:
        return merge_bytes(files, path, options)
    if format_by_name(path) is SETTINGS:
        merged, result = merge_bytes(files, path, options)
        return merged, result if options.takes_one_side else _with_choices_as_conflicts(result)
    if options.rule_for(path) is FileRule.CONFLICT:
        return merge_bytes(files, path, options)
    if is_note_path(path):
        return _merge_note(files, path, earlier, options)
    return _merge_data(files, path, earlier, options)


def _with_choices_as_conflicts(result: MergeResult) -> MergeResult:
    """Return `result` with a conflict for each setting for which the merge picked one side's value.

    The merge of a settings file prefers this device's value. But of a file and its conflict copy,
    it is unknown which came from this device.
    """
    chosen = (step.field for step in result.resolutions if step.rule in CHOICES)
    clashes = [Conflict(Reason.BOTH_CHANGED, "", "", "", field=key) for key in chosen]
    return MergeResult(result.text, (*result.conflicts, *clashes)) if clashes else result


def _merge_data(
    files: Sides[bytes], path: str, earlier: Iterable[str], options: MergeOptions
) -> tuple[bytes, MergeResult]:
    """Merge a conflict copy (theirs) into a canvas, a mind map or another data file (ours).

    Return the bytes and the result. The copy may bring back things that one of the file's `earlier`
    versions had, and that were deleted since. Together they make one conflict, unless `options`
    name a side to take.
    """
    merged, result = merge_bytes(files, path, options)
    if options.take is Take.THEIRS or options.take is Take.BOTH:
        return merged, result
    for_ours = options._replace(take=Take.OURS)
    lean, kept = merge_bytes(files, path, for_ours)
    is_disputed = False
    with suppress(InputError):
        own, now = (
            _document_facts(read_document(decode_note(data), path)) for data in (files.ours, lean)
        )
        # The earlier versions are read only if the merge adds something to the file.
        versions = earlier if now - own else ()
        for version in versions:
            with suppress(InputError):
                if _brings_back(Sides(_document_facts(read_document(version, path)), own, now)):
                    is_disputed = True
                    # With that version as the base, the merge repeats the file's removals.
                    sides = Sides(version.encode(), files.ours, lean)
                    lean, kept = merge_bytes(sides, path, for_ours)
                    now = _document_facts(read_document(kept.text, path))
    if options.take or not is_disputed:
        return (lean, kept) if is_disputed else (merged, result)
    whole = Conflict(Reason.REMOVED, "", kept.text, result.text)
    return merged, replace(result, conflicts=(*result.conflicts, whole))


def _merge_note(
    files: Sides[bytes], path: str, earlier: Iterable[str], options: MergeOptions
) -> tuple[bytes, MergeResult]:
    """Merge a conflict copy (theirs) into a Markdown note (ours). Return the bytes and the result.

    First they are merged with an empty base. Unless that is clean, a base guessed from the note's
    `earlier` versions is tried too, and the merge that loses or doubles less text wins. Text that
    was deleted since an `earlier` version, and that the copy would restore, is a conflict.
    """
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
        pieces = history.with_removal_conflicts(plain)
        if history.doubles_a_line(join_pieces(pieces)):
            pieces = small_conflict(Sides(*map(without_envelope, texts)), Reason.FAILED_CHECK)
        elif result.clean and not base and join_pieces(pieces) == join_pieces(plain):
            return merged, result
        drafts.append((history.faults(pieces), MergeDraft(pieces, result.fallback)))
    _, draft = min(drafts, key=lambda scored: scored[0])
    result = mark(draft, texts, options.for_note(path))
    return encoded(result.text, encoding_of(merged)), result


class _History:
    """Compares a note and its conflict copy with the note's earlier versions, to find deleted text.

    Texts are compared as units: sentences, table cells, checkboxes and the like.
    """

    def __init__(self, texts: Sides[str], versions: list[str], rules: Rules) -> None:
        self.text, self.versions, self.rules = without_envelope(texts.ours), versions, rules
        self._copy_text = without_envelope(texts.theirs)
        self.note, self.copy = units_of(self.text), units_of(self._copy_text)
        own, wanted = Counter(unit.key for unit in self.note), [unit.key for unit in self.copy]
        # How many more of each unit the note once had than it has now.
        self.removed = Counter[tuple[str, str]]()
        # The version that the copy is most like, and so was probably made from: its distance from
        # the copy, its body and its units.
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
        """Yield at most one text to use as the base for merging a note and its conflict copy.

        It is the note's earlier version that is most like the copy, without any text that the note
        or the copy lacks. So the merge sees no deletion on either side.
        """
        if self.nearest:
            _, text, units = self.nearest
            gone = {*lacking_from(self.note, units), *lacking_from(self.copy, units)}
            pieces = _with_edits_as_conflicts([text], removal_edits(units, gone, {}))
            takes = [Take.OURS for piece in pieces if isinstance(piece, Conflict)]
            yield join_pieces(with_answers(pieces, takes, Sides("", text, ""), MergeOptions()))

    def with_removal_conflicts(self, pieces: list[Piece]) -> list[Piece]:
        """Return the merge of a note and its conflict copy, with a conflict for each undone
        deletion.

        `pieces` are that merge's text and conflicts. A deletion is undone if the copy brings back
        text or a field that was deleted from the note.
        """
        text = join_pieces(pieces)
        units = units_of(text)
        gone, left = set[Unit](), self.removed.copy()
        brought = lacking_from(self.note, units)
        for unit in brought:
            if left[unit.key] and (unit.fragment.slot or not unit.fragment.is_blank):
                left[unit.key] -= 1
                gone.add(unit)
        # If the old version of a block is restored beside the note's, its repeated text is in
        # conflict too.
        blocks, added = {unit.block for unit in gone}, lacking_from(self.note, self.copy)
        gone.update(unit for unit in lacking_from(added, brought) if unit.block in blocks)
        # A restored value may have filled a blank of the note's, which our side must then get back.
        displaced = Counter(unit.key for unit in self.note) - Counter(unit.key for unit in units)
        values = {
            unit.fragment.slot: unit.text
            for unit in self.note
            if unit.fragment.slot and displaced[unit.key]
        }
        fields = _field_removal_edits(text, self.text, self.versions, self.rules)
        return _with_locations(
            _with_edits_as_conflicts(pieces, [*fields, *removal_edits(units, gone, values)])
        )

    def doubles_a_line(self, merged: str) -> bool:
        """Return whether `merged`, a note merged with its conflict copy, wrongly repeats a line.

        The base is the note's earlier version that is most like the copy. A line of the base is
        wrongly repeated if its count in `merged` exceeds each of `note`, `copy` and `note + copy -
        base`, its counts in those texts. This happens when one marker of a code fence was deleted,
        so that the same lines are code in one file and prose in the other.
        """
        old = self.nearest[1] if self.nearest else ""
        texts = old, self.text, self._copy_text, merged
        was, note, copy, now = (Counter(worded_lines(text)) for text in texts)
        return any(now[k] > max(note[k], copy[k], note[k] + copy[k] - was[k]) for k in was)

    def faults(self, pieces: list[Piece]) -> tuple[int, ...]:
        """Score one way of merging a note with its conflict copy. A smaller tuple is better.

        `pieces` are that merge's text and conflicts. A unit is a sentence, table cell or the like.
        The tuple counts, in this order:

         - units that were lost
         - units that were doubled
         - the copy's new units that are missing if each conflict keeps the note's side
         - conflicts, except those over restoring deleted text
        """
        ours, theirs = (units_of(join_pieces(pieces, side)) for side in (OURS, THEIRS))
        lost = lacking_from(ours, self.note) + lacking_from(theirs + ours, self.copy)
        added = lacking_from(self.note, self.copy)
        doubled = lacking_from(self.note + added, theirs)
        new = [unit for unit in added if not self.removed[unit.key]]
        conflicts = [piece for piece in pieces if isinstance(piece, Conflict)]
        others = [conflict for conflict in conflicts if conflict.reason is not Reason.REMOVED]
        return len(lost), len(doubled), len(lacking_from(ours, new)), len(others)

    def _reworded(self) -> Iterator[tuple[str, str]]:
        """Yield the `Unit.key` of each sentence in a conflict copy that rewords a deleted sentence.

        Such a sentence is new in the copy, and resembles one that the note's earlier version had
        but neither the note nor the copy still has. Sentences are compared by these keys.
        """
        units = self.nearest[2] if self.nearest else []
        gone = set(lacking_from(self.note, units)).intersection(lacking_from(self.copy, units))
        old = [
            (unit.fragment.slot, shingles(unit.fragment.words))
            for unit in gone
            if not unit.fragment.is_blank
        ]
        if not old:
            return
        for unit in lacking_from(units + self.note, self.copy):
            new = shingles(unit.fragment.words)
            if any(
                slot == unit.fragment.slot and likeness(new, was) >= _REWORDED for slot, was in old
            ):
                yield unit.key


def _with_edits_as_conflicts(pieces: Sequence[Piece], edits: Iterable[TextEdit]) -> list[Piece]:
    """Return the merge output `pieces`, with each line that `edits` change made a conflict.

    In each new conflict, ours is the edited line, and theirs is the line as it was. An existing
    conflict has the edits applied to our side. The edits' offsets refer to the merged text, taking
    our side of each conflict.
    """
    text = join_pieces(pieces)
    letters = list(text)
    for start, end, new in edits:
        if start < end:
            letters[start:end] = [new, *[""] * (end - start - 1)]
    result: list[Piece] = [piece for piece in pieces if isinstance(piece, Resolution)]
    start, lead = 0, ""
    for piece in _lines_and_conflicts(pieces):
        end = start + len(join_pieces([piece]))
        ours, theirs = "".join(letters[start:end]), lead + join_pieces([piece], THEIRS)
        lead = ""
        if ours[-1:] not in ("", "\n") and end < len(text):
            # The edits removed the line's ending, so the line is joined to the next one.
            letters[end], lead = ours + letters[end], theirs
        elif isinstance(piece, Conflict):
            result.append(replace(piece, ours=ours, theirs=theirs))
        elif ours == theirs:
            result.append(ours)
        else:
            _add_removal(result, ours, theirs)
        start = end
    return result


def _with_locations(pieces: list[Piece]) -> list[Piece]:
    """Return a merge's output `pieces`, with a location added to each `REMOVED` conflict.

    Such a conflict is over text that a conflict copy has and its note has lost. The location is the
    headings above it and, in the frontmatter, the key of its field.
    """
    head = _frontmatter(join_pieces(pieces, THEIRS))
    ends = [*accumulate((len(f.text) for f in head.fields), initial=len(head.opening + head.lead))]
    result, offset = list[Piece](), 0
    for piece, located in zip(pieces, with_heading_paths(pieces), strict=True):
        if isinstance(located, Conflict) and located.reason is Reason.REMOVED:
            keys = (f.key for f, end in zip(head.fields, ends[1:], strict=True) if offset < end)
            result.append(replace(located, field=next(keys, None)))
        else:
            result.append(piece)
        offset += len(join_pieces([piece], THEIRS))
    return result


def _field_removal_edits(
    merged: str, note: str, earlier: Iterable[str], rules: Rules
) -> Iterator[TextEdit]:
    """Yield text edits that take out of `merged` the frontmatter that `note` had deleted.

    `merged` is the merge of `note` with its conflict copy, which may have brought deleted fields or
    values back. They are found by merging, under the field `rules`, with each of the note's
    `earlier` versions as the base.
    """

    def facts(head: Frontmatter) -> _Facts:
        """Count the keys and the values in the frontmatter `head`."""
        return Counter(_value_facts(dict(head.values), (), rules))

    full = lean = _frontmatter(merged)
    own = _frontmatter(note)
    heads = dict.fromkeys(text.removesuffix(body_of(text)) for text in earlier)
    versions = [*map(_frontmatter, heads)]
    # A list that the note removed whole counts as emptied, if the copy has a new member for it.
    new_facts = facts(full) - sum(map(facts, versions), _Facts())
    lists = (f.key for f in full.fields if rule_of(f.key, rules) is FieldRule.SET)
    keys = {fact[0] for fact in new_facts}.intersection(lists) - own.values.keys()
    emptied = "".join(f"{key}{' =' if full.is_toml else ':'} []\n" for key in sorted(keys))
    stand_in = _frontmatter(full.opening + own.source + emptied + full.closing)
    for version in versions:
        if _brings_back(Sides(facts(version), facts(own), facts(lean))):
            merged_fields = merge_frontmatter(Sides(version, stand_in, lean), rules)
            lean = _frontmatter(join_pieces(merged_fields.pieces))
    old = split_lines(full.text)
    new = split_lines(lean.text) if lean is full or lean.fields or own.opening else []
    starts = [0, *accumulate(map(len, old))]
    for i, i_end, j, j_end in hunks(old, new):
        yield TextEdit(starts[i], starts[i_end], "".join(new[j:j_end]))


def _brings_back(facts: Sides[_Facts]) -> bool:
    """Return whether theirs would restore a value or a line that the base had and ours lacks.

    `facts` counts the items, such as keys, values and lines, in each version of a file.
    """
    return bool((facts.base & facts.theirs) - facts.ours)


def _document_facts(document: Note) -> _Facts:
    """Count the nodes, the lines of text and the field values in a canvas or a mind map."""
    facts = _Facts()
    for node in document.walk():
        facts.update((node.heading, line) for line in ("", *node.body.split("\n")))
        facts.update(_value_facts({f.key: f.value for f in node.fields}, (node.heading,), {}))
    return facts


def _value_facts(value: Value, path: tuple[str, ...], rules: Rules) -> Iterator[tuple[str, ...]]:
    """Flatten a frontmatter `value` into a tuple for each key and each value, after `path`.

    `tags: [farm]` gives (tags,) and (tags, farm). Blank values are skipped. `rules` say which
    fields are sets, whose text is split into members.
    """
    if isinstance(value, dict):
        for key, member in value.items():
            yield (*path, key)
            yield from _value_facts(member, (*path, key), rules)
    elif not is_unfilled(value):
        members = set_members(value) if rule_of(path[-1], rules) is FieldRule.SET else None
        yield from ((*path, text) for text in members or texts(value))


def _frontmatter(text: str) -> Frontmatter:
    """Return the YAML or TOML frontmatter at the start of `text`, parsed."""
    return split_frontmatter(text, toml=True)[0]


def _lines_and_conflicts(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Yield the conflicts among `pieces`, and the text between them one line at a time."""
    for is_conflict, run in groupby(pieces, key=lambda piece: isinstance(piece, Conflict)):
        alike = list(run)
        yield from alike if is_conflict else split_lines(join_pieces(alike))


def _add_removal(pieces: list[Piece], ours: str, theirs: str) -> None:
    """Append to a merge's output `pieces` a conflict over a line that would restore deleted text.

    `theirs` is the line with the deleted text. `ours` is the line without it, or "" if the whole
    line was deleted. A run of wholly deleted lines becomes one conflict, even across blank lines.
    """
    k = len(pieces) - 1
    while k > 0 and pieces[k] == "\n":
        k -= 1
    last = pieces[k] if pieces else None
    if isinstance(last, Conflict) and last.reason is Reason.REMOVED and not (last.ours or ours):
        theirs = join_pieces(pieces[k:], THEIRS) + theirs
        del pieces[k:]
    pieces.append(Conflict(Reason.REMOVED, theirs, ours, theirs))
