"""A note cut at its headings, and cut again after an edit by parsing only what changed."""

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

# All that can be a heading, hide the next one or define a link: text without these needs no parse.
_STRUCTURE = re.compile(r"[\r\n][ \t]*+(?:[#<]|```|~~~|[=-]++\s*?(?:[\r\n]|\Z))|\]:|\$\$|%%")
_INTERRUPTS_ANY_PROSE = re.compile(r"\n#{1,6} ")
# In characters. Folding a shorter section saves less than it costs.
_LONG = 10_000
_FRAMING = (*VERBATIM, BlockKind.DEFINITION)


class Chunk(NamedTuple):
    """A heading and its own text. The first chunk of a note is its preamble."""

    level: int
    heading: str
    heading_source: str
    text: str
    # Its link definitions, which count throughout the note.
    definitions: str
    # For the preamble, what stands above it: a BOM and the frontmatter.
    head: str = ""


class Recut(NamedTuple):
    """The first `same_start` chunks and the last `same_end` ones are as they were."""

    chunks: list[Chunk]
    same_start: int
    same_end: int
    # If the one chunk between those is long: its two versions, with what they share folded away.
    folded: tuple[str, str] | None = None


def chunks_of(note: Note) -> list[Chunk]:
    return _with_head([*map(_chunk, note.walk())], note.bom + note.frontmatter.text)


def recut(chunks: list[Chunk], text: str) -> Recut | None:
    """The chunks of `text`, given those of a like text. None if the edit may reach further.

    A heading closes every block before it, so the text between two headings parses by itself.
    """
    body = body_of(text.removeprefix(BOM))
    found = _recut_body(chunks, body)
    return found and found._replace(chunks=_with_head(found.chunks, text[: len(text) - len(body)]))


def _with_head(chunks: list[Chunk], head: str) -> list[Chunk]:
    return chunks if chunks[0].head == head else [chunks[0]._replace(head=head), *chunks[1:]]


def _recut_body(chunks: list[Chunk], body: str) -> Recut | None:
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

    `chunks` are the note before the edit, and `body` is its text after the edit.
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
    return "".join([chunk.definitions for chunk in chunks])


def _chunk(section: Section | FlatSection) -> Chunk:
    source, blocks = section.heading_source, section.blocks
    text = source + "".join([block.text for block in blocks])
    defining = (block.text + "\n\n" for block in blocks if block.kind is BlockKind.DEFINITION)
    return Chunk(
        section.level, section.heading, source, text, "".join(defining) if "]:" in text else ""
    )


def _has_bracketed_heading(chunks: list[Chunk]) -> bool:
    return any("[" in chunk.heading_source for chunk in chunks)


def _folded_edit(chunk: Chunk, text: str, next_heading: str) -> tuple[str, str] | None:
    """`text` and the chunk's own, folded. None if the edit may change how a fold's lines are read.

    It cannot if the headings, and the blocks that can hide a heading, are the same in both.
    """

    def frame(version: str) -> list[object]:
        return [
            (section.heading_source, [b.text for b in section.blocks if b.kind in _FRAMING])
            for section in read_sections(version + with_lf(next_heading))[0]
        ]

    if not text.startswith(chunk.heading_source):
        return None
    one, other = Folded([with_lf(text), with_lf(chunk.text)]).texts
    return (one, other) if len(one) < len(text) / 2 and frame(one) == frame(other) else None


def _is_prose_under(chunk: Chunk, text: str, next_heading: str) -> bool:
    """Whether `text`, which starts with the chunk's heading, is plainly that one section."""
    return (
        chunk.heading_source.endswith("\n")
        and not chunk.definitions
        and not _STRUCTURE.search(text, len(chunk.heading_source) - 1)
        and (not next_heading or bool(_INTERRUPTS_ANY_PROSE.match(text[-1:] + next_heading)))
    )


def _ends_math(before: str, heading: str) -> bool:
    """Math and comments can span a heading, but not one that follows a blank line."""
    return (
        before.endswith(("\n\n", "\n\r\n"))
        and heading.startswith("#")
        and heading.lstrip("#")[:1] == " "
    )
