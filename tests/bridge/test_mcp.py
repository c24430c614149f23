"""The MCP servers."""

import json
from contextlib import closing

import pytest

from agents import over_http, over_stdio, talk
from notetree import NotetreeError
from notetree_bridge.agents.tools import bounded
from notetree_bridge.http.mcp import mcp_app
from notetree_bridge.settings import ServerSettings
from servers import Peer, bearer, eventually, running, signed_in
from support import write

NOTE = (
    "---\ntitle: 2031-04-01\ndate: 2031-04-01\ntags: [a, 1.10]\n---\n"
    "# Log\n\n## Day\n\nOne.\n\n## Day\n\nTwo.\n"
)
READS = ("note_outline", "document_tree", "section_source", "metadata_facets")


@pytest.fixture
def same_as_cli(here, notetree):
    write(here, {"é/a b.md": NOTE})
    wanted = [
        notetree(f"get-{name.replace('_', '-')}", "é/a b.md", "--json").json for name in READS
    ]

    async def script(call, _names):
        assert [await call(f"get_{name}", path="./é/a b.md") for name in READS] == wanted

    return script


def test_a_local_server_gives_the_clis_json(same_as_cli, here):
    talk(over_stdio("--vault", here), same_as_cli)


@pytest.mark.parametrize("role", ["viewer", "editor", "evaluator", "admin"])
def test_a_hub_server_gives_the_clis_json_to_every_role(same_as_cli, serve, mcp_server, role):
    url, headers = serve().origin, bearer(role)
    talk(over_http(mcp_server(url).origin, headers), same_as_cli)
    talk(
        over_stdio("--hub", url, KNOWTATION_HUB_TOKEN=headers["Authorization"].split()[1]),
        same_as_cli,
    )


def test_local_history_stays_inside_the_vault(any_repo, here):
    any_repo.commit({"v/a.md": NOTE, "outside.md": "# Out\n", "v/templates/t.md": "# T\n"})
    any_repo.write(
        {
            "v/a.md": NOTE.replace("Two", "Three"),
            "outside.md": "# In\n",
            "v/templates/t.md": "# U\n",
        }
    )

    async def script(call, _names):
        assert [note["path"] for note in (await call("get_diff"))["notes"]] == ["a.md"]
        assert (await call("get_history", path="a.md", heading="Day"))["code"] == "AMBIGUOUS"
        assert len((await call("get_history", path="a.md", heading="Day[2]"))["entries"]) == 2
        citation = await call("get_citation", path="a.md", heading="Day[2]")
        assert (await call("resolve_citation", citation=citation))["status"] == "changed"
        assert "error" in await call(
            "resolve_citation", citation=citation | {"id": "../outside.md"}
        )
        assert (await call("get_note_outline", path="templates/t.md"))["code"] == "RUNTIME_ERROR"
        assert (await call("get_diff", paths="x"))["code"] == "USAGE_ERROR"

    talk(over_stdio("--vault", here / "v"), script)


def test_a_long_reply_is_cut_and_says_what_it_left_out():
    notes = [{"path": "n", "changes": [{"kind": "x" * 90}] * 300} for _ in range(5)]
    cut = bounded({"notes": notes, "warnings": [{"code": "w"}]}, "warnings", "notes")
    assert len(json.dumps(cut)) < 55_000
    assert (cut["truncated"], cut["omitted"]["notes"], len(cut["warnings"])) == (True, 3, 1)
    assert sum(len(note["changes"]) for note in cut["notes"]) + cut["omitted"]["changes"] == 600


def test_an_agents_edit_reaches_the_right_section_and_gets_its_ref(muse, serve, mcp_server, here):
    write(here, {"a.md": NOTE})
    api = serve()

    async def script(call, _names):
        second = (await call("get_section_source", path="a.md"))["sections"][2]["section_id"]
        read = await call("get_section", path="a.md", section_id=second)
        edit = {
            "path": "a.md",
            "section_id": second,
            "text": read["text"] + " More.",
            "intent": "Add",
        }
        assert (await call("propose_section_edit", **edit, version="kn1_0"))["code"] == "CONFLICT"
        assert (await call("propose_note", path="a.md", body="x", intent="Replace"))[
            "code"
        ] == "CONFLICT"
        assert (await call("propose_note", path="b.md", body="x", intent="New"))[
            "status"
        ] == "proposed"
        return (await call("propose_section_edit", **edit, version=read["version"]))["proposal_id"]

    agent = bearer("editor", "bot", ["notes:read", "proposals:write"])
    proposal = talk(over_http(mcp_server(api.origin).origin, agent), script)
    assert api.approve(proposal).json()["proposed_by"] == "bot"
    assert (here / "a.md").read_text().endswith("## Day\n\nOne.\n\n## Day\n\nTwo. More.\n")
    eventually(lambda: api.record(proposal).get("external_ref") == "muse:abc")


def test_an_agent_is_told_why_a_name_is_refused_and_nothing_of_closed_notes(
    serve, mcp_server, here
):
    write(here, {"Farm.md": NOTE, "templates/Secret.md": NOTE})

    async def script(call, _names):
        async def error(path):
            return (await call("propose_note", path=path, body="x", intent="New"))["error"]

        assert "allows no '?'" in await error("Why?.md")
        assert "'Farm.md' is in the way" in await error("farm.md")
        assert "approval logs" in await error("approvals/a.md")
        (closed,) = {await error(f"templates/{name}.md") for name in ("Secret", "secret", "No")}
        assert "are not read" in closed

    talk(over_http(mcp_server(serve().origin).origin, bearer("editor")), script)


