"""Find the parts of a change between which text passed, although no whole block moved.

    old: We met the vet. The gate code is 4471.      new: We met the vet.
         Buy hay.                                         Buy hay. The gate code is 4471.

With only one of those two edits, a sentence would be lost or doubled.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

from notetree.markdown.conventions import gist
from notetree.markdown.tree import TextNode
from notetree.text.words import words
from notetree.vault.note_parts import Part
from notetree.vault.wholeness import statements

K = TypeVar("K", bound=Hashable)
# Words are followed in runs of this many. So many runs, or half of those of a change, are a move.
_RUN_WORDS, _RUNS = 3, 4


class Texts(NamedTuple):
    """The blocks that a part replaces, and those that it puts in their place."""

    old: Sequence[TextNode]
    new: Sequence[TextNode]


class _Balance(Generic[K]):
    """What each part loses and gains of the things that `find` finds in a block."""

    def __init__(
        self, texts: Mapping[Part, Texts], find: Callable[[TextNode], Iterable[K]]
    ) -> None:
        self.lost, self.gained = dict[Part, Counter[K]](), dict[Part, Counter[K]]()
        self.losers, self.gainers = (defaultdict[K, list[Part]](list) for _ in range(2))
        for part, sides in texts.items():
            old, new = (Counter(chain.from_iterable(map(find, blocks))) for blocks in sides)
            self.lost[part], self.gained[part] = old - new, new - old
            for thing in self.lost[part]:
                self.losers[thing].append(part)
            for thing in self.gained[part]:
                self.gainers[thing].append(part)

    def passed(self) -> Iterator[tuple[K, list[Part], list[Part]]]:
        """Yield each thing that is both lost and gained, with its losers and its gainers."""
        return ((k, self.losers[k], some) for k, some in self.gainers.items() if k in self.losers)


def exchanging_parts(texts: Mapping[Part, Texts]) -> Iterator[Sequence[Part]]:
    """Yield each group of parts among which some text passed."""
    if len(texts) > 1:
        yield from _by_statements(texts)
        yield from _by_gist(texts)
        yield from _by_runs(texts)
        yield from _by_short_blocks(texts)


def _by_statements(texts: Mapping[Part, Texts]) -> Iterator[Sequence[Part]]:
    for statement, losers, gainers in _Balance(texts, statements).passed():
        # A sentence that many blocks lose and many gain is a template's.
        if statement.is_block or min(len(losers), len(gainers)) == 1:
            yield [*losers, *gainers]


def _by_gist(texts: Mapping[Part, Texts]) -> Iterator[Sequence[Part]]:
    """Yield the groups that passed an item which got other dates or tags on the way."""
    items = _Balance(texts, lambda block: [tuple(words(gist(block.body)))] * block.is_item)
    return ([*losers, *gainers] for said, losers, gainers in items.passed() if said)


def _by_runs(texts: Mapping[Part, Texts]) -> Iterator[Sequence[Part]]:
    """Yield the pairs that passed a stretch of words, which may be reworded or no sentence."""
    runs = _Balance(texts, _runs)
    pairs = ((losers, gainers) for _, losers, gainers in runs.passed())
    shared = Counter((one[0], other[0]) for one, other in pairs if len(one) == len(other) == 1)
    for (loser, gainer), count in shared.items():
        if count >= _RUNS or 2 * count >= min(len(runs.lost[loser]), len(runs.gained[gainer])):
            yield loser, gainer


def _by_short_blocks(texts: Mapping[Part, Texts]) -> Iterator[Sequence[Part]]:
    """Yield the pairs in which a block of a word or two was cut from another of its section, or
    joined to it, as when "Buy milk, eggs and rye bread" becomes a list."""
    by_section = defaultdict[Part | None, dict[Part, Texts]](dict)
    for part, sides in texts.items():
        by_section[part.section][part] = sides
    for own in (own for section, own in by_section.items() if section and len(own) > 1):
        balance = _Balance(own, _words)
        for part, (old, new) in own.items():
            passed = balance.gained[part] if new else balance.lost[part]
            holders = balance.losers if new else balance.gainers
            if not (old and new) and 0 < passed.total() < _RUN_WORDS:
                others = set.intersection(*({*holders.get(word, ())} for word in passed))
                yield from [(part, *others)] if len(others) == 1 else ()


def _words(block: TextNode) -> list[str]:
    return words(block.body.casefold())


def _runs(block: TextNode) -> Iterator[tuple[str, ...]]:
    found = _words(block)
    return zip(*(found[start:] for start in range(_RUN_WORDS)), strict=False)
