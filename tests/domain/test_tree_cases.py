"""Maps and graphs that must be right in their own editors: what is one node, and what must hold."""

import json

import pytest

from notetree import diff_text, merge_text
from notetree.formats.mindmap_editing import map_text
from notetree.formats.registry import merge_bytes, read_document
from notetree.merge.options import MergeOptions, Take
from notetree.threeway import Sides
from support import DATA, node, read_rows

CASES = {row["name"]: row for row in read_rows(DATA / "tree-cases.jsonl")}
both_ways = pytest.mark.parametrize("swap", [False, True])


def merged(base, ours, theirs, swap=False, path="a.smm"):
    texts = [one if isinstance(one, str) else json.dumps(one) for one in (base, ours, theirs)]
    return merge_text(texts[0], *texts[1:][:: -1 if swap else 1], path=path)


def notes(text):
    return {" > ".join(s.heading_path[1:]): s.body for s in read_document(text).walk() if s.body}


def labels(text):
    return [section.heading for section in read_document(text).sections[0].children]


def frames(text):
    children = json.loads(text)["root"]["children"][0]["children"]
    found = (child["data"].get("outerFrame") for child in children)
    return [one and (one["fill"], one["text"]) for one in found]


# What a clean result must show, or the field of the one conflict.
WANTED = {
    "regenerated-map-insert-moves-note": (notes, {"Alice > Todo": "alice only"}),
    "regenerated-map-shifted-rename": (notes, {"Pack > Passport and visa": "expires May"}),
    "two-priorities": "icon.priority",
    "automatic-dir-keeps-deleted-node": (labels, ["A", "B", "D", "E"]),
    "outer-frame-fill-and-text": (frames, [("red", "later")] * 2 + [None] * 2),
    "two-whole-node-summaries": "range",
    "svg-preview": (labels, ["a1", "b1"]),
    "two-current-seasons": "seasons.s3 (two-current-seasons: s2)",
    "api-removed-and-relabelled": "apis.p1",
}


@pytest.mark.parametrize("name", CASES)
@both_ways
def test_a_listed_case_has_its_outcome(name, swap):
    case, want = CASES[name], WANTED[name]
    result = merged(case["base"], case["ours"], case["theirs"], swap, case["path"])
    if isinstance(want, str):
        assert [conflict.field for conflict in result.conflicts] == [want]
    else:
        assert (result.clean, want[0](result.text)) == (True, want[1])


def made(*branches, noted=None):
    """A map with position uids. A branch is `Label` or `Label: child, child`."""
    parts = (branch.partition(": ") for branch in branches)
    outline = [
        {"text": label, "children": [{"text": one} for one in rest.split(", ") if one]}
        for label, _, rest in parts
    ]
    text = map_text({"text": "R", "children": outline})
    return text.replace(f'"uid": "{noted}"', f'"uid": "{noted}", "note": "Mine"')


TEAM = "Alice: Todo, Done", "Bob: Todo, Done"


