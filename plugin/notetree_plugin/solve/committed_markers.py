"""Find the files that a merge committed with their markers, and merge them again."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from notetree.errors import InputError
from notetree.formats.registry import DOCUMENT_SUFFIXES
from notetree.merge.markers import is_readable, marker_lines, read_markers
from notetree.merge.options import MergeOptions, Take
from notetree.render.merge_summary import outcome_summary
from notetree.text.encoding import BOM, decode_note, encoded, encoding_of
from notetree.threeway import Conflict, Sides, is_settled, text_of
from notetree.tree.node import OURS, SIDES, THEIRS, other_side
from notetree.vault.files import FileOutcome, VaultFile, merged_content
from notetree_plugin.git.operation import Operation, describe, recent_merges
from notetree_plugin.git.process import git, records, try_git
from notetree_plugin.git.pulls import committed_merge
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.solve.outcome import ANY_SIDE, Outcome, remedies_for
from notetree_plugin.solve.resolver import Resolver
from notetree_plugin.solve.working import WorkingFile

_PLACES = {OURS: "upper", THEIRS: "lower"}
_OPENING = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?<{7,}(?: |\r?$)")


class CommittedMarkers(NamedTuple):
    """A file on disk that still holds the markers which `merge` committed."""

    merge: Operation
    resolver: Resolver
    file: VaultFile

    def settle(self) -> list[Outcome]:
        """Plan to merge it again from the merge's parents. The result is not staged."""
        _, resolver, file = self
        disk = WorkingFile(resolver.repository, file.path)
        is_edited = not self._is_untouched(disk)
        outcome = self._with_later_edits(disk) if is_edited else resolver.outcome(file, disk)
        if outcome is None:
            return [self._by_markers(disk)]
        if not outcome.is_clean:
            return [self._left(outcome_summary(outcome), remedies_for(outcome))]
        said = resolver.plan(disk, file, outcome)
        return [said._replace(message=f"committed with markers; now {said.message}")]

    def _is_untouched(self, disk: WorkingFile) -> bool:
        _, resolver, file = self
        results = resolver.automatic_results(file)
        # Nobody edits what a merge by lines made of a binary file.
        if disk.text_of(file.versions.ours) is None or disk.text is None:
            results += filter(None, [resolver.written(file.path)])
        return resolver.is_untouched(disk, results, [file])

    def _with_later_edits(self, disk: WorkingFile) -> FileOutcome | None:
        """The two sides of the markers on disk, merged. None unless those are all the merge's."""
        _, resolver, file = self
        text, written = disk.text or "", disk.text_of(resolver.written(file.path)) or ""
        inputs = "\n".join(disk.text_of(version) or "" for version in file.versions)
        if marker_lines(inputs) or not is_readable(text) or not _parts(text) <= _parts(written):
            return None
        if not resolver.is_mergeable(file):
            return None
        try:
            content = disk.content or b""
            pieces, encoding = (
                read_markers(decode_note(content).removeprefix(BOM)),
                encoding_of(content),
            )
            sides = (
                encoded(BOM * text.startswith(BOM) + text_of(pieces, side), encoding)
                for side in SIDES
            )
            return merged_content(file, Sides(file.read().base, *sides), resolver.options)
        except InputError:
            return None

    def _by_markers(self, disk: WorkingFile) -> Outcome:
        _, resolver, file = self
        if (settled := resolver.settled_markers(disk, file, resolver.options)) is not None:
            return resolver.plan_settled(disk, settled)
        trial = resolver.options._replace(take=Take.OURS)
        if resolver.settled_markers(disk, file, trial) is None:
            message = "committed with markers, which cannot be told apart; edit it by hand"
            return Outcome(file.path, False, message)
        return self._left("they were edited since", ANY_SIDE)

    def _left(self, why: str, remedies: tuple[str, ...]) -> Outcome:
        """The merge may have been made on the other device, so ours need not stand first."""
        root, device = self.resolver.repository.root, self.merge.device
        ours, theirs = (
            f"the {_PLACES[side]} side, {describe(root, self.merge.commits[side] or '')}"
            for side in (device, other_side(device))
        )
        message = f"committed with markers; {why}; ours is {ours}, and theirs is {theirs}"
        return Outcome(self.file.path, False, message, remedies)


def committed_markers(
    repository: GitRepository, options: MergeOptions
) -> Iterator[CommittedMarkers]:
    for path in _suspects(repository):
        with suppress(InputError):
            disk = WorkingFile(repository, path)
            if not _OPENING.search(disk.content or b""):
                continue
            merges = git(repository.root, "rev-list", "--merges", "HEAD", "--", f":(literal){path}")
            found = (_left_by(one, disk, repository, options) for one in merges.decode().split())
            yield from filter(None, [next(filter(None, found), None)])


def _suspects(repository: GitRepository) -> list[str]:
    """The notes that have a marker; and of all other files, those that a recent merge wrote."""
    root, notes = repository.root, (f":(icase)*{suffix}" for suffix in DOCUMENT_SUFFIXES)
    marked = try_git(
        root, "grep", "-lzF", "--no-color", "--no-recurse-submodules", "<" * 7, "--", *notes
    )
    merges = "".join(f"{merge}\n" for merge in recent_merges(root)).encode()
    combined = ("diff-tree", "--stdin", "-c", "-r", "-z", "--name-only", "--no-commit-id")
    return sorted({*records(marked.stdout), *records(git(root, *combined, stdin=merges))})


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
    resolver = Resolver(repository, merge, options)
    return CommittedMarkers(merge, resolver, resolver.file_of(disk.path, Sides(*versions)))


def _parts(text: str) -> set[str]:
    """The markers of a text, and each version that stands between them."""
    text = text.removeprefix(BOM)
    conflicts = (piece for piece in read_markers(text) if isinstance(piece, Conflict))
    versions = (version for one in conflicts for version in (one.base, one.ours, one.theirs))
    return {*marker_lines(text), *versions} - {""}
