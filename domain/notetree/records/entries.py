"""Cut YAML or TOML into a tree of entries, each with its exact source text and comments.

    # Who is coming       `above`
    people: [             `head` is "people: ", and `body` starts at the bracket
      Ann,  # host        one of the `members`, with a comment as its own `tail`
    ]  # so far           `body` ends at the bracket, and `tail` is the rest

Values are as written: an alias is not expanded, and `<<` is a key like any other.
"""

import re
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from notetree.records.values import NULL, Scalar, Value, ValueSpan, plain_scalar

# What follows a value on its line, if that is no more than a comment.
_LINE_END = r"[ \t]*+(?:#[^\n]*+)?\n"


class Layout(Enum):
    """How the members of a YAML or TOML value are laid out in the source text."""

    SCALAR = auto()
    # A set in one scalar: `a, b`.
    COMMAS = auto()
    # Between brackets: `[a, b]`.
    FLOW = auto()
    # Between brackets, with a line for each.
    ROWS = auto()
    # On lines of their own, without brackets: `- a`, `key: a`, or the pairs of a TOML table.
    BLOCK = auto()


class Entry(NamedTuple):
    """One YAML or TOML key with its value, or one list member, with its exact source text.

    `head` is the key or the dash, `body` is the value's text, and `tail` is the rest of its last
    line. `members` are the nested entries. A list member's `key` is "".
    """

    key: str
    value: Value
    # The comment lines and blank lines above the entry.
    above: str
    # `key: ` or `- ` with its indent, or the whole line if the members start below it.
    head: str
    body: str
    tail: str
    layout: Layout = Layout.SCALAR
    members: tuple["Entry", ...] = ()
    # The indent of the members that start a line.
    column: int = 0
    # For a bracketed value: the text before the first member, between two members, and after the
    # last.
    opening: str = ""
    separator: str = ", "
    last_comma: str = ""
    closing: str = ""

    @property
    def text(self) -> str:
        """Return the source text of this YAML or TOML entry, without the comment lines above it."""
        return self.head + self.body + self.tail

    @property
    def is_table(self) -> bool:
        """Return whether this entry is a TOML `[table]` or `[[array]]`.

        Any `key = value` line that is put below such an entry becomes a part of it.
        """
        return self.layout is Layout.BLOCK and self.text.lstrip().startswith("[")


def cut_into_entries(
    source: str, span: ValueSpan, is_set: Callable[[str], bool] = lambda _: False
) -> Entry:
    """Return the YAML or TOML document `source` as a tree of entries, given its root `span`.

    A scalar under a key for which `is_set` is true, such as `tags: a, b`, is read as a list.
    """
    return _Cutter(source, is_set).on_lines(span, 0, len(source))


