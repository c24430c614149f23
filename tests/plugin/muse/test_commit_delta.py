"""A commit that is made without Muse gets the delta and the bump that Muse would give it."""

import json

import pytest

from fake_muse import files_of
from notetree_plugin.muse.delta import add_delta
from notetree_plugin.muse.store import Store
from support import write

FIELDS = ("structured_delta", "sem_ver_bump", "breaking_changes")
NOTE = (
    "# Trip\n\n## Route\n\nDrive north along the coast road.\n\n"
    "## Email signature\n\nBring bread.\n\n## _Draft\n\nMaybe a boat.\n"
)
ROUTE = "## Route\n\nDrive north along the coast road.\n\n"
BASE = {
    "a.md": NOTE,
    "b.md": "# renamed to Bob\n\nHe was Robert.\n",
    "p.png": b"\0",
    "_odd": "x",
    "Private/Diary.md": "# Diary\n\nI hid the ferret.\n",
}
# The files that change, the bump, and the addresses that break.
CHANGES = {
    "edit": ({"a.md": NOTE.replace("north", "south")}, "patch", []),
    "edit under 'signature'": ({"a.md": NOTE.replace("bread", "jam")}, "patch", []),
    "edit under 'renamed to'": ({"b.md": "# renamed to Bob\n\nHe was Rob.\n"}, "patch", []),
    "edit under an underscore": ({"a.md": NOTE.replace("boat", "raft")}, "patch", []),
    "tag": ({"a.md": "---\ntags: x\n---\n" + NOTE}, "patch", []),
    "line endings": ({"a.md": NOTE.replace("\n", "\r\n")}, "patch", []),
    "no longer text": ({"a.md": b"\0\xff"}, "patch", []),
    "attachment": ({"p.png": b"\1"}, "patch", []),
    "new section": ({"a.md": NOTE + "\n## Cost\n"}, "minor", []),
    "new note and edit": ({"c.md": "# C\n", "a.md": NOTE.replace("north", "up")}, "minor", []),
    "new canvas": ({"c.canvas": '{"nodes": [], "edges": []}'}, "minor", []),
    "renamed section": ({"a.md": NOTE.replace("Route", "Way")}, "major", ["a.md::Trip.Way"]),
    "removed section": (
        {"a.md": NOTE[: NOTE.index("\n## _Draft")]},
        "major",
        ["a.md::Trip._Draft."],
    ),
    "section to another note": (
        {"a.md": NOTE.replace(ROUTE, ""), "c.md": ROUTE},
        "major",
        ["a.md::Trip.Route"],
    ),
    "renamed note": ({"a.md": None, "c.md": NOTE}, "major", ["c.md::"]),
    "removed files": ({"p.png": None, "b.md": None}, "major", ["b.md", "p.png"]),
    "file that Muse gives no bump": ({"_odd": None}, "none", []),
    "nothing": ({}, "none", []),
}


def fields_of(store, commit):
    return {name: store.commit(commit)[name] for name in FIELDS}


@pytest.mark.parametrize("name", CHANGES)
def test_the_bump_follows_from_the_change(muse_repo, name):
    files, bump, breaking = CHANGES[name]
    muse_repo.commit(BASE)
    add_delta(muse_repo.store, commit := muse_repo.commit(files))
    found = fields_of(muse_repo.store, commit)
    assert (found["sem_ver_bump"], found["breaking_changes"]) == (bump, breaking)
    assert found["structured_delta"]["sem_ver_bump"] == bump


@pytest.mark.parametrize("name", CHANGES)
def test_muses_own_commit_gets_the_same(here, notetree, name):
    pytest.importorskip("muse.cli.app", reason="Muse (Python 3.14) is not installed")
    store, _ = Store(here), notetree("muse", "init")
    for files in (BASE, CHANGES[name][0]):
        write(here, files)
        parents = [*filter(None, [store.head()])]
        manifest = {path: store.write_blob(data) for path, data in files_of(here).items()}
        add_delta(store, ours := store.write_commit(manifest, parents, "Ours", {}))
        write(store.folder, {"refs/heads/main": "".join(parents)})
        made = notetree("muse", "commit", "-m", "Muse's", "--allow-empty", "-f", "json")
        assert fields_of(store, ours) == fields_of(store, made.json["commit_id"])


def test_a_delta_has_no_body_text_and_nothing_of_a_file_that_did_not_change(muse_repo):
    muse_repo.commit(BASE)
    files = {"a.md": NOTE.replace("north", "south"), "Copy.md": BASE["Private/Diary.md"]}
    add_delta(muse_repo.store, commit := muse_repo.commit(files))
    stored = json.dumps(muse_repo.store.commit(commit))
    assert "Trip > Route: edited" in stored
    assert not any(word in stored for word in ("Private", "ferret", "north", "south"))


def test_a_first_commit_and_one_after_a_damaged_one_get_no_delta(muse_repo):
    store, first = muse_repo.store, muse_repo.commit(BASE)
    second = muse_repo.commit({"a.md": "New.\n"})
    store.blob_path(store.manifest(first)["a.md"]).unlink()
    for commit in (first, second):
        add_delta(store, commit)
        assert [*fields_of(store, commit).values()] == [None, "none", []]
