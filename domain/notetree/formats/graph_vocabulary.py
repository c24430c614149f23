"""The configurable lints of a project graph: which types nest, and how labels are worded."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from notetree.formats.format import Finding, Severity
from notetree.tree.node import Node, heading_paths
from notetree.wire import WireModel

NodeRole = Literal["structure", "object", "action"]

# A group with at least `_CROWD` leaves gets a hint if `_CLUSTER` of them start with the same word.
_CROWD, _CLUSTER = 4, 3
_DESCRIPTION = """\
# The vocabulary of a project graph

A graph shows the parts that a project has today. `notetree check` applies these rules; the name of
each is in brackets.

## Types

A structure groups other nodes, an object is a thing that exists, and an action is something that
an object can do. Any other type counts as structure.

{types}

## Shape

{parents}
- Give each structure an object or an action below it, or set `metadata.placeholder` (dormant).
- Where three of four or more leaves start with one word, group them (parallel-leaves-need-twig).
- Say in `metadata.implements` where each object or action is built (missing-implements).
- A group with one child of the same name is not needed (redundant-child).
- A group that the whole project uses belongs higher up (twig-promotion-candidate).

## Labels

- Name what exists, and not the work that made it. Do not start with {work_log_starts}, or end in
  {work_log_endings} (work-log-label).
- Say what a part is for. Leave out {jargon} (implementation-jargon).
- An object's label is no file name or path (file-as-leaf). If it ends in one of {verb_endings}, it
  is probably an action (leaf-vs-vein-heuristic).
- These have records of their own, and are no nodes: {reserved_labels} (reserved-domain).
- The label of a {top_types} is 2 to 8 small letters, or ends in {top_name_endings} (trunk-naming).

## Seasons, bugs and removal

- People open seasons, and one is current (two-current-seasons).
- A past season takes no new node. Its nodes keep their `parent`, `season`, `type` and
  `sproutedAt`, unless the project is transplanting (closed-season).
- Each bug has its own number (duplicate-bug-number). It goes from `open` through `in_progress` to
  `resolved` or `closed` (unknown-status), and the diff warns of a jump.
