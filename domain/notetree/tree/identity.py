"""Which nodes of two maps or graphs may be one node, by their ids and their labels.

The matcher proposes pairs, and these rules can refuse them. A label is short and often repeated,
so where ids do not decide, it proves less than a section's text does.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Generic

from notetree.text.words import best_pairs, likeness, overlap, shingles, words
from notetree.tree.node import Matching, N, NodeLike, Trust


class IdentityRules(Generic[N]):
    """For a `matching` under way. Equal subtrees have one number in `subtree`."""

    def __init__(self, matching: Matching[N], subtree: Mapping[N, int]) -> None:
        self._old, self._new, self._subtree = matching.old, matching.new, subtree
        self._new_of, self._old_of = matching.new_of, matching.old_of
        self._grown: dict[tuple[N, N], dict[N, N]] = {}

    def has_id(self, node: N) -> bool:
        """Whether it has one that names it in both trees."""
        trust = _trust(node)
        return trust is not None and not (trust is Trust.HINT and self._is_renumbered)

    def allow(self, before: N, after: N) -> bool:
        one, other = before.traits, after.traits
        if not one.names_parent or (one.is_singular and other.is_singular):
            return True
        trusts = {_trust(before), _trust(after)}
        if one.identity == other.identity and self.has_id(before):
            return trusts != {Trust.HINT} or not self._is_all_new(before, after)
        if Trust.SOLE in trusts:
            return False
        if before.heading == after.heading:
            return self._are_siblings(before, after) or self._may_have_moved(before, after)
        # Cutting and pasting gives a node another id, but leaves its label.
        if self.has_id(before) and self.has_id(after) and self._shares_ids:
            return False
        return self._may_be_relabelled(before, after, Trust.HINT in trusts and self._is_renumbered)

    def grown_labels(self, old_parent: N, new_parent: N) -> dict[N, N]:
        """The children whose label only gained or lost words, and is like no other in that way.

        Passport, Map      ->      Sunscreen, Passport and visa
        """
        if (key := (old_parent, new_parent)) not in self._grown:
            old, new = _differing(old_parent.children, new_parent.children)
            pairs = {*_contained(old, new), *((b, a) for a, b in _contained(new, old))}
            counts = Counter(node for pair in pairs for node in pair)
            self._grown[key] = {a: b for a, b in pairs if counts[a] == counts[b] == 1}
        return self._grown[key]

    def lookalikes(self) -> dict[N, list[N]]:
        """Where ids count position, the new nodes that each deleted one might have become."""
        deleted = [node for node in self._old.nodes if node not in self._new_of]
        if not (self._is_renumbered or Trust.HINT in map(_trust, deleted)):
            return {}
        added: dict[object, list[N]] = defaultdict(list)
        for node in self._new.nodes:
            if node not in self._old_of:
                for clue in (node.traits.identity, node.heading, self._new.parent[node]):
                    added[clue].append(node)
        if self._is_renumbered:
            homes = {node: self._new_of.get(self._old.parent[node], node) for node in deleted}
            return {node: added[node.heading] or added[homes[node]] for node in deleted}
        return {node: added[node.traits.identity] for node in deleted if node.traits.identity}

    def _may_have_moved(self, before: N, after: N) -> bool:
        """Alice > Todo, Bob > Todo      ->      Bob > Todo, Zoe > Todo      is no move of a Todo"""
        if self._shared_marks(before, after):
            return True
        home = self._new_of.get(parent := self._old.parent[before])
        if home and before in self.grown_labels(parent, home):
            return False
        has_content = before.children or before.body or before.traits.fingerprint
        is_equal = has_content and self._subtree[before] == self._subtree[after]
        if not (
            self._is_sole(before.heading) or (is_equal and self._is_sole(self._subtree[before]))
        ):
            return False
        # One label under a parent that went and an unlike one that came may be a coincidence.
        parents = self._old.parent[before], self._new.parent[after]
        return not self._are_strangers(*parents) or self._shared_marks(*parents) > 1

    def _may_be_relabelled(self, before: N, after: N, is_made_again: bool) -> bool:
        if self._is_still_there(before.heading) or self._is_still_there(after.heading):
            return False
        parents = self._old.parent[before], self._new.parent[after]
        if self._are_siblings(before, after) and self.grown_labels(*parents).get(before) is after:
            return True
        # In a map that was made again, a place alone proves nothing.
        places = self._is_in_place(before, after)
        marks = self._shared_marks(before, after)
        return marks + places > 1 or (places and not is_made_again)

    def _is_all_new(self, before: N, after: N) -> bool:
        """A rename leaves something: some text, the children, or for a leaf its parent."""
        if overlap(shingles(before.heading), shingles(after.heading)) == 1:
            return False
        if before.heading == after.heading or _words_around(before) & _words_around(after):
            return False
        if any(child in self._new_of for child in before.children):
            return False
        parents = self._old.parent[before], self._new.parent[after]
        return bool(before.children) or self._are_strangers(*parents)

    def _are_siblings(self, before: N, after: N) -> bool:
        return self._new_of.get(self._old.parent[before]) is self._new.parent[after]

    def _is_in_place(self, before: N, after: N) -> bool:
        """Whether they have the same neighbour, or none, on one side."""
        return self._are_siblings(before, after) and any(
            (self._new_of.get(beside[before], before) if before in beside else None)
            is beside.get(after)
            for beside in self._neighbours
        )

    def _shared_marks(self, before: N, after: N) -> int:
        """How much they have in common that no other node has: children, and a note as two."""
        one, other = ({child.heading for child in node.children} for node in (before, after))
        has_like_note = likeness(shingles(before.body), shingles(after.body)) >= 0.5
        is_own_note = has_like_note and self._is_sole((before.body,))
        return sum(map(self._is_sole, one & other)) + 2 * is_own_note

    def _are_strangers(self, before: N, after: N) -> bool:
        """Whether neither has a version in the other tree, as far as is known."""
        return before not in self._new_of and after not in self._old_of

    def _is_still_there(self, heading: str) -> bool:
        return all(counts[heading] == 1 for counts in self._counts)

    def _is_sole(self, mark: Hashable) -> bool:
        return all(counts[mark] <= 1 for counts in self._counts)

    @cached_property
    def _counts(self) -> list[Counter[Hashable]]:
        """In each tree, how often each label, subtree and note stands."""
        return [
            Counter(m for n in tree.nodes for m in (n.heading, self._subtree[n], (n.body,)))
            for tree in (self._old, self._new)
        ]

    @cached_property
    def _neighbours(self) -> tuple[dict[N, N], dict[N, N]]:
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
    def _is_renumbered(self) -> bool:
        """Whether ids that count position may have gone to other nodes.

        An editor keeps each on its node, and makes no new one. So the signs are a new id, a label
        that has another id now, and a new label among siblings whose last id is gone.
        """
        old, new = (
            {node.traits.identity: node for node in tree.nodes if _trust(node) is Trust.HINT}
            for tree in (self._old, self._new)
        )
        if not (old and new) or new.keys() - old.keys():
            return bool(old and new)
        relabelled = [name for name, node in new.items() if node.heading != old[name].heading]
        lost = [name for name in old if name not in new]
        lasts = {self._old.parent[old[name]].children[-1].traits.identity for name in relabelled}
        if not lasts.isdisjoint(lost):
            return True
        gone, came = [old[name] for name in relabelled + lost], [new[name] for name in relabelled]
        was, now = ([shingles(node.heading) for node in nodes] for nodes in (gone, came))

        def score(i: int, j: int) -> float:
            alike = likeness(was[i], now[j]) + (gone[i].heading == came[j].heading)
            is_same_id = gone[i].traits.identity == came[j].traits.identity
            is_like = alike >= 0.5 or overlap(was[i], now[j]) == 1
            return is_like + alike + is_same_id / 4 if is_like or is_same_id else 0

        pairs = best_pairs(was, now, score)
        return any(gone[i].traits.identity != came[j].traits.identity for i, j in pairs)


def _trust(node: NodeLike) -> Trust | None:
    return identity.trust if (identity := node.traits.identity) else None


def _words_around(node: NodeLike) -> frozenset[str]:
    """Those of its note and of its children."""
    return shingles(node.body).union(*(shingles(f"{c.heading} {c.body}") for c in node.children))


def _differing(old: Sequence[N], new: Sequence[N]) -> tuple[list[N], list[N]]:
    """The nodes of each side whose label the other side lacks."""
    kept = {node.heading for node in old} & {node.heading for node in new}
    return [n for n in old if n.heading not in kept], [n for n in new if n.heading not in kept]


def _contained(nodes: list[N], others: list[N]) -> Iterator[tuple[N, N]]:
    """Each node, with each of the others whose label has all of its words."""
    holders: dict[str, set[N]] = defaultdict(set)
    for other in others:
        for word in words(other.heading.casefold()):
            holders[word].add(other)
    for node in nodes:
        if sets := sorted((holders[word] for word in words(node.heading.casefold())), key=len):
            yield from ((node, other) for other in set.intersection(*sets))
