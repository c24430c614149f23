"""Diff two texts word by word, for highlighting changes to a reader."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from notetree.markdown.meaning import wraps_freely
from notetree.text.align import Hunk, hunks
from notetree.text.lines import split_lines
from notetree.text.words import spaced_tokens, words

Operation = Literal["equal", "delete", "insert"]
# The white space before a word or a sign, and the word or sign.
_Token = tuple[str, str]

# Matches white space that only separates two words of a paragraph.
_WRAPPING = re.compile(r"[ \t]*+\n[ \t]*+|[ \t]++")


class Segment(NamedTuple):
    """A run of text in a word diff, marked as equal, deleted or inserted."""

    operation: Operation
    text: str


def diff_words(old: str, new: str, *, exact: bool = False) -> list[Segment]:
    """Return the word-by-word diff of two texts, as equal, deleted and inserted segments.

    The segments that are not deleted join to `new`. Rewrapping that does not affect the rendering
    is left unmarked, unless it is the only change or `exact` is set.
    """
    if old and new and not exact and wraps_freely(old, new):
        segments = without_last_newline(_segments(old, new, exact=False))
        if any(segment.operation != "equal" for segment in segments):
            return segments
    return without_last_newline(_segments(old, new, exact=True))


def diff_lines(old: list[str], new: list[str]) -> Iterator[Segment]:
    """Yield the line-by-line diff of two lists of lines, as one newline-ended segment per line."""
    done = 0
    for hunk in (*hunks(old, new), Hunk(len(old), len(old), len(new), len(new))):
        yield from (Segment("equal", f"{line}\n") for line in new[done : hunk.new_start])
        yield from (Segment("delete", f"{line}\n") for line in old[hunk.old_start : hunk.old_end])
        yield from (Segment("insert", f"{line}\n") for line in new[hunk.new_start : hunk.new_end])
        done = hunk.new_end


def count_words(segments: Iterable[Segment]) -> tuple[int, int]:
    """Return the number of deleted words and the number of inserted words in `segments`."""
    counts = {"delete": 0, "insert": 0}
    for operation, text in segments:
        if operation != "equal":
            counts[operation] += len(words(text))
    return counts["delete"], counts["insert"]


def without_last_newline(segments: Iterable[Segment]) -> list[Segment]:
    """Return the diff `segments` without the newline that ends their last line.

    Adjacent segments with the same operation are joined.
    """
    runs = _joined(segments)
    if runs and runs[-1].operation == "delete":
        runs[-1] = Segment("delete", runs[-1].text.removesuffix("\n"))
        if len(runs) > 1 and runs[-2].text.endswith("\n"):
            runs[-2:] = [
                runs[-2]._replace(text=runs[-2].text[:-1]),
                Segment("delete", "\n"),
                runs[-1],
            ]
    elif runs:
        runs[-1] = runs[-1]._replace(text=runs[-1].text.removesuffix("\n"))
    return _joined(runs)


def _joined(segments: Iterable[Segment]) -> list[Segment]:
    """Join adjacent segments that have the same operation, and drop empty segments."""
    runs = groupby((s for s in segments if s.text), key=lambda segment: segment.operation)
    return [Segment(operation, "".join(s.text for s in run)) for operation, run in runs]


def _segments(old: str, new: str, *, exact: bool) -> Iterator[Segment]:
    """Yield the diff of two texts, found first by lines and then by words within the changed lines.

    A text that is not empty gets a final newline. Unless `exact` is set, changes of line wrapping
    are left unmarked.
    """
    old_lines, new_lines = (split_lines(f"{text}\n") if text else [] for text in (old, new))
    done = 0
    for hunk in _line_hunks(old_lines, new_lines):
        yield Segment("equal", "".join(new_lines[done : hunk.new_start]))
        before = "".join(old_lines[hunk.old_start : hunk.old_end])
        after = "".join(new_lines[hunk.new_start : hunk.new_end])
        yield from _changed_lines(before, after, exact)
        done = hunk.new_end
    yield Segment("equal", "".join(new_lines[done:]))


def _line_hunks(old: list[str], new: list[str]) -> list[Hunk]:
    """Return the hunks between two lists of lines, joining hunks that only blank lines separate.

    Blank lines match by chance, and would split one replacement into several.
    """
    joined: list[Hunk] = []
    for hunk in hunks(old, new):
        if joined and not "".join(old[joined[-1].old_end : hunk.old_start]).strip():
            joined[-1] = joined[-1]._replace(old_end=hunk.old_end, new_end=hunk.new_end)
        else:
            joined.append(hunk)
    return joined


def _changed_lines(old: str, new: str, exact: bool) -> Iterator[Segment]:
    """Yield the word-by-word diff of one hunk of changed lines.

    If little is kept, yield one deletion and one insertion instead. Unless `exact` is set, changes
    of wrapping are left unmarked.
    """
    before, after = (spaced_tokens(old), spaced_tokens(new)) if old and new else ([], [])
    changes = _without_islands(hunks([t for _, t in before], [t for _, t in after]), after)
    kept = len(after) - sum(hunk.new_end - hunk.new_start for hunk in changes)
    shorter = min(len(before), len(after))
    # Text that keeps under a third of the shorter version reads better as a whole replacement.
    if not shorter or (shorter > 3 and kept < shorter / 3):
        yield from (Segment("delete", old), Segment("insert", new))
        return
    # The last newline is a token too, so that all that differs lies before some equal token.
    before.append((old[len(old.rstrip()) : -1], "\n"))
    after.append((new[len(new.rstrip()) : -1], "\n"))
    hunk_at = {hunk.new_start: hunk for hunk in changes}
    i = j = 0
    while j < len(after):
        _, i_end, _, j_end = hunk_at.get(j, (i, i, j, j))
        was = "".join(map("".join, before[i:i_end])) + before[i_end][0]
        now = "".join(map("".join, after[j:j_end])) + after[j_end][0]
        # An indent always counts.
        is_indent = not (i or j) and bool(before[0][0] or after[0][0])
        if was == now:
            yield Segment("equal", now)
        else:
            yield from _replaced(was, now, exact or is_indent)
        yield Segment("equal", after[j_end][1])
        i, j = i_end + 1, j_end + 1


def _without_islands(changes: list[Hunk], new: list[_Token]) -> list[Hunk]:
    """Return a word diff's `changes`, joining two hunks that only one or two tokens separate.

    The unchanged tokens between them, such as a lone "the", must be fewer than those of either
    hunk, and on one line. `new` holds the tokens of the new text.
    """
    joined: list[Hunk] = []
    for hunk in changes:
        island = new[joined[-1].new_end : hunk.new_start] if joined else []
        if (
            0 < len(island) <= 2
            and len(island) < min(_size(joined[-1]), _size(hunk))
            and not any("\n" in space for space, _ in island)
        ):
            joined[-1] = joined[-1]._replace(old_end=hunk.old_end, new_end=hunk.new_end)
        else:
            joined.append(hunk)
    return joined


def _size(hunk: Hunk) -> int:
    """Return the length of the longer of a hunk's two ranges."""
    return max(hunk.old_end - hunk.old_start, hunk.new_end - hunk.new_start)


