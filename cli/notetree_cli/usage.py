"""One form of `--help` for every command."""

from typing import Any

from typer.core import TyperArgument, TyperCommand


class PlainCommand(TyperCommand):
    """Arguments are shown by their metavars alone. Typer would add braces and Python's types."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        names = (f"{a.metavar}" if a.required else f"[{a.metavar}]" for a in self._arguments())
        return ["[OPTIONS]", *names]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = (one for one in self.get_params(ctx) if not isinstance(one, TyperArgument))
        sections = {
            "Arguments": [(one.metavar, one.help) for one in self._arguments()],
            "Options": [record for one in options if (record := one.get_help_record(ctx))],
        }
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

    def _arguments(self) -> list[TyperArgument]:
        return [one for one in self.params if isinstance(one, TyperArgument)]
