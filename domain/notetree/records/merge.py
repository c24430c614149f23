"""Merge three versions of a JSON or frontmatter value, following a policy for each part.

Throughout this module, None stands for an absent value.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias

from notetree.records.filters import OPERATORS, would_confuse_groups, would_mix_operators
from notetree.records.lists import match_lists
from notetree.records.rules import (
    FieldRule,
    Rules,
    chosen_stamp,
    instant,
    is_unfilled,
    member_name,
    rule_of,
    set_members,
)
from notetree.records.values import Scalar, Value, as_wikilink, texts
from notetree.threeway import (
    Conflict,
    MergeResult,
    Reason,
    Rule,
    Sides,
    changed,
    is_trivial_merge,
    merged_order,
)
from notetree.tree.node import OURS, THEIRS


class Simple(Enum):
    """The merge policies that take no parameters. Each says how one value's versions are merged."""

    # Two different changes are a conflict.
    WHOLE = auto()
    # Markdown, merged as a note is.
    TEXT = auto()
    # Not a person's edit: it never conflicts, and is no reason to keep a deleted node.
    QUIET = auto()
    # Like QUIET, and the later time or the higher version wins.
    HIGHEST = auto()
    # A person's edit, which the file format's own code merges later, as it writes the result.
    DEFERRED = auto()
    # That side's version wins, even if only the other side changed the value.
    OURS = auto()
    THEIRS = auto()
    # Not a person's text, such as a card's position. In a conflict ours wins, and that is reported.
    PREFERRED = auto()
    # Two spellings of one member of a set. Ours wins.
    RESPELLED = auto()


class ByKey(NamedTuple):
    """The policy to merge a mapping key by key.

    `named` gives the policy for particular keys, and `others` is the policy for all the rest.
    """

    named: Mapping[str, "Policy"] = {}
    others: "Policy" = Simple.WHOLE
    # If true, deleting the mapping conflicts with any edit of it. Otherwise it deletes each key.
    is_record: bool = False

    def of(self, key: object) -> "Policy":
        """Return the merge policy for the value under `key`."""
        return self.named.get(key, self.others) if isinstance(key, str) else self.others


class Members(NamedTuple):
    """A policy that merges a list member by member, each with the policy `each`.

    `name` returns the id by which a member is matched across versions.
    """

    name: Callable[[Any], Hashable]
    each: "Policy" = Simple.WHOLE
    # If false, a list in which two members have the same name can only be taken as a whole.
    may_repeat: bool = False


class Stages(NamedTuple):
    """A merge policy for a status that only advances. If both sides advanced it, the further wins.

    `rank` maps each status to its position in the sequence.
    """

    rank: Mapping[str, int]


class ByValue(NamedTuple):
    """A merge policy for data of unknown shape, which picks another policy from the values.

    `of` is called with the three versions, if both sides changed the value differently.
    """

    of: Callable[[Sides[Any]], "Policy"]


class ByRule(NamedTuple):
    """The policy to merge a frontmatter field, `key`, by the rule configured for it in `rules`.

    A field with no rule is merged according to its type: mapping, list or scalar. The keys of a
    nested mapping are looked up in `rules` too.
    """

    rules: Rules
    key: str = ""

    @property
    def rule(self) -> FieldRule | None:
        """Return the configured or default merge rule for `key`, or None if there is none."""
        return rule_of(self.key, self.rules) if self.key else None


Policy: TypeAlias = Simple | ByKey | Members | Stages | ByValue | ByRule


class SideChoice(NamedTuple):
    """The decision to take the version of `side` (OURS or THEIRS) as a value's merged result.

    `rule` is the merge rule to report for that, or None if there is nothing to report.
    """

    side: int
    rule: Rule | None = None


class MemberPlan(NamedTuple):
    """How to merge three versions of a mapping or a list member by member.

    `order` has the members' names in the merged order, `policy` returns the policy for a name, and
    `rule` is the rule to report.
    """

    # For each version, a name for each of its members.
    names: Sides[list[Hashable]]
    order: list[Hashable]
    policy: Callable[[Hashable], Policy]
    rule: Rule = Rule.SEPARATE_PARTS


