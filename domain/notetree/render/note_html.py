"""A note's body as HTML, with what changed in it marked.

Only the tags that are named here are written, and all else is escaped. So a note's own HTML shows
as source, a link leads nowhere, and an image is a label: nothing can run or load. Words that
Markdown would not show, such as a link's target, are written small, so nothing can hide either.
"""

import re
from bisect import bisect_right
from collections import deque
from dataclasses import dataclass
from html import escape
from itertools import islice
from typing import Any, NamedTuple

from notetree.diff.encoded import without_encoded_data
from notetree.diff.words import diff_words
from notetree.markdown.events import CLOSE, OPEN, Event, display_events, to_bytes, to_text
from notetree.merge.envelope import without_envelope
from notetree.records.frontmatter import body_of
from notetree.text.lines import printable

_INLINE = {"Emphasis": "em", "Strong": "strong", "Strikethrough": "s", "TableCell": "td"}
_BLOCKS = {
    "Paragraph": "p",
    "BlockQuote": "blockquote",
    "CodeBlock": "pre",
    "HtmlBlock": "pre",
    "Item": "li",
    "FootnoteDefinition": "aside",
    "TableHead": "tr",
    "TableRow": "tr",
}
_MARKED = ("Paragraph", "Heading", "CodeBlock", "HtmlBlock", "Item", "TableHead", "TableRow")
_SOURCE_LEAVES = ("Code", "InlineMath", "DisplayMath", "InlineHtml")
# What stands around removed lines, by the block that they were in.
_AROUND_REMOVED = {
    "List": '<li class="removed">{}</li>',
    "Table": '<tr class="removed"><td colspan="99">{}</td></tr>',
}
_AROUND_UNRENDERED = {"List": ("<li>", "</li>"), "TableRow": ("<td>", "</td>")}
_LIST_NUMBER = re.compile(r"(?<!\S)\d+[.)](?!\S)")
_CALLOUT = re.compile(rb"> *\[![\w-]+\]")
# The page's own headings stand above the note's.
_HEADING_SHIFT = 2
_FREE_EVENTS = 10_000


class _Deletion(NamedTuple):
    offset: int
    text: str
    is_whole_lines: bool


@dataclass(slots=True)
class _Open:
    name: str
    closing: str
    start: int
    # Where its own text ends, before any block inside it.
    end: int
    # The position of its opening tag in the output.
    position: int
    has_deletion: bool = False


class RenderedNote(NamedTuple):
    html: str
    # The id of the first change under each heading.
    anchors: list[str]


def rendered_note(old: str, new: str, id_prefix: str) -> RenderedNote | None:
    """The body of `new`. If `old` has none, nothing is marked.

    None if it has far more markup than text, as when a wide table's rows leave out their cells.
    """
    was, now = without_encoded_data(*(body_of(without_envelope(text)) for text in (old, new)))
    most = _FREE_EVENTS + len(now) // 2
    if len(events := [*islice(display_events(to_bytes(now)), most)]) == most:
        return None
    writer = _Writer(was if was.strip() else now, now, escape(id_prefix))
    return RenderedNote(writer.html(events), writer.anchors)


