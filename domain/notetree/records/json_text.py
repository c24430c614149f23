"""Read JSON without loss, and write it back so that what did not change keeps its bytes."""

import json
import re
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from notetree.errors import InputError, LimitError, NotetreeError
from notetree.limits import MAX_JSON_DEPTH
from notetree.text.encoding import BOM
from notetree.text.lines import usual_ending

_SPACE = re.compile(r"[ \t\r\n]*")
# A decoder that is used only to find where a value ends, so it does not convert numbers.
_SKIPPER = json.JSONDecoder(parse_float=len, parse_int=len)


@dataclass(frozen=True, slots=True)
class Number:
    """A JSON number that keeps its exact value and its spelling. Unlike 1, it never equals True."""

    value: Decimal
    text: str = field(compare=False)

    def __str__(self) -> str:
        return self.text


def number(text: object) -> Number:
    """Return a `Number` that keeps both the exact value and the spelling of a JSON number.

    `text` is the number, as a string or as a Python number.
    """
    return Number(Decimal(str(text)), str(text))


def load(text: str) -> Any:
    """Parse JSON `text` without loss, giving each number as a `Number`.

    Raise InputError if it is invalid or repeats a key, and LimitError if it is nested too deeply.
    """
    try:
        value = _DECODER.decode(text.removeprefix(BOM))
    except json.JSONDecodeError as error:
        raise InputError(
            f"it is not valid JSON near line {error.lineno}, column {error.colno}"
        ) from None
    except ArithmeticError:
        raise InputError("it holds a number that JSON does not allow") from None
    except RecursionError:
        raise _too_deep() from None
    if is_deeper_than(value, MAX_JSON_DEPTH):
        raise _too_deep()
    return value


def is_deeper_than(value: object, depth: int) -> bool:
    """Return whether `value` has more than `depth` levels. A scalar has one, and `[1]` has two."""
    level = [value]
    while level and (depth := depth - 1) >= 0:
        inner = (
            item.values() if isinstance(item, dict) else item
            for item in level
            if isinstance(item, dict | list)
        )
        level = [member for members in inner for member in members]
    return bool(level)


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return a JSON object's `pairs` as a dict. Raise InputError if a key occurs twice."""
    if len(found := dict(pairs)) < len(pairs):
        raise InputError("a key stands twice in one JSON object, so one value would be lost")
    return found


def _no_constant(_: str) -> None:
    """Reject `NaN` and `Infinity`, which Python's decoder accepts but JSON does not allow."""
    raise ArithmeticError


def _too_deep() -> NotetreeError:
    """Return the error for JSON that is nested deeper than the limit."""
    return LimitError(f"the JSON is nested deeper than the limit of {MAX_JSON_DEPTH} levels")


_DECODER = json.JSONDecoder(
    object_pairs_hook=_mapping, parse_float=number, parse_int=number, parse_constant=_no_constant
)


class _Member(NamedTuple):
    """The location of one member of a JSON object or array in the source text.

    `gap` is the white space before it, `key` the text `"name": ` (or "" in an array), and `start`
    and `end` are the offsets of its value.
    """

    gap: str
    key: str
    start: int
    end: int


def rewritten(source: str, old: Any, new: Any) -> str:
    """Return the JSON text `source`, whose value is `old`, edited so that its value is `new`.

    Unchanged parts keep their exact text, and new parts follow the file's style.
    """
    start, end = len(source) - len(source.lstrip("\ufeff \t\r\n")), len(source.rstrip(" \t\r\n"))
    return source[:start] + _Writer(source).value(start, end, old, new) + source[end:]


def dumped(value: Any, indent: str = "", line: str = "\n", colon: str = ":") -> str:
    """Return `value` as JSON text, on one line unless `indent` is given.

    `line` is a line break followed by the current indent, and `colon` is what follows each key.
    """
    if not (value and isinstance(value, dict | list)):
        return str(value) if isinstance(value, Number) else _scalar(value)
    inner = line + indent if indent else ""
    if isinstance(value, dict):
        members = [
            f"{_scalar(key)}{colon}{dumped(member, indent, inner, colon)}"
            for key, member in value.items()
        ]
    else:
        members = [dumped(member, indent, inner, colon) for member in value]
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    comma = "," + (inner or colon[1:])
    return opening + inner + comma.join(members) + (line if indent else "") + closing


