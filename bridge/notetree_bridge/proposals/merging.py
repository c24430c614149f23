"""Merge the edits of a proposal with the vault as it is now, and with any answers to conflicts."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from posixpath import basename

from notetree.errors import InputError
from notetree.formats.markdown import merge_named_note
from notetree.formats.registry import merge_bytes
from notetree.markdown.parse import is_note_path, parse_note
from notetree.merge.answers import Answer
from notetree.merge.options import MergeOptions
from notetree.render.merge_summary import summary
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.threeway import MergeResult, Reason, Sides
from notetree.vault.files import FileOutcome, VaultFile
from notetree.vault.merge import merge_vault
from notetree_bridge.errors import ApiError
from notetree_bridge.proposals.appends import merged_with_appends
from notetree_bridge.proposals.edits import (
    MergedProposal,
    Obstacle,
    before_and_after,
    decoded_or_none,
    edits_of,
    name_clash,
    read_current,
)
from notetree_bridge.proposals.file_conflicts import (
    Answers,
    answered_edit,
    file_obstacles,
    whole_file_conflict,
)
from notetree_bridge.proposals.later_changes import LaterChanges
from notetree_bridge.proposals.move_records import headings_at, redirects_of
from notetree_bridge.proposals.moved_text import (
    destination_names,
    duplicated_text,
    find_moved_text,
    missed_removals,
)
from notetree_bridge.proposals.renamed_notes import follow_notes
from notetree_bridge.proposals.reused_headings import reused_heading_obstacles
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.keys import folder_keys
from notetree_bridge.search.neighbourhood import Contents, Nearby, Neighbourhood, PartialSnapshot
from notetree_bridge.store.records import BaseKind, FileEdit, MovedLine, Proposal
from notetree_plugin.disk.vault import Vault
from notetree_plugin.journal.guards import LinkGuard
from notetree_plugin.settings.merging import load_merge_options

_STALE = "the proposal was made from a state of the note that is not known here; propose again"


def merge_proposal(index: VaultIndex, proposal: Proposal) -> MergedProposal:
    """Three-way merge a proposal with the vault's current files, in memory.

    Edits follow the notes that were renamed, and the text that was moved, since the proposal.
    Conflicts are returned as the result's `obstacles`.
    """
    edits: Sequence[FileEdit] = edits_of(proposal)
    current: dict[str, bytes | None] = {}
    if unusable := _read_into(current, index.vault, edits):
        return MergedProposal(edits, [unusable])
    if proposal.base == BaseKind.STALE:
        return MergedProposal(edits, [Obstacle(_STALE)], current)

    # Point the edits at the paths that their notes have now.
    later = LaterChanges(index, proposal)
    edits, followed = follow_notes(later, edits, current)
    unusable = _read_into(current, index.vault, edits)
    # A revert only brings back names that the vault had, so its names are not checked.
    if not unusable and not proposal.reverts:
        unusable = name_clash(index, edits)
    if unusable:
        return MergedProposal(edits, [unusable], followed=followed)
    current = {path: current[path] for path in before_and_after(edits)[0]}
    if obstacles := [*dict.fromkeys(reused_heading_obstacles(proposal, edits, current))]:
        return MergedProposal(edits, obstacles, current, followed)

    # Redo the appends on the current notes, and merge everything else.
    merge = partial(_merge_following_text, later)
    merged = merged_with_appends(proposal, edits, current, followed, index.dialect, merge)
    return replace(merged, followed=followed)


def _read_into(
    current: dict[str, bytes | None], vault: Vault, edits: Sequence[FileEdit]
) -> Obstacle | None:
    """Read the files that a proposal's `edits` touch into `current`, skipping paths that it has.

    Return None on success. If a file cannot be used, stop and return that reason to block the
    proposal.
    """
    for path, base in before_and_after(edits)[0].items():
        if path in current:
            continue
        try:
            current[path] = read_current(vault, path, base)
        except ApiError as error:
            return Obstacle(str(error), path)
    return None


def _merge_following_text(
    later: LaterChanges, edits: list[FileEdit], current: Contents
) -> MergedProposal:
    """Merge a proposal's `edits` with the `current` files, following text that has moved since.

    If a person has moved edited lines to another note, the edit is applied there. `later` tells
    what has changed since the proposal. The list `edits` is updated in place, so that each edit has
    such lines in `moved_lines`.
    """
    index, destinations = later.index, dict[str, bytes]()
    merged = merge_edits(index, edits, current)
    disputed = {obstacle.path for obstacle in merged.obstacles}
    for number, edit in enumerate([*edits]):
        old = edit.old_path or ""
        if (
            edit.is_repair
            or edit.follow_problem
            or not is_note_path(old)
            or current[old] == edit.base
        ):
            continue
        conflicts = not disputed.isdisjoint([old, edit.name])
        found = find_moved_text(later, edit, current[old], edits, conflicts=conflicts)
        edits[number] = replace(edit, moved_lines=found.lines)
        destinations |= {
            path: data for path, data in found.destinations.items() if path not in current
        }
    if not any(edit.moved_lines for edit in edits):
        return merged
    merged = _merge_with_destinations(later, edits, current, destinations)
    if not merged.obstacles and (missed := [*missed_removals(edits, merged.edits)]):
        return MergedProposal(edits, missed, current)
    return merged


def _merge_with_destinations(
    later: LaterChanges,
    edits: Sequence[FileEdit],
    current: Contents,
    destinations: Mapping[str, bytes],
) -> MergedProposal:
    """Merge a proposal's `edits` with the `current` files, following text that a person moved.

    Since the proposal, a person has moved some of the edited text to other notes. `destinations`
    has those notes' bytes from before the move, by path, and `later` reads them as they are now. If
    including those notes changes nothing, the merge without them is returned.
    """
    index = later.index
    merged = merge_edits(index, edits, current)
    if not destinations:
        return merged
    wider = {**current, **{path: later.read(path) for path in destinations}}
    idle = [FileEdit(path, path, data, data) for path, data in destinations.items()]
    together = merge_edits(index, [*edits, *idle], wider)
    if any(edit.moved_lines and current[edit.old_path or ""] is None for edit in edits):
        together = _merge_deleted_notes(index, edits, destinations, wider) or merged
    # Destinations that make no difference are left out, so that the state id does not cover them.
    reached = {obstacle.path for obstacle in together.obstacles}
    reached |= {edit.path for edit in together.edits if not edit.is_noop}
    if reached.isdisjoint(destinations) and together.obstacles == merged.obstacles:
        return merged
    return replace(together, destinations=sorted(destinations))


def _merge_deleted_notes(
    index: VaultIndex,
    edits: Sequence[FileEdit],
    destinations: Mapping[str, bytes],
    current: Contents,
) -> MergedProposal | None:
    """Merge a proposal that edits notes which have since been split up or joined to others.

    The edits of those deleted notes are applied to `destinations`, the notes that now have their
    text. Return the merge of the whole proposal. Return None if such an edit does not merge cleanly
    into those notes, or renames or deletes its own note.
    """
    gone = [edit for edit in edits if edit.moved_lines and current[edit.old_path or ""] is None]
    if any(edit.path != edit.old_path for edit in gone):
        return None
    group = [
        *gone,
        *(FileEdit(p, p, data or None, data or None) for p, data in destinations.items()),
    ]
    before, after = before_and_after(group)
    present = {path: current[path] for path in before}
    near = Neighbourhood(index).around(present, after)
    results, obstacles = _rebase_edits(index, group, present, near.files, _options(index.vault), {})
    if obstacles or any(edit.name not in destinations for edit in results):
        return None
    rest = [*(edit for edit in edits if edit not in gone), *results]
    return merge_edits(index, rest, {path: current[path] for path in before_and_after(rest)[0]})


def _options(vault: Vault) -> MergeOptions:
    """Return the options for merging proposals into `vault`.

    They have its rules for frontmatter fields, its templates, and the check that a repaired link
    leaks no private name.
    """
    settings = load_merge_options(vault.root)
    return MergeOptions(
        field_rules=settings.field_rules,
        template_for=settings.template_for,
        may_link=LinkGuard(vault.root).may_link,
    )


def merge_edits(
    index: VaultIndex, edits: Sequence[FileEdit], current: Contents, answers: Answers | None = None
) -> MergedProposal:
    """Three-way merge a proposal's `edits` with the `current` files.

    `current` must have every path of the edits. Return the merged edits, or the conflicts that
    prevent the merge. To resolve conflicts, call again with `answers`.

    If the edits move text that a person has edited since, the person's edit moves with it. Links
    that were written since to anything that moves are repaired.
    """
    vault, answers, options = index.vault, answers or {}, _options(index.vault)
    # A link repair that no longer merges is dropped here, and made afresh below.
    fitting = [
        edit for edit in edits if not edit.is_repair or _still_merges(edit, current, options)
    ]

    # Set aside the edits whose file is gone or whose new name is taken.
    blocked = file_obstacles(fitting, current)
    answered_whole = {
        number: answered_edit(fitting[number], obstacle, current, answers)
        for number, obstacle in blocked.items()
    }
    left_out = (fitting[number] for number, edit in answered_whole.items() if edit is None)
    unmade_moves = moves_tied_to(left_out, fitting)
    fitting = [edit for number, edit in enumerate(fitting) if number not in blocked]

    # Merge the other edits with their files.
    base, proposed = before_and_after(fitting)
    present, near = {path: current[path] for path in base}, Nearby({}, [])
    if _may_need_repairs(fitting, present):
        near = _nearby_files(index, fitting, present, proposed)
    text_answers = {
        str(obstacle.path): answers[obstacle] for obstacle in answers.keys() - blocked.values()
    }
    settled = [edit for edit in fitting if edit.name in text_answers]
    disputed = {move for edit in settled for move in edit.moves}
    rebase = partial(_rebase_edits, index, nearby=near.files, options=options, disputed=disputed)
    rebased, obstacles = rebase(fitting, present, answers=text_answers)
    obstacles = [obstacle for obstacle in blocked.values() if obstacle not in answers] + obstacles

    # Drop the edits that belong to a move which cannot be made, or which an answer undid.
    moves_without_target = {
        move for edit in settled for move in _moves_without_target(edit, rebased)
    }

    def is_kept(edit: FileEdit) -> bool:
        """Return whether to keep a proposal's `edit`, when some of its file or text moves are
        dropped.

        An edit that belongs to a dropped move is not kept. Neither is a link repair for a move
        whose target was removed by resolving a conflict.
        """
        dropped = unmade_moves | moves_without_target if edit.is_repair else unmade_moves
        return dropped.isdisjoint(edit.moves)

    rebased = [*filter(is_kept, rebased)]
    rewritten = [edit for edit in answered_whole.values() if edit and is_kept(edit)]

    # Repair the links that other notes have gained since, to whatever the edits move.
    linked: dict[str, bytes] = {}
    if not obstacles and any(edit.moves for edit in fitting):
        rewritten_paths = before_and_after(rewritten)[0]
        linked = _read_all(vault, (path for path in near.linking if path not in rewritten_paths))
    if linked:
        # A merge repairs only new links, so these notes get an empty base. That needs a separate
        # merge, in which no text can seem to have moved into them.
        blank = [FileEdit(path, path, b"", b"", is_stamped=False) for path in linked]
        files = {**before_and_after(rebased)[0], **linked}
        rebased, obstacles = rebase([*rebased, *blank], files, answers={})

    obstacles = obstacles or [*duplicated_text(edits, [*rewritten, *rebased], answers)]
    if obstacles:
        return MergedProposal(edits, obstacles, current)
    rebased = [edit for edit in (*rewritten, *rebased) if not (edit.is_repair and edit.is_noop)]
    return MergedProposal(rebased, (), before_and_after(rebased)[0])


def _nearby_files(index: VaultIndex, edits: Sequence[FileEdit], *states: Contents) -> Nearby:
    """Return the other files that are needed to resolve and repair links when `edits` are merged.

    Each of `states` is one version of the edited notes, as bytes by path. The result has the paths
    of the files that these notes link to. If anything moves, it also has those of the files that
    link to these notes or into a moved folder.
    """
    near = Neighbourhood(index)
    files, linking = near.around(*states, has_backlinks=_moves_something(edits))
    folders = {basename(old[:-1]) for edit in edits for old in edit.redirects if old[-1] == "/"}
    others = near.snapshot(kinds := index.linking(folder_keys(folders)), {})
    kinds = {path: kinds[path] for path in kinds if others.is_note(path) and path not in states[0]}
    return Nearby(files | kinds, sorted({*linking, *kinds}))


def _moves_something(edits: Iterable[FileEdit]) -> bool:
    """Return whether a proposal's `edits` involve a renamed or moved file, heading or text.

    Either an edit is part of a move operation, or a person has since moved some of its note's text
    to another note.
    """
    return any(edit.moves or edit.moved_lines for edit in edits)


def _may_need_repairs(edits: Sequence[FileEdit], present: Contents) -> bool:
    """Return whether merging `edits` with the `present` files could break a link.

    It could if a file or text moves. It also could if the edits add a link to a heading or block
    while one of the edited notes has changed since the proposal.
    """
    if _moves_something(edits):
        return True
    notes = [edit for edit in edits if is_note_path(edit.name)]
    is_changed = any(edit.old_path and present[edit.old_path] != edit.base for edit in notes)
    return is_changed and any(
        _anchor_links(edit.proposed) - _anchor_links(edit.base) for edit in notes
    )


def _anchor_links(data: bytes | None) -> Counter[str]:
    """Count the destinations of a note's links that point to a heading or a block id."""
    return Counter(
        link.destination for link in parse_note(decoded_or_none(data) or "").links if link.anchor
    )


