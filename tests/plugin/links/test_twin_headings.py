"""A link that one side adds to a heading, while the other side changes that heading's twins."""

import pytest

MONDAY = "## Monday\n\n### Notes\n\nThe hens laid four eggs before noon.\n\n"
TUESDAY = "## Tuesday\n\n### Notes\n\nThe vet looked at the lame goat.\n"


@pytest.mark.parametrize(
    ("base", "theirs", "want"),
    [
        (MONDAY + TUESDAY, MONDAY.replace("Notes", "Eggs") + TUESDAY, "Log#Eggs"),
        (MONDAY + TUESDAY, MONDAY + TUESDAY.replace("Notes", "Vet"), "Log#Notes"),
        (TUESDAY, MONDAY + TUESDAY, "Log#Tuesday#Notes"),
    ],
)
def test_the_link_leads_to_the_heading_that_its_author_saw(pulling, notetree, base, theirs, want):
    files = {".obsidian/app.json": "{}", "Log.md": base, "a.md": "Today.\n"}
    pulling.pull(files, {"a.md": "Today.\n\n[[Log#Notes]]\n"}, {"Log.md": theirs})
    notetree("solve")
    assert pulling.repo.read("a.md") == f"Today.\n\n[[{want}]]\n"


ROOF, SLATE = "# Roof\n\nSlates are grey and heavy.\n", "\n## Notes\n\nSome of them are loose.\n"
GUTTER = "# Gutter\n\nClean it yearly with a brush.\n\n## Notes\n\nThe north end leaks in rain.\n"
HOUSE = {
    ".obsidian/app.json": "{}",
    "Roof.md": ROOF,
    "Gutter.md": GUTTER,
    "a.md": "[[Gutter]] [[Gutter#Notes]]\n",
}
MERGED = {
    "Roof.md": f"{ROOF}\n{GUTTER}",
    "Gutter.md": None,
    "a.md": "[[Roof#Gutter]] [[Roof#Notes]]\n",
}
# The section has moved below `Roof`, where no wikilink can tell it from an earlier namesake.
MOVED = {
    "Roof.md": ROOF + GUTTER[GUTTER.index("\n##") :],
    "Gutter.md": GUTTER[: GUTTER.index("\n##")],
    "a.md": "[[Gutter]] [[Roof#Notes]]\n",
}
NAMESAKE = {"Roof.md": ROOF.replace("\n\n", "\n\nIt is steep.\n\n## Tiles\n\n### Notes\n\n")}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("other", "want"),
    [
        ({"Roof.md": None, "Top.md": ROOF}, "[[Top#Gutter]] [[Top#Notes]]"),
        ({"Roof.md": ROOF + SLATE}, "[[Roof#Gutter]] [[Roof#Gutter#Notes]]"),
        ({"Gutter.md": GUTTER.replace("Gutter", "Drain")}, "[[Roof#Drain]] [[Roof#Notes]]"),
    ],
)
def test_a_link_that_a_merge_of_notes_repaired_leads_to_its_text(
    pulling, notetree, other, want, order
):
    pulling.pull(HOUSE, *(MERGED, other)[::order])
    assert notetree("solve").code == 0
    assert pulling.repo.read("a.md") == f"{want}\n"


@pytest.mark.parametrize("is_stopped", [False, True])
@pytest.mark.parametrize(("note", "take"), [("a.md", "--theirs"), ("new.md", "--ours")])
def test_a_link_that_would_lead_to_a_namesake_is_reported_until_it_is_accepted(
    pulling, notetree, note, take, is_stopped
):
    moved = MOVED | {"a.md": "No links.\n"} | {note: MOVED["a.md"]}
    clash = [{"b.md": f"{word}\n"} if is_stopped else {} for word in ("Oak", "Ash", "Elm")]
    pulling.pull(HOUSE | clash[0], NAMESAKE | clash[1], moved | clash[2])
    done = notetree("solve")
    assert done.code == 1
    assert f"{note}: after the merge, a link on line 1 does not lead where it did" in done.out
    assert notetree("solve", take).code == 0
    assert notetree("solve").code == 0
    assert pulling.repo.read(note) == MOVED["a.md"]


