"""Mind maps: what the editor changes by itself, and what points at other nodes."""

import copy
import json

import pytest

from notetree import NotetreeError, diff_text, merge_text
from notetree.formats.format import LintContext
from notetree.formats.registry import scan_bytes
from notetree.markdown.dialects import GITHUB
from notetree.records.json_text import load, rewritten
from support import node, outside_file


def findings(document):
    return scan_bytes(text(document).encode(), "a.smm", LintContext(GITHUB)).findings


def text(tree):
    return json.dumps(tree, ensure_ascii=False, separators=(",", ":"))


def merged(base, ours, theirs):
    result = merge_text(*map(text, (base, ours, theirs)))
    return json.loads(result.text), [conflict.reason for conflict in result.conflicts]


def kinds(old, new):
    return [
        (change.kind, change.heading_path[-1]) for change in diff_text(text(old), text(new)).changes
    ]


def opened(tree, prefix):
    """As the editor saves it, with nothing edited."""
    data = tree["data"]
    rich = {"text": f"<p><span>{data['text'].replace('&', '&amp;')}</span></p>", "richText": True}
    children = [opened(child, f"{prefix}{n}") for n, child in enumerate(tree.get("children", ()))]
    return {
        "data": data | rich | {"uid": prefix, "expand": False, "isActive": False, "tag": []},
        "children": children,
    }


@pytest.mark.parametrize(
    "contain",
    [
        lambda root, x: root,
        lambda root, x: {
            "layout": "mindMap",
            "root": root,
            "view": {"state": {"x": x}},
            "extra": 1,
        },
        lambda root, x: {"data": root, "view": {"state": {"x": x}}},
    ],
)
def test_a_map_that_was_only_opened_has_no_changes_and_no_conflict(contain):
    base = node("R", node("A & B"), node("C"))
    one, other = (
        opened(base, "x") | {"smmVersion": "0.9.0"},
        opened(base, "y") | {"smmVersion": "0.14.0-fix.3"},
    )
    assert kinds(contain(base, 0), contain(one, 1)) == []
    del other["children"][0]
    result, conflicts = merged(contain(base, 0), contain(one, 1), contain(other, 2))
    assert (result, conflicts) == (
        contain(one | {"children": one["children"][1:], "smmVersion": "0.14.0-fix.3"}, 1),
        [],
    )


def test_the_diff_names_moves_texts_notes_tags_links_and_formatting():
    old = node(
        "R",
        node("A", node("B", uid="b"), uid="a"),
        node("C", uid="c", hyperlink="https://a.example"),
    )
    new = node(
        "R",
        node("<b>A</b>", uid="a", richText=True, tag=[{"text": "t"}]),
        node("Z", uid="c", hyperlink="https://b.example"),
        node("B", uid="b", note="Hi."),
    )
    assert kinds(old, new) == [
        ("section.edited", "A"),
        ("tag.added", "A"),
        ("section.renamed", "Z"),
        ("link.changed", "Z"),
        ("section.moved", "B"),
        ("section.edited", "B"),
    ]


def test_ids_decide_and_cut_and_paste_is_still_a_move():
    base = node("R", node("A", node("B", uid="b"), uid="a"), node("C", uid="c"))
    assert kinds(base, node("R", node("A", node("N", uid="n"), uid="a"), node("C", uid="c"))) == [
        ("section.removed", "B"),
        ("section.added", "N"),
    ]
    pasted = node("R", node("A", uid="a"), node("C", node("B", uid="new"), uid="c"))
    linked = node(
        "R",
        node("A", node("B", uid="b", note="Hi."), uid="a"),
        node("C", uid="c", associativeLineTargets=["b"]),
    )
    assert merged(base, pasted, linked) == (
        node(
            "R",
            node("A", uid="a"),
            node("C", node("B", uid="new", note="Hi."), uid="c", associativeLineTargets=["new"]),
        ),
        [],
    )


def test_ids_that_are_positions_are_only_hints():
    def made(*names, **last):
        return node(
            "R",
            *(
                node(name, uid=f"node_{n}", **(last if n == len(names) else {}))
                for n, name in enumerate(names, 1)
            ),
        )

    assert kinds(made("A", "B"), made("N", "A", "B")) == [("section.added", "N")]
    theirs = made("A", "T")
    theirs["data"]["associativeLineTargets"] = ["node_2"]
    result, _ = merged(made("A"), made("A", "O"), theirs)
    uids = {child["data"]["text"]: child["data"]["uid"] for child in result["children"]}
    assert (len(set(uids.values())), result["data"]["associativeLineTargets"]) == (3, [uids["T"]])


