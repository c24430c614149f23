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
# It only has to find where a value ends.
_SKIPPER = json.JSONDecoder(parse_float=len, parse_int=len)


@dataclass(frozen=True, slots=True)
class Number:
    """Exact, and unlike Python's own never equal to `true`."""

    value: Decimal
    text: str = field(compare=False)

    def __str__(self) -> str:
        return self.text


def number(text: object) -> Number:
    return Number(Decimal(str(text)), str(text))


def load(text: str) -> Any:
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
    level = [value]
    while level and (depth := depth - 1) >= 0:
        inner = (
            one.values() if isinstance(one, dict) else one
            for one in level
            if isinstance(one, dict | list)
        )
        level = [member for members in inner for member in members]
    return bool(level)


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise InputError("a key stands twice in one JSON object, so one value would be lost")
    return found


def _no_constant(_: str) -> None:
    raise ArithmeticError


def _too_deep() -> NotetreeError:
    return LimitError(f"the JSON is nested deeper than the limit of {MAX_JSON_DEPTH} levels")


_DECODER = json.JSONDecoder(
    object_pairs_hook=_mapping, parse_float=number, parse_int=number, parse_constant=_no_constant
)


class _Member(NamedTuple):
    """`gap` is what stands before it, after the bracket or the comma."""

    gap: str
    key: str
    start: int
    end: int


def rewritten(source: str, old: Any, new: Any) -> str:
    start, end = len(source) - len(source.lstrip("\ufeff \t\r\n")), len(source.rstrip(" \t\r\n"))
    return source[:start] + _Writer(source).value(start, end, old, new) + source[end:]


def dumped(value: Any, indent: str = "", line: str = "\n", colon: str = ":") -> str:
    """Without `indent`, on one line. `line` is the line break with the present indent."""
    if not (value and isinstance(value, dict | list)):
        return str(value) if isinstance(value, Number) else _scalar(value)
    inner = line + indent if indent else ""
    if isinstance(value, dict):
        members = [
            f"{_scalar(key)}{colon}{dumped(one, indent, inner, colon)}"
            for key, one in value.items()
        ]
    else:
        members = [dumped(one, indent, inner, colon) for one in value]
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    comma = "," + (inner or colon[1:])
    return opening + inner + comma.join(members) + (line if indent else "") + closing


def _scalar(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


class _Writer:
    def __init__(self, source: str) -> None:
        self._source, self._newline = source, usual_ending(source)
        self._indent = found[1] if (found := re.search(r"[\r\n]([ \t]+)\S", source)) else ""
        self._colon = ": " if re.match(r'\W*"[^"]*": ', source) else ":"

    def value(self, start: int, end: int, old: Any, new: Any) -> str:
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
        """A record goes on one line if its sibling is on one, as the cards of a canvas are."""
        written = self._source[sibling.start : sibling.end]
        is_record = siblings_value and isinstance(siblings_value, dict)
        if is_record and self._newline not in written:
            return dumped(value, colon=self._colon)
        return self._fresh(value, sibling.start)

    def _fresh(self, value: Any, near: int) -> str:
        """At the indent of the line that `near` is on."""
        margin = ""
        if self._indent:
            line = self._source.rfind(self._newline[-1], 0, near) + 1
            margin = self._source[line : self._skip_space(line)]
        return dumped(value, self._indent, self._newline + margin, self._colon)

    def _skip_space(self, position: int) -> int:
        found = _SPACE.match(self._source, position)
        return found.end() if found else position


def _aligned(old: list[Any], new: list[Any]) -> list[int | None]:
    """The old member to write each new one over. Any choice is right; this one keeps most bytes."""
    tail = 0
    while tail < min(len(old), len(new)) and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    head = [position if position < len(old) - tail else None for position in range(len(new) - tail)]
    return [*head, *range(len(old) - tail, len(old))]
