"""MCP over streamable HTTP, at `/mcp`. Each request brings its caller's token."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from fastapi import FastAPI, Request
from starlette.types import Receive, Scope, Send

from notetree_bridge.agents.hub_client import HubClient, UpstreamError
from notetree_bridge.agents.remote import RemoteTools
from notetree_bridge.agents.tools import make_server
from notetree_bridge.auth.tokens import bearer_token
from notetree_bridge.errors import ApiError, not_found
from notetree_bridge.http.base import finish_app, make_app
from notetree_bridge.settings import ServerSettings


def mcp_app(settings: ServerSettings, url: str, host: str) -> FastAPI:
    client = HubClient(settings, url)
    server = make_server(RemoteTools(client))
    inner = server.streamable_http_app(
        stateless_http=True,
        json_response=True,
        host=host,
        max_request_body_size=settings.notetree_max_body_bytes,
    )

    @asynccontextmanager
    async def running() -> AsyncIterator[None]:
        async with aclosing(client.outbound), server.session_manager.run():
            yield

    async def admit(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        if scope["path"] != "/mcp":
            raise not_found()
        try:
            request.state.session = await client.session(
                bearer_token(request.headers.get("authorization"))
            )
        except UpstreamError as error:
            status = error.status if error.status in (401, 403, 429) else 502
            raise ApiError(status or 502, error.code, str(error)) from None
        await inner(scope, receive, send)

    app = make_app("notetree MCP", running)
    app.mount("/", admit)
    return finish_app(app)
