"""Verify a merged YAML or TOML value against base, ours and theirs, independently of the merge."""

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
# A field that more records than this have is no evidence of which record a merged one came from.
_COMMON = 50


def is_misplaced(
    versions: Sides[Value | None], merged: Value | None, rules: Rules, key: str = ""
) -> bool:
    """Return whether `merged` is an invalid merge of the three `versions` of a frontmatter value.

    It is invalid if, at any depth, it has a value where neither side put it or lacks one that a
    side set. It is also invalid if the sides conflict and no rule settles that. None stands for an
    absent value. `key` selects the field's rule in `rules`. For the fields that record who last
    edited the note and when, either side's value is valid.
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
        base_set, our_set, their_set, merged_set = sets
        return merged_set != (our_set & their_set) | ((our_set | their_set) - base_set)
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
    """Return each of `values`, versions of the frontmatter field `key`, as a set of its members.

    The members are normalised for comparison. Return None if any value cannot be read as a set.
    """
    found = [members for value in values if (members := set_members(value)) is not None]
    names = [{member_name(key, member) for member in members} for members in found]
    return names if len(names) == len(values) else None


def _has_misplaced_member(lists: Sides[list[Value]], merged: list[Value], rules: Rules) -> bool:
    """Return whether `merged` is an invalid merge of `lists`, three versions of a frontmatter list.

    It is invalid if it lacks a member that a side added or both kept. It is also invalid if it has
    a member that neither comes from a side nor combines both sides' edits of one member.
    """
    value_of = {_frozen(member): member for members in (*lists, merged) for member in members}
    base, ours, theirs, now = (Counter(map(_frozen, members)) for members in (*lists, merged))
    gone, added = (base - ours) & (base - theirs), [ours - base, theirs - base]
    # If both sides added or removed an equal member, that may count once or twice.
    kept = base & ours & theirs
    least = base - (base - ours) - (base - theirs) + (added[0] | added[1])
    missing, surplus = least - now, now - (kept + added[0] + added[1])
    removed_pool, our_pool, their_pool = map(_Pool, (gone, *added))
    for member in surplus.elements():
        choices = (
            [*removed_pool.closest(member), None],
            our_pool.closest(member),
            their_pool.closest(member),
        )
        for was, our_member, their_member in product(*choices):
            versions = Sides(value_of.get(was), value_of[our_member], value_of[their_member])
            is_one_record = was is not None or (
                isinstance(our_member, frozenset)
                and not our_member.isdisjoint(_parts(their_member))
            )
            if is_one_record and not is_misplaced(versions, value_of[member], rules):
                missing.subtract((our_member, their_member))
                break
        else:
            return True

    def is_contained_in_a_kept_edit(member: Hashable) -> bool:
        """Return whether a list `member` that the merge lacks is covered by one that it kept.

        `member` is one side's edit of a member of a frontmatter list. It is covered if the other
        side's version is in the merged list, and already includes that edit.
        """
        other_side = their_pool if member in added[0] else our_pool
        for edit in other_side.closest(member):
            if edit not in now:
                continue
            whole = value_of[edit]
            for was in [*removed_pool.closest(member), None]:
                versions = Sides(value_of.get(was), value_of[member], whole)
                if not is_misplaced(versions, whole, rules):
                    return True
        return False

    return not all(map(is_contained_in_a_kept_edit, +missing))


class _Pool:
    """An index of the members of a frontmatter list, for finding those most like a given member.

    Members are alike if they share keys, key-value pairs or elements.
    """

    def __init__(self, members: Iterable[Hashable]) -> None:
        self._holders: dict[Hashable, list[Hashable]] = defaultdict(list)
        self._place = {member: place for place, member in enumerate(members)}
        for member in self._place:
            for part in _parts(member):
                self._holders[part].append(member)

    def closest(self, member: Hashable) -> list[Hashable]:
        """Return up to 3 of the indexed list members that are most like `member`, best first.

        They are ranked by how many keys, key-value pairs or elements they share with it, ignoring
        very common ones.
        """
        holders = (self._holders.get(part, ()) for part in _parts(member))
        votes = Counter(other for found in holders if len(found) <= _COMMON for other in found)
        return sorted(votes, key=lambda other: (-votes[other], self._place[other]))[:_ORIGINS]


def _parts(member: Hashable) -> set[Hashable]:
    """Return what a hashable copy of a frontmatter value contains, as a set.

    A mapping (a frozenset) gives its keys and its (key, value) pairs, a list (a tuple) gives its
    members, and a scalar gives nothing.
    """
    if isinstance(member, frozenset):
        return {*member, *(key for key, _ in member)}
    return set(member) if type(member) is tuple else set()


def _frozen(value: Value) -> Hashable:
    """Return a hashable copy of `value`, with frozensets for mappings and tuples for lists."""
    if isinstance(value, dict):
        return frozenset((key, _frozen(member)) for key, member in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
