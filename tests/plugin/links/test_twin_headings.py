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
