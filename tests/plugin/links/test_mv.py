"""`notetree mv`, and `check --fix` for what was moved without it."""

import json

import pytest

from faults import Meanwhile, watching
from support import canvas, card, files_in, write

HOUSE = "# House\n\n## Roof\n\nSlates are loose above the porch. ^slates\n\n## Door\n\nIt sticks.\n"
VAULT = {".obsidian/app.json": "{}", "Old/My House.md": HOUSE, "Media/a.png": b"\0PNG"}
RENAME = ("My House", "New/Ann's Home.md")


@pytest.mark.parametrize(
    ("arguments", "link", "want"),
    [
        (RENAME, "[[my house|it]] ![[My House#Roof]]", "[[Ann's Home|it]] ![[Ann's Home#Roof]]"),
        (RENAME, "[[Old/My House.md#^slates]]", "[[New/Ann's Home.md#^slates]]"),
        (RENAME, '[a](Old/My%20House.md?x#roof "T")', '[a](New/Ann%27s%20Home.md?x#roof "T")'),
        (RENAME, "[a]\n\n[a]: <./Old/My House.md>", "[a]\n\n[a]: <./New/Ann%27s Home.md>"),
        (RENAME, "| a |\n|-|\n| [[My House\\|h]] |", "| a |\n|-|\n| [[Ann's Home\\|h]] |"),
        (RENAME, "%% [[My House]] %%", "%% [[Ann's Home]] %%"),
        (RENAME, "`[[My House]]`\n\n    [[My House]]\n\n~~~\n[[My House]]\n~~~", None),
        (
            RENAME,
            "---\n# [[My House]]\na: '[[My House]]'\nb:\n  - \"[[My House]]\"\n---",
            "---\n# [[My House]]\na: '[[Ann''s Home]]'\nb:\n  - \"[[Ann's Home]]\"\n---",
        ),
        (
            RENAME,
            "---\nc:\n  # [[My House]]\n  - [\"it's\", 'at [[My House]] [[My House]]']\n---",
            "---\nc:\n  # [[My House]]\n  - [\"it's\", 'at [[Ann''s Home]] [[Ann''s Home]]']\n---",
        ),
        (("a.png", "a 2031.04.07"), "![[a.png]]", "![[a 2031.04.07.png]]"),
        (("My House", "Home"), "[[Old/My House]]", "[[Old/Home]]"),
        (("My House", "Media"), "[[My House]] [[Old/My House]]", "[[My House]] [[Media/My House]]"),
        (("My House", "Old/c.md"), "[[My House]] [[c]]", "[[Old/c]] [[c]]"),
        (
            ("a.png", "b (1).png"),
            '![[a.png|200]] [![a](Media/a.png)](Media/a.png) <img src="Media/a.png">',
            "![[b (1).png|200]] [![a](Media/b%20%281%29.png)](Media/b%20%281%29.png) "
            '<img src="Media/b%20%281%29.png">',
        ),
        (
            ("My House#Roof", "My House#Roof: old & new"),
            "[[My House#House#Roof]] [a](Old/My%20House.md#roof) [b](Old/My%20House.md#Roof)",
            "[[My House#House#Roof old & new]] [a](Old/My%20House.md#roof-old--new) "
            "[b](Old/My%20House.md#Roof%20old%20&%20new)",
        ),
        (
            ("My House#Roof", "Roofing"),
            "[[My House#Roof]] [[My House#^slates]] [[My House#Door]] [[My House]]",
            "[[Roofing#Roof]] [[Roofing#^slates]] [[My House#Door]] [[My House]]",
        ),
    ],
)
def test_only_the_target_changes_in_the_form_that_it_had(notetree, here, arguments, link, want):
    write(here, {**VAULT, "c.md": f"{link}\n"})
    assert notetree("mv", *arguments).code == 0
    assert (here / "c.md").read_text() == f"{want or link}\n"
    assert notetree("check").out.endswith("nothing is wrong\n")


def test_a_canvas_follows(notetree, here):
    shown = {"id": "f", "type": "file", "file": "Old/My House.md", "subpath": "#Roof"}
    write(here, {**VAULT, "b.canvas": canvas(card("t", "[[My House#Roof]]"), shown)})
    notetree("mv", "My House#Roof", "Top/Roof.md")
    want = canvas(card("t", "[[Roof#Roof]]"), shown | {"file": "Top/Roof.md"})
    assert (here / "b.canvas").read_text() == want


