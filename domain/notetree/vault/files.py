"""One file in a vault merge: its three versions, and their merge without regard to other files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from notetree.errors import InputError
from notetree.formats.registry import is_attachment, is_data_file, merge_bytes, side_left_out
from notetree.merge.answers import Answer, OwnText
from notetree.merge.note import answered
from notetree.merge.options import FileRule, MergeOptions, Take, is_per_device
from notetree.text.encoding import BOM, decode_note, encoded, encoding_of
from notetree.threeway import MergeResult, Resolution, Rule, Sides, changed, is_trivial_merge
from notetree.tree.node import OURS, THEIRS, other_side
from notetree.vault.change import MemorySnapshot
from notetree.vault.snapshot import Snapshot

# A merged file's content: the token of a stored version to keep (str), or new content (bytes).
Content = str | bytes


class FileOutcome(NamedTuple):
    """The result of merging one file of a vault. `content` is None if the file is to be deleted."""

    content: Content | None
    # The conflicts and the resolutions in the file's text.
    result: MergeResult = MergeResult("")
    # The message for a conflict over the whole file, as when one side deleted it.
    problem: str | None = None
    # The other side's version, if it has to be kept under another name.
    rival: Content | None = None
    # The side some of whose content was dropped, as by a rule or a choice of side.
    left_out: int | None = None
    # True if the only problem is a link that no longer leads to the text that it did. Choosing
    # either side would give the same content.
    is_only_astray: bool = False

    @property
    def is_clean(self) -> bool:
        """Return whether there is no conflict, either in the text or over the whole file."""
        return self.result.clean and not self.problem

    def takes_each_answer(self, path: str) -> bool:
        """Return whether this file's conflicts can be settled one by one, as in a Markdown note."""
        return bool(self.result.pieces) and not is_data_file(path)


@dataclass(frozen=True, slots=True)
class VaultFile:
    """One file in a three-way vault merge, with its path in the base, in ours and in theirs.

    `path` is its path after the merge. `paths` has None for a version that lacks the file.
    """

    path: str
    paths: Sides[str | None]
    snapshots: Sides[Snapshot]

    @property
    def versions(self) -> Sides[str | None]:
        """Return the file's content token, such as a blob id, in the base, ours and theirs.

        A version that lacks the file gives None.
        """
        return Sides(*(path and side.versions[path] for path, side in self._places()))

    @property
    def is_note(self) -> bool:
        """Return whether the file is a note in every version that has it.

        Other documents that we can parse, such as mind maps, count as notes here.
        """
        return all(side.is_note(path) for path, side in self._places() if path)

    @property
    def is_untracked_by_one(self) -> bool:
        """Return whether this is a per-device file, like a UI layout, that only one side has.

        A merge then normally leaves the file out, with no conflict.
        """
        return is_per_device(self.path) and bool(self.paths.ours) != bool(self.paths.theirs)

    @property
    def is_renamed_and_deleted(self) -> bool:
        """Return whether one side renamed the file, and the other deleted it."""
        return not (is_trivial_merge(*self.paths) or (self.paths.ours and self.paths.theirs))

    def read(self) -> Sides[bytes]:
        """Return the file's bytes in the base, ours and theirs. A missing version is empty."""
        return Sides(*(side.read(path) if path else b"" for path, side in self._places()))

    def content_of(self, content: Content) -> bytes:
        """Return the bytes of a merged file's `content`.

        `content` is either those bytes, or a string that identifies the file's base, our or their
        version, which is then read.
        """
        if isinstance(content, bytes):
            return content
        side = self.versions.index(content)
        return self.snapshots[side].read(self.paths[side] or "")

    def _places(self) -> Iterator[tuple[str | None, Snapshot]]:
        """Yield three pairs of (the file's path, the vault's snapshot): base, ours and theirs.

        The path is None in a version that lacks the file.
        """
        return zip(self.paths, self.snapshots, strict=True)


def file_with(path: str, contents: Sides[bytes | None]) -> VaultFile:
    """Return a `VaultFile` at `path` with the three given `contents`. None is a missing version."""
    paths = Sides(*(None if data is None else path for data in contents))
    snapshots = Sides[Snapshot](*(MemorySnapshot({path: data}) for data in contents))
    return VaultFile(path, paths, snapshots)


