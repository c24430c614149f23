"""MCP over streamable HTTP, at `/mcp`. Each request brings its caller's token."""

import ipaddress
import re
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from urllib.parse import urlsplit

from fastapi import FastAPI, Request
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import Receive, Scope, Send

from notetree.errors import SettingsError
from notetree_bridge.agents.hub_client import HubClient, UpstreamError
from notetree_bridge.agents.remote import RemoteTools
from notetree_bridge.agents.tools import make_server
from notetree_bridge.auth.tokens import bearer_token
from notetree_bridge.errors import ApiError, forbidden, not_found
from notetree_bridge.http.base import finish_app, make_app
from notetree_bridge.http.serving import is_loopback
from notetree_bridge.settings import ServerSettings

_SETTING = "NOTETREE_MCP_ALLOWED_HOSTS"


def mcp_app(settings: ServerSettings, url: str, host: str) -> FastAPI:
    """Return the app that serves MCP at `/mcp`, with tools that call the notes server at `url`.

    `host` is the address that the app will listen on, which decides the Host headers it accepts.
    """
    client, allowed = HubClient(settings, url), _AllowedHosts(settings, host)
    server = make_server(RemoteTools(client))
    inner = server.streamable_http_app(
        stateless_http=True,
        json_response=True,
        # `admit` checks the Host. The SDK would do so only after the token has gone to the hub.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        max_request_body_size=settings.notetree_max_body_bytes,
    )

    @asynccontextmanager
    async def running() -> AsyncIterator[None]:
        """Run MCP's session manager for the length of the block, and then close the HTTP client."""
        async with aclosing(client.outbound), server.session_manager.run():
            yield

    async def admit(scope: Scope, receive: Receive, send: Send) -> None:
        """Check a request's path, Host, Origin and token, and then pass it to the MCP server."""
        request = Request(scope)
        if scope["path"] != "/mcp":
            raise not_found()
        allowed.check(request)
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


class _AllowedHosts:
    """The host names that the MCP server accepts in the Host and Origin headers.

    This keeps out web pages of other sites, even if their name was pointed at this machine (DNS
    rebinding).
    """

    def __init__(self, settings: ServerSettings, bound: str) -> None:
        listed = [*map(_host_in, settings.notetree_mcp_allowed_hosts.replace(",", " ").split())]
        if not all(listed):
            raise SettingsError(
                f"cannot use {_SETTING}: list host names such as mcp.example.org, "
                "with commas between them and no wildcard"
            )
        self._names = {"localhost", "127.0.0.1", "::1", bound.lower(), *listed} - {""}
        self._is_public = not is_loopback(bound)
        # Other machines call us by names that we cannot know, unless they are listed.
        self._takes_any_host = self._is_public and not listed

    def check(self, request: Request) -> None:
        """Raise a 421 if the request's Host is not allowed, or a 403 if its Origin is not.

        A server that listens publicly also allows the IP address by which it was called.
        """
        host = _host_in(request.headers.get("host", ""))
        # Behind NAT we cannot know our IP address, so accept the one that was called. Unlike a
        # name, an address cannot be rebound to another machine.
        ours = self._names | ({host} if self._is_public and _is_address(host) else set())
        if host not in ours and not self._takes_any_host:
            raise ApiError(421, "MISDIRECTED_REQUEST", f"that Host is not in {_SETTING}")
        if any(_host_in(origin) not in ours for origin in request.headers.getlist("origin")):
            raise forbidden(f"that Origin is not in {_SETTING}")


def _host_in(text: str) -> str:
    """Return the host in a URL or in `host:port`, in lower case, or "" if there is no valid one."""
    if _is_address(text):
        return text.lower()
    try:
        host = urlsplit(text if "://" in text else f"//{text}").hostname or ""
    except ValueError:
        return ""
    return host.removesuffix(".") if re.fullmatch(r"[\w.:-]+", host) and "@" not in text else ""


def _is_address(host: str) -> bool:
    """Return whether `host` is an IP address, and not a name."""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
