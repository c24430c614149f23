"""Helpers for a proposal's list of `FileEdit`s, and the types for the result of merging them."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import NamedTuple

from notetree.contracts.source import matches_state_id, served_id
from notetree.editing.note import revised
from notetree.errors import ConflictError, InputError, ReadError
from notetree.limits import check_note_size
from notetree.markdown.parse import is_note_path
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.text.words import nfc
from notetree.threeway import Conflict
from notetree.vault.change import FileChange, VaultChange
from notetree.vault.names import caseless, require_no_clash, with_folders
from notetree_bridge.clock import iso
from notetree_bridge.errors import ApiError
from notetree_bridge.proposals.wire import SET_STATE, is_plain
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.neighbourhood import Contents
from notetree_bridge.store.records import FileEdit, Proposal
from notetree_plugin.disk.vault import Vault

NOTE_CHANGED = "the note has changed since it was viewed; look again"
_SAVE_SECONDS = 0.5
_OBSTACLES_SHOWN = 3


class Obstacle(NamedTuple):
    """One reason why a proposal cannot be approved as it is, with any merge conflicts behind it.

    `path` is the file concerned, or None if the reason applies to the whole proposal.
    """

    message: str
    path: str | None = None
    conflicts: tuple[Conflict, ...] = ()
    # True if the only conflict is about the whole file: a side lacks it, or its name is taken.
    is_whole_file: bool = False
    # True if the edit cannot be applied anywhere, so the reviewer can only leave the file as it is.
    must_be_skipped: bool = False

    @property
    def is_unmergeable(self) -> bool:
        """Return whether this reason against approving a proposal leaves no way to merge the file.

        That is so if, for example, the note is gone or its new name is taken. A conflict in the
        text gives False.
        """
        return self.must_be_skipped or (self.is_whole_file and not self.conflicts[0].ours)


@dataclass(frozen=True, slots=True)
class MergedProposal:
    """The result of merging a proposal with the vault's current files.

    After a clean merge, each of the `edits` has a file's current bytes and its merged bytes. If
    there are `obstacles`, which are reasons against approval, the edits stay as they were proposed.
    """

    edits: Sequence[FileEdit]
    obstacles: Sequence[Obstacle] = ()
    # The current bytes of each file that the merge used, by path. None for a missing file.
    current: Contents = field(default_factory=dict)
    # The current path of each note that was renamed since, by the path that the proposal gave.
    followed: Mapping[str, str] = field(default_factory=dict)
    # Other notes that the merge included, because edited text has since been moved into them.
    destinations: Sequence[str] = ()

    @property
    def obstacle(self) -> str | None:
        """Return one message with the first three reasons that block approval, or None if clean."""
        shows_paths = len(self.edits) > 1 or any(edit.moves for edit in self.edits)
        messages = [
            f"{path}: {message}" if path and shows_paths else message
            for message, path, *_ in self.obstacles
        ]
        shown = messages[:_OBSTACLES_SHOWN]
        if len(messages) > _OBSTACLES_SHOWN:
            shown.append(f"and {len(messages) - _OBSTACLES_SHOWN} more")
        return "; ".join(shown) or None

    def places(self) -> list[dict[str, object]]:
        """Return the location and reason of every merge conflict, as JSON for an error reply."""
        return [
            conflict_location(obstacle.path, conflict)
            for obstacle in self.obstacles
            for conflict in obstacle.conflicts
        ]

    def conflict_error(self) -> ApiError:
        """Return the 409 error that says why the proposal is blocked, and lists its conflicts."""
        return ApiError(409, "CONFLICT", str(self.obstacle), conflicts=self.places())

    def state_id(self, proposal: Proposal) -> str:
        """Return a hash of the vault's current files with which `proposal` was merged.

        An edit or a rename of one changes it. A reviewer sends it back with an approval, to prove
        which version they looked at.
        """
        if not (is_plain(proposal) and len(self.current) == 1):
            return f"{SET_STATE}{digest_of(self.current)}"
        if proposal.path in self.current:
            return served_id(decoded_or_none(self.current[proposal.path]))
        return f"kn1_{digest_of(self.current)}"

    def is_state(self, named: str, proposal: Proposal) -> bool:
        """Return whether the files that `proposal` changes are still as a client saw them.

        `named` is the hash of those files that the client sent. For a proposal sent as one note's
        body and frontmatter, it is that note's hash, as our server or the Knowtation server
        computes it.
        """
        if is_plain(proposal) and self.current.keys() == {proposal.path}:
            return matches_state_id(named, decoded_or_none(self.current[proposal.path]))
        return named == self.state_id(proposal)


def digest_of(contents: Contents) -> str:
    """Return a 16-digit hash of the paths and bytes in `contents`."""
    files = [(path, data and sha256(data).digest()) for path, data in sorted(contents.items())]
    return sha256(repr(files).encode()).hexdigest()[:16]


def conflict_location(path: str | None, conflict: Conflict) -> dict[str, object]:
    """Return a conflict's path, heading path, frontmatter field and reason as a JSON object."""
    return {
        "path": path,
        "heading_path": list(conflict.heading_path),
        "field": conflict.field,
        "reason": conflict.reason,
    }