def _replaced(old: str, new: str, exact: bool) -> Iterator[Segment]:
    """Yield the deleted, inserted and equal segments for one changed spot in a word diff.

    `old` and `new` are that spot's two texts. White space at either end is marked as equal if it is
    the same or, unless `exact` is set, differs only in wrapping.
    """

    def alike(first: str, second: str) -> bool:
        """Return whether a word diff treats two strings of white space as the same.

        It does if they are equal or, unless the diff is `exact`, differ only in how a line is
        wrapped.
        """
        wraps = not exact and _WRAPPING.fullmatch(first) and _WRAPPING.fullmatch(second)
        return first == second or bool(wraps)

    (old_lead, old_words, old_trail), (lead, new_words, trail) = _edges(old), _edges(new)
    keeps_lead, keeps_trail = alike(old_lead, lead), alike(old_trail, trail)
    if not (old_words and new_words):
        if not exact and {old, new} - {old_words, new_words} == {" "} and (old_words or new_words):
            # A sign took the place of a space, as in a task's box, or the other way round.
            yield from (
                Segment("delete", old_words),
                Segment("insert" if new_words else "equal", new),
            )
            return
        if not exact and new_words and keeps_lead and keeps_trail and lead:
            yield from (
                Segment("equal", lead),
                Segment("insert", new_words),
                Segment("equal", trail),
            )
            return
        # One side is only white space, which can stand for one end of the other but not for both.
        keeps_trail = keeps_trail and (old_trail == trail or old_lead != lead)
        keeps_lead = keeps_lead and not keeps_trail
    if keeps_lead:
        yield Segment("equal", lead)
        old, new = old.removeprefix(old_lead), new.removeprefix(lead)
    if keeps_trail:
        old, new = old.removesuffix(old_trail), new.removesuffix(trail)
    yield from (
        Segment("delete", old),
        Segment("insert", new),
        Segment("equal", trail if keeps_trail else ""),
    )


def _edges(text: str) -> tuple[str, str, str]:
    """Split `text` into its leading white space, its content and its trailing white space.

    A blank text is returned as both the leading and the trailing white space.
    """
    return text[: len(text) - len(text.lstrip())], text.strip(), text[len(text.rstrip()) :]
