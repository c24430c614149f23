"""Find the YAML or TOML block at the top of a note, and cut it into fields with their source."""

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
# Captures the opening `+++` line, the TOML, and the closing line. `+++` also separates the cells of
# a notebook, so a `key =` or a `[table]` must follow it.
_TOML = (
    r"(\+\+\+[ \t]*(?:\r\n?|\n))(?=(?:\s|#[^\r\n]*+)*+(?:[\w\"'. \t-]+=|\[[^\r\n]+\]\s))"
    r"((?s:.*?)[\r\n])(\+\+\+[ \t]*(?:\r\n?|\n|\Z))"
)
# A top-level YAML key at the start of a line: `title:` or `"a key":`.
_KEY = re.compile(r"""("[^"]*"|'[^']*'|[^\s#:'"\[{-][^:]*):(?:\s|\Z)""")

# (key, value, line) for each top-level key; the values by key; and an error message or None.
_Read = tuple[list[tuple[str, Value, int]], dict[str, Value], str | None]


@dataclass(frozen=True, slots=True)
class Field:
    """One top-level key of the frontmatter, with its parsed value and its source lines.

    `text` includes the comments and blank lines after the value. In TOML each table is one field,
    and `[a.b]` has the key `a.b`.
    """

    key: str
    value: Value
    text: str


@dataclass(frozen=True, slots=True)
class Frontmatter:
    """A note's parsed frontmatter, with its exact source. All texts are empty if there is none.

    `opening` and `closing` are the fence lines, and `lead` is the text before the first field. If
    it is invalid, `error` says why and `values` is empty. `fields` then still holds each key that
    can be recognised, so that one bad line does not hide changes to the others.
    """

    opening: str
    lead: str
    fields: tuple[Field, ...]
    closing: str
    values: Mapping[str, Value]
    error: str | None = None

    @property
    def source(self) -> str:
        """Return the text between the `---` or `+++` fences."""
        return self.lead + "".join(field.text for field in self.fields)

    @property
    def text(self) -> str:
        """Return the whole source text, including both fences."""
        return self.opening + self.source + self.closing

    @property
    def is_toml(self) -> bool:
        return self.opening.startswith("+")


def body_of(text: str) -> str:
    """Return a note's `text` without its YAML or TOML frontmatter, which is not parsed."""
    return text[sum(map(len, _fenced(text, toml=True))) :]


