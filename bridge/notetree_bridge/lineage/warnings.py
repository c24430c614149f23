"""The bridge's log lines, under the prefix that operators of the Hub already watch for."""

import structlog


def warn(what: str, **facts: object) -> None:
    """`facts` are ids, codes and counts: never a key, a URL or anything that Muse sent."""
    structlog.get_logger().warning(f"[knowtation:muse-bridge] {what}", **facts)
