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
