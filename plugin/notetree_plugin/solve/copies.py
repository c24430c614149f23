"""`solve --copies`: merge the conflict copies of a sync tool back into their files."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

from notetree.errors import ConflictError, InputError, NoRepositoryError, NotFoundError
from notetree.formats.registry import is_document_path
from notetree.merge.markers import Markers
from notetree.merge.options import OBSIDIAN_FOLDER, MergeOptions, Take
from notetree.render.merge_summary import summary
from notetree.text.encoding import decode_note
from notetree.vault.change import Change, FileChange
from notetree.vault.copies import merge_copy
from notetree.vault.copy_names import Copy, find_copies
from notetree_plugin.discovery import open_repository
from notetree_plugin.disk.files import read_file
from notetree_plugin.disk.folder import walk_files
from notetree_plugin.journal.guards import require_safe_moves
from notetree_plugin.journal.writer import Writer
from notetree_plugin.repository import Repository
from notetree_plugin.settings.local import owner_scope
from notetree_plugin.settings.merging import load_merge_options
from notetree_plugin.solve.outcome import Outcome, option_for, write_outcomes

_COMMAND = "notetree solve --copies"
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


def solve_copies(writer: Writer, within: Collection[str], take: Take | None) -> list[Outcome]:
    """Merge the copies at or below `within`, or all. A doubtful copy is merged if it is named."""
    outcomes = [*_planned(writer.root, within, take)]
    write_outcomes(writer, outcomes, f"--copies {option_for(take)}".strip())
    return outcomes


def _planned(root: Path, within: Collection[str], take: Take | None) -> Iterator[Outcome]:
    markers = Markers(ours="the file", theirs="the copy")
    options = load_merge_options(root)._replace(markers=markers, take=take)
    copies = copies_in(root)
    for name in within:
        if not (root / name).exists():
            raise NotFoundError(f"no such file or folder: {name}")
    planned: dict[str, FileChange] = {}
    with ExitStack() as stack:
        repository = None
        with suppress(NoRepositoryError):
            repository = stack.enter_context(open_repository(root))
        for copy in copies:
            places = (Path(copy.path), Path(copy.original))
            if within and not any(one.is_relative_to(name) for one in places for name in within):
                continue
            if not (copy.is_sure or copy.path in within):
                message = f"may be iCloud's copy of {copy.original}, or a note of its own"
                yield Outcome(copy.path, True, message, (f"if it is a copy: {_COMMAND}",))
                continue
            try:
                yield (outcome := _plan(root, copy, planned, repository, options))
                planned |= outcome.files
            except ConflictError as error:
                yield Outcome(copy.path, False, f"left alone, as {error}")
            except InputError as error:
                yield Outcome(
                    copy.path, False, f"left alone, as {error}", _choices(Take.OURS, Take.THEIRS)
                )


def _plan(
    root: Path,
    copy: Copy,
    planned: Mapping[str, FileChange],
    repository: Repository | None,
    options: MergeOptions,
) -> Outcome:
    """Plan to merge one copy. Its file may have several, so this builds on what is `planned`."""

    def so_far(path: str) -> FileChange:
        if path in planned:
            return planned[path]
        is_file = (root / path).is_file() and not (root / path).is_symlink()
        data = read_file(root / path) if is_file else None
        return FileChange(data, data)

    file, name = root / copy.original, copy.original
    own, other = so_far(name), so_far(copy.path)
    original, copied = own.after, other.after
    if original is None or copied is None:
        return Outcome(copy.path, False, f"a copy of {name}, which is gone; rename or delete it")
    if original == copied:
        merged, message = original, f"the same as {name}"
    elif is_document_path(name) or options.ruled_side(name):
        merged, result = merge_copy(original, copied, name, _earlier(repository, file), options)
        if not result.clean:
            takes = (
                Take
                if all(one.field is None for one in result.conflicts)
                else [Take.OURS, Take.THEIRS]
            )
            message = f"left alone, as it does not merge with {name}: {summary(result)}"
            return Outcome(copy.path, False, message, _choices(*takes))
        message = summary(result).replace("merged", f"merged into {name}", 1)
    elif options.takes_one_side:
        is_kept = options.take is Take.OURS
        merged, message = (
            original if is_kept else copied,
            f"{name} {'stays' if is_kept else 'is replaced'}",
        )
    else:
        raise InputError(f"it differs from {name}, and is no note")
    files = {copy.path: FileChange(other.before, None)}
    if merged != original:
        files[name] = FileChange(own.before, merged, (*own.sources, copy.path))
    require_safe_moves(root, Change(files))
    return Outcome(copy.path, True, f"{message}; the copy is removed", files=files)


def _choices(*takes: Take) -> tuple[str, ...]:
    return tuple(f"{_COMMAND} --{take}" for take in takes)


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
