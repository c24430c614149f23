"""What the formats that keep a tree in JSON share: reading it as a note, and merging three."""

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

# Where a merge leaves its conflicts in a file, until a person removes them.
CONFLICT_KEY = "_conflict"


class NodeView(NamedTuple):
    """A node as a diff sees it, besides its heading and its body."""

    fields: dict[str, Any]
    heading_source: str
    links: tuple[Link, ...] = ()
    media: tuple[Media, ...] = ()
    # Each line that it has to another node, with what is written on it.
    lines: tuple[tuple[Ref, str], ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class JsonFormat:
    """A `Format` made of functions on the parsed JSON, which they call the document."""

    noun: str
    fits: Callable[[File], bool]
    # Patterns that are all found in such a file, even if it is cut short or nested too deeply.
    signs: tuple[str, ...]
    # The root that it returns stands for the file, and holds the top nodes.
    to_tree: Callable[[Any], Node]
    # The same with every record, or `NotetreeError` for a file that can only be compared.
    to_full_tree: Callable[[Any], Node]
    to_tree_at: Callable[[Any, datetime], Node] | None = None
    show: Callable[[Node, HeadingPath], NodeView]
    policy_of: Callable[[Node], ByKey]
    # An empty document like this one: the base of a file that both sides added.
    blank: Callable[[Any], Any]
    # It may add clashes that only the format can see, and writes all of them into the result.
    write: Callable[[MergedItems], Any]
    # Takes the tree and the file's path.
    check: Callable[[Node, str, LintContext], Iterable[Finding]]
    codes: tuple[str, ...]
    # What a diff warns of, between an old document and a new one.
    check_change: Callable[[Any, Any], Iterable[Finding]] | None = None
    # If its links name files of the vault: those, and the document with other destinations.
    scan_links: Callable[[Any, "Dialect"], Scan] | None = None
    retarget: Callable[[Any, "Dialect", "Retarget"], Any] | None = None

    def recognizes(self, file: File) -> bool:
        try:
            return self.fits(file)
        except InputError:
            return all(re.search(sign, file.text) for sign in self.signs)

    def read(self, file: File) -> Note:
        return self._as_note(self.to_tree(self._document(file)), file)

    def read_at(self, file: File, moment: datetime) -> Note | None:
        if self.to_tree_at is None:
            return None
        return self._as_note(self.to_tree_at(self._document(file), moment), file)

    def merge(self, files: Sides[File], options: MergeOptions) -> MergeResult:
        """The result is written over the preferred file, so what did not change keeps its bytes."""
        roots, texts = self._roots(files), Sides(*(file.text for file in files))
        if is_trivial_merge(*texts):
            return MergeResult(changed(*texts))
        if options.preferred == THEIRS:
            roots, texts, options = swapped(roots), swapped(texts), options.swapped()
        merged = merge_items(roots, self.policy_of, options)
        text = rewritten(texts.ours, roots.ours.raw, document := self.write(merged))
        is_chosen = options.take and any(step.rule in CHOICES for _, step in merged.rules)
        with _naming("the merged version"):
            if load(text) != document or not (
                merged.clashes or is_chosen or _adds_up(roots, self.to_full_tree(document))
            ):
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
        # Imported only now, as the merge driver has no use for it.
        from notetree.formats.markdown_lint import conflict_findings_in

        root = self.to_tree(document := self._document(file))
        findings = [*self.check(root, file.path, context)]
        for node, path in heading_paths(root).items():
            findings += conflict_findings_in(node.body, path)
        links = self.scan_links(document, context.dialect) if self.scan_links else Scan()
        return links._replace(findings=[*findings, *links.findings])

    def scan_change(self, old: File, new: File) -> Iterable[Finding]:
        return self.check_change(old.json, new.json) if self.check_change else ()

    def retargeted(self, file: File, dialect: "Dialect", retarget: "Retarget") -> str:
        if self.retarget is None:
            return file.text
        document = self._document(file)
        return rewritten(file.text, document, self.retarget(document, dialect, retarget))

    def _document(self, file: File) -> Any:
        if not self.fits(file):
            error = UnknownFormatError if file.has_shared_suffix else NotetreeError
            raise error(f"it is not {self.noun}")
        # Only a format that has empty files says that one fits.
        return file.json if file.text.strip() else {}

    def _roots(self, files: Sides[File]) -> Sides[Node]:
        def root(file: File, version: str) -> Node:
            with _naming(version):
                return self.to_full_tree(self._document(file))

        ours = root(files.ours, "our version")
        is_added = not files.base.text.strip()
        base = self.to_tree(self.blank(ours.raw)) if is_added else root(files.base, "the base")
        return Sides(base, ours, root(files.theirs, "their version"))

    def _as_note(self, root: Node, file: File) -> Note:
        position: dict[Node | None, int] = {item: k for k, item in enumerate(walk(root))}

        def section(item: Node, heading_path: HeadingPath) -> Section:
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
    """A field's value in a conflict, for a person."""
    if isinstance(value, Spelled):
        return (
            display_text(value.meaning) if isinstance(value.meaning, dict) else str(value.meaning)
        )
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


def _adds_up(sides: Sides[Node], result: Node) -> bool:
    """However it was made: no word that must stay is gone, and none that both removed is back."""
    base, ours, theirs, merged = (
        Counter(words("\n".join(f"{item.heading}\n{body_of(item.body)}" for item in walk(root))))
        for root in (*sides, result)
    )
    added = ours + theirs
    return (added - base).keys() <= merged.keys() and not (merged.keys() & base) - added.keys()


@contextmanager
def _naming(version: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{error} ({version})", error.code) from None


def conflict_of(clash: Clash, heading_path: HeadingPath = ()) -> Conflict:
    base, ours, theirs = ("" if value is None else display_text(value) for value in clash.versions)
    field = clash.name.strip() or None
    return Conflict(clash.reason, base, ours, theirs, heading_path, field, clash.holds_values)


def settled_by(step: AppliedRule, options: MergeOptions) -> tuple[Conflict, ...]:
    """Return the conflict that a step settled, if any, with this device's version as ours."""
    if (clash := step.clash) is None:
        return ()
    if options.device != OURS and not clash.is_marked:
        clash = clash._replace(versions=swapped(clash.versions))
    return (conflict_of(clash),)


def _value(value: Any) -> Value:
    if isinstance(value, dict):
        return {key: _value(member) for key, member in value.items()}
    if isinstance(value, list):
        return [*map(_value, value)]
    if isinstance(value, Number):
        return Scalar("float", value.text.removesuffix(".0"))
    if isinstance(value, bool):
        return Scalar("bool", str(value).lower())
    return NULL if value is None else Scalar("str", value)
