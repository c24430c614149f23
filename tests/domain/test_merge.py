import pytest

from notetree import Markers, merge_text
from support import DATA, read_rows

CASES = read_rows(DATA / "merge-cases.jsonl")
SIDES = ("base", "ours", "theirs")


def merged(base, ours, theirs, **options):
    result = merge_text(base, ours, theirs, **options)
    return result.text if result.clean else None


def quoted(text):
    return "> [!note]\n>\n" + "".join(f"> {line}".rstrip() + "\n" for line in text.splitlines())


def nested(text):
    return "1. Top\n\n" + "".join(f"   {line}".rstrip() + "\n" for line in text.splitlines())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_samples(case):
    base, ours, theirs = (case[side] for side in SIDES)
    assert merged(base, ours, theirs) == case["want"]
    swapped = merged(base, theirs, ours)
    assert (swapped and sorted(swapped.replace(",", " ").replace("]", " ").split())) == (
        case["want"] and sorted(case["want"].replace(",", " ").replace("]", " ").split())
    )


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
@pytest.mark.parametrize(
    "case", [c for c in CASES if "crlf" not in c["name"]], ids=lambda c: c["name"]
)
def test_samples_with_other_line_endings(case, ending):
    texts = (case[side].replace("\n", ending) for side in SIDES)
    assert merged(*texts) == (case["want"] and case["want"].replace("\n", ending))


@pytest.mark.parametrize("wrap", [quoted, nested])
@pytest.mark.parametrize(
    "case",
    [
        c
        for c in CASES
        if c["name"].startswith(
            ("task", "daily", "table", "rewrap", "cjk", "one-", "math", "code", "callout")
        )
    ],
    ids=lambda case: case["name"],
)
def test_samples_inside_quotes_and_lists(case, wrap):
    assert merged(*(wrap(case[side]) for side in SIDES)) == (case["want"] and wrap(case["want"]))


