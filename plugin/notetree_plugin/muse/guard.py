"""Run the Muse commands that write the working tree, in such a way that they cannot lose anything.

Muse replaces the whole tree and deletes the files that it does not know. Here each of its writes is
checked first, and a refused command leaves refs, logs and stashes as they were.
"""

import io
import re
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout

from notetree.errors import ConflictError, NotetreeError, UsageError
from notetree.text.lines import printable
from notetree_plugin.journal.entries import JournalEntry, Recovery
from notetree_plugin.journal.replace import content_of
from notetree_plugin.journal.writer import Writer
from notetree_plugin.muse.delta import add_delta
from notetree_plugin.muse.host import Muse
from notetree_plugin.muse.repository import MuseRepository
from notetree_plugin.muse.store import (
    MERGE_STATE,
    REBASE_STATE,
    STASHES,
    Manifest,
    Store,
    authorship,
)
from notetree_plugin.muse.tree import (
    Edits,
    checked_change,
    edits_between,
    overwritten,
    path_list,
    sparing_device_files,
    write_tree,
)


class GuardedRun:
    """Runs one command of Muse (a version control system), with notetree writing the files.

    Each write to the working tree is first checked not to lose work, and is journaled for crash
    recovery. This class serves merge, pull and reset, and the other commands have subclasses.
    """

    def __init__(self, muse: Muse, store: Store, writer: Writer, arguments: list[str]) -> None:
        self.muse, self.store, self.writer, self.arguments = muse, store, writer, arguments
        self.force = "--force" in arguments
        self.commit = store.head()
        self.head = store.manifest(self.commit)
        ref = f"refs/heads/{store.branch()}"
        records = ("HEAD", ref, "logs/HEAD", f"logs/{ref}", STASHES, MERGE_STATE, REBASE_STATE)
        self._saved = {path: content_of(path) for path in (store.folder / n for n in records)}
        self._has_written = False

    def run(self) -> int:
        """Run a command of the Muse version control system, and return its exit code.

        A diff is stored with each commit that it made. If it raises before the working tree was
        written, Muse's refs, logs and stashes are restored.
        """
        made: list[str] = []
        try:
            with self.muse.before("write_commit", lambda _root, new: made.append(new.commit_id)):
                code = self.perform()
        except BaseException:
            if not self._has_written:
                self.restore_records()
            raise
        # Of Muse's commands, only `muse commit` stores a delta by itself.
        for commit in made:
            add_delta(self.store, commit)
        return code

    def perform(self) -> int:
        """Run a command of the Muse version control system, and return its exit code.

        Meanwhile this object's methods replace Muse's functions for writing the working tree and
        finding a merge base.
        """
        with self.muse.standing_in(self):
            return self.muse.run(self.arguments)

    def replace(self, target: Manifest) -> None:
        """Update the working tree to `target`, a map from paths to blob ids.

        The Muse version control system calls this instead of its own `apply_manifest`. Uncommitted
        edits to files that the command does not change are kept. But `--force` overwrites them, and
        a reset without `--force` is refused if there are any.
        """
        edits = edits_between(self.muse.walk(self.store.root), target)
        if not (self.force or self.arguments[0] == "reset"):
            # As in git, an edit to a file that the command does not change stays.
            edits = {p: blob for p, blob in edits.items() if not blob or blob != self.head.get(p)}
        self.write(sparing_device_files(self.store, edits))

    def switch(self, snapshot: str) -> None:
        """Check out the tree of files with the id `snapshot`, for the Muse version control system.

        Muse calls this instead of its own checkout. Only the files that differ from HEAD are
        written, and with `--force` also those edited on disk.
        """
        target = self.store.snapshot(snapshot)
        edits = edits_between(self.head, target)
        if self.force:
            edits |= dict(target.items() - self.muse.walk(self.store.root).items())
        self.write(sparing_device_files(self.store, edits))

    def merge_base(self, one: str, other: str) -> str | None:
        """Return the newest common ancestor of two commits, or None.

        The Muse version control system calls this instead of its own search, which can pick too old
        a commit and so bring deleted notes back.
        """
        for commit in (one, other):
            self.store.manifest(commit)
        return MuseRepository(self.store.root).merge_base(one, other)

    def write(
        self, edits: Edits, safe: Manifest | None = None, set_aside: Mapping[str, bytes] = {}
    ) -> None:
        """Apply a version control command's `edits` to the working tree, unless work would be lost.

        In that case raise `ConflictError`, except with `--force`. `safe` maps paths to the blob ids
        that may be overwritten, by default HEAD's. The write is logged for crash recovery. That log
        also keeps `set_aside`: contents, by path, that the user may want back.
        """
        store, command, safe = self.store, self.arguments[0], safe or self.head
        change = checked_change(store, safe, edits, command, self.force)
        # A checkout cannot be undone, but the journal keeps any edits that `--force` overwrites.
        set_aside = {**set_aside, **overwritten(change, safe)}
        # Muse moves its refs before some writes and after others. After a crash the tree must agree
        # with the refs, so the write is finished only if they had moved already, and otherwise
        # rolled back.
        has_moved = any(content_of(path) != content for path, content in self._saved.items())
        entry = JournalEntry(
            self.writer.root,
            f"muse {command}",
            change,
            set_aside=set_aside,
            after_crash=Recovery.FINISH if has_moved else Recovery.TAKE_BACK,
            is_kept=False,
        )
        write_tree(self.writer, entry)
        self._has_written = True

    def restore_records(self) -> None:
        """Put back the repository's HEAD, branch, logs, stashes and merge state after a command.

        They are restored from copies made before the command ran. The working tree is not touched.
        """
        for path, content in self._saved.items():
            if content is None:
                path.unlink(missing_ok=True)
            elif content != content_of(path):
                self.store.write(path, content)


