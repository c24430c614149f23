"""The routes of the gateway, which checks callers and forwards their requests to a remote store.

Only the routes named here are forwarded, and each requires its own right.
"""

import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from urllib.parse import quote, urlencode

from fastapi import FastAPI, Request, Response

from notetree.paths import vault_path
from notetree.text.lines import to_json
from notetree_bridge.auth.directory import DEFAULT_VAULT
from notetree_bridge.auth.rights import Action, Feature, Role
from notetree_bridge.auth.tokens import Claims, bearer_token, verify
from notetree_bridge.errors import ApiError, forbidden, not_found
from notetree_bridge.gateway.accounts import Access, Accounts
from notetree_bridge.gateway.breaker import Breaker
from notetree_bridge.gateway.upstream import Upstream
from notetree_bridge.http.base import Json, add_headers, finish_app, make_app
from notetree_bridge.http.callers import BEARER
from notetree_bridge.http.limits import Limits
from notetree_bridge.http.notes import state_in
from notetree_bridge.http.proxy import proxy, relayed
from notetree_bridge.lineage import LineageClient, LineageSettings, normalize_external_ref
from notetree_bridge.muse_setting import describe_bridge
from notetree_bridge.outbound import Outbound
from notetree_bridge.settings import ServerSettings

_PASSED_ON = ("accept", "accept-language", "idempotency-key", "if-none-match")
_PASSED_BACK = ("etag", "retry-after")
_LISTS = ("notes", "proposals")
_CONTRACTS = ("note-outline", "document-tree", "section-source", "metadata-facets")


def gateway_app(settings: ServerSettings, url: str) -> FastAPI:
    """Return the app that checks callers and forwards requests to the notes server at `url`."""
    gateway = _Gateway(settings, url)
    app = make_app("notetree gateway", gateway.running)
    routes: list[tuple[str, str, Callable[..., object]]] = [
        *(("GET", name, gateway.read_list) for name in _LISTS),
        *(("GET", name, gateway.read_contract) for name in _CONTRACTS),
        ("GET", "notes/{path:path}", gateway.read_note),
        ("GET", "proposals/{proposal_id}", gateway.read_proposal),
        ("POST", "proposals", gateway.create),
        ("POST", "proposals/{proposal_id}/approve", gateway.approve),
        ("POST", "proposals/{proposal_id}/discard", gateway.discard),
        ("GET", "settings", gateway.settings),
        ("POST", "settings/muse", gateway.set_muse_url),
        ("GET", "operator/muse/proxy", gateway.muse_proxy),
    ]
    for method, path, route in routes:
        app.add_api_route(f"/api/v1/{path}", route, methods=[method], dependencies=[BEARER])
    return finish_app(app)


