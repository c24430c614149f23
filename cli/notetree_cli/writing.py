"""The steps shared by commands that write to a vault: crash recovery first, and undo hints last."""

import os
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from notetree.vault.change import VaultChange
from notetree_cli.output import print_stderr
from notetree_plugin.discovery import tidy_journal
from notetree_plugin.journal.entries import Journal, JournalEntry
from notetree_plugin.journal.writer import Writer


@contextmanager
def writing(root: Path) -> Iterator[Writer]:
    """Yield the `Writer` through which a command changes the vault at `root`.

    Any change that a crash interrupted is first finished or undone. When the block ends, print how
    to undo what was written, and prune the journal.
    """
    writer = Writer(root, tell=lambda line: print_stderr(f"notetree: {line}"))
    writer.recover()
    try:
        yield writer
    finally:
        for line in _hints(writer.journal, writer.written):
            print_stderr(line)
        if writer.written:
            tidy_journal(writer.journal)


def change_lines(change: VaultChange) -> Iterator[str]:
    """Yield a line for each file that a change renames, creates, removes or changes."""
    for was, now in change.renames.items():
        yield f"renamed {was} → {now}"
    for path, file in sorted(change.files.items()):
        if file.before is None:
            yield f"created {path}"
        elif file.after is None:
            yield f"removed {path}"
        else:
            yield f"changed {path}"


def _hints(journal: Journal, entries: Iterable[JournalEntry]) -> Iterator[str]:
    """Yield the lines that tell the user how to undo each of the logged writes `entries`.

    If a write discarded a version of a file, a further line says how to see that version.
    """
    is_here = Path.cwd().is_relative_to(journal.top)
    undo = (
        "notetree undo"
        if is_here
        else f"cd {shlex.quote(os.fspath(journal.root))} && notetree undo"
    )
    for entry in entries:
        if entry.set_aside:
            yield f"To see what was set aside: {undo} --list {entry.number}"
        if entry.change or entry.index or entry.settles:
            yield f"To undo this: {undo} {entry.number}"
