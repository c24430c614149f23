"""Write a JSON value as YAML that reads back as that value."""

import json
import re

from notetree.contracts.javascript import canonical_json, json_of
from notetree.markdown.yaml_values import Scalar, Value, plain_scalar

# Text that needs no quotes, in a block or between brackets.
_BARE = re.compile(r"\w(?:[\w ./()+@'!?-]|:(?=[\w/]))*(?<! )")
# YAML 1.1, which some tools still read, takes these for booleans and numbers.
_OLD_TYPES = re.compile(r"(?i)y|n|yes|no|on|off|[\d:._]+")
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def inline(value: object, was: Value | None = None) -> str:
    """On one line. A date stays a date where `was` is one."""
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_text(k)}: {inline(v)}" for k, v in value.items()) + "}"
    if not isinstance(value, str):
        return str(value) if type(value) is int else canonical_json(value)
    # Clients send a YAML date as its midnight.
    day = plain_scalar(value.removesuffix("T00:00:00.000Z"))
    was_date = isinstance(was, Scalar) and was.type == "timestamp"
    if day.type == "timestamp" and (
        was_date or (was is None and day.text != value == json_of(day))
    ):
        return day.text
    return _text(value)


def block(key: str, value: object) -> str:
    """A whole field, with a line for each member of a list or mapping."""
    if isinstance(value, list) and value:
        return f"{_text(key)}:\n" + "".join(f"  - {inline(member)}\n" for member in value)
    if isinstance(value, dict) and value:
        inner = "".join(block(*entry) for entry in value.items())
        return f"{_text(key)}:\n" + re.sub(r"(?m)^(?=.)", "  ", inner)
    return f"{_text(key)}: {inline(value)}\n"


def _text(text: str) -> str:
    is_bare = _BARE.fullmatch(text) and not _OLD_TYPES.fullmatch(text)
    if is_bare and plain_scalar(text).type == "str":
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)
