"""How a clash is settled at each grain: blocks, then lines, then cells or sentences."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from notetree.markdown.model import BlockKind
from notetree.merge.cutting import PROSE, VERBATIM, cells, line_units, sentence_units
from notetree.merge.insertions import without_twins
from notetree.merge.lines import merge_lines, small_conflict
from notetree.merge.sequence import Grain, merge_sequence
from notetree.merge.units import Run, Unit, joined, path_of, texts_of
from notetree.merge.wording import fuller, layout_and_words
from notetree.threeway import (
    Conflict,
    Piece,
    Reason,
    Resolution,
    Rule,
    Sides,
    is_clean,
    is_settled,
    located,
    taken_whole,
)
from notetree.tree.node import OURS, THEIRS

Finer = Callable[[Sides[str]], list[Piece] | None]


def settle(texts: Sides[str], finer: Finer, *, verbatim: bool) -> list[Piece]:
    """Combine three versions of one stretch, by the first rule that fits."""
    if is_settled(*texts):
        return taken_whole(texts)
    if not (texts.ours and texts.theirs):
        return small_conflict(texts)
    if (text := layout_and_words(texts, verbatim=verbatim)) is not None:
        return [Resolution(Rule.LAYOUT_AND_WORDS), text]
    whole = fuller(texts, verbatim=verbatim)
    # One side's prose as it stands reads better than the same words in two sides' wrapping.
    pieces = finer(texts) if texts.base and (whole is None or verbatim) else None
    if pieces is not None and is_clean(pieces):
        return [Resolution(Rule.SEPARATE_PARTS), *pieces]
    if whole is not None:
        return [Resolution(Rule.FULLER_EDIT), whole]
    return small_conflict(texts) if pieces is None else pieces


def merge_by(cut: Callable[[str], list[Unit]], grain: Grain, texts: Sides[str]) -> list[Piece]:
    parts = list(merge_sequence(Sides(*map(cut, texts)), grain))
    return joined(without_twins(parts, grain.stands_alone))


def _settle_blocks(runs: Sides[Run]) -> list[Piece]:
    texts = texts_of(runs)
    if texts.base == texts.ours == texts.theirs:
        return [texts.base]
    kinds = {unit.kind for run in runs for unit in run}
    finer: Finer = merge_lines
    if kinds.issubset(PROSE) and all(len(run) == 1 for run in runs):
        finer = _merge_prose
    elif kinds == {BlockKind.TABLE}:
        finer = _merge_table
    elif len(kinds) == 1 and kinds <= VERBATIM:
        finer = partial(merge_by, partial(line_units, kind=kinds.pop()), _LINES)
    verbatim = any(unit.kind in VERBATIM for run in runs for unit in run)
    pieces = settle(texts, finer, verbatim=verbatim)
    if any(side in unit.kept_by for side in (OURS, THEIRS) if not runs[side] for unit in runs.base):
        # What looks deleted here stands elsewhere in the note.
        moved = Reason.MOVED_AND_CHANGED
        pieces = [replace(p, reason=moved) if isinstance(p, Conflict) else p for p in pieces]
    return located(pieces, path_of(runs))


def _merge_prose(texts: Sides[str]) -> list[Piece]:
    """Markers need whole lines, so a clash between sentences is shown by a line merge."""
    pieces = merge_by(sentence_units, _SENTENCES, texts)
    return pieces if is_clean(pieces) else merge_lines(texts)


def _merge_table(texts: Sides[str]) -> list[Piece]:
    base, *sides = ([cell.strip() for cell in cells(text.partition("\n")[0])] for text in texts)
    if any(len(side) != len(base) or (side != base and set(side) == set(base)) for side in sides):
        # The columns changed, so the other side's rows would no longer line up with them.
        return merge_lines(texts)
    return merge_by(partial(line_units, kind=BlockKind.TABLE), _LINES, texts)


def _settle_lines(runs: Sides[Run]) -> list[Piece]:
    is_row = all(len(run) == 1 and run[0].kind is BlockKind.TABLE for run in runs)
    return settle(texts_of(runs), _merge_row if is_row else _whole, verbatim=not is_row)


def _merge_row(texts: Sides[str]) -> list[Piece] | None:
    rows = [cells(text) for text in texts]
    if len({len(row) for row in rows}) > 1:
        return None
    merged = [settle(Sides(*cell), _whole, verbatim=False) for cell in zip(*rows, strict=True)]
    pieces = [piece for cell in merged for piece in ("|", *cell)][1:]
    return pieces if is_clean(pieces) else None


def _settle_sentences(runs: Sides[Run]) -> list[Piece]:
    return settle(texts_of(runs), _whole, verbatim=False)


def _whole(_: Sides[str]) -> None:
    """There is no finer grain: blending two edits of it would give what nobody wrote."""


def _is_own_line(unit: Unit) -> bool:
    return "\n" in unit.gap_before and "\n" in unit.gap_after


BLOCKS = Grain(_settle_blocks, lambda _: True)
_LINES = Grain(_settle_lines, lambda unit: unit.kind is BlockKind.TABLE)
_SENTENCES = Grain(_settle_sentences, _is_own_line)
