"""What an agent's reading costs, how it is helped to a note, and what it never sees."""

import json
from base64 import b64decode, b64encode

import pytest

from agents import listed_tools, over_http, talk
from notetree_bridge.agents.reading import MOST_FILE_BYTES
from servers import bearer
from support import write

PNG, PDF = b"\x89PNG\r\n\x1a\n\0\xff", b"%PDF-1.4\n\0\xff"


@pytest.fixture
def start(serve, mcp_server):
    def start(scopes=()):
        api = serve()
        return api, over_http(mcp_server(api.origin).origin, bearer("editor", "bot", scopes))

    return start


def size(value):
    return len(json.dumps(value, separators=(",", ":")))


def test_the_list_of_tools_is_small_and_names_what_each_job_needs(start):
    tools = listed_tools(start()[1])
    # That is about 2,100 tokens.
    assert size([*tools.values()]) <= 8400
    changes = tools["propose_changes"]
    operation = changes["inputSchema"]["properties"]["operations"]["items"]["properties"]
    for word in (*operation.keys() - {"op"}, *operation["op"]["enum"], "daily"):
        assert word in changes["description"]
    assert "base_state_id" not in str(tools)
    for name in ("list_notes", "search_notes", "get_project_context"):
        assert "field" in tools[name]["inputSchema"]["properties"]
    for name in ("propose_changes", "propose_note", "propose_section_edit"):
        assert "sources" in tools[name]["inputSchema"]["properties"]


def test_a_list_of_notes_costs_little_more_than_their_paths(repo, start):
    paths = [f"guides/A guide to the topic {number:02}.md" for number in range(30)]
    repo.commit(dict.fromkeys(paths, "Text.\n") | {"z.md": "---\ntitle: Z\nentity: ann\n---\n"})

    async def script(call, _names):
        assert size(await call("list_notes")) < size(paths) + 600
        assert (await call("list_notes", entity="ann"))["notes"] == [{"path": "z.md", "title": "Z"}]
        # This filter is not in the tool's schema.
        assert (await call("search_notes", query="z", entity="ann"))["total"] == 1

    talk(start()[1], script)


def test_an_agent_is_told_when_hits_have_only_some_of_its_words(here, start):
    write(here, {"Roof.md": "Slates.\n"})
    found = talk(start()[1], lambda call, _names: call("search_notes", query="who sells slates?"))
    assert (found["results"][0]["path"], found["match"]) == ("Roof.md", "any_term")
    assert "some of them" in found["notice"]


def test_a_name_that_is_no_path_gives_the_notes_that_it_may_mean(here, start):
    roofs = ["house/Roof.md", "shed/Roof.md"]
    others = {
        "Top.md": "---\naliases: [Attic, Up/Tiles]\ntitle: Under the eaves\n---\nBelow the roof.\n",
        "C# tips.md": "# Tips\n\n## Attic\n\nGutters.\n",
        "v1.2 plan.md": "",
        "templates/Roof.md": "---\naliases: [Attic]\n---\nGutters.\n",
    }
    write(here, dict.fromkeys(roofs, "# Roof\n\n## Tiles\n") | others)

    async def script(call, _names):
        for name, wanted in (
            *((name, roofs) for name in ("Roof", "[[Roof]]", "![[roof#Tiles|it]]", "house/Roof")),
            *((name, roofs) for name in ("Roof.md", "barn/Roof.md", "House/ROOF.md")),
            *((name, ["Top.md"]) for name in ("attic", "Up/Tiles", "Under the eaves")),
            *((name, ["C# tips.md"]) for name in ("old/C# tips.md", "Gutters")),
            ("v1.2 plan", ["v1.2 plan.md"]),
            *((name, []) for name in ("Nothing", "Red roof.md", "[[]]", '"', "x" * 3000)),
        ):
            reply = await call("get_note", path=name)
            assert (reply["code"], sorted(reply.get("candidates", []))) == ("NOT_FOUND", wanted), (
                name
            )
        assert "candidates" not in await call("get_note", path=roofs[0], heading="Slates")
        assert (await call("get_note", path="../Roof"))["error"] == "Invalid path"

    talk(start()[1], script)


def test_attachments_are_listed_and_read_as_images_or_blobs(here, start):
    files = {
        "a.png": PNG,
        "f/b.pdf": PDF,
        "f/false.png": PDF,
        "big.pdf": b"x" * MOST_FILE_BYTES + b"x",
    }
    (here / "f").mkdir()
    for path, data in files.items():
        (here / path).write_bytes(data)

    async def script(call, _names):
        assert (await call("get_attachment", folder="f"))["attachments"] == [
            {"path": path, "byte_size": len(PDF)} for path in ("f/b.pdf", "f/false.png")
        ]
        image, pdf, false, big = [await call("get_attachment", path=path) for path in files]
        image, pdf, false = image["content"], pdf["content"].resource, false["content"].resource
        assert (image.type, image.mime_type, b64decode(image.data)) == ("image", "image/png", PNG)
        assert (pdf.mime_type, b64decode(pdf.blob)) == ("application/pdf", PDF)
        assert (false.mime_type, big["code"]) == ("application/octet-stream", "LIMIT_EXCEEDED")
        assert (await call("get_attachment", path="no.png"))["code"] == "NOT_FOUND"

    async def without_the_scope(call, _names):
        assert (await call("get_attachment"))["total"] == 4
        assert "attachments:read" in (await call("get_attachment", path="a.png"))["error"]

    talk(start(["notes:read", "attachments:read"])[1], script)
    talk(start(["notes:read"])[1], without_the_scope)


