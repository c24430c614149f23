"""Approve or discard several proposals at once: a page to confirm, the POST, and a page of results.

Only the decisions are a POST, and that redirects. So Back and reload never send them again.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from anyio import to_thread
from fastapi import APIRouter, Request, Response

from notetree.diff.model import DiffWarning
from notetree.errors import NotetreeError
from notetree_bridge.auth.rights import Action
from notetree_bridge.errors import ApiError, bad_request
from notetree_bridge.http.base import api_error
from notetree_bridge.http.callers import Visit
from notetree_bridge.http.review_queue import (
    PAGE_SIZE,
    PlaceInQuery,
    QueuePlace,
    queue_page,
    ticked_ids,
)
from notetree_bridge.http.sessions import (
    ROOT,
    Form,
    PageRoute,
    field,
    page,
    read_form,
    redirect,
    visit_of,
)
from notetree_bridge.proposals.choices import key_of
from notetree_bridge.proposals.edits import NOTE_CHANGED
from notetree_bridge.proposals.review import Review
from notetree_bridge.proposals.wire import Verdict, record_of
from notetree_bridge.store.batches import BatchOutcome, BatchResult
from notetree_bridge.store.records import Proposal, ProposalStatus

router = APIRouter(route_class=PageRoute, include_in_schema=False)
_NOT_TICKED = "it was not ticked"
_OTHER_WARNINGS = "by its turn, it had other warnings than you were shown; look again"


class _Item(NamedTuple):
    """One proposal in a batch that is approved or discarded together, as the batch's pages show it.

    If it has a `problem`, that says why the batch skips it.
    """

    record: dict[str, Any]
    problem: str | None = None
    # The proposal's review, if it can be approved.
    review: Review | None = None
    # If it was skipped because it had new warnings when its turn came, all of its warnings then.
    warnings: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return str(self.record["proposal_id"])

    @property
    def current_warnings(self) -> tuple[str, ...]:
        """The warnings of the proposal's review, such as links it breaks, each as a sentence."""
        return tuple(map(_sentence, self.review.diff.warnings)) if self.review else ()

    @property
    def warning_keys(self) -> str:
        """A short hash of each of the proposal's warnings, joined by spaces.

        The confirmation form sends this back, to say which warnings the reviewer saw.
        """
        return " ".join(map(key_of, self.current_warnings))


@router.get(f"{ROOT}/approve")
def ask_to_approve(request: Request, place: PlaceInQuery) -> Response:
    """Show the ticked proposals with their changes, and ask to confirm approving them."""
    return _ask(
        request, visit_of(request, Action.APPROVE, place.vault), place, ProposalStatus.APPROVED
    )


@router.get(f"{ROOT}/discard")
def ask_to_discard(request: Request, place: PlaceInQuery) -> Response:
    """Show the ticked proposals, and ask the reviewer to confirm discarding them."""
    return _ask(
        request, visit_of(request, Action.ADMINISTER, place.vault), place, ProposalStatus.DISCARDED
    )


@router.post(f"{ROOT}/approve")
async def approve_several(request: Request, place: PlaceInQuery) -> Response:
    """Approve the ticked proposals, oldest first, and redirect to the page of results.

    A proposal is skipped if its notes or its warnings differ from what the reviewer was shown. All
    notes are compared before the first is written, since two proposals may change one note.
    Warnings are compared just before each approval, since an earlier one may have removed a link's
    target.
    """
    visit = await to_thread.run_sync(visit_of, request, Action.APPROVE, place.vault)
    form, written = await read_form(request), set[str]()
    # A second click waits here, and then finds the proposals approved.
    async with visit.hub.batch_lock:
        items = await to_thread.run_sync(_confirmed, visit, form, ProposalStatus.APPROVED)
        items = [await _approve(visit, item, form, written) for item in items]
    return await to_thread.run_sync(
        _redirect_to_result, visit, place, ProposalStatus.APPROVED, items
    )


@router.post(f"{ROOT}/discard")
async def discard_several(request: Request, place: PlaceInQuery) -> Response:
    """Discard the ticked proposals, and redirect to the page of results."""
    visit = await to_thread.run_sync(visit_of, request, Action.ADMINISTER, place.vault)
    form = await read_form(request)
    items = await to_thread.run_sync(_confirmed, visit, form, ProposalStatus.DISCARDED)
    items = [await _discard(visit, item, field(form, "reason")) for item in items]
    return await to_thread.run_sync(
        _redirect_to_result, visit, place, ProposalStatus.DISCARDED, items
    )


