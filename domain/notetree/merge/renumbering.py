"""Find the numbered sections whose number a side may have given to other content.

    base: ## Step 1 / Dig.      side: ## Step 1 / Buy a spade. / ## Step 2 / Dig.

The side may have inserted a step, or have copied the first step as a template and then edited it.
So it is unclear to which of the two sections the other side's changes to "Step 1" belong. A
"series" is a heading without its number, such as "Step ".
"""

import re
from typing import NamedTuple

from notetree.markdown.conventions import has_date
from notetree.markdown.tree import TextNode
from notetree.text.words import series_of, words
from notetree.tree.node import Matching, walk


class _Content(NamedTuple):
    """What survives renumbering a section: its heading without the number, and its text."""

    series: str
    # The text of each descendant.
    texts: tuple[str, ...]


class Renumbering:
    """Finds the base's numbered sections, such as "Step 1", whose number one side may have reused.

    If a side inserts a step and renumbers the rest, "Step 1" is no longer the same step. `emptied`
    has the sections whose blocks went to another number, and `doubtful` the sections that may now
    be about something else.
    """

    def __init__(self, side: Matching[TextNode]) -> None:
        # Sections that lost all their blocks, at least one to another section of their series.
        self.emptied: set[TextNode] = set()
        # Sections that may now be about something else. Their title is on a new section, or they
        # lost words and have another date, or the text of another section of their series.
        self.doubtful: set[TextNode] = set()
        old, new = _numbered(side.old.nodes), _numbered(side.new.nodes)
        old_contents, new_contents = set(old.values()), set(new.values())
        added_series = {found.series for node, found in new.items() if node not in side.old_of}
        for was, content in old.items():
            now = side.new_of.get(was)
            if not now or new.get(now) == content:
                continue
            kept = (side.new_of[child] for child in was.children if child in side.new_of)
            new_parents = {side.new.parent[child] for child in kept}
            series_gone_to = {new[parent].series for parent in new_parents if parent in new}
            if has_date(was.heading):
                # Dates are never renumbered, but one day's record can replace another's.
                may_be_another = was.heading != now.heading and _is_same_but_for_digits(was, now)
            elif now not in new_parents and content.series in series_gone_to:
                self.emptied.add(was)
                continue
            else:
                may_be_another = content in new_contents or new.get(now) in old_contents
            keeps_title = series_of(now.heading).startswith(content.series)
            is_title_taken = not keeps_title and content.series in added_series
            if is_title_taken or (may_be_another and _lost_words(was, now)):
                self.doubtful.add(was)


def _numbered(nodes: list[TextNode]) -> dict[TextNode, _Content]:
    """Map each numbered section in `nodes` to (heading without the number, its descendants' texts).

    A section counts if its heading has a digit, as "Step 1" does, and it is not empty.
    """
    return {
        section: _Content(series_of(section.heading), tuple(n.heading for n in walk(section))[1:])
        for section in nodes
        if section.is_section and section.children and any(map(str.isdigit, section.heading))
    }


def _is_same_but_for_digits(was: TextNode, now: TextNode) -> bool:
    """Return whether two sections' headings are equal once all digits are removed."""
    return re.sub(r"\d", "", was.heading) == re.sub(r"\d", "", now.heading)


def _lost_words(was: TextNode, now: TextNode) -> bool:
    """Return whether the section `was` has a word in its body that its new version `now` lacks.

    The bodies of subsections count too, but headings do not.
    """
    before, after = ({w for node in walk(top) for w in words(node.body)} for top in (was, now))
    return not before <= after
