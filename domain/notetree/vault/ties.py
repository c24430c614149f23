"""Find which parts of a change cannot be made without which others.

Most ties run one way. A new link needs the note that it names, but the note can come without it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from notetree.diff.blocks import BlockComparison
from notetree.diff.model import Act, BlockChange
from notetree.editing.partial_blocks import PLACING
from notetree.markdown.dialects import GITHUB
from notetree.markdown.links import Role, WrittenLink
from notetree.markdown.model import BlockKind
from notetree.markdown.scan import NoteScan
from notetree.markdown.tree import DEFINITIONS, TextNode, have_same_columns
from notetree.text.lines import split_lines
from notetree.text.words import best_pairs, likeness, shingles
from notetree.tree.match import SIMILAR
from notetree.tree.node import Matching, N
from notetree.vault.correspondence import Correspondence
from notetree.vault.link_index import Scanner, name_keys
from notetree.vault.note_parts import NEW, OLD, NoteParts, Part, PartKind
from notetree.vault.snapshot import Snapshot
from notetree.vault.wholeness import Statement, statements

# The likeness from which a sentence that came to one block is one that left another.
_SAME_SENTENCE = 0.7
# What may open in one block and close in a later one. These have the same sign at both ends.
_TOGGLES = (r"%%", r"\$\$", r"(?m)^[ \t>]*:::")
_OPENING = r"(?i)<!--|<(?:details|div|figure|section|table|blockquote|center|aside)\b"
_CLOSING = r"(?i)-->|</(?:details|div|figure|section|table|blockquote|center|aside)>"


class Reason(StrEnum):
    """Why a part needs another, in words that follow the part's name."""

    MOVE = "is half of a move"
    STRUCTURE = "stands in or around other changed text"
    LINK = "would leave a link broken"
    LABEL = "would part a footnote or a link from its definition"


class Tie(NamedTuple):
    """`part` cannot be made without `needed`."""

    part: Part
    needed: Part
    reason: Reason


def together(parts: Iterable[Part | None], reason: Reason) -> Iterator[Tie]:
    """Yield the ties by which each of some parts needs all the others."""
    for one, other in pairwise(dict.fromkeys(filter(None, parts))):
        yield from (Tie(one, other, reason), Tie(other, one, reason))


def _in_order(side: int, inner: Part | None, outer: Part | None, reason: Reason) -> Iterator[Tie]:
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
    yield from _passed_statements(notes.values())
    owners = {node: part for note in notes.values() for node, part in note.owners.items()}
    changes = {part: change for note in notes.values() for part, change in note.blocks.items()}
    yield from _nested_blocks(comparison.matching, owners, changes)
    for note in notes.values():
        if any(version.frontmatter.error for version in note.versions):
            yield from together(note.header, Reason.STRUCTURE)
        yield from _nested_sections(note)
        yield from _enclosures(note)
        yield from _labels(note)


def _moves(notes: Mapping[str, NoteParts], found: Correspondence) -> Iterator[Tie]:
    """Tie the two ends of each move of a block, and of a section to another note."""
    ends = defaultdict[TextNode, list[Part]](list)
    for part, change in (item for note in notes.values() for item in note.blocks.items()):
        if Act.MOVED in change.acts:
            ends[change.old_nodes[0]].append(part)
    for parts in ends.values():
        yield from together(parts, Reason.MOVE)
    by_old_path = {found.files[path].old: note for path, note in notes.items()}
    for after, (path, before, _) in found.migrations.arrived.items():
        source, target = by_old_path.get(path), notes.get(found.migrations.departed_to[before])
        if source and target:
            departure, arrival = source.headings[source.key_of(before)], target.headings[after]
            yield from together((departure, arrival, *target.sections.get(after, ())), Reason.MOVE)


def _passed_statements(notes: Iterable[NoteParts]) -> Iterator[Tie]:
    """Tie the parts between which words passed, as when a sentence goes to another paragraph."""
    losers, gainers = (defaultdict[Statement, list[Part]](list) for _ in range(2))
    # The sentences that a block lost or gained, and did not merely reword.
    left, came = list[tuple[Statement, Part]](), list[tuple[Statement, Part]]()
    blocks = [item for note in notes for item in note.blocks.items() if item[1].moved_to is None]
    for part, change in blocks if len(blocks) > 1 else ():
        old, new = (
            Counter(statement for node in nodes for statement in statements(node))
            for nodes in (change.old_nodes, change.new_nodes)
        )
        for holders, passed in ((losers, old - new), (gainers, new - old)):
            for statement in passed:
                holders[statement].append(part)
        lost, gained = ([s for s in some if not s.is_block] for some in (old - new, new - old))
        reworded = _alike(lost, gained, SIMILAR)
        left += ((one, part) for n, one in enumerate(lost) if n not in reworded)
        came += ((one, part) for n, one in enumerate(gained) if n not in reworded.values())
    for statement, gaining in gainers.items():
        losing = losers.get(statement, [])
        # A sentence that many blocks lose and many gain is a template's.
        if losing and (statement.is_block or min(len(losing), len(gaining)) == 1):
            yield from together((*losing, *gaining), Reason.MOVE)
    left = [(one, part) for one, part in left if one not in gainers]
    came = [(one, part) for one, part in came if one not in losers]
    for i, j in _alike([one for one, _ in left], [one for one, _ in came], _SAME_SENTENCE).items():
        yield from together((left[i][1], came[j][1]), Reason.MOVE)


