"""A link or an edit follows a renamed note, and never one that only shares its template."""

import pytest

from fake_muse import FakeMuse
from notetree_plugin.muse.plugin import KnowtationPlugin

CHECKLIST = (
    "## Checklist\n\n- [ ] Send the welcome pack and the signed agreement ^pack\n"
    "- [ ] Add to the shared calendar and the mailing list\n"
    "- [ ] Book a first meeting within two weeks of joining\n"
)
TERMS = CHECKLIST.replace("- [ ] ", "\n")
STORY = "## Story\n\nWe met at the fair in Leeds, where she mended a boiler in the rain.\n"
# Each is a way for a template to ask for one value.
BLANKS = {
    "section": "# Contact\n\n## Role\n\n{}\n\n",
    "frontmatter": "---\ntags: [person]\nrole: {}\n---\n",
    "list in frontmatter": "---\nroles:\n  - {}\n---\n",
    "job title": "---\ntitle: {}\n---\n",
    "label": "# Contact\n\n- **Role:** Senior {} at Acme in Leeds\n\n",
    "property": "role:: {}\n\n",
    "cell": "| Key | Value |\n|-|-|\n| Role | {} |\n\n",
    "line": "# Contact\n\n{}\n\n",
}
ANN = BLANKS["section"].format("Plumber") + CHECKLIST
BOB = ANN.replace("Plumber", "Accountant")
LINKS = "I owe [[Ann]] 500 pounds: [[Ann#Checklist]], [[Ann#^pack]], [her](People/Ann.md).\n"
START = {".obsidian/app.json": "{}", "Log.md": "Monday.\n"}


@pytest.fixture(params=["ours first", "theirs first"])
def merge(request, muse_repo):
    """Merge in Muse. Each side is what it changed. Gives all files, and the conflicts."""

    def call(base, one, other):
        muse_repo.write(base)
        sides = [one, other] if request.param == "ours first" else [other, one]
        trees = (
            {path: text for path, text in (base | side).items() if text is not None}
            for side in ({}, *sides)
        )
        result = KnowtationPlugin(FakeMuse()).merge(
            *({"files": muse_repo.stored(t)} for t in trees)
        )
        files = result.merged["files"].items()
        return {p: muse_repo.store.read_blob(b).decode() for p, b in files}, result.conflicts

    return call


def assert_nothing_follows(merge, ann, bob, others):
    base = START | others | {"People/Ann.md": ann}
    swap = {"People/Ann.md": None, "People/Bob.md": bob}
    files, conflicts = merge(base, swap, {"Log.md": LINKS})
    assert (files["Log.md"], conflicts) == (LINKS, [])
    edited = ann.replace("two weeks", "ten days")
    files, conflicts = merge(base, swap, {"People/Ann.md": edited})
    assert (files["People/Ann.md"], files["People/Bob.md"]) == (edited, bob)
    assert conflicts == ["People/Ann.md"]


@pytest.mark.parametrize("third", [None, "People/Cy.md", "Templates/Person.md"])
@pytest.mark.parametrize("rest", [CHECKLIST, TERMS], ids=["tasks", "prose"])
@pytest.mark.parametrize("blank", BLANKS)
def test_nothing_follows_to_a_note_with_another_value(merge, blank, rest, third):
    ann, bob, other = (BLANKS[blank].format(role) + rest for role in ("Plumber", "Clerk", ""))
    assert_nothing_follows(merge, ann, bob, {third: other} if third else {})


