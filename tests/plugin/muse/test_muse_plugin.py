"""The plugin's logic, with no Muse."""

import json

import pytest

from fake_muse import FakeMuse
from notetree_plugin.muse.plugin import KnowtationPlugin
from support import set_aside

NOTE = (
    "---\ntags: [a]\nowner: Ann\n---\n# Trip\n\n## Route\n\nDrive north along the coast road.\n\n"
    "## Food\n\nBring bread, cheese and apples.\n"
)
OURS, THEIRS = NOTE.replace("north", "south"), NOTE.replace("apples", "pears")
BOTH = OURS.replace("apples", "pears")


@pytest.fixture
def diff(muse_repo):
    def call(old, new, **options):
        states = [{"files": muse_repo.stored(files)} for files in (old, new)]
        plugin = KnowtationPlugin(FakeMuse())
        found = plugin.diff(*states, **{"repo_root": muse_repo.root, **options})
        assert plugin.apply(json.loads(json.dumps(found)), states[0])["files"] == states[1]["files"]
        return found["ops"]

    return call


@pytest.fixture
def merge(muse_repo):
    def call(*sides, rules=()):
        result = KnowtationPlugin(FakeMuse(rules)).merge(
            *({"files": muse_repo.stored(s)} for s in sides)
        )
        files = result.merged["files"].items()
        return {
            p: muse_repo.store.read_blob(b).decode("latin-1") for p, b in files
        }, result.conflicts

    return call


def test_a_delta_has_a_line_for_each_change_and_no_body_text(diff):
    new = OURS.replace("[a]", "[a, b]").replace("Ann", "Bea").replace("## Food", "## Meals")
    (operation,) = diff({"a.md": NOTE}, {"a.md": new + "[secret](https://example.org/x)\n"})
    assert [child["new_summary"] for child in operation["child_ops"]] == [
        "tags: +b",
        "field owner: changed",
        "Trip > Route: edited",
        "Trip > Meals: renamed from Food",
        "Trip > Meals: edited",
        "Trip > Meals: link added",
    ]
    assert not any(word in json.dumps(operation) for word in ("south", "Bea", "secret", "example"))


@pytest.mark.parametrize(
    ("old", "new", "want"),
    [
        ("# A\nSecret one.", "# A\nSecret two.", [("node", "authored")]),
        ("---\ntags: [a]\n---\n", "---\ntags: [a, b]\n---\n", [("facet", "authored")]),
        ("---\nby: secret\n---\n", "---\nby: secrets\n---\n", [("facet", "authored")]),
        ("[[A|secret]]", "[[B|secret]]", [("link", "authored")]),
        ("See", "See https://secret.example", [("link", "inferred")]),
        ("[[A|secret]]", "[[A|secrets]]", [("label", "authored")]),
        ("![secret](p.png)", "![secrets](p.png)", [("label", "authored")]),
        ('![](p.png "secret")', '![](p.png "secrets")', [("label", "authored")]),
        ("![](p.png)\n*Secret*", "![](p.png)\n*Secrets*", [("label", "inferred")]),
        ("![](p.png)\n*Secret*", "![](p.png)", [("label", "inferred")]),
    ],
)
def test_a_delta_has_a_typed_record_of_each_change_and_no_labels_text(diff, old, new, want):
    (operation,) = diff({"a.md": old}, {"a.md": new})
    changes = operation["record"]["changes"]
    # The text around a link is edited too.
    assert [(change["type"], change["origin"]) for change in changes[-1:]] == want
    assert len(changes) == len(operation["child_ops"])
    assert "secret" not in json.dumps(operation).lower()


def test_every_file_has_a_record_and_a_long_heading_is_cut(diff):
    accident = "A paragraph\x1b " + "that goes on " * 40 + "\n---\n"
    found = diff({"a.md": NOTE, "p.png": b"\0"}, {"b.md": NOTE, "c.md": accident})
    records = {operation["address"]: operation["record"] for operation in found}
    assert {path: (r["type"], r["status"], r.get("old_path")) for path, r in records.items()} == {
        "b.md": ("node", "renamed", "a.md"),
        "c.md": ("node", "added", None),
        "p.png": ("node", "removed", None),
    }
    ((heading,),) = (change["heading_path"] for change in records["c.md"]["changes"])
    assert (len(heading), "\x1b" in heading) == (201, False)


