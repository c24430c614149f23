"""Hide long passages that are equal in all versions of a note, so a small edit is cheap to merge.

As in an editor, a fold is one placeholder line that stands for many. What remains parses as the
note does: some text around each change stays, and so do the headings above it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from notetree.markdown.events import outside_code
from notetree.records.frontmatter import body_of
from notetree.text.align import shared_runs

# In characters: the text that stays visible beside a change, and the least that is worth folding.
_CONTEXT, _SHORTEST_FOLD = 1000, 2000
# How many lines or blocks at each end of a shared passage are searched for a place to fold it.
_NEAR = 50
# The level given to a line that is not a heading.
_NO_HEADING = 7

# The line break before unindented text that follows a blank line, or before a `# Heading`.
_MAY_START_BLOCK = r"\n(?:(?<=\n\n)(?=[^\s$%])|(?=#{1,6} ))"
# `## Title`, or a line that is underlined with `===` or `---`.
_HEADING = re.compile(r"(#{1,6}) .*\n|.++\n(?:(=+)|-+) *\n")
# A line that can change how the lines after it are read: a fence, a heading, a table's dashes.
_STRUCTURAL = (
    r"(?m)^[ \t>]*+(?:(?:[-+*]|\d+[.)]) +)?"
    r"(?:```|~~~|\$\$|%%|#{1,6}\s|<[!?]|</?(?i:pre|script|style|textarea)|[-=|: ]++$).*\n"
)
# The end of a comment, a formula or raw HTML, anywhere in a line.
_BLOCK_END = r"-->|\$\$|%%|</(?i:pre|script|style|textarea)>"
# What precedes a line's words: its indent, and then `- `, `1. ` or `|`.
_PREFIX = re.compile(r"[ \t>]*+(?:[-+*] |\d+[.)] |\|)?")


class _Fold(NamedTuple):
    """A passage, `text[start:end]`, that is to be replaced by one placeholder line.

    `before` and `after` surround the placeholder, so that it still parses as an item or a row.
    """

    start: int
    end: int
    before: str
    after: str


class Folded:
    """Several versions of a note, with each long passage that all share hidden by a placeholder.

    `texts` holds the shortened versions, and `unfolded` restores the hidden text. The versions must
    have LF line ends and no BOM.
    """

    def __init__(self, versions: Sequence[str]) -> None:
        self._name = "fold"
        while any(self._name in text for text in versions):
            self._name += "x" * len(self._name)
        self._hidden: dict[str, str] = {}
        # The text of each shared passage that contains folds, with its placeholders.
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
        """Return whether the placeholder lines, which stand for long passages, survived a merge.

        `text` is the merge of the versions that were shortened with them. Each stretch of text with
        placeholders must occur in it exactly once, unchanged, or the passages cannot be put back.
        """
        return all(text.count(stretch) == 1 for stretch in self._stretches)

    def unfolded(self, text: str) -> str:
        """Return `text` with each placeholder line replaced by the passage that it hides."""
        if not self._hidden:
            return text
        line = rf"(?m)^.*{self._name}\d+e.*\n"
        return re.sub(line, lambda found: self._hidden.get(found[0], found[0]), text)

    def _fold(self, text: str, span: range, folds: list[_Fold]) -> str:
        """Return the `span` of `text` with each passage in `folds` replaced by a placeholder line.

        The replaced text is stored, so that it can be restored.
        """
        pieces, done = [], span.start
        for start, end, before, after in folds:
            line = f"{before}{self._name}{len(self._hidden)}e{after}\n"
            self._hidden[line] = text[start:end]
            pieces += [text[done:start], line]
            done = end
        return "".join([*pieces, text[done : span.stop]])


def _folds_by_stretch(versions: Sequence[str]) -> Iterator[tuple[list[int], range, list[_Fold]]]:
    """Yield the spans to hide behind placeholder lines, for each passage that `versions` share.

    The versions are of one note, and only long passages count. Each result has:

     - the passage's offset in each version
     - its range in the first version, without the margins next to a change
     - the spans to hide, as offsets in the first version
    """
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
    """Yield `(starts, start, end)` for each long passage that all `versions` of a note share.

    Frontmatter is left out. `starts` has the passage's offset in each version. `start` and `end`
    are offsets in the first version, and enclose the lines that are far enough from any change to
    be hidden by a placeholder.
    """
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
    """Return offsets between `start` and `end` at which a block or a heading seems to start.

    To bound the work, most are left out in the middle of a long text.
    """
    starts = [found.end() for found in re.compile(_MAY_START_BLOCK).finditer(text, start, end - 1)]
    by_level: dict[int, list[int]] = defaultdict(list)
    for k, offset in enumerate(starts):
        by_level[_level_at(text, offset)].append(k)
    near = {k for found in by_level.values() for k in (*found[:_NEAR], *found[-_NEAR:])}
    # Keep every `# Heading`, since any number of them may turn out to be comments in code.
    near.update(by_level[1])
    return [starts[k] for k in sorted(near | {k + 1 for k in near}) if k < len(starts)]


def _level_at(text: str, offset: int) -> int:
    """Return the level of the heading that starts at `offset`, or 7 if no heading starts there."""
    heading = _HEADING.match(text, offset)
    if not heading:
        return _NO_HEADING
    if heading[1]:
        return len(heading[1])
    return 1 if heading[2] else 2


def _block_folds(text: str, block_starts: list[int]) -> Iterator[_Fold]:
    """Yield the long runs of whole blocks in `text` that can be hidden behind a placeholder line.

    Each run starts and ends at one of the offsets `block_starts`. The first heading stays visible,
    and so does each heading whose section continues past the last offset.
    """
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
                # Keep the last blank line, to separate the placeholder from what follows.
                yield _Fold(start, offset - text.endswith("\n\n", start, offset), "", "")
            start = None
        elif start is None:
            start = offset


def _line_folds(text: str, start: int, end: int) -> Iterator[_Fold]:
    """Yield the long runs of lines in `text[start:end]` that a placeholder line can stand in for.

    They lie inside a list, table, paragraph or code block. No run covers a line that affects how
    later lines parse, such as a fence or a heading.
    """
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
    """Return a long run of lines in `text[start:end]` to hide behind a placeholder line, or None.

    The run's first and last line must have the same indent and kind of list marker.
    """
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
    """Return the indent and list marker of the line at offset `line`, without and with its digits.

    `  12. Oak` gives `("  . ", "  12. ")`. Return None if nothing else is on the line.
    """
    found = _PREFIX.match(text, line)
    if not found or text[found.end()] == "\n":
        return None
    return re.sub(r"\d", "", found[0]), found[0]
