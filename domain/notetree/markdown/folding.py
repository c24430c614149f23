"""Fold away long stretches that all versions of a note have alike, so that cost follows the change.

As in an editor, a fold is one line that stands for many. What is left reads as the note does:
some text around each change stays, and so do the headings that it is under.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from notetree.markdown.events import outside_code
from notetree.records.frontmatter import body_of
from notetree.text.align import shared_runs

# In characters: what stays in view beside a change, and the least that is worth a fold.
_CONTEXT, _SHORTEST_FOLD = 1000, 2000
# How many lines or blocks at each end of a stretch are searched for a place to fold it.
_NEAR = 50
_NO_HEADING = 7

_MAY_START_BLOCK = r"\n(?:(?<=\n\n)(?=[^\s$%])|(?=#{1,6} ))"
_HEADING = re.compile(r"(#{1,6}) .*\n|.++\n(?:(=+)|-+) *\n")
# A line that can change how the lines after it are read: a fence, a heading, a table's dashes.
_STRUCTURAL = (
    r"(?m)^[ \t>]*+(?:(?:[-+*]|\d+[.)]) +)?"
    r"(?:```|~~~|\$\$|%%|#{1,6}\s|<[!?]|</?(?i:pre|script|style|textarea)|[-=|: ]++$).*\n"
)
_BLOCK_END = r"-->|\$\$|%%|</(?i:pre|script|style|textarea)>"
_PREFIX = re.compile(r"[ \t>]*+(?:[-+*] |\d+[.)] |\|)?")


class _Fold(NamedTuple):
    """`text[start:end]` gives way to a line that holds the fold's name, between these two."""

    start: int
    end: int
    before: str
    after: str


class Folded:
    """`texts` are the versions with their folds. They must have LF line ends, and no BOM."""

    def __init__(self, versions: Sequence[str]) -> None:
        self._name = "fold"
        while any(self._name in text for text in versions):
            self._name += "x" * len(self._name)
        self._hidden: dict[str, str] = {}
        # Each shared stretch that has folds, as it now reads.
        self._stretches: list[str] = []
        pieces: list[list[str]] = [[] for _ in versions]
        done = [0 for _ in versions]
        for starts, span, folds in _folds_by_stretch(versions):
            self._stretches.append(self._fold(versions[0], span, folds))
            for k, text in enumerate(versions):
                shift = starts[k] - starts[0]
                pieces[k] += [text[done[k] : span.start + shift], self._stretches[-1]]
                done[k] = span.stop + shift
        self.texts = ["".join([*pieces[k], text[done[k] :]]) for k, text in enumerate(versions)]

    def is_intact(self, text: str) -> bool:
        """Whether a text made from the versions has each folded stretch once, and in one piece."""
        return all(text.count(stretch) == 1 for stretch in self._stretches)

    def unfolded(self, text: str) -> str:
        if not self._hidden:
            return text
        line = rf"(?m)^.*{self._name}\d+e.*\n"
        return re.sub(line, lambda found: self._hidden.get(found[0], found[0]), text)

    def _fold(self, text: str, span: range, folds: list[_Fold]) -> str:
        pieces, done = [], span.start
        for start, end, before, after in folds:
            line = f"{before}{self._name}{len(self._hidden)}e{after}\n"
            self._hidden[line] = text[start:end]
            pieces += [text[done:start], line]
            done = end
        return "".join([*pieces, text[done : span.stop]])


def _folds_by_stretch(versions: Sequence[str]) -> Iterator[tuple[list[int], range, list[_Fold]]]:
    """Where each shared stretch starts in each version; in the first, its middle and its folds."""
    text = versions[0]
    stretches = list(_shared_stretches(versions)) if len(text) > _SHORTEST_FOLD else []
    candidates = [_likely_block_starts(text, start, end) for _, start, end in stretches]
    certain = outside_code(text, [offset for offsets in candidates for offset in offsets])
    for (starts, start, end), offsets in zip(stretches, candidates, strict=True):
        folds, done = [], start
        for fold in _block_folds(text, [offset for offset in offsets if offset in certain]):
            folds += [*_line_folds(text, done, fold.start), fold]
            done = fold.end
        if folds := [*folds, *_line_folds(text, done, end)]:
            yield starts, range(start, end), folds


