"""The tools of `notetree mcp --hub` that make proposals and follow them. None approves."""

import json
from hashlib import sha256
from typing import Any, Literal

from anyio import to_thread
from pydantic import Field

from notetree.contracts.source import state_id
from notetree.editing.note import find_section, with_section
from notetree_bridge.agents.hub_client import HubClient, Session, UpstreamError
from notetree_bridge.agents.reading import PAGE, SectionIdArguments, checked
from notetree_bridge.agents.tools import Arguments, NoteArguments, Reply, ToolError, bounded
from notetree_bridge.auth.rights import Action
from notetree_bridge.proposals.wire import Operations, sent

_ID = r"^[A-Za-z0-9][A-Za-z0-9_:-]{0,127}$"
# How often one request may have been proposed and closed before.
_MOST_REPEATS = 20
_SHOWN = (
    *("proposal_id", "path", "status", "intent", "reason", "proposed_by", "decided_by"),
    *("created_at", "updated_at", "partial", "reviewer_edited", "external_ref", "lineage"),
)
_VERDICT = ("mergeable", "obstacle", "conflicts", "summary", "warnings")


class Proposing(Arguments):
    intent: str = Field(max_length=20_000, description="Why, for the person who will review it.")
    idempotency_key: str = Field(
        default="",
        max_length=200,
        description="A retry with the same key gives the same proposal. Without one, a retry "
        "does so while that proposal is open.",
    )


class EditArguments(Proposing, SectionIdArguments):
    version: str = Field(
        description="From get_section. If the note has changed since, nothing is proposed."
    )
    text: str = Field(
        description="Replaces all that get_section returned: the heading, its text and its "
        "subsections. Empty removes them."
    )


class NewNoteArguments(Proposing, NoteArguments):
    body: str
    frontmatter: dict[str, Any] = Field(default_factory=dict)


class ChangesArguments(Proposing):
    operations: Operations = Field(description="Applied in order. Paths are exact, with .md.")
    preview: bool = Field(default=False, description="Only say what it would do.")


class ProposalsArguments(Arguments):
    proposal_id: str | None = Field(default=None, pattern=_ID, description="Default: list yours.")
    status: Literal["proposed", "approved", "discarded"] | None = None
    cursor: str = Field(default="", pattern="^[0-9]*$", description="The last reply's next_cursor.")


class WithdrawArguments(Arguments):
    proposal_id: str = Field(pattern=_ID)
    reason: str = Field(default="", max_length=20_000)


