"""Recognise a change in a later text, without keeping any of the change's words.

A fingerprint is the checksums of the sentences and field values that a change added and removed.
A text holds the change if it has all of the former and none of the latter. A sentence also counts
as the start of a longer one, so typing on after it does no harm.

Fingerprints are stored in approval logs, so how a text is cut and summed can never change. That is
why this does not use the merge's rules for sentences, which do.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

from notetree.records.frontmatter import split_frontmatter
from notetree.records.rules import PROVENANCE_KEYS, FieldRule, rule_of
from notetree.records.values import texts
from notetree.text.encoding import BOM
from notetree.text.lines import with_lf
from notetree.text.words import nfc

# Of a larger change, the lowest checksums are a fair sample.
_MOST_KEPT = 200
_LIST_MARKER = re.compile(r"[\s>]*(?:(?:[-+*]|\d{1,9}[.)])\s+(?:\[(.)\]\s)?)?")
_SENTENCE_END = re.compile(r"[.!?](?!\S)|[。！？]")
_TOKEN = re.compile(r"\w+|\S")


class Fingerprint(NamedTuple):
    added: frozenset[int]
    removed: frozenset[int]

    @property
    def checksums(self) -> frozenset[int]:
        return self.added | self.removed

    def fits(self, present: frozenset[int]) -> bool:
        """`present` comes from `checksums_in`."""
        return self.added <= present and not self.removed & present

    def undone(self, present: frozenset[int]) -> frozenset[int]:
        """What was present before this change."""
        return (present - self.added) | self.removed


def fingerprint(old: str, new: str) -> Fingerprint:
    """A change that only moves, indents or repeats lines is known by their neighbours."""
    before, after = _lines(old), _lines(new)
    only_before, only_after = {*before} - {*after}, {*after} - {*before}
    added, removed = (
        {_starts(sentence)[-1] for sentence in _sentences(lines)}
        for lines in (only_after, only_before)
    )
    added, removed = added - _present(before, added), removed - _present(after, removed)
    if not (added or removed):
        old_pairs, new_pairs = {*_neighbours(before)}, {*_neighbours(after)}
        added, removed = new_pairs - old_pairs, old_pairs - new_pairs
    return Fingerprint(*(frozenset(sorted(side)[:_MOST_KEPT]) for side in (added, removed)))


def checksums_in(text: str, wanted: Iterable[int]) -> frozenset[int]:
    return frozenset(_present(_lines(text), {*wanted}))


def _present(lines: list[str], wanted: set[int]) -> set[int]:
    if not wanted:
        return set()
    starts = (checksum for sentence in _sentences(lines) for checksum in _starts(sentence))
    return wanted.intersection(starts) | wanted.intersection(_neighbours(lines))


def _lines(text: str) -> list[str]:
    """Each value of a field is one, however it is spelled. Stamps change with every save."""
    frontmatter, body = split_frontmatter(with_lf(nfc(text)).removeprefix(BOM))
    fields = [
        f"{field.key}: {value}"
        for field in frontmatter.fields
        if field.key not in PROVENANCE_KEYS and rule_of(field.key, {}) is not FieldRule.LATEST
        for value in [*texts(field.value)] or [""]
    ]
    return fields + [line.rstrip() for line in body.split("\n") if line.strip()]


def _sentences(lines: Iterable[str]) -> Iterator[list[str]]:
    """As tokens. A tick is a sentence of its own, so a task that is ticked later is still there."""
    for line in lines:
        marker = _LIST_MARKER.match(line)
        assert marker, "every part of it is optional"
        parts = _SENTENCE_END.split(line[marker.end() :])
        sentences = [tokens for part in parts if (tokens := _TOKEN.findall(part))]
        yield from sentences
        if sentences and marker[1] not in (None, " "):
            yield [f"[{marker[1]}]", *sentences[0]]


def _starts(tokens: list[str]) -> list[int]:
    """The checksums of the first token, of the first two, and so on."""
    checksum = 0
    return [checksum := crc32(_bytes(f"{token} "), checksum) for token in tokens]


def _neighbours(lines: list[str]) -> Iterator[int]:
    seen: Counter[tuple[str, str]] = Counter()
    for pair in pairwise(["", *lines]):
        seen[pair] += 1
        yield crc32(_bytes(f"{seen[pair]}\n{pair[0]}\n{pair[1]}"))


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
