"""Write out, finish or abort a merge or cherry-pick that Muse stopped on, as Muse itself cannot."""

import json
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from notetree.errors import ConflictError, InputError, NotFoundError
from notetree.formats.json_format import CONFLICT_KEY
from notetree.formats.registry import is_document_path
from notetree.markdown.parse import is_note_path
from notetree.merge.answers import Answer
from notetree.merge.markers import Markers, marker_lines
from notetree.merge.options import MergeOptions, Take
from notetree.text.encoding import decode_note
from notetree.text.lines import with_lf
from notetree.threeway import Sides
from notetree.vault.change import FileChange, VaultChange
from notetree_plugin.disk.files import read_file, read_note_bytes
from notetree_plugin.disk.snapshots import content_version
from notetree_plugin.journal.entries import JournalEntry
from notetree_plugin.journal.writer import Writer
from notetree_plugin.muse.delta import add_delta
from notetree_plugin.muse.host import Host
from notetree_plugin.muse.merging import MergedTree, merge_manifests, without_dropped_unshared
from notetree_plugin.muse.stopped import WAY_OUT, is_stopped, refuse_during_rebase
from notetree_plugin.muse.store import (
    MERGE_STATE,
    Manifest,
    Store,
    authorship,
    damaged,
    object_id,
)
from notetree_plugin.muse.tree import (
    Edits,
    checked_change,
    edits_between,
    overwritten,
    path_list,
    read_blob,
    sparing_device_files,
    write_tree,
)
from notetree_plugin.settings.merging import load_merge_options
from notetree_plugin.solve.case import (
    Case,
    Choice,
    MergedFile,
    SolveOutcome,
    merge_of_markers,
    no_conflict_error,
)
from notetree_plugin.solve.disk_file import DiskFile
from notetree_plugin.solve.solver import Solver

# The key in Muse's merge state file under which `solve` records what it wrote. The record is thus
# deleted with that file.
_OURS = "notetree.v1"
_BY_HAND = "it was edited since, so finish it by hand"
_DIVIDER = "======="
# Matches a conflict entry in a JSON file, or markers inside a string, as in a canvas's card.
_IN_JSON = rf'"{CONFLICT_KEY}"|(?:"|\\n)<{{7,}} '


