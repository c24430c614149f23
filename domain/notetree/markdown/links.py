"""Where links lead: to which file of a vault, and to which heading or block in it."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import takewhile
from operator import eq
from urllib.parse import unquote

from notetree.markdown.inlines import ATTACHMENT
from notetree.markdown.model import Link, LinkKind, Note, Section
from notetree.markdown.parse import NOTE_SUFFIXES, is_note_path
from notetree.text.words import nfc, words

_OUTSIDE = re.compile(r"(?i)[a-z][a-z0-9+.-]*:(?! )|//|www\.|[~\\]")
_BLOCK_ID = re.compile(r"\^(?<![^\s\]]\^)([A-Za-z0-9-]+)[ \t]*(?:\r|$)", re.MULTILINE)
_EXPLICIT_ID = re.compile(r"""\{:? *#([^\s{}]+) *\}|<[a-z][^<>]*?\s(?:id|name)=["']([^"'<>]+)""")
# A code span, the edge of a comment, or a destination in any of the ways to write one.
SPELLING = re.compile(
    r"`[^`\n]*`|%%|\[\[([^][|\n]+?)\\?[]|]|\][(:][ \t]*(?:<([^<>\n]*)>|((?:[^\s()]|\([^\s()]*\))+))"
    r"|(?:src|href)=[\"']([^\"'\n]*)"
)


def is_outside(link: Link) -> bool:
    return _OUTSIDE.match(link.target) is not None


def public_destination(link: Link, note_path: str) -> str | None:
    """The link's destination if a body-free report may hold it: only one inside the vault."""
    target = file_named(link).replace("\\", "/")
    reached = posixpath.normpath(posixpath.join(posixpath.dirname(note_path), target))
    folder, _, name = target.rpartition("/")
    # Without a scheme, `example.org/a` and `ann@example.org` still name something outside.
    looks_local = not re.search(r"\w[.:]\w", folder.partition("/")[0]) and (
        not re.search("[.@]", name) or is_note_path(name) or ATTACHMENT.search(name)
    )
    if _OUTSIDE.match(target) or f"{reached}/".startswith(("/", "../")):
        return None
    if is_wiki(link):
        return link.destination
    # A query, or a fragment that quotes text, is no part of a path.
    anchor = link.anchor.partition(":~:")[0]
    return link.target.partition("?")[0] + (f"#{anchor}" if anchor else "") if looks_local else None


def file_key(path: str) -> str:
    """What links call a file: its name in any case and, for a note, without the extension."""
    name = nfc(path.rpartition("/")[2]).strip().lower()
    return name.rpartition(".")[0] if is_note_path(name) else name


class FileIndex:
    """Resolves links as Obsidian does: beside the note, from the root, or by the path's end."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_path = {path.lower(): path for path in paths}

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        """Each way in which a path ends, with the paths that end so, shortest first."""
        endings: dict[str, list[str]] = defaultdict(list)
        for lower in sorted(self._by_path, key=lambda path: (len(path), path)):
            ending = lower
            while ending := ending.partition("/")[2]:
                endings[ending].append(lower)
        return endings

    def resolve(self, link: Link, note_path: str, *, exactly: bool = False) -> str | None:
        """With `exactly`, a Markdown link must give the file's path, as GitHub needs it to."""
        if not link.target:
            return note_path
        if is_outside(link):
            return None
        target = nfc(file_named(link)).lower()
        beside = posixpath.join(posixpath.dirname(note_path.lower()), target)
        is_relative, suffixes = target.startswith(("./", "../")), ("", *NOTE_SUFFIXES)
        for place in map(
            posixpath.normpath, [beside] if is_relative else [beside, target.lstrip("/")]
        ):
            if found := next(filter(None, (self._by_path.get(place + s) for s in suffixes)), None):
                return found
        if is_relative or (exactly and not is_wiki(link)):
            return None
        namesakes = next(filter(None, (self._by_ending.get(target + s) for s in suffixes)), [])
        # One repository may hold several vaults, such as one for each language.
        folders = note_path.lower().split("/")
        nearest = max(
            namesakes,
            key=lambda path: sum(takewhile(bool, map(eq, folders, path.split("/")))),
            default=None,
        )
        return nearest and self._by_path[nearest]


def anchors_of(note: Note) -> frozenset[str]:
    """Every heading, block id and explicit id that a link can name."""
    text = note.root.text
    headings = [section.heading for section in note.walk() if section.level]
    counts = Counter(_anchor_key(heading) for heading in (*headings, *note.nested_headings))
    # GitHub numbers the second `Notes` as `notes-1`.
    found = {f"{key}{number or ''}" for key, count in counts.items() for number in range(count)}
    found.update(f"^{name.lower()}" for name in _BLOCK_ID.findall(text))
    found.update(_anchor_key(one or other) for one, other in _EXPLICIT_ID.findall(text))
    return frozenset(found)


def has_anchor(anchors: frozenset[str], link: Link) -> bool:
    anchor = link.anchor if is_wiki(link) else unquote(link.anchor.partition(":~:")[0])
    if anchor.startswith("^"):
        return anchor.lower() in anchors
    parts = (_anchor_key(part) for part in anchor.split("#") if part)
    return _anchor_key(anchor) in anchors or all(part in anchors for part in parts)


def section_named(note: Note, link: Link) -> Section | None:
    """The section whose heading a link's anchor names. Of `#Trip#Route` that is the last."""
    anchor = link.anchor if is_wiki(link) else unquote(link.anchor)
    keys = _anchor_key(anchor), _anchor_key(anchor.rpartition("#")[2])
    named = (s for key in keys for s in note.walk() if s.level and _anchor_key(s.heading) == key)
    return None if anchor.startswith("^") else next(named, None)


def _anchor_key(text: str) -> str:
    """Editors differ in what they do with spaces and punctuation, so neither counts."""
    return "".join(words(nfc(text).lower()))


def is_wiki(link: Link) -> bool:
    return link.kind in (LinkKind.WIKI, LinkKind.EMBED)


def file_named(link: Link) -> str:
    return link.target if is_wiki(link) else unquote(link.target.partition("?")[0])
