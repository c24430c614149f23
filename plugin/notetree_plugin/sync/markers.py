"""Mend the conflict markers that a merge by git, as on a phone, has committed."""

from pathlib import Path

from notetree.merge.options import Take
from notetree.tree.node import OURS, THEIRS, other_side
from notetree.vault.apart import Disputed
from notetree.vault.files import Content
from notetree_plugin.git.index import Entry
from notetree_plugin.git.process import merge_base
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.settings.merging import load_merge_options
from notetree_plugin.solve.case import Case, Choice
from notetree_plugin.solve.committed_markers import committed_markers
from notetree_plugin.sync.clone import Clone
from notetree_plugin.sync.copying import CopyNames
from notetree_plugin.sync.report import NewCommit, Report, apart_file
from notetree_plugin.sync.trees import read_tree, rules_folder, store_tree


def mend_markers(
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
    rules = rules_folder(root, read_tree(root, head), tree, scratch)
    options = load_merge_options(rules)
    found = [*committed_markers(repository, options, commit, side_of)]
    names = CopyNames(clone, {root, rules}, tree)
    report = Report(clone, repository)

    def put(path: str, content: Content, like: str) -> None:
        if isinstance(content, bytes):
            content = clone.store_all({path: content}, scratch)[path]
        tree[path] = Entry(tree[like].mode, content)

    for marked in found:
        file, merge, path = marked.file, marked.merge, marked.file.path
        if not isinstance(case := marked.case(), Case):
            continue
        unchosen, own, other = (
            case.merge(Choice(take))[path].outcome for take in (None, Take.OURS, Take.THEIRS)
        )
        if unchosen.is_clean and unchosen.content is not None:
            put(path, unchosen.content, path)
            report.add_merged(file, unchosen)
        elif own.is_clean and other.is_clean and None not in (own.content, other.content):
            put(path, own.content or b"", path)
            loser = merge.commits[other_side(merge.device)] or commit
            if copy := names.for_version(path, loser, file.paths.theirs):
                put(copy, other.content or b"", path)
            record = apart_file(file, copy, merge.device)._replace(merge=merge.written)
            report.add_dispute([(Disputed(file, unchosen, other.content, merge.device), record)])
    if not report.lines:
        return None
    tree_id = store_tree(root, tree, scratch)
    return report.committed("Mend the conflict markers that a merge left", tree_id, [commit])
