"""Which matched nodes were moved or re-levelled, as opposed to carried along or shifted."""

from notetree.text.align import heaviest_ascending
from notetree.tree.node import Matching, N


def moved_nodes(matching: Matching[N]) -> set[N]:
    """The fewest nodes of the new tree whose moves explain its order."""
    old, new, old_of = matching.old, matching.new, matching.old_of
    parents = (parent for parent in old_of if len(parent.children) > 1)
    moved = {node for parent in parents for node in _reordered(matching, parent)}
    if new.root.traits.names_parent:
        below = (node for node in new.nodes[1:] if node in old_of)
        return moved | {n for n in below if old_of.get(new.parent[n]) is not old.parent[old_of[n]]}

    # A node can get another parent without moving, when a heading above it comes, goes or changes
    # level. It has moved only if it is also out of order among the nodes that kept their place.
    carried: set[N] = set()
    adopted: set[N] = set()
    settled = {new.root}
    weights: dict[N, int] = {}
    for node in new.nodes[1:]:
        parent = new.parent[node]
        if node not in old_of:
            continue
        if old_of.get(parent) is not old.parent[old_of[node]]:
            adopted.add(node)
            # One that kept its level is the likelier to have stayed where it was.
            weights[node] = 3 if node.level == old_of[node].level else 2
        elif node in moved or parent in carried:
            carried.add(node)
        elif parent in settled:
            # Its place is already known to be the same, so it outweighs all the others.
            settled.add(node)
            weights[node] = 3 * len(new.nodes)
    in_order = heaviest_ascending(
        [old.position[old_of[node]] for node in weights], [*weights.values()]
    )
    strayed = {n for k, n in enumerate(weights) if n in adopted and k not in in_order}
    if not strayed:
        return moved
    return moved | (strayed - _behind_parent(matching))


def is_releveled(before: N, after: N, parents: tuple[N, N] | None) -> bool:
    """`parents` is the old and new parent, if they are one node; its shift is not listed again."""
    shift = after.level - before.level
    return shift != 0 and (parents is None or shift != parents[1].level - parents[0].level)


def _reordered(matching: Matching[N], parent: N) -> list[N]:
    """The children that were `parent`'s before, and are out of order."""
    old, old_of = matching.old, matching.old_of

    def was_child(node: N) -> bool:
        return node in old_of and old.parent[old_of[node]] is old_of[parent]

    # When two siblings swap, either could have moved. Blame the one that also changed otherwise,
    # or that is out of order with a sibling since pushed down a level.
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


def _behind_parent(matching: Matching[N]) -> set[N]:
    """The nodes that follow their old or new parent through the same nodes as before."""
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
