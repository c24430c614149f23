"""The edits that a proposal means, and those merged with the vault as it is now."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import NamedTuple

from notetree.contracts.source import names_state, served_id
from notetree.editing.note import revised
from notetree.errors import NotetreeError
from notetree.formats.registry import merge_bytes
from notetree.limits import check_note_size
from notetree.markdown.parse import is_note_path
from notetree.merge.answers import Answer, answered
from notetree.merge.envelope import without_envelope
from notetree.merge.note import merge_markdown
from notetree.merge.options import MergeOptions
from notetree.render.merge_summary import summary
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.threeway import Conflict, MergeResult, Reason, Sides
from notetree.tree.node import OURS
from notetree.vault.files import FileOutcome, VaultFile
from notetree.vault.merge import merge_vault
from notetree_bridge.clock import iso
from notetree_bridge.errors import ApiError
from notetree_bridge.proposals.operations import written
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.neighbourhood import Contents, Nearby, Neighbourhood, PartialSnapshot
from notetree_bridge.store.records import Base, FileEdit, Proposal, Write
from notetree_plugin.merge_settings import load_merge_options
from notetree_plugin.vault import Vault

NOTE_CHANGED = "the note has changed since it was viewed; look again"
_GONE = "the note was deleted or renamed since the proposal"
_SAVE_SECONDS = 0.5
_OBSTACLES_SHOWN = 3


class Obstacle(NamedTuple):
    """Why a proposal cannot be approved. Without a path, it is about the whole."""

    message: str
    path: str | None = None
    conflicts: tuple[Conflict, ...] = ()
    # Whether its one conflict is over the whole file: a side has none, or its name is taken.
    is_about_file: bool = False
    # Whether the file can only be left as it is, since the change has nowhere to go.
    is_impassable: bool = False


# For an obstacle, an answer to each of its conflicts.
Answers = Mapping[Obstacle, Sequence[Answer]]


@dataclass(frozen=True, slots=True)
class Merged:
    """Each edit leads from a file as it is now. With obstacles, they are as they were proposed."""

    edits: Sequence[FileEdit]
    obstacles: Sequence[Obstacle] = ()
    # What the merge was made with.
    current: Contents = field(default_factory=dict)

    @property
    def obstacle(self) -> str | None:
        names = len(self.edits) > 1 or any(edit.moves for edit in self.edits)
        said = [f"{path}: {text}" if path and names else text for text, path, *_ in self.obstacles]
        more = len(said) - _OBSTACLES_SHOWN
        return "; ".join(said[:_OBSTACLES_SHOWN] + [f"and {more} more"] * (more > 0)) or None

    def places(self) -> list[dict[str, object]]:
        return [
            place_of(one.path, conflict) for one in self.obstacles for conflict in one.conflicts
        ]

    def refusal(self) -> ApiError:
        return ApiError(409, "CONFLICT", str(self.obstacle), conflicts=self.places())

    def state_id(self, proposal: Proposal) -> str:
        """That of the note, or for a change set one of all of its files."""
        if proposal.files is None:
            return served_id(text_of(self.current[proposal.path]))
        return f"set1_{digest_of(self.current)}"

    def is_state(self, named: str, proposal: Proposal) -> bool:
        if proposal.files is None:
            return names_state(named, text_of(self.current[proposal.path]))
        return named == self.state_id(proposal)


def digest_of(contents: Contents) -> str:
    files = [(path, data and sha256(data).digest()) for path, data in sorted(contents.items())]
    return sha256(repr(files).encode()).hexdigest()[:16]


def place_of(path: str | None, conflict: Conflict) -> dict[str, object]:
    return {
        "path": path,
        "heading_path": list(conflict.heading_path),
        "field": conflict.field,
        "reason": conflict.reason,
    }


def refusal(message: str) -> ApiError:
    return Merged((), [Obstacle(message)]).refusal()


def text_of(data: bytes | None) -> str | None:
    return None if data is None else decode_note(data)


def edits_of(proposal: Proposal) -> tuple[FileEdit, ...]:
    """A proposal with a path and a body is the set of one write."""
    texts = proposal.texts
    assert texts, "it is not purged"
    if proposal.files is not None:
        return texts.edits
    path, base = proposal.path, texts.base_text
    text = written(text_of(base) or "", texts.body, texts.frontmatter)
    proposed = encoded(text, encoding_of(base or b""))
    return (FileEdit(None if base is None else path, path, base, proposed),)


def sides_of(edits: Iterable[FileEdit]) -> tuple[Contents, Contents]:
    """The files before and after. Both have every path, with None where there is no file."""
    before, after = dict[str, bytes | None](), dict[str, bytes | None]()
    for edit in edits:
        before |= {edit.old_path: edit.base} if edit.old_path else {}
        after |= {edit.path: edit.proposed} if edit.path else {}
    absent = dict.fromkeys((*after, *before))
    return absent | before, absent | after


def read_current(vault: Vault, path: str, base: bytes | None) -> bytes | None:
    """A 409 if no note can be read or put there now."""
    vault, base = vault.for_path(path), base or b""
    try:
        file, data = vault.read_for_writing(path)
        # A save in place that is under way looks like the start of the old text.
        if data is not None and data != base and base.startswith(data):
            with suppress(OSError):
                time.sleep(
                    min(max(file.stat().st_mtime + _SAVE_SECONDS - time.time(), 0), _SAVE_SECONDS)
                )
            data = vault.read_for_writing(path)[1]
        if is_note_path(path):
            text_of(data)
    except NotetreeError as error:
        if error.code in ("IO_ERROR", "UNAVAILABLE"):
            raise
        raise refusal(f"the note cannot be used now: {error}") from None
    return data


def merge_proposal(index: VaultIndex, proposal: Proposal) -> Merged:
    edits, current = edits_of(proposal), dict[str, bytes | None]()
    for path, base in sides_of(edits)[0].items():
        try:
            current[path] = read_current(index.vault, path, base)
        except ApiError as error:
            return Merged(edits, [Obstacle(str(error), path)])
    if proposal.base == Base.STALE:
        stale = "the proposal was made from an older state of the note; propose again"
        return Merged(edits, [Obstacle(stale)], current)
    return merge_edits(index, edits, current)


def merge_edits(
    index: VaultIndex, edits: Sequence[FileEdit], current: Contents, answers: Answers | None = None
) -> Merged:
    """Where text moved, a person's edit follows it, and links that were written since are repaired.

    `current` has each of their paths. `answers` are for the obstacles that it has without them.
    """
    vault, answers = index.vault, answers or {}
    options = MergeOptions(field_rules=load_merge_options(vault.root).field_rules)
    # A repair that no longer fits is made anew, like that of a link which was written since.
    fitting = [one for one in edits if not one.is_repair or _still_fits(one, current, options)]
    blocked = _files_in_the_way(fitting, current)
    fitting, whole = _around_blocked(fitting, blocked, current, answers)
    base, proposed = sides_of(fitting)
    present, near = {path: current[path] for path in base}, Nearby({}, [])
    if any(edit.moves for edit in fitting):
        near = Neighbourhood(index).around(present, proposed)
    inside = {str(one.path): answers[one] for one in answers.keys() - blocked.values()}
    rebased, obstacles = _rebased(index, fitting, present, near.files, options, inside)
    obstacles = [one for one in blocked.values() if one not in answers] + obstacles
    written_whole = sides_of(whole)[0]
    linking = (path for path in near.linking if path not in written_whole)
    if linked := {} if obstacles else _read_all(vault, linking):
        # A merge repairs the links that are new, so these notes are taken to have been empty. That
        # needs a merge of its own, in which no text can seem to have moved into them.
        blank = [FileEdit(path, path, b"", b"", is_stamped=False) for path in linked]
        files = {**sides_of(rebased)[0], **linked}
        rebased, obstacles = _rebased(index, [*rebased, *blank], files, near.files, options, {})
    if obstacles:
        return Merged(edits, obstacles, current)
    rebased = [one for one in (*whole, *rebased) if not (one.is_repair and one.is_idle)]
    return Merged(rebased, (), sides_of(rebased)[0])


def _rebased(
    index: VaultIndex,
    edits: Sequence[FileEdit],
    present: Contents,
    nearby: Mapping[str, str],
    options: MergeOptions,
    answers: Mapping[str, Sequence[Answer]],
) -> tuple[list[FileEdit], list[Obstacle]]:
    """The edits as they lead from `present`. Links are repaired among the `nearby` files."""
    if not edits:
        return [], []
    base, proposed = sides_of(edits)
    beside = {path: kind for path, kind in nearby.items() if path not in base}
    vacated = {edit.old_path for edit in edits}
    now = [
        edit.old_path
        or (edit.path if present[edit.name] is not None and edit.path not in vacated else None)
        for edit in edits
    ]
    merged = merge_vault(
        Sides(*(PartialSnapshot(index.vault, beside, one) for one in (base, present, proposed))),
        options,
        _settle,
        known_paths=[
            *(Sides(edit.old_path, path, edit.path) for edit, path in zip(edits, now, strict=True)),
            *(Sides[str | None](path, path, path) for path in beside),
        ],
        dialect=index.dialect if any(edit.moves for edit in edits) else None,
        answers=answers,
    )
    unclean = ((path, one) for path, one in merged.outcomes.items() if not one.is_clean)
    if obstacles := [_obstacle(merged.sources[path], one) for path, one in unclean]:
        return [], obstacles
    contents = merged.files

    def result(edit: FileEdit, old_path: str | None) -> FileEdit:
        """A note that was to be deleted stays if its answers leave something in it."""
        is_spared = not edit.path and edit.name in answers and proposed[edit.name] is None
        path = edit.name if is_spared and edit.name in contents else edit.path
        is_there = path is not None and path in contents
        return replace(
            edit,
            old_path=old_path,
            path=path,
            base=present[old_path] if old_path else None,
            proposed=merged.sources[edit.name].content_of(contents[edit.name])
            if is_there
            else None,
            is_stamped=edit.is_stamped or path != edit.path,
        )

    return [result(edit, path) for edit, path in zip(edits, now, strict=True)], []


def merge_versions(path: str, versions: Sides[bytes], options: MergeOptions) -> FileOutcome:
    """Ours is the file as it is now. No rule of the settings may drop a side here."""
    try:
        if not is_note_path(path):
            return FileOutcome(*merge_bytes(versions, path, options))
        base, ours, theirs = map(decode_note, versions)
        result = merge_markdown(base, ours, theirs, options)
    except NotetreeError as error:
        return FileOutcome(versions.ours, problem=f"it has changed since the proposal, and {error}")
    return FileOutcome(encoded(result.text, encoding_of(versions.ours)), result)


def _settle(file: VaultFile, options: MergeOptions) -> FileOutcome:
    versions = file.read()
    if file.paths.theirs:
        return merge_versions(file.path, versions, options)
    conflict = _whole_conflict(Reason.DELETED_AND_CHANGED, file.path, *versions)
    return FileOutcome(versions.ours, MergeResult("", (conflict,), pieces=(conflict,)))


def _whole_conflict(reason: Reason, path: str, *versions: bytes | None) -> Conflict:
    """Of a file that is no note, it shows nothing."""
    texts = (
        without_envelope(text_of(data) or "") if is_note_path(path) else "" for data in versions
    )
    base, ours, theirs = texts
    return Conflict(reason, base, ours, theirs)


def _obstacle(file: VaultFile, outcome: FileOutcome) -> Obstacle:
    if outcome.problem:
        return Obstacle(outcome.problem, file.path)
    changed, result = "the note has changed since the proposal", outcome.result
    is_about_file = not file.paths.theirs and result.pieces == result.conflicts
    return Obstacle(
        f"{changed}, with {summary(result)}", file.path, result.conflicts, is_about_file
    )


def _still_fits(repair: FileEdit, current: Contents, options: MergeOptions) -> bool:
    if (data := current[repair.name]) == repair.base or not data:
        return bool(data)
    versions = Sides(repair.base or b"", data, repair.proposed or b"")
    return merge_versions(repair.name, versions, options).is_clean


def _files_in_the_way(edits: Sequence[FileEdit], current: Contents) -> dict[int, Obstacle]:
    """By the edit's position. A file that cannot move is in the way of one that wants its name."""
    found: dict[int, Obstacle] = {}
    movers = {edit.old_path for edit in edits if edit.old_path}
    wanting = {edit.path: n for n, edit in enumerate(edits) if edit.path != edit.old_path}
    for number, edit in enumerate(edits):
        if not (old := edit.old_path):
            continue
        is_taken = edit.path not in movers and current[edit.name] is not None
        if current[old] is None or (current[old] == b"" and edit.base):
            # An editor that saves in place empties the file first.
            message = _GONE if current[old] is None else "the note is empty now, or is being saved"
            gone = _whole_conflict(Reason.DELETED_AND_CHANGED, old, edit.base, None, edit.proposed)
            is_chained = old in wanting or (edit.path != old and edit.path in movers)
            is_impassable = is_chained or not is_note_path(old) or bool(edit.path and is_taken)
            found[number] = Obstacle(message, old, (gone,), True, is_impassable)
        elif edit.path and is_taken:
            found[number] = _name_taken(edit, current)
    stuck = [*found]
    for number in stuck:
        name = edits[number].old_path
        if name and current[name] is not None and wanting.get(name, number) not in found:
            stuck.append(wanting[name])
            found[wanting[name]] = _name_taken(edits[wanting[name]], current)
    return found


