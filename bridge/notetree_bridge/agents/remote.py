"""The tools of `notetree mcp --hub`. They reach notes over HTTP alone, and none approves."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from anyio import to_thread
from pydantic import BaseModel, Field

from notetree.contracts.source import NoteState, state_id
from notetree.editing.note import PREAMBLE, find_section, with_section
from notetree.errors import NotetreeError
from notetree.records.edit import block
from notetree.text.encoding import BOM
from notetree_bridge.agents.hub_client import HubClient, Session, UpstreamError
from notetree_bridge.agents.tools import CONTRACTS, NoteArguments, Reply, Tool, ToolError
from notetree_bridge.auth.rights import Action
from notetree_plugin.file_filter import FileFilter
from notetree_plugin.vault import checked_note_path

_PAGE = 40_000
_GET_SECTION = "One section's text, with its subsections, and the note's version."
_EDIT = "Propose new text for one section. A person decides."
_NEW_NOTE = "Propose a note that does not exist yet. A person decides."
_WHY = "Why, for the person who will review it."


class SectionArguments(NoteArguments):
    section_id: str = Field(
        description=f"From get_section_source, or '{PREAMBLE}' for what is above any heading."
    )


class ReadArguments(SectionArguments):
    offset: int = Field(default=0, ge=0, description="The last reply's next_offset.")


class EditArguments(SectionArguments):
    version: str = Field(
        description="From get_section. If the note has changed since, nothing is proposed."
    )
    text: str = Field(
        description="Replaces all that get_section returned: the heading, its text and its "
        "subsections. Empty removes them."
    )
    intent: str = Field(max_length=20_000, description=_WHY)


class NewNoteArguments(NoteArguments):
    body: str
    frontmatter: dict[str, Any] = Field(default_factory=dict)
    intent: str = Field(max_length=20_000, description=_WHY)


class RemoteTools:
    """`token` is that of a stdio server's one caller."""

    def __init__(self, client: HubClient, token: str = "") -> None:
        self._client, self._token = client, token

    def check(self, arguments: dict[str, Any]) -> None:
        if isinstance(path := arguments.get("path"), str):
            _checked(path)

    async def tools(self, request: Any) -> Sequence[Tool]:
        session = request.state.session if request else await self._client.session(self._token)
        tools: list[Tool] = []

        def offer(
            name: str,
            text: str,
            arguments: type[NoteArguments],
            run: Callable[..., Any],
            *needs: Action,
        ) -> None:
            if all(map(session.caller.may, needs)):
                tools.append(
                    Tool(name, text, arguments, partial(run, session), Action.PROPOSE not in needs)
                )

        read, propose = Action.READ, Action.PROPOSE
        for build, text in CONTRACTS.items():
            offer(
                f"get_{build.__name__}", text, NoteArguments, partial(self._contract, build), read
            )
        offer("get_section", _GET_SECTION, ReadArguments, self._section, read)
        offer("propose_section_edit", _EDIT, EditArguments, self._edit, read, propose)
        offer("propose_note", _NEW_NOTE, NewNoteArguments, self._new_note, propose)
        return tools

    async def _contract(
        self, build: Callable[[str, str], BaseModel], session: Session, given: NoteArguments
    ) -> Reply:
        note = await self._client.read_note(session, path := _checked(given.path))
        try:
            return (await to_thread.run_sync(build, path, _markdown(note))).model_dump()
        except NotetreeError as error:
            raise ToolError(str(error), "UPSTREAM_ERROR") from None

    async def _section(self, session: Session, given: ReadArguments) -> Reply:
        note = await self._client.read_note(session, path := _checked(given.path))
        found = await to_thread.run_sync(find_section, path, note.body, given.section_id)
        end = given.offset + _PAGE
        return {
            "path": path,
            "section_id": given.section_id,
            "heading_path": list(found.heading_path),
            "version": note.id,
            "text": found.text[given.offset : end],
            "truncated": end < len(found.text),
            "next_offset": end if end < len(found.text) else None,
        }

    async def _edit(self, session: Session, given: EditArguments) -> Reply:
        note = await self._client.read_note(session, path := _checked(given.path))
        if given.version != note.id:
            raise ToolError(
                "the note has changed, and its ids may have too; read the section again", "CONFLICT"
            )
        found = await to_thread.run_sync(find_section, path, note.body, given.section_id)
        if len(found.text) > _PAGE:
            raise ToolError(
                "that section is too long to read at once; edit one of its subsections",
                "LIMIT_EXCEEDED",
            )
        body = await to_thread.run_sync(with_section, found, given.text)
        if body.rstrip() == note.body.rstrip():
            raise ToolError("that text changes nothing", "INVALID_INPUT")
        # A bare store replaces the whole note. A hub leaves fields alone that it is not sent.
        fields = {"frontmatter": note.frontmatter} if "X-Gateway-Auth" in session.headers else {}
        return await self._propose(
            session,
            {
                "path": path,
                "body": body,
                "intent": given.intent,
                "base_state_id": note.id,
                **fields,
            },
        )

    async def _new_note(self, session: Session, given: NewNoteArguments) -> Reply:
        path = _checked(given.path)
        try:
            await self._client.read_note(session, path)
        except UpstreamError as error:
            # A token that may not read learns of a clash from the record's `base`.
            if error.status not in (403, 404):
                raise
            return await self._propose(
                session, dict(given) | {"path": path, "base_state_id": state_id(None)}
            )
        raise ToolError("that note exists; use propose_section_edit", "CONFLICT")

    async def _propose(self, session: Session, draft: dict[str, object]) -> Reply:
        try:
            record = await self._client.propose(session, draft | {"source": "mcp"})
        except UpstreamError as error:
            hint = ": check the path, and any YAML at the top" if error.status == 400 else ""
            raise ToolError(f"{error}{hint}", error.code) from None
        if record.get("base") == "stale":
            stale = f"proposal {record.get('proposal_id')} cannot be approved"
            raise ToolError(f"the note exists or has changed, so {stale}", "CONFLICT")
        return {
            "proposal_id": str(record.get("proposal_id")),
            "path": draft["path"],
            "status": "proposed",
        }


def _checked(path: str) -> str:
    try:
        return checked_note_path(path, FileFilter(()))
    except NotetreeError:
        raise ToolError("Invalid path", "UPSTREAM_ERROR") from None


def _markdown(note: NoteState) -> str:
    """A file that reads as the hub's reply does."""
    fields = note.frontmatter if isinstance(note.frontmatter, dict) else {}
    # A Knowtation Hub leaves the frontmatter in the body after a BOM.
    if not fields and note.body.startswith(BOM):
        return note.body
    return "---\n" + "".join(block(*entry) for entry in fields.items()) + f"---\n{note.body}"
