"""The options of a merge: marker style, rules for fields and files, and the side to take."""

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
# These files record what is open on one device's screen. `workspaces.json` is not among them, since
# it holds saved layouts.
LAYOUT_FILES = ("workspace", "workspace.json", "workspace-mobile.json")
SYSTEM_FILES = (".DS_Store", "Thumbs.db")


class Take(StrEnum):
    """Which side of a conflict a person wants to keep: ours, theirs or both.

    "Ours" always means this device's version, even in a rebase, where git swaps the sides.
    """

    OURS = "ours"
    THEIRS = "theirs"
    BOTH = "both"


class FileRule(StrEnum):
    """A vault's setting for what to do when both sides change a file.

    "Ours" is this device's version.
    """

    OURS = "ours"
    THEIRS = "theirs"
    MERGE = "merge"
    CONFLICT = "conflict"


class Period(StrEnum):
    """The length of time that a periodic note covers: a day, a week or a month."""

    DAY = "day"
    WEEK = "week"
    MONTH = "month"


def is_per_device(path: str) -> bool:
    """Return whether `path` belongs to one device, like Obsidian's workspace or `.DS_Store`."""
    name = path.rpartition("/")[2]
    return name in SYSTEM_FILES or (
        name in LAYOUT_FILES and re.fullmatch(OBSIDIAN_FOLDER, path[: -len(name)]) is not None
    )


def is_plugin_code(path: str) -> bool:
    """Return whether `path` is inside Obsidian's folder of plugins or of themes.

    A plugin or a theme is installed whole, and a mix of two versions would not work.
    """
    return re.match(f"{OBSIDIAN_FOLDER}(?:plugins|themes)/", path) is not None


class MergeOptions(NamedTuple):
    """What a merge needs to know besides the three versions, such as rules and marker style."""

    markers: Markers = Markers()
    field_rules: Mapping[str, FieldRule] = {}
    # Returns the rule that the vault's settings give a path, or None.
    file_rules: Callable[[str], FileRule | None] = lambda _path: None
    # The side that is this device's. In a rebase or a stash pop that is git's "theirs".
    device: int = OURS
    # How to resolve every conflict. None leaves conflicts marked.
    take: Take | None = None
    # True if two notes with no base are known to be the same note, so that they are combined
    # whatever their name is.
    always_joins: bool = False
    # Returns the text of the vault's template for the periodic note at a path, or "" if it has
    # none.
    template_for: Callable[[str, Period], str] = lambda _path, _period: ""
    # Takes the paths of a note and of a link's target. Returns whether a link repair may write the
    # target's name into the note, where the note's readers would see it.
    may_link: Callable[[str, str], bool] = lambda _note, _target: True
    # Whether the note is run as code, which keeping both sides of a conflict must not break.
    has_code: bool = False

    def for_note(self, path: str) -> "MergeOptions":
        """Return a copy of these merge options, with `has_code` set for the note `path`.

        It is true if the note is run as code, which keeping both sides of a conflict must not
        break.
        """
        return self._replace(has_code=runs_code(path))

    @property
    def other_device(self) -> int:
        """Return the side, OURS or THEIRS, that is not this device's version."""
        return other_side(self.device)

    @property
    def preferred(self) -> int:
        """Return the side, OURS or THEIRS, that wins where a merge can keep only one version.

        That is this device's side, or the other device's if the option `take` is `Take.THEIRS`.
        """
        return self.other_device if self.take is Take.THEIRS else self.device

    @property
    def takes_one_side(self) -> bool:
        """Return whether conflicts are to be resolved by keeping only ours, or only theirs."""
        return self.take in (Take.OURS, Take.THEIRS)

    def rule_for(self, path: str) -> FileRule | None:
        """Return the rule for when both sides change the file at `path`, or None if none is set.

        Unless the settings say otherwise, per-device files such as the workspace keep this device's
        version.
        """
        return self.file_rules(path) or (FileRule.OURS if is_per_device(path) else None)

    def ruled_side(self, path: str) -> int | None:
        """Return the side whose whole file wins if both change `path`, or None if no rule says.

        The vault's settings hold these rules. By default, a per-device file such as Obsidian's
        workspace keeps this device's version.
        """
        sides = {FileRule.OURS: self.device, FileRule.THEIRS: self.other_device}
        return sides.get(self.rule_for(path) or FileRule.MERGE)

    def kept(self, side: int) -> Rule:
        """Return the label for a merge's report which says that the version of `side` was kept.

        That is `Rule.KEPT_OURS` for this device's side, and `Rule.KEPT_THEIRS` for the other's.
        """
        return Rule.KEPT_OURS if side == self.device else Rule.KEPT_THEIRS

    @property
    def taken_rule(self) -> Rule:
        """Return the label for a merge's report which says what the user chose to keep.

        That is `KEPT_OURS` or `KEPT_THEIRS` if they chose one side, and otherwise `KEPT_BOTH`.
        """
        return self.kept(self.preferred) if self.takes_one_side else Rule.KEPT_BOTH

    def swapped(self) -> "MergeOptions":
        """Return the options for the same merge with ours and theirs exchanged."""
        markers = replace(self.markers, ours=self.markers.theirs, theirs=self.markers.ours)
        return self._replace(markers=markers, device=self.other_device)
