"""Work around the faults of Knowtation's own Hub, so that it can approve our proposals intact."""

import re

from notetree.contracts.source import NoteState, split_note
from notetree.records.rules import EDITED_AT
from notetree.records.values import Scalar, Value
from notetree.text.lines import to_json
from notetree_bridge.agents.hub_client import HubClient, Session, UpstreamError
from notetree_bridge.agents.tools import Reply, ToolError

# A date as the Hub serves it, in JSON.
_SERVED_DATE = re.compile(r'"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"')


async def base_id(client: HubClient, session: Session, path: str, note: NoteState) -> str:
    """Return the hash of `note` that Knowtation, another notes server, expects as `base_state_id`.

    That server hashes an unquoted YAML date as `{}`, but serves it just like a quoted one. So for a
    note with a date, this fetches the note's YAML, which tells the two apart. No edit can be lost
    by that: the hash covers the body that was read, and the proposal changes no field. If the fetch
    fails, raise `ToolError`, unless the only date is the server's own edit time.
    """
    if not (isinstance(fields := note.frontmatter, dict) and _has_date(fields)):
        return note.id
    try:
        exported = await client.post(session, "export", {"path": path, "format": "md"})
    except UpstreamError as error:
        # The Hub quotes its own edit timestamp, so that field needs no export.
        if not _has_date(fields | {EDITED_AT: None}):
            return note.id
        raise ToolError(
            "the note has a date in its frontmatter. This hub can approve an edit of it only if "
            f"we can export it, as an editor or admin may ({error})",
            error.code,
        ) from None
    typed = dict(split_note(str(exported.get("content")))[0])
    return NoteState(_as_hashed(fields, typed), note.body).id


def require_editable(note: NoteState) -> None:
    """Raise `ToolError` if the note has no fields, but its body starts with frontmatter.

    Knowtation, another notes server, serves a note so if the file starts with a byte order mark. An
    edit would then add a second frontmatter.
    """
    if not note.frontmatter and split_note(note.body)[0]:
        raise ToolError(
            "this hub cannot read the note's frontmatter, and would put a second one above it; "
            "the file must be saved without a byte order mark",
            "INVALID_INPUT",
        )


def require_storable(body: str, fields: Reply) -> None:
    """Raise `ToolError` if Knowtation, another notes server, would garble this new note.

    That is so if `body` starts with frontmatter, which it would leave as text, or if a value in
    `fields` is neither a string nor None, since it stores only strings.
    """
    if split_note(body)[0]:
        raise ToolError(
            "this hub would leave the YAML at the top of body as text; give it as frontmatter",
            "INVALID_INPUT",
        )
    if keys := [key for key, value in fields.items() if not isinstance(value, str | None)]:
        raise ToolError(
            "this hub stores every field as a string, so it would garble a list, map, number or "
            f'boolean: {", ".join(keys)}. Give strings; it reads "a, b" as two tags',
            "INVALID_INPUT",
        )


def _has_date(fields: Reply) -> bool:
    """Return whether frontmatter `fields` from Knowtation, another notes server, have a timestamp.

    Only the format in which that server sends YAML dates is recognised.
    """
    return bool(_SERVED_DATE.search(to_json(fields)))


def _as_hashed(served: object, typed: Value | None) -> object:
    """Return the JSON frontmatter value `served` with each YAML timestamp replaced by `{}`.

    That is how Knowtation, another notes server, hashes it. `typed` is the same value parsed from
    YAML, which shows where the timestamps are.
    """
    if isinstance(served, dict) and isinstance(typed, dict):
        return {key: _as_hashed(value, typed.get(key)) for key, value in served.items()}
    if isinstance(served, list) and isinstance(typed, list) and len(served) == len(typed):
        return [*map(_as_hashed, served, typed)]
    return {} if isinstance(typed, Scalar) and typed.type == "timestamp" else served