def split_frontmatter(text: str, *, toml: bool = False) -> tuple[Frontmatter, str]:
    """Split a note's `text`, which must have no BOM, into its parsed frontmatter and its body.

    A TOML block between `+++` counts as frontmatter only with `toml`, since the Knowtation app,
    whose API notetree follows, takes it for body text.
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
    """Return the text of each `#` comment in the YAML or TOML `frontmatter`."""
    if "#" not in (source := with_lf(frontmatter.source)):
        return []
    if frontmatter.is_toml:
        from notetree.records.toml_reader import comments_in
    else:
        from notetree.records.yaml_reader import comments_in
    return [comment.rstrip() for _, comment in comments_in(source)]


def entries_of(frontmatter: Frontmatter, rules: Rules | None = None) -> Entry | None:
    """Return `frontmatter` as a tree of entries that keep their source text, for merging.

    Return None if a key occurs twice, if no key can be recognised, or if the text has a CR. With
    `rules`, the value of a key that merges as a set is a list, even if written as `a, b`.
    """
    source, fields = frontmatter.source, frontmatter.fields
    if (frontmatter.error and not fields) or "\r" in source:
        return None

    def is_set(key: str) -> bool:
        """Return whether the merge rules treat the frontmatter field `key` as an unordered set."""
        return rules is not None and bool(key) and rule_of(key, rules) is FieldRule.SET

    if frontmatter.is_toml:
        from notetree.records import toml_reader

        root = toml_reader.read_spans(source)
    else:
        root = _yaml_spans(frontmatter)
    return None if _has_doubled_key(root) else cut_into_entries(source, root, is_set)


def _has_doubled_key(span: ValueSpan) -> bool:
    """Return whether any mapping in `span`, at any depth, has the same key twice."""
    keys = [member.key for member in span.members] if isinstance(span.empty, dict) else []
    return len(set(keys)) < len(keys) or any(map(_has_doubled_key, span.members))


def _yaml_spans(frontmatter: Frontmatter) -> ValueSpan:
    """Return the offsets of all keys and values in YAML `frontmatter`, even if it is invalid."""
    from notetree.records.yaml_reader import InvalidYamlError, read_spans

    with suppress(InvalidYamlError):
        if isinstance((root := read_spans(frontmatter.source)).empty, dict):
            return root
    # The whole is invalid, so read each field alone. An invalid field becomes a scalar.
    root, start = ValueSpan("", 0, 0, 0, {}), len(frontmatter.lead)
    if re.search(r"(?m)^ *[^\s#]", stray := frontmatter.lead.rstrip()):
        root.members.append(ValueSpan("", 0, 0, len(stray), Scalar("invalid", stray)))
    for field in frontmatter.fields:
        field_text = own_lines(field.text)[0].rstrip()
        span = ValueSpan(
            field.key, start, start, start + len(field_text), Scalar("invalid", field_text)
        )
        with suppress(InvalidYamlError, ValueError):
            (alone,) = read_spans(field.text, start).members
            span = span if _has_doubled_key(alone) else alone
        root.members.append(span)
        start += len(field.text)
    return root


def own_lines(field: str) -> tuple[str, str]:
    """Split a frontmatter `field` into its own lines, and the comments and blank lines after them.

    Those trailing lines are taken to belong to the next field. An indented comment stays with this
    one.
    """
    lines = split_lines(field)
    end = len(lines)
    while end > 1 and lines[end - 1][:1] in "#\r\n":
        end -= 1
    return "".join(lines[:end]), "".join(lines[end:])


def _fenced(text: str, toml: bool) -> tuple[str, ...]:
    """Return the opening fence, the content and the closing fence of the frontmatter in `text`.

    All three are "" if there is none. `+++` fences count only with `toml`.
    """
    if toml and text.startswith("+++") and (found := re.match(_TOML, text)):
        return found.groups()
    opening = _OPENING.match(text)
    if opening and (closing := _CLOSING.search(text, opening.end())):
        return opening[0], text[opening.end() : closing.start()], closing[0]
    return "", "", ""


def _read_toml(source: str) -> _Read:
    """Parse TOML frontmatter into (key, value, line) triples, a dict of values, and any error."""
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
    """Parse YAML frontmatter into (key, value, line) triples, a dict of values, and any error.

    If the YAML is invalid, the dict is empty and each recognisable field is parsed separately.
    """
    from notetree.records.yaml_reader import InvalidYamlError, read_mapping

    try:
        entries, values = read_mapping(with_lf("".join(lines)))
    except InvalidYamlError as error:
        # Look for keys only up to a blank line. If a fence was forgotten, the body follows there.
        unbroken = takewhile(str.strip, lines)
        starts = [number for number, line in enumerate(unbroken) if _KEY.match(line)]
        spans = pairwise([*starts, len(lines)])
        salvaged = [(*_read_alone("".join(lines[start:end])), start) for start, end in spans]
        return salvaged, {}, f"the frontmatter has {error} near line {error.line + 2}"
    return list(entries), values, None


def _read_alone(source: str) -> tuple[str, Value]:
    """Parse one field of invalid frontmatter, and return its key and its value.

    If this field is invalid too, the value is its raw text, with the type "invalid".
    """
    from notetree.records.yaml_reader import InvalidYamlError, read_mapping

    source = with_lf(source)
    # Aliases are not expanded here, or each field would get the whole note's allowance.
    if not ("&" in source and "*" in source):
        with suppress(InvalidYamlError, ValueError):
            ((key, value, _),), _ = read_mapping(source)
            return key, value
    key, _, text = source.partition(":")
    return key.strip(" \"'"), Scalar("invalid", text.strip())
