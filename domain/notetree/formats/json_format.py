"""The reading, merging and linting shared by the formats that store a tree in JSON.

Those are canvases, mind maps and graphs. Each fills in a `JsonFormat` with its own functions.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from notetree.errors import InputError, NotetreeError, UnknownFormatError
from notetree.formats.format import File, Finding, LintContext, Scan
from notetree.markdown.model import Link, Media, Note, Section
from notetree.markdown.parse import parse_note
from notetree.merge.options import MergeOptions
from notetree.merge.records import MergedItems, Ref, Spelled, merge_items
from notetree.records.frontmatter import Field, body_of
from notetree.records.json_text import Number, dumped, load, rewritten
from notetree.records.merge import AppliedRule, ByKey, Clash
from notetree.records.values import NULL, Scalar, Value
from notetree.text.words import words
from notetree.threeway import (
    CHOICES,
    Conflict,
    MergeResult,
    Resolution,
    Rule,
    Sides,
    changed,
    distinct_resolutions,
    is_trivial_merge,
    swapped,
)
from notetree.tree.node import OURS, THEIRS, HeadingPath, Line, Node, heading_paths, walk

if TYPE_CHECKING:
    from notetree.markdown.dialects import Dialect
    from notetree.markdown.retargeting import Retarget

# The JSON key under which a merge records a conflict in the file, until a person removes it.
CONFLICT_KEY = "_conflict"


class NodeView(NamedTuple):
    """What a diff compares of one node of a JSON tree, such as a canvas or a mind map.

    That is its fields, links, media and connectors. `heading_source` is the node's title written as
    a Markdown heading. The body is taken from the node itself.
    """

    fields: dict[str, Any]
    heading_source: str
    links: tuple[Link, ...] = ()
    media: tuple[Media, ...] = ()
    # For each connector drawn from this node: the node it points to, and its label.
    lines: tuple[tuple[Ref, str], ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class JsonFormat:
    """Reads, merges and lints one JSON file format that holds a tree, such as a mind map or canvas.

    Its fields are the functions that are specific to that format. A "document" is a file's parsed
    JSON.
    """

    noun: str
    # Returns whether a file has this format's shape. It may raise `InputError` for invalid JSON.
    fits: Callable[[File], bool]
    # Regexes that all match such a file's text. They identify a file whose JSON does not parse.
    signs: tuple[str, ...]
    # Converts a document to a tree. The root represents the file, and its children are the top
    # nodes.
    to_tree: Callable[[Any], Node]
    # Like `to_tree`, but for merging: it includes removed records, and raises `InputError` for a
    # file that can be compared but not merged.
    to_full_tree: Callable[[Any], Node]
    # Like `to_tree`, but as of a past moment, for a format with timestamps.
    to_tree_at: Callable[[Any, datetime], Node] | None = None
    # Returns what a diff compares of a node.
    show: Callable[[Node, HeadingPath], NodeView]
    # Returns the table that says how each field of a node is merged.
    policy_of: Callable[[Node], ByKey]
    # Returns an empty document shaped like the given one, as the base of a file that both sides
    # added.
    blank: Callable[[Any], Any]
    # Converts the merged tree to a document. It may add conflicts that only the format can detect,
    # and it records all conflicts in the document.
    write: Callable[[MergedItems], Any]
    # Lints a file, given its tree and its path.
    check: Callable[[Node, str, LintContext], Iterable[Finding]]
    codes: tuple[str, ...]
    # Returns a diff's warnings, given the old document and the new document.
    check_change: Callable[[Any, Any], Iterable[Finding]] | None = None
    # For a format that links to the vault's files: one function lists a document's links, and the
    # other returns the document with new link destinations.
    scan_links: Callable[[Any, "Dialect"], Scan] | None = None
    retarget: Callable[[Any, "Dialect", "Retarget"], Any] | None = None

    def recognizes(self, file: File) -> bool:
        """Return whether the JSON `file` is in this format, such as a canvas or a mind map.

        Its parsed structure decides. If it cannot be parsed, its text must match every regex in the
        format's `signs`.
        """
        try:
            return self.fits(file)
        except InputError:
            return all(re.search(sign, file.text) for sign in self.signs)

    def read(self, file: File) -> Note:
        """Parse the JSON `file` into a `Note` with one section for each node."""
        return self._as_note(self.to_tree(self._document(file)), file)

    def read_at(self, file: File, moment: datetime) -> Note | None:
        """Parse the JSON `file` as it was at `moment`, going by the timestamps inside it.

        Return None if the format has no timestamps.
        """
        if self.to_tree_at is None:
            return None
        return self._as_note(self.to_tree_at(self._document(file), moment), file)

    def merge(self, files: Sides[File], options: MergeOptions) -> MergeResult:
        """Merge three versions of a JSON file node by node, and verify the result.

        The changes are spliced into the preferred side's text, so unchanged parts keep their bytes.
        Raise `InputError` if a version is malformed or the result fails verification.
        """
        roots, texts = self._roots(files), Sides(*(file.text for file in files))
        if is_trivial_merge(*texts):
            return MergeResult(changed(*texts))
        if options.preferred == THEIRS:
            roots, texts, options = swapped(roots), swapped(texts), options.swapped()
        merged = merge_items(roots, self.policy_of, options)
        text = rewritten(texts.ours, roots.ours.raw, document := self.write(merged))
        is_chosen = options.take and any(step.rule in CHOICES for _, step in merged.rules)
        with _naming("the merged version"):
            is_sound = load(text) == document
            # A conflict or a person's choice may leave words out on purpose.
            if is_sound and not (merged.clashes or is_chosen):
                is_sound = _adds_up(roots, self.to_full_tree(document))
            if not is_sound:
                raise InputError("it failed its check")
        paths = heading_paths(merged.root)
        conflicts = tuple(
            conflict_of(clash, paths.get(item, (item.heading,))) for item, clash in merged.clashes
        )
        steps = distinct_resolutions(
            Resolution(step.rule, paths.get(item, ()), step.name.strip(), settled_by(step, options))
            for item, step in merged.rules
        )
        return MergeResult(text, conflicts, steps or (Resolution(Rule.SEPARATE_PARTS),))

    def scan(self, file: File, context: LintContext) -> Scan:
        """Lint the JSON `file`, and return its findings together with any links to the vault."""
        # Imported only now, as the merge driver has no use for it.
        from notetree.formats.markdown_lint import conflict_findings_in

        root = self.to_tree(document := self._document(file))
        findings = [*self.check(root, file.path, context)]
        for node, path in heading_paths(root).items():
            findings += conflict_findings_in(node.body, path)
        links = self.scan_links(document, context.dialect) if self.scan_links else Scan()
        return links._replace(findings=[*findings, *links.findings])

    def scan_change(self, old: File, new: File) -> Iterable[Finding]:
        """Return this JSON format's warnings about the change of a file from `old` to `new`.

        An example is a reopened bug in a project graph. A format without such checks gives none.
        """
        return self.check_change(old.json, new.json) if self.check_change else ()

    def retargeted(self, file: File, dialect: "Dialect", retarget: "Retarget") -> str:
        """Return the text of a JSON `file`, such as a canvas, with its links to files updated.

        The callback `retarget` gives each link's new destination, and `dialect` is the vault's link
        syntax. The text is unchanged if this format has no such links.
        """
        if self.retarget is None:
            return file.text
        document = self._document(file)
        return rewritten(file.text, document, self.retarget(document, dialect, retarget))

    def _document(self, file: File) -> Any:
        """Return the parsed JSON of `file`. Raise `NotetreeError` if it has another format."""
        if not self.fits(file):
            error = UnknownFormatError if file.has_shared_suffix else NotetreeError
            raise error(f"it is not {self.noun}")
        # A blank file gets here only if the format allows blank files, as canvases do.
        return file.json if file.text.strip() else {}

    def _roots(self, files: Sides[File]) -> Sides[Node]:
        """Parse the three versions of a JSON file into trees for merging.

        A blank base, as when both sides added the file, gives the tree of an empty document.
        """

        def root(file: File, version: str) -> Node:
            """Parse the JSON `file` into a tree for merging.

            `version` is a phrase such as "the base", which is added to the message of any parse
            error.
            """
            with _naming(version):
                return self.to_full_tree(self._document(file))

        ours = root(files.ours, "our version")
        is_added = not files.base.text.strip()
        base = self.to_tree(self.blank(ours.raw)) if is_added else root(files.base, "the base")
        return Sides(base, ours, root(files.theirs, "their version"))

    def _as_note(self, root: Node, file: File) -> Note:
        """Convert the tree `root`, parsed from `file`, to a `Note` with a section per node."""
        position: dict[Node | None, int] = {item: k for k, item in enumerate(walk(root))}

        def section(item: Node, heading_path: HeadingPath) -> Section:
            """Convert a node of a JSON tree, such as a mind map, to a note's `Section` for diffing.

            The descendants of `item` become subsections.
            """
            shown = self.show(item, heading_path)
            lines = tuple(Line(to.key, position.get(to.item), text) for to, text in shown.lines)
            return Section(
                level=item.level,
                heading=item.heading,
                heading_path=heading_path,
                heading_source=shown.heading_source if item.level else "",
                body=item.body,
                blocks=(),
                links=shown.links,
                media=shown.media,
                children=tuple(
                    [section(child, (*heading_path, child.heading)) for child in item.children]
                ),
                fields=tuple(Field(key, _value(value), "") for key, value in shown.fields.items()),
                traits=item.traits._replace(lines=lines) if lines else item.traits,
            )

        return replace(parse_note("", file.path), root=section(root, ()), source=file.text)


def display_text(value: Any) -> str:
    """Return a field's value as text for a conflict message. None gives "(none)"."""
    if isinstance(value, Spelled):
        meaning = value.meaning
        return display_text(meaning) if isinstance(meaning, dict) else str(meaning)
    if value is None:
        return "(none)"
    return value if isinstance(value, str) else dumped(_plain(value), colon=": ")


