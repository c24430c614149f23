"""Write a merged graph. What each side had right and the two together have not is a conflict."""

from collections.abc import Iterator

from notetree.formats.format import CONFLICT_KEY, in_order_of, readable
from notetree.formats.graph_reader import policy_of
from notetree.formats.graph_structure import Record, faults, members, nodes_of, parent_of, removals
from notetree.merge.items import WHOLE_NODE, MergedItems
from notetree.merge.model import Reason, Sides
from notetree.merge.order import merged_order
from notetree.merge.values import Clash, significant
from notetree.tree.items import Item
from notetree.tree.node import OURS, THEIRS, walk

_FAULT_REASONS = {
    "cycle": Reason.MOVED_APART,
    "self-loop": Reason.BROKEN_RULE,
    "under-vein": Reason.BROKEN_RULE,
}


def write(merged: MergedItems) -> Record:
    root, sides = merged.root, Sides(*(nodes_of(tree.root.raw) for tree in merged.trees))
    items, nodes = {}, {}
    for parent in walk(root):
        place = {"parent": parent.fields["id"] if parent.level else None}
        for item in parent.children:
            record = item.fields | place if parent.level or "parent" in item.raw else item.fields
            items[name := str(record["id"])] = item
            nodes[name] = in_order_of(item.raw, record)
    disputed = {item for item, clash in merged.clashes if clash.name == WHOLE_NODE}
    for name, clash in list(_removal_clashes(merged, sides, nodes)):
        if name not in nodes:
            nodes[name] = sides.ours.get(name) or sides.theirs[name]
        if items.get(name) not in disputed:
            merged.clashes.append((items.get(name, root), clash))
    order = merged_order(Sides(*map(list, sides)))
    document = root.fields | {"nodes": [nodes[name] for name in order if name in nodes]}
    merged.clashes.extend((root, clash) for clash in _new_faults(merged, document))
    if merged.clashes:
        earlier = members(document, CONFLICT_KEY)
        document[CONFLICT_KEY] = [*earlier, *(_notice(*one) for one in merged.clashes)]
    return in_order_of(root.raw, document)


def _removal_clashes(
    merged: MergedItems, sides: Sides[dict[str, Record]], nodes: dict[str, Record]
) -> Iterator[tuple[str, Clash]]:
    """A node that one side added, changed or restored, and the other took out of sight."""
    removed, in_result = [*map(removals, sides)], removals(nodes)
    for side, other in ((OURS, THEIRS), (THEIRS, OURS)):
        for item in merged.trees[side].nodes[1:]:
            name = str(item.raw["id"])
            was_live = name in sides.base and name not in removed[0]
            cause = in_result.get(name) or (removed[other].get(name) if was_live else None)
            is_lost = cause or name not in nodes
            base, others = sides.base.get(name), sides[other].get(name)
            if is_lost and name not in removed[side] and _is_own_change(item, base, others):
                label = readable(sides[other].get(cause or name, item.raw).get("label"))
                acts = {side: "changed" if was_live else "added", other: f"{label} is removed"}
                versions = Sides(None, acts[OURS], acts[THEIRS])
                yield name, Clash(WHOLE_NODE, Reason.DELETED_AND_CHANGED, versions)


def _is_own_change(item: Item, base: Record | None, others: Record | None) -> bool:
    """It is new or restored, or has content that neither the base nor the other side has."""

    def content(node: Record) -> Record:
        fields = significant(node | {"parent": parent_of(node)}, policy_of(item))
        if isinstance(fields.get("tags"), list):
            fields["tags"] = sorted(fields["tags"], key=str)
        return {key: value for key, value in fields.items() if value not in ("", [], {})}

    if base is None or base.get("removedAt"):
        return True
    return all(content(item.raw) != content(node) for node in (base, others) if node)


def _new_faults(merged: MergedItems, document: Record) -> Iterator[Clash]:
    if not (found := list(faults(document))):
        return
    documents = [tree.root.raw for tree in merged.trees]
    known = {fault for side in documents[OURS:] for fault in faults(side)}
    records = [
        {(kind, str(one.get("id"))): one for kind in side for one in members(side, kind)}
        for side in documents
    ]
    for fault in found:
        if fault not in known:
            reason = _FAULT_REASONS.get(fault.code, Reason.DELETED_AND_CHANGED)
            versions = Sides(*(side.get((fault.kind, fault.id)) for side in records))
            yield Clash(f"{fault.kind}.{fault.id} ({fault.code}: {fault.other})", reason, versions)


def _notice(item: Item, clash: Clash) -> Record:
    _, ours, theirs = map(readable, clash.versions)
    return {
        "node": item.fields.get("id") if item.level else None,
        "field": clash.name or None,
        "reason": str(clash.reason),
        "ours": ours,
        "theirs": theirs,
    }
