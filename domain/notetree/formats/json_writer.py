"""Write a JSON value over an earlier text of it, so that what did not change keeps its bytes."""

import json
import re
from typing import Any, NamedTuple

from notetree.formats.json_reader import Number
from notetree.text.lines import usual_ending

_SPACE = re.compile(r"[ \t\r\n]*")
# It only has to find where a value ends.
_SKIPPER = json.JSONDecoder(parse_float=len, parse_int=len)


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
                text = (_scalar(name) + self._colon if is_object else "") + self._fresh(
                    value, members[-1].start
                )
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
