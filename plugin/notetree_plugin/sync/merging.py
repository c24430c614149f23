"""Build the merge commit of two commits, apart from the working tree."""

import os
import posixpath
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from notetree.errors import ConflictError, InputError
from notetree.formats.registry import SETTINGS, named_by
from notetree.merge.options import MergeOptions, is_per_device
from notetree.render.merge_summary import outcome_summary, summary
from notetree.threeway import CHOICES, Sides, changed, is_settled
from notetree.tree.node import OURS, SIDE_AND_OTHER, THEIRS
from notetree.vault.apart import ApartMerge, Disputed, merge_apart
from notetree.vault.copy_names import find_copies
from notetree.vault.files import Content, FileOutcome, VaultFile, merge_file, undecided
from notetree.vault.snapshot import Snapshot
from notetree_plugin.disk.files import read_note_bytes
from notetree_plugin.disk.stored import LINK, StoredSnapshot
from notetree_plugin.git.filters import FILTER, filters_of, ignored_among
from notetree_plugin.git.index import Entry
from notetree_plugin.git.process import git, line, try_git
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.settings.dialect import merge_dialect
from notetree_plugin.settings.merging import load_merge_options
from notetree_plugin.solve.by_lines import merged_by_lines
from notetree_plugin.solve.dispute_records import ApartFile, dispute_trailer, is_hidden
from notetree_plugin.solve.git_files import has_own_way
from notetree_plugin.sync.clone import Clone
from notetree_plugin.sync.committing import commit_tree, message_of
from notetree_plugin.sync.copying import CopyNames
from notetree_plugin.sync.trees import (
    ATTRIBUTES,
    CLOSING_SETTINGS,
    LISTS_OF_PATTERNS,
    Tree,
    is_named,
    read_tree,
    rules_folder,
    write_tree,
)

_SUBMODULE = "160000"
_PATIENCE_SECONDS = 60


class Merge(NamedTuple):
    commit: str
    # A line for the owner about each dispute, and about each setting that was decided.
    disputes: list[str]
    decisions: list[str]
    # The versions that are now only in history, and what was decided against each.
    set_aside: dict[str, bytes]
    remarks: dict[str, str]
    # Whether `solve` will list any of the disputes.
    has_open_disputes: bool = False


