"""Merge three trees whose nodes are records of fields: mind maps, canvases and graphs.

The nodes are matched and ordered as a note's sections are, and then the fields of each node are
merged. A conflict in these formats is a `Clash`. A node is also called an item here.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from notetree.merge.note import merge_markdown
from notetree.merge.options import MergeOptions, Take
from notetree.records.merge import AppliedRule, ByKey, Clash, ValueMerge, significant
from notetree.threeway import DISPUTE_REASONS, Reason, Rule, Sides
from notetree.tree.arrange import Dispute, Slot, arrange
from notetree.tree.match_headings import match_trees
from notetree.tree.node import BASE, OURS, SIDE_AND_OTHER, THEIRS, Node, Tree

# The field name under which a clash about a whole node is reported.
WHOLE_NODE = ""
DELETIONS = (Reason.DELETED_AND_CHANGED, Reason.DELETED_AND_MOVED)


@dataclass(frozen=True, slots=True)
class Ref:
    """A reference from a field of one node to another node, such as the target of an edge.

    `item` is the target, or None if the file has no node with that id. `key` is the target's id as
    the file gives it.
    """

    item: Node | None
    key: str = ""


@dataclass(frozen=True, slots=True)
class Spelled:
    """A field's value that can be written in several ways. Only `meaning` counts in comparisons."""

    meaning: object
    written: Any = field(compare=False)


@dataclass(slots=True, eq=False)
class _Entry:
    """One node during a merge: its three versions, its merged form, parent and conflicts."""

    versions: Sides[Node | None]
    merged: Node
    parent: "_Entry | None" = None
    is_kept: bool = True
    clashes: list[Clash] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class MergedItems:
    """The result of merging three versions of a mind map, a canvas or a JSON project graph.

    `root` is always a valid tree, even with conflicts, and holds all nodes that either side added
    or changed. `clashes` lists the conflicts and `rules` the automatic decisions, each with its
    node.
    """

    root: Node
    clashes: list[tuple[Node, Clash]]
    rules: list[tuple[Node, AppliedRule]]
    trees: Sides[Tree[Node]]
    # `merged_of` maps each node of `trees` to its merged node, even if that is not kept. `versions`
    # maps a merged node back to its three versions.
    merged_of: dict[Node, Node]
    versions: dict[Node, Sides[Node | None]]
    # How a person wants clashes settled. The preferred side is always ours here.
    options: MergeOptions

    def record_choice(self, item: Node, name: str = WHOLE_NODE, clash: Clash | None = None) -> None:
        """Record that the merge option `take`, such as "always ours", resolved a conflict.

        `item` is the merged node, `name` is its field that was in conflict, and `clash` is the
        conflict itself.
        """
        self.rules.append((item, AppliedRule(name, self.options.taken_rule, clash)))


def primary_version(versions: Sides[Node | None]) -> Node:
    """Return the version that a merged node is copied from: ours, else theirs, else the base's."""
    return next(filter(None, (versions.ours, versions.theirs, versions.base)))


def steps_of(values: ValueMerge, options: MergeOptions) -> list[AppliedRule]:
    """Return the rules that the merger `values` applied automatically, for a merge's report.

    That merger always calls the preferred side "ours". If `options` say that it is really theirs,
    each KEPT_OURS is corrected to KEPT_THEIRS.
    """
    kept = options.kept(OURS)
    return [
        applied._replace(rule=kept) if applied.rule is Rule.KEPT_OURS else applied
        for applied in values.rules
    ]


def merge_items(
    roots: Sides[Node], policy_of: Callable[[Node], ByKey], options: MergeOptions
) -> MergedItems:
    """Merge three versions of a mind map, canvas or JSON project graph, given as trees of nodes.

    `policy_of` says how to merge the fields of a node. Where only one version can be kept, ours is,
    so the caller must pass the preferred side as ours.
    """
    return _Merge(roots, policy_of, options).run()


def _with_texts(clash: Clash, versions: Sides[Node | None]) -> Clash:
    """Return the conflict `clash` with its node's three texts added, if a side deleted the node.

    A report can then quote the deleted text. Any other conflict is returned unchanged.
    """
    if clash.holds_values or not versions.base or (versions.ours and versions.theirs):
        return clash
    texts = Sides(*(node and (node.body or node.heading) for node in versions))
    return clash._replace(versions=texts, holds_values=True)