class _Cutter:
    """Cuts a YAML or TOML text into a tree of entries, given the offsets of its values.

    Each `Entry` is one field or list item with its exact source text.
    """

    def __init__(self, source: str, is_set: Callable[[str], bool]) -> None:
        self._source, self._is_set = source, is_set

    def on_lines(self, span: ValueSpan, start: int, end: int) -> Entry:
        """Return one YAML or TOML field or list member as an `Entry`, with its nested entries.

        An `Entry` holds a value together with the source text of each of its pieces. `span` has the
        offsets of the key and value, and `start` and `end` those of the whole lines that they
        occupy.
        """
        source = self._source
        # In `- name: Ann` the dash belongs to the outer entry. The inner one takes it for indent.
        margin = source[start : span.start] if "\n" not in source[start : span.start] else ""
        head_from = start + len(margin)
        if isinstance(span.empty, Scalar) or span.inside is not None:
            head = " " * len(margin) + source[head_from : span.value_start]
            return self._in_line(span, head)._replace(tail=source[span.end : end])
        first = span.members[0].start if span.members else end
        if span.value_start == span.start:
            # A document, or TOML's array of tables, has no head of its own.
            head_end = inner = start
        elif (line_end := source.find("\n", span.value_start, first) + 1) > 0:
            head_end = inner = line_end
        else:
            head_end, inner = first, start
        members = []
        limits = [self._line_start(member.start) for member in span.members]
        for member, line, limit in zip(span.members, limits, [*limits[1:], end], strict=False):
            own_end = self._own_end(member, limit)
            members.append(self.on_lines(member, line, own_end)._replace(above=source[inner:line]))
            inner = own_end
        head = " " * len(margin) + source[head_from:head_end] if head_end > start else ""
        body, tail = source[head_end:inner], source[inner:end]
        column = first - limits[0] if limits else 0
        value = _value_of(span, members)
        return Entry(span.key, value, "", head, body, tail, Layout.BLOCK, (*members,), column)

    def _own_end(self, span: ValueSpan, limit: int) -> int:
        """Return the offset at which the last line of the YAML or TOML entry at `span` ends.

        The search goes back from the offset `limit`, past blank lines and comments, which belong to
        the next entry. A comment that is indented deeper than this entry stays with it.
        """
        column, last = span.start - self._line_start(span.start), span
        while last.members and last.inside is None:
            last = last.members[-1]
        while (start := self._line_start(limit - 1)) >= last.end and start > span.start:
            line = self._source[start:limit]
            if line.strip() and not line[: column + 1].lstrip().startswith("#"):
                break
            limit = start
        return limit

    def _in_line(self, span: ValueSpan, head: str) -> Entry:
        """Return the YAML or TOML scalar, `[…]` or `{…}` at `span` as an `Entry`, with its members.

        An `Entry` holds a value together with the source text of each of its pieces. `head` is the
        text of its key or dash. Its `tail`, the rest of the line, is left empty.
        """
        source = self._source
        body = source[span.value_start : span.end]
        if span.inside is None:
            scalar = Entry(span.key, span.empty, "", head, body, "")
            return _as_list(scalar) if self._is_set(span.key) else scalar
        position = self._past_line_end(span.inside)
        starts = [*(member.start for member in span.members), span.end]
        if span.members and "\n" not in source[span.inside : starts[0]]:
            position = starts[0]
        opening, members = source[span.value_start : position], []
        column, separators, comma = None, [], ""
        for member, following in zip(span.members, starts[1:], strict=True):
            line = max(position, self._line_start(member.start))
            if column is None and source[line - 1] == "\n":
                column = member.start - line
            entry = self._in_line(member, source[member.start : member.value_start])
            after = source[member.end : following]
            comma = after[: after.index(",") + 1] if after.lstrip(" \t")[:1] == "," else ""
            tail_start = member.end + len(comma)
            tail_end = self._past_line_end(tail_start)
            tail = source[tail_start:tail_end]
            members.append(entry._replace(above=source[position:line], tail=tail))
            if following < span.end and "\n" not in after:
                separators.append(after)
            position = tail_end
        is_rows = opening.endswith("\n") and members and all(member.tail for member in members)
        return Entry(
            *(span.key, _value_of(span, members), "", head, body, ""),
            layout=Layout.ROWS if is_rows else Layout.FLOW,
            members=tuple(members),
            column=column or 0,
            opening=opening,
            separator=next(iter(separators), ", "),
            last_comma=comma,
            closing=source[position : span.end],
        )

    def _line_start(self, position: int) -> int:
        """Return the offset of the start of the line that contains `position`."""
        return self._source.rfind("\n", 0, position) + 1

    def _past_line_end(self, position: int) -> int:
        """Return the start of the next line if only a comment or spaces follow `position`.

        Otherwise return `position`.
        """
        found = re.compile(_LINE_END).match(self._source, position)
        return found.end() if found else position


def _value_of(span: ValueSpan, members: list[Entry]) -> Value:
    """Return the values of `members` as a list if `span` is a list's, and otherwise as a dict."""
    if isinstance(span.empty, list):
        return [member.value for member in members]
    return {member.key: member.value for member in members}


