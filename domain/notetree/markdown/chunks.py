"""Split a note at its headings into chunks, and update the chunks after an edit.

Only the edited chunks are parsed again, which makes it fast to follow a section through history.
"""

import re
from itertools import pairwise
from typing import NamedTuple

from notetree.markdown.embedded import scripts_in
from notetree.markdown.folding import Folded
from notetree.markdown.model import BlockKind, Note, Section
from notetree.markdown.parse import FlatSection, read_sections
from notetree.markdown.tree import VERBATIM
from notetree.records.frontmatter import body_of
from notetree.text.encoding import BOM
from notetree.text.lines import with_lf

# Matches anything that could start a heading, hide the next one or define a link: a line that
# starts with `#`, `<` or a fence, a `===` underline, `]:`, `$$` or `%%`. Other text needs no parse.
_STRUCTURE = re.compile(r"[\r\n][ \t]*+(?:[#<]|```|~~~|[=-]++\s*?(?:[\r\n]|\Z))|\]:|\$\$|%%")
# A `# Heading` line, which is a heading even directly below a paragraph.
_INTERRUPTS_ANY_PROSE = re.compile(r"\n#{1,6} ")
# In characters. Folding a shorter section saves less than it costs.
_LONG = 10_000
# The kinds of block that can hide a heading, or change how it reads.
_FRAMING = (*VERBATIM, BlockKind.DEFINITION)


class Chunk(NamedTuple):
    """One section of a note without its subsections: the heading and the text up to the next one.

    `text` includes the heading's line. A note's first chunk is the text above its first heading.
    """

    level: int
    heading: str
    heading_source: str
    text: str
    # The chunk's link definitions (`[label]: url`), which apply to the whole note.
    definitions: str
    # In the first chunk only: the note's BOM and frontmatter.
    head: str = ""


class Recut(NamedTuple):
    """A note's text, cut at its headings again after an edit, and how much of it did not change.

    Each of `chunks` is a section without its subsections. The first `same_start` and the last
    `same_end` of them have the same text as before.
    """

    chunks: list[Chunk]
    same_start: int
    same_end: int
    # If just one long chunk changed: its text after and before the edit, with long unchanged
    # passages replaced by placeholder lines.
    folded: tuple[str, str] | None = None


def chunks_of(note: Note) -> list[Chunk]:
    """Return `note` as a flat list with one chunk for the preamble and one for each heading."""
    return _with_head([*map(_chunk, note.walk())], note.bom + note.frontmatter.text)


def recut(chunks: list[Chunk], text: str) -> Recut | None:
    """Split a note's `text` at its headings, reusing `chunks`, the split of another version.

    Only what differs is parsed: a heading closes every block before it, so the text between two
    headings can be parsed alone. Return None if the edit may affect text further away, so that a
    full parse is needed.
    """
    body = body_of(text.removeprefix(BOM))
    found = _recut_body(chunks, body)
    return found and found._replace(chunks=_with_head(found.chunks, text[: len(text) - len(body)]))


def _with_head(chunks: list[Chunk], head: str) -> list[Chunk]:
    """Return `chunks` with `head`, the note's BOM and frontmatter, stored in the first chunk."""
    return chunks if chunks[0].head == head else [chunks[0]._replace(head=head), *chunks[1:]]


def _recut_body(chunks: list[Chunk], body: str) -> Recut | None:
    """Split an edited note's `body` at its headings, reusing `chunks`, the split before the edit.

    Only the text between the unchanged sections at the start and at the end is parsed. Return None
    if the result could differ from that of a full parse.
    """
    start = first = 0
    for chunk, following in pairwise(chunks):
        end = start + len(chunk.text)
        if not (
            body.startswith(chunk.text, start) and body.startswith(following.heading_source, end)
        ):
            break
        start, first = end, first + 1
    end, last = len(body), len(chunks)
    while last > first + 1 and body.endswith(chunks[last - 1].text, start, end):
        last -= 1
        end -= len(chunks[last].text)
    middle, was = body[start:end], "".join([chunk.text for chunk in chunks[first:last]])
    next_heading = chunks[last].heading_source if last < len(chunks) else ""
    if _needs_a_full_parse(chunks, body, was, middle):
        return None
    if "$$" in body or "%%" in body or "$$" in was or "%%" in was:
        edges = [(body[:start], middle)] if first else []
        edges += [(middle, next_heading), (was, next_heading)] if next_heading else []
        if not all(_ends_math(*edge) for edge in edges):
            return None
    if last == first + 1:
        folded = _folded_edit(chunks[first], middle, next_heading) if len(middle) > _LONG else None
        if folded or _is_prose_under(chunks[first], middle, next_heading):
            edited = [*chunks[:first], chunks[first]._replace(text=middle), *chunks[last:]]
            return Recut(edited, first, len(chunks) - last, folded)
    found = [*map(_chunk, read_sections(middle + next_heading)[0])]
    if first and found.pop(0).text:
        return None
    if next_heading:
        # The heading after the edit must still be read as a heading.
        probe = found.pop() if found else None
        if probe is None or not probe.heading_source == probe.text == next_heading:
            return None
    if definitions_in(found) != definitions_in(chunks[first:last]):
        return None
    if _has_bracketed_heading(found) and "]:" in body:
        return None
    return Recut(chunks[:first] + found + chunks[last:], first, len(chunks) - last)


