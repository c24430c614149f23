"""Run one of Muse's commands that write the working tree, so that it cannot lose anything.

Muse replaces the whole tree and deletes what it does not know. Here each of its writes is checked
first, and a refused command leaves refs, logs and stashes as they were.
"""

import io
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path

from notetree.errors import NotetreeError
from notetree.text.printable import printable
from notetree_plugin.muse.conflicts import MERGE_STATE, REBASE_STATE, is_stopped
from notetree_plugin.muse.host import Muse
from notetree_plugin.muse.stash import STASHES, merge_stash, note_base, stashes
from notetree_plugin.muse.store import Manifest, Store
from notetree_plugin.muse.tree import Edits, check_edits, edits_between, listed, write_tree


class GuardedRun:
    def __init__(self, muse: Muse, store: Store, arguments: list[str]) -> None:
        self._muse, self._store, self._arguments = muse, store, arguments
        self._command = arguments[0]
        self._is_pop = self._command == "stash" and "pop" in arguments
        self._force = "--force" in arguments or (self._command == "checkout" and "-f" in arguments)
        self._commit = store.head()
        self._head = store.manifest(self._commit)
        self._stashes = stashes(store) if self._is_pop else []
        ref = f"refs/heads/{store.branch()}"
        records = ("HEAD", ref, "logs/HEAD", f"logs/{ref}", STASHES, MERGE_STATE, REBASE_STATE)
        self._saved = {path: _content(path) for path in (store.folder / n for n in records)}
        self._last_step: Manifest | None = None
        self._conflicts: dict[str, str] = {}
        self._has_written = False

    def run(self) -> int:
        try:
            code = self._run()
        except BaseException:
            if not self._has_written:
                self._restore_records()
            raise
        if self._conflicts:
            self._restore_records()
            problems = "; ".join(f"{path}: {problem}" for path, problem in self._conflicts.items())
            raise StashConflictError(
                f"{problems}. The stash is kept: edit the conflicts, "
                "then run notetree muse stash drop",
                "CONFLICT",
            )
        return code

    def _run(self) -> int:
        if self._command == "checkout" and self._store.branch() is None:
            return self._reattach()
        # Muse's advice on a stopped rebase would do harm, so its words wait for the outcome.
        is_rebase, said = self._command == "rebase", io.StringIO()
        with (
            self._muse.writing_through(self._defer if is_rebase else self._replace, self._switch),
            redirect_stdout(said) if is_rebase else nullcontext(),
        ):
            code = self._muse.run(self._arguments)
        if is_rebase:
            self._end_rebase()
        sys.stdout.write(said.getvalue())
        return code

    def _replace(self, target: Manifest) -> None:
        store = self._store
        if self._command == "revert":
            self._require_last_commit(target)
        if self._is_pop:
            stashed_at = str(self._stashes[0].get("stashed_at"))
            target, outcome, _ = merge_stash(store, self._muse, stashed_at, target, self._head)
            self._conflicts = outcome.conflicts
        is_stashing = self._command == "stash" and not self._is_pop
        current = self._muse.walk(store.root)
        # A stash holds the edits as Muse saw them, so those are safe to overwrite.
        safe = stashes(store)[0]["manifest"] if is_stashing else {}
        kept = {path: safe.get(path, blob) for path, blob in self._head.items()}
        self._write(kept, edits_between(current, target))
        if is_stashing:
            note_base(store)

    def _switch(self, snapshot: str) -> None:
        self._write(self._head, edits_between(self._head, self._store.snapshot(snapshot)))

    def _write(self, kept: Manifest, edits: Edits) -> None:
        action = "stash pop" if self._is_pop else self._command
        check_edits(self._store, kept, edits, action, self._force)
        self._has_written = True
        write_tree(self._store, edits)

    def _defer(self, target: Manifest) -> None:
        """A rebase writes the tree for each commit. Only the last is written, if it gets there."""
        self._last_step = target

    def _end_rebase(self) -> None:
        store = self._store
        if "--abort" in self._arguments and self._last_step is not None:
            # Of a rebase that Muse began by itself. What is on disk is one of its steps.
            self._head |= _stored(store, self._muse.walk(store.root))
            (store.folder / MERGE_STATE).unlink(missing_ok=True)
        elif is_stopped(store) and self._saved[store.folder / MERGE_STATE] is None:
            paths = store.read_json(MERGE_STATE, "merge state")["conflict_paths"]
            raise NotetreeError(
                f"the rebase conflicts in {listed(paths)}, so nothing was changed; merge instead",
                "CONFLICT",
            )
        if self._last_step is not None:
            self._replace(self._last_step)

    def _require_last_commit(self, target: Manifest) -> None:
        store = self._store
        if not self._commit or target != store.manifest(
            store.commit(self._commit).get("parent_commit_id")
        ):
            raise NotetreeError(
                "Muse's revert would undo every later commit too, so it is only for the last",
                "CONFLICT",
            )

    def _reattach(self) -> int:
        """Muse can check out a commit, but has no way back to a branch."""
        store, names = self._store, [a for a in self._arguments[1:] if not a.startswith("-")]
        if len(names) != 1 or (commit := store.ref(f"refs/heads/{names[0]}")) is None:
            raise NotetreeError(
                "HEAD is on no branch; check out an existing one first", "USAGE_ERROR"
            )
        self._switch(store.commit(commit)["snapshot_id"])
        store.write(store.folder / "HEAD", f"ref: refs/heads/{names[0]}\n".encode())
        print(printable(f"Switched to branch '{names[0]}'"))
        return 0

    def _restore_records(self) -> None:
        for path, content in self._saved.items():
            if content is None:
                path.unlink(missing_ok=True)
            elif content != _content(path):
                self._store.write(path, content)


class StashConflictError(NotetreeError):
    """Like a stopped merge, and unlike a refusal, it leaves work for a person."""


def _stored(store: Store, manifest: Manifest) -> Manifest:
    return {path: blob for path, blob in manifest.items() if store.blob_path(blob).exists()}


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
