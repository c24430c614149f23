"""Each approval has one commit, with its own change and its own names."""

import json
import re
import shutil

import pytest

from notetree_bridge.clock import now_ms
from notetree_plugin.muse.store import Store
from servers import bearer, eventually
from support import forget_journal

SECTIONS = ("Route", "Food", "Fuel", "Rooms", "Maps", "Cost")
NOTE = "# Trip\n" + "".join(f"\n## {name}\n\nThe {name} is open.\n" for name in SECTIONS)
MINE = "The owner wrote this."


def approve(api, name, *operations, **verdict):
    """Have `agent:NAME` propose and `person:NAME` approve. Return the proposal's id."""
    draft = {"operations": operations}
    made = api.post("/proposals", json=draft, headers=bearer("editor", f"agent:{name}"))
    proposal = made.raise_for_status().json()["proposal_id"]
    approver = bearer("admin", f"person:{name}")
    api.post(f"/proposals/{proposal}/approve", json=verdict, headers=approver).raise_for_status()
    return proposal


def replace(old, new, path="a.md"):
    return {"op": "replace", "path": path, "old": old, "new": new}


def settle(name, path="a.md"):
    return replace(f"{name} is open", f"{name} is settled", path)


def ref(end, proposal):
    return end.ask(proposal).raise_for_status().json()["external_ref"]


@pytest.fixture
def blame(notetree):
    """Give for each heading the author, the agent and the proposal of its last change."""

    def found(path="a.md"):
        sections = notetree("blame", path, "--json").json["sections"]
        changes = {
            one["heading_path"][-1]: one["last_change"] for one in sections if one["heading_path"]
        }
        return {
            name: (one["author"], one["agent"] and one["agent"]["id"], one["proposal_id"])
            for name, one in changes.items()
        }

    return found


@pytest.fixture
def text_at(notetree):
    return lambda revision, path="a.md": notetree("show", path, "--at", revision).out


@pytest.mark.parametrize("order", [1, -1])
def test_six_agents_in_one_note_each_get_their_own_credit(any_repo, serve, adapter, blame, order):
    any_repo.commit({"a.md": NOTE})
    api, end = serve(), adapter()
    ids = {name: approve(api, name, settle(name)) for name in SECTIONS}
    assert len({ref(end, proposal) for proposal in [*ids.values()][::order]}) == 6
    assert {name: blame()[name] for name in ids} == {
        name: (f"person:{name}", f"agent:{name}", proposal) for name, proposal in ids.items()
    }


def test_approvals_are_committed_in_their_order(repo, serve, adapter):
    repo.commit(dict.fromkeys(("a.md", "b.md"), NOTE))
    api = serve()
    ids = [approve(api, name, settle(name, f"{'ab'[n % 2]}.md")) for n, name in enumerate(SECTIONS)]
    ref(adapter(), ids[-1])
    assert re.findall("Proposal-Id: (.+)", repo.git("log", "--reverse").out) == ids


def test_one_sentence_that_is_rewritten_again_and_again(any_repo, serve, adapter, text_at):
    any_repo.commit({"a.md": "Take 0.\n"})
    api = serve()
    ids = [approve(api, n, replace(f"Take {n}.", f"Take {n + 1}.")) for n in range(3)]
    ref(adapter(), ids[-1])
    for n, proposal in enumerate(ids):
        assert f"Take {n}." in text_at(f"proposal:{proposal}~1")
        assert f"Take {n + 1}." in text_at(f"proposal:{proposal}")


