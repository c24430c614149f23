"""`notetree mv` names the places that it does not repair."""

import re
from unicodedata import normalize

import pytest

from notetree.vault.change import Change, FileChange
from notetree_plugin.discovery import open_vault
from notetree_plugin.links.mentions import remarks_on_move
from support import canvas, card, write

SETUP = "docs/guide/setup.md"
SITE = {
    SETUP: "# Setup\n\n## What's new?\n\nText. ^news\n",
    "docs/zh/guide/setup.md": "## What's new?\n",
    "docs/guide/setup notes.md": "",
}


def references(remarks):
    """Return the places that are listed as references, in their order."""
    return re.findall(r"(?m)^(?:notetree: )?  (.*)$", remarks)


@pytest.fixture
def named(notetree, here):
    def move(files, *arguments):
        write(here, files)
        done = notetree("mv", *arguments)
        assert done.code == 0, done.err
        return references(done.err)

    return move


def remarks(root, change):
    with open_vault(root) as vault:
        return "\n".join(remarks_on_move(vault, change))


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
        ("docs/a.md", "请看setup.md的说明"),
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
        ("docs/a.md", "'setup.py' 'setup-guide' 'my.setup' 'presetup' 'setup/a' 'setups'"),
        ("docs/a.md", "'/zh/guide/setup' 'guide/setup notes'"),
        ("docs/zh/guide/a.md", "{doc}`setup` <!--@include: ./setup.md-->"),
        ("docs/a.canvas", canvas(card("a", type="file", file="docs/zh/guide/setup.md"))),
        ("node_modules/a/b.js", SETUP),
        (".obsidian/workspace.json", SETUP),
        (".obsidian/plugins/a/main.js", SETUP),
        ("bundle.js", f"'{SETUP}'" + ";" * 3000),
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
        ("Q&A.md", "Q&amp;A.html"),
        ("🙂.md", r'"\ud83d\ude42"'),
        ("_posts/2031-04-07-hay.md", "{% post_url 2031-04-07-hay %}"),
        ("_posts/2031-04-07-hay.md", "/farm/hay.html"),
        ("01-guide/02-intro.md", "'guide/intro'"),
        ("guide/index.md", "link: /guide/"),
        ("img/logo.png", "url(img/logo.png)"),
    ],
)
def test_a_name_is_found_in_its_usual_spellings(named, old, text):
    assert named({old: "", "guide/b.md": "", "a.txt": text}, old, "new") == ["a.txt:1"]


def test_a_link_does_not_hide_a_mention_on_its_line(named):
    files = {
        ".obsidian/app.json": "{}",
        "Books.md": "",
        "a.md": '"Books" [[Books]]\n[[Books|Books]]',
    }
    assert named(files, "Books", "Old/Reading.md") == ["a.md:1"]


def test_references_come_first_and_plain_words_are_summed_up(notetree, here):
    prose = {f"p{n}.md": "An index helps.\n" * 10 for n in range(40)}
    configs = {f"z/{n:02}.yml": "start: docs/index.md" for n in range(30)}
    write(here, {"docs/index.md": "", "b/index.md": "", "a.py": "'index.md'", **prose, **configs})
    err = notetree("mv", "-n", "docs/index.md", "docs/home.md").err
    assert references(err) == [*(f"{path}:1" for path in configs), "a.py:1"]
    assert "a plain word in 40 files: p0.md:1, " in err.splitlines()[-1]
    assert err.endswith(", …\n")


def test_in_source_code_a_link_means_the_page_and_an_import_the_module(named):
    files = {
        "docs/slice.md": "",
        "src/slice.ts": "",
        "src/a.ts": "import './slice'\n// [a](./slice)",
    }
    assert named(files, "docs/slice.md", "docs/part.md") == ["src/a.ts:2"]


def test_another_extension_leaves_the_other_spellings_true(named):
    assert named(
        {"tour.md": "", "a.js": "'/tour'\n'tour.md'\n'tour.mdx'"}, "tour.md", "tour.mdx"
    ) == ["a.js:2"]


