"""Read an Umtri project graph: a flat list of nodes that name their parents."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import Any

from notetree.errors import NotetreeError
from notetree.formats.format import Shown, readable
from notetree.formats.graph_structure import (
    LISTS,
    Record,
    detached,
    members,
    nodes_of,
    parent_of,
    view_of,
)
from notetree.formats.json_writer import dumped
from notetree.limits import check_tree_depth
from notetree.merge.instants import instant
from notetree.merge.values import ByKey, Members, Simple, significant
from notetree.tree.items import Item
from notetree.tree.node import HeadingPath, Identity, Traits, Trust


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
_FILE = ByKey(
    {
        **dict.fromkeys(("shape", "iaHints"), Simple.QUIET),
        **dict.fromkeys(LISTS, Members(_key("id"), _RECORD)),
        "project": _RECORD,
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


def read(
    document: Record, is_visible: Callable[[Record], bool] = lambda node: not node.get("removedAt")
) -> Item:
    """Siblings are put in the order of their ids, since the file's order means nothing."""
    nodes = nodes_of(document)
    loose = {fault.id for fault in detached(nodes)}
    below: dict[str | None, list[str]] = defaultdict(list)
    for name in sorted(nodes, key=lambda name: (len(name), name)):
        if is_visible(nodes[name]):
            below[None if name in loose else parent_of(nodes[name])].append(name)

    def item(name: str, depth: int) -> Item:
        check_tree_depth(depth)
        return _item(name, nodes[name], [item(child, depth + 1) for child in below.get(name, ())])

    fields = {key: value for key, value in document.items() if key != "nodes"}
    tops = [item(name, 1) for name in below[None]]
    return Item("", Traits(names_parent=True), fields, document, children=tops, level=0)


def read_to_merge(document: Record) -> Item:
    """Removed nodes too, as they can be edited and restored."""
    if view := view_of(document):
        raise NotetreeError(f"the graph is {view}; merge only unsliced exports with view=full")
    if fault := next(detached(nodes_of(document)), None):
        is_cycle = fault.code == "cycle"
        what = "has a cycle of parents" if is_cycle else "is a slice, or a node's parent is missing"
        raise NotetreeError(f"the graph {what}, so it cannot be merged")
    return read(document, lambda _: True)


def read_at(document: Record, moment: datetime) -> Item:
    """The nodes that had sprouted by then, and were not yet removed."""
    then = moment.timestamp()

    def is_visible(node: Record) -> bool:
        start = instant(str(node.get("sproutedAt") or node.get("createdAt")))
        end = instant(str(node.get("removedAt")))
        is_gone = end <= then if end else bool(node.get("removedAt"))
        return not is_gone and (start is None or start <= then)

    return read(document, is_visible)


def show(item: Item, _: HeadingPath) -> Shown:
    fields = significant(item.fields, policy_of(item))
    for name in ("id", "label", "description" if item.body else ""):
        fields.pop(name, None)
    for name in ("metadata", "project"):
        if isinstance(fields.get(name), dict):
            fields |= {f"{name}.{key}": value for key, value in fields.pop(name).items()}
    for name in LISTS if not item.level else ():
        if members(fields, name) == fields.get(name):
            fields |= {f"{name}.{readable(one.get('id'))}": one for one in fields.pop(name)}
    return Shown({k: v for k, v in fields.items() if v not in ("", [], {})}, f"# {item.heading}")


def _item(name: str, node: Record, children: list[Item]) -> Item:
    fields = {key: value for key, value in node.items() if key != "parent"}
    body = text if isinstance(text := node.get("description"), str) else ""
    traits = Traits(identity=Identity(name, Trust.SOLE), names_parent=True)
    return Item(
        " ".join(str(node.get("label") or "").split()), traits, fields, node, body, children
    )
