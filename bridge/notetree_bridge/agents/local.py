"""The tools of `notetree mcp --vault`, which return structure and history but no note's body."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from notetree.errors import NotetreeError, NotFoundError
from notetree.formats.graph_vocabulary import describe_vocabulary
from notetree.paths import vault_path
from notetree.render.diff_json import diff_report
from notetree.text.words import nfc
from notetree.vault.diff import diff_vault
from notetree.vault.link_index import LinkContext, Scanner
from notetree_bridge.agents.mindmaps import MapTools
from notetree_bridge.agents.tools import (
    CONTRACTS,
    HISTORY,
    RESOLVE,
    REVISION,
    Arguments,
    HistoryArguments,
    NoteArguments,
    Reply,
    ResolveArguments,
    Resource,
    SectionArguments,
    Tool,
    ToolError,
    bounded,
    threaded,
)
from notetree_bridge.search.history import VaultHistory
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.vault import Vault, checked_note_path
from notetree_plugin.history.revisions import resolve
from notetree_plugin.history.states import WORKING
from notetree_plugin.links.checking import load_vocabulary
from notetree_plugin.settings.dialect import likely_dialect
from notetree_plugin.settings.local import load_settings


class DiffArguments(Arguments):
    """The arguments of the MCP tool `get_diff`."""

    old: str = Field(default="HEAD", description=f"{REVISION} Default: HEAD.")
    new: str | None = Field(default=None, description="Likewise. Default: the files as they are.")
    path: str | None = Field(default=None, description="Only this note or folder.")


class LocalTools:
    """The MCP tools and resources of `notetree mcp --vault`, which work directly on a local vault.

    Mind maps may be saved in the `writable` folders. Nothing else is written.
    """

    def __init__(self, root: Path, writable: Sequence[str] = ()) -> None:
        self.vault = Vault(root, FileFilter(load_settings(root).closed_folders))
        self._history = VaultHistory(self.vault)
        self.table = [
            *(
                Tool(
                    f"get_{build.__name__}",
                    text,
                    NoteArguments,
                    threaded(partial(self._contract, build)),
                )
                for build, text in CONTRACTS.items()
            ),
            Tool(
                "get_diff",
                "Which notes, sections, fields and links changed. No body text.",
                DiffArguments,
                threaded(self._diff),
            ),
            Tool(
                "get_history",
                HISTORY,
                HistoryArguments,
                threaded(self._log),
            ),
            Tool(
                "get_citation",
                "Cite a note or a section as it is committed.",
                SectionArguments,
                threaded(self._cite),
            ),
            Tool(
                "resolve_citation",
                RESOLVE,
                ResolveArguments,
                threaded(self._resolve),
            ),
            *MapTools(self.vault, writable).table,
        ]
        self.resources = [
            Resource(
                "notetree://rules/vocabulary",
                "vocabulary",
                "How to shape and word an Umtri project graph so that it passes notetree check.",
                lambda: describe_vocabulary(load_vocabulary(self.vault.root)),
            )
        ]

    def check(self, name: str, arguments: dict[str, Any]) -> None:
        """Accept every call, since each local tool checks its own arguments."""

    async def tools(self, request: Any) -> Sequence[Tool]:
        """Return all of the local tools. They are the same for every request."""
        return self.table

    def _contract(self, build: Callable[[str, str], BaseModel], given: NoteArguments) -> Reply:
        """Read the note at `given.path`, and return `build(path, text)` as JSON data.

        `build` makes a view of the note, such as its outline, heading tree or section ids.
        """
        try:
            path = checked_note_path(given.path, self.vault.scope)
            return build(path, self.vault.read_note(path)).model_dump()
        except NotetreeError as error:
            raise ToolError(str(error), "RUNTIME_ERROR") from None

    def _diff(self, given: DiffArguments) -> Reply:
        """Run the tool `get_diff`: return what changed between two revisions, without body text.

        If no new revision is given, the old one is compared with the files on disk.
        """
        within = f"{nfc(vault_path(given.path))}/" if given.path else ""
        with self._history.states() as states:
            old = states.snapshot(resolve(states.repository, given.old))
            new = states.snapshot(resolve(states.repository, given.new) if given.new else WORKING)
            paths = (path for side in (old, new) for path in side.versions)
            if not any(f"{path}/".startswith(within) for path in paths) and within:
                raise NotFoundError("that path matches no note or attachment")
            links = LinkContext(Scanner(likely_dialect(self.vault.root)))
            found = diff_vault(old, new, lambda path: f"{path}/".startswith(within), links=links)
        return bounded(diff_report(found), "warnings", "notes")

    def _log(self, given: HistoryArguments) -> Reply:
        """Run the tool `get_history`: return the commits that changed a note or a section."""
        with self._history.states() as states:
            report = self._history.log(states, given.path, given.heading, given.at, given.limit)
        return bounded(report, "entries")

    def _cite(self, given: SectionArguments) -> Reply:
        """Run the tool `get_citation`: return a citation of a committed note or section."""
        with self._history.states() as states:
            return self._history.cite(states, given.path, given.heading, given.at)

    def _resolve(self, given: ResolveArguments) -> Reply:
        """Run the tool `resolve_citation`: return whether cited text has changed, moved or gone."""
        with self._history.states() as states:
            return self._history.resolve(states, given.citation)
