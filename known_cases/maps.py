"""`merges.py` for mind maps and project graphs, with the same rules and the same judge.

Labels repeat from branch to branch, as "Todo" does, and a node's name is never written down. So a
result is read back by its paths of labels.
"""

import json
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from known_cases.merges import Case, Outcome, Verdict, judge_clean, work_out
from known_cases.trees import DAYS, GOODS, PEOPLE, PLACES, THINGS, TITLES, Node
from notetree import merge_text

# How each side saves: with the editor, or by making the map again from an outline.
SHAPES = {
    "a map with uids": ("editor", "editor"),
    "a map with position uids": ("editor", "editor"),
    "a map that one side made again": ("outline", "editor"),
    "a map that both made again": ("outline", "outline"),
    "a graph": ("umtri", "umtri"),
}
COMMON = ["Todo", "Done", "Notes", "Links"]
# A bug's status is these fields, so that the further of two is their merge.
STAGES = ["in_progress", "resolved"]
REMOVED = "2031-04-02T00:00:00Z"

Path = tuple[str, ...]


class Author:
    """Makes a tree, and edits copies of it. In a graph, the order of nodes means nothing."""

    def __init__(self, chance: random.Random, is_graph: bool) -> None:
        self.chance, self.kind, self.numbers = chance, "record" if is_graph else "item", count(1)
        labels = [*PEOPLE, *PLACES, *THINGS, *DAYS, *GOODS, *sorted({*TITLES} - {*COMMON})]
        self.labels = chance.sample(labels, len(labels))
        branches = [self.branch() for _ in range(chance.randint(2, 4))]
        self.base = Node(self.kind, "root", {"text": "Plan"}, branches)
        if is_graph:
            branches += [self.record("api", "api 1"), self.record("bug", "bug 1")]
            branches.sort(key=lambda node: node.name)

    def node(self, label: str = "") -> Node:
        return Node(self.kind, f"n{next(self.numbers):03}", {"text": label or self.labels.pop()})

    def branch(self) -> Node:
        branch = self.node()
        labels = self.chance.choice([COMMON[:1], COMMON[:2], ["", ""], ["Todo", ""], []])
        branch.children = [*map(self.node, labels)]
        return branch

    def record(self, kind: str, name: str) -> Node:
        return Node(kind, name, {"text": self.labels.pop(), "id": f"{kind}{next(self.numbers)}"})

    def edited(self, tool: str) -> tuple[Node, str]:
        tree, made = self.base.copy(), list[str]()
        edits = [self.insert, self.insert, self.delete, self.move, self.rename]
        edits += {"outline": [], "editor": [self.annotate] * 4}.get(tool, [self.plan] * 4)
        wanted = self.chance.choice([1, 1, 2, 3])
        while len(made) < wanted:
            node = self.chance.choice([n for n in tree.walk() if n.name in self.base.nodes()])
            made += filter(None, [self.chance.choice(edits)(tree, node)])
        for node in tree.walk() if self.kind == "record" else ():
            node.children.sort(key=lambda child: child.name)
        return tree, " + ".join(made)

    def insert(self, tree: Node, node: Node) -> str | None:
        if node.kind != self.kind:
            return None
        new = self.chance.choice(
            [self.branch(), self.node(), self.node(self.chance.choice(COMMON))]
        )
        node.children.insert(self.chance.randint(0, len(node.children)), new)
        return "insert"

    def delete(self, tree: Node, node: Node) -> str | None:
        if node is tree or node.kind == "bug":
            return None
        tree.parents()[node.name].children.remove(node)
        return "delete"

    def move(self, tree: Node, node: Node) -> str | None:
        target = self.chance.choice([*tree.walk()])
        is_known = target.name in self.base.nodes() and node.kind == target.kind == self.kind
        if target.name in node.nodes() or not is_known:
            return None
        tree.parents()[node.name].children.remove(node)
        target.children.insert(self.chance.randint(0, len(target.children)), node)
        return "move"

    def rename(self, tree: Node, node: Node) -> str | None:
        longer = f"{node.fields['text']} and {self.labels.pop()}"
        node.fields["text"] = self.chance.choice([longer, self.labels.pop()])
        return "rename"

    def annotate(self, tree: Node, node: Node) -> str | None:
        target = self.chance.choice([n for n in tree.walk() if n.name in self.base.nodes()])
        keys = ["note", "note", "priority", "progress", "summary", f"line {target.name}"]
        if node is tree or node is target:
            return None
        key = self.chance.choice(keys)
        value = "1" if key.startswith("line") else str(self.chance.randint(1, 2))
        node.fields[key] = f"Ask for it in week {value}." if key == "note" else value
        return key.split()[0]

    def plan(self, tree: Node, node: Node) -> str | None:
        """Move a bug on, report one, open a season, or describe a node."""
        if node.kind == "bug":
            node.fields |= dict.fromkeys(STAGES[: self.chance.randint(1, 2)], "yes")
            return "advance bug"
        if node is not tree:
            node.fields["size"] = self.chance.choice(["small", "large"])
            return "set size"
        if self.chance.random() < 0.5 and "bug 2" not in tree.nodes():
            tree.children.append(self.record("bug", "bug 2"))
            return "report bug"
        tree.fields["season"] = f"s{next(self.numbers)}"
        return "open season"