class _Gateway:
    """The route handlers of a proxy that checks callers' access and forwards their requests.

    They share HTTP clients for the server that stores the notes, and for the Muse version control
    server.
    """

    def __init__(self, settings: ServerSettings, url: str) -> None:
        self._outbound, self._limits = Outbound(), Limits(settings)
        self._upstream = Upstream(url, self._outbound)
        self._accounts = Accounts(settings, self._outbound)
        self._lineage = LineageClient(LineageSettings.from_env())
        self._breaker = Breaker(self._lineage)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Keep the gateway's HTTP clients open for the length of the block."""
        async with self._lineage, aclosing(self._outbound), aclosing(self._breaker):
            yield

    async def read_list(self, request: Request) -> Response:
        """Check the caller's access, and forward a request for a list to the notes server.

        It may be a list of notes or of proposals, for example.
        """
        return await self._forward(
            request, await self._admit(request, Action.READ), _route_name(request)
        )

    async def read_contract(self, request: Request) -> Response:
        """Check access, and forward a request for a note's outline, tree, sections or metadata.

        It goes to the notes server behind this gateway.
        """
        access = await self._admit(request, Action.READ)
        paths = request.query_params.getlist("path")
        return await self._forward(request, access, _route_name(request), paths=paths)

    async def read_note(self, request: Request, path: str) -> Response:
        """Check the caller's access, and forward a request for a note to the notes server."""
        access = await self._admit(request, Action.READ)
        route = f"notes/{quote(vault_path(path), safe='', errors='replace')}"
        return await self._forward(request, access, route, paths=[path])

    async def read_proposal(self, request: Request, proposal_id: str) -> Response:
        """Check the caller's access, and forward a request for one proposal to the notes server."""
        return await self._forward(
            request, await self._admit(request, Action.READ), _route_of(proposal_id)
        )

    async def create(self, request: Request) -> Response:
        """Check the caller's access, and forward a new proposal for one note to the notes server.

        A request with `operations` or `sources` gets a 501, as that server supports neither.
        """
        access = await self._admit(request, Action.PROPOSE)
        body = await self._body(request)
        if body.get("operations") is not None:
            # The store would ignore them, and keep a proposal that empties a note.
            raise ApiError(501, "NOT_IMPLEMENTED", "the store behind a gateway has no change sets")
        if body.get("sources"):
            raise ApiError(501, "NOT_IMPLEMENTED", "the store behind a gateway keeps no sources")
        paths = [body["path"]] if "path" in body else []
        return await self._forward(request, access, "proposals", body, paths)

    async def approve(self, request: Request, proposal_id: str) -> Response:
        """Check the caller's access, and forward the approval of a proposal to the notes server.

        If the request has no `external_ref` (the id of the approval's commit), the Muse version
        control server is asked for one first, as it cannot be added later. A request to approve
        only some changes, to reword any, or to resolve conflicts gets a 501.
        """
        access = await self._admit(request, Action.APPROVE)
        route, body = await self._checked_route(access, proposal_id), await self._body(request)
        if any(
            body.get(key) is not None
            for key in ("resolutions", "sections", "fields", "notes", "blocks", "edits")
        ):
            # The store would ignore these choices, and write all that was proposed.
            raise ApiError(
                501, "NOT_IMPLEMENTED", "the store behind a gateway approves all or nothing"
            )
        if "external_ref" not in body and (
            ref := await self._breaker.ref(proposal_id, access.vault_id)
        ):
            body["external_ref"] = ref
        return await self._forward(request, access, f"{route}/approve", body)

    async def discard(self, request: Request, proposal_id: str) -> Response:
        """Discard a proposal in the upstream store. Only an admin may."""
        access = await self._admit(request, Action.ADMINISTER)
        route = await self._checked_route(access, proposal_id)
        return await self._forward(request, access, f"{route}/discard", await self._body(request))

    async def settings(self, request: Request) -> Response:
        """Return the caller's identity, and the gateway's features and Muse settings.

        Access to a vault is checked only if one is named, so a caller who lacks `default` can ask
        too.
        """
        claims, token = self._verified(request)
        if vault_id := _named_vault(request):
            caller = (await self._accounts.access(claims, token, vault_id)).caller
        else:
            caller = await self._accounts.caller(claims, token)
        about = {
            "vault_id": vault_id or DEFAULT_VAULT,
            "features": [Feature.LISTS],
            "muse_bridge": describe_bridge(self._lineage.settings),
        }
        return Json(caller.identity() | about)

    async def set_muse_url(self) -> Response:
        """Refuse with a 501 to change the URL of the Muse version control server.

        A gateway stores no settings, so the environment variable `MUSE_URL` must be set instead.
        """
        raise ApiError(501, "NOT_IMPLEMENTED", "a gateway keeps no settings; set MUSE_URL")

    async def muse_proxy(self, request: Request, path: str = "") -> Response:
        """Fetch `path` from the configured Muse version control server, for an admin.

        `HUB_ADMIN_USER_IDS` or the role service must name the caller as an admin: the role in the
        token does not count. A token that is limited to some vaults is refused. Answer 404 if no
        Muse server is configured.
        """
        if self._lineage.settings is None:
            raise not_found()
        claims, token = self._verified(request)
        caller = await self._accounts.caller(replace(claims, role=Role.VIEWER), token)
        caller.require(Action.ADMINISTER)
        if claims.vaults is not None:
            raise forbidden("a token that is bound to vaults may not use the proxy")
        return await proxy(request, self._lineage)

    def _verified(self, request: Request) -> tuple[Claims, str]:
        """Verify the request's bearer token, apply the rate limit, and return (claims, token)."""
        try:
            token = bearer_token(request.headers.get("authorization"))
            claims = verify(self._accounts.keys, token)
        except ApiError:
            self._limits.count(request, None)
            raise
        self._limits.count(request, claims.sub)
        return claims, token

    async def _admit(self, request: Request, action: Action) -> Access:
        """Return the caller's access to the requested vault, or raise if `action` is denied."""
        claims, token = self._verified(request)
        access = await self._accounts.access(claims, token, _named_vault(request) or DEFAULT_VAULT)
        access.caller.require(action)
        return access

    async def _checked_route(self, access: Access, proposal_id: str) -> str:
        """Check that the caller may decide a proposal, and return its URL path, `proposals/ID`.

        A caller who is limited to folders is refused. For one who is limited to some vaults, the
        proposal is fetched first, and a 404 is raised if it is not in the requested vault. The
        server behind the gateway would otherwise approve or discard a proposal of any vault.
        """
        route = _route_of(proposal_id)
        access.require_paths([])
        if access.is_confined:
            found = await self._upstream.call(access, "GET", f"/api/v1/{route}", {})
            if found.status == 404:
                raise not_found("Proposal not found")
            if found.status != 200:
                raise ApiError(502, "BAD_GATEWAY", f"the upstream answered {found.status}")
        return route

    async def _body(self, request: Request) -> dict[str, object]:
        """Return the request's JSON body to forward, with any `If-Match` header as `base_state_id`.

        The field `external_ref`, a commit id from another system, is dropped if invalid, because
        the server behind the gateway would truncate it instead of rejecting it.
        """
        body = await self._limits.json(request)
        if state := state_in(request.headers.get("if-match")):
            body["base_state_id"] = state
        ref = normalize_external_ref(body.pop("external_ref", None))
        return body | {"external_ref": ref} if ref else body

    async def _forward(
        self,
        request: Request,
        access: Access,
        route: str,
        body: dict[str, object] | None = None,
        paths: Sequence[object] = (),
    ) -> Response:
        """Forward the request to `route` of the server that stores the notes, and return its reply.

        `body` is sent as JSON. `paths` are the notes that the request concerns, and the caller must
        have access to them. Without any, the caller needs access to the whole vault.
        """
        access.require_paths(paths)
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        headers |= {} if body is None else {"content-type": "application/json"}
        # The header alone names the vault, as on the Hub's gateway.
        pairs = [pair for pair in request.query_params.multi_items() if pair[0] != "vault_id"]
        query = urlencode(pairs, errors="replace")
        target = f"/api/v1/{route}?{query}" if query else f"/api/v1/{route}"
        content = None if body is None else to_json(body).encode()
        reply = await self._upstream.call(access, request.method, target, headers, content)
        add_headers(
            request,
            {
                name: value
                for name in _PASSED_BACK
                if (value := reply.headers.get(name, "")).isascii() and value
            },
        )
        return relayed(reply.status, reply.headers.get("content-type", ""), reply.body)


def _route_name(request: Request) -> str:
    """Return the pattern of the request's route without `/api/v1/`, such as `notes`."""
    return str(request.scope["route"].path).removeprefix("/api/v1/")


def _named_vault(request: Request) -> str:
    """Return the vault id in the request's `X-Vault-Id` header, or ""."""
    return request.headers.get("x-vault-id", "").strip()


def _route_of(proposal_id: str) -> str:
    """Return the URL path `proposals/ID` for `proposal_id`.

    Raise a 404 for a malformed id, such as one with `/` or `..`, which could reach another route.
    """
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_:-]{0,127}", proposal_id):
        raise not_found("Proposal not found")
    return f"proposals/{proposal_id}"
