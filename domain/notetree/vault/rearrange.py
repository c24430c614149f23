"""Rename files or a heading, or move a section or a whole note, so each link leads where it led.

Nothing is written here. A result has been read back and checked link by link, or it is refused.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

from notetree.editing.joining import joined_notes
from notetree.editing.sections import Line, NoteLines, moved_section, renamed_heading, text_of
from notetree.errors import ConflictError, InputError, UsageError
from notetree.formats.registry import holds_links, identify, named_by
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
)
from notetree.markdown.model import LinkKind
from notetree.markdown.parse import is_note_path, parse_note
from notetree.markdown.retargeting import Retarget, relative_path, with_path
from notetree.paths import moved_path
from notetree.records.rules import Rules
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.vault.change import Change, ChangedSnapshot, FileChange
from notetree.vault.link_index import Before, Destination, LinkIndex, Scanner, place_reached
from notetree.vault.names import require_free
from notetree.vault.snapshot import Snapshot

# A link in a heading is a part of that heading's name, so one repair can call for another.
_MOST_ROUNDS = 5

# Gives the path that a folder, or anything in it, has after a move. Other paths stay as they are.
MovedPlace = Callable[[str], str]


def move_file(files: Snapshot, scanner: Scanner, old: str, new: str) -> Change:
    require_new_names(files.versions, {old: new})
    return move_files(files, scanner, {old: new})


def require_new_names(paths: Iterable[str], renames: Mapping[str, str]) -> None:
    """Refuse unless each new name is free among `paths`, and is for the same kind of file."""
    require_free(paths, renames.values(), leaving=renames)
    for old, new in renames.items():
        if new == old:
            raise UsageError(f"'{new}' has that name already")
        if named_by(old) is not named_by(new):
            raise UsageError(f"'{new}' names another kind of file than '{old}'")


def move_files(
    files: Snapshot, scanner: Scanner, renames: Mapping[str, str], place: MovedPlace | None = None
) -> Change:
    """Rename any number of files in one pass. The caller must know that the new names are free.

    If a folder moves, `place` leads the links that name no file, such as those to the folder.
    """
    return _Move(files, scanner, renames, {}, place=place).change()


def folder_renames(paths: Iterable[str], old: str, new: str) -> dict[str, str]:
    """Return the new path of each of `paths` that lies in the folder `old`."""
    if new == old:
        raise UsageError(f"'{new}' has that name already")
    if new.casefold().startswith(f"{old.casefold()}/"):
        raise UsageError(f"the folder {old} cannot be moved into itself")
    return {path: moved_path(path, old, new) for path in paths if path.startswith(f"{old}/")}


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
    """Move a section to the end of the note `to`, which is created if need be."""
    if to == path:
        raise UsageError("the section is in that note already")
    if to not in files.versions:
        require_free(files.versions, [to])
    source, target = _lines(files, scanner, path), _lines(files, scanner, to)
    if to not in files.versions:
        target.newline = source.newline
    left, joined = moved_section(source, Addresses(source.note).find(heading), target)
    change = _Move(files, scanner, {}, {to: joined, path: left}).change()
    _require_distinct_ids(files, scanner, change, to)
    return change


def merge_notes(files: Snapshot, scanner: Scanner, path: str, to: str, rules: Rules) -> Change:
    """Put the note `path` at the end of the note `to`, and remove it. `rules` join their fields."""
    if to == path:
        raise UsageError("a note cannot be merged into itself")
    joined, line = joined_notes(_lines(files, scanner, path), _lines(files, scanner, to), rules)
    index, kept = scanner.index(files), {one.number for one in joined if one.path == path}
    # A field that both notes have is read as the target's.
    for link in index.links(path):
        if link.line not in kept and index.follow(link, path) != index.follow(link, to):
            raise InputError(
                f"the link to '{link.destination}' in a field of {path} would lead elsewhere "
                f"from {to}; give it the whole path first"
            )
    change = _Move(files, scanner, {}, {to: joined, path: []}, merged={path: (to, line)}).change()
    _require_distinct_ids(files, scanner, change, to)
    return change


def _require_distinct_ids(files: Snapshot, scanner: Scanner, change: Change, to: str) -> None:
    before = scanner.scan(files, to) if to in files.versions else None
    after = scanner.scan(ChangedSnapshot(files, change), to)
    ids = [one.name.lower() for one in (after.anchors if after else ()) if not one.level]
    had = [one.name.lower() for one in (before.anchors if before else ()) if not one.level]
    if doubled := [name for name in had if ids.count(name) > had.count(name)]:
        raise InputError(f"{to} has the id '{doubled[0]}' already; change one of the two")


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
    """Takes the files that get other paths, and the notes that get other lines.

    `merged` has each note that goes into another, with that note and the line of its heading there.
    """

    def __init__(
        self,
        files: Snapshot,
        scanner: Scanner,
        renames: Mapping[str, str],
        lines: Mapping[str, list[Line]],
        *,
        place: MovedPlace | None = None,
        merged: Mapping[str, tuple[str, int]] | None = None,
    ) -> None:
        self._files, self._scanner, self._lines = files, scanner, lines
        self._place, self._merged = place, merged or {}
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
        to_folders = self._linking_to_folders()
        for _ in range(_MOST_ROUNDS):
            index = self._scanner.index(ChangedSnapshot(self._files, change))
            touched = [*renames.values(), *filter(index.paths.__contains__, change.files)]
            keys = set(map(file_key, (*renames, *self._merged, *touched)))
            paths = dict.fromkeys(
                (*touched, *to_folders, *self._scanner.links_to(self._unrepaired, keys))
            )
            wrong = {path: link for path in paths if (link := self._first_wrong(index, path))}
            if busy := self._scanner.busy:
                raise ConflictError(
                    f"{self._plain.old_path(min(busy))} cannot be read just now, and its links may "
                    "need repair; if another program has it open, close it there, and try again"
                )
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

    def _linking_to_folders(self) -> list[str]:
        """Return the files that stay, and have a link whose path leads into a folder that moves."""
        if (place := self._place) is None:
            return []
        paths = [p for p in self._old.paths if holds_links(p) and p not in self._plain.renames]
        self._scanner.prepare(self._files, paths)

        def leads_in(link: WrittenLink, path: str) -> bool:
            reached = place_reached(link, path, self._old.dialect) if spells_path(link) else ""
            return place(reached) != reached

        return [path for path in paths if any(leads_in(one, path) for one in self._old.links(path))]

    def _with_lines(self, path: str) -> FileChange:
        before = self._files.read(path) if path in self._files.versions else None
        if path in self._merged:
            return FileChange(before, None)
        data, lines = before or b"", self._lines[path]
        after = encoded(parse_note(decode_note(data)).bom + text_of(lines), encoding_of(data))
        sources = {line.path for line in lines} & self._lines.keys() - {path}
        return FileChange(before, after, tuple(sorted(sources)))

    def _require_all_links(self) -> None:
        """Text that has moved must read as it did."""
        notes = self._lines.keys() & self._old.paths if len(self._lines) > 1 else ()
        had = {self._line_now.get((p, line)) for p in notes for line in _live_lines(self._old, p)}
        left = self._lines.keys() - self._merged.keys()
        has = {(path, line) for path in left for line in _live_lines(self._moved, path)}
        if lost := sorted(filter(None, had - has)):
            raise InputError(f"some links would no longer be read as links in {lost[0][0]}")

    def _first_wrong(self, index: LinkIndex, path: str) -> WrittenLink | None:
        for link, now in zip(self._moved.links(path), index.links(path), strict=True):
            if (before := self._before(path, link)) is None:
                is_right = now == self._rebased(path, link)
            else:
                is_right = index.spelled(now, path, *self._aim(index, link, before)) == now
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
        return index.spelled(link, path, *self._aim(index, link, before))

    def _aim(self, index: LinkIndex, link: WrittenLink, was: Before) -> tuple[Destination, Before]:
        """Return where a link must lead now, and where it is taken to have led.

        A link to the whole of a merged note is treated as one to the heading above its text.
        """
        to, line = self._merged.get(was.destination.path, ("", 0))
        if link.anchor or not line or (index.dialect.has_pages and is_wiki(link)):
            return self._goal(index, was.destination), was
        heading = next(one for one in _on_line(index, to, line) if one.level)
        # An editor knows a heading by its words, and a web page by its slug.
        top = heading if index.dialect.is_editor else heading._replace(slug="")
        return Destination(to, heading), was._replace(
            destination=was.destination._replace(anchor=top)
        )

    def _origin(self, path: str, link: WrittenLink) -> str:
        if path in self._lines:
            return self._lines[path][link.line - 1].path
        return self._plain.old_path(path)

    def _before(self, path: str, link: WrittenLink) -> Before | None:
        return self._old.before(link, self._origin(path, link))

    def _rebased(self, path: str, link: WrittenLink) -> WrittenLink:
        """A link to a folder, or out of the vault, keeps its way there. A dead one stays."""
        origin, name, dialect = self._origin(path, link), file_named(link), self._old.dialect
        if not (spells_path(link) and self._old.is_unknowable(link, origin)):
            return link
        was = place_reached(link, origin, dialect)
        goal = self._place(was) if self._place else was
        if goal == (was if name[:1] == "/" else place_reached(link, path, dialect)):
            return link
        if name[:1] == "/":
            way = "/" + goal.removeprefix(dialect.at(origin).site)
        else:
            way = relative_path(goal, base_of(link, path, dialect))
            way = "./" * (name.startswith("./") and not way.startswith(".")) + way
        return with_path(link, way + "/" * name.endswith("/"))

    def _goal(self, index: LinkIndex, was: Destination) -> Destination:
        """An anchor is found again by its line, and by its place among those of that line."""
        path = self._plain.renames.get(was.path, was.path)
        if was.anchor is None:
            return Destination(self._merged[path][0] if path in self._merged else path)
        path, line = self._line_now.get((was.path, was.anchor.line), (path, was.anchor.line))
        number = _on_line(self._old, was.path, was.anchor.line).index(was.anchor)
        anchors = _on_line(index, path, line)
        if number >= len(anchors):
            raise InputError(f"links to '{was.anchor.name}' would lead nowhere in {path}")
        return Destination(path, anchors[number])


def spells_path(link: WrittenLink) -> bool:
    """Say whether a link spells a way to its target, and not a name that is looked up."""
    return link.role != Role.CARD and (not is_wiki(link) or link.target.startswith(("./", "../")))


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
