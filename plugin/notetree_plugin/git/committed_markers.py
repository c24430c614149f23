"""Find the files that a merge committed with their markers, and merge them again."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from notetree.errors import NotetreeError
from notetree.formats.registry import is_data_file
from notetree.markdown.parse import is_note_path
from notetree.merge.markers import marker_lines, read_markers
from notetree.merge.options import MergeOptions, is_per_device
from notetree.render.merge_summary import outcome_summary
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.threeway import Conflict, Sides, is_settled, text_of
from notetree.tree.node import SIDES
from notetree.vault.files import (
    VaultFile,
    merge_file,
    merged_content,
)
from notetree_plugin.git.operation import committed_merge, describe
from notetree_plugin.git.process import git, records, try_git
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.git.resolver import Resolver
from notetree_plugin.git.working import WorkingFile
from notetree_plugin.outcome import ANY_SIDE, Outcome, remedies_for


class CommittedMarkers(NamedTuple):
    """A file on disk that still holds the markers which a merge committed."""

    resolver: Resolver
    file: VaultFile

    def settle(self) -> Outcome:
        """Merge it again from that merge's parents. The result is not staged."""
        resolver, file = self
        disk, options = WorkingFile(resolver.repository, file.path), resolver.options
        results = resolver.automatic_results(file)
        if resolver.is_untouched(disk, results, [file]):
            outcome = merge_file(file, options)
        elif (sides := self._sides_on_disk(disk)) is None:
            return resolver.by_markers(disk, file) or Outcome(
                file.path, False, "its committed markers were edited since", ANY_SIDE
            )
        else:
            outcome = merged_content(file, sides, options)
        assert resolver.operation, "it is a merge"
        _, first, second = (
            describe(resolver.repository.root, c or "") for c in resolver.operation.commits
        )
        if not outcome.is_clean:
            message = f"committed with markers; {outcome_summary(outcome)}"
            return Outcome(
                file.path,
                False,
                f"{message}; ours is {first}, and theirs is {second}",
                remedies_for(outcome),
            )
        said = resolver.apply(disk, file, outcome)
        return said._replace(message=f"committed with markers; now {said.message}")

    def _sides_on_disk(self, disk: WorkingFile) -> Sides[bytes] | None:
        """Each side of the markers, with any later edits. None unless all are the merge's."""
        file, written = self.file, disk.text_of(self.resolver.written(self.file.path)) or ""
        inputs = "\n".join(disk.text_of(version) or "" for version in file.versions)
        pieces = read_markers(decode_note(disk.content or b""))
        if marker_lines(inputs) or not _conflicts(disk.text or "") <= _conflicts(written):
            return None
        sides = [text_of(pieces, side) for side in SIDES]
        if any(map(marker_lines, sides)):
            return None
        encoding = encoding_of(disk.content or b"")
        return Sides(file.read().base, *(encoded(text, encoding) for text in sides))


def committed_markers(
    repository: GitRepository, options: MergeOptions
) -> Iterator[CommittedMarkers]:
    root = repository.root
    found = try_git(
        root, "grep", "-lzE", "--no-color", "--no-recurse-submodules", "^(\ufeff)?<{7,}( |.?$)"
    )
    for path in records(found.stdout):
        if not (is_note_path(path) or is_data_file(path) or is_per_device(path)):
            continue
        with suppress(NotetreeError):
            disk = WorkingFile(repository, path)
            merges = git(root, "rev-list", "--merges", "HEAD", "--", f":(literal){path}")
            for commit in merges.decode().split():
                if left := _left_by(commit, disk, repository, options):
                    yield left
                    break


def _left_by(
    commit: str, disk: WorkingFile, repository: GitRepository, options: MergeOptions
) -> CommittedMarkers | None:
    if (operation := committed_merge(repository.root, commit)) is None:
        return None
    *versions, merged = (
        c and repository.version(c, disk.path) for c in (*operation.commits, commit)
    )
    base, ours, theirs, written = (
        _conflicts(disk.text_of(version) or "") for version in (*versions, merged)
    )
    # Older markers came through the merge, perhaps with other text between them.
    if is_settled(*versions) or len(written) <= len(ours) + len(theirs) - len(base):
        return None
    # One side of a conflict may have been edited since.
    on_disk = {text for conflict in _conflicts(disk.text or "") for text in conflict}
    if on_disk.isdisjoint(text for conflict in written - ours - theirs for text in conflict):
        return None
    resolver = Resolver(repository, operation, options)
    file = resolver.file_of(disk.path, Sides(*versions))
    is_ours = resolver.is_ours(file, options)
    return CommittedMarkers(resolver, file) if is_ours else None


def _conflicts(text: str) -> set[tuple[str, str]]:
    pieces = read_markers(text.removeprefix("\ufeff"))
    return {(piece.ours, piece.theirs) for piece in pieces if isinstance(piece, Conflict)}