def merge_file(file: VaultFile, options: MergeOptions) -> FileOutcome:
    """Merge the three versions of one file, without regard to other files.

    If both sides changed it, a rule for its path in the settings applies, or else the merge for its
    format. A file that cannot be merged is a conflict as a whole, unless `options.take` says to
    keep ours, theirs or both. But a per-device file, like a UI layout, that one side deleted stays
    deleted.
    """
    versions = file.versions
    if is_trivial_merge(*versions):
        return FileOutcome(changed(*versions))
    if file.is_untracked_by_one and not options.file_rules(file.path):
        return _whole(file, THEIRS if versions.ours else OURS, options)
    if (side := options.ruled_side(file.path)) is not None:
        return _whole(file, side, options)
    if not (versions.ours and versions.theirs):
        deleter = "the other device" if versions[options.device] else "this device"
        return whole_file_outcome(
            file, f"one side deleted it ({deleter}), and one changed it", options
        )
    problem = "both changed it, and it is no note"
    if file.is_note or options.rule_for(file.path) is FileRule.MERGE:
        try:
            return merged_content(file, file.read(), options)
        except InputError as error:
            if not is_attachment(file.path, error):
                problem = f"both changed it, and {error}"
    return whole_file_outcome(file, problem, options)


def merged_content(file: VaultFile, versions: Sides[bytes], options: MergeOptions) -> FileOutcome:
    """Merge the three contents `versions` by the format of `file`, and return the outcome."""
    data, result = merge_bytes(versions, file.path, options)
    return FileOutcome(data, result, left_out=side_left_out(file.path, result, options))


def answered_file(
    file: VaultFile, outcome: FileOutcome, answers: Sequence[Answer | None], options: MergeOptions
) -> FileOutcome:
    """Return `outcome`, the merge of `file`, with its conflicts settled by a person's `answers`.

    There is one answer for each conflict, in order: a side to keep, or the person's own text. None
    leaves a note's conflict open. In a canvas, an Obsidian `.base` file or a mind map, the first
    answer settles all conflicts. A note that one side lacks is deleted if the answers leave it
    blank.
    """
    if not outcome.takes_each_answer(file.path):
        assert not isinstance(answers[0], OwnText), "only a note takes a person's text"
        taken = merge_file(file, options._replace(take=answers[0]))
        return taken._replace(problem=outcome.problem)
    versions = file.read()
    texts = Sides(*map(decode_note, versions))
    result = answered(outcome.result, texts, answers, options.for_note(file.path))
    return note_outcome(file, versions, result, options)._replace(problem=outcome.problem)


def note_outcome(
    file: VaultFile, versions: Sides[bytes], result: MergeResult, options: MergeOptions
) -> FileOutcome:
    """Return the outcome of a note whose three `versions` were merged into the text of `result`.

    The text is encoded like the side that changed the encoding, or else like the base. The note is
    deleted if one side lacks it and the merged text is blank.
    """
    is_gone = not (file.paths.ours and file.paths.theirs) and not result.text.strip(f"{BOM} \r\n")
    encoding = changed(*(encoding_of(data or versions.base) for data in versions))
    content = None if is_gone else encoded(result.text, encoding)
    return FileOutcome(content, result, left_out=side_left_out(file.path, result, options))


def whole_file_outcome(file: VaultFile, problem: str, options: MergeOptions) -> FileOutcome:
    """Return the outcome for a file whose versions cannot be merged, for the reason `problem`.

    If `options` say to settle conflicts for one side, that side's version is used. Otherwise both
    versions are kept, which is reported as a conflict unless `options` say to keep both.
    """
    if options.takes_one_side:
        return _whole(file, options.preferred, options)
    own, other = file.versions[options.device], file.versions[options.other_device]
    outcome = FileOutcome(own or other, problem=problem, rival=own and other)
    if options.take is Take.BOTH:
        return outcome._replace(result=choice_result(Rule.KEPT_BOTH), problem=None)
    return outcome


def choice_result(rule: Rule) -> MergeResult:
    """Return a `MergeResult` with no text, which only records how a conflict was settled.

    `rule` says how, such as by keeping ours or by keeping both.
    """
    return MergeResult("", (), (Resolution(rule),))


def _whole(file: VaultFile, side: int, options: MergeOptions) -> FileOutcome:
    """Return the merge outcome that keeps one side's whole `file`, and drops the other side's.

    `side` is the side to keep: `OURS` or `THEIRS`.
    """
    return FileOutcome(
        file.versions[side], choice_result(options.kept(side)), left_out=other_side(side)
    )