def _rebase_edits(
    index: VaultIndex,
    edits: Sequence[FileEdit],
    present: Contents,
    nearby: Mapping[str, str],
    options: MergeOptions,
    answers: Mapping[str, Sequence[Answer]],
    disputed: Collection[str] = (),
) -> tuple[list[FileEdit], list[Obstacle]]:
    """Merge a proposal's `edits` with the `present` files. Return (merged edits, what blocks them).

    Each merged edit goes from the present file to the result. If anything blocks, such as a
    conflict, no edits are returned. `nearby` has the other files that links may lead to. `answers`
    are the reviewer's resolutions of conflicts, by path. `disputed` has the numbers of the
    proposal's move operations that touch a note with such a resolution.
    """
    if not edits:
        return [], []
    base, proposed = before_and_after(edits)
    beside = {path: kind for path, kind in nearby.items() if path not in base}
    vacated = {edit.old_path for edit in edits}
    now = [edit.old_path or (None if edit.path in vacated else edit.path) for edit in edits]
    now = [path if path and present[path] is not None else None for path in now]
    merged = merge_vault(
        Sides(
            *(PartialSnapshot(index.vault, beside, state) for state in (base, present, proposed))
        ),
        options,
        _merge_file,
        known_paths=[
            *(
                Sides(
                    None if edit.base is None else edit.old_path,
                    path,
                    None if edit.proposed is None else edit.path,
                )
                for edit, path in zip(edits, now, strict=True)
            ),
            *(Sides[str | None](path, path, path) for path in beside),
        ],
        dialect=index.dialect if _may_need_repairs(edits, present) else None,
        answers=answers,
        redirects=redirects_of(index, edits, disputed),
    )
    unclean = ((path, outcome) for path, outcome in merged.outcomes.items() if not outcome.is_clean)
    moved_lines = {edit.name: edit.moved_lines for edit in edits}
    if obstacles := [
        _obstacle(merged.sources[path], outcome, moved_lines.get(path, ()))
        for path, outcome in unclean
    ]:
        return [], obstacles
    contents = merged.files

    def result(edit: FileEdit, old_path: str | None) -> FileEdit:
        """Return a proposal's `edit` rewritten to turn the current file into the merged content.

        `old_path` is where that file is now, or None if there is none. A note that was to be
        deleted stays if the reviewer's resolutions of its conflicts leave text in it.
        """
        is_spared = edit.name in answers and proposed[edit.name] is None
        path = edit.name if edit.name in contents and (edit.path or is_spared) else None
        return replace(
            edit,
            old_path=old_path,
            path=path,
            base=present[old_path] if old_path else None,
            proposed=merged.sources[path].content_of(contents[path]) if path else None,
            # A deletion gets no provenance fields, but a note that survives one has new text.
            is_stamped=bool(path) and (edit.is_stamped or not edit.path),
        )

    results = (result(edit, path) for edit, path in zip(edits, now, strict=True))
    return [edit for edit in results if edit.name], []


