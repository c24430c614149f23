"""Have 356e7ae write a data folder and a repository in which some approvals still await a ref.

    PYTHONPATH=tests:OLD/domain:OLD/plugin:OLD/bridge:OLD/cli python backlog.py FILE.json

OLD is a checkout of that release. For PostgreSQL, NOTETREE_DATABASE_URL names an empty database.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from write import dump

from notetree_bridge.adapter import VersionedVault
from notetree_bridge.http.self_hosted import self_hosted_app
from notetree_bridge.hub import Hub
from notetree_bridge.settings import ServerSettings
from servers import SECRET, Peer, bearer, running
from support import files_in, write

NOTE = "# Trip\n\n## Route\n\nDrive north.\n\n## Food\n\nBring apples.\n"
NOTES = ("alone", "shared", "by hand", "waiting", "stashed", "unlogged", "Shed", "Roof", "Gate")
VAULT = {f"{name}.md": NOTE.replace("Trip", name) for name in NOTES}
VAULT["Home.md"] = "# Home\n\n- [[Shed]]\n- [[Roof]]\n- [[Gate]]\n"


def git(*arguments):
    user = ("-c", "user.name=Owner", "-c", "user.email=owner@example.org")
    return subprocess.check_output(["git", *user, *arguments], text=True)


def use(api, muse, vault):
    ids, adapter = {}, VersionedVault(vault, may_commit=True)

    def approve(name, *operations):
        draft = {"operations": operations}
        made = api.post("/proposals", json=draft, headers=bearer("editor", f"agent:{name}"))
        ids[name] = made.json()["proposal_id"]
        api.post(f"/proposals/{ids[name]}/approve").raise_for_status()

    def edit(name, note, old, new):
        body = api.get(f"/notes/{note}.md").json()["body"].replace(old, new)
        draft = {"path": f"{note}.md", "body": body}
        made = api.post("/proposals", json=draft, headers=bearer("editor", f"agent:{name}"))
        ids[name] = made.json()["proposal_id"]
        api.post(f"/proposals/{ids[name]}/approve").raise_for_status()

    def give_refs(*names):
        for name in names:
            ref = {"external_ref": adapter.ref(ids[name])}
            muse.behave = lambda request, ref=ref, name=name: request.reply(
                *((200, ref) if ids[name] in request.path else (503,))
            )
            assert api.post(f"/proposals/{ids[name]}/lineage").json()["lineage"] == "resolved"

    muse.behave = lambda request: request.reply(503)
    edit("alone", "alone", "north", "south")
    edit("shared-1", "shared", "north", "south")
    edit("shared-2", "shared", "apples", "figs")
    approve("set", {"op": "move", "from": "Shed.md", "to": "Barn.md"})
    give_refs("alone", "shared-1", "shared-2", "set")
    edit("by-hand-1", "by hand", "north", "south")
    edit("by-hand-2", "by hand", "south", "west")
    git("add", "--all")
    git("commit", "--message", "Backup")
    give_refs("by-hand-1", "by-hand-2")

    edit("waiting-1", "waiting", "north", "south")
    edit("waiting-2", "waiting", "apples", "figs")
    approve("waiting-set-1", {"op": "move", "from": "Roof.md#Food", "to": "Pantry.md"})
    approve("waiting-set-2", {"op": "move", "from": "Roof.md", "to": "Attic.md"})
    approve("waiting-set-3", {"op": "move", "from": "Gate.md", "to": "Door.md"})
    write(vault, {"Home.md": (vault / "Home.md").read_text() + "\nThe owner's line.\n"})
    edit("stashed", "stashed", "north", "south")
    git("restore", "stashed.md")
    (vault / "approvals").rename(vault.with_name("approvals"))
    write(vault, {"approvals": "A file in the folder's place."})
    edit("unlogged", "unlogged", "north", "south")
    return ids


def main(out):
    with tempfile.TemporaryDirectory() as scratch, closing(Peer()) as muse:
        vault, data = Path(scratch, "vault"), Path(scratch, "data")
        write(vault, VAULT)
        os.chdir(vault)
        git("init", "--initial-branch=main")
        git("config", "user.name", "Owner")
        git("config", "user.email", "owner@example.org")
        git("add", "--all")
        git("commit", "--message", "Start")
        os.environ.update(NOTETREE_DATA_DIR=str(data), MUSE_URL=muse.url, HUB_JWT_SECRET=SECRET)
        with running(self_hosted_app(Hub(ServerSettings.load(), {"default": vault}))) as api:
            api.base_url = f"{api.origin}/api/v1"
            ids = use(api, muse, vault)
            records = {name: api.get(f"/proposals/{one}").json() for name, one in ids.items()}
        write(vault, {"approvals": None})
        vault.with_name("approvals").rename(vault / "approvals")
        kept = {
            "history": git("fast-export", "main").split("\n"),
            "vault": files_in(vault),
            "sql": [line.replace(str(vault), "/the/vault") for line in dump(data)],
            "records": records,
        }
    out.write_text(json.dumps(kept, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
