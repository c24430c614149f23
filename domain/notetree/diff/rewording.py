"""Decide whether a sentence that is gone lives on in other words.

It does if enough of its words are in one place of the text that came. The further away that is,
the more words it takes.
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
    """Where a rewording is, and the share of a sentence's weight that it must keep there."""

    BLOCK = 0.34
    SECTION = 0.5
    NOTE = 0.6
    VAULT = 0.7


# The weight of a word that says little. Any other weighs 1.
_LIGHT = 0.25
# A piece that weighs less than this says too little to be recognised far from where it was.
_TELLING = 3
# The most new pieces into which one sentence may have been split.
_MOST_PARTS = 4
# A phrase that was cut from a sentence is lost from this many words on, if those of them that the
# sentence no longer has weigh this much.
_PHRASE_WORDS, _PHRASE_WEIGHT = 4, 2
# A word is usual if more sentences than this have it, in the note and the changed text together.
# In a sentence of usual words, only their order tells it from others, unless it is very short.
_FEW_USES, _TOO_SHORT_FOR_ORDER = 4, 4


class _Match(NamedTuple):
    """New text that may be the rewording of a piece."""

    # How much of the old piece's weight it has, from 0 to 1.
    share: float
    reach: _Reach
    # `first` is the new piece with most of the words. `pieces` adds its neighbours with the rest.
    first: PassagePiece
    pieces: list[PassagePiece]
    stems: Words

    @property
    def text(self) -> str:
        return " ".join(piece.text for piece in self.pieces)

    @property
    def wording(self) -> Shingles:
        return frozenset().union(*(piece.wording for piece in self.pieces))


class Rewordings:
    """Matches the pieces that are gone with those that came."""

    def __init__(
        self,
        gone: list[PassagePiece],
        come: list[PassagePiece],
        old_pieces: Callable[[str], Iterable[PassagePiece]],
    ) -> None:
        """`come` is in the order of the text. `old_pieces` gives all that a note used to have."""
        self._gone, self._gone_counts = gone, Counter(piece.passage for piece in gone)
        self._changed = WordIndex([*dict.fromkeys(piece.wording for piece in (*gone, *come))])
        self._come = [piece for piece in come if piece.stems]
        self._position = {piece: k for k, piece in enumerate(self._come)}
        self._in_scope: dict[Hashable, list[PassagePiece]] = defaultdict(list)
        for piece in self._come:
            for scope in (piece.passage, piece.passage.section, piece.passage.path, None):
                self._in_scope[scope].append(piece)
        self._index = cache(lambda scope: WordIndex([one.wording for one in self._in_scope[scope]]))
        self._old_index = cache(
            lambda path: WordIndex([*dict.fromkeys(one.wording for one in old_pieces(path))])
        )

    def find(self) -> dict[PassagePiece, list[PassagePiece]]:
        """Return each piece that was reworded, with the parts of it that were left out."""
        matches = {piece: match for piece in self._gone if (match := self._best_match(piece))}
        # For each new piece, the most that any old one has in common with it.
        explained: dict[PassagePiece, Words] = defaultdict(frozenset)
        for piece, match in matches.items():
            for one in match.pieces:
                explained[one] = max(explained[one], piece.stems & one.stems, key=_weight)
        return {
            piece: [*_left_out(piece, match)]
            for piece, match in matches.items()
            if not _is_explained_better(piece, match, explained[match.first])
        }

    def _best_match(self, piece: PassagePiece) -> _Match | None:
        """Return the likeliest rewording of a piece, from its own block out to the whole vault."""
        passage = piece.passage
        scopes = [passage.partner] if passage.partner else []
        matches: dict[PassagePiece, _Match] = {}
        for scope in (*scopes, passage.section, passage.path, None):
            for position in self._index(scope).nearest(piece.wording):
                if (other := self._in_scope[scope][position]) not in matches:
                    match = matches[other] = self._match(piece, other)
                    if piece.wording <= match.wording and _is_enough(piece, match):
                        return match
        # Of two that have as many of its words, the one with them in order wins, then the nearer.
        ranked = sorted(
            matches.values(),
            key=lambda one: (-_share(piece.stems, one.stems), -len(piece.wording & one.wording)),
        )
        fitting = (m for m in ranked if _is_enough(piece, m) and not self._is_chance(piece, m))
        return next((one for one in fitting if not self._shares_only_a_template(piece, one)), None)

    def _match(self, piece: PassagePiece, other: PassagePiece) -> _Match:
        """Compare an old piece with a new one, and with the neighbours that have more of it."""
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
        if reach is _Reach.BLOCK and len(heavy := {*filterfalse(is_stop_word, wanted)}) >= _TELLING:
            # In its own block a third is enough, which light words alone could make up.
            wanted = frozenset(heavy)
        if self._may_be_update(piece, reach) and _has_number(stems - wanted):
            # In its own place, a number that took the place of another is an update.
            wanted = frozenset(stem for stem in wanted if not _has_number(stem) or stem in stems)
        return _Match(_share(wanted, stems), reach, other, pieces, stems)

    def _may_be_update(self, piece: PassagePiece, reach: _Reach) -> bool:
        """Say whether a piece's block stayed, and has a new piece for each one that is gone."""
        come = self._in_scope[piece.passage.partner]
        return reach is _Reach.BLOCK and len(come) >= self._gone_counts[piece.passage]

    def _is_chance(self, piece: PassagePiece, match: _Match) -> bool:
        """Say whether a piece has only usual words, and its match has them in another order."""
        pairs = set(pairwise(piece.words))
        kept = pairs.intersection(pair for one in match.pieces for pair in pairwise(one.words))
        if len(piece.words) <= _TOO_SHORT_FOR_ORDER or 2 * len(kept) >= len(pairs):
            return False
        indexes = self._changed, self._old_index(piece.passage.source)
        return all(sum(one.count(stem) for one in indexes) > _FEW_USES for stem in piece.stems)

    def _shares_only_a_template(self, piece: PassagePiece, match: _Match) -> bool:
        """Say whether other sentences have all that a piece shares with its match.

        One such sentence is enough, but it takes two if the match is in the piece's own block.
        """
        missing, is_in_place = piece.stems - match.stems, match.reach is _Reach.BLOCK
        if not missing or (len(missing) == 1 and self._may_be_update(piece, match.reach)):
            return False
        paths = dict.fromkeys((piece.passage.path, match.first.passage.path))
        indexes = [*map(self._old_index, paths)]
        if not is_in_place:
            indexes.append(self._changed)
        own = {one.wording for one in match.pieces}
        others = {
            one for index in indexes for one in index.of_same_template(piece.wording, match.wording)
        }
        return len(others - own) >= (2 if is_in_place else 1)


