"""The entry point of the git merge driver. Git starts it once per file, so it imports little.

It answers with the exit codes 100 to 102, which nothing else gives. A missing or broken Python
exits with 0, 1 or 127, and the shell command around it (see `install.py`) then runs `git
merge-file` instead.
"""

import gc
import os
import sys

from notetree_plugin.disk.streams import use_utf8_in_pipes

CLEAN, CONFLICT, DECLINED = 100, 101, 102
# Git before 2.44 has no labels to give, and passes their placeholders on as they are.
LABELS = {"base": "%S", "ours": "%X", "theirs": "%Y"}


def main(base: str, ours: str, theirs: str, size: str, path: str, *given_labels: str) -> int:
    """Merge one file as git's merge driver, and return the exit code.

    `base`, `ours` and `theirs` name git's temporary files, and the result is written over `ours`.
    `size` is the length of a conflict marker, `given_labels` are the three versions' names for the
    markers, and `path` is the file's path in the repository. The code is `CLEAN`, `CONFLICT`, or
    `DECLINED` if notetree does not merge this file.
    """
    # Most of this short process is imports, and collecting garbage would only slow them.
    gc.disable()
    from notetree.merge.markers import Markers
    from notetree.threeway import Sides
    from notetree_plugin.solve.for_driver import merge_for_driver

    labels = {
        side: side if label == placeholder else label
        for (side, placeholder), label in zip(LABELS.items(), given_labels, strict=True)
    }
    markers = Markers(size=int(size), diff3=False, **labels)
    is_clean = merge_for_driver(Sides(base, ours, theirs), path, markers)
    if is_clean is None:
        return DECLINED
    return CLEAN if is_clean else CONFLICT


if __name__ == "__main__":
    use_utf8_in_pipes()
    # All output is flushed by now, so the interpreter's own slow exit is skipped.
    os._exit(main(*sys.argv[1:]))
