"""What one change of a vault did to one note, asked section by section."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from notetree.diff.correspondence import Correspondence, correspond, differing_paths
from notetree.diff.model import Change, ChangeKind
from notetree.diff.note import diff_notes
from notetree.diff.sections import Migrations, Outliner
from notetree.errors import NotetreeError
from notetree.markdown.model import Note, Section
from notetree.snapshot import Snapshot
from notetree.tree.match import Matching, match_trees
from notetree.tree.node import walk

# The files that the change touched, before and after. Read only if the note alone cannot tell.
Surroundings = Callable[[], tuple[Snapshot, Snapshot]]


class Extent(Enum):
    """How much of what is at a place is of interest."""

    NOTE = auto()
    SUBTREE = auto()
    OWN_TEXT = auto()


class Place(NamedTuple):
    """A section by its number in the order of the text. The preamble, 0, stands for the note."""

    path: str
    position: int = 0


class Trace(NamedTuple):
    """`origin` is None for what is new."""

    origin: Place | None
    changes: tuple[Change, ...]


class Step:
    """One note's way into a new state. `old` is what had its path before, if anything did."""

    def __init__(self, old: Note | None, new: Note, surroundings: Surroundings) -> None:
        self._path, self._surroundings = new.path, surroundings
        self._near = old and _View(old, new, match_trees(old.root, new.root), Migrations())

    def back(self, position: int, extent: Extent) -> Trace:
        near = self._near
        view = near if near and near.explains(position, extent) else self._far
        origin, changes = self._origin(view, position, extent), view.changes(position, extent)
        return Trace(origin, changes if origin else tuple(map(_as_new, changes)))

    def _origin(self, view: "_View", position: int, extent: Extent) -> Place | None:
        section = view.matching.new.nodes[position]
        if extent is not Extent.NOTE and (arrival := view.migrations.arrived.get(section)):
            return Place(
                arrival.path, [*self._found.notes.old[arrival.path].walk()].index(arrival.section)
            )
        before = view.matching.old_of.get(section)
        if before is None or not (view is self._near or self._found.files[self._path].old):
            return None
        return Place(view.old.path, view.matching.old.position[before])

    @cached_property
    def _found(self) -> Correspondence:
        old, new = self._surroundings()
        return correspond(old, new, _suspects(self._path, new, old))

    @cached_property
    def _far(self) -> "_View":
        found = self._found
        if warning := found.notes.warnings.get(self._path):
            raise NotetreeError(warning.message, "NOT_TEXT")
        return _View(*found.pairs[self._path], found.matchings[self._path], found.migrations)


def forward(old: Note, new: Note | None, position: int, surroundings: Surroundings) -> Place | None:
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
            return Place(home, found.matchings[home].new.position[arrived])
    return _matched(found.matchings[path], position, path) if found.files[path].new else None


def _as_new(change: Change) -> Change:
    """The preamble of a new note is added, like its other sections."""
    is_edit = change.kind is ChangeKind.SECTION_EDITED and not (
        change.heading_path or change.old_path
    )
    return replace(change, kind=ChangeKind.SECTION_ADDED) if is_edit else change


def _matched(matching: Matching[Section], position: int, path: str) -> Place | None:
    after = matching.new_of.get(matching.old.nodes[position])
    return Place(path, matching.new.position[after]) if after else None


def _suspects(path: str, here: Snapshot, there: Snapshot) -> list[str]:
    """The note at `path`, and the changed notes of the other state that may share its sections.

    A note that only changed its name shares none, so a renamed folder is not read.
    """
    others = {version for name, version in here.versions.items() if name not in there.versions}
    others.discard(here.versions[path])
    return [
        name
        for name in differing_paths(here, there)
        if name == path
        or (
            name in there.versions
            and there.is_note(name)
            and (name in here.versions or there.versions[name] not in others)
        )
    ]


class _View:
    def __init__(
        self, old: Note, new: Note, matching: Matching[Section], migrations: Migrations
    ) -> None:
        self.old, self.new, self.matching, self.migrations = old, new, matching, migrations

    def explains(self, position: int, extent: Extent) -> bool:
        """False if a section of interest is new to the note: it may have come from another."""
        section = self.matching.new.nodes[position]
        sections = [section] if extent is Extent.OWN_TEXT else walk(section)
        return all(section in self.matching.old_of for section in sections)

    def changes(self, position: int, extent: Extent) -> tuple[Change, ...]:
        if extent is Extent.NOTE:
            return diff_notes(self.old, self.new, self.matching, self.migrations).changes
        section = self.matching.new.nodes[position]
        if extent is Extent.OWN_TEXT:
            return tuple(self._outliner.changes(section))
        inside = (change for e in self._outliner.entries(section, 0) for change in e.changes)
        return (*inside, *self._departures(section))

    def _departures(self, section: Section) -> Iterator[Change]:
        """The moves of subsections to other parts of the note."""
        before, inside = self.matching.old_of.get(section), set(walk(section))
        for was in walk(before) if before else ():
            now, parent = self.matching.new_of.get(was), self.matching.old.parent.get(was)
            if now and now not in inside and parent and self.matching.new_of.get(parent) in inside:
                yield from self._outliner.changes(now)

    @cached_property
    def _outliner(self) -> Outliner:
        return Outliner(self.matching, self.new.path, self.migrations)