def test_a_note_takes_its_relative_links_along_in_its_own_encoding(notetree, here):
    note = "[a](b.md#b) [f](sub/) [o](../out.md) [d](.github/x.md) [dead](no.md) [s](#s)\r\n# S\r\n"
    write(here, {"a.md": note.encode("utf-16"), "b.md": "# B\n", "sub/c.md": ""})
    assert notetree("mv", "a", "sub/deep/").out == "a.md → sub/deep/a.md\n"
    assert (here / "sub/deep/a.md").read_bytes() == (
        "[a](../../b.md#b) [f](../) [o](../../../out.md) [d](../../.github/x.md) [dead](no.md) "
        "[s](#s)\r\n# S\r\n"
    ).encode("utf-16")


def test_links_to_namesakes_of_a_heading_keep_their_own(notetree, here):
    note = "# A\n## Notes {#n}\n# B\n## Notes\n## Notes\n## With [[b]]\n"
    write(here, {"a.md": note, "b.md": "[1](a.md#notes) [2](a.md#notes-1) [[a#With b]] [[a#n]]"})
    notetree("mv", "a#B#Notes[1]", "#Other")
    notetree("mv", "a#Notes {#n}", "a#First")
    notetree("mv", "b", "c")
    assert files_in(here) == {
        "a.md": "# A\n## First {#n}\n# B\n## Other\n## Notes\n## With [[c]]\n",
        "c.md": "[1](a.md#other) [2](a.md#notes) [[a#With c]] [[a#n]]",
    }


def test_a_section_takes_its_footnotes_and_definitions(notetree, here):
    farm = (
        "# Farm\n\nSee [[#Bees]] and [the map].\n\n## Hens\n\nFour.[^h]\n\n"
        "### Bees\n\nTwo[^1] by [[#Hens]], on [the map].\n\n#### Honey\n\nNone.\n\n"
        "[^1]: Hives.\n\n    Both old.\n\n[^h]: Brown.\n\n[the map]: map.png\n"
    )
    hive = "# Hive\r\n\r\n## Tools\r\n\r\nSmoker.[^1]\r\n\r\n[^1]: Lent."
    write(here, {"Farm.md": farm, "x/Hive.md": hive, "map.png": ""})
    assert notetree("mv", "Farm#Bees", "Hive").code == 0
    assert files_in(here) == {
        "Farm.md": "# Farm\n\nSee [[Hive#Bees]] and [the map].\n\n## Hens\n\nFour.[^h]\n\n"
        "[^h]: Brown.\n\n[the map]: map.png\n",
        "x/Hive.md": hive
        + "\n\n## Bees\n\nTwo[^1-2] by [[Farm#Hens]], on [the map].\n\n### Honey\n\nNone.\n\n"
        "[^1-2]: Hives.\n\n    Both old.\n\n[the map]: ../map.png\n".replace("\n", "\r\n"),
        "map.png": "",
    }


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (("My House", "./c.md"), "'c.md' is in the way"),
        (("My House", "./C.md"), "'c.md' is in the way"),
        (("My House", "c.md/x.md"), "'c.md' is in the way"),
        (("My House", "../x.md"), "could leave the vault"),
        (("My House", ".git/x.md"), "dot-folder"),
        (("My House", "link/x.md"), "'link' is in the way"),
        (("My House", "C# notes"), "the link to 'My House#Door' in c.md"),
        (("My House", "x" * 300), "longer than 255 bytes"),
        (("a.png", "a.md"), "another kind of file"),
        (("Nothing", "x"), "no file 'Nothing'"),
        (("Old", "Old/New"), "into itself"),
        (("twin", "x"), "fits 2 files; choose one: 'x/twin.md', 'y/twin.md'"),
        (("My House#Wall", "x"), "no section 'Wall'"),
        (("My House#Roof", "My House"), "in that note already"),
        (("My House#Roof", "#Door"), "the link to 'My House#Door' in c.md"),
        (("My House#Roof", "c#Top"), "move the section to a note first"),
        (("My House#Roof", "c"), "has the id '^slates' already"),
        (("My House#Roof", "x/twin"), "check the code fences"),
        (("My House#Roof", "a.png"), "no Markdown note"),
        (("My House", "Secret/x.md"), "could lose its encryption"),
    ],
)
def test_what_cannot_be_done_changes_nothing(notetree, repo, arguments, problem):
    repo.write({**VAULT, "c.md": "[[My House#Door]] ^slates", "x/twin.md": "```", "y/twin.md": ""})
    repo.write({".gitattributes": "Secret/* filter=crypt\n"})
    (repo.root / "link").symlink_to("Old")
    before, result = files_in(repo.root), notetree("mv", *arguments)
    assert (result.code, files_in(repo.root)) == (2, before)
    assert problem in result.err