@pytest.fixture
def canister(data):
    def behave(request):
        if request.path.endswith("a%2Fb.md"):
            return request.reply(
                200, {"path": "/srv/x.md", "frontmatter": '{"date": "2031-05-24"}', "body": "# B"}
            )
        return request.reply(403 if "secret" in request.path else 404, {"error": "/srv/private"})

    with closing(Peer()) as peer:
        peer.behave = behave
        yield peer


def test_a_bare_store_is_read_only_for_a_token_that_we_verified(canister, mcp_server, monkeypatch):
    monkeypatch.setenv("CANISTER_AUTH_SECRET", "shared")
    monkeypatch.setenv("KNOWTATION_HUB_VAULT_ID", "work")
    server = mcp_server(canister.url)
    assert server.post("/mcp", headers={"Authorization": "Bearer forged"}).status_code == 401
    assert canister.requests == []

    async def script(call, _names):
        facets = await call("get_metadata_facets", path="a/b.md")
        assert (facets["path"], facets["facets"]["date"]) == ("a/b.md", "2031-05-24")
        for path, error in (
            ("../x.md", "Invalid path"),
            (".env", "Invalid path"),
            ("no.md", "Upstream 404"),
            ("secret.md", "Upstream 403"),
        ):
            assert await call("get_section_source", path=path) == {
                "error": error,
                "code": "UPSTREAM_ERROR",
            }

    talk(
        over_http(
            server.origin, bearer("viewer", "ann") | {"X-User-Id": "root", "X-Vault-Id": "x"}
        ),
        script,
    )
    reads = [request for request in canister.requests if "/notes/" in request.path]
    assert len(reads) == 3
    assert [
        reads[0].headers[name] for name in ("x-user-id", "x-gateway-auth", "x-vault-id", "accept")
    ] == ["ann", "shared", "work", "application/json"]


def test_a_hosted_tokens_limits_bind_where_the_hub_does_not_know_them(canister, mcp_server):
    canister.behave = lambda request: request.reply(200, {"role": "member", "user_id": "ann"})
    server = mcp_server(canister.url)

    async def script(_call, names):
        return "get_section" in names, "propose_note" in names

    for claims, listed in (({}, (True, True)), ({"scopes": ["vault:read"]}, (True, False))):
        assert talk(over_http(server.origin, signed_in(**claims)), script) == listed
    assert server.post("/mcp", headers=signed_in(vault_ids=["work"])).status_code == 403


def test_tools_that_a_knowtation_hub_cannot_serve_are_hidden(canister, mcp_server):
    said = {"role": "admin", "notes": [{"path": "a.md", "body": "Text"}], "total": 3}
    canister.behave = lambda request: request.reply(200, said)

    async def script(call, names):
        assert names == {
            *(f"get_{name}" for name in (*READS, "note", "section", "proposals")),
            *("list_notes", "search_notes", "propose_note", "propose_section_edit"),
        }
        page = await call("list_notes", limit=1)
        assert (page["notes"], page["omitted"]) == ([{"path": "a.md"}], {"later": 2})
        for name, given in (
            ("list_notes", {"topic": "x"}),
            ("get_note", {"path": "a.md", "at": "x"}),
        ):
            assert (await call(name, **given))["code"] == "USAGE_ERROR"

    talk(over_http(mcp_server(canister.url).origin, bearer()), script)


@pytest.mark.parametrize("bound", ["127.0.0.1", "127.0.0.2", "0.0.0.0", "::", "notes.internal"])
def test_host_and_origin_are_checked_however_it_is_bound(canister, monkeypatch, bound):
    monkeypatch.setenv("NOTETREE_MCP_ALLOWED_HOSTS", "https://MCP.example.org/mcp, b.example:8443")
    canister.behave = lambda request: request.reply(200, {"role": "viewer"})
    by_address = 421 if bound.startswith("127.") else 200
    wanted = [
        ({}, 200),
        ({"Host": "[::1]:80", "Origin": "http://localhost:5173"}, 200),
        ({"Host": "mcp.example.org", "Origin": "https://mcp.example.org"}, 200),
        ({"Host": "B.example:8443"}, 200),
        ({"Host": "192.0.2.7:3335", "Origin": "http://192.0.2.7:3335"}, by_address),
        ({"Host": "other.example", "Origin": "http://other.example"}, 421),
        ({"Host": "mcp.example.org.other.example"}, 421),
        *(({"Origin": origin}, 403) for origin in ("https://other.example", "null", "http://[")),
        ({"Origin": "http://192.0.2.7"}, 403),
    ]
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    # It listens on 127.0.0.1 in each case: `bound` is only what the app is told.
    with running(mcp_app(ServerSettings.load(), canister.url, bound)) as server:
        for headers, status in wanted:
            assert server.post("/mcp", json=ping, headers=headers).status_code == status, headers
    assert len(canister.requests) == sum(status == 200 for _, status in wanted)


def test_with_no_names_listed_a_public_server_takes_any_host_but_no_web_page(canister):
    canister.behave = lambda request: request.reply(200, {"role": "viewer"})
    ping, host = {"jsonrpc": "2.0", "id": 1, "method": "ping"}, {"Host": "notes.internal:3335"}
    with running(mcp_app(ServerSettings.load(), canister.url, "192.0.2.7")) as server:
        assert [
            server.post("/mcp", json=ping, headers=headers).status_code
            for headers in (host, host | {"Origin": "http://notes.internal:3335"})
        ] == [200, 403]


@pytest.mark.parametrize("hosts", ["*", "*.example.org", "a.example;b.example"])
def test_a_host_that_is_no_name_is_refused(canister, monkeypatch, hosts):
    monkeypatch.setenv("NOTETREE_MCP_ALLOWED_HOSTS", hosts)
    with pytest.raises(NotetreeError, match="NOTETREE_MCP_ALLOWED_HOSTS"):
        mcp_app(ServerSettings.load(), canister.url, "127.0.0.1")