def _alike(old: Sequence[Statement], new: Sequence[Statement], least: float) -> dict[int, int]:
    """Pair the positions of statements whose likeness is at least `least`."""
    if not (old and new):
        return {}
    olds, news = ([shingles(one.words) for one in some] for some in (old, new))

    def score(i: int, j: int) -> float:
        alike = likeness(olds[i], news[j])
        return alike if alike >= least else 0

    return dict(best_pairs(olds, news, score))


def _nested(
    matching: Matching[N], own: Mapping[N, Part], holders: Mapping[N, Part | None]
) -> Iterator[Tie]:
    """Tie each node's `own` part to the part of the nearest node above it among `holders`."""
    nearest: dict[N, Part | None] = {}
    for side, tree in ((OLD, matching.old), (NEW, matching.new)):
        for node in tree.nodes[1:]:
            nearest[node] = holders.get(parent := tree.parent[node], nearest.get(parent))
            yield from _in_order(side, own.get(node), nearest[node], Reason.STRUCTURE)
    for before, after in matching.new_of.items():
        old, new = nearest.get(before), nearest.get(after)
        if old and new and old != new and after not in own:
            # A node that loses its parent must get the new one.
            yield Tie(old, new, Reason.STRUCTURE)


def _nested_sections(note: NoteParts) -> Iterator[Tie]:
    matching = note.matching
    unpaired = {node: part for node, part in note.headings.items() if not note.is_paired(node)}
    placed = {
        version: note.headings[node]
        for node in note.placed
        for version in filter(None, note.versions_of(node))
    }
    # A section that stays below a new or a removed heading shields the ones below it.
    holders = dict.fromkeys((*matching.new_of, *matching.old_of)) | unpaired
    yield from _nested(matching, unpaired | placed, holders)
    for node, heading in unpaired.items():
        side = NEW if node in matching.new.position else OLD
        for part in note.sections.get(node, ()):
            yield from _in_order(side, part, heading, Reason.STRUCTURE)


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
            yield from together((owners[node.previous], owners[node]), Reason.STRUCTURE)


def _shapes_children(change: BlockChange) -> bool:
    """Say whether the blocks below a block only fit one version of it, or lack it in one."""
    if len(change.old_nodes) != 1 or len(change.new_nodes) != 1:
        return True
    is_shifted = not (PLACING - {Act.REORDERED}).isdisjoint(change.acts)
    columns = change.old_nodes[0].columns, change.new_nodes[0].columns
    return is_shifted or not have_same_columns(*columns)


def _enclosures(note: NoteParts) -> Iterator[Tie]:
    """Tie the parts from one that opens a comment or the like to the one that closes it."""
    run: list[Part] = []
    open_signs = [0] * (len(_TOGGLES) + 1)
    for part, change in note.blocks.items():
        for sign, nodes in ((-1, change.old_nodes), (1, change.new_nodes)):
            for node in (node for node in nodes if note.owners.get(node) == part):
                open_signs = [a + sign * b for a, b in zip(open_signs, _opened(node), strict=True)]
        run.append(part)
        if not (open_signs[0] or any(count % 2 for count in open_signs[1:])):
            yield from together(run, Reason.STRUCTURE)
            run = []


def _opened(block: TextNode) -> list[int]:
    """Count the HTML containers that a block leaves open, and then each toggle in the block."""
    text = "" if block.kind is BlockKind.CODE else re.sub(r"`[^`\n]*`", "", block.source)
    opened, closed, *toggles = (
        len(re.findall(one, text)) for one in (_OPENING, _CLOSING, *_TOGGLES)
    )
    return [opened - closed, *toggles]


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
        yield from together(definers, Reason.LABEL)
        if len(spans) == 1:
            (side,) = spans
            for user in users[side][key]:
                yield from _in_order(side, user, definers[0], Reason.LABEL)
            if len(users[side][key]) == 1:
                yield from together((*users[side][key], *definers), Reason.LABEL)
        elif (
            len({"".join(lines[s][at.start - 1 : at.stop - 1]).strip() for s, at in spans.items()})
            > 1
        ):
            # The label may now stand for another footnote, as after a renumbering.
            old, new = (side[key] for side in users)
            changed = (user for user in old | new if (user in old) != (user in new))
            yield from together((*definers, *changed), Reason.LABEL)


class LinkTies:
    """Ties the links that come or go to the files, headings and ids that they lead to.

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
            for side in (OLD, NEW):
                for part, link in links[side]:
                    if (part, link.destination) not in written[1 - side]:
                        for target in self._targets(side, link, path):
                            yield from _in_order(side, part, target, Reason.LINK)
        for note in self._notes.values():
            yield from self._replaced_anchors(note)

    def _links(self, side: int, path: str) -> Iterator[tuple[Part, WrittenLink]]:
        """Yield the links in one version of a file that some part changes, each with that part."""
        name = self._files[path][side]
        for link in self._indexes[side].links(name) if name else ():
            if link.role != Role.SILENT and (part := self._part_at(side, path, link.line)):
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
                yield from together((taker, bringer), Reason.LINK)
            elif (was, anchor) in self._linked:
                yield Tie(taker, bringer, Reason.LINK)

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
