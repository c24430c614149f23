"""`notetree git install` and `notetree git uninstall`."""

from pathlib import Path
from typing import Annotated

import typer

from notetree.errors import NotetreeError
from notetree.text.lines import printable
from notetree_cli.output import say
from notetree_plugin.git import install as setup
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.settings.merging import load_merge_settings

git = typer.Typer(help="Set up git to merge notes with notetree.", rich_markup_mode=None)

Everywhere = Annotated[bool, typer.Option("--global", help="For all of your repositories.")]


@git.command()
def install(everywhere: Everywhere = False) -> None:
    """Register the merge driver and a difftool."""
    root, globs = _root(everywhere), []
    try:
        globs = list(load_merge_settings(root).files) if root else []
    except NotetreeError as error:
        say(f"notetree: {error}; mend that, and install again")
    attributes, excepted = setup.install(root, setup.python_command("notetree_cli diff"), globs)
    typer.echo(printable(f"Git now merges notes with notetree. The rule is in {attributes}"))
    if excepted:
        typer.echo(f"Except for {excepted:,}, which your attributes give another way to merge.")
    typer.echo("For a structural diff from git, run: git difftool -y -t notetree")


@git.command()
def uninstall(everywhere: Everywhere = False) -> None:
    """Remove what install added, and nothing else."""
    setup.uninstall(_root(everywhere))
    place = "your global git settings" if everywhere else "the git settings of this repository"
    typer.echo(f"notetree is no longer in {place}.")
    if setup.is_installed(Path.cwd()):
        other = "" if everywhere else " --global"
        typer.echo(f"It still applies here. To end that, run: notetree git uninstall{other}")


def _root(everywhere: bool) -> Path | None:
    return None if everywhere else GitRepository(Path.cwd()).root
