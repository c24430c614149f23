"""The queue of proposals, and deciding several of them at once."""

from dataclasses import replace
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlencode

from anyio import to_thread
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from notetree.errors import NotetreeError
from notetree.text.words import nfc
from notetree_bridge.auth.rights import Action
from notetree_bridge.errors import ApiError, Text, bad_request, forbidden
from notetree_bridge.http.base import api_error
from notetree_bridge.http.callers import Visit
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
from notetree_bridge.proposals.content import NOTE_CHANGED
from notetree_bridge.proposals.review import Review, review
from notetree_bridge.proposals.wire import Verdict, record_of
from notetree_bridge.store.proposals import Filter, ProposalStore
from notetree_bridge.store.records import Proposal, Status

router = APIRouter(route_class=PageRoute, include_in_schema=False)
_PAGE_SIZE, _MOST_WORDS = 50, 12
_NONE_TICKED = "tick at least one proposal"


class QueuePlace(BaseModel):
    """Where a reviewer is in the queue. Every page that leads on from it carries this along."""

    vault: Text = ""
    status: Status = Status.PROPOSED
    q: Text = ""
    agent: Text = ""
    path: Text = ""
    label: Text = ""
    cursor: str = Field("", pattern=r"^[0-9]{0,18}$")

    def query(self, **changes: str) -> str:
        """With its question mark, unless it is empty."""
        values = QueuePlace.model_validate(dict(self) | changes).model_dump(exclude_defaults=True)
        return f"?{urlencode(values)}" if values else ""

    def filter(self, vault_id: str) -> Filter:
        return Filter(
            vault_id=vault_id,
            status=self.status,
            words=tuple(nfc(self.q).split()[:_MOST_WORDS]),
            proposed_by=self.agent,
            path_prefix=nfc(self.path).strip().lstrip("/"),
            ignores_case=True,
            label=self.label,
            newest_first=self.status != Status.PROPOSED,
        )


PlaceInQuery = Annotated[QueuePlace, Query()]


class _Item(NamedTuple):
    """One of several proposals. With a `problem`, it is left as it is."""

    record: dict[str, Any]
    problem: str | None = None
    review: Review | None = None


@router.get(ROOT)
def queue(request: Request, place: PlaceInQuery) -> Response:
    return _queue_page(request, visit_of(request, Action.READ, place.vault), place)


def _queue_page(request: Request, visit: Visit, place: QueuePlace, problem: str = "") -> Response:
    if not (vaults := [name for name in visit.hub.vaults if name in visit.caller.vaults]):
        raise forbidden("this account may use none of the vaults here")
    store, wanted = visit.hub.store, place.filter(place.vault or vaults[0])
    found = store.page(wanted, int(place.cursor or 0), 0, _PAGE_SIZE)
    previous = _previous_cursor(store, wanted, int(place.cursor or 0))
    if previous is not None and not found.proposals:
        return redirect(ROOT + place.query(cursor=previous))
    is_open = place.status == Status.PROPOSED
    agents, labels = store.authors_and_labels(wanted.vault_id, place.status)
    return page(
        request,
        "queue.html",
        400 if problem else 200,
        problem,
        is_all_ticked="all" in request.query_params,
        place=place,
        records=[record_of(proposal, with_text=False) for proposal in found.proposals],
        standings={one.id: visit.hub.standings.of(one) for one in found.proposals if is_open},
        total=found.total,
        previous=previous,
        following=found.next_cursor,
        vaults=vaults,
        vault_id=wanted.vault_id,
        agents=agents,
        labels=labels,
        paused=visit.hub.why_paused(wanted.vault_id),
        is_bridged=visit.hub.lineage.settings is not None,
    )


@router.post(f"{ROOT}/approve")
async def approve_several(request: Request, place: PlaceInQuery) -> Response:
    """All are checked against what was shown before the first is written, since two of them may
    change one note. Each is then merged like any approval."""
    visit = await to_thread.run_sync(visit_of, request, Action.APPROVE, place.vault)
    form = await read_form(request)
    if "id" not in form:
        return await to_thread.run_sync(_queue_page, request, visit, place, _NONE_TICKED)
    is_sure = bool(field(form, "sure"))
    # A second click must find the first one's work done.
    async with visit.hub.batch_lock:
        items = await to_thread.run_sync(_items, visit, form, Status.APPROVED)
        if is_sure:
            written = set[str]()
            items = [await _approve(visit, item, form, written) for item in items]
    return await to_thread.run_sync(_batch_page, request, place, "approve", items, is_sure)


