"""`notetree mv` names the places that it does not repair."""

import os
import re
from pathlib import Path
from unicodedata import normalize

import pytest

from notetree.limits import MAX_NOTE_BYTES
from support import canvas, card, write

SETUP = "docs/guide/setup.md"
SITE = {
    SETUP: "# Start\n\n## What's new?\n\nText. ^news\n",
    "docs/zh/guide/setup.md": "## What's new?\n",
    "docs/guide/setup notes.md": "",
}


def references(remarks):
    """Return the places that are listed, in their order."""
    return re.findall(r"(?m)^  (.*)$", remarks)


@pytest.fixture
def named(notetree, here):
    def move(files, *arguments):
        write(here, files)
        done = notetree("mv", *arguments)
        assert done.code == 0, done.err
        return references(done.err)

    return move


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("docs/a.md", '[a]({{< relref "setup.md" >}})'),
        ("docs/a.md", "{{< ref setup >}}"),
        ("docs/a.md", "{% link guide/setup.md %}"),
        ("docs/guide/a.md", "setup"),
        ("docs/guide/a.md", "First steps <setup>"),
        ("docs/guide/a.md", "See {doc}`setup`."),
        ("docs/a.md", "<!--@include: ./guide/setup.md{3,}-->"),
        ("docs/a.md", "<<< @/guide/setup.md#part"),
        ("docs/a.mdx", "import Setup from './guide/setup.md'"),
        ("docs/a.md", "[[the steps|setup#first]]"),
        ("docs/a.md", "`[[setup]]`"),
        ("docs/a.md", "next:: intro, Setup"),
        ("docs/a.md", "请看setup的说明"),
        ("docs/a.md", "setup을 보세요"),
        ("docs/a.md", "{{ site.data.setup }} or setup.pdf"),
        ("docs/a.md", '<% tp.file.include("[[setup]]") %>'),
        ("bundle.js", f"'{SETUP}'" + ";" * 3000),
        ("docs/a.md", "At https://example.org/guide/setup.html."),
        ("docs/a.md", "obsidian://open?vault=v&file=docs%2Fguide%2Fsetup"),
        ("docs/a.base", "filters: 'file.name == \"Setup\"'"),
        ("docs/.vitepress/config.ts", "{ link: '/guide/setup/' }"),
        ("sidebars.js", "items: ['intro', 'setup'],"),
        ("run.bat", r"type docs\guide\setup.md"),
        (".gitattributes", "docs/guide/setup.md -diff"),
        (".obsidian/bookmarks.json", r'{"path": "docs\/guide\/setup.md"}'),
        (".obsidian/graph.json", '{"search": "file:setup tag:x"}'),
    ],
)
def test_a_reference_is_named_with_its_line(named, path, text):
    assert named({**SITE, path: f"\r\n{text}\r\n"}, SETUP, "docs/guide/install.md") == [f"{path}:2"]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("docs/a.md", "[a](guide/setup.md) [b](zh/guide/setup.md) [[docs/guide/setup]]"),
        ("docs/a.md", "'setup-guide' 'my_setup' 'presetup' 'setups'"),
        ("docs/a.md", "'guide/setup notes'"),
        ("setup.py", "'setup.py'"),
        ("env/pyvenv.cfg", SETUP),
        ("docs/a.canvas", canvas(card("a", type="file", file="docs/zh/guide/setup.md"))),
        ("node_modules/a/b.js", SETUP),
        (".yarn/releases/yarn.cjs", SETUP),
        (".obsidian/workspace.json", SETUP),
        (".obsidian/plugins/a/main.js", SETUP),
        ("a.bin", f"\0 {SETUP}"),
    ],
)
def test_what_means_something_else_is_left_out(notetree, here, path, text):
    write(here, {**SITE, SETUP: "", path: text})
    assert notetree("mv", "-n", SETUP, "docs/guide/install.md").err == ""


