"""Lost text, and the blocks that moved between notes."""

import json
import random

import pytest

from notetree.diff.model import Unchecked
from notetree.markdown.dialects import Dialect
from notetree.vault.change import MemorySnapshot
from notetree.vault.diff import diff_vault
from notetree.vault.link_index import Scanner
from notetree.vault.mistakes import likely_mistakes

HENS = "The hens lay four eggs a day in summer."
BEES = "Bees need sugar syrup before the first frost."
GATE = "The north gate sticks whenever it has rained."
WELL = "Our well ran dry twice during August last year."
CODE = "```sh\nmake clean\nrsync -a site/ backup:/srv\nmake deploy\n```"
TABLE = "| Room | Paint | Cost |\n|---|---|---|\n| Hall | white | 40 |\n| Attic | green | 65 |"


def note(*blocks):
    return "\n\n".join(blocks) + "\n"


def canvas(*texts):
    place = {"type": "text", "x": 0, "y": 0, "width": 90, "height": 90}
    cards = [{"id": f"c{text[:3]}", "text": text, **place} for text in texts]
    return json.dumps({"nodes": cards, "edges": []})


def snapshots(old, new):
    """A text stands for `a.md`. The new state keeps the files that it does not name."""
    old, new = (side if isinstance(side, dict) else {"a.md": side} for side in (old, new))
    return [
        MemorySnapshot({p: t.encode() if isinstance(t, str) else t for p, t in side.items()})
        for side in (old, old | new)
    ]


def lost(old, new, *wanted):
    return [
        (one.type, one.text) for one in diff_vault(*snapshots(old, new), *wanted).find_lost().losses
    ]


def moves(old, new):
    """Each block that came from another note: its old text, that note and its own."""
    return [
        (block.old_text, block.moved_from_note, one.path)
        for one in diff_vault(*snapshots(old, new)).notes
        for change in one.changes
        for block in change.blocks
        if block.moved_from_note
    ]


