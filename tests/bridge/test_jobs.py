"""Ordinary jobs, each by an agent that knows nothing of the vault and has only `mcp --hub`."""

import re

import pytest

from agents import over_http, talk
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
    **{f"recipes/Jam {n}.md": f"---\ntags: [food] # Kept.\n---\n# Jam {n}\n" for n in range(20)},
    **{f"recipes/Pie {n}.md": f"# Pie {n}\r\n\r\nBake it. #food\r\n" for n in range(10)},
}


@pytest.fixture
def world(repo, serve, adapter, mcp_server, monkeypatch):
    repo.commit(VAULT)
    monkeypatch.setenv("MUSE_URL", adapter().origin)
    api = serve()
    agent = bearer("editor", "bot", ["notes:read", "proposals:write"])
    connect = over_http(mcp_server(api.origin).origin, agent)
    api.agent = lambda job: talk(connect, lambda call, _names: job(call))
    return api


@pytest.fixture
def done(world, repo, notetree):
    """Has a job proposed and approved, and gives the files that its ref changed, less stamps."""

    def finish(job):
        made = world.agent(job)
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
    operations = [edit | {"base_state_id": read["version"]}]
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

    files = done(job)
    assert len(files) == 30
    assert files["recipes/Jam 7.md"] == "---\ntags: [food, sweet] # Kept.\n---\n# Jam 7\n"
    assert files["recipes/Pie 7.md"].endswith("sweet\r\n---\r\n" + VAULT["recipes/Pie 7.md"])


def test_learn_why_a_proposal_was_refused_and_do_better(world, done):
    refused = world.agent(fix_sync)["proposal_id"]
    world.post(f"/proposals/{refused}/discard", json={"reason": "It is three minutes."})

    async def job(call):
        (record,) = (await call("get_proposals", status="discarded"))["proposals"]
        return await fix_sync(call, record["reason"].split()[-2])

    assert done(job) == changed("guides/Devices.md", ("five", "three"))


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
    assert (reply["code"], world.get("/proposals?status=proposed").json()["total"]) == (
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
