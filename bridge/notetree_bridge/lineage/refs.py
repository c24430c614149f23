"""What counts as an `external_ref`."""

import re

from notetree.records import javascript

_MAX_UNITS = 512
_FORBIDDEN = re.compile("[\0-\x1f\x7f\ud800-\udfff]")


def normalize_external_ref(value: object) -> str:
    """The trimmed ref, or "" if it is none. A long one is not cut: it would name something else."""
    ref = javascript.trim(value) if isinstance(value, str) else ""
    return "" if _FORBIDDEN.search(ref) or javascript.length(ref) > _MAX_UNITS else ref
