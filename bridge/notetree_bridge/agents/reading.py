"""The tools of `notetree mcp --hub` that find and read notes."""

from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from anyio import to_thread
from pydantic import BaseModel, Field, model_validator

from notetree.contracts.source import NoteState
from notetree.editing.note import PREAMBLE, find_section
from notetree.errors import NotetreeError
from notetree.markdown.address import Addresses
from notetree.markdown.parse import is_note_path, parse_note
from notetree.records.edit import block
from notetree.text.encoding import BOM
from notetree.text.words import nfc
from notetree_bridge.agents.hub_client import HubClient, Session
from notetree_bridge.agents.names import attachments_named, candidates_for
from notetree_bridge.agents.tools import (
    IMAGES,
    Arguments,
    FileReply,
    HistoryArguments,
    NoteArguments,
    Reply,
    ResolveArguments,
    SectionArguments,
    ToolError,
    bounded,
    only,
)
from notetree_bridge.agents.versions import covers, state_of, version_of
from notetree_bridge.auth.rights import Action
from notetree_bridge.media_types import raster_type
from notetree_bridge.proposals.wire import DAILY
from notetree_bridge.search.finder import DEFAULT_BUDGET, LEAST_BUDGET
from notetree_bridge.search.queries import FacetFilters
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.vault import checked_note_path, is_linked_file

# The most characters of a note that one reply holds.
PAGE = 40_000
_MOST_BUDGET, _MOST_VALUES = 200_000, 100
MOST_FILE_BYTES = 5_000_000
# A Knowtation Hub ignores these filters, and would answer as if every note matched.
NOTETREE_FILTERS = ("category", "topic", "term", "field")


class FilterArguments(FacetFilters, Arguments):
    """The filters and the paging cursor of the MCP tools that list and search notes."""

    cursor: str = ""

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, given: Reply) -> Reply:
        """Raise `ToolError` for an unknown argument, with a hint on filtering by frontmatter."""
        if unknown := [name for name in given if name not in cls.model_fields]:
            raise ToolError(
                f"{unknown[0]} is no argument of this tool. To filter by a frontmatter field, "
                f'give "field": ["{unknown[0]}:VALUE"]',
                "USAGE_ERROR",
            )
        return given


class ListArguments(FilterArguments):
    """The arguments of the MCP tool `list_notes`."""

    limit: int = Field(default=30, ge=1, le=100)


class SearchArguments(FilterArguments):
    """The arguments of the MCP tool `search_notes`."""

    query: str = Field(min_length=1)
    limit: int = Field(default=10, ge=1, le=50)


class ContextArguments(FilterArguments):
    """The arguments of the MCP tool `get_project_context`."""

    budget: int = Field(
        default=DEFAULT_BUDGET, ge=LEAST_BUDGET, le=_MOST_BUDGET, description="In bytes."
    )


class TextArguments(SectionArguments):
    """The arguments of the MCP tool `get_note`."""

    offset: int = Field(default=0, ge=0)
    version: str = Field(default="", description="With offset: that of the page before.")


class LinkArguments(NoteArguments):
    """The arguments of the MCP tool `get_links`."""

    show: Literal["backlinks", "labels", "target"] = "backlinks"
    heading: str = ""
    link: str = ""
    cursor: str = ""


class AttachmentArguments(Arguments):
    """The arguments of the MCP tool `get_attachment`."""

    path: str = ""
    folder: str = ""
    cursor: str = ""


class SectionIdArguments(NoteArguments):
    """The arguments of an MCP tool that names a section by its note's path and its id."""

    section_id: str = Field(description=f"From get_section_source, or {PREAMBLE}.")


class ReadArguments(SectionIdArguments):
    """The arguments of the MCP tool `get_section`."""

    offset: int = Field(default=0, ge=0)


