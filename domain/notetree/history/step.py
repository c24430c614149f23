"""What one change of a vault did to one note, asked section by section."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from notetree.diff.model import Change, ChangeKind, OutlineEntry
from notetree.diff.note import Migrations, Outliner, diff_notes
from notetree.errors import NotTextError
from notetree.markdown.model import Note, Section
from notetree.tree.match import match_trees
from notetree.tree.node import HeadingPath, Matching, walk
from notetree.vault.correspondence import correspond
from notetree.vault.snapshot import Snapshot, differing_paths

# The files that the change touched, before and after. Read only if the note alone cannot tell.
Surroundings = Callable[[], tuple[Snapshot, Snapshot]]


class Extent(Enum):
    """How much of what is at a place is of interest."""

    NOTE = auto()
    SUBTREE = auto()
    OWN_TEXT = auto()


class SectionRef(NamedTuple):
    """A section by its number in the order of the text. The preamble, 0, stands for the note."""

    path: str
    position: int = 0


class Trace(NamedTuple):
    """`origin` is None for what is new."""

    origin: SectionRef | None
    changes: tuple[Change, ...] = ()
    # Each section that left for another note, with that note.
    moved_out: tuple[tuple[HeadingPath, str], ...] = ()


class NoteStep:
    """One note's way into a new state. `old` is what had its path before, if anything did."""

    def __init__(self, old: Note | None, new: Note, surroundings: Surroundings) -> None:
        self._path, self._surroundings = new.path, surroundings
        self._near = old and _View(
            old, new, match_trees(old.root, new.root), Migrations(), {old.path: old}
        )

    def back(self, position: int, extent: Extent) -> Trace:
        near = self._near
        view = near if near and near.explains(position, extent) else self._far
        return view.trace(position, extent)

    @cached_property
    def _far(self) -> "_View":
        old, new = self._surroundings()
        paths = _suspects(self._path, old, new)
        if self._near and paths == [self._path]:
            return self._near
        found = correspond(old, new, paths)
        if self._path not in found.pairs:
            warning = found.notes.warnings.get(self._path)
            raise NotTextError(warning.message if warning else "it had another format")
        return _View(
            *found.pairs[self._path],
            found.matchings[self._path],
            found.migrations,
            found.notes.old,
            is_new=not found.files[self._path].old,
        )


def follow_forward(
    old: Note, new: Note | None, position: int, surroundings: Surroundings
) -> SectionRef | None:
    """Where a section of `old` went. `new` is what has the note's path afterwards."""
    if new and (place := _matched(match_trees(old.root, new.root), position, new.path)):
        return place
    before, after = surroundings()
    found = correspond(before, after, _suspects(old.path, before, after))
    path = next(path for path, (was, _) in found.files.items() if was == old.path)
    if path not in found.matchings:
        return None
    section = found.matchings[path].old.nodes[position]
    for arrived, arrival in found.migrations.arrived.items():
        if arrival.section is section and position:
            home = found.migrations.departed_to[section]
            return SectionRef(home, found.matchings[home].new.position[arrived])
    return _matched(found.matchings[path], position, path) if found.files[path].new else None


def _matched(matching: Matching[Section], position: int, path: str) -> SectionRef | None:
    after = matching.new_of.get(matching.old.nodes[position])
    return SectionRef(path, matching.new.position[after]) if after else None


def _suspects(path: str, old: Snapshot, new: Snapshot) -> list[str]:
    """The changed notes that may have passed sections among them.

    One that only changed its name passed none, so a renamed folder is not read. Nor is an import.
    """
    sides = [
        (one, {v for p, v in one.versions.items() if p not in other.versions})
        for one, other in ((old, new), (new, old))
    ]
    renamed = sides[0][1] & sides[1][1] - {side.versions.get(path) for side, _ in sides}

    def is_suspect(name: str) -> bool:
        present = [side for side, _ in sides if name in side.versions]
        return present[0].is_note(name) and (
            len(present) == 2 or present[0].versions[name] not in renamed
        )

    names = sorted({path, *filter(is_suspect, differing_paths(old, new))})
    return names if all(side.versions.keys() & names for side, _ in sides) else [path]


class _View:
    """A note's two versions, matched, with as much as is known of the other notes."""

    def __init__(
        self,
        old: Note,
        new: Note,
        matching: Matching[Section],
        migrations: Migrations,
        old_notes: Mapping[str, Note],
        *,
        is_new: bool = False,
    ) -> None:
        self._old, self._new, self._matching, self._migrations = old, new, matching, migrations
        self._old_notes, self._is_new = old_notes, is_new

    def explains(self, position: int, extent: Extent) -> bool:
        """False if a section of interest came or went: another note may have had a part in that."""
        old_of, new_of = self._matching.old_of, self._matching.new_of
        if (section := self._matching.new.nodes[position]) not in old_of:
            return False
        return extent is Extent.OWN_TEXT or (
            all(one in old_of for one in walk(section))
            and all(one in new_of for one in walk(old_of[section]))
        )

    def trace(self, position: int, extent: Extent) -> Trace:
        section = self._matching.new.nodes[position]
        entries: Sequence[OutlineEntry] = ()
        if extent is Extent.NOTE:
            diff = diff_notes(self._old, self._new, self._matching, self._migrations)
            entries, changes = diff.outline, diff.changes
        elif extent is Extent.SUBTREE:
            entries = list(self._outliner.entries(section, 0))
            changes = (
                *(change for entry in entries for change in entry.changes),
                *self._strayed(section),
            )
        else:
            changes = tuple(self._outliner.changes(section))
        moved_out = tuple(
            (entry.heading_path, entry.moved_to) for entry in entries if entry.moved_to
        )
        if extent is not Extent.NOTE and (arrival := self._migrations.arrived.get(section)):
            path, before, _ = arrival
            # A diff names only the move of the parent that carried it, which is out of sight here.
            move = Change(
                kind=ChangeKind.SECTION_MOVED,
                heading_path=section.heading_path,
                old_heading_path=before.heading_path,
                old_path=path,
            )
            origin = SectionRef(path, [*self._old_notes[path].walk()].index(before))
            return Trace(origin, changes if move in changes else (move, *changes), moved_out)
        if self._is_new or section not in self._matching.old_of:
            return Trace(None, tuple(map(_as_new, changes)))
        origin = SectionRef(
            self._old.path, self._matching.old.position[self._matching.old_of[section]]
        )
        return Trace(origin, changes, moved_out)

    def _strayed(self, section: Section) -> Iterator[Change]:
        """The moves of subsections to other parts of the note."""
        matching, inside = self._matching, set(walk(section))
        if section not in matching.old_of:
            return
        for was in walk(matching.old_of[section]):
            now, parent = matching.new_of.get(was), matching.old.parent.get(was)
            if now and now not in inside and parent and matching.new_of.get(parent) in inside:
                yield from self._outliner.changes(now)

    @cached_property
    def _outliner(self) -> Outliner:
        return Outliner(self._matching, self._new.path, self._migrations)


def _as_new(change: Change) -> Change:
    """The preamble of a new note is added, like its other sections."""
    is_edit = change.kind is ChangeKind.SECTION_EDITED and not (
        change.heading_path or change.old_path
    )
    return replace(change, kind=ChangeKind.SECTION_ADDED) if is_edit else change
