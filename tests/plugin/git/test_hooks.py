"""The hooks that `git install` adds, and the record of pulls that they keep, through real git."""

import shutil
import sys
from pathlib import Path

import pytest

from notetree_plugin.git import pulls
from notetree_plugin.git.hooks import install_hooks
from notetree_plugin.git.pulls import (
    close_operation,
    newest_known_commit,
    open_operations,
    record_pull,
)

HOUSE = "# House\n\n## Roof\n\nThe slates on the north side are loose.\n"
BROKEN, MENDED = "See [[House#Roof]].\n", "See [[Home#Roof]].\n"
RENAMED = {"House.md": None, "Home.md": HOUSE}
PULLS = [
    "merge --no-edit phone",
    "pull --no-rebase --no-edit . phone",
    "pull --rebase . phone",
    "rebase phone",
]


def diverge(repo):
    """Link to a note on `main`, and rename it on `phone`. Return the two tips."""
    start = repo.commit({"House.md": HOUSE, "Draft.md": "Draft.\n"})
    repo.branch_off("phone", start)
    there = repo.commit(RENAMED)
    repo.git("switch", "main")
    return repo.commit({"Today.md": BROKEN}), there


def merge_on_phone(repo, message="Merge"):
    repo.git("switch", "phone")
    repo.git("merge", "--message", message, "main")
    merge = repo.git("rev-parse", "HEAD").out.strip()
    repo.git("switch", "main")
    return merge


def add_hook(repo, name, text):
    repo.write({name: text})
    (repo.root / name).chmod(0o755)


def hook_files(repo):
    return {
        path: (path.lstat().st_mode, path.is_symlink() and path.readlink(), path.read_bytes())
        for path in (repo.root / ".git").glob("hooks*/*")
    }


@pytest.mark.parametrize("is_dirty", [False, True], ids=["clean", "autostash"])
@pytest.mark.parametrize("merger", ["laptop", "phone"])
@pytest.mark.parametrize("pull", PULLS)
def test_a_pull_is_mended_once_as_it_ends(repo, notetree, monkeypatch, pull, merger, is_dirty):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    monkeypatch.setenv("LANGUAGE", "de")
    diverge(repo)
    if merger == "phone":
        merge_on_phone(repo)
    notetree("git", "install")
    repo.write({"Draft.md": "Typed.\n"} if is_dirty else {})
    command, *rest = pull.split()
    done = repo.git(command, "--autostash", *rest)
    assert (done.out + done.err).count("Today.md: merged (repaired links)") == 1
    assert repo.read("Today.md") == MENDED
    status = repo.git("status", "--short", "--branch").out
    assert status == "## main\n" + " M Draft.md\n" * is_dirty + " M Today.md\n"
    assert not repo.git("stash", "list").out


def test_a_rebase_by_patches_is_mended_too(repo, notetree):
    diverge(repo)
    notetree("git", "install")
    repo.git("rebase", "--apply", "phone")
    assert repo.read("Today.md") == MENDED


@pytest.mark.parametrize("merger", ["laptop", "phone"])
def test_a_linked_working_tree_is_mended_in_its_place(repo, notetree, tmp_path, merger):
    diverge(repo)
    if merger == "phone":
        merge_on_phone(repo)
    repo.git("worktree", "add", "-b", "linked", linked := tmp_path / "linked")
    notetree("git", "install")
    repo.git("-C", linked, "rebase", "phone")
    assert ((linked / "Today.md").read_text(), repo.read("Today.md")) == (MENDED, BROKEN)


def test_a_repository_that_lies_apart_from_its_files_is_mended(repo, notetree):
    diverge(repo)
    merge_on_phone(repo)
    notetree("git", "install")
    (repo.root / ".git").rename(repo.root.parent / "apart")
    repo.git("--git-dir=../apart", "--work-tree=.", "rebase", "phone")
    assert repo.read("Today.md") == MENDED


def test_a_rebase_head_left_from_earlier_is_no_stopped_rebase(repo, notetree):
    here, _ = diverge(repo)
    merge_on_phone(repo)
    notetree("git", "install")
    repo.git("update-ref", "REBASE_HEAD", here)
    repo.git("rebase", "phone")
    assert repo.git("status", "--short").out == " M Today.md\n"


@pytest.mark.parametrize("pull", ["merge", "rebase"])
def test_a_mend_keeps_clear_of_an_autostash_that_follows_a_rename(repo, notetree, pull):
    start = repo.commit({"House.md": HOUSE, "Today.md": (text := "One.\n\nTwo.\n\nThree.\n" * 9)})
    repo.commit({"Today.md": text + BROKEN})
    repo.branch_off("phone", start)
    repo.commit(RENAMED | {"Today.md": None, "Monday.md": text})
    repo.git("switch", "main")
    notetree("git", "install")
    repo.write({"Today.md": "Typed.\n\n" + text + BROKEN})
    repo.git(pull, "--autostash", "phone")
    assert repo.read("Monday.md").startswith("Typed.")
    assert not repo.git("stash", "list").out