def conflict_error(message: str) -> ApiError:
    """Return a 409 CONFLICT error with `message` and an empty list of conflicts."""
    return MergedProposal((), [Obstacle(message)]).conflict_error()


def decoded_or_none(data: bytes | None) -> str | None:
    """Decode a note's bytes to text. Return None if `data` is None, which means a missing file."""
    return None if data is None else decode_note(data)


def edits_of(proposal: Proposal) -> tuple[FileEdit, ...]:
    """Return the file edits of a proposal, whose stored text must not have been deleted.

    If the proposal is approved, a note that was renamed before the approval has its new path.
    """
    assert proposal.texts, "it is not purged"
    return tuple(with_current_paths(proposal.texts.edits, proposal.followed or {}))


def with_current_paths(edits: Iterable[FileEdit], followed: Mapping[str, str]) -> list[FileEdit]:
    """Return `edits` with the paths updated for files that were renamed after the proposal.

    `followed` maps each old path to the current one. A proposed rename keeps its target.
    """
    results = []
    for edit in edits:
        redirects = {followed.get(old, old): new for old, new in edit.redirects.items()}
        result = replace(edit, redirects=redirects)
        if current_path := followed.get(edit.old_path or ""):
            path = current_path if edit.path == edit.old_path else edit.path
            result = replace(result, old_path=current_path, path=path)
        results.append(result)
    return results


def before_and_after(edits: Iterable[FileEdit]) -> tuple[Contents, Contents]:
    """Return two dicts of bytes by path: the files before `edits`, and the files after them.

    Both dicts have every path, with None where there is no file.
    """
    before, after = dict[str, bytes | None](), dict[str, bytes | None]()
    for edit in edits:
        if edit.old_path:
            before[edit.old_path] = edit.base
        if edit.path:
            after[edit.path] = edit.proposed
    absent = dict.fromkeys((*after, *before))
    return absent | before, absent | after


def read_current(vault: Vault, path: str, base: bytes | None) -> bytes | None:
    """Return the bytes of the file at `path`, or None if it is missing.

    If the file looks like a truncated `base`, an editor may be saving it, so wait briefly and read
    again. Raise a 409 if the path is not allowed or the note is not text, and `ReadError` if the
    read itself fails.
    """
    vault, base = vault.for_path(path), base or b""
    try:
        file, data = vault.read_for_writing(path)
        # A file that is being saved in place looks like the start of its old text.
        if data is not None and data != base and base.startswith(data):
            with suppress(OSError):
                remaining = file.stat().st_mtime + _SAVE_SECONDS - time.time()
                time.sleep(min(max(remaining, 0), _SAVE_SECONDS))
            data = vault.read_for_writing(path)[1]
        if is_note_path(path):
            decoded_or_none(data)
    except ReadError:
        raise
    except InputError as error:
        raise conflict_error(f"the note cannot be used now: {error}") from None
    return data


