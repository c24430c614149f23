"""How the diff and the merge of a mind map or a graph grow with its size."""

import json
import random
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.reporting import report_ratio
from benchmarks.timing import best_times
from notetree import diff_text, merge_text

# For each node, its label and its parent. A parent comes before its children.
Tree = list[tuple[str, int]]


def versions(size: int, label: Callable[[int], str]) -> tuple[Tree, Tree, Tree]:
    """We move one leaf in fifty, and they rename one node in twenty."""
    chance = random.Random(1)
    base = [(label(k), (k - 1) // 6) for k in range(size)]
    ours, theirs = list(base), list(base)
    for k in range(size // 2, size, 25):
        ours[k] = (base[k][0], chance.randrange(size // 6))
    for k in range(1, size, 20):
        theirs[k] = (f"{base[k][0]} again", base[k][1])
    return base, ours, theirs


def as_map(tree: Tree, *, ids: bool) -> str:
    nodes: list[dict[str, Any]] = []
    for k, (label, parent) in enumerate(tree):
        nodes.append({"data": {"text": label, **({"uid": f"u{k}"} if ids else {})}, "children": []})
        if k:
            nodes[parent]["children"].append(nodes[k])
    return json.dumps(nodes[0])


def as_graph(tree: Tree) -> str:
    nodes = [
        {"id": f"n{k}", "label": label, "type": "twig", "parent": f"n{parent}" if k else None}
        for k, (label, parent) in enumerate(tree)
    ]
    return json.dumps({"project": {}, "nodes": nodes})


def main() -> None:
    shapes: dict[str, tuple[Callable[[Tree], str], Callable[[int], str]]] = {
        "a map with uids": (partial(as_map, ids=True), "Topic {}".format),
        "a map without": (partial(as_map, ids=False), "Topic {}".format),
        "a map of one label": (partial(as_map, ids=False), lambda _: "Topic"),
        "a graph": (as_graph, "Topic {}".format),
    }
    for name, (write, label) in shapes.items():
        large, small = ([*map(write, versions(size, label))] for size in (10_000, 1000))
        slow, fast = best_times(*(partial(diff_text, *t[:2]) for t in (large, small)), rounds=3)
        report_ratio(f"diff of {name}: 10,000 / 1,000 nodes", slow, fast, at_most=15)
        slow, fast = best_times(*(partial(merge_text, *t) for t in (large, small)), rounds=3)
        report_ratio(f"merge of {name}: 10,000 / 1,000 nodes", slow, fast, at_most=15)


if __name__ == "__main__":
    main()
