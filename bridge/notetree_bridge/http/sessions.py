"""Helpers for the review pages: cookie sessions, CSRF checks, reading forms and rendering HTML."""

import hmac
import re
import shlex
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import parse_qs, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute

from notetree.text.lines import to_json
from notetree_bridge.auth.rights import Action, Caller
from notetree_bridge.auth.tokens import Claims, keyed
from notetree_bridge.errors import forbidden
from notetree_bridge.http.base import api_error, log_if_refused
from notetree_bridge.http.callers import Visit, admit
from notetree_bridge.hub import Hub
from notetree_bridge.pages.render import render, security_policy

ROOT = "/review"
Form = dict[str, list[str]]
# The last segment of a URL to which a form is posted, and which is no page itself.
_ACTION = re.compile(r"/(approve|discard|reopen|revert|lineage|sign-out)/?$")


def visit_of(request: Request, action: Action, vault_id: str | None = None) -> Visit:
    """Authenticate a page's request by its session cookie, and return the request's context.

    Raise a 401 without a session, or a 403 unless the caller may do `action` in `vault_id`. The API
    never accepts this cookie, so another site cannot use it there.
    """

    def identify(hub: Hub) -> Caller:
        """Return the caller whose session the request's cookie names."""
        return hub.directory.admitted(hub.sessions.claims(_cookie_of(request)))

    # Store the visit before checking `action`, so that an error page can offer to sign out.
    request.state.visit = visit = admit(request, identify, Action.IDENTIFY, None)
    visit.caller.require(action)
    if vault_id:
        visit.hub.vault(visit.caller, vault_id)
    return visit


def start_session(
    request: Request, verify: Callable[[tuple[str, ...]], Claims], target: str, *, is_link: bool
) -> Response:
    """Start a browser session, and return a redirect to `target` that sets its cookie.

    `verify` is called with the server's signing keys, and returns the claims of the caller's token.
    `is_link` says that the token is a sign-in link, which works only once. Any earlier session of
    this browser is ended.
    """
    hub: Hub = request.app.state.hub
    admit(request, lambda _: hub.directory.admitted(verify(hub.directory.keys)), Action.READ, None)
    cookie = hub.sessions.start(verify(hub.directory.keys), is_link=is_link)
    if earlier := _cookie_of(request):
        hub.sessions.end(earlier)
    reply, is_secure = redirect(target), request.url.scheme == "https"
    reply.set_cookie(
        hub.sessions.cookie_name, cookie, path=ROOT, httponly=True, samesite="lax", secure=is_secure
    )
    return reply


def end_session(request: Request) -> Response:
    """End the browser's session, and return a redirect to sign-in that deletes the cookie."""
    hub: Hub = request.app.state.hub
    hub.sessions.end(_cookie_of(request))
    reply = redirect(f"{ROOT}/sign-in")
    reply.delete_cookie(hub.sessions.cookie_name, ROOT)
    return reply


def page_address(request: Request) -> str:
    """Return the request's path and query, without a final form action such as `/approve`.

    For a submitted form, this is the address of the page that has the form.
    """
    query = request.scope["query_string"].decode("latin-1")
    path = _ACTION.sub("", request.scope["path"]).rstrip("/")
    return f"{path}?{query}" if query else path


def shell_url(request: Request) -> str:
    """Return the server's address as the browser reached it, quoted for a command line."""
    return shlex.quote(str(request.base_url).rstrip("/"))


async def read_form(request: Request, *, is_signed_in: bool = True) -> Form:
    """Read a submitted form, as a dict from field name to values. Raise a 403 if it may be forged.

    The request must come from this origin, since `SameSite` would let another port of this host
    through. If `is_signed_in`, it must also have the session's CSRF token.
    """
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    is_ours = (
        site in ("same-origin", "none")
        if site
        else origin is None or origin.partition("://")[2] == request.headers.get("host")
    )
    if not is_ours:
        raise forbidden("that request came from another site")
    data = await request.app.state.limits.body(request, None if is_signed_in else 16_384)
    pairs = parse_qs(data.decode(errors="replace"), keep_blank_values=True).items()
    form = {name: [value.replace("\0", "") for value in values] for name, values in pairs}
    sent = field(form, "csrf").encode()
    if is_signed_in and not any(
        hmac.compare_digest(sent, t.encode()) for t in _csrf_tokens(request)
    ):
        raise forbidden("that form is from another session; load the page again")
    return form


def field(form: Form, name: str) -> str:
    """Return the first value of a form's field, stripped of whitespace, or "" if it is missing."""
    return form.get(name, [""])[0].strip()


def page(
    request: Request, template: str, status: int = 200, problem: str = "", **values: Any
) -> Response:
    """Render a `template` of the review site as an HTML response, with its security headers.

    Besides `values`, the template gets the caller, their rights, the CSRF token and any `problem`.
    """
    visit: Visit | None = getattr(request.state, "visit", None)
    caller = visit and visit.caller
    may = {action.name: bool(caller and caller.may(action)) for action in Action}
    csrf = _csrf_tokens(request)[0]
    html = render(template, caller=caller, may=may, csrf=csrf, problem=problem, **values)
    policy = security_policy(template)
    policy += "; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    return HTMLResponse(
        html, status, {"Content-Security-Policy": policy, "Referrer-Policy": "same-origin"}
    )


def redirect(target: str) -> Response:
    """Return a 303 redirect to `target`, which the browser follows with a GET."""
    return RedirectResponse(target, 303)


class PageRoute(APIRoute):
    """A FastAPI route that shows errors as HTML pages, and redirects a 401 to the sign-in page."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        """Return the route's handler, wrapped so that its errors become HTML pages."""
        handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def handle_errors(request: Request) -> Response:
            """Run the route, and turn an exception into an error page or a redirect to sign in."""
            try:
                return await handle(request)
            except Exception as failure:
                log_if_refused(request, error := api_error(failure))
            if error.status != 401:
                return page(
                    request,
                    "problem.html",
                    error.status,
                    str(error),
                    missing_access=_missing_access(request) if error.status in (403, 404) else None,
                )
            is_form_lost = request.method == "POST" and "sign-out" not in request.url.path
            lost = "&lost=true" if is_form_lost else ""
            return redirect(f"{ROOT}/sign-in?{urlencode({'next': page_address(request)})}{lost}")

        return handle_errors


def _missing_access(request: Request) -> str | None:
    """Return a hint for an admin who may open no vault: JSON to add to `hub_vault_access.json`.

    Return None for any other caller, since a non-admin must not learn which vaults exist. Also
    return None if the admin's token is limited to vaults that are not served here.
    """
    visit: Visit | None = getattr(request.state, "visit", None)
    if not (visit and visit.caller.may(Action.ADMINISTER)):
        return None
    caller, bound = visit.caller, visit.caller.token_vaults
    wanted = [name for name in visit.hub.vaults if bound is None or name in bound]
    is_shut_out = wanted and {*wanted}.isdisjoint(caller.vaults)
    return to_json({caller.sub: wanted}) if is_shut_out else None


def _cookie_of(request: Request) -> str:
    """Return the value of the request's session cookie, or ""."""
    return request.cookies.get(request.app.state.hub.sessions.cookie_name, "")


def _csrf_tokens(request: Request) -> list[str]:
    """Return the session's valid CSRF tokens, the one for new pages first.

    There is one for each of the server's keys, as a page may have been loaded before a key was
    replaced.
    """
    keys: tuple[str, ...] = request.app.state.hub.directory.keys
    return [keyed(key, f"csrf {_cookie_of(request)}") for key in keys]
