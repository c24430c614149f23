"""`notetree diff`, which shows what changed as a tree, JSON, Markdown or HTML."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from notetree.diff.model import Unchecked, WarningCode
from notetree.errors import NotetreeError, UsageError
from notetree.render.diff_markdown import diff_markdown, lost_markdown
from notetree.vault.diff import diff_vault
from notetree_cli.comparison import open_comparison
from notetree_cli.diff_tree import DiffTree
from notetree_cli.output import Colour, make_console, print_bytes, print_json, track
from notetree_cli.usage import PlainCommand
from notetree_plugin.disk.files import write_atomically

_PATHS = "notetree.paths"


class Command(PlainCommand):
    """The parser of `notetree diff`, which keeps the paths after `--` apart from the revisions.

    Typer's own parser would drop the `--`.
    """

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
            help="Two files, two folders, or commits or times (also A..B and A...B). "
            "A defaults to the last commit, and B to the files on disk.",
        ),
    ] = None,
    staged: Annotated[
        bool, typer.Option("--staged", "--cached", help="Compare A with what is staged in git.")
    ] = False,
    only_lost: Annotated[
        bool,
        typer.Option("--lost", help="Show only text that was deleted and did not move elsewhere."),
    ] = False,
    brief: Annotated[
        bool, typer.Option("--brief", help="Name the changes without the text of sections.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with no body text.")] = False,
    text: Annotated[bool, typer.Option("--text", help="Add the changed text to --json.")] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the diff to FILE, as one HTML page.")
    ] = None,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print Markdown, for a pull request's comment.")
    ] = False,
    color: Annotated[Colour, typer.Option(help="When to use colour.")] = Colour.AUTO,
    exit_code: Annotated[
        bool,
        typer.Option(
            "--exit-code", help="Exit 1 if anything differs; with --lost, if text is lost."
        ),
    ] = False,
) -> None:
    """Show what changed in notes, canvases, bases, mind maps and graphs.

    \b
    Examples:
      notetree diff                      your edits since the last commit
      notetree diff yesterday -- Garden  one folder, since yesterday
      notetree diff old.md new.md        two files
    """
    if as_json and markdown:
        raise UsageError("give only one of --json and --markdown")
    with open_comparison(names or [], context.meta[_PATHS], staged) as compared:
        found = diff_vault(
            compared.old,
            compared.new,
            compared.wanted,
            track,
            links=None if only_lost else compared.links,
            read=compared.read,
        )
        lost = found.find_lost()
    for warning in found.warnings:
        if compared.is_one_note and warning.code is WarningCode.UNREADABLE_NOTE:
            raise NotetreeError(f"{warning.path}: {warning.message}", warning.cause)
    # Jinja and pydantic start slowly, so each is loaded only for the output that needs it.
    if html:
        from notetree_bridge.pages.render import render

        page = render(
            "lost.html" if only_lost else "diff.html", diff=found, lost=lost, title=compared.title
        )
        write_atomically(html, page.encode())
    if as_json:
        from notetree.render.diff_json import diff_report, lost_report

        report = lost_report if only_lost else partial(diff_report, found)
        print_json(report(lost=lost, with_text=text))
    elif markdown:
        comment = lost_markdown if only_lost else partial(diff_markdown, found)
        print_bytes(comment(lost=lost, brief=brief).encode())
    elif not html:
        tree = DiffTree(make_console(color), brief=brief)
        if only_lost:
            tree.print_lost(lost)
        else:
            tree.print(found, lost)
    # A note that cannot be read may have lost all of its text.
    is_unread = any(reason is Unchecked.UNREADABLE for _, reason in lost.unchecked)
    is_found = (lost.losses or is_unread) if only_lost else found.notes
    raise typer.Exit(1 if exit_code and is_found else 0)
