"""Relay a reply from another server, so that nothing in it can run on our origin."""

import re

from fastapi import Request, Response

from notetree_bridge.errors import bad_request
from notetree_bridge.lineage import LineageClient

_INERT = re.compile(
    r"(?i)(?:application/(?:[\w.-]+\+)?json|application/octet-stream|text/(?:plain|markdown|csv)"
    r"|image/(?:png|jpeg|gif|webp))(?: *; *charset=[\w-]+)?",
    re.ASCII,
)


def relayed(status: int, content_type: str, body: bytes) -> Response:
    """HTML, SVG, scripts and all that we do not know become plain text."""
    safe_type = content_type if _INERT.fullmatch(content_type) else "text/plain; charset=utf-8"
    return Response(b"" if status in (204, 304) else body, status, {"Content-Type": safe_type})


async def proxy(request: Request, lineage: LineageClient) -> Response:
    paths = request.query_params.getlist("path")
    if lineage.settings and len(paths) != 1:
        raise bad_request("give path once")
    reply = await lineage.proxy("".join(paths))
    return relayed(reply.status, reply.content_type, reply.body)
