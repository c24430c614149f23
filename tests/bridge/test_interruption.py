"""A change set is written whole or not at all, whenever the server dies or a person saves."""

import os
import shutil
from itertools import count

import pytest

from faults import Kill, Meanwhile, watching
from notetree_plugin.journal.entries import Journal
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


def killed(serve, when, operations=SET):
    """Approve a change set on a server that dies at a step. Return None if it never gets there."""
    api = serve()
    proposal = api.propose(operations=operations)
    with watching(Kill(when)) as fault:
        api.approve(proposal)
        api.stop()
    return proposal if fault.has_struck else None


def before_writing(name):
    return lambda step: step.kind == "rename" and step.touches(name)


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
    """An edit of each file that stays, away from what the set changes.

    Windows swaps two files in two steps, so a kill can leave one aside until the next start.
    """
    words = {"Farm.md": "Four", "Home.md": "red", "Shop.md": "Jam"}
    names = [name for name in words if os.name != "nt" or (root / name).exists()]
    for name in names:
        write(root, {name: (root / name).read_text().replace(words[name], f"typed in {name}")})
    return [f"typed in {name}" for name in names]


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


def start_anew(root):
    for path in root.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    write(root, VAULT)


@pytest.mark.parametrize("edit", [lambda _root: [], harmless, everywhere], ids=lambda f: f.__name__)
@pytest.mark.parametrize("has_the_journal", [True, False], ids=["restart", "another replica"])
def test_after_a_kill_the_vault_has_all_or_none_and_every_edit(
    any_database, serve, here, data, edit, has_the_journal
):
    def is_nth_change(step):
        return step.kind in ("rename", "commit") and next(steps) == number

    # The first step stores the decision.
    for number in count(2):  # noqa: B007 - `is_nth_change` reads it
        start_anew(here)
        steps = count(1)
        if not (proposal := killed(serve, is_nth_change)):
            break
        if not has_the_journal:
            shutil.rmtree(Journal(here).folder, ignore_errors=True)
        is_in_the_way = edit is everywhere and (here / "Scratch.md").exists()
        typed, api = edit(here), serve()
        assert check_whole(api, here, proposal, typed) == (not is_in_the_way)
        api.stop()
    assert number > 8


def test_a_kill_while_it_is_taken_back_is_finished_too(any_database, serve, here):
    for number in count(1):
        start_anew(here)
        proposal = killed(serve, before_writing("Scratch.md"))
        typed, renames = everywhere(here), count(1)
        fault = Kill(lambda step, r=renames, n=number: step.kind == "rename" and next(r) == n)
        with watching(fault):
            serve().stop()
        api = serve()
        assert not check_whole(api, here, proposal, typed)
        api.stop()
        if not fault.has_struck:
            break
    assert number > 4


@pytest.mark.parametrize("edit", [harmless, everywhere])
@pytest.mark.parametrize("name", ["Hive.md", *VAULT])
def test_a_save_between_two_files_is_kept(serve, here, name, edit):
    write(here, VAULT)
    api, typed = serve(), []
    with watching(Meanwhile(before_writing(name), lambda: typed.extend(edit(here)))):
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
    proposal = killed(
        serve,
        before_writing("Farm.md"),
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


@pytest.mark.parametrize("source", ["farm/Farm.md#Bees", "farm/Farm.md"])
def test_moved_text_is_kept_if_its_old_folder_is_gone(serve, here, source):
    write(here, {"farm/Farm.md": VAULT["Farm.md"], "Shop.md": VAULT["Shop.md"], "Scratch.md": "x"})
    proposal = killed(serve, before_writing("Scratch.md"), [move(source, "Hive.md"), *SET[1:]])
    (here / "farm").rename(here / "ranch")
    write(here, {"Scratch.md": "Edited, so that it cannot be deleted."})
    assert serve().record(proposal)["status"] == "proposed"
    assert (here / f"farm/Farm (recovered {proposal[:8]}).md").read_text() == VAULT["Farm.md"]


@pytest.mark.parametrize("name", ["A.md", "B.md"])
def test_an_edit_never_lands_in_the_note_that_takes_its_name(serve, here, name):
    write(here, {"A.md": "Alice is a doctor.\n", "B.md": "Bob is a farmer.\n"})
    trade = [move("A.md", "x.md"), move("B.md", "A.md"), move("x.md", "B.md")]
    proposal = killed(serve, before_writing(name), trade)
    edited = {name: f"---\nsee: {name}\n---\n{text}" for name, text in files_in(here).items()}
    write(here, edited)
    assert serve().record(proposal)["status"] == "proposed"
    assert {text for text in files_in(here).values() if "see:" in text} == {*edited.values()}
