"""Standard output and standard error."""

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
    # Rich is imported only by what draws with it, as it starts slowly.
    from rich.console import Console
    from rich.text import Text

_PROGRESS_FROM = 200


class Colour(StrEnum):
    AUTO = "auto"
    ALWAYS = "always"
    NEVER = "never"


def is_coloured(colour: Colour) -> bool:
    if colour is not Colour.AUTO or os.environ.get("NO_COLOR"):
        return colour is Colour.ALWAYS
    tty_compatible = os.environ.get("TTY_COMPATIBLE")
    is_terminal = tty_compatible == "1" or (
        tty_compatible != "0" and bool(os.environ.get("FORCE_COLOR") or sys.stdout.isatty())
    )
    return is_terminal and os.environ.get("TERM") not in ("dumb", "unknown")


def make_console(colour: Colour = Colour.AUTO) -> "Console":
    """With `NO_COLOR` there are no escape codes at all, so changed words get written marks."""
    from rich.console import Console

    # Rich takes a pipe on Windows for an old console, and would write no escape codes to it.
    new_console = partial(Console, legacy_windows=None if sys.stdout.isatty() else False)
    if colour is Colour.ALWAYS:
        return new_console(force_terminal=True, color_system="standard", no_color=False)
    return new_console(color_system="auto" if is_coloured(colour) else None)


def write_lines(console: "Console", lines: list["Text"]) -> None:
    from rich.text import Text

    if console.color_system is None:
        console.file.write("".join(f"{line.plain}\n" for line in lines))
    else:
        console.print(Text("\n").join(lines), soft_wrap=True)


def print_stderr(message: str) -> None:
    """A line on stderr, which may hold names that are not ours."""
    # After what was printed so far, even if both go into one pipe.
    sys.stdout.flush()
    print(printable(message), file=sys.stderr)


def print_json(value: object) -> None:
    print_bytes(to_json(value).encode() + b"\n")


def print_bytes(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.flush()


def print_file(data: bytes) -> None:
    """Print a file. On a terminal it must be text, and control characters are spelled out."""
    if sys.stdout.isatty():
        lines = split_lines(decode_note(data).removeprefix(BOM))
        data = encoded("".join(printable(line.rstrip("\r\n")) + "\n" for line in lines), "utf-8")
    print_bytes(data)


def report_error(message: str, code: str, as_json: bool) -> None:
    # The error may be that standard output cannot be written.
    with suppress(OSError):
        sys.stdout.flush()
    line = (
        to_json({"error": message, "code": code}) if as_json else printable(f"notetree: {message}")
    )
    print(line, file=sys.stderr)


def track(paths: list[str], activity: str) -> Iterable[str]:
    """Show a bar for a long loop, on a terminal only, and clear it afterwards."""
    if len(paths) < _PROGRESS_FROM or not sys.stderr.isatty():
        return paths
    return _tracked(paths, activity)


def _tracked(paths: list[str], activity: str) -> Iterator[str]:
    from rich.console import Console
    from rich.progress import track as with_bar

    yield from with_bar(paths, activity, console=Console(stderr=True), transient=True)
