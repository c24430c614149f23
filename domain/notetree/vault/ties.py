"""Find which parts of a change cannot be made without which others.

Most ties run one way. A new link needs the note that it names, but the note can come without it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from notetree.diff.blocks import BlockComparison
from notetree.diff.model import Act, BlockChange
from notetree.editing.partial_blocks import PLACING
from notetree.markdown.dialects import GITHUB
from notetree.markdown.enclosures import unmatched_signs
from notetree.markdown.links import LinkRole, WrittenLink
from notetree.markdown.scan import NoteScan
from notetree.markdown.tree import DEFINITIONS, TextNode, have_same_columns
from notetree.records.values import Scalar
from notetree.records.values import texts as texts_in
from notetree.text.lines import split_lines
from notetree.tree.node import Matching, N
from notetree.vault.correspondence import Correspondence
from notetree.vault.link_index import Scanner, name_keys
from notetree.vault.note_parts import NEW, OLD, NoteParts, Part, PartKind
from notetree.vault.passed_text import PartTexts, exchanging_parts
from notetree.vault.snapshot import Snapshot
from notetree.vault.wholeness import as_paragraph, is_short_value

# The key of all targets that went from one note to another.
_BETWEEN_NOTES = "between notes"


class TieReason(StrEnum):
    """Why a part needs another, in words that follow the part's name."""

    MOVE = "is half of a move"
    STRUCTURE = "belongs with another change, such as that of its heading, parent item or table"
    LINK = "would leave a link broken"
    LABEL = "would part a footnote or a link from its definition"


class Tie(NamedTuple):
    """`part` cannot be made without `needed`."""

    part: Part
    needed: Part
    reason: TieReason


def mutual_ties(parts: Iterable[Part | None], reason: TieReason) -> Iterator[Tie]:
    """Yield the ties by which each of some parts needs all the others."""
    for one, other in pairwise(dict.fromkeys(filter(None, parts))):
        yield from (Tie(one, other, reason), Tie(other, one, reason))


def dependency_tie(
    side: int, inner: Part | None, outer: Part | None, reason: TieReason
) -> Iterator[Tie]:
    """Yield the tie between a text and what it depends on in one version, such as its parent.

    A new text comes only with that. What an old text depends on goes only with the text.
    """
    if inner and outer and inner != outer:
        yield Tie(inner, outer, reason) if side == NEW else Tie(outer, inner, reason)


def text_ties(
    notes: Mapping[str, NoteParts], found: Correspondence, comparison: BlockComparison
) -> Iterator[Tie]:
    """Yield the ties that the text of the notes shows, which are all but those of links."""
    yield from _moves(notes, found)
    for parts in exchanging_parts(dict(_changed_texts(notes, found))):
        yield from mutual_ties(parts, TieReason.MOVE)
    owners = {node: part for note in notes.values() for node, part in note.owners.items()}
    changes = {part: change for note in notes.values() for part, change in note.blocks.items()}
    yield from _nested_blocks(comparison.matching, owners, changes)
    for note in notes.values():
        if any(version.frontmatter.error for version in note.versions):
            yield from mutual_ties(note.header, TieReason.STRUCTURE)
        yield from _nested_sections(note)
        yield from _enclosures(note)
        yield from _labels(note)


def _moves(notes: Mapping[str, NoteParts], found: Correspondence) -> Iterator[Tie]:
    """Tie the two ends of each move of a block, and of a section to another note."""
    ends = defaultdict[TextNode, list[Part]](list)
    for note in notes.values():
        for part, change in note.blocks.items():
            if Act.MOVED in change.acts:
                ends[change.old_nodes[0]].append(part)
    for parts in ends.values():
        yield from mutual_ties(parts, TieReason.MOVE)
    by_old_path = {found.files[path].old: note for path, note in notes.items()}
    for after, (path, before, _) in found.migrations.arrived.items():
        source, target = by_old_path.get(path), notes.get(found.migrations.departed_to[before])
        if source and target:
            departure, arrival = source.headings[source.key_of(before)], target.headings[after]
            yield from mutual_ties(
                (departure, arrival, *target.sections.get(after, ())), TieReason.MOVE
            )


def _changed_texts(
    notes: Mapping[str, NoteParts], found: Correspondence
) -> Iterator[tuple[Part, PartTexts]]:
    """Yield what each part replaces, and with what. A moved block counts where it arrives."""
    for path in sorted(found.pairs.keys() - notes.keys()):
        sections = (one.walk() for one in found.pairs[path])
        old, new = (
            [as_paragraph(t) for s in some for t in (s.heading, s.body)] for some in sections
        )
        yield Part(path, PartKind.FILE), PartTexts(old, new)
    for note in notes.values():
        for part in note.header:
            yield part, _field_texts(note, part)
        for node, part in note.headings.items():
            if not note.is_migrant(node):
                versions = note.versions_of(node)
                old, new = ([as_paragraph(one.heading)] if one else [] for one in versions)
                yield part, PartTexts(old, new)
        for part, change in note.blocks.items():
            if change.moved_to is None:
                yield part, PartTexts(change.old_nodes, change.new_nodes)


def _field_texts(note: NoteParts, part: Part) -> PartTexts:
    """Return the texts in the two values of a field. `true` and `false` are none."""
    values = [
        [f.value for f in one.frontmatter.fields if f.key == part.key] for one in note.versions
    ]
    sides = [[text for text in texts_in(some) if text not in ("true", "false")] for some in values]
    is_scalar = all(some and isinstance(some[0], Scalar) for some in values)
    is_update = is_scalar and all(is_short_value(text) for some in sides for text in some)
    old, new = ([*map(as_paragraph, some)] for some in sides)
    return PartTexts(old, new, is_update)