CLAUSE = ", although the oldest two stopped laying after that fox came through"
LOSSES = {
    "paragraph": (note(HENS, BEES), note(HENS), [("paragraph", BEES)]),
    "replaced": (note(HENS, BEES), note(HENS, GATE), [("paragraph", BEES)]),
    "sentence": (f"{HENS} {BEES} {GATE}", f"{HENS} {GATE}", [("sentence", BEES)]),
    "phrase": (HENS.replace(".", f"{CLAUSE}."), HENS, [("phrase", CLAUSE)]),
    "short phrase": (
        "Take two pills daily, but never with alcohol.",
        "Take two pills daily.",
        [("phrase", ", but never with alcohol")],
    ),
    "names": (
        "The guests are Ana, Bob, Cy, Dee and Eve.",
        "The guests are Ana and Eve.",
        [("phrase", ", Bob, Cy, Dee")],
    ),
    "number": ("- Call the vet on 555-1234\n", "- Call the vet\n", [("phrase", "on 555-1234")]),
    "number left out of a summary": (
        "We left Oslo on Friday. The ferry to Kiel took twenty hours and cost 240 euros.",
        "We left Oslo on Friday, took the ferry to Kiel and drove to Hamburg.",
        [("phrase", "took twenty hours and cost 240 euros")],
    ),
    "one link of two": (
        "Related notes: [[Farm]] [[Hive]]",
        "Related notes: [[Farm]]",
        [("phrase", "[[Hive]]")],
    ),
    "phrase beside another edit": (
        note("Invite Ana and Eve.", "The door code is 4411 and the safe code is 9087."),
        note("Invite Ana and Eve too.", "The door code is 4411."),
        [("phrase", "and the safe code is 9087")],
    ),
    "task replaced by one with the same small words": (
        "- [ ] Call the plumber about the leak\n- [ ] Pay rent\n",
        "- [ ] Call the dentist about the bill\n- [ ] Pay rent\n",
        [("task", "- [ ] Call the plumber about the leak")],
    ),
    "near duplicates": ("- C++\n- C#\n- C\n", "- C\n", [("item", "- C++"), ("item", "- C#")]),
    "words with vowel signs": (
        "यह ठीक है. मुर्गियाँ गर्मियों में अंडे देती हैं.",
        "यह ठीक है. कुआँ पिछले साल सूख गया.",
        [("sentence", "मुर्गियाँ गर्मियों में अंडे देती हैं.")],
    ),
    "address": (
        "Read [the guide](https://hens.example/guide) first.",
        "Read the guide first.",
        [("address", "https://hens.example/guide")],
    ),
    "section": (
        note(HENS, "## Bees", BEES, GATE),
        note(HENS),
        [("section", note(BEES, GATE)[:-1])],
    ),
    "heading": (note(HENS, "## Winter", BEES), note(HENS, BEES), [("heading", "Winter")]),
    "note": (note("# Bees", BEES), {"a.md": None}, [("note", f"# Bees\n\n{BEES}")]),
    "rest of a note": (
        {"a.md": note(HENS, BEES, WELL), "b.md": note(GATE)},
        {"a.md": None, "b.md": note(GATE, BEES)},
        [("paragraph", HENS), ("paragraph", WELL)],
    ),
    "code line": (CODE, CODE.replace("make clean\n", ""), [("line", "make clean")]),
    "lines of numbers": (
        "```\nday,eggs,feed,notes\n1,4\n2,5\n```",
        "```\nday,eggs,feed,notes\n30,70\n```",
        [("line", "1,4"), ("line", "2,5")],
    ),
    "code block": (note(HENS, CODE), note(HENS), [("code", CODE)]),
    "table": (note(HENS, TABLE), note(HENS), [("table", TABLE)]),
    "row": (TABLE, TABLE.rpartition("\n")[0], [("row", "| Attic | green | 65 |")]),
    "cell": (TABLE, TABLE.replace("green", ""), [("cell", "green")]),
    "long cell": (
        TABLE.replace("green", BEES),
        TABLE.replace("green", GATE),
        [("cell", BEES)],
    ),
    "column": (
        TABLE,
        "| Room | Cost |\n|---|---|\n| Hall | 40 |\n| Attic | 65 |",
        [("column", "Paint: white | green")],
    ),
    "field": (f"---\nowner: Ana\n---\n{HENS}", HENS, [("field", "Ana")]),
    "comment": ("---\n# Ask Ana\nx: 1\n---\n", "---\nx: 1\n---\n", [("comment", "# Ask Ana")]),
    "member": ("---\ntags: [a, hens]\n---\n", "---\ntags: [a]\n---\n", [("field", "hens")]),
    "replaced member": (
        "---\ncall: [Ana, Bob]\n---\n",
        "---\ncall: [Ana, Eve]\n---\n",
        [("field", "Bob")],
    ),
    "long value": (f"---\nx: {HENS}\n---\n", f"---\nx: {GATE}\n---\n", [("field", HENS)]),
    "card": ({"a.canvas": canvas(BEES, HENS)}, {"a.canvas": canvas(HENS)}, [("section", BEES)]),
    "sentence of a card": (
        {"a.canvas": canvas(f"{HENS} {BEES}")},
        {"a.canvas": canvas(HENS)},
        [("sentence", BEES)],
    ),
    "link": ("- [[Farm]]\n- [[Hive]]\n", "- [[Well]]\n- [[Hive]]\n", [("item", "- [[Farm]]")]),
    "image": (note(HENS, "![](coop.png)"), note(HENS), [("paragraph", "![](coop.png)")]),
    "no spaces": (
        "母鸡每天下四个蛋。蜜蜂在冬天需要糖水。",
        "母鸡每天下四个蛋。",
        [("sentence", "蜜蜂在冬天需要糖水。")],
    ),
    "short line that other notes have": (
        {"a.md": note(HENS, "- Call Ana"), "b.md": "- Call Ana\n"},
        note(HENS),
        [("item", "- Call Ana")],
    ),
    "common line that another note gains": (
        {"a.md": "- Hall\n  - paid\n- Attic\n  - paid\n", "b.md": "- Shed\n"},
        {"a.md": "- Hall\n  - paid\n- Attic\n", "b.md": "- Shed\n  - paid\n"},
        [("item", "  - paid")],
    ),
    "like paragraph about another thing": (
        {"a.md": note(HENS, "We met Anna on 3 May to settle the budget for the new barn.")},
        {"a.md": note(HENS), "b.md": "We met Bob on 9 May to settle the budget for the new barn."},
        [("paragraph", "We met Anna on 3 May to settle the budget for the new barn.")],
    ),
    "from a section that moved": (
        {"a.md": note(HENS, "## Yard", BEES, GATE, WELL), "b.md": "# B\n"},
        {"a.md": note(HENS), "b.md": note("# B", "## Yard", BEES, GATE)},
        [("paragraph", WELL)],
    ),
    "from a section that became a note": (
        note(HENS, "## Yard", BEES, GATE, WELL),
        {"a.md": note(HENS), "Yard.md": note(BEES, GATE)},
        [("paragraph", WELL)],
    ),
    "from a note that became a section": (
        {"a.md": note(HENS), "Yard.md": note(BEES, GATE, WELL)},
        {"a.md": note(HENS, "## Yard", BEES, GATE), "Yard.md": None},
        [("paragraph", WELL)],
    ),
}
LIST = "## Shop\n\n- Milk\n- Eggs\n\n## Farm\n\n- Hay\n"
KEPT = {
    "reworded": (HENS, "In summer our hens are laying four eggs daily."),
    "typo": ("- recieve\n- send\n", "- receive\n- send\n"),
    "ticked": ("- [ ] Call Ana\n", "- [x] Call Ana ✅ 2031-04-07\n"),
    "duplicate": (note(HENS, BEES, HENS), note(HENS, BEES)),
    "short duplicate": ("- Milk\n- Eggs\n- Milk\n", "- Milk\n- Eggs\n"),
    "duplicate in another style": ("- Milk\n- Eggs\n- **milk**.\n", "- Milk\n- Eggs\n"),
    "filler": ("It is really a very good idea to feed them.", "It is a good idea to feed them."),
    "split": (f"{HENS} {BEES}", note(HENS, BEES)),
    "joined": (note(HENS, BEES), f"{HENS[:-1]}, and {BEES.lower()}"),
    "to a list": ("Buy milk, eggs and flour.", "Buy:\n\n- milk\n- eggs\n- flour\n"),
    "from a list": ("- milk\n- eggs\n- flour\n", "Buy milk, eggs and flour."),
    "table to a list": (TABLE, "- Hall: white, 40\n- Attic: green, 65\n"),
    "to a quote": (note(HENS, BEES), note(HENS, f"> [!note]\n> {BEES}")),
    "to a heading": (note("**Winter**", BEES), note("## Winter", BEES)),
    "to a field": (note(HENS, BEES), f"---\nsummary: {BEES}\n---\n{HENS}"),
    "from a field": (f"---\nowner: Ana\n---\n{HENS}", note(HENS, "Ana owns them.")),
    "to a canvas": (note(HENS, BEES), {"a.md": note(HENS), "b.canvas": canvas(BEES)}),
    "in an unchanged note": ({"a.md": note(HENS, BEES), "b.md": f"- *{BEES}*"}, note(HENS)),
    "in an unchanged canvas": ({"a.md": note(HENS, BEES), "b.canvas": canvas(f"x\n{BEES}")}, HENS),
    "copy of a note": ({"a.md": LIST, "b.md": f"{LIST}- Oats\n"}, {"a.md": None}),
    "short line to another note": (
        {"a.md": LIST},
        {"a.md": LIST.replace("- Eggs\n", ""), "b.md": "- Eggs"},
    ),
    "updated values": (
        f"---\nstatus: draft\nupdated: 2031-04-07\npublish: true\n---\n{TABLE}",
        "---\nstatus: done\n---\n" + TABLE.replace("green", "blue").replace("65", "70"),
    ),
    "renamed heading and column": (
        note("## Rooms", TABLE),
        note("## Work", TABLE.replace("Paint", "Tint")),
    ),
    "links that follow a rename": (
        {
            "a.md": "- [[Farm]]\n- See [[Farm#Yard]].\n- ![](p.png)\n",
            "Farm.md": note("# Yard", HENS),
            "p.png": "1",
        },
        {
            "a.md": "- [[Ranch]]\n- See [[Ranch#Pen]].\n- ![](q.png)\n",
            "Farm.md": None,
            "Ranch.md": note("# Pen", HENS),
            "p.png": None,
            "q.png": "1",
        },
    ),
    "updated numbers": ("```\nday,eggs\n1,4\n2,5\n```", "```\nday,eggs\n30,70\n31,80\n```"),
    "updated version": ("Version `28.2.3`", "Version `28.3.3`"),
    "only member updated": ("---\nowner: [Ana]\n---\n", "---\nowner: [Bob]\n---\n"),
    "respelled member": ("---\ntags: [a, recipie]\n---\n", "---\ntags: [a, recipe]\n---\n"),
    "member that follows a rename": (
        {"a.md": '---\nup: ["[[Hive]]", "[[Farm]]"]\n---\n', "Farm.md": HENS},
        {"a.md": '---\nup: ["[[Hive]]", "[[Ranch]]"]\n---\n', "Farm.md": None, "Ranch.md": HENS},
    ),
    "syntax": (note(HENS, "---", f"{BEES} ^b1", "- "), note(HENS, BEES)),
}


