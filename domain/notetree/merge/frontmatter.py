"""Merge frontmatter key by key. YAML is spliced from the sides' own lines, never dumped."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from notetree.markdown.model import BlockKind
from notetree.merge.cutting import line_units
from notetree.merge.grains import merge_by
from notetree.merge.lines import merge_lines, small_conflict
from notetree.merge.sequence import Grain
from notetree.merge.units import texts_of
from notetree.records.check import is_misplaced
from notetree.records.frontmatter import Field, Frontmatter, split_frontmatter
from notetree.records.rules import (
    DEFAULT_RULES,
    EDITED_AT,
    PROVENANCE_KEYS,
    FieldRule,
    Rules,
    instant,
    set_members,
)
from notetree.records.values import Scalar, Value
from notetree.text.lines import split_lines
from notetree.text.patterns import pattern
from notetree.threeway import (
    Piece,
    Resolution,
    Rule,
    Sides,
    changed,
    is_clean,
    is_settled,
    located,
    merged_order,
)
from notetree.tree.node import BASE, OURS, THEIRS

_BLOCK_ITEM = pattern(r"(?m)^([ \t]*-[ \t]+)(\S.*\n)")
_END = r"(?:[ \t]++#[^\n]*+)?\s*+"
_FLOW = pattern(rf"(?s)([^:]*+:\s*+\[\s*+)(.*?)(,?(?<!\s)\s*+\]{_END}|\]{_END})")
_QUOTED = pattern(rf"""([^:]*+:[ \t]*+["'])([^\n"'\\]*+)(["']{_END})""")
_PLAIN = pattern(rf"([^:]*+:[ \t]*+)([^\n]*?)((?<![ \t]){_END}|\n)")
_FLOW_ITEM = pattern(r""""(?:[^"\\]|\\.)*"|'(?:[^']|'')*'|\[\[[^\]]*\]\]|[^,\s](?:[^,]*[^,\s])?""")


__all__ = ["DEFAULT_RULES", "FieldRule", "MergedFields", "merge_frontmatter", "misplaced_value"]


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
    stamp = _later(Sides(*(found.get(EDITED_AT, _Entry()) for found in entries)))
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


def misplaced_value(versions: Sides[Frontmatter], merged: Frontmatter, rules: Rules) -> bool:
    """Whether `merged` no longer parses, has a value where no side put it, or lacks one."""
    if merged.error and not (versions.ours.error or versions.theirs.error):
        return True
    base, ours, theirs, now = ({f.key: f.value for f in one.fields} for one in (*versions, merged))
    return is_misplaced(Sides(base, ours, theirs), now, rules)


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


class _Listing(NamedTuple):
    """A field as `opening + separator.join(items) + closing`, with each member's spelling."""

    style: str
    opening: str
    separator: str
    closing: str
    items: dict[str, str]


def merge_set(key: str, texts: Sides[str]) -> str | None:
    """None if a version is no plain list, or the result would not read back as intended."""
    base = _listing(texts.base) if texts.base else _Listing("empty", "", "", "", {})
    ours, theirs = _listing(texts.ours), _listing(texts.theirs)
    if base is None or ours is None or theirs is None:
        return None
    listings = Sides(base, ours, theirs)
    members = [
        member
        for member in merged_order(Sides(*(list(listing.items) for listing in listings)))
        if changed(*(member in listing.items for listing in listings))
    ]
    # The style of a side that changed it, unless that side's list is now too short to have one.
    model = max(
        (ours, theirs), key=lambda side: (bool(side.items), side.style != base.style, side.style)
    )
    if ours.style == theirs.style:
        frames = [(one.opening, one.closing) for one in listings]
        opening, closing = (
            changed(*parts) if is_settled(*parts) else max(parts[1:])
            for parts in zip(*frames, strict=True)
        )
        model = model._replace(opening=opening, closing=closing)
    respelled = (
        m
        for m, was in base.items.items()
        for side in (ours, theirs)
        if " #" in side.items.get(m, was).removeprefix(was)
    )
    if not set(respelled) <= set(members):
        # One side commented on a member that the other removed.
        return None
    separator = next(
        (s.separator for s in (model, *listings) if s.style == model.style and s.separator), ", "
    )
    items = []
    for member in members:
        was, one, other = (listing.items.get(member) for listing in listings)
        item = changed(was, one or was, other or was) or member
        items.append(item if model.style == "block" else _inline(item, member, model.style))
    text = model.opening + separator.join(items) + model.closing if items else f"{key}: []\n"
    return text if _members(text) == members else None


def _inline(item: str, member: str, style: str) -> str:
    if style == "plain":
        return member
    is_bare = item == member and not member.startswith("[[")
    return (
        '"' + member.replace('"', '\\"') + '"'
        if is_bare and re.search(r"[,\[\]{}]", item)
        else item
    )


def _members(text: str) -> list[str] | None:
    frontmatter, _ = split_frontmatter(f"---\n{text}---\n")
    fields: tuple[Field, ...] = frontmatter.fields
    return set_members(fields[0].value) if len(fields) == 1 and not frontmatter.error else None


def _listing(text: str) -> _Listing | None:
    members = _members(text)
    if members is None:
        return None
    if blocks := list(_BLOCK_ITEM.finditer(text)):
        # A comment between the items belongs to a place in the list, which a set does not have.
        if sum(len(block[0]) for block in blocks) != blocks[-1].end() - blocks[0].start():
            return None
        dash, spelled = blocks[0][1], [block[2].removesuffix("\n") for block in blocks]
        form = "block", text[: blocks[0].start()] + dash, f"\n{dash}", text[blocks[-1].end() - 1 :]
    elif (
        found := (flow := _FLOW.fullmatch(text))
        or _QUOTED.fullmatch(text)
        or _PLAIN.fullmatch(text)
    ):
        inside = list(_FLOW_ITEM.finditer(found[2]))
        separator = found[2][inside[0].end() : inside[1].start()] if len(inside) > 1 else ""
        spelled = [item[0] for item in inside]
        form = "flow" if flow else "plain", found[1], separator, found[3]
    else:
        return None
    # A member that stands twice, or a quoted text with commas, leaves the two lists unpaired.
    return _Listing(
        *form, dict(zip(members, spelled if len(spelled) == len(members) else members, strict=True))
    )
