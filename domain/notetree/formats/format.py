"""What a format must provide, what it is given, and what its lints find."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from notetree.limits import check_note_size
from notetree.markdown.model import Note
from notetree.merge.options import MergeOptions
from notetree.threeway import MergeResult, Sides
from notetree.tree.node import HeadingPath, Node

if TYPE_CHECKING:
    # The merge driver has no use for links.
    from notetree.markdown.dialects import Dialect
    from notetree.markdown.links import Anchor, WrittenLink
    from notetree.markdown.retargeting import Retarget


class File:
    """One version of a file. `path` is empty if the caller gave none."""

    def __init__(self, text: str, path: str, *, has_shared_suffix: bool = False) -> None:
        self.text, self.path = text, path
        # As with `.json`: most files that are named so are of no format of ours.
        self.has_shared_suffix = has_shared_suffix

    @cached_property
    def json(self) -> Any:
        """Parsed once, however many formats look at it. Raises `NotetreeError`."""
        from notetree.records.json_text import load

        check_note_size(len(self.text))
        return load(self.text)


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


class Finding(NamedTuple):
    code: str
    severity: Severity
    message: str
    heading_path: HeadingPath = ()
    # Where a link leads, or the id of a node.
    target: str | None = None
    # For a terminal only, as it says something of the body.
    line: int | None = None
    # Likewise. The link or the label as it is written, which `target` may have to leave out.
    written: str | None = None
    # For a broken link, what kind of thing it fails to reach, such as "note" or "heading".
    missing: str | None = None


def conflict_finding(heading_path: HeadingPath = (), line: int | None = None) -> Finding:
    return Finding(
        "conflict-marker", Severity.ERROR, "a merge left a conflict here", heading_path, line=line
    )


def mixed_filter_finding(
    message: str, heading_path: HeadingPath = (), line: int | None = None
) -> Finding:
    return Finding("mixed-filter", Severity.ERROR, message, heading_path, line=line)


class Scan(NamedTuple):
    """What can be told of a file without the vault around it. It holds no body text."""

    findings: Sequence[Finding] = ()
    links: Sequence["WrittenLink"] = ()
    # Of each section that the links are numbered by.
    heading_paths: Sequence[HeadingPath] = ()
    anchors: Sequence["Anchor"] = ()
    # Whether a link to any other anchor is broken.
    has_all_anchors: bool = False
    # Other names that a wikilink can give it.
    titles: Sequence[str] = ()
    # Whether a field gives its address on a site, so that a new file name may not change that.
    has_own_address: bool = False


class LintContext(NamedTuple):
    """The vault's settings. What a scan finds of links depends on the dialect alone."""

    dialect: "Dialect"
    check_vocabulary: Callable[[Node], Iterable[Finding]] = lambda _: ()


class Format(Protocol):
    """A format's module has one of these as `FORMAT`. A bad file raises `NotetreeError`."""

    @property
    def noun(self) -> str:
        """For messages: "a mind map"."""

    @property
    def codes(self) -> Iterable[str]:
        """Those that its findings can have."""

    def recognizes(self, file: File) -> bool:
        """Whether the content is of this format, sound or not. Asked if the name does not tell."""

    def read(self, file: File) -> Note:
        """As a tree of sections, which is all that the diff and history need."""

    def read_at(self, file: File, moment: datetime) -> Note | None:
        """As it was then, if files of this format carry their own history."""

    def merge(self, files: Sides[File], options: MergeOptions) -> MergeResult: ...

    def scan(self, file: File, context: LintContext) -> Scan: ...

    def scan_change(self, old: File, new: File) -> Iterable[Finding]:
        """What a diff warns of. Each code is a `WarningCode`."""

    def retargeted(self, file: File, dialect: "Dialect", retarget: "Retarget") -> str:
        """Its text with other destinations for some links, and nothing else changed."""
