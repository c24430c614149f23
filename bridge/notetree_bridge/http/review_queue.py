"""The review queue: the page that lists proposals, with filters, paging and checkboxes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from notetree.text.words import nfc
from notetree_bridge.auth.rights import Action
from notetree_bridge.errors import Text, forbidden
from notetree_bridge.http.callers import Visit
from notetree_bridge.http.sessions import (
    ROOT,
    PageRoute,
    page,
    redirect,
    shell_url,
    visit_of,
)
from notetree_bridge.proposals.wire import record_of
from notetree_bridge.store.proposals import Filter, ProposalStore
from notetree_bridge.store.records import Proposal, ProposalStatus

router = APIRouter(route_class=PageRoute, include_in_schema=False)
PAGE_SIZE, _MOST_WORDS = 50, 12
# For anyone but an admin, each match of a search is checked for withheld text, up to this many.
_MOST_FOUND = 500
# The name of a proposal's checkbox is this prefix and the proposal's id.
_TICK = "tick-"


class QueuePlace(BaseModel):
    """The list that a reviewer sees in the review queue: its vault, status, filters and page.

    Each review page carries these in its URL, so that its links lead back to the same list.
    """

    vault: Text = ""
    status: ProposalStatus = ProposalStatus.PROPOSED
    q: Text = ""
    agent: Text = ""
    path: Text = ""
    label: Text = ""
    cursor: str = Field("", pattern=r"^[0-9]{0,18}$")

    @property
    def is_filtered(self) -> bool:
        """Whether the review queue is filtered by search words, an agent, a path or a label."""
        return bool(self.q or self.agent or self.path or self.label)

    def query(self, **changes: str) -> str:
        """Return the URL query, `?…` or "", for this view of the review queue with `changes` made.

        Each of `changes` replaces a field of the view, such as a filter or the page.
        """
        return QueuePlace.model_validate(dict(self) | changes).query_with({})

    def query_with(self, further: Mapping[str, str]) -> str:
        """Return the URL query, `?…` or "", for this view of the review queue, plus `further`.

        `further` has extra parameters. Fields of the view that have their default value are left
        out.
        """
        values = self.model_dump(exclude_defaults=True) | dict(further)
        return f"?{urlencode(values)}" if values else ""

    def query_ticking(self, ids: Iterable[str]) -> str:
        """Return the URL query for this review queue view, with the proposals `ids` ticked."""
        return self.query_with({_TICK + proposal_id: "on" for proposal_id in ids})

    def filter(self, vault_id: str) -> Filter:
        """Return the database filter for the proposals that this view of the review queue lists."""
        return Filter(
            vault_id=vault_id,
            status=self.status,
            words=tuple(nfc(self.q).split()[:_MOST_WORDS]),
            proposed_by=self.agent,
            path_prefix=nfc(self.path).strip().lstrip("/"),
            ignores_case=True,
            label=self.label,
            newest_first=self.status != ProposalStatus.PROPOSED,
        )


PlaceInQuery = Annotated[QueuePlace, Query()]


@router.get(ROOT)
def queue(request: Request, place: PlaceInQuery) -> Response:
    """Show the review queue, a list of proposals."""
    return queue_page(request, visit_of(request, Action.READ, place.vault), place)


def queue_page(request: Request, visit: Visit, place: QueuePlace, problem: str = "") -> Response:
    """Render the review queue's page for the vault, status, filters and cursor in `place`.

    `problem` is an error message to show, and makes the status 400. A page past the end redirects
    to the one before. Raise a 403 if the caller may use no vault.
    """
    if not (vaults := [name for name in visit.hub.vaults if name in visit.caller.vaults]):
        remedy = (
            "an admin can list it in hub_vault_access.json"
            if visit.caller.token_vaults is None
            else "both hub_vault_access.json and its token's vault_ids must allow one"
        )
        raise forbidden(f"this account may use none of the vaults here; {remedy}")
    store, wanted = visit.hub.store, _filter(visit, place, place.vault or vaults[0])
    found = store.page(wanted, int(place.cursor or 0), 0, PAGE_SIZE)
    previous = _previous_cursor(store, wanted, int(place.cursor or 0))
    if previous is not None and not found.proposals:
        return redirect(ROOT + place.query(cursor=previous))
    is_open = place.status == ProposalStatus.PROPOSED
    agents, labels = store.authors_and_labels(wanted.vault_id, place.status)
    shown = visit.hub.audience.as_seen_by(visit.caller, found.proposals)
    elsewhere = [] if found.proposals else _found_elsewhere(visit, place, wanted.vault_id, vaults)
    return page(
        request,
        "queue.html",
        400 if problem else 200,
        problem,
        ticked=ticked_ids(request.query_params),
        elsewhere=elsewhere,
        url=shell_url(request),
        place=place,
        records=[record_of(proposal, with_text=False) for proposal in shown],
        standings={
            proposal.id: visit.hub.standings.of(proposal) for proposal in found.proposals if is_open
        },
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


def ticked_ids(names: Iterable[str]) -> set[str]:
    """Return the ids of the ticked proposals, given the field `names` of a form or query."""
    return {name.removeprefix(_TICK) for name in names if name.startswith(_TICK)}


def following_open(visit: Visit, place: QueuePlace, proposal: Proposal) -> Proposal | None:
    """Return the next open proposal after `proposal` in the review queue, as filtered by `place`.

    After the last comes the first. Return None if there is no other, or if `place` does not list
    open proposals.
    """
    if place.status != ProposalStatus.PROPOSED:
        return None
    wanted = _filter(visit, place, proposal.vault_id)
    pages = (visit.hub.store.page(wanted, cursor, 0, 1).proposals for cursor in (proposal.seq, 0))
    others = [other for found in pages for other in found if other.id != proposal.id]
    return next(iter(visit.hub.audience.as_seen_by(visit.caller, others[:1])), None)


def _filter(visit: Visit, place: QueuePlace, vault_id: str) -> Filter:
    """Return the database filter for the review queue's proposals that the URL's query asks for.

    `place` is that query. Unless the caller in `visit` is an admin, a search by words does not
    match proposals whose text is withheld from them.
    """
    wanted = place.filter(vault_id)
    if not wanted.words or visit.caller.may(Action.ADMINISTER):
        return wanted
    found = visit.hub.store.page(wanted, 0, 0, _MOST_FOUND).proposals
    shown = visit.hub.audience.as_seen_by(visit.caller, found)
    return replace(
        wanted, words=(), ids=[proposal.id for proposal in shown if not proposal.withheld]
    )


def _previous_cursor(store: ProposalStore, wanted: Filter, cursor: int) -> str | None:
    """Return the cursor of the queue's page before the one at `cursor`, or None if there is none.

    The first page's cursor is "". Any other page starts after the proposal whose sequence number is
    its cursor.
    """
    if not cursor:
        return None
    backwards = replace(wanted, newest_first=not wanted.newest_first)
    start = cursor - 1 if wanted.newest_first else cursor + 1
    before = store.page(backwards, start, 0, PAGE_SIZE + 1).proposals
    if not before:
        return None
    return str(before[PAGE_SIZE].seq) if len(before) > PAGE_SIZE else ""


def _found_elsewhere(
    visit: Visit, place: QueuePlace, vault_id: str, vaults: list[str]
) -> list[tuple[QueuePlace, int]]:
    """Return (view, number of proposals) for the views to suggest when the review queue is empty.

    `place` is the empty view, of the vault `vault_id`. Suggested are the non-empty views of the
    other `vaults` and, if `place` has filters, of the other statuses.
    """
    start = place.model_copy(update={"cursor": ""})
    statuses = [other for other in ProposalStatus if place.is_filtered and other != place.status]
    others = [
        *(start.model_copy(update={"status": other}) for other in statuses),
        *(start.model_copy(update={"vault": other}) for other in vaults if other != vault_id),
    ]
    filters = (_filter(visit, other, other.vault or vault_id) for other in others)
    counts = (visit.hub.store.page(wanted, 0, 0, 1).total for wanted in filters)
    return [(other, count) for other, count in zip(others, counts, strict=True) if count]
