"""The course of a sync, and what may happen while it runs."""

import re
import shutil
from contextlib import suppress
from itertools import count
from types import SimpleNamespace

import pytest

from clones import AtAnyStep, Device, git, running_git
from faults import Kill, KilledError, watching_with_git
from notetree.errors import UnavailableError
from notetree_cli.commands import sync as command
from notetree_plugin.journal.lock import vault_lock
from notetree_plugin.sync import committing
from notetree_plugin.sync.cycle import Sync

PLAN = "# Plan\n\nSand it today.\n\nBuy oak for the table.\n\nOil it tomorrow.\n"
OURS, THEIRS = PLAN.replace("Sand", "Plane"), PLAN.replace("Oil", "Wax")
MERGED = OURS.replace("Oil", "Wax")
TYPED = "\nThis was typed meanwhile.\n"


def test_a_change_goes_from_one_device_to_the_other_with_no_merge(clones):
    laptop, phone = clones.start({})
    laptop.sync({"Plan.md": PLAN})
    phone.sync()
    assert (phone.read("Plan.md"), phone.head) == (PLAN, laptop.head)
    assert re.search(r"(?s)Plan\.md.*laptop", phone.message)


def test_with_nothing_to_do_nothing_is_committed(clones):
    laptop, phone = clones.start({})
    assert len(laptop.sync().splitlines()) == 1
    assert laptop.head == phone.head


def test_a_merge_keeps_the_commits_of_both_devices(clones):
    laptop, phone = clones.start({"Plan.md": PLAN})
    phone.sync({"Plan.md": THEIRS})
    laptop.commit({"Plan.md": OURS})
    parents = [laptop.head, phone.head]
    laptop.sync()
    assert laptop.git("rev-parse", "HEAD^@").split() == parents
    assert (laptop.read("Plan.md"), clones.head) == (MERGED, laptop.head)


def test_two_clones_of_an_empty_remote_come_together(clones):
    laptop, phone = clones.clone("laptop"), clones.clone("phone")
    laptop.sync({"a.md": "A.\n"})
    phone.sync({"b.md": "B.\n"})
    laptop.sync()
    assert [*laptop.files] == [*phone.files] == [".gitignore", "a.md", "b.md"]


def test_a_lost_race_to_push_is_merged_and_pushed_again(clones):
    laptop, phone = clones.start({"Plan.md": PLAN})
    with watching_with_git(AtAnyStep(running_git("push"), lambda: phone.sync({"Plan.md": THEIRS}))):
        laptop.sync({"Plan.md": OURS})
    assert (laptop.read("Plan.md"), clones.head) == (MERGED, laptop.head)


def test_the_vaults_lock_is_free_while_git_commits_or_uses_the_network(clones):
    laptop, phone = clones.start({"Plan.md": PLAN})
    phone.sync({"Plan.md": THEIRS})
    free, held = set(), set()

    def try_the_lock(step):
        if step.kind == "git":
            try:
                with vault_lock(laptop.root, patience=0):
                    free.add(step.paths[0])
            except UnavailableError:
                held.add(step.paths[0])

    with watching_with_git(try_the_lock):
        laptop.sync({"Plan.md": OURS})
    assert free - held >= {"fetch", "push", "commit", "commit-tree"}
    assert held


# Each run takes every third step, so that the workers can share these long tests.
@pytest.fixture(params=[1, 2, 3])
def at_each_step(clones, notetree, tmp_path, request):
    """Return pairs of a laptop that is about to merge and a step's number, and the right files."""
    base = {"Plan.md": PLAN, "Old.md": "Old.\n", "old.png": "\0old", "b.png": "\0one"}
    laptop, phone = clones.start(base)
    gone = {"Old.md": None, "old.png": None}
    phone.sync({"Plan.md": THEIRS, "New.md": "New.\n", "new.png": "\0new", "b.png": "\0two"} | gone)
    laptop.write({"Plan.md": OURS})
    want = phone.files | {"Plan.md": MERGED}

    def laptops():
        for number in count(request.param, 3):
            git(clones.remote, "update-ref", "refs/heads/main", phone.head)
            root = shutil.copytree(laptop.root, tmp_path / f"laptop {number}")
            yield Device(root, notetree), number

    return laptops(), want


