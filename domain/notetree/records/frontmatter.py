"""The YAML or TOML block at the top of a note, cut into fields that keep their source lines."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, takewhile

from notetree.records.entries import Entry, cut_into_entries
from notetree.records.rules import FieldRule, Rules, rule_of
from notetree.records.values import Scalar, Value, ValueSpan
from notetree.text.lines import split_lines, with_lf

_OPENING = re.compile(r"---[ \t]*(?:\r\n?|\n)")
_CLOSING = re.compile(r"---(?<=[\r\n]---)[ \t]*(?:\r\n?|\n|\Z)")
# `+++` also parts the cells of a notebook, so a key or a table must follow it.
_TOML = (
    r"(\+\+\+[ \t]*(?:\r\n?|\n))(?=(?:\s|#[^\r\n]*+)*+(?:[\w\"'. \t-]+=|\[[^\r\n]+\]\s))"
    r"((?s:.*?)[\r\n])(\+\+\+[ \t]*(?:\r\n?|\n|\Z))"
)
_KEY = re.compile(r"""("[^"]*"|'[^']*'|[^\s#:'"\[{-][^:]*):(?:\s|\Z)""")

# Each top key with its value and its line; the values; and what is wrong, if anything.
_Read = tuple[list[tuple[str, Value, int]], dict[str, Value], str | None]


@dataclass(frozen=True, slots=True)
class Field:
    """A top-level key. `text` is its lines, with the comments and blank lines after them.

    In TOML each table is one, and `[a.b]` has the key `a.b`.
    """

    key: str
    value: Value
    text: str


@dataclass(frozen=True, slots=True)
class Frontmatter:
    """All of its texts are empty in a note without any.

    If it is invalid, `error` says why and `values` is empty, while `fields` still holds
    each key that can be told apart, so that one bad line does not hide changes to the others.
    """

    opening: str
    lead: str
    fields: tuple[Field, ...]
    closing: str
    values: Mapping[str, Value]
    error: str | None = None

    @property
    def source(self) -> str:
        """The text between the fences."""
        return self.lead + "".join(field.text for field in self.fields)

    @property
    def text(self) -> str:
        return self.opening + self.source + self.closing

    @property
    def is_toml(self) -> bool:
        return self.opening.startswith("+")


def body_of(text: str) -> str:
    """What follows the YAML or TOML, without reading that."""
    return text[sum(map(len, _fenced(text, toml=True))) :]


def split_frontmatter(text: str, *, toml: bool = False) -> tuple[Frontmatter, str]:
    """The frontmatter and the body of a note that has no BOM.

    To Knowtation a block between `+++` is body text, and so it is here unless `toml` is set.
    """
    opening, source, closing = _fenced(text, toml)
    if not opening:
        return Frontmatter("", "", (), "", {}), text
    lines = split_lines(source)
    entries, values, error = _read_toml(with_lf(source)) if opening[0] == "+" else _read_yaml(lines)
    starts = [*(line for _, _, line in entries), len(lines)]
    fields = tuple(
        Field(key, value, "".join(lines[start:end]))
        for (key, value, _), (start, end) in zip(entries, pairwise(starts), strict=True)
    )
    frontmatter = Frontmatter(opening, "".join(lines[: starts[0]]), fields, closing, values, error)
    return frontmatter, text[len(opening) + len(source) + len(closing) :]


def comments_of(frontmatter: Frontmatter) -> list[str]:
    if "#" not in (source := with_lf(frontmatter.source)):
        return []
    if frontmatter.is_toml:
        from notetree.records.toml_reader import comments_in
    else:
        from notetree.records.yaml_reader import comments_in
    return [comment.rstrip() for _, comment in comments_in(source)]


def entries_of(frontmatter: Frontmatter, rules: Rules | None = None) -> Entry | None:
    """It all as one entry. None if a key stands twice, none can be told apart, or a line has a CR.

    With `rules`, the value of a key that merges as a set is a list however it is written.
    """
    source, fields = frontmatter.source, frontmatter.fields
    if (frontmatter.error and not fields) or "\r" in source:
        return None

    def is_set(key: str) -> bool:
        return rules is not None and bool(key) and rule_of(key, rules) is FieldRule.SET

    if frontmatter.is_toml:
        from notetree.records import toml_reader

        root = toml_reader.read_spans(source)
    else:
        root = _yaml_spans(frontmatter)
    return None if _has_doubled_key(root) else cut_into_entries(source, root, is_set)


def _has_doubled_key(span: ValueSpan) -> bool:
    keys = [member.key for member in span.members] if isinstance(span.empty, dict) else []
    return len(set(keys)) < len(keys) or any(map(_has_doubled_key, span.members))


def _yaml_spans(frontmatter: Frontmatter) -> ValueSpan:
    from notetree.records.yaml_reader import InvalidYamlError, read_spans

    with suppress(InvalidYamlError):
        if isinstance((root := read_spans(frontmatter.source)).empty, dict):
            return root
    # Each field is read by itself, and one that is invalid is a scalar.
    root, start = ValueSpan("", 0, 0, 0, {}), len(frontmatter.lead)
    if re.search(r"(?m)^ *[^\s#]", stray := frontmatter.lead.rstrip()):
        root.members.append(ValueSpan("", 0, 0, len(stray), Scalar("invalid", stray)))
    for field in frontmatter.fields:
        own = own_lines(field.text)[0].rstrip()
        span = ValueSpan(field.key, start, start, start + len(own), Scalar("invalid", own))
        with suppress(InvalidYamlError, ValueError):
            (alone,) = read_spans(field.text, start).members
            span = span if _has_doubled_key(alone) else alone
        root.members.append(span)
        start += len(field.text)
    return root


def own_lines(field: str) -> tuple[str, str]:
    """A field's text, and the comments and blank lines after it, which are about what follows."""
    lines = split_lines(field)
    end = len(lines)
    while end > 1 and lines[end - 1][:1] in "#\r\n":
        end -= 1
    return "".join(lines[:end]), "".join(lines[end:])


