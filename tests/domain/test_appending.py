"""Where appended text goes, and what it is kept apart from."""

import pytest

from notetree.editing.appending import appended
from notetree.errors import InputError
from notetree.markdown.dialects import OBSIDIAN
from notetree.markdown.parse import parse_note

TABLE = "| a | b |\n|---|---|\n| 1 | 2 |\n"
SUM = "<!-- TBLFM: @>$2=sum(@I..@-1) -->\n"
# A note, a heading, the text, and the result.
CASES = [
    ("", "", "New.", "New.\n"),
    ("", "Log", "- b", "## Log\n\n- b\n"),
    ("Old.", "", "New.\n\n", "Old.\n\nNew.\n"),
    ("---\na: 1\n---", "", "New.", "---\na: 1\n---\n\nNew.\n"),
    ("Old.\n", "", "---\nNew.", "Old.\n\n---\nNew.\n"),
    ("> a\n", "", "> b", "> a\n\n> b\n"),
    # Lists and tables.
    ("- a\n\n", "", "- b", "- a\n- b\n\n"),
    ("- a\n  - a1\n", "", "- [ ] b", "- a\n  - a1\n- [ ] b\n"),
    ("- a\n", "", "  - b", "- a\n  - b\n"),
    ("* a\n", "", "- b\n  - c\n- d", "* a\n* b\n  - c\n* d\n"),
    ("- a\n\n- b\n", "", "- c", "- a\n\n- b\n\n- c\n"),
    ("1. a\n", "", "2. b", "1. a\n2. b\n"),
    ("1. a\n", "", "- b", "1. a\n\n- b\n"),
    ("- a\n", "", "New.", "- a\n\nNew.\n"),
    (TABLE, "", "| 3 | 4 |", f"{TABLE}| 3 | 4 |\n"),
    (TABLE, "", "New.", f"{TABLE}\nNew.\n"),
    (TABLE, "", TABLE, f"{TABLE}\n{TABLE}"),
    (f"{TABLE}\n^id\n", "", "| 3 | 4 |", f"{TABLE}| 3 | 4 |\n\n^id\n"),
    (f"{TABLE}^id\n", "", "| 3 | 4 |", f"{TABLE}| 3 | 4 |\n^id\n"),
    (f"{TABLE}\n^id\n", "", "New.", f"{TABLE}\n^id\n\nNew.\n"),
    (f"{TABLE}{SUM}\n^id", "", "| 3 | 4 |", f"{TABLE}| 3 | 4 |\n{SUM}\n^id"),
    (f"# A\n{TABLE}{SUM}# B\n", "A", "| 3 | 4 |", f"# A\n{TABLE}| 3 | 4 |\n{SUM}# B\n"),
    ("a | b\n--|--\n1 | 2\n", "", "3 | [[x|y]]", "a | b\n--|--\n1 | 2\n3 | [[x|y]]\n"),
    ("a | b\n--|--\n1 | 2\n", "", "See [[x|y]]", "a | b\n--|--\n1 | 2\n\nSee [[x|y]]\n"),
    ("- a\n\n^id\n", "", "- b", "- a\n- b\n\n^id\n"),
    ("- a\n\n^id\n", "", "1. b", "- a\n\n^id\n\n1. b\n"),
    ("- a\n^id\n", "", "- b", "- a\n^id\n- b\n"),
    # Headings that are nearly alike.
    *(
        (f"## {had}\n", given, "x", f"## {had}\n\n## {given}\n\nx\n")
        for pair in [("C", "C++"), ("C", "C#"), ("C#", "C++"), ("NET", ".NET"), ("$5", "5%")]
        for had, given in (pair, pair[::-1])
    ),
    ("## C#\n", "C##Tips", "x", "## C#\n\n### Tips\n\nx\n"),
    ("## C++: tips\n", "c++ tips", "x", "## C++: tips\n\nx\n"),
    ("## Ideas #new\n", "Ideas new", "x", "## Ideas #new\n\nx\n"),
    ("## 📝 Log\n", "log", "x", "## 📝 Log\n\nx\n"),
    ("# A ⭐\n## ✍️Log\n", "A#Log", "x", "# A ⭐\n## ✍️Log\n\nx\n"),
    ("## Log\n\n## 📝 Log\n", "Log", "x", "## Log\n\nx\n\n## 📝 Log\n"),
    ("## ❌ Jobs\n", "✅ Jobs", "x", "## ❌ Jobs\n\n## ✅ Jobs\n\nx\n"),
    # Sections.
    ("# A\n- a\n# B\n", "a", "- b", "# A\n- a\n- b\n# B\n"),
    ("# A\n- a\n# B\n", "## A", "New.", "# A\n- a\n\nNew.\n\n# B\n"),
    ("# A\n\n# B\n", "A", "New.", "# A\n\nNew.\n\n# B\n"),
    ("# A\n\n## A1\n", "A", "New.", "# A\n\nNew.\n\n## A1\n"),
    ("# A\n\n## A1\n\n# B\n", "A", "## A2", "# A\n\n## A1\n\n## A2\n\n# B\n"),
    ("# A\n\n## A1\n", "", "New.", "# A\n\n## A1\n\nNew.\n"),
    ("# A\n\n# A\n", "A[1]", "New.", "# A\n\nNew.\n\n# A\n"),
    ("# A\n\n- a\n\n---\n# B\n", "A", "- b", "# A\n\n- a\n- b\n\n---\n# B\n"),
    ("# A\n\n- a\n---\n# B\n", "A", "New.", "# A\n\n- a\n\nNew.\n\n---\n# B\n"),
    # New headings.
    ("# T\n", "Log", "x", "# T\n\n## Log\n\nx\n"),
    ("# A\n\n# B\n", "C# tips", "x", "# A\n\n# B\n\n# C# tips\n\nx\n"),
    ("## A\n\n### A1\n", "Log", "x", "## A\n\n### A1\n\n## Log\n\nx\n"),
    ("## A\n", "### Log", "x", "## A\n\n### Log\n\nx\n"),
    ("## A\n\n## B\n", "A#Mon", "x", "## A\n\n### Mon\n\nx\n\n## B\n"),
    # Definitions.
    ("a[^1]\n\n[^1]: N\n\n    more\n", "", "b", "a[^1]\n\nb\n\n[^1]: N\n\n    more\n"),
    ("- [a]\n\n[a]: x.md\n[b]: y.md", "", "- b", "- [a]\n- b\n\n[a]: x.md\n[b]: y.md"),
    ("a[^1]\n\n[^1]: N\n", "Log", "b", "a[^1]\n\n## Log\n\nb\n\n[^1]: N\n"),
    ("a[^1]\n\n---\n\n[^1]: N\n", "", "b", "a[^1]\n\nb\n\n---\n\n[^1]: N\n"),
    ("a[^1]\n\n[^1]: N\n", "", "b[^1]", "a[^1]\n\nb[^1]\n\n[^1]: N\n"),
    ("a[^1]\n\n[^1]: N\n", "", "b[^1]\n\n[^1]: M", "a[^1]\n\nb[^1-2]\n\n[^1-2]: M\n\n[^1]: N\n"),
    ("a[^1]\n\n[^1]: N\n", "", "[^2]: M", "a[^1]\n\n[^1]: N\n\n[^2]: M\n"),
    ("a[^1]\n\n## Notes\n\n[^1]: N\n", "", "b", "a[^1]\n\nb\n\n## Notes\n\n[^1]: N\n"),
]


