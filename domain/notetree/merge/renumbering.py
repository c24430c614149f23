"""Find the sections whose numbers a side may have given to other text.

    base: ## Step 1 / Dig.      side: ## Step 1 / Buy a spade. / ## Step 2 / Dig.

The side may have inserted a step, or have filled in the first and copied it as a template. So
nothing tells which of the two sections the other side's changes to "Step 1" are meant for.
"""

import re
from typing import NamedTuple

from notetree.markdown.conventions import has_date
from notetree.markdown.tree import TextNode
from notetree.text.words import series_of, words
from notetree.tree.node import Matching, walk


class _Content(NamedTuple):
    """What stays the same when a section is renumbered."""

    series: str
    # The text of each node below it.
    texts: tuple[str, ...]


class Renumbering:
    """The base's sections that one side may have renumbered."""

    def __init__(self, side: Matching[TextNode]) -> None:
        # Sections that lost all their blocks, at least one to another section of their series.
        self.emptied: set[TextNode] = set()
        # Sections that may now be about something else. Their title is on a new section, or they
        # lost words and have another date, or the text of another section of their series.
        self.doubtful: set[TextNode] = set()
        old, new = _numbered(side.old.nodes), _numbered(side.new.nodes)
        old_contents, new_contents = set(old.values()), set(new.values())
        added_series = {one.series for node, one in new.items() if node not in side.old_of}
        for was, content in old.items():
            now = side.new_of.get(was)
            if not now or new.get(now) == content:
                continue
            kept = (side.new_of[child] for child in was.children if child in side.new_of)
            homes = {side.new.parent[child] for child in kept}
            series_gone_to = {new[home].series for home in homes if home in new}
            if has_date(was.heading):
                # Dates are never renumbered, but one day's record can replace another's.
                may_be_another = was.heading != now.heading and _is_same_but_for_digits(was, now)
            elif now not in homes and content.series in series_gone_to:
                self.emptied.add(was)
                continue
            else:
                may_be_another = content in new_contents or new.get(now) in old_contents
            keeps_title = series_of(now.heading).startswith(content.series)
            is_title_taken = not keeps_title and content.series in added_series
            if is_title_taken or (may_be_another and _lost_words(was, now)):
                self.doubtful.add(was)


def _numbered(nodes: list[TextNode]) -> dict[TextNode, _Content]:
    """Return the contents of the sections that are not empty and whose headings have a digit."""
    return {
        section: _Content(series_of(section.heading), tuple(n.heading for n in walk(section))[1:])
        for section in nodes
        if section.is_section and section.children and any(map(str.isdigit, section.heading))
    }


def _is_same_but_for_digits(was: TextNode, now: TextNode) -> bool:
    return re.sub(r"\d", "", was.heading) == re.sub(r"\d", "", now.heading)


def _lost_words(was: TextNode, now: TextNode) -> bool:
    before, after = ({w for node in walk(top) for w in words(node.body)} for top in (was, now))
    return not before <= after
