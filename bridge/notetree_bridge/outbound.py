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
    status: int
    headers: httpx.Headers
    body: bytes


class CallError(Exception):
    """The message is a word or two, with nothing of the request or the reply in it."""

    def __init__(self, reason: str, response: httpx.Response | None = None) -> None:
        super().__init__(reason)
        # Set if the server did answer, but with a body that cannot be used.
        self.status = response.status_code if response else None
        self.content_type: str = response.headers.get("content-type", "") if response else ""


class Outbound:
    def __init__(self) -> None:
        # A proxy named in the environment would get our keys, so none is used.
        self._client = httpx.AsyncClient(
            verify=_certificates(),
            trust_env=False,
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
        """`target` is sent as it is, after the base's own path. Only `headers` are sent."""
        try:
            # httpx's own timeouts are for each read, so a dripping server would never meet them.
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
    """httpx would inflate each chunk whole, and a small one can hold 60 MB."""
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