def _as_list(entry: Entry) -> Entry:
    """Return a frontmatter field that has a scalar value as a list, split at its commas.

    `tags: a, b` gets two members, and `tags:` gets none. `entry` is returned unchanged if the split
    is in doubt, as for `tags: a b` or a string with escapes.
    """
    if entry.value == NULL:
        return entry._replace(value=[])
    assert isinstance(entry.value, Scalar)
    text = entry.value.text
    quote = entry.body[0] if entry.body != text else ""
    # Some editors split `tags: a b` at the space and others do not, so it stays one value.
    is_unclear = entry.key.lower() in ("tags", "cssclasses") and " " in text and "," not in text
    if entry.body != quote + text + quote or entry.value.type in ("invalid", "alias") or is_unclear:
        return entry
    parts = [part.strip() for part in text.split(",") if part.strip()]
    members = tuple(Entry("", plain_scalar(part), "", "", part, "") for part in parts)
    return entry._replace(
        value=[member.value for member in members],
        layout=Layout.COMMAS,
        members=members,
        opening=quote,
        separator=found[0] if (found := re.search(", *", text)) else ", ",
        closing=quote,
    )


def headed(head: str, members: list[str]) -> list[str]:
    """Return [`head`, *`members`]: the texts that, concatenated, form a YAML list or mapping.

    A `head` such as `key:` has its own line. A `head` such as `- ` shares the first member's line.
    It then replaces that member's indent, and the result starts with "" instead.
    """
    if head.endswith("\n") or not head:
        return [head, *members]
    for position, text in enumerate(members):
        if indent := re.search(rf"(?m)^ {{{len(head)}}}(?=[^\s#])", text):
            first = text[: indent.start()] + head + text[indent.end() :]
            return ["", *members[:position], first, *members[position + 1 :]]
    return ["", *members]


def restyled(entry: Entry, model: Entry) -> list[Entry]:
    """Return the members of a YAML or TOML list or mapping, rewritten in the style of `model`.

    For example, if `entry` is `[a, b]`, they may become `- a` and `- b` at the model's indent. That
    cannot always be done correctly, so the caller must parse the result to check it.
    """
    if entry.layout is model.layout:
        shift = model.column - entry.column if model.layout is Layout.BLOCK else 0
        return [_shifted(member, shift) if shift else member for member in entry.members]
    members = []
    for member in entry.members:
        head, body = member.head.strip() + " " if member.key else "", member.body
        if model.layout is Layout.BLOCK:
            head = " " * model.column + (head or "- ")
        needs_quotes = model.layout is not Layout.BLOCK and re.search(r"[,\[\]{}]", body)
        if member.value == Scalar("str", body) and (needs_quotes or entry.opening in ("'", '"')):
            body = '"' + re.sub(r'["\\]', r"\\\g<0>", body) + '"'
        tail = (member.tail or "\n") if model.layout in (Layout.BLOCK, Layout.ROWS) else ""
        members.append(member._replace(head=head, body=body, tail=tail))
    return members


def _shifted(entry: Entry, by: int, starts_line: bool = True) -> Entry:
    """Return a copy of a YAML or TOML `entry` with its lines indented `by` more spaces.

    A negative `by` removes spaces. If `starts_line` is false, the entry begins in the middle of a
    line, and that line is left alone.
    """

    def shift(text: str, first_too: bool) -> str:
        """Indent each non-empty line of `text` by `by` more spaces, or fewer if that is negative.

        The first line is skipped unless `first_too`.
        """
        start = r"(?m)^" if first_too else r"(?<=\n)"
        return re.sub(rf"{start}(?=.) {{0,{max(-by, 0)}}}", " " * by, text)

    is_block = entry.layout is Layout.BLOCK
    return entry._replace(
        above=shift(entry.above, True),
        head=shift(entry.head, starts_line),
        body=shift(entry.body, entry.head.endswith("\n")),
        tail=shift(entry.tail, entry.body.endswith("\n")),
        members=tuple(_shifted(member, by, is_block) for member in entry.members),
        column=max(entry.column + by, 0),
        closing=shift(entry.closing, bool(entry.members and entry.members[-1].tail)),
    )
