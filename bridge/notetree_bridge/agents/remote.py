"""The tools of `notetree mcp --hub`, and who is offered which. They reach notes over HTTP alone."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from notetree_bridge.agents import proposing, reading
from notetree_bridge.agents.hub_client import HubClient
from notetree_bridge.agents.tools import (
    CONTRACTS,
    HISTORY,
    RESOLVE,
    Arguments,
    HistoryArguments,
    NoteArguments,
    Reply,
    ResolveArguments,
    Tool,
)
from notetree_bridge.auth.rights import Action, Feature

_LIST = (
    "Start here to learn a vault. Lists notes, newest first, with the folders and the tags, "
    "projects and other facets that you can narrow the list by."
)
_SEARCH = (
    "Find sections by keywords in their text, headings, fields and labels, best first. Give a "
    "hit's path and heading to get_note. If nothing is found, try fewer or other words."
)
_NOTE = (
    "Read a whole note, or one section with its subsections, now or at a revision. It gives the "
    "note's version, and a citation if that text is committed."
)
_LINKS = (
    "A note's or attachment's backlinks; a note's labels (link text, alt text, captions and "
    "attachment names); or the target of a link, as if it stood in this note."
)
_CONTEXT = "The text of a project's notes, or of a folder's or tag's, newest first, up to a budget."
_SECTION = "One section's text, with its subsections, and the note's version."
_CHANGES = (
    "Propose edits, moves and deletions in any number of notes, for a person to approve as one. "
    "Put all of a job into one call. Use replace for a small edit, write for a new note or for "
    "fields and tags, and move to rename, archive, split or merge, as that repairs the links. "
    "Read the warnings in the reply; if one shows a mistake, withdraw the proposal and propose "
    "again."
)
_EDIT = "Propose new text for one section. A person decides."
_NEW_NOTE = "Propose a note that does not exist yet. A person decides."
_PROPOSALS = (
    "List your proposals, or get one: whether it was approved and its ref, the reason why it was "
    "discarded, or what keeps it from being approved."
)
_WITHDRAW = "Take back a proposal of your own that is still open."


class _Offer(NamedTuple):
    name: str
    description: str
    arguments: type[Arguments]
    run: Callable[[Any], Awaitable[Reply]]
    # What the hub must have.
    feature: Feature | None = None
    needs: tuple[Action, ...] = (Action.READ,)
    read_only: bool = True


class RemoteTools:
    """`token` is that of a stdio server's one caller."""

    def __init__(self, client: HubClient, token: str = "") -> None:
        self._client, self._token = client, token

    def check(self, name: str, arguments: dict[str, Any]) -> None:
        if isinstance(path := arguments.get("path"), str):
            reading.checked(path, or_attachment=name == "get_links")

    async def tools(self, request: Any) -> Sequence[Tool]:
        session = request.state.session if request else await self._client.session(self._token)
        offers = _reading(reading.Reading(self._client, session))
        offers += _proposing(proposing.Proposer(self._client, session))
        return [
            Tool(one.name, one.description, one.arguments, one.run, one.read_only)
            for one in offers
            if all(map(session.caller.may, one.needs)) and one.feature in (None, *session.features)
        ]


def _reading(read: reading.Reading) -> list[_Offer]:
    finding = Feature.FINDING
    return [
        _Offer("list_notes", _LIST, reading.ListArguments, read.list_notes, Feature.LISTS),
        _Offer("search_notes", _SEARCH, reading.SearchArguments, read.search, Feature.SEARCH),
        _Offer("get_note", _NOTE, reading.TextArguments, read.note),
        _Offer("get_links", _LINKS, reading.LinkArguments, read.links, finding),
        _Offer("get_project_context", _CONTEXT, reading.ContextArguments, read.context, finding),
        _Offer("get_history", HISTORY, HistoryArguments, read.history, finding),
        _Offer("resolve_citation", RESOLVE, ResolveArguments, read.resolve, finding),
        *(
            _Offer(f"get_{build.__name__}", text, NoteArguments, partial(read.contract, build))
            for build, text in CONTRACTS.items()
        ),
        _Offer("get_section", _SECTION, reading.ReadArguments, read.section),
    ]


def _proposing(own: proposing.Proposer) -> list[_Offer]:
    sets, both = Feature.CHANGE_SETS, (Action.READ, Action.PROPOSE)
    asks = partial(_Offer, needs=(Action.PROPOSE,))
    writes = partial(asks, read_only=False)
    return [
        writes("propose_changes", _CHANGES, proposing.ChangesArguments, own.changes, sets),
        writes(
            "propose_section_edit", _EDIT, proposing.EditArguments, own.section_edit, needs=both
        ),
        writes("propose_note", _NEW_NOTE, proposing.NewNoteArguments, own.new_note),
        asks(
            "get_proposals", _PROPOSALS, proposing.ProposalsArguments, own.proposals, Feature.LISTS
        ),
        writes("withdraw_proposal", _WITHDRAW, proposing.WithdrawArguments, own.withdraw, sets),
    ]
