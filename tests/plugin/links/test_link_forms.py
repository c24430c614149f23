"""Links in queries and tags, names that look like addresses, and scripts that hold no links."""

import pytest

from support import files_in, write

OBSIDIAN = {".obsidian/app.json": "{}"}
LOGSEQ = {"logseq/config.edn": "{}"}


@pytest.mark.parametrize(
    ("formula", "want"),
    [
        ('a.contains(link("Books"))', 'a.contains(link("Ann\'s books"))'),
        ('link( "[[Books]]" , "Books")', 'link( "[[Ann\'s books]]" , "Books")'),
        ("'!link(\"Books#Read\")'", "'!link(\"Ann''s books#Read\")'"),
        ('"!link(\\"Books\\")"', '"!link(\\"Ann\'s books\\")"'),
        ('link("Books" + year) == "Books" || unlink("Books")', None),
    ],
)
def test_a_link_in_a_base_follows(notetree, here, formula, want):
    def files(text):
        base = f"filters:\n  and:\n    - {text}\n"
        return {"Shelf.base": base, "Home.md": f"```base\n{base}```\n"}

    write(here, {**OBSIDIAN, "Books.md": "## Read\n", **files(formula)})
    assert notetree("mv", "Books", "Ann's books").code == 0
    assert files_in(here).items() >= files(want or formula).items()


@pytest.mark.parametrize("path", ["Shelf.base", "Home.md"])
@pytest.mark.parametrize(
    ("base", "name"),
    [
        ("filters: link('Books')\n", "Ann's"),
        ("filters: 'a ||\n  link(\"Books\")'\n", "Ann's"),
        ('filters: {and: [link("Books")]}\n', "A {b}"),
        ('filters: {and: [link("Books")]}\n', "A, b"),
    ],
)
def test_a_name_that_would_break_a_base_is_refused(notetree, here, path, base, name):
    quoted = "".join(f"> {line}\n" for line in ["```base", *base.splitlines(), "```"])
    write(here, {**OBSIDIAN, "Books.md": "", path: base if path == "Shelf.base" else quoted})
    before = files_in(here)
    assert notetree("mv", "Books", name).code == 2
    assert files_in(here) == before


def test_a_link_that_a_query_puts_together_is_not_checked(notetree, here):
    write(here, {"a.md": '```dataview\nTABLE "link(" + file.path + ")", "[[" + a + "]]"\n```\n'})
    assert notetree("check").out.endswith("nothing is wrong\n")


def test_a_query_for_no_note_is_a_hint_until_that_note_was_there(notetree, repo):
    repo.commit({**OBSIDIAN, "Books.md": "", "Shelf.base": '\nfilters: link("Books")\n'})
    repo.write({"Books.md": None})
    assert "Shelf.base:2: info: this query names a note" in notetree("check").out
    assert "Shelf.base:2: error:" in notetree("check", "--since", "HEAD").out


def test_wikilinks_follow_in_a_dataview_query_and_in_no_other_code(notetree, here):
    note = (
        "> ```dataview\n> LIST FROM [[@]] OR outgoing([[@|Books]])\n"
        '> WHERE a = link("@") OR a = link("[[@]]") OR b = [[1, 2], [3]]\n> ```\n\n'
        "| a |\n|-|\n| `= [[@\\|b]]` |\n\n`=> [[Books]]` `== [[Books]]`\n"
        "`= [[@]].rating` `[[Books]]`\n\n```dataviewjs\ndv.pages('[[Books]]')\n```\n\n"
        "````\n```dataview\nLIST FROM [[Books]]\n```\n````\n"
    )
    write(here, {**OBSIDIAN, "Books.md": "", "a.md": note.replace("@", "Books")})
    assert notetree("mv", "Books", "Reading").code == 0
    assert (here / "a.md").read_text() == note.replace("@", "Reading")


