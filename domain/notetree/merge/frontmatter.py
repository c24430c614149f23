"""Merge frontmatter by its values, while keeping the text with which the sides wrote them."""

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

# A YAML anchor, such as `&defaults`.
_ANCHOR = r"(?<![^\s\[{,])&[\w-]+"


class MergedFields(NamedTuple):
    """The result of merging frontmatter.

    `pieces` is the output in order: merged text, conflicts, and records of the rules applied.
    """

    pieces: list[Piece]
    # The text that a rule dropped or rewrote on purpose, such as an older timestamp.
    superseded: str = ""


def merge_frontmatter(versions: Sides[Frontmatter], rules: Rules) -> MergedFields:
    """Merge three versions of a note's frontmatter field by field. Their lines must end in LF.

    `rules` says how to merge particular keys, and other keys get the default rules. Frontmatter
    that cannot be split into fields is merged by lines. The result is a conflict if merging the
    fields would break the YAML or lose a comment. It is also a conflict if one side edited the
    frontmatter while the other removed it, or switched between YAML and TOML.
    """
    texts = Sides(*(version.text for version in versions))
    if is_trivial_merge(*texts):
        return MergedFields(merge_lines(texts))
    # The whole frontmatter conflicts if one side removed it, or switched between YAML and TOML.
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
    """Return whether the frontmatter `merged` is a wrong merge of `versions`.

    It is wrong if it no longer parses, has a value where no side put it, or lacks a value. It is
    also wrong if the sides conflict on a field and nothing in `rules` settles that.
    """
    texts = Sides(*(version.text for version in versions))
    if is_trivial_merge(*texts) and merged.text == changed(*texts):
        return False
    if not _is_sound(versions, merged):
        return True
    return is_misplaced(Sides(*map(_as_written, versions)), _as_written(merged), rules)


def _policy(versions: Sides[Frontmatter], rules: Rules) -> Policy:
    """Return the policy for merging the frontmatter `versions`: each key by its rule in `rules`.

    There is one exception. If both sides changed the note's "edited at" time, all the fields that
    record who last edited it and when come from the side with the later time.
    """
    named: dict[str, Policy] = {
        field.key: ByRule(rules, field.key) for version in versions for field in version.fields
    }
    stamps = Sides(*({f.key: f.value for f in side.fields}.get(EDITED_AT) for side in versions))
    later = chosen(stamps, ByRule({EDITED_AT: FieldRule.LATEST}, EDITED_AT))
    if later and later.rule:
        named |= dict.fromkeys(
            PROVENANCE_KEYS, Simple.OURS if later.side == OURS else Simple.THEIRS
        )
    return ByKey(named)


def _pieces(field: SplicedField) -> Iterator[Piece]:
    """Yield the merge output for one frontmatter field.

    First comes a `Resolution` for each automatic rule that was applied. Then comes the field's
    text: a string where the sides agree, and a conflict where they do not.
    """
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
    """Return whether the frontmatter `merged` has no YAML fault that the merge itself introduced.

    A fault is a parse error, or a repeated `&anchor` in text that has a `*alias`. It is excused if
    ours or theirs in `versions` has it too. Fields that are each right can be wrong together, since
    an alias needs exactly one anchor.
    """
    if merged.error and not (versions.ours.error or versions.theirs.error):
        return False
    if "&" not in merged.source or "*" not in merged.source:
        return True
    now, ours, theirs = (Counter(re.findall(_ANCHOR, f.source)) for f in (merged, *versions[OURS:]))
    return not now - (ours | theirs)


def _as_written(frontmatter: Frontmatter) -> dict[str, Value]:
    """Return the frontmatter's values by key, with YAML aliases left unexpanded.

    Otherwise one side's edit of an anchor's value would seem to change every alias of it.
    """
    if frontmatter.is_toml and not frontmatter.error:
        return dict(frontmatter.values)
    root = entries_of(frontmatter) if frontmatter.error or "*" in frontmatter.source else None
    if root:
        return {member.key: member.value for member in root.members}
    return {field.key: field.value for field in frontmatter.fields}


def _annotations(opening: str, source: str) -> list[str]:
    """Return the comments and YAML anchors in the frontmatter text `source`.

    They are not values, so a comparison of values would not notice their loss. `opening` is the
    frontmatter's first line, which tells YAML from TOML.
    """
    return comments_of(Frontmatter(opening, source, (), "", {})) + re.findall(_ANCHOR, source)


def _fenced(opening: str, closing: str, source: str) -> Frontmatter:
    """Parse `source` as frontmatter between the delimiter lines `opening` and `closing`."""
    return split_frontmatter(opening + source + closing, toml=True)[0]