@pytest.mark.parametrize("name", LOSSES)
def test_what_is_lost(name):
    old, new, wanted = LOSSES[name]
    assert lost(old, new) == wanted


@pytest.mark.parametrize("name", KEPT)
def test_what_is_not_lost(name):
    assert lost(*KEPT[name]) == []


def test_text_that_left_the_wanted_files_is_not_lost():
    old = {"a.md": note(HENS, BEES, WELL), "b.md": note(GATE), "c.md": "Only this note says so."}
    new = {"a.md": note(HENS), "b.md": note(GATE, BEES.replace("need", "want")), "c.md": None}
    assert lost(old, new, "a.md".__eq__) == [("paragraph", WELL)]
    assert lost(old, new, "b.md".__eq__) == []


@pytest.mark.parametrize(
    "line", ["Café number {} opens at nine’s stroke.", "第{}号 蜜蜂在冬天需要糖水"]
)
def test_many_deleted_lines_are_found_in_an_unchanged_note(line):
    lines = [line.format(number) for number in range(30)]
    old = {"a.md": note(HENS, *lines), "b.md": "“" + "” — “".join(lines[1:])}
    assert lost(old, note(HENS)) == [("paragraph", lines[0])]


def test_files_that_cannot_be_checked_are_named():
    old = {"a.md": HENS, "b.png": b"1", "c.png": b"2", "d.png": b"3", "e.png": b"3"}
    new = {"a.md": b"\0\xff", "b.png": None, "c.png": b"4", "d.png": None, "f.md": b"\0"}
    assert diff_vault(*snapshots(old, new)).find_lost().unchecked == (
        ("a.md", Unchecked.UNREADABLE),
        ("b.png", Unchecked.ATTACHMENT_REMOVED),
        ("c.png", Unchecked.ATTACHMENT_MODIFIED),
    )


