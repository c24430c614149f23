"""Find the ties between the parts of a change: which parts cannot be applied without which others.

Most ties run one way. A new link needs the note that it names, but the note does not need the link.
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

# The one `_rename_key` of all link targets that moved from one note to another.
_BETWEEN_NOTES = "between notes"


class TieReason(StrEnum):
    """Why one selectable change in a diff needs another, as a phrase for error messages."""

    MOVE = "is half of a move"
    STRUCTURE = "belongs with another change, such as that of its heading, parent item or table"
    LINK = "would leave a link broken"
    LABEL = "would part a footnote or a link from its definition"


class Tie(NamedTuple):
    """A dependency between two selectable changes in a diff: `part` needs `needed` applied too."""

    part: Part
    needed: Part
    reason: TieReason


def mutual_ties(parts: Iterable[Part | None], reason: TieReason) -> Iterator[Tie]:
    """Yield dependencies so that `parts`, selectable changes in a diff, are applied all or none.

    Each dependency carries `reason`. Any None among `parts` is skipped.
    """
    for one, other in pairwise(dict.fromkeys(filter(None, parts))):
        yield from (Tie(one, other, reason), Tie(other, one, reason))


def dependency_tie(
    side: int, inner: Part | None, outer: Part | None, reason: TieReason
) -> Iterator[Tie]:
    """Yield a `Tie` which says that one edit in a diff can be accepted only with another.

    `inner` edits a text that relies on the text that `outer` edits, as a link relies on its target.
    If `side` is NEW, the texts are being added, so `inner` needs `outer`. If it is OLD, they are
    being removed, so `outer` needs `inner`. Yield nothing if either edit is None, or they are
    equal.
    """
    if inner and outer and inner != outer:
        yield Tie(inner, outer, reason) if side == NEW else Tie(outer, inner, reason)


def text_ties(
    notes: Mapping[str, NoteParts], found: Correspondence, comparison: BlockComparison
) -> Iterator[Tie]:
    """Yield which edits in a diff can be accepted only with others, for reasons other than links.

    The reasons are mainly moved text, nesting and footnotes: both ends of a move must be applied
    together, for example. `notes` has each note's edits, `found` pairs the old and new files, and
    `comparison` pairs their blocks.
    """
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
    """Yield dependencies so that a reviewer cannot select only one end of a move in a diff.

    The ends are the removal and the insertion. This covers moved blocks in `notes`, and the
    sections that `found` says moved to another note.
    """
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
    """Yield (edit, its old and new texts) for each edit in a diff that a reviewer can tick.

    `notes` are the notes whose changes were split into such edits. Any other note in `found` is one
    edit as a whole. A moved block is counted only for the edit at its new place.
    """
    for path in sorted(found.pairs.keys() - notes.keys()):
        sections = (version.walk() for version in found.pairs[path])
        old, new = (
            [as_paragraph(t) for s in version_sections for t in (s.heading, s.body)]
            for version_sections in sections
        )
        yield Part(path, PartKind.FILE), PartTexts(old, new)
    for note in notes.values():
        for part in note.header:
            yield part, _field_texts(note, part)
        for node, part in note.headings.items():
            if not note.is_migrant(node):
                versions = note.versions_of(node)
                old, new = (
                    [as_paragraph(section.heading)] if section else [] for section in versions
                )
                yield part, PartTexts(old, new)
        for part, change in note.blocks.items():
            if change.moved_to is None:
                yield part, PartTexts(change.old_nodes, change.new_nodes)


def _field_texts(note: NoteParts, part: Part) -> PartTexts:
    """Return the old and the new texts in the value of a changed frontmatter field of `note`.

    `part` names the field. `true` and `false` are left out. The result's third member says whether
    one short value merely replaced another.
    """
    values = [
        [f.value for f in version.frontmatter.fields if f.key == part.key]
        for version in note.versions
    ]
    sides = [
        [text for text in texts_in(value) if text not in ("true", "false")] for value in values
    ]
    is_scalar = all(value and isinstance(value[0], Scalar) for value in values)
    is_update = is_scalar and all(is_short_value(text) for side in sides for text in side)
    old, new = ([*map(as_paragraph, side)] for side in sides)
    return PartTexts(old, new, is_update)


def _nested(
    matching: Matching[N], own: Mapping[N, Part], holders: Mapping[N, Part | None]
) -> Iterator[Tie]:
    """Yield which edits in a diff cannot be accepted without the edit of an ancestor or a child.

    A new child needs its new parent, and removing a parent needs its children removed or moved.
    `matching` pairs the old tree's nodes with the new tree's. `own` maps each changed node to its
    edit. `holders` maps the nodes that descendants can depend on to their edits, or to None for no
    dependency. Each node depends on its nearest ancestor in `holders`.
    """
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
    """Yield which of a note's selectable changes depend on adding or removing a section.

    The blocks and subsections of a new section cannot be added without its heading. A heading
    cannot be removed unless they are removed or moved.
    """
    matching = note.matching
    unpaired = {node: part for node, part in note.headings.items() if not note.is_paired(node)}
    placed = {
        version: note.headings[node]
        for node in note.placed
        for version in filter(None, note.versions_of(node))
    }
    # The subsections of a section that both versions have depend on nothing, even if a section
    # further up is added or removed.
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
    """Yield which edits of nested blocks, such as sub-items, must be accepted with the parent's.

    `matching` pairs a diff's old and new blocks. `owners` maps each changed block to the edit that
    a reviewer can tick for it, and `changes` says what each edit does. A line that is attached to
    the block above it, such as `{: .note}`, must be added or removed together with that block.
    """
    holders = {node: part for node, part in owners.items() if _shapes_children(changes[part])}
    yield from _nested(matching, owners, holders)
    # A line that is attached to the block above it is added and removed with that block.
    unpaired = owners.keys() - matching.new_of.keys() - matching.old_of.keys()
    for node in (node for node in owners if node in unpaired and node.previous in unpaired):
        if node.previous and not (
            node.gap_before or node.is_item or node.is_row or node.kind in DEFINITIONS
        ):
            yield from mutual_ties((owners[node.previous], owners[node]), TieReason.STRUCTURE)


def _shapes_children(change: BlockChange) -> bool:
    """Return whether `change` adds, removes or moves a block, or changes a table's columns.

    A mere reordering among siblings does not count. If true, a reviewer cannot select the changes
    of the block's children independently of this change.
    """
    if len(change.old_nodes) != 1 or len(change.new_nodes) != 1:
        return True
    is_shifted = not (PLACING - {Act.REORDERED}).isdisjoint(change.acts)
    columns = change.old_nodes[0].columns, change.new_nodes[0].columns
    return is_shifted or not have_same_columns(*columns)


def _enclosures(note: NoteParts) -> Iterator[Tie]:
    """Yield dependencies so that nobody applies only half of a new or removed comment or `<div>`.

    A reviewer can select a note's block changes one by one. The changes of the opening mark, of the
    closing mark and of every block between them must be selected together.
    """
    parts, signs = [*note.blocks], []
    for part, change in note.blocks.items():
        sides = (change.old_nodes, change.new_nodes)
        texts = ("".join(n.source for n in nodes if note.owners.get(n) == part) for nodes in sides)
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
    """Yield which changes to `note` must be selected together to keep its footnotes working.

    A change of a definition, such as `[^1]: text` or `[name]: url`, is tied to the changes of the
    references to it.
    """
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
            # The label may now refer to another footnote, as after a renumbering.
            old, new = (side[key] for side in users)
            changed = (user for user in old | new if (user in old) != (user in new))
            yield from mutual_ties((*definers, *changed), TieReason.LABEL)


class LinkTies:
    """Yields which changes in a diff must be selected together so that no link breaks.

    For example, adding a link needs the change that adds its target. `states` holds the vault's old
    and new snapshot. `notes` are the notes whose changes can be selected one by one, and `whole`
    has the single change of each other file.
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
        """Yield which changes in a diff must be selected together so that no link breaks.

        For example, adding a link needs the change that adds the note or heading that it points to.
        """
        for path in self._notes.keys() | self._whole.keys():
            links = [[*self._links(side, path)] for side in (OLD, NEW)]
            written = [
                {(part, link.destination) for part, link in side_links} for side_links in links
            ]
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
        """Return whether `part`, a selectable change in a diff, only adds or removes a block."""
        change = self._notes[part.path].blocks.get(part) if part.section else None
        return change is not None and not (change.old_nodes and change.new_nodes)

    def _rename_key(self, target: Part) -> object:
        """Return a key for the rename or move that the edit `target` may be part of, or else None.

        `target` is one edit in a diff, to a file or a section that a link points to. If it renames
        the file or changes the heading, it is its own key. All other edits in notes with a section
        that moved between notes share one key. If a link's old and new target have the same key,
        the link was only updated to follow that rename or move.
        """
        note = self._notes.get(target.path)
        node = note.entry_of(target).node if note and target.section else None
        if target.kind is PartKind.NAME or (note and node and note.is_paired(node) and node.level):
            return target
        return _BETWEEN_NOTES if note and any(map(note.is_migrant, note.headings)) else None

    def _links(self, side: int, path: str) -> Iterator[tuple[Part, WrittenLink]]:
        """Yield (edit, link) for each link on a changed line in one version of the file `path`.

        `side` is OLD or NEW. The edit is the one in the diff, for a reviewer to tick, that covers
        the link's line. If the file can only be ticked as a whole, all its lines count as changed.
        """
        if not (name := self._files[path][side]):
            return
        for link in self._indexes[side].links(name):
            if link.role != LinkRole.SILENT and (part := self._part_at(side, path, link.line)):
                yield part, link

    def _part_at(self, side: int, path: str, line: int) -> Part | None:
        """Return the selectable change in a diff that covers `line` of the file `path`, or None.

        `side`, OLD or NEW, is the version of the file that the line number refers to.
        """
        if path in self._notes:
            return self._notes[path].part_at(side, line)
        return self._whole.get(path)

    def _targets(self, side: int, link: WrittenLink, path: str) -> Iterator[Part | None]:
        """Yield the edits in a diff whose acceptance decides whether `link` works.

        `link` is in the version `side`, OLD or NEW, of the file `path`. Such an edit creates,
        deletes or renames the link's file, heading or id, or moves the link's own note. None may be
        yielded too, and means no edit.
        """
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
            found = index.anchor_in(file, step)
            if found and not (other_file and other.anchor_in(other_file, step)):
                yield self._part_at(side, listed, found.line)

    def _existence(self, path: str) -> Part | None:
        """Return the selectable change in a diff that adds, deletes or renames `path`, or None."""
        was, now = self._files[path]
        kind = PartKind.NAME if was and now else PartKind.FILE
        return Part(path, kind) if was != now else None

    def _replaced_anchors(self, note: NoteParts) -> Iterator[Tie]:
        """Yield dependencies between an edit that removes a link target and one that adds it again.

        Both are edits to `note` that a reviewer can accept separately. If the target is a heading,
        the removal needs the addition, provided that some link leads there. If it is a block id,
        the two edits need each other.
        """
        was, now = self._files[note.path]
        if not (was and now):
            return
        old, new = (
            {
                anchor.name: (anchor, note.part_at(side, anchor.line))
                for anchor in reversed(index.anchors(name))
            }
            for side, (index, name) in enumerate(zip(self._indexes, (was, now), strict=True))
        )
        for name, (anchor, remover) in old.items():
            adder = new[name][1] if name in new else None
            if not (remover and adder and remover != adder):
                continue
            if not anchor.level:
                yield from mutual_ties((remover, adder), TieReason.LINK)
            elif (was, anchor) in self._linked:
                yield Tie(remover, adder, TieReason.LINK)

    @cached_property
    def _linked(self) -> set[object]:
        """Return the link targets, such as notes and headings, that were in use before a change.

        Only two kinds of links are followed: those in the changed notes, and those that may lead to
        one.
        """
        index = self._indexes[OLD]
        names = [name for path in self._notes if (name := self._files[path].old)]
        keys = {key for name in names for key in name_keys(name, index.dialect)}
        links = self._scanner.links_to(self._states[OLD], keys)
        links |= {name: index.links(name) for name in names}
        return {
            index.follow(link, path) for path, file_links in links.items() for link in file_links
        }
