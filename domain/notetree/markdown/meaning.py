"""Decide whether two Markdown texts differ in content, or only in formatting.

A change is only formatting if both texts render alike and it is outside code, math and HTML.
Editors and site generators read more syntax than CommonMark, so a doubtful change is an edit.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from notetree.markdown.conventions import attribute_of
from notetree.markdown.events import CLOSE, OPEN, events, masked, repaired, to_bytes, to_text
from notetree.markdown.tree import cells
from notetree.text.lines import with_lf
from notetree.text.words import nfc, unwrapped, words

_LIST_NUMBER = re.compile(r"(?m)^[ \t>]*+\d+[.)](?=\s)")
# Lines whose start and end mean something to a tool, though CommonMark reads them as prose.
_OWN_LINE = re.compile(
    r"""(?x) [ \t>]*+ (?: (?:[-+*]|\d+[.)]) [ ]+ )?
    (?: \[!                                 # a callout's title
      | : | !!! | \?\?\? | === | \#\+       # containers, admonitions, tabs, definition lists
      | \{ | %% | \+\+\+ | --8< | \*\[      # templates, comments, includes, abbreviations
      | \|                                  # a table that is not quite one
      | </?[\w.-]++ (?:\s[^<>]*)? /?> \s*$  # a component's tag
      | (?:import|export) [ ] .* [=\'\"]    # MDX
      | [\w -]++:: | .*::\s                 # a field or a flashcard
      | .* [ ]\^[\w-]++ \s*$                # a block's id
      | \W*$                                # a separator
    )"""
)
_INDENTS_ITS_BODY = ("!!!", "???", "===")
# Code and math that the parser takes for prose, such as `\(x\)`, `\begin{…}`, `<% … %>`, `{{ … }}`
# and `<code>…`. Also wikilinks, odd checkboxes, and escapes such as `\#` that only an editor heeds.
_VERBATIM = re.compile(
    rb"""(?xs) \\\( .*? (?:\\\)|\n\n|\Z) | \\\[ .*? (?:\\\]|\n\n|\Z)
    | \\begin\{ .*? (?:\\end\{|\Z)
    | <% .*? (?:%>|\Z) | \{[{%] .*? (?:[%}]\}|\Z)
    | <(code|pre|textarea|script|style|math)\b .*? (?:</\1|\n\n|\Z)
    | \[\[ [^\[\]]*+ \]\] | \[ (?:\s\s++|[\t\n]) \]
    | \\[\#=~%^$!:{]"""
)
_RAW = ("Code", "InlineMath", "DisplayMath", "InlineHtml")
_CONTAINERS = ("List", "Item", "BlockQuote", "FootnoteDefinition", "Table")
# The offset given to a token that lies between blocks, such as the start of a list.
_BETWEEN = -1


class _Token(NamedTuple):
    """One unit of a text's meaning, such as a run of prose or a heading, at a byte offset.

    Two texts differ only in formatting if their tokens have equal names and values.
    """

    offset: int
    name: str
    value: Any = None


def same_meaning(one: str, other: str) -> bool:
    """Return whether two Markdown texts differ only in wrapping, spacing or choice of markers."""
    one, other = with_lf(one).strip("\n"), with_lf(other).strip("\n")
    return one == other or (
        same_words(one, other)
        and [token[1:] for token in _tokens(one)] == [token[1:] for token in _tokens(other)]
    )


def same_words(one: str, other: str) -> bool:
    """Return whether two texts have the same words in the same order, ignoring list numbers."""
    return words(nfc(_LIST_NUMBER.sub("", one))) == words(nfc(_LIST_NUMBER.sub("", other)))


def meaning_by_line(text: str) -> dict[int, list[object]]:
    """Map each line number of the Markdown `text`, from 0, to the tokens that start on that line.

    A token is a unit of meaning, such as some prose or a list item's start, without its formatting.
    So two blocks with equal tokens mean the same where they stand. Tokens do not record nesting.
    """
    ends = [*accumulate(len(line) + 1 for line in to_bytes(text).split(b"\n"))]
    found: dict[int, list[object]] = defaultdict(list)
    for token in _tokens(text):
        if token.offset != _BETWEEN:
            found[bisect_right(ends, token.offset)].append(token[1:])
    return found


def wraps_freely(one: str, other: str) -> bool:
    """Return whether two versions of a block can be compared with line breaks read as spaces.

    That is always so if neither has a line break, a tab or a double space. Otherwise return False
    if either has a hard break, a code or HTML block, or several paragraphs or items. Also return
    False if it wraps text in a language without spaces, such as Chinese, or if the two differ in
    inline code or math that has white space.
    """
    if not any(sign in text for text in (one, other) for sign in ("\n", "\t", "  ")):
        return True
    verbatim = []
    for text in (one, other):
        tokens = list(_tokens(text.lstrip(" \t")))
        names = [token.name for token in tokens]
        if names.count("Item") > 1 or {"Break", "¶", "CodeBlock", "HtmlBlock"} & {*names}:
            return False
        # In scripts without spaces, a line break is no space.
        if unwrapped(text) != unwrapped(text.replace("\n", " ")):
            return False
        verbatim.append([t.value for t in tokens if t.name == "Raw" and re.search(rb"\s", t.value)])
    return verbatim[0] == verbatim[1]


def _tokens(text: str) -> Iterator[_Token]:
    """Yield the tokens that make up the meaning of Markdown `text`, leaving out mere formatting.

    `text` must have LF line ends. Offsets are in bytes.
    """
    source = to_bytes(text + "\n")
    copy, math = masked(repaired(source))
    yield from _Reader(source).read(copy)
    spans = [(span.start, span.stop) for span in math]
    for start, end in spans + [found.span() for found in _VERBATIM.finditer(source[:-1])]:
        yield from (_Token(at, "Raw", line) for at, line in _lines(source, start, end))


def _lines(source: bytes, start: int, end: int) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and the bytes of each line in `source[start:end]`."""
    for line in source[start:end].splitlines(keepends=True):
        yield start, line
        start += len(line)


class _Reader:
    """Converts the Markdown parser's events into tokens of content that leave out formatting."""

    def __init__(self, source: bytes) -> None:
        self._source = source
        # How far the events have accounted for the source.
        self._reach = 0
        # The first number of each open list, and of the one closed last. None is for bullets.
        self._lists: list[int | None] = []
        self._closed_list: int | None = None
        self._last_item = 0
        self._previous = (OPEN, "")

    def read(self, copy: bytes) -> Iterator[_Token]:
        """Parse Markdown, and yield tokens that record its meaning but not its formatting.

        `copy` is the source text as prepared for the parser. Adjacent text and soft line breaks
        become one token, so that wrapping makes no difference.
        """
        prose: list[str] = []
        prose_start, in_code = 0, False
        for action, name, start, end, value in events(self._source, copy, extensions=True):
            if name == "SoftBreak" and (own_line := self._break_at(start)):
                name, value = "HardBreak", own_line
            if name == "SoftBreak" or (name == "Text" and not in_code):
                prose_start = prose_start if prose else start
                prose.append(value or "\n")
            elif prose:
                yield _Token(prose_start, "Text", nfc(unwrapped("".join(prose))))
                prose = []
            if action != CLOSE:
                yield from self._definitions_before(start)
            if not prose:
                yield from self._event(action, name, start, end, value)
            if action != OPEN and name not in _CONTAINERS:
                self._reach = max(self._reach, end)
            if name == "CodeBlock":
                in_code = action == OPEN
            self._previous = action, name
        yield from self._definitions_before(len(self._source))

    def _event(self, action: int, name: str, start: int, end: int, value: Any) -> Iterator[_Token]:
        """Yield the tokens for one Markdown parser event other than prose, such as a list's start.

        Tokens record meaning and leave out formatting, so that two texts can be compared. `action`
        says whether an element opens or closes, `name` is its type, `start` and `end` are its
        offsets, and `value` is its content or a detail such as a heading's level.
        """
        if name == "Paragraph":
            # Only a break between paragraphs counts, so that loose and tight lists are alike.
            if self._previous == (CLOSE, "Paragraph"):
                yield _Token(_BETWEEN, "¶")
        elif action == CLOSE:
            if name == "List":
                self._closed_list = self._lists.pop()
            yield _Token(_BETWEEN if name in _CONTAINERS else start, "End", name)
        elif name == "List":
            # Another kind of bullet starts another list, so a change to either bullet is an edit.
            if self._previous == (CLOSE, "List") and (value is None) == (self._closed_list is None):
                yield from (_Token(offset, "Split") for offset in (self._last_item, start))
            self._lists.append(value)
            yield _Token(_BETWEEN, name)
        elif name == "Item":
            self._last_item = start = self._source.find(self._source[start:end].strip()[:1], start)
            yield _Token(start, name, self._lists[-1])
        elif name in _RAW:
            yield _Token(start, "Raw", self._source[start:end])
        elif name == "HardBreak":
            # Our parser also breaks a line that ends in a tab, but CommonMark does not.
            is_standard = self._lines_at(start)[0].endswith(("  ", "\\"))
            yield _Token(start, "Break", (value, is_standard))
        elif name in ("TableHead", "TableRow"):
            yield _Token(start, name, self._row_at(start, is_header=name == "TableHead"))
        else:
            # The level of a section's own heading is ignored, as the diff reports it separately.
            is_own_heading = name == "Heading" and not self._previous[1]
            yield _Token(start, name, None if is_own_heading else value)

    def _row_at(self, offset: int, *, is_header: bool) -> object:
        """Return a fingerprint of the Markdown table row at `offset` that ignores its formatting.

        It has each cell's words, whether the row is indented, and, if `is_header`, whether the
        dashes below it have gaps. These count because our parser forgives surplus cells, indents
        and gaps, but others do not.
        """
        line, below = self._lines_at(offset)
        row = [cell.replace("*", "_").split() for cell in cells(line.strip(" \t>|"))]
        return (
            row,
            line.startswith(("    ", "\t")),
            is_header and bool(re.search(r"[-:]\s+[-:]", below)),
        )

    def _lines_at(self, offset: int) -> tuple[str, str]:
        """Return the line that contains the byte `offset`, and the line after it."""
        source, end = self._source, self._source.find(b"\n", offset)
        start, next_end = source.rfind(b"\n", 0, end) + 1, source.find(b"\n", end + 1)
        return to_text(source[start:end]), to_text(source[end + 1 : next_end])

    def _break_at(self, offset: int) -> str:
        """Return a newline if the line break at `offset` has meaning, or "" if it only wraps prose.

        It has meaning next to a line that must stand alone, such as a callout's title or a `key::
        value` line. After a MkDocs `!!!` line, the result also has the next line's indent.
        """
        above, below = self._lines_at(offset)
        if above.lstrip(" \t>").startswith(_INDENTS_ITS_BODY):
            return "\n" + below.removesuffix(below.lstrip(" \t>"))
        matters = any(_OWN_LINE.match(line) or attribute_of(line) for line in (above, below))
        return "\n" if matters else ""

    def _definitions_before(self, offset: int) -> Iterator[_Token]:
        """Yield a token for each line of link definitions (`[a]: url`) just before `offset`.

        The Markdown parser does not report definitions, so they are read from the source that it
        skipped between its last event and `offset`.
        """
        if self._source.find(b"]:", self._reach, offset) >= 0:
            for start, line in _lines(self._source, self._reach, offset):
                if line.strip():
                    yield _Token(start, "Definition", line.strip())
        self._reach = max(self._reach, offset)
