"""The files that Muse must not track, and the notes that it silently would not."""

import tomllib

import pytest

from fake_muse import FakeMuse
from notetree import NotetreeError
from notetree_plugin.journal.writer import Writer
from notetree_plugin.muse.guard import GuardedRun
from notetree_plugin.muse.plugin import KnowtationPlugin
from notetree_plugin.muse.store import DOMAIN, Store
from notetree_plugin.muse.tracking import (
    refuse_unshared_commit,
    refuse_unshared_push,
    tracked_unshared_files,
    untracked_notes,
)
from notetree_plugin.settings.museignore import add_unshared_patterns
from notetree_plugin.settings.special_files import UNSHARED_PATTERNS
from support import write

DATA = ".obsidian/plugins/ai/data.json"
UNSHARED = [
    DATA,
    ".obsidian/plugins/ai/data.json.bak",
    ".obsidian/plugins/ai/data 2.json",
    ".obsidian/plugins/ai/data.sync-conflict-20310305-101010-ABCDEFG.json",
    ".obsidian/workspace",
    ".obsidian/workspace.json",
    ".obsidian/workspace (conflicted copy).json",
    ".obsidian/workspace-mobile.json",
    ".obsidian-mobile/workspace-mobile.json",
    ".obsidian.phone/plugins/ai/data.json",
]
SHARED = [
    ".obsidian/app.json",
    ".obsidian/workspaces.json",
    ".obsidian/plugins/ai/main.js",
    ".obsidian/plugins/ai/database.json",
    ".obsidian/snippets/workspace.css",
    "plugins/ai/data.json",
    "workspace.json",
    "Work/workspace.md",
]
VAULTS = ["", "notes/", "a/b c/"]
LEFT_OUT = [
    ".env.setup.md",
    "Projects/build/Old/Plan.canvas",
    "Projects/build/Shed.md",
    "dist/Map.smm",
    "htmlcov/a.md",
    "venv/Idea.md",
]
NO_ALARM = [
    "Building/Shed.md",
    "Build/Shed.md",
    "build.md",
    "dist/package.json",
    "dist/node_modules/x/README.md",
    "node_modules/x/README.md",
    "tool/venv/pyvenv.cfg",
    "tool/venv/share/README.md",
    ".trash/build/Old.md",
    ".env",
]


def in_vault(folder, *paths):
    return {folder + path: "{}" for path in paths}


def ignoring(*patterns):
    return {".museignore": f"[global]\npatterns = {[*patterns]}\n"}


@pytest.mark.parametrize("folder", VAULTS)
def test_a_commit_is_refused_until_the_unshared_files_are_ignored(muse_repo, notetree, folder):
    muse_repo.write(in_vault(folder, *UNSHARED, *SHARED))
    assert tracked_unshared_files(muse_repo.store) == sorted(in_vault(folder, *UNSHARED))
    with pytest.raises(NotetreeError, match="run notetree muse init again"):
        refuse_unshared_commit(muse_repo.store)
    assert [notetree("muse", "init", *options).code for options in (["-f"], [], [])] == [2, 0, 2]
    refuse_unshared_commit(muse_repo.store)


@pytest.mark.parametrize("folder", VAULTS)
def test_git_reads_the_patterns_alike(repo, folder):
    write(repo.root, in_vault(folder, *UNSHARED, *SHARED))
    write(repo.root, {".gitignore": "\n".join(UNSHARED_PATTERNS)})
    repo.git("add", ".")
    tracked = set(repo.git("ls-files").out.splitlines())
    assert tracked == {".gitignore", *in_vault(folder, *SHARED)}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# patterns = [",
        "[global]",
        "[global] # mine\n# patterns = []\n[domain.code]\npatterns = ['a']\n",
        "[domain.knowtation]\r\npatterns = ['!a']\r\n[global]\r\npatterns = ['b'] # mine\r\n",
        "global = { patterns = ['a'] }\n",
        "global.patterns = []\n",
        f"[global]\npatterns = ['{UNSHARED_PATTERNS[-1]}']\n",
    ],
)
def test_the_patterns_go_first_and_the_owners_text_stays(here, text):
    write(here, {".museignore": text})
    assert [add_unshared_patterns(here, DOMAIN), add_unshared_patterns(here, DOMAIN)] == [
        True,
        False,
    ]
    written = (here / ".museignore").read_bytes().decode()
    patterns = tomllib.loads(written)["global"]["patterns"]
    assert tuple(patterns[: len(UNSHARED_PATTERNS)]) == UNSHARED_PATTERNS
    rest = iter(written)
    assert all(character in rest for character in text)


