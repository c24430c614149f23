"""One thing that is wrong. It is body-free."""

from dataclasses import dataclass
from enum import StrEnum

from notetree.tree.node import HeadingPath

# A vocabulary names its own rules for parents.
CODES = """
broken-link unwritten-note invalid-frontmatter doubled-key doubled-label conflict-marker
unreadable-note duplicate-uid bad-range missing-image view-without-state dangling-target
misaligned-lines markup-without-version cycle orphan dangling-link self-loop removed-parent
reserved-domain dormant structure-without-children parallel-leaves-need-twig missing-implements
leaf-vs-vein-heuristic file-as-leaf implementation-jargon trunk-naming twig-promotion-candidate
redundant-child
""".split()  # noqa: SIM905 - one name to a line would fill a page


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
