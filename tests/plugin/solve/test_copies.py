"""The conflict copies of sync tools."""

import json
import re

import pytest

from notetree.vault.copy_names import Copy, find_copies
from support import files_in, write

COPY = "Plan.sync-conflict-20310407-093612-ABCDEF7.md"
PLAN = "# Plan\n\nBuy oak for the shelf today.\n\n- [ ] Sand\n"


@pytest.mark.parametrize(
    "name",
    [
        COPY,
        "Plan (Ann's conflicted copy 2031-04-07).md",
        "Plan (Mac (2)'s conflicted copy 2031-04-07 (1)).md",
        "Plan (In Konflikt stehende Kopie von Ann 2031-04-07).md",
        "Plan (conflicted copy 2031-04-07 093612).md",
        "Plan (conflicting copy).md",
        "Plan (conflicting copy 1).md",
        "Plan (Sam's conflicting copy 2031-04-07).md",
        "Plan (Sam's conflicted copy 2031-04-07 1).md",
        "Plan (Sam's conflicted copy).md",
        "Plan_conflict-20310407-093612.md",
        "Plan (Conflicted copy iPhone 203104070936).md",
        "Plan.sync-conflict-20310407-093612-ABCDEF7.sync-conflict-20310408-093612-ABCDEF7.md",
    ],
)
def test_the_names_of_copies(name):
    assert [*find_copies(["a/Plan.md", f"a/{name}"])] == [Copy(f"a/{name}", "a/Plan.md", True)]


def test_names_that_may_be_notes_of_their_own():
    names = ["Plan.md", "Plan 2.md", "Week 2.md", "Plan (conflict 2031-04-07).md", "Plan 2031.md"]
    names += ["Plan (conflicted copy explained).md"]
    assert [*find_copies(names)] == [Copy("Plan 2.md", "Plan.md", False)]


@pytest.fixture
def store(here, tmp_path, monkeypatch):
    monkeypatch.setenv("NOTETREE_DATA_DIR", str(tmp_path / "data"))
    return tmp_path / "data"


def test_a_copy_is_merged_and_kept_outside_the_vault(notetree, here, store):
    copy = PLAN.replace("[ ]", "[x]") + "- [ ] Oil\n"
    write(here, {"Plan.md": PLAN + "- [ ] Paint it blue\n", COPY: copy})
    assert notetree("solve", "--copies").code == 0
    assert [path.name for path in here.iterdir()] == ["Plan.md"]
    assert (here / "Plan.md").read_text() == copy.replace(
        "- [ ] Oil", "- [ ] Paint it blue\n- [ ] Oil"
    )
    assert notetree("undo", "--show", "1", COPY).out == copy
    assert [*store.glob("journal*/1")]
    assert notetree("solve", "--copies").out == "There are no conflict copies.\n"


def test_a_note_that_was_committed_with_its_own_edit_loses_nothing(any_repo, notetree):
    any_repo.commit({"Plan.md": PLAN})
    any_repo.commit({"Plan.md": PLAN + "- [ ] Paint it blue\n"})
    any_repo.write({COPY: PLAN + "- [ ] Oil\n"})
    assert notetree("solve", "--copies").code == 0
    assert (any_repo.root / "Plan.md").read_text() == PLAN + "- [ ] Paint it blue\n- [ ] Oil\n"


def test_history_shows_that_a_block_was_moved(repo, notetree):
    lanes = "## Doing\n\n{}- Sand the door\n\n## Done\n\n- Pay the rent\n{}"
    task = "- Paint the garden gate\n"
    repo.commit({"Plan.md": lanes.format(task, "")})
    repo.write(
        {"Plan.md": lanes.format("", task), COPY: lanes.format(task, "") + "\nA good week.\n"}
    )
    assert notetree("solve", "--copies").code == 0
    assert repo.read("Plan.md") == lanes.format("", task) + "\nA good week.\n"


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("Plan.md", PLAN, PLAN.replace("oak", "ash")),
        ("Plan.png", "\0a", "\0b"),
        (".obsidian/Plan.json", '{"a": "one"}', '{"a": "two"}'),
    ],
)
def test_two_versions_of_one_text_wait_for_a_choice(repo, notetree, name, one, other):
    copy = name.replace("Plan", COPY.removesuffix(".md"))
    repo.commit({name: one})
    repo.write({copy: other})
    code, out, _ = notetree("solve", "--copies")
    assert (code, repo.read(name), repo.read(copy)) == (1, one, other)
    assert f"notetree solve --copies --theirs {copy}" in out
    assert notetree("solve", "--copies", "--theirs", copy).code == 0
    assert (repo.read(name), (repo.root / copy).exists()) == (other, False)
    assert notetree("undo").code == 0
    assert (repo.read(name), repo.read(copy)) == (one, other)


