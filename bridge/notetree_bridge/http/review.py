"""The review page of one proposal, and the routes of its forms. The pages have no script."""

import secrets
from collections.abc import Awaitable, Callable

from anyio import to_thread
from fastapi import APIRouter, Request, Response

from notetree.errors import NotetreeError
from notetree_bridge.auth.rights import Action
from notetree_bridge.errors import ApiError, bad_request
from notetree_bridge.http.base import api_error
from notetree_bridge.http.callers import Visit
from notetree_bridge.http.review_queue import PlaceInQuery, QueuePlace, following_open
from notetree_bridge.http.sessions import (
    ROOT,
    PageRoute,
    field,
    page,
    page_address,
    read_form,
    redirect,
    visit_of,
)
from notetree_bridge.pages.form import ProposalForm
from notetree_bridge.pages.preview import Preview, preview_of
from notetree_bridge.pages.proposal import ProposalPage
from notetree_bridge.proposals.wire import record_of
from notetree_bridge.store.records import ProposalStatus

router = APIRouter(route_class=PageRoute, include_in_schema=False)
_PROPOSAL = f"{ROOT}/proposals/{{proposal_id}}"


@router.get(_PROPOSAL)
def proposal_page(request: Request, proposal_id: str, place: PlaceInQuery) -> Response:
    """Show the review page of one proposal."""
    return _page(request, visit_of(request, Action.READ), proposal_id, place, ProposalForm({}))


@router.post(f"{_PROPOSAL}/approve")
async def approve(request: Request, proposal_id: str, place: PlaceInQuery) -> Response:
    """Handle a proposal's approval form: approve it, or first show a preview to confirm."""
    visit = await to_thread.run_sync(visit_of, request, Action.APPROVE)
    form = ProposalForm(await read_form(request))
    if form.question:
        return await to_thread.run_sync(_page, request, visit, proposal_id, place, form)

    def preview() -> Response | None:
        """Return a page with the diff that the reviewer must confirm before approving, or None.

        That is needed if the form asks for it, or if their choices cause a warning that they have
        not seen. Raise a 400 if the proposal is already decided.
        """
        proposal = visit.hub.proposal(visit.caller, proposal_id)
        if proposal.status != ProposalStatus.PROPOSED:
            raise bad_request(f"the proposal is {proposal.status} already")
        shown = preview_of(visit.hub.review(visit.caller, proposal), form)
        return shown and _page(request, visit, proposal_id, place, form, preview=shown)

    async def decide() -> Response | None:
        """Approve the proposal, or return a preview page if that must be confirmed first."""
        if (asking := await to_thread.run_sync(preview)) is None:
            await visit.hub.approve(visit.caller, proposal_id, form.verdict())
        return asking

    return await _decided(request, visit, proposal_id, place, form, decide, ProposalStatus.APPROVED)


@router.post(f"{_PROPOSAL}/discard")
async def discard(request: Request, proposal_id: str, place: PlaceInQuery) -> Response:
    """Handle the discard form of a proposal's page."""
    visit = await to_thread.run_sync(visit_of, request, Action.ADMINISTER)
    form = ProposalForm(await read_form(request))
    proposal = await to_thread.run_sync(visit.hub.proposal, visit.caller, proposal_id, False)

    async def decide() -> None:
        """Discard the proposal, with the reason given in the form."""
        await visit.hub.discard(visit.caller, proposal, form.value("reason"))

    return await _decided(
        request, visit, proposal_id, place, form, decide, ProposalStatus.DISCARDED
    )


@router.post(f"{_PROPOSAL}/reopen")
async def reopen(request: Request, proposal_id: str) -> Response:
    """Handle the form that reopens a discarded proposal, and redirect to the proposal's page."""
    visit = await to_thread.run_sync(visit_of, request, Action.ADMINISTER)
    await read_form(request)
    await visit.hub.reopen(visit.caller, proposal_id)
    return redirect(page_address(request))


