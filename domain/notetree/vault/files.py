"""One file of a vault merge: its three versions, and what becomes of it by itself."""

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

# A stored version to keep, or new content.
Content = str | bytes


class FileOutcome(NamedTuple):
    """`content` is None if the file is to go."""

    content: Content | None
    # How its text was merged, and the choices that were made.
    result: MergeResult = MergeResult("")
    # A conflict over the file as a whole.
    problem: str | None = None
    # The other version, if it has to be kept beside this one.
    rival: Content | None = None
    # The side of which the outcome leaves something out.
    left_out: int | None = None
    # True if its only problem is a link that leads astray. Either side would give the same text.
    is_only_astray: bool = False

    @property
    def is_clean(self) -> bool:
        return self.result.clean and not self.problem

    def takes_each_answer(self, path: str) -> bool:
        """Say whether each of its conflicts can be settled by itself, as those of a note can."""
        return bool(self.result.pieces) and not is_data_file(path)


@dataclass(frozen=True, slots=True)
class VaultFile:
    """`path` is where it is to stand. A version that lacks it has None among the `paths`."""

    path: str
    paths: Sides[str | None]
    snapshots: Sides[Snapshot]

    @property
    def versions(self) -> Sides[str | None]:
        return Sides(*(path and side.versions[path] for path, side in self._places()))

    @property
    def is_note(self) -> bool:
        return all(side.is_note(path) for path, side in self._places() if path)

    @property
    def is_untracked_by_one(self) -> bool:
        """Whether it is each device's own, and one side has taken it out of the repository."""
        return is_per_device(self.path) and bool(self.paths.ours) != bool(self.paths.theirs)

    @property
    def is_renamed_and_deleted(self) -> bool:
        """Whether one side renamed it, and the other deleted it."""
        return not (is_trivial_merge(*self.paths) or (self.paths.ours and self.paths.theirs))

    def read(self) -> Sides[bytes]:
        return Sides(*(side.read(path) if path else b"" for path, side in self._places()))

    def content_of(self, content: Content) -> bytes:
        """The bytes of new content, or of one of its versions."""
        if isinstance(content, bytes):
            return content
        side = self.versions.index(content)
        return self.snapshots[side].read(self.paths[side] or "")

    def _places(self) -> Iterator[tuple[str | None, Snapshot]]:
        return zip(self.paths, self.snapshots, strict=True)


def file_with(path: str, contents: Sides[bytes | None]) -> VaultFile:
    """Return a file whose three versions are at hand. None is a version that lacks it."""
    paths = Sides(*(None if data is None else path for data in contents))
    snapshots = Sides[Snapshot](*(MemorySnapshot({path: data}) for data in contents))
    return VaultFile(path, paths, snapshots)


def merge_file(file: VaultFile, options: MergeOptions) -> FileOutcome:
    """By the rule for its path, else by its format, else as the person chose."""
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
    data, result = merge_bytes(versions, file.path, options)
    return FileOutcome(data, result, left_out=side_left_out(file.path, result, options))


def answered_file(
    file: VaultFile, outcome: FileOutcome, answers: Sequence[Answer | None], options: MergeOptions
) -> FileOutcome:
    """Settle the conflicts in a file's content, each by its answer in their order.

    A canvas, a base or a map takes one side, or both, throughout: that of the first answer.
    A note that one side lacks goes, if its answers leave nothing of it.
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
    """Unless a person takes one side, every version that a side still has is kept."""
    if options.takes_one_side:
        return _whole(file, options.preferred, options)
    own, other = file.versions[options.device], file.versions[options.other_device]
    outcome = FileOutcome(own or other, problem=problem, rival=own and other)
    if options.take is Take.BOTH:
        return outcome._replace(result=choice_result(Rule.KEPT_BOTH), problem=None)
    return outcome


def choice_result(rule: Rule) -> MergeResult:
    return MergeResult("", (), (Resolution(rule),))


def _whole(file: VaultFile, side: int, options: MergeOptions) -> FileOutcome:
    return FileOutcome(
        file.versions[side], choice_result(options.kept(side)), left_out=other_side(side)
    )
