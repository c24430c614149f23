"""Read TOML. `tomllib` gives the values, and a scan of strings and brackets gives their places."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from notetree.errors import LimitError, NotetreeError
from notetree.limits import MAX_YAML_DEPTH
from notetree.records.values import Scalar, Value, ValueSpan

_STRING = r'''"""(?:[^\\]|\\.)*?"{3,5}|\'\'\'.*?'{3,5}|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+\''''
_TOKEN = re.compile(rf"{_STRING}|#[^\n]*|[^\s\"'#,\[\]{{}}]+|[^ \t]", re.DOTALL)
_GAP = re.compile(r"(?:[\s,]|#[^\n]*)*+")
_KEY = r"""(?:[\w. \t-]|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')++"""
_PAIR = re.compile(rf"({_KEY})=[ \t]*")
_HEADER = re.compile(rf"(\[\[?)({_KEY})\]\]?")


def read_toml(source: str) -> tuple[dict[str, Value], int | None]:
    """The values; or none, and the line of the fault, counted from 0."""
    try:
        return {key: _value(one, 1) for key, one in tomllib.loads(source).items()}, None
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        line = re.search(r"at line (\d+)", str(error))
        return {}, int(line[1]) - 1 if line else 0


def comments_in(source: str) -> list[tuple[int, str]]:
    """Each comment with its offset."""
    return [(token.start(), token[0]) for token in _TOKEN.finditer(source) if token[0][0] == "#"]


def read_spans(source: str) -> ValueSpan:
    """The pairs and tables as written: `[a.b]` is the key `a.b`, beside `[a]` and not inside it.

    Only the members of an array of tables hold further tables, as nothing else says whose they are.
    """
    root = table = ValueSpan("", 0, 0, len(source), {})
    open_arrays: list[ValueSpan] = []
    for span, brackets in _statements(source):
        if not brackets:
            table.members.append(span)
            continue
        while open_arrays and not span.key.startswith(open_arrays[-1].key + "."):
            open_arrays.pop()
        siblings = (open_arrays[-1].members[-1] if open_arrays else root).members
        table = span
        if brackets == "[[":
            if not (siblings and siblings[-1].key == span.key and siblings[-1].empty == []):
                siblings.append(ValueSpan(span.key, span.start, span.start, span.end, []))
            open_arrays.append(siblings[-1])
            siblings, span.key = siblings[-1].members, ""
        siblings.append(span)
    return root


def _statements(source: str) -> Iterator[tuple[ValueSpan, str]]:
    """Each pair, and each header with its opening brackets. Other lines go with the one above."""
    position = 0
    while (position := _skip(source, position)) < len(source):
        if header := _HEADER.match(source, position):
            yield ValueSpan(_name(header[2]), position, header.end(), header.end(), {}), header[1]
        elif pair := _PAIR.match(source, position):
            yield (span := _span(source, _name(pair[1]), position, pair.end(), 0)), ""
            position = span.end
        position = source.find("\n", position) + 1 or len(source)


def _span(source: str, key: str, start: int, value_start: int, depth: int) -> ValueSpan:
    if depth > MAX_YAML_DEPTH:
        raise _too_deep()
    end = _value_end(source, value_start)
    text = source[value_start:end]
    value = read_toml(f"v = {text}")[0].get("v", Scalar("invalid", text))
    if isinstance(value, Scalar):
        return ValueSpan(key, start, value_start, end, value)
    span = ValueSpan(key, start, value_start, end, type(value)(), value_start + 1)
    position = value_start + 1
    while (position := _skip(source, position)) < end - 1:
        pair = _PAIR.match(source, position) if isinstance(value, dict) else None
        name, inner = (_name(pair[1]), pair.end()) if pair else ("", position)
        span.members.append(_span(source, name, position, inner, depth + 1))
        position = max(span.members[-1].end, position + 1)
    return span


def _value_end(source: str, start: int) -> int:
    depth, end = 0, start
    for token in _TOKEN.finditer(source, start):
        sign = token[0][0]
        if not depth and sign in "\n#,]}":
            return end
        depth += (sign in "[{") - (sign in "]}")
        end = token.end()
    # A bracket that is never closed spoils only its own line.
    return start + len(source[start:].partition("\n")[0]) if depth else end


def _skip(source: str, position: int) -> int:
    gap = _GAP.match(source, position)
    return gap.end() if gap else position


def _name(key: str) -> str:
    parts = []
    with suppress(ValueError, RecursionError):
        level = tomllib.loads(f"{key} = 0")
        while level:
            ((part, level),) = level.items()
            parts.append(part)
    return ".".join(parts) or key.strip()


def _value(value: object, depth: int) -> Value:
    if depth > MAX_YAML_DEPTH:
        raise _too_deep()
    if isinstance(value, dict):
        return {key: _value(member, depth + 1) for key, member in value.items()}
    if isinstance(value, list):
        return [_value(member, depth + 1) for member in value]
    if isinstance(value, bool):
        return Scalar("bool", str(value).lower())
    if isinstance(value, int | float):
        text = re.sub("inf|nan", r".\g<0>", str(value))
        return Scalar("int" if isinstance(value, int) else "float", text)
    if isinstance(value, date):
        return Scalar("timestamp", value.isoformat())
    return Scalar("str", str(value))


def _too_deep() -> NotetreeError:
    return LimitError(
        f"the frontmatter's TOML nesting is deeper than the limit of {MAX_YAML_DEPTH} levels; "
        "flatten it"
    )
