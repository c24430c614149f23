"""Set and remove keys in YAML. Only the lines of a value that changes are written again."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice, pairwise

from notetree.errors import NotetreeError
from notetree.records.javascript import canonical_json, json_of
from notetree.records.values import Scalar, Value, plain_scalar
from notetree.records.yaml_reader import InvalidYamlError, comments_in, read_mapping
from notetree.text.lines import split_lines, usual_ending, with_lf

_KEY = re.compile(r"""(?:"[^"]*"|'[^']*'|.*?)[ \t]*:(?=\s)""")

# Text that needs no quotes, in a block or between brackets.
_BARE = re.compile(r"\w(?:[\w ./()+@'!?-]|:(?=[\w/]))*(?<! )")
# YAML 1.1, which some tools still read, takes these for booleans and numbers.
_OLD_TYPES = re.compile(r"(?i)y|n|yes|no|on|off|[\d:._]+")
_MAX_CANDIDATES = 50
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def with_fields(source: str, fields: Mapping[str, object]) -> str:
    """`source` is a YAML mapping. `fields` are JSON values, and None removes a key."""
    try:
        values = read_mapping(with_lf(source))[1]
    except InvalidYamlError as error:
        raise NotetreeError(f"the fields cannot be changed, as they hold {error}") from None
    changes = {k: v for k, v in fields.items() if k not in values or not is_same(values[k], v)}
    gone = {key for key, value in changes.items() if value is None}
    wanted = {key: json_of(value) for key, value in values.items()} | changes
    wanted = {key: value for key, value in wanted.items() if key not in gone}
    if not changes.keys() - (gone - values.keys()):
        return source
    if re.match(r"\s*{", source):
        result = _with_comments(source, inline(wanted, values) + "\n").replace(
            "\n", usual_ending(source)
        )
    else:
        result = _spliced(source, {key: changes[key] for key in changes if key not in gone}, gone)
    with suppress(InvalidYamlError):
        now = read_mapping(with_lf(result))[1]
        kept = all(now.get(key) == value for key, value in values.items() if key not in changes)
        texts = ((now.get(key), value) for key, value in changes.items() if isinstance(value, str))
        is_set = all(
            isinstance(one, Scalar) and (one.type == "timestamp" or one.text == text)
            for one, text in texts
        )
        if kept and is_set and now.keys() == wanted.keys():
            return result
    raise NotetreeError(
        "the fields cannot be changed one by one, in the way that this YAML is written"
    )


def own_lines(field: str, indent: str = "") -> tuple[str, str]:
    """A field's text, and the comments and blank lines after it, which are about what follows."""
    lines = split_lines(field)
    end = len(lines)
    while end > 1 and lines[end - 1].removeprefix(indent)[:1] in "#\r\n":
        end -= 1
    return "".join(lines[:end]), "".join(lines[end:])


def _spliced(source: str, changes: Mapping[str, object], gone: set[str]) -> str:
    lines, entries = split_lines(source), read_mapping(with_lf(source))[0]
    newline = usual_ending(source)
    starts = [*(entry.line for entry in entries), len(lines)]
    first = lines[starts[0]] if entries else ""
    indent = first[: len(first) - len(first.lstrip(" "))]

    def placed(text: str) -> str:
        return re.sub(r"(?m)^(?=.)", indent, text).replace("\n", newline)

    parts = lines[: starts[0]]
    for (key, value, _), (start, end) in zip(entries, pairwise(starts), strict=True):
        own, below = own_lines("".join(lines[start:end]), indent)
        if key in changes:
            bare = re.sub(rf"(?m)^{indent}", "", with_lf(own)).removesuffix("\n") + "\n"
            own = placed(_with_comments(bare, _rewritten(bare, key, value, changes[key])))
        parts += ["" if key in gone else own, below]
    known, text = {entry.key for entry in entries}, "".join(parts)
    added = "".join(block(key, value) for key, value in changes.items() if key not in known)
    return text + (newline if added and text[-1:] not in "\r\n" else "") + placed(added)


def _rewritten(text: str, key: str, old: Value, new: object) -> str:
    """A field in its own style, with the members that stay as they are."""
    first, _, rest = text.partition("\n")
    if (name := _KEY.match(text)) is None:
        return block(key, new)
    code = next((first[:at] for at, _ in comments_in(text) if at < len(first)), first).rstrip()
    opening = re.search(r"(?m)^( *)([^\s#])", rest) if code == name[0] and new else None
    with suppress(InvalidYamlError):
        if opening and opening[2] != "{" and isinstance(old, dict) and isinstance(new, dict):
            return f"{first}\n{_mapping(rest, old, new)}"
        if opening and isinstance(old, list) and isinstance(new, list):
            lead, *items = re.split(rf"(?m)^(?={opening[1]}-\s)", rest)
            if len(items) == len(old):
                members = (
                    f"{opening[1]}- {inline(member)}\n"
                    if p is None
                    else _item(items[p], old[p], member)
                    for member, p in zip(new, origins(old, new), strict=True)
                )
                return f"{first}\n{lead}{''.join(members)}"
    return f"{name[0]} {inline(new, old)}{first[len(code) :].rstrip()}\n"


def _mapping(text: str, old: dict[str, Value], new: dict[str, object]) -> str:
    changes = {k: v for k, v in new.items() if k not in old or not is_same(old[k], v)}
    return _spliced(text, changes, old.keys() - new.keys())


def _item(text: str, old: Value, new: object) -> str:
    if is_same(old, new):
        return text
    dash = text[: len(text) - len(text.lstrip(" ")[1:].lstrip(" "))]
    if isinstance(old, dict) and isinstance(new, dict) and text[len(dash)] not in "{\n&":
        inner = _mapping(" " * len(dash) + text[len(dash) :], old, new)
        if inner.startswith(" " * len(dash)):
            return dash + inner[len(dash) :]
    return f"{dash.rstrip()} {inline(new, old)}\n"


def _with_comments(old: str, new: str) -> str:
    """A comment whose line is gone is put below, since it may be about what is left."""
    had, has = (
        Counter(comment.rstrip() for _, comment in comments_in(text)) for text in (old, new)
    )
    return new + "".join(f"{comment}\n" for comment in (had - has).elements())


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