def _plain(value: Any) -> Any:
    """Return the JSON-like `value` with each `Ref`, a reference to a node, replaced by its id."""
    if isinstance(value, dict):
        return {_plain(key): _plain(member) for key, member in value.items()}
    if isinstance(value, list):
        return [*map(_plain, value)]
    return value.key if isinstance(value, Ref) else value


def in_order_of(model: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """Return `values` with its keys in the order that they have in `model`, and new keys last.

    If `model` has three or more keys and they are sorted, all keys are sorted instead.
    """
    if len(model) > 2 and list(model) == sorted(model):
        return dict(sorted(values.items()))
    return {key: values[key] for key in model if key in values} | values


def _adds_up(sides: Sides[Node], result: Node) -> bool:
    """Return whether the merged tree `result` has the words that it should, as a last safety check.

    Words are counted in headings and bodies. A word must be there if ours and theirs together have
    it more often than the base, and must not be there if both sides removed it.
    """
    base, ours, theirs, merged = (
        Counter(words("\n".join(f"{item.heading}\n{body_of(item.body)}" for item in walk(root))))
        for root in (*sides, result)
    )
    added = ours + theirs
    return (added - base).keys() <= merged.keys() and not (merged.keys() & base) - added.keys()


@contextmanager
def _naming(version: str) -> Iterator[None]:
    """Append `version`, such as "the base", to the message of an `InputError` in the block."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{error} ({version})", error.code) from None


def conflict_of(clash: Clash, heading_path: HeadingPath = ()) -> Conflict:
    """Convert `clash`, a conflict over one field or node, to the `Conflict` of a merge's result."""
    base, ours, theirs = ("" if value is None else display_text(value) for value in clash.versions)
    field = clash.name.strip() or None
    return Conflict(clash.reason, base, ours, theirs, heading_path, field, clash.holds_values)


def settled_by(step: AppliedRule, options: MergeOptions) -> tuple[Conflict, ...]:
    """Return the conflict that one `step` of a JSON merge resolved, as a 1-tuple, or () if none.

    A step is one use of a merge rule, such as "take ours". The conflict's sides are swapped if
    `options` require it, so that "ours" is always this device's version.
    """
    if (clash := step.clash) is None:
        return ()
    if options.device != OURS and not clash.is_marked:
        clash = clash._replace(versions=swapped(clash.versions))
    return (conflict_of(clash),)


def _value(value: Any) -> Value:
    """Convert a parsed JSON value to a `Value`, the type of frontmatter fields."""
    if isinstance(value, dict):
        return {key: _value(member) for key, member in value.items()}
    if isinstance(value, list):
        return [*map(_value, value)]
    if isinstance(value, Number):
        return Scalar("float", value.text.removesuffix(".0"))
    if isinstance(value, bool):
        return Scalar("bool", str(value).lower())
    return NULL if value is None else Scalar("str", value)
