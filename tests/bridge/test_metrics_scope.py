"""A token with the scope `metrics:read` reads `/metrics`, and nothing else."""

import json
import re
from contextlib import closing

import pytest
from fastapi.routing import iter_route_contexts

from agents import over_http, talk
from notetree_bridge.auth.tokens import mint_link
from notetree_bridge.http.gateway import gateway_app
from notetree_bridge.http.self_hosted import self_hosted_app
from notetree_bridge.settings import ServerSettings
from servers import SECRET, Peer, bearer, running, session, signed_in
from support import write

SCOPES = ["metrics:read"]
PUBLIC = {"/health", "/api/v1/health", "/openapi.json"}


def answers(app, client, headers, proposal="prop-1"):
    """Call every route of `app`, and yield its path and the reply."""
    for route in iter_route_contexts(app.routes):
        path = re.sub(r"\{.*?\}", "a.md", route.path.replace("{proposal_id}", proposal))
        for method in route.methods:
            url = f"{client.origin}{path}?path=a.md"
            yield route.path, client.request(method, url, headers=headers)


def test_every_other_route_refuses_it_or_needs_no_token(muse, serve, here):
    write(here, {"a.md": "# A\n"})
    api = serve()
    # The token's account made the proposal, so it is not refused merely as a stranger's.
    proposal, scraper = api.propose(path="a.md", body="New."), bearer(scopes=SCOPES)
    app = self_hosted_app(api.hub)
    anonymous = answers(app, api, {"Authorization": ""}, proposal)
    allowed = set()
    for (path, reply), (_, without_token) in zip(
        answers(app, api, scraper, proposal), anonymous, strict=True
    ):
        if without_token.status_code != 401:
            assert (reply.status_code, reply.text) == (
                without_token.status_code,
                without_token.text,
            )
            assert path in PUBLIC | {"/", "/ready"} or path.startswith("/review")
        elif reply.status_code == 200:
            allowed.add(path)
        else:
            assert reply.status_code == (401 if path.startswith("/review") else 403), path
    assert allowed == {"/metrics"}
    assert (api.record(proposal)["status"], muse.requests) == ("proposed", [])


def test_it_signs_no_browser_in(serve):
    api, code = serve(), mint_link(SECRET, "prometheus", "admin", SCOPES, 600)
    assert session(api, bearer(scopes=SCOPES)) == {"Cookie": ""}
    reply = api.get(f"{api.origin}/review/link", params={"code": code})
    assert (reply.status_code, reply.headers.get("set-cookie")) == (403, None)


def test_the_gateway_refuses_it_on_every_route(muse, monkeypatch):
    monkeypatch.setenv("HUB_ADMIN_USER_IDS", "test:admin")
    with (
        closing(Peer()) as store,
        running(app := gateway_app(ServerSettings.load(), store.url)) as api,
    ):
        replies = answers(app, api, bearer(scopes=SCOPES))
        others = {path: reply.status_code for path, reply in replies if reply.status_code != 403}
    assert others == dict.fromkeys(PUBLIC, 200) | {"/api/v1/settings/muse": 501}
    assert store.requests == muse.requests == []


def test_mcp_refuses_it(serve, mcp_server):
    assert mcp_server(serve().origin).post("/mcp", headers=bearer(scopes=SCOPES)).status_code == 403


def test_mcp_offers_it_no_tool_of_a_hub_that_knows_no_scopes(mcp_server):
    async def script(call, names):
        return names, (await call("get_note", path="a.md"))["code"]

    with closing(Peer()) as hub:
        hub.behave = lambda request: request.reply(200, {"role": "admin"})
        connect = over_http(mcp_server(hub.url).origin, bearer(scopes=SCOPES))
        assert talk(connect, script) == (set(), "NOT_FOUND")


def test_who_reads_the_metrics(serve):
    api = serve()
    allowed = [bearer(), bearer(scopes=SCOPES), bearer(scopes=[*SCOPES, "notes:read"])]
    refused = [
        *(bearer(role, scopes=SCOPES) for role in ("viewer", "editor", "evaluator")),
        *(bearer(scopes=[name]) for name in ("notes:read", "vault:write", "vault:admin", "admin")),
        signed_in(role="admin", scopes=SCOPES, vault_ids=["work"]),
    ]
    statuses = [api.get(f"{api.origin}/metrics", headers=h).status_code for h in allowed + refused]
    assert statuses == [200] * len(allowed) + [403] * len(refused)
    assert api.get("/notes", headers=allowed[-1]).status_code == 200


def test_the_command_mints_one_and_a_roles_file_must_agree(serve, notetree, data):
    api, command = serve(), ("token", "--sub", "prometheus", "--scope", "metrics:read")
    api.headers["Authorization"] = f"Bearer {notetree(*command).out.strip()}"
    assert api.get(f"{api.origin}/metrics").status_code == 200
    for roles, status in (({}, 403), ({"prometheus": "admin"}, 200)):
        write(data, {"hub_roles.json": json.dumps({"ann": "admin"} | roles)})
        assert api.get(f"{api.origin}/metrics").status_code == status
    assert "prometheus must be an admin there" in notetree(*command).err


@pytest.mark.parametrize(
    ("more", "advice"),
    [
        (["--role", "viewer"], "needs --role admin"),
        (["--scope", "proposals:write"], "needs --role admin"),
        (["--link"], "leave out --link"),
    ],
)
def test_the_command_mints_none_that_could_not_work(data, notetree, more, advice):
    done = notetree("token", "--sub", "prometheus", "--scope", "metrics:read", *more)
    assert (done.out, advice in done.err) == ("", True)
