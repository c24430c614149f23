"""The lines that show a change of text: what changed, and enough around it to tell where."""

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
    """A piece of a line. A "remark" is ours, not the note's: it tells where a block went."""

    style: Operation | Literal["moved", "left", "remark"]
    text: str


Line = list[Span]


@dataclass(slots=True)
class _Line:
    spans: Line = field(default_factory=list)
    is_changed: bool = False
    # It is shown even if it is far from any change, as a table's header is.
    is_context: bool = False


def marked_words(old: str | None, new: str | None, *, exact: bool = False) -> list[Segment]:
    """As `diff_words`, with a few words in place of any encoded data."""
    return diff_words(*without_encoded_data(old or "", new or ""), exact=exact)


def is_data_change(segments: list[Segment]) -> bool:
    """Whether all that `marked_words` found is other encoded data."""
    changed = {segment for segment in segments if segment.operation != "equal"}
    return changed == {("insert", CHANGED)} and any("⟨encoded" in text for _, text in segments)


def text_excerpt(segments: Iterable[Segment]) -> list[Line | None]:
    """Each changed line with its neighbours in the paragraph. None stands for lines left out."""
    return _excerpt(_lines(segments))


def block_excerpt(change: Change, marked: list[list[Segment]]) -> list[Line | None]:
    """The same for a section, block by block. `marked` has the words of each changed block."""
    texts = change.new_text.split("\n") if change.new_text else []
    old_texts = (change.old_text or "").split("\n")
    context = {number for block in change.blocks for number in block.context}

    def unchanged(start: int, end: int) -> Iterator[_Line]:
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
    if block.moved_to is not None:
        return marked_words(block.old_text, block.old_text, exact=True)
    # What a move does to a block's indent and number is no change of its text.
    is_only_moved = {*block.acts} <= {Act.MOVED, Act.REORDERED, Act.INDENTED, Act.OUTDENTED}
    old = block.new_text if is_only_moved else block.old_text
    return marked_words(old, block.new_text, exact=block.is_exact or is_only_moved)


def acts_phrase(block: BlockChange, home: HeadingPath) -> str:
    """Return what was done to a block in the section `home`: "moved from Today, and ticked"."""
    first, *rest = ("changed" if act is Act.EDITED else act.value for act in block.acts)
    if block.moved_from is not None:
        first += f" from {_other_end(block.moved_from_note, block.moved_from, home)}"
    if block.moved_to is not None:
        first += f" to {_other_end(block.moved_to_note, block.moved_to, home)}"
    return f"{first}, and {' and '.join(rest)}" if rest else first


def _other_end(note: str | None, section: HeadingPath, home: HeadingPath) -> str:
    """Return the name of the place that a block came from or went to."""
    names = section[-2:] if section[-1:] == home[-1:] and not note else section[-1:]
    name = " > ".join(filter(None, names))
    name = name[:_CONTEXT_CHARACTERS] + ("…" if len(name) > _CONTEXT_CHARACTERS else "")
    return " > ".join(filter(None, (note, name))) or "the top of the note"


def _block_lines(block: BlockChange, segments: list[Segment], home: HeadingPath) -> list[_Line]:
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
    """A changed line break is marked, unless it comes or goes with a whole line of text."""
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
    if text:
        line.spans.append(Span(operation, text))
        line.is_changed |= operation != "equal"


def _visible(text: str) -> str:
    """White space that changed by itself."""
    if text.strip():
        return text
    return "".join({" ": "·", "\t": "⇥"}.get(sign) or ascii(sign)[1:-1] for sign in text)


def _excerpt(lines: list[_Line]) -> list[Line | None]:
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
    """A value, whose line breaks show only where they changed."""
    return [
        Span(operation, text.replace("\n", " "))
        if operation == "equal"
        else Span(operation, "↵".join(map(_visible, text.split("\n"))))
        for operation, text in segments
    ]
