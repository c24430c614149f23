"""Check, without running git, whether a git filter such as git-crypt may apply to a path.

This is separate from `filters.py` because the merge driver imports it, and must not load
`subprocess`.
"""

import os
from collections.abc import Iterable

from notetree_plugin.disk.files import read_file


def may_name_a_filter(top: str, paths: Iterable[str]) -> bool:
    """Return whether any of the usual git attribute files for `paths` contains `filter=`.

    This is a quick guess that runs no git. It is always True in a linked working tree. `paths` are
    relative to `top`, the root of the working tree.
    """
    folders = {path[:k] for path in paths for k, sign in enumerate(f"/{path}") if sign == "/"}
    config_home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    places = [
        *(f"{top}/{folder}.gitattributes" for folder in folders),
        f"{top}/.git/info/attributes",
        f"{config_home}/git/attributes",
    ]
    # A linked working tree keeps its `info/attributes` elsewhere.
    return os.path.isfile(f"{top}/.git") or any(
        os.path.isfile(place) and b"filter=" in read_file(place) for place in places
    )
