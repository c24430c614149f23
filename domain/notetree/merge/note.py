"""Merge three versions of a note: match, decide, write, check, mark."""

import re
from collections import Counter
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from notetree.errors import InputError
from notetree.limits import check_merge_work
from notetree.markdown.events import has_line_outside_code
from notetree.markdown.folding import Folded
from notetree.markdown.model import Note
from notetree.markdown.parse import parse_note
from notetree.markdown.tree import TextNode, match_notes, tree_of, untouched_sections
from notetree.merge.answers import Answer, with_answers
from notetree.merge.blocks import BlockMerger
from notetree.merge.check import MergeCheck
from notetree.merge.decide import decide
from notetree.merge.envelope import with_envelope, without_envelope
from notetree.merge.frontmatter import merge_frontmatter
from notetree.merge.labels import may_cite_wrongly, with_own_labels
from notetree.merge.lines import merge_lines, small_conflict
from notetree.merge.markers import holds_markers, marker_lines, with_markers
from notetree.merge.options import MergeOptions
from notetree.merge.placement import place_nodes
from notetree.merge.write import fit_to_places, join_decisions
from notetree.records.frontmatter import body_of
from notetree.records.rules import Rules
from notetree.threeway import (
    Conflict,
    MergeResult,
    Piece,
    Reason,
    Resolution,
    Rule,
    Sides,
    T,
    distinct_resolutions,
    is_clean,
    is_trivial_merge,
    join_pieces,
    trivial_merge_pieces,
    with_location,
)
from notetree.tree.match import match_trees
from notetree.tree.node import OURS, SIDE_AND_OTHER, THEIRS, walk

_OLD_MARKERS = "it holds conflict markers that were committed earlier"


class MergeDraft(NamedTuple):
    """A result before it is marked. `fallback` says why it is not the structural one."""

    pieces: list[Piece]
    fallback: str | None = None


class StructuralMerge(NamedTuple):
    pieces: list[Piece]
    # Text that a rule allowed to be dropped, such as the earlier of two stamps.
    superseded: str


def merge_markdown(base: str, ours: str, theirs: str, options: MergeOptions) -> MergeResult:
    """Combine two edits of `base`. A conflict is a part of the result, never an error."""
    texts = Sides(base, ours, theirs)
    if is_trivial_merge(*texts):
        *same, text = trivial_merge_pieces(texts)
        assert isinstance(text, str), "it ends with the text"
        return MergeResult(text, (), _of_type(Resolution, same), None, _warnings(text))
    bare = Sides(*map(without_envelope, texts))
    if rivals := _rival_resolutions(bare):
        return mark(MergeDraft(rivals), texts, options)
    own = with_own_labels(bare)
    draft = _merge_what_changed(own.texts, options.field_rules, own.doubled_labels)
    if may_cite_wrongly(own.texts, draft.pieces):
        draft = MergeDraft(small_conflict(bare, Reason.DOUBLED))
    return mark(draft, texts, options)


def _rival_resolutions(texts: Sides[str]) -> list[Piece] | None:
    """Return a merge by lines if both sides took markers out of the base, and that conflicts.

    base: <<< Tuesday === Friday >>>      ours: Tuesday      theirs: Friday

    Each side has deleted what the other kept, so a merge of their edits would leave neither day.
    """
    if not holds_markers(texts.base):
        return None
    base, *sides = (Counter(marker_lines(text)) for text in texts)
    pieces = merge_lines(texts) if all(base - side for side in sides) else []
    if is_clean(pieces):
        return None
    with suppress(InputError):
        return with_heading_paths(pieces)
    return pieces


