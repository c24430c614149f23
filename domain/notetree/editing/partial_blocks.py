"""Write a section's text with only some of the changes to its blocks."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

from notetree.diff.blocks import BlockComparison, Excerpt
from notetree.diff.model import Act
from notetree.editing.arrangement import INSEPARABLE, Arrangement
from notetree.editing.lists import blocks_of, list_markers, with_even_lists
from notetree.editing.partial import with_final_newline, with_newlines
from notetree.errors import InputError
from notetree.markdown.model import Section
from notetree.markdown.tree import BLOCK_LEVEL, TextNode
from notetree.text.lines import split_lines
from notetree.tree.node import Tree, place

# The kinds of change that give a block another place.
PLACING = frozenset((Act.MOVED, Act.REORDERED, Act.INDENTED, Act.OUTDENTED))
# One version of a block, with its depth from 1.
_Planned = tuple[TextNode, int]


class PartialBlocks:
    """Builds the bodies of sections when only some of the changes to their blocks are applied.

    `is_made` maps each changed block to whether to apply its change. Its keys are the blocks of the
    new note, or of the old note for those that were removed.
    """

    def __init__(self, comparison: BlockComparison, is_made: Mapping[TextNode, bool]) -> None:
        self._comparison, self._is_made = comparison, is_made
        self._matching = comparison.matching

    def body(
        self, section: Section, newline: str, *, is_new: bool, wording: Mapping[TextNode, str]
    ) -> str:
        """Return the body of `section` with only the chosen changes to its blocks applied.

        Unchanged blocks are formatted as in the new note if `is_new`, and else as in the old.
        `wording` maps a block to a person's replacement text, and an empty text removes it. Lines
        end in `newline`. Raise InputError if the result would not parse back into the intended
        blocks.
        """
        old, new = self._comparison.excerpts[section]
        preferred_first = (new, old) if is_new else (old, new)
        excerpts = [excerpt for excerpt in preferred_first if excerpt]
        planned = [*self._versions((new or excerpts[0]).top, is_new)]
        if wording:
            text = self._reworded(planned, wording)
        else:
            text = self._joined(planned, {})
            if _read_back(text) != _expected(planned):
                raise InputError(INSEPARABLE).about(place(section.heading_path))
        if not text:
            return next((excerpt.section.body for excerpt in excerpts if not excerpt.spans), "")
        above, below = _surroundings(next(excerpt for excerpt in excerpts if excerpt.spans))
        text = above + text + below
        # The numbers and bullets that a person typed stay as they are.
        if all(
            list_markers(reworded) in ([], list_markers(node.source))
            for node, reworded in wording.items()
        ):
            text = with_even_lists(text, [excerpt.section.body for excerpt in excerpts])
        return with_newlines(text, newline)

    def _joined(
        self, planned: Sequence[_Planned], wording: Mapping[TextNode, str], *, apart: bool = False
    ) -> str:
        """Join the `planned` blocks into one text, with suitable blank lines between them.

        `wording` maps a block to text that replaces it, and an empty text drops it. With `apart`, a
        blank line is forced before and after each replaced block.
        """
        nodes = [node for node, _ in planned if wording.get(node, node.source).strip()]
        gaps = []
        for above, below in pairwise(nodes):
            needs_blank = apart and (above in wording or below in wording)
            gaps.append(self._gap(above, below) or ("\n" if needs_blank else ""))
        texts = (with_final_newline(wording.get(node, node.source), "\n") for node in nodes)
        return "".join(gap + text for gap, text in zip(["", *gaps], texts, strict=False))

    def _reworded(self, planned: Sequence[_Planned], wording: Mapping[TextNode, str]) -> str:
        """Join the `planned` blocks into one text, using a person's own text for some of them.

        `wording` maps those blocks to that text. Raise InputError if it empties a block that has
        children, or would change how another block is parsed, as an unclosed code fence would.
        """
        others = _expected([entry for entry in planned if entry[0] not in wording])
        emptied = (node for node, text in wording.items() if not text.strip())
        has_orphans = any(self._arrangement.children[node] for node in emptied)
        if not has_orphans:
            for apart in (False, True):
                text = self._joined(planned, wording, apart=apart)
                # `in` consumes the iterator, so this also checks the order of the blocks.
                found = iter(_read_back(text))
                if all(block in found for block in others):
                    return text
        raise InputError(
            "with your wording, a block beside it would read otherwise; close each code fence, "
            "and keep the bullet of an item that has others below it"
        )

    @cached_property
    def _arrangement(self) -> Arrangement[TextNode]:
        """Return the order and nesting of a note's blocks with only the chosen changes applied."""
        matching, changes = self._matching, self._comparison.changes.values()
        placed = {node for node in matching.new.nodes if node not in matching.old_of}
        # Whether a section is there at all is not decided here.
        tops = {node for node in placed if node.is_section}
        placed |= {
            change.new_nodes[0]
            for group in changes
            for change in group
            if not PLACING.isdisjoint(change.acts)
        }
        chosen = (node for node, is_made in self._is_made.items() if is_made)
        made = {node for node in chosen if node in placed or node not in matching.new.position}
        return Arrangement(matching, placed, made | tops)

    def _versions(self, top: TextNode, is_new: bool) -> Iterator[_Planned]:
        """Yield (block, depth) for each block below `top`, with only the selected edits applied.

        An edited block comes in its new version if the edit is selected, and else in its old one.
        An unedited block comes in the same version as its parent, so that its indent fits. `is_new`
        says whether `top` itself counts as being in its new version.
        """
        plan, has_new_version = self._arrangement, {top: is_new}
        for node, depth in plan.below(top):
            inherited = has_new_version[plan.parent[node]]
            has_new_version[node] = self._is_made.get(node, inherited)
            yield node if has_new_version[node] else plan.old[node], depth

    def _gap(self, above: TextNode, below: TextNode) -> str:
        """Return the blank lines, possibly none, to put between the blocks `above` and `below`.

        If the two are neighbours in the old or the new note, their gap there is reused. Table rows
        get none, and a tight list stays tight.
        """
        # Reuse the gap of a version in which they are neighbours, with items in the same places.
        for version in self._like_versions(below):
            if version.previous in self._like_versions(above):
                return version.gap_before
        if below.is_row:
            return ""
        if below.is_item and _is_in_list(above):
            # A tight list stays tight, and a loose one loose.
            if _is_in_list(below.previous):
                return below.gap_before
            return above.gap_after if _is_in_list(self._next(above)) else ""
        return below.gap_before if below.attribute or below.level > BLOCK_LEVEL else "\n"

    def _like_versions(self, node: TextNode) -> list[TextNode]:
        """Return `[node, other]`, where `other` is the same block on the other side of a diff.

        Return just `[node]` if the block was added or removed, or if only one of the two is a list
        item.
        """
        other = self._matching.new_of.get(node) or self._matching.old_of.get(node)
        return [node, other] if other and other.is_item == node.is_item else [node]

    def _next(self, node: TextNode) -> TextNode | None:
        """Return the node after `node` in its own note (old or new), or None at the end."""
        tree = self._matching.new if node in self._matching.new.position else self._matching.old
        return tree.after(node)


