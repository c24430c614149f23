"""Which nodes of two maps or graphs may be one node, by their ids and their labels.

The matcher proposes pairs, and these rules can refuse them. A label is short and often repeated,
so where ids do not decide, it proves less than a section's text does. A refused pair reads as a
deletion and an addition, which at worst is a conflict.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property
from itertools import accumulate, islice, pairwise
from typing import Generic

from notetree.text.words import best_pairs, is_respelled, likeness, overlap, shingles, words
from notetree.tree.node import Identity, Matching, N, NodeLike, Tree, Trust

_ALIKE = 0.5


class _Numbering(Enum):
    """What became of the ids that count position."""

    # Each is still on its node, as an editor keeps them.
    KEPT = auto()
    # The map was made again, so they say nothing.
    RENEWED = auto()
    # Labels changed ids, and an editor was used. It may have done that, as by renumbering days.
    UNSURE = auto()


class IdentityRules(Generic[N]):
    """For a `matching` under way. Equal subtrees have one number in `subtree`."""

    def __init__(self, matching: Matching[N], subtree: Mapping[N, int]) -> None:
        self._old, self._new, self._subtree = matching.old, matching.new, subtree
        self._new_of, self._old_of = matching.new_of, matching.old_of
        self._grown: dict[tuple[N, N], dict[N, N]] = {}

    def has_id(self, node: N) -> bool:
        """Whether it has one that is worth hearing."""
        trust = node.traits.trust
        return bool(trust) and (trust is not Trust.HINT or not self._is(_Numbering.RENEWED))

    def allow(self, before: N, after: N) -> bool:
        one, other = before.traits, after.traits
        if not one.names_parent or (one.is_singular and other.is_singular):
            return True
        trusts, is_same_id = {one.trust, other.trust}, one.identity == other.identity
        if Trust.SOLE in trusts or (is_same_id and one.trust is Trust.STRONG):
            return is_same_id
        if Trust.HINT in trusts and self._is(_Numbering.UNSURE):
            return self._is_corroborated(before, after)
        if Trust.HINT in trusts and self._is(_Numbering.KEPT):
            if is_same_id:
                return not self._is_all_new(before, after)
            if one.identity in self._hinted[1] or other.identity in self._hinted[0]:
                return False
        if before.heading == after.heading:
            return self._may_be_namesakes(before, after)
        # Cutting and pasting gives a node another id, but leaves its label.
        if self.has_id(before) and self.has_id(after) and self._shares_ids:
            return False
        is_made_again = Trust.HINT in trusts and self._is(_Numbering.RENEWED)
        return self._may_be_relabelled(before, after, is_made_again)

    def grown_labels(self, old_parent: N, new_parent: N) -> dict[N, N]:
        """Children whose label only gained or lost words, in its place, and is like no other.

        Passport, Map      ->      Sunscreen, Passport and visa, Map
        """
        if (key := (old_parent, new_parent)) not in self._grown:
            old, new = _differing(old_parent.children, new_parent.children)
            pairs = {*_contained([*old], [*new]), *((b, a) for a, b in _contained([*new], [*old]))}
            counts = Counter(node for pair in pairs for node in pair)
            self._grown[key] = {
                a: b for a, b in pairs if counts[a] == counts[b] == 1 and old[a] == new[b]
            }
        return self._grown[key]

    def lookalikes(self) -> list[tuple[list[N], list[N]]]:
        """Where ids count position: unmatched old nodes, with new ones that they may have become.

        Those have their id or, if ids shifted, their first word or their place.
        """
        if not self._hinted[0]:
            return []
        groups: dict[object, tuple[list[N], list[N]]] = defaultdict(lambda: ([], []))
        sides = ((self._old, self._new_of), (self._new, self._old_of))
        for side, (tree, paired) in enumerate(sides):
            for node, place in self._unmatched_places(tree, paired).items():
                if self._is(_Numbering.KEPT):
                    clues: list[object] = [node.traits.identity or node]
                else:
                    clues = [node.heading.partition(" ")[0], place]
                for clue in clues:
                    groups[clue][side].append(node)
        return [group for group in groups.values() if all(group)]

    def _unmatched_places(self, tree: Tree[N], paired: Container[N]) -> dict[N, object]:
        """The matched node that each comes right under or after. A branch has one place."""
        places: dict[N, object] = {}
        for parent in tree.nodes:
            place = places.get(parent, ("under", self._new_of.get(parent, parent)))
            for node in parent.children:
                if node in paired:
                    place = ("after", self._new_of.get(node, node))
                else:
                    places[node] = place
        return places

    def _may_be_namesakes(self, before: N, after: N) -> bool:
        """For two nodes of one label, which no id joins."""
        if self._shared_marks(before, after):
            return True
        if self._is_in_shifted_series(before):
            return False
        if not self._are_siblings(before, after):
            return self._may_have_moved(before, after)
        # Meeting > budget, Meeting > hiring      ->      Meeting > hiring, Meeting > kickoff
        is_twin = self._counts[0][self._old.parent[before], before.heading] > 1
        one, other = _labels_below(before), _labels_below(after)
        return not (is_twin and one and other and one.isdisjoint(other))

    def _may_have_moved(self, before: N, after: N) -> bool:
        """Alice > Todo, Bob > Todo      ->      Bob > Todo, Zoe > Todo      is no move of a Todo"""
        was, now = self._old.parent[before], self._new.parent[after]
        if was in self._new_of and before in self.grown_labels(was, self._new_of[was]):
            return False
        subtree = self._subtree[before]
        has_content = before.children or before.body or before.traits.fingerprint
        is_own_subtree = has_content and subtree == self._subtree[after] and self._is_sole(subtree)
        if not (is_own_subtree or self._is_sole(before.heading)):
            return False
        # Under a parent that went and an unlike one that came, it may be a part of a template.
        is_renamed_parent = self._is(_Numbering.KEPT) and self._shared_marks(was, now) > 1
        return is_renamed_parent or not self._are_strangers(was, now)

    def _may_be_relabelled(self, before: N, after: N, is_made_again: bool) -> bool:
        if self._is_still_there(before.heading) or self._is_still_there(after.heading):
            return False
        parents = self._old.parent[before], self._new.parent[after]
        if self._are_siblings(before, after) and self.grown_labels(*parents).get(before) is after:
            return True
        neighbours, marks = self._same_neighbours(before, after), self._shared_marks(before, after)
        if not is_made_again:
            return neighbours > 0 or marks > 1
        labels = before.heading, after.heading
        is_typo = is_respelled(*labels) and _unnumbered(labels[0]) != _unnumbered(labels[1])
        return neighbours == 2 and (marks > 1 or is_typo)

    def _is_corroborated(self, before: N, after: N) -> bool:
        """Where neither ids nor labels can be trusted alone, two clues must agree."""
        is_same_id = before.traits.identity == after.traits.identity
        is_same_label = before.heading == after.heading
        if self._shared_marks(before, after):
            return is_same_id or is_same_label
        are_siblings = self._are_siblings(before, after)
        if is_same_id:
            return is_same_label and (are_siblings or self._is_sole(before.heading))
        id_holder = self._hinted[1].get(before.traits.identity)
        if not (is_same_label and are_siblings) or (
            id_holder and self._shared_marks(before, id_holder)
        ):
            return False
        # People pass a numbered label on from node to node, and seldom any other.
        was, now = self._old.parent[before], self._new.parent[after]
        is_plain = _unnumbered(before.heading) == before.heading and self._is_sole(before.heading)
        return is_plain or was.traits.identity != now.traits.identity

    def _is_all_new(self, before: N, after: N) -> bool:
        """A rename leaves something: some words, the children, or for a leaf its parent."""
        if before.heading == after.heading or _words_around(before) & _words_around(after):
            return False
        if overlap(shingles(before.heading), shingles(after.heading)) == 1:
            return False
        if any(child in self._new_of for child in before.children):
            return False
        parents = self._old.parent[before], self._new.parent[after]
        return bool(before.children) or self._are_strangers(*parents)

    def _is_in_shifted_series(self, before: N) -> bool:
        """Day 1 > Louvre      ->      Day 1 > Arrive, Day 2 > Louvre"""
        if (stem := _unnumbered(before.heading)) == before.heading:
            return False
        homes = (self._new_homes.get(label, "") for label in _labels_below(before))
        return any(home != before.heading and _unnumbered(home) == stem for home in homes)

    def _are_siblings(self, before: N, after: N) -> bool:
        return self._new_of.get(self._old.parent[before]) is self._new.parent[after]

    def _are_strangers(self, before: N, after: N) -> bool:
        """Whether neither has a version in the other tree, as far as is known."""
        return before not in self._new_of and after not in self._old_of

    def _same_neighbours(self, before: N, after: N) -> int:
        """On how many of their two sides they have the same sibling, or none."""
        if not self._are_siblings(before, after):
            return 0
        return sum(
            (self._new_of.get(beside[before], before) if before in beside else None)
            is beside.get(after)
            for beside in self._neighbours
        )

    def _shared_marks(self, before: N, after: N) -> int:
        """How much they have in common that no other node has: children, and a note as two."""
        has_like_note = likeness(shingles(before.body), shingles(after.body)) >= _ALIKE
        is_own_note = has_like_note and self._is_sole((before.body,))
        labels = _labels_below(before) & _labels_below(after)
        return sum(map(self._is_sole, labels)) + (2 if is_own_note else 0)

    def _is_still_there(self, label: str) -> bool:
        return all(counts[label] == 1 for counts in self._counts)

    def _is_sole(self, mark: object) -> bool:
        return all(counts[mark] <= 1 for counts in self._counts)

    def _is(self, numbering: _Numbering) -> bool:
        return self._numbering is numbering

    @cached_property
    def _counts(self) -> list[Counter[object]]:
        """In each tree: how often each label, label under one parent, subtree and note stands."""
        return [
            Counter(
                mark
                for node, parent in tree.parent.items()
                for mark in (
                    node.heading,
                    (parent, node.heading),
                    self._subtree[node],
                    (node.body,),
                )
            )
            for tree in (self._old, self._new)
        ]

    @cached_property
    def _new_homes(self) -> dict[str, str]:
        """For each label that stands once, its parent's in the new tree."""
        parents = self._new.parent.items()
        return {n.heading: parent.heading for n, parent in parents if self._is_sole(n.heading)}

    @cached_property
    def _neighbours(self) -> tuple[dict[N, N], dict[N, N]]:
        """Each node's next sibling, and its previous one."""
        parents = (*self._old.nodes, *self._new.nodes)
        following = dict(pair for parent in parents for pair in pairwise(parent.children))
        return following, {later: earlier for earlier, later in following.items()}

    @cached_property
    def _shares_ids(self) -> bool:
        """Not so where two people opened a map that had none."""
        old, new = (
            {node.traits.identity for node in tree.nodes if self.has_id(node)}
            for tree in (self._old, self._new)
        )
        return not old.isdisjoint(new)

    @cached_property
    def _hinted(self) -> list[dict[Identity | None, N]]:
        """In each tree, the nodes whose ids count position."""
        return [
            {node.traits.identity: node for node in tree.nodes if node.traits.trust is Trust.HINT}
            for tree in (self._old, self._new)
        ]

    @cached_property
    def _numbering(self) -> _Numbering:
        """An editor makes no such id, and leaves each where it is when its node moves."""
        old, new = self._hinted
        if not (old and new):
            return _Numbering.KEPT
        if new.keys() - old.keys():
            return _Numbering.RENEWED
        relabelled = [name for name, node in new.items() if node.heading != old[name].heading]
        lost = [old[name] for name in old if name not in new]
        has_shifted = _has_shifted_label(
            [*(old[name] for name in relabelled), *lost], [new[name] for name in relabelled]
        )
        if not self._new.root.traits.is_generated:
            return _Numbering.UNSURE if has_shifted else _Numbering.KEPT
        # A, B      ->      X      may be B under a new label, in the place of the deleted A
        next_siblings = {self._neighbours[0].get(old[name]) for name in relabelled}
        is_replaced = any(self._is_other_branch(old[name], new[name]) for name in relabelled)
        if has_shifted or is_replaced or not next_siblings.isdisjoint(lost):
            return _Numbering.RENEWED
        return _Numbering.KEPT

    def _is_other_branch(self, before: N, after: N) -> bool:
        """Alice > Todo, Bob > Todo      ->      Zoe > Todo, Bob > Todo"""
        is_grown = overlap(shingles(before.heading), shingles(after.heading)) == 1
        return bool(before.children) and not (is_grown or self._shared_marks(before, after))


