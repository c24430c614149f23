"""Write text, JSON, files, errors and progress bars to stdout and stderr."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING

from notetree.text.encoding import BOM, decode_note, encoded
from notetree.text.lines import printable, split_lines, to_json

if TYPE_CHECKING:
    # Rich is slow to import, so each function that draws with it imports it.
    from rich.console import Console
    from rich.text import Text

# A loop over fewer files than this gets no progress bar.
_PROGRESS_FROM = 200


class Colour(StrEnum):
    """The values of the `--color` option."""

    AUTO = "auto"
    ALWAYS = "always"
    NEVER = "never"


def is_coloured(colour: Colour) -> bool:
    """Return whether to print in colour, by the `--color` option, the environment and stdout."""
    if colour is not Colour.AUTO or os.environ.get("NO_COLOR"):
        return colour is Colour.ALWAYS
    tty_compatible = os.environ.get("TTY_COMPATIBLE")
    is_terminal = tty_compatible == "1" or (
        tty_compatible != "0" and bool(os.environ.get("FORCE_COLOR") or sys.stdout.isatty())
    )
    return is_terminal and os.environ.get("TERM") not in ("dumb", "unknown")


def make_console(colour: Colour = Colour.AUTO) -> "Console":
    """Return a Rich console for stdout that follows the `--color` option.

    Without colour, as with `NO_COLOR`, it writes no escape codes at all, so a diff marks changed
    words in plain text.
    """
    from rich.console import Console

    # Rich takes a pipe on Windows for an old console, and would write no escape codes to it.
    new_console = partial(Console, legacy_windows=None if sys.stdout.isatty() else False)
    if colour is Colour.ALWAYS:
        return new_console(force_terminal=True, color_system="standard", no_color=False)
    return new_console(color_system="auto" if is_coloured(colour) else None)


def write_lines(console: "Console", lines: list["Text"]) -> None:
    """Print lines of Rich text unwrapped, as plain text if the console has no colour."""
    from rich.text import Text

    if console.color_system is None:
        console.file.write("".join(f"{line.plain}\n" for line in lines))
    else:
        console.print(Text("\n").join(lines), soft_wrap=True)


def print_stderr(message: str) -> None:
    """Print a line to stderr, with control characters escaped, since it may quote file names."""
    # This keeps the order of the output when stdout and stderr go into one pipe.
    sys.stdout.flush()
    print(printable(message), file=sys.stderr)


def print_json(value: object) -> None:
    """Print `value` to stdout as one line of JSON."""
    print_bytes(to_json(value).encode() + b"\n")


def print_bytes(data: bytes) -> None:
    """Write `data` to stdout unchanged, and flush it."""
    sys.stdout.buffer.write(data)
    sys.stdout.flush()


def print_file(data: bytes) -> None:
    """Print a file's contents to stdout.

    A pipe gets the bytes unchanged. A terminal gets the text with control characters escaped, and
    an error is raised if the file is not text.
    """
    if sys.stdout.isatty():
        lines = split_lines(decode_note(data).removeprefix(BOM))
        data = encoded("".join(printable(line.rstrip("\r\n")) + "\n" for line in lines), "utf-8")
    print_bytes(data)


def report_error(message: str, code: str, as_json: bool) -> None:
    """Print an error to stderr: as JSON with its `code`, or else as a line of text."""
    # The error may be that standard output cannot be written.
    with suppress(OSError):
        sys.stdout.flush()
    line = (
        to_json({"error": message, "code": code}) if as_json else printable(f"notetree: {message}")
    )
    print(line, file=sys.stderr)


def track(paths: list[str], activity: str) -> Iterable[str]:
    """Return `paths` as an iterable that shows a progress bar labelled `activity`.

    The bar is shown only for many paths and on a terminal, and is cleared at the end.
    """
    if len(paths) < _PROGRESS_FROM or not sys.stderr.isatty():
        return paths
    return _tracked(paths, activity)


def _tracked(paths: list[str], activity: str) -> Iterator[str]:
    """Yield `paths` while showing a progress bar on stderr."""
    from rich.console import Console
    from rich.progress import track as with_bar

    yield from with_bar(paths, activity, console=Console(stderr=True), transient=True)
