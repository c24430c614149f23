"""A server is built before it listens, so that first requests cannot race to build it."""

import threading
import traceback
import warnings

import pytest

from notetree_bridge.adapter.vault import VersionedVault
from notetree_bridge.http.adapter import adapter_app
from notetree_bridge.http.gateway import gateway_app
from notetree_bridge.http.mcp import mcp_app
from notetree_bridge.http.self_hosted import self_hosted_app
from notetree_bridge.hub import Hub
from notetree_bridge.settings import ServerSettings
from servers import running

APPS = {
    "adapter": lambda root, _: adapter_app({"default": VersionedVault(root, may_commit=True)}, ""),
    "gateway": lambda _, peer: gateway_app(ServerSettings.load(), peer),
    "mcp": lambda _, peer: mcp_app(ServerSettings.load(), peer, "127.0.0.1"),
    "self-hosted": lambda root, _: self_hosted_app(Hub(ServerSettings.load(), {"default": root})),
}


@pytest.fixture
def filter_swaps(monkeypatch):
    """The function behind each `catch_warnings` that is entered outside the main thread."""
    callers, enter = [], warnings.catch_warnings.__enter__

    def watched(self):
        if threading.current_thread() is not threading.main_thread():
            callers.append(traceback.extract_stack(limit=2)[0].name)
        return enter(self)

    monkeypatch.setattr(warnings.catch_warnings, "__enter__", watched)
    return callers


@pytest.mark.parametrize("server", APPS)
def test_no_first_request_swaps_the_warning_filters(server, repo, muse, filter_swaps, monkeypatch):
    monkeypatch.setenv("CANISTER_AUTH_SECRET", "shared")
    with running(APPS[server](repo.root, muse.url)) as client:
        for path, methods in client.get("/openapi.json").json()["paths"].items():
            for method in methods:
                assert client.request(method, path).status_code != 500
        assert client.get("/nothing").status_code == 404
    assert not filter_swaps
