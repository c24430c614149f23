"""Decide whether a sentence that disappeared was only reworded, and so is not lost.

It was reworded if enough of its words are together in one place of the added text. The further away
that place is, the more words it takes. A "piece" is a sentence, a line or a cell.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import Enum
from functools import cache
from itertools import filterfalse, pairwise
from typing import NamedTuple

from notetree.diff.lookalikes import WordIndex, Words, names_missing_from, names_other_things
from notetree.diff.passages import PassagePiece, is_stop_word
from notetree.diff.words import diff_words
from notetree.markdown.conventions import ADDRESS
from notetree.text.words import Shingles, chunks, is_respelled


class _Reach(Enum):
    """How far a possible rewording is from the old sentence: in its block, section, note or vault.

    The value is the fraction of the sentence's words, by weight, that a rewording there must keep.
    """

    BLOCK = 0.34
    SECTION = 0.5
    NOTE = 0.6
    VAULT = 0.7


# The weight of a stop word. Any other word weighs 1.
_STOP_WORD_WEIGHT = 0.25
# A piece that weighs less than this says too little to be recognised far from where it was.
_DISTINCTIVE_WEIGHT = 3
# The most new pieces into which one sentence may have been split.
_MOST_PARTS = 4
# A phrase cut from a sentence counts as lost if it has at least _PHRASE_WORDS words, and those that
# the sentence no longer has weigh at least _PHRASE_WEIGHT.
_PHRASE_WORDS, _PHRASE_WEIGHT = 4, 2
# A word is common if more than _FEW_USES sentences have it, in the note and the changed text
# together. A sentence of only common words is recognised by their order, unless it has at most
# _TOO_SHORT_FOR_ORDER words.
_FEW_USES, _TOO_SHORT_FOR_ORDER = 4, 4


class _Match(NamedTuple):
    """One or more adjacent new sentences that may be the rewording of an old sentence."""

    # How much of the old piece's weight it has, from 0 to 1.
    share: float
    reach: _Reach
    # `first` is the new piece with most of the words. `pieces` adds its neighbours with the rest.
    first: PassagePiece
    pieces: list[PassagePiece]
    stems: Words

    @property
    def text(self) -> str:
        """Return the new sentences that may reword an old sentence, joined by spaces."""
        return " ".join(piece.text for piece in self.pieces)

    @property
    def wording(self) -> Shingles:
        """Return the word stems and stem pairs of the new sentences matched to an old sentence."""
        return frozenset().union(*(piece.wording for piece in self.pieces))


class Rewordings:
    """Finds which sentences that a change removed were reworded in the text that it added."""

    def __init__(
        self,
        gone: list[PassagePiece],
        come: list[PassagePiece],
        old_pieces: Callable[[str], Iterable[PassagePiece]],
    ) -> None:
        """Index the removed sentences `gone` and the added sentences `come`, in text order.

        `old_pieces` returns all sentences that the note at a path had before the change.
        """
        self._gone, self._gone_counts = gone, Counter(piece.passage for piece in gone)
        self._changed = WordIndex([*dict.fromkeys(piece.wording for piece in (*gone, *come))])
        self._come = [piece for piece in come if piece.stems]
        self._position = {piece: k for k, piece in enumerate(self._come)}
        self._in_scope: dict[Hashable, list[PassagePiece]] = defaultdict(list)
        for piece in self._come:
            for scope in (piece.passage, piece.passage.section, piece.passage.path, None):
                self._in_scope[scope].append(piece)
        self._index = cache(lambda scope: WordIndex([new.wording for new in self._in_scope[scope]]))
        self._old_index = cache(
            lambda path: WordIndex([*dict.fromkeys(old.wording for old in old_pieces(path))])
        )

    def find(self) -> dict[PassagePiece, list[PassagePiece]]:
        """Map each removed sentence that was reworded to the phrases and URLs that it lost.

        A sentence that lost nothing maps to an empty list. A sentence with no rewording in the
        added text is left out.
        """
        matches = {piece: match for piece in self._gone if (match := self._best_match(piece))}
        # For each new piece, the stems that it shares with the old piece that is most like it.
        explained: dict[PassagePiece, Words] = defaultdict(frozenset)
        for piece, match in matches.items():
            for new_piece in match.pieces:
                explained[new_piece] = max(
                    explained[new_piece], piece.stems & new_piece.stems, key=_weight
                )
        return {
            piece: [*_left_out(piece, match)]
            for piece, match in matches.items()
            if not _is_explained_better(piece, match, explained[match.first])
        }

    def _best_match(self, piece: PassagePiece) -> _Match | None:
        """Return the likeliest rewording of the removed sentence `piece`, or None if there is none.

        The search starts in the sentence's own block, and widens to its section, its note and the
        vault.
        """
        passage = piece.passage
        scopes = [passage.partner] if passage.partner else []
        matches: dict[PassagePiece, _Match] = {}
        for scope in (*scopes, passage.section, passage.path, None):
            for position in self._index(scope).nearest(piece.wording):
                if (other := self._in_scope[scope][position]) not in matches:
                    match = matches[other] = self._match(piece, other)
                    if piece.wording <= match.wording and _is_enough(piece, match):
                        return match
        # If matches have equally many of the words, word order breaks the tie, and then nearness.
        ranked = sorted(
            matches.values(),
            key=lambda candidate: (
                -_share(piece.stems, candidate.stems),
                -len(piece.wording & candidate.wording),
            ),
        )
        fitting = (m for m in ranked if _is_enough(piece, m) and not self._is_chance(piece, m))
        return next((m for m in fitting if not self._shares_only_a_template(piece, m)), None)

    def _match(self, piece: PassagePiece, other: PassagePiece) -> _Match:
        """Measure how well the added sentence `other` rewords the removed sentence `piece`.

        The result holds the share of the old words that are still there. The old sentence may have
        been split, so neighbours of `other` that supply missing words count too. If both sentences
        are in one block, stop words and updated numbers may be ignored.
        """
        pieces, stems, reach = [other], other.stems, _reach(piece, other)
        # Neighbours count only beside a piece that has some of the words itself.
        directions = (1, -1) if piece.stems & stems else ()
        for step in directions:
            at = self._position[other] + step
            while 0 <= at < len(self._come) and len(pieces) < _MOST_PARTS:
                beside = self._come[at]
                has_more = _weight(piece.stems & beside.stems) > _weight(piece.stems & other.stems)
                if has_more or not _is_part(beside, other, piece.stems - stems):
                    break
                pieces.insert(len(pieces) if step > 0 else 0, beside)
                stems, at = stems | beside.stems, at + step
        wanted = piece.stems
        if (
            reach is _Reach.BLOCK
            and len(heavy := {*filterfalse(is_stop_word, wanted)}) >= _DISTINCTIVE_WEIGHT
        ):
            # In the piece's own block a third of the weight is enough, which stop words alone could
            # supply. So they are not counted.
            wanted = frozenset(heavy)
        if self._may_be_update(piece, reach) and _has_number(stems - wanted):
            # In the piece's own block, a number that replaced another is an update, not a loss.
            wanted = frozenset(stem for stem in wanted if not _has_number(stem) or stem in stems)
        return _Match(_share(wanted, stems), reach, other, pieces, stems)

    def _may_be_update(self, piece: PassagePiece, reach: _Reach) -> bool:
        """Return whether a new sentence may have replaced the removed sentence `piece` in place.

        If so, a changed number is an update and not lost text. `reach` says how far away the new
        sentence is. It must be in the same block, and that block must have gained at least as many
        sentences as it lost.
        """
        come = self._in_scope[piece.passage.partner]
        return reach is _Reach.BLOCK and len(come) >= self._gone_counts[piece.passage]

    def _is_chance(self, piece: PassagePiece, match: _Match) -> bool:
        """Return whether `match` has the words of the old sentence `piece` only by chance.

        That is assumed if all its words occur in several other sentences, and `match` has them
        mostly in another order. A very short sentence gives False.
        """
        pairs = set(pairwise(piece.words))
        kept = pairs.intersection(pair for new in match.pieces for pair in pairwise(new.words))
        if len(piece.words) <= _TOO_SHORT_FOR_ORDER or 2 * len(kept) >= len(pairs):
            return False
        indexes = self._changed, self._old_index(piece.passage.source)
        return all(sum(index.count(stem) for index in indexes) > _FEW_USES for stem in piece.stems)

    def _shares_only_a_template(self, piece: PassagePiece, match: _Match) -> bool:
        """Return whether the old sentence `piece` and the new text `match` share only boilerplate.

        That is so if other sentences also have all the shared words, which then prove no rewording.
        One other sentence is enough, but it takes two if the match is in the old sentence's own
        block. Return False if `match` has all of the old words, or replaces just one in place.
        """
        missing, is_in_place = piece.stems - match.stems, match.reach is _Reach.BLOCK
        if not missing or (len(missing) == 1 and self._may_be_update(piece, match.reach)):
            return False
        paths = dict.fromkeys((piece.passage.path, match.first.passage.path))
        indexes = [*map(self._old_index, paths)]
        if not is_in_place:
            indexes.append(self._changed)
        of_match = {new.wording for new in match.pieces}
        others = {
            wording
            for index in indexes
            for wording in index.of_same_template(piece.wording, match.wording)
        }
        return len(others - of_match) >= (2 if is_in_place else 1)


def _is_part(beside: PassagePiece, found: PassagePiece, wanted: Words) -> bool:
    """Return whether the new sentence `beside` is a further part of an old sentence that was split.

    It is next to `found`, a new sentence that has some of the old one's words. It must be in the
    same section, and have enough of `wanted`, the old sentence's word stems that are still
    unaccounted for.
    """
    if beside.passage is found.passage and _weight(beside.stems & wanted) >= _DISTINCTIVE_WEIGHT:
        return True
    # A block on the same subject shares a few words by chance, so half of its words must fit.
    return beside.passage.section is found.passage.section and _share(beside.stems, wanted) >= 0.5


def _reach(old: PassagePiece, new: PassagePiece) -> _Reach:
    """Return how close the added sentence `new` is to where the removed sentence `old` was.

    The answer is the first that holds: in the same block (which must not have moved), the same
    section, the same note, or only the same vault.
    """
    was, now = old.passage, new.passage
    if was.partner is now and was.has_stayed:
        return _Reach.BLOCK
    if was.section is now.section:
        return _Reach.SECTION
    return _Reach.NOTE if was.path == now.path else _Reach.VAULT


def _is_enough(piece: PassagePiece, match: _Match) -> bool:
    """Return whether the new text `match` is enough like the old sentence `piece` to reword it.

    The further it is from the old sentence's place, the more of the old words it needs. Within one
    block, a shortened or respelled sentence passes too. A very short sentence needs a closer match.
    """
    first, is_whole = match.first, piece.stems <= match.stems
    if match.reach is _Reach.BLOCK:
        is_cut = first.stems <= piece.stems and len(first.stems) >= _DISTINCTIVE_WEIGHT
        return match.share >= match.reach.value or is_cut or is_respelled(piece.text, first.text)
    if match.share < match.reach.value:
        return False
    if _weight(piece.stems) < _DISTINCTIVE_WEIGHT and first.passage is not piece.passage.partner:
        # A word or two turn up in any long sentence by chance, so the new one must be short too.
        is_close = _share(first.stems, piece.stems) >= match.reach.value
        if match.reach is _Reach.SECTION:
            return is_whole or is_close
        is_name = piece.passage.type in ("field", "heading")
        return match.reach is _Reach.NOTE and is_whole and (is_close or is_name)
    if match.reach is _Reach.VAULT and not is_whole:
        return not names_other_things(piece.text, match.text)
    return True


def _is_explained_better(piece: PassagePiece, match: _Match, explained: Words) -> bool:
    """Return whether the added text `match` rewords another removed sentence rather than `piece`.

    `explained` are the word stems that `match` shares with the removed sentence most like it. They
    must outweigh the stems that it shares with `piece`, and it must keep little else of `piece`.
    """
    if _weight(explained) <= _weight(piece.stems & match.first.stems):
        return False
    return _weight(piece.stems & match.stems - explained) < _weight(piece.stems - match.stems) / 2


def _left_out(piece: PassagePiece, match: _Match) -> Iterator[PassagePiece]:
    """Yield the URLs and phrases of the old sentence `piece` that its rewording `match` dropped.

    URLs count only if `match` has none. A phrase counts if the sentence was clearly shortened and
    the phrase says something, or if it had a number that no other replaced.
    """
    if "://" in piece.text and "://" not in match.text:
        addresses = (address.rstrip(".,;:`'\"*") for address in re.findall(ADDRESS, piece.text))
        yield from (PassagePiece(piece.passage, address, "address") for address in addresses)
    missing, added = piece.stems - match.stems, match.stems - piece.stems
    is_shortened = bool(missing) and _weight(missing) >= 2 * _weight(added)
    was, now = (sum(map(_has_number, chunks(text))) for text in (piece.text, match.text))
    has_fewer_numbers = now < was and not _has_number(added)
    if not (is_shortened or has_fewer_numbers):
        return
    for operation, text in diff_words(piece.text, match.text):
        phrase = PassagePiece(piece.passage, text.strip(), "phrase")
        if operation == "delete" and (gone := phrase.stems & missing):
            is_cut = is_shortened and _says_something(phrase, gone, match)
            if is_cut or (has_fewer_numbers and _has_number(gone)):
                yield phrase


def _says_something(phrase: PassagePiece, gone: Words, match: _Match) -> bool:
    """Return whether a `phrase` dropped in rewording a sentence matters enough to report as lost.

    It does if it has a wikilink, or if it is long and has at least two content words or names that
    the new wording `match` lacks. `gone` are the phrase's word stems that the new wording lacks.
    """
    if "[[" in phrase.text and "]]" in phrase.text:
        return True
    is_long = len(chunks(phrase.text)) >= _PHRASE_WORDS
    return (
        is_long
        and max(_weight(gone), len(names_missing_from(phrase.text, match.text))) >= _PHRASE_WEIGHT
    )


def _share(old: Words, new: Words) -> float:
    """Return the fraction of the word stems `old` that `new` has. Stop words weigh less.

    An empty `old` gives 1.
    """
    return _weight(old & new) / _weight(old) if old else 1


def _weight(stems: Words) -> float:
    """Return the total weight of `stems`: 1 for each content word, and less for each stop word."""
    return sum(_STOP_WORD_WEIGHT if is_stop_word(stem) else 1 for stem in stems)


def _has_number(text: Iterable[str]) -> bool:
    """Return whether `text`, which is a word or a collection of words, contains a digit."""
    return any(map(str.isdigit, "".join(text)))
