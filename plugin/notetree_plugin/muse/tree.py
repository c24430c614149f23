"""Update a working tree from Muse's store, refusing if that would lose uncommitted work."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from notetree.errors import ConflictError, InvalidPathError
from notetree.merge.options import is_per_device
from notetree.vault.change import FileChange, VaultChange
from notetree_plugin.disk.file_filter import folded
from notetree_plugin.disk.files import read_file
from notetree_plugin.disk.snapshots import walk_files
from notetree_plugin.journal.entries import JournalEntry
from notetree_plugin.journal.writer import Writer, folders_above, remove_if_empty
from notetree_plugin.muse.store import Manifest, Store, damaged, object_id
from notetree_plugin.settings.museignore import unshared_rule

# For each path that is to change, its new content's id, or None to delete it.
Edits = dict[str, str | None]

# How many paths a message lists.
_SHOWN = 5


def edits_between(current: Manifest, target: Manifest) -> Edits:
    """Return the edits from the manifest `current` to `target`: each path's new blob id or None.

    None means that the file is deleted.
    """
    return {path: target.get(path) for path, _ in sorted(current.items() ^ target.items())}


def sparing_device_files(store: Store, edits: Edits) -> Edits:
    """Return `edits` without deletions of per-device files, such as Obsidian's plugin data.

    So a plugin keeps its settings on this device when a commit from elsewhere stops tracking them.
    """
    is_unshared = unshared_rule(store.root, store.domain())
    return {
        path: blob
        for path, blob in edits.items()
        if blob or not (is_per_device(path) or is_unshared(path))
    }


def checked_change(
    store: Store, head: Manifest, edits: Edits, action: str, force: bool, advice: str = ""
) -> VaultChange:
    """Return the file writes for a checkout, after checking that they destroy no work.

    `edits` has each path's new blob id, or None to delete it. Raise `ConflictError` if that would
    overwrite or delete content that the commit `head` lacks. `force` allows this for edited files
    of `head`, but never for untracked files. `action` and `advice` go into the error's message.
    """
    on_disk = _read_before(store.root, edits)
    at_risk = sorted(set(_at_risk(store.root, head, edits, on_disk)))
    if unknown := [path for path in at_risk if path not in head]:
        raise ConflictError(
            f"{action} would delete or overwrite what was never committed: {path_list(unknown)}; "
            + (advice or "commit that, or move it out of the vault, first")
        )
    if at_risk and not force:
        raise ConflictError(
            f"{action} would overwrite your uncommitted edits to {path_list(at_risk)}; "
            + (advice or "commit or stash them first")
        )
    files = {
        path: FileChange(on_disk[path], read_blob(store, path, blob) if blob else None)
        for path, blob in edits.items()
    }
    return VaultChange({path: file for path, file in files.items() if file.before != file.after})


def overwritten(change: VaultChange, stored: Mapping[str, str | None]) -> dict[str, bytes]:
    """Return, by path, the contents that `change` would destroy and that are not stored elsewhere.

    `stored` has, by path, the blob id of the content that is safely kept, as in a commit.
    """
    return {
        path: file.before
        for path, file in change.files.items()
        if file.before is not None and object_id(file.before) != stored.get(path)
    }


def read_blob(store: Store, path: str, blob: str) -> bytes:
    """Return the stored content with the id `blob`, with no size limit.

    Raise `RepositoryError`, naming `path`, if it is missing or corrupt.
    """
    source = store.blob_path(blob)
    if source.is_file() and object_id(data := read_file(source)) == blob:
        return data
    raise damaged(f"object {blob[:12]} of {path}", "corrupt" if source.exists() else "missing")


def write_tree(writer: Writer, entry: JournalEntry) -> None:
    """Write the file changes recorded in `entry`, and remove folders that this leaves empty."""
    writer.write(entry)
    removed = (path for path, file in entry.change.files.items() if file.after is None)
    remove_if_empty(writer.root, folders_above(removed))


def path_list(paths: Iterable[str]) -> str:
    """Join `paths` with commas for a message.

    After the first five, it says only how many more there are.
    """
    names = list(paths)
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(names[:_SHOWN]) + more


def _read_before(root: Path, edits: Edits) -> dict[str, bytes | None]:
    """Return the content on disk of each path in `edits`, or None where there is no file."""
    doomed = {folded(path): _file(root, path) for path, blob in edits.items() if not blob}
    found = {}
    for path, blob in edits.items():
        file = _file(root, path)
        # On a case-insensitive disk, a new name may open the very file that is to be deleted.
        twin = doomed.get(folded(path)) if blob else None
        is_own = file.is_file() and not (twin and twin.exists() and twin.samefile(file))
        found[path] = read_file(file) if is_own else None
    return found


def _at_risk(
    root: Path, head: Manifest, edits: Edits, on_disk: dict[str, bytes | None]
) -> Iterator[str]:
    """Yield the paths of the files whose uncommitted content a checkout in `root` would destroy.

    `edits` has the blob id to write at each path, or None to delete it. `head` has the committed
    ids, and `on_disk` the current bytes. Symlinks count too, as do files in the way of a new file
    or folder, even ignored ones.
    """
    for path, blob in edits.items():
        file = root / path
        if file.is_symlink():
            yield path
        elif (data := on_disk[path]) is not None:
            if object_id(data) not in (head.get(path), blob):
                yield path
        elif blob and file.is_dir():
            yield from (p for p in walk_files(root, lambda _: True, f"{path}/") if p not in edits)
        elif blob:
            above = (folder.as_posix() for folder in Path(path).parents)
            yield from (p for p in above if p not in edits and (root / p).is_file())


def _file(root: Path, path: str) -> Path:
    """Return `root / path`, or raise `InvalidPathError` if writing there would be unsafe.

    A commit's list of files may come from anyone, so a path must not leave the vault, enter `.git`
    or `.muse`, or lie in a symlinked folder.
    """
    parts = path.lower().split("/")
    # Below the root, a file called `.git` is a submodule's, and Muse tracks it.
    is_unsafe = (
        "\0" in path or {"", ".", ".."} & set(parts) or {".muse", ".git"} & {parts[0], *parts[:-1]}
    )
    if is_unsafe or (root / path).parent.resolve() != (root / path).parent:
        raise InvalidPathError(
            f"refusing to write '{path}': it leads out of the vault, into a repository's own "
            "files or through a symlink"
        )
    return root / path
