"""The local server's tools for mind maps. Unlike the others, one of them returns content."""

import json
import uuid
from collections.abc import Sequence
from itertools import accumulate, takewhile
from typing import Any

from pydantic import Field

from notetree.errors import NotetreeError
from notetree.formats.mindmap import FORMAT as MIND_MAP
from notetree.formats.mindmap import envelope, envelope_text, summary_lines
from notetree.formats.mindmap_reader import root_node
from notetree.formats.registry import identify, is_data_file, named_by
from notetree.limits import check_note_size
from notetree.paths import invalid_path, vault_path
from notetree.records.json_text import dumped
from notetree.text.words import nfc
from notetree_bridge.agents.tools import Arguments, Reply, Tool, in_thread
from notetree_plugin.replace import replace_if_unchanged
from notetree_plugin.vault import Vault

_MAP_BUDGET, _SUMMARY_BUDGET = 200_000, 20_000


class FetchArguments(Arguments):
    path: str = Field(description="The map, relative to the vault: .mindmap.json, .smm or .json.")
    whole: bool = Field(default=False, description="The whole file, and not just its root node.")


class BuildArguments(Arguments):
    outline: dict[str, Any] = Field(description='{"text": "…", "children": [the same]}')


class WriteArguments(BuildArguments):
    path: str | None = Field(default=None, description="A new .mindmap.json file to save it as.")


class MapTools:
    """Maps may be written only within the `writable` folders of the vault. `.` is all of it."""

    def __init__(self, notes: Vault, writable: Sequence[str]) -> None:
        self._vault = Vault(notes.root, notes.scope, is_data_file)
        self._writable = [
            notes.root if name == "." else notes.root / nfc(vault_path(name)) for name in writable
        ]
        building = "Build an MNote mind map from an outline"
        self.table = [
            Tool(
                "get_mindmap",
                "A mind map, with a Markdown summary of it.",
                FetchArguments,
                in_thread(self._fetch),
            ),
            Tool(
                "build_mindmap",
                f"{building}, and save it in: {', '.join(writable)}",
                WriteArguments,
                in_thread(self._build),
                read_only=False,
            )
            if writable
            else Tool(
                "build_mindmap",
                f"{building}. Saving is turned off.",
                BuildArguments,
                in_thread(self._build),
            ),
        ]

    def _fetch(self, given: FetchArguments) -> Reply:
        found, (file,) = identify(given.path, self._vault.read_note(given.path))
        if found is not MIND_MAP:
            raise NotetreeError(f"it is {found.noun}, not a mind map")
        lines = list(summary_lines(found.read(file).root))
        shown = lines[: len([*takewhile(_SUMMARY_BUDGET.__gt__, accumulate(map(len, lines)))])]
        content = dumped(file.json if given.whole else root_node(file.json))
        is_long = len(content) > _MAP_BUDGET
        omitted = {
            name: count
            for name, count in (("map", int(is_long)), ("summary_lines", len(lines) - len(shown)))
            if count
        }
        return {
            "path": vault_path(given.path),
            "envelope" if given.whole else "root": None if is_long else json.loads(content),
            "summary": "\n".join(shown),
            "truncated": bool(omitted),
            "omitted": omitted,
        }

    def _build(self, given: BuildArguments) -> Reply:
        if not (isinstance(given, WriteArguments) and given.path):
            return {"envelope": envelope(given.outline), "path": None}
        file, existing = self._vault.read_for_writing(given.path)
        is_map = (named := named_by(file.name)) and named.load() is MIND_MAP
        if not (is_map and any(map(file.is_relative_to, self._writable))):
            raise invalid_path(
                "a map is saved as .mindmap.json, in a folder that the operator allows"
            )
        check_note_size(len(data := envelope_text(given.outline).encode()))
        if existing is not None or not replace_if_unchanged(file, None, data, uuid.uuid4().hex):
            raise NotetreeError("that file exists, and is never overwritten", "CONFLICT")
        return {"envelope": envelope(given.outline), "path": vault_path(given.path)}
