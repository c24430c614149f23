"""Apply to git's working tree what only a merge of the whole vault can see.

Git and its driver take one file at a time. So they double a section that went to two notes, stop
on an edit to one that went to another, and leave a link to what the other side renamed.
"""

import hashlib
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from notetree.formats.registry import is_document_path
from notetree.merge.options import Take
from notetree.render.merge_summary import outcome_summary
from notetree.threeway import Sides, is_settled
from notetree.vault.correspondence import Snapshot
from notetree.vault.files import Content, FileOutcome, VaultFile
from notetree.vault.merge import VaultMerge, merge_vault
from notetree_plugin.git.operation import pending_autostash
from notetree_plugin.git.process import git, records
from notetree_plugin.git.resolver import Resolver
from notetree_plugin.git.snapshots import hashed
from notetree_plugin.git.working import Entry, WorkingFile, mark_unmerged, resolved_by_hand, stage
from notetree_plugin.outcome import Outcome, remedies_for
from notetree_plugin.stored import StoredSnapshot

Group = frozenset[str]

_ACCEPT = "mend it by hand, or accept it as it is: notetree solve --both"


class Mender:
    """`unmerged` is None once git has finished: then nothing is staged, and no marker written."""

    def __init__(
        self, resolver: Resolver, unmerged: Mapping[str, Sides[Entry | None]] | None
    ) -> None:
        assert resolver.operation, "there are three trees to merge"
        self._resolver, self._operation = resolver, resolver.operation
        self._repository, self._root = resolver.repository, resolver.repository.root
        self._is_stopped, self._unmerged = unmerged is not None, unmerged or {}
        trees = [self._repository.files(one) if one else {} for one in self._operation.commits]
        if self._operation.is_stash:
            trees[-1] = self._unstashed_notes(trees) | trees[-1]
        read = self._repository.read_file
        self._snapshots = Sides[Snapshot](*(StoredSnapshot(tree, read, None) for tree in trees))
        self._merged = cache(self._merge)

    def _merge(self, take: Take | None) -> VaultMerge:
        options = self._resolver.options._replace(take=take)
        return merge_vault(self._snapshots, options, has_own_rule=self._resolver.has_own_rule)

    def _unstashed_notes(self, trees: list[dict[str, str]]) -> dict[str, str]:
        """A stash leaves out new files, though a section may have been moved to one."""
        others = records(git(self._root, "ls-files", "--others", "--exclude-standard", "-z"))
        notes = [p for p in others if is_document_path(p) and not (self._root / p).is_symlink()]
        versions = hashed(self._root, notes, write=True) | {
            path: entry.version
            for path, stages in self._unmerged.items()
            if (entry := stages.theirs)
        }
        return {
            path: version
            for path, version in versions.items()
            if version != "unreadable" and not any(path in tree for tree in trees)
        }

    def groups(self) -> Iterator[Group]:
        merged = self._merged(None)
        for group in sorted(set(merged.groups.values()), key=sorted):
            is_disputed = not group.isdisjoint(self._unmerged)
            # Git reports a dispute over a name by itself. Only settling it takes both names.
            is_left_to_git = not group.isdisjoint(merged.spares.values()) or (
                any(not is_settled(*file.paths) for file in self._sources(group))
                and not (is_disputed and self._resolver.options.take)
            )
            if not is_left_to_git and (is_disputed or not self._acceptance(group).exists()):
                yield group

    def mend(self, group: Group) -> list[Outcome]:
        """Paths that get no outcome here are left to be settled one by one."""
        # A choice of side is only for what is in conflict.
        is_disputed = not all(one.is_clean for one in self._outcomes(group, None).values())
        take = self._resolver.options.take if is_disputed else None
        disks = {path: WorkingFile(self._repository, path) for path in sorted(group)}
        outcomes = self._outcomes(group, take)
        is_clean = all(outcome.is_clean for outcome in outcomes.values())
        pending = [p for p, disk in disks.items() if not disk.holds(outcomes[p].content)]
        if not self._is_untouched(group, disks, pending):
            return self._left_alone(group, disks)
        if not (is_clean or self._is_stopped):
            return [
                Outcome(path, False, outcome_summary(one), remedies_for(one))
                for path, one in outcomes.items()
                if not one.is_clean
            ]
        said = []
        # A note gains its text before another loses it, so that a failure between loses none.
        for path in sorted(group, key=lambda path: -_growth(disks[path], outcomes[path])):
            outcome, file = outcomes[path], self._file(path, take)
            is_chosen = (
                take
                and not self._outcomes(group, None)[path].is_clean
                and (pending or take is Take.BOTH)
            )
            if path in pending or path in self._unmerged or not outcome.is_clean or is_chosen:
                said.append(self._resolver.apply(disks[path], file, outcome))
                if self._is_stopped and outcome.is_clean:
                    stage(self._root, path)
                elif self._is_stopped and path not in self._unmerged:
                    mark_unmerged(self._root, path, file.versions)
        if take is Take.BOTH and is_clean:
            self._accept(group)
        return sorted(said)

    def _is_untouched(
        self, group: Group, disks: Mapping[str, WorkingFile], pending: list[str]
    ) -> bool:
        resolver, sources = self._resolver, self._sources(group)
        unchosen = self._outcomes(group, None)
        if not self._is_stopped and pending and self._has_changed_since(pending):
            return False
        by_hand = resolved_by_hand(self._root) - self._unmerged.keys() if self._is_stopped else ()
        # Git may have followed a rename or not, so the merged text may be under any of the names.
        merged = [one for file in sources for one in resolver.automatic_results(file) if one]
        for path in pending:
            results: list[Content | None] = [unchosen[path].content]
            if path not in by_hand:
                alone = resolver.file_of(
                    path, Sides(*(s.versions.get(path) for s in self._snapshots))
                )
                results += [*merged, *resolver.automatic_results(alone)]
                results += filter(None, [resolver.written(path)] if self._is_stopped else [])
            if not resolver.is_untouched(disks[path], results, sources):
                return False
        return True

    def _has_changed_since(self, paths: list[str]) -> bool:
        """In a commit, or in a stash that git is about to apply."""
        if not set(paths).isdisjoint(pending_autostash(self._root)):
            return True
        if self._operation.is_stash:
            return False
        since = f"{self._operation.written}..HEAD"
        return bool(
            git(self._root, "rev-list", "-1", since, "--", *(f":(literal){p}" for p in paths))
        )

    def _left_alone(self, group: Group, disks: Mapping[str, WorkingFile]) -> list[Outcome]:
        """Told only while the disk still has lines that any mending would take away."""
        unchosen = self._outcomes(group, None)
        is_clean = all(outcome.is_clean for outcome in unchosen.values())
        stale: set[str] = set()
        for take in [None] if is_clean else [Take.OURS, Take.THEIRS]:
            found = {
                path
                for path, outcome in self._outcomes(group, take).items()
                if (lines := self._lines_to_go(disks[path], outcome))
                and lines <= {*(disks[path].text or "").split("\n")}
            }
            if not found or not group.isdisjoint(self._unmerged):
                return []
            stale |= found
        if self._resolver.options.take is Take.BOTH:
            self._accept(group)
            return [Outcome(path, True, "accepted as it is") for path in sorted(stale)]
        why = f"left alone, as {' or '.join(disks)} was edited since the merge"
        return [
            Outcome(
                path,
                False,
                f"{why}; it would be: {outcome_summary(unchosen[path])}",
                (_ACCEPT,),
            )
            for path in sorted(stale)
        ]

    def _lines_to_go(self, disk: WorkingFile, outcome: FileOutcome) -> set[str]:
        was, now = (
            set((disk.text_of(content) or "").split("\n"))
            for content in (self._resolver.written(disk.path), outcome.content)
        )
        return {line for line in was - now if line.strip()}

    def _outcomes(self, group: Group, take: Take | None) -> dict[str, FileOutcome]:
        merged = self._merged(take).outcomes
        return {path: merged.get(path, FileOutcome(None)) for path in sorted(group)}

    def _sources(self, group: Group) -> list[VaultFile]:
        return [file for path in sorted(group) if (file := self._merged(None).sources.get(path))]

    def _file(self, path: str, take: Take | None) -> VaultFile:
        gone = self._resolver.file_of(path, Sides(None, None, None))
        return self._merged(take).sources.get(path, gone)

    def _acceptance(self, group: Group) -> Path:
        """An empty file that says a person wants these notes as git left them."""
        inputs = repr([(file.path, *file.versions) for file in self._sources(group)])
        name = hashlib.sha256(inputs.encode(errors="replace")).hexdigest()[:16]
        return self._repository.private_folder() / "notetree" / "accepted" / name

    def _accept(self, group: Group) -> None:
        self._acceptance(group).parent.mkdir(parents=True, exist_ok=True)
        self._acceptance(group).touch()


def _growth(disk: WorkingFile, outcome: FileOutcome) -> int:
    return len(disk.text_of(outcome.content) or "") - len(disk.text or "")