@pytest.mark.parametrize("when", ["before", "between", "after"])
@pytest.mark.parametrize("place", ["Cost is open.\n", "The Route is "])
def test_the_owners_line_stays_uncommitted(any_repo, serve, adapter, text_at, when, place):
    any_repo.commit({"a.md": NOTE})
    api, ids = serve(), []
    mine = f"{place}\n{MINE}\n" if place.endswith("\n") else f"{MINE} {place}"
    for moment, name in (("before", "Route"), ("between", "Food"), ("after", None)):
        if moment == when:
            any_repo.write({"a.md": any_repo.read("a.md").replace(place, mine)})
        ids += [approve(api, name, settle(name))] if name else []
    on_disk = any_repo.read("a.md")
    committed = text_at(ref(adapter(), ids[-1]))
    assert (committed.count("is settled"), MINE in committed) == (2, False)
    assert any_repo.read("a.md") == on_disk


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("settled", "nearly settled"),
        lambda text: text.replace("settled", "open"),
    ],
    ids=["reworded", "typed back"],
)
@pytest.mark.parametrize("name", ["a.md", "renamed.md"])
def test_a_later_edit_on_disk_does_no_harm(any_repo, serve, adapter, text_at, edit, name):
    any_repo.commit({"a.md": NOTE})
    proposal = approve(serve(), "x", settle("Route"))
    any_repo.write({"a.md": None} | {name: (edited := edit(any_repo.read("a.md")))})
    assert "The Route is settled." in text_at(ref(adapter(), proposal))
    assert any_repo.read(name) == edited


def test_a_staged_rename_stays_staged(repo, serve, adapter):
    repo.commit({"a.md": NOTE})
    proposal = approve(serve(), "x", settle("Route"))
    repo.git("mv", "a.md", "b.md")
    ref(adapter(), proposal)
    assert "a.md" not in repo.git("ls-files").out


@pytest.mark.parametrize("is_tracked", [True, False])
def test_an_edit_that_an_approval_builds_on_is_committed_first_as_the_owners(
    any_repo, serve, adapter, notetree, text_at, is_tracked
):
    any_repo.commit({"a.md" if is_tracked else "b.md": NOTE})
    api = serve()
    any_repo.write({"a.md": NOTE})
    earlier = approve(api, "early", settle("Fuel"))
    any_repo.write({"a.md": f"{any_repo.read('a.md')}\n{MINE}\n"})
    proposal = approve(api, "x", replace("wrote this", "wrote that"))
    # The adapter restarts between the two, and the owner commits something else.
    ref(adapter(), earlier)
    if hasattr(any_repo, "git"):
        any_repo.git("commit", "--allow-empty", "--message", "Other work")
    commit = ref(adapter(), proposal)
    assert MINE in text_at(f"{commit}~1")
    own = notetree("log", "a.md", "--json").json["entries"][1]
    assert (own["agent"], own["proposal_id"]) == (None, None)
    assert own["author"] == ("T" if hasattr(any_repo, "git") else "")
    assert notetree("diff", "--json").json["notes"] == []


@pytest.mark.parametrize("section", ["Food", "Cost"])
def test_an_edit_of_a_note_that_text_moves_out_of_is_committed_first(repo, serve, adapter, section):
    repo.commit({"a.md": NOTE})
    repo.write({"a.md": f"{NOTE}\n{MINE}\n"})
    move = {"op": "move", "from": f"a.md#{section}", "to": "b.md"}
    ref(adapter(), approve(serve(), "x", move))
    assert f"+{MINE}" in repo.git("show", "HEAD~").out
    assert repo.git("log", "--format=%an").out.split() == ["person:x", "T", "T"]


def test_uncommitted_text_that_an_approval_removed_never_enters_history(repo, serve, adapter):
    repo.commit({"a.md": NOTE})
    repo.write({"a.md": f"{NOTE}\nThe password is swordfish.\n"})
    proposal = approve(serve(), "x", replace("\nThe password is swordfish.\n", ""))
    assert ref(adapter(), proposal) == ref(adapter(), proposal)
    assert "swordfish" not in repo.git("log", "--patch").out


