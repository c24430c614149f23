"""Plan the change of files that restores an earlier version of a note or a section."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from notetree.editing.sections import NoteLines, restored_section
from notetree.errors import ConflictError, InputError, NotFoundError
from notetree.markdown.parse import is_note_path, parse_note
from notetree.text.encoding import encoded, encoding_of
from notetree.tree.match_headings import match_trees
from notetree.tree.node import Matching, Tree
from notetree.vault.change import FileChange, VaultChange
from notetree.vault.link_index import Scanner
from notetree.vault.snapshot import differing_paths
from notetree.vault.undo import Undo, UndoQuestion, UndoReply
from notetree_plugin.disk.files import read_note_bytes
from notetree_plugin.disk.vault import as_on_disk, on_disk
from notetree_plugin.history.follow import follow
from notetree_plugin.history.lookup import earlier_version, if_found, last_seen, pin_to_path
from notetree_plugin.history.names import Name
from notetree_plugin.history.states import WORKING, States
from notetree_plugin.history.targets import Target, find_note, find_target, target_in
from notetree_plugin.settings.dialect import likely_dialect


def find_versions(
    states: States, name: Name, commit: str, *, looks_further: bool
) -> tuple[Target, Target | None]:
    """Find the note or section `name` to restore: (its version in `commit`, its version on disk).

    The disk version is None if there is none, or if a whole note is to be overwritten at the same
    path. With `looks_further`, a `name` that is neither on disk nor in `commit` is taken from the
    last earlier commit that had it. Raise `NotFoundError` if no old version is found.
    """
    name = pin_to_path(states, name, commit)
    named = if_found(lambda: find_note(states, WORKING, name))
    if named and not named.heading:
        # A whole note can be restored even if the file now at its path cannot be parsed.
        if states.version(commit, named.path):
            return target_in(states, commit, named.path), None
    elif named:
        name = name._replace(typed=f"{named.path}#{named.heading}", folder="")
    now = if_found(lambda: find_target(states, WORKING, name))
    then = now and (_matched(states, now, commit) or earlier_version(states, now, commit))
    if then:
        return then, now
    then = if_found(lambda: find_target(states, commit, name))
    if not then and named and named.heading:
        # The section is gone from disk, and its note may have had another name in `commit`.
        note = earlier_version(states, target_in(states, WORKING, named.path), commit)
        then = note and if_found(lambda: target_in(states, commit, note.note.path, named.heading))
    if not (then or now) and looks_further:
        _, then = last_seen(states, commit, name) or (None, None)
    if now and not then:
        raise NotFoundError(f"commit {commit[:12]} has nothing that became {now.address}")
    return then or find_target(states, commit, name), now


def _matched(states: States, now: Target, commit: str) -> Target | None:
    """Return the section `now` as it was in `commit`, or None if it has no match there.

    Its note is compared directly with the note at the same path in `commit`. The commits in between
    are not read.
    """
    old = states.readable_note(commit, now.note.path)
    was = old and match_trees(old.root, now.note.root).old_of.get(now.section)
    return Target(commit, old, was) if old and was else None


def restore(states: States, then: Target, now: Target | None) -> VaultChange:
    """Return the change that replaces the note or section `now` with its earlier version `then`.

    If `now` is None, `then` is put back where it used to be. Nothing is written here. Raise
    `InputError` unless both are whole files, or both are sections of Markdown notes.
    """
    if not then.section.level and not (now and now.section.level):
        path = now.note.path if now else then.note.path
        seen = _on_disk(states, [path])
        data = states.snapshot(then.state).read(then.note.path)
        return _for_disk(states, then.state, _change_from(then, path, data), seen, is_whole=True)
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
        pairs = {was: section for was, section in pairs.items() if section is not now.section}
        pairs[then.section] = now.section
    matching = Matching(Tree(then.note.root), Tree(current.root))
    matching.new_of.update(pairs)
    matching.old_of.update({section: was for was, section in pairs.items()})
    dialect = likely_dialect(states.repository.root)
    old, new = NoteLines(then.note, dialect), NoteLines(current, dialect)
    text = restored_section(old, then.section, new, matching)
    present = states.snapshot(WORKING).read(current.path) if found else b""
    data = encoded(text, encoding_of(present))
    return _for_disk(states, then.state, _change_from(then, current.path, data), seen)


def _change_from(then: Target, path: str, data: bytes) -> VaultChange:
    """Return a change that writes `data`, restored from the old version `then`, to `path`.

    If that old note had another path, the change records it as where the text came from.
    """
    sources = () if then.note.path == path else (then.note.path,)
    return VaultChange({path: FileChange(None, data, sources)})


def restore_chosen(
    states: States,
    commit: str,
    wanted: Callable[[str], bool],
    scanner: Scanner,
    ask: Callable[[UndoQuestion], UndoReply],
) -> tuple[VaultChange, dict[str, str]]:
    """Plan `restore -p`: offer each change since `commit` to `ask`, and undo those it accepts.

    Only paths that pass `wanted` are offered. Return the planned change, and the reason for each
    path that had to be skipped.
    """
    then, now = states.snapshot(commit), states.snapshot(WORKING)
    seen = _on_disk(states, differing_paths(then, now), skips_unreadable=True)
    undo = Undo(then, now, scanner, ask)
    return _for_disk(states, commit, undo.choose(wanted), seen), undo.passed_over


def _on_disk(
    states: States, paths: Iterable[str], *, skips_unreadable: bool = False
) -> dict[str, bytes]:
    """Return the bytes on disk of each of `paths` that exists, keyed by path.

    An unreadable file raises `InputError`, or with `skips_unreadable` is left out.
    """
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


def _for_disk(
    states: States,
    commit: str,
    change: VaultChange,
    seen: dict[str, bytes],
    *,
    is_whole: bool = False,
) -> VaultChange:
    """Return `change`, which restores files from `commit`, with the bytes a checkout would write.

    Git's stored form may differ in line endings, encoding, the executable bit and the spelling of
    names. `seen` has the bytes now on disk, whose line endings are kept unless `is_whole` says that
    the entire file is replaced. Files that would not change are left out.
    """
    repository, working, files = states.repository, states.snapshot(WORKING), {}
    names = {**states.snapshot(commit).stored_names, **working.stored_names}
    for path, file in change.files.items():
        before, after = seen.get(old_path := change.old_path(path)), file.after
        is_listed = before is not None and old_path in working.versions
        content = working.read(old_path) if is_listed else before
        if after == content:
            continue
        name, mode = names.get(path, path), None
        if after is not None and (before is None or is_whole):
            after = repository.as_checked_out(name, after)
        elif after is not None and before is not None and content != before:
            # Git converts this file on checkout, and its unrestored parts must keep their bytes.
            has_other_line_ends = content == before.replace(b"\r\n", b"\n")
            after = (
                re.sub(rb"\r?\n", b"\r\n", after)
                if has_other_line_ends
                else repository.as_checked_out(name, after)
            )
        if before is None and repository.is_executable(commit, name):
            mode = executable_mode()
        if after != before:
            files[path] = replace(file, before=before, after=after, mode=mode)
    return as_on_disk(repository.root, VaultChange(files, change.renames), names)


def executable_mode() -> int:
    """Return the permission bits that a checkout gives a new executable file."""
    os.umask(mask := os.umask(0o077))
    return 0o777 & ~mask
