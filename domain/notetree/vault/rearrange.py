"""Rename files or a heading, or move a section or a whole note, and repair the links to them.

Nothing is written here. Each result is parsed again and checked link by link, and is refused unless
every link leads where it did.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from notetree.editing.joining import joined_notes
from notetree.editing.sections import (
    NoteLines,
    SourceLine,
    join_lines,
    moved_section,
    renamed_heading,
)
from notetree.errors import ConflictError, InputError, UsageError
from notetree.formats.registry import format_by_name, holds_links, identify
from notetree.markdown.address import Addresses
from notetree.markdown.dialects import Dialect
from notetree.markdown.links import (
    Anchor,
    LinkRole,
    WrittenLink,
    base_of,
    file_key,
    file_named,
    is_wiki,
)
from notetree.markdown.model import LinkKind
from notetree.markdown.parse import is_note_path, parse_note
from notetree.markdown.retargeting import Retarget, path_from_note, with_path
from notetree.paths import moved_path
from notetree.records.rules import Rules
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.vault.change import ChangedSnapshot, FileChange, VaultChange
from notetree.vault.link_index import Destination, LinkIndex, PriorLink, Scanner, place_reached
from notetree.vault.names import require_free
from notetree.vault.snapshot import Snapshot

# Repairing a link inside a heading renames that heading, so the links to it need another round.
_MOST_ROUNDS = 5

# Gives the path that a folder, or anything in it, has after a move. Other paths stay as they are.
MovedPlace = Callable[[str], str]
# Where a link must lead now, and the record of the old link, whose style it keeps.
Aim = tuple[Destination, PriorLink]


class TextMove(NamedTuple):
    """A planned move of text: the new lines of one or two notes by path, before link repair."""

    lines: Mapping[str, list[SourceLine]]
    # Maps each note that is appended to another to (the receiving note, the line of the heading
    # above the appended text).
    merged: Mapping[str, tuple[str, int]] = {}


def move_file(files: Snapshot, scanner: Scanner, old: str, new: str) -> VaultChange:
    """Return the change that renames the file `old` to `new`, and repairs links.

    Raise if `new` is taken or invalid.
    """
    require_new_names(files.versions, {old: new})
    return move_files(files, scanner, {old: new})


def require_new_names(paths: Iterable[str], renames: Mapping[str, str]) -> None:
    """Raise unless each rename in `renames` (old path to new) is allowed.

    The new path must be valid, and differ from the old. It must not clash with the existing files
    `paths`, or change the file's format, as `.md` to `.canvas` would.
    """
    require_free(paths, renames.values(), leaving=renames)
    for old, new in renames.items():
        if new == old:
            raise UsageError(f"'{new}' has that name already")
        if format_by_name(old) is not format_by_name(new):
            raise UsageError(f"'{new}' names another kind of file than '{old}'")


def move_files(
    files: Snapshot, scanner: Scanner, renames: Mapping[str, str], place: MovedPlace | None = None
) -> VaultChange:
    """Return the change that makes the `renames` and repairs links. The new names must be free.

    If a folder moves, give `place`, a function from an old path to its new one. Links to the folder
    and its subfolders are then repaired too.
    """
    return _Move(files, scanner, renames, {}, place=place).change()


def folder_renames(paths: Iterable[str], old: str, new: str) -> dict[str, str]:
    """Return {old path: new path} for the `paths` that move if the folder `old` becomes `new`.

    Raise `UsageError` if `new` is `old`, or lies inside it.
    """
    if new == old:
        raise UsageError(f"'{new}' has that name already")
    if new.casefold().startswith(f"{old.casefold()}/"):
        raise UsageError(f"the folder {old} cannot be moved into itself")
    return {path: moved_path(path, old, new) for path in paths if path.startswith(f"{old}/")}


def rename_heading(
    files: Snapshot, scanner: Scanner, path: str, heading: str, new: str
) -> TextMove:
    """Return the plan that renames `heading` in the note `path` to `new`.

    If `heading` is given with its parents, as `Trip#Stuff`, `new` may be `Kit` or `Trip#Kit`.
    `move_text` adds the link repairs.
    """
    source = _lines(files, scanner, path)
    section = Addresses(source.note).find(heading)
    parents = "#".join(heading.split("#")[: -1 - section.heading.count("#")])
    new = re.sub(r"\A#*\s+", "", new.removeprefix(f"{parents}#") if parents else new)
    if not new.strip() or "\n" in new or "\r" in new:
        raise UsageError("give the new heading as one line of text")
    return TextMove({path: renamed_heading(source, section, new.strip())})


def move_section(files: Snapshot, scanner: Scanner, path: str, heading: str, to: str) -> TextMove:
    """Return the plan that moves the section `heading` of the note `path` to the end of `to`.

    The plan creates the note `to` if need be, but repairs no links: `move_text` does that. Raise
    `UsageError` if `to` is `path`.
    """
    if to == path:
        raise UsageError("the section is in that note already")
    if to not in files.versions:
        require_free(files.versions, [to])
    source, target = _lines(files, scanner, path), _lines(files, scanner, to)
    if to not in files.versions:
        target.newline = source.newline
    left, joined = moved_section(source, Addresses(source.note).find(heading), target)
    return TextMove({to: joined, path: left})


def move_note_into(
    files: Snapshot, scanner: Scanner, path: str, to: str, rules: Rules, now: float
) -> TextMove:
    """Return the plan that appends the whole note `path` to the note `to`, and deletes `path`.

    The text goes under a new heading, and the frontmatter is merged by `rules`. `now`, in seconds
    since 1970, serves to detect posts that are dated in the future. Raise if the notes cannot be
    joined safely. Links are repaired later, by `move_text`.
    """
    if to == path:
        raise UsageError("a note cannot be merged into itself")
    joined, line = joined_notes(
        _lines(files, scanner, path), _lines(files, scanner, to), rules, now
    )
    index = scanner.index(files)
    kept = {source_line.number for source_line in joined if source_line.path == path}
    # If both notes have a field, only the receiving note's line is kept. A link in the dropped line
    # cannot be repaired.
    for link in index.links(path):
        if link.line not in kept and index.follow(link, path) != index.follow(link, to):
            raise InputError(
                f"the link to '{link.destination}' in a field of {path} would lead elsewhere "
                f"from {to}; give it the whole path first"
            )
    return TextMove({to: joined, path: []}, {path: (to, line)})


def move_text(files: Snapshot, scanner: Scanner, *moves: TextMove) -> VaultChange:
    """Return the change to `files` that moves text between notes as planned, and repairs links.

    No two of the `moves` may involve the same note. Raise if moved text has an id that its new note
    already uses.
    """
    lines = {path: note_lines for move in moves for path, note_lines in move.lines.items()}
    merged = {path: goal for move in moves for path, goal in move.merged.items()}
    change = _Move(files, scanner, {}, lines, merged=merged).change()
    for to in (path for path in lines if change.files[path].sources):
        _require_distinct_ids(files, scanner, change, to)
    return change


def _require_distinct_ids(files: Snapshot, scanner: Scanner, change: VaultChange, to: str) -> None:
    """Raise `InputError` if `change` brings the note `to` a block id that it already has."""
    had = _ids_in(files, scanner, to) if to in files.versions else []
    ids = _ids_in(ChangedSnapshot(files, change), scanner, to)
    if doubled := [name for name in had if ids.count(name) > had.count(name)]:
        raise InputError(f"{to} has the id '{doubled[0]}' already; change one of the two")


def _ids_in(files: Snapshot, scanner: Scanner, path: str) -> list[str]:
    """Return the ids such as `^id` and `{#id}` in the note `path`, in lower case."""
    if not (scan := scanner.scan(files, path)):
        return []
    return [anchor.name.lower() for anchor in scan.anchors if not anchor.level]


def with_links(data: bytes, path: str, dialect: Dialect, retarget: Retarget) -> bytes:
    """Return the file `data` with each link replaced by what `retarget` returns for it.

    A link for which it returns None stays as it is. The file keeps its encoding.
    """
    found, (file,) = identify(path, decode_note(data))
    return encoded(found.retargeted(file, dialect.at(path), retarget), encoding_of(data))


def _lines(files: Snapshot, scanner: Scanner, path: str) -> NoteLines:
    """Return the note `path` as editable lines, which are empty if it does not exist.

    Raise `UsageError` if it is not Markdown.
    """
    exists = path in files.versions
    if not is_note_path(path) or (exists and not files.is_note(path)):
        raise UsageError(f"'{path}' is no Markdown note")
    try:
        text = decode_note(files.read(path)) if exists else ""
    except InputError as error:
        raise error.about(path) from None
    return NoteLines(parse_note(text, path), scanner.dialect)


class _Move:
    """Computes the link repairs that renaming files, or moving text between notes, requires.

    `renames` maps old paths to new ones, and `lines` has the new text of each edited note. `merged`
    maps each note that is appended to another to (the receiving note, the line of the heading above
    the appended text).
    """

    def __init__(
        self,
        files: Snapshot,
        scanner: Scanner,
        renames: Mapping[str, str],
        lines: Mapping[str, list[SourceLine]],
        *,
        place: MovedPlace | None = None,
        merged: Mapping[str, tuple[str, int]] | None = None,
    ) -> None:
        self._files, self._scanner, self._lines = files, scanner, lines
        self._place, self._merged = place, merged or {}
        self._plain = VaultChange({path: self._with_lines(path) for path in lines}, renames)
        self._unrepaired = ChangedSnapshot(files, self._plain)
        self._old, self._moved = scanner.index(files), scanner.index(self._unrepaired)
        self._line_now = {
            (line.path, line.number): (path, number)
            for path, note_lines in lines.items()
            for number, line in enumerate(note_lines, 1)
        }

    def change(self) -> VaultChange:
        """Return the vault change that makes this move of files or text, and repairs all links.

        Raise if a link cannot be made to lead where it did, or a file that may have one is
        unreadable.
        """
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
            change = VaultChange({**change.files, **repaired}, renames)
        path, link = next(iter(wrong.items()))
        where = self._origin(path, link)
        raise InputError(
            f"the link to '{link.destination}' in {where} could not be made to lead where it does "
            "now, so nothing was moved; choose another name, or change that link first"
        )

    def _linking_to_folders(self) -> list[str]:
        """Return the unmoved files that have a link whose path leads into a moved folder."""
        if (place := self._place) is None:
            return []
        paths = [p for p in self._old.paths if holds_links(p) and p not in self._plain.renames]
        self._scanner.prepare(self._files, paths)

        def leads_in(link: WrittenLink, path: str) -> bool:
            """Return whether `link`, in the file `path`, gives a path into a folder that moves."""
            reached = place_reached(link, path, self._old.dialect) if spells_path(link) else ""
            return place(reached) != reached

        return [
            path for path in paths if any(leads_in(link, path) for link in self._old.links(path))
        ]

    def _with_lines(self, path: str) -> FileChange:
        """Return the before and after of the note `path` when text moves into or out of it.

        The note gets the lines that were planned for it, with links not yet repaired. If the whole
        note is appended to another note, the change deletes it.
        """
        before = self._files.read(path) if path in self._files.versions else None
        if path in self._merged:
            return FileChange(before, None)
        data, lines = before or b"", self._lines[path]
        after = encoded(parse_note(decode_note(data)).bom + join_lines(lines), encoding_of(data))
        sources = {line.path for line in lines} & self._lines.keys() - {path}
        return FileChange(before, after, tuple(sorted(sources)))

    def _require_all_links(self) -> None:
        """Raise if moving text between notes would turn a link into plain text.

        That happens, for example, if the link's line ends up inside a code block.
        """
        notes = self._lines.keys() & self._old.paths if len(self._lines) > 1 else ()
        had = {
            self._line_now.get((p, line)) for p in notes for line in _lines_with_links(self._old, p)
        }
        left = self._lines.keys() - self._merged.keys()
        has = {(path, line) for path in left for line in _lines_with_links(self._moved, path)}
        if lost := sorted(filter(None, had - has)):
            raise InputError(f"some links would no longer be read as links in {lost[0][0]}")

    def _first_wrong(self, index: LinkIndex, path: str) -> WrittenLink | None:
        """Return the first link in the file `path` that a move still has to repair, or None.

        `index` describes the vault after the move, with the repairs made so far.
        """
        for link, now in zip(self._moved.links(path), index.links(path), strict=True):
            if (before := self._before(path, link)) is None:
                is_right = now == self._rebased(path, link)
            else:
                is_right = index.spelled(now, path, *self._aim(index, link, path, before)) == now
            if not is_right:
                return link
        return None

    def _repaired(self, index: LinkIndex, path: str) -> FileChange:
        """Return the before and after of the file `path` in a move, with its links repaired.

        Each link is rewritten, if necessary, to reach its target in the vault that `index`
        describes.
        """
        data, retarget = self._unrepaired.read(path), partial(self._retargeted, index, path)
        plain = self._plain.files.get(path, FileChange(data, data))
        return replace(plain, after=with_links(data, path, index.dialect, retarget))

    def _retargeted(self, index: LinkIndex, path: str, link: WrittenLink) -> WrittenLink | None:
        """Return `link`, in the file `path`, rewritten to reach the same target after a move.

        `index` describes the vault after the move. Return None if no spelling reaches the target.
        If the link led to no known file, only its relative path is adjusted, where needed.
        """
        if (before := self._before(path, link)) is None:
            return self._rebased(path, link)
        return index.spelled(link, path, *self._aim(index, link, path, before))

    def _aim(self, index: LinkIndex, link: WrittenLink, path: str, was: PriorLink) -> Aim:
        """Return (where `link` in the file `path` should lead after a move, where it led before).

        The second member is normally just `was`. But if the link names a whole note that is being
        appended to another, it should lead to the heading above the appended text. `was` is then
        altered as if it had named that heading too, to guide the rewriting.
        """
        to, line = self._merged.get(was.destination.path, ("", 0))
        if link.anchor or not line:
            return self._goal(index, was.destination), was
        heading = next(anchor for anchor in _on_line(index, to, line) if anchor.level)
        return aim_at_merged_note(index, link, path, Destination(to, heading), was)

    def _origin(self, path: str, link: WrittenLink) -> str:
        """Return the path of the file that contained `link` before the move put it in `path`."""
        if path in self._lines:
            return self._lines[path][link.line - 1].path
        return self._plain.old_path(path)

    def _before(self, path: str, link: WrittenLink) -> PriorLink | None:
        """Return where `link` led before a move, or None if it led to no file.

        `path` is the file that holds the link after the move.
        """
        return self._old.before(link, self._origin(path, link))

    def _rebased(self, path: str, link: WrittenLink) -> WrittenLink:
        """Return a `link` that leads to no known file, with its path adjusted for a move.

        `path` is the note that holds the link after the move. Only a link whose target cannot be
        checked is adjusted, such as one to a folder, a generated page or a file that is hidden from
        agents. A link that is simply broken is returned unchanged.
        """
        origin, dialect = self._origin(path, link), self._old.dialect
        # Without `./` or `../`, an editor looks a path up in the whole vault, not from this note.
        is_from_note = link.target.startswith(("./", "../")) or not dialect.is_editor
        is_closed = is_from_note and self._scanner.is_closed(place_reached(link, origin, dialect))
        if is_closed or self._old.is_unknowable(link, origin):
            return rebased_link(link, origin, path, dialect, self._place)
        return link

    def _goal(self, index: LinkIndex, was: Destination) -> Destination:
        """Return where the link target `was`, a file or a heading or id in it, is after a move.

        `index` describes the vault after the move. A heading or id is found by following its line,
        and by its position among those on that line. Raise `InputError` if it is gone.
        """
        path = self._plain.renames.get(was.path, was.path)
        if was.anchor is None:
            return Destination(self._merged[path][0] if path in self._merged else path)
        path, line = self._line_now.get((was.path, was.anchor.line), (path, was.anchor.line))
        number = _on_line(self._old, was.path, was.anchor.line).index(was.anchor)
        anchors = _on_line(index, path, line)
        if number >= len(anchors):
            raise InputError(f"links to '{was.anchor.name}' would lead nowhere in {path}")
        return Destination(path, anchors[number])


def aim_at_merged_note(
    index: LinkIndex, link: WrittenLink, path: str, top: Destination, was: PriorLink
) -> Aim:
    """Return (new target, old target) for a `link` to a note that is being appended to another.

    `path` is the file that holds the link. The new target is `top`, the heading above the appended
    text. The old target is `was`, altered as if the link had always named that heading, so that it
    is rewritten as a heading link.

    If the link cannot name a heading, as in Logseq, return the whole receiving note and `was`
    unchanged.
    """
    if top.anchor and not (index.dialect.has_pages and is_wiki(link)):
        # An editor knows a heading by its words, and a web page by its slug.
        named = top.anchor if index.dialect.is_editor else top.anchor._replace(slug="")
        as_if = was._replace(destination=was.destination._replace(anchor=named))
        if index.spelled(link, path, top, as_if):
            return top, as_if
    return Destination(top.path), was


def rebased_link(
    link: WrittenLink, origin: str, path: str, dialect: Dialect, place: MovedPlace | None
) -> WrittenLink:
    """Return `link`, moved from the note `origin` to `path`, rewritten to reach the same place.

    This is for a link to a folder, or to anything else that is not a file of the vault. `place`
    gives the new path of a folder that has moved. A link by name, such as `[[Plan]]`, is unchanged.
    """
    name, was = file_named(link), place_reached(link, origin, dialect)
    goal = place(was) if place else was
    is_rooted = name.startswith("/")
    if not spells_path(link) or goal == (was if is_rooted else place_reached(link, path, dialect)):
        return link
    if is_rooted:
        way = "/" + goal.removeprefix(dialect.at(origin).site)
    else:
        way = path_from_note(goal, base_of(link, path, dialect))
        if name.startswith("./") and not way.startswith("."):
            way = f"./{way}"
    if name.endswith("/"):
        way += "/"
    return with_path(link, way)


def spells_path(link: WrittenLink) -> bool:
    """Return whether `link` gives a path to follow, not a name to look up as `[[Plan]]` does.

    `[text](Plan.md)` and `[[../Plan]]` give paths. `[[Folder/Plan]]` and a canvas's file card do
    not.
    """
    return link.role != LinkRole.CARD and (
        not is_wiki(link) or link.target.startswith(("./", "../"))
    )


def _lines_with_links(index: LinkIndex, path: str) -> list[int]:
    """Return the numbers of the lines in the file `path` that have an active link.

    A link in a comment is not active. A definition such as `[label]: url` counts even if it is
    unused, since a move may rightly leave it so.
    """
    links = index.links(path)
    return [
        link.line
        for link in links
        if link.role != LinkRole.SILENT or link.kind == LinkKind.REFERENCE
    ]


def _on_line(index: LinkIndex, path: str, line: int) -> list[Anchor]:
    """Return the headings and ids that are on line `line` of the file `path`."""
    anchors = index.anchors(path)
    first, last = (
        find(anchors, line, key=lambda anchor: anchor.line) for find in (bisect_left, bisect_right)
    )
    return [*anchors[first:last]]