def test_committed_markers_wait_for_an_autostash(repo, notetree):
    start = repo.commit({"a.md": (text := "Top.\n\nOne.\n\nTwo.\n\n- [ ] Post\n")})
    repo.commit({"a.md": text.replace("[ ]", "[x]")})
    repo.branch_off("phone", start)
    repo.commit({"a.md": text + "- [ ] Parcel\n"})
    repo.git("merge", "main", check=False)
    repo.commit({})
    repo.git("switch", "main")
    notetree("git", "install")
    repo.write({"a.md": repo.read("a.md").replace("Top", "Typed")})
    assert "left alone until git" in repo.git("rebase", "--autostash", "phone").err
    assert (repo.read("a.md")[:5], repo.git("stash", "list").out) == ("Typed", "")


def test_other_work_starts_no_program_of_ours(repo):
    start = repo.commit({"a.md": "Oak\n"})
    repo.commit({"a.md": "Ash\n"})
    repo.branch_off("phone", start)
    repo.commit({"a.md": "Elm\n"})
    install_hooks(repo.root, "touch .git/started")
    for command in (
        "switch main",
        "commit --amend --message Again",
        "checkout --detach",
        "checkout main",
        "checkout -- a.md",
        "rebase phone",
        "rebase --abort",
        "merge --squash -s ours phone",
    ):
        assert repo.git(*command.split(), check=False).code == (command == "rebase phone")
    assert not (repo.root / ".git/started").exists()


@pytest.mark.parametrize("pull", PULLS)
def test_a_program_that_is_gone_does_not_fail_the_pull(repo, pull):
    diverge(repo)
    merge_on_phone(repo)
    install_hooks(repo.root, "./gone")
    assert "gone" in repo.git(*pull.split()).err


def test_the_hooks_can_be_turned_off(repo, notetree, monkeypatch):
    diverge(repo)
    add_hook(repo, ".git/hooks/post-merge", "#!/bin/sh\necho theirs ran\n")
    notetree("git", "install")
    monkeypatch.setenv("NOTETREE", "0")
    assert "theirs ran" in repo.git("merge", "--no-edit", "phone").err
    assert (repo.read("Today.md"), open_operations(repo.root)) == (BROKEN, [])


def test_earlier_hooks_keep_their_name_neighbours_arguments_and_input(repo, notetree):
    here, _ = diverge(repo)
    log = "import sys\nprint(sys.argv[0].split('/')[-1], *sys.argv[1:], sys.stdin.read())\nexit(0)"
    add_hook(repo, ".git/log.py", f"#!{sys.executable}\n{log}\n")
    (repo.root / ".git/hooks/post-rewrite").symlink_to("../log.py")
    add_hook(repo, ".git/hooks/helper", '#!/bin/sh\necho "helper $1 $(cat)"\n')
    add_hook(repo, ".git/hooks/reference-transaction", 'exec "$(dirname "$0")/helper" "$@"\n')
    before = hook_files(repo)
    notetree("git", "install")
    installed = hook_files(repo)
    notetree("git", "install")
    assert hook_files(repo) == installed
    said = repo.git("rebase", "phone").err
    tip = repo.git("rev-parse", "HEAD").out.strip()
    assert f"post-rewrite rebase {here} {tip}\n" in said
    assert repo.read("Today.md") == MENDED
    repo.git("checkout", "--force", "phone")
    assert f" {tip} refs/heads/phone" in repo.git("rebase", "main").err.partition("committed")[2]
    notetree("git", "uninstall")
    assert hook_files(repo) == before
    assert not (repo.root / ".git/hooks-before-notetree").exists()


def test_an_earlier_hook_can_still_refuse(repo, notetree):
    repo.commit({"a.md": "Oak\n"})
    add_hook(repo, ".git/hooks/reference-transaction", "#!/bin/sh\nexit 3\n")
    notetree("git", "install")
    assert repo.git("branch", "other", check=False).code


def test_a_hand_made_solve_hook_is_kept_but_not_run(repo, notetree):
    diverge(repo)
    program = shutil.which("notetree", path=Path(sys.executable).parent)
    add_hook(repo, ".git/hooks/post-merge", text := f'#!/bin/sh\n"{program}" solve\n')
    notetree("git", "install")
    said = repo.git("merge", "--no-edit", "phone").err
    assert ("repaired links" in said, "Nothing is in conflict" in said) == (True, False)
    notetree("git", "uninstall")
    assert repo.read(".git/hooks/post-merge") == text


def test_lines_added_to_our_hook_run_and_stay(repo, notetree):
    diverge(repo)
    notetree("git", "install")
    repo.write({(name := ".git/hooks/post-merge"): repo.read(name) + "echo added\n"})
    notetree("git", "install")
    assert "added" in repo.git("merge", "--no-edit", "phone").err
    notetree("git", "uninstall")
    assert repo.read(name) == "#!/bin/sh\necho added\n"


def test_no_hook_is_lost_when_another_has_replaced_ours(repo, notetree):
    for text in ("first\n", "second\n"):
        add_hook(repo, ".git/hooks/post-merge", text)
        said = notetree("git", "install").out
    assert "has replaced notetree's hook" in said
    notetree("git", "uninstall")
    kept = [repo.read(f".git/{name}/post-merge") for name in ("hooks-before-notetree", "hooks")]
    assert kept == ["first\n", "second\n"]


