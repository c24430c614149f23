"""Name a sync's conflict copies, and detect conflicts that two devices resolved differently."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from notetree.errors import InputError
from notetree.markdown.parse import is_note_path
from notetree.threeway import Sides
from notetree.tree.node import SIDES
from notetree.vault.copy_names import copy_name, find_copies
from notetree.vault.rejoining import has_taken_from_copy, with_differences_marked
from notetree.vault.successors import LastName
from notetree_plugin.disk.file_filter import folded
from notetree_plugin.git.index import IndexEntry
from notetree_plugin.git.process import git, line
from notetree_plugin.repository import Trailer
from notetree_plugin.solve.dispute_records import recorded_disputes
from notetree_plugin.sync.clone import Clone
from notetree_plugin.sync.rules import SideRules
from notetree_plugin.sync.trees import Tree

_WHO_AND_WHEN = f"--format=%(trailers:key={Trailer.DEVICE},valueonly,separator=%x20)%x00%aN%x00%aI"
# A base that equals no version of any file and that no format can parse, so it forces a conflict.
_UNLIKE_ANY = b"\0 settled in two ways"


class CopyNames:
    """Picks names for a sync's conflict copies that are neither in `taken` nor on disk."""

    def __init__(self, clone: Clone, rules: SideRules, taken: Iterable[str]) -> None:
        self._clone, self._rules, self._taken = clone, rules, {*map(folded, taken)}

    def for_version(self, path: str, commit: str, name: str | None) -> str | None:
        """Reserve and return a free path for a conflict copy of `path`, or None if it gets none.

        The copy will hold the version from `commit`, where the file is called `name`. It is named
        after the device and time of that version's last change. Return None for a dot-file, or if
        git's encryption, its ignore rules or the hiding of files from agents would treat the copy
        differently from `path`.
        """
        if self._clone.is_hidden(path):
            return None
        root, last = self._clone.root, ("rev-list", "--max-count=1", _WHO_AND_WHEN, commit, "--")
        # That side may never have had the file. Then the commit itself is used.
        found = git(root, *last, f":(literal){name or path}") or git(root, *last)
        device, author, when = line(found).partition("\n")[2].split("\0")
        names = (copy_name(path, device or author, _time(when), number) for number in count(1))
        copy = next(n for n in names if not (folded(n) in self._taken or os.path.lexists(root / n)))
        self._taken.add(folded(copy))
        return copy if self._rules.are_guarded_alike([path, copy]) else None


def _time(text: str) -> datetime:
    """Parse an ISO 8601 time. Return the current time if `text` is invalid."""
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return datetime.now()


def bases_for_differing_resolutions(
    root: Path,
    trees: Sides[Tree],
    tips: tuple[str, str],
    read: Callable[[str, str], bytes],
    last_name: LastName,
) -> dict[str, bytes]:
    """Return, by path, a fake merge base for each file that two devices resolved differently.

    An earlier sync left a conflict, and both devices have resolved it. The one that kept the note's
    text has not changed the file, so a merge would silently take the other's choice. The fake base
    differs from both, so the file conflicts again.

    `tips` are our commit and theirs. `read` takes a blob id and its path, and `last_name` gives a
    base file's path on one side.
    """
    base, ours, theirs = trees

    def entries_of(path: str) -> list[IndexEntry]:
        """Return the git tree entries that ours and theirs have for the merge base's file `path`.

        Renames are followed. A side that deleted the file adds no entry, and a path that is not in
        the base gives none.
        """
        names = ((side, last_name(side, path)) for side in SIDES if path in base)
        return [trees[side][name] for side, name in names if name]

    bases = {
        path: _UNLIKE_ANY
        for path in _deletions_settled_by_both(root, tips)
        if len(entries_of(path)) == 1
    }
    for copy, path, is_sure in find_copies(base.keys() - ours.keys() - theirs.keys()):
        entries = entries_of(path) if is_sure else []
        if len(entries) == 1:
            # One side kept the file, and the other deleted it or renamed it past recognition.
            bases[path] = _UNLIKE_ANY
        elif len({*entries}) == 2 and all(entry.is_file for entry in (base[path], *entries)):
            with suppress(InputError):
                note, *answers = (read(entry.version, path) for entry in (base[path], *entries))
                other = read(base[copy].version, copy)
                if any(has_taken_from_copy((note, other), answer) for answer in answers):
                    is_note = is_note_path(path)
                    bases[path] = with_differences_marked(note, other) if is_note else _UNLIKE_ANY
    return bases


def _deletions_settled_by_both(root: Path, tips: tuple[str, str]) -> Iterator[str]:
    """Yield each path whose delete-or-keep conflict was resolved on both sides of a merge.

    `tips` are our commit and theirs.
    """
    ours, theirs = tips
    _, settled_by_us = recorded_disputes(root, f"{theirs}..{ours}")
    _, settled_by_them = recorded_disputes(root, f"{ours}..{theirs}")
    settled_by_both = settled_by_us & settled_by_them
    if not settled_by_both:
        return
    disputes, _ = recorded_disputes(root)
    for record in disputes:
        if record.key in settled_by_both:
            yield from (file.path for file in record.files if None in file.paths[1:])