def test_what_may_be_a_real_note_is_only_reported_until_it_is_named(notetree, here, store):
    write(here, {"Plan.md": PLAN, "Plan 2.md": PLAN + "- [ ] Oil\n"})
    code, out, _ = notetree("solve", "--copies", "--ours")
    assert (code, "may be iCloud's copy" in out, (here / "Plan 2.md").exists()) == (0, True, True)
    assert notetree("solve", "--copies", "Plan 2.md").code == 0
    assert (here / "Plan.md").read_text() == PLAN + "- [ ] Oil\n"


@pytest.mark.parametrize("suffix", [".md", ".mdx", ".qmd", ".Rmd"])
@pytest.mark.parametrize("mark", ["-DESKTOP-4K2J9QX", "-Anns-MacBook", " (1)", " (case conflict)"])
def test_any_copy_is_merged_once_it_is_named(notetree, here, store, mark, suffix):
    note, copy = f"Plan{suffix}", f"Plan{mark}{suffix}"
    write(here, files := {note: PLAN + "- [ ] Paint\n", copy: PLAN + "- [ ] Oil\n"})
    for unnamed in ((), (note,), (".",)):
        assert (notetree("solve", "--copies", *unnamed).code, files_in(here)) == (0, files)
    assert notetree("solve", "--copies", copy).code == 0
    assert files_in(here) == {note: PLAN + "- [ ] Paint\n- [ ] Oil\n"}


@pytest.mark.parametrize(
    ("mark", "title"),
    [
        *((mark, "") for mark in ("-LAPTOP", "-Anns-MacBook-Pro", " (1)", " - Copy", "_conflict")),
        ("-thinkpad", "# Plan\n\n"),
        (" (office)", "---\ntitle: Plan\n---\n"),
    ],
)
def test_a_named_copy_may_have_no_text_in_common(notetree, here, store, mark, title):
    one, other = "- Order twenty bales of straw\n", "- Paint the long barn red\n"
    write(here, {"a/Plan.md": title + one, f"a/Plan{mark}.md": title + other})
    assert notetree("solve", "--copies", f"a/Plan{mark}.md").code == 0
    assert files_in(here) == {"a/Plan.md": title + one + other}


def test_a_named_copy_of_a_canvas_is_merged(notetree, here, store):
    def canvas(*ids):
        box = {"type": "text", "x": 0, "y": 0, "width": 9, "height": 9}
        return json.dumps({"nodes": [{"id": one, "text": one, **box} for one in ids], "edges": []})

    files = {"A.canvas": canvas(*"ab"), "A-home.canvas": canvas(*"ac")}
    write(here, files | {"A-own.canvas": canvas(*"xy")})
    assert notetree("solve", "--copies", "A-home.canvas", "A-own.canvas").code == 1
    assert files_in(here).keys() == {"A.canvas", "A-own.canvas"}
    assert {one["id"] for one in json.loads(files_in(here)["A.canvas"])["nodes"]} == {*"abc"}


def test_copies_that_are_named_together_all_end_in_their_file(notetree, here, store):
    names = [f"Plan{mark}.md" for mark in ("", " copy", " (1)", "-PC", "-PC-2")]
    write(here, {name: f"{PLAN}- Step {n} of five\n" for n, name in enumerate(names)})
    write(here, {"Old plan.md": PLAN})
    code, out, _ = notetree("solve", "--copies", "--both", "Old plan.md", *names[1:])
    assert (code, files_in(here).keys()) == (0, {"Plan.md", "Old plan.md"})
    assert sorted(re.findall(r"Step (\d)", files_in(here)["Plan.md"])) == [*"01234"]
    assert "Old plan.md: it has no conflict copies; if it is a copy itself, add --into" in out


