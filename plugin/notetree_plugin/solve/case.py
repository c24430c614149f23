"""What git, Muse, a sync and a conflict copy each hand to `solve`: files, and how they merge."""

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
    """A person's decision on a case: one `take` for all of it, or an answer to each conflict."""

    take: Take | None = None
    answers: Mapping[str, Sequence[Answer]] = {}


class MergedFile(NamedTuple):
    outcome: FileOutcome
    # The versions that it was merged from, if it has any.
    file: VaultFile | None = None


Merge = Callable[[Choice], Mapping[str, MergedFile]]


class ShownConflict(NamedTuple):
    """One conflict, as it is shown to a person."""

    # The file, and the headings or the field in it.
    place: str
    why: str
    # This device's text and the other's, each with a word on whose it is. None if it is no text.
    texts: tuple[str, str] | None
    names: tuple[str, str]


class SolveOutcome(NamedTuple):
    """What `solve` plans for one path, and says about it."""

    path: str
    solved: bool
    message: str
    # If it is not solved: the commands that would settle it, each without the path.
    remedies: tuple[str, ...] = ()
    disputes: Sequence[ShownConflict] = ()
    # What is to be written, and the versions that this leaves out.
    files: Mapping[str, FileChange] = {}
    set_aside: Mapping[str, bytes] = {}
    # The rows that git's index is to have. None stages a file as it will be on disk.
    rows: Mapping[str, Rows | None] = {}
    # The keys under which the journal is to record it as settled.
    settles: tuple[str, ...] = ()
    # What is to be done once all of that is written.
    afterwards: Callable[[], None] | None = None

    def staged(self) -> "SolveOutcome":
        """Return this outcome with its files staged, unless it has other rows for them."""
        return self._replace(rows={**dict.fromkeys([self.path, *self.files]), **self.rows})


@dataclass(frozen=True, slots=True)
class Case:
    """Files that are settled together."""

    disks: Sequence[DiskFile]
    options: MergeOptions
    # `merge` gives an outcome for each path. A file of `disks` that gets none is to go.
    merge: Merge
    # `conclude` adds the source's own records to the plan, such as the rows of git's index.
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
    """Return the `Merge` of a single file, given the function that merges it with some options."""

    def merged(choice: Choice) -> dict[str, MergedFile]:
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
    """Return the `Merge` of a file that was edited since a merge of `inputs` marked it.

    Its markers are then all that is known of the two sides. Return None if they cannot be read.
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
    """Return the first of some outcomes under another path and message, with all their files."""
    files = {name: file for one in outcomes for name, file in one.files.items()}
    return outcomes[0]._replace(path=path, message=message, files=files)


def orphaned_copy_outcome(copy: str, original: str) -> SolveOutcome:
    """Return the outcome of a copy that has no file to be merged into."""
    message = f"a copy of {original}, which is gone, or has become something else"
    return SolveOutcome(copy, False, f"{message}; rename or delete it")


def misdirected_link_outcome(path: str, problem: str) -> SolveOutcome:
    """Return the outcome of a file with a link that leads astray. It offers no sides."""
    remedy = f"or keep it as it is: {SOLVE} --ours"
    return SolveOutcome(path, False, f"{problem}; {ASTRAY_ADVICE}", (remedy,))


def no_conflict_error(path: str) -> NotetreeError:
    return NotFoundError(f"nothing is in conflict at '{path}'")
