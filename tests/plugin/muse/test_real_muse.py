"""Against Muse itself, through its command line."""

import json
from contextlib import suppress

import pytest

from fake_muse import files_of
from faults import Kill, KilledError, watching
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.muse.store import Store
from notetree_plugin.muse.working import working_manifest
from support import DATA, read_rows, set_aside, write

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

    def set_domain(self, domain):
        about = self.store.read_json("repo.json", "file repo.json")
        self.store.write_json(self.store.folder / "repo.json", about | {"domain": domain})


@pytest.fixture
def vault(here, notetree):
    return Vault(here, notetree)


@pytest.mark.parametrize(
    "case", read_rows(DATA / "merge-cases.jsonl"), ids=lambda case: case["name"]
)
def test_each_sample_merges_or_can_be_aborted_and_finished(vault, case):
    name = "n.md" if case["base"] else "2031-03-05.md"
    base, ours, theirs = ({name: case[side], side: side} for side in ("base", "ours", "theirs"))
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
        write(vault.root, {name: "Settled.\n"})
        vault.muse("merge", "--continue")
    want = (case["want"] or "Settled.\n").encode()
    assert vault.sound_files() == before | {name: want, "theirs": b"theirs"}
    assert vault.head()["parent2_commit_id"] == vault.store.ref("refs/heads/side")
    assert "up to date" in vault.muse("merge", "side").out


@pytest.mark.parametrize("command", ["merge", "cherry-pick", "rebase"])
def test_a_renamed_note_takes_the_other_sides_edit(vault, command):
    picked = vault.diverge(
        {"a.md": NOTE, "img/p.png": b"\0"},
        {"a.md": None, "trips/a trip.md": OURS},
        {"a.md": THEIRS, "img/p.png": b"\1", "img/q.png": b"\2"},
    )
    vault.muse(command, picked if command == "cherry-pick" else "side")
    assert vault.sound_files() == {"trips/a trip.md": BOTH, "img/p.png": b"\1", "img/q.png": b"\2"}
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


def recorded(commit):
    """Each change in a commit's delta, as its file, kind and headings."""
    return [
        (operation["address"], change["kind"], change["heading_path"])
        for operation in commit["structured_delta"]["ops"]
        for change in operation["record"]["changes"]
    ]


@pytest.mark.parametrize("command", ["merge", "cherry-pick"])
def test_a_commit_made_by_continue_has_a_delta(vault, command):
    picked = vault.diverge({"a.md": NOTE}, {"a.md": OURS}, {"a.md": NOTE.replace("north", "east")})
    vault.muse(command, "side" if command == "merge" else picked, code=1)
    vault.notetree("solve")
    write(vault.root, {"a.md": OURS + "\n## Cost\n"})
    vault.muse(command, "--continue")
    assert recorded(vault.head()) == [("a.md", "section.added", ["Trip", "Cost"])]
    assert vault.head()["sem_ver_bump"] == "minor"
    assert "Trip > Cost: added" in vault.muse("show").out
    vault.sound_files()


@pytest.mark.parametrize(
    ("command", "section"),
    [
        ("merge side", "Email signature"),
        ("pull origin side", "Email signature"),
        ("cherry-pick {picked}", "Email signature"),
        ("rebase side", "Route"),
        ("rebase --squash side", "Route"),
        ("revert HEAD", "Route"),
    ],
)
def test_a_commit_made_without_a_conflict_has_a_delta(vault, command, section):
    picked = vault.diverge({"a.md": NOTE}, {"a.md": OURS}, {"a.md": THEIRS})
    vault.muse("remote", "add", "origin", f"file://{vault.root}")
    vault.muse(*command.format(picked=picked).split())
    assert recorded(vault.head()) == [("a.md", "section.edited", ["Trip", section])]
    vault.sound_files()