class Clash(NamedTuple):
    """A merge conflict over the value called `name`, with its base, our and their version.

    `is_marked` is true if the value is text in which the conflict markers are already written.
    """

    name: str
    reason: Reason
    versions: Sides[Any]
    is_marked: bool = False
    # If false, `versions` only describe what each side did, such as "deleted".
    holds_values: bool = False


class AppliedRule(NamedTuple):
    """A record that `rule` decided the merge of the value called `name`.

    If the rule chose one side over the other, `clash` is the conflict that it resolved.
    """

    name: str
    rule: Rule
    # If this `is_marked`, it comes from a text merge, and its "ours" is this device's version.
    clash: Clash | None = None


def significant(value: Any, policy: Policy) -> Any:
    """Return `value` without the fields that its merge `policy` says are not a person's content.

    Examples are timestamps and positions. Return None if the whole value is such a field.
    """
    if policy in (Simple.QUIET, Simple.HIGHEST, Simple.PREFERRED):
        return None
    if isinstance(policy, ByKey) and isinstance(value, dict):
        parts = ((key, significant(member, policy.of(key))) for key, member in value.items())
        return {key: member for key, member in parts if member is not None}
    if isinstance(policy, Members) and isinstance(value, list):
        return [significant(member, policy.each) for member in value]
    return value


def chosen(versions: Sides[Any], policy: Policy) -> SideChoice | None:
    """Return which side's version of a value to take as a whole under the merge `policy`.

    Return None if neither can be taken. The value must then be merged piece by piece, or is a
    conflict.
    """
    base, ours, theirs = versions
    if policy in (Simple.OURS, Simple.THEIRS) and ours != theirs:
        return SideChoice(OURS if policy is Simple.OURS else THEIRS, Rule.LATER_INSTANT)
    if policy is Simple.HIGHEST and (None not in (ours, theirs) or not is_trivial_merge(*versions)):
        present = (side for side in (OURS, THEIRS) if versions[side] is not None)
        return SideChoice(max(present, key=lambda side: _sort_key(versions[side])))
    if is_trivial_merge(*versions) or policy in (Simple.QUIET, Simple.DEFERRED):
        return SideChoice(THEIRS if ours == base else OURS)
    if policy is Simple.PREFERRED:
        return SideChoice(OURS, Rule.KEPT_OURS)
    if ours is None or theirs is None:
        return None
    if isinstance(policy, Stages):
        ranks = [policy.rank.get(str(value), -1) for value in versions]
        is_forward = 0 <= ranks[0] < min(ranks[OURS:]) < max(ranks[OURS:])
        return SideChoice(ranks.index(max(ranks)), Rule.FURTHER_STATE) if is_forward else None
    if policy is Simple.RESPELLED:
        return SideChoice(OURS, Rule.SET_MERGE)
    if not isinstance(policy, ByRule) or (rule := policy.rule) is FieldRule.CONFLICT:
        return None
    #   base: (none)      ours: `mood: 4`      theirs: `mood:`      -> 4
    if (base is None or is_unfilled(base)) and (is_unfilled(ours) or is_unfilled(theirs)):
        fuller = max(OURS, THEIRS, key=lambda k: (not is_unfilled(versions[k]), repr(versions[k])))
        return SideChoice(fuller, Rule.FULLER_EDIT)
    if rule and isinstance(ours, Scalar) and isinstance(theirs, Scalar):
        stamp = chosen_stamp(ours.text, theirs.text, rule)
        if stamp:
            return SideChoice(OURS if stamp == ours.text else THEIRS, Rule.LATER_INSTANT)
    return None


