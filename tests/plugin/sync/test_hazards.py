"""What a sync must not commit, push or print, and states in which it must not get stuck."""

import subprocess

import pytest

from clones import git, running_git
from faults import Kill, KilledError, watching_with_git
from notetree.vault.change import FileChange, VaultChange
from notetree_plugin.sync.cycle import Sync

SECRET = "The door code is swordfish.\n"
CLOSED = {"config/local.yaml": "ignore: [Private]\n"}
DIARY = "# Diary\n\nWe walked along the river to the old mill.\n\nThe weather held all day.\n"


def is_pushed(clones):
    return "swordfish" in git(clones.remote, "log", "--all", "--patch")


def test_a_file_stays_ignored_when_another_device_moves_its_rule(clones):
    laptop, phone = clones.start({"Work/.gitignore": "my*\n", "Work/a.md": DIARY})
    laptop.write({"Work/my [keys].md": SECRET})
    phone.git("mv", "Work", "Job")
    phone.sync()
    assert "Work/my [keys].md" in laptop.sync()
    laptop.sync()
    assert (is_pushed(clones), laptop.read("Work/my [keys].md")) == (False, SECRET)


def test_a_new_file_that_the_upstream_has_just_ignored_is_not_committed(clones):
    laptop, phone = clones.start({})
    phone.sync({".gitignore": "Private/\n"})
    laptop.sync({"Private/a.md": SECRET, "Open.md": DIARY})
    assert (is_pushed(clones), laptop.status, laptop.head) == (False, "", clones.head)


def test_a_file_that_is_no_longer_shared_is_not_committed_from_a_subfolder(clones):
    (laptop,) = clones.start({"v/.obsidian/app.json": "{}", "v/a.md": DIARY, "v/b.md": DIARY}, ())
    laptop.git("rm", "--cached", "v/a.md")
    laptop.sync({"v/.gitignore": "a.md\n", "v/a.md": SECRET}, folder="v")
    assert not is_pushed(clones)


def test_a_file_that_a_hook_refused_can_still_be_ignored(clones):
    (laptop,) = clones.start({}, ())
    hook = laptop.root / ".git/hooks/pre-commit"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    laptop.write({"keys.txt": SECRET})
    assert "hook" in laptop.refusal()
    hook.unlink()
    laptop.sync({".gitignore": "keys.txt\n"})
    assert not is_pushed(clones)


@pytest.mark.parametrize("there", ["Open.md", ".trash/Diary.md"])
def test_an_edit_does_not_follow_a_note_out_of_a_closed_folder_or_into_the_trash(clones, there):
    path = "Private/Diary.md" if there == "Open.md" else "Diary.md"
    edited = f"{DIARY}\n{SECRET}"
    laptop = clones.merge(CLOSED | {path: DIARY}, {path: edited}, {path: None, there: DIARY})
    assert (laptop.read(path), laptop.read(there)) == (edited, DIARY)


def test_a_closed_notes_dispute_is_not_quoted(clones):
    sides = ({"Private/a.md": f"The code is {code}.\n"} for code in ("swordfish", "haddock"))
    laptop = clones.merge(CLOSED | {"Private/a.md": "The code is cod.\n"}, *sides)
    assert ("Private/a.md" in laptop.said, "swordfish" in laptop.said) == (True, False)


def test_another_branch_never_goes_to_this_ones_upstream(clones, monkeypatch):
    (laptop,) = clones.start({}, ())
    laptop.git("switch", "--create", "drafts")
    laptop.commit({"Draft.md": SECRET})
    laptop.git("switch", "main")
    laptop.write({"approvals/2031-04-07-abc.md": "A log.\n"})
    monkeypatch.setattr("notetree_plugin.sync.committing.APPROVALS_WAIT_SECONDS", 1)
    monkeypatch.setattr(
        "notetree_plugin.sync.committing.time.sleep", lambda _: laptop.git("switch", "drafts")
    )
    laptop.notetree("sync")
    assert not is_pushed(clones)


def test_a_submodule_that_lags_behind_is_not_moved_back(clones):
    laptop, phone = clones.start({})
    inner = laptop.root / "theme"
    laptop.git("init", "theme")
    git(inner, "commit", "--allow-empty", "--message", "Old")
    laptop.commit({})
    laptop.sync()
    phone.sync()
    phone.git("update-index", "--cacheinfo", f"160000,{phone.head},theme")
    phone.git("commit", "--message", "Newer theme")
    phone.sync()
    laptop.git("init", "empty")
    laptop.sync()
    laptop.sync({"New.md": DIARY})
    assert laptop.git("rev-parse", "HEAD:theme") == phone.git("rev-parse", "HEAD:theme")


