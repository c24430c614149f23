import json

import pytest

from notetree import Markers, NotetreeError, merge_text
from notetree.formats import registry
from notetree.merge.markers import without_markers
from support import graph, node

# Each side is sound, and the two edits together are not.
BREAKING = {
    "a comma is missing": ("[\n]\n", "[\n  1\n]\n", "[\n  2\n]\n"),
    "a comma is left over": (
        '{\n"a": 1,\n"b": [\n1,\n2,\n3\n],\n"c": 3\n}\n',
        '{\n"a": 1,\n"b": [\n1,\n2,\n3\n]\n}\n',
        '{\n"a": 1,\n"c": 3\n}\n',
    ),
    "a key is doubled": (
        '{\n"a": 1,\n"b": 2,\n"c": 3\n}\n',
        '{\n"k": true,\n"a": 1,\n"b": 2,\n"c": 3\n}\n',
        '{\n"a": 1,\n"b": 2,\n"k": null,\n"c": 3\n}\n',
    ),
    "both added it": ("", '{"apples": 1}', '[{"name": "Pears"}]'),
}


@pytest.mark.parametrize("path", [None, "a.md", "a.canvas", "data.txt"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("case", BREAKING)
def test_json_that_would_break_is_a_conflict_and_each_choice_parses(case, newline, path):
    base, ours, theirs = (text.replace("\n", newline) for text in BREAKING[case])
    result = merge_text(base, ours, theirs, path=path, markers=Markers(diff3=True))
    assert not result.clean
    choices = [json.loads(text) for text in without_markers(result.text)[1:]]
    assert choices == [json.loads(ours), json.loads(theirs)]
    assert result.text.count(newline) == result.text.count("\n") or newline not in ours


@pytest.mark.parametrize(
    "extra", ["", '"twice": 1, "twice": 2,\n', '"x": {"data": {"text": ""}},\n']
)
def test_other_json_merges_as_text_where_the_result_is_sound(extra):
    base = '{\n"a": 1,\n' + extra + '"b": 2,\n"c": 3\n}\n'
    result = merge_text(base, base.replace('"a"', '"A"'), base.replace("3", "4"))
    assert (result.clean, result.text) == (True, base.replace('"a"', '"A"').replace("3", "4"))


def test_a_json_path_that_is_no_map_raises():
    with pytest.raises(NotetreeError, match="neither"):
        merge_text(*BREAKING["a key is doubled"], path="package.json")


@pytest.mark.parametrize(
    ("path", "text", "noun"),
    [
        ("A.MD", json.dumps(node("Root")), "a note"),
        ("a.smm", "", "a mind map"),
        ("a.json", json.dumps(node("Root")), "a mind map"),
        ("a.json", json.dumps(node("Root"))[:-1], "a mind map"),
        ("a.json", graph(("n", "trunk", None)), "an Umtri graph"),
        (None, graph(("n", "trunk", None)), "an Umtri graph"),
        (None, '{"a": 1}', "a note"),
    ],
)
def test_the_name_tells_the_format_and_else_the_content_does(path, text, noun):
    assert registry.identify(path, text)[0].noun == noun
