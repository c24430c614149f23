"""Merge frontmatter key by key. YAML is spliced from the sides' own lines, never dumped."""

import re
from collections import Counter
from collections.abc import Mapping
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from notetree.markdown.facets import SET_FIELDS
from notetree.markdown.frontmatter import Frontmatter
from notetree.markdown.model import BlockKind
from notetree.markdown.yaml_values import Scalar, Value
from notetree.merge.cutting import line_units
from notetree.merge.grains import merge_by
from notetree.merge.instants import instant
from notetree.merge.lines import merge_lines, small_conflict
from notetree.merge.model import (
    Piece,
    Resolution,
    Rule,
    Sides,
    changed,
    is_clean,
    is_settled,
    located,
)
from notetree.merge.order import merged_order
from notetree.merge.sequence import Grain
from notetree.merge.sets import merge_set
from notetree.merge.units import texts_of
from notetree.text.lines import split_lines
from notetree.tree.node import BASE, OURS, THEIRS


class FieldRule(StrEnum):
    """What to do when both sides change a field."""

    SET = "set"
    LATEST = "latest"
    CONFLICT = "conflict"


DEFAULT_RULES: Mapping[str, FieldRule] = {
    **dict.fromkeys(SET_FIELDS, FieldRule.SET),
    **dict.fromkeys(("updated", "modified"), FieldRule.LATEST),
}
# The Knowtation Hub stamps these together, so they describe one edit and are never mixed.
_STAMPED_AT = "knowtation_edited_at"
PROVENANCE_KEYS = (
    _STAMPED_AT,
    "author_kind",
    "knowtation_editor",
    "knowtation_proposed_by",
    "knowtation_approved_by",
)


class _Entry(NamedTuple):
    """A field's own lines, or a comment or blank line between fields, which has no value."""

    text: str = ""
    value: Value | None = None


# A field's key; or the text of a line between fields, and which of its repeats this is.
_Name = str | tuple[str, int]


class MergedFields(NamedTuple):
    pieces: list[Piece]
    # The lines that a rule let a later instant replace.
    superseded: str = ""


def merge_frontmatter(versions: Sides[Frontmatter], rules: Mapping[str, FieldRule]) -> MergedFields:
    texts = Sides(*(version.text for version in versions))
    entries = Sides(*map(_entries, versions))
    if is_settled(*texts) or not all(map(_has_own_lines, versions)):
        return MergedFields(merge_lines(texts))
    if not (texts.ours and texts.theirs):
        return MergedFields(small_conflict(texts))
    stamp = _later(Sides(*(found.get(_STAMPED_AT, _Entry()) for found in entries)))
    pieces: list[Piece] = []
    superseded = []
    for name in merged_order(Sides(*map(list, entries))):
        entry = Sides(*(found.get(name, _Entry()) for found in entries))
        if not isinstance(name, str):
            pieces.append(changed(*entry).text)
            continue
        later = stamp if name in PROVENANCE_KEYS else None
        if later is None and rules.get(name) is FieldRule.LATEST:
            later = _later(entry)
        if later is None or entry.ours == entry.theirs:
            merged = _merge_field(name, entry, rules.get(name))
        else:
            merged = _superseded(Sides(*(one.text for one in entry)), later)
            superseded += [_split_comment(one.text)[0] for one in entry]
        pieces += located(merged, (), name)
    opening = changed(*(version.opening for version in versions))
    closing = changed(*(version.closing for version in versions))
    return MergedFields([opening, *pieces, closing], "\n".join(superseded))


def _has_own_lines(frontmatter: Frontmatter) -> bool:
    """False if a key stands twice, or shares its line with another as in `{a: 1, b: 2}`."""
    fields = frontmatter.fields
    return len({field.key for field in fields if field.text}) == len(fields) and (
        bool(fields) or not frontmatter.error
    )