def plan_members(versions: Sides[Any], policy: Policy) -> MemberPlan | None:
    """Return how to merge three `versions` of a mapping or list member by member under `policy`.

    Return None if the versions can only be taken as a whole.
    """
    if isinstance(policy, ByRule):
        return _parts_by_rule(versions, policy)
    present = [value for value in versions if value is not None]
    if isinstance(policy, ByKey) and all(isinstance(value, dict) for value in present):
        is_deleted = policy.is_record and versions.base is not None and len(present) < 3
        return None if is_deleted else _named([list(v or ()) for v in versions], policy.of)
    if isinstance(policy, Members) and all(isinstance(value, list) for value in present):
        names = [[*map(policy.name, value or ())] for value in versions]
        names = [*map(_numbered, names)] if policy.may_repeat else names
        if all(len(set(side)) == len(side) for side in names):
            return _named(names, lambda _: policy.each)._replace(rule=Rule.SET_MERGE)
    return None


def _parts_by_rule(versions: Sides[Any], policy: ByRule) -> MemberPlan | None:
    """Return a plan for merging three `versions` of a frontmatter mapping or list member by member.

    `policy` has the merge rules that are configured for the fields. Return None if the versions are
    not all mappings or all lists (an empty base is allowed), if the field's rule demands a
    conflict, or if merging their members would be unsafe.
    """
    base, ours, theirs = versions
    shape, rule = type(ours), policy.rule
    if shape not in (dict, list) or not isinstance(theirs, shape) or rule is FieldRule.CONFLICT:
        return None
    if base is None or (isinstance(base, Scalar) and is_unfilled(base)):
        versions = Sides(shape(), ours, theirs)
    # Unquoted, `[[Note]]` is a list and `{{date}}` a mapping, but only by accident.
    if not isinstance(versions.base, shape) or any(
        as_wikilink(value) or (shape is dict and value and is_unfilled(value)) for value in versions
    ):
        return None
    if shape is dict and would_mix_operators(versions):
        return None
    if shape is list and policy.key in OPERATORS and would_confuse_groups(versions):
        return None
    if shape is dict:
        return _named([*map(list, versions)], lambda key: ByRule(policy.rules, str(key)))
    if rule is FieldRule.SET and all(set_members(value) is not None for value in versions):
        names = [_set_names(policy.key, value) for value in versions]
        shared = set(names[OURS]) & set(names[THEIRS])
        parts = _named(names, lambda name: Simple.RESPELLED if name in shared else Simple.WHOLE)
        return parts._replace(rule=Rule.SET_MERGE)
    if (matched := match_lists(versions)) is None:
        return None
    each, doubtful = ByRule(policy.rules), matched.doubtful
    return MemberPlan(
        matched.names, matched.order, lambda n: Simple.WHOLE if n in doubtful else each
    )


def _named(names: list[list[Hashable]], policy: Callable[[Hashable], Policy]) -> MemberPlan:
    """Return the plan for merging a list or mapping member by member, with their merged order.

    `names` lists the members' names in base, ours and theirs. `policy` gives the merge policy for a
    name.
    """
    return MemberPlan(Sides(*names), merged_order(Sides(*names)), policy)


def _set_names(key: str, members: list[Value]) -> list[Hashable]:
    """Return a key for each of `members`, by which the versions of a set such as `tags` are merged.

    Each is the member's text, normalised for the frontmatter field `key`, paired with a count that
    tells duplicates apart.
    """
    return _numbered([member_name(key, "".join(texts(member))) for member in members])


def _numbered(names: list[Hashable]) -> list[Hashable]:
    """Make `names` unique by pairing each with its count so far: `a, a` gives `(a, 1), (a, 2)`."""
    seen: Counter[Hashable] = Counter()
    numbered: list[Hashable] = []
    for name in names:
        seen[name] += 1
        numbered.append((name, seen[name]))
    return numbered


