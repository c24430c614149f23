"""Tie the links that a change adds or removes to the files, headings and ids that they name."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate

from notetree.markdown.links import LinkRole, WrittenLink
from notetree.vault.correspondence import Correspondence
from notetree.vault.link_index import Scanner, name_keys
from notetree.vault.note_parts import NEW, OLD, NoteParts, Part, PartKind
from notetree.vault.snapshot import Snapshot
from notetree.vault.ties import Tie, TieReason, dependency_tie, mutual_ties

# The key of all targets that went from one note to another.
_BETWEEN_NOTES = "between notes"


class LinkTies:
    """Iterating over this yields the ties of a change's links.

    `whole` has the one part of each changed file that is not among `notes`.
    """

    def __init__(
        self,
        states: Sequence[Snapshot],
        scanner: Scanner,
        found: Correspondence,
        notes: Mapping[str, NoteParts],
        whole: Mapping[str, Part],
    ) -> None:
        self._states, self._scanner, self._files = states, scanner, found.files
        self._notes, self._whole = notes, whole
        self._indexes = [*map(scanner.index, states)]
        # For each version, the path under which the diff lists each of its changed files.
        self._listed = [
            {names[side]: path for path, names in found.files.items()} for side in (OLD, NEW)
        ]

    def __iter__(self) -> Iterator[Tie]:
        for path in self._notes.keys() | self._whole.keys():
            links = [[*self._links(side, path)] for side in (OLD, NEW)]
            written = [{(part, link.destination) for part, link in some} for some in links]
            # The removed and the added blocks, by section and the rename that their link follows.
            repairs = defaultdict[object, tuple[list[Part], list[Part]]](lambda: ([], []))
            for side in (OLD, NEW):
                changed = (
                    one
                    for one in links[side]
                    if (one[0], one[1].destination) not in written[1 - side]
                )
                for part, link in changed:
                    for target in filter(None, self._targets(side, link, path)):
                        yield from dependency_tie(side, part, target, TieReason.LINK)
                        if self._is_unpaired_block(part) and (move := self._rename_key(target)):
                            repairs[part.section, move][side].append(part)
            # To the diff, `- [[Old]]` and `- [[New]]` are two items. They are one, repaired.
            for gone, come in filter(all, repairs.values()):
                yield from mutual_ties((*gone, *come), TieReason.LINK)
        for note in self._notes.values():
            yield from self._replaced_anchors(note)

    def _is_unpaired_block(self, part: Part) -> bool:
        change = self._notes[part.path].blocks.get(part) if part.section else None
        return change is not None and not (change.old_nodes and change.new_nodes)

    def _rename_key(self, target: Part) -> object:
        """Return a value that is equal for the old and the new target of a link that follows a
        rename or a move. It is None if the target only comes or goes."""
        note = self._notes.get(target.path)
        node = note.entry_of(target).node if note and target.section else None
        if target.kind is PartKind.NAME or (note and node and note.is_paired(node) and node.level):
            return target
        return _BETWEEN_NOTES if note and any(map(note.is_migrant, note.headings)) else None

    def _links(self, side: int, path: str) -> Iterator[tuple[Part, WrittenLink]]:
        """Yield the links in one version of a file that some part changes, each with that part."""
        name = self._files[path][side]
        for link in self._indexes[side].links(name) if name else ():
            if link.role != LinkRole.SILENT and (part := self._part_at(side, path, link.line)):
                yield part, link

    def _part_at(self, side: int, path: str, line: int) -> Part | None:
        if path in self._notes:
            return self._notes[path].part_at(side, line)
        return self._whole.get(path)

    def _targets(self, side: int, link: WrittenLink, path: str) -> Iterator[Part | None]:
        """Yield the parts that make a link work in one version, and not in the other."""
        index, other = self._indexes[side], self._indexes[1 - side]
        name, other_name = self._files[path][side] or "", self._files[path][1 - side]
        if (file := index.files.resolve(link, name)) is None:
            return
        if link.target and other_name and index.files.resolve(link, other_name) != file:
            yield self._existence(path)
        if (listed := self._listed[side].get(file)) is None:
            return
        other_file = self._files[listed][1 - side]
        if link.target and not (other_file and other.files.resolve(link, name) == other_file):
            yield self._existence(listed)
        # `#Trip#Food` needs both of its headings.
        for anchor in accumulate(link.anchor.split("#"), "{}#{}".format):
            step = link._replace(anchor=anchor)
            if (found := index.anchor_in(file, step)) and not (
                other_file and other.anchor_in(other_file, step)
            ):
                yield self._part_at(side, listed, found.line)

    def _existence(self, path: str) -> Part | None:
        """Return the part by which a file comes, goes or gets its new name."""
        was, now = self._files[path]
        kind = PartKind.NAME if was and now else PartKind.FILE
        return Part(path, kind) if was != now else None

    def _replaced_anchors(self, note: NoteParts) -> Iterator[Tie]:
        """Tie a part that takes a heading or an id away to the part that brings one of its name."""
        was, now = self._files[note.path]
        if not (was and now):
            return
        old, new = (
            {one.name: (one, note.part_at(side, one.line)) for one in reversed(index.anchors(name))}
            for side, (index, name) in enumerate(zip(self._indexes, (was, now), strict=True))
        )
        for name, (anchor, taker) in old.items():
            bringer = new[name][1] if name in new else None
            if not (taker and bringer and taker != bringer):
                continue
            if not anchor.level:
                yield from mutual_ties((taker, bringer), TieReason.LINK)
            elif (was, anchor) in self._linked:
                yield Tie(taker, bringer, TieReason.LINK)

    @cached_property
    def _linked(self) -> set[object]:
        """Return where the old vault's links into the changed notes lead."""
        index, names = (
            self._indexes[OLD],
            [*filter(None, (self._files[p].old for p in self._notes))],
        )
        keys = {key for name in names for key in name_keys(name, index.dialect)}
        links = self._scanner.links_to(self._states[OLD], keys)
        links |= {name: index.links(name) for name in names}
        return {index.follow(link, path) for path, some in links.items() for link in some}
