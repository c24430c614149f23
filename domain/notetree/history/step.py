"""Trace a note's sections through one commit: where each was before, and how it changed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from notetree.diff.model import Change, ChangeKind, OutlineEntry
from notetree.diff.note import Migrations, Outliner, diff_notes
from notetree.errors import NotTextError
from notetree.markdown.model import Note, Section
from notetree.tree.match_headings import match_trees
from notetree.tree.node import HeadingPath, Matching, walk
from notetree.vault.correspondence import correspond
from notetree.vault.snapshot import Snapshot, differing_paths

# Returns the files that a commit touched, before and after. It is called only if the note's own two
# versions do not explain a change.
Surroundings = Callable[[], tuple[Snapshot, Snapshot]]


class Extent(Enum):
    """What a log covers: a whole note, a section with its subsections, or a section alone."""

    NOTE = auto()
    SUBTREE = auto()
    OWN_TEXT = auto()


class SectionRef(NamedTuple):
    """A reference to a section, by its note's path and its position among the note's sections.

    Positions count in the order of the text. Position 0 is the preamble, and also means the whole
    note.
    """

    path: str
    position: int = 0


class Trace(NamedTuple):
    """What one commit did to a section or a note: where it was before, and the changes made to it.

    `origin` is None if the commit created it.
    """

    origin: SectionRef | None
    changes: tuple[Change, ...] = ()
    # The heading path of each section that moved to another note, with that note's path.
    moved_out: tuple[tuple[HeadingPath, str], ...] = ()


class NoteStep:
    """Compares a note before and after one commit, to trace its sections back through that commit.

    `old` is the note that had the same path before, or None. Other notes are read only when needed.
    """

    def __init__(self, old: Note | None, new: Note, surroundings: Surroundings) -> None:
        self._path, self._surroundings = new.path, surroundings
        self._within_note = old and _Comparison(
            old, new, match_trees(old.root, new.root), Migrations(), {old.path: old}
        )

    def back(self, position: int, extent: Extent) -> Trace:
        """Return where a section was before one commit, and what that commit changed in it.

        `position` is its index among the note's sections after the commit. `extent` says which
        changes count: those of the whole note, of the section with its subsections, or of its own
        text.
        """
        near = self._within_note
        view = near if near and near.explains(position, extent) else self._across_notes
        return view.trace(position, extent)

    @cached_property
    def _across_notes(self) -> "_Comparison":
        """Compare the note's two versions together with the commit's other changed notes.

        This finds renames, and sections that moved between notes. Raise `NotTextError` if a version
        of the note cannot be read.
        """
        old, new = self._surroundings()
        paths = _related_paths(self._path, old, new)
        if self._within_note and paths == [self._path]:
            return self._within_note
        found = correspond(old, new, paths)
        if self._path not in found.pairs:
            warning = found.notes.warnings.get(self._path)
            raise NotTextError(warning.message if warning else "it had another format")
        return _Comparison(
            *found.pairs[self._path],
            found.matchings[self._path],
            found.migrations,
            found.notes.old,
            is_new=not found.files[self._path].old,
        )


def follow_forward(
    old: Note, new: Note | None, position: int, surroundings: Surroundings
) -> SectionRef | None:
    """Return where the section at `position` in `old` is after a commit, or None if it was deleted.

    `new` is the note that has the same path afterwards, if any. If the section is not in it, other
    notes are searched: `surroundings` returns the vault before and after the commit.
    """
    if new and (place := _matched(match_trees(old.root, new.root), position, new.path)):
        return place
    before, after = surroundings()
    found = correspond(before, after, _related_paths(old.path, before, after))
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
    """Return a reference to what an old section became in the new note `path`, or None if gone.

    `position` is its index among the old sections, and `matching` pairs those with the new ones.
    """
    after = matching.new_of.get(matching.old.nodes[position])
    return SectionRef(path, matching.new.position[after]) if after else None


def _related_paths(path: str, old: Snapshot, new: Snapshot) -> list[str]:
    """Return `path` and the other changed notes with which it may have exchanged sections.

    A note that was only renamed exchanged none, so a renamed folder is not read. If the notes were
    all added, as in an import, or all deleted, only `path` is returned.
    """
    sides = old, new
    removed = {version for name, version in old.versions.items() if name not in new.versions}
    added = {version for name, version in new.versions.items() if name not in old.versions}
    renamed = (removed & added) - {side.versions.get(path) for side in sides}

    def is_related(name: str) -> bool:
        """Return whether a commit's changed file `name` is a note that was not merely renamed.

        The commit may have moved text into or out of such a note.
        """
        present = [side for side in sides if name in side.versions]
        return present[0].is_note(name) and (
            len(present) == 2 or present[0].versions[name] not in renamed
        )

    names = sorted({path, *filter(is_related, differing_paths(old, new))})
    return names if all(side.versions.keys() & names for side in sides) else [path]


class _Comparison:
    """Compares one note before and after a commit, to trace each section to its old version.

    It also knows of sections that moved in from other notes.
    """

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
        """Return whether a section can be traced back through a commit without reading other notes.

        `position` is its index in the note after the commit. Return False if it is new to this
        note, as it may have moved here. Unless `extent` is `OWN_TEXT`, also return False if a
        subsection was added or removed.
        """
        old_of, new_of = self._matching.old_of, self._matching.new_of
        if (section := self._matching.new.nodes[position]) not in old_of:
            return False
        return extent is Extent.OWN_TEXT or (
            all(node in old_of for node in walk(section))
            and all(node in new_of for node in walk(old_of[section]))
        )

    def trace(self, position: int, extent: Extent) -> Trace:
        """Return where a section was before a commit, and how that commit changed it.

        `position` is its index among the note's sections after the commit. It may have come from
        another note, and a new section has no origin. `extent` says which changes count: those of
        the whole note, of the section with its subsections, or of its own text.
        """
        section = self._matching.new.nodes[position]
        entries: Sequence[OutlineEntry] = ()
        if extent is Extent.NOTE:
            diff = diff_notes(self._old, self._new, self._matching, self._migrations)
            entries, changes = diff.outline, diff.changes
        elif extent is Extent.SUBTREE:
            entries = list(self._outliner.entries(section, 0))
            changes = (
                *(change for entry in entries for change in entry.changes),
                *self._moves_out_of(section),
            )
        else:
            changes = tuple(self._outliner.changes(section))
        moved_out = tuple(
            (entry.heading_path, entry.moved_to) for entry in entries if entry.moved_to
        )
        if extent is not Extent.NOTE and (arrival := self._migrations.arrived.get(section)):
            path, before, _ = arrival
            # If the section moved with its parent, a diff lists only the parent's move. The parent
            # is not followed here, so the move is added for the section itself.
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

    def _moves_out_of(self, section: Section) -> Iterator[Change]:
        """Yield the diff's changes for each subsection that a commit moved out of `section`.

        Only moves to another place in the same note count.
        """
        matching, inside = self._matching, set(walk(section))
        if section not in matching.old_of:
            return
        for was in walk(matching.old_of[section]):
            now, parent = matching.new_of.get(was), matching.old.parent.get(was)
            if now and now not in inside and parent and matching.new_of.get(parent) in inside:
                yield from self._outliner.changes(now)

    @cached_property
    def _outliner(self) -> Outliner:
        """Return the helper that lists what one commit changed in each section of a note."""
        return Outliner(self._matching, self._new.path, self._migrations)


def _as_new(change: Change) -> Change:
    """Return a `change` in a newly created note, with an edit of the preamble shown as an addition.

    The preamble is the text before the first heading. Any other change is returned as it is.
    """
    is_edit = change.kind is ChangeKind.SECTION_EDITED and not (
        change.heading_path or change.old_path
    )
    return replace(change, kind=ChangeKind.SECTION_ADDED) if is_edit else change
