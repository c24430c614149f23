"""Links on a site that another tool builds: `check` gives hints, and `mv` repairs what is sure."""

import re

import pytest

from support import files_in, write

VITEPRESS = {"docs/.vitepress/config.ts": ""}
SETUP = {"docs/guide/setup.md": "# Setup\n\n## First run\n"}


def found(notetree, *arguments):
    findings = notetree("check", "--json", *arguments).json["findings"]
    return [(one["path"], one["severity"], one.get("target")) for one in findings]


@pytest.mark.parametrize(
    ("signs", "tool"),
    [
        (["docs/.vitepress/config.ts"], "VitePress"),
        (["docusaurus.config.ts"], "Docusaurus"),
        (["website/docusaurus.config.js"], "Docusaurus"),
        (["docs/conf.py"], "Sphinx"),
        ([".readthedocs.yaml"], "Sphinx"),
        (["hugo.toml"], "Hugo"),
        (["config.toml", "content/x.txt"], "Hugo"),
        (["config/_default/hugo.toml", "content/x.txt", "themes/x.txt"], "Hugo"),
        (["docs/.nojekyll", "docs/index.html"], "Docsify"),
        (["_config.yml"], "Jekyll"),
        (["pelicanconf.py"], "Pelican"),
        (["dendron.yml"], "Dendron"),
        (["_Sidebar.md"], "GitHub's wiki"),
        (["config.toml"], None),
        (["other/hugo.toml"], None),
        (["docs/deep/below/conf.py"], None),
        (["_config.yml", "mkdocs.yml"], None),
    ],
)
def test_an_unresolved_link_is_a_hint_below_a_tools_sign(notetree, here, signs, tool):
    note = "[a](gone.md) [b](#gone) [c][gone] [[gone]]\n"
    write(here, {"docs/deep/a.md": note, **dict.fromkeys(signs, "")})
    done = notetree("check")
    assert done.out.endswith("4 hints\n" if tool else "4 errors\n")
    assert done.out.count(f"by the rules of {tool}.") == bool(tool)


def test_a_wiki_is_known_by_the_name_of_its_clone(notetree, here):
    write(here, {"farm.wiki/Home.md": "[[Hen house]] [[the hens|Hens]]\n", "farm.wiki/Hens.md": ""})
    assert found(notetree, "farm.wiki") == [("Home.md", "info", "Hen house")]


@pytest.mark.parametrize("settings", ["dialect: github", "rules: {unresolved-link: error}"])
def test_the_settings_can_ask_for_errors(notetree, here, settings):
    write(here, {"hugo.toml": "", "a.md": "[a](gone.md)", ".notetree.yaml": settings})
    done = notetree("check")
    assert done.code == 1
    assert "Hugo" not in done.out


def test_other_faults_and_an_editors_wikilinks_stay_errors(notetree, here):
    note = "---\na: 1\na: 2\n---\n[[#Gone]] ![](gone.png)\n"
    write(here, {"hugo.toml": "", ".obsidian/app.json": "{}", "a.md": note})
    assert [one[1:] for one in found(notetree)] == [
        ("error", None),
        ("error", "#Gone"),
        ("info", "gone.png"),
    ]


def test_a_link_needs_its_extension_on_github_alone(notetree, here):
    write(here, {**SETUP, "docs/a.md": "[a](guide/setup#first-run) [b](/guide/setup)\n"})
    assert "leaves out the note's extension (guide/setup#first-run)" in notetree("check").out
    write(here, VITEPRESS)
    assert found(notetree) == []


@pytest.mark.parametrize(
    ("link", "edit", "is_error"),
    [
        ("[a](./guide/setup)", {"docs/guide/setup.md": None}, True),
        ("[a](/guide/setup)", {"docs/guide/setup.md": None}, True),
        ("[a](./guide/setup#own-slug)", {"docs/guide/setup.md": None}, True),
        ("[a](guide/setup.md#first-run)", {"docs/guide/setup.md": "# Setup\n"}, True),
        ("[a][b]\n\n[b]: https://example.org", {"docs/a.md": "[a][b]\n"}, True),
        ("[a](./guide/setup#own-slug)", {"docs/guide/setup.md": "# Setup\n"}, False),
        ("", {"docs/a.md": "[a](./built) [b](guide/setup#own-slug) [c][d] [e](/built)\n"}, False),
    ],
)
def test_since_a_revision_a_link_that_worked_is_an_error(notetree, repo, link, edit, is_error):
    repo.commit({**VITEPRESS, **SETUP, "docs/a.md": f"{link}\n"})
    repo.write(edit)
    assert notetree("check", "--since", "HEAD").out.count(": error: ") == is_error


