"""Merge again the notes that git has left in conflict, from the three stages in its index."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from notetree.errors import NotetreeError
from notetree.formats.registry import is_document_path, merge_bytes
from notetree.merge.markers import MarkedFile, Markers
from notetree.render.merge_summary import summary
from notetree.text.encoding import decode_note
from notetree.threeway import Sides
from notetree_plugin.files import read_note_bytes, write_atomically
from notetree_plugin.git.process import git, records, shows_base, try_git
from notetree_plugin.merge_settings import load_field_rules
from notetree_plugin.outcome import Outcome

_FILE_MODES = ("100644", "100755")


def solve(root: Path, paths: list[str]) -> Iterator[Outcome]:
    """A note that merges cleanly is written and staged. `paths` are relative to this folder."""
    stages: dict[str, dict[str, str]] = defaultdict(dict)
    for record in _unmerged(root, paths):
        columns, _, path = record.partition("\t")
        mode, _, stage = columns.split()
        stages[path][stage] = mode
    for path, modes in stages.items():
        try:
            yield _solve_note(root, path, modes)
        except NotetreeError as error:
            yield Outcome(path, False, f"left alone, as {error}")


def _unmerged(root: Path, paths: list[str]) -> list[str]:
    listing = ("ls-files", "--unmerged", "--full-name", "-z", "--")
    for path in paths:
        if not git(Path(), *listing, path):
            raise NotetreeError(f"nothing is in conflict at '{path}'", "NOT_FOUND")
    return records(git(Path(), *listing, *paths) if paths else git(root, *listing))


def _solve_note(root: Path, path: str, modes: dict[str, str]) -> Outcome:
    file = root / path
    if not is_document_path(path) or not all(mode in _FILE_MODES for mode in modes.values()):
        raise NotetreeError("it is not a note")
    if not {"2", "3"} <= modes.keys():
        raise NotetreeError("one side deleted or renamed it; keep it with git add, or git rm it")
    if file.resolve() != file:
        raise NotetreeError("it is now reached through a symlink")
    # As they would be checked out, with git's line ends and filters applied.
    files = Sides(
        *(git(root, "cat-file", "--filters", f":{n}:{path}") if n in modes else b"" for n in "123")
    )
    attributes = records(git(root, "check-attr", "-z", "merge", "conflict-marker-size", "--", path))
    driver, size = attributes[2::3]
    if driver not in ("unspecified", "set", "text", "notetree"):
        raise NotetreeError("its git attributes give it another way to merge")
    current = read_note_bytes(file)
    marked = MarkedFile(decode_note(current), Sides(*map(decode_note, files)))
    markers = Markers(
        size=int(size) if size.isdigit() else 7, diff3=shows_base(root), **marked.labels
    )
    merged, result = merge_bytes(files, path, markers, load_field_rules(root))
    recorded = try_git(root, "cat-file", "--filters", f"AUTO_MERGE:{path}")
    untouched = marked.is_one_of(
        [decode_note(data) for data in (merged, _line_merge(root, files))],
        None if recorded.returncode else decode_note(recorded.stdout),
    )
    # Reading it again narrows the time in which an editor's save could slip by.
    if not untouched or read_note_bytes(file) != current:
        raise NotetreeError(
            "it was edited after the conflict; finish it by hand, or discard the edits with "
            "git checkout --merge and solve again"
        )
    write_atomically(file, merged)
    if result.clean and try_git(root, "add", "--force", "--", f":(literal){path}").returncode:
        return Outcome(path, False, f"{summary(result)}, but git could not stage it; run git add")
    return Outcome(path, result.clean, summary(result))


def _line_merge(root: Path, files: Sides[bytes]) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        for name, data in files._asdict().items():
            Path(scratch, name).write_bytes(data)
        inputs = [f"{scratch}/{name}" for name in ("ours", "base", "theirs")]
        merged = try_git(root, "merge-file", "--stdout", *inputs)
    # Git takes UTF-16 for binary, and leaves our side in the file.
    return merged.stdout if merged.returncode < 128 else files.ours
