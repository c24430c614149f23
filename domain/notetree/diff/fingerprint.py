"""Recognise a change in a later text, without keeping any of the change's words.

A fingerprint is the checksums of what a change added and removed. A text holds the change if it has
all of the former and none of the latter. A text has a checksum for each of these:

    a sentence or field value    "Drive south"
    a start of one               "Drive", "Drive south": so typing on after an addition does no harm
    the position of a line       under its heading, after its neighbour, or anywhere: for moves

Fingerprints are stored in approval logs, so how a text is cut and summed can never change. That is
why this does not use the merge's rules for sentences, which do.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple
from zlib import crc32

from notetree.records.frontmatter import split_frontmatter
from notetree.records.rules import PROVENANCE_KEYS, FieldRule, rule_of
from notetree.records.values import Value, texts
from notetree.text.align import hunks
from notetree.text.encoding import BOM
from notetree.text.lines import with_lf
from notetree.text.words import nfc

# Of a larger change, the lowest checksums are a fair sample.
_MOST_KEPT = 200
_HEADING = re.compile(r"#{1,6}\s")
_LIST_MARKER = re.compile(r"[\s>]*(?:(?:[-+*]|\d{1,9}[.)])\s+(?:\[(.)\]\s)?)?")
_SENTENCE_END = re.compile(r"[.!?](?!\S)|[。！？]")
_TOKEN = re.compile(r"\w+|\S")
_TABLE_RULE = re.compile(r"[\s|:-]+")
_WORD = re.compile(r"\w")


class Fingerprint(NamedTuple):
    added: frozenset[int]
    removed: frozenset[int]

    @property
    def checksums(self) -> frozenset[int]:
        return self.added | self.removed

    def fits(self, present: frozenset[int], fewer: frozenset[int] = frozenset()) -> bool:
        """`present` comes from `checksums_in` or `undone`, and `fewer` from `fewer_since`."""
        has_added = all(start in present or _whole(start) in present for start in self.added)
        return has_added and not (self.removed - fewer) & present

    def undone(self, present: frozenset[int]) -> frozenset[int]:
        """What was present before this change."""
        added, removed = ({*side, *map(_whole, side)} for side in self)
        return (present - added) | removed


def fingerprint(old: str, new: str) -> Fingerprint:
    before, after = _Text(old), _Text(new)
    added: set[int] = set()
    removed: set[int] = set()
    traces: set[int] = set()
    for hunk in hunks(before.lines, after.lines):
        gone, come = range(hunk.old_start, hunk.old_end), range(hunk.new_start, hunk.new_end)
        lost, gained = before.sentences_not_in(after, gone), after.sentences_not_in(before, come)
        removed |= {*map(_whole, lost)}
        for start, tokens in gained.items():
            # Typing on would undo a cut, or make `300` into `300,000`.
            must_end_there = start in before.checksums or tokens[-1][-1].isdigit()
            added.add(_whole(start) if must_end_there else start)
        traces |= lost.keys() | before.last_repeats(gone)
        is_reworded = bool(lost or gained)
        removed |= before.positions_not_in(after, gone, only_shared_lines=is_reworded)
        added |= after.positions_not_in(before, come, only_shared_lines=is_reworded)
    if not added:
        # Absence is all the evidence then. Typing on, or renaming a heading, must not feign it.
        removed |= traces - after.checksums
    return Fingerprint(*(frozenset(sorted(side)[:_MOST_KEPT]) for side in (added, removed)))


def checksums_in(text: str, wanted: Iterable[int]) -> frozenset[int]:
    return frozenset(wanted).intersection(_checksums(_lines(text)))


def fewer_since(old: str, new: str) -> frozenset[int]:
    """What `new` has less often. It was removed, even if someone wrote the same elsewhere."""
    before, after = _lines(old), _lines(new)
    sentences = Counter(_sentence_checksums(before)) - Counter(_sentence_checksums(after))
    had, has = (Counter(chain.from_iterable(_positions(lines))) for lines in (before, after))
    positions = (_nth(position, n + 1) for position in had - has for n in range(had[position]))
    return frozenset((*sentences, *positions))


class _Text:
    """One side of a change."""

    def __init__(self, text: str) -> None:
        self.lines = _lines(text)
        self.checksums = {*_checksums(self.lines)}
        self._distinct_lines = {*self.lines}
        self._positions = [*_positions(self.lines)]
        self._counts = Counter(chain.from_iterable(self._positions))

    def sentences_not_in(self, other: "_Text", lines: range) -> dict[int, list[str]]:
        """The tokens of each, by its longest start."""
        found = {_starts(tokens)[-1]: tokens for i in lines for tokens in _sentences(self.lines[i])}
        return {start: found[start] for start in found if _whole(start) not in other.checksums}

    def last_repeats(self, lines: range) -> set[int]:
        """Of those lines that the note has more than once."""
        anywhere = (self._positions[i][-1] for i in lines)
        return {_nth(line, self._counts[line]) for line in anywhere if self._counts[line] > 1}

    def positions_not_in(self, other: "_Text", lines: range, only_shared_lines: bool) -> set[int]:
        """For each line, the first of its positions that `other` has less often."""
        found = set()
        for i in lines:
            is_shared = self.lines[i] in other._distinct_lines and _WORD.search(self.lines[i])
            if is_shared or not only_shared_lines:
                lasts = (_nth(position, self._counts[position]) for position in self._positions[i])
                found.update([last for last in lasts if last not in other.checksums][:1])
        return found


def _checksums(lines: list[str]) -> Iterator[int]:
    yield from _sentence_checksums(lines)
    seen: Counter[int] = Counter()
    for position in chain.from_iterable(_positions(lines)):
        seen[position] += 1
        yield _nth(position, seen[position])


def _sentence_checksums(lines: list[str]) -> Iterator[int]:
    for tokens in chain.from_iterable(map(_sentences, lines)):
        yield from (starts := _starts(tokens))
        yield _whole(starts[-1])


def _lines(text: str) -> list[str]:
    """Each value of a field is one, however it is spelled. Stamps change with every save."""
    frontmatter, body = split_frontmatter(with_lf(nfc(text)).removeprefix(BOM))
    fields = [
        line
        for field in sorted(frontmatter.fields, key=lambda field: field.key)
        if field.key not in PROVENANCE_KEYS and rule_of(field.key, {}) is not FieldRule.LATEST
        for line in _field_lines(field.key, field.value)
    ]
    return fields + [line.rstrip() for line in body.split("\n") if line.strip()]


def _field_lines(key: str, value: Value) -> Iterator[str]:
    if value and isinstance(value, dict):
        for name, member in value.items():
            yield from _field_lines(f"{key}: {name}", member)
    elif value and isinstance(value, list):
        for member in value:
            yield from _field_lines(key, member)
    else:
        yield f"{key}: {''.join(texts(value))}"


def _sentences(line: str) -> list[list[str]]:
    """As tokens. A tick is a sentence of its own, so a task that is ticked later is still there."""
    if _TABLE_RULE.fullmatch(line):
        return []
    marker = _LIST_MARKER.match(line)
    assert marker, "every part of it is optional"
    parts = _SENTENCE_END.split(line[marker.end() :])
    sentences = [tokens for part in parts if (tokens := _TOKEN.findall(part))]
    if sentences and marker[1] not in (None, " "):
        sentences.append([f"[{marker[1]}]", *sentences[0]])
    return sentences


def _starts(tokens: list[str]) -> list[int]:
    """The checksums of the first token, of the first two, and so on."""
    checksum = 0
    return [checksum := _crc(f"{token} ", checksum) for token in tokens]


def _whole(start: int) -> int:
    """The checksum of a sentence that ends there."""
    return _crc("\n", start)


def _positions(lines: list[str]) -> Iterator[tuple[int, int, int]]:
    """Each line with its heading, with the line before it, and alone."""
    under, after, anywhere = _crc("under\n"), _crc("after\n"), _crc("anywhere\n")
    for line in lines:
        yield _crc(line, under), _crc(line, after), _crc(line, anywhere)
        after = _crc(f"after\n{line}\n")
        if _HEADING.match(line):
            under = _crc(f"under\n{line}\n")


def _nth(position: int, count: int) -> int:
    return _crc(f"\n{count}", position)


def _crc(text: str, start: int = 0) -> int:
    return crc32(text.encode(errors="replace"), start)
