"""Settings, canvases and bases: how each merges, and that a conflicted one still opens."""

import json
from textwrap import indent

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from notetree import NotetreeError, Reason, Rule, diff_text, merge_text
from notetree.formats.format import LintContext
from notetree.formats.registry import merge_bytes, scan_bytes
from notetree.markdown.dialects import OBSIDIAN
from notetree.merge.options import MergeOptions, Take, is_per_device
from notetree.records.filters import mixed_groups
from notetree.records.yaml_reader import read_mapping
from notetree.threeway import Sides
from notetree.tree.node import OURS, THEIRS
from support import canvas, card, graph, node

DATA = ".obsidian/plugins/tasks/data.json"
LETTER = "Dear all,\n\nThe roof leaks.\n\nYours,\nAnn\n"


def merged(path, *texts, **options):
    return merge_bytes(Sides(*(t.encode() for t in texts)), path, MergeOptions(**options))[1]


def settings(*values, **options):
    result = merged(DATA, *(json.dumps(value, indent=2) for value in values), **options)
    chosen = [step.field for step in result.resolutions if step.rule is Rule.KEPT_OURS]
    return json.loads(result.text), chosen, [conflict.field for conflict in result.conflicts]


@pytest.mark.parametrize(
    ("path", "is_own"),
    [
        (".obsidian/workspace", True),
        ("Vault/.obsidian-mobile/workspace-mobile.json", True),
        ("Photos/.DS_Store", True),
        (".obsidian/workspaces.json", False),
        (".obsidian/plugins/a/workspace.json", False),
        ("workspace.json", False),
    ],
)
def test_which_files_are_each_devices_own(path, is_own):
    assert is_per_device(path) == is_own


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "want", "chosen"),
    [
        ({"a": 1, "b": 1}, {"a": 2, "b": 1}, {"a": 1, "c": None}, {"a": 2, "c": None}, []),
        (
            {"v": {"n": 1}},
            {"v": {"n": 2}},
            {"v": {"n": 3, "m": 1}},
            {"v": {"n": 2, "m": 1}},
            ["v.n"],
        ),
        (
            {},
            {"on": True, "s": "x" * 80},
            {"on": False, "s": "y"},
            {"on": True, "s": "x" * 80},
            ["on", "s"],
        ),
        (["a", "b"], ["a", "b", "c"], ["b", "d"], ["b", "c", "d"], []),
        (["a", None, "a"], ["a", None, "a", "b"], ["a", None], ["a", None, "b"], []),
        (["-t", "doc"], ["-t", "pdf"], ["-t", "html"], ["-t", "pdf"], [None]),
        ({"rgb": [1, 2]}, {"rgb": [9, 2]}, {"rgb": [1, 7]}, {"rgb": [9, 2]}, ["rgb"]),
        (
            [{"id": 1, "n": 0}],
            [{"id": 2}, {"id": 1, "n": 5}],
            [{"id": 1, "n": 0, "t": "x"}, {"id": 3}],
            [{"id": 2}, {"id": 1, "n": 5, "t": "x"}, {"id": 3}],
            [],
        ),
        (
            {},
            {"go": [{"modifiers": ["Mod"], "key": "N"}]},
            {"go": [{"modifiers": ["Alt"], "key": "N"}]},
            {"go": [{"modifiers": ["Mod"], "key": "N"}, {"modifiers": ["Alt"], "key": "N"}]},
            [],
        ),
        ({"g": [{"q": "a"}]}, {"g": [{"q": "b"}]}, {"g": [{"q": "c"}]}, {"g": [{"q": "b"}]}, ["g"]),
        (
            {"t": LETTER},
            {"t": LETTER.replace("all", "Bob")},
            {"t": LETTER.replace("Ann", "Cy")},
            {"t": LETTER.replace("all", "Bob").replace("Ann", "Cy")},
            [],
        ),
    ],
)
def test_settings_merge_by_key(base, ours, theirs, want, chosen):
    assert settings(base, ours, theirs) == (want, chosen, [])
    assert settings(base, theirs, ours, device=THEIRS) == (want, chosen, [])


