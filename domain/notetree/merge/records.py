"""Merge three trees of records: arrange the nodes as for notes, then merge the fields of each."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from notetree.merge.note import merge_markdown
from notetree.merge.options import MergeOptions, Take
from notetree.records.merge import AppliedRule, ByKey, Clash, ValueMerge, significant
from notetree.threeway import DISPUTE_REASONS, Reason, Rule, Sides
from notetree.tree.arrange import Dispute, Slot, arrange
from notetree.tree.match import match_trees
from notetree.tree.node import BASE, OURS, SIDE_AND_OTHER, THEIRS, Node, Tree

# The name under which a clash about a node itself, and not one of its fields, is reported.
WHOLE_NODE = ""
DELETIONS = (Reason.DELETED_AND_CHANGED, Reason.DELETED_AND_MOVED)


@dataclass(frozen=True, slots=True)
class Ref:
    """Points at an item, in a field or as a key. `key` is its id, even if no item has that."""

    item: Node | None
    key: str = ""


@dataclass(frozen=True, slots=True)
class Spelled:
    """A value that can be written in several ways. Only its meaning is compared."""

    meaning: object
    written: Any = field(compare=False)


@dataclass(slots=True, eq=False)
class _Entry:
    """One node of the three trees, and what becomes of it."""

    versions: Sides[Node | None]
    merged: Node
    parent: "_Entry | None" = None
    is_kept: bool = True
    clashes: list[Clash] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class MergedItems:
    """Whatever clashes, `root` is a tree, and holds all that either side added or changed."""

    root: Node
    clashes: list[tuple[Node, Clash]]
    rules: list[tuple[Node, AppliedRule]]
    trees: Sides[Tree[Node]]
    # What each item of those trees became, even if it is not kept, and the other way round.
    merged_of: dict[Node, Node]
    versions: dict[Node, Sides[Node | None]]
    # How a person wants clashes settled. The preferred side is always ours here.
    options: MergeOptions

    def record_choice(self, item: Node, name: str = WHOLE_NODE, clash: Clash | None = None) -> None:
        """Record that a clash which only the format can see was settled as the person chose."""
        self.rules.append((item, AppliedRule(name, self.options.taken_rule, clash)))


def primary_version(versions: Sides[Node | None]) -> Node:
    """The version whose record and place a merged item starts from."""
    return next(filter(None, (versions.ours, versions.theirs, versions.base)))


def steps_of(values: ValueMerge, options: MergeOptions) -> list[AppliedRule]:
    """Its decisions. To `ValueMerge` ours is the preferred side, which may be the other device."""
    kept = options.kept(OURS)
    return [one._replace(rule=kept) if one.rule is Rule.KEPT_OURS else one for one in values.rules]


def merge_items(
    roots: Sides[Node], policy_of: Callable[[Node], ByKey], options: MergeOptions
) -> MergedItems:
    """Where only one version can stand it is ours, which must be the preferred side."""
    return _Merge(roots, policy_of, options).run()


def _with_texts(clash: Clash, versions: Sides[Node | None]) -> Clash:
    """Give a clash over a deleted node the node's text, so that a message can quote it."""
    if clash.holds_values or not versions.base or (versions.ours and versions.theirs):
        return clash
    texts = Sides(*(node and (node.body or node.heading) for node in versions))
    return clash._replace(versions=texts, holds_values=True)


