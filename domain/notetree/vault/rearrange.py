"""Rename a file or a heading, or move a section, so that each link leads where it led before.

Nothing is written here. A result has been read back and checked link by link, or it is refused.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from notetree.editing.sections import Line, NoteLines, moved_section, renamed_heading, text_of
from notetree.errors import InputError, UsageError
from notetree.formats.registry import identify, named_by
from notetree.markdown.address import Addresses
from notetree.markdown.dialects import Dialect
from notetree.markdown.links import (
    Anchor,
    Role,
    WrittenLink,
    base_of,
    file_key,
    file_named,
    is_wiki,
    path_beside,
)
from notetree.markdown.model import LinkKind
from notetree.markdown.parse import is_note_path, parse_note
from notetree.markdown.retargeting import Retarget, relative_path, with_path
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.vault.change import Change, ChangedSnapshot, FileChange
from notetree.vault.link_index import Before, Destination, LinkIndex, Scanner
from notetree.vault.names import require_free
from notetree.vault.snapshot import Snapshot

# A link in a heading is a part of that heading's name, so one repair can call for another.
_MOST_ROUNDS = 5


def move_file(files: Snapshot, scanner: Scanner, old: str, new: str) -> Change:
    require_free(files.versions, [new], leaving=[old])
    if new == old:
        raise UsageError(f"'{new}' has that name already")
    if named_by(old) is not named_by(new):
        raise UsageError(f"'{new}' names another kind of file than '{old}'")
    return _Move(files, scanner, {old: new}, {}).change()


def move_files(files: Snapshot, scanner: Scanner, renames: Mapping[str, str]) -> Change:
    """Rename several files at once. The caller must know that the new names are free."""
    return _Move(files, scanner, renames, {}).change()


def rename_heading(files: Snapshot, scanner: Scanner, path: str, heading: str, new: str) -> Change:
    """`new` may repeat the parents by which it was named, as `Trip#Stuff` to `Trip#Kit` does."""
    source = _lines(files, scanner, path)
    section = Addresses(source.note).find(heading)
    parents = "#".join(heading.split("#")[: -1 - section.heading.count("#")])
    new = re.sub(r"\A#*\s+", "", new.removeprefix(f"{parents}#") if parents else new)
    if not new.strip() or "\n" in new or "\r" in new:
        raise UsageError("give the new heading as one line of text")
    lines = renamed_heading(source, section, new.strip())
    return _Move(files, scanner, {}, {path: lines}).change()


def move_section(files: Snapshot, scanner: Scanner, path: str, heading: str, to: str) -> Change:
    """To the end of the note `to`, which is created if need be."""
    if to == path:
        raise UsageError("the section is in that note already")
    if to not in files.versions:
        require_free(files.versions, [to])
    source, target = _lines(files, scanner, path), _lines(files, scanner, to)
    if to not in files.versions:
        target.newline = source.newline
    left, joined = moved_section(source, Addresses(source.note).find(heading), target)
    change = _Move(files, scanner, {}, {to: joined, path: left}).change()
    before = scanner.scan(files, to) if to in files.versions else None
    after = scanner.scan(ChangedSnapshot(files, change), to)
    ids = [one.name.lower() for one in (after.anchors if after else ()) if not one.level]
    had = [one.name.lower() for one in (before.anchors if before else ()) if not one.level]
    if doubled := [name for name in had if ids.count(name) > had.count(name)]:
        raise InputError(f"{to} has the id '{doubled[0]}' already; change one of the two")
    return change


def with_links(data: bytes, path: str, dialect: Dialect, retarget: Retarget) -> bytes:
    """Return a file with other destinations for some links, in its own encoding."""
    found, (file,) = identify(path, decode_note(data))
    return encoded(found.retargeted(file, dialect.at(path), retarget), encoding_of(data))


def _lines(files: Snapshot, scanner: Scanner, path: str) -> NoteLines:
    exists = path in files.versions
    if not is_note_path(path) or (exists and not files.is_note(path)):
        raise UsageError(f"'{path}' is no Markdown note")
    try:
        text = decode_note(files.read(path)) if exists else ""
    except InputError as error:
        raise error.about(path) from None
    return NoteLines(parse_note(text, path), scanner.dialect)


class _Move:
    """Takes the files that get other paths, and the notes that get other lines."""

    def __init__(
        self,
        files: Snapshot,
        scanner: Scanner,
        renames: Mapping[str, str],
        lines: Mapping[str, list[Line]],
    ) -> None:
        self._files, self._scanner, self._lines = files, scanner, lines
        self._plain = Change({path: self._with_lines(path) for path in lines}, renames)
        self._unrepaired = ChangedSnapshot(files, self._plain)
        self._old, self._moved = scanner.index(files), scanner.index(self._unrepaired)
        self._line_now = {
            (line.path, line.number): (path, number)
            for path, some in lines.items()
            for number, line in enumerate(some, 1)
        }

    def change(self) -> Change:
        renames, change = self._plain.renames, self._plain
        self._require_all_links()
        for _ in range(_MOST_ROUNDS):
            index = self._scanner.index(ChangedSnapshot(self._files, change))
            touched = [*renames.values(), *change.files]
            keys = set(map(file_key, (*renames, *touched)))
            paths = dict.fromkeys((*touched, *self._scanner.links_to(self._unrepaired, keys)))
            wrong = {path: link for path in paths if (link := self._first_wrong(index, path))}
            if not wrong:
                return change
            repaired = {path: self._repaired(index, path) for path in wrong}
            change = Change({**change.files, **repaired}, renames)
        path, link = next(iter(wrong.items()))
        where = self._origin(path, link)
        raise InputError(
            f"the link to '{link.destination}' in {where} could not be made to lead where it does "
            "now, so nothing was moved; choose another name, or change that link first"
        )

    def _with_lines(self, path: str) -> FileChange:
        before = self._files.read(path) if path in self._files.versions else None
        data, lines = before or b"", self._lines[path]
        after = encoded(parse_note(decode_note(data)).bom + text_of(lines), encoding_of(data))
        sources = {line.path for line in lines} & self._lines.keys() - {path}
        return FileChange(before, after, tuple(sorted(sources)))

    def _require_all_links(self) -> None:
        """Text that has moved must read as it did."""
        notes = self._lines.keys() & self._old.paths if len(self._lines) > 1 else ()
        had = {self._line_now.get((p, line)) for p in notes for line in _live_lines(self._old, p)}
        has = {(path, line) for path in self._lines for line in _live_lines(self._moved, path)}
        if lost := sorted(filter(None, had - has)):
            raise InputError(f"some links would no longer be read as links in {lost[0][0]}")

    def _first_wrong(self, index: LinkIndex, path: str) -> WrittenLink | None:
        for link, now in zip(self._moved.links(path), index.links(path), strict=True):
            if (before := self._before(path, link)) is None:
                is_right = now == self._rebased(path, link)
            else:
                goal = self._goal(index, before.destination)
                is_right = index.spelled(now, path, goal, before) == now
            if not is_right:
                return link
        return None

    def _repaired(self, index: LinkIndex, path: str) -> FileChange:
        data, retarget = self._unrepaired.read(path), partial(self._retargeted, index, path)
        plain = self._plain.files.get(path, FileChange(data, data))
        return replace(plain, after=with_links(data, path, index.dialect, retarget))

    def _retargeted(self, index: LinkIndex, path: str, link: WrittenLink) -> WrittenLink | None:
        if (before := self._before(path, link)) is None:
            return self._rebased(path, link)
        return index.spelled(link, path, self._goal(index, before.destination), before)

    def _origin(self, path: str, link: WrittenLink) -> str:
        if path in self._lines:
            return self._lines[path][link.line - 1].path
        return self._plain.old_path(path)

    def _before(self, path: str, link: WrittenLink) -> Before | None:
        return self._old.before(link, self._origin(path, link))

    def _rebased(self, path: str, link: WrittenLink) -> WrittenLink:
        """A link to a folder, or out of the vault, keeps its way there. A dead one stays."""
        origin, name = self._origin(path, link), file_named(link)
        is_relative = name.startswith(("./", "../")) or not (is_wiki(link) or name[:1] == "/")
        if not (is_relative and self._old.is_unknowable(link, origin)):
            return link
        was, now = (base_of(link, one, self._old.dialect) for one in (origin, path))
        if (reached := path_beside(was, name)) == path_beside(now, name):
            return link
        return with_path(link, relative_path(reached, now) + "/" * name.endswith("/"))

    def _goal(self, index: LinkIndex, was: Destination) -> Destination:
        """An anchor is found again by its line, and by its place among those of that line."""
        path = self._plain.renames.get(was.path, was.path)
        if was.anchor is None:
            return Destination(path)
        path, line = self._line_now.get((was.path, was.anchor.line), (path, was.anchor.line))
        number = _on_line(self._old, was.path, was.anchor.line).index(was.anchor)
        anchors = _on_line(index, path, line)
        if number >= len(anchors):
            raise InputError(f"links to '{was.anchor.name}' would lead nowhere in {path}")
        return Destination(path, anchors[number])


def _live_lines(index: LinkIndex, path: str) -> list[int]:
    """Those with a link that is in no comment. A definition may well lose its last use."""
    links = index.links(path)
    return [one.line for one in links if one.role != Role.SILENT or one.kind == LinkKind.REFERENCE]


def _on_line(index: LinkIndex, path: str, line: int) -> list[Anchor]:
    anchors = index.anchors(path)
    first, last = (
        find(anchors, line, key=lambda one: one.line) for find in (bisect_left, bisect_right)
    )
    return [*anchors[first:last]]