def test_no_tool_shows_anything_of_a_closed_folder(repo, start):
    hidden = "---\ntags: [MARKER]\naliases: [Walnut]\nstatus: open\n---\n# MARKER\n\n"
    hidden += "Walnut MARKER [[Open#Part|MARKER]] ![[p.png]]\n"
    closed = ("private/n.md", "private/MARKER/Open.md", "f/private/MARKER.md")
    repo.commit(
        dict.fromkeys((*closed, "private/n.png", "private/MARKER.png", "Was open.md"), hidden)
        | {"config/local.yaml": "ignore: [private]\n", "p.png": "", "f/a.md": "A.\n"}
        | {"Open.md": "---\nstatus: open\n---\n# Open\n\n## Part\n\nWalnut. [[n]]\n"}
    )
    api, connect = start()
    theirs = api.propose(path="Was open.md", body=hidden + "More.\n")
    api.post(f"/proposals/{theirs}/discard")
    repo.commit({"Was open.md": None, "private/Was open.md": hidden})
    citation = api.get("/text?path=Open.md").json()["citation"]
    notes = ("Open.md", "private/n.md", "Was open.md")
    filters = ({}, {"folder": "private"}, {"field": "status:open"}, {"field": "aliases:Walnut"})
    trees = ("note_outline", "document_tree", "section_source", "metadata_facets")
    operations = [
        {"op": "move", "from": "Open.md", "to": "Shut.md"},
        {"op": "move", "from": "f/", "to": "g/"},
        {"op": "move", "from": "private/", "to": "public/"},
        {"op": "move", "from": "private/n.md", "to": "Open.md", "merge": True},
        {"op": "append", "path": "private/n.md", "text": "x"},
        {"op": "attach", "path": "private/n.png", "base64": b64encode(PNG).decode()},
        {"op": "delete", "path": "Open.md"},
    ]
    edit = {"section_id": "preamble", "version": "kn1_0", "text": "x", "intent": "Why"}
    calls = {
        **dict.fromkeys(("list_notes", "get_project_context"), filters),
        "search_notes": [one | {"query": q} for one in filters for q in ("walnut", "why walnut")],
        "get_note": [
            {"path": path, "at": at}
            for path in (*notes, "n", "Open", "Walnut", "private/n", "x/n.md", "Was open")
            for at in (None, "HEAD~")
        ],
        "get_links": [
            {"path": path} | more
            for path in (*notes, "p.png")
            for more in ({}, {"show": "labels"}, {"link": "n"}, {"link": "Open"})
        ],
        "get_attachment": [{}, {"folder": "private"}, {"path": "private/n.png"}, {"path": "n.png"}],
        "resolve_citation": [{"citation": citation | {"id": path}} for path in notes],
        **{f"get_{name}": [{"path": path} for path in notes] for name in (*trees, "history")},
        "get_section": [{"path": path, "section_id": "preamble"} for path in notes],
        "propose_changes": [
            {"operations": [one], "intent": "Why", "preview": preview}
            for one in operations
            for preview in (True, False)
        ],
        "propose_section_edit": [edit | {"path": path} for path in notes],
        "propose_note": [{"path": path, "body": "x", "intent": "Why"} for path in notes],
        "get_proposals": [{}, {"proposal_id": theirs}],
        "withdraw_proposal": [{"proposal_id": theirs}],
    }

    async def script(call, names):
        assert names == calls.keys()
        replies = [await call(name, **given) for name in calls for given in calls[name]]
        for made in [one["proposal_id"] for one in replies if one.get("status") == "proposed"]:
            for name in ("get_proposals", "withdraw_proposal", "get_proposals"):
                replies.append(await call(name, proposal_id=made))
        return replies

    replies = talk(connect, script)
    assert {one.get("code") for one in replies}.isdisjoint({"USAGE_ERROR", "RUNTIME_ERROR"})
    assert [one for one in replies if "marker" in str(one).lower() or "content" in one] == []
    assert not any("private" in str(one.get("candidates")) for one in replies)
    assert "Walnut" in str(replies)


def test_a_mistaken_call_is_told_what_to_do(here, start):
    write(here, {"data.csv": "a,b\n", "img/p.png": "x", "meta/q.png": "x", "A.md": "Text.\n"})

    async def script(call, _names):
        assert "whole path of an image" in (await call("get_attachment", path="data.csv"))["error"]
        for name in ("[[p.png]]", "![[p.png|300]]", "p.png", "pics/p.png"):
            assert (await call("get_attachment", path=name))["candidates"] == ["img/p.png"]
        assert "candidates" not in await call("get_attachment", path="[[q.png]]")
        delete = [{"op": "delete", "path": "img/p.png"}]
        reply = await call("propose_changes", intent="Why", operations=delete)
        assert "can move such a file" in reply["error"]
        assert '"field": ["status:VALUE"]' in (await call("list_notes", status="open"))["error"]

    talk(start()[1], script)


def test_the_path_daily_reads_todays_note(here, start):
    write(here, {".obsidian/daily-notes.json": '{"folder": "days"}', "A.md": "My daily walk.\n"})
    api, connect = start()

    async def script(call, _names):
        missing = await call("get_note", path="daily")
        assert ("days/" in missing["error"], "candidates" in missing) == (True, False)
        append = [{"op": "append", "path": "daily", "text": "Rain."}]
        made = await call("propose_changes", intent="Why", operations=append)
        api.approve(made["proposal_id"]).raise_for_status()
        read = await call("get_note", path="daily")
        assert (read["path"], read["text"].endswith("Rain.\n")) == (made["path"], True)

    talk(connect, script)
