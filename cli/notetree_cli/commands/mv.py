"""`notetree mv`, which moves or renames a file, a folder or a section and repairs the links."""

import os
import re
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from posixpath import basename, dirname, join, normpath, splitext
from typing import Annotated

import typer

from notetree.errors import AmbiguousError, ConflictError, InputError, NotFoundError, UsageError
from notetree.markdown.parse import is_note_path
from notetree.paths import invalid_path, vault_path
from notetree.text.lines import counted, printable
from notetree.text.words import nfc
from notetree.vault.change import ChangedSnapshot, VaultChange
from notetree.vault.diff import diff_vault
from notetree.vault.rearrange import (
    move_file,
    move_note_into,
    move_section,
    move_text,
    rename_heading,
)
from notetree_cli.diff_tree import DiffTree
from notetree_cli.output import Colour, make_console, print_stderr
from notetree_cli.writing import writing
from notetree_plugin.discovery import open_vault
from notetree_plugin.disk.vault import as_on_disk, on_disk
from notetree_plugin.history.names import Name, Named, typed_name
from notetree_plugin.journal.entries import JournalEntry
from notetree_plugin.journal.folders import files_below, require_still_hidden
from notetree_plugin.journal.guards import (
    require_folder_stays_closed,
    require_heading_stays_encrypted,
    require_name_stays_closed,
    require_safe_moves,
)
from notetree_plugin.journal.writer import Writer
from notetree_plugin.links.folder_move import plan_folder_move
from notetree_plugin.links.linked_vault import LinkedVault
from notetree_plugin.links.mentions import remarks_on_move
from notetree_plugin.settings.local import vault_root
from notetree_plugin.settings.merging import load_merge_settings


def mv(
    source: Annotated[
        str, typer.Argument(metavar="A", help="A note, an attachment, a folder, or NOTE#HEADING.")
    ],
    destination: Annotated[
        str,
        typer.Argument(
            metavar="B",
            help="A new name, path or folder; NOTE#HEADING to rename the heading; "
            "or the note that the section goes to.",
        ),
    ],
    merge: Annotated[
        bool, typer.Option("--merge", help="Append the note A to the note B, and remove A.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", "-n", help="Print the diff and write nothing.")
    ] = False,
    color: Annotated[Colour, typer.Option(help="When to use colour.")] = Colour.AUTO,
) -> None:
    """Move or rename a file, a folder or a section, or merge two notes, and repair the links.

    It writes all files or none, and overwrites no file.

    \b
    Examples:
      notetree mv Roof.md House/                move a note
      notetree mv 'Plan#Costs' 'Plan#Budget'    rename a heading
      notetree mv 'Plan#Costs' Money            move a section to a note
    """
    near = Path(source.partition("#")[0]).parent
    folder = near.resolve() if os.path.isdir(near) else Path.cwd()  # noqa: PTH112 - never raises
    root = vault_root(folder, Path.cwd() if folder.is_relative_to(Path.cwd()) else folder)
    with nullcontext() if dry_run else writing(root) as writer, open_vault(root) as vault:
        try:
            entry, ends = _plan(
                vault, typed_name(source, root), typed_name(destination, root), merge
            )
        except InputError:
            # A file that was saved while it was being read can make any link look wrong.
            if vault.has_changed():
                raise ConflictError("the vault was changed meanwhile; try again") from None
            raise
        require_folder_stays_closed(root, change := entry.change)
        remarks = remarks_on_move(vault, change, entry.folders)
        write_or_preview(vault, entry, writer, color)
        if writer:
            is_new = any(file.before is None for file in change.files.values())
            size = f", {counted(len(change.renames), 'file')}" if entry.folders else ""
            print(printable(entry.subject) + (", a new note" if is_new else size))
            if others := sorted(change.files.keys() - {*ends, *change.renames.values()}):
                print(f"Links repaired in {counted(len(others), 'other file')}:")
                print("".join(f"  {printable(path)}\n" for path in others), end="")
        for remark in remarks:
            print_stderr(remark)


