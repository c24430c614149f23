"""Umtri graphs: ids, removal, and what must not be merged."""

import json

import pytest

from notetree import NotetreeError, diff_text, merge_text
from notetree.formats.registry import merge_bytes
from notetree.merge.options import MergeOptions, Take
from notetree.threeway import Sides
from support import graph

APP, A, B = ("app", "trunk", None), ("a", "limb", "app"), ("b", "limb", "app")
GONE = {"removedAt": "2031-04-02T00:00:00Z"}
BASE = graph(APP, A, B)


def test_the_diff_goes_by_id_and_not_by_order():
    new = graph(("c", "limb", "app", {"label": "a"}), ("b", "twig", "c"), (*A, GONE), APP)
    assert not diff_text(BASE, graph(B, A, APP)).changes
    assert [(c.kind, c.heading_path) for c in diff_text(BASE, new).changes] == [
        ("section.removed", ("app", "a")),
        ("section.added", ("app", "a")),
        ("section.moved", ("app", "a", "b")),
        ("field.changed", ("app", "a", "b")),
    ]


def test_metadata_merges_by_key_and_a_removal_keeps_its_record():
    def side(implements, commits, *b):
        return graph(
            APP,
            (
                *A,
                {
                    "metadata": {
                        "implements": implements,
                        "commits": [{"sha": sha} for sha in commits],
                        "n": None,
                    }
                },
            ),
            (*B, *b),
        )

    result = merge_text(side(["x"], "1"), side(["x", "y"], "12", GONE), side(["z"], "13"))
    assert (result.text, result.clean) == (side(["z", "y"], "123", GONE), True)
    later = graph(APP, A, (*B, {"removedAt": "2031-05-01T00:00:00Z"}))
    assert merge_text(BASE, graph(APP, A, (*B, GONE)), later).text == later


def test_two_new_nodes_of_one_label_stay_two():
    ours, theirs = (graph(APP, A, B, (name, "leaf", "a", {"label": "Same"})) for name in "xy")
    assert [node["id"] for node in json.loads(merge_text(BASE, ours, theirs).text)["nodes"]][
        3:
    ] == ["x", "y"]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (graph(APP, ("a", "limb", "b"), B), graph(APP, A, ("b", "limb", "a"))),
        (graph(APP, (*A, GONE), B), graph(APP, A, B, ("c", "leaf", "a"))),
        (graph(APP, (*A, GONE), B), graph(APP, A, ("b", "limb", "a"))),
        (graph(APP, (*A, GONE), B), graph(APP, (*A, {"description": "Mine"}), B)),
        (graph(APP, B), graph(APP, A, B, ("c", "leaf", "a", GONE))),
        (
            graph(APP, (*A, GONE), B),
            graph(APP, A, B, edges=[{"id": "e", "source": "a", "target": "b"}]),
        ),
        (graph(APP, A, B, ("c", "leaf", "a")), graph(APP, A, B, ("c", "leaf", "b"))),
        (graph(APP, A, B, ("c", "leaf", "a")), graph(APP, A, B, ("c", "leaf", "a", GONE))),
        (graph(APP, ("a", "vein", "app"), B), graph(APP, A, B, ("c", "leaf", "a"))),
    ],
    ids=[
        *("cycle", "orphan", "moved under", "edited", "removed orphan", "edge", "added twice"),
        *("added and removed", "under a vein"),
    ],
)
@pytest.mark.parametrize("swap", [False, True])
def test_what_would_break_the_graph_conflicts(ours, theirs, swap):
    result = merge_text(BASE, *([theirs, ours] if swap else [ours, theirs]))
    assert not result.clean
    assert json.loads(result.text)["_conflict"]
    assert diff_text(BASE, result.text).changes


@pytest.mark.parametrize(
    ("part", "reason"),
    [
        (graph(APP, shape={}), "a summary"),
        (graph(APP, externalNodes=[{"id": "x"}]), "a slice"),
        (graph(A), "parent is missing"),
    ],
)
def test_a_summary_or_a_slice_is_compared_but_not_merged(part, reason):
    assert diff_text(BASE, part).changes
    with pytest.raises(NotetreeError, match=reason):
        merge_text(BASE, BASE, part)


def with_a(*more, leaf=()):
    fields = {key: value for one in more for key, value in one.items()}
    return graph(APP, (*A, fields), ("l", "leaf", "a", leaf))


XY, X, LATER = {"tags": ["x", "y"]}, {"tags": ["x"]}, {"removedAt": "2031-04-01T23:00:00-05:00"}


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "want"),
    [
        (with_a(XY), with_a(X, GONE), with_a(XY, LATER), with_a(X, LATER)),
        (with_a(XY, GONE), with_a(XY), with_a(X), with_a(X)),
        (with_a(XY, GONE), with_a(XY), with_a(X, GONE), with_a(X)),
        (with_a(GONE), with_a(), with_a(GONE, leaf=GONE), with_a(leaf=GONE)),
        (with_a(GONE), with_a(), with_a(LATER), None),
        (with_a(XY), with_a(X, GONE), with_a(X), with_a(X, GONE)),
        (with_a(), with_a(GONE), with_a(leaf={"tags": []}), with_a(GONE, leaf={"tags": []})),
    ],
)
@pytest.mark.parametrize("swap", [False, True])
def test_a_removed_record_merges_like_any_other(base, ours, theirs, want, swap):
    result = merge_text(base, *([theirs, ours] if swap else [ours, theirs]))
    assert (result.text if result.clean else None) == want


