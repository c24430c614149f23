"""The `version` that an agent gets with a note's text, and must send back in order to replace it.

A version is the note's state id, a hash of its content. If only a section or a page was read, it
ends in `.part`, because a body written from so little would delete the rest. If the pages were read
in order, it also says up to which offset, as in `kn1_5d1c0b7e9a3f2c48.40000.part`.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from posixpath import basename
from typing import Annotated, get_args

from pydantic import BeforeValidator, WithJsonSchema

from notetree.contracts.source import state_id
from notetree.errors import InvalidPathError
from notetree.paths import vault_path
from notetree.text.words import nfc
from notetree.vault.names import with_folders
from notetree_bridge.agents.tools import Reply, ToolError
from notetree_bridge.proposals.moving import split_heading
from notetree_bridge.proposals.wire import Operation, Operations, operations_as_sent

# The state id of a note that does not exist.
ABSENT = state_id(None)
_PART, _BASE = ".part", "base_state_id"
_MOST_NAMED = 3


def version_of(state: str, *, is_whole: bool, read_to: int | None = None) -> str:
    """Return the `version` to give an agent, which records how much of a note it has read.

    `state` is the hash of the note's content. The version is `state` if the whole note was read,
    `state.N.part` if the first `read_to` characters were, and else `state.part`.
    """
    if is_whole:
        return state
    return f"{state}.{read_to}{_PART}" if read_to else state + _PART


def state_of(version: str) -> str:
    """Return the note's content hash in `version`, the token that an agent got with a read.

    A read of only an excerpt adds `.part` or `.N.part` to the hash, and that is removed.
    """
    return re.sub(r"(\.[0-9]+)?\.part\Z", "", version.strip())


def covers(version: str, offset: int) -> bool:
    """Return whether an agent has read a note from its start to the character `offset`.

    `version` is the token that it got with its read, which records how far it read.
    """
    found = re.search(r"\.([0-9]{1,12})\.part\Z", version.strip())
    return _is_whole(version) or offset <= (int(found[1]) if found else 0)


def _is_whole(version: str) -> bool:
    """Return whether `version`, the token that an agent got with a read, is for a whole note.

    Such a token is a bare content hash. The token for an excerpt has a suffix.
    """
    version = version.strip()
    return version != "" and version == state_of(version)


def _with_servers_names(operations: object) -> object:
    """Return an agent's operations with each key `version` renamed to the server's `base_state_id`.

    An agent may use either key. Raise `ValueError` if it gives both with different values.
    """

    def renamed(operation: object) -> object:
        """Return an agent's edit `operation` with its key `version` renamed to `base_state_id`.

        Raise `ValueError` if it has both keys, with different values.
        """
        if not (isinstance(operation, dict) and "version" in operation):
            return operation
        version = operation["version"] or operation.get(_BASE)
        if operation.get(_BASE) not in (None, "", version):
            raise ValueError("version and base_state_id are one thing; give only version")
        rest = {key: value for key, value in operation.items() if key != "version"}
        return rest | ({_BASE: version} if version else {})

    return [*map(renamed, operations)] if isinstance(operations, list) else operations


def _flat_schema() -> WithJsonSchema:
    """Return a JSON schema for a list of edit operations, with one object type for all kinds.

    That type has the keys of every kind, such as `write` and `move`, which keeps the MCP tool list
    short. The tool's description says which keys each kind takes.
    """
    kinds = [kind.model_json_schema()["properties"] for kind in get_args(Operation)]
    properties = {
        "version" if name == _BASE else name: {
            k: v for k, v in schema.items() if k != "description"
        }
        for kind in kinds
        for name, schema in kind.items()
    } | {"op": {"type": "string", "enum": [kind["op"]["const"] for kind in kinds]}}
    items = {"type": "object", "properties": properties, "required": ["op"]}
    return WithJsonSchema({"type": "array", "items": items})


VersionedOperations = Annotated[Operations, BeforeValidator(_with_servers_names), _flat_schema()]


def guarded(operations: list[Operation]) -> list[Reply]:
    """Return an agent's proposed edits as JSON, after checking that they replace no unread text.

    An operation that could replace unread text needs a version token from a read of the whole note.
    Its own token will do, as will that of an earlier operation on the note, even across a rename.
    Otherwise raise `ToolError`. The exception is a `write` with no token: it is marked as creating
    a note, so the server refuses it if the note exists.
    """
    given: list[Reply] = operations_as_sent(operations)
    needs, whole_versions = _needing_whole(given), dict[str, str]()
    for number, operation in enumerate(given, 1):
        version, (source, destination) = (operation.get(_BASE) or "").strip(), _ends(operation)
        if _is_whole(version):
            whole_versions[source] = version
        if number in needs:
            if not whole_versions.get(source) and (version or operation["op"] != "write"):
                part = ", and that version came with only a part of the note" if version else ""
                raise ToolError(
                    f"operation {number} ({operation['op']}): {needs[number]}{part}. "
                    "Read all of its note with get_note, and give this operation that version",
                    "CONFLICT",
                )
            version = whole_versions.get(source) or ABSENT
        if _is_rename(operation):
            whole_versions[destination] = whole_versions.pop(source, "")
        if version:
            operation[_BASE] = state_of(version)
    return given


def _needing_whole(operations: Sequence[Reply]) -> dict[int, str]:
    """Return the operations that could destroy text unless the agent has read their whole note.

    The dict maps each one's number, counted from 1, to the reason.
    """
    needs = {}
    filled = {_ends(operation)[1] for operation in operations if operation["op"] != "delete"}
    writes_text = any(
        operation.get("body") is not None or operation["op"] == "append" for operation in operations
    )
    # If a folder moves, only a file's name stays the same, so notes are then identified by name.
    moves_folder = any(operation.get("from", "").endswith("/") for operation in operations)
    key = basename if moves_folder else str
    # For each note, the numbers of the moves that have brought text into it.
    brought = defaultdict[str, set[int]](set)
    for number, operation in enumerate(operations, 1):
        source, destination = _ends(operation)
        into = brought[key(destination)]
        if operation["op"] == "move" and source != destination:
            into |= brought[key(source)] | (set() if _is_rename(operation) else {number})
        elif operation.get("body") is not None:
            needs[number] = "a body replaces all of a note, unlike replace"
        elif operation["op"] == "delete" and (writes_text or filled & with_folders([source])):
            needs[number] = "the other operations may put an older copy in this note's place"
        if number in needs:
            needs |= dict.fromkeys(into, f"operation {number} may replace the text that this moves")
    return needs


def why_stale(operations: Sequence[Reply]) -> str:
    """Return the error message for an agent whose `operations` the server found to be outdated.

    It names the possible causes: a note written as new already exists, or a version is unknown.
    """
    writes = (operation for operation in operations if operation["op"] == "write")
    new = [
        *dict.fromkeys(operation["path"] for operation in writes if operation.get(_BASE) == ABSENT)
    ]
    causes = []
    if new:
        names = ", ".join(new[:_MOST_NAMED]) + (", …" if len(new) > _MOST_NAMED else "")
        names = f"one of {names}" if len(new) > 1 else names
        moved = " or is a note that the set renames" if any(map(_is_rename, operations)) else ""
        causes.append(f"{names} exists{moved}, and its body was given without a version")
    if any(operation.get(_BASE) not in (None, "", ABSENT) for operation in operations):
        causes.append("a version is not one that the server knows of its note, or is on a new note")
    return (
        f"{'; or '.join(causes)}. Read each note that exists with get_note, under the name that it "
        "has now, and work from that version"
    )


def resubmittable_operations(record: Reply) -> list[Reply]:
    """Return the edits of the stored proposal `record` as input for the MCP tool `propose_changes`.

    A proposal of a plain body or frontmatter becomes one `write`. Each operation's `base_state_id`
    becomes a `version` token, which also says whether the agent read the whole note. `record` does
    not store that, so the token claims a whole read only if the operation requires one.
    """
    operations: list[Reply] = record.get("operations") or []
    plain = {key: record[key] for key in ("body", "frontmatter") if record.get(key)}
    if plain and not (operations or record.get("files")):
        operations = [{"op": "write", "path": record.get("path"), _BASE: record.get(_BASE)} | plain]
    needs, given = _needing_whole(operations), [*map(dict, operations)]
    for number, operation in enumerate(given, 1):
        if (state := operation.pop(_BASE, None)) and state != ABSENT:
            operation["version"] = version_of(state, is_whole=number in needs)
    return given


def _is_rename(operation: Reply) -> bool:
    """Return whether an agent's edit `operation` moves a whole file or folder to a new path.

    Moving a section, or merging a note into another, gives False.
    """
    is_move = operation["op"] == "move" and not operation.get("merge")
    return is_move and split_heading(operation["from"])[1] is None


def _ends(operation: Reply) -> tuple[str, str]:
    """Return the source and destination file of an agent's edit `operation`, ready for comparing.

    Both paths are normalised and case-folded. For anything but a move, both are the operation's own
    path.
    """
    if operation["op"] != "move":
        return (path := _clean(operation["path"] or "")), path
    source, to = split_heading(operation["from"])[0], operation["to"]
    to = source if to.startswith("#") else split_heading(to)[0]
    return _clean(source), _clean(to + basename(source) if to.endswith("/") else to)


def _clean(path: str) -> str:
    """Return `path` normalised and case-folded for comparing, or unchanged if it is invalid.

    The server reports an invalid path later.
    """
    try:
        return nfc(vault_path(path)).casefold()
    except InvalidPathError:
        return path