def test_a_save_at_any_step_is_never_lost(at_each_step):
    laptops, want = at_each_step
    for laptop, number in laptops:

        def save(laptop=laptop):
            for name in ("Plan.md", "Old.md"):
                laptop.write({name: laptop.files.get(name, "") + TYPED})

        with watching_with_git(AtAnyStep(number, save)) as saving:
            laptop.sync()
        if not saving.has_struck:
            break
        laptop.sync()
        # If a save takes the name of a note that was just deleted, its last version gets a copy.
        files = {path: text for path, text in laptop.files.items() if not path.startswith("Old (")}
        assert files.pop("Old.md").endswith(TYPED), number
        assert (files, laptop.status) == (want | {"Plan.md": MERGED + TYPED}, ""), number
    assert number > 40


class KillBeforeAChange(Kill):
    """A kill before a git that only reads leaves what a kill before the next step does."""

    READING = ("rev-parse", "rev-list", "config", "cat-file", "ls-tree", "ls-files", "merge-base")

    def __call__(self, step):
        if self.has_struck or step.kind != "git" or step.paths[0] not in self.READING:
            super().__call__(step)


def test_after_a_kill_at_any_step_the_next_sync_ends_as_if_there_had_been_none(
    clones, at_each_step
):
    laptops, want = at_each_step
    for laptop, number in laptops:
        with suppress(KilledError), watching_with_git(kill := KillBeforeAChange(number)):
            Sync(laptop.root, print).run()
        if not kill.has_struck:
            break
        laptop.sync()
        assert (laptop.files, laptop.status, laptop.head) == (want, "", clones.head), number
        assert laptop.git("rev-list", "--count", "HEAD") == "4\n", number
    assert number > 40


def test_a_note_that_is_renamed_after_a_kill_is_not_doubled(clones):
    laptop, phone = clones.start({"a.md": PLAN, "b.md": "One.\n"})
    phone.sync({"a.md": THEIRS, "b.md": "Two.\n"})
    kill = Kill(lambda _step: laptop.read("a.md") == THEIRS)
    with pytest.raises(KilledError), watching_with_git(kill):
        Sync(laptop.root, print).run()
    laptop.sync({"a.md": None, "c.md": laptop.read("a.md")})
    assert laptop.files == {"Start.md": "Start.\n", "b.md": "Two.\n", "c.md": THEIRS}


def test_a_note_that_both_renamed_around_a_kill_is_not_doubled(clones):
    laptop, phone = clones.start({"a.md": PLAN, "b.md": "Buy oak.\n"})
    phone.sync({"a.md": None, "Theirs.md": PLAN, "b.md": "Buy elm.\n"})
    kill = Kill(lambda step: step.kind == "rename" and step.touches("Theirs.md"))
    with pytest.raises(KilledError), watching_with_git(kill):
        Sync(laptop.root, print).run()
    laptop.sync({"a.md": None, "Mine.md": PLAN, "b.md": "Buy ash.\n"})
    assert [path for path, text in laptop.files.items() if text == PLAN] == ["Mine.md"]


@pytest.mark.parametrize("name", ["Mine.md", None], ids=["renamed", "gone"])
def test_a_note_that_a_killed_sync_brought_stands_once_whatever_became_of_it(clones, name):
    laptop, phone = clones.start({"b.md": "Red.\n"})
    phone.sync({"New.md": PLAN, "b.md": "Green.\n"})
    kill = Kill(lambda _step: (laptop.root / "New.md").exists())
    with pytest.raises(KilledError), watching_with_git(kill):
        Sync(laptop.root, print).run()
    edits = {"New.md": None, "b.md": "Blue.\n"} | ({name: PLAN} if name else {})
    assert "took back" in laptop.sync(edits)
    assert [path for path, text in laptop.files.items() if text == PLAN] == [name or "New.md"]


def approved(api, old, new):
    change = {"op": "replace", "path": "Plan.md", "old": old, "new": new}
    api.approve(proposal := api.propose(operations=[change])).raise_for_status()
    return proposal