INDEX, PAGE = "docs/guide/index.md", "docs/guide/setup.md"
ADDRESSES = [
    *((INDEX, link) for link in ("./guide/", "guide", "/guide/", "/guide", "guide/index.html")),
    *((PAGE, link) for link in ("guide/setup.html", "/guide/setup.html", "/guide/setup")),
    (PAGE, "/guide/setup/"),
    ("docs/guide/README.md", "./guide/"),
]


@pytest.mark.parametrize("sign", ["docs/.vitepress/config.ts", "hugo.toml", "mkdocs.yml"])
@pytest.mark.parametrize(("page", "link"), ADDRESSES)
def test_since_knows_a_page_by_its_address(notetree, repo, sign, page, link):
    links = f"[a]({link})\n[b]({link}#run)\n[c]({link}#own-slug)\n"
    repo.commit({sign: "", page: "# Run\n", "docs/guide/x.md": "", "docs/a.md": links})
    for edit, lines in (
        ({page: "# Run\n\nMore.\n"}, []),
        ({page: "# Walk\n"}, ["2"]),
        ({page: None}, ["1", "2", "3"]),
        ({"docs/guide/x.md": None}, ["1", "2", "3"]),
    ):
        repo.write(edit)
        told = notetree("check", "--since", "HEAD").out
        assert re.findall(r"a\.md:(\d): (\w+)", told) == [(line, "error") for line in lines]


@pytest.mark.parametrize(
    ("sign", "link", "edit", "errors"),
    [
        ("hugo.toml", "../guide/setup/", {PAGE: None}, 1),
        ("hugo.toml", "/docs/guide/setup", {PAGE: "---\nslug: start\n---\n"}, 1),
        ("conf.py", "files/", {"docs/files/a.csv": None}, 1),
        # Another file now gives the page, or the link shows the folder on GitHub.
        ("conf.py", "guide/setup.html", {PAGE: None, "docs/guide/setup.rst": ""}, 0),
        ("conf.py", "guide/", {INDEX: None, "docs/guide/README.md": ""}, 0),
        ("hugo.toml", "/docs/guide/setup", {PAGE: None, "docs/guide/setup/index.md": ""}, 0),
        ("hugo.toml", "/", {"docs/index.md": None}, 0),
        ("LICENSE", "guide/", {INDEX: None}, 0),
        ("conf.py", "files/", {"docs/files/a.csv": None, "docs/files/b.csv": ""}, 0),
    ],
)
def test_since_asks_whether_an_address_still_shows_anything(
    notetree, repo, sign, link, edit, errors
):
    files = dict.fromkeys([sign, INDEX, PAGE, "docs/index.md", "docs/files/a.csv"], "")
    repo.commit({**files, "docs/a.md": f"[a]({link})\n"})
    repo.write(edit)
    assert notetree("check", "--since", "HEAD").out.count(": error: ") == errors


def test_diff_since_and_fix_agree_on_links_that_a_plain_check_passes_over(notetree, repo):
    licence = "The [licence](../LICENSE) says what you may do.\n"
    links = "[a](/guide/setup) [b](/built)\n"
    repo.commit({**VITEPRESS, **SETUP, "docs/a.md": links, "docs/b.md": licence, "LICENSE": ""})
    repo.write({"docs/guide/setup.md": None, "docs/setup.md": SETUP["docs/guide/setup.md"]})
    repo.write({"docs/b.md": None, "b.md": licence, "docs/c.md": "[c](./built)\n"})
    told = notetree("diff").out
    assert (told.count("is no longer there"), told.count("a new link")) == (2, 0)
    assert notetree("check", "--since", "HEAD").out.endswith("2 errors, 1 hint\n")
    assert notetree("check", "--fix").code == 0
    assert repo.read("docs/a.md") == "[a](/setup) [b](/built)\n"
    assert repo.read("b.md") == licence.replace("../", "")


@pytest.mark.parametrize(
    ("sign", "to", "want"),
    [
        (".vitepress/config.ts", "g/02-install.md", "g/02-install"),
        ("docusaurus.config.js", "g/install.md", "g/install"),
        ("docusaurus.config.js", "g/02-install.md", "g/02-install.md"),
        ("docusaurus.config.js", "g/index.md", "g/index.md"),
        ("hugo.toml", "g/02-install.md", "g/02-install"),
        ("hugo.toml", "setup/index.md", "setup"),
        ("_config.yml", "g/install/index.md", "g/install"),
        ("_Sidebar.md", "g/setup.md", "setup"),
        ("_Sidebar.md", "g/install.md", "install"),
    ],
)
def test_a_link_gets_the_address_that_the_site_gives_its_page(notetree, here, sign, to, want):
    write(here, {sign: "", "setup.md": "## Run\n", "index.md": "[a](setup) [b](setup#run)"})
    assert notetree("mv", "setup.md", to).code == 0
    assert (here / "index.md").read_text() == f"[a]({want}) [b]({want}#run)"


