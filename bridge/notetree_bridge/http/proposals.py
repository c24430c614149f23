"""The routes of proposals and their events."""

from collections.abc import Iterator
from typing import Annotated, Literal, TypeVar

from anyio import to_thread
from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from notetree.text.lines import to_json
from notetree_bridge.auth.rights import Action
from notetree_bridge.errors import bad_request
from notetree_bridge.http.base import Json
from notetree_bridge.http.callers import Admin, Approver, Proposer, Reader
from notetree_bridge.http.limits import documented
from notetree_bridge.http.notes import state_in
from notetree_bridge.proposals import drafting
from notetree_bridge.proposals.review import review, review_report
from notetree_bridge.proposals.wire import Draft, Page, Record, Text, Verdict, event_of, record_of
from notetree_bridge.store.events import events_after
from notetree_bridge.store.proposals import Filter
from notetree_bridge.store.records import Lineage

router = APIRouter(prefix="/api/v1", tags=["proposals"])

IfMatch = Annotated[
    str | None, Header(max_length=200, description="A note's ETag, in place of base_state_id.")
]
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
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> Response:
    vault, draft = visit.vault, _based(await visit.limits.model(request, Draft), if_match)
    proposal = await to_thread.run_sync(
        drafting.create,
        visit.hub.store,
        vault,
        visit.vault_id,
        draft,
        visit.caller,
        idempotency_key,
    )
    return Json(record_of(proposal) | _ignored(draft), 201)


@router.post("/proposals/preview", openapi_extra=documented(Draft))
async def preview(
    request: Request, visit: Proposer, if_match: IfMatch = None, text: bool = True
) -> Response:
    """The checks of create and the diff, with nothing stored."""
    vault, draft = visit.vault, _based(await visit.limits.model(request, Draft), if_match)

    def report() -> Response:
        found = review(vault, drafting.drafted(vault, visit.vault_id, draft, visit.caller))
        # A diff shows the note, so a token that may only propose gets the verdict alone.
        hidden: dict[str, object] = {"notes": [], "warnings": [], "state_id": None, "choices": None}
        shown = review_report(found, text) | _ignored(draft)
        return Json(shown if visit.caller.may(Action.READ) else shown | hidden)

    return await to_thread.run_sync(report)


@router.get("/proposals", response_model=Page)
def list_proposals(
    visit: Reader,
    status: Text = "",
    lineage: Annotated[Lineage | Literal[""], Query()] = "",
    label: Text = "",
    source: Text = "",
    path_prefix: Text = "",
    evaluation_status: str = "none",
    limit: Limit = 0,
    offset: Annotated[int, Query(ge=0, le=10**15)] = 0,
    cursor: Cursor = "",
    text: Annotated[bool, Query(description="false leaves out body and frontmatter.")] = True,
) -> Response:
    """Oldest first. Unlike an offset, a cursor is not shifted by proposals that close."""
    visit.hub.vault(visit.caller, visit.vault_id)
    wanted = Filter(
        vault_id=visit.vault_id,
        status=status,
        lineage=lineage,
        label=label.strip(),
        source=source,
        path_prefix=path_prefix,
    )
    found, total, following = visit.hub.store.page(wanted, int(cursor or 0), offset, limit or _PAGE)
    if evaluation_status not in ("", "none"):
        found, total, following = [], 0, None

    def parts() -> Iterator[bytes]:
        """A page can hold 100 bodies of 16 MiB, so it is never in memory at once."""
        yield f'{{"total":{total},"next_cursor":{to_json(following)},"proposals":['.encode()
        for number, batch in enumerate(visit.hub.store.with_texts(found) if text else [found]):
            records = (to_json(record_of(proposal, with_text=text)) for proposal in batch)
            yield ("," * bool(number) + ",".join(records)).encode()
        yield b"]}"

    return StreamingResponse(parts(), media_type=Json.media_type)


@router.get("/proposals/{proposal_id}", response_model=Record)
def get_proposal(visit: Reader, proposal_id: str) -> Response:
    return Json(record_of(visit.hub.proposal(visit.caller, proposal_id)))


@router.get("/proposals/{proposal_id}/diff")
def get_diff(visit: Reader, proposal_id: str, text: bool = True) -> Response:
    """What approving would do to the note as it is now. With `text=false` it is body-free."""
    proposal = visit.hub.proposal(visit.caller, proposal_id)
    found = review(visit.hub.vaults[proposal.vault_id], proposal)
    return Json({"proposal_id": proposal.id} | review_report(found, text))


@router.post(
    "/proposals/{proposal_id}/approve", response_model=Record, openapi_extra=documented(Verdict)
)
async def approve(
    request: Request, visit: Approver, proposal_id: str, if_match: IfMatch = None
) -> Response:
    verdict = _based(await visit.limits.model(request, Verdict), if_match)
    return Json(record_of(await visit.hub.approve(visit.caller, proposal_id, verdict)))


@router.post("/proposals/{proposal_id}/discard", response_model=Record)
async def discard(visit: Admin, proposal_id: str) -> Response:
    return Json(record_of(await visit.hub.discard(visit.caller, proposal_id)))


@router.post("/proposals/{proposal_id}/lineage", response_model=Record)
async def ask_for_ref(visit: Admin, proposal_id: str) -> Response:
    """Look up an approval's ref again, now. `lineage_detail` says why, if none came."""
    return Json(record_of(await visit.hub.ask_for_ref(visit.caller, proposal_id)))


@router.get("/events")
def list_events(visit: Reader, cursor: Cursor = "", limit: Limit = 0) -> Response:
    """Body-free, oldest first. Ask again with `next_cursor` for what happens later."""
    visit.hub.vault(visit.caller, visit.vault_id)
    found = events_after(visit.hub.database, visit.vault_id, int(cursor or 0), limit or _PAGE)
    return Json(
        {
            "events": [*map(event_of, found)],
            "next_cursor": str(found[-1].seq) if found else cursor or "0",
        }
    )


def _ignored(draft: Draft) -> dict[str, list[str]]:
    return {"ignored_keys": draft.ignored_keys} if draft.ignored_keys else {}


def _based(body: Body, if_match: str | None) -> Body:
    if (state := state_in(if_match)) is None:
        return body
    if "," in state or body.base_state_id not in (None, "", state):
        raise bad_request("If-Match and base_state_id must name one state")
    return body.model_copy(update={"base_state_id": state})
