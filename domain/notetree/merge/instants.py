"""Read a value as a moment in time."""

import re
from datetime import UTC, datetime

# As seconds this would be the year 5138, so a larger epoch number counts milliseconds.
_MILLISECONDS_FROM = 1e11


def instant(text: str) -> float | None:
    """Seconds since 1970, for an ISO 8601 date or time, or an epoch number. No zone means UTC."""
    text = text.strip()
    if re.fullmatch(r"\d{9,13}(?:\.\d+)?", text, re.ASCII):
        number = float(text)
        return number / 1000 if number >= _MILLISECONDS_FROM else number
    try:
        moment = datetime.fromisoformat(re.sub(r" +(?=[-+]\d|Z)", "", text))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
