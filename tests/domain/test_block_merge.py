"""The merge below the section: moved blocks, attributes, notes that both added, and its cost."""

import re
from collections import Counter

import pytest

from notetree import Conflict, Reason, merge_text, parse_note
from notetree.markdown.folding import Folded
from notetree.markdown.tree import tree_of
from notetree.merge.check import MergeCheck
from notetree.render.merge_summary import merge_report, summary
from notetree.threeway import Sides
from support import DATA, read_rows

CASES = read_rows(DATA / "block-merge-cases.jsonl")
CONFLICT = re.compile(r"(?ms)^<{7} ours\n(.*?)^={7}\n(.*?)^>{7} theirs\n")
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])


def merged(*texts):
    result = merge_text(*texts)
    return result.text if result.clean else None


def lines(text):
    return text and [line for line in text.split("\n") if line.strip()]


def sides_of(case):
    return case["base"], case["ours"], case["theirs"]


@every_case
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_samples(case, ending):
    got = merged(*(text.replace("\n", ending) for text in sides_of(case)))
    assert lines(got) in [lines(text and text.replace("\n", ending)) for text in case["accept"]]


@every_case
def test_samples_with_the_sides_swapped(case):
    def unordered(text):
        return text and sorted(re.findall(r"[^\s,\[\]]+", text))

    got = merged(case["base"], case["theirs"], case["ours"])
    assert unordered(got) in [*map(unordered, case["accept"])]


@pytest.mark.parametrize("case", [c for c in CASES if None in c["accept"]], ids=lambda c: c["name"])
def test_the_samples_conflicts_are_whole(case):
    ours, theirs = (Counter(lines(case[side])) for side in ("ours", "theirs"))
    for side in (r"\1", r"\2"):
        taken = Counter(lines(CONFLICT.sub(side, merge_text(*sides_of(case)).text)))
        assert not (ours & theirs) - taken
        assert all(
            taken[line] == count for line, count in (ours & theirs).items() if len(line) > 40
        )


