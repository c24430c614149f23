"""List what happened to each block of the changed sections, in one note or in several.

The matcher says which old block is which new block. Here each pair is classified as edited, ticked,
moved and so on, and a block without a match as added or removed. A pair is left out only if it
renders as it did before.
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
from notetree.text.align import common_prefix_length, heaviest_ascending
from notetree.text.lines import trimmed, with_lf
from notetree.text.words import best_pairs, likeness, shingles
from notetree.tree.matcher import RELATED, SIMILAR
from notetree.tree.moves import moved_nodes
from notetree.tree.node import Matching, Tree, walk

_DONE = ("[x]", "[X]", "DONE")
_NO_SECTION = Section(0, "", (), "", "", (), (), (), ())


class SectionVersions(NamedTuple):
    """The old and the new version of a section.

    `old` is None if it was added, `new` if it was removed.
    """

    old: Section | None
    new: Section | None
    # The path of the note under which the diff lists the section.
    path: str


def own_text(section: Section) -> str:
    """Return a section's body with LF endings and no blank lines around it, as the diff shows it.

    The line numbers of block changes refer to this text. Trailing spaces are kept if the body ends
    in code.
    """
    text = trimmed(section.body)
    if section.blocks and section.blocks[-1].kind in VERBATIM:
        body = with_lf(section.body)
        text += body[len(body.rstrip(" \t\n")) :].partition("\n")[0]
    return text


def _unchanged_ends(old: Sequence[Block], new: Sequence[Block]) -> tuple[int, int]:
    """Return how many unchanged blocks a diff can skip at a section's start, and at its end.

    `old` and `new` are the section's blocks. At each end, one unchanged block is not skipped, as
    context. Skipping makes the cost depend on the size of the change, and not of the section.
    """

    def starts_afresh(block: Block) -> bool:
        """Return whether parsing can start at `block`: it is neither nested nor a math block."""
        return not block.outer_depth and block.kind is not BlockKind.MATH

    same_start = common_prefix_length(old, new)
    same_end = common_prefix_length(old[same_start:][::-1], new[same_start:][::-1])
    # At each end, one unchanged block with its children is kept as context for the changed blocks.
    return (
        next((k for k in range(same_start - 1, 0, -1) if starts_afresh(new[k])), 0),
        next((k for k in range(same_end - 1, 0, -1) if starts_afresh(new[-k])), 0),
    )


class Excerpt:
    """The blocks that a diff compares in one version of a section, with their line numbers.

    Unchanged blocks are left out: `start` of them at the section's beginning, and `end` at its end.
    `lines` still has the whole body.
    """

    def __init__(self, section: Section, path: str, start: int, end: int) -> None:
        self.section, self.path = section, path
        self.lines = own_text(section).split("\n")
        # `stand_in` is the section with only the excerpt's blocks. The stand-ins of all changed
        # sections become siblings in one tree, which leaves out the unchanged sections.
        blocks = section.blocks[start : len(section.blocks) - end]
        self.stand_in = replace(section, level=1, blocks=blocks, children=())
        self._skipped = with_lf("".join([block.text for block in section.blocks[:start]]))
        body = with_lf(section.body)
        # The number of blank lines in the body above `lines`.
        self.offset = body.count("\n", 0, len(body) - len(body.lstrip(" \t\n")))
        # The range of `lines` that each block covers, in document order.
        self.spans: dict[TextNode, range] = {}

    def locate(self, top: TextNode) -> None:
        """Store in `spans` the range of lines that each block of this section occupies.

        `top` is the section as a tree node, with the blocks as its descendants.
        """
        self.top = top
        line = self._skipped.count("\n") + top.gap_after.count("\n") - self.offset
        for node in chain.from_iterable(map(walk, top.children)):
            end = line + node.source.removesuffix("\n").count("\n") + 1
            self.spans[node] = range(line, end)
            line = end + node.gap_after.count("\n")

    def text(self, lines: range) -> str:
        """Return the text of the given range of lines of the section's body."""
        return "\n".join(self.lines[lines.start : lines.stop])

    def with_gap(self, node: TextNode) -> range:
        """Return the line range of the block `node`, extended over the blank lines above it.

        It is not extended for the first of the blocks that the diff compares in its section.
        """
        span = self.spans[node]
        if node.previous not in self.spans:
            return span
        return range(self.spans[node.previous].stop, span.stop)

    def meaning(self, node: TextNode) -> list[object]:
        """Return the Markdown tokens of the block `node`, parsed together with its neighbours.

        Blocks that differ only in formatting have equal tokens.
        """
        first, by_line = self._meaning
        return [token for line in self.with_gap(node) for token in by_line.get(line - first, ())]

    @cached_property
    def _meaning(self) -> tuple[int, dict[int, list[object]]]:
        """Parse these blocks of a section as Markdown, and return (first line number, tokens).

        The parser's tokens are grouped by their line, counted from that first line.
        """
        first, *_ = spans = [*self.spans.values()]
        return first.start, meaning_by_line(self.text(range(first.start, spans[-1].stop)))