@router.post(f"{ROOT}/discard")
async def discard_several(request: Request, place: PlaceInQuery) -> Response:
    visit = await to_thread.run_sync(visit_of, request, Action.ADMINISTER, place.vault)
    form = await read_form(request)
    if "id" not in form:
        return await to_thread.run_sync(_queue_page, request, visit, place, _NONE_TICKED)
    items = await to_thread.run_sync(_items, visit, form, Status.DISCARDED)
    if is_sure := bool(field(form, "sure")):
        items = [await _discard(visit, item, field(form, "reason")) for item in items]
    return await to_thread.run_sync(_batch_page, request, place, "discard", items, is_sure)


def following_open(store: ProposalStore, place: QueuePlace, proposal: Proposal) -> Proposal | None:
    """The next in the queue, or after the last one the first that is left."""
    if place.status != Status.PROPOSED:
        return None
    wanted = place.filter(proposal.vault_id)
    pages = (store.page(wanted, cursor, 0, 1).proposals for cursor in (proposal.seq, 0))
    return next((one for found in pages for one in found if one.id != proposal.id), None)


def _previous_cursor(store: ProposalStore, wanted: Filter, cursor: int) -> str | None:
    """None on the first page. A cursor is the last proposal before its page."""
    if not cursor:
        return None
    backwards = replace(wanted, newest_first=not wanted.newest_first)
    start = cursor - 1 if wanted.newest_first else cursor + 1
    before = store.page(backwards, start, 0, _PAGE_SIZE + 1).proposals
    return (str(before[_PAGE_SIZE].seq) if len(before) > _PAGE_SIZE else "") if before else None


def _items(visit: Visit, form: Form, goal: Status) -> list[_Item]:
    if len(ids := {*form["id"]}) > _PAGE_SIZE:
        raise bad_request(f"at most {_PAGE_SIZE} proposals are decided at once")
    with_text = goal is Status.APPROVED
    proposals = [visit.hub.proposal(visit.caller, one, with_text) for one in ids]
    return [_item(visit, one, goal) for one in sorted(proposals, key=lambda one: one.seq)]


def _item(visit: Visit, proposal: Proposal, goal: Status) -> _Item:
    record = record_of(proposal, with_text=False)
    if proposal.status != Status.PROPOSED:
        is_own = (proposal.status, proposal.decided_by) == (goal, visit.caller.sub)
        return _Item(record, None if is_own else f"{proposal.decided_by} has {proposal.status} it")
    if goal is Status.DISCARDED:
        return _Item(record)
    try:
        found = review(visit.hub.indexes[proposal.vault_id], proposal)
        return _Item(record, found.merged.obstacle, found if found.diff else None)
    except NotetreeError as error:
        return _Item(record, str(api_error(error)))


async def _approve(visit: Visit, item: _Item, form: Form, written: set[str]) -> _Item:
    """`written` gathers the paths that the earlier ones of the batch may have changed."""
    if item.problem or not item.review:
        return item
    proposal_id = item.review.proposal.id
    if field(form, f"state-{proposal_id}") != item.review.state_id:
        return item._replace(problem=NOTE_CHANGED)
    paths = item.review.merged.current.keys()
    seen = item.review.state_id if written.isdisjoint(paths) else None
    written.update(paths)
    try:
        verdict = Verdict.model_construct(base_state_id=seen)
        await visit.hub.approve(visit.caller, proposal_id, verdict, waits=False)
    except (ApiError, NotetreeError) as error:
        return item._replace(problem=str(api_error(error)))
    return item


async def _discard(visit: Visit, item: _Item, reason: str) -> _Item:
    if item.problem:
        return item
    hub, caller = visit.hub, visit.caller
    try:
        proposal = await to_thread.run_sync(hub.proposal, caller, item.record["proposal_id"], False)
        await hub.discard(caller, proposal, reason)
    except (ApiError, NotetreeError) as error:
        return item._replace(problem=str(api_error(error)))
    return item


def _batch_page(
    request: Request, place: QueuePlace, verb: str, items: list[_Item], is_done: bool
) -> Response:
    return page(request, "batch.html", place=place, verb=verb, items=items, is_done=is_done)
