"""The name by which this device is known in commits and in the names of copies."""

import platform

from notetree.text.lines import printable


def device_name(configured: str | None) -> str:
    """Return the value of git's setting `notetree.device`, or else the computer's own name."""
    return printable(configured or platform.node().partition(".")[0]).strip() or "device"