def paths_of(node: Node, above: Path = ()) -> Iterator[tuple[Path, Node]]:
    yield (path := (*above, node.fields["text"])), node
    for child in node.children:
        yield from paths_of(child, path)


def position_uids(node: Node, uid: str = "node") -> dict[str, str]:
    uids = {node.name: uid if uid != "node" else "root"}
    for number, child in enumerate(node.children, 1):
        uids |= position_uids(child, f"{uid}_{number}")
    return uids


def write_map(tree: Node, uids: dict[str, str], tool: str) -> str:
    def record(node: Node, side: str | None = None) -> dict[str, Any]:
        fields = node.fields
        data: dict[str, Any] = {"text": fields["text"], "uid": uids.get(node.name, node.name)}
        if tool == "editor":
            lines = (key.split()[1] for key in fields if key.startswith("line"))
            summary = {"text": fields.get("summary"), "uid": f"{node.name} {fields.get('summary')}"}
            data |= {
                "text": f"<p>{fields['text']}</p>",
                "richText": True,
                "dir": side,
                "note": fields.get("note"),
                "icon": [
                    f"{key}_{fields[key]}" for key in ("priority", "progress") if key in fields
                ],
                "generalization": [summary] if "summary" in fields else None,
                "associativeLineTargets": [uids.get(name, name) for name in lines],
            }
        half = len(node.children) / 2
        children = [record(c, "right" if k < half else "left") for k, c in enumerate(node.children)]
        return {"data": data, "children": children}

    stamp = {"smmVersion": "0.14.0"} if tool == "editor" else {}
    return json.dumps({"root": record(tree) | stamp, "svgData": " ".join(tree.nodes())})


def read_map(text: str) -> Node:
    """Each node is named by its uid."""

    def node(record: dict[str, Any]) -> Node:
        data = record["data"]
        fields = {"text": re.sub("</?p>", "", data["text"]), "note": data.get("note")}
        for key, value in (icon.split("_") for icon in data.get("icon", ())):
            fields[key] = fields.get(key, "") + value
        fields["summary"] = "".join(one["text"] for one in data.get("generalization") or ())
        fields |= {f"line {uid}": "1" for uid in data.get("associativeLineTargets", ())}
        kept = {key: value for key, value in fields.items() if value}
        return Node("item", data["uid"], kept, [*map(node, record["children"])])

    return node(json.loads(text)["root"])


def write_graph(base: Node, tree: Node) -> str:
    """What was deleted stays, with `removedAt`."""
    lists: dict[str, list[dict[str, Any]]] = {"record": [], "api": [], "bug": []}
    parents, live = base.parents() | tree.parents(), tree.nodes()
    for name, node in (base.nodes() | live).items():
        fields = node.fields
        record = {
            "id": fields.get("id", name),
            "label": fields["text"],
            "metadata": {"size": fields.get("size")},
            "removedAt": None if name in live else REMOVED,
        }
        own: dict[str, dict[str, Any]] = {
            "record": {"parent": parents[name].name if name in parents else None, "season": "s0"},
            "api": {"start": "root", "end": "root"},
            "bug": {"seq": name, "status": ["open", *filter(fields.get, STAGES)][-1]},
        }
        lists[node.kind].append(record | own[node.kind])
    now = tree.fields.get("season", "s0")
    seasons = [
        {"id": name, "state": "now" if name == now else "past"} for name in {"s0": 0, now: 0}
    ]
    named = {"nodes": lists["record"], "apis": lists["api"], "bugs": lists["bug"]}
    return json.dumps({"project": {}, **named, "seasons": seasons})


def read_graph(text: str) -> Node:
    document = json.loads(text)

    def node(record: dict[str, Any]) -> Node:
        fields = {"text": record["label"], "size": record["metadata"].get("size")}
        fields["id"] = None if "parent" in record else record["id"]
        stage = ["open", *STAGES].index(record.get("status", "open"))
        fields |= dict.fromkeys(STAGES[:stage], "yes")
        below = [
            node(one)
            for name in ("nodes", "apis", "bugs")
            for one in document[name]
            if one.get("parent", "root") == record["id"] and not one["removedAt"]
        ]
        return Node("record", record["id"], {k: v for k, v in fields.items() if v}, below)

    root = node(document["nodes"][0])
    now = " ".join(one["id"] for one in document["seasons"] if one["state"] == "now")
    root.fields |= {"season": now} if now != "s0" else {}
    return root


def named_as(wanted: Node, read: Callable[[str], Node], text: str) -> Node:
    """The result, with the names of the wanted nodes that have the same paths of labels."""
    result, known = read(text), {path: node.name for path, node in paths_of(wanted)}
    names = {node.name: known.get(path, " > ".join(path)) for path, node in paths_of(result)}
    for node in result.walk():
        node.name = names[node.name]
    return with_lines_to(names, result)


