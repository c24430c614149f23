"""Name the copies that hold the other versions of disputed files."""

import os
from collections.abc import Iterable
from datetime import datetime
from itertools import count

from notetree.vault.copy_names import copy_name
from notetree_plugin.disk.file_filter import folded
from notetree_plugin.git.process import git, line
from notetree_plugin.repository import Trailer
from notetree_plugin.sync.clone import Clone
from notetree_plugin.sync.rules import Rules

_WHO_AND_WHEN = f"--format=%(trailers:key={Trailer.DEVICE},valueonly,separator=%x20)%x00%aN%x00%aI"


class CopyNames:
    """Picks names for copies that none of the `taken` paths has."""

    def __init__(self, clone: Clone, rules: Rules, taken: Iterable[str]) -> None:
        self._clone, self._rules, self._taken = clone, rules, {*map(folded, taken)}

    def for_version(self, path: str, commit: str, name: str | None) -> str | None:
        """Name a copy of `path` after the device and time of the last change to `name` in `commit`.

        Return None for a hidden file, and if the copy would be filtered, ignored or closed
        otherwise than the file.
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
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return datetime.now()
