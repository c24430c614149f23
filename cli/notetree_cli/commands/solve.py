"""`notetree solve`, which resolves conflicts left by a sync, git, Muse or a file sync tool."""

import shlex
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from notetree.errors import UsageError
from notetree.merge.options import Take
from notetree.text.lines import printable
from notetree_cli.disputes import ConflictPrompt, print_texts
from notetree_cli.output import make_console
from notetree_cli.usage import Both, Ours, Theirs, chosen_take
from notetree_cli.writing import writing
from notetree_plugin.discovery import muse_root
from notetree_plugin.disk.files import relative_path
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.muse.host import Muse
from notetree_plugin.muse.stopped import is_stopped
from notetree_plugin.muse.store import Store, find_root
from notetree_plugin.muse.versions import is_later_format, refuse_later_format
from notetree_plugin.settings.local import vault_root
from notetree_plugin.solve.case import SolveOutcome
from notetree_plugin.solve.copies import solve_copies
from notetree_plugin.solve.in_git import GitSolving
from notetree_plugin.solve.in_muse import StoppedMerge
from notetree_plugin.solve.questions import Ask
from notetree_plugin.solve.solver import Solver

_NOTHING = "Nothing is in conflict."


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
            help="Merge the conflict copies that a tool such as Dropbox or Syncthing left. "
            "Ours is the file, and theirs is its copy.",
        ),
    ] = False,
    into: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="With --copies, the file that each PATH is a copy of."),
    ] = None,
) -> None:
    """Resolve the conflicts that notetree sync, git or Muse left.

    On a terminal it asks about each conflict, unless you give --ours, --theirs or --both. Our side
    is always this device's, even in a rebase. It exits with 1 if any conflict remains.
    """
    here, given, take = Path.cwd(), paths or [], chosen_take(ours, theirs, both)
    ask = ConflictPrompt(make_console()) if sys.stdin.isatty() and sys.stdout.isatty() else None
    if into is not None and not (copies and given and into):
        raise UsageError("--into is used like this: notetree solve --copies --into FILE COPY")
    if copies:
        with writing(vault := vault_root(here)) as writer:
            original = into and _relative_to(vault, [into])[0]
            outcomes = solve_copies(Solver(writer, take, ask), _relative_to(vault, given), original)
            _report(outcomes, vault, "There are no conflict copies.")
    elif (root := find_root(here)) and not is_later_format(root) and is_stopped(Store(root)):
        with writing(root) as writer:
            merge = StoppedMerge(Store(root), Muse(), writer)
            outcomes = merge.solve(Solver(writer, take, ask), _relative_to(root, given))
            _report(outcomes, root)
        _print_next_step("run: notetree muse merge --continue", outcomes, is_all=not given)
    elif (root := muse_root(here)) and not (root / ".git").exists():
        refuse_later_format(root)
        with writing(root):
            _report(outcomes := [], root)
    else:
        outcomes = solve_in_git(given, take, ask)
    raise typer.Exit(0 if all(outcome.solved for outcome in outcomes) else 1)


def solve_in_git(
    paths: list[str], take: Take | None, ask: Ask | None, nothing: str = _NOTHING
) -> list[SolveOutcome]:
    """Resolve the conflicts in the current git repository, print a report, and return the outcomes.

    Empty `paths` mean all files. `take` is a side to keep everywhere, and `ask` prompts the user.
    `nothing` is printed if there is no conflict.
    """
    with closing(GitRepository(Path.cwd())) as repository, writing(repository.root) as writer:
        solving = GitSolving(repository, Solver(writer, take, ask))
        outcomes = solving.solve(paths)
        _report(outcomes, repository.root, nothing)
    if step := solving.next_step(has_changed=any(outcome.solved for outcome in outcomes)):
        _print_next_step(step, outcomes, is_all=solving.is_all_merged())
    return outcomes


def _relative_to(root: Path, paths: list[str]) -> list[str]:
    """Convert `paths` from relative to the working directory to relative to `root`."""
    return [relative_path(path, root) for path in paths]


def _report(outcomes: Sequence[SolveOutcome], root: Path, nothing: str = _NOTHING) -> None:
    """Print the resolved files, and then the unresolved ones with commands to resolve them.

    If there are no outcomes, print `nothing`.
    """
    left = [outcome for outcome in outcomes if outcome.remedies or not outcome.solved]
    for outcome in outcomes:
        if outcome.solved and not outcome.remedies:
            typer.echo(printable(f"{outcome.path}: {outcome.message}"))
    if nothing and not outcomes:
        typer.echo(nothing)
    if left:
        if len(left) < len(outcomes):
            typer.echo()
        typer.echo("Left for you to settle:")
    console = make_console()
    for outcome in left:
        typer.echo(printable(f"{outcome.path}: {outcome.message}"))
        for dispute in outcome.disputes:
            if dispute.texts and len(outcome.disputes) > 1:
                typer.echo(printable(f"  {dispute.place}"))
            print_texts(console, dispute)
        name = relative_path(root / outcome.path)
        # With `./` before it, the name is not read as an option or as one of git's magic pathspecs.
        name = shlex.quote(f"./{name}" if name.startswith(("-", ":")) else name)
        for remedy in outcome.remedies:
            typer.echo(printable(f"    {remedy} {name}"))


def _print_next_step(step: str, outcomes: Sequence[SolveOutcome], *, is_all: bool) -> None:
    """Print the user's next `step` after `solve`, such as continuing the merge.

    If conflicts may remain, say to resolve them first. `is_all` is False if there may be conflicts
    besides those in `outcomes`.
    """
    is_done = is_all and all(outcome.solved for outcome in outcomes)
    typer.echo(f"{'Now' if is_done else 'Settle any conflicts, then'} {step}")
