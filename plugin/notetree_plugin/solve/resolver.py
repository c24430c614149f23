"""Settle one file that git has in conflict."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import partial

from notetree.errors import InputError
from notetree.formats.markdown import breaks_json
from notetree.formats.registry import is_obsidians
from notetree.merge.answers import settle_markers
from notetree.merge.markers import marker_lines
from notetree.merge.options import (
    FileRule,
    MergeOptions,
    is_per_device,
    is_plugin_code,
)
from notetree.render.merge_summary import SET_ASIDE, outcome_summary
from notetree.text.encoding import decode_note, encoding_of
from notetree.threeway import Sides, is_settled
from notetree.tree.node import other_side
from notetree.vault.change import FileChange
from notetree.vault.files import (
    Content,
    FileOutcome,
    VaultFile,
    choice,
    merge_file,
    undecided,
)
from notetree.vault.merge import spare_names
from notetree.vault.snapshot import Snapshot
from notetree_plugin.disk.files import read_file
from notetree_plugin.disk.stored import StoredSnapshot
from notetree_plugin.git.index import Entry, Rows, stage_link
from notetree_plugin.git.install import has_own_rule
from notetree_plugin.git.operation import Operation, options_for
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.journal.guards import is_treated_alike
from notetree_plugin.solve.outcome import ONE_SIDE, Outcome, markers_settled, remedies_for
from notetree_plugin.solve.working import WorkingFile, line_merge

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
        with suppress(InputError):
            if ours and theirs:
                return [*results, line_merge(self.repository.root, file.read()) or ours]
        return [*results, ours or theirs]

    def is_untouched(
        self, disk: WorkingFile, results: list[Content | None], inputs: list[VaultFile]
    ) -> bool:
        markers = self.options.markers
        return disk.is_one_of(results, inputs, ("HEAD", markers.ours, markers.theirs))

    def plan(self, disk: WorkingFile, file: VaultFile, outcome: FileOutcome) -> Outcome:
        """Plan to write an outcome to the disk, and to set aside the version that it leaves out."""
        path, set_aside, message = disk.path, {}, outcome_summary(outcome)
        if outcome.left_out and (version := file.versions[outcome.left_out]):
            set_aside[path] = disk.checked_out(version)
            message += f"; {SET_ASIDE}"
        if outcome.is_clean and outcome.content is None and file.is_untracked_by_one:
            message = "no longer tracked, as on one side; it stays on disk"
            return Outcome(path, True, message, set_aside=set_aside)
        files, rows = disk.changed_to(outcome.content), dict[str, Rows | None]()
        if outcome.rival:
            root, rival = self.repository.root, disk.checked_out(outcome.rival)
            spare = next(name for name in spare_names(path) if not os.path.lexists(root / name))
            if is_treated_alike(root, path, spare):
                files[spare], rows[spare] = FileChange(None, rival, (path,)), None
                message += f"; the other one is {spare}"
            else:
                set_aside[path] = rival
                message += f"; {SET_ASIDE}, as a new name would not be guarded like this one"
        remedies = remedies_for(outcome)
        return Outcome(path, outcome.is_clean, message, remedies, files, set_aside, rows)

    def settle(self, path: str, stages: Sides[Entry | None]) -> Outcome:
        """Plan a path that git's index has in conflict. If that ends the conflict, it is staged."""
        if not all(entry.is_file for entry in stages if entry):
            return self._settle_link(path, stages)
        file = self.file_of(path, Sides(*(entry and entry.version for entry in stages)))
        disk = WorkingFile(self.repository, path)
        outcome = self.outcome(file, disk)
        results = [*self.automatic_results(file), *filter(None, [self.written(path)])]
        if is_settled(*file.versions):
            results += file.versions[1:]
        if self.is_untouched(disk, results, [file]) or disk.holds(outcome.content):
            if outcome.problem:
                return Outcome(path, False, outcome_summary(outcome), remedies_for(outcome))
            said = self.plan(disk, file, outcome)
        elif is_per_device(path) and disk.content and not marker_lines(disk.text or ""):
            # The editor has written it again since, so this is the device's newest.
            outcome = outcome._replace(content=outcome.content and disk.content)
            said = self.plan(disk, file, outcome)
        elif (settled := self.settled_markers(disk, file, self.options)) is not None:
            outcome, said = FileOutcome(settled), self.plan_settled(disk, settled)
        else:
            return Outcome(path, False, f"left alone, as {_EDITED}", (_BY_HAND, _ANEW))
        if said.solved:
            return said.with_rows([] if outcome.content is None else None)
        return said

    def outcome(self, file: VaultFile, disk: WorkingFile) -> FileOutcome:
        """Of one file by itself. Where no format or rule of ours applies, a take goes by lines."""
        options, (base, ours, theirs) = self._options_for(disk), file.versions
        if not (ours and theirs) and is_settled(base, ours, theirs):
            if base and (ours or theirs):
                return undecided(file, "one side renamed it to this, and one deleted it", options)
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
        return self._by_lines(file, disk) or undecided(file, problem, options)

    def is_mergeable(self, file: VaultFile) -> bool:
        """Whether a format or a rule of ours applies to it."""
        unchosen = merge_file(file, self.options._replace(take=None))
        return not (unchosen.problem or self.has_own_rule(file.path))

    def _by_lines(self, file: VaultFile, disk: WorkingFile) -> FileOutcome | None:
        options, texts = self.options, Sides(*(disk.text_of(one or b"") for one in file.versions))
        if not (options.take and all(file.versions[1:])) or None in texts:
            return None
        is_ruled_out = options.rule_for(file.path) is FileRule.CONFLICT
        if is_ruled_out or is_plugin_code(file.path) or is_obsidians(file.path):
            return None
        flag = Sides._fields[options.preferred] if options.takes_one_side else "union"
        merged = line_merge(self.repository.root, file.read(), f"--{flag}")
        if merged is None or breaks_json(Sides(*map(str, texts)), disk.text_of(merged) or ""):
            return None
        left_out = other_side(options.preferred) if options.takes_one_side else None
        return FileOutcome(merged, choice(options.taken_rule), left_out=left_out)

    def _options_for(self, disk: WorkingFile) -> MergeOptions:
        """Where we cannot say whose each side is, the labels that git wrote are kept."""
        markers = replace(self.options.markers, size=self.repository.filters.marker_size(disk.path))
        labels = {line[0]: line.partition(" ")[2] for line in marker_lines(disk.text or "")}
        if self.operation is None and labels.keys() >= {"<", ">"}:
            markers = replace(markers, ours=labels["<"], theirs=labels[">"])
        return self.options._replace(markers=markers)

    def settled_markers(
        self, disk: WorkingFile, file: VaultFile, options: MergeOptions
    ) -> bytes | None:
        """An edited file with one side of the markers that are left in it, if they allow that."""
        texts = [disk.text_of(version or b"") for version in file.versions]
        if not (options.take and disk.content and disk.text) or None in texts:
            return None
        try:
            text, encoding = decode_note(disk.content), encoding_of(disk.content)
        except InputError:
            text, encoding = disk.content.decode("latin-1"), "latin-1"
        inputs = Sides(*map(str, texts))
        settled = settle_markers(text, options, {*marker_lines("\n".join(inputs))})
        return None if settled is None or breaks_json(inputs, settled) else settled.encode(encoding)

    def plan_settled(self, disk: WorkingFile, settled: bytes) -> Outcome:
        return Outcome(
            disk.path, True, markers_settled(self.options), files=disk.changed_to(settled)
        )

    def _settle_link(self, path: str, stages: Sides[Entry | None]) -> Outcome:
        if not self.options.takes_one_side:
            return Outcome(path, False, "it is a symlink or a submodule on one side", ONE_SIDE)
        side, file = self.options.preferred, self.repository.root / path
        message = outcome_summary(FileOutcome(b"", choice(self.options.kept(side))))
        set_aside = {}
        if file.is_file() and not file.is_symlink():
            set_aside[path] = read_file(file)
            message += f"; {SET_ASIDE}"
        # Git itself checks out a link, so there is no change of ours to record.
        check_out = partial(stage_link, self.repository.root, path, stages[side])
        return Outcome(path, True, message, set_aside=set_aside, afterwards=check_out)