@pytest.mark.parametrize(
    ("base", "ours", "theirs"),
    [
        (LETTER, LETTER.replace("roof", "tap"), LETTER.replace("roof", "sink")),
        ("", "x", "y" * 81),
        ("", "x", "two\nlines"),
        (LETTER, None, LETTER + "PS\n"),
        ([{"q": "a"}], [{"q": "b"}], [{"q": LETTER}]),
        ([{"q": "a"}, {"q": "b"}], [], [{"q": "a", "rgb": 1}, {"q": "b"}]),
        ({"cards": []}, None, {"cards": [f"A thought, number {n}" for n in range(9)]}),
    ],
)
def test_what_a_person_wrote_in_settings_is_never_set_aside(base, ours, theirs):
    sides = [{} if value is None else {"t": value} for value in (base, ours, theirs)]
    assert settings(*sides) == (sides[1], [], ["t"])
    assert settings(*sides, take=Take.THEIRS)[::2] == (sides[2], [])


def test_settings_that_were_committed_with_markers_are_repaired():
    broken = '{\n<<<<<<< HEAD\n"a": 2,\n=======\n"a": 3,\n"c": 1,\n>>>>>>> x\n"b": 1\n}'
    result = merged(DATA, '{"a": 1, "b": 1}', broken, '{"a": 1, "b": 5}')
    assert (result.clean, json.loads(result.text)) == (True, {"a": 2, "b": 5, "c": 1})


def test_a_bookmark_that_one_side_moved_and_the_other_changed_is_not_doubled():
    mark = {"ctime": 1, "path": "Old.md"}
    base = [mark, {"ctime": 2, "items": []}]
    renamed, grouped = [mark | {"path": "New.md"}, base[1]], [{"ctime": 2, "items": [mark]}]
    assert settings(base, renamed, grouped) == (renamed, [], [None])


values = st.recursive(
    st.sampled_from([None, True, 1, 2.5, "", "a", "b", LETTER, LETTER + "PS"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["id", "k", "name"]), inner)
    ),
    max_leaves=8,
)


@given(values, values, values)
def test_any_settings_give_json_and_a_new_long_text_is_kept_or_a_conflict(base, ours, theirs):
    result = merged(DATA, *(json.dumps({"v": value}) for value in (base, ours, theirs)))
    json.loads(result.text)
    is_new = "PS" in json.dumps([ours, theirs]) and "PS" not in json.dumps(base)
    assert "PS" in result.text or not (is_new and result.clean)


A, B = card("a", "Buy oak.\n\nSand it.\n"), card("b", "Paint")


def board(*texts, **options):
    result = merged("a.canvas", *texts, **options)
    document = json.loads(result.text)
    cards = {one["id"]: one for one in document["nodes"]}
    assert all(cards.keys() >= {e["fromNode"], e["toNode"]} for e in document["edges"])
    return result, cards, document["edges"]


def test_a_canvas_merges_by_id_and_keeps_obsidians_layout():
    ours = canvas(A | {"text": "Buy ash.\n\nSand it.\n"}, B, card("c"), edges=["ab", "ac"])
    theirs = canvas(A | {"text": "Buy oak.\n\nOil it.\n", "x": 9}, B, card("d"), edges=["ab", "bd"])
    result = merge_text(canvas(A, B, edges=["ab"]), ours, theirs)
    both = A | {"text": "Buy ash.\n\nOil it.\n", "x": 9}
    assert result.text == canvas(both, B, card("c"), card("d"), edges=["ab", "ac", "bd"])


