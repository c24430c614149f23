"""Mend the conflict markers that a merge by git, as on a phone, has committed."""

import posixpath
from pathlib import Path

from notetree.merge.options import Take
from notetree.tree.node import other_side
from notetree.vault.files import Content
from notetree_plugin.git.index import Entry
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.settings.merging import load_merge_options
from notetree_plugin.solve.case import Case, Choice
from notetree_plugin.solve.committed_markers import committed_markers
from notetree_plugin.solve.dispute_records import ApartFile, dispute_trailer, is_hidden
from notetree_plugin.sync.clone import Clone
from notetree_plugin.sync.committing import commit_tree, message_of
from notetree_plugin.sync.copying import CopyNames
from notetree_plugin.sync.merging import Merge
from notetree_plugin.sync.trees import read_tree, rules_folder, write_tree


def mend_markers(
    clone: Clone, repository: GitRepository, head: str | None, commit: str, scratch: Path
) -> Merge | None:
    """Make a commit on top of `commit` in which each such file is merged again.

    What still conflicts is kept apart, as in a sync's own merge. Return None if there is no file.
    """
    root = clone.root
    if not (found := [*committed_markers(repository, load_merge_options(root), commit)]):
        return None
    tree = read_tree(root, commit)
    names = CopyNames(root, {root, rules_folder(root, read_tree(root, head), tree, scratch)}, tree)
    lines, trailers = [], []

    def put(path: str, content: Content, mode: str) -> None:
        version = content if isinstance(content, str) else clone.store(path, content)
        tree[path] = Entry(mode, version)

    for marked in found:
        path, merge = marked.file.path, marked.merge
        if not isinstance(case := marked.case(), Case):
            continue
        unchosen, own, other = (
            case.merge(Choice(take))[path].outcome for take in (None, Take.OURS, Take.THEIRS)
        )
        if not (own.is_clean and other.is_clean) or own.content is None:
            continue
        fate, mode = "merged", tree[path].mode
        put(path, (unchosen.content if unchosen.is_clean else None) or own.content, mode)
        if not unchosen.is_clean and other.content is not None:
            fate = f"kept the version from {clone.device}, and the other is in history"
            if not is_hidden(path):
                copy = names.for_version(path, merge.commits[other_side(merge.device)] or "", path)
                if copy:
                    put(copy, other.content, mode)
                    fate = f"the other version is {posixpath.basename(copy)}"
                record = ApartFile(path, copy, merge=merge.written, side=merge.device)
                trailers.append(dispute_trailer([record]))
        lines.append(f"{path}: {fate}")
    if not lines:
        return None
    message = message_of(clone, "Mend the conflict markers that a merge left", lines, trailers)
    mended = commit_tree(clone, write_tree(root, tree, scratch), [commit], message)
    return Merge(mended, lines, [], {}, {}, bool(trailers))
