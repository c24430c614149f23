"""A change set is written whole or not at all, whenever the server dies or a person saves."""

import subprocess
import sys
from itertools import count

import httpx
import pytest

from notetree_bridge.proposals.writing import Writer
from servers import bearer
from support import files_in, write

VAULT = {
    "Farm.md": "# Farm\n\n## Hens\n\nFour eggs a day.\n\n## Bees\n\nTwo hives by the hedge.\n",
    "Home.md": "# Home\n\nSee [[Farm#Bees]].\n\n## Door\n\nIt is red.\n",
    "Shop.md": "# Shop\n\nOpen on Mondays.\n\n## Stock\n\nJam.\n",
    "Scratch.md": "Odds and ends.\n",
}
SET = [
    {"op": "move", "from": "Farm.md#Bees", "to": "Hive.md"},
    {"op": "replace", "path": "Shop.md", "old": "Mondays", "new": "Fridays"},
    {"op": "delete", "path": "Scratch.md"},
]
# The server, which dies without any clean-up after so many of these steps.
DYING = """
import itertools, os, sys
from pkgutil import resolve_name
steps = itertools.count(1)
for dotted in sys.argv[2:]:
    owner, _, name = dotted.rpartition(".")
    def dying(*a, step=getattr(resolve_name(owner), name), **k):
        result = step(*a, **k)
        return os._exit(9) if next(steps) == int(sys.argv[1]) else result
    setattr(resolve_name(owner), name, dying)
from notetree_cli.app import run
run(["serve", "--vault", ".", "--port", "0"])
"""
STEPS = [
    *(
        f"notetree_bridge.store.proposals.ProposalStore.{one}"
        for one in ("decide", "mark_approved")
    ),
    *(f"notetree_plugin.journal.replace.{one}" for one in ("_stage", "_swap", "_create")),
    "notetree_plugin.journal.replace.Replacement._set_aside",
    "notetree_bridge.proposals.writing.Writer.clear_up",
]
# The decision; two for each of four files and the log; the deletion; clearing up; the record.
STEP_COUNT = 14


def approved_until(step, operations=SET):
    command = [sys.executable, "-c", DYING, str(step), *STEPS]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stderr.readline().split()[-1]
            with httpx.Client(base_url=f"{url}/api/v1", headers=bearer(), trust_env=False) as api:
                made = api.post("/proposals", json={"operations": operations})
                proposal = made.json()["proposal_id"]
                with pytest.raises(httpx.TransportError):
                    api.post(f"/proposals/{proposal}/approve")
        finally:
            server.kill()
    return proposal


def extent(root):
    """For each of the five files, whether it has its part of the set."""
    files = files_in(root)
    return {
        "Hive.md" in files,
        "hives" not in files["Farm.md"],
        "Hive#Bees" in files["Home.md"],
        "Mondays" not in files["Shop.md"] and "Open on" in files["Shop.md"],
        "Odds" not in files.get("Scratch.md", ""),
    }


def harmless(root):
    """An edit of each file that stays, away from what the set changes."""
    for name, old in (("Farm.md", "Four"), ("Home.md", "red"), ("Shop.md", "Jam")):
        write(root, {name: (root / name).read_text().replace(old, f"typed in {name}")})
    return [f"typed in {name}" for name in ("Farm.md", "Home.md", "Shop.md")]


def everywhere(root):
    """An edit of every file that is there. That of the note to be deleted cannot be merged."""
    names = [name for name in files_in(root) if "/" not in name]
    for name in names:
        write(root, {name: f"{(root / name).read_text()}\nA line typed in {name}\n"})
    return [f"typed in {name}" for name in names]


def check_whole(api, root, proposal, typed):
    """Gives whether it was approved."""
    is_approved = api.record(proposal)["status"] == "approved"
    assert extent(root) == {is_approved}
    text = "".join(files_in(root).values())
    assert [text.count(words) for words in typed] == [1] * len(typed)
    assert "Two hives by the hedge." in text
    assert len([*root.glob("approvals/*")]) == is_approved
    assert not [*root.rglob(".*")]
    assert is_approved or not any("knowtation_" in (root / name).read_text() for name in VAULT)
    return is_approved


