"""Merge the shapes of two trees that came from one: which nodes there are, and in what order.

A node that was moved, or that both sides added, is cut out with all below it, and put back where
the side that placed it has it. The other nodes keep the base's order.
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

_MAX_ROUNDS = 8


class Dispute(Enum):
    """Why a node cannot stand where one side put it."""

    MOVED_APART = "the sides moved it, or what is around it, in ways that exclude each other"
    DELETED = "the other side deleted it"
    ORPHANED = "the other side deleted its parent"
    DISPLACED = "the other side changed what it would stand under"
    ADDED_APART = "the other side added it somewhere else"
    ADDED_TOGETHER = "what the other side added at its place cannot stand beside it"


@dataclass(slots=True, eq=False, repr=False)
class Slot(Generic[N]):
    """One node of the result: its base, our and their version, where it has them.

    A disputed node has a slot for each version, in that version's place. So whichever side is
    chosen in all disputes, the node stands once.
    """

    nodes: list[N | None]
    moved_by: set[int] = field(default_factory=set)
    # The sides on which it has another parent than in the base, moved or not.
    reparented_by: set[int] = field(default_factory=set)
    dispute: Dispute | None = None
    parent: "Slot[N] | None" = None
    # Whether the base has the node, even if this slot is only one side's disputed version of it.
    is_old: bool = False

    @property
    def is_shared_addition(self) -> bool:
        return self.nodes[BASE] is None and None not in self.nodes[OURS:]

    @property
    def is_cut_out(self) -> bool:
        is_disputed_version = self.dispute is not None and self.nodes[BASE] is None
        return bool(self.moved_by) or self.is_shared_addition or is_disputed_version

    @property
    def is_live(self) -> bool:
        """Whether it is neither deleted nor disputed."""
        return not self.dispute and (self.nodes[BASE] is None or None not in self.nodes)

    @property
    def placed_by(self) -> set[int]:
        """The sides that added or moved it."""
        return self.moved_by if self.nodes[BASE] else {s for s in SIDES if self.nodes[s]}


_Placed = dict[Slot[N], dict[int, list[Slot[N]]]]


def arrange(
    ours: Matching[N],
    theirs: Matching[N],
    *,
    shared: Iterable[tuple[N, N]] | None = None,
    disputes: Mapping[N, Dispute] | None = None,
    rank: Callable[[N], int] = attrgetter("level"),
) -> list[Slot[N]]:
    """Every node of the three trees, in the order of the result, starting with the root.

    `shared` pairs our and their version of what both added, if ids and headings cannot tell. Of
    siblings that the sides put at one place, those of higher `rank` go first, and else ours.
    """
    moved = moved_nodes(ours) | moved_nodes(theirs)
    found, pairs = dict(disputes or {}), None if shared is None else list(shared)
    for _ in range(_MAX_ROUNDS):
        found = _spread(found, ours, theirs, pairs or [])
        arrangement = _Arrangement(ours, theirs, moved, found, pairs, rank)
        if more := arrangement.find_disputes():
            found |= more
        elif strayed := set(arrangement.out_of_order()):
            moved |= strayed
        else:
            return list(arrangement.slots_in_order())
    everything = dict.fromkeys((*ours.new.nodes[1:], *theirs.new.nodes[1:]), Dispute.MOVED_APART)
    return list(_Arrangement(ours, theirs, moved, everything, [], rank).slots_in_order())


def _spread(
    disputes: dict[N, Dispute], ours: Matching[N], theirs: Matching[N], shared: list[tuple[N, N]]
) -> dict[N, Dispute]:
    """A dispute takes in all below the node, and the other side's version of each of those."""
    if not disputes:
        return {}
    pairs = [
        *shared,
        *((ours.new_of[n], theirs.new_of[n]) for n in ours.new_of if n in theirs.new_of),
    ]
    counterpart = dict(pairs) | {other: one for one, other in pairs}
    found, pending = dict(disputes), list(disputes)
    while pending:
        node = pending.pop()
        for related in (*node.children, *filter(None, [counterpart.get(node)])):
            if related not in found:
                found[related] = found[node]
                pending.append(related)
    return found


