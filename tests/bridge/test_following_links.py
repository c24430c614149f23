"""After an approval, each link leads to the text that its author saw, or nothing is written."""

from html import unescape

import pytest

from farm import diff_of, move, notes_in, replace, settled
from servers import session
from support import write

GUTTER = "## Notes\n\nThe gutter notes are all written down here.\n"
SLATE = "## Notes\n\nA person wrote this about slate.\n"
G = f"# G\n\nClean them yearly with a long brush.\n\n{GUTTER}"
R = "# R\n\nSlates are grey and heavy.\n"
VAULT = {
    ".obsidian/app.json": "{}",
    "G.md": G,
    "R.md": R,
    "C.md": "# C\n\n## Notes\n\nThe cellar is damp in spring.\n\n## Short\n\nYes.\n\n## Empty\n",
    "L.md": "[[G]] [[G#Notes]] [n](G.md#notes)\n",
    "F/a.md": "Apples.\n",
    "F/b.md": "Beans.\n",
}
MERGE = move("G.md", "R.md") | {"merge": True}
SECTION, HEADING = move("G.md#Notes", "R.md"), move("G.md#Notes", "#Log")
NAMESAKE = move("C.md#Notes", "G.md")
ASTRAY = "after the merge, a link on line 1 does not lead where it did"


@pytest.fixture
def approve(serve, here, notetree):
    """Propose some operations, make a change by `mv` or by writing files, and approve them."""

    def call(operations, change):
        write(here, VAULT)
        proposal = (api := serve()).propose(operations=operations)
        if isinstance(change, str):
            assert notetree("mv", *change.split()).code == 0
        else:
            write(here, change)
        before, reply = notes_in(here), api.approve(proposal)
        assert reply.is_success or (reply.status_code, notes_in(here)) == (409, before)
        return reply.json().get("error")

    return call


@pytest.mark.parametrize(
    ("operations", "change", "want"),
    [
        ([MERGE], "R.md R2.md", "[[R2#G]] [[R2#Notes]] [n](R2.md#notes)"),
        ([MERGE], {"R.md": None, "s/R2.md": R}, "[[R2#G]] [[R2#Notes]] [n](s/R2.md#notes)"),
        ([MERGE], "G#G #Drains", "[[R#Drains]] [[R#Notes]] [n](R.md#notes)"),
        ([MERGE], {"R.md": f"{R}\n{SLATE}"}, "[[R#G]] [[R#G#Notes]] [n](R.md#notes-1)"),
        ([MERGE], "C#Notes R.md", "[[R#G]] [[R#G#Notes]] [n](R.md#notes-1)"),
        (
            [MERGE],
            {"G.md": f"{G.replace('Notes', 'Older')}\n{SLATE}"},
            "[[R#G]] [[R#Older]] [n](R.md#older)",
        ),
        ([SECTION], "R.md R2.md", "[[G]] [[R2#Notes]] [n](R2.md#notes)"),
        ([HEADING, NAMESAKE], "G.md G2.md", "[[G2]] [[G2#Log]] [n](G2.md#log)"),
    ],
)
def test_a_repaired_link_leads_to_its_text(approve, here, operations, change, want):
    assert approve(operations, change) is None
    assert notes_in(here)["L.md"] == f"{want}\n"


@pytest.mark.parametrize(
    ("operations", "link", "want"),
    [
        ([HEADING, NAMESAKE], "[[G#Notes]] [[C#Notes]]", "[[G#Log]] [[G#Notes]]"),
        ([SECTION, NAMESAKE], "[[G#Notes]] [[C#Notes]]", "[[R#Notes]] [[G#Notes]]"),
        ([move("C.md#Short", "R.md")], "[[C#Short]]", "[[R#Short]]"),
        ([move("C.md#Empty", "R.md")], "[[C#Empty]]", "[[R#Empty]]"),
    ],
)
@pytest.mark.parametrize("note", ["New.md", "L.md"])
def test_a_link_written_since_leads_to_its_text(approve, here, operations, link, want, note):
    assert approve(operations, {note: f"{VAULT.get(note, '')}\nSee {link}\n"}) is None
    assert notes_in(here)[note].endswith(f"\nSee {want}\n")