def test_an_edit_is_not_committed_over_what_was_pulled_since(repo, serve, adapter):
    start = repo.commit({"a.md": NOTE, "b.md": NOTE})
    repo.branch_off("phone", start)
    repo.commit({"a.md": NOTE.replace("Fuel is open", "Fuel is paid")}, when="2020-01-01T00:00:00Z")
    repo.git("switch", "main")
    repo.write({"a.md": f"{NOTE}\n{MINE}\n"})
    api, end = serve(), adapter()
    stuck = approve(api, "x", replace("wrote this", "wrote that"))
    later = [approve(api, "y", settle("Route", path)) for path in ("a.md", "b.md")]
    repo.git("merge", "--autostash", "phone")
    assert end.ask(stuck).json()["reason"] == "NOT_COMMITTED"
    assert len({ref(end, proposal) for proposal in later}) == 2
    assert "Fuel is paid" in repo.git("show", "HEAD:a.md").out
    assert "owner" not in repo.git("show", "HEAD:a.md").out
    by_hand = repo.commit({})
    assert ref(end, stuck) == f"git:{by_hand}"


def test_an_approval_that_cannot_be_committed_is_never_credited_to_the_owner(repo, serve, adapter):
    repo.commit({"a.md": NOTE, ".gitignore": "private/\n"})
    api, end = serve(), adapter()
    stuck = approve(api, "x", settle("Food"), {"op": "write", "path": "private/b.md", "body": "B."})
    on_top = approve(api, "y", replace("Food is settled", "Food is bought"))
    apart = approve(api, "z", settle("Cost"))
    ref(end, apart)
    assert [end.ask(one).json()["reason"] for one in (stuck, on_top)] == [
        "IGNORED",
        "NOT_COMMITTED",
    ]
    assert "Food is open" in repo.git("show", "HEAD:a.md").out


def test_an_approval_whose_log_alone_was_committed_still_comes_first(repo, serve, adapter, blame):
    repo.commit({"a.md": NOTE})
    api = serve()
    approve(api, "x", settle("Food"), settle("Fuel"))
    repo.git("add", "approvals")
    repo.git("commit", "--message", "Logs")
    ref(adapter(), approve(api, "y", replace("Food is settled", "Food is bought")))
    assert [blame()[name][1] for name in ("Food", "Fuel")] == ["agent:y", "agent:x"]


@pytest.mark.parametrize("with_logs", [True, False])
def test_a_persons_commit_holds_an_approval_that_a_later_one_rewrote(
    repo, serve, adapter, with_logs
):
    repo.commit({"a.md": NOTE})
    api, end = serve(), adapter()
    ids = approve(api, "x", settle("Cost")), approve(api, "y", replace("settled", "paid"))
    repo.write({"a.md": f"{repo.read('a.md')}\n{MINE}\n"})
    repo.git("add", "--all" if with_logs else "--update")
    repo.git("commit", "--message", "Backup")
    by_hand = repo.git("rev-parse", "HEAD").out.strip()
    refs = [ref(end, proposal) for proposal in ids]
    assert (refs == [f"git:{by_hand}"] * 2) == with_logs
    assert repo.git("diff", by_hand, "HEAD", "--", "a.md").out == repo.git("status", "-s").out == ""
    forget_journal(repo.root)
    assert [ref(adapter(), proposal) for proposal in ids] == refs


@pytest.mark.parametrize("has_journal", [True, False])
def test_a_rebase_that_keeps_the_trailer_and_drops_the_change_leaves_no_ref(
    repo, serve, adapter, notetree, has_journal
):
    start = repo.commit({"a.md": NOTE})
    repo.branch_off("phone", start)
    repo.commit({"a.md": NOTE.replace("Cost is open", "Cost is high")})
    repo.git("switch", "main")
    ref(adapter(), proposal := approve(serve(), "x", settle("Cost")))
    repo.git("rebase", "-X", "ours", "phone")
    repo.commit({"a.md": f"{repo.read('a.md')}\n{MINE}\n"})
    assert proposal in repo.git("log").out
    if not has_journal:
        forget_journal(repo.root)
    assert adapter().ask(proposal).json()["reason"] == "CHANGE_MISSING"
    assert "but not its change" in notetree("show", "a.md", "--at", f"proposal:{proposal}").err


