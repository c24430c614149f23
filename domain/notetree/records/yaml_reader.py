"""Read YAML from PyYAML's events, so that limits on depth and aliases apply before expansion."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, NamedTuple, get_args

import yaml

from notetree.errors import LimitError, NotetreeError
from notetree.limits import MAX_YAML_DEPTH, MAX_YAML_EXPANSION
from notetree.records.values import (
    NULL,
    Scalar,
    ScalarType,
    Value,
    ValueSpan,
    is_spelled_as,
    plain_scalar,
    spelled,
)

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_COMMENT = re.compile(r"(?<!\S)#.*")
# A line up to the last dash that opens a list member, as in `  - -`.
_DASHES = re.compile(r"[ :?-]*-")
_STANDARD_TAG = "tag:yaml.org,2002:"
_COLLECTION_TAGS = (None, "!", *(_STANDARD_TAG + n for n in ("seq", "map", "set", "omap", "pairs")))

# PyYAML follows YAML 1.1, in which three more characters end a line and `\ud83d` is no escape.
# They are hidden behind private-use characters while it reads.
_STAND_INS = {0x85: 0x10FFF0, 0x2028: 0x10FFF1, 0x2029: 0x10FFF2}
_BACKSLASH = "\U0010fff3"
_ORIGINALS = {hidden: shown for shown, hidden in _STAND_INS.items()} | {ord(_BACKSLASH): ord("\\")}


class InvalidYamlError(Exception):
    """Raised for invalid YAML. The message quotes none of the text, and `line` counts from 0."""

    def __init__(self, problem: str, line: int) -> None:
        super().__init__(problem)
        self.line = line


class TopKey(NamedTuple):
    """A top-level key of a YAML document, with its value and its line number, counted from 0."""

    key: str
    value: Value
    line: int


def read_mapping(source: str) -> tuple[list[TopKey], dict[str, Value]]:
    """Parse a YAML mapping. Return its top-level keys as written, and its values as a dict.

    In the dict, `<<` merge keys are expanded. Raise InvalidYamlError for anything but a mapping.
    """
    entries, value, line = _read(source)
    if not isinstance(value, dict):
        raise InvalidYamlError("YAML that is not a mapping of fields", line)
    return entries, value


def read_value(source: str) -> Value:
    """Parse the YAML document `source` into a value of any shape, or raise InvalidYamlError."""
    return _read(source)[1]


def read_spans(source: str, offset: int = 0) -> ValueSpan:
    """Return a tree with the offsets of each key and value in the YAML `source`, plus `offset`.

    Aliases are not expanded, so they need no anchor. Raise InvalidYamlError for invalid YAML.
    """
    with _events(source) as events:
        pending = [root := _Locator(source, events).document()]
    while offset and pending:
        span = pending.pop()
        span.start, span.value_start, span.end = (
            at + offset for at in (span.start, span.value_start, span.end)
        )
        span.inside = None if span.inside is None else span.inside + offset
        pending += span.members
    return root


def _read(source: str) -> tuple[list[TopKey], Value, int]:
    """Parse YAML, and return its top-level keys, its value, and the line where that starts."""
    with _events(source) as events:
        return _Reader(events).document()


@contextmanager
def _events(source: str) -> Iterator[Iterator[Any]]:
    """Provide PyYAML's events for `source`, and convert its errors to ours inside the `with` block.

    Characters that YAML 1.1 reads differently from YAML 1.2 are hidden from PyYAML meanwhile.
    """
    hidden = re.sub(r"\\\\|\\(?=u[dD][89a-fA-F]\w\w)", _hide_escape, source.translate(_STAND_INS))
    try:
        events = yaml.parse(hidden, Loader=_LOADER)
        yield events if hidden == source else map(_unhidden, events)
    except yaml.MarkedYAMLError as error:
        # libyaml has a limit of its own, and may reach it while it looks ahead.
        if "nesting" in str(error.problem):
            raise _too_deep() from None
        mark = error.context_mark or error.problem_mark
        raise InvalidYamlError("invalid YAML", mark.line if mark else 0) from None
    except (yaml.YAMLError, UnicodeError):
        raise InvalidYamlError("a character that YAML forbids", 0) from None


class _Anchored(NamedTuple):
    """The value of a YAML `&anchor`, with its expanded size in characters and its nesting depth."""

    value: Value
    size: int
    height: int


class _Reader:
    """Builds a value from PyYAML's events, enforcing the limits on nesting and alias expansion."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, _Anchored] = {}
        self._top: list[TopKey] = []
        self._size = self._expansion = self._deepest = 0

    def document(self) -> tuple[list[TopKey], Value, int]:
        """Read the document. Return its top-level keys, its value, and the value's first line."""
        next(self._events)
        if isinstance(next(self._events), yaml.StreamEndEvent):
            return [], {}, 0
        first = next(self._events)
        value = self._value(first, 0)
        next(self._events)
        if not isinstance(following := next(self._events), yaml.StreamEndEvent):
            raise _invalid("a second YAML document", following)
        return self._top, value, first.start_mark.line

    def _value(self, event: Any, depth: int) -> Value:
        """Read and return the whole YAML value that starts with the parser's `event`.

        A value with an `&anchor` is remembered for later aliases. `depth` is its nesting level,
        which is limited.
        """
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        size, deepest = self._size, self._deepest
        self._deepest = _checked_depth(depth)
        value: Value
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
            self._size += len(value.text)
        elif event.tag not in _COLLECTION_TAGS:
            raise _invalid("an unknown tag", event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(member, depth + 1) for member in self._members()]
        else:
            value = self._mapping(depth)
        self._size += 1
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(value, self._size - size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Value:
        """Return the value of an `*alias`. Raise LimitError if aliases expand too far."""
        if event.anchor not in self._anchors:
            raise _invalid("an unknown alias", event)
        value, size, height = self._anchors[event.anchor]
        self._deepest = max(self._deepest, _checked_depth(depth + height))
        self._size += size
        self._expansion += size
        if self._expansion > MAX_YAML_EXPANSION:
            raise LimitError(
                f"the frontmatter's YAML aliases expand past the limit of {MAX_YAML_EXPANSION:,} "
                "characters; use fewer aliases"
            )
        return value

    def _mapping(self, depth: int) -> dict[str, Value]:
        """Read the rest of a YAML mapping, expanding `<<` keys and rejecting a repeated key."""
        written: dict[str, Value] = {}
        inherited: dict[str, Value] = {}
        for event in self._members():
            key = self._value(event, depth + 1)
            value = self._value(next(self._events), depth + 1)
            name = _key_name(key)
            if key == Scalar("merge", "<<"):
                sources = value if isinstance(value, list) else [value]
                for source in sources:
                    if not isinstance(source, dict):
                        raise _invalid("a merge key without a mapping", event)
                    inherited |= {k: v for k, v in source.items() if k not in inherited}
            elif name in written:
                raise _invalid("a doubled key", event)
            else:
                written[name] = value
            if not depth:
                self._top.append(TopKey(name, value, event.start_mark.line))
        return inherited | written

    def _members(self) -> Iterator[Any]:
        """Yield the YAML parser's first event for each item or key of the current list or mapping.

        The caller must consume the rest of that item before it asks for the next.
        """
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event


class _Locator:
    """Builds a tree with the offsets of a YAML text's keys and values, from PyYAML's events."""

    def __init__(self, source: str, events: Iterator[Any]) -> None:
        self._source, self._events = source, events
        self._lines = [0, *accumulate(len(line) + 1 for line in source.split("\n"))]

    def document(self) -> ValueSpan:
        """Read the whole document, and return the span of its root value."""
        next(self._events)
        if isinstance(next(self._events), yaml.StreamEndEvent):
            return ValueSpan("", 0, 0, 0, {})
        root = self._span(next(self._events), "", 0, 0, 0)
        # Read to the end, so that any error after the value is raised.
        if len(rest := list(self._events)) > 2:
            raise _invalid("a second YAML document", rest[1])
        return root

    def _span(self, event: Any, key: str, start: int, head_end: int, depth: int) -> ValueSpan:
        """Read the YAML value that starts with `event`, and return where it and its members are.

        `key` is its key in a mapping, or "". `start` and `head_end` are the offsets at which that
        key or its list dash begins and ends. `depth` is its nesting level, which is limited.
        """
        _checked_depth(depth)
        begin, end = self._offset(event.start_mark), self._offset(event.end_mark)
        if isinstance(event, yaml.AliasEvent):
            return ValueSpan(key, start, begin, end, Scalar("alias", f"*{event.anchor}"))
        if isinstance(event, yaml.ScalarEvent):
            if event.style in ("|", ">") and not event.value.endswith("\n\n"):
                # The blank lines after a block scalar are no part of it.
                end = self._source.find("\n", len(self._source[:end].rstrip())) + 1 or end
            return ValueSpan(key, start, begin, end, _scalar(event))
        is_list, is_flow = isinstance(event, yaml.SequenceStartEvent), event.flow_style
        span = ValueSpan(key, start, head_end, end, [] if is_list else {})
        if is_flow:
            span.value_start, span.inside = begin, end
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            name, start = "", self._offset(event.start_mark)
            if not is_list:
                written = self._span(event, "", start, start, depth + 1)
                name, head_end, event = _key_name(written.value), written.end, next(self._events)
            elif not is_flow:
                start = self._dash(event.start_mark)
                head_end = start + 1
            span.members.append(self._span(event, name, start, head_end, depth + 1))
        span.end = self._offset(event.end_mark) if is_flow else span.members[-1].end
        return span

    def _dash(self, mark: Any) -> int:
        """Return the offset of the `-` that opens the list member at `mark`, maybe lines above."""
        end = self._offset(mark)
        for line in range(mark.line, -1, -1):
            if dashes := _DASHES.match(self._source, self._lines[line], end):
                return dashes.end() - 1
        return end

    def _offset(self, mark: Any) -> int:
        """Convert PyYAML's line and column `mark` to an offset in the source."""
        return min(self._lines[int(mark.line)] + int(mark.column), len(self._source))


def _key_name(key: Value) -> str:
    """Return a YAML mapping's `key` as a string, even if it is null, a list or a mapping."""
    # A template's `{{title}}` is a mapping whose key is a mapping.
    if not isinstance(key, Scalar):
        return spelled(key)
    return "null" if key == NULL else key.text


def _unhidden(event: Any) -> Any:
    """Return the PyYAML `event` with the original characters put back into its scalar value.

    Characters that PyYAML would mishandle were replaced by stand-ins before parsing.
    """
    if isinstance(event, yaml.ScalarEvent):
        text = event.value
        if event.style == '"' and _BACKSLASH in text:
            text = re.sub(_BACKSLASH + r"u([0-9a-fA-F]{4})", lambda m: chr(int(m[1], 16)), text)
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        event.value = text.translate(_ORIGINALS)
    return event


def _scalar(event: Any) -> Scalar:
    """Convert a PyYAML scalar `event` to a `Scalar`. Raise InvalidYamlError if its tag is wrong."""
    text: str = event.value
    if event.tag is None and not event.style:
        return plain_scalar(text)
    if event.tag in ("!r", "!expr"):
        # R Markdown and Quarto tag R code like this. The tag is kept, so it differs from plain
        # text.
        return Scalar("str", f"{event.tag} {text}")
    name = "str" if event.tag in (None, "!") else event.tag.removeprefix(_STANDARD_TAG)
    for known in get_args(ScalarType):
        if name == known and is_spelled_as(known, text):
            return NULL if known == "null" else Scalar(known, text)
    raise _invalid("an unknown tag, or a value that does not fit its tag", event)


def _checked_depth(depth: int) -> int:
    """Return `depth`, or raise LimitError if it exceeds the limit on YAML nesting."""
    if depth > MAX_YAML_DEPTH:
        raise _too_deep()
    return depth


def _too_deep() -> NotetreeError:
    """Return the error for YAML that is nested deeper than the limit."""
    return LimitError(
        f"the frontmatter's YAML nesting is deeper than the limit of {MAX_YAML_DEPTH} levels; "
        "flatten it"
    )


def _hide_escape(match: re.Match[str]) -> str:
    r"""Return a stand-in for the matched backslash of an escape such as `\ud83d`.

    PyYAML would reject that escape. A matched `\\` is returned unchanged.
    """
    return _BACKSLASH if match[0] == "\\" else match[0]


def _invalid(problem: str, event: Any) -> InvalidYamlError:
    """Return the error that reports `problem` on the line of the PyYAML `event`."""
    return InvalidYamlError(problem, event.start_mark.line)


def comments_in(source: str) -> list[tuple[int, str]]:
    """Return the offset and the text of each comment in YAML `source`, or [] on a scan error.

    A comment is a `#` at the start of a line or after white space, outside every scalar.
    """
    if "#" not in source:
        return []
    spans = []
    try:
        for token in yaml.scan(source, Loader=yaml.BaseLoader):
            if isinstance(token, yaml.ScalarToken):
                start = token.start_mark.index
                if token.style in ("|", ">"):
                    # A comment may follow the `|` or `>` that opens a block scalar.
                    start = source.find("\n", start)
                spans.append((start, token.end_mark.index))
    except yaml.YAMLError:
        return []
    edges = [0, *(edge for span in spans for edge in span), len(source)]
    gaps = zip(edges[::2], edges[1::2], strict=True)
    return [(found.start(), found[0]) for gap in gaps for found in _COMMENT.finditer(source, *gap)]