def test_a_moved_note_is_searched_for_its_old_neighbours(named):
    page = "import A from './parts/a'\n\n[b](b.md) and/or ./gone.md\n\n```{toctree}\nb\n```\n"
    files = {"p.mdx": page, "parts/a.tsx": "", "b.md": ""}
    assert named(files, "p.mdx", "x/") == ["x/p.mdx:1", "x/p.mdx:6"]


@pytest.mark.parametrize(
    ("goal", "lines"), [(f"{SETUP}#Changes", "1,2"), ("docs/changes.md", "1,2,3")]
)
def test_a_heading_or_an_id_that_left_is_named(named, goal, lines):
    text = (
        "{{< ref guide/setup.md#whats-new >}}\n`[[setup#What's new?]]`\n'setup#^news'\n"
        "'zh/guide/setup#whats-new' 'setup#whats-new-here' 'setup#setup'\n"
        "[a](guide/setup.md#whats-new)\n"
    )
    assert named({**SITE, "docs/a.md": text}, f"{SETUP}#What's new?", goal) == [
        f"docs/a.md:{lines}"
    ]


def test_a_bookmark_of_a_heading_is_named(named):
    files = {"a.md": "## Roof\n", ".obsidian/bookmarks.json": '"path": "a.md",\n"subpath": "#Roof"'}
    assert named(files, "a#Roof", "a#Slates") == [".obsidian/bookmarks.json:2"]


def test_a_folder_is_looked_for_by_its_own_name(here):
    text = 'FROM "Books"\nBooks/** -diff\n"Dune"\n"Old/Books/Dune" "Books to read"\n'
    write(here, {"Books/Dune.md": "", "Books/x/Emma.md": "'../Dune.md'", "a.md": text})
    renames = {path: f"Old/{path}" for path in ("Books/Dune.md", "Books/x/Emma.md")}
    assert references(remarks(here, Change({}, renames))) == ["a.md:1,2"]


@pytest.mark.parametrize("folder", ["Books", "My Books"])
def test_a_query_for_a_folder_is_named_beside_a_note_of_that_name(here, folder):
    files = {f"{folder}/Books.md": f'FROM "{folder}"', f"{folder}/Dune.md": ""}
    write(here, files)
    renames = {path: path.replace(folder, "Reading", 1) for path in files}
    assert references(remarks(here, Change({}, renames))) == ["Reading/Books.md:1"]


def test_a_note_that_is_merged_into_another_is_looked_for(here):
    write(here, {"a.md": "A\n", "b.md": "B\n", "c.yml": "- a.md\n- b.md\n"})
    files = {"a.md": FileChange(b"A\n", None), "b.md": FileChange(b"B\n", b"B\n\n'a.md'\n")}
    assert references(remarks(here, Change(files))) == ["b.md:3", "c.yml:1"]


def test_a_symlink_to_the_old_path_is_named(named, here):
    (here / "README.md").symlink_to(SETUP)
    assert named(SITE, SETUP, "docs/install.md") == ["README.md:1"]


def test_the_repository_around_a_vault_is_searched_but_no_ignored_output(named, repo):
    repo.commit({**SITE, ".gitignore": "site/\n.obsidian/\n", "mkdocs.yml": "- guide/setup.md"})
    files = (
        "site/a.html",
        "docs/site/a.html",
        "docs/site/b.md",
        "docs/.obsidian/a.json",
        "new.txt",
    )
    assert sorted(named(dict.fromkeys(files, SETUP), SETUP, "docs/guide/install.md")) == [
        "../mkdocs.yml:1",
        "../new.txt:1",
        ".obsidian/a.json:1",
        "site/b.md:1",
    ]


def test_a_dry_run_names_the_same_and_prints_no_text_of_a_file(notetree, here):
    write(here, {**SITE, ".obsidian/plugins/a\x1b/data.json": f'{{"key": "sk-1", "a": "{SETUP}"}}'})
    errors = [notetree("mv", *more, SETUP, "docs/a.md").err for more in (["-n"], [])]
    assert errors[1].startswith(errors[0])
    assert references(errors[0]) == [r".obsidian/plugins/a\x1b/data.json:1"]
    assert "sk-1" not in errors[0]
