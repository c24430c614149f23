"""The diff below the section: blocks are named, and nothing is hidden."""

import base64
import json
import random
import re

import pytest
from markdown_it import MarkdownIt

from notetree import diff_text, parse_note
from notetree.diff.model import VaultDiff
from notetree.render.diff_json import diff_report
from notetree.render.rows import note_rows, note_summary
from support import DATA, read_rows

CASES = {case["name"]: case for case in read_rows(DATA / "diff-cases.jsonl")}
MARKS = {"delete": "[-{}-]", "insert": "{{+{}+}}", "remark": " ({})"}


def drawn(line):
    return "⋯" if line is None else "".join(MARKS.get(s, "{}").format(text) for s, text in line)


def shown(old, new):
    """The changed rows, as lines of text."""
    lines = []
    for row in note_rows(diff_text(old, new)):
        if row.mark != "unchanged":
            lines.append(f"{row.title}: {row.summary}".strip())
            lines += [f"{label}: {drawn(line)}" for label, line in row.details]
            lines += map(drawn, row.lines)
    return lines


def report(old, new, **options):
    return diff_report(VaultDiff((diff_text(old, new),)), **options)["notes"][0]


# For each case, lines that it must show, and those that it must show with the sides swapped.
WANTED = {
    "diff-insert-item2": (
        ["{+- bananas+}", "- cherries, [-dark-]{+sour+}"],
        ["[-- bananas-]", "- cherries, [-sour-]{+dark+}"],
    ),
    "diff-table-row": (
        ["(preamble): 1 row added", "| k | v |", "{+| `{{b}}` | second |+}", "| `{{c}}` | third |"],
        ["(preamble): 1 row removed", "| k | v |", "[-| `{{b}}` | second |-]"],
    ),
    "diff-sort": (["(preamble): 2 items reordered"], ["(preamble): 2 items reordered"]),
    "diff-move": (
        ["Today: 1 task moved to Later", "- [{+x+}] Buy oat milk (moved from Today, and ticked)"],
        ["Today: 1 task moved from Later, and unticked", "- [x] Buy oat milk (moved to Today)"],
    ),
    "diff-fm-quote": (
        ['up: [-"[[A]]"-] → {+[[A]]+}', 'zip: [-"0123"-] → {+0123+}'],
        ['up: [-[[A]]-] → {+"[[A]]"+}'],
    ),
    "diff-fm-list": (["related: {+[[C]]+}"], ["related: [-[[C]]-]"]),
    "hard-break-stripped": (["Ana Roe[-··-]"], ["Ana Roe{+··+}"]),
    "container-joined-by-formatter": ([":::tip[-↵-]{+·+}Hot.[-↵-]{+·+}:::"], [":::tip[-·-]{+↵+}"]),
    "line-split-in-code": (
        ["Run this [-evry-]{+every+} Friday.", "# never run:[-·-]{+↵+}", "rm -r data"],
        ["# never run:[-↵-]{+·+}rm -r data"],
    ),
    "conflicted-note": (
        ["{+<<<<<<< ours+}", "Plant [-peas-]{+beans+}.", "{+Plant kale.+}"],
        ["[-<<<<<<< ours-]", "[-Plant kale.-]"],
    ),
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_the_cases(name, swapped, newline):
    texts = [CASES[name][side].replace("\n", newline) for side in ("old", "new")]
    old, new = reversed(texts) if swapped else texts
    lines = shown(old, new)
    assert [line for line in WANTED[name][swapped] if line not in lines] == [], lines
    assert {c.kind for c in diff_text(old, new).changes} <= {"section.edited", "field.changed"}


TABLE = "| Room | Paint |\n|---|---|\n" + "".join(f"| room {k} | tin {k} |\n" for k in range(9))


@pytest.mark.parametrize(
    ("old", "new", "want"),
    [
        ("1. Dig\n2. Sow\n3. Wait\n", "1. Sow\n2. Wait\n", "1 item removed"),
        ("1. Dig\n2. Sow\n3. Wait\n", "1. Wait\n2. Dig\n3. Sow\n", "1 item reordered"),
        ("* Dig\n* Sow\n", "- Dig\n- Sow\n- Wait\n", "1 item added"),
        ("- Dig\n- Sow\n  - peas\n", "- Dig\n  - Sow\n    - peas\n", "1 item indented"),
        ("- Dig\n  - deep\n- Sow\n- Wait\n", "- Dig\n- Sow\n- Wait\n  - deep\n", "1 item moved"),
        ("- TODO Dig\n", "- DONE Dig\n", "1 task ticked"),
        ("- [ ] Dig\n", "- [x] Dig ✅ 2031-04-07\n", "1 task ticked"),
        ("- [ ] Dig the bed\n", "- [x] Dig the big bed\n", "1 task ticked, and changed"),
        ("One.\n\nTwo.\n\nThree.\n", "Three.\n\nOne.\n\nTwo.\n", "1 paragraph reordered"),
        ("Dig the\nbed.\n\nSow it.\n", "Dig the bed.\n\nSow it now.\n", "1 word added"),
        (TABLE, TABLE.replace("| room 0 | tin 0 |\n", "") + "|room 0|tin 0|\n", "1 row reordered"),
    ],
)
def test_an_act_is_named(old, new, want):
    assert shown(old, new)[0] == f"(preamble): {want}"


def test_a_row_is_shown_under_its_header_and_an_item_under_its_parent():
    assert shown(TABLE, TABLE.replace("tin 7", "pot 7"))[1:4] == [*TABLE.split("\n")[:2], "⋯"]
    items = "- Beds\n" + "".join(f"  - bed {k}\n" for k in range(9))
    assert shown(items, items.replace("bed 7", "bed 77"))[1:3] == ["- Beds", "⋯"]


def test_a_move_into_a_new_section_takes_its_children_along():
    lines = shown("# A\n- Dig\n- Sow\n  - peas\n", "# A\n- Dig\n# B\n- Sow\n  - peas\n")
    assert "- Sow (moved to B, with 1 under it)" in lines
    assert "- Sow (moved from A, with 1 under it)" in lines


def test_a_split_paragraph_shows_only_the_split():
    one, other = "Dig the bed over in early spring.", "Sow the peas when the soil is warm."
    assert shown(f"{one}\n{other}\n", f"{one}\n\n{other}\n")[1:] == [one, "{+¶+}", other]


def encoded(seed):
    return base64.b64encode(random.Random(seed).randbytes(900)).decode()


@pytest.mark.parametrize(
    "note",
    [
        lambda data: f"![Plan](data:image/png;base64,{data})\n",
        lambda data: f"---\ncover: data:image/png;base64,{data}\n---\n",
        lambda data: "%%\n## Drawing\n```compressed-json\n{}\n```\n%%\n".format(
            "\n\n".join(re.findall(".{1,256}", data))
        ),
    ],
)
def test_encoded_data_is_said_to_have_changed(note):
    text = "\n".join(shown(note(encoded(1)), note(encoded(2))))
    assert "encoded data" in text
    assert ", changed" in text
    assert len(text) < 300


def test_a_word_after_encoded_data_is_no_part_of_it():
    data = "\n".join(re.findall(".{1,76}", encoded(1)))
    assert "{+halt+}" in shown(f"```sh\n{data}\n```\n", f"```sh\n{data}\nhalt\n```\n")


def test_a_conflict_makes_no_section_and_a_quoted_one_is_none():
    old, new = CASES["conflicted-note"]["old"], CASES["conflicted-note"]["new"]
    assert [section.heading for section in parse_note(new).walk()] == ["", "A"]
    assert note_summary(diff_text(old, new)) == "modified, with an unresolved conflict in A"
    assert report(old, new)["in_conflict"] == [["A"]]
    assert not diff_text(old, f"{old}\n```\n{new}```\n").in_conflict


def test_blocks_in_json_are_body_free():
    old, new = CASES["diff-move"]["old"], CASES["diff-move"]["new"]
    assert [change["blocks"] for change in report(old, new)["changes"]] == [
        [{"type": "task", "acts": ["moved"], "moved_to": ["Later"]}],
        [{"type": "task", "acts": ["moved", "ticked"], "moved_from": ["Today"]}],
    ]
    for case in CASES.values():
        assert not re.search(
            r"\d|milk|Plant|\[\[[A-C]", json.dumps(report(case["old"], case["new"]))
        )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("!!! note\n    Hot.", "!!! note\nHot."),
        ("Dig.\n^a1", "Dig. ^a1"),
        ("Why?\n?\nSo.", "Why? ? So."),
        ("$a  b$", "$a b$"),
        ("\\(a  b\\)", "\\(a b\\)"),
        ("$$\na\n\nb\n$$", "$$\na\n\n\nb\n$$"),
        ("{{ 'a  b' }}", "{{ 'a b' }}"),
        ("a \\#b", "a #b"),
        ("10\u00a0kg", "10 kg"),
        ("- [ ] a", "- [  ] a"),
        ("|a|\n|-|\n|1|+|", "|a|\n|-|\n|1|-|"),
        ('[r]: a\n  "b?"', '[r]: a\n  "b!"'),
        ("    code", "    code  "),
        ("# `a  b`", "# `a b`"),
        ("# Old", "# **New**"),
    ],
)
def test_what_only_some_tools_read_is_shown(old, new):
    for top in ("A tpyo.", "A typo."):
        lines = shown(f"A tpyo.\n\n{old}\n", f"{top}\n\n{new}\n")
        assert [line for line in lines if re.search(r"\[-|\{\+", line) and "tpyo" not in line]


