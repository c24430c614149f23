"""Find the parts of a change between which text moved, although no whole block did.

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
from notetree.vault.note_parts import Part, PartKind
from notetree.vault.wholeness import statements

K = TypeVar("K", bound=Hashable)
# Words are compared in runs of this many.
_RUN_WORDS = 3
# Two parts exchanged text if they share this many runs, or half of the smaller one's.
_SHARED_RUNS = 4
# A word that more parts than this lose, or gain, says nothing of where it went.
_MOST_HOLDERS = 20


class PartTexts(NamedTuple):
    """The old and new blocks of one edit that a user can select, like a changed paragraph."""

    old: Sequence[TextNode]
    new: Sequence[TextNode]
    # Whether the part only gives a field another short value.
    is_update: bool = False

    @property
    def sides(self) -> tuple[Sequence[TextNode], Sequence[TextNode]]:
        return self.old, self.new


class _Balance(Generic[K]):
    """Counts the words, sentences or other items that each edit in a diff removes and adds.

    An edit is a `Part`, which a user can select, such as a changed paragraph. `find` extracts the
    items from a block. `lost` and `gained` give the items of each edit. `losers` and `gainers` give
    the edits that remove and add each item.
    """

    def __init__(
        self, texts: Mapping[Part, PartTexts], find: Callable[[TextNode], Iterable[K]]
    ) -> None:
        self.lost, self.gained = dict[Part, Counter[K]](), dict[Part, Counter[K]]()
        self.losers, self.gainers = (defaultdict[K, list[Part]](list) for _ in range(2))
        for part, own in texts.items():
            old, new = (Counter(chain.from_iterable(map(find, blocks))) for blocks in own.sides)
            self.lost[part], self.gained[part] = old - new, new - old
            for thing in self.lost[part]:
                self.losers[thing].append(part)
            for thing in self.gained[part]:
                self.gainers[thing].append(part)

    def passed(self) -> Iterator[tuple[K, list[Part], list[Part]]]:
        """Yield (item, edits that remove it, edits that add it) for each item that a diff moves.

        An item is a bit of text, such as a word or a sentence. An edit is one that a user can
        select, such as a changed paragraph.
        """
        return (
            (k, self.losers[k], gainers) for k, gainers in self.gainers.items() if k in self.losers
        )


def exchanging_parts(texts: Mapping[Part, PartTexts]) -> Iterator[Sequence[Part]]:
    """Yield each group of a diff's edits in which some remove text that the others add.

    Such edits are the two ends of a move. `texts` maps each edit that a user can select, such as a
    changed paragraph, to its old and new blocks. A group that only updates short field values is
    skipped.
    """
    rules = (_by_statements, _by_gist, _by_runs, _by_few_words) if len(texts) > 1 else ()
    for parts in chain.from_iterable(rule(texts) for rule in rules):
        # One note's old status or date may well be another's new one.
        if not all(texts[part].is_update for part in parts):
            yield parts


def _by_statements(texts: Mapping[Part, PartTexts]) -> Iterator[Sequence[Part]]:
    """For each sentence or block that a diff moves, yield the edits that remove it and add it.

    `texts` maps each edit that a user can select, such as a changed paragraph, to its old and new
    blocks. Two things do not count as moved:
    - a sentence within a longer block that several edits remove and several add (boilerplate)
    - a short value that is merely updated, as after `Status:`
    """
    balance = _Balance(texts, statements)
    updated = {
        part: {old.label for old in lost if old.label} & {new.label for new in balance.gained[part]}
        for part, lost in balance.lost.items()
    }
    for statement, losers, gainers in balance.passed():
        # A sentence that many blocks lose and many gain is a template's.
        is_rare = statement.stands_alone or min(len(losers), len(gainers)) == 1
        if is_rare and not all(statement.label in updated[part] for part in (*losers, *gainers)):
            yield [*losers, *gainers]


def _by_gist(texts: Mapping[Part, PartTexts]) -> Iterator[Sequence[Part]]:
    """For each list item that a diff moves, yield the edits that remove it and that add it.

    `texts` maps each edit that a user can select, such as a changed paragraph, to its old and new
    blocks. Items count as the same even if their dates or tags differ.
    """
    items = _Balance(texts, lambda block: [(*words(gist(block.body)),)] if block.is_item else [])
    return ([*losers, *gainers] for item_words, losers, gainers in items.passed() if item_words)


def _by_runs(texts: Mapping[Part, PartTexts]) -> Iterator[Sequence[Part]]:
    """Yield (edit that removes a stretch of words, edit that adds it) for the edits in a diff.

    `texts` maps each edit that a user can select, such as a changed paragraph, to its old and new
    blocks. The stretch may be slightly reworded, and need not be a sentence. Words that several
    edits remove or add, and overlaps short enough to be chance, do not count.
    """
    runs = _Balance(texts, _runs)
    pairs = ((losers, gainers) for _, losers, gainers in runs.passed())
    shared = Counter(
        (losers[0], gainers[0]) for losers, gainers in pairs if len(losers) == len(gainers) == 1
    )
    for (loser, gainer), count in shared.items():
        is_most = 2 * count >= min(len(runs.lost[loser]), len(runs.gained[gainer]))
        # Two edits share one run by chance, as when one's old date is the other's new one.
        are_edits = all((*texts[loser].sides, *texts[gainer].sides))
        if count >= _SHARED_RUNS or (is_most and (count > 1 or not are_edits)):
            yield loser, gainer


def _by_few_words(texts: Mapping[Part, PartTexts]) -> Iterator[Sequence[Part]]:
    """Yield each pair of edits in a diff between which a word or two moved.

    One of the pair only removes those words, or only adds them. `texts` maps each edit that a user
    can select, such as a changed paragraph, to its old and new blocks. Words that may be equal by
    chance, or that fit several other edits, give no pair.

        Buy milk, eggs and bread.  ->  - milk / - eggs / - bread        in one section
        phone: 5551234             ->  tel: 5551234                     anywhere
    """
    balance = _Balance(texts, _words)
    counts = {part: (balance.lost[part].total(), balance.gained[part].total()) for part in texts}
    # The parts that add or remove a few words, and do nothing else.
    small = {part for part, both in counts.items() if not all(both) and sum(both) < 2 * _RUN_WORDS}
    whole = {part for part, own in texts.items() if not all(own.sides)}

    def may_have_passed(part: Part, other: Part) -> bool:
        """Return whether the few words shared by the edits `part` and `other` may have moved.

        True if `part` adds or removes whole blocks in the same section as `other`. Otherwise
        `other` must only add, or only remove, a few words, and a match by chance must be unlikely.
        Chance is likely with one word added to a block, or with two headings.
        """
        if part in whole and part.section and part.section == other.section:
            return True
        # One word that an edit adds, or a short heading, may equal another by chance.
        is_distinctive = sum(counts[part]) > 1 or whole >= {part, other}
        return other in small and is_distinctive and {part.kind, other.kind} != {PartKind.HEADING}

    for part in (part for part in texts if part in small and 0 < sum(counts[part]) < _RUN_WORDS):
        holders = [balance.gainers.get(word, []) for word in balance.lost[part]]
        holders += [balance.losers.get(word, []) for word in balance.gained[part]]
        rarest = min(holders, key=len)
        gives = balance.gained if balance.lost[part] else balance.lost
        passed = (balance.lost[part] or balance.gained[part]).keys()
        candidates = rarest if len(rarest) <= _MOST_HOLDERS else []
        others = [o for o in candidates if passed <= gives[o].keys() and may_have_passed(part, o)]
        if len(others) == 1:
            yield part, others[0]


def _words(block: TextNode) -> list[str]:
    """Return the words of `block` in lower case."""
    return words(block.body.casefold())


def _runs(block: TextNode) -> Iterator[tuple[str, ...]]:
    """Yield every sequence of three consecutive words in `block`."""
    found = _words(block)
    return zip(*(found[start:] for start in range(_RUN_WORDS)), strict=False)
