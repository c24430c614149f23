"""Read and write an Umtri project graph: a flat list of nodes that name their parents."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from notetree.errors import NotetreeError
from notetree.formats.format import CONFLICT_KEY, Shown, readable
from notetree.formats.json_writer import dumped
from notetree.limits import MAX_TREE_DEPTH
from notetree.merge.items import MergedItems
from notetree.merge.model import Reason, Sides
from notetree.merge.order import merged_order
from notetree.merge.values import ByKey, Clash, Members, Simple, significant
from notetree.tree.items import Item
from notetree.tree.node import HeadingPath, Identity, Traits, Trust, walk

Record = dict[str, Any]
# The lists that point at nodes, and how to find the ids that a member points at.
POINTERS: dict[str, Callable[[Record], list[Any]]] = {
    "edges": lambda edge: [edge.get("source"), edge.get("target")],
    "apis": lambda api: [api.get("start"), api.get("end")],
    "bugs": lambda bug: (
        [t.get("id")]
        if isinstance(t := bug.get("target"), dict) and t.get("kind") == "node"
        else []
    ),
}
_LISTS = (*POINTERS, "seasons")
# The file's field for the nodes that are removed, and for all below them.
_HIDDEN = " removed"


def _key(name: str) -> Callable[[Any], str]:
    return lambda member: dumped(member.get(name, member) if isinstance(member, dict) else member)


_METADATA = ByKey(
    {
        "tags": Members(dumped),
        "implements": Members(dumped),
        "commits": Members(_key("sha"), ByKey(is_record=True)),
    }
)
_RECORD = ByKey(
    {
        **dict.fromkeys(("role", "dormant", "childCount"), Simple.QUIET),
        **dict.fromkeys(("updatedAt", "removedAt"), Simple.HIGHEST),
        "description": Simple.TEXT,
        "tags": Members(dumped),
        "metadata": _METADATA,
    },
    is_record=True,
)
# Unlike a node's, the removal of an edge is not told by its absence from the tree.
_LINK = ByKey({**_RECORD.named, "removedAt": Simple.WHOLE}, is_record=True)
_FILE = ByKey(
    {
        **dict.fromkeys(("shape", "iaHints"), Simple.QUIET),
        **dict.fromkeys(_LISTS, Members(_key("id"), _LINK)),
        "project": _RECORD,
        _HIDDEN: ByKey(others=_RECORD),
    }
)


def fits(document: Any) -> bool:
    nodes = document.get("nodes") if isinstance(document, dict) else None
    if not isinstance(nodes, list) or not all(
        isinstance(node, dict) and "label" in node for node in nodes[:1]
    ):
        return False
    return isinstance(document.get("project"), dict) or any(
        {"type", "parent"} <= n.keys() for n in nodes[:1]
    )


def policy_of(item: Item) -> ByKey:
    return _RECORD if item.level else _FILE


def nodes_of(document: Record) -> dict[str, Record]:
    """By id. Raises `NotetreeError` if one has none, or shares it."""
    nodes = {
        str(node["id"]): node
        for node in document["nodes"]
        if isinstance(node, dict) and node.get("id")
    }
    if len(nodes) < len(document["nodes"]):
        raise NotetreeError("a node of the graph has no id, or the id of another")
    return nodes


def parent_of(node: Record) -> str | None:
    return str(node["parent"]) if node.get("parent") else None


def view_of(document: Record) -> str | None:
    """Why it is not a whole graph, if it is not."""
    if "shape" in document:
        return "a summary, which leaves out removed nodes, metadata and long descriptions"
    crossing = (one.get("boundary") for name in POINTERS for one in members(document, name))
    return (
        "a slice, which leaves out other nodes"
        if document.get("externalNodes") or any(crossing)
        else None
    )


def members(document: Record, name: str) -> list[Record]:
    found = document.get(name)
    return [one for one in found if isinstance(one, dict)] if isinstance(found, list) else []


def detached(nodes: dict[str, Record]) -> Iterator[tuple[str, bool]]:
    """Each node whose parent is missing, and one of each cycle, with whether it is of a cycle."""
    seen: set[str] = set()
    for start in nodes:
        chain, name = set(), start
        while name not in seen and (parent := parent_of(nodes[name])):
            seen.add(name)
            chain.add(name)
            if parent in chain or parent not in nodes:
                yield name, parent in nodes
                break
            name = parent


def require_whole(document: Record) -> None:
    if view := view_of(document):
        raise NotetreeError(f"the graph is {view}; merge only unsliced exports with view=full")
    for _, is_cycle in detached(nodes_of(document)):
        what = (
            "has a cycle of parents"
            if is_cycle
            else "is a slice, or has a node whose parent is missing"
        )
        raise NotetreeError(f"the graph {what}, so it cannot be merged")


def read(
    document: Record, is_visible: Callable[[Record], bool] = lambda node: not node.get("removedAt")
) -> Item:
    """Siblings are put in the order of their ids, since the file's order means nothing."""
    nodes = nodes_of(document)
    loose = {name for name, _ in detached(nodes)}
    below: dict[str | None, list[str]] = defaultdict(list)
    for name in sorted(nodes, key=lambda name: (len(name), name)):
        below[None if name in loose else parent_of(nodes[name])].append(name)
    hidden = dict(nodes)

    def items(parent: str | None, depth: int) -> list[Item]:
        if below[parent] and depth > MAX_TREE_DEPTH:
            raise NotetreeError(
                f"the graph is deeper than the limit of {MAX_TREE_DEPTH} levels", "LIMIT_EXCEEDED"
            )
        shown = [name for name in below[parent] if is_visible(nodes[name])]
        return [_item(name, hidden.pop(name), items(name, depth + 1)) for name in shown]

    tops = items(None, 1)
    fields = {key: value for key, value in document.items() if key != "nodes"} | {_HIDDEN: hidden}
    return Item("", Traits(names_parent=True), fields, document, children=tops, level=0)


