"""`notetree restore`."""

import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from notetree.diff.model import VaultDiff
from notetree.errors import UsageError
from notetree.render.rows import warning_sentence
from notetree.vault.undo import Answer
from notetree_cli.comparison import path_filter
from notetree_cli.diff_tree import DiffTree
from notetree_cli.output import Colour, make_console, say, write_lines
from notetree_plugin.discovery import open_own_history
from notetree_plugin.history.follow import follow
from notetree_plugin.history.names import typed_name
from notetree_plugin.history.restore import Restored, find_versions, restore_chosen
from notetree_plugin.history.restore import restore as restore_one
from notetree_plugin.history.revisions import require_commit
from notetree_plugin.history.states import WORKING, States

_ANSWERS = """\
y  undo this change
n  keep it
a  undo it, and the later ones in this file
d  keep it, and the later ones in this file
q  keep it and all that remain, and write what was chosen
Ctrl-C writes nothing."""


def restore(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NOTE[#HEADING]", help="What to put back. With -p, any notes and folders."
        ),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="REV|TIME", help="Where to take it from. Default: HEAD."),
    ] = None,
    patch: Annotated[
        bool, typer.Option("--patch", "-p", help="Go through the changes, and ask about each.")
    ] = False,
    color: Annotated[Colour, typer.Option(help="When to use colour.")] = Colour.AUTO,
) -> None:
    """Put a note or a section back as it was. What that replaces is kept outside the vault."""
    if not patch and len(targets or ()) != 1:
        raise UsageError("give one NOTE[#HEADING], or -p to choose")
    with open_own_history() as states:
        root = states.repository.root
        commit = require_commit(states.repository, source or "HEAD")
        if patch:
            done = _choose(states, commit, targets or [], make_console(color))
        else:
            done = _one(states, commit, "".join(targets or ()), looks_further=source is None)
    for warning in done.warnings:
        say(f"warning: {warning_sentence(warning)}")
    for path, saved in done.saved.items():
        command = shlex.join(("cp", saved, os.path.relpath(root / path)))
        say(f"To get back what was replaced: {command}")


def _one(states: States, commit: str, typed: str, *, looks_further: bool) -> Restored:
    name = typed_name(typed, states.repository.root)
    then, now = find_versions(states, name, commit, looks_further=looks_further)
    is_here = now or (not then.section.level and states.version(WORKING, then.note.path))
    moved = None if is_here else follow(states, then, WORKING)
    done = restore_one(states, then, now)
    path = next(iter(done.changes.contents), (now or then).note.path)
    verb = "restored from" if done.changes.contents else "is already as in"
    say(f"{path}{then.address.removeprefix(then.note.path)} {verb} {then.state[:8]}")
    if moved and moved.note.path != path:
        say(f"It had been moved, and is still there too: {moved.address}")
    return done


def _choose(states: States, commit: str, targets: list[str], console: Console) -> Restored:
    root, then, now = states.repository.root, states.snapshot(commit), states.snapshot(WORKING)
    patterns = {}
    for typed in targets:
        is_folder = Path(typed).is_dir()
        named = (
            None if is_folder else typed_name(typed, root).among({*then.versions, *now.versions})
        )
        if named and named.heading:
            raise UsageError("-p takes whole notes; leave out the heading")
        patterns[typed] = named.path if named else os.path.relpath(typed or ".", root)
    questions = _Questions(console)
    done, passed_over = restore_chosen(
        states, commit, path_filter(patterns, then, now), questions.ask
    )
    for path, reason in passed_over.items():
        say(f"notetree: passed over {path}: {reason}")
    for was, path in done.changes.renames.items():
        say(f"{was} is {path} again")
    for path, data in done.changes.contents.items():
        say(f"{path} {'removed' if data is None else 'restored'}")
    if not (done.changes.renames or done.changes.contents):
        say("Nothing was undone" if questions.count else f"No changes since {commit[:8]}")
    return done


class _Questions:
    def __init__(self, console: Console) -> None:
        self._console, self.count = console, 0

    def ask(self, diff: VaultDiff) -> Answer:
        self.count += 1
        for note in diff.notes:
            write_lines(self._console, [*DiffTree(self._console, brief=False).note_lines(note)])
        while True:
            print("Undo this change [y,n,a,d,q,?]? ", end="", flush=True)
            line = sys.stdin.readline()
            print("" if line and sys.stdin.isatty() else "\n")
            answer = line.strip().lower()[:1] if line else "q"
            with suppress(ValueError):
                return Answer(answer)
            print(_ANSWERS)
