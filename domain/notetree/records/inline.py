"""Fields in a note's body: a line `key:: value`, and a line of nothing but hashtags."""

import re
from collections.abc import Callable

from notetree.records.rules import (
    FieldRule,
    Rules,
    chosen_stamp,
    is_placeholder,
    member_name,
    rule_of,
)
from notetree.threeway import Rule, Sides, changed, is_trivial_merge, merged_order

_MARGIN = r"[ \t>]*+(?:(?:[-+*]|\d+[.)])[ \t]++)?"
_FIELD = rf"({_MARGIN})([^:\n]+)::([ \t]*+)(.*\S|)([ \t]*)\n"
_HASHTAG = r"#\[\[[^\]\n]+\]\]|#(?!\d+(?![^\s,]))[^\s#,.;:!?()\[\]]+"
_HASHTAGS = rf"({_MARGIN})((?:{_HASHTAG})(?:[ \t,]++(?:{_HASHTAG}))*+)([ \t]*)\n"
# A comma inside a link or quotes parts nothing.
_MEMBER = r'(?:\[\[.*?\]\]|"[^"]*"|[^,\s])(?:\s*+(?:\[\[.*?\]\]|[^,\s]))*+'


def merge_inline_field(texts: Sides[str], rules: Rules) -> tuple[str, Rule] | None:
    """Three versions of a line `key:: value`, of which the base may be "". None is a conflict."""
    base, ours, theirs = (re.fullmatch(_FIELD, text) for text in texts)
    if not (ours and theirs) or (texts.base and not base):
        return None
    parts = base.groups() if base else ("",) * 5, ours.groups(), theirs.groups()
    margins, keys, gaps, values, ends = (Sides(*part) for part in zip(*parts, strict=True))
    if not is_trivial_merge(*keys) or not (
        is_trivial_merge(*margins) if base else ours[1] == theirs[1]
    ):
        return None
    key = changed(*keys)
    if (merged := _merge_value(key, values, rules)) is None:
        return None
    value, rule = merged
    gap = gaps.theirs if value == values.theirs != values.ours else gaps.ours
    return f"{changed(*margins)}{key}::{gap}{value}{changed(*ends)}\n", rule


def merge_hashtags(texts: Sides[str]) -> str | None:
    """Three versions of a line of hashtags, as a set. None if one is anything else."""
    base, ours, theirs = (re.fullmatch(_HASHTAGS, text) for text in texts)
    if not (ours and theirs) or (texts.base and not base):
        return None
    parts = base.groups() if base else (ours[1], "", ""), ours.groups(), theirs.groups()
    margins, tags, ends = (Sides(*part) for part in zip(*parts, strict=True))
    if not (is_trivial_merge(*margins) if base else ours[1] == theirs[1]):
        return None
    merged = _merge_set(tags, _HASHTAG, _page_name)
    # If each side removed what the other kept, the line goes.
    return merged and f"{changed(*margins)}{merged}{changed(*ends)}\n"


def _merge_value(key: str, values: Sides[str], rules: Rules) -> tuple[str, Rule] | None:
    if is_trivial_merge(*values):
        return changed(*values), Rule.LAYOUT_AND_WORDS
    # Logseq says `alias` for Obsidian's `aliases`.
    rule = rules.get(key) or (FieldRule.SET if key.lower() == "alias" else rule_of(key, rules))
    if rule is FieldRule.CONFLICT:
        return None
    filled = [value for value in values[1:] if not is_placeholder(value)]
    if is_placeholder(values.base) and len(filled) < 2:
        return (filled or [max(values[1:])])[0], Rule.FULLER_EDIT
    if rule is FieldRule.SET:
        if all(not value or re.fullmatch(_HASHTAGS, value + "\n") for value in values):
            return _merge_set(values, _HASHTAG, _page_name), Rule.SET_MERGE
        if any(re.search(r"[^,\s]\s+#|\]\]\s+\[\[|\s\^\w|^\[[^\[]", value) for value in values):
            # Commas are not what parts these members, or more than members is on the line.
            return None
        name = _page_name if key.lower() == "tags" else lambda member: member_name(key, member)
        return _merge_set(values, _MEMBER, name), Rule.SET_MERGE
    if rule and (stamp := chosen_stamp(values.ours, values.theirs, rule)):
        return stamp, Rule.LATER_INSTANT
    return None


def _merge_set(texts: Sides[str], member: str, name: Callable[[str], str]) -> str:
    found = [list(re.finditer(member, text)) for text in texts]
    spellings = Sides(*({name(one[0]): one[0] for one in side} for side in found))
    gaps = (side[0].string[side[0].end() : side[1].start()] for side in found if len(side) > 1)
    separator = next(gaps, " " if member == _HASHTAG else ", ")
    merged = (
        Sides(*(side.get(key) for side in spellings))
        for key in merged_order(Sides(*map(list, spellings)))
    )
    kept = (versions for versions in merged if changed(*map(bool, versions)))
    return separator.join(changed(*versions) or "" for versions in kept)


def _page_name(tag: str) -> str:
    """In Logseq `#garden`, `[[Garden]]` and `garden` are one tag."""
    return member_name("tags", tag).removeprefix("[[").removesuffix("]]")
