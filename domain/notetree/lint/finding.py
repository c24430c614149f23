"""One thing that is wrong. It is body-free."""

from dataclasses import dataclass
from enum import StrEnum

from notetree.tree.node import HeadingPath


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    severity: Severity
    message: str
    heading_path: HeadingPath = ()
    # Where a link leads, or the id of a node.
    target: str | None = None
    # For a terminal only, as it says something of the body.
    line: int | None = None


def left_conflict(heading_path: HeadingPath = (), line: int | None = None) -> Finding:
    return Finding(
        "conflict-marker", Severity.ERROR, "a merge left a conflict here", heading_path, line=line
    )
