"""Check a result against its three inputs, knowing nothing of how it was made."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from notetree.markdown.model import Block, BlockKind, Note
from notetree.merge.traces import is_misparented, places, strays
from notetree.text.align import hunks
from notetree.text.lines import split_lines
from notetree.text.patterns import pattern
from notetree.text.words import words
from notetree.threeway import Reason, Sides

_LABEL = pattern(r"[ \t>]*\[([^\]]+)\]:")
_MARKUP = " \t!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
# Shorter paragraphs, such as "For example:", repeat for good reasons.
_DISTINCT_WORDS = 3


class Fault(NamedTuple):
    """`lines` are the result's lines at fault, stripped, if that can be said."""

    problem: str
    reason: Reason = Reason.FAILED_CHECK
    lines: frozenset[str] = frozenset()


class Check:
    def __init__(self, notes: Sides[Note], superseded: str) -> None:
        self._notes = notes
        self._excused = set(words(superseded))
        texts = Sides(*(note.text for note in notes))
        self._lines = Sides(*map(_worded_lines, texts))
        ours, theirs = (Counter(words(text)) for text in texts[1:])
        ours_removed, ours_added = _word_edits(texts.base, texts.ours)
        theirs_removed, theirs_added = _word_edits(texts.base, texts.theirs)
        # The result is each side, less at most what the other removed, plus at most what it added.
        self._least = (ours - theirs_removed) | (theirs - ours_removed)
        self._most = (ours + theirs_added) & (theirs + ours_added)

    def loses_words(self, text: str) -> bool:
        return bool((self._least - Counter(words(text))).keys() - self._excused)

    def faults(self, merged: Note) -> Iterator[Fault]:
        text = merged.text
        if self.loses_words(text):
            yield Fault("it would lose words")
        yield from self.doubles(merged)
        base, ours, theirs = self._lines
        lines = _worded_lines(text)
        if revived := {
            line
            for line in lines.keys() & base.keys()
            if not min(ours[line], theirs[line])
            and max(ours[line], theirs[line]) <= base[line]
            and not (self._excused and self._excused.issuperset(words(line)))
        }:
            yield Fault("deleted text would be back", Reason.DELETED_AND_MOVED, frozenset(revived))
        if (Counter(words(text)) - self._most).keys() - self._excused:
            yield Fault("it would hold words that neither side put there")
        if merged.frontmatter.error and not any(note.frontmatter.error for note in self._notes[1:]):
            yield Fault("its frontmatter would be invalid")
        inputs, result = Sides(*map(places, self._notes)), places(merged)
        if is_misparented(inputs, result):
            yield Fault("an item or section would get a parent that neither side chose")
        is_revived, is_doubled = strays(inputs, result)
        if is_revived:
            yield Fault("text that one side deleted would be back, edited")
        if is_doubled:
            yield Fault("two versions of one passage would stand in it")
        was, one, other, now = (
            Counter(s.heading for s in n.walk()) for n in (*self._notes, merged)
        )
        if now.keys() - one.keys() - other.keys() or any(
            was[heading] <= 1 and heading not in now for heading in one & other
        ):
            yield Fault("text would turn into a heading, or a heading into text")

    def doubles(self, merged: Note) -> Iterator[Fault]:
        """Labels and blocks that stand more often than on either side, and lines moved twice."""
        repeated = {name: found for name, found in _once_only(merged).items() if len(found) > 1}
        sides = [_once_only(note) for note in self._notes[1:]] if repeated else []
        doubled = {
            line
            for name, found in repeated.items()
            if all(len(found) > len(side.get(name, ())) for side in sides)
            for text in found
            for line in _worded_lines(text)
        }
        before, one, other = self._lines
        doubled.update(
            line
            for line, count in _worded_lines(merged.text).items()
            if count > before[line] == one[line] == other[line] == 1
        )
        if doubled:
            yield Fault("text would stand twice", Reason.DOUBLED, frozenset(doubled))


def _worded_lines(text: str) -> Counter[str]:
    return Counter(line.strip() for line in text.split("\n") if line.strip(_MARKUP))


def _word_edits(base: str, side: str) -> tuple[Counter[str], Counter[str]]:
    """The words that a side removed, and those that it added."""
    removed: Counter[str] = Counter()
    added: Counter[str] = Counter()
    old_lines, new_lines = split_lines(base), split_lines(side)
    for i, i_end, j, j_end in hunks(old_lines, new_lines):
        old, new = words("".join(old_lines[i:i_end])), words("".join(new_lines[j:j_end]))
        for k, k_end, m, m_end in hunks(old, new):
            removed.update(old[k:k_end])
            added.update(new[m:m_end])
    return removed, added


def _once_only(note: Note) -> dict[object, list[str]]:
    """What a note should hold once: a key, a label, a block in one section. Each with its texts."""
    found: dict[object, list[str]] = {}
    for field in note.frontmatter.fields:
        found.setdefault(("key", field.key), []).append(field.text)
    paths = Counter(section.heading_path for section in note.walk())
    for section in note.walk():
        for block in section.blocks:
            name: object = None
            if block.kind in (BlockKind.DEFINITION, BlockKind.FOOTNOTE):
                name = (label := _LABEL.match(block.text)) and " ".join(label[1].casefold().split())
            elif _is_unlikely_twice(block) and paths[section.heading_path] == 1:
                name = section.heading_path, " ".join(block.text.split())
            if name:
                found.setdefault(name, []).append(block.text)
    return found


def _is_unlikely_twice(block: Block) -> bool:
    if block.kind is BlockKind.PARAGRAPH:
        return (
            block.depth == 0 and len(block.text.split(maxsplit=_DISTINCT_WORDS)) > _DISTINCT_WORDS
        )
    return block.kind in (BlockKind.ITEM, BlockKind.TASK) and block.depth == 1
