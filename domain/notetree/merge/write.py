"""Write a merge's result as Markdown: heading levels, indents, bullets and blank lines."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from notetree.markdown.conventions import heading_at_level, split_block
from notetree.markdown.model import BlockKind
from notetree.markdown.tree import BLOCK_LEVEL, DEFINITIONS, QUOTES, TextNode
from notetree.threeway import Piece, Sides, changed, is_trivial_merge
from notetree.tree.arrange import Slot
from notetree.tree.node import BASE, OURS, THEIRS

# Consecutive nodes of one version, in the order of the result.
Run = Sequence[TextNode]
_Slot = Slot[TextNode]

# Without a blank line above them, these blocks would be parsed as part of the text above.
_RUN_ON = (BlockKind.PARAGRAPH, BlockKind.TABLE, BlockKind.RULE, *QUOTES)
# How many items back to look for an item that the author of a new item saw.
_NEAR_ITEMS = 50


class TextDecision(NamedTuple):
    """The merged text or the conflict for one node, or for several consecutive nodes, of a note.

    `pieces` is the result. `runs` are the nodes of base, ours and theirs that it was merged from,
    which decide the blank lines around it.
    """

    pieces: list[Piece]
    runs: Sides[Run]


class _Margin(NamedTuple):
    """What precedes a block's text: its indent with any quote signs, and its bullet or number."""

    indent: str
    marker: str


def fit_to_places(slots: Sequence[_Slot]) -> None:
    """Give each node of a merge (`slots`) the heading level, indent and bullet of its new position.

    Its base, our and their text are all changed in place. After that, moving or indenting a node is
    no change to its text, and cannot conflict with an edit.
    """
    _Fitter(slots).run()


