"""Merge a vault without conflict markers, by keeping a second version of each conflicted file.

base: Buy oak. Sand.      ours: Buy ash. Sand well.      theirs: Buy elm. Sand.
-> the file: Buy ash. Sand well.      its other version: Buy elm. Sand well.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from notetree.errors import InputError
from notetree.markdown.dialects import Dialect
from notetree.markdown.parse import is_note_path
from notetree.merge.answers import settle_markers
from notetree.merge.markers import holds_markers
from notetree.merge.options import MergeOptions, Take
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.threeway import Sides, changed, is_trivial_merge
from notetree.tree.node import OURS, THEIRS
from notetree.vault.files import Content, FileOutcome, VaultFile, whole_file_outcome
from notetree.vault.merge import FileMerger, VaultMerge, draft_merge
from notetree.vault.snapshot import Snapshot
from notetree.vault.successors import LastName, corresponding_paths

Paths = Sides[str | None]


class Disputed(NamedTuple):
    """A file whose merge has conflicts, and the second version of it to keep in a separate file.

    `other` is that version, with the other side of each conflict, or None if none is needed.
    """

    file: VaultFile
    # The file's merge, with the conflicts still in it.
    outcome: FileOutcome
    # The second version: everything that merged, with the other side of each conflict. None if
    # there is only one version to keep, as when one side deleted the file, or only its name is in
    # conflict.
    other: Content | None
    # The side whose text the file itself has for each conflict.
    side: int


class ApartMerge(NamedTuple):
    """The result of a vault merge in which a conflicted file gets no conflict markers.

    The file normally keeps this device's side, and the other device's is kept as a separate
    version.
    """

    # The content of each path: everything that merged, with this device's side of each conflict.
    files: dict[str, Content]
    sources: Mapping[str, VaultFile]
    # The conflicted files, in groups. Text moved between a group's files, so they are settled
    # together.
    disputes: list[list[Disputed]]
    # The clean outcomes for which a rule chose one side's value over the other's.
    decided: dict[str, FileOutcome]
    # For each file with a link that no longer leads to the text that it did, the link's line
    # numbers. This is not among `disputes`, since there is no other version to choose.
    astray: dict[str, list[int]]


def merge_apart(
    snapshots: Sides[Snapshot],
    options: MergeOptions,
    merge_one: FileMerger,
    has_own_rule: Callable[[str], bool],
    may_share_text: Callable[[Collection[str]], bool],
    dialect: Dialect | None,
    last_name: LastName,
) -> ApartMerge:
    """Merge base, ours and theirs of a vault, keeping each conflicted file as two whole versions.

    No conflict markers are added. `merge_one` merges a file that both sides changed. One side's
    edit follows text that the other side renamed or moved to another file, with two exceptions:

    - `may_share_text` is false for the paths involved.
    - `has_own_rule` is true for a file, in which case edits follow only its rename.

    `last_name` looks up a rename in a side's history. `dialect` is the link syntax for repairing
    links, or None to repair none.
    """
    settled: dict[Paths, FileOutcome] = {}
    kept_whole: set[str] = set()

    def merge_once(file: VaultFile, options: MergeOptions) -> FileOutcome:
        """Merge the three versions of `file` with `merge_one`, and cache the outcome.

        If it has conflicts, and just one side still holds markers from an earlier merge, the whole
        file becomes one conflict. Otherwise those markers would be split between two versions.
        """
        if file.paths not in settled:
            outcome = merge_one(file, options)
            if outcome.result.conflicts and _marked_sides(file) == 1:
                # Otherwise the old markers would be split between the two versions.
                outcome = whole_file_outcome(file, "one side has conflict markers in it", options)
                kept_whole.add(file.path)
            settled[file.paths] = outcome
        return settled[file.paths]

    def is_alone(path: str) -> bool:
        """Return whether the file `path` must be merged alone, without following moved text."""
        return path in isolated or path in kept_whole or has_own_rule(path)

    paths = [*corresponding_paths(snapshots, last_name)]
    isolated = _contested_names(paths)
    while True:
        paths, isolated = _without_renames(paths, isolated, snapshots)
        finish = draft_merge(snapshots, options, merge_once, is_alone, paths, dialect)
        merged = finish({})
        groups = {group for group in merged.groups.values() if len(group) > 1}
        if not (unlike := {p for group in groups if not may_share_text(group) for p in group}):
            break
        isolated |= unlike

    counts = {path: len(outcome.result.conflicts) for path, outcome in merged.outcomes.items()}
    own = other = merged
    if any(counts.values()):
        own, other = (
            finish({path: [take] * count for path, count in counts.items() if count})
            for take in (Take.OURS, Take.THEIRS)
        )
    return kept_apart(merged, own.files, other.files)


def kept_apart(
    merged: VaultMerge, own: dict[str, Content], other: dict[str, Content]
) -> ApartMerge:
    """Return the files to write for `merged`, and the second version of each conflicted file.

    `own` maps each path to its merged content with every conflict settled for this device, and
    `other` for the other device. A file normally gets its content from `own`. But a file that one
    side deleted and the other edited is always kept. If only `other` has it, conflicted files from
    which text moved into it get their content from `other` too.
    """
    rivals = {path: own[spare] for spare, path in merged.spares.items()}
    # If one side deleted a file and the other edited it, the edited file is kept.
    files = {path: content for path, content in (other | own).items() if path not in merged.spares}
    groups: dict[frozenset[str], list[str]] = {}
    for path, outcome in sorted(merged.outcomes.items()):
        if not outcome.is_clean:
            groups.setdefault(merged.groups.get(path, frozenset([path])), []).append(path)
    disputes = []
    for paths in groups.values():
        # If this device deleted a note into which the other moved text, that note is kept. The text
        # must then leave its old place too, so all notes of the group get the other device's side.
        is_swapped = all(path in other for path in paths) and any(path not in own for path in paths)
        side, seconds = OURS, other
        if is_swapped and rivals.keys().isdisjoint(paths):
            side, seconds = THEIRS, own
            files |= {path: other[path] for path in paths}
        disputed = []
        for path in paths:
            file, second = merged.sources[path], rivals.get(path, seconds.get(path))
            second = None if second == files.get(path) else second
            if isinstance(second, bytes) and _marked_sides(file) == 2:
                second = _without_markers(second)
            disputed.append(Disputed(file, merged.outcomes[path], second, side))
        disputes.append(disputed)
    decided = {
        path: outcome
        for path, outcome in merged.outcomes.items()
        if outcome.is_clean and outcome.left_out
    }
    return ApartMerge(files, merged.sources, disputes, decided, merged.astray)


def _marked_sides(file: VaultFile) -> int:
    """Return how many of ours and theirs, 0 to 2, have conflict markers in the note `file`."""
    with suppress(InputError):
        if is_note_path(file.path):
            return sum(holds_markers(decode_note(data)) for data in file.read()[1:])
    return 0


def _without_markers(data: bytes) -> bytes:
    """Return a note's `data` without its conflict markers, keeping both sides of each conflict.

    It is used for the copy that holds a sync conflict's other side, so that old markers remain only
    in the note itself.
    """
    result = settle_markers(decode_note(data), MergeOptions(take=Take.BOTH))
    return encoded(result.text, encoding_of(data)) if result else data


def _contested_names(paths: Iterable[Paths]) -> set[str]:
    """Return each path that two different files would share after a merge, as through a rename.

    `paths` has each file's path in the base, ours and theirs. If the sides disagree on a file's
    path, ours counts, unless ours deleted the file.
    """
    names = Counter[str | None]()
    for sides in paths:
        agreed = changed(*sides) if is_trivial_merge(*sides) else None
        names[agreed or sides.ours or sides.theirs] += 1
    return {name for name, count in names.items() if name and count > 1}


def _without_renames(
    paths: list[Paths], names: set[str], snapshots: Sides[Snapshot]
) -> tuple[list[Paths], set[str]]:
    """Make a merge treat the files `names` as not renamed. Return (new `paths`, affected names).

    `paths` has each file's path in the base, ours and theirs. The affected names are `names` plus
    every path that a chain of renames connects to them. In the new list, each affected name is a
    file of its own, whose versions are whatever the three `snapshots` have at that path.
    """
    renamed = [own for sides in paths if len(own := {*filter(None, sides)}) > 1]
    while linked := {name for own in renamed if own & names for name in own} - names:
        names = names | linked
    alone = [
        Sides(*(name if name in side.versions else None for side in snapshots))
        for name in sorted(names)
    ]
    return [*(sides for sides in paths if names.isdisjoint(sides)), *alone], names
