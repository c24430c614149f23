"""Links resolve as each tool resolves them."""

import pytest

from support import DATA, canvas, card, read_rows, write

OBSIDIAN = {".obsidian/app.json": "{}"}
LOGSEQ = {"logseq/config.edn": "{}"}
MKDOCS = {"mkdocs.yml": "site_name: x\n"}


@pytest.fixture
def errors(notetree, here):
    """The line of each error in the terminal, after `note` is written among some files."""

    def call(note, files, path="a.md"):
        write(here, {path: note, **files})
        lines = notetree("check", path).out.splitlines()
        return [int(line.split(":")[1]) for line in lines if ": error: " in line]

    return call


@pytest.mark.parametrize("case", read_rows(DATA / "check-cases.jsonl"), ids=lambda c: c["name"])
def test_cases(notetree, here, case):
    write(here, case["files"])
    findings = notetree("check", "--json").json["findings"]
    assert [[f["path"], f["code"]] for f in findings if f["severity"] == "error"] == case["want"]


HEADINGS = (
    "# Set up\n## Notes\n## Notes\n## `a_b` & *c*!\n## ![logo](l.png) Été 🎉\n## हिन्दी\n"
    "## Own {#mine}\n<h2>In HTML</h2>\n\n<p id='Para'>x</p>\n\n<!-- <a id=hidden> -->\n\nText ^b1\n"
)
SITE = {"docs/b.md": HEADINGS, "docs/l.png": "", "docs/sub/c.md": "", "LICENSE": ""}


@pytest.mark.parametrize(
    ("link", "github", "mkdocs", "obsidian"),
    [
        ("[x](b.md#set-up)", True, True, True),
        ("[x](b.md#setup)", False, False, False),
        ("[x](b.md#Set%20up)", False, False, True),
        ("[x](B.md)", False, False, True),
        ("[x](b)", False, False, True),
        ("[x](c.md)", False, False, True),
        ("[x](b.md?plain=1#L3)", True, True, True),
        ("[x](b.md#notes-1)", True, False, True),
        ("[x](b.md#notes_1)", False, True, False),
        ("[x](b.md#notes-2)", False, False, False),
        ("[x](b.md#a_b--c)", True, False, True),
        ("[x](b.md#a_b-c)", False, True, False),
        ("[x](b.md#-%C3%A9t%C3%A9-)", True, False, True),
        ("[x](b.md#ete)", False, True, False),
        ("[x](b.md#हिन्दी)", True, False, True),
        ("[x](b.md#mine) [[b#mine]]", True, True, True),
        ("[x](b.md#in-html)", True, True, True),
        ("[x](b.md#Para)", True, True, True),
        ("[x](b.md#hidden)", False, False, False),
        ("[x](/docs/b.md)", True, False, True),
        ("[x](/b.md)", False, True, False),
        ("[x](../LICENSE)", True, False, True),
        ("[x](sub/) [x](sub) [x](..)", True, True, True),
        ("[x](gone/)", False, True, True),
        ("[x](gone.py)", False, False, False),
        ("<img src=l.png> <a href='b.md'>b</a>", True, False, True),
        ("<img src=../l.png> <a href='../b'>b</a>", False, True, False),
        ("![](/img/served.png)", True, True, True),
        ("![](/docs/gone.png)", False, True, False),
        ("[x](/docs/gone.py)", False, True, False),
        ("[x][late]\n[late]: b.md", False, True, False),
        ('<img\nalt="x" src="gone.png">', False, False, False),
        ("[[B#set UP#Notes]] [[b#a_b & c]] [[b#^B1]] [[sub/c]] [[./b]]", True, True, True),
        ("[[b#set-up]]", False, False, False),
        ("[[b#Notes#Set up]]", False, False, False),
        ("%% [x](gone.png) %%", False, False, True),
        ("%% [[b#Gone]] %%", True, True, True),
        ("$[x](gone.png)$ `[x](gone.png)` <!-- [x](gone.png) -->", True, True, True),
        ('=== "Tab"\n\n    ??? tip\n\n        ![](gone.png)', True, False, True),
        ("!!! note\n\n    ```\n\n    ![](gone.png)\n    ```\n\n        ![](gone.png)", *[True] * 3),
    ],
)
@pytest.mark.parametrize("signs", [{}, MKDOCS, OBSIDIAN], ids=["github", "mkdocs", "obsidian"])
def test_a_link_works_or_not_by_the_dialect(notetree, here, signs, link, github, mkdocs, obsidian):
    write(here, {"docs/a.md": link + "\n", **SITE, **signs})
    works = {0: github, 1: mkdocs, 2: obsidian}[[{}, MKDOCS, OBSIDIAN].index(signs)]
    assert (notetree("check", "--json").json["findings"] == []) == works


def test_the_settings_override_the_signs(errors, notetree, here):
    assert errors("[[Later]]", OBSIDIAN | {".notetree.yaml": "dialect: github"}) == [1]
    assert errors("[[Later]]", {".notetree.yaml": "dialect: Logseq"}) == []
    write(here, {".notetree.yaml": "dialect: word"})
    assert "must be one of obsidian, logseq, mkdocs, github" in notetree("check").err


def test_mkdocs_is_read_as_it_is_set_up(errors):
    settings = "docs_dir: 'site/'\nplugins: [autorefs]\nx:\n  slugify: !!python/name:a.b\n"
    files = {"mkdocs.yml": settings, "site/api.md": "::: a.module\n"}
    assert errors("# Été\n[a](#été) [b][a.B] [c](api.md#a.B)\n", files, "site/a.md") == []
    assert errors("# A\n# A\n[a](#a-1)\n[b][c]\n", files, "README.md") == [4]


