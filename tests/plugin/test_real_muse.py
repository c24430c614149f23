"""Against Muse itself, through its command line."""

import json

import pytest

from fake_muse import files_of
from notetree_plugin.file_filter import FileFilter
from notetree_plugin.muse.store import Store
from notetree_plugin.muse.working import working_manifest
from support import DATA, read_rows, write

pytest.importorskip("muse.cli.app", reason="Muse (Python 3.14) is not installed")

NOTE = "# Trip\n\n## Route\n\nDrive north.\n\n## Email signature\n\nBring bread and apples.\n"
OURS, THEIRS = NOTE.replace("north", "south"), NOTE.replace("apples", "pears")
BOTH = OURS.replace("apples", "pears").encode()


class Vault:
    def __init__(self, root, notetree):
        self.root, self.notetree, self.store = root, notetree, Store(root)
        self.muse("init")

    def muse(self, *arguments, code=0):
        result = self.notetree("muse", *arguments)
        assert result.code == code, result
        return result

    def commit(self, files):
        write(self.root, files)
        return self.muse("commit", "-m", "Change", "-f", "json").json

    def diverge(self, base, ours, theirs):
        self.commit(base)
        self.muse("checkout", "-b", "side")
        picked = self.commit(theirs)["commit_id"]
        self.muse("checkout", "main")
        self.commit(ours)
        return picked

    def sound_files(self):
        """The files on disk, which must be just what is committed."""
        self.muse("verify")
        assert self.muse("status", "-f", "json").json["clean"]
        return {name: data for name, data in files_of(self.root).items() if ".muse" not in name}

    def head(self):
        return self.store.commit(self.store.head())


@pytest.fixture
def vault(here, notetree):
    return Vault(here, notetree)


@pytest.mark.parametrize(
    "case", read_rows(DATA / "merge-cases.jsonl"), ids=lambda case: case["name"]
)
def test_each_sample_merges_or_can_be_aborted_and_finished(vault, case):
    base, ours, theirs = ({"n.md": case[side], side: side} for side in ("base", "ours", "theirs"))
    vault.diverge(base, ours, theirs)
    before = vault.sound_files()
    vault.muse("merge", "side", code=0 if case["want"] else 1)
    if case["want"] is None:
        assert vault.notetree("solve").code == 1
        vault.muse("merge", "--abort")
        assert vault.sound_files() == before
        vault.muse("merge", "side", code=1)
        vault.notetree("solve")
        vault.muse("merge", "--continue", code=2)
        write(vault.root, {"n.md": "Settled.\n"})
        vault.muse("merge", "--continue")
    want = (case["want"] or "Settled.\n").encode()
    assert vault.sound_files() == before | {"n.md": want, "theirs": b"theirs"}
    assert vault.head()["parent2_commit_id"] == vault.store.ref("refs/heads/side")
    assert "up to date" in vault.muse("merge", "side").out


@pytest.mark.parametrize("command", ["merge", "cherry-pick", "rebase"])
def test_a_renamed_note_takes_the_other_sides_edit(vault, command):
    picked = vault.diverge(
        {"a.md": NOTE, "img/p.png": b"\0"},
        {"a.md": None, "trips/b.md": OURS},
        {"a.md": THEIRS, "img/p.png": b"\1", "img/q.png": b"\2"},
    )
    vault.muse(command, picked if command == "cherry-pick" else "side")
    assert vault.sound_files() == {"trips/b.md": BOTH, "img/p.png": b"\1", "img/q.png": b"\2"}
    vault.muse("checkout", "side")
    assert vault.sound_files() == {"a.md": THEIRS.encode(), "img/p.png": b"\1", "img/q.png": b"\2"}


