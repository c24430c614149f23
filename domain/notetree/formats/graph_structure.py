"""The records of an Umtri graph, and the ways in which they can fail to fit together."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from notetree.errors import NotetreeError

Record = dict[str, Any]
LISTS = ("edges", "apis", "bugs", "seasons")
_ENDS = {"edges": ("source", "target"), "apis": ("start", "end")}


class Fault(NamedTuple):
    """`id` is that of a member of the list `kind`, and `other` that of what it points at."""

    code: str
    kind: str
    id: str
    other: str


def nodes_of(document: Record) -> dict[str, Record]:
    """By id. Raises `NotetreeError` if one has none, or shares it."""
    nodes = {str(node["id"]): node for node in members(document, "nodes") if node.get("id")}
    if len(nodes) < len(document["nodes"]):
        raise NotetreeError("a node of the graph has no id, or the id of another")
    return nodes


def members(document: Record, name: str) -> list[Record]:
    found = document.get(name)
    return [one for one in found if isinstance(one, dict)] if isinstance(found, list) else []


def parent_of(node: Record) -> str | None:
    return str(node["parent"]) if node.get("parent") else None


def view_of(document: Record) -> str | None:
    """Why it is not a whole graph, if it is not."""
    if "shape" in document:
        return "a summary, which leaves out removed nodes, metadata and long descriptions"
    crossing = (one.get("boundary") for name in _ENDS for one in members(document, name))
    is_slice = document.get("externalNodes") or any(crossing)
    return "a slice, which leaves out other nodes" if is_slice else None


def removals(nodes: dict[str, Record]) -> dict[str, str]:
    """For each node that is removed or is below one, the nearest that has `removedAt`."""
    found: dict[str | None, str] = {}
    for start in nodes:
        chain: list[str] = []
        name: str | None = start
        while name in nodes and name not in found:
            found[name] = name if nodes[name].get("removedAt") else ""
            if not found[name]:
                chain.append(name)
                name = parent_of(nodes[name])
        found |= dict.fromkeys(chain, found.get(name, ""))
    return {name: cause for name, cause in found.items() if name and cause}


def detached(nodes: dict[str, Record]) -> Iterator[Fault]:
    """Each node whose parent is missing, and one of each cycle."""
    seen: set[str] = set()
    for start in nodes:
        chain, name = set(), start
        while name not in seen and (parent := parent_of(nodes[name])):
            seen.add(name)
            chain.add(name)
            if parent in chain or parent not in nodes:
                yield Fault("cycle" if parent in nodes else "orphan", "nodes", name, parent)
                break
            name = parent


def faults(document: Record) -> Iterator[Fault]:
    nodes = nodes_of(document)
    removed = removals(nodes)
    ids = {
        name: {str(one.get("id")) for one in members(document, name) if not one.get("removedAt")}
        for name in LISTS
    }
    yield from detached(nodes)
    for name, node in nodes.items():
        parent, season = parent_of(node) or "", node.get("season")
        if name not in removed and nodes.get(parent, {}).get("type") == "vein":
            yield Fault("under-vein", "nodes", name, parent)
        if isinstance(season, str) and season not in ids["seasons"]:
            yield Fault("lost-reference", "nodes", name, season)
    for kind, one, target_kind, end in _pointers(document):
        if target_kind in ids:
            code = "" if end in ids[target_kind] else "lost-reference"
        elif end in nodes:
            code = "removed-end" if end in removed and not one.get("removedAt") else ""
        else:
            code = "dangling-link"
        if code:
            yield Fault(code, kind, str(one.get("id")), end)
    for kind, (start, stop) in _ENDS.items():
        for one in members(document, kind):
            if (end := str(one.get(start))) in nodes and end == str(one.get(stop)):
                yield Fault("self-loop", kind, str(one.get("id")), end)


def _pointers(document: Record) -> Iterator[tuple[str, Record, str, str]]:
    """A list, a member of it, and the list and id of what that points at."""
    for kind, ends in _ENDS.items():
        for one in members(document, kind):
            yield from ((kind, one, "nodes", str(one.get(end))) for end in ends)
    for bug in members(document, "bugs"):
        target = bug.get("target")
        if isinstance(target, dict) and target.get("kind") in ("node", "edge", "api"):
            yield "bugs", bug, f"{target['kind']}s", str(target.get("id"))