def test_a_link_that_the_proposal_wrote_leads_to_its_text(approve, here):
    operations = [replace("heavy.", "heavy. [[G#Notes]]", "R.md"), replace("long", "big", "G.md")]
    assert approve(operations, {"G.md": f"{G.replace('Notes', 'Older')}\n{SLATE}"}) is None
    assert notes_in(here)["R.md"].endswith("heavy. [[G#Older]]\n")


@pytest.mark.parametrize("change", [{"R.md": f"{R}\n{SLATE}"}, "C#Notes R.md"])
def test_a_link_that_cannot_name_its_heading_is_a_conflict(approve, change):
    assert approve([SECTION], change) == f"L.md: {ASTRAY}"


def test_one_link_that_each_side_means_for_another_section_is_a_conflict(approve):
    change = {"R.md": f"{R}\n{SLATE}", "L.md": f"{VAULT['L.md']}\nSlate: [[R#Notes]]\n"}
    assert approve([MERGE], change) == f"L.md: {ASTRAY}".replace("line 1", "line 1 or 3")


def test_a_link_whose_moved_section_cannot_be_found_is_a_conflict(approve):
    operations = [move("C.md#Empty", "R.md"), move("R.md#Empty", "#Void")]
    assert approve(operations, {"New.md": "[[C#Empty]]\n"}) == f"New.md: {ASTRAY}"


def test_a_link_that_the_proposal_itself_breaks_is_no_conflict(approve):
    assert approve([move("G.md#G", "#Drains"), replace(GUTTER, "", "G.md")], {}) is None


SWAPS = {
    "two sections": [SECTION, NAMESAKE],
    "a merged note": [SECTION, move("C.md", "G.md") | {"merge": True}],
    "a renamed one leaves": [HEADING, NAMESAKE],
    "a renamed one comes": [SECTION, move("G.md#G", "#Notes")],
    "two renamed ones": [HEADING, move("G.md#G", "#Notes")],
    "another case": [SECTION, move("C.md#Short", "G.md"), move("G.md#Short", "#notes")],
    "a written one comes": [SECTION, replace("brush.\n", f"brush.\n\n{SLATE}", "G.md")],
    "a deleted one leaves": [replace(GUTTER, "", "G.md"), NAMESAKE],
}
MISTAKEN = (
    "G.md: the note has changed since the proposal, which puts another section 'Notes' in the "
    "place of its own; propose again"
)


@pytest.mark.parametrize("swap", SWAPS)
@pytest.mark.parametrize("change", ["G#Notes #Old", {"G.md": f"{G}\nMore on gutters.\n"}])
def test_a_change_to_a_section_does_not_reach_its_namesake(approve, swap, change):
    assert approve(SWAPS[swap], change) == MISTAKEN


@pytest.mark.parametrize(
    "change", ["G#Notes F/a.md", {"G.md": f"{G}\n### Leaves\n"}, {"G.md": G.replace(GUTTER, "")}]
)
def test_a_namesake_is_not_moved_extended_or_deleted_in_the_place_of_a_section(approve, change):
    assert approve([SECTION, NAMESAKE], change) == MISTAKEN


def test_an_edit_beside_a_section_that_gives_way_to_a_namesake_is_merged(approve, here):
    assert approve([SECTION, NAMESAKE], {"G.md": G.replace("long", "big")}) is None
    assert notes_in(here)["G.md"].endswith(
        "big brush.\n\n## Notes\n\nThe cellar is damp in spring.\n"
    )


@pytest.mark.parametrize("heading", ["NOTES", "Notes!"])
def test_a_respelled_heading_is_no_namesake(approve, here, heading):
    edited = f"{G}\nMore on gutters.\n"
    assert approve([move("G.md#Notes", f"#{heading}")], {"G.md": edited}) is None
    assert notes_in(here)["G.md"].endswith(edited.replace("Notes", heading))


