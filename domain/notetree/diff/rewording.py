"""Decide whether a sentence that is gone lives on in other words.

It does if enough of its words are in one place of the text that came. The further away that is,
the more words it takes.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import Enum
from functools import cache
from typing import NamedTuple

from notetree.diff.lookalikes import WordIndex, Words, names_other_things
from notetree.diff.passages import Piece
from notetree.diff.words import diff_words
from notetree.markdown.conventions import ADDRESS
from notetree.text.words import chunks, is_respelled, words


class _Reach(Enum):
    """Where a rewording is, and the share of a sentence's weight that it must keep there."""

    BLOCK = 0.34
    SECTION = 0.5
    NOTE = 0.6
    VAULT = 0.7


# The stems of English words that say little. In any language, so do words of up to three letters.
_COMMON = frozenset(
    words(
        "about after also been befor being both could doe each from have here into just like more "
        "must only other over shoul some such than that their them then there these they thi those "
        "very want were what when where which while will with would your"
    )
)
_LIGHT = 0.25
# A piece that weighs less than this says too little to be recognised far from where it was.
_TELLING = 3
# A sentence can be split in this many.
_MOST_PARTS = 4
# So many words in a row, cut from a sentence that stays, are lost and not reworded.
_PHRASE = 8


class _Match(NamedTuple):
    share: float
    reach: _Reach
    # The new piece that was found first, and it with the neighbours that have more of the words.
    first: Piece
    pieces: list[Piece]
    stems: Words

    @property
    def text(self) -> str:
        return " ".join(piece.text for piece in self.pieces)


class Rewordings:
    """Matches the pieces that are gone with those that came."""

    def __init__(
        self, gone: list[Piece], come: list[Piece], old_pieces: Callable[[str], Iterable[Piece]]
    ) -> None:
        """`come` is in the order of the text. `old_pieces` gives all that a note used to have."""
        self._gone, self._gone_counts = gone, Counter(piece.passage for piece in gone)
        self._changed = WordIndex([*dict.fromkeys(piece.stems for piece in (*gone, *come))])
        self._come = [piece for piece in come if piece.stems]
        self._position = {piece: k for k, piece in enumerate(self._come)}
        self._in_scope: dict[Hashable, list[Piece]] = defaultdict(list)
        for piece in self._come:
            for scope in (piece.passage, piece.passage.section, piece.passage.path, None):
                self._in_scope[scope].append(piece)
        self._index = cache(lambda scope: WordIndex([one.stems for one in self._in_scope[scope]]))
        self._old_index = cache(
            lambda path: WordIndex([*dict.fromkeys(one.stems for one in old_pieces(path))])
        )

    def find(self) -> dict[Piece, list[Piece]]:
        """Return each piece that was reworded, with the parts of it that were left out."""
        matches = {piece: match for piece in self._gone if (match := self._best_match(piece))}
        # For each new piece, the most that any old one has in common with it.
        explained: dict[Piece, Words] = defaultdict(frozenset)
        for piece, match in matches.items():
            for one in match.pieces:
                explained[one] = max(explained[one], piece.stems & one.stems, key=_weight)
        return {
            piece: [*_left_out(piece, match)]
            for piece, match in matches.items()
            if not _is_explained_better(piece, match, explained[match.first])
        }

    def _best_match(self, piece: Piece) -> _Match | None:
        """Return the likeliest rewording of a piece, from its own block out to the whole vault."""
        passage = piece.passage
        scopes = [passage.partner] if passage.partner else []
        matches: dict[Piece, _Match] = {}
        for scope in (*scopes, passage.section, passage.path, None):
            for position in self._index(scope).nearest(piece.stems):
                if (other := self._in_scope[scope][position]) not in matches:
                    match = matches[other] = self._match(piece, other)
                    if piece.stems <= match.stems and _is_enough(piece, match):
                        return match
        # Of two that have as many of its words, the nearer one comes first.
        ranked = sorted(matches.values(), key=lambda one: -_share(piece.stems, one.stems))
        fitting = (one for one in ranked if _is_enough(piece, one))
        return next((one for one in fitting if not self._shares_only_a_template(piece, one)), None)

    def _match(self, piece: Piece, other: Piece) -> _Match:
        """Compare an old piece with a new one, and with the neighbours that have more of it."""
        pieces, stems, reach = [other], other.stems, _reach(piece, other)
        for step in (1, -1) if piece.stems & stems else ():
            at = self._position[other] + step
            while 0 <= at < len(self._come) and len(pieces) < _MOST_PARTS:
                beside = self._come[at]
                if not _is_part(beside, other, piece.stems - stems):
                    break
                pieces.insert(len(pieces) if step > 0 else 0, beside)
                stems, at = stems | beside.stems, at + step
        wanted = piece.stems
        if self._may_be_update(piece, reach) and any(map(_has_digit, stems - wanted)):
            # In its own place, a number that took the place of another is an update.
            wanted = frozenset(stem for stem in wanted if not _has_digit(stem) or stem in stems)
        return _Match(_share(wanted, stems), reach, other, pieces, stems)

    def _may_be_update(self, piece: Piece, reach: _Reach) -> bool:
        """Say whether a piece's block stayed, and has a new piece for each one that is gone."""
        come = self._in_scope[piece.passage.partner]
        return reach is _Reach.BLOCK and len(come) >= self._gone_counts[piece.passage]

    def _shares_only_a_template(self, piece: Piece, match: _Match) -> bool:
        """Say whether other sentences are just as like the new one. In place, it takes more."""
        missing, is_in_place = piece.stems - match.stems, match.reach is _Reach.BLOCK
        if not missing or (len(missing) == 1 and self._may_be_update(piece, match.reach)):
            return False
        paths = dict.fromkeys((piece.passage.path, match.first.passage.path))
        indexes = [*map(self._old_index, paths), *([] if is_in_place else [self._changed])]
        own = {one.stems for one in match.pieces}
        others = {
            one for index in indexes for one in index.of_same_template(piece.stems, match.stems)
        }
        return len(others - own) >= (2 if is_in_place else 1)