class _Arrangement(Generic[N]):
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
        """Both added one node if it has one id, or one heading and parent and is no repeat."""
        for name in (self._id_of, self._place_of):
            added: dict[Hashable, list[N]] = defaultdict(list)
            for node in self._trees[OURS].nodes[1:]:
                added[name(node, OURS)].append(node)
            for node in self._trees[THEIRS].nodes[1:]:
                namesakes = added[key] if (key := name(node, THEIRS)) else []
                if len(namesakes) == 1:
                    self._share(namesakes[0], node)

    def _share(self, ours: N, theirs: N) -> None:
        one, other = self._slot[ours], self._slot[theirs]
        alone = one.nodes.count(None) == other.nodes.count(None) == 2
        if alone and not (one.dispute or other.dispute):
            one.nodes[THEIRS], self._slot[theirs] = theirs, one

    def _id_of(self, node: N, _side: int) -> Hashable:
        return None if node.traits.trust is Trust.HINT else node.traits.identity

    def _place_of(self, node: N, side: int) -> Hashable:
        kind, trust, fingerprint = node.traits.kind, node.traits.trust, node.traits.fingerprint
        # Their ids differ, and a default text is common, so more must agree.
        below = tuple(child.heading for child in node.children) if trust is Trust.STRONG else ()
        place = self._parent(node, side), kind, node.heading, fingerprint, below
        return None if trust is Trust.SOLE else place

    def _parent(self, node: N | None, side: int) -> Slot[N] | None:
        parent = self._trees[side].parent.get(node) if node else None
        return self._slot[parent] if parent else None

    def _merged_parent(self, slot: Slot[N]) -> Slot[N] | None:
        if slot.nodes[BASE] and not (slot.reparented_by or slot.moved_by):
            return self._parent(slot.nodes[BASE], BASE)
        base, *sides = (self._parent(node, side) for side, node in enumerate(slot.nodes))
        movers = [sides[side - 1] for side in sorted(slot.moved_by)]
        adopters = dict.fromkeys(parent for parent in sides if parent and parent is not base)
        # If each side gave it another parent without moving it, it stays where the base has it.
        chosen = movers or (adopters if len(adopters) == 1 or base is None else ())
        return next(iter(chosen), base)

    def _find_tops(self) -> dict[Slot[N], Slot[N] | None]:
        """For each slot, the nearest one at or above it that is cut out. None within a cycle."""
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
        """What stands in each cut-out piece on one side. A moved slot counts where it was put."""
        members: dict[Slot[N] | None, list[Slot[N]]] = defaultdict(list)
        for node in self._trees[side].nodes[1:]:
            slot = self._slot[node]
            if slot.parent and (not slot.moved_by or side in slot.moved_by):
                members[self._tops[slot.parent]].append(slot)
        return members

    def find_disputes(self) -> dict[N, Dispute]:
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
        """The nodes that a side deleted with all below them, and not just by their heading."""
        deleted: set[Slot[N]] = set()
        for node in reversed(self._trees[BASE].nodes):
            slot = self._slot[node]
            if slot.nodes[side] is None and all(self._slot[c] in deleted for c in node.children):
                deleted.add(slot)
        return deleted

    def _places(self, side: int) -> dict[Slot[N], Slot[N] | None]:
        """The slot that each placed one follows, among those that all three keep in order."""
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
        """Nodes that a side took out of the base's order, though they seemed not to have moved."""
        for side in SIDES:
            for members in self._members[side].values():
                fixed = [(s.nodes[BASE], s.nodes[side]) for s in members if not s.moved_by]
                pairs = [
                    (self._trees[BASE].position[was], now) for was, now in fixed if was and now
                ]
                in_order = heaviest_ascending([place for place, _ in pairs], [1] * len(pairs))
                yield from (node for k, (_, node) in enumerate(pairs) if k not in in_order)

    def slots_in_order(self) -> Iterator[Slot[N]]:
        pending = [self._root]
        while pending:
            yield (slot := pending.pop())
            if self._tops[slot] is slot:
                pending += reversed(self._merged_members(slot))

    def _merged_members(self, top: Slot[N]) -> list[Slot[N]]:
        fixed = self._members[BASE][top]
        known = set(fixed)
        # What each side put after each of those, and after the top.
        placed: _Placed[N] = defaultdict(lambda: {OURS: [], THEIRS: []})
        for side in SIDES:
            follows = top
            for slot in self._members[side][top]:
                if slot in known:
                    follows = slot
                else:
                    placed[follows][side].append(slot)
        self._meet_across_deletions([top, *fixed], placed)
        merged: list[Slot[N]] = []
        for slot, following in zip([top, *fixed], [*fixed, None], strict=True):
            if slot is not top:
                merged.append(slot)
            if slot in placed:
                merged += self._interleaved(placed[slot][OURS], placed[slot][THEIRS], following)
        # A slot that both sides placed stands at the first of the two places.
        return list(dict.fromkeys(merged))

    def _interleaved(
        self, ours: list[Slot[N]], theirs: list[Slot[N]], following: Slot[N] | None
    ) -> list[Slot[N]]:
        """A deeper node goes before a shallower one, which would adopt it."""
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
        # Two moved siblings keep their order if they are siblings in that order on both sides.
        orders = {self._precedes_as_sibling(theirs, ours, side) for side in SIDES}
        if orders in ({True}, {False}):
            return True in orders
        one, other = self._precedence(theirs, THEIRS), self._precedence(ours, OURS)
        return on_a_tie if one == other else one > other

    def _precedes_as_sibling(self, first: Slot[N], second: Slot[N], side: int) -> bool | None:
        """Return whether `first` comes before `second` on `side`. None if they are no siblings."""
        a, b = first.nodes[side], second.nodes[side]
        if not (a and b and self._parent(a, side) is self._parent(b, side)):
            return None
        return self._trees[side].position[a] < self._trees[side].position[b]

    def _meet_across_deletions(self, anchors: list[Slot[N]], placed: _Placed[N]) -> None:
        """What a side put in the place of deleted nodes does not part the other's from them.

        base: a b      ours: a HEADING      theirs: a b c      ->      a c HEADING
        """
        for side, other in SIDE_AND_OTHER:
            run: list[Slot[N]] = []
            for anchor in anchors:
                if anchor.nodes[side] or anchor is anchors[0]:
                    run = placed[anchor][side] if anchor in placed else []
                elif run and anchor in placed and placed[anchor][other]:
                    rival = placed[anchor][other][0]
                    weaker = (k for k, slot in enumerate(run) if self._yields(slot, rival, side))
                    cut = next(weaker, len(run))
                    placed[anchor][side] = moved = run[cut:]
                    del run[cut:]
                    run = moved

    def _yields(self, slot: Slot[N], rival: Slot[N], side: int) -> bool:
        """Among siblings of one kind, their places in the base count for more than their ranks."""
        kinds = {node.traits.kind for node in (*slot.nodes, *rival.nodes) if node}
        own, rivals = self._precedence(slot, side), self._precedence(rival, other_side(side))
        return own < rivals if len(kinds) > 1 else own[0] < rivals[0]

    def _precedence(self, slot: Slot[N], side: int) -> tuple[int, int]:
        node, depth, above = slot.nodes[side], 0, slot.parent
        while above:
            depth, above = depth + 1, above.parent
        return depth, self._rank(node) if node else 0
