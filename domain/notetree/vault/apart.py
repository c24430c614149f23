"""Merge a vault with no conflict left in it, by keeping the two sides of each dispute apart.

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
from notetree.vault.merge import Settle, VaultMerge, draft_merge
from notetree.vault.snapshot import Snapshot
from notetree.vault.successors import LastName, corresponding_paths

Paths = Sides[str | None]


class Disputed(NamedTuple):
    """A file on which the sides disagree."""

    file: VaultFile
    # Its merge, with the conflicts still in it.
    outcome: FileOutcome
    # All that merged, with the other side of each conflict. None if there is only one version to
    # keep, as when one side deleted the file, or the two only gave it different names.
    other: Content | None
    # The side that stands in the file itself.
    side: int


class ApartMerge(NamedTuple):
    # What stands at each path: all that merged, with this device's side of each conflict.
    files: dict[str, Content]
    sources: Mapping[str, VaultFile]
    # The files of one inner list passed text among them, and must be settled together.
    disputes: list[list[Disputed]]
    # The clean outcomes for which a rule chose one side's value over the other's.
    decided: dict[str, FileOutcome]
    # For each file in which a link has lost its text, that link's lines. This is no dispute, since
    # there is no other version to choose.
    astray: dict[str, list[int]]


def merge_apart(
    snapshots: Sides[Snapshot],
    options: MergeOptions,
    settle: Settle,
    has_own_rule: Callable[[str], bool],
    may_share_text: Callable[[Collection[str]], bool],
    dialect: Dialect | None,
    last_name: LastName,
) -> ApartMerge:
    """Merge three states of a vault. The other arguments are as for `merge_vault`.

    An edit follows a rename or a move only between paths that `may_share_text` allows.
    `last_name` is as for `corresponding_paths`.
    """
    settled: dict[Paths, FileOutcome] = {}
    kept_whole: set[str] = set()

    def settle_once(file: VaultFile, options: MergeOptions) -> FileOutcome:
        if file.paths not in settled:
            outcome = settle(file, options)
            if outcome.result.conflicts and _marked_sides(file) == 1:
                # Its markers would be strewn over both versions, in halves.
                outcome = whole_file_outcome(file, "one side has conflict markers in it", options)
                kept_whole.add(file.path)
            settled[file.paths] = outcome
        return settled[file.paths]

    def is_alone(path: str) -> bool:
        return path in isolated or path in kept_whole or has_own_rule(path)

    paths = [*corresponding_paths(snapshots, last_name)]
    isolated = _rivals_for_a_name(paths)
    while True:
        paths, isolated = _without_renames(paths, isolated, snapshots)
        finish = draft_merge(snapshots, options, settle_once, is_alone, paths, dialect)
        merged = finish({})
        groups = {group for group in merged.groups.values() if len(group) > 1}
        if not (unlike := {p for group in groups if not may_share_text(group) for p in group}):
            break
        isolated |= unlike

    counts = {path: len(one.result.conflicts) for path, one in merged.outcomes.items()}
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
    """Put together the result from a merge, and from the files that either side's answers give."""
    rivals = {path: own[spare] for spare, path in merged.spares.items()}
    # Of a file that one side deleted and the other edited, the edited one stays.
    files = {path: one for path, one in (other | own).items() if path not in merged.spares}
    groups: dict[frozenset[str], list[str]] = {}
    for path, outcome in sorted(merged.outcomes.items()):
        if not outcome.is_clean:
            groups.setdefault(merged.groups.get(path, frozenset([path])), []).append(path)
    disputes = []
    for paths in groups.values():
        # If this device deleted a note into which the other moved text, that note stays. The text
        # must then leave its old place too, so the other side stands in all of these notes.
        is_swapped = all(path in other for path in paths) and any(path not in own for path in paths)
        side, seconds = (THEIRS, own) if is_swapped and not rivals.keys() & paths else (OURS, other)
        if side == THEIRS:
            files |= {path: other[path] for path in paths}
        disputed = []
        for path in paths:
            file, second = merged.sources[path], rivals.get(path, seconds.get(path))
            second = None if second == files.get(path) else second
            if isinstance(second, bytes) and _marked_sides(file) == 2:
                second = _without_markers(second)
            disputed.append(Disputed(file, merged.outcomes[path], second, side))
        disputes.append(disputed)
    decided = {path: one for path, one in merged.outcomes.items() if one.is_clean and one.left_out}
    return ApartMerge(files, merged.sources, disputes, decided, merged.astray)


def _marked_sides(file: VaultFile) -> int:
    """Count the sides that have committed a note with conflict markers in it."""
    with suppress(InputError):
        if is_note_path(file.path):
            return sum(holds_markers(decode_note(data)) for data in file.read()[1:])
    return 0


def _without_markers(data: bytes) -> bytes:
    """Keep both halves of each old conflict, but not the markers: those stay in the note alone."""
    result = settle_markers(decode_note(data), MergeOptions(take=Take.BOTH))
    return encoded(result.text, encoding_of(data)) if result else data


def _rivals_for_a_name(paths: Iterable[Paths]) -> set[str]:
    """Return the names that two different files would have, one of them by a rename."""
    names = Counter[str | None]()
    for sides in paths:
        agreed = changed(*sides) if is_trivial_merge(*sides) else None
        names[agreed or sides.ours or sides.theirs] += 1
    return {name for name, count in names.items() if name and count > 1}


def _without_renames(
    paths: list[Paths], names: set[str], snapshots: Sides[Snapshot]
) -> tuple[list[Paths], set[str]]:
    """Make each of `names` a file by itself, and so each name that a rename links to one of them.

    Return the new paths of all files, and those names.
    """
    renamed = [own for one in paths if len(own := {*filter(None, one)}) > 1]
    while linked := {name for own in renamed if own & names for name in own} - names:
        names = names | linked
    alone = [
        Sides(*(name if name in side.versions else None for side in snapshots))
        for name in sorted(names)
    ]
    return [*(one for one in paths if names.isdisjoint(one)), *alone], names
