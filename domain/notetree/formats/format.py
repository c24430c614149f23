"""What a format must provide, and what its lints find."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from notetree.markdown.model import Link, Media
from notetree.merge.records import MergedItems
from notetree.records.json_text import dumped
from notetree.records.merge import ByKey
from notetree.tree.node import HeadingPath, Node, Ref, Spelled

# Where a merge leaves its conflicts in a file, until a person removes them.
CONFLICT_KEY = "_conflict"

# A vocabulary names its own rules for parents.
CODES = """
broken-link unwritten-note invalid-frontmatter doubled-key doubled-label conflict-marker
unreadable-note duplicate-uid bad-range missing-image view-without-state dangling-target
misaligned-lines markup-without-version cycle orphan dangling-link self-loop removed-parent
reserved-domain dormant structure-without-children parallel-leaves-need-twig missing-implements
leaf-vs-vein-heuristic file-as-leaf implementation-jargon trunk-naming twig-promotion-candidate
redundant-child
""".split()  # noqa: SIM905 - one name to a line would fill a page


def readable(value: Any) -> str:
    """A field's value in a conflict, for a person."""
    if isinstance(value, Spelled):
        return readable(value.meaning) if isinstance(value.meaning, dict) else str(value.meaning)
    if value is None:
        return "(none)"
    return value if isinstance(value, str) else dumped(_plain(value), colon=": ")


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {_plain(key): _plain(member) for key, member in value.items()}
    if isinstance(value, list):
        return [*map(_plain, value)]
    return value.key if isinstance(value, Ref) else value


def in_order_of(model: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """Known keys keep their places. Where they were sorted, new ones are too."""
    if len(model) > 2 and list(model) == sorted(model):
        return dict(sorted(values.items()))
    return {key: values[key] for key in model if key in values} | values


@dataclass(frozen=True, slots=True)
class Shown:
    """An item as a diff sees it, besides its heading and its body."""

    fields: dict[str, Any]
    heading_source: str
    links: tuple[Link, ...] = ()
    media: tuple[Media, ...] = ()


@dataclass(frozen=True, slots=True)
class Format:
    fits: Callable[[Any], bool]
    # The root that it returns stands for the file, and holds the top nodes.
    read: Callable[[Any], Node]
    # The same with every record, or `NotetreeError` for a file that can only be compared.
    read_to_merge: Callable[[Any], Node]
    policy_of: Callable[[Node], ByKey]
    show: Callable[[Node, HeadingPath], Shown]
    # It may add clashes that only the format can see, and writes all of them into the result.
    write: Callable[[MergedItems], Any]
    # An empty file like this one: the base of one that both sides added.
    blank: Callable[[Any], Any]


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
