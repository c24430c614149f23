"""Check a merged value against its three inputs, knowing nothing of how it was merged."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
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
from notetree.records.values import Value
from notetree.threeway import Sides, changed, is_trivial_merge

# How many of a side's records are tried as the origin of a merged one.
_ORIGINS = 3
# A field that more records than this have says nothing of where one came from.
_COMMON = 50


def is_misplaced(
    versions: Sides[Value | None], merged: Value | None, rules: Rules, key: str = ""
) -> bool:
    """Whether `merged` has a value where no side put it, or lacks one that a side set.

    None is a value that is absent.
    """
    base, ours, theirs = versions
    if key in PROVENANCE_KEYS:
        return merged not in (ours, theirs)
    if is_trivial_merge(*versions) and merged == changed(*versions):
        return False
    rule = rule_of(key, rules)
    if ours is None or theirs is None or merged is None:
        return True
    if rule in (FieldRule.LATEST, FieldRule.EARLIEST) and merged in (ours, theirs):
        return is_trivial_merge(*versions)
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
        return is_trivial_merge(*lists) or _has_misplaced_member(lists, merged, rules)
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
    olds, ones, others = map(_Pool, (gone, *added))
    for member in surplus.elements():
        choices = [*olds.closest(member), None], ones.closest(member), others.closest(member)
        for was, one, other in product(*choices):
            versions = Sides(value_of.get(was), value_of[one], value_of[other])
            is_one_record = was is not None or (
                isinstance(one, frozenset) and not one.isdisjoint(_parts(other))
            )
            if is_one_record and not is_misplaced(versions, value_of[member], rules):
                missing.subtract((one, other))
                break
        else:
            return True

    def is_contained_in_a_kept_edit(member: Hashable) -> bool:
        other_side = others if member in added[0] else ones
        for other in other_side.closest(member):
            if other not in now:
                continue
            whole = value_of[other]
            for was in [*olds.closest(member), None]:
                versions = Sides(value_of.get(was), value_of[member], whole)
                if not is_misplaced(versions, whole, rules):
                    return True
        return False

    return not all(map(is_contained_in_a_kept_edit, +missing))


class _Pool:
    """Members, to be looked up by what they have in common with another."""

    def __init__(self, members: Iterable[Hashable]) -> None:
        self._holders: dict[Hashable, list[Hashable]] = defaultdict(list)
        self._place = {member: place for place, member in enumerate(members)}
        for member in self._place:
            for part in _parts(member):
                self._holders[part].append(member)

    def closest(self, member: Hashable) -> list[Hashable]:
        holders = (self._holders.get(part, ()) for part in _parts(member))
        votes = Counter(other for found in holders if len(found) <= _COMMON for other in found)
        return sorted(votes, key=lambda other: (-votes[other], self._place[other]))[:_ORIGINS]


def _parts(member: Hashable) -> set[Hashable]:
    """A record's fields and their keys, or a list's members."""
    if isinstance(member, frozenset):
        return {*member, *(key for key, _ in member)}
    return set(member) if type(member) is tuple else set()


def _frozen(value: Value) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _frozen(member)) for key, member in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
