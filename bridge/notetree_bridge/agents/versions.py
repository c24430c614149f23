"""The `version` that an agent gets with a note's text, and must give in order to replace it.

It is the note's state id. If only a section or a page was read, it ends in `.part`: a body that
was written from so little would delete the rest. If the pages were read in order, it also says up
to which offset, as in `kn1_5d1c0b7e9a3f2c48.40000.part`.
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

ABSENT = state_id(None)
_PART, _BASE = ".part", "base_state_id"
_MOST_NAMED = 3


def version_of(state: str, *, is_whole: bool, read_to: int | None = None) -> str:
    if is_whole:
        return state
    return f"{state}.{read_to}{_PART}" if read_to else state + _PART


def state_of(version: str) -> str:
    return re.sub(r"(\.[0-9]+)?\.part\Z", "", version.strip())


def covers(version: str, offset: int) -> bool:
    """Say whether a version shows that all of the note before `offset` has been read."""
    found = re.search(r"\.([0-9]{1,12})\.part\Z", version.strip())
    return _is_whole(version) or offset <= (int(found[1]) if found else 0)


def _is_whole(version: str) -> bool:
    version = version.strip()
    return version != "" and version == state_of(version)


def _with_servers_names(operations: object) -> object:
    """Rename each operation's `version` to `base_state_id`, which is accepted too."""

    def renamed(operation: object) -> object:
        if not (isinstance(operation, dict) and "version" in operation):
            return operation
        version = operation["version"] or operation.get(_BASE)
        if operation.get(_BASE) not in (None, "", version):
            raise ValueError("version and base_state_id are one thing; give only version")
        rest = {key: value for key, value in operation.items() if key != "version"}
        return rest | ({_BASE: version} if version else {})

    return [*map(renamed, operations)] if isinstance(operations, list) else operations


def _flat_schema() -> WithJsonSchema:
    """Return one schema for all kinds of operation. The tool's description tells them apart."""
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
    """Return the operations to send. Refuse those that would replace text which was not read.

    A whole version also counts for the later operations on its note, under whichever name. A body
    without one names the state of an absent note, so that the server finds it stale if the note
    exists.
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
    """Return the number of each operation whose note must have been read whole, with the reason."""
    needs, filled = (
        {},
        {_ends(operation)[1] for operation in operations if operation["op"] != "delete"},
    )
    writes_text = any(
        operation.get("body") is not None or operation["op"] == "append" for operation in operations
    )
    # The numbers of the moves that have brought text into each note. If a folder moves, only the
    # file's name stays the same, so that is the key.
    key = (
        basename
        if any(operation.get("from", "").endswith("/") for operation in operations)
        else str
    )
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
    """Return what to tell an agent if the server calls these guarded operations stale."""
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
    """Return a proposal's operations in the form that `propose_changes` takes.

    A proposal without operations is returned as one `write`. The record does not say how much of a
    note was read, so a version ends in `.part` unless its operation needed a whole one.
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
    """Say whether an operation moves a whole file or folder to a new path."""
    is_move = operation["op"] == "move" and not operation.get("merge")
    return is_move and split_heading(operation["from"])[1] is None


def _ends(operation: Reply) -> tuple[str, str]:
    """Return the paths that a move goes from and to. Any other operation has its path as both."""
    if operation["op"] != "move":
        return (path := _clean(operation["path"] or "")), path
    source, to = split_heading(operation["from"])[0], operation["to"]
    to = source if to.startswith("#") else split_heading(to)[0]
    return _clean(source), _clean(to + basename(source) if to.endswith("/") else to)


def _clean(path: str) -> str:
    """Return a path in a form that can be compared. The server reports one that is invalid."""
    try:
        return nfc(vault_path(path)).casefold()
    except InvalidPathError:
        return path
