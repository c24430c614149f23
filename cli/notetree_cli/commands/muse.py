"""`notetree muse`, which runs the Muse version control system with notetree's diff and merge."""

from typing import Annotated

import typer

from notetree.errors import RepositoryError, UsageError
from notetree.text.lines import printable
from notetree_cli.output import print_stderr
from notetree_cli.writing import writing
from notetree_plugin.muse.host import Muse
from notetree_plugin.muse.launcher import MAY_STOP, launch, open_store
from notetree_plugin.muse.stash import StashConflictError
from notetree_plugin.muse.stopped import WAY_OUT, is_stopped
from notetree_plugin.muse.tree import path_list
from notetree_plugin.solve.in_muse import StoppedMerge

_ENDINGS = {"--continue", "--abort"}
_ending = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def muse() -> None:
    """Run Muse, the version control system, with notetree's merge. All arguments go to Muse."""
    # This is only the entry in --help. `run_muse` gets the arguments untouched.


def run_muse(arguments: list[str]) -> int:
    """Run the Muse version control system with `arguments`, and return its exit code.

    For `merge` and `cherry-pick`, notetree handles `--continue` and `--abort` itself.
    """
    command = "".join(arguments[:1])
    if command in ("merge", "cherry-pick") and _ENDINGS & set(arguments):
        name = f"notetree muse {command}"
        return int(_ending(arguments[1:], prog_name=name, standalone_mode=False) or 0)
    try:
        code = launch(arguments, lambda warning: _remark(f"warning: {warning}"), writing)
    except StashConflictError as conflict:
        _remark(str(conflict))
        return 1
    if command in MAY_STOP and (store := open_store()) and is_stopped(store):
        _remark(f"a merge is in progress; {WAY_OUT}")
    return code


def _remark(remark: str) -> None:
    """Print `remark` to stderr after `notetree:`, which sets it apart from Muse's output."""
    print_stderr(f"notetree: {remark}")


@_ending.command()
def _end(
    finish: Annotated[bool, typer.Option("--continue", help="Commit the working tree.")] = False,
    abort: Annotated[
        bool, typer.Option("--abort", help="Cancel it, and undo what solve wrote.")
    ] = False,
    message: Annotated[
        str | None, typer.Option("--message", "-m", help="The commit's message.")
    ] = None,
    author: Annotated[str | None, typer.Option(help="The commit's author.")] = None,
) -> None:
    """End a merge or cherry-pick that stopped on a conflict."""
    store, host = open_store(), Muse()
    if finish and abort:
        raise UsageError("give --continue or --abort, not both")
    if store is None:
        raise RepositoryError("this needs a Muse repository")
    with writing(store.root) as writer:
        stopped = StoppedMerge(store, host, writer)
        if finish:
            typer.echo(f"Committed {stopped.finish(message, author)[:8]}.")
        elif edited := stopped.abort():
            typer.echo(printable(f"Aborted. The journal keeps your edits of {path_list(edited)}."))
        else:
            typer.echo("Aborted.")