def _has_shifted_label(gone: Sequence[NodeLike], came: Sequence[NodeLike]) -> bool:
    """Whether a label that left one id is most like one that came to another."""
    was, now = ([shingles(node.heading) for node in nodes] for nodes in (gone, came))

    def score(i: int, j: int) -> float:
        alike = likeness(was[i], now[j]) + (gone[i].heading == came[j].heading)
        is_like = alike >= _ALIKE or overlap(was[i], now[j]) == 1
        is_same_id = gone[i].traits.identity == came[j].traits.identity
        return is_like + alike + is_same_id / 4 if is_like or is_same_id else 0

    # Among many, `best_pairs` passes over labels that are common.
    return not {node.heading for node in gone}.isdisjoint(node.heading for node in came) or any(
        gone[i].traits.identity != came[j].traits.identity for i, j in best_pairs(was, now, score)
    )


def _unnumbered(label: str) -> str:
    return re.sub(r"\d+", "", label)


def _labels_below(node: NodeLike) -> set[str]:
    return {child.heading for child in node.children}


def _words_around(node: NodeLike) -> frozenset[str]:
    """Those of its note and of its children."""
    return shingles(node.body).union(*(shingles(f"{c.heading} {c.body}") for c in node.children))


def _differing(old: Sequence[N], new: Sequence[N]) -> Iterator[dict[N, int]]:
    """For each side, the nodes whose label the other lacks, with how many shared ones precede."""
    shared = {node.heading for node in old} & {node.heading for node in new}
    for nodes in (old, new):
        counts = accumulate(int(node.heading in shared) for node in nodes)
        yield {n: count for n, count in zip(nodes, counts, strict=True) if n.heading not in shared}


def _contained(nodes: list[N], others: list[N]) -> Iterator[tuple[N, N]]:
    """Each node, with up to two of the others whose label has all of its words."""
    holders: dict[str, dict[N, None]] = defaultdict(dict)
    for other in others:
        for word in words(other.heading.casefold()):
            holders[word][other] = None
    for node in nodes:
        if sets := sorted((holders[word] for word in words(node.heading.casefold())), key=len):
            found = (other for other in sets[0] if all(other in held for held in sets))
            yield from ((node, other) for other in islice(found, 2))
