"""Relay a reply from another server, so that nothing in it can run on our origin."""

import re

import structlog
from fastapi import Request, Response

from notetree_bridge.http.base import account_of
from notetree_bridge.lineage import LineageClient, ProxyError

# The content types that a browser does not run as a page or a script.
_INERT = re.compile(
    r"(?i)(?:application/(?:[\w.-]+\+)?json|application/octet-stream|text/(?:plain|markdown|csv)"
    r"|image/(?:png|jpeg|gif|webp))(?: *; *charset=[\w-]+)?",
    re.ASCII,
)


def relayed(status: int, content_type: str, body: bytes) -> Response:
    """Return another server's reply as our response, with a content type that a browser cannot run.

    HTML, SVG, scripts and all unknown types become plain text.
    """
    safe_type = content_type if _INERT.fullmatch(content_type) else "text/plain; charset=utf-8"
    return Response(b"" if status in (204, 304) else body, status, {"Content-Type": safe_type})


async def proxy(request: Request, lineage: LineageClient) -> Response:
    """Forward a read to the configured version control server (Muse), and return its reply.

    The URL path to read is given as `?path=`. The caller and the status are logged, but not the
    path.
    """
    paths = request.query_params.getlist("path")
    log = structlog.get_logger().bind(account=account_of(request))
    try:
        if lineage.settings and len(paths) != 1:
            raise ProxyError(400, "BAD_REQUEST", "give path once")
        reply = await lineage.proxy("".join(paths))
    except ProxyError as error:
        log.warning("a proxy read failed", status=error.status, code=error.code)
        raise
    # The path is not logged, since it may name a note.
    log.info("a proxy read", status=reply.status, bytes=len(reply.body))
    return relayed(reply.status, reply.content_type, reply.body)
