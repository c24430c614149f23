"""The current time in milliseconds, as the database stores it, and its ISO form for the API."""

import time
from datetime import UTC, datetime, timedelta

DAY_MS = 86_400_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def now_ms() -> int:
    """Return the current time in milliseconds since the Unix epoch."""
    return time.time_ns() // 1_000_000


def iso(milliseconds: int) -> str:
    """Format milliseconds since the Unix epoch as UTC, such as `2031-04-30T18:00:00.000Z`."""
    moment = _EPOCH + timedelta(milliseconds=milliseconds)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def local_now() -> datetime:
    """Return the current time in the server's time zone, which decides today's daily note."""
    return datetime.now().astimezone()