def _entries(frontmatter: Frontmatter) -> dict[_Name, _Entry]:
    entries: dict[_Name, _Entry] = {}
    seen: Counter[str] = Counter()

    def add_between(lines: list[str]) -> None:
        for line in lines:
            seen[line] += 1
            entries[line, seen[line]] = _Entry(line)

    add_between(split_lines(frontmatter.lead))
    for field in frontmatter.fields:
        lines = split_lines(field.text)
        end = len(lines)
        while end > 1 and (lines[end - 1].startswith("#") or not lines[end - 1].strip()):
            end -= 1
        entries[field.key] = _Entry("".join(lines[:end]), field.value)
        add_between(lines[end:])
    return entries


def _later(entry: Sides[_Entry]) -> int | None:
    """The side with the later instant, if both changed it."""
    values = entry.ours.value, entry.theirs.value
    ours, theirs = (instant(one.text) if isinstance(one, Scalar) else None for one in values)
    if is_settled(*(one.value for one in entry)) or ours is None or theirs is None:
        return None
    return OURS if (ours, entry.ours.text) > (theirs, entry.theirs.text) else THEIRS


def _merge_field(key: str, entry: Sides[_Entry], rule: FieldRule | None) -> list[Piece]:
    texts, values = Sides(*(one.text for one in entry)), Sides(*(one.value for one in entry))
    if is_settled(*texts):
        return merge_lines(texts)
    if not (texts.ours and texts.theirs):
        return small_conflict(texts)
    if rule is FieldRule.SET and (text := merge_set(key, texts)) is not None:
        return [Resolution(Rule.SET_MERGE), text]
    if is_settled(*values) and (text := _restyled(texts, values)) is not None:
        return [Resolution(Rule.LAYOUT_AND_WORDS), text]
    if texts.base and rule is not FieldRule.CONFLICT and not _has_rivals(values):
        pieces = merge_by(partial(line_units, kind=BlockKind.CODE), _YAML_LINES, texts)
        return [Resolution(Rule.SEPARATE_PARTS), *pieces] if is_clean(pieces) else pieces
    return small_conflict(texts)


def _superseded(texts: Sides[str], later: int) -> list[Piece]:
    """The later side's value. A comment behind it merges like any other text."""
    spellings, comments = zip(*map(_split_comment, texts), strict=True)
    if not is_settled(*comments) or (changed(*comments) and not texts[later]):
        return small_conflict(texts)
    text = f"{spellings[later]}{changed(*comments)}\n" if texts[later] else ""
    return [Resolution(Rule.LATER_INSTANT), text]


def _restyled(texts: Sides[str], values: Sides[Value | None]) -> str | None:
    """One value for both sides, and at most one change to the comment behind it."""
    if any(text.count("\n") > 1 for text in texts) and "#" in "".join(texts):
        return None
    spellings, comments = zip(*map(_split_comment, texts), strict=True)
    fitting = {spellings[side] for side in (OURS, THEIRS) if values[side] == changed(*values)}
    spelling = max(fitting - {spellings[BASE]} or fitting)
    return f"{spelling}{changed(*comments)}\n" if is_settled(*comments) else None


def _split_comment(text: str) -> tuple[str, str]:
    text = text.removesuffix("\n")
    comment = re.search(r"(?<![ \t])[ \t]++#[^\n'\"]*+\Z", text)
    return (text[: comment.start()], comment[0]) if comment else (text, "")


def _has_rivals(values: Sides[Value | None]) -> bool:
    """Whether both sides changed one scalar differently, at any depth of mappings."""
    if is_settled(*values):
        return False
    base, ours, theirs = values
    if isinstance(base, dict) and isinstance(ours, dict) and isinstance(theirs, dict):
        keys = base.keys() | ours.keys() | theirs.keys()
        return any(_has_rivals(Sides(base.get(k), ours.get(k), theirs.get(k))) for k in keys)
    return any(isinstance(value, Scalar) or value is None for value in values)


_YAML_LINES = Grain(lambda runs: merge_lines(texts_of(runs)), lambda _: True)
