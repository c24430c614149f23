"""Find the text that a person has moved out of a proposal's notes, and keep it from coming back.

    base: Farm: Two hives      now: Bees: Two hives      proposed: Farm: Three hives

If the move is certain, the result is "Bees: Three hives". It is never "Farm: Three hives" beside
"Bees: Two hives".
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from notetree.markdown.parse import is_note_path
from notetree.merge.answers import Answer, OwnText
from notetree.merge.envelope import without_envelope
from notetree.merge.inventory import worded_lines
from notetree.merge.options import Take
from notetree.records.frontmatter import split_frontmatter
from notetree.text.align import hunks
from notetree.text.words import best_pairs, likeness, shingles, words
from notetree.tree.matcher import RELATED_BLOCKS
from notetree_bridge.proposals.edits import Obstacle, decoded_or_none
from notetree_bridge.proposals.later_changes import LaterChanges
from notetree_bridge.proposals.renamed_notes import OUT_OF_REACH
from notetree_bridge.store.records import FileEdit, MovedLine

# Two lines that are this alike are one line, reworded.
_SAME_LINE = 0.6


class MovedText(NamedTuple):
    """The lines that a person has moved out of one note since the proposal, and where they went."""

    lines: tuple[MovedLine, ...] = ()
    # The notes into which the edit may follow those lines: their bytes before the move, by path.
    destinations: Mapping[str, bytes] = {}


def find_moved_text(
    later: LaterChanges,
    edit: FileEdit,
    data: bytes | None,
    edits: Sequence[FileEdit],
    *,
    conflicts: bool,
) -> MovedText:
    """Find the lines that a person has moved out of the note of `edit` since it was proposed.

    The result has each line with the note that it went to. `data` is the edited note's current
    content, and `edits` are all of the proposal's edits. Nothing is searched for unless `edit`
    changes a line that is gone, or has a merge conflict (`conflicts`).
    """
    path, base, now = edit.old_path or "", note_lines(edit.base), note_lines(data)
    left = base.keys() - now.keys()
    left -= _paired(left, now - base, _SAME_LINE).keys()
    edited = left & _edited_lines(edit) if left else left
    if not (edited or (left and conflicts)):
        return MovedText()
    holders = {
        other: later.read(other) for other in later.notes_with(sorted(left), except_path=path)
    }
    changed = later.changed_among(holders)
    bases = {
        other_edit.old_path: other_edit.base or b""
        for other_edit in edits
        if other_edit.old_path in changed
    }
    earlier = later.earlier_texts([other for other in changed if other not in bases]) | bases
    for other, change in later.journal.takers_from(path):
        before = change.before or b""
        # A closed folder is never searched, but the journal knows what `mv` has taken there.
        if is_note_path(other) and not later.may_follow(path, other):
            holders[other] = change.after
            changed.append(other)
            earlier.setdefault(other, before)
        # Lines that a note had before `mv` wrote it may have come by hand, after the proposal.
        elif left.isdisjoint(note_lines(before)) or later.had(other, before):
            earlier.setdefault(other, before)
    lines = {other: note_lines(text) for other, text in holders.items()}
    had = {
        other: note_lines(earlier.get(other)) if other in changed else lines[other]
        for other in holders
    }
    # A line that another note already had may come from a template, and not have moved at all.
    common = {line for had_lines in had.values() for line in left & had_lines.keys()}
    arrived = {other: _paired(left, lines[other] - had[other], _SAME_LINE) for other in changed}
    claims = Counter(line for pairs in arrived.values() for line in pairs)
    gained = [
        line
        for other_edit in edits
        for line in note_lines(other_edit.proposed) - note_lines(other_edit.base)
    ]
    proposed = _paired(left - note_lines(edit.proposed).keys(), gained, RELATED_BLOCKS)
    kept = {line for other_edit in edits for line in note_lines(other_edit.proposed)}
    found, destinations = list[MovedLine](), {}
    for destination, pairs in arrived.items():
        moved_here = sorted(pairs.keys() - common)
        # Headings match by chance, and so does a single word.
        if all(map(_is_heading, moved_here)) or len(words(" ".join(moved_here))) < 2:
            continue
        name = destination if later.may_follow(path, destination) else OUT_OF_REACH
        for line in moved_here:
            forms = frozenset({line, pairs[line], proposed.get(line, line)})
            found.append(MovedLine(name, forms, kept.isdisjoint([line, pairs[line]])))
        is_unique = all(claims[line] == 1 and line not in common for line in edited & pairs.keys())
        if name == destination and destination in earlier and is_unique:
            destinations[destination] = earlier[destination]
    return MovedText(tuple(found), destinations)


def _edited_lines(edit: FileEdit) -> set[str]:
    """Return the lines of a note's old body that `edit` changes, deletes or inserts next to.

    Lines without words are left out, and a heading of any level is given with a single `#`.
    """
    old, new = (
        [line for line in _body(data).splitlines() if line.strip()]
        for data in (edit.base, edit.proposed)
    )
    spans = (
        old[start:end] or old[max(start - 1, 0) : end + 1] for start, end, _, _ in hunks(old, new)
    )
    return {line for span in spans for line in _lines("\n".join(span))}


def destination_names(moved_lines: Iterable[MovedLine]) -> str:
    """Return "A.md and B.md" for a message: up to three notes to which `moved_lines` went."""
    return " and ".join([*dict.fromkeys(moved.destination for moved in moved_lines)][:3])


def duplicated_text(
    edits: Sequence[FileEdit],
    results: Sequence[FileEdit],
    answers: Mapping[Obstacle, Sequence[Answer]],
) -> Iterator[Obstacle]:
    """Yield a reason to refuse each of a proposal's `edits` that would duplicate moved text.

    That happens if a person has since moved lines to another note, and the edit would write them
    back. `results` are the edits after merging, and `answers` the reviewer's resolutions of
    conflicts.
    """
    if not any(edit.moved_lines for edit in edits):
        return
    gains = _gains(results)
    for edit in edits:
        written = _written_for(edit, answers)
        doubled = [
            moved
            for moved in edit.moved_lines
            if sum(gains[n] for n in moved.forms | written[moved]) > 0
        ]
        if doubled:
            names = destination_names(doubled)
            message = f"text that this changes has moved to {names}, and would be doubled"
            yield Obstacle(message, edit.old_path)


def missed_removals(edits: Sequence[FileEdit], results: Sequence[FileEdit]) -> Iterator[Obstacle]:
    """Yield a reason to refuse each of a proposal's `edits` that would fail to delete some text.

    That happens if a person has since moved the text to another note, where it would stay.
    `results` are the edits as they would be applied, after merging with the current vault.
    """
    gains = _gains(results)
    for edit in edits:
        removed = (moved for moved in edit.moved_lines if moved.is_removed)
        if missed := [moved for moved in removed if all(gains[line] >= 0 for line in moved.forms)]:
            names = destination_names(missed)
            message = f"text that this removes has moved to {names}, and would stay there"
            yield Obstacle(message, edit.old_path)


def _gains(edits: Iterable[FileEdit]) -> Counter[str]:
    """Count for each line of a note how often `edits` add it, minus how often they remove it.

    Edits of files that are not notes are skipped, and so are lines without words.
    """
    gains = Counter[str]()
    for edit in edits:
        if is_note_path(edit.name):
            gains.update(note_lines(edit.proposed))
            gains.subtract(note_lines(edit.base))
    return gains


def _written_for(
    edit: FileEdit, answers: Mapping[Obstacle, Sequence[Answer]]
) -> Mapping[MovedLine, set[str]]:
    """Map each line that was moved out of a note to the lines that a reviewer writes in its place.

    After `edit` was proposed, a person moved some of its note's lines to other notes, which caused
    conflicts. The reviewer's `answers` resolve those. An answer writes such a line back if it takes
    the proposal's side, or is the reviewer's own text with a similar line.
    """
    written = defaultdict[MovedLine, set[str]](set)
    for obstacle in answers:
        if obstacle.path not in (edit.old_path, edit.path):
            continue
        for conflict, answer in zip(obstacle.conflicts, answers[obstacle], strict=True):
            base, ours, theirs = map(_lines, (conflict.base, conflict.ours, conflict.theirs))
            for moved in edit.moved_lines:
                if isinstance(answer, OwnText):
                    pairs = _paired(moved.forms, _lines(answer.text) - ours, _SAME_LINE)
                    written[moved] |= {*pairs.values()}
                elif answer == Take.THEIRS and not moved.forms.isdisjoint(base):
                    written[moved] |= theirs.keys() - ours.keys()
    return written


def note_lines(data: bytes | None) -> Counter[str]:
    """Count how often each line with words occurs in a note's body, ignoring heading levels."""
    return _lines(_body(data))


