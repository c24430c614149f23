"""Find texts by their shared words, and tell a text's new version from another of its template."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from notetree.text.words import nfc, words
from notetree.tree.matcher import SPECIFIC

Words = frozenset[str]

# No look-up visits more texts than this for one word, which keeps the cost of many near linear.
_MOST_VISITS = 60
_NEAREST = 6


class WordIndex:
    """Some texts, each given as a set of words and pairs of words, and known by its position."""

    def __init__(self, texts: Sequence[Words]) -> None:
        self._texts = texts

    @cached_property
    def _holders(self) -> dict[str, list[int]]:
        holders: dict[str, list[int]] = defaultdict(list)
        for position, text in enumerate(self._texts):
            for word in text:
                holders[word].append(position)
        return dict(holders)

    def count(self, word: str) -> int:
        """Return how many of the texts have a word."""
        return len(self._holders.get(word, ()))

    def nearest(self, text: Words) -> Sequence[int]:
        """Return the positions of the few texts that share the most uncommon words with `text`."""
        if len(self._texts) <= _NEAREST:
            return range(len(self._texts))
        held = sorted(
            filter(None, map(self._holders.get, text)), key=lambda one: (len(one), one[0])
        )
        votes = Counter[int]()
        for holders in [one for one in held if len(one) <= _MOST_VISITS] or held[:1]:
            votes.update(holders[:_MOST_VISITS])
        return sorted(votes, key=lambda position: (-votes[position], position))[:_NEAREST]

    def of_same_template(self, old: Words, new: Words) -> Iterator[Words]:
        """Yield other texts that have all that `old` and `new` share, and not much more.

        Where there are such, what the two share does not show that one became the other:

            old: Paragraph 12 is about hens.      new: Paragraph 31 is about bees.
            other: Paragraph 7 is about ducks.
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
    """Say whether each of two texts has a number, a name or a link that the other lacks."""
    return bool(names_missing_from(old, new) and names_missing_from(new, old))


def names_missing_from(text: str, other: str) -> set[str]:
    """Return the words of the numbers, names and links that `text` has and `other` lacks."""
    own, shared = (normalized_words(" ".join(re.findall(SPECIFIC, one))) for one in (text, other))
    return set(own).difference(shared, normalized_words(other))


def normalized_words(text: str) -> list[str]:
    """Return the words of a text in the form in which they are compared."""
    return words(normalized_lower(text))


def normalized_lower(text: str) -> str:
    """Return a text in lower case and in one Unicode form."""
    return nfc(text).lower()
