"""Write a working tree from Muse's store, and refuse if that would lose anything."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from notetree.errors import ConflictError, InvalidPathError
from notetree.merge.options import is_per_device
from notetree_plugin.disk.files import write_error
from notetree_plugin.disk.folder import content_version, walk_files
from notetree_plugin.muse.store import Manifest, Store, damaged

# For each path that is to change, its new content's id, or None to delete it.
Edits = dict[str, str | None]

_SHOWN = 5


def edits_between(current: Manifest, target: Manifest) -> Edits:
    return {path: target.get(path) for path, _ in sorted(current.items() ^ target.items())}


def sparing_device_files(edits: Edits) -> Edits:
    """A file that is each device's own stays on disk when a merge stops tracking it."""
    return {path: blob for path, blob in edits.items() if blob or not is_per_device(path)}


def check_edits(
    store: Store, head: Manifest, edits: Edits, action: str, force: bool, advice: str = ""
) -> None:
    """Refuse edits that would lose something, or that could only be made in part.

    `force` gives up edits to committed files, but never a file that was never committed.
    """
    at_risk = sorted(set(_at_risk(store.root, head, edits)))
    if unknown := [path for path in at_risk if path not in head]:
        raise ConflictError(
            f"{action} would delete or overwrite what was never committed: {listed(unknown)}; "
            + (advice or "commit that, or move it out of the vault, first")
        )
    if at_risk and not force:
        raise ConflictError(
            f"{action} would overwrite your uncommitted edits to {listed(at_risk)}; "
            + (advice or "commit or stash them first")
        )
    for path, blob in edits.items():
        if blob and content_version(source := store.blob_path(blob)) != blob:
            raise damaged(
                f"object {blob[:12]} of {path}", "corrupt" if source.exists() else "missing"
            )


def write_tree(store: Store, edits: Edits) -> None:
    """For edits that `check_edits` has passed. Other files are left alone."""
    for path, blob in sorted(edits.items(), key=lambda edit: edit[1] is not None):
        try:
            if blob:
                _clear_folders(store.root / path)
                store.write(store.root / path, store.blob_path(blob).read_bytes())
            else:
                _remove(store.root, path)
        except OSError as error:
            raise write_error(f"cannot write {path}", error) from None


def listed(paths: Iterable[str]) -> str:
    names = list(paths)
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(names[:_SHOWN]) + more


def _at_risk(root: Path, head: Manifest, edits: Edits) -> Iterator[str]:
    """Looks at the disk itself, since a file in the way may be one that Muse ignores."""
    doomed = {path.lower(): root / path for path, blob in edits.items() if not blob}
    for path, blob in edits.items():
        file = _file(root, path)
        if file.is_symlink():
            yield path
        elif file.is_file():
            # On a disk that ignores case, a new name leads to the file that is to be deleted.
            twin = doomed.get(path.lower()) if blob else None
            is_twin = twin and twin.exists() and twin.samefile(file)
            if not is_twin and content_version(file) not in (head.get(path), blob):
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


def _remove(root: Path, path: str) -> None:
    if (root / path).is_file():
        (root / path).unlink()
    with suppress(OSError):
        for folder in Path(path).parents[:-1]:
            if root / folder != Path.cwd():
                (root / folder).rmdir()


def _clear_folders(path: Path) -> None:
    """Make way for a file where only empty folders are left."""
    if path.is_dir():
        for inner in path.iterdir():
            _clear_folders(inner)
        path.rmdir()
