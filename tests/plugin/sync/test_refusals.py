"""Where a sync could do harm, it stops and says why."""

import shutil

import pytest

from clones import git

NOTES = {f"Notes/{number}.md": f"Note {number}.\n" for number in range(6)}


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [("a.md", "a.md"), ("a.png", "a.png"), ("a", "a/b.md"), ("a/b.md", "a")],
)
@pytest.mark.parametrize("edits", [{}, {"Mine.md": "Mine.\n"}], ids=["pull", "merge"])
def test_an_ignored_file_is_not_overwritten(clones, mine, theirs, edits):
    laptop, phone = clones.start({})
    phone.sync({theirs: "Theirs.\n"})
    laptop.write({".git/info/exclude": f"/{mine}\n", mine: "Mine.\n", **edits})
    assert f"ignored file {mine}" in laptop.refusal()
    laptop.write({mine: None})
    laptop.sync()
    assert laptop.read(theirs) == "Theirs.\n"


def test_a_vault_of_which_most_is_gone_is_not_committed(clones):
    laptop, phone = clones.start(NOTES)
    laptop.write(dict.fromkeys([*NOTES][:4]))
    assert "more than half" in laptop.refusal()
    assert (laptop.head, laptop.git("diff", "--cached")) == (phone.head, "")
    laptop.git("commit", "--all", "--message", "Meant")
    laptop.sync()
    phone.sync()
    assert len(phone.files) == 3


@pytest.mark.parametrize(
    "after",
    [
        {path.replace("Notes", "Old"): f"{text}\nEdited.\n" for path, text in NOTES.items()},
        {path.replace("Notes/", "Note "): text for path, text in NOTES.items()},
        dict([*NOTES.items()][:3]),
    ],
    ids=["moved and edited", "renamed", "less than half"],
)
def test_a_folders_move_is_no_loss(clones, after):
    assert clones.merge(NOTES, dict.fromkeys(NOTES) | after, {}).files == after | {
        "Start.md": "Start.\n"
    }


def test_unrelated_histories_are_not_merged(clones):
    laptop, phone = clones.start({})
    laptop.git("commit", "--amend", "--message", "Another beginning")
    assert "unrelated" in laptop.refusal()
    assert clones.head == phone.head


@pytest.mark.parametrize("state", ["not set up", "failing"])
@pytest.mark.parametrize("name", ["Private/Old.md", "Private/New.md"])
def test_nothing_is_committed_past_a_locked_filter(clones, state, name):
    clones.add_filter()
    laptop, phone = clones.start(
        {".gitattributes": "Private/** filter=crypt\n", "Private/Old.md": "Old.\n"}
    )
    laptop.git("config", "--global", "--remove-section", "filter.crypt")
    for step in ("clean", "smudge") if state == "failing" else ():
        laptop.git("config", f"filter.crypt.{step}", "false")
    laptop.write({name: "The treasure.\n"})
    assert "filter" in laptop.refusal()
    assert laptop.head == clones.head == phone.head
    assert "treasure" not in laptop.git("cat-file", "--batch-all-objects", "--batch")


def test_offline_the_changes_are_committed_and_go_out_later(clones):
    laptop, _ = clones.start({})
    away = clones.remote.rename(clones.remote.with_name("away"))
    laptop.write({"Plan.md": "Plan.\n"})
    assert "offline" in laptop.refusal()
    assert laptop.status == ""
    away.rename(clones.remote)
    laptop.sync()
    assert git(clones.remote, "show", "main:Plan.md") == "Plan.\n"


@pytest.mark.skipif(not shutil.which("git"), reason="there is no git on PATH")
def test_a_folder_with_no_repository(notetree):
    done = notetree("sync")
    assert (done.code, "git init" in done.err) == (2, True)


@pytest.mark.parametrize("has_remote", [True, False])
def test_a_branch_with_no_upstream_is_told_how_to_get_one(clones, has_remote):
    laptop, _ = clones.start({})
    laptop.git(*("branch", "--unset-upstream") if has_remote else ("remote", "remove", "origin"))
    reason = laptop.refusal()
    assert "git push -u origin" in reason
    assert ("git remote add" in reason) != has_remote


@pytest.mark.parametrize("command", ["merge", "rebase", "cherry-pick"])
@pytest.mark.parametrize("is_staged", [False, True])
def test_what_git_is_in_the_middle_of_is_left_alone(clones, command, is_staged):
    laptop, phone = clones.start({"a.md": "Oak.\n"})
    phone.sync({"a.md": "Elm.\n"})
    laptop.commit({"a.md": "Ash.\n"})
    laptop.git("fetch")
    laptop.git(command, "origin/main", check=False)
    if is_staged:
        laptop.git("add", "--all")
    before = laptop.head, laptop.status
    assert f"{command} is in progress" in laptop.refusal()
    assert (laptop.head, laptop.status, clones.head) == (*before, phone.head)


def test_the_conflicts_of_a_stash_are_not_committed(clones):
    laptop, phone = clones.start({"a.md": "Oak.\n"})
    laptop.write({"a.md": "Elm.\n"})
    laptop.git("stash")
    laptop.commit({"a.md": "Ash.\n"})
    laptop.git("stash", "pop", check=False)
    assert "conflict" in laptop.refusal()
    assert clones.head == phone.head


def test_nothing_is_committed_on_no_branch(clones):
    laptop, phone = clones.start({})
    laptop.git("switch", "--detach")
    laptop.write({"Plan.md": "Plan.\n"})
    assert "no branch" in laptop.refusal()
    assert laptop.head == phone.head


@pytest.mark.parametrize("how", ["amended", "cut short"])
def test_what_was_taken_out_of_the_upstream_is_not_brought_back(clones, how):
    laptop, phone = clones.start({})
    laptop.sync({"Key.md": "The treasure.\n"})
    phone.sync()
    phone.git("reset", "--hard", "HEAD~")
    if how == "amended":
        phone.commit({"Key.md": "Nothing.\n"})
    phone.git("push", "--force")
    for _ in range(2):
        assert "rewritten" in laptop.refusal()
    assert clones.head == phone.head


@pytest.mark.parametrize(("hook", "word"), [("pre-commit", "commit"), ("pre-push", "push")])
def test_a_persons_own_hook_can_stop_a_sync(clones, hook, word):
    laptop, phone = clones.start({})
    laptop.write({f".git/hooks/{hook}": "#!/bin/sh\nexit 1\n", "Plan.md": "Plan.\n"})
    (laptop.root / ".git/hooks" / hook).chmod(0o755)
    assert word in laptop.refusal()
    assert clones.head == phone.head


def test_a_vault_that_only_lies_inside_another_project_is_not_committed_there(clones):
    laptop, phone = clones.start({})
    laptop.write({"Vault/.obsidian/app.json": "{}", "Vault/Plan.md": "Plan.\n"})
    done = laptop.notetree("sync", folder="Vault")
    assert (done.code, "git init" in done.err, laptop.head) == (2, True, phone.head)
