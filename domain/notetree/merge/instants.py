"""Read a frontmatter value as a moment in time."""

import re
from datetime import UTC, datetime

from notetree.markdown.yaml_values import Scalar, Value

# As seconds this would be the year 5138, so a larger epoch number counts milliseconds.
_MILLISECONDS_FROM = 1e11


def instant(value: Value | None) -> float | None:
    """Seconds since 1970, for an ISO 8601 date or time, or an epoch number. No zone means UTC."""
    if not isinstance(value, Scalar):
        return None
    text = value.text.strip()
    if re.fullmatch(r"\d{9,13}(?:\.\d+)?", text, re.ASCII):
        number = float(text)
        return number / 1000 if number >= _MILLISECONDS_FROM else number
    try:
        moment = datetime.fromisoformat(re.sub(r" +(?=[-+]\d|Z)", "", text))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