def _scalar(value: object) -> str:
    """Return a string, boolean, null or empty container as JSON, escaping lone surrogates."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


class _Writer:
    """Writes a changed JSON value, reusing the text and the formatting of the original `source`."""

    def __init__(self, source: str) -> None:
        self._source, self._newline = source, usual_ending(source)
        self._indent = found[1] if (found := re.search(r"[\r\n]([ \t]+)\S", source)) else ""
        self._colon = ": " if re.match(r'\W*"[^"]*": ', source) else ":"

    def value(self, start: int, end: int, old: Any, new: Any) -> str:
        """Return the JSON text for `new`, to replace `old`, which is at `source[start:end]`.

        Members that did not change keep their text.
        """
        if old == new:
            return self._source[start:end]
        if not (old and new and type(old) is type(new) and isinstance(new, dict | list)):
            return self._fresh(new, start)
        members = self._members(start, len(old))
        is_object = isinstance(new, dict)
        if isinstance(new, dict):
            places = {key: position for position, key in enumerate(old)}
            olds, news, origins = [*old.values()], [*new.values()], [*map(places.get, new)]
        else:
            olds, news, origins = old, new, _aligned(old, new)
        # In a list of one, no gap after a comma can be copied.
        later_gap = members[-1].gap if len(members) > 1 else members[0].gap or self._colon[1:]
        parts = []
        for position, (name, value, origin) in enumerate(zip(new, news, origins, strict=True)):
            if origin is None:
                key = _scalar(name) + self._colon if is_object else ""
                text = key + self._like(value, members[-1], olds[-1])
            else:
                _, key, low, high = members[origin]
                text = key + self.value(low, high, olds[origin], value)
            own_gap = members[origin].gap if origin else later_gap
            parts.append((own_gap if position else members[0].gap) + text)
        return self._source[start] + ",".join(parts) + self._source[members[-1].end : end]

    def _members(self, start: int, count: int) -> list[_Member]:
        """Locate the `count` members of the JSON object or array that opens at `start`."""
        source, members, position = self._source, [], start + 1
        for _ in range(count):
            opening = low = self._skip_space(position)
            if source[start] == "{":
                low = self._skip_space(self._skip_space(_SKIPPER.raw_decode(source, low)[1]) + 1)
            high = _SKIPPER.raw_decode(source, low)[1]
            members.append(_Member(source[position:opening], source[opening:low], low, high))
            position = self._skip_space(high) + 1
        return members

    def _like(self, value: Any, sibling: _Member, siblings_value: Any) -> str:
        """Return `value` as JSON for a new member of an array or object, laid out like `sibling`.

        `sibling` locates an existing member, and `siblings_value` is its parsed value. If that is
        an object on one line, as the cards of a canvas are, the result is on one line too.
        """
        written = self._source[sibling.start : sibling.end]
        is_record = siblings_value and isinstance(siblings_value, dict)
        if is_record and self._newline not in written:
            return dumped(value, colon=self._colon)
        return self._fresh(value, sibling.start)

    def _fresh(self, value: Any, near: int) -> str:
        """Return `value` as new JSON text, indented like the line that holds the offset `near`."""
        margin = ""
        if self._indent:
            line = self._source.rfind(self._newline[-1], 0, near) + 1
            margin = self._source[line : self._skip_space(line)]
        return dumped(value, self._indent, self._newline + margin, self._colon)

    def _skip_space(self, position: int) -> int:
        """Return the first offset from `position` on that is not white space."""
        found = _SPACE.match(self._source, position)
        return found.end() if found else position


def _aligned(old: list[Any], new: list[Any]) -> list[int | None]:
    """Pair the members of a JSON array's versions: return each `new` one's index in `old`, or None.

    Equal members at the end are paired first, and the rest by position. A new member reuses its
    partner's source text. Any pairing gives correct JSON, and this one keeps most of the text.
    """
    tail = 0
    while tail < min(len(old), len(new)) and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    head = [position if position < len(old) - tail else None for position in range(len(new) - tail)]
    return [*head, *range(len(old) - tail, len(old))]
