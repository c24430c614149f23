"""Rebase a planned change onto files that were edited after it was planned."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from notetree.errors import ConflictError, InputError
from notetree.merge.lines import merge_lines
from notetree.merge.options import MergeOptions, is_per_device
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.threeway import Sides, is_clean, join_pieces
from notetree.tree.node import place
from notetree.vault.change import Files, MemorySnapshot
from notetree.vault.files import FileOutcome, VaultFile, merge_file
from notetree.vault.merge import merge_vault
from notetree.vault.snapshot import Snapshot


def rebased(files: Files, current: Mapping[str, bytes | None], options: MergeOptions) -> Files:
    """Return the planned changes `files`, rebased onto the `current` content of each path.

    Edits that were made since the planning are kept, and follow any text that the change moves.
    Raise `ConflictError` if they conflict with the change.
    """
    results = {path: file.after for path, file in files.items()}
    if edited := [p for p, file in files.items() if current[p] not in (file.before, file.after)]:
        _refuse([*_unmergeable(files, current, edited)])
        results = _merged(files, current, options)
    return {
        path: replace(file, before=current[path], after=results[path])
        for path, file in files.items()
    }


def _unmergeable(
    files: Files, current: Mapping[str, bytes | None], edited: list[str]
) -> Iterator[str]:
    """Yield an error message for each file whose planned change no merge can apply any more.

    `files` is the plan, and `edited` are the paths whose `current` content is not what it expects.
    Such a path is an error if its file was created or deleted since the planning, or if the plan
    replaces it with an unrelated file.
    """
    for path in edited:
        if files[path].before is None:
            yield f"another file has taken the name {path}"
        elif current[path] is None:
            yield f"{path} was deleted or renamed since"
        elif not files[path].is_same_file:
            yield f"{path} was edited since, and is to give its name to another file"


def _merged(
    files: Files, current: Mapping[str, bytes | None], options: MergeOptions
) -> dict[str, bytes | None]:
    """Three-way merge the planned changes `files` with the `current` contents, edited since.

    Return each path's merged bytes, or None if the file is deleted. Raise `ConflictError` on a
    conflict, or if text would be dropped.
    """
    versions = Sides(
        {path: file.before for path, file in files.items()},
        current,
        {path: file.after for path, file in files.items()},
    )
    paths = [Sides(*(None if side[p] is None else p for side in versions)) for p in files]
    marked = {path for path in files if any(_has_markers(side[path]) for side in versions)}
    snapshots = Sides[Snapshot](*map(MemorySnapshot, versions))
    merged = merge_vault(
        snapshots, options, _merge_one, marked.__contains__, known_paths=paths, dialect=None
    )
    clashes = []
    for path, outcome in merged.outcomes.items():
        if not outcome.is_clean or (outcome.left_out and not is_per_device(path)):
            sections = (conflict.heading_path for conflict in outcome.result.conflicts)
            first = next(filter(None, sections), None)
            where = f" in {place(first)}" if first else ""
            clashes.append(f"{path} was edited since{where}, and the two changes do not merge")
    _refuse(clashes)
    kept = {
        path: merged.sources[path].content_of(content) for path, content in merged.files.items()
    }
    return {path: kept.get(path) for path in files}


def _has_markers(data: bytes | None) -> bool:
    """Return whether `data` contains the conflict marker `<<<<<<<`, in UTF-8 or UTF-16."""
    return b"<<<<<<<" in (data or b"").replace(b"\0", b"")


def _merge_one(file: VaultFile, options: MergeOptions) -> FileOutcome:
    """Merge one file by its structure, or by its lines if a version contains conflict markers.

    A file with markers has no reliable structure. If its lines conflict, our version is returned
    with a problem.
    """
    versions = file.read()
    if not (all(file.paths) and any(map(_has_markers, versions))):
        return merge_file(file, options)
    try:
        pieces = merge_lines(Sides(*map(decode_note, versions)))
    except InputError as error:
        return FileOutcome(versions.ours, problem=str(error))
    if not is_clean(pieces):
        return FileOutcome(versions.ours, problem="both changed the same lines")
    return FileOutcome(encoded(join_pieces(pieces), encoding_of(versions.ours)))


def _refuse(clashes: list[str]) -> None:
    """Raise a `ConflictError` with the first three messages of `clashes`, if there are any."""
    if clashes:
        more = f"; and {len(clashes) - 3} more" if len(clashes) > 3 else ""
        raise ConflictError("; ".join(clashes[:3]) + more)
