"""Parse a note's body into blocks of styled text, for rendering as HTML.

The blocks are a flat list, and each knows the lists and quotes around it. So two versions can be
compared block by block, even where an item moved to another depth.
"""

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import islice
from typing import Any, NamedTuple

from notetree.errors import InputError
from notetree.markdown.events import CLOSE, OPEN, Event, display_events, to_bytes, to_text

UNTICKED, TICKED = "☐", "☑"

_CONTAINERS = ("List", "Item", "BlockQuote", "FootnoteDefinition")
_KINDS = {"Paragraph": "paragraph", "HtmlBlock": "HTML", "Table": "table", "Rule": "rule"}
_BLOCKS = (*_KINDS, "Heading", "CodeBlock")
_ROWS = ("TableHead", "TableRow")
# `> [!note]`
_CALLOUT = re.compile(rb"> *\[![\w-]+\]")
# The indent, quote markers and list markers at the start of a line, as in `> 1. - `.
_CONTAINER_MARKERS = re.compile(r"(?m)^(?:[ \t>]|(?:[-+*]|\d+[.)])(?!\S))++")
_DELIMITERS = "![]<>*_~`$"
# A body may have this many parser events, and one more for every two characters.
_FREE_EVENTS = 10_000
# Text that is nested more deeply would be squeezed off the screen.
_MOST_DEPTH = 40


class RunRole(Enum):
    """Whether a run of characters is visible text, or Markdown syntax that is normally hidden."""

    TEXT = auto()
    # Such as the stars around bold text. The style of that text shows that they are there.
    DELIMITER = auto()
    # Such as a backslash. Nothing shows that it is there, so it is drawn when it changes.
    SYNTAX = auto()


class Run(NamedTuple):
    """A piece of a block's text that has one style throughout, such as bold or code."""

    text: str
    # The parser's names for the styles, outermost first. "Source" marks text that Markdown would
    # hide.
    styles: tuple[str, ...] = ()
    role: RunRole = RunRole.TEXT


Cell = list[Run]


@dataclass(eq=False, slots=True)
class Container:
    """A list, list item, quote or footnote that encloses blocks. `name` says which of these."""

    name: str
    # The position of the first block in it.
    first: int
    # The number of an item, or of a list's first item. None for bullets.
    number: int | None = None
    is_callout: bool = False


@dataclass(eq=False, slots=True)
class DisplayBlock:
    """A paragraph, heading, table or other block to render, with its styled text in `runs`.

    `position` is its index among the note's blocks, and `level` is a heading's level or 0.
    """

    # In a reader's words: "paragraph", "heading", "code", "definition" and so on.
    kind: str
    position: int
    # The lists, items, quotes and footnotes around the block, outermost first.
    containers: tuple[Container, ...]
    level: int = 0
    runs: list[Run] = field(default_factory=list)
    # A table's rows, from its header on, and how each of its columns is aligned.
    rows: list[list[Cell]] = field(default_factory=list)
    alignments: tuple[str, ...] = ()

    def starts(self, container: Container) -> bool:
        """Return whether this is the first block inside `container`."""
        return container.first == self.position


def display_blocks(body: str) -> list[DisplayBlock]:
    """Parse a note's `body`, whose lines end in LF, into a flat list of blocks to render.

    Raise InputError if it is nested too deeply to draw, or has far more markup than text, as when a
    wide table's rows leave out their cells.
    """
    source, most = to_bytes(body), _FREE_EVENTS + len(body) // 2
    if len(events := [*islice(display_events(source), most)]) == most:
        raise InputError("the note has too much markup to be rendered")
    for k in range(1, len(events)):
        # In a loose list the parser reports a checkbox inside the paragraph. Move it before that.
        if events[k][1] == "TaskListMarker" and events[k - 1][1] == "Paragraph":
            events[k - 1], events[k] = events[k], events[k - 1]
    return _Reader(source).read(events)


