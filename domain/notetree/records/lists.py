"""Match the members of three versions of a YAML or TOML list, to merge it member by member."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from rapidfuzz.distance import Indel

from notetree.records.values import Scalar, Value, spelled
from notetree.text.align import gaps, heaviest_ascending
from notetree.text.words import best_pairs, chunks, likeness
from notetree.threeway import Sides, is_trivial_merge
from notetree.tree.arrange import arrange
from notetree.tree.match_headings import match_trees
from notetree.tree.matcher import SIMILAR
from notetree.tree.node import BASE, OURS, THEIRS, Matching, Node, Traits

# Keys whose value identifies the mapping that holds them, the most reliable first.
_IDS = ("id", "uid", "uuid", "identifier", "key", "slug")
NAMING_KEYS = (*_IDS, "name", "title", "label", "url", "path")
_NUMBERS = ("int", "float")


class MatchedLists(NamedTuple):
    """Which members are the same across the base, our and their version of a list being merged.

    For each version, `names` has an id for each member, which is equal for versions of the same
    member. `order` has all ids in their merged order.
    """

    names: Sides[list[Hashable]]
    order: list[Hashable]
    # Ids whose versions may really be different things, so that their edits must not be combined.
    doubtful: set[Hashable]


def match_lists(lists: Sides[list[Value]]) -> MatchedLists | None:
    """Work out which members of three versions of a list are the same, and their merged order.

    Return None if the lists cannot safely be merged member by member.
    """
    if _goes_by_position(lists):
        return None
    label = _label_key(lists)
    roots = [Node("", Traits(), {}, level=0) for _ in lists]
    is_keyed = label is None and all(map(_has_sole_keys, lists))
    for root, members in zip(roots, lists, strict=True):
        root.children = [_node(member, label, is_keyed) for member in members]
    matchings = match_trees(roots[BASE], roots[OURS]), match_trees(roots[BASE], roots[THEIRS])
    slots = arrange(*matchings)[1:]
    if any(slot.dispute for slot in slots) or _are_replaced_differently(*matchings):
        return None
    name: dict[Node, Hashable] = {
        node: number for number, slot in enumerate(slots) for node in slot.nodes if node
    }
    names: Sides[list[Hashable]] = Sides(*([name[n] for n in root.children] for root in roots))
    # Give up if one side turned a member into what the other side added, as it would be doubled.
    ours, theirs = (Counter(node.heading for node in root.children) for root in roots[OURS:])
    kept = Counter(node.heading for slot in slots if (node := _surviving(*slot.nodes)))
    if kept - (ours | theirs):
        return None

    def added_by(side: int) -> list[Node]:
        """Return the list members that `side` added, and that the base and the other side lack.

        Mappings are left out if the list has no key, such as `id`, that identifies them.
        """
        nodes = (slot.nodes[side] for slot in slots if slot.nodes.count(None) == 2)
        return [node for node in nodes if node and (label or node.traits.kind != "dict")]

    if _has_near_copies(added_by(OURS), added_by(THEIRS)):
        return None
    evidence = _Evidence(lists, label)
    doubtful: set[Hashable] = {
        number
        for number, slot in enumerate(slots)
        if not (is_keyed and len({node.heading for node in slot.nodes if node}) == 1)
        and evidence.is_doubtful(Sides(*(node.raw if node else None for node in slot.nodes)))
    }
    return MatchedLists(names, list(range(len(slots))), doubtful)


def _surviving(base: Node | None, ours: Node | None, theirs: Node | None) -> Node | None:
    """Return the version of a list member whose identifying text a merge keeps.

    A version is None if that list lacks the member.
    - If the member was added: ours, or else theirs.
    - If either side deleted it: None.
    - Otherwise: ours if we changed its identifying text, or else theirs.
    """
    if base is None:
        return ours or theirs
    if ours is None or theirs is None:
        return None
    return theirs if base.heading == ours.heading else ours


def _goes_by_position(lists: Sides[list[Value]]) -> bool:
    """Return whether only position identifies a list's members, making a merge unsafe.

    `lists` are the base, our and their version. Return False unless the sides changed it
    differently. Otherwise there are two cases:
    - A side changed or removed one of several equal members.
    - The list seems to be a tuple of numbers, such as a size: `[3, 4]` changed to `[4, 5]` is two
      edits, and not a move of the 4.
    """
    base, ours, theirs = lists
    if is_trivial_merge(*lists):
        return False
    if all(isinstance(m, Scalar) and m.type in _NUMBERS for members in lists for m in members):
        stays_in_place = any(side[: len(base)] == base for side in (ours, theirs))
        if not base or (len(ours) == len(theirs) and not stays_in_place):
            return True
    # Of several equal members, nothing says which one a side removed or changed.
    base_counts, our_counts, their_counts = (Counter(map(spelled, members)) for members in lists)
    return any(
        count > 1 and min(our_counts[text], their_counts[text]) < count
        for text, count in base_counts.items()
    )


def _label_key(lists: Sides[list[Value]]) -> str | None:
    """Return the key that best identifies the mappings in three versions of a list, or None.

    Its value must be unique within each version. Keys such as `id` and `name` are preferred, and
    then text over numbers, since steps get renumbered.
    """
    records = [[member for member in members if isinstance(member, dict)] for members in lists]
    first = next((side[0] for side in records if side), {})

    def tells_apart(key: str) -> bool:
        """Return whether the field `key` tells apart the mappings in each version of a list.

        It does if each of them has a scalar there that no other mapping of that version has.
        """
        found = (
            {v for record in side if isinstance(v := record.get(key), Scalar)} for side in records
        )
        return all(len(values) == len(side) for values, side in zip(found, records, strict=True))

    def rank(key: str) -> tuple[int, bool]:
        """Return a sort key that says how well the field `key` would identify a list's records.

        Names such as `id` sort first, and then fields whose value is text.
        """
        is_name = key.lower() in NAMING_KEYS
        position = NAMING_KEYS.index(key.lower()) if is_name else len(NAMING_KEYS)
        return position, not _is_text(first[key])

    return min(filter(tells_apart, first), key=rank, default=None)


def _is_text(value: Value) -> bool:
    """Return whether `value` is a string, and not a number, a date or a collection."""
    return isinstance(value, Scalar) and value.type == "str"


def _has_sole_keys(members: list[Value]) -> bool:
    """Return whether each mapping in `members` has just one key, which no other has.

    A site's menu is such a list: `- Home: …`, `- Guides: …`.
    """
    keys = [tuple(member) for member in members if isinstance(member, dict)]
    return all(len(key) == 1 for key in keys) and len(set(keys)) == len(keys)


def _node(member: Value, label: str | None, is_keyed: bool) -> Node:
    """Wrap one `member` of a data list in a tree node, so that its versions can be matched.

    The node's heading is the text that identifies the member. For a mapping, that is its only key
    if `is_keyed`, else the value of its key `label`, else all of it. Any other member is its own
    heading.
    """
    if not isinstance(member, dict):
        return Node(spelled(member).casefold(), Traits(type(member).__name__), {}, member)
    rest = {key: member[key] for key in sorted(member) if key != label}
    heading = spelled(member[label]).casefold() if label else spelled(rest)
    heading = min(member) if is_keyed else heading
    return Node(heading, Traits("dict"), {}, member, "\n".join(map(spelled, rest.values())))


def _are_replaced_differently(ours: Matching[Node], theirs: Matching[Node]) -> bool:
    """Return whether both sides removed the same list member, and replaced it differently.

    `ours` and `theirs` match the base's list with each side's. Replacing it with nothing counts: if
    `[a, b]` becomes `[a, c, d]` and `[a]`, then `c` may be an edit of the `b` that the other side
    deleted.
    """
    by_ours, by_theirs = dict(_replacements(ours)), dict(_replacements(theirs))
    return any(by_ours[node] != by_theirs[node] for node in by_ours.keys() & by_theirs.keys())


def _has_near_copies(ours: list[Node], theirs: list[Node]) -> bool:
    """Return whether a member that ours added and one that theirs added are nearly the same text.

    They may then be one thing in two wordings. Wikilinks are exempt, as they name distinct notes.

        base: []   ours: [Key question]   theirs: [Key question (draft)]
    """
    our_words, their_words = (
        [
            frozenset(chunk.strip(".,:;!?()@").casefold() for chunk in chunks(node.heading))
            for node in nodes
            if not node.heading.startswith("[[")
        ]
        for nodes in (ours, theirs)
    )
    return bool(
        best_pairs(
            our_words, their_words, lambda i, j: likeness(our_words[i], their_words[j]) > SIMILAR
        )
    )


def _replacements(matching: Matching[Node]) -> Iterator[tuple[Node, list[Value]]]:
    """Yield (removed member, the values added in its place) for each member removed from a list.

    `matching` pairs the members of the list's base version with those of one side's version.
    """
    old, new = matching.old.root.children, matching.new.root.children
    place = {matching.old_of.get(node): j for j, node in enumerate(new)}
    kept = [(i, place[node]) for i, node in enumerate(old) if node in place]
    in_order = sorted(heaviest_ascending([j for _, j in kept], [1] * len(kept)))
    for i, i_end, j, j_end in gaps([kept[k] for k in in_order], len(old), len(new)):
        added = [node.raw for node in new[j:j_end] if node not in matching.old_of]
        yield from ((node, added) for node in old[i:i_end] if node not in place)


class _Evidence:
    """Judges whether mappings that were matched across versions of a list are really one record.

    `label` is the key that identifies the mappings, if there is one.
    """

    def __init__(self, lists: Sides[list[Value]], label: str | None) -> None:
        self._label = label or ""
        self._counts = [Counter(f for m in members for f in _fields(m)) for members in lists]

    def is_doubtful(self, versions: Sides[Value | None]) -> bool:
        """Return whether the three `versions` of a list member may be unrelated records.

        If so, the merge must not combine the two sides' edits field by field. It can be True only
        if both sides have a mapping, and changed or added it differently. An example is a side that
        turns `{name: Bob}` into `{name: Cy}`.
        """
        base, ours, theirs = versions
        if not (isinstance(ours, dict) and isinstance(theirs, dict)) or is_trivial_merge(*versions):
            return False
        if isinstance(base, dict):
            return not (self._is_edit(base, ours, OURS) and self._is_edit(base, theirs, THEIRS))
        # Both added it. Two entries of one date, say, may well be two things.
        our_fields, their_fields = _fields(ours), _fields(theirs)
        return self._label.lower() not in NAMING_KEYS and not (
            our_fields <= their_fields or their_fields <= our_fields
        )

    def _is_edit(self, old: dict[str, Value], new: dict[str, Value], side: int) -> bool:
        """Return whether the mapping `new` on `side` is an edit of `old`, and not another record.

        `{name: Cy, role: dev}` is not an edit of `{name: Bob, role: dev}`, or else the other side's
        changes to Bob would be applied to Cy. A rename needs more proof than one word in common.
        """
        label, counts = self._label, self._counts
        is_same_label = bool(label) and old[label] == new[label]
        if is_same_label and label.lower() in NAMING_KEYS and _is_text(old[label]):
            return True
        if not is_same_label and label.lower() in _IDS:
            return False
        had, has = _fields(old), _fields(new)
        is_named = is_same_label and _is_text(old[label])
        distinctive = {
            (key, text)
            for key, text in had
            if counts[BASE][key, text] == counts[side][key, text] == 1
            and text.lower() not in ("", "true", "false")
            and not (is_named and text.isdigit())
        }
        if len(distinctive - has) >= len(distinctive & has):
            # At least half of the fields that were unique to `old` are gone, or it had none.
            return had <= has
        if not is_same_label and label.lower() in NAMING_KEYS and len(distinctive & has) < 2:
            ((_, shared),) = distinctive & has
            is_alike = (
                Indel.normalized_similarity(spelled(old[label]), spelled(new[label])) >= SIMILAR
            )
            if not (is_alike or "@" in shared or "/" in shared):
                return False
        return is_same_label or len(had & has) >= len(had - has)


def _fields(member: Value) -> set[tuple[str, str]]:
    """Return a mapping's (key, value as text) pairs, or an empty set for any other `member`."""
    return {(k, spelled(v)) for k, v in member.items()} if isinstance(member, dict) else set()
