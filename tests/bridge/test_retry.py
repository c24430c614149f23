"""Refs that are asked for again: after outages, rebases, and whatever else people do."""

import os
import random
import re
import threading
from difflib import unified_diff
from typing import NamedTuple

import pytest

from notetree_bridge.adapter.vault import VersionedVault
from notetree_bridge.clock import now_ms
from notetree_bridge.errors import ApiError
from notetree_bridge.http.adapter import adapter_app
from servers import bearer, eventually, running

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


@pytest.mark.parametrize(
    ("old", "new"), [("TBD\n", "Town hall\n"), ("TBD\n", ""), ("- Gym\n- Eat", "- Eat")]
)
def test_a_ref_survives_a_rebase_onto_the_same_words_elsewhere(
    repo, other_device, serve, adapter, notetree, monkeypatch, old, new
):
    note = "# Mon\n\n- Gym\n\n# Tue\n\nTBD\n\n- Gym\n- Eat\n\n# Wed\n\nRest.\n\nSleep.\n"
    repo.commit({"a.md": note})
    repo.git("push")
    other_device.git("pull")
    other_device.commit({"a.md": note.replace("Rest.", "Rest.\n\nTBD\n\n- Gym")})
    other_device.git("push")
    monkeypatch.setenv("MUSE_URL", adapter().origin)
    api = serve()
    api.approve(proposal := api.propose(path="a.md", body=note.replace(old, new)))
    ref_of(api, proposal)
    repo.git("pull", "--rebase")
    assert results(notetree("lineage", "--retry", "--json")) == {proposal: "replaced"}


def test_asking_again_keeps_a_ref_that_is_seen_to_be_sound(repo, serve, adapter, monkeypatch):
    repo.commit({"a.md": NOTE})
    monkeypatch.setenv("MUSE_URL", adapter().origin)
    ref = ref_of(api := serve(), proposal := approve_line(api, "Bring figs."))
    before = api.record(proposal)
    assert api.post(f"/proposals/{proposal}/lineage").json() == before
    assert before["external_ref"] == ref


def test_a_ref_that_only_a_remote_branch_holds_is_not_withdrawn(
    repo, other_device, serve, adapter, notetree, monkeypatch
):
    monkeypatch.setenv("MUSE_URL", adapter().origin)
    ref_of(api := serve(), proposal := approve_line(api, "Bring figs."))
    repo.git("push")
    repo.git("reset", "--hard", "HEAD~")
    assert results(notetree("lineage", "--retry", "--json")) == {proposal: "unchanged"}


def test_a_change_that_stays_undone_for_a_week_is_given_up(
    repo, serve, adapter, notetree, monkeypatch
):
    repo.commit({"a.md": NOTE})
    proposal = approve_line(api := serve(), "Bring figs.")
    api.stop()
    repo.git("restore", "a.md")
    monkeypatch.setenv("MUSE_URL", adapter().origin)
    done = notetree("lineage", "--retry", "--json")
    assert (done.code, results(done)) == (1, {proposal: "pending"})
    for module in ("proposals.lookups", "store.outbox"):
        monkeypatch.setattr(f"notetree_bridge.{module}.now_ms", lambda: now_ms() + 8 * 86_400_000)
    for _ in range(2):
        done = notetree("lineage", "--retry", "--json")
        assert (done.code, results(done)) == (0, {proposal: "none"})
    monkeypatch.setenv("MUSE_URL", f"{os.environ['MUSE_URL']}/wrong")
    assert results(notetree("lineage", "--retry", "--json")) == {proposal: "pending"}


class Change(NamedTuple):
    """`N` stands for the approval's number, so that each has a part of the note to itself."""

    before: str
    after: str

    def numbered(self, number):
        return Change(*(text.replace("N", str(number)) for text in self))

    def is_in(self, text):
        return self.after in text and self.before not in text


FIELD = Change("field_N: old", "field_N: new")
CHANGES = (
    Change("Open N.\n\nClose N.", "Open N.\n\nAdded N.\n\nClose N."),
    Change("Keep N. Spare N.\n", "Keep N.\n"),
    Change("Dose N is 5 a day.", "Dose N is 5."),
    Change("- first N;\n- second N;", "- second N;\n- first N;"),
    Change("- [x] task N;", "- [ ] task N;"),
)
APPROVALS = 12
STOCKED_NOTE = "---\n{}\n---\n{}\n\n# Mine\n".format(
    "\n".join(FIELD.numbered(n).before for n in range(APPROVALS)),
    "\n\n".join(change.numbered(n).before for n in range(APPROVALS) for change in CHANGES),
)


class FlakyVault:
    """An adapter's vault that can be taken down, and starts afresh when it comes back."""

    def __init__(self, root):
        self._root, self._lock, self._vault = root, threading.Lock(), None

    def switch(self, up=None):
        with self._lock:
            is_up = self._vault is None if up is None else up
            self._vault = VersionedVault(self._root, may_commit=True) if is_up else None

    def ref(self, proposal_id):
        with self._lock:
            if self._vault is None:
                raise ApiError(503, "UNAVAILABLE", "down")
            return self._vault.ref(proposal_id)


