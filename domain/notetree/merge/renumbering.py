"""Find the sections whose numbers a side may have given to other text.

    base: ## Step 1 / Dig.      side: ## Step 1 / Buy a spade. / ## Step 2 / Dig.

The side may have inserted a step, or have filled in the first and copied it as a template. So
nothing tells which of the two sections the other side's changes to "Step 1" are meant for.
"""

from notetree.markdown.tree import TextNode
from notetree.text.words import series_of, words
from notetree.tree.node import Matching, walk

# A section's series, and the text of each node below it.
_Content = tuple[str, ...]


class Renumbering:
    """The base's sections that one side may have renumbered."""

    def __init__(self, side: Matching[TextNode]) -> None:
        # All of their blocks went under other headings, and some under one of the same series.
        self.emptied: set[TextNode] = set()
        # They lost words, and their whole text before or after is that of another in the series.
        self.shifted: set[TextNode] = set()
        old, new = _numbered(side.old.nodes), _numbered(side.new.nodes)
        old_contents, new_contents = set(old.values()), set(new.values())
        for was, content in old.items():
            now = side.new_of.get(was)
            if not now or new.get(now) == content:
                continue
            kept = (side.new_of[child] for child in was.children if child in side.new_of)
            homes = {side.new.parent[child] for child in kept}
            if now not in homes and any(
                new[home][0] == content[0] for home in homes if home in new
            ):
                self.emptied.add(was)
                continue
            has_traded_text = content in new_contents or new.get(now) in old_contents
            if has_traded_text and _lost_words(was, now):
                self.shifted.add(was)


def _numbered(nodes: list[TextNode]) -> dict[TextNode, _Content]:
    """Return the sections that have text and a number in their headings, with their contents."""
    return {
        section: (series, *(node.heading for child in section.children for node in walk(child)))
        for section in nodes
        if section.is_section and section.children
        if (series := series_of(section.heading)) != section.heading
    }


def _lost_words(was: TextNode, now: TextNode) -> bool:
    before, after = ({w for node in walk(top) for w in words(node.body)} for top in (was, now))
    return not before <= after
