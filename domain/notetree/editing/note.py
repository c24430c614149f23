"""Replace a note's body, fields or one section on behalf of an API client, keeping all else.

Clients see parsed and trimmed values, so whatever they send back unchanged keeps its exact text.
"""

import re
from bisect import bisect_right
from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from notetree.contracts.outline import section_source
from notetree.contracts.source import read_headings
from notetree.errors import InputError, NotFoundError
from notetree.markdown.events import to_bytes
from notetree.markdown.model import Note, Section
from notetree.markdown.parse import parse_note
from notetree.records.edit import with_fields
from notetree.records.frontmatter import Frontmatter, split_frontmatter
from notetree.records.javascript import WHITESPACE, json_of
from notetree.records.rules import PROVENANCE_KEYS
from notetree.records.values import NULL
from notetree.text.encoding import BOM
from notetree.text.lines import line_endings, trimmed, usual_ending, with_lf
from notetree.tree.node import HeadingPath, walk

# Frontmatter that is read as body text here, but must stay at the top: Hugo's `+++`, and Pandoc's
# `---` that ends with `...`.
_OTHER_FRONTMATTER = re.compile(
    r"\+\+\+[ \t]*[\r\n]|---[ \t]*[\r\n](?s:.*?)[\r\n]\.\.\.[ \t]*(?![^\r\n])"
)

PREAMBLE = "preamble"
# Empty frontmatter, put before a body so that a `---` at its top is not read as frontmatter.
_NO_FIELDS = "---\n---\n"


def revised(text: str, body: str | None, fields: Mapping[str, object]) -> str:
    """Return the note `text` with its body replaced by `body`, and with frontmatter `fields` set.

    If `body` is None the old body stays. Keys not in `fields` stay, and a value of None removes a
    key. The note keeps its line ends. If `body` starts with frontmatter, that replaces the old
    frontmatter, unless the old body also started with a `---` block.
    """
    bom = BOM if text.startswith(BOM) else ""
    frontmatter, old_body = split_frontmatter(text[len(bom) :])
    newline = usual_ending(text)
    if body is None:
        body = old_body
    else:
        body = body.lstrip(BOM)
        body = with_lf(body).replace("\n", newline) if len(line_endings(text)) == 1 else body
        lead, rest = split_frontmatter(body)
        if _is_meant_as_fields(lead, frontmatter) and not _starts_with_frontmatter(old_body):
            frontmatter, body = lead, rest
        body = _with_ending(body.rstrip(WHITESPACE), old_body, newline)
    head = frontmatter.text
    source = with_fields(frontmatter.source, fields) if fields else frontmatter.source
    if source != frontmatter.source:
        if not head and _OTHER_FRONTMATTER.match(body):
            raise InputError("the fields cannot be changed, as they are not YAML between ---")
        source = source if frontmatter.source else source.replace("\n", newline)
        fence = f"---{newline}"
        head = (frontmatter.opening or fence) + source + (frontmatter.closing or fence)
    return bom + head + (newline if body and head[-1:] not in "\r\n" else "") + body


def _is_meant_as_fields(lead: Frontmatter, current: Frontmatter) -> bool:
    """Return whether `lead`, a `---` block at the top of a new body, is meant as frontmatter.

    It is if it is empty, equals the note's `current` frontmatter, or has keys and no blank first
    line. Otherwise it is text between two horizontal rules.
    """
    if not lead.opening or not lead.source.strip() or lead.source == current.source:
        return bool(lead.opening)
    return bool(lead.fields) and bool(with_lf(lead.source).partition("\n")[0].strip())


def _starts_with_frontmatter(body: str) -> bool:
    """Return whether `body` starts with a block between `---` lines, as frontmatter does."""
    return bool(split_frontmatter(body)[0].opening)


def _with_ending(body: str, old: str, newline: str) -> str:
    """Return a note's new `body`, which a client trimmed, with the `old` body's final white space.

    Spaces at the end of the last line come back only if that line is unchanged. If the old body was
    blank, a new one ends in `newline`. An emptied body stays empty.
    """
    trimmed = old.rstrip(WHITESPACE)
    ending = old[len(trimmed) :]
    if body == trimmed:
        return old
    if not (trimmed and body):
        return body + newline if body else ""
    is_same_line = with_lf(body).rpartition("\n")[2] == with_lf(trimmed).rpartition("\n")[2]
    if is_same_line:
        return body + ending
    return body + ending.lstrip(" \t") if newline in ending else body


def proposed_text(base: str, body: str | None, fields: dict[str, object]) -> str:
    """Return the note `base` with a proposal's new `body` and frontmatter `fields` applied.

    A `body` of None keeps the old body. The keys that record who edited and approved the note keep
    the values that they have in `base`.
    """
    allowed = {key: value for key, value in fields.items() if key not in PROVENANCE_KEYS}
    return with_provenance_of(base, revised(base, body, allowed))