@router.get(f"{ROOT}/result")
def result_page(request: Request, place: PlaceInQuery) -> Response:
    """Show what became of each proposal in a batch that this reviewer approved or discarded."""
    visit = visit_of(request, Action.READ, place.vault)
    batch_id = request.query_params.get("batch", "")
    if not (result := batch_id.isalnum() and visit.hub.batches.get(visit.caller.sub, batch_id)):
        gone = "that result is not kept any more; see Approved and Discarded"
        return queue_page(request, visit, place, gone)
    items = [_current_outcome(visit, outcome, result.goal) for outcome in result.outcomes]
    return page(request, "batch_result.html", place=place, goal=result.goal, items=items)


def _ask(request: Request, visit: Visit, place: QueuePlace, goal: ProposalStatus) -> Response:
    """Render the page to confirm approving or discarding (`goal`) the ticked proposals.

    If none is ticked, show the review queue at `place` again, with an error.
    """
    if not (ids := ticked_ids(request.query_params)):
        return queue_page(request, visit, place, "tick at least one proposal")
    items = [_with_diff(item) for item in _items(visit, ids, goal)]
    return page(request, "batch.html", place=place, goal=goal, items=items)


def _items(visit: Visit, ids: Iterable[str], goal: ProposalStatus) -> list[_Item]:
    """Load the proposals `ids` that a reviewer wants to decide at once, oldest first.

    `goal` is approved or discarded. A proposal that cannot be given that status now comes with the
    reason. Raise a 400 if there are no ids, or too many.
    """
    if not 0 < len(ids := {*ids}) <= PAGE_SIZE:
        raise bad_request(f"from 1 to {PAGE_SIZE} proposals are decided at once")
    with_text = goal is ProposalStatus.APPROVED
    proposals = [visit.hub.proposal(visit.caller, proposal_id, with_text) for proposal_id in ids]
    return [
        _item(visit, proposal, goal)
        for proposal in sorted(proposals, key=lambda proposal: proposal.seq)
    ]


def _item(visit: Visit, proposal: Proposal, goal: ProposalStatus) -> _Item:
    """Return a proposal as an item of a batch that approves or discards (`goal`) proposals.

    If that cannot be done to this proposal now, the item's `problem` says why.
    """
    record = record_of(proposal, with_text=False)
    if proposal.status != ProposalStatus.PROPOSED:
        return _Item(record, _who_decided(proposal))
    if goal is ProposalStatus.DISCARDED:
        return _Item(record)
    if paused := visit.hub.why_paused(proposal.vault_id):
        return _Item(record, paused)
    try:
        found = visit.hub.review(visit.caller, proposal)
    except (ApiError, NotetreeError) as error:
        return _Item(record, str(api_error(error)))
    return _Item(record, found.merged.obstacle, found if found.is_mergeable else None)


def _with_diff(item: _Item) -> _Item:
    """Compute and cache the diff of `item`, one proposal of a batch, and return the item.

    If that fails, the returned item holds the error message instead. Left until the batch's page is
    rendered, the error would fail the whole page.
    """
    try:
        return item._replace(review=item.review if item.review and item.review.diff else None)
    except (ApiError, NotetreeError) as error:
        return _Item(item.record, str(api_error(error)))


def _confirmed(visit: Visit, form: Form, goal: ProposalStatus) -> list[_Item]:
    """Load the proposals listed in the `form` that confirms approving or discarding (`goal`) them.

    Each that must be skipped comes with the reason: it is unticked, it cannot be given that status,
    or its notes have changed since the form was shown.
    """
    ticked = ticked_ids(form)

    def checked(item: _Item) -> _Item:
        """Return `item`, one proposal in a bulk decision, with any reason to skip it.

        A reason that it already has is kept. Otherwise it is skipped if the reviewer unticked it,
        or its notes changed after the form was shown.
        """
        if item.problem:
            return item
        if item.id not in ticked:
            return _Item(item.record, _NOT_TICKED)
        if item.review and item.review.state_id != field(form, f"state-{item.id}"):
            return _Item(item.record, NOTE_CHANGED)
        return item

    return [*map(checked, _items(visit, form.get("id", ()), goal))]