LONG = "The wall keeps the beds warm until late in the evening."
BODY = {
    "each insertion keeps its frame": (
        "A.\n",
        "A.\n\n<div>\n\nOne.\n\n</div>\n",
        "A.\n\n<div>\n\nTwo.\n\n</div>\n",
        "A.\n\n<div>\n\nOne.\n\n</div>\n\n<div>\n\nTwo.\n\n</div>\n",
    ),
    "two pasted images": (
        "A.\n",
        "A.\n\n![[Pasted image 101.png]]\n",
        "A.\n\n![[Pasted image 102.png]]\n",
        "A.\n\n![[Pasted image 101.png]]\n\n![[Pasted image 102.png]]\n",
    ),
    "both fill an empty bullet": (
        "- [ ] \n",
        "- [ ] Walk\n",
        "- [ ] Pay\n",
        "- [ ] Walk\n- [ ] Pay\n",
    ),
    "a nested item moved apart": (
        "- S\n  - a\n  - b\n  - c\n  - d\n  - e\n",
        "- S\n  - c\n  - a\n  - b\n  - d\n  - e\n",
        "- S\n  - a\n  - b\n  - d\n  - e\n  - c\n",
        None,
    ),
    "moved and ticked, and deleted": (
        "# A\n- [ ] Call the vet today\n- b\n# Z\n- z\n",
        "# A\n- b\n# Z\n- z\n- [x] Call the vet today\n",
        "# A\n- b\n# Z\n- z\n",
        None,
    ),
    "indented under a deleted item": ("- a\n- b\n- c\n", "- a\n- b\n  - c\n", "- a\n- c\n", None),
    "indented under a new item": ("- a\n- c\n", "- a\n  - c\n", "- a\n- b\n- c\n", None),
    "lowered under a new section": (
        "# A\na\n# B\nb\n",
        "# A\na\n## B\nb\n",
        "# A\na\n# N\nn\n# B\nb\n",
        None,
    ),
    "a short sentence on two lines": (
        "The cat sat on\nthe mat.\n",
        "The dog sat on\nthe mat.\n",
        "The cat sat on\nthe rug.\n",
        None,
    ),
    "an indent outlives its sentence": (
        "- P\n\n  Cats sit. Dogs lie. Hens run.\n",
        "- P\n\n  Dogs lie. Hens run.\n",
        "- P\n\n  Cats sit. Hens run.\n",
        "- P\n\n  Hens run.\n",
    ),
    "a space in code is an edit": (
        "```\nrm /a/x\n```\n",
        "```\nrm / a/x\n```\n",
        "```\nrm /a/y\n```\n",
        None,
    ),
    "a sign is another edit": ("t = 5\n", "t = 6\n", "t = -6\n", None),
    "two new levels": ("## A\n", "### A\n", "#### A\n", None),
    "a box cleared and changed": ("- [x] a\n", "- [ ] a\n", "- [-] a\n", None),
    "a new quote is no wrapping": ("a b c\nd e f\n", "a b c\n> d e f\n", "a b c d e g\n", None),
    "a hard break is no wrapping": (
        "We saw one two\nand three four.\n",
        "We saw one two  \nand three four.\n",
        "We saw one two and three five.\n",
        None,
    ),
    "both append paragraphs": ("A.\n", "A.\n\nOne.\n", "A.\n\nTwo.\n", "A.\n\nOne.\n\nTwo.\n"),
    "both prepend paragraphs": (
        "# H\nA.\n",
        "# H\nOne.\n\nA.\n",
        "# H\nTwo.\n\nA.\n",
        "# H\nOne.\n\nTwo.\n\nA.\n",
    ),
    "both append lines": (
        "Woke up.\n",
        "Woke up.\nRan.\n",
        "Woke up.\nAte.\n",
        "Woke up.\nRan.\nAte.\n",
    ),
    "a loose list stays loose": (
        "- a\n\n- b\n",
        "- a\n\n- b\n\n- c\n",
        "- a\n\n- b\n\n- d\n",
        "- a\n\n- b\n\n- c\n\n- d\n",
    ),
    "a child stays with its parent": ("- a\n", "- a\n- b\n", "- a\n  - c\n", "- a\n  - c\n- b\n"),
    "an item stays with its list": ("- a\n", "- a\n\nText.\n", "- a\n- b\n", "- a\n- b\n\nText.\n"),
    "text stays in its section": (
        "# A\n",
        "# A\n\n# B\n",
        "# A\n\nText.\n",
        "# A\n\nText.\n\n# B\n",
    ),
    "like children of unlike items": (
        "- a\n",
        "- a\n- b\n  - done\n",
        "- a\n- c\n  - done\n",
        "- a\n- b\n  - done\n- c\n  - done\n",
    ),
    "the same item once": ("- a\n", "- a\n- b\n- c\n", "- a\n- b\n- d\n", "- a\n- b\n- c\n- d\n"),
    "an item and a longer one": (
        "- a\n",
        "- a\n- Buy milk\n",
        "- a\n- Buy milk and eggs\n",
        None,
    ),
    "an edit and a longer one": ("a b c d\n", "a x c d\n", "a x c y\n", None),
    "near twins": ("- a\n", "- a\n- Meet Ann on Monday\n", "- a\n- Meet Ann on Friday\n", None),
    "an item is not within two others": (
        "- a\n",
        "- a\n- Call Ann\n",
        "- a\n- Call Bob\n- Ask Ann\n",
        "- a\n- Call Ann\n- Call Bob\n- Ask Ann\n",
    ),
    "one item at two places": (
        "- a\n- b\n- c\n",
        "- x\n- a\n- b\n- c\n",
        "- a\n- b\n- c\n- x\n",
        None,
    ),
    "ticked and reworded": (
        "- [ ] Buy stamps\n",
        "- [x] Buy stamps\n",
        "- [ ] Buy six stamps\n",
        None,
    ),
    "deleted beside added": ("- a\n- b\n", "- a\n", "- a\n- b\n- c\n", "- a\n- c\n"),
    "deleted and ticked": ("- [ ] a\n- [ ] b\n", "- [ ] a\n", "- [ ] a\n- [x] b\n", None),
    "deleted and given a child": ("- a\n- b\n", "- a\n", "- a\n- b\n  - c\n", None),
    "deleted and moved": ("- a\n- b\n- c\n- d\n", "- b\n- c\n- d\n", "- b\n- c\n- d\n- a\n", None),
    "a new item takes the new bullet": (
        "* a\n* b\n",
        "- a\n- b\n",
        "* a\n* b\n* c\n",
        "- a\n- b\n- c\n",
    ),
    "adjacent code lines": (
        "```\na\nb\n```\n",
        "```\nx\nb\n```\n",
        "```\na\ny\n```\n",
        "```\nx\ny\n```\n",
    ),
    "code added at one place": ("```\na\n```\n", "```\na\nx\n```\n", "```\na\ny\n```\n", None),
    "code indented and edited": (
        "```\na = 1\n```\n",
        "```\n  a = 1\n```\n",
        "```\na = 2\n```\n",
        None,
    ),
    "a row in the old columns": (
        "|a|\n|-|\n|1|\n",
        "|a|b|\n|-|-|\n|1|2|\n",
        "|a|\n|-|\n|1|\n|3|\n",
        None,
    ),
    "one sentence on two lines": (
        "We walk along the old wall to\nthe gate.\n",
        "We run along the old wall to\nthe gate.\n",
        "We walk along the old wall to\nthe mill.\n",
        None,
    ),
    "a heading removed above an edit": (
        f"# A\na\n\n## B\n{LONG}\n",
        f"# A\na\n\n{LONG}\n",
        f"# A\na\n\n## B\n{LONG} Yes.\n",
        f"# A\na\n\n{LONG} Yes.\n",
    ),
    "a new child follows a new level": (
        "# A\n# B\nb\n",
        "# A\n## B\nb\n",
        "# A\n# B\nb\n## C\nc\n",
        "# A\n## B\nb\n### C\nc\n",
    ),
    "a new child follows a move": (
        "# A\na\n# B\nb\n# C\nc\n",
        "# B\nb\n# C\nc\n# A\na\n",
        "# A\na\n## X\nx\n# B\nb\n# C\nc\n",
        "# B\nb\n# C\nc\n# A\na\n## X\nx\n",
    ),
    "a section deleted and moved": (
        "# A\na\n# B\nb\n# C\nc\n",
        "# B\nb\n# C\nc\n# A\na\n",
        "# B\nb\n# C\nc\n",
        None,
    ),
    "mixed line endings stay": (
        "a\r\n\nb\n\nc\r\n",
        "x\r\n\nb\n\nc\r\n",
        "a\r\n\nb\n\ny\r\n",
        "x\r\n\nb\n\ny\r\n",
    ),
}
FIELDS = {
    "a quoted set": ('tags: "#a"', 'tags: "#a, #x"', 'tags: "#a, #y"', 'tags: "#a, #x, #y"'),
    "a comment behind a set": (
        "tags: [a] # 1",
        "tags: [a, x] # 1",
        "tags: [a, y] # 2",
        "tags: [a, x, y] # 2",
    ),
    "a comment inside a set": (
        "tags:\n- a",
        "tags:\n- a\n- x",
        "tags:\n- a\n# why\n- y",
        "tags:\n- a\n- x\n# why\n- y",
    ),
    "a comment behind an instant": (
        "updated: 2031-01-01",
        "updated: 2031-01-03",
        "updated: 2031-01-02 # me",
        "updated: 2031-01-03 # me",
    ),
    "different keys": (
        "a: 1\nb: 1",
        "a: 2\nb: 1\nc: 1",
        "a: 1\nb: 2\nd: 1",
        "a: 2\nb: 2\nc: 1\nd: 1",
    ),
    "one key added twice": (
        "a: 1\nb: 1",
        "c: 1\na: 1\nb: 1",
        "a: 1\nb: 1\nc: 1",
        "c: 1\na: 1\nb: 1",
    ),
    "reordered and changed": ("a: 1\nb: 1", "b: 1\na: 1", "a: 2\nb: 1", "b: 1\na: 2"),
    "a scalar is whole": ("a: x y", "a: z y", "a: z y w", None),
    "a long scalar is whole": (
        "a: |\n  1\n  2\n  3",
        "a: |\n  x\n  2\n  3",
        "a: |\n  1\n  2\n  y",
        None,
    ),
    "deleted and changed": ("a: 1\nb: 1", "b: 1", "a: 2\nb: 1", None),
    "a comment and a value": ("a: 1", "a: 1  # why", "a: 2", "a: 2  # why"),
    "nested keys": (
        "m:\n  a: 1\n  b: 1",
        "m:\n  a: 2\n  b: 1",
        "m:\n  a: 1\n  b: 2",
        "m:\n  a: 2\n  b: 2",
    ),
    "a block set": (
        "tags:\n  - a # old\n  - b",
        "tags:\n  - a # old\n  - c",
        "tags:\n  - a # old\n  - b\n  - 'd'",
        "tags:\n  - a # old\n  - c\n  - 'd'",
    ),
    "a comma set": ("topics: a, b", "topics: a, b, c", "topics: b, d", "topics: b, c, d"),
    "a restyled set": ("tags: [a]", "tags:\n- a", "tags: [a, b]", "tags:\n- a\n- b"),
    "a new set": ("a: 1", "a: 1\naliases: [x]", "a: 1\naliases: [y]", "a: 1\naliases: [x, y]"),
    "an emptied set": ("tags: [a, b]", "tags: [a]", "tags: [b]", "tags: []"),
    "zones count": (
        "updated: 2031-01-01",
        "updated: 2031-01-02T10:00+05:00",
        "updated: 2031-01-02T08:00Z",
        "updated: 2031-01-02T08:00Z",
    ),
    "epochs": (
        "modified: 1700000000",
        "modified: 1900000000",
        "modified: 1800000000000",
        "modified: 1900000000",
    ),
    "no instant": ("updated: never", "updated: today", "updated: 2031-01-01", None),
    "provenance is one group": (
        "author_kind: human\nknowtation_edited_at: 2031-01-01\nknowtation_editor: a",
        "author_kind: agent\nknowtation_edited_at: 2031-01-02\nknowtation_editor: a",
        "author_kind: human\nknowtation_edited_at: 2031-01-03\nknowtation_editor: b",
        "author_kind: human\nknowtation_edited_at: 2031-01-03\nknowtation_editor: b",
    ),
    "beside an invalid line": (
        "by: @me\ntags: [a]",
        "by: @me\ntags: [a, b]",
        "by: @me\ntags: [a, c]",
        "by: @me\ntags: [a, b, c]",
    ),
}


