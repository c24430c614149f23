"""Pick those of a person's uncommitted edits to a note that a later change builds on."""

import re
from collections import Counter
from collections.abc import Iterable

from notetree.errors import InputError
from notetree.markdown.parse import parse_note
from notetree.text.align import Hunk, hunks
from notetree.text.encoding import BOM, decode_note, encoded, encoding_of
from notetree.text.lines import usual_ending, with_lf
from notetree.text.words import best_pairs, likeness, shingles
from notetree.vault.applied import file_sentences, with_stamps_of
from notetree.vault.change import FileChange

# How alike two blocks must be for the one to count as an edit of the other.
_REWORDED = 0.3


def with_needed_edits(old: bytes, change: FileChange) -> bytes | None:
    """Return the note `old` plus only those of a person's edits that a later `change` builds on.

    The person edited `old` into `change.before`, and the change then made `change.after`. The
    change builds on the blocks that it alters, and on the headings under which it inserts. The new
    headings above such a block are included too, and a reworded block replaces its old wording.

    Return None if the change creates or deletes the file, or a version is not a readable note.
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
    for hunk in hunks(_keys(edited), _keys(changed)):
        needed.update(range(hunk.old_start, hunk.old_end))
        if hunk.old_start == hunk.old_end:
            # An insertion needs only the nearest heading above it.
            needed.update([n for n in range(hunk.old_start) if _is_heading(edited[n])][-1:])
    blocks = _PartialEdit(blocks, edited).with_blocks(needed)
    if _keys(blocks) == _keys(edited):
        return change.before
    text = decode_note(old)
    joined = _joined(blocks).replace("\n", usual_ending(text))
    bom = BOM if text.startswith(BOM) else ""
    return encoded(bom + joined, encoding_of(old))


class _PartialEdit:
    """Applies a subset of the edits that turn the list of blocks `old` into the list `new`."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        self._old, self._new, self._runs = old, new, hunks(_keys(old), _keys(new))
        gone = [i for run in self._runs for i in range(run.old_start, run.old_end)]
        come = [j for run in self._runs for j in range(run.new_start, run.new_end)]
        was, now = [shingles(old[i]) for i in gone], [shingles(new[j]) for j in come]

        def score(i: int, j: int) -> float:
            """Return how similar removed block `i` and added block `j` are, or 0 if unrelated.

            Frontmatter always matches frontmatter, and nothing else.
            """
            if _is_frontmatter(old[gone[i]]) or _is_frontmatter(new[come[j]]):
                return _is_frontmatter(old[gone[i]]) and _is_frontmatter(new[come[j]])
            return alike if (alike := likeness(was[i], now[j])) >= _REWORDED else 0

        # For each new block that moves or rewords an old one, the position of that old one.
        self._source = {come[j]: gone[i] for i, j in best_pairs(was, now, score)}
        # The positions of the new blocks to insert, and of the old blocks to remove.
        self._taken, self._dropped = set[int](), set[int]()

    def with_blocks(self, needed: set[int]) -> list[str]:
        """Apply just enough of a note's diff to include the `needed` blocks, and return all blocks.

        `needed` holds indexes into the new version's blocks. A hunk is applied whole if applying
        only some of it would put a heading beside the one that it replaced, or would lose or double
        a sentence that only moved.
        """
        self._taken |= needed
        had, has, whole = _sentences(self._old), _sentences(self._new), set[Hunk]()
        while True:
            self._add_implied_edits()
            result = self._result()
            doubled, lost = _sentences(result) - (had | has), (had & has) - _sentences(result)
            unsound = {run for run in self._runs if self._is_unsound(run, doubled + lost)} - whole
            if not unsound:
                return result
            for run in unsound:
                self._taken.update(range(run.new_start, run.new_end))
                self._dropped.update(range(run.old_start, run.old_end))
            whole |= unsound

    def _add_implied_edits(self) -> None:
        """Extend a selection of a diff's block edits with the other edits that they depend on.

        The insertion of a reworded block and the removal of its old wording depend on each other.
        An inserted block also depends on the new headings above it in its hunk.
        """
        count = -1
        while count != len(self._taken) + len(self._dropped):
            count = len(self._taken) + len(self._dropped)
            for run in self._runs:
                last = max(self._taken.intersection(range(run.new_start, run.new_end)), default=0)
                self._taken.update(
                    j for j in range(run.new_start, last) if _is_heading(self._new[j])
                )
            for j, i in self._source.items():
                if j in self._taken or i in self._dropped:
                    self._taken.add(j)
                    self._dropped.add(i)

    def _is_unsound(self, run: Hunk, wrong_sentences: Counter[str]) -> bool:
        """Return whether applying only some edits of the diff hunk `run` would damage a note.

        It would if an old heading stayed beside a new one, or if the hunk contains one of
        `wrong_sentences`. Those are the sentences that the edits selected so far would lose or
        double.
        """
        old, new = self._old[run.old_start : run.old_end], self._new[run.new_start : run.new_end]
        taken = (self._new[j] for j in range(run.new_start, run.new_end) if j in self._taken)
        kept = (self._old[i] for i in range(run.old_start, run.old_end) if i not in self._dropped)
        has_both_headings = any(map(_is_heading, taken)) and any(map(_is_heading, kept))
        return has_both_headings or bool(wrong_sentences & _sentences(old + new))

    def _result(self) -> list[str]:
        """Return the texts of a note's blocks, with only the selected edits to it applied.

        The old blocks that are kept stay in order, and the selected new blocks go among them.
        """
        result, position = list[str](), 0

        def keep_until(end: int) -> int:
            """Copy a note's undeleted old blocks, up to the index `end`, to the result.

            Return the index of the next old block to copy.
            """
            result.extend(self._old[i] for i in range(position, end) if i not in self._dropped)
            return max(position, end)

        for run in self._runs:
            position = keep_until(run.old_start)
            for j in range(run.new_start, run.new_end):
                if run.old_start <= self._source.get(j, -1) < run.old_end:
                    position = keep_until(self._source[j] + 1)
                if j in self._taken:
                    result.append(self._new[j])
        keep_until(len(self._old))
        return result


