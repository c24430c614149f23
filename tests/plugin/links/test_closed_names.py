"""A repair gives away nothing of a closed or an encrypted note."""

import pytest

from clones import Clones
from notetree_plugin.journal import guards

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


CRYPT = {".gitattributes": "Secret/** filter=crypt\n*.png filter=large\n"}
LOG = "## Results\n\nThe results were sent by post.\n"
NOTES = {**CRYPT, "Secret/Log.md": LOG, "Secret/Own.md": "Mine.\n", "Open.md": "Today.\n"}
SEE = "\nSee [[Log#Results]].\n"
LINKS = {"Open.md": "Today.\n" + SEE, "Secret/Own.md": "Mine.\n" + SEE}
REWORDED = {"Secret/Log.md": LOG.replace("Results", "Diagnosis")}


def assert_only_the_encrypted_link_follows(vault):
    assert vault.read("Open.md") == LINKS["Open.md"]
    assert "[[Log#Diagnosis]]" in vault.read("Secret/Own.md")


def test_a_pull_writes_no_encrypted_heading_into_a_plain_note(pulling, notetree):
    pulling.pull(NOTES, LINKS, REWORDED)
    notetree("solve")
    assert_only_the_encrypted_link_follows(pulling.repo)
    assert "Open.md:3: error" in notetree("check").out


def test_nor_does_sync(here, notetree):
    clones = Clones(here, notetree)
    clones.add_filter()
    assert_only_the_encrypted_link_follows(clones.merge(NOTES, LINKS, REWORDED))


def test_sync_heeds_a_filter_that_only_the_other_device_has(here, notetree):
    clones = Clones(here, notetree)
    clones.add_filter()
    linked = {"Open.md": LINKS["Open.md"]}
    laptop = clones.merge({**NOTES, ".gitattributes": ""}, linked, REWORDED | CRYPT)
    assert laptop.read("Open.md") == LINKS["Open.md"]


def test_nor_does_fix(repo, notetree):
    repo.commit(NOTES | LINKS)
    repo.write(REWORDED)
    assert "Open.md:3: error" in notetree("check", "--fix").out
    assert_only_the_encrypted_link_follows(repo)


def test_fix_follows_the_name_of_an_encrypted_note_as_git_shows_it_anyway(repo, notetree):
    repo.commit({**CRYPT, "Log.md": LOG, "Open.md": "[[Log]] [[Log#Results]]\n"})
    repo.write({"Log.md": None, "Secret/Post.md": LOG})
    assert notetree("check", "--fix").code == 0
    assert repo.read("Open.md") == "[[Post]] [[Post#Results]]\n"


def test_a_pull_follows_an_attachment_that_has_a_filter(pulling, notetree):
    linked, moved = {"Open.md": "Today.\n\n![](a.png)\n"}, {"a.png": None, "b.png": "pixels"}
    pulling.pull({**NOTES, "a.png": "pixels"}, linked, moved)
    notetree("solve")
    assert "![](b.png)" in pulling.repo.read("Open.md")


def test_git_is_asked_once_about_a_plain_target_of_many_links(repo, monkeypatch):
    asked = []
    monkeypatch.setattr(guards, "filters_of", lambda _, paths, timeout: asked.extend(paths) or {})
    guard = guards.LinkGuard(repo.root)
    assert all(guard.may_link(note, "Roof.md") for note in ("a.md", "b.md", "c.md"))
    assert asked == ["Roof.md"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("Visit.md", "Private/Diagnosis.md"), "closed to agents"),
        (("Visit.md#Then", "Private/Diagnosis.md"), "closed to agents"),
        (("--merge", "Visit.md", "Private/Old.md"), "closed to agents"),
        (("Private/Old.md#Then", "#Diagnosis"), "closed to agents"),
        (("Secret/Log.md#Results", "#Diagnosis"), "in the clear"),
        (("--merge", "Secret/Log.md", "Secret/Own.md"), "in the clear"),
    ],
)
def test_mv_refuses_to_write_a_secret_into_an_open_note(repo, notetree, arguments, cause):
    links = "[[Visit#Then]] [[Old#Then]] [[Log#Results]]\n"
    repo.commit({**BASE, **NOTES, "Private/Old.md": "## Then\n", "Open.md": links})
    assert cause in notetree("mv", *arguments).err
    assert repo.read("Open.md") == links
    repo.write({"Open.md": "Today.\n"})
    assert notetree("mv", *arguments).code == 0
