"""Find similar texts by their shared words, and tell a rewording from a template's text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from notetree.text.words import nfc, words
from notetree.tree.matcher import SPECIFIC

Words = frozenset[str]

# A look-up visits at most this many texts for one word, which keeps the total cost near linear.
_MOST_VISITS = 60
# How many similar texts a look-up returns at most.
_NEAREST = 6


class WordIndex:
    """An inverted index for finding similar texts.

    Each text is given as a set of words and word pairs, and is identified by its index in `texts`.
    """

    def __init__(self, texts: Sequence[Words]) -> None:
        self._texts = texts

    @cached_property
    def _holders(self) -> dict[str, list[int]]:
        """Map each word or word pair to the indexes of the texts that contain it."""
        holders: dict[str, list[int]] = defaultdict(list)
        for position, text in enumerate(self._texts):
            for word in text:
                holders[word].append(position)
        return dict(holders)

    def count(self, word: str) -> int:
        """Return how many of the indexed texts contain `word`."""
        return len(self._holders.get(word, ()))

    def nearest(self, text: Words) -> Sequence[int]:
        """Return the indexes of the few texts that share the most uncommon words with `text`.

        If only a few texts are indexed, return all of them, whatever they share.
        """
        if len(self._texts) <= _NEAREST:
            return range(len(self._texts))
        held = sorted(
            filter(None, map(self._holders.get, text)),
            key=lambda indexes: (len(indexes), indexes[0]),
        )
        votes = Counter[int]()
        for holders in [indexes for indexes in held if len(indexes) <= _MOST_VISITS] or held[:1]:
            votes.update(holders[:_MOST_VISITS])
        return sorted(votes, key=lambda position: (-votes[position], position))[:_NEAREST]

    def of_same_template(self, old: Words, new: Words) -> Iterator[Words]:
        """Yield other indexed texts that contain all words which the texts `old` and `new` share.

        Any result shows that the shared words come from a template, and not that `old` became
        `new`:

            old: Paragraph 12 is about hens.      new: Paragraph 31 is about bees.
            other: Paragraph 7 is about ducks.

        Texts that contain all of `old`, or are much longer, are skipped. Nothing is yielded if
        `new` contains all of `old`, or none of it.
        """
        shared = old & new
        if not shared or shared == old:
            return
        rarest = min((self._holders.get(word, []) for word in sorted(shared)), key=len)
        for position in islice(rarest, _MOST_VISITS):
            other = self._texts[position]
            is_version = old <= other or new == other
            if shared <= other and not is_version and len(other) <= 2 * len(old):
                yield other


def names_other_things(old: str, new: str) -> bool:
    """Return whether each text has a number, proper name or wikilink that the other lacks."""
    return bool(names_missing_from(old, new) and names_missing_from(new, old))


def names_missing_from(text: str, other: str) -> set[str]:
    """Return the words of proper names, numbers and wikilinks in `text` that `other` lacks.

    They are compared and returned in lower case.
    """
    names, other_names = (
        normalized_words(" ".join(re.findall(SPECIFIC, source))) for source in (text, other)
    )
    return set(names).difference(other_names, normalized_words(other))


def normalized_words(text: str) -> list[str]:
    """Return the words of `text` in lower case and in Unicode form NFC, ready for comparing."""
    return words(normalized_lower(text))


def normalized_lower(text: str) -> str:
    """Return `text` in lower case and in Unicode form NFC."""
    return nfc(text).lower()
