"""What became of the blocks of the changed sections, in one note or in several.

The matcher says which block is which. Here each pair is named (edited, ticked, moved), and what
has no partner is added or removed. A pair goes unnamed only if it means what it meant before.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

from notetree.diff.between_notes import match_between_notes
from notetree.diff.model import Act, BlockChange
from notetree.markdown.conventions import split_block
from notetree.markdown.meaning import meaning_by_line, same_meaning, same_words
from notetree.markdown.model import Block, BlockKind, Section
from notetree.markdown.tree import VERBATIM, TextNode, match_notes, tree_of
from notetree.text.align import heaviest_ascending
from notetree.text.lines import trimmed, with_lf
from notetree.text.words import best_pairs, likeness, shingles
from notetree.tree.matcher import RELATED, SIMILAR
from notetree.tree.moves import moved_nodes
from notetree.tree.node import Matching, Tree, walk

_DONE = ("[x]", "[X]", "DONE")
_NO_SECTION = Section(0, "", (), "", "", (), (), (), ())


class SectionVersions(NamedTuple):
    """The two versions of a section. One that was added or removed lacks one."""

    old: Section | None
    new: Section | None
    # The note under which the diff lists it.
    path: str


def own_text(section: Section) -> str:
    """Its body, in whose lines blocks are placed. White space that ends code stays."""
    text = trimmed(section.body)
    if section.blocks and section.blocks[-1].kind in VERBATIM:
        body = with_lf(section.body)
        text += body[len(body.rstrip(" \t\n")) :].partition("\n")[0]
    return text


def _unchanged_ends(old: Sequence[Block], new: Sequence[Block]) -> tuple[int, int]:
    """How many blocks at the start and at the end need no matching, so cost follows the change."""

    def shared(one: Sequence[Block], other: Sequence[Block]) -> int:
        pairs = enumerate(zip(one, other, strict=False))
        return next((k for k, (a, b) in pairs if a != b), min(len(one), len(other)))

    def starts_afresh(block: Block) -> bool:
        return not block.outer_depth and block.kind is not BlockKind.MATH

    same_start = shared(old, new)
    same_end = shared(old[same_start:][::-1], new[same_start:][::-1])
    # One unchanged block stays on each side, with all that it holds, as the context of the rest.
    return (
        next((k for k in range(same_start - 1, 0, -1) if starts_afresh(new[k])), 0),
        next((k for k in range(same_end - 1, 0, -1) if starts_afresh(new[-k])), 0),
    )


class Excerpt:
    """One version of a section, less some blocks at its start and its end."""

    def __init__(self, section: Section, path: str, start: int, end: int) -> None:
        self.section, self.path = section, path
        self.lines = own_text(section).split("\n")
        # All excerpts are siblings in one tree, which has nothing of the unchanged sections.
        blocks = section.blocks[start : len(section.blocks) - end]
        self.stand_in = replace(section, level=1, blocks=blocks, children=())
        self._skipped = with_lf("".join([block.text for block in section.blocks[:start]]))
        body = with_lf(section.body)
        # The number of blank lines in the body above `lines`.
        self.offset = body.count("\n", 0, len(body) - len(body.lstrip(" \t\n")))
        # Where each block is among `lines`, in their order.
        self.spans: dict[TextNode, range] = {}

    def locate(self, top: TextNode) -> None:
        """Find the lines of the blocks below `top`, which is the stand-in's node."""
        self.top = top
        line = self._skipped.count("\n") + top.gap_after.count("\n") - self.offset
        for node in chain.from_iterable(map(walk, top.children)):
            end = line + node.source.removesuffix("\n").count("\n") + 1
            self.spans[node] = range(line, end)
            line = end + node.gap_after.count("\n")

    def text(self, lines: range) -> str:
        return "\n".join(self.lines[lines.start : lines.stop])

    def with_gap(self, node: TextNode) -> range:
        """Its lines, and the blank ones between it and the block before."""
        span = self.spans[node]
        if node.previous not in self.spans:
            return span
        return range(self.spans[node.previous].stop, span.stop)

    def meaning(self, node: TextNode) -> list[object]:
        first, by_line = self._meaning
        return [token for line in self.with_gap(node) for token in by_line.get(line - first, ())]

    @cached_property
    def _meaning(self) -> tuple[int, dict[int, list[object]]]:
        first, *_ = spans = [*self.spans.values()]
        return first.start, meaning_by_line(self.text(range(first.start, spans[-1].stop)))


_Excerpts = tuple[Excerpt | None, Excerpt | None]