def merge_parsed_notes(
    notes: Sides[Note],
    rules: Rules,
    doubled_labels: Container[str],
    unfolded: Callable[[str], str] = str,
) -> MergeDraft:
    """The structural merge if it passes the check, and else the next safest result."""
    untouched = untouched_sections(note.root for note in notes)
    trees = Sides(*(tree_of(note.root, untouched) for note in notes))
    check = MergeCheck(notes, trees, rules, untouched, unfolded)
    structural = merge_by_structure(notes, trees, rules, doubled_labels)
    check.excuse(structural.superseded)
    by_lines = [Resolution(Rule.SEPARATE_LINES), *merge_lines(Sides(*(n.text for n in notes)))]

    is_gits = not doubled_labels and _prefers_line_merge(by_lines, structural.pieces)
    if is_gits and not check.fault(by_lines):
        return MergeDraft(by_lines)
    fault = check.fault(structural.pieces)
    if not fault:
        return MergeDraft(structural.pieces)
    fallback = f"the structural merge failed its check: {fault}"
    reasons = {conflict.reason for conflict in _of_type(Conflict, structural.pieces)}
    if (is_clean(by_lines) and Reason.MOVED_AND_CHANGED in reasons) or check.fault(by_lines):
        by_lines = small_conflict(Sides(*(note.text for note in notes)), Reason.FAILED_CHECK)
    return MergeDraft(with_heading_paths(by_lines), fallback)


def merge_by_structure(
    notes: Sides[Note], trees: Sides[TextNode], rules: Rules, doubled_labels: Container[str] = ()
) -> StructuralMerge:
    fields = merge_frontmatter(Sides(*(note.frontmatter for note in notes)), rules)

    # Match: the sections of each side with the base's, and then the blocks.
    ours, theirs = (
        match_notes(match_trees(notes.base.root, notes[side].root), trees.base, trees[side])
        for side in (OURS, THEIRS)
    )
    # Decide: where each node stands, and then what its text is.
    slots = place_nodes(ours, theirs, doubled_labels)
    fit_to_places(slots)
    blocks = BlockMerger(rules, has_base=bool(trees.base.children))
    decisions = decide(slots, blocks)
    # Write: the nodes' texts, with the blank lines between them.
    body = join_decisions(
        decisions, Sides(ours.old.nodes[-1], ours.new.nodes[-1], theirs.new.nodes[-1])
    )

    return StructuralMerge(fields.pieces + body, "\n".join([fields.superseded, *blocks.superseded]))


def _prefers_line_merge(by_lines: list[Piece], structural: list[Piece]) -> bool:
    """Say whether git's result is to be given, if it passes the check. People expect that one.

    A conflict of the structural merge stands, unless it is over doubled text: the check sees that.
    """
    if not is_clean(by_lines):
        return False
    if conflicts := _of_type(Conflict, structural):
        return all(one.reason is Reason.DOUBLED and not one.field for one in conflicts)
    # The two may differ in spacing, and in the order of insertions under one heading.
    # Where they agree to the byte, the structural one has the better record of its decisions.
    one, other = join_pieces(by_lines), join_pieces(structural)
    if one.split() == other.split():
        return one != other
    return _block_counts(one) == _block_counts(other)


def _block_counts(text: str) -> Counter[tuple[object, ...]]:
    """Count a note's blocks by their text, their headings, their parent and the frontmatter."""
    note = parse_note(text)
    return Counter(
        (note.frontmatter.text, node.heading_path, parent.heading, *node.source.split())
        for parent in walk(tree_of(note.root))
        for node in parent.children
    )


def _merge_what_changed(
    texts: Sides[str], rules: Rules, doubled_labels: Container[str]
) -> MergeDraft:
    """What all three have alike is folded away meanwhile. Past a limit, lines are merged."""
    texts = _with_shared_title(texts)
    folded = Folded(texts)
    try:
        draft = merge_parsed_notes(
            _parsed(Sides(*folded.texts)), rules, doubled_labels, folded.unfolded
        )
        if not folded.is_intact(join_pieces(draft.pieces)):
            return merge_parsed_notes(_parsed(texts), rules, doubled_labels)
    except InputError as error:
        draft = MergeDraft(_merge_unparsed(Sides(*folded.texts)), str(error))
    return draft._replace(pieces=[_unfolded(piece, folded) for piece in draft.pieces])


def _parsed(texts: Sides[str]) -> Sides[Note]:
    for text in texts:
        check_merge_work(text)
    return Sides(*map(parse_note, texts))


def _unfolded(piece: Piece, folded: Folded) -> Piece:
    if isinstance(piece, Conflict):
        base, ours, theirs = map(folded.unfolded, (piece.base, piece.ours, piece.theirs))
        return replace(piece, base=base, ours=ours, theirs=theirs)
    return folded.unfolded(piece) if isinstance(piece, str) else piece


