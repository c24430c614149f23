"""Follow notes and sections back through the commits, to list the commits that changed them.

This is the core of `log` and `blame`. A state is a commit's id or the working tree.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from notetree.diff.model import Change, ChangeKind, NoteDiff, Status
from notetree.errors import NotTextError
from notetree.history.phrase import Match
from notetree.history.shortcut import shortcut
from notetree.history.step import Extent, NoteStep, SectionRef, Trace
from notetree.markdown.chunks import Recut
from notetree.markdown.model import Note, Section
from notetree.markdown.parse import is_note_path
from notetree.text.words import words
from notetree.tree.node import HeadingPath
from notetree.tree.node import walk as subtree
from notetree.vault.correspondence import find_renames
from notetree.vault.diff import diff_vault
from notetree.vault.snapshot import differing_paths
from notetree_plugin.history.states import WORKING, States
from notetree_plugin.repository import Commit

SHALLOW = "this clone is shallow"


@dataclass(frozen=True, slots=True)
class LogEntry:
    """What one commit did to one note or section. `commit` is None for uncommitted changes."""

    commit: Commit | None
    path: str
    heading_path: HeadingPath
    changes: tuple[Change, ...] = ()
    # For each section that moved to another note: its heading path, and that note's path.
    moved_out: tuple[tuple[HeadingPath, str], ...] = ()
    # The path before this commit, if the note was renamed or the section came from another note.
    old_path: str | None = None
    is_new: bool = False
    # Why the history cannot be followed further.
    warning: str | None = None
    is_removed: bool = False
    # For `log -S`: the places where the searched text was added or removed.
    matches: tuple[Match, ...] = ()


def log(
    states: States, start: str, place: SectionRef, until: str = "", *, with_text: bool = False
) -> Iterator[LogEntry]:
    """Yield an entry for each commit that changed the note or section `place`, newest first.

    A change in a subsection counts too. The walk goes back from `start`, a commit or the working
    tree, and stops short of the commit `until`. `with_text` makes each change include its old and
    new text.
    """
    extent = Extent.SUBTREE if place.position else Extent.NOTE
    return (entry for _, entry in _Walk(states, extent, start, [place], until, with_text))


def log_folder(
    states: States, start: str, folder: str, until: str = ""
) -> Iterator[list[LogEntry]]:
    """Yield, for each commit that changed notes in `folder`, a list with a log entry per note.

    A note that moved into or out of `folder` counts too. `folder` ends in a slash. The walk goes
    back from `start`, a commit or the working tree, and stops short of the commit `until`. A merge
    commit is listed only for the notes that differ from every parent.
    """
    for commit, state, parents in states.history(start, until):
        sides = [states.surroundings(parent, state)() for parent in parents]
        touched = set.intersection(*(set(differing_paths(*pair)) for pair in sides))
        if not (inside := {path for path in touched if path.startswith(folder)}):
            continue
        old, new = sides[0]
        # A note may have come from another folder, or gone to one.
        renames = (
            find_renames(old, new) if inside - (old.versions.keys() & new.versions.keys()) else {}
        )
        inside.update(*(pair for pair in renames.items() if not inside.isdisjoint(pair)))
        notes = diff_vault(old, new, inside.__contains__).notes
        if entries := [
            _note_entry(states.attributed(commit), note) for note in notes if not note.is_attachment
        ]:
            yield entries


def _note_entry(commit: Commit | None, note: NoteDiff) -> LogEntry:
    """Convert the diff of one note in `commit` (None for uncommitted edits) to a log entry.

    At the boundary of a shallow clone the changes are unknown, so the entry has a warning instead.
    """
    moved_out = tuple(
        (entry.heading_path, entry.moved_to) for entry in note.outline if entry.moved_to
    )
    is_cut_off = bool(commit and commit.is_cut_off)
    return LogEntry(
        commit,
        note.path,
        (),
        () if is_cut_off else note.changes,
        moved_out,
        note.old_path,
        is_new=note.status is Status.ADDED and not is_cut_off,
        warning=SHALLOW if is_cut_off else None,
        is_removed=note.status is Status.REMOVED,
    )


def blame(states: States, start: str, note: Note, top: Section) -> dict[Section, LogEntry]:
    """Map the section `top`, and each one below it, to the log entry of its last change.

    `note` is their note as of `start`, the commit (or the working tree) from which history is
    searched. A change of a section's heading, own text or position counts, but a change in a
    subsection does not. The sections are in document order, and the root is left out if it has no
    text before the first heading.
    """
    wanted = set(subtree(top))
    sections = {
        SectionRef(note.path, position): section
        for position, section in enumerate(note.walk())
        if section in wanted and (section.level or section.body.strip())
    }
    walk, last = _Walk(states, Extent.OWN_TEXT, start, list(sections)), {}
    for place, entry in walk:
        if entry.changes or entry.is_new or entry.warning:
            last[place] = entry
            walk.drop(place)
    return {section: last[place] for place, section in sections.items()}


def place_at(states: States, start: str, place: SectionRef, commit: str) -> SectionRef | None:
    """Return where a note or section was in the earlier `commit`, following renames and moves.

    `place` is its location as of `start`, a commit or the working tree. Return None if it cannot be
    traced back to `commit`.
    """
    walk = _Walk(
        states, Extent.OWN_TEXT if place.position else Extent.NOTE, start, [place], until=commit
    )
    for _ in walk:
        pass
    return next((found for _, found in walk.pending[commit]), None)


def places_before(
    states: States, parent: str | None, state: str, places: set[SectionRef]
) -> set[SectionRef]:
    """Return where the notes or sections at `places` were one commit earlier, in `parent`.

    `state` is the commit, or the working tree, that `places` refer to. Those that are new in it are
    omitted.
    """
    edge, origins = _Edge(states, parent, state, with_text=False), set[SectionRef | None]()
    for place in places:
        # A note that keeps its path need not be read.
        if not place.position and states.version(parent, place.path):
            origins.add(place)
            continue
        with suppress(NotTextError):
            origins.add(edge.back(place, Extent.OWN_TEXT if place.position else Extent.NOTE).origin)
    return {origin for origin in origins if origin}


class _Walk:
    """One pass back through the commits that yields the log entries of several sections at once.

    It begins at `start`, a commit or the working tree. `pending` maps each commit yet to be visited
    to the sections to look at there, each as (its location at `start`, its location in that
    commit).
    """

    def __init__(
        self,
        states: States,
        extent: Extent,
        start: str,
        places: list[SectionRef],
        until: str = "",
        with_text: bool = False,
    ) -> None:
        self._with_text = with_text
        self._states, self._extent, self._start, self._until = states, extent, start, until
        self._live = set(places)
        self.pending: dict[str, dict[tuple[SectionRef, SectionRef], None]] = defaultdict(dict)
        self.pending[start] = dict.fromkeys(zip(places, places, strict=True))

    def drop(self, place: SectionRef) -> None:
        """Stop following one section back through the commits. `place` is its newest location."""
        self._live.discard(place)

    def __iter__(self) -> Iterator[tuple[SectionRef, LogEntry]]:
        """Go back through the commits, and yield each change of the requested sections.

        Each comes as (the section's location where the walk began, log entry), newest first.
        """
        for commit, state, parents in self._states.history(self._start, self._until):
            if state in self.pending:
                yield from self._visit(commit, state, parents)
            if not (self.pending and self._live):
                return

    def _visit(
        self, commit: Commit | None, state: str, parents: Sequence[str | None]
    ) -> Iterator[tuple[SectionRef, LogEntry]]:
        """Yield a log entry for each of the requested sections that `commit` changed.

        Each comes as (the section's location where the walk began, entry). `state` is the commit's
        id, or stands for the working tree if `commit` is None. Each section is also queued to be
        looked at in the `parents`. If a merge kept one parent's version, only that parent is used.
        """
        edges = [_Edge(self._states, parent, state, self._with_text) for parent in parents]
        for initial, place in self.pending.pop(state):
            if initial not in self._live:
                continue
            traces, warning = {}, None
            for edge in edges:
                try:
                    found = edge.back(place, self._extent)
                except NotTextError as error:
                    found, warning = Trace(None, ()), str(error)
                traces[edge.parent] = found
                # As in git, if a merge kept one parent's version, only that parent is followed.
                if found.origin and found.origin.path == place.path and found[1:] == ((), ()):
                    traces, warning = {edge.parent: found}, None
                    break
            for parent, (origin, *_) in traces.items():
                if parent and origin:
                    self.pending[parent][initial, origin] = None
            if entry := self._entry(commit, place, list(traces.values()), warning):
                yield initial, entry

    def _entry(
        self, commit: Commit | None, place: SectionRef, traces: list[Trace], warning: str | None
    ) -> LogEntry | None:
        """Return the log entry for what `commit` did to the section at `place`, or None if nothing.

        A `commit` of None is the working tree. `traces` has the section's differences from each
        parent. For a merge, a change counts only if it shows against every parent that has the
        section. A `warning` says why older history cannot be followed, and goes into the entry.
        """
        if len(traces) == 1 and traces[0] == Trace(place):
            return None
        if commit and commit.is_cut_off:
            traces, warning = [Trace(None)], SHALLOW
        first, *others = [trace for trace in traces if trace.origin] or traces[:1]
        changes = tuple(change for change in first.changes if _is_made_by_commit(change, others))
        moved_out = tuple(
            move for move in first.moved_out if all(move in t.moved_out for t in others)
        )
        paths = [trace.origin.path for trace in (first, *others) if trace.origin]
        old_path = paths[0] if paths and place.path not in paths else None
        if paths and not (changes or moved_out or old_path or warning):
            return None
        heading_path = self._states.heading_path(commit.id if commit else WORKING, place)
        return LogEntry(
            self._states.attributed(commit),
            place.path,
            heading_path,
            changes,
            moved_out,
            old_path,
            not (paths or warning),
            warning,
        )


class _Edge:
    """The step from a commit, or the working tree, back to one parent, for tracing sections.

    It compares each note's two versions only when asked, and at most once.
    """

    def __init__(self, states: States, parent: str | None, state: str, with_text: bool) -> None:
        self._with_text = with_text
        self._states, self.parent, self._state = states, parent, state
        self._recuts: dict[str, Recut | None] = {}
        self._steps: dict[str, NoteStep] = {}

    def back(self, place: SectionRef, extent: Extent) -> Trace:
        """Return where the section at `place` was in the parent commit, and how it changed since.

        `extent` says which changes count: those of the whole note, of the section with its
        subsections, or of its own text. The cheapest method that works is used: comparing content
        ids, then parsing only the changed section, then matching both versions in full.
        """
        states, parent, state, path = self._states, self.parent, self._state, place.path
        if states.version(state, path) == states.version(parent, path):
            return Trace(place, ())
        # The shortcut finds which changes were made, but not their text.
        if is_note_path(path) and not self._with_text:
            if path not in self._recuts:
                self._recuts[path] = states.recut(parent, state, path)
            old = self._recuts[path]
            if found := old and shortcut(old, states.chunks(state, path), place, extent):
                return found
        if path not in self._steps:
            notes = states.readable_note(parent, path), states.note(state, path)
            self._steps[path] = NoteStep(*notes, states.surroundings(parent, state))
        return self._steps[path].back(place.position, extent)


def _is_made_by_commit(change: Change, others: list[Trace]) -> bool:
    """Return whether a commit made `change` itself, rather than merging it from a parent.

    `change` is a difference from one parent, and `others` has the differences from each other
    parent. With no other parents, return True. Otherwise the change must show against every parent.
    If it edits a section, it must also add a word that no parent had there.
    """
    twins = [
        next((c for c in other.changes if _change_key(c) == _change_key(change)), None)
        for other in others
    ]
    if not others or change.kind is not ChangeKind.SECTION_EDITED or not all(twins):
        return all(twins)
    had = [set(words(version.old_text or "")) for version in (change, *twins) if version]
    return not set(words(change.new_text or "")) <= set.union(*had)


def _change_key(change: Change) -> tuple[object, ...]:
    """Return a key that is equal for the same change in diffs against different parents."""
    return change.kind, change.heading_path, change.field, change.value, change.target
