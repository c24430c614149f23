"""Edits of a mind map keep its summaries, frames and lines on their own nodes."""

import json

import pytest

from notetree import NotetreeError
from notetree.formats.mindmap_editing import MapEditor
from support import node


def branches(order, ends, framed):
    nodes = [
        node(name, uid=name, **({"outerFrame": {"groupId": "g"}} if name in framed else {}))
        for name in order
    ]
    return node("R", *nodes, uid="R", generalization=[{"text": "S", "uid": "S", "range": ends}])


def edited(document, *operations):
    editor = MapEditor(json.dumps(document), lambda: "n")
    for name, *arguments in operations:
        getattr(editor, name)(*arguments)
    return json.loads(editor.text())


def covered(root):
    children = [child["data"] for child in root["children"]]
    first, last = root["data"]["generalization"][0]["range"]
    order = "".join(data["uid"] for data in children)
    return order, order[first : last + 1], "".join(d["uid"] for d in children if "outerFrame" in d)


@pytest.mark.parametrize(
    ("operation", "order", "cover"),
    [
        (("add", "R", 0, {"text": "N"}), "nabcd", "bc"),
        (("add", "R", 2, {"text": "N"}), "abncd", "bnc"),
        (("delete", "a"), "bcd", "bc"),
        (("delete", [1]), "acd", "c"),
        (("move", "b", "R", 2), "acbd", "cb"),
        (("move", "b", "R", None), "acdb", "c"),
        (("move", "d", "R", 2), "abdc", "bdc"),
        (("move", "b", "a", None), "acd", "c"),
    ],
)
def test_a_summary_and_a_frame_stay_over_their_nodes(operation, order, cover):
    result = edited(branches("abcd", [1, 2], "bc"), operation)
    assert covered(result) == (order, cover, cover)
    assert json.dumps(result).count("outerFrame") == len(cover)


@pytest.mark.parametrize(
    ("operation", "problem"),
    [
        (("delete", "b"), "delete the summary first"),
        (("delete", []), "root"),
        (("move", "R", "a", None), "under itself"),
        (("move", "S", "a", None), "only be changed or deleted"),
        (("add", "R", 3, {"text": "N"}), "at most 2"),
        (("change", [0, 0], {"text": "N"}), "no such node"),
    ],
)
def test_what_cannot_be_done_is_refused(operation, problem):
    with pytest.raises(NotetreeError, match=problem):
        edited(branches("ab", [1, 1], ""), operation)


def test_a_deletion_takes_its_lines_and_a_text_is_plain():
    def linked(*targets):
        lines = {
            "associativeLineTargets": [*targets],
            "associativeLinePoint": [[t] for t in targets],
        }
        return node("R", *(node(name, uid=name) for name in targets), **lines)

    assert edited(linked("a", "b"), ("delete", "a")) == linked("b")
    assert edited(branches("ab", [1, 1], ""), ("delete", "S"), ("delete", "b")) == node(
        "R", node("a", uid="a"), uid="R"
    )
    rich = node("<p>R</p>", richText=True, note="Old", color="red")
    assert edited(rich, ("change", [], {"text": "<b>", "note": ""})) == node("<b>", color="red")


def test_what_was_not_edited_keeps_its_bytes():
    text = '\ufeff{\r\n\t"data": {"text": "\\u00e9", "n": 1.10},'
    text += '\r\n\t"children": [{"data": {"text": "A"}}]}'
    editor = MapEditor(text, str)
    editor.change([0], {"text": "B"})
    assert editor.text() == text.replace('"A"', '"B"')


def test_an_edit_loses_no_frame_summary_or_style_and_leaves_no_image():
    document = branches("abcd", [1, 2], "bc")
    document["children"][0]["data"]["outerFrame"] = {"groupId": "own", "text": "Mine"}
    with pytest.raises(NotetreeError, match="frame of its own"):
        edited(document, ("move", "a", "R", 1))
    document["data"]["generalization"].append({"text": "T", "range": [1, 1]})
    with pytest.raises(NotetreeError, match="two summaries"):
        edited(document, ("delete", "c"))
    tag = {"text": "x", "style": {"fill": "red"}}
    pictured = node("R", node("A", image="k"), tag=[tag, "z"], imgMap={"k": "data:,x"})
    assert edited(pictured, ("change", [], {"tag": ["x", "y"]}), ("delete", [0])) == node(
        "R", tag=[tag, "y"], imgMap={}
    )