_Excerpts = tuple[Excerpt | None, Excerpt | None]


def _excerpts(versions: SectionVersions) -> _Excerpts:
    """Return the changed stretch of blocks in a section, as (old version, new version).

    The old one is None for an added section, and the new one for a removed section.
    """
    old, new, path = versions
    ends = _unchanged_ends(old.blocks, new.blocks) if old and new else (0, 0)
    return Excerpt(old, path, *ends) if old else None, Excerpt(new, path, *ends) if new else None


def _joined(matchings: list[Matching[TextNode]]) -> Matching[TextNode]:
    """Combine several notes' pairings of old with new blocks into one, under shared root nodes."""
    if len(matchings) == 1:
        return matchings[0]
    old, new = tree_of(_NO_SECTION), tree_of(_NO_SECTION)
    for matching in matchings:
        old.children += matching.old.root.children
        new.children += matching.new.root.children
    joined = Matching(Tree(old), Tree(new))
    for matching in matchings:
        for before, after in matching.new_of.items():
            if before is not matching.old.root:
                joined.new_of[before], joined.old_of[after] = after, before
    return joined


class BlockComparison:
    """A diff of the blocks in some changed sections, which also finds moves between notes.

    `changes` maps a section to its `BlockChange`s, and `excerpts` to the changed stretch of its old
    and of its new text. In both, the key is the section's new version, or its old version if it was
    removed.
    """

    def __init__(self, changed: Sequence[SectionVersions]) -> None:
        self._sections = [*map(_excerpts, changed)]
        self.excerpts = {
            last.section: (old, new) for old, new in self._sections if (last := new or old)
        }
        self._excerpt_of: dict[TextNode, Excerpt] = {}
        by_note: dict[str, list[_Excerpts]] = defaultdict(list)
        for versions, excerpts in zip(changed, self._sections, strict=True):
            by_note[versions.path].append(excerpts)
        self.matching = _joined([*map(self._match_note, by_note.values())])
        if len(by_note) > 1:
            note_of = {node: excerpt.path for node, excerpt in self._excerpt_of.items()}
            texts = (block.text for old, _, _ in changed if old for block in old.blocks)
            match_between_notes(self.matching, note_of, texts)
        self._find_moves()
        self.changes = self._changes()

    def _match_note(self, changed: list[_Excerpts]) -> Matching[TextNode]:
        """Pair the old with the new blocks in one note's changed sections, and return the pairing.

        `changed` has each section's (old, new) text. Each block's section and lines are recorded
        too.
        """
        sides = [[found for pair in changed if (found := pair[side])] for side in (0, 1)]
        roots = [replace(_NO_SECTION, children=tuple(e.stand_in for e in side)) for side in sides]
        sections = Matching(*map(Tree, roots))
        sections.new_of |= {old.stand_in: new.stand_in for old, new in changed if old and new}
        trees = [*map(tree_of, roots)]
        for tree, side in zip(trees, sides, strict=True):
            for top, excerpt in zip(tree.children, side, strict=True):
                excerpt.locate(top)
                self._excerpt_of |= dict.fromkeys(excerpt.spans, excerpt)
        return match_notes(sections, *trees)

    def _changes(self) -> dict[Section, list[BlockChange]]:
        """Return the block changes of each changed section, sorted by line in the new text."""
        paired = len(self.matching.new_of)
        found: dict[Excerpt, list[BlockChange]] = defaultdict(list)
        # The blocks that were split or joined, which are reported together as one edit.
        recut: set[TextNode] = set()
        for old, new in self._sections:
            if not (old and new):
                continue
            for gone, come in self._replacements(old, new):
                if _is_split_or_joined(gone, come):
                    found[new].append(self._change(gone, come, (Act.EDITED,)))
                    recut.update(gone, come)
                else:
                    self._pair_alike(gone, come)
        if len(self.matching.new_of) > paired:
            self._find_moves()
        for old, new in self._sections:
            if old:
                excerpt = new or old
                found[excerpt] += self._departures(old, new, recut)
            if new:
                found[new] += self._arrivals(new, recut)
        return {
            excerpt.section: sorted(changes, key=lambda c: (c.lines.start, c.lines.stop))
            for excerpt, changes in found.items()
        }

    def _find_moves(self) -> None:
        """Work out which new blocks changed position.

        `_moved` gets the blocks that were moved themselves. `_displaced` gets those and also the
        descendants that went along.
        """
        matching, out_of_order = self.matching, moved_nodes(self.matching)
        self._moved: set[TextNode] = set()
        self._displaced: set[TextNode] = set()
        for node in matching.new.nodes:
            if node.is_section or not (before := matching.old_of.get(node)):
                continue
            parent = matching.new.parent[node]
            is_carried = parent in self._displaced and not self._has_new_parent(node)
            is_elsewhere = (
                matching.new_of.get(self._excerpt_of[before].top) is not self._excerpt_of[node].top
            )
            if node in out_of_order or (is_elsewhere and not is_carried):
                self._moved.add(node)
            if node in self._moved or is_carried:
                self._displaced.add(node)

    def _has_new_parent(self, node: TextNode) -> bool:
        """Return whether the matched new block `node` has another parent than it had before."""
        matching = self.matching
        was = matching.old.parent[matching.old_of[node]]
        return matching.old_of.get(matching.new.parent[node]) is not was

    def stayed(self, before: TextNode) -> TextNode | None:
        """Return the new version of the old block `before`, or None if it is gone or has moved."""
        after = self.matching.new_of.get(before)
        return None if after in self._displaced else after

    def _replacements(
        self, old: Excerpt, new: Excerpt
    ) -> Iterator[tuple[list[TextNode], list[TextNode]]]:
        """Yield (removed blocks, added blocks) for each spot where a section has both.

        `old` and `new` are the section's two versions. A spot lies between two blocks that stayed.
        """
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
        """Match the removed blocks `gone` with similar added blocks of `come`, keeping their order.

        A merge needs proof that two blocks are the same. To highlight changed words, a weaker
        similarity is enough.
        """
        old, new = ([shingles(node.body) for node in nodes] for nodes in (gone, come))

        def score(i: int, j: int) -> float:
            """Return how similar the text of removed block `i` and added block `j` is, from 0 to 1.

            Return 0 if the blocks are of different kinds, or too unlike to be paired.
            """
            alike = likeness(old[i], new[j])
            return alike if alike >= RELATED and gone[i].traits.kind == come[j].traits.kind else 0

        pairs = best_pairs(old, new, score)
        for k in heaviest_ascending([j for _, j in pairs], [1] * len(pairs)):
            before, after = gone[pairs[k][0]], come[pairs[k][1]]
            self.matching.new_of[before], self.matching.old_of[after] = after, before

    def _departures(
        self, old: Excerpt, new: Excerpt | None, recut: set[TextNode]
    ) -> Iterator[BlockChange]:
        """Yield a change for each block of a section that was removed, or moved to another section.

        `old` and `new` are the section's versions, and `new` is None if it is gone. Each change is
        placed after the last block that stayed. Blocks in `recut` were split or joined, and are
        skipped.
        """
        matching = self.matching
        line = next(iter(new.spans.values()), range(0)).start if new else 0
        for node in old.spans:
            after = matching.new_of.get(node)
            if new and (stayed := self.stayed(node)):
                line = new.spans[stayed].stop
            elif node not in recut and (
                after is None or (after in self._moved and self._excerpt_of[after] is not new)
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
        """Yield a change for each added, moved or edited block in `new`, a section's new text.

        Blocks in `recut` came from splitting or joining blocks, and are skipped.
        """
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
        """Return whether a change of formatting makes an untouched block parse differently.

        `stayed` are the (old, new) blocks that kept their position. If the answer is True, no
        change in the section counts as mere formatting.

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
        """Yield how a block changed position, if it did: moved, reordered, indented or outdented.

        `before` and `after` are its old and new version. "Moved" means that it has another parent.
        """
        if after in self._moved:
            yield Act.MOVED if self._has_new_parent(after) else Act.REORDERED
        elif self._is_shifted(before, after):
            yield Act.INDENTED if after.level > before.level else Act.OUTDENTED

    def _is_shifted(self, before: TextNode, after: TextNode) -> bool:
        """Return whether a list item got another depth and parent by being indented or outdented.

        `before` and `after` are its two versions. Gaining or losing a quote's `>` does not count.
        """
        old, new = split_block(before.text).indent, split_block(after.text).indent
        is_indented = old != new and old.count(">") == new.count(">") and after.is_item
        return is_indented and before.level != after.level and self._has_new_parent(after)

    def _edits(self, before: TextNode, after: TextNode, exact: bool) -> Iterator[Act]:
        """Yield how a block changed from `before` to `after`: ticked or unticked, edited, or both.

        A change of formatting alone yields nothing, unless `exact` is true or the block got a new
        parent. It then counts as an edit, if the block was not also moved or indented.
        """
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
        # Unless a move explains the new parent, the changed formatting may have caused it.
        is_suspect = exact or self._has_new_parent(after)
        if self._differs(before, after) or (is_suspect and not any(self._moves(before, after))):
            yield Act.EDITED

    def _is_rewritten(self, before: TextNode, after: TextNode) -> bool:
        """Return whether a block's source text changed at all, or the blank lines above it did."""
        if before.source == after.source:
            return self._is_respaced(before, after)
        return before.source.removesuffix("\n") != after.source.removesuffix("\n")

    def _is_respaced(self, before: TextNode, after: TextNode) -> bool:
        """Return whether the blank lines above a block differ in its versions `before` and `after`.

        Return False if the block follows a different block than it did.
        """
        return (
            before.gap_before != after.gap_before
            and before.previous in self._excerpt_of
            and self.matching.new_of.get(before.previous) is after.previous
        )

    def _differs(self, before: TextNode, after: TextNode) -> bool:
        """Return whether two versions of a block differ in words, or in how they parse."""
        if before.source != after.source and not same_words(before.source, after.source):
            return True
        return self._excerpt_of[before].meaning(before) != self._excerpt_of[after].meaning(after)

    def _change(
        self, gone: list[TextNode], come: list[TextNode], acts: tuple[Act, ...], exact: bool = False
    ) -> BlockChange:
        """Build the `BlockChange` in which the old blocks `gone` became the new blocks `come`.

        `gone` is empty for an addition. `acts` says what was done, such as added, moved or edited.
        With `exact`, differences in white space are shown too.
        """
        node, new = come[0], self._excerpt_of[come[0]]
        lines = range(new.spans[node].start, new.spans[come[-1]].stop)
        change = BlockChange(
            type=block_type(node),
            acts=acts,
            old_nodes=tuple(gone),
            new_nodes=tuple(come),
            new_text=new.text(lines),
            lines=lines,
            context=self._context(self.matching.new.parent[node]),
            is_exact=exact or any(block.kind in VERBATIM for block in (*gone, *come)),
        )
        if not gone:
            return change
        old = self._excerpt_of[gone[0]]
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
        """Return the path of the note with the block `node`, to show as the other end of a move.

        Return None if that is the same note as the one with the section `here`.
        """
        path = self._excerpt_of[node].path
        return None if path == here.path else path

    def _context(self, parent: TextNode | None) -> range:
        """Return the range of lines to show as context above a changed child of `parent`.

        That is a table's header, or any other block's first line. The range is empty if `parent` is
        a section or None.
        """
        if parent is None or parent.is_section:
            return range(0)
        span = self._excerpt_of[parent].spans[parent][parent.above.count("\n") :]
        return span if parent.kind is BlockKind.TABLE else span[:1]

    def _carried(self, node: TextNode) -> int:
        """Count the descendants that moved along with the moved block `node`."""
        count, pending = 0, [node]
        while pending:
            children = pending.pop().children
            along = [c for c in children if c in self._displaced and c not in self._moved]
            count += len(along)
            pending += along
        return count


def _is_split_or_joined(gone: list[TextNode], come: list[TextNode]) -> bool:
    """Return whether the blocks `come` are the paragraphs `gone`, split or joined in another way.

    Their joined texts need only be similar. Each list must be of adjacent blocks, with no list item
    or table, and one list must have several. If True, no single new block is a version of a single
    old block.
    """
    if len(gone) == len(come) == 1 or any(n.is_item or n.columns for n in (*gone, *come)):
        return False
    if any(b.previous is not a for nodes in (gone, come) for a, b in pairwise(nodes)):
        return False
    old, new = (shingles(" ".join(node.body for node in nodes)) for nodes in (gone, come))
    return likeness(old, new) >= SIMILAR


def block_type(node: TextNode) -> str:
    """Return the type that a diff reports for a block, such as "task", "row" or "paragraph"."""
    if node.is_item:
        return "task" if split_block(node.text).state else "item"
    if node.kind is BlockKind.RULE and node.text.startswith(("<<<", "|||", "===", ">>>>>>>")):
        return "marker"
    return "row" if node.is_row else node.kind.value
