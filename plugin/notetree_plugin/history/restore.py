"""Put back an earlier version of a note or a section, and keep what that replaces."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from notetree.diff.model import DiffWarning, VaultDiff
from notetree.editing.sections import NoteLines, restored_section
from notetree.errors import ConflictError, InputError, NotFoundError
from notetree.markdown.parse import is_note_path, parse_note
from notetree.text.encoding import encoded, encoding_of
from notetree.tree.match import match_trees
from notetree.tree.node import Matching, Tree
from notetree.vault.changes import ChangedSnapshot, FileChanges
from notetree.vault.diff import diff_vault
from notetree.vault.link_index import BROKEN_LINK, LinkContext
from notetree.vault.snapshot import differing_paths
from notetree.vault.undo import Answer, Undo
from notetree_plugin.disk.files import read_note_bytes
from notetree_plugin.disk.vault import on_disk
from notetree_plugin.history.follow import follow
from notetree_plugin.history.lookup import as_it_was, if_found, last_seen, pinned
from notetree_plugin.history.names import Name
from notetree_plugin.history.states import WORKING, States
from notetree_plugin.history.targets import Target, find_note, find_target, target_in
from notetree_plugin.journal.writer import write_all
from notetree_plugin.links.linked_vault import open_scanner
from notetree_plugin.settings.dialect import likely_dialect
from notetree_plugin.solve.outcome import save_version


class Restored(NamedTuple):
    changes: FileChanges
    # Where the version of each file that was replaced or removed is kept, by its path now.
    saved: dict[str, str]
    # Of the links that this broke.
    warnings: tuple[DiffWarning, ...]


def find_versions(
    states: States, name: Name, commit: str, *, looks_further: bool
) -> tuple[Target, Target | None]:
    """What a name stands for in a commit, and on disk if it is still there.

    With `looks_further`, what is in neither is taken from the last commit that had it.
    """
    name = pinned(states, name, commit)
    named = if_found(lambda: find_note(states, WORKING, name))
    if named and not named.heading:
        # A whole note comes back even if what has replaced it cannot be read.
        if states.version(commit, named.path):
            return target_in(states, commit, named.path), None
    elif named:
        name = name._replace(typed=f"{named.path}#{named.heading}", folder="")
    now = if_found(lambda: find_target(states, WORKING, name))
    then = now and (_matched(states, now, commit) or as_it_was(states, now, commit))
    if then:
        return then, now
    then = if_found(lambda: find_target(states, commit, name))
    if not then and named and named.heading:
        # The note may have had another name, and its section is gone.
        note = as_it_was(states, target_in(states, WORKING, named.path), commit)
        then = note and if_found(lambda: target_in(states, commit, note.note.path, named.heading))
    if not (then or now) and looks_further:
        _, then = last_seen(states, commit, name) or (None, None)
    if now and not then:
        raise NotFoundError(f"commit {commit[:12]} has nothing that became {now.address}")
    return then or find_target(states, commit, name), now


def _matched(states: States, now: Target, commit: str) -> Target | None:
    old = states.readable_note(commit, now.note.path)
    was = old and match_trees(old.root, now.note.root).old_of.get(now.section)
    return Target(commit, old, was) if old and was else None


def restore(states: States, then: Target, now: Target | None) -> Restored:
    if not then.section.level and not (now and now.section.level):
        path = now.note.path if now else then.note.path
        seen = _on_disk(states, [path])
        data = states.snapshot(then.state).read(then.note.path)
        return _write(states, FileChanges({}, {path: data}), seen)
    if not (is_note_path(then.note.path) and then.section.level and (not now or now.section.level)):
        raise InputError("only a whole note, or a section of a Markdown note, can be restored")
    if states.version(WORKING, then.note.path):
        home: Target | None = target_in(states, WORKING, then.note.path)
    else:
        home = follow(states, then._replace(section=then.note.root), WORKING)
    current = found.note if (found := now or home) else parse_note("", then.note.path)
    seen = _on_disk(states, [current.path])
    if found and states.note(WORKING, current.path).text != current.text:
        raise ConflictError(f"{current.path} was changed meanwhile; try again")
    if home and home.note.path == current.path:
        pairs = match_trees(then.note.root, current.root).new_of
    else:
        pairs = {then.note.root: current.root}
    if now:
        pairs = {was: one for was, one in pairs.items() if one is not now.section}
        pairs[then.section] = now.section
    matching = Matching(Tree(then.note.root), Tree(current.root))
    matching.new_of.update(pairs)
    matching.old_of.update({one: was for was, one in pairs.items()})
    dialect = likely_dialect(states.repository.root)
    old, new = NoteLines(then.note, dialect), NoteLines(current, dialect)
    text = restored_section(old, then.section, new, matching)
    data = encoded(text, encoding_of(seen.get(current.path, b"")))
    return _write(states, FileChanges({}, {current.path: data}), seen)


def restore_chosen(
    states: States,
    commit: str | None,
    wanted: Callable[[str], bool],
    ask: Callable[[VaultDiff], Answer],
) -> tuple[Restored, dict[str, str]]:
    """Also gives the files that were passed over, each with the reason."""
    then, now = states.snapshot(commit), states.snapshot(WORKING)
    seen = _on_disk(states, differing_paths(then, now), skips_unreadable=True)
    undo = Undo(then, now, wanted)
    return _write(states, undo.choose(ask), seen), undo.passed_over


def _on_disk(
    states: States, paths: Iterable[str], *, skips_unreadable: bool = False
) -> dict[str, bytes]:
    seen = {}
    for path in paths:
        file = on_disk(states.repository.root, path)
        try:
            if file.exists():
                seen[path] = read_note_bytes(file)
        except InputError as error:
            if not skips_unreadable:
                raise error.about(path) from None
    return seen


def _write(states: States, changes: FileChanges, seen: dict[str, bytes]) -> Restored:
    repository, contents, saved = states.repository, {}, {}
    for path, data in changes.contents.items():
        old = seen.get(changes.old_path(path))
        data = data and _as_checked_out(states, changes.old_path(path), old, data)
        if data != old:
            contents[path] = data
            if old is not None:
                saved[path] = save_version(repository.private_folder() / "notetree", path, old)
    changes, working = FileChanges(changes.renames, contents), states.snapshot(WORKING)
    with open_scanner(
        likely_dialect(repository.root), repository, lambda: working.versions
    ) as scanner:
        diff = diff_vault(working, ChangedSnapshot(working, changes), links=LinkContext(scanner))
    write_all(repository.root, changes, seen)
    return Restored(changes, saved, tuple(one for one in diff.warnings if one.code == BROKEN_LINK))


def _as_checked_out(states: States, path: str, old: bytes | None, data: bytes) -> bytes:
    """Git may store a file with other line ends than it has on disk, or in another encoding."""
    if old is None or not states.version(WORKING, path):
        return data
    stored = states.snapshot(WORKING).read(path)
    if stored == old:
        return data
    if stored == old.replace(b"\r\n", b"\n"):
        return re.sub(rb"\r?\n", b"\r\n", data)
    raise ConflictError(f"{path} was changed meanwhile, or git converts it; nothing was changed")