def with_lines_to(names: dict[str, str], tree: Node) -> Node:
    """A line to a deleted node is not drawn."""
    for node in tree.walk():
        for key in [key for key in node.fields if key.startswith("line")]:
            value = node.fields.pop(key)
            node.fields |= {f"line {names[key[5:]]}": value} if key[5:] in names else {}
    return tree


def has_known_answer(merge: Case, tools: tuple[str, str]) -> bool:
    """False where other edits, with another right result, would have given the same files."""
    base, ours, theirs = merge.trees
    trees = filter(None, (*merge.trees, merge.wanted))
    has_twins = any(len(places(tree)) < len(tree.parents()) for tree in trees) or any(
        places(ours).get(place, name) != name for place, name in places(theirs).items()
    )
    return not has_twins and not any(
        (tool != "umtri" and may_be_pasted(base, side))
        or (tool == "outline" and may_be_other_edits(base, side, other))
        for tool, side, other in zip(tools, (ours, theirs), (theirs, ours), strict=True)
    )


def may_be_pasted(base: Node, side: Node) -> bool:
    """A label left its node and came on another: under the same parent, or as the only one."""
    old, new = ({n.name: n.fields["text"] for n in tree.walk()} for tree in (base, side))
    counts, was, now = Counter([*old.values(), *new.values()]), places(base), places(side)
    return any(now.get(place, name) != name for place, name in was.items()) or any(
        counts[label] == 2 and label in new.values() and new.get(name) != label
        for name, label in old.items()
    )


def places(tree: Node) -> dict[tuple[str, str], str]:
    """The name of the node that has each parent and label."""
    return {(n.name, c.fields["text"]): c.name for n in tree.walk() for c in n.children}


def may_be_other_edits(base: Node, side: Node, other: Node) -> bool:
    """With no ids, a wholly new label is a new node unless it has the old one's place.

    So a replacement reads as a rename, a rename with a move as a replacement, and the order around
    a renamed node can be that around a new one.
    """
    old, new, was, now = base.nodes(), side.nodes(), base.parents(), side.parents()
    for name in old.keys() & new.keys():
        before, after = old[name].child_names(), new[name].child_names()
        labels = {old[child].fields["text"] for child in before}
        successors = (b for a, b in zip(before, after, strict=False) if a not in after)
        if any(new[successor].fields["text"] not in labels for successor in successors):
            return True
        if name in was and old[name].fields["text"] != new[name].fields["text"]:
            siblings = other.nodes().get(was[name].name, was[name]).child_names()
            if was[name].name != now[name].name or {*siblings} - {*was[name].child_names()}:
                return True
    return False


def case(seed: int, shape: str) -> Case:
    chance, tools = random.Random(seed), SHAPES[shape]
    while True:
        author = Author(chance, is_graph=shape == "a graph")
        (ours, our_edits), (theirs, their_edits) = map(author.edited, tools)
        merge = work_out((author.base, ours, theirs), lambda _: "", (our_edits, their_edits))
        if has_known_answer(merge, tools):
            break
    if shape == "a graph":
        base, *sides = (write_graph(author.base, tree) for tree in merge.trees)
        if grows_in_a_closed_season(*merge.trees):
            merge = replace(merge, wanted=None, compatible=False)
    else:
        uids = {} if shape == "a map with uids" else position_uids(author.base)
        base = write_map(author.base, uids, "outline")
        sides = [
            write_map(tree, uids if tool == "editor" else position_uids(tree), tool)
            for tree, tool in zip((ours, theirs), tools, strict=True)
        ]
        if merge.wanted:
            with_lines_to({name: name for name in merge.wanted.nodes()}, merge.wanted)
    return replace(merge, texts=(base, sides[0], sides[1]))


def grows_in_a_closed_season(base: Node, ours: Node, theirs: Node) -> bool:
    def links(tree: Node) -> set[tuple[str, str]]:
        return {(name, above.name) for name, above in tree.parents().items() if name[0] == "n"}

    return any(
        "season" in closer.fields and links(other) - links(base) - links(closer)
        for closer, other in ((ours, theirs), (theirs, ours))
    )


def judge(merge: Case) -> Verdict:
    """A conflicted file must still hold each label that both sides kept, or that one added."""
    result = merge_text(*merge.texts)
    if result.clean:
        read = read_graph if merge.trees[0].kind == "record" else read_map
        return judge_clean(
            merge, result.text, partial(named_as, merge.wanted or merge.trees[0], read)
        )
    old, ours, theirs = ({(n.name, n.fields["text"]) for n in tree.walk()} for tree in merge.trees)
    written, kept = json.dumps(json.loads(result.text)), (ours & theirs) | ((ours | theirs) - old)
    lost = sorted(label for _, label in kept if label not in written)
    return Verdict(Outcome.BROKEN, f"{lost[0]!r} is lost") if lost else Verdict(Outcome.CONFLICT)