def test_a_rebase_onto_a_rename_keeps_the_commit(repo, serve, adapter, text_at):
    start = repo.commit({"a.md": NOTE})
    repo.branch_off("phone", start)
    repo.commit({"a.md": None, "b.md": NOTE.replace("Cost is open", "Cost is high")})
    repo.git("switch", "main")
    ref(adapter(), proposal := approve(serve(), "x", settle("Route")))
    repo.git("rebase", "phone")
    assert "Route is settled" in text_at(f"proposal:{proposal}", "b.md")


def test_approvals_with_no_entry_that_share_a_note_credit_no_one_agent(
    any_repo, serve, adapter, notetree, blame
):
    any_repo.commit({"a.md": NOTE, "b.md": NOTE})
    api = serve()
    shared = [approve(api, name, settle(name)) for name in ("Route", "Food")]
    alone = approve(api, "x", settle("Route", "b.md"))
    forget_journal(any_repo.root)
    recorded, end = approve(api, "Cost", settle("Cost")), adapter()
    assert len({ref(end, proposal) for proposal in (recorded, *shared, alone)}) == 3
    assert blame()["Route"] == ("notetree", None, None)
    assert blame()["Cost"] == ("person:Cost", "agent:Cost", recorded)
    assert blame("b.md")["Route"] == ("person:x", "agent:x", alone)
    assert notetree("log", "a.md#Food", "--json").json["entries"][0]["proposal_ids"] == shared


def test_a_vault_in_a_folder_behind_a_symlink(repo, serve, adapter, notetree, here, monkeypatch):
    repo.commit({"v/real/a.md": NOTE})
    (here / "v/link").symlink_to("real")
    api = serve(default=here / "v")
    proposal = api.propose(path="link/a.md", body=NOTE.replace("Cost is open", "Cost is low"))
    api.approve(proposal).raise_for_status()
    repo.write({"v/real/a.md": f"{repo.read('v/real/a.md')}\n{MINE}\n"})
    ref(adapter(root=here / "v"), proposal)
    forget_journal(here)
    shown = notetree("show", "v/real/a.md", "--at", f"proposal:{proposal}").out
    assert ("Cost is low" in shown, MINE in shown) == (True, False)


def test_a_filtered_note_is_merged_as_text_and_stored_filtered(repo, serve, adapter):
    if not shutil.which("base64"):
        pytest.skip("base64 stands in for git-crypt")
    repo.git("config", "filter.hide.clean", "base64")
    repo.git("config", "filter.hide.smudge", "base64 --decode")
    repo.commit({".gitattributes": "a.md filter=hide\n", "a.md": NOTE})
    repo.write({"a.md": f"{NOTE}\n{MINE}\n"})
    proposal = approve(serve(), "x", settle("Route"))
    assert ref(adapter(), proposal) == ref(adapter(), proposal)
    assert "Route" not in repo.git("cat-file", "blob", "HEAD:a.md").out
    committed = repo.git("cat-file", "--filters", "HEAD:a.md").out
    assert ("Route is settled" in committed, MINE in committed) == (True, False)


def test_a_log_has_the_approved_hash_and_no_trace_of_the_old_text(repo, serve):
    repo.commit({"a.md": NOTE})
    api = serve()
    one = api.approve(api.propose(path="a.md", body="Short.")).json()
    several = api.record(approve(api, "x", {"op": "move", "from": "a.md", "to": "b.md"}))
    for record, count in ((one, 1), (several, 2)):
        log = repo.read(record["approval_log_path"])
        assert re.findall(r"\w+_sha256|added|removed", log) == ["approved_sha256"] * count


def test_history_names_the_proposal_and_that_leads_to_the_record(
    any_repo, serve, notetree, text_at
):
    any_repo.commit({"a.md": NOTE})
    proposal = approve(api := serve(commit=True), "x", settle("Food"))
    commit = eventually(lambda: api.record(proposal).get("external_ref"))
    for command in ("log", "blame"):
        assert re.findall(r"proposal:(\S+)", notetree(command, "a.md#Food").out) == [proposal]
    entry = api.get("/history?path=a.md").json()["entries"][0]
    assert api.record(entry["proposal_id"])["external_ref"] == commit
    for revision in (f"proposal:{proposal}~1", f"proposal:{proposal}^", f"{commit}~1"):
        assert "Food is open" in text_at(revision)
    assert "is no" in notetree("show", "a.md", "--at", f"proposal:{proposal}~9").err


