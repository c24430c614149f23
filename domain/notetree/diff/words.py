"""The word-by-word difference between two texts."""

from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from notetree.text.align import Hunk, hunks
from notetree.text.lines import split_lines
from notetree.text.words import spaced_tokens, words

Operation = Literal["equal", "delete", "insert"]
_Token = tuple[str, str]


class Segment(NamedTuple):
    operation: Operation
    text: str


def diff_words(old: str, new: str) -> list[Segment]:
    """Segments for reading. Those not deleted join to `new`.

    Re-wrapping shows only if nothing else does, and then as whole lines.
    """
    segments = _segments(old, new, _changed_lines)
    if all(segment.operation == "equal" for segment in segments):
        return _segments(old, new, _whole_lines)
    return segments


def count_words(segments: list[Segment]) -> tuple[int, int]:
    """The words deleted and inserted."""
    deleted, inserted = (
        sum(len(words(text)) for operation, text in segments if operation == wanted)
        for wanted in ("delete", "insert")
    )
    return deleted, inserted


def count_ticks(segments: list[Segment]) -> int:
    """The task boxes that were ticked or cleared."""
    return sum(
        before.operation == "equal" != box.operation
        and before.text.endswith(("- [", "* [", "+ [", ". ["))
        and len(box.text) == 1
        for before, box in pairwise(segments)
    )


def _segments(old: str, new: str, show: Callable[[str, str], Iterator[Segment]]) -> list[Segment]:
    old_lines, new_lines = split_lines(old), split_lines(new)
    segments: list[Segment] = []
    done = 0
    for hunk in _line_hunks(old_lines, new_lines):
        segments.append(Segment("equal", "".join(new_lines[done : hunk.new_start])))
        before = "".join(old_lines[hunk.old_start : hunk.old_end])
        after = "".join(new_lines[hunk.new_start : hunk.new_end])
        segments += show(before, after)
        done = hunk.new_end
    segments.append(Segment("equal", "".join(new_lines[done:])))
    runs = groupby((s for s in segments if s.text), key=lambda segment: segment.operation)
    return [Segment(operation, "".join(s.text for s in run)) for operation, run in runs]


def _line_hunks(old: list[str], new: list[str]) -> list[Hunk]:
    """Replacements with only blank lines between them are joined, as those lines match by luck."""
    joined: list[Hunk] = []
    for hunk in hunks([line.rstrip() for line in old], [line.rstrip() for line in new]):
        if joined and not "".join(old[joined[-1].old_end : hunk.old_start]).strip():
            joined[-1] = joined[-1]._replace(old_end=hunk.old_end, new_end=hunk.new_end)
        else:
            joined.append(hunk)
    return joined


def _whole_lines(old: str, new: str) -> Iterator[Segment]:
    yield Segment("delete", f"{old}\n" if old and new and old[-1] != "\n" else old)
    yield Segment("insert", new)


def _changed_lines(old: str, new: str) -> Iterator[Segment]:
    before, after = spaced_tokens(old), spaced_tokens(new)
    changes = _without_islands(hunks([t for _, t in before], [t for _, t in after]), after)
    kept = len(after) - sum(hunk.new_end - hunk.new_start for hunk in changes)
    shorter = min(len(before), len(after))
    # Text that keeps under a third of the shorter version reads better as a whole replacement.
    if not shorter or (shorter > 3 and kept < shorter / 3):
        yield from _whole_lines(old, new)
        return
    i = j = 0
    for hunk in (*changes, Hunk(len(before), len(before), len(after), len(after))):
        for k, (was, now) in enumerate(
            zip(before[i : hunk.old_start], after[j : hunk.new_start], strict=True)
        ):
            yield from _respaced(
                was, now, starts_line=not (i or j or k), shown=k > 0 or not (i or j)
            )
        yield from _replaced(
            before[hunk.old_start : hunk.old_end], after[hunk.new_start : hunk.new_end]
        )
        i, j = hunk.old_end, hunk.new_end
    yield Segment("equal", new[len(new.rstrip()) :])


def _without_islands(changes: list[Hunk], new: list[_Token]) -> list[Hunk]:
    """Join two changes across a word or two that is shorter than both, such as a lone "the"."""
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
    return max(hunk.old_end - hunk.old_start, hunk.new_end - hunk.new_start)


def _replaced(old: list[_Token], new: list[_Token]) -> Iterator[Segment]:
    deleted, inserted = ("".join(space + token for space, token in run) for run in (old, new))
    space = new[0][0] if new else ""
    yield Segment("equal", space)
    yield Segment("delete", deleted.lstrip() if new else deleted)
    yield Segment("insert", inserted[len(space) :])


def _respaced(old: _Token, new: _Token, *, starts_line: bool, shown: bool) -> Iterator[Segment]:
    """White space shows where it can carry meaning: an indent, a paragraph break, a split word."""
    (was, _), (now, token) = old, new
    indented = starts_line or ("\n" in was and "\n" in now)
    breaks_differ = (was.count("\n") > 1) != (now.count("\n") > 1)
    old_indent, new_indent = was.rpartition("\n")[2], now.rpartition("\n")[2]
    if shown and breaks_differ:
        yield Segment("delete", "\n" if was.count("\n") > 1 else "")
        yield Segment("insert" if now.count("\n") > 1 else "equal", now)
    elif shown and indented and old_indent != new_indent:
        yield Segment("equal", now.removesuffix(new_indent))
        yield from (Segment("delete", old_indent), Segment("insert", new_indent))
    elif shown and bool(was) != bool(now) and "\n" not in was + now:
        yield from (Segment("delete", was), Segment("insert", now))
    else:
        yield Segment("equal", now)
    yield Segment("equal", token)
