"""The entry point of `notetree`: the table of commands, and the handling of errors.

This is the one place where errors become messages and exit codes.
"""

import errno
import gc
import io
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from notetree import __version__
from notetree.errors import NotetreeError
from notetree_cli.usage import PlainCommand
from notetree_plugin.disk.streams import use_utf8_in_pipes

# Each table maps a command's name to its module in `commands/` and its line in `--help`. Only the
# module of the command that runs is imported, so that no command slows the start of another.
_OWNER_COMMANDS = {
    "sync": ("sync", "Commit your edits, merge other devices' edits, push."),
    "solve": ("solve", "Resolve the conflicts that a sync or a merge left."),
    "diff": ("diff", "Show what changed, section by section."),
    "restore": ("restore", "Put back an earlier note, section or folder."),
    "undo": ("undo", "Undo a change that notetree made, or list them."),
    "check": ("check", "Find broken links and other faults, and repair links."),
    "mv": ("mv", "Move a note or a section, and repair the links to it."),
    "log": ("history", "List the commits to a note, a section or a folder."),
    "show": ("history", "Print a note or a section, as it is or as it was."),
    "blame": ("history", "Show who last changed each section of a note."),
    "git": ("git", "Set up git to merge notes with notetree."),
}
_SERVER_COMMANDS = {
    "serve": ("serve", "Run the server, where agents propose and you approve."),
    "mcp": ("mcp", "Give an agent tools for a vault, over MCP."),
    "token": ("operate", "Make an access token, or a sign-in link."),
    "revoke": ("operate", "Make access tokens invalid."),
    "backup": ("operate", "Copy the server's database."),
    "purge": ("operate", "Erase old proposals' text, and the undo journal."),
    "adapter": ("serve", "Commit approvals for a separate server, such as a Hub."),
    "lineage": ("lineage", "Check that approvals are linked to their commits."),
}
_OTHER_COMMANDS = {
    "merge": ("merge", "Merge two edited copies of one file."),
    "cite": ("history", "Cite a note or a section, or check a citation."),
    "mindmap": ("mindmap", "Make a mind map of a note's headings."),
    "muse": ("muse", "Run Muse, the version control system, on a vault."),
}
_CONTRACT_COMMANDS = {
    "get-note-outline": ("contracts", "List a note's headings."),
    "get-document-tree": ("contracts", "Show a note's headings as a tree."),
    "get-section-source": ("contracts", "List a note's sections, with their ids."),
    "get-metadata-facets": ("contracts", "Show a note's project, tags, dates and the like."),
}
_GROUPS = {
    "For a vault's owner": _OWNER_COMMANDS,
    "For a server's operator, and for agents": _SERVER_COMMANDS,
    "Other commands": _OTHER_COMMANDS | _CONTRACT_COMMANDS,
}
_MODULES = {name: module for group in _GROUPS.values() for name, (module, _) in group.items()}
_READERS = ("diff", "check", "log", "show", "blame", "cite", *_CONTRACT_COMMANDS)
_NEED_NO_COMMAND = ("--help", "-h", "--version")


class _Grouped(TyperGroup):
    """The top-level command, whose `--help` lists the commands in groups and then the options."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the groups of commands, and then the options, to the help text."""
        width = max(map(len, _MODULES))
        for title, group in _GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), line) for name, (_, line) in group.items()])
        with formatter.section("Options"):
            formatter.write_dl([option.get_help_record(ctx) for option in self.get_params(ctx)])


def _app(wanted: str) -> typer.Typer:
    """Build the Typer application, importing only the command named `wanted`.

    For `--help` or `--version` no command is imported. For any unknown name, all are.
    """
    app = typer.Typer(
        cls=_Grouped,
        help="Version control that understands Markdown notes.",
        epilog="For more about a command, run: notetree COMMAND --help",
        context_settings={"help_option_names": ["-h", "--help"]},
        rich_markup_mode=None,
        # A traceback with local variables would print note text.
        pretty_exceptions_enable=False,
    )
    app.callback(invoke_without_command=True)(_root)
    if wanted in _MODULES:
        names = [wanted]
    elif wanted in _NEED_NO_COMMAND:
        names = []
    else:
        # Shell completion, and the hint for a misspelt command, need every command.
        names = [*_MODULES]
    for name in names:
        module = import_module(f"notetree_cli.commands.{_MODULES[name]}")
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
    """Print the version or the help and exit, unless a command is to run."""
    if version or context.invoked_subcommand is None:
        typer.echo(f"notetree {__version__}" if version else context.get_help())
        raise typer.Exit