@pytest.mark.parametrize(
    ("old", "text"),
    [
        ("Mon Café.md", "/Mon%20Caf%C3%A9"),
        ("Mon Café.md", r'"Mon Caf\u00e9.md"'),
        ("Mon Café.md", normalize("NFD", "MON CAFÉ.md")),
        ("Mon Café.md", "/mon-cafe/"),
        ("Mon Café.md", '"Mon Café"'.encode("utf-16")),
        ("Mon Café.md", r'"See\nMon Café.md"'),
        ("Q&A.md", "Q&amp;A.html"),
        ("🙂.md", r'"\ud83d\ude42"'),
        ("_posts/2031-04-07-hay.md", "{% post_url 2031-04-07-hay %}"),
        ("_posts/2031-04-07-hay.md", "/farm/hay.html"),
        ("01-guide/02-intro.md", "'guide/intro'"),
        ("guide/index.md", "link: /guide/"),
        ("guide/_index.fr.md", "link: /fr/guide/"),
        ("setup.fr.md", '{{< relref "setup.md" >}}'),
        ("Hen-house.md", "[[Hen house]]"),
        ("tags.soil.md", "Dig in #soil today."),
        ("user.ann.md", "Ask @ann about it."),
        ("img/logo.png", "url(img/logo.png)"),
    ],
)
def test_a_name_is_found_in_its_usual_spellings(named, old, text):
    assert named({old: "", "guide/b.md": "", "a.txt": text}, old, "new") == ["a.txt:1"]


def test_a_link_does_not_hide_a_mention_on_its_line(named):
    files = {
        ".obsidian/app.json": "{}",
        "Books.md": "",
        "a.md": '"Books" [[Books]]\n[[Books]]',
    }
    assert named(files, "Books", "Old/Reading.md") == ["a.md:1"]


def test_likely_references_come_first_and_no_mention_is_left_out(notetree, here):
    prose = {f"p{n:02}.md": "An index helps.\n" * 2 for n in range(40)}
    configs = {f"z/{n:02}.yml": "start: docs/index.md" for n in range(30)}
    write(here, {"docs/index.md": "", "b/index.md": "", "a.py": "'index.md'", **prose, **configs})
    err = notetree("mv", "-n", "docs/index.md", "docs/home.md").err
    assert [*map(references, err.split("notetree: ")[1:])] == [
        [f"{path}:1" for path in configs],
        ["a.py:1"],
        [f"{path}:1,2" for path in prose],
    ]


def test_a_path_that_fits_another_file_comes_later(named):
    files = {**SITE, "a.js": "'/zh/guide/setup'", "docs/zh/guide/a.js": "'./setup'", "z.js": SETUP}
    assert named(files, SETUP, "docs/install.md") == ["z.js:1", "a.js:1", "docs/zh/guide/a.js:1"]


@pytest.mark.parametrize(("old", "new"), [("Plan.md", "Done/"), ("plan.pdf", "map.pdf")])
def test_a_word_in_prose_that_is_no_lost_name_is_left_out(notetree, here, old, new):
    write(here, {old: "", "a.md": "# Plan\n\nWe plan ahead.\n"})
    assert notetree("mv", "-n", old, new).err == ""


def test_a_link_to_a_folder_is_named_when_its_page_goes(named):
    files = {"a/index.md": "", "a/b/c.md": "[up](../)\n[here](./)\n"}
    assert named(files, "a/index.md", "a/start.md") == ["a/b/c.md:1"]


def test_another_extension_leaves_the_other_spellings_true(named):
    assert named(
        {"tour.md": "", "a.js": "'/tour'\n'tour.md'\n'tour.mdx'"}, "tour.md", "tour.mdx"
    ) == ["a.js:2"]


def test_a_moved_note_is_searched_for_its_old_neighbours(named):
    page = "import A from './parts/a'\n\n[b](b.md) and/or b\n\n```{toctree}\nb\n```\n"
    files = {"p.mdx": page, "parts/a.tsx": "", "b.md": ""}
    assert named(files, "p.mdx", "x/") == ["x/p.mdx:1,6"]


@pytest.mark.parametrize("arguments", [["a/p.md#Part"], ["--merge", "a/p.md"]])
@pytest.mark.parametrize(
    "line", ["{{< include part.md >}}", "{doc}`part`", '{% include "my part.md" %}', "<<< ../../x"]
)
def test_text_that_goes_to_another_folder_is_searched_for_its_neighbours(named, arguments, line):
    files = {"a/p.md": f"## Part\n\n{line}\n", "b/c/q.md": "Text.\n"}
    files |= dict.fromkeys(["a/part.md", "a/my part.md", "b/c/part.md"], "")
    number = (named(files, *arguments, "b/c/q.md") or [""])[0].removeprefix("b/c/q.md:")
    assert Path("b/c/q.md").read_text().splitlines()[int(number) - 1] == line


