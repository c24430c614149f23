"""The rule for when one side changed only white space, and the other edited words."""

from itertools import pairwise

from notetree.merge.model import Sides, changed, is_settled
from notetree.merge.wording import Wording, breaks, line_marks, only_laid_out
from notetree.text.align import Pair, equal_pairs


def layout_and_words(texts: Sides[str], *, verbatim: bool) -> str | None:
    """The one side's words in the other's white space. None if the rule does not fit."""
    base, ours, theirs = (Wording(text, verbatim=verbatim) for text in texts)
    laid_out = [
        side
        for side in (ours, theirs)
        if side.tokens == base.tokens and only_laid_out(base.text, side.text, verbatim=verbatim)
    ]
    if not laid_out:
        return None
    # If both did no more, the choice must not depend on which side is ours.
    layout = min(laid_out, key=lambda side: side.gaps)
    edited = theirs if layout is ours else ours
    pairs = [*equal_pairs(base.tokens, edited.tokens), (len(base.tokens), len(edited.tokens))]
    if _breaks_amid_edits(base, layout, edited, pairs):
        return None
    gaps = _merged_gaps(base, layout, edited, pairs)
    text = "".join(gap + token for gap, token in zip(gaps, [*edited.tokens, ""], strict=True))
    wanted = changed(*(line_marks(one.text) for one in (base, edited, layout)))
    return text if line_marks(text) == wanted else None


def _breaks_amid_edits(base: Wording, layout: Wording, edited: Wording, pairs: list[Pair]) -> bool:
    """A paragraph break is more than wrapping: among edits, nobody can tell where it belongs."""
    was, now, beside = ([breaks(gap) > 1 for gap in one.gaps] for one in (base, layout, edited))
    settled = {
        i
        for before, (i, j) in pairwise([(-1, -1), *pairs])
        if before == (i - 1, j - 1) or now[i] == beside[j]
    }
    return any(was[i] != now[i] and i not in settled for i in range(len(was)))


def _merged_gaps(base: Wording, layout: Wording, edited: Wording, pairs: list[Pair]) -> list[str]:
    # Line breaks from both sides would leave a paragraph ragged, so one side gives them all.
    editor_wraps = any({breaks(base.gaps[i]), breaks(edited.gaps[j])} == {0, 1} for i, j in pairs)
    gaps = list(edited.gaps)
    for (i_before, j_before), (i, j) in pairwise([(-1, -1), *pairs]):
        # Replacing words stand in the gaps of the replaced, as far as there are any.
        shared = range(1, min(i - i_before, j - j_before))
        for was, now in (*((i_before + k, j_before + k) for k in shared), (i, j)):
            gap = _merged_gap(base.gaps[was], layout.gaps[was], edited.gaps[now], editor_wraps)
            if breaks(gap) or not _must_open_line(edited, now):
                gaps[now] = gap
    return gaps


def _merged_gap(base: str, layout: str, edited: str, editor_wraps: bool) -> str:
    if editor_wraps and {breaks(layout), breaks(edited)} == {0, 1}:
        return edited
    if is_settled(base, layout, edited):
        return changed(base, layout, edited)
    return layout if breaks(layout) == breaks(edited) > 0 else edited


def _must_open_line(wording: Wording, k: int) -> bool:
    """Whether a token starts a line as the marker of a list, heading, table or fence."""
    if not breaks(wording.gaps[k]) or k == len(wording.tokens):
        return False
    token, *following = wording.tokens[k : k + 3]
    is_bullet = token in "-+*" and bool(wording.gaps[k + 1])
    is_number = token.isdigit() and following[:1] in (["."], [")"])
    return is_bullet or is_number or token[0] in "#|" or [token, *following] == ["`"] * 3