class Revert(GuardedRun):
    """Runs `muse revert`, but only for the last commit, as Muse would undo later ones too."""

    def replace(self, target: Manifest) -> None:
        """Write `target`, the files that `muse revert` wants to restore, to the working tree.

        Raise `ConflictError` unless they are those of HEAD's parent, as reverting an older commit
        would undo all later ones too.
        """
        parent = self.commit and self.store.commit(self.commit).get("parent_commit_id")
        if target != self.store.manifest(parent):
            raise ConflictError(
                "Muse's revert would undo every later commit too, so it is only for the last"
            )
        super().replace(target)


class CherryPick(GuardedRun):
    """Runs `muse cherry-pick` with a check against losing work, and keeps the commit's author."""

    def perform(self) -> int:
        """Run `cherry-pick` in the Muse version control system, and return the exit code.

        Muse forgets the original commit's author, so it is added afterwards, which does not change
        the new commit's id. That is done only if the arguments name exactly one commit by its id.
        """
        code, store = super().perform(), self.store
        names = (name for name in self.arguments[1:] if re.fullmatch("[0-9a-f]+", name))
        picked = [commit for name in names for commit in store.commit_ids(name)]
        if len(picked) == 1 and (made := store.head()) and made != self.commit:
            store.amend(made, authorship(store.commit(picked[0])))
        return code


class Checkout(GuardedRun):
    """Runs `checkout` in the Muse version control system, with a check against losing work.

    It can also go from a detached HEAD back to a branch, which Muse itself cannot.
    """

    def perform(self) -> int:
        """Run `checkout` in the Muse version control system, and return its exit code.

        If HEAD is detached, switch to the branch without calling Muse, which cannot do that.
        """
        self.force |= "-f" in self.arguments
        return super().perform() if self.store.branch() else self._reattach()

    def _reattach(self) -> int:
        """Go from a detached HEAD to the branch named in the command's arguments, and return 0.

        With `-b`, create that branch at the current commit. Raise `UsageError` if the arguments
        name no usable branch. Muse can check out a commit, but has no way back to a branch.
        """
        store, names = self.store, [a for a in self.arguments[1:] if not a.startswith("-")]
        ref = f"refs/heads/{''.join(names)}"
        commit, is_new = store.ref(ref), bool({"-b", "--create"} & set(self.arguments))
        if len(names) == 1 and commit and not is_new:
            self.switch(store.commit(commit)["snapshot_id"])
        elif (
            len(names) == 1
            and is_new
            and re.fullmatch(r"\w[\w-]*", names[0])
            and not (store.folder / ref).exists()
        ):
            store.write(store.folder / ref, str(self.commit).encode())
        else:
            raise UsageError("HEAD is on no branch; check one out, or make one with -b NAME")
        store.write(store.folder / "HEAD", f"ref: {ref}\n".encode())
        print(printable(f"Switched to branch '{names[0]}'"))
        return 0


class Rebase(GuardedRun):
    """Runs `muse rebase` so that it either completes, or is refused with nothing changed."""

    _last_step: Manifest | None = None

    def perform(self) -> int:
        """Run the rebase, write its final tree, and return the exit code.

        Raise `ConflictError` on a conflict.
        """
        # Muse's advice on a stopped rebase is harmful, so its output is held until the outcome is
        # known.
        with redirect_stdout(output := io.StringIO()):
            code = super().perform()
        store = self.store
        conflicts = re.findall(r"(?m)^  CONFLICT: (.*)", output.getvalue())
        if conflicts and (code or (store.folder / REBASE_STATE).exists()):
            raise _refusal(f"the rebase conflicts in {path_list(conflicts)}")
        if self._last_step is not None:
            if "--abort" in self.arguments:
                # This aborts a rebase that Muse began without us. Files on disk whose content is in
                # the store came from its steps, so they may be overwritten.
                files = self.muse.walk(store.root).items()
                self.head |= {path: blob for path, blob in files if store.blob_path(blob).exists()}
                (store.folder / MERGE_STATE).unlink(missing_ok=True)
            super().replace(self._last_step)
        sys.stdout.write(output.getvalue())
        return code

    def replace(self, target: Manifest) -> None:
        """Remember `target`, the files after one step of a rebase, instead of writing them to disk.

        Muse calls this for each replayed commit. Only the last tree is written, once the rebase has
        succeeded.
        """
        self._last_step = target

    def merge_base(self, one: str, other: str) -> str | None:
        """Return the merge base of two commits, or None if they have none.

        Raise `ConflictError` if it is not a first-parent ancestor of `one`. A rebase in the Muse
        version control system replays first parents until it meets the base, so it would then
        replay the whole history.
        """
        base, commit = super().merge_base(one, other), one
        while base and commit != base:
            if not (commit := self.store.commit(commit).get("parent_commit_id", "")):
                raise _refusal("this branch has merged that one, and Muse would replay it all")
        return base


def _refusal(reason: str) -> NotetreeError:
    """Return the error that refuses a rebase for `reason`, and advises merging instead."""
    return ConflictError(f"{reason}, so nothing was changed; merge instead")