def test_a_summary_keeps_covering_its_nodes():
    a, b, c, n = (node(name, uid=name) for name in "abcn")
    theirs = node("R", a, b, c, generalization=[{"text": "S", "range": [1, 2]}])
    assert merged(node("R", a, b, c), node("R", n, a, b, c), theirs) == (
        node("R", n, a, b, c, generalization=[{"text": "S", "range": [2, 3]}]),
        [],
    )
    for ours in (node("R", a), node("R", b, a, c)):
        result, conflicts = merged(node("R", a, b, c), ours, theirs)
        assert (conflicts, result["data"]["generalization"][0]["text"]) == (
            ["moved-and-changed"],
            "S",
        )
    old = node("R", a, generalization={"text": "S"})
    assert merged(
        old,
        node("R", a, b, generalization={"text": "S"}),
        node("R", a, generalization={"text": "T"}),
    ) == (node("R", a, b, generalization={"text": "T"}), [])


def test_lines_are_merged_one_by_one_and_images_stay():
    def lines(*targets, **more):
        arrays = {
            "associativeLineTargets": [*targets],
            "associativeLinePoint": [{"to": t} for t in targets],
            "associativeLineText": {t: f"to {t}" for t in targets},
        }
        return node("R", *(node(name, uid=name) for name in "abc"), **arrays, **more)

    assert merged(lines("a", "b"), lines("b"), lines("a", "b", "c")) == (lines("b", "c"), [])
    store = {"imgMap": {"smm_img_key_1": "data:,x"}}
    base, pruned = (
        node("R", node("A", image="smm_img_key_1"), node("B"), **store),
        node("R", node("A"), node("B")),
    )
    result, _ = merged(
        base,
        pruned,
        node("R", node("A", image="smm_img_key_1"), node("B", image="smm_img_key_1"), **store),
    )
    assert result == node("R", node("A"), node("B", image="smm_img_key_1"), **store)


@pytest.mark.parametrize(
    ("ours", "theirs", "reason", "kept"),
    [
        (
            node("R", node("Left", uid="a"), node("B", uid="b")),
            node("R", node("Right", uid="a"), node("B", uid="b")),
            "both-changed",
            ("Left", "Right"),
        ),
        (
            node("R", node("A", node("B", uid="b"), uid="a")),
            node("R", node("B", node("A", uid="a"), uid="b")),
            "moved-apart",
            ('"A"', '"B"'),
        ),
        (
            node("R", node("B", uid="b")),
            node("R", node("A", uid="a", note="Mine"), node("B", uid="b")),
            "deleted-and-changed",
            ("Mine",),
        ),
        (
            node("R", node("B", uid="b")),
            node("R", node("A", node("New"), uid="a"), node("B", uid="b")),
            "deleted-and-changed",
            ("New", '"A"'),
        ),
    ],
)
@pytest.mark.parametrize("swap", [False, True])
def test_a_conflicted_map_is_valid_and_shows_its_conflict(ours, theirs, reason, kept, swap):
    result, conflicts = merged(
        node("R", node("A", uid="a"), node("B", uid="b")),
        *([theirs, ours] if swap else [ours, theirs]),
    )
    assert set(conflicts) == {reason}
    assert all(word in text(result) for word in (*kept, "CONFLICT"))
    assert {finding.code for finding in findings(result)} == {"conflict-marker"}


@pytest.mark.parametrize("name", ["demo-bare-tree.json", "export-full-data.json"])
def test_a_real_map_keeps_every_byte_that_nobody_touched(name):
    source = outside_file(f"mindmaps/{name}").read_bytes().decode()
    one, other = source.replace("根节点", "根"), source.replace("思绪思维导图", "导图", 1)
    assert merge_text(source, one, other).text == one.replace("思绪思维导图", "导图", 1)
    assert merge_text(source, source + "\n", source + " ").text == source + "\n"


def test_new_values_are_written_in_the_files_style():
    source = '\ufeff{\r\n\t"a": [\r\n\t\t1.10\r\n\t],\r\n\t"b": "\\u00e9"\r\n}\r\n'
    new = copy.deepcopy(old := load(source))
    new["a"].append({"é": None})
    assert rewritten(source, old, new) == source.replace(
        "1.10", '1.10,\r\n\t\t{\r\n\t\t\t"é": null\r\n\t\t}'
    )


