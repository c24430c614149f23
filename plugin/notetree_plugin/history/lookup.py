"""Find a note or a section across time: by a former name, or as it was in a past commit."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from posixpath import join, normpath
from typing import NamedTuple, TypeVar

from notetree.diff.note import Migrations, diff_notes
from notetree.errors import NotFoundError
from notetree.history.step import SectionRef
from notetree.markdown.parse import is_note_path, parse_note
from notetree.tree.match_headings import match_trees
from notetree.tree.node import walk as subtree
from notetree.vault.snapshot import Snapshot
from notetree_plugin.disk.vault import note_not_found
from notetree_plugin.history import walk
from notetree_plugin.history.follow import follow
from notetree_plugin.history.names import OPTIONAL_SUFFIXES, Name, Named
from notetree_plugin.history.revisions import require_commit
from notetree_plugin.history.states import WORKING, States
from notetree_plugin.history.targets import Target, find_note, find_target, target_at, target_in
from notetree_plugin.history.walk import LogEntry
from notetree_plugin.repository import Commit

T = TypeVar("T")


class FoundTarget(NamedTuple):
    """A note or section that was found by a present or former name.

    If it has been deleted, `target` is its last version and `removal` is the log entry of its
    deletion.
    """

    target: Target
    removal: LogEntry | None = None


def if_found(find: Callable[[], T]) -> T | None:
    """Return the result of calling `find`, or None if that raises `NotFoundError`."""
    try:
        return find()
    except NotFoundError:
        return None


def pin_to_path(states: States, name: Name, commit: str | None = None) -> Name:
    """Return the typed note `name`, restricted to exact paths if it names a deleted note.

    A name that is no existing path is looked up like a wikilink, so the deleted `Plan.md` would
    find the unrelated `Other/Plan.md`. The name is restricted only if that would happen, and is
    otherwise returned unchanged. `commit` is a further commit in which to look for the deleted
    note.
    """
    named = if_found(lambda: find_note(states, WORKING, name))
    has_suffix = is_note_path(name.typed.partition("#")[0])
    if named and is_namesake_of_deleted(states, name, named, commit, has_suffix=has_suffix):
        return name._replace(dialect=None)
    return name


def is_namesake_of_deleted(
    states: States, name: Name, named: Named, commit: str | None = None, *, has_suffix: bool
) -> bool:
    """Return whether the typed `name` led to the wrong note, `named`, as the one meant is deleted.

    For example, `Plan.md` was deleted, and resolving `Plan` as a wikilink found `Other/Plan.md`.
    The answer is True if some commit has both files, as they are then different notes. HEAD and
    `commit` are searched, or all history if the name was typed with its extension (`has_suffix`).
    """
    typed = name.typed.partition("#")[0]
    paths = [normpath(join(folder, typed)) for folder in (name.folder, "")]
    commits: Iterable[str | None] = filter(None, (commit, states.repository.find_commit("HEAD")))
    if has_suffix:
        commits = chain(commits, (state for past, state, _ in states.history(WORKING) if past))
    else:
        paths = [path + suffix for path in paths for suffix in OPTIONAL_SUFFIXES]
    return (
        named.is_by_name
        and named.path not in paths
        and any(
            any(states.version(state, path) for path in paths) and states.version(state, named.path)
            for state in commits
        )
    )


def find_at(states: States, commit: str, name: Name) -> Target:
    """Return the note or section `name` as it was in `commit`.

    If nothing had that name then, whatever has the name on disk is traced back to `commit`. Raise
    `NotFoundError` if that fails too.
    """
    if then := if_found(lambda: find_target(states, commit, name)):
        return then
    now = if_found(lambda: find_target(states, WORKING, name))
    return (now and earlier_version(states, now, commit)) or find_target(states, commit, name)


def earlier_version(states: States, now: Target, commit: str) -> Target | None:
    """Return the note or section `now` as it was in `commit`, following renames and moves.

    Return None if it cannot be traced back to that commit.
    """
    place = walk.place_at(states, now.state, now.place, commit)
    return place and target_at(states, commit, place)


def find_ever(states: States, start: str, name: Name) -> FoundTarget:
    """Return the note or section that has `name` at the revision `start`, or that last had it.

    One that was renamed is returned as it is at `start`. For one that was deleted, the result has
    its last version and the log entry of its deletion. Raise `NotFoundError` if nothing ever had
    the name.
    """
    name = pin_to_path(states, name) if start == WORKING else name
    if target := if_found(lambda: find_target(states, start, name)):
        return FoundTarget(target)
    if (last := last_seen(states, start, name)) is None:
        # This call raises, with a message that says what is there instead.
        return FoundTarget(find_target(states, start, name))
    commit, target = last
    if now := follow(states, target, start):
        return FoundTarget(now)
    return FoundTarget(target, _removal(states.attributed(commit), target))


def last_seen(states: States, start: str, name: Name) -> tuple[Commit | None, Target] | None:
    """Search back from `start` for the last note or section that had `name`.

    Return the commit in which the name disappeared (None for the working tree), and the note or
    section just before that. Only the latest note of that name is searched for a section. Return
    None if nothing is found.
    """
    if named := if_found(lambda: find_note(states, start, name)):
        return _last_section(states, start, named)
    notes = find_removals(states, start, lambda old, gone: name.among({*filter(old.is_note, gone)}))
    for commit, _, parent, named in notes:
        if target := if_found(partial(target_in, states, parent, named.path, named.heading)):
            return commit, target
        return _last_section(states, parent, named)
    return None


def _last_section(states: States, start: str, named: Named) -> tuple[Commit | None, Target] | None:
    """Find the last version of a deleted section, searching back from the revision `start`.

    `named` gives the note's path and the heading. Return (the commit that removed the section, the
    section as it was just before). The commit is None if the removal is uncommitted. Return None if
    no version of the note had that heading.
    """
    head = states.repository.find_commit("HEAD")
    for entry in walk.log(states, start, SectionRef(named.path)):
        path = entry.old_path or entry.path
        for parent in filter(None, entry.commit.parents if entry.commit else [head]):
            find = partial(target_in, states, parent, path, named.heading)
            if states.readable_note(parent, path) and (target := if_found(find)):
                return entry.commit, target
    return None


def find_removals(
    states: States, start: str, pick: Callable[[Snapshot, set[str]], T | None]
) -> Iterator[tuple[Commit | None, str, str, T]]:
    """Search the history back from `start` for deletions of the files that `pick` looks for.

    `pick` gets a parent commit's files and the paths deleted since, and returns a result, or None
    to skip them. Yield (the deleting commit or None if uncommitted, its revision, the parent, that
    result).

    There are two rounds, each newest first. The first skips a merge that deleted the files relative
    to only some parents, as the real deletion is probably on a branch. The second yields every
    match, so it repeats those of the first.
    """
    deferred = []
    for commit, state, parents in states.history(start):
        found = []
        for parent in filter(None, parents):
            old, new = states.surroundings(parent, state)()
            gone = old.versions.keys() - new.versions.keys()
            if gone and (picked := pick(old, gone)) is not None:
                found.append((commit, state, parent, picked))
        if len(found) == len(parents):
            yield found[0]
        deferred += found
    yield from deferred


def _removal(commit: Commit | None, target: Target) -> LogEntry:
    """Return the log entry which says that `commit` deleted the note or section `target`."""
    note, nothing = target.note, parse_note("", target.note.path)
    diff = diff_notes(note, nothing, match_trees(note.root, nothing.root), Migrations())
    sections = set(subtree(target.section))
    changes = [
        change for entry in diff.outline if entry.node in sections for change in entry.changes
    ]
    whole = tuple(changes) if target.section.level else diff.changes
    return LogEntry(commit, note.path, target.section.heading_path, whole, is_removed=True)


def read_note_at(states: States, path: str, revision: str) -> str:
    """Return the text that the note at `path` had at `revision`, even under another name."""
    commit = require_commit(states.repository, revision)
    return states.note(commit, note_path_at(states, path, commit)).text


def note_path_at(states: States, path: str, commit: str) -> str:
    """Return the path that a note had in `commit`, or raise `NotFoundError` if it was not there.

    That is `path` itself if the commit has such a file, and else the old path of the note at `path`
    in HEAD.
    """
    then, name, head = states.snapshot(commit), path, require_commit(states.repository, "HEAD")
    if path not in then.versions and states.readable_note(head, path):
        name = (walk.place_at(states, head, SectionRef(path), commit) or SectionRef(path)).path
    if name not in then.versions or not then.is_note(name):
        raise note_not_found(path)
    return name
