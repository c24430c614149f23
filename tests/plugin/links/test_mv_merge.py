"""`notetree mv --merge`."""

import json

import pytest

from support import canvas, files_in, write

OBSIDIAN = {".obsidian/app.json": "{}"}


def fields(text):
    return f"---\n{text}\n---\n"


def logseq(here, **pages):
    write(here, {"logseq/config.edn": "", **{f"pages/{k}.md": v for k, v in pages.items()}})


@pytest.mark.parametrize(
    ("a", "b", "want"),
    [
        ("# Bees\n\nHum.\n", "# Farm\n\nMud.", "# Farm\n\nMud.\n\n# Bees\n\nHum.\n"),
        ("Hum.\n\n# Hive\n", "## Hens\n", "## Hens\n\n# A\n\nHum.\n\n## Hive\n"),
        ("# Farm\n\nHum.\n", "# Farm\n", "# Farm\n\n# A\n\n## Farm\n\nHum.\n"),
        ("Hum.\n", "# A\r\n", "# A\r\n\r\n# A (2)\r\n\r\nHum.\r\n"),
        ("", "Mud.\n", "Mud.\n"),
        ("%% c %%\n<!-- d -->\n", "", "# A\n\n%% c %%\n<!-- d -->\n"),
        (
            "Hum[^1] [x].\n\n[^1]: Loud.\n\n[x]: https://a.example\n[y]: https://y.example\n",
            "Mud[^1].\n\n[^1]: Deep.\n",
            "Mud[^1].\n\n[^1]: Deep.\n\n# A\n\nHum[^1-2] [x].\n\n[^1-2]: Loud.\n\n"
            "[x]: https://a.example\n[y]: https://y.example\n",
        ),
        (fields("a: 1") + "Hum.\n", "Mud.\n", fields("a: 1") + "Mud.\n\n# A\n\nHum.\n"),
        (fields("a: 1")[:-1], fields("b: 2")[:-1], fields("b: 2\na: 1")),
        (
            fields("title: Bees # why\ntags: [b, c]\n# seen\ncreated: 2020-01-01") + "Hum.\n",
            fields("title: Farm\ntags: [a, b]\ncreated: 2024-01-01") + "Mud.\n",
            fields("title: Farm\n# why\ntags: [a, b, c]\n# seen\ncreated: 2020-01-01")
            + "Mud.\n\n# Bees\n\nHum.\n",
        ),
        (fields("title: Bees") + "# Bees\n", "Mud.\n", "Mud.\n\n# Bees\n"),
        ("#bees\n\n# A\n\nHum.\n", "Mud.\n", "Mud.\n\n# A\n\n#bees\n\nHum.\n"),
        (
            fields("id: a\ndate: 2020-01-01\nsummary: Hum\nslug: a") + "# Bees\nHum.\n",
            fields("id: b\ndate: 2021-01-01"),
            fields("id: b\ndate: 2021-01-01\nsummary: Hum")
            + "\n# Bees\n\n```yaml\nid: a\ndate: 2020-01-01\nslug: a\n```\n\nHum.\n",
        ),
        ("+++\na = 1\n+++\nHum.\n", "+++\nb = 2\n+++\n", "+++\nb = 2\na = 1\n+++\n\n# A\n\nHum.\n"),
    ],
)
def test_all_of_a_note_arrives_and_undo_takes_it_back(notetree, here, a, b, want):
    write(here, {"A.md": a.encode(), "B.md": b.encode()})
    assert notetree("mv", "--merge", "A", "B").out == "A.md → B.md, merged\n"
    assert (here / "B.md").read_bytes().decode() == want
    assert not (here / "A.md").exists()
    assert notetree("undo").code == 0
    assert [(here / name).read_bytes().decode() for name in ("A.md", "B.md")] == [a, b]


def test_links_lead_to_the_same_text(notetree, here):
    shown = {"id": "f", "type": "file", "file": "x/A.md"}
    files = {
        "x/A.md": fields('up: "[c](../C.md)"') + "![](p.png) [[#Kit]]\n\n## Kit\n\nSmoke. ^s\n",
        "x/p.png": "",
        "B.md": "[[A]] [[#Kit]]\n\n## Kit\n",
        "C.md": "![[A]] [[A#Kit|k]] [[A#^s]] [[B#Kit]] [[B]] [a](x/A.md) [k](x/A.md#kit)\n",
        "D.canvas": canvas(shown),
    }
    write(here, OBSIDIAN | files)
    assert notetree("mv", "--merge", "A", "B").code == 0
    assert (here / "B.md").read_text() == fields('up: "[c](C.md)"') + (
        "[[B#A]] [[#Kit]]\n\n## Kit\n\n# A\n\n![](x/p.png) [[#A#Kit]]\n\n## Kit\n\nSmoke. ^s\n"
    )
    assert (here / "C.md").read_text() == (
        "![[B#A]] [[B#A#Kit|k]] [[B#^s]] [[B#Kit]] [[B]] [a](B.md#A) [k](B.md#kit-1)\n"
    )
    (card,) = json.loads((here / "D.canvas").read_text())["nodes"]
    assert (card["file"], card["subpath"]) == ("B.md", "#A")


