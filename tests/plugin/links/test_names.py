"""Names that work on every device: in `check`, in `mv`, and those that notetree makes."""

from datetime import datetime

import pytest

from notetree.vault.copy_names import copy_name
from notetree.vault.merge import spare_names
from notetree.vault.names import why_unportable
from support import files_in, write

NFC, NFD = "caf\u00e9", "cafe\u0301"
BAD = [f"a{sign}b.md" for sign in '"*:<>?\\|\t\x7f\udcff']
BAD += ["CON", "aux.md", "Nul.tar.gz", "prn .md", "COM1.md", "lpt².md", "CONIN$", "a.", "a "]


@pytest.mark.parametrize("name", [*BAD, "茶" * 85 + ".md"], ids=ascii)
def test_names_that_a_device_rejects(name):
    assert why_unportable(name)


@pytest.mark.parametrize(
    "name", ["console.md", "COM10.md", "a.aux", "con x.md", "#[1].md", "é" * 127]
)
def test_names_that_work(name):
    assert why_unportable(name) is None


def test_the_names_that_notetree_makes_work():
    for path in ("a/Plan.md", "a/" + "茶" * 84 + ".md", "a/LICENSE"):
        copy = copy_name(path, 'Ann: "PC"?\\/.', datetime(2031, 4, 7), 2)
        for made in (copy, next(spare_names(path))):
            assert why_unportable(made.removeprefix("a/")) is None


def findings(notetree, *arguments):
    found = notetree("check", "--json", *arguments).json["findings"]
    return [(one["path"], one["code"], one.get("target")) for one in found]


@pytest.mark.parametrize("how", [(), ("--staged",), ("--tracked",), ("--since", "HEAD")])
def test_check_warns_once_of_each_name(repo, notetree, how):
    repo.commit({"Home.md": "x"})
    names = ["Why?/a.md", "Why?/b.md", "aux.png", "home.md", "Notes/a.md", "notes/a.md"]
    names += [f"{NFC}/a.md", f"{NFD}/b.md", f"x/{NFC}.md", f"x/{NFD}.md", f"y/{NFD}.md"]
    repo.write(dict.fromkeys(names, "x"))
    repo.git("add", "-A")
    assert findings(notetree, *how) == [
        ("Why?", "unportable-name", None),
        ("aux.png", "unportable-name", None),
        (NFC, "name-clash", NFC),
        ("home.md", "name-clash", "Home.md"),
        ("notes", "name-clash", "Notes"),
        (f"x/{NFC}.md", "name-clash", f"x/{NFC}.md"),
    ]
    assert findings(notetree, *how, "Home.md") == (
        [] if "--staged" in how else [("home.md", "name-clash", "Home.md")]
    )


def test_since_tells_old_names_from_new_ones(repo, notetree):
    names = ["Why?/a.md", "A.md", "a.md", f"{NFC}/a.md", f"{NFD}/b.md"]
    repo.commit({**dict.fromkeys(names, "x"), "Who?.md": "A text of its own."})
    repo.write({"Why?/b.md": "y", "a.md": "y", "Who?.md": None, "How?.md": "A text of its own."})
    assert findings(notetree, "--since", "HEAD") == [("How?.md", "unportable-name", None)]


@pytest.mark.posix("question mark in a file's name")
def test_the_rules_can_be_skipped_or_made_errors(notetree, here):
    write(here, {"a?.md": "", "B.md": "", "b.md": ""})
    assert notetree("check").code == 0
    write(here, {".notetree.yaml": "rules: {name-clash: error}"})
    assert notetree("check").code == 1
    assert findings(notetree, "--skip", "name-clash", "--skip", "unportable-name") == []


VAULT = dict.fromkeys(["a.md", "Notes/b.md", f"{NFD}/c.md"], "# H\n")


@pytest.mark.parametrize("source", ["a.md", "a.md#H"])
@pytest.mark.parametrize("to", ["a?.md", "nul", "x./a.md", "notes/a.md", f"{NFC.upper()}/a.md"])
def test_mv_makes_no_bad_name(notetree, here, source, to):
    write(here, VAULT)
    assert (notetree("mv", source, to).code, files_in(here)) == (2, VAULT)


@pytest.mark.posix("question mark in a file's name")
@pytest.mark.parametrize(
    ("source", "to"),
    [
        ("Why?/How?.md", "Why?/How.md"),
        ("Why?/How?.md", "Notes/How?.md"),
        ("a.md", "Why?/a.md"),
        ("Notes/b.md", "notes/b.md"),
    ],
)
def test_mv_works_with_the_names_that_are_there(notetree, here, source, to):
    write(here, files := {**VAULT, "Why?/How?.md": ""})
    assert notetree("mv", source, to).code == 0
    assert files_in(here).keys() == files.keys() - {source} | {to}


@pytest.mark.parametrize("how", [(), ("--tracked",), ("--since", "HEAD")])
def test_the_names_of_files_that_git_ignores_do_not_count(repo, notetree, how):
    repo.commit({".gitignore": "/site/\n", "Site/a.md": "x"})
    repo.write({"site/tag:a.html": "x", "site/A.html": "x", "site/a.html": "x", "b?.md": "x"})
    repo.git("add", "-A")
    assert findings(notetree, *how) == [("b?.md", "unportable-name", None)]