@pytest.mark.parametrize("mark", [" 2", " (2)", "-Mac", " conflict", "-Bob"])
def test_a_pattern_that_fits_the_original_too_joins_no_notes(notetree, here, store, mark):
    other = f"Plan{mark}.md"
    write(here, files := {"Plan.md": PLAN, other: PLAN + "- [ ] Oil\n", "Seeds.md": "Kale.\n"})
    code, out, _ = notetree("solve", "--copies", *files)
    assert (code, files_in(here), f"{other}: may be" in out) == (0, files, True)
    write(here, {other: "- Of another matter\n"})
    notetree("solve", "--copies", "Plan.md", other)
    assert files_in(here).keys() == files.keys()
    write(here, files)
    notetree("solve", "--copies", "Plan.md", other)
    assert files_in(here) == {"Plan.md": files[other], "Seeds.md": "Kale.\n"}


def test_a_copy_goes_to_the_original_that_its_whole_name_fits(notetree, here, store):
    write(here, {"Plan.md": "- a\n", "Plan B.md": "- b\n", "Plan B (1).md": "- c\n"})
    assert notetree("solve", "--copies", "Plan B (1).md").code == 0
    assert files_in(here) == {"Plan.md": "- a\n", "Plan B.md": "- b\n- c\n"}


@pytest.mark.parametrize("name", ["Log with Bob.md", "Log-07.md", "Log conflict talk.md"])
def test_notes_of_one_template_are_no_copies(notetree, here, store, name):
    template = "## Attendees\n\n## Agenda for today\n\n## Action items\n"
    write(here, files := {"Log.md": template, name: template + "\n- Pay\n"})
    assert (notetree("solve", "--copies", name).code, files_in(here)) == (1, files)


def test_into_takes_no_text_out_of_a_filter(repo, notetree):
    repo.commit(
        {".gitattributes": "Safe/** filter=crypt\n", "Plan.md": PLAN, "Safe/a.md": "- Pin\n"}
    )
    code, _, error = notetree("solve", "--copies", "--both", "--into", "Plan.md", "Safe/a.md")
    assert (code, repo.read("Plan.md"), "another filter" in error) == (2, PLAN, True)


@pytest.mark.parametrize(
    ("copy", "text", "others"),
    [
        ("Plan-B-MacBook.md", PLAN, ["Plan-B.md"]),
        ("Plan-DESKTOP-4K2J9QX.md", PLAN, ["Plan-DESKTOP.md"]),
        ("Plan-budget.md", "Ten pounds for seed.\n", []),
        ("Plan-laptop.md", "Ten pounds for a charger.\n", []),
        ("Plan-PC.md", f"---\ntitle: A new PC\n---\n{PLAN}", []),
        ("Plan B.md", PLAN.replace("Plan", "Plan B"), []),
    ],
)
def test_an_original_is_never_guessed(notetree, here, store, copy, text, others):
    write(here, files := {**dict.fromkeys(["Plan.md", *others], PLAN), copy: text})
    code, out, _ = notetree("solve", "--copies", "--theirs", copy)
    assert (code, files_in(here)) == (1, files)
    assert sorted(re.findall(r"--into (\S+)", out)) == sorted(["Plan.md", *others])
    assert notetree("solve", "--copies", "--both", "--into", "Plan.md", copy).code == 0
    assert files_in(here).keys() == {"Plan.md", *others}


def test_a_file_that_has_copies_or_is_ignored_is_not_taken_for_one(repo, notetree):
    repo.commit({".gitignore": "*-own.md\n", "Plan.md": PLAN, "Plan-B.md": PLAN})
    repo.write({"Plan-B (conflicting copy).md": PLAN, "Plan-own.md": PLAN + "\nA secret.\n"})
    assert notetree("solve", "--copies", "Plan-B.md", "Plan-own.md").code == 1
    assert {path.stem for path in repo.root.glob("*.md")} == {"Plan", "Plan-B", "Plan-own"}
    assert repo.read("Plan.md") == PLAN


