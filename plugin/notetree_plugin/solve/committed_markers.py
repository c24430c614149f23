"""Find the files that a merge committed with their markers, and merge them again."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from notetree.errors import InputError
from notetree.formats.registry import DOCUMENT_SUFFIXES
from notetree.merge.markers import is_readable, marker_lines, read_markers
from notetree.merge.options import MergeOptions
from notetree.text.encoding import BOM, decode_note, encoded, encoding_of
from notetree.threeway import Conflict, Sides, is_settled, text_of
from notetree.tree.node import OURS, SIDES, THEIRS, other_side
from notetree.vault.files import VaultFile, file_with, merged_content
from notetree_plugin.git.operation import Operation, describe
from notetree_plugin.git.process import git, records, try_git
from notetree_plugin.git.pulls import committed_merge
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.solve.case import Case, Choice, Merge, Outcome, merge_of_one
from notetree_plugin.solve.disk_file import WorkingFile, on_disk
from notetree_plugin.solve.git_files import GitFiles

# How many merges are searched for files that are no notes.
_RECENT_MERGES = 20
_PLACES = {OURS: "upper", THEIRS: "lower"}
_OPENING = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?<{7,}(?: |\r?$)")


class CommittedMarkers(NamedTuple):
    """A file that still holds the markers which `merge` committed."""

    merge: Operation
    files: GitFiles
    file: VaultFile
    disk: WorkingFile

    def case(self) -> Case | Outcome:
        """Return the case that merges it again, or why there is none. Nothing of it is staged."""
        _, files, file, disk = self
        if self._is_untouched():
            return Case([disk], files.options, files.merge_of(file, disk), self._concluded)
        if merge := self._with_later_edits() or files.merge_of_markers(file, disk):
            return Case([disk], files.options, merge, self._concluded)
        message = "committed with markers, which cannot be told apart; edit it by hand"
        return Outcome(file.path, False, message)

    def _is_untouched(self) -> bool:
        _, files, file, disk = self
        results = files.automatic_results(file)
        # Nobody edits what a merge by lines made of a binary file.
        if disk.text_of(file.versions.ours) is None or disk.text is None:
            results += filter(None, [files.written(file.path)])
        return files.is_untouched(disk, results, [file])

    def _with_later_edits(self) -> Merge | None:
        """Return the merge of the two sides of its markers, if those are all the merge's own."""
        _, files, file, disk = self
        text, written = disk.text or "", disk.text_of(files.written(file.path)) or ""
        inputs = "\n".join(disk.text_of(version) or "" for version in file.versions)
        if marker_lines(inputs) or not is_readable(text) or not _parts(text) <= _parts(written):
            return None
        if not files.is_mergeable(file):
            return None
        try:
            content = disk.content or b""
            pieces = read_markers(decode_note(content).removeprefix(BOM))
            texts = (BOM * text.startswith(BOM) + text_of(pieces, side) for side in SIDES)
            sides = Sides(file.read().base, *(encoded(one, encoding_of(content)) for one in texts))
            # This raises unless they can be merged.
            merged_content(file, sides, files.unchosen)
        except InputError:
            return None
        edited = file_with(file.path, Sides[bytes | None](*sides))
        return merge_of_one(edited, files.options, partial(merged_content, edited, sides))

    def _concluded(self, outcomes: list[Outcome], _choice: Choice) -> list[Outcome]:
        """Say whose each side is. The other device may have merged, so ours need not be first."""
        (outcome,), root, device = outcomes, self.files.repository.root, self.merge.device
        if outcome.solved:
            return [outcome._replace(message=f"committed with markers; now {outcome.message}")]
        ours, theirs = (
            f"the {_PLACES[side]} side, {describe(root, self.merge.commits[side] or '')}"
            for side in (device, other_side(device))
        )
        message = (
            f"committed with markers; {outcome.message}; ours is {ours}, and theirs is {theirs}"
        )
        return [outcome._replace(message=message)]


def committed_markers(
    repository: GitRepository, options: MergeOptions, commit: str | None = None
) -> Iterator[CommittedMarkers]:
    """Yield such files of the working tree, or of a `commit`."""
    root = repository.root
    for path in _suspects(root, commit):
        with suppress(InputError):
            if commit:
                version = repository.version(commit, path)
                data = repository.filters.checked_out(path, version) if version else None
            else:
                data = on_disk(root, path)
            disk = WorkingFile(repository, path, data)
            if not _OPENING.search(disk.content or b""):
                continue
            merges = git(root, "rev-list", "--merges", commit or "HEAD", "--", f":(literal){path}")
            found = (_left_by(one, disk, repository, options) for one in merges.decode().split())
            yield from filter(None, [next(filter(None, found), None)])


def _suspects(root: Path, commit: str | None) -> list[str]:
    """Return the notes that have a marker; and of all other files, those that a merge wrote."""
    notes = (f":(icase)*{suffix}" for suffix in DOCUMENT_SUFFIXES)
    search = ("grep", "-lzF", "--no-color", "--no-recurse-submodules", "<" * 7)
    found = records(try_git(root, *search, *filter(None, [commit]), "--", *notes).stdout)
    marked = (path.removeprefix(f"{commit}:") if commit else path for path in found)
    recent = ("rev-list", "--merges", f"--max-count={_RECENT_MERGES}", commit or "HEAD", "--")
    combined = ("diff-tree", "--stdin", "-c", "-r", "-z", "--name-only", "--no-commit-id")
    return sorted({*marked, *records(git(root, *combined, stdin=try_git(root, *recent).stdout))})


def _left_by(
    commit: str, disk: WorkingFile, repository: GitRepository, options: MergeOptions
) -> CommittedMarkers | None:
    if (merge := committed_merge(repository.root, commit)) is None:
        return None
    *versions, result = (c and repository.version(c, disk.path) for c in (*merge.commits, commit))
    base, ours, theirs, written = (
        len(_OPENING.findall(repository.read_file(version, disk.path))) if version else 0
        for version in (*versions, result)
    )
    # Older markers may have come through the merge.
    if is_settled(*versions) or written <= ours + theirs - base:
        return None
    older = (_parts(disk.text_of(version) or "") for version in versions)
    own = _parts(disk.text_of(result) or "").difference(*older)
    if not disk.holds(result) and own.isdisjoint(_parts(disk.text or "")):
        return None
    files = GitFiles(repository, merge, options)
    return CommittedMarkers(merge, files, files.file_of(disk.path, Sides(*versions)), disk)


def _parts(text: str) -> set[str]:
    """The markers of a text, and each version that stands between them."""
    text = text.removeprefix(BOM)
    conflicts = (piece for piece in read_markers(text) if isinstance(piece, Conflict))
    versions = (version for one in conflicts for version in (one.base, one.ours, one.theirs))
    return {*marker_lines(text), *versions} - {""}
