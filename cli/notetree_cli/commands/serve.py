"""`notetree serve`, which runs the server, and `notetree adapter`, which commits approvals."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

import structlog
import typer

from notetree.errors import UsageError
from notetree.records.javascript import trim
from notetree_cli.output import print_stderr
from notetree_cli.servers import (
    Data,
    Host,
    Port,
    log_closed_folders,
    log_to_stderr,
    named_folders,
    requiring_extra,
)
from notetree_plugin.settings.local import load_settings


def serve(
    vault: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[ID=]DIR", help="A vault to serve. Repeat it, with ids, for several."
        ),
    ] = None,
    upstream: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Serve no vault: check tokens, and pass requests on to this Knowtation store.",
        ),
    ] = None,
    commit: Annotated[
        bool,
        typer.Option(
            "--commit", help="Commit each approval to the vault's git or Muse repository."
        ),
    ] = False,
    data: Data = None,
    host: Host = "127.0.0.1",
    port: Port = 3333,
) -> None:
    """Run the server, where agents read notes and propose edits, and you approve them.

    It has the API of a Knowtation Hub, and a review page at /review. To sign in there, run:
    notetree token --link
    """
    with requiring_extra("server"):
        from notetree_bridge.served_vaults import ServedVaults
        from notetree_bridge.settings import ServerSettings

    log_to_stderr()
    settings = ServerSettings.load(data)
    if not (vault or upstream) and (configured := load_settings().vault_path):
        vault = [f"default={configured}"]
    if bool(vault) == bool(upstream):
        raise UsageError("give either --vault DIR or --upstream URL")
    if commit and upstream:
        raise UsageError("--commit needs --vault, as a gateway has no files to commit")
    if commit and trim(os.environ.get("MUSE_URL", "")):
        structlog.get_logger().warning("with --commit, MUSE_URL is not used")
    with ExitStack() as stack:
        roots = named_folders(vault or [])
        served = stack.enter_context(closing(ServedVaults(settings, roots))) if roots else None
        # These imports keep one processor busy, so the others index the notes meanwhile.
        with served.indexing() if served else nullcontext(), requiring_extra("server"):
            from notetree_bridge.http.adapter import own_adapter
            from notetree_bridge.http.gateway import gateway_app
            from notetree_bridge.http.self_hosted import self_hosted_app
            from notetree_bridge.http.serving import listen
            from notetree_bridge.hub import Hub

            if upstream:
                app = gateway_app(settings, upstream)
            else:
                inner = stack.enter_context(own_adapter(roots)) if commit else None
                app = self_hosted_app(Hub(settings, roots, inner, served))
        listen(app, host, port, partial(_announce, roots))


def adapter(
    repo: Annotated[
        list[str],
        typer.Option(
            metavar="[ID=]DIR", help="A vault in git or Muse. Repeat it, with ids, for several."
        ),
    ],
    lookup_only: Annotated[
        bool, typer.Option("--lookup-only", help="Find existing commits, and make none.")
    ] = False,
    host: Host = "127.0.0.1",
    port: Port = 3334,
) -> None:
    """Commit the approvals of a separate server, such as a Knowtation Hub.

    Set that server's MUSE_URL to this adapter. The server then asks here for each approval's ref,
    the id of its commit. With notetree's own server, serve --commit is simpler.
    """
    with requiring_extra("server"):
        from notetree_bridge.adapter.vault import VersionedVault
        from notetree_bridge.http.adapter import adapter_app
        from notetree_bridge.http.serving import is_loopback, listen

    log_to_stderr()
    key = trim(os.environ.get("MUSE_API_KEY", ""))
    if not (key or is_loopback(host)):
        raise UsageError("set MUSE_API_KEY before listening beyond loopback")
    roots = named_folders(repo)
    vaults = {
        name: VersionedVault(root, may_commit=not lookup_only) for name, root in roots.items()
    }
    listen(adapter_app(vaults, key), host, port, partial(_announce, roots))


def _announce(roots: Mapping[str, Path], url: str) -> None:
    """Print the server's URL, and log which folders of the vaults `roots` are hidden from agents.

    The URL comes first, because scripts read the port from the first line.
    """
    print_stderr(f"Listening on {url}")
    log_closed_folders(roots)
