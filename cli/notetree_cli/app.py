"""The command line, and the one place where errors become messages and exit codes."""

import gc
import io
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from notetree import NotetreeError, __version__
from notetree_cli.output import report_error
from notetree_cli.usage import PlainCommand

_CONTRACTS = ("get-note-outline", "get-document-tree", "get-section-source", "get-metadata-facets")
# Each command's module. Only the one that runs is imported, so that none slows another's start.
_COMMANDS = {
    "diff": "diff",
    "merge": "merge",
    "solve": "solve",
    **dict.fromkeys(("log", "blame", "cite"), "history"),
    "check": "check",
    "mindmap": "mindmap",
    **dict.fromkeys(_CONTRACTS, "contracts"),
    "git": "git",
    "muse": "muse",
    **dict.fromkeys(("serve", "adapter"), "serve"),
    **dict.fromkeys(("token", "revoke", "purge", "backup"), "operate"),
    "lineage": "lineage",
    "mcp": "mcp",
}


def _app(wanted: str) -> typer.Typer:
    app = typer.Typer(
        help="Version control that understands Markdown notes.",
        context_settings={"help_option_names": ["-h", "--help"]},
        rich_markup_mode=None,
        # A traceback with local variables would print note text.
        pretty_exceptions_enable=False,
    )
    app.callback(invoke_without_command=True)(_root)
    for name in [wanted] if wanted in _COMMANDS else _COMMANDS:
        module = import_module(f"notetree_cli.commands.{_COMMANDS[name]}")
        command = getattr(module, name.replace("-", "_"))
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, cls=getattr(module, "Command", PlainCommand))(command)
    return app


def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    if version or context.invoked_subcommand is None:
        typer.echo(f"notetree {__version__}" if version else context.get_help())
        raise typer.Exit


def main() -> None:
    # Imports and parsing make many objects and few cycles, so frequent collection only costs.
    gc.set_threshold(50_000)
    sys.exit(run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    # A name can have characters that the terminal's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    command = "".join(arguments[:1])
    # The `get-*` commands answer with Knowtation's codes, so that its callers can use them.
    is_contract = command in _CONTRACTS
    as_json = "--json" in arguments
    try:
        if command == "muse":
            from notetree_cli.commands.muse import run_muse

            return run_muse(arguments[1:])
        return int(_app(command)(arguments, prog_name="notetree", standalone_mode=False) or 0)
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
