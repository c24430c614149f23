"""Listen on a port."""

import ipaddress
import os
import socket
import warnings
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from notetree.errors import NotetreeError
from notetree_bridge.auth.tokens import SHORT_KEY


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listen(app: ASGIApp, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Until the process is told to stop. Port 0 takes a free one."""
    is_v6 = ":" in host
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise NotetreeError(
            f"cannot listen on {host}:{port} ({reason}); try another --port", "IO_ERROR"
        ) from None
    # Accepted sockets inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    warnings.filterwarnings("ignore", SHORT_KEY)
    announce(f"http://{f'[{host}]' if is_v6 else host}:{listener.getsockname()[1]}")
    # An access log would list the names of notes.
    config = uvicorn.Config(
        app,
        access_log=False,
        log_level="warning",
        server_header=False,
        timeout_graceful_shutdown=10,
    )
    with listener:
        uvicorn.Server(config).run([listener])
