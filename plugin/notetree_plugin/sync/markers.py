"""Repair files that a plain git merge, as on a phone, has committed with conflict markers."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from notetree.merge.options import Take
from notetree.tree.node import OURS, THEIRS, other_side
from notetree.vault.apart import ApartMerge, kept_apart
from notetree.vault.files import Content, FileOutcome, VaultFile
from notetree.vault.merge import VaultMerge
from notetree_plugin.git.index import IndexEntry
from notetree_plugin.git.operation import Operation
from notetree_plugin.git.process import merge_base
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.solve.case import Case, Choice, SolveOutcome
from notetree_plugin.solve.committed_markers import CommittedMarkers, committed_markers
from notetree_plugin.solve.finished_merge import FinishedRemerger
from notetree_plugin.solve.remerging import Group
from notetree_plugin.sync.clone import Clone
from notetree_plugin.sync.disputes import CopyNames
from notetree_plugin.sync.report import NewCommit, Report, apart_file
from notetree_plugin.sync.rules import SideRules, rules_folder
from notetree_plugin.sync.trees import PLAIN_FILE, read_tree, store_tree


def remerge_marked_files(
    clone: Clone,
    repository: GitRepository,
    head: str | None,
    commit: str,
    pushed: str | None,
    scratch: Path,
) -> NewCommit | None:
    """Create a commit on top of `commit` that repairs files committed with conflict markers.

    Each file's merge is redone. Where it still conflicts, one side stays in the file and the other
    goes into a copy beside it. No branch is moved. Return None if no file was repaired. `head` is
    the checked-out commit, and `pushed` is the upstream's.
    """
    root = clone.root

    def side_of(merge: str) -> int:
        """Return which side of the merge commit `merge` stays in a conflicted note.

        The other side goes into a separate conflict copy. Return THEIRS if the commit has been
        pushed already, and otherwise OURS. All devices that may repair the same merge must agree on
        this.
        """
        return THEIRS if pushed and merge_base(root, merge, pushed) == merge else OURS

    tree = read_tree(root, commit)
    rules = SideRules(clone, [rules_folder(root, read_tree(root, head), tree, scratch), root])
    names, report = CopyNames(clone, rules, tree), Report(clone, repository, rules)

    def put(path: str, content: Content, like: str) -> None:
        """Put `content` (bytes or a blob id) at `path` in the git tree that is being built.

        It gets the file mode of the path `like`.
        """
        if isinstance(content, bytes):
            content = clone.store_all({path: content}, scratch)[path]
        tree[path] = IndexEntry(tree[like].mode if like in tree else PLAIN_FILE, content)

    found = committed_markers(repository, rules.merge_options(), commit, side_of)
    for marked, case in _cases(found, rules, commit):
        if (merged := _kept_apart(case, marked.file)) is None:
            continue
        merge = marked.merge
        in_dispute = {disputed.file.path for group in merged.disputes for disputed in group}
        for disk in case.disks:
            if disk.path in merged.files:
                put(disk.path, merged.files[disk.path], disk.path)
            else:
                tree.pop(disk.path, None)
        for path in sorted(merged.files.keys() - in_dispute):
            report.add_merged(merged.sources[path], merged.decided.get(path, FileOutcome(b"")))
        for group in merged.disputes:
            records = []
            for disputed in group:
                # In `disputed.side`, OURS means `merge.device`. Convert it to the parent's number.
                side = merge.device if disputed.side == OURS else other_side(merge.device)
                file, loser, copy = disputed.file, other_side(side), None
                if disputed.other is not None:
                    copy = names.for_version(
                        file.path, merge.commits[loser] or "", file.paths[loser]
                    )
                    if copy:
                        put(copy, disputed.other, file.path)
                record = apart_file(file, copy, side)._replace(merge=merge.written)
                records.append((disputed._replace(side=side), record))
            report.add_dispute(records)
    if not report.lines:
        return None
    tree_id = store_tree(root, tree, scratch)
    return report.committed("Mend the conflict markers that a merge left", tree_id, [commit])


def _cases(
    found: Iterable[CommittedMarkers], rules: SideRules, commit: str
) -> Iterator[tuple[CommittedMarkers, Case]]:
    """Yield (file, `Case`) to redo the merge of each file `found` with committed conflict markers.

    A `Case` holds the files to merge together. It includes notes that the file's text moved to or
    from, if `rules` encrypt, ignore and hide them all alike. A file is skipped if an earlier `Case`
    has it, or if it cannot be merged again.
    """
    remergers: dict[Operation, tuple[FinishedRemerger, list[Group]]] = {}
    done = set[str]()
    for marked in found:
        if marked.file.path in done:
            continue
        if marked.merge not in remergers:
            remerger = FinishedRemerger(marked.merge, marked.files, {}, commit)
            remergers[marked.merge] = remerger, [*remerger.tied_files(can_choose=False)]
        remerger, groups = remergers[marked.merge]
        group = next((paths for paths in groups if marked.file.path in paths), None)
        case: Case | SolveOutcome | list[SolveOutcome] | None = None
        if group and done.isdisjoint(group) and rules.are_guarded_alike(group):
            case = remerger.case_for(group)
        if not isinstance(case, Case):
            case = marked.case()
        if isinstance(case, Case):
            done.update(disk.path for disk in case.disks)
            yield marked, case


def _kept_apart(case: Case, marked: VaultFile) -> ApartMerge | None:
    """Merge the files of `case` without markers, with the losing side kept for separate copies.

    They are merged twice, once with each side winning every conflict. `marked` is the file that was
    committed with markers. Return None if a conflict remains even so.
    """
    unchosen, with_ours, with_theirs = (
        case.merge(Choice(take)) for take in (None, Take.OURS, Take.THEIRS)
    )
    if all(file.outcome.is_clean for file in unchosen.values()):
        with_ours = with_theirs = unchosen
    if not all(
        file.outcome.is_clean for side in (with_ours, with_theirs) for file in side.values()
    ):
        return None
    merged = VaultMerge(
        outcomes={path: file.outcome for path, file in unchosen.items()},
        sources={
            p: marked if p == marked.path else file.file or marked for p, file in unchosen.items()
        },
    )
    merged.join(*unchosen)
    contents = (
        {
            path: file.outcome.content
            for path, file in side.items()
            if file.outcome.content is not None
        }
        for side in (with_ours, with_theirs)
    )
    return kept_apart(merged, *contents)
