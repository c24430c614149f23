"""The command line, and the one place where errors become messages and exit codes."""

import os
import sys
from typing import Annotated

import typer

from notetree import NotetreeError, __version__
from notetree_cli.commands import contracts, diff, git, history, merge, muse, solve
from notetree_cli.output import report_error

app = typer.Typer(
    help="Version control that understands Markdown notes.",
    context_settings={"help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,
    # A traceback with local variables would print note text.
    pretty_exceptions_enable=False,
)
app.command(cls=diff.DiffCommand)(diff.diff)
app.command()(merge.merge)
for plain in (solve.solve, history.log, history.blame, history.cite, muse.muse):
    app.command()(plain)
app.add_typer(git.app, name="git")
for name, command in contracts.COMMANDS.items():
    app.command(name)(command)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    if version or context.invoked_subcommand is None:
        typer.echo(f"notetree {__version__}" if version else context.get_help())
        raise typer.Exit


def main() -> None:
    sys.exit(run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    # The `get-*` commands answer with Knowtation's codes, so that its callers can use them.
    is_contract = bool(arguments) and arguments[0] in contracts.COMMANDS
    as_json = "--json" in arguments
    try:
        if arguments[:1] == ["muse"]:
            return muse.run_muse(arguments[1:])
        return int(app(arguments, prog_name="notetree", standalone_mode=False) or 0)
    except NotetreeError as error:
        report_error(str(error), "RUNTIME_ERROR" if is_contract else error.code, as_json)
    except (typer.Abort, KeyboardInterrupt):
        return 130
    except typer.TyperException as error:
        report_error(f"{error.format_message()} (see --help)", "USAGE_ERROR", as_json)
        return 1 if is_contract else 2
    except OSError as error:
        report_error(
            f"{error.strerror}: {os.fsdecode(error.filename or 'output')}", "IO_ERROR", as_json
        )
    return 2
