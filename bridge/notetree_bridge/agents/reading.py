"""The tools of `notetree mcp --hub` that find and read notes."""

from collections.abc import Callable
from typing import Literal

from anyio import to_thread
from pydantic import BaseModel, Field

from notetree.contracts.source import NoteState
from notetree.editing.note import PREAMBLE, find_section
from notetree.errors import NotetreeError
from notetree.markdown.address import Addresses
from notetree.markdown.parse import is_note_path, parse_note
from notetree.records.edit import block
from notetree.text.encoding import BOM
from notetree_bridge.agents.hub_client import HubClient, Session
from notetree_bridge.agents.tools import (
    Arguments,
    HistoryArguments,
    NoteArguments,
    Reply,
    ResolveArguments,
    SectionArguments,
    ToolError,
    bounded,
)
from notetree_bridge.search.finder import DEFAULT_BUDGET, LEAST_BUDGET
from notetree_bridge.search.queries import Facets
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.vault import checked_note_path, is_linked_file

PAGE = 40_000
_MOST_BUDGET, _MOST_VALUES = 200_000, 100
_CURSOR = "The last reply's next_cursor."
# A Knowtation Hub passes over these, and would answer as if every note fitted.
_OUR_FILTERS = ("category", "topic", "term", "field")


class FacetArguments(Facets, Arguments):
    cursor: str = Field(default="", description=_CURSOR)


class ListArguments(FacetArguments):
    limit: int = Field(default=30, ge=1, le=100)


class SearchArguments(FacetArguments):
    query: str = Field(min_length=1, description='Words that must all occur. "Quote" a phrase.')
    limit: int = Field(default=10, ge=1, le=50)


class ContextArguments(FacetArguments):
    budget: int = Field(
        default=DEFAULT_BUDGET, ge=LEAST_BUDGET, le=_MOST_BUDGET, description="In bytes."
    )


class TextArguments(SectionArguments):
    offset: int = Field(default=0, ge=0, description="The last reply's next_offset.")


class LinkArguments(NoteArguments):
    show: Literal["backlinks", "labels", "target"] = "backlinks"
    heading: str = Field(default="", description="For backlinks: only those into this section.")
    link: str = Field(default="", description="For target: such as [[Note#Heading]].")
    cursor: str = Field(default="", description=_CURSOR)


class SectionIdArguments(NoteArguments):
    section_id: str = Field(
        description=f"From get_section_source, or '{PREAMBLE}' for what is above any heading."
    )


class ReadArguments(SectionIdArguments):
    offset: int = Field(default=0, ge=0, description="The last reply's next_offset.")


