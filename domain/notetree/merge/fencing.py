"""Make conflicts of the lines that a check finds at fault, and say where conflicts stand."""

from collections.abc import Iterator
from itertools import accumulate, groupby

from notetree.markdown.model import Note
from notetree.markdown.parse import parse_note
from notetree.merge.check import Fault
from notetree.text.align import equal_pairs
from notetree.text.lines import split_lines
from notetree.threeway import Conflict, Piece, Resolution, Sides, located, text_of


def fenced_off(pieces: list[Piece], faults: list[Fault], notes: Sides[Note]) -> list[Piece]:
    """A line at fault becomes a conflict between the side that has it there and nothing."""
    reasons = {line: fault.reason for fault in faults for line in fault.lines}
    lines = split_lines(text_of(pieces))
    in_ours, in_theirs = (
        {i for i, _ in equal_pairs(lines, split_lines(note.text))} for note in notes[1:]
    )
    fenced: list[Piece] = []
    number = 0
    for piece in _by_line(pieces):
        reason = reasons.get(piece.strip()) if isinstance(piece, str) else None
        if reason and isinstance(piece, str) and not (number in in_ours and number in in_theirs):
            ours, theirs = (piece, "") if number in in_ours else ("", piece)
            last = fenced[-1] if fenced else None
            if isinstance(last, Conflict) and last.reason is reason:
                ours, theirs = last.ours + ours, last.theirs + theirs
                fenced.pop()
            fenced.append(Conflict(reason, "", ours, theirs))
        else:
            fenced.append(piece)
        number += text_of([piece]).count("\n")
    return with_places(fenced)


def with_places(pieces: list[Piece]) -> list[Piece]:
    """Give a heading path to each conflict that was made without regard to sections."""
    note = parse_note(text_of(pieces))
    sections = list(note.walk())
    sizes = (len(section.heading_source) + len(section.body) for section in sections)
    ends = list(accumulate(sizes, initial=len(note.frontmatter.text)))[1:]
    placed: list[Piece] = []
    offset = k = 0
    for piece in pieces:
        size = len(text_of([piece]))
        # A conflict with nothing on our side belongs to the text before it.
        while k + 1 < len(sections) and ends[k] < offset + bool(size):
            k += 1
        unplaced = isinstance(piece, Conflict) and not piece.heading_path and piece.field is None
        placed += located([piece], sections[k].heading_path) if unplaced else [piece]
        offset += size
    return placed


def _by_line(pieces: list[Piece]) -> Iterator[Piece]:
    yield from (piece for piece in pieces if isinstance(piece, Resolution))
    texts = (piece for piece in pieces if not isinstance(piece, Resolution))
    for is_text, group in groupby(texts, key=lambda piece: isinstance(piece, str)):
        run = list(group)
        yield from split_lines(text_of(run)) if is_text else run
