"""Time as it is stored, in milliseconds, and as the Hub writes it."""

import time
from datetime import UTC, datetime, timedelta

DAY_MS = 86_400_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def iso(milliseconds: int) -> str:
    moment = _EPOCH + timedelta(milliseconds=milliseconds)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def local_now() -> datetime:
    """Return the time in the server's own zone, which says what day it is."""
    return datetime.now().astimezone()
