"""Keeping both sides of a conflict in one paragraph repeats nothing that they share."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from notetree.merge.answers import settle_markers
from notetree.merge.note import merge_markdown
from notetree.merge.options import MergeOptions, Take

BOTH = MergeOptions(take=Take.BOTH)
HENS = "We keep hens. Buy X. They sleep."


def both(text):
    return merge_markdown(*(text.replace("X", wood) for wood in ("oak", "ash", "elm")), BOTH).text


def settled(ours, theirs):
    return settle_markers(f"<<<<<<< a\n{ours}=======\n{theirs}>>>>>>> b\n", BOTH).text


@pytest.mark.parametrize(
    "frame",
    [
        *("{}\n", "{}", "# A\r\n\r\n{}\r\n\r\nEnd.\r\n", "- {}\n  - Child\n", "1. [ ] {} ^id\n"),
        *("> {}\n", "> [!note] A\n> {}\n", "---\na: 1\n---\nFirst line.\n{}\nLast line.\n"),
    ],
)
def test_shared_sentences_stand_once(frame):
    assert both(frame.format(HENS)) == frame.format("We keep hens. Buy ash. Buy elm. They sleep.")


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("Buy X. They sleep. Cut X.\n", "Buy ash. Buy elm. They sleep. Cut ash. Cut elm.\n"),
        ("We keep hens. Buy X\n", "We keep hens. Buy ash\nBuy elm\n"),
        ("鶏を飼う。Xを買う。寝る。\n", "鶏を飼う。ashを買う。elmを買う。寝る。\n"),
    ],
)
def test_each_side_keeps_its_own_sentences(text, wanted):
    assert both(text) == wanted


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (
            "Buy X for\nthe hens and\ncut X.\n",
            "Buy ash for\nBuy elm for\nthe hens and\ncut ash.\ncut elm.\n",
        ),
        ("- Buy X.\n  Wait.\n  Cut X.\n", "- Buy ash. Buy elm.\n  Wait.\n  Cut ash.\n  Cut elm.\n"),
    ],
)
def test_a_shared_line_between_two_disputed_ones_stands_once(text, wanted):
    assert settled(text.replace("X", "ash"), text.replace("X", "elm")) == wanted


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"```\n{HENS}\n```\n",
            f"A\n\n    {HENS}\n",
            f"$$\n{HENS}\n$$\n",
            f"<pre>\n{HENS}\n</pre>\n",
        ),
        *(f"# {HENS}\n", f"{HENS}\n===\n", f"a | b\n-|-\n1 | {HENS}\n", f"> [!note] {HENS}\n"),
        *("We keep hens. **Buy X. They sleep.**\n", "- We keep hens. Buy X\n"),
    ],
)
def test_what_is_no_running_text_or_is_in_doubt_stays_whole(text):
    (line,) = (one for one in text.split("\n") if "X" in one)
    assert {line.replace("X", "ash"), line.replace("X", "elm")} <= set(both(text).split("\n"))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("- [ ] Hens. Buy ash.\n", "- [x] Hens. Buy elm.\n"),
        ("- Hens. Buy ash.\n", "* Hens. Buy elm.\n"),
        ("Hens. Buy ash. ^a\n", "Hens. Buy elm. ^b\n"),
        ("- Hens. Buy ash.\n- Wait.\n- Go.\n", "- Hens. Buy elm.\n- Wait.\n- Run.\n"),
        ("Buy ash.\n", "Buy elm.\n"),
        ("- Buy ash. #farm\n", "- Buy elm. #farm\n"),
    ],
)
def test_sides_that_are_not_one_block_with_a_shared_sentence_stay_whole(ours, theirs):
    assert settled(ours, theirs) == ours + theirs


WORDS = st.sampled_from(
    ["Go.", "Buy ash.", "Wait!", "and", "Elm", "*Oak*", "(See.)", "^id", "[^1]"]
)
TEXTS = st.lists(st.tuples(WORDS, st.sampled_from([" ", " ", "\n", "  \n"])), min_size=1)


@given(st.sampled_from(["", "- ", "> ", "- [x] "]), TEXTS, TEXTS)
def test_each_sides_words_stay_in_their_order(marker, ours, theirs):
    sides = [marker + "".join(map("".join, side)).rstrip() + "\n" for side in (ours, theirs)]
    for side in sides if (text := settled(*sides)) else ():
        rest = iter(text.split())
        assert all(word in rest for word in side.split())
