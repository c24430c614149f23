"""Pick, among a person's edits of a note, those that a later change builds on."""

import re
from collections import Counter
from collections.abc import Iterable

from notetree.errors import InputError
from notetree.markdown.parse import parse_note
from notetree.text.align import hunks
from notetree.text.encoding import BOM, decode_note, encoded, encoding_of
from notetree.text.lines import usual_ending, with_lf
from notetree.text.words import best_pairs, likeness, shingles
from notetree.vault.applied import sentences_of, with_stamps_of
from notetree.vault.change import FileChange

# How alike two blocks must be for the one to count as an edit of the other.
_REWORDED = 0.3


def with_needed_edits(old: bytes, change: FileChange) -> bytes | None:
    """Return `old` with only those blocks of `change.before` that the change alters or adds to.

    A new block brings the new headings above it. No block is removed but one that it rewords.
    Return None if a version is missing, or is no note.
    """
    if change.before is None or change.after is None:
        return None
    try:
        blocks, edited, changed = (
            _blocks(with_stamps_of(old, data)) for data in (old, change.before, change.after)
        )
    except InputError:
        return None
    needed: set[int] = set()
    for one in hunks(_keys(edited), _keys(changed)):
        needed.update(range(one.old_start, one.old_end))
        if one.old_start == one.old_end:
            # An insertion needs only the heading that it stands under.
            needed.update([n for n in range(one.old_start) if _is_heading(edited[n])][-1:])
    blocks = _with_edits(blocks, edited, needed)
    if _keys(blocks) == _keys(edited):
        return change.before
    text = decode_note(old)
    joined = _joined(blocks).replace("\n", usual_ending(text))
    return encoded(BOM * text.startswith(BOM) + joined, encoding_of(old))


def _with_edits(old: list[str], new: list[str], needed: set[int]) -> list[str]:
    """Return the blocks `old`, edited just so far that they have the `needed` ones of `new`.

    Where a part of an edit would lose or double a sentence that only moved, all of it is taken.
    """
    edits = hunks(_keys(old), _keys(new))
    runs = [(old[one.old_start : one.old_end], new[one.new_start : one.new_end]) for one in edits]
    taken = [
        _with_blocks(
            was, now, {n - one.new_start for n in needed if one.new_start <= n < one.new_end}
        )
        for one, (was, now) in zip(edits, runs, strict=True)
    ]
    had, has = (_sentences(run[side] for run in runs) for side in (0, 1))
    while wrong := (_sentences(taken) - (had | has)) + ((had & has) - _sentences(taken)):
        for number, run in enumerate(runs):
            if wrong & _sentences(run):
                taken[number] = run[1]
    result = [*old]
    for edit, blocks in zip(reversed(edits), reversed(taken), strict=True):
        result[edit.old_start : edit.old_end] = blocks
    return result


def _sentences(runs: Iterable[list[str]]) -> Counter[str]:
    return Counter(
        one.strip() for run in runs for block in run for one in sentences_of(block.encode())
    )


def _with_blocks(old: list[str], new: list[str], wanted: set[int]) -> list[str]:
    """Return the run `old` with the `wanted` blocks of the run `new` that took its place."""
    wanted |= {n for n in range(max(wanted, default=0)) if _is_heading(new[n])}
    old_marks, new_marks = ([*map(shingles, run)] for run in (old, new))

    def score(i: int, j: int) -> float:
        return alike if (alike := likeness(old_marks[i], new_marks[j])) >= _REWORDED else 0

    rewords = {j: i for i, j in best_pairs(old_marks, new_marks, score)}
    if len(old) == len(new) == 1:
        rewords = {0: 0}
    result = [*old]
    for j in wanted & rewords.keys():
        result[rewords[j]] = new[j]
    return result + [new[j] for j in sorted(wanted - rewords.keys())]


def _blocks(data: bytes) -> list[str]:
    """Cut a note into its frontmatter, its headings, and what lies between blank lines."""
    note = parse_note(with_lf(decode_note(data)))
    pieces = [note.frontmatter.text]
    for section in note.walk():
        blank = section.body[: len(section.body) - len(section.body.lstrip("\n"))]
        pieces.append(section.heading_source + blank)
        pieces += re.split(r"(?<=\n\n)(?!\n)", section.body[len(blank) :])
    return [*filter(None, pieces)]


def _joined(blocks: list[str]) -> str:
    """Join blocks. One that ended the note gets a blank line, if another now follows it."""
    text = ""
    for previous, block in zip(["", *blocks], blocks, strict=False):
        is_open = previous.strip() and not (_is_heading(previous) or previous.startswith("---"))
        if (
            is_open
            and not text.endswith("\n\n")
            and not (_is_heading(block) and text.endswith("\n"))
        ):
            text = text.rstrip("\n") + "\n\n"
        elif text and not text.endswith("\n"):
            text += "\n"
        text += block
    return text


def _keys(blocks: list[str]) -> list[str]:
    return [block.rstrip("\n") for block in blocks]


def _is_heading(block: str) -> bool:
    return re.match(r"#{1,6}\s", block) is not None
