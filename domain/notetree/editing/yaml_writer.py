"""Write a JSON value as YAML that reads back as that value."""

import json
import re
from collections import defaultdict
from itertools import islice

from notetree.contracts.javascript import canonical_json, json_of
from notetree.markdown.yaml_values import Scalar, Value, plain_scalar

# Text that needs no quotes, in a block or between brackets.
_BARE = re.compile(r"\w(?:[\w ./()+@'!?-]|:(?=[\w/]))*(?<! )")
# YAML 1.1, which some tools still read, takes these for booleans and numbers.
_OLD_TYPES = re.compile(r"(?i)y|n|yes|no|on|off|[\d:._]+")
_MAX_CANDIDATES = 50
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def is_same(value: Value, wanted: object) -> bool:
    """Whether a client that sends `wanted` means `value`, which it may have seen rounded."""
    if isinstance(value, dict) and isinstance(wanted, dict):
        return value.keys() == wanted.keys() and all(is_same(value[k], wanted[k]) for k in value)
    if isinstance(value, list) and isinstance(wanted, list):
        return len(value) == len(wanted) and all(map(is_same, value, wanted))
    served = canonical_json(seen := json_of(value))
    if isinstance(value, Scalar) and type(wanted) is int and type(seen) is float:
        return str(wanted) in (served, value.text)
    return served == canonical_json(wanted)


def origins(old: list[Value], new: list[object]) -> list[int | None]:
    """For each new member, the old one that it is, or else the old mapping that it is most like."""
    free: dict[str, list[int]] = defaultdict(list)
    for position in reversed(range(len(old))):
        free[canonical_json(json_of(old[position]))].append(position)
    found = [same.pop() if (same := free[canonical_json(member)]) else None for member in new]
    left = {
        p: mapping for group in free.values() for p in group if isinstance(mapping := old[p], dict)
    }
    for position, member in enumerate(new):
        if found[position] is None and isinstance(member, dict):
            candidates = islice(left.items(), _MAX_CANDIDATES)
            shared = {
                p: sum(k in member and is_same(v, member[k]) for k, v in one.items())
                for p, one in candidates
            }
            if any(shared.values()):
                found[position] = best = max(shared, key=shared.__getitem__)
                del left[best]
    return found


def inline(value: object, was: Value | None = None) -> str:
    """On one line. What is as it `was` keeps its spelling, and a date stays a date."""
    if isinstance(value, list):
        old = was if isinstance(was, list) else []
        members = zip(value, origins(old, value), strict=True)
        return f"[{', '.join(inline(m, None if p is None else old[p]) for m, p in members)}]"
    if isinstance(value, dict):
        known = was if isinstance(was, dict) else {}
        return (
            "{"
            + ", ".join(f"{_text(k)}: {inline(v, known.get(k))}" for k, v in value.items())
            + "}"
        )
    if (
        isinstance(was, Scalar)
        and was.type != "str"
        and was == plain_scalar(was.text)
        and is_same(was, value)
    ):
        return was.text or "null"
    if not isinstance(value, str):
        return str(value) if type(value) is int else canonical_json(value)
    # Clients send a YAML date as its midnight.
    day = plain_scalar(value.removesuffix("T00:00:00.000Z"))
    was_date = isinstance(was, Scalar) and was.type == "timestamp"
    is_real = day.type == "timestamp" and str(json_of(day))[5:10] == day.text[5:10]
    if is_real and (was_date or (was is None and day.text != value == json_of(day))):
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
