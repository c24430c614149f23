"""Tell without running git whether a filter may apply.

This is apart from `filters.py` because the merge driver imports it, and must not load `subprocess`.
"""

import os
from collections.abc import Iterable

from notetree_plugin.disk.files import read_file


def may_name_a_filter(top: str, paths: Iterable[str]) -> bool:
    """Say whether one of the usual attribute files for these paths names any filter.

    `top` is the top of the working tree, and the paths start there.
    """
    folders = {path[:k] for path in paths for k, sign in enumerate(f"/{path}") if sign == "/"}
    own = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    places = [
        *(f"{top}/{folder}.gitattributes" for folder in folders),
        f"{top}/.git/info/attributes",
        f"{own}/git/attributes",
    ]
    # A linked working tree keeps its `info/attributes` elsewhere.
    return os.path.isfile(f"{top}/.git") or any(
        os.path.isfile(place) and b"filter=" in read_file(place) for place in places
    )