class ReadingTools:
    """The MCP tools with which one agent finds and reads notes on the notes server."""

    def __init__(self, client: HubClient, session: Session) -> None:
        self._client, self._session = client, session

    async def contract(self, build: Callable[[str, str], BaseModel], given: NoteArguments) -> Reply:
        """Fetch the note at `given.path`, and return `build(path, its Markdown)` as JSON.

        `build` makes a view of the note, such as its outline, its heading tree or its section ids.
        """
        note = await self._client.read_note(self._session, path := checked_path(given.path))
        try:
            return (await to_thread.run_sync(build, path, _markdown(note))).model_dump()
        except NotetreeError as error:
            raise ToolError(str(error), "UPSTREAM_ERROR") from None

    async def section(self, given: ReadArguments) -> Reply:
        """Run the tool `get_section`: return a page of a section's text, and the note's version."""
        note = await self._client.read_note(self._session, path := checked_path(given.path))
        found = await to_thread.run_sync(find_section, path, note.body, given.section_id)
        return {
            "path": path,
            "section_id": given.section_id,
            "heading_path": list(found.heading_path),
            "version": version_of(note.id, is_whole=False),
        } | _text_page(found.text, given.offset)

    async def note(self, given: TextArguments) -> Reply:
        """Run the tool `get_note`: return a page of the text of a note or a section.

        The reply's `version` records how much was read. It lets the agent replace the note's body
        only after reading every page in order.
        """
        answer = await self._text_or_candidates(given)
        state, page = answer.pop("state_id"), _text_page(answer.pop("text"), given.offset)
        if given.offset and given.version and state_of(given.version) != state:
            raise ToolError("the note has changed since that page; read it again", "CONFLICT")
        is_in_order = not given.heading and covers(given.version, given.offset)
        version = version_of(
            state,
            is_whole=is_in_order and not page["truncated"],
            read_to=page["next_offset"] if is_in_order else None,
        )
        return answer | {"version": version} | page

    async def _text_or_candidates(self, given: TextArguments) -> Reply:
        """Fetch the text of the requested note or section, in the form of a reply of `GET /text`.

        If there is no such note, raise an error that lists notes which the agent may have meant.
        """
        if given.path == DAILY and self._session.is_notetree:
            return await self._text(DAILY, given)
        if is_note_path(path := checked_path(given.path, is_kind=any_name)):
            try:
                return await self._text(path, given)
            except ToolError as error:
                if not error.is_not_found:
                    raise
                failure = error
        else:
            failure = ToolError("that is no path of a note", "NOT_FOUND")
        found = list[str]()
        # If the search for candidates fails, report the original error.
        with suppress(ToolError):
            found = await candidates_for(self._client, self._session, path)
        # If the note itself is found, it is the heading or the revision that is missing.
        if found and nfc(path) not in found:
            raise ToolError(f"{failure}; see the candidates", failure.code, candidates=found)
        raise failure

    async def _text(self, path: str, given: TextArguments) -> Reply:
        """Fetch the text and content hash of the note at `path`, or of its section `given.heading`.

        For a server other than notetree's, the whole note is fetched and the section is cut out
        here.
        """
        heading = given.heading
        if self._session.is_notetree:
            return await self._get("text", path=path, heading=heading, at=given.at)
        if given.at:
            raise ToolError("this hub serves no history", "USAGE_ERROR")
        state = await self._client.read_note(self._session, path)
        note = await to_thread.run_sync(parse_note, _markdown(state), path)
        found = Addresses(note).find(heading) if heading else note.root
        about = {"path": path, "heading_path": list(found.heading_path), "state_id": state.id}
        fields = {} if heading else {"frontmatter": state.frontmatter}
        return about | fields | {"text": found.text}

    async def list_notes(self, given: ListArguments) -> Reply:
        """Run the tool `list_notes`: return a page of the notes that match the filters.

        A notetree server's first page also lists subfolders and, if unfiltered, the tags and other
        facets.
        """
        query = self._filters(given)
        if not self._session.is_notetree:
            return _by_offset(await self._get("notes", **query, offset=given.cursor), given)
        reply = await self._get("notes", **query, cursor=given.cursor)
        reply["notes"] = [*map(_row, reply["notes"])]
        if not given.cursor:
            below = await self._get("vault/folders", below=given.folder or "/", limit=_MOST_VALUES)
            reply["folders"] = below["folders"]
            if more := below["omitted"].get("later"):
                reply["omitted"]["folders"] = more
        if query.keys() == {"limit"} and not given.cursor:
            facets = await self._get("notes/facets")
            for name in ("projects", "tags", "entities", "categories", "topics", "terms"):
                if values := facets[name]:
                    reply.setdefault("facets", {})[name] = values[:_MOST_VALUES]
                if more := len(values[_MOST_VALUES:]) + facets["omitted"].get(name, 0):
                    reply["omitted"][name] = more
        return reply

    async def search(self, given: SearchArguments) -> Reply:
        """Run the tool `search_notes`: return the server's results for a keyword search."""
        query = self._filters(given) | {"mode": "keyword", "match": "all_terms"}
        reply = await self._client.post(self._session, "search", query | {"cursor": given.cursor})
        if not self._session.is_notetree:
            # A Knowtation Hub neither counts nor pages.
            reply["truncated"] = len(reply.get("results") or ()) >= given.limit
        return reply

    async def context(self, given: ContextArguments) -> Reply:
        """Run the tool `get_project_context`: return the newest notes that match the filters.

        Each comes with a `version` token, which identifies its content and says whether it was read
        whole.
        """
        reply = await self._get("context", **given.model_dump())
        for note in reply["notes"]:
            if state := note.pop("state_id", None):
                note["version"] = version_of(state, is_whole=not note["truncated"])
        return reply

    async def attachment(self, given: AttachmentArguments) -> Reply | FileReply:
        """Run the tool `get_attachment`: return the file at `given.path`.

        If no path is given, return a page of the list of attachments.
        """
        if not given.path:
            answer = await self._get(
                "attachments", folder=given.folder, cursor=given.cursor, limit=50
            )
            rows = [only(record, "path", "byte_size") for record in answer["attachments"]]
            return {"attachments": rows} | only(answer, "total", "next_cursor", "omitted")
        if not self._session.caller.may(Action.DOWNLOAD):
            raise ToolError("to read a file, the token needs attachments:read", "FORBIDDEN")
        path = checked_path(given.path, is_kind=any_name)
        answer = await self._get("attachments", path=path) if is_linked_file(path) else {}
        if not (found := answer.get("attachments")):
            others = [
                other
                for other in await attachments_named(self._client, self._session, path)
                if other != path
            ]
            raise ToolError(
                "there is no such attachment. Give the whole path of an image, audio, video, PDF, "
                "EPUB, Office or ZIP file, or no path to list them",
                "NOT_FOUND" if is_linked_file(path) else "INVALID_INPUT",
                **{"candidates": others} if others else {},
            )
        about, name = only(found[0], "path", "mime_type", "byte_size"), found[0]["attachment_id"]
        if about["byte_size"] > MOST_FILE_BYTES:
            limit = f"the file is larger than the limit of {MOST_FILE_BYTES:,} bytes"
            raise ToolError(limit, "LIMIT_EXCEEDED", **about)
        data = await self._client.download(self._session, f"attachments/{name}/content")
        # A model's provider refuses a whole conversation in which an image has the wrong type.
        kind = "application/octet-stream" if about["mime_type"] in IMAGES else about["mime_type"]
        return FileReply(about, f"notetree://attachments/{name}", raster_type(data) or kind, data)

    async def links(self, given: LinkArguments) -> Reply:
        """Run the tool `get_links`: by default, return a page of the links to `given.path`.

        With `given.link`, return where that link leads from the file instead. Otherwise, with
        `show="labels"`, return the visible text of the note's own links and images.
        """
        path = checked_path(given.path, is_kind=is_note_or_attachment)
        if given.link or given.show == "target":
            return await self._get("resolve-link", link=given.link, path=path)
        if given.show == "labels":
            return await self._get("label-text", path=path, cursor=given.cursor, limit=50)
        return await self._get(
            "backlinks", path=path, heading=given.heading, cursor=given.cursor, limit=50
        )

    async def history(self, given: HistoryArguments) -> Reply:
        """Run the tool `get_history`: return the commits that changed a note or a section."""
        return bounded(await self._get("history", **given.model_dump()), "entries")

    async def resolve(self, given: ResolveArguments) -> Reply:
        """Run the tool `resolve_citation`: return whether cited text has changed, moved or gone."""
        return await self._client.post(self._session, "resolve-citation", given.citation)

    async def _get(self, route: str, **query: object) -> Reply:
        """GET an API `route` of the notes server as this agent, and return its JSON."""
        return await self._client.get(self._session, route, **query)

    def _filters(self, given: FilterArguments) -> dict[str, object]:
        """Return a tool's non-empty arguments, except the cursor, as a query for the server.

        Raise `ToolError` for a filter that this server would ignore.
        """
        query = {key: value for key, value in given if value and key != "cursor"}
        if not self._session.is_notetree and (
            lacking := [key for key in NOTETREE_FILTERS if key in query]
        ):
            raise ToolError(f"this hub cannot filter by {lacking[0]}", "USAGE_ERROR")
        return query