@pytest.mark.parametrize("name", BODY)
def test_bodies(name):
    *texts, want = BODY[name]
    assert merged(*texts) == want


@pytest.mark.parametrize("name", FIELDS)
def test_frontmatter(name):
    *texts, want = (yaml and f"---\n{yaml}\n---\nText.\n" for yaml in FIELDS[name])
    assert merged(*texts) == want


def test_field_rules_can_be_set():
    texts = [f"---\nwho: [{names}]\ntags: [{names}]\n---\n" for names in ("a", "a, b", "a, c")]
    result = merge_text(*texts, field_rules={"who": "set", "tags": "conflict"})
    assert [(step.rule, step.field) for step in result.resolutions] == [("set-merge", "who")]
    assert [conflict.field for conflict in result.conflicts] == ["tags"]


def test_a_conflict_is_small_typed_and_placed():
    note = "# Trip\n\n## Kit\n\n- Map\n- {} towels\n- {}\n"
    markers = Markers(ours="HEAD", theirs="phone", size=9, diff3=True)
    texts = note.format("Two", "Hat"), note.format("Six", "Hat"), note.format("Ten", "Cap")
    result = merge_text(*texts, markers=markers)
    assert [(c.reason, c.heading_path) for c in result.conflicts] == [
        ("both-changed", ("Trip", "Kit"))
    ]
    assert result.text.endswith(
        "- Map\n<<<<<<<<< HEAD\n- Six towels\n||||||||| base\n- Two towels\n"
        "=========\n- Ten towels\n>>>>>>>>> phone\n- Cap\n"
    )