class Reading:
    def __init__(self, client: HubClient, session: Session) -> None:
        self._client, self._session = client, session

    async def contract(self, build: Callable[[str, str], BaseModel], given: NoteArguments) -> Reply:
        note = await self._client.read_note(self._session, path := checked(given.path))
        try:
            return (await to_thread.run_sync(build, path, _markdown(note))).model_dump()
        except NotetreeError as error:
            raise ToolError(str(error), "UPSTREAM_ERROR") from None

    async def section(self, given: ReadArguments) -> Reply:
        note = await self._client.read_note(self._session, path := checked(given.path))
        found = await to_thread.run_sync(find_section, path, note.body, given.section_id)
        return {
            "path": path,
            "section_id": given.section_id,
            "heading_path": list(found.heading_path),
            "version": note.id,
        } | _part(found.text, given.offset)

    async def note(self, given: TextArguments) -> Reply:
        path, heading = checked(given.path), given.heading
        if self._session.is_ours:
            said = await self._get("text", path=path, heading=heading, at=given.at)
            text, version = said.pop("text"), said.pop("state_id")
            return said | {"version": version} | _part(text, given.offset)
        if given.at:
            raise ToolError("this hub serves no history", "USAGE_ERROR")
        state = await self._client.read_note(self._session, path)
        note = await to_thread.run_sync(parse_note, _markdown(state), path)
        found = Addresses(note).find(heading) if heading else note.root
        about = {"path": path, "heading_path": list(found.heading_path), "version": state.id}
        fields = {} if heading else {"frontmatter": state.frontmatter}
        return about | fields | _part(found.text, given.offset)

    async def list_notes(self, given: ListArguments) -> Reply:
        """The first page also says what there is to narrow it by."""
        query = self._filters(given)
        if not self._session.is_ours:
            return _by_offset(await self._get("notes", **query, offset=given.cursor), given)
        reply = await self._get("notes", **query, cursor=given.cursor)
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
        query = self._filters(given) | {"mode": "keyword", "match": "all_terms"}
        reply = await self._client.post(self._session, "search", query | {"cursor": given.cursor})
        if not self._session.is_ours:
            # A Knowtation Hub neither counts nor pages.
            reply["truncated"] = len(reply.get("results") or ()) >= given.limit
        return reply

    async def context(self, given: ContextArguments) -> Reply:
        return await self._get("context", **given.model_dump())

    async def links(self, given: LinkArguments) -> Reply:
        path = checked(given.path, or_attachment=True)
        if given.link or given.show == "target":
            return await self._get("resolve-link", link=given.link, path=path)
        if given.show == "labels":
            return await self._get("label-text", path=path, cursor=given.cursor, limit=50)
        return await self._get(
            "backlinks", path=path, heading=given.heading, cursor=given.cursor, limit=50
        )

    async def history(self, given: HistoryArguments) -> Reply:
        return bounded(await self._get("history", **given.model_dump()), "entries")

    async def resolve(self, given: ResolveArguments) -> Reply:
        return await self._client.post(self._session, "resolve-citation", given.citation)

    async def _get(self, route: str, **query: object) -> Reply:
        return await self._client.get(self._session, route, **query)

    def _filters(self, given: FacetArguments) -> dict[str, object]:
        query = {key: value for key, value in given if value and key != "cursor"}
        if not self._session.is_ours and (lacking := [key for key in _OUR_FILTERS if key in query]):
            raise ToolError(f"this hub cannot filter by {lacking[0]}", "USAGE_ERROR")
        return query


def checked(path: str, *, or_attachment: bool = False) -> str:
    is_kind = is_linked_file if or_attachment and is_linked_file(path) else is_note_path
    try:
        return checked_note_path(path, FileFilter(()), is_kind)
    except NotetreeError:
        raise ToolError("Invalid path", "UPSTREAM_ERROR") from None


def _part(text: str, offset: int) -> Reply:
    is_cut = (end := offset + PAGE) < len(text)
    return {"text": text[offset:end], "truncated": is_cut, "next_offset": end if is_cut else None}


def _by_offset(reply: Reply, given: ListArguments) -> Reply:
    """A Knowtation Hub's page, with a cursor. It may hold whole notes, which are left out."""
    listed = (one for one in reply.get("notes") or () if isinstance(one, dict))
    notes = [{k: v for k, v in one.items() if k not in ("body", "frontmatter")} for one in listed]
    total, end = (
        reply.get("total"),
        len(notes) + int(given.cursor if given.cursor.isdecimal() else 0),
    )
    later = total - end if isinstance(total, int) and notes else 0
    rest = {"next_cursor": str(end), "omitted": {"later": later}} if later > 0 else {}
    return {"notes": notes, "total": total, "next_cursor": None, "omitted": {}} | rest


def _markdown(note: NoteState) -> str:
    """A file that reads as the hub's reply does."""
    fields = note.frontmatter if isinstance(note.frontmatter, dict) else {}
    # A Knowtation Hub leaves the frontmatter in the body after a BOM.
    if not fields and note.body.startswith(BOM):
        return note.body
    return "---\n" + "".join(block(*entry) for entry in fields.items()) + f"---\n{note.body}"