@pytest.mark.parametrize(
    "command",
    ["merge side", "merge --force side", "pull origin side", "cherry-pick {picked}", "rebase side",
     "rebase --squash side", "revert HEAD", "stash", "reset --hard {picked}", "checkout side"],
)  # fmt: skip
def test_a_file_that_was_never_committed_is_never_lost(vault, command):
    picked = vault.diverge({"a.md": NOTE}, {"a.md": OURS}, {"a.md": THEIRS, "new.png": "theirs"})
    vault.muse("remote", "add", "origin", f"file://{vault.root}")
    write(vault.root, {"new.png": "mine"})
    files, head = files_of(vault.root), vault.store.head()
    assert (
        "never committed: new.png" in vault.muse(*command.format(picked=picked).split(), code=2).err
    )
    assert (files_of(vault.root), vault.store.head()) == (files, head)
    assert vault.muse("stash", "list", "-f", "json").json == []
    vault.commit({})


def test_a_conflicted_rebase_is_refused_and_a_cherry_pick_is_finished(vault):
    picked = vault.diverge(
        {"a.md": NOTE}, {"b.md": "b"}, {"a.md": NOTE.replace("north", "east"), "c.md": "c"}
    )
    head = vault.commit({"a.md": OURS})["commit_id"]
    before = vault.sound_files()
    refused = vault.muse("rebase", "side", code=2)
    assert (refused.out, "conflicts in a.md" in refused.err) == ("", True)
    assert (vault.sound_files(), vault.store.head()) == (before, head)
    vault.muse("cherry-pick", picked, code=1)
    assert "notetree solve" in vault.muse("checkout", "side", code=2).err
    vault.notetree("solve")
    write(vault.root, {"a.md": NOTE})
    vault.muse("cherry-pick", "--continue")
    assert vault.sound_files() == {"a.md": NOTE.encode(), "b.md": b"b", "c.md": b"c"}
    assert (vault.head()["parent_commit_id"], vault.head()["parent2_commit_id"]) == (head, None)


def test_a_stash_comes_back_without_undoing_what_was_committed_since(vault):
    vault.commit({"a.md": NOTE})
    write(vault.root, {"a.md": OURS})
    vault.muse("stash")
    assert vault.sound_files() == {"a.md": NOTE.encode()}
    vault.commit({"a.md": THEIRS, "p.png": b"\0"})
    assert "stash" in vault.muse("gc", code=2).err
    vault.muse("stash", "pop")
    assert (files_of(vault.root)["a.md"], files_of(vault.root)["p.png"]) == (BOTH, b"\0")
    vault.muse("stash")
    vault.commit({"a.md": NOTE.replace("north", "east")})
    vault.muse("stash", "pop", code=1)
    assert b"south" in files_of(vault.root)["a.md"]
    assert len(vault.muse("stash", "list", "-f", "json").json) == 1


def test_a_commit_can_be_checked_out_and_left_and_only_the_last_reverted(vault):
    commits = [vault.commit({"a.md": text})["commit_id"] for text in (NOTE, OURS, BOTH)]
    vault.muse("checkout", commits[0])
    vault.muse("checkout", "main")
    assert vault.sound_files() == {"a.md": BOTH}
    vault.muse("revert", commits[1], code=2)
    vault.muse("revert", commits[2])
    assert vault.sound_files() == {"a.md": OURS.encode()}
    vault.muse("init", "--force", code=2)


@pytest.mark.parametrize(
    ("files", "bump", "line"),
    [
        ({"a.md": OURS}, "patch", "Trip > Route: edited"),
        ({"a.md": THEIRS}, "patch", "Trip > Email signature: edited"),
        ({"a.md": "---\ntags: x\n---\n" + NOTE}, "patch", "tags: +x"),
        ({"p.png": b"\1"}, "patch", "M  p.png"),
        ({"a.md": NOTE + "\n## Cost\n"}, "minor", "Trip > Cost: added"),
        ({"a.md": NOTE.replace("Route", "Way")}, "major", "Trip > Way: renamed from Route"),
        ({"a.md": None, "b.md": NOTE}, "major", "renamed from a.md"),
    ],
)
def test_diff_and_show_are_readable_and_the_bump_is_sensible(vault, files, bump, line):
    vault.commit({"a.md": NOTE, "p.png": b"\0"})
    write(vault.root, files)
    shown = vault.muse("diff").out
    assert (line in shown, "A  " in shown) == (True, False)
    assert vault.commit({})["sem_ver_bump"] == bump
    assert line in vault.muse("show").out
    assert "Drive" not in json.dumps(vault.head())