def test_a_clash_of_position_keeps_this_devices_whole_position():
    sides = canvas(A), canvas(A | {"x": 1}), canvas(A | {"y": 2, "width": 9})
    assert board(*sides)[1]["a"] == A | {"x": 1, "width": 9}
    result, cards, _ = board(*sides, device=THEIRS)
    assert cards["a"] == A | {"y": 2, "width": 9}
    assert [(s.rule, s.heading_path, s.field) for s in result.resolutions] == [
        (Rule.KEPT_OURS, ("a",), "position")
    ]


def test_moving_or_raising_a_card_does_not_stop_its_deletion():
    result, cards, _ = board(canvas(A, B), canvas(B, A | {"x": 5}), canvas(B))
    assert (result.clean, [*cards]) == (True, ["b"])


def test_disputed_text_keeps_both_sides_inside_its_card():
    sides = [canvas(card("a", f"Buy {wood} today.")) for wood in ("oak", "ash", "elm")]
    result, cards, _ = board(*sides)
    assert (result.clean, len(cards)) == (False, 1)
    assert "ash today.\n=======\nBuy elm" in cards["a"]["text"]
    assert merged("a.canvas", *sides, take=Take.THEIRS).text == sides[2]


@pytest.mark.parametrize(
    "other", [canvas(A, B, edges=[("a", "b", {"label": "then"})]), canvas(A, B | {"text": "Oil"})]
)
def test_a_deleted_card_that_the_other_side_needs_is_kept_as_a_conflict(other):
    sides = canvas(A, B), canvas(A), other
    result, cards, _ = board(*sides)
    (notice,) = (one for one in cards.values() if "_conflict" in one)
    assert (result.clean, "b" in cards, notice["text"][:8]) == (False, True, "CONFLICT")
    for take, want in ((Take.OURS, sides[1]), (Take.THEIRS, other), (Take.BOTH, other)):
        result = board(*sides, take=take)[0]
        assert (result.clean, json.loads(result.text)) == (True, json.loads(want))


@pytest.mark.parametrize("empty", ["", "{}", canvas()])
def test_a_new_canvas_may_be_empty_in_any_way(empty):
    assert [*board(empty, canvas(A), canvas(B))[1]] == ["a", "b"]
    assert [change.kind for change in diff_text(empty, canvas(A), "a.canvas").changes] == [
        "section.added"
    ]


def test_a_canvas_that_was_committed_with_markers_is_repaired():
    marked = f"<<<<<<< a\n{canvas(A, card('x'))}\n=======\n{canvas(A, card('y'))}\n>>>>>>> b\n"
    result, cards, _ = board(canvas(A), canvas(A, B), marked)
    assert (result.clean, sorted(cards)) == (True, ["a", "b", "x", "y"])


def test_a_card_keeps_keys_that_only_a_plugin_knows():
    own = A | {"size": "large", "position": 3}
    assert board(canvas(own), canvas(own | {"x": 1}), canvas(own, B))[1]["a"] == own | {"x": 1}


def test_a_canvas_with_a_doubled_id_is_refused():
    with pytest.raises(NotetreeError, match="the id of another"):
        merged("a.canvas", canvas(A), canvas(A, A), canvas(A, B))


VIEWS = (
    "# Mine\nfilters:\n  and:\n    - file.ext == 'md'\n"
    "views:\n  - type: table\n    name: All\n    limit: 10\n"
)


@pytest.mark.parametrize("dress", [str, lambda t: "\ufeff---\r\n" + t.replace("\n", "\r\n")])
def test_a_base_merges_as_frontmatter(dress):
    view = "  - type: cards\n    name: Covers\n"
    ours, theirs = VIEWS + "    order: [file.name]\n", VIEWS + view
    result = merge_text(*map(dress, (VIEWS, ours, theirs)), path="Books.base")
    assert (result.clean, result.text) == (True, dress(ours + view))


