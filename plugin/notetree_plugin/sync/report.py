"""Collect what a sync's merge decided, for the commit's message, the journal and the terminal."""

import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from notetree.formats.registry import SETTINGS, format_by_name
from notetree.merge.options import is_per_device
from notetree.render.merge_summary import outcome_summary, summary
from notetree.threeway import CHOICES
from notetree.tree.node import THEIRS, other_side
from notetree.vault.apart import Disputed
from notetree.vault.files import FileOutcome, VaultFile
from notetree_plugin.disk.snapshots import LINK
from notetree_plugin.git.filters import FILTER
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.solve.dispute_records import ApartFile, dispute_trailer
from notetree_plugin.sync.clone import Clone
from notetree_plugin.sync.committing import commit_message, commit_tree
from notetree_plugin.sync.rules import SideRules


class NewCommit(NamedTuple):
    """A commit built by `notetree sync` but not yet checked out, with what to tell the user."""

    id: str
    # The lines to print: one for each conflict, and for each setting that was decided.
    lines: list[str]
    # By path: the discarded versions that are now only in history, and why each was discarded.
    set_aside: dict[str, bytes]
    remarks: dict[str, str]
    # Whether `solve` will list any of the disputes.
    has_open_disputes: bool


def apart_file(file: VaultFile, copy: str | None, side: int) -> ApartFile:
    """Return the record by which a commit message's `Dispute` trailer lists a conflicted `file`.

    `side` is the side whose version stays in the file. `copy` is the path of a second file that
    holds the other side's version, if any.
    """
    names = () if {*file.paths} == {file.path} else file.paths
    return ApartFile(file.path, copy, names, side=side)


class Report:
    """Collects what `notetree sync` decided in a merge, and then creates the commit that lists it.

    The commit's message quotes no note. The lines printed for the user may end up in a log, so they
    quote no file that is encrypted, or that notetree's server hides from its callers.
    """

    def __init__(self, clone: Clone, repository: GitRepository, rules: SideRules) -> None:
        self._clone, self._filters, self._rules = clone, repository.filters, rules
        self.lines: list[str] = []
        self._trailers: list[str] = []
        self._for_user = NewCommit("", [], {}, {}, has_open_disputes=False)

    def add_dispute(self, files: Sequence[tuple[Disputed, ApartFile]]) -> None:
        """Report conflicted `files` that must be resolved together, for `notetree sync`.

        Each file gets a line, in the commit message and the output, that says which version was
        kept. The commit also gets one `Dispute` trailer that lists the files, except hidden ones.
        Each item is (a file's merge result, its record for that trailer).
        """
        for (file, outcome, other, side), record in files:
            _, ours, theirs = file.paths
            if record.copy:
                fate = f"the other version is {posixpath.basename(record.copy)}"
            elif other is not None:
                fate = "kept one version, and the other is in history"
                self._set_aside(file, outcome, other_side(side))
            elif not (ours and theirs):
                fate = "kept it, though one side deleted it"
            else:
                fate = f"kept this name, and not {theirs}" if ours != theirs else "kept it"
            self.lines.append(f"{file.path}: {fate}")
            if outcome.result.conflicts and not self._rules.is_private(file.path):
                fate = f"{summary(outcome.result)}; {fate}"
            self._for_user.lines.append(f"{file.path}: {fate}")
        if recorded := [record for _, record in files if not self._clone.is_hidden(record.path)]:
            self._trailers.append(dispute_trailer(recorded))

    def add_merged(self, file: VaultFile, outcome: FileOutcome) -> None:
        """Report a cleanly merged `file` in the commit message and output of `notetree sync`.

        If `outcome` discarded one side's value or version, the added line says whose was kept, and
        the discarded file is remembered so that it can be recovered. But no line is added if the
        discarded file is per-device, such as Obsidian's workspace.
        """
        path, line = file.path, "merged"
        if outcome.left_out:
            self._set_aside(file, outcome, outcome.left_out)
            if is_per_device(path):
                return
            may_name_keys = format_by_name(path) is SETTINGS and not self._filters.has(path, FILTER)
            steps = (step for step in outcome.result.resolutions if step.rule in CHOICES)
            keys = dict.fromkeys(step.field for step in steps if step.field and may_name_keys)
            what = f"the value of {', '.join(keys)}" if keys else "the version"
            whose = self._clone.device if outcome.left_out == THEIRS else "the upstream"
            line = f"kept {what} from {whose}"
        self.lines.append(f"{path}: {line}")
        self._for_user.lines.append(
            f"{path}: {line if self._rules.is_private(path) else summary(outcome.result)}"
        )

    def add_warning(self, path: str, warning: str) -> None:
        """Add a `warning` about `path` to the commit message and the output of `notetree sync`.

        The caller must not quote a note's text in it.
        """
        self.lines.append(f"{path}: {warning}")
        self._for_user.lines.append(f"{path}: {warning}")

    def committed(self, subject: str, tree: str, parents: Sequence[str]) -> NewCommit:
        """Create the git commit of `tree`, which `notetree sync` merged, without moving any branch.

        Below `subject`, the message lists what the merge did with each file. Return the commit's id
        together with what to tell the user.
        """
        message = commit_message(self._clone, subject, self.lines, self._trailers)
        commit = commit_tree(self._clone, tree, parents, message)
        return self._for_user._replace(id=commit, has_open_disputes=bool(self._trailers))

    def _set_aside(self, file: VaultFile, outcome: FileOutcome, side: int) -> None:
        """Remember `side`'s version of `file`, which a merge discarded, for later recovery.

        It is kept in memory for the undo journal, with a summary of the merge's `outcome`. Do
        nothing if that side has a symlink or no file.
        """
        if (version := file.versions[side]) and not version.endswith(LINK):
            self._for_user.set_aside[file.path] = self._filters.checked_out(file.path, version)
            self._for_user.remarks[file.path] = outcome_summary(outcome)
