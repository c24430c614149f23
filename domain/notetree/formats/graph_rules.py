"""The rules that a valid Umtri project graph obeys. The merge, `check` and the diff all test them.

A season is a phase of the project. Once it is past, its nodes are locked, unless the project is
"transplanting" (importing existing work).
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from notetree.errors import InputError
from notetree.formats.format import Finding, Severity
from notetree.records.rules import instant
from notetree.threeway import Reason

Record = dict[str, Any]
LISTS = ("edges", "apis", "bugs", "seasons")
_ENDS = {"edges": ("source", "target"), "apis": ("start", "end")}

# How far along a bug with each status is. There are two final statuses.
BUG_STAGES = {"open": 0, "in_progress": 1, "resolved": 2, "closed": 2}
_SEASON_STATES = ("now", "past")
# The fields of a node that must not change once its season is past.
_LOCKED = ("parent", "season", "type", "sproutedAt")


class GraphRule(NamedTuple):
    """How to report that a project graph (a JSON file of nodes and edges) breaks one rule.

    It has the reason for a merge's conflict, and the message and severity for `notetree check`.
    """

    # The reason given for the conflict when a merge breaks the rule.
    reason: Reason
    # The message of `check`, or "" if only a merge tests the rule. `{}` is a list's name, like
    # "edges".
    message: str = ""
    severity: Severity = Severity.ERROR


RULES = {
    "cycle": GraphRule(Reason.MOVED_APART, "it is its own ancestor"),
    "orphan": GraphRule(Reason.DELETED_AND_CHANGED, "its parent is missing"),
    "dangling-link": GraphRule(Reason.DELETED_AND_CHANGED, "one of the {} points at no node"),
    "self-loop": GraphRule(Reason.BROKEN_RULE, "one of the {} ends where it starts"),
    "unknown-season": GraphRule(Reason.DELETED_AND_CHANGED, "its season is not among the seasons"),
    "two-current-seasons": GraphRule(Reason.BROKEN_RULE, "another season is the current one too"),
    "duplicate-bug-number": GraphRule(Reason.BROKEN_RULE, "another bug has this bug's number"),
    # Only a warning: this is allowed while the project is transplanting, which may leave no trace.
    "closed-season": GraphRule(
        Reason.BROKEN_RULE, "it sprouted after its season was closed", Severity.WARNING
    ),
    "under-vein": GraphRule(Reason.BROKEN_RULE),
    "removed-end": GraphRule(Reason.DELETED_AND_CHANGED),
    "lost-reference": GraphRule(Reason.DELETED_AND_CHANGED),
}


# The rules that are broken by two records having the same value.
REPEATS = ("two-current-seasons", "duplicate-bug-number")


class Violation(NamedTuple):
    """One record of a JSON project graph that breaks the rule `code`, a key of `RULES`.

    `kind` is the list that the record is in, such as "nodes", and `id` is its id. `other` is the id
    of the second record involved, such as the missing parent.
    """

    code: str
    kind: str
    id: str
    other: str


def nodes_of(document: Record) -> dict[str, Record]:
    """Return the records in `document["nodes"]`, the nodes of a JSON project graph, keyed by id.

    Raise `InputError` if an id is missing or duplicated.
    """
    nodes = {str(node["id"]): node for node in members(document, "nodes") if node.get("id")}
    if len(nodes) < len(document["nodes"]):
        raise InputError("a node of the graph has no id, or the id of another")
    return nodes


def members(document: Record, name: str) -> list[Record]:
    """Return the JSON objects in the list `document[name]`, or [] if that is not a list."""
    found = document.get(name)
    if not isinstance(found, list):
        return []
    return [member for member in found if isinstance(member, dict)]


def by_id(document: Record, name: str) -> dict[str, Record]:
    """Return the records of the list `document[name]`, keyed by id.

    Records with no id are skipped.
    """
    return {
        str(record["id"]): record
        for record in members(document, name)
        if record.get("id") is not None
    }


def parent_of(node: Record) -> str | None:
    """Return the `parent` id of `node`, a JSON record, or None for a top-level node."""
    return str(node["parent"]) if node.get("parent") else None


def describe_partial_export(document: Record) -> str | None:
    """Return a phrase that says what `document`, a JSON export of a project graph, leaves out.

    A summary leaves out details, and a slice leaves out other nodes. Return None for a full export.
    """
    if "shape" in document:
        return "a summary, which leaves out removed nodes, metadata and long descriptions"
    crossing = (record.get("boundary") for name in _ENDS for record in members(document, name))
    is_slice = document.get("externalNodes") or any(crossing)
    return "a slice, which leaves out other nodes" if is_slice else None


def removed_nodes(nodes: dict[str, Record]) -> dict[str, str]:
    """Map the id of each removed node of a graph to the id of the node that is marked as removed.

    The mark is the field `removedAt`, on the node itself or else on its nearest marked ancestor.
    """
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
    """Yield a violation for each graph node whose parent is missing, and for each parent cycle."""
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
    """Yield each violation of a rule in a project graph's JSON, such as an edge to no node."""
    yield from _broken_references(document)
    current = {name: "now" for name, state in _season_states(document).items() if state == "now"}
    yield from _repeats("two-current-seasons", "seasons", current)
    bugs = by_id(document, "bugs").items()
    numbers = {name: str(bug["seq"]) for name, bug in bugs if bug.get("seq") is not None}
    yield from _repeats("duplicate-bug-number", "bugs", numbers)
    yield from _late_sprouts(document)


