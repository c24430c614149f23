"""Resolve a note's conflicts by a person's answers: ours, theirs, both, or a new text."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise, takewhile
from typing import NamedTuple, TypeAlias

from notetree.markdown.code_flaws import lines_of_code, new_flaws
from notetree.merge.envelope import without_envelope
from notetree.merge.fences import breaks_data, crosses_a_fence, data_fences
from notetree.merge.labels import defined_labels, with_cited_definitions
from notetree.merge.markers import has_unambiguous_markers, read_markers
from notetree.merge.options import MergeOptions, Take
from notetree.records.frontmatter import body_of
from notetree.text.encoding import BOM
from notetree.text.lines import split_lines, usual_ending, with_lf
from notetree.threeway import (
    Conflict,
    MergeResult,
    Piece,
    Reason,
    Resolution,
    Rule,
    Sides,
    choice_resolution,
    is_clean,
    join_pieces,
)
from notetree.tree.node import OURS, SIDES, THEIRS

# Matches a line of a list item, a table or a quote. Plain text right below it would continue it.
_IN_A_BLOCK = r"[-+*] |\d+[.)] |[ \t|>]"
_BLOCK_ID = r"(?m)(?<!\S)\^[A-Za-z0-9-]+(?=[ \t]*$)"


class OwnText(NamedTuple):
    """The text that a person wrote to replace a conflict."""

    text: str


Answer: TypeAlias = Take | OwnText


def with_answers(
    pieces: Sequence[Piece],
    answers: Sequence[Answer | None],
    texts: Sides[str],
    options: MergeOptions,
) -> list[Piece]:
    """Return `pieces`, the parts of a merge of `texts`, with each conflict replaced as answered.

    `answers` has one answer for each conflict, in order. A conflict stays if its answer is None, or
    is to keep both sides where that would break the note.
    """
    places = [k for k, piece in enumerate(pieces) if isinstance(piece, Conflict)]
    given = {k: answer for k, answer in zip(places, answers, strict=True) if answer}
    sides = {Take.OURS: options.device, Take.THEIRS: options.other_device}
    with_definitions = with_cited_definitions([*pieces])
    both = _both_texts(pieces) if Take.BOTH in given.values() else []
    refused = _unable_to_hold_both(pieces, "".join(both)) if both else {}
    if options.has_code:
        wanted = [k for k, answer in given.items() if answer is Take.BOTH and k not in refused]
        refused |= _breaking_code(pieces, {k: both[k] for k in wanted})
    settled, resolutions = [*pieces], dict[int, Resolution]()
    for k, answer in given.items():
        conflict = pieces[k]
        assert isinstance(conflict, Conflict)
        if isinstance(answer, OwnText):
            text, rule = _fitted(answer.text, conflict), Rule.REWORDED
        elif answer in sides:
            side = sides[answer]
            text, rule = join_pieces([with_definitions[k]], side), options.kept(side)
        elif conflict.reason is Reason.REMOVED:
            # This conflict is between a note and a conflict copy, and the copy's side includes the
            # note's side.
            text, rule = conflict.theirs, Rule.KEPT_BOTH
        elif k in refused:
            settled[k] = refused[k]
            continue
        else:
            text, rule = both[k], Rule.KEPT_BOTH
        settled[k], resolutions[k] = text, choice_resolution(conflict, rule, options.device)
    # None stands for keeping both sides or writing a new text, which may draw on either side.
    chosen = {sides.get(answer) if isinstance(answer, Take) else None for answer in given.values()}
    sources = [texts[side] for side in SIDES if {side, None} & chosen]
    _close_gaps(settled, [k for k in resolutions if not settled[k]], sources)
    return [item for k, piece in enumerate(settled) for item in (resolutions.get(k), piece) if item]


def _fitted(text: str, conflict: Conflict) -> str:
    """Return the replacement `text` with at least the newlines that `conflict` had around it.

    The result has LF line ends, and ends in one. A blank `text` gives the empty string.
    """
    if not text.strip():
        return ""
    lead, lines, trail = _margins(with_lf(text))
    own_lead, _, own_trail = _margins(conflict.ours or conflict.theirs)
    return max(lead, own_lead) + lines + max(trail, own_trail, "\n")


def _margins(text: str) -> tuple[str, str, str]:
    """Split `text` into its leading newlines, its content and its trailing newlines."""
    lines = text.strip("\n")
    lead, _, trail = text.partition(lines) if lines else ("", "", text)
    return lead, lines, trail


def _unable_to_hold_both(pieces: Sequence[Piece], both: str) -> dict[int, Conflict]:
    """Return, by index in `pieces`, the conflicts in which keeping both sides would break the note.

    Those are conflicts in the frontmatter, and conflicts whose two sides together would break JSON
    or YAML in a fence, leave a fence open, or define a label or block id twice. `both` is the whole
    note with both sides of every conflict kept. Return {} if one side deleted the note.
    """
    texts = {side: join_pieces(pieces, side) for side in SIDES}
    if not all(texts.values()):
        # One side has deleted the note, so both together are just the other side.
        return {}
    is_breaking = breaks_data(both, *texts.values())
    # Keeping both sides must not define a name twice, unless a side already did.
    allowed = _names_defined(texts[OURS]) | _names_defined(texts[THEIRS])
    doubled = _names_defined(both) - allowed
    in_frontmatter, in_data = set[int](), set[int]()
    for side, text in texts.items():
        head = len(text) - len(body_of(text.removeprefix(BOM))) - text.startswith(BOM)
        fences = [fence.span for fence in data_fences(text)] if is_breaking else []
        offsets = accumulate((len(join_pieces([piece], side)) for piece in pieces), initial=0)
        for k, (start, end) in enumerate(pairwise(offsets)):
            if start < head:
                in_frontmatter.add(k)
            elif any(start <= span.stop and span.start <= end for span in fences):
                in_data.add(k)
    return {
        k: piece if k in in_frontmatter else replace(piece, reason=Reason.BROKEN_RULE)
        for k, piece in enumerate(pieces)
        if isinstance(piece, Conflict)
        if k in in_frontmatter or k in in_data or _exclude_each_other(piece, doubled)
    }


def _breaking_code(pieces: Sequence[Piece], both: dict[int, str]) -> dict[int, Conflict]:
    """Return the conflicts in which keeping both sides would break a note's embedded code.

    This is for notes such as MDX. `pieces` are the merged note's stretches of text and its
    conflicts. `both` maps the index in `pieces` of each conflict to try to its text with both sides
    kept. The result is keyed by the same indexes.
    """
    sides = [join_pieces(pieces, side) for side in SIDES]
    written = {line for text in sides for line in lines_of_code(text)}
    accepted, refused = [*pieces], {}
    batches = [[*both]] if both else []
    # Each trial reads the whole note, so all conflicts are tried together, and a batch is halved
    # only if it fails.
    while batches:
        places = batches.pop()
        batch = {k: both[k] for k in places}
        trial = [batch.get(k, piece) for k, piece in enumerate(accepted)]
        results = {join_pieces(trial, side) for side in SIDES}
        has_new_code = any(lines_of_code(result).keys() - written for result in results)
        if not (has_new_code or new_flaws(results, sides)):
            accepted = trial
        elif len(places) > 1:
            half = len(places) // 2
            batches += places[half:], places[:half]
        elif isinstance(conflict := pieces[places[0]], Conflict):
            refused[places[0]] = replace(conflict, reason=Reason.BROKEN_RULE)
    return refused


def _exclude_each_other(conflict: Conflict, doubled: Counter[str]) -> bool:
    """Return whether keeping both sides of `conflict` would break the note.

    It would if each side opens or closes a code fence that reaches outside the conflict. It also
    would if a side defines a name in `doubled`: the footnote or link labels and block ids that the
    note would then define too often.
    """
    if crosses_a_fence(conflict.ours) and crosses_a_fence(conflict.theirs):
        return True
    return any(doubled[name] for name in _names_defined(conflict.ours + conflict.theirs))


def _names_defined(text: str) -> Counter[str]:
    """Count how often `text` defines each footnote label, link label and `^block-id`."""
    return Counter([*defined_labels(text), *re.findall(_BLOCK_ID, text)])


def _both_texts(pieces: Sequence[Piece]) -> list[str]:
    """Return the text of each of a merge's `pieces`, keeping both sides where one is a conflict.

    Where the sides are versions of one paragraph or item, a sentence that they share is kept once.
    """
    # Imported only now, as the merge driver seldom keeps both sides.
    from notetree.merge.shared_sentences import joined_conflicts

    joined = joined_conflicts(pieces)
    return [joined.get(k) or _both_whole(piece) for k, piece in enumerate(pieces)]


def _both_whole(piece: Piece) -> str:
    """Return the text of `piece`, a stretch of a merged note, keeping both sides of a conflict.

    Our side comes first. A blank line goes between the sides if their blocks would otherwise run
    together, or if they contain blank lines themselves.
    """
    if not isinstance(piece, Conflict):
        return join_pieces([piece])
    ours, theirs = piece.ours, piece.theirs
    if not (ours.strip() and theirs.strip()) or ours.endswith("\n\n") or theirs.startswith("\n"):
        return ours + theirs
    runs_on = re.match(_IN_A_BLOCK, split_lines(ours)[-1]) and not re.match(_IN_A_BLOCK, theirs)
    if runs_on or "\n\n" in ours + theirs:
        return ours + usual_ending(ours) + theirs
    return ours + theirs


def _close_gaps(pieces: list[Piece], emptied: Iterable[int], sources: Iterable[str]) -> None:
    """Remove the extra blank lines left where a merge conflict was resolved to no text.

    `pieces`, the merge's text and conflicts, is changed in place, and `emptied` are the indexes of
    those conflicts in it. The blank lines stay if a chosen side has them too. `sources` are the
    whole texts of the chosen sides.
    """
    source_text = "".join(f"\0{without_envelope(text)}\0" for text in sources)
    parts = ["?" if isinstance(piece, Conflict) else join_pieces([piece]) for piece in pieces]
    for k in emptied:
        above, below = (
            [*takewhile(lambda n: not parts[n].strip(), places)]
            for places in (range(k - 1, -1, -1), range(k + 1, len(parts)))
        )
        start, end = min(above, default=k), max(below, default=k) + 1
        gaps = ["".join(parts[n] for n in run) for run in (above, below)]
        before, after = "".join(parts[max(start - 1, 0) : start]), "".join(parts[end : end + 1])
        if (before or "\0") + "".join(gaps) + (after or "\0") in source_text:
            continue
        narrower = below if not before or (after and len(gaps[0]) > len(gaps[1])) else above
        for n in narrower:
            if isinstance(pieces[n], str):
                pieces[n] = parts[n] = ""


def settle_markers(
    text: str,
    options: MergeOptions,
    quoted: Container[str] = (),
    answers: Sequence[Answer] | None = None,
) -> MergeResult | None:
    """Resolve the conflict markers in `text` by `answers`, or else all as `options.take` says.

    Unless every conflict is resolved, the result has the unchanged text and all its conflicts.
    Return None if the text has no markers, or ambiguous markers. `quoted` are lines of the note's
    own text that only look like markers.
    """
    pieces = read_markers(text.removeprefix(BOM), quoted)
    conflicts = tuple(piece for piece in pieces if isinstance(piece, Conflict))
    if not (conflicts and has_unambiguous_markers(text, quoted)):
        return None
    takes = [options.take] * len(conflicts)
    settled = with_answers(pieces, answers or takes, Sides("", "", ""), options)
    if not is_clean(settled):
        return MergeResult(text, conflicts, pieces=tuple(pieces))
    resolutions = tuple(piece for piece in settled if isinstance(piece, Resolution))
    bom = BOM if text.startswith(BOM) else ""
    return MergeResult(bom + join_pieces(settled), (), resolutions)
