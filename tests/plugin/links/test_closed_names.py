"""A repair that nobody asked for gives away nothing of a closed note."""

import pytest

from clones import Clones

VISIT = "## Then\n\nThe doctor came by at noon.\n"
BASE = {"config/local.yaml": "ignore: [Private]\n", "Visit.md": VISIT, "Open.md": "Today.\n"}
LINKED = {"Open.md": "Today.\n\nSee [[Visit]].\n"}
FOLDERS = pytest.mark.parametrize(("folder", "name"), [("Private", "Visit"), ("Old", "Diagnosis")])


@FOLDERS
def test_a_pull_leads_a_new_link_only_to_an_open_note(pulling, notetree, folder, name):
    pulling.pull(BASE, LINKED, {"Visit.md": None, f"{folder}/Diagnosis.md": VISIT})
    notetree("solve")
    assert f"[[{name}]]" in pulling.repo.read("Open.md")


@pytest.mark.parametrize(("folder", "want"), [("Private", "Visit"), ("Old", "Old/Diagnosis")])
def test_nor_is_the_address_of_a_closed_page_written(merging, notetree, folder, want):
    site = {"hugo.toml": "", "content/Visit.md": VISIT, "content/Open.md": "Today.\n"}
    merging.pull(
        site | {"config/local.yaml": "ignore: [Private]\n"},
        {"content/Open.md": "Today.\n\n[v](Visit)\n"},
        {"content/Visit.md": None, f"content/{folder}/Diagnosis/index.md": VISIT},
    )
    notetree("solve")
    assert merging.repo.read("content/Open.md") == f"Today.\n\n[v]({want})\n"


@FOLDERS
def test_sync_does_the_same(here, notetree, folder, name):
    moved = {"Visit.md": None, f"{folder}/Diagnosis.md": VISIT}
    laptop = Clones(here, notetree).merge(BASE, LINKED, moved)
    assert f"[[{name}]]" in laptop.read("Open.md")


@pytest.mark.parametrize(
    "edit",
    [
        {"Visit.md": None, "Private/Diagnosis.md": "## Then\n\nThe doctor came by at noon.\n"},
        {"Private/Log.md": "## Diagnosis\n\nThe results were sent by post.\n"},
    ],
)
def test_fix_writes_nothing_of_a_closed_note_into_an_open_one(notetree, repo, edit):
    links = "[[Visit]] [[Log#Results]]\n"
    files = {
        "config/local.yaml": "ignore: [Private]\n",
        "Visit.md": "## Then\n\nThe doctor came by at noon.\n",
        "Private/Log.md": "## Results\n\nThe results were sent by post.\n",
    }
    repo.commit({**files, "Open.md": links})
    repo.commit(edit)
    assert notetree("check", "--fix").code == 1
    assert repo.read("Open.md") == links
    repo.write({"config/local.yaml": None})
    assert notetree("check", "--fix").code == 0
    assert "Diagnosis" in repo.read("Open.md")
