"""Merge three versions of a Markdown note. This module calls the steps in order.

1. Match each side's sections and blocks with the base's.
2. Decide where each node goes, and what its text is.
3. Write the nodes as Markdown.
4. Check the result, and fall back to a merge by lines if the check fails.
5. Mark the conflicts.

A result under construction is a list of pieces: texts, conflicts and records of decisions.
"""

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
from notetree.tree.match_headings import match_trees
from notetree.tree.node import OURS, SIDE_AND_OTHER, THEIRS, walk

_OLD_MARKERS = "it holds conflict markers that were committed earlier"


class MergeDraft(NamedTuple):
    """A merge's result as a list of texts, conflicts and decisions, before markers are written.

    `fallback` says why the structural merge was not used, if it was given up.
    """

    pieces: list[Piece]
    fallback: str | None = None


class StructuralMerge(NamedTuple):
    """The result of merging a note by its sections and blocks, before that result is checked."""

    pieces: list[Piece]
    # Text that a rule allowed to be dropped, such as the earlier of two stamps.
    superseded: str


def merge_markdown(base: str, ours: str, theirs: str, options: MergeOptions) -> MergeResult:
    """Merge two edited versions of the Markdown note `base`.

    Conflicts are marked in the result's text and listed in the result. They never raise an error.
    """
    texts = Sides(base, ours, theirs)
    if is_trivial_merge(*texts):
        *same, text = trivial_merge_pieces(texts)
        assert isinstance(text, str), "it ends with the text"
        return MergeResult(text, (), _of_type(Resolution, same), None, _warnings(text))
    bare = Sides(*map(without_envelope, texts))
    if by_lines := _rival_resolutions(bare):
        return mark(MergeDraft(by_lines), texts, options)
    relabelled = with_own_labels(bare)
    draft = _merge_what_changed(relabelled.texts, options.field_rules, relabelled.doubled_labels)
    if may_cite_wrongly(relabelled.texts, draft.pieces):
        draft = MergeDraft(small_conflict(bare, Reason.DOUBLED))
    return mark(draft, texts, options)