@pytest.mark.parametrize(
    ("broken", "problem"),
    [
        ('{"data":{"text":"R"', "not valid JSON"),
        ('{"data":{"text":"R","text":"S"}}', "twice"),
        ('{"data":{"text":"R"},"children":[1]}', "no data"),
        ('{"data":{"text":"R"},"children":[' * 5000 + "]}" * 5000, "deeper"),
        ("[]", "not a mind map"),
    ],
    ids=range(5),
)
def test_a_broken_map_is_a_clear_error(broken, problem):
    with pytest.raises(NotetreeError, match=problem):
        merge_text(text(node("R")), broken, text(node("S")), path="a.smm")


A, B, C, D, N = (node(name, uid=name.lower()) for name in "ABCDN")


def test_another_root_loses_nothing_of_the_old_one():
    base = node("R", node("A", B, uid="a"), uid="r")
    added = node("R", node("A", B, uid="a"), D, uid="r")
    assert merged(base, added, node("Z", *base["children"], uid="z")) == (
        node("Z", *added["children"], uid="z"),
        [],
    )
    assert merged(base, added, node("T", base, uid="t")) == (node("T", added, uid="t"), [])
    result, conflicts = merged(base, added, node("A", B, uid="a"))
    assert conflicts
    assert all(f'"{name}"' in text(result) for name in "RABD")
    ours, theirs = node("X", A, uid="x", note="Mine"), node("Y", B, uid="y", note="Yours")
    result = merge_text("", text(ours), text(theirs))
    assert not result.clean
    assert all(word in result.text for word in ("Mine", "Yours", '"A"', '"B"', "X", "Y"))


def summed(*ranges, children=(A, B, C, D)):
    summaries = [{"text": "S", "uid": uid, "range": ends} for uid, ends in ranges]
    return node("R", *children, generalization=summaries)


def test_new_namesakes_are_one_node_only_if_they_hold_the_same():
    one, other = ("s", [0, 1]), ("t", [2, 3])
    assert merged(summed(), summed(one), summed(other)) == (summed(one, other), [])
    ours, twin, theirs = node("I", A, uid="1"), node("I", A, uid="2"), node("I", B, uid="3")
    assert merged(node("R"), node("R", ours), node("R", twin)) == (node("R", ours), [])
    assert merged(node("R"), node("R", ours), node("R", theirs)) == (node("R", ours, theirs), [])


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "want"),
    [
        (([0, 3], "ABCD"), ([0, 1], "ABCD"), ([3, 4], "NABCD"), None),
        (([0, 1], "ABCD"), (None, "ABCD"), ([0, 2], "ABCD"), None),
        (([0, 0], "ABCD"), ([1, 1], "ABCD"), ([2, 2], "ABCD"), None),
        (([1, 2], "ABCD"), ([1, 2], "NABCD"), ([1, 2], "BCD"), None),
        (([0, 0], "ABC"), ([1, 1], "AXBC"), ([0, 0], "BC"), None),
        (([0, 1], "AB"), ([0, 1], "ABX"), ([0, 2], "ABX"), ([0, 2], "ABX")),
        (([2, 3], "ABCD"), ([2, 3], "ABC"), ([3, 4], "NABCD"), ([3, 3], "NABC")),
        (([1, 2], "ABCD"), ([1, 3], "ABNCD"), ([0, 1], "BCD"), ([0, 2], "BNCD")),
        (([1, 2], "ABCD"), ([2, 3], "NABCD"), ([1, 3], "ABCD"), ([2, 4], "NABCD")),
        (([1, 2], "ABCD"), ([2, 3], "NABCD"), (None, "ABCD"), (None, "NABCD")),
    ],
)
@pytest.mark.parametrize("swap", [False, True])
def test_a_range_is_one_that_a_side_chose_or_a_conflict(base, ours, theirs, want, swap):
    def version(ends, names):
        return summed(("s", ends), children=[node(name, uid=name) for name in names])

    sides = (theirs, ours) if swap else (ours, theirs)
    result, conflicts = merged(version(*base), *(version(*side) for side in sides))
    assert (result, conflicts) == (version(*want), []) if want else conflicts == ["both-changed"]


