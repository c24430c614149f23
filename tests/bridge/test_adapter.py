"""The adapter, behind a real server, on git and on Muse's format."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from notetree_bridge.adapter.vault import VersionedVault
from notetree_bridge.errors import ApiError
from servers import eventually
from support import forget_journal, write

NOTE = "# Trip\n\n## Route\n\nDrive north.\n"


def approved(api, text=NOTE.replace("north", "south"), path="a.md"):  # noqa: B008
    return api.approve(api.propose(path=path, body=text, intent="Private aim")).json()


def test_an_approval_is_committed_alone_and_once(any_repo, serve, adapter, notetree):
    any_repo.commit({"a.md": NOTE, "b.md": "b\n"})
    any_repo.write({"b.md": "edited\n", "new.md": "new\n"})
    record, ends = approved(serve()), (adapter(), adapter())
    with ThreadPoolExecutor(8) as pool:
        (ref,) = set(
            pool.map(
                lambda n: ends[n % 2].ask(record["proposal_id"]).json()["external_ref"], range(8)
            )
        )
    shown = ends[0].get("/knowtation/v1/diff", params={"ref": ref})
    assert [note["path"] for note in shown.json()["notes"]] == ["a.md", record["approval_log_path"]]
    assert [note["path"] for note in notetree("diff", "--json").json["notes"]] == ["b.md", "new.md"]
    history = ends[0].get("/knowtation/v1/history", params={"path": "a.md", "heading": "Route"})
    entry = history.json()["entries"][0]
    assert (entry["commit"], entry["author"], entry["agent"]["id"]) == (
        ref.split(":")[1],
        "test:admin",
        "test:admin",
    )
    assert not any(word in shown.text + history.text for word in ("south", "Private"))
    any_repo.commit({"a.md": "Later.\n"})
    assert ends[0].ask(record["proposal_id"]).json() == {"external_ref": ref}
    assert [ends[0].ask(other).status_code for other in ("unknown", "../a", "*")] == [404] * 3
    assert ends[0].ask(record["proposal_id"], vault_id="other").status_code == 404


def test_staged_work_stays_staged_and_a_later_edit_uncommitted(repo, serve, adapter):
    repo.commit({"notes/a.md": NOTE, "code.py": "1\n"})
    repo.write({"code.py": "2\n"})
    repo.git("add", "code.py")
    record = approved(serve(), path="notes/[a] b.md")
    repo.write({"notes/[a] b.md": repo.read("notes/[a] b.md") + "\nChanged again.\n"})
    adapter().ask(record["proposal_id"]).raise_for_status()
    assert "Changed again" not in repo.git("show").out
    assert repo.git("status", "--short").out == 'M  code.py\n M "notes/[a] b.md"\n'


def test_an_ignored_note_is_never_committed(repo, serve, adapter):
    head = repo.commit({".gitignore": "private/\n"})
    assert adapter().ask(approved(serve(), path="private/a.md")["proposal_id"]).status_code == 409
    assert repo.git("rev-parse", "HEAD").out.strip() == head


def test_a_vault_in_a_folder_with_a_log_of_the_hubs_and_no_commit_yet(
    any_repo, adapter, here, notetree
):
    log = "---\nkind: approval_log\nproposal_id: p_1\ntarget_path: {}\n---\n"
    any_repo.write(
        {"v/a.md": NOTE, "v/.env": "k", "v/approvals/2031-04-01-p_1.md": log.format(".env")}
    )
    end = adapter(root=here / "v")
    assert end.ask("p_1").status_code == 400
    any_repo.write({"v/approvals/2031-04-01-p_1.md": log.format("a.md")})
    assert end.ask("p/1").status_code == 404
    ref = end.ask("p_1").json()["external_ref"]
    assert (
        notetree("log", "v/a.md", "--at", ref, "--json").json["entries"][0]["subject"]
        == "Approve a change to a.md"
    )


def test_lookup_only_waits_for_someone_elses_commit(any_repo, serve, adapter, monkeypatch):
    any_repo.commit({"a.md": NOTE})
    monkeypatch.setenv("MUSE_URL", adapter(may_commit=False).origin)
    record = approved(api := serve())
    assert record["lineage"] == "pending"
    commit = any_repo.commit({})
    assert eventually(lambda: api.record(record["proposal_id"]).get("external_ref")).endswith(
        f":{commit}"
    )


def test_the_key_is_required_where_it_is_set_and_beyond_loopback(repo, adapter, notetree):
    keyed = adapter(key="the key")
    assert keyed.ask("p").status_code == 401
    keyed.headers["Authorization"] = "Bearer the key"
    assert keyed.ask("p").status_code == 404
    assert (
        adapter().get("/knowtation/v1/history?path=a", headers={"Host": "a.example"}).status_code
        == 403
    )
    assert "set MUSE_API_KEY" in notetree("adapter", "--repo", ".", "--host", "192.0.2.1").err


def test_the_next_commit_never_undoes_an_approval_of_a_staged_note(repo, serve, adapter):
    repo.commit({"a.md": NOTE})
    repo.write({"a.md": NOTE + "\n## Mine\n"})
    repo.git("add", "a.md")
    adapter().ask(
        approved(serve(), repo.read("a.md").replace("north", "south"))["proposal_id"]
    ).raise_for_status()
    assert repo.git("status", "--short").out == "M  a.md\n"
    assert re.findall(r"(?m)^[-+](?![-+]).+", repo.git("diff", "--cached").out) == ["+## Mine"]


def test_a_commit_of_the_log_alone_is_no_ref(repo, serve, adapter):
    repo.commit({"a.md": NOTE})
    record, end = approved(serve()), adapter()
    repo.git("add", "approvals")
    repo.git("commit", "-m", "Logs")
    (ref,) = {end.ask(record["proposal_id"]).json()["external_ref"] for _ in range(2)}
    assert "south" in repo.git("show", f"{ref.removeprefix('git:')}:a.md").out


def reason(reply):
    return reply.status_code, reply.json().get("reason")


def held_text(repo, ref, path="a.md"):
    return repo.git("show", f"{ref.removeprefix('git:')}:{path}").out


@pytest.mark.parametrize(
    ("stash", "refused"),
    [(["stash"], (409, "CHANGE_MISSING")), (["stash", "--include-untracked"], (404, "NO_LOG"))],
)
def test_a_stashed_change_has_no_ref_until_it_is_back(repo, serve, adapter, stash, refused):
    head = repo.commit({"a.md": NOTE})
    proposal, end = approved(serve())["proposal_id"], adapter()
    repo.git(*stash)
    assert reason(end.ask(proposal)) == refused
    assert repo.git("rev-parse", "HEAD").out.strip() == head
    repo.git("stash", "pop")
    assert "south" in held_text(repo, end.ask(proposal).json()["external_ref"])


@pytest.mark.parametrize(
    ("undo", "why"),
    [
        (lambda text: NOTE, "CHANGE_MISSING"),
        (lambda text: NOTE + "\nOther words.\n", "CHANGE_MISSING"),
        (lambda text: NOTE.replace("north", "east"), "CHANGE_MISSING"),
    ],
    ids=["restored", "restored and added to", "restored and reworded"],
)
def test_a_change_that_was_taken_away_whole_gets_no_ref(any_repo, serve, adapter, undo, why):
    any_repo.commit({"a.md": NOTE})
    proposal = approved(serve())["proposal_id"]
    any_repo.write({"a.md": undo(any_repo.read("a.md"))})
    assert reason(adapter().ask(proposal)) == (409, why)
    # Nor once the person has committed the log along with their undoing.
    any_repo.commit({})
    assert reason(adapter().ask(proposal)) == (409, why)


def test_a_new_note_that_is_gone_gets_no_ref(any_repo, serve, adapter):
    any_repo.commit({"b.md": NOTE})
    proposal = approved(serve())["proposal_id"]
    any_repo.write({"a.md": None})
    assert reason(adapter().ask(proposal)) == (409, "NOTE_MISSING")


@pytest.mark.parametrize("has_more", [False, True])
@pytest.mark.parametrize("word", ["north", "west"])
def test_a_change_that_a_person_committed_only_reworded_gets_no_ref(
    any_repo, serve, adapter, word, has_more
):
    any_repo.commit({"a.md": NOTE})
    proposal = approved(serve())["proposal_id"]
    any_repo.commit({"a.md": any_repo.read("a.md").replace("south", word)})
    any_repo.write({"a.md": any_repo.read("a.md") + "\nMore.\n" * has_more})
    assert reason(adapter().ask(proposal)) == (409, "CHANGE_MISSING")


@pytest.mark.parametrize(
    ("mine", "proposed"),
    [(f"{NOTE}\nMine.\n", NOTE), (NOTE, NOTE.replace("\n\nDrive", "\nDrive"))],
    ids=["an uncommitted line deleted", "blank lines"],
)
def test_a_stash_is_seen_when_the_change_added_nothing(repo, serve, adapter, mine, proposed):
    repo.commit({"a.md": NOTE})
    repo.write({"a.md": mine})
    proposal, end = approved(serve(), proposed)["proposal_id"], adapter()
    repo.git("stash")
    assert reason(end.ask(proposal)) == (409, "CHANGE_MISSING")
    repo.git("stash", "pop")
    repo.write({"a.md": repo.read("a.md") + "\nLater words.\n"})
    assert end.ask(proposal).status_code == 200


@pytest.mark.parametrize("is_stashed", [True, False])
def test_a_change_of_blank_lines_borrows_no_later_stamp(repo, serve, adapter, is_stashed):
    repo.commit({"a.md": "One\nTwo\n"})
    first = approved(api := serve(), "One\n\nTwo\n")["proposal_id"]
    if is_stashed:
        repo.git("stash")
    second = approved(api, api.get("/notes/a.md").json()["body"] + "\nMore.\n")["proposal_id"]
    vault = VersionedVault(repo.root, may_commit=True)
    ref = vault.ref(second)
    if is_stashed:
        with pytest.raises(ApiError, match="lacks the approved change"):
            vault.ref(first)
    else:
        assert vault.ref(first) == f"git:{repo.git('rev-parse', f'{ref[4:]}~').out.strip()}"


def test_the_same_words_from_a_later_approval_do_not_vouch_for_an_undone_one(repo, serve, adapter):
    repo.commit({"a.md": "# Mon\n\n# Tue\n"})
    api, end = serve(), adapter()
    undone = approved(api, "# Mon\n\nPay rent.\n\n# Tue\n")["proposal_id"]
    repo.git("restore", "a.md")
    kept = approved(api, "# Mon\n\n# Tue\n\nPay rent.\n")["proposal_id"]
    assert (end.ask(kept).status_code, reason(end.ask(undone))) == (200, (409, "CHANGE_MISSING"))


def test_a_later_stamp_does_not_vouch_for_a_stashed_approval_with_no_entry(repo, serve, adapter):
    repo.commit({"a.md": NOTE})
    older, end = approved(api := serve())["proposal_id"], adapter()
    forget_journal(repo.root)
    repo.git("stash")
    later = approved(api, f"{NOTE}\nBring figs.")["proposal_id"]
    for _ in range(2):
        assert reason(end.ask(older)) == (409, "CHANGE_MISSING")
        assert end.ask(later).status_code == 200


def test_a_persons_own_commit_of_the_approval_is_its_ref(any_repo, serve, adapter, here):
    any_repo.commit({"a.md": NOTE})
    proposal = approved(serve())["proposal_id"]
    commit = any_repo.commit({"a.md": (here / "a.md").read_text() + "\nMine.\n"})
    any_repo.commit({"a.md": "Rewritten.\n"})
    assert adapter().ask(proposal).json()["external_ref"].endswith(f":{commit}")


def test_a_committed_approval_keeps_its_ref_after_a_revert_and_on_another_branch(
    repo, serve, adapter
):
    start = repo.commit({"a.md": NOTE})
    proposal, end = approved(serve())["proposal_id"], adapter()
    first = end.ask(proposal).json()
    repo.git("revert", "--no-edit", "HEAD")
    assert end.ask(proposal).json() == first
    repo.git("reset", "--hard", "HEAD~")
    repo.branch_off("other", start)
    assert end.ask(proposal).json() == first


def test_line_ends_that_git_converts_hide_no_change(repo, serve, adapter):
    repo.git("config", "core.autocrlf", "true")
    repo.commit({"a.md": NOTE.replace("\n", "\r\n")})
    proposal, end = approved(serve())["proposal_id"], adapter()
    (ref,) = {end.ask(proposal).json()["external_ref"] for _ in range(2)}
    assert "Drive south.\n" in held_text(repo, ref)
    assert "uncommitted" not in repo.git("log", "-1").out


@pytest.mark.parametrize("lock", ["index.lock", "HEAD.lock", "refs/heads/main.lock"])
def test_a_held_lock_is_a_409(repo, serve, adapter, here, lock):
    repo.commit({"a.md": NOTE})
    proposal, end = approved(serve())["proposal_id"], adapter()
    write(here, {f".git/{lock}": ""})
    assert reason(end.ask(proposal)) == (409, "REPOSITORY_BUSY")
    (here / ".git" / lock).unlink()
    assert repo.git("diff", "--cached", "--name-only").out == ""
    assert end.ask(proposal).status_code == 200


@pytest.mark.parametrize("options", [[], ["--all"], ["--amend"]])
def test_it_stands_back_while_a_person_writes_a_commit_message(
    repo, serve, adapter, tmp_path, options
):
    repo.commit({"a.md": NOTE})
    repo.write({"b.md": "Mine.\n"})
    repo.git("add", "b.md")
    proposal, end = approved(serve())["proposal_id"], adapter()
    editor = "import sys\nprint(flush=True)\ninput()\nopen(sys.argv[1], 'w').write('Mine')\n"
    write(tmp_path, {"editor.py": editor})
    command = ["git", "-c", f"core.editor='{sys.executable}' '{tmp_path}/editor.py'", "commit"]
    with subprocess.Popen(
        [*command, *options], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as person:
        person.stdout.readline()
        assert reason(end.ask(proposal)) == (409, "REPOSITORY_BUSY")
        person.communicate(b"\n")
    assert person.returncode == 0
    assert "south" in held_text(repo, end.ask(proposal).json()["external_ref"])


def test_it_stands_back_while_a_pull_waits_for_the_remote(repo, serve, adapter, tmp_path):
    repo.commit({"a.md": NOTE})
    repo.git("clone", "--bare", ".", tmp_path / "remote.git")
    proposal, end = approved(serve())["proposal_id"], adapter()
    slow = f"touch '{tmp_path}/asked'; until [ -e '{tmp_path}/go' ]; do sleep 0.1; done"
    command = ["git", "pull", f"--upload-pack={slow}; git-upload-pack", tmp_path / "remote.git"]
    with subprocess.Popen(command) as person:
        eventually((tmp_path / "asked").exists)
        refused = reason(end.ask(proposal))
        (tmp_path / "go").touch()
    assert (refused, person.returncode) == ((409, "REPOSITORY_BUSY"), 0)


def test_a_lost_vault_is_a_503(repo, serve, adapter, here):
    repo.commit({"a.md": NOTE})
    proposal, end = approved(serve())["proposal_id"], adapter()
    here.rename(here.with_name("elsewhere"))
    assert reason(end.ask(proposal)) == (503, "VAULT_MISSING")


def test_a_muse_repository_that_was_upgraded_is_unsupported_and_no_500(muse_repo, serve, adapter):
    muse_repo.commit({"a.md": NOTE})
    proposal, end = approved(serve())["proposal_id"], adapter()
    muse_repo.write({".muse/refs/heads/main": "sha256:" + "ab" * 32})
    assert reason(end.ask(proposal)) == (409, "REPOSITORY_UNSUPPORTED")
    assert "not supported" in end.get("/knowtation/v1/history?path=a.md").json()["error"]


def test_a_hubs_approval_is_not_taken_for_one_that_was_committed_a_moment_before(repo, adapter):
    note = "---\nknowtation_edited_at: '2031-04-01T09:00:00.{}Z'\n---\nDrive {}.\n"
    log = "---\nkind: approval_log\nproposal_id: p\ntarget_path: a.md\napproved_at: '{}'\n---\n"
    repo.commit({"a.md": note.format(100, "north")})
    repo.write({"a.md": note.format(500, "south")})
    repo.write({"approvals/2031-04-01-p.md": log.format("2031-04-01T09:00:00.502Z")})
    assert "south" in held_text(repo, adapter().ask("p").json()["external_ref"])
