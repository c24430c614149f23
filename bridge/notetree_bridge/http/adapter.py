"""The routes of the adapter, the server that commits approvals and returns their commit ids."""

import hmac
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import structlog
from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response

from notetree.errors import NoRepositoryError
from notetree_bridge.adapter.branch import no_ref_error
from notetree_bridge.adapter.vault import VersionedVault
from notetree_bridge.auth.directory import DEFAULT_VAULT
from notetree_bridge.auth.tokens import unauthorized
from notetree_bridge.errors import ApiError, forbidden
from notetree_bridge.http.base import Json, finish_app, make_app
from notetree_bridge.http.serving import is_loopback, listening_in_background
from notetree_bridge.lineage import LineageSettings
from notetree_bridge.lineage.reasons import NoRefReason


@contextmanager
def own_adapter(roots: Mapping[str, Path]) -> Iterator[LineageSettings]:
    """Run a private HTTP service that commits approved proposals, for the length of a `with` block.

    This serves `serve --commit`. `roots` maps each vault's id to its folder. Yield the service's
    URL and key as settings. It runs in this process and listens on loopback, with a random key that
    nobody else knows.
    """
    vaults = {}
    for name, root in roots.items():
        try:
            vaults[name] = VersionedVault(root, may_commit=True)
        except NoRepositoryError as error:
            advice = "run git init or notetree muse init there, or serve without --commit"
            raise error.about(f"cannot commit in {root}").adding(advice) from None
    key = secrets.token_urlsafe(32)
    with listening_in_background(adapter_app(vaults, key)) as url:
        settings = LineageSettings.from_env(os.environ | {"MUSE_URL": url, "MUSE_API_KEY": key})
        assert settings, "the URL is valid"
        yield settings


def adapter_app(vaults: Mapping[str, VersionedVault], api_key: str) -> FastAPI:
    """Return the HTTP app that commits approved proposals in `vaults`, and reports on commits.

    Its routes give a proposal's commit, a commit's diff and a note's history. Requests must carry
    `api_key`. If that is empty, they must be addressed to a loopback name.
    """

    def admit(request: Request) -> None:
        """Raise a 401 unless `request` has the server's API key as its bearer token.

        If the server has no key, raise a 403 instead unless the Host header names this machine
        (loopback).
        """
        given = request.headers.get("authorization", "").encode("latin-1")
        if api_key and not hmac.compare_digest(given, f"Bearer {api_key}".encode()):
            raise unauthorized("send MUSE_API_KEY as Authorization: Bearer")
        # By DNS rebinding, a web page can reach loopback under its own host name.
        if not api_key and not is_loopback(request.url.hostname or ""):
            raise forbidden("without MUSE_API_KEY, the adapter answers only to a loopback name")

    def vault(vault_id: str) -> VersionedVault:
        """Return the vault `vault_id` ("" is the default), or raise if it is not served."""
        if (vault_id or DEFAULT_VAULT) not in vaults:
            raise no_ref_error(NoRefReason.UNKNOWN_VAULT)
        return vaults[vault_id or DEFAULT_VAULT]

    router = APIRouter(prefix="/knowtation/v1", dependencies=[Depends(admit)])

    @router.get("/lineage-ref")
    def lineage_ref(proposal_id: str, vault_id: str = "") -> Response:
        """Return an approval's commit, as `git:COMMIT` or `muse:COMMIT`.

        If there is none yet, it is made first, unless the adapter runs with `--lookup-only`.
        """
        try:
            return Json({"external_ref": vault(vault_id).ref(proposal_id)})
        except ApiError as error:
            structlog.get_logger().warning(
                "no ref can be given", proposal_id=proposal_id, **error.details
            )
            raise

    @router.get("/diff")
    def diff(
        ref: Annotated[str, Query(pattern=r"^((git|muse):)?(sha256:)?[0-9a-f]{7,64}$")],
        vault_id: str = "",
    ) -> Response:
        """Return which notes and sections the commit `ref` changed, without their text."""
        return Json(vault(vault_id).diff(ref))

    @router.get("/history")
    def history(
        path: str,
        heading: str = "",
        vault_id: str = "",
        limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    ) -> Response:
        """List the commits that changed a note or a section, without their text."""
        return Json(vault(vault_id).history(f"{path}#{heading}" if heading else path, limit))

    app = make_app("notetree adapter")
    app.include_router(router)
    return finish_app(app)
