"""`solve --copies`: merge the conflict copies of a sync tool back into their files."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path

from notetree.errors import ConflictError, InputError, NoRepositoryError, NotFoundError
from notetree.formats.registry import is_document_path
from notetree.merge.markers import Markers
from notetree.merge.options import OBSIDIAN_FOLDER, MergeOptions
from notetree.text.encoding import decode_note
from notetree.threeway import Sides
from notetree.vault.copies import merge_copy
from notetree.vault.copy_names import Copy, find_copies
from notetree.vault.files import FileOutcome, VaultFile, choice, file_with
from notetree_plugin.discovery import open_repository
from notetree_plugin.disk.folder import walk_files
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.repository import Repository
from notetree_plugin.settings.local import owner_scope
from notetree_plugin.settings.merging import load_merge_options
from notetree_plugin.solve.case import Case, Choice, Outcome, as_one, merge_of_one
from notetree_plugin.solve.disk_file import DiskFile
from notetree_plugin.solve.from_sync import SyncDispute, open_disputes
from notetree_plugin.solve.solver import Solver

_COMMAND = "notetree solve --copies"
_NAMES = "the file", "the copy"
# How far back history is searched: commits, versions of the file among them, and their bytes.
_COMMITS, _VERSIONS, _BYTES = 2000, 300, 5_000_000


def copies_in(root: Path) -> list[Copy]:
    """Among the notes, the attachments and Obsidian's settings."""
    scope = owner_scope(root)

    def holds(path: str) -> bool:
        return scope.holds(path) or bool(
            re.match(OBSIDIAN_FOLDER, path) and not scope.ignores(path)
        )

    paths = [p for p in walk_files(root, holds) if holds(p) and not (root / p).is_symlink()]
    return list(find_copies(paths))


def solve_copies(solver: Solver, within: Collection[str]) -> list[Outcome]:
    """Merge the copies at or below `within`, or all. A doubtful copy is merged if it is named."""
    root = solver.root
    options = load_merge_options(root)._replace(markers=Markers(ours=_NAMES[0], theirs=_NAMES[1]))
    for name in within:
        if not (root / name).exists():
            raise NotFoundError(f"no such file or folder: {name}")
    outcomes = []
    with ExitStack() as stack:
        repository = None
        with suppress(NoRepositoryError):
            repository = stack.enter_context(open_repository(root))
        of_sync = {}
        if isinstance(repository, GitRepository) and repository.root == root:
            disputes = open_disputes(repository, solver, options)
            of_sync = {copy: dispute for dispute in disputes for copy in dispute.copies.values()}
        done = set[SyncDispute]()
        for copy in copies_in(root):
            places = (Path(copy.path), Path(copy.original))
            if within and not any(one.is_relative_to(name) for one in places for name in within):
                continue
            if not (copy.is_sure or copy.path in within):
                message = f"may be iCloud's copy of {copy.original}, or a note of its own"
                outcomes.append(
                    Outcome(copy.path, True, message, (f"if it is a copy: {_COMMAND}",))
                )
            elif copy.path in of_sync:
                # Joined like any other copy, a text that moved could end up in two notes.
                if (dispute := of_sync[copy.path]) not in done:
                    done.add(dispute)
                    outcomes += _settled_dispute(solver, copy, dispute)
            else:
                outcomes += _settled(solver, copy, repository, options)
    solver.write("--copies")
    return outcomes


def _settled_dispute(solver: Solver, copy: Copy, dispute: SyncDispute) -> list[Outcome]:
    try:
        case = dispute.case(is_note_ours=True)
        if isinstance(case, Outcome):
            return [case]
        return solver.settle(replace(case, command=_COMMAND, names=_NAMES))
    except (ConflictError, InputError) as error:
        return [Outcome(copy.path, False, f"left alone, as {error}")]


def _settled(
    solver: Solver, copy: Copy, repository: Repository | None, options: MergeOptions
) -> list[Outcome]:
    """Plan to merge one copy. Its file may have several, so this builds on what is planned."""
    name = copy.original
    try:
        original, copied = solver.read(name), solver.read(copy.path)
        if original is None or copied is None:
            return [
                Outcome(copy.path, False, f"a copy of {name}, which is gone; rename or delete it")
            ]
        file = file_with(name, Sides(None, original, copied))
        earlier = cache(lambda: [*_earlier(repository, solver.root / name)])

        def conclude(outcomes: list[Outcome], _choice: Choice) -> list[Outcome]:
            message = outcomes[0].message
            if not outcomes[0].solved:
                message = f"left alone, as it does not merge with {name}: {message}"
            else:
                message = message.replace("merged", f"merged into {name}", 1)
                message = f"the same as {name}" if original == copied else message
                message += "; the copy is removed"
            return [as_one(outcomes, copy.path, message)]

        disks = [
            DiskFile(name, original, file.content_of),
            DiskFile(copy.path, copied, file.content_of),
        ]
        merge = merge_of_one(file, options, partial(_outcome, file, earlier))
        can_keep_both = is_document_path(name)
        return solver.settle(
            Case(disks, options, merge, conclude, False, can_keep_both, _COMMAND, _NAMES)
        )
    except (ConflictError, InputError) as error:
        return [Outcome(copy.path, False, f"left alone, as {error}")]


def _outcome(
    file: VaultFile, earlier: Callable[[], list[str]], options: MergeOptions
) -> FileOutcome:
    _, original, copy = versions = file.read()
    if original == copy:
        return FileOutcome(original)
    problem = "it differs, and is no note"
    if is_document_path(file.path) or options.ruled_side(file.path):
        try:
            return FileOutcome(*merge_copy(original, copy, file.path, earlier(), options))
        except InputError as error:
            problem = str(error)
    if options.takes_one_side:
        return FileOutcome(versions[options.preferred], choice(options.taken_rule))
    return FileOutcome(original, problem=problem)


def _earlier(repository: Repository | None, file: Path) -> Iterator[str]:
    """Yield a file's committed versions that are text, the newest first.

    A rename is followed if the commit that made it left the file's content as it was.
    """
    if not (repository and (head := repository.find_commit("HEAD"))):
        return
    # For each commit still to be read: the file's path and version in a child, and that child.
    pending = {head: (file.relative_to(repository.root).as_posix(), "", "")}
    seen, size = set[str](), 0
    for commit in islice(repository.commits(head), _COMMITS):
        path, later, child = pending.pop(commit.id)
        version = repository.version(commit.id, path)
        if later and not version:
            old, new = repository.differences(commit.id, child)
            if renamed := [name for name in old if old[name] == later and name not in new]:
                path, version = renamed[0], later
        # A file that was deleted may have been put back, so the search goes on without it.
        for parent in commit.parents:
            if version or parent not in pending:
                pending[parent] = path, version or "", commit.id
        if version and version not in seen:
            seen.add(version)
            size += len(data := repository.read_file(version, path))
            with suppress(InputError):
                yield decode_note(data)
        if len(seen) == _VERSIONS or size > _BYTES:
            return