@pytest.mark.parametrize(
    ("base", "noted", "again", "want"),
    [
        (TEAM, "node_2_1", TEAM[1:], "Bob > Todo"),
        (TEAM, "node_1_2", TEAM[::-1], "Alice > Done"),
        (TEAM, "node_1_1", (TEAM[1], "Zoe: Todo, Done"), None),
        (TEAM, "node_1_1", ("Zoe: Todo, Done", TEAM[1]), None),
        (TEAM, "node_1_1", ("Alice Roe: Todo, Done", TEAM[1]), "Alice Roe > Todo"),
        (TEAM, "node_1_1", ("Bob and Bea: Todo, Done",), None),
        (TEAM, "node_1_1", ("Alice: Done", TEAM[1], "Cy: Todo"), None),
        (("Alice: Todo", "Bob"), "node_1_1", ("Bob", "Zoe: Todo"), None),
        (("Map", "Pen"), "node_1", ("Hat", "Map of Rome"), "Map of Rome"),
        (("Map", "Pen"), "node_1", ("Map case", "Map of Rome", "Pen"), None),
        (("Map", "Pen"), "node_1", ("Hat", "Pen", "Ink"), None),
        (("Map", "Pen"), "node_1", ("Hat",), None),
        (("Map", "Pen"), "node_1", ("Atlas", "Pen"), "Atlas"),
        (("Food: Bread, Milk", "X"), "node_1", ("Meals: Bread, Milk", "X", "N"), "Meals"),
        ((TEAM[0], "Bob"), "node_1_1", ("Bob", "Zoe: Todo, Done"), None),
        (("Bob", TEAM[0]), "node_2_1", ("Bob", "Agenda", "Zoe: Todo, Done"), None),
        (("Tax", "Rent"), "node_1", ("Rent", "Food", "Car tax"), None),
        (("A", "Cost", "B"), "node_2", ("A", "Costs", "B", "C"), "Costs"),
        (("A", "Week 11", "B"), "node_2", ("A", "Week 12", "B", "C"), None),
        (("Talk: budget", "Talk: hiring"), "node_1", ("Talk: hiring", "Talk: party"), None),
        (("Day 1: Louvre",), "node_1", ("Day 1: Arrive", "Day 2: Louvre"), None),
        (("Socks", "Shoes", "Hat"), "node_1", ("Tights", "Shoes"), "Tights"),
        (("A: Hotel", "B"), "node_1_1", ("N", "A", "B: Hotel"), "B > Hotel"),
    ],
)
@both_ways
def test_a_note_follows_its_node_into_a_map_made_again_or_conflicts(base, noted, again, want, swap):
    result = merged(made(*base), made(*again), made(*base, noted=noted), swap)
    assert (notes(result.text) if result.clean else None) == (want and {want: "Mine"})
    assert "Mine" in result.text


@both_ways
def test_what_may_be_a_rename_in_a_map_made_again_conflicts_with_a_deletion(swap):
    base, deleted = made("Hotel", "Train"), made("Train")
    assert not merged(base, made("Flights", "Lodging", "Train"), deleted, swap).clean
    assert labels(merged(base, made("Flights", "Hotel", "Train"), deleted, swap).text) == [
        "Flights",
        "Train",
    ]


def test_a_branch_that_was_renamed_in_the_editor_keeps_its_notes():
    saved = json.loads(made("Zoe: Todo, Done", TEAM[1]))
    saved["data"]["smmVersion"] = "0.14.0"
    result = merged(made(*TEAM), saved, made(*TEAM, noted="node_1_1"))
    assert (result.clean, notes(result.text)) == (True, {"Zoe > Todo": "Mine"})


def test_an_editor_keeps_position_uids_on_their_nodes():
    edited = json.loads(base := made(*TEAM))
    alice, bob = edited["data"]["children"]
    bob["children"].insert(0, alice["children"].pop(0))
    bob["children"][0]["data"]["text"] = "Later"
    result = merged(base, edited, made(*TEAM, noted="node_1_1"))
    assert (result.clean, notes(result.text)) == (True, {"Bob > Later": "Mine"})


@both_ways
def test_a_choice_of_sides_deletes_no_node_that_may_be_new(swap):
    assert labels(merged(made(*"ABC"), made(*"BCD"), made(*"BC"), swap).text) == [*"BCD"]
    files = Sides(*(made(*order).encode() for order in ("ABC", "DEBC", "BC")))
    taken, _ = merge_bytes(files, "a.smm", MergeOptions(take=Take.THEIRS if swap else Take.OURS))
    assert labels(taken.decode()) == [*"DEBC"]