def changed_lines(old, new):
    """The lines that go and come, but for the stamps."""
    sides = (
        [*filter(None, re.sub(r"(?m)^(author_kind|knowtation_).*", "", text).split("\n"))]
        for text in (old, new)
    )
    return [line for line in unified_diff(*sides, n=0) if re.match(r"[-+](?![-+]{2})", line)]


class Household:
    """A server, an adapter that comes and goes, and a person who has two devices."""

    NOTES = ("a.md", "b.md", "sub/c.md")

    def __init__(self, chance, repo, other_device, serve, adapter):
        self.chance, self.repo, self.other, self.serve = chance, repo, other_device, serve
        self.switch_adapter = adapter.switch
        self.api, self.approved, self.undone, self.mine = serve(), {}, set(), []
        self.changed = {}

    def git(self, *arguments):
        """A person tries again if the adapter held a lock, as the manual says."""

        def succeeds():
            done = self.repo.git(*arguments, check=False)
            assert done.code == 0 or "lock" in done.err, done.err
            return done.code == 0

        eventually(succeeds)

    def approve(self):
        path, kind = self.chance.choice(self.NOTES), self.chance.choice([FIELD, *CHANGES])
        change = kind.numbered(len(self.approved))
        body = self.api.get(f"/notes/{path}").json()["body"].replace(*change)
        fields = dict([change.after.split(": ")]) if kind is FIELD else {}
        draft, number = {"path": path, "body": body, "frontmatter": fields}, len(self.approved)
        before = self.repo.read(path)
        made = self.api.post("/proposals", json=draft, headers=bearer("editor", f"agent:{number}"))
        proposal, approver = made.json()["proposal_id"], bearer("admin", f"person:{number}")
        self.api.post(f"/proposals/{proposal}/approve", headers=approver).raise_for_status()
        self.changed[proposal] = changed_lines(before, self.repo.read(path))
        self.approved[proposal] = path, change

    def edit(self):
        path = self.chance.choice(self.NOTES)
        self.mine.append((path, line := f"My line {len(self.mine)}."))
        self.repo.write({path: f"{self.repo.read(path)}\n\n{line}\n"})

    def undo(self):
        for proposal in self.chance.sample([*self.approved], min(len(self.approved), 1)):
            path, change = self.approved[proposal]
            self.undone.add(proposal)
            self.repo.write({path: self.repo.read(path).replace(change.after, change.before)})

    def commit(self):
        self.git("add", self.chance.choice(["--all", "--update"]))
        self.git("commit", "--allow-empty", "--message", "Mine")

    def stash(self):
        """The adapter is asked for every ref while the changes are away."""
        self.switch_adapter(up=False)
        self.edit()
        self.git("stash", *self.chance.choice([(), ("--include-untracked",)]))
        self.switch_adapter(up=True)
        for proposal in self.approved:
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


@pytest.mark.parametrize("seed", range(int(os.environ.get("NOTETREE_HOUSEHOLDS", "3"))))
def test_after_a_retry_every_ref_is_on_the_branch_and_holds_its_change(
    seed, repo, other_device, serve, notetree, monkeypatch
):
    repo.commit(dict.fromkeys(Household.NOTES, STOCKED_NOTE))
    with running(adapter_app({"default": (vault := FlakyVault(repo.root))}, "")) as adapter:
        monkeypatch.setenv("MUSE_URL", adapter.origin)
        home = Household(random.Random(seed), repo, other_device, serve, vault)
        steps = [home.approve] * APPROVALS + [home.edit, home.switch_adapter] * 4
        steps += [home.commit, home.stash, home.rebase, home.restart, home.undo] * 2
        for step in home.chance.sample(steps, len(steps)):
            step()
        home.switch_adapter(up=True)
        notetree("lineage", "--retry")

    on_branch = repo.git("rev-list", "HEAD").out.split()
    for proposal, (path, change) in home.approved.items():
        record = home.api.record(proposal)
        if commit := record.get("external_ref", "").removeprefix("git:"):
            assert commit in on_branch
            assert change.is_in(repo.git("show", f"{commit}:{path}").out)
            assert repo.git("show", f"{commit}:{record['approval_log_path']}").out
        else:
            assert proposal in home.undone
            assert record["lineage_detail"]["error"]
        assert change.is_in(repo.read(path)) == (proposal not in home.undone)
    assert all(repo.read(path).count(line) == 1 for path, line in home.mine)

    numbers = {proposal: number for number, proposal in enumerate(home.approved)}
    for commit in on_branch:
        message = repo.git("show", "--no-patch", "--format=%an%n%B", commit).out
        if not (ids := re.findall("Proposal-Id: (.+)", message)):
            assert message.startswith("T\n")
            continue
        (proposal,), (path, _) = ids, home.approved[ids[0]]
        assert message.startswith(f"person:{numbers[proposal]}\n")
        assert f"Agent-Id: agent:{numbers[proposal]}\n" in message
        files = repo.git("show", "--name-only", "--format=", commit).out.split()
        assert {*files} <= {path, home.api.record(proposal)["approval_log_path"]}
        versions = (repo.git("show", f"{one}:{path}").out for one in (f"{commit}~", commit))
        # Where a person has committed the change, the adapter adds only its log.
        assert changed_lines(*versions) == (home.changed[proposal] if path in files else [])