@pytest.mark.parametrize(
    ("ann", "bob", "others"),
    [
        (f"# Ann\n\n{CHECKLIST}", f"# Bob\n\n{CHECKLIST}", {}),
        (f"# Ann\n\n- Phone:\n\n{TERMS}", f"# Bob\n\n- Phone:\n\n{TERMS}", {}),
        (
            *(
                f"---\ntitle: {n}\n---\nCall this person within two weeks.\n"
                for n in ("Ann", "Bob")
            ),
            {},
        ),
        (*(f"# {name}\n\nCall this person within two weeks.\n" for name in ("Ann", "Bob")), {}),
        (f"---\ntitle: Ann\n---\n{CHECKLIST}", f"---\ntitle: Bob\n---\n{CHECKLIST}", {}),
        (f"# Ann\n\n{TERMS}", f"# Bob\n\n{TERMS}", {"T/Person.md": "# {{title}}\n\n" + TERMS}),
        (CHECKLIST, CHECKLIST, {"People/Cy.md": ANN}),
        (CHECKLIST.replace("[ ] Add", "[x] Add"), CHECKLIST, {}),
        (ANN.replace("Plumber", ""), BOB, {}),
        (ANN, ANN.replace("Plumber", ""), {}),
        (f"{ANN}\n{STORY * 3}", f"{BOB}\n## Tax\n\n" + " ".join(map(str, range(99))), {}),
        (
            *(t.replace("Plumber", "Works for Acme in Leeds as a plumber") for t in [ANN]),
            ANN.replace("Plumber", "Works for Acme in Leeds as a clerk"),
            {},
        ),
    ],
)
def test_nothing_follows_where_only_a_form_is_shared(merge, ann, bob, others):
    assert_nothing_follows(merge, ann, bob, others)


def test_a_link_follows_no_namesake_in_another_persons_folder(merge):
    swap, link = {"Ann/index.md": None, "Bob/index.md": BOB}, "[her](Ann/index.md)\n"
    assert merge({"Ann/index.md": ANN}, swap, {"Log.md": link})[0]["Log.md"] == link


def test_a_link_to_a_section_that_was_removed_stays_with_its_note(merge):
    change = {"People/Ann.md": ANN.removesuffix(CHECKLIST), "People/Bob.md": BOB}
    assert merge(START | {"People/Ann.md": ANN}, change, {"Log.md": LINKS})[0]["Log.md"] == LINKS


def test_links_and_edits_follow_the_sections_of_a_note_that_was_split_up(merge):
    roof = "The slates on the north side are loose.\n\nCall the roofer in May. ^call\n"
    house = f"# House\n\nAll that needs doing this year.\n\n## Roof\n\n{roof}\n{STORY}\n{TERMS}"
    split = {"House.md": None, "Roof.md": f"# Roof\n\n{roof}", "Story.md": STORY, "T.md": TERMS}
    files, _ = merge({"House.md": house}, split, {"Log.md": "[[House#Roof]] [[House#^call]]"})
    assert files["Log.md"] == "[[Roof#Roof]] [[Roof#^call]]"
    files, _ = merge({"House.md": house}, split, {"House.md": house.replace("May", "June")})
    assert files["Roof.md"] == split["Roof.md"].replace("May", "June")


TITLED = f"{ANN.replace('Contact', 'Ann')}\n{STORY}"
RENAMES = [
    (ANN, "People/Nan.md", ANN),
    (ANN, "Former/Nan.md", ANN),
    (ANN, "People/Nan.md", f"{ANN}\nAway in May.\n"),
    (ANN, "People/Nan.md", ANN.replace("[ ] Add", "[x] Add")),
    (ANN, "People/Nan.md", ANN.replace("Plumber", "Plumber and roofer")),
    (ANN, "People/Ann Lee.md", ANN.replace("Contact", "Ann Lee")),
    (ANN.replace("Contact", "Ann"), "People/Ann Lee.md", ANN.replace("Contact", "Ann Lee")),
    (f"{TITLED}\nShe is away in May.\n", "People/Nan.md", f"{TITLED}\nShe is away in June.\n"),
    (TITLED, "People/Ann Lee.md", TITLED.replace("Plumber", "Roofer")),
    (f"---\nupdated: 1\n---\n{ANN}", "People/Nan.md", f"---\nupdated: 2\n---\n{ANN}"),
    (ANN, "Ann.md", BOB),
    (CHECKLIST, "People/Ann Lee.md", CHECKLIST),
]


def links_to(path):
    name = path.rpartition("/")[2].removesuffix(".md")
    return LINKS.replace("[[Ann", f"[[{name}").replace("People/Ann.md", path.replace(" ", "%20"))


