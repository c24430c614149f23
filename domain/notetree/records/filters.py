"""Detect filters of Obsidian's bases that are invalid, or that a merge would make wrong.

A filter is a condition, or a group: one of `and`, `or` and `not`, over a list of filters.
Obsidian rejects a *mixed* group, which has more than one of those operators.
"""

from collections.abc import Iterator, Mapping

from notetree.records.values import Value
from notetree.threeway import Sides, changed, is_trivial_merge

OPERATORS = ("and", "or", "not")


def would_mix_operators(groups: Sides[dict[str, Value]]) -> bool:
    """Return whether merging a filter of an Obsidian `.base` file would give it several operators.

    Obsidian rejects that. `groups` are the filter's three versions. Operators that one side already
    has together do not count. Here a merge by key would have both `and` and `or`:

        base: {and: [a]}      ours: {or: [a]}      theirs: {and: [a, b]}
    """
    lists = {name: Sides(*(group.get(name) for group in groups)) for name in OPERATORS}
    kept = {
        name
        for name, versions in lists.items()
        if not is_trivial_merge(*versions) or changed(*versions) is not None
    }
    return len(kept) > 1 and not any(kept <= side.keys() for side in (groups.ours, groups.theirs))


def would_confuse_groups(filters: Sides[list[Value]]) -> bool:
    """Return whether a filter list in an Obsidian `.base` file is unsafe to merge member by member.

    The list may hold nested `and`, `or` and `not` groups. Groups have no names, so two new `or`
    groups could be merged into one, which would let more notes pass. Return True if the sides
    changed one operator's groups differently, and the three versions differ in how many such groups
    they have.
    """
    for name in OPERATORS:
        groups = [
            [group for group in side if isinstance(group, dict) and name in group]
            for side in filters
        ]
        if not is_trivial_merge(*groups) and len(set(map(len, groups))) > 1:
            return True
    return False


def mixed_groups(base: Mapping[str, Value]) -> Iterator[str]:
    """Yield a message for each filter in an Obsidian `.base` file that has several operators.

    `base` is the parsed file. Obsidian rejects, say, `and` beside `or`. The messages quote no
    value.
    """
    views = base.get("views")
    owners: list[tuple[str, object]] = [("the base", base)]
    if isinstance(views, list):
        owners += [(f"view {number}", view) for number, view in enumerate(views, 1)]
    for name, owner in owners:
        if isinstance(owner, Mapping):
            for operators in _mixed_operators(owner.get("filters")):
                yield f"a filter of {name} has {operators}, which Obsidian rejects"


def _mixed_operators(filters: Value | None) -> Iterator[str]:
    """Yield a phrase such as `'and' beside 'or'` for each filter that has several operators.

    `filters` is from an Obsidian `.base` file, and is searched at every depth.
    """
    if isinstance(filters, list):
        for member in filters:
            yield from _mixed_operators(member)
    elif isinstance(filters, dict):
        used = [name for name in OPERATORS if name in filters]
        if len(used) > 1:
            yield " beside ".join(f"'{name}'" for name in used)
        yield from _mixed_operators([filters[name] for name in used])
