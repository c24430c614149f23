"""The operation `append`: at approval, in today's note, and for a token that may not read."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from farm import by_hand, diff_of, move, notes_in, replace, settled
from notetree_bridge.proposals import drafting
from servers import bearer
from support import write

LOG = "# Farm\n\n## Log\n\n- [[Bees]]: fed\n\n## Plans\n\nA new roof for the barn.\n"
NOW = datetime(2031, 1, 2, 9, 5, tzinfo=UTC)
DAILY, PERIODIC = ".obsidian/daily-notes.json", ".obsidian/plugins/periodic-notes/data.json"


def append(text, path="Farm.md", **more):
    return {"op": "append", "path": path, "text": text, **more}


def post(api, *operations, **headers):
    return api.post("/proposals", json={"operations": operations}, headers=headers)


def settings(root, files):
    write(root, {p: one if isinstance(one, str) else json.dumps(one) for p, one in files.items()})


@pytest.fixture(autouse=True)
def _clock(monkeypatch):
    monkeypatch.setattr(drafting, "local_now", lambda: NOW)


@pytest.mark.parametrize("start", [LOG, "# Farm\n", None])
def test_appends_and_an_owners_edit_all_stay(serve, here, start):
    """Lines that are equal, or that have one key, would not both survive a merge."""
    write(here, {"Bees.md": "Hives.\n", **({"Farm.md": start} if start else {})})
    api, lines = serve(), ["- [[Bees]]: moved", "- [[Bees]]: moved", "- [[Bees]]: sold"]
    first, *others = [api.propose(operations=[append(one, heading="Log")]) for one in lines]
    api.approve(first).raise_for_status()
    text = notes_in(here)["Farm.md"].replace("moved\n", "moved\n- Mine\n")
    write(here, {"Farm.md": text})
    for one in others:
        api.approve(one).raise_for_status()
    assert notes_in(here)["Farm.md"] == text.replace("Mine\n", f"Mine\n{lines[1]}\n{lines[2]}\n")
    made = api.post(f"/proposals/{others[1]}/revert").json()["proposal_id"]
    api.approve(made).raise_for_status()
    assert notes_in(here)["Farm.md"] == text.replace("Mine\n", f"Mine\n{lines[1]}\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("edit", ["", "Later.\r\n"])
def test_a_note_keeps_its_encoding_and_line_ends(serve, here, encoding, edit):
    text = "\ufeff# Café\r\n\r\n- a\r\n\r\n# End\r\n"
    write(here, {"Farm.md": text.encode(encoding)})
    proposal = (api := serve()).propose(operations=[append("- b\n- é", heading="Cafe\u0301")])
    write(here, {"Farm.md": (text + edit).encode(encoding)})
    api.approve(proposal).raise_for_status()
    result = (here / "Farm.md").read_bytes().decode(encoding)
    assert result.endswith(f"- a\r\n- b\r\n- é\r\n\r\n# End\r\n{edit}")
    assert (result[0], result.count("\n")) == ("\ufeff", result.count("\r\n"))


def test_an_append_follows_a_renamed_heading_and_note(serve, here, notetree):
    write(here, {"Farm.md": LOG, "Bees.md": "Hives.\n"})
    api = serve()
    one, two = (api.propose(operations=[append(f"- {n}", heading="Log")]) for n in ("one", "two"))
    write(here, {"Farm.md": LOG.replace("## Log", "## Diary")})
    api.approve(one).raise_for_status()
    notetree("mv", "Farm.md", "Ranch.md")
    api.approve(two).raise_for_status()
    wanted = LOG.replace("## Log", "## Diary").replace("fed\n", "fed\n- one\n- two\n")
    assert notes_in(here) == {"Ranch.md": wanted, "Bees.md": "Hives.\n"}


FILING = {
    "a move": lambda n: [move(f"{n}.md", f"x/{n}2.md"), append("- Filed one note")],
    "a link to what moved": lambda n: [move(f"{n}.md", f"{n}2.md"), append(f"- Filed [[{n}2]]")],
    "a link to what moves": lambda n: [append(f"- Filed [[{n}]]"), move(f"{n}.md", f"{n}2.md")],
    "a link to the other": lambda n: [append("- Saw [[b]]"), move(f"{n}.md", f"{n}2.md")],
    "a tag": lambda n: [append("- Tagged"), write_op(add={"tags": [n]})],
    "a field": lambda n: [append("- Set"), write_op(frontmatter={n: 1}), append("- Set")],
}


def write_op(**more):
    return {"op": "write", "path": "Farm.md", **more}


@pytest.mark.parametrize("start", ["# Log\n\n- Started\n", "- Met [[a]] and [[b]]\n", None])
@pytest.mark.parametrize("job", FILING)
def test_two_sets_that_do_more_than_append_come_to_what_they_do_in_turn(serve, here, job, start):
    write(here, {"a.md": "A\n", "b.md": "B\n", **({"Farm.md": start} if start else {})})
    api, sets = serve(), [FILING[job](name) for name in "ab"]
    for one in [api.propose(operations=operations) for operations in sets]:
        api.approve(one).raise_for_status()
    lines = [f"{one['text']}\n" for some in sets for one in some if one["op"] == "append"]
    wanted, notes = "".join([start or "", *lines]), notes_in(here)
    if "a.md" not in notes:
        wanted = wanted.replace("[[a]]", "[[a2]]").replace("[[b]]", "[[b2]]")
    head = {"a tag": "tags:\n  - a\n  - b\n", "a field": "a: 1\nb: 1\n"}.get(job)
    assert notes["Farm.md"] == (f"---\n{head}---\n{wanted}" if head else wanted)


@pytest.mark.parametrize("is_first", [True, False])
def test_an_append_to_a_note_that_the_set_moves_is_redone(serve, here, is_first):
    write(here, {"Farm.md": "- a\n"})
    moved = move("Farm.md", "x/Log.md")
    operations = [append("- b"), moved] if is_first else [moved, append("- b", "x/Log.md")]
    proposal = (api := serve()).propose(operations=operations)
    write(here, {"Farm.md": "- a\n- b\n"})
    api.approve(proposal).raise_for_status()
    assert notes_in(here) == {"x/Log.md": "- a\n- b\n- b\n"}


def test_an_append_to_a_note_that_was_renamed_since_is_redone(serve, here, notetree):
    write(here, {"Farm.md": "- a\n"})
    api = serve()
    ids = [api.propose(operations=[append("- b")]) for _ in range(2)]
    notetree("mv", "Farm.md", "Log.md")
    for one in ids:
        api.approve(one).raise_for_status()
    assert notes_in(here) == {"Log.md": "- a\n- b\n- b\n"}


def test_an_append_is_redone_while_another_note_of_the_set_conflicts(serve, here):
    write(here, {"Farm.md": "- a\n", "a.md": "A\n", "c.md": "Two hens.\n"})
    operations = [move("a.md", "b.md"), replace("Two", "Six", "c.md"), append("- b")]
    proposal = (api := serve()).propose(operations=operations)
    write(here, {"Farm.md": "- a\n- b\n", "c.md": "Ten hens.\n"})
    settled(api, proposal, take="proposed").raise_for_status()
    assert notes_in(here) == {"Farm.md": "- a\n- b\n- b\n", "b.md": "A\n", "c.md": "Six hens.\n"}


@pytest.mark.parametrize("to", ["Farm.md#Diary", "Diary.md"])
def test_an_append_that_cannot_be_redone_is_not_taken_for_an_equal_line(serve, here, notetree, to):
    write(here, {"Farm.md": LOG, "Bees.md": "Hives.\n"})
    api = serve()
    one, two = (api.propose(operations=[append("- Swept", heading="Log")]) for _ in range(2))
    api.approve(one).raise_for_status()
    notetree("mv", "Farm.md#Log", to)
    reply = api.approve(two)
    assert (reply.status_code, "propose again" in reply.text) == (409, True)


def test_text_that_moves_into_a_new_note_is_not_taken_for_its_template(serve, here):
    write(here, {"Farm.md": LOG, "Bees.md": "Hives.\n"})
    operations = [move("Farm.md#Plans", "New.md"), append("x", "New.md")]
    proposal = (api := serve()).propose(operations=operations)
    write(here, {"New.md": "Mine.\n"})
    assert api.approve(proposal).status_code == 409


def test_an_append_that_makes_a_namesake_is_warned_of(serve, here):
    write(here, {"Projects/Roof.md": "x\n", "templates/Shed.md": "x\n"})
    made = post(serve(), append("y", "Roof.md"), append("y", "Shed.md")).json()
    [warning] = made["warnings"]
    assert (warning["code"], "Projects/Roof.md" in warning["message"]) == ("doubled-name", True)


@pytest.mark.parametrize(
    ("template", "is_warned"),
    [("", 0), ("Day", 0), ("Empty", 0), ("templates/Day", 1), ("Missing", 1), ("Code", 1)],
)
def test_a_daily_note_without_its_template_is_warned_of(
    serve, here, monkeypatch, template, is_warned
):
    monkeypatch.setattr(drafting, "now_ms", lambda: int(NOW.timestamp() * 1000))
    monkeypatch.setattr(drafting, "local_now", NOW.astimezone)
    files = {"Day.md": "# Day\n", "Empty.md": "", "templates/Day.md": "x", "Code.md": "<% a %>"}
    settings(here, {DAILY: {"template": template}, **files})
    warnings = diff_of(api := serve(), api.propose(operations=[append("x", "daily")]))["warnings"]
    assert [one["code"] for one in warnings] == ["no-template"] * is_warned


def test_a_note_with_code_is_refused_whatever_its_headings(serve, here):
    write(here, {"p.mdx": "# P\n\n## Day\n"})
    api, bot = serve(), bearer("editor", "bot", ["proposals:write"])
    replies = [post(api, append("x", "p.mdx", heading=one), **bot) for one in ("Day", "Day[2]")]
    assert [one.status_code for one in replies] == [400, 400]
    assert replies[0].json()["error"] == replies[1].json()["error"]


def test_an_append_to_an_earlier_version_keeps_later_edits(serve, here):
    write(here, {"Farm.md": "- a\n"})
    version = (api := serve()).get("/notes/Farm.md").json()["state_id"]
    write(here, {"Farm.md": "- a\n- b\n"})
    api.approve(api.propose(operations=[append("- b", base_state_id=version)])).raise_for_status()
    assert notes_in(here)["Farm.md"] == "- a\n- b\n- b\n"


def test_a_deleted_note_is_not_made_again(serve, here):
    write(here, {"Farm.md": LOG, "Bees.md": "Hives.\n"})
    proposal = (api := serve()).propose(operations=[append("x")])
    (here / "Farm.md").unlink()
    assert api.approve(proposal).status_code == 409


def test_a_new_note_may_take_the_name_of_one_that_the_set_moves(serve, here):
    write(here, {"Farm.md": LOG})
    api = serve()
    api.approve(api.propose(operations=[move("Farm.md", "Old.md"), append("x")])).raise_for_status()
    assert notes_in(here) == {"Old.md": LOG, "Farm.md": "x\n"}


@pytest.mark.parametrize(
    ("operation", "cause"),
    [
        (append("x", heading="A"), "fits 2 sections"),
        (append("x", "a.mdx"), "run as code"),
        (append("x", "a.png"), "it is no note"),
        (append("x", "approvals/a.md"), "approval logs"),
        (append("x", "daily"), "no .obsidian folder"),
        (append(""), "text"),
    ],
)
def test_a_bad_append_is_refused_with_the_cause(serve, here, operation, cause):
    write(here, {"Farm.md": "# A\n\n# A\n"})
    reply = post(serve(), operation)
    assert (reply.status_code, cause in reply.json()["error"]) == (400, True)


def test_too_many_appends_to_one_note_are_refused(serve):
    api = serve()
    assert [post(api, *[append("x")] * count).status_code for count in (20, 21)] == [201, 413]


def test_a_token_that_may_not_read_appends_and_learns_nothing(serve, here):
    notes = {"a.md": "# Log\n", "b.md": "# Log\n\n# Log\n", "c.md": "# Log\n\n```\n", "d.md": "x\n"}
    write(here, notes)
    api, bot, told, ids = serve(), bearer("editor", "bot", ["proposals:write"]), set(), {}
    for path in (*notes, "e.md"):
        draft = {"operations": [append("- one", path), append("- two", path, heading="Log")]}
        made = api.post("/proposals", json=draft, headers=bot).raise_for_status().json()
        ids[path] = made["proposal_id"]
        said = [made | dict.fromkeys(("proposal_id", "created_at", "updated_at"))]
        said.append(api.post("/proposals/preview", json=draft, headers=bot).json())
        told.add(str(said).replace(path, ""))
    assert len(told) == 1
    api.approve(ids["a.md"]).raise_for_status()
    assert "fits 2 sections" in diff_of(api, ids["b.md"])["obstacle"]
    assert [api.approve(ids[path]).status_code for path in ("b.md", "c.md")] == [409, 409]
    by_hand(here, "c.md", "f.md")
    assert api.approve(ids["c.md"]).status_code == 409
    write(here, {"b.md": "# Old\n\n# Log\n"})
    api.approve(ids["b.md"]).raise_for_status()
    assert notes_in(here)["b.md"] == "# Old\n\n" + notes_in(here)["a.md"]
    assert notes_in(here)["a.md"] == "# Log\n\n- one\n- two\n"
    fields = {"op": "write", "path": "d.md", "frontmatter": {"a": 1}}
    assert post(api, append("x", "d.md"), fields, **bot).status_code == 403


@pytest.mark.parametrize(
    ("files", "path"),
    [
        ({".obsidian/app.json": {}}, "2031-01-02.md"),
        ({DAILY: {"folder": "/Journal/", "format": ""}}, "Journal/2031-01-02.md"),
        ({DAILY: '\ufeff{"format": "YYYY/[Q]Q/[Day] D.M.YY"}'}, "2031/Q1/Day 2.1.31.md"),
        ({DAILY: {"format": "GGGG-[W]WW-E YYYYMMDD"}}, "2031-W01-4 20310102.md"),
        (
            {DAILY: {"format": "MMMM/Do dddd"}, "December/23rd Monday.md": "x"},
            "January/2nd Thursday.md",
        ),
        ({DAILY: {"folder": "a"}, PERIODIC: {"daily": {"folder": "b"}}}, "b/2031-01-02.md"),
        ({DAILY: {"folder": "a"}, PERIODIC: {"daily": {"enabled": False}}}, "a/2031-01-02.md"),
        (
            {PERIODIC: {"daily": {"folder": "b"}}, ".obsidian/community-plugins.json": []},
            "2031-01-02.md",
        ),
        (
            {
                PERIODIC: {
                    "activeCalendarSet": "b",
                    "calendarSets": [{"id": one, "day": {"folder": one}} for one in "ab"],
                }
            },
            "b/2031-01-02.md",
        ),
    ],
)
def test_daily_is_found_by_the_vaults_settings(serve, here, files, path):
    settings(here, files)
    made = post(api := serve(), append("- x", "daily")).raise_for_status().json()
    assert made["path"] == made["operations"][0]["path"] == path
    api.approve(made["proposal_id"]).raise_for_status()
    assert notes_in(here)[path] == "- x\n"


@pytest.mark.parametrize(
    ("daily", "cause"),
    [
        ({"format": "gggg-ww"}, "'gggg'"),
        ({"format": "YYYY-MM-DD HHmm"}, "'HH'"),
        ({"format": "YYYY-MM-DD dddd"}, "English"),
        ({"folder": "templates/Secret"}, "closed"),
        ({"folder": "../Secret"}, "'..'"),
        ('{"folder": "Secret"', "JSON"),
    ],
)
def test_a_daily_note_that_is_not_sure_or_not_open_is_refused(serve, here, daily, cause):
    settings(here, {DAILY: daily, "2031-01-01 Mittwoch.md": "x"})
    reply = post(serve(), append("x", "daily"))
    assert (reply.status_code, cause in reply.text, "Secret" in reply.text) == (400, True, False)


@pytest.mark.parametrize(
    ("template", "more", "start"),
    [
        ("forms/Day", "", "# 2031-01-02, 2 Jan 09:05\n\n"),
        ("templates/Day", "", ""),
        ("forms/Day", "<% tp.date.now() %>\n", ""),
        ("forms/Day", "{{yesterday}}\n", ""),
        ("forms/Missing", "", ""),
    ],
)
def test_a_new_daily_note_starts_from_an_open_template(serve, here, template, more, start):
    text = "# {{title}}, {{date:D MMM}} {{time}}\n\n## Log\n" + more
    settings(here, {DAILY: {"template": template}, "forms/Day.md": text, "templates/Day.md": text})
    api = serve()
    for one in [api.propose(operations=[append(f"- {n}", "daily", heading="Log")]) for n in "ab"]:
        api.approve(one).raise_for_status()
    assert notes_in(here)["2031-01-02.md"] == f"{start}## Log\n\n- a\n- b\n"


def test_an_encrypted_template_stays_out_of_a_plain_note(serve, repo, here):
    settings(here, {DAILY: {"template": "Day"}, "Day.md": "Secret.\n"})
    write(here, {".gitattributes": "Day.md filter=crypt\n"})
    api = serve()
    api.approve(api.propose(operations=[append("x", "daily")])).raise_for_status()
    assert "Secret" not in repo.read("2031-01-02.md")


def test_a_retry_counts_only_on_its_own_day(serve, here, monkeypatch):
    settings(here, {DAILY: {}})
    api, made = serve(), []
    for hours in (0, 1, 24):
        monkeypatch.setattr(drafting, "local_now", lambda hours=hours: NOW + timedelta(hours=hours))
        made.append(post(api, append("x", "daily"), **{"Idempotency-Key": "k"}).json())
    assert made[0]["proposal_id"] == made[1]["proposal_id"]
    assert [one["path"] for one in made[1:]] == ["2031-01-02.md", "2031-01-03.md"]


RENAME, PLAN = move("Farm.md#This week", "#Week 12"), append("- plan", heading="This week")


@pytest.mark.parametrize(
    "operations",
    [
        [RENAME, PLAN],
        [{"op": "replace", "path": "Farm.md", "old": "This week", "new": "Week 12"}, PLAN],
        [
            RENAME,
            {
                "op": "replace",
                "path": "Farm.md",
                "old": "hens\n",
                "new": "hens\n\n## This week\n\n- plan\n",
            },
        ],
    ],
)
def test_an_owners_line_does_not_pass_to_a_new_section_of_the_old_name(serve, here, operations):
    write(here, {"Farm.md": (week := "# Tasks\n\n## This week\n\n- feed the hens\n")})
    made = (api := serve()).propose(operations=operations)
    write(here, {"Farm.md": week + "- paid the vet\n"})
    assert api.approve(made).status_code == 409
    write(here, {"Farm.md": week})
    assert api.approve(made).status_code == 200


def test_a_heading_can_be_read_as_a_link_spells_it(serve, here):
    write(here, {"N.md": "## C# tips\n\n## C\n"})
    api = serve()
    replies = (api.get("/text", params={"path": "N.md", "heading": h}) for h in ("C tips", "C#"))
    assert [reply.status_code for reply in replies] == [200, 404]
