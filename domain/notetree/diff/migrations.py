"""Find the sections that moved from one note to another."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

from notetree.diff.renames import Versions
from notetree.diff.sections import Arrival, Migrations
from notetree.markdown.model import Section
from notetree.text.likeness import likeness, shingles
from notetree.tree.match import SIMILAR, Matching, match_strays
from notetree.tree.node import Tree


def find_migrations(
    matchings: Mapping[str, Matching[Section]], files: Mapping[str, Versions]
) -> Migrations:
    left: dict[Section, Arrival] = {}
    entered: dict[Section, str] = {}
    for path, matching in matchings.items():
        was, now = files[path]
        # A preamble is free to match only when its whole note came or went.
        for section in matching.old.nodes:
            if was and (section not in matching.new_of or now is None):
                left[section] = Arrival(was, section, matching.old.parent.get(section))
        for section in matching.new.nodes:
            if now and (section not in matching.old_of or was is None):
                entered[section] = now
    left = {s: arrival for s, arrival in left.items() if s.level or s.body.strip()}
    entered = {s: path for s, path in entered.items() if s.level or s.body.strip()}
    trees = [tree for matching in matchings.values() for tree in (matching.old, matching.new)]
    common = _boilerplate(trees[::2]) | _boilerplate(trees[1::2]) if left and entered else set()
    moves = {
        after: before
        for after, before in match_strays(list(left), list(entered), common).items()
        if after in entered and left[before].path != files[entered[after]].old
    }
    return Migrations(
        arrived={after: left[before] for after, before in moves.items()},
        departed_to={before: entered[after] for after, before in moves.items()},
    )


def _boilerplate(trees: list[Tree[Section]]) -> set[Section]:
    """The sections that stand in several notes, as a template's do: same heading, like text."""
    by_heading: dict[str, list[tuple[Tree[Section], Section]]] = defaultdict(list)
    for tree in trees:
        for section in tree.nodes[1:]:
            by_heading[section.heading].append((tree, section))
    return {
        section
        for group in by_heading.values()
        for (tree, one), (other_tree, other) in pairwise(group)
        if tree is not other_tree and likeness(shingles(one.body), shingles(other.body)) >= SIMILAR
        for section in (one, other)
    }