- To remove a record, set `removedAt` and keep it in the file.
"""


class Nesting(WireModel):
    """A lint rule that forbids one kind of `child` node under one kind of `parent` node.

    It applies to project graphs, which are JSON trees of a project's components. Each kind is a
    node type, a role (a class of types), or `any`. `rule` is the code of the finding.
    """

    rule: str
    parent: str
    child: str
    severity: Severity


class Vocabulary(WireModel):
    """The lint rules for project graphs, which are JSON trees of a project's components.

    They are the node types, nesting rules and word lists in `umtri.yaml`.
    """

    # The role of each node type. A type that is not listed counts as structure.
    types: dict[str, NodeRole]
    parents: list[Nesting]
    top_types: list[str]
    top_name_endings: list[str]
    grouping_types: list[str]
    promotable_types: list[str]
    reserved_labels: list[str]
    verb_endings: list[str]
    jargon: list[str]
    file_extensions: list[str]
    promotion_words: list[str]
    work_log_starts: list[str]
    work_log_endings: list[str]


def describe_vocabulary(words: Vocabulary) -> str:
    """Return a Markdown guide to the node types and the nesting and naming rules in `words`.

    It is for an agent that edits a project graph: a JSON tree of a project's components.
    """

    def listed(names: Iterable[str]) -> str:
        """Return `names` in backticks, separated by commas, or "(none)" if there are none."""
        return ", ".join(f"`{name}`" for name in names) or "(none)"

    def kind(name: str) -> str:
        """Return the phrase "any `NAME`" for the node type `name`, or just "any" for "any"."""
        return "any" if name == "any" else f"any `{name}`"

    types = "\n".join(f"- `{name}`: {role}" for name, role in words.types.items())
    parents = "\n".join(
        f"- Under {kind(rule.parent)} node, do not put {kind(rule.child)} node ({rule.rule})."
        for rule in words.parents
    )
    lists = {name: listed(value) for name, value in words if name not in ("types", "parents")}
    return _DESCRIPTION.format(types=types, parents=parents, **lists)


def check_vocabulary(vocabulary: Vocabulary, root: Node) -> Iterator[Finding]:
    """Yield a finding for each lint rule of `vocabulary` that a node below `root` breaks.

    `root` is a parsed project graph: a JSON tree of a project's components.
    """
    paths = heading_paths(root)
    rules = _Rules(vocabulary, list(paths))
    for parent in paths:
        for item in parent.children:
            for code, severity, message in rules.problems(item, parent):
                yield Finding(code, severity, message, paths[item], str(item.raw["id"]))


class _Rules:
    """Lints a project graph (a JSON tree of a project's components) for types, nesting and names.

    `items` are all of the graph's nodes, parents first.
    """

    def __init__(self, words: Vocabulary, items: list[Node]) -> None:
        self._words = words
        # The nodes that have an object or an action among their descendants.
        self._nodes_with_content: set[Node] = set()
        for item in reversed(items):
            if any(
                child in self._nodes_with_content or self._role(child) != "structure"
                for child in item.children
            ):
                self._nodes_with_content.add(item)

    def problems(self, item: Node, parent: Node) -> Iterator[tuple[str, Severity, str]]:
        """Yield (code, severity, message) for each lint rule that the node `item` breaks.

        The node is a component in a project's outline. The rules cover which types may be under its
        `parent`, its name, its description and its children.
        """
        for rule in self._words.parents:
            if parent.level and self._is(parent, rule.parent) and self._is(item, rule.child):
                yield (
                    rule.rule,
                    rule.severity,
                    f"a {_type(item)} should not be under a {_type(parent)}",
                )
        if item.heading.lower() in self._words.reserved_labels:
            yield (
                "reserved-domain",
                Severity.WARNING,
                "Umtri has records of its own for this, so it should be no node",
            )
        hints = [*self._label_hints(item), *self._shape_hints(item)]
        yield from ((code, Severity.INFO, message) for code, message in hints)

    def _label_hints(self, item: Node) -> Iterator[tuple[str, str]]:
        """Yield (code, message) for each hint on the name or description of the node `item`.

        The node is a component in a project's outline. For example, its name should not be jargon,
        a file's path or a record of work done.
        """
        words, label = self._words, item.heading
        if jargon := [token for token in _tokens(label.lower()) if token in words.jargon]:
            yield "implementation-jargon", f"'{jargon[0]}' says how it is built, not what it is for"
        first, _, rest = label.lower().partition(" ")
        starts_like_work = rest and first.rstrip(":") in words.work_log_starts
        if starts_like_work or label.lower().endswith(tuple(words.work_log_endings)):
            yield "work-log-label", "its label may record work done; name the thing that exists"
        if self._role(item) == "object":
            if label.endswith(tuple(words.verb_endings)):
                yield "leaf-vs-vein-heuristic", "its label names an action, so it may be a vein"
            if "/" in label or (
                "." in label and label.lower().rpartition(".")[2] in words.file_extensions
            ):
                yield (
                    "file-as-leaf",
                    "its label is a file or a path; put that in metadata.implements",
                )
        endings = "|".join(map(re.escape, words.top_name_endings))
        if _type(item) in words.top_types and not re.fullmatch(
            rf"[a-z]{{2,8}}|[a-z][a-z0-9-]*(?:{endings})", label
        ):
            yield (
                "trunk-naming",
                f"use 2 to 8 small letters, or end in {', '.join(words.top_name_endings)}",
            )
        if _type(item) in words.promotable_types and any(
            word in item.body.lower() for word in words.promotion_words
        ):
            yield (
                "twig-promotion-candidate",
                "its description says that it is used everywhere, so it may belong higher",
            )

    def _shape_hints(self, item: Node) -> Iterator[tuple[str, str]]:
        """Yield (code, message) for each hint on improving `item`, a node in a project's outline.

        A node whose role is to hold other nodes gets a hint if it is empty, has many similar leaves
        that need grouping, or has an only child that repeats it. Any other node gets one if it
        lacks `metadata.implements`, which says where it is built. A node marked as a placeholder
        may be empty or lack that key.
        """
        if self._role(item) != "structure":
            # An empty list or object counts as given, as Umtri tests this in JavaScript.
            implements = _metadata(item, "implements")
            if not (_is_placeholder(item) or implements or implements in ([], {})):
                yield "missing-implements", "metadata.implements does not say where it is built"
            return
        is_group = _type(item) in self._words.grouping_types
        if item not in self._nodes_with_content and not _is_placeholder(item):
            yield "dormant", "no leaf or vein is below it"
            if is_group and not item.children:
                yield "structure-without-children", "it groups nothing, so it may be a leaf"
        leaves = [child for child in item.children if self._role(child) == "object"]
        firsts = Counter(
            token for leaf in leaves for token in _tokens(leaf.heading)[:1] if len(token) > 1
        )
        is_crowded = is_group and len(leaves) >= _CROWD
        for token, count in firsts.items():
            if is_crowded and count >= _CLUSTER:
                yield (
                    "parallel-leaves-need-twig",
                    f"{count} of its leaves start with '{token}'; group them",
                )
        is_lone = (
            _type(item) in self._words.promotable_types and len(item.children) == len(leaves) == 1
        )
        if is_lone and _stem(leaves[0].heading, self._words) == _stem(item.heading, self._words):
            yield "redundant-child", "its only child repeats it, so one leaf would do"

    def _role(self, item: Node) -> str:
        """Return the class of the node `item`'s type: "structure", "object" or "action".

        The lint rules for a project's outline give each type such a role. An unknown type gives
        "structure".
        """
        return self._words.types.get(_type(item), "structure")

    def _is(self, item: Node, name: str) -> bool:
        """Return whether `name` is "any", the `type` of the node `item`, or that type's role.

        A role is a class of types: "structure", "object" or "action".
        """
        return name in ("any", _type(item), self._role(item))


def _type(item: Node) -> str:
    """Return the `type` in the JSON of the node `item`, such as "leaf"."""
    return str(item.raw.get("type"))


def _metadata(item: Node, key: str) -> Any:
    """Return `metadata[key]` from the JSON of the node `item`, or None if it is missing.

    If the node has no `metadata`, as in a summary export of an Umtri project graph, the key is read
    from the node itself.
    """
    metadata = item.raw.get("metadata")
    return metadata.get(key) if isinstance(metadata, dict) else item.raw.get(key)


def _is_placeholder(item: Node) -> bool:
    """Return whether the JSON of the node `item` has `metadata.placeholder` set to true."""
    return _metadata(item, "placeholder") is True


def _tokens(label: str) -> list[str]:
    """Split `label` into words at whitespace, slashes, underscores and hyphens."""
    return re.findall(r"[^\s/_-]+", label)


def _stem(label: str, words: Vocabulary) -> str:
    """Return `label` in lower case and without separators, for comparing names.

    If it ends in a file extension that `words` lists, its folder and extension are dropped too. So
    "src/User_List.tsx" and "User list" both give "userlist".
    """
    name, _, extension = label.lower().rpartition("/")[2].rpartition(".")
    return "".join(_tokens(name if name and extension in words.file_extensions else label.lower()))
