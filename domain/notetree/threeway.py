"""The values of a three-way merge: the three versions, conflicts, resolutions and the result."""

import dataclasses
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from notetree.tree.arrange import Dispute
from notetree.tree.node import OURS, HeadingPath

T = TypeVar("T")

K = TypeVar("K", bound=Hashable)


class Sides(NamedTuple, Generic[T]):
    """The three versions of one thing in a merge: the common ancestor, and the two sides."""

    base: T
    ours: T
    theirs: T


def swapped(versions: Sides[T]) -> Sides[T]:
    """Return `versions` with ours and theirs exchanged."""
    return Sides(versions.base, versions.theirs, versions.ours)


def is_trivial_merge(base: object, ours: object, theirs: object) -> bool:
    """Return whether at most one side differs from the base, or both sides made the same change."""
    return ours in (base, theirs) or theirs == base


def changed(base: T, ours: T, theirs: T) -> T:
    """Return `theirs` if only their side differs from `base`, and otherwise `ours`."""
    return theirs if ours == base else ours


class Reason(StrEnum):
    """The cause of a merge conflict. `REASONS` has the wording of each for people."""

    BOTH_CHANGED = "both-changed"
    BOTH_INSERTED = "both-inserted"
    DELETED_AND_CHANGED = "deleted-and-changed"
    DELETED_AND_MOVED = "deleted-and-moved"
    MOVED_APART = "moved-apart"
    MOVED_AND_CHANGED = "moved-and-changed"
    DOUBLED = "doubled"
    BROKEN_RULE = "broken-rule"
    FAILED_CHECK = "failed-check"
    REMOVED = "removed"


# The wording of each reason in messages.
REASONS = {
    Reason.BOTH_CHANGED: "both changed it",
    Reason.BOTH_INSERTED: "what both added does not combine",
    Reason.DELETED_AND_CHANGED: "one deleted what the other changed or added to",
    Reason.DELETED_AND_MOVED: "one deleted what the other moved",
    Reason.MOVED_APART: "the two sides' moves exclude each other",
    Reason.MOVED_AND_CHANGED: "one moved what the other changed or added to",
    Reason.DOUBLED: "a text, a key or a footnote's label would stand twice",
    Reason.BROKEN_RULE: "the two changes together break a rule of the format",
    Reason.FAILED_CHECK: "the merged text failed its check",
    Reason.REMOVED: "the copy has what was removed from the file",
}
# The reason to report when a node cannot be placed where a side put it.
DISPUTE_REASONS = {
    Dispute.MOVED_APART: Reason.MOVED_APART,
    Dispute.DELETED: Reason.DELETED_AND_MOVED,
    Dispute.ORPHANED: Reason.DELETED_AND_CHANGED,
    Dispute.DISPLACED: Reason.MOVED_AND_CHANGED,
    Dispute.ADDED_APART: Reason.DOUBLED,
    Dispute.ADDED_TOGETHER: Reason.BOTH_INSERTED,
}


class Rule(StrEnum):
    """The method by which a merge combined the two sides' changes, or settled a conflict."""

    SAME_CHANGE = "same-change"
    SEPARATE_LINES = "separate-lines"
    SEPARATE_PARTS = "separate-parts"
    BOTH_INSERTED = "both-inserted"
    LAYOUT_AND_WORDS = "layout-and-words"
    FULLER_EDIT = "fuller-edit"
    FOLLOWED_SECTION = "followed-section"
    # The note was merged together with others, as text had moved between them.
    FOLLOWED_MOVE = "followed-move"
    REPAIRED_LINKS = "repaired-links"
    SHARED_HEADING = "shared-heading"
    SET_MERGE = "set-merge"
    LATER_INSTANT = "later-instant"
    FURTHER_STATE = "further-state"
    # A conflict was settled by choosing a side. Here "ours" is this device's version, even in a
    # rebase, where git calls it "theirs".
    KEPT_OURS = "kept-ours"
    KEPT_THEIRS = "kept-theirs"
    KEPT_BOTH = "kept-both"
    # A person replaced a conflict with their own text.
    REWORDED = "reworded"


CHOICES = (Rule.KEPT_OURS, Rule.KEPT_THEIRS, Rule.KEPT_BOTH)


