"""Find the commits that added or removed a given text, for `log -S`."""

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


class _Hit(NamedTuple):
    """One place in a note where a commit added or removed the text being searched for.

    `parent` is the parent commit that it was compared with.
    """

    parent: str | None
    paths: PathPair
    match: Match

    @property
    def path(self) -> str:
        """Return the path of the note in which a commit added or removed the searched text.

        That is its path after the commit, or its old path if the commit deleted it.
        """
        return self.paths.new or self.paths.old or ""

    @property
    def key(self) -> tuple[object, ...]:
        """Return (path, whether added, heading path) for this addition or removal of searched text.

        It identifies the same change when a merge commit is compared with each of its parents.
        """
        return self.path, self.match.is_added, self.match.heading_path


class Search:
    """A search of the history for the commits that added or removed one text.

    Each version of a note is read once, and a Markdown note is parsed only if it contains the text.
    """

    def __init__(self, states: States, text: str, *, with_changes: bool) -> None:
        """Prepare to search the history `states` for the commits that added or removed `text`.

        With `with_changes`, the results include the diffs of the matching sections.
        """
        self._states, self._phrase, self._with_changes = states, Phrase(text), with_changes
        # Whether a file contains the text, keyed by its content id and whether it is named as
        # Markdown.
        self._known: dict[tuple[str, bool], bool] = {}
        # The error message for each content id that cannot be read.
        self._faults: dict[str, str] = {}
        # The paths of the notes with a version that could not be searched.
        self.unread: set[str] = set()

    def in_folder(self, start: str, folder: str, until: str = "") -> Iterator[list[LogEntry]]:
        """Yield a list for each commit that added or removed the searched text within `folder`.

        The list has a log entry for each affected note. If the text moved into or out of the
        folder, the note at the other end is listed too. The search goes back from the revision
        `start`, and stops at `until` if that is given.
        """

        def is_inside(found: _Hit) -> bool:
            """Return whether the match `found` is in a note inside the searched folder."""
            return any(place.path.startswith(folder) for place in found.match.within)

        for commit, state, parents in self._states.history(start, until):
            if folder and not self._may_match(folder, state, parents):
                continue
            if entries := self._entries(commit, state, parents, is_inside):
                yield entries

    def in_target(self, start: str, target: Target, until: str = "") -> Iterator[list[LogEntry]]:
        """Yield a list of log entries for each commit that added or removed the text in `target`.

        The text is the one being searched for. `target` is a note or section, which is followed
        back through renames and moves. The search goes back from the revision `start`, and stops at
        `until` if that is given.
        """
        states = self._states
        places = defaultdict[str | None, set[SectionRef]](set, {target.state: {target.place}})
        for commit, state, parents in states.history(start, until):
            tracked = places.pop(state, set())
            if tracked:
                for parent in parents:
                    places[parent] |= places_before(states, parent, state, tracked)
            sides = {parent: places.get(parent, set()) for parent in parents}
            is_inside = partial(_is_within, tracked, sides)
            paths = {place.path for place in tracked.union(*sides.values())}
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
        """Return whether the commit `state` changed a note in `folder` that has the searched text.

        The text may be in the note's version in `state`, or in one of its `parents`.
        """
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
        is_inside: Callable[[_Hit], bool],
    ) -> list[LogEntry]:
        """Return a log entry for each note in which `commit` added or removed the searched text.

        `commit` is None for the working tree. `state` is its revision, which is compared with
        `parents`. Only matches that pass `is_inside` count, with one exception that shows both ends
        of a move: if they are all removals, additions elsewhere count too, and vice versa.
        """
        found = self._made_by_commit(state, parents)
        ways = {hit.match.is_added for hit in found if is_inside(hit)}
        wanted = [hit for hit in found if is_inside(hit) or ways == {not hit.match.is_added}]
        wanted.sort(key=lambda hit: hit.path)
        entries = [
            self._entry(commit, state, [*same]) for _, same in groupby(wanted, lambda hit: hit.path)
        ]
        return sorted(entries, key=lambda entry: entry.matches[0].is_added)

    def _made_by_commit(self, state: str, parents: Sequence[str | None]) -> list[_Hit]:
        """Return the places where the commit `state` itself added or removed the searched text.

        For a merge commit, changes that it merely took over from one of its `parents` are left out.
        But a merge that drops text which one side had added counts as removing that text.
        """
        if len(parents) == 1:
            return self._between(parents[0], state)
        by_key: dict[object, _Hit] = {}
        for parent in filter(None, parents):
            if not (found := self._between(parent, state)):
                continue
            taken = [
                hit
                for other in filter(None, parents)
                if other != parent
                for hit in self._between(self._states.repository.merge_base(parent, other), other)
            ]
            # Compare totals, since the side that did not edit a note may have renamed it.
            unexplained = _totals(found) - _totals(taken)
            keys = {(hit.key, hit.match.times) for hit in taken}
            for hit in found:
                if unexplained[hit.match.is_added] and (hit.key, hit.match.times) not in keys:
                    by_key.setdefault(hit.key, hit)
        return [*by_key.values()]

    def _between(self, parent: str | None, state: str) -> list[_Hit]:
        """Return each place where the searched text was added or removed between two revisions.

        `parent` is the older revision, or None before the first commit, and `state` is the newer.
        """
        old, new = self._states.surroundings(parent, state)()
        # `|` rather than `or`, so that an unreadable version on either side is noticed.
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
                _Hit(parent, PathPair(was, now), m) for m in self._phrase.matches(before, after)
            ]
        return found

    def _has(self, files: Snapshot, path: str) -> bool:
        """Return whether `files` has a note at `path` that contains the searched text.

        An unreadable note counts as not containing it, and is recorded in `unread`.
        """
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

    def _entry(self, commit: Commit | None, state: str, found: list[_Hit]) -> LogEntry:
        """Return the log entry that says `commit` added or removed the searched text in a note.

        `found` are the matches, all in that note. `state` is the commit's revision, or the working
        tree's if `commit` is None.
        """
        (parent, (was, now), _), path = found[0], found[0].path
        old, new = self._states.surroundings(parent, state)()
        is_cut_off = bool(commit and commit.is_cut_off)
        versions = (old.versions.get(was or "", ""), new.versions.get(now or "", ""))
        warning = next(filter(None, map(self._faults.get, versions)), None)
        matches = sorted((hit.match for hit in found), key=lambda match: match.is_added)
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
    sections: set[SectionRef], parents: Mapping[str | None, set[SectionRef]], found: _Hit
) -> bool:
    """Return whether `found`, a commit's addition or removal of text, is in a searched section.

    An addition must be in one of `sections`. A removal must be where those sections were in the
    parent commit, which `parents` gives for each parent.
    """
    places = sections if found.match.is_added else parents[found.parent]
    return not places.isdisjoint(found.match.within)


def _totals(found: list[_Hit]) -> Counter[bool]:
    """Count how often the searched text was added (key True) and removed (key False) in `found`."""
    return Counter(hit.match.is_added for hit in found for _ in range(hit.match.times))
