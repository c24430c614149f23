"""The client for the remote store of notes and proposals behind a gateway."""

from collections.abc import Mapping

import structlog

from notetree_bridge.errors import ApiError
from notetree_bridge.gateway.accounts import Access, checked_url
from notetree_bridge.outbound import CallError, HttpReply, Outbound

_SECONDS, _MAX_BYTES = 60, 64 * 1024 * 1024


class Upstream:
    """The HTTP client with which our gateway passes requests on to a remote note server.

    That server trusts the account named in our headers, so only verified callers may reach it.
    """

    def __init__(self, url: str, outbound: Outbound) -> None:
        self._outbound = outbound
        self._url = checked_url(url, "the upstream URL")

    async def call(
        self,
        access: Access,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
    ) -> HttpReply:
        """Send an HTTP request from the gateway to the remote note store, and return the reply.

        `access` supplies the headers that identify the caller. A reply with an error status is
        returned too. Raise a 502 if no usable reply comes.
        """
        try:
            return await self._outbound.call(
                method,
                self._url,
                target,
                {**headers, **access.headers},
                seconds=_SECONDS,
                max_bytes=_MAX_BYTES,
                body=body,
            )
        except CallError as error:
            structlog.get_logger().error("the upstream failed", reason=str(error))
            raise ApiError(
                502, "BAD_GATEWAY", f"the upstream did not answer properly ({error})"
            ) from None
