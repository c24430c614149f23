"""Which names a file may be given."""

import re
from collections.abc import Iterable

from notetree.errors import ConflictError


def require_free(taken: Iterable[str], wanted: Iterable[str]) -> None:
    """No wanted path may be that of another file or of its folder, or lie below another file.

    Case is ignored, as most disks cannot hold two names that differ only in that.
    """
    files, folders = dict[str, str](), dict[str, str]()
    for paths, is_new in ((taken, False), (wanted, True)):
        for path in paths:
            name = path.casefold()
            above = [name[: slash.start()] for slash in re.finditer("/", name)]
            rivals = (folders.get(name), *map(files.get, (name, *above)))
            if is_new and (other := next(filter(None, rivals), None)):
                message = f"'{other}' is in the way, and nothing is overwritten"
                raise ConflictError(message)
            files[name] = path
            for folder in above:
                folders.setdefault(folder, path)