@pytest.mark.parametrize("others", [{}, {"People/Cy.md": BOB}], ids=["alone", "with a third"])
@pytest.mark.parametrize(("before", "path", "after"), RENAMES, ids=range(len(RENAMES)))
def test_links_and_edits_follow_a_rename(merge, before, path, after, others):
    base = START | others | {"People/Ann.md": before}
    written = {"Log.md": LINKS, "People/Ann.md": before.replace("two weeks", "ten days")}
    files, conflicts = merge(base, {"People/Ann.md": None, path: after}, written)
    assert (files["Log.md"], conflicts) == (links_to(path), [])
    assert files[path] == after.replace("two weeks", "ten days")


def test_a_value_may_change_in_a_rename_if_the_vault_shows_what_the_template_is(merge):
    third = f"{BOB}\n## Story\n\nNone yet.\n"
    renamed = {"People/Ann.md": None, "People/Nan.md": TITLED.replace("Plumber", "Roofer")}
    base = START | {"People/Ann.md": TITLED, "People/Cy.md": third}
    assert merge(base, renamed, {"Log.md": LINKS})[0]["Log.md"] == links_to("People/Nan.md")


@pytest.mark.parametrize(
    ("path", "text", "want"),
    [("People/Bob.md", BOB, LINKS), ("Nan.md", f"{ANN}\nAway.\n", links_to("Nan.md"))],
    ids=["another note", "renamed"],
)
class TestEachCommandAgrees:
    def test_solve(self, pulling, notetree, path, text, want):
        change = {"People/Ann.md": None, path: text}
        pulling.pull(START | {"People/Ann.md": ANN}, {"Log.md": LINKS}, change)
        assert (notetree("solve").code, pulling.repo.read("Log.md")) == (0, want)

    def test_fix(self, any_repo, notetree, path, text, want):
        any_repo.commit(START | {"People/Ann.md": ANN, "Log.md": LINKS})
        any_repo.commit({"People/Ann.md": None, path: text})
        notetree("check", "--fix")
        assert (any_repo.root / "Log.md").read_text() == want


def test_fix_follows_a_section_that_was_pasted_a_commit_after_it_was_cut(repo, notetree):
    story = STORY.replace("rain.", "rain. ^met")
    repo.commit({"Ann.md": f"{ANN}\n{story}", "Log.md": "[[Ann#Story]] [[Ann#^met]]\n"})
    repo.commit({"Ann.md": ANN})
    repo.commit({"Fair.md": f"# Fair\n\n{story}"})
    notetree("check", "--fix")
    assert repo.read("Log.md") == "[[Fair#Story]] [[Fair#^met]]\n"


EDITED = ANN.replace("two weeks", "ten days")
SWAP = {"Ann.md": None, "Bob.md": BOB}


@pytest.mark.parametrize("is_edited_here", [True, False])
@pytest.mark.parametrize(
    ("how", "install"),
    [("merge", True), ("rebase", True), ("merge", False)],
    ids=["merge", "rebase", "not installed"],
)
def test_solve_reports_an_edit_that_git_put_into_another_note(
    merging, notetree, is_edited_here, how, install
):
    merging.how = how
    sides = [{"Ann.md": EDITED}, SWAP][:: 1 if is_edited_here else -1]
    assert merging.pull({"Ann.md": ANN}, *sides, install).code == 0
    said = notetree("solve")
    assert said.code == 1
    assert "git put that change into Bob.md" in said.out
    assert notetree("solve", "--both").code == 0
    assert [merging.repo.read(name) for name in SWAP] == [EDITED, BOB]
    assert notetree("solve").code == 0


@pytest.mark.parametrize("edited", [EDITED, ANN.replace("Plumber", "Roofer")])
def test_in_a_stopped_merge_that_edit_is_a_conflict_with_the_deletion(devices, notetree, edited):
    base, here = {"Ann.md": ANN, "a.md": "One.\n"}, {"Ann.md": edited, "a.md": "Two.\n"}
    devices.pull(base, here, SWAP | {"a.md": "Three.\n"})
    assert (notetree("solve").code, devices.unmerged) == (1, ["Ann.md", "a.md"])
    assert [devices.repo.read(name) for name in SWAP] == [edited, BOB]
    assert notetree("solve", "--theirs").code == 0
    assert (devices.repo.read("Bob.md"), (devices.repo.root / "Ann.md").exists()) == (BOB, False)


