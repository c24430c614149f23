"""The tools of `notetree mcp --hub` that create, list and withdraw proposals. None approves."""

import json
from hashlib import sha256
from typing import Any, Literal

from anyio import to_thread
from pydantic import Field

from notetree.contracts.source import NoteState
from notetree.editing.note import find_section, with_section
from notetree.text.lines import to_json
from notetree_bridge.agents import knowtation, versions
from notetree_bridge.agents.hub_client import HubClient, Session, UpstreamError
from notetree_bridge.agents.reading import PAGE, SectionIdArguments, checked_path
from notetree_bridge.agents.tools import Arguments, NoteArguments, Reply, ToolError, bounded, only
from notetree_bridge.auth.rights import Action, Feature
from notetree_bridge.proposals.wire import MCP_SOURCE, Sources

_ID = r"^[A-Za-z0-9][A-Za-z0-9_:-]{0,127}$"
# How many closed proposals made by the same request are skipped, before one is sent with no key.
_MOST_REPEATS = 20
# A proposal's operations are returned to the agent only up to this many characters of JSON.
_MOST_GIVEN_BACK = 200_000
_CHANGED = "the note has changed or moved, and its ids may have too; read the section again"
_EXISTS = "that note exists; read it, and propose an edit with its version"
_SHOWN = (
    *("proposal_id", "path", "status", "intent", "reason", "proposed_by", "decided_by"),
    *("created_at", "updated_at", "partial", "reviewer_edited", "external_ref", "lineage"),
    "sources",
)
_OBSTACLE = ("mergeable", "obstacle", "conflicts")
_VERDICT = (*_OBSTACLE, "summary", "warnings")


class DraftArguments(Arguments):
    """The arguments that every MCP tool which creates a proposal takes."""

    intent: str = Field(max_length=20_000, description="Why, for the reviewer.")
    sources: Sources = Field(default=[], description="URLs or vault paths drawn on.")
    idempotency_key: str = Field(default="", max_length=200)


class SectionEditArguments(DraftArguments, SectionIdArguments):
    """The arguments of the MCP tool `propose_section_edit`."""

    version: str
    text: str


class NewNoteArguments(DraftArguments, NoteArguments):
    """The arguments of the MCP tool `propose_note`."""

    body: str
    frontmatter: dict[str, Any] = Field(default_factory=dict)


class ChangesArguments(DraftArguments):
    """The arguments of the MCP tool `propose_changes`."""

    operations: versions.VersionedOperations
    preview: bool = Field(default=False, description="Store nothing.")


class ProposalsArguments(Arguments):
    """The arguments of the MCP tool `get_proposals`."""

    proposal_id: str | None = Field(default=None, pattern=_ID)
    status: Literal["proposed", "approved", "discarded"] | None = None
    cursor: str = Field(default="", pattern="^[0-9]*$")


class WithdrawArguments(Arguments):
    """The arguments of the MCP tool `withdraw_proposal`."""

    proposal_id: str = Field(pattern=_ID)
    reason: str = Field(default="", max_length=20_000)


