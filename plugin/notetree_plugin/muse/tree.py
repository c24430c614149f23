"""Bring a working tree to a state in Muse's store, and refuse if that would lose anything."""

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

_SHOWN = 5


def edits_between(current: Manifest, target: Manifest) -> Edits:
    return {path: target.get(path) for path, _ in sorted(current.items() ^ target.items())}


def sparing_device_files(store: Store, edits: Edits) -> Edits:
    """Return the edits without those that delete a file which is this device's own.

    So a plugin keeps its settings here when a commit from elsewhere stops tracking them.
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
    """Return the change that makes some edits. Refuse those that would lose something.

    `force` gives up edits to committed files, but never a file that was never committed.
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
    """Return the files that a change replaces or removes, other than those `stored` versions."""
    return {
        path: file.before
        for path, file in change.files.items()
        if file.before is not None and object_id(file.before) != stored.get(path)
    }


def read_blob(store: Store, path: str, blob: str) -> bytes:
    """Return a stored version of `path`, whatever its size. Refuse one that is damaged."""
    source = store.blob_path(blob)
    if source.is_file() and object_id(data := read_file(source)) == blob:
        return data
    raise damaged(f"object {blob[:12]} of {path}", "corrupt" if source.exists() else "missing")


def write_tree(writer: Writer, entry: JournalEntry) -> None:
    """Write an entry's change, and remove the folders that this leaves empty, as Muse does."""
    writer.write(entry)
    removed = (path for path, file in entry.change.files.items() if file.after is None)
    remove_if_empty(writer.root, folders_above(removed))


def path_list(paths: Iterable[str]) -> str:
    names = list(paths)
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(names[:_SHOWN]) + more


def _read_before(root: Path, edits: Edits) -> dict[str, bytes | None]:
    """Return what each path that is to change holds now."""
    doomed = {folded(path): _file(root, path) for path, blob in edits.items() if not blob}
    found = {}
    for path, blob in edits.items():
        file = _file(root, path)
        # On a disk that ignores case, a new name leads to the file that is to be deleted.
        twin = doomed.get(folded(path)) if blob else None
        is_own = file.is_file() and not (twin and twin.exists() and twin.samefile(file))
        found[path] = read_file(file) if is_own else None
    return found


def _at_risk(
    root: Path, head: Manifest, edits: Edits, on_disk: dict[str, bytes | None]
) -> Iterator[str]:
    """Yield the files that would be lost. One that is in the way may be one that Muse ignores."""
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
    """A manifest may come from anyone."""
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