def _name_taken(edit: FileEdit, current: Contents) -> Obstacle:
    both = _whole_conflict(Reason.BOTH_INSERTED, edit.name, None, current[edit.name], edit.proposed)
    message = "another file has taken that name since the proposal"
    return Obstacle(message, edit.path, (both,), is_about_file=True, is_impassable=True)


def _around_blocked(
    edits: Sequence[FileEdit], blocked: Mapping[int, Obstacle], current: Contents, answers: Answers
) -> tuple[list[FileEdit], list[FileEdit]]:
    """The edits that are left to merge, and those that answers make of the blocked ones.

    A move that is not made needs no repairs.
    """
    whole, unmade = [], set[str]()
    for number, obstacle in blocked.items():
        edit, (answer,) = edits[number], answers.get(obstacle, [OURS])
        if answer == OURS or obstacle.is_impassable:
            unmade |= edit.moves.keys()
            continue
        data, path, old = edit.proposed, edit.path, edit.old_path or ""
        if isinstance(answer, str):
            result = MergeResult("", obstacle.conflicts, pieces=obstacle.conflicts)
            texts = Sides(text_of(edit.base) or "", "", text_of(data) or "")
            text = answered(result, texts, [answer])
            data = encoded(text, encoding_of(data or b"")) if text else None
            path = edit.name if text else None
        if path or current[old] is not None:
            is_stamped = data is not None and (edit.is_stamped or data != edit.proposed)
            was = None if current[old] is None else old
            whole.append(FileEdit(was, path, current[old], data, is_stamped, edit.moves))
    rest = [
        edit
        for number, edit in enumerate(edits)
        if number not in blocked and not (edit.is_repair and not unmade.isdisjoint(edit.moves))
    ]
    return rest, whole