async def _approve(visit: Visit, item: _Item, form: Form, written: set[str]) -> _Item:
    """Approve `item`, one proposal of a batch, and return it with the reason if that failed.

    It is first checked again, and skipped if its notes have changed or it has a warning that the
    confirmation `form` did not show. `written` has the paths that the batch has changed so far, and
    this proposal's are added.
    """
    if not item.review:
        return item
    item = await to_thread.run_sync(_review_again, visit, item.review, form, written)
    if not item.review:
        return item
    try:
        verdict = Verdict.model_construct(base_state_id=item.review.state_id)
        await visit.hub.approve(visit.caller, item.id, verdict, waits=False)
    except (ApiError, NotetreeError) as error:
        return _Item(item.record, str(api_error(error)))
    written.update(item.review.merged.current)
    return item


def _review_again(visit: Visit, earlier: Review, form: Form, written: set[str]) -> _Item:
    """Review a proposal again just before its approval in a batch, and return the outcome.

    The outcome holds a refusal if the proposal can no longer be approved, or if one of its files
    has changed since the `earlier` review, unless the batch itself wrote that file (`written`). It
    also does if there is a warning that the confirmation `form` did not show.
    """
    item = _with_diff(_item(visit, earlier.proposal, ProposalStatus.APPROVED))
    if not item.review:
        return item
    changed = {*earlier.merged.current.items()} ^ {*item.review.merged.current.items()}
    if not written.issuperset(path for path, _ in changed):
        return _Item(item.record, NOTE_CHANGED)
    if not {*item.warning_keys.split()} <= {*field(form, f"warnings-{item.id}").split()}:
        return _Item(item.record, _OTHER_WARNINGS, warnings=item.current_warnings)
    return item


async def _discard(visit: Visit, item: _Item, reason: str) -> _Item:
    """Discard `item`, one proposal of a batch, with the reviewer's `reason`, and return it.

    An item that is already marked to be skipped is left alone. If discarding fails, the returned
    item holds the error message.
    """
    if item.problem:
        return item
    try:
        proposal = await to_thread.run_sync(visit.hub.proposal, visit.caller, item.id, False)
        await visit.hub.discard(visit.caller, proposal, reason)
    except (ApiError, NotetreeError) as error:
        return _Item(item.record, str(api_error(error)))
    return item


def _redirect_to_result(
    visit: Visit, place: QueuePlace, goal: ProposalStatus, items: list[_Item]
) -> Response:
    """Store how each proposal of a batch (`items`) fared, and redirect to the page of results.

    `goal` says whether the batch was approved or discarded. The URL keeps `place`, the reviewer's
    position in the review queue.
    """
    outcomes = [BatchOutcome(item.id, item.problem, item.warnings) for item in items]
    batch_id = visit.hub.batches.add(visit.caller.sub, BatchResult(goal, outcomes))
    return redirect(f"{ROOT}/result{place.query_with({'batch': batch_id})}")


def _current_outcome(visit: Visit, outcome: BatchOutcome, goal: ProposalStatus) -> _Item:
    """Return one proposal's row on the results page of a batch approval or discard.

    `outcome` is what was stored then, but the proposal's status now decides. It counts as done if
    this reviewer has given all of it, unedited, the status `goal`, even in another request, as
    after a double click.
    """
    proposal = visit.hub.proposal(visit.caller, outcome.proposal_id, with_text=False)
    record = record_of(proposal, with_text=False)
    if proposal.status == ProposalStatus.PROPOSED:
        problem = outcome.problem or "it has been reopened since"
        return _Item(record, problem, warnings=tuple(outcome.warnings))
    is_by_caller = (proposal.status, proposal.decided_by) == (goal, visit.caller.sub)
    is_whole = not (proposal.parts or proposal.reviewer_edited)
    return _Item(record, None if is_by_caller and is_whole else _who_decided(proposal))


def _who_decided(proposal: Proposal) -> str:
    """Return who approved or discarded `proposal`, such as "ann has approved a part of it"."""
    what = "a part of it" if proposal.parts else "it"
    edited = ", with edits" if proposal.reviewer_edited else ""
    return f"{proposal.decided_by} has {proposal.status} {what}{edited}"


def _sentence(warning: DiffWarning) -> str:
    """Return a diff's warning as one line: `path → target: message`, or `path: message`."""
    target = f" → {warning.target}" if warning.target else ""
    return f"{warning.path}{target}: {warning.message}"
