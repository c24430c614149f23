"""Merge three versions of a note."""

from collections.abc import Mapping

from notetree.errors import NotetreeError
from notetree.markdown.model import Note
from notetree.markdown.parse import parse_note
from notetree.merge.body import merge_bodies
from notetree.merge.check import Check, Fault
from notetree.merge.envelope import bare, dressed
from notetree.merge.fencing import fenced_off, with_places
from notetree.merge.frontmatter import DEFAULT_RULES, FieldRule, merge_frontmatter
from notetree.merge.lines import merge_lines, small_conflict
from notetree.merge.markers import Markers, with_markers
from notetree.threeway import (
    Conflict,
    MergeResult,
    Piece,
    Reason,
    Resolution,
    Rule,
    Sides,
    T,
    changed,
    is_clean,
    is_settled,
    taken_whole,
    text_of,
)

_FIELD_RULES = (Rule.SET_MERGE, Rule.LATER_INSTANT)


def merge_markdown(
    base: str,
    ours: str,
    theirs: str,
    *,
    markers: Markers | None = None,
    field_rules: Mapping[str, FieldRule] | None = None,
) -> MergeResult:
    """Combine two edits of `base`. A conflict is a part of the result, never an error."""
    texts = Sides(base, ours, theirs)
    if is_settled(*texts):
        *same, _ = taken_whole(texts)
        return MergeResult(changed(*texts), resolutions=_of_type(Resolution, same))
    rules = {**DEFAULT_RULES, **{key: FieldRule(rule) for key, rule in (field_rules or {}).items()}}
    plain = Sides(*map(bare, texts))
    by_lines = merge_lines(plain)
    try:
        pieces, fallback = _choose(Sides(*map(parse_note, plain)), by_lines, rules)
    except NotetreeError as error:
        pieces, fallback = by_lines, str(error)

    conflicts, resolutions = (
        _of_type(Conflict, pieces),
        tuple(dict.fromkeys(_of_type(Resolution, pieces))),
    )
    if not (conflicts or resolutions):
        resolutions = (
            Resolution(Rule.SEPARATE_LINES if pieces is by_lines else Rule.SEPARATE_PARTS),
        )
    last = next((p for p in reversed(pieces) if p and not isinstance(p, Resolution)), "")
    marked = with_markers(pieces, markers or Markers())
    text = dressed(marked, texts, ends_in_marker=isinstance(last, Conflict))
    return MergeResult(text, conflicts, resolutions, fallback)


def _choose(
    notes: Sides[Note], by_lines: list[Piece], rules: Mapping[str, FieldRule]
) -> tuple[list[Piece], str | None]:
    """The result to give, and why it is not the structural one if that failed its check."""
    fields = merge_frontmatter(Sides(*(note.frontmatter for note in notes)), rules)
    body, rearranged = merge_bodies(notes)
    by_structure = fields.pieces + body
    check = Check(notes, fields.superseded)

    def faults(pieces: list[Piece]) -> list[Fault]:
        merged = parse_note(text_of(pieces))
        if is_clean(pieces):
            return list(check.faults(merged))
        lost = check.loses_words(with_markers(pieces, Markers()))
        return [Fault("it would lose words")] if lost else list(check.doubles(merged))

    lines_pass = is_clean(by_lines) and not faults(by_lines)
    structure_is_clean = is_clean(by_structure)
    # People expect git's result where git has one, unless the structure knows better.
    if lines_pass and not (rearranged or _overrules_git(fields.pieces)):
        # Where the two agree, the structural one has the better record of its decisions.
        agree = structure_is_clean and text_of(by_structure) == text_of(by_lines)
        return (by_structure if agree else by_lines), None
    found = faults(by_structure)
    if not found:
        alike = lines_pass and structure_is_clean and _same_words(by_lines, by_structure)
        return (by_lines if alike else by_structure), None

    # Where git has a conflict, it shows a revived line together with what replaced it.
    can_mark = all(f.lines and (f.reason is Reason.DOUBLED or is_clean(by_lines)) for f in found)
    if can_mark and not is_clean(fenced := fenced_off(by_structure, found, notes)):
        return fenced, None
    if is_clean(by_lines) and not (lines_pass and structure_is_clean):
        by_lines = small_conflict(Sides(*(note.text for note in notes)), Reason.FAILED_CHECK)
    return with_places(by_lines), f"the structural merge failed its check: {found[0].problem}"


def _overrules_git(fields: list[Piece]) -> bool:
    return not is_clean(fields) or any(r.rule in _FIELD_RULES for r in _of_type(Resolution, fields))


def _of_type(kind: type[T], pieces: list[Piece]) -> tuple[T, ...]:
    return tuple(piece for piece in pieces if isinstance(piece, kind))


def _same_words(one: list[Piece], other: list[Piece]) -> bool:
    return text_of(one).split() == text_of(other).split()
