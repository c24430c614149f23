"""Run an ASGI app on a port with uvicorn, in the foreground or in a thread."""

import ipaddress
import os
import socket
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from notetree.errors import NotetreeError
from notetree_bridge.auth.tokens import SHORT_KEY

_SHUTDOWN_SECONDS = 10


def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback IP address."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listen(app: ASGIApp, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serve `app` until the process is told to stop. Port 0 takes a free port.

    `announce` is called with the server's URL once the port is open.
    """
    with _listener(host, port) as listener:
        warnings.filterwarnings("ignore", SHORT_KEY)
        announce(_url(host, listener))
        _server(app).run([listener])


@contextmanager
def listening_in_background(app: ASGIApp) -> Iterator[str]:
    """Serve `app` in a thread on a free loopback port during the block, and yield its URL.

    The app has its own event loop and threads, so it can hang without holding up another app.
    """
    with _listener("127.0.0.1", 0) as listener:
        server = _server(app)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield _url("127.0.0.1", listener)
        finally:
            server.should_exit = True
            thread.join(_SHUTDOWN_SECONDS)


def _listener(host: str, port: int) -> socket.socket:
    """Return a socket that listens on `host` and `port`, or raise an error that says why not."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise NotetreeError(
            f"cannot listen on {host}:{port} ({reason}); try another --port", "IO_ERROR"
        ) from None
    # Accepted sockets inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(host: str, listener: socket.socket) -> str:
    """Return the `http://` URL of a listening socket, with the port that it got."""
    return f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def _server(app: ASGIApp) -> uvicorn.Server:
    """Return a uvicorn server for `app`, with no access log."""
    # An access log would list the names of notes.
    config = uvicorn.Config(
        app,
        access_log=False,
        log_level="warning",
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)
