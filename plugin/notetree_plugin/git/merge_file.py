"""Merge the three files that git hands to a driver."""

import sys
from contextlib import suppress
from dataclasses import replace

from notetree.errors import NotetreeError
from notetree.formats.registry import is_attachment, is_json, merge_bytes
from notetree.markdown.parse import is_note_path
from notetree.merge.markers import Markers, with_markers
from notetree.render.merge_summary import summary
from notetree.text.lines import printable
from notetree.threeway import Conflict, Reason, Sides
from notetree_plugin.files import read_note_bytes, write_atomically
from notetree_plugin.merge_settings import load_field_rules


def merge_file(names: Sides[str], path: str, markers: Markers) -> bool | None:
    """Write the result over our file, and say whether it is clean. None leaves the merge to git.

    `names` are git's temporary files, and `path` is the file's own in the repository.
    """
    try:
        files = Sides(*map(read_note_bytes, names))
        rules = {} if is_json(path) else load_field_rules(".")
        merged, result = merge_bytes(files, path, markers, rules)
        if not result.clean:
            # Asking git costs a process, which a clean merge does without.
            from pathlib import Path

            from notetree_plugin.git.process import shows_base

            if shows_base(Path()):
                merged, result = merge_bytes(files, path, replace(markers, diff3=True), rules)
        write_atomically(names.ours, merged)
    except Exception as error:
        # Whatever went wrong, our side is untouched.
        why = error if isinstance(error, NotetreeError) else f"it failed ({type(error).__name__})"
        if isinstance(error, NotetreeError) and is_attachment(path, error):
            return None
        if is_note_path(path):
            _say(f"{path}: left to git, as {why}")
            return None
        # A merge by lines could look clean and still corrupt a map or a graph.
        with suppress(NotetreeError, OSError):
            write_atomically(names.ours, _side_by_side(names.ours, names.theirs, markers))
        _say(f"{path}: not merged, as {why}")
        return False
    _say(f"{path}: {summary(result)}")
    return result.clean


def _side_by_side(ours: str, theirs: str, markers: Markers) -> bytes:
    def text(name: str) -> str:
        # Latin-1 carries any bytes through unchanged.
        with open(name, "rb") as file:
            return file.read().decode("latin-1").removesuffix("\n") + "\n"

    return with_markers(
        [Conflict(Reason.BOTH_CHANGED, "", text(ours), text(theirs))], markers
    ).encode("latin-1", "replace")


def _say(message: str) -> None:
    # The file may be written by now, so a closed stderr must not change the answer.
    with suppress(OSError, AttributeError):
        sys.stderr.write(f"notetree: {printable(message)}\n")
        sys.stderr.flush()