def _excerpts(versions: SectionVersions) -> _Excerpts:
    old, new, path = versions
    ends = _unchanged_ends(old.blocks, new.blocks) if old and new else (0, 0)
    return Excerpt(old, path, *ends) if old else None, Excerpt(new, path, *ends) if new else None


def _joined(matchings: list[Matching[TextNode]]) -> Matching[TextNode]:
    """Return the matchings of several notes as one, whose roots have all of their sections."""
    if len(matchings) == 1:
        return matchings[0]
    old, new = tree_of(_NO_SECTION), tree_of(_NO_SECTION)
    for one in matchings:
        old.children += one.old.root.children
        new.children += one.new.root.children
    joined = Matching(Tree(old), Tree(new))
    for one in matchings:
        for before, after in one.new_of.items():
            if before is not one.old.root:
                joined.new_of[before], joined.old_of[after] = after, before
    return joined


class BlockComparison:
    """The blocks of some changed sections, matched inside each note and then between the notes.

    Its tables name a section by its new version, or by its old one if it is gone.
    """

    def __init__(self, changed: Sequence[SectionVersions]) -> None:
        self._sections = [*map(_excerpts, changed)]
        self.excerpts = {one.section: (a, b) for a, b in self._sections if (one := b or a)}
        self._home: dict[TextNode, Excerpt] = {}
        by_note: dict[str, list[_Excerpts]] = defaultdict(list)
        for versions, excerpts in zip(changed, self._sections, strict=True):
            by_note[versions.path].append(excerpts)
        self.matching = _joined([*map(self._match_note, by_note.values())])
        if len(by_note) > 1:
            note_of = {node: excerpt.path for node, excerpt in self._home.items()}
            texts = (block.text for one in changed if one.old for block in one.old.blocks)
            match_between_notes(self.matching, note_of, texts)
        self._find_moves()
        self.changes = self._changes()

    def _match_note(self, changed: list[_Excerpts]) -> Matching[TextNode]:
        """Match the blocks of one note's changed sections, and record where each block is."""
        sides = [[one for pair in changed if (one := pair[side])] for side in (0, 1)]
        roots = [replace(_NO_SECTION, children=tuple(e.stand_in for e in side)) for side in sides]
        sections = Matching(*map(Tree, roots))
        sections.new_of |= {old.stand_in: new.stand_in for old, new in changed if old and new}
        trees = [*map(tree_of, roots)]
        for tree, side in zip(trees, sides, strict=True):
            for top, excerpt in zip(tree.children, side, strict=True):
                excerpt.locate(top)
                self._home |= dict.fromkeys(excerpt.spans, excerpt)
        return match_notes(sections, *trees)

    def _changes(self) -> dict[Section, list[BlockChange]]:
        paired = len(self.matching.new_of)
        found: dict[Excerpt, list[BlockChange]] = defaultdict(list)
        # The blocks that were split or joined, and are told of together.
        recut: set[TextNode] = set()
        for old, new in self._sections:
            if not (old and new):
                continue
            for gone, come in self._replacements(old, new):
                if _is_recut(gone, come):
                    found[new].append(self._change(gone, come, (Act.EDITED,)))
                    recut.update(gone, come)
                else:
                    self._pair_alike(gone, come)
        if len(self.matching.new_of) > paired:
            self._find_moves()
        for old, new in self._sections:
            if old:
                found[new or old] += self._departures(old, new, recut)
            if new:
                found[new] += self._arrivals(new, recut)
        return {
            owner.section: sorted(changes, key=lambda c: (c.lines.start, c.lines.stop))
            for owner, changes in found.items()
        }

    def _find_moves(self) -> None:
        """`_moved` are the new blocks that were moved, and `_displaced` has those they carried."""
        matching, out_of_order = self.matching, moved_nodes(self.matching)
        self._moved: set[TextNode] = set()
        self._displaced: set[TextNode] = set()
        for node in matching.new.nodes:
            if node.is_section or not (before := matching.old_of.get(node)):
                continue
            parent = matching.new.parent[node]
            is_carried = parent in self._displaced and not self._has_new_parent(node)
            is_elsewhere = matching.new_of.get(self._home[before].top) is not self._home[node].top
            if node in out_of_order or (is_elsewhere and not is_carried):
                self._moved.add(node)
            if node in self._moved or is_carried:
                self._displaced.add(node)

    def _has_new_parent(self, node: TextNode) -> bool:
        matching = self.matching
        was = matching.old.parent[matching.old_of[node]]
        return matching.old_of.get(matching.new.parent[node]) is not was

    def stayed(self, before: TextNode) -> TextNode | None:
        """Return the new version of a block if it kept its place."""
        after = self.matching.new_of.get(before)
        return None if after in self._displaced else after

    def _replacements(
        self, old: Excerpt, new: Excerpt
    ) -> Iterator[tuple[list[TextNode], list[TextNode]]]:
        """The blocks without a partner that went from one place, and those that came to it."""
        gone: dict[TextNode | None, list[TextNode]] = defaultdict(list)
        come: dict[TextNode | None, list[TextNode]] = defaultdict(list)
        follows = None
        for node in old.spans:
            follows = self.stayed(node) or follows
            if node not in self.matching.new_of:
                gone[follows].append(node)
        follows = None
        for node in new.spans:
            if node not in self.matching.old_of:
                come[follows].append(node)
            elif node not in self._displaced:
                follows = node
        return ((gone[place], come[place]) for place in gone if place in come)

    def _pair_alike(self, gone: list[TextNode], come: list[TextNode]) -> None:
        """A merge needs proof that two blocks are one. To mark their words, a likeness will do."""
        old, new = ([shingles(node.body) for node in nodes] for nodes in (gone, come))

        def score(i: int, j: int) -> float:
            alike = likeness(old[i], new[j])
            return alike if alike >= RELATED and gone[i].traits.kind == come[j].traits.kind else 0

        pairs = best_pairs(old, new, score)
        for k in heaviest_ascending([j for _, j in pairs], [1] * len(pairs)):
            before, after = gone[pairs[k][0]], come[pairs[k][1]]
            self.matching.new_of[before], self.matching.old_of[after] = after, before

    def _departures(
        self, old: Excerpt, new: Excerpt | None, recut: set[TextNode]
    ) -> Iterator[BlockChange]:
        """The blocks that left the section, each placed after the last one that stayed."""
        matching = self.matching
        line = next(iter(new.spans.values()), range(0)).start if new else 0
        for node in old.spans:
            after = matching.new_of.get(node)
            if new and (stayed := self.stayed(node)):
                line = new.spans[stayed].stop
            elif node not in recut and (
                after is None or (after in self._moved and self._home[after] is not new)
            ):
                if new and node.gap_before and new.lines[line : line + 1] == [""]:
                    line += 1
                parent = self.stayed(matching.old.parent[node])
                yield BlockChange(
                    type=block_type(node),
                    acts=(Act.MOVED if after else Act.REMOVED,),
                    moved_to=after.heading_path if after else None,
                    moved_to_note=self._other_note(after, old) if after else None,
                    old_nodes=(node,),
                    new_nodes=(after,) if after else (),
                    old_text=old.text(old.spans[node]),
                    old_lines=old.spans[node],
                    lines=range(line, line),
                    context=self._context(parent),
                    carried=self._carried(after) if after else 0,
                )

    def _arrivals(self, new: Excerpt, recut: set[TextNode]) -> Iterator[BlockChange]:
        """The blocks of the new version that came, moved or changed."""
        pairs = {node: self.matching.old_of.get(node) for node in new.spans if node not in recut}
        exact = self._has_side_effects(
            [(old, node) for node, old in pairs.items() if old and node not in self._displaced]
        )
        for node, before in pairs.items():
            if before is None:
                yield self._change([], [node], (Act.ADDED,))
            elif acts := (*self._moves(before, node), *self._edits(before, node, exact)):
                yield self._change([before], [node], acts, exact)

    def _has_side_effects(self, stayed: list[tuple[TextNode, TextNode]]) -> bool:
        """Whether an untouched block reads differently now. Then no change counts as mere format.

        old: - Dig           new: -    Dig
               - deep               - deep      <- no longer inside Dig
        """
        untouched = [(old, new) for old, new in stayed if old.source == new.source]
        if any(self._has_new_parent(new) for _, new in untouched):
            return True
        rewritten = (pair for pair in stayed if self._is_rewritten(*pair))
        return any(same_words(old.source, new.source) for old, new in rewritten) and any(
            self._differs(*pair) for pair in untouched
        )

    def _moves(self, before: TextNode, after: TextNode) -> Iterator[Act]:
        if after in self._moved:
            yield Act.MOVED if self._has_new_parent(after) else Act.REORDERED
        elif self._is_shifted(before, after):
            yield Act.INDENTED if after.level > before.level else Act.OUTDENTED

    def _is_shifted(self, before: TextNode, after: TextNode) -> bool:
        """Whether an item went to another depth of its list by its own indent."""
        old, new = split_block(before.text).indent, split_block(after.text).indent
        is_indented = old != new and old.count(">") == new.count(">") and after.is_item
        return is_indented and before.level != after.level and self._has_new_parent(after)

    def _edits(self, before: TextNode, after: TextNode, exact: bool) -> Iterator[Act]:
        if not self._is_rewritten(before, after):
            return
        old, new = split_block(before.text), split_block(after.text)
        was_done, is_done = (parts.state.strip() in _DONE for parts in (old, new))
        is_given_up = new.state.strip() in ("[-]", "CANCELED", "CANCELLED")
        if old.state and new.state and was_done != is_done and not is_given_up:
            yield Act.TICKED if is_done else Act.UNTICKED
            has_same_names = (before.above, old.block_id) == (after.above, new.block_id)
            if not (has_same_names and same_meaning(old.words, new.words)):
                yield Act.EDITED
            return
        # Unless a move explains them, new bytes may be what gave it another parent.
        is_suspect = exact or self._has_new_parent(after)
        if self._differs(before, after) or (is_suspect and not any(self._moves(before, after))):
            yield Act.EDITED

    def _is_rewritten(self, before: TextNode, after: TextNode) -> bool:
        """Whether any of its bytes changed, or of the blank lines above it."""
        if before.source == after.source:
            return self._is_respaced(before, after)
        return before.source.removesuffix("\n") != after.source.removesuffix("\n")

    def _is_respaced(self, before: TextNode, after: TextNode) -> bool:
        return (
            before.gap_before != after.gap_before
            and before.previous in self._home
            and self.matching.new_of.get(before.previous) is after.previous
        )

    def _differs(self, before: TextNode, after: TextNode) -> bool:
        """Whether it reads differently, where it stands."""
        if before.source != after.source and not same_words(before.source, after.source):
            return True
        return self._home[before].meaning(before) != self._home[after].meaning(after)

    def _change(
        self, gone: list[TextNode], come: list[TextNode], acts: tuple[Act, ...], exact: bool = False
    ) -> BlockChange:
        node, new = come[0], self._home[come[0]]
        lines = range(new.spans[node].start, new.spans[come[-1]].stop)
        change = BlockChange(
            type=block_type(node),
            acts=acts,
            old_nodes=tuple(gone),
            new_nodes=tuple(come),
            new_text=new.text(lines),
            lines=lines,
            context=self._context(self.matching.new.parent[node]),
            is_exact=exact or any(one.kind in VERBATIM for one in (*gone, *come)),
        )
        if not gone:
            return change
        old = self._home[gone[0]]
        old_lines = range(old.spans[gone[0]].start, old.spans[gone[-1]].stop)
        if Act.EDITED in acts and self._is_respaced(gone[0], node):
            old_lines = range(old.with_gap(gone[0]).start, old_lines.stop)
            lines = range(new.with_gap(node).start, lines.stop)
        is_elsewhere = self.matching.new_of.get(old.top) is not new.top
        return replace(
            change,
            moved_from=gone[0].heading_path if is_elsewhere and node in self._moved else None,
            moved_from_note=self._other_note(gone[0], new) if node in self._moved else None,
            old_text=old.text(old_lines),
            new_text=new.text(lines),
            old_lines=range(0) if node in self._displaced else old_lines,
            lines=lines,
            carried=self._carried(node) if node in self._moved else 0,
        )

    def _other_note(self, node: TextNode, here: Excerpt) -> str | None:
        """Return the path of the note that has a block, unless that is the note of `here`."""
        path = self._home[node].path
        return None if path == here.path else path

    def _context(self, parent: TextNode | None) -> range:
        """A table's header, or the first line of the item or quote that a block is in."""
        if parent is None or parent.is_section:
            return range(0)
        span = self._home[parent].spans[parent][parent.above.count("\n") :]
        return span if parent.kind is BlockKind.TABLE else span[:1]

    def _carried(self, node: TextNode) -> int:
        """How many blocks came along with it."""
        count, pending = 0, [node]
        while pending:
            children = pending.pop().children
            along = [c for c in children if c in self._displaced and c not in self._moved]
            count += len(along)
            pending += along
        return count


def _is_recut(gone: list[TextNode], come: list[TextNode]) -> bool:
    """Whether paragraphs were split or joined. No one of them is then a version of another."""
    if len(gone) == len(come) == 1 or any(n.is_item or n.columns for n in (*gone, *come)):
        return False
    if any(b.previous is not a for nodes in (gone, come) for a, b in pairwise(nodes)):
        return False
    old, new = (shingles(" ".join(node.body for node in nodes)) for nodes in (gone, come))
    return likeness(old, new) >= SIMILAR


def block_type(node: TextNode) -> str:
    """Return the type under which a block is reported."""
    if node.is_item:
        return "task" if split_block(node.text).state else "item"
    if node.kind is BlockKind.RULE and node.text.startswith(("<<<", "|||", "===", ">>>>>>>")):
        return "marker"
    return "row" if node.is_row else node.kind.value