TABLE = "| a |\n|---|\n| 1 |\n"
BLOCKS = {
    "an id follows its moved table": (
        f"# A\n\n{TABLE}\nText.\n\n# B\n\nEnd.\n",
        f"# A\n\nText.\n\n# B\n\nEnd.\n\n{TABLE}",
        f"# A\n\n{TABLE}\n^t\n\nText.\n\n# B\n\nEnd.\n",
        f"# A\n\nText.\n\n# B\n\nEnd.\n\n{TABLE}\n^t\n",
    ),
    "an id for a deleted table": (f"A.\n\n{TABLE}", "A.\n", f"A.\n\n{TABLE}\n^t\n", None),
    "an id for a deleted list": (
        "A.\n\n- b\n\nC.\n",
        "A.\n\nC.\n",
        "A.\n\n- b\n\n^t\n\nC.\n",
        None,
    ),
    "a list's id stays under the whole list": (
        "- a\n\nEnd.\n",
        "- a\n\n^l\n\nEnd.\n",
        "- a\n- b\n\nMore.\n\nEnd.\n",
        "- a\n- b\n\n^l\n\nMore.\n\nEnd.\n",
    ),
    "a quote's id stays under the whole quote": (
        "> a\n>\n> b\n",
        "> a\n>\n> b\n\n^q\n",
        "> a\n>\n> b\n>\n> c\n",
        "> a\n>\n> b\n>\n> c\n\n^q\n",
    ),
    "an id stays at the end of its paragraph": (
        "The roof leaks.\n",
        "The roof leaks. ^r\n",
        "The roof leaks. Mend it.\n",
        "The roof leaks. Mend it. ^r\n",
    ),
    "an id on its own line stays there": (
        "- [ ] Pay\n",
        "- [x] Pay\n",
        "- [ ] Pay\n  ^p\n",
        "- [x] Pay\n  ^p\n",
    ),
    "a caption stays under its image": (
        "![[a.png]]\n",
        "![[a.png]]\n![[b.png]]\n",
        "![[a.png]]\n*The shed*\n",
        "![[a.png]]\n*The shed*\n![[b.png]]\n",
    ),
    "a label stays above its heading": (
        "x\n\n## Setup\n",
        "x\n\n(setup)=\n## Setup\n",
        "x\n\n## Safety\n\n## Setup\n",
        "x\n\n## Safety\n\n(setup)=\n## Setup\n",
    ),
    "a directive stays above its list": (
        "A.\n\n- x\n",
        "A.\n\n<!-- prettier-ignore -->\n- x\n",
        "A.\n\nMore.\n\n- x\n",
        "A.\n\nMore.\n\n<!-- prettier-ignore -->\n- x\n",
    ),
    "two schedules": (
        "- TODO a\n",
        "- TODO a\n  SCHEDULED: <2031-01-01>\n",
        "- TODO a\n  SCHEDULED: <2031-01-02>\n",
        None,
    ),
    "one field at two places": (
        "a:: 1\n\nB.\n",
        "a:: 1\ns:: x\n\nB.\n",
        "a:: 1\n\nB.\n\ns:: y\n",
        None,
    ),
    "two states": ("- TODO x\n", "- DOING x\n", "- DONE x\n", None),
    "a cell follows its moved row": (
        "|a|b|\n|-|-|\n|x|1|\n|y|2|\n|z|3|\n",
        "|a|b|\n|-|-|\n|y|2|\n|z|3|\n|x|1|\n",
        "|a|b|\n|-|-|\n|x|9|\n|y|2|\n|z|3|\n",
        "|a|b|\n|-|-|\n|y|2|\n|z|3|\n|x|9|\n",
    ),
    "an edit follows a renumbered item": (
        "1. a\n2. b\n3. c d\n",
        "1. c d\n2. a\n3. b\n",
        "1. a\n2. b\n3. c d e\n",
        "1. c d e\n2. a\n3. b\n",
    ),
    "a tick does not follow a mere likeness": (
        "# A\n- [ ] Call the dentist\n- x\n# B\n- y\n",
        "# A\n- x\n# B\n- y\n- [ ] Call the plumber\n",
        "# A\n- [x] Call the dentist\n- x\n# B\n- y\n",
        None,
    ),
    "outdented and deleted": ("- a\n  - b\n- c\n", "- a\n- b\n- c\n", "- a\n- c\n", None),
    "indented and outdented": (
        "- a\n  - b\n  - c\n",
        "- a\n  - b\n    - c\n",
        "- a\n  - b\n- c\n",
        None,
    ),
    "numbered anew and given bullets": ("1. a\n5. b\n", "1. a\n2. b\n", "- a\n- b\n", None),
    "an item stays under the heading that its author saw": (
        "## Unreleased\n\n- a\n",
        "## Unreleased\n\n## 1.1\n\n- a\n",
        "## Unreleased\n\n- a\n- b\n",
        "## Unreleased\n\n- b\n\n## 1.1\n\n- a\n",
    ),
    "a paragraph under a new heading": (
        "# A\n\nOne.\n\nTwo.\n",
        "# A\n\nOne.\n\n# B\n\nTwo.\n",
        "# A\n\nOne.\n\nTwo.\n\nThree.\n",
        None,
    ),
    "a new title is over new text too": (
        "- a\n",
        "# T\n\n- a\n",
        "- a\n- b\n",
        "# T\n\n- a\n- b\n",
    ),
    "a heading gains a version": ("## HEAD\n- a\n", "## 3.1\n- a\n", "## HEAD\n- a\n- b\n", None),
    "prompts answered on two devices": (
        "",
        "**Mood:** good\n**Sleep:**\n\n- Water: ___\n",
        "**Mood:**\n**Sleep:** 7h\n\n- Water: 2l\n",
        "**Mood:** good\n**Sleep:** 7h\n\n- Water: 2l\n",
    ),
    "one prompt answered twice": ("", "- Mood: good\n", "- Mood: tired\n", None),
    "a table filled in on two devices": (
        "",
        "| Habit | Done |\n|---|---|\n| run | 5 |\n| read |  |\n",
        "| Habit | Done |\n|---|---|\n| run |  |\n| read | 20 |\n",
        "| Habit | Done |\n|---|---|\n| run | 5 |\n| read | 20 |\n",
    ),
    "a new target and new words": (
        "See [it](a.md) for more.\n",
        "See [it](b.md) for more.\n",
        "See [it](a.md) for much more.\n",
        "See [it](b.md) for much more.\n",
    ),
    "two new targets": ("See [[A]].\n", "See [[A B]].\n", "See [[A B C]].\n", None),
    "one link under two labels": (
        "- a\n",
        "- a\n- [Clipper](https://a.example/c) clips\n",
        "- a\n- [a.example](https://a.example/c) saves\n",
        None,
    ),
    "a tick stays off a longer task": ("", "- [x] Call Ann\n", "- [ ] Call Ann again\n", None),
    "a tick stays off a replaced task": (
        "- [ ] Call the dentist\n",
        "- [x] Call the dentist\n",
        "- [ ] Call the plumber\n",
        None,
    ),
    "a tick stays off a link that shows other words": (
        "- [ ] Read [[Garden plan]]\n",
        "- [x] Read [[Garden plan]]\n",
        "- [ ] Read [[Garden layout for spring]]\n",
        None,
    ),
    "an edit against unlike text that has its new word": (
        "Check the yard gate.\n",
        "Inspect the yard gate.\n",
        "1. Inspect the attic ladder\n",
        None,
    ),
    "one fence added at two places": (
        "A.\n",
        "A.\n\n```\nmake all && make test && make install\n```\n",
        "```\nmake all && make test && make install\n```\n\nA. B.\n",
        None,
    ),
    "a longer heading keeps its section": (
        "## Travel\n\n## Notes\n\n- Book the night train to Rome\n",
        "## Travel in May\n\n- Book the night train to Rome\n\n## Notes\n",
        "## Travel\n\n## Notes\n\n- Book the night train to Rome\n\n### Costs\n",
        "## Travel in May\n\n- Book the night train to Rome\n\n## Notes\n\n### Costs\n",
    ),
    "a child stays off a replaced item": (
        "- Inspect the barn ladder\n- x\n",
        "- Measure the barn fence\n- x\n",
        "- Inspect the barn ladder\n  - Oil it\n- x\n",
        None,
    ),
    "two ids for a fence, though git lines them up with two fences": (
        "```\na\nb\n```\n",
        "```\na\nc\n```\n\n^x\n\n```\nd\ne\n```\n",
        "```\na\nb\n```\n\n^y\n",
        None,
    ),
    "a child follows a renamed parent": (
        "- Groceries\n  - Milk\n  - Eggs\n",
        "- Shopping\n  - Milk\n  - Eggs\n",
        "- Groceries\n  - Milk\n  - Eggs\n  - Tea\n",
        "- Shopping\n  - Milk\n  - Eggs\n  - Tea\n",
    ),
    "a new child follows its outdented parent, though git is clean": (
        "- a\n\n    - b\n\nEnd.\n",
        "- a\n\n- b\n\nEnd.\n",
        "- a\n\n    - b\n\n        - c\n\nEnd.\n",
        "- a\n\n- b\n\n    - c\n\nEnd.\n",
    ),
    "a sign makes another name": ("- a\n", "- a\n- C\n", "- a\n- C++\n", None),
    "two first numbers": ("1984. A year\n", "1985. A year\n", "1983. A year\n", None),
    "an item amid a list that was commented out": (
        "- one\n- two\n",
        "%%\n- one\n- two\n%%\n",
        "- one\n- new\n- two\n",
        None,
    ),
    "prose amid lines that were fenced": (
        "make all\n\nmake test\n",
        "```\nmake all\n\nmake test\n```\n",
        "make all\n\nThen wait.\n\nmake test\n",
        None,
    ),
    "a comment in code is no title": (
        "",
        "# T\n",
        "```\n# c\n```\n",
        "# T\n```\n# c\n```\n",
    ),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_blocks(name):
    base, ours, theirs, want = BLOCKS[name]
    assert merged(base, ours, theirs) == want
    assert merged(base, theirs, ours) == want


@pytest.mark.parametrize(
    ("base", "entry"),
    [("- a\n", "TBD"), ("- a\n", "?\n  - Ask Ann"), ("- a\n", "Milk"), ("", "{{embed [[Plan]]}}")],
)
def test_an_entry_that_somebody_meant_yields_to_no_other(base, entry):
    ours, theirs = f"- {entry}\n", "- Milk chocolate\n"
    assert merged(base, base + ours, base + theirs) == base + ours + theirs


def test_a_long_list_can_be_reversed():
    items = [f"- Item {k}\n" for k in range(600)]
    base, backwards = "".join(items), "".join(reversed(items))
    edited = ("- Item 7\n", "- Item 7 is late\n")
    assert merged(base, backwards, base.replace(*edited)) == backwards.replace(*edited)


def test_both_ends_of_a_disputed_move_are_marked():
    board = "## A\n{}- x\n## B\n{}- y\n## C\n{}- z\n"
    card = "- Mend the gate\n  - Buy hinges\n"
    texts = board.format(card, "", ""), board.format("", card, ""), board.format("", "", card)
    result = merge_text(*texts)
    assert [(c.reason, c.heading_path) for c in result.conflicts] == [
        ("moved-apart", ("B",)),
        ("moved-apart", ("C",)),
    ]
    assert (CONFLICT.sub(r"\1", result.text), CONFLICT.sub(r"\2", result.text)) == texts[1:]


def fault_of(pieces, *texts):
    notes = Sides(*map(parse_note, texts))
    return MergeCheck(notes, Sides(*(tree_of(note.root) for note in notes)), {}).fault(pieces)


@pytest.mark.parametrize(
    ("texts", "wrong", "problem"),
    [
        (("- a\n", "- a\n- b\n", "- a\n  - c\n"), "- a\n- b\n  - c\n", "parent"),
        (("- a\n", "- a\n- b\n", "- a\n  id:: 1\n"), "- a\n- b\n  id:: 1\n", "parent"),
        (("A.\n", "A.\n\nB.\n", "A.\n\n^x\n"), "A.\n\nB.\n\n^x\n", "parent"),
        (("# A\n", "# A\n# B\n", "# A\n- c\n"), "# A\n# B\n- c\n", "parent"),
        (("- [ ] a\n", "- [x] a\n", "- [ ] a\n- b\n"), "- [ ] a\n- b\n", "state"),
        (("- a\n", "- a\n  k:: 1\n", "- a\n  k:: 2\n"), "- a\n  k:: 1\n  k:: 2\n", "twice"),
        (("A.\n", "A.\n\nB.\n", "C.\n\nA.\n"), "C.\nA.\n\nB.\n", "neighbour"),
        (
            tuple(
                f"```yaml\n{a}x: 1\ny: 1\n{b}```\n"
                for a, b in (("", ""), ("k: 1\n", ""), ("", "k: 2\n"))
            ),
            "```yaml\nk: 1\nx: 1\ny: 1\nk: 2\n```\n",
            "parse",
        ),
        (
            tuple(f"---\np:\n- n: A\n{more}---\n" for more in ("", "- n: B\n", "  room: 1\n")),
            "---\np:\n- n: A\n- n: B\n  room: 1\n---\n",
            "frontmatter",
        ),
    ],
)
def test_the_check_sees_what_words_do_not_show(texts, wrong, problem):
    assert problem in fault_of([wrong], *texts)


def test_the_check_sees_a_conflict_that_is_not_whole():
    texts = "- [ ] a\n- b\n", "- [x] a\n- b\n", "- b\n- [ ] a\n"
    one_end = Conflict(Reason.MOVED_AND_CHANGED, "", "- [x] a\n", "")
    assert "double" in fault_of([one_end, "- b\n- [ ] a\n"], *texts)


@pytest.mark.parametrize(("moved", "problem"), [("", "lose"), ("{old}\n{new}", "double")])
def test_the_check_follows_an_edited_block_through_a_conflict(moved, problem):
    old, new = "Water the beans every day.\n", "Water the beans every other day.\n"
    texts = f"{old}\nA.\n", f"B.\n\n{new}", f"{old}\nC.\n"
    conflict = Conflict(
        Reason.BOTH_CHANGED, "", f"B.\n\n{new}", "C.\n\n" + moved.format(old=old, new=new)
    )
    assert problem in fault_of([conflict], *texts)


@pytest.mark.parametrize(("fence", "is_told"), [("", True), ("```\n", False)])
def test_markers_that_were_committed_earlier_are_told_of(fence, is_told):
    note = f"{{}}\n\n{fence}<<<<<<< HEAD\nx\n=======\ny\n>>>>>>> phone\n{fence}\n{{}}\n"
    base, ours, theirs = (note.format(*words) for words in ("ac", "bc", "ad"))
    for result in (merge_text(base, ours, theirs), merge_text(base, ours, base)):
        assert result.clean
        assert ("markers" in summary(result)) == bool(merge_report(result)["warnings"]) == is_told


UNTOUCHED = {
    "sections": lambda k: f"## Day {k}\n\nIt rained on day {k}.\n\n",
    "tasks": lambda k: f"- [ ] Task {k}\n  - Step {k}\n",
    "Chinese": lambda k: f"先把水烧到{k}度。再放茶。\n\n",
    "one line": lambda k: f"Sentence {k} goes on. ",
    "rows": lambda k: f"| Row {k} | {k} |\n" + ("" if k else "|---|---|\n"),
    "fences": lambda k: f"```sh\n# step {k}\n\nrun {k}\n```\n\n",
    "repeats": lambda _: "The same again.\n\n",
}


@pytest.mark.parametrize("shape", UNTOUCHED)
def test_what_nobody_touched_is_folded_away(shape):
    middle = "".join(map(UNTOUCHED[shape], range(5000)))
    note = "# Top\n\n- {}\n- {}\n\n" + middle + "\n\n# End\n\n## Last\n\n{} end.\n"
    texts = [note.format(*words) for words in ("abc", "xbc", "ayz")]
    folded = Folded(texts)
    assert max(map(len, folded.texts)) < 8000
    assert [*map(folded.unfolded, folded.texts)] == texts
    assert merged(*texts) == note.format(*"xyz")


def test_a_fold_keeps_the_headings_that_a_change_is_under():
    filler = "".join(map(UNTOUCHED["fences"], range(300)))
    note = f"# A\n\n{filler}# B\n\n{filler}C\n-\n\n{filler}{{}} words.\n"
    result = merge_text(*(note.format(word) for word in ("Old", "New", "Other")))
    assert [conflict.heading_path for conflict in result.conflicts] == [("B", "C")]
    assert CONFLICT.sub(r"\1", result.text) == note.format("New")


def test_a_fold_leaves_a_fence_a_fence():
    code = "".join(f"# step {k}\n\nrun {k}\n" for k in range(1000))
    note = f'Text.\n\n```\n{code}\nsay "{{}} now. Then {{}}."\n```\n'
    assert merged(*(note.format(*words) for words in ("ab", "xb", "ay"))) is None


def test_data_in_a_folded_fence_must_still_parse():
    keys = "".join(f"key{k}: value\n" for k in range(600))
    note = f"```yaml\na: {{}}\n{keys}z: {{}}\n```\n"
    base, ours = note.format("&x 1", "2"), note.format("1", "2")
    assert merged(base, ours, note.format("&x 1", "3")) == note.format("1", "3")
    assert merged(base, ours, note.format("&x 1", "*x")) is None


def test_folded_sections_follow_a_new_level():
    inner = "".join(f"### Day {k}\n\nIt rained on day {k}.\n\n" for k in range(400))
    base, big = "# A\n\na\n\n{}# B\n\nb\n\n", f"## Log\n\n{inner}"
    got = merged(base.format(big), base.format("") + big, base.format(big).replace("# B", "## B"))
    assert got.strip() == (base.format("") + big).replace("\n#", "\n##").strip()


@pytest.mark.parametrize("is_doubled", [False, True])
def test_past_the_limit_of_work_lines_are_merged(monkeypatch, is_doubled):
    monkeypatch.setattr("notetree.limits.MAX_MERGE_LINES", 5)
    note = "---\n{}a: 1\nb: 1\n{}---\n{}\n\nmiddle\n\n{}\n"
    keys = "k: 1\n", "k: 2\n" if is_doubled else "m: 2\n"
    result = merge_text(
        note.format("", "", "a", "c"),
        note.format(keys[0], "", "x", "c"),
        note.format("", keys[1], "a", "y"),
    )
    assert "limit" in result.fallback
    assert [conflict.reason for conflict in result.conflicts] == ["doubled"] * is_doubled
    assert is_doubled or result.text == note.format(*keys, "x", "y")