def _is_part(beside: PassagePiece, found: PassagePiece, wanted: Words) -> bool:
    """Say whether the neighbour of a new piece has the rest of an old one: its `wanted` stems."""
    if beside.passage is found.passage and _weight(beside.stems & wanted) >= _TELLING:
        return True
    # Other blocks on the same subject have a few of its words by chance, and many of their own.
    return beside.passage.section is found.passage.section and _share(beside.stems, wanted) >= 0.5


def _reach(old: PassagePiece, new: PassagePiece) -> _Reach:
    was, now = old.passage, new.passage
    if was.partner is now and was.has_stayed:
        return _Reach.BLOCK
    if was.section is now.section:
        return _Reach.SECTION
    return _Reach.NOTE if was.path == now.path else _Reach.VAULT


def _is_enough(piece: PassagePiece, match: _Match) -> bool:
    """Say whether a match has enough of a piece's words, for how far away it is."""
    first, is_whole = match.first, piece.stems <= match.stems
    if match.reach is _Reach.BLOCK:
        is_cut = first.stems <= piece.stems and len(first.stems) >= _TELLING
        return match.share >= match.reach.value or is_cut or is_respelled(piece.text, first.text)
    if match.share < match.reach.value:
        return False
    if _weight(piece.stems) < _TELLING and first.passage is not piece.passage.partner:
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
    """Say whether the new piece is the rewording of another, and has little that is this one's.

    `explained` are the stems that the new piece shares with the old piece that is most like it.
    """
    if _weight(explained) <= _weight(piece.stems & match.first.stems):
        return False
    return _weight(piece.stems & match.stems - explained) < _weight(piece.stems - match.stems) / 2


def _left_out(piece: PassagePiece, match: _Match) -> Iterator[PassagePiece]:
    """Yield the web addresses and the phrases that a rewording dropped and did not replace."""
    if "://" in piece.text and "://" not in match.text:
        addresses = (one.rstrip(".,;:`'\"*") for one in re.findall(ADDRESS, piece.text))
        yield from (PassagePiece(piece.passage, one, "address") for one in addresses)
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
    """Say whether a cut phrase has a wikilink, or is long and has weighty words or two names."""
    if "[[" in phrase.text and "]]" in phrase.text:
        return True
    is_long = len(chunks(phrase.text)) >= _PHRASE_WORDS
    return (
        is_long
        and max(_weight(gone), len(names_missing_from(phrase.text, match.text))) >= _PHRASE_WEIGHT
    )


def _share(old: Words, new: Words) -> float:
    """Return how much of the weight of `old` is in `new`, from 0 to 1."""
    return _weight(old & new) / _weight(old) if old else 1


def _weight(stems: Words) -> float:
    return sum(_LIGHT if is_stop_word(stem) else 1 for stem in stems)


def _has_number(text: Iterable[str]) -> bool:
    """Say whether a word, or one of some stems, has a digit."""
    return any(map(str.isdigit, "".join(text)))
