"""Splicing fields and bodies into a note."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from notetree import NotetreeError
from notetree.contracts.source import note_state
from notetree.editing.note import revised
from notetree.records.edit import with_fields
from notetree.records.javascript import canonical_json
from support import markup, outside_rows


@pytest.mark.parametrize(
    ("source", "fields", "want"),
    [
        (
            "a: 1.10 # why\n# about b\nb: 007\n",
            {"a": "x", "b": 7},
            "a: x # why\n# about b\nb: 007\n",
        ),
        ("a: 1\n# about b\nb:\n", {"a": None, "b": None, "c": None}, "# about b\nb:\n"),
        ("t:\n- 'a' # first\n- b\n", {"t": ["c", "a"]}, "t:\n- c\n- 'a' # first\n"),
        (
            "t: [2031-04-01, b] # x\n",
            {"t": ["2031-04-01T00:00:00.000Z", "no"]},
            't: [2031-04-01, "no"] # x\n',
        ),
        (
            "m:\r\n    # x\r\n    a: 010\r\n    b: 1\r\n",
            {"m": {"a": 10, "c": [1]}},
            "m:\r\n    # x\r\n    a: 010\r\n    c:\r\n      - 1\r\n",
        ),
        ("day: 2031-04-01\nq: '1'\n", {"day": "2031-05-02", "q": "2"}, 'day: 2031-05-02\nq: "2"\n'),
        ("s: 'a # b'\nl: |\n  x\n  # y\n", {"s": "[[c]]", "l": "z\n"}, 's: "[[c]]"\nl: "z\\n"\n'),
        (
            "t: [007, 1.10, .inf, 12345678901234567890]\n",
            {"t": ["x", 7, 1.1, None, 1.2345678901234567e19]},
            "t: [x, 007, 1.10, .inf, 12345678901234567890]\n",
        ),
        ("id: 1234567890123456789\n", {"id": 1234567890123456788}, "id: 1234567890123456788\n"),
        (
            "l:\n- a: 007 # who\n  b: 1\n",
            {"l": [{"z": 0}, {"a": 7, "b": 2}]},
            "l:\n- {z: 0}\n- a: 007 # who\n  b: 2\n",
        ),
        (
            "t: [\n a, # first\n b]\nu: 1\n  # why\n",
            {"t": ["a"], "u": 2},
            "t: [a]\n# first\nu: 2\n# why\n",
        ),
        ("{a: 007, b: 2}\n", {"b": None, "c": 1}, "{a: 007, c: 1}\n"),
        ("  a: 1\n", {"b": 2}, "  a: 1\n  b: 2\n"),
        ("a: 1", {"b": True}, "a: 1\nb: true\n"),
    ],
)
def test_only_what_changes_is_written(source, fields, want):
    assert with_fields(source, fields) == want


@pytest.mark.parametrize("source", ["a: &x 1\nb: *x\n", "a: b: c\n"])
def test_a_change_that_would_touch_other_fields_is_refused(source):
    with pytest.raises(NotetreeError, match="cannot be changed"):
        with_fields(source, {"a": 5})


scalars = st.one_of(
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(),
    markup.filter(lambda text: "\ud83d" not in text),
)
keys = st.one_of(st.sampled_from("abc"), st.text(max_size=4))
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(keys, values, max_size=3), st.dictionaries(keys, values, max_size=3))
def test_any_json_reads_back_as_it_was_given(first, second):
    text = revised(revised("Body.\n", None, first), None, second)
    assert note_state(text).body == "Body."
    assert canonical_json(note_state(text).frontmatter) == canonical_json(first | second)


def test_a_note_keeps_its_bom_line_ends_and_ending():
    assert (
        revised("\ufeffA\r\nB\r\n\r\n", "A\nC", {"k": 1})
        == "\ufeff---\r\nk: 1\r\n---\r\nA\r\nC\r\n\r\n"
    )
    assert revised("A", "B\n", {}) == "B"
    assert revised("---\nk: 1\n---", "B", {}) == "---\nk: 1\n---\nB\n"
    assert revised("A\n- [ ] \n", "B\n- [ ]", {}) == "B\n- [ ] \n"


def test_a_whole_file_is_taken_as_written_and_a_rule_stays_a_rule():
    note, whole = "---\na: 1\n---\nx\n", "---\n# Why.\nv: 1.10\ne:\n---\ny\n"
    assert revised(note, "\ufeff" + whole, {}) == revised("", whole, {}) == whole
    ruled = "---\n\n# Title\n\nStatus: draft\n\n---\nrest\n"
    assert revised(note, ruled, {}) == "---\na: 1\n---\n" + ruled
    invalid = "---\ntitle: Re: hello\n---\n"
    assert revised(invalid + "x\n", invalid + "y", {}) == invalid + "y\n"
    with pytest.raises(NotetreeError, match="not YAML"):
        revised('+++\ntitle = "x"\n+++\n', None, {"a": 1})


def test_a_real_note_sent_back_as_it_was_served_is_unchanged():
    for case in outside_rows("merges/merges.jsonl.xz"):
        frontmatter, body = note_state(case["base"])
        assert revised(case["base"], body, frontmatter) == case["base"]
