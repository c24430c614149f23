"""`solve --copies`: merge the conflict copies that a sync tool left back into their originals."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path

from notetree.errors import (
    ConflictError,
    InputError,
    NoRepositoryError,
    NotFoundError,
    SettingsError,
    UsageError,
)
from notetree.formats.registry import format_by_name, is_document_path
from notetree.merge.markers import Markers
from notetree.merge.options import OBSIDIAN_FOLDER, MergeOptions
from notetree.text.encoding import decode_note
from notetree.text.words import nfc
from notetree.threeway import Sides
from notetree.vault.copies import merge_copy, signs_of_copy
from notetree.vault.copy_names import (
    Copy,
    find_copies,
    likely_tool,
    named_original,
    possible_originals,
)
from notetree.vault.files import FileOutcome, VaultFile, choice_result, file_with
from notetree.vault.names import caseless
from notetree_plugin.discovery import open_repository, open_vault
from notetree_plugin.disk.snapshots import walk_files
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.journal.guards import is_treated_alike, require_like_filters
from notetree_plugin.links.linked_vault import links_broken_by
from notetree_plugin.repository import Repository
from notetree_plugin.settings.local import owner_scope
from notetree_plugin.settings.merging import load_merge_options
from notetree_plugin.solve.case import (
    Case,
    Choice,
    SolveOutcome,
    combine_outcomes,
    orphaned_copy_outcome,
    single_file_merge,
)
from notetree_plugin.solve.disk_file import DiskFile
from notetree_plugin.solve.from_sync import SyncDispute, open_disputes
from notetree_plugin.solve.solver import Solver

_COMMAND = "notetree solve --copies"
_NAMES, _OWNERS = ("the file", "the copy"), ("the file's", "the copy's")
# How far back history is searched: commits, versions of the file among them, and their bytes.
_COMMITS, _VERSIONS, _BYTES = 2000, 300, 5_000_000
# A file that the user names is merged if its name and text give this many signs of being a copy.
_ENOUGH_SIGNS = 2


def _files_in(root: Path) -> list[str]:
    """Return the paths of the vault's files and Obsidian's settings files.

    Symlinks and ignored files are left out.
    """
    scope = owner_scope(root)

    def holds(path: str) -> bool:
        """Return whether `path` is in the vault or Obsidian's settings, and is not ignored."""
        return scope.holds(path) or bool(
            re.match(OBSIDIAN_FOLDER, path) and not scope.ignores(path)
        )

    return [p for p in walk_files(root, holds) if holds(p) and not (root / p).is_symlink()]


def _copies_within(solver: Solver, within: Collection[str]) -> Iterator[Copy | SolveOutcome]:
    """Yield each conflict copy, left by a sync tool, to merge, and an outcome for each one skipped.

    If `within` names any paths, a copy counts only if it or its original is at or below such a
    path. A file whose name leaves doubt, such as `Plan 2.md`, is merged only if `within` names it
    and its original is certain.
    """
    files, names = _files_in(solver.root), {*map(nfc, within)}
    copies, scopes, by_name = [*find_copies(files)], {*map(Path, names)}, defaultdict(list)
    for path in files:
        by_name[caseless(path)].append(path)
    for copy in copies:
        places = (Path(nfc(copy.path)), Path(nfc(copy.original)))
        if names and all(scopes.isdisjoint([place, *place.parents]) for place in places):
            continue
        if copy.is_sure:
            yield copy
        elif nfc(copy.path) in names and not _may_be_named_by_a_glob(
            solver, copy.path, copy.original, names
        ):
            # `Plan-LAPTOP-ANNSWORK.md` may be a copy of `Plan-LAPTOP.md`, if that is no copy.
            others = possible_originals(copy.path, by_name)
            longer = [path for path in others if len(path) > len(copy.original)]
            longer = [path for path in longer if Copy(path, copy.original, False) not in copies]
            yield (
                _ambiguous_copy_outcome(solver, copy.path, [copy.original, *longer])
                if longer
                else copy
            )
        else:
            yield _possible_copy_outcome(
                copy.path, f"{likely_tool(copy.path)}'s copy of {copy.original}"
            )
    rest = names - {nfc(copy.path) for copy in copies}
    named = {path: possible_originals(path, by_name) for path in files if nfc(path) in rest}
    for name in sorted(rest - {*map(nfc, named)}):
        if (solver.root / name).is_file():
            yield SolveOutcome(name, False, "left alone, as it is ignored, hidden or a symlink")
    yield from _named_copies(solver, named, {copy.original for copy in copies}, names)