def test_a_conflicted_base_parses_and_has_all_that_did_merge():
    sides = VIEWS, VIEWS.replace("10", "20"), VIEWS.replace("10", "30").replace("md", "pdf")
    result = merged("a.base", *sides)
    assert (result.clean, result.text) == (False, VIEWS.replace("10", "20").replace("md", "pdf"))
    assert yaml.safe_load(merged("a.base", *sides, device=THEIRS).text)["views"][0]["limit"] == 30
    assert merged("a.base", *sides, take=Take.THEIRS).clean


def filtered(place, filters, name="All", limit=10):
    """Return a base with `filters` at the top, in a view, or nested in a view's filter."""
    view = {"type": "table", "name": name, "limit": limit}
    if place == "nested":
        filters = {"and": ["year > 1900", *([filters] if filters else [])]}
    own = {"filters": filters} if filters else {}
    other = {"type": "cards", "name": "Covers", "filters": {"or": ["cover"]}}
    return {**own, "views": [view, other]} if place == "top" else {"views": [view | own, other]}


def as_yaml(*bases):
    return [yaml.safe_dump(base, sort_keys=False) for base in bases]


@pytest.mark.parametrize("device", [OURS, THEIRS])
@pytest.mark.parametrize(
    ("place", "base", "ours", "theirs"),
    [
        *(
            (place, *versions)
            for place in ("top", "view", "nested")
            for versions in [
                ({"and": ["read"]}, {"or": ["read"]}, {"and": ["read", "owned"]}),
                ({"and": ["read"]}, {"and": ["read", "owned"]}, {"not": ["read"]}),
                ({"and": ["read"]}, {"or": ["read"]}, {"not": ["read"]}),
            ]
        ),
        ("top", None, {"and": ["read"]}, {"not": ["owned"]}),
        ("view", None, {"or": ["read"]}, {"and": []}),
        ("nested", None, {"or": ["read", "lent"]}, {"or": ["owned", "wanted"]}),
    ],
)
def test_rival_filters_conflict_and_all_else_merges(place, base, ours, theirs, device):
    bases = filtered(place, base), filtered(place, ours, limit=20), filtered(place, theirs)
    bases[OURS]["views"][1]["filters"]["or"].insert(0, "image")
    bases[THEIRS]["views"][1]["filters"]["or"].append("photo")
    own, other = (ours, theirs) if device == OURS else (theirs, ours)
    for take, is_clean, kept in [
        (None, False, own),
        (Take.BOTH, False, own),
        (Take.OURS, True, own),
        (Take.THEIRS, True, other),
    ]:
        want = filtered(place, kept, limit=20)
        want["views"][1]["filters"]["or"] = ["image", "cover", "photo"]
        result = merged("a.base", *as_yaml(*bases), take=take, device=device)
        assert (result.clean, yaml.safe_load(result.text)) == (is_clean, want)


@pytest.mark.parametrize("place", ["top", "view", "nested"])
def test_conditions_that_both_add_to_one_group_merge(place):
    groups = ["read"], ["lent", "read"], ["read", "owned"], ["lent", "read", "owned"]
    *texts, want = as_yaml(*(filtered(place, {"or": group}) for group in groups))
    result = merged("a.base", *texts)
    assert (result.clean, result.text) == (True, want)


def test_a_mixed_filter_that_a_side_made_is_no_conflict():
    groups = {"and": ["a"]}, {"and": ["a"], "not": ["b"]}, {"and": ["c", "a"]}
    result = merged("a.base", *as_yaml(*(filtered("top", group) for group in groups)))
    assert result.clean
    assert yaml.safe_load(result.text)["filters"] == {"and": ["c", "a"], "not": ["b"]}


GROUPS = st.recursive(
    st.sampled_from(["read", "owned", "year > 1900"]),
    lambda inner: st.dictionaries(
        st.sampled_from(["and", "or", "not"]), st.lists(inner, max_size=3), min_size=1, max_size=1
    ),
    max_leaves=4,
)


