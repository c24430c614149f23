import pytest
from hypothesis import given

from notetree import diff_text, parse_note
from notetree.diff.note import Migrations, diff_notes
from notetree.diff.words import diff_words
from notetree.render.rows import note_rows, sentence
from notetree.tree.match_headings import match_trees
from support import markup, outside_rows

WATER = "Water the pots every morning in summer.\n"
SOIL = "Mix compost with sand and sieve out the stones.\n"
PESTS = "Check under the leaves for eggs each week.\n"
NOTE = (
    f"# Home\n## Watering\n{WATER}## Kitchen\nDescale.\n"
    f"## Garden\n### Soil\n{SOIL}### Pests\n{PESTS}"
)


def changes(old, new):
    return [(c.kind, "/".join(c.heading_path)) for c in diff_text(old, new).changes]


def moved(text, part, to, as_=None):
    return text.replace(part, "").replace(to, (as_ or part) + to)


@pytest.mark.parametrize(
    ("new", "want"),
    [
        (NOTE.replace("## Garden", "## Yard"), [("section.renamed", "Home/Yard")]),
        (NOTE.replace("# Home", "# House"), [("section.renamed", "House")]),
        (NOTE.replace("## Kitchen", "## Galley"), [("section.renamed", "Home/Galley")]),
        (NOTE.replace("sand", "grit"), [("section.edited", "Home/Garden/Soil")]),
        ("Hello.\n" + NOTE, [("section.edited", "")]),
        (NOTE.replace("## Wat", "## New\nText.\n## Wat"), [("section.added", "Home/New")]),
        (NOTE.replace("## Kitchen\nDescale.\n", ""), [("section.removed", "Home/Kitchen")]),
        (NOTE.replace("## Garden\n", ""), [("section.removed", "Home/Garden")]),
        (NOTE.replace("### Pests", "## Care\n### Pests"), [("section.added", "Home/Care")]),
        (NOTE.replace("### Soil", "## Soil"), [("section.releveled", "Home/Soil")]),
        (
            NOTE.replace("### ", "#### ").replace("## Garden", "### Garden"),
            [("section.releveled", "Home/Kitchen/Garden")],
        ),
        (
            moved(NOTE, NOTE[NOTE.index("## Garden") :], "## Watering"),
            [("section.moved", "Home/Garden")],
        ),
        (
            moved(NOTE, f"### Soil\n{SOIL}", "## Garden"),
            [("section.moved", "Home/Kitchen/Soil")],
        ),
        (
            moved(NOTE, f"## Watering\n{WATER}", "### Pests", f"### Rain\n{WATER[:-2]} too.\n"),
            [
                (f"section.{v}", "Home/Garden/Rain")
                for v in ("renamed", "moved", "releveled", "edited")
            ],
        ),
        (NOTE.replace("with sand", "with\nsand"), [("section.reformatted", "Home/Garden/Soil")]),
        (NOTE.replace("# Home", "Home\n===="), [("section.reformatted", "Home")]),
        (NOTE.replace("\n", "\r\n"), [("note.reformatted", "")]),
        ("\ufeff" + NOTE, [("note.reformatted", "")]),
        (NOTE.rstrip(), [("note.reformatted", "")]),
    ],
    ids=lambda value: "" if isinstance(value, str) else " ".join(kind for kind, _ in value),
)
def test_one_act_is_one_change(new, want):
    assert changes(NOTE, new) == want


@pytest.mark.parametrize(
    ("new", "want"),
    [
        ("2C 2D 2A 3B", [("section.moved", "A"), ("section.releveled", "A/B")]),
        ("2B 3C 2A 2D", [("section.releveled", "B/C"), ("section.moved", "A")]),
        ("2A 3C 2B 2D", [("section.moved", "A/C"), ("section.releveled", "A/C")]),
    ],
)
def test_a_move_and_a_new_level_get_the_shortest_explanation(new, want):
    def note(outline):
        return "".join(f"{'#' * int(level)} {name}\n" for level, name in outline.split())

    assert changes(note("2A 2B 2C 2D"), note(new)) == want


def test_a_rename_gives_both_paths():
    (change,) = diff_text(NOTE, NOTE.replace("Soil", "Earth")).changes
    assert change.old_heading_path == ("Home", "Garden", "Soil")


def test_like_named_sections_are_told_apart_by_content():
    old = f"## Day\n{WATER}## Day\n{SOIL}"
    diff = diff_text(old, f"## Day\n{PESTS}" + old.replace("pots", "beds"))
    assert [(c.kind, c.old_text) for c in diff.changes] == [
        ("section.added", None),
        ("section.edited", WATER.strip()),
    ]