def test_a_dry_run_prints_the_diff(notetree, here):
    write(here, {**VAULT, "c.md": "See [[My House]].\n"})
    before, out = files_in(here), notetree("mv", "--dry-run", "My House", "Home").out
    assert "Old/Home.md  renamed from Old/My House.md" in out
    assert "[-My House-]{+Home+}" in out
    assert files_in(here) == before


@pytest.mark.parametrize("saved", ["a.md", "b.md", "c.md"])
def test_a_save_in_an_editor_meanwhile_undoes_it_all(notetree, here, saved):
    write(here, {**VAULT, **dict.fromkeys(("a.md", "b.md", "c.md"), "[[My House]]")})
    before = files_in(here)
    with watching(
        Meanwhile(lambda step: step.touches("My House.md"), lambda: write(here, {saved: "Mine"}))
    ):
        assert "nothing was changed" in notetree("mv", *RENAME).err
    assert files_in(here) == before | {saved: "Mine"}
    assert not (here / "New").exists()


def test_a_note_that_cannot_be_read_is_named(notetree, here):
    write(here, {**VAULT, "c.md": b"[[My House]] caf\xe9"})
    assert "any links in c.md are not repaired" in notetree("mv", *RENAME).err


def test_fix_follows_history(notetree, any_repo):
    links = (
        "[[My House]] [[My House#Roof]] [[My House#^slates]] [a](Old/My%20House.md#door) "
        "![](Media/a.png) [[Never]] [[My House#Never]] `[[My House]]`\n"
    )
    any_repo.commit({**VAULT, "c.md": links, "d.md": "A note that will move. [c](./c.md)\n"})
    renamed = HOUSE.replace("Roof", "Roof repairs")
    any_repo.commit({"Old/My House.md": renamed, "Media/a.png": None, "b.png": b"\0PNG"})
    any_repo.commit({"Old/My House.md": None, "Home.md": renamed, "e.md": "Hi."})
    any_repo.commit({"e.md": "Hi. One day: [[My House]]"})
    start, end = renamed.index("## Roof"), renamed.index("## Door")
    any_repo.write({"Home.md": renamed[:start] + renamed[end:], "Works.md": renamed[start:end]})
    any_repo.write({"d.md": None, "x/d.md": "A note that will move. [c](./c.md)\n"})
    before = files_in(any_repo.root)
    assert "{+Works" in notetree("check", "--fix", "--dry-run").out
    assert files_in(any_repo.root) == before
    result = notetree("check", "--fix", "--json")
    assert files_in(any_repo.root) == before | {
        "c.md": "[[Home]] [[Works#Roof repairs]] [[Works#^slates]] [a](Home.md#door) "
        "![](b.png) [[Never]] [[Home#Never]] `[[My House]]`\n",
        "x/d.md": "A note that will move. [c](../c.md)\n",
    }
    assert "c.md:1: repaired: My House → Home\n" in result.err
    assert [one["target"] for one in result.json["findings"]] == ["Never", "Home#Never", "My House"]


def test_fix_repairs_a_section_that_was_moved_by_hand_and_leaves_what_was_deleted(notetree, repo):
    bees = "## Bees\n\nTwo hives stand behind [the hens](#hens), as in ![](p.png).\n"
    repo.commit({"a.md": f"## Hens\n\n{bees}", "p.png": "", "b.md": "# Gone", "c.md": "[b](b.md)"})
    repo.commit({"a.md": "## Hens\n", "x/h.md": bees, "b.md": None})
    result = notetree("check", "--fix", "--json")
    assert repo.read("x/h.md") == bees.replace("(#", "(../a.md#").replace("(p.", "(../p.")
    assert [one["path"] for one in json.loads(result.out)["findings"]] == ["c.md"]


def test_html_in_a_site_is_repaired_from_the_pages_address(notetree, here):
    write(
        here, {"mkdocs.yml": "", "docs/p.png": "", "docs/a.md": '<img src="../p.png"> ![](p.png)'}
    )
    notetree("mv", "a", "docs/x/")
    assert (here / "docs/x/a.md").read_text() == '<img src="../../p.png"> ![](../p.png)'


