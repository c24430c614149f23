"""A browser's session: its token in a cookie, and the checks against requests from other sites."""

import hmac
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import parse_qs, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute

from notetree_bridge.auth.rights import Action
from notetree_bridge.auth.tokens import unauthorized
from notetree_bridge.errors import forbidden
from notetree_bridge.http.base import api_error, log_if_refused
from notetree_bridge.http.callers import Visit, admit
from notetree_bridge.pages.render import render, security_policy

COOKIE, ROOT = "notetree_session", "/review"
Form = dict[str, list[str]]


def visit_of(request: Request, action: Action, vault_id: str | None = None) -> Visit:
    """Only pages take the cookie. The API never does, so no other site can use it there."""

    def token() -> str:
        if COOKIE not in request.cookies:
            raise unauthorized("sign in first")
        return request.cookies[COOKIE]

    # Known before it is judged, so that a refusal's page can offer to sign out.
    request.state.visit = visit = admit(request, token, Action.IDENTIFY, vault_id)
    visit.caller.require(action)
    return visit


async def read_form(request: Request, *, signed_in: bool = True) -> Form:
    """`SameSite` would let another port of this host through, so the origin is checked as well."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    is_ours = (
        site in ("same-origin", "none")
        if site
        else origin is None or origin.partition("://")[2] == request.headers.get("host")
    )
    if not is_ours:
        raise forbidden("that request came from another site")
    data = await request.app.state.limits.body(request, None if signed_in else 16_384)
    form = parse_qs(data.decode(errors="replace"), keep_blank_values=True)
    sent = field(form, "csrf").encode()
    if signed_in and not any(hmac.compare_digest(sent, t.encode()) for t in _csrf_tokens(request)):
        raise forbidden("that form is from another session; load the page again")
    return form


def field(form: Form, name: str) -> str:
    return form.get(name, [""])[0].strip()


def page(
    request: Request, template: str, status: int = 200, problem: str = "", **values: Any
) -> Response:
    visit: Visit | None = getattr(request.state, "visit", None)
    caller = visit and visit.caller
    may = {action.name: bool(caller and caller.may(action)) for action in Action}
    csrf = _csrf_tokens(request)[0]
    html = render(template, caller=caller, may=may, csrf=csrf, problem=problem, **values)
    policy = f"{security_policy()}; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    return HTMLResponse(
        html, status, {"Content-Security-Policy": policy, "Referrer-Policy": "same-origin"}
    )


def redirect(target: str) -> Response:
    return RedirectResponse(target, 303)


class PageRoute(APIRoute):
    """Its errors are pages."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def handle_errors(request: Request) -> Response:
            try:
                return await handle(request)
            except Exception as failure:
                log_if_refused(request, error := api_error(failure))
            if error.status != 401:
                return page(request, "problem.html", error.status, str(error))
            wanted = request.scope["path"].removesuffix("/approve").removesuffix("/discard")
            return redirect(f"{ROOT}/sign-in?{urlencode({'next': wanted})}")

        return handle_errors


def _csrf_tokens(request: Request) -> list[str]:
    """One for each key, the current one's first: a page may be older than the key."""
    session = f"csrf {request.cookies.get(COOKIE)}".encode()
    keys: tuple[str, ...] = request.app.state.hub.directory.keys
    return [hmac.new(key.encode(), session, "sha256").hexdigest() for key in keys]