def test_the_diff_of_a_range_goes_by_nodes_and_not_by_their_text():
    alike = [node("T", uid=uid) for uid in "wxyz"]
    old, new = (summed(("s", ends), children=alike) for ends in ([0, 1], [2, 3]))
    assert kinds(old, new) == [("field.changed", "(summary) S")]
    shifted = summed(("s", [1, 2]), children=(N, node("Z", uid="a"), B, C, D))
    assert kinds(summed(("s", [0, 1])), shifted) == [
        ("section.added", "N"),
        ("section.renamed", "Z"),
    ]


def test_a_positional_uid_that_was_used_again_draws_no_note_and_no_line():
    def branch(name, leaf, n, **data):
        return node(name, node(leaf, uid=f"node_{n}_1"), uid=f"node_{n}", **data)

    food, travel = branch("Food", "Bread", 1), branch("Travel", "Paris", 2)
    noted = node("R", branch("Food", "Bread", 1, note="Hi."), travel)
    base = node("R", food, travel)
    assert merged(base, node("R", branch("Money", "Tax", 1), travel), noted)[1]
    assert merged(base, node("R", branch("Meals", "Bread", 1), travel), noted) == (
        node("R", branch("Meals", "Bread", 1, note="Hi."), travel),
        [],
    )
    linked = node("R", food, travel, associativeLineTargets=["node_1_1"])
    result, _ = merged(base, node("R", branch("Travel", "Paris", 1)), linked)
    assert [finding.code for finding in findings(result)] == ["dangling-target"]


def test_indents_in_a_text_are_an_edit_and_the_editors_paragraphs_are_none():
    flat, code = node("if x:\ny", uid="c"), node("if x:\n\n  y", uid="c")
    assert merged(node("R", flat), node("R", flat, B), node("R", code)) == (node("R", code, B), [])
    assert kinds(flat, code)
    assert kinds(node("Café"), node("Cafe\u0301")) == []
    rich = "<p>if x:</p>\n<p><br></p><p>&nbsp; y</p>"
    assert kinds(code, node(rich, uid="c", richText=True)) == []
    assert kinds(code, node("<p>if x:<br><br>  y</p>", uid="c", richText=True)) == []
    assert kinds(node("a <![ b"), node("a <![ b", richText=True)) == []


def test_an_image_is_its_data_wherever_that_is_stored():
    def stored(data, **more):
        return node("R", node("A", image="smm_img_key_1"), imgMap={"smm_img_key_1": data}, **more)

    assert kinds(node("R", node("A", image="data:,x")), stored("data:,x")) == []
    assert merged(stored("data:,x"), stored("data:,x", n=1), stored("data:,y")) == (
        stored("data:,y", n=1),
        [],
    )
    cat, dog = (node("", image=f"data:,{name}") for name in ("x", "dog"))
    noted = node("R", node("", image="data:,dog", note="A dog."), cat)
    only_cat = stored("data:,x") | {"children": [node("", image="smm_img_key_1")]}
    assert merged(node("R", dog, cat), only_cat, noted)[1] == ["deleted-and-changed"]
    result, conflicts = merged(*map(stored, ("data:,x", "data:,y", "data:,z")))
    assert (conflicts, "data:,y" in text(result), "data:,z" in text(result)) == (
        ["both-changed"],
        True,
        True,
    )


@pytest.mark.parametrize(
    "odd",
    [
        {"associativeLineTargets": ["a", "a"], "associativeLinePoint": [[1], [2]]},
        {"associativeLineTargets": ["a"], "associativeLineText": {"gone": "Kept"}},
        dict.fromkeys((" image", " lines", " beside", " text", "  text"), "x"),
    ],
)
def test_odd_data_that_nobody_touched_stays(odd):
    sides = (node("R", A, *more, **odd) for more in ((), (B,), (C,)))
    assert merged(*sides) == (node("R", A, B, C, **odd), [])


def test_a_result_that_lost_a_node_is_refused(monkeypatch):
    monkeypatch.setattr("notetree.formats.mindmap_writer._Writer.node", lambda _, item: item.raw)
    with pytest.raises(NotetreeError, match="failed its check"):
        merged(node("R"), node("R", A), node("R", B))


def test_a_field_rule_in_a_nodes_note_passes_the_check():
    sides = [node("R", note=f"---\nupdated: 2031-0{n}-0{n}\n---\nText.\n") for n in (1, 2, 3)]
    assert merged(*sides) == (sides[2], [])


def test_a_line_to_an_old_id_does_not_dangle():
    assert findings(node("R", node("B", id="7"), associativeLineTargets=["7"])) == []