def _sentences(blocks: Iterable[str]) -> Counter[str]:
    """Count how often each sentence occurs in `blocks`."""
    return Counter(
        sentence.strip() for block in blocks for sentence in file_sentences(block.encode())
    )


def _blocks(data: bytes) -> list[str]:
    """Split a note into frontmatter, headings and blocks, each with the blank lines after it.

    Blocks with no blank line between them, such as the items of a tight list, stay together.
    """
    note = parse_note(with_lf(decode_note(data)))
    pieces = [note.frontmatter.text]
    for section in note.walk():
        text, start = section.heading_source + section.body, 0
        position = len(section.heading_source)
        blocks = (block for block in section.blocks if block.text.strip())
        for number, block in enumerate(blocks):
            position = text.index(block.text, position)
            # Blocks with no blank line between them stay together, as the second may depend on the
            # first.
            if text.endswith("\n\n", 0, position) or number == 0:
                pieces.append(text[start:position])
                start = position
            position += len(block.text)
        pieces.append(text[start:])
    return [*filter(None, pieces)]


def _joined(blocks: list[str]) -> str:
    """Join blocks, with a blank line where one would otherwise run into the next."""
    text = ""
    for previous, block in zip(["", *blocks], blocks, strict=False):
        may_continue = previous.strip() and not (_is_heading(previous) or _is_frontmatter(previous))
        if text and not text.endswith("\n"):
            text += "\n"
        if may_continue and not (text.endswith("\n\n") or _is_heading(block)):
            text += "\n"
        text += block
    return text


def _is_frontmatter(block: str) -> bool:
    """Return whether `block` is YAML frontmatter between two `---` lines."""
    return re.fullmatch(r"(?s)---\n.*\n---\n*", block) is not None


def _keys(blocks: list[str]) -> list[str]:
    """Return `blocks` without trailing newlines, so that comparing them ignores blank lines."""
    return [block.rstrip("\n") for block in blocks]


def _is_heading(block: str) -> bool:
    """Return whether `block` starts with a `#` heading."""
    return re.match(r"#{1,6}\s", block) is not None