@pytest.mark.parametrize(
    ("sign", "link", "fields", "old", "new"),
    [
        # From the address `/g/a/`, this is `g/b`.
        ("hugo.toml", "../b", "", "b.md", "z.md"),
        ("hugo.toml", "../b", "", "g/a.md", "a.md"),
        ("hugo.toml", "../", "", "g/a.md", "a.md"),
        ("_config.yml", "/b", "---\npermalink: /b\n---\n", "b.md", "z.md"),
        ("_Sidebar.md", "c", "", "g/a.md", "a.md"),
    ],
)
def test_an_address_that_need_not_follow_a_file_stays(notetree, here, sign, link, fields, old, new):
    write(here, {sign: "", "g/a.md": f"[a]({link})", "b.md": fields, "g/b.md": "", "g/c.md": ""})
    assert notetree("mv", f"./{old}", f"./{new}").code == 0
    assert f"[a]({link})" in files_in(here).values()


@pytest.mark.parametrize(
    ("link", "want"),
    [
        ("[a](./guide/setup#first-run)", "[a](./start/install#first-run)"),
        ("[a](guide/setup?x=1)", "[a](start/install?x=1)"),
        ("[a](/guide/setup) [b](/guide/setup.md)", "[a](/start/install) [b](/start/install.md)"),
        ("[a](/docs/guide/setup)", "[a](/docs/start/install)"),
        ('<a href="./guide/setup">a</a>', '<a href="./start/install">a</a>'),
        ("[a]\n\n[a]: guide/setup", "[a]\n\n[a]: start/install"),
    ],
)
def test_a_link_without_an_extension_follows_in_that_form(notetree, here, link, want):
    write(here, {**VITEPRESS, **SETUP, "docs/a.md": link})
    assert notetree("mv", "docs/guide/setup.md", "docs/start/install.md").code == 0
    assert (here / "docs/a.md").read_text() == want


def test_a_page_that_sets_its_own_address_is_then_linked_by_its_file(notetree, here):
    files = {"docs/setup.mdx": "---\nid: setup\n---\n", "docs/a.md": "[a](./setup)"}
    write(here, {"docusaurus.config.js": "", **files})
    assert notetree("mv", "docs/setup.mdx", "docs/install.mdx").code == 0
    assert (here / "docs/a.md").read_text() == "[a](./install.mdx)"


def test_on_github_a_link_to_a_folder_is_not_one_to_its_namesake(notetree, here):
    write(here, {"guide.md": "", "guide/x.md": "", "a.md": "[a](guide)"})
    assert notetree("mv", "guide.md", "tour.md").code == 0
    assert (here / "a.md").read_text() == "[a](guide)"


def test_an_anchor_is_written_only_if_the_site_is_sure_to_give_it(notetree, here):
    write(here, {**VITEPRESS, **SETUP, "docs/a.md": "[a](guide/setup#first-run)"})
    before = files_in(here)
    assert notetree("mv", "docs/guide/setup.md#First run", "#Run & stop").code == 2
    assert files_in(here) == before
    assert notetree("mv", "docs/guide/setup.md#First run", "#Why run it?").code == 0
    assert (here / "docs/a.md").read_text() == "[a](guide/setup#why-run-it)"


def test_dendrons_label_comes_first_and_stays(notetree, repo):
    links = "[[beds|garden]] [[garden|beds#raised-ones]] ![[beds]]"
    repo.commit({"v/beds.md": "## Raised ones\n", "v/garden.md": "", "v/a.md": links})
    # What the cache holds was read in the other way.
    assert notetree("check").code == 0
    repo.write({"v/dendron.yml": ""})
    assert notetree("mv", "beds", "plots").code == 0
    assert notetree("mv", "plots#Raised ones", "#High ones").code == 0
    assert repo.read("v/a.md") == "[[beds|garden]] [[garden|plots#high-ones]] ![[plots]]"


