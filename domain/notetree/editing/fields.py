"""Set and remove keys in YAML. Only the lines of a value that changes are written again."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise

from notetree.contracts.javascript import json_of
from notetree.editing.yaml_writer import block, inline, is_same, origins
from notetree.errors import NotetreeError
from notetree.markdown.yaml_reader import InvalidYamlError, comments_in, read_mapping
from notetree.markdown.yaml_values import Scalar, Value
from notetree.text.lines import split_lines, usual_ending, with_lf

_KEY = re.compile(r"""(?:"[^"]*"|'[^']*'|.*?)[ \t]*:(?=\s)""")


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
