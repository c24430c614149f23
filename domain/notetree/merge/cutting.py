"""Cut a note into blocks, and blocks into lines, cells or sentences."""

import re
from collections.abc import Container, Iterator

from notetree.markdown.model import Block, BlockKind, Note, Section
from notetree.merge.units import ITEMS, Unit, chained, edge, is_next_in_list
from notetree.text.lines import split_lines
from notetree.text.patterns import pattern
from notetree.text.words import chunks

PROSE = (BlockKind.PARAGRAPH, *ITEMS, BlockKind.QUOTE, BlockKind.CALLOUT, BlockKind.FOOTNOTE)
VERBATIM = {BlockKind.CODE, BlockKind.MATH, BlockKind.HTML}
_OPENERS = (*ITEMS, BlockKind.QUOTE, BlockKind.CALLOUT, BlockKind.FOOTNOTE)
_RUN_ON = (BlockKind.PARAGRAPH, BlockKind.TABLE, BlockKind.RULE, BlockKind.QUOTE, BlockKind.CALLOUT)
_HEADING_DEPTH = -7

# All that stands before the words of a line: indent, quote signs, a list marker, a task's box.
_MARKER = pattern(
    r"[ \t>]*+(?:(?:[-+*]|\d{1,9}[.)])(?:[ \t]+\[.\])?|\[![\w-]+\][-+]?|\[\^[^\]\n]+\]:)(?=\s)"
    r"|[ \t>]*>"
)
_QUOTE_SIGNS = pattern(r"(?m)^[ \t>]+")
_PIPE = pattern(r"(?<!\\)\|")
_BOUNDARY = pattern(
    # No sentence ends inside code, a link or a formula.
    r"`[^`\n]{1,500}`|\[\[[^\[\]\n]*\]\]|\[[^\[\]]{0,500}\]\([^()\s]*\)|\$[^$\s][^$\n]{0,200}\$"
    r"|(?P<stop>[.!?…؟।](?:[\"'”’)\]*_]|\[\^[^\]\s]+\])*+(?=\s)|[。！？][」』”’）]*+)"
    r"|(?P<line>(?=\n))"
)
_GAP = pattern(r"[ \t]*(?:\n[ \t>]*+)*")
_ABBREVIATION = pattern(
    r"(?i)(?:\b[^\W\d_]|\b(?:mrs?|ms|dr|prof|st|mt|vs|etc|cf|fig|no|vol|approx|inc|jr|sr|ca|bzw)|\.\.)\Z"
)
_OWN_LINE = pattern(r"[ \t>]*+(?:\[![\w-]+\]|[\w -]++::)")
# Wrapped prose fills its lines. These widths tell it from lines that were ended on purpose.
_FULL_LINE, _SHORT_LINE = range(55, 121), 20


def block_units(
    note: Note, untouched: Container[Section]
) -> tuple[dict[Section, list[Unit]], Unit]:
    """Each section's heading and blocks, and the edge that ends the note.

    An `untouched` section is left as one unit, since nothing in it will be merged.
    """
    units: dict[Section, list[Unit]] = {}
    previous = edge()
    for section in note.walk():
        source, path = section.heading_source, section.heading_path
        if section.level:
            depth = _HEADING_DEPTH + section.level
            previous = Unit(source, _key(source), BlockKind.HEADING, depth, heading_path=path)
            previous.runs_on = not source.lstrip().startswith("#")
        units[section] = [previous]
        blocks = section.blocks
        if section in untouched and blocks and blocks[-1].kind is not BlockKind.BLANK:
            gap = _without_gap(blocks[-1])[1]
            previous.text += section.body.removesuffix(gap)
            previous.gap_after, previous.depth, blocks = gap, blocks[-1].depth, ()
        for block in blocks:
            text, gap = _without_gap(block)
            if text:
                previous = _block_unit(block, text, previous)
                previous.heading_path = path
                units[section].append(previous)
            previous.gap_after += gap
    end = edge()
    chained([*(unit for found in units.values() for unit in found), end])
    return units, end