@pytest.mark.parametrize(
    ("goal", "lines"), [(f"{SETUP}#Changes", "1,2"), ("docs/changes.md", "1,2,3")]
)
def test_a_heading_or_an_id_that_left_is_named(named, goal, lines):
    text = (
        "{{< ref guide/setup.md#whats-new >}}\n`[[setup#What's new?]]`\n'setup#^news'\n"
        "'setup#whats-new-here' 'setup#start'\n"
        "[a](guide/setup.md#whats-new)\n"
    )
    assert named({**SITE, "docs/a.md": text}, f"{SETUP}#What's new?", goal) == [
        f"docs/a.md:{lines}"
    ]


def test_a_bookmark_of_a_heading_is_named(named):
    files = {"a.md": "## Roof\n", ".obsidian/bookmarks.json": '"path": "a.md",\n"subpath": "#Roof"'}
    assert named(files, "a#Roof", "a#Slates") == [".obsidian/bookmarks.json:2"]


@pytest.mark.parametrize("text", ["/notes/4f2a.html#roof", "{ref}`a:Roof`", "/#/a?id=roof"])
def test_a_heading_is_named_under_any_address(named, text):
    assert named({"a.md": "## Roof\n", "b.txt": text}, "a#Roof", "a#Slates") == ["b.txt:1"]


def test_a_folder_is_looked_for_by_its_own_name(named):
    text = 'FROM "Books"\nBooks/** -diff\n"Dune"\nBooks to read\n'
    files = {"Books/Dune.md": "", "Books/x/Emma.md": "'../Dune.md'\n'../../a.md'", "a.md": text}
    assert sorted(named(files, "Books", "Old/Books")) == ["Old/Books/x/Emma.md:2", "a.md:1,2"]


@pytest.mark.parametrize("folder", ["Books", "My Books"])
def test_a_query_for_a_folder_is_named_beside_a_note_of_that_name(named, folder):
    files = {f"{folder}/Books.md": f'FROM "{folder}"', f"{folder}/Dune.md": ""}
    assert named(files, f"{folder}/", "Reading") == ["Reading/Books.md:1"]


def test_a_note_that_is_merged_into_another_is_looked_for(named):
    files = {"hay.md": "", "b.md": "'hay.md'\n", "c.yml": "- hay.md\n- b.md\n"}
    assert named(files, "--merge", "hay.md", "b.md") == ["b.md:1", "c.yml:1"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has neither FIFOs nor names that are no text")
def test_odd_files_do_not_stop_the_move(notetree, here):
    odd = {"big.log": "x" * (MAX_NOTE_BYTES + 1), "a.html": f"&#{'9' * 5000}; {SETUP}"}
    write(here, {**SITE, **odd, os.fsdecode(b"b\xff.txt"): SETUP})
    os.mkfifo(here / "pipe.txt")
    os.mkfifo(here / "pipe.md")
    done = notetree("mv", SETUP, "docs/a.md")
    assert (done.code, len(references(done.err))) == (0, 2)
    assert "big.log is not searched" in done.err


def test_a_symlink_to_the_old_path_is_named(named, here):
    (here / "README.md").symlink_to(SETUP)
    assert named(SITE, SETUP, "docs/install.md") == ["README.md:1"]


def test_ignored_files_and_the_repository_around_a_vault_are_searched(named, repo):
    repo.commit({**SITE, ".gitignore": "site/\nown/\n.env\n", "mkdocs.yml": "- guide/setup.md"})
    built = (f"docs/site/{n}.html" for n in range(11))
    files = dict.fromkeys([*built, ".env", "docs/own/a.json", "docs/.obsidian/a.json"], SETUP)
    assert sorted(named(files, SETUP, "docs/guide/install.md")) == [
        "../.env:1",
        "../mkdocs.yml:1",
        ".obsidian/a.json:1",
        "11 files in site/, which git ignores",
        "own/a.json:1",
    ]


@pytest.mark.posix("control character in a file's name")
def test_a_dry_run_names_the_same_and_prints_no_text_of_a_file(notetree, here):
    write(here, {**SITE, ".obsidian/plugins/a\x1b/data.json": f'{{"key": "sk-1", "a": "{SETUP}"}}'})
    errors = [notetree("mv", *more, SETUP, "docs/a.md").err for more in (["-n"], [])]
    assert errors[1].startswith(errors[0])
    assert references(errors[0]) == [r".obsidian/plugins/a\x1b/data.json:1"]
    assert "sk-1" not in errors[0]
