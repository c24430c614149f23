"""The tool table of `notetree mcp --hub`: each tool's description, and who is offered it.

These tools reach notes only through the HTTP API of the notes server (the hub).
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from notetree.markdown.parse import is_note_path
from notetree_bridge.agents import proposing, reading
from notetree_bridge.agents.hub_client import HubClient
from notetree_bridge.agents.tools import (
    CONTRACTS,
    HISTORY,
    RESOLVE,
    Arguments,
    FileReply,
    HistoryArguments,
    NoteArguments,
    Reply,
    ResolveArguments,
    Tool,
)
from notetree_bridge.auth.rights import Action, Feature

_TEXTS = {
    "list_notes": "Start here. Lists notes, newest first, and the folders and facets to filter by.",
    "search_notes": 'Find sections by words, "a phrase" or a question, best first. '
    "Takes list_notes' filters.",
    "get_note": "Read a note, as inbox/plan.md or daily, or a section, with its version and "
    "citation. A mere name gives candidates.",
    "get_links": "The backlinks of a file or heading, a note's link and image labels, or where "
    "a link, as [[Note#Heading]], leads from path.",
    "get_project_context": "The texts and versions of the newest notes that fit list_notes' "
    "filters.",
    "get_attachment": "Read an image, PDF or other file of up to "
    f"{reading.MOST_FILE_BYTES // 10**6} MB. Without path, list them.",
    "get_history": HISTORY,
    "resolve_citation": RESOLVE,
    **{f"get_{build.__name__}": text for build, text in CONTRACTS.items()},
    "get_section": "A section's text with its subsections, and the version.",
    "propose_changes": """\
Propose a whole job, for a person to approve as one. Operations run in order, on exact paths:
write: path, and body, frontmatter (null removes a key), or add or remove ({"tags":["a"]}). \
A body for an existing note needs the version from reading all of it.
replace: path, old (occurs once), new.
append: path (daily is today's note), text, optional heading.
attach: path, base64.
move: from, to. Repairs links. A.md to B.md, F/ to old/F/, A.md#Old to #New, A.md#Part to B.md. \
With merge, A.md joins the end of B.md.
delete: path.
If the reply's warnings show a mistake, withdraw it. A retry gives the same open proposal.""",
    "propose_section_edit": "Propose text in place of all that get_section gave, with its version.",
    "propose_note": "Propose a new note.",
    "get_proposals": "List your proposals, or get one with its ref. If it was discarded or is "
    "blocked, you get why, and its operations to revise.",
    "withdraw_proposal": "Take back your open proposal.",
}
# The descriptions to use if the hub is not a notetree server, and so can do less.
_OTHERS_TEXTS = _TEXTS | {
    "list_notes": "Start here. Lists notes, newest first.",
    "search_notes": "Find notes that have all of the words, in no order of merit. Quotes have no "
    "meaning. Takes list_notes' filters.",
    "get_note": "Read a note, as inbox/plan.md, or a section of it, with its version.",
    "propose_section_edit": "Propose text in place of all that get_section gave, with its version. "
    "It is refused if the note has changed. A retry makes a second proposal.",
    "propose_note": "Propose a new note. Give fields in frontmatter, as strings. A retry makes a "
    "second proposal.",
    "get_proposals": "List your proposals, or get one with its ref, or its text if it was "
    "discarded.",
}
# To keep the tool list short, only `list_notes` lists these filters. Other tools still accept them.
_RARE_FILTERS = ("entity", "category", "topic", "term", "since", "until")
_NOTETREE_ONLY = (*reading.NOTETREE_FILTERS, "at", "sources")
# For the tools whose `path` need not be a note's, the test that it must pass.
_PATH_KINDS: dict[str, Callable[[str], bool]] = {
    "get_note": reading.any_name,
    "get_links": reading.is_note_or_attachment,
    "get_attachment": reading.any_name,
}