def write_or_preview(
    vault: LinkedVault, entry: JournalEntry, writer: Writer | None, color: Colour
) -> None:
    """Write the change in `entry` with `writer`, or print its diff if `writer` is None (a dry run).

    Raise an error if the files have changed since the change was planned on `vault`.
    """
    vault.require_unchanged(entry.change)
    # A file that moves with its folder keeps the Unicode form that its name has on disk.
    kept = (
        new + path[len(old) :]
        for old, new in entry.folders.items()
        for path in files_below(vault.root, old)
    )
    spelled = as_on_disk(vault.root, entry.change, {nfc(path): path for path in kept})
    if writer:
        writer.write(replace(entry, change=spelled))
    else:
        require_safe_moves(vault.root, spelled)
        diff = diff_vault(vault.current, ChangedSnapshot(vault.current, entry.change))
        DiffTree(make_console(color), brief=False).print(diff)


def _plan(
    vault: LinkedVault, source: Name, destination: Name, merge: bool
) -> tuple[JournalEntry, set[str]]:
    """Plan the move, rename or merge that `notetree mv` was asked for, without writing anything.

    Return (the file changes as an entry for the undo journal, {source path, destination path}).
    That set is empty if a folder moves.
    """
    named = None if source.spells_folder else source.among(vault.disk.versions)
    if not merge and (found := source.folder_among(vault.current.versions)) is not None:
        if named:
            raise AmbiguousError(f"'{source.typed}' may be {named.path} or {found}; say which")
        folder = found[:-1]
        return plan_folder_move(vault, folder, _new_folder(vault, folder, destination)), set()
    if not named:
        where = " in" if source.spells_folder and not merge else ""
        raise NotFoundError(f"the vault has no file{where} '{source.typed.partition('#')[0]}'")
    plan = _plan_merge if merge else _plan_move
    change, now = plan(vault, named, destination)
    was = f"{named.path}#{named.heading}" if named.heading else named.path
    subject = f"{was} → {now}, merged" if merge else f"{was} → {now}"
    return JournalEntry(vault.root, "mv", change, subject), {named.path, now}


def _new_folder(vault: LinkedVault, folder: str, destination: Name) -> str:
    """Return the new path of a `folder` that is moved to `destination`.

    As with the shell's `mv`, if `destination` is an existing folder, `folder` goes into it.
    """
    if not folder:
        raise UsageError("that is the whole vault; name a folder in it")
    if not destination.typed.strip():
        raise invalid_path("it is empty")
    path = normpath(join(destination.folder, nfc(destination.typed)))
    source, target = (on_disk(vault.root, name) for name in (folder, path))
    # On a disk that ignores case, `notes` exists as soon as `Notes` does.
    if os.path.isdir(target) and not target.samefile(source):  # noqa: PTH112 - never raises
        path = join(path, basename(folder))
    return _checked_path(vault, path)


def _plan_merge(vault: LinkedVault, source: Named, destination: Name) -> tuple[VaultChange, str]:
    """Return the change that merges the note `source` into `destination`, and the latter's path."""
    target = None if destination.spells_folder else _existing_file(vault, destination)
    if not target:
        raise NotFoundError(f"the vault has no note '{destination.typed}' to merge into")
    if source.heading or target.heading:
        raise UsageError("--merge takes two whole notes; a section is moved without it")
    files, scanner, rules = vault.current, vault.scanner, load_merge_settings(vault.root).fields
    merged = move_note_into(files, scanner, source.path, target.path, rules, time.time())
    change = move_text(files, scanner, merged)
    require_still_hidden(vault.root, dict(as_on_disk(vault.root, change).flows()))
    require_safe_moves(vault.root, as_on_disk(vault.root, change))
    require_heading_stays_encrypted(vault.root, change, target.path)
    require_name_stays_closed(vault.root, change, target.path)
    return change, target.path


