"""The gateway, between a scripted store and a scripted Muse."""

import json
from contextlib import closing

import pytest

from agents import over_http, talk
from notetree_bridge.http.gateway import gateway_app
from notetree_bridge.settings import ServerSettings
from servers import SECRET, Peer, bearer, eventually, running, signed_in

APPROVE, PROXY = (
    "/api/v1/proposals/prop-1/approve",
    "/api/v1/operator/muse/proxy?path=/knowtation/v1/x",
)


@pytest.fixture
def store(data, monkeypatch):
    monkeypatch.setenv("CANISTER_AUTH_SECRET", "shared")
    with closing(Peer()) as peer:
        peer.behave = lambda request: request.reply(200, json.loads(request.body or "{}"))
        peer.gateway = lambda: running(gateway_app(ServerSettings.load(), peer.url))
        yield peer


def test_the_ref_is_merged_in_and_only_the_gateways_headers_go_up(muse, store):
    with store.gateway() as api:
        forged = {"X-User-Id": "root", "Cookie": "a=b", "X-Vault-Id": "work"}
        assert api.post(APPROVE, headers=forged).json() == {"external_ref": "muse:abc"}
        assert api.post(APPROVE, json={"external_ref": " mine ", "x": 1}).json() == {
            "external_ref": "mine",
            "x": 1,
        }
        muse.behave = lambda request: request.reply(404)
        assert api.post(APPROVE, json={"external_ref": "a" * 513}).json() == {}
    headers = store.requests[0].headers
    names = ("x-user-id", "x-actor-id", "x-vault-id", "x-gateway-auth", "authorization", "cookie")
    assert [headers[name] for name in names] == [
        "test:admin",
        "test:admin",
        "work",
        "shared",
        None,
        None,
    ]
    assert [request.path.partition("?")[2] for request in muse.requests] == [
        "proposal_id=prop-1&vault_id=work",
        "proposal_id=prop-1&vault_id=default",
    ]


@pytest.mark.parametrize("fault", ["hang", "500", "closed"])
def test_only_the_first_approval_waits_for_a_muse_that_is_down(muse, store, fault):
    healthy = muse.behave
    muse.behave = muse.hang if fault == "hang" else lambda request: request.reply(500)
    if fault == "closed":
        muse.close()
    with store.gateway() as api:
        assert [api.post(APPROVE).json() for _ in range(5)] == [{}] * 5
        assert sum("prop-1" in request.path for request in muse.requests) == (fault != "closed")
        muse.behave = healthy
        eventually(lambda: fault == "closed" or api.post(APPROVE).json())


def test_rights_are_checked_before_anything_is_forwarded(store):
    with store.gateway() as api:
        nobody = {"Authorization": ""}
        assert api.post(APPROVE, headers=nobody).status_code == 401
        assert api.post(APPROVE, headers=bearer("editor")).status_code == 403
        assert api.post(APPROVE, headers=bearer(scopes=["proposals:write"])).status_code == 403
        assert api.post("/api/v1/proposals", headers=bearer("viewer")).status_code == 403
        assert api.get("/api/v1/notes/%2e%2e%2fproposals").status_code == 400
        assert api.get("/api/v1/proposals/%2e%2e").status_code == 404
        assert api.post("/api/v1/settings/muse", headers=nobody).status_code == 501
        for part in ({"resolutions": {"c1": {"take": "current"}}}, {"sections": []}):
            assert api.post(APPROVE, json=part).status_code == 501
        assert api.post("/api/v1/proposals", json={"sources": ["a.md"]}).status_code == 501
        assert api.get(PROXY, headers=nobody).status_code == 404
        assert store.requests == []
        assert api.get("/api/v1/notes/a/b c.md").status_code == 200
        store.close()
        assert api.post(APPROVE).json()["code"] == "BAD_GATEWAY"


def test_on_the_proxy_only_the_admin_list_or_the_role_service_counts(muse, store, monkeypatch):
    monkeypatch.setenv("HUB_ADMIN_USER_IDS", "root")
    with store.gateway() as api:
        assert [
            api.get(PROXY, headers=h).status_code for h in (bearer(), bearer("viewer", "root"))
        ] == [403, 200]
    monkeypatch.setenv("BRIDGE_URL", store.url)
    with store.gateway() as api:
        for answer, status in (
            ((200, {"role": "admin"}), 200),
            ((200, {"role": "editor"}), 403),
            ((500,), 403),
        ):
            store.behave = lambda request, answer=answer: request.reply(*answer)
            assert api.get(PROXY).status_code == status


NOTE, MEMBER = "/api/v1/notes/Team/a.md", signed_in(role="member")


@pytest.fixture
def hosted(store, monkeypatch):
    """A role service that puts every caller in the owner's workspace."""
    with closing(Peer()) as peer:
        peer.context = {
            "effective_canister_user_id": "owner",
            "allowed_vault_ids": ["default", "work"],
            "role": "member",
            "scope": None,
        }
        peer.behave = lambda request: request.reply(200, peer.context)
        monkeypatch.setenv("BRIDGE_URL", peer.url)
        yield peer


