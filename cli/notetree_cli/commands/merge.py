"""`notetree merge`."""

from pathlib import Path
from typing import Annotated

import typer

from notetree import Markers, NotetreeError
from notetree.formats.registry import is_document_path, merge_bytes
from notetree.render.merge_summary import merge_report, summary
from notetree.threeway import Sides
from notetree_cli.output import print_bytes, print_json, say
from notetree_plugin.files import read_named_note, write_atomically
from notetree_plugin.merge_settings import load_field_rules
from notetree_plugin.settings import vault_root


def merge(
    base: Annotated[
        Path, typer.Argument(metavar="BASE", help="The version that both sides started from.")
    ],
    ours: Annotated[
        Path, typer.Argument(metavar="OURS", help="Our version. Its insertions come first.")
    ],
    theirs: Annotated[Path, typer.Argument(metavar="THEIRS", help="Their version.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write the result here, not to stdout."
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the text, conflicts and resolutions as JSON.")
    ] = False,
    labels: Annotated[
        list[str] | None,
        typer.Option(
            "--label",
            "-L",
            metavar="TEXT",
            help="Up to three times, as in git: ours, base, theirs.",
        ),
    ] = None,
    marker_size: Annotated[
        int, typer.Option(metavar="N", min=3, max=200, help="The length of markers.")
    ] = 7,
    diff3: Annotated[bool, typer.Option("--diff3", help="Show the base in conflicts.")] = False,
) -> None:
    """Merge two edits of a note, mind map or graph. Exit 0 if clean, 1 on a conflict."""
    if len(labels or ()) > 3:
        raise NotetreeError("give at most three labels: ours, base, theirs", "USAGE_ERROR")
    named = dict(zip(("ours", "base", "theirs"), labels or (), strict=False))
    files = Sides(*(read_named_note(path, str(path)) for path in (base, ours, theirs)))
    markers = Markers(size=marker_size, diff3=diff3, **named)
    merged, result = merge_bytes(
        files, _telling_name(ours, theirs, base), markers, load_field_rules(vault_root(Path.cwd()))
    )
    if output:
        write_atomically(output, merged)
    if as_json:
        print_json(merge_report(result))
    elif not output:
        print_bytes(merged)
    if not as_json and (result.conflicts or result.fallback):
        say(f"notetree: {summary(result)}")
    raise typer.Exit(0 if result.clean else 1)


def _telling_name(*paths: Path) -> str:
    return next((path.name for path in paths if is_document_path(path.name)), "")
