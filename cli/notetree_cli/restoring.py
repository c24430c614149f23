"""Work out what the argument of `notetree restore` names, and plan the change that restores it."""

from notetree.errors import AmbiguousError, NotFoundError, UnknownFormatError
from notetree.markdown.parse import is_note_path
from notetree.text.words import nfc
from notetree.vault.change import VaultChange
from notetree_cli.writing import change_lines
from notetree_plugin.history.attachments import (
    Attachment,
    last_version,
    path_at,
    resolve_attachment,
)
from notetree_plugin.history.follow import follow
from notetree_plugin.history.names import Name
from notetree_plugin.history.restore import find_versions, restore
from notetree_plugin.history.restore_files import (
    Restoration,
    last_folder,
    restore_attachment,
    restore_folder,
)
from notetree_plugin.history.states import WORKING, States

# A change to the files, and the lines that report it to the user.
Plan = tuple[VaultChange, list[str]]


def plan_restore(states: States, commit: str, name: Name, *, searches_earlier: bool) -> Plan:
    """Plan to restore the note, section, attachment or folder `name` as it was in `commit`.

    Return the change and the lines that report it. With `searches_earlier`, something that `commit`
    lacks is taken from the last earlier commit that had it.
    """
    if (folder := _named_folder(states, commit, name)) is not None:
        return _plan_folder(states, commit, folder)
    if name.spells_folder:
        if last := searches_earlier and last_folder(states, commit, name):
            return _plan_folder(states, *last)
        raise NotFoundError(f"commit {commit[:12]} has no folder '{name.typed}'")
    if found := resolve_attachment(states, name, WORKING, commit):
        if (was := path_at(states, found, commit)) is None:
            raise NotFoundError(f"commit {commit[:12]} has nothing that became {found.path}")
        return _plan_attachment(states, Attachment(commit, was), found.path)
    try:
        return _plan_note(states, commit, name, searches_earlier=searches_earlier)
    except (NotFoundError, UnknownFormatError):
        named = name.among(states.snapshot(WORKING).versions)
        if named and is_note_path(named.path):
            raise
        if searches_earlier and (removal := last_version(states, commit, name)):
            return _plan_attachment(states, removal[1], removal[1].path)
        if searches_earlier and (last := last_folder(states, commit, name)):
            return _plan_folder(states, *last)
        if not (named or "#" in name.typed):
            message = (
                f"commit {commit[:12]} has no note '{name.typed}', and no such attachment or folder"
            )
            raise NotFoundError(message) from None
        raise


def _named_folder(states: States, commit: str, name: Name) -> str | None:
    """Return the folder that `name` refers to, on disk or in `commit`, or None if there is none.

    If `name` is spelled as a folder, as in `Trip/`, files are ignored. Otherwise, return None if a
    file has that path, and raise `AmbiguousError` if `name` matches both a folder and, as a
    wikilink would, a file elsewhere.
    """
    sides = [states.snapshot(state).versions for state in (WORKING, commit)]
    folder = name.folder_among([*sides[0], *sides[1]])
    if folder is None or name.spells_folder:
        return folder
    if any(name._replace(dialect=None).among(paths) for paths in sides):
        return None
    if named := name.among(sides[0]):
        raise AmbiguousError(
            f"'{name.typed}' fits a folder and a file; choose one: '{folder}', '{named.path}'"
        )
    return folder


def _plan_note(states: States, commit: str, name: Name, *, searches_earlier: bool) -> Plan:
    """Plan to restore the note or section `name` from `commit`. Return (change, lines to print).

    With `searches_earlier`, one that `commit` lacks is taken from the last earlier commit that had
    it.
    """
    then, now = find_versions(states, name, commit, looks_further=searches_earlier)
    still_exists = now or (not then.section.level and states.version(WORKING, then.note.path))
    moved = None if still_exists else follow(states, then, WORKING)
    change = restore(states, then, now)
    path = nfc(next(iter(change.files), (now or then).note.path))
    lines = [_title(path + then.address.removeprefix(then.note.path), change, then.state)]
    if moved and moved.note.path != path:
        lines.append(f"It had been moved, and is still there too: {moved.address}")
    return change, lines


def _plan_attachment(states: States, then: Attachment, path: str) -> Plan:
    """Return the change that writes the old attachment `then` to `path`, and the lines to print."""
    done = restore_attachment(states, then, path)
    return done.change, [_title(path, done.change, then.state), *_remarks(done)]


def _plan_folder(states: States, commit: str, folder: str) -> Plan:
    """Plan to restore `folder` from `commit`. Return (the change to write, the lines to print)."""
    done = restore_folder(states.with_dot_files(), commit, folder)
    title = _title(folder or "./", done.change, commit)
    if done.passed_over and not done.change:
        title = f"Nothing in {folder or './'} was restored from {commit[:8]}"
    return done.change, [
        title,
        *(f"  {line}" for line in change_lines(done.change)),
        *_remarks(done),
    ]


def _title(subject: str, change: VaultChange, commit: str) -> str:
    """Return the line that says `subject` was restored from `commit`, or needed no change."""
    return f"{subject} {'restored from' if change else 'is already as in'} {commit[:8]}"


def _remarks(done: Restoration) -> list[str]:
    """Return the lines that warn the user of what a restore did not do as expected.

    There is one for each file that was skipped, that still exists under a newer path too, or whose
    executable bit was not restored.
    """
    lines = [f"passed over {path}: {reason}" for path, reason in sorted(done.passed_over.items())]
    for path, other in sorted(done.moved_to.items()):
        lines.append(f"{path} had been moved, and is still there too: {other}")
    for path, was_executable in sorted(done.was_executable.items()):
        mode = "+x" if was_executable else "-x"
        lines.append(f"{path} keeps its mode; to have it as it was, use chmod {mode}")
    return [f"  {line}" for line in lines]