NOTE = "# Guide\n\n## Café\n\nThe kettle stands behind the door.\n"
RETITLED = {"docs/b.md": NOTE.replace("Café", "Café crème")}
MOVED = {"docs/b.md": None, "docs/new/c.md": NOTE}
DIALECTS = {
    "mkdocs": (
        {"mkdocs.yml": "site_name: x\n"},
        RETITLED,
        "[a](b.md#cafe)",
        "[a](b.md#cafe-creme)",
    ),
    "mkdocs, from the root": ({"mkdocs.yml": "a: b\n"}, MOVED, "[a](/b.md)", "[a](/new/c.md)"),
    "github": ({}, RETITLED, "[a](b.md#café)", "[a](b.md#café-crème)"),
    "github, never worked": ({}, MOVED, "[a](B.md)", "[a](B.md)"),
    "logseq": (
        {"logseq/config.edn": "{}", "pages/garden___beds.md": "- Dig them over in March\n"},
        {"pages/garden___beds.md": None, "pages/garden___plots.md": "- Dig them over in March\n"},
        "- [[garden/beds]]",
        "- [[garden/plots]]",
    ),
    "named in the settings": (
        {".notetree.yaml": "dialect: obsidian\n"},
        MOVED,
        "[a](b)",
        "[a](new/c)",
    ),
    "a vault in a folder": ({"docs/.obsidian/app.json": "{}"}, MOVED, "[a](b)", "[a](new/c)"),
}


@pytest.mark.parametrize(("signs", "change", "link", "want"), DIALECTS.values(), ids=DIALECTS)
class TestLinksAreRepairedInTheVaultsDialect:
    def test_git(self, merging, notetree, signs, change, link, want):
        merging.pull(signs | {"docs/b.md": NOTE}, {"docs/a.md": link}, change)
        assert (notetree("solve").code, merging.repo.read("docs/a.md")) == (0, want)

    def test_muse(self, merge, signs, change, link, want):
        files, conflicts = merge(signs | {"docs/b.md": NOTE}, {"docs/a.md": link}, change)
        assert (files["docs/a.md"], conflicts) == (want, [])


@pytest.mark.parametrize(
    ("body", "link"),
    [("- Phone:\n- Email:\n", "Ann"), ("Met at the fair.\n", "Ann"), ("Owns a boat.\n", "Bob")],
)
def test_a_link_follows_a_heading_only_if_its_text_is_its_own(merge, body, link):
    people = "## {}\n\n" + body + "\n## Cy\n\nMet at the fair.\n"
    base = START | {"P.md": people.format("Ann")}
    files, _ = merge(base, {"P.md": people.format("Bob")}, {"Log.md": "I owe [[P#Ann]].\n"})
    assert files["Log.md"] == f"I owe [[P#{link}]].\n"


@pytest.mark.parametrize("rest", [TERMS, CHECKLIST + STORY], ids=["terms", "story"])
def test_nothing_follows_to_another_title_over_what_may_be_a_templates_prose(merge, rest):
    assert_nothing_follows(merge, f"# Ann\n\n{rest}", f"# Bob\n\n{rest}", {})


def test_a_new_title_is_a_rename_if_another_note_shows_that_the_prose_is_its_own(merge):
    third = TITLED.replace("Ann", "Cy").replace(STORY, "## Story\n\nA cousin of Pim's.\n")
    base = START | {"People/Ann.md": TITLED, "People/Cy.md": third}
    renamed = {"People/Ann.md": None, "People/Nan.md": TITLED.replace("Ann", "Nan")}
    files, conflicts = merge(base, renamed, {"Log.md": LINKS})
    assert (files["Log.md"], conflicts) == (links_to("People/Nan.md"), [])


def test_no_link_follows_to_a_note_that_is_the_same_blank_form(merge):
    blank = "## Role\n\n## Checklist\n"
    swap = {"People/Ann.md": None, "People/Bob.md": blank}
    files, _ = merge(START | {"People/Ann.md": blank}, swap, {"Log.md": LINKS})
    assert files["Log.md"] == LINKS