@dataclass(frozen=True, slots=True)
class Conflict:
    """One merge conflict: its reason, its place in the note, and the whole lines of each version.

    For a conflict in frontmatter, `field` is the key.
    """

    reason: Reason
    base: str
    ours: str
    theirs: str
    heading_path: HeadingPath = ()
    field: str | None = None
    # False if the texts must not be quoted: they may hold secrets, or are only descriptions of what
    # each side did, such as "deleted".
    is_quotable: bool = dataclasses.field(default=True, repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class Resolution:
    """A record that the merge combined or chose between changes: by which rule, and at which place.

    The place is a section's `heading_path`, or a frontmatter `field`.
    """

    rule: Rule
    heading_path: HeadingPath = ()
    field: str | None = None
    # The conflicts that a choice of side settled here. In each, `ours` is this device's version.
    settled: tuple[Conflict, ...] = dataclasses.field(default=(), repr=False, compare=False)


def choice_resolution(conflict: Conflict, rule: Rule, device: int) -> Resolution:
    """Return a `Resolution` which records that `conflict` was settled by the choice `rule`.

    `device` (OURS or THEIRS) says which side holds this machine's version. The conflict is recorded
    with that version as `ours`.
    """
    if device != OURS:
        conflict = replace(conflict, ours=conflict.theirs, theirs=conflict.ours)
    return Resolution(rule, conflict.heading_path, conflict.field, (conflict,))


def distinct_resolutions(steps: Iterable[Resolution]) -> tuple[Resolution, ...]:
    """Return `steps`, the records of what a merge resolved, without duplicates.

    Duplicates have the same rule and the same section or field. The one that remains lists all the
    conflicts that they settled.
    """
    settled: dict[Resolution, list[Conflict]] = defaultdict(list)
    for step in steps:
        settled[step] += step.settled
    return tuple(replace(step, settled=tuple(found)) for step, found in settled.items())


@dataclass(frozen=True, slots=True)
class MergeResult:
    """The result of merging one file: its text, the conflicts left in it, and what was resolved.

    `fallback` says why the note was merged by lines instead of by its structure, if it was.
    """

    text: str
    conflicts: tuple[Conflict, ...] = ()
    resolutions: tuple[Resolution, ...] = ()
    fallback: str | None = None
    # Messages for the user, which a result without conflicts can have too.
    warnings: tuple[str, ...] = ()
    # For a note with conflicts, the pieces that `text` was rendered from, so that each conflict can
    # be settled separately later.
    pieces: "tuple[Piece, ...]" = field(default=(), repr=False, compare=False)

    @property
    def clean(self) -> bool:
        return not self.conflicts


# A merge result under construction is a list of these: merged text, conflicts and resolutions. The
# resolutions are in the same list as the text, so discarding an attempt discards them too.
Piece: TypeAlias = str | Conflict | Resolution


def trivial_merge_pieces(versions: Sides[str]) -> list[Piece]:
    """Return [merged text] for three `versions` in which the two sides do not disagree.

    That is, at most one side changed the text, or both changed it alike. If both did, return [a
    `SAME_CHANGE` resolution, merged text].
    """
    if versions.base != versions.ours == versions.theirs:
        return [Resolution(Rule.SAME_CHANGE), changed(*versions)]
    return [changed(*versions)]


def is_clean(pieces: Iterable[Piece]) -> bool:
    """Return whether `pieces`, the stretches of text that a merge produced, include no conflict."""
    return not any(isinstance(piece, Conflict) for piece in pieces)


def join_pieces(pieces: Iterable[Piece], side: int = OURS) -> str:
    """Concatenate `pieces`, the merged texts and conflicts that a merge produced, into one text.

    For each conflict, the text of `side` (the base, ours or theirs) is used.
    """
    return "".join(
        piece if isinstance(piece, str) else (piece.base, piece.ours, piece.theirs)[side]
        for piece in pieces
        if not isinstance(piece, Resolution)
    )


def with_location(
    pieces: Iterable[Piece], path: HeadingPath, field: str | None = None
) -> list[Piece]:
    """Return a merge's `pieces`, with each conflict or resolution marked as being at one place.

    The place is the section with the heading `path`, or the frontmatter `field`. Pieces of plain
    text are unchanged.
    """
    return [p if isinstance(p, str) else replace(p, heading_path=path, field=field) for p in pieces]


def merged_order(names: Sides[Sequence[K]]) -> list[K]:
    """Merge the order of three versions of a list of `names`, and return each name once.

    The base's order is kept, unless a side reordered it. A new name goes after the name that it
    follows on its side, ours before theirs. Names that a side deleted are included.
    """
    rank = {name: k for k, name in enumerate(names.base)}
    kept = [[rank[name] for name in side if name in rank] for side in names[1:]]
    reordered = min((ranks for ranks in kept if ranks != sorted(ranks)), default=[])
    order = _with_additions([names.base[k] for k in reordered], [names.base])
    return _with_additions(order, names[1:])


def _with_additions(order: list[K], sides: Sequence[Sequence[K]]) -> list[K]:
    """Return `order` with the names inserted that it lacks and that the lists `sides` have.

    A new name goes after the name that precedes it on its side. With several sides, names added at
    the end of a side go at the very end. Names of an earlier side come first at any one place.
    """
    placed = set(order)
    following: dict[K | None, list[K]] = defaultdict(list)
    for side in sides:
        follows = None
        additions: dict[K | None, list[K]] = defaultdict(list)
        for name in side:
            if name in placed:
                follows = name
            else:
                additions[follows].append(name)
        # Additions at the end stay there, in the order of the sides, even after a deletion.
        if order and follows is not None and len(sides) > 1:
            at_end = additions.pop(follows, [])
            additions[order[-1]] += at_end
        for neighbour, added in additions.items():
            following[neighbour] += added
    merged = [*following[None], *(n for name in order for n in (name, *following[name]))]
    return list(dict.fromkeys(merged))
