"""Find the sections that both sides took out of a note, but to different ends.

Each note's own merge sees only that both removed it, so it would be doubled, or survive deletion.
"""

from collections.abc import Iterator

from notetree.diff.correspondence import correspond, differing_paths
from notetree.diff.sentences import place
from notetree.merge.model import Sides
from notetree.snapshot import Snapshot
from notetree.tree.node import OURS, THEIRS, HeadingPath

# A section of the base: its note, and its position there.
_Section = tuple[str, int]


def clashing_departures(snapshots: Sides[Snapshot]) -> Iterator[tuple[str, str]]:
    """The note that each such section is in now, and what is wrong."""
    base = snapshots.base
    changed = {side: differing_paths(base, snapshots[side]) for side in (OURS, THEIRS)}
    shared = sorted(set(changed[OURS]) & set(changed[THEIRS]) & base.versions.keys())
    if not any(len(paths) > 1 for paths in changed.values()):
        return
    # Matching only the shared notes is cheap, and mostly shows that nothing left on both sides.
    ours, theirs = (_departures(base, snapshots[side], shared) for side in changed)
    if not ours.keys() & theirs.keys():
        return
    ours, theirs = (_departures(base, snapshots[side], paths) for side, paths in changed.items())
    for section in sorted(ours.keys() & theirs.keys()):
        (name, one), (_, other) = ours[section], theirs[section]
        for here, there in ((one, other), (other, one)) if one != other else ():
            if here:
                fate = f"moved it to {there}" if there else "deleted it"
                yield here, f"{place(name)} came here from {section[0]}, but the other side {fate}"


def _departures(
    base: Snapshot, side: Snapshot, paths: list[str]
) -> dict[_Section, tuple[HeadingPath, str | None]]:
    """Each section that is no longer in its note, with the note that it is in now, if any."""
    found = correspond(base, side, paths)
    return {
        (was, position): (section.heading_path, found.migrations.departed_to.get(section))
        for path, matching in found.matchings.items()
        if (was := found.files[path].old)
        for position, section in enumerate(matching.old.nodes)
        if section not in matching.new_of
    }
