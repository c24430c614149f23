"""Check a Markdown note: its frontmatter, labels, conflict markers and links."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from functools import cache
from urllib.parse import unquote

from notetree.formats.format import Finding, Severity, left_conflict
from notetree.markdown.inlines import ATTACHMENT
from notetree.markdown.links import SPELLING, FileIndex, has_anchor, is_outside, public_destination
from notetree.markdown.model import Block, BlockKind, Link, LinkKind, Note, Section
from notetree.markdown.parse import is_note_path, parse_note
from notetree.text.lines import split_lines
from notetree.text.words import nfc
from notetree.tree.node import HeadingPath

_LABEL = re.compile(r"[ \t>]*\[([^\]]+)\]:")
_MARKER = re.compile(r"(<{7,}|>{7,})(?: .*)?\s*")
# What a template or a site generator fills in later.
_PLACEHOLDER = re.compile(r"\{\{|\{%|<%|\$\{|%7B%7B")
_IN_COMMENT = 0


def check_text(note: Note) -> Iterator[Finding]:
    keys = [field.key for field in note.frontmatter.fields]
    if (error := note.frontmatter.error) and "doubled key" in error:
        yield Finding("doubled-key", Severity.ERROR, error)
    elif len(set(keys)) < len(keys):
        yield Finding("doubled-key", Severity.ERROR, "the frontmatter has a doubled key")
    elif error and not _PLACEHOLDER.search(note.frontmatter.source):
        yield Finding("invalid-frontmatter", Severity.ERROR, error)
    labels: set[str] = set()
    for section, block, line in _blocks(note):
        if block.kind in (BlockKind.DEFINITION, BlockKind.FOOTNOTE) and (
            found := _LABEL.match(block.text)
        ):
            label = " ".join(found[1].casefold().split())
            # `[//]: # (text)` is a way to write a comment.
            if label in labels and not re.match(r"\s*(?:#|<>)(?:\s|\Z)", block.text[found.end() :]):
                what = "footnote" if block.kind is BlockKind.FOOTNOTE else "link"
                message = f"this {what} label is defined twice, and only one definition counts"
                yield Finding(
                    "doubled-label", Severity.ERROR, message, section.heading_path, line=line
                )
            labels.add(label)
    yield from _markers(note)


def markers_in(body: str, heading_path: HeadingPath) -> Iterator[Finding]:
    """In the Markdown that a node of a map or a graph holds."""
    for finding in _markers(parse_note(body)) if "<<<<<<<" in body or ">>>>>>>" in body else ():
        yield finding._replace(heading_path=heading_path, line=None)


class LinkChecker:
    """`anchors` gives those of a note, or None if it cannot be read."""

    def __init__(
        self, paths: Collection[str], anchors: Callable[[str], frozenset[str] | None]
    ) -> None:
        folders = {
            "/".join(parts[:n])
            for path in paths
            for parts in [path.split("/")]
            for n in range(1, len(parts))
        }
        self._files, self._folders, self._anchors = (
            FileIndex(paths),
            FileIndex([*folders, "."]),
            anchors,
        )

    def check(self, note: Note) -> Iterator[Finding]:
        reported, places = set(), cache(lambda: _places(note))
        in_fields = set(note.field_links)
        for link in note.links:
            key = link.heading_path, link.destination
            if key in reported or not (lost := self._lost(link, note.path)):
                continue
            reported.add(key)
            if (line := places().get(key)) == _IN_COMMENT:
                continue
            code, severity, message = "broken-link", Severity.ERROR, f"this link leads to no {lost}"
            # People name a category or an author so, and may never write that note.
            if lost == "note" and link in in_fields:
                code, severity = "unwritten-note", Severity.INFO
                message = "this field names a note that does not exist"
            target = public_destination(link, note.path)
            yield Finding(code, severity, message, link.heading_path, target, line)

    def _lost(self, link: Link, path: str) -> str | None:
        if is_outside(link) or _PLACEHOLDER.search(link.destination):
            return None
        if (found := self._files.resolve(link, path)) is None:
            if self._is_beyond_us(link, path):
                return None
            return "attachment" if ATTACHMENT.search(link.target) else "note"
        anchors = self._anchors(found) if link.anchor and is_note_path(found) else None
        if (
            anchors is None
            or has_anchor(anchors, link)
            or re.fullmatch(r"top|L\d+(?:-L\d+)?", link.anchor)
        ):
            return None
        return "block" if link.block_id else "heading"

    def _is_beyond_us(self, link: Link, path: str) -> bool:
        """A folder, what lies outside the vault or in a dot-folder, or a page of a built site."""
        reached = posixpath.normpath(
            posixpath.join(posixpath.dirname(path), nfc(unquote(link.target)))
        )
        if any(part.startswith(".") for part in reached.split("/")):
            return True
        if link.kind in (LinkKind.WIKI, LinkKind.EMBED):
            return False
        name = link.target.partition("?")[0]
        is_page = name.endswith(("/", ".html")) or (name.startswith("/") and not is_note_path(name))
        return is_page or self._folders.resolve(link, path) is not None


def _blocks(note: Note) -> Iterator[tuple[Section, Block, int]]:
    """Each block, a heading being one, with the number of its first line."""
    line = 1 + len(split_lines(note.frontmatter.text))
    for section in note.walk():
        for block in (Block(BlockKind.HEADING, section.heading_source, 0), *section.blocks):
            yield section, block, line
            line += len(split_lines(block.text))


def _markers(note: Note) -> Iterator[Finding]:
    """One for each conflict. In code they may be an example, so there it is only a warning."""
    head = (note.root, Block(BlockKind.BLANK, note.frontmatter.text, 0), 1)
    is_open = False
    for section, block, start in (
        (head, *_blocks(note)) if "<<<<<<<" in note.text or ">>>>>>>" in note.text else ()
    ):
        for line, text in enumerate(split_lines(block.text), start):
            if found := _MARKER.fullmatch(text):
                is_known, is_open = is_open and found[1][0] == ">", found[1][0] == "<"
                finding = left_conflict(section.heading_path, line)
                if not is_known:
                    yield (
                        finding._replace(severity=Severity.WARNING)
                        if block.kind is BlockKind.CODE
                        else finding
                    )


def _places(note: Note) -> dict[tuple[HeadingPath, str], int]:
    """The first line on which each section spells each destination, outside `%%` comments."""
    places: dict[tuple[HeadingPath, str], int] = {}
    head = (note.root, Block(BlockKind.BLANK, note.frontmatter.text, 0), 1)
    is_comment = False
    for section, block, start in (head, *_blocks(note)):
        lines = () if block.kind is BlockKind.CODE else split_lines(block.text)
        for line, text in enumerate(lines, start):
            for found in SPELLING.finditer(text):
                is_comment ^= found[0] == "%%"
                key = section.heading_path, next(filter(None, found.groups()), "").strip()
                if places.get(key, _IN_COMMENT) == _IN_COMMENT:
                    places[key] = _IN_COMMENT if is_comment else line
    return places
