"""The review pages. They are plain forms, with no script."""

import re
from typing import Any, Literal
from urllib.parse import unquote

from anyio import to_thread
from fastapi import APIRouter, Request, Response

from notetree.errors import NotetreeError
from notetree_bridge.auth.rights import Action
from notetree_bridge.errors import ApiError, forbidden
from notetree_bridge.http.base import api_error, log_if_refused
from notetree_bridge.http.callers import Visit, admit
from notetree_bridge.http.proposals import Cursor
from notetree_bridge.http.sessions import (
    COOKIE,
    ROOT,
    PageRoute,
    field,
    page,
    read_form,
    redirect,
    visit_of,
)
from notetree_bridge.proposals.review import review
from notetree_bridge.proposals.wire import NoteField, Verdict, record_of
from notetree_bridge.store.proposals import Filter

router = APIRouter(route_class=PageRoute, include_in_schema=False)


@router.get("/")
@router.get(f"{ROOT}/")
def home() -> Response:
    return redirect(ROOT)


@router.get(f"{ROOT}/sign-in")
def sign_in_page(request: Request, next: str = ROOT) -> Response:
    return page(request, "sign_in.html", next=next)


@router.post(f"{ROOT}/sign-in")
async def sign_in(request: Request) -> Response:
    form = await read_form(request, signed_in=False)
    token, wanted = field(form, "token"), field(form, "next")
    try:
        await to_thread.run_sync(admit, request, lambda: token, Action.READ, None)
    except ApiError as error:
        log_if_refused(request, error)
        return page(request, "sign_in.html", error.status, str(error), next=wanted)
    reply = redirect(
        wanted if re.fullmatch(rf"{ROOT}/(settings|proposals/[0-9a-f-]+)", wanted) else ROOT
    )
    reply.set_cookie(
        COOKIE,
        token,
        path=ROOT,
        httponly=True,
        samesite="lax",
        secure=request.url.scheme == "https",
    )
    return reply


@router.post(f"{ROOT}/sign-out")
async def sign_out(request: Request) -> Response:
    await to_thread.run_sync(visit_of, request, Action.IDENTIFY)
    await read_form(request)
    reply = redirect(f"{ROOT}/sign-in")
    reply.delete_cookie(COOKIE, ROOT)
    return reply


@router.get(ROOT)
def queue(
    request: Request,
    vault: str = "",
    status: Literal["proposed", "approved", "discarded"] = "proposed",
    cursor: Cursor = "",
) -> Response:
    visit = visit_of(request, Action.READ, vault)
    if not (vaults := [name for name in visit.hub.vaults if name in visit.caller.vaults]):
        raise forbidden("this account may use none of the vaults here")
    wanted = Filter(vault_id=vault or vaults[0], status=status, newest_first=status != "proposed")
    found = visit.hub.store.page(wanted, int(cursor or 0), 0, 50)
    return page(
        request,
        "queue.html",
        records=[record_of(proposal, with_text=False) for proposal in found.proposals],
        total=found.total,
        following=found.next_cursor,
        vaults=vaults,
        vault_id=wanted.vault_id,
        shown=status,
    )


@router.get(f"{ROOT}/proposals/{{proposal_id}}")
def proposal_page(request: Request, proposal_id: str) -> Response:
    return _proposal_page(request, visit_of(request, Action.READ), proposal_id)


@router.post(f"{ROOT}/proposals/{{proposal_id}}/approve")
async def approve(request: Request, proposal_id: str) -> Response:
    visit = await to_thread.run_sync(visit_of, request, Action.APPROVE)
    form = await read_form(request)
    parts: dict[str, Any] = {
        "sections": form.get("section"),
        "fields": [*map(_field_named, form.get("field", ()))],
        "notes": [*map(unquote, form.get("note", ()))],
    }
    # What was not looked at is never approved.
    seen = field(form, "state") or "unseen"
    verdict = Verdict.model_construct(
        base_state_id=seen, **({} if field(form, "extent") == "all" else parts)
    )
    try:
        await visit.hub.approve(visit.caller, proposal_id, verdict)
    except (ApiError, NotetreeError) as error:
        return await to_thread.run_sync(
            _proposal_page, request, visit, proposal_id, api_error(error)
        )
    return redirect(f"{ROOT}/proposals/{proposal_id}")


@router.post(f"{ROOT}/proposals/{{proposal_id}}/discard")
async def discard(request: Request, proposal_id: str) -> Response:
    visit = await to_thread.run_sync(visit_of, request, Action.ADMINISTER)
    reason = field(await read_form(request), "reason").replace("\0", "")
    proposal = await to_thread.run_sync(visit.hub.proposal, visit.caller, proposal_id, False)
    await visit.hub.discard(visit.caller, proposal, reason)
    return redirect(f"{ROOT}/proposals/{proposal_id}")


@router.get(f"{ROOT}/settings")
def settings_page(request: Request) -> Response:
    return page(
        request,
        "settings.html",
        bridge=visit_of(request, Action.ADMINISTER).hub.muse.summary(may_edit=True),
    )


@router.post(f"{ROOT}/settings")
async def save_settings(request: Request) -> Response:
    visit = await to_thread.run_sync(visit_of, request, Action.ADMINISTER)
    url = field(await read_form(request), "url")
    try:
        await to_thread.run_sync(visit.hub.change_muse_url, visit.caller, url)
    except ApiError as error:
        return page(
            request,
            "settings.html",
            error.status,
            str(error),
            bridge=visit.hub.muse.summary(may_edit=True),
        )
    return redirect(f"{ROOT}/settings")


def _field_named(value: str) -> str | NoteField:
    """A box's value is a key, or in a change set a path, a space and a key. Both are escaped."""
    path, space, key = value.rpartition(" ")
    return (
        NoteField.model_construct(path=unquote(path), field=unquote(key)) if space else unquote(key)
    )


def _proposal_page(
    request: Request, visit: Visit, proposal_id: str, refusal: ApiError | None = None
) -> Response:
    proposal, found = visit.hub.proposal(visit.caller, proposal_id), None
    status, problem = (refusal.status, f"nothing was approved: {refusal}") if refusal else (200, "")
    try:
        found = review(visit.hub.indexes[proposal.vault_id], proposal) if proposal.texts else None
    except NotetreeError as error:
        # It can still be discarded.
        problem = f"the changes cannot be shown: {api_error(error)}"
    return page(request, "proposal.html", status, problem, record=record_of(proposal), review=found)
