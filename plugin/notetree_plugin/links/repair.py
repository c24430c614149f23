"""Repair the links whose target was moved or renamed, for `notetree check --fix`.

History is searched backwards for the last commit in which a link worked. The link's target in that
commit is then followed forwards to the working tree.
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
    """The fix for one broken link: in the file at `path`, replace the link `old` with `new`."""

    path: str
    old: WrittenLink
    new: WrittenLink


def find_repairs(
    vault: LinkedVault, paths: list[str]
) -> tuple[list[Repair], list[tuple[str, WrittenLink]]]:
    """Find fixes for the broken links in the files `paths`, by tracing their targets in history.

    Return the repairs, and (path, link) for each link that once worked but cannot be repaired. That
    includes a link whose repair would reveal the name of a note in a private folder, or a heading
    of an encrypted note.
    """
    index = vault.scanner.index(vault.current)
    cases = [
        _BrokenLink(
            path, link, finding.severity is Severity.INFO, path, index.files.resolve(link, path)
        )
        for path in paths
        for link, finding in index.findings(path)
    ]
    cases += [
        _BrokenLink(path, link, True, path, None)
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
    """Return the change of files that applies `repairs` to the vault's links.

    Nothing is written here.
    """
    by_file: dict[str, dict[WrittenLink, WrittenLink]] = defaultdict(dict)
    for path, old, new in repairs:
        by_file[path][old._replace(line=0, section=0)] = new

    def retarget(path: str, link: WrittenLink) -> WrittenLink | None:
        """Return the repaired form of `link` in the file `path`, or None if it has no repair.

        Equal links get the same repair, whatever line they are on.
        """
        return by_file[path].get(link._replace(line=0, section=0))

    files = {}
    for path in by_file:
        data = vault.current.read(path)
        repaired = with_links(data, path, vault.scanner.dialect, partial(retarget, path))
        if repaired != data:
            files[path] = FileChange(data, repaired)
    return VaultChange(files)


@dataclass(slots=True)
class _BrokenLink:
    """One broken link, and how far the search through history for its old target has got."""

    path: str
    link: WrittenLink
    # True for a link that may be deliberately dangling, like a wikilink to a note not yet written.
    # Such a link is repaired only if it already existed while its target did.
    is_hint: bool
    # In the commit that the search has reached: the note that has the link, and the file that it
    # targets.
    home: str
    file: str | None
    # What the link resolved to when it last worked, and the index in `_steps` of that commit.
    worked: PriorLink | None = None
    step: int = 0


class _Step:
    """The differences between a commit and the next commit, or the working tree.

    `old` and `new` are snapshots that include at least the files which differ.
    """

    def __init__(self, states: States, parent: str, state: str) -> None:
        self.parent = parent
        self.old, self.new = states.surroundings(parent, state)()
        self.changed = set(differing_paths(self.old, self.new))
        gone = [path for path in self.changed if path not in self.new.versions]
        self.lost_keys = set(map(file_key, gone))
        self.lost_pages = {page_name(path).lower() for path in gone}
        self.successors = Successors(self.old, self.new, partial(states.snapshot, parent))


class _History:
    """Searches a branch's history for what broken links pointed to, and where that is today."""

    def __init__(self, states: States, scanner: Scanner, today: LinkIndex) -> None:
        self._states, self._scanner, self._today = states, scanner, today
        self._steps: list[_Step] = []
        self._follow = cache(self._follow_anchor)

    def traced(self, cases: list[_BrokenLink]) -> list[_BrokenLink]:
        """Find in history when each link in `cases` last worked, and return the same list.

        The result is stored in each case's `worked`, which stays None if the link never did.
        """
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

    def goal(self, case: _BrokenLink) -> Destination | None:
        """Return where a broken link's old target is today, as a file and an anchor.

        Return None if it is gone. If the heading or id is gone but the file is not, return just the
        file.
        """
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
            # The anchor is gone for good, so at most the link's file can be corrected.
            case.worked = case.worked._replace(destination=Destination(was))
        return found or file

    def _index_at(self, commit: str) -> LinkIndex:
        """Return the link index of the vault as it was in `commit`."""
        return self._scanner.index(self._states.snapshot(commit))

    def _step_back(self, case: _BrokenLink, step: _Step, index: Callable[[], LinkIndex]) -> bool:
        """Trace the broken link `case` one commit further back, in search of when it last worked.

        `step` holds one commit's changes, and `index` returns the link index of the vault before
        them. `case` is updated with the paths that its note and its target had then, and with what
        it led to if it worked. Return whether the search must go on.
        """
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

    def _home_before(self, case: _BrokenLink, step: _Step) -> str | None:
        """Return the path of the note that held the broken link `case` before the commit `step`.

        The note may have been renamed, or the link's text moved from another note. Return None if
        that commit added the link.
        """
        if case.home not in step.changed:
            return case.home

        def count(files: Snapshot, path: str | None) -> int:
            """Count the links with the broken link's destination in the note `path` of `files`.

            A missing note has none.
            """
            scan = self._scanner.scan(files, path) if path and path in files.versions else None
            links = scan.links if scan else ()
            return sum(link.destination == case.link.destination for link in links)

        earlier, has = step.successors.origin(case.home), count(step.new, case.home)
        if (had := count(step.old, earlier)) and not (case.is_hint and has > had):
            return earlier
        # The text with the link may have been moved here from another note.
        others = sorted(step.changed - {earlier}) if has else []
        return next(
            (p for p in others if count(step.old, p) > count(step.new, step.successors.file(p))),
            None,
        )

    def _follow_anchor(self, start: int, path: str, anchor: Anchor) -> Destination | None:
        """Return where `anchor`, a heading or id that was once in the note `path`, is today.

        It is followed through history, from the commit at index `start` in the list of searched
        commits to the working tree. Return None if it is gone.
        """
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
    """Yield (parent, child) commit ids, going back through history along first parents.

    The first child is `WORKING`, which stands for the working tree.
    """
    wanted: str | None = WORKING
    for _, state, (parent, *_) in states.history(WORKING):
        if state == wanted and (wanted := parent):
            yield wanted, state
