"""Set and remove keys in YAML. Only the lines of a value that changes are written again."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise

from notetree.contracts.javascript import canonical_json, json_of
from notetree.editing.yaml_writer import block, inline
from notetree.errors import NotetreeError
from notetree.markdown.yaml_reader import InvalidYamlError, read_mapping, read_value
from notetree.markdown.yaml_values import Value
from notetree.text.lines import split_lines, with_lf

_KEY = re.compile(r"""(?:"[^"]*"|'[^']*'|.*?)[ \t]*:(?=\s)""")


def with_fields(source: str, fields: Mapping[str, object]) -> str:
    """`source` is a YAML mapping. `fields` are JSON values, and None removes a key."""
    try:
        values = read_mapping(with_lf(source))[1]
    except InvalidYamlError as error:
        raise NotetreeError(f"the fields cannot be changed, as they hold {error}") from None
    changes = {k: v for k, v in fields.items() if k not in values or not is_same(values[k], v)}
    gone = {key for key, value in changes.items() if value is None}
    result = _spliced(source, {key: changes[key] for key in changes if key not in gone}, gone)
    with suppress(InvalidYamlError):
        now = read_mapping(with_lf(result))[1]
        kept = all(now.get(key) == value for key, value in values.items() if key not in changes)
        if kept and now.keys() == (values.keys() | changes.keys()) - gone:
            return result
    raise NotetreeError("the fields cannot be changed one by one, as they share lines or anchors")


def is_same(value: Value, wanted: object) -> bool:
    return canonical_json(json_of(value)) == canonical_json(wanted)


def _spliced(source: str, changes: Mapping[str, object], gone: set[str]) -> str:
    lines, entries = split_lines(source), read_mapping(with_lf(source))[0]
    newline = found[0] if (found := re.search(r"\r\n?|\n", source)) else "\n"
    starts = [*(entry.line for entry in entries), len(lines)]
    parts = lines[: starts[0]]
    for (key, value, _), (start, end) in zip(entries, pairwise(starts), strict=True):
        own_end = end
        while own_end > start + 1 and lines[own_end - 1][0] in "#\r\n":
            own_end -= 1
        own = "".join(lines[start:own_end])
        if key in changes:
            own = _rewritten(with_lf(own).removesuffix("\n") + "\n", key, value, changes[key])
            own = own.replace("\n", newline)
        parts += ["" if key in gone else own, *lines[own_end:end]]
    known, text = {entry.key for entry in entries}, "".join(parts)
    added = "".join(block(key, value) for key, value in changes.items() if key not in known)
    return (
        text + (newline if added and text[-1:] not in "\r\n" else "") + added.replace("\n", newline)
    )


def _rewritten(text: str, key: str, old: Value, new: object) -> str:
    """In the field's own style, with its comments, and with the members that stay as they are."""
    first, _, rest = text.partition("\n")
    if (name := _KEY.match(text)) is None:
        return block(key, new)
    comment = _comment(first, rest)
    is_block = first.removesuffix(comment).rstrip() == name[0]
    indent = re.search(r"(?m)^( *)[^\s#]", rest)
    with suppress(InvalidYamlError):
        if is_block and indent and new and isinstance(old, dict) and isinstance(new, dict):
            inner = re.sub(rf"(?m)^{indent[1]}", "", rest)
            changes = {k: v for k, v in new.items() if k not in old or not is_same(old[k], v)}
            inner = _spliced(inner, changes, old.keys() - new.keys())
            return f"{first}\n" + re.sub(r"(?m)^(?=.)", indent[1], inner)
        if is_block and indent and new and isinstance(old, list) and isinstance(new, list):
            lead, *items = re.split(rf"(?m)^(?={indent[1]}-\s)", rest)
            if len(items) == len(old):
                return f"{first}\n{lead}" + "".join(_members(old, items, new, indent[1]))
    if isinstance(old, list) and isinstance(new, list):
        spellings = [inline(json_of(member), member) for member in old]
        return f"{name[0]} [{', '.join(_members(old, spellings, new, None))}]{comment}\n"
    return f"{name[0]} {inline(new, old)}{comment}\n"


def _members(
    old: list[Value], spellings: list[str], new: list[object], indent: str | None
) -> list[str]:
    known: dict[str, list[str]] = defaultdict(list)
    for value, spelling in zip(old[::-1], spellings[::-1], strict=True):
        known[canonical_json(json_of(value))].append(spelling)
    form = "{}" if indent is None else indent + "- {}\n"
    return [
        same.pop() if (same := known[canonical_json(member)]) else form.format(inline(member))
        for member in new
    ]


def _comment(first: str, rest: str) -> str:
    """The end of a field's first line, from a `#` that can be cut off and leave the value."""
    with suppress(InvalidYamlError):
        whole = read_value(f"{first}\n{rest}")
        for sign in list(re.finditer(r"(?<![ \t])[ \t]++#", first))[-8:]:
            with suppress(InvalidYamlError):
                if read_value(f"{first[: sign.start()]}\n{rest}") == whole:
                    return first[sign.start() :]
    return ""