class ProposingTools:
    """The MCP tools with which one agent creates, lists and withdraws proposals."""

    def __init__(self, client: HubClient, session: Session) -> None:
        self._client, self._session = client, session

    async def changes(self, given: ChangesArguments) -> Reply:
        """Run the tool `propose_changes`: propose a list of operations, or only preview them."""
        operations = versions.guarded(given.operations)
        draft, stale = {"operations": operations}, versions.why_stale(operations)
        if not given.preview:
            return await self._propose(draft, given, stale)
        answer = await self._preview(draft | self._common_keys(given), stale)
        return bounded({"preview": True} | only(answer, *_VERDICT), "warnings")

    async def section_edit(self, given: SectionEditArguments) -> Reply:
        """Run the tool `propose_section_edit`: propose to replace one section's text.

        The edit is applied to the version of the note that the agent read, and sent as a whole
        body. Raise `ToolError` if the section is too long to read at once, or if nothing would
        change.
        """
        note = await self._as_it_was_read(path := checked_path(given.path), given.version)
        if self._session.is_knowtation:
            knowtation.require_editable(note)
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
        draft: Reply = {"frontmatter": note.frontmatter} if is_bare else {}
        draft |= {"path": path, "body": body, "base_state_id": note.id}
        if self._session.is_knowtation:
            draft["base_state_id"] = await knowtation.base_id(
                self._client, self._session, path, note
            )
        return await self._propose(draft, given, _CHANGED)

    async def _as_it_was_read(self, path: str, version: str) -> NoteState:
        """Fetch the note at `path` in the `version` that the agent read, or raise a conflict error.

        Only a notetree server can return a version other than the newest.
        """
        state = versions.state_of(version)
        try:
            note = await self._client.read_note(self._session, path, state)
        except UpstreamError as error:
            if error.is_not_found:
                raise ToolError(_CHANGED, "CONFLICT") from None
            raise
        if note.id != state:
            raise ToolError(_CHANGED, "CONFLICT")
        return note

    async def new_note(self, given: NewNoteArguments) -> Reply:
        """Run the tool `propose_note`: propose a new note, or raise a conflict if it exists."""
        path = checked_path(given.path)
        if self._session.is_knowtation:
            knowtation.require_storable(given.body, given.frontmatter)
        # A notetree server reports an existing note itself, even to a token that may not read.
        if not self._session.is_notetree and await self._exists(path):
            raise ToolError(_EXISTS, "CONFLICT")
        draft = {"path": path, "body": given.body, "frontmatter": given.frontmatter}
        return await self._propose(draft | {"base_state_id": versions.ABSENT}, given, _EXISTS)

    async def _exists(self, path: str) -> bool:
        """Return whether the server has a note at `path` that this caller may read."""
        try:
            await self._client.read_note(self._session, path)
        except UpstreamError as error:
            if not (error.is_not_found or error.is_forbidden):
                raise
            return False
        return True

    async def _proposal(self, proposal_id: str) -> Reply:
        """Return one proposal's status for the agent, and its summary and warnings where available.

        They are for an open proposal on a notetree server, if the agent may read notes. If the
        proposal was discarded or cannot be merged, its operations are included, unless too long, so
        that the agent can revise them.
        """
        client, session, route = self._client, self._session, f"proposals/{proposal_id}"
        reply = only(record := await client.get(session, route), *_SHOWN)
        if (
            record.get("status") == "proposed"
            and session.is_notetree
            and session.caller.may(Action.READ)
        ):
            reply |= only(await client.get(session, f"{route}/diff", text="false"), *_VERDICT)
        else:
            reply |= only(record, "files")
        is_refused = record.get("status") == "discarded" or reply.get("mergeable") is False
        if is_refused and (operations := versions.resubmittable_operations(record)):
            # A partial list would describe a different proposal, so return all or none.
            if len(to_json(operations)) > _MOST_GIVEN_BACK:
                reply["operations_omitted"] = len(operations)
            else:
                reply["operations"] = operations
        return bounded(reply, "warnings" if "warnings" in reply else "files")

    async def proposals(self, given: ProposalsArguments) -> Reply:
        """Run the tool `get_proposals`: return one proposal by id, or a page of the agent's own."""
        client, session = self._client, self._session
        if given.proposal_id:
            return await self._proposal(given.proposal_id)
        # A Knowtation Hub pages by offset, and lists everyone's.
        paging = {"cursor" if session.is_notetree else "offset": given.cursor, "limit": 20}
        options = {"mine": "true", "order": "newest", "text": "false"}
        answer = await client.get(session, "proposals", status=given.status, **paging, **options)
        records = [record for record in answer.get("proposals") or () if isinstance(record, dict)]
        end = str(int(given.cursor or 0) + len(records)) if len(records) == 20 else None
        return {
            "proposals": [
                only(record, *_SHOWN)
                for record in records
                if record.get("proposed_by", session.caller.sub) == session.caller.sub
            ],
            "next_cursor": answer.get("next_cursor", end),
        } | (only(answer, "total") if session.is_notetree else {})

    async def withdraw(self, given: WithdrawArguments) -> Reply:
        """Run the tool `withdraw_proposal`: discard one of the agent's own proposals.

        Another account's proposal is refused, although the server would let an admin's token
        discard it.
        """
        route = f"proposals/{given.proposal_id}"
        record = await self._client.get(self._session, route)
        if record.get("proposed_by") != self._session.caller.sub:
            raise ToolError("only your own proposals can be withdrawn", "FORBIDDEN")
        answer = await self._client.post(
            self._session, f"{route}/discard", {"reason": given.reason}
        )
        return only(answer, *_SHOWN)

    def _common_keys(self, given: DraftArguments) -> Reply:
        """Return the JSON keys that every new proposal has: `intent`, `source` and any `sources`.

        Raise `ToolError` if the agent gave `sources` and the server cannot store them.
        """
        if given.sources and Feature.ATTACHMENTS not in self._session.features:
            raise ToolError("this hub keeps no sources; name them in the intent", "USAGE_ERROR")
        sources = {"sources": given.sources} if given.sources else {}
        return {"intent": given.intent, "source": MCP_SOURCE} | sources

    async def _preview(self, draft: Reply, stale: str) -> Reply:
        """Ask the server what the proposal `draft` would do, without storing it. Return the reply.

        If the draft is based on an outdated version of a note, raise a conflict error with the
        message `stale`.
        """
        answer = await self._client.post(self._session, "proposals/preview?text=false", draft)
        if answer.get("base") == "stale":
            raise ToolError(stale, "CONFLICT")
        return answer

    async def _propose(self, change: Reply, given: DraftArguments, stale: str) -> Reply:
        """Create a proposal for `change` on the server, and return its id, status and warnings.

        If `change` is based on an outdated version of a note, raise a conflict error with the
        message `stale`. A notetree server is first asked for a preview, so that nothing is stored
        in that case. The preview is skipped if the agent gave an idempotency key, as the retry of
        an approved proposal would look outdated. An outdated proposal is then withdrawn instead.
        """
        draft, key, obstacle = change | self._common_keys(given), given.idempotency_key, {}
        names_base = any(
            "base_state_id" in operation for operation in change.get("operations", [change])
        )
        if self._session.is_notetree and names_base and not key:
            answer = await self._preview(draft, stale)
            if not answer["mergeable"] and self._session.caller.may(Action.READ):
                obstacle = only(answer, *_OBSTACLE)
        try:
            record = await self._create(draft, key)
        except UpstreamError as error:
            hint = ": check the path, and any YAML at the top" if error.status == 400 else ""
            raise ToolError(f"{error}{hint}", error.code) from None
        proposal_id = str(record.get("proposal_id"))
        if record.get("base") == "stale":
            if self._session.is_notetree and record["status"] == "proposed":
                reason = "it was not made from the note as it is"
                await self.withdraw(WithdrawArguments(proposal_id=proposal_id, reason=reason))
            raise ToolError(stale, "CONFLICT")
        reply = {"proposal_id": proposal_id, "path": draft.get("path") or record.get("path")}
        reply |= {"status": record.get("status", "proposed")} | only(record, "summary", "warnings")
        return bounded(reply | obstacle, "warnings")

    async def _create(self, draft: dict[str, object], key: str) -> Reply:
        """Create a proposal from `draft` on the server, and return its record.

        A retry returns the same proposal: the idempotency key is `key`, or else a hash of `draft`.
        If that hash leads to a proposal that is already approved or discarded, a new proposal is
        made.
        """
        seed: object = key or draft
        for _ in range(_MOST_REPEATS):
            digest = sha256(json.dumps(seed, sort_keys=True).encode()).hexdigest()
            record = await self._client.propose(self._session, draft, digest)
            if key or record.get("status", "proposed") == "proposed":
                return record
            seed = [digest, record.get("proposal_id")]
        return await self._client.propose(self._session, draft)
