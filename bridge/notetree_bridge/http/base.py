"""What all HTTP apps share: errors as JSON, security headers, and a health check."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic_core import ErrorDetails
from sqlalchemy.exc import OperationalError
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from notetree import __version__
from notetree.errors import NotetreeError, WriteError
from notetree.text.lines import to_json
from notetree_bridge.errors import ApiError, as_api_error, bad_request, cannot_store, described
from notetree_bridge.lineage import ProxyError
from notetree_bridge.store.database import is_disk_full

_HEADERS = {
    "Cache-Control": "private, no-store, must-revalidate",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
}


class Json(Response):
    """An HTTP response whose content is serialised with notetree's own `to_json`."""

    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return to_json(content).encode()


def make_app(
    title: str, running: Callable[[], AbstractAsyncContextManager[object]] = nullcontext
) -> FastAPI:
    """Return a new FastAPI app with JSON errors, security headers and the route `/health`.

    The context manager that `running` returns is held open while the app serves.
    """

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        """Hold the `running` context open from the app's start to its shutdown."""
        async with running():
            yield

    # FastAPI's pages for the schema load their scripts from another host.
    app = FastAPI(
        title=title,
        version=__version__,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.add_middleware(_HeadersAndErrors)
    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _error_reply)

    @app.get("/health", tags=["health"])
    @app.get("/api/v1/health", tags=["health"])
    async def health() -> dict[str, bool]:
        """Answer that the server is running. No token is needed."""
        return {"ok": True}

    return app


def finish_app(app: FastAPI) -> FastAPI:
    """Build every route's validators now, not at the first request, and return `app`.

    Call this after adding the last route. While FastAPI builds validators, it swaps the warning
    filters of the whole process. Two servers that did so at once, in two threads, would corrupt
    those filters.
    """
    # Making the schema builds every route, and the schema is kept for `/openapi.json`.
    app.openapi()
    return app


def add_headers(request: Request, headers: Mapping[str, str]) -> None:
    """Add `headers` to the response that `request` will get, even if that is an error."""
    request.scope["notetree.headers"].update(headers)


def invalid(problem: ErrorDetails) -> ApiError:
    """Return a 400 error for a pydantic validation problem, without quoting the input."""
    return bad_request(described(problem))


def account_of(request: Request) -> str | None:
    """Return the account that made `request`, or None if no token of it has been verified."""
    return getattr(request.state, "account", None)


def log_if_refused(request: Request, error: ApiError) -> None:
    """Log a warning if `error` is a 401, 403 or 429.

    The log has the route's pattern and not the URL, which may hold the name of a note.
    """
    if error.status in (401, 403, 429):
        structlog.get_logger().warning(
            "a caller was refused",
            status=error.status,
            code=error.code,
            reason=str(error),
            method=request.method,
            route=getattr(request.scope.get("route"), "path", None),
            account=account_of(request),
            address=request.client and request.client.host,
        )


def api_error(error: Exception) -> ApiError:
    """Convert any exception to the `ApiError` for the caller, and log it if it is unexpected."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, ProxyError):
        return ApiError(error.status, error.code, str(error))
    if isinstance(error, RequestValidationError):
        return invalid(error.errors()[0])
    if isinstance(error, HTTPException):
        code = {404: "NOT_FOUND", 405: "METHOD_NOT_ALLOWED"}.get(error.status_code, "BAD_REQUEST")
        return ApiError(error.status_code, code, error.detail.capitalize())
    if isinstance(error, ClientDisconnect):
        return bad_request("the request was cut short")
    found = as_api_error(error) if isinstance(error, NotetreeError) else None
    if found is None or found.status >= 500:
        if found is None:
            # The message of a library's exception may quote a note. Our own messages never do.
            cause = type(error).__name__
        else:
            cause = str(found if isinstance(error, WriteError) else error)
        structlog.get_logger().error("a request failed", cause=cause)
    if isinstance(error, OperationalError):
        if is_disk_full(error):
            return cannot_store("the database's disk is full; free some space, and try again")
        return ApiError(503, "UNAVAILABLE", "the database cannot be used now")
    return found or ApiError(500, "RUNTIME_ERROR", "the server failed; see its log")


def _error_reply(request: Request, error: Exception) -> Response:
    """Return the JSON error response for an exception, and log it if the caller was refused."""
    log_if_refused(request, found := api_error(error))
    headers = {"WWW-Authenticate": "Bearer"} if found.status == 401 else {}
    headers |= {"Retry-After": "5"} if found.code == "INDEX_BUILDING" else {}
    return Json({"error": str(found), "code": found.code, **found.details}, found.status, headers)


class _HeadersAndErrors:
    """ASGI middleware that adds security headers to responses and turns exceptions into JSON."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Run the app for one request, adding the headers, and answer an exception as JSON."""
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        extra = scope["notetree.headers"] = dict(_HEADERS)
        has_started = False

        async def send_with_headers(message: Message) -> None:
            """Send an ASGI message, adding the extra headers if it starts the response."""
            nonlocal has_started
            if message["type"] == "http.response.start":
                has_started = True
                for name, value in extra.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        try:
            return await self._app(scope, receive, send_with_headers)
        except Exception as error:
            reply = _error_reply(Request(scope), error)
            # A reply that is under way can only be broken off, which its reader will notice.
            return None if has_started else await reply(scope, receive, send_with_headers)
