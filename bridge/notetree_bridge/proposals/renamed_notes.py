"""Follow the notes of a proposal through the renames that were made since.

The evidence is the journal first, then the history, and last the content of new notes. A wrong
answer would put an edit into another note, so a doubtful rename is not followed.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from posixpath import basename, dirname

from notetree.errors import InputError
from notetree.formats.registry import format_by_name
from notetree.markdown.parse import is_note_path
from notetree.vault.change import ChangedSnapshot, MemorySnapshot, lines_of
from notetree.vault.copy_names import find_copies
from notetree.vault.rearrange import move_files
from notetree.vault.successors import Successors, is_started_anew
from notetree_bridge.proposals.edits import before_and_after, with_current_paths
from notetree_bridge.proposals.later_changes import LaterChanges
from notetree_bridge.search.neighbourhood import Contents, Neighbourhood
from notetree_bridge.store.records import FileEdit

OUT_OF_REACH = "a place that proposals cannot follow it to"


def follow_notes(
    later: LaterChanges, edits: Sequence[FileEdit], current: Contents
) -> tuple[list[FileEdit], dict[str, str]]:
    """Return (a proposal's `edits` adapted to notes renamed since, {old path: new path}).

    `current` has the files' bytes today, and `later` knows the vault's changes since the proposal.
    If an edit cannot be applied under its note's new name, its `follow_problem` says why. A note
    that only has its links repaired is not followed, since the merge repairs it again.
    """
    by_path = {edit.old_path: edit for edit in edits if edit.old_path and not edit.is_repair}
    found = {}
    for old, edit in by_path.items():
        if current[old] != edit.base:
            name = name_now(later, old, edit.base or b"", current[old])
            if name and name != old:
                found[old] = name
    claims = Counter([*found.values(), *current])
    problems = {}
    for old, new in found.items():
        # No other file may claim the new name, though this edit may rename its note to it too.
        own_claims = 2 if by_path[old].path == new else 1
        if not later.may_follow(old, new):
            problems[old] = f"the note has moved to {OUT_OF_REACH}"
        elif current[old] is not None:
            problems[old] = f"the note is now {new}, and another note has its old name"
        elif claims[new] > own_claims or format_by_name(old) is not format_by_name(new):
            problems[old] = f"the note is now {new}, and the change does not fit there"
        elif _undoes_rename(by_path[old], new):
            problems[old] = f"the note is now {new}, and the proposed move would undo that"
    followed = {old: new for old, new in found.items() if old not in problems}
    try:
        relinked = _relinked(later, edits, followed) if followed else edits
    except InputError:
        why = "the note is now {}, and the proposed links cannot be made to fit that name"
        problems |= {old: why.format(new) for old, new in followed.items()}
        relinked, followed = edits, {}
    marked = (replace(edit, follow_problem=problems.get(edit.old_path or "")) for edit in relinked)
    return with_current_paths(marked, followed), followed


def _undoes_rename(edit: FileEdit, now: str) -> bool:
    """Return whether a proposed rename, `edit`, would undo a person's move of that file to `now`.

    It would, unless both chose the same path, or the proposal changes the file's name and the
    person left it in its folder. An edit that is no rename gives False.

        proposed: F/b.md to X/b.md      now: F/c.md      -> True: the name b.md would come back
    """
    if not (edit.old_path and edit.path) or edit.path in (edit.old_path, now):
        return False
    return basename(edit.path) == basename(edit.old_path) or dirname(now) != dirname(edit.old_path)


def name_now(later: LaterChanges, path: str, base: bytes, data: bytes | None) -> str | None:
    """Return the current path of a file that may have been renamed since a proposal read it.

    The proposal read `base` at `path`, and `data` is what `path` holds now, or None. `later` knows
    the vault's changes since. Return `path` itself if the file was not renamed, and None if it is
    gone or its new path is uncertain. A rename may be found even if another note has taken `path`.
    """
    name, known = later.journal.last_name(path), [(path, base)]
    if data is None and not later.is_there(name) and (last := later.last_committed(path, base)):
        renamed_to = later.journal.last_name(last[0])
        # A commit shows an untracked copy that replaced the note as a rename too.
        if later.read(renamed_to) is None or later.maybe_new_among([renamed_to]):
            name = renamed_to
            known.append(last)
    if name != path and not later.may_follow(path, name):
        return name if later.is_there(name) else None
    # A person may have taken a recorded rename back by hand.
    if name != path and (moved := later.read(name)) is not None:
        data = moved
    else:
        name = path
    if not is_note_path(path):
        return None if data is None else name
    if data is None:
        for was, text in dict.fromkeys(known):
            found = _successors(later, was, text)
            if len(found) == 1 and later.is_new(found[0]):
                return found[0]
        return None
    # The note may have been renamed by hand, and another one created under its name. But if `path`
    # keeps an old line that the other note lacks, only some text was moved.
    before, after = (MemorySnapshot({name: version}) for version in (base, data))
    kept = lines_of(base).keys() & lines_of(data)
    if is_started_anew(before, after, name):
        for other in _successors(later, name, base):
            if kept <= lines_of(later.read(other)).keys():
                return other if name == path else None
    return name


def _successors(later: LaterChanges, path: str, base: bytes) -> list[str]:
    """Return the paths that the note `path` may have been renamed to since a proposal read it.

    They are found by their text and name, among the notes that `later` says may be new. `base` is
    the text that `path` had.
    """
    if not (alike := later.notes_with(lines_of(base), except_path=path)):
        return []
    near = Neighbourhood(later.index)
    files = near.around({path: b""}).files | dict.fromkeys(alike, "note")
    copies = {copy.path for copy in find_copies(files) if copy.is_sure}
    files = {name: kind for name, kind in files.items() if name != path and name not in copies}
    unknown = later.maybe_new_among([*filter(is_note_path, files)])
    new = {name: data for name in unknown if (data := later.read(name))}
    lasting = {name: kind for name, kind in files.items() if name not in new}
    before = near.snapshot(lasting, {path: base})
    together = Successors(before, near.snapshot(lasting, new))
    # Test each new note alone: together, two copies would seem to be made from one template.
    alone = (Successors(before, near.snapshot(lasting, {name: new[name]})) for name in new)
    found = {successors.file(path) for successors in alone}
    same = [name for name in new if name in found or together.is_same_file(path, name)]
    return same if len(same) > 1 or together.file(path) else []


def _relinked(
    later: LaterChanges, edits: Sequence[FileEdit], followed: Mapping[str, str]
) -> list[FileEdit]:
    """Return a proposal's `edits` with their links updated for files that were renamed since.

    `followed` maps old paths to new ones, and `later` reads the current vault. If a note on disk
    still has the old links, its edit's base keeps them too, so that approving the proposal updates
    them.
    """
    staying = {edit.path for edit in edits if edit.path == edit.old_path}
    before, after = before_and_after(edits)
    bases = _with_repaired_links(later, before, followed, followed.values())
    proposed = _with_repaired_links(
        later,
        after,
        {old: new for old, new in followed.items() if old in staying},
        followed.values(),
    )

    def relinked(edit: FileEdit) -> FileEdit:
        """Return a proposal's `edit` of one file, with links updated for notes renamed since.

        The proposed text is always updated. The edit's base text is updated too, unless the file on
        disk still has a line with an old link.
        """
        base = bases[edit.old_path] if edit.old_path else None
        now = later.read(followed.get(edit.old_path, edit.old_path)) if edit.old_path else None
        is_unrepaired = (lines_of(edit.base) - lines_of(base)) & lines_of(now)
        return replace(
            edit,
            base=edit.base if is_unrepaired else base,
            proposed=proposed[edit.path] if edit.path else None,
        )

    return [*map(relinked, edits)]


def _with_repaired_links(
    later: LaterChanges, files: Contents, renames: Mapping[str, str], absent: Iterable[str]
) -> Contents:
    """Return the bytes of `files`, by their old paths, with their links updated for `renames`.

    `renames` maps old paths to new ones. Links are resolved in the current vault, which `later`
    gives, as if it held `files` and had no file yet at the `absent` paths.
    """
    near, files = Neighbourhood(later.index), {**dict.fromkeys(absent), **files}
    nearby = near.around(files)
    around = {path: kind for path, kind in nearby.files.items() if path not in files}
    state = near.snapshot(around, files)
    moved = ChangedSnapshot(state, move_files(state, near.scanner, renames))
    return {path: data and moved.read(renames.get(path, path)) for path, data in files.items()}
