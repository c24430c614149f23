"""Rename a section, move it to another note, or restore an earlier version of it.

A section takes along the footnotes and link definitions that it needs. Each line of a result
records where it came from, so that links and anchors can be traced.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import chain, groupby, pairwise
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
    """One line of text, with the path of the note that it came from and its line number there."""

    text: str
    # A newly inserted line has no path, and the number 0.
    path: str = ""
    number: int = 0


def join_lines(lines: Iterable[SourceLine]) -> str:
    """Concatenate the text of `lines`, which include their line ends."""
    return "".join(line.text for line in lines)


class NoteLines:
    """A note as a list of numbered lines, with look-ups for its sections, links and footnotes.

    Lines count from 1 and exclude the BOM. `starts` maps each section to its first line's number.
    """

    def __init__(self, note: Note, dialect: Dialect) -> None:
        text = note.text.removeprefix(note.bom)
        self.note, self.dialect = note, dialect.at(note.path)
        self.scan = NoteScan(text, self.dialect)
        self.newline, self.starts = usual_ending(text), section_lines(note)
        self.lines = self.numbered(text)
        self.numbers = range(1, len(self.lines) + 1)

    def numbered(self, text: str) -> list[SourceLine]:
        """Split `text` into lines that are numbered from 1 and marked with this note's path."""
        return [SourceLine(line, self.note.path, n) for n, line in enumerate(split_lines(text), 1)]

    def own(self, section: Section) -> range:
        """Return the line numbers of a section's heading and body, without its subsections."""
        start = self.starts[section]
        return range(start, start + len(split_lines(section.heading_source + section.body)))

    def extent(self, section: Section) -> range:
        """Return the line numbers of `section`, including all its subsections."""
        return range(self.starts[section], self.own([*walk(section)][-1]).stop)

    def defined_in(self, numbers: Collection[int]) -> set[str]:
        """Return the footnote and link labels whose definitions start on the lines `numbers`."""
        return {key for key, label in self.scan.definitions.items() if label.lines.start in numbers}

    def defining(self, keys: Iterable[str]) -> set[int]:
        """Return the numbers of all lines that define the footnote or link labels `keys`."""
        return {number for key in keys for number in self.scan.definitions[key].lines}

    def needed_by(self, numbers: Iterable[int]) -> set[str]:
        """Return the defined footnote and link labels that the lines `numbers` use.

        Labels that those definitions use in turn are included.
        """
        keys, lines = set[str](), set(numbers)
        while used := {use.key for use in self.scan.uses if use.lines.start in lines} - keys:
            keys |= used
            lines = self.defining(used & self.scan.definitions.keys())
        return keys & self.scan.definitions.keys()

    def needed_by_text(self, numbers: Iterable[int]) -> set[str]:
        """Return the footnote and link labels whose definitions the lines `numbers` need.

        Lines that are themselves definitions are skipped. If a needed definition uses another
        label, that label is included too.
        """
        return self.needed_by(set(numbers) - self.defining(self.scan.definitions))

    def definition(self, key: str) -> str:
        """Return the definition of the footnote or link label `key`, with each line stripped."""
        return "\n".join(self.lines[n - 1].text.strip() for n in self.scan.definitions[key].lines)

    def picked(
        self, numbers: Iterable[int], levels: Mapping[Section, int], labels: Mapping[str, str]
    ) -> list[SourceLine]:
        """Return the lines `numbers` in ascending order, with heading levels and labels changed.

        `levels` maps sections to new levels, and `labels` maps footnote and link labels to new
        ones. Raise InputError for a level above six.
        """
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
    """Return the lines of the note `source` with the heading of `section` changed to `heading`.

    The heading keeps its level, and any `{#id}` or `^id`. Raise InputError if the old heading is
    empty or cannot be located, or if the new text would add or remove a section.
    """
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
    """Move `section` to the end of `target`, and return the new lines of `source` and of `target`.

    Its heading gets fewer `#` if it would otherwise nest under the last section there. Each note
    gets the footnotes and link definitions that it needs, relabelled if they collide. Raise
    InputError if the move would change how any text is parsed.
    """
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
    # The moved section must not become a subsection of the one that happens to be last.
    level = min([section.level, *(sibling.level for sibling in last)])
    moving_lines = set(extent) - source.defining(source.defined_in(extent) - travelling)
    defined = travelling & target.scan.definitions.keys()
    # A relative link in a definition means something else in each note.
    linking = {link.line for link in source.scan.links}
    shared = {
        key
        for key in defined
        if source.definition(key) == target.definition(key)
        and linking.isdisjoint(source.defining([key]))
    }
    moved = _passage(
        source, section, level, moving_lines, travelling, target, shared, defined - shared
    )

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
    """Return the text of the note `current`, with one section restored from its version `old`.

    `was` is that section in `old`. Its subsections are restored too, and ones added since are
    removed. A section that has been moved under it stays. `matching` pairs the sections of the two
    versions. Raise InputError if restoring would damage other sections or the note's code.
    """
    earlier, now = set(walk(was)), matching.new_of.get(was)
    dropped = {matching.new_of[node] for node in earlier if node in matching.new_of}
    if now:
        for section in walk(now):
            if section in dropped:
                dropped.update(node for node in section.children if node not in matching.old_of)
    at, level = _place(was, current, matching)
    levels = _levels_of_adopted_sections(dropped, matching, level - was.level)

    extent = old.extent(was)
    rest = set(current.numbers).difference(*map(current.own, dropped))
    _require_not_swallowed(old, was, current, matching, set(current.numbers) - rest)
    still_needed = current.needed_by(rest) - current.defined_in(rest) - old.defined_in(extent)
    defined = current.defined_in(rest) | still_needed
    travelling = old.defined_in(extent) | old.needed_by(extent)
    # The current definition is kept, unless its label has since been reused for something else.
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
    # If the section had no blank line above or below it, it gets none now.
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


