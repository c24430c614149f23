"""The `Repository` interface for Muse.

It works on the files in `.muse/`, so Muse need not be installed.
"""

import heapq
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path

from notetree.errors import AmbiguousError
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.snapshots import StoredSnapshot
from notetree_plugin.muse.store import MERGE_STATE, REBASE_STATE, Store, damaged, object_id
from notetree_plugin.muse.versions import ID_PREFIX
from notetree_plugin.muse.working import DiskSnapshot, tracking_rule, working_manifest
from notetree_plugin.repository import Agent, Commit, not_ready_error


class MuseRepository:
    """A `Repository` for Muse, a version control system like git, that uses Muse's files directly.

    It reads and commits without running Muse.
    """

    kind = "muse"

    def __init__(self, root: Path) -> None:
        self.root, self._store = root, Store(root)
        # A walk of history reads each commit's manifest twice: as a parent, and as a child.
        self._manifest = lru_cache(maxsize=8)(self._store.manifest)

    def close(self) -> None:
        self._manifest.cache_clear()

    def find_commit(self, revision: str) -> str | None:
        """Return the id of the commit that `revision` names, or None if it names none.

        `revision` is HEAD, a branch, a tag or a prefix of an id, optionally with `~N` and `^N` as
        in git.
        """
        name, steps = re.split(r"(?=(?:[~^]\d{0,9})*\Z)", revision, maxsplit=1)
        commit = self._named(name)
        for sign, digits in re.findall(r"([~^])(\d*)", steps):
            number = int(digits or 1)
            for _ in range(number if sign == "~" else min(number, 1)):
                parents = self._commit(commit).parents if commit else ()
                if len(parents) < (which := number if sign == "^" else 1):
                    return None
                commit = parents[which - 1]
        return commit

    def commits(self, start: str) -> Iterator[Commit]:
        """Yield the commit `start` and its ancestors, newest first, children before parents."""
        found: dict[str, Commit] = {}
        pending = [start]
        while pending:
            if (commit := pending.pop()) not in found:
                found[commit] = self._commit(commit)
                pending += found[commit].parents
        children = Counter(parent for child in found.values() for parent in child.parents)
        if children[start]:
            raise damaged(f"commit {start[:12]}")
        ready = [(0.0, start)]
        while ready:
            yield (newest := found[heapq.heappop(ready)[1]])
            for parent in newest.parents:
                children[parent] -= 1
                if not children[parent]:
                    heapq.heappush(ready, (-found[parent].committed.timestamp(), parent))

    def merge_base(self, one: str, other: str) -> str | None:
        """Return the newest common ancestor of two commits, or None if they have none."""
        ancestors = {commit.id for commit in self.commits(one)}
        return next((commit.id for commit in self.commits(other) if commit.id in ancestors), None)

    def snapshot(self, commit: str | None, scope: FileFilter) -> StoredSnapshot:
        """Return the files of `commit` that are in `scope`. With None, return an empty snapshot."""
        return StoredSnapshot(self._manifest(commit), self.read_file, scope)

    def working_snapshot(self, scope: FileFilter) -> StoredSnapshot:
        """Return the files on disk in `scope` that the Muse version control system would track."""
        return DiskSnapshot(self._store, working_manifest(self._store, scope), scope)

    def version(self, commit: str, path: str) -> str | None:
        """Return the blob id of the file at `path` in `commit`, or None if it is missing."""
        return self._manifest(commit).get(path)

    def differences(self, old: str, new: str) -> tuple[dict[str, str], dict[str, str]]:
        """Return the files that differ between two commits: (old, new) blob ids by path."""
        before, after = self._manifest(old).items(), self._manifest(new).items()
        return dict(before - after), dict(after - before)

    def read_blob(self, version: str) -> bytes:
        """Return the content of the blob with the id `version`."""
        return self._store.read_blob(version)

    def read_file(self, version: str, path: str) -> bytes:
        """Return the content of the blob with the id `version`.

        Unlike in git, no filter for `path` is applied.
        """
        return self._store.read_file(version, path)

    def as_checked_out(self, path: str, content: bytes) -> bytes:
        """Return `content` unchanged, as Muse, unlike git, converts no file on checkout."""
        return content

    def checked_out(self, commit: str, paths: Collection[str]) -> dict[str, bytes]:
        """Return the content of each of `paths` in `commit`, keyed by path, with no size limit."""
        # Imported only now, so that the commands which only read start sooner.
        from notetree_plugin.muse.tree import read_blob

        return {path: read_blob(self._store, path, self._manifest(commit)[path]) for path in paths}

    def is_executable(self, commit: str, path: str) -> bool:
        """Return False, as Muse does not record file modes."""
        return False

    def tracks_modes(self) -> bool:
        """Return False, as Muse does not record whether a file is executable."""
        return False

    def content_id(self, data: bytes) -> str:
        """Return the blob id that the Muse version control system would give the content `data`."""
        return object_id(data)

    def private_folder(self) -> Path:
        """Return the path of the repository's `.muse` folder."""
        return self._store.folder

    def is_ready_to_commit(self) -> bool:
        """Return whether HEAD is on a branch, and no merge or rebase is in progress."""
        unfinished = (self._store.folder / name for name in (MERGE_STATE, REBASE_STATE))
        return self._store.branch() is not None and not any(map(Path.exists, unfinished))

    def branch_tips(self) -> list[str]:
        """Return the id of the last commit of each local branch."""
        folder = self._store.folder
        names = (path.relative_to(folder).as_posix() for path in folder.glob("refs/heads/**/*"))
        return [*filter(None, map(self._store.ref, sorted(names)))]

    def ignored(self, paths: Collection[str]) -> set[str]:
        """Return the `paths` that the Muse version control system would not commit."""
        return set(filterfalse(tracking_rule(self._store), paths))

    def commit_files(
        self,
        parent: str | None,
        files: Mapping[str, bytes | None],
        message: str,
        author: str | None,
        agent: str = "",
    ) -> str:
        """Commit `files` on top of `parent`, keeping its other files, and return the new id.

        A content of None deletes a file. The working tree is not touched. Raise `ConflictError` if
        the branch has moved, or the repository is not ready for a commit.
        """
        # Imported only now, so that the commands which only read start sooner.
        from notetree_plugin.muse.delta import add_delta

        store = self._store
        if not self.is_ready_to_commit():
            raise not_ready_error()
        kept = {path: blob for path, blob in self._manifest(parent).items() if path not in files}
        manifest = kept | {
            path: store.write_blob(data) for path, data in files.items() if data is not None
        }
        # Muse keeps no user: `muse commit` leaves the author empty, unless it is given one.
        details = {"author": author or "", "agent_id": agent}
        commit = store.write_commit(manifest, [parent] if parent else [], message.rstrip(), details)
        add_delta(store, commit)
        return commit

    def _named(self, name: str) -> str | None:
        """Return the commit for HEAD, a branch, a remote branch, a tag or an id prefix.

        Return None if none fits. Raise `AmbiguousError` if `name` fits several commits.
        """
        store = self._store
        if name == "HEAD":
            return store.head()
        if branch := store.ref(f"refs/heads/{name}") or store.ref(f"remotes/{name}"):
            return branch
        found = {commit for tag, commit in store.tags() if tag == name}
        if not found and re.fullmatch(r"[0-9a-f]{4,64}", start := name.removeprefix(ID_PREFIX)):
            found = set(store.commit_ids(start))
        if len(found) > 1:
            ids = ", ".join(sorted(commit[:12] for commit in found))
            raise AmbiguousError(f"'{name}' names several commits: {ids}")
        return next(iter(found), None)

    def _commit(self, commit: str) -> Commit:
        """Read the commit with the id `commit` from Muse's store, and convert it to a `Commit`."""
        record = self._store.commit(commit)

        def text(key: str) -> str:
            """Return the field `key` of the commit's record as a string.

            Return "" if it is missing or null.
            """
            return str(record.get(key) or "")

        try:
            moment = datetime.fromisoformat(text("committed_at"))
        except ValueError:
            raise damaged(f"commit {commit[:12]}") from None
        # MuseHub stores times without their zone, which is UTC.
        moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        agent = Agent(text("agent_id"), text("model_id"), text("toolchain_id"))
        before_last, _, last_paragraph = text("message").strip().rpartition("\n\n")
        return Commit(
            id=commit,
            parents=tuple(filter(None, (text("parent_commit_id"), text("parent2_commit_id")))),
            author=text("author"),
            authored=moment,
            committed=moment,
            subject=text("message").strip().partition("\n")[0],
            agent=agent if agent != Agent() else None,
            trailers=tuple(last_paragraph.splitlines()) if before_last else (),
        )
