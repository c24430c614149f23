"""Read TOML. `tomllib` gives the values, and a scan of strings and brackets gives their offsets."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from notetree.errors import LimitError, NotetreeError
from notetree.limits import MAX_YAML_DEPTH
from notetree.records.values import Scalar, Value, ValueSpan

# A string in any of TOML's four kinds of quotes.
_STRING = r'''"""(?:[^\\]|\\.)*?"{3,5}|\'\'\'.*?'{3,5}|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+\''''
# A string, a comment, a bare word, or any other single character but a space or a tab.
_TOKEN = re.compile(rf"{_STRING}|#[^\n]*|[^\s\"'#,\[\]{{}}]+|[^ \t]", re.DOTALL)
_GAP = re.compile(r"(?:[\s,]|#[^\n]*)*+")
# A key, which may be dotted or quoted: `a."b c"`.
_KEY = r"""(?:[\w. \t-]|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')++"""
_PAIR = re.compile(rf"({_KEY})=[ \t]*")
# Captures the opening brackets and the key of `[table]` or `[[array]]`.
_HEADER = re.compile(rf"(\[\[?)({_KEY})\]\]?")


def read_toml(source: str) -> tuple[dict[str, Value], int | None]:
    """Parse TOML, and return `(values by key, None)`, or `({}, error line from 0)` if invalid."""
    try:
        return {key: _value(value, 1) for key, value in tomllib.loads(source).items()}, None
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        line = re.search(r"at line (\d+)", str(error))
        return {}, int(line[1]) - 1 if line else 0


def comments_in(source: str) -> list[tuple[int, str]]:
    """Return the offset and the text of each comment in the TOML `source`."""
    return [(token.start(), token[0]) for token in _TOKEN.finditer(source) if token[0][0] == "#"]


def read_spans(source: str) -> ValueSpan:
    """Return a tree with the offsets of each `key = value` pair and table in the TOML `source`.

    The table `[a.b]` is a sibling of `[a]`, with the key `a.b`. But if it follows `[[a]]`, it is
    nested in the last member of that array.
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
    """Yield (span, brackets) for each TOML pair or table header. Other lines are skipped.

    `brackets` is "[" or "[[" for a header, and "" for a `key = value` pair.
    """
    position = 0
    while (position := _skip(source, position)) < len(source):
        if header := _HEADER.match(source, position):
            yield ValueSpan(_name(header[2]), position, header.end(), header.end(), {}), header[1]
        elif pair := _PAIR.match(source, position):
            yield (span := _span(source, _name(pair[1]), position, pair.end(), 0)), ""
            position = span.end
        position = source.find("\n", position) + 1 or len(source)


def _span(source: str, key: str, start: int, value_start: int, depth: int) -> ValueSpan:
    """Return the offsets of the TOML value at `value_start`, and of its members at any depth.

    `start` is where its key begins. A value that does not parse gets the type "invalid".
    """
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
    """Return the offset at which the TOML value that begins at `start` ends."""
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
    """Return the first offset from `position` on that is past white space, commas and comments."""
    gap = _GAP.match(source, position)
    return gap.end() if gap else position


def _name(key: str) -> str:
    """Return a TOML `key` without quotes and spacing: `a . "b c"` gives `a.b c`."""
    parts = []
    with suppress(ValueError, RecursionError):
        level = tomllib.loads(f"{key} = 0")
        while level:
            ((part, level),) = level.items()
            parts.append(part)
    return ".".join(parts) or key.strip()


def _value(value: object, depth: int) -> Value:
    """Convert a value from `tomllib` to our `Value`. Raise LimitError if it nests too deeply."""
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
    """Return the error for TOML that is nested deeper than the limit."""
    return LimitError(
        f"the frontmatter's TOML nesting is deeper than the limit of {MAX_YAML_DEPTH} levels; "
        "flatten it"
    )