@router.post(f"{_PROPOSAL}/revert")
async def revert(request: Request, proposal_id: str, place: PlaceInQuery) -> Response:
    """Handle the form that proposes to undo an approval, and redirect to the new proposal."""
    visit = await to_thread.run_sync(visit_of, request, Action.PROPOSE)
    # A second click sends the same key, and so makes no second proposal.
    key = field(await read_form(request), "key")
    try:
        made = await to_thread.run_sync(visit.hub.revert, visit.caller, proposal_id, key)
    except (ApiError, NotetreeError) as failure:
        visit.caller.require(Action.READ)
        error = api_error(failure)
        shown = (request, visit, proposal_id, place, ProposalForm({}), error.status, str(error))
        return await to_thread.run_sync(_page, *shown)
    return redirect(
        f"{ROOT}/proposals/{made.id}{place.query(status=ProposalStatus.PROPOSED, cursor='')}"
    )


@router.post(f"{_PROPOSAL}/lineage")
async def ask_for_ref(request: Request, proposal_id: str, place: PlaceInQuery) -> Response:
    """Handle the form that looks up an approval's commit again, and redirect back to its page."""
    visit = await to_thread.run_sync(visit_of, request, Action.ADMINISTER)
    is_from_queue = field(await read_form(request), "from") == "queue"
    proposal = await visit.hub.ask_for_ref(visit.caller, proposal_id)
    return redirect(
        f"{ROOT}{place.query()}#p-{proposal.id}" if is_from_queue else page_address(request)
    )


async def _decided(
    request: Request,
    visit: Visit,
    proposal_id: str,
    place: QueuePlace,
    form: ProposalForm,
    decide: Callable[[], Awaitable[Response | None]],
    goal: ProposalStatus,
) -> Response:
    """Run `decide`, which approves or discards a proposal, and return the response to show next.

    If `decide` returns a page, that is the response. If it raises, the proposal's page is shown
    with the error. Otherwise the browser is redirected to the proposal's page. `goal` is the
    intended status: a repeat of the caller's own decision, as from a double click, counts as
    success. `place` is the list in the review queue that the page links back to.
    """
    try:
        if question_page := await decide():
            return question_page
    except (ApiError, NotetreeError) as failure:
        error = api_error(failure)
        proposal = await to_thread.run_sync(visit.hub.proposal, visit.caller, proposal_id)
        is_by_caller = (proposal.status, proposal.decided_by) == (goal, visit.caller.sub)
        if not (is_by_caller and (goal == ProposalStatus.DISCARDED or form.has_approved(proposal))):
            if proposal.status == ProposalStatus.PROPOSED:
                problem = f"nothing was {goal}: {error}"
            else:
                decision = f"{proposal.decided_by} has {proposal.status} it"
                problem = f"your decision came too late: {decision}"
                if is_by_caller:
                    problem += ", with another choice than this one"
            shown = (request, visit, proposal_id, place, form, error.status, problem)
            return await to_thread.run_sync(_page, *shown)
    return redirect(page_address(request))


def _page(
    request: Request,
    visit: Visit,
    proposal_id: str,
    place: QueuePlace,
    form: ProposalForm,
    status: int = 200,
    problem: str = "",
    preview: Preview | None = None,
) -> Response:
    """Render a proposal's review page, with the values in `form`, and any `problem` or `preview`.

    `place` is the list in the review queue that the page's links lead back to.
    """
    hub, caller, shown = visit.hub, visit.caller, None
    proposal = hub.proposal(caller, proposal_id)
    try:
        if proposal.texts:
            found = hub.review(caller, proposal)
            shown = ProposalPage(found, form, caller.sub if caller.may(Action.APPROVE) else None)
    except NotetreeError as error:
        # The page is still shown, so that the proposal can be discarded.
        problem = f"the changes cannot be shown: {api_error(error)}"
    following = following_open(visit, place, proposal)
    if len(hub.vaults) > 1:
        place = place.model_copy(update={"vault": proposal.vault_id})
    return page(
        request,
        "proposal.html",
        status,
        problem,
        record=record_of(proposal),
        page=shown,
        form=form,
        preview=preview,
        place=place,
        following=following and record_of(following, with_text=False),
        paused=hub.why_paused(proposal.vault_id),
        revert=hub.store.revert_of(proposal.id),
        revert_key=secrets.token_hex(8),
        is_bridged=hub.lineage.settings is not None,
    )
