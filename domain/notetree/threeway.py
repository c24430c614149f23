"""A three-way merge as values: the three sides, conflicts, and the decisions that were taken."""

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
    base: T
    ours: T
    theirs: T


def swapped(versions: Sides[T]) -> Sides[T]:
    return Sides(versions.base, versions.theirs, versions.ours)


def is_trivial_merge(base: object, ours: object, theirs: object) -> bool:
    """Whether at most one change was made, be it by one side or by both alike."""
    return ours in (base, theirs) or theirs == base


def changed(base: T, ours: T, theirs: T) -> T:
    """The version of the side that changed something. If both did, ours."""
    return theirs if ours == base else ours


class Reason(StrEnum):
    """Why there is a conflict."""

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


# Each reason, as it is told to a person.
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
DISPUTE_REASONS = {
    Dispute.MOVED_APART: Reason.MOVED_APART,
    Dispute.DELETED: Reason.DELETED_AND_MOVED,
    Dispute.ORPHANED: Reason.DELETED_AND_CHANGED,
    Dispute.DISPLACED: Reason.MOVED_AND_CHANGED,
    Dispute.ADDED_APART: Reason.DOUBLED,
    Dispute.ADDED_TOGETHER: Reason.BOTH_INSERTED,
}


class Rule(StrEnum):
    """How changes of both sides were combined."""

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
    # A clash was settled by a choice. Here "ours" is this device's version, in a rebase too.
    KEPT_OURS = "kept-ours"
    KEPT_THEIRS = "kept-theirs"
    KEPT_BOTH = "kept-both"
    # A person wrote a text of their own in the place of a conflict.
    REWORDED = "reworded"


CHOICES = (Rule.KEPT_OURS, Rule.KEPT_THEIRS, Rule.KEPT_BOTH)


@dataclass(frozen=True, slots=True)
class Conflict:
    """Whole lines that a person must decide on. In frontmatter, `field` is their key."""

    reason: Reason
    base: str
    ours: str
    theirs: str
    heading_path: HeadingPath = ()
    field: str | None = None
    # False if the sides may be secrets, or only say what each side did, such as "deleted".
    is_quotable: bool = dataclasses.field(default=True, repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class Resolution:
    """A decision that the merge took by itself, and where."""

    rule: Rule
    heading_path: HeadingPath = ()
    field: str | None = None
    # What a choice settled here. In each of these conflicts, `ours` is this device's version.
    settled: tuple[Conflict, ...] = dataclasses.field(default=(), repr=False, compare=False)


def choice_resolution(conflict: Conflict, rule: Rule, device: int) -> Resolution:
    """Return the record of a choice that settled `conflict`. `device` is this device's side."""
    if device != OURS:
        conflict = replace(conflict, ours=conflict.theirs, theirs=conflict.ours)
    return Resolution(rule, conflict.heading_path, conflict.field, (conflict,))


def distinct_resolutions(steps: Iterable[Resolution]) -> tuple[Resolution, ...]:
    """Return one step for each rule and place, with all the conflicts that it settled there."""
    settled: dict[Resolution, list[Conflict]] = defaultdict(list)
    for step in steps:
        settled[step] += step.settled
    return tuple(replace(step, settled=tuple(found)) for step, found in settled.items())


@dataclass(frozen=True, slots=True)
class MergeResult:
    """`fallback` says why the note was merged by lines alone, if it was."""

    text: str
    conflicts: tuple[Conflict, ...] = ()
    resolutions: tuple[Resolution, ...] = ()
    fallback: str | None = None
    # What a person should know even of a clean result.
    warnings: tuple[str, ...] = ()
    # Of a note with conflicts, what `text` was made of, so that each can be settled by itself.
    pieces: "tuple[Piece, ...]" = field(default=(), repr=False, compare=False)

    @property
    def clean(self) -> bool:
        return not self.conflicts


# A result under construction. Decisions stand in line with the text, so that an attempt which is
# given up takes its decisions with it.
Piece: TypeAlias = str | Conflict | Resolution


def trivial_merge_pieces(versions: Sides[str]) -> list[Piece]:
    """The result where `is_trivial_merge` holds."""
    if versions.base != versions.ours == versions.theirs:
        return [Resolution(Rule.SAME_CHANGE), changed(*versions)]
    return [changed(*versions)]


def is_clean(pieces: Iterable[Piece]) -> bool:
    return not any(isinstance(piece, Conflict) for piece in pieces)


def join_pieces(pieces: Iterable[Piece], side: int = OURS) -> str:
    """The text, with one side of every conflict."""
    return "".join(
        piece if isinstance(piece, str) else (piece.base, piece.ours, piece.theirs)[side]
        for piece in pieces
        if not isinstance(piece, Resolution)
    )


def with_location(
    pieces: Iterable[Piece], path: HeadingPath, field: str | None = None
) -> list[Piece]:
    return [p if isinstance(p, str) else replace(p, heading_path=path, field=field) for p in pieces]


def merged_order(names: Sides[Sequence[K]]) -> list[K]:
    """Every name of the three. A new one follows what it followed on its side, ours first."""
    rank = {name: k for k, name in enumerate(names.base)}
    kept = [[rank[name] for name in side if name in rank] for side in names[1:]]
    reordered = min((ranks for ranks in kept if ranks != sorted(ranks)), default=[])
    order = _with_additions([names.base[k] for k in reordered], [names.base])
    return _with_additions(order, names[1:])


def _with_additions(order: list[K], sides: Sequence[Sequence[K]]) -> list[K]:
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