def with_provenance_of(base: str, text: str) -> str:
    """Return the note `text` with its provenance keys reset to their values in the note `base`.

    Those are the frontmatter keys, such as `knowtation_approved_by`, that a proposer may not set.
    """
    old, new = (split_frontmatter(version.removeprefix(BOM))[0] for version in (base, text))
    may_have_provenance = new.fields or "knowtation_" in new.source
    if with_lf(new.source) == with_lf(old.source) or not may_have_provenance:
        return text
    # The client wrote this YAML, so replace its provenance keys. Invalid YAML is refused here.
    return revised(text, None, {key: json_of(old.values.get(key, NULL)) for key in PROVENANCE_KEYS})


class SplitBody(NamedTuple):
    """A note's body split around one section: the text before it, its own text, and the text after.

    `text` includes the section's heading and subsections.
    """

    before: str
    text: str
    after: str
    section: Section

    @property
    def heading_path(self) -> HeadingPath:
        return self.section.heading_path


def find_section(path: str, body: str, section_id: str) -> SplitBody:
    """Split a note's `body` around the section that has the id `section_id` in the notes API.

    The id "preamble" means the text above the first heading. Raise NotFoundError for an unknown id,
    and InputError for a heading that starts no section, as inside a quote.
    """
    sections = _sections(body)
    if section_id == PREAMBLE:
        return SplitBody("", sections[0].body, body[len(sections[0].body) :], sections[0])
    listed = section_source(path, _NO_FIELDS + body).sections
    numbers = [
        n
        for n, section in enumerate(listed)
        if section_id in (section.section_id, section.heading_id)
    ]
    if not numbers:
        raise NotFoundError("the note has no section of that id now; list them again")
    position = _positions(body, sections)[numbers[0]]
    if position is None:
        raise InputError(
            "that heading is inside a quote, list or comment; use the section around it"
        )
    before = "".join(section.heading_source + section.body for section in sections[:position])
    text = sections[position].text
    return SplitBody(before, text, body[len(before) + len(text) :], sections[position])


def section_ids(note: Note) -> dict[Section, str]:
    """Map each section of `note` to the id by which clients of the notes API name it.

    `find_section` accepts these ids. The text above the first heading is "preamble". Sections
    beyond the API's limits have no id, and are left out.
    """
    body, sections = note.root.text, [*note.walk()]
    ids = {note.root: PREAMBLE}
    with suppress(InputError):
        listed = section_source(note.path, _NO_FIELDS + body).sections
        for entry, position in zip(listed, _positions(body, sections), strict=False):
            if position:
                ids[sections[position]] = entry.section_id
    return ids


def _positions(body: str, sections: list[Section]) -> list[int | None]:
    """Return, for each heading that the notes API lists for `body`, its index in `sections`.

    `sections` are those that notetree parsed from `body`. The index is None for a heading that
    starts none of them, such as one inside a quote.
    """
    sizes = (len(to_bytes(section.heading_source + section.body)) for section in sections)
    starts = [*accumulate(sizes, initial=0)][:-1]

    def position(offset: int) -> int | None:
        """Return the index of the section whose heading contains the byte `offset`, or None."""
        found = bisect_right(starts, offset) - 1
        is_heading = offset < starts[found] + len(to_bytes(sections[found].heading_source))
        return found if is_heading else None

    return [position(heading.start) for heading in read_headings(body)]


def with_section(excerpt: SplitBody, text: str) -> str:
    """Return a note's body with one section replaced by `text`.

    `excerpt` is the body split around that section. If `text` does not start with a heading of the
    section's level, the old heading is kept above it. An empty `text` deletes the section. Raise
    InputError if other sections would change, or if `text` would be read as frontmatter or has the
    section's heading at a wrong level.
    """
    before, old, after, section = excerpt
    first, *headed = _sections(text := trimmed(text))
    has_heading = not first.body.strip() and headed and headed[0].level <= section.level
    if section.level and text and not has_heading:
        if headed and headed[0].heading == section.heading:
            raise InputError(
                "start the text with the section's heading at its own level, or leave that out"
            )
        text = f"{trimmed(section.heading_source)}\n\n{text}"
    newline = usual_ending(old if "\n" in old else before + after)
    gap = old[len(old.rstrip("\r\n")) :]
    if after and not gap:
        gap = newline * 2
    new = text.replace("\n", newline) + gap if text else ""
    body, old_body = before + new + after, before + old + after
    if _starts_with_frontmatter(body) and not _starts_with_frontmatter(old_body):
        raise InputError(
            "that text would be read as frontmatter; start it with something other than ---"
        )
    sizes = len(before), len(after)
    changes_others = _around(body, *sizes) != _around(old_body, *sizes)
    if changes_others or any(heading.level < section.level for heading in headed):
        raise InputError(
            "that text would change other sections; check its heading levels and code fences"
        )
    return body


def _sections(body: str) -> list[Section]:
    """Parse `body`, and return its preamble and all its sections from top to bottom."""
    return list(walk(parse_note(_NO_FIELDS + body).root))


def _around(body: str, lead: int, tail: int) -> list[HeadingPath]:
    """Return the paths of the headings in the first `lead` and last `tail` characters of `body`."""
    sections = _sections(body)
    starts = accumulate(
        (len(section.heading_source + section.body) for section in sections), initial=0
    )
    placed = zip(sections, starts, strict=False)
    return [
        section.heading_path
        for section, at in placed
        if section.level and not lead <= at < len(body) - tail
    ]
