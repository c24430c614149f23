"""Work out what an approve request (a `Verdict`) would write, and what to warn the reviewer of."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from notetree.diff.model import DiffWarning, VaultDiff, WarningCode
from notetree.markdown.links import FileIndex
from notetree.markdown.parse import is_note_path
from notetree.render.diff_json import diff_report
from notetree.vault.diff import diff_vault
from notetree.vault.link_index import LinkContext
from notetree.vault.mistakes import likely_mistakes
from notetree.vault.snapshot import text_at
from notetree_bridge.proposals.choices import key_of
from notetree_bridge.proposals.code_notes import require_no_code_written
from notetree_bridge.proposals.edits import NOTE_CHANGED, before_and_after, conflict_error
from notetree_bridge.proposals.merging import merge_edits, merge_proposal
from notetree_bridge.proposals.resolutions import Conflicts
from notetree_bridge.proposals.selection import ChosenParts, select
from notetree_bridge.proposals.wire import Verdict
from notetree_bridge.search.closed_notes import ClosedNotes
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.neighbourhood import Neighbourhood
from notetree_bridge.store.records import FileEdit, Proposal

_UNREPAIRED = "it cannot be read, so any links in it are not repaired"
_CLOSED_LINK_CHANGES = (
    "a link in {} leads into a closed folder, and would find another file after the move; "
    "make the move with `notetree mv`, or give that link its whole path first"
)


class ApprovalPlan(NamedTuple):
    """The file edits that approving a proposal would write, and the reviewer's choices."""

    edits: list[FileEdit]
    # The parts that the reviewer chose or reworded. None if all are approved as proposed.
    selection: ChosenParts | None
    # How each conflict was resolved, as JSON for the record.
    resolutions: list[dict[str, object]]
    # The current path of each note that was renamed since, by the path that the proposal gave.
    followed: Mapping[str, str]


def plan_approval(index: VaultIndex, proposal: Proposal, verdict: Verdict) -> ApprovalPlan:
    """Merge `proposal` with the vault, apply the reviewer's choices, and return the edits to write.

    `verdict` is the approve request. Nothing is stored or written. Raise if the approval must be
    refused, such as when a conflict in what is approved is unresolved, the notes have changed since
    the reviewer saw them, or the request is invalid.
    """
    merged = merge_proposal(index, proposal)
    if not merged.current and merged.obstacle:
        raise merged.conflict_error()
    if verdict.seen_state and merged.current and not merged.is_state(verdict.seen_state, proposal):
        raise conflict_error(NOTE_CHANGED)

    # Check the reviewer's answers to the conflicts. A full approval must answer all of them.
    followed, given = merged.followed, verdict.resolutions or {}
    conflicts = Conflicts(index, merged, merged.state_id(proposal))
    answers = conflicts.answers(given)
    if not verdict.is_partial:
        conflicts.require_settled(conflicts.listed, given)
    if conflicts.rest.obstacle:
        raise merged.conflict_error()

    # Keep only the parts that the reviewer chose, in their wording, and apply the answers.
    edits, selection = conflicts.rest.edits, None
    if verdict.is_partial or verdict.edits:
        selection = select(conflicts.choices, verdict)
        in_chosen_parts = [item for item in conflicts.listed if item.place in selection.disputed]
        conflicts.require_settled(in_chosen_parts, given)
        edits = selection.edits
    if conflicts.listed:
        edits = conflicts.settled(answers, selection)
    if selection:
        # Merging again repairs the links to what was chosen, in the notes that were not chosen.
        relinked = merge_edits(index, edits, before_and_after(edits)[0])
        if relinked.obstacle:
            raise relinked.conflict_error()
        edits = relinked.edits

    # Check the result, since a note or its text may have moved since the proposal was made.
    written = [edit for edit in edits if not edit.is_noop]
    require_no_code_written(written)
    _require_same_closed_targets(index, written)
    return ApprovalPlan(written, selection, conflicts.recorded(given), followed)