def _read_all(vault: Vault, paths: Iterable[str]) -> dict[str, bytes]:
    found = {}
    for path in paths:
        with suppress(ApiError):
            if data := read_current(vault, path, None):
                found[path] = data
    return found


def provenance(proposed_by: str, approved_by: str, at_ms: int) -> dict[str, str]:
    return {
        "author_kind": "agent",
        "knowtation_edited_at": iso(at_ms),
        "knowtation_editor": approved_by,
        "knowtation_proposed_by": proposed_by,
        "knowtation_approved_by": approved_by,
    }


def stamped(write: Write, proposed_by: str, approved_by: str, at_ms: int) -> Write:
    """With the provenance keys. Frontmatter that is not valid YAML is left as it is."""
    if not write.is_stamped or (text := text_of(write.result)) is None:
        return write
    with suppress(NotetreeError):
        text = revised(text, None, provenance(proposed_by, approved_by, at_ms))
    data = encoded(text, encoding_of(write.result or b""))
    check_note_size(len(data))
    return replace(write, result=data)


def writes_of(edits: Sequence[FileEdit]) -> list[Write]:
    """Text that moves arrives before it leaves: new files come first, and deletions last."""
    before, after = sides_of(edit for edit in edits if not edit.is_idle)
    stamps = {edit.path for edit in edits if edit.is_stamped}
    writes = [Write(path, before[path], after[path], path in stamps) for path in before]
    return sorted(writes, key=lambda one: (one.expected is not None, one.result is None))
