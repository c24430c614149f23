"""The routes that read one note: its text, outline, tree, sections and facets."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Response
from pydantic import BaseModel

from notetree import contracts
from notetree.contracts.source import matches_state_id, note_state
from notetree.errors import InputError, InvalidPathError, NotFoundError
from notetree.paths import vault_path
from notetree.text.words import nfc
from notetree_bridge.errors import ApiError, not_found
from notetree_bridge.http.base import Json
from notetree_bridge.http.callers import Reader

router = APIRouter(prefix="/api/v1", tags=["notes"])


class NoteRecord(BaseModel):
    """A note's path, frontmatter and body, with the `state_id` that identifies this version."""

    path: str
    frontmatter: dict[str, Any]
    body: str
    state_id: str


def state_in(tag: str | None) -> str | None:
    """Return the note's content hash in an ETag or `If-Match` value. `*` or none gives None."""
    return (tag or "").strip().removeprefix("W/").strip('"*') or None


@router.get("/notes/{path:path}", response_model=NoteRecord)
def read_note(
    visit: Reader,
    path: str,
    wanted: Annotated[str, Query(alias="state_id", description="An earlier state.")] = "",
    if_match: Annotated[str | None, Header()] = None,
    if_none_match: Annotated[str, Header()] = "",
) -> Response:
    """Return a note's frontmatter and body. The `ETag` is the state id of this version."""
    try:
        text = visit.vault.read_note(path)
    except NotFoundError:
        # An earlier state may be known of a note that has since been renamed.
        if not wanted:
            raise
        text = None
    name, account = nfc(vault_path(path)), visit.caller.sub
    if text is not None and (not wanted or matches_state_id(wanted, text)):
        state = note_state(text)
        visit.earlier.remember(account, name, state.id, text)
    elif earlier := visit.earlier.find(account, name, wanted, text):
        state = note_state(earlier.text)
    else:
        raise not_found("that state of the note is not known here; read the note as it is now")
    headers = {"ETag": f'"{(state_id := state.id)}"'}
    if state_in(if_match) and state_id not in map(state_in, str(if_match).split(",")):
        raise ApiError(412, "PRECONDITION_FAILED", "the note has changed")
    if state_id in map(state_in, if_none_match.split(",")):
        return Response(status_code=304, headers=headers)
    return Json(
        {"path": vault_path(path), **state._asdict(), "state_id": state_id}, headers=headers
    )


def _add_contract(build: Callable[[str, str], BaseModel]) -> None:
    """Add a GET route that returns what `build` makes of a note, such as its outline.

    The route is named after the function: `note_outline` is served at `/note-outline`.
    """

    def route(visit: Reader, path: str = "") -> Response:
        try:
            return Json(build(path, visit.vault.read_note(path)).model_dump())
        except (InvalidPathError, NotFoundError):
            raise
        except InputError as error:
            # Clients of a Knowtation Hub expect this code for every other failure.
            raise ApiError(502, "UPSTREAM_ERROR", str(error)) from None

    name, model = build.__name__, build.__annotations__["return"]
    router.get(f"/{name.replace('_', '-')}", name=name, response_model=model)(route)


for _build in (
    contracts.note_outline,
    contracts.document_tree,
    contracts.section_source,
    contracts.metadata_facets,
):
    _add_contract(_build)