def _require_same_closed_targets(index: VaultIndex, edits: Sequence[FileEdit]) -> None:
    """Raise a 409 if a move in `edits` would make a link to a hidden file point elsewhere.

    A hidden file is one that the settings keep from the server's callers. Obsidian looks for
    `[[Private/k]]` beside the linking note first, so moving that note can change the target. The
    link is not repaired, as that would show the proposer where the hidden file is.
    """
    moved = [edit for edit in edits if edit.moves and not edit.is_repair]
    if not (moved and (closed := ClosedNotes(index.vault).paths)):
        return
    near = Neighbourhood(index)
    states = near.states(*before_and_after(edits))
    old, new = (FileIndex({*state.versions, *closed}, index.dialect) for state in states)
    origins = defaultdict[str, list[FileEdit]](list)
    for edit in moved:
        for link in near.links(edit.old_path or "", edit.base):
            if old.resolve(link, edit.old_path or "") in closed:
                origins[link.destination].append(edit)
    for edit in moved:
        links = near.links(edit.name, edit.proposed)
        gained = Counter(link.destination for link in links)
        gained -= Counter(link.destination for link in near.links(edit.old_path or "", edit.base))
        for link in links:
            for origin in origins[link.destination]:
                is_brought = link.destination in gained and origin.moves.keys() & edit.moves.keys()
                was = old.resolve(link, origin.old_path or "")
                if (origin is edit or is_brought) and new.resolve(link, edit.name) != was:
                    raise conflict_error(_CLOSED_LINK_CHANGES.format(origin.old_path))


def warned_diff(index: VaultIndex, edits: Sequence[FileEdit]) -> VaultDiff:
    """Return the diff of `edits`, with warnings of broken links, lost text and likely mistakes."""
    near = Neighbourhood(index)
    old, new = near.states(*before_and_after(edits))
    diff = diff_vault(old, new, links=LinkContext(near.scanner, unversioned=tuple))
    destinations = {edit.name: edit.name for edit in edits if edit.moves and not edit.is_stamped}
    for edit in edits:
        if merged := [path for path in edit.redirects if not path.endswith("/")]:
            destinations |= dict.fromkeys([edit.name, *merged], edit.name)
    moved = {
        path: text_at(new, destination) or ""
        for path, destination in destinations.items()
        if destination in new.versions and is_note_path(destination)
    }
    mistakes = likely_mistakes(diff, near.scanner.index(old), near.scanner.index(new), moved)
    unrepaired = index.unreadable() if any(edit.moves for edit in edits) else ()
    unread = (DiffWarning(WarningCode.UNREADABLE_NOTE, path, _UNREPAIRED) for path in unrepaired)
    warnings = sorted((*diff.warnings, *mistakes, *unread), key=lambda warning: warning.path)
    return replace(diff, warnings=tuple(warnings))


def warnings_report(diff: VaultDiff) -> list[dict[str, Any]]:
    """Return the warnings of `diff` as JSON objects, which quote no note's body."""
    report: list[dict[str, Any]] = diff_report(VaultDiff((), diff.warnings))["warnings"]
    return report


def verdict_key(verdict: Verdict) -> str | None:
    """Return a hash of the reviewer's choices in `verdict`, a request to approve a proposal.

    The choices are which changes to approve, how to resolve conflicts, and any rewordings. Return
    None if there are none, so that the proposal is approved as it is.
    """
    if not (verdict.is_partial or verdict.resolutions or verdict.edits):
        return None
    names = {"notes", "sections", "fields", "blocks", "resolutions", "edits"}
    return key_of(verdict.model_dump(include=names))


def verdict_record(
    index: VaultIndex, verdict: Verdict, plan: ApprovalPlan
) -> dict[str, Any] | None:
    """Return the JSON that is stored to record `verdict`, a request to approve a proposal.

    It has the request's hash, the reviewer's rewordings, and the warnings about the edits in
    `plan`. Return None if the request approves the proposal as it is.
    """
    if (key := verdict_key(verdict)) is None:
        return None
    return {
        "key": key,
        "edits": plan.selection.rewordings if plan.selection else [],
        "warnings": warnings_report(warned_diff(index, plan.edits)),
    }
