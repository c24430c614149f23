"""`notetree log`, `blame` and `cite`."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from notetree import NotetreeError
from notetree.text.encoding import BOM, decode_note
from notetree.text.lines import printable
from notetree.text.words import nfc
from notetree_cli.history_lines import blame_lines, log_lines, print_lines
from notetree_cli.output import Colour, make_console, print_json, report_error, say
from notetree_plugin.discovery import open_repository
from notetree_plugin.files import read_named_note
from notetree_plugin.history import walk
from notetree_plugin.history.states import WORKING, States
from notetree_plugin.history.targets import Target, find_target
from notetree_plugin.revisions import require_commit
from notetree_plugin.settings import owner_scope

At = Annotated[
    str | None, typer.Option(metavar="REV|TIME", help="Start from a revision or a time.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, with no body text.")]
Color = Annotated[Colour, typer.Option(help="When to use colour.")]


def log(
    target: Annotated[
        str,
        typer.Argument(
            metavar="NOTE[#HEADING]", help="A note, mind map or graph, or a part of one."
        ),
    ],
    at: At = None,
    limit: Annotated[
        int | None,
        typer.Option("--max-count", "-n", min=0, max=10**9, metavar="N", help="Stop after N."),
    ] = None,
    as_json: AsJson = False,
    color: Color = Colour.AUTO,
) -> None:
    """List the commits that touched a note or section, through renames and moves."""
    with _open() as states:
        found = _find(states, target, at)
        entries = walk.log(states, found.state, found.place)
        if as_json:
            from notetree_plugin.history.report import log_report

            print_json(log_report(found, entries, limit))
        else:
            print_lines(make_console(color), log_lines(islice(entries, limit), found.note.path))


def blame(
    note: Annotated[str, typer.Argument(metavar="NOTE", help="A note, mind map or graph.")],
    at: At = None,
    as_json: AsJson = False,
    color: Color = Colour.AUTO,
) -> None:
    """Show who last changed each section of a note."""
    with _open() as states:
        found = _find(states, note, at)
        entries = walk.blame(states, found.state, found.note, found.section)
    if as_json:
        from notetree_plugin.history.report import blame_report

        print_json(blame_report(found, entries))
    else:
        print_lines(make_console(color), blame_lines(entries))


def cite(
    target: Annotated[
        str | None, typer.Argument(metavar="NOTE[#HEADING]", help="What to cite.")
    ] = None,
    resolve: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Say what became of the citations in a file, or in -."),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="REV|TIME", help="Cite, or resolve, at a revision or a time."),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="With --resolve, print JSON. A citation always is.")
    ] = False,
) -> None:
    """Cite a note or section as committed, or check a citation."""
    if (target is None) == (resolve is None):
        raise NotetreeError("give either NOTE[#HEADING] or --resolve FILE", "USAGE_ERROR")
    with _open() as states:
        if resolve:
            _resolve(states, resolve, at, as_json)
        elif target:
            _cite(states, target, at)


def _cite(states: States, typed: str, at: str | None) -> None:
    from notetree_plugin.history import citations

    found = _find(states, typed, at or "HEAD")
    print_json(citations.cite(states, found).model_dump())
    if at is None and citations.is_edited_on_disk(states, found):
        say("notetree: this cites the last commit, and you have changed the text since")


def _resolve(states: States, file: Path, at: str | None, as_json: bool) -> None:
    from notetree_plugin.history.citations import read_citation, resolve_citation

    data = sys.stdin.buffer.read() if str(file) == "-" else read_named_note(file, str(file))
    now = require_commit(states.repository, at) if at else WORKING
    cited = [*map(read_citation, _json_values(decode_note(data).removeprefix(BOM)))]
    has_failed = False
    for citation in cited:
        try:
            standing = resolve_citation(states, citation, now)
        except NotetreeError as error:
            report_error(f"{citation.id}: {error}", error.code, as_json)
            has_failed = True
            continue
        if as_json:
            print_json(standing.model_dump())
            continue
        is_moved, name = (
            standing.status == "moved",
            standing.now.id if standing.now else citation.id,
        )
        where = f"{' to' if is_moved else ', now called'} {name}" if name != citation.id else ""
        also = ", and changed" if is_moved and standing.changed else ""
        typer.echo(printable(f"{citation.id}: {standing.status}{where}{also}"))
    raise typer.Exit(2 if has_failed else 0)


def _json_values(text: str) -> list[object]:
    """One citation, an array of them, or one on each line."""
    try:
        try:
            value = json.loads(text)
        except ValueError:
            value = [json.loads(line) for line in text.strip().split("\n")]
    except (ValueError, RecursionError):
        raise NotetreeError("the citations must be JSON, as notetree cite prints it") from None
    return value if isinstance(value, list) else [value]


@contextmanager
def _open() -> Iterator[States]:
    with open_repository(Path.cwd()) as repository:
        yield States(repository, owner_scope(repository.root))


def _find(states: States, typed: str, at: str | None) -> Target:
    """What is no longer on disk under that name may still be in the last commit."""
    repository = states.repository
    folder = nfc(Path(os.path.relpath(Path.cwd(), repository.root)).as_posix())
    typed = typed.removeprefix(f"{repository.root}/")
    if at:
        return find_target(states, require_commit(repository, at), typed, folder)
    try:
        return find_target(states, WORKING, typed, folder)
    except NotetreeError as error:
        if error.code != "NOT_FOUND":
            raise
        try:
            return find_target(states, require_commit(repository, "HEAD"), typed, folder)
        except NotetreeError as earlier:
            if earlier.code != "NOT_FOUND":
                raise
            raise NotetreeError(f"{error}; for what is gone, give --at", error.code) from None
