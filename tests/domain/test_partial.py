"""Making a part of a diff, and replacing one section."""

import random

import pytest

from benchmarks.known_edits import EDITS, split
from notetree import NotetreeError, diff_text
from notetree.editing.note import find_section, with_section
from notetree.editing.partial import partly_changed
from support import outside_rows

A, B, C = (f"Text of {name}, in words that are its own: {name * 3} {name * 4}.\n" for name in "abc")


def choose(old, new, *names, fields=()):
    outline = diff_text(old, new).outline
    positions = [
        n
        for n, entry in enumerate(outline)
        if entry.changes and entry.heading_path[-1:] in [(name,) for name in names]
    ]
    return partly_changed(old, new, positions, fields)


@pytest.mark.parametrize(
    ("new", "names", "want"),
    [
        (
            f"# A\n\n{A}x\n\n## B\n\n{B}\n# C\n\n{C}y\n",
            "C",
            f"# A\n\n{A}\n## B\n\n{B}\n# C\n\n{C}y\n",
        ),
        (
            f"# C\n\n{C}\n## B\n\n{B}\n# N\n\nNew.\n",
            "N",
            f"# A\n\n{A}\n## B\n\n{B}\n# C\n\n{C}\n# N\n\nNew.\n",
        ),
        (f"# A\n\n{A}x\n\n# C\n\n{C}\n## B\n\n{B}", "B", f"# A\n\n{A}\n# C\n\n{C}\n## B\n\n{B}"),
        (f"# A\n\n{A}x\n\n## B\n\n{B}", "C", f"# A\n\n{A}\n## B\n\n{B}"),
        (
            f"## A\n\n{A}\n### B\n\n{B}x\n\n# C\n\n{C}",
            "A",
            f"## A\n\n{A}\n### B\n\n{B}\n# C\n\n{C}",
        ),
        (
            f"## A\n\n{A}\n### B\n\n{B}x\n\n# C\n\n{C}",
            "B",
            f"# A\n\n{A}\n## B\n\n{B}x\n\n# C\n\n{C}",
        ),
        (f"# C\n\n{C}", "A", None),
        (f"# A\n\n{A}\n## B\n\n{B}\n# C\n\n{C}\n# N\n\n## M\n", "M", None),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_just_the_chosen_sections_change(new, names, want, newline):
    old, new = (
        text.replace("\n", newline) for text in (f"# A\n\n{A}\n## B\n\n{B}\n# C\n\n{C}", new)
    )
    if want is None:
        with pytest.raises(NotetreeError, match="only be chosen together"):
            choose(old, new, *names)
    else:
        assert choose(old, new, *names) == want.replace("\n", newline)


def test_a_part_never_gets_a_level_or_an_order_of_neither_version():
    assert (
        choose(f"# T\n\n{A}\n### S\n\n{B}", f"## T\n\n{A}\n### S\n\n{B}x\n", "T")
        == f"## T\n\n{A}\n### S\n\n{B}"
    )
    with pytest.raises(NotetreeError, match="choose more"):
        choose(f"## A\n{A}## B\n{B}## C\n{C}", f"## A\n{A}### B\n{B}### C\n{C}", "C")


def test_a_comment_between_fields_stays_once():
    old, new = "---\na: 1\nb: 2\n# about c\nc: 3\n---\n", "---\na: 5\n# about c\nc: 3\n---\n"
    assert [choose(old, new, fields=[key]).count("# about c") for key in "ab"] == [1, 1]


def test_just_the_chosen_fields_change():
    old, new = "---\na: 007 # x\nb: 1\nc: 1\n---\nOld.\n", "---\na: 8\nb: 2\nd: 1.10\n---\nNew.\n"
    assert choose(old, new, fields=["b", "c", "d"]) == "---\na: 007 # x\nb: 2\nd: 1.10\n---\nOld.\n"


def test_on_real_notes_none_is_the_old_all_is_the_new_and_some_is_no_more():
    chance, made = random.Random(1), 0
    for case in outside_rows("merges/merges.jsonl.xz")[:120]:
        note = split(case["base"])
        old = note.text()
        for edit in chance.sample(list(EDITS.values()), 3):
            edit(note, chance)
        outline = diff_text(old, new := note.text()).outline
        changed = [n for n, entry in enumerate(outline) if entry.changes]
        assert partly_changed(old, new, [], []) == old
        assert partly_changed(old, new, changed, []) == new
        chosen = chance.sample(changed, len(changed) // 2)
        try:
            part = partly_changed(old, new, chosen, [])
        except NotetreeError:
            continue
        made += 1
        edits = [
            {
                (c.heading_path[-1:], c.new_text)
                for c in changes
                if c.kind.verb in ("edited", "added")
            }
            for changes in (
                diff_text(old, part).changes,
                [c for n in chosen for c in outline[n].changes],
            )
        ]
        assert edits[0] == edits[1]
    assert made > 110


BODY = (
    "Top.\n\n# Log\n\n## Day\n\nOne.\n\n> # Quoted\n\n## Day\n\nTwö.\n\n### Sub\n\n## End\n\nBye."
)


def test_a_section_id_tells_like_named_sections_apart():
    second = find_section("a.md", BODY, "a-md:h2-day-0004")
    assert second.text == "## Day\n\nTwö.\n\n### Sub\n\n"
    assert (
        with_section(second, "## Day\n\nNew.")
        == with_section(second, "New.\n")
        == BODY.replace("Twö.\n\n### Sub", "New.")
    )
    assert with_section(second, "") == BODY.replace(second.text, "")
    assert with_section(find_section("a.md", BODY, "preamble"), "Hi.") == BODY.replace("Top", "Hi")
    with pytest.raises(NotetreeError, match="inside a quote"):
        find_section("a.md", BODY, "h1-quoted-0003")


@pytest.mark.parametrize("text", ["# Higher\n", "```\nopen", "Fine.\n\n# Higher"])
def test_an_edit_may_not_reach_other_sections(text):
    with pytest.raises(NotetreeError, match="other sections"):
        with_section(find_section("a.md", BODY, "h2-day-0002"), text)


def test_an_edit_of_the_preamble_may_not_reach_the_frontmatter():
    with pytest.raises(NotetreeError, match="frontmatter"):
        with_section(find_section("a.md", BODY, "preamble"), "---\nk: 1\n---\nHi.")


@pytest.mark.parametrize("later", ["# Later\n- Paint the shed\n", ""])
def test_the_two_ends_of_a_block_that_moved_are_chosen_together(later):
    old = f"# Today\n- Call Ann\n- Buy oat milk\n{later}# Notes\nOne.\n"
    heading = later or "# Later\n"
    moved = f"# Today\n- Call Ann\n{heading}- Buy oat milk\n# Notes\nOne.\n"
    for one, other in ((old, moved), (moved, old)):
        new = other.replace("One.", "One more.")
        for name in ("Today", "Later"):
            with pytest.raises(NotetreeError, match="only be chosen together"):
                choose(one, new, name)
        assert choose(one, new, "Today", "Later") == other
        assert choose(one, new, "Notes") == one.replace("One.", "One more.")