def main() -> None:
    """Run the command in `sys.argv`, and exit the process with its exit code."""
    # Imports and parsing make many objects and few cycles, so frequent garbage collection only
    # costs time. A short command can put it off longer than a server, and skips it at exit.
    may_run_long = "".join(sys.argv[1:2]) in (*_SERVER_COMMANDS, "sync")
    gc.set_threshold(50_000 if may_run_long else 500_000)
    use_utf8_in_pipes()
    if os.name == "nt":
        # Paths are compared by their real names, so resolve a short name or a `subst` drive.
        with suppress(OSError):
            os.chdir(os.path.realpath("."))
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def run(arguments: list[str]) -> int:
    """Run the command in `arguments` and return its exit code.

    An expected error is printed to stderr, as JSON if `--json` was given, and is not raised.
    """
    # A name can have characters that the terminal's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    command = "".join(arguments[:1]) or ("" if "_NOTETREE_COMPLETE" in os.environ else "--help")
    # The `get-*` commands fail with Knowtation's error and exit codes, which its scripts expect.
    is_contract = command in _CONTRACT_COMMANDS
    as_json = "--json" in arguments
    try:
        if command == "muse":
            from notetree_cli.commands.muse import run_muse

            return run_muse(arguments[1:])
        if _only_reads(command, arguments):
            _warn_of_interrupted_change()
        wanted = "" if command in _NEED_NO_COMMAND and arguments[1:] else command
        return int(_app(wanted)(arguments, prog_name="notetree", standalone_mode=False) or 0)
    except NotetreeError as error:
        _report(str(error), "RUNTIME_ERROR" if is_contract else error.code, as_json)
    except (typer.Abort, KeyboardInterrupt):
        return 130
    except typer.TyperException as error:
        _report(f"{error.format_message()} (see --help)", "USAGE_ERROR", as_json)
        return 1 if is_contract else 2
    except OSError as error:
        _report(_os_error_message(error), "IO_ERROR", as_json)
    return 2


def _only_reads(command: str, arguments: list[str]) -> bool:
    """Return whether this command line reads the current vault without writing to it.

    True for a reading command without `--fix` or `--help`, and for a dry run of `mv` or `check`.
    """
    given = set(arguments)
    if command in ("mv", "check") and given & {"--dry-run", "-n"}:
        return True
    return command in _READERS and not given & {"--fix", "--help", "-h"}


def _warn_of_interrupted_change() -> None:
    """Print a warning for each change to the current vault that a crash left half written."""
    # Imported here, so that `--help` starts quickly.
    from pathlib import Path

    from notetree_cli.output import print_stderr
    from notetree_plugin.journal.place import has_unfinished_change
    from notetree_plugin.settings.local import vault_root

    if has_unfinished_change(root := vault_root(Path.cwd())):
        from notetree_plugin.journal.writer import Writer

        for entry in Writer(root).interrupted():
            print_stderr(
                f"notetree: warning: an interrupted {entry.command} is half made; "
                "the next command that writes finishes it or takes it back"
            )


def _os_error_message(error: OSError) -> str:
    """Return the message to show the user for an `OSError`, with the name of the file."""
    from notetree_plugin.disk.files import write_error

    name = os.fsdecode(error.filename or "output")
    is_of_a_write = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
    return str(write_error(name, error)) if is_of_a_write else f"{error.strerror}: {name}"


def _report(message: str, code: str, as_json: bool) -> None:
    """Print an error to stderr, as a line of text or as JSON."""
    # Imported here, so that `--help` starts quickly.
    from notetree_cli.output import report_error

    report_error(message, code, as_json)