def test_in_mdx_a_component_holds_links_and_code_holds_none(notetree, here):
    page = (
        "import a from './a'\nexport const b = a[0](b.md)\n\n{/* [old](b.md) */}\n\n"
        "<Tabs of={a[1](b.md)}>\n  <Tab>\n    [one](@)\n\n    - [two](@)\n\n    ```js\n"
        "    a[2](b.md)\n    ```\n  </Tab>\n</Tabs>\n[three](@)\n"
    )
    write(here, {"a.mdx": page.replace("@", "b.md"), "b.md": ""})
    assert notetree("mv", "b.md", "c.md").code == 0
    assert (here / "a.mdx").read_text() == page.replace("@", "c.md")


@pytest.mark.parametrize(
    ("name", "tool"), [("b.qmd", "Quarto"), ("b.Rmd", "R Markdown"), ("b.mdx", "MDX")]
)
def test_a_suffix_alone_shows_a_tool(notetree, repo, name, tool):
    page = "## 1. Set up\n\n## Run\n\n[a](#set-up) {items[0](x)} [b][c]\n"
    repo.commit({name: page, "a.md": f"[a]({name}#set-up) [b]({name}#run)\n"})
    told = notetree("check").out
    assert (told.endswith(": 4 hints\n"), f"rules of {tool}." in told) == (True, True)
    assert f"rules of {tool}." in notetree("check", "a.md").out
    repo.write({name: page.replace("Run", "Walk")})
    assert found(notetree, "--since", "HEAD") == [("a.md", "error", f"{name}#run")]
    repo.write({name: None})
    assert notetree("check").out.endswith(": 2 errors\n")
    repo.write({name: page, ".notetree.yaml": "dialect: github"})
    assert notetree("check").out.endswith(": 4 errors\n")


@pytest.mark.parametrize(
    ("anchor", "old", "new", "breaks"),
    [
        ("results", "Results", "Results {.unnumbered}", False),
        ("results", "Results", "Results {-}", False),
        ("set-up", "Set up", 'Set up <Badge text="new" /> :tada:', False),
        ("what-s-new", "What's new", "What's new?", False),
        ("results", "Results", "Results {#found}", True),
        ("set-up", "Set up", "Setup", True),
        ("usedata", '`useData` <Badge type="info" />', "`usePage`", True),
        ("what-s-new", "What's new", "News", True),
        ("_1-first", "1. First", "2. First", True),
    ],
)
def test_since_knows_a_heading_as_a_site_does(notetree, repo, anchor, old, new, breaks):
    repo.commit({**VITEPRESS, "docs/a.md": f"[b](b.md#{anchor})\n", "docs/b.md": f"## {old}\n"})
    repo.write({"docs/b.md": f"## {new}\n"})
    assert notetree("check", "--since", "HEAD").code == breaks


def test_in_mdx_a_comment_can_give_an_id_or_excuse_a_link(notetree, here):
    page = (
        "## Own {/* #cust */}\n\n[a](#cust) {/* #1 [old](old.md) */}\n\n"
        "{/* notetree-disable-next-line as it is built */}\n[b](b.md)\n"
        "[c](c.md) {/* notetree-disable-line */}\n\n"
        "{/* notetree-disable */}\n\n[d](d.md)\n\n{/* notetree-enable */}\n\n"
        "`{/* notetree-disable-line */}` [e](e.md)\n"
    )
    write(here, {"a.mdx": page, ".notetree.yaml": "dialect: github"})
    assert found(notetree) == [("a.mdx", "error", "e.md")]
    assert notetree("mv", "a.mdx#Own {/* #cust */}", "#Mine").code == 0
    assert (here / "a.mdx").read_text() == page.replace("Own", "Mine")


HANDBOOK = {
    "handbook/mkdocs.yml": "",
    "handbook/docs/a.md": "[a](b.md#duree) [b](b.md#setup)\n",
    "handbook/docs/b.md": "## Durée\n\nA week.\n\n## Setup\n\nRun it.\n",
}


def test_mkdocs_in_a_subfolder_gets_no_error_or_anchor_by_githubs_rules(notetree, here):
    write(here, HANDBOOK)
    assert found(notetree) == [("handbook/docs/a.md", "info", "b.md#duree")]
    assert notetree("mv", "handbook/docs/b.md#Setup", "#Réglage").code == 2
    assert notetree("mv", "handbook/docs/b.md", "handbook/docs/c.md").code == 0
    assert (here / "handbook/docs/a.md").read_text() == "[a](c.md#duree) [b](c.md#setup)\n"


def test_a_scan_is_not_reused_under_another_root(notetree, repo, monkeypatch):
    repo.commit({**HANDBOOK, "handbook/.notetree.yaml": "", "mkdocs.yml": ""})
    assert found(notetree, "handbook") == []
    with_cache = found(notetree)
    monkeypatch.setenv("NOTETREE_CACHE", "0")
    assert with_cache == found(notetree) != []
