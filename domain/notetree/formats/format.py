"""The interface that every file format implements, and the types that it uses."""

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
    """The text of one version of a file, with its path. `path` is empty if the caller gave none."""

    def __init__(self, text: str, path: str, *, has_shared_suffix: bool = False) -> None:
        self.text, self.path = text, path
        # True for a suffix such as `.json`, where most files are not in any format that we know.
        self.has_shared_suffix = has_shared_suffix

    @cached_property
    def json(self) -> Any:
        """Return the text parsed as JSON, or raise `InputError` if it is invalid or too large.

        The result is cached, since several formats may inspect the same file.
        """
        from notetree.records.json_text import load

        check_note_size(len(self.text))
        return load(self.text)


class Severity(StrEnum):
    """How serious a finding of `notetree check` is."""

    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


class Finding(NamedTuple):
    """One problem that a lint found in a file, such as a broken link.

    `code` names the lint rule.
    """

    code: str
    severity: Severity
    message: str
    heading_path: HeadingPath = ()
    # The destination of the link, or the id of the node, that the finding is about.
    target: str | None = None
    # The line number. It is shown only in a terminal, as it reveals something about the body.
    line: int | None = None
    # The link or label exactly as written, which `target` may have to omit. Also terminal only.
    written: str | None = None
    # For a broken link, what kind of thing it fails to reach, such as "note" or "heading".
    missing: str | None = None


def conflict_finding(heading_path: HeadingPath = (), line: int | None = None) -> Finding:
    """Return the lint error for an unresolved merge conflict that was left in a file."""
    return Finding(
        "conflict-marker", Severity.ERROR, "a merge left a conflict here", heading_path, line=line
    )


def mixed_filter_finding(
    message: str, heading_path: HeadingPath = (), line: int | None = None
) -> Finding:
    """Return the lint error for a filter of an Obsidian base that mixes operators in one group.

    Obsidian rejects a group that has, for example, both an `and` key and an `or` key.
    """
    return Finding("mixed-filter", Severity.ERROR, message, heading_path, line=line)


class Scan(NamedTuple):
    """The lint findings, links and anchors of one file, gathered without looking at other files.

    An anchor is a heading or an id that a link can point to. Of the body's text, a scan has only
    link destinations and labels.
    """

    findings: Sequence[Finding] = ()
    links: Sequence["WrittenLink"] = ()
    # The heading path of each section. A link's `section` is an index into this list.
    heading_paths: Sequence[HeadingPath] = ()
    anchors: Sequence["Anchor"] = ()
    # True if `anchors` is complete, so that a link to any other anchor is broken.
    has_all_anchors: bool = False
    # Names besides the file name by which a wikilink can refer to this file.
    titles: Sequence[str] = ()
    # True if frontmatter sets the note's URL on a site, so that a rename need not change it.
    has_own_address: bool = False


class LintContext(NamedTuple):
    """The vault's settings that linting a file needs.

    `dialect` has one tool's rules for reading links, and alone decides which links are found.
    `check_vocabulary` checks a project graph against the vault's allowed types and rules.
    """

    dialect: "Dialect"
    check_vocabulary: Callable[[Node], Iterable[Finding]] = lambda _: ()


class Format(Protocol):
    """The interface of a file format: how to recognize, read, merge and lint its files.

    Each format's module exports an implementation as `FORMAT`. The methods raise `NotetreeError`
    for a malformed file.
    """

    @property
    def noun(self) -> str:
        """Return the format's name with its article, for use in messages: "a mind map"."""

    @property
    def codes(self) -> Iterable[str]:
        """Return the codes of the lint findings that this format can report."""

    def recognizes(self, file: File) -> bool:
        """Return whether the content of `file` looks like this format, even if it is malformed.

        The registry asks when the file's name alone does not determine the format.
        """

    def read(self, file: File) -> Note:
        """Parse `file` into a `Note`, the tree of sections that diff and history work on."""

    def read_at(self, file: File, moment: datetime) -> Note | None:
        """Parse `file` as it was at `moment`, going by the timestamps inside the file.

        Return None if files of this format do not record their own history.
        """

    def merge(self, files: Sides[File], options: MergeOptions) -> MergeResult:
        """Merge three versions of a file, and return the text with any conflicts."""

    def scan(self, file: File, context: LintContext) -> Scan:
        """Lint `file` by itself, and return its findings together with its links and anchors."""

    def scan_change(self, old: File, new: File) -> Iterable[Finding]:
        """Return the warnings that a diff shows about the change from `old` to `new`.

        The code of each finding must be a `WarningCode`.
        """

    def retargeted(self, file: File, dialect: "Dialect", retarget: "Retarget") -> str:
        """Return the text of `file` with each link replaced by `retarget(link)`.

        `dialect` has the rules by which links are read. A link for which `retarget` returns None
        stays as it is, and so does all other text.
        """
