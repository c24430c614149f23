"""Options, logging and helpers shared by the commands that run or manage a server."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import structlog
import typer

from notetree.errors import NotetreeError, UsageError
from notetree_plugin.settings.ignore import IgnoreEntry
from notetree_plugin.settings.local import load_settings
from notetree_plugin.settings.settings_file import line_of

Data = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="The server's data folder, with its database, signing key and roles. "
        "Default: your user's, such as ~/.local/share/notetree.",
    ),
]
Host = Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")]
Port = Annotated[
    int,
    typer.Option(
        min=0, max=65_535, metavar="N", help="The port to listen on, or 0 for any free one."
    ),
]


@contextmanager
def requiring_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into an error that says to install the pip `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise NotetreeError(
            f"this needs the {extra} extra ({error.name} is missing); "
            f"in notetree's folder, run: pip install '.[{extra}]'",
            "MISSING_DEPENDENCY",
        ) from None


def log_to_stderr() -> None:
    """Send the log to stderr as JSON, one event on each line.

    JSON escapes values, so a caller's id cannot forge a log line or send codes to a terminal.
    """
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.JSONRenderer(),
        ],
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )


@contextmanager
def log_nothing() -> Iterator[None]:
    """Discard all log events inside the block."""
    before = structlog.get_config()
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    try:
        yield
    finally:
        structlog.configure(**before)


def log_closed_folders(vaults: Mapping[str, Path]) -> None:
    """Log which folders each vault hides from the server's callers, and warn of unused patterns.

    An unused pattern is an entry of the `ignore` setting that matches nothing. The patterns are
    shown only on a terminal. A log file must not name a hidden folder, so it gets the file and line
    where each pattern is set.
    """
    for vault_id, root in vaults.items():
        settings, log = load_settings(root), structlog.get_logger(vault_id=vault_id)
        entries, defaults = settings.ignore.entries, [*settings.closed_by_default, ".*"]
        log.info("closed to callers", by_default=defaults, by_ignore=_entry_labels(entries))
        if unmatched := _entry_labels(settings.ignore.unmatched()):
            problem = "these entries of ignore match nothing in the vault; check their spelling"
            log.warning(problem, entries=unmatched)


def _entry_labels(entries: list[IgnoreEntry]) -> list[str]:
    """Return a label for each pattern of the setting `ignore`, to put in the log.

    On a terminal the label is the pattern. Otherwise it is the `file:line` where the pattern is
    set.
    """
    if sys.stderr.isatty():
        return [entry.text for entry in entries]
    return [
        f"{Path(entry.file.path).name}:{line_of(entry.file.path, entry.place)}" for entry in entries
    ]


def named_folders(given: list[str]) -> dict[str, Path]:
    """Parse arguments of the form `ID=DIR` or `DIR` into a dict from vault id to folder.

    A bare `DIR` gets the id `default`. Raise `UsageError` if an id is used twice.
    """
    folders: dict[str, Path] = {}
    for text in given:
        named = re.fullmatch(r"([A-Za-z0-9_.-]+)=(.+)", text, re.DOTALL)
        # An existing folder may have `=` in its name.
        name, folder = ("default", text) if Path(text).is_dir() or not named else named.groups()
        if name in folders:
            raise UsageError(f"two folders are the vault '{name}'; name each as ID=DIR")
        folders[name] = Path(folder).expanduser()
    return folders
