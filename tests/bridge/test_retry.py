"""Refs that are asked for again: after outages, rebases, and whatever else people do."""

import os
import random
import socket
from contextlib import ExitStack

import pytest

from notetree_bridge.adapter import VersionedVault
from notetree_bridge.http.adapter import adapter_app
from servers import eventually, running

NOTE = "# Trip\n\nDrive north.\n"


def approve_line(api, line, path="a.md", **verdict):
    body = api.get(f"/notes/{path}").json().get("body", "")
    proposal = api.propose(path=path, body=f"{body}\n\n{line}")
    api.approve(proposal, **verdict).raise_for_status()
    return proposal


def ref_of(api, proposal):
    return eventually(lambda: api.record(proposal).get("external_ref"))


def lineage_events(api, proposal):
    return [
        (event["type"], event["external_ref"])
        for event in api.get("/events?limit=100").json()["events"]
        if event["proposal_id"] == proposal and event["type"].startswith("lineage")
    ]


def results(done):
    return {row["proposal_id"]: row["result"] for row in done.json["asked"]}


@pytest.fixture
def other_device(repo, tmp_path):
    """A second clone, which shares a remote with `repo`."""
    repo.commit({"a.md": NOTE})
    repo.git("clone", "--bare", ".", tmp_path / "remote.git")
    repo.git("remote", "add", "origin", tmp_path / "remote.git")
    repo.git("push", "--set-upstream", "origin", "main")
    repo.git("clone", tmp_path / "remote.git", tmp_path / "other")
    return type(repo)(tmp_path / "other")


def test_a_rebased_approval_is_found_in_any_clone_and_gets_its_new_ref(
    any_database, repo, other_device, serve, adapter, notetree, monkeypatch
):
    monkeypatch.setenv("MUSE_URL", adapter().origin)
    api = serve()
    old = ref_of(api, proposal := approve_line(api, "Bring figs."))
    theirs = approve_line(api, "A client's.", "b.md", external_ref="git:" + "0" * 40)
    repo.commit({})
    assert notetree("lineage", "--retry").out == "No ref is pending, missing or dangling.\n"
    other_device.commit({"c.md": "From the phone.\n"})
    other_device.git("push")
    repo.git("pull", "--rebase")
    repo.git("push")

    done = notetree("lineage", "--retry", "--json")
    new = "git:" + repo.git("rev-parse", "HEAD~").out.strip()
    assert (done.code, results(done)) == (0, {proposal: "replaced"})
    assert lineage_events(api, proposal) == [("lineage.resolved.v1", ref) for ref in (old, new)]
    assert api.post(f"/proposals/{theirs}/lineage").json()["external_ref"] == "git:" + "0" * 40

    other_device.git("pull")
    monkeypatch.chdir(other_device.root)
    entries = notetree("log", "a.md", "--at", f"proposal:{proposal}", "--json").json["entries"]
    assert f"git:{entries[0]['commit']}" == new
    assert "no commit holds the approval" in notetree("log", "a.md", "--at", "proposal:none").err


def test_approvals_made_while_the_bridge_was_off_get_their_refs(
    any_repo, serve, adapter, notetree, monkeypatch
):
    any_repo.commit({"a.md": NOTE})
    api = serve()
    proposal, still_open = approve_line(api, "Bring figs."), api.propose(body="x")
    assert api.post(f"/proposals/{proposal}/lineage").status_code == 409
    assert api.post(f"/proposals/{still_open}/lineage").status_code == 400
    assert "the bridge is off" in notetree("lineage", "--retry").err
    monkeypatch.setenv("MUSE_URL", adapter().origin)
    assert results(notetree("lineage", "--retry", "--json")) == {proposal: "resolved"}
    assert results(notetree("lineage", "--retry", "--json")) == {}
    entries = notetree("log", "a.md", "--at", f"proposal:{proposal}", "--json").json["entries"]
    assert api.record(proposal)["external_ref"].endswith(f":{entries[0]['commit']}")


def test_a_ref_is_withdrawn_only_on_the_adapters_word(repo, serve, adapter, notetree, monkeypatch):
    repo.commit({"a.md": NOTE})
    monkeypatch.setenv("MUSE_URL", url := adapter(key="k").origin)
    monkeypatch.setenv("MUSE_API_KEY", "k")
    api = serve()
    ref = ref_of(api, proposal := approve_line(api, "Bring figs."))
    api.stop()
    repo.git("reset", "--hard", "HEAD~")
    monkeypatch.setenv("MUSE_URL", f"{url}/wrong")
    done = notetree("lineage", "--retry", "--json")
    assert (done.code, done.json["asked"][0]["external_ref"]) == (1, ref)
    monkeypatch.setenv("MUSE_URL", url)
    assert results(notetree("lineage", "--retry", "--json")) == {proposal: "withdrawn"}
    record = (api := serve()).record(proposal)
    assert (record["lineage"], record["lineage_detail"]["error"]) == ("pending", "NO_LOG")
    assert lineage_events(api, proposal)[-1] == ("lineage.withdrawn.v1", None)
    assert "external_ref" not in record


