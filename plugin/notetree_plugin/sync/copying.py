"""Name the copies that hold the other versions of disputed files."""

import os
from collections.abc import Collection, Iterable
from datetime import datetime
from itertools import count
from pathlib import Path

from notetree.vault.copy_names import copy_name
from notetree_plugin.disk.file_filter import folded
from notetree_plugin.git.process import git, line
from notetree_plugin.journal.guards import is_treated_alike
from notetree_plugin.repository import Trailer

_WHO_AND_WHEN = f"--format=%(trailers:key={Trailer.DEVICE},valueonly,separator=%x20)%x00%aN%x00%aI"


class CopyNames:
    """Gives names that none of the `taken` paths has. Each of the `rules` is a repository's top."""

    def __init__(self, root: Path, rules: Collection[Path], taken: Iterable[str]) -> None:
        self._root, self._rules, self._taken = root, rules, {*map(folded, taken)}

    def for_version(self, path: str, commit: str, name: str) -> str | None:
        """Name a copy of `path` for the device and the time of the file `name` in `commit`.

        Return None if any of the rules would filter, ignore or close it otherwise than `path`.
        """
        last = ("rev-list", "--max-count=1", _WHO_AND_WHEN, commit, "--")
        # A note that only this side has is in dispute if text was moved into it.
        found = git(self._root, *last, f":(literal){name}") or git(self._root, *last)
        device, author, when = line(found).partition("\n")[2].split("\0")
        names = (copy_name(path, device or author, _time(when), number) for number in count(1))
        copy = next(
            one
            for one in names
            if folded(one) not in self._taken and not os.path.lexists(self._root / one)
        )
        self._taken.add(folded(copy))
        return copy if all(is_treated_alike(top, path, copy) for top in self._rules) else None


def _time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return datetime.now()
