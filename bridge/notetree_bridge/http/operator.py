"""The routes for the server's settings, and for an admin's proxy to Muse."""

from urllib.parse import parse_qs

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from notetree_bridge.auth.directory import DEFAULT_VAULT
from notetree_bridge.auth.rights import Action, Feature
from notetree_bridge.errors import ApiError
from notetree_bridge.http.base import Json
from notetree_bridge.http.callers import Admin, Anyone
from notetree_bridge.http.limits import documented
from notetree_bridge.http.proxy import proxy

router = APIRouter(prefix="/api/v1", tags=["operator"])


class MuseUrl(BaseModel):
    """The URL where the server looks up each approval's commit. Without `url`, lookups are off."""

    url: str | None = None


@router.get("/settings")
def settings(visit: Anyone) -> Response:
    """Return the caller's role and vaults, and the server's features and Muse settings."""
    caller, hub = visit.caller, visit.hub
    return Json(
        {
            **caller.identity(),
            "vault_id": visit.vault_id,
            "vault_list": [
                {"id": name, "label": name} for name in hub.vaults if name in caller.vaults
            ],
            "allowed_vault_ids": caller.vaults,
            "features": [*Feature],
            "muse_bridge": hub.muse.summary(caller.may(Action.ADMINISTER)),
        }
    )


@router.post("/settings/muse", openapi_extra=documented(MuseUrl))
async def set_muse_url(request: Request, visit: Admin) -> Response:
    """Set or clear the URL at which the server looks up each approval's commit. Admins only."""
    sent = await visit.limits.json(request)
    if sent and "url" not in sent:
        raise ApiError(400, "VALIDATION_ERROR", "the only key is url; send {} to clear it")
    if not isinstance(url := sent.get("url"), str | None):
        raise ApiError(400, "VALIDATION_ERROR", "url must be text")
    await to_thread.run_sync(visit.hub.change_muse_url, visit.caller, url or "")
    return Json({"ok": True, "muse_bridge": visit.hub.muse.summary(may_edit=True)})


@router.get("/operator/muse/proxy")
async def muse_proxy(request: Request, visit: Admin, path: str = "") -> Response:
    """Fetch `path` from Muse for an admin, if it lies under an allowed prefix."""
    query = parse_qs(path.partition("?")[2].partition("#")[0], keep_blank_values=True)
    if visit.hub.lineage.settings:
        for vault_id in query.get("vault_id", [""]):
            visit.caller.require_vault(vault_id.strip() or DEFAULT_VAULT)
    return await proxy(request, visit.hub.lineage)