def is_note_or_attachment(path: str) -> bool:
    """Return whether `path` has the extension of a note or of a file that notes link to."""
    return is_note_path(path) or is_linked_file(path)


def any_name(_path: str) -> bool:
    """Return True for any path. Pass this to `checked_path` to accept every kind of file."""
    return True


def checked_path(path: str, is_kind: Callable[[str], bool] = is_note_path) -> str:
    """Return an agent's `path` normalised. Raise `ToolError` if unsafe or `is_kind` rejects it."""
    try:
        return checked_note_path(path, FileFilter(()), is_kind)
    except NotetreeError:
        raise ToolError("Invalid path", "UPSTREAM_ERROR") from None


def _text_page(text: str, offset: int) -> Reply:
    """Return a page of `text` from `offset`, as the keys `text`, `truncated` and `next_offset`."""
    is_cut = (end := offset + PAGE) < len(text)
    return {"text": text[offset:end], "truncated": is_cut, "next_offset": end if is_cut else None}


def _row(note: Reply) -> Reply:
    """Return a note's JSON without `body`, `frontmatter`, `citation` and any empty values."""
    return {k: v for k, v in note.items() if v and k not in ("body", "frontmatter", "citation")}


def _by_offset(reply: Reply, given: ListArguments) -> Reply:
    """Convert `reply`, a page of notes from a Knowtation server, to the reply of `list_notes`.

    That server pages by offset, so `next_cursor` is the next note's offset, or None on the last
    page.
    """
    notes = [_row(note) for note in reply.get("notes") or () if isinstance(note, dict)]
    total = reply.get("total")
    end = len(notes) + int(given.cursor if given.cursor.isdecimal() else 0)
    later = total - end if isinstance(total, int) and notes else 0
    rest = {"next_cursor": str(end), "omitted": {"later": later}} if later > 0 else {}
    return {"notes": notes, "total": total, "next_cursor": None, "omitted": {}} | rest


def _markdown(note: NoteState) -> str:
    """Rebuild a note's Markdown text from the frontmatter and the body that the server sent."""
    fields = note.frontmatter if isinstance(note.frontmatter, dict) else {}
    # A Knowtation Hub leaves the frontmatter in the body after a BOM.
    if not fields and note.body.startswith(BOM):
        return note.body
    return "---\n" + "".join(block(*entry) for entry in fields.items()) + f"---\n{note.body}"