@pytest.mark.parametrize(
    ("base", "new_labels", "inserted", "want"),
    [
        (("Day 1: Museum", "Day 2: Beach"), ("Day 2", "Day 3"), "Day 1", "Day 2"),
        (("Inbox: a, b", "X"), ("Archive", "X"), "Inbox", "Archive"),
        (("Step 1", "Step 2"), ("Step 2", "Step 3"), "Step 1", None),
    ],
)
def test_labels_that_an_editor_passed_on_draw_no_note(base, new_labels, inserted, want):
    edited = json.loads(made(*base))
    for branch, label in zip(edited["data"]["children"], new_labels, strict=True):
        branch["data"]["text"] = label
    edited["data"]["children"].insert(0, node(inserted, uid="new"))
    result = merged(made(*base), edited, made(*base, noted="node_1"))
    assert (notes(result.text) if result.clean else None) == (want and {want: "Mine"})


def test_a_map_that_was_made_again_and_then_edited_moves_no_note():
    edited = json.loads(made(TEAM[1]))
    edited["data"]["children"].append(node("Cy", uid="new"))
    assert not merged(made(*TEAM), edited, made(*TEAM, noted="node_1_1")).clean


def test_a_repeated_label_with_a_new_uid_is_a_new_node():
    def person(name, uid, **data):
        return node(name, node("Todo", uid=uid, **data), uid=name)

    bob = person("Bob", "2")
    base, noted = (node("R", person("Alice", "1", **d), bob) for d in ({}, {"note": "Mine"}))
    assert not merged(base, node("R", bob, person("Zoe", "3")), noted).clean


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "want"),
    [
        ([], ["sign_1"], ["sign_2"], None),
        (["priority_1"], [], ["priority_2"], None),
        (["priority_1"], ["priority_2"], ["priority_1", "sign_1"], ["priority_2", "sign_1"]),
        (["sign_1", "sign_2"], ["sign_3"], ["sign_4"], None),
        (["sign_1", "sign_2"], ["sign_1"], ["sign_1", "sign_2", "x_1"], ["sign_1", "x_1"]),
    ],
)
def test_a_node_has_one_icon_of_a_group(base, ours, theirs, want):
    result = merged(*(node("R", icon=icons) for icons in (base, ours, theirs)))
    assert (json.loads(result.text)["data"]["icon"] if result.clean else None) == want


@pytest.mark.parametrize("ends", [None, [0, 1]])
def test_a_second_summary_of_the_same_nodes_is_set_aside_whole(ends):
    def summed(*texts):
        summaries = [{"text": t, "uid": t, "range": ends, "note": f"On {t}"} for t in texts]
        return node("R", node("a"), node("b"), generalization=summaries)

    result = json.loads(merged(summed(), summed("S"), summed("T")).text)
    assert result["data"] == summed("S")["data"]
    assert result["children"][-1]["children"] == [node("T", uid="T", note="On T")]
    files = Sides(*(json.dumps(one).encode() for one in (summed(), summed("S"), summed("T"))))
    taken, _ = merge_bytes(files, "a.smm", MergeOptions(take=Take.THEIRS))
    assert json.loads(taken) == summed("T")
    assert merged(summed("S", "T"), summed("S", "T") | {"x": 1}, summed("T", "S")).clean