def test_markers_outgrow_an_underline_inside_the_conflict():
    result = merge_text("Title\n=======\n\na\n", "", "Title\n=======\n\nb\n")
    assert result.text.startswith("<<<<<<<<<<< ours\n===========\nTitle\n=======\n")


def test_past_a_limit_the_merge_is_by_lines():
    deep = "---\na: " + "[" * 100 + "]" * 100 + "\n---\n{}\n\nb\n\n{}\n"
    result = merge_text(deep.format("a", "c"), deep.format("x", "c"), deep.format("a", "y"))
    assert result.text == deep.format("x", "y")
    assert "nesting" in result.fallback


@pytest.mark.parametrize(
    ("wrong", "problem"),
    [
        ("- a\n- new\n", "lose words"),
        ("- a\n- old\n- new\n- fresh\n", "deleted text would be back"),
        ("- a\n- new\n- fresh\n- made up\n", "neither side"),
        ("- a\n- new\n- fresh\n# a\n", "neither side"),
    ],
)
def test_a_wrong_result_is_caught_by_the_check(monkeypatch, wrong, problem):
    monkeypatch.setattr("notetree.merge.note.join_decisions", lambda *_: [wrong])
    result = merge_text("- a\n- old\n", "- a\n- new\n", "- a\n- old\n- fresh\n")
    assert not result.clean
    assert problem in result.fallback
