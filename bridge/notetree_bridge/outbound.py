"""Call another server within a total deadline and a cap on size, following no redirect."""

import asyncio
import zlib
from collections.abc import Mapping
from contextlib import aclosing
from functools import cache
from typing import NamedTuple

import httpx

TIMEOUT, TOO_LARGE = "timeout", "too large"
_certificates = cache(httpx.create_ssl_context)


class HttpReply(NamedTuple):
    """Another server's complete reply, with its body decompressed."""

    status: int
    headers: httpx.Headers
    body: bytes


class CallError(Exception):
    """A call to another server got no usable reply.

    The message is a word or two, such as "timeout", and quotes nothing of the request or the reply.
    """

    def __init__(self, reason: str, response: httpx.Response | None = None) -> None:
        super().__init__(reason)
        # Set if the server did answer, but with a body that cannot be used.
        self.status = response.status_code if response else None
        self.content_type: str = response.headers.get("content-type", "") if response else ""


class Outbound:
    """The HTTP client for all calls to other servers. It follows no redirect and uses no proxy."""

    def __init__(self) -> None:
        # A proxy named in the environment would get our keys, so none is used.
        self._client = httpx.AsyncClient(
            verify=_certificates(),
            trust_env=False,
            # Each call has a deadline of its own, which httpx's five seconds would cut short.
            timeout=None,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        )

    async def aclose(self) -> None:
        await self._client.aclose()

    async def call(
        self,
        method: str,
        base_url: str,
        target: str,
        headers: Mapping[str, str],
        *,
        seconds: float,
        max_bytes: int,
        body: bytes | None = None,
    ) -> HttpReply:
        """Send a request and return the reply, whatever its status.

        `target` is a path and query that is appended to `base_url` unchanged. No default headers
        are added to `headers`. Raise `CallError` if the call fails, takes over `seconds` in all, or
        brings over `max_bytes`.
        """
        try:
            # httpx's timeouts apply to each read, so a server that trickles bytes would evade them.
            async with asyncio.timeout(seconds):
                base = httpx.URL(base_url)
                raw_path = base.raw_path.rstrip(b"/") + target.encode()
                request = httpx.Request(
                    method,
                    base.copy_with(raw_path=raw_path),
                    headers=[(name.encode(), value.encode()) for name, value in headers.items()],
                    content=body,
                    extensions={"target": raw_path},
                )
                async with aclosing(await self._client.send(request, stream=True)) as response:
                    content = await _read(response, max_bytes)
                return HttpReply(response.status_code, response.headers, content)
        except CallError:
            raise
        except TimeoutError:
            raise CallError(TIMEOUT) from None
        except Exception as error:
            raise CallError(type(error).__name__) from None


async def _read(response: httpx.Response, max_bytes: int) -> bytes:
    """Read and decompress a response's body. Raise `CallError` if it is too long or corrupt.

    `max_bytes` limits the decompressed size. httpx's own decoding would inflate each chunk whole,
    and a small chunk can hold 60 MB.
    """
    encoding = response.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "x-gzip", "deflate"):
        raise CallError("unknown encoding", response)
    # This window size takes both gzip's and zlib's header.
    inflater, body = zlib.decompressobj(zlib.MAX_WBITS | 32), bytearray()
    async for chunk in response.aiter_raw():
        room = max_bytes + 1 - len(body)
        body += chunk if encoding == "identity" else inflater.decompress(chunk, room)
        if max(len(body), len(inflater.unused_data)) > max_bytes:
            raise CallError(TOO_LARGE, response)
    if encoding != "identity" and body and (not inflater.eof or inflater.unused_data):
        raise CallError("broken encoding", response)
    return bytes(body)