def read_at(document: Record, moment: datetime) -> Item:
    """The nodes that had sprouted by then, and were not yet removed."""

    def is_visible(node: Record) -> bool:
        start, end = (
            _instant(node.get("sproutedAt") or node.get("createdAt")),
            _instant(node.get("removedAt")),
        )
        is_gone = end <= moment if end else bool(node.get("removedAt"))
        return not is_gone and (start is None or start <= moment)

    return read(document, is_visible)


def show(item: Item, _: HeadingPath) -> Shown:
    fields = significant(item.fields, policy_of(item))
    for name in ("id", "label", "description" if item.body else "", _HIDDEN):
        fields.pop(name, None)
    for name in ("metadata", "project"):
        if isinstance(fields.get(name), dict):
            fields |= {f"{name}.{key}": value for key, value in fields.pop(name).items()}
    for name in _LISTS if not item.level else ():
        if members(fields, name) == fields.get(name):
            fields |= {f"{name}.{readable(one.get('id'))}": one for one in fields.pop(name)}
    return Shown({k: v for k, v in fields.items() if v not in ("", [], {})}, f"# {item.heading}")


def write(merged: MergedItems, sides: Sides[Item]) -> Record:
    fields = dict(merged.root.fields)
    nodes: dict[str, Record] = dict(fields.pop(_HIDDEN, {}))
    live = {}
    for parent in walk(merged.root):
        for item in parent.children:
            place = {"parent": parent.fields["id"] if parent.level else None}
            record = item.fields | place if parent.level or "parent" in item.raw else item.fields
            live[str(record["id"])] = item
            nodes[str(record["id"])] = {
                key: record[key] for key in item.raw if key in record
            } | record
    merged.clashes.extend((merged.root, clash) for clash in _loose_ends(fields, nodes, live, sides))
    order = merged_order(Sides(*(list(nodes_of(side.raw)) for side in sides)))
    fields["nodes"] = [nodes[name] for name in order if name in nodes]
    if merged.clashes:
        earlier = fields.get(CONFLICT_KEY)
        fields[CONFLICT_KEY] = [
            *(earlier if isinstance(earlier, list) else []),
            *(_notice(*one) for one in merged.clashes),
        ]
    return {key: fields[key] for key in merged.root.raw if key in fields} | fields


def _loose_ends(
    fields: Record, nodes: dict[str, Record], live: dict[str, Item], sides: Sides[Item]
) -> Iterator[Clash]:
    """What points at a node that the other side took away, and did not do so on either side."""
    alive = [{str(item.fields["id"]) for item in list(walk(side))[1:]} for side in sides[1:]]
    for name, ends in POINTERS.items():
        known = {
            (dumped(one.get("id")), str(end))
            for side, visible in zip(sides[1:], alive, strict=True)
            for one in members(side.raw, name)
            for end in ends(one)
            if str(end) not in visible
        }
        for one in members(fields, name):
            gone = [
                end
                for end in ends(one)
                if str(end) not in live and (dumped(one.get("id")), str(end)) not in known
            ]
            if gone and not one.get("removedAt"):
                yield Clash(
                    f"{name}.{one.get('id')}", Reason.DELETED_AND_CHANGED, Sides(None, None, one)
                )
    for name, is_cycle in detached(nodes):
        reason = Reason.MOVED_APART if is_cycle else Reason.DELETED_AND_CHANGED
        yield Clash(f"nodes.{name}.parent", reason, Sides(None, None, nodes[name]))


def _notice(item: Item, clash: Clash) -> Record:
    _, ours, theirs = map(readable, clash.versions)
    return {
        "node": item.fields.get("id") if item.level else None,
        "field": clash.name.strip() or None,
        "reason": str(clash.reason),
        "ours": ours,
        "theirs": theirs,
    }


def _item(name: str, node: Record, children: list[Item]) -> Item:
    fields = {key: value for key, value in node.items() if key != "parent"}
    body = text if isinstance(text := node.get("description"), str) else ""
    traits = Traits(identity=Identity(name, Trust.SOLE), names_parent=True)
    return Item(
        " ".join(str(node.get("label") or "").split()), traits, fields, node, body, children
    )


def _instant(value: object) -> datetime | None:
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