class ValueMerge:
    """Merges the base, our and their version of structured data, such as a frontmatter value.

    It collects the conflicts in `clashes`, and the automatic resolutions that it applied in
    `rules`. In a conflict the result has the version of `side`: by default ours, or theirs if ours
    is absent. `merge_text` merges values that are Markdown.
    """

    def __init__(
        self,
        merge_text: Callable[[str, str, str], MergeResult] | None = None,
        side: int | None = None,
    ) -> None:
        self._merge_text, self._side = merge_text, side
        self.clashes: list[Clash] = []
        self.rules: list[AppliedRule] = []

    def merged(self, versions: Sides[Any], policy: Policy, name: str = "") -> Any:
        """Return the merge of three `versions` of a value under `policy`, or None if it is deleted.

        Any conflict is appended to `clashes`, labelled with `name`, the value's dotted path.
        """
        base, ours, theirs = versions
        if isinstance(policy, ByValue) and not is_trivial_merge(*versions):
            policy = policy.of(versions)
        if choice := chosen(versions, policy):
            if choice.rule:
                clash = _clash_of(name, versions) if choice.rule is Rule.KEPT_OURS else None
                self.rules.append(AppliedRule(name, choice.rule, clash))
            return versions[choice.side]
        if parts := plan_members(versions, policy):
            return self._by_member(versions, parts, name)
        content = Sides(*(significant(value, policy) for value in versions))
        if is_trivial_merge(*content):
            return theirs if content.ours == content.base else ours
        is_text = all(isinstance(value, str | None) for value in versions)
        if policy is Simple.TEXT and is_text and self._merge_text:
            result = self._merge_text(base or "", ours or "", theirs or "")
            self.clashes += [_clash_in_text(name, conflict) for conflict in result.conflicts]
            for step in result.resolutions:
                choices = [
                    AppliedRule(name, step.rule, _clash_in_text(name, c)) for c in step.settled
                ]
                self.rules += choices or [AppliedRule(name, step.rule)]
            return result.text
        self.clashes.append(_clash_of(name, versions))
        if self._side:
            return versions[self._side]
        return theirs if ours is None else ours

    def _by_member(self, versions: Sides[Any], parts: MemberPlan, name: str) -> Any:
        """Merge three versions of a list or mapping member by member, and return the merged value.

        The plan `parts` says which members correspond, their order, and how to merge each. `name`
        is the value's dotted path, used to label conflicts.
        """
        is_list = any(isinstance(value, list) for value in versions)
        if parts.rule is Rule.SET_MERGE:
            self.rules.append(AppliedRule(name, parts.rule))
        sides = []
        for names, version in zip(parts.names, versions, strict=True):
            members = version.values() if isinstance(version, dict) else version
            sides.append(dict(zip(names, members, strict=False)) if names else {})
        merged = {}
        for key in parts.order:
            inner = f"{name}.{getattr(key, 'key', key)}".removeprefix(".")
            value = self.merged(Sides(*(side.get(key) for side in sides)), parts.policy(key), inner)
            is_null = changed(*(key in side and side[key] is None for side in sides))
            if value is not None or is_null:
                merged[key] = value
        return list(merged.values()) if is_list else merged


def _clash_of(name: str, versions: Sides[Any]) -> Clash:
    """Return a conflict record for the three `versions` of the value at the dotted path `name`.

    Its reason is "deleted and changed" if ours or theirs is None, and otherwise "both changed".
    """
    reason = Reason.DELETED_AND_CHANGED if None in versions[OURS:] else Reason.BOTH_CHANGED
    return Clash(name, reason, versions, holds_values=True)


def _clash_in_text(name: str, conflict: Conflict) -> Clash:
    """Convert a `conflict` inside a Markdown value to a `Clash`, the conflict record for data.

    `name` is the value's dotted path. The record says that the markers are already in the text.
    """
    versions = Sides(conflict.base, conflict.ours, conflict.theirs)
    return Clash(name, conflict.reason, versions, is_marked=True, holds_values=True)


def _sort_key(value: object) -> tuple[float, list[tuple[int, str]]]:
    """Return a sort key that orders timestamps by time, and other values as version numbers.

    `0.14.0-fix.3` is above `0.14.0`, which is above `0.9.0`.
    """
    parts = re.findall(r"\d+|\D+", str(value))
    return instant(str(value)) or 0, [(len(part) if part.isdigit() else 0, part) for part in parts]