def test_an_approvals_commit_in_muse_has_a_body_free_delta(muse_repo, serve, adapter):
    muse_repo.commit({"a.md": NOTE})
    commit = ref(adapter(), approve(serve(), "x", settle("Food"))).removeprefix("muse:")
    delta = json.dumps(Store(muse_repo.root).commit(commit)["structured_delta"])
    assert ("a.md::Trip.Food" in delta, "settled" in delta) == (True, False)


def test_only_the_edit_that_an_approval_builds_on_is_committed_first(repo, serve, adapter):
    repo.commit({"a.md": NOTE})
    private = NOTE.replace("Route is open.", "Route is open.\n\nThe password is swordfish.")
    repo.write({"a.md": f"{private}\n{MINE}\n"})
    ref(adapter(), approve(serve(), "x", replace("wrote this", "wrote that")))
    history = repo.git("log", "--patch").out
    assert (f"+{MINE}" in history, "swordfish" in history) == (True, False)
    assert "Proposal-Change" in repo.git("log", "-1").out


def test_a_rename_that_an_approval_builds_on_is_committed_whole(
    any_repo, serve, adapter, blame, notetree
):
    any_repo.commit({"a.md": NOTE, "gone.md": "Something else.\n"})
    api, end = serve(), adapter()
    ref(end, approve(api, "x", settle("Food")))
    any_repo.write({"b.md": any_repo.read("a.md"), "a.md": None, "gone.md": None})
    ref(end, approve(api, "y", settle("Cost", "b.md")))
    assert [blame("b.md")[name][1] for name in ("Food", "Cost")] == ["agent:x", "agent:y"]
    assert [note["path"] for note in notetree("diff", "--json").json["notes"]] == ["gone.md"]


def test_a_repair_of_links_brings_no_untracked_or_ignored_note_into_history(repo, serve, adapter):
    repo.commit({"a.md": NOTE, ".gitignore": "private/\n"})
    repo.write(dict.fromkeys(("scratch.md", "private/diary.md"), "See [[a]].\n"))
    proposal = approve(serve(), "x", {"op": "move", "from": "a.md", "to": "b.md"})
    assert ref(adapter(), proposal) == ref(adapter(), proposal)
    assert repo.git("ls-files", "*.md", ":!approvals").out == "b.md\n"


@pytest.mark.parametrize("word", ["Fuel", "Food"], ids=["other text", "the same text"])
@pytest.mark.parametrize("count", [1, 2])
def test_a_later_approval_brings_back_nothing_that_was_discarded(
    repo, serve, adapter, blame, word, count
):
    repo.commit({"a.md": NOTE})
    repo.write({"a.md": f"{NOTE}\nThe pasword is swordfish.\n"})
    api = serve()
    steps = [[settle("Food"), replace("pasword", "password")], [replace("password", "key")]]
    discarded = [approve(api, "x", *operations) for operations in steps[:count]]
    repo.git("restore", "a.md")
    ref(end := adapter(), approve(api, "y", settle(word)))
    assert {end.ask(one).json()["reason"] for one in discarded} == {"CHANGE_MISSING"}
    assert (blame()[word][1], "swordfish" in repo.git("log", "--patch").out) == ("agent:y", False)


def test_an_approval_that_comes_back_from_a_stash_is_committed_before_the_next(
    repo, serve, adapter, blame
):
    repo.commit({"a.md": NOTE})
    api, end = serve(), adapter()
    stashed = approve(api, "x", settle("Food"), settle("Fuel"))
    repo.git("stash")
    assert end.ask(stashed).status_code == 409
    repo.git("stash", "pop")
    ref(end, approve(api, "y", replace("Food is settled", "Food is bought")))
    assert [blame()[name][1] for name in ("Food", "Fuel")] == ["agent:y", "agent:x"]


