"""`notetree undo`, which reverses, lists or shows the changes recorded in the journal."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from notetree.errors import ConflictError, InputError, NotFoundError, SettingsError, UsageError
from notetree.markdown.address import quoted_list
from notetree.render.rows import warning_sentence
from notetree.text.encoding import decode_note
from notetree.text.lines import counted, printable
from notetree.text.words import nfc
from notetree.vault.change import MemorySnapshot, VaultChange, lines_of
from notetree.vault.diff import diff_vault
from notetree_cli.diff_tree import DiffTree
from notetree_cli.output import Colour, make_console, print_file, print_stderr
from notetree_cli.writing import change_lines, writing
from notetree_plugin.discovery import open_vault
from notetree_plugin.disk.files import relative_path
from notetree_plugin.journal.entries import APPROVAL, Journal, JournalEntry
from notetree_plugin.journal.undo import find_entry, undoing
from notetree_plugin.journal.writer import remove_if_empty
from notetree_plugin.links.linked_vault import links_broken_by
from notetree_plugin.settings.local import vault_root

# How many files, and how many replaced lines, the list shows of each entry.
_SHOWN = 5


def undo(
    number: Annotated[
        int | None,
        typer.Argument(
            metavar="ID",
            help="The change's number, from --list. "
            "Default: the last mv, restore, check --fix, solve or undo.",
        ),
    ] = None,
    path: Annotated[
        str | None, typer.Argument(metavar="PATH", help="With --show, which file.")
    ] = None,
    is_listing: Annotated[
        bool, typer.Option("--list", help="List the changes, or with ID show that one's diff.")
    ] = False,
    show: Annotated[
        bool,
        typer.Option(
            "--show", help="Print the version of a file that change ID replaced or left out."
        ),
    ] = False,
    limit: Annotated[
        int, typer.Option("-n", min=1, metavar="N", help="With --list, how many to list.")
    ] = 20,
    color: Annotated[Colour, typer.Option(help="When to use colour.")] = Colour.AUTO,
) -> None:
    """Undo a change that notetree made to your files.

    Edits that you made since then are kept. If they conflict with the undo, nothing is written. An
    approval is not undone here: revert it on the review page.
    """
    if (is_listing and show) or (path is not None and not show):
        raise UsageError("give --list, or --show with an ID and a PATH, or only an ID")
    journal = Journal(vault_root(Path.cwd()))
    if show:
        print_file(_version(find_entry(journal, number), path))
    elif is_listing and number is not None:
        _print_whole(find_entry(journal, number), color)
    elif is_listing:
        _print_list(journal, limit)
    else:
        _undo(journal, number)


def _undo(journal: Journal, number: int | None) -> None:
    """Undo the change `number` in the undo history, or else the last one, and print what changed.

    If the last entry is an interrupted undo and `number` is None, that undo is only recovered.
    """
    # Pick the entry before crash recovery, which may remove it. Otherwise an older one is undone.
    entry = find_entry(journal, number)
    is_retry = number is None and entry.command == "undo" and entry.number in journal.unfinished()
    with writing(entry.root) as writer:
        finished = journal.get(entry.number)
        if is_retry and finished is None:
            raise ConflictError("that undo was not made; run it again")
        if is_retry or finished is None:
            return
        planned = undoing(finished)
        warnings = _broken_links(entry.root, planned.change)
        if not writer.write(planned).number:
            typer.echo(f"{entry.number} is undone already")
            return
        remove_if_empty(entry.root, entry.new_folders)
        typer.echo(printable(f"Undid {entry.number}: {_title(entry)}"))
        for line in _file_lines(planned):
            typer.echo(printable(f"  {line}"))
        for warning in warnings:
            print_stderr(warning)


def _broken_links(root: Path, change: VaultChange) -> list[str]:
    """Return a warning line for each link that `change` would break.

    Return none if the vault cannot be opened, as faulty settings must not prevent an undo.
    """
    with suppress(SettingsError, InputError), open_vault(root) as vault:
        found = links_broken_by(change, vault.current, vault.scanner)
        return [f"warning: {warning_sentence(warning)}" for warning in found]
    return []


def _print_list(journal: Journal, limit: int) -> None:
    """Print the newest `limit` entries of the undo history, each with its first few changed files.

    An approved proposal's entry also shows the first few lines of text that it removed.
    """
    entries, unfinished, is_empty = journal.entries(), journal.unfinished(), True
    for entry in islice(entries, limit):
        is_empty = False
        remark = "  (not finished)" if entry.number in unfinished else ""
        typer.echo(_heading(entry) + remark)
        lines = _shortened([*_file_lines(entry)])
        if entry.command == APPROVAL:
            lines += _shortened([f"- {line}" for line in _replaced_lines(entry.change)])
        for line in lines:
            typer.echo(printable(f"    {line}"))
    if is_empty:
        typer.echo("The journal has no changes of this vault.")
    elif next(entries, None):
        print_stderr(f"There are earlier ones: notetree undo --list -n {5 * limit}")


def _print_whole(entry: JournalEntry, color: Colour) -> None:
    """Print one entry of the undo history in full: its title, all of its files, and its diff."""
    typer.echo(_heading(entry))
    for line in _file_lines(entry):
        typer.echo(printable(f"    {line}"))
    if files := entry.change.files:
        before = MemorySnapshot(
            {entry.change.old_path(p): file.before for p, file in files.items()}
        )
        after = MemorySnapshot({path: file.after for path, file in files.items()})
        typer.echo()
        DiffTree(make_console(color), brief=False).print(diff_vault(before, after))
    if _versions(entry):
        print_stderr(
            f"To print what it replaced or set aside: notetree undo --show {entry.number} PATH"
        )


def _heading(entry: JournalEntry) -> str:
    """Return the title line of an undo history's entry: its number, time, author and command."""
    when = datetime.fromtimestamp(entry.at)
    return printable(f"{entry.number}  {when:%Y-%m-%d %H:%M}  {entry.who}  {_title(entry)}")