def test_a_removal_in_conflict_keeps_what_both_sides_wrote():
    result = merge_text(with_a(), with_a({"description": "Why"}, GONE), with_a(X))
    found = json.loads(result.text)
    assert found["nodes"] == json.loads(with_a({"description": "Why"}, GONE, X))["nodes"]
    assert [(c["node"], c["ours"]) for c in found["_conflict"]] == [("a", "a is removed")]


def test_references_that_each_side_had_right_conflict_if_they_break_together():
    def linked(source, target, **more):
        return graph(APP, A, B, edges=[{"id": "e", "source": source, "target": target}], **more)

    base, bug = linked("a", "b"), {"id": "x", "target": {"kind": "edge", "id": "e"}}
    assert not merge_text(base, linked("app", "b"), linked("a", "app")).clean
    assert not merge_text(base, BASE, linked("a", "b", bugs=[bug])).clean
    assert merge_text(base, linked("a", "a"), linked("a", "b", bugs=[bug])).clean


def test_a_graph_under_a_mind_maps_name_is_still_a_graph():
    nodes = [(name, "leaf", None) for name in "abc"]
    texts = graph(nodes[0]), graph(*nodes[:2]), graph(nodes[0], nodes[2])
    assert merge_text(*texts, path="a.smm").text == graph(*nodes)


def listing(kind, **fields):
    ends = {"source": "a", "target": "b", "start": "a", "end": "b"}
    return graph(APP, A, B, **{kind: [{"id": "x", "label": "L", **ends, **fields}]})


@pytest.mark.parametrize("kind", ["edges", "apis", "bugs", "seasons"])
@pytest.mark.parametrize("swap", [False, True])
def test_every_record_is_removed_as_a_node_is(kind, swap):
    base, removed, edited = listing(kind), listing(kind, **GONE), listing(kind, label="M")
    changes = diff_text(*[base, removed][:: -1 if swap else 1]).changes
    assert [(c.kind.verb, c.field) for c in changes] == [
        ("added" if swap else "removed", f"{kind}.x")
    ]
    sides = [removed, edited][:: -1 if swap else 1]
    assert [conflict.field for conflict in merge_text(base, *sides).conflicts] == [f"{kind}.x"]
    assert merge_text(base, removed, listing(kind, **LATER)).clean
    assert merge_text(base, listing(kind, label="M", **GONE), edited).clean
    files = Sides(*(text.encode() for text in (base, *sides)))
    for take, is_kept in ((Take.OURS, swap), (Take.THEIRS, not swap), (Take.BOTH, True)):
        _, result = merge_bytes(files, "g.json", MergeOptions(take=take))
        assert (result.clean, not json.loads(result.text)[kind][0]["removedAt"]) == (True, is_kept)


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "want"),
    [
        ("open", "in_progress", "resolved", "resolved"),
        ("open", "closed", "in_progress", "closed"),
        ("open", "closed", "resolved", None),
        ("in_progress", "open", "resolved", None),
        ("resolved", "open", "in_progress", None),
        ("open", "wontfix", "resolved", None),
    ],
)
def test_of_two_steps_forward_the_further_stands(base, ours, theirs, want):
    result = merge_text(*(listing("bugs", status=status) for status in (base, ours, theirs)))
    assert (result.text if result.clean else None) == (want and listing("bugs", status=want))


def test_two_bugs_cannot_take_one_number():
    def bugs(**numbers):
        return graph(APP, bugs=[{"id": name, "seq": seq} for name, seq in numbers.items()])

    assert not merge_text(bugs(a=1), bugs(a=1, b=2), bugs(a=1, c=2)).clean
    assert merge_text(bugs(a=1), bugs(a=1, b=2), bugs(a=1, c=3)).text == bugs(a=1, b=2, c=3)
    assert merge_text(bugs(a=1, b=1, c=1, d=1), bugs(b=1, c=1, d=1), bugs(a=1, c=1, d=1)).clean


def test_both_sides_may_resolve_a_bug():
    ours, theirs = (listing("bugs", status="resolved", resolvedAt=f"2031-0{n}-01") for n in (1, 2))
    result = merge_text(listing("bugs", status="open"), ours, theirs)
    assert (result.text, result.clean) == (theirs, True)


def in_season(*nodes, closed=False, **project):
    seasons = [{"id": "s", "state": "past"}] * closed + [{"id": "st"[closed], "state": "now"}]
    records = [(*node[:3], {"season": "s", **dict(*node[3:])}) for node in nodes]
    return graph(*records, seasons=seasons, project=project)


@pytest.mark.parametrize(
    ("nodes", "is_allowed"),
    [
        ((APP, A, B, ("c", "leaf", "a")), False),
        ((APP, A, ("b", "limb", "a")), False),
        ((APP, A, ("b", "twig", "app")), False),
        ((APP, A, (*B, {"label": "Better", "description": "More."})), True),
        ((APP, A, (*B, GONE)), True),
    ],
)
def test_a_closed_season_keeps_its_shape_unless_the_project_is_transplanting(nodes, is_allowed):
    base, side = in_season(APP, A, B), in_season(*nodes)
    assert merge_text(base, in_season(APP, A, B, closed=True), side).clean == is_allowed
    assert merge_text(base, side, in_season(APP, A, B, closed=True)).clean == is_allowed
    assert merge_text(base, side, in_season(APP, A, B, closed=True, transplanting=True)).clean


def test_a_conflict_in_a_record_names_its_field_as_released():
    result = merge_text(*(listing("edges", label=label) for label in "LMN"))
    assert [conflict.field for conflict in result.conflicts] == ['edges."x".label']