class _Offer(NamedTuple):
    """An MCP tool, with what an agent needs to use it: a feature of the server, and rights."""

    name: str
    arguments: type[Arguments]
    run: Callable[[Any], Awaitable[Reply | FileReply]]
    # The feature that the hub must have, if any.
    feature: Feature | None = None
    needs: tuple[Action, ...] = (Action.READ,)
    read_only: bool = True
    unlisted: tuple[str, ...] = ()


class RemoteTools:
    """The MCP tools of `notetree mcp --hub`, which call a notes server over HTTP.

    `token` is the agent's token when serving stdio. Over HTTP, each request brings its own.
    """

    def __init__(self, client: HubClient, token: str = "") -> None:
        self._client, self._token = client, token

    def check(self, name: str, arguments: dict[str, Any]) -> None:
        """Raise `ToolError` if a call's `path` argument is invalid, before any request is sent."""
        path = arguments.get("path")
        if isinstance(path, str) and (path or name != "get_attachment"):
            reading.checked_path(path, _PATH_KINDS.get(name, is_note_path))

    async def tools(self, request: Any) -> Sequence[Tool]:
        """Return the tools that the caller's rights and the server's features allow."""
        session = request.state.session if request else await self._client.session(self._token)
        offers = _reading(reading.ReadingTools(self._client, session), session.is_notetree)
        offers += _proposing(proposing.ProposingTools(self._client, session))
        texts, lacking = (_TEXTS, ()) if session.is_notetree else (_OTHERS_TEXTS, _NOTETREE_ONLY)
        return [
            Tool(
                offer.name,
                texts[offer.name],
                offer.arguments,
                offer.run,
                offer.read_only,
                unlisted=(*offer.unlisted, *lacking),
            )
            for offer in offers
            if all(map(session.caller.may, offer.needs))
            and offer.feature in (None, *session.features)
        ]


def _reading(tools: reading.ReadingTools, is_notetree: bool) -> list[_Offer]:
    """Return the MCP tools that read notes, each with the server feature and the rights it needs.

    `is_notetree` is False if the server is Knowtation's instead of ours. The tools then list no
    `cursor` argument, as that server's search has no further pages.
    """
    finding = Feature.FINDING
    # A Knowtation Hub's search has no further pages.
    filtering = partial(
        _Offer, unlisted=_RARE_FILTERS if is_notetree else (*_RARE_FILTERS, "cursor")
    )
    return [
        _Offer("list_notes", reading.ListArguments, tools.list_notes, Feature.LISTS),
        filtering("search_notes", reading.SearchArguments, tools.search, Feature.SEARCH),
        _Offer("get_note", reading.TextArguments, tools.note),
        _Offer("get_links", reading.LinkArguments, tools.links, finding),
        filtering("get_project_context", reading.ContextArguments, tools.context, finding),
        _Offer(
            "get_attachment", reading.AttachmentArguments, tools.attachment, Feature.ATTACHMENTS
        ),
        _Offer("get_history", HistoryArguments, tools.history, finding),
        _Offer("resolve_citation", ResolveArguments, tools.resolve, finding),
        *(
            _Offer(f"get_{build.__name__}", NoteArguments, partial(tools.contract, build))
            for build in CONTRACTS
        ),
        _Offer("get_section", reading.ReadArguments, tools.section),
    ]


def _proposing(tools: proposing.ProposingTools) -> list[_Offer]:
    """Return the MCP tools for proposals, each with the server feature and the rights it needs."""
    sets, both = Feature.CHANGE_SETS, (Action.READ, Action.PROPOSE)
    asks = partial(_Offer, needs=(Action.PROPOSE,))
    writes = partial(asks, read_only=False, unlisted=("idempotency_key",))
    return [
        writes("propose_changes", proposing.ChangesArguments, tools.changes, sets),
        writes(
            "propose_section_edit", proposing.SectionEditArguments, tools.section_edit, needs=both
        ),
        writes("propose_note", proposing.NewNoteArguments, tools.new_note),
        asks("get_proposals", proposing.ProposalsArguments, tools.proposals, Feature.LISTS),
        writes("withdraw_proposal", proposing.WithdrawArguments, tools.withdraw, sets),
    ]
