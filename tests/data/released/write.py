"""Have a released notetree write a data folder and a vault, and keep them as `test_upgrade` wants.

    PYTHONPATH=tests:OLD/domain:OLD/plugin:OLD/bridge:OLD/cli python write.py FILE.json

OLD is a checkout of the release. For PostgreSQL, NOTETREE_DATABASE_URL names an empty database.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from notetree_bridge.auth.tokens import mint
from notetree_bridge.http.self_hosted import self_hosted_app
from notetree_bridge.hub import Hub
from notetree_bridge.settings import ServerSettings
from notetree_cli.app import run
from servers import Peer, running
from support import write

NOTE = "---\ntags: [a]\n---\n# Trip\n\n## Route\n\nDrive north.\n\n## Food\n\nBring apples.\n"
NAMES = ("open", "resolved", "pending", "partial", "discarded", "purged", "client", "unlogged")
CENTURY = 100 * 365 * 86_400


def use(api, muse, vault):
    body = NOTE.partition("---\n# ")[2].replace("north", "south").replace("apples", "crème")
    ids = {}
    for name in NAMES:
        draft = {"path": f"{name}.md", "body": f"# {body}", "intent": name, "labels": ["Trip"]}
        made = api.post("/proposals", json=draft, headers={"Idempotency-Key": name})
        ids[name] = made.json()["proposal_id"]

    def close(name, verb, **verdict):
        api.post(f"/proposals/{ids[name]}/{verb}", json=verdict).raise_for_status()

    write(vault, {"approvals": "A file in the folder's place."})
    muse.behave = lambda request: request.reply(503)
    close("unlogged", "approve")
    write(vault, {"approvals": None})
    close("pending", "approve")
    close("partial", "approve", sections=[["Trip", "Route"]])
    muse.behave = lambda request: request.reply(
        *((200, {"external_ref": "muse:abc"}) if ids["resolved"] in request.path else (503,))
    )
    close("resolved", "approve")
    close("client", "approve", external_ref="ticket:7")
    close("discarded", "discard")
    close("purged", "discard")
    run(["purge", "--path", "purged.md"])


def dump(data):
    if url := os.environ.get("NOTETREE_DATABASE_URL"):
        command = ["pg_dump", "--inserts", "--no-owner", url]
        lines = subprocess.check_output(command, text=True).splitlines()
        return [
            line
            for line in lines
            if not line.startswith(("--", "\\", "SET ", "SELECT pg_catalog.set_config"))
        ]
    with closing(sqlite3.connect(data / "notetree.sqlite3")) as database:
        return [*database.iterdump()]


def main(out):
    with tempfile.TemporaryDirectory() as scratch, closing(Peer()) as muse:
        vault, data = Path(scratch, "vault"), Path(scratch, "data")
        before = {f"{name}.md": NOTE for name in NAMES}
        write(vault, before)
        write(data, {"hub_roles.json": '{"roles": {"ann": "admin", "bob": "viewer"}}'})
        os.environ.update(
            NOTETREE_DATA_DIR=str(data), MUSE_URL=muse.url, NOTETREE_LINEAGE_WAIT_MS="9000"
        )
        settings = ServerSettings.load()
        tokens = {
            sub: mint(settings.secret(), sub, "editor", (), CENTURY)
            for sub in ("ann", "bob", "lost", "left")
        }
        with running(self_hosted_app(Hub(settings, {"default": vault}))) as api:
            api.base_url = f"{api.origin}/api/v1"
            api.headers["Authorization"] = f"Bearer {tokens['ann']}"
            use(api, muse, vault)
            run(["revoke", tokens["lost"]])
            run(["revoke", "--sub", "left"])
            replies = {route: api.get(route).json() for route in ("/proposals", "/events")}
        kept = {
            "before": before,
            "vault": {p.relative_to(vault).as_posix(): p.read_text() for p in vault.rglob("*.md")},
            "data": {name: (data / name).read_text() for name in ("jwt_secret", "hub_roles.json")},
            "sql": [line.replace(str(vault), "/the/vault") for line in dump(data)],
            "tokens": tokens,
            "replies": replies,
        }
    out.write_text(json.dumps(kept, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
