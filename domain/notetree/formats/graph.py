"""Umtri's project graphs: a flat list of nodes that name their parents."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from notetree.errors import NotetreeError
from notetree.formats.format import File, Finding, LintContext, Severity, left_conflict
from notetree.formats.json_format import CONFLICT_KEY, JsonFormat, Shown, in_order_of, readable
from notetree.limits import check_tree_depth
from notetree.merge.records import WHOLE_NODE, MergedItems
from notetree.records.json_text import dumped
from notetree.records.merge import ByKey, Clash, Members, Simple, significant
from notetree.records.rules import instant
from notetree.threeway import Reason, Sides, merged_order
from notetree.tree.node import (
    OURS,
    THEIRS,
    HeadingPath,
    Identity,
    Node,
    Traits,
    Trust,
    heading_paths,
    walk,
)

Record = dict[str, Any]
LISTS = ("edges", "apis", "bugs", "seasons")
_ENDS = {"edges": ("source", "target"), "apis": ("start", "end")}

_VIOLATION_REASONS = {
    "cycle": Reason.MOVED_APART,
    "self-loop": Reason.BROKEN_RULE,
    "under-vein": Reason.BROKEN_RULE,
}
# Those that `check` reports.
_VIOLATION_MESSAGES = {
    "cycle": "it is its own ancestor",
    "orphan": "its parent is missing",
    "dangling-link": "one of the {} points at no node",
    "self-loop": "one of the {} ends where it starts",
}


class Violation(NamedTuple):
    """A reference that breaks a rule of the graph.

    `id` is that of a member of the list `kind`, and `other` that of what it points at.
    """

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


def detached(nodes: dict[str, Record]) -> Iterator[Violation]:
    """Each node whose parent is missing, and one of each cycle."""
    seen: set[str] = set()
    for start in nodes:
        chain, name = set(), start
        while name not in seen and (parent := parent_of(nodes[name])):
            seen.add(name)
            chain.add(name)
            if parent in chain or parent not in nodes:
                yield Violation("cycle" if parent in nodes else "orphan", "nodes", name, parent)
                break
            name = parent


def violations(document: Record) -> Iterator[Violation]:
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
            yield Violation("under-vein", "nodes", name, parent)
        if isinstance(season, str) and season not in ids["seasons"]:
            yield Violation("lost-reference", "nodes", name, season)
    for kind, one, target_kind, end in _pointers(document):
        if target_kind in ids:
            code = "" if end in ids[target_kind] else "lost-reference"
        elif end in nodes:
            code = "removed-end" if end in removed and not one.get("removedAt") else ""
        else:
            code = "dangling-link"
        if code:
            yield Violation(code, kind, str(one.get("id")), end)
    for kind, (start, stop) in _ENDS.items():
        for one in members(document, kind):
            if (end := str(one.get(start))) in nodes and end == str(one.get(stop)):
                yield Violation("self-loop", kind, str(one.get("id")), end)


def _pointers(document: Record) -> Iterator[tuple[str, Record, str, str]]:
    """A list, a member of it, and the list and id of what that points at."""
    for kind, ends in _ENDS.items():
        for one in members(document, kind):
            yield from ((kind, one, "nodes", str(one.get(end))) for end in ends)
    for bug in members(document, "bugs"):
        target = bug.get("target")
        if isinstance(target, dict) and target.get("kind") in ("node", "edge", "api"):
            yield "bugs", bug, f"{target['kind']}s", str(target.get("id"))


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


def fits(file: File) -> bool:
    document = file.json
    nodes = document.get("nodes") if isinstance(document, dict) else None
    if not isinstance(nodes, list) or not all(
        isinstance(node, dict) and "label" in node for node in nodes[:1]
    ):
        return False
    return isinstance(document.get("project"), dict) or any(
        {"type", "parent"} <= n.keys() for n in nodes[:1]
    )


def policy_of(item: Node) -> ByKey:
    return _RECORD if item.level else _FILE


def read(
    document: Record, is_visible: Callable[[Record], bool] = lambda node: not node.get("removedAt")
) -> Node:
    """Siblings are put in the order of their ids, since the file's order means nothing."""
    nodes = nodes_of(document)
    loose = {violation.id for violation in detached(nodes)}
    below: dict[str | None, list[str]] = defaultdict(list)
    for name in sorted(nodes, key=lambda name: (len(name), name)):
        if is_visible(nodes[name]):
            below[None if name in loose else parent_of(nodes[name])].append(name)

    def item(name: str, depth: int) -> Node:
        check_tree_depth(depth)
        return _item(name, nodes[name], [item(child, depth + 1) for child in below.get(name, ())])

    fields = {key: value for key, value in document.items() if key != "nodes"}
    tops = [item(name, 1) for name in below[None]]
    return Node("", Traits(names_parent=True), fields, document, children=tops, level=0)


def read_in_full(document: Record) -> Node:
    """Removed nodes too, as they can be edited and restored."""
    if view := view_of(document):
        raise NotetreeError(f"the graph is {view}; merge only unsliced exports with view=full")
    if violation := next(detached(nodes_of(document)), None):
        is_cycle = violation.code == "cycle"
        what = "has a cycle of parents" if is_cycle else "is a slice, or a node's parent is missing"
        raise NotetreeError(f"the graph {what}, so it cannot be merged")
    return read(document, lambda _: True)


