"""Mend the conflict markers that a merge by git, as on a phone, has committed."""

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
from notetree_plugin.solve.remerging import FinishedRemerger, Group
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
    """Commit, on top of `commit`, a new merge of each file that has committed markers.

    What still conflicts is kept apart, as in a sync's own merge. Return None if there is no file.
    `head` is what is checked out, and `pushed` is the upstream's commit.
    """
    root = clone.root

    def side_of(merge: str) -> int:
        """Say whose words stay in the note. All devices that may mend a merge must agree on it."""
        return THEIRS if pushed and merge_base(root, merge, pushed) == merge else OURS

    tree = read_tree(root, commit)
    rules = SideRules(clone, [rules_folder(root, read_tree(root, head), tree, scratch), root])
    names, report = CopyNames(clone, rules, tree), Report(clone, repository, rules)

    def put(path: str, content: Content, like: str) -> None:
        if isinstance(content, bytes):
            content = clone.store_all({path: content}, scratch)[path]
        tree[path] = IndexEntry(tree[like].mode if like in tree else PLAIN_FILE, content)

    found = committed_markers(repository, rules.merge_options(), commit, side_of)
    for marked, case in _cases(found, rules, commit):
        if (merged := _kept_apart(case, marked.file)) is None:
            continue
        merge, in_dispute = marked.merge, {one.file.path for g in merged.disputes for one in g}
        for disk in case.disks:
            if disk.path in merged.files:
                put(disk.path, merged.files[disk.path], disk.path)
            else:
                tree.pop(disk.path, None)
        for path in sorted(merged.files.keys() - in_dispute):
            report.add_merged(merged.sources[path], merged.decided.get(path, FileOutcome(b"")))
        for group in merged.disputes:
            records = []
            for one in group:
                # In `one.side`, OURS means `merge.device`. Convert that to the parent's number.
                side = merge.device if one.side == OURS else other_side(merge.device)
                file, loser, copy = one.file, other_side(side), None
                if one.other is not None:
                    copy = names.for_version(
                        file.path, merge.commits[loser] or "", file.paths[loser]
                    )
                    if copy:
                        put(copy, one.other, file.path)
                record = apart_file(file, copy, side)._replace(merge=merge.written)
                records.append((one._replace(side=side), record))
            report.add_dispute(records)
    if not report.lines:
        return None
    tree_id = store_tree(root, tree, scratch)
    return report.committed("Mend the conflict markers that a merge left", tree_id, [commit])


def _cases(
    found: Iterable[CommittedMarkers], rules: SideRules, commit: str
) -> Iterator[tuple[CommittedMarkers, Case]]:
    """Yield a case for each marked file, together with any notes that its text moved to or from."""
    menders: dict[Operation, tuple[FinishedRemerger, list[Group]]] = {}
    done = set[str]()
    for marked in found:
        if marked.file.path in done:
            continue
        if marked.merge not in menders:
            mender = FinishedRemerger(marked.merge, marked.files, {}, commit)
            menders[marked.merge] = mender, [*mender.tied_files(can_choose=False)]
        mender, groups = menders[marked.merge]
        group = next((one for one in groups if marked.file.path in one), None)
        case: Case | SolveOutcome | list[SolveOutcome] | None = None
        if group and done.isdisjoint(group) and rules.are_guarded_alike(group):
            case = mender.mend(group)
        if not isinstance(case, Case):
            case = marked.case()
        if isinstance(case, Case):
            done.update(disk.path for disk in case.disks)
            yield marked, case


def _kept_apart(case: Case, marked: VaultFile) -> ApartMerge | None:
    """Merge a case with each side's answers. Return None if those do not settle it."""
    unchosen, own, other = (case.merge(Choice(take)) for take in (None, Take.OURS, Take.THEIRS))
    if all(one.outcome.is_clean for one in unchosen.values()):
        own = other = unchosen
    if not all(one.outcome.is_clean for side in (own, other) for one in side.values()):
        return None
    merged = VaultMerge(
        outcomes={path: one.outcome for path, one in unchosen.items()},
        sources={
            p: marked if p == marked.path else one.file or marked for p, one in unchosen.items()
        },
    )
    merged.join(*unchosen)
    contents = (
        {path: one.outcome.content for path, one in side.items() if one.outcome.content is not None}
        for side in (own, other)
    )
    return kept_apart(merged, *contents)
