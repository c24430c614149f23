"""Check a merged value against its three inputs, knowing nothing of how it was merged."""

from collections import Counter
from collections.abc import Hashable
from itertools import product

from notetree.records.rules import (
    PROVENANCE_KEYS,
    FieldRule,
    Rules,
    is_unfilled,
    member_name,
    rule_of,
    set_members,
)
from notetree.records.values import Scalar, Value
from notetree.threeway import Sides, changed, is_settled

# How many of a side's records are tried as the origin of a merged one.
_ORIGINS = 3


def is_misplaced(
    versions: Sides[Value | None], merged: Value | None, rules: Rules, key: str = ""
) -> bool:
    """Whether `merged` has a value where no side put it, or lacks one that a side set.

    None is a value that is absent.
    """
    base, ours, theirs = versions
    if key in PROVENANCE_KEYS:
        return merged not in (ours, theirs)
    if is_settled(*versions) and merged == changed(*versions):
        return False
    rule = rule_of(key, rules)
    if ours is None or theirs is None or merged is None:
        return True
    if rule in (FieldRule.LATEST, FieldRule.EARLIEST) and merged in (ours, theirs):
        return is_settled(*versions)
    if base is None or is_unfilled(base):
        if merged in (ours, theirs) and is_unfilled(theirs if merged == ours else ours):
            return False
        base = base if type(base) is type(merged) else None
    if rule is FieldRule.SET and (sets := _sets(key, [base or [], ours, theirs, merged])):
        was, one, other, now = sets
        return now != (one & other) | ((one | other) - was)
    if isinstance(ours, dict) and isinstance(theirs, dict) and isinstance(merged, dict):
        old = base if isinstance(base, dict) else {}
        return any(
            is_misplaced(Sides(old.get(k), ours.get(k), theirs.get(k)), merged.get(k), rules, k)
            for k in old | ours | theirs | merged
        )
    if isinstance(ours, list) and isinstance(theirs, list) and isinstance(merged, list):
        lists = Sides(base if isinstance(base, list) else [], ours, theirs)
        return is_settled(*lists) or _has_misplaced_member(lists, merged, rules)
    return True


def _sets(key: str, values: list[Value]) -> list[set[str]] | None:
    found = [members for value in values if (members := set_members(value)) is not None]
    names = [{member_name(key, member) for member in members} for members in found]
    return names if len(names) == len(values) else None


def _has_misplaced_member(lists: Sides[list[Value]], merged: list[Value], rules: Rules) -> bool:
    """Each member is one side's, or combines the two sides' edits of one member.

    base: [Ann]   ours: [Ann, Bob]   theirs: [Ann in room 12]
    "Bob in room 12" is no such combination, as ours did not edit Ann: it still has her.
    """
    value_of = {_frozen(member): member for members in (*lists, merged) for member in members}
    base, ours, theirs, now = (Counter(map(_frozen, members)) for members in (*lists, merged))
    gone, added = (base - ours) & (base - theirs), [ours - base, theirs - base]
    # Both sides may have added, or removed, the same one of several equal members, or two.
    kept = base & ours & theirs
    least = base - (base - ours) - (base - theirs) + (added[0] | added[1])
    missing, surplus = least - now, now - (kept + added[0] + added[1])
    for member in surplus.elements():
        choices = (_closest(member, pool) for pool in (gone, added[0], added[1]))
        for was, one, other in product([*next(choices), None], *choices):
            versions = Sides(value_of.get(was), value_of[one], value_of[other])
            is_one_record = was is not None or _shared(one, other)
            if is_one_record and not is_misplaced(versions, value_of[member], rules):
                missing -= Counter((one, other))
                break
        else:
            return True
    # One side's edit of a record may be a part of the other's.
    return not all(
        any(
            not is_misplaced(Sides(value_of.get(was), value_of[one], whole), whole, rules)
            for other in _closest(one, added[one in added[0]] & now)
            for whole in [value_of[other]]
            for was in [*_closest(one, gone), None]
        )
        for one in missing
    )


def _closest(member: Hashable, pool: Counter[Hashable]) -> list[Hashable]:
    if isinstance(member, Scalar):
        return []
    return sorted(pool, key=lambda other: -_shared(member, other))[:_ORIGINS]


def _shared(one: Hashable, other: Hashable) -> int:
    """How many fields two records have in common."""
    return len(one & other) if isinstance(one, frozenset) and isinstance(other, frozenset) else 0


def _frozen(value: Value) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _frozen(member)) for key, member in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
