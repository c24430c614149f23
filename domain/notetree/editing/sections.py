"""Rename a section, move it to another note, or put back an earlier version of it.

A section takes along the footnotes and link definitions that it needs. Each line of a result says
where it came from, so that links and anchors can be followed.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import groupby, pairwise
from typing import NamedTuple

from notetree.errors import InputError
from notetree.markdown.code_flaws import require_same_language, require_working_code
from notetree.markdown.conventions import heading_at_level
from notetree.markdown.dialects import Dialect
from notetree.markdown.events import to_text
from notetree.markdown.model import Note, Section
from notetree.markdown.parse import parse_note, section_lines
from notetree.markdown.retargeting import free_labels, relabelled, spliced
from notetree.markdown.scan import EXPLICIT_ID, NoteScan
from notetree.text.lines import split_lines, usual_ending
from notetree.tree.node import Matching, walk

_DEEPEST = 6


class SourceLine(NamedTuple):
    text: str
    # The note that it is from, and its number there. A line that was put in has neither.
    path: str = ""
    number: int = 0


def join_lines(lines: Iterable[SourceLine]) -> str:
    return "".join(line.text for line in lines)


class NoteLines:
    """A note as numbered lines, without its BOM."""

    def __init__(self, note: Note, dialect: Dialect) -> None:
        text = note.text.removeprefix(note.bom)
        self.note, self.dialect = note, dialect.at(note.path)
        self.scan = NoteScan(text, self.dialect)
        self.newline, self.starts = usual_ending(text), section_lines(note)
        self.lines = self.numbered(text)
        self.numbers = range(1, len(self.lines) + 1)

    def numbered(self, text: str) -> list[SourceLine]:
        return [SourceLine(one, self.note.path, n) for n, one in enumerate(split_lines(text), 1)]

    def own(self, section: Section) -> range:
        start = self.starts[section]
        return range(start, start + len(split_lines(section.heading_source + section.body)))

    def extent(self, section: Section) -> range:
        return range(self.starts[section], self.own([*walk(section)][-1]).stop)

    def defined_in(self, numbers: Collection[int]) -> set[str]:
        return {key for key, one in self.scan.definitions.items() if one.lines.start in numbers}

    def defining(self, keys: Iterable[str]) -> set[int]:
        return {number for key in keys for number in self.scan.definitions[key].lines}

    def needed_by(self, numbers: Iterable[int]) -> set[str]:
        """Return the labels that are used on these lines, and those that their definitions use."""
        keys, lines = set[str](), set(numbers)
        while used := {use.key for use in self.scan.uses if use.lines.start in lines} - keys:
            keys |= used
            lines = self.defining(used & self.scan.definitions.keys())
        return keys & self.scan.definitions.keys()

    def needed_by_text(self, numbers: Iterable[int]) -> set[str]:
        """Return the labels that these lines need, leaving aside any definitions among them."""
        return self.needed_by(set(numbers) - self.defining(self.scan.definitions))

    def definition(self, key: str) -> str:
        return "\n".join(self.lines[n - 1].text.strip() for n in self.scan.definitions[key].lines)

    def picked(
        self, numbers: Iterable[int], levels: Mapping[Section, int], labels: Mapping[str, str]
    ) -> list[SourceLine]:
        """Return some lines in their order, with some heading levels and labels changed."""
        texts = {line.number: line for line in self.numbered(relabelled(self.scan, labels))}
        for section, level in levels.items():
            if level > _DEEPEST:
                raise InputError("a heading would be deeper than six levels there")
            start, size = self.starts[section], len(split_lines(section.heading_source))
            if level != section.level:
                source = join_lines(map(texts.pop, range(start, start + size)))
                texts[start] = SourceLine(
                    heading_at_level(source, section.level, level), self.note.path, start
                )
        return [texts[number] for number in sorted(numbers) if number in texts]


def renamed_heading(source: NoteLines, section: Section, heading: str) -> list[SourceLine]:
    """Return a note with the Markdown `heading` for a section. Its level and any id stay."""
    start = source.starts[section]
    if start not in source.scan.heading_spans or not section.heading:
        raise InputError("that heading cannot be renamed; edit it by hand")
    begin, end = source.scan.heading_spans[start]
    old = to_text(source.scan.source[begin:end])
    ids = re.search(rf"(?:\s+{EXPLICIT_ID}|\s+\^[A-Za-z0-9-]+)*\Z", old)
    lines = source.numbered(
        spliced(source.scan.source, {(begin, end): heading + (ids[0] if ids else "")})
    )
    # A heading of several lines has become one.
    lost = len(source.lines) - len(lines)
    lines[start:] = [line._replace(number=line.number + lost) for line in lines[start:]]
    return _checked(lines, len(source.starts), "that is no text for a heading")


def moved_section(
    source: NoteLines, section: Section, target: NoteLines
) -> tuple[list[SourceLine], list[SourceLine]]:
    """Return the lines of both notes, after the section has gone to the end of `target`."""
    extent = source.extent(section)
    edges = (source, extent.start), (source, extent.stop), (target, target.numbers.stop)
    if any(note.scan.starts_in_comment(line) for note, line in edges):
        raise InputError("the section would leave or enter a %% comment; close that first")
    rest = set(source.numbers) - set(extent)
    for_the_rest = source.needed_by_text(rest)
    travelling = source.defined_in(extent) - for_the_rest
    travelling |= source.needed_by_text(extent) | source.needed_by(source.defining(travelling))
    staying = source.defined_in(rest) - travelling
    staying |= for_the_rest | source.needed_by(source.defining(staying))

    tops = target.note.sections
    has_title = len(tops) == 1 and tops[0].level == 1
    last = (tops[0].children if has_title else tops)[-1:]
    # It must not become a part of the section that happens to be last.
    level = min([section.level, *(one.level for one in last)])
    own = set(extent) - source.defining(source.defined_in(extent) - travelling)
    defined = travelling & target.scan.definitions.keys()
    # A relative link in a definition means something else in each note.
    linking = {link.line for link in source.scan.links}
    shared = {
        key
        for key in defined
        if source.definition(key) == target.definition(key)
        and linking.isdisjoint(source.defining([key]))
    }
    moved = _passage(source, section, level, own, travelling, target, shared, defined - shared)

    kept = rest - source.defining(source.defined_in(rest) - staying)
    left = _with_gaps(source, kept | source.defining(staying), {})
    joined = spaced([target.lines, _trimmed(moved)], target.newline)
    require_same_language(join_lines(moved), source.note.path, target.note.path)
    for note, lines in ((source.note, left), (target.note, joined)):
        require_working_code(note.path, join_lines(lines), source.note.text, target.note.text)
    arrived = {line.number for line in moved}
    uses = len(target.scan.uses) + sum(use.lines.start in arrived for use in source.scan.uses)
    if len(NoteScan(join_lines(joined), target.dialect).uses) > uses:
        raise InputError(
            "some text in [brackets] would become a link or a footnote, as the other note "
            "defines that label; change one of the two"
        )
    size = len([*walk(section)])
    problem = "the text cannot be moved without changing other sections; check the code fences"
    return (
        _checked(left, len(source.starts) - size, problem),
        _checked(joined, len(target.starts) + size, problem),
    )


def restored_section(
    old: NoteLines, was: Section, current: NoteLines, matching: Matching[Section]
) -> str:
    """Return `current` with the section as it was, subsections included. All else stays.

    was: A        current: A (edited)      result: A
         - A1              - new                   - A1
         B                 - B                     B
    """
    earlier, now = set(walk(was)), matching.new_of.get(was)
    dropped = {matching.new_of[one] for one in earlier if one in matching.new_of}
    if now:
        for section in walk(now):
            if section in dropped:
                dropped.update(one for one in section.children if one not in matching.old_of)
    at, level = _place(was, current, matching)
    levels = _levels_of_strangers(dropped, matching, level - was.level)

    extent = old.extent(was)
    rest = set(current.numbers).difference(*map(current.own, dropped))
    _require_not_swallowed(old, was, current, matching, set(current.numbers) - rest)
    still_needed = current.needed_by(rest) - current.defined_in(rest) - old.defined_in(extent)
    defined = current.defined_in(rest) | still_needed
    travelling = old.defined_in(extent) | old.needed_by(extent)
    # Today's definition stands, unless its label has since been given to something else.
    reused = current.needed_by(rest) - current.needed_by(set(current.numbers) - rest)
    clashing = {
        key
        for key in travelling & defined & reused
        if old.definition(key) != current.definition(key)
    }
    passage = _passage(
        old, was, level, set(extent), travelling, current, travelling & defined - clashing, clashing
    )
    if still_needed:
        kept = _with_gaps(current, current.defining(still_needed), {})
        passage = spaced([passage, kept], current.newline)

    before = current.picked([n for n in rest if n < at], levels, {})
    after = current.picked([n for n in rest if n >= at], levels, {})
    # Where it stood directly under the text above it or over the next heading, it does so again.
    was_last = extent.stop > len(old.lines)
    is_tight_above = now is not None or (
        extent.start > 1 and not _is_blank(old.lines[extent.start - 2])
    )
    is_tight_below = not was_last and not _is_blank(old.lines[extent.stop - 2])
    lines = spaced([before, passage], current.newline, is_tight=is_tight_above)
    if after:
        lines = spaced([lines, after], current.newline, is_tight=is_tight_below)
    elif not was_last:
        lines = _trimmed(lines)
    require_working_code(current.note.path, join_lines(lines), old.note.text, current.note.text)
    size = len(current.starts) - len(dropped) + len(earlier)
    problem = "the section cannot be put back without changing others; check the code fences"
    return current.note.bom + join_lines(_checked(lines, size, problem))


def _levels_of_strangers(
    dropped: set[Section], matching: Matching[Section], shift: int
) -> dict[Section, int]:
    """Return the old levels of the sections that came under the restored one from elsewhere."""
    levels: dict[Section, int] = {}
    for child in (one for parent in dropped for one in parent.children if one not in dropped):
        if was := matching.old_of.get(child):
            change = was.level + shift - child.level
            levels |= {one: max(one.level + change, 1) for one in walk(child) if one not in dropped}
    return levels


def _require_not_swallowed(
    old: NoteLines, was: Section, current: NoteLines, matching: Matching[Section], dropped: set[int]
) -> None:
    """Refuse if a fence that is never closed has made later sections a part of this one."""
    others = set(old.starts) - set(walk(was)) - matching.new_of.keys()
    texts = {
        current.lines[number - 1].text.strip() for number in dropped - set(current.starts.values())
    }
    texts -= {old.lines[number - 1].text.strip() for number in old.extent(was)}
    for section in others:
        if section.heading_source.strip() in texts:
            raise InputError(
                f"'{section.heading}' now reads as a part of that section and would go with it; "
                "close the code fence above it, or restore the whole note"
            )


def _place(was: Section, current: NoteLines, matching: Matching[Section]) -> tuple[int, int]:
    """Return the line before which a section goes back, and its level there."""
    now, top = matching.new_of.get(was), was
    # If its parent is gone too, it takes that one's place.
    while (above := matching.old.parent[top]) not in matching.new_of:
        top = above
    parent = matching.new_of[above]
    level = parent.level + top.level - above.level
    if now:
        return current.starts[now], level if top is was and now in walk(parent) else now.level
    number = above.children.index(top)
    places = [(one, True) for one in above.children[:number][::-1]]
    for sibling, is_earlier in places + [(one, False) for one in above.children[number:]]:
        if (one := matching.new_of.get(sibling)) and matching.new.parent[one] is parent:
            level = one.level if sibling.level == top.level else level
            return current.extent(one).stop if is_earlier else current.starts[one], level
    return current.extent(parent).stop, level if current.note.sections else was.level


def _passage(
    source: NoteLines,
    section: Section,
    level: int,
    own: set[int],
    travelling: set[str],
    target: NoteLines,
    shared: set[str],
    clashing: set[str],
) -> list[SourceLine]:
    """Return the lines `own` and the definitions that travel, as they are to stand in `target`.

    `target` has the `shared` definitions already, and gives the `clashing` labels other meanings.
    """
    labels = free_labels(clashing, {*source.scan.definitions, *target.scan.definitions})
    levels = {one: one.level + level - section.level for one in walk(section)}
    lines = source.picked(own - source.defining(shared), levels, labels)
    # Where a definition is left out, one of the blank lines around it goes too.
    text = lines[:1] + [
        line
        for above, line in pairwise(lines)
        if not (_is_blank(above) and _is_blank(line) and line.number > above.number + 1)
    ]
    added = _with_gaps(source, source.defining(travelling - shared) - own, labels)
    lines = spaced([_trimmed(text) if added else text, added], source.newline)
    if source.newline == target.newline:
        return lines
    return [line._replace(text=re.sub(r"\r\n?|\n", target.newline, line.text)) for line in lines]


def _with_gaps(source: NoteLines, numbers: set[int], labels: Mapping[str, str]) -> list[SourceLine]:
    """Return some lines, with a blank line wherever others are left out."""
    picked = enumerate(source.picked(numbers, {}, labels))
    runs = [[line for _, line in run] for _, run in groupby(picked, lambda p: p[1].number - p[0])]
    for number, run in enumerate(runs[1:], 1):
        runs[number] = _trimmed(run[::-1])[::-1]
    lines = spaced(runs, source.newline)
    return lines if lines and lines[-1].number == len(source.lines) else _trimmed(lines)


def spaced(
    parts: list[list[SourceLine]], newline: str, *, is_tight: bool = False
) -> list[SourceLine]:
    """Join runs of lines, with a blank line between two of them unless `is_tight`."""
    lines: list[SourceLine] = []
    for part in filter(None, parts):
        if lines and not lines[-1].text.endswith(("\n", "\r")):
            lines[-1] = lines[-1]._replace(text=lines[-1].text + newline)
        if lines and not (is_tight or _is_blank(lines[-1])):
            lines.append(SourceLine(newline))
        lines += part
    return lines


def _trimmed(lines: list[SourceLine]) -> list[SourceLine]:
    end = len(lines)
    while end and _is_blank(lines[end - 1]):
        end -= 1
    return lines[:end]


def _is_blank(line: SourceLine) -> bool:
    return not line.text.strip(" \t\r\n")


def _checked(lines: list[SourceLine], sections: int, problem: str) -> list[SourceLine]:
    if len([*parse_note(join_lines(lines)).walk()]) != sections:
        raise InputError(problem)
    return lines
