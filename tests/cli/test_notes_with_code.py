"""The commands, on MDX, Quarto and R Markdown notes."""

import io

import pytest

from support import files_in, write

IMPORT, CHART = "import Chart from './chart'\n\n", "## Yield\n\n<Chart />\n\n"
TOUR = f"{IMPORT}# Tour\n\n{CHART}## Tips\n\n:::tip\n\n## Mulch\n\nUse straw.\n\n## End\n\n:::\n"
PLOT = "## Plot\n\n```{r plot}\n# draw\nplot(x)\n```\n"
VAULT = {
    "tour.mdx": TOUR,
    "other.mdx": "# Other\n",
    "plain.md": "# Plain\n\n## Sets\n\nWrite {a}.\n",
    "study.Rmd": f"---\nday: !r Sys.Date()\n---\n# Study\n\n{PLOT}",
    "twin.Rmd": PLOT.replace("## Plot", "# Twin"),
}
BASE, OURS, THEIRS = "Red gate. Old barn.\n", "Blue gate. Old barn.\n", "Red gate. New barn.\n"
BOTH = "Blue gate. New barn.\n"


@pytest.mark.parametrize(
    ("section", "to", "cause"),
    [
        ("tour.mdx#Yield", "other.mdx", "'Chart' would be used"),
        ("tour.mdx#Yield", "plain.md", "would not mean the same"),
        ("tour.mdx#End", "other.mdx", "would stay open"),
        ("plain.md#Sets", "other.mdx", "would not mean the same"),
        ("study.Rmd#Plot", "plain.md", "would not mean the same"),
        ("study.Rmd#Plot", "twin.Rmd", "'#plot' would be defined twice"),
    ],
)
def test_a_section_does_not_move_to_where_its_code_breaks(notetree, here, section, to, cause):
    write(here, VAULT)
    assert cause in notetree("mv", section, to).err
    assert files_in(here) == VAULT


def test_a_section_moves_with_its_code_as_it_is(notetree, here):
    write(here, VAULT)
    assert notetree("mv", "study.Rmd#Plot", "new.Rmd").code == 0
    assert notetree("mv", "tour.mdx#Mulch", "plain.md").code == 0
    assert files_in(here)["new.Rmd"] == PLOT
    assert notetree("check").code == 0


def test_a_section_is_not_restored_without_its_import(repo, notetree):
    repo.commit({"tour.mdx": f"{IMPORT}{CHART}"})
    repo.write({"tour.mdx": "## Yield\n\nNone.\n"})
    assert "'Chart' would be used" in notetree("restore", "tour.mdx#Yield").err
    repo.write({"tour.mdx": f"{IMPORT}## Yield\n\nNone.\n"})
    assert notetree("restore", "tour.mdx#Yield").code == 0
    assert "<Chart />" in repo.read("tour.mdx")


def test_an_import_is_not_undone_without_its_use(repo, notetree, monkeypatch):
    repo.commit({"tour.mdx": "## Yield\n\nNone.\n"})
    repo.write({"tour.mdx": f"{IMPORT}{CHART}"})
    monkeypatch.setattr("sys.stdin", io.StringIO("y\nn\nn\n"))
    assert "'Chart' would be used" in notetree("restore", "-p").err
    assert repo.read("tour.mdx") == f"{IMPORT}{CHART}"


def test_history_has_the_sections(any_repo, notetree):
    any_repo.commit(VAULT)
    any_repo.commit({"study.Rmd": VAULT["study.Rmd"].replace("plot(x)", "plot(y)")})
    assert "Study > Plot: edited" in notetree("log", "study.Rmd#Plot").out


def test_git_hands_these_notes_to_the_driver(merging):
    names = ("a.mdx", "b.qmd", "c.Rmd")
    merging.pull(*(dict.fromkeys(names, text) for text in (BASE, OURS, THEIRS)))
    assert [*map(merging.repo.read, names)] == [BOTH] * 3


def test_solve_takes_a_note_that_git_did_not_hand_over(merging, notetree):
    merging.pull(*({"a.Rmd": text} for text in (BASE, OURS, THEIRS)), install=False)
    assert merging.unmerged == ["a.Rmd"]
    assert notetree("solve").code == 0
    assert merging.repo.read("a.Rmd") == BOTH


def test_both_sides_of_markers_are_not_kept_if_that_breaks_the_code(merging, notetree):
    merging.pull(*({"a.mdx": f'<Box id="{name}">\n\nText.\n\n</Box>\n'} for name in "abc"))
    edited = merging.repo.read("a.mdx") + "\nA later thought.\n"
    merging.repo.write({"a.mdx": edited})
    assert notetree("solve", "--both").code == 1
    assert merging.repo.read("a.mdx") == edited


@pytest.mark.parametrize("html", ["<!-- later -->", "a<br>b", "<https://example.org>", "a<br/>b"])
def test_html_that_mdx_rejects_does_not_move_there(notetree, here, html):
    write(here, {"a.md": f"# Gate\n\n{html}\n", "b.mdx": "# Tour\n"})
    assert notetree("mv", "--merge", "a.md", "b.mdx").code == (0 if "/>" in html else 2)
