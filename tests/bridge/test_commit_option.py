"""`serve --commit`, and what git may and may not do to an approval."""

import os
import shutil
import subprocess

import pytest

from notetree_plugin.git.state import GitState, git_state
from servers import eventually, session
from support import write

NOTE = "# Trip\n\nDrive north.\n"


def approve(api, path="a.md", **verdict):
    return api.approve(api.propose(path=path, body="Drive south."), **verdict)


@pytest.fixture
def fake_git(tmp_path, monkeypatch):
    """Put a shell script in git's place. It finds the real one in `$REAL`."""

    def install(script):
        write(tmp_path, {"bin/git": f"#!/bin/sh\nREAL='{shutil.which('git')}'\n{script}\n"})
        (tmp_path / "bin/git").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")

    return install


def test_one_server_gives_refs_and_shows_their_diffs(any_repo, serve):
    any_repo.commit({"a.md": NOTE})
    api = serve(commit=True)
    proposal = approve(api).json()["proposal_id"]
    ref = eventually(lambda: api.record(proposal).get("external_ref"))
    diff = api.get("/operator/muse/proxy", params={"path": f"/knowtation/v1/diff?ref={ref}"})
    assert diff.json()["notes"][0]["path"] == "a.md"
    assert api.get("/settings").json()["muse_bridge"]["source"] == "commit"
    assert api.post("/settings/muse", json={"url": "http://127.0.0.1:1"}).status_code == 409
    page = api.get(f"{api.origin}/review/settings", headers=session(api)).text
    assert "commits each approval itself" in page


def test_it_commits_though_the_approver_gave_a_ref(any_database, repo, serve, here):
    repo.commit({"a.md": NOTE})
    write(here, {".git/index.lock": ""})
    api = serve(commit=True)
    proposal = approve(api, external_ref="ticket:7").json()["proposal_id"]
    eventually(lambda: api.record(proposal)["lineage_detail"]["error"] == "REPOSITORY_BUSY")
    assert "notetree_pending_lookups 1.0" in api.get(f"{api.origin}/metrics").text
    write(here, {".git/index.lock": None})
    eventually(lambda: not api.record(proposal)["lineage_detail"]["next_at"])
    assert f"Proposal-Id: {proposal}" in repo.git("log").out
    assert [api.record(proposal)[key] for key in ("external_ref", "lineage")] == [
        "ticket:7",
        "client",
    ]


def test_lineage_retry_needs_no_url_after_serve_commit(repo, serve, notetree):
    repo.commit({"a.md": NOTE})
    api = serve()
    api.approve(proposal := api.propose(path="a.md", body="New.", external_ref="made"))
    api.stop()
    serve(commit=True).stop()
    assert notetree("lineage", "--json").json["probe"] == "ok"
    (row,) = notetree("lineage", "--retry", "--json").json["asked"]
    assert (row["proposal_id"], row["result"]) == (proposal, "resolved")
    serve().stop()
    assert "the bridge is off" in notetree("lineage", "--retry").err


def test_it_needs_a_vault_in_a_repository(data, notetree):
    assert "run git init" in notetree("serve", "--vault", ".", "--commit").err
    assert "needs --vault" in notetree("serve", "--upstream", "http://127.0.0.1:1", "--commit").err


@pytest.mark.parametrize("has_reftable", [False, True])
def test_a_git_that_hangs_fails_no_approval(repo, serve, fake_git, tmp_path, here, has_reftable):
    repo.commit({f"{n}.md": f"{NOTE}\n## Part\n\nNumber {n}.\n" for n in range(3)})
    api = serve(commit=True)
    moves = [{"op": "move", "from": f"{n}.md#Part", "to": f"part {n}.md"} for n in range(3)]
    ids = [api.propose(operations=[move]) for move in moves]
    if has_reftable:
        (here / ".git/reftable").mkdir(exist_ok=True)
    # Its output is closed while it waits, so that ending the script ends the wait for it.
    fake_git(f'until [ -e \'{tmp_path}/go\' ]; do sleep 0.05 >&- 2>&-; done; exec "$REAL" "$@"')
    try:
        assert [api.approve(one).json()["lineage"] for one in ids] == ["pending"] * 3
    finally:
        (tmp_path / "go").touch()
    assert (
        len({eventually(lambda one=one: api.record(one).get("external_ref")) for one in ids}) == 3
    )


