"""Settle each conflict of a note in its own way: with a side, or with a person's text."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from notetree.merge.envelope import with_envelope
from notetree.merge.labels import with_cited_definitions
from notetree.merge.taking import with_gaps_closed
from notetree.text.lines import with_lf
from notetree.threeway import Conflict, MergeResult, Piece, Sides, text_of
from notetree.tree.node import OURS

# OURS, THEIRS, or the text to put in the conflict's place.
Answer: TypeAlias = int | str


def answered(result: MergeResult, texts: Sides[str], answers: Sequence[Answer]) -> str:
    """The merge of `texts`, with one answer for each of its conflicts, in their order."""
    assert len(answers) == len(result.conflicts), "every conflict is answered"
    remaining = iter(answers)
    pieces: list[Piece] = [
        replace(one, ours=_text(one, next(remaining))) if isinstance(one, Conflict) else one
        for one in with_cited_definitions(list(result.pieces))
    ]
    merged = text_of(with_gaps_closed(pieces, OURS, texts[OURS:]))
    return with_envelope(merged, texts, ends_in_marker=False)


def _text(conflict: Conflict, answer: Answer) -> str:
    """A person's text gets the blank lines that part the conflict from its neighbours."""
    if isinstance(answer, int):
        return text_of([conflict], answer)
    if not answer.strip():
        return ""
    lead, lines, trail = _margins(with_lf(answer))
    own_lead, _, own_trail = _margins(conflict.ours or conflict.theirs)
    return max(lead, own_lead) + lines + max(trail, own_trail, "\n")


def _margins(text: str) -> tuple[str, str, str]:
    """The line ends before a text, the rest of it, and the line ends after it."""
    lines = text.strip("\n")
    lead, _, trail = text.partition(lines) if lines else ("", "", text)
    return lead, lines, trail
