"""The laws of the diff and the merge, for notes, mind maps and graphs alike."""

import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from authors import BareMapAuthor, GraphAuthor, MapAuthor, NoteAuthor
from known_cases.merges import case
from notetree import diff_text, merge_text, parse_note
from notetree.formats.registry import read_document
from notetree.markdown.tree import tree_of
from notetree.merge.envelope import without_envelope
from notetree.merge.note import merge_by_structure
from notetree.text.words import words
from notetree.threeway import Sides, is_clean, join_pieces
from support import markup

every_format = pytest.mark.parametrize("kind", [NoteAuthor, MapAuthor, BareMapAuthor, GraphAuthor])


def authors(kind, draw):
    base = kind(draw, "B")
    return base, kind(draw, "O", base), kind(draw, "T", base)


def edited(kind, draw):
    base, *sides = authors(kind, draw)
    for side in sides:
        for _ in range(1 + side.number(3)):
            side.edit_anywhere()
    return base.text, *(side.text for side in sides)


def written(text):
    return Counter(re.findall(r"[BOT][a-z]{3}\d+", text))


@every_format
@given(st.data())
def test_texts_differ_exactly_when_there_are_changes(kind, data):
    base, ours, _ = edited(kind, data.draw)
    assert bool(diff_text(base, ours).changes) == (base != ours)
    assert not diff_text(ours, ours).changes
    assert read_document(ours, kind.path).text == ours


@every_format
@given(st.data())
def test_an_unchanged_side_gives_the_other_and_equal_sides_give_themselves(kind, data):
    base, side, _ = edited(kind, data.draw)
    for texts in ((base, base, side), (base, side, base), (base, side, side)):
        result = merge_text(*texts)
        assert (result.text, result.clean) == (side, True)


def by_the_engine(*texts):
    """`merge_text` answers at once if a side is unchanged. This goes the whole way."""
    notes = Sides(*(parse_note(without_envelope(text)) for text in texts))
    pieces = merge_by_structure(notes, Sides(*(tree_of(n.root) for n in notes)), {}).pieces
    return join_pieces(pieces) if is_clean(pieces) else None


def assert_unchanged_side_laws(base, side):
    for texts in ((base, base, side), (base, side, base), (base, side, side)):
        assert by_the_engine(*texts) == without_envelope(side)


@given(st.data())
def test_the_engine_gives_the_changed_side_of_a_note(data):
    assert_unchanged_side_laws(*edited(NoteAuthor, data.draw)[:2])


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_the_engine_gives_the_changed_side_of_a_known_tree(first):
    for seed in range(first, first + 50):
        assert_unchanged_side_laws(*case(seed).texts[:2])


@given(markup, markup, markup)
def test_the_engine_gives_the_changed_side_of_any_text(start, one, other):
    assert_unchanged_side_laws(start + one, start + other)


@pytest.mark.parametrize("kind", [MapAuthor, BareMapAuthor, GraphAuthor])
@given(st.data())
def test_the_engine_gives_the_changed_side_of_a_map_or_a_graph(kind, data):
    base, side, _ = edited(kind, data.draw)
    # A space at the end changes nothing in JSON, but keeps the texts from being equal.
    for texts in ((base, base + " ", side), (base, side, base + " "), (base, side, side + " ")):
        result = merge_text(*texts)
        assert result.clean
        assert not diff_text(result.text, side).changes


@every_format
@given(st.data())
def test_swapping_the_sides_changes_only_the_order(kind, data):
    base, ours, theirs = edited(kind, data.draw)
    one, other = merge_text(base, ours, theirs), merge_text(base, theirs, ours)
    assert one.clean == other.clean
    if one.clean:
        assert written(one.text) == written(other.text)
        places = [{s.heading_path for s in read_document(r.text).walk()} for r in (one, other)]
        assert places[0] == places[1] or kind is NoteAuthor
        lines = [sorted(filter(None, r.text.split("\n"))) for r in (one, other)]
        assert lines[0] == lines[1] or kind is not NoteAuthor


@every_format
@given(st.data())
def test_edits_to_different_parts_merge(kind, data):
    base, *sides = authors(kind, data.draw)
    want = kind(data.draw, "", base)
    for k in range(len(base.parts)):
        side = base.pick(sides)
        for _ in range(base.number(3)):
            side.edit_within(side.parts[k])
        want.parts[k] = side.parts[k]
    result = merge_text(base.text, *(side.text for side in sides))
    # With no ids, a node that gets both another text and a first note is another node.
    assert result.clean or kind is BareMapAuthor
    assert not (result.clean and diff_text(result.text, want.text).changes)
    assert result.text == want.text or kind not in (NoteAuthor, GraphAuthor)


@every_format
@given(st.data())
def test_a_clean_result_holds_each_word_as_often_as_the_sides_agree(kind, data):
    result = merge_text(*(texts := edited(kind, data.draw)))
    base, ours, theirs, merged = map(written, (*texts, result.text))
    kept = (ours & theirs) | ((ours | theirs) - base)
    assert merged == kept if result.clean else not kept - merged
    # Even in conflict, a map or a graph still reads as one.
    assert (read_document(result.text, kind.path).source is None) == (kind is NoteAuthor)


@given(markup, markup)
def test_any_text_at_all_survives_an_unchanged_side(base, side):
    for texts in ((base, base, side), (base, side, base), (base, side, side)):
        result = merge_text(*texts)
        assert (result.text, result.clean) == (side, True)


@given(st.lists(markup.map(lambda text: text[:25]), min_size=1, max_size=5), st.data())
def test_no_new_word_of_any_text_is_lost_even_in_a_conflict(pieces, data):
    texts = [
        "".join(data.draw(st.one_of(st.just(p), st.just(p), markup)) for p in pieces)
        for _ in range(3)
    ]
    base, ours, theirs, result = (
        Counter(words(text)) for text in (*texts, merge_text(*texts).text)
    )
    assert not [word for word in (ours | theirs) - result if word not in base]