def test_a_ref_to_a_commit_of_the_log_alone_is_replaced(
    repo, muse, serve, adapter, notetree, monkeypatch
):
    def commit_the_log_alone(request):
        repo.git("add", "approvals")
        repo.git("commit", "--message", "Approve a change to a.md")
        request.reply(200, {"external_ref": f"git:{repo.git('rev-parse', 'HEAD').out.strip()}"})

    repo.commit({"a.md": NOTE})
    muse.behave, api = commit_the_log_alone, serve()
    ref_of(api, proposal := approve_line(api, "Bring figs."))
    api.stop()
    monkeypatch.setenv("MUSE_URL", adapter().origin)
    (row,) = notetree("lineage", "--retry", "--json").json["asked"]
    assert (row["proposal_id"], row["result"]) == (proposal, "replaced")
    assert "figs" in repo.git("show", f"{row['external_ref'][4:]}:a.md").out


def test_an_unreachable_muse_is_asked_once_and_the_rest_are_left_pending(
    muse, serve, notetree, monkeypatch
):
    monkeypatch.delenv("MUSE_URL")
    api = serve()
    ids = [approve_line(api, f"Line {n}.") for n in range(3)]
    monkeypatch.setenv("MUSE_URL", muse.url)
    api.stop()
    muse.behave = muse.hang
    done = notetree("lineage", "--retry", "--json")
    assert (done.code, results(done), len(muse.requests)) == (1, dict.fromkeys(ids, "pending"), 1)
    muse.behave, api = lambda request: request.reply(200, {"external_ref": "r"}), serve()
    assert [ref_of(api, proposal) for proposal in ids] == ["r"] * 3


class Household:
    """A server, an adapter that comes and goes, and a person with two devices.

    Every approval and edit adds a line of its own. The person undoes some approvals' lines.
    """

    NOTES = ("a.md", "b.md", "sub/c.md")

    def __init__(self, chance, repo, other_device, serve, port):
        self.chance, self.repo, self.other, self.serve = chance, repo, other_device, serve
        self.port, self.adapter, self.is_up = port, ExitStack(), False
        self.api, self.lines, self.undone, self.mine = serve(), {}, set(), []

    def git(self, *arguments):
        """A person tries again if the adapter was in the way."""
        eventually(lambda: self.repo.git(*arguments, check=False).code == 0)

    def approve(self):
        path, line = self.chance.choice(self.NOTES), f"Approved line {len(self.lines)}."
        self.lines[approve_line(self.api, line, path)] = path, line

    def edit(self):
        path = self.chance.choice(self.NOTES)
        self.mine.append((path, line := f"My line {len(self.mine)}."))
        self.repo.write({path: f"{self.repo.read(path)}\n\n{line}\n"})

    def undo(self):
        for proposal, (path, line) in [*self.lines.items()][-1:]:
            self.undone.add(proposal)
            self.repo.write({path: self.repo.read(path).replace(line, "")})

    def commit(self):
        self.git("add", self.chance.choice(["--all", "--update"]))
        self.git("commit", "--allow-empty", "--message", "Mine")

    def stash(self):
        """The adapter is asked for every ref while the changes are away."""
        self.switch_adapter(up=False)
        self.edit()
        self.git("stash", *self.chance.choice([(), ("--include-untracked",)]))
        self.switch_adapter(up=True)
        for proposal in self.lines:
            self.api.post(f"/proposals/{proposal}/lineage")
        self.switch_adapter(up=False)
        self.git("stash", "pop")

    def rebase(self):
        self.other.git("pull")
        self.other.commit({"phone.md": f"{self.chance.random()}\n"})
        self.other.git("push")
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", "Before the pull")
        self.git("pull", "--rebase")
        self.git("push")

    def restart(self):
        self.api.stop()
        self.api = self.serve()

    def switch_adapter(self, up=None):
        up = not self.is_up if up is None else up
        if up and not self.is_up:
            app = adapter_app({"default": VersionedVault(self.repo.root, may_commit=True)}, "")
            self.adapter.enter_context(running(app, self.port))
        elif not up:
            self.adapter.close()
        self.is_up = up


@pytest.mark.parametrize("seed", range(int(os.environ.get("NOTETREE_HOUSEHOLDS", "3"))))
def test_after_a_retry_every_ref_is_on_the_branch_and_holds_its_change(
    seed, repo, other_device, serve, notetree, monkeypatch
):
    repo.commit(dict.fromkeys(Household.NOTES[1:], NOTE))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("MUSE_URL", f"http://127.0.0.1:{port}")
    home = Household(random.Random(seed), repo, other_device, serve, port)
    steps = [home.approve] * 12 + [home.edit, home.switch_adapter] * 4
    steps += [home.commit, home.stash, home.rebase, home.restart, home.undo] * 2
    with home.adapter:
        for step in home.chance.sample(steps, len(steps)):
            step()
        home.switch_adapter(up=True)
        notetree("lineage", "--retry")

    on_branch = repo.git("rev-list", "HEAD").out.split()
    for proposal, (path, line) in home.lines.items():
        record = home.api.record(proposal)
        if commit := record.get("external_ref", "").removeprefix("git:"):
            assert commit in on_branch
            assert line in repo.git("show", f"{commit}:{path}").out
            assert repo.git("show", f"{commit}:{record['approval_log_path']}").out
        else:
            assert proposal in home.undone
            assert record["lineage_detail"]["error"]
    kept = [home.lines[proposal] for proposal in home.lines.keys() - home.undone] + home.mine
    assert all(repo.read(path).count(line) == 1 for path, line in kept)
