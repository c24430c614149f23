"""What is said of merged notes, and of moved links that lead into closed folders."""

import pytest

from farm import diff_of, move, notes_in, replace
from support import write

CLOSED = {".obsidian/app.json": "{}", "config/local.yaml": "ignore: [Private]\n"}
MERGE = move("x/a.md", "b.md") | {"merge": True}
WORDS = "The hens were fed twice, and the gate was mended at last."


def warnings_of(api, *operations):
    return diff_of(api, api.propose(operations=[*operations]))["warnings"]


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("## Notes\n\n![[Daily.base]]\n", "## Notes\n\n![[Daily.base]]\n"),
        ("---\ntags: [a]\n---\n## Notes\n\n![[Daily.base]]\n", "## Notes\n\n![[Daily.base]]\n"),
        ("---\ntags: [a]\n---\n", "Text.\n"),
        ("---\ncreated: 2031-01-02\n---\n", "---\ncreated: 2030-01-02\n---\nText.\n"),
        (f"# A\n\n{WORDS}\n\n## See\n\n[c](c.md)\n\n[[b]]\n", "Text.\n"),
        (f"# A\n\n{WORDS}\n\n## See\n\n![](p.png)\n\n## Up\n\n- [[a#See]]\n", "Text.\n"),
        (f"[c](c.md)\n\n## One\n\n{WORDS}\n\n## Two\n\n[b](../b.md)\n", "Text.\n"),
    ],
)
def test_a_merge_is_not_said_to_lose_text(serve, here, source, target):
    others = {"Daily.base": "views: []\n", "x/c.md": "C\n", "x/p.png": "p"}
    write(here, {**CLOSED, **others, "x/a.md": source, "b.md": target})
    assert warnings_of(serve(), MERGE) == []


def test_a_note_whose_links_a_merge_respells_loses_nothing(serve, here):
    text = '---\ntype: "[[Parks]]"\n---\n## [[Parks]]\n\n[[Parks]]\n'
    write(here, {**CLOSED, "Parks.md": f"{WORDS}\n", "b.md": text, "c.md": text})
    assert warnings_of(serve(), MERGE | {"from": "Parks.md"}) == []


def test_text_that_is_deleted_after_a_merge_is_warned_of(serve, here):
    write(here, {"x/a.md": f"Two hives stand by the old hedge.\n\n{WORDS}\n", "b.md": "Text.\n"})
    [warning] = warnings_of(serve(), MERGE, replace(WORDS, "", "b.md"))
    assert warning["code"] == "lost-text"


def test_a_refused_merge_names_all_fields_that_differ(serve, here):
    fields = "---\nrating: {0}\nisbn: {0}\npublish: {1}\n---\nText.\n"
    write(here, {"x/a.md": fields.format(1, "true"), "b.md": fields.format(2, "false")})
    error = serve().post("/proposals", json={"operations": [MERGE]}).json()["error"]
    assert "differ in 'publish', 'rating', 'isbn';" in error


@pytest.mark.parametrize("settings", [CLOSED, {"config/local.yaml": CLOSED["config/local.yaml"]}])
def test_a_link_into_a_closed_folder_is_not_called_dead(serve, here, settings):
    links = "[t](../Private/t.md) [no](../Private/no.md) ![](./Private/i.png)\n"
    write(here, {**settings, "P/one.md": links, "Private/t.md": "t\n"})
    assert warnings_of(serve(), move("P/", "arch/P/")) == []


@pytest.mark.parametrize("link", ["[k](Private/k.md)", "[[Private/k]]"])
@pytest.mark.parametrize(
    "operation",
    [move("P/", "arch/P/"), move("P/one.md", "A/one.md"), move("P/one.md#S", "A/two.md")],
)
def test_a_moved_link_never_finds_another_closed_file(serve, here, operation, link):
    write(here, {**CLOSED, "P/one.md": f"# S\n\n{link}\n", "P/Private/k.md": "Mine.\n"})
    api, draft = serve(), {"operations": [operation]}
    told = api.post("/proposals/preview", json=draft).json()
    write(here, {"A/Private/k.md": "Other.\n"})
    assert api.post("/proposals/preview", json=draft).json() == told
    reply = api.approve(proposal := api.propose(**draft))
    assert (reply.status_code, "P/one.md leads into a closed" in reply.text) == (409, True)
    write(here, {"A/Private/k.md": None})
    api.approve(proposal).raise_for_status()


def test_a_link_from_the_root_into_a_closed_folder_stays(serve, here):
    write(here, {**CLOSED, "P/one.md": "[k](Private/k.md)\n", "Private/k.md": "Mine.\n"})
    (api := serve()).approve(api.propose(operations=[move("P/", "arch/P/")])).raise_for_status()
    assert notes_in(here)["arch/P/one.md"] == "[k](Private/k.md)\n"
