"""What `solve` plans for one path and says about it, for git, Muse and conflict copies alike."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from notetree.errors import NotetreeError, NotFoundError
from notetree.merge.options import MergeOptions, Take
from notetree.render.merge_summary import summary
from notetree.threeway import MergeResult, Reason, Resolution
from notetree.vault.change import Change, FileChange
from notetree.vault.files import FileOutcome
from notetree_plugin.git.index import Rows, index_change
from notetree_plugin.journal.entries import JournalEntry
from notetree_plugin.journal.writer import Writer

ONE_SIDE = ("notetree solve --ours", "notetree solve --theirs")
ANY_SIDE = (*ONE_SIDE, "notetree solve --both")


class Outcome(NamedTuple):
    path: str
    solved: bool
    message: str
    # If it is not solved, the commands that would settle it, each without the path.
    remedies: tuple[str, ...] = ()
    # What is to be written, and the versions that this leaves out.
    files: Mapping[str, FileChange] = {}
    set_aside: Mapping[str, bytes] = {}
    # The rows that git's index is to have. None stages a file as it will be on disk.
    rows: Mapping[str, Rows | None] = {}
    # What is to be done once all of that is written.
    afterwards: Callable[[], None] | None = None

    def with_rows(self, rows: Rows | None) -> "Outcome":
        """Return this outcome with these rows of git's index for its own path."""
        return self._replace(rows={**self.rows, self.path: rows})


def write_outcomes(writer: Writer, outcomes: Sequence[Outcome], subject: str) -> None:
    """Write what some outcomes plan, as one change."""
    files = {path: file for one in outcomes for path, file in one.files.items()}
    set_aside = {path: data for one in outcomes for path, data in one.set_aside.items()}
    rows = {path: some for one in outcomes for path, some in one.rows.items()}
    index = index_change(writer.root, rows)
    writer.write(JournalEntry(writer.root, "solve", Change(files), subject, set_aside, index=index))
    for outcome in outcomes:
        if outcome.afterwards:
            outcome.afterwards()


def option_for(take: Take | None) -> str:
    return f"--{take}" if take else ""


def nothing_at(path: str) -> NotetreeError:
    return NotFoundError(f"nothing is in conflict at '{path}'")


def markers_settled(options: MergeOptions) -> str:
    kept = summary(MergeResult("", (), (Resolution(options.taken_rule),)))
    return f"{kept} of each conflict"


def remedies_for(outcome: FileOutcome) -> tuple[str, ...]:
    """Return the commands that would settle an outcome. Some conflicts cannot hold both sides."""
    if outcome.is_clean:
        return ()
    needs_one_side = any(
        one.field not in (None, "", "text") or one.reason is Reason.BROKEN_RULE
        for one in outcome.result.conflicts
    )
    return ONE_SIDE if needs_one_side else ANY_SIDE