def _body(data: bytes | None) -> str:
    """Return a note's text without its frontmatter and BOM, in form NFC and with LF line endings.

    Return "" if `data` is None or not text.
    """
    return split_frontmatter(without_envelope(decoded_or_none(data) or ""))[1]


def _lines(text: str) -> Counter[str]:
    """Count how often each line of `text` occurs, ignoring lines without words.

    Headings of any level are counted as if they began with a single `#`.
    """
    return Counter(re.sub("^#+ ", "# ", line) for line in worded_lines(text).elements())


def _is_heading(line: str) -> bool:
    """Return whether `line` starts with `# `, as headings of any level do once normalised."""
    return line.startswith("# ")


def _paired(old: Collection[str], new: Collection[str], min_likeness: float) -> dict[str, str]:
    """Map each line of `old` to an equal line of `new`, or else to the most similar one still free.

    No line of `new` is used twice. A line with no match of at least `min_likeness` (0 to 1) is left
    out.
    """
    equal = {*old} & {*new}
    olds, news = (sorted({*lines} - equal) for lines in (old, new))
    before, after = ([*map(shingles, lines)] for lines in (olds, news))

    def score(i: int, j: int) -> float:
        """Return the likeness of old line `i` and new line `j`, or 0 if it is below the minimum."""
        return alike if (alike := likeness(before[i], after[j])) >= min_likeness else 0

    pairs = best_pairs(before, after, score)
    return {line: line for line in equal} | {olds[i]: news[j] for i, j in pairs}