def test_a_member_proposes_and_a_tokens_vaults_bind(store):
    agent = signed_in(type="agent_access", scopes=["propose"], vault_ids=["work"])
    with store.gateway() as api:
        assert [
            api.post("/api/v1/proposals", headers=headers).status_code
            for headers in (MEMBER, agent | {"X-Vault-Id": "work"}, agent)
        ] == [200, 200, 403]
        assert api.post(APPROVE, headers=MEMBER).status_code == 403
        assert api.get("/api/v1/settings", headers=agent).json()["scopes"] == ["proposals:write"]
    assert len(store.requests) == 2


def test_a_teammate_works_in_the_owners_workspace(store, hosted):
    with store.gateway() as api:
        assert [
            api.post("/api/v1/proposals", headers=MEMBER | {"X-Vault-Id": vault}).status_code
            for vault in ("work", "private")
        ] == [200, 403]
        assert api.post(APPROVE, headers=bearer("admin")).status_code == 403
    (sent,), asked = store.requests, hosted.requests[0]
    assert (sent.headers["x-user-id"], sent.headers["x-actor-id"]) == ("owner", "ann")
    assert (asked.path, asked.headers["x-vault-id"]) == ("/api/v1/hosted-context", "work")


@pytest.mark.parametrize(
    "answer",
    [
        (403, {}),
        (500, {}),
        (200, b"<html>"),
        (200, {"error": "no"}),
        (200, {"role": "admin", "allowed_vault_ids": []}),
        (200, {"role": "admin", "effective_canister_user_id": "a\nb"}),
    ],
)
def test_without_a_sound_context_nothing_is_forwarded(store, hosted, answer):
    hosted.behave = lambda request: request.reply(
        *(answer if "context" in request.path else (200, {"role": "admin"}))
    )
    with store.gateway() as api:
        assert (api.get(NOTE).status_code, store.requests) == (403, [])


def test_a_service_that_only_knows_roles_still_serves(store, hosted):
    hosted.behave = lambda r: r.reply(404 if "context" in r.path else 200, {"role": "admin"})
    with store.gateway() as api:
        assert api.post(APPROVE, headers=MEMBER).status_code == 200
    assert [request.headers["x-user-id"] for request in store.requests] == ["ann"]


def test_a_teammate_decides_only_proposals_of_the_named_vault(store, hosted):
    hosted.context["role"] = "admin"
    store.behave = lambda r: r.reply(200 if r.headers["x-vault-id"] == "work" else 404, {})
    with store.gateway() as api:
        for route in (APPROVE, APPROVE.replace("approve", "discard")):
            assert api.post(route).status_code == 404
            assert api.post(route, headers={"X-Vault-Id": "work"}).status_code == 200
    assert [r.headers["x-vault-id"] for r in store.requests if r.command == "POST"] == ["work"] * 2


def test_a_teammate_with_a_part_of_the_vault_stays_in_it(store, hosted):
    hosted.context |= {"role": "admin", "scope": {"folders": ["Team"], "projects": []}}
    outline = "note-outline?path=Team/a.md"
    closed = ("notes/Teams/a.md", "notes", "proposals", "proposals/p", f"{outline}&path=b.md")
    with store.gateway() as api:
        assert {api.get(f"/api/v1/{route}").status_code for route in closed} == {403}
        assert api.post(APPROVE).status_code == 403
        assert [
            api.post("/api/v1/proposals", json={"path": path}).status_code
            for path in ("b.md", "Team/../b.md", "Team/b.md")
        ] == [403, 400, 200]
        assert api.get(NOTE).status_code == api.get(f"/api/v1/{outline}").status_code == 200
    assert len(store.requests) == 3


def test_mcp_in_front_of_a_bare_store_uses_the_context_too(store, hosted, mcp_server):
    hosted.context |= {"role": "viewer", "scope": {"folders": ["Team"]}}
    store.behave = lambda r: r.reply(200 if "/notes/" in r.path else 404, {"body": "# A"})

    async def script(call, names):
        assert "propose_note" not in names
        return [
            (await call("get_note_outline", path=p)).get("error") for p in ("Team/a.md", "a.md")
        ]

    assert talk(over_http(mcp_server(store.url).origin, MEMBER), script) == [None, "Upstream 403"]
    assert {request.headers["x-user-id"] for request in store.requests} == {"owner"}


@pytest.mark.parametrize(
    ("current", "previous", "status"),
    [
        ("SESSION_SECRET", "SESSION_SECRET_PREVIOUS", 200),
        ("HUB_JWT_SECRET", "HUB_JWT_SECRET_PREVIOUS", 200),
        ("SESSION_SECRET", "HUB_JWT_SECRET_PREVIOUS", 401),
    ],
)
def test_the_gateway_takes_its_own_previous_key(store, monkeypatch, current, previous, status):
    monkeypatch.setenv(current, SECRET[::-1])
    monkeypatch.setenv(previous, SECRET)
    with store.gateway() as api:
        assert api.get(NOTE).status_code == status