def merge_versions(path: str, versions: Sides[bytes], options: MergeOptions) -> FileOutcome:
    """Three-way merge one file, where ours is its current content and theirs the proposed one.

    The vault's settings for preferring one side in a sync do not apply. If the file cannot be
    merged at all, the outcome has a `problem`.
    """
    try:
        if not is_note_path(path):
            return FileOutcome(*merge_bytes(versions, path, options))
        result = merge_named_note(Sides(*map(decode_note, versions)), path, options)
    except InputError as error:
        return FileOutcome(versions.ours, problem=f"it has changed since the proposal, and {error}")
    return FileOutcome(encoded(result.text, encoding_of(versions.ours)), result)


def _merge_file(file: VaultFile, options: MergeOptions) -> FileOutcome:
    """Merge one file that both a proposal (theirs) and a person (ours) changed.

    If the proposal deletes the file, the outcome is a conflict.
    """
    versions = file.read()
    if file.paths.theirs:
        return merge_versions(file.path, versions, options)
    conflict = whole_file_conflict(Reason.DELETED_AND_CHANGED, file.path, *versions)
    return FileOutcome(versions.ours, MergeResult("", (conflict,), pieces=(conflict,)))


def _obstacle(file: VaultFile, outcome: FileOutcome, moved_lines: Sequence[MovedLine]) -> Obstacle:
    """Return the reason why a proposal cannot be approved, for a `file` that did not merge cleanly.

    It has the problem or the conflicts of `outcome`. If `moved_lines` shows that text has moved to
    other notes since the proposal, the message names those notes.
    """
    if outcome.problem:
        return Obstacle(outcome.problem, file.path)
    changed, result = "the note has changed since the proposal", outcome.result
    is_whole_file = not file.paths.theirs and result.pieces == result.conflicts
    moved = (
        f", and some of its text has moved to {destination_names(moved_lines)}"
        if moved_lines
        else ""
    )
    return Obstacle(
        f"{changed}, with {summary(result, quotes=False)}{moved}",
        file.path,
        result.conflicts,
        is_whole_file,
    )


