"""The filters of Obsidian's bases.

A filter is a condition, or a group: one of `and`, `or` and `not`, over a list of filters.
Obsidian rejects a *mixed* group, which has more than one of those operators.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from notetree.records.values import Value
from notetree.text.lines import with_lf
from notetree.threeway import Sides, changed, is_settled

OPERATORS = ("and", "or", "not")
# The prefix is the indent of a list's item, or the `>` of a callout.
_FENCE = r"(?m)^(?P<prefix>[ \t>]*+)(?P<fence>`{3,}+|~{3,}+)[ \t]*+(?P<language>[^`\n]*)$"


def would_mix_operators(groups: Sides[dict[str, Value]]) -> bool:
    """Return whether a merge by key would mix operators that neither side has together.

    base: and: [a]      ours: or: [a]      theirs: and: [a, b]      -> `and` beside `or`
    """
    lists = {name: Sides(*(group.get(name) for group in groups)) for name in OPERATORS}
    kept = {
        name for name, one in lists.items() if not is_settled(*one) or changed(*one) is not None
    }
    return len(kept) > 1 and not any(kept <= side.keys() for side in (groups.ours, groups.theirs))


def would_confuse_groups(filters: Sides[list[Value]]) -> bool:
    """Return whether both sides changed the groups of one operator, and one changed their number.

    A group has no name but its operator. Two new `or` groups would become one, which lets more
    notes pass, and a group with a new operator would stand beside the other side's edit of it.
    """
    for name in OPERATORS:
        groups = [
            [one for one in side if isinstance(one, dict) and name in one] for side in filters
        ]
        if not is_settled(*groups) and len(set(map(len, groups))) > 1:
            return True
    return False


def has_new_faults(faults: Sides[int], merged: int) -> bool:
    """Return whether a merged text has more mixed groups than the sides' own edits explain."""
    return merged > max(faults.ours, faults.theirs, faults.ours + faults.theirs - faults.base)


def mixed_groups(base: Mapping[str, Value]) -> Iterator[str]:
    """Describe each mixed group in the fields of a base, without quoting any value."""
    views = base.get("views")
    owners: list[tuple[str, object]] = [("the base", base)]
    if isinstance(views, list):
        owners += [(f"view {number}", view) for number, view in enumerate(views, 1)]
    for name, owner in owners:
        if isinstance(owner, Mapping):
            for operators in _mixed_operators(owner.get("filters")):
                yield f"a filter of {name} has {operators}, which Obsidian rejects"


def mixed_groups_in_fences(note: str) -> Iterator[tuple[int, str]]:
    """Describe each mixed group in a note's `base` fences, after the line on which it opens."""
    for line, source in _base_fences(with_lf(note)) if "filters" in note else ():
        # Imported only now, as PyYAML starts slowly.
        from notetree.records.yaml_reader import InvalidYamlError, read_mapping

        with suppress(InvalidYamlError):
            yield from ((line, fault) for fault in mixed_groups(read_mapping(source)[1]))


def _mixed_operators(filters: Value | None) -> Iterator[str]:
    if isinstance(filters, list):
        for member in filters:
            yield from _mixed_operators(member)
    elif isinstance(filters, dict):
        used = [name for name in OPERATORS if name in filters]
        if len(used) > 1:
            yield " beside ".join(f"'{name}'" for name in used)
        yield from _mixed_operators([filters[name] for name in used])


def _base_fences(note: str) -> Iterator[tuple[int, str]]:
    """Yield the first line's number and the content of each `base` fence that no other quotes."""
    opening = None
    for found in re.finditer(_FENCE, note):
        if opening is None:
            opening = found
        elif found["fence"].startswith(opening["fence"]) and not found["language"]:
            if opening["language"].strip() == "base":
                lines = note[opening.end() + 1 : found.start()].split("\n")
                source = "\n".join(line[len(opening["prefix"]) :] for line in lines)
                yield note.count("\n", 0, opening.start()) + 1, source
            opening = None
