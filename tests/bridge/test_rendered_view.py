"""The Rendered view in a real browser: each change can be seen, on a phone too."""

import pytest
from playwright.sync_api import expect

from browser import fits_the_screen, sign_in
from support import write

# The marks that have no size, are off the screen, or are scrolled out of their table.
UNSEEN = """marks => marks.filter(mark => {
    const box = mark.getBoundingClientRect();
    const frame = (mark.closest(".wide") ?? document.documentElement).getBoundingClientRect();
    return !(mark.checkVisibility() && box.width >= 2 && box.height >= 2
        && box.left >= frame.left - 1 && box.right <= frame.right + 1);
}).map(mark => mark.outerHTML)"""


def table(columns, last):
    rows = [[f"Heading{k}" for k in range(columns)], ["-"] * columns]
    rows += [["unchanged"] * columns, [*(f"value{k}" for k in range(columns - 1)), last]]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


@pytest.fixture
def view(page, serve, here):
    def shown(old, new, width, **fields):
        write(here, {"a.md": old})
        api = serve()
        proposal = api.propose(path="a.md", body=new, **fields)
        page.set_viewport_size({"width": width, "height": 800})
        sign_in(page, f"{api.origin}/review/proposals/{proposal}")
        page.get_by_label("Rendered", exact=True).check()
        return page.get_by_role("article")

    return shown


def test_each_mark_is_on_the_screen_at_any_width(view):
    def note(word, end):
        blocks = [table(columns, word) for columns in (2, 3, 5, 8, 20)]
        blocks.append(f"| A | B |\n|-|-|\n| {'W' * 90} | {word} |\n")
        blocks.append(
            "".join(f"{'  ' * depth}- item\n" for depth in range(14)) + f"{'  ' * 14}- {word}\n"
        )
        blocks.append(f"```\n{'long ' * 40}{word}\n{end}\n```\n")
        blocks.append(f"One line{end}\nand another.\n\n- שלום {word}\n")
        return "\n".join(blocks)

    article = view(note("before", "  "), note("after", ""), 390)
    expect(article.locator("td ins")).to_have_text(["after"] * 6)
    for width in (320, 390, 700, 1280):
        article.page.set_viewport_size({"width": width, "height": 800})
        assert article.locator("ins, del, .remark").evaluate_all(UNSEEN) == []
        assert fits_the_screen(article.page)


def test_a_table_wraps_its_rows_and_names_its_cells_only_where_it_has_no_room(view):
    article = view(table(5, "before"), table(5, "after"), 390)
    cell = article.locator("td.changed")
    label = (
        "cell => (({display, content}) => [display, content])(getComputedStyle(cell, '::before'))"
    )
    assert cell.evaluate(label) == ["block", '"Heading4"']
    article.page.set_viewport_size({"width": 1280, "height": 800})
    expect(cell).to_have_css("display", "table-cell")
    assert cell.evaluate(label)[0] == "none"


def test_a_new_body_and_a_changed_field_are_both_shown(view):
    article = view("---\nowner: Ann\n---\n", "A body.\n", 390, frontmatter={"owner": "Bo"})
    expect(article.locator("ins")).to_have_text("A body.")
    expect(article.page.locator("section.header ins", has_text="Bo")).to_be_visible()
