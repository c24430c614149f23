"""What a merge is told besides the three versions, and how it settles a conflict when told to."""

import re
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from notetree.merge.markers import Markers, is_readable, read_markers
from notetree.records.frontmatter import body_of
from notetree.records.rules import FieldRule
from notetree.text.encoding import BOM
from notetree.threeway import Conflict, Piece, Resolution, Rule, text_of
from notetree.tree.node import OURS, SIDES, other_side

# A vault can have several folders of settings, such as `.obsidian-mobile`.
OBSIDIAN_FOLDER = r"(?:.*/)?\.obsidian[^/]*/"
# What is open on one screen. `workspaces.json` is not among them: it holds saved layouts.
LAYOUT_FILES = ("workspace", "workspace.json", "workspace-mobile.json")
SYSTEM_FILES = (".DS_Store", "Thumbs.db")


class Take(StrEnum):
    """What a person wants kept of each conflict. Ours is this device's, in a rebase too."""

    OURS = "ours"
    THEIRS = "theirs"
    BOTH = "both"


class FileRule(StrEnum):
    """What to do when both sides change a file. Ours is this device's."""

    OURS = "ours"
    THEIRS = "theirs"
    MERGE = "merge"
    CONFLICT = "conflict"


def is_per_device(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name in SYSTEM_FILES or (
        name in LAYOUT_FILES and re.fullmatch(OBSIDIAN_FOLDER, path[: -len(name)]) is not None
    )


def is_plugin_code(path: str) -> bool:
    """A plugin or a theme is installed whole, and parts of two versions would not work."""
    return re.match(f"{OBSIDIAN_FOLDER}(?:plugins|themes)/", path) is not None


class MergeOptions(NamedTuple):
    markers: Markers = Markers()
    field_rules: Mapping[str, FieldRule] = {}
    # The rule that the vault's settings give a path.
    file_rules: Callable[[str], FileRule | None] = lambda _path: None
    # The side that is this device's. In a rebase or a stash pop that is git's "theirs".
    device: int = OURS
    take: Take | None = None

    @property
    def other_device(self) -> int:
        return other_side(self.device)

    @property
    def preferred(self) -> int:
        """The side whose version stands where only one can."""
        return self.other_device if self.take is Take.THEIRS else self.device

    @property
    def takes_one_side(self) -> bool:
        return self.take in (Take.OURS, Take.THEIRS)

    def rule_for(self, path: str) -> FileRule | None:
        return self.file_rules(path) or (FileRule.OURS if is_per_device(path) else None)

    def ruled_side(self, path: str) -> int | None:
        """The side whose version of a whole file stands by a rule, if there is one."""
        sides = {FileRule.OURS: self.device, FileRule.THEIRS: self.other_device}
        return sides.get(self.rule_for(path) or FileRule.MERGE)

    def kept(self, side: int) -> Rule:
        return Rule.KEPT_OURS if side == self.device else Rule.KEPT_THEIRS

    @property
    def taken_rule(self) -> Rule:
        """What `take` does, as a decision."""
        return self.kept(self.preferred) if self.takes_one_side else Rule.KEPT_BOTH

    def swapped(self) -> "MergeOptions":
        """For the same merge with the two sides exchanged."""
        markers = replace(self.markers, ours=self.markers.theirs, theirs=self.markers.ours)
        return self._replace(markers=markers, device=self.other_device)


def taken(pieces: list[Piece], options: MergeOptions) -> Iterator[Piece]:
    """With each conflict settled as `options.take` says. Frontmatter cannot hold both sides."""
    # For each side, how much of its frontmatter is still to come.
    heads = {
        side: len(text) - len(body_of(text))
        for side in (SIDES if options.take is Take.BOTH else ())
        for text in [text_of(pieces, side).removeprefix(BOM)]
    }
    for piece in pieces:
        if not (options.take and isinstance(piece, Conflict)) or any(n > 0 for n in heads.values()):
            yield piece
        elif options.take is Take.BOTH:
            yield Resolution(Rule.KEPT_BOTH, piece.heading_path)
            yield piece.ours + piece.theirs
        else:
            yield Resolution(options.kept(options.preferred), piece.heading_path, piece.field)
            yield text_of([piece], options.preferred)
        heads = {side: left - len(text_of([piece], side)) for side, left in heads.items()}


def settle_markers(text: str, options: MergeOptions, quoted: Container[str] = ()) -> str | None:
    """A marked text with `options.take` applied, or None if it has no markers that allow that.

    `quoted` are the lines that only look like markers.
    """
    pieces = list(taken(read_markers(text.removeprefix(BOM), quoted), options))
    kinds = set(map(type, pieces))
    if Conflict in kinds or Resolution not in kinds or not is_readable(text, quoted):
        return None
    return BOM * text.startswith(BOM) + text_of(pieces)