def test_a_second_device_that_starts_with_the_same_files(clones):
    files = {"a.md": DIARY, "a.png": "\0"}
    laptop, phone = clones.clone("laptop"), clones.clone("phone")
    laptop.sync(files)
    phone.write(files | {"a.md": SECRET})
    assert "another name" in phone.refusal()
    phone.sync(files | {"b.md": SECRET})
    assert (phone.head, phone.status) == (clones.head, "")


def test_settings_that_cannot_be_read_do_not_keep_out_their_repair(clones):
    laptop = clones.merge({".notetree.yaml": "a: [\n"}, {"a.md": DIARY}, {".notetree.yaml": None})
    assert [*laptop.files] == ["Start.md", "a.md"]


def test_another_devices_exception_does_not_share_a_file_that_is_ignored_here(clones):
    laptop, phone = clones.start({".gitignore": "*.key\n"})
    laptop.write({"door.key": SECRET})
    phone.sync({".gitignore": "*.key\n!door.key\n"})
    laptop.sync()
    laptop.sync({"a.md": DIARY})
    assert (is_pushed(clones), laptop.head) == (False, clones.head)


@pytest.mark.parametrize("is_ignored_already", [False, True])
def test_an_edit_of_a_file_that_is_no_longer_shared_is_not_committed(clones, is_ignored_already):
    laptop, phone = clones.start({"Own/a.md": DIARY, "b.md": DIARY})
    phone.sync({".gitignore": "Own/\n"})
    if is_ignored_already:
        laptop.sync()
    phone.git("rm", "--cached", "Own/a.md")
    phone.sync()
    assert "Own/a.md" in laptop.sync({"Own/a.md": SECRET})
    assert (is_pushed(clones), laptop.read("Own/a.md"), laptop.status) == (False, SECRET, "")


def test_a_file_that_the_upstream_both_tracks_and_ignores_is_merged(clones):
    laptop, phone = clones.start({})
    phone.sync({"a.md": DIARY})
    phone.sync({".gitignore": "a.md\n"})
    laptop.sync({"a.md": "Mine.\n"})
    assert laptop.read("a.md") == "Mine.\n"


def test_a_second_devices_first_commit_leaves_out_its_keys_too(clones):
    desk = clones.clone("desk")
    clones.start({}, ())
    desk.write({".env": SECRET, "a.md": DIARY, ".gitignore": "*.tmp\n"})
    desk.git("add", "--all")
    desk.sync()
    assert (is_pushed(clones), desk.head) == (False, clones.head)
    assert (desk.read(".env"), desk.git("show", "HEAD:a.md")) == (SECRET, DIARY)


def test_a_note_that_the_other_side_has_just_closed_is_not_quoted(clones):
    here, there = ({"Private/a.md": f"The code is {code}.\n"} for code in ("swordfish", "haddock"))
    laptop = clones.merge({"Private/a.md": "The code is cod.\n"}, here, there | CLOSED)
    assert ("Private/a.md" in laptop.said, "swordfish" in laptop.said) == (True, False)


def test_settings_that_the_upstream_has_broken_do_not_stop_a_merge(clones):
    laptop = clones.merge({}, {"a.md": DIARY}, {".notetree.yaml": "a: [\n"})
    assert laptop.read("a.md") == DIARY


def test_a_killed_sync_that_is_taken_back_loses_no_moved_text(clones):
    budget = "\n## Budget\n\nWe spend a hundred on the timber.\n"
    plan = f"# Plan\n\nMeet on Monday.\n{budget}"
    laptop, phone = clones.start({"Plan.md": plan, "Money.md": "# Money\n", "Old.md": DIARY})
    moved = {"Plan.md": "# Plan\n\nMeet on Tuesday.\n", "Money.md": f"# Money\n{budget}"}
    phone.sync(moved | {"Old.md": None})
    laptop.write({"Plan.md": f"{plan}\n{SECRET}"})
    kill = Kill(lambda step: step.kind == "rename" and step.touches("Old.md"))
    with pytest.raises(KilledError), watching_with_git(kill):
        Sync(laptop.root, print).run()
    assert laptop.read("Plan.md") == moved["Plan.md"]
    laptop.sync({"Plan.md": "# Plan\n\nMeet on Friday.\n", "Old.md": f"{DIARY}\nMore.\n"})
    assert [path for path, text in laptop.originals.items() if SECRET in text] == ["Money.md"]
    assert any("Friday" in text for text in laptop.files.values())


def follow_advice(device):
    """Run the git commands with which a refusal ends."""
    commands = device.refusal().rpartition(": git ")[2].strip()
    subprocess.run(f"git {commands}", shell=True, cwd=device.root, check=True)


