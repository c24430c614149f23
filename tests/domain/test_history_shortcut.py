"""The shortcut through history gives what the whole parse gives."""

import random
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from known_cases.edits import EDITS, split
from notetree import parse_note
from notetree.history.shortcut import shortcut
from notetree.history.step import Extent, NoteStep, SectionRef
from notetree.markdown.chunks import chunks_of, recut
from notetree.render.diff_json import change_report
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
            step, cut = NoteStep(old, new, None), recut(chunks, text)
            for position in range(len(chunks)) if cut else ():
                for extent in (Extent.SUBTREE if position else Extent.NOTE, Extent.OWN_TEXT):
                    if quick := shortcut(cut, chunks, SectionRef(new.path, position), extent):
                        taken += 1
                        assert told(quick) == told(step.back(position, extent))
    assert taken > 1000


def told(trace):
    return trace, [*map(change_report, trace.changes)]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("top", "end"),
    [("", ""), ("# Tasks\n\n```query\n# open\n```\n\n", "\n# Links\n\n[r]: a.md\n")],
)
def test_an_edit_of_a_long_list_is_read_in_its_fold(top, end, newline):
    def note(day, line):
        tasks = [f"- [ ] Order {k} for [[Room {k % 7}]]\n" for k in range(600)]
        tasks[300] = line or tasks[300]
        return f"---\nday: {day}\n---\n{top}{''.join(tasks)}{end}".replace("\n", newline)

    new = parse_note(note(1, ""))
    chunks = chunks_of(new)
    plain = ["- [x] Order 300 for [[Room 6]]\n", "- [ ] See [r]\n", "* [ ] Order\n", "\n"]
    for day, line in product((1, 2), [*plain, "```\n", "# New\n", "Top\n===\n", "<div>\n"]):
        old = parse_note(note(day, line))
        cut = recut(chunks, old.text)
        assert cut is None or cut.chunks == chunks_of(old)
        quick = cut and shortcut(cut, chunks, SectionRef(new.path), Extent.NOTE)
        assert line not in plain or (quick and cut.folded)
        assert not quick or told(quick) == told(NoteStep(old, new, None).back(0, Extent.NOTE))
