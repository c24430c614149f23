"""The `version` that an agent gets with a note's text, and must give in order to replace it.

It is the note's state id. If only a section or a page was read, it ends in `.part`: a body that
was written from so little would delete the rest.
"""

from collections.abc import Sequence
from posixpath import basename
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, WithJsonSchema

from notetree.contracts.source import state_id
from notetree.errors import InvalidPathError
from notetree.paths import vault_path
from notetree.text.words import nfc
from notetree_bridge.agents.tools import Reply, ToolError
from notetree_bridge.proposals.moving import split_heading
from notetree_bridge.proposals.wire import DAILY, Operation, Operations, sent

ABSENT = state_id(None)
_PART, _BASE = ".part", "base_state_id"
_MOST_NAMED = 3


def version_of(state: str, *, is_whole: bool) -> str:
    return state if is_whole else state + _PART


def state_of(version: str) -> str:
    return version.strip().removesuffix(_PART)


def _with_servers_names(operations: object) -> object:
    """Rename each operation's `version` to `base_state_id`, which is accepted too."""

    def renamed(one: object) -> object:
        if not (isinstance(one, dict) and "version" in one):
            return one
        version = one["version"] or one.get(_BASE)
        if one.get(_BASE) not in (None, "", version):
            raise ValueError("version and base_state_id are one thing; give only version")
        rest = {key: value for key, value in one.items() if key != "version"}
        return rest | ({_BASE: version} if version else {})

    return [*map(renamed, operations)] if isinstance(operations, list) else operations


def _flat_schema() -> WithJsonSchema:
    """Return one schema for all kinds of operation. The tool's description tells them apart."""
    kinds = [kind.model_json_schema()["properties"] for kind in get_args(Operation)]
    properties = {
        "version" if name == _BASE else name: {k: v for k, v in one.items() if k != "description"}
        for kind in kinds
        for name, one in kind.items()
    } | {"op": {"type": "string", "enum": [kind["op"]["const"] for kind in kinds]}}
    items = {"type": "object", "properties": properties, "required": ["op"]}
    return WithJsonSchema({"type": "array", "items": items})


VersionedOperations = Annotated[Operations, BeforeValidator(_with_servers_names), _flat_schema()]


def guarded(operations: list[Operation]) -> list[Reply]:
    """Return the operations to send. Refuse those that would replace text which was not read.

    A body without a version names the state of an absent note, so that the server finds it stale
    if the note exists.
    """
    given: list[Reply] = sent(operations)
    # The paths into which a move has put text whose version was not given.
    unread = set[str]()
    for number, one in enumerate(given, 1):
        version = (one.get(_BASE) or "").strip()
        is_whole, path = bool(version) and not version.endswith(_PART), _goal(one)
        if one["op"] == "move":
            source, heading = split_heading(one["from"])
            is_vouched = is_whole if one.get("merge") else bool(version) or heading is None
            if not is_vouched or _clean(source) in unread:
                unread.add(path)
        elif one["op"] == "delete" and not is_whole:
            if any(other["op"] != "delete" and _may_fill(other, path) for other in given):
                raise _refusal(number, one, "another operation fills this path, so it is replaced")
        elif one.get("body") is not None:
            if version and not is_whole:
                raise _refusal(number, one, "that version came with only a part of the note")
            if path in unread:
                raise ToolError(
                    f"operation {number} (write): this body replaces text that a move put there; "
                    "give the move the version of what you read, or use replace",
                    "CONFLICT",
                )
            version = version or ABSENT
        if version:
            one[_BASE] = state_of(version)
    return given


def why_stale(operations: Sequence[Reply]) -> str:
    """Return what to tell an agent if the server calls these guarded operations stale."""
    new = [*dict.fromkeys(one["path"] for one in operations if one.get(_BASE) == ABSENT)]
    causes = []
    if new:
        names = ", ".join(new[:_MOST_NAMED] + ["…"] * (len(new) > _MOST_NAMED))
        names = f"one of {names}" if len(new) > 1 else names
        causes.append(f"{names} exists, and its body was given without a version")
    if any(one.get(_BASE) not in (None, "", ABSENT) for one in operations):
        causes.append("a version is not one that the server knows of its note")
    return f"{'; or '.join(causes)}. Read the note with get_note, and work from that version"


def given_back(record: Reply) -> list[Reply]:
    """Return a proposal's operations as `propose_changes` takes them. A plain one is a write."""
    operations: list[Reply] = record.get("operations") or []
    plain = {key: record[key] for key in ("body", "frontmatter") if record.get(key)}
    if plain and not (operations or record.get("files")):
        operations = [{"op": "write", "path": record.get("path"), _BASE: record.get(_BASE)} | plain]
    return [
        {key: value for key, value in one.items() if key != _BASE}
        | ({} if one.get(_BASE) in (None, "", ABSENT) else {"version": one[_BASE]})
        for one in operations
    ]


def _refusal(number: int, operation: Reply, cause: str) -> ToolError:
    return ToolError(
        f"operation {number} ({operation['op']}): {cause}; read all of it with get_note and give "
        "that version, or use replace",
        "CONFLICT",
    )


def _goal(operation: dict[str, Any]) -> str:
    """Return the path of the file that an operation changes, or to which it moves something."""
    if operation["op"] != "move":
        return _clean(operation["path"])
    source, to = split_heading(operation["from"])[0], operation["to"]
    to = source if to.startswith("#") else split_heading(to)[0]
    return _clean(to + basename(source) if to.endswith("/") else to)


def _may_fill(operation: Reply, path: str) -> bool:
    """Say whether an operation may put text at `path`. Only the server knows today's note."""
    goal = _goal(operation)
    return goal == DAILY or f"{path}/".startswith(f"{goal}/")


def _clean(path: str) -> str:
    """Return a path in a form that can be compared. The server reports one that is invalid."""
    try:
        return nfc(vault_path(path)).casefold()
    except InvalidPathError:
        return path
