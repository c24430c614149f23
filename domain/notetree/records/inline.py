"""Merge fields in a note's body: a `key:: value` line, or a line of nothing but hashtags."""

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

# A line's indent, quote markers and list marker.
_MARGIN = r"[ \t>]*+(?:(?:[-+*]|\d+[.)])[ \t]++)?"
# Captures the margin, key, space, value and trailing space of `- key:: value`.
_FIELD = rf"({_MARGIN})([^:\n]+)::([ \t]*+)(.*\S|)([ \t]*)\n"
# `#garden` or `#[[leaf mould]]`, but not `#12`.
_HASHTAG = r"#\[\[[^\]\n]+\]\]|#(?!\d+(?![^\s,]))[^\s#,.;:!?()\[\]]+"
# Captures the margin, the tags and the trailing space of `- #a, #b`.
_HASHTAGS = rf"({_MARGIN})((?:{_HASHTAG})(?:[ \t,]++(?:{_HASHTAG}))*+)([ \t]*)\n"
# One member of `a, [[b, c]], "d, e"`. A comma inside a link or quotes does not end it.
_MEMBER = r'(?:\[\[.*?\]\]|"[^"]*"|[^,\s])(?:\s*+(?:\[\[.*?\]\]|[^,\s]))*+'


def merge_inline_field(texts: Sides[str], rules: Rules) -> tuple[str, Rule] | None:
    """Merge three versions of a `key:: value` line. Return the line and the rule that was used.

    The base may be "". Return None for a conflict, or if a version is not such a line.
    """
    base, ours, theirs = (re.fullmatch(_FIELD, text) for text in texts)
    if not (ours and theirs) or (texts.base and not base):
        return None
    parts = base.groups() if base else ("",) * 5, ours.groups(), theirs.groups()
    margins, keys, gaps, values, ends = (Sides(*part) for part in zip(*parts, strict=True))
    margins_agree = is_trivial_merge(*margins) if base else ours[1] == theirs[1]
    if not (is_trivial_merge(*keys) and margins_agree):
        return None
    key = changed(*keys)
    if (merged := _merge_value(key, values, rules)) is None:
        return None
    value, rule = merged
    gap = gaps.theirs if value == values.theirs != values.ours else gaps.ours
    return f"{changed(*margins)}{key}::{gap}{value}{changed(*ends)}\n", rule


def merge_hashtags(texts: Sides[str]) -> str | None:
    """Merge three versions of a line of hashtags as a set, and return the merged line.

    Return "" if no tag is left, and None if a version is not such a line or the indents conflict.
    """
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
    """Merge three values of the inline field `key:: value`. Return (value, the rule applied).

    If only one side changed the value, that side wins. Otherwise, by the field's rule in `rules`,
    sets such as tags are combined, or one of two timestamps is picked. Real text beats a
    placeholder. Return None for a conflict.
    """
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
            # These members are not separated by commas, or the line holds more than members.
            return None
        name = _page_name if key.lower() == "tags" else lambda member: member_name(key, member)
        return _merge_set(values, _MEMBER, name), Rule.SET_MERGE
    if rule and (stamp := chosen_stamp(values.ours, values.theirs, rule)):
        return stamp, Rule.LATER_INSTANT
    return None


def _merge_set(texts: Sides[str], member: str, name: Callable[[str], str]) -> str:
    """Merge three texts that each list the members of a set, and return the merged list as text.

    The regex `member` finds the members, and `name` normalises one for comparison.
    """
    found = [list(re.finditer(member, text)) for text in texts]
    spellings = Sides(*({name(match[0]): match[0] for match in side} for side in found))
    gaps = (side[0].string[side[0].end() : side[1].start()] for side in found if len(side) > 1)
    separator = next(gaps, " " if member == _HASHTAG else ", ")
    merged = (
        Sides(*(side.get(key) for side in spellings))
        for key in merged_order(Sides(*map(list, spellings)))
    )
    kept = (versions for versions in merged if changed(*map(bool, versions)))
    return separator.join(changed(*versions) or "" for versions in kept)


def _page_name(tag: str) -> str:
    """Normalise a Logseq tag, so that `#garden`, `[[Garden]]` and `garden` are equal."""
    return member_name("tags", tag).removeprefix("[[").removesuffix("]]")