def _with_shared_title(texts: Sides[str]) -> Sides[str]:
    """If both added the note and only one gave it a title, the other's text goes under that."""
    if texts.base.strip():
        return texts
    bodies = Sides(*map(body_of, texts))
    for side, other in SIDE_AND_OTHER:
        title, body = re.match(r"\s*# .*\n\s*\n|\s*# .*\n", bodies[side]), bodies[other]
        if title and body.strip() and not has_line_outside_code(body, "# .*|=+"):
            text = texts[other].removesuffix(body) + title[0] + body.lstrip("\n")
            return texts._replace(ours=text) if other == OURS else texts._replace(theirs=text)
    return texts


def _merge_unparsed(texts: Sides[str]) -> list[Piece]:
    """As git would, except that the frontmatter or the body conflicts if it doubles a key."""
    bodies = Sides(*map(body_of, texts))
    heads = Sides(
        *(text[: len(text) - len(body)] for text, body in zip(texts, bodies, strict=True))
    )
    pieces: list[Piece] = []
    for part, key in ((heads, r"(?m)^([^\s#-][^:=\n]*)(?::| =)"), (bodies, r"(?m)^\[[^\]\n]+\]:")):
        merged = merge_lines(part)
        ours, theirs, now = (Counter(re.findall(key, t)) for t in (*part[1:], join_pieces(merged)))
        is_doubled = any(count > max(1, ours[name], theirs[name]) for name, count in now.items())
        pieces += small_conflict(part, Reason.DOUBLED) if is_doubled else merged
    return pieces


def with_heading_paths(pieces: list[Piece]) -> list[Piece]:
    """Say where each conflict stands that was made without regard to sections."""
    note = parse_note(join_pieces(pieces))
    sections = list(note.walk())
    sizes = (len(section.heading_source) + len(section.body) for section in sections)
    ends = list(accumulate(sizes, initial=len(note.frontmatter.text)))[1:]
    placed: list[Piece] = []
    offset = k = 0
    for piece in pieces:
        size = len(join_pieces([piece]))
        # A conflict with nothing on our side belongs to the text before it.
        while k + 1 < len(sections) and ends[k] < offset + bool(size):
            k += 1
        is_conflict = isinstance(piece, Conflict)
        placed += with_location([piece], sections[k].heading_path) if is_conflict else [piece]
        offset += size
    return placed


def answered(
    result: MergeResult, texts: Sides[str], answers: Sequence[Answer | None], options: MergeOptions
) -> MergeResult:
    """Settle the conflicts that a merge of `texts` has left, each by its answer in their order."""
    pieces = with_answers(result.pieces, answers, texts, options)
    return mark(MergeDraft(pieces, result.fallback), texts, options._replace(take=None))


def mark(draft: MergeDraft, texts: Sides[str], options: MergeOptions) -> MergeResult:
    """Turn a draft into a note with the line ends and BOM of `texts`, and mark its conflicts."""
    pieces = draft.pieces
    if options.take:
        takes = [options.take] * len(_of_type(Conflict, pieces))
        pieces = with_answers(pieces, takes, texts, options)
    conflicts = _of_type(Conflict, pieces)
    resolutions = distinct_resolutions(_of_type(Resolution, pieces))
    if conflicts:
        resolutions = tuple(step for step in resolutions if step.rule is not Rule.SEPARATE_LINES)
    elif not resolutions:
        resolutions = (Resolution(Rule.SEPARATE_LINES if draft.fallback else Rule.SEPARATE_PARTS),)
    last = next((p for p in reversed(pieces) if p and not isinstance(p, Resolution)), "")
    marked = with_markers(pieces, options.markers)
    text = with_envelope(marked, texts, ends_in_marker=isinstance(last, Conflict))
    warnings, unsettled = _warnings(join_pieces(pieces)), tuple(pieces if conflicts else ())
    return MergeResult(text, conflicts, resolutions, draft.fallback, warnings, unsettled)


def _warnings(text: str) -> tuple[str, ...]:
    return (_OLD_MARKERS,) if holds_markers(text) else ()


def _of_type(kind: type[T], pieces: list[Piece]) -> tuple[T, ...]:
    return tuple(piece for piece in pieces if isinstance(piece, kind))