@pytest.mark.parametrize("has_entry", [True, False])
def test_an_approval_whose_log_is_gone_is_never_credited_to_the_owner(
    repo, serve, adapter, has_entry
):
    head = repo.commit({"a.md": NOTE})
    approve(api := serve(), "x", settle("Food"))
    repo.git("clean", "-fd")
    if not has_entry:
        forget_journal(repo.root)
    on_top = approve(api, "y", replace("Food is settled", "Food is bought"))
    assert adapter().ask(on_top).json()["reason"] == "NOT_COMMITTED"
    assert repo.git("rev-parse", "HEAD").out.strip() == head


def test_a_clock_that_is_set_back_changes_no_order(repo, serve, adapter, blame, monkeypatch):
    repo.commit({"a.md": NOTE})
    first = approve(api := serve(), "x", settle("Food"), settle("Fuel"))
    monkeypatch.setattr("notetree_bridge.proposals.approval.now_ms", lambda: now_ms() - 60_000)
    second, end = approve(api, "y", replace("Food is settled", "Food is bought")), adapter()
    assert ref(end, second) != ref(end, first)
    assert [blame()[name][1] for name in ("Food", "Fuel")] == ["agent:y", "agent:x"]


def test_an_approval_that_git_rejects_holds_up_no_other(repo, serve, adapter):
    repo.commit({"a.md": NOTE, "b.md": NOTE})
    api, end = serve(), adapter()
    rejected = approve(api, "x", settle("Food"))
    repo.write({".git/info/attributes": "a.md filter=locked\n"})
    repo.git("config", "filter.locked.clean", "false")
    repo.git("config", "filter.locked.required", "true")
    ref(end, approve(api, "y", settle("Food", "b.md")))
    assert end.ask(rejected).json()["reason"] == "REPOSITORY_ERROR"


def test_a_new_folder_replaces_no_file_that_head_has(any_repo, serve, adapter):
    any_repo.commit({"plans": "A file.\n"})
    any_repo.write({"plans": None, "a.md": NOTE})
    proposal = approve(serve(), "x", {"op": "write", "path": "plans/b.md", "body": "B."})
    assert adapter().ask(proposal).json()["reason"] == "NOT_COMMITTED"


def test_a_pull_and_then_a_rewording_on_disk_do_no_harm(repo, serve, adapter, text_at):
    start = repo.commit({"a.md": NOTE})
    repo.branch_off("phone", start)
    repo.commit({"a.md": NOTE.replace("Cost is open", "Cost is high")})
    repo.git("switch", "main")
    proposal = approve(serve(), "x", settle("Food"))
    repo.git("merge", "--autostash", "phone")
    repo.write({"a.md": repo.read("a.md").replace("settled", "bought")})
    assert re.findall("settled|bought|high", text_at(ref(adapter(), proposal))) == [
        "settled",
        "high",
    ]


def test_a_persons_commit_holds_the_edits_of_a_note_that_was_then_renamed(repo, serve, adapter):
    repo.commit({"a.md": NOTE})
    api = serve()
    steps = settle("Food"), settle("Fuel"), {"op": "move", "from": "a.md", "to": "b.md"}
    ids, by_hand = [approve(api, "x", step) for step in steps], repo.commit({})
    assert {ref(adapter(), proposal) for proposal in ids} == {f"git:{by_hand}"}


def test_a_rebase_that_drops_a_part_of_the_change_leaves_no_ref(repo, serve, adapter):
    start = repo.commit({"a.md": NOTE})
    repo.branch_off("phone", start)
    repo.commit({"a.md": NOTE.replace("Cost is open", "Cost is high")})
    repo.git("switch", "main")
    ref(adapter(), proposal := approve(serve(), "x", settle("Food"), settle("Cost")))
    repo.git("rebase", "-X", "ours", "phone")
    assert adapter().ask(proposal).json()["reason"] == "CHANGE_MISSING"


