"""The routes that list and read attachments."""

from posixpath import basename
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Response

from notetree_bridge import attachments
from notetree_bridge.http.base import Json
from notetree_bridge.http.callers import Downloader, Reader
from notetree_bridge.media_types import TYPES, suffix_of

router = APIRouter(prefix="/api/v1", tags=["attachments"])


@router.get("/attachments")
def list_attachments(
    visit: Reader, wanted: Annotated[attachments.AttachmentQuery, Query()]
) -> Response:
    """List the attachments that match the filters, sorted by path."""
    page = attachments.list_attachments(visit.index, wanted)
    return Json({"schema": "knowtation.attachment_list/v0", "vault_id": visit.vault_id} | page)


@router.get("/attachments/{attachment_id}")
def get_attachment(visit: Reader, attachment_id: str) -> Response:
    """Return an attachment's metadata, and the notes that link to it."""
    path = attachments.find_attachment(visit.index, attachment_id)
    record = attachments.describe_attachment(visit.index, path)
    return Json(
        {"schema": "knowtation.attachment_get/v0", "vault_id": visit.vault_id, "attachment": record}
    )


@router.get("/attachments/{attachment_id}/content")
def read_attachment(visit: Downloader, attachment_id: str) -> Response:
    """Return an attachment's bytes, up to 10 MB, as a download that a browser will not display."""
    path = attachments.find_attachment(visit.index, attachment_id)
    name = quote(basename(path), safe="")
    return Response(
        attachments.read_attachment(visit.vault, path),
        media_type=TYPES[suffix_of(path)],
        headers={"Content-Disposition": f"attachment; filename*=UTF-8''{name}"},
    )