@pytest.mark.parametrize("text", ["*.tmp\n", "global = {}", "[global]\npatterns = 'a'", b"\xff"])
def test_a_file_that_cannot_take_the_patterns_gets_an_error(muse_repo, notetree, text):
    muse_repo.write({".museignore": text})
    before, result = (muse_repo.root / ".museignore").read_bytes(), notetree("muse", "init")
    assert (result.code, ".museignore" in result.err) == (2, True)
    assert (muse_repo.root / ".museignore").read_bytes() == before


def test_a_file_that_the_owner_brings_back_is_shared(muse_repo):
    tip = muse_repo.commit({DATA: "{}"} | ignoring(*UNSHARED_PATTERNS, "!plugins/ai/data.json"))
    refuse_unshared_commit(muse_repo.store)
    refuse_unshared_push(muse_repo.store, tip, [])


def test_a_push_is_refused_for_a_file_in_any_commit_that_it_sends(muse_repo):
    old, tip = muse_repo.commit({DATA: "{}"}), muse_repo.commit({DATA: None, "a.md": ""})
    with pytest.raises(NotetreeError, match=f"hold {DATA}.*--allow-unshared"):
        refuse_unshared_push(muse_repo.store, tip, [])
    refuse_unshared_push(muse_repo.store, tip, [old])


@pytest.mark.parametrize("command", ["merge", "reset", "checkout"])
def test_a_plugins_data_stays_on_disk_when_it_is_no_longer_tracked(muse_repo, command):
    store, later = muse_repo.store, muse_repo.commit({"a.md": "a"})
    muse_repo.commit({DATA: "key"})

    def script(replace, switch):
        if command == "checkout":
            return switch(store.commit(later)["snapshot_id"])
        return replace(store.manifest(later))

    GuardedRun(FakeMuse(script=script), store, Writer(muse_repo.root), [command]).run()
    assert muse_repo.read(DATA) == "key"


def test_only_notes_that_muse_leaves_out_unasked_are_named(muse_repo):
    muse_repo.write(in_vault("", *LEFT_OUT, *NO_ALARM))
    assert [*untracked_notes(muse_repo.store)] == LEFT_OUT
    muse_repo.write(ignoring("build/", "/dist/*", "a.md", "!venv/", "!.env.setup.md"))
    assert [*untracked_notes(muse_repo.store)] == ["venv/Idea.md"]


def test_a_symlink_is_named_if_its_notes_are_tracked_nowhere(muse_repo, tmp_path_factory):
    outside, root = tmp_path_factory.mktemp("outside"), muse_repo.root
    write(outside, {"notes/deep/a.md": "", "pictures/p.png": ""})
    muse_repo.write({"own.md": ""})
    targets = {
        "a.md": outside / "notes/deep/a.md",
        "Notes": outside / "notes",
        "Ignored": outside / "notes",
        "Pictures": outside / "pictures",
        "alias.md": root / "own.md",
        "gone.md": outside / "gone.md",
        "loop.md": root / "loop.md",
    }
    for name, target in targets.items():
        (root / name).symlink_to(target)
    muse_repo.write(ignoring("Ignored/"))
    assert [*untracked_notes(muse_repo.store)] == ["Notes", "a.md"]


@pytest.mark.parametrize("folder", VAULTS)
def test_check_names_both_kinds_of_file(muse_repo, notetree, folder):
    def found(*arguments):
        result = notetree("check", "--json", *arguments)
        assert result.code == 0
        return [(one["path"], one["code"]) for one in result.json["findings"]]

    muse_repo.write(in_vault(folder, DATA, "build/Shed.md", "Other.md"))
    unshared, note = (DATA, "muse-unshared-file"), ("build/Shed.md", "muse-untracked-note")
    assert found(f"./{folder}") == [unshared, note]
    assert found(f"{folder}build") == found(f"./{folder}", "--skip", unshared[1]) == [note]
    assert found(f"{folder}Other.md") == []
    muse_repo.write({f"{folder}config/local.yaml": "ignore: [build]"})
    assert found(f"./{folder}") == [unshared]


@pytest.mark.parametrize("name", [".museignore", ".muse/repo.json"])
def test_check_goes_on_where_muse_could_not_commit(muse_repo, notetree, name):
    muse_repo.write({name: "{", "a.md": "[b](b.md)"})
    assert "broken-link" in notetree("check").out


