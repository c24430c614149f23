"""Approve: merged, durable, once, and never over a person's edit."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from faults import Meanwhile, watching
from notetree import parse_note
from notetree_bridge.store.schema import metadata
from servers import bearer, eventually, killed_in_an_approval
from support import write

pytestmark = pytest.mark.usefixtures("any_database")

HEAD = "---\n# Kept.\ntitle: 'Trip'  # too\nday: 2031-04-01\ncode: 007\ntags: [a]\n---\n"
BODY = "# Trip\n\n## Route\n\nDrive north.\n\n## Food\n\nBring apples.\n"


@pytest.fixture
def note(here):
    write(here, {"a.md": HEAD + BODY})
    return here / "a.md"


def propose_edit(api, old, new, **fields):
    seen = api.get("/notes/a.md").json()
    return api.propose(
        path="a.md",
        body=seen["body"].replace(old, new),
        frontmatter=seen["frontmatter"] | fields,
        base_state_id=seen["state_id"],
    )


def test_an_approval_merges_splices_stamps_and_logs(serve, note, here):
    api = serve()
    proposal = propose_edit(api, "north", "south", tags=["a", "b"], knowtation_editor="forged")
    note.write_text(HEAD.replace("[a]", "[a, c]") + BODY.replace("apples", "pears"))
    shown = api.get(f"/proposals/{proposal}/diff").json()
    assert [change["kind"] for change in shown["notes"][0]["changes"]] == [
        "tag.added",
        "section.edited",
    ]
    assert (shown["mergeable"], shown["base"]) == (True, "named")
    record = api.approve(proposal).json()
    text = note.read_text()
    assert text.startswith(
        HEAD.replace("[a]", "[a, c, b]").removesuffix("---\n") + "author_kind: agent\n"
    )
    assert text.endswith("---\n" + BODY.replace("north", "south").replace("apples", "pears"))
    assert "knowtation_editor: test:admin\n" in text
    log = parse_note((here / record["approval_log_path"]).read_text())
    assert (
        log.frontmatter.values["approved_sha256"].text
        == hashlib.sha256(note.read_bytes()).hexdigest()
    )
    assert "south" not in log.text
    assert api.post(f"/proposals/{proposal}/discard").status_code == 400


@pytest.mark.parametrize(("path", "status"), [("2031-04-07.md", 200), ("Untitled.md", 409)])
def test_a_new_note_is_joined_with_one_made_since_only_if_it_is_a_days(serve, here, path, status):
    write(here, {".obsidian/daily-notes.json": '{"template": "T"}', "T.md": "Mood: fine\n"})
    api = serve()
    proposal = api.propose(path=path, body="Mood: fine\n\n- read\n")
    write(here, {path: "Mood: great\n"})
    assert api.approve(proposal).status_code == status
    body = (here / path).read_text().rpartition("---\n")[2]
    assert body == ("Mood: great\n\n- read\n" if status == 200 else "Mood: great\n")


def test_only_a_true_conflict_or_a_stale_base_is_refused(serve, note):
    api = serve()
    first, second = propose_edit(api, "north", "south"), propose_edit(api, "north", "east")
    seen, third = api.get("/notes/a.md").json()["state_id"], propose_edit(api, "apples", "figs")
    api.approve(first)
    before, refused = note.read_text(), api.approve(second)
    assert (refused.status_code, refused.json()["code"]) == (409, "CONFLICT")
    assert refused.json()["conflicts"][0]["heading_path"] == ["Trip", "Route"]
    assert "east" not in refused.text
    assert (
        api.approve(api.propose(path="a.md", body="Other.", base_state_id=seen)).status_code == 409
    )
    assert api.approve(third, base_state_id=seen).status_code == 409
    assert (note.read_text(), api.record(second)["status"]) == (before, "proposed")
    note.unlink()
    assert (api.approve(third).status_code, note.exists()) == (409, False)


def test_twenty_proposals_all_land_and_one_is_approved_once_on_two_replicas(serve, here):
    write(here, {"a.md": "".join(f"## Part {n}\n\nOld text {n}.\n\n" for n in range(20))})
    replicas = serve(), serve()
    proposals = [propose_edit(replicas[0], f"Old text {n}.", f"New text {n}.") for n in range(20)]
    single = replicas[0].propose(path="b.md", body="Once.")
    with ThreadPoolExecutor(20) as pool:
        statuses = list(
            pool.map(lambda n: replicas[n % 2].approve(proposals[n]).status_code, range(20))
        )
        repeats = list(pool.map(lambda n: replicas[n % 2].approve(single).status_code, range(20)))
    assert (statuses, sorted(repeats)) == ([200] * 20, [200] + [400] * 19)
    assert (here / "a.md").read_text().count("New text") == 20
    assert replicas[1].get("/proposals?status=approved").json()["total"] == 21
    assert len(list((here / "approvals").iterdir())) == 21


@pytest.mark.parametrize("moment", [1, lambda step: step.touches("a.md")], ids=["record", "swap"])
@pytest.mark.parametrize("in_place", [True, False])
@pytest.mark.parametrize(("old", "status"), [("apples", 200), ("north", 409)])
def test_an_edit_saved_during_the_approval_is_kept(serve, note, moment, in_place, old, status):
    api = serve()
    proposal = propose_edit(api, "north", "south")

    def save_first():
        file = note if in_place else note.with_suffix(".new")
        file.write_text(HEAD + BODY.replace(old, "typed"))
        file.replace(note)

    with watching(Meanwhile(moment, save_first)):
        assert api.approve(proposal).status_code == status
    assert ("typed" in note.read_text(), "south" in note.read_text()) == (True, status == 200)
    assert api.record(proposal)["status"] == ("approved" if status == 200 else "proposed")
    assert not list(note.parent.glob(".*"))


@pytest.mark.parametrize(
    "step",
    [
        "True",
        "step.kind == 'write'",
        "step.touches('a.md')",
        "'/approvals/' in ''.join(step.paths)",
        "step.kind == 'commit' and any(Path('approvals').glob('*.md'))",
    ],
    ids=["decision", "record", "note", "log", "approved"],
)
def test_after_a_kill_the_note_and_the_record_agree_and_the_ref_arrives(muse, serve, note, step):
    proposal = killed_in_an_approval(step, {"path": "a.md", "body": BODY + "\nA new line."})
    # Someone edits the note while the server is down.
    note.write_text(note.read_text().replace("north", "west"))
    api, is_decided = serve(), step != "True"
    assert api.record(proposal)["status"] == ("approved" if is_decided else "proposed")
    assert (note.read_text().count("A new line."), "west" in note.read_text()) == (is_decided, True)
    assert len([path for path in note.parent.rglob("*") if path.is_file()]) == 1 + is_decided
    eventually(lambda: not is_decided or api.record(proposal).get("external_ref") == "muse:abc")


def test_lists_filter_count_and_page(serve):
    api = serve()
    ids = [
        api.propose(
            path=f"{'xy'[n % 2]}_/{n}.md", body="b", labels=[" Red ", "Red"][: n % 3], source="s"
        )
        for n in range(7)
    ]
    api.post(f"/proposals/{ids[0]}/discard")

    def listed(query):
        page = api.get(f"/proposals?{query}").json()
        return [ids.index(record["proposal_id"]) for record in page["proposals"]], page["total"]

    assert listed("limit=2&offset=1") == ([1, 2], 7)
    assert listed("status=proposed&limit=1") == ([1], 6)
    assert listed("label=RED&path_prefix=x_/&source=s") == ([2, 4], 2)
    assert listed("status=other") == listed("path_prefix=%25") == ([], 0)
    cursor = api.get("/proposals?status=proposed&limit=2").json()["next_cursor"]
    api.post(f"/proposals/{ids[1]}/discard")
    assert listed(f"status=proposed&cursor={cursor}") == ([3, 4, 5, 6], 5)


def test_purge_erases_the_text_of_closed_proposals(serve, notetree, data):
    api = serve()
    closed, other, still_open = (
        api.propose(path=path, body=f"secret of {path}", intent=f"secret of {path}")
        for path in ("x/a.md", "xy.md", "x/b.md")
    )
    for proposal in (closed, other):
        api.approve(proposal)
    assert "of 0 closed" in notetree("purge", "--older-than", "1d").out
    assert "of 1 closed" in notetree("purge", "--path", "x").out
    assert [api.record(p)["body"] for p in (closed, other, still_open)] == [
        "",
        "secret of xy.md",
        "secret of x/b.md",
    ]
    assert api.get(f"/proposals/{closed}/diff").status_code == 410
    files = filter(Path.is_file, data.rglob("*"))
    assert not any(b"secret of x/a.md" in file.read_bytes() for file in files)


def test_the_migrations_give_todays_tables(serve):
    with serve().hub.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_note_that_an_editor_has_just_emptied_is_not_replaced(serve, here):
    write(here, {"a.md": BODY})
    api = serve()
    proposal = api.propose(path="a.md", frontmatter={"a": 1})
    with (here / "a.md").open("w") as editor:
        assert api.approve(proposal).status_code == 409
        editor.write(BODY)
    assert api.approve(proposal).status_code == 200


def test_provenance_cannot_be_forged_in_a_whole_file(serve, here):
    api, forged = serve(), "---\nknowtation_approved_by: boss\n{}---\nHi"
    assert api.post("/proposals", json={"body": forged.format("x: a: b\n")}).status_code == 400
    api.approve(api.propose(path="a.md", body=forged.format("v: 1.10 # Why.\n")))
    text = (here / "a.md").read_text()
    assert ("boss" in text, "v: 1.10 # Why.\n" in text) == (False, True)


def test_a_part_is_approved_by_id_or_by_heading_path(serve, note):
    api = serve()
    proposal = api.propose(
        path="a.md",
        body=BODY.replace("north", "south").replace("apples", "figs"),
        frontmatter={"x": 1, "code": 8},
    )
    route, _ = api.get(f"/proposals/{proposal}/diff").json()["choices"]["sections"]
    for wrong in ({"section": []}, {"sections": []}, {"sections": [["Trip"]]}, {"fields": ["day"]}):
        assert api.approve(proposal, **wrong).status_code == 400
    note.write_text(HEAD + "# New\n\n" + BODY)
    assert api.approve(proposal, sections=[route["id"]]).status_code == 409
    assert api.approve(proposal, sections=[["Trip", "Food"]], fields=["x"]).json()["partial"]
    assert note.read_text().startswith(HEAD.removesuffix("---\n") + "x: 1\nauthor_kind")
    assert note.read_text().endswith("---\n# New\n\n" + BODY.replace("apples", "figs"))


def test_a_create_is_idempotent_and_each_change_is_one_event(muse, serve):
    api, key = serve(), {"Idempotency-Key": "k"}
    with ThreadPoolExecutor(8) as pool:
        (proposal,) = set(
            pool.map(
                lambda _: api.post("/proposals", json={"body": "x"}, headers=key).json()[
                    "proposal_id"
                ],
                range(8),
            )
        )
    assert (
        api.post("/proposals", json={"body": "y"}, headers=key).json()["code"]
        == "IDEMPOTENCY_CONFLICT"
    )
    other = api.post("/proposals", json={"body": "x"}, headers=key | bearer("editor")).json()[
        "proposal_id"
    ]
    assert api.post("/proposals/preview", json={"body": "z"}).json()["mergeable"]
    for _ in range(2):
        api.post(f"/proposals/{other}/discard")
    api.approve(proposal)
    eventually(lambda: api.record(proposal)["lineage"] == "resolved")
    first = api.get("/events?limit=2").json()
    rest = api.get("/events", params={"cursor": first["next_cursor"]}).json()
    assert [(event["type"], event["actor"]) for event in first["events"] + rest["events"]] == [
        ("proposal.created.v1", "test:admin"),
        ("proposal.created.v1", "test:editor"),
        ("proposal.discarded.v1", "test:admin"),
        ("proposal.approved.v1", "test:admin"),
        ("lineage.resolved.v1", None),
    ]
    assert api.get("/events", params={"cursor": rest["next_cursor"]}).json() == rest | {
        "events": []
    }


def test_an_etag_guards_a_read_a_create_and_an_approval(serve, note):
    api = serve()
    tag = api.get("/notes/a.md").headers["etag"]
    assert api.get("/notes/a.md", headers={"If-None-Match": tag}).status_code == 304
    made = api.post(
        "/proposals", json={"path": "a.md", "frontmatter": {"x": 1}}, headers={"If-Match": tag}
    ).json()
    note.write_text(HEAD + BODY + "More.\n")
    assert (made["base"], api.get("/notes/a.md", headers={"If-Match": tag}).status_code) == (
        "named",
        412,
    )
    assert (
        api.post(f"/proposals/{made['proposal_id']}/approve", headers={"If-Match": tag}).status_code
        == 409
    )


def test_a_revocation_counts_at_once_on_every_replica(serve, notetree):
    api, (one, other) = serve(), (bearer(sub="bot") for _ in range(2))
    assert notetree("revoke", one["Authorization"].split()[1]).code == 0
    assert [api.get("/settings", headers=h).status_code for h in (one, other)] == [401, 200]
    notetree("revoke", "--sub", "bot")
    assert api.get("/settings", headers=other).status_code == 401
    eventually(lambda: api.get("/settings", headers=bearer(sub="bot")).status_code == 200)
