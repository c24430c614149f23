"""Merge single files of a git merge again, and build the cases of the files in conflict."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from notetree.errors import InputError
from notetree.merge.markers import marker_lines
from notetree.merge.options import MergeOptions, is_per_device
from notetree.render.merge_summary import SET_ASIDE, outcome_summary
from notetree.threeway import Sides, is_trivial_merge
from notetree.tree.node import other_side
from notetree.vault.files import (
    Content,
    FileOutcome,
    VaultFile,
    choice_result,
    merge_file,
    whole_file_outcome,
)
from notetree.vault.snapshot import Snapshot
from notetree_plugin.disk.files import read_file, read_note_bytes
from notetree_plugin.disk.snapshots import StoredSnapshot
from notetree_plugin.git.filters import FILTER
from notetree_plugin.git.index import IndexEntry, stage_link
from notetree_plugin.git.install import has_own_rule
from notetree_plugin.git.operation import Operation, options_for
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.solve.by_lines import line_merge, merged_by_lines
from notetree_plugin.solve.case import (
    Case,
    Choice,
    Merge,
    MergedFile,
    SolveOutcome,
    merge_of_markers,
    single_file_merge,
)
from notetree_plugin.solve.disk_file import WorkingFile

_EDITED = "it was edited after the conflict"
_BY_HAND = "finish it by hand, then: git add"
_ANEW = "or discard the edits, then solve again: git checkout --merge"


class GitFiles:
    """Redoes the merge of single files that a git merge, rebase or stash pop left in conflict.

    `operation` describes that git command. It is None if git kept no record of it, as after `git
    checkout --merge`.
    """

    def __init__(
        self, repository: GitRepository, operation: Operation | None, options: MergeOptions
    ) -> None:
        self.repository, self.operation = repository, operation
        self.options = options_for(repository.root, operation, options)
        # The same options, without the user's choice of side.
        self.unchosen = self.options._replace(take=None)

    def has_own_rule(self, path: str) -> bool:
        """Return whether git attributes ask for neither notetree's nor git's merge of `path`."""
        return asks_for_another_merge(self.repository.filters.attributes(path).get("merge"))

    def file_of(self, path: str, versions: Sides[str | None]) -> VaultFile:
        """Return the file `path` as the input of a merge, with its contents read from git.

        `versions` are its blob ids in base, ours and theirs, with None where the file is absent.
        """
        read = self.repository.read_file
        snapshots = (StoredSnapshot({path: blob} if blob else {}, read, None) for blob in versions)
        return VaultFile(
            path, Sides(*(blob and path for blob in versions)), Sides[Snapshot](*snapshots)
        )

    def written(self, path: str) -> str | None:
        """Return the blob id that git itself produced for `path` in the unfinished merge.

        Return None if git's result lacks the file, or if git kept no record of its result.
        """
        tree = self.operation and self.operation.written
        return self.repository.version(tree, path) if tree else None

    def automatic_results(self, file: VaultFile) -> list[Content | None]:
        """Return the contents that an automatic merge by git or notetree may have left in `file`.

        None stands for a deleted file. A file on disk that equals any of them has not been edited
        by a person.
        """
        _, ours, theirs = file.versions
        results = [merge_file(file, self.unchosen).content]
        if is_trivial_merge(*file.versions):
            return results
        with suppress(InputError):
            if ours and theirs:
                return [*results, line_merge(self.repository.root, file.read())[0] or ours]
        return [*results, ours or theirs]

    def is_untouched(
        self, disk: WorkingFile, results: list[Content | None], inputs: list[VaultFile]
    ) -> bool:
        """Return whether `disk` is unedited: it equals one of the automatic merge `results`.

        The style of the conflict markers may differ. `inputs` are the files that were merged.
        """
        markers = self.options.markers
        return disk.is_one_of(results, inputs, ("HEAD", markers.ours, markers.theirs))

    def is_mergeable(self, file: VaultFile) -> bool:
        """Return whether notetree can merge `file` by its structure, with or without conflicts.

        This runs a trial merge. It is False if a git attribute asks for another kind of merge.
        """
        return not (merge_file(file, self.unchosen).problem or self.has_own_rule(file.path))

    def unmerged(self, path: str, stages: Sides[IndexEntry | None]) -> Case | SolveOutcome:
        """Return a `Case`: the file and merge function for resolving git's conflict at `path`.

        `stages` are its base, our and their entries in the index. If a person has edited the file,
        the conflict markers left in it are merged instead. If none can be parsed, return an
        unsolved `SolveOutcome` that says so. A per-device file, such as Obsidian's workspace, with
        no markers is taken as it is on disk.
        """
        if not all(entry.is_file for entry in stages if entry):
            return self._link(path, stages)
        file = self.file_of(path, Sides(*(entry and entry.version for entry in stages)))
        disk = WorkingFile.read(self.repository, path)
        merge = self.merge_of(file, disk)
        outcome = merge(Choice(self.options.take))[path].outcome
        results = [*self.automatic_results(file), *filter(None, [self.written(path)])]
        if is_trivial_merge(*file.versions):
            results += file.versions[1:]
        if self.is_untouched(disk, results, [file]) or disk.holds(outcome.content):
            return Case([disk], self.options, merge, _staged, writes_conflicts=not outcome.problem)
        if is_per_device(path) and disk.content and not marker_lines(disk.text or ""):
            # The editor has rewritten this per-device file since, so the disk has the newest
            # version.
            newest = MergedFile(outcome._replace(content=outcome.content and disk.content), file)
            return Case([disk], self.options, lambda _: {path: newest}, _staged)
        if by_markers := self.merge_of_markers(file, disk):
            return Case([disk], self.options, by_markers, _staged_after_edits)
        return SolveOutcome(path, False, f"left alone, as {_EDITED}", (_BY_HAND, _ANEW))

    def merge_of(self, file: VaultFile, disk: WorkingFile) -> Merge:
        """Return a function that merges the versions of `file`, given a user's conflict choices.

        `disk` is the file in the working tree, whose style of conflict markers the result follows.
        """
        return single_file_merge(file, self._options_for(disk), partial(self._outcome, file))

    def merge_of_markers(self, file: VaultFile, disk: WorkingFile) -> Merge | None:
        """Return a function that resolves the conflict markers in `disk` under a user's `Choice`.

        Return None if a version of `file` is not text, or if the markers cannot be parsed.
        """
        texts = [disk.decode(version or b"") for version in file.versions]
        if None in texts:
            return None
        return merge_of_markers(disk, Sides(*map(str, texts)), self.options)

    def _outcome(self, file: VaultFile, options: MergeOptions) -> FileOutcome:
        """Merge the three versions of `file` alone, without following text moved to other files.

        It is normally merged by its structure. If notetree cannot parse it, or git attributes name
        another way, it is one whole-file conflict, unless `options.take` chooses a side or both:
        then a merge by lines is tried. A rename that clashes with a deletion or another rename is a
        conflict too.
        """
        base, ours, theirs = file.versions
        if not (ours and theirs) and is_trivial_merge(base, ours, theirs):
            if base and (ours or theirs):
                return whole_file_outcome(
                    file, "one side renamed it to this, and one deleted it", options
                )
            # No choice of side deletes a file whose only fault is its place.
            problem = "the two sides gave it, or its folder, different names"
            return FileOutcome(ours or theirs, problem=None if options.take else problem)
        unchosen = merge_file(file, options._replace(take=None))
        if self.has_own_rule(file.path):
            problem = "its git attributes give it another way to merge"
        elif unchosen.problem:
            problem = unchosen.problem
        else:
            return merge_file(file, options) if options.take else unchosen
        favour = Sides._fields[options.preferred] if options.takes_one_side else "union"
        merged = options.take and merged_by_lines(self.repository.root, file, options, favour)
        if merged is None:
            return whole_file_outcome(file, problem, options)
        left_out = other_side(options.preferred) if options.takes_one_side else None
        return FileOutcome(merged, choice_result(options.taken_rule), left_out=left_out)

    def _options_for(self, disk: WorkingFile) -> MergeOptions:
        """Return the merge options for the file `disk`, with the marker size that git uses for it.

        If git's operation is unknown, the marker labels that git wrote into the file are kept.
        """
        markers = replace(self.options.markers, size=self.repository.filters.marker_size(disk.path))
        labels = {line[0]: line.partition(" ")[2] for line in marker_lines(disk.text or "")}
        if self.operation is None and labels.keys() >= {"<", ">"}:
            markers = replace(markers, ours=labels["<"], theirs=labels[">"])
        return self.options._replace(markers=markers)

    def _link(self, path: str, stages: Sides[IndexEntry | None]) -> Case:
        """Return a `Case` (a plan for resolving a conflict) for the symlink or submodule at `path`.

        It stays a conflict until the user picks one side, which git then checks out. `stages` are
        its base, our and their entries in git's index.
        """
        root = self.repository.root

        def merge(chosen: Choice) -> dict[str, MergedFile]:
            """Return {path: a conflict} for a symlink or submodule, or {} if a side is `chosen`."""
            if self.options._replace(take=chosen.take).takes_one_side:
                return {}
            problem = "it is a symlink or a submodule on one side"
            return {path: MergedFile(FileOutcome(None, problem=problem))}

        def conclude(unsettled: list[SolveOutcome], chosen: Choice) -> list[SolveOutcome]:
            """Return the outcome that settles a symlink or submodule conflict as `chosen`.

            It checks out the chosen side, and saves any regular file at that path in the undo
            journal. If there are `unsettled` outcomes, no side was chosen, and they are returned
            unchanged.
            """
            if unsettled:
                return unsettled
            side, file = self.options._replace(take=chosen.take).preferred, root / path
            message = outcome_summary(FileOutcome(b"", choice_result(self.options.kept(side))))
            set_aside = {}
            if file.is_file() and not file.is_symlink():
                set_aside[path] = read_file(file)
                message += f"; {SET_ASIDE}"
            check_out = partial(stage_link, root, path, stages[side])
            return [SolveOutcome(path, True, message, set_aside=set_aside, afterwards=check_out)]

        return Case([], self.options, merge, conclude, can_keep_both=False)


def read_for_merge(
    repository: GitRepository, version: str, path: str, *, is_on_disk: bool
) -> bytes:
    """Return the content of the blob `version` at `path`, with any git filter undone.

    Pass `is_on_disk` if that blob is checked out. A filtered file is then read from disk, which
    saves running the filter.
    """
    if is_on_disk and repository.filters.has(path, FILTER):
        with suppress(InputError):
            return read_note_bytes(repository.root / path)
    return repository.read_file(version, path)


def asks_for_another_merge(merge_attribute: str | None) -> bool:
    """Return whether a git `merge` attribute asks for neither notetree's nor git's text merge.

    `binary`, `union` and `-merge` do. A missing attribute does not, and nor does `lfs`, which has
    no driver.
    """
    return has_own_rule(merge_attribute) and merge_attribute not in ("set", "text")


def _staged(outcomes: list[SolveOutcome], _choice: Choice) -> list[SolveOutcome]:
    """Return `outcomes` with the files of each solved outcome marked to be staged in git."""
    return [outcome.staged() if outcome.solved else outcome for outcome in outcomes]


def _staged_after_edits(outcomes: list[SolveOutcome], _choice: Choice) -> list[SolveOutcome]:
    """Return the `outcomes` of solving conflicts in a hand-edited file, ready to be applied.

    A solved outcome is marked to be staged in git. An unsolved one's message gets a prefix which
    says that the file was edited. `_choice` is unused.
    """
    return [
        each.staged() if each.solved else each._replace(message=f"{_EDITED}; {each.message}")
        for each in outcomes
    ]