def test_a_note_that_only_gains_sections_is_not_shown_as_new(diff):
    (operation,) = diff({"a.md": NOTE}, {"a.md": NOTE + "\n## Cost\x1b[2J\n"})
    assert [child["op"] for child in operation["child_ops"]] == ["insert", "replace"]
    assert "\x1b" not in operation["child_summary"]


def test_checkout_gets_one_plain_operation_for_each_file(diff):
    old, new = (
        {"a.md": NOTE, "b.md": "b", "c.png": b"\0"},
        {"z.md": NOTE, "b.md": "B", "c.png": b"\1"},
    )
    plain = [(op["op"], op["address"]) for op in diff(old, new, repo_root=None)]
    assert plain == [
        ("delete", "a.md"),
        ("replace", "b.md"),
        ("replace", "c.png"),
        ("insert", "z.md"),
    ]
    assert diff(old, new)[-1]["from_address"] == "a.md"


def test_drift_reads_what_is_not_stored_yet(muse_repo):
    muse_repo.write({"b.md": OURS, "c.png": b"\0"})
    drift = KnowtationPlugin(FakeMuse()).drift(
        {"files": muse_repo.stored({"a.md": NOTE})}, muse_repo.root
    )
    assert [(op["address"], op.get("from_address")) for op in drift.delta["ops"]] == [
        ("b.md", "a.md"),
        ("c.png", None),
    ]


@pytest.mark.parametrize("swap", [False, True])
@pytest.mark.parametrize(
    ("ours", "theirs", "files", "conflicts"),
    [
        ({"a.md": OURS}, {"a.md": THEIRS}, {"a.md": BOTH}, []),
        ({"b.md": NOTE}, {"a.md": THEIRS}, {"b.md": THEIRS}, []),
        ({"b.md": OURS}, {"a.md": THEIRS}, {"b.md": BOTH}, []),
        ({"b.md": OURS}, {"b.md": THEIRS}, {"b.md": BOTH}, []),
        ({}, {"a.md": NOTE, "c.png": "x"}, {"c.png": "x"}, []),
        ({}, {"a.md": THEIRS}, {"a.md": THEIRS}, ["a.md"]),
        ({}, {"b.md": NOTE}, {"b.md": NOTE}, ["b.md"]),
        ({"x": "file"}, {"x/y": "inner"}, {"x (other version)": "file", "x/y": "inner"}, ["x"]),
    ],
)
def test_files_merge_through_renames_and_deletions(merge, ours, theirs, files, conflicts, swap):
    assert merge({"a.md": NOTE}, *([theirs, ours] if swap else [ours, theirs])) == (
        files,
        conflicts,
    )


def test_versions_that_cannot_be_merged_are_both_kept(merge):
    for name, one, other in (("p.png", "1", "2"), ("old.md", b"\xe9", b"\xe8")):
        files, conflicts = merge({name: "0"}, {name: one}, {name: other})
        assert (len(set(files.values())), conflicts) == (2, [name])
    files, conflicts = merge({"a.md": NOTE}, {"b.md": NOTE}, {"a.md": THEIRS, "b.md": "Other.\n"})
    assert (files, conflicts) == ({"b.md": THEIRS, "b (other version).md": "Other.\n"}, ["b.md"])
    assert merge({"a.md": NOTE}, {"b.md": OURS}, {"c.md": THEIRS}) == ({"b.md": BOTH}, ["b.md"])


def test_a_blank_note_is_never_taken_for_renamed(merge):
    files, conflicts = merge({"Untitled.md": ""}, {"Idea.md": ""}, {"Untitled.md": "Text.\n"})
    assert (files["Idea.md"], conflicts) == ("", ["Untitled.md"])


@pytest.mark.parametrize(
    ("dimension", "strategy", "want"),
    [
        ("*", "ours", OURS.replace("Ann", "Bea")),
        ("*", "theirs", THEIRS.replace("Ann", "Cy")),
        ("*", "base", NOTE),
        ("frontmatter", "theirs", BOTH.replace("Ann", "Cy")),
        ("attachments", "ours", None),
        ("sections", "ours", None),
        ("*", "union", None),
    ],
)
def test_attributes_decide_their_own_dimension(merge, dimension, strategy, want):
    sides = [
        {"a.md": text} for text in (NOTE, OURS.replace("Ann", "Bea"), THEIRS.replace("Ann", "Cy"))
    ]
    files, conflicts = merge(*sides, rules=[("*.md", dimension, strategy)])
    assert (None if conflicts else files["a.md"]) == want