@pytest.mark.parametrize("edit", [lambda _root: [], harmless, everywhere], ids=lambda f: f.__name__)
@pytest.mark.parametrize("step", range(1, STEP_COUNT + 1))
def test_after_a_kill_the_vault_has_all_or_none_and_every_edit(
    any_database, serve, here, step, edit
):
    write(here, VAULT)
    proposal = approved_until(step)
    is_in_the_way = edit is everywhere and (here / "Scratch.md").exists()
    typed = edit(here)
    assert check_whole(serve(), here, proposal, typed) == (not is_in_the_way)


def test_the_steps_are_all_counted(data, here):
    write(here, VAULT)
    with pytest.raises(pytest.fail.Exception, match="DID NOT RAISE"):
        approved_until(STEP_COUNT + 1)


@pytest.mark.parametrize("step", range(1, 5))
def test_a_kill_while_it_is_taken_back_is_finished_too(any_database, serve, here, step):
    write(here, VAULT)
    proposal = approved_until(9)
    typed = everywhere(here)
    taking_back = "notetree_bridge.proposals.writing.Writer._take_back"
    command = [sys.executable, "-c", DYING, str(step), taking_back]
    assert subprocess.run(command, check=False, timeout=60).returncode == 9
    assert not check_whole(serve(), here, proposal, typed)


@pytest.mark.parametrize("edit", [harmless, everywhere])
@pytest.mark.parametrize("moment", range(5))
def test_a_save_between_two_files_is_kept(serve, here, monkeypatch, moment, edit):
    write(here, VAULT)
    api, make, calls, typed = serve(), Writer._make, count(), []

    def save_first(*arguments):
        if next(calls) == moment:
            typed.extend(edit(here))
        return make(*arguments)

    monkeypatch.setattr(Writer, "_make", save_first)
    api.approve(proposal := api.propose(operations=SET))
    assert check_whole(api, here, proposal, typed) == (edit is harmless)


def move(source, to):
    return {"op": "move", "from": source, "to": to}


@pytest.mark.parametrize(
    ("source", "target"),
    [("Farm.md", "Ranch.md"), ("Farm.md#Bees", "Hive.md"), ("Farm.md#Bees", "Shop.md")],
)
def test_text_that_a_person_removed_as_a_double_stays_in_its_old_place(serve, here, source, target):
    write(here, vault := {name: VAULT[name] for name in ("Farm.md", "Shop.md")})
    proposal = approved_until(
        3,
        [{"op": "replace", "path": "Shop.md", "old": "Jam", "new": "Tea"}] * (target in vault)
        + [move(source, target)],
    )
    assert all("hives" in (here / name).read_text() for name in ("Farm.md", target))
    write(
        here,
        {target: (here / target).read_text().split("\n## Bees")[0] if target in vault else None},
    )
    assert serve().record(proposal)["status"] == "proposed"
    assert files_in(here) == vault


@pytest.mark.parametrize(("source", "step"), [("farm/Farm.md#Bees", 6), ("farm/Farm.md", 6)])
def test_moved_text_is_kept_if_its_old_folder_is_gone(serve, here, source, step):
    write(here, {"farm/Farm.md": VAULT["Farm.md"], "Shop.md": VAULT["Shop.md"], "Scratch.md": "x"})
    proposal = approved_until(step, [move(source, "Hive.md"), *SET[1:]])
    (here / "farm").rename(here / "ranch")
    write(here, {"Scratch.md": "Edited, so that it cannot be deleted."})
    assert serve().record(proposal)["status"] == "proposed"
    assert (here / f"farm/Farm (recovered {proposal[:8]}).md").read_text() == VAULT["Farm.md"]


@pytest.mark.parametrize("step", [1, 3])
def test_an_edit_never_lands_in_the_note_that_takes_its_name(serve, here, step):
    write(here, {"A.md": "Alice is a doctor.\n", "B.md": "Bob is a farmer.\n"})
    trade = [move("A.md", "x.md"), move("B.md", "A.md"), move("x.md", "B.md")]
    proposal = approved_until(step, trade)
    edited = {name: f"---\nsee: {name}\n---\n{text}" for name, text in files_in(here).items()}
    write(here, edited)
    assert serve().record(proposal)["status"] == "proposed"
    assert {text for text in files_in(here).values() if "see:" in text} == {*edited.values()}
