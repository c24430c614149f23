"""Pick the lines to display for a text change: the changed lines, and a little context."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from notetree.diff.encoded import CHANGED, without_encoded_data
from notetree.diff.model import Act, BlockChange, Change
from notetree.diff.words import Operation, Segment, diff_words
from notetree.tree.node import HeadingPath

# Notes often keep a paragraph on one line, so context is limited within lines too.
_CONTEXT_CHARACTERS = 70


class Span(NamedTuple):
    """A piece of a displayed diff line, with its style, such as "equal", "insert" or "delete".

    The style "moved" is for a block that moved here, and "left" for one that moved away. A "remark"
    is notetree's own comment on such a move.
    """

    style: Operation | Literal["moved", "left", "remark"]
    text: str


Line = list[Span]


@dataclass(slots=True)
class _Line:
    """One line of a diff, with flags that decide whether a shortened display shows it."""

    spans: Line = field(default_factory=list)
    is_changed: bool = False
    # Whether the line is shown even if it is far from any change, as a table's header is.
    is_context: bool = False


def marked_words(old: str | None, new: str | None, *, exact: bool = False) -> list[Segment]:
    """Return the word diff of `old` and `new`, with encoded data such as base64 shown as a label.

    None counts as empty text. Line breaks that only moved are marked as changes if `exact` is set,
    or if nothing else changed.
    """
    return diff_words(*without_encoded_data(old or "", new or ""), exact=exact)


def is_data_change(segments: list[Segment]) -> bool:
    """Return whether the only change in a word diff is to encoded data, such as a base64 image.

    `segments` must already have such data shortened to an `⟨encoded…⟩` placeholder.
    """
    changed = {segment for segment in segments if segment.operation != "equal"}
    return changed == {("insert", CHANGED)} and any("⟨encoded" in text for _, text in segments)


def text_excerpt(segments: Iterable[Segment]) -> list[Line | None]:
    """Return the lines to display for a word diff: each changed line and its non-blank neighbours.

    None in the result marks a place where lines are left out.
    """
    return _excerpt(_lines(segments))


def block_excerpt(change: Change, marked: list[list[Segment]]) -> list[Line | None]:
    """Return the lines to display for a section's `change`: its changed blocks, with some context.

    `marked` has the word diff of each block in `change.blocks`. None marks omitted lines.
    """
    texts = change.new_text.split("\n") if change.new_text else []
    old_texts = (change.old_text or "").split("\n")
    context = {number for block in change.blocks for number in block.context}

    def unchanged(start: int, end: int) -> Iterator[_Line]:
        """Yield, marked as unchanged, the lines `[start:end]` of a section's text after a diff."""
        for number, text in enumerate(texts[start:end], start):
            yield _Line([Span("equal", text)] if text else [], is_context=number in context)

    lines: list[_Line] = []
    done = 0
    for block, segments in zip(change.blocks, marked, strict=True):
        lines += unchanged(done, block.lines.start)
        lines += _block_lines(block, segments, change.heading_path)
        # The blank line after a block that left went with it.
        if not block.lines and old_texts[block.old_lines.stop : block.old_lines.stop + 1] == [""]:
            lines.append(_Line())
        done = max(done, block.lines.stop)
    return _excerpt([*lines, *unchanged(done, len(texts))])


def block_words(block: BlockChange) -> list[Segment]:
    """Return the word diff of a changed `block`. A block that only moved shows as unchanged."""
    if block.moved_to is not None:
        return marked_words(block.old_text, block.old_text, exact=True)
    # What a move does to a block's indent and number is no change of its text.
    is_only_moved = {*block.acts} <= {Act.MOVED, Act.REORDERED, Act.INDENTED, Act.OUTDENTED}
    old = block.new_text if is_only_moved else block.old_text
    return marked_words(old, block.new_text, exact=block.is_exact or is_only_moved)


def acts_phrase(block: BlockChange, home: HeadingPath) -> str:
    """Return a phrase for what happened to `block`, such as "moved from Today, and ticked".

    `home` is the heading path of the section in which the phrase is shown.
    """
    first, *rest = ("changed" if act is Act.EDITED else act.value for act in block.acts)
    if block.moved_from is not None:
        first += f" from {_other_end(block.moved_from_note, block.moved_from, home)}"
    if block.moved_to is not None:
        first += f" to {_other_end(block.moved_to_note, block.moved_to, home)}"
    return f"{first}, and {' and '.join(rest)}" if rest else first


def _other_end(note: str | None, section: HeadingPath, home: HeadingPath) -> str:
    """Return a short name, such as `a.md > Food`, for the `section` that a block moved from or to.

    `note` is that section's note, or None for a move within one note. `home` is the section being
    shown. If both are in one note and have the same heading, the parent's heading is put in front.
    """
    names = section[-2:] if section[-1:] == home[-1:] and not note else section[-1:]
    name = " > ".join(filter(None, names))
    name = name[:_CONTEXT_CHARACTERS] + ("…" if len(name) > _CONTEXT_CHARACTERS else "")
    return " > ".join(filter(None, (note, name))) or "the top of the note"