def test_the_conflicts_of_a_stash_stay_in_the_index(repo, serve, adapter):
    repo.commit({"a.md": NOTE})
    repo.write({"a.md": NOTE.replace("Cost is open", "Cost is low")})
    repo.git("stash")
    repo.commit({"a.md": NOTE.replace("Cost is open", "Cost is high")})
    repo.git("stash", "pop", check=False)
    assert (
        adapter().ask(approve(serve(), "x", settle("Route"))).json()["reason"] == "REPOSITORY_BUSY"
    )
    assert repo.git("status", "--short", "a.md").out == "UU a.md\n"


def test_an_approval_waits_for_staged_text_that_is_nowhere_else(repo, serve, adapter):
    repo.commit({"a.md": NOTE, "b.md": NOTE})
    repo.write({"a.md": (staged := NOTE.replace("Cost is open", "Cost is low"))})
    repo.git("add", "a.md")
    repo.write({"a.md": NOTE})
    api, end = serve(), adapter()
    waiting = approve(api, "x", settle("Route"), settle("Cost"))
    ref(end, approve(api, "y", settle("Cost", "b.md")))
    assert (end.ask(waiting).json()["reason"], repo.git("show", ":a.md").out) == (
        "NOT_COMMITTED",
        staged,
    )
    repo.git("restore", "--staged", "a.md")
    ref(end, waiting)
    assert repo.git("status", "--short").out == ""


@pytest.mark.parametrize("when", ["before", "after"])
def test_blame_vouches_for_no_name_on_a_commit_made_as_found(
    repo, serve, adapter, notetree, blame, when
):
    repo.commit({"a.md": NOTE})
    repo.write({"a.md": NOTE + f"\n{MINE}\n" * (when == "before")})
    proposal = approve(serve(), "x", settle("Food"))
    repo.write({"a.md": repo.read("a.md") + f"\n{MINE}\n" * (when == "after")})
    forget_journal(repo.root)
    ref(adapter(), proposal)
    assert "may be another's edit" in notetree("blame", "a.md#Cost").out
    assert (blame()["Cost"] == ("notetree", None, proposal)) == (when == "after")


@pytest.mark.parametrize("name", ["b.md", None], ids=["renamed", "deleted"])
def test_a_discarded_approval_stays_so_once_its_note_is_gone(repo, serve, adapter, name):
    repo.commit({"a.md": NOTE})
    proposal = approve(serve(), "x", settle("Food"))
    repo.write({"a.md": None} | ({name: NOTE} if name else {}))
    assert adapter().ask(proposal).json()["reason"] == "NOTE_MISSING"


def test_a_deletion_that_was_restored_and_edited_is_not_committed(repo, serve, adapter):
    repo.commit({"a.md": NOTE, "b.md": "B.\n"})
    proposal = approve(serve(), "x", {"op": "delete", "path": "a.md"})
    repo.write({"a.md": NOTE.replace("Food is open", "Food is mine")})
    assert adapter().ask(proposal).json()["reason"] == "CHANGE_MISSING"


@pytest.mark.parametrize("folder", ["drafts", "ignored"])
def test_an_agents_note_that_the_owner_renamed_is_not_credited_to_the_owner(
    repo, serve, adapter, blame, folder
):
    head = repo.commit({".gitignore": "ignored/\n"})
    approve(api := serve(), "x", {"op": "write", "path": f"{folder}/n.md", "body": NOTE})
    repo.write({"a.md": repo.read(f"{folder}/n.md"), f"{folder}/n.md": None})
    answer = adapter().ask(approve(api, "y", settle("Food"))).json()
    if folder == "ignored":
        assert (answer["reason"], repo.git("rev-parse", "HEAD").out.strip()) == (
            "NOT_COMMITTED",
            head,
        )
    else:
        assert [blame()[name][1] for name in ("Food", "Fuel")] == ["agent:y", "agent:x"]