def _rival_resolutions(texts: Sides[str]) -> list[Piece] | None:
    """Merge `texts` by lines if the base has conflict markers that the sides resolved differently.

    Return the merged texts and conflicts in order. Return None unless each side removed markers and
    the merge by lines conflicts. In this example each side has deleted what the other kept, so a
    merge by blocks would lose both words:

      base: <<< Tuesday === Friday >>>      ours: Tuesday      theirs: Friday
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
    """Merge three versions of a note both by blocks and by lines, and return the better result.

    Each result is checked for lost or doubled text. If neither is safe, the changed text becomes
    one conflict.

    `rules` say how particular fields are merged. `doubled_labels` are footnote or link labels that
    both sides defined, which become conflicts. `unfolded` puts the real text back if `notes` have
    placeholder lines for long unchanged passages.
    """
    untouched = untouched_sections(note.root for note in notes)
    trees = Sides(*(tree_of(note.root, untouched) for note in notes))
    check = MergeCheck(notes, trees, rules, untouched, unfolded)
    structural = merge_by_structure(notes, trees, rules, doubled_labels)
    check.excuse(structural.superseded)
    by_lines = [Resolution(Rule.SEPARATE_LINES), *merge_lines(Sides(*(n.text for n in notes)))]

    prefers_lines = not doubled_labels and _prefers_line_merge(by_lines, structural.pieces)
    if prefers_lines and not check.fault(by_lines):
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
    """Merge three versions of a note by fields, sections and blocks, without checking the result.

    `trees` are the versions' trees of blocks, and their texts may be modified. `rules` say how
    particular fields are merged. `doubled_labels` are footnote or link labels, as in `[^1]: text`,
    that both sides added. Their definitions become conflicts.
    """
    fields = merge_frontmatter(Sides(*(note.frontmatter for note in notes)), rules)

    # Match: the sections of each side with the base's, and then the blocks.
    ours, theirs = (
        match_notes(match_trees(notes.base.root, notes[side].root), trees.base, trees[side])
        for side in (OURS, THEIRS)
    )
    # Decide: where each node goes, and then what its text is.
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
    """Return whether to use a note's merge `by_lines` instead of its `structural` merge by blocks.

    `by_lines` must have no conflicts, and one of these must hold:
    - The two results differ, but only in spacing or in the order of blocks. People expect git's
      result then.
    - `structural` has conflicts, all about doubled text in the body. A later check detects that
      too.
    """
    if not is_clean(by_lines):
        return False
    if conflicts := _of_type(Conflict, structural):
        return all(found.reason is Reason.DOUBLED and not found.field for found in conflicts)
    # If the two are identical, the structural result has the better record of its decisions.
    line_text, structural_text = join_pieces(by_lines), join_pieces(structural)
    if line_text.split() == structural_text.split():
        return line_text != structural_text
    return _block_counts(line_text) == _block_counts(structural_text)


def _block_counts(text: str) -> Counter[tuple[object, ...]]:
    """Count the blocks of the note `text`, ignoring white space and the order of siblings.

    Each key has the frontmatter, the block's heading path, its parent's text and its own words.
    """
    note = parse_note(text)
    return Counter(
        (note.frontmatter.text, node.heading_path, parent.heading, *node.source.split())
        for parent in walk(tree_of(note.root))
        for node in parent.children
    )


def _merge_what_changed(
    texts: Sides[str], rules: Rules, doubled_labels: Container[str]
) -> MergeDraft:
    """Merge three versions of a note, skipping the long stretches that all three have in common.

    For speed, those stretches are replaced by placeholder lines during the merge. Notes that are
    too large or too complex to parse are merged by lines. `rules` say how particular fields are
    merged. `doubled_labels` are footnote or link labels that both sides defined, which become
    conflicts.
    """
    texts = _with_shared_title(texts)
    folded = Folded(texts)
    try:
        draft = merge_parsed_notes(
            parse_versions(Sides(*folded.texts)), rules, doubled_labels, folded.unfolded
        )
        if not folded.is_intact(join_pieces(draft.pieces)):
            return merge_parsed_notes(parse_versions(texts), rules, doubled_labels)
    except InputError as error:
        draft = MergeDraft(_merge_unparsed(Sides(*folded.texts)), str(error))
    return draft._replace(pieces=[_unfolded(piece, folded) for piece in draft.pieces])


def parse_versions(texts: Sides[str]) -> Sides[Note]:
    """Parse the three texts as notes. Raise InputError if any is too large or too complex."""
    for text in texts:
        check_merge_work(text)
    return Sides(*map(parse_note, texts))


def _unfolded(piece: Piece, folded: Folded) -> Piece:
    """Return one text or conflict of a merge's result, with the hidden passages put back.

    Before the merge, long passages that all versions share were replaced by placeholder lines.
    `folded` holds their text.
    """
    if isinstance(piece, Conflict):
        base, ours, theirs = map(folded.unfolded, (piece.base, piece.ours, piece.theirs))
        return replace(piece, base=base, ours=ours, theirs=theirs)
    return folded.unfolded(piece) if isinstance(piece, str) else piece


def _with_shared_title(texts: Sides[str]) -> Sides[str]:
    """If both sides created the note and only one gave it a `# Title`, give both that title.

    The other side's text is then merged under the title. Otherwise `texts` is returned unchanged.
    """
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
    """Merge three versions of a note that cannot be parsed, by lines as git would.

    Return the merged texts and conflicts, in order. The frontmatter becomes a conflict if the merge
    would repeat a key, and the body if it would define a footnote or a reference link twice.
    """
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
    """Return a merge's result, with each conflict given the headings of the section it is in.

    `pieces` are the result's texts and conflicts, in order. This is for a merge that ignored
    sections, such as a merge by lines.
    """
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
    """Return `result`, a merge of `texts`, with its conflicts resolved by `answers`.

    There is one answer for each conflict, in order. A conflict stays if its answer is None, or
    cannot be applied.
    """
    pieces = with_answers(result.pieces, answers, texts, options)
    return mark(MergeDraft(pieces, result.fallback), texts, options._replace(take=None))


def mark(draft: MergeDraft, texts: Sides[str], options: MergeOptions) -> MergeResult:
    """Join the merged text and conflicts of `draft` into a final result, with conflict markers.

    If `options.take` is set, conflicts are resolved that way first. The text gets the line endings,
    BOM and Unicode form of `texts`, the three versions that were merged.
    """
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
    """Return a warning if `text` holds conflict markers from an earlier merge, or else none."""
    return (_OLD_MARKERS,) if holds_markers(text) else ()


def _of_type(kind: type[T], pieces: list[Piece]) -> tuple[T, ...]:
    """Return the members of `pieces` that are instances of `kind`."""
    return tuple(piece for piece in pieces if isinstance(piece, kind))
