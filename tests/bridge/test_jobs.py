"""Ordinary jobs, each by an agent that knows nothing of the vault and has only `mcp --hub`."""

import re
from base64 import b64encode

import pytest

from agents import over_http, talk
from notetree_bridge.clock import local_now
from servers import bearer, eventually
from support import DATA, files_in, read_rows, write

SYNC = "Sync runs every five minutes, and only over Wi-Fi."
BEES = "## Bees\n\nTwo hives stand by the hedge.\n\n![A hive](../img/hive.png)\n"
BEES += "\n### Honey\n\nNine jars.\n"
VAULT = {
    "guides/Devices.md": f"# Devices\n\n## Backups\n\nEach night.\n\n## Sync\n\n{SYNC}\n",
    "farm/Farm.md": f"# Farm\n\n## Hens\n\nFour eggs a day. See [[#Honey]].\n\n{BEES}",
    "farm/Orchard.md": "# Orchard\n\nPollinated by [[Farm#Bees|the bees]].\n",
    "Home.md": "- [[Farm#Hens]]\n- [honey](farm/Farm.md#honey)\n- [plan](Plan%202029.md)\n",
    "Plan 2029.md": "# Plan 2029\n\nA finished plan for the [farm](farm/Farm.md).\n",
    "img/hive.png": "not really a picture",
    **{
        f"decisions/{name}.md": f"---\ntype: decision\nstatus: {status}\n---\n# {name}\n"
        for name, status in (("Fence", "accepted"), ("Goats", "rejected"), ("Well", "accepted"))
    },
    **{f"recipes/Jam {n}.md": f"---\ntags: [food] # Kept.\n---\n# Jam {n}\n" for n in range(20)},
    **{f"recipes/Pie {n}.md": f"# Pie {n}\r\n\r\nBake it. #food\r\n" for n in range(10)},
}


@pytest.fixture
def world(repo, serve, adapter, mcp_server, monkeypatch):
    repo.commit(VAULT | {".obsidian/daily-notes.json": '{"folder": "journal"}'})
    monkeypatch.setenv("MUSE_URL", adapter().origin)
    api = serve()
    agent = bearer("editor", "bot", ["notes:read", "proposals:write"])
    connect = over_http(mcp_server(api.origin).origin, agent)

    async def counted(job, call):
        reply = await job(call)
        api.calls = call.count
        return reply

    api.agent = lambda job: talk(connect, lambda call, _names: counted(job, call))
    return api


@pytest.fixture
def done(world, repo, notetree):
    """Has a job proposed and approved, and gives the files that its ref changed, less stamps."""

    def finish(job, most_calls=3):
        made = world.agent(job)
        assert world.calls <= most_calls
        assert made["warnings"] == []
        world.approve(proposal := made["proposal_id"]).raise_for_status()
        eventually(lambda: world.record(proposal).get("external_ref"))
        ref = world.agent(lambda call: call("get_proposals", proposal_id=proposal))["external_ref"]
        assert ref == f"git:{repo.git('rev-parse', 'HEAD').out.strip()}"
        assert repo.git("rev-list", "--count", "HEAD").out == "2\n"
        assert repo.git("status", "--porcelain").out == ""
        assert notetree("check", "--since", "HEAD~").code == 0
        now = files_in(repo.root)
        assert now.pop(world.record(proposal)["approval_log_path"])
        stamps = r"(?m)^(author_kind|knowtation_\w+):.*\n"
        return {
            path: now.get(path) and re.sub(r"\A---\r?\n---\r?\n", "", re.sub(stamps, "", now[path]))
            for path in now.keys() | VAULT.keys()
            if now.get(path) != VAULT.get(path)
        }

    return finish


async def best(call, query):
    return (await call("search_notes", query=query))["results"][0]


def moving(query, to):
    """A job: find a section and move it. `to` gets the hit."""

    async def job(call):
        hit = await best(call, query)
        move = {"op": "move", "from": f"{hit['path']}#{hit['heading']}", "to": await to(call, hit)}
        return await call("propose_changes", operations=[move], intent="Tidy up")

    return job


async def fix_sync(call, minutes="two"):
    hit = await best(call, "sync minutes")
    read = await call("get_note", path=hit["path"], heading=hit["heading"])
    old = re.search(r"\w+ minutes", read["text"])[0]
    edit = {"op": "replace", "path": read["path"], "old": old, "new": f"{minutes} minutes"}
    operations = [edit | {"version": read["version"]}]
    return await call("propose_changes", operations=operations, intent="Sync is faster now")


def changed(path, *pairs):
    text = VAULT[path]
    for old, new in pairs:
        text = text.replace(old, new)
    return {path: text}


def test_fix_the_outdated_section_about_sync(done):
    assert done(fix_sync) == changed("guides/Devices.md", ("five", "two"))


def test_rename_a_heading_and_repair_its_links(done):
    async def renamed(_call, hit):
        return f"{hit['path']}#Harvest"

    assert done(moving("honey jars", renamed)) == (
        changed("farm/Farm.md", ("Honey", "Harvest")) | changed("Home.md", ("#honey", "#harvest"))
    )