@pytest.mark.parametrize("path", ["Own/a.md", "Own/new.md"])
def test_what_was_committed_offline_is_not_pushed_once_it_is_ignored(clones, path):
    laptop, phone = clones.start({"Own/a.md": DIARY, "b.md": DIARY})
    phone.git("rm", "--cached", "Own/a.md")
    phone.sync({".gitignore": "Own/\n"})
    laptop.git("remote", "set-url", "origin", "nowhere")
    laptop.write({path: SECRET, "c.md": DIARY})
    assert "offline" in laptop.refusal()
    laptop.git("remote", "set-url", "origin", str(clones.remote))
    follow_advice(laptop)
    laptop.sync()
    assert (is_pushed(clones), laptop.read(path), laptop.head) == (False, SECRET, clones.head)
    assert laptop.git("show", "HEAD:c.md") == DIARY


def test_keeping_a_file_back_loses_no_commit_and_no_dispute(clones):
    clones.add_filter()
    laptop, phone = clones.start({".gitattributes": "a.md filter=crypt\n", "a.md": "Buy oak.\n"})
    phone.sync({"a.md": "Buy elm.\n"})
    laptop.commit({"Before.md": DIARY})
    before = laptop.head
    laptop.write({"a.md": "Buy ash.\n", "Own/b.md": SECRET})
    with pytest.raises(KilledError), watching_with_git(Kill(running_git("push"))):
        Sync(laptop.root, print).run()
    laptop.commit({"After.md": DIARY})
    after = laptop.head
    phone.sync({".gitignore": "Own/\n"})
    follow_advice(laptop)
    laptop.sync()
    assert (is_pushed(clones), before in laptop.git("rev-list", "HEAD")) == (False, True)
    assert "unpushed" in laptop.git("branch", "--contains", after)
    assert "elm" in laptop.notetree("solve").out


def test_confirming_many_deletions_shares_no_file_that_is_kept_back(clones, monkeypatch):
    notes = {f"Note é {number}.md": f"Note {number}.\n" for number in range(5)}
    laptop, phone = clones.start({".gitignore": "*.key\n", **notes})
    laptop.write({"door.key": SECRET})
    phone.sync({".gitignore": "*.key\n!door.key\n"})
    laptop.sync()
    laptop.write(dict.fromkeys(notes))
    monkeypatch.setenv("GIT_EDITOR", "echo Meant >")
    follow_advice(laptop)
    laptop.sync()
    phone.sync()
    assert (is_pushed(clones), [*phone.files]) == (False, [".gitignore", "Start.md"])


def test_an_exception_in_the_owners_own_excludes_is_synced(clones):
    laptop, phone = clones.start({})
    laptop.write({".git/info/exclude": "/Drafts/*\n!/Drafts/Open.md\n", "Drafts/a.md": SECRET})
    laptop.sync({"Drafts/Open.md": DIARY})
    phone.sync()
    assert [*phone.files] == ["Drafts/Open.md", "Start.md"]


@pytest.mark.parametrize(
    ("name", "rule"), [(".gitignore", "Own/\n"), (".gitattributes", "Own/* filter=crypt\n")]
)
def test_a_new_device_is_not_told_just_to_drop_its_own_rules(clones, name, rule):
    clones.add_filter()
    desk, (laptop,) = clones.clone("desk"), clones.start({name: "*.tmp\n"}, ())
    desk.write({name: rule, "Own/a.md": SECRET})
    assert "first add its rules on another device" in desk.refusal()
    laptop.sync({name: f"*.tmp\n{rule}"})
    desk.sync({name: None})
    assert (is_pushed(clones), desk.head, desk.status) == (False, clones.head, "")


def test_a_new_device_leaves_the_owners_exceptions_in_force(clones):
    settings = ".obsidian/plugins/tasks/data.json"
    desk, (laptop,) = clones.clone("desk"), clones.start({".gitignore": f"!{settings}\n"}, ())
    desk.sync({"a.md": DIARY, settings: "{}"})
    laptop.sync()
    assert laptop.read(settings) == "{}"


def test_a_first_sync_that_is_killed_still_leaves_out_the_keys(clones):
    desk = clones.clone("desk")
    clones.start({".gitignore": "*.tmp\n"}, ())
    desk.write({".env": SECRET, "a.md": DIARY})
    kill = Kill(lambda _step: (desk.root / ".git/refs/heads/main").exists())
    with pytest.raises(KilledError), watching_with_git(kill):
        Sync(desk.root, print).run()
    desk.sync()
    assert (is_pushed(clones), desk.git("show", "HEAD:a.md")) == (False, DIARY)


def test_a_checkout_of_many_like_notes_records_few_pairs_of_them():
    days = {f"{day}.md": f"## Tasks\n\nEntry {day}.\n".encode() for day in range(100)}
    gone = {f"Daily/{name}": FileChange(text, None) for name, text in days.items()}
    come = {f"Journal/{name}": FileChange(None, text) for name, text in days.items()}
    flows = [*VaultChange(gone | come).with_traced_sources(needs_every_pair=False).flows()]
    assert [set(ends) for ends in zip(*flows, strict=True)] == [{*gone}, {*come}]
    assert len(flows) < 3 * len(days)
