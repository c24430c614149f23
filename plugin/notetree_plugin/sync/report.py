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
    """A commit that a sync has built but not yet checked out, with what to tell the user."""

    id: str
    # The lines to print: one for each conflict, and for each setting that was decided.
    lines: list[str]
    # By path: the discarded versions that are now only in history, and why each was discarded.
    set_aside: dict[str, bytes]
    remarks: dict[str, str]
    # Whether `solve` will list any of the disputes.
    has_open_disputes: bool


def apart_file(file: VaultFile, copy: str | None, side: int) -> ApartFile:
    """Return the record of a conflicted `file` for the `Dispute` trailer of a sync's commit.

    `copy` is the path of its conflict copy, if any, and `side` is the side that stays in the file.
    """
    names = () if {*file.paths} == {file.path} else file.paths
    return ApartFile(file.path, copy, names, side=side)


class Report:
    """Collects the decisions of a sync's merge, and then creates the commit that lists them.

    The commit's message quotes no note. The lines printed for the user may end up in a log, so they
    quote no file that is encrypted or closed to the server's callers.
    """

    def __init__(self, clone: Clone, repository: GitRepository, rules: SideRules) -> None:
        self._clone, self._filters, self._rules = clone, repository.filters, rules
        self.lines: list[str] = []
        self._trailers: list[str] = []
        self._for_user = NewCommit("", [], {}, {}, has_open_disputes=False)

    def add_dispute(self, files: Sequence[tuple[Disputed, ApartFile]]) -> None:
        """Add conflicted `files` that must be resolved together to a sync's message and output.

        Each gets a line that says which version was kept, and the commit gets one `Dispute` trailer
        for them all. Each item is (a file's merge result, its record for that trailer).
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
        """Add a line about a cleanly merged `file` to a sync's commit message and printed output.

        If `outcome` discarded one side's value or version, the line says whose was kept, and the
        discarded file is saved for the undo journal. For a per-device file, such as Obsidian's
        workspace, the discarded file is saved but no line is added.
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
        """Add a `warning` about `path` to a sync's commit message and to its printed output.

        The warning must not quote a note's text.
        """
        self.lines.append(f"{path}: {warning}")
        self._for_user.lines.append(f"{path}: {warning}")

    def committed(self, subject: str, tree: str, parents: Sequence[str]) -> NewCommit:
        """Create the commit of a sync's merged `tree`, and return it with what to tell the user.

        Below `subject`, its message lists what the merge did with each file. No branch is moved.
        """
        message = commit_message(self._clone, subject, self.lines, self._trailers)
        commit = commit_tree(self._clone, tree, parents, message)
        return self._for_user._replace(id=commit, has_open_disputes=bool(self._trailers))

    def _set_aside(self, file: VaultFile, outcome: FileOutcome, side: int) -> None:
        """Keep `side`'s version of `file`, which a sync's merge discarded, for the undo journal.

        A summary of the merge's `outcome` is kept with it. Do nothing if that side has a symlink or
        no file.
        """
        if (version := file.versions[side]) and not version.endswith(LINK):
            self._for_user.set_aside[file.path] = self._filters.checked_out(file.path, version)
            self._for_user.remarks[file.path] = outcome_summary(outcome)
