"""`notetree restore`, which puts back an earlier version, whole or change by change."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from notetree.errors import UsageError
from notetree.render.rows import warning_sentence
from notetree.vault.change import VaultChange
from notetree.vault.undo import UndoQuestion, UndoReply
from notetree_cli.comparison import path_filter
from notetree_cli.diff_tree import DiffTree
from notetree_cli.output import Colour, make_console, print_stderr, write_lines
from notetree_cli.restoring import plan_restore
from notetree_cli.writing import writing
from notetree_plugin.discovery import open_own_history
from notetree_plugin.disk.files import relative_path
from notetree_plugin.history.names import typed_name
from notetree_plugin.history.restore import restore_chosen
from notetree_plugin.history.revisions import require_commit
from notetree_plugin.history.states import WORKING, States
from notetree_plugin.journal.entries import JournalEntry
from notetree_plugin.journal.writer import folders_above, remove_if_empty
from notetree_plugin.links.linked_vault import links_broken_by, open_scanner
from notetree_plugin.settings.dialect import likely_dialect

_ANSWERS = """\
y  undo this change
n  keep it
s  split it into its sections or blocks, if that is offered
a  undo it, and the later ones in this file
d  keep it, and the later ones in this file
q  keep it and all that remain, and write what was chosen
Ctrl-C writes nothing."""


def restore(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NOTE[#HEADING]",
            help="A note, a section, an attachment or a folder. With -p, any files and folders.",
        ),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="REV|TIME",
            help="A commit, or a time such as yesterday. Default: the last commit, "
            "or for something deleted earlier, the last commit that had it.",
        ),
    ] = None,
    patch: Annotated[
        bool, typer.Option("--patch", "-p", help="Go through the changes, and ask about each.")
    ] = False,
    color: Annotated[Colour, typer.Option(help="When to use colour.")] = Colour.AUTO,
) -> None:
    """Put a note, a section, an attachment or a folder back as it was.

    If you change your mind, notetree undo brings back the text that was replaced.
    """
    if not patch and len(targets or ()) != 1:
        raise UsageError("give one NOTE[#HEADING], attachment or folder, or -p to choose")
    with open_own_history() as states, writing(states.repository.root) as writer:
        commit = require_commit(states.repository, source or "HEAD")
        if patch:
            states = states.with_dot_files()
            change, lines = _choose(states, commit, targets or [], make_console(color))
        else:
            name = typed_name("".join(targets or ()), states.repository.root)
            states = states.for_name(name)
            change, lines = plan_restore(states, commit, name, searches_earlier=source is None)
        warnings = _broken_links(states, change)
        options = ["-p"] if patch else []
        subject = " ".join([*options, *(targets or ()), "from", commit[:8]])
        writer.write(JournalEntry(writer.root, "restore", change, subject))
        removed = [path for path, file in change.files.items() if file.after is None]
        remove_if_empty(writer.root, folders_above([*removed, *change.renames]))
        for line in (*lines, *warnings):
            print_stderr(line)


def _broken_links(states: States, change: VaultChange) -> list[str]:
    """Return a warning line for each link that `change` would break in the files on disk."""
    repository, working = states.repository, states.snapshot(WORKING)
    dialect = likely_dialect(repository.root)
    with open_scanner(dialect, repository, lambda: working.versions) as scanner:
        found = links_broken_by(change, working, scanner)
    return [f"warning: {warning_sentence(warning)}" for warning in found]


def _choose(
    states: States, commit: str, targets: list[str], console: Console
) -> tuple[VaultChange, list[str]]:
    """Ask the user which changes since `commit` to undo in the paths `targets`, for `restore -p`.

    Return the file changes that would undo the chosen ones, and the lines to print about them.
    """
    root, then, now = states.repository.root, states.snapshot(commit), states.snapshot(WORKING)
    patterns = {}
    for typed in targets:
        is_folder = Path(typed).is_dir()
        named = (
            None if is_folder else typed_name(typed, root).among({*then.versions, *now.versions})
        )
        if named and named.heading:
            raise UsageError("-p takes whole notes; leave out the heading")
        patterns[typed] = named.path if named else relative_path(typed or ".", root)
    questions = _Questions(console)
    wanted = path_filter(patterns, then, now)
    with open_scanner(likely_dialect(root), states.repository, lambda: now.versions) as scanner:
        change, passed_over = restore_chosen(states, commit, wanted, scanner, questions.ask)
    for path, reason in passed_over.items():
        what = f"a change in {path}" if path in change.files else path
        print_stderr(f"notetree: passed over {what}: {reason}")
    lines = [f"{was} is {path} again" for was, path in change.renames.items()]
    for path, file in change.files.items():
        lines.append(f"{path} {'removed' if file.after is None else 'restored'}")
    if not change:
        lines.append("Nothing was undone" if questions.count else f"No changes since {commit[:8]}")
    return change, lines


class _Questions:
    """The terminal prompt of `restore -p`. `count` is the number of questions asked so far."""

    def __init__(self, console: Console) -> None:
        self._console, self.count = console, 0

    def ask(self, question: UndoQuestion) -> UndoReply:
        """Show one change, ask whether to undo it, and return the answer. End of input quits."""
        self.count += 1
        if question.is_widened:
            print("A change that you chose can only be undone with more. This is all of it:")
        for note in question.diffs:
            write_lines(self._console, [*DiffTree(self._console, brief=False).note_lines(note)])
        offered = [
            reply.value for reply in UndoReply if question.can_split or reply is not UndoReply.SPLIT
        ]
        while True:
            print(f"Undo this change [{','.join(offered)},?]? ", end="", flush=True)
            line = sys.stdin.readline()
            print("" if line and sys.stdin.isatty() else "\n")
            if (typed := line.strip().lower()[:1] if line else "q") in offered:
                return UndoReply(typed)
            print(_ANSWERS)
