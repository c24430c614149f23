"""`notetree solve`."""

import os
import shlex
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from notetree.text.lines import printable
from notetree_cli.usage import Both, Ours, Theirs, chosen_take
from notetree_cli.writing import writing
from notetree_plugin.discovery import muse_root
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.muse.host import Muse
from notetree_plugin.muse.stopped import is_stopped
from notetree_plugin.muse.store import Store, find_root
from notetree_plugin.muse.versions import is_later_format, refuse_later_format
from notetree_plugin.settings.local import vault_root
from notetree_plugin.solve.copies import solve_copies
from notetree_plugin.solve.in_git import solve as solve_in_git
from notetree_plugin.solve.in_muse import StoppedMerge
from notetree_plugin.solve.outcome import Outcome


def solve(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH...", help="Files or folders. Default: all."),
    ] = None,
    ours: Ours = False,
    theirs: Theirs = False,
    both: Both = False,
    copies: Annotated[
        bool,
        typer.Option(
            "--copies",
            help="Merge a sync tool's conflict copies. Ours is the file, theirs its copy.",
        ),
    ] = False,
) -> None:
    """Finish or mend a merge of git or Muse. Exit 1 if any conflict remains."""
    here, given, take = Path.cwd(), paths or [], chosen_take(ours, theirs, both)
    if copies:
        with writing(vault := vault_root(here)) as writer:
            outcomes = solve_copies(writer, _from(vault, given), take)
            solved = _report(outcomes, vault, "There are no conflict copies.")
    elif (root := find_root(here)) and not is_later_format(root) and is_stopped(Store(root)):
        with writing(root) as writer:
            merge = StoppedMerge(Store(root), Muse(), writer)
            solved = _report(merge.solve(take, _from(root, given)), root)
            first = "Now" if solved and not given else "Settle any conflicts, then"
            typer.echo(f"{first} run: notetree muse merge --continue")
    elif (root := muse_root(here)) and not (root / ".git").exists():
        refuse_later_format(root)
        with writing(root):
            solved = _report([], root)
    else:
        with closing(GitRepository(here)) as repository, writing(repository.root) as writer:
            solved = _report(solve_in_git(repository, writer, given, take), repository.root)
    raise typer.Exit(0 if solved else 1)


def _from(root: Path, paths: list[str]) -> list[str]:
    return [Path(os.path.relpath(path, root)).as_posix() for path in paths]


def _report(
    outcomes: Iterable[Outcome], root: Path, nothing: str = "Nothing is in conflict."
) -> bool:
    """Print what is done, and then what is left, with the commands that would settle it."""
    everything, left = [], []
    for outcome in outcomes:
        everything.append(outcome)
        if outcome.solved and not outcome.remedies:
            typer.echo(printable(f"{outcome.path}: {outcome.message}"))
        else:
            left.append(outcome)
    if not everything:
        typer.echo(nothing)
    if left:
        typer.echo("\n" * (len(left) < len(everything)) + "Left for you to settle:")
    for outcome in left:
        typer.echo(printable(f"{outcome.path}: {outcome.message}"))
        name = Path(os.path.relpath(root / outcome.path)).as_posix()
        # Neither an option nor one of git's magic pathspecs.
        name = shlex.quote(f"./{name}" if name.startswith(("-", ":")) else name)
        for remedy in outcome.remedies:
            typer.echo(printable(f"    {remedy} {name}"))
    return all(outcome.solved for outcome in everything)