@pytest.mark.parametrize(
    ("sign", "link", "want"),
    [("README.md", "[a](A.md)", "[a](B.md#old-bees)"), ("logseq/config.edn", "[[A]]", "[[B]]")],
)
def test_a_link_takes_the_form_of_its_dialect(notetree, here, sign, link, want):
    write(here, {sign: "", "A.md": "# Old Bees\n", "B.md": "Mud.\n", "C.md": link})
    assert notetree("mv", "--merge", "A.md", "B.md").code == 0
    assert (here / "C.md").read_text() == want


@pytest.mark.parametrize(
    ("a", "b", "goal", "cause"),
    [
        (fields("status: open"), fields("status: done"), "B", "differ in 'status'"),
        (fields("publish: true"), "Secret.\n", "B", "differ in 'publish'"),
        ("Secret.\n", fields("publish: true"), "B", "differ in 'publish'"),
        ("Secret.\n", fields("publish: yes"), "B", "differ in 'publish'"),
        ("Secret.\n", fields('dg-publish: "true"'), "B", "differ in 'dg-publish'"),
        ('{\n  "draft": true\n}\n', "Mud.\n", "B", "its fields in JSON"),
        ("Secret.\n", fields("visibility: public"), "B", "differ in 'visibility'"),
        (fields("password: abc"), "Mud.\n", "B", "differ in 'password'"),
        (fields("published: false"), "Mud.\n", "B", "differ in 'published'"),
        (fields("expiryDate: 2020-01-01"), "Mud.\n", "B", "differ in 'expiryDate'"),
        (fields("build: {render: never}"), "Mud.\n", "B", "differ in 'build'"),
        ("Secret.\n", fields("isPublished: true"), "B", "differ in 'isPublished'"),
        ("Secret.\n", fields("shared: true"), "B", "differ in 'shared'"),
        (fields("isDraft: true"), fields("isDraft:"), "B", "differ in 'isDraft'"),
        (fields("pinned: true"), "Mud.\n", "B", "differ in 'pinned'"),
        (fields('date: "[[C]]"'), fields("date: 2020-01-01"), "B", "differ in 'date'"),
        ("Hum.\n", fields("excalidraw-plugin: parsed"), "B", "laid out by a plugin"),
        (fields("kanban-plugin: basic"), "Mud.\n", "B", "laid out by a plugin"),
        (fields("a: [1"), "", "B", "cannot be joined"),
        ("+++\na = 1\n+++\n", fields("b: 2"), "B", "has TOML frontmatter and B.md has YAML"),
        (fields('up: "[[./C]]"'), fields('up: "[[./C]]"'), "B", "would lead elsewhere"),
        ("Hum. ^x\n", "Mud. ^x\n", "B", "the id '^x' already"),
        ("Hum.\n", "```\n", "B", "code fences"),
        ("See [x].\n", "[x]: https://x.example\n", "B", "would become a link"),
        ("", "", "A", "into itself"),
        ("", "", "New", "no note 'New'"),
        ("", "# H\n", "B#H", "two whole notes"),
        ("", "", "p.png", "no Markdown note"),
    ],
)
def test_what_would_take_a_guess_is_refused(notetree, here, a, b, goal, cause):
    write(here, OBSIDIAN | {"x/A.md": a, "B.md": b, "x/C.md": "", "C.md": "", "p.png": ""})
    before, result = files_in(here), notetree("mv", "--merge", "A", goal)
    assert (bool(result.code), cause in result.err) == (True, True), result.err
    assert files_in(here) == before


def test_a_link_leads_to_the_note_if_a_site_has_its_own_slug_for_the_heading(notetree, here):
    files = {"A.md": "# What's new?\n", "B.md": "Mud.\n", "C.md": "[a](./A)"}
    write(here, {".vitepress/config.ts": "", **files})
    assert notetree("mv", "--merge", "A.md", "B.md").code == 0
    assert (here / "C.md").read_text() == "[a](./B)"


