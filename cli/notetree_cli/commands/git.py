"""`notetree git install` and `notetree git uninstall`."""

from pathlib import Path
from typing import Annotated

import typer

from notetree.errors import NotetreeError
from notetree.text.lines import printable
from notetree_cli.output import print_stderr
from notetree_plugin.git import hooks
from notetree_plugin.git import install as setup
from notetree_plugin.git.pulls import record_last_pull
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.settings.merging import load_merge_settings

git = typer.Typer(help="Set up git to merge notes with notetree.", rich_markup_mode=None)

Everywhere = Annotated[bool, typer.Option("--global", help="For all of your repositories.")]


@git.command()
def install(everywhere: Everywhere = False) -> None:
    """Make git merge notes with notetree.

    This registers a merge driver and a difftool. Without --global, it also adds hooks that run
    notetree solve after a pull.
    """
    root, globs = _root(everywhere), []
    try:
        globs = list(load_merge_settings(root).files) if root else []
    except NotetreeError as error:
        print_stderr(f"notetree: {error}; mend that, and install again")
    attributes, excepted = setup.install(root, setup.python_command("notetree_cli diff"), globs)
    typer.echo(printable(f"Git now merges notes with notetree. The rule is in {attributes}"))
    if excepted:
        typer.echo(f"Except for {excepted:,}, which your attributes give another way to merge.")
    _install_hooks(root)
    typer.echo("For a structural diff from git, run: git difftool -y -t notetree")


def _install_hooks(root: Path | None) -> None:
    """Install the git hooks in the repository at `root` and report it, or explain why that failed.

    `root` is None for `--global`, which installs no hooks.
    """
    if root is None:
        typer.echo("Hooks are per repository. To have solve run after each pull of a vault,")
        typer.echo("run this there: notetree git install")
    elif reason := hooks.obstacle(root):
        typer.echo(printable(f"No hooks were added, as {reason}."))
        typer.echo("Undo that and install again, or add this line to post-merge and post-rewrite")
        typer.echo("in that folder: notetree solve")
    elif left := hooks.install_hooks(root, setup.python_command("notetree_cli git hook")):
        for path in left:
            message = f"{path} has replaced notetree's hook. Remove it, and install again."
            typer.echo(printable(message))
    else:
        typer.echo("Hooks now run notetree solve after each pull.")


@git.command(hidden=True)
def hook() -> None:
    """Record the pull that git is finishing, and run solve on it.

    Only notetree's git hooks run this.
    """
    # Imported only now, as installing has no use for it.
    from notetree_cli.commands.solve import solve_in_git

    record_last_pull(GitRepository(Path.cwd()).root, is_ending=True)
    solve_in_git([], None, None, nothing="")


@git.command()
def uninstall(everywhere: Everywhere = False) -> None:
    """Remove the git settings and hooks that notetree git install added, and nothing else."""
    setup.uninstall(root := _root(everywhere))
    if root:
        hooks.uninstall_hooks(root)
    place = "your global git settings" if everywhere else "the git settings of this repository"
    typer.echo(f"notetree is no longer in {place}.")
    if setup.is_installed(Path.cwd()):
        other = "" if everywhere else " --global"
        typer.echo(f"It still applies here. To end that, run: notetree git uninstall{other}")


def _root(everywhere: bool) -> Path | None:
    """Return the root of the current git repository, or None if `--global` was given."""
    return None if everywhere else GitRepository(Path.cwd()).root
