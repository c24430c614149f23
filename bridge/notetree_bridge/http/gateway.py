"""The gateway's routes. Only those named here are forwarded, each with its own right."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from urllib.parse import quote, urlencode

from fastapi import FastAPI, Request, Response

from notetree.paths import vault_path
from notetree.wire import to_json
from notetree_bridge.auth.directory import DEFAULT_VAULT
from notetree_bridge.auth.rights import Action, Caller
from notetree_bridge.auth.tokens import bearer_token
from notetree_bridge.errors import ApiError, not_found
from notetree_bridge.gateway.breaker import Breaker
from notetree_bridge.gateway.upstream import Upstream
from notetree_bridge.http.base import Json, add_headers, finish_app, make_app
from notetree_bridge.http.callers import BEARER
from notetree_bridge.http.limits import Limits
from notetree_bridge.http.notes import state_in
from notetree_bridge.http.proxy import proxy, relayed
from notetree_bridge.lineage import LineageClient, LineageSettings, normalize_external_ref
from notetree_bridge.muse_setting import describe
from notetree_bridge.outbound import Outbound
from notetree_bridge.settings import ServerSettings

_PASSED_ON = ("accept", "accept-language", "idempotency-key", "if-none-match")
_PASSED_BACK = ("etag", "retry-after")
_LISTS = (
    "notes",
    "proposals",
    "note-outline",
    "document-tree",
    "section-source",
    "metadata-facets",
)


def gateway_app(settings: ServerSettings, url: str) -> FastAPI:
    gateway = _Gateway(settings, url)
    app = make_app("notetree gateway", gateway.running)
    routes: list[tuple[str, str, Callable[..., object]]] = [
        *(("GET", name, gateway.read_list) for name in _LISTS),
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
    def __init__(self, settings: ServerSettings, url: str) -> None:
        self._outbound, self._limits = Outbound(), Limits(settings)
        self._upstream = Upstream(settings, url, self._outbound)
        self._lineage = LineageClient(LineageSettings.from_env())
        self._breaker = Breaker(self._lineage)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._lineage, aclosing(self._outbound), aclosing(self._breaker):
            yield

    async def read_list(self, request: Request) -> Response:
        name = request.scope["route"].path.removeprefix("/api/v1/")
        return await self._forward(request, await self._admit(request, Action.READ), name)

    async def read_note(self, request: Request, path: str) -> Response:
        caller = await self._admit(request, Action.READ)
        return await self._forward(
            request, caller, f"notes/{quote(vault_path(path), safe='', errors='replace')}"
        )

    async def read_proposal(self, request: Request, proposal_id: str) -> Response:
        return await self._forward(
            request, await self._admit(request, Action.READ), _route_of(proposal_id)
        )

    async def create(self, request: Request) -> Response:
        caller = await self._admit(request, Action.PROPOSE)
        return await self._forward(request, caller, "proposals", await self._body(request))

    async def approve(self, request: Request, proposal_id: str) -> Response:
        """Nothing can fill the ref in later, so it is looked up first."""
        caller = await self._admit(request, Action.APPROVE)
        route, body = _route_of(proposal_id), await self._body(request)
        if "external_ref" not in body and (
            ref := await self._breaker.ref(proposal_id, _vault_id(request))
        ):
            body["external_ref"] = ref
        return await self._forward(request, caller, f"{route}/approve", body)

    async def discard(self, request: Request, proposal_id: str) -> Response:
        caller = await self._admit(request, Action.ADMINISTER)
        return await self._forward(
            request, caller, f"{_route_of(proposal_id)}/discard", await self._body(request)
        )

    async def settings(self, request: Request) -> Response:
        caller = await self._admit(request, Action.IDENTIFY)
        bridge = describe(self._lineage.settings)
        return Json(caller.identity() | {"vault_id": _vault_id(request), "muse_bridge": bridge})

    async def set_muse_url(self) -> Response:
        raise ApiError(501, "NOT_IMPLEMENTED", "a gateway keeps no settings; set MUSE_URL")

    async def muse_proxy(self, request: Request, path: str = "") -> Response:
        if self._lineage.settings is None:
            raise not_found()
        await self._admit(request, Action.ADMINISTER, trust_claim=False)
        return await proxy(request, self._lineage)

    async def _admit(self, request: Request, action: Action, *, trust_claim: bool = True) -> Caller:
        try:
            token = bearer_token(request.headers.get("authorization"))
            caller = await self._upstream.caller(token, trust_claim=trust_claim)
        except ApiError:
            self._limits.count(request, None)
            raise
        self._limits.count(request, caller.sub)
        caller.require(action)
        return caller

    async def _body(self, request: Request) -> dict[str, object]:
        """Without a ref that is invalid: the store would cut it, and keep the rest."""
        body = await self._limits.json(request)
        if state := state_in(request.headers.get("if-match")):
            body["base_state_id"] = state
        ref = normalize_external_ref(body.pop("external_ref", None))
        return body | {"external_ref": ref} if ref else body

    async def _forward(
        self, request: Request, caller: Caller, route: str, body: dict[str, object] | None = None
    ) -> Response:
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        headers |= {} if body is None else {"content-type": "application/json"}
        # The header alone names the vault, as on the Hub's gateway.
        pairs = [pair for pair in request.query_params.multi_items() if pair[0] != "vault_id"]
        query = urlencode(pairs, errors="replace")
        target = f"/api/v1/{route}{'?' * bool(query)}{query}"
        content = None if body is None else to_json(body).encode()
        reply = await self._upstream.call(
            caller, _vault_id(request), request.method, target, headers, content
        )
        add_headers(
            request,
            {
                name: value
                for name in _PASSED_BACK
                if (value := reply.headers.get(name, "")).isascii() and value
            },
        )
        return relayed(reply.status, reply.headers.get("content-type", ""), reply.body)


def _vault_id(request: Request) -> str:
    return request.headers.get("x-vault-id", "").strip() or DEFAULT_VAULT


def _route_of(proposal_id: str) -> str:
    """An id must not be able to turn one route into another."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_:-]{0,127}", proposal_id):
        raise not_found("Proposal not found")
    return f"proposals/{proposal_id}"