def test_obsidian_prefers_the_root_then_the_notes_own_folder_then_the_shortest_path(errors):
    files = {"P.md": "# Root", "x/y/P.md": "", "x/y/z/Q.md": "# Below", "w/Q.md": ""}
    files |= {"x/long/R.md": "", "w/R.md": "# Short"}
    assert errors("[[P#Root]] [[Q#Below]] [[R#Short]]", OBSIDIAN | files, "x/y/a.md") == []


def test_logseq_names_pages(notetree, here):
    links = (
        "## Top\n\t- [[Bed plan]] [[beds]] [[C#]] [[Why?]] [[old/style]] [[Org]] [x]([[beds]])\n"
        "\t- ![](../assets/a.png) [b](((64a-1))) [:div][:b]\n"
        "\t- ![](../assets/gone.png) [[Later]]\n"
        "- #+BEGIN_QUERY\n  [[in a query]]\n  #+END_QUERY\n"
    )
    files = {f"pages/{name}": "" for name in ("C#.md", "Why%3F.md", "old.style.md", "org.org")}
    files |= {"pages/b.md": "title:: Bed plan\nalias:: plots, [[beds]]\n", "assets/a.png": ""}
    write(here, {"pages/a.md": links, "logseq/bak/a.md": "![](gone.png)", **files, **LOGSEQ})
    findings = notetree("check", "--json").json["findings"]
    assert [(one["severity"], one["target"]) for one in findings] == [
        ("error", "../assets/gone.png"),
        ("info", "Later"),
    ]


@pytest.mark.parametrize(
    ("note", "lines"),
    [
        ("a[^1] b[^2]\n\n[^2]: two\n", [1]),
        ("x\n[a][] and ![b][c]\n\n[C]: https://example.org\n", [2]),
        ("grid[x][y], sources [1][2], [^a-z]+ and [^0-9], \\[^1], `[^1]`, [a] [b]\n", []),
        ("One ^a\n\nTwo ^A\n\n`x ^a`\n\n```\ny ^a\n```\n", [3]),
        ("---\na: 1\n---\n\n---\nb: 2\n---\n", [5]),
        ("---\na: 1\n---\n---\nA slide\n---\n\n---\n\nNote: text\n\n---\n", []),
        ("---\na: 1\nb: c: d\n---\n", [3]),
        ("`[[b#No]]`\n\n[[b#No]]\n[[b#No]]\n", [3, 4]),
        (
            "[text\nof it](gone\\_x.md)\n\n[a][r]\n\n> [r]:\n> gone.md\n\n[unused]: gone.md\n",
            [2, 7],
        ),
        ("\ufeff---\r\nup: '[[b#No]]'\r\n---\r\né [[b#Nor]]\r\n", [2, 4]),
        ('[[2]] and [[2]](https://example.org/(a) "T")\n\n[2]: https://example.org\n', []),
        ("<!-- notetree-disable-next-line -->\n\n[[x]] [^1]\n[[y]]\n", [4]),
        ("[[x]] <!-- notetree-disable-line -->\n[[y]] `<!-- notetree-disable-line -->`\n", [2]),
        ("[[w]]\n%% notetree-disable %%\n[[x]]\n\n<!-- notetree-enable -->\n[[y]]\n", [1, 6]),
        ("[a][r] <!-- notetree-disable-line: it is built later -->\n\n[r]: gone.md\n", []),
        ("Take x[[1]] if [[ -f y ]].\n", []),
        ("<!-- notetree-disable -->\n[[x]]\n<<<<<<< a\n=======\n>>>>>>> b\n", [3]),
    ],
)
def test_each_fault_is_on_its_line(errors, note, lines):
    assert errors(note, {"b.md": ""}) == lines


def test_json_holds_no_label(notetree, here):
    write(here, {"a.md": "[text][secret] [^secret] [x](secret.org/a)"})
    assert notetree("check").out.count("secret") == 3
    assert "secret" not in notetree("check", "--json").out


def test_markers_in_obsidians_own_files_are_found(repo, notetree):
    marked = '{\n<<<<<<< HEAD\n"a": 1\n=======\n"a": 2\n>>>>>>> x\n}'
    repo.write({".obsidian/plugins/p/data.json": marked, "b.canvas": canvas(card("c")), **OBSIDIAN})
    repo.git("add", ".")
    for arguments in ((), ("--staged",)):
        assert notetree("check", *arguments).out == (
            ".obsidian/plugins/p/data.json:2: error: a merge left a conflict here "
            "[conflict-marker]\n1 file checked: 1 error\n"
        )


def test_staged_agrees_about_submodules_ignored_files_and_sparse_checkouts(repo, notetree):
    start = repo.commit({".gitignore": "*.png\n", "far/b.md": "# Far\n", "near/keep.md": ""})
    repo.git("init", "near/sub")
    repo.write({"near/sub/s.md": "# Sub\n", "near/p.png": ""})
    repo.git("-C", "near/sub", "add", ".")
    repo.git("-C", "near/sub", "commit", "-m", "Sub")
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{start},near/unfetched")
    (repo.root / "near/unfetched").mkdir()
    repo.git("sparse-checkout", "set", "near")
    good = "[a](../far/b.md#far) [[b#Far]] ![](p.png) [[s#Sub]] [u](unfetched/x.md) [u](unfetched)"
    repo.write({"near/a.md": f"{good}\n[[b#No]] ![](q.png) [s](sub/no.md) [[s#No]]\n"})
    repo.git("add", "near/a.md", "near/sub")
    assert not (repo.root / "far").exists()
    for arguments in ((), ("--staged",), ("--since", "HEAD"), ("--staged", "--since", "HEAD")):
        findings = notetree("check", "--json", *arguments).json["findings"]
        assert [one["target"] for one in findings] == ["b#No", "q.png", "sub/no.md", "s#No"]
