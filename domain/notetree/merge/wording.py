"""The two rules that combine changes to the very same words."""

import re
from itertools import pairwise

from rapidfuzz.distance import Indel

from notetree.merge.model import Sides, changed, is_settled
from notetree.text.align import equal_pairs, gaps, hunks
from notetree.text.words import spaced_tokens

# An exact distance costs the product of the lengths.
_MAX_TOKENS = 20_000
# The fuller side may break into the other's new words about once in this many.
_WORDS_PER_BREAK = 4


class _Wording:
    """A text as tokens, and the gap before each and at the end."""

    def __init__(self, text: str) -> None:
        self.tokens: list[str] = []
        self.gaps = [""]
        for space, token in spaced_tokens(text):
            self.gaps[-1] += space
            # The quote signs of a wrapped line move with the wrapping.
            if token == ">" and "\n" in self.gaps[-1]:
                self.gaps[-1] += token
            else:
                self.tokens.append(token)
                self.gaps.append("")
        self.gaps[-1] += text[len(text.rstrip()) :]


def only_laid_out(base: str, side: str) -> bool:
    """Whether a side changed no more than white space and the number of a list item."""
    before, after = (re.sub(r"\A([ \t>]*)\d+(?=[.)]\s)", r"\g<1>1", text) for text in (base, side))
    return base == side or _Wording(before).tokens == _Wording(after).tokens


def layout_and_words(texts: Sides[str], *, verbatim: bool) -> str | None:
    """If one side changed only white space: the other's words in that white space.

    In `verbatim` text an indent has meaning, so changing it is an edit like any other.
    """
    base, ours, theirs = map(_Wording, texts)
    laid_out = [
        side
        for side, text in ((ours, texts.ours), (theirs, texts.theirs))
        if side.tokens == base.tokens and not (verbatim and _indents(text) != _indents(texts.base))
    ]
    if not laid_out:
        return None
    # If both did no more, the choice must not depend on which side is ours.
    layout = min(laid_out, key=lambda side: side.gaps)
    edited = theirs if layout is ours else ours
    pairs = [*equal_pairs(base.tokens, edited.tokens), (len(base.tokens), len(edited.tokens))]
    # Line breaks from both sides would leave a paragraph ragged, so one side gives them all.
    in_a_row = [
        now for before, now in pairwise([(-1, -1), *pairs]) if now == (before[0] + 1, before[1] + 1)
    ]
    editor_wraps = any({_breaks(base.gaps[i]), _breaks(edited.gaps[j])} == {0, 1} for i, j in pairs)
    merged = list(edited.gaps)
    for (i_before, j_before), (i, j) in pairwise([(-1, -1), *pairs]):
        # Replacing words stand in the gaps of the replaced, as far as there are any.
        shared = range(1, min(i - i_before, j - j_before))
        for was, now in (*((i_before + k, j_before + k) for k in shared), (i, j)):
            gap = Sides(base.gaps[was], layout.gaps[was], edited.gaps[now])
            merged[now] = _merged_gap(gap, editor_wraps)
    moved_breaks = (
        k for k, gap in enumerate(layout.gaps) if (_breaks(gap) > 1) != (_breaks(base.gaps[k]) > 1)
    )
    agreed = [
        (i, j) for i, j in pairs if (_breaks(layout.gaps[i]) > 1) == (_breaks(edited.gaps[j]) > 1)
    ]
    if not set(moved_breaks) <= {i for i, _ in (*in_a_row, *agreed)}:
        # A paragraph break is more than wrapping: amid edits, nobody can tell where it belongs.
        return None
    for k in range(1, len(edited.tokens)):
        if _opens_line(edited, k):
            merged[k] = merged[k] if _breaks(merged[k]) else edited.gaps[k]
    return "".join(gap + token for gap, token in zip(merged, [*edited.tokens, ""], strict=True))


def fuller(texts: Sides[str], *, verbatim: bool) -> str | None:
    """The side that made every edit that the other made. In `verbatim` text, spacing is one."""
    base, ours, theirs = (_Wording(text).tokens for text in texts)
    if max(len(base), len(ours), len(theirs)) > _MAX_TOKENS:
        return None
    if ours == theirs:
        same_indents = not verbatim or _indents(texts.ours) == _indents(texts.theirs)
        return max(texts.ours, texts.theirs) if same_indents else None
    for less, more, lesser, whole in (
        (theirs, ours, texts.theirs, texts.ours),
        (ours, theirs, texts.ours, texts.theirs),
    ):
        indents_kept = not verbatim or set(_indents(lesser)) <= {
            *_indents(texts.base),
            *_indents(whole),
        }
        if less != base and indents_kept and _goes_further(base, less, more):
            return whole
    return None


def _goes_further(base: list[str], less: list[str], more: list[str]) -> bool:
    if Indel.distance(base, less) + Indel.distance(less, more) != Indel.distance(base, more):
        return False
    edits = hunks(base, less)
    further = list(gaps(equal_pairs(less, more), len(less), len(more)))
    worded_at = {h.old_start for h in further if _has_words(more[h.new_start : h.new_end])}
    # Other words for the very ones that a side deleted are an edit against a deletion.
    deletions = (h for h in edits if h.new_start == h.new_end and h.new_start in worded_at)
    if any(_has_words(base[hunk.old_start : hunk.old_end]) for hunk in deletions):
        return False
    # "Call Ann" is not within "Call Bob about Ann", though its words are there in order.
    added = [[k for k in range(h.new_start, h.new_end) if less[k][0].isalnum()] for h in edits]
    inside = {k for run in added if run for k in range(run[0] + 1, run[-1] + 1)}
    return len(inside & worded_at) * _WORDS_PER_BREAK <= sum(map(len, added))


def _indents(text: str) -> list[str]:
    return re.findall(r"(?m)^[ \t]*(?=\S)", text)


def _has_words(tokens: list[str]) -> bool:
    return any(token[0].isalnum() for token in tokens)


def _merged_gap(gap: Sides[str], editor_wraps: bool) -> str:
    """`ours` is the layout side's gap, and `theirs` that of the side that edited."""
    if editor_wraps and {_breaks(gap.ours), _breaks(gap.theirs)} == {0, 1}:
        return gap.theirs
    if is_settled(*gap):
        return changed(*gap)
    return gap.ours if _breaks(gap.ours) == _breaks(gap.theirs) > 0 else gap.theirs


def _opens_line(wording: _Wording, k: int) -> bool:
    """Whether a token is a marker of a list, heading, table or fence, which must start a line."""
    token, spaced = wording.tokens[k], bool(wording.gaps[k + 1])
    numbered = token.isdigit() and wording.tokens[k + 1 : k + 2] in (["."], [")"])
    is_marker = token in "#|" or (token in "-+*" and spaced) or numbered
    return "\n" in wording.gaps[k] and (is_marker or wording.tokens[k : k + 3] == ["`"] * 3)


def _breaks(gap: str) -> int:
    return gap.count("\n")
