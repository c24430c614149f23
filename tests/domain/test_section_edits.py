"""Replacing one section of a note."""

import pytest

from notetree import NotetreeError
from notetree.editing.note import find_section, with_section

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
