"""The routes of proposals and their events."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

from anyio import to_thread
from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from notetree.errors import NotetreeError
from notetree.text.lines import to_json
from notetree_bridge.auth.rights import Action
from notetree_bridge.errors import Text, bad_request
from notetree_bridge.http.base import Json
from notetree_bridge.http.callers import Admin, Anyone, Approver, Proposer, Reader, Visit
from notetree_bridge.http.limits import documented
from notetree_bridge.http.notes import state_in
from notetree_bridge.proposals import drafting
from notetree_bridge.proposals.review import feedback, review, review_report
from notetree_bridge.proposals.wire import (
    Discard,
    Draft,
    Page,
    Record,
    Verdict,
    event_of,
    record_of,
)
from notetree_bridge.store.events import events_after
from notetree_bridge.store.proposals import Filter
from notetree_bridge.store.records import Lineage, Proposal

router = APIRouter(prefix="/api/v1", tags=["proposals"])

IfMatch = Annotated[
    str | None, Header(max_length=200, description="A note's ETag, in place of base_state_id.")
]
IdempotencyKey = Annotated[str | None, Header(max_length=255)]
Limit = Annotated[int, Query(ge=0, le=100, description="0 means 50.")]
Cursor = Annotated[
    str, Query(pattern=r"^[0-9]{0,18}$", description="The last reply's next_cursor.")
]
Body = TypeVar("Body", Draft, Verdict)
_PAGE = 50


@router.post("/proposals", status_code=201, response_model=Record, openapi_extra=documented(Draft))
async def create(
    request: Request,
    visit: Proposer,
    if_match: IfMatch = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Create a proposal and return its record.

    A caller who may read also gets warnings, and a summary of the changes without their text.
    """
    index, draft = visit.index, _with_if_match(await visit.limits.model(request, Draft), if_match)

    def reply() -> Response:
        """Store the proposal and build the 201 response. This runs in a worker thread."""
        proposal = drafting.create(
            visit.hub.store,
            index,
            visit.earlier,
            visit.vault_id,
            draft,
            visit.caller,
            idempotency_key,
        )
        return Json(_created(visit, proposal) | _ignored(draft), 201)

    return await to_thread.run_sync(reply)


@router.post("/proposals/preview", openapi_extra=documented(Draft))
async def preview(
    request: Request, visit: Proposer, if_match: IfMatch = None, text: bool = True
) -> Response:
    """Check a proposal as if it were created, and return its diff, without storing anything.

    A caller who may only propose gets no diff.
    """
    index, draft = visit.index, _with_if_match(await visit.limits.model(request, Draft), if_match)

    def report() -> Response:
        """Return the response that shows what a proposal would change, without storing it.

        A caller who may not read notes gets no diff. This runs in a worker thread.
        """
        proposal = drafting.draft_proposal(
            index, visit.earlier, visit.vault_id, draft, visit.caller
        )
        found = review(index, proposal)
        shown = review_report(found, text) | _ignored(draft)
        if not visit.caller.may(Action.READ):
            # A diff shows the note, so a token that may only propose gets the verdict alone.
            shown |= {"notes": [], "warnings": [], "state_id": None, "choices": None}
            shown["conflicts"] = found.merged.places()
            del shown["summary"]
            if draft.appends_to():
                # Whether an append can be made depends on the note's text.
                shown |= {"mergeable": None, "obstacle": None}
        return Json(shown)

    return await to_thread.run_sync(report)


@router.get("/proposals", response_model=Page)
def list_proposals(
    visit: Anyone,
    status: Text = "",
    lineage: Annotated[Lineage | Literal[""], Query()] = "",
    label: Text = "",
    source: Text = "",
    path_prefix: Text = "",
    proposed_by: Text = "",
    mine: Annotated[bool, Query(description="Only the caller's own.")] = False,
    order: Literal["oldest", "newest"] = "oldest",
    evaluation_status: str = "none",
    limit: Limit = 0,
    offset: Annotated[int, Query(ge=0, le=10**15)] = 0,
    cursor: Cursor = "",
    text: Annotated[bool, Query(description="false leaves out body and frontmatter.")] = True,
) -> Response:
    """List the proposals that match the filters. A caller who may only propose gets only their own.

    Unlike `offset`, a `cursor` is not shifted when proposals are approved or discarded.
    """
    if not (may_read := visit.caller.may(Action.READ)) and not visit.caller.may(Action.PROPOSE):
        visit.caller.require(Action.READ)
    visit.hub.vault(visit.caller, visit.vault_id)
    wanted = Filter(
        vault_id=visit.vault_id,
        status=status,
        lineage=lineage,
        label=label.strip(),
        source=source,
        path_prefix=path_prefix,
        proposed_by=visit.caller.sub if mine or not may_read else proposed_by,
        newest_first=order == "newest",
    )
    found, total, following = visit.hub.store.page(wanted, int(cursor or 0), offset, limit or _PAGE)
    if evaluation_status not in ("", "none"):
        found, total, following = [], 0, None

    def parts() -> Iterator[bytes]:
        """Yield the JSON of the page in pieces, since it can hold 100 bodies of 16 MiB."""
        yield f'{{"total":{total},"next_cursor":{to_json(following)},"proposals":['.encode()
        for number, batch in enumerate(visit.hub.store.with_texts(found) if text else [found]):
            shown = visit.hub.audience.as_seen_by(visit.caller, batch)
            records = (to_json(_record(visit, proposal, with_text=text)) for proposal in shown)
            separator = "," if number else ""
            yield (separator + ",".join(records)).encode()
        yield b"]}"

    return StreamingResponse(parts(), media_type=Json.media_type)