def _still_merges(repair: FileEdit, current: Contents, options: MergeOptions) -> bool:
    """Return whether a proposal's edit that only repairs links still merges without conflict.

    It is tried against the note's bytes in `current`. Return False if the note is gone or empty.
    """
    if (data := current[repair.name]) == repair.base or not data:
        return bool(data)
    versions = Sides(repair.base or b"", data, repair.proposed or b"")
    return merge_versions(repair.name, versions, options).is_clean


def moves_tied_to(left_out: Iterable[FileEdit], edits: Sequence[FileEdit]) -> set[str]:
    """Return the numbers of a proposal's moves that must be dropped with the `left_out` edits.

    A move is made in all of its files or in none, and a file's edit is dropped whole. So the result
    also has each move that shares one of `edits` with a dropped move, and so on. Sharing an edit
    that only repairs links does not count.
    """
    moves = {move for edit in left_out for move in edit.moves}
    moves_by_edit = [edit.moves.keys() for edit in edits if not edit.is_repair]
    while True:
        sharing = (edit_moves for edit_moves in moves_by_edit if not moves.isdisjoint(edit_moves))
        wider = moves.union(*sharing)
        if wider == moves:
            return moves
        moves = wider


def _moves_without_target(edit: FileEdit, results: Iterable[FileEdit]) -> Iterator[str]:
    """Yield the number of each move in a proposal's `edit` whose destination is lost in a merge.

    The destination is the note or new heading that the move creates. A reviewer's answer to a
    conflict can remove it from the merged edits `results`, and links must then not be pointed at
    it.
    """
    result = next((other.proposed for other in results if other.path == edit.name), None)
    was, proposed, now = (
        {section.heading for section in parse_note(decoded_or_none(data) or "").walk()}
        for data in (edit.base, edit.proposed, result)
    )
    for move, places in edit.moves.items():
        if (edit.path and result is None) or (headings_at(places) & proposed) - was - now:
            yield move


def _read_all(vault: Vault, paths: Iterable[str]) -> dict[str, bytes]:
    """Return the bytes of each of `paths`, skipping missing, empty and unusable files."""
    found = {}
    for path in paths:
        with suppress(ApiError):
            if data := read_current(vault, path, None):
                found[path] = data
    return found