def test_a_merge_in_another_domain_gets_no_delta_of_ours(vault):
    vault.set_domain("code")
    vault.diverge({"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}, {"c.py": "c = 1\n"})
    assert vault.muse("merge", "side").err == ""
    assert vault.head()["structured_delta"] is None


def test_records_are_stored_and_cloned_whole_with_no_labels_text(vault, tmp_path):
    vault.commit({"a.md": "# Pets\n\n![A cat](p.png)\n"})
    commit = vault.commit({"a.md": "# Pets\n\n![A ferret](p.png)\n"})["commit_id"]
    assert "Pets: alt text of p.png changed" in vault.muse("show").out
    vault.muse("clone", f"file://{vault.root}", tmp_path / "copy")
    delta = Store(tmp_path / "copy").commit(commit)["structured_delta"]
    assert delta == vault.head()["structured_delta"]
    assert delta["ops"][0]["record"]["changes"][-1] == {
        "kind": "media.changed",
        "heading_path": ["Pets"],
        "target": "p.png",
        "aspect": "alt",
        "type": "label",
        "origin": "authored",
    }
    assert "ferret" not in json.dumps(delta)


@pytest.mark.parametrize("command", ["merge side", "pull origin side", "cherry-pick {picked}"])
def test_a_conflict_gets_only_the_advice_that_works(vault, command):
    picked = vault.diverge({"a.md": NOTE}, {"a.md": OURS}, {"a.md": NOTE.replace("north", "east")})
    vault.muse("remote", "add", "origin", f"file://{vault.root}")
    stopped = vault.muse(*command.format(picked=picked).split(), code=1)
    assert "a.md" in stopped.out
    for result in (stopped, vault.muse("status")):
        assert "muse commit" not in result.out + result.err
        assert "notetree solve" in result.err


def test_check_applies_our_rules_to_a_commit(vault):
    sound = vault.commit({"a.md": NOTE, "b.md": "# B\n\nA secret, in [[a#Route|private]].\n"})
    vault.commit({"a.md": NOTE.replace("Route", "Way"), ".trash/c.md": "[[Nowhere]]"})
    write(vault.root, {"b.md": "Mended, but not committed.\n"})
    assert "[broken-link] b.md::B" in vault.muse("check").out
    report = vault.muse("check", "--strict", "--json", code=1)
    (violation,) = report.json["violations"]
    assert (violation["severity"], "a#Route" in violation["description"]) == ("error", True)
    assert not any(word in report.out for word in ("secret", "private"))
    for revision in ("HEAD~1", f"sha256:{sound['commit_id']}"):
        assert vault.muse("check", revision, "--strict", "--json").json["violations"] == []
    assert "no muse revision" in vault.muse("check", "nothing", code=2).err
    assert "no rules file" in vault.muse("check", "--rules", "x.toml", code=2).err


def test_check_does_not_blame_a_note_for_a_damaged_store(vault):
    vault.commit({"a.md": NOTE})
    vault.store.blob_path(vault.store.manifest(vault.store.head())["a.md"]).unlink()
    assert "is missing" in vault.muse("check", code=2).err


@pytest.mark.parametrize(
    "files",
    [{"a.md": NOTE.replace("Route", "Way")}, {"a.md": None, ".trash/a.md": NOTE}],
    ids=["renamed heading", "note in the trash"],
)
def test_diff_warns_of_the_links_that_a_change_breaks(vault, files):
    old = vault.commit({"a.md": NOTE, "b.md": "[[a#Route]]\n", "c.md": "c"})["commit_id"]
    write(vault.root, files | {"c.md": "C"})
    (warning,) = vault.notetree("diff", "--json").json["warnings"]
    want = f"notetree: warning: b.md → a#Route: {warning['message']}\n"
    assert vault.muse("diff").err == vault.muse("diff", "--path", "a.md").err == want
    assert vault.muse("diff", "--path", "c.md").err == ""
    assert vault.muse("diff", "-f", "json").json["summary"].endswith("1 warning")
    assert vault.muse("diff", old, vault.commit({})["commit_id"]).err == want


def test_notes_under_the_code_domain_get_a_warning(vault, tmp_path):
    vault.commit({"a.md": NOTE})
    assert vault.muse("status").err == ""
    vault.set_domain("code")
    status = vault.muse("status", "-f", "json")
    assert (status.json["clean"], "domain 'code'" in status.err) == (True, True)
    assert "domain 'code'" in vault.muse("clone", f"file://{vault.root}", tmp_path / "copy").err


def test_clone_deletes_nothing_in_its_folder(vault, tmp_path):
    vault.commit({"a.md": NOTE})
    write(tmp_path, {"copy/mine.md": "Mine.\n"})
    refused = vault.muse("clone", f"file://{vault.root}", tmp_path / "copy", code=2)
    assert "name an empty or a new one" in refused.err
    assert [path.name for path in (tmp_path / "copy").iterdir()] == ["mine.md"]


@pytest.mark.parametrize("command", ["push", "pull", "fetch"])
def test_a_remote_of_a_later_muse_is_left_alone(vault, tmp_path, command):
    vault.commit({"a.md": NOTE})
    remote = tmp_path / "remote"
    write(remote, {".muse/repo.json": "{}", ".muse/refs/heads/main": "sha256:" + "ab" * 32})
    before = sorted(remote.rglob("*"))
    vault.muse("remote", "add", "origin", f"file://{remote}")
    assert "version is not supported" in vault.muse(command, "origin", code=2).err
    assert sorted(remote.rglob("*")) == before


@pytest.mark.parametrize("has_files", [True, False])
def test_a_push_never_moves_a_branch_under_a_working_copy(vault, tmp_path, has_files):
    first, remote = vault.commit({"a.md": NOTE})["commit_id"], tmp_path / "remote"
    vault.muse("clone", f"file://{vault.root}", remote)
    if not has_files:
        (remote / "a.md").unlink()
    second = vault.commit({"a.md": OURS})["commit_id"]
    vault.muse("remote", "add", "origin", f"file://{remote}")
    pushed = vault.muse("push", "origin", code=2 if has_files else 0)
    assert ("checked out" in pushed.err) == has_files
    assert Store(remote).head() == (first if has_files else second)
    vault.muse("checkout", "-b", "side")
    vault.muse("push", "origin")
    assert Store(remote).ref("refs/heads/side") == second


WORKSPACE, APP = ".obsidian/workspace.json", ".obsidian/app.json"
SHARES_WORKSPACE = {".museignore": '[global]\npatterns = ["!workspace.json"]\n'}


@pytest.mark.parametrize("command", ["merge", "rebase"])
def test_obsidians_files_go_through_and_what_is_set_aside_is_saved(vault, command):
    write(vault.root, SHARES_WORKSPACE)
    vault.diverge(
        {WORKSPACE: "base", APP: '{"a": 0}', "Trip.md": NOTE},
        {WORKSPACE: "here", APP: '{"a": 1}', "Trip.md": None, "Journey.md": NOTE},
        {WORKSPACE: "there", APP: '{"a": 2, "b": 2}', "New.md": "[[Trip]]\n"},
    )
    said = vault.muse(command, "side").err
    files = vault.sound_files()
    assert [files[name] for name in (WORKSPACE, APP)] == [b"here", b'{"a": 1, "b": 2}']
    assert files["New.md"] == b"[[Journey]]\n"
    assert f'{APP}: merged; kept this device\'s a "1" over "2"' in said
    assert set_aside(vault.root, WORKSPACE) == [b"there"]


def test_a_devices_file_that_the_other_side_stopped_tracking_stays_on_disk(vault):
    write(vault.root, SHARES_WORKSPACE)
    vault.diverge({WORKSPACE: "base", "a.md": NOTE}, {WORKSPACE: "here"}, {WORKSPACE: None})
    vault.muse("merge", "side")
    assert WORKSPACE not in vault.store.manifest(vault.store.head())
    assert (vault.root / WORKSPACE).read_text() == "here"


@pytest.mark.parametrize(("flag", "way"), [("--ours", "south"), ("--theirs", "east")])
def test_solve_takes_a_side(vault, flag, way):
    vault.diverge(
        {"a.md": NOTE, "b.md": NOTE + "B\n", "c.png": "north", "d.md": "north\n"},
        {"a.md": OURS, "b.md": OURS + "B\n", "c.png": "south", "d.md": "south\n"},
        {
            "a.md": THEIRS.replace("north", "east"),
            "b.md": NOTE.replace("north", "east") + "B\n",
            "c.png": "east",
            "d.md": None,
        },
    )
    vault.muse("merge", "side", code=1)
    assert f"    notetree solve {flag} a.md" in vault.notetree("solve").out
    write(vault.root, {"b.md": (vault.root / "b.md").read_text() + "Typed since.\n"})
    assert vault.notetree("solve", flag, "a.md").code == 0
    assert [vault.notetree("solve").code, vault.notetree("solve", flag).code] == [1, 0]
    vault.muse("merge", "--continue")
    assert {
        name: data.decode() for name, data in vault.sound_files().items() if name[0] != "."
    } == {
        "a.md": THEIRS.replace("north", way),
        "b.md": NOTE.replace("north", way) + "B\nTyped since.\n",
        "c.png": way,
        **({"d.md": "south\n"} if flag == "--ours" else {}),
    }


@pytest.mark.parametrize("name", ["a.md", "b.md"])
def test_a_killed_stash_pop_keeps_the_stash(vault, name):
    vault.commit({"a.md": "Old.\n", "b.md": "Old.\n"})
    write(vault.root, edits := {"a.md": b"Stashed.\n", "b.md": b"Stashed too.\n"})
    vault.muse("stash")
    with watching(Kill(lambda step: step.touches(name))), suppress(KilledError):
        vault.notetree("muse", "stash", "pop")
    vault.muse("stash", "pop")
    assert {name: (vault.root / name).read_bytes() for name in edits} == edits


@pytest.mark.parametrize(("command", "name"), [(["stash"], "a.md"), (["stash", "pop"], "b.md")])
def test_no_stash_is_dropped_while_a_recovery_needs_it(vault, command, name):
    vault.commit({"a.md": "Old.\n", "b.md": "Old.\n"})
    write(vault.root, {"a.md": "Stashed.\n", "b.md": "Stashed too.\n"})
    if "pop" in command:
        vault.muse("stash")
    with watching(Kill(lambda step: step.touches(name))), suppress(KilledError):
        vault.notetree("muse", *command)
    assert "no stash was dropped" in vault.muse("stash", "drop", code=2).err
    vault.muse("stash", "pop")
    assert (vault.root / "a.md").read_text() == "Stashed.\n"
