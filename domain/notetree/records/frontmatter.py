"""The YAML block at the top of a note, cut into fields that keep their source lines."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, takewhile

from notetree.records.simple_yaml import read_simple
from notetree.records.values import Scalar, Value
from notetree.text.lines import split_lines, with_lf
from notetree.text.patterns import pattern

_OPENING = pattern(r"---[ \t]*(?:\r\n?|\n)")
_CLOSING = pattern(r"---(?<=[\r\n]---)[ \t]*(?:\r\n?|\n|\Z)")
_KEY = pattern(r"""("[^"]*"|'[^']*'|[^\s#:'"\[{-][^:]*):(?:\s|\Z)""")


@dataclass(frozen=True, slots=True)
class Field:
    """A top-level key. `text` is its lines, with the comments and blank lines after them."""

    key: str
    value: Value
    text: str


@dataclass(frozen=True, slots=True)
class Frontmatter:
    """All of its texts are empty in a note without any.

    If the YAML is invalid, `error` says why and `values` is empty, while `fields` still holds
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
        """The YAML between the fences."""
        return self.lead + "".join(field.text for field in self.fields)

    @property
    def text(self) -> str:
        return self.opening + self.source + self.closing


def body_of(text: str) -> str:
    """What `split_frontmatter` gives as the body, without reading the YAML."""
    opening = _OPENING.match(text)
    closing = opening and _CLOSING.search(text, opening.end())
    return text[closing.end() :] if closing else text


def split_frontmatter(text: str) -> tuple[Frontmatter, str]:
    """The frontmatter and the body of a note that has no BOM."""
    opening = _OPENING.match(text)
    closing = opening and _CLOSING.search(text, opening.end())
    if not (opening and closing):
        return Frontmatter("", "", (), "", {}), text
    lines = split_lines(text[opening.end() : closing.start()])
    entries, values, error = _read(lines)
    starts = [*(line for _, _, line in entries), len(lines)]
    fields = tuple(
        Field(key, value, "".join(lines[start:end]))
        for (key, value, _), (start, end) in zip(entries, pairwise(starts), strict=True)
    )
    lead = "".join(lines[: starts[0]])
    return Frontmatter(opening[0], lead, fields, closing[0], values, error), text[closing.end() :]


def _read(lines: list[str]) -> tuple[list[tuple[str, Value, int]], dict[str, Value], str | None]:
    if (simple := read_simple(lines)) is not None:
        return list(simple), {entry.key: entry.value for entry in simple}, None
    # Imported only now, because PyYAML starts slowly.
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