def _block_lines(block: BlockChange, segments: list[Segment], home: HeadingPath) -> list[_Line]:
    """Return the display lines for one changed `block`, given its word diff `segments`.

    A moved block is styled as moved, and gets a remark on where it came from or went. `home` is the
    heading path of the section being shown.
    """
    lines = _lines(segments)
    if block.acts[0] in (Act.MOVED, Act.REORDERED, Act.INDENTED, Act.OUTDENTED):
        style: Literal["left", "moved"] = "moved" if block.moved_to is None else "left"
        for line in lines:
            line.spans = [Span(style, s.text) if s.style == "equal" else s for s in line.spans]
            line.is_context = True
        along = f", with {block.carried:,} under it" if block.carried else ""
        first = next((line for line in lines if line.spans), lines[0])
        first.spans.append(Span("remark", acts_phrase(block, home) + along))
        first.is_changed = True
    # A change deep in a long block is shown under its first line, such as the fence.
    lines[0].is_context = True
    return lines


def _lines(segments: Iterable[Segment]) -> list[_Line]:
    """Split the `segments` of a word diff into display lines.

    A changed line break is shown as ↵ or ¶, unless it comes or goes with a whole line of text.
    """
    lines = [_Line()]
    for operation, text in segments:
        for number, part in enumerate(text.split("\n")):
            line = lines[-1]
            if number and operation != "equal":
                if any(span.style != operation for span in line.spans) or not text.strip():
                    _append(line, operation, "↵" if line.spans else "¶")
                if operation == "insert" or text.strip() or line.spans == [("delete", "¶")]:
                    lines.append(line := _Line(is_context=line.spans[-1:] == [("insert", "↵")]))
            elif number:
                lines.append(line := _Line())
            _append(line, operation, part if operation == "equal" else _visible(part))
    return lines


def _append(line: _Line, operation: Operation, text: str) -> None:
    """Add `text`, unless empty, to a diff's `line`, and flag the line if `text` is not "equal"."""
    if text:
        line.spans.append(Span(operation, text))
        line.is_changed |= operation != "equal"


def _visible(text: str) -> str:
    """Return `text` unchanged, or if it is all white space, as visible symbols such as · and ⇥."""
    if text.strip():
        return text
    return "".join({" ": "·", "\t": "⇥"}.get(sign) or ascii(sign)[1:-1] for sign in text)


def _excerpt(lines: list[_Line]) -> list[Line | None]:
    """Select the changed `lines` and their context for display, and shorten long unchanged text.

    In the result, None stands for omitted text and an empty line for omitted blank lines.
    """
    changed = {k for k, line in enumerate(lines) if line.is_changed}
    shown: list[Line | None] = []
    has_gap = has_skipped = False
    for k, line in enumerate(lines):
        is_wanted = line.is_context or k - 1 in changed or k + 1 in changed
        has_text = any(span.text.strip() for span in line.spans)
        if k in changed or (has_text and is_wanted):
            if shown and has_gap:
                shown.append(None if has_skipped else [])
            shown.append(_shortened(line, is_before_change=k + 1 in changed))
            has_gap = has_skipped = False
        else:
            has_gap, has_skipped = True, has_skipped or has_text
    return shown


def _shortened(line: _Line, *, is_before_change: bool) -> Line:
    """Return the spans of a diff's `line`, with most of each long unchanged span replaced by "…".

    The text next to a change is kept. `is_before_change` says that the next line is changed, so
    that the end of this one matters.
    """
    shortened = []
    for k, (style, text) in enumerate(line.spans):
        if style == "equal" and len(text) > 3 * _CONTEXT_CHARACTERS:
            head = text[:_CONTEXT_CHARACTERS].rsplit(" ", 1)[0]
            tail = text[-_CONTEXT_CHARACTERS:].split(" ", 1)[-1]
            keeps_head = k > 0 or line.is_context or not (line.is_changed or is_before_change)
            keeps_tail = k < len(line.spans) - 1 or (is_before_change and not line.is_changed)
            text = (f"{head} " if keeps_head else "") + "…" + (f" {tail}" if keeps_tail else "")
        shortened.append(Span(style, text))
    return shortened


def one_line(segments: Iterable[Segment]) -> Line:
    """Return the word diff of a value as one display line, with changed line breaks shown as ↵."""
    return [
        Span(operation, text.replace("\n", " "))
        if operation == "equal"
        else Span(operation, "↵".join(map(_visible, text.split("\n"))))
        for operation, text in segments
    ]
