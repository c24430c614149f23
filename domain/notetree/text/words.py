"""Split text into words, in scripts with spaces and without, and say how alike two texts are."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise, product

from rapidfuzz.distance import Indel

from notetree.text.align import Pair

# Thai, Lao, Myanmar, Khmer, kana and Han use no spaces, so each character counts as a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
# `\w` leaves out combining marks, which would cut accented and Indic words apart.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
# What belongs to the character before it: variation selectors, skin tones, joined emoji, marks.
_TRAILER = "(?:[\ufe0f\U0001f3fb-\U0001f3ff\u0e31\u0e34-\u0e3a\u0e47-\u0e4e\u3099\u309a]|\u200d\\S)"

Shingles = frozenset[str]

# Above this many possible pairs, only texts that share a rare shingle are compared.
_ALL_PAIRS = 400
_RARE = 8
_CANDIDATES = 5
# Longer texts are judged by their words.
_SHORT_TEXT = 200
# The number in "Step 2", but none in a date.
_ORDINAL = r"(?<![\d-])\d{1,3}(?![\d-])"


def _either(template: str) -> Callable[[str], re.Pattern[str]]:
    """A pattern for a text. The one for all scripts compiles slowly, so only when needed."""

    @cache
    def compiled(is_plain: bool) -> re.Pattern[str]:
        word = r"[^\W_]++" if is_plain else rf"(?:[^\W_{_UNSPACED}]++|[{_MARKS}])++"
        unspaced = "" if is_plain else f"{_UNSPACED}\u3000-\u303f\uff00-\uff65"
        return re.compile(template.format(word=word, unspaced=unspaced, trailer=_TRAILER))

    return lambda text: compiled(text.isascii() or not _BEYOND_PLAIN.search(text))


# Latin letters and common punctuation need neither the marks nor the unspaced scripts.
_BEYOND_PLAIN = re.compile("[^\0-\u02ff\u2000-\u27ff]")
_WORDS = _either(r"{word}|[^\W_]")
_TOKENS = _either(r"(\s*+)({word}(?:['’]{word}|(?<=\d)[.,:]\d+)*|\S{trailer}*)")
_CHUNKS = _either(r"[^\s{unspaced}]++|\S")


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def words(text: str) -> list[str]:
    """The words of `text`, without punctuation."""
    return _WORDS(text).findall(text)


def spaced_tokens(text: str) -> list[tuple[str, str]]:
    """Words, numbers and punctuation marks, each after the white space before it.

    They join back to `text.rstrip()`.
    """
    return _TOKENS(text).findall(text.rstrip())


def unwrapped(text: str) -> str:
    """Prose as it is shown: one space between words, but no break in scripts that use none."""
    if "\n" in text and _BEYOND_PLAIN.search(text):
        unspaced = f"[{_UNSPACED}\u3000-\u303f\uff00-\uff65]"
        text = re.sub(f"\n(?<={unspaced}\n)(?={unspaced})", "", text)
    return re.sub(r"[ \t\n]+", " ", text)


def chunks(text: str) -> list[str]:
    """What stands between white space. In scripts that use no spaces, each character."""
    return _CHUNKS(text).findall(text)


def tokens(text: str) -> list[str]:
    """All of `text` but its white space."""
    return [token for _, token in spaced_tokens(text)]


def shingles(text: str) -> Shingles:
    """Words and pairs of neighbouring words. Words alone make any two long texts look alike."""
    found = words(nfc(text).lower())
    return frozenset((*found, *map(" ".join, pairwise(found))))


def likeness(one: Shingles, other: Shingles) -> float:
    """From 0 for nothing in common to 1 for the same words."""
    return 2 * len(one & other) / (len(one) + len(other)) if one and other else 0.0


def overlap(one: Shingles, other: Shingles) -> float:
    """The share of the shorter text that the longer one holds."""
    return len(one & other) / min(len(one), len(other)) if one and other else 0.0


def is_respelled(one: str, other: str, *, alike: float = 0.8) -> bool:
    """Whether two short texts have nearly the same letters, as when a typo is mended."""
    is_short = max(len(one), len(other)) <= _SHORT_TEXT
    return is_short and bool(one) and Indel.normalized_similarity(one, other) >= alike


def series_of(heading: str) -> str:
    """Return what a heading shares with the others of its series: "Step " for "Step 2"."""
    return re.sub(_ORDINAL, "", heading)


def best_pairs(
    old: Sequence[Shingles], new: Sequence[Shingles], score: Callable[[int, int], float]
) -> list[Pair]:
    """Pair positions one to one, best score first. A score of 0 forbids a pair."""
    scored = [(-score(i, j), abs(i - j), i, j) for i, j in _candidates(old, new)]
    partners: dict[int, int] = {}
    taken = set()
    for negated, _, i, j in sorted(scored):
        if negated and i not in partners and j not in taken:
            partners[i] = j
            taken.add(j)
    return sorted(partners.items())


def _candidates(old: Sequence[Shingles], new: Sequence[Shingles]) -> Iterator[Pair]:
    if len(old) * len(new) <= _ALL_PAIRS:
        yield from product(range(len(old)), range(len(new)))
        return
    holders: dict[str, list[int]] = defaultdict(list)
    for j, text in enumerate(new):
        for shingle in text:
            holders[shingle].append(j)
    for i, text in enumerate(old):
        held = (holders.get(shingle, ()) for shingle in text)
        votes = Counter(j for found in held if len(found) <= _RARE for j in found)
        # Ties go to the position, since the order of a set varies from run to run.
        ranked = sorted((-count, abs(i - j), j) for j, count in votes.items())
        yield from ((i, j) for _, _, j in ranked[:_CANDIDATES])