def test_install_says_when_it_adds_no_hooks(repo, notetree):
    before = hook_files(repo)
    assert "Hooks are per repository" in notetree("git", "install", "--global").out
    repo.git("config", "core.hooksPath", "shared")
    assert "as core.hooksPath is set to shared" in notetree("git", "install").out
    assert (hook_files(repo), (repo.root / "shared").exists()) == (before, False)


def test_a_fresh_clone_has_no_operations(repo, notetree, tmp_path, monkeypatch):
    diverge(repo)
    repo.git("merge", "--no-edit", "phone")
    repo.git("clone", ".", tmp_path / "clone")
    monkeypatch.chdir(tmp_path / "clone")
    assert notetree("solve").out == "Nothing is in conflict.\n"


def test_without_hooks_an_operation_is_open_until_its_mend_is_committed(repo, notetree):
    diverge(repo)
    repo.git("merge", "--no-edit", "phone")
    assert "repaired links" in notetree("solve").out
    notetree("solve")
    assert len(open_operations(repo.root)) == 1
    repo.commit({})
    for _ in range(2):
        notetree("solve")
        assert open_operations(repo.root) == []


@pytest.mark.parametrize("pull", ["merge", "rebase"])
def test_an_operation_that_a_reset_dropped_is_forgotten(repo, notetree, pull):
    here, _ = diverge(repo)
    notetree("git", "install")
    repo.git(pull, "phone")
    tip = repo.git("rev-parse", "HEAD").out.strip()
    assert len(open_operations(repo.root)) == 1
    repo.git("checkout", "--force", "-b", "aside", here)
    assert open_operations(repo.root) == []
    repo.git("switch", "main")
    assert len(open_operations(repo.root)) == 1
    for commit in (here, tip):
        repo.git("reset", "--hard", commit)
        assert open_operations(repo.root) == []


def test_a_later_rebase_does_not_reopen_what_was_closed(repo, notetree):
    diverge(repo)
    notetree("git", "install")
    repo.git("rebase", "phone")
    repo.commit({})
    notetree("solve")
    repo.git("switch", "phone")
    repo.commit({"Later.md": "More.\n"})
    repo.git("rebase", "phone", "main")
    assert open_operations(repo.root) == []


@pytest.mark.parametrize(("message", "count"), [("Merge", 1), ("Sync\n\nDevice: phone", 0)])
def test_a_pull_records_what_this_clone_had_of_the_second_side(repo, message, count):
    here, _ = diverge(repo)
    repo.commit({"Desk.md": "Written on a third device.\n"})
    merge = merge_on_phone(repo, message)
    repo.git("merge", "phone")
    for _ in range(2):
        record_pull(repo.root, here)
        assert (newest_known_commit(repo.root, merge), len(open_operations(repo.root))) == (
            here,
            count,
        )
    for operation in open_operations(repo.root):
        close_operation(repo.root, operation)
    record_pull(repo.root, here)
    assert (newest_known_commit(repo.root, merge), open_operations(repo.root)) == (here, [])


@pytest.mark.parametrize("before", ["HEAD^1", "HEAD^1^"])
def test_a_clone_on_the_first_side_had_nothing_of_the_second(repo, before):
    diverge(repo)
    repo.git("merge", "--no-edit", "phone")
    record_pull(repo.root, before)
    assert newest_known_commit(repo.root, repo.git("rev-parse", "HEAD").out.strip()) is None


def test_many_merges_take_few_runs_of_git(repo, monkeypatch):
    here, tip = diverge(repo)
    side, merges = here, []
    for number in range(30):
        side = repo.git("commit-tree", "-m", f"{number}", "-p", side, "HEAD^{tree}").out.strip()
        tip = repo.git("commit-tree", "-m", "M", "-p", tip, "-p", side, "HEAD^{tree}").out.strip()
        merges.append(tip)
    repo.git("reset", "--hard", tip)
    runs, real = [], pulls.git
    monkeypatch.setattr(pulls, "git", lambda *given, **more: runs.append(1) or real(*given, **more))
    record_pull(repo.root, here)
    assert len(runs) < 10
    assert [one.written for one in open_operations(repo.root)] == merges[:-21:-1]
    assert [newest_known_commit(repo.root, merge) for merge in merges[:2]] == [here, None]


GONE = f'"{"1" * 40}"'


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"operations": [[1]], "had": {}}',
        '{"operations": [["merge", "a", "b", "c", 4]], "had": {}}',
        f'{{"operations": [["merge", {GONE}, {GONE}, {GONE}, {GONE}]], "had": {{{GONE}: {GONE}}}}}',
    ],
)
def test_a_damaged_record_does_no_harm(repo, notetree, text):
    diverge(repo)
    repo.git("merge", "--no-edit", "phone")
    repo.write({".git/notetree/pulls.json": text})
    assert newest_known_commit(repo.root, "1" * 40) is None
    assert (notetree("solve").code, repo.read("Today.md")) == (0, MENDED)