@given(st.sampled_from(["top", "view", "nested"]), st.tuples(*[st.none() | GROUPS] * 3))
def test_no_merge_of_sound_filters_mixes_operators(place, groups):
    texts = as_yaml(*(filtered(place, group) for group in groups))
    for take in (None, Take.THEIRS):
        result = merged("a.base", *texts, take=take)
        assert not list(mixed_groups(read_mapping(result.text)[1]))
        assert Reason.BROKEN_RULE not in {conflict.reason for conflict in result.conflicts}


@pytest.mark.parametrize(
    ("path", "frame"),
    [
        ("Books.md", "# Books\n\n```base\n{}```\n"),
        ("Books.base", "{}"),
    ],
)
def test_operators_on_separate_lines_are_not_mixed(path, frame):
    views = "views:\n  - type: table\n    name: All\n"
    texts = "filters:\n  # Mine.\n" + views, "filters:\n  and: [a]\n  # Mine.\n" + views
    texts += ("filters:\n  # Mine.\n  or: [b]\n" + views,)
    texts = [frame.format(text) for text in texts]
    assert not merged(path, *texts).clean
    assert not merged(path, *texts, take=Take.BOTH).clean
    assert "and:" not in merged(path, *texts, take=Take.THEIRS).text


MIXED = "filters:\n  or:\n    - and: [a]\n      not: [b]\n"


@pytest.mark.parametrize(
    ("path", "text", "found"),
    [
        ("a.base", MIXED, [("the base", None)]),
        ("a.base", "views:\n- name: A\n- name: B\n" + indent(MIXED, "  "), [("view 2", None)]),
        ("a.base", "filters:\n  and: [a, not: [b]]\nformulas: {and: a, or: b}\n", []),
        ("a.md", f"# Books\n\n```base\n{MIXED}```\n", [("the base", 3)]),
        ("a.md", indent(f"~~~base\n{MIXED}~~~\n", "> "), [("the base", 1)]),
        ("a.md", f"````md\n```base\n{MIXED}```\n````\n```yaml\n{MIXED}```\n", []),
        ("a.md", "```base\nfilters: [\n```\n", []),
    ],
)
def test_check_reports_a_mixed_filter(path, text, found):
    findings = scan_bytes(text.encode(), path, LintContext(OBSIDIAN)).findings
    message = "a filter of {} has 'and' beside 'not', which Obsidian rejects"
    assert [(one.code, one.message, one.line) for one in findings] == [
        ("mixed-filter", message.format(owner), line) for owner, line in found
    ]


def test_another_programs_base_is_text_to_a_caller():
    texts = "FROM a\n\nRUN b\n", "FROM x\n\nRUN b\n", "FROM a\n\nRUN y\n"
    assert merge_text(*texts, path="Dockerfile.base").text == "FROM x\n\nRUN y\n"
    assert diff_text(*texts[:2], path="Dockerfile.base").changes


@pytest.mark.parametrize(
    ("base", "ours", "theirs"),
    [
        [json.dumps(node("R", node(text, uid="a"))) for text in "ABC"],
        [
            json.dumps(node("R", *children))
            for children in (
                [node("A", node("Leaf", uid="l"), uid="a")],
                [],
                [node("A", node("Leaf", uid="l"), uid="a", note="New")],
            )
        ],
        [
            graph(("a", "leaf", None, more))
            for more in ({"removedAt": None}, {"removedAt": "2031"}, {"removedAt": None, "size": 2})
        ],
    ],
    ids=["two texts", "a deleted node", "a removed node"],
)
@pytest.mark.parametrize("take", [Take.OURS, Take.THEIRS])
def test_taking_a_side_of_a_map_or_a_graph_leaves_no_notice(base, ours, theirs, take):
    assert not merged("a.json", base, ours, theirs).clean
    result = merged("a.json", base, ours, theirs, take=take)
    assert result.clean
    assert not diff_text(result.text, ours if take is Take.OURS else theirs).changes
