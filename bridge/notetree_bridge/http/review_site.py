"""The other pages of the review site: signing in and out, the settings, and unknown addresses."""

import re
from collections.abc import Callable
from functools import partial

from anyio import to_thread
from fastapi import APIRouter, Request, Response

from notetree_bridge.auth.directory import DEFAULT_VAULT
from notetree_bridge.auth.rights import Action
from notetree_bridge.auth.tokens import Claims, verify, verify_link
from notetree_bridge.errors import ApiError, not_found
from notetree_bridge.http.base import log_if_refused
from notetree_bridge.http.callers import Visit
from notetree_bridge.http.sessions import (
    ROOT,
    PageRoute,
    end_session,
    field,
    page,
    page_address,
    read_form,
    redirect,
    shell_url,
    start_session,
    visit_of,
)
from notetree_bridge.lineage.reasons import PROBE, probe_fault

router = APIRouter(route_class=PageRoute, include_in_schema=False)
_PAGE_ADDRESS = re.compile(rf"{ROOT}(/settings|/result|/proposals/[0-9a-f-]+)?(\?[!-~]*)?")


@router.get("/")
@router.get(f"{ROOT}/")
def home() -> Response:
    """Redirect to the review queue."""
    return redirect(ROOT)


@router.get(f"{ROOT}/sign-in")
def sign_in_page(request: Request, next: str = ROOT, lost: bool = False) -> Response:
    """Show the sign-in form. `lost` adds a notice that a form was sent with no session."""
    problem = "your session had ended, so nothing was done" if lost else ""
    return _sign_in_page(request, next, problem=problem)


@router.post(f"{ROOT}/sign-in")
async def sign_in(request: Request) -> Response:
    """Start a session with the token in the sign-in form, and redirect to the wanted page."""
    form = await read_form(request, is_signed_in=False)
    claims = partial(verify, token=field(form, "token"))
    return await to_thread.run_sync(_sign_in, request, claims, field(form, "next"), False)


@router.get(f"{ROOT}/link")
def follow_link(request: Request, code: str = "") -> Response:
    """Start a session with the `code` of a sign-in link, and redirect to the review queue."""
    return _sign_in(request, partial(verify_link, code=code), ROOT, is_link=True)


@router.post(f"{ROOT}/sign-out")
async def sign_out(request: Request) -> Response:
    """End the browser's session, and redirect to the sign-in page."""
    await to_thread.run_sync(visit_of, request, Action.IDENTIFY)
    await read_form(request)
    return await to_thread.run_sync(end_session, request)


@router.get(f"{ROOT}/settings")
async def settings_page(request: Request) -> Response:
    """Show an admin the settings page."""
    visit = await to_thread.run_sync(visit_of, request, Action.ADMINISTER)
    return await _settings_page(request, visit)


@router.post(f"{ROOT}/settings")
async def save_settings(request: Request) -> Response:
    """Save the Muse URL from the settings form, or show the form again with the error."""
    visit = await to_thread.run_sync(visit_of, request, Action.ADMINISTER)
    url = field(await read_form(request), "url")
    try:
        await to_thread.run_sync(visit.hub.change_muse_url, visit.caller, url)
    except ApiError as error:
        return await _settings_page(request, visit, error.status, str(error), url)
    return redirect(f"{ROOT}/settings")


@router.api_route(f"{ROOT}/{{rest:path}}", methods=["GET", "POST"])
def elsewhere(request: Request) -> Response:
    """Answer 404 for an unknown address under `/review`.

    But a GET of an address to which a form is posted redirects to the page that has the form.
    """
    if request.method == "GET" and _PAGE_ADDRESS.fullmatch(address := page_address(request)):
        return redirect(address)
    raise not_found("there is no page at this address")


def _sign_in(
    request: Request, claims: Callable[[tuple[str, ...]], Claims], wanted: str, is_link: bool
) -> Response:
    """Start a browser session and redirect to `wanted`, or show the sign-in page with the error.

    `claims` verifies the credential with the server's keys. That is a sign-in link if `is_link`,
    and otherwise a token. If `wanted` is not a page of the review site, the redirect goes to the
    review queue.
    """
    try:
        return start_session(
            request, claims, wanted if _PAGE_ADDRESS.fullmatch(wanted) else ROOT, is_link=is_link
        )
    except ApiError as error:
        log_if_refused(request, error)
        return _sign_in_page(request, wanted, error.status, str(error))


def _sign_in_page(request: Request, wanted: str, status: int = 200, problem: str = "") -> Response:
    """Render the sign-in form, which leads on to the address `wanted`, with any `problem`."""
    return page(request, "sign_in.html", status, problem, next=wanted, url=shell_url(request))


async def _settings_page(
    request: Request, visit: Visit, status: int = 200, problem: str = "", typed: str | None = None
) -> Response:
    """Render the settings page, after testing whether Muse, the server for commit ids, answers.

    `problem` is an error message to show, and `status` the HTTP status. `typed` is a refused URL
    for that server, to show in the form again in place of the saved one.
    """
    hub, bridge = visit.hub, visit.hub.muse.summary(may_edit=True)
    found = await hub.lineage.lookup(PROBE, next(iter(hub.vaults), DEFAULT_VAULT))
    url = bridge["yaml_url_for_edit"] if typed is None else typed
    values = {"bridge": bridge, "url": url, "fault": probe_fault(found.code)}
    return page(request, "settings.html", status, problem, **values)