def text_of_runs(runs: list[Run]) -> str:
    """Concatenate the text of `runs`, the styled pieces of a displayed block.

    Markdown syntax, such as the stars around bold text, is included.
    """
    return "".join([run.text for run in runs])


class _Reader:
    """Turns the Markdown parser's events into blocks of styled text, for display as HTML.

    Source that the parser does not report, such as a link's target, is kept too.
    """

    def __init__(self, source: bytes) -> None:
        self._source = source
        # How much of the source is accounted for.
        self._done = 0
        self._blocks: list[DisplayBlock] = []
        self._containers: list[Container] = []
        # The number of the next item in each open numbered list.
        self._numbers: dict[Container, int] = {}
        self._styles: tuple[str, ...] = ()
        # Where text goes: the runs of the open block or cell. None between blocks.
        self._runs: list[Run] | None = None
        self._is_verbatim = False
        # The column at which the open block's text began. None until it has.
        self._column: int | None = None
        # A footnote's label or a task's checkbox, which is held until the block that it precedes
        # starts.
        self._lead: list[Run] = []

    def read(self, events: list[Event]) -> list[DisplayBlock]:
        """Convert the Markdown parser's `events` to a list of blocks of styled text, for display.

        Raise InputError if lists, quotes and styles are nested too deeply.
        """
        for action, name, start, end, value in events:
            if name in _CONTAINERS or name in _BLOCKS:
                self._structure(action, name, start, end, value)
            elif name in _ROWS or name == "TableCell":
                self._table_part(action, name, start, end)
            elif name == "TaskListMarker":
                self._task_box(start, end)
            elif self._is_verbatim and self._runs is not None:
                self._runs.append(Run(value))
                self._done = end
            else:
                self._inline(action, name, start, end, value)
            if len(self._containers) + len(self._styles) > _MOST_DEPTH:
                raise InputError("the note is nested too deeply to be rendered")
        self._between_blocks(len(self._source))
        return self._blocks

    def _take(self, until: int) -> str:
        """Consume and return the source text from the current position up to the offset `until`."""
        start, self._done = self._done, max(self._done, until)
        return to_text(self._source[start:until])

    def _structure(self, action: int, name: str, start: int, end: int, value: Any) -> None:
        """Start or finish a block, list, item, quote or footnote of Markdown to be displayed.

        The arguments are one parser event: `action` is OPEN or CLOSE, `name` is the element's type,
        `start` and `end` are its offsets, and `value` is a detail such as a list's first number.
        """
        if action == CLOSE and name in _BLOCKS:
            self._close_block(name, end)
            return
        self._between_blocks(end if action == CLOSE else start)
        if action == CLOSE:
            self._keep_marker()
            self._containers.pop()
        elif name in _CONTAINERS:
            self._open_container(name, start, value)
        else:
            self._open_block(name, start, end, value)

    def _between_blocks(self, until: int) -> None:
        """End the current display block, and add a block for any link definitions that follow it.

        The Markdown parser does not report definitions (`[a]: url`), so they are read from the
        source, up to the offset `until`.
        """
        self._runs = self._column = None
        lines = _CONTAINER_MARKERS.sub("", self._take(until)).split("\n")
        if text := "\n".join(filter(None, lines)):
            self._add_block("definition").runs.append(Run(text, ("Source",)))

    def _add_block(self, kind: str, level: int = 0) -> DisplayBlock:
        """Append and return a new display block of `kind`, inside the lists and quotes now open.

        `level` is a heading's level. If a task's checkbox or a footnote's label has been read but
        not yet placed, the block starts with it.
        """
        containers = tuple(self._containers)
        if containers and containers[-1].name == "List":
            # The parser counts a definition after an empty item as the list's.
            containers = containers[:-1]
        block = DisplayBlock(kind, len(self._blocks), containers, level, self._lead)
        self._blocks.append(block)
        self._lead = []
        return block

    def _keep_marker(self) -> None:
        """Add an empty paragraph to the open list item, quote or footnote if it has no block yet.

        Otherwise its bullet, checkbox or label would not be displayed.
        """
        if self._lead or (self._containers and self._containers[-1].first == len(self._blocks)):
            self._add_block("paragraph")

    def _open_container(self, name: str, start: int, value: Any) -> None:
        """Start a list, item, quote or footnote at the offset `start`, to hold the next blocks.

        `name` says which it is, and `value` is an ordered list's first number. An item's number, a
        footnote's label and whether a quote is a callout are recorded for display.
        """
        parent = self._containers[-1] if self._containers else None
        if self._lead or (parent and parent.name == "Item"):
            self._keep_marker()
        container = Container(name, len(self._blocks))
        if name == "List" and value is not None:
            container.number = self._numbers[container] = value
        elif parent in self._numbers:
            container.number = self._numbers[parent]
            self._numbers[parent] += 1
        elif name == "BlockQuote":
            container.is_callout = bool(_CALLOUT.match(self._source, start))
        elif name == "FootnoteDefinition":
            label = self._take(self._source.find(b"]:", start) + 2)
            self._lead = [Run(label.strip(), ("Source",)), Run(" ")]
        self._containers.append(container)

    def _open_block(self, name: str, start: int, end: int, value: Any) -> None:
        """Start a display block for a paragraph, heading, code block, table, rule or HTML block.

        `name` says which it is, and `start` and `end` are its offsets in the Markdown. `value` is
        the parser's detail, such as a heading's level or a table's alignments.
        """
        if self._lead and name != "Paragraph":
            self._keep_marker()
        self._is_verbatim = name in ("CodeBlock", "HtmlBlock")
        if name == "Heading":
            self._runs = self._add_block("heading", value).runs
        elif name == "CodeBlock":
            is_fenced = self._source.startswith((b"```", b"~~~"), start) and value != "Indented"
            self._runs = self._add_block("code" if is_fenced else "indented code").runs
            if is_fenced and (language := self._take(self._source.find(b"\n", start)).lstrip("`~")):
                self._runs += [Run(language.strip(), ("Source",)), Run("\n")]
        elif name == "Table":
            self._add_block("table").alignments = tuple(alignment.lower() for alignment in value)
        elif name == "Rule":
            self._add_block("rule")
            self._take(end)
        else:
            self._runs = self._add_block(_KINDS[name]).runs

    def _close_block(self, name: str, end: int) -> None:
        """Finish the display block being built, a Markdown element of the type `name`.

        Any source up to the offset `end` that the parser did not report is appended to it first,
        without heading and quote markers. That is skipped for a verbatim block, such as code.
        """
        rest = self._take(end)
        if self._runs is not None and not self._is_verbatim:
            markers = " \t\n>#=-" if name == "Heading" else " \t\n>"
            self._add_unshown(rest.strip(markers))
        self._runs, self._column, self._is_verbatim = None, None, False

    def _table_part(self, action: int, name: str, start: int, end: int) -> None:
        """Start or finish a row or a cell of the Markdown table that is being read for display.

        `action` is OPEN or CLOSE, `name` is the element's type, and `start` and `end` are its
        offsets. Surplus cells, which Markdown drops, are appended to the row's last cell as source
        text.
        """
        rows, self._runs = self._blocks[-1].rows, None
        if action == OPEN:
            self._take(start)
            if name in _ROWS:
                rows.append([])
            else:
                self._runs, self._column = [], None
                rows[-1].append(self._runs)
        elif surplus := self._take(end).strip(" \t\n|"):
            # Markdown drops the cells that a row has beyond its header's.
            rows[-1][-1].append(Run(f" | {surplus}", ("Source",)))

    def _task_box(self, start: int, end: int) -> None:
        """Read a task's checkbox, between the offsets `start` and `end` of the Markdown.

        It is kept as ☐ or ☑, which the next display block will start with.
        """
        self._between_blocks(start)
        state = self._take(end).strip(" \t[]")
        box = [Run(TICKED if state else UNTICKED), Run(" ")]
        if state == "X":
            box.insert(1, Run(state, role=RunRole.DELIMITER))
        self._lead += box

    def _inline(self, action: int, name: str, start: int, end: int, value: Any) -> None:
        """Add inline Markdown to the current display block, or start or end a style like bold.

        The arguments are one parser event: `action` says whether a style opens or closes, or
        content follows. `name` is the element's type, `start` and `end` are its offsets, and
        `value` is its content.
        """
        if self._column is None:
            self._begin_text(start)
        self._add_unshown(self._take(end if action == CLOSE else start))
        if action == OPEN:
            self._styles += (name,)
        elif action == CLOSE:
            self._styles = self._styles[:-1]
        else:
            self._add_leaf(name, self._unindented(self._take(end)), value)

    def _begin_text(self, start: int) -> None:
        """Prepare to read a Markdown block's first text, which is at the offset `start`.

        Markers before it, such as `>` or `#`, are skipped, and its column is recorded, for removing
        the indent of later lines. A backslash just before `start` counts as text. If no display
        block is being built, a paragraph is started.
        """
        start -= self._source.endswith(b"\\", self._done, start)
        if self._runs is None:
            # The text of an item in a tight list is in no paragraph.
            self._between_blocks(start)
            self._runs = self._add_block("paragraph").runs
        self._add_unshown(self._take(start).strip(" \t\n>#|"))
        self._column = start - self._source.rfind(b"\n", 0, start) - 1

    def _unindented(self, text: str) -> str:
        """Return `text` without the indent and quote markers on each line after its first."""
        return re.sub(rf"\n[ \t>]{{0,{self._column}}}", "\n", text) if "\n" in text else text

    def _add(self, text: str, *styles: str, role: RunRole = RunRole.TEXT) -> None:
        """Append `text` to the display block or table cell that is being built, if there is one.

        It gets the styles now in effect, such as bold, and `styles`. `role` says whether it is
        visible text or normally hidden Markdown syntax.
        """
        if text and self._runs is not None:
            self._runs.append(Run(text, self._styles + styles, role))

    def _add_leaf(self, name: str, source: str, value: str) -> None:
        """Append one inline element, such as text, code or math, to the current display block.

        `name` is the element's type, `source` its Markdown and `value` its content. Delimiters such
        as backticks are appended too, marked as normally hidden.
        """
        if name.endswith("Break") or (name == "InlineHtml" and re.fullmatch("<br ?/?>", source)):
            self._add(source.removesuffix("\n"), role=RunRole.SYNTAX)
            self._add("\n")
        elif name == "Text":
            self._add(value)
        elif name == "InlineHtml":
            self._add(source, name)
        else:
            before, text, after = source.partition(value) if value.strip() else ("", "", "")
            if not text:
                before, text, after = "", source, ""
            self._add(before, name, role=RunRole.DELIMITER)
            self._add(text, name)
            self._add(after, name, role=RunRole.DELIMITER)

    def _add_unshown(self, source: str) -> None:
        """Append to the current display block `source`, Markdown that a renderer would not show.

        Mere syntax, such as the stars around bold text, is marked as hidden. Anything more, such as
        a link's target, is shown in small type.
        """
        if not source:
            return
        if self._source.endswith(b"\n", 0, self._done - len(to_bytes(source))):
            source = self._unindented(f"\n{source}")[1:]
        source = self._unindented(source)
        if not source.strip(_DELIMITERS):
            self._add(source, role=RunRole.DELIMITER)
        elif not source.strip(_DELIMITERS + "\\ \t\n"):
            self._add(source, role=RunRole.SYNTAX)
        else:
            text = source.lstrip("![]")
            self._add(source.removesuffix(text), role=RunRole.DELIMITER)
            self._add(text, "Source")
