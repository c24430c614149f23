"""Find an attachment by its name, and follow it back through the commits.

Here an attachment is any file that is not a note, canvas, base, mind map or graph.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from notetree.errors import InputError
from notetree.formats.registry import is_attachment
from notetree.markdown.parse import is_note_path
from notetree.vault.correspondence import find_renames
from notetree.vault.snapshot import Subset
from notetree_plugin.history.lookup import find_removals, is_namesake_of_deleted
from notetree_plugin.history.names import Name, Named
from notetree_plugin.history.states import States
from notetree_plugin.history.walk import SHALLOW, LogEntry
from notetree_plugin.repository import Commit


class Attachment(NamedTuple):
    """A file that is not a note, given by its path in a commit or in the working tree."""

    state: str
    path: str


def resolve_attachment(states: States, name: Name, *places: str) -> Attachment | None:
    """Return the attachment that the typed `name` means, looking in each of `places` in turn.

    A place is a commit or the working tree. A match by path, in any of them, wins over a match by
    bare file name. Return None if nothing matches, if the match is a note, or if `name` is the path
    of a deleted file and the match is a different file.
    """
    for spelled in (name._replace(dialect=None), name):
        for state in places:
            if named := spelled.among(states.snapshot(state).versions):
                if not _is_attachment(states, state, named):
                    return None
                is_other = is_namesake_of_deleted(states, name, named, has_suffix=True)
                return None if is_other else Attachment(state, named.path)
    return None


def last_version(states: States, start: str, name: Name) -> tuple[str, Attachment] | None:
    """Search history back from `start` for a deleted file that matches `name` and is not a note.

    Return (the commit or working tree that deleted it, its last version), or None if there is none.
    """
    for _, state, parent, named in find_removals(states, start, lambda _, gone: name.among(gone)):
        if _is_attachment(states, parent, named):
            return state, Attachment(parent, named.path)
    return None


def _is_attachment(states: States, state: str, named: Named) -> bool:
    """Return whether the file `named` is an attachment, and not a note, canvas or mind map.

    `state` is the commit or working tree to look in. A `.json` file is parsed to find out. A name
    with a `#HEADING` is never an attachment.
    """
    if named.heading:
        return False
    if not states.snapshot(state).is_note(named.path):
        return True
    try:
        if not is_note_path(named.path):
            states.note(state, named.path)
    except InputError as error:
        return is_attachment(named.path, error)
    return False


def log_attachment(states: States, start: str, path: str, until: str = "") -> Iterator[LogEntry]:
    """Yield an entry for each commit that created, changed, renamed or removed the file `path`.

    The file is an attachment, such as an image. `states` reads the history, which is walked back
    from `start` and stops before the commit `until`, if given.
    """
    for commit, state, name, origins in _trail(states, start, path, until):
        if origins is None:
            continue
        is_cut_off, is_there = bool(commit and commit.is_cut_off), states.version(state, name)
        yield LogEntry(
            states.attributed(commit),
            name,
            (),
            old_path=origins[0] if origins and name not in origins else None,
            is_new=not (origins or is_cut_off),
            warning=SHALLOW if is_cut_off else None,
            is_removed=not is_there,
        )


def path_at(states: States, now: Attachment, commit: str) -> str | None:
    """Return the path that the attachment `now` had in the earlier `commit`, or None if absent.

    If `commit` has any file at the current path, that path is returned. Otherwise renames are
    followed back.
    """
    if states.version(commit, now.path):
        return now.path
    trail = _trail(states, now.state, now.path)
    return next((name for _, state, name, _ in trail if state == commit), None)


def _trail(
    states: States, start: str, path: str, until: str = ""
) -> Iterator[tuple[Commit | None, str, str, list[str] | None]]:
    """Follow the attachment `path` back through history from `start`, stopping before `until`.

    Yield (commit, its id, the file's path there, its paths in the parents). For the working tree
    the commit is None. The last member is None if the file is unchanged from some parent. As in
    git, only that parent is then followed.
    """
    pending = defaultdict[str | None, set[str]](set, {start: {path}})
    for commit, state, parents in states.history(start, until):
        for name in sorted(pending.pop(state, ())):
            version = states.version(state, name)
            same = [
                parent for parent in parents if version and states.version(parent, name) == version
            ]
            found = {
                parent: _path_before(states, parent, state, name) for parent in same[:1] or parents
            }
            origins = {parent: was for parent, was in found.items() if was}
            for parent, was in origins.items():
                pending[parent].add(was)
            yield commit, state, name, None if same else [*origins.values()]
        if not pending:
            return


def _path_before(states: States, parent: str | None, state: str, path: str) -> str | None:
    """Return the path that a file had in the commit `parent`, or None if the file is new.

    It is at `path` in `state`, a child commit or the working tree. A rename is detected only if the
    content stayed the same.
    """
    if states.version(parent, path):
        return path
    old, new = states.surroundings(parent, state)()
    # Only files with identical content are candidates, so no note has to be read.
    twins = {name for name, version in old.versions.items() if version == new.versions.get(path)}
    renames = find_renames(Subset(old, twins), Subset(new, twins | {path}))
    return next((was for was, now in renames.items() if now == path), None)
