"""Notes that both sides added: joined if they are named for a period, and else kept apart."""

import json

import pytest

from notetree import merge_text
from notetree.formats.registry import merge_bytes
from notetree.merge.options import MergeOptions, Period, Take
from notetree.merge.periods import period_of
from notetree.threeway import Sides
from notetree_plugin.settings.merging import load_merge_options
from support import write

DAY = "2031-04-07.md"
JAM, RATE = "Plum jam takes a kilo of plums.\n", "The rate is fixed until 2034.\n"


def merged(path, ours, theirs, **options):
    return merge_bytes(Sides(b"", ours.encode(), theirs.encode()), path, MergeOptions(**options))[1]


@pytest.mark.parametrize(
    ("period", "names"),
    [
        (Period.DAY, ["2031-04-07", "journals/2031_04_07", "20310407", "07.04.2031", "4-27-2031"]),
        (Period.DAY, ["2031-04-07 Monday", "2031-04-07 (Mon)", "Mon, 7 Apr 2031", "2031年4月7日"]),
        (Period.DAY, ["April 7th, 2031", "2031/04/07", "Log/2031/04-April/07", "2031-04/07"]),
        (Period.DAY, ["daily.journal.2031.04.07", "2031/04/2031-04-07-Monday", "2031-Apr-07"]),
        (Period.WEEK, ["2031-W14", "2031w4", "2031/W14", "Week 14, 2031", "2031-04-W14"]),
        (Period.MONTH, ["2031-04", "April 2031", "2031/04", "2031-04 April", "2031年4月"]),
        (None, ["2031-04-07 Meeting with Ann", "Invoice 2031-04", "203104070936", "Untitled"]),
        (None, ["2031-04-07/Notes", "2031", "2031-13", "2031-04-32", "2031-W54", "2031.4.1"]),
        (None, ["Monday", "May", "07", "12345678", "2031-04-07 2", "release.2031.04.07"]),
    ],
)
def test_which_names_are_periods(period, names):
    assert {name: period_of(f"{name}.md") for name in names} == dict.fromkeys(names, period)


@pytest.mark.parametrize("base", ["", "\n", "\ufeff \r\n"])
def test_only_a_period_or_no_name_joins_unlike_notes(base):
    for path in (DAY, "2031-W14.md", None):
        result = merge_text(base, "- dug\n", "- read\n", path=path)
        assert (result.clean, result.text) == (True, "- dug\n- read\n")
    assert not merge_text(base, "- dug\n", "- read\n", path="Ideas.md").clean


@pytest.mark.parametrize(
    ("shorter", "longer"),
    [
        ("\n", JAM),
        (JAM, f"# Jam\n\n{JAM}\nStir.\n"),
        ("\ufeffPlum jam\r\ntakes a kilo of plums.", f"{JAM}\nStir it for an hour.\n"),
        ("Plan\n====\n* a\n    * b\n", "# Plan\n\n- a\n  - new\n  - b\n- c\n"),
        ("1. Mix\n2. Bake\n", "1. Mix\n2. Rest\n3. Bake\n"),
        ("|a|b|\n|-|-|\n|1|2|\n", "| a | b |\n| --- | --- |\n| 0 | 0 |\n| 1 | 2 |\n"),
        (f"---\ntags: [a]\nby: 'Ann'\n---\n{JAM}", f"---\nby: Ann\nn: 1\ntags: [a, b]\n---\n{JAM}"),
        ("Caf\u00e9\n", "Cafe\u0301\n\nTea\n"),
        (f"{JAM}", f"{JAM}\n\n"),
    ],
)
def test_a_note_that_holds_all_of_the_other_stands(shorter, longer):
    for sides in ((shorter, longer), (longer, shorter)):
        for take in (None, *Take):
            result = merged("Jam.md", *sides, take=take)
            assert (result.clean, result.text) == (True, longer)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (JAM, RATE),
        ("Mira is coming\n", "Mira is coming late\n\nBring cake.\n"),
        ("- [ ] Pay\n", "- [x] Pay\n- [ ] Post\n"),
        ("- Tea\n- Tea\n", "- Tea\n- Milk\n- Eggs\n"),
        ("## Yes\n- Ann\n", "## Yes\n- Bob\n## No\n- Ann\n"),
        ("```\nif a:\n  b\n```\n", "```\nif a:\nb\n```\n\nMore.\n"),
        ("| a | b |\n|---|---|\n| 1 | |\n", "| a | b |\n|---|---|\n| | 1 |\n| 2 | 2 |\n"),
        (f"---\nby: Ann\n---\n{JAM}", f"{JAM}\n{RATE}"),
        (f"---\nby: Ann\n---\n{JAM}", f"---\nby: Bob\n---\n{JAM}\n{RATE}"),
        (f"---\nby: Ann # ask\n---\n{JAM}", f"---\nby: Ann\n---\n{JAM}\n{RATE}"),
        ("\ufeff# Plan\r\n\r\nNorth.", "# Plan\n\nSouth, by the coast.\n"),
    ],
)
def test_other_notes_conflict_whole_and_a_side_is_exactly_its_note(one, other):
    for ours, theirs in ((one, other), (other, one)):
        (conflict,) = merged("Plan.md", ours, theirs).conflicts
        assert conflict.ours.split() == ours.removeprefix("\ufeff").split()
        assert conflict.theirs.split() == theirs.removeprefix("\ufeff").split()
        assert merged("Plan.md", ours, theirs, take=Take.OURS).text == ours
        assert merged("Plan.md", ours, theirs, take=Take.THEIRS).text == theirs