def _title(entry: JournalEntry) -> str:
    """Return the command and subject of an entry in the undo history, such as `mv a.md → b.md`."""
    return f"{entry.command} {entry.subject}".strip()


def _file_lines(entry: JournalEntry) -> Iterator[str]:
    """Yield a line for each thing an undoable command did to files, conflicts or git's index."""
    yield from change_lines(entry.change)
    for path in entry.set_aside:
        remark = entry.remarks.get(path)
        yield f"set aside a version of {path}" + (f": {remark}" if remark else "")
    for is_settled in entry.settles.values():
        yield "settled a dispute" if is_settled else "opened a dispute again"
    if entry.index:
        yield f"changed git's index for {counted(len(entry.index.after), 'file')}"


def _replaced_lines(change: VaultChange) -> Iterator[str]:
    """Yield the lines that `change` removes from its files and does not keep in any of them.

    Blank lines are skipped, and markup such as bullets is ignored in comparing.
    """
    kept = {line for file in change.files.values() for line in lines_of(file.after)}
    for file in change.files.values():
        with suppress(InputError):
            lines = decode_note(file.before or b"").splitlines()
            yield from (line for line in lines if lines_of(line.encode()).keys() - kept)


def _shortened(lines: list[str]) -> list[str]:
    """Return the first few of `lines` and a line that counts the rest, or all if there are few."""
    more = len(lines) - _SHOWN
    return [*lines[:_SHOWN], f"and {more:,} more"] if more > 1 else lines


def _versions(entry: JournalEntry) -> dict[str, bytes]:
    """Return the earlier file contents that `undo --show` can print for `entry`, by path.

    A file's value is the version that a merge left out, if there is one. Otherwise it is the file
    as it was before the change.
    """
    files = entry.change.files.items()
    replaced = {path: file.before for path, file in files if file.before is not None}
    return {nfc(path): data for path, data in {**replaced, **entry.set_aside}.items()}


def _version(entry: JournalEntry, typed: str | None) -> bytes:
    """Return the old contents of the file `typed` that an entry of the undo history keeps.

    `typed` is the path that the user gave to `undo --show`, and may be None if the entry keeps only
    one file. Raise if the entry keeps no such file.
    """
    versions = _versions(entry)
    if typed is None and len(versions) == 1:
        return next(iter(versions.values()))
    from_here = relative_path(typed or ".", entry.root)
    for name in map(nfc, (from_here, typed or "")):
        if name in versions:
            return versions[name]
    if not versions:
        raise NotFoundError(f"{entry.number} replaced no text, and set none aside")
    raise UsageError(f"name one of the files of {entry.number}: {quoted_list(sorted(versions))}")