def line_units(text: str, kind: BlockKind) -> list[Unit]:
    return chained(
        [edge(), *(Unit(line, line.strip(), kind) for line in split_lines(text)), edge()]
    )


def cells(row: str) -> list[str]:
    """They join back with `|`. An escaped pipe, as in a wikilink's label, is no boundary."""
    return _PIPE.split(row)


def sentence_units(text: str) -> list[Unit]:
    """Sentences, and the list or quote markers before them."""
    units = [edge()]
    for start, end, following, is_marker in _sentences(text):
        piece = text[start:end]
        if not is_marker and len(units) == 1:
            # An indent belongs to the paragraph, whichever sentence comes first.
            units[0].gap_after += piece.removesuffix(piece.lstrip(" \t"))
            piece = piece.lstrip(" \t")
        if piece:
            key = ("marker",) if is_marker else _key(piece)
            units.append(Unit(piece, key, BlockKind.PARAGRAPH))
        units[-1].gap_after += text[end:following]
    return chained([*units, edge()])


def _sentences(text: str) -> Iterator[tuple[int, int, int, bool]]:
    """Each as its start, its end, the end of the gap after it, and whether it is a marker."""
    start = position = 0
    while start < len(text):
        is_line_start = position == start and text[start - 1 : start] in ("", "\n")
        if is_line_start and (marker := _MARKER.match(text, start)):
            end, is_marker = marker.end(), True
        elif boundary := _BOUNDARY.search(text, position):
            end, is_marker = boundary.end(), False
        else:
            end, is_marker = len(text), False
        gap = _GAP.match(text, end)
        assert gap, "the empty text is a gap"
        following = gap.end()
        next_line = text.rfind("\n", end, following) + 1
        opening = _MARKER.match(text, next_line) if next_line else None
        if opening and opening.end() > following:
            following = next_line
        elif not is_marker and boundary and not _ends_sentence(text, boundary, following):
            position = max(following, position + 1) if boundary.lastgroup == "line" else end
            continue
        yield start, end, following, is_marker
        start = position = following


def _ends_sentence(text: str, boundary: re.Match[str], following: int) -> bool:
    start, end = boundary.span()
    upcoming = text[following : following + 1]
    if not upcoming or text.count("\n", end, following) > 1:
        return True
    if boundary.lastgroup == "stop":
        abbreviated = text[start] == "." and _ABBREVIATION.search(text[max(0, start - 8) : start])
        return not (abbreviated or (upcoming.islower() and text[start].isascii()))
    if boundary.lastgroup is None:
        return False
    line = text[text.rfind("\n", 0, end) + 1 : end]
    if line.endswith(("  ", "\\")) or _OWN_LINE.match(line) or _OWN_LINE.match(text, following):
        return True
    is_phrase = len(line) >= _SHORT_LINE or (len(line.split()) > 2 and not line.islower())
    carries_on = upcoming.isalpha() and not upcoming.isupper() and is_phrase
    return not (carries_on or len(line) in _FULL_LINE or line.endswith(","))


def _block_unit(block: Block, text: str, previous: Unit) -> Unit:
    marker = _MARKER.match(text) if block.kind in ITEMS else None
    depth = max(block.depth - (block.kind in _OPENERS), 0)
    return Unit(
        text,
        _key(text[marker.end() :] if marker else text),
        block.kind,
        depth,
        continues=is_next_in_list(previous, block.kind, depth),
        runs_on=block.kind in _RUN_ON and not depth,
    )


def _key(text: str) -> str:
    return " ".join(chunks(_QUOTE_SIGNS.sub("", text)))


def _without_gap(block: Block) -> tuple[str, str]:
    """A block's lines, and the blank ones after them. In a quote those hold a `>`."""
    content = block.text.rstrip(" \t\n>" if block.depth else " \t\n")
    if not content and block.kind is BlockKind.BLANK:
        return "", block.text
    end = block.text.find("\n", len(content)) + 1
    return block.text[:end], block.text[end:]
