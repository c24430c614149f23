"""The gateway, between a scripted store and a scripted Muse."""

import json
from contextlib import closing

import pytest

from notetree_bridge.http.gateway import gateway_app
from notetree_bridge.settings import ServerSettings
from servers import Peer, bearer, eventually, running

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
