"""The four `get-*` commands."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from notetree import contracts
from notetree.text.printable import printable
from notetree.text.words import nfc
from notetree_cli.output import make_console, print_json
from notetree_plugin.history.past import open_vault_history, read_as_it_stood
from notetree_plugin.scope import Scope
from notetree_plugin.settings import load_settings
from notetree_plugin.vault import Vault, checked_note_path

Wire = dict[str, Any]


def _command(
    builder: str, summary: str, lines: Callable[[Wire], Iterator[str]]
) -> Callable[..., None]:
    def command(
        path: Annotated[str, typer.Argument(help="The note, relative to the vault.")],
        as_json: Annotated[bool, typer.Option("--json", help="Print the contract's JSON.")] = False,
        vault: Annotated[
            Path | None,
            typer.Option(metavar="DIR", help="Default: from the settings, else this folder."),
        ] = None,
        at: Annotated[
            str | None, typer.Option(metavar="REV", help="Read the note at a revision or a time.")
        ] = None,
    ) -> None:
        wire = getattr(contracts, builder)(*_read(path, vault, at)).model_dump()
        if as_json:
            print_json(wire)
            return
        title = [f"{wire['title']} ({wire['path']})" if wire.get("title") else wire["path"]]
        notice = ["(cut short at the contract's limit)"] if wire["truncated"] else []
        shown = (*title, *lines(wire), *notice)
        make_console().file.writelines(f"{printable(line)}\n" for line in shown)

    command.__doc__ = summary
    return command


def _read(path: str, vault: Path | None, revision: str | None) -> tuple[str, str]:
    """The note's clean path and its text."""
    settings = load_settings(vault or Path())
    ignored = settings.closed_folders
    path = checked_note_path(path, Scope(ignored))
    root = vault or settings.vault_path or Path()
    folder = Vault(root, Scope(ignored))
    if revision is None:
        return path, folder.read_note(path)
    with open_vault_history(root, ignored) as states:
        return path, read_as_it_stood(states, nfc(path), revision)


def _outline_lines(wire: Wire) -> Iterator[str]:
    for heading in wire["headings"]:
        yield f"  {'#' * heading['level']} {heading['text']}  [{heading['id']}]"


def _tree_lines(wire: Wire) -> Iterator[str]:
    def below(node: Wire, guide: str) -> Iterator[str]:
        for child in node["children"]:
            last = child is node["children"][-1]
            yield f"{guide}{'└─' if last else '├─'} {child['text']}"
            yield from below(child, guide + ("   " if last else "│  "))

    return below(wire["root"], "")


def _section_lines(wire: Wire) -> Iterator[str]:
    for section in wire["sections"]:
        empty = "" if section["body_available"] else "  (no body)"
        yield f"  {' > '.join(section['heading_path'])}  [{section['section_id']}]{empty}"


def _facet_lines(wire: Wire) -> Iterator[str]:
    for name, value in (wire["facets"] | wire["inferred"]).items():
        if value:
            yield f"  {name}: {', '.join(value) if isinstance(value, list) else value}"


get_note_outline = _command("note_outline", "List a note's headings.", _outline_lines)
get_document_tree = _command("document_tree", "Show a note's headings as a tree.", _tree_lines)
get_section_source = _command("section_source", "List a note's sections.", _section_lines)
get_metadata_facets = _command("metadata_facets", "Show a note's facets.", _facet_lines)