class _Fitter:
    """Works out the heading level, indent and bullet of each node at its merged position."""

    def __init__(self, slots: Sequence[_Slot]) -> None:
        self._slots = slots
        self._levels: dict[_Slot | None, int] = {}
        self._margins: dict[_Slot | None, _Margin] = {}
        # Each node's original margin, before its text was rewritten.
        self._written: dict[TextNode, _Margin] = {}
        # For each parent, the items seen so far of the list that is currently open under it.
        self._lists: dict[_Slot | None, list[_Slot]] = defaultdict(list)
        last: dict[_Slot | None, _Slot] = {}
        self._next_sibling: dict[_Slot | None, _Slot] = {}
        for slot in (slot for slot in slots if slot.is_live):
            self._next_sibling[last.get(slot.parent)] = slot
            last[slot.parent] = slot

    def run(self) -> None:
        """Adjust each merged node's heading level, or indent and bullet, to its new position.

        The text of the node's base, our and their version is rewritten in place.
        """
        for slot in self._slots[1:]:
            nodes = [node for node in slot.nodes if node]
            if nodes[0].is_section:
                level = self._levels[slot] = self._level(slot)
                if level:
                    for node in nodes:
                        node.text = heading_at_level(node.text, node.level, level)
            elif any(slot.nodes[OURS:]):
                margin = self._margins[slot] = self._margin(slot)
                # If the other side deleted the block, indenting it is an edit. The base's version
                # keeps its old indent, so that the edit still shows.
                if slot.reparented_by and not slot.is_live:
                    nodes = nodes[1:]
                for node in nodes:
                    node.text = _with_margin(node.text, self._original_margin(node), margin)
                if slot.is_live and margin.marker:
                    self._lists[slot.parent].append(slot)
                elif slot.is_live:
                    self._lists.pop(slot.parent, None)

    def _level(self, slot: _Slot) -> int:
        """Return the merged heading level of the section `slot`, or 0 if the levels conflict.

        If one side placed the section and the other changed its parent's level, the section shifts
        with the parent:

          base: # B      ours: ## B      theirs: # B       ->  ## B
                                                 ## New        ### New
        """
        base, ours, theirs = (node.level if node else 0 for node in slot.nodes)
        ours, theirs = ours or base, theirs or base
        if not (is_trivial_merge(base, ours, theirs) and slot.parent):
            return 0
        level, above = changed(base, ours, theirs), self._levels.get(slot.parent, 0)
        placers = slot.placed_by or slot.reparented_by or (OURS, THEIRS)
        seen = {parent.level for side in placers if (parent := slot.parent.nodes[side])}
        is_shifted = above and seen and above not in seen
        return min(max(level + above - max(seen), 1), 6) if is_shifted else level

    def _margin(self, slot: _Slot) -> _Margin:
        """Return the indent and the bullet that the block `slot` gets in the merged note."""
        margin = self._under_parent(slot)
        return self._in_list(slot, margin) if margin.marker and slot.is_live else margin

    def _under_parent(self, slot: _Slot) -> _Margin:
        """Return a block's merged indent and bullet, without regard to the list around it.

        The indent comes from the side that added, moved or indented the block, and shifts if the
        parent's indent or bullet width changed.
        """
        side = self._deciding_side(slot)
        node, parent = slot.nodes[side], slot.parent and slot.parent.nodes[side]
        assert node, "the deciding side has it"
        indent = self._original_margin(node).indent
        if parent and slot.parent in self._margins:
            was, now = self._original_margin(parent), self._margins[slot.parent]
            if was.indent != now.indent or len(was.marker) != len(now.marker):
                indent = _shifted(indent, was, now)
        return _Margin(indent, self._marker(slot))

    def _in_list(self, slot: _Slot, margin: _Margin) -> _Margin:
        """Return `margin`, a list item's indent and bullet, adjusted to match the merged list.

        One side may have added the item `slot` while the other changed the list's indent or
        bullets. With the old bullet the item would start a second list, and with the old indent a
        nested list. A numbered item that only the merge makes first in its list gets the number 1.
        """
        (indent, marker), side = margin, self._deciding_side(slot)
        items, following = self._lists[slot.parent], self._next_sibling.get(slot)
        model = next((item for item in reversed(items[-_NEAR_ITEMS:]) if item.nodes[side]), None)
        starts_list = not items and slot.placed_by
        if starts_list and following and None not in following.nodes and _is_item(following):
            model = following
        if model := model or next(reversed(items), None):
            written = model.nodes[side]
            now = self._margins.get(model) or self._under_parent(model)
            was = self._original_margin(written) if written else margin
            if was.indent != now.indent and _is_in_same_quote(indent, now.indent) and now.marker:
                indent = now.indent
            if slot.placed_by and was.marker == marker and _are_bullets(marker, now.marker):
                marker = now.marker
        # The item now starts its list, and under a line of text only `1.` can start a list.
        if (
            not items
            and marker[0].isdigit()
            and all(map(_follows_item, filter(None, slot.nodes[OURS:])))
        ):
            marker = re.sub(r"\d+", "1", marker)
        return _Margin(indent, marker)

    def _deciding_side(self, slot: _Slot) -> int:
        """Return the side whose indent a block gets: the side that added, moved or indented it.

        If both sides did, ours wins.
        """
        base, ours, theirs = slot.nodes
        if slot.placed_by or not (base and ours and theirs):
            return min(slot.placed_by or {OURS if ours else THEIRS})
        if slot.reparented_by:
            return min(slot.reparented_by)
        we_kept_indent = self._original_margin(ours).indent == self._original_margin(base).indent
        return THEIRS if we_kept_indent else OURS

    def _marker(self, slot: _Slot) -> str:
        """Return the merged bullet or number of a list item, or "" for any other block.

        `slot` has the block's base, our and their version. Return "" too if the sides conflict: one
        chose a number and the other a new bullet, or they gave the list different first numbers.
        """
        base, ours, theirs = (
            self._original_margin(node).marker if node else None for node in slot.nodes
        )
        markers = [marker for marker in (ours, theirs) if marker is not None]
        new = [marker for marker in markers if marker != base] or markers
        if all(new) and len({marker[0].isdigit() for marker in new}) > 1:
            return ""
        numbers = {marker.strip(".) \t") for marker in new if marker[:1].isdigit()}
        if len(numbers) > 1 and not any(map(_follows_item, filter(None, slot.nodes))):
            return ""
        # Only a list's first number is rendered, so either number would do for a later item.
        return max(new, key=lambda marker: (marker[:-2] == "1", len(marker), marker))

    def _original_margin(self, node: TextNode) -> _Margin:
        """Return the indent and bullet that `node` had before its text was rewritten."""
        if node not in self._written:
            parts = split_block(node.text)
            self._written[node] = _Margin(parts.indent, parts.marker if node.is_item else "")
        return self._written[node]


def _shifted(indent: str, was: _Margin, now: _Margin) -> str:
    """Return a child's `indent` after its parent's indent and bullet went from `was` to `now`.

    An `indent` that does not start with the parent's old indent is returned unchanged.
    """
    if not indent.startswith(was.indent):
        return indent
    relative = indent[len(was.indent) :]
    if relative and "\t" not in relative:
        relative = relative.ljust(len(now.marker))
    return now.indent + relative


def _with_margin(text: str, was: _Margin, now: _Margin) -> str:
    """Return a block's `text` with its indent and bullet changed from `was` to `now`.

    A bullet or a quote sign is never added or removed here.
    """
    marker = now.marker if was.marker and now.marker else was.marker
    if (was.indent, was.marker) == (now.indent, marker):
        return text
    first, ending, rest = text[len(was.indent + was.marker) :].partition("\n")
    indent = now.indent if _is_in_same_quote(was.indent, now.indent) else was.indent
    rest = re.sub(rf"(?m)^{re.escape(was.indent)}(?=.)", indent, rest)
    space = " " if first and marker[-1:].strip() else ""
    return indent + marker + space + first + ending + rest


def _follows_item(node: TextNode) -> bool:
    """Return whether the previous sibling of `node` is a list item."""
    sibling = node.previous
    while sibling and sibling.level > node.level:
        sibling = sibling.previous
    return sibling is not None and sibling.level == node.level and sibling.is_item


def _is_item(slot: _Slot) -> bool:
    """Return whether `slot` (a node of a merge) is a list item in every version that has it."""
    return all(node.is_item for node in slot.nodes if node)


