"""Merge JSON values by a table of policies. None is a value that is absent."""

import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias

from notetree.records.rules import instant
from notetree.threeway import MergeResult, Reason, Rule, Sides, changed, is_settled, merged_order


class Simple(Enum):
    # Two different changes are a conflict.
    WHOLE = auto()
    # Markdown, merged as a note is.
    TEXT = auto()
    # No edit of a person's: it never conflicts, and is no reason to keep a deleted node.
    QUIET = auto()
    # Likewise, and the later time or higher version stands.
    HIGHEST = auto()
    # An edit, but one that only the format can merge, as it writes the result.
    DEFERRED = auto()


@dataclass(frozen=True, slots=True)
class ByKey:
    """A mapping, key by key."""

    named: Mapping[str, "Policy"] = field(default_factory=dict)
    others: "Policy" = Simple.WHOLE
    # One side's deleting it conflicts with any edit. Otherwise that only deletes its keys.
    is_record: bool = False

    def of(self, key: object) -> "Policy":
        return self.named.get(key, self.others) if isinstance(key, str) else self.others


@dataclass(frozen=True, slots=True)
class Members:
    """A list whose members are told apart by `name`."""

    name: Callable[[Any], Hashable]
    each: "Policy" = Simple.WHOLE


Policy: TypeAlias = Simple | ByKey | Members


class Clash(NamedTuple):
    """`is_marked` if the merged value shows both sides already."""

    name: str
    reason: Reason
    versions: Sides[Any]
    is_marked: bool = False


def significant(value: Any, policy: Policy) -> Any:
    """`value` without what is quiet in it."""
    if policy in (Simple.QUIET, Simple.HIGHEST):
        return None
    if isinstance(policy, ByKey) and isinstance(value, dict):
        parts = ((key, significant(member, policy.of(key))) for key, member in value.items())
        return {key: member for key, member in parts if member is not None}
    if isinstance(policy, Members) and isinstance(value, list):
        return [significant(member, policy.each) for member in value]
    return value


class ValueMerge:
    """In a clash our version stands, or theirs if we have none."""

    def __init__(self, merge_text: Callable[[str, str, str], MergeResult]) -> None:
        self._merge_text = merge_text
        self.clashes: list[Clash] = []
        self.rules: list[tuple[str, Rule]] = []

    def merged(self, versions: Sides[Any], policy: Policy, name: str = "") -> Any:
        base, ours, theirs = versions
        if policy is Simple.HIGHEST and (None not in (ours, theirs) or not is_settled(*versions)):
            return max((value for value in (ours, theirs) if value is not None), key=_height)
        if is_settled(*versions) or policy in (Simple.QUIET, Simple.DEFERRED):
            return changed(*versions)
        present = [value for value in versions if value is not None]
        if (
            isinstance(policy, ByKey)
            and all(isinstance(v, dict) for v in present)
            and (len(present) == 3 or base is None or not policy.is_record)
        ):
            return self._by_key(Sides(*(value or {} for value in versions)), policy.of, name)
        if isinstance(policy, Members) and (named := _named(versions, policy)):
            self.rules.append((name, Rule.SET_MERGE))
            return list(self._by_key(named, lambda _: policy.each, name).values())
        if is_settled(*(meant := Sides(*(significant(value, policy) for value in versions)))):
            return theirs if meant.ours == meant.base else ours
        if policy is Simple.TEXT and all(isinstance(value, str) for value in present):
            result = self._merge_text(base or "", ours or "", theirs or "")
            self.clashes += [
                Clash(name, c.reason, Sides(c.base, c.ours, c.theirs), True)
                for c in result.conflicts
            ]
            self.rules += [(name, step.rule) for step in result.resolutions]
            return result.text
        reason = Reason.DELETED_AND_CHANGED if None in (ours, theirs) else Reason.BOTH_CHANGED
        self.clashes.append(Clash(name, reason, versions))
        return theirs if ours is None else ours

    def _by_key(
        self, versions: Sides[dict[Any, Any]], policy: Callable[[Any], Policy], name: str
    ) -> dict[Any, Any]:
        merged = {}
        for key in merged_order(Sides(*map(list, versions))):
            inner = f"{name}.{getattr(key, 'key', key)}".removeprefix(".")
            value = self.merged(Sides(*(side.get(key) for side in versions)), policy(key), inner)
            is_null = changed(*(key in side and side[key] is None for side in versions))
            if value is not None or is_null:
                merged[key] = value
        return merged


def _named(versions: Sides[Any], policy: Members) -> Sides[dict[Hashable, Any]] | None:
    """None unless each is a list in which no name stands twice."""
    if not all(isinstance(value, list | None) for value in versions):
        return None
    named = Sides(*({policy.name(member): member for member in value or ()} for value in versions))
    return (
        named
        if all(len(one) == len(value or ()) for one, value in zip(named, versions, strict=True))
        else None
    )


def _height(value: object) -> tuple[float, list[tuple[int, str]]]:
    """By time, or else as a version: `0.14.0-fix.3` is above `0.14.0`, and that above `0.9.0`."""
    parts = re.findall(r"\d+|\D+", str(value))
    return instant(str(value)) or 0, [(len(part) if part.isdigit() else 0, part) for part in parts]
