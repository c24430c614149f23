"""Read JSON without losing any of it."""

import json
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from notetree.errors import NotetreeError
from notetree.limits import MAX_JSON_DEPTH
from notetree.text.encoding import BOM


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
        raise NotetreeError(
            f"it is not valid JSON near line {error.lineno}, column {error.colno}"
        ) from None
    except ArithmeticError:
        raise NotetreeError("it holds a number that JSON does not allow") from None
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
        raise NotetreeError("a key stands twice in one JSON object, so one value would be lost")
    return found


def _no_constant(_: str) -> None:
    raise ArithmeticError


def _too_deep() -> NotetreeError:
    return NotetreeError(
        f"the JSON is nested deeper than the limit of {MAX_JSON_DEPTH} levels", "LIMIT_EXCEEDED"
    )


_DECODER = json.JSONDecoder(
    object_pairs_hook=_mapping, parse_float=number, parse_int=number, parse_constant=_no_constant
)
