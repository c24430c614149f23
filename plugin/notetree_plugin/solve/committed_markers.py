"""Find the files that a merge committed with conflict markers, and merge them again."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from notetree.errors import InputError
from notetree.formats.registry import DOCUMENT_SUFFIXES
from notetree.merge.markers import (
    has_unambiguous_markers,
    marker_lines,
    read_markers,
    without_markers,
)
from notetree.merge.options import MergeOptions
from notetree.text.encoding import BOM, decode_note, encoded, encoding_of
from notetree.threeway import Conflict, Sides, is_trivial_merge, join_pieces
from notetree.tree.node import OURS, SIDES, THEIRS, other_side
from notetree.vault.files import VaultFile, file_with, merged_content
from notetree.vault.snapshot import Snapshot
from notetree.vault.successors import corresponding_paths
from notetree_plugin.disk.snapshots import StoredSnapshot
from notetree_plugin.git.operation import Operation, commit_label
from notetree_plugin.git.process import git, records, try_git
from notetree_plugin.git.pulls import committed_merge
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.solve.case import Case, Choice, Merge, SolveOutcome, single_file_merge
from notetree_plugin.solve.disk_file import WorkingFile
from notetree_plugin.solve.git_files import GitFiles

# How many recent merges are searched for marked files that are not notes.
_RECENT_MERGES = 20
_PLACES = {OURS: "upper", THEIRS: "lower"}
_OPENING = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?<{7,}(?: |\r?$)")


class CommittedMarkers(NamedTuple):
    """A file that still has the conflict markers which the git merge `merge` committed.

    `file` has the three versions that were merged, and `disk` is the file as it is now.
    """

    merge: Operation
    files: GitFiles
    file: VaultFile
    disk: WorkingFile

    def case(self) -> Case | SolveOutcome:
        """Return a job for `notetree solve`: to merge again a file committed with conflict markers.

        The job keeps edits made since that commit, and stages nothing in git. If the file was
        edited so that ours and theirs cannot be told apart, return an unsolved outcome that says so
        instead.
        """
        _, files, file, disk = self
        if self._is_untouched():
            return Case([disk], files.options, files.merge_of(file, disk), self._concluded)
        if merge := self._with_later_edits() or files.merge_of_markers(file, disk):
            return Case([disk], files.options, merge, self._concluded)
        message = "committed with markers, which cannot be told apart; edit it by hand"
        return SolveOutcome(file.path, False, message)

    @property
    def _old_path(self) -> str:
        """Return the path that this file had in the merge that left conflict markers in it.

        The file may have been renamed since.
        """
        return self.file.paths.ours or self.file.paths.theirs or self.file.path

    def _is_untouched(self) -> bool:
        """Return whether a file committed with conflict markers is still as the merge wrote it."""
        _, files, file, disk = self
        results = files.automatic_results(file)
        # Nobody edits what a merge by lines made of a binary file.
        if disk.decode(file.versions.ours) is None or disk.text is None:
            results += filter(None, [files.written(self._old_path)])
        return files.is_untouched(disk, results, [file])

    def _with_later_edits(self) -> Merge | None:
        """Return a function that re-merges a file that was committed with markers and then edited.

        Our and their version are rebuilt from the file's conflict markers, so both include the
        edits made outside the markers. They are merged against the original base. Return None if
        that is unsafe, as when text between the markers was edited.
        """
        _, files, file, disk = self
        text, written = disk.text or "", disk.decode(files.written(self._old_path)) or ""
        inputs = "\n".join(disk.decode(version) or "" for version in file.versions[1:])
        if (
            marker_lines(inputs)
            or not has_unambiguous_markers(text)
            or not _parts(text) <= _parts(written)
        ):
            return None
        if not files.is_mergeable(file):
            return None
        try:
            content = disk.content or b""
            pieces = read_markers(decode_note(content).removeprefix(BOM))
            bom = BOM if text.startswith(BOM) else ""
            texts = (bom + join_pieces(pieces, side) for side in SIDES)
            sides = Sides(
                file.read().base, *(encoded(side_text, encoding_of(content)) for side_text in texts)
            )
            # This raises unless they can be merged.
            merged = merged_content(file, sides, files.unchosen)
        except InputError:
            return None
        if _doubles_a_new_line(merged.result.text, text, inputs):
            return None
        edited = file_with(file.path, Sides[bytes | None](*sides))
        return single_file_merge(edited, files.options, partial(merged_content, edited, sides))

    def _concluded(self, outcomes: list[SolveOutcome], _choice: Choice) -> list[SolveOutcome]:
        """Return the result of re-merging a file, with "committed with markers" put in its message.

        `outcomes` and the returned list each hold that one result. If conflicts remain, the message
        also says whether the upper or the lower side of the markers is ours, since another device
        may have written them.
        """
        (outcome,), root, device = outcomes, self.files.repository.root, self.merge.device
        if outcome.solved:
            return [outcome._replace(message=f"committed with markers; now {outcome.message}")]
        ours, theirs = (
            f"the {_PLACES[side]} side, {commit_label(root, self.merge.commits[side] or '')}"
            for side in (device, other_side(device))
        )
        message = (
            f"committed with markers; {outcome.message}; ours is {ours}, and theirs is {theirs}"
        )
        return [outcome._replace(message=message)]


def committed_markers(
    repository: GitRepository,
    options: MergeOptions,
    commit: str | None = None,
    side_of: Callable[[str], int] | None = None,
) -> Iterator[CommittedMarkers]:
    """Yield each file that still has conflict markers which a merge commit put there.

    The working tree is searched, or `commit` if given. Files other than notes and similar documents
    are searched only if a recent merge wrote them. `side_of` takes a merge's id and returns the
    parent that is to count as ours. By default that is the parent with this device's work.
    """
    root, tip = repository.root, commit or "HEAD"
    recent = _written_by_recent_merges(root, tip)
    for path in sorted({*_notes_with_markers(root, commit), *(name for _, name in recent)}):
        with suppress(InputError):
            disk = WorkingFile.read(repository, path, commit)
            if not _OPENING.search(disk.content or b""):
                continue
            merges = git(root, "rev-list", "--merges", tip, "--", f":(literal){path}").decode()
            # The file may have had another name in the merge.
            renamed = (pair for pair in recent if not repository.version(tip, pair[1]))
            for merge, name in chain(((merge_id, path) for merge_id in merges.split()), renamed):
                operation = committed_merge(root, merge)
                if operation and (versions := _marked_by(operation, name, disk, repository)):
                    device = side_of(merge) if side_of else operation.device
                    files = GitFiles(repository, operation._replace(device=device), options)
                    file = replace(files.file_of(name, versions), path=path)
                    yield CommittedMarkers(operation._replace(device=device), files, file, disk)
                    break


def _notes_with_markers(root: Path, commit: str | None) -> list[str]:
    """Return the paths of tracked documents with `<<<<<<<`, in `commit` or else the working tree.

    Documents are notes and the other files that notetree parses, such as canvases.
    """
    notes = (f":(icase)*{suffix}" for suffix in DOCUMENT_SUFFIXES)
    search = ("grep", "-lzF", "--no-color", "--no-recurse-submodules", "<" * 7)
    found = records(try_git(root, *search, *filter(None, [commit]), "--", *notes).stdout)
    return [path.removeprefix(f"{commit}:") if commit else path for path in found]


def _written_by_recent_merges(root: Path, tip: str) -> list[tuple[str, str]]:
    """Return (merge id, path) for each file in which a recent merge differs from both parents.

    Only the latest merges in the history of the commit `tip` are read.
    """
    recent = try_git(
        root, "rev-list", "--merges", f"--max-count={_RECENT_MERGES}", tip, "--"
    ).stdout
    listing = git(root, "diff-tree", "--stdin", "-c", "-r", "-z", "--name-only", stdin=recent)
    merges, merge, written = set(recent.decode().split()), "", []
    for record in records(listing):
        if record in merges:
            merge = record
        else:
            written.append((merge, record))
    return written


def _marked_by(
    merge: Operation, name: str, disk: WorkingFile, repository: GitRepository
) -> Sides[str | None] | None:
    """Return the base, our and their blob ids of a file, if its conflict markers came from `merge`.

    `name` is the file's path in that merge, and `disk` is the file as it is now. Return None if the
    markers came from somewhere else.
    """
    *versions, result = (c and repository.version(c, name) for c in (*merge.commits, merge.written))
    if None in versions:
        versions = [*_versions_through_renames(merge, name, repository)] or versions
    base, ours, theirs, written = (
        len(_OPENING.findall(repository.read_file(version, name))) if version else 0
        for version in (*versions, result)
    )
    # The sides may have had markers already. The merge wrote some only if it has more than those.
    if is_trivial_merge(*versions) or written <= ours + theirs - base:
        return None
    older = (_parts(disk.decode(version) or "") for version in versions[1:])
    from_merge = _parts(disk.decode(result) or "").difference(*older)
    # Any two files may have the same markers, so under another name their texts must agree.
    shared = from_merge & _parts(disk.text or "")
    if name != disk.path:
        shared -= {*marker_lines(disk.text or "")}
    if not (shared or disk.holds(result)):
        return None
    return Sides(*versions)


def _versions_through_renames(merge: Operation, name: str, repository: GitRepository) -> list[str]:
    """Return the base, our and their blob ids of a file that one side of `merge` renamed to `name`.

    Return an empty list if there is no such file.
    """
    trees = [repository.files(commit) if commit else {} for commit in merge.commits]
    snapshots = Sides[Snapshot](*(StoredSnapshot(t, repository.read_file, None) for t in trees))
    for paths in corresponding_paths(snapshots):
        if name in paths[1:] and None not in paths:
            return [tree[path or ""] for tree, path in zip(trees, paths, strict=True)]
    return []


def _parts(text: str) -> set[str]:
    """Return the conflict marker lines in `text`, and each side's text between those markers."""
    text = text.removeprefix(BOM)
    conflicts = (piece for piece in read_markers(text) if isinstance(piece, Conflict))
    versions = (
        version
        for conflict in conflicts
        for version in (conflict.base, conflict.ours, conflict.theirs)
    )
    return {*marker_lines(text), *versions} - {""}


def _doubles_a_new_line(merged: str, marked: str, inputs: str) -> bool:
    """Return whether redoing a merge duplicates a line that was typed after the first attempt.

    `marked` is the file with the first attempt's conflict markers and the typed lines. `inputs` is
    the text of the original sides, and `merged` is the new result. A line typed outside the markers
    belongs to both sides, so a merge may take it for two additions.
    """
    counts = Counter(marked.splitlines())
    typed = {line for line in counts.keys() - inputs.splitlines() if line.strip()}
    sides = (Counter(side.splitlines()) for side in without_markers(merged)[1:])
    return any(side[line] > counts[line] for side in sides for line in typed)