@pytest.mark.parametrize(
    ("name", "tag"), [("mulch", "mulch"), ("leaf mould", "[[leaf mould]]"), ("a/b", "a/b")]
)
def test_logseqs_tags_follow_their_page(notetree, here, name, tag):
    note = (
        "tags:: soil, {tag} , [[a, compost]], #{tag}\ntype:: compost\n\n"
        "- #{tag}. And #{tag}, #[[{name}]] #composted #compost/hot #unwritten\n"
        "- `#compost` [[a #compost]] https://example.org/#compost\n"
        "- #compost::heap #compost's #compost(1) (so #{tag}? #{tag}!)\n"
        "  #+BEGIN_SRC\n  #compost\n  #+END_SRC\n"
    )
    old = note.format(tag="Compost", name="compost")
    write(here, {**LOGSEQ, "pages/compost.md": "", "pages/a.md": old})
    assert "(unwritten)" not in notetree("check").out
    assert notetree("mv", "compost", name).code == 0
    assert (here / "pages/a.md").read_text() == note.format(tag=tag, name=name)


def test_a_tag_whose_page_was_renamed_by_hand_is_an_error_and_is_repaired(notetree, repo):
    page = "- Turn the heap once a week.\n"
    repo.commit({**LOGSEQ, "pages/compost.md": page, "pages/a.md": "- #compost #compost #idea\n"})
    repo.write({"pages/compost.md": None, "pages/mulch.md": page})
    assert notetree("check", "--since", "HEAD").out.endswith("1 error\n")
    assert notetree("check", "--fix").code == 0
    assert repo.read("pages/a.md") == "- #mulch #mulch #idea\n"


@pytest.mark.parametrize("signs", [{}, OBSIDIAN], ids=["github", "obsidian"])
@pytest.mark.parametrize(
    ("path", "link", "want"),
    [
        ("~Inbox.md", "[[~Inbox]] [a](~Inbox.md)", "[[Tray]] [a](Tray.md)"),
        ("~Old/In.md", "[[~Old/In]] [a](~/In.md)", "[[Tray]] [a](~/In.md)"),
        ("www.shop.md", "[[www.shop]] [a](www.shop.md)", "[[Tray]] [a](Tray.md)"),
        ("www.shop.md", "[a](www.shop) [b](www.a.org/www.shop.md)", None),
        pytest.param(
            "Why?.md",
            "[q](Why?.md#top) [r](Why%3F.md?plain=1)",
            "[q](Tray.md#top) [r](Tray.md?plain=1)",
            marks=pytest.mark.posix("question mark in a file's name"),
        ),
    ],
)
def test_a_name_that_looks_like_an_address_is_a_note(notetree, here, signs, path, link, want):
    write(here, {**signs, path: "", "a.md": link})
    assert notetree("mv", f"./{path}", "./Tray.md").code == 0
    assert (here / "a.md").read_text() == (want or link)


@pytest.mark.parametrize(
    ("note", "lines"),
    [
        ("<%*\nmakers[kind](a.png)\n\n![[a.png]] [b][c] [^d]\n-%>\n![](gone.png)\n", [6]),
        ("`<%` ![](gone.png) `%>`\n", [1]),
        ("    <%* if (a) {\nmakers[kind](a.png)\n} %>\n", []),
        ("<%* f({\n\n[a]: 1,\n\n[a]: 2,\n}) %>\n", []),
        ("---\n<% a %>: 1\n<% b %>: 2\n---\n", []),
        ("<% never closed ![](gone.png)\n", [1]),
        ("<%* if (a) { %>\n\n![](gone.png)\n\n<%* } %>\n", [3]),
        ("---\n<%* if (a) { -%>\nkind: a\n<%* } else { -%>\nkind: b\n<%* } -%>\n---\n", []),
        ("---\na: <% f({\nb: 1,\nb: 2}) %>\nup: \"<% a ? '[[#A]]' : '' %>\"\n---\n", []),
        ("---\nday: <% tp.date.now() %>\nday: 2\n---\n", [3]),
    ],
)
def test_a_templates_scripts_hold_neither_links_nor_keys(notetree, here, note, lines):
    write(here, {**OBSIDIAN, "a.md": note})
    found = notetree("check").out.splitlines()[:-1]
    assert [int(line.split(":")[1]) for line in found] == lines
