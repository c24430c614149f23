import subprocess
import sys

import pytest

from support import ROOT, write

NAME = "Daily notes/it's 100% to-day.MD"
BASE = "# Today\n\n- [ ] Buy stamps\n"
OURS = BASE.replace("[ ]", "[x]")
THEIRS = BASE + "- [ ] Post the parcel\n"
MERGED = OURS + "- [ ] Post the parcel\n"
RIVALS = BASE.replace("stamps", "ink"), BASE.replace("stamps", "glue")


def diverge(repo, base=BASE, ours=OURS, theirs=THEIRS):
    repo.commit({NAME: base})
    repo.git("switch", "--create", "phone")
    repo.commit({NAME: theirs})
    repo.git("switch", "main")
    repo.commit({NAME: ours})


def merge(repo):
    return repo.git("merge", "--no-edit", "phone", check=False)


def test_merge_prints_the_result(notetree, here):
    write(here, {"b": BASE, "o": OURS, "t": THEIRS})
    assert notetree("merge", "b", "o", "t") == (0, MERGED, "")
    assert notetree("merge", "b", "o", "t", "-o", "o") == (0, "", "")
    assert (here / "o").read_text() == MERGED


def test_merge_reports_conflicts(notetree, here):
    write(here, {"b": BASE, "o": RIVALS[0], "t": RIVALS[1], "bad": b"\xff"})
    code, out, err = notetree("merge", "b", "o", "t", "-L", "mine")
    said = '1 conflict in Today: "- [ ] Buy ink" against "- [ ] Buy glue"'
    assert (code, err) == (1, f"notetree: {said}\n")
    assert "<<<<<<< mine\n- [ ] Buy ink\n" in out
    (conflict,) = notetree("merge", "b", "o", "t", "--json").json["conflicts"]
    assert (conflict["reason"], conflict["heading_path"]) == ("both-changed", ["Today"])
    code, _, err = notetree("merge", "b", "o", "bad", "-o", "o")
    assert (code, (here / "o").read_text()) == (2, RIVALS[0])
    assert "bad: line 1 is not valid UTF-8" in err


def test_the_example_field_rules_load(notetree, here):
    write(here, {".notetree.yaml": (ROOT / "config/notetree.example.yaml").read_text()})
    write(here, {name: f"---\nreviewers: [{name}]\n---\n" for name in "bot"})
    assert "[o, t]" in notetree("merge", "b", "o", "t").out
    write(here, {".notetree.yaml": "fields: {reviewers: union}"})
    assert "must be set, latest, earliest or conflict" in notetree("merge", "b", "o", "t").err


@pytest.mark.parametrize("command", [["merge", "--no-edit"], ["rebase"], ["cherry-pick"]])
def test_git_uses_the_driver(notetree, repo, command):
    diverge(repo)
    notetree("git", "install")
    # A module in the repository must not be run in place of ours.
    repo.write({"notetree_plugin.py": "raise SystemExit(100)"})
    done = repo.git(*command, "phone")
    assert repo.read(NAME) == MERGED
    assert done.err.count("notetree: ") == 1


def test_stash_pop(notetree, repo):
    repo.commit({NAME: BASE})
    notetree("git", "install", "--global")
    repo.write({NAME: THEIRS})
    repo.git("stash")
    repo.commit({NAME: OURS})
    repo.git("stash", "pop")
    assert repo.read(NAME) == MERGED


def test_a_conflict_follows_gits_marker_settings(notetree, repo):
    repo.write({".gitattributes": "* conflict-marker-size=10\n"})
    diverge(repo, BASE, *RIVALS)
    repo.git("config", "merge.conflictStyle", "diff3")
    notetree("git", "install")
    assert merge(repo).code == 1
    assert "\n|||||||||| " in repo.read(NAME)


@pytest.mark.parametrize("script", [None, "", "#!/bin/sh\nexit 1", "#!/bin/sh\nkill -9 $$"])
@pytest.mark.parametrize("clean", [True, False])
def test_git_merges_by_itself_if_the_driver_is_gone_or_broken(
    notetree, repo, monkeypatch, script, clean
):
    python = repo.root.parent / "100% a python"
    if script is not None:
        python.write_text(script)
        python.chmod(0o755)
    diverge(repo, ours="Top.\n" + BASE if clean else OURS)
    monkeypatch.setattr(sys, "executable", str(python))
    notetree("git", "install")
    assert merge(repo).code == (not clean)
    assert "Post the parcel" in repo.read(NAME)
    assert ("<<<<<<<" in repo.read(NAME)) == (not clean)


def test_the_driver_can_be_turned_off(notetree, repo, monkeypatch):
    diverge(repo)
    notetree("git", "install")
    monkeypatch.setenv("NOTETREE", "0")
    assert merge(repo).code == 1


