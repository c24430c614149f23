"""Fast-forward the branch and the vault's files to a commit that descends from HEAD.

Git's own fast-forward checks a file and then replaces it, so it loses a save that falls between. If
it is killed, it leaves files missing that the next sync would commit as deleted. So notes go
through the journal's writer, which has neither fault, and git checks out only the rest.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from notetree.errors import ConflictError, RepositoryError
from notetree.formats.registry import is_document_path
from notetree.merge.options import is_per_device
from notetree.text.lines import counted
from notetree.vault.change import FileChange, VaultChange
from notetree_plugin.disk.file_filter import folded
from notetree_plugin.disk.files import read_file, write_atomically
from notetree_plugin.git.filters import checked_out_files, ignored_among
from notetree_plugin.git.index import IndexChange, IndexEntry, fast_forwarding
from notetree_plugin.git.process import git, line, records, rev_parse
from notetree_plugin.git.snapshots import blob_id
from notetree_plugin.journal.entries import JournalEntry, Recovery
from notetree_plugin.journal.replace import content_of
from notetree_plugin.journal.writer import Writer, folders_above, remove_if_empty
from notetree_plugin.settings.special_files import (
    ATTRIBUTES,
    CLOSING_SETTINGS,
    LISTS_OF_PATTERNS,
    is_named,
)
from notetree_plugin.sync.clone import Clone, OvertakenError
from notetree_plugin.sync.rules import exclude_file, rules_folder
from notetree_plugin.sync.trees import PLAIN_FILE, Tree, read_tree, store_tree


def fast_forward(
    clone: Clone,
    writer: Writer,
    head: str | None,
    commit: str,
    scratch: Path,
    tell: Callable[[str], None],
) -> int:
    """Move the branch, index and files from `head` to `commit`. Return how many files differ.

    Raise `OvertakenError` if a file or the branch has changed meanwhile. `head` is None before the
    first commit. `writer` writes files in a crash-safe way, `scratch` is a folder for temporary
    files, and `tell` shows a message to the user.
    """
    root = clone.root
    old, new = read_tree(root, head), read_tree(root, commit)
    changed = {path for path, _ in old.items() ^ new.items()}
    added, removed = new.keys() - old.keys(), old.keys() - new.keys()
    rules = rules_folder(root, old, new, scratch)
    # If another device has untracked and ignored a file, it stays on this disk.
    unshared = ignored_among(rules, removed, even_if_tracked=True)

    # Plan: which files the writer changes, and what git does to the rest, the index and the branch.
    written = _for_the_writer(root, changed - unshared, old, new)
    contents = _checked_out(clone, commit, written & new.keys(), changed, scratch)
    _require_free(root, old, added, contents)
    files = _changes(root, written, old, contents)
    rows = {
        path: [f"{new[path].mode} {new[path].version} 0"] if path in new else []
        for path in written | unshared
    }
    # The unshared files are left out of git's starting tree, or it would delete them.
    shared = {path: entry for path, entry in old.items() if path not in unshared}
    start = store_tree(root, shared, scratch) if unshared or not head else head
    index = fast_forwarding(root, rows, commit, start)
    if index.head != (head or ""):
        raise OvertakenError("the branch has moved")

    # Apply the plan.
    if rules != root:
        _keep_ignored(root, rules, new, tell)
    if head:
        _record_arrivals(clone, {p: new[p] for p in files if p in added and is_document_path(p)})
    _write(root, writer, files, index)
    remove_if_empty(root, folders_above(removed))
    if rev_parse(root, "HEAD") != commit:
        raise OvertakenError("the branch has moved")
    _arrivals_file(clone).unlink(missing_ok=True)
    if staying := sorted(path for path in unshared if os.path.lexists(root / path)):
        tell(
            f"The upstream no longer has {counted(len(staying), 'ignored file')}, such as "
            f"{staying[0]}. This device keeps its own, and shares no edits of them"
        )
    return len(changed)


def _write(root: Path, writer: Writer, files: Mapping[str, FileChange], index: IndexChange) -> None:
    """Write the `files` pulled from a remote, and the change to git's `index`, in a crash-safe way.

    Any `.gitattributes` is written first, so that no decrypted note is on disk before the attribute
    that encrypts it. Raise `OvertakenError` if a file was edited meanwhile, or git fails.
    """
    entry = JournalEntry(root, "sync", after_crash=Recovery.FINISH, is_kept=False)
    attributes = {path: file for path, file in files.items() if is_named(path, ATTRIBUTES)}
    others = {path: file for path, file in files.items() if path not in attributes}
    change = VaultChange(others).with_traced_sources(needs_every_pair=False)
    try:
        writer.write(replace(entry, change=VaultChange(attributes)))
        writer.write(replace(entry, change=change, index=index))
    except (ConflictError, RepositoryError) as error:
        raise OvertakenError(str(error)) from None


def _changes(
    root: Path, paths: set[str], old: Tree, contents: Mapping[str, bytes]
) -> dict[str, FileChange]:
    """Return the changes, by path, that give `paths` their new `contents` or else delete them.

    Raise `OvertakenError` if a file has uncommitted edits against the tree `old`. An edited
    per-device file, such as Obsidian's workspace, is skipped instead.
    """
    files = {}
    for path in sorted(paths):
        before, after = content_of(root / path), contents.get(path)
        if before == after:
            continue
        if _is_committed(root, path, before, old.get(path)):
            files[path] = FileChange(before, after)
        # An editor rewrites its layout all the time, and this device's would win in any case.
        elif not is_per_device(path):
            raise OvertakenError(
                f"{path} has changes that are not committed; if git is told to overlook it, "
                "undo that with git update-index --no-skip-worktree or --no-assume-unchanged"
            )
    return files


def _keep_ignored(root: Path, rules: Path, new: Tree, tell: Callable[[str], None]) -> None:
    """Add to `.git/info/exclude` each ignored file that an incoming commit would stop ignoring.

    Otherwise another device's `.gitignore` could publish this device's private files. `new` is the
    incoming tree, and `rules` is a repository with that tree's ignore rules. `tell` is called with
    a message if any file is added.
    """
    ignored = records(git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard"))
    exposed = {*ignored} - ignored_among(rules, ignored, even_if_tracked=True) - new.keys()
    if exposed:
        file = exclude_file(root)
        file.parent.mkdir(exist_ok=True)
        # A pattern cannot hold the newline that a file's name may have, so `?` stands for it.
        names = (
            re.sub(r"[\\*?\[ ]", r"\\\g<0>", path).replace("\n", "?") for path in sorted(exposed)
        )
        old = read_file(file) if file.exists() else b""
        write_atomically(file, old + os.fsencode("".join(f"\n/{name}" for name in names) + "\n"))
        tell(
            f"No .gitignore lists {counted(len(exposed), 'ignored file')} any more, such as "
            f"{min(exposed)}. They stay unshared until you take them out of {file}"
        )


def _for_the_writer(root: Path, paths: set[str], old: Tree, new: Tree) -> set[str]:
    """Return those of the changed `paths` that notetree itself writes when it checks out a pull.

    The checkout goes from the tree `old` to `new`. The rest is left to git: mainly symlinks,
    submodules, changes of mode, names that differ only in case, and added or deleted attachments,
    which may be huge.
    """

    def is_for_git(path: str) -> bool:
        """Return whether, in checking out pulled commits, git and not notetree should write `path`.

        That is so for symlinks, submodules, changes of mode, a modified file that is missing on
        disk, added or deleted executables, and most added or deleted attachments.
        """
        modes = {tree[path].mode for tree in (old, new) if path in tree}
        if path in old and path in new:
            return len(modes) > 1 or not new[path].is_file or not (root / path).exists()
        is_ours = is_document_path(path) or is_named(path, ATTRIBUTES)
        # Git refuses to add a file that is on the disk already, even with the same content.
        return modes != {PLAIN_FILE} or not (is_ours or (path in new and (root / path).is_file()))

    for_git = set(filter(is_for_git, paths))
    # Where a file and a folder take each other's place, one program must do both.
    for_git |= paths & folders_above(for_git)
    # Git also knows whether the disk distinguishes `Plan.md` from `plan.md`.
    spellings = Counter(map(folded, paths))
    for_git |= {path for path in paths if spellings[folded(path)] > 1}
    return {path for path in paths - for_git if for_git.isdisjoint(folders_above([path]))}


def _checked_out(
    clone: Clone, commit: str, paths: set[str], changed: set[str], scratch: Path
) -> dict[str, bytes]:
    """Return the bytes that a checkout of `commit` would write to each of `paths`, by path.

    Git's filters are applied. If a `.gitattributes` is among the `changed` paths, the commit's own
    attributes are used. `scratch` is a place for temporary files.
    """
    has_new_attributes = any(is_named(path, ATTRIBUTES) for path in changed)
    env = clone.filter_env()
    return checked_out_files(
        clone.root, commit, paths, scratch, env, by_own_attributes=has_new_attributes
    )


def _is_committed(root: Path, path: str, data: bytes | None, entry: IndexEntry | None) -> bool:
    """Return whether `data`, the bytes of the file `path`, match its `entry` in HEAD.

    Git's filters and line-end conversion are allowed for. None means no file, and matches only
    None.
    """
    if data is None or entry is None:
        return entry is None and data is None
    if blob_id(data, entry.version) == entry.version:
        return True
    stored = line(git(root, "hash-object", "--stdin", f"--path={path}", stdin=data))
    return stored == entry.version or data == git(
        root, "cat-file", "--filters", f"--path={path}", entry.version
    )


def _require_free(root: Path, old: Tree, arriving: set[str], contents: Mapping[str, bytes]) -> None:
    """Raise an error if checking out the new paths `arriving` would overwrite an untracked file.

    A file that already has its incoming bytes, given in `contents`, is no obstacle. `old` is HEAD's
    tree.
    """
    tracked = {*map(folded, old)}
    for path in sorted(arriving):
        for other in _in_the_way(root, path):
            if folded(other) in tracked or (
                path in contents and content_of(root / path) == contents[path]
            ):
                continue
            if ignored_among(root, [other], even_if_tracked=False):
                raise ConflictError(
                    f"another device has committed {path}, which would overwrite the ignored file "
                    f"{other}; run git rm --cached for it on the other device, or move yours away "
                    "for good: if you put it back, it is shared"
                )
            # Ignore rules are not merged here: the last match wins, so either order could leak.
            if not old and is_named(path, *LISTS_OF_PATTERNS, CLOSING_SETTINGS):
                raise ConflictError(
                    f"the upstream has another {path}, and without yours the files that it guards "
                    "would be shared; first add its rules on another device and sync there, "
                    "then delete yours"
                )
            if not old:
                raise ConflictError(
                    f"the upstream has another version of {path}, and this vault has no commit to "
                    "merge that with; give yours another name, and sync again"
                )
            raise OvertakenError(f"{other} is in the way of a new file; if it stays, move it away")


def _in_the_way(root: Path, path: str) -> Iterator[str]:
    """Yield the existing files that block a new file at `path`: at it, above it, or inside it."""
    for name in (*sorted(folders_above([path])), path):
        file = root / name
        if file.is_symlink() or file.is_file():
            yield name
            return
    for inner in (root / path).rglob("*"):
        if inner.is_symlink() or not inner.is_dir():
            yield inner.relative_to(root).as_posix()


def _record_arrivals(clone: Clone, notes: Tree) -> None:
    """Save a list of the newly pulled `notes` that are about to be written, in case of a crash.

    A person may rename one of these notes before the next pull. The note is then in neither HEAD
    nor the merge's base, so without this list the next merge would keep it under both names.
    """
    if notes:
        write_atomically(
            _arrivals_file(clone), json.dumps(_recorded_arrivals(clone) | dict(notes)).encode()
        )


def unfinished_arrivals(clone: Clone, *trees: Tree) -> dict[str, IndexEntry]:
    """Return, by path, the incoming new notes that an interrupted sync was about to check out.

    A note is left out if any of `trees` has its path, or if git no longer stores its blob.
    """
    return {
        path: entry
        for path, entry in _recorded_arrivals(clone).items()
        if not any(path in tree for tree in trees)
        if rev_parse(clone.root, f"{entry.version}^{{blob}}")
    }


def _recorded_arrivals(clone: Clone) -> dict[str, IndexEntry]:
    """Return, by path, the new notes that an interrupted pull had listed as about to be written.

    The result is empty if there is no such list, or it cannot be read.
    """
    with suppress(OSError, ValueError):
        return {
            path: IndexEntry(*fields)
            for path, fields in json.loads(_arrivals_file(clone).read_bytes()).items()
        }
    return {}


def _arrivals_file(clone: Clone) -> Path:
    """Return the path of the file that lists the new notes which a checkout is writing."""
    return clone.private / "notetree" / "arrivals.json"