TILES = "# Roof\n\n## Slates\n\nWelsh slate, about four hundred of them.\n"
FLOOR = "\n## Tiles\n\nFloor tiles for the porch, terracotta.\n"


@pytest.fixture
def captured(pulling):
    """Pull a rename that captures one new link of `New.md`, while the other can be repaired."""
    here = {"Roof.md": TILES + FLOOR, "New.md": "floor [[Roof#Tiles]]\n\nslate [[Roof#Slates]]\n"}
    base = {".obsidian/app.json": "{}", "Roof.md": TILES}
    pulling.pull(base, here, {"Roof.md": TILES.replace("Slates", "Tiles")})
    return pulling.repo


def test_a_captured_link_has_no_sides_and_holds_up_no_repair(captured, notetree):
    done = notetree("solve")
    assert done.code == 1
    assert (
        "New.md: after the merge, a link on line 1 does not lead where it did; its name now finds "
        "another heading or note, so edit the link, or rename one of the two\n"
        "    or keep it as it is: notetree solve --ours New.md\n"
    ) in done.out
    assert "--theirs" not in done.out
    assert captured.read("New.md") == "floor [[Roof#Tiles]]\n\nslate [[Roof#Tiles]]\n"


def test_a_captured_link_is_named_as_it_is_accepted_and_never_again(captured, notetree):
    done = notetree("solve", "--ours", "New.md")
    assert (done.code, "a link on line 1" in done.out) == (0, True)
    assert notetree("solve").code == 0
    captured.commit({})
    assert notetree("solve").out == "Nothing is in conflict.\n"


def test_a_captured_link_is_reported_until_its_line_is_edited(captured, notetree):
    notetree("solve")
    captured.write({"New.md": "Intro.\n\n" + captured.read("New.md")})
    assert "a link on line 3 does not" in notetree("solve").out
    captured.write({"New.md": captured.read("New.md").replace("#Tiles", "", 1)})
    assert notetree("solve").code == 0


@pytest.mark.parametrize(("word", "lines"), [("Again", "5"), ("See", "1 or 5")])
def test_the_line_of_the_new_link_is_named(pulling, notetree, word, lines):
    log, old = "# Log\n" + SLATE, "See [[Log#Notes]].\n\nOther words.\n"
    pulling.pull(
        {".obsidian/app.json": "{}", "Log.md": log, "T.md": old},
        {"T.md": f"{old}\n{word} [[Log#Notes]].\n"},
        {"Log.md": f"# Log\n\n{MONDAY}{SLATE}"},
    )
    assert f"T.md: after the merge, a link on line {lines} does not" in notetree("solve").out


def test_a_link_gets_the_new_names_of_its_note_and_its_heading(pulling, notetree):
    pulling.pull(
        {".obsidian/app.json": "{}", "Roof.md": TILES, "a.md": "See [[Roof#Slates]].\n"},
        {"Roof.md": TILES.replace("Slates", "Tiles"), "a.md": "See [[Roof#Tiles]].\n"},
        {"Roof.md": None, "House/Top.md": TILES, "a.md": "See [[Top#Slates]].\n"},
    )
    assert notetree("solve").code == 0
    assert (pulling.repo.read("a.md"), pulling.unmerged) == ("See [[Top#Tiles]].\n", [])


def test_a_new_link_to_the_whole_of_a_merged_note_is_left_as_it_is(pulling, notetree):
    pulling.pull(HOUSE, {"New.md": "[[Gutter]] [[Gutter#Notes]]\n"}, MERGED)
    notetree("solve")
    assert pulling.repo.read("New.md") == "[[Gutter]] [[Roof#Notes]]\n"
