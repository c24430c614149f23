"""The format of Umtri's project graphs: JSON with a flat list of nodes that name their parents.

A graph also has lists of edges, APIs, bugs and seasons (project phases). A record is not deleted,
but marked with `removedAt`. `graph_rules.py` has the rules that a valid graph obeys.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from notetree.errors import InputError
from notetree.formats.format import File, Finding, LintContext, Severity, conflict_finding
from notetree.formats.graph_rules import (
    BUG_STAGES,
    LISTS,
    REPEATS,
    RULES,
    Record,
    by_id,
    describe_partial_export,
    detached,
    locked_changes,
    members,
    nodes_of,
    parent_of,
    removed_nodes,
    status_jumps,
    unknown_statuses,
    violations,
    without_known,
)
from notetree.formats.json_format import (
    CONFLICT_KEY,
    JsonFormat,
    NodeView,
    display_text,
    in_order_of,
)
from notetree.limits import check_tree_depth
from notetree.merge.records import WHOLE_NODE, MergedItems
from notetree.records.json_text import dumped
from notetree.records.merge import ByKey, Clash, Members, Simple, Stages, significant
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


def _key(name: str) -> Callable[[Any], str]:
    """Return a function that gives a member of a JSON list a string to identify it by.

    The string is the JSON of `member[name]`, or of the whole member if it has no such key.
    """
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
_BUG = _RECORD._replace(
    named={**_RECORD.named, "status": Stages(BUG_STAGES), "resolvedAt": Simple.HIGHEST}
)
_TOTALS = ("nodeCount", "openBugs", "seasonCount", "nowSeasonLabel", "latestActivityAt")
_PROJECT = _RECORD._replace(named={**_RECORD.named, **dict.fromkeys(_TOTALS, Simple.QUIET)})
_FILE = ByKey(
    {
        **dict.fromkeys(("shape", "iaHints"), Simple.QUIET),
        **dict.fromkeys(LISTS, Members(_key("id"), _RECORD)),
        "bugs": Members(_key("id"), _BUG),
        "project": _PROJECT,
    }
)


def fits(file: File) -> bool:
    """Return whether the JSON of `file` is a project graph of the tool Umtri.

    It must have a list `nodes`, whose first node has a `label`. Unless the file has a `project`,
    that node also needs a `type` and a `parent`, and the list may not be empty.
    """
    document = file.json
    nodes = document.get("nodes") if isinstance(document, dict) else None
    if not isinstance(nodes, list):
        return False
    has_project = isinstance(document.get("project"), dict)
    if not nodes:
        return has_project
    first = nodes[0]
    if not (isinstance(first, dict) and "label" in first):
        return False
    return has_project or {"type", "parent"} <= first.keys()


def policy_of(item: Node) -> ByKey:
    """Return the table that says how to merge each field of `item`, a node of a project graph.

    The root node, which holds the JSON file's top-level fields, has a table of its own.
    """
    return _RECORD if item.level else _FILE


def read(
    document: Record, is_visible: Callable[[Record], bool] = lambda node: not node.get("removedAt")
) -> Node:
    """Convert the JSON of an Umtri project graph to a tree of the nodes that pass `is_visible`.

    The descendants of a node that fails are left out too. The root represents the file. Siblings
    are sorted by id, since the file's order means nothing. A node whose parent is missing goes to
    the top level, and so does one node of each cycle.
    """
    nodes = nodes_of(document)
    loose = {violation.id for violation in detached(nodes)}
    below: dict[str | None, list[str]] = defaultdict(list)
    for name in sorted(nodes, key=lambda name: (len(name), name)):
        if is_visible(nodes[name]):
            below[None if name in loose else parent_of(nodes[name])].append(name)

    def item(name: str, depth: int) -> Node:
        """Build the `Node` for the project graph's node with the id `name`, and its descendants.

        Descendants that the caller's filter hides are left out. Raise if `depth` is too great.
        """
        check_tree_depth(depth)
        return _item(name, nodes[name], [item(child, depth + 1) for child in below.get(name, ())])

    fields = {key: value for key, value in document.items() if key != "nodes"}
    tops = [item(name, 1) for name in below[None]]
    return Node("", Traits(names_parent=True), fields, document, children=tops, level=0)


def read_in_full(document: Record) -> Node:
    """Convert the JSON of an Umtri project graph to a tree for merging, with its removed nodes.

    Nodes marked as removed are needed because a side can edit or restore them. Raise `InputError`
    for a partial export, a missing parent or a cycle.
    """
    if view := describe_partial_export(document):
        raise InputError(f"the graph is {view}; merge only unsliced exports with view=full")
    if violation := next(detached(nodes_of(document)), None):
        is_cycle = violation.code == "cycle"
        what = "has a cycle of parents" if is_cycle else "is a slice, or a node's parent is missing"
        raise InputError(f"the graph {what}, so it cannot be merged")
    return read(document, lambda _: True)


def read_at(document: Record, moment: datetime) -> Node:
    """Convert a project graph's JSON to a tree of the nodes that existed at `moment`.

    Each node's own timestamps of creation and removal decide that.
    """
    then = moment.timestamp()

    def is_visible(node: Record) -> bool:
        """Return whether `node` had been created, and not yet removed, at the requested moment.

        A missing or invalid time of creation counts as long ago, and so does an invalid
        `removedAt`.
        """
        start = instant(str(node.get("sproutedAt") or node.get("createdAt")))
        end = instant(str(node.get("removedAt")))
        is_gone = end <= then if end else bool(node.get("removedAt"))
        return not is_gone and (start is None or start <= then)

    return read(document, is_visible)


def show(item: Node, _: HeadingPath) -> NodeView:
    """Return the heading and fields that a diff compares for `item`, a node of a project graph.

    The root stands for the JSON file's top-level fields. Nested records are flattened into names
    such as `metadata.tags` and `bugs.<id>`. The id and empty values are left out.
    """
    fields = significant(item.fields if item.level else _live(item.fields), policy_of(item))
    for name in ("id", "label", "description" if item.body else ""):
        fields.pop(name, None)
    for name in ("metadata", "project"):
        if isinstance(fields.get(name), dict):
            fields |= {f"{name}.{key}": value for key, value in fields.pop(name).items()}
    if not item.level:
        for name in LISTS:
            records = by_id(fields, name)
            if [*records.values()] == fields.get(name):
                del fields[name]
                fields |= {f"{name}.{key}": record for key, record in records.items()}
    return NodeView({k: v for k, v in fields.items() if v not in ("", [], {})}, f"# {item.heading}")


def _live(fields: Record) -> Record:
    """Return a project graph's top-level `fields` without the records marked as removed.

    The mark is a `removedAt`. It is looked for on `project`, and in lists such as `edges` and
    `bugs`.
    """

    def is_live(record: Any) -> bool:
        """Return whether `record` is not marked as removed by a `removedAt`."""
        return not (isinstance(record, dict) and record.get("removedAt"))

    return {
        name: [*filter(is_live, value)] if name in LISTS and isinstance(value, list) else value
        for name, value in fields.items()
        if name != "project" or is_live(value)
    }


def _item(name: str, node: Record, children: list[Node]) -> Node:
    """Build the `Node` for `node`, the JSON of a project graph's node with the id `name`.

    Its label becomes the heading, and its description the body.
    """
    fields = {key: value for key, value in node.items() if key != "parent"}
    body = text if isinstance(text := node.get("description"), str) else ""
    traits = Traits(identity=Identity(name, Trust.SOLE), names_parent=True)
    return Node(
        " ".join(str(node.get("label") or "").split()), traits, fields, node, body, children
    )


def write(merged: MergedItems) -> Record:
    """Convert the merged tree of an Umtri project graph to JSON, with conflicts under `_conflict`.

    This first adds two kinds of conflict to `merged`:
    - One side removed a node or another record that the other side changed.
    - The result breaks a rule of the format, such as having no cycles, that neither side broke.
    """
    root, sides = merged.root, Sides(*(nodes_of(tree.root.raw) for tree in merged.trees))
    items, nodes = {}, {}
    for parent in walk(root):
        place = {"parent": parent.fields["id"] if parent.level else None}
        for item in parent.children:
            record = item.fields | place if parent.level or "parent" in item.raw else item.fields
            items[name := str(record["id"])] = item
            nodes[name] = in_order_of(item.raw, record)
    disputed = {item for item, clash in merged.clashes if clash.name == WHOLE_NODE}
    live_in_ours = sides.ours.keys() - removed_nodes(sides.ours).keys()
    for name, clash in list(_removal_clashes(merged, sides, nodes)):
        # If a person chose the side that removed the node, it stays removed.
        is_wanted = not merged.options.takes_one_side or name in live_in_ours
        if name not in nodes and is_wanted:
            nodes[name] = sides.ours.get(name) or sides.theirs[name]
        if merged.options.take:
            merged.record_choice(items.get(name, root))
            while is_wanted and (cause := removed_nodes(nodes).get(name)):
                nodes[cause] = nodes[cause] | {"removedAt": None}
        elif items.get(name) not in disputed:
            merged.clashes.append((items.get(name, root), clash))
    order = merged_order(Sides(*map(list, sides)))
    document = root.fields | {"nodes": [nodes[name] for name in order if name in nodes]}
    _settle_removed_records(merged, document)
    merged.clashes.extend((root, clash) for clash in _new_violations(merged, document))
    if merged.clashes:
        earlier = members(document, CONFLICT_KEY)
        document[CONFLICT_KEY] = [*earlier, *(_notice(*pair) for pair in merged.clashes)]
    return in_order_of(root.raw, document)


def _removal_clashes(
    merged: MergedItems, sides: Sides[dict[str, Record]], nodes: dict[str, Record]
) -> Iterator[tuple[str, Clash]]:
    """Yield (id, conflict) for each project graph node that one side edited and the other removed.

    Adding or restoring a node counts as an edit, and removing an ancestor counts as a removal.
    `sides` and the merged `nodes` map ids to JSON records.
    """
    removed, in_result = [*map(removed_nodes, sides)], removed_nodes(nodes)
    for side, other in ((OURS, THEIRS), (THEIRS, OURS)):
        for item in merged.trees[side].nodes[1:]:
            name = str(item.raw["id"])
            was_live = name in sides.base and name not in removed[0]
            cause = in_result.get(name) or (removed[other].get(name) if was_live else None)
            is_lost = cause or name not in nodes
            base, others = sides.base.get(name), sides[other].get(name)
            if is_lost and name not in removed[side] and _is_own_change(item.raw, base, others):
                label = display_text(sides[other].get(cause or name, item.raw).get("label"))
                acts = {side: "changed" if was_live else "added", other: f"{label} is removed"}
                versions = Sides(None, acts[OURS], acts[THEIRS])
                yield name, Clash(WHOLE_NODE, Reason.DELETED_AND_CHANGED, versions)


def _settle_removed_records(merged: MergedItems, document: Record) -> None:
    """Add a conflict to `merged` for each record that one side edited and the other removed.

    The records are a project graph's bugs, edges and so on, but not its nodes. If the merge's
    options say which side to take, no conflict is added: the record is restored in the merged JSON
    `document` if the editing side is taken.
    """
    base, *sides = (_records(tree.root.raw) for tree in merged.trees)
    result = _records(document)
    for (records, others), is_ours in ((sides, True), (sides[::-1], False)):
        for name, record in records.items():
            is_hidden = result.get(name, {}).get("removedAt") and not record.get("removedAt")
            if not (is_hidden and _is_own_change(record, base.get(name), others.get(name))):
                continue
            if merged.options.take:
                merged.record_choice(merged.root, name)
                if is_ours or not merged.options.takes_one_side:
                    result[name]["removedAt"] = None
            else:
                act = "changed" if name in base else "added"
                acts = (act, "removed") if is_ours else ("removed", act)
                clash = Clash(name, Reason.DELETED_AND_CHANGED, Sides(None, *acts))
                merged.clashes.append((merged.root, clash))


def _records(document: Record) -> dict[str, Record]:
    """Return the records of a project graph's JSON `document`, other than its nodes.

    The keys are "project", or a list's name and an id, as in "bugs.<id>" and "edges.<id>".
    """
    found = {
        f"{kind}.{name}": record for kind in LISTS for name, record in by_id(document, kind).items()
    }
    project = document.get("project")
    return found | {"project": project} if isinstance(project, dict) else found


def _is_own_change(record: Record, base: Record | None, others: Record | None) -> bool:
    """Return whether one side edited a project graph's node, so that removing it would lose work.

    `record` is the node's JSON on that side, and `others` is its JSON on the other side of the
    merge. The answer is True if the node is new or restored, or differs from both `base` and
    `others`.
    """

    def content(node: Record) -> Record:
        """Return the fields that a person edits in `node`, a project graph's record, for comparing.

        Tags are sorted, and empty values are left out.
        """
        fields = significant(node | {"parent": parent_of(node)}, _RECORD)
        if isinstance(fields.get("tags"), list):
            fields["tags"] = sorted(fields["tags"], key=str)
        return {key: value for key, value in fields.items() if value not in ("", [], {})}

    if base is None or base.get("removedAt"):
        return True
    return all(content(record) != content(node) for node in (base, others) if node)


def _new_violations(merged: MergedItems, document: Record) -> Iterator[Clash]:
    """Yield a conflict for each rule of a project graph that only the merged `document` breaks.

    For example, it has a cycle that neither side had. It is also a conflict if one side added or
    moved a node in a project phase that the other side closed.
    """
    base, ours, theirs = documents = [tree.root.raw for tree in merged.trees]
    found = dict.fromkeys(violations(document))
    if found:
        for side in (ours, theirs):
            found = dict.fromkeys(without_known(found, [*violations(side)]))
    for side, other in ((ours, theirs), (theirs, ours)):
        found |= dict.fromkeys(locked_changes(base, side, other, document))
    records = {kind: [by_id(side, kind) for side in documents] for kind in {v.kind for v in found}}
    for code, kind, name, other_name in found:
        rival = other_name if code in REPEATS else name
        versions = Sides(*(side.get(name) or side.get(rival) for side in records[kind]))
        yield Clash(f"{kind}.{name} ({code}: {other_name})", RULES[code].reason, versions)


def _notice(item: Node, clash: Clash) -> Record:
    """Return the JSON record that describes the merge conflict `clash` in a project graph.

    It has the id of the node `item` (None for the root), the field, the reason and both sides'
    values, and goes into the merged file's `_conflict` list.
    """
    _, ours, theirs = map(display_text, clash.versions)
    return {
        "node": item.fields.get("id") if item.level else None,
        "field": clash.name or None,
        "reason": str(clash.reason),
        "ours": ours,
        "theirs": theirs,
    }


def check(root: Node, _path: str, context: LintContext) -> Iterator[Finding]:
    """Yield the lint findings of the Umtri project graph whose parsed JSON file is `root`.

    They include leftover merge conflicts, faults such as a missing parent, and departures from the
    vault's list of allowed types and rules.
    """
    document = root.raw
    nodes, is_part = nodes_of(document), describe_partial_export(document) is not None
    paths = heading_paths(root)
    named = {str(item.raw["id"]): item for item in paths if item.level}
    if document.get(CONFLICT_KEY):
        yield conflict_finding()
    for code, kind, name in dict.fromkeys(violation[:3] for violation in violations(document)):
        is_excused = is_part and code in ("orphan", "dangling-link")
        _, message, severity = RULES[code]
        if message and not is_excused and (kind != "nodes" or name in named):
            path = paths[named[name]] if kind == "nodes" else ()
            yield Finding(code, severity, message.format(kind), path, name)
    yield from unknown_statuses(document)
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
    check_change=status_jumps,
    # The codes of the rules about which types may nest are not here, as the vocabulary defines
    # them.
    codes=(
        *(code for code, rule in RULES.items() if rule.message),
        *("removed-parent", "reserved-domain", "dormant", "structure-without-children"),
        *("parallel-leaves-need-twig", "missing-implements", "leaf-vs-vein-heuristic"),
        *("file-as-leaf", "implementation-jargon", "trunk-naming", "twig-promotion-candidate"),
        *("redundant-child", "unknown-status", "work-log-label"),
    ),
)
