"""Frontmatter values. A scalar keeps its text, so `007` stays `007` whatever its type."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

# "invalid" is the raw text of a field that does not parse, and "alias" one that was not expanded.
ScalarType = Literal[
    "str", "null", "bool", "int", "float", "timestamp", "merge", "binary", "invalid", "alias"
]


class Scalar(NamedTuple):
    """A single YAML or TOML value, such as a string or a number, as its type and its text."""

    type: ScalarType
    text: str


Value: TypeAlias = Scalar | list["Value"] | dict[str, "Value"]


class ValueSpan:
    """The offsets of a key with its value, or of a list member, in YAML or TOML source.

    `start` is where the key or dash begins, and `members` are the spans of nested values. `empty`
    is the value without its members: a scalar, `[]` or `{}`. `inside` is the offset just after the
    value's opening bracket, or None.
    """

    __slots__ = ("empty", "end", "inside", "key", "members", "start", "value_start")

    def __init__(
        self,
        key: str,
        start: int,
        value_start: int,
        end: int,
        empty: Value,
        inside: int | None = None,
    ) -> None:
        self.key, self.start, self.end = key, start, end
        # If the members are on lines of their own, this is the end of the key or the dash.
        self.value_start = value_start
        self.empty, self.inside = empty, inside
        self.members: list[ValueSpan] = []

    @property
    def value(self) -> Value:
        """Return the scalar, list or dict that this stretch of source text holds, at full depth."""
        if isinstance(self.empty, dict):
            return {member.key: member.value for member in self.members}
        return self.empty if isinstance(self.empty, Scalar) else [m.value for m in self.members]


NULL = Scalar("null", "")
# `2031-04-07` or `2031-04-07T09:30:00.5+02:00`. Each number, and the zone's sign, is a group.
TIMESTAMP = (
    r"(\d{4})-(?=\d\d-\d\d\Z|\d\d?-\d\d?[Tt \t])(\d\d?)-(\d\d?)"
    r"(?:(?:[Tt]|[ \t]+)(\d\d?):(\d\d):(\d\d)(?:\.(\d*))?"
    r"(?:[ \t]*(?:Z|([-+])(\d\d?)(?::(\d\d))?))?)?"
)
# YAML 1.2's core schema with dates, as Obsidian and Knowtation read it: `no` and `1:30` are text.
_TYPES: dict[ScalarType, str] = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(?:0b[01_]*[01]|0o[0-7_]*[0-7]|0x[\da-fA-F_]*[\da-fA-F]|(?!0_)\d[\d_]*+(?<!_))",
    "float": r"(?:[-+]?\d[\d_]*+(?:\.[\d_]*+)?|\._*\d[\d_]*+)(?:[eE][-+]?\d+)?(?<!_)"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)",
    "timestamp": TIMESTAMP,
    "merge": r"<<",
}
_WORDS = ("null", "true", "false")


def plain_scalar(text: str) -> Scalar:
    """Return unquoted YAML `text` as a scalar, with the type that its spelling implies."""
    # Most values are words, which need not wait for the patterns of numbers to compile.
    if text[:1].isalpha() and text.lower() not in _WORDS:
        return Scalar("str", text)
    for name in _TYPES:
        if is_spelled_as(name, text):
            return NULL if name == "null" else Scalar(name, text)
    return Scalar("str", text)


def is_spelled_as(name: ScalarType, text: str) -> bool:
    """Return whether `text` is a valid spelling for the YAML type `name`, such as "int".

    Types without a fixed syntax, such as "str", accept any text.
    """
    return name not in _TYPES or re.fullmatch(_TYPES[name], text, re.ASCII) is not None


def spelled(value: Value) -> str:
    """Return `value` as one line of YAML-like text, for display and comparison.

    A string is quoted only if it would otherwise look like another type, as `"007"` would.
    """
    if isinstance(value, list):
        return f"[{', '.join(map(spelled, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {spelled(member)}" for key, member in value.items()) + "}"
    needs_quotes = value.type == "str" and plain_scalar(value.text).type != "str"
    return f'"{value.text}"' if needs_quotes else value.text


def as_wikilink(value: Value) -> str | None:
    """Return `[[Note]]` if `value` is an unquoted wikilink, and otherwise None.

    YAML reads such a link as a list that holds a list with one scalar.
    """
    if isinstance(value, list) and len(value) == 1 and isinstance(inner := value[0], list):
        return f"[[{inner[0].text}]]" if len(inner) == 1 and isinstance(inner[0], Scalar) else None
    return None


def texts(value: Value) -> Iterator[str]:
    """Yield the text of every scalar in `value`, at any depth. An unquoted wikilink is one text."""
    if isinstance(value, Scalar):
        yield value.text
    elif link := as_wikilink(value):
        yield link
    else:
        members = value.values() if isinstance(value, dict) else value
        for member in members:
            yield from texts(member)
