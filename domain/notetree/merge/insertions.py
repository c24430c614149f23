"""Combine what two sides inserted at one place."""

import re
from collections import deque
from collections.abc import Callable, Iterator

from rapidfuzz.distance import Indel

from notetree.markdown.model import BlockKind
from notetree.merge.cutting import VERBATIM
from notetree.merge.pairing import same_row
from notetree.merge.units import STACKED, Part, Run, Unit, path_of, taken, texts_of
from notetree.text.align import gaps
from notetree.text.patterns import pattern
from notetree.text.words import best_pairs, likeness, shingles
from notetree.threeway import Conflict, Piece, Reason, Resolution, Rule, Sides, is_clean
from notetree.tree.node import OURS, THEIRS

Settle = Callable[[Sides[Run]], list[Piece]]

_URL = pattern(r"(?<!\w)\w++://[^\s)>\]]*|\[\[[^\[\]]+\]\]")
_OPENING_LINK = pattern(r"\[[^\[\]]+\]\([^()]+\)")
# Likeness at which two insertions are rival versions of one. Short ones share words by chance:
# "Call the dentist" and "Call the plumber" reach 0.6.
_SHORT, _SHORT_TWINS, _LONG_TWINS, _SAME_SPELLING = 16, 0.62, 0.4, 0.9
_PASSAGE = 9
_MAX_DEPTH = 50


def both_inserted(ours: Run, theirs: Run, settle: Settle, depth: int = 0) -> list[Part] | None:
    """Unlike things are all kept and like ones appear once. None if two are near twins."""
    if not (ours and theirs):
        return taken(OURS, ours) + taken(THEIRS, theirs)
    left, right = _families(ours), _families(theirs)
    twins = find_twins(left, right)
    if len(twins) < min(len(left), len(right)):
        twins = [(i, j) for i, j in twins if not _is_frame(left, i, right, j)]
    if depth > _MAX_DEPTH or [j for _, j in twins] != sorted(j for _, j in twins):
        return None
    if _share_text(left, right, twins):
        return None
    parts: list[Part] = []
    i = j = 0
    for i_end, j_end in (*twins, (len(left), len(right))):
        parts += _interleaved(left[i:i_end], right[j:j_end])
        if i_end < len(left):
            one, other = left[i_end], right[j_end]
            heads = Sides[Run]((), one[:1], other[:1])
            below = both_inserted(one[1:], other[1:], settle, depth + 1)
            if below is None or not is_clean(head := settle(heads)):
                return None
            parts += [Part(head, heads), *below]
        i, j = i_end + 1, j_end + 1
    if any(
        h.old_end > h.old_start and h.new_end > h.new_start
        for h in gaps(twins, len(left), len(right))
    ):
        parts[0].pieces.append(Resolution(Rule.BOTH_INSERTED, ours[0].heading_path))
    return parts


def have_twins(ours: Run, theirs: Run) -> bool:
    return bool(ours and theirs and find_twins([[u] for u in ours], [[u] for u in theirs]))


def without_twins(parts: list[Part], stands_alone: Callable[[Unit], bool]) -> Iterator[Part]:
    """Make conflicts of near twins that the sides inserted at different places."""
    ours, theirs = (
        [
            part.runs[side]
            for part in parts
            if _is_new(part, side) and stands_alone(part.runs[side][0])
        ]
        for side in (OURS, THEIRS)
    )
    found = find_twins(ours, theirs) if ours and theirs else ()
    twins = {id(run) for i, j in found for run in (ours[i], theirs[j])}
    for part in parts:
        if twins.isdisjoint(map(id, part.runs)):
            yield part
        else:
            base, one, other = texts_of(part.runs)
            path = path_of(part.runs)
            yield Part([Conflict(Reason.BOTH_INSERTED, base, one, other, path)], part.runs)


def _is_new(part: Part, side: int) -> bool:
    """Whether a part is one side's insertion, is not nested, and says enough to judge."""
    run = part.runs[side]
    alone = len(run) == sum(map(len, part.runs)) == 1 and is_clean(part.pieces)
    return (
        alone
        and run[0].kind not in VERBATIM
        and run[0].depth == 0
        and len(run[0].words) >= _PASSAGE
    )


def find_twins(left: list[Run], right: list[Run]) -> list[tuple[int, int]]:
    """The positions of the families that are the same on both sides, or nearly so."""
    texts = [[" ".join(str(unit.key) for unit in run) for run in side] for side in (left, right)]
    # Addresses share many words, so each counts as one.
    ours, theirs = ([shingles(_URL.sub(_as_word, text)) for text in side] for side in texts)

    def score(i: int, j: int) -> float:
        one, other = left[i][0], right[j][0]
        alike = likeness(ours[i], theirs[j])
        if one.key == other.key and (one.words or len(left) == len(right) == 1):
            return 2 + alike
        short = min(len(ours[i]), len(theirs[j])) < _SHORT
        first, second = texts[0][i], texts[1][j]
        is_twin = (
            alike >= (_SHORT_TWINS if short else _LONG_TWINS)
            or (
                one.words
                and (f"{second} ".startswith(f"{first} ") or f"{first} ".startswith(f"{second} "))
            )
            or (
                short
                and Indel.normalized_similarity(first[:200], second[:200]) >= _SAME_SPELLING
                and not _URL.search(first)
            )
            or same_row(one, other)
            or ((link := _OPENING_LINK.match(first)) and second.startswith(link[0]))
        )
        return 1 + alike if is_twin else 0

    return best_pairs(ours, theirs, score)


def _is_frame(left: list[Run], i: int, right: list[Run], j: int) -> bool:
    """Whether a block that two unlike insertions share only opens or closes each, like `</div>`."""
    unit = left[i][0]
    if unit.key != right[j][0].key or unit.depth < 0 or unit.kind in (*STACKED, BlockKind.TABLE):
        return False
    is_last = (i + 1, j + 1) == (len(left), len(right))
    is_markup = not unit.words or unit.text.lstrip("> \t")[:1] in "<:{%"
    return len(unit.words) < _PASSAGE and (is_markup or is_last)


def _share_text(left: list[Run], right: list[Run], twins: list[tuple[int, int]]) -> bool:
    """Whether both sides added one passage, but under different headings or items."""
    paired = [{pair[side] for pair in twins} for side in (0, 1)]
    ours, theirs = (
        {
            u.key
            for k, run in enumerate(runs)
            if k not in done
            for u in run
            if len(u.words) >= _PASSAGE
        }
        for runs, done in zip((left, right), paired, strict=True)
    )
    return not ours.isdisjoint(theirs)


def _as_word(url: re.Match[str]) -> str:
    return "".join(filter(str.isalnum, url[0]))


def _families(run: Run) -> list[Run]:
    """Each unit with the deeper ones that it owns."""
    starts: list[int] = []
    for k, unit in enumerate(run):
        if not starts or unit.depth <= run[starts[-1]].depth:
            starts.append(k)
    return [run[start:end] for start, end in zip(starts, [*starts[1:], len(run)], strict=True)]


def _interleaved(ours: list[Run], theirs: list[Run]) -> list[Part]:
    """Ours first, except that what belongs to the text above must stay next to it: a paragraph
    goes before a new heading, and a list's new item before a new paragraph."""
    left, right = deque(ours), deque(theirs)
    parts: list[Part] = []
    while left or right:
        if not left or (right and _attachment(right[0]) > _attachment(left[0])):
            parts += taken(THEIRS, right.popleft())
        else:
            parts += taken(OURS, left.popleft())
    return parts


def _attachment(family: Run) -> tuple[int, bool]:
    return family[0].depth, family[0].continues
