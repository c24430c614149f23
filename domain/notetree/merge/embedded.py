"""Merge a note with embedded code, such as MDX or Quarto, without breaking the code.

The structural merge knows only Markdown. Its result is used if it merged the code no more finely
than git would, and left each line inside the same tags and `:::` divs. Otherwise the note gets the
conflicts of a line merge, or one large conflict.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable

from notetree.markdown.code_flaws import lines_of_code, nested, new_flaws
from notetree.markdown.embedded import code_in
from notetree.merge.envelope import without_envelope
from notetree.merge.lines import merge_lines, small_conflict
from notetree.merge.note import MergeDraft, mark, with_heading_paths
from notetree.merge.options import MergeOptions
from notetree.threeway import MergeResult, Piece, Reason, Sides, is_clean, join_pieces
from notetree.tree.node import OURS, SIDES, THEIRS


def merge_with_code(
    texts: Sides[str], merge: Callable[[MergeOptions], MergeResult], options: MergeOptions
) -> MergeResult:
    """Return `merge(options)`, a merge of `texts`, unless it damages embedded code such as JSX.

    If it does, return the conflicts of a plain merge by lines, or else one large conflict.
    """
    bare = Sides(*map(without_envelope, texts))
    result, by_lines = merge(options._replace(take=None)), merge_lines(bare)
    pieces = [*result.pieces] or [without_envelope(result.text)]
    allowed = {c.text for text in (*bare[1:], *_choices(by_lines)) for c in code_in(text)}
    fault = _fault(pieces, bare, allowed)
    for text in _choices(pieces) - _choices(by_lines):
        fault = fault or _leaves_its_wrapper(text, bare)
    if fault:
        # The merge by lines is used only if it has conflicts, since a person will then look at it.
        if is_clean(by_lines) or _fault(by_lines, bare, allowed):
            by_lines = small_conflict(bare, Reason.BROKEN_RULE)
        return mark(MergeDraft(with_heading_paths(by_lines), fault), texts, options)
    return merge(options) if options.take and not result.clean else result


def _choices(pieces: list[Piece]) -> set[str]:
    """Return the texts that result from resolving all conflicts as ours, and all as theirs.

    `pieces` is a merge's output: clean text and conflicts, in order.
    """
    return {join_pieces(pieces, side) for side in SIDES}


def _fault(pieces: list[Piece], texts: Sides[str], allowed: set[str]) -> str | None:
    """Describe how a merge of `texts` damaged embedded code such as JSX, or else return None.

    `pieces` is the merge's output, which is checked with its conflicts resolved as ours and as
    theirs. Damage is:
     - a flaw that neither side had, such as an unclosed tag,
     - a tag or other code that is not in `allowed`, or
     - in a clean merge, a line that moved into or out of code.
    """
    choices = _choices(pieces)
    if flaws := new_flaws(choices, texts[1:]):
        return flaws[0]
    if any(code.text not in allowed for text in choices for code in code_in(text)):
        return "code would be merged as prose"
    if is_clean(pieces):
        base, ours, theirs, merged = map(lines_of_code, (*texts, *choices))
        for line in base | ours | theirs | merged:
            # If both sides added a line, or both removed it, that may count once or twice.
            bounds = [ours[line] + theirs[line] - base[line]]
            if (ours[line] - base[line]) * (theirs[line] - base[line]) > 0:
                bounds += [ours[line], theirs[line]]
            if not min(bounds) <= merged[line] <= max(bounds):
                return "a line would enter or leave the code"
    return None


def _leaves_its_wrapper(merged: str, texts: Sides[str]) -> str | None:
    """Return a message if a merge moved a line into or out of a JSX tag or a `:::` div, else None.

    Each line of `merged` is compared with the same line in the side of `texts` that it came from.
    """
    found = Sides(*map(_wrappers, texts))
    for line, wrappers in _wrappers(merged).items():
        sides = [side for side in SIDES if line in found[side]]
        if len(sides) == 2 and line in found.base:
            sides = [THEIRS if found.ours[line] == found.base[line] else OURS]
        if sides and not any(_are_same(found[k][line], texts[k], wrappers, merged) for k in sides):
            return "text would move into or out of a tag or a :::"
    return None


def _are_same(wrappers: list[str], side: str, now: list[str], merged: str) -> bool:
    """Return whether a line has the same HTML tags and divs around it before and after a merge.

    `wrappers` are those around it in one side's text, `side`, and `now` are those around it in
    `merged`. Two differing tags count as one edited tag if neither occurs in the other's text.
    """
    return len(wrappers) == len(now) and all(
        old == new or (old not in merged and new not in side)
        for old, new in zip(wrappers, now, strict=True)
    )


def _wrappers(text: str) -> dict[str, list[str]]:
    """Map each line that occurs once in `text` to the HTML tags and `:::` divs around it."""
    steps = [(tag.start, stack) for tag, stack in nested([*code_in(text)]) if stack is not None]
    counts, found, offset = Counter(lines := text.split("\n")), {}, 0
    for line in lines:
        if counts[line] == 1:
            k = bisect_right(steps, offset - 1, key=lambda step: step[0])
            found[line] = [code.text for code in steps[k - 1][1]] if k else []
        offset += len(line) + 1
    return found
