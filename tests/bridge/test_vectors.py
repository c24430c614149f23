"""The Hub's answers for refs, settings, proxy paths and state ids."""

import asyncio
import json
from dataclasses import asdict

import pytest
import respx
from structlog.testing import capture_logs

from notetree.contracts.source import state_id
from notetree_bridge.lineage import LineageClient, LineageSettings, normalize_external_ref
from notetree_bridge.lineage.proxy_path import proxy_target
from support import DATA

VECTORS = json.loads((DATA / "bridge-vectors.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("row", VECTORS["external_ref"])
def test_refs(row):
    assert normalize_external_ref(row["input"]) == row["want"]


@pytest.mark.parametrize("row", VECTORS["config"])
def test_settings(row):
    with capture_logs() as logs:
        found = LineageSettings.from_env(row["env"])
    assert (found and asdict(found) | {"prefixes": list(found.prefixes)}) == row["want"]
    assert len(logs) == (not found and bool(row["env"].get("MUSE_URL", "").strip()))
    assert "pw@" not in str(logs)


@pytest.mark.parametrize("row", VECTORS["proxy_path"])
def test_proxy_paths(row):
    target = proxy_target(row["path"], row["prefixes"])
    assert (target is not None) == row["allowed"]
    assert target is None or proxy_target(target, row["prefixes"]) == target


@pytest.mark.parametrize("row", VECTORS["state_id"], ids=lambda row: row["name"])
def test_state_ids(row):
    assert state_id(row["markdown"]) == row["want"]


def look_up(settings):
    async def call():
        async with LineageClient(settings) as client:
            return await client.lookup("p 1&x", "work")

    return asyncio.run(call())


@respx.mock
def test_a_lookup_sends_ids_and_the_key_and_nothing_else():
    route = respx.get("https://muse.example/base/knowtation/v1/lineage-ref").respond(
        json={"external_ref": " r "}
    )
    assert look_up(None).outcome == "off"
    assert look_up(LineageSettings("https://muse.example/base", "key-123")).ref == "r"
    (call,) = route.calls
    assert (call.request.url.query, call.request.content) == (
        b"proposal_id=p+1%26x&vault_id=work",
        b"",
    )
    assert call.request.headers["authorization"] == "Bearer key-123"


@respx.mock
def test_a_lookup_never_raises():
    respx.get(host="muse.example").mock(side_effect=RuntimeError("key-123"))
    with capture_logs() as logs:
        assert look_up(LineageSettings("https://muse.example", "key-123")).outcome == "failed"
    assert logs[0]["event"].startswith("[knowtation:muse-bridge]")
    assert "key-123" not in str(logs)


@respx.mock
def test_only_the_settings_deadline_ends_a_slow_lookup():
    route = respx.get(host="muse.example").respond(json={"external_ref": "r"})
    look_up(LineageSettings("https://muse.example", timeout_ms=60_000))
    assert set(route.calls.last.request.extensions["timeout"].values()) == {None}
