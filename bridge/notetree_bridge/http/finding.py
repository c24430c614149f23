"""The routes by which a caller finds notes, follows links and reads history."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, Query, Request, Response

from notetree.contracts.source import served_id
from notetree.errors import RepositoryError, UnsupportedRepositoryError
from notetree.markdown.address import Addresses
from notetree.markdown.parse import parse_note
from notetree.paths import vault_path
from notetree.text.words import nfc
from notetree_bridge.clock import local_now
from notetree_bridge.errors import Text, bad_request, not_found
from notetree_bridge.http.base import Json
from notetree_bridge.http.callers import Reader, Visit
from notetree_bridge.http.limits import documented
from notetree_bridge.proposals.daily import daily_note
from notetree_bridge.proposals.wire import DAILY
from notetree_bridge.search import links
from notetree_bridge.search.finder import (
    ContextQuery,
    Finder,
    ListQuery,
    NumberCursor,
    ParsedNote,
    SearchQuery,
)
from notetree_plugin.history.citations import Citation, cite
from notetree_plugin.history.states import States

router = APIRouter(prefix="/api/v1", tags=["finding"])

Limit = Annotated[int, Query(ge=1, le=1000)]
Heading = Annotated[Text, Query(description="Such as Soil, Garden#Soil or Day[2].")]
Revision = Annotated[Text, Query(description="A revision, a ref, proposal:ID or a time.")]


@router.get("/notes")
def list_notes(request: Request, visit: Reader, wanted: Annotated[ListQuery, Query()]) -> Response:
    """List the notes that match the filters, a page at a time."""
    _refuse_repeated(request)
    return Json(_finder(visit).notes(wanted))


@router.get("/notes/facets")
def list_facets(visit: Reader) -> Response:
    """List the tags, projects and other values that notes can be filtered by.

    The most used come first, but folders are sorted by name.
    """
    return Json(_finder(visit).facets())


@router.get("/vault/folders")
def list_folders(
    visit: Reader, below: Text = "", cursor: NumberCursor = "", limit: Limit = 1000
) -> Response:
    """List all folders, or with `below` only that folder's direct subfolders. The root is `/`."""
    return Json(_finder(visit).folders(nfc(below), cursor, limit))


@router.post("/search", openapi_extra=documented(SearchQuery))
async def search(request: Request, visit: Reader) -> Response:
    """Find the sections that contain some words, best first."""
    finder, wanted = _finder(visit), await visit.limits.model(request, SearchQuery)
    if stray := sorted(request.query_params.keys() - {"vault_id"}):
        example = '{"query": "roof", "field": "status:accepted"}'
        raise bad_request(f"{stray[0]} is in the address; filters go in the body, as in {example}")
    if wanted.vault_id and wanted.vault_id != visit.vault_id:
        raise bad_request("name the vault with the header X-Vault-Id, or vault_id in the address")
    return Json(await to_thread.run_sync(finder.search, wanted))


@router.get("/context")
def context(request: Request, visit: Reader, wanted: Annotated[ContextQuery, Query()]) -> Response:
    """Return the text of the matching notes, newest first, in at most `budget` bytes."""
    _refuse_repeated(request)
    return Json(_finder(visit).context(wanted, partial(visit.earlier.remember, visit.caller.sub)))


@router.get("/backlinks")
def backlinks(
    visit: Reader, path: Text, heading: Heading = "", cursor: NumberCursor = "", limit: Limit = 100
) -> Response:
    """List the links from other notes to a file, or to one of its sections."""
    return Json(links.backlinks(visit.index, visit.history, path, heading, cursor, limit))


@router.get("/resolve-link")
def resolve_link(
    visit: Reader, link: Annotated[Text, Query(max_length=2000)], path: Text = ""
) -> Response:
    """Return the file and section that `link` would lead to if it were in the note `path`."""
    return Json(links.resolve_link(visit.index, visit.history, link.strip(), path))


@router.get("/label-text")
def label_text(
    visit: Reader, path: Text, cursor: NumberCursor = "", limit: Limit = 100
) -> Response:
    """List the labels of the links and images in a note."""
    return Json(links.label_text(visit.vault, visit.history, path, cursor, limit))


@router.get("/text")
def read_text(visit: Reader, path: Text, heading: Heading = "", at: Revision = "") -> Response:
    """Return the Markdown of a note, or of a section with its subsections, now or at a revision."""
    path = daily_note(visit.vault, local_now()).path if path == DAILY else path
    if at:
        with _states(visit) as states:
            then = visit.history.as_it_stood(states, path, at)
            note = then.note
            section = Addresses(note).find(heading) if heading else note.root
            citation: Any = cite(states, then._replace(section=section)).model_dump()
    else:
        note = parse_note(visit.vault.read_note(path), nfc(vault_path(path)))
        section = Addresses(note).find(heading) if heading else note.root
        with visit.history.citing() as cite_now:
            citation = cite_now(note, section)
    state_id = served_id(note.text)
    if not at:
        visit.earlier.remember(visit.caller.sub, note.path, state_id, note.text)
    return Json(
        {"path": note.path, **ParsedNote(note).place(section)}
        | ({} if heading else {"section_id": None})
        | {"state_id": state_id, "citation": citation}
        | {"text": section.text if heading else note.text.removeprefix(note.bom)}
    )


@router.get("/history")
def history(
    visit: Reader, path: Text, heading: Heading = "", at: Revision = "", limit: Limit = 20
) -> Response:
    """List the commits that changed a note or a section, newest first, without their text."""
    with _states(visit) as states:
        then = visit.history.as_it_stood(states, path, at) if at else None
        name, start = (then.note.path, then.state) if then else (path, None)
        return Json(visit.history.log(states, name, heading, start, limit))


@router.post("/resolve-citation", openapi_extra=documented(Citation))
async def resolve_citation(request: Request, visit: Reader) -> Response:
    """Return whether the text that a citation names is now current, changed, moved or removed."""
    history, citation = visit.history, await visit.limits.json(request)

    def resolve() -> Response:
        """Return a JSON response that says what has become of the note text that a request cites.

        The vault's history shows if it is current, changed, moved or removed. This runs in a
        thread.
        """
        with _states(visit) as states:
            return Json(history.resolve_without_leaking(states, citation))

    return await to_thread.run_sync(resolve)


def _refuse_repeated(request: Request) -> None:
    """Raise a 400 if a query parameter has two values, as in `tag=a&tag=b`.

    Only one of them would count. The parameter `field` may be repeated.
    """
    for name in request.query_params:
        if name != "field" and len({*request.query_params.getlist(name)}) > 1:
            raise bad_request(f"{name} is given twice; only field=KEY:VALUE can be repeated")


def _finder(visit: Visit) -> Finder:
    """Return the `Finder`, which lists and searches notes, for the request's vault."""
    return Finder(visit.index, visit.history)


@contextmanager
def _states(visit: Visit) -> Iterator[States]:
    """Yield a reader of the history of the request's vault. Raise a 404 if no repository opens."""
    is_open = False
    try:
        with visit.history.states() as states:
            is_open = True
            yield states
    except UnsupportedRepositoryError:
        raise
    except RepositoryError:
        if not is_open:
            raise not_found("the vault has no history that the server can read") from None
        raise