def test_a_section_whose_links_are_repaired_is_no_namesake(serve, here):
    text = "# T\n\n[[#A]] [[#B]]\n\nAn index.\n\n## A\n\nApples.\n\n## B\n\nBeans.\n"
    write(here, VAULT | {"T.md": text})
    proposal = (api := serve()).propose(operations=[move("T.md#A", "#X"), move("T.md#B", "R.md")])
    write(here, {"T.md": text.replace("An index", "An old index")})
    api.approve(proposal).raise_for_status()
    assert "[[#X]] [[R#B]]\n\nAn old index." in notes_in(here)["T.md"]


@pytest.mark.parametrize("is_set", [False, True])
@pytest.mark.parametrize(
    ("link", "change", "code"),
    [
        ("[[G#Notes]]", {"G.md": G.replace(GUTTER, "")}, "broken-link"),
        ("[[G#Notes]]", "G#Notes F/a.md", "broken-link"),
        ("[[G#Notes]]", "G#Notes #Log", "broken-link"),
        ("[g](G.md)", {"G.md": None}, "unwritten-note"),
        ("[g](G.md)", "G.md G2.md", "unwritten-note"),
        ("[[G]]", "G.md G2.md", "unwritten-note"),
        ("[[G#Notes]]", "G.md G2.md", "unwritten-note"),
    ],
)
def test_the_review_warns_of_a_proposed_link_whose_target_has_gone(
    serve, here, notetree, link, change, code, is_set
):
    write(here, VAULT)
    as_set = {"operations": [replace("heavy.", f"heavy. {link}", "R.md")]}
    plain = {"path": "R.md", "body": f"{R}\n{link}\n"}
    proposal = (api := serve()).propose(**(as_set if is_set else plain))
    assert not diff_of(api, proposal).get("warnings")
    if isinstance(change, str):
        assert notetree("mv", *change.split()).code == 0
    else:
        write(here, change)
    warnings = diff_of(api, proposal)["warnings"]
    assert [(one["code"], one["path"]) for one in warnings] == [(code, "R.md")]
    page = api.get(f"{api.origin}/review/proposals/{proposal}", headers=session(api)).text
    assert warnings[0]["message"] in unescape(page)


def test_links_do_not_keep_a_conflict_from_being_settled(serve, here):
    write(here, VAULT)
    proposal = (api := serve()).propose(operations=[SECTION])
    write(here, {"G.md": G.replace(GUTTER, ""), "R.md": R.replace("grey", "blue")})
    settled(api, proposal, take="current").raise_for_status()
    assert notes_in(here)["L.md"] == VAULT["L.md"]


@pytest.mark.parametrize(
    ("operation", "now"),
    [
        (move("F/", "X/Y/"), "F/c.md"),
        (move("F/", "X/Y/"), "b.md"),
        (move("F/b.md", "X/"), "F/c.md"),
        (move("F/b.md", "F/c.md"), "old/b.md"),
    ],
)
def test_a_move_does_not_undo_a_rename_that_was_made_since(approve, operation, now):
    error = approve([operation], f"F/b.md ./{now}")
    assert error == f"F/b.md: the note is now {now}, and the proposed move would undo that"


def test_a_later_link_in_a_plain_note_gains_no_encrypted_heading(serve, repo):
    repo.commit({".gitattributes": "Secret/** filter=crypt\n", "Secret/G.md": G})
    proposal = (api := serve()).propose(operations=[move("Secret/G.md#Notes", "#Diagnosis")])
    repo.write({"Open.md": "[[G#Notes]]\n", "Secret/Own.md": "[[G#Notes]]\n"})
    assert api.approve(proposal).is_success
    assert "Diagnosis" in repo.read("Secret/Own.md")
    assert repo.read("Open.md") == "[[G#Notes]]\n"


def test_no_proposal_writes_an_encrypted_heading_into_a_plain_note(serve, repo):
    files = {"Secret/G.md": G, "Open.md": "[[G#Notes]]\n"}
    repo.commit({".gitattributes": "Secret/** filter=crypt\n", **files})
    reply = serve().post("/proposals", json={"operations": [move("Secret/G.md#Notes", "#Cure")]})
    assert (reply.status_code, "in the clear" in reply.json()["error"]) == (409, True)