def test_waiting_approvals_get_their_own_commits_first(clones, serve, adapter, monkeypatch):
    laptop, _ = clones.start({"Plan.md": PLAN})
    api, end = serve(), adapter()
    waiting = [approved(api, "Sand", "Plane"), approved(api, "Oil", "Wax")]
    proposals = [*waiting]

    def commit_the_next(_seconds):
        end.ask(waiting.pop(0)).raise_for_status()

    monkeypatch.setattr(committing, "time", SimpleNamespace(monotonic=int, sleep=commit_the_next))
    laptop.sync({"Mine.md": "Mine.\n"})
    assert re.findall("Proposal-Id: (.+)", laptop.git("log", "--reverse")) == proposals
    assert laptop.git("show", "--name-only", "--format=") == "Mine.md\n"
    assert clones.head == laptop.head


def test_the_wait_for_an_adapter_that_is_down_is_bounded(clones, serve, adapter, monkeypatch):
    monkeypatch.setattr(committing, "APPROVALS_WAIT_SECONDS", 0.3)
    laptop, _ = clones.start({"Plan.md": PLAN})
    proposal = approved(serve(), "Sand", "Plane")
    laptop.sync()
    assert (laptop.status, laptop.head) == ("", clones.head)
    assert adapter().ask(proposal).json()["external_ref"] == f"git:{clones.head}"


def test_a_vault_in_a_subfolder_commits_only_its_own_files(clones):
    base = {
        "Vault/.obsidian/app.json": "{}",
        "Vault/Sub/Plan.md": PLAN,
        "a.py": "1\n",
        "b.py": "1\n",
    }
    laptop, phone = clones.start(base)
    phone.sync({"Vault/Sub/Plan.md": THEIRS.replace("oak", "elm"), "c.py": "1\n"})
    laptop.write({"a.py": "2\n", "b.py": "2\n", "d.py": "1\n"})
    laptop.git("add", "b.py")
    laptop.sync({"Vault/Sub/Plan.md": OURS.replace("oak", "ash")}, folder="Vault/Sub")
    assert laptop.read("Vault/Sub/Plan.md") == MERGED.replace("oak", "ash")
    assert [*laptop.copies.values()] == [MERGED.replace("oak", "elm")]
    assert (laptop.status, laptop.read("c.py")) == (" M a.py\nM  b.py\n?? d.py\n", "1\n")
    assert laptop.head == clones.head


@pytest.mark.parametrize("name", ["a.py", "a.md"])
def test_an_edit_outside_the_vault_is_neither_committed_nor_overwritten(clones, monkeypatch, name):
    monkeypatch.setattr("random.uniform", lambda _least, _most: 0)
    laptop, phone = clones.start({"Vault/.obsidian/app.json": "{}", name: "1\n"})
    phone.sync({name: "2\n"})
    laptop.write({name: "3\n"})
    done = laptop.notetree("sync", folder="Vault")
    assert (done.code, name in done.err) == (2, True)
    assert (laptop.read(name), laptop.status) == ("3\n", f" M {name}\n")


def test_every_goes_on_through_failures_and_tells_each_state_once(clones, monkeypatch):
    laptop, _ = clones.start({})
    away, pauses = clones.remote.with_name("away"), []
    events = {
        2: lambda: clones.remote.rename(away),
        3: lambda: laptop.write({"Plan.md": PLAN}),
        4: lambda: away.rename(clones.remote),
    }

    def sleep(seconds):
        pauses.append(seconds)
        if len(pauses) == 6:
            raise KeyboardInterrupt
        events.get(len(pauses), int)()

    monkeypatch.setattr(command, "time", SimpleNamespace(sleep=sleep))
    done = laptop.notetree("sync", "--every", "5m")
    assert (done.code, pauses) == (130, [300] * 6)
    assert (done.err.count("offline"), done.out.count("In step")) == (1, 2)
    assert git(clones.remote, "show", "main:Plan.md") == PLAN


@pytest.mark.parametrize("time", ["5", "0s", "soon", ""])
def test_every_needs_a_time_with_its_unit(notetree, time):
    done = notetree("sync", "--every", time)
    assert (done.code, "such as" in done.err) == (2, True)
