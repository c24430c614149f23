"""Laws that hold for any three texts, and for any two ways of editing a generated note."""

import re
from collections import Counter
from itertools import count

from hypothesis import given
from hypothesis import strategies as st

from notetree import merge_text
from notetree.text.words import words
from support import markup

BLOCKS = [
    "{} is here. {} is there.\n",
    "- {}\n- {}\n",
    "- [ ] {}\n  - {}\n",
    "1. {}\n2. {}\n",
    "> [!note] {}\n> {}\n",
    "```\n{}\n{}\n```\n",
    "| a | b |\n|---|---|\n| {} | {} |\n",
]


class Author:
    """Edits a note, held as sections of blocks. Each word that it writes is new."""

    def __init__(self, draw, name, sections=()):
        self.draw, self.words = draw, (f"{name}{chr(97 + k % 26) * 3}{k}" for k in count())
        self.sections = [list(section) for section in sections]

    def number(self, below):
        return self.draw(st.integers(0, below - 1))

    def block(self):
        return BLOCKS[self.number(len(BLOCKS))].format(next(self.words), next(self.words))

    def section(self):
        heading = f"{'#' * (1 + self.number(3))} {next(self.words)}\n"
        return [heading, *(self.block() for _ in range(self.number(3)))]

    def edit_within(self, section):
        place = self.number(len(section))
        match self.number(4):
            case 0:
                section.insert(place + 1, self.block())
            case 1 if place:
                del section[place]
            case 2 if section[place].startswith(("- ", "|")):
                section[place] += f"{section[place][0]} {next(self.words)}\n"
            case _:
                section[place] = re.sub(r"[A-Z]\w+", next(self.words), section[place], count=1)

    def edit_anywhere(self):
        sections = self.sections
        place = self.number(len(sections))
        match self.number(7):
            case 0:
                sections.insert(self.number(len(sections) + 1), self.section())
            case 1 if len(sections) > 1:
                del sections[place]
            case 2:
                sections.insert(self.number(len(sections)), sections.pop(place))
            case 3:
                sections[place][0] = "#" * (1 + self.number(3)) + sections[place][0].lstrip("#")
            case _:
                self.edit_within(sections[place])

    @property
    def text(self):
        return "\n".join(block for section in self.sections for block in section)


def authors(draw):
    base = Author(draw, "B")
    base.sections = [base.section() for _ in range(2 + base.number(4))]
    return base, Author(draw, "O", base.sections), Author(draw, "T", base.sections)


@st.composite
def edited_notes(draw):
    base, *sides = authors(draw)
    for side in sides:
        for _ in range(1 + side.number(3)):
            side.edit_anywhere()
    return base.text, *(side.text for side in sides)


@st.composite
def edits_to_different_sections(draw):
    base, *sides = authors(draw)
    want = Author(draw, "", base.sections)
    for k in range(len(base.sections)):
        side = sides[base.number(2)]
        for _ in range(base.number(3)):
            side.edit_within(side.sections[k])
        want.sections[k] = side.sections[k]
    return base.text, *(side.text for side in sides), want.text


@st.composite
def garbled_notes(draw):
    pieces = draw(st.lists(markup.map(lambda text: text[:25]), min_size=1, max_size=5))
    return tuple(
        "".join(draw(st.one_of(st.just(p), st.just(p), markup)) for p in pieces) for _ in range(3)
    )


any_three = st.one_of(edited_notes(), garbled_notes())


@given(markup, markup)
def test_an_unchanged_side_gives_the_other_and_equal_sides_give_themselves(base, side):
    for texts in ((base, base, side), (base, side, base), (base, side, side)):
        result = merge_text(*texts)
        assert (result.text, result.clean) == (side, True)


@given(edited_notes())
def test_swapping_the_sides_changes_only_the_order(texts):
    base, ours, theirs = texts
    one, other = merge_text(base, ours, theirs), merge_text(base, theirs, ours)
    assert one.clean == other.clean
    if one.clean:
        assert sorted(filter(None, one.text.split("\n"))) == sorted(
            filter(None, other.text.split("\n"))
        )


@given(edits_to_different_sections())
def test_edits_to_different_sections_merge(texts):
    *sides, want = texts
    result = merge_text(*sides)
    assert (result.text, result.clean) == (want, True)


@given(any_three)
def test_no_new_word_is_lost_even_in_a_conflict(texts):
    base, ours, theirs, result = (
        Counter(words(text)) for text in (*texts, merge_text(*texts).text)
    )
    assert not [word for word in (ours | theirs) - result if word not in base]


@given(edited_notes())
def test_a_clean_result_holds_each_word_as_often_as_the_sides_agree(texts):
    result = merge_text(*texts)
    base, ours, theirs, merged = (
        Counter(re.findall(r"[BOT]\w+", t)) for t in (*texts, result.text)
    )
    kept = (ours & theirs) | ((ours | theirs) - base)
    assert merged == kept if result.clean else not kept - merged
