"""The shortcut through history gives what the whole parse gives."""

import random
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.known_edits import EDITS, split
from notetree import parse_note
from notetree.history.shortcut import shortcut
from notetree.history.step import Extent, Place, Step
from notetree.markdown.chunks import chunks_of, recut
from support import markup, outside_rows

pieces = st.one_of(
    markup,
    st.sampled_from(["\n# A\n", "\n\n## B\n\n", "\nC\n---\n", "\n%%\n", "\n[a]: b\n", "[a]"]),
)


@given(st.lists(pieces, max_size=6), pieces, pieces, st.lists(pieces, max_size=6))
def test_cutting_again_agrees_with_parsing(before, one, other, after):
    new, old = ("".join([*before, middle, *after]) for middle in (one, other))
    found = recut(chunks_of(parse_note(new)), old)
    assert found is None or found.chunks == chunks_of(parse_note(old))


@pytest.mark.parametrize("following", ["# B\n", "B\n=\n", "  # B\n", "# B[^1]\n", ""])
@pytest.mark.parametrize("heading", ["# A\n", "A\r\n-\r\n", "# A\r", "# [a] A[^1]\n"])
def test_an_edit_under_one_heading_is_cut_as_it_parses(heading, following):
    texts = ["", "one", "\n- one\n", "> # C\n", "a|b\n-|-\n", "one\n--\n", "one\r#\r", " ```\n"]
    texts += ["<div>\n", "%%\n", "one\n\n", "[a]: b\n\n", "- [a]: b\n\n", "[^1]: b\n\n"]
    notes = {heading + text + following for text in texts}
    parsed = {note: chunks_of(parse_note(note)) for note in notes}
    for new, old in product(notes, repeat=2):
        found = recut(parsed[new], old)
        assert found is None or found.chunks == parsed[old], (new, old)


def test_an_edit_away_from_brackets_and_definitions_needs_no_whole_parse():
    note = "# See [[Other]][^1]\n\n## A\n\n{}\n\n## B\n\n[^1]: b\n"
    for edit in ("two", "```\ntwo\n```"):
        found = recut(chunks_of(parse_note(note.format("one"))), note.format(edit))
        assert found.chunks == chunks_of(parse_note(note.format(edit)))


def test_the_shortcut_agrees_with_the_matcher_on_real_notes():
    chance, taken = random.Random(1), 0
    for case in outside_rows("merges/merges.jsonl.xz")[:150]:
        edited = split(case["ours"])
        chance.choice(list(EDITS.values()))(edited, chance)
        for text in (case["base"], edited.text()):
            old, new = parse_note(text), parse_note(case["ours"])
            chunks = chunks_of(new)
            step, cut = Step(old, new, None), recut(chunks, text)
            for position in range(1, len(chunks)) if cut else ():
                for extent in (Extent.SUBTREE, Extent.OWN_TEXT):
                    if quick := shortcut(cut, chunks, Place(new.path, position), extent):
                        taken += 1
                        assert quick == step.back(position, extent)
    assert taken > 1000
