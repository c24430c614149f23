"""`check` as a gate, and the diff for a pull request."""

import re
from functools import partial

import yaml

from notetree.formats.registry import DOCUMENT_SUFFIXES
from support import ROOT, write

OBSIDIAN = {".obsidian/app.json": "{}"}


def new_since(notetree, *arguments):
    result = notetree("check", "--json", "--since", *arguments)
    found = [(one["path"], one["severity"], one.get("target")) for one in result.json["findings"]]
    assert result.code == any(severity == "error" for _, severity, _ in found)
    return found


def test_since_reports_only_what_is_new(any_repo, notetree):
    old = "## Part\n\nAn old fault: [x](gone.md) and [^1].\n"
    rest = "---\na: b: c\n---\n# Note\n\nA long enough text to be known by.\n\n"
    any_repo.commit({"a.md": rest + old, "b.md": "# Set up\n", "c.md": "[s](b.md#set-up)\n"})
    any_repo.write({"a.md": None, "moved.md": rest.replace("---\na", "---\nz: 1\na"), "d.md": old})
    assert new_since(notetree, "HEAD") == []
    any_repo.write({"b.md": "# Setup\n", "d.md": old + "\n[again](gone.md)\n"})
    assert new_since(notetree, "HEAD") == [
        ("c.md", "error", "b.md#set-up"),
        ("d.md", "error", "gone.md"),
    ]
    assert "d.md:5: " in notetree("check", "--since", "HEAD").out
    assert "no time such as" in notetree("check", "--since", "nope").err


def test_a_note_that_was_there_is_not_unwritten(repo, notetree):
    repo.commit({**OBSIDIAN, "a.md": "[[Roof]] [[Some day]]", "Roof.md": "Slates."})
    repo.write({"Roof.md": None, "b.md": "[[Another day]]"})
    assert new_since(notetree, "HEAD") == [
        ("a.md", "error", "Roof"),
        ("b.md", "info", "Another day"),
    ]
    assert new_since(notetree, "HEAD", "--staged") == []
    repo.git("add", "Roof.md")
    assert new_since(notetree, "HEAD", "--staged") == [("a.md", "error", "Roof")]


def test_the_settings_give_each_rule_its_severity(notetree, here):
    rules = "rules: {broken-link: hint, unwritten-note: error, doubled-key: off}"
    note = "---\na: 1\na: 2\n---\n[[Later]] ![[p.png]]"
    write(here, {**OBSIDIAN, "a.md": note, ".notetree.yaml": rules})
    findings = notetree("check", "--json").json["findings"]
    assert [(one["code"], one["severity"]) for one in findings] == [
        ("unwritten-note", "error"),
        ("broken-link", "info"),
    ]
    for rules, problem in (
        ("{brokenlink: off}", "no rule"),
        ("{broken-link: no}", "must be error"),
    ):
        write(here, {".notetree.yaml": f"rules: {rules}"})
        assert problem in notetree("check").err


def test_annotations_are_escaped(notetree, here, repo, monkeypatch):
    write(here, {"v/a, b:%.md": "\n[x](100%25.md)\n[y](<a&#10;::error::b.md>)"})
    monkeypatch.chdir(here / "v")
    start = "::error file=v/a%2C b%3A%25.md,line={0},title=broken-link::v/a, b:%25.md:{0}: "
    start += "this link leads to no note"
    assert notetree("check", "--github").out.splitlines() == [
        "::warning file=v/a%2C b%3A%25.md,title=unportable-name::v/a, b:%25.md: "
        "Windows or Android allows no ':' in a name",
        f"{start.format(2)} (100%2525.md)",
        f"{start.format(3)} (a\\n::error::b.md)",
        "1 file checked: 2 errors, 1 warning",
    ]


def test_diff_warns_of_the_dead_links_that_a_change_adds(repo, notetree):
    repo.commit({**OBSIDIAN, ".gitignore": "*.pdf\n", "a.md": "![[old.png]]\n", "b.md": "# B\n"})
    links = "![[old.png]] ![[new.png]] [[b#No]] [[b#B]] [[Later]] [[kept.pdf]] [^secret]\n"
    repo.write({"a.md": links, "kept.pdf": ""})
    warnings = notetree("diff", "--json").json["warnings"]
    assert [one.get("target") for one in warnings] == ["new.png", "b#No", None]
    assert "a.md → new.png: a new link leads to no attachment" in notetree("diff").out


def test_markdown_keeps_the_notes_text_in_code_and_fits_a_comment(repo, notetree):
    repo.commit({"@ann `x`.md": "# <b>Top</b> @bo\n\nOne two.\n", "c.md": "[[@ann `x`]]"})
    repo.write({"@ann `x`.md": None, "n.md": "# New\n\n````\n@cy\n````\n"})
    out = notetree("diff", "--markdown").out
    assert out.startswith("**notetree:** 1 note added, 1 note removed, 1 warning; lost: 1 note\n")
    assert "+ New" in out
    assert "@" not in re.sub(r"(?s)(`+)[^`].*?(?<!`)\1(?!`)", "", out)
    repo.write({f"{n}.md": f"# Note {n}\n\n" + f"Line {n} of text.\n" * 200 for n in range(100)})
    out = notetree("diff", "--markdown").out
    assert len(out) < 65_536
    assert "Left out for length" in out


def test_an_old_fault_that_follows_its_note_is_not_new(repo, notetree):
    repo.commit({"B.md": "Some text.", "c.md": "[[B#Nope]]"})
    notetree("mv", "B", "E")
    assert (repo.read("c.md"), new_since(notetree, "HEAD")) == ("[[E#Nope]]", [])
    assert notetree("diff", "--json").json["warnings"] == []


def test_the_hook_takes_any_name_counts_only_tracked_notes_and_shows_warnings(repo, notetree):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    run = partial(notetree, *hook["entry"].split()[1:])
    repo.commit({"old.md": "[x](gone.md)", ".gitignore": "own.md"})
    write(repo.root, {"-todo.md": "[a](own.md) [b](old.md)", "a.md": "[n](new.md)"})
    repo.git("add", ".")
    write(repo.root, {"new.md": "", "own.md": ""})
    assert run("--skip", "doubled-key", "-todo.md")[:2] == (0, "1 file checked: nothing is wrong\n")
    assert (run("a.md").code, notetree("check", "a.md").code) == (1, 0)
    # With --all-files or --files, pre-commit also names what is unchanged or untracked.
    assert (run("old.md").code, run("a.md", "new.md").code) == (1, 0)
    write(repo.root, {"drafts/d.md": "[x](gone.md)"})
    assert run("drafts").code == 1
    assert hook["verbose"]
    assert all(re.search(hook["files"], f"a{suffix}") for suffix in DOCUMENT_SUFFIXES)