def without_known(found: Iterable[Violation], known: list[Violation]) -> list[Violation]:
    """Return the violations in `found` that are not in `known`. Both are of a JSON project graph.

    If two records are known to share a value that must be unique, such as a bug number, that
    violation is left out whichever of the two it names first.
    """
    first = {
        (violation.code, name): violation.other
        for violation in known
        for name in (violation.id, violation.other)
    }
    seen = set(known)

    def is_known_repeat(violation: Violation) -> bool:
        """Return whether `violation` is about two graph records already known to share a value.

        The value is one that must be unique, such as a bug's number. The records may be in either
        order.
        """
        code, _, name, other = violation
        if code not in REPEATS or (code, name) not in first:
            return False
        return first[code, name] == first.get((code, other))

    return [
        violation for violation in found if violation not in seen and not is_known_repeat(violation)
    ]


def _broken_references(document: Record) -> Iterator[Violation]:
    """Yield a violation for each bad reference between the records of a JSON project graph.

    Examples are a node whose parent or season (project phase) is missing or removed, an edge whose
    end is, and an edge that ends where it starts. A parent of the type "vein" (an action) is bad
    too, as that type cannot have children.
    """
    nodes = nodes_of(document)
    removed = removed_nodes(nodes)
    ids = {
        name: {
            str(record.get("id"))
            for record in members(document, name)
            if not record.get("removedAt")
        }
        for name in LISTS
    }
    yield from detached(nodes)
    for name, node in nodes.items():
        parent, season = parent_of(node) or "", node.get("season")
        if name not in removed and nodes.get(parent, {}).get("type") == "vein":
            yield Violation("under-vein", "nodes", name, parent)
        if season and "seasons" in document and str(season) not in ids["seasons"]:
            yield Violation("unknown-season", "nodes", name, str(season))
    for kind, record, target_kind, end in _pointers(document):
        if target_kind in ids:
            code = "" if end in ids[target_kind] else "lost-reference"
        elif end in nodes:
            code = "removed-end" if end in removed and not record.get("removedAt") else ""
        else:
            code = "dangling-link"
        if code:
            yield Violation(code, kind, str(record.get("id")), end)
    for kind, (start, stop) in _ENDS.items():
        for record in members(document, kind):
            if (end := str(record.get(start))) in nodes and end == str(record.get(stop)):
                yield Violation("self-loop", kind, str(record.get("id")), end)


def _pointers(document: Record) -> Iterator[tuple[str, Record, str, str]]:
    """Yield each reference from an edge, API or bug in a JSON project graph to another record.

    A reference is (name of the record's list, the record, name of the target's list, target id).
    """
    for kind, ends in _ENDS.items():
        for record in members(document, kind):
            yield from ((kind, record, "nodes", str(record.get(end))) for end in ends)
    for bug in members(document, "bugs"):
        target = bug.get("target")
        if isinstance(target, dict) and target.get("kind") in ("node", "edge", "api"):
            yield "bugs", bug, f"{target['kind']}s", str(target.get("id"))