class Merger:
    """Merges the upstream's commit `theirs` into HEAD's, `ours`."""

    def __init__(
        self, clone: Clone, repository: GitRepository, ours: str, theirs: str, scratch: Path
    ) -> None:
        self._clone, self._repository, self._root = clone, repository, clone.root
        self._ours, self._theirs, self._scratch = ours, theirs, scratch
        self._env = clone.filter_env(())
        base = _base_tree(self._root, ours, theirs)
        self._trees = Sides[Tree](base, read_tree(self._root, ours), read_tree(self._root, theirs))
        # For each side, a folder in which git answers by that side's rules.
        self._rules = Sides(
            *(rules_folder(self._root, self._trees.ours, tree, scratch) for tree in self._trees)
        )
        self._options = load_merge_options(self._root, self._is_changed)

    def merge(self, upstream: str) -> Merge:
        """Make the commit. No ref leads to it yet."""
        self._require_same_filters()
        merged = self._merged()
        names = CopyNames(self._root, {*self._rules[OURS:]}, merged.files)
        contents, modes = dict(merged.files), dict[str, VaultFile](merged.sources)
        result, lines, trailers = Merge("", [], [], {}, {}), [], []
        for group in merged.disputes:
            recorded = []
            for one in group:
                path, paths = one.file.path, one.file.paths
                if is_named(path, CLOSING_SETTINGS):
                    raise ConflictError(
                        f"both devices changed {path}, which closes folders to agents, and the "
                        "changes conflict; settle that with git pull and notetree solve"
                    )
                copy = None
                if one.other is not None and not is_hidden(path) and not self._is_submodule(path):
                    copy = names.for_version(path, self._theirs, paths.theirs or path)
                if copy and one.other is not None:
                    contents[copy], modes[copy] = one.other, one.file
                elif one.other is not None:
                    self._set_aside(result, one.file, one.outcome._replace(left_out=THEIRS))
                fate = self._fate(one, copy)
                lines.append(f"{path}: {fate}")
                conflicts = self._summary(path, one.outcome) if one.outcome.result.conflicts else ""
                result.disputes.append(f"{path}: {'; '.join(filter(None, (conflicts, fate)))}")
                if not is_hidden(path):
                    recorded.append(ApartFile(path, copy, () if {*paths} == {path} else paths))
            trailers += [dispute_trailer(recorded)] if recorded else []
        for path, outcome in merged.decided.items():
            self._set_aside(result, merged.sources[path], outcome)
            if not is_per_device(path):
                lines.append(f"{path}: {self._decision(path, outcome)}")
                result.decisions.append(f"{path}: {self._summary(path, outcome)}")

        tree = write_tree(self._root, self._stored(contents, modes), self._scratch)
        subject = f"Merge {upstream} on {self._clone.device}"
        message = message_of(self._clone, subject, lines, trailers)
        commit = commit_tree(self._clone, tree, (self._ours, self._theirs), message)
        return result._replace(commit=commit, has_open_disputes=bool(trailers))

    def _merged(self) -> ApartMerge:
        """Merge the conflict copies by themselves, as their text would seem to have moved there."""
        versions = [{path: _version(entry) for path, entry in tree.items()} for tree in self._trees]
        copies = {one.path for one in find_copies(set().union(*versions)) if one.is_sure}
        dialect = merge_dialect(self._root, self._trees.ours)
        filters = self._repository.filters

        def merge_part(*, are_copies: bool) -> ApartMerge:
            parts = (
                {p: v for p, v in one.items() if (p in copies) == are_copies} for one in versions
            )
            snapshots = Sides[Snapshot](*(StoredSnapshot(part, self._read, None) for part in parts))
            return merge_apart(
                snapshots,
                self._options,
                self._settle,
                lambda path: are_copies or self._has_own_rule(path),
                lambda paths: filters.are_alike(paths) and not are_copies,
                None if are_copies else dialect,
            )

        notes, rest = merge_part(are_copies=False), merge_part(are_copies=True)
        return ApartMerge(
            notes.files | rest.files,
            {**notes.sources, **rest.sources},
            notes.disputes + rest.disputes,
            notes.decided | rest.decided,
        )

    def _read(self, version: str, path: str) -> bytes:
        # A note that no side changed is only searched, which is not worth a run of its filter.
        if not self._is_changed(path) and self._repository.filters.has(path, FILTER):
            with suppress(InputError):
                return read_note_bytes(self._root / path)
        return self._repository.read_file(version, path)

    def _is_changed(self, path: str) -> bool:
        return len({tree.get(path) for tree in self._trees}) > 1

    def _is_submodule(self, path: str) -> bool:
        return any(tree[path].mode == _SUBMODULE for tree in self._trees if path in tree)

    def _merge_attribute(self, path: str) -> str | None:
        return self._repository.filters.attributes(path).get("merge")

    def _has_own_rule(self, path: str) -> bool:
        return has_own_way(self._merge_attribute(path))

    def _settle(self, file: VaultFile, options: MergeOptions) -> FileOutcome:
        """Merge a file that both sides changed: by its format, else by lines as git would."""
        path = file.path
        for side in (OURS, THEIRS):
            if not file.paths[side] and ignored_among(
                self._rules[side], [path], even_if_tracked=True
            ):
                # That side has stopped sharing it, and each device keeps its own.
                return FileOutcome(None)
        is_union = self._merge_attribute(path) == "union" or is_named(path, *LISTS_OF_PATTERNS)
        if self._has_own_rule(path):
            outcome = undecided(file, "its git attributes give it another way to merge", options)
            if not is_union:
                return outcome
        elif not (outcome := merge_file(file, options)).problem:
            return outcome
        merged = merged_by_lines(self._root, file, options, "union" if is_union else None)
        return outcome if merged is None else FileOutcome(merged)

    def _require_same_filters(self) -> None:
        """Refuse if one side changed a file that the other has since put under another filter."""
        if not any(is_named(p, ATTRIBUTES) and self._is_changed(p) for t in self._trees for p in t):
            return
        for side, other in SIDE_AND_OTHER:
            paths = [path for path, _ in self._trees[side].items() - self._trees.base.items()]
            filters = [filters_of(folder, paths, _PATIENCE_SECONDS) for folder in self._rules]
            for path in sorted(paths):
                was, own, others = (filters[k].get(path) for k in (0, side, other))
                if others not in (was, own):
                    raise ConflictError(
                        f"one device changed {path}, and another gave it a different git filter; "
                        "a sync could publish it unencrypted, so merge this once by hand"
                    )

    def _fate(self, disputed: Disputed, copy: str | None) -> str:
        """Say what became of a dispute's other version, with no word of the file's text."""
        _, ours, theirs = disputed.file.paths
        if copy:
            return f"the other version is {posixpath.basename(copy)}"
        if disputed.other is not None:
            return f"kept the version from {self._clone.device}, and the other is in history"
        if not (ours and theirs):
            return "kept it, though one side deleted it"
        return f"kept this name, and not {theirs}" if ours != theirs else "kept it"

    def _decision(self, path: str, outcome: FileOutcome) -> str:
        """Say whose values stand in a file. Only a setting's key is named, and never a value."""
        is_open = named_by(path) is SETTINGS and not self._repository.filters.has(path, FILTER)
        steps = [step for step in outcome.result.resolutions if step.rule in CHOICES]
        keys = dict.fromkeys(step.field for step in steps if step.field and is_open)
        whose = self._clone.device if outcome.left_out == THEIRS else "the other side"
        what = f"the value of {', '.join(keys)}" if keys else "the version"
        return f"kept {what} from {whose}"

    def _summary(self, path: str, outcome: FileOutcome) -> str:
        """Quote what was in dispute, unless git encrypts the file: a service's output is logged."""
        if self._repository.filters.has(path, FILTER):
            return "both changed it"
        return summary(outcome.result)

    def _set_aside(self, result: Merge, file: VaultFile, outcome: FileOutcome) -> None:
        version = file.versions[outcome.left_out or THEIRS]
        if version and not version.endswith(LINK):
            result.set_aside[file.path] = self._repository.filters.checked_out(file.path, version)
            result.remarks[file.path] = outcome_summary(outcome)

    def _stored(self, contents: Mapping[str, Content], sources: Mapping[str, VaultFile]) -> Tree:
        """Store the new contents, and return the tree that has all of them."""
        links = {
            _version(one): one for tree in self._trees for one in tree.values() if not one.is_file
        }
        new = {path: data for path, data in contents.items() if isinstance(data, bytes)}
        versions = self._hashed(new)
        tree = {}
        for path, content in contents.items():
            version = content if isinstance(content, str) else versions[path]
            tree[path] = links.get(version) or Entry(self._mode(sources[path]), version)
        return tree

    def _hashed(self, contents: Mapping[str, bytes]) -> dict[str, str]:
        """Store some contents, and return their versions. One git does all with no filter."""
        folder, versions, plain = Path(tempfile.mkdtemp(dir=self._scratch)), {}, list[str]()
        for path, data in contents.items():
            if self._repository.filters.has(path, FILTER):
                storing = ("hash-object", "-w", "--stdin", f"--path={path}")
                versions[path] = line(git(self._root, *storing, stdin=data, env=self._env))
            else:
                (folder / str(len(plain))).write_bytes(data)
                plain.append(path)
        names = os.fsencode("".join(f"{folder}/{k}\n" for k in range(len(plain))))
        ids = git(self._root, "hash-object", "-w", "--no-filters", "--stdin-paths", stdin=names)
        return versions | dict(zip(plain, ids.decode().split(), strict=True))

    def _mode(self, file: VaultFile) -> str:
        """Merge a file's permission to be run, like any other change."""
        entries = (tree.get(path or "") for tree, path in zip(self._trees, file.paths, strict=True))
        base, ours, theirs = (entry.mode if entry and entry.is_file else None for entry in entries)
        return changed(base, ours or base, theirs or base) or "100644"


def _version(entry: Entry) -> str:
    return entry.version if entry.is_file else entry.version + LINK


def _base_tree(root: Path, one: str, other: str) -> dict[str, Entry]:
    """Return the tree from which two commits both started.

    After merges that crossed there are several such commits. Where those disagree with each other,
    their own base counts, so that neither side's change can seem to be the only one.
    """
    bases = try_git(root, "merge-base", "--all", one, other).stdout.decode().split()
    tree = read_tree(root, next(iter(bases), None))
    for further in bases[1:]:
        trees = Sides(_base_tree(root, bases[0], further), tree, read_tree(root, further))
        entries = {p: Sides(*(one.get(p) for one in trees)) for p in set().union(*trees)}
        chosen = {p: changed(*e) if is_settled(*e) else e.base for p, e in entries.items()}
        tree = {path: entry for path, entry in chosen.items() if entry}
    return tree