@pytest.mark.parametrize(
    ("ours", "theirs", "want"),
    [
        (JAM, RATE, f"{JAM}\n{RATE}"),
        (JAM, f"---\nb: 2\n---\n{RATE}", f"---\nb: 2\n---\n{JAM}\n{RATE}"),
        (
            f"---\na: 1\n---\n{JAM}",
            f"---\nb: 2\n---\n{RATE}",
            f"---\na: 1\nb: 2\n---\n{JAM}\n{RATE}",
        ),
        (f"---\na: 1\n---\n{JAM}", f"---\na: 2\n---\n{RATE}", None),
        (f"---\ncreated: 2031-01-01\n---\n{JAM}", f"---\ncreated: 2031-02-02\n---\n{RATE}", None),
        ("Jam.[^1]\n\n[^1]: Gran\n", "Rate.[^1]\n\n[^1]: The bank\n", None),
    ],
)
def test_both_puts_one_note_below_the_other_if_nothing_is_lost(ours, theirs, want):
    result = merged("Plan.md", ours, theirs, take=Take.BOTH)
    assert result.clean == bool(want)
    assert result.text == (want or merged("Plan.md", ours, theirs).text)


TEMPLATE = """\
---
day: {{date}}
tags: [daily]
habits:
  run: false
  read: false
---
# <% tp.file.title %>

## Morning

Mood: fine

- Steps 0
- [ ] Call the plumber

## Evening

Mood: fine
Sleep:: 8
"""
MADE = TEMPLATE.replace("{{date}}", DAY[:-3]).replace("<% tp.file.title %>", DAY[:-3])


def edited(*changes):
    text = MADE
    for old, new in changes:
        assert text.count(old) == 1
        text = text.replace(old, new)
    return text


RUN, READ = ("run: false", "run: true"), ("read: false", "read: true")
MORNING, EVENING = ("fine\n\n", "great\n\n"), ("fine\nSleep", "fine again\nSleep")
STEPS, SLEEP = ("Steps 0", "Steps 8000"), (":: 8", ":: 5")


@pytest.mark.parametrize(
    ("ours", "theirs"), [([RUN], [READ]), ([MORNING, STEPS], [EVENING]), ([EVENING], [SLEEP, RUN])]
)
@pytest.mark.parametrize(
    "template", [TEMPLATE, TEMPLATE.replace("\n", "\r\n") + "\r\n## Added since\r\n\r\nText.\r\n"]
)
def test_an_edit_of_the_templates_text_stands(ours, theirs, template):
    for sides in ((ours, theirs), (theirs, ours)):
        texts = [edited(*changes) for changes in sides]
        result = merged(DAY, *texts, template_for=lambda *_: template)
        assert (result.clean, result.text) == (True, edited(*ours, *theirs))


def test_two_edits_of_one_line_conflict_and_a_side_keeps_the_rest():
    sides = edited(MORNING, RUN), edited(("fine\n\n", "low\n\n"), READ)
    assert len(merged(DAY, *sides, template_for=lambda *_: TEMPLATE).conflicts) == 1
    result = merged(DAY, *sides, template_for=lambda *_: TEMPLATE, take=Take.OURS)
    assert result.text == edited(MORNING, RUN, READ)


@pytest.mark.parametrize(
    "other", ["- idea on the bus\n", "- Steps 12\n", "Mood: low\n", "## Morning\n\nMoody.\n"]
)
def test_a_note_that_was_made_without_the_template_has_not_deleted_it(other):
    for sides in ((MADE, other), (other, MADE)):
        assert merged(DAY, *sides, template_for=lambda *_: TEMPLATE) == merged(DAY, *sides)


@pytest.mark.parametrize(
    "change", [("- [ ] Call the plumber\n", ""), ("plumber", "dentist"), ("[daily]", "[idea]")]
)
def test_what_a_side_removed_from_the_template_stays_away(change):
    for sides in ((edited(RUN), edited(change)), (edited(change), edited(RUN))):
        assert merged(DAY, *sides, template_for=lambda *_: TEMPLATE).text == edited(RUN, change)


PERIODIC = ".obsidian/plugins/periodic-notes/data.json"
DAILY = ".obsidian/daily-notes.json"