def test_split_a_note(done):
    async def new_note(_call, _hit):
        return "Bees.md"

    assert done(moving("hives", new_note)) == {
        "Bees.md": BEES.replace("../", ""),
        **changed("farm/Farm.md", (f"\n{BEES}", ""), ("[[#Honey]]", "[[Bees#Honey]]")),
        **changed("farm/Orchard.md", ("Farm#Bees", "Bees#Bees")),
        **changed("Home.md", ("farm/Farm.md#honey", "Bees.md#honey")),
    }


def test_move_a_section(done):
    async def other_note(call, _hit):
        return (await best(call, "orchard"))["path"]

    assert done(moving("hives", other_note)) == {
        **changed("farm/Farm.md", (f"\n{BEES}", ""), ("[[#Honey]]", "[[Orchard#Honey]]")),
        **changed("farm/Orchard.md", ("Farm#", "Orchard#"), ("]].\n", f"]].\n\n{BEES}")),
        **changed("Home.md", ("farm/Farm.md#honey", "farm/Orchard.md#honey")),
    }


def test_archive_a_note(done):
    async def job(call):
        path = (await best(call, "finished plan"))["path"]
        assert (await call("get_links", path=path))["backlinks"][0]["path"] == "Home.md"
        operations = [
            {"op": "write", "path": path, "frontmatter": {"status": "archived"}},
            {"op": "move", "from": path, "to": "archive/"},
        ]
        return await call("propose_changes", operations=operations, intent="It is finished")

    assert done(job) == {
        "Plan 2029.md": None,
        "archive/Plan 2029.md": "---\nstatus: archived\n---\n"
        + VAULT["Plan 2029.md"].replace("(farm", "(../farm"),
        **changed("Home.md", ("(Plan", "(archive/Plan")),
    }


def test_tag_thirty_notes(done):
    async def job(call):
        (tag,) = (await call("list_notes"))["facets"]["tags"]
        paths, cursor = [], ""
        while cursor is not None:
            page = await call("list_notes", tag=tag, limit=12, cursor=cursor)
            paths, cursor = paths + [note["path"] for note in page["notes"]], page["next_cursor"]
        operations = [{"op": "write", "path": path, "add": {"tags": ["sweet"]}} for path in paths]
        return await call("propose_changes", operations=operations, intent="All of them are")

    files = done(job, most_calls=5)
    assert len(files) == 30
    assert files["recipes/Jam 7.md"] == "---\ntags: [food, sweet] # Kept.\n---\n# Jam 7\n"
    assert files["recipes/Pie 7.md"].endswith("sweet\r\n---\r\n" + VAULT["recipes/Pie 7.md"])


def test_learn_why_a_proposal_was_refused_and_do_better(world, done):
    refused = world.agent(fix_sync)["proposal_id"]
    world.post(f"/proposals/{refused}/discard", json={"reason": "It is three minutes."})

    async def job(call):
        (record,) = (await call("get_proposals", status="discarded"))["proposals"]
        return await fix_sync(call, record["reason"].split()[-2])

    assert done(job, most_calls=4) == changed("guides/Devices.md", ("five", "three"))


def test_revise_a_refused_proposal(world, done):
    refused = world.agent(fix_sync)["proposal_id"]
    world.post(f"/proposals/{refused}/discard", json={"reason": "It is three minutes."})

    async def job(call):
        (listed,) = (await call("get_proposals", status="discarded"))["proposals"]
        record = await call("get_proposals", proposal_id=listed["proposal_id"])
        (operation,) = record["operations"]
        assert operation.keys() == {"op", "path", "old", "new", "version"}
        operation["new"] = f"{record['reason'].split()[-2]} minutes"
        return await call("propose_changes", operations=[operation], intent=record["intent"])

    assert done(job) == changed("guides/Devices.md", ("five", "three"))


def log_eggs(call):
    append = {"op": "append", "path": "daily", "heading": "Log", "text": "- Five eggs."}
    return call("propose_changes", operations=[append], intent="Keep the log")


def test_append_to_todays_note(done):
    days = {local_now().date()}
    ((path, text),) = done(log_eggs).items()
    assert path in {f"journal/{day}.md" for day in days | {local_now().date()}}
    assert text == "## Log\n\n- Five eggs.\n"


def test_the_same_append_is_new_after_approval_and_on_another_day(world, monkeypatch):
    def on(day):
        now = local_now().replace(2031, 4, day)
        monkeypatch.setattr("notetree_bridge.proposals.drafting.local_now", lambda: now)
        return world.agent(log_eggs)

    first, retried, next_day = on(7), on(7), on(8)
    world.approve(first["proposal_id"]).raise_for_status()
    replies = (first, next_day, on(7))
    assert retried == first
    assert len({one["proposal_id"] for one in replies}) == 3
    assert [one["path"] for one in replies] == [f"journal/2031-04-0{n}.md" for n in (7, 8, 7)]