def _is_in_list(node: TextNode | None) -> bool:
    """Return whether `node` is a list item or a nested block, other than a table row."""
    return node is not None and not node.is_row and (node.is_item or node.level > BLOCK_LEVEL)


def _surroundings(excerpt: Excerpt) -> tuple[str, str]:
    """Return the text of a section's body above and below the blocks that `excerpt` covers.

    An excerpt is the stretch of the body that a diff compares block by block.
    """
    lines, spans = split_lines(excerpt.section.body), [*excerpt.spans.values()]
    start, stop = excerpt.offset + spans[0].start, excerpt.offset + spans[-1].stop
    return "".join(lines[:start]), "".join(lines[stop:])


def _read_back(text: str) -> list[tuple[str, int]]:
    """Parse `text`, and return (Markdown, depth) for each block. A top-level block has depth 1."""
    tree = Tree(blocks_of(text))
    depths = {tree.root: 0}
    for node in tree.nodes[1:]:
        parent = tree.parent[node]
        depths[node] = 1 if parent.is_section else depths[parent] + 1
    return [(node.source.rstrip(), depths[node]) for node in tree.nodes[1:]]


def _expected(planned: Sequence[_Planned]) -> list[tuple[str, int]]:
    """Convert (block, depth) pairs to (its Markdown without trailing white space, depth).

    This is what parsing should find again once the blocks are joined into one text.
    """
    return [(node.source.rstrip(), depth) for node, depth in planned]
