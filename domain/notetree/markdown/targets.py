"""Where links lead: to which file of a vault, and to which heading or block in it."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from urllib.parse import unquote

from notetree.markdown.model import Link, LinkKind, Note
from notetree.markdown.parse import NOTE_SUFFIXES, is_note_path
from notetree.text.words import nfc, words

_OUTSIDE = re.compile(r"(?i)[a-z][a-z0-9+.-]*:(?! )|//|www\.|[~\\]")
_BLOCK_ID = re.compile(r"\^(?<![^\s\]]\^)([A-Za-z0-9-]+)[ \t]*(?:\r|$)", re.MULTILINE)
_EXPLICIT_ID = re.compile(r"""\{:? *#([^\s{}]+) *\}|<[a-z][^<>]*?\s(?:id|name)=["']([^"'<>]+)""")


def is_outside(link: Link) -> bool:
    return _OUTSIDE.match(link.target) is not None


def public_destination(link: Link, note_path: str) -> str | None:
    """The link's destination if a body-free report may hold it: only one inside the vault."""
    reached = posixpath.normpath(posixpath.join(posixpath.dirname(note_path), unquote(link.target)))
    host, slash, _ = link.target.partition("/")
    looks_like_site = slash and re.search(r"\w\.[a-z]{2,}\Z", host)
    has_query = "?" in link.target and not _is_wiki(link)
    if is_outside(link) or looks_like_site or has_query:
        return None
    return None if reached.startswith(("/", "../")) or reached == ".." else link.destination


def file_key(path: str) -> str:
    """What links call a file: its name in any case and, for a note, without the extension."""
    name = nfc(path.rpartition("/")[2]).strip().lower()
    return name.rpartition(".")[0] if is_note_path(name) else name


class FileIndex:
    """Resolves links as Obsidian does: beside the note, from the root, or by the path's end."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_key: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            self._by_key[file_key(path)].append(path)

    def resolve(self, link: Link, note_path: str) -> str | None:
        if not link.target:
            return note_path
        if is_outside(link):
            return None
        target = link.target if _is_wiki(link) else unquote(link.target.partition("?")[0])
        target = nfc(target).lower()
        named = {path.lower(): path for path in self._by_key.get(file_key(target), ())}
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(note_path.lower()), target))
        rooted = posixpath.normpath(target.lstrip("/"))
        suffixes = ("", *NOTE_SUFFIXES)
        for wanted in (beside,) if target.startswith(("./", "../")) else (beside, rooted):
            for suffix in suffixes:
                if wanted + suffix in named:
                    return named[wanted + suffix]
        endings = tuple(f"/{target}{suffix}" for suffix in suffixes)
        ending_so = (path for lower, path in named.items() if lower.endswith(endings))
        return min(ending_so, key=lambda path: (len(path), path), default=None)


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
    anchor = link.anchor if _is_wiki(link) else unquote(link.anchor)
    if anchor.startswith("^"):
        return anchor.lower() in anchors
    parts = (_anchor_key(part) for part in anchor.split("#") if part)
    return _anchor_key(anchor) in anchors or all(part in anchors for part in parts)


def _anchor_key(text: str) -> str:
    """Editors differ in what they do with spaces and punctuation, so neither counts."""
    return "".join(words(nfc(text).lower()))


def _is_wiki(link: Link) -> bool:
    return link.kind in (LinkKind.WIKI, LinkKind.EMBED)
