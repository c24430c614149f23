"""Find the commits in which a text came or went."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from notetree.diff.model import Change
from notetree.errors import InputError
from notetree.formats.registry import is_attachment, read_document
from notetree.history.phrase import Match, Phrase
from notetree.history.step import SectionRef
from notetree.markdown.parse import is_note_path
from notetree.text.encoding import decode_note
from notetree.vault.correspondence import PathPair, find_renames
from notetree.vault.diff import diff_vault
from notetree.vault.snapshot import Snapshot, Subset, differing_paths
from notetree_plugin.history.states import States
from notetree_plugin.history.targets import Target
from notetree_plugin.history.walk import SHALLOW, LogEntry, places_before
from notetree_plugin.repository import Commit


class _Found(NamedTuple):
    """A match in one note, on the way from the state `parent` to a later one."""

    parent: str | None
    paths: PathPair
    match: Match

    @property
    def path(self) -> str:
        return self.paths.new or self.paths.old or ""

    @property
    def act(self) -> tuple[object, ...]:
        return self.path, self.match.is_added, self.match.heading_path


class Search:
    """Looks for one text. Each version of a note is read once, and parsed only if it has it."""

    def __init__(self, states: States, text: str, *, with_changes: bool) -> None:
        """If `with_changes` is set, each entry also has the diff of the sections that it names."""
        self._states, self._phrase, self._with_changes = states, Phrase(text), with_changes
        # Whether a file has the text, by its version and whether its name is that of Markdown.
        self._known: dict[tuple[str, bool], bool] = {}
        # Why a version cannot be read.
        self._faults: dict[str, str] = {}
        # The notes of which some version could not be searched.
        self.unread: set[str] = set()

    def in_folder(self, start: str, folder: str, until: str = "") -> Iterator[list[LogEntry]]:
        """Yield the entries of each commit in which the text came or went in a folder."""

        def is_inside(found: _Found) -> bool:
            return any(place.path.startswith(folder) for place in found.match.within)

        for commit, state, parents in self._states.history(start, until):
            if folder and not self._may_match(folder, state, parents):
                continue
            if entries := self._entries(commit, state, parents, is_inside):
                yield entries

    def in_target(self, start: str, target: Target, until: str = "") -> Iterator[list[LogEntry]]:
        """Yield the entries of each commit in which the text came or went in a note or section."""
        states = self._states
        places = defaultdict[str | None, set[SectionRef]](set, {target.state: {target.place}})
        for commit, state, parents in states.history(start, until):
            own = places.pop(state, set())
            if own:
                for parent in parents:
                    places[parent] |= places_before(states, parent, state, own)
            sides = {parent: places.get(parent, set()) for parent in parents}
            is_inside = partial(_is_within, own, sides)
            paths = {place.path for place in own.union(*sides.values())}
            is_touched = any(
                states.version(parent, path) != states.version(state, path)
                for parent in parents
                for path in paths
            )
            if is_touched and (entries := self._entries(commit, state, parents, is_inside)):
                yield entries
            if not any(places.values()):
                return

    def _may_match(self, folder: str, state: str, parents: Sequence[str | None]) -> bool:
        """Say whether a commit touched a note in a folder that has the text, or had it."""
        sides = (self._states.surroundings(parent, state)() for parent in parents)
        return any(
            self._has(old, path) or self._has(new, path)
            for old, new in sides
            for path in differing_paths(old, new)
            if path.startswith(folder)
        )

    def _entries(
        self,
        commit: Commit | None,
        state: str,
        parents: Sequence[str | None],
        is_inside: Callable[[_Found], bool],
    ) -> list[LogEntry]:
        """Return an entry for each note with a match inside what was asked about.

        If the text only went from there, the notes that it came to get entries too. If it only came
        there, so do the notes that it went from.
        """
        found = self._own(state, parents)
        ways = {one.match.is_added for one in found if is_inside(one)}
        wanted = [one for one in found if is_inside(one) or ways == {not one.match.is_added}]
        wanted.sort(key=lambda one: one.path)
        entries = [
            self._entry(commit, state, [*same]) for _, same in groupby(wanted, lambda one: one.path)
        ]
        return sorted(entries, key=lambda entry: entry.matches[0].is_added)

    def _own(self, state: str, parents: Sequence[str | None]) -> list[_Found]:
        """Return what a commit did itself. A merge did not do what it took over from a side.

        But a merge that leaves out what one side had added is where that text went.
        """
        if len(parents) == 1:
            return self._between(parents[0], state)
        own: dict[object, _Found] = {}
        for parent in filter(None, parents):
            if not (found := self._between(parent, state)):
                continue
            taken = [
                one
                for other in filter(None, parents)
                if other != parent
                for one in self._between(self._states.repository.merge_base(parent, other), other)
            ]
            # These are counts, since the side that did not edit a note may have renamed it.
            unexplained = _totals(found) - _totals(taken)
            acts = {(one.act, one.match.times) for one in taken}
            for one in found:
                if unexplained[one.match.is_added] and (one.act, one.match.times) not in acts:
                    own.setdefault(one.act, one)
        return [*own.values()]

    def _between(self, parent: str | None, state: str) -> list[_Found]:
        old, new = self._states.surroundings(parent, state)()
        # Both sides are asked, so that each version which cannot be read is noticed.
        paths = {p for p in differing_paths(old, new) if self._has(old, p) | self._has(new, p)}
        renames = find_renames(Subset(old, paths), Subset(new, paths))
        found = []
        for path in sorted(paths - {*renames.values()}):
            was = path if path in old.versions else None
            now = renames.get(path, path if path in new.versions else None)
            if was and now and old.versions[was] == new.versions[now]:
                continue
            before = self._states.note(parent, was) if was and self._has(old, was) else None
            after = self._states.note(state, now) if now and self._has(new, now) else None
            found += [
                _Found(parent, PathPair(was, now), m) for m in self._phrase.matches(before, after)
            ]
        return found

    def _has(self, files: Snapshot, path: str) -> bool:
        """Say whether a snapshot has a readable note with the text at `path`."""
        if path not in files.versions or not files.is_note(path):
            return False
        if (key := (files.versions[path], is_note_path(path))) not in self._known:
            try:
                text = decode_note(files.read(path))
                # Most versions lack the text, and Markdown shows that without being parsed.
                self._known[key] = (
                    self._phrase.is_in_text(text)
                    if is_note_path(path)
                    else self._phrase.is_in(read_document(text, path))
                )
            except InputError as error:
                self._known[key] = False
                if not is_attachment(path, error):
                    self._faults[files.versions[path]] = str(error)
        if files.versions[path] in self._faults:
            self.unread.add(path)
        return self._known[key]

    def _entry(self, commit: Commit | None, state: str, found: list[_Found]) -> LogEntry:
        (parent, (was, now), _), path = found[0], found[0].path
        old, new = self._states.surroundings(parent, state)()
        is_cut_off = bool(commit and commit.is_cut_off)
        versions = (old.versions.get(was or "", ""), new.versions.get(now or "", ""))
        warning = next(filter(None, map(self._faults.get, versions)), None)
        matches = sorted((one.match for one in found), key=lambda match: match.is_added)
        changes: tuple[Change, ...] = ()
        if self._with_changes and not is_cut_off:
            names = {match.heading_path for match in matches}
            changes = tuple(
                change
                for note in diff_vault(old, new, (was, now).__contains__).notes
                for change in note.changes
                if names & {change.heading_path, change.old_heading_path}
            )
        return LogEntry(
            self._states.attributed(commit),
            path,
            (),
            changes,
            old_path=was if now and was != now else None,
            is_new=not (was or is_cut_off),
            warning=SHALLOW if is_cut_off else warning,
            is_removed=not now,
            matches=tuple(matches),
        )


def _is_within(
    own: set[SectionRef], parents: Mapping[str | None, set[SectionRef]], found: _Found
) -> bool:
    """Say whether a text came at one of a state's `own` places, or went from one of a parent's."""
    places = own if found.match.is_added else parents[found.parent]
    return not places.isdisjoint(found.match.within)


def _totals(found: list[_Found]) -> Counter[bool]:
    """Count how often the text came (True) and went (False)."""
    return Counter(one.match.is_added for one in found for _ in range(one.match.times))