def test_numbered_steps_follow_their_text():
    old = f"# Step 1\n{WATER}# Step 2\n{SOIL}"
    new = f"# Step 1\n{PESTS}# Step 2\n{WATER}# Step 3\n{SOIL}"
    verbs = [kind.verb for kind, _ in changes(old, new)]
    assert verbs == ["added", "renamed", "renamed"]


def test_a_filled_in_template_stays_where_it_is():
    day = "# {}\n## Tasks\n## Log\n"
    new = day.format("Monday") + WATER + day.format("Tuesday")
    assert changes(day.format("Monday"), new)[:2] == [
        ("section.edited", "Monday/Log"),
        ("section.added", "Tuesday"),
    ]


def test_an_empty_section_renamed_and_releveled_in_place():
    want = [("section.renamed", "A/X"), ("section.releveled", "A/X")]
    assert changes("# A\na\n# B\n# C\nc\n", "# A\na\n## X\n# C\nc\n") == want


def test_a_rename_hides_nothing_else_in_the_heading():
    (row,) = note_rows(diff_text("# A <!-- 1 -->\n", "# B <!-- 2 -->\n"))
    assert ("insert", "2") in dict(row.details)["heading"]


def test_added_text_shows_no_removal():
    rows = note_rows(diff_text("# A\n- [ ] x\n", "# A\n- [x] x\n\nMore.\n# B\nNew.\n"))
    assert [row.summary for row in rows] == ["1 task ticked; 1 word added", "added"]
    assert rows[1].lines == ([("insert", "New.")],)


def test_the_diff_sees_past_500_headings():
    old = "".join(f"# H\nText {k}.\n" for k in range(700))
    assert changes(old, old.replace("Text 650", "Word 650")) == [("section.edited", "H")]


@pytest.mark.parametrize(
    ("old", "new", "verb"),
    [
        ("* a\n* b", "- a\n\n- b", "reformatted"),
        ("1. a\n1. b", "1. a\n2. b", "reformatted"),
        ("_a_ b", "*a* b", "reformatted"),
        ("|a|b|\n|-|-|\n|1|2|", "| a | b |\n|---|---|\n| 1 | 2 |", "reformatted"),
        ("先烧水。\n再放茶。", "先烧水。再放茶。", "reformatted"),
        ("- a\n- b", "- a\n  - b", "edited"),
        ("a\nb", "a\n\nb", "edited"),
        ("- [ ] a", "- [x] a", "edited"),
        ("```\nif a:\n  b\n```", "```\nif a:\nb\n```", "edited"),
        ("|a|\n|-|\n|1|2|", "|a|\n|-|\n|1|3|", "edited"),
        ("$$\nx\n+ y\n$$", "$$\nx\n- y\n$$", "edited"),
        ("a #tag", "a # tag", "edited"),
        ("> # A", "> ### A", "edited"),
        ("a:: 1\nb:: 2", "a:: 1 b:: 2", "edited"),
        ("> [!note] Title\n> body", "> [!note] Title body", "edited"),
        ("<pre>\n a\n</pre>", "<pre>\na\n</pre>", "edited"),
        ("%%\n# Hidden\n%%", "%%\n# Secret\n%%", "edited"),
        ("[r]: a/b", "[r]: a-b", "edited"),
    ],
)
def test_an_edit_is_told_from_a_new_format(old, new, verb):
    diff = diff_text(old, new)
    assert [change.kind.verb for change in diff.changes] == [verb]
    assert bool(note_rows(diff)[0].lines) == (verb == "edited" or "2. b" in new)


@pytest.mark.parametrize(
    ("old", "new", "want"),
    [
        ("a: 1", "a: 2\nb: x", [("field.changed", "a", None), ("field.added", "b", None)]),
        ("a: 007\nb: x", "a: 7", [("field.changed", "a", None), ("field.removed", "b", None)]),
        (
            "tags: [a, b]",
            "tags:\n- c\n- a",
            [("tag.added", "tags", "c"), ("tag.removed", "tags", "b")],
        ),
        ("", "aliases: Ann", [("tag.added", "aliases", "Ann")]),
        ("entity: [ann]", "entity: [Ann]", [("tag.changed", "entity", "Ann")]),
        ("tags: [a, b]", "tags: [b, a]", [("note.reformatted", None, None)]),
        ("a: x", 'a: "x" # why', [("note.reformatted", None, None)]),
        ("by: @me\na: 1", "by: @me\na: 2", [("field.changed", "a", None)]),
        ("a: 1 # x", "a: 2 # y", [("field.changed", "a", None), ("note.reformatted", None, None)]),
        (
            "a: 1",
            "a: 1\ntags: [x]\n\nMy diary, then.\nShe said: no",
            [("field.added", "tags", None)],
        ),
        ("loose words", "other words", [("field.changed", None, None)]),
    ],
)
def test_frontmatter(old, new, want):
    diff = diff_text(f"---\n{old}\n---\n", f"---\n{new}\n---\n")
    assert [(c.kind, c.field, c.value) for c in diff.changes] == want