def test_into_names_the_original(notetree, here, store):
    write(here, files := {"Plan.md": PLAN, "a/x.md": PLAN.replace("oak", "ash"), "a.png": "x"})
    for wrong in (["Plan.md"], ["a.png"], ["a"], []):
        assert notetree("solve", "--copies", "--into", "Plan.md", *wrong).code == 2
    code, out, _ = notetree("solve", "--copies", "--into", "Plan.md", "a/x.md")
    assert (code, files_in(here)) == (1, files)
    assert "notetree solve --copies --into Plan.md --theirs a/x.md" in out


def test_a_copy_of_a_note_that_is_gone_stays(notetree, here, store):
    write(here, {COPY: PLAN})
    assert (notetree("solve", "--copies").code, (here / COPY).exists()) == (1, True)


@pytest.mark.parametrize(
    ("name", "why"),
    [
        *((f"a/Plan{mark}.md", "there is no a/Plan.md") for mark in (" 2", " (1)", "-Anns-PC")),
        (".trash/Plan 2.md", "it is ignored, hidden or a symlink"),
    ],
)
def test_a_named_copy_without_an_original_is_told_why_it_stays(notetree, here, store, name, why):
    write(here, {name: PLAN})
    code, out, _ = notetree("solve", "--copies", name)
    assert (code, f"left alone, as {why}" in out, (here / name).exists()) == (1, True, True)


def test_a_numbered_note_among_those_of_a_pattern_is_no_failure(notetree, here, store):
    write(here, notes := {"Chapter 2.md": "Rain.\n", "Plan.md": PLAN})
    assert notetree("solve", "--copies", *notes).code == 0


@pytest.mark.parametrize("sign", [".obsidian/app.json", "hugo.toml", "LICENSE"])
@pytest.mark.parametrize("into", [(), ("--into", "Plan.md")])
def test_the_links_to_a_removed_copy_are_named(notetree, here, store, sign, into):
    links = {"A.md": "[[Plan 2]] [[Plan]] [[Gone]]\n", "B.md": "[b](Plan%202.md#plan)\n"}
    write(here, {sign: "{}", "Plan.md": PLAN, "Plan 2.md": PLAN + "- [ ] Oil\n", **links})
    code, out, _ = notetree("solve", "--copies", *into, "Plan 2.md")
    told = re.findall(r"(\S+): warning: .* no longer there \((.*)\)", out)
    assert (code, told) == (0, [("A.md", "Plan 2"), ("B.md", "Plan%202.md#plan")])


def test_check_reports_copies(notetree, here):
    write(here, {"Plan.md": PLAN, COPY: PLAN, "Plan 2.md": PLAN, "Plan 3.md": "Another plan.\n"})
    report = notetree("check", "--json")
    assert [(one["path"], one["code"], one["target"]) for one in report.json["findings"]] == [
        ("Plan 2.md", "possible-copy", "Plan.md"),
        (COPY, "conflict-copy", "Plan.md"),
    ]
    assert notetree("check", "--json", "--skip", "conflict-copy").code == 0


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("The trip is on.", "The trip is not on."),
        ("Ann owes Bob 50 euros.", "Bob owes Ann 50 euros."),
        ("The balance is now -200", "The balance is now 200"),
    ],
)
@pytest.mark.parametrize("is_swapped", [False, True])
def test_no_sentence_gives_way_to_a_like_one(repo, notetree, one, other, is_swapped):
    note, copy = (f"{PLAN}\n{line}\n" for line in ((other, one) if is_swapped else (one, other)))
    repo.commit({"Plan.md": b"\xff"})
    repo.commit({"Plan.md": copy})
    repo.commit({"Plan.md": note})
    repo.write({COPY: copy.replace("[ ]", "[x]")})
    assert (notetree("solve", "--copies").code, repo.read("Plan.md")) == (1, note)
    assert notetree("solve", "--copies", "--ours").code == 0
    assert repo.read("Plan.md") == note.replace("[ ]", "[x]")


def test_a_sentence_that_was_still_being_typed_is_a_conflict(notetree, here, store):
    write(here, {"Plan.md": PLAN.replace(" today.", ""), COPY: PLAN})
    assert notetree("solve", "--copies").code == 1
    assert notetree("solve", "--copies", "--theirs").code == 0
    assert (here / "Plan.md").read_text() == PLAN
