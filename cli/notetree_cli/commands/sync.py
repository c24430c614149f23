"""`notetree sync`, which commits, fetches, merges and pushes, once or at an interval."""

import time
from pathlib import Path
from typing import Annotated

import typer

from notetree.errors import NotetreeError, UsageError
from notetree.text.lines import printable
from notetree_cli.output import print_stderr
from notetree_cli.usage import seconds_in
from notetree_plugin.sync.cycle import Sync


def sync(
    every: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Keep running, and sync this often, such as 5m."),
    ] = None,
) -> None:
    """Commit your edits, fetch and merge those of your other devices, and push.

    It asks nothing, and never leaves a merge half done. If two devices' edits conflict, one version
    is saved beside the note, until you choose with notetree solve.
    """
    if every is None:
        _print_line(f"In step with {Sync(Path.cwd(), _print_line).run()}")
        return
    if every.isdigit() or not (seconds := seconds_in(every)):
        raise UsageError("--every takes a time with its unit, such as 30s, 5m or 1h")
    _keep_syncing(Path.cwd(), seconds)


def _keep_syncing(folder: Path, seconds: int) -> None:
    """Sync the vault at `folder` every `seconds`, for ever.

    A sync's result or error is printed only if it differs from the previous one.
    """
    last = None
    while True:
        try:
            state, has_failed = f"In step with {Sync(folder, _print_line).run()}", False
        except (NotetreeError, OSError) as error:
            state, has_failed = f"notetree: {error}", True
        if state != last:
            report = print_stderr if has_failed else _print_line
            report(state)
        last = state
        time.sleep(seconds)


def _print_line(line: str) -> None:
    """Print a line to stdout, with control characters escaped."""
    typer.echo(printable(line))
