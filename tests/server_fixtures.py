"""Fixtures that start our servers. `conftest.py` loads them."""

import os
import shutil
import uuid
from contextlib import ExitStack, closing
from unittest import mock

import pytest
import sqlalchemy as sa

from faults import unwatched
from notetree_bridge.adapter.vault import VersionedVault
from notetree_bridge.http import self_hosted
from notetree_bridge.http.adapter import adapter_app, own_adapter
from notetree_bridge.http.base import finish_app
from notetree_bridge.hub import Hub
from notetree_bridge.settings import ServerSettings
from notetree_bridge.store.database import Database
from notetree_cli.servers import log_to_stderr
from servers import SECRET, Peer, running

POSTGRESQL = os.environ.get("NOTETREE_TEST_POSTGRESQL")
_built_apps = []


@pytest.fixture
def data(here, tmp_path, monkeypatch):
    """Give an empty data folder, and set the environment so that servers use it and the tests'
    secret.
    """
    monkeypatch.setenv("NOTETREE_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("HUB_JWT_SECRET", SECRET)
    (tmp_path / "data").mkdir()
    log_to_stderr()
    return tmp_path / "data"


@pytest.fixture(params=["sqlite", "postgresql"])
def any_database(request, data, monkeypatch):
    """Run the test once on SQLite, and once on a new PostgreSQL database if a server is named."""
    if request.param == "sqlite":
        yield
        return
    if not POSTGRESQL:
        pytest.skip("NOTETREE_TEST_POSTGRESQL names no server")
    url, name = sa.make_url(POSTGRESQL), f"test_{uuid.uuid4().hex}"
    engine = sa.create_engine(
        url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT"
    )
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        monkeypatch.setenv("NOTETREE_DATABASE_URL", url.set(database=name).render_as_string(False))
        yield
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


@pytest.fixture
def muse(data, monkeypatch):
    """Give a scripted stand-in for Muse, and set the environment so that servers ask it."""
    with closing(Peer()) as peer:
        monkeypatch.setenv("MUSE_URL", peer.url)
        monkeypatch.setenv("MUSE_API_KEY", "the-muse-key")
        monkeypatch.setenv("MUSE_LINEAGE_TIMEOUT_MS", "1000")
        yield peer


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """Return a SQLite store that has all tables, to be copied instead of running the migrations."""
    folder = tmp_path_factory.mktemp("store")
    Database(ServerSettings.model_construct(notetree_data_dir=folder)).close()
    return folder / "notetree.sqlite3"


def _app_with_shared_routes(hub):
    """Return `self_hosted_app(hub)`, with the routes that FastAPI built for the first such app.

    Building them takes longer than most tests. They hold no state: each request finds its hub
    through its own app.
    """

    def share_routes(app):
        if not _built_apps:
            _built_apps.append(finish_app(app))
        app.router.routes = [*_built_apps[0].router.routes]
        return app

    with mock.patch.object(self_hosted, "finish_app", share_routes):
        return self_hosted.self_hosted_app(hub)


@pytest.fixture
def serve(here, data, empty_store):
    """Give a function that starts a self-hosted server on `here` and returns an admin's client.

    Settings are read from the environment at that call. `commit` stands for `serve --commit`, and
    other keywords name further vaults.
    """
    with ExitStack() as stack:

        def start(commit=False, **others):
            if not (os.environ.get("NOTETREE_DATABASE_URL") or (data / empty_store.name).exists()):
                with unwatched():
                    shutil.copy(empty_store, data)
            own, roots = stack.enter_context(ExitStack()), {"default": here, **others}
            inner = own.enter_context(own_adapter(roots)) if commit else None
            hub = Hub(ServerSettings.load(), roots, inner)
            client = own.enter_context(running(_app_with_shared_routes(hub)))
            client.stop = own.close
            client.hub, client.base_url = hub, f"{client.origin}/api/v1"
            client.propose = lambda **draft: (
                client.post("/proposals", json=draft).raise_for_status().json()["proposal_id"]
            )
            client.approve = lambda proposal, **body: client.post(
                f"/proposals/{proposal}/approve", json=body
            )
            client.record = lambda proposal: client.get(f"/proposals/{proposal}").json()
            return client

        yield start


@pytest.fixture
def adapter(here, data):
    """Give a function that starts an adapter and returns its client, whose `ask` looks up a
    proposal's ref.
    """
    with ExitStack() as stack:

        def start(key="", root=here, may_commit=True):
            app = adapter_app({"default": VersionedVault(root, may_commit=may_commit)}, key)
            client = stack.enter_context(running(app))
            client.ask = lambda proposal, **more: client.get(
                "/knowtation/v1/lineage-ref", params={"proposal_id": proposal, **more}
            )
            return client

        yield start


@pytest.fixture
def mcp_server(data):
    """Give a function that starts an MCP server in front of the hub at a URL, and returns a plain
    HTTP client of it.
    """
    # Imported only now, so that the other tests run without the mcp extra.
    from notetree_bridge.http.mcp import mcp_app

    with ExitStack() as stack:
        yield lambda url: stack.enter_context(
            running(mcp_app(ServerSettings.load(), url, "127.0.0.1"))
        )