class StoppedMerge:
    """A merge or cherry-pick that stopped on conflicts in Muse, a git-like version control system.

    It can be resolved, finished or aborted. The constructor raises `NotFoundError` if none is in
    progress.
    """

    def __init__(self, store: Store, host: Host, writer: Writer) -> None:
        if not is_stopped(store):
            raise NotFoundError("no merge or cherry-pick is in progress")
        refuse_during_rebase(store)
        self._store, self._host, self._writer = store, host, writer
        self._stored_state = read_file(store.folder / MERGE_STATE)
        self._state: dict[str, Any] = store.read_json(MERGE_STATE, "merge state")
        if not isinstance(self._state, dict) or not self._state.get("theirs_commit"):
            raise damaged("merge state")
        self._commits = Sides[str](
            *(self._state.get(f"{side}_commit", "") for side in Sides._fields)
        )
        # A cherry-pick names no branch.
        self._branch: str | None = self._state.get("other_branch")
        self._plan: dict[str, Any] = self._state.get(_OURS, {})
        self._merged = cache(self._merge)

    def solve(self, solver: Solver, within: Collection[str] = ()) -> list[SolveOutcome]:
        """Write the files of a stopped merge, and let `solver` try to settle its conflicts.

        Return an outcome for each conflicted file, solved or not. Only conflicts in the files and
        folders `within` are tried, or all if it is empty. A name in `within` with no conflict is an
        error. Calling this again does not overwrite edits made in between.
        """
        self._require_same_head()
        is_first = not self._plan.get("written")
        messages = self._plan_tree(solver) if is_first else {}
        conflicts = self._plan["conflicts"]
        for name in within:
            if not any(Path(path).is_relative_to(name) for path in conflicts):
                raise no_conflict_error(name)
        wanted = {p for p in conflicts if not within or any(map(Path(p).is_relative_to, within))}
        left: dict[str, SolveOutcome] = {}
        for path in sorted(wanted):
            if path in conflicts and path not in left and (case := self._case(solver, path)):
                outcomes = solver.settle(case)
                messages |= {
                    result.path: result.message
                    for result in outcomes
                    if result.solved and result.message
                }
                left |= {result.path: result for result in outcomes if not result.solved}
        if is_first or messages:
            state = json.dumps(self._state | {_OURS: self._plan}, indent=2).encode() + b"\n"
            # Written in one change with the files, Muse's merge state always agrees with them.
            solver.add([SolveOutcome("", True, "", files=self._state_change(state))])
            solver.write()
        return [
            *(
                SolveOutcome(path, True, line)
                for path, line in messages.items()
                if path not in conflicts
            ),
            *(outcome for outcome in self._states(left) if outcome.path in wanted),
        ]

    def _states(self, left: Mapping[str, SolveOutcome]) -> list[SolveOutcome]:
        """Return an outcome for each file that conflicted in this stopped merge: open or resolved.

        A file is resolved if no conflict is left in it, and it has changed since the merge wrote it
        or its "(other version)" copy is gone. `left` has ready-made outcomes, by path, to use for
        files that are still open.
        """
        open_paths, edits = self._unresolved(), self._plan["edits"]
        head = self._store.manifest(self._commits.ours)
        outcomes = []
        for path, problem in sorted(self._plan["conflicts"].items()):
            is_untouched = content_version(self._store.root / path) == edits.get(
                path, head.get(path)
            )
            if path in open_paths or (
                is_untouched and path not in self._plan["set_aside"].values()
            ):
                outcomes.append(left.get(path, SolveOutcome(path, False, f"{problem}; {_BY_HAND}")))
            else:
                outcomes.append(SolveOutcome(path, True, "resolved"))
        return outcomes

    def finish(self, message: str | None, author: str | None) -> str:
        """Commit the working tree as the result of the merge or cherry-pick. Return the new id.

        Raise `ConflictError` if HEAD has moved, the merged files are not written yet, or conflicts
        remain. Without a `message`, a merge gets a default, and a cherry-pick keeps its own.
        """
        self._require_same_head()
        if not self._plan.get("written"):
            raise ConflictError(f"their changes are not in the working tree yet; {WAY_OUT}")
        if unresolved := self._unresolved():
            raise ConflictError(
                f"still in conflict: {path_list(unresolved)}; remove the markers or the conflict "
                "entries from each, and delete or rename each file called (other version)"
            )
        store, commits = self._store, self._commits
        manifest = self._stored_tree()
        if self._branch:
            parents, details = [commits.ours, commits.theirs], {}
            usual = f"Merge branch '{self._branch}' into {store.branch()}"
        else:
            picked = store.commit(commits.theirs)
            parents, usual = [*filter(None, [commits.ours])], str(picked.get("message"))
            details = authorship(picked)
        commit = store.write_commit(
            manifest, parents, message or usual, details | ({"author": author} if author else {})
        )
        (store.folder / MERGE_STATE).unlink()
        add_delta(store, commit)
        return commit

    def abort(self) -> list[str]:
        """Abort the merge, and restore the files that it wrote to their state in HEAD.

        Return those of their paths that had been edited since. The undo journal keeps their
        content. If HEAD has moved since the merge began, no file is restored.
        """
        store, head = self._store, self._store.manifest(self._store.head())
        has_moved = (store.head() or "") != self._commits.ours
        written: Edits = {} if has_moved else self._plan.get("edits", {})
        undo: Edits = {path: head.get(path) for path in written}
        known = head | dict.fromkeys(written, "")
        change = checked_change(store, known, undo, "aborting", force=True)
        edited, files = overwritten(change, written), {**change.files, **self._state_change(None)}
        # Once the merge is over, there is no state to go back to.
        entry = JournalEntry(
            store.root, "muse merge", VaultChange(files), "--abort", edited, is_kept=False
        )
        write_tree(self._writer, entry)
        return [*edited]

    def _options(self, take: Take | None = None) -> MergeOptions:
        """Return the vault's merge options, with the branch names as labels for conflict markers.

        `take` is the side to keep in every conflict. With None, conflicts stay open.
        """
        store = self._store
        markers = Markers(
            ours=store.branch() or "ours", theirs=self._branch or self._commits.theirs[:8]
        )
        return load_merge_options(store.root)._replace(markers=markers, take=take)

    def _merge(
        self, take: Take | None, answers: Mapping[str, Sequence[Answer]] | None = None
    ) -> MergedTree:
        """Redo a merge that stopped on conflicts, from its three commits, writing no working file.

        `take` is the side to keep in every conflict, if any. `answers` has, by path, the user's
        answer to each conflict of that file.
        """
        store = self._store
        manifests = without_dropped_unshared(store, Sides(*map(store.manifest, self._commits)))
        return merge_manifests(
            store, self._host.strategies(store.root), manifests, self._options(take), answers
        )

    def _state_change(self, state: bytes | None) -> dict[str, FileChange]:
        """Return the change that writes `state` to the file that records a stopped merge.

        None deletes that file.
        """
        return {f".muse/{MERGE_STATE}": FileChange(self._stored_state, state)}

    def _plan_tree(self, solver: Solver) -> dict[str, str]:
        """Redo a merge that stopped on conflicts, and queue its files for `solver` to write.

        Conflicted files are queued too. Return a message, by path, for each file that the stopped
        merge had in conflict, or of which the new merge discarded one side's version. Raise
        `ConflictError` if uncommitted work would be overwritten.
        """
        store, merged = self._store, self._merged(None)
        head = store.manifest(self._commits.ours)
        edits = sparing_device_files(store, edits_between(head, merged.manifest))
        advice = "run notetree muse merge --abort, commit, and merge again"
        files = checked_change(store, head, edits, "solve", False, advice).files
        tracked = merged.manifest.keys() | edits.keys()
        strangers = sorted(self._host.walk(store.root).keys() - tracked)
        self._plan.update(
            written=True,
            edits=edits,
            conflicts=merged.conflicts,
            set_aside=merged.vault.spares,
            strangers=strangers,
        )
        lines, versions = merged.left_out(store, merged.vault.outcomes)
        solver.add([SolveOutcome("", True, "", files=files)])
        solver.add(
            SolveOutcome(p, True, lines[p], set_aside={p: data}) for p, data in versions.items()
        )
        return dict.fromkeys(sorted(self._state.get("conflict_paths", ())), "merged") | lines

    def _case(self, solver: Solver, path: str) -> Case | None:
        """Return the files and merge function to resolve a stopped merge's conflict at `path`.

        The files include any that must be settled together with `path`, as when text moved between
        them. If a person has edited one of them since the merge, only the conflict markers in
        `path` are covered. In that event, return None unless `path` is a note with usable markers.
        """
        store, plan, options = self._store, self._plan, self._options()
        written = store.manifest(self._commits.ours) | plan["edits"]
        group = set(self._merged(None).vault.groups.get(path, [path]))
        group |= {spare for spare, owner in plan["set_aside"].items() if owner in group}
        disks = {
            p: DiskFile(p, solver.read(p), partial(read_blob, store, p)) for p in sorted(group)
        }

        def merge(choice: Choice) -> dict[str, MergedFile]:
            """Redo the merge with the user's `choice` for conflicts. Return the files in question.

            The whole vault is merged, but the result has only this one group of related files, by
            path.
            """
            tree = (
                self._merge(None, choice.answers) if choice.answers else self._merged(choice.take)
            )
            outcomes, sources = tree.vault.outcomes, tree.vault.sources
            # Drop `rival`: the "(other version)" file is among the outcomes already.
            return {
                name: MergedFile(outcomes[name]._replace(rival=None), sources.get(name))
                for name in sorted(group & outcomes.keys())
            }

        if all(_id_of(disk.data) == written.get(name) for name, disk in disks.items()):
            return Case([*disks.values()], options, merge, self._concluded)
        blobs = (store.manifest(commit).get(path) for commit in self._commits)
        inputs = Sides(*(disks[path].decode(blob) or "" for blob in blobs))
        by_markers = is_note_path(path) and merge_of_markers(disks[path], inputs, options)
        return Case([disks[path]], options, by_markers, self._concluded) if by_markers else None

    def _concluded(self, outcomes: list[SolveOutcome], _choice: Choice) -> list[SolveOutcome]:
        """Mark each solved file of `outcomes` as done in the saved plan of a stopped merge.

        Return all the outcomes. A solved file's message is emptied unless the file had a conflict,
        or the merge discarded a version of it. `_choice` is unused.
        """
        plan, concluded = self._plan, []
        for outcome in outcomes:
            if outcome.solved:
                plan["set_aside"].pop(outcome.path, None)
                plan["edits"] |= {path: _id_of(file.after) for path, file in outcome.files.items()}
                had_conflict = plan["conflicts"].pop(outcome.path, None)
                if not (had_conflict or outcome.set_aside):
                    outcome = outcome._replace(message="")
            concluded.append(outcome)
        return concluded

    def _stored_tree(self) -> Manifest:
        """Store the working tree's files as blobs in the repository, and return their ids by path.

        Files that were untracked before the merge are left out. So are ignored files, unless the
        merge brought them.
        """
        store, files = self._store, self._host.walk(self._store.root)
        # A file that came with the merge belongs to it, even if our rules ignore it.
        brought = (p for p, blob in self._plan["edits"].items() if blob and p not in files)
        files |= {p: content_version(store.root / p) for p in brought if (store.root / p).is_file()}
        strangers = set(self._plan["strangers"])
        return {
            path: blob
            if store.blob_path(blob).exists()
            else store.write_blob((store.root / path).read_bytes())
            for path, blob in files.items()
            if path not in strangers
        }

    def _unresolved(self) -> list[str]:
        """Return the paths that are still in conflict in a merge that stopped.

        A path is if it has conflict markers that neither side had before the merge, or if the
        "(other version)" copy that the merge made of it still exists.
        """
        store, plan, sides = self._store, self._plan, [*map(self._store.manifest, self._commits)]
        found = {path for spare, path in plan["set_aside"].items() if (store.root / spare).exists()}

        def quoted(*paths: str) -> Counter[str]:
            """Count, by text, the conflict markers that our and their `paths` had before the merge.

            Those are part of the notes' content, and no sign of an unresolved conflict.
            """
            blobs = {side[path] for side in sides[1:] for path in paths if path in side}
            return sum((_marker_counts(store.blob_path(blob)) for blob in blobs), Counter())

        # Any new text is searched, since a note may have been renamed while it was being resolved.
        known = {blob for side in sides for blob in side.values()}
        known.update(blob for path, blob in plan["edits"].items() if path not in plan["conflicts"])
        anywhere = quoted(*plan["conflicts"])
        on_disk = dict.fromkeys(plan["conflicts"], "") | self._host.walk(store.root)
        for path, blob in on_disk.items():
            if blob not in known and is_document_path(path) and path not in plan["strangers"]:
                left = _marker_counts(store.root / path) - (anywhere | quoted(path))
                # Elsewhere, a row of equals signs is a heading's underline.
                if left.keys() - {_DIVIDER} or (left and path in plan["conflicts"]):
                    found.add(path)
        return sorted(found)

    def _require_same_head(self) -> None:
        """Raise `ConflictError` if HEAD has moved since the merge began."""
        if (self._store.head() or "") != self._commits.ours:
            raise ConflictError(
                "HEAD has moved since this merge began; run notetree muse merge --abort"
            )


def _id_of(data: bytes | None) -> str | None:
    """Return the blob id (content hash) of `data`, or None for None."""
    return None if data is None else object_id(data)


def _marker_counts(file: Path) -> Counter[str]:
    """Count the conflict markers in `file` by their text, and the conflict entries if it is JSON.

    Every `=======` line and JSON entry counts, but any other marker line counts once, however often
    it is repeated. A file that cannot be read as text has none.
    """
    try:
        text = with_lf(decode_note(read_note_bytes(file)))
    except InputError:
        return Counter()
    in_json = 0 if text.lstrip()[:1] != "{" else len(re.findall(_IN_JSON, text))
    counts = Counter({_DIVIDER: text.split("\n").count(_DIVIDER), CONFLICT_KEY: in_json})
    return counts + Counter(set(marker_lines(text)))