def test_the_half_of_a_rename_that_a_person_left_is_credited_to_no_agent(
    repo, serve, adapter, blame
):
    repo.commit({"a.md": NOTE})
    proposal = approve(serve(), "x", {"op": "move", "from": "a.md", "to": "b.md"})
    repo.git("commit", "--all", "--message", "Backup")
    ref(adapter(), proposal)
    assert blame("b.md")["Food"] == ("notetree", None, proposal)


def test_a_persons_commit_holds_approvals_of_a_note_that_they_renamed(repo, serve, adapter):
    repo.commit({"a.md": NOTE})
    api = serve()
    ids = [approve(api, "x", settle(name)) for name in ("Food", "Fuel")]
    by_hand = repo.commit({"b.md": repo.read("a.md"), "a.md": None})
    assert {ref(adapter(), proposal) for proposal in ids} == {f"git:{by_hand}"}


def test_a_discarded_approval_does_not_hold_up_one_of_the_same_sentence(repo, serve, adapter):
    repo.commit({"a.md": NOTE})
    approve(api := serve(), "x", settle("Food"))
    repo.write({"a.md": NOTE.replace("Food is open", "Food is mine")})
    ref(adapter(), approve(api, "y", replace("mine", "ours")))
    assert "settled" not in repo.git("log", "--patch").out


def test_new_frontmatter_of_the_owners_stays_uncommitted(repo, serve, adapter):
    repo.commit({"a.md": NOTE})
    repo.write({"a.md": f"---\npin: swordfish\n---\n{NOTE}"})
    ref(adapter(), approve(serve(), "x", settle("Food")))
    assert re.findall(r"(?m)^[-+](?![-+]).+", repo.git("diff").out) == ["+pin: swordfish"]


def test_a_staged_edit_of_a_renamed_note_leaves_no_twin_in_the_index(repo, serve, adapter):
    repo.commit({"a.md": NOTE})
    repo.write({"a.md": f"{NOTE}\n{MINE}\n"})
    repo.git("add", "a.md")
    repo.write({"b.md": repo.read("a.md"), "a.md": None})
    ref(adapter(), approve(serve(), "x", settle("Food", "b.md")))
    assert repo.git("status", "--short").out == ""


def test_a_discarded_removal_of_discarded_text_gets_no_ref(repo, serve, adapter):
    repo.commit({"a.md": NOTE})
    api, end = serve(), adapter()
    discarded = (
        approve(api, "x", settle("Food")),
        approve(api, "x", replace("The Food is settled.", "")),
    )
    repo.git("stash")
    ref(end, approve(api, "y", settle("Cost")))
    repo.commit({"a.md": f"{repo.read('a.md')}\n{MINE}\n"})
    assert {end.ask(one).json().get("reason") for one in discarded} == {"CHANGE_MISSING"}


def test_a_commit_that_needed_a_merge_is_known_again(repo, serve, adapter):
    repo.commit({"a.md": "# Trip\n\nOne is here. Two is here.\n"})
    repo.write({"a.md": "# Trip\n\nOne is here. Two is here. Mine is here.\n"})
    api = serve()
    ids = [approve(api, "x", replace(f"{word} is here.", "")) for word in ("Two", "One")]
    refs = [ref(adapter(), proposal) for proposal in ids]
    assert [ref(adapter(), proposal) for proposal in ids] == refs


def test_what_a_person_amends_into_the_commit_is_credited_to_no_agent(
    repo, serve, adapter, notetree, blame
):
    repo.commit({"a.md": NOTE})
    ref(adapter(), proposal := approve(serve(), "x", settle("Food")))
    repo.write({"mine.md": f"# Mine\n\n{MINE}\n"})
    repo.git("add", "--all")
    repo.git("commit", "--amend", "--no-edit")
    assert blame("mine.md")["Mine"][1:] == (None, proposal)
    assert all(
        "amended since" in notetree(*command).out for command in (("blame", "mine"), ("log", "."))
    )
