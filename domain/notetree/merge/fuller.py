"""The rule for when one side made every edit that the other made, and more."""

import re

from rapidfuzz.distance import Indel

from notetree.merge.model import Sides
from notetree.merge.wording import Wording, only_laid_out
from notetree.text.align import hunks

# An exact distance costs the product of the lengths.
_MAX_TOKENS = 20_000
# The fuller side may break into the other's new words about once in this many.
_WORDS_PER_BREAK = 4


def fuller(texts: Sides[str], *, verbatim: bool) -> str | None:
    """The fuller side's text, or None if neither is."""
    base, ours, theirs = (Wording(text, verbatim=verbatim) for text in texts)
    if max(len(one.tokens) for one in (base, ours, theirs)) > _MAX_TOKENS:
        return None
    if ours.tokens == theirs.tokens:
        alike = only_laid_out(ours.text, theirs.text, verbatim=verbatim)
        return max(ours.text, theirs.text) if alike else None
    for less, more in ((theirs, ours), (ours, theirs)):
        indents_kept = not verbatim or _indents(less) <= _indents(base) | _indents(more)
        if indents_kept and _goes_further(base.tokens, less.tokens, more.tokens):
            return more.text
    return None


def _goes_further(base: list[str], less: list[str], more: list[str]) -> bool:
    detour = Indel.distance(base, less) + Indel.distance(less, more) - Indel.distance(base, more)
    if detour or less == base:
        return False
    edits, further = hunks(base, less), hunks(less, more)
    inserted = {h.old_start: more[h.new_start : h.new_end] for h in further}
    # Something new where the other side only deleted is an edit against a deletion.
    deletions = (h for h in edits if h.new_start == h.new_end and inserted.get(h.new_start))
    if any(set(base[hunk.old_start : hunk.old_end]) - set(".,;:?!") for hunk in deletions):
        return False
    # "Call Ann" is not within "Call Bob about Ann", though its words are there in order.
    added = [
        [k for k in range(h.new_start, h.new_end) if _has_words(less[k : k + 1])] for h in edits
    ]
    inside = (k for run in added if run for k in range(run[0] + 1, run[-1] + 1))
    broken = sum(_has_words(inserted.get(k, [])) for k in inside)
    return broken * _WORDS_PER_BREAK <= sum(map(len, added))


def _has_words(tokens: list[str]) -> bool:
    return any(token[-1].isalnum() for token in tokens)


def _indents(wording: Wording) -> set[str]:
    return set(re.findall(r"(?m)^[ \t>]*+(?=\S)", wording.text))