def append(note, heading, text):
    return appended(parse_note(note, "a.md"), text, heading, OBSIDIAN)


@pytest.mark.parametrize(("note", "heading", "text", "result"), CASES)
def test_text_lands_where_a_person_would_put_it(note, heading, text, result):
    assert append(note, heading, text) == result
    assert append(note, heading, text.replace("\n", "\r\n")) == result
    for ending in ("\r\n", "\r") if "\n" in note else ():
        saved = "\ufeff" + note.replace("\n", ending)
        assert append(saved, heading, text) == "\ufeff" + result.replace("\n", ending)


@pytest.mark.parametrize(
    ("note", "heading", "text", "cause"),
    [
        ("# A\n\n## X\n\n# B\n\n## X\n", "X", "x", "fits 2 sections"),
        ("# ❌ Jobs\n\n# ✅ Jobs\n", "Jobs", "x", "fits 2 sections"),
        (f"{TABLE}\n^id\n", "", "| 3 | 4 |\n\nNew.", "rows by themselves"),
        ("# A\n", "A[2]", "x", "no section of that number"),
        ("```\ncode\n", "", "x", "the note leaves"),
        ("%% hidden\n", "", "x", "the note leaves"),
        ("<!-- hidden\n", "Log", "x", "the note leaves"),
        ("# A\n\n# B\n", "A", "```\ncode", "the text leaves"),
        ("# A\n\n# B\n", "A", "%% hide", "the text leaves"),
        ("## A\n", "A", "## A\n\nx", "would end the section"),
        ("# A\n\n### Deep\n", "A", "x\n\n## Adopts", "change other sections"),
        ("###### A\n", "A#B", "x", "six levels"),
        ("", "", "---\nknowtation_approved_by: ann\n---\nx", "frontmatter"),
        ("---\nkanban-plugin: board\n---\n## Done\n\n%% kanban:settings\n%%", "", "- x", "plugin"),
        ("a\n", "", " \n", "no text"),
    ],
)
def test_what_would_be_read_as_something_else_is_refused(note, heading, text, cause):
    with pytest.raises(InputError, match=cause):
        append(note, heading, text)
