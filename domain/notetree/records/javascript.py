"""Reproduce JavaScript's handling of strings, numbers, dates and JSON, for Knowtation's API."""

import json
import math
import re
from datetime import date, timedelta
from decimal import Decimal

from notetree.records.values import TIMESTAMP, Scalar, Value

WHITESPACE = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)
_WHITESPACE_RUN = re.compile(f"[{WHITESPACE}]+")


def trim(text: str) -> str:
    """Strip white space from both ends of `text`, as JavaScript's `trim()` does."""
    return text.strip(WHITESPACE)


def collapse(text: str) -> str:
    """Trim `text`, and replace each run of JavaScript's white space with one space."""
    return trim(_WHITESPACE_RUN.sub(" ", text))


def length(text: str) -> int:
    """Return the length of `text` as JavaScript counts it, in UTF-16 code units."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def truncate(text: str, units: int) -> str:
    """Return the first `units` UTF-16 code units of `text`, like JavaScript's `slice(0, units)`."""
    return text.encode("utf-16-le", "surrogatepass")[: units * 2].decode(
        "utf-16-le", "surrogatepass"
    )


def slug(text: str) -> str:
    """Return `text` as a slug of a-z, 0-9 and hyphens: `My Plan (v2)!` gives `my-plan-v2`."""
    return re.sub("[^a-z0-9]+", "-", text.lower()).strip("-")


def to_string(value: Value) -> str:
    """Convert a YAML `value` to text, as JavaScript's `String(value)` does.

    Unlike there, null gives "" and a date stays as it was written.
    """
    if isinstance(value, dict):
        return "[object Object]"
    if isinstance(value, list):
        return ",".join(map(to_string, value))
    if value.type in ("int", "float"):
        return _number_text(_number(value.text))
    return value.text.lower() if value.type == "bool" else value.text


def json_of(value: Value) -> object:
    """Convert a YAML `value` to the plain data that JavaScript would give after a JSON round trip.

    A date becomes an ISO string, and `.inf` and `.nan` become None.
    """
    if isinstance(value, dict):
        return {key: json_of(member) for key, member in value.items()}
    if isinstance(value, list):
        return [*map(json_of, value)]
    if value.type in ("int", "float"):
        number = _number(value.text)
        if abs(number) < 2**53 and number.is_integer():
            return int(number)
        return number if math.isfinite(number) else None
    if value.type == "bool":
        return value.text.lower() == "true"
    if value.type == "null":
        return None
    return iso_date(value) if value.type == "timestamp" else value.text


def canonical_json(value: object) -> str:
    """Return `value` as compact JSON, with keys sorted and numbers written as JavaScript does."""
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be", "surrogatepass"))
        return "{" + ",".join(f"{canonical_json(k)}:{canonical_json(value[k])}" for k in keys) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(canonical_json, value))}]"
    if isinstance(value, int | float) and not isinstance(value, bool):
        number = _number(str(value))
        return _number_text(number) if math.isfinite(number) else "null"
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\ud800-\udfff]", lambda lone: f"\\u{ord(lone[0]):04x}", text)


def iso_date(scalar: Scalar) -> str:
    """Return a YAML timestamp as JavaScript's `toISOString()` does: `2031-04-07T00:00:00.000Z`.

    As in `Date.UTC`, a part that is out of range carries over, so April 31 is May 1.
    """
    parts = re.fullmatch(TIMESTAMP, scalar.text)
    assert parts, "only timestamps have this type"
    year, month, day, hour, minute, second = (int(part or 0) for part in parts.groups()[:6])
    fraction, sign, zone_hour, zone_minute = parts.groups(default="")[6:]
    zone = (int(zone_hour or 0) * 60 + int(zone_minute or 0)) * (-1 if sign == "-" else 1)
    days, seconds = divmod((hour * 60 + minute - zone) * 60 + second, 86_400)
    year, month = divmod((year + 1900 if year < 100 else year) * 12 + month - 1, 12)
    # The calendar repeats every 400 years, which keeps year 10000 within Python's range.
    eras, year = divmod(year, 400)
    moment = date(2000 + year, month + 1, 1) + timedelta(days + day - 1)
    year = moment.year - 2000 + eras * 400
    return (
        f"{f'{year:04}' if year < 10_000 else f'+{year:06}'}-{moment.month:02}-{moment.day:02}"
        f"T{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction[:3]:0<3}Z"
    )


def _number(text: str) -> float:
    """Parse a YAML number, such as `1_000`, `0x1f` or `.inf`, into a float."""
    text = text.replace("_", "").lower()
    if text.lstrip("+-")[:2] not in ("0b", "0o", "0x"):
        return float(text.replace(".inf", "inf").replace(".nan", "nan"))
    try:
        return float(int(text, 0))
    except OverflowError:
        return -math.inf if text.startswith("-") else math.inf


def _number_text(number: float) -> str:
    """Format `number` as JavaScript does: `1` and not `1.0`, `1e+21`, `NaN`, `Infinity`."""
    if math.isnan(number):
        return "NaN"
    if math.isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    if not number:
        return "0"
    shortest = Decimal(repr(number)).normalize()
    return format(shortest, "f" if 1e-6 <= abs(number) < 1e21 else "e")