def _fenced(text: str, toml: bool) -> tuple[str, ...]:
    """The opening fence, what is between the fences, and the closing one; or three empty texts."""
    if toml and text.startswith("+++") and (found := re.match(_TOML, text)):
        return found.groups()
    opening = _OPENING.match(text)
    if opening and (closing := _CLOSING.search(text, opening.end())):
        return opening[0], text[opening.end() : closing.start()], closing[0]
    return "", "", ""


def _read_toml(source: str) -> _Read:
    # Each reader is imported only when a note needs it, because they start slowly.
    from notetree.records.toml_reader import read_spans, read_toml

    values, fault = read_toml(source)
    entries, line, position = [], 0, 0
    for span in read_spans(source).members:
        line, position = line + source.count("\n", position, span.start), span.start
        entries.append((span.key, span.value, line))
    error = None if fault is None else f"the frontmatter has invalid TOML near line {fault + 2}"
    return entries, values, error


def _read_yaml(lines: list[str]) -> _Read:
    from notetree.records.yaml_reader import InvalidYamlError, read_mapping

    try:
        entries, values = read_mapping(with_lf("".join(lines)))
    except InvalidYamlError as error:
        # Past a blank line may be the body, taken in by a forgotten fence. It has no keys.
        unbroken = takewhile(str.strip, lines)
        starts = [number for number, line in enumerate(unbroken) if _KEY.match(line)]
        spans = pairwise([*starts, len(lines)])
        salvaged = [(*_read_alone("".join(lines[start:end])), start) for start, end in spans]
        return salvaged, {}, f"the frontmatter has {error} near line {error.line + 2}"
    return list(entries), values, None


def _read_alone(source: str) -> tuple[str, Value]:
    """One field of invalid frontmatter. If it is invalid itself, its value is its text."""
    from notetree.records.yaml_reader import InvalidYamlError, read_mapping

    source = with_lf(source)
    # Aliases are not expanded here, or each field would get the whole note's allowance.
    if not ("&" in source and "*" in source):
        with suppress(InvalidYamlError, ValueError):
            ((key, value, _),), _ = read_mapping(source)
            return key, value
    key, _, text = source.partition(":")
    return key.strip(" \"'"), Scalar("invalid", text.strip())
