"""Repair the links whose target was moved or renamed without them.

History is read backwards to the last state in which a link worked. What it led to there is then
followed forwards to the working tree.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from notetree.formats.format import Severity
from notetree.markdown.links import Anchor, WrittenLink, file_key, page_name
from notetree.vault.change import FileChange, VaultChange
from notetree.vault.link_index import Destination, LinkIndex, PriorLink, Scanner, link_key
from notetree.vault.rearrange import with_links
from notetree.vault.snapshot import Snapshot, differing_paths
from notetree.vault.successors import Successors
from notetree_plugin.history.states import WORKING, States
from notetree_plugin.journal.guards import LinkGuard
from notetree_plugin.links.linked_vault import LinkedVault


class Repair(NamedTuple):
    path: str
    old: WrittenLink
    new: WrittenLink


def find_repairs(
    vault: LinkedVault, paths: list[str]
) -> tuple[list[Repair], list[tuple[str, WrittenLink]]]:
    """Return the repairs for some files, and the links that once worked but cannot be repaired.

    A link is left if its repair would give away a closed note's name or an encrypted one's heading.
    """
    index = vault.scanner.index(vault.current)
    cases = [
        _Case(path, link, finding.severity is Severity.INFO, path, index.files.resolve(link, path))
        for path in paths
        for link, finding in index.findings(path)
    ]
    cases += [
        _Case(path, link, True, path, None)
        for path in paths
        for link in index.links(path)
        if index.is_passed_over(link, path)
    ]
    history = _History(States(vault.repository, vault.scope), vault.scanner, index)
    repairs, left, is_allowed = [], [], LinkGuard(vault.root).may_link
    for case in history.traced(cases):
        goal = history.goal(case)
        new = goal and case.worked and index.spelled(case.link, case.path, goal, case.worked)
        if goal and new and new != case.link:
            adds_anchor = new.anchor not in ("", case.link.anchor)
            if is_allowed(case.path, goal.path, adds_anchor=adds_anchor):
                repairs.append(Repair(case.path, case.link, new))
                continue
        if case.worked:
            left.append((case.path, case.link))
    return repairs, left


def with_repairs(vault: LinkedVault, repairs: list[Repair]) -> VaultChange:
    by_file: dict[str, dict[WrittenLink, WrittenLink]] = defaultdict(dict)
    for path, old, new in repairs:
        by_file[path][old._replace(line=0, section=0)] = new

    def retarget(path: str, link: WrittenLink) -> WrittenLink | None:
        return by_file[path].get(link._replace(line=0, section=0))

    files = {}
    for path in by_file:
        data = vault.current.read(path)
        repaired = with_links(data, path, vault.scanner.dialect, partial(retarget, path))
        if repaired != data:
            files[path] = FileChange(data, repaired)
    return VaultChange(files)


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
    worked: PriorLink | None = None
    step: int = 0


class _Step:
    """From a commit to the next state on the branch. `old` and `new` hold what differs, or more."""

    def __init__(self, states: States, parent: str, state: str) -> None:
        self.parent = parent
        self.old, self.new = states.surroundings(parent, state)()
        self.changed = set(differing_paths(self.old, self.new))
        gone = [path for path in self.changed if path not in self.new.versions]
        self.lost_keys = set(map(file_key, gone))
        self.lost_pages = {page_name(path).lower() for path in gone}
        self.successors = Successors(self.old, self.new, partial(states.snapshot, parent))


class _History:
    def __init__(self, states: States, scanner: Scanner, today: LinkIndex) -> None:
        self._states, self._scanner, self._today = states, scanner, today
        self._steps: list[_Step] = []
        self._follow = cache(self._follow_anchor)

    def traced(self, cases: list[_Case]) -> list[_Case]:
        """Return the cases, each with the last state in which its link worked, if there was one."""
        if not cases:
            return cases
        waiting = cases
        for parent, state in _first_parents(self._states):
            self._steps.append(step := _Step(self._states, parent, state))
            index = cache(partial(self._index_at, parent))
            waiting = [case for case in waiting if self._step_back(case, step, index)]
            if not waiting:
                break
        return cases

    def goal(self, case: _Case) -> Destination | None:
        """Return what stands today for what the link led to."""
        if case.worked is None:
            return None
        was, anchor = case.worked.destination
        path: str | None = was
        for step in self._steps[case.step :: -1]:
            path = path and step.successors.file(path)
        file = Destination(path) if path and path in self._today.paths else None
        if anchor is None:
            return file
        if file and (same := self._today.anchor_in(file.path, case.link)):
            return Destination(file.path, same)
        found = self._follow(case.step, was, anchor)
        if found is None:
            # The anchor is gone for good, and at most the file can be put right.
            case.worked = case.worked._replace(destination=Destination(was))
        return found or file

    def _index_at(self, commit: str) -> LinkIndex:
        return self._scanner.index(self._states.snapshot(commit))

    def _step_back(self, case: _Case, step: _Step, index: Callable[[], LinkIndex]) -> bool:
        """Take a case back to the state before a step. Return whether the search must go on."""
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
        case.file = named or (case.file and step.successors.origin(case.file))
        if case.file is None or case.file not in index().paths:
            case.file = None
            return True
        anchor = index().anchor_in(case.file, case.link)
        if anchor or case.worked is None:
            is_exact = index().is_exact(case.link, case.home, case.file)
            case.worked = PriorLink(case.home, Destination(case.file, anchor), is_exact)
            case.step = len(self._steps) - 1
        return bool(case.link.anchor) and not anchor

    def _home_before(self, case: _Case, step: _Step) -> str | None:
        """Return the note that held the link before a step, or None if that step wrote the link."""
        if case.home not in step.changed:
            return case.home

        def count(files: Snapshot, path: str | None) -> int:
            scan = self._scanner.scan(files, path) if path and path in files.versions else None
            links = scan.links if scan else ()
            return sum(one.destination == case.link.destination for one in links)

        earlier, has = step.successors.origin(case.home), count(step.new, case.home)
        if (had := count(step.old, earlier)) and not (case.is_hint and has > had):
            return earlier
        # Its text may have been moved here from another note.
        others = sorted(step.changed - {earlier}) if has else []
        return next(
            (p for p in others if count(step.old, p) > count(step.new, step.successors.file(p))),
            None,
        )

    def _follow_anchor(self, start: int, path: str, anchor: Anchor) -> Destination | None:
        """Follow a heading or an id from before a step to today, through each step in turn."""
        found: Destination | None = Destination(path, anchor)
        for step in self._steps[start::-1]:
            if found and found.anchor:
                found = step.successors.anchor(found.path, found.anchor, self._scanner)
            elif found:
                now = step.successors.file(found.path)
                found = Destination(now) if now else None
        if found is None and start:
            # It may have been cut in one commit and pasted in a later one.
            then, today = map(self._states.snapshot, (self._steps[start].parent, WORKING))
            found = Successors(then, today).anchor(path, anchor, self._scanner)
        return found if found and found.path in self._today.paths else None


def _first_parents(states: States) -> Iterator[tuple[str, str]]:
    """Each commit of the branch with the state after it, newest first."""
    wanted: str | None = WORKING
    for _, state, (parent, *_) in states.history(WORKING):
        if state == wanted and (wanted := parent):
            yield wanted, state
