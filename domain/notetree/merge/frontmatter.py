"""Merge frontmatter as values, write it with the sides' own bytes, and mark what clashes."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

from notetree.merge.lines import merge_lines, small_conflict
from notetree.records.check import is_misplaced
from notetree.records.frontmatter import Frontmatter, comments_of, entries_of, split_frontmatter
from notetree.records.merge import ByKey, ByRule, Policy, Simple, chosen
from notetree.records.rules import EDITED_AT, PROVENANCE_KEYS, FieldRule, Rules
from notetree.records.splice import SplicedField, Splicer, reading
from notetree.records.values import Value
from notetree.threeway import Piece, Resolution, Sides, changed, is_trivial_merge, with_location
from notetree.tree.node import BASE, OURS, THEIRS

_ANCHOR = r"(?<![^\s\[{,])&[\w-]+"


class MergedFields(NamedTuple):
    pieces: list[Piece]
    # The text that a policy allowed to be dropped or respelled, such as an older stamp.
    superseded: str = ""


def merge_frontmatter(versions: Sides[Frontmatter], rules: Rules) -> MergedFields:
    """Lines must end in LF. The default rules apply to each key that `rules` does not name."""
    texts = Sides(*(version.text for version in versions))
    if is_trivial_merge(*texts):
        return MergedFields(merge_lines(texts))
    # One side removed it all, or turned YAML into TOML.
    is_mixed = len({version.is_toml for version in versions if version.opening}) > 1
    if is_mixed or not (texts.ours and texts.theirs):
        return MergedFields(small_conflict(texts))
    base, ours, theirs = (entries_of(version, rules) for version in versions)
    if not (base and ours and theirs):
        return MergedFields(merge_lines(texts))

    opening = changed(*(version.opening for version in versions))
    closing = changed(*(version.closing for version in versions))
    fenced = partial(_fenced, opening, closing)
    splicer = Splicer(
        Sides(base, ours, theirs),
        read=lambda source: entries_of(fenced(source), rules),
        comments=partial(_annotations, opening),
        merge_lines=merge_lines,
    )
    fields = list(splicer.fields(_policy(versions, rules)))
    draft = [stretch for field in fields for stretch in field.draft]
    readings = {reading(draft, OURS), reading(draft, THEIRS)}
    is_sound = all(_is_sound(versions, fenced(source)) for source in readings)
    if not is_sound or splicer.loses_comments(Sides(*(v.source for v in versions)), draft):
        return MergedFields(small_conflict(texts))
    pieces = [piece for field in fields for piece in with_location(_pieces(field), (), field.key)]
    return MergedFields([opening, *pieces, closing], "\n".join(splicer.superseded))


def has_misplaced_value(versions: Sides[Frontmatter], merged: Frontmatter, rules: Rules) -> bool:
    """Whether `merged` no longer parses, has a value where no side put it, or lacks one."""
    texts = Sides(*(version.text for version in versions))
    if is_trivial_merge(*texts) and merged.text == changed(*texts):
        return False
    if not _is_sound(versions, merged):
        return True
    return is_misplaced(Sides(*map(_as_written, versions)), _as_written(merged), rules)


def _policy(versions: Sides[Frontmatter], rules: Rules) -> Policy:
    named: dict[str, Policy] = {
        field.key: ByRule(rules, field.key) for version in versions for field in version.fields
    }
    stamps = Sides(*({f.key: f.value for f in one.fields}.get(EDITED_AT) for one in versions))
    later = chosen(stamps, ByRule({EDITED_AT: FieldRule.LATEST}, EDITED_AT))
    if later and later.rule:
        named |= dict.fromkeys(
            PROVENANCE_KEYS, Simple.OURS if later.side == OURS else Simple.THEIRS
        )
    return ByKey(named)


def _pieces(field: SplicedField) -> Iterator[Piece]:
    yield from map(Resolution, dict.fromkeys(field.rules))
    stretches = (stretch for stretch in field.draft if any(stretch))
    for is_agreed, run in groupby(stretches, key=lambda stretch: stretch.ours == stretch.theirs):
        draft = list(run)
        texts = Sides(*(reading(draft, side) for side in (BASE, OURS, THEIRS)))
        if is_agreed:
            yield texts.ours
        else:
            yield from small_conflict(texts)


def _is_sound(versions: Sides[Frontmatter], merged: Frontmatter) -> bool:
    """Fields that are each right can be wrong together: an alias needs its one anchor."""
    if merged.error and not (versions.ours.error or versions.theirs.error):
        return False
    if "&" not in merged.source or "*" not in merged.source:
        return True
    now, ours, theirs = (Counter(re.findall(_ANCHOR, f.source)) for f in (merged, *versions[OURS:]))
    return not now - (ours | theirs)


def _as_written(frontmatter: Frontmatter) -> dict[str, Value]:
    """With aliases as they stand, since one side's edit of an anchor's value reaches them all."""
    if frontmatter.is_toml and not frontmatter.error:
        return dict(frontmatter.values)
    root = entries_of(frontmatter) if frontmatter.error or "*" in frontmatter.source else None
    if root:
        return {member.key: member.value for member in root.members}
    return {field.key: field.value for field in frontmatter.fields}


def _annotations(opening: str, source: str) -> list[str]:
    """Comments and anchors: they are no values, so comparing values would not show their loss."""
    return comments_of(Frontmatter(opening, source, (), "", {})) + re.findall(_ANCHOR, source)


def _fenced(opening: str, closing: str, source: str) -> Frontmatter:
    return split_frontmatter(opening + source + closing, toml=True)[0]
