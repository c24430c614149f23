"""Write out, finish or abort a merge or cherry-pick that Muse stopped on. Muse can do none."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from notetree.errors import ConflictError, InputError, NotFoundError
from notetree.formats.json_format import CONFLICT_KEY
from notetree.formats.registry import is_document_path
from notetree.markdown.parse import is_note_path
from notetree.merge.answers import settle_markers
from notetree.merge.markers import Markers, marker_lines
from notetree.merge.options import MergeOptions, Take
from notetree.render.merge_summary import outcome_summary
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.text.lines import with_lf
from notetree.threeway import Sides
from notetree.vault.change import Change, FileChange
from notetree.vault.files import FileOutcome
from notetree_plugin.disk.files import read_file, read_note_bytes
from notetree_plugin.disk.folder import content_version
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
    listed,
    overwritten,
    read_blob,
    sparing_device_files,
    write_tree,
)
from notetree_plugin.settings.merging import load_merge_options
from notetree_plugin.solve.outcome import (
    ANY_SIDE,
    ONE_SIDE,
    Outcome,
    markers_settled,
    nothing_at,
    option_for,
    remedies_for,
)

# Our key in Muse's state file: what `solve` wrote, so that it goes when that file goes.
_OURS = "notetree.v1"
_DIVIDER = "======="
# A notice of a conflict, or markers in the text of a card.
_IN_JSON = rf'"{CONFLICT_KEY}"|(?:"|\\n)<{{7,}} '


class StoppedMerge:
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
        # What `solve` has planned so far, and has yet to write.
        self._files: dict[str, FileChange] = {}
        self._left_out: dict[str, bytes] = {}

    def solve(self, take: Take | None = None, within: Collection[str] = ()) -> list[Outcome]:
        """Write the merged tree, and settle the conflicts at or below `within` as `take` says.

        A second call overwrites no edit.
        """
        self._require_same_head()
        is_first = not self._plan.get("written")
        said = self._plan_tree() if is_first else {}
        conflicts = self._plan["conflicts"]
        for name in within:
            if not any(Path(path).is_relative_to(name) for path in conflicts):
                raise nothing_at(name)
        wanted = {p for p in conflicts if not within or any(map(Path(p).is_relative_to, within))}
        said |= self._take(take, wanted) if take else {}
        if is_first or said:
            state = json.dumps(self._state | {_OURS: self._plan}, indent=2).encode() + b"\n"
            self._write("solve", option_for(take), state)
        return [
            *(Outcome(path, True, line) for path, line in said.items() if path not in conflicts),
            *(outcome for outcome in self._states() if outcome.path in wanted),
        ]

    def _states(self) -> list[Outcome]:
        open_paths, edits = self._unresolved(), self._plan["edits"]
        head = self._store.manifest(self._commits.ours)
        outcomes = []
        for path, problem in sorted(self._plan["conflicts"].items()):
            is_untouched = content_version(self._store.root / path) == edits.get(
                path, head.get(path)
            )
            is_open = path in open_paths or (
                is_untouched and path not in self._plan["set_aside"].values()
            )
            choices = ONE_SIDE if path in self._plan.get("one_sided", ()) else ANY_SIDE
            message, remedies = (problem, choices) if is_open else ("resolved", ())
            outcomes.append(Outcome(path, not is_open, message, remedies))
        return outcomes

    def finish(self, message: str | None, author: str | None) -> str:
        """Returns the commit's id."""
        self._require_same_head()
        if not self._plan.get("written"):
            raise ConflictError(f"their changes are not in the working tree yet; {WAY_OUT}")
        if unresolved := self._unresolved():
            raise ConflictError(
                f"still in conflict: {listed(unresolved)}; remove the markers or the conflict "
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
        """Undo what `solve` wrote. Return the files edited since, which the journal keeps."""
        store, head = self._store, self._store.manifest(self._store.head())
        has_moved = (store.head() or "") != self._commits.ours
        written: Edits = {} if has_moved else self._plan.get("edits", {})
        undo: Edits = {path: head.get(path) for path in written}
        known = head | dict.fromkeys(written, "")
        change = checked_change(store, known, undo, "aborting", force=True)
        self._files, self._left_out = dict(change.files), overwritten(change, written)
        self._write("muse merge", "--abort", None)
        return [*self._left_out]

    def _options(self, take: Take | None = None) -> MergeOptions:
        store = self._store
        markers = Markers(
            ours=store.branch() or "ours", theirs=self._branch or self._commits.theirs[:8]
        )
        return load_merge_options(store.root)._replace(markers=markers, take=take)

    def _merge(self, take: Take | None = None) -> MergedTree:
        store = self._store
        manifests = without_dropped_unshared(store, Sides(*map(store.manifest, self._commits)))
        return merge_manifests(
            store, self._host.strategies(store.root), manifests, self._options(take)
        )

    def _write(self, command: str, subject: str, state: bytes | None) -> None:
        """Write what is planned together with Muse's merge state, so that the two always agree."""
        files = {path: file for path, file in self._files.items() if file.before != file.after}
        files[f".muse/{MERGE_STATE}"] = FileChange(self._stored_state, state)
        entry = JournalEntry(self._writer.root, command, Change(files), subject, self._left_out)
        # Once the merge is over, there is no state to go back to.
        write_tree(self._writer, replace(entry, is_kept=state is not None))

    def _plan_tree(self) -> dict[str, str]:
        """Plan to write the merged tree. Return a line for each file that is worth one."""
        store, merged = self._store, self._merge()
        head = store.manifest(self._commits.ours)
        edits = sparing_device_files(store, edits_between(head, merged.manifest))
        advice = "run notetree muse merge --abort, commit, and merge again"
        self._files |= checked_change(store, head, edits, "solve", False, advice).files
        tracked = merged.manifest.keys() | edits.keys()
        strangers = sorted(self._host.walk(store.root).keys() - tracked)
        self._plan.update(
            written=True,
            edits=edits,
            conflicts=merged.conflicts,
            set_aside=merged.vault.spares,
            strangers=strangers,
            one_sided=[
                p for p, one in merged.vault.outcomes.items() if remedies_for(one) == ONE_SIDE
            ],
        )
        said = dict.fromkeys(sorted(self._state.get("conflict_paths", ())), "merged")
        return said | self._set_aside(merged, merged.vault.outcomes)

    def _set_aside(self, merged: MergedTree, paths: Iterable[str]) -> dict[str, str]:
        lines, versions = merged.left_out(self._store, paths)
        self._left_out |= versions
        return lines

    def _planned(self, path: str) -> FileChange:
        """Return the change of a file so far, which starts from the file as it is first read."""
        if path not in self._files:
            data = read_file(file) if (file := self._store.root / path).is_file() else None
            self._files[path] = FileChange(data, data)
        return self._files[path]

    def _planned_version(self, path: str) -> str | None:
        data = self._planned(path).after
        return None if data is None else object_id(data)

    def _take(self, take: Take, wanted: set[str]) -> dict[str, str]:
        """Plan to settle the `wanted` conflicts. Return a line for each path that this settles."""
        store, plan, chosen = self._store, self._plan, self._merge(take)
        written = store.manifest(self._commits.ours) | plan["edits"]
        said: dict[str, str] = {}
        for path in sorted(wanted):
            group = set(chosen.vault.groups.get(path, [path]))
            group |= {spare for spare, owner in plan["set_aside"].items() if owner in group}
            if path in said or not group.isdisjoint(chosen.conflicts):
                continue
            if all(self._planned_version(one) == written.get(one) for one in group):
                edits = {one: chosen.manifest.get(one) for one in group}
                outcomes = chosen.vault.outcomes
                said |= {
                    p: outcome_summary(outcomes.get(p, FileOutcome(None)))
                    for p in group & plan["conflicts"].keys()
                }
                said |= self._set_aside(chosen, sorted(group))
            elif settled := self._by_markers(path, take):
                group, edits, said[path] = {path}, {path: settled[0]}, settled[1]
            else:
                continue
            for one in group:
                plan["conflicts"].pop(one, None)
                plan["set_aside"].pop(one, None)
            plan["edits"] |= edits
            for one, blob in edits.items():
                after = read_blob(store, one, blob) if blob else None
                self._files[one] = FileChange(self._planned(one).before, after)
        return said

    def _by_markers(self, path: str, take: Take) -> tuple[str, str] | None:
        """For a note that was edited: its blob with a side of the remaining markers, and a line."""
        store = self._store
        if not is_note_path(path) or (data := self._planned(path).after) is None:
            return None
        blobs = filter(None, (store.manifest(commit).get(path) for commit in self._commits))
        quoted = {line for blob in blobs for line in _marker_counts(store.blob_path(blob))}
        if (text := settle_markers(decode_note(data), self._options(take), quoted)) is None:
            return None
        blob = store.write_blob(encoded(text, encoding_of(data)))
        return blob, markers_settled(self._options(take))

    def _stored_tree(self) -> Manifest:
        """The working tree, but for files that were untracked before the merge."""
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
        store, plan, sides = self._store, self._plan, [*map(self._store.manifest, self._commits)]
        found = {path for spare, path in plan["set_aside"].items() if (store.root / spare).exists()}

        def quoted(*paths: str) -> Counter[str]:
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
        if (self._store.head() or "") != self._commits.ours:
            raise ConflictError(
                "HEAD has moved since this merge began; run notetree muse merge --abort"
            )


def _marker_counts(file: Path) -> Counter[str]:
    try:
        text = with_lf(decode_note(read_note_bytes(file)))
    except InputError:
        return Counter()
    in_json = 0 if text.lstrip()[:1] != "{" else len(re.findall(_IN_JSON, text))
    counts = Counter({_DIVIDER: text.split("\n").count(_DIVIDER), CONFLICT_KEY: in_json})
    return counts + Counter(set(marker_lines(text)))