def test_file_a_pdf_as_the_source_of_a_new_note(world, done):
    pdf, note = "%PDF-1.4\n%%EOF\n", "# Quote\n\nThe roof costs 900. See [[quote.pdf]].\n"
    sources = ["files/quote.pdf", "https://example.org/roofs"]

    async def job(call):
        operations = [
            {"op": "attach", "path": sources[0], "base64": b64encode(pdf.encode()).decode()},
            {"op": "write", "path": "Quote.md", "body": note},
        ]
        return await call("propose_changes", operations=operations, sources=sources, intent="File")

    assert done(job) == {"files/quote.pdf": pdf, "Quote.md": note}
    (record,) = world.agent(lambda call: call("get_proposals"))["proposals"]
    assert record["sources"] == sources


def test_merge_two_notes(done):
    async def job(call):
        plan, orchard = [(await best(call, words))["path"] for words in ("finished", "orchard")]
        merge = {"op": "move", "from": plan, "to": orchard, "merge": True}
        return await call("propose_changes", operations=[merge], intent="They belong together")

    plan = VAULT["Plan 2029.md"].replace("(farm/", "(")
    assert done(job) == {
        "Plan 2029.md": None,
        "farm/Orchard.md": f"{VAULT['farm/Orchard.md']}\n{plan}",
        **changed("Home.md", ("(Plan%202029.md", "(farm/Orchard.md#Plan%202029")),
    }


def test_move_a_folder(done):
    async def job(call):
        assert "img" in (await call("list_notes"))["folders"]
        moves = [{"op": "move", "from": "farm/", "to": "archive/farm/"}]
        return await call("propose_changes", operations=moves, intent="The farm is sold")

    assert done(job) == {
        "farm/Farm.md": None,
        "farm/Orchard.md": None,
        "archive/farm/Farm.md": VAULT["farm/Farm.md"].replace("../", "../../"),
        "archive/farm/Orchard.md": VAULT["farm/Orchard.md"],
        **changed("Home.md", ("(farm/", "(archive/farm/")),
        **changed("Plan 2029.md", ("(farm/", "(archive/farm/")),
    }


def test_list_the_decisions(done):
    async def job(call):
        listed = await call("list_notes", field=["type:decision", "status:accepted"])
        body = "".join(f"- [[{note['path'].removesuffix('.md')}]]\n" for note in listed["notes"])
        return await call("propose_note", path="Decided.md", body=body, intent="An overview")

    assert done(job) == {"Decided.md": "- [[decisions/Fence]]\n- [[decisions/Well]]\n"}


def test_an_agent_learns_what_blocks_its_proposal_and_withdraws_it(world, repo):
    blocked = world.agent(fix_sync)["proposal_id"]
    repo.write(changed("guides/Devices.md", ("five", "ten")))
    theirs = world.propose(body="A person's.")

    async def job(call):
        found = await call("get_proposals", proposal_id=blocked)
        assert (found["mergeable"], found["conflicts"][0]["heading_path"]) == (
            False,
            ["Devices", "Sync"],
        )
        assert [one["new"] for one in found["operations"]] == ["two minutes"]
        assert (await call("withdraw_proposal", proposal_id=theirs))["code"] == "FORBIDDEN"
        return await call("withdraw_proposal", proposal_id=blocked, reason="Overtaken")

    assert world.agent(job).items() >= {"status": "discarded", "reason": "Overtaken"}.items()


def test_an_agent_learns_where_an_attachment_is_shown(world):
    reply = world.agent(lambda call: call("get_links", path="img/hive.png"))
    assert [one["heading"] for one in reply["backlinks"]] == ["Farm#Bees"]


def test_a_retry_gives_the_same_proposal_until_that_is_closed(world):
    first, again = (world.agent(fix_sync)["proposal_id"] for _ in range(2))
    world.post(f"/proposals/{first}/discard")
    later, latest = (world.agent(fix_sync)["proposal_id"] for _ in range(2))
    assert first == again != later == latest


def test_a_stale_version_leaves_nothing_in_the_queue(world):
    edit = {"op": "delete", "path": "Home.md", "base_state_id": "kn1_0"}
    reply = world.agent(lambda call: call("propose_changes", operations=[edit], intent="Old"))
    assert (reply["code"], world.get("/proposals").json()["total"]) == (
        "CONFLICT",
        0,
    )


@pytest.mark.parametrize("case", read_rows(DATA / "proposal-cases.jsonl"), ids=lambda c: c["name"])
def test_a_likely_mistake_is_refused_or_both_sides_are_warned(serve, mcp_server, here, case):
    write(here, {"n.md": case["note"]})
    api = serve()

    async def script(call, _names):
        read = await call("get_note", path="n.md", heading=case["section"])
        edit = {key: read[key] for key in ("path", "section_id", "version")}
        return await call("propose_section_edit", **edit, text=case["text"], intent="Edit")

    reply = talk(over_http(mcp_server(api.origin).origin, bearer()), script)
    if "error" in reply:
        assert (reply["code"], api.get("/proposals").json()["total"]) == ("INVALID_INPUT", 0)
    else:
        shown = api.get(f"/proposals/{reply['proposal_id']}/diff").json()["warnings"]
        assert shown == reply["warnings"] != []
