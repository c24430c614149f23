"""A repository of Muse 0.2 or later, which we can only recognise."""

import json

import pytest

from support import write

ID = "sha256:" + "ab" * 32
HEAD = {".muse/HEAD": "ref: refs/heads/main\n"}


def about(**values):
    return {".muse/repo.json": json.dumps({"repo_id": "r", "domain": "knowtation", **values})}


def error_code(result):
    return json.loads(result.err)["code"]


LATER = HEAD | about() | {".muse/refs/heads/main": ID}
each_sign = pytest.mark.parametrize(
    "store",
    [
        LATER,
        HEAD | about() | {".muse/refs/heads/topic/x": ID},
        about() | {".muse/HEAD": f"commit: {ID}\n"},
        HEAD | about(repo_id=ID),
        HEAD | about(schema_version="0.2.0rc1"),
        {".muse": "musestore: /elsewhere/.muse\n"},
    ],
    ids=["branch", "other branch", "detached", "no commits", "version", "worktree"],
)


@each_sign
def test_it_is_called_unsupported_and_is_left_alone(notetree, here, store):
    write(here, store | {"a.md": "# A\n"})
    before = sorted(here.rglob("*"))
    for command in (
        "log a.md",
        "blame a.md",
        "diff",
        "solve",
        "muse status",
        "muse init --force",
        "muse merge --continue",
    ):
        result = notetree(*command.split())
        assert (result.code, "version is not supported" in result.err) == (2, True), command
    assert error_code(notetree("diff", "--json")) == "UNSUPPORTED_REPOSITORY"
    assert notetree("check").code == 0
    assert sorted(here.rglob("*")) == before


@each_sign
def test_git_is_used_in_its_place(notetree, repo, store):
    repo.commit({"a.md": "# A\n"}, "In git")
    repo.write(store | {".muse/MERGE_STATE.json": "{}"} if ".muse" not in store else store)
    assert "In git" in notetree("log", "a.md").out
    assert notetree("solve").code == 0


def test_a_git_repository_further_up_is_used_only_if_it_has_the_notes(notetree, repo, monkeypatch):
    repo.commit({"main.py": ""})
    write(repo.root / "notes", LATER | {"a.md": "# A\n"})
    monkeypatch.chdir(repo.root / "notes")
    assert error_code(notetree("diff", "--json")) == "UNSUPPORTED_REPOSITORY"
    repo.commit({}, "In git")
    assert "In git" in notetree("log", "a.md").out


@pytest.mark.parametrize("ref", ["sha256:", "sha256:xyz", "nonsense"])
def test_a_damaged_ref_is_not_taken_for_one(notetree, muse_repo, ref):
    muse_repo.commit({"a.md": "# A\n"})
    muse_repo.write({".muse/refs/heads/main": ref})
    assert "is corrupt" in notetree("log", "a.md").err


def test_its_way_of_writing_an_id_is_a_revision(notetree, muse_repo):
    first, second = (muse_repo.commit({"a.md": text}) for text in ("# A\n", "# B\n"))
    want = notetree("diff", first, "--json").json
    assert want["notes"]
    for revision in (f"sha256:{first}", f"sha256:{first[:8]}", f"sha256:{second}~1"):
        assert notetree("diff", revision, "--json").json == want
    for revision in (ID, "sha256:", "sha256:main"):
        assert error_code(notetree("diff", revision, "--json")) == "NOT_FOUND"