@router.get("/proposals/{proposal_id}", response_model=Record)
def get_proposal(visit: Anyone, proposal_id: str) -> Response:
    """Return one proposal. A caller who may only propose can get only their own."""
    visit.hub.require_own_or(Action.READ, visit.caller, proposal_id)
    return Json(_record(visit, visit.hub.proposal(visit.caller, proposal_id)))


@router.get("/proposals/{proposal_id}/diff")
def get_diff(visit: Reader, proposal_id: str, text: bool = True) -> Response:
    """Return what approving a proposal would change in the vault as it is now.

    With `text=false`, the text of notes is left out.
    """
    proposal = visit.hub.proposal(visit.caller, proposal_id)
    found = visit.hub.review(visit.caller, proposal)
    return Json({"proposal_id": proposal.id} | review_report(found, text))


@router.post(
    "/proposals/{proposal_id}/approve", response_model=Record, openapi_extra=documented(Verdict)
)
async def approve(
    request: Request, visit: Approver, proposal_id: str, if_match: IfMatch = None
) -> Response:
    """Approve a proposal, or chosen parts of it, and write the changes to the vault."""
    verdict = _with_if_match(await visit.limits.model(request, Verdict), if_match)
    approved = await visit.hub.approve(visit.caller, proposal_id, verdict)
    return Json(record_of(approved, may_read=visit.caller.may(Action.READ)))


@router.post(
    "/proposals/{proposal_id}/discard", response_model=Record, openapi_extra=documented(Discard)
)
async def discard(request: Request, visit: Anyone, proposal_id: str) -> Response:
    """Discard a proposal. An admin may discard any, and a proposer their own."""
    hub, caller = visit.hub, visit.caller
    await to_thread.run_sync(hub.require_own_or, Action.ADMINISTER, caller, proposal_id)
    proposal = await to_thread.run_sync(hub.proposal, caller, proposal_id, False)
    # The body is optional, and some clients send an empty form or `null`.
    given = await visit.limits.model(request, Discard, is_optional=True)
    return Json(_record(visit, await hub.discard(caller, proposal, given.reason)))


@router.post("/proposals/{proposal_id}/revert", status_code=201, response_model=Record)
def revert(visit: Proposer, proposal_id: str, idempotency_key: IdempotencyKey = None) -> Response:
    """Create an open proposal that would undo an approved one."""
    return Json(_created(visit, visit.hub.revert(visit.caller, proposal_id, idempotency_key)), 201)


@router.post("/proposals/{proposal_id}/lineage", response_model=Record)
async def ask_for_ref(visit: Admin, proposal_id: str) -> Response:
    """Look up the commit of an approved proposal again.

    If none is found, `lineage_detail` says why.
    """
    return Json(record_of(await visit.hub.ask_for_ref(visit.caller, proposal_id)))


@router.get("/events")
def list_events(visit: Reader, cursor: Cursor = "", limit: Limit = 0) -> Response:
    """List what has happened to proposals, oldest first, without the text of notes.

    Ask again with `next_cursor` for later events.
    """
    visit.hub.vault(visit.caller, visit.vault_id)
    page = events_after(visit.hub.database, visit.vault_id, cursor, limit or _PAGE)
    return Json({"events": [*map(event_of, page.events)], "next_cursor": page.next_cursor})


def _created(visit: Visit, proposal: Proposal) -> dict[str, Any]:
    """Return the JSON body of the response to a request that has just created `proposal`.

    If the caller, `visit.caller`, may read notes, the body also has a summary of the changes and
    any warnings.
    """
    record = record_of(proposal, may_read=visit.caller.may(Action.READ))
    if visit.caller.may(Action.READ):
        # The proposal is already stored, so a failed review must not fail the request.
        with suppress(NotetreeError):
            record |= feedback(review(visit.hub.indexes[proposal.vault_id], proposal))
    return record


def _record(visit: Visit, proposal: Proposal, with_text: bool = True) -> dict[str, Any]:
    """Return a proposal's JSON record, with its text if `with_text` and the caller may read notes.

    That right is needed even for the caller's own proposal, since another token of the same account
    may have copied a note into it.
    """
    may_read = visit.caller.may(Action.READ)
    return record_of(proposal, with_text=with_text and may_read, may_read=may_read)


def _ignored(draft: Draft) -> dict[str, list[str]]:
    """Return `{"ignored_keys": […]}` for a request's unused JSON keys, or `{}` if it has none."""
    return {"ignored_keys": draft.ignored_keys} if draft.ignored_keys else {}


def _with_if_match(body: Body, if_match: str | None) -> Body:
    """Return the request `body` with its `base_state_id` set from the `If-Match` header, if any.

    That id names the version of the note that the client saw. Raise a 400 if the two disagree, or
    if the body has a list of operations, since each of those names its own version.
    """
    if (state := state_in(if_match)) is None:
        return body
    if isinstance(body, Draft) and body.operations:
        raise bad_request("with operations, give base_state_id in each of them, and no If-Match")
    if "," in state or body.base_state_id not in (None, "", state):
        raise bad_request("If-Match and base_state_id must name one state")
    return body.model_copy(update={"base_state_id": state})
