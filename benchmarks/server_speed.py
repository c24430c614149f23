"""The server's latency with a hung Muse, and with many stored proposals. It runs on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import httpx
import sqlalchemy as sa

from benchmarks.reporting import report_ratio
from notetree_bridge.auth.tokens import mint
from notetree_bridge.settings import ServerSettings
from notetree_bridge.store import schema
from notetree_bridge.store.database import Database

_BODY = "# Note\n\n" + "Some words in a line of a note.\n" * 32
_CALLS = 60


@contextmanager
def server(
    folder: Path, stored: int, muse_url: str = "", env: Mapping[str, str] = {}
) -> Iterator[httpx.Client]:
    """It serves the folder `vault` in `folder`."""
    (folder / "vault").mkdir(parents=True, exist_ok=True)
    settings = ServerSettings.load(folder / "data")
    command = [
        sys.executable,
        "-m",
        "notetree_cli",
        "serve",
        "--vault",
        "vault",
        "--data",
        "data",
        "--port",
        "0",
    ]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            command, cwd=folder, env={**os.environ, **env, "MUSE_URL": muse_url}, stderr=log
        ) as process,
    ):
        try:
            while not (said := (folder / "log").read_text()).endswith("\n"):
                time.sleep(0.05)
            if stored:
                _fill(settings, stored)
            headers = {
                "Authorization": f"Bearer {mint(settings.secret(), 'admin', 'admin', (), 3600)}"
            }
            with httpx.Client(
                base_url=f"{said.split()[2]}/api/v1", headers=headers, trust_env=False, timeout=120
            ) as client:
                yield client
        finally:
            process.terminate()


def _fill(settings: ServerSettings, count: int) -> None:
    """Half are open and half approved, each with its text and its event."""
    ids = [f"{hash(str(number)):x}-{number}" for number in range(count)]
    row: dict[str, object] = {
        "vault_id": "default",
        "path": "a.md",
        "labels": [],
        "base": "assumed",
        "lineage": "off",
    }
    row |= {"proposed_by": "a", "created_ms": 0, "updated_ms": 0}
    text = {"body": _BODY, "frontmatter": "{}", "request_hash": ""}
    event = {"type": "proposal.created.v1", "vault_id": "default", "at_ms": 0}
    with closing(Database(settings)) as database, database.writing() as connection:
        statuses = ("approved", "proposed")
        connection.execute(
            sa.insert(schema.proposals),
            [{**row, "id": name, "status": statuses[2 * n // count]} for n, name in enumerate(ids)],
        )
        connection.execute(sa.insert(schema.texts), [{**text, "proposal_id": name} for name in ids])
        connection.execute(
            sa.insert(schema.events), [{**event, "proposal_id": name} for name in ids]
        )
        connection.execute(
            sa.update(schema.vaults).values(proposed=count // 2, approved=count // 2)
        )


def timed(call: Callable[[], httpx.Response]) -> tuple[float, httpx.Response]:
    start = time.perf_counter()
    reply = call().raise_for_status()
    return time.perf_counter() - start, reply


def one_round(client: httpx.Client) -> tuple[float, float, float]:
    create, reply = timed(partial(client.post, "/proposals", json={"body": _BODY}))
    approve, _ = timed(partial(client.post, f"/proposals/{reply.json()['proposal_id']}/approve"))
    return create, approve, timed(partial(client.get, "/proposals?status=proposed&limit=20"))[0]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        with (
            server(Path(scratch, "many"), 100_000) as many,
            server(Path(scratch, "few"), 100) as few,
        ):
            rounds = [(one_round(many), one_round(few)) for _ in range(_CALLS)]
        for number, name in enumerate(("create", "approve", "list")):
            slow, fast = (median(pair[side][number] for pair in rounds) for side in (0, 1))
            report_ratio(f"{name}: 100,000 / 100 stored proposals", slow, fast, at_most=2)
        # It accepts connections, and never answers.
        with socket.create_server(("127.0.0.1", 0)) as hung:
            url = f"http://127.0.0.1:{hung.getsockname()[1]}"
            with server(Path(scratch, "hung"), 100, url) as client:
                waits = [one_round(client)[1] for _ in range(20)]
        report_ratio(
            "approve with Muse hung / the 300 ms wait, median", median(waits), 0.3, at_most=1.17
        )
        report_ratio(
            "approve with Muse hung / the 300 ms wait, slowest", max(waits), 0.3, at_most=1.17
        )


if __name__ == "__main__":
    main()
