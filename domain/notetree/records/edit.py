"""Set and remove keys in YAML text, rewriting only the entries that change."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice

from notetree.errors import InputError
from notetree.records.entries import Entry, Layout, cut_into_entries, headed
from notetree.records.javascript import canonical_json, json_of
from notetree.records.values import Scalar, Value, plain_scalar
from notetree.records.yaml_reader import InvalidYamlError, comments_in, read_mapping, read_spans
from notetree.text.lines import split_lines, usual_ending, with_lf

# YAML anchors and tags at the end of a key's text, as in `key: &name !!str`.
_ANCHOR = re.compile(r"(?: +[&!]\S+)+$")

# Text that needs no quotes, in a block or between brackets.
_BARE = re.compile(r"\w(?:[\w ./()+@'!?-]|:(?=[\w/]))*(?<! )")
# YAML 1.1, which some tools still read, takes these for booleans and numbers.
_OLD_TYPES = re.compile(r"(?i)y|n|yes|no|on|off|[\d:._]+")
# How many old mappings a changed list member is compared with.
_MAX_CANDIDATES = 50
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def with_fields(source: str, fields: Mapping[str, object]) -> str:
    """Return the YAML mapping `source` with `fields` set, keeping all other text as it is.

    `fields` holds JSON values, and None removes a key. A `source` written as `{…}` is rewritten on
    one line. Raise InputError if the YAML is invalid, or if the result would not read back as
    intended.
    """
    try:
        values = read_mapping(with_lf(source))[1]
    except InvalidYamlError as error:
        raise InputError(f"the fields cannot be changed, as they hold {error}") from None
    changes = {k: v for k, v in fields.items() if k not in values or not is_same(values[k], v)}
    gone = {key for key, value in changes.items() if value is None}
    wanted = {key: json_of(value) for key, value in values.items()} | changes
    wanted = {key: value for key, value in wanted.items() if key not in gone}
    if not changes.keys() - (gone - values.keys()):
        return source
    if re.match(r"\s*{", source):
        result = _with_comments(source, inline(wanted, values) + "\n")
        result = result.replace("\n", usual_ending(source))
    else:
        result = _spliced(source, values, wanted)
    with suppress(InvalidYamlError):
        now = read_mapping(with_lf(result))[1]
        kept = all(now.get(key) == value for key, value in values.items() if key not in changes)
        texts = ((now.get(key), value) for key, value in changes.items() if isinstance(value, str))
        is_set = all(
            isinstance(parsed, Scalar) and (parsed.type == "timestamp" or parsed.text == text)
            for parsed, text in texts
        )
        if kept and is_set and now.keys() == wanted.keys():
            return result
    raise InputError(
        "the fields cannot be changed one by one, in the way that this YAML is written"
    )


def _spliced(source: str, old: dict[str, Value], new: dict[str, object]) -> str:
    """Return the YAML `source` edited so that its values, `old`, become `new`.

    Unchanged fields keep their exact text, including their line ends. New fields go last.
    """
    text = with_lf(source)
    text += "\n" if text[-1:] not in "\n" else ""
    root, lines = cut_into_entries(text, read_spans(text)), iter(split_lines(source))
    newline, parts = usual_ending(source), []
    for field in root.members:
        above, field_text = (
            "".join(islice(lines, t.count("\n"))) for t in (field.above, field.text)
        )
        if field.key in old and field.key not in new:
            field_text = ""
        elif field.key in old and not is_same(old[field.key], new[field.key]):
            rewritten = _rewritten(field, old[field.key], new[field.key])
            field_text = _with_comments(field.text, rewritten, root.column).replace("\n", newline)
        parts += [above, field_text]
    text, added = "".join([*parts, *lines]), _added(root, old, new).replace("\n", newline)
    return text + (newline if added and text[-1:] not in "\r\n" else "") + added


def _rewritten(entry: Entry, old: Value, new: object) -> str:
    """Return the YAML text of `entry` with its value changed from `old` to `new`.

    A list or mapping with one member per line keeps that style, and its unchanged members keep
    their text. Any other changed value is written on one line. So is one that becomes empty,
    changes its type, or inherits keys through `<<`.
    """
    if is_same(old, new):
        return entry.text
    is_block = entry.layout is Layout.BLOCK
    if is_block and new and isinstance(old, list) and isinstance(new, list):
        parts = [
            f"{' ' * entry.column}- {inline(member)}\n"
            if p is None
            else entry.members[p].above + _rewritten(entry.members[p], old[p], member)
            for member, p in zip(new, origins(old, new), strict=True)
        ]
        return "".join(headed(entry.head, [*parts, entry.tail]))
    # A mapping that inherits keys through `<<` is rewritten as a whole.
    keys = [member.key for member in entry.members]
    if is_block and new and isinstance(old, dict) and isinstance(new, dict) and keys == list(old):
        parts = [
            m.above + (_rewritten(m, old[m.key], new[m.key]) if m.key in new else "")
            for m in entry.members
        ]
        return "".join(headed(entry.head, [*parts, entry.tail, _added(entry, old, new)]))
    comments = comments_in(entry.text) if is_block else []
    code = entry.head[: comments[0][0]].rstrip() if comments else entry.head.rstrip()
    comment = entry.head[len(code) :] if is_block else entry.tail.partition("\n")[0]
    return f"{_ANCHOR.sub('', code)} {inline(new, old)}{comment.rstrip()}\n"


def _added(entry: Entry, old: dict[str, Value], new: dict[str, object]) -> str:
    """Return the YAML lines to append to the mapping `entry` for the keys that `new` adds to it.

    A key that `old` only inherits through `<<` gets a line too, if `new` changes its value.
    """
    written_keys = {member.key for member in entry.members}
    fields = (
        block(key, value)
        for key, value in new.items()
        if key not in written_keys and not (key in old and is_same(old[key], value))
    )
    return re.sub(r"(?m)^(?=.)", " " * entry.column, "".join(fields))


def _with_comments(old: str, new: str, column: int = 0) -> str:
    """Return the YAML text `new`, followed by each comment of `old` that it lacks.

    Such a comment is kept, indented by `column`, because it may be about what remains.
    """
    had, has = (
        Counter(comment.rstrip() for _, comment in comments_in(text)) for text in (old, new)
    )
    return new + "".join(f"{' ' * column}{comment}\n" for comment in (had - has).elements())


def is_same(value: Value, wanted: object) -> bool:
    """Return whether the JSON value `wanted`, sent by a client, equals the YAML `value`.

    The client may have seen `value` after conversion to JSON, with large numbers rounded.
    """
    if isinstance(value, dict) and isinstance(wanted, dict):
        return value.keys() == wanted.keys() and all(is_same(value[k], wanted[k]) for k in value)
    if isinstance(value, list) and isinstance(wanted, list):
        return len(value) == len(wanted) and all(map(is_same, value, wanted))
    served = canonical_json(seen := json_of(value))
    if isinstance(value, Scalar) and type(wanted) is int and type(seen) is float:
        return str(wanted) in (served, value.text)
    return served == canonical_json(wanted)


def origins(old: list[Value], new: list[object]) -> list[int | None]:
    """Return for each member of the list `new` the index of its version in `old`, or None.

    That is an equal member. A mapping with no equal gets the old mapping with which it shares the
    most fields, if any. No index is used twice.
    """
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
                p: sum(k in member and is_same(v, member[k]) for k, v in candidate.items())
                for p, candidate in candidates
            }
            if any(shared.values()):
                found[position] = best = max(shared, key=shared.__getitem__)
                del left[best]
    return found


def inline(value: object, was: Value | None = None) -> str:
    """Return the JSON `value` as YAML on one line, such as `[a, b]` or `{k: 1}`.

    `was` is the previous value. Unchanged parts keep their spelling, and a date stays a date.
    """
    if isinstance(value, list):
        old = was if isinstance(was, list) else []
        members = zip(value, origins(old, value), strict=True)
        return f"[{', '.join(inline(m, None if p is None else old[p]) for m, p in members)}]"
    if isinstance(value, dict):
        known = was if isinstance(was, dict) else {}
        pairs = (f"{_text(k)}: {inline(v, known.get(k))}" for k, v in value.items())
        return "{" + ", ".join(pairs) + "}"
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
    """Return the YAML lines for `key: value`, with a line for each member of a list or mapping."""
    if isinstance(value, list) and value:
        return f"{_text(key)}:\n" + "".join(f"  - {inline(member)}\n" for member in value)
    if isinstance(value, dict) and value:
        inner = "".join(block(*entry) for entry in value.items())
        return f"{_text(key)}:\n" + re.sub(r"(?m)^(?=.)", "  ", inner)
    return f"{_text(key)}: {inline(value)}\n"


def _text(text: str) -> str:
    """Return `text` as a YAML string, quoted unless every YAML reader would take it for text."""
    is_bare = _BARE.fullmatch(text) and not _OLD_TYPES.fullmatch(text)
    if is_bare and plain_scalar(text).type == "str":
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)