class _Merge:
    """One three-way merge of a mind map, canvas or JSON project graph. `run` returns the result."""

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
        # For base, ours and theirs: the nodes that any `Ref` in that version points to.
        self._referenced = Sides(*(set[_Entry | None]() for _ in roots))
        self._gather()
        self._by_id = {
            i.traits.identity.key: self._entry[i]
            for i in self._trees.base.nodes
            if i.traits.identity
        }

    def run(self) -> MergedItems:
        """Merge three versions of a mind map or JSON graph, and return the tree and conflicts.

        If the options say which side to take, conflicts are resolved that way where possible.
        """
        order = self._place()
        for entry in order:
            self._merge_fields(entry)
        root = self._entry[self._trees.base.root]
        if self._options.take:
            self._take_deletions(order)
        # This comes after the deletions, since a lookalike may be a separate node, which no choice
        # should delete.
        self._dispute_lookalikes()
        self._link(root, order)
        merged_of = {item: entry.merged for item, entry in self._entry.items()}
        versions = {entry.merged: entry.versions for entry in order}
        merged = MergedItems(
            root.merged, [], self._rules, self._trees, merged_of, versions, self._options
        )
        for entry, clash in [(owner, clash) for owner in order for clash in owner.clashes]:
            # "Keep both" can resolve a deletion against a change, but not two values or two
            # positions.
            if self._options.takes_one_side or (self._options.take and clash.reason in DELETIONS):
                merged.record_choice(entry.merged, clash.name, _with_texts(clash, entry.versions))
            elif entry.is_kept:
                merged.clashes.append((entry.merged, clash))
        return merged

    def _gather(self) -> None:
        """Create the record in which each node is merged, holding its base, our and their version.

        A node whose position is in conflict appears at two positions, but gets only one record.
        """
        for base in self._trees.base.nodes:
            self._add(Sides(base, *(m.new_of.get(base) for m in self._matchings.values())))
        for slot in self._slots:
            if not any(node in self._entry for node in slot.nodes):
                self._add(Sides(*slot.nodes))

    def _add(self, versions: Sides[Node | None]) -> None:
        """Start the merge's working record of a node, given its base, our and their version.

        The record can then be looked up by any of those `versions`.
        """
        entry = _Entry(versions, replace(primary_version(versions), children=[]))
        self._entry |= dict.fromkeys(filter(None, versions), entry)

    def _place(self) -> list[_Entry]:
        """Return the nodes of a merged mind map or JSON graph in order, and set their parents.

        If the sides disagree on a node's position, it keeps ours and a conflict is recorded on it.
        """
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
        """Record a conflict over the position of the node `entry`, saying where each side put it.

        `dispute` is the kind of disagreement. Do nothing if the node already has a conflict.
        """
        parents = self._parents(entry)
        wanted_parent = next(filter(None, parents[OURS:]), None)

        def place(side: int) -> str:
            """Return where `side` has a node whose position is in conflict, such as "under Trips".

            If that side lacks the node, the text says that it, or its intended parent, is deleted.
            """
            if parent := parents[side]:
                return f"under {parent.merged.heading}" if parent.merged.level else "at the top"
            if wanted_parent and not wanted_parent.versions[side]:
                return f"{wanted_parent.merged.heading} is deleted"
            return "deleted"

        if not entry.clashes:
            places = Sides(entry.versions.base and place(BASE), place(OURS), place(THEIRS))
            entry.clashes.append(Clash(WHOLE_NODE, DISPUTE_REASONS[dispute], places))

    def _merge_fields(self, entry: _Entry) -> None:
        """Merge the fields of one node of a mind map or JSON project graph into `entry.merged`.

        Conflicts are recorded in `entry`. A node that one side deleted is marked to be dropped. It
        is kept, as a conflict, if the other side changed it or if it already has a conflict.
        """
        policy = self._policy_of(entry.merged)
        base, ours, theirs = (
            self._resolved(item.fields, side) if item else None
            for side, item in enumerate(entry.versions)
        )
        if base is not None and (ours is None or theirs is None):
            remaining = theirs if ours is None else ours
            entry.merged.fields = base if remaining is None else remaining
            if (
                remaining is not None
                and not entry.clashes
                and significant(remaining, policy) != significant(base, policy)
            ):
                descriptions = Sides(
                    None, *("changed" if version else "deleted" for version in entry.versions[1:])
                )
                entry.clashes.append(Clash(WHOLE_NODE, Reason.DELETED_AND_CHANGED, descriptions))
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
        """Mark as a conflict each new mind map or JSON graph node that may be an old one renamed.

        This applies only if the other side of the merge deleted that old node or drew a new line to
        it, so that a wrong guess would matter. Here Lodging may be the deleted Hotel:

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
        """Apply the user's choice to conflicted nodes, as of a mind map, that one side lacks.

        The chosen side is always passed in as ours. Such a node is kept if ours has it, or if the
        user chose to keep both sides. Its descendants that only one side has are decided in the
        same way. `order` lists all nodes, parents first.
        """
        disputed: set[_Entry | None] = set()
        for entry in order:
            _, ours, theirs = entry.versions
            if bool(ours) != bool(theirs) and (entry.clashes or entry.parent in disputed):
                disputed.add(entry)
                entry.is_kept = bool(ours) or self._options.take is Take.BOTH

    def _link(self, root: _Entry, order: list[_Entry]) -> None:
        """Build the merged tree by appending each kept node of `order` to its parent's children.

        A deleted ancestor of a kept node is restored, and a cycle is broken by attaching a node to
        `root`. Both cases are recorded as conflicts.
        """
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
        """Return a field's `value`, with each reference to a node pointing to the merged node.

        That makes the field's base, our and their value comparable. The targets are recorded as
        referenced by `side`, the version that `value` is from.
        """
        if isinstance(value, Ref):
            entry = self._entry[value.item] if value.item else self._by_id.get(value.key)
            self._referenced[side].add(entry)
            return Ref(entry.merged, entry.merged.heading) if entry else value
        if isinstance(value, dict):
            return {self._resolved(k, side): self._resolved(v, side) for k, v in value.items()}
        if isinstance(value, list):
            return [self._resolved(member, side) for member in value]
        return value

    def _parents(self, entry: _Entry) -> list[_Entry | None]:
        """Return the node's parent in base, ours and theirs, or None where it has none."""
        parents = (
            item and tree.parent.get(item)
            for item, tree in zip(entry.versions, self._trees, strict=True)
        )
        return [self._entry[parent] if parent else None for parent in parents]

    def _entry_of(self, slot: Slot[Node]) -> _Entry:
        """Return the merge's working record of the node whose versions are in `slot`."""
        return self._entry[next(filter(None, slot.nodes))]
