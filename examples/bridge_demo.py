"""The demo's second half: proposals, approvals and refs, with real servers on loopback."""

import os
import re
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import httpx


@contextmanager
def started(*arguments: str) -> Iterator[str]:
    """Start a notetree server, yield its URL, and stop it when the block ends."""
    print(f"\n$ notetree {' '.join(arguments)}")
    with subprocess.Popen(["notetree", *arguments], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            if not (
                found := re.fullmatch(r"Listening on (.*)\n", said := server.stderr.readline())
            ):
                sys.exit(said)
            yield found[1]
        finally:
            server.terminate()


def call(client: httpx.Client, method: str, route: str, **options: Any) -> Any:
    return client.request(method, route, **options).raise_for_status().json()


def signed_as(account: str, role: str) -> dict[str, str]:
    """Return the header with which `account` calls the server."""
    command = ["notetree", "token", "--sub", account, "--role", role]
    return {"Authorization": f"Bearer {subprocess.check_output(command, text=True).strip()}"}


def propose(client: httpx.Client, old: str, new: str) -> str:
    """Propose, as an agent, to replace some words in Home.md, and return the proposal's id."""
    note = call(client, "GET", "/notes/Home.md")
    draft = {
        "path": "Home.md",
        "body": note["body"].replace(old, new),
        "base_state_id": note["state_id"],
    }
    print(f"An agent proposes for Home.md: {old} → {new}")
    agent = signed_as("gardener", "editor")
    return str(call(client, "POST", "/proposals", json=draft, headers=agent)["proposal_id"])


def shown(record: dict[str, str]) -> str:
    """Return a line that says whether an approved proposal has its commit yet."""
    if ref := record.get("external_ref"):
        return f"Ann has approved it, and its commit is {ref}"
    return "Ann has approved it, and its commit is still to come"


def await_ref(client: httpx.Client, proposal: str) -> Any:
    for _ in range(300):
        if "external_ref" in (record := call(client, "GET", f"/proposals/{proposal}")):
            return record
        time.sleep(0.1)
    sys.exit("The ref did not arrive.")


def main() -> None:
    os.environ["MUSE_API_KEY"] = secrets.token_hex()
    headers = signed_as("ann", "admin")
    with ExitStack() as servers, ExitStack() as adapter:
        muse_url = os.environ["MUSE_URL"] = adapter.enter_context(
            started("adapter", "--repo", ".", "--port", "0")
        )
        url = servers.enter_context(started("serve", "--vault", ".", "--port", "0"))
        client = servers.enter_context(
            httpx.Client(base_url=f"{url}/api/v1", headers=headers, trust_env=False)
        )

        for proposal in [
            propose(client, "three parts", "four parts"),
            propose(client, "every evening", "at dusk"),
        ]:
            call(client, "POST", f"/proposals/{proposal}/approve")
            print(shown(record := await_ref(client, proposal)))
        print(
            "Both are in the note:",
            all(new in Path("Home.md").read_text() for new in ("four parts", "at dusk")),
        )

        print("\nWhat the last commit changed, read through the server's proxy:")
        path = f"/knowtation/v1/diff?ref={record['external_ref']}"
        diff = call(client, "GET", "/operator/muse/proxy", params={"path": path})
        home = next(note for note in diff["notes"] if note["path"] == "Home.md")
        for change in home["changes"]:
            print(" ", change["kind"], change.get("field") or " > ".join(change["heading_path"]))

        adapter.close()
        print("\nThe adapter, which makes the commits, is stopped. Approvals go on without it.")
        proposal = propose(client, "grit", "fine grit")
        print(shown(call(client, "POST", f"/proposals/{proposal}/approve")))
        with started("adapter", "--repo", ".", "--port", muse_url.rpartition(":")[2]):
            print(shown(await_ref(client, proposal)))


if __name__ == "__main__":
    main()
