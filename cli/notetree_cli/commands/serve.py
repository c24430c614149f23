"""`notetree serve` and `notetree adapter`."""

import os
from typing import Annotated

import typer

from notetree.errors import UsageError
from notetree.records.javascript import trim
from notetree_cli.output import say
from notetree_cli.servers import (
    Data,
    Host,
    Port,
    log_to_stderr,
    named_folders,
    needing,
    warn_of_unmatched_entries,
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
        str | None, typer.Option(metavar="URL", help="Be a stateless gateway to this store.")
    ] = None,
    data: Data = None,
    host: Host = "127.0.0.1",
    port: Port = 3333,
) -> None:
    """Serve notes and proposals over the Knowtation Hub's API."""
    with needing("server"):
        from notetree_bridge.http.gateway import gateway_app
        from notetree_bridge.http.self_hosted import self_hosted_app
        from notetree_bridge.http.serving import listen
        from notetree_bridge.hub import Hub
        from notetree_bridge.settings import ServerSettings

    log_to_stderr()
    settings = ServerSettings.load(data)
    if not (vault or upstream) and (configured := load_settings().vault_path):
        vault = [f"default={configured}"]
    if upstream and not vault:
        app = gateway_app(settings, upstream)
    elif vault and not upstream:
        app = self_hosted_app(Hub(settings, roots := named_folders(vault)))
        warn_of_unmatched_entries(roots)
    else:
        raise UsageError("give either --vault DIR or --upstream URL")
    listen(app, host, port, lambda url: say(f"Listening on {url}"))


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
    """Answer lineage lookups: commit each approval, and give its ref."""
    with needing("server"):
        from notetree_bridge.adapter import VersionedVault
        from notetree_bridge.http.adapter import adapter_app
        from notetree_bridge.http.serving import is_loopback, listen

    log_to_stderr()
    key = trim(os.environ.get("MUSE_API_KEY", ""))
    if not (key or is_loopback(host)):
        raise UsageError("set MUSE_API_KEY before listening beyond loopback")
    vaults = {
        name: VersionedVault(root, may_commit=not lookup_only)
        for name, root in named_folders(repo).items()
    }
    warn_of_unmatched_entries(named_folders(repo))
    listen(adapter_app(vaults, key), host, port, lambda url: say(f"Listening on {url}"))
