"""Settle one file that git has in conflict."""

import os
from contextlib import suppress
from dataclasses import replace

from notetree.errors import NotetreeError
from notetree.formats.markdown import breaks_json
from notetree.merge.markers import marker_lines
from notetree.merge.options import MergeOptions, is_per_device, is_plugin_code, settle_markers
from notetree.render.merge_summary import outcome_summary
from notetree.text.encoding import decode_note, encoding_of
from notetree.threeway import Rule, Sides, is_settled
from notetree.vault.correspondence import Snapshot
from notetree.vault.files import (
    Content,
    FileOutcome,
    VaultFile,
    choice,
    merge_file,
    undecided,
)
from notetree.vault.merge import spare_names
from notetree_plugin.git.install import has_own_rule
from notetree_plugin.git.operation import Operation, options_for
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.git.working import Entry, WorkingFile, line_merge, stage, stage_entry
from notetree_plugin.outcome import ONE_SIDE, Outcome, remedies_for
from notetree_plugin.stored import StoredSnapshot

_EDITED = "it was edited after the conflict"
_BY_HAND = "finish it by hand, then: git add"
_ANEW = "or discard the edits, then solve again: git checkout --merge"


class Resolver:
    """For the files of one operation, which is None if git has kept no record of it."""

    def __init__(
        self, repository: GitRepository, operation: Operation | None, options: MergeOptions
    ) -> None:
        self.repository, self.operation = repository, operation
        self.options = options_for(repository.root, operation, options)

    def has_own_rule(self, path: str) -> bool:
        attribute = self.repository.filters.attributes(path).get("merge")
        return has_own_rule(attribute) and attribute not in ("set", "text")

    def file_of(self, path: str, versions: Sides[str | None]) -> VaultFile:
        read = self.repository.read_file
        snapshots = (StoredSnapshot({path: one} if one else {}, read, None) for one in versions)
        return VaultFile(
            path, Sides(*(one and path for one in versions)), Sides[Snapshot](*snapshots)
        )

    def written(self, path: str) -> str | None:
        """The version that git wrote."""
        tree = self.operation and self.operation.written
        return self.repository.version(tree, path) if tree else None

    def automatic_results(self, file: VaultFile) -> list[Content | None]:
        """What git, its driver or `solve` would have made of one file."""
        _, ours, theirs = file.versions
        results = [merge_file(file, self.options._replace(take=None)).content]
        if is_settled(*file.versions):
            return results
        with suppress(NotetreeError):
            if ours and theirs:
                return [*results, line_merge(self.repository.root, file.read())]
        return [*results, ours or theirs]

    def is_untouched(
        self, disk: WorkingFile, results: list[Content | None], inputs: list[VaultFile]
    ) -> bool:
        markers = self.options.markers
        return disk.is_one_of(results, inputs, ("HEAD", markers.ours, markers.theirs))

    def apply(self, disk: WorkingFile, file: VaultFile, outcome: FileOutcome) -> Outcome:
        """Write an outcome to the disk, after saving what it leaves out."""
        message = outcome_summary(outcome)
        if outcome.set_aside and (version := file.versions[outcome.set_aside]):
            message += f"; the other version is saved as {disk.save(version)}"
        if outcome.is_clean and outcome.content is None and file.is_untracked_by_one:
            return Outcome(disk.path, True, "no longer tracked, as on one side; it stays on disk")
        disk.write(outcome.content)
        return Outcome(disk.path, outcome.is_clean, message, remedies_for(outcome))

    def settle(self, path: str, stages: Sides[Entry | None]) -> Outcome:
        """A path that git's index has in conflict. If that ends the conflict, it is staged."""
        root, options = self.repository.root, self._options_for(path)
        if not all(entry.is_file for entry in stages if entry):
            return self._settle_link(path, stages)
        file = self.file_of(path, Sides(*(entry and entry.version for entry in stages)))
        disk, outcome = WorkingFile(self.repository, path), self._outcome(file, options)
        results = [*self.automatic_results(file), *filter(None, [self.written(path)])]
        if is_settled(*file.versions):
            results += file.versions[1:]
        is_untouched = self.is_untouched(disk, results, [file])
        # Git's markers are as small as a conflict gets in a file that is no note.
        is_by_lines = outcome.rival or (outcome.set_aside and not self.is_ours(file, options))
        settled = self.by_markers(disk, file) if is_by_lines or not is_untouched else None
        if settled:
            said = settled
        elif is_untouched or disk.holds(outcome.content):
            if outcome.problem:
                return Outcome(path, False, outcome_summary(outcome), remedies_for(outcome))
            said = self.apply(disk, file, outcome)
            said = self._place_rival(said, outcome)
        elif is_per_device(path) and disk.content and not marker_lines(disk.text or ""):
            # The editor has written it again since, so this is the device's newest.
            said = self.apply(
                disk, file, outcome._replace(content=outcome.content and disk.content)
            )
        else:
            return Outcome(path, False, f"left alone, as {_EDITED}", (_BY_HAND, _ANEW))
        if said.solved:
            stage(root, path, is_tracked=bool(settled) or outcome.content is not None)
        return said

    def _options_for(self, path: str) -> MergeOptions:
        size = self.repository.filters.attributes(path).get("conflict-marker-size", "")
        markers = replace(self.options.markers, size=int(size) if size.isdigit() else 7)
        return self.options._replace(markers=markers)

    def _outcome(self, file: VaultFile, options: MergeOptions) -> FileOutcome:
        base, ours, theirs = file.versions
        if not (ours and theirs) and is_settled(base, ours, theirs):
            if base and (ours or theirs):
                return undecided(file, "one side renamed it to this, and one deleted it", options)
            # No choice of side deletes a file whose only fault is its place.
            problem = "the two sides gave it, or its folder, different names"
            return FileOutcome(ours or theirs, problem=None if options.take else problem)
        if self.has_own_rule(file.path):
            return undecided(file, "its git attributes give it another way to merge", options)
        return merge_file(file, options)

    def is_ours(self, file: VaultFile, options: MergeOptions) -> bool:
        """Whether a rule or a format of ours merges it."""
        unchosen = merge_file(file, options._replace(take=None))
        return not (unchosen.problem or self.has_own_rule(file.path))

    def by_markers(self, disk: WorkingFile, file: VaultFile) -> Outcome | None:
        """Take a side of the markers that are on disk, and keep all else as it is there."""
        options = self.options
        if not (options.take and disk.content and disk.text) or is_plugin_code(file.path):
            return None
        inputs = Sides(*(disk.text_of(version) or "" for version in file.versions))
        try:
            text, encoding = decode_note(disk.content), encoding_of(disk.content)
        except NotetreeError:
            text, encoding = disk.content.decode("latin-1"), "latin-1"
        settled = settle_markers(text, options, {*marker_lines("\n".join(inputs))})
        if settled is None or breaks_json(inputs, settled):
            return None
        saved = disk.save()
        disk.write(settled.encode(encoding))
        rule = options.kept(options.preferred) if options.takes_one_side else Rule.KEPT_BOTH
        message = outcome_summary(FileOutcome(b"", choice(rule)))
        return Outcome(disk.path, True, f"{message} of each conflict; it was saved as {saved}")

    def _place_rival(self, said: Outcome, outcome: FileOutcome) -> Outcome:
        if not outcome.rival:
            return said
        root = self.repository.root
        spare = next(name for name in spare_names(said.path) if not os.path.lexists(root / name))
        WorkingFile(self.repository, spare).write(outcome.rival)
        stage(root, spare)
        return said._replace(message=f"{said.message}; the other one is {spare}")

    def _settle_link(self, path: str, stages: Sides[Entry | None]) -> Outcome:
        if not self.options.takes_one_side:
            return Outcome(path, False, "it is a symlink or a submodule on one side", ONE_SIDE)
        side, file = self.options.preferred, self.repository.root / path
        message = outcome_summary(FileOutcome(b"", choice(self.options.kept(side))))
        if file.is_file() and not file.is_symlink():
            message += f"; it was saved as {WorkingFile(self.repository, path).save()}"
        stage_entry(self.repository.root, path, stages[side])
        return Outcome(path, True, message)