def _plan_move(vault: LinkedVault, source: Named, destination: Name) -> tuple[VaultChange, str]:
    """Return the change that moves a file or a section, or renames a heading, and the new name.

    The new name is a path, or `path#heading` for a renamed heading.
    """
    files, scanner, (path, heading, _) = vault.current, vault.scanner, source
    if not heading:
        new = _new_path(vault, source, destination)
        change = move_file(files, scanner, path, new)
        # Links already show the old file name, so only a new one could leak from a closed folder.
        if basename(new) != basename(path):
            require_name_stays_closed(vault.root, change, new)
        return change, new
    has_heading = "#" in destination.typed
    target = Named(path, destination.typed[1:]) if destination.typed.startswith("#") else None
    # In `mv Plan#Old Plan#New`, both are the same note, even if several are called Plan.
    if not target and has_heading:
        target = destination.among([path])
    target = target or _existing_file(vault, destination)
    if target and target.heading and target.path == path:
        renamed = rename_heading(files, scanner, path, heading, target.heading)
        change = move_text(files, scanner, renamed)
        require_heading_stays_encrypted(vault.root, change, path)
        require_name_stays_closed(vault.root, change, path)
        return change, f"{path}#{target.heading}"
    names_heading = bool(target.heading) if target else has_heading
    if names_heading:
        raise UsageError("move the section to a note first, and then rename it")
    new = target.path if target else _new_path(vault, source, destination)
    change = move_text(files, scanner, move_section(files, scanner, path, heading, new))
    require_name_stays_closed(vault.root, change, new)
    return change, new


def _existing_file(vault: LinkedVault, destination: Name) -> Named | None:
    """Return the existing file that `destination` names, or None if there is none.

    A bare name is looked up as a wikilink is. A path with a slash must be exact.
    """
    if "/" in destination.typed:
        destination = destination._replace(dialect=None)
    return destination.among(vault.current.versions)


def _new_path(vault: LinkedVault, source: Named, destination: Name) -> str:
    """Return the path that a moved file gets, or the path of the new note for a moved section.

    `destination` is relative to the working directory. If it is a folder, the file goes into it.
    Otherwise two bare names, as in `mv Roof Tiles`, keep the file in its folder. A missing
    extension is taken from `source`.
    """
    typed, suffix = nfc(destination.typed), splitext(source.path)[1]
    if not typed.strip():
        raise invalid_path("it is empty")
    path = normpath(join(destination.folder, typed))
    if typed.endswith("/") and source.heading:
        raise UsageError("a section goes to a note, and not to a folder")
    is_there = os.path.isdir(vault.root / path)  # noqa: PTH112 - never raises
    is_folder = typed.endswith("/") or (is_there and not source.heading)
    if is_folder:
        path = join(path, basename(source.path))
    elif (
        source.is_by_name
        and vault.scanner.dialect.has_pages
        and is_note_path(source.path)
        and not is_note_path(typed)
    ):
        # Logseq stores the page `garden/beds` as `garden___beds.md`, in the same folder.
        path = join(dirname(source.path), typed.replace("/", "___"))
    elif source.is_by_name and "/" not in typed:
        path = join(dirname(source.path), typed)
    has_suffix = (
        is_note_path(path)
        if is_note_path(source.path)
        else re.search(r"\.\d?[a-zA-Z]\w{0,6}\Z", path)
    )
    return _checked_path(vault, path if has_suffix or is_folder else path + suffix)


def _checked_path(vault: LinkedVault, typed: str) -> str:
    """Return the destination that the user `typed` as a normalised path in the vault.

    Raise `InvalidPathError` if it is outside the vault or where no link can lead: a dot-file, a
    dot-folder or `node_modules`.
    """
    if not vault.scope.holds(path := vault_path(typed)):
        raise invalid_path("links cannot lead to a dot-file, a dot-folder or node_modules")
    return path