def _may_be_named_by_a_glob(solver: Solver, copy: str, original: str, names: set[str]) -> bool:
    """Return whether the user may have named the file `copy` only by accident, through a glob.

    That is assumed if `names`, the paths on the command line, also include the `original` of which
    it may be a conflict copy, as `*.md` would. But return False if only these two files were named
    and their texts are alike.
    """
    return nfc(original) in names and (len(names) > 2 or not _signs(solver, copy, original))


def _signs(solver: Solver, copy: str, original: str) -> int | None:
    """Score from 0 to 2 how much the file `copy` looks like a copy of `original`.

    A shared title and similar text give one point each. Identical files get 2, or 0 if they are
    blank. Return None if both have a title and the titles differ.
    """
    return signs_of_copy(solver.read(original) or b"", solver.read(copy) or b"", original)


def _possible_copy_outcome(path: str, what: str) -> SolveOutcome:
    """Return an outcome that only tells the user that `path` may be a sync tool's conflict copy.

    It is not a failure. `what` is a phrase such as "a copy of Plan.md".
    """
    message = f"may be {what}, or a note of its own"
    return SolveOutcome(path, True, message, (f"if it is a copy: {_COMMAND}",))


def _named_copies(
    solver: Solver, named: dict[str, dict[str, int]], with_copies: set[str], names: set[str]
) -> Iterator[Copy | SolveOutcome]:
    """Decide which original each file given to `solve --copies` is a conflict copy of.

    Yield a `Copy` to merge, or an outcome that says why the file is skipped. `named` maps each file
    to its possible originals, each scored by how much the names suggest a copy. `names` are all the
    paths that the user gave.

    `with_copies` are files that have copies of their own. The user probably means those copies, so
    such a file yields nothing, unless its name is clearly a copy's too.
    """
    with_copies = with_copies.union(*named.values())
    merged, are_all_copies = set[str](), all(map(named_original, named))
    # `Plan-PC-2.md` comes after `Plan-PC.md`, which is no original if it is merged itself.
    for path in sorted(named, key=lambda path: (len(path), path)):
        originals = {name: signs for name, signs in named[path].items() if name not in merged}
        if path in with_copies and _ENOUGH_SIGNS not in originals.values():
            continue
        if not originals:
            yield _without_original(path, are_all_copies)
        elif globbed := [
            name for name in originals if _may_be_named_by_a_glob(solver, path, name, names)
        ]:
            yield _possible_copy_outcome(path, f"a copy of {globbed[0]}")
        elif original := _clear_original(solver, path, originals):
            merged.add(path)
            yield Copy(path, original, False)
        else:
            yield _ambiguous_copy_outcome(solver, path, [*originals])


def _without_original(path: str, are_all_copies: bool) -> SolveOutcome:
    """Return the "nothing merged" outcome for a file given to `notetree solve --copies`.

    The file has no conflict copy, and no original was found of which it is a copy. That is a
    failure only if `are_all_copies`, which means that every given file is named like a copy.
    Otherwise a glob may have matched an ordinary note, such as `Chapter 2.md`.
    """
    if original := named_original(path):
        message = f"left alone, as there is no {original}; if it is another file's copy"
    else:
        message = "it has no conflict copies; if it is a copy itself"
    return SolveOutcome(path, not are_all_copies, f"{message}, add --into FILE")


