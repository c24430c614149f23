"""The limits on a request's size, and on the rate of requests."""

import json
import math
import time
from typing import Any, TypeVar

from fastapi import Request
from limits import parse
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from pydantic import BaseModel, ValidationError

from notetree.records.json_text import is_deeper_than
from notetree_bridge.errors import ApiError, bad_request
from notetree_bridge.http.base import add_headers, invalid
from notetree_bridge.settings import ServerSettings

Model = TypeVar("Model", bound=BaseModel)
_MAX_DEPTH = 64


class Limits:
    """Enforces a server's rate limit, and reads request bodies within its size limit."""

    def __init__(self, settings: ServerSettings) -> None:
        self._max_bytes = settings.notetree_max_body_bytes
        self._rate = parse(settings.notetree_rate_limit)
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    def count(self, request: Request, account: str | None) -> None:
        """Count a request against the rate limit, and raise a 429 if it is over the limit.

        The response gets the `X-RateLimit-*` headers. Each account has its own budget. Requests
        without an `account` share that of their IP address.
        """
        request.state.account = account
        if account:
            key = ("account", account)
        else:
            key = ("address", request.client.host if request.client else "")
        is_within = self._limiter.hit(self._rate, *key)
        reset, remaining = self._limiter.get_window_stats(self._rate, *key)
        numbers = {"Limit": self._rate.amount, "Remaining": remaining, "Reset": math.ceil(reset)}
        add_headers(
            request, {f"X-RateLimit-{name}": str(number) for name, number in numbers.items()}
        )
        if not is_within:
            add_headers(request, {"Retry-After": str(max(math.ceil(reset - time.time()), 1))})
            raise ApiError(429, "RATE_LIMIT", "too many requests; see NOTETREE_RATE_LIMIT")

    async def body(self, request: Request, most: int | None = None) -> bytes:
        """Read the request's body, or raise a 413 if it is over `most` bytes.

        `most` defaults to the server's limit. Before authentication, pass a small `most`, so that a
        stranger's large body is never read.
        """
        data, most = bytearray(), most or self._max_bytes
        is_too_long = int(request.headers.get("content-length") or 0) > most
        if not is_too_long:
            async for chunk in request.stream():
                data += chunk
                if is_too_long := len(data) > most:
                    break
        if is_too_long:
            raise ApiError(413, "PAYLOAD_TOO_LARGE", f"the body is over {most:,} bytes")
        return bytes(data)

    async def json(self, request: Request, *, is_optional: bool = False) -> dict[str, Any]:
        """Read the request's body as a JSON object. Raise a 400 if it is invalid, a 413 if too big.

        An empty body gives `{}`. With `is_optional`, a body that does not start with `{` also gives
        `{}`.
        """
        if not (body := (await self.body(request)).strip()) or (is_optional and body[:1] != b"{"):
            return {}
        try:
            # `int` refuses NaN and Infinity, which are no JSON.
            value = json.loads(body, parse_constant=int)
        except (ValueError, RecursionError):
            raise bad_request("the body is not valid JSON") from None
        if not isinstance(value, dict) or is_deeper_than(value, _MAX_DEPTH):
            raise bad_request(f"the body must be a JSON object, at most {_MAX_DEPTH} levels deep")
        return value

    async def model(
        self, request: Request, model: type[Model], *, is_optional: bool = False
    ) -> Model:
        """Read the request's JSON body as an instance of the pydantic `model`, or raise a 400.

        An empty body counts as `{}`. With `is_optional`, so does any that does not start with `{`.
        """
        try:
            return model.model_validate(await self.json(request, is_optional=is_optional))
        except ValidationError as error:
            raise invalid(error.errors()[0]) from None


def documented(model: type[BaseModel]) -> dict[str, Any]:
    """Return the `openapi_extra` that declares `model` as a route's JSON body.

    FastAPI cannot see the type of a body that the route reads by itself.
    """
    return {"requestBody": {"content": {"application/json": {"schema": model.model_json_schema()}}}}
