"""Remember which new notes a checkout is writing, in case it is killed and then taken back.

A person may rename such a note before the next sync. Neither HEAD nor the merge's base has it then,
so without this record the next merge would keep it under both names.
"""

import json
from contextlib import suppress
from pathlib import Path

from notetree_plugin.disk.files import write_atomically
from notetree_plugin.git.index import IndexEntry
from notetree_plugin.git.process import object_id
from notetree_plugin.sync.clone import Clone
from notetree_plugin.sync.trees import Tree


def record_arrivals(clone: Clone, notes: Tree) -> None:
    """Add the notes that a checkout is about to create to those of any unfinished earlier one."""
    if notes:
        write_atomically(_file(clone), json.dumps(_recorded(clone) | dict(notes)).encode())


def forget_arrivals(clone: Clone) -> None:
    _file(clone).unlink(missing_ok=True)


def unfinished_arrivals(clone: Clone, *trees: Tree) -> dict[str, IndexEntry]:
    """Return the recorded notes that none of the `trees` has, as far as git still stores them."""
    return {
        path: entry
        for path, entry in _recorded(clone).items()
        if not any(path in tree for tree in trees)
        if object_id(clone.root, f"{entry.version}^{{blob}}")
    }


def _recorded(clone: Clone) -> dict[str, IndexEntry]:
    with suppress(OSError, ValueError):
        return {
            path: IndexEntry(*one) for path, one in json.loads(_file(clone).read_bytes()).items()
        }
    return {}


def _file(clone: Clone) -> Path:
    return clone.private / "notetree" / "arrivals.json"
