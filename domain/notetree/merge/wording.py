"""The two rules that combine changes to the very same words."""

import re
from itertools import pairwise

from rapidfuzz.distance import Indel

from notetree.merge.model import Sides, changed, is_settled
from notetree.text.align import Hunk, equal_pairs, gaps, hunks
from notetree.text.words import spaced_tokens

# An exact distance costs the product of the lengths.
_MAX_TOKENS = 20_000
# The fuller side may break into the other's new words about once in this many.
_WORDS_PER_BREAK = 6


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


def layout_and_words(texts: Sides[str]) -> str | None:
    """If one side changed only white space: the other's words in that white space."""
    base, ours, theirs = map(_Wording, texts)
    laid_out = [side for side in (ours, theirs) if side.tokens == base.tokens]
    if not laid_out:
        return None
    # If both did no more, the choice must not depend on which side is ours.
    layout = min(laid_out, key=lambda side: side.gaps)
    edited = theirs if layout is ours else ours
    pairs = [*equal_pairs(base.tokens, edited.tokens), (len(base.tokens), len(edited.tokens))]
    rewraps = [_breaks(gap) for gap in layout.gaps] != [_breaks(gap) for gap in base.gaps]
    merged = list(edited.gaps)
    placed = set()
    for (i_before, j_before), (i, j) in pairwise([(-1, -1), *pairs]):
        # Replacing words stand in the gaps of the replaced, as far as there are any.
        shared = range(1, min(i - i_before, j - j_before))
        for was, now in (*((i_before + k, j_before + k) for k in shared), (i, j)):
            gap = Sides(base.gaps[was], layout.gaps[was], edited.gaps[now])
            merged[now] = _merged_gap(gap, rewraps)
            placed.add(was)
    lost = (k for k, gap in enumerate(layout.gaps) if k not in placed and gap != base.gaps[k])
    if any(max(_breaks(layout.gaps[k]), _breaks(base.gaps[k])) > 1 for k in lost):
        # A paragraph break is more than wrapping, and this one has no place left.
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
        return None if verbatim else max(texts.ours, texts.theirs)
    if _goes_further(base, theirs, ours):
        return texts.ours
    return texts.theirs if _goes_further(base, ours, theirs) else None


def _goes_further(base: list[str], less: list[str], more: list[str]) -> bool:
    if Indel.distance(base, less) + Indel.distance(less, more) != Indel.distance(base, more):
        return False
    edits = hunks(base, less)
    further = list(gaps(equal_pairs(less, more), len(less), len(more)))
    inserted_at = {h.old_start for h in further if h.new_end > h.new_start}
    # New words where the other side only deleted are an edit against a deletion.
    if any(_deletes_words(base, h) and h.new_start in inserted_at for h in edits):
        return False
    # "Call Ann" is not within "Call Bob about Ann", though its words are there in order.
    added = {k for hunk in edits for k in range(hunk.new_start + 1, hunk.new_end)}
    return len(added & inserted_at) * _WORDS_PER_BREAK <= len(added)


def _deletes_words(base: list[str], hunk: Hunk) -> bool:
    deleted = base[hunk.old_start : hunk.old_end]
    return hunk.new_start == hunk.new_end and any(token[0].isalnum() for token in deleted)


def _merged_gap(gap: Sides[str], rewraps: bool) -> str:
    """`ours` is the layout side's gap, and `theirs` that of the side that edited."""
    is_soft = all(_breaks(one) < 2 and one for one in gap)
    if rewraps and is_soft:
        # Taking line breaks from both sides would leave the paragraph ragged.
        return gap.ours
    return changed(*gap) if is_settled(*gap) else gap.theirs


def _opens_line(wording: _Wording, k: int) -> bool:
    """Whether a token is a marker of a list, heading, table or fence, which must start a line."""
    token, spaced = wording.tokens[k], bool(wording.gaps[k + 1])
    numbered = token.isdigit() and wording.tokens[k + 1 : k + 2] in (["."], [")"])
    is_marker = token in "#|" or (token in "-+*" and spaced) or numbered
    return "\n" in wording.gaps[k] and (is_marker or wording.tokens[k : k + 3] == ["`"] * 3)


def _breaks(gap: str) -> int:
    return gap.count("\n")
