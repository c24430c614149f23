"""`notetree muse`."""

from pathlib import Path
from typing import Annotated

import typer

from notetree import NotetreeError
from notetree.text.lines import printable
from notetree_cli.output import say
from notetree_plugin.muse.conflicts import WAY_OUT, StoppedMerge, is_stopped
from notetree_plugin.muse.host import Muse
from notetree_plugin.muse.launcher import launch
from notetree_plugin.muse.stash import StashConflictError
from notetree_plugin.muse.store import Store, find_root

_ENDINGS = {"--continue", "--abort"}
_ending = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def muse() -> None:
    """Run Muse with the knowtation domain. All arguments are Muse's."""
    # This is only the entry in --help. `run_muse` gets the arguments untouched.


def run_muse(arguments: list[str]) -> int:
    command = "".join(arguments[:1])
    if command in ("merge", "cherry-pick") and _ENDINGS & set(arguments):
        name = f"notetree muse {command}"
        return int(_ending(arguments[1:], prog_name=name, standalone_mode=False) or 0)
    try:
        code = launch(arguments)
    except StashConflictError as conflict:
        say(f"notetree: {conflict}")
        return 1
    root = find_root(Path.cwd())
    if command in ("merge", "cherry-pick", "pull", "status") and root and is_stopped(Store(root)):
        say(f"notetree: a merge is in progress, which muse commit cannot end; {WAY_OUT}")
    return code


@_ending.command()
def _end(
    finish: Annotated[bool, typer.Option("--continue", help="Commit the working tree.")] = False,
    abort: Annotated[bool, typer.Option("--abort", help="Undo what solve wrote.")] = False,
    message: Annotated[str | None, typer.Option("--message", "-m", help="For the commit.")] = None,
    author: Annotated[str | None, typer.Option(help="For the commit.")] = None,
) -> None:
    """End a merge or cherry-pick that stopped on a conflict."""
    host, root = Muse(), find_root(Path.cwd())
    if finish and abort:
        raise NotetreeError("give --continue or --abort, not both", "USAGE_ERROR")
    if root is None:
        raise NotetreeError("this needs a Muse repository", "REPOSITORY_ERROR")
    stopped = StoppedMerge(Store(root), host)
    if finish:
        typer.echo(f"Committed {stopped.finish(message, author)[:8]}.")
    elif kept := stopped.abort():
        typer.echo(
            printable(f"Aborted. The files that you had edited are in {kept.relative_to(root)}")
        )
    else:
        typer.echo("Aborted.")