class _Merge:
    def __init__(
        self, roots: Sides[Node], policy_of: Callable[[Node], ByKey], options: MergeOptions
    ) -> None:
        self._policy_of, self._options = policy_of, options
        self._matchings = {side: match_trees(roots.base, roots[side]) for side in (OURS, THEIRS)}
        self._trees: Sides[Tree[Node]] = Sides(
            self._matchings[OURS].old, *(m.new for m in self._matchings.values())
        )
        self._slots = arrange(*self._matchings.values())
        self._entry: dict[Node, _Entry] = {}
        self._rules: list[tuple[Node, AppliedRule]] = []
        # For each version, the nodes that its references lead to.
        self._referenced = Sides(*(set[_Entry | None]() for _ in roots))
        self._gather()
        self._by_id = {
            i.traits.identity.key: self._entry[i]
            for i in self._trees.base.nodes
            if i.traits.identity
        }

    def run(self) -> MergedItems:
        order = self._place()
        for entry in order:
            self._merge_fields(entry)
        root = self._entry[self._trees.base.root]
        if self._options.take:
            self._take_deletions(order)
        # After that, since a lookalike may be a node of its own, which no choice should delete.
        self._dispute_lookalikes()
        self._link(root, order)
        merged_of = {item: entry.merged for item, entry in self._entry.items()}
        versions = {entry.merged: entry.versions for entry in order}
        merged = MergedItems(
            root.merged, [], self._rules, self._trees, merged_of, versions, self._options
        )
        for entry, clash in [(one, clash) for one in order for clash in one.clashes]:
            # Both can be had of a deletion and a change, but not of two values or two places.
            if self._options.takes_one_side or (self._options.take and clash.reason in DELETIONS):
                merged.record_choice(entry.merged, clash.name, _with_texts(clash, entry.versions))
            elif entry.is_kept:
                merged.clashes.append((entry.merged, clash))
        return merged

    def _gather(self) -> None:
        """A disputed node has a slot for each side's placing of it. Here it is one node again."""
        for base in self._trees.base.nodes:
            self._add(Sides(base, *(m.new_of.get(base) for m in self._matchings.values())))
        for slot in self._slots:
            if not any(node in self._entry for node in slot.nodes):
                self._add(Sides(*slot.nodes))

    def _add(self, versions: Sides[Node | None]) -> None:
        entry = _Entry(versions, replace(primary_version(versions), children=[]))
        self._entry |= dict.fromkeys(filter(None, versions), entry)

    def _place(self) -> list[_Entry]:
        """Each node in the order of the result, with its parent. In a dispute, ours stands."""
        order = []
        for slot in self._slots:
            entry = self._entry_of(slot)
            if primary_version(entry.versions) in slot.nodes:
                entry.parent = self._entry_of(slot.parent) if slot.parent else None
                order.append(entry)
            is_top = slot.dispute and not (slot.parent and slot.parent.dispute)
            if is_top or (slot.is_shared_addition and len(set(self._parents(entry)[OURS:])) > 1):
                self._dispute(entry, slot.dispute or Dispute.MOVED_APART)
        return order

    def _dispute(self, entry: _Entry, dispute: Dispute) -> None:
        parents = self._parents(entry)
        home = next(filter(None, parents[OURS:]), None)

        def place(side: int) -> str:
            if parent := parents[side]:
                return f"under {parent.merged.heading}" if parent.merged.level else "at the top"
            is_homeless = home and not home.versions[side]
            return f"{home.merged.heading} is deleted" if home and is_homeless else "deleted"

        if not entry.clashes:
            places = Sides(entry.versions.base and place(BASE), place(OURS), place(THEIRS))
            entry.clashes.append(Clash(WHOLE_NODE, DISPUTE_REASONS[dispute], places))

    def _merge_fields(self, entry: _Entry) -> None:
        policy = self._policy_of(entry.merged)
        base, ours, theirs = (
            self._resolved(item.fields, side) if item else None
            for side, item in enumerate(entry.versions)
        )
        if base is not None and (ours is None or theirs is None):
            left = theirs if ours is None else ours
            entry.merged.fields = base if left is None else left
            if (
                left is not None
                and not entry.clashes
                and significant(left, policy) != significant(base, policy)
            ):
                acts = Sides(None, *("changed" if one else "deleted" for one in entry.versions[1:]))
                entry.clashes.append(Clash(WHOLE_NODE, Reason.DELETED_AND_CHANGED, acts))
            entry.is_kept = bool(entry.clashes)
            return
        values = ValueMerge(
            partial(merge_markdown, options=self._options),
            OURS if self._options.takes_one_side else None,
        )
        entry.merged.fields = values.merged(Sides(base, ours, theirs), policy)
        entry.clashes += values.clashes
        self._rules += [(entry.merged, step) for step in steps_of(values, self._options)]

    def _dispute_lookalikes(self) -> None:
        """A node that seems deleted may have been renamed or moved, and then it was changed.

        base: Hotel      ours: Flights, Lodging      theirs: (deleted)      -> conflict
        """
        for side, other in SIDE_AND_OTHER:
            linked = self._referenced[other] - self._referenced.base
            for olds, news in self._matchings[side].lookalikes:
                was, now = ([self._entry[node] for node in nodes] for nodes in (olds, news))
                touched = (
                    e for e in was if not e.clashes and (e in linked or not e.versions[other])
                )
                old = next(touched, None)
                new = next((entry for entry in now if not entry.versions[other]), None)
                if old and new and not new.clashes:
                    label = old.merged.heading
                    act = "drew a line to" if old in linked else "deleted"
                    acts = {side: f"has this, which may be {label}", other: f"{act} {label}"}
                    versions = Sides(None, acts[OURS], acts[THEIRS])
                    new.clashes.append(Clash(WHOLE_NODE, Reason.DELETED_AND_CHANGED, versions))

    def _take_deletions(self, order: list[_Entry]) -> None:
        """A node that one side deleted and the other wanted goes, or stays, with all below it."""
        disputed: set[_Entry | None] = set()
        for entry in order:
            _, ours, theirs = entry.versions
            if bool(ours) != bool(theirs) and (entry.clashes or entry.parent in disputed):
                disputed.add(entry)
                entry.is_kept = bool(ours) or self._options.take is Take.BOTH

    def _link(self, root: _Entry, order: list[_Entry]) -> None:
        """What is kept needs all that is above it, and must hang from the root."""
        reached = {root}
        for start in order:
            chain: dict[_Entry, None] = {}
            entry = start
            while start.is_kept and entry not in reached:
                chain[entry], entry.is_kept = None, True
                if entry.parent is None or entry.parent in chain:
                    self._dispute(entry, Dispute.MOVED_APART)
                    entry.parent = root
                elif not entry.parent.is_kept and entry is start:
                    self._dispute(entry, Dispute.ORPHANED)
                entry = entry.parent
            reached.update(chain)
        for entry in order:
            if entry.is_kept and entry.parent:
                entry.parent.merged.children.append(entry.merged)

    def _resolved(self, value: Any, side: int) -> Any:
        """With each reference led to the merged item, so that the three sides' can be compared."""
        if isinstance(value, Ref):
            entry = self._entry[value.item] if value.item else self._by_id.get(value.key)
            self._referenced[side].add(entry)
            return Ref(entry.merged, entry.merged.heading) if entry else value
        if isinstance(value, dict):
            return {self._resolved(k, side): self._resolved(v, side) for k, v in value.items()}
        return [self._resolved(one, side) for one in value] if isinstance(value, list) else value

    def _parents(self, entry: _Entry) -> list[_Entry | None]:
        parents = (
            item and tree.parent.get(item)
            for item, tree in zip(entry.versions, self._trees, strict=True)
        )
        return [self._entry[parent] if parent else None for parent in parents]

    def _entry_of(self, slot: Slot[Node]) -> _Entry:
        return self._entry[next(filter(None, slot.nodes))]
