"""The store behind a real PgBouncer, which each test starts in front of the tests' PostgreSQL."""

import json
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from notetree.errors import SettingsError
from notetree_bridge.settings import ServerSettings
from notetree_bridge.store.database import Database
from servers import eventually
from support import write

PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
pytestmark = [
    pytest.mark.skipif(not PGBOUNCER, reason="pgbouncer is not installed"),
    pytest.mark.parametrize("any_database", ["postgresql"], indirect=True),
]


@pytest.fixture
def pgbouncer(any_database, monkeypatch):
    """Start PgBouncer with some settings, point notetree at it, and return the direct URL."""
    direct = os.environ["NOTETREE_DATABASE_URL"]
    target = " ".join(f"{key}='{value}'" for key, value in conninfo_to_dict(direct).items())
    # PgBouncer refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    with ExitStack() as stack:

        def start(**given):
            # The path of a socket must be short, and that of `tmp_path` is not.
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
            settings = {
                "unix_socket_dir": folder,
                "auth_type": "any",
                "pool_mode": "transaction",
                "default_pool_size": 2,
                # A deadlock then fails the test, and does not hang it.
                "query_wait_timeout": 20,
            } | given
            lines = "".join(f"{key} = {value}\n" for key, value in settings.items())
            write(folder, {"ini": f"[databases]\npooled = {target}\n[pgbouncer]\n{lines}"})
            if user:
                shutil.chown(folder, user)
            process = subprocess.Popen([PGBOUNCER, "--quiet", folder / "ini"], user=user)
            stack.enter_context(process)
            stack.callback(process.kill)
            eventually((folder / ".s.PGSQL.6432").exists)
            url = f"postgresql://test@/pooled?host={folder}&port=6432"
            monkeypatch.setenv("NOTETREE_DATABASE_URL", url)
            return direct

        yield start


def propose_set(api, number, vault="default"):
    operations = [{"op": "write", "path": f"{number}{end}.md", "body": "New."} for end in "abc"]
    reply = api.post("/proposals", params={"vault_id": vault}, json={"operations": operations})
    return reply.raise_for_status().json()["proposal_id"]


def test_change_sets_are_stored_and_approved(pgbouncer, serve, here):
    pgbouncer(default_pool_size=4)
    api = serve()
    with ThreadPoolExecutor(8) as pool:
        replies = [*pool.map(lambda number: api.approve(propose_set(api, number)), range(24))]
    assert [reply.status_code for reply in replies] == [200] * 24
    assert len([*here.glob("*.md")]) == 72


def test_replicas_approve_each_proposal_once_with_a_pool_of_two(
    pgbouncer, serve, here, data, tmp_path
):
    pgbouncer()
    write(tmp_path, {"work/a.md": "# A\n", f"{here.name}/a.md": "# A\n"})
    write(data, {"hub_vault_access.json": json.dumps({"test:admin": ["default", "work"]})})
    replicas = [serve(work=tmp_path / "work") for _ in range(3)]
    ids = [propose_set(replicas[0], n, vault) for n in range(4) for vault in ("default", "work")]
    with ThreadPoolExecutor(12) as pool:
        rivals = [[pool.submit(api.approve, one) for api in replicas] for one in ids]
    statuses = [sorted(reply.result().status_code for reply in replies) for replies in rivals]
    assert statuses == [[200, 400, 400]] * len(ids)


def test_a_vaults_lock_holds_up_a_replica_that_connects_directly(pgbouncer, serve, monkeypatch):
    direct, pooled = pgbouncer(), serve()
    monkeypatch.setenv("NOTETREE_DATABASE_URL", direct)
    api = serve()
    proposal = propose_set(api, 0)
    waiting = (
        "SELECT 1 FROM pg_stat_activity "
        "WHERE wait_event = 'advisory' AND datname = current_database()"
    )
    with ThreadPoolExecutor(1) as pool, psycopg.connect(direct, autocommit=True) as observer:
        with pooled.hub.database.vault_lock("default"):
            reply = pool.submit(api.approve, proposal)
            eventually(lambda: observer.execute(waiting).fetchone())
        assert reply.result().status_code == 200


def test_replicas_that_start_together_migrate_once(pgbouncer):
    pgbouncer()
    settings = ServerSettings.load()

    def start(_):
        with closing(Database(settings)) as database:
            return database.is_present()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(start, range(4)))


def test_purge_rewrites_the_tables(pgbouncer, serve, notetree):
    direct, file_of_texts = pgbouncer(), "SELECT pg_relation_filenode('texts')"
    api = serve()
    api.approve(proposal := propose_set(api, 0)).raise_for_status()
    with psycopg.connect(direct, autocommit=True) as other:
        before = other.execute(file_of_texts).fetchone()
        assert "1 closed proposal" in notetree("purge", "--all").out
        assert other.execute(file_of_texts).fetchone() != before
    assert api.get(f"/proposals/{proposal}/diff").status_code == 410


@pytest.mark.parametrize("round_robin", [0, 1])
def test_a_backup_must_go_directly(pgbouncer, serve, notetree, tmp_path, monkeypatch, round_robin):
    direct, file = pgbouncer(server_round_robin=round_robin), tmp_path / "backup"
    serve()
    refusal = notetree("backup", file)
    assert ("PostgreSQL itself" in refusal.err, file.exists()) == (True, False)
    monkeypatch.setenv("NOTETREE_DATABASE_URL", direct)
    assert notetree("backup", file).code == 0


def test_in_session_mode_a_backup_works(pgbouncer, serve, notetree, tmp_path):
    pgbouncer(pool_mode="session", default_pool_size=20)
    api = serve()
    assert notetree("backup", tmp_path / "backup").code == 0
    assert api.approve(propose_set(api, 0)).status_code == 200


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"default_pool_size": 1}, "pool size to 2 or more"),
        ({"pool_mode": "statement"}, "statement pooling"),
    ],
)
def test_a_pool_that_cannot_work_is_refused_at_start(
    pgbouncer, serve, monkeypatch, settings, reason
):
    monkeypatch.setattr("notetree_bridge.store.database._POOL_WAIT_MS", 100)
    pgbouncer(**settings)
    with pytest.raises(SettingsError, match=reason):
        serve()
