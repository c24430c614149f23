"""Real servers on loopback: ours in a thread, and a scripted stand-in for its peers."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import jwt
import pytest
import uvicorn

from notetree_bridge.auth.tokens import mint

SECRET = "a secret that only these tests use, of a length that suits every hash"


def bearer(role="admin", sub=None, scopes=()):
    """Return the `Authorization` header for a new token with this role, subject and scopes."""
    return {"Authorization": f"Bearer {mint(SECRET, sub or f'test:{role}', role, scopes, 600)}"}


def signed_in(sub="ann", **claims):
    """Return the `Authorization` header for a token of exactly these claims, as another issuer
    would make it.
    """
    return {"Authorization": f"Bearer {jwt.encode({'sub': sub, **claims}, SECRET)}"}


def session(api, headers=None):
    """Sign in to the review pages with the token in `headers`, or else as an admin, and return the
    `Cookie` header.

    The header is empty if the token is refused.
    """
    token = (headers or bearer())["Authorization"].removeprefix("Bearer ")
    reply = api.post(f"{api.origin}/review/sign-in", data={"token": token})
    api.cookies.clear()
    return {"Cookie": reply.headers.get("set-cookie", "").partition(";")[0]}


def form_of(api, url, cookie):
    """Return the hidden CSRF and state fields of the page at `url`, which its form sends back."""
    return dict(
        re.findall(r'name="(csrf|state[\w-]*)" value="(\w*)"', api.get(url, headers=cookie).text)
    )


def batch_form(api, cookie, verb, proposals):
    """Return the form that a browser sends to approve or discard (`verb`) `proposals`, with no box
    changed.
    """
    ticks = {f"tick-{proposal}": "on" for proposal in proposals}
    asked = api.get(f"{api.origin}/review/{verb}", params=ticks, headers=cookie).text
    fields = re.findall(r'<input type="(?:hidden|checkbox)" name="(.*?)"(?: value="(.*?)")?', asked)
    return {name: value or "on" for name, value in fields} | {"id": [*proposals]}


def eventually(check):
    """Call `check` until it returns a true value, and return that value. Fail after 30 seconds."""
    deadline = time.monotonic() + 30
    while not (found := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


class _PromptServer(uvicorn.Server):
    """A uvicorn server that starts and stops at once, without uvicorn's pauses of 0.1 seconds."""

    def __init__(self, app):
        super().__init__(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
        self.listening, self.stopping = Future(), Future()

    async def main_loop(self):
        # This sets the `Date` and `Server` headers.
        await self.on_tick(0)
        self.listening.set_result(None)
        await asyncio.wrap_future(self.stopping)

    async def shutdown(self, sockets=None):
        for server in self.servers:
            server.close()
        state = self.server_state
        # A connection that has just been accepted is listed only some turns of the loop later.
        for _ in range(5):
            await asyncio.sleep(0)
        while state.connections or state.tasks:
            for connection in [*state.connections]:
                connection.shutdown()
            await asyncio.sleep(0.001)
        await self.lifespan.shutdown()


@contextmanager
def running(app, port=0):
    """Serve `app` in a thread, and yield an HTTP client of it that is signed in as an admin."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = _PromptServer(app)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            server.listening.result(timeout=30)
            with httpx.Client(
                base_url=url, headers=bearer(), trust_env=False, timeout=60, verify=False
            ) as client:
                client.origin = url
                yield client
        finally:
            server.stopping.set_result(None)
            thread.join()


# A server that, once it has stored a proposal, dies at the first step that an expression picks.
_DYING = """
import sys
from pathlib import Path
from faults import Exit, watching
from notetree_cli.app import run
is_due = eval(f"lambda step: Path(sys.argv[2]).exists() and ({sys.argv[1]})")
with watching(Exit(is_due)):
    run(["serve", "--vault", ".", "--port", "0"])
"""


def killed_in_an_approval(condition, draft):
    """Approve the proposal `draft` on a server process that really dies during the approval. Return
    the proposal's id.

    `condition` is a Python expression about `step` that picks the step at which the process exits.
    """
    signal, path = Path.cwd().with_name("armed"), [Path(__file__).parent, *sys.path]
    command = [sys.executable, "-c", _DYING, condition, signal]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as server:
        try:
            url = server.stderr.readline().split()[-1]
            with httpx.Client(base_url=f"{url}/api/v1", headers=bearer(), trust_env=False) as api:
                proposal = api.post("/proposals", json=draft).json()["proposal_id"]
                signal.touch()
                with pytest.raises(httpx.TransportError):
                    api.post(f"/proposals/{proposal}/approve")
        finally:
            server.kill()
    return proposal


class Peer(ThreadingHTTPServer):
    """A scripted HTTP server that stands in for Muse or a Knowtation Hub.

    A test sets `behave` to a function that gets each request's handler and answers through its
    `reply`. `requests` lists the handlers so far.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}", []
        self.behave = lambda request: request.reply(200, {"external_ref": "muse:abc"})
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def hang(self, _request):
        """Give no answer to a request until the server closes."""
        self.closing.wait()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append(self)
        with suppress(OSError):
            self.server.behave(self)

    do_GET = do_POST = handle_any  # noqa: N815

    def reply(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (
            {"Content_Type": "application/json", "Content_Length": len(body)} | headers
        ).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
