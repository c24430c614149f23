"""Keep each state in which a crash of a released notetree could leave an approval.

    PYTHONPATH=tests:OLD/domain:OLD/plugin:OLD/bridge:OLD/cli python interrupt.py FILE.json

OLD is a checkout of the release. For PostgreSQL, NOTETREE_DATABASE_URL names an empty database.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from write import dump

from faults import unwatched, watching
from notetree_bridge.http.self_hosted import self_hosted_app
from notetree_bridge.hub import Hub
from notetree_bridge.settings import ServerSettings
from servers import SECRET, running

VAULT = {
    "Farm.md": "# Farm\n\n## Hens\n\nFour eggs a day.\n\n## Bees\n\nTwo hives by the hedge.\n",
    "Home.md": "# Home\n\nSee [[Farm#Bees]].\n\n## Door\n\nIt is red.\n",
    "Scratch.md": "Odds and ends.\n",
}
SET = [
    {"op": "move", "from": "Farm.md#Bees", "to": "new/Hive.md"},
    {"op": "delete", "path": "Scratch.md"},
]


def files_of(vault):
    files = (path for path in sorted(vault.rglob("*")) if path.is_file())
    return {path.relative_to(vault).as_posix(): path.read_text() for path in files}


def states(api, vault, data, is_edited):
    """Approve the set. Keep the vault at each step since the last decision that was stored."""
    for name, text in VAULT.items():
        (vault / name).write_text(text)
    proposal = api.post("/proposals", json={"operations": SET}).json()["proposal_id"]
    stretches = []

    def keep(step):
        if step.kind == "commit":
            stretches.append({"vaults": []})
        elif stretches:
            if is_edited and step.paths[0].endswith("/Scratch.md"):
                (vault / "Scratch.md").write_text("Edited, so that it cannot be deleted.\n")
            stretch = stretches[-1]
            if "sql" not in stretch:
                stretch["sql"] = [line.replace(str(vault), "/the/vault") for line in dump(data)]
            if (files := files_of(vault)) not in stretch["vaults"]:
                stretch["vaults"].append(files)

    with watching(keep), unwatched():
        api.post(f"/proposals/{proposal}/approve")
    last = [stretch for stretch in stretches if stretch["vaults"]][-1]
    return {"id": proposal, **last, "end": files_of(vault)}


def main(out):
    with tempfile.TemporaryDirectory() as scratch:
        vault, data = Path(scratch, "vault"), Path(scratch, "data")
        vault.mkdir()
        os.environ.update(NOTETREE_DATA_DIR=str(data), HUB_JWT_SECRET=SECRET)
        with running(self_hosted_app(Hub(ServerSettings.load(), {"default": vault}))) as api:
            api.base_url = f"{api.origin}/api/v1"
            kept = {
                "proposed": states(api, vault, data, is_edited=True),
                "approved": states(api, vault, data, is_edited=False),
            }
    out.write_text(json.dumps(kept, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