def test_a_legacy_encoding_is_left_to_git(notetree, repo):
    diverge(repo, *(f"{a}\n\nCafé\n\n{b}\n".encode("cp1252") for a, b in ("ab", "xb", "ay")))
    notetree("git", "install")
    assert "left to git, as line 3 is not valid UTF-8" in merge(repo).err
    assert (repo.root / NAME).read_bytes() == "x\n\nCafé\n\ny\n".encode("cp1252")


def test_utf16_is_merged_and_stays_utf16(notetree, repo):
    diverge(repo, *(text.encode("utf-16") for text in (BASE, OURS, THEIRS)))
    notetree("git", "install")
    assert merge(repo).code == 0
    assert (repo.root / NAME).read_bytes() == MERGED.encode("utf-16")


@pytest.mark.parametrize(
    ("flags", "config", "attributes"),
    [
        ([], ".git/config", ".git/info/attributes"),
        (["--global"], "../home/.gitconfig", "../home/.config/git/attributes"),
    ],
)
def test_install_is_idempotent_and_uninstall_restores(notetree, repo, flags, config, attributes):
    repo.commit({".gitattributes": "/log* merge=union\n", "log [1].md": "", "a.markdown": ""})
    repo.write({attributes: "*.png binary"})
    before = repo.read(config), repo.read(attributes)
    notetree("git", "install", *flags)
    once = repo.read(config), repo.read(attributes)
    notetree("git", "install", *flags)
    assert (repo.read(config), repo.read(attributes)) == once
    assert repo.git("check-attr", "merge", "a.markdown").out.endswith("notetree\n")
    assert repo.git("check-attr", "merge", "log [1].md").out.endswith("union\n")
    assert repo.git("check-attr", "diff", "a.markdown").out.endswith("unspecified\n")
    assert [notetree("git", "uninstall", *flags).code for _ in range(2)] == [0, 0]
    assert (repo.read(config), repo.read(attributes)) == before
    assert not repo.git("status", "--short").out


def test_the_difftool(notetree, repo):
    repo.commit({NAME: BASE})
    repo.write({NAME: OURS})
    notetree("git", "install")
    assert "1 task ticked" in repo.git("difftool", "-y", "-t", "notetree").out


@pytest.mark.parametrize("style", ["merge", "diff3", "zdiff3"])
def test_solve(notetree, repo, style):
    diverge(repo)
    repo.git("-c", f"merge.conflictStyle={style}", "merge", "phone", check=False)
    assert notetree("solve").code == 0
    assert repo.read(NAME) == MERGED
    assert notetree("solve") == (0, "Nothing is in conflict.\nNow run: git merge --continue\n", "")


def test_solve_shrinks_what_it_cannot_resolve_and_can_run_again(notetree, repo):
    diverge(repo, BASE + "- a\n", RIVALS[0] + "- a\n", RIVALS[1] + "- b\n")
    merge(repo)
    assert [notetree("solve", NAME).code for _ in range(2)] == [1, 1]
    assert repo.read(NAME).endswith("=======\n- [ ] Buy glue\n>>>>>>> phone\n- b\n")


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text + "More.\n",
        lambda text: text.replace("parcel", "letter"),
        lambda text: text.replace("=======", "Mine.\n======="),
        lambda text: text.replace("HEAD\n", "HEAD keep this one\n"),
        lambda _: OURS,
    ],
)
def test_solve_never_overwrites_an_edit(notetree, repo, edit):
    diverge(repo)
    merge(repo)
    edited = edit(repo.read(NAME))
    repo.write({NAME: edited})
    code, out, _ = notetree("solve")
    assert (code, repo.read(NAME)) == (1, edited)
    assert "edited after the conflict" in out


def test_solve_leaves_a_deleted_note_to_the_user(notetree, repo):
    diverge(repo, ours=None)
    merge(repo)
    assert "one side deleted" in notetree("solve").out
    assert repo.read(NAME) == THEIRS


def test_the_driver_loads_nothing_slow(here):
    write(here, {name: f"---\ntags: [{name}]\n---\n" for name in "bot"})
    module = [sys.executable, "-X", "importtime", "-m", "notetree_plugin.git.driver"]
    done = subprocess.run(
        [*module, *"bot7", "a.md", *"xyz"], capture_output=True, text=True, check=False
    )
    loaded = {line.split()[-1] for line in done.stderr.splitlines()}
    assert (here / "o").read_text() == "---\ntags: [o, t]\n---\n"
    assert not loaded & {"pydantic", "typer", "dateutil", "tomllib", "subprocess", "notetree.diff"}