@pytest.mark.parametrize(
    ("old", "new", "want"),
    [
        ("b: [x, y, z]", "b: [x, w, z]", "b: [-y-] → {+w+}"),
        ('b: ["x, y"]', "b: [x, y]", 'b: [-"x, y"-] {+x+} {+y+}'),
        ('b: "[[X]]"', "b: [[Y]]", 'b: [-"[[X]]"-] → {+[[Y]]+}'),
        ('b: "x "', "b: x", 'b: [-"x "-] → {+x+}'),
        ('b: "no"', "b: no", 'b: [-"-]no[-"-]'),
        ('tags: ["12"]', "tags: [12, x]", 'tags: [[-"-]12[-"-]{+, x+}]'),
    ],
)
def test_a_field_beside_another_change(old, new, want):
    assert want in shown(f"---\na: 1\n{old}\n---\n", f"---\na: 2\n{new}\n---\n")


BLOCKS = [
    "Water the pots each tpyo morning,\nand *feed* them with `tea  leaves` weekly.",
    "Ana Roe  \n1 Mill tpyo Lane\\\nLeeds",
    "- [ ] Dig the tpyo bed\n  - with a fork\n  - by hand\n- [x] Sow the peas",
    "1. Boil it\n2. Pour tpyo it\n\n   Slowly, please.\n3. Wait",
    "> A quoted tpyo line\n>\n> and another one",
    "| Room | Paint |\n|---|---|\n| hall | `a b` tpyo |\n| attic | white |",
    "```sh\n# never tpyo run: rm -r data\n\nif a; then\n  b\nfi\n```",
    "- Run this:\n\n      make  tpyo all\n\n- Then rest",
    "<pre>\n one  tpyo\n two\n</pre>",
    "See [the tpyo plan](plan.md 'a b') and **that** one.",
    "## A tpyo `b c` heading",
    "先烧水 tpyo。\n再放茶。",
]
PIECES = [
    " ",
    "  ",
    "    ",
    "\t",
    "\n",
    "\n\n",
    "  \n",
    "\u00a0",
    "> ",
    "- ",
    "*",
    "`",
    "\\",
    "|",
    "2",
]
_RENDERER = MarkdownIt().enable("table")