DAY = "# Daily\n\n- [ ] water the plants\n- [ ] check the mail\n- [ ] walk the dog\n\n"


@pytest.mark.parametrize(
    ("start", "change"),
    [
        ({"Mon.md": f"{DAY}## Log\n\nMet Ann."}, {"Fri.md": f"{DAY}## Log\n\nPaid rent."}),
        ({"Mon.md": DAY, "Template.md": DAY}, {"Fri.md": DAY}),
        ({"Mon.md": f"{DAY}Met Ann.", "Sun.md": DAY}, {"Fri.md": f"{DAY}Paid rent."}),
        ({"Mon.md": "Long day.\n## Log\n\nTBD", "Bo.md": "Bo.\n"}, {"Bo.md": "Bo.\n## Log\n\nTBD"}),
    ],
)
def test_fix_takes_no_template_for_what_is_gone(notetree, repo, start, change):
    repo.commit({**start, "c.md": "[[Mon]] [[Mon#Log]]"})
    repo.commit({"Mon.md": None, **change})
    assert notetree("check", "--fix").code == 1
    assert repo.read("c.md") == "[[Mon]] [[Mon#Log]]"


@pytest.mark.parametrize(
    ("folder", "source", "goal", "want"),
    [
        ("v/x", "L.md", "{root}/v/y/M.md", "y/M.md"),
        ("v/x", "L", "../M", "M.md"),
        ("v/x", "Top", "M", "M.md"),
        (".", "v/x/L.md", "v/M.md", "M.md"),
        (".", "{root}/v/Top.md", "{root}/v/x/", "x/Top.md"),
    ],
)
def test_paths_are_taken_from_where_it_is_run(
    notetree, repo, monkeypatch, folder, source, goal, want
):
    repo.write({"v/.obsidian/app.json": "{}", "v/x/L.md": "", "v/Top.md": ""})
    monkeypatch.chdir(repo.root / folder)
    result = notetree("mv", *(name.format(root=repo.root) for name in (source, goal)))
    assert (result.out.partition("→ ")[2], result.err) == (
        f"{want}\n",
        "To undo this: notetree undo 1\n",
    )
    assert (repo.root / "v" / want).exists()


def test_a_logseq_page_stays_among_the_pages(notetree, here):
    write(here, {"logseq/config.edn": "", "pages/a___b.md": "", "pages/c.md": "- [[a/b]]"})
    notetree("mv", "a/b", "a/plots")
    assert files_in(here / "pages") == {"a___plots.md": "", "c.md": "- [[a/plots]]"}


def test_every_address_of_an_image_follows(notetree, here):
    html = '<source srcset="i.png, ./i.png 2x,i.png 3x"><video poster=i.png>'
    group = {"id": "g", "type": "group", "background": "i.png"}
    write(here, {"a.md": html, "b.canvas": canvas(group), "i.png": ""})
    before = files_in(here)
    notetree("mv", "i.png", "j.png")
    assert files_in(here) == {
        name.replace("i.png", "j.png"): text.replace("i.png", "j.png")
        for name, text in before.items()
    }


@pytest.mark.parametrize("target", ["[i]: https://example.org\n", "%%\nNever closed\n"])
def test_a_section_is_not_moved_to_where_it_would_read_otherwise(notetree, here, target):
    write(here, {**VAULT, "a.md": "# A\n\nSee [i] and [[My House]].\n", "b.md": target})
    before = files_in(here)
    assert (notetree("mv", "a#A", "b").code, files_in(here)) == (2, before)


def test_a_section_is_not_taken_out_of_a_comment(notetree, here):
    write(here, {**VAULT, "a.md": "%%\n## Draft\nSecret.\n\n## Other\nText.\n%%\n"})
    for heading in ("Draft", "Other"):
        assert "%% comment" in notetree("mv", f"a#{heading}", "b").err


def test_fix_knows_a_logseq_page_by_its_namespace(notetree, repo):
    repo.commit({"logseq/config.edn": "", "pages/a___b.md": "- Beds", "pages/c.md": "- [[a/b]]"})
    repo.write({"pages/a___b.md": None, "pages/a___plots.md": "- Beds"})
    notetree("check", "--fix")
    assert repo.read("pages/c.md") == "- [[a/plots]]"