def _repeats(code: str, kind: str, values: dict[str, str]) -> Iterator[Violation]:
    """Yield a violation of the rule `code` for each graph record that repeats another's value.

    `kind` names a list in the graph, such as "bugs", and `values` maps its records' ids to a value
    that must be unique. Of the records that share a value, the one with the lowest id is not
    reported.
    """
    holders: dict[str, list[str]] = defaultdict(list)
    for name in sorted(values):
        holders[values[name]].append(name)
    for first, *others in holders.values():
        yield from (Violation(code, kind, name, first) for name in others)


def _season_states(document: Record) -> dict[str, Any]:
    """Map each season (project phase) of a JSON project graph, by id, to its state, such as "past".

    Removed seasons are left out.
    """
    seasons = by_id(document, "seasons").items()
    return {name: season.get("state") for name, season in seasons if not season.get("removedAt")}


def _locked_seasons(document: Record) -> set[str]:
    """Return the ids of a JSON project graph's past seasons (phases), whose nodes may not change.

    The set is empty while the project's `transplanting` flag, which marks an import, is set.
    """
    if isinstance(project := document.get("project"), dict) and project.get("transplanting"):
        return set()
    return {name for name, state in _season_states(document).items() if state == "past"}


def _late_sprouts(document: Record) -> Iterator[Violation]:
    """Yield a violation for each graph node created after its season (project phase) had ended.

    The creation time is `sproutedAt`. A node marked as `transplanted`, which means imported, is
    exempt.
    """
    seasons = by_id(document, "seasons")
    ends = {name: instant(str(seasons[name].get("grownAt"))) for name in _locked_seasons(document)}
    for name, node in nodes_of(document).items():
        end = ends.get(season := str(node.get("season")))
        is_imported = isinstance(data := node.get("metadata"), dict) and data.get("transplanted")
        if end and not is_imported and (instant(str(node.get("sproutedAt"))) or 0) > end:
            yield Violation("closed-season", "nodes", name, season)


def locked_changes(
    base: Record, side: Record, other: Record, merged: Record
) -> Iterator[Violation]:
    """Yield a violation for each node that `side` changed in a project phase that `other` ended.

    The arguments are versions of a JSON project graph in a merge. Its phases are called seasons,
    and those that have ended in `merged` but not in `side` are checked. A node there is reported if
    `side` added it, or changed its parent, season, type or `sproutedAt`, unless `other` made the
    same change.
    """
    locked = _locked_seasons(merged) - _locked_seasons(side)
    old, others = nodes_of(base), nodes_of(other)
    if not locked:
        return
    for name, node in nodes_of(side).items():
        versions = [version for version in (old.get(name), others.get(name)) if version]
        is_own = all(
            any(node.get(key) != version.get(key) for key in _LOCKED) for version in versions
        )
        seasons = locked & {str(version.get("season")) for version in (node, *versions)}
        if is_own and seasons:
            yield Violation("closed-season", "nodes", name, min(seasons))


def unknown_statuses(document: Record) -> Iterator[Finding]:
    """Yield a finding for each bug or season (phase) of a project graph with an unknown status.

    For a season it is only a warning, since Umtri, whose format this is, documents no complete
    list.
    """
    for kind, key, known, severity in (
        ("bug", "status", tuple(BUG_STAGES), Severity.ERROR),
        ("season", "state", _SEASON_STATES, Severity.WARNING),
    ):
        for name, record in by_id(document, f"{kind}s").items():
            if record.get(key) not in (None, *known) and not record.get("removedAt"):
                message = f"a {kind}'s {key} is none of {', '.join(known)}"
                yield Finding("unknown-status", severity, message, target=name)


def status_jumps(old: Record, new: Record) -> Iterator[Finding]:
    """Yield a warning for each bug in a project graph that was reopened or skipped "in progress".

    The graph's versions `old` and `new` are compared. A bug is reported if it went from open
    straight to resolved or closed, or from resolved or closed to open.
    """
    earlier = by_id(old, "bugs")
    for name, bug in by_id(new, "bugs").items():
        if bug.get("removedAt"):
            continue
        versions = earlier.get(name, {}), bug
        match [BUG_STAGES.get(str(version.get("status"))) for version in versions]:
            case [0, 2]:
                message = "this bug went from open to resolved or closed, and was never in progress"
                yield Finding("skipped-status", Severity.WARNING, message, target=name)
            case [2, 0]:
                message = "this bug was resolved or closed, and is open again"
                yield Finding("reopened-bug", Severity.WARNING, message, target=name)