def paths_to_check(
    index: VaultIndex, edits: Sequence[FileEdit]
) -> tuple[set[str], list[str], set[str]]:
    """Return three collections of paths, for checking the new file names in `edits` for clashes.

    They are the existing paths that could clash, the new paths with symlinks resolved, and the
    paths that the edits vacate. `require_free` takes them in this order.
    """
    vault, moved = index.vault, [edit for edit in edits if edit.path != edit.old_path]
    files = (vault.for_path(edit.path).locate(edit.path) for edit in moved if edit.path)
    new = [nfc(file.relative_to(vault.root).as_posix()) for file in files]
    leaving = {edit.old_path for edit in moved if edit.old_path}
    near = {path for new_path in new for path in index.at_or_below(new_path, leaving)}
    # If a new path has a file already, the merge joins the two or reports a conflict.
    return near.difference(new), new, leaving


def name_clash(index: VaultIndex, edits: Sequence[FileEdit]) -> Obstacle | None:
    """Return a reason against approval if a path that `edits` add clashes with a file, else None.

    `a.md` clashes with `A.md`. A file at exactly the new path is no clash, as the merge handles
    that. Nor does `inbox/a.md` clash with the folder `Inbox/`, since no file would be lost.
    """
    if any(edit.path not in (None, edit.old_path) for edit in edits):
        index.catch_up()
    near, new, leaving = paths_to_check(index, edits)
    places = {*map(caseless, with_folders(new))}
    rivals = [path for path in near if caseless(path) in places]
    try:
        for path in new:
            require_no_clash(rivals, [path], leaving)
    except ConflictError as error:
        return Obstacle(str(error))
    return None


def provenance(proposed_by: str, approved_by: str, at_ms: int) -> dict[str, str]:
    """Return the frontmatter fields that record who proposed and approved a change, and when."""
    return {
        "author_kind": "agent",
        "knowtation_edited_at": iso(at_ms),
        "knowtation_editor": approved_by,
        "knowtation_proposed_by": proposed_by,
        "knowtation_approved_by": approved_by,
    }


def stamped(data: bytes | None, proposed_by: str, approved_by: str, at_ms: int) -> bytes | None:
    """Return the note `data` with frontmatter fields for its proposer, approver and approval time.

    Frontmatter that is not valid YAML is left unchanged. Return None if `data` is None, and raise
    if the result is over the size limit for a note.
    """
    if data is None:
        return None
    text = decode_note(data)
    with suppress(InputError):
        text = revised(text, None, provenance(proposed_by, approved_by, at_ms))
    data = encoded(text, encoding_of(data))
    check_note_size(len(data))
    return data


def change_of(edits: Iterable[FileEdit]) -> VaultChange:
    """Convert `edits` to a `VaultChange`, which has each path's bytes before and after.

    A rename becomes a creation and a deletion. Creations come first, and deletions last.
    """
    before, after = before_and_after(edit for edit in edits if not edit.is_noop)
    paths = sorted(before, key=lambda path: (before[path] is not None, after[path] is None))
    return VaultChange({path: FileChange(before[path], after[path]) for path in paths})


def with_sources(change: VaultChange, notes: Iterable[Mapping[str, str]]) -> VaultChange:
    """Return `change` with each file's `sources` set: the other paths from which it takes text.

    `notes` are `{path, change, old_path}` dicts that give the renames. Text that moves between
    files in other ways is found by comparing their content.
    """
    files = dict(change.files)
    for note in notes:
        if old_path := note.get("old_path"):
            files[old_path] = replace(files[old_path], is_same_file=False)
            new = files[note["path"]]
            files[note["path"]] = replace(new, sources=(old_path,), is_same_file=False)
    return VaultChange(files).with_traced_sources()
