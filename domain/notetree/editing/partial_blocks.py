"""Write a section's text with only some of the changes to its blocks."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import groupby, pairwise

from notetree.diff.blocks import BlockComparison, Excerpt
from notetree.diff.model import Act
from notetree.editing.arrangement import INSEPARABLE, Arrangement
from notetree.editing.partial import as_lines, with_ending
from notetree.errors import InputError
from notetree.markdown.conventions import parts_of
from notetree.markdown.model import Section
from notetree.markdown.parse import parse_note
from notetree.markdown.tree import BLOCK_LEVEL, TextNode, tree_of
from notetree.text.lines import split_lines
from notetree.tree.node import Tree, walk

# The acts that give a block another place.
PLACING = frozenset((Act.MOVED, Act.REORDERED, Act.INDENTED, Act.OUTDENTED))


class PartialBlocks:
    """The blocks of a comparison, when some of their changes are made.

    `is_made` says of each changed block whether its change is chosen. It names a block by its new
    version, or by its old one if it is gone.
    """

    def __init__(self, comparison: BlockComparison, is_made: Mapping[TextNode, bool]) -> None:
        self._comparison, self._is_made = comparison, is_made
        self._matching = comparison.matching

    def body(
        self, section: Section, newline: str, *, is_new: bool, wording: Mapping[TextNode, str]
    ) -> str:
        """Return a section's body. What no change names has its new format if `is_new`.

        A block in `wording` gets that text, which is taken as it is written.
        """
        old, new = self._comparison.excerpts[section]
        excerpts = [one for one in ((new, old) if is_new else (old, new)) if one]
        planned = [*self._versions((new or excerpts[0]).top, is_new)]
        if not planned:
            return next((one.section.body for one in excerpts if not one.spans), "")
        nodes = [node for node, _ in planned]
        gaps = ["", *(self._gap(*pair) for pair in pairwise(nodes))]
        texts = [as_lines(node.source, "\n") for node in nodes]
        _require_blocks("".join(map(str.__add__, gaps, texts)), planned)
        for number, node in enumerate(nodes):
            if node in wording:
                texts[number] = as_lines(wording[node], "\n")
        text = "".join(gap + text for gap, text in zip(gaps, texts, strict=True) if text)
        above, below = _surroundings(next(one for one in excerpts if one.spans))
        versions = [one.section.body for one in excerpts]
        return with_ending(_renumbered(above + text + below, versions), newline)

    @cached_property
    def _arrangement(self) -> Arrangement[TextNode]:
        matching, changes = self._matching, self._comparison.changes.values()
        placed = {node for node in matching.new.nodes if node not in matching.old_of}
        # Whether a section is there at all is not decided here.
        tops = {node for node in placed if node.is_section}
        placed |= {
            change.new_nodes[0]
            for some in changes
            for change in some
            if not PLACING.isdisjoint(change.acts)
        }
        chosen = (node for node, is_made in self._is_made.items() if is_made)
        made = {node for node in chosen if node in placed or node not in matching.new.position}
        return Arrangement(matching, placed, made | tops)

    def _versions(self, top: TextNode, is_new: bool) -> Iterator[tuple[TextNode, int]]:
        """Yield the version that each block below `top` has, with the block's depth.

        A block that no change names has the version of its parent, whose indent it must fit.
        """
        plan, has_new_version = self._arrangement, {top: is_new}
        for node, depth in plan.below(top):
            inherited = has_new_version[plan.parent[node]]
            has_new_version[node] = self._is_made.get(node, inherited)
            yield node if has_new_version[node] else plan.old[node], depth

    def _gap(self, above: TextNode, below: TextNode) -> str:
        """Return the blank lines to put between two blocks."""
        twins = self._matching.new_of.get, self._matching.old_of.get
        versions_above = {above, *(twin(above) for twin in twins)}
        for version in filter(None, (below, *(twin(below) for twin in twins))):
            if version.previous in versions_above:
                return version.gap_before
        if below.is_row:
            return ""
        if below.is_item and _is_in_list(above):
            # A tight list stays tight, and a loose one loose.
            if _is_in_list(below.previous):
                return below.gap_before
            return above.gap_after if _is_in_list(self._next(above)) else ""
        return below.gap_before if below.attribute or below.level > BLOCK_LEVEL else "\n"

    def _next(self, node: TextNode) -> TextNode | None:
        tree = self._matching.new if node in self._matching.new.position else self._matching.old
        return next(iter(tree.nodes[tree.position[node] + 1 : tree.position[node] + 2]), None)


def _is_in_list(node: TextNode | None) -> bool:
    return node is not None and not node.is_row and (node.is_item or node.level > BLOCK_LEVEL)


def _surroundings(excerpt: Excerpt) -> tuple[str, str]:
    """Return the text of a section's body above its compared blocks, and the text below them."""
    lines, spans = split_lines(excerpt.section.body), [*excerpt.spans.values()]
    start, stop = excerpt.offset + spans[0].start, excerpt.offset + spans[-1].stop
    return "".join(lines[:start]), "".join(lines[stop:])


def _renumbered(body: str, versions: list[str]) -> str:
    """Return a body whose numbered lists count up from 1, if all of them do in its `versions`."""
    lists = [some for text in versions for some in _numbered_lists(_blocks_of(text))]
    if not lists or any(_number(node) != str(n) for one in lists for n, node in enumerate(one, 1)):
        return body
    root = _blocks_of(body)
    for number, node in (item for some in _numbered_lists(root) for item in enumerate(some, 1)):
        # A wider number would need a deeper indent for all that is below it.
        is_one_line = not node.children and node.text.count("\n") <= 1
        if is_one_line or len(_number(node)) == len(str(number)):
            node.text = node.text.replace(_number(node), str(number), 1)
    return "".join(node.source + node.gap_after for node in walk(root)).removeprefix("\n")


def _numbered_lists(root: TextNode) -> Iterator[list[TextNode]]:
    runs = (
        run for node in walk(root) for run in groupby(node.children, lambda n: bool(_number(n)))
    )
    return ([*items] for is_numbered, items in runs if is_numbered)


def _number(node: TextNode) -> str:
    """Return the digits of a numbered item, or "" for any other block."""
    digits = parts_of(node.text).marker.strip(".) \t") if node.is_item else ""
    return digits if digits.isdigit() else ""


def _blocks_of(body: str) -> TextNode:
    """Return the tree of a section's body. A blank line above keeps it from being frontmatter."""
    return tree_of(parse_note(f"\n{body}").root)


def _require_blocks(text: str, planned: list[tuple[TextNode, int]]) -> None:
    """Raise unless a text reads back as the planned blocks, each at its depth."""
    tree = Tree(_blocks_of(text))
    depths = {tree.root: 0}
    for node in tree.nodes[1:]:
        depths[node] = depths[tree.parent[node]] + 1
    found = [(node.source.rstrip(), depths[node]) for node in tree.nodes[1:]]
    if found != [(node.source.rstrip(), depth) for node, depth in planned]:
        raise InputError(INSEPARABLE)
