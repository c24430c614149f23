"""The tools of `notetree mcp --vault`. What they tell of notes is body-free."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from notetree.errors import NotetreeError
from notetree.formats.registry import is_document_path
from notetree.paths import vault_path
from notetree.render.diff_json import diff_report
from notetree.text.lines import to_json
from notetree.text.words import nfc
from notetree.vault.diff import diff_vault
from notetree.vault.link_index import LinkContext, Scanner
from notetree_bridge.agents.mindmaps import MapTools
from notetree_bridge.agents.tools import (
    CONTRACTS,
    Arguments,
    NoteArguments,
    Reply,
    Tool,
    ToolError,
    in_thread,
)
from notetree_plugin.file_filter import FileFilter
from notetree_plugin.history import citations, walk
from notetree_plugin.history.past import open_vault_history
from notetree_plugin.history.report import log_report
from notetree_plugin.history.states import WORKING, States
from notetree_plugin.history.targets import Target, find_target
from notetree_plugin.linked_vault import likely_dialect
from notetree_plugin.revisions import require_commit, resolve
from notetree_plugin.settings import load_settings
from notetree_plugin.vault import Vault, checked_note_path

_BUDGET, _MOVES = 50_000, 50
_REVISION = "A git or Muse revision, or a time such as 2031-04-30T18:00."


class DiffArguments(Arguments):
    old: str = Field(default="HEAD", description=_REVISION)
    new: str | None = Field(default=None, description="Likewise. Default: the files as they are.")
    path: str | None = Field(default=None, description="Only this note or folder.")


class SectionArguments(NoteArguments):
    heading: str = Field(
        default="", description="Such as Soil, Garden#Soil or Day[2]. Default: the whole note."
    )
    at: str | None = Field(default=None, description=_REVISION)


class HistoryArguments(SectionArguments):
    limit: int = Field(default=20, ge=1, le=200)


class ResolveArguments(Arguments):
    citation: dict[str, Any] = Field(description="As get_citation gave it.")


class LocalTools:
    def __init__(self, root: Path, writable: Sequence[str] = ()) -> None:
        self._closed = load_settings(root).closed_folders
        self.vault = Vault(root, FileFilter(self._closed))
        self.table = [
            *(
                Tool(
                    f"get_{build.__name__}",
                    text,
                    NoteArguments,
                    in_thread(partial(self._contract, build)),
                )
                for build, text in CONTRACTS.items()
            ),
            Tool(
                "get_diff",
                "Which notes, sections, fields and links changed. No body text.",
                DiffArguments,
                in_thread(self._diff),
            ),
            Tool(
                "get_history",
                "The commits that touched a note or section, through its moves. No body text.",
                HistoryArguments,
                in_thread(self._history),
            ),
            Tool(
                "get_citation",
                "Cite a note or a section as it is committed.",
                SectionArguments,
                in_thread(self._cite),
            ),
            Tool(
                "resolve_citation",
                "Whether what was cited is now current, changed, moved or removed.",
                ResolveArguments,
                in_thread(self._resolve),
            ),
            *MapTools(self.vault, writable).table,
        ]

    def check(self, arguments: dict[str, Any]) -> None:
        pass

    async def tools(self, request: Any) -> Sequence[Tool]:
        return self.table

    def _contract(self, build: Callable[[str, str], BaseModel], given: NoteArguments) -> Reply:
        try:
            path = checked_note_path(given.path, self.vault.scope)
            return build(path, self.vault.read_note(path)).model_dump()
        except NotetreeError as error:
            raise ToolError(str(error), "RUNTIME_ERROR") from None

    def _diff(self, given: DiffArguments) -> Reply:
        within = f"{nfc(vault_path(given.path))}/" if given.path else ""
        with self._states() as states:
            old = states.snapshot(resolve(states.repository, given.old))
            new = states.snapshot(resolve(states.repository, given.new) if given.new else WORKING)
            if (
                not any(
                    f"{path}/".startswith(within) for side in (old, new) for path in side.versions
                )
                and within
            ):
                raise NotetreeError("that path matches no note or attachment", "NOT_FOUND")
            links = LinkContext(Scanner(likely_dialect(self.vault.root)))
            found = diff_vault(old, new, lambda path: f"{path}/".startswith(within), links=links)
        return bounded(diff_report(found), "warnings", "notes")

    def _history(self, given: HistoryArguments) -> Reply:
        with self._states() as states:
            found = self._target(states, given, WORKING)
            return bounded(
                log_report(found, walk.log(states, found.state, found.place), given.limit),
                "entries",
            )

    def _cite(self, given: SectionArguments) -> Reply:
        with self._states() as states:
            head = require_commit(states.repository, "HEAD")
            return citations.cite(states, self._target(states, given, head)).model_dump()

    def _resolve(self, given: ResolveArguments) -> Reply:
        with self._states() as states:
            citation = citations.read_citation(given.citation)
            return citations.resolve_citation(states, citation, WORKING).model_dump()

    def _states(self) -> AbstractContextManager[States]:
        return open_vault_history(self.vault.root, self._closed)

    def _target(self, states: States, given: SectionArguments, default: str) -> Target:
        path = checked_note_path(given.path, self.vault.scope, is_document_path)
        state = require_commit(states.repository, given.at) if given.at else default
        return find_target(states, state, f"{path}#{given.heading}")


def bounded(report: Reply, *lists: str) -> Reply:
    """Keeps the first members of `lists`, and of their `changes`. `omitted` counts the rest."""
    omitted = dict.fromkeys((*lists, "changes"), 0)
    room = _BUDGET
    for number, name in enumerate(lists):
        # A later list is left its share.
        spare = _BUDGET * (len(lists) - number - 1) // len(lists)
        kept = []
        for member in report[name]:
            changes, moves = member.get("changes", []), member.get("moved_out", [])
            if len(moves) > _MOVES:
                member["moved_out"] = moves[:_MOVES]
                omitted["changes"] += len(moves) - _MOVES
            room -= len(to_json(member | {"changes": []}))
            if room < spare:
                break
            fitting = 0
            while (
                fitting < len(changes) and (room := room - len(to_json(changes[fitting]))) >= spare
            ):
                fitting += 1
            omitted["changes"] += len(changes) - fitting
            kept.append(member | {"changes": changes[:fitting]} if changes else member)
        omitted[name], report[name], room = len(report[name]) - len(kept), kept, max(room, spare)
    left_out = {name: count for name, count in omitted.items() if count}
    return report | {"truncated": True, "omitted": left_out} if left_out else report
