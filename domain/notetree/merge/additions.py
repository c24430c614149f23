"""Decide which nodes that both sides added are the same node, and which of them conflict.

Different additions are all kept. Two additions form a pair if they are equal, nearly equal or have
the same key, such as a leading link or id.

- A pair at one position is merged as one node with no base, so it appears once or its two versions
  conflict.
- If that would break up what a side wrote, or if the pair is at two positions, the nodes get a
  `Dispute`, which later becomes a conflict.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cache, cached_property

from notetree.markdown.conventions import gist, prompt_of, split_block
from notetree.markdown.keys import open_differently, unique_keys
from notetree.markdown.tree import VERBATIM, TextNode, cells, is_label
from notetree.merge.node_roles import (
    field_names,
    have_different_prose,
    is_entry,
    is_filled_in_by,
    is_footer,
    is_numbered,
    is_placeholder_node,
    text_and_labels,
    text_without_marker,
)
from notetree.merge.pairing import STOCK_PHRASE_WORDS, Additions, NodePair, Pairing
from notetree.text.align import Pair, gaps, heaviest_ascending
from notetree.text.words import (
    Shingles,
    best_pairs,
    is_respelled,
    likeness,
    overlap,
    shingles,
    words,
)
from notetree.tree.arrange import Dispute
from notetree.tree.matcher import SIMILAR
from notetree.tree.node import Matching, walk

# A text with fewer shingles than this is short.
_SHORT = 16
# The `likeness` from which two short texts, long items or long paragraphs are near copies. Short
# texts share words by chance: "Call the dentist" and "Call the plumber" reach 0.6.
_SHORT_COPY, _ITEM_COPY, _PROSE_COPY = 0.62, 0.5, 0.4
# The similarity of letters from which two short texts differ only by a typo.
_SAME_SPELLING = 0.9
# An addition is an earlier draft of the other side's addition if that has this fraction of it.
_WITHIN = 0.8
# How many of the siblings from the base are searched for boilerplate.
_SIBLINGS = 20

_Added = list[TextNode]


def pair_additions(ours: Matching[TextNode], theirs: Matching[TextNode]) -> Additions:
    """Find the nodes that both sides added, and the additions that conflict with each other.

    `ours` and `theirs` match the base with each side.
    """
    pairing = Pairing(ours, theirs)
    if all(pairing.added):
        bases = dict.fromkeys(ours.old_of.get(ours.new.parent[node]) for node in pairing.added[0])
        parents = [(ours.new_of[b], theirs.new_of[b]) for b in bases if b and b in theirs.new_of]
        while parents:
            shared = list(_Siblings(pairing, parents.pop()).shared_additions())
            pairing.found.shared.extend(shared)
            pairing.shared.update(*shared)
            parents += shared
        pairing.dispute_what_is_doubled()
    pairing.dispute_changed_keys()
    return pairing.found


class _Siblings:
    """Compares the children that our side and their side added under the same parent."""

    def __init__(self, pairing: Pairing, parents: NodePair) -> None:
        self._pairing, self._parents = pairing, parents
        ours = pairing.sides[0]
        note = parents[0]
        while note.level and note in ours.new.parent:
            note = ours.new.parent[note]
        # With no base, both notes mostly come from one template, and what they share is kept once.
        self._has_base = note in ours.old_of and bool(ours.old_of[note].children)

    def shared_additions(self) -> Iterator[NodePair]:
        """Yield (ours, theirs) for each child that both sides added and the merge keeps once.

        As a side effect, additions that clash with each other are recorded as conflicts.
        """
        ours, theirs = self._by_place()
        if not (ours and theirs):
            return
        for place in [place for place in ours if place in theirs]:
            yield from self._at_one_place(ours[place], theirs[place])
        yield from self._at_two_places(
            *(
                [node for run in side.values() for node in run if node not in self._pairing.decided]
                for side in (ours, theirs)
            )
        )

    def _by_place(self) -> list[dict[Hashable, _Added]]:
        """Group the children that each side added under one parent by where they were inserted.

        Return two dicts, ours and then theirs. A key is a pair: the nearest earlier base child that
        both sides kept (or None), and whether the added nodes are sections.
        """
        sides = self._pairing.sides
        olds = [
            {side.old_of.get(child) for child in parent.children}
            for side, parent in zip(sides, self._parents, strict=True)
        ]
        found: list[dict[Hashable, _Added]] = []
        for side, parent, others in zip(sides, self._parents, olds[::-1], strict=True):
            found.append(defaultdict(list))
            place = None
            for child in parent.children:
                if child not in side.old_of:
                    found[-1][place, child.is_section].append(child)
                elif side.old_of[child] in others:
                    place = side.old_of[child]
        return found

    def _at_one_place(self, left: _Added, right: _Added) -> Iterator[NodePair]:
        """Yield (ours, theirs) for each node that both sides added and a merge keeps once.

        `left` are the nodes that we inserted at one position, and `right` those that they inserted
        there. Nodes that can neither be merged into one nor kept side by side are recorded as a
        conflict.
        """
        copies = self._copies(left, right)
        is_one_within_other = len(copies) == min(len(left), len(right))
        if not is_one_within_other:
            wrappers = self._wrappers(copies, left, right)
            self._pairing.decided.update(node for i, j in wrappers for node in (left[i], right[j]))
            copies = [pair for pair in copies if pair not in wrappers]
        pairs = [
            (left[i], right[j]) for i, j in (*copies, *self._pair_placeholders(copies, left, right))
        ]
        if self._would_break_runs(pairs, left + right, is_one_within_other):
            self._pairing.dispute(left + right, Dispute.ADDED_TOGETHER)
            return
        for pair in pairs:
            if self._may_share(*pair):
                self._pairing.decided.update(pair)
                yield pair
            else:
                self._pairing.dispute(pair, Dispute.ADDED_TOGETHER)

    def _at_two_places(self, left: _Added, right: _Added) -> Iterator[NodePair]:
        """Yield (ours, theirs) for each section that both sides added at different positions.

        `left` and `right` are our and their added nodes under one parent. A yielded pair is kept
        once: both sections must be wholly new, share a heading that no sibling repeats, and have
        contents that may be combined. Other similar pairs may be recorded as a conflict.
        """
        pairing = self._pairing
        for i, j in self._copies(left, right):
            ours, theirs = pair = left[i], right[j]
            is_all_new = all(pairing.is_new(node) for top in pair for node in walk(top))
            is_one_heading = ours.is_section and ours.heading == theirs.heading
            if is_one_heading and is_all_new and not self._repeats(ours) and self._may_share(*pair):
                # Having a new section only once matters more than its position among its siblings.
                pairing.decided.update(pair)
                yield pair
            elif self._conflict_at_two_places(ours, theirs):
                pairing.dispute(pair, Dispute.ADDED_APART)

    def _wrappers(self, copies: list[Pair], left: _Added, right: _Added) -> set[Pair]:
        """Return those `copies`, nodes added by both sides, that are only markup or boilerplate.

        The merge keeps such a node once for each side, as it keeps both `<div>` and both `</div>`
        here:

          ours: <div> One. </div>      theirs: <div> Two. </div>

        A copy is (index in our additions `left`, index in their additions `right`).
        """
        paired = set(copies)

        def is_wrapper(i: int, j: int) -> bool:
            """Return whether a merge keeps both copies of a node, as each wraps other text.

            `left[i]` is our added copy and `right[j]` is theirs. A wrapper is short markup such as
            `<details>`, or a recurring node whose whole text the base already has. Markup does not
            count if it is an entry of its own, or if both its neighbours were also added by both
            sides.
            """
            node, count = left[i], len(words(left[i].body))
            if self._repeats(node) and self._pairing.old_texts.issuperset(
                below.heading for top in (node, right[j]) for below in walk(top)
            ):
                return True
            is_markup = not count or node.text.lstrip("> \t")[:1] in "<:{%"
            is_amid_copies = (i - 1, j - 1) in paired and (i + 1, j + 1) in paired
            return (
                count <= STOCK_PHRASE_WORDS and is_markup and not (is_entry(node) or is_amid_copies)
            )

        return {
            (i, j) for i, j in copies if left[i].heading == right[j].heading and is_wrapper(i, j)
        }

    def _would_break_runs(self, pairs: list[NodePair], runs: _Added, is_within: bool) -> bool:
        """Return whether merging what both sides inserted at one place would garble their text.

        `runs` are all nodes inserted there, and `pairs` are the equal ones, which the merge would
        keep once. Items, rows and sections from two sides can be mixed, unless a paired one recurs
        among the siblings. Paragraphs cannot. Keeping "Rain." once would mix two accounts here:

          ours: Rain. / Dug the bed.      theirs: Rain. / Read a book.

        `is_within` means that every node of one side is paired, and then only recurring nodes can
        garble. Return False if there are no pairs, or the note has no base.
        """
        pairs = [pair for pair in pairs if not field_names(pair[0])]
        if not (self._has_base and pairs):
            return False
        is_record = any(self._repeats(node) for pair in pairs for node in pair)
        if is_within:
            return is_record and not all(self._may_share(*pair) for pair in pairs)
        return is_record or not all(is_entry(node) or field_names(node) for node in runs)

    def _may_share(self, our_node: TextNode, their_node: TextNode) -> bool:
        """Return whether a node that we added and one that they added may be merged into one.

        The one node would get the children of both. That is refused where the children seem to
        belong with only their own side's node, as under a recurring `## Meeting` heading.
        """
        ours, theirs = map(self._pairing.new_below, (our_node, their_node))
        if our_node.heading != their_node.heading:
            # The two texts will conflict, and each side's children must stay with that side's text.
            return (
                not (ours or theirs)
                or is_filled_in_by(our_node, their_node)
                or is_filled_in_by(their_node, our_node)
            )
        if ours == theirs or not self._has_base:
            return True
        if self._keys_of(our_node):
            return False
        is_within = {*ours} <= {*theirs} or {*theirs} <= {*ours}
        return is_within or not (
            self._repeats(our_node)
            or is_numbered(our_node)
            or have_different_prose(our_node, their_node)
        )

    @cached_property
    def _keys(self) -> set[str]:
        """Return the links and ids that each identify one child of this parent on both sides.

        Exactly one of our children has such a link or id, and exactly one of theirs.
        """
        ours, theirs = (unique_keys(n.keys for n in parent.children) for parent in self._parents)
        return ours & theirs

    def _keys_of(self, node: TextNode) -> set[str]:
        """Return those links and ids of `node` that identify it among its siblings in a merge.

        Exactly one of our siblings has such a link or id, and exactly one of theirs.
        """
        return {key.value for key in node.keys if key.value in self._keys}

    @cached_property
    def _repeated(self) -> set[str]:
        """Return the texts that several children of this parent have, on either side of a merge.

        Leading labels such as `hotel:` are included in the same way.
        """
        counts = (
            Counter(name for node in parent.children for name in text_and_labels(node))
            for parent in self._parents
        )
        return {name for count in counts for name in count if count[name] > 1}

    def _repeats(self, node: TextNode) -> bool:
        """Return whether several siblings on one side of a merge have the text of `node`.

        Sharing a leading label with it, such as `hotel:`, counts too. Always False for a note that
        has no base.
        """
        return self._has_base and not self._repeated.isdisjoint(text_and_labels(node))

    @cached_property
    def _boilerplate(self) -> Shingles:
        """Return the words and word pairs that recur among the last few siblings that the base had.

        Such words come from a template, so they do not show that two new siblings are copies.
        """
        older = [n for n in self._parents[0].children if not self._pairing.is_new(n)][-_SIBLINGS:]
        texts = ("\n".join(gist(n.body or n.heading) for n in walk(top)) for top in older)
        counts = Counter(shingle for text in texts for shingle in shingles(text))
        return frozenset(shingle for shingle, count in counts.items() if count > 1)

    def _copies(self, left: _Added, right: _Added) -> list[Pair]:
        """Pair our added nodes, `left`, with the equal or similar ones among theirs, `right`.

        Return (index in `left`, index in `right`) for each pair. Nodes that share an identifying
        link, id or label are paired too.
        """
        if not (left and right):
            return []
        text_of, names_of = self._pairing.new_text, cache(self._names)
        ours, theirs = ([shingles(text_of(node)) for node in side] for side in (left, right))

        def score(i: int, j: int) -> float:
            """Rate how surely our added node `left[i]` and their `right[j]` are the same.

            Equal text scores 3 or more, a shared link, id or label 2 or more, and similar wording 1
            or more. 0 forbids pairing them, as for two `## Meeting` sections about different
            things.
            """
            our_node, their_node = left[i], right[j]
            if our_node.traits.kind != their_node.traits.kind:
                return 0
            if our_node.heading == their_node.heading:
                if self._are_two_records(our_node, their_node):
                    return 0
                return 3 + likeness(ours[i], theirs[j])
            if names_of(our_node) & names_of(their_node):
                return 2 + likeness(ours[i], theirs[j])
            our_words, their_words = ours[i] - self._boilerplate, theirs[j] - self._boilerplate
            if self._are_near_copies(our_node, their_node, our_words, their_words):
                return 1 + likeness(ours[i], theirs[j])
            return 0

        # Names are added to the shingles, so that two nodes with the same name are compared even if
        # they have no word in common.
        named = [
            [text | {*map(repr, names_of(node))} for node, text in zip(*side, strict=True)]
            for side in ((left, ours), (right, theirs))
        ]
        return best_pairs(named[0], named[1], score)

    def _are_two_records(self, our_node: TextNode, their_node: TextNode) -> bool:
        """Return whether a node that we added and one that they added are separate records.

        The two have the same heading. They are separate if other siblings have that heading too,
        and both have children, whose text is unlike. So two `## Meeting` sections about different
        things are both kept.
        """
        if not (self._repeats(our_node) and our_node.children and their_node.children):
            return False
        if self._pairing.new_below(our_node) == self._pairing.new_below(their_node):
            return False
        ours, theirs = (
            shingles("\n".join(map(self._pairing.new_text, node.children))) - self._boilerplate
            for node in (our_node, their_node)
        )
        return likeness(ours, theirs) < _SHORT_COPY and overlap(ours, theirs) < _WITHIN

    def _names(self, node: TextNode) -> set[Hashable]:
        """Return the identifiers of `node`. Two new siblings that share one are the same node.

        They are the node's text, its unique links and ids, its field names and its footnote label.
        A section is also identified by its first child, if the base has that child. In a note with
        no base, a block is also identified by its prompt, such as `Mood:`.
        """
        names: set[Hashable] = {("key", key) for key in self._keys_of(node)} | field_names(node)
        if node.heading:
            names.add(node.heading)
        if node.traits.identity and not node.keys:
            names.add(node.traits.identity)
        if node.is_section and node.children and not is_footer(first := node.children[0]):
            # Two new headings directly above the same old text are two titles for one section.
            names.update(id(s.old_of[first]) for s in self._pairing.sides if first in s.old_of)
        if not self._has_base and (prompt := prompt_of(split_block(node.text).words)[0]):
            names.add(("prompt", prompt))
        return names

    def _are_near_copies(
        self, our_node: TextNode, their_node: TextNode, ours: Shingles, theirs: Shingles
    ) -> bool:
        """Return whether a node that we added and one that they added are versions of one text.

        Mainly, one must start with all the words of the other, or their wording must be very
        similar. Signs of different subjects rule it out, such as table rows with different first
        cells. `ours` and `theirs` are the nodes' words and word pairs, without those that come from
        a template.
        """
        # With no base, a leading wikilink may come from the template, and a rename may have changed
        # it on one device.
        may_be_from_template = not (self._has_base or our_node.is_item)
        may_be_renamed = may_be_from_template and text_without_marker(our_node).startswith("[[")
        if open_differently(our_node.keys, their_node.keys) and not may_be_renamed:
            return False
        if (
            our_node.is_row
            and overlap(*(shingles(cells(n.body)[0]) for n in (our_node, their_node))) < 1
        ):
            return False
        shorter, longer = sorted(
            (words(self._pairing.new_text(n)) for n in (our_node, their_node)), key=len
        )
        # A one-word item is complete, and no draft of a longer item: "Milk" and "Milk chocolate".
        is_one_word_entry = len(shorter) == 1 and is_entry(our_node) and self._has_base
        if shorter and longer[: len(shorter)] == shorter and not is_one_word_entry:
            return True
        is_long = min(len(ours), len(theirs)) >= _SHORT
        if is_long and not self._has_base and overlap(ours, theirs) >= _WITHIN:
            return True
        if our_node.kind in VERBATIM:
            same_language = our_node.text.partition("\n")[0] == their_node.text.partition("\n")[0]
            return same_language and likeness(ours, theirs) >= _SHORT_COPY
        if is_long:
            return likeness(ours, theirs) >= (_ITEM_COPY if our_node.is_item else _PROSE_COPY)
        # Links that are spelled nearly alike still lead to different things.
        has_link = "://" in our_node.text or "[[" in our_node.text
        is_typo = is_respelled(" ".join(shorter), " ".join(longer), alike=_SAME_SPELLING)
        return likeness(ours, theirs) >= _SHORT_COPY or (is_typo and not has_link)

    def _pair_placeholders(self, pairs: list[Pair], left: _Added, right: _Added) -> Iterator[Pair]:
        """Pair each placeholder that one side added with the other side's text in its place.

          ours: 1. Paint the fence      theirs: 1. ______

        Yield (index in our additions `left`, index in their additions `right`), for the nodes that
        are not in `pairs` yet. In a note with no base, a paragraph is also paired with its
        rewording. Nothing is yielded for sections, or under a parent that the base already had.
        """
        # Under a parent from the base, a new `- TBD` was typed on purpose, not left by a template.
        if left[0].is_section or (self._has_base and not self._pairing.is_new(self._parents[0])):
            return
        taken = [{pair[side] for pair in pairs} for side in (0, 1)]
        in_order = heaviest_ascending([j for _, j in pairs], [1] * len(pairs))
        for i, i_end, j, j_end in gaps([pairs[k] for k in sorted(in_order)], len(left), len(right)):
            ours = [k for k in range(i, i_end) if k not in taken[0]]
            theirs = [k for k in range(j, j_end) if k not in taken[1]]
            for a, b in zip(ours, theirs, strict=False):
                our_node, their_node = left[a], right[b]
                is_same_kind = our_node.traits.kind == their_node.traits.kind
                if not is_same_kind or our_node.is_item != their_node.is_item:
                    break
                # In two copies of one note, a paragraph that is half the same is a rewording.
                is_item_or_row = our_node.is_item or our_node.is_row
                is_lone_paragraph = not is_item_or_row and len(ours) == len(theirs) == 1
                is_reworded = (
                    not self._has_base
                    and is_lone_paragraph
                    and not open_differently(our_node.keys, their_node.keys)
                    and overlap(shingles(gist(our_node.body)), shingles(gist(their_node.body)))
                    >= SIMILAR
                )
                if is_placeholder_node(our_node) or is_placeholder_node(their_node) or is_reworded:
                    yield a, b

    def _conflict_at_two_places(self, our_node: TextNode, their_node: TextNode) -> bool:
        """Return whether two similar nodes, which the sides added at different positions, conflict.

        They have the same parent. They conflict if they share an identifying link or id, are the
        same heading, item or row, or are long prose. False means that the merge keeps both, as it
        does for short or recurring texts.
        """
        if self._keys_of(our_node) & self._keys_of(their_node):
            return True
        if (
            self._repeats(our_node)
            and len(words(self._pairing.new_text(our_node))) <= STOCK_PHRASE_WORDS
        ):
            return False
        is_same_text = our_node.heading == their_node.heading
        if our_node.is_section:
            return is_same_text
        if (self._names(our_node) & self._names(their_node)) - {our_node.heading}:
            return is_same_text or not our_node.attribute
        if is_same_text and (our_node.is_item or our_node.is_row):
            return not is_placeholder_node(our_node)
        is_comparable = our_node.kind not in VERBATIM or is_same_text
        return (
            is_comparable
            and len(words(gist(our_node.body))) > STOCK_PHRASE_WORDS
            and not is_label(our_node)
        )