def _shared_stretches(versions: Sequence[str]) -> Iterator[tuple[list[int], int, int]]:
    """Each with the part of it, in the first version, that is far enough from any change."""
    text, bodies = versions[0], [*map(body_of, versions)]
    heads = [len(version) - len(body) for version, body in zip(versions, bodies, strict=True)]
    for offsets, length in shared_runs(bodies):
        starts = [head + offset for head, offset in zip(heads, offsets, strict=True)]
        run_end = starts[0] + length
        if run_end - starts[0] > _SHORTEST_FOLD:
            start = max(text.rfind("\n", 0, starts[0] + _CONTEXT) + 1, starts[0])
            end = text.find("\n", max(run_end - _CONTEXT, start)) + 1
            if end - start > _SHORTEST_FOLD:
                yield starts, start, end


def _likely_block_starts(text: str, start: int, end: int) -> list[int]:
    """Those near either end, and the headings that may stay open, each with the start after it."""
    starts = [found.end() for found in re.compile(_MAY_START_BLOCK).finditer(text, start, end - 1)]
    by_level: dict[int, list[int]] = defaultdict(list)
    for k, offset in enumerate(starts):
        by_level[_level_at(text, offset)].append(k)
    near = {k for found in by_level.values() for k in (*found[:_NEAR], *found[-_NEAR:])}
    # Any number of these may be comments in code.
    near.update(by_level[1])
    return [starts[k] for k in sorted(near | {k + 1 for k in near}) if k < len(starts)]


def _level_at(text: str, offset: int) -> int:
    heading = _HEADING.match(text, offset)
    if not heading:
        return _NO_HEADING
    if heading[1]:
        return len(heading[1])
    return 1 if heading[2] else 2


def _block_folds(text: str, block_starts: list[int]) -> Iterator[_Fold]:
    """Fold whole blocks and sections, but for the first heading and those that stay open."""
    levels = {offset: _level_at(text, offset) for offset in block_starts}
    kept = {next((offset for offset in levels if levels[offset] != _NO_HEADING), None)}
    open_level = _NO_HEADING
    for offset in reversed(levels):
        if levels[offset] < open_level:
            kept.add(offset)
            open_level = levels[offset]
    start = None
    for offset in block_starts:
        if offset in kept or offset == block_starts[-1]:
            if start is not None and offset - start > _SHORTEST_FOLD:
                # The blank line before what follows stays, to part the fold from it.
                yield _Fold(start, offset - text.endswith("\n\n", start, offset), "", "")
            start = None
        elif start is None:
            start = offset


def _line_folds(text: str, start: int, end: int) -> Iterator[_Fold]:
    """Fold inside a list, a table, a paragraph or a fence, between lines that start alike."""
    if end - start <= _SHORTEST_FOLD:
        return
    structural = [found.span() for found in re.compile(_STRUCTURAL).finditer(text, start, end)]
    structural += [
        (text.rfind("\n", 0, found.start()) + 1, text.find("\n", found.end()) + 1)
        for found in re.compile(_BLOCK_END).finditer(text, start, end)
    ]
    for (_, low), (high, _) in pairwise([(start, start), *sorted(structural), (end, end)]):
        if high - low > _SHORTEST_FOLD and (fold := _between_like_lines(text, low, high)):
            yield fold


def _between_like_lines(text: str, start: int, end: int) -> _Fold | None:
    firsts: dict[str, tuple[int, str]] = {}
    lasts: dict[str, int] = {}
    low, high = start, end
    for _ in range(_NEAR):
        if low < end:
            if prefix := _prefix(text, low):
                firsts.setdefault(prefix[0], (low, prefix[1]))
            low = text.find("\n", low) + 1
        if high > start:
            line = text.rfind("\n", 0, high - 1) + 1
            if prefix := _prefix(text, line):
                lasts.setdefault(prefix[0], high)
            high = line
    for shape in sorted(firsts.keys() & lasts.keys(), key=lambda shape: (len(shape), shape)):
        first, before = firsts[shape]
        if lasts[shape] - first > _SHORTEST_FOLD:
            return _Fold(first, lasts[shape], before, "|" if shape.endswith("|") else "")
    return None


def _prefix(text: str, line: int) -> tuple[str, str] | None:
    """What stands before a line's words, without any number and with it. None if it is blank."""
    found = _PREFIX.match(text, line)
    if not found or text[found.end()] == "\n":
        return None
    return re.sub(r"\d", "", found[0]), found[0]