def test_a_proposal_is_warned_once_for_each_place():
    old = {"a.md": note("# A", HENS, BEES, GATE, "## Well", WELL), "b.md": "Only this says so."}
    sides = snapshots(old, {"a.md": note("# A", HENS), "b.md": None})
    found = likely_mistakes(diff_vault(*sides), *map(Scanner(Dialect("plain")).index, sides))
    assert [(one.code, one.path, one.target, one.message.partition(":")[0]) for one in found] == [
        ("deleted-section", "a.md", "#A#Well", "this subsection would be deleted"),
        ("lost-text", "a.md", "#A", "2 paragraphs would be lost"),
        ("lost-text", "b.md", None, "the text of this note would be lost"),
    ]


def test_a_block_moves_with_its_short_children_and_neighbours():
    moved = f"- [ ] {BEES}\n  - done\n- Hay\n"
    old = {"a.md": f"- {HENS}\n  - done\n{moved}", "b.md": f"- {GATE}\n"}
    new = {"a.md": f"- {HENS}\n  - done\n", "b.md": f"- {GATE}\n{moved}"}
    assert moves(old, new) == [(f"- [ ] {BEES}", "a.md", "b.md"), ("- Hay", "a.md", "b.md")]


def test_short_items_that_move_together_are_followed():
    old = {"a.md": f"- {HENS}\n- Milk\n- Eggs\n- Flour\n", "b.md": f"- {GATE}\n"}
    new = {"a.md": f"- {HENS}\n", "b.md": f"- {GATE}\n- Milk\n- Eggs\n- Flour\n"}
    assert [text for text, *_ in moves(old, new)] == ["- Milk", "- Eggs", "- Flour"]


def test_a_digit_inside_a_word_does_not_hide_a_move():
    text = "The 3rd budget for the new barn is still open, and so is the roof."
    old = {"a.md": note(HENS, text), "b.md": note(GATE)}
    new = {"a.md": note(HENS), "b.md": note(GATE, text.replace("still", "now"))}
    assert moves(old, new) == [(text, "a.md", "b.md")]


NO_MOVES = {
    "one line edited in many notes": (
        {f"{k}.md": note(f"# {k}", HENS) for k in range(50)},
        {f"{k}.md": note(f"# {k}", HENS.replace("four", "five")) for k in range(50)},
    ),
    "one text out of two notes": (
        {"a.md": note(HENS, BEES), "b.md": note(GATE, BEES), "c.md": note(WELL)},
        {"a.md": note(HENS), "b.md": note(GATE), "c.md": note(WELL, BEES)},
    ),
    "edited in place, and copied": (
        {"a.md": note(HENS, BEES), "b.md": note(GATE)},
        {"a.md": note(HENS, BEES.replace("first", "last")), "b.md": note(GATE, BEES)},
    ),
    "tables with one header": (
        {"a.md": note(HENS, TABLE), "b.md": note(GATE)},
        {
            "a.md": note(HENS),
            "b.md": note(GATE, TABLE.partition("| Hall")[0] + "| Shed | red | 9 |"),
        },
    ),
    "a word": (
        {"a.md": note(HENS, "Done"), "b.md": note(GATE)},
        {"a.md": note(HENS), "b.md": note(GATE, "Done")},
    ),
    **{name: LOSSES[name][:2] for name in LOSSES if name.startswith(("like", "common"))},
}


