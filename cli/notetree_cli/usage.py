"""What commands share: the layout of `--help`, durations, `--ours`, `--theirs` and `--both`."""

import re
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand

from notetree.errors import UsageError

if TYPE_CHECKING:
    from notetree.merge.options import Take

Ours = Annotated[bool, typer.Option("--ours", help="Keep our side of each conflict.")]
Theirs = Annotated[bool, typer.Option("--theirs", help="Keep the other side of each conflict.")]
Both = Annotated[bool, typer.Option("--both", help="Keep both sides of each conflict.")]
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "": 86_400}


def chosen_take(ours: bool, theirs: bool, both: bool) -> "Take | None":
    """Return the side chosen by `--ours`, `--theirs` or `--both`, or None if none was given.

    Raise `UsageError` if more than one was given.
    """
    # Imported only now, to keep `--help` quick.
    from notetree.merge.options import Take

    chosen = [take for take, is_given in zip(Take, (ours, theirs, both), strict=True) if is_given]
    if len(chosen) > 1:
        raise UsageError("give only one of --ours, --theirs and --both")
    return next(iter(chosen), None)


def seconds_in(duration: str) -> int:
    """Return the seconds in a duration such as `45m`, `12h` or `30d`, or raise `UsageError`.

    A bare number counts days.
    """
    if parts := re.fullmatch(r"([0-9]{1,6})([smhd]?)", duration):
        return int(parts[1]) * _UNITS[parts[2]]
    raise UsageError(f"'{duration}' is no duration such as 45m, 12h or 30d")


class PlainCommand(TyperCommand):
    """A Typer command whose `--help` shows each argument by its placeholder alone, such as `PATH`.

    Typer's own layout would add braces and Python's types.
    """

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Return the words of the usage line that follow the command's name."""
        names = (f"{a.metavar}" if a.required else f"[{a.metavar}]" for a in self._arguments())
        return ["[OPTIONS]", *names]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the sections "Arguments" and "Options" of the help text."""
        options = (param for param in self.get_params(ctx) if not isinstance(param, TyperArgument))
        sections = {
            "Arguments": [(param.metavar, param.help) for param in self._arguments()],
            "Options": [record for param in options if (record := param.get_help_record(ctx))],
        }
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

    def _arguments(self) -> list[TyperArgument]:
        """Return the command's positional arguments, without its options."""
        return [param for param in self.params if isinstance(param, TyperArgument)]
