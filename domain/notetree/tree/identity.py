"""Rules for which nodes of two versions of a mind map or a graph may be the same node.

The matcher proposes pairs, and these rules can refuse them. A label (a node's text) is short and
often repeated, so where ids do not decide, it proves less than a section's text does. A refused
pair is treated as a deletion and an addition, which at worst causes a conflict.

Generated mind maps have positional ids (`Trust.HINT`), which are derived from where a node is. An
editor keeps each id on its node, but regenerating the map hands the ids out anew. In the examples,
`A > B` means that B is a child of A.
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

# The `likeness` from which two labels, or the bodies of two nodes, count as similar.
_ALIKE = 0.5


class _Numbering(Enum):
    """Whether a mind map's position-based ids still name the same nodes in its new version."""

    # Each id is still on its node, as it is after a change in an editor.
    KEPT = auto()
    # The map was regenerated, so the ids prove nothing.
    RENEWED = auto()
    # Some labels have other ids now, but an editor saved the file. A person may have changed those
    # labels, for example by renumbering days.
    UNSURE = auto()


class IdentityRules(Generic[N]):
    """Decides from ids and titles whether an old and a new node, as of a mind map, may be the same.

    `matching` is the matching in progress between the old and the new tree. `subtree` maps each
    node to a number that is the same for equal subtrees.
    """

    def __init__(self, matching: Matching[N], subtree: Mapping[N, int]) -> None:
        self._old, self._new, self._subtree = matching.old, matching.new, subtree
        self._new_of, self._old_of = matching.new_of, matching.old_of
        self._grown: dict[tuple[N, N], dict[N, N]] = {}

    def has_id(self, node: N) -> bool:
        """Return whether `node` has an id by which its other version can be recognised.

        An id that comes from the node's position does not count if a tool wrote the whole mind map
        anew.
        """
        trust = node.traits.trust
        return bool(trust) and (trust is not Trust.HINT or not self._ids_are(_Numbering.RENEWED))

    def allow(self, before: N, after: N) -> bool:
        """Return whether the old node `before` and the new `after` may be two versions of one node.

        In a mind map or a JSON project graph, their ids and titles must not show them to be
        different nodes. For Markdown sections, and for two centres of a mind map, the answer is
        always True.
        """
        was, now = before.traits, after.traits
        if not was.names_parent or (was.is_singular and now.is_singular):
            return True
        trusts, is_same_id = {was.trust, now.trust}, was.identity == now.identity
        if Trust.SOLE in trusts or (is_same_id and was.trust is Trust.STRONG):
            return is_same_id
        if Trust.HINT in trusts and self._ids_are(_Numbering.UNSURE):
            return self._is_corroborated(before, after)
        if Trust.HINT in trusts and self._ids_are(_Numbering.KEPT):
            if is_same_id:
                return not self._is_all_new(before, after)
            if (
                was.identity in self._by_positional_id[1]
                or now.identity in self._by_positional_id[0]
            ):
                return False
        if before.heading == after.heading:
            return self._may_match_by_label(before, after)
        # Cutting and pasting gives a node another id, but leaves its label.
        if self.has_id(before) and self.has_id(after) and self._shares_ids:
            return False
        is_regenerated = Trust.HINT in trusts and self._ids_are(_Numbering.RENEWED)
        return self._may_be_relabelled(before, after, is_regenerated)

    def grown_labels(self, old_parent: N, new_parent: N) -> dict[N, N]:
        """Return {old child: new child} for mind map nodes whose title only gained or lost words.

        The two are children of `old_parent` and of `new_parent`, in the same position. A pair is
        left out if another changed title would fit too. Here "Passport" maps to "Passport and
        visa":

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
        """Group the unmatched nodes of a mind map's old and new version that may be the same node.

        Each group is (old nodes, new nodes). Return [] unless the map's ids were generated from the
        nodes' positions. If the ids stayed on their nodes, the nodes are grouped by id. Otherwise
        they are grouped by their title's first word, and also by position.
        """
        if not self._by_positional_id[0]:
            return []
        groups: dict[object, tuple[list[N], list[N]]] = defaultdict(lambda: ([], []))
        sides = ((self._old, self._new_of), (self._new, self._old_of))
        for side, (tree, paired) in enumerate(sides):
            for node, place in self._unmatched_places(tree, paired).items():
                if self._ids_are(_Numbering.KEPT):
                    clues: list[object] = [node.traits.identity or node]
                else:
                    clues = [node.heading.partition(" ")[0], place]
                for clue in clues:
                    groups[clue][side].append(node)
        return [group for group in groups.values() if all(group)]

    def _unmatched_places(self, tree: Tree[N], paired: Container[N]) -> dict[N, object]:
        """Map each node of `tree` that has no match in the other version to a key for its position.

        `paired` has the matched nodes. The key is ("after", the matched sibling before it) or else
        ("under", its parent), and is equal for the same position in either version. An unmatched
        child of an unmatched node normally gets that node's key.
        """
        places: dict[N, object] = {}
        for parent in tree.nodes:
            place = places.get(parent, ("under", self._new_of.get(parent, parent)))
            for node in parent.children:
                if node in paired:
                    place = ("after", self._new_of.get(node, node))
                else:
                    places[node] = place
        return places

    def _may_match_by_label(self, before: N, after: N) -> bool:
        """Return whether an old and a new node of one title, as in a mind map, may be the same.

        This is asked when no id proves it. The first rule that applies decides:
        - Yes, if they share content that no other node has.
        - No, if the title is in a renumbered series, such as "Day 1", "Day 2".
        - If their parents differ: yes only if a move is plausible.
        - No, if siblings repeat the title, and both nodes have children but none in common.
        - Otherwise yes.
        """
        if self._shared_content(before, after):
            return True
        if self._is_in_shifted_series(before):
            return False
        if not self._have_same_parent(before, after):
            return self._may_have_moved(before, after)
        # Siblings that repeat a label are told apart by their children. Here one Meeting was
        # deleted and another was added:
        #   Meeting > budget, Meeting > hiring      ->      Meeting > hiring, Meeting > kickoff
        is_repeated = self._counts[0][self._old.parent[before], before.heading] > 1
        old_labels, new_labels = _labels_below(before), _labels_below(after)
        return not (is_repeated and old_labels and new_labels and old_labels.isdisjoint(new_labels))

    def _may_have_moved(self, before: N, after: N) -> bool:
        """Return whether the old mind map node `before` may have moved to become the new `after`.

        The two have equal titles but different parents. The title or the whole subtree must be
        unique. A move from a deleted parent to a brand new one does not count, as both parents may
        just follow one template. Here no Todo has moved from Alice to Zoe:

          Alice > Todo, Bob > Todo      ->      Bob > Todo, Zoe > Todo
        """
        was, now = self._old.parent[before], self._new.parent[after]
        if was in self._new_of and before in self.grown_labels(was, self._new_of[was]):
            return False
        subtree = self._subtree[before]
        has_content = before.children or before.body or before.traits.fingerprint
        is_unique_subtree = (
            has_content and subtree == self._subtree[after] and self._is_unique(subtree)
        )
        if not (is_unique_subtree or self._is_unique(before.heading)):
            return False
        # If the old parent was deleted and the new parent is new, the node may just be part of a
        # template that both parents use.
        is_renamed_parent = self._ids_are(_Numbering.KEPT) and self._shared_content(was, now) > 1
        return is_renamed_parent or not self._are_both_unmatched(was, now)

    def _may_be_relabelled(self, before: N, after: N, is_regenerated: bool) -> bool:
        """Return whether the new mind map node `after` may be the old `before` with another title.

        It may not if either title occurs exactly once in both maps. Otherwise any one of these
        suffices:
        - The title only gained or lost words, in the same position.
        - A neighbouring sibling is the same.
        - The nodes share a distinctive body, or two distinctive children.

        If `is_regenerated`, a tool wrote the map anew. A title that changed in any other way then
        needs both neighbours, and also shared content or a mere respelling.
        """
        if self._is_once_in_each_tree(before.heading) or self._is_once_in_each_tree(after.heading):
            return False
        parents = self._old.parent[before], self._new.parent[after]
        if (
            self._have_same_parent(before, after)
            and self.grown_labels(*parents).get(before) is after
        ):
            return True
        neighbours = self._same_neighbours(before, after)
        evidence = self._shared_content(before, after)
        if not is_regenerated:
            return neighbours > 0 or evidence > 1
        labels = before.heading, after.heading
        is_typo = is_respelled(*labels) and _unnumbered(labels[0]) != _unnumbered(labels[1])
        return neighbours == 2 and (evidence > 1 or is_typo)

    def _is_corroborated(self, before: N, after: N) -> bool:
        """Return whether there is enough evidence that an old and a new mind map node are one node.

        This is for maps in which neither an id nor a title can be trusted alone. The nodes need one
        of these:
        - Content that no other node has, and an equal id or title.
        - An equal id and title, and the same parent or a unique title.
        - An equal title and the same parent, with no sign that the title passed to another node.
        """
        is_same_id = before.traits.identity == after.traits.identity
        is_same_label = before.heading == after.heading
        if self._shared_content(before, after):
            return is_same_id or is_same_label
        are_siblings = self._have_same_parent(before, after)
        if is_same_id:
            return is_same_label and (are_siblings or self._is_unique(before.heading))
        id_holder = self._by_positional_id[1].get(before.traits.identity)
        if not (is_same_label and are_siblings):
            return False
        if id_holder and self._shared_content(before, id_holder):
            return False
        # People move a numbered label such as "Day 2" between nodes, but seldom any other label.
        was, now = self._old.parent[before], self._new.parent[after]
        label = before.heading
        is_unique_label = _unnumbered(label) == label and self._is_unique(label)
        return is_unique_label or was.traits.identity != now.traits.identity

    def _is_all_new(self, before: N, after: N) -> bool:
        """Return whether two mind map nodes with the same id have too little in common to be one.

        `before` is from the old map and `after` from the new. Return False if any of these holds:
        - One title has all the words of the other.
        - Their bodies or children share a word.
        - A child of `before` is matched with a new node.
        - `before` is a leaf, and the parent of either node is matched.
        """
        if before.heading == after.heading or _words_around(before) & _words_around(after):
            return False
        if overlap(shingles(before.heading), shingles(after.heading)) == 1:
            return False
        if any(child in self._new_of for child in before.children):
            return False
        parents = self._old.parent[before], self._new.parent[after]
        return bool(before.children) or self._are_both_unmatched(*parents)

    def _is_in_shifted_series(self, before: N) -> bool:
        """Return whether the old mind map node `before`, like "Day 1", seems renumbered.

        That is so if one of its children is now under the same title with another number. Here the
        new "Day 1" need not be the old one:

          Day 1 > Louvre      ->      Day 1 > Arrive, Day 2 > Louvre
        """
        if (stem := _unnumbered(before.heading)) == before.heading:
            return False
        parents = (self._new_parent_labels.get(label, "") for label in _labels_below(before))
        return any(parent != before.heading and _unnumbered(parent) == stem for parent in parents)

    def _have_same_parent(self, before: N, after: N) -> bool:
        """Return whether the parents of the old node `before` and the new `after` are matched."""
        return self._new_of.get(self._old.parent[before]) is self._new.parent[after]

    def _are_both_unmatched(self, before: N, after: N) -> bool:
        """Return whether the old node `before` and the new node `after` are both unmatched."""
        return before not in self._new_of and after not in self._old_of

    def _same_neighbours(self, before: N, after: N) -> int:
        """Count how many of the old node `before`'s two adjacent siblings the new `after` also has.

        The previous and the next sibling count 1 each if they are the same node in both versions,
        or absent in both. Nodes with different parents give 0.
        """
        if not self._have_same_parent(before, after):
            return 0
        return sum(
            (self._new_of.get(beside[before], before) if before in beside else None)
            is beside.get(after)
            for beside in self._neighbours
        )

    def _shared_content(self, before: N, after: N) -> int:
        """Score how much distinctive content an old and a new node, as of a mind map, share.

        Each child's title that both have adds 1, and a similar body adds 2. A title or body counts
        only if no other node of its tree has it.
        """
        has_similar_body = likeness(shingles(before.body), shingles(after.body)) >= _ALIKE
        is_unique_body = has_similar_body and self._is_unique((before.body,))
        labels = _labels_below(before) & _labels_below(after)
        return sum(map(self._is_unique, labels)) + (2 if is_unique_body else 0)

    def _is_once_in_each_tree(self, label: str) -> bool:
        """Return whether exactly one old node and exactly one new node have the title `label`."""
        return all(counts[label] == 1 for counts in self._counts)

    def _is_unique(self, feature: object) -> bool:
        """Return whether `feature` occurs at most once in each of the two trees being compared.

        A feature is a node's title, a number that equal subtrees share, or a node's body in a
        1-tuple.
        """
        return all(counts[feature] <= 1 for counts in self._counts)

    def _ids_are(self, numbering: _Numbering) -> bool:
        """Return whether a mind map's position-based ids were found to be in the state `numbering`.

        Between two versions of the map, the ids either stayed on their nodes, or were assigned
        anew, or it is unknown which.
        """
        return self._numbering is numbering

    @cached_property
    def _counts(self) -> list[Counter[object]]:
        """Return [old, new]: for each tree, how many nodes have each title, subtree and body.

        The keys are titles, (parent, title) pairs, numbers that equal subtrees share, and `(body,)`
        tuples.
        """
        return [
            Counter(
                feature
                for node, parent in tree.parent.items()
                for feature in (
                    node.heading,
                    (parent, node.heading),
                    self._subtree[node],
                    (node.body,),
                )
            )
            for tree in (self._old, self._new)
        ]

    @cached_property
    def _new_parent_labels(self) -> dict[str, str]:
        """Return {a node's title: its parent's title} for the new version of a mind map.

        A title is left out if it occurs more than once in either version.
        """
        parents = self._new.parent.items()
        return {n.heading: parent.heading for n, parent in parents if self._is_unique(n.heading)}

    @cached_property
    def _neighbours(self) -> tuple[dict[N, N], dict[N, N]]:
        """Return two maps over both trees: node to next sibling, and node to previous sibling."""
        parents = (*self._old.nodes, *self._new.nodes)
        following = dict(pair for parent in parents for pair in pairwise(parent.children))
        return following, {later: earlier for earlier, later in following.items()}

    @cached_property
    def _shares_ids(self) -> bool:
        """Return whether the two trees being compared, such as mind maps, share any usable node id.

        No id is shared if two people each opened a mind map without ids, and their editors made
        some up.
        """
        old, new = (
            {node.traits.identity for node in tree.nodes if self.has_id(node)}
            for tree in (self._old, self._new)
        )
        return not old.isdisjoint(new)

    @cached_property
    def _by_positional_id(self) -> list[dict[Identity | None, N]]:
        """Return [old, new]: for each version of a mind map, a dict from id to node.

        Only ids that were generated from a node's position are included.
        """
        return [
            {node.traits.identity: node for node in tree.nodes if node.traits.trust is Trust.HINT}
            for tree in (self._old, self._new)
        ]

    @cached_property
    def _numbering(self) -> _Numbering:
        """Return whether an edit KEPT or RENEWED a mind map's node ids, or UNSURE.

        This is about ids that a tool generated from the nodes' positions. An editor never creates
        such an id, and leaves an id on its node when the node moves. So new ids, or titles that are
        now under other ids, suggest that the tool wrote the new version from scratch. Return KEPT
        if either version has no such ids.
        """
        old, new = self._by_positional_id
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
        # In `A, B -> X`, X may be B with a new label, which has taken the id of the deleted A.
        next_siblings = {self._neighbours[0].get(old[name]) for name in relabelled}
        is_replaced = any(self._is_other_branch(old[name], new[name]) for name in relabelled)
        if has_shifted or is_replaced or not next_siblings.isdisjoint(lost):
            return _Numbering.RENEWED
        return _Numbering.KEPT

    def _is_other_branch(self, before: N, after: N) -> bool:
        """Return whether an old and a new mind map node are unrelated despite equal ids.

        Ids that come from position can be reused. The nodes are unrelated if `before` has children,
        neither's title has all the words of the other's, and they share no content that is unique
        in the map. Alice and Zoe are unrelated here, where `>` leads to a child:

          Alice > Todo, Bob > Todo      ->      Zoe > Todo, Bob > Todo
        """
        is_grown = overlap(shingles(before.heading), shingles(after.heading)) == 1
        return bool(before.children) and not (is_grown or self._shared_content(before, after))


def _has_shifted_label(gone: Sequence[NodeLike], came: Sequence[NodeLike]) -> bool:
    """Return whether a mind map node's text, perhaps slightly edited, is now under another id.

    `gone` are the old nodes that were deleted or whose text changed, and `came` the new nodes whose
    text changed.
    """
    was, now = ([shingles(node.heading) for node in nodes] for nodes in (gone, came))

    def score(i: int, j: int) -> float:
        """Rate how alike the titles of old mind map node `i` and new node `j` are.

        Equal ids add a bonus. Return 0, which forbids pairing the nodes, if the titles are unlike
        and the ids differ.
        """
        alike = likeness(was[i], now[j]) + (gone[i].heading == came[j].heading)
        is_like = alike >= _ALIKE or overlap(was[i], now[j]) == 1
        is_same_id = gone[i].traits.identity == came[j].traits.identity
        return is_like + alike + is_same_id / 4 if is_like or is_same_id else 0

    # In long lists `best_pairs` skips common labels, so equal labels are looked for separately.
    return not {node.heading for node in gone}.isdisjoint(node.heading for node in came) or any(
        gone[i].traits.identity != came[j].traits.identity for i, j in best_pairs(was, now, score)
    )


def _unnumbered(label: str) -> str:
    """Return `label` without its digits."""
    return re.sub(r"\d+", "", label)


def _labels_below(node: NodeLike) -> set[str]:
    """Return the titles of a node's direct children."""
    return {child.heading for child in node.children}