def rendered(text):
    """By another parser. White space counts only in code, and loose lists are as tight ones."""
    tokens = _RENDERER.parse(text + "\n")
    for token in tokens:
        token.hidden = False
    html = _RENDERER.renderer.render(tokens, _RENDERER.options, {})
    parts = re.split(r"(?s)(<pre.*?</pre>|<code.*?</code>)", html)
    for k in range(0, len(parts), 2):
        parts[k] = re.sub(r"(?<=[\u3000-\u9fff])\n(?=[\u3000-\u9fff])", "", parts[k])
        parts[k] = re.sub(r" ?(</?(?:p|br /)>) ?", r"\1", re.sub(r"[ \t\n]+", " ", parts[k]))
    return parts


def marks(old, new):
    """What is marked in the rows, and in the JSON."""
    rows = [
        (
            row.title,
            "→" in row.summary,
            [span for line in lines for span in line or () if span.style != "equal"],
        )
        for row in note_rows(diff_text(old, new))
        for lines in [(*row.lines, *(line for _, line in row.details))]
        if row.mark != "unchanged"
    ]
    edits = []
    for change in report(old, new, with_text=True)["changes"]:
        if change["kind"] == "section.edited":
            kept = (edit["text"] for edit in change["edits"] if edit["op"] != "delete")
            assert "".join(kept) == change["new_text"]
            edits.append([edit for edit in change["edits"] if edit["op"] != "equal"])
        elif change["kind"] != "section.reformatted":
            edits.append(change)
    return rows, edits


def check_that_nothing_is_hidden(seed):
    chance = random.Random(seed)
    old = "\n\n".join(chance.sample(BLOCKS, 3)) + "\n"
    typo = chance.choice([found.start() for found in re.finditer("tpyo", old)])
    beside = old[:typo] + "typo" + old[typo + 4 :]
    at = chance.choice([found.start() for found in re.finditer(r"(?m)^|[\s\W]", old)])
    piece, cut = chance.choice([*PIECES, "", "", ""]), chance.choice([0, 1, 1, 2])
    for before in (old, beside):
        new = before[:at] + piece + before[at + cut :]
        if rendered(new) != rendered(before):
            found, without = marks(old, new), marks(old, before)
            assert found[0] != without[0], (old, new)
            assert found[1] != without[1], (old, new)


def test_a_change_that_renders_otherwise_is_shown_alone_or_beside_another():
    for seed in range(400):
        check_that_nothing_is_hidden(seed)


def test_a_tab_that_undoes_a_hard_break_is_an_edit():
    (change,) = diff_text("One  \ntwo\n", "One \t\ntwo\n").outline[0].changes
    assert change.kind == "section.edited"


def test_a_long_path_is_no_encoded_data():
    fence = "```\n/srv/" + "Backups2031/{0}/Data7/" * 12 + "\n```\n"
    assert "Test" in str(note_rows(diff_text(fence.format("Prod"), fence.format("Test"))))


def test_a_task_that_was_given_up_is_not_unticked():
    (row,) = note_rows(diff_text("- [x] Pay rent\n", "- [-] Pay rent\n"))
    assert "unticked" not in row.summary