def test_attributes_are_honoured(vault):
    rule = '[[rules]]\npath = "*.png"\ndimension = "attachments"\nstrategy = "theirs"\n'
    vault.diverge({".museattributes": rule, "p.png": "0"}, {"p.png": "1"}, {"p.png": "2"})
    assert "[theirs] p.png" in vault.muse("merge", "side").out
    assert vault.sound_files() == {"p.png": b"2"}


def test_our_reader_lists_what_muse_lists(vault):
    patterns = ["drafts/", "/top*.md", "a/*.md", "**/deep/*.png", "*.bak", "!keep.bak", "x/**/z.md"]
    names = ("n.md", "top.md", "z.md", "p.png", "k.key", "o.bak", "keep.bak")
    folders = (
        "",
        "drafts/",
        "drafts/in/",
        "s/drafts/",
        "s/drafts/in/",
        "a/",
        "s/a/",
        "deep/",
        "topic/",
        "x/y/",
        "x/y/w/",
        "s/build/",
    )
    files = {folder + name: "text" for folder in folders for name in names}
    vault.commit(files | {".museignore": f"[domain.knowtation]\npatterns = {json.dumps(patterns)}"})
    listed = {
        p: blob for p, blob in vault.store.manifest(vault.store.head()).items() if p[0] != "."
    }
    assert working_manifest(vault.store, FileFilter(())) == listed


def test_a_deleted_note_never_comes_back_through_an_old_base(vault):
    vault.diverge({"a.md": NOTE}, {"x.md": "x"}, {"f.md": "f"})
    vault.muse("checkout", "-b", "old")
    vault.commit({"o.md": "o"})
    vault.muse("checkout", "side")
    vault.muse("merge", "old")
    vault.muse("checkout", "main")
    vault.commit({"x.md": None})
    vault.muse("checkout", "side")
    assert "merge instead" in vault.muse("rebase", "main", code=2).err
    vault.muse("checkout", "main")
    vault.muse("merge", "side")
    assert set(vault.sound_files()) == {"a.md", "f.md", "o.md"}


@pytest.mark.parametrize("command", ["merge", "cherry-pick", "rebase"])
def test_a_missing_snapshot_is_not_taken_for_an_empty_vault(vault, command):
    picked = vault.diverge({"a.md": NOTE}, {"b.md": "b"}, {"c.md": "c"})
    write(vault.store.folder, {f"snapshots/{vault.store.commit(picked)['snapshot_id']}.json": None})
    before = files_of(vault.root), vault.store.head()
    assert (
        "is missing"
        in vault.muse(command, picked if command == "cherry-pick" else "side", code=2).err
    )
    assert (files_of(vault.root), vault.store.head()) == before


def test_no_rule_drops_a_stash_and_a_cherry_pick_keeps_its_author(vault):
    vault.commit(
        {"a.md": NOTE, ".museattributes": '[[rules]]\npath="*"\ndimension="*"\nstrategy="ours"'}
    )
    vault.muse("checkout", "-b", "side")
    write(vault.root, {"a.md": THEIRS})
    picked = vault.muse(
        "commit", "-m", "x", "--author", "Bo", "--agent-id", "bot", "-f", "json"
    ).json
    vault.muse("checkout", "main")
    write(vault.root, {"a.md": OURS})
    vault.muse("stash")
    vault.muse("cherry-pick", picked["commit_id"][:10])
    assert (vault.head()["author"], vault.head()["agent_id"]) == ("Bo", "bot")
    vault.muse("stash", "pop")
    assert files_of(vault.root)["a.md"] == BOTH