def _words_around(node: NodeLike) -> frozenset[str]:
    """Return the words and word pairs of a node's body, and of its children's labels and bodies."""
    return shingles(node.body).union(*(shingles(f"{c.heading} {c.body}") for c in node.children))


def _differing(old: Sequence[N], new: Sequence[N]) -> Iterator[dict[N, int]]:
    """Yield two dicts, for `old` and for `new`, of the nodes whose title the other list lacks.

    Each node maps to its position: the number of nodes before it whose title both lists have.
    """
    shared = {node.heading for node in old} & {node.heading for node in new}
    for nodes in (old, new):
        counts = accumulate(int(node.heading in shared) for node in nodes)
        yield {n: count for n, count in zip(nodes, counts, strict=True) if n.heading not in shared}


def _contained(nodes: list[N], others: list[N]) -> Iterator[tuple[N, N]]:
    """Yield (node, other) where the title of one of `others` has all words of the node's title.

    Case is ignored. At most two pairs are yielded for each of `nodes`, which is enough to detect
    ambiguity.
    """
    holders: dict[str, dict[N, None]] = defaultdict(dict)
    for other in others:
        for word in words(other.heading.casefold()):
            holders[word][other] = None
    for node in nodes:
        if sets := sorted((holders[word] for word in words(node.heading.casefold())), key=len):
            found = (other for other in sets[0] if all(other in held for held in sets))
            yield from ((node, other) for other in islice(found, 2))
