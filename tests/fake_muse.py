"""Stand-ins for Muse, so that our logic is tested where it is not installed."""

import json
from contextlib import contextmanager, nullcontext
from fnmatch import fnmatch

from notetree_plugin.muse.store import Store, object_id
from notetree_plugin.muse.tree import edits_between
from support import write


def files_of(root):
    paths = (path for path in root.rglob("*") if path.is_file())
    found = {path.relative_to(root).as_posix(): path for path in paths}
    return {
        name: path.read_bytes() for name, path in found.items() if not name.startswith(".muse/")
    }


class FakeMuse:
    """A stand-in for the class through which notetree calls Muse.

    `rules` are Muse's merge rules, each (path pattern, dimension, strategy). `script` acts as a
    Muse command, and is given notetree's two functions that write a working tree.
    """

    def __init__(self, rules=(), script=None):
        self.rules, self.script = rules, script

    def walk(self, root):
        return {name: object_id(data) for name, data in files_of(root).items()}

    def strategies(self, root):
        return lambda path, dimension: next(
            (s for p, d, s in self.rules if fnmatch(path, p) and d in ("*", dimension)), "auto"
        )

    def before(self, seam, watch):
        return nullcontext()

    @contextmanager
    def standing_in(self, ours):
        self.writers = ours.replace, ours.switch
        yield

    def run(self, arguments):
        return self.script(*self.writers) or 0


class MuseFolder:
    """A repository in Muse's format, with the same methods as `Repository` in conftest.py."""

    def __init__(self, root):
        self.root, self.store = root, Store(root)
        about = json.dumps({"repo_id": "r", "domain": "knowtation"})
        write(root / ".muse", {"repo.json": about, "HEAD": "ref: refs/heads/main\n"})

    def write(self, files):
        write(self.root, files)

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def stored(self, files):
        """Store the contents of `files` as blobs, and return their ids by path."""
        encoded = {k: v if isinstance(v, bytes) else v.encode() for k, v in files.items()}
        return {name: self.store.write_blob(data) for name, data in encoded.items()}

    def commit(self, files, message="Change notes", author="T", when=None, agent=None, also=None):
        self.write(files)
        details = {"author": author, "agent_id": agent, "model_id": agent and "m1"}
        details |= {"committed_at": when} if when else {}
        parents = [*filter(None, (self.store.head(), also))]
        return self.store.write_commit(self.stored(files_of(self.root)), parents, message, details)

    def branch_off(self, name, start):
        edits = edits_between(FakeMuse().walk(self.root), self.store.manifest(start))
        self.write({path: blob and self.store.read_blob(blob) for path, blob in edits.items()})
        write(self.root / ".muse", {"HEAD": f"ref: refs/heads/{name}", f"refs/heads/{name}": start})

    def commit_merge(self, other, files):
        return self.commit(files, "Merge", also=other)
