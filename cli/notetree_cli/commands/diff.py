"""`notetree diff`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from notetree.diff.model import WarningCode
from notetree.errors import NotetreeError, UsageError
from notetree.render.diff_markdown import diff_markdown
from notetree.vault.diff import diff_vault
from notetree_cli.comparison import open_comparison
from notetree_cli.diff_tree import DiffTree
from notetree_cli.output import Colour, make_console, print_bytes, print_json, track
from notetree_cli.usage import PlainCommand
from notetree_plugin.disk.files import write_atomically

_PATHS = "notetree.paths"


class Command(PlainCommand):
    """Keeps what follows `--` apart, as git does. The argument parser would drop the `--`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta[_PATHS] = args[split + 1 :]
        return super().parse_args(ctx, args[:split])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", "[A [B]]", "[-- PATH...]"]


def diff(
    context: typer.Context,
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="A B",
            help="Two files, two folders, or revisions or times (also A..B and A...B). "
            "A defaults to HEAD, and B to the working tree.",
        ),
    ] = None,
    staged: Annotated[
        bool, typer.Option("--staged", "--cached", help="Compare A with git's index.")
    ] = False,
    brief: Annotated[
        bool, typer.Option("--brief", help="Name the changes without the text of sections.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with no body text.")] = False,
    text: Annotated[bool, typer.Option("--text", help="Add the changed text to --json.")] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write one self-contained page.")
    ] = None,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print Markdown, for a pull request's comment.")
    ] = False,
    color: Annotated[Colour, typer.Option(help="When to use colour.")] = Colour.AUTO,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit 1 if anything differs.")
    ] = False,
) -> None:
    """Show what changed in notes, canvases, bases, maps and graphs."""
    if as_json and markdown:
        raise UsageError("give only one of --json and --markdown")
    with open_comparison(names or [], context.meta[_PATHS], staged) as compared:
        found = diff_vault(
            compared.old,
            compared.new,
            compared.wanted,
            track,
            links=compared.links,
            read=compared.read,
        )
    for warning in found.warnings:
        if compared.is_one_note and warning.code is WarningCode.UNREADABLE_NOTE:
            raise NotetreeError(f"{warning.path}: {warning.message}", warning.cause)
    # Jinja and pydantic start slowly, so each is loaded only for the output that needs it.
    if html:
        from notetree_bridge.pages.render import render

        write_atomically(html, render("diff.html", diff=found, title=compared.title).encode())
    if as_json:
        from notetree.render.diff_json import diff_report

        print_json(diff_report(found, with_text=text))
    elif markdown:
        print_bytes(diff_markdown(found, brief=brief).encode())
    elif not html:
        DiffTree(make_console(color), brief=brief).print(found)
    raise typer.Exit(1 if exit_code and found.notes else 0)