def framed(order, members="", group="g", elsewhere="", **frame):
    def one(name):
        more = {"outerFrame": {"groupId": group, **frame}} if name in members else {}
        return node(name, uid=name, **more)

    return node("R", node("P", *map(one, order), uid="P"), node("Q", *map(one, elsewhere), uid="Q"))


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "want"),
    [
        (framed("abc"), framed("abc", "ab"), framed("acb"), None),
        (framed("abc"), framed("abc", "ab"), framed("anbc"), None),
        (framed("abc"), framed("abc", "ab"), framed("ac", elsewhere="b"), None),
        (framed("abc"), framed("abc", "ab"), framed("abc", "bc", "h"), None),
        (framed("abc"), framed("abc", "ab"), framed("abc", "abc", "h"), None),
        (framed("abc"), framed("abc", "ab"), framed("ncba"), framed("ncba", "ab")),
        (framed("ab"), framed("ab", "ab", x=1), framed("ab", "ab", "h"), framed("ab", "ab", x=1)),
        (framed("ab", "ab"), framed("ab", "ab", x=1), framed("ab", "ab", x=2), None),
        (framed("ab", "ab"), framed("ab", "ab", x=1), framed("ab"), None),
        (framed("abc", "ab"), framed("abc", "abc"), framed("abc"), None),
        (
            framed("ab", "ab"),
            framed("anb", "ab"),
            framed("ab", "ab", x=1),
            framed("anb", "ab", x=1),
        ),
        (
            framed("ab", "ab"),
            framed("nab", "nab"),
            framed("ab", "ab", x=1),
            framed("nab", "nab", x=1),
        ),
    ],
)
def test_a_frame_stays_over_its_own_nodes_or_is_one_conflict(base, ours, theirs, want):
    result = merged(base, ours, theirs)
    assert (len(result.conflicts), want and json.loads(result.text)) == (0 if want else 1, want)
    assert merged(base, ours, theirs, swap=True).clean == bool(want)


@pytest.mark.parametrize(
    "versions",
    [
        (framed("abc", "ab"), framed("abc"), framed("abc", "abc")),
        (framed("abc"), framed("abc", "b"), framed("abc", "abc", "h")),
    ],
)
@pytest.mark.parametrize(("take", "side"), [(Take.OURS, 1), (Take.THEIRS, 2)])
def test_taking_a_side_gives_its_frames(versions, take, side):
    files = Sides(*(json.dumps(one).encode() for one in versions))
    assert json.loads(merge_bytes(files, "a.smm", MergeOptions(take=take))[0]) == versions[side]


def told(old, new):
    changes = diff_text(json.dumps(old), json.dumps(new)).changes
    return [(change.kind, change.old_text, change.new_text) for change in changes]


def test_the_diff_names_a_lines_target_by_its_text():
    def linked(target, hotel="Hotel", uid="h"):
        twins = (node(name, node("Todo", uid=name.lower()), uid=name) for name in "AB")
        return node("R", node(hotel, uid=uid), *twins, associativeLineTargets=[target])

    assert told(linked("h"), linked("a")) == [("field.changed", "[to Hotel]", "[to R > A > Todo]")]
    assert len(told(linked("a"), linked("b"))) == 1
    assert told(linked("h"), linked("pasted", uid="pasted")) == []
    assert told(linked("h"), linked("h", "Inn")) == [("section.renamed", "# Hotel", "# Inn")]
    deleted = linked("h") | {"children": linked("h")["children"][1:]}
    assert [kind for kind, *_ in told(linked("h"), deleted)] == ["section.removed"]


def test_a_formula_is_its_source_and_an_image_is_no_attachment():
    def formula(source, drawn):
        inner = f'\ufeff<span><span class="katex">{drawn}</span></span>'
        span = f'<span class="ql-formula" data-value="{source}">{inner}</span>'
        return node(f"<p>So {span}!</p>", richText=True)

    old = formula("a&amp;lt;b", "<mi>a</mi>")
    assert read_document(json.dumps(old)).sections[0].heading == "So $a<b$!"
    assert told(old, formula("a&amp;lt;b", "<span>a</span>")) == []
    assert told(old, node("So $a<b$!"))
    assert told(node("R", attachmentUrl="a.png"), node("R", image="a.png")) == [
        ("media.changed", "linked", "embedded")
    ]


def test_a_line_to_an_old_id_is_kept_as_it_is_written():
    def old(*more, **data):
        return node("R", node("B", id="7", **data), *more, associativeLineTargets=["7"])

    for data in ({}, {"uid": "b"}):
        result = merged(old(**data), old(node("C"), **data), old(note="Hi.", **data))
        assert json.loads(result.text) == old(node("C"), note="Hi.", **data)