@pytest.fixture
def diverged(repo):
    """Two branches that changed one sentence of `b.md`."""
    start = repo.commit({"a.md": NOTE, "b.md": NOTE})
    repo.branch_off("phone", start)
    repo.commit({"b.md": NOTE.replace("north", "east")})
    repo.git("switch", "main")
    repo.commit({"b.md": NOTE.replace("north", "west")})
    return repo


@pytest.mark.parametrize(
    "command",
    [
        ["merge", "phone"],
        ["rebase", "phone"],
        ["rebase", "--apply", "phone"],
        ["cherry-pick", "phone"],
        ["revert", "phone"],
    ],
    ids=" ".join,
)
def test_nothing_is_approved_while_git_has_stopped(diverged, serve, command):
    api, cause = serve(), f"a git {command[0]} has stopped"
    proposal, other = (api.propose(path="a.md", body=body) for body in ("Drive south.", "No."))
    assert diverged.git(*command, check=False).code
    refused, ready = api.approve(proposal), api.get(f"{api.origin}/ready")
    assert (refused.status_code, refused.json()["stopped"], ready.status_code) == (
        409,
        command[0],
        503,
    )
    pages = (
        api.get(f"{api.origin}/review{end}", headers=session(api))
        for end in ("", f"/proposals/{proposal}")
    )
    assert all(cause in reply.text for reply in (refused, ready, *pages))
    assert (api.record(proposal)["status"], diverged.read("a.md")) == ("proposed", NOTE)
    assert api.post(f"/proposals/{other}/discard").status_code == 200
    diverged.git(command[0], "--abort")
    assert (api.approve(proposal).status_code, api.get(f"{api.origin}/ready").status_code) == (
        200,
        200,
    )


def test_the_state_is_read_in_a_folder_of_a_linked_working_tree(diverged, tmp_path):
    linked = tmp_path / "linked"
    diverged.git("worktree", "add", "-b", "other", linked)
    diverged.git("pack-refs", "--all")
    diverged.git("-C", linked, "merge", "phone", check=False)
    (linked / "sub").mkdir()
    head = diverged.git("rev-parse", "HEAD").out.strip()
    assert git_state(linked / "sub") == GitState(head, "merge")
    assert git_state(diverged.root) == GitState(head, None)
    diverged.git("switch", "--detach", "phone")
    assert git_state(diverged.root).head == diverged.git("rev-parse", "phone").out.strip()
    diverged.git("switch", "--orphan", "new")
    assert git_state(diverged.root).head == ""


def test_with_reftable_git_is_asked(here):
    if subprocess.run(["git", "init", "--ref-format=reftable"], capture_output=True).returncode:
        pytest.skip("this git is older than 2.45, and has no reftable")

    def git(*arguments):
        return subprocess.run(["git", *arguments], capture_output=True, text=True).stdout.strip()

    assert git_state(here, patience=60) == GitState("", None)
    for word in ("north", "east", "west"):
        write(here, {"a.md": word})
        git("add", "a.md")
        git("commit", "--message", word)
    git("cherry-pick", "HEAD~")
    assert git_state(here, patience=60) == GitState(git("rev-parse", "HEAD"), "cherry-pick")


def test_a_ref_that_is_in_no_file_is_seen(repo, fake_git, here):
    """This stands in for reftable where git is too old to have it."""
    head = repo.commit({"a.md": NOTE})
    (here / ".git/reftable").mkdir(exist_ok=True)
    fake_git(f"printf '{head}\\n{head}\\nREVERT_HEAD missing\\n'")
    assert git_state(here, patience=60) == GitState(head, "cherry-pick")
