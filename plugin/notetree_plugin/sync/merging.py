"""Build a sync's merge commit in git's object store, without touching the working tree."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from notetree.errors import ConflictError, SettingsError
from notetree.merge.options import MergeOptions, is_per_device
from notetree.render.merge_summary import ASTRAY_ADVICE
from notetree.threeway import Sides, changed, is_trivial_merge
from notetree.tree.node import OURS, SIDE_AND_OTHER, THEIRS, other_side
from notetree.vault.apart import ApartMerge, merge_apart
from notetree.vault.copy_names import find_copies
from notetree.vault.files import Content, FileOutcome, VaultFile, merge_file, whole_file_outcome
from notetree.vault.merge import astray_summary
from notetree.vault.snapshot import Snapshot
from notetree_plugin.disk.snapshots import LINK, StoredSnapshot
from notetree_plugin.git.filters import filters_of, ignored_among
from notetree_plugin.git.index import IndexEntry
from notetree_plugin.git.process import git, line, records, try_git
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.repository import Trailer
from notetree_plugin.settings.dialect import merge_dialect
from notetree_plugin.settings.settings_file import SETTINGS_FILE
from notetree_plugin.settings.special_files import (
    ATTRIBUTES,
    CLOSING_SETTINGS,
    LISTS_OF_PATTERNS,
    is_named,
)
from notetree_plugin.settings.templates import read_template
from notetree_plugin.solve.by_lines import merged_by_lines
from notetree_plugin.solve.git_files import asks_for_another_merge, read_for_merge
from notetree_plugin.sync.checkout import unfinished_arrivals
from notetree_plugin.sync.clone import PATIENCE_SECONDS, Clone
from notetree_plugin.sync.disputes import CopyNames, bases_for_differing_resolutions
from notetree_plugin.sync.renames import Renames
from notetree_plugin.sync.report import NewCommit, Report, apart_file
from notetree_plugin.sync.rules import SideRules, no_longer_shared, rules_folder
from notetree_plugin.sync.trees import PLAIN_FILE, Tree, read_tree, store_tree


class Merger:
    """Builds the commit that merges the upstream's commit `theirs` into HEAD, `ours`.

    Neither the working tree nor the branch is changed. `scratch` is a folder for temporary files.
    """

    def __init__(
        self, clone: Clone, repository: GitRepository, ours: str, theirs: str, scratch: Path
    ) -> None:
        self._clone, self._repository, self._root = clone, repository, clone.root
        self._ours, self._theirs, self._scratch = ours, theirs, scratch
        self._read = cache(self._read_uncached)
        # This refuses a locked filter, before any file is read through it.
        clone.filter_env()
        base, our_tree = _base_tree(self._root, ours, theirs), read_tree(self._root, ours)
        # If a killed sync wrote a note and it was then renamed here, add it to the base.
        arrived = unfinished_arrivals(clone, base, our_tree)
        our_renames = Renames(repository, base | arrived, our_tree, f"{theirs}..{ours}")
        base |= {path: entry for path, entry in arrived.items() if our_renames.last_name(path)}
        self._trees = Sides[Tree](base, our_tree, read_tree(self._root, theirs))
        # For the base and each side, a repository that has that version's ignore and filter rules.
        self._folders = Sides(
            *(rules_folder(self._root, self._trees.ours, tree, scratch) for tree in self._trees)
        )
        # The upstream's settings count, unless this device has changed its own.
        base_settings, own_settings, _ = (tree.get(SETTINGS_FILE) for tree in self._trees)
        sides = (THEIRS, OURS) if base_settings == own_settings else (OURS, THEIRS)
        self._rules = SideRules(clone, [self._folders[side] for side in sides])
        templates = partial(read_template, self._root, self._is_changed)
        self._options = self._rules.merge_options()._replace(template_for=templates)
        self._renames = {
            OURS: Renames(repository, base, self._trees.ours, f"{theirs}..{ours}"),
            THEIRS: Renames(repository, base, self._trees.theirs, f"{ours}..{theirs}"),
        }
        rivals = bases_for_differing_resolutions(
            self._root, self._trees, (ours, theirs), self._read, self._last_name
        )
        self._other_bases = clone.store_all(rivals, scratch) if rivals else {}

    def merge(self, upstream: str) -> NewCommit:
        """Merge our and their commit, and return the merge commit, which no branch points to yet.

        The result has no conflict markers: the other version of a conflicted file goes into a copy
        beside it. `upstream` is the remote branch's name, for the message. Raise `ConflictError` if
        merging is unsafe, as when it could publish an encrypted or ignored file.
        """
        self._require_same_filters()
        self._require_still_shared()
        merged = self._merged()
        report = Report(self._clone, self._repository, self._rules)
        contents, sources = self._with_conflict_copies(merged, report)
        for path, outcome in merged.decided.items():
            report.add_merged(merged.sources[path], outcome)
        for path, lines in merged.astray.items():
            report.add_warning(path, f"{astray_summary(lines)}; {ASTRAY_ADVICE}")
        tree = store_tree(self._root, self._store_blobs(contents, sources), self._scratch)
        subject = f"Merge {upstream} on {self._clone.device}"
        return report.committed(subject, tree, (self._ours, self._theirs))

    def _with_conflict_copies(
        self, merged: ApartMerge, report: Report
    ) -> tuple[dict[str, Content], dict[str, VaultFile]]:
        """Return a sync's merged files, plus a copy with the other version of each conflicted file.

        The result is two dicts by path: each file's content, and the input file that it came from.
        Some files get no copy, such as submodules and dot-files. The conflicts are added to
        `report`. Raise `ConflictError` for a conflict in the settings that hide folders from
        agents.
        """
        names = CopyNames(self._clone, self._rules, merged.files)
        contents, sources = dict(merged.files), dict(merged.sources)
        for group in merged.disputes:
            records = []
            for file, _, other, side in group:
                if is_named(file.path, CLOSING_SETTINGS):
                    raise ConflictError(
                        f"both devices changed {file.path}, which closes folders to agents, and "
                        "the changes conflict; settle that with git pull and notetree solve"
                    )
                copy = None
                if other is not None and not self._is_submodule(file.path):
                    commit = self._theirs if side == OURS else self._ours
                    copy = names.for_version(file.path, commit, file.paths[other_side(side)])
                    if copy:
                        contents[copy], sources[copy] = other, file
                records.append(apart_file(file, copy, side))
            report.add_dispute([*zip(group, records, strict=True)])
        return contents, sources

    def _merged(self) -> ApartMerge:
        """Merge a sync's three trees in memory, keeping both versions of each conflicted file.

        Conflict copies, the files in which earlier syncs saved a conflicting version, are merged
        separately from the notes. Otherwise a copy would look like text that was moved out of its
        note.
        """
        versions = Sides(*({path: _version(e) for path, e in tree.items()} for tree in self._trees))
        copies = {copy.path for copy in find_copies(set().union(*versions)) if copy.is_sure}
        versions.base.update(self._other_bases)
        dialect = None
        with suppress(SettingsError):
            dialect = merge_dialect(self._root, self._trees.ours)

        def merge_part(*, are_copies: bool) -> ApartMerge:
            """Merge a sync's conflict copies if `are_copies`, and otherwise all its other files.

            Conflict copies are the files in which earlier syncs saved a conflicting version.
            """
            parts = (
                {p: v for p, v in files.items() if (p in copies) == are_copies}
                for files in versions
            )
            return merge_apart(
                Sides[Snapshot](*(StoredSnapshot(part, self._read, None) for part in parts)),
                self._options,
                self._merge_file,
                lambda path: are_copies or path in self._other_bases or self._has_own_rule(path),
                lambda paths: not are_copies and self._rules.are_guarded_alike(paths),
                None if are_copies else dialect,
                self._last_name,
            )

        notes, rest = merge_part(are_copies=False), merge_part(are_copies=True)
        return ApartMerge(
            notes.files | rest.files,
            {**notes.sources, **rest.sources},
            notes.disputes + rest.disputes,
            notes.decided | rest.decided,
            notes.astray,
        )

    def _last_name(self, side: int, path: str) -> str | None:
        """Return the path that the merge base's file `path` has after one side's renames.

        `side` says which side, ours or theirs. Return None if that side deleted the file.
        """
        return self._renames[side].last_name(path)

    def _read_uncached(self, version: str, path: str) -> bytes:
        """Return the content of the blob `version` at `path`, with any git filter undone."""
        return read_for_merge(
            self._repository, version, path, is_on_disk=not self._is_changed(path)
        )

    def _is_changed(self, path: str) -> bool:
        """Return whether `path` differs between any two of the base, our and their trees."""
        return len({tree.get(path) for tree in self._trees}) > 1

    def _is_submodule(self, path: str) -> bool:
        """Return whether `path` is a submodule in the base or on either side."""
        return any(tree[path].is_submodule for tree in self._trees if path in tree)

    def _merge_attribute(self, path: str) -> str | None:
        """Return the value of git's `merge` attribute for `path`, or None if it is unspecified."""
        return self._repository.filters.attributes(path).get("merge")

    def _has_own_rule(self, path: str) -> bool:
        """Return whether `.gitattributes` asks for a special way to merge `path`.

        That is a `merge` attribute that names neither notetree's merge nor git's plain text merge.
        """
        return asks_for_another_merge(self._merge_attribute(path))

    def _merge_file(self, file: VaultFile, options: MergeOptions) -> FileOutcome:
        """Merge a file that both sides of a sync changed, by its format or else by lines.

        Lists of patterns, and files with git's `merge=union`, keep both sides' lines. If a git
        attribute asks for any other special merge, the whole file is a conflict. If one side
        deleted the file and now ignores it, it is left out of the result.
        """
        path = file.path
        for side in (OURS, THEIRS):
            if not file.paths[side] and ignored_among(
                self._folders[side], [path], even_if_tracked=True
            ):
                # That side has stopped sharing it, and each device keeps its own.
                return FileOutcome(None)
        is_union = self._merge_attribute(path) == "union" or is_named(path, *LISTS_OF_PATTERNS)
        if self._has_own_rule(path):
            outcome = whole_file_outcome(
                file, "its git attributes give it another way to merge", options
            )
            if not is_union:
                return outcome
        elif not (outcome := merge_file(file, options)).problem:
            return outcome
        merged = merged_by_lines(self._root, file, options, "union" if is_union else None)
        return outcome if merged is None else FileOutcome(merged)

    def _require_still_shared(self) -> None:
        """Raise `ConflictError` if this device would push a file that another device now ignores.

        That happens when this device committed the file while offline. Only the unpushed commits
        that `notetree sync` made are checked, not those made by hand.
        """
        root, unpushed = self._root, f"{self._theirs}..{self._ours}"
        by_sync = ("rev-list", "--no-merges", f"--grep=^{Trailer.DEVICE}: ", unpushed)
        changes = ("diff-tree", "--stdin", "-r", "-z", "--name-only", "--no-commit-id")
        written = records(git(root, *changes, "--diff-filter=AM", stdin=git(root, *by_sync)))
        paths = (path for path in written if not is_per_device(path))
        before, _, after = zip(self._trees, self._folders, strict=True)
        if not (unshared := no_longer_shared(paths, before, after)):
            return
        # Reset to just before the first commit that wrote one of the files. The merge base would
        # not do: it may lie past an unpushed merge, whose disputes would then be lost.
        names = os.fsencode("".join(f":(literal){path}\n" for path in unshared))
        commits = git(root, *by_sync, "--full-history", "--stdin", stdin=b"--\n" + names).split()
        parents = (f"{commit.decode()}^" for commit in commits)
        start = line(git(root, "merge-base", "--octopus", self._ours, *parents))
        raise ConflictError(
            f"another device now ignores {min(unshared)}, which this one has committed and not "
            "pushed; to keep it here alone, set the commits since then aside and sync again (your "
            f"files stay as they are): git branch unpushed-{self._ours[:7]} && "
            f"git reset {start[:12]}"
        )

    def _require_same_filters(self) -> None:
        """Raise `ConflictError` if one side changed a file, and the other changed its git filter.

        The merge could publish that file unencrypted.
        """
        attributes = (path for tree in self._trees for path in tree if is_named(path, ATTRIBUTES))
        if not any(map(self._is_changed, attributes)):
            return
        for side, other in SIDE_AND_OTHER:
            paths = [path for path, _ in self._trees[side].items() - self._trees.base.items()]
            filters = [filters_of(folder, paths, PATIENCE_SECONDS) for folder in self._folders]
            for path in sorted(paths):
                in_base, on_side, on_other = (filters[k].get(path) for k in (0, side, other))
                if on_other not in (in_base, on_side):
                    raise ConflictError(
                        f"one device changed {path}, and another gave it a different git filter; "
                        "a sync could publish it unencrypted, so merge this once by hand"
                    )

    def _store_blobs(
        self, contents: Mapping[str, Content], sources: Mapping[str, VaultFile]
    ) -> Tree:
        """Store the merged `contents` in git, and return the mode and blob id of each, by path.

        A content is new bytes or an existing blob's id. `sources` gives the files whose modes are
        merged.
        """
        links = {
            _version(entry): entry
            for tree in self._trees
            for entry in tree.values()
            if not entry.is_file
        }
        new = {path: data for path, data in contents.items() if isinstance(data, bytes)}
        versions = self._clone.store_all(new, self._scratch)
        tree = {}
        for path, content in contents.items():
            version = content if isinstance(content, str) else versions[path]
            tree[path] = links.get(version) or IndexEntry(self._mode(sources[path]), version)
        return tree

    def _mode(self, file: VaultFile) -> str:
        """Return the merged git file mode of `file`, where a change of the executable bit wins."""
        entries = (tree.get(path or "") for tree, path in zip(self._trees, file.paths, strict=True))
        base, ours, theirs = (entry.mode if entry and entry.is_file else None for entry in entries)
        return changed(base, ours or base, theirs or base) or PLAIN_FILE


def _version(entry: IndexEntry) -> str:
    """Return the object id of a git tree's `entry`, with a suffix for a symlink or submodule."""
    return entry.version if entry.is_file else entry.version + LINK


def _base_tree(root: Path, first: str, second: str) -> dict[str, IndexEntry]:
    """Return the files of the merge base of two commits, by path.

    After criss-cross merges there are several bases, which are merged file by file. A file on which
    they conflict is taken from the merge base of those bases, so that both sides count as having
    changed it.
    """
    bases = try_git(root, "merge-base", "--all", first, second).stdout.decode().split()
    tree = read_tree(root, next(iter(bases), None))
    for further in bases[1:]:
        trees = Sides(_base_tree(root, bases[0], further), tree, read_tree(root, further))
        entries = {p: Sides(*(files.get(p) for files in trees)) for p in set().union(*trees)}
        chosen = {p: changed(*e) if is_trivial_merge(*e) else e.base for p, e in entries.items()}
        tree = {path: entry for path, entry in chosen.items() if entry}
    return tree
