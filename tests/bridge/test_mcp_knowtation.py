"""MCP in front of a stand-in for Knowtation's Hub, with the faults that the real one has."""

import json
from contextlib import closing
from urllib.parse import unquote, urlsplit

import pytest

from agents import listed_tools, over_http, talk
from notetree.contracts.source import NoteState
from servers import Peer, bearer

DAY = "2031-04-07T00:00:00.000Z"
BODY = "# Farm\n\nFour eggs."
# For each note: its YAML, its fields as they are served, and its fields as they are hashed.
NOTES = {
    "plain.md": ("a: 1", {"a": 1}, {"a": 1}),
    "date.md": (f"date: {DAY}", {"date": DAY}, {"date": {}}),
    "quoted.md": (f"date: '{DAY}'", {"date": DAY}, {"date": DAY}),
    "stamp.md": (f"knowtation_edited_at: '{DAY}'", *[{"knowtation_edited_at": DAY}] * 2),
    "in/Mixed.md": (
        f"log:\n  - at: {DAY}\n  - '{DAY}'",
        {"log": [{"at": DAY}, DAY]},
        {"log": [{"at": {}}, DAY]},
    ),
}


class Hub(Peer):
    """It ignores filters and keys that it does not know, and validates no proposal."""

    def __init__(self):
        super().__init__()
        self.behave, self.role, self.body, self.proposals = self._answer, "editor", BODY, []

    def can_approve(self, proposal):
        return proposal["base_state_id"] == NoteState(NOTES[proposal["path"]][2], self.body).id

    def _answer(self, request):
        route = unquote(urlsplit(request.path).path).removeprefix("/api/v1/")
        given = json.loads(request.body or "{}")
        if route == "settings":
            return request.reply(200, {"role": self.role, "user_id": "bot"})
        if route == "export" and self.role == "editor":
            content = f"---\n{NOTES[given['path']][0]}\nsource_notes:\n  - x\n---\n{self.body}"
            return request.reply(200, {"content": content})
        if route in ("notes", "search"):
            rows = [{"path": path} for path in NOTES]
            return request.reply(200, {"notes": rows, "results": rows, "total": len(rows)})
        if route == "proposals":
            self.proposals.append(given)
            return request.reply(201, given | {"proposal_id": "p", "status": "proposed"})
        if note := NOTES.get(route.removeprefix("notes/")):
            return request.reply(200, {"frontmatter": note[1], "body": self.body})
        if route == "notes/bom.md":
            return request.reply(200, {"frontmatter": {}, "body": f"\ufeff---\na: 1\n---\n{BODY}"})
        return request.reply(403 if route == "export" else 404, {"error": "no", "code": "NO"})


@pytest.fixture
def hub(mcp_server):
    with closing(Hub()) as hub:
        hub.connect = over_http(mcp_server(hub.url).origin, bearer("editor"))
        hub.call = lambda tool, **given: talk(hub.connect, lambda call, _: call(tool, **given))
        yield hub


def edit(hub, path, meanwhile=BODY):
    version = hub.call("get_note", path=path)["version"]
    (section,) = hub.call("get_section_source", path=path)["sections"][-1:]
    hub.body = meanwhile
    given = {"section_id": section["section_id"], "text": "Five eggs.", "intent": "Why"}
    return hub.call("propose_section_edit", path=path, version=version, **given)


@pytest.mark.parametrize("path", NOTES)
def test_an_edit_can_be_approved_whatever_dates_the_note_has_but_not_over_a_later_edit(hub, path):
    assert edit(hub, path)["status"] == "proposed"
    (proposal,) = hub.proposals
    assert (hub.can_approve(proposal), "frontmatter" in proposal) == (True, False)
    hub.body += " And a line."
    assert not hub.can_approve(proposal)
    assert edit(hub, path, meanwhile=BODY + " Another.")["code"] == "CONFLICT"


def test_who_may_not_export_is_told_why_a_note_with_a_date_cannot_be_edited(hub):
    hub.role = "evaluator"
    assert "has a date" in edit(hub, "date.md")["error"]
    assert [edit(hub, path)["status"] for path in ("plain.md", "stamp.md")] == ["proposed"] * 2
    assert [*map(hub.can_approve, hub.proposals)] == [True, True]


def test_what_the_hub_would_garble_or_drop_is_refused_with_the_cause(hub):
    new = {"path": "new.md", "body": "Text.", "intent": "Why"}
    for value in (["x", "y"], {"x": 1}, 3, False):
        reply = hub.call("propose_note", **new, frontmatter={"title": "T", "odd": value})
        assert "boolean: odd." in reply["error"]
    whole_file = new | {"body": "---\ntags: [x]\n---\nText."}
    assert "give it as frontmatter" in hub.call("propose_note", **whole_file)["error"]
    assert "keeps no sources" in hub.call("propose_note", **new, sources=["a.pdf"])["error"]
    assert "byte order mark" in edit(hub, "bom.md")["error"]
    for tool, given in (("list_notes", {}), ("search_notes", {"query": "eggs"})):
        assert "filter by field" in hub.call(tool, **given, field="status:accepted")["error"]
    assert hub.proposals == []
    assert hub.call("propose_note", **new, frontmatter={"tags": "x, y"})["status"] == "proposed"


def test_the_tools_promise_nothing_that_the_hub_lacks(hub):
    tools = listed_tools(hub.connect)
    for word in ("phrase", "same", "idempotency", "citation", "best first", "to filter by"):
        assert word not in str(tools)
    arguments = {name for tool in tools.values() for name in tool["inputSchema"]["properties"]}
    assert arguments.isdisjoint({"field", "topic", "at", "sources"})
    assert "cursor" not in tools["search_notes"]["inputSchema"]["properties"]


def test_a_name_gives_candidates_there_too(hub):
    for name in ("mixed", "[[Mixed]]", "Mixed.md"):
        assert hub.call("get_note", path=name)["candidates"] == ["in/Mixed.md"]
