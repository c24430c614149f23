"""Merge a note that holds code: its prose by structure, and its code no more finely than git does.

The structural merge knows only Markdown. Its result stands if it has left the code whole and each
line in its wrapper. Otherwise the note gets git's result, or one large conflict.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from itertools import pairwise

from notetree.markdown.code_flaws import nested, new_flaws
from notetree.markdown.embedded import code_in
from notetree.merge.envelope import without_envelope
from notetree.merge.lines import merge_lines, small_conflict
from notetree.merge.note import Draft, mark, with_heading_paths
from notetree.merge.options import MergeOptions, Take
from notetree.threeway import MergeResult, Piece, Reason, Sides, is_clean, text_of
from notetree.tree.node import OURS, SIDES, THEIRS


def merge_with_code(
    texts: Sides[str], merge: Callable[[MergeOptions], MergeResult], options: MergeOptions
) -> MergeResult:
    """Return what `merge` makes of the texts as Markdown, or else the next safest result."""
    bare, unchosen = Sides(*map(without_envelope, texts)), options._replace(take=None)
    result, by_lines = merge(unchosen), merge_lines(bare)
    pieces = [*result.pieces] or [without_envelope(result.text)]
    allowed = {c.text for text in (*bare[1:], *_choices(by_lines)) for c in code_in(text)}
    fault = _fault(pieces, bare, allowed)
    for text in _choices(pieces) - _choices(by_lines):
        fault = fault or _leaves_its_wrapper(text, bare)
    if fault:
        # Of a clean merge by lines, the structural one must confirm all but the code.
        is_confirmed = result.clean and _prose(text_of(pieces)) == _prose(text_of(by_lines))
        if (is_clean(by_lines) and not is_confirmed) or _fault(by_lines, bare, allowed):
            by_lines = small_conflict(bare, Reason.BROKEN_RULE)
        draft = Draft(with_heading_paths(by_lines), fault)
        result, merge = mark(draft, texts, unchosen), lambda chosen: mark(draft, texts, chosen)
    if result.clean or not options.take:
        return result
    taken = merge(options)
    both = without_envelope(taken.text)
    blended = (
        _lines_of_code(both).keys()
        - _lines_of_code(bare.ours).keys()
        - _lines_of_code(bare.theirs).keys()
    )
    is_broken = options.take is Take.BOTH and (blended or new_flaws([both], bare[1:]))
    return result if is_broken else taken


def _choices(pieces: list[Piece]) -> set[str]:
    return {text_of(pieces, side) for side in SIDES}


def _fault(pieces: list[Piece], texts: Sides[str], allowed: set[str]) -> str | None:
    """Say what is wrong with the code of a result, whichever side of its conflicts is taken."""
    choices = _choices(pieces)
    if flaws := new_flaws([*choices], texts[1:]):
        return flaws[0]
    if any(code.text not in allowed for text in choices for code in code_in(text)):
        return "code would be merged as prose"
    if is_clean(pieces):
        base, ours, theirs, merged = map(_lines_of_code, (*texts, *choices))
        for line in base | ours | theirs | merged:
            # What both sides did to a line may be one change, or two.
            bounds = [ours[line] + theirs[line] - base[line]]
            if (ours[line] - base[line]) * (theirs[line] - base[line]) > 0:
                bounds += [ours[line], theirs[line]]
            if not min(bounds) <= merged[line] <= max(bounds):
                return "a line would enter or leave the code"
    return None


def _prose(text: str) -> list[str]:
    """Return the stretches of a text between its pieces of code."""
    spans = [(0, 0), *((one.start, one.start + len(one.text)) for one in code_in(text))]
    return [text[end:start] for (_, end), (start, _) in pairwise([*spans, (len(text), 0)])]


def _lines_of_code(text: str) -> Counter[str]:
    return Counter(line for code in code_in(text) for line in code.text.split("\n") if line)


def _leaves_its_wrapper(merged: str, texts: Sides[str]) -> str | None:
    """Say so if a line stands in other tags or divs than those in which a side has put it."""
    found = Sides(*map(_wrappers, texts))
    for line, wrappers in _wrappers(merged).items():
        sides = [side for side in SIDES if line in found[side]]
        if len(sides) == 2 and line in found.base:
            sides = [THEIRS if found.ours[line] == found.base[line] else OURS]
        if sides and not any(_are_same(found[k][line], texts[k], wrappers, merged) for k in sides):
            return "text would move into or out of a tag or a :::"
    return None


def _are_same(wrappers: list[str], side: str, now: list[str], merged: str) -> bool:
    """Say whether a side's wrappers are those of the result, allowing for edits of their props."""
    return len(wrappers) == len(now) and all(
        old == new or (old not in merged and new not in side)
        for old, new in zip(wrappers, now, strict=True)
    )


def _wrappers(text: str) -> dict[str, list[str]]:
    """Return the open tags and divs at the start of each line that stands only once."""
    steps = [(one.start, stack) for one, stack in nested([*code_in(text)]) if stack is not None]
    counts, found, offset = Counter(lines := text.split("\n")), {}, 0
    for line in lines:
        if counts[line] == 1:
            k = bisect_right(steps, offset - 1, key=lambda step: step[0])
            found[line] = [code.text for code in steps[k - 1][1]] if k else []
        offset += len(line) + 1
    return found
