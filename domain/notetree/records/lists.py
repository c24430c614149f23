"""Say which members of three versions of a list are the same member, by matching them as nodes."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from rapidfuzz.distance import Indel

from notetree.records.values import Scalar, Value, spelled
from notetree.text.align import gaps, heaviest_ascending
from notetree.text.words import best_pairs, chunks, likeness
from notetree.threeway import Sides, is_trivial_merge
from notetree.tree.arrange import arrange
from notetree.tree.match import match_trees
from notetree.tree.matcher import SIMILAR
from notetree.tree.node import BASE, OURS, THEIRS, Matching, Node, Traits

# Keys that name the record that holds them, the surest first.
_IDS = ("id", "uid", "uuid", "identifier", "key", "slug")
NAMING_KEYS = (*_IDS, "name", "title", "label", "url", "path")
_NUMBERS = ("int", "float")


class MatchedLists(NamedTuple):
    """Each member of each version has a name, which the versions of one member share."""

    names: Sides[list[Hashable]]
    order: list[Hashable]
    # Members whose versions may be different things in one place, so that edits must not be mixed.
    doubtful: set[Hashable]


def match_lists(lists: Sides[list[Value]]) -> MatchedLists | None:
    """None if the lists cannot be merged member by member."""
    if _goes_by_position(lists):
        return None
    label = _label_key(lists)
    roots = [Node("", Traits(), {}, level=0) for _ in lists]
    is_keyed = label is None and all(map(_has_sole_keys, lists))
    for root, members in zip(roots, lists, strict=True):
        root.children = [_node(member, label, is_keyed) for member in members]
    matchings = match_trees(roots[BASE], roots[OURS]), match_trees(roots[BASE], roots[THEIRS])
    slots = arrange(*matchings)[1:]
    if any(slot.dispute for slot in slots) or _are_replaced_apart(*matchings):
        return None
    name: dict[Node, Hashable] = {
        node: number for number, slot in enumerate(slots) for node in slot.nodes if node
    }
    names: Sides[list[Hashable]] = Sides(*([name[n] for n in root.children] for root in roots))
    # One side turned a member into what the other side added, so it would stand twice.
    ours, theirs = (Counter(node.heading for node in root.children) for root in roots[OURS:])
    kept = Counter(node.heading for slot in slots if (node := _surviving(*slot.nodes)))
    if kept - (ours | theirs):
        return None

    def added_by(side: int) -> list[Node]:
        """Return the members that only `side` has, except mappings without an identifying key."""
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
    """Return the version of a list member whose label the merge keeps, or None if it is deleted."""
    if base is None:
        return ours or theirs
    if ours is None or theirs is None:
        return None
    return theirs if base.heading == ours.heading else ours


def _goes_by_position(lists: Sides[list[Value]]) -> bool:
    """Whether members are told apart only by where they stand.

    base: [3, 4]   ours: [4, 5]   theirs: [3, 6]   is a pair of numbers, and no 4 has moved
    """
    base, ours, theirs = lists
    if is_trivial_merge(*lists):
        return False
    if all(isinstance(m, Scalar) and m.type in _NUMBERS for members in lists for m in members):
        stays_in_place = any(side[: len(base)] == base for side in (ours, theirs))
        if not base or (len(ours) == len(theirs) and not stays_in_place):
            return True
    # Of several equal members, nothing says which one a side removed or changed.
    was, one, other = (Counter(map(spelled, members)) for members in lists)
    return any(count > 1 and min(one[text], other[text]) < count for text, count in was.items())


def _label_key(lists: Sides[list[Value]]) -> str | None:
    """A key whose value differs from record to record. Numbers come last: steps get renumbered."""
    records = [[member for member in members if isinstance(member, dict)] for members in lists]
    first = next((side[0] for side in records if side), {})

    def tells_apart(key: str) -> bool:
        found = ({v for one in side if isinstance(v := one.get(key), Scalar)} for side in records)
        return all(len(values) == len(side) for values, side in zip(found, records, strict=True))

    def rank(key: str) -> tuple[int, bool]:
        is_name = key.lower() in NAMING_KEYS
        position = NAMING_KEYS.index(key.lower()) if is_name else len(NAMING_KEYS)
        return position, not _is_text(first[key])

    return min(filter(tells_apart, first), key=rank, default=None)


def _is_text(value: Value) -> bool:
    return isinstance(value, Scalar) and value.type == "str"


def _has_sole_keys(members: list[Value]) -> bool:
    """Whether each record is one key of its own, as in a menu: `- Home: …`, `- Guides: …`."""
    keys = [tuple(member) for member in members if isinstance(member, dict)]
    return all(len(key) == 1 for key in keys) and len(set(keys)) == len(keys)


def _node(member: Value, label: str | None, is_keyed: bool) -> Node:
    if not isinstance(member, dict):
        return Node(spelled(member).casefold(), Traits(type(member).__name__), {}, member)
    rest = {key: member[key] for key in sorted(member) if key != label}
    heading = spelled(member[label]).casefold() if label else spelled(rest)
    heading = min(member) if is_keyed else heading
    return Node(heading, Traits("dict"), {}, member, "\n".join(map(spelled, rest.values())))


def _are_replaced_apart(ours: Matching[Node], theirs: Matching[Node]) -> bool:
    """Whether a member is gone from both sides, and they put different things in its place.

    base: [a, b]   ours: [a, c, d]   theirs: [a]   may be an edit of what theirs deleted
    """
    one, other = dict(_replacements(ours)), dict(_replacements(theirs))
    return any(one[node] != other[node] for node in one.keys() & other.keys())


def _has_near_copies(ours: list[Node], theirs: list[Node]) -> bool:
    """Whether the sides added what may be one thing in two wordings. Links name two things.

    base: []   ours: [Key question]   theirs: [Key question (draft)]
    """
    one, other = (
        [
            frozenset(chunk.strip(".,:;!?()@").casefold() for chunk in chunks(node.heading))
            for node in nodes
            if not node.heading.startswith("[[")
        ]
        for nodes in (ours, theirs)
    )
    return bool(best_pairs(one, other, lambda i, j: likeness(one[i], other[j]) > SIMILAR))


def _replacements(matching: Matching[Node]) -> Iterator[tuple[Node, list[Value]]]:
    old, new = matching.old.root.children, matching.new.root.children
    place = {matching.old_of.get(node): j for j, node in enumerate(new)}
    kept = [(i, place[node]) for i, node in enumerate(old) if node in place]
    in_order = sorted(heaviest_ascending([j for _, j in kept], [1] * len(kept)))
    for i, i_end, j, j_end in gaps([kept[k] for k in in_order], len(old), len(new)):
        added = [node.raw for node in new[j:j_end] if node not in matching.old_of]
        yield from ((node, added) for node in old[i:i_end] if node not in place)


class _Evidence:
    """Whether the versions of a record that the matcher paired are surely one record."""

    def __init__(self, lists: Sides[list[Value]], label: str | None) -> None:
        self._label = label or ""
        self._counts = [Counter(f for m in members for f in _fields(m)) for members in lists]

    def is_doubtful(self, versions: Sides[Value | None]) -> bool:
        base, ours, theirs = versions
        if not (isinstance(ours, dict) and isinstance(theirs, dict)) or is_trivial_merge(*versions):
            return False
        if isinstance(base, dict):
            return not (self._is_edit(base, ours, OURS) and self._is_edit(base, theirs, THEIRS))
        # Both added it. Two entries of one date, say, may well be two things.
        one, other = _fields(ours), _fields(theirs)
        return self._label.lower() not in NAMING_KEYS and not (one <= other or other <= one)

    def _is_edit(self, old: dict[str, Value], new: dict[str, Value], side: int) -> bool:
        """Whether `new` is `old` edited, and not another record in its place.

        base: {name: Bob, role: dev}   ours: {name: Cy, role: dev}   theirs: Bob gets a room
        Cy must not get that room. A rename needs more proof than one word in common.
        """
        label, counts = self._label, self._counts
        is_same_label = bool(label) and old[label] == new[label]
        if is_same_label and label.lower() in NAMING_KEYS and _is_text(old[label]):
            return True
        if not is_same_label and label.lower() in _IDS:
            return False
        had, has = _fields(old), _fields(new)
        is_named = is_same_label and _is_text(old[label])
        telling = {
            (key, text)
            for key, text in had
            if counts[BASE][key, text] == counts[side][key, text] == 1
            and text.lower() not in ("", "true", "false")
            and not (is_named and text.isdigit())
        }
        if len(telling - has) >= len(telling & has):
            # As much of what was its own is now another record's.
            return had <= has
        if not is_same_label and label.lower() in NAMING_KEYS and len(telling & has) < 2:
            ((_, shared),) = telling & has
            is_alike = (
                Indel.normalized_similarity(spelled(old[label]), spelled(new[label])) >= SIMILAR
            )
            if not (is_alike or "@" in shared or "/" in shared):
                return False
        return is_same_label or len(had & has) >= len(had - has)


def _fields(member: Value) -> set[tuple[str, str]]:
    return {(k, spelled(v)) for k, v in member.items()} if isinstance(member, dict) else set()