def _levels_of_adopted_sections(
    dropped: set[Section], matching: Matching[Section], shift: int
) -> dict[Section, int]:
    """Return new heading levels for the subsections that survive a restore of their parent.

    Restoring an old version of a section replaces the `dropped` sections, but keeps any that were
    moved under them since. Each of those gets the level of its old version, which `matching` gives,
    plus `shift`. Its own subsections shift with it.
    """
    levels: dict[Section, int] = {}
    for child in chain.from_iterable(parent.children for parent in dropped):
        if child not in dropped and (was := matching.old_of.get(child)):
            change = was.level + shift - child.level
            levels |= {
                section: max(section.level + change, 1)
                for section in walk(child)
                if section not in dropped
            }
    return levels


def _require_not_swallowed(
    old: NoteLines, was: Section, current: NoteLines, matching: Matching[Section], dropped: set[int]
) -> None:
    """Raise InputError if restoring the section `was` would also delete another section's text.

    `was` is in the `old` version of the note, and will replace the lines numbered `dropped` in
    `current`. The check is whether those lines contain the heading of another old section as mere
    text, as after an unclosed code fence. `matching` pairs the sections of the two versions.
    """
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
    """Return (line number, heading level) at which to restore the old section `was` in `current`.

    That is where the section is now, or else beside a surviving sibling, or else at the end of its
    nearest surviving ancestor. `matching` pairs the note's old sections with its current ones.
    """
    now, top = matching.new_of.get(was), was
    # If the section's parent is gone too, the section takes the parent's place.
    while (above := matching.old.parent[top]) not in matching.new_of:
        top = above
    parent = matching.new_of[above]
    level = parent.level + top.level - above.level
    if now:
        return current.starts[now], level if top is was and now in walk(parent) else now.level
    number = above.children.index(top)
    siblings = [(sibling, True) for sibling in reversed(above.children[:number])]
    siblings += [(sibling, False) for sibling in above.children[number:]]
    for sibling, is_earlier in siblings:
        if (node := matching.new_of.get(sibling)) and matching.new.parent[node] is parent:
            level = node.level if sibling.level == top.level else level
            return current.extent(node).stop if is_earlier else current.starts[node], level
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
    """Return the lines to insert into `target` for `section` of `source`, at heading `level`.

    They are the lines numbered `own`, followed by the definitions of the footnote and link labels
    in `travelling`. Labels in `shared` are left out, as `target` defines them already. Labels in
    `clashing` mean something else there, and are renamed.
    """
    labels = free_labels(clashing, {*source.scan.definitions, *target.scan.definitions})
    levels = {part: part.level + level - section.level for part in walk(section)}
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
    """Return the lines `numbers` of `source`, with a blank line wherever lines are skipped.

    Footnote and link labels in them are renamed by `labels`, which maps old names to new.
    """
    picked = enumerate(source.picked(numbers, {}, labels))
    runs = [[line for _, line in run] for _, run in groupby(picked, lambda p: p[1].number - p[0])]
    for number, run in enumerate(runs[1:], 1):
        runs[number] = _trimmed(run[::-1])[::-1]
    lines = spaced(runs, source.newline)
    return lines if lines and lines[-1].number == len(source.lines) else _trimmed(lines)


def spaced(
    parts: list[list[SourceLine]], newline: str, *, is_tight: bool = False
) -> list[SourceLine]:
    """Concatenate the non-empty lists of lines in `parts`, with a blank line between each two.

    No blank line is added if `is_tight`, or after a line that is blank already. `newline` ends the
    blank lines, and any unfinished line that another list follows.
    """
    lines: list[SourceLine] = []
    for part in filter(None, parts):
        if lines and not lines[-1].text.endswith(("\n", "\r")):
            lines[-1] = lines[-1]._replace(text=lines[-1].text + newline)
        if lines and not (is_tight or _is_blank(lines[-1])):
            lines.append(SourceLine(newline))
        lines += part
    return lines


def _trimmed(lines: list[SourceLine]) -> list[SourceLine]:
    """Return `lines` without the blank lines at their end."""
    end = len(lines)
    while end and _is_blank(lines[end - 1]):
        end -= 1
    return lines[:end]


def _is_blank(line: SourceLine) -> bool:
    return not line.text.strip(" \t\r\n")


def _checked(lines: list[SourceLine], sections: int, problem: str) -> list[SourceLine]:
    """Return `lines` if they parse into exactly `sections` sections, counting the preamble.

    Otherwise raise InputError with the message `problem`.
    """
    if len([*parse_note(join_lines(lines)).walk()]) != sections:
        raise InputError(problem)
    return lines
