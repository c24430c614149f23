"""Split text into words, and measure how similar two texts are.

Scripts that use no spaces, such as Chinese and Thai, are supported too.
"""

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

# A text's lower-case words and its pairs of adjacent words: {"buy", "oak", "buy oak"}.
Shingles = frozenset[str]

# Above this many possible pairs, only texts that share a rare shingle are compared.
_ALL_PAIRS = 400
# A shingle is rare if at most this many of the new texts have it.
_RARE = 8
# Each old text is then compared with at most this many new texts.
_CANDIDATES = 5
# Only texts of up to this many characters are compared letter by letter.
_SHORT_TEXT = 200
# Matches the number in "Step 2", but no part of a date.
_ORDINAL = r"(?<![\d-])\d{1,3}(?![\d-])"


def _pattern_by_script(template: str) -> Callable[[str], re.Pattern[str]]:
    """Return a function that picks the compiled form of the regex `template` to use for a text.

    There is one form for Latin text and one for all scripts. The second compiles slowly, so each is
    compiled on first use.
    """

    @cache
    def compiled(is_latin: bool) -> re.Pattern[str]:
        """Compile a regex template, after filling in its pattern for what counts as a word.

        With `is_latin`, the pattern is a simple one for Latin text. Otherwise it covers all
        scripts.
        """
        word = r"[^\W_]++" if is_latin else rf"(?:[^\W_{_UNSPACED}]++|[{_MARKS}])++"
        unspaced = "" if is_latin else f"{_UNSPACED}\u3000-\u303f\uff00-\uff65"
        return re.compile(template.format(word=word, unspaced=unspaced, trailer=_TRAILER))

    return lambda text: compiled(text.isascii() or not _BEYOND_LATIN.search(text))


# Latin letters and common punctuation need neither the marks nor the unspaced scripts.
_BEYOND_LATIN = re.compile("[^\0-\u02ff\u2000-\u27ff]")
_WORDS = _pattern_by_script(r"{word}|[^\W_]")
_TOKENS = _pattern_by_script(r"(\s*+)({word}(?:['’]{word}|(?<=\d)[.,:]\d+)*|\S{trailer}*)")
_CHUNKS = _pattern_by_script(r"[^\s{unspaced}]++|\S")


def nfc(text: str) -> str:
    """Return `text` in Unicode normal form C, in which accents are composed with their letters."""
    return unicodedata.normalize("NFC", text)


def words(text: str) -> list[str]:
    """Return the words of `text` in order, without punctuation.

    In scripts that use no spaces, each character is a word.
    """
    return _WORDS(text).findall(text)


def spaced_tokens(text: str) -> list[tuple[str, str]]:
    """Split `text` into words, numbers and punctuation marks, as (space before, token) pairs.

    The pairs join back to `text.rstrip()`.
    """
    return _TOKENS(text).findall(text.rstrip())


def unwrapped(text: str) -> str:
    """Return `text` with each run of spaces, tabs and newlines as one space, as prose is rendered.

    A newline between two characters of a script that uses no spaces is removed instead.
    """
    if "\n" in text and _BEYOND_LATIN.search(text):
        unspaced = f"[{_UNSPACED}\u3000-\u303f\uff00-\uff65]"
        text = re.sub(f"\n(?<={unspaced}\n)(?={unspaced})", "", text)
    return re.sub(r"[ \t\n]+", " ", text)


def chunks(text: str) -> list[str]:
    """Split `text` at white space. In scripts that use no spaces, each character is a chunk."""
    return _CHUNKS(text).findall(text)


def tokens(text: str) -> list[str]:
    """Return the words, numbers and punctuation marks of `text` in order, without white space."""
    return [token for _, token in spaced_tokens(text)]


def shingles(text: str) -> Shingles:
    """Return the set of the lower-case words of `text` and of its pairs of adjacent words.

    Texts are compared by these sets. Words alone would make any two long texts look alike.
    """
    found = words(nfc(text).lower())
    return frozenset((*found, *map(" ".join, pairwise(found))))


def likeness(first: Shingles, second: Shingles) -> float:
    """Return how similar two sets of words and word pairs are, as their Dice coefficient.

    The result is 1 for equal sets, and 0 if they share nothing or either is empty.
    """
    return 2 * len(first & second) / (len(first) + len(second)) if first and second else 0.0


def overlap(first: Shingles, second: Shingles) -> float:
    """Return the fraction of the smaller set that is also in the larger. An empty set gives 0."""
    return len(first & second) / min(len(first), len(second)) if first and second else 0.0


def is_respelled(first: str, second: str, *, alike: float = 0.8) -> bool:
    """Return whether two short texts have nearly the same letters, as when a typo is fixed.

    `alike` is the least similarity, from 0 to 1. Long texts and an empty `first` give False.
    """
    is_short = max(len(first), len(second)) <= _SHORT_TEXT
    return is_short and bool(first) and Indel.normalized_similarity(first, second) >= alike


def series_of(heading: str) -> str:
    """Return `heading` without its short numbers, so that "Step 1" and "Step 2" become equal.

    Numbers of four or more digits stay. So do those next to a hyphen, as in a date.
    """
    return re.sub(_ORDINAL, "", heading)


def best_pairs(
    old: Sequence[Shingles], new: Sequence[Shingles], score: Callable[[int, int], float]
) -> list[Pair]:
    """Match old and new texts one to one, and return sorted (old index, new index) pairs.

    Pairs are taken greedily, highest `score(i, j)` first, and a score of 0 forbids a pair. In long
    lists, only texts that share a rare word or word pair are scored.
    """
    scored = [(-score(i, j), abs(i - j), i, j) for i, j in _candidates(old, new)]
    partners: dict[int, int] = {}
    taken = set()
    for negated, _, i, j in sorted(scored):
        if negated and i not in partners and j not in taken:
            partners[i] = j
            taken.add(j)
    return sorted(partners.items())


def _candidates(old: Sequence[Shingles], new: Sequence[Shingles]) -> Iterator[Pair]:
    """Yield the (old index, new index) pairs of texts that are worth comparing.

    For short lists those are all pairs. For long lists, each old text gets the few new texts with
    which it shares the most rare words and word pairs.
    """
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
        # Ties are broken by position, since the order of a set varies from run to run.
        ranked = sorted((-count, abs(i - j), j) for j, count in votes.items())
        yield from ((i, j) for _, _, j in ranked[:_CANDIDATES])