class Proposer:
    def __init__(self, client: HubClient, session: Session) -> None:
        self._client, self._session = client, session

    async def changes(self, given: ChangesArguments) -> Reply:
        draft: dict[str, object] = {"operations": sent(given.operations), "intent": given.intent}
        if not given.preview:
            return await self._propose(draft, given.idempotency_key)
        said = await self._client.post(self._session, "proposals/preview?text=false", draft)
        return bounded({"preview": True} | _only(said, *_VERDICT), "warnings")

    async def section_edit(self, given: EditArguments) -> Reply:
        note = await self._client.read_note(self._session, path := checked(given.path))
        if given.version != note.id:
            raise ToolError(
                "the note has changed, and its ids may have too; read the section again", "CONFLICT"
            )
        found = await to_thread.run_sync(find_section, path, note.body, given.section_id)
        if len(found.text) > PAGE:
            raise ToolError(
                "that section is too long to read at once; edit one of its subsections",
                "LIMIT_EXCEEDED",
            )
        body = await to_thread.run_sync(with_section, found, given.text)
        if body.rstrip() == note.body.rstrip():
            raise ToolError("that text changes nothing", "INVALID_INPUT")
        # A bare store replaces the whole note. A hub leaves fields alone that it is not sent.
        is_bare = "X-Gateway-Auth" in self._session.headers
        draft: dict[str, object] = {"frontmatter": note.frontmatter} if is_bare else {}
        draft |= {"path": path, "body": body, "intent": given.intent, "base_state_id": note.id}
        return await self._propose(draft, given.idempotency_key)

    async def new_note(self, given: NewNoteArguments) -> Reply:
        path = checked(given.path)
        try:
            await self._client.read_note(self._session, path)
        except UpstreamError as error:
            # A token that may not read learns of a clash from the record's `base`.
            # If our server refuses the path, it says why in its answer to the proposal.
            if not (error.status in (403, 404) or (error.status and self._session.is_ours)):
                raise
            draft = given.model_dump(exclude={"idempotency_key"})
            draft |= {"path": path, "base_state_id": state_id(None)}
            return await self._propose(draft, given.idempotency_key)
        raise ToolError("that note exists; use propose_section_edit", "CONFLICT")

    async def proposals(self, given: ProposalsArguments) -> Reply:
        client, session = self._client, self._session
        if given.proposal_id:
            route = f"proposals/{given.proposal_id}"
            reply = _only(record := await client.get(session, route), *_SHOWN)
            is_open = record.get("status") == "proposed"
            if is_open and session.is_ours and session.caller.may(Action.READ):
                diff = await client.get(session, f"{route}/diff", text="false")
                return bounded(reply | _only(diff, *_VERDICT), "warnings")
            return (
                bounded(reply | {"files": record["files"]}, "files") if "files" in record else reply
            )
        # A Knowtation Hub pages by offset, and lists everyone's.
        paging = {"cursor" if session.is_ours else "offset": given.cursor, "limit": 20}
        own = {"mine": "true", "order": "newest", "text": "false"}
        said = await client.get(session, "proposals", status=given.status, **paging, **own)
        records = [one for one in said.get("proposals") or () if isinstance(one, dict)]
        end = str(int(given.cursor or 0) + len(records)) if len(records) == 20 else None
        return {
            "proposals": [
                _only(one, *_SHOWN)
                for one in records
                if one.get("proposed_by", session.caller.sub) == session.caller.sub
            ],
            "next_cursor": said.get("next_cursor", end),
        } | (_only(said, "total") if session.is_ours else {})

    async def withdraw(self, given: WithdrawArguments) -> Reply:
        """The server would let an admin's token discard any. A tool decides on nobody's work."""
        route = f"proposals/{given.proposal_id}"
        record = await self._client.get(self._session, route)
        if record.get("proposed_by") != self._session.caller.sub:
            raise ToolError("only your own proposals can be withdrawn", "FORBIDDEN")
        said = await self._client.post(self._session, f"{route}/discard", {"reason": given.reason})
        return _only(said, *_SHOWN)

    async def _propose(self, draft: dict[str, object], key: str) -> Reply:
        try:
            record = await self._create(draft | {"source": "mcp"}, key)
        except UpstreamError as error:
            hint = ": check the path, and any YAML at the top" if error.status == 400 else ""
            raise ToolError(f"{error}{hint}", error.code) from None
        proposal_id = str(record.get("proposal_id"))
        if record.get("base") == "stale":
            if self._session.is_ours:
                stale = "it was made from an older state of a note"
                await self.withdraw(WithdrawArguments(proposal_id=proposal_id, reason=stale))
            raise ToolError(
                f"the note exists or has changed, so proposal {proposal_id} cannot be approved; "
                "read it again",
                "CONFLICT",
            )
        reply = {"proposal_id": proposal_id, "path": draft.get("path") or record.get("path")}
        reply |= {"status": record.get("status", "proposed")} | _only(record, "summary", "warnings")
        return bounded(reply, "warnings")

    async def _create(self, draft: dict[str, object], key: str) -> Reply:
        """With no key, the request is its own. If that names a closed proposal, it is a new one."""
        seed: object = key or draft
        for _ in range(_MOST_REPEATS):
            digest = sha256(json.dumps(seed, sort_keys=True).encode()).hexdigest()
            record = await self._client.propose(self._session, draft, digest)
            if key or record.get("status", "proposed") == "proposed":
                return record
            seed = [digest, record.get("proposal_id")]
        return await self._client.propose(self._session, draft)


def _only(said: Reply, *keys: str) -> Reply:
    return {key: said[key] for key in keys if key in said}