@pytest.mark.parametrize(
    ("period", "settings", "want"),
    [
        (Period.DAY, {DAILY: {"template": "T/A"}}, "A"),
        (Period.DAY, {DAILY: {"template": "/T/A.md"}}, "A"),
        (Period.WEEK, {DAILY: {"template": "T/A"}}, ""),
        (Period.MONTH, {PERIODIC: {"monthly": {"enabled": True, "template": "T/B.md"}}}, "B"),
        (Period.WEEK, {PERIODIC: {"calendarSets": [{"week": {"templatePath": "T/B"}}]}}, "B"),
        (Period.WEEK, {".obsidian/plugins/calendar/data.json": {"weeklyNoteTemplate": "T/B"}}, "B"),
        *(
            (Period.DAY, {DAILY: {"template": "T/A"}, PERIODIC: {"daily": daily}}, want)
            for daily, want in [
                ({"template": "T/B"}, "B"),
                ({"template": "T/B", "enabled": False}, "A"),
                ({"template": "T/B", "folder": "Work"}, "A"),
                ({"template": "T/Gone"}, "A"),
                ([], "A"),
            ]
        ),
        *(
            (Period.DAY, {DAILY: broken}, "")
            for broken in [b"{", b"\xff", b"[" * 100_000, [], {"template": 7}]
        ),
        *(
            (Period.DAY, {DAILY: {"template": name}}, "")
            for name in ["../Outside", "T/Link", "T", "T/\0", "\ud800", "x" * 5000]
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_the_settings_name_the_template(here, period, settings, want):
    vault = here / "Notes"
    files = {k: v if isinstance(v, bytes) else json.dumps(v) for k, v in settings.items()}
    write(vault, {**files, "T/A.md": "A", "T/B.md": "B", "../Outside.md": "Private"})
    (vault / "T/Link.md").symlink_to(here / "Outside.md")
    assert load_merge_options(here).template_for("Notes/Log/2031.md", period) == want


def pull(repo, ours, theirs):
    start = repo.commit({DAILY: '{"template": "Daily"}', "Daily.md": TEMPLATE})
    repo.commit(theirs)
    repo.branch_off("laptop", start)
    repo.commit(ours)
    return repo.git("merge", "--no-edit", "main", check=False)


@pytest.mark.parametrize("way", ["driver", "git alone", "committed markers"])
def test_git_and_solve_go_by_the_name(repo, notetree, way):
    if way == "driver":
        notetree("git", "install")
    ours, theirs = {DAY: edited(RUN), "Untitled.md": JAM}, {DAY: edited(READ), "Untitled.md": RATE}
    assert pull(repo, ours, theirs).code == 1
    if way == "driver":
        assert repo.read(DAY) == edited(RUN, READ)
    if way == "committed markers":
        repo.commit({})
    assert notetree("solve").code == 1
    assert repo.read(DAY) == edited(RUN, READ)
    assert "<<<<<<< " in repo.read("Untitled.md")
    assert notetree("solve", "--theirs").code == 0
    assert repo.read("Untitled.md") == RATE


def test_the_merge_command_and_a_conflict_copy_join_under_any_name(here, notetree):
    copy = "Ideas.sync-conflict-20310407-093600-ABCDEFG.md"
    write(here, {"base.md": "", "Ideas.md": "- dug\n", copy: "- read\n"})
    assert notetree("merge", "base.md", "Ideas.md", copy)[:2] == (0, "- dug\n- read\n")
    assert notetree("solve", "--copies").code == 0
    assert (here / "Ideas.md").read_text() == "- dug\n- read\n"


@pytest.mark.parametrize("is_here", [True, False])
def test_a_line_that_one_side_added_to_the_template_too_is_kept(devices, is_here):
    old = "## Habits\n\n- [ ] Read\n\n## Notes\n"
    new, fox = old.replace("Read\n", "Read\n- [ ] Swim\n"), "\nSaw a fox.\n"
    sides = [{"Daily.md": new, DAY: new}, {DAY: old + fox}]
    base = {DAILY: '{"template": "Daily"}', "Daily.md": old}
    assert devices.pull(base, *sides[:: 1 if is_here else -1]).code == 0
    assert devices.repo.read(DAY) == new + fox


@pytest.mark.parametrize(
    ("shorter", "longer"),
    [
        ("# Allergies\n\n- nuts\n", "# Allergies\n\n## Ruled out\n\n- nuts\n"),
        ("> - a\n", "- a\n- c\n"),
        ("1. a\n2. b\n", "- a\n- b\n- c\n"),
    ],
)
def test_a_block_under_another_heading_or_in_another_form_is_not_unchanged(shorter, longer):
    assert not merged("Untitled.md", shorter, longer).clean
    assert not merged("Untitled.md", longer, shorter).clean


@pytest.mark.parametrize("command", ["cherry-pick", "merge"])
def test_a_template_is_no_base_if_a_side_chose_another(repo, notetree, command):
    old, fox = "## Habits\n\n- [ ] Read\n\n## Notes\n", "\nSaw a fox.\n"
    new = old.replace("Read\n", "Read\n- [ ] Swim\n")
    start = repo.commit({DAILY: '{"template": "Old"}', "Old.md": old, "New.md": new})
    repo.commit({DAY: old + fox})
    repo.branch_off("laptop", start)
    repo.commit({DAILY: '{"template": "New"}', DAY: new})
    notetree("git", "install")
    repo.git(command, "--no-edit", "main")
    assert repo.read(DAY) == new + fox