def _is_part(beside: Piece, found: Piece, wanted: Words) -> bool:
    """Say whether the neighbour of a new piece has the rest of an old one: its `wanted` stems."""
    if beside.passage is found.passage and _weight(beside.stems & wanted) >= _TELLING:
        return True
    # Other blocks on the same subject have a few of its words by chance, and many of their own.
    return beside.passage.section is found.passage.section and _share(beside.stems, wanted) >= 0.5


def _reach(old: Piece, new: Piece) -> _Reach:
    was, now = old.passage, new.passage
    if was.partner is now and was.has_stayed:
        return _Reach.BLOCK
    if was.section is now.section:
        return _Reach.SECTION
    return _Reach.NOTE if was.path == now.path else _Reach.VAULT


def _is_enough(piece: Piece, match: _Match) -> bool:
    first, is_whole = match.first, piece.stems <= match.stems
    if match.reach is _Reach.BLOCK:
        return match.share >= match.reach.value or is_respelled(piece.text, first.text)
    # The new piece may be a shorter form of the old one, with few words of its own.
    is_close = _share(first.stems, piece.stems) >= _Reach.NOTE.value
    is_shortened = match.reach is _Reach.SECTION and is_close and _weight(first.stems) >= _TELLING
    if match.share < (_Reach.BLOCK if is_shortened else match.reach).value:
        return False
    if _weight(piece.stems) < _TELLING and first.passage is not piece.passage.partner:
        # A word or two turn up in any long sentence by chance.
        if match.reach is _Reach.SECTION:
            return is_whole or _share(first.stems, piece.stems) >= match.reach.value
        is_name = piece.passage.type in ("field", "heading")
        return match.reach is _Reach.NOTE and is_whole and (is_close or is_name)
    if match.reach is _Reach.VAULT and not is_whole:
        return not names_other_things(piece.text, match.text)
    return True


def _is_explained_better(piece: Piece, match: _Match, explained: Words) -> bool:
    """Say whether the new piece is the rewording of another, and has little that is this one's."""
    if _weight(explained) <= _weight(piece.stems & match.first.stems):
        return False
    return _weight(piece.stems & match.stems - explained) < _weight(piece.stems - match.stems) / 2


def _left_out(piece: Piece, match: _Match) -> Iterator[Piece]:
    """Yield the web addresses and long phrases that a rewording dropped and did not replace."""
    if "://" in piece.text and "://" not in match.text:
        addresses = (one.rstrip(".,;:`'\"*") for one in re.findall(ADDRESS, piece.text))
        yield from (Piece(piece.passage, one, "address") for one in addresses)
    missing, added = piece.stems - match.stems, match.stems - piece.stems
    if len(piece.words) <= _PHRASE or _weight(missing) < max(_TELLING, 2 * _weight(added)):
        return
    for operation, text in diff_words(piece.text, match.text):
        if operation == "delete" and len(chunks(text)) >= _PHRASE:
            phrase = Piece(piece.passage, text.strip(), "phrase")
            if _share(phrase.stems, match.stems) < _Reach.BLOCK.value:
                yield phrase


def _share(old: Words, new: Words) -> float:
    """Return how much of the weight of `old` is in `new`, from 0 to 1."""
    return _weight(old & new) / _weight(old) if old else 1


def _weight(stems: Words) -> float:
    return sum(_LIGHT if _is_light(stem) else 1 for stem in stems)


def _is_light(stem: str) -> bool:
    return stem in _COMMON or (len(stem) <= 3 and stem.isalpha() and stem < "\u0e00")


def _has_digit(stem: str) -> bool:
    return not stem.isalpha()