def _is_in_same_quote(indent: str, other: str) -> bool:
    """Return whether two indents have the same number of `>` quote signs."""
    return indent.count(">") == other.count(">")


def _are_bullets(*markers: str) -> bool:
    """Return whether all `markers` are bullets (`-`, `+` or `*`), and not numbers."""
    return all(marker[:1] in ("-", "+", "*") for marker in markers)


def continues_list(node: TextNode) -> bool:
    """Return whether `node` continues a list that is right above it.

    Consecutive footnotes or link definitions count as a list too.
    """
    return node.previous is not None and _is_next_in_list(node.previous, node)


def _is_next_in_list(previous: TextNode, node: TextNode) -> bool:
    """Return whether `node`, written right after `previous`, would continue a list.

    `node` must be a list item, a footnote or a link definition. `previous` must be of the same sort
    and at the same level, or else be nested deeper.
    """
    is_alike = previous.kind is node.kind or (previous.is_item and node.is_item)
    return (node.is_item or node.kind in DEFINITIONS) and (
        previous.level > node.level or (is_alike and previous.level == node.level)
    )


def texts_of(runs: Sides[Run]) -> Sides[str]:
    """Return the base's, our and their text, each joined from a run of consecutive nodes.

    Each text has blank lines between its nodes as needed, but none before the first or after the
    last.
    """
    return Sides(*map(_run_text, runs))


def _run_text(run: Run) -> str:
    """Return the texts of the consecutive nodes `run`, joined by suitable blank lines."""
    if not run:
        return ""
    rest = (_between([before], [node]) + node.source for before, node in pairwise(run))
    return run[0].source + "".join(rest)


def join_decisions(decisions: Iterable[TextDecision], last_nodes: Sides[TextNode]) -> list[Piece]:
    """Join the merge results of a note's nodes (`decisions`) into a list of texts and conflicts.

    White space is put between them and at the end. `last_nodes` are the last nodes of the three
    versions, from which the final white space is merged.
    """
    pieces: list[Piece] = []
    before = None
    for decision in decisions:
        if any(decision.runs):
            if before:
                pieces.append(_gap(before, decision))
            before = decision
        pieces += decision.pieces
    endings = [node.gap_after for node in last_nodes]
    candidates = {
        endings[side]
        for side in (OURS, THEIRS)
        if before and before.runs[side] and before.runs[side][-1] is last_nodes[side]
    } or set(endings[OURS:])
    return [*pieces, _widest(candidates - {endings[BASE]} or candidates)]


def _gap(before: TextDecision, after: TextDecision) -> str:
    """Return the white space to write between two consecutive stretches of a merged note.

    It is merged from the versions in which the two are neighbours. If they are neighbours on
    neither side, it is derived from the white space that each had.
    """
    base, *sides = (
        above[-1].gap_after if above and below and below[0].previous is above[-1] else None
        for above, below in zip(before.runs, after.runs, strict=True)
    )
    if gaps := {gap for gap in sides if gap is not None}:
        return _widest(gaps - {base} or gaps)
    lasts = [run[-1] for run in before.runs[OURS:] if run]
    firsts = [run[0] for run in after.runs[OURS:] if run]
    return _between(lasts, firsts) if lasts and firsts else base or ""


def _between(lasts: list[TextNode], firsts: list[TextNode]) -> str:
    """Return the white space to write between two nodes that may not be neighbours in any version.

    `lasts` are the versions of the upper node, and `firsts` of the lower node. The choice keeps a
    list tight or loose, and keeps blocks from running together.
    """
    last, first = lasts[0], firsts[0]
    afters = {node.gap_after for node in lasts}
    befores = {node.gap_before for node in firsts if node.previous and node.previous.text}
    if first.previous is last or not last.text:
        return _widest(afters)
    if first.is_row:
        return ""
    if _is_next_in_list(last, first):
        # Only a gap within the list says whether it is loose or tight.
        within = (node.gap_before for node in (*firsts, *lasts) if continues_list(node))
        gap = next(within, "")
    elif first.is_item and first.level > last.level >= BLOCK_LEVEL:
        if continues_list(first):
            gap = ""
        elif befores and not last.children:
            gap = _widest(befores)
        else:
            gap = _widest(afters)
    elif first.attribute and befores:
        gap = _widest(befores)
    else:
        is_setext = first.is_section and not first.source.lstrip().startswith("#")
        runs_on = not befores or is_setext or first.kind in _RUN_ON or bool(first.above)
        gap = _widest(afters | befores)
        if not gap and runs_on and not last.is_section:
            gap = "\n"
    # A blank line has the quote signs that the lines on both sides of it have.
    signs = [split_block(node.text).indent.rstrip() for node in (last, first)]
    if last.text.endswith("\n") and (">" in gap or all(signs)):
        blank_line = min(signs, key=len) + "\n" if ">" in gap else "\n"
        return blank_line * gap.count("\n")
    return gap


def _widest(gaps: set[str]) -> str:
    """Return the white space in `gaps` that has the most newlines, and among those the longest."""
    return max(gaps, key=lambda gap: (gap.count("\n"), len(gap), gap))