def _needs_a_full_parse(chunks: list[Chunk], body: str, was: str, now: str) -> bool:
    """Return whether changing the text `was` to `now` may affect how the rest of a note is parsed.

    That is so if the note, before or after, has a conflict marker or an MDX script. It is also so
    if the edited text has a link definition and some heading has a `[`. `chunks` are the note's
    sections before the edit, and `body` is its text after the edit.
    """
    # Whether a line is a conflict marker depends on the markers above it.
    if "<<<<<<<" in body or "<<<<<<<" in was:
        return True
    # An MDX script can hide any heading, even one that was not edited.
    if scripts_in(body) or scripts_in("".join([chunk.text for chunk in chunks])):
        return True
    # Brackets in a heading are text, a link or a footnote, depending on the note's definitions.
    return ("]:" in now or "]:" in was) and _has_bracketed_heading(chunks)


def definitions_in(chunks: list[Chunk]) -> str:
    """Return the source of all link definitions (`[label]: url`) in `chunks`, as one text."""
    return "".join([chunk.definitions for chunk in chunks])


def _chunk(section: Section | FlatSection) -> Chunk:
    """Return the level, heading, own text and link definitions of a parsed section, as a `Chunk`.

    Its subsections are left out.
    """
    source, blocks = section.heading_source, section.blocks
    text = source + "".join([block.text for block in blocks])
    defining = (block.text + "\n\n" for block in blocks if block.kind is BlockKind.DEFINITION)
    return Chunk(
        section.level, section.heading, source, text, "".join(defining) if "]:" in text else ""
    )


def _has_bracketed_heading(chunks: list[Chunk]) -> bool:
    """Return whether the heading of any chunk contains a `[`."""
    return any("[" in chunk.heading_source for chunk in chunks)


def _folded_edit(chunk: Chunk, text: str, next_heading: str) -> tuple[str, str] | None:
    """Return a long section's (new, old) text with shared passages hidden, to be quicker to parse.

    `chunk` is the old section, `text` its new text, and `next_heading` the heading after it. A
    placeholder line stands for each hidden passage. Return None if that saves less than half, or if
    the two differ in headings, code, math, HTML or link definitions.
    """

    def frame(version: str) -> list[object]:
        """Return the structure of a section's text, `version`, as a list of (heading, blocks).

        Only the texts of code, math, HTML and link definition blocks are listed. The note's next
        heading is parsed with it, to show whether something left open, such as a code fence, hides
        that heading.
        """
        return [
            (section.heading_source, [b.text for b in section.blocks if b.kind in _FRAMING])
            for section in read_sections(version + with_lf(next_heading))[0]
        ]

    if not text.startswith(chunk.heading_source):
        return None
    new, old = Folded([with_lf(text), with_lf(chunk.text)]).texts
    return (new, old) if len(new) < len(text) / 2 and frame(new) == frame(old) else None


def _is_prose_under(chunk: Chunk, text: str, next_heading: str) -> bool:
    """Return whether an edited section is sure to be still one section, without parsing it.

    `chunk` is the section before the edit, and `text` its new text, with the same heading. Nothing
    below that heading may look like a heading, a link definition, or the start of code or HTML that
    could hide `next_heading`, the heading that follows.
    """
    return (
        chunk.heading_source.endswith("\n")
        and not chunk.definitions
        and not _STRUCTURE.search(text, len(chunk.heading_source) - 1)
        and (not next_heading or bool(_INTERRUPTS_ANY_PROSE.match(text[-1:] + next_heading)))
    )


def _ends_math(before: str, heading: str) -> bool:
    """Return whether `heading` is a `# Heading` and the text `before` it ends in a blank line.

    Only such a heading is sure to end a `$$` or `%%` block that was left open above it.
    """
    return (
        before.endswith(("\n\n", "\n\r\n"))
        and heading.startswith("#")
        and heading.lstrip("#")[:1] == " "
    )
