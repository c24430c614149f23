"""Find the links that a change to a vault breaks, without parsing notes that cannot hold one."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from urllib.parse import unquote

from notetree.diff.model import DiffWarning, WarningCode
from notetree.diff.renames import Versions
from notetree.markdown.model import Link, Note
from notetree.markdown.parse import is_note_path
from notetree.markdown.targets import (
    FileIndex,
    anchors_of,
    file_key,
    has_anchor,
    public_destination,
)
from notetree.text.encoding import encoding_of
from notetree.text.words import nfc

_MARKUP_ESCAPE = re.compile(r"\\(?=[^\w\s])")
# The `#` of an anchor follows a name, unlike that of a heading or a tag.
_ANCHOR_SIGN = re.compile(rb"#(?<=[^\n#(\[]#)(?![#\n])")
# Each way to write a destination, loosely. One pattern each, as a fixed start is found fastest.
_DESTINATIONS = [
    re.compile(pattern)
    for pattern in (
        rb"\[\[([^\n\[\]]*)",
        rb"\][(:]\s*((?:[^\n\]]|\](?![(:]))*)",
        rb"=[\"']([^\"'\n]*)",
    )
]


class LinkCheck:
    """Takes the changed files, all paths of the new vault, and the changed notes by path."""

    def __init__(
        self,
        files: Collection[Versions],
        paths: Iterable[str],
        old_notes: Mapping[str, Note],
        new_notes: Mapping[str, Note],
    ) -> None:
        gone = {was for was, now in files if was and was != now}
        come = {now for was, now in files if now and was != now}
        self._new_paths = set(paths)
        self._old_paths = (self._new_paths - come) | gone
        self._renamed_from = {now: was for was, now in files if was and now}
        self._old_anchors = {path: anchors_of(note) for path, note in old_notes.items()}
        self._new_anchors = {path: anchors_of(note) for path, note in new_notes.items()}
        self._lost_files = set(map(file_key, gone))
        self._lost_anchors = {
            file_key(path)
            for path, anchors in self._new_anchors.items()
            if self._old_anchors.get(path, anchors) - anchors
        }
        self._indexes: tuple[FileIndex, FileIndex] | None = None
        self._lost_name = re.compile("|".join(map(re.escape, sorted(self._lost_files))))

    @property
    def needed(self) -> bool:
        """False when nothing is gone that a link could have named."""
        return bool(self._lost_files or self._lost_anchors)

    def may_be_affected(self, data: bytes) -> bool:
        """A quick look at an unchanged note's bytes. False only if none of its links can break."""
        if encoding_of(data) != "utf-8":
            return True
        if self._lost_files:
            found = b"\n".join(text for form in _DESTINATIONS for text in form.findall(data))
            if any(self._lost_name.search(text) for text in _spellings(found)):
                return True
        if self._lost_anchors:
            for sign in _ANCHOR_SIGN.finditer(data):
                written = data[max(0, sign.start() - 800) : sign.start()].rpartition(b"\n")[2]
                if any(
                    self._lost_anchors.intersection(_names_ending(t)) for t in _spellings(written)
                ):
                    return True
        return False

    def broken_in(self, note: Note, old_path: str) -> Iterator[DiffWarning]:
        """The links of `note` that led somewhere before the change, and no longer do."""
        for link in {link.destination: link for link in note.links}.values():
            if lost := self._lost_by(link, old_path, note.path):
                message = f"the {lost} that this link points to is no longer there"
                target = public_destination(link, note.path) or public_destination(link, old_path)
                yield DiffWarning(WarningCode.BROKEN_LINK, note.path, message, target)

    def _lost_by(self, link: Link, old_path: str, new_path: str) -> str | None:
        if self._indexes is None:
            self._indexes = FileIndex(self._old_paths), FileIndex(self._new_paths)
        old, new = self._indexes
        exactly = old.resolve(link, old_path, exactly=True) is not None
        now = new.resolve(link, new_path, exactly=exactly)
        # A link that was brought up to date with a renamed note may still miss its heading.
        was = old.resolve(link, old_path) or self._renamed_from.get(now or "")
        if was is None:
            return None
        if now is None:
            return "note" if is_note_path(was) else "attachment"
        if not link.anchor or was not in self._old_anchors or now not in self._new_anchors:
            return None
        if has_anchor(self._old_anchors[was], link) and not has_anchor(
            self._new_anchors[now], link
        ):
            return "block" if link.block_id else "heading"
        return None


def _names_ending(text: str) -> Iterator[str]:
    """The file keys that `text` could end with, each starting where a destination can."""
    key = file_key(text)
    yield key
    yield from (key[found.end() :] for found in re.finditer(r"[\[(<:\"'] *", key))


def _spellings(written: bytes) -> set[str]:
    text = _MARKUP_ESCAPE.sub("", written.decode(errors="replace")).replace("&amp;", "&")
    return {nfc(form).lower() for form in {text, unquote(text)}}