def _clear_original(solver: Solver, path: str, originals: dict[str, int]) -> str | None:
    """Return the first of `originals` if `path` is clearly a conflict copy of it alone, else None.

    `originals` maps each candidate to a score for how much the name `path` looks like a copy of it.
    Similar text adds to the score, since a name can mislead: `Plan-B.md` need not be a copy of
    `Plan.md`. The first must reach a threshold and beat all the others. It must also be as private
    as `path`: encrypted, ignored and hidden alike.
    """
    signs = []
    for name, in_name in originals.items():
        in_text = _signs(solver, path, name)
        signs.append(0 if in_text is None else in_name + in_text)
    first = next(iter(originals))
    is_clear = signs[0] >= _ENOUGH_SIGNS and all(signs[0] > other for other in signs[1:])
    return first if is_clear and is_treated_alike(solver.root, first, path) else None


def _ambiguous_copy_outcome(solver: Solver, path: str, originals: list[str]) -> SolveOutcome:
    """Return the "left alone" outcome for `path`, which may or may not be a sync's conflict copy.

    For each of its possible `originals`, the outcome suggests a command that would merge it into
    that file.
    """
    message = f"left alone, as it may be a copy of {' or '.join(originals)}, or a file of its own"
    return SolveOutcome(
        path, False, message, tuple(_command_into(solver, original) for original in originals)
    )


def _command_into(solver: Solver, original: str) -> str:
    """Return the command `notetree solve --copies --into ORIGINAL`, to suggest to the user."""
    name = Path(os.path.relpath(solver.root / original)).as_posix()
    return f"{_COMMAND} --into {shlex.quote(name)}"


def _copies_of(root: Path, original: str, copies: Collection[str]) -> list[Copy]:
    """Return a `Copy` record for each path in `copies`, to be merged into the file `original`.

    The user chose them with `--into`, so their names need not look like a conflict copy's. Raise if
    a file is missing, is in another format, is the original itself, or would lose its encryption.
    """
    files = {nfc(path): path for path in _files_in(root)}
    for name in (original, *copies):
        if nfc(name) not in files:
            raise NotFoundError(f"the vault has no file '{name}'")
        if format_by_name(name) is not format_by_name(original):
            raise UsageError(f"'{name}' is another kind of file than '{original}'")
    paths, original = dict.fromkeys(files[nfc(name)] for name in copies), files[nfc(original)]
    if any((root / path).samefile(root / original) for path in paths):
        raise UsageError(f"'{original}' cannot be merged into itself")
    require_like_filters(root, [(path, original) for path in paths], copied=paths)
    return [Copy(path, original, False) for path in paths]


def solve_copies(
    solver: Solver, within: Collection[str], into: str | None = None
) -> list[SolveOutcome]:
    """Merge a sync's conflict copies into their originals, write them, and return the outcomes.

    Only copies at or below the paths `within` are merged, or all if it is empty. A file that is not
    surely a copy is merged only if `within` names it. With `into`, each of `within` is taken for a
    copy of that file.
    """
    root = solver.root
    options = load_merge_options(root)._replace(markers=Markers(ours=_NAMES[0], theirs=_NAMES[1]))
    for name in within:
        if not (root / name).exists():
            raise NotFoundError(f"no such file or folder: {name}")
    outcomes: list[SolveOutcome] = []
    with ExitStack() as stack:
        repository = None
        with suppress(NoRepositoryError):
            repository = stack.enter_context(open_repository(root))
        of_sync = {}
        if isinstance(repository, GitRepository) and repository.root == root:
            disputes = open_disputes(repository, solver, options)
            of_sync = {copy: dispute for dispute in disputes for copy in dispute.copies.values()}
        done = set[SyncDispute]()
        # All are found before any is merged, as a merge changes how alike two files are.
        found = _copies_of(root, into, within) if into else [*_copies_within(solver, within)]
        for copy in found:
            if isinstance(copy, SolveOutcome):
                outcomes.append(copy)
            elif into and copy.path in of_sync:
                raise UsageError(f"sync knows what '{copy.path}' is a copy of, so leave out --into")
            elif copy.path in of_sync:
                # Use sync's record: merged like any other copy, moved text could end up in two
                # notes.
                if (dispute := of_sync[copy.path]) not in done:
                    done.add(dispute)
                    outcomes += _solve_sync_dispute(solver, copy, dispute)
            else:
                command = _command_into(solver, into) if into else _COMMAND
                outcomes += _solve_copy(solver, copy, repository, options, command)
    outcomes += _broken_links(solver)
    solver.write("--copies")
    return outcomes