def read_at(document: Record, moment: datetime) -> Node:
    """The nodes that had sprouted by then, and were not yet removed."""
    then = moment.timestamp()

    def is_visible(node: Record) -> bool:
        start = instant(str(node.get("sproutedAt") or node.get("createdAt")))
        end = instant(str(node.get("removedAt")))
        is_gone = end <= then if end else bool(node.get("removedAt"))
        return not is_gone and (start is None or start <= then)

    return read(document, is_visible)


def show(item: Node, _: HeadingPath) -> Shown:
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


def _item(name: str, node: Record, children: list[Node]) -> Node:
    fields = {key: value for key, value in node.items() if key != "parent"}
    body = text if isinstance(text := node.get("description"), str) else ""
    traits = Traits(identity=Identity(name, Trust.SOLE), names_parent=True)
    return Node(
        " ".join(str(node.get("label") or "").split()), traits, fields, node, body, children
    )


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
    live_in_ours = sides.ours.keys() - removals(sides.ours).keys()
    for name, clash in list(_removal_clashes(merged, sides, nodes)):
        # A person who takes the side that removed it wants it gone.
        is_wanted = not merged.options.takes_one_side or name in live_in_ours
        if name not in nodes and is_wanted:
            nodes[name] = sides.ours.get(name) or sides.theirs[name]
        if merged.options.take:
            merged.note_taken(items.get(name, root))
            while is_wanted and (cause := removals(nodes).get(name)):
                nodes[cause] = nodes[cause] | {"removedAt": None}
        elif items.get(name) not in disputed:
            merged.clashes.append((items.get(name, root), clash))
    order = merged_order(Sides(*map(list, sides)))
    document = root.fields | {"nodes": [nodes[name] for name in order if name in nodes]}
    merged.clashes.extend((root, clash) for clash in _new_violations(merged, document))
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


def _is_own_change(item: Node, base: Record | None, others: Record | None) -> bool:
    """It is new or restored, or has content that neither the base nor the other side has."""

    def content(node: Record) -> Record:
        fields = significant(node | {"parent": parent_of(node)}, policy_of(item))
        if isinstance(fields.get("tags"), list):
            fields["tags"] = sorted(fields["tags"], key=str)
        return {key: value for key, value in fields.items() if value not in ("", [], {})}

    if base is None or base.get("removedAt"):
        return True
    return all(content(item.raw) != content(node) for node in (base, others) if node)


def _new_violations(merged: MergedItems, document: Record) -> Iterator[Clash]:
    if not (found := list(violations(document))):
        return
    documents = [tree.root.raw for tree in merged.trees]
    known = {violation for side in documents[OURS:] for violation in violations(side)}
    records = [
        {(kind, str(one.get("id"))): one for kind in side for one in members(side, kind)}
        for side in documents
    ]
    for violation in found:
        if violation not in known:
            reason = _VIOLATION_REASONS.get(violation.code, Reason.DELETED_AND_CHANGED)
            versions = Sides(*(side.get((violation.kind, violation.id)) for side in records))
            yield Clash(
                f"{violation.kind}.{violation.id} ({violation.code}: {violation.other})",
                reason,
                versions,
            )


def _notice(item: Node, clash: Clash) -> Record:
    _, ours, theirs = map(readable, clash.versions)
    return {
        "node": item.fields.get("id") if item.level else None,
        "field": clash.name or None,
        "reason": str(clash.reason),
        "ours": ours,
        "theirs": theirs,
    }


def check(document: Record, root: Node, context: LintContext) -> Iterator[Finding]:
    nodes, is_part = nodes_of(document), view_of(document) is not None
    paths = heading_paths(root)
    named = {str(item.raw["id"]): item for item in paths if item.level}
    if document.get(CONFLICT_KEY):
        yield left_conflict()
    for code, kind, name in dict.fromkeys(violation[:3] for violation in violations(document)):
        is_excused = is_part and code in ("orphan", "dangling-link")
        if code in _VIOLATION_MESSAGES and not is_excused and (kind != "nodes" or name in named):
            path = paths[named[name]] if kind == "nodes" else ()
            yield Finding(code, Severity.ERROR, _VIOLATION_MESSAGES[code].format(kind), path, name)
    for name, node in nodes.items():
        if not node.get("removedAt") and nodes.get(parent_of(node) or "", {}).get("removedAt"):
            yield Finding(
                "removed-parent",
                Severity.WARNING,
                "its parent is removed, and it is not",
                (str(node.get("label")),),
                name,
            )
    yield from context.check_vocabulary(root)


FORMAT = JsonFormat(
    noun="an Umtri graph",
    fits=fits,
    signs=(r'"nodes"\s*:\s*\[\s*\{[^{}]*"label"', r'"parent"\s*:'),
    to_tree=read,
    to_full_tree=read_in_full,
    to_tree_at=read_at,
    show=show,
    policy_of=policy_of,
    blank=lambda _: {"nodes": []},
    write=write,
    check=check,
    # A vocabulary names its own rules for parents.
    codes=(
        *_VIOLATION_MESSAGES,
        *("removed-parent", "reserved-domain", "dormant", "structure-without-children"),
        *("parallel-leaves-need-twig", "missing-implements", "leaf-vs-vein-heuristic"),
        *("file-as-leaf", "implementation-jargon", "trunk-naming", "twig-promotion-candidate"),
        "redundant-child",
    ),
)
