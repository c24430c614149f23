"""The guard, and the way out of a conflict, with no Muse."""

import json
import sys

import pytest

from fake_muse import FakeMuse, files_of
from notetree import NotetreeError
from notetree_plugin.journal.writer import Writer
from notetree_plugin.muse.guard import GuardedRun
from notetree_plugin.solve.in_muse import StoppedMerge
from notetree_plugin.solve.solver import Solver
from support import write


def everything(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("on_disk", "target", "problem"),
    [
        ({"new.png": "x"}, {"a.md": "A"}, "never committed: new.png"),
        ({"b.md": "mine"}, {"a.md": "a", "b.md": "theirs"}, "never committed: b.md"),
        ({"a.md": "edited"}, {"a.md": "A"}, "uncommitted edits to a.md"),
        ({}, {"a.md": "A", "../out.md": "x"}, "out of the vault"),
        ({}, {"a.md": "A", ".muse/HEAD": "x"}, "out of the vault"),
    ],
)
def test_a_refused_command_changes_nothing(muse_repo, on_disk, target, problem):
    muse_repo.commit({"a.md": "a"})
    muse_repo.write(on_disk)
    manifest = muse_repo.stored(target)
    before = everything(muse_repo.root)

    def reset(replace, _switch):
        muse_repo.write({".muse/refs/heads/main": "0" * 64})
        replace(manifest)

    with pytest.raises(NotetreeError, match=problem):
        GuardedRun(
            FakeMuse(script=reset), muse_repo.store, Writer(muse_repo.root), ["reset", "--hard"]
        ).run()
    assert everything(muse_repo.root) == before


def test_a_missing_object_stops_the_write_before_it_starts(muse_repo):
    muse_repo.commit({"a.md": "a"})
    muse = FakeMuse(script=lambda replace, _: replace({"z.md": "1" * 64}))
    with pytest.raises(NotetreeError, match=r"of z\.md is missing"):
        GuardedRun(muse, muse_repo.store, Writer(muse_repo.root), ["merge", "x"]).run()
    assert files_of(muse_repo.root) == {"a.md": b"a"}


def test_a_file_and_a_folder_can_swap(muse_repo):
    muse_repo.commit({"a": "file", "b/c": "inner"})
    target = {"a/c": b"inner", "b": b"file"}
    muse = FakeMuse(script=lambda replace, _: replace(muse_repo.stored(target)))
    GuardedRun(muse, muse_repo.store, Writer(muse_repo.root), ["merge", "x"]).run()
    assert files_of(muse_repo.root) == target


@pytest.fixture
def stopped(muse_repo):
    base = muse_repo.commit({"a.md": "Go up.\n", "p.png": "0", "gone.md": "x\n"})
    ours = muse_repo.commit({"a.md": "Go left.\n", "p.png": "1"})
    muse_repo.branch_off("side", base)
    theirs = muse_repo.commit(
        {"a.md": "Go right.\n", "p.png": "2", "gone.md": None, "new.md": "n\n"}
    )
    muse_repo.branch_off("main", ours)
    state = {
        "base_commit": base,
        "ours_commit": ours,
        "theirs_commit": theirs,
        "other_branch": "side",
    }
    muse_repo.write({".muse/MERGE_STATE.json": json.dumps(state)})
    return lambda: StoppedMerge(muse_repo.store, FakeMuse(), Writer(muse_repo.root))


def test_a_conflict_is_finished_only_when_it_is_settled(muse_repo, stopped):
    with pytest.raises(NotetreeError, match="not in the working tree yet"):
        stopped().finish(None, None)
    muse_repo.write({"private.md": "Untracked.\n"})
    assert [(o.path, o.solved) for o in stopped().solve(Solver(Writer(muse_repo.root)))] == [
        ("a.md", False),
        ("p.png", False),
    ]
    marked = muse_repo.read("a.md")
    assert marked == "<<<<<<< main\nGo left.\n=======\nGo right.\n>>>>>>> side\n"
    muse_repo.write({"a.md": "Go left.\n=======\nGo right.\n"})
    with pytest.raises(NotetreeError, match=r"still in conflict: a\.md"):
        stopped().finish(None, None)
    muse_repo.write({"a.md": None, "b.md": marked})
    with pytest.raises(NotetreeError, match=r"still in conflict: b\.md, p\.png"):
        stopped().finish(None, None)
    muse_repo.write({"b.md": "Go on.\n", "p (other version).png": None})
    assert all(outcome.solved for outcome in stopped().solve(Solver(Writer(muse_repo.root))))
    commit = muse_repo.store.commit(stopped().finish(None, None))
    assert commit["parent2_commit_id"] == muse_repo.store.ref("refs/heads/side")
    assert set(muse_repo.store.manifest(commit["commit_id"])) == {"b.md", "p.png", "new.md"}
    changed = {operation["address"] for operation in commit["structured_delta"]["ops"]}
    assert changed == {"a.md", "b.md", "gone.md", "new.md"}


def test_abort_restores_the_tree_and_keeps_what_was_typed(muse_repo, stopped, notetree):
    before = files_of(muse_repo.root)
    stopped().solve(Solver(Writer(muse_repo.root)))
    muse_repo.write({"a.md": "Half done.\n", "idea.md": "New.\n"})
    assert stopped().abort() == ["a.md"]
    assert files_of(muse_repo.root) == before | {"idea.md": b"New.\n"}
    assert notetree("undo", "--show", "2", "a.md").out == "Half done.\n"


def test_solve_never_overwrites_an_edit(muse_repo, stopped):
    muse_repo.write({"a.md": "Typed since.\n"})
    with pytest.raises(NotetreeError, match=r"edits to a\.md"):
        stopped().solve(Solver(Writer(muse_repo.root)))
    assert stopped().abort() == []
    assert muse_repo.read("a.md") == "Typed since.\n"


@pytest.mark.parametrize("version", [None, "0.1.4", "0.1.6", "0.1.50", "0.1.5rc1", "0.2.2"])
def test_a_muse_that_does_not_fit_gets_one_message(notetree, here, monkeypatch, version):
    about = {"muse/_version.py": f"__version__ = '{version}'"} if version else {}
    write(here, {"muse/__init__.py": "", **about})
    monkeypatch.syspath_prepend(here)
    for name in [name for name in sys.modules if name.split(".")[0] == "muse"]:
        monkeypatch.delitem(sys.modules, name)
    result = notetree("muse", "status")
    del sys.modules["muse"]
    sys.modules.pop("muse._version", None)
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert "does not fit" in result.err
    assert "install Muse 0.1.5" in result.err
    assert not version or f"it is version {version}," in result.err