@pytest.mark.parametrize(
    ("old", "new", "want"),
    [
        ("[a](x.md)", "[a](y.md)", [("link.changed", "target", "y.md")]),
        ("[[A#One]]", "[[A#Two]]", [("link.changed", "target", "A#Two")]),
        ("[a](https://a.example)", "[a](https://b.example)", [("link.changed", "target", None)]),
        ("[[A]]", "[[A]] [[B]]", [("link.added", None, "B")]),
        ("[[A]] [[B]]", "[[B]] [[A]]", []),
        ("[[A]]", "![[A]]", [("link.changed", "embedding", "A")]),
        ("![cat](a.png)", "![dog](a.png)", [("media.changed", "alt", "a.png")]),
        ("a ![[a.png]]", "a", [("media.removed", None, "a.png")]),
        ("# [a](x.md)", "# [a](y.md)", [("link.changed", "target", "y.md")]),
        ("[a]\n# End\n[a]: x.md", "[a]\n# End\n[a]: y.md", [("link.changed", "target", "y.md")]),
    ],
)
def test_links_and_media(old, new, want):
    found = [c for c in diff_text(old, new).changes if c.kind.subject != "section"]
    assert [(c.kind, c.aspect, c.target) for c in found] == want


@pytest.mark.parametrize(
    ("old", "new", "want"),
    [
        ("![cat](a.png)", "![dog](a.png)", ["alt text of a.png changed"]),
        (
            "![cat](a.png)",
            "![dog](b.png)",
            ["media target changed (a.png → b.png)", "alt text of b.png changed"],
        ),
        ("![cat](//a.example/a)", "![dog](//a.example/a)", ["alt text of outside media changed"]),
        ("![](a.png)\n*cat*", "![](a.png)\n*dog*", ["caption of a.png changed"]),
        ("[[A|cat]]", "[[A|dog]]", ["label of the link to A changed"]),
        ('[a](//a.example "cat")', '[a](//a.example "dog")', ["title of an outside link changed"]),
    ],
)
def test_a_changed_label_is_not_summarised_as_a_changed_target(old, new, want):
    found = diff_text(f"# Pets\n{old}\n", f"# Pets\n{new}\n").changes
    said = [sentence(change) for change in found if change.kind.subject != "section"]
    assert said == [f"Pets: {words}" for words in want]


@pytest.mark.parametrize(
    ("old", "new", "want"),
    [
        ("Use 1.5 cups of\nstock now", "Use 2.5 cups\nof stock now", ["1.5", "2.5"]),
        ("先把水烧到八十度。", "先把水烧到九十度。", ["八", "九"]),
        ("यह किताब है", "यह किताबें है", ["किताब", "किताबें"]),
    ],
)
def test_words(old, new, want):
    assert [text for operation, text in diff_words(old, new) if operation != "equal"] == want


@given(markup, markup, markup)
def test_texts_differ_exactly_when_there_are_changes(start, one, other):
    for old, new in ((one, other), (start + one, start + other), (one + start, other + start)):
        diff = diff_text(old, new)
        assert (
            bool(diff.changes)
            == (old != new)
            == any(row.mark != "unchanged" for row in note_rows(diff))
        )
    assert not diff_text(one, one).changes


@given(markup, markup)
def test_a_word_diff_holds_both_texts(old, new):
    segments = diff_words(old, new)
    assert "".join(text for operation, text in segments if operation != "delete") == new
    kept = "".join(text for operation, text in segments if operation != "insert")
    assert "".join(kept.split()) == "".join(old.split())


@pytest.mark.parametrize("part", range(6))
def test_the_laws_hold_on_real_notes(part):
    for case in outside_rows("merges/merges.jsonl.xz")[part::6]:
        texts = {case[side] for side in ("base", "ours", "theirs", "resolved")}
        base = parse_note(case["base"])
        for text in texts:
            note = parse_note(text)
            assert note.text == text, case["id"]
            diff = diff_notes(base, note, match_trees(base.root, note.root), Migrations())
            assert bool(diff.changes) == (text != case["base"]), case["id"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", "# [Docs](https://HIDDEN.example)\n"),
        ("# A\n", "# A\n## B <!-- HIDDEN -->\n"),
        ("", "---\n# HIDDEN\na: 1\n---\n"),
        ("---\na: x#y\n---\n", "---\na: x#z # HIDDEN\n---\n"),
    ],
)
def test_no_new_text_is_kept_from_a_reviewer(old, new):
    assert "HIDDEN" in str(note_rows(diff_text(old, new)))


def test_a_raw_tag_in_a_heading_leaves_its_words_alone():
    assert parse_note("# Use <style>x</style> now\n").sections[0].heading == "Use x now"