def _broken_links(solver: Solver) -> list[SolveOutcome]:
    """Return a warning for each link that would break if `solver` wrote its planned changes.

    An example is a link to a sync's conflict copy that is merged into its original and deleted.
    """
    warnings = []
    if change := solver.planned:
        with suppress(SettingsError, InputError), open_vault(solver.root) as vault:
            for link in links_broken_by(change, vault.current, vault.scanner):
                target = f" ({link.target})" if link.target else ""
                warnings.append(SolveOutcome(link.path, True, f"warning: {link.message}{target}"))
    return warnings


def _solve_sync_dispute(solver: Solver, copy: Copy, dispute: SyncDispute) -> list[SolveOutcome]:
    """Plan to merge a file with the conflict `copy` that `notetree sync` left beside it.

    `dispute` is the sync's record of that conflict. Return the outcomes to report, which are marked
    as unsolved if the two cannot be merged.
    """
    try:
        case = dispute.case(is_note_ours=True)
        if isinstance(case, SolveOutcome):
            return [case]
        return solver.settle(replace(case, command=_COMMAND))
    except (ConflictError, InputError) as error:
        return [SolveOutcome(copy.path, False, f"left alone, as {error}")]


def _solve_copy(
    solver: Solver, copy: Copy, repository: Repository | None, options: MergeOptions, command: str
) -> list[SolveOutcome]:
    """Plan to merge a sync tool's conflict `copy` into its original and delete it.

    Return the outcomes to report. A copy that does not merge is left alone. The original may have
    several copies, so this builds on the writes that `solver` has planned already. A base is
    guessed from the original's history in `repository`. `command` is what to suggest to the user if
    conflicts remain.
    """
    name = copy.original
    try:
        original, copied = solver.read(name), solver.read(copy.path)
        if original is None or copied is None:
            return [orphaned_copy_outcome(copy.path, name)]
        file = file_with(name, Sides(None, original, copied))
        earlier = cache(lambda: [*_earlier_versions(repository, solver.root / name)])

        def conclude(outcomes: list[SolveOutcome], _choice: Choice) -> list[SolveOutcome]:
            """Combine the `outcomes` of merging a file with its conflict copy into a list of one.

            It is reported under the copy's path. Its message says whether the copy is merged into
            the file and removed, or is left alone.
            """
            message = outcomes[0].message
            if not outcomes[0].solved:
                message = f"left alone, as it does not merge with {name}: {message}"
            else:
                message = message.replace("merged", f"merged into {name}", 1)
                message = f"the same as {name}" if original == copied else message
                message += "; the copy is removed"
            return [combine_outcomes(outcomes, copy.path, message)]

        disks = [
            DiskFile(name, original, file.content_of),
            DiskFile(copy.path, copied, file.content_of),
        ]
        merge = single_file_merge(file, options, partial(_merge_with_copy, file, earlier))
        can_keep_both = is_document_path(name)
        return solver.settle(
            Case(disks, options, merge, conclude, False, can_keep_both, command, _NAMES, _OWNERS)
        )
    except (ConflictError, InputError) as error:
        return [SolveOutcome(copy.path, False, f"left alone, as {error}")]


def _merge_with_copy(
    file: VaultFile, earlier: Callable[[], list[str]], options: MergeOptions
) -> FileOutcome:
    """Merge a file (ours) with its conflict copy (theirs), which have no known common base.

    `earlier` returns the file's committed versions, newest first, from which a base is guessed.
    """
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
        return FileOutcome(versions[options.preferred], choice_result(options.taken_rule))
    return FileOutcome(original, problem=problem)


def _earlier_versions(repository: Repository | None, file: Path) -> Iterator[str]:
    """Yield the text of each distinct committed version of `file`, newest first, up to a limit.

    A rename is followed if its commit left the file's content unchanged.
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
