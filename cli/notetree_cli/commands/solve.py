"""`notetree solve`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from notetree import NotetreeError
from notetree.text.lines import printable
from notetree_plugin.discovery import muse_root
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.git.solve import solve as solve_notes
from notetree_plugin.muse.conflicts import StoppedMerge, is_stopped
from notetree_plugin.muse.host import Muse
from notetree_plugin.muse.store import Store, find_root
from notetree_plugin.muse.versions import is_later_format, refuse_later_format
from notetree_plugin.outcome import Outcome


def solve(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PATH...", help="Files or folders, in git. Default: all that are in conflict."
        ),
    ] = None,
) -> None:
    """Merge again what git or Muse left in conflict. Exit 1 if any conflict remains."""
    here = Path.cwd()
    if (root := find_root(here)) and not is_later_format(root) and is_stopped(Store(root)):
        if paths:
            raise NotetreeError("a Muse merge is solved as a whole; give no paths", "USAGE_ERROR")
        solved = _report(StoppedMerge(Store(root), Muse()).solve())
        first = "Now" if solved else "Settle the conflicts, then"
        typer.echo(f"{first} run: notetree muse merge --continue")
    elif (root := muse_root(here)) and not (root / ".git").exists():
        refuse_later_format(root)
        solved = _report([])
    else:
        solved = _report(solve_notes(GitRepository(here).root, paths or []))
    raise typer.Exit(0 if solved else 1)


def _report(outcomes: Iterable[Outcome]) -> bool:
    solved = []
    for outcome in outcomes:
        typer.echo(printable(f"{outcome.path}: {outcome.message}"))
        solved.append(outcome.solved)
    if not solved:
        typer.echo("Nothing is in conflict.")
    return all(solved)
