"""The work of the git merge driver: merge the three temporary files that git passes to it.

Asking git anything costs a process, and most files merge cleanly without that. So code that is
needed only for a filter, a conflict or a choice of side is imported on demand.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from notetree.errors import NotetreeError
from notetree.formats.registry import (
    is_attachment,
    is_data_file,
    is_obsidian_data_file,
    merge_bytes,
    side_left_out,
)
from notetree.markdown.parse import is_note_path
from notetree.merge.markers import Markers, with_markers
from notetree.merge.options import FileRule, MergeOptions, is_per_device
from notetree.render.merge_summary import SET_ASIDE, summary
from notetree.text.lines import printable
from notetree.threeway import Conflict, Reason, Sides
from notetree_plugin.disk.files import read_file, write_atomically
from notetree_plugin.git.attributes import may_name_a_filter
from notetree_plugin.settings.merging import load_merge_options


class _Merged(NamedTuple):
    """The merge driver's result for one file: its bytes, whether it is clean, and a message."""

    content: bytes
    is_clean: bool
    message: str
    # The side of which some content was discarded, if any.
    left_out: int | None = None


def merge_for_driver(names: Sides[str], path: str, markers: Markers) -> bool | None:
    """Merge git's three temporary files `names`, and write the result over our file.

    Return True if the merge is clean, False on a conflict, and None to leave the merge to git.
    `path` is the file's path in the repository. An error gives None, or False for a file such as a
    canvas, which git's merge by lines could corrupt.
    """
    try:
        files, clean = _unfiltered(Sides(*map(read_file, names)), path)
        options = _options(path)._replace(markers=markers)
        merged = _merge(files, path, options)
        if merged and (not merged.is_clean or merged.left_out):
            from pathlib import Path

            from notetree_plugin.git.operation import options_for_driver

            if merged.left_out and _is_for_a_base(path, markers):
                # One side's version as the base would make the other's look like the only change.
                write_atomically(names.ours, read_file(names.base))
                return False
            merged = _merge(files, path, options_for_driver(Path(), names.theirs, options))
        if merged is None:
            return None
        message = merged.message
        if merged.left_out:
            message += f"; {SET_ASIDE}: {_set_aside(path, files[merged.left_out], merged.message)}"
        write_atomically(names.ours, clean(merged.content))
    except Exception as error:
        # Whatever went wrong, our side is untouched.
        why = error if isinstance(error, NotetreeError) else f"it failed ({type(error).__name__})"
        # A merge by lines could look clean and still corrupt a file that an editor must parse.
        is_left = not (is_data_file(path) or is_per_device(path))
        _say(f"{path}: {'left to git' if is_left else 'not merged'}, as {why}")
        return None if is_left else False
    _say(f"{path}: {message}")
    return merged.is_clean


def _is_for_a_base(path: str, markers: Markers) -> bool:
    """Return whether git is merging two common ancestors into a virtual base.

    Git then asks for `markers` that are at least two characters longer than usual for `path`.
    """
    from contextlib import closing
    from pathlib import Path

    from notetree_plugin.git.filters import Filters

    with closing(Filters(Path())) as filters:
        return markers.size >= filters.marker_size(path) + 2


def _options(path: str) -> MergeOptions:
    """Load the vault's merge settings, for git's merge driver to merge `path`.

    Invalid settings raise an error if `path` is a note, an Obsidian data file or a per-device file.
    For any other file, such as a mind map, the defaults are used instead.
    """
    try:
        return load_merge_options(".", _is_changed_by_a_side)
    except NotetreeError:
        # A map or a graph needs no settings, and an older installation sends all JSON here.
        if is_note_path(path) or is_obsidian_data_file(path) or is_per_device(path):
            raise
        return MergeOptions()


def _is_changed_by_a_side(path: str) -> bool:
    """Return whether either side of git's current merge changed `path`, or True if unknown."""
    from pathlib import Path

    from notetree_plugin.git.operation import is_changed_by_a_side

    # Git does not name the other side in a cherry-pick or a stash pop, so assume a change.
    return is_changed_by_a_side(Path(), path, if_unknown=True)


def _merge(files: Sides[bytes], path: str, options: MergeOptions) -> _Merged | None:
    """Merge three versions of the file `path` by its format, for git's merge driver.

    Return the content, whether the merge is clean, a message, and any side that was left out. If
    the versions cannot be merged, return None for an attachment, raise for a note, and return a
    conflict for any other file. A file for which the settings demand a conflict always gets one.
    """
    try:
        content, result = merge_bytes(files, path, options)
    except NotetreeError as error:
        is_ruled_out = options.rule_for(path) is FileRule.CONFLICT
        if is_attachment(path, error) and not is_ruled_out:
            return None
        if is_note_path(path) and not is_ruled_out:
            raise
        message = f"not merged, as {error}"
        if is_ruled_out or is_obsidian_data_file(path):
            return _Merged(files[options.device], False, message, options.other_device)
        return _Merged(_side_by_side(files, options.markers), False, message)
    return _Merged(content, result.clean, summary(result), side_left_out(path, result, options))


def _side_by_side(files: Sides[bytes], markers: Markers) -> bytes:
    """Return our whole file and their whole file as one conflict between markers."""
    # Latin-1 carries any bytes through unchanged.
    ours, theirs = (data.decode("latin-1").removesuffix("\n") + "\n" for data in files[1:])
    marked = with_markers([Conflict(Reason.BOTH_CHANGED, "", ours, theirs)], markers)
    return marked.encode("latin-1", "replace")


def _unfiltered(stored: Sides[bytes], path: str) -> tuple[Sides[bytes], Callable[[bytes], bytes]]:
    """Undo any git filter, such as git-crypt, on the three `stored` versions of `path`.

    Return their contents, and a function that applies the filter again to the merged content.
    """
    # A filter's stored form is often no text.
    if not (b"\0" in stored.ours or may_name_a_filter(".", [path])):
        return stored, bytes
    from contextlib import closing
    from pathlib import Path

    from notetree_plugin.git.filters import FILTER, Filters
    from notetree_plugin.git.process import git, line

    with closing(filters := Filters(Path())):
        if not filters.has(path, FILTER):
            return stored, bytes

    def smudged(data: bytes) -> bytes:
        """Return stored `data` with the file's git filter undone, as by decrypting it."""
        version = line(git(Path(), "hash-object", "-w", "--stdin", "--no-filters", stdin=data))
        return filters.checked_out(path, version)

    def cleaned(content: bytes) -> bytes:
        """Return `content` with the file's git filter applied, as by encrypting it."""
        return git(Path(), "cat-file", "blob", filters.store(path, content))

    return Sides(*(data and smudged(data) for data in stored)), cleaned


def _set_aside(path: str, content: bytes, remark: str) -> str:
    """Save `content`, a version of `path` that a merge discarded, in notetree's undo journal.

    `remark` is stored with it. Return the `notetree undo --show` command that prints the content.
    """
    from pathlib import Path

    from notetree_plugin.journal.entries import Journal

    journal = Journal(Path())
    entry = journal.set_aside({path: content}, {path: remark})
    # Which approvals have a commit is not worth the driver's time to find out.
    journal.tidy(has_commit=lambda _approval: False)
    return f"notetree undo --show {entry.number}"


def _say(message: str) -> None:
    """Print `message` to standard error, and ignore any failure to do so."""
    # The file may be written by now, so a closed stderr must not change the answer.
    with suppress(OSError, AttributeError):
        sys.stderr.write(f"notetree: {printable(message)}\n")
        sys.stderr.flush()
