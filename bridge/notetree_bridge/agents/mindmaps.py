"""The mind map tools of `notetree mcp --vault`. Unlike its other tools, they handle content."""

import json
import uuid
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt

from notetree.errors import ConflictError, InputError, NotetreeError
from notetree.formats.format import File
from notetree.formats.mindmap import FORMAT as MIND_MAP
from notetree.formats.mindmap_editing import MapEditor, given_outline, map_text
from notetree.formats.mindmap_reader import root_node
from notetree.formats.registry import format_by_name, identify, is_data_file
from notetree.limits import check_note_size
from notetree.markdown.model import Section
from notetree.paths import invalid_path, vault_path
from notetree.records.json_text import dumped
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.text.words import nfc
from notetree.vault import change as vault_change
from notetree_bridge.agents.tools import Arguments, Reply, Tool, threaded
from notetree_plugin.discovery import tidy_journal
from notetree_plugin.disk.vault import Vault, note_not_found
from notetree_plugin.journal.entries import JournalEntry
from notetree_plugin.journal.writer import Writer

_MAP_BUDGET, _SUMMARY_BUDGET = 200_000, 20_000

Address = Annotated[
    str | list[NonNegativeInt],
    Field(description="A uid, or positions from the root: [] is the root, [0] its first child."),
]
Index = Annotated[
    NonNegativeInt | None, Field(description="Its position among the children. Default: last.")
]
Sources = Annotated[list[Any] | None, Field(description="Kept on the node as they are given.")]


class FetchArguments(Arguments):
    """The arguments of the MCP tool `get_mindmap`."""

    path: str = Field(description="The map, relative to the vault: .mindmap.json, .smm or .json.")
    whole: bool = Field(default=False, description="The whole file, and not just its root node.")
    scope: Literal["tree", "full_envelope"] = Field(
        default="tree", description="full_envelope is the same as whole."
    )


class BuildArguments(Arguments):
    """The arguments of the MCP tool `build_mindmap`, if saving is turned off."""

    outline: dict[str, Any] | list[Any] = Field(
        description='The root, or with a title its children. Each is {"text": "…", '
        '"children": [the same], "sourceRefs": […]}.'
    )
    title: str | None = Field(default=None, description="The root's text, if outline is a list.")
    sourceRefs: Sources = None  # noqa: N815 - MNote's name


class WriteArguments(BuildArguments):
    """The arguments of the MCP tool `build_mindmap`, if saving is turned on."""

    path: str | None = Field(
        default=None, description="A new file: .mindmap.json for MNote, .smm for simple-mind-map."
    )


# The four operations of `edit_mindmap`. Agents see their names and docstrings in its schema.
class Add(Arguments):
    op: Literal["add"]
    parent: Address
    index: Index = None
    text: str
    children: list[Any] | None = Field(default=None, description="As in an outline.")
    sourceRefs: Sources = None  # noqa: N815


class Change(Arguments):
    """Change a node. What is not given stays, and an empty note or list is removed."""

    op: Literal["change"]
    node: Address
    text: str | None = Field(default=None, description="Plain text, in place of any formatting.")
    note: str | None = None
    tag: list[str] | None = None
    sourceRefs: Sources = None  # noqa: N815


class Move(Arguments):
    op: Literal["move"]
    node: Address
    parent: Address
    index: Index = None


class Delete(Arguments):
    op: Literal["delete"]
    node: Address


class MapEditArguments(Arguments):
    """The arguments of the MCP tool `edit_mindmap`."""

    path: str = Field(description="The map, relative to the vault: .mindmap.json or .smm.")
    revision: str = Field(description="As get_mindmap, build_mindmap or the last edit gave it.")
    operations: list[Annotated[Add | Change | Move | Delete, Field(discriminator="op")]] = Field(
        min_length=1, max_length=200, description="Applied in order: all of them, or none."
    )