def test_manual_stops_a_clean_merge_and_union_keeps_both(merge):
    sides = [{"a.md": text} for text in (NOTE, OURS, THEIRS)]
    assert merge(*sides, rules=[("*", "*", "manual")]) == ({"a.md": BOTH}, ["a.md"])
    assert merge(*sides, rules=[("*", "links", "manual")]) == ({"a.md": BOTH}, [])
    sides = [{"a.md": f"A\r\n========\r\n\r\nGo {way}.\r\n"} for way in ("up", "left", "right")]
    joined = "A\r\n========\r\n\r\nGo left.\r\nGo right.\r\n"
    assert merge(*sides, rules=[("*", "*", "union")]) == ({"a.md": joined}, [])


def test_two_notes_that_want_one_name_are_not_joined(merge):
    base = {"a.md": NOTE, "b.md": "# Taxes\n"}
    files, conflicts = merge(
        base, {"c.md": NOTE, "b.md": "# Taxes\n"}, {"a.md": NOTE, "c.md": "# Taxes\n"}
    )
    assert (files, conflicts) == ({"c.md": NOTE, "c (other version).md": "# Taxes\n"}, ["c.md"])


def test_an_edit_follows_a_note_that_was_filed_away_and_never_enters_another_day(merge):
    fresh = "# Trip\n\n## Route\n\n## Food\n"
    filed = merge({"a.md": NOTE}, {"a.md": fresh, "old.md": NOTE}, {"a.md": THEIRS})
    assert filed == ({"a.md": fresh, "old.md": THEIRS}, [])
    days = merge({"2031-04-01.md": NOTE}, {"2031-05-09.md": OURS}, {"2031-04-01.md": THEIRS})
    assert days == ({"2031-04-01.md": THEIRS, "2031-05-09.md": OURS}, ["2031-04-01.md"])


@pytest.mark.parametrize(
    ("home", "conflicts"), [("b.md", []), ("c.md", ["b.md", "c.md"]), (None, ["b.md"])]
)
def test_a_section_that_left_for_two_ends_conflicts(merge, home, conflicts):
    rest, food = NOTE[: NOTE.index("\n## Food")], NOTE[NOTE.index("\n## Food") :]
    base = {"a.md": NOTE, "b.md": "# B\n", "c.md": "# C\n"}
    ours, theirs = (
        base | {"a.md": rest} | ({to: base[to] + food} if to else {}) for to in ("b.md", home)
    )
    assert merge(base, ours, theirs)[1] == conflicts


def test_an_edit_follows_a_section_to_another_note(merge):
    rest, food = NOTE[: NOTE.index("\n## Food")], NOTE[NOTE.index("## Food") :]
    assert merge({"a.md": NOTE}, {"a.md": rest, "b.md": food}, {"a.md": THEIRS}) == (
        {"a.md": rest, "b.md": food.replace("apples", "pears")},
        [],
    )


def test_obsidians_files_merge_and_the_other_version_is_saved(merge, muse_repo):
    names = ".obsidian/workspace.json", ".obsidian/app.json"
    sides = (dict.fromkeys(names, text) for text in ('{"a": 0}', '{"a": 1}', '{"a": 2, "b": 2}'))
    assert merge(*sides) == (dict(zip(names, ['{"a": 1}', '{"a": 1, "b": 2}'], strict=True)), [])
    assert [set_aside(muse_repo.root, name) for name in names] == [[b'{"a": 2, "b": 2}']] * 2


def test_a_note_with_code_is_merged_as_one(merge):
    assert merge(*({"a.Rmd": text} for text in (NOTE, OURS, THEIRS))) == ({"a.Rmd": BOTH}, [])
    sides = (
        NOTE,
        f"{NOTE}\nimport A from 'a'\n",
        NOTE.replace("## Food", "import A from 'b'\n\n## Food"),
    )
    assert merge(*({"a.mdx": text} for text in sides))[1] == ["a.mdx"]
