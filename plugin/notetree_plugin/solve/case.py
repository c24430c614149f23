"""The types that `solve` works with: a `Case` of files to resolve, and the outcome for each.

Git, Muse, a sync and conflict copies each supply cases in this one form.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from notetree.errors import InputError, NotetreeError, NotFoundError
from notetree.formats.markdown import breaks_json
from notetree.merge.answers import Answer, settle_markers
from notetree.merge.markers import marker_lines
from notetree.merge.options import MergeOptions, Take
from notetree.render.merge_summary import ASTRAY_ADVICE, OWNERS
from notetree.text.encoding import decode_note, encoding_of
from notetree.threeway import Sides
from notetree.vault.change import FileChange, MemorySnapshot
from notetree.vault.files import FileOutcome, VaultFile, answered_file
from notetree_plugin.git.index import Rows
from notetree_plugin.solve.disk_file import DiskFile

SOLVE = "notetree solve"


class Choice(NamedTuple):
    """A user's decision on some conflicts: one side for all, or an answer for each conflict.

    `answers` has, by path, an answer to each of that file's conflicts. `Choice()` decides nothing.
    """

    take: Take | None = None
    answers: Mapping[str, Sequence[Answer]] = {}


class MergedFile(NamedTuple):
    """The result of merging one file, and the three versions that it was merged from, if known."""

    outcome: FileOutcome
    # None if the result does not come from three versions, as when markers were read back.
    file: VaultFile | None = None


# Merges some files under a user's choice, and returns the result for each path.
Merge = Callable[[Choice], Mapping[str, MergedFile]]


class ShownConflict(NamedTuple):
    """One conflict as it is shown to the user: where it is, why, and the text of each side."""

    # The file, and the headings or the field in it.
    place: str
    why: str
    # This device's text and the other side's, or None if they cannot be shown. `names` labels them.
    texts: tuple[str, str] | None
    names: tuple[str, str]


class SolveOutcome(NamedTuple):
    """The result of trying to resolve one file's merge conflicts.

    It says whether they are resolved, and has a message for the user and the changes to write.
    """

    path: str
    solved: bool
    message: str
    # If it is not solved: the commands that would settle it, each without the path.
    remedies: tuple[str, ...] = ()
    disputes: Sequence[ShownConflict] = ()
    # By path: the changes to write, and the discarded versions to keep in the journal.
    files: Mapping[str, FileChange] = {}
    set_aside: Mapping[str, bytes] = {}
    # The rows that git's index is to have. None stages a file as it will be on disk.
    rows: Mapping[str, Rows | None] = {}
    # The keys of the conflicts that the journal is to record as resolved.
    settles: tuple[str, ...] = ()
    # What is to be done once all of that is written.
    afterwards: Callable[[], None] | None = None

    def staged(self) -> "SolveOutcome":
        """Return a copy of this conflict resolution that says to stage its files in git too.

        Each file will be staged as it is on disk, unless `self.rows` already gives its index
        entries.
        """
        return self._replace(rows={**dict.fromkeys([self.path, *self.files]), **self.rows})


@dataclass(frozen=True, slots=True)
class Case:
    """One or more conflicted files that must be resolved together, and how to merge them.

    `disks` are the files as they are now. `merge` takes the user's choice, such as ours or theirs,
    and returns the merged files.
    """

    disks: Sequence[DiskFile]
    options: MergeOptions
    # `merge` gives a result for each path. A file of `disks` that gets none is to be deleted.
    merge: Merge
    # `conclude` adds what the case's source must record, such as entries of git's index.
    conclude: Callable[[list[SolveOutcome], Choice], list[SolveOutcome]] = lambda outcomes, _: (
        outcomes
    )
    # Whether conflicts that remain are written, with markers. Otherwise the files stay as they are.
    writes_conflicts: bool = False
    can_keep_both: bool = True
    command: str = SOLVE
    # How this device's version and the other are labelled, and how a message says whose they are.
    names: tuple[str, str] = ("this device", "the other")
    owners: tuple[str, str] = OWNERS


def single_file_merge(
    file: VaultFile, options: MergeOptions, merge: Callable[[MergeOptions], FileOutcome]
) -> Merge:
    """Return a function that merges `file` according to a user's choice for its conflicts.

    The function calls `merge` with `options` and the chosen side, applies any answers to single
    conflicts, and returns `{path: merged file}`.
    """

    def merged(choice: Choice) -> dict[str, MergedFile]:
        """Merge one file, resolving its conflicts by the user's `choice`. Return `{path: result}`.

        The choice is a side to take everywhere, or an answer for each conflict.
        """
        outcome = merge(options._replace(take=choice.take))
        if answers := choice.answers.get(file.path):
            outcome = answered_file(file, outcome, answers, options)
        if isinstance(file.snapshots.ours, MemorySnapshot):
            # No repository has these versions, so their ids are replaced with their bytes. Nothing
            # is set aside, since the journal keeps the files that a change replaces.
            content, rival = (v and file.content_of(v) for v in (outcome.content, outcome.rival))
            outcome = outcome._replace(content=content, rival=rival, left_out=None)
        return {file.path: MergedFile(outcome, file)}

    return merged


def merge_of_markers(disk: DiskFile, inputs: Sides[str], options: MergeOptions) -> Merge | None:
    """Return a function that resolves the conflict markers in the file `disk` by a user's `Choice`.

    This is for a file that was edited after a merge of `inputs` wrote the markers, so that only the
    markers show the two sides. Return None if they cannot be parsed.
    """
    if not (disk.content and disk.text):
        return None
    try:
        text, encoding = decode_note(disk.content), encoding_of(disk.content)
    except InputError:
        text, encoding = disk.content.decode("latin-1"), "latin-1"
    quoted = {*marker_lines("\n".join(inputs[1:]))}
    if (unsettled := settle_markers(text, options._replace(take=None), quoted)) is None:
        return None

    def merged(choice: Choice) -> dict[str, MergedFile]:
        """Resolve a file's conflict markers by the user's `choice`, and return `{path: result}`.

        The choice is a side to take everywhere, or an answer for each conflict. The conflicts stay
        if resolving them would make a JSON file invalid.
        """
        chosen = options.for_note(disk.path)._replace(take=choice.take)
        result = settle_markers(text, chosen, quoted, choice.answers.get(disk.path))
        if result is None or breaks_json(inputs, result.text):
            result = unsettled
        try:
            return {disk.path: MergedFile(FileOutcome(result.text.encode(encoding), result))}
        except UnicodeEncodeError:
            raise InputError("your text has a character that the file's encoding lacks") from None

    return merged


def combine_outcomes(outcomes: Sequence[SolveOutcome], path: str, message: str) -> SolveOutcome:
    """Combine the results of resolving several files into one, with this `path` and `message`.

    It has the file changes of all `outcomes`, and everything else from the first.
    """
    files = {name: file for outcome in outcomes for name, file in outcome.files.items()}
    return outcomes[0]._replace(path=path, message=message, files=files)


def orphaned_copy_outcome(copy: str, original: str) -> SolveOutcome:
    """Return a "not resolved" result for a sync's conflict `copy` whose `original` file is gone.

    Its message tells the user to rename or delete the copy.
    """
    message = f"a copy of {original}, which is gone, or has become something else"
    return SolveOutcome(copy, False, f"{message}; rename or delete it")


def misdirected_link_outcome(path: str, problem: str) -> SolveOutcome:
    """Return the "not resolved" result of `notetree solve` for a file with a wrong link.

    After a merge, a link in the file `path` leads to other text than its author meant. The result's
    message starts with `problem`. There are no two sides to choose from, so the only command that
    it suggests is to keep the file as it is.
    """
    remedy = f"or keep it as it is: {SOLVE} --ours"
    return SolveOutcome(path, False, f"{problem}; {ASTRAY_ADVICE}", (remedy,))


def no_conflict_error(path: str) -> NotetreeError:
    """Return the error which says that nothing is in conflict at `path`."""
    return NotFoundError(f"nothing is in conflict at '{path}'")
