"""Passages that two sides edit in known ways, each with a list of its right merges.

A known tree gives every node a name of its own. That rules out what is made here: two entries with
one key, or records whose headings repeat. So a result is compared with the right ones line by line.
Nothing here uses notetree.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from known_cases.trees import (
    DAYS,
    GOODS,
    MARKDOWN,
    PEOPLE,
    Author,
    Editor,
    Node,
    numbered,
    words,
)


@dataclass(frozen=True)
class Passage:
    """Base, ours and theirs, and what their merge may be.

    `right` lists the right clean results, and is empty if only a conflict is right. A passage that
    is not `compatible` may end in a conflict. Taking ours or theirs in that conflict must give a
    right result, or else `taken`: that side's text with the other side's undisputed edits.
    """

    label: str
    texts: tuple[str, str, str]
    taken: tuple[str, str]
    right: tuple[str, ...] = ()
    compatible: bool = False
    opens_note: bool = False
    ends_note: bool = False


def passage(
    chance: random.Random,
    label: str,
    write: Callable[[str, bool], str],
    right: Sequence[str] = (),
    compatible: bool = False,
) -> Passage:
    """Make a passage from a function that writes each of its versions.

    `write` is told whose changes to make, in order: "" for the base, "o" for ours, "t" for theirs,
    and "ot" or "to" for both. `right` is spelt likewise. It is also told whether to make one more
    edit close by, which nobody disputes. At most one side makes that edit.
    """
    editor = chance.choice(["o", "t", None])
    base, ours, theirs = (write(side, side == editor) for side in ("", "o", "t"))
    taken = write("o", bool(editor)), write("t", bool(editor))
    results = tuple(write(sides, bool(editor)) for sides in right)
    return Passage(label, (base, ours, theirs), taken, results, compatible)


def phrase(author: Author) -> str:
    """Return a few words that are no near copy of anything else that the author wrote."""
    return author.block("item").texts()[0]


def table(rows: Sequence[str]) -> str:
    """Put a header above rows that are already written."""
    titles = ["What", "Detail", "Remark"][: rows[0].count("|") - 1]
    return "\n".join([f"| {' | '.join(titles)} |", "|" + " --- |" * len(titles), *rows])


BOTH = ("ot", "to")

# A frame, and what fills it in the base and on the two sides. One new wording contains the other.
OPPOSITE_WORDS = [
    ("{who} {} allergic to nuts", "may be", "is", "is not"),
    ("The deposit for the {goods} is {} euros", "400", "500", "1 500"),
    ("On {day} {who} is {}", "undecided", "coming", "not coming"),
    ("{who} says that the water is {} to drink", "hard", "safe", "unsafe"),
    ("The frost on {day} reached {} degrees", "2", "5", "minus 5"),
    ("We {} pay {who} in advance", "could", "will", "will never"),
    ("The {goods} will take {} weeks", "two", "3", "3 to 12"),
    ("The plan for {day} is {}", "open", "approved", "approved only if {who} agrees"),
    ("{} guests have answered {who}", "Some", "All", "All but ten"),
    ("{who} has {} for the {goods}", "not yet paid", "paid", "not paid"),
    ("{who} can {} on {day}", "drive", "drive alone", "no longer drive alone"),
]
OPPOSITE_CODE = [
    ("if {}:", "ready", "ok", "not ok"),
    ("timeout = {}", "30", "60", "60 * 60"),
    ("assert {goods} {} None", "==", "is", "is not"),
    ("offset = {}", "0", "1", "-1"),
    ("rsync {} {goods}/ backup/", "-v", "--delete", "--delete --dry-run"),
]


def opposite_rewordings(author: Author) -> Passage:
    """Both sides reword one sentence, cell, heading or line of code. Only a conflict is right."""
    chance = author.chance
    shape = chance.choice(["paragraph", "item", "quote", "cell", "heading", "code"])
    frame, old, *new = chance.choice(OPPOSITE_CODE if shape == "code" else OPPOSITE_WORDS)
    if shape == "cell" and chance.random() < 0.5:
        frame = "{}"
    names = {
        "who": chance.choice(PEOPLE),
        "day": chance.choice(DAYS),
        "goods": chance.choice(GOODS),
    }
    fillings = dict(zip(("", "o", "t"), [old, *chance.sample(new, 2)], strict=True))
    first, other, spare = phrase(author), phrase(author), phrase(author)
    step = chance.choice([1, -1])

    def write(side: str, edited: bool) -> str:
        disputed = frame.replace("{}", fillings[side]).format(**names)
        beside = other.replace(" the ", " the old ", 1) if edited else other
        parts = [disputed, beside][::step]
        sentences = [f"{part}." for part in parts]
        return {
            "paragraph": author.sentence_break.join(sentences),
            "item": f"- {first}\n- {' '.join(sentences)}\n- {spare}",
            "quote": f"> {' '.join(sentences)}",
            "cell": table([f"| {first} | {' | '.join(parts)} |", f"| {spare} | none | later |"]),
            "heading": f"## {disputed}\n\n{first}.\n\n{beside}.",
            "code": "\n".join(
                ["```", f"# {first}", *[disputed, f"log({beside!r})"][::step], "```"]
            ),
        }[shape]

    return passage(chance, shape, write)


TERMS = words("compost mulch trellis hotel train budget ferry parking picnic museum harvest")
# How a key is spelt from a term or a number, and what may stand between it and its value.
KEYS = {
    "wiki link": ("[[{term}]]", [" — ", ": ", " "]),
    "link": ("[{term}]({term}.md)", [" — ", " - ", ": "]),
    "code span": ("`{term}`", [" — ", ": "]),
    "bold label": ("**{title}**", [": ", " — "]),
    "plain label": ("{title}", [": "]),
    "id": ("{series}-{number}", [" · ", ": ", " "]),
    "version": ("{v}1.{number}.0", [" - ", ": "]),
}
SCOPES = ["**api:** ", "docs: ", "`cli`: ", "2031-04-07: ", "[[2031-04-07]] "]
OTHER_VALUES = ["ask Pim first", "not decided yet", "see last year's folder", "cancelled"]


def keyed_entries(author: Author) -> Passage:
    """Both sides add an entry to a list, a table or a row of sections, or contest an old one."""
    chance = author.chance
    action = chance.choice(
        ["one key"] * 4 + ["changed and removed"] * 2 + ["equal", "two keys", "scope", "numbering"]
    )
    count = chance.randint(2, 5)
    shape, entries, join = entries_for(author, action, count)
    old, new = entries[:count], dict(zip("ot", entries[count:], strict=True))
    places = dict.fromkeys("ot", chance.choice([0, count, count, chance.randint(0, count)]))
    if action == "numbering":
        places = dict.fromkeys("ot", count)
    elif action == "equal":
        new["t"] = new["o"]
    elif chance.random() < 0.4:
        places["t"] = chance.randint(0, count)
    contested, beside = chance.sample(range(count), 2)
    remover, other_value = chance.choice("ot"), chance.choice(OTHER_VALUES)

    def write(sides: str, edited: bool) -> str:
        slots = [[entry] for entry in old] + [[]]
        if edited:
            frame, value = old[beside]
            slots[beside] = [(frame, value.replace(" the ", " the old ", 1))]
        for side in reversed(sides):
            if action == "changed and removed":
                slots[contested] = [] if side == remover else [(old[contested][0], other_value)]
            else:
                slots[places[side]].insert(0, new[side])
        return join([frame.format(value) for slot in slots for frame, value in slot])

    right = {"one key": (), "changed and removed": (), "equal": ("o",)}.get(action, BOTH)
    return passage(chance, f"{action}, {shape}", write, right, compatible=bool(right))


def entries_for(
    author: Author, action: str, count: int
) -> tuple[str, list[tuple[str, str]], Callable[[Sequence[str]], str]]:
    """Return a shape's name, `count` old entries and two new ones, and a function to join them.

    An entry is a frame that holds its key, and the value that fills the frame.
    """
    chance = author.chance
    numbers = [*range(count), count, count + (action == "two keys")]
    if action in ("scope", "numbering"):
        scope, other = chance.sample(SCOPES, 2)
        scopes = [scope] * 2 + chance.choices([scope, other], k=count - 2) + [scope] * 2
        starts = (
            [f"- {s}" for s in scopes] if action == "scope" else [f"{n + 1}. " for n in numbers]
        )
        return "list", [(start + "{}", phrase(author)) for start in starts], "\n".join
    style = chance.choice([*KEYS])
    spelling, separators = KEYS[style]
    lead = "{key}" + chance.choice(separators)
    frames = {
        "list": chance.choice("-*") + f" {lead}{{}}",
        "sections": f"## {lead}{{}}\n\n{{body}}.",
    }
    if style != "plain label":
        frames["table"] = "| {key} | {} |"
    if style in ("wiki link", "link", "id"):
        frames["table's second column"] = "| `k:{code}` | {key} | {} |"
    # Two sides' bodies may be joined under a heading that is only a word, but not under a number.
    if style in ("id", "version"):
        frames["bare headings"] = "## {key}\n\n- {}"
    shape = chance.choice([*frames, "list"])
    terms, codes = chance.sample(TERMS, count + 2), chance.sample(range(0x1000, 0xFFFF), count + 2)
    prefixes = {"series": chance.choice(["D", "ADR", "REQ"]), "v": chance.choice(["", "v"])}
    entries = []
    for number, code in zip(numbers, codes, strict=True):
        term = terms[number]
        key = spelling.format(term=term, title=term.title(), number=number + 1, **prefixes)
        frame = frames[shape].format("{}", key=key, code=f"{code:x}", body=phrase(author))
        entries.append((frame, phrase(author)))
    gap = "\n" if shape == "list" and not author.loose else "\n\n"
    return f"{style}, {shape}", entries, table if shape.startswith("table") else gap.join


LABEL_SETS = [
    words("Summary Touched Decided"),
    words("Problem Cause Remedy Owner"),
    words("Done Next"),
    words("Context Choice Consequences"),
]
# For each shape: a record's first line, the frame of each labelled value, and what parts them.
TEMPLATES = {
    "sibling headings": ("", "## {label}\n{text}", "\n\n"),
    "spaced sibling headings": ("", "## {label}\n\n{text}", "\n\n"),
    "subheadings": ("## {title}", "### {label}\n\n{text}", "\n\n"),
    "labelled children": ("- {title}", "  - {label}: {value}", "\n"),
    "bold labels": ("", "**{label}:** {value}", "\n\n"),
    "bold labels under a heading": ("## {title}", "**{label}:** {value}", "\n\n"),
}


def records(author: Author) -> Passage:
    """Each side adds a record from the template of the old ones. Each stays whole, or conflicts."""
    chance = author.chance
    shape, labels = chance.choice([*TEMPLATES]), chance.choice(LABEL_SETS)
    head, frame, gap = TEMPLATES[shape]
    bodies = [chance.choice(["{}.", "- {}"]) for _ in labels]
    titles = chance.choice(["Session", "Visit: {phrase}", "2031-04-1{number}", "{phrase}"])
    between = chance.choice([gap, "\n\n---\n\n"])

    def record(number: int) -> str:
        # Records often agree in some values, which invites a merge to line them up.
        values = [phrase(author)] + [chance.choice([phrase(author), "None"]) for _ in labels[1:]]
        parts = [
            frame.format(label=label, value=value, text=body.format(value))
            for label, value, body in zip(labels, values, bodies, strict=True)
        ]
        title = titles.format(phrase=phrase(author), number=number)
        return gap.join(filter(None, [head.format(title=title), *parts]))

    *old, mine, yours = map(record, range(chance.randint(3, 5)))
    on_top = chance.choice(["", "", "", "ot", "ot", "o", "t"])

    def write(sides: str, edited: bool) -> str:
        new = {side: mine if side == "o" else yours for side in sides}
        kept = [old[0].replace(" the ", " the old ", 1) if edited else old[0], *old[1:]]
        above, below = ([new[s] for s in sides if (s in on_top) is top] for top in (True, False))
        return between.join([*above, *kept, *below])

    return passage(chance, shape + ", ruled" * (between != gap), write, BOTH)


BOARD = "---\nkanban-plugin: board\n---"
SETTINGS = ['{"kanban-plugin":"board"}', '{"kanban-plugin":"board","lane-width":300}']
UNLIKE_HEADINGS = words("Bees Goats Orchard Blocked Someday Review")
ALIKE_HEADINGS = [
    ["Waiting", "Waiting on council"],
    ["Next week", "Next month"],
    ["Ideas for spring", "Ideas for the shop"],
    ["Done", "Done last year"],
]


def shared_ending(author: Author) -> Passage:
    """Each side adds a section above a board's settings or some footnotes, which must stay last."""
    chance = author.chance
    is_board, alike = chance.random() < 0.5, chance.random() < 0.4
    headings = chance.sample(chance.choice(ALIKE_HEADINGS) if alike else UNLIKE_HEADINGS, 2)
    frame = "- [ ] {}" if is_board else chance.choice(["- {}", "{}."])

    def section(heading: str) -> str:
        lines = [frame.format(phrase(author)) for _ in range(chance.randint(1, 3))]
        return "\n".join([f"## {heading}", "", *lines])

    old = [section(heading) for heading in ["Today", "Later"][: chance.randint(1, 2)]]
    new = dict(zip("ot", map(section, headings), strict=True))
    if is_board:
        start, ending = BOARD, f"%% kanban:settings\n```\n{chance.choice(SETTINGS)}\n```\n%%"
    else:
        labels = chance.choice([words("1 2 3 4 5"), TERMS])[: chance.randint(2, 5)]
        start = " ".join(f"{phrase(author)}[^{label}]." for label in labels)
        gap = chance.choice(["\n", "\n", "\n\n"])
        ending = gap.join(f"[^{label}]: {phrase(author)}." for label in labels)

    def write(sides: str, edited: bool) -> str:
        last = old[-1].replace(" the ", " the old ", 1) if edited else old[-1]
        return "\n\n".join([start, *old[:-1], last, *(new[side] for side in sides), ending])

    label = ("board" if is_board else "footnotes") + ", headings alike" * alike
    made = passage(chance, label, write, BOTH, compatible=not alike)
    return replace(made, opens_note=is_board, ends_note=True)