def _nested(
    matching: Matching[N], own: Mapping[N, Part], holders: Mapping[N, Part | None]
) -> Iterator[Tie]:
    """Tie each node's `own` part to the part of the nearest node above it among `holders`."""
    nearest: dict[N, Part | None] = {}
    for side, tree in ((OLD, matching.old), (NEW, matching.new)):
        for node in tree.nodes[1:]:
            nearest[node] = holders.get(parent := tree.parent[node], nearest.get(parent))
            yield from dependency_tie(side, own.get(node), nearest[node], TieReason.STRUCTURE)
    for before, after in matching.new_of.items():
        old, new = nearest.get(before), nearest.get(after)
        if old and new and old != new and after not in own:
            # A node that loses its parent must get the new one.
            yield Tie(old, new, TieReason.STRUCTURE)


def _nested_sections(note: NoteParts) -> Iterator[Tie]:
    matching = note.matching
    unpaired = {node: part for node, part in note.headings.items() if not note.is_paired(node)}
    placed = {
        version: note.headings[node]
        for node in note.placed
        for version in filter(None, note.versions_of(node))
    }
    # A section that both versions have holds its subsections, even if the one above comes or goes.
    holders = dict.fromkeys((*matching.new_of, *matching.old_of)) | unpaired
    yield from _nested(matching, unpaired | placed, holders)
    for node, heading in unpaired.items():
        side = NEW if node in matching.new.position else OLD
        for part in note.sections.get(node, ()):
            yield from dependency_tie(side, part, heading, TieReason.STRUCTURE)


def _nested_blocks(
    matching: Matching[TextNode],
    owners: Mapping[TextNode, Part],
    changes: Mapping[Part, BlockChange],
) -> Iterator[Tie]:
    holders = {node: part for node, part in owners.items() if _shapes_children(changes[part])}
    yield from _nested(matching, owners, holders)
    # A line that clings to the block above it, such as `{: .note}`, comes and goes with it.
    unpaired = owners.keys() - matching.new_of.keys() - matching.old_of.keys()
    for node in (node for node in owners if node in unpaired and node.previous in unpaired):
        if node.previous and not (
            node.gap_before or node.is_item or node.is_row or node.kind in DEFINITIONS
        ):
            yield from mutual_ties((owners[node.previous], owners[node]), TieReason.STRUCTURE)


def _shapes_children(change: BlockChange) -> bool:
    """Say whether a block comes, goes, moves or gets other columns.

    The changes of its children then depend on its own.
    """
    if len(change.old_nodes) != 1 or len(change.new_nodes) != 1:
        return True
    is_shifted = not (PLACING - {Act.REORDERED}).isdisjoint(change.acts)
    columns = change.old_nodes[0].columns, change.new_nodes[0].columns
    return is_shifted or not have_same_columns(*columns)


def _enclosures(note: NoteParts) -> Iterator[Tie]:
    """Tie the parts from one that opens a comment or the like to the one that closes it."""
    parts, signs = [*note.blocks], []
    for part, change in note.blocks.items():
        sides = (change.old_nodes, change.new_nodes)
        texts = ("".join(n.source for n in some if note.owners.get(n) == part) for some in sides)
        signs.append([*map(unmatched_signs, texts)])
    for side in (OLD, NEW):
        # For each kind of sign, the positions of the parts that have opened one.
        opened = defaultdict[str, list[int]](list)
        for number, own in enumerate(signs):
            for sign in (own[side] - own[1 - side]).elements():
                if sign.closes and opened[sign.name]:
                    yield from mutual_ties(
                        parts[opened[sign.name].pop() : number + 1], TieReason.STRUCTURE
                    )
                elif sign.opens:
                    opened[sign.name].append(number)


def _labels(note: NoteParts) -> Iterator[Tie]:
    """Tie the definition of a footnote or a link to the uses of it that come or go."""
    if not any("]:" in version.text for version in note.versions):
        return
    scans = [NoteScan(version.text, GITHUB) for version in note.versions]
    lines = [split_lines(version.text) for version in note.versions]
    users = [defaultdict[str, dict[Part | None, None]](dict) for _ in scans]
    for side, scan in enumerate(scans):
        for use in scan.uses:
            users[side][use.key][note.part_at(side, use.lines.start)] = None
    for key in scans[OLD].definitions | scans[NEW].definitions:
        spans = {
            side: s.definitions[key].lines for side, s in enumerate(scans) if key in s.definitions
        }
        definers = [note.part_at(side, span.start) for side, span in spans.items()]
        yield from mutual_ties(definers, TieReason.LABEL)
        texts = {"".join(lines[s][at.start - 1 : at.stop - 1]).strip() for s, at in spans.items()}
        if len(spans) == 1:
            (side,) = spans
            for user in users[side][key]:
                yield from dependency_tie(side, user, definers[0], TieReason.LABEL)
            if len(users[side][key]) == 1:
                yield from mutual_ties((*users[side][key], *definers), TieReason.LABEL)
        elif len(texts) > 1:
            # The label may now stand for another footnote, as after a renumbering.
            old, new = (side[key] for side in users)
            changed = (user for user in old | new if (user in old) != (user in new))
            yield from mutual_ties((*definers, *changed), TieReason.LABEL)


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
                for part, link in links[side]:
                    if (part, link.destination) in written[1 - side]:
                        continue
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
        if not (name := self._files[path][side]):
            return
        for link in self._indexes[side].links(name):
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
        index = self._indexes[OLD]
        names = [name for path in self._notes if (name := self._files[path].old)]
        keys = {key for name in names for key in name_keys(name, index.dialect)}
        links = self._scanner.links_to(self._states[OLD], keys)
        links |= {name: index.links(name) for name in names}
        return {index.follow(link, path) for path, some in links.items() for link in some}
