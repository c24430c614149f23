"""What a merge is told besides the three versions."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from notetree.markdown.embedded import runs_code
from notetree.merge.markers import Markers
from notetree.records.rules import FieldRule
from notetree.threeway import Rule
from notetree.tree.node import OURS, other_side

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


class Period(StrEnum):
    """The stretch of time that a note is named for."""

    DAY = "day"
    WEEK = "week"
    MONTH = "month"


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
    # Whether two notes with no base are known to be one note, and so are joined under any name.
    always_joins: bool = False
    # The text of the vault's template for the note at a path, or "" if there is none.
    template_for: Callable[[str, Period], str] = lambda _path, _period: ""
    # Says whether a repair may write the name of a target into a note, whose readers would see it.
    may_link: Callable[[str, str], bool] = lambda _note, _target: True
    # Whether the note is run as code, which keeping both sides of a conflict must not break.
    has_code: bool = False

    def for_note(self, path: str) -> "MergeOptions":
        return self._replace(has_code=runs_code(path))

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