def in_a_note(make: Callable[[Author], Passage], seed: int) -> Passage:
    """Make a passage, and often put known trees above and below it, each edited by one side."""
    chance = random.Random(seed)
    author = Author(chance)
    author.titled = True
    made = make(author)
    above = below = [""] * 4
    if not made.opens_note and chance.random() < 0.6:
        above = [f"{text}\n# Notebook\n\n" for text in edited_by_one(author, author.note())]
    if not made.ends_note and chance.random() < 0.4:
        rest = Node("title", "Elsewhere", numbered(["Elsewhere"]), author.blocks())
        below = [f"\n{text}" for text in edited_by_one(author, Node("note", "", children=[rest]))]

    def note(text: str, version: int = 3) -> str:
        return f"{above[version]}{text}\n{below[version]}"

    base, ours, theirs = (note(text, version) for version, text in enumerate(made.texts))
    taken = note(made.taken[0]), note(made.taken[1])
    return replace(made, texts=(base, ours, theirs), taken=taken, right=(*map(note, made.right),))


def edited_by_one(author: Author, base: Node) -> list[str]:
    """Let one side edit a tree, and return its text in the base, ours, theirs and the merge."""
    editor = Editor(author, base, base.copy(), set())
    for _ in range(author.chance.randint(0, 2)):
        editor.edit()
    old, new = author.write(base), author.write(editor.note)
    return [old, *author.chance.sample([old, new], 2), new]


def mismatches(text: str, right: Sequence[str]) -> Iterator[str]:
    """Say how a text differs from the nearest right one. Yield nothing if it is one of them.

    Blank lines count only where they change the blocks that CommonMark sees.
    """
    found = lines(text)
    differing = []
    for wanted in right:
        pairs = enumerate(zip_longest(found, lines(wanted), fillvalue="the end"))
        difference = next(((at, *pair) for at, pair in pairs if pair[0] != pair[1]), None)
        if difference is None:
            if blocks(text) != blocks(wanted):
                yield "a blank line is missing, or parts a block"
            return
        differing.append(difference)
    if differing:
        _, line, due = max(differing)
        yield f"{line!r} stands where {due!r} is due"
    else:
        yield "the rules demand a conflict"


def lines(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.strip()]


def blocks(text: str) -> list[tuple[str, list[str]]]:
    return [(token.type, lines(token.content)) for token in MARKDOWN.parse(text)]