@pytest.mark.parametrize("name", NO_MOVES)
def test_what_is_no_move_between_notes(name):
    assert moves(*NO_MOVES[name]) == []
    assert name in LOSSES or name.startswith("tables") or lost(*NO_MOVES[name]) == []


def _word(chance):
    return "".join(chance.choice("bdfgklmnprtv") + chance.choice("aeiou") for _ in range(3))


def _prose(chance, _number):
    def sentence():
        some = [_word(chance) for _ in range(chance.randint(6, 11))]
        for small in chance.sample(["the", "of", "and", "to", "in", "with"], 3):
            some.insert(chance.randrange(len(some)), small)
        return " ".join(some).capitalize() + "."

    return " ".join(sentence() for _ in range(chance.randint(1, 3)))


def _templated(chance, number):
    return f"Paragraph {number} is about {_word(chance)} and says what we know of it so far."


def _with_stock_sentence(chance, number):
    topic = chance.choice(["hens", "bees", "gates", "wells"])
    return f"Entry {number} records how the {topic} did this week. Nothing else was worth a note."


def _of_few_words(chance, _number):
    known = "alpha beta gamma delta river stone cloud paper green north table music lemon violin"
    return " ".join(chance.choices(known.split(), k=chance.randint(14, 24))).capitalize() + "."


def _reworded(text, chance):
    some = text.split()
    at = chance.choice([k for k, word in enumerate(some) if k > 4 and word.isalpha()])
    some[at : at + chance.randint(0, 1)] = [_word(chance)]
    return " ".join(some)


def _shuffled_vault(seed, write):
    """Return two states, the blocks that were dropped, and those that went to another note."""
    chance = random.Random(seed)
    places = [(f"n{n}.md", f"Part {n}{s}") for n in range(chance.randint(2, 5)) for s in "ab"]
    marker, gap = chance.choice([("", "\n\n"), ("- ", "\n")])
    numbers = iter(range(1000))
    old = {
        p: [marker + write(chance, next(numbers)) for _ in range(chance.randint(3, 8))]
        for p in places
    }
    # Each section keeps its first block, so that it is never taken for another.
    new = {place: blocks[:1] for place, blocks in old.items()}
    dropped, moving = set(), []
    for place, blocks in old.items():
        for text in blocks[1:]:
            fate, now = chance.random(), _reworded(text, chance) if chance.random() < 0.3 else text
            if fate < 0.12:
                dropped.add(text)
            elif fate < 0.55:
                moving.append((text, now, place[0], chance.choice(places)))
            else:
                new[place].append(now)
    for _, now, _, place in moving:
        new[place].insert(chance.randint(1, len(new[place])), now)
    # In the place of a dropped block, a new one that differs in one word would be an edit.
    for place in chance.sample(places, 2):
        new[place].insert(0, marker + write(chance, next(numbers)))

    def files(state):
        texts = dict.fromkeys((path for path, _ in places), "")
        for (path, heading), blocks in state.items():
            texts[path] += f"## {heading}\n\n{gap.join(blocks)}\n\n"
        return texts

    moved = {(text, was, place[0]) for text, _, was, place in moving if was != place[0]}
    return files(old), files(new), dropped, moved


@pytest.mark.parametrize("write", [_prose, _templated, _with_stock_sentence])
def test_exactly_the_dropped_blocks_are_lost_and_no_move_is_false(write):
    for seed in range(40):
        old, new, dropped, moved = _shuffled_vault(seed, write)
        assert sorted(text for _, text in lost(old, new)) == sorted(dropped), seed
        assert set(moves(old, new)) == moved, seed


def test_text_of_few_words_is_told_apart_by_their_order():
    for seed in range(40):
        old, new, dropped, moved = _shuffled_vault(seed, _of_few_words)
        assert sorted(text for _, text in lost(old, new)) == sorted(dropped), seed
        assert set(moves(old, new)) <= moved, seed
