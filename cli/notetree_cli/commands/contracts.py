"""The four `get-*` commands, which print a note's structure in Knowtation's JSON formats.

Each of those formats is called a contract.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel

from notetree import contracts
from notetree.contracts.outline import outline_of_tree
from notetree.errors import UnknownFormatError
from notetree.formats.registry import is_document_path, read_document, read_document_at
from notetree.markdown.parse import is_note_path
from notetree.text.lines import printable
from notetree.text.words import nfc
from notetree_cli.output import make_console, print_json
from notetree_plugin.discovery import open_vault_history
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.vault import Vault, checked_note_path, not_a_note
from notetree_plugin.history.lookup import read_note_at
from notetree_plugin.history.revisions import parse_time
from notetree_plugin.settings.local import load_settings

Wire = dict[str, Any]
_AT_HELP = (
    "Read the note as it was at a commit or a time. "
    "For a time, a graph's own timestamps are used in place of commits."
)
# The contracts that also work for mind maps and graphs, each with how to build it from an outline.
_FROM_OUTLINE: dict[str, Callable[[contracts.NoteOutline], BaseModel]] = {
    "note_outline": lambda outline: outline,
    "document_tree": contracts.document_tree_from_outline,
}


def _command(
    builder: str, summary: str, lines: Callable[[Wire], Iterator[str]]
) -> Callable[..., None]:
    """Build a CLI command that prints one view of a note, such as its outline, and return it.

    `builder` names the function in `notetree.contracts` that builds the view. `summary` is the
    command's help, and `lines` formats the view when `--json` is not given.
    """

    def command(
        path: Annotated[
            str, typer.Argument(metavar="PATH", help="The note, relative to the vault.")
        ],
        as_json: Annotated[
            bool, typer.Option("--json", help="Print JSON, as Knowtation does.")
        ] = False,
        vault: Annotated[
            Path | None,
            typer.Option(
                metavar="DIR", help="The vault. Default: the configured one, or this folder."
            ),
        ] = None,
        at: Annotated[str | None, typer.Option(metavar="REV|TIME", help=_AT_HELP)] = None,
    ) -> None:
        wire = _build_contract(builder, path, vault, at).model_dump()
        if as_json:
            print_json(wire)
            return
        title = [f"{wire['title']} ({wire['path']})" if wire.get("title") else wire["path"]]
        notice = ["(cut short at the contract's limit)"] if wire["truncated"] else []
        shown = (*title, *lines(wire), *notice)
        make_console().file.writelines(f"{printable(line)}\n" for line in shown)

    command.__doc__ = summary
    return command


def _build_contract(builder: str, path: str, vault: Path | None, revision: str | None) -> BaseModel:
    """Read the file at `path`, and return a view of it for JSON output, such as its outline.

    `builder` names the function in `notetree.contracts` that makes the view. A `vault` of None
    means the configured vault, or else the working directory. With `revision`, the file is read as
    it was at that commit or time.
    """
    root = vault or load_settings().vault_path or Path()
    scope = FileFilter(ignored := load_settings(root).closed_folders)
    is_kind = is_document_path if builder in _FROM_OUTLINE else is_note_path
    path = checked_note_path(path, scope, is_kind)
    folder = Vault(root, scope, is_kind)
    moment = parse_time(revision) if revision and not is_note_path(path) else None
    try:
        # A graph has timestamps of its own, so it needs no commits.
        if moment and (then := read_document_at(folder.read_note(path), path, moment)):
            return _FROM_OUTLINE[builder](outline_of_tree(then))
        if revision is None:
            text = folder.read_note(path)
        else:
            with open_vault_history(root, ignored) as states:
                text = read_note_at(states, nfc(path), revision)
        if not is_note_path(path):
            return _FROM_OUTLINE[builder](outline_of_tree(read_document(text, path)))
    except UnknownFormatError:
        raise not_a_note() from None
    built: BaseModel = getattr(contracts, builder)(path, text)
    return built


def _outline_lines(wire: Wire) -> Iterator[str]:
    """Yield a line for each heading in the JSON of a note's outline, with the heading's id."""
    for heading in wire["headings"]:
        yield f"  {'#' * heading['level']} {heading['text']}  [{heading['id']}]"


def _tree_lines(wire: Wire) -> Iterator[str]:
    """Yield a line such as `├─ Heading` for each heading in `wire`, a note's tree as JSON."""

    def below(node: Wire, guide: str) -> Iterator[str]:
        """Yield a line for each descendant of `node`, drawn as a tree and prefixed with `guide`."""
        for child in node["children"]:
            last = child is node["children"][-1]
            yield f"{guide}{'└─' if last else '├─'} {child['text']}"
            yield from below(child, guide + ("   " if last else "│  "))

    return below(wire["root"], "")


def _section_lines(wire: Wire) -> Iterator[str]:
    """Yield a line with the heading path and id of each section in `wire`, a note's JSON listing.

    A section without text is marked "(no body)".
    """
    for section in wire["sections"]:
        empty = "" if section["body_available"] else "  (no body)"
        yield f"  {' > '.join(section['heading_path'])}  [{section['section_id']}]{empty}"


def _facet_lines(wire: Wire) -> Iterator[str]:
    """Yield a `name: value` line for each facet of a note, such as its tags, that is not empty."""
    for name, value in (wire["facets"] | wire["inferred"]).items():
        if value:
            yield f"  {name}: {', '.join(value) if isinstance(value, list) else value}"


get_note_outline = _command("note_outline", "List a note's headings.", _outline_lines)
get_document_tree = _command("document_tree", "Show a note's headings as a tree.", _tree_lines)
get_section_source = _command(
    "section_source", "List a note's sections, with their ids.", _section_lines
)
get_metadata_facets = _command(
    "metadata_facets", "Show a note's project, tags, dates and the like.", _facet_lines
)