class _Writer:
    def __init__(self, old: str, new: str, id_prefix: str) -> None:
        self._source, self._id_prefix = to_bytes(new), id_prefix
        self.anchors: list[str] = []
        self._has_anchor = False
        self._out: list[str] = []
        # How much of the source is accounted for.
        self._done = 0
        self._open: list[_Open] = []
        self._insertions: list[range] = []
        self._deletions = deque[_Deletion]()
        offset = 0
        for operation, text in diff_words(old, new):
            if operation == "delete" and text.strip():
                self._deletions.append(_Deletion(offset, text, self._are_lines(offset, text)))
            elif operation != "delete":
                start, offset = offset, offset + len(to_bytes(text))
                self._insertions += [range(start, offset)] * (operation == "insert")

    def html(self, events: list[Event]) -> str:
        for action, name, start, end, value in events:
            self._write_unrendered(end if action == CLOSE else start)
            if action == OPEN:
                self._start(name, start, end, value)
            elif action == CLOSE:
                self._close(end)
            else:
                self._leaf(name, start, end, value)
                self._done = end
        self._write_unrendered(len(self._source))
        self._write_removed_blocks(len(self._source))
        return "".join(self._out)

    def _are_lines(self, offset: int, text: str) -> bool:
        before, after = self._source[max(offset - 1, 0) : offset], self._source[offset : offset + 1]
        return (before in b"\n" and text.endswith("\n")) or (after in b"\n" and text[0] == "\n")

    def _start(self, name: str, start: int, end: int, value: Any) -> None:
        if name in _BLOCKS or name in ("Heading", "List", "Table"):
            self._start_block(start)
        self._has_anchor &= name != "Heading"
        opening, closing = self._tags(name, start, value)
        self._open.append(_Open(name, closing, start, end, len(self._out)))
        self._out.append(opening)

    def _start_block(self, start: int) -> None:
        if self._open:
            self._open[-1].end = min(self._open[-1].end, start)
        self._write_removed_blocks(start)

    def _tags(self, name: str, start: int, value: Any) -> tuple[str, str]:
        if name == "Heading":
            tag = f"h{min(value + _HEADING_SHIFT, 6)}"
            return f'<{tag} dir="auto" data-level="{value}">', f"</{tag}>"
        if name == "List":
            return ("<ul>", "</ul>") if value is None else (f'<ol start="{value:d}">', "</ol>")
        if name == "Table":
            return '<div class="wide" tabindex="0"><table>', "</table></div>"
        if name in ("Link", "Image"):
            return f'<span class="{name.lower()}">', "</span>"
        if name == "TableCell" and self._open[-1].name == "TableHead":
            return "<th>", "</th>"
        if name == "BlockQuote" and _CALLOUT.match(self._source, start):
            return '<blockquote class="callout">', "</blockquote>"
        if name in _INLINE:
            return f"<{_INLINE[name]}>", f"</{_INLINE[name]}>"
        return f'<{_BLOCKS[name]} dir="auto">', f"</{_BLOCKS[name]}>"

    def _close(self, end: int) -> None:
        block = self._open[-1]
        if block.name == "TableCell" or (block.name in _MARKED and block.closing != "</tr>"):
            self._write_deleted_words(end - 1)
        self._out.append(self._open.pop().closing)
        if block.name in _MARKED and (mark := self._mark(block)):
            opening = self._out[block.position]
            self._out[block.position] = opening.replace(" ", f' class="{mark}"{self._anchor()} ', 1)

    def _anchor(self) -> str:
        if self._has_anchor:
            return ""
        self._has_anchor = True
        self.anchors.append(f"{self._id_prefix}-{len(self.anchors) + 1}")
        return f' id="{self.anchors[-1]}"'

    def _mark(self, block: _Open) -> str:
        own = self._source[block.start : block.end].rstrip()
        inserted = self._inserted(block.start, block.start + len(own))
        if own and sum(map(len, inserted)) == len(own) and not block.has_deletion:
            return "added"
        return "changed" if inserted or block.has_deletion else ""

    def _leaf(self, name: str, start: int, end: int, value: Any) -> None:
        if name == "Rule":
            self._start_block(start)
            self._out.append('<hr class="added">' if self._inserted(start, end - 1) else "<hr>")
        elif name == "TaskListMarker":
            while self._deletions and start < self._deletions[0].offset < end:
                self._deletions.popleft()
                self._note_deletion()
            self._out.append("☑ " if self._source[start + 1 : end - 1].strip() else "☐ ")
        elif name.endswith("Break") or (name == "InlineHtml" and re.fullmatch("<br ?/?>", value)):
            self._out.append("<br>")
        else:
            tag = "code" if name in _SOURCE_LEAVES else "sup" * (name == "FootnoteReference")
            self._out.append(f"<{tag}>" if tag else "")
            self._write_words(value, start, end)
            self._out.append(f"</{tag}>" if tag else "")

    def _write_unrendered(self, until: int) -> None:
        """The source between two leaves, if it is more than syntax."""
        start, self._done = self._done, max(self._done, until)
        source = to_text(self._source[start:until])
        parent = self._open[-1].name if self._open else ""
        words = _LIST_NUMBER.sub("", source) if parent in ("List", "Item") else source
        if any(map(str.isalnum, words)):
            before, after = _AROUND_UNRENDERED.get(parent, ("", ""))
            self._out.append(f'{before}<small class="source">')
            self._write_words(source.strip().lstrip("![]`~"), start, until)
            self._out.append(f"</small>{after}")

    def _write_words(self, text: str, start: int, end: int) -> None:
        """An entity, say, is not written as it reads, and is marked whole or not at all."""
        if (found := self._source.find(to_bytes(text), start, end)) < 0:
            self._write_deleted(start)
            self._write(text, is_inserted=bool(self._inserted(start, end)))
            return
        start, end = found, found + len(to_bytes(text))
        while start < end:
            self._write_deleted(start)
            stop = min(self._deletions[0].offset, end) if self._deletions else end
            for run in self._inserted(start, stop):
                self._write(to_text(self._source[start : run.start]), is_inserted=False)
                self._write(to_text(self._source[run.start : run.stop]), is_inserted=True)
                start = run.stop
            self._write(to_text(self._source[start:stop]), is_inserted=False)
            start = stop
        # What follows a line end is in the next block.
        self._write_deleted_words(end - text.endswith("\n"))

    def _write(self, text: str, *, is_inserted: bool) -> None:
        self._out.append(f"<ins>{_text(text)}</ins>" if is_inserted else _text(text))

    def _inserted(self, start: int, end: int) -> list[range]:
        """The parts of that stretch which are new."""
        runs, found = self._insertions, list[range]()
        position = bisect_right(runs, start, key=lambda run: run.stop)
        while position < len(runs) and runs[position].start < end and start < end:
            found.append(range(max(runs[position].start, start), min(runs[position].stop, end)))
            position += 1
        return found

    def _write_deleted(self, until: int) -> None:
        while self._deletions and self._deletions[0].offset <= until:
            self._write_deletion()

    def _write_deleted_words(self, until: int) -> None:
        """Whole lines wait for the next block."""
        waiting = self._deletions
        while waiting and waiting[0].offset <= until and not waiting[0].is_whole_lines:
            self._write_deletion()

    def _write_deletion(self) -> None:
        self._out.append(f"<del>{_text(self._deletions.popleft().text)}</del>")
        self._note_deletion()

    def _note_deletion(self) -> None:
        for block in reversed(self._open):
            if block.name in _MARKED:
                block.has_deletion = True
                return

    def _write_removed_blocks(self, until: int) -> None:
        """Words that were deleted from the start of a block are left for that block."""
        parent, waiting = self._open[-1].name if self._open else "", self._deletions
        while waiting and waiting[0].offset <= until:
            offset, text, is_whole_lines = waiting[0]
            if (
                until < len(self._source)
                and not is_whole_lines
                and b"\n" not in self._source[offset:until]
            ):
                return
            waiting.popleft()
            around = _AROUND_REMOVED.get(parent, '<div class="removed">{}</div>')
            lines = _text(text.strip("\n"))
            self._out.append(around.format(f"<del{self._anchor()}>{lines}</del>"))


def _text(text: str) -> str:
    return escape("\n".join(map(printable, text.split("\n"))))
