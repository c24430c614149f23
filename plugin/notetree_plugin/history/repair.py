"""Repair the links whose target was moved or renamed without them.

History is read backwards to the last state in which a link worked. What it led to there is then
followed forwards to the working tree.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from posixpath import dirname
from typing import NamedTuple

from notetree.formats.format import Severity
from notetree.markdown.links import Anchor, WrittenLink, file_key, page_name
from notetree.markdown.parse import is_note_path, section_lines
from notetree.text.words import words
from notetree.vault.changes import FileChanges, with_links
from notetree.vault.correspondence import are_other_days, find_renames, keeps_own_text
from notetree.vault.link_index import Before, Destination, LinkIndex, Scanner, link_key
from notetree.vault.snapshot import Snapshot, differing_paths, text_at
from notetree_plugin.history.follow import follow
from notetree_plugin.history.states import WORKING, States
from notetree_plugin.history.targets import Target
from notetree_plugin.linked_vault import LinkedVault

# So many notes beside one are read, to tell its own text from a template's.
_NEIGHBOURS = 10


class Repair(NamedTuple):
    path: str
    old: WrittenLink
    new: WrittenLink


def find_repairs(vault: LinkedVault, paths: list[str]) -> list[Repair]:
    """For the broken links in some files on disk."""
    index = vault.scanner.index(vault.current)
    cases = [
        _Case(path, link, finding.severity is Severity.INFO, path, index.files.resolve(link, path))
        for path in paths
        for link, finding in index.findings(path)
    ]
    history = _History(States(vault.repository, vault.scope), vault.scanner, index)
    repairs = []
    for case in history.traced(cases):
        goal = history.goal(case)
        new = (
            index.spelled(case.link, case.path, goal, case.worked) if goal and case.worked else None
        )
        repairs += [Repair(case.path, case.link, new)] if new and new != case.link else []
    return repairs


def with_repairs(vault: LinkedVault, repairs: list[Repair]) -> FileChanges:
    by_file: dict[str, dict[WrittenLink, WrittenLink]] = defaultdict(dict)
    for path, old, new in repairs:
        by_file[path][old._replace(line=0, section=0)] = new

    def retarget(path: str, link: WrittenLink) -> WrittenLink | None:
        return by_file[path].get(link._replace(line=0, section=0))

    contents = {
        path: repaired
        for path in by_file
        for data in [vault.unchanged_bytes(path)]
        if (repaired := with_links(data, path, vault.scanner.dialect, partial(retarget, path)))
        != data
    }
    return FileChanges({}, contents)


@dataclass(slots=True)
class _Case:
    path: str
    link: WrittenLink
    # A link to an unwritten note is repaired only if it stood there while that note did.
    is_hint: bool
    # In the state that the search has reached: the note with the link, and the file that it names.
    home: str
    file: str | None
    # The latest state in which it reached its file, or its anchor too, and how.
    worked: Before | None = None
    step: int = 0


class _Step:
    """From a commit to the next state on the branch. `old` and `new` hold what differs, or more."""

    def __init__(self, states: States, parent: str, state: str) -> None:
        self._states, self.parent = states, parent
        self.old, self.new = states.surroundings(parent, state)()
        self.changed = set(differing_paths(self.old, self.new))
        gone = [path for path in self.changed if path not in self.new.versions]
        self.lost_keys = set(map(file_key, gone))
        self.lost_pages = {page_name(path).lower() for path in gone}

    @cached_property
    def guesses(self) -> dict[str, str]:
        return find_renames(self.old, self.new)

    @cached_property
    def renames(self) -> dict[str, str]:
        """A link is rewritten on better evidence than a diff needs to pair two notes."""
        return {was: now for was, now in self.guesses.items() if self._is_sure(was, now)}

    def _is_sure(self, was: str, now: str) -> bool:
        if file_key(was) == file_key(now) or not is_note_path(was):
            return True
        if are_other_days(was, now):
            return False
        before = self._states.snapshot(self.parent)
        beside = (p for p in before.versions if dirname(p) == dirname(was) and p != was)
        others = [text_at(before, p) or "" for p in [*filter(is_note_path, beside)][-_NEIGHBOURS:]]
        return keeps_own_text(text_at(self.old, was) or "", text_at(self.new, now) or "", others)

    def earlier(self, path: str) -> str | None:
        if path not in self.changed or path in self.old.versions:
            return path
        return next((was for was, now in self.renames.items() if now == path), None)

    def later(self, path: str) -> str | None:
        return (
            self.renames.get(path)
            if path in self.changed and path not in self.new.versions
            else path
        )


class _History:
    def __init__(self, states: States, scanner: Scanner, today: LinkIndex) -> None:
        self._states, self._scanner, self._today = states, scanner, today
        self._steps: list[_Step] = []
        self._follow = cache(self._follow_heading)

    def traced(self, cases: list[_Case]) -> list[_Case]:
        """Each with the last time that it worked, if there was one."""
        waiting = cases
        for parent, state in _first_parents(self._states) if cases else ():
            self._steps.append(step := _Step(self._states, parent, state))
            index = cache(partial(self._index_at, parent))
            waiting = [case for case in waiting if self._step_back(case, step, index)]
            if not waiting:
                break
        return cases

    def goal(self, case: _Case) -> Destination | None:
        """What stands today for what the link led to."""
        if case.worked is None:
            return None
        was, anchor = case.worked.destination
        path: str | None = was
        for step in self._steps[case.step :: -1]:
            if path and step.later(path) is None and path in step.guesses:
                return None
            path = path and step.later(path)
        file = Destination(path) if path and path in self._today.paths else None
        if anchor is None:
            return file
        if file and (same := self._today.anchor_in(file.path, case.link)):
            return Destination(file.path, same)
        commit = self._steps[case.step].parent
        found = (
            self._follow(commit, was, anchor.line, path)
            if anchor.level
            else self._home_of_id(case, anchor)
        )
        if found is None:
            # The anchor is gone for good, and at most the file can be put right.
            case.worked = case.worked._replace(destination=Destination(was))
        return found or file

    def _index_at(self, commit: str) -> LinkIndex:
        return self._scanner.index(self._states.snapshot(commit))

    def _step_back(self, case: _Case, step: _Step, index: Callable[[], LinkIndex]) -> bool:
        """Take a case to the state before a step, which has `index`. False if that settles it."""
        home = self._home_before(case, step)
        if home is None and case.is_hint:
            return False
        has_moved = home not in (None, case.home)
        may_differ = has_moved or link_key(case.link) in step.lost_keys
        may_differ |= self._today.dialect.has_pages and case.link.target.lower() in step.lost_pages
        if not (may_differ or case.file in step.changed):
            return True
        case.home = home or case.home
        named = index().files.resolve(case.link, case.home) if may_differ else None
        case.file = named or (case.file and step.earlier(case.file))
        if case.file is None or case.file not in index().paths:
            case.file = None
            return True
        anchor = index().anchor_in(case.file, case.link)
        if anchor or case.worked is None:
            is_exact = index().is_exact(case.link, case.home, case.file)
            case.worked = Before(case.home, Destination(case.file, anchor), is_exact)
            case.step = len(self._steps) - 1
        return bool(case.link.anchor) and not anchor

    def _home_before(self, case: _Case, step: _Step) -> str | None:
        """The note that held the link before a step. None if that step wrote it, or one like it."""
        if case.home not in step.changed:
            return case.home

        def count(files: Snapshot, path: str | None) -> int:
            scan = self._scanner.scan(files, path) if path and path in files.versions else None
            links = scan.links if scan else ()
            return sum(one.destination == case.link.destination for one in links)

        earlier, has = step.earlier(case.home), count(step.new, case.home)
        if (had := count(step.old, earlier)) and not (case.is_hint and has > had):
            return earlier
        # Its text may have been moved here from another note.
        others = sorted(step.changed - {earlier}) if has else []
        return next(
            (p for p in others if count(step.old, p) > count(step.new, step.later(p))), None
        )

    def _follow_heading(
        self, commit: str, path: str, line: int, note_now: str | None
    ) -> Destination | None:
        note = self._states.note(commit, path)
        section = next(
            (s for s, start in section_lines(note).items() if s.level and start == line), None
        )
        now = section and follow(self._states, Target(commit, note, section), WORKING)
        if not (section and now and now.note.path in self._today.paths):
            return None
        # `## Contact` over `TBD` in another note is as likely to be that note's own.
        if now.note.path != note_now and len(words(section.text)) - len(words(section.heading)) < 2:
            return None
        anchor = self._today.heading_on(now.note.path, section_lines(now.note)[now.section])
        return Destination(now.note.path, anchor if now.section.level else None)

    def _home_of_id(self, case: _Case, anchor: Anchor) -> Destination | None:
        """An id goes with its block, so that is in the one note that has gained the id since."""
        then = self._index_at(self._steps[case.step].parent)
        changed = set().union(*(step.changed for step in self._steps[: case.step + 1]))
        homes = [
            Destination(path, found)
            for path in changed & set(self._today.paths)
            if (found := self._today.anchor_in(path, case.link)) and found.name == anchor.name
            if not (path in then.paths and then.anchor_in(path, case.link))
        ]
        return homes[0] if len(homes) == 1 else None


def _first_parents(states: States) -> Iterator[tuple[str, str]]:
    """Each commit of the branch with the state after it, newest first."""
    wanted: str | None = WORKING
    for _, state, (parent, *_) in states.history(WORKING):
        if state == wanted and (wanted := parent):
            yield wanted, state