class MapTools:
    """The MCP tools that read, build and edit the mind maps of a local vault.

    Maps may be written only within the `writable` folders, where `.` is the whole vault.
    """

    def __init__(self, notes: Vault, writable: Sequence[str]) -> None:
        self._vault = Vault(notes.root, notes.scope, is_data_file)
        self._writable = [
            notes.root if name == "." else notes.root / nfc(vault_path(name)) for name in writable
        ]
        folders = ", ".join(writable)
        saving = f", and save it in: {folders}" if writable else ". Saving is turned off."
        self.table = [
            Tool(
                "get_mindmap",
                "A mind map, with its revision and a Markdown summary of it.",
                FetchArguments,
                threaded(self._fetch),
            ),
            Tool(
                "build_mindmap",
                f"Build a mind map from an outline{saving}",
                WriteArguments if writable else BuildArguments,
                threaded(self._build),
                read_only=not writable,
            ),
        ]
        if writable:
            editing = f"Add, change, move and delete nodes of a mind map in: {folders}"
            run = threaded(self._edit)
            self.table.append(
                Tool(
                    "edit_mindmap", editing, MapEditArguments, run, read_only=False, can_erase=True
                )
            )

    def _fetch(self, given: FetchArguments) -> Reply:
        """Run the tool `get_mindmap`: return a mind map's JSON, revision and Markdown summary.

        JSON that is too long is left out, and a long summary is cut.
        """
        file = _map_file(given.path, self._vault.read_note(given.path))
        is_whole = given.whole or given.scope == "full_envelope"
        lines = list(_summary_lines(MIND_MAP.read(file).root))
        sizes = accumulate(map(len, lines))
        shown = [line for line, size in zip(lines, sizes, strict=True) if size < _SUMMARY_BUDGET]
        content = dumped(file.json if is_whole else root_node(file.json))
        is_long = len(content) > _MAP_BUDGET
        omitted = {
            name: count
            for name, count in (("map", int(is_long)), ("summary_lines", len(lines) - len(shown)))
            if count
        }
        return {
            "path": vault_path(given.path),
            "revision": _revision(file.text),
            "envelope" if is_whole else "root": None if is_long else json.loads(content),
            "summary": "\n".join(shown),
            "truncated": bool(omitted),
            "omitted": omitted,
        }

    def _build(self, given: BuildArguments) -> Reply:
        """Run the tool `build_mindmap`: return a mind map made from an outline.

        If a path is given, it is also saved there. Raise `ConflictError` if that file exists.
        """
        outline = given_outline(given.outline, given.title, given.sourceRefs)
        if not (isinstance(given, WriteArguments) and given.path):
            return {"envelope": json.loads(map_text(outline)), "path": None}
        file, existing = self._open_for_writing(given.path)
        text = map_text(outline, file.name)
        if existing is not None or not self._save(file, None, text):
            raise ConflictError("that file exists, and is never overwritten")
        path = vault_path(given.path)
        return {"envelope": json.loads(text), "path": path, "revision": _revision(text)}

    def _edit(self, given: MapEditArguments) -> Reply:
        """Run the tool `edit_mindmap`: apply all edits to a mind map and save it, or none.

        Raise `ConflictError` if its file has changed since `given.revision`.
        """
        file, existing = self._open_for_writing(given.path)
        if existing is None:
            raise note_not_found(vault_path(given.path))
        stale = ConflictError("the map has changed since that revision; get it again")
        if _revision(text := decode_note(existing)) != given.revision:
            raise stale
        editor, added = MapEditor(_map_file(file.name, text).text, lambda: str(uuid.uuid4())), []
        for position, operation in enumerate(given.operations):
            try:
                added += _apply(operation, editor)
            except NotetreeError as error:
                raise error.about(f"operations.{position}") from None
        if not self._save(file, existing, text := editor.text()):
            raise stale
        return {"path": vault_path(given.path), "revision": _revision(text), "added": added}

    def _save(self, file: Path, existing: bytes | None, text: str) -> bool:
        """Write `text` to a mind map's `file` through the journal, and return whether it did.

        `existing` is what the file held when it was read, or None for a new file. If it has changed
        since, return False. Raise an error if `text` is too large or is no valid mind map.
        """
        check_note_size(len(data := encoded(text, encoding_of(existing or b""))))
        MIND_MAP.read(File(text, file.name))
        root = self._vault.root
        path = file.relative_to(root).as_posix()
        change = vault_change.VaultChange({path: vault_change.FileChange(existing, data)})
        (writer := Writer(root)).recover()
        try:
            writer.write(JournalEntry(root, "mcp", change))
        except ConflictError:
            return False
        tidy_journal(writer.journal)
        return True

    def _open_for_writing(self, path: str) -> tuple[Path, bytes | None]:
        """Check that a mind map may be saved at `path`, and return its absolute path and bytes.

        The bytes are None if there is no file yet. Raise an error if `path` lacks a mind map's
        extension or is outside the writable folders.
        """
        file, existing = self._vault.read_for_writing(path)
        is_map = (named := format_by_name(file.name)) and named.load() is MIND_MAP
        if not (is_map and any(map(file.is_relative_to, self._writable))):
            raise invalid_path(
                "a map is saved as .mindmap.json or .smm, in a folder that the operator allows"
            )
        return file, existing


def _apply(operation: Add | Change | Move | Delete, editor: MapEditor) -> list[str]:
    """Apply one edit to the mind map in `editor`, and return a list with any new node's uid.

    Only `Add` gives a uid. The uids of the added node's children are left out.
    """
    values = operation.model_dump(exclude={"op", "node", "parent", "index"}, exclude_none=True)
    match operation:
        case Add():
            return [editor.add(operation.parent, operation.index, values)]
        case Change():
            editor.change(operation.node, values)
        case Move():
            editor.move(operation.node, operation.parent, operation.index)
        case Delete():
            editor.delete(operation.node)
    return []


def _map_file(path: str, text: str) -> File:
    """Return `text` as the `File` of a mind map, or raise `InputError` if it is no mind map."""
    found, (file,) = identify(path, text)
    if found is not MIND_MAP:
        raise InputError(f"it is {found.noun}, not a mind map")
    if not MIND_MAP.fits(file):
        raise InputError("it is not a mind map")
    return file


def _revision(text: str) -> str:
    """Return a short hash of a mind map's text, which an agent must send back to edit the map."""
    return sha256(text.encode()).hexdigest()[:16]


def _summary_lines(section: Section, depth: int = 0) -> Iterator[str]:
    """Yield the descendants of a mind map's node as the lines of a nested Markdown list."""
    for child in section.children:
        yield f"{'  ' * depth}- {child.heading}"
        yield from _summary_lines(child, depth + 1)
