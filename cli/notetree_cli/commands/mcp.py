"""`notetree mcp`, which runs an MCP server for agents on a local vault or in front of a server."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from notetree.errors import UsageError
from notetree_cli.output import print_stderr
from notetree_cli.servers import Host, log_closed_folders, log_to_stderr, requiring_extra


def mcp(
    vault: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Let the agent read this vault's outlines, history and mind maps."
        ),
    ] = None,
    hub: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Let the agent read notes and propose edits, through this notetree server or "
            "Knowtation Hub.",
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65_535, metavar="N", help="With --hub, serve HTTP at /mcp in place of stdio."
        ),
    ] = None,
    allow_write: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FOLDER",
            help="With --vault, let mind maps be saved and edited here. Repeat it for several.",
        ),
    ] = None,
    host: Host = "127.0.0.1",
) -> None:
    """Give an agent tools for a vault, over the Model Context Protocol (MCP).

    Give either --vault or --hub. With --hub and no --port, put the agent's token in the variable
    KNOWTATION_HUB_TOKEN.
    """
    with requiring_extra("mcp"):
        from notetree_bridge.agents.tools import make_server, serve_stdio
        from notetree_bridge.settings import ServerSettings

    log_to_stderr()
    if vault and not hub and port is None:
        from notetree_bridge.agents.local import LocalTools

        tools = LocalTools(vault, allow_write or ())
        log_closed_folders({"default": vault})
        asyncio.run(serve_stdio(make_server(tools, tools.resources)))
    elif hub and not vault and port is None:
        from notetree_bridge.agents.hub_client import HubClient
        from notetree_bridge.agents.remote import RemoteTools

        settings = ServerSettings.load()
        if not (token := settings.knowtation_hub_token.get_secret_value().strip()):
            raise UsageError("set KNOWTATION_HUB_TOKEN, or serve HTTP with --port")
        asyncio.run(serve_stdio(make_server(RemoteTools(HubClient(settings, hub), token))))
    elif hub and not vault and port is not None:
        from notetree_bridge.http.mcp import mcp_app
        from notetree_bridge.http.serving import listen

        listen(
            mcp_app(ServerSettings.load(), hub, host),
            host,
            port,
            lambda url: print_stderr(f"Listening on {url}/mcp"),
        )
    else:
        raise UsageError("give either --vault DIR, or --hub URL with or without --port")
