"""Tell which matched nodes were really moved or given another level.

A node that only went along with its parent, or was shifted by an insertion, does not count.
"""

from notetree.text.align import heaviest_ascending
from notetree.tree.node import Matching, N


def moved_nodes(matching: Matching[N]) -> set[N]:
    """Return the fewest nodes of the new tree whose moves explain its new order.

    The descendants that went along with a moved node are not included.
    """
    old, new, old_of = matching.old, matching.new, matching.old_of
    parents = (parent for parent in old_of if len(parent.children) > 1)
    moved = {node for parent in parents for node in _reordered(matching, parent)}
    if new.root.traits.names_parent:
        below = (node for node in new.nodes[1:] if node in old_of)
        return moved | {n for n in below if old_of.get(new.parent[n]) is not old.parent[old_of[n]]}

    # A node can get another parent without moving, when a heading above it comes, goes or changes
    # level. It has moved only if it is also out of order among the nodes that kept their place.
    carried: set[N] = set()
    reparented: set[N] = set()
    unmoved = {new.root}
    weights: dict[N, int] = {}
    for node in new.nodes[1:]:
        parent = new.parent[node]
        if node not in old_of:
            continue
        if old_of.get(parent) is not old.parent[old_of[node]]:
            reparented.add(node)
            # A node that kept its level is more likely to have stayed where it was.
            weights[node] = 3 if node.level == old_of[node].level else 2
        elif node in moved or parent in carried:
            carried.add(node)
        elif parent in unmoved:
            # This node is known not to have moved, so it outweighs all reparented nodes.
            unmoved.add(node)
            weights[node] = 3 * len(new.nodes)
    in_order = heaviest_ascending(
        [old.position[old_of[node]] for node in weights], [*weights.values()]
    )
    out_of_order = {n for k, n in enumerate(weights) if n in reparented and k not in in_order}
    if not out_of_order:
        return moved
    return moved | (out_of_order - _still_following_parent(matching))


def is_releveled(before: N, after: N, parents: tuple[N, N] | None) -> bool:
    """Return whether a section's heading level changed, other than along with its parent.

    `parents` is the old and the new version of the parent, or None if the section changed parents.
    """
    shift = after.level - before.level
    return shift != 0 and (parents is None or shift != parents[1].level - parents[0].level)


def _reordered(matching: Matching[N], parent: N) -> list[N]:
    """Return the children of the new node `parent` that were reordered among their siblings.

    As few as possible are returned. Children that are new, or came from another parent, never are.
    """
    old, old_of = matching.old, matching.old_of

    def was_child(node: N) -> bool:
        """Return whether the new `node` was a child of `parent` in the old tree."""
        return node in old_of and old.parent[old_of[node]] is old_of[parent]

    # When two siblings swap, either could have moved. Pick the sibling that also changed in another
    # way, or that is out of order with a former sibling which is now one level deeper.
    weights: dict[N, int] = {}
    for child in filter(was_child, parent.children):
        before = old_of[child]
        unchanged = (child.heading, child.level) == (before.heading, before.level)
        weights[child] = 3 * len(old.nodes) + unchanged
        for lowered in filter(was_child, child.children):
            if old.position[old_of[lowered]] > old.position[before]:
                weights[lowered] = 2
    in_order = heaviest_ascending([old.position[old_of[n]] for n in weights], [*weights.values()])
    children = set(parent.children)
    return [node for k, node in enumerate(weights) if k not in in_order and node in children]


def _still_following_parent(matching: Matching[N]) -> set[N]:
    """Return the new tree's nodes that have not moved, even if their parent has changed.

    For example, a heading inserted above a node can become its parent. A node is returned if its
    old or its new parent comes before it in both trees, with the same nodes in between. Added and
    deleted nodes are not counted.
    """
    kept = (node for node in matching.old.nodes if node in matching.new_of)
    rank: dict[N | None, int] = {node: position for position, node in enumerate(kept)}
    found = set()
    run_start = previous = 0
    for node in matching.new.nodes[1:]:
        if (before := matching.old_of.get(node)) is not None:
            run_start = run_start if rank[before] == previous + 1 else rank[before]
            previous = rank[before]
            parents = matching.old.parent[before], matching.old_of.get(matching.new.parent[node])
            if any(run_start <= rank.get(parent, -1) < previous for parent in parents):
                found.add(node)
    return found
