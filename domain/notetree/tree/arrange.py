"""Merge the structure of two edited trees: which nodes the result has, in what order, under whom.

The result is a list of slots. A `Slot` is one node of the result, with its base, our and their
version. A node that was moved, or that both sides added, is "cut out": it is taken with its
descendants and inserted where the side that placed it has it. The other nodes keep the base's
order. A node that cannot go where a side put it gets a `Dispute`, which later becomes a conflict.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from operator import attrgetter
from typing import Generic

from notetree.text.align import equal_pairs, heaviest_ascending
from notetree.tree.moves import moved_nodes
from notetree.tree.node import (
    BASE,
    OURS,
    SIDE_AND_OTHER,
    SIDES,
    THEIRS,
    Matching,
    N,
    Tree,
    Trust,
    other_side,
)

# One dispute can cause others. If they still do after this many rounds, all nodes are disputed.
_MAX_ROUNDS = 8


class Dispute(Enum):
    """The reason why a merge cannot put a node where one side put it, which leads to a conflict."""

    MOVED_APART = "the sides moved it, or what is around it, in ways that exclude each other"
    DELETED = "the other side deleted it"
    ORPHANED = "the other side deleted its parent"
    DISPLACED = "the other side changed what it would stand under"
    ADDED_APART = "the other side added it somewhere else"
    ADDED_TOGETHER = "what the other side added at its place cannot stand beside it"


@dataclass(slots=True, eq=False, repr=False)
class Slot(Generic[N]):
    """One node of a merge's result, with its base, our and their version in `nodes`.

    A version is None where that tree lacks the node. If the sides disagree on where the node goes,
    `dispute` says why, and each version gets its own slot at its own position.
    """

    nodes: list[N | None]
    moved_by: set[int] = field(default_factory=set)
    # The sides on which the node has another parent than in the base, whether or not it moved.
    reparented_by: set[int] = field(default_factory=set)
    dispute: Dispute | None = None
    parent: "Slot[N] | None" = None
    # True if the base has the node, even if this slot holds only one side's disputed version.
    is_old: bool = False

    @property
    def is_shared_addition(self) -> bool:
        """Return whether both sides added this node, which the base lacks."""
        return self.nodes[BASE] is None and None not in self.nodes[OURS:]

    @property
    def is_cut_out(self) -> bool:
        """Return whether the merge positions this node and its descendants as a separate unit.

        That is so for a node that was moved, that both sides added, or that is one side's version
        in a conflict over position. It is inserted where a side put it. Other nodes are ordered
        along with their parent.
        """
        is_disputed_version = self.dispute is not None and self.nodes[BASE] is None
        return bool(self.moved_by) or self.is_shared_addition or is_disputed_version

    @property
    def is_live(self) -> bool:
        """Return whether the node is in the result: it is neither deleted nor in conflict."""
        return not self.dispute and (self.nodes[BASE] is None or None not in self.nodes)

    @property
    def placed_by(self) -> set[int]:
        """Return the sides that added or moved this node."""
        return self.moved_by if self.nodes[BASE] else {s for s in SIDES if self.nodes[s]}


# For a slot of the base, the slots that each side inserted right after it.
_Placed = dict[Slot[N], dict[int, list[Slot[N]]]]


def arrange(
    ours: Matching[N],
    theirs: Matching[N],
    *,
    shared: Iterable[tuple[N, N]] | None = None,
    disputes: Mapping[N, Dispute] | None = None,
    rank: Callable[[N], int] = attrgetter("level"),
) -> list[Slot[N]]:
    """Merge the structure of two edited trees, and return the merged nodes in document order.

    Each is a `Slot`, which holds the node's three versions. The root comes first, and deleted nodes
    are included. `ours` and `theirs` match the base with each side. `shared` pairs our and their
    version of nodes that both sides added; if it is None, ids and headings decide. `disputes` are
    nodes whose position is already known to be in conflict. Of siblings that both sides put at one
    position, a higher `rank` goes first, and on a tie ours does.
    """
    moved = moved_nodes(ours) | moved_nodes(theirs)
    found, pairs = dict(disputes or {}), None if shared is None else list(shared)
    for _ in range(_MAX_ROUNDS):
        found = _spread(found, ours, theirs, pairs or [])
        arrangement = _Arrangement(ours, theirs, moved, found, pairs, rank)
        if more := arrangement.find_disputes():
            found |= more
        elif out_of_order := set(arrangement.out_of_order()):
            moved |= out_of_order
        else:
            return list(arrangement.slots_in_order())
    everything = dict.fromkeys((*ours.new.nodes[1:], *theirs.new.nodes[1:]), Dispute.MOVED_APART)
    return list(_Arrangement(ours, theirs, moved, everything, [], rank).slots_in_order())


def _spread(
    disputes: dict[N, Dispute], ours: Matching[N], theirs: Matching[N], shared: list[tuple[N, N]]
) -> dict[N, Dispute]:
    """Return `disputes` extended to all descendants, and to the other side's version of each node.

    `disputes` maps nodes whose position is in conflict to the reason. `shared` pairs our and their
    version of nodes that both sides added.
    """
    if not disputes:
        return {}
    pairs = [
        *shared,
        *((ours.new_of[n], theirs.new_of[n]) for n in ours.new_of if n in theirs.new_of),
    ]
    counterpart = dict(pairs) | {their_node: our_node for our_node, their_node in pairs}
    found, pending = dict(disputes), list(disputes)
    while pending:
        node = pending.pop()
        for related in (*node.children, *filter(None, [counterpart.get(node)])):
            if related not in found:
                found[related] = found[node]
                pending.append(related)
    return found


class _Arrangement(Generic[N]):
    """One attempt to order the nodes of a merge, given the moves and conflicts known so far.

    It gives each node of the result a parent and a position. It can also report further conflicts
    and moves, after which the caller makes a new attempt.
    """

    def __init__(
        self,
        ours: Matching[N],
        theirs: Matching[N],
        moved: set[N],
        disputes: dict[N, Dispute],
        shared: list[tuple[N, N]] | None,
        rank: Callable[[N], int],
    ) -> None:
        self._rank = rank
        self._trees: list[Tree[N]] = [ours.old, ours.new, theirs.new]
        self._slot = {node: Slot([node, None, None]) for node in ours.old.nodes}
        self._root = self._slot[ours.old.root]
        for side, matching in zip(SIDES, (ours, theirs), strict=True):
            self._add_side(side, matching, moved, disputes)
        if shared is None:
            self._pair_additions()
        for pair in shared or ():
            self._share(*pair)
        self._slots = list(dict.fromkeys(self._slot.values()))
        for slot in self._slots:
            slot.parent = self._merged_parent(slot)
        self._tops = self._find_tops()
        self._members = [self._members_by_top(side) for side in (BASE, *SIDES)]

    def _add_side(
        self, side: int, matching: Matching[N], moved: set[N], disputes: dict[N, Dispute]
    ) -> None:
        """Assign each node of `side` to a slot, which holds one merged node's three versions.

        A node joins the slot of the base node that `matching` pairs it with. The slot records if
        the node is in `moved`, or has another parent. A node that is new, or whose position is in
        conflict (`disputes`), gets a slot of its own instead.
        """
        for node in matching.new.nodes:
            before = matching.old_of.get(node)
            is_old = before is not None
            if (dispute := disputes.get(node)) and before:
                self._slot[before].dispute, before = dispute, None
            slot = self._slot[before] if before else Slot[N]([None, None, None], dispute=dispute)
            slot.nodes[side], slot.is_old = node, is_old
            self._slot[node] = slot
            if before and node in moved:
                slot.moved_by.add(side)
            if before and self._parent(node, side) is not self._parent(before, BASE):
                slot.reparented_by.add(side)

    def _pair_additions(self) -> None:
        """Find the nodes that both sides added, and make each pair one node of the merged tree.

        Two additions are the same node if they have the same id, or else the same heading and
        parent. A heading that ours has more than once under that parent is not paired.
        """
        for key_of in (self._id_of, self._place_of):
            added: dict[Hashable, list[N]] = defaultdict(list)
            for node in self._trees[OURS].nodes[1:]:
                added[key_of(node, OURS)].append(node)
            for node in self._trees[THEIRS].nodes[1:]:
                candidates = added[key] if (key := key_of(node, THEIRS)) else []
                if len(candidates) == 1:
                    self._share(candidates[0], node)

    def _share(self, ours: N, theirs: N) -> None:
        """Record that the nodes `ours` and `theirs` are one node, which both sides added.

        They then share one slot (a node of the merged tree). Do nothing if either is already paired
        with another node, or is in conflict over its position.
        """
        our_slot, their_slot = self._slot[ours], self._slot[theirs]
        are_additions = our_slot.nodes.count(None) == their_slot.nodes.count(None) == 2
        if are_additions and not (our_slot.dispute or their_slot.dispute):
            our_slot.nodes[THEIRS], self._slot[theirs] = theirs, our_slot

    def _id_of(self, node: N, _side: int) -> Hashable:
        """Return the id of `node`, which is used to detect that both sides added the same node.

        Return None if the node has no id, or only a position-based id.
        """
        return None if node.traits.trust is Trust.HINT else node.traits.identity

    def _place_of(self, node: N, side: int) -> Hashable:
        """Return a key for comparing added nodes: mainly the parent, kind and text of `node`.

        `side` is the side that added it. If ours and theirs each added a node with this key, they
        count as having added the same node. Return None if only the node's id can identify it.
        """
        kind, trust, fingerprint = node.traits.kind, node.traits.trust, node.traits.fingerprint
        # The two nodes have different reliable ids, and an editor's default label is common. So the
        # labels of their children must agree too.
        below = tuple(child.heading for child in node.children) if trust is Trust.STRONG else ()
        place = self._parent(node, side), kind, node.heading, fingerprint, below
        return None if trust is Trust.SOLE else place

    def _parent(self, node: N | None, side: int) -> Slot[N] | None:
        """Return the node of the merged tree (slot) that stands for the parent of `node` on `side`.

        Return None if `node` is None or is the root.
        """
        parent = self._trees[side].parent.get(node) if node else None
        return self._slot[parent] if parent else None

    def _merged_parent(self, slot: Slot[N]) -> Slot[N] | None:
        """Return the parent that the node `slot` has in the merged tree, or None for the root.

        A moved node gets its parent from the side that moved it, or from ours if both did. Any
        other node gets the new parent that a side gave it. But it keeps the base's parent if the
        sides gave it two different new parents.
        """
        if slot.nodes[BASE] and not (slot.reparented_by or slot.moved_by):
            return self._parent(slot.nodes[BASE], BASE)
        base, *sides = (self._parent(node, side) for side, node in enumerate(slot.nodes))
        moved_under = [sides[side - 1] for side in sorted(slot.moved_by)]
        new_parents = dict.fromkeys(parent for parent in sides if parent and parent is not base)
        # If the sides gave an unmoved node two different parents, the base's parent stays.
        chosen = moved_under or (new_parents if len(new_parents) == 1 or base is None else ())
        return next(iter(chosen), base)

    def _find_tops(self) -> dict[Slot[N], Slot[N] | None]:
        """Map each node of the merged tree to the root of the subtree that it is positioned with.

        A node is such a root if it was moved, was added by both sides, or is in conflict over its
        position. So is the tree's root. Each node maps to the nearest one, which may be itself, or
        to None if its chain of parents runs into a cycle.
        """
        children: dict[Slot[N] | None, list[Slot[N]]] = defaultdict(list)
        for slot in self._slots:
            children[slot.parent].append(slot)
        tops: dict[Slot[N], Slot[N] | None] = dict.fromkeys(self._slots)
        pending = [(self._root, self._root)]
        while pending:
            slot, top = pending.pop()
            tops[slot] = top = slot if slot.is_cut_out else top
            pending += [(child, top) for child in children[slot]]
        return tops

    def _members_by_top(self, side: int) -> dict[Slot[N] | None, list[Slot[N]]]:
        """Group the nodes of a merged tree by the root of the subtree that they are positioned in.

        That root is the nearest ancestor that is placed separately, such as a moved node, or else
        the tree's root. Each list has only the nodes that `side` has, in that side's order. A moved
        node is left out unless `side` moved it.
        """
        members: dict[Slot[N] | None, list[Slot[N]]] = defaultdict(list)
        for node in self._trees[side].nodes[1:]:
            slot = self._slot[node]
            if slot.parent and (not slot.moved_by or side in slot.moved_by):
                members[self._tops[slot.parent]].append(slot)
        return members

    def find_disputes(self) -> dict[N, Dispute]:
        """Return the nodes that a merge cannot put where one side put them, each with the reason.

        The possible reasons are that the other side deleted the node or its new parent, that it
        moved the node elsewhere, or that the two sides' moves form a cycle. Nodes that are already
        known to be in conflict are left out.
        """
        found: dict[N, Dispute] = {}
        deleted = {side: self._deleted_whole(side) for side in SIDES}
        places = [self._places(side) for side in SIDES]
        for slot in self._slots:
            is_in_place = slot.nodes[BASE] and not (slot.moved_by or slot.reparented_by)
            if is_in_place or slot.dispute:
                continue
            for side, other in SIDE_AND_OTHER:
                node = slot.nodes[side]
                if node is None:
                    continue
                placed = side in slot.moved_by or slot.nodes[BASE] is None
                parent = self._parent(node, side)
                is_in_cycle = self._tops[slot] is None
                makes_cycle = is_in_cycle and parent is not self._parent(slot.nodes[BASE], BASE)
                is_moved_to_two_places = len(slot.moved_by) == 2 and (
                    parent is not self._parent(slot.nodes[other], other)
                    or places[0].get(slot) is not places[1].get(slot)
                )
                if side in slot.moved_by and slot.nodes[other] is None:
                    found[node] = Dispute.DELETED
                elif placed and parent in deleted[other]:
                    found[node] = Dispute.ORPHANED
                elif makes_cycle or is_moved_to_two_places:
                    found[node] = Dispute.MOVED_APART
        return found

    def _deleted_whole(self, side: int) -> set[Slot[N]]:
        """Return the base nodes that `side` deleted together with all their descendants.

        Each is given as its `Slot`, which holds a node's three versions in a merge. A section that
        lost only its heading is not among them.
        """
        deleted: set[Slot[N]] = set()
        for node in reversed(self._trees[BASE].nodes):
            slot = self._slot[node]
            if slot.nodes[side] is None and all(self._slot[c] in deleted for c in node.children):
                deleted.add(slot)
        return deleted

    def _places(self, side: int) -> dict[Slot[N], Slot[N] | None]:
        """Map each node that `side` moved to the nearest unmoved node before it there, or to None.

        Only nodes that base, ours and theirs all have count as unmoved. Comparing the two sides'
        maps shows whether both moved a node to the same position.
        """
        places: dict[Slot[N], Slot[N] | None] = {}
        for members in self._members[side].values():
            follows = None
            for slot in members:
                if slot.moved_by:
                    places[slot] = follows
                elif None not in slot.nodes:
                    follows = slot
        return places

    def out_of_order(self) -> Iterator[N]:
        """Yield the nodes that a side has reordered, but the merge has not yet marked as moved.

        They are as few as possible, such that the side's other unmoved nodes keep the base's order.
        """
        for side in SIDES:
            for members in self._members[side].values():
                fixed = [(s.nodes[BASE], s.nodes[side]) for s in members if not s.moved_by]
                pairs = [
                    (self._trees[BASE].position[was], now) for was, now in fixed if was and now
                ]
                in_order = heaviest_ascending([place for place, _ in pairs], [1] * len(pairs))
                yield from (node for k, (_, node) in enumerate(pairs) if k not in in_order)

    def slots_in_order(self) -> Iterator[Slot[N]]:
        """Yield each node of the merged tree, as a `Slot`, in document order from the root."""
        pending = [self._root]
        while pending:
            yield (slot := pending.pop())
            if self._tops[slot] is slot:
                pending += reversed(self._merged_members(slot))

    def _merged_members(self, top: Slot[N]) -> list[Slot[N]]:
        """Return the nodes (slots) below `top` in the merged tree, in their merged order.

        Unmoved nodes keep the base's order. An added or moved node comes after the unmoved node
        that it follows on its side. A nested subtree that is positioned separately, such as a moved
        one, is represented only by its root.
        """
        fixed = self._members[BASE][top]
        known = set(fixed)
        # What each side inserted after each unmoved slot, and right after `top`.
        placed: _Placed[N] = defaultdict(lambda: {OURS: [], THEIRS: []})
        for side in SIDES:
            follows = top
            for slot in self._members[side][top]:
                if slot in known:
                    follows = slot
                else:
                    placed[follows][side].append(slot)
        self._shift_past_deletions([top, *fixed], placed)
        merged: list[Slot[N]] = []
        for slot, following in zip([top, *fixed], [*fixed, None], strict=True):
            if slot is not top:
                merged.append(slot)
            if slot in placed:
                merged += self._interleaved(placed[slot][OURS], placed[slot][THEIRS], following)
        # A slot that both sides placed keeps the first of its two positions.
        return list(dict.fromkeys(merged))

    def _interleaved(
        self, ours: list[Slot[N]], theirs: list[Slot[N]], following: Slot[N] | None
    ) -> list[Slot[N]]:
        """Merge into one list the nodes that `ours` and `theirs` inserted at the same position.

        Each side's order is kept. A deeper node goes before a shallower node, which would otherwise
        become its parent. `following` is the base's node after that position, if any.
        """
        if not (ours and theirs):
            return ours + theirs
        # If ours replaced the next node, what theirs put before that node comes first.
        is_replacing = bool(following and not following.nodes[OURS] and following.nodes[THEIRS])
        merged: list[Slot[N]] = []
        i = j = 0
        for i_end, j_end in (*equal_pairs(ours, theirs), (len(ours), len(theirs))):
            left, right = deque(ours[i:i_end]), deque(theirs[j:j_end])
            while left and right:
                theirs_first = self._goes_before(right[0], left[0], on_a_tie=is_replacing)
                merged.append((right if theirs_first else left).popleft())
            merged += [*left, *right, *ours[i_end : i_end + 1]]
            i, j = i_end + 1, j_end + 1
        return merged

    def _goes_before(self, theirs: Slot[N], ours: Slot[N], *, on_a_tie: bool) -> bool:
        """Return whether their node goes before ours, when both were put at the same position.

        An order that both sides agree on is kept. Otherwise the more deeply nested node goes first,
        and then the one of higher rank, which by default is its level. If those are equal too,
        return `on_a_tie`.
        """
        # Two moved siblings keep their order if they are siblings in that order on both sides.
        orders = {self._precedes_as_sibling(theirs, ours, side) for side in SIDES}
        if orders in ({True}, {False}):
            return True in orders
        their_precedence = self._precedence(theirs, THEIRS)
        our_precedence = self._precedence(ours, OURS)
        return on_a_tie if their_precedence == our_precedence else their_precedence > our_precedence

    def _precedes_as_sibling(self, first: Slot[N], second: Slot[N], side: int) -> bool | None:
        """Return whether `first` comes before `second` on `side`, or None if not siblings there."""
        a, b = first.nodes[side], second.nodes[side]
        if not (a and b and self._parent(a, side) is self._parent(b, side)):
            return None
        return self._trees[side].position[a] < self._trees[side].position[b]

    def _shift_past_deletions(self, anchors: list[Slot[N]], placed: _Placed[N]) -> None:
        """Move a side's insertions below the other side's, where they would otherwise enclose them.

        This applies if one side deleted all the nodes between its insertion and the other side's.
        Here ours replaced b with a heading, which must not end up above their new item c:

          base: a b      ours: a HEADING      theirs: a b c      ->      a c HEADING

        `anchors` are the base's nodes in order. `placed` holds what each side inserted after each
        of them, and is changed in place.
        """
        for side, other in SIDE_AND_OTHER:
            run: list[Slot[N]] = []
            for anchor in anchors:
                if anchor.nodes[side] or anchor is anchors[0]:
                    run = placed[anchor][side] if anchor in placed else []
                elif run and anchor in placed and placed[anchor][other]:
                    others_first = placed[anchor][other][0]
                    later = (
                        k
                        for k, slot in enumerate(run)
                        if self._must_follow(slot, others_first, side)
                    )
                    cut = next(later, len(run))
                    placed[anchor][side] = moved = run[cut:]
                    del run[cut:]
                    run = moved

    def _must_follow(self, slot: Slot[N], rival: Slot[N], side: int) -> bool:
        """Return whether the node `slot`, inserted by `side`, must follow the other side's `rival`.

        The less deeply nested of the two goes last. At equal depth, `slot` must follow only if the
        two are of different kinds and it has the lower rank, which by default is its level.
        """
        kinds = {node.traits.kind for node in (*slot.nodes, *rival.nodes) if node}
        depth, rank = self._precedence(slot, side)
        rival_depth, rival_rank = self._precedence(rival, other_side(side))
        if depth != rival_depth:
            return depth < rival_depth
        return len(kinds) > 1 and rank < rival_rank

    def _precedence(self, slot: Slot[N], side: int) -> tuple[int, int]:
        """Return the (depth, rank) that orders nodes which the sides inserted at one position.

        The greater pair goes first. The depth is that of `slot`, a node of the merged tree. The
        rank is that of its version on `side`, by default the heading level, or 0 if it has none.
        """
        node, depth, above = slot.nodes[side], 0, slot.parent
        while above:
            depth, above = depth + 1, above.parent
        return depth, self._rank(node) if node else 0