@pytest.mark.parametrize("swap", [False, True])
def test_a_file_that_one_side_stopped_tracking_is_no_conflict(muse_repo, swap):
    base, *sides = ({"files": muse_repo.stored(s)} for s in ({DATA: "0"}, {DATA: "1"}, {}))
    merged = KnowtationPlugin(FakeMuse()).merge(base, *(sides[::-1] if swap else sides))
    assert (merged.merged["files"], merged.conflicts) == ({}, [])


@pytest.fixture
def muse(here, notetree):
    """Run a command of real Muse, which must end with `code`."""
    pytest.importorskip("muse.cli.app", reason="Muse (Python 3.14) is not installed")

    def run(*arguments, code=0):
        result = notetree("muse", *arguments)
        assert result.code == code, result
        return result

    return run


def committed(root):
    return {path for path in Store(root).manifest(Store(root).head()) if ".muse" not in path}


@pytest.mark.parametrize("own", [{}, ignoring("*.tmp")], ids=["new", "own patterns"])
@pytest.mark.parametrize("folder", VAULTS)
def test_real_muse_commits_no_unshared_file_after_init(muse, here, folder, own):
    write(here, in_vault(folder, *UNSHARED, *SHARED, "x.tmp") | own)
    muse("init")
    assert muse("commit", "-m", "Start").err == ""
    assert committed(here) == {*in_vault(folder, *SHARED)}


def test_real_muse_gives_a_bare_repository_no_file(muse, here):
    muse("init", "--bare")
    muse("init", code=2)
    assert [path.name for path in here.iterdir()] == [".muse"]


def test_real_muse_upgrades_an_old_repository_and_its_other_device(
    muse, muse_repo, tmp_path_factory, monkeypatch
):
    phone, remote = tmp_path_factory.mktemp("phone"), tmp_path_factory.mktemp("remote")
    muse_repo.commit({DATA: "key", "a.md": "a"})
    muse("clone", f"file://{muse_repo.root}", phone)
    assert DATA in muse("status").err
    assert DATA in muse("commit", "-m", "Leak", code=2).err
    muse("init")
    assert muse("commit", "-m", "Ignore").err == ""
    assert (committed(muse_repo.root), muse_repo.read(DATA)) == ({"a.md"}, "key")

    monkeypatch.chdir(phone)
    muse("pull", "origin", "main")
    assert (committed(phone), (phone / DATA).read_text()) == ({"a.md"}, "key")
    assert muse("status", "-f", "json").json["clean"]

    monkeypatch.chdir(remote)
    muse("init", "--bare")
    monkeypatch.chdir(muse_repo.root)
    muse("remote", "add", "hub", f"file://{remote}")
    assert DATA in muse("push", "hub", code=2).err
    assert not any((remote / ".muse/objects").iterdir())
    muse("push", "hub", "--allow-unshared")
    muse_repo.write({"a.md": "b"})
    muse("commit", "-m", "Edit")
    muse("push", "hub")


@pytest.mark.parametrize("has_conflict", [False, True])
@pytest.mark.parametrize("is_ours", [False, True], ids=["they upgraded", "we upgraded"])
def test_real_muse_merges_the_upgrade_with_an_edit(
    muse, muse_repo, notetree, is_ours, has_conflict
):
    base = muse_repo.commit({DATA: "old", "a.md": "Go up.\n"})
    edited = muse_repo.commit({DATA: "new", "a.md": "Go left.\n"})
    muse_repo.branch_off("upgraded", base)
    muse_repo.write({"a.md": "Go right.\n"} if has_conflict else {})
    muse("init")
    muse("commit", "-m", "Ignore")
    if not is_ours:
        muse_repo.branch_off("main", edited)
    muse("merge", "main" if is_ours else "upgraded", code=int(has_conflict))
    if has_conflict:
        assert notetree("solve", "--ours").code == 0
        muse("merge", "--continue")
    assert committed(muse_repo.root) == {"a.md"}
    assert muse_repo.read(DATA) == ("old" if is_ours else "new")


def test_real_muse_leaves_out_the_notes_that_status_names(muse, here):
    muse("init")
    write(here, in_vault("", *LEFT_OUT, *NO_ALARM))
    for result in (muse("status", "-f", "json"), muse("commit", "-m", "Start", "-f", "json")):
        assert result.json
        assert all(path in result.err for path in LEFT_OUT)
        assert "README" not in result.err
    assert committed(here) == {"Building/Shed.md", "Build/Shed.md", "build.md"}