def test_links_to_the_title_of_a_logseq_page_follow(notetree, here):
    logseq(here, A="title:: Apple\n\n- hum\n", B="- mud\n", C="- [[Apple]] #Apple\n")
    assert notetree("mv", "--merge", "A", "B").code == 0
    assert (here / "pages/C.md").read_text() == "- [[B]] #B\n"


@pytest.mark.parametrize(
    ("a", "b", "want"),
    [
        (
            "title:: Apple\ntags:: [[soil]], [[a, b]]\nalias:: Pome\n\n- hum\n",
            "tags:: Soil, mud\nicon:: x\n\n- mud\n",
            "tags:: Soil, mud, [[a, b]]\nicon:: x\nalias:: Pome\n\n- mud\n\n# Apple\n\n- hum\n",
        ),
        ("- tags:: x\n  b:: c\n- hum\n", "- mud", "tags:: x\nb:: c\n\n- mud\n\n# A\n\n- hum\n"),
        ("- id:: 1\n  > hum\n", "- mud\n", "- mud\n\n# A\n\n- id:: 1\n  > hum\n"),
        ("a:: b\n", "- id:: 2\n  > mud\n", "a:: b\n\n- id:: 2\n  > mud\n"),
        ("alias:: Pome", "- tags:: x\n- mud\n", "- tags:: x\n  alias:: Pome\n- mud\n"),
        ("public:: true\n- hum\n", "public:: true", "public:: true\n\n# A\n\n- hum\n"),
        ("- hum\n  id:: 1\n", "- mud\n  id:: 2\n", "- mud\n  id:: 2\n\n# A\n\n- hum\n  id:: 1\n"),
    ],
)
def test_the_properties_of_logseq_pages_are_joined(notetree, here, a, b, want):
    logseq(here, A=a, B=b)
    assert notetree("mv", "--merge", "A", "B").code == 0
    assert (here / "pages/B.md").read_text() == want


@pytest.mark.parametrize(
    ("a", "b", "key"),
    [
        ("public:: false\n\n- secret\n", "public:: true\n", "public"),
        ("- secret\n", "\n- public:: true\n", "public"),
        ("public:: true\n", "- secret\n", "public"),
        ("type:: book\n", "Type:: film\n", "type"),
    ],
)
def test_logseq_pages_that_differ_in_a_property_are_not_merged(notetree, here, a, b, key):
    logseq(here, A=a, B=b)
    before = files_in(here)
    assert f"differ in '{key}'" in notetree("mv", "--merge", "A", "B").err
    assert files_in(here) == before


def test_logseq_properties_are_not_joined_with_frontmatter(notetree, here):
    logseq(here, A=fields("tags: x"), B="tags:: y\n")
    assert "pages/B.md has page properties" in notetree("mv", "--merge", "A", "B").err


@pytest.mark.parametrize(("year", "code"), [(2020, 0), (2999, 2)])
def test_a_post_that_is_not_due_stays_unpublished(notetree, here, year, code):
    a, b = fields(f"date: {year}-04-01\ndraft: false"), fields("date: 2021-04-01\npublished: 2019")
    write(here, {"hugo.toml": "", "content/A.md": a + "Hum.\n", "content/B.md": b})
    assert notetree("mv", "--merge", "A", "B").code == code


def test_an_import_that_no_longer_fits_is_named(notetree, here):
    write(here, {"d/A.mdx": 'import X from "./x"\n\n# A\n\n<X/>\n', "d/x.js": "", "B.mdx": "# B\n"})
    assert "B.mdx:5\n" in notetree("mv", "--merge", "d/A.mdx", "B.mdx").err


@pytest.mark.parametrize("rule", [{".gitignore": "A.md"}, {"config/local.yaml": "ignore: [A.md]"}])
def test_a_hidden_note_is_not_merged_into_an_open_one(notetree, repo, rule):
    repo.write({"A.md": "Secret.\n", "B.md": "Mud.\n", **rule})
    assert "B.md would not be" in notetree("mv", "--merge", "A.md", "B.md").err
    assert notetree("mv", "--merge", "B.md", "A.md").code == 0


def test_a_note_can_get_another_notes_suffix(notetree, here):
    write(here, {"tour.md": "# Tour\n", "index.md": "[Tour](tour.md)\n"})
    assert notetree("mv", "tour.md", "tour.mdx").code == 0
    assert files_in(here) == {"tour.mdx": "# Tour\n", "index.md": "[Tour](tour.mdx)\n"}


def test_an_empty_note_can_take_another(notetree, here):
    write(here, {"A.md": "Hum.\n", "B.md": ""})
    assert notetree("mv", "--merge", "A", "B").code == 0
    assert files_in(here) == {"B.md": "# A\n\nHum.\n"}
