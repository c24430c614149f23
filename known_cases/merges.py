"""Generate merges of known edits to a known tree, and judge notetree's results.

The right result is worked out from the three trees by the rules in docs/reference/merge.md, and
notetree's is read back without its parser or matcher. Edits that such a tree cannot hold come from
`passages.py`. The last digit of a seed decides which kind of case it gives.
"""

import random
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import partial
from itertools import combinations, groupby, pairwise, product

from known_cases.passages import (
    Passage,
    in_a_note,
    keyed_entries,
    mismatches,
    opposite_rewordings,
    records,
    shared_ending,
)
from known_cases.trees import (
    BLOCKS,
    FRONTMATTER,
    MAPPINGS,
    NAME,
    Author,
    Editor,
    MalformedError,
    Node,
    read,
)
from notetree import merge_text

COMPATIBLE_TARGET = 0.97
CONFLICT = re.compile(r"^<{7,}.*\n((?:.*\n)*?)={7,}\n((?:.*\n)*?)>{7,}.*\n?", re.MULTILINE)

# Base, ours and theirs.
Trees = tuple[Node, Node, Node]
# One way to read the edits: the names that ours, and that theirs, inserted or moved.
Reading = tuple[set[str], set[str]]


class Outcome(Enum):
    RIGHT = "clean and right"
    WRONG = "clean and wrong"
    CONFLICT = "a whole conflict"
    BROKEN = "a conflict that is not whole"


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    fault: str = ""


@dataclass(frozen=True)
class Case:
    """Base, ours and theirs, and what their merge should be.

    `wanted` is one right result, or None if only a conflict is right. A pair that has one but is
    not `compatible` may also end in a conflict. `readings` are those that allow a clean merge.
    """

    edits: tuple[str, str]
    trees: Trees
    texts: tuple[str, str, str]
    readings: list[Reading]
    wanted: Node | None
    wanted_text: str | None
    compatible: bool

    @property
    def label(self) -> str:
        return " / ".join(self.edits)


@dataclass(frozen=True)
class Run:
    """Siblings that one side inserted next to each other, and what it saw around them."""

    nodes: list[Node]
    above: Node | None
    below: Node | None

    def meets(self, other: "Run", merged: Node) -> bool:
        """Say whether the two runs stand next to each other in the merged tree."""
        mine, yours = ({node.name for node in run.nodes} for run in (self, other))
        return any(
            {*pair} & mine and {*pair} & yours
            for parent in merged.walk()
            for pair in pairwise(parent.child_names())
        )

    def may_precede(self, other: "Run") -> bool:
        """Say whether both runs stay attached as they were written if this one goes first.

        An item must stay in the list that it joined, and no block may get a new heading above it.
        """
        first, second = ([node.kind for node in run.nodes] for run in (self, other))
        is_list_above = first[-1] == "item" or (other.above and other.above.kind == "item")
        is_list_below = self.below and self.below.kind == "item"
        return not (
            (second[0] == "item" and is_list_above and {*first} != {"item"})
            or (first[-1] == "item" and is_list_below and {*second} != {"item"})
            or (second[0] != "section" and "section" in first)
        )


def replaces_a_fence(base: Node, side: Node) -> bool:
    """A new fence under the parent of a deleted one has no known answer: our fences have half
    their words in common, so the text says just as well that the old one was edited."""
    old = base.nodes()
    for parent in side.walk():
        was, now = (
            {child.name for child in node.children if child.kind == "fence"}
            for node in (old.get(parent.name, parent), parent)
        )
        if was - now and now - was:
            return True
    return False


def draw(chance: random.Random) -> Case:
    author = Author(chance)
    base = author.note()
    ours = Editor(author, base, base.copy(), set())
    our_edits = [ours.edit()]
    # Now and then both sides begin with the very same edit.
    shared = chance.random() < 0.04
    their_start, their_edits = (ours.note if shared else base).copy(), our_edits * shared
    ours.focus = neighbours(base, ours.touched) if chance.random() < 0.5 else set()
    our_edits += [ours.edit() for _ in range(chance.choice([0, 0, 0, 1, 2]))]
    focus = chance.choice([set(), ours.touched, *[neighbours(base, ours.touched)] * 2])
    theirs = Editor(author, base, their_start, focus)
    their_edits += [theirs.edit() for _ in range(chance.choice([1, 1, 1, 2, 3]))]
    edits = (" + ".join(our_edits), " + ".join(their_edits))
    return work_out((base, ours.note, theirs.note), author.write, edits)


def draw_runs(chance: random.Random) -> Case:
    """Draw a case in which both sides insert several blocks at one place, and may edit more."""
    author = Author(chance)
    base = author.note()
    sides = [Editor(author, base, base.copy(), set()) for _ in range(2)]
    places = [
        (parent.name, index)
        for parent in base.walk()
        for index in range(len(parent.children) + 1)
        if sides[0].fits("paragraph", parent, index)
    ]
    place = chance.choice(places)
    ours, theirs = (
        " + ".join([side.insert_run(*place), *(side.edit() for _ in range(chance.randint(0, 1)))])
        for side in sides
    )
    return work_out((base, sides[0].note, sides[1].note), author.write, (ours, theirs))


def case(seed: int, draw: Callable[[random.Random], Case] = draw) -> Case:
    """Return the case of known trees that has this seed."""
    chance = random.Random(seed)
    while True:
        drawn = draw(chance)
        if not any(replaces_a_fence(drawn.trees[0], side) for side in drawn.trees[1:]):
            return drawn


KINDS: dict[str, Callable[[int], Case | Passage]] = {
    "edits of a tree": case,
    "inserted runs": partial(case, draw=draw_runs),
    "opposite rewordings": partial(in_a_note, opposite_rewordings),
    "keyed entries": partial(in_a_note, keyed_entries),
    "records from a template": partial(in_a_note, records),
    "a long shared ending": partial(in_a_note, shared_ending),
}


def kind_of(seed: int) -> str:
    """Name the kind of a seed. The last digits 0 to 4 give the first, and 5 to 9 the others."""
    return [*KINDS][max(seed % 10 - 4, 0)]


def work_out(trees: Trees, write: Callable[[Node], str], edits: tuple[str, str]) -> Case:
    """What the merge should be, from the trees alone. The edits only label the case."""
    base, ours, theirs = trees
    readings = list(product(placements(base, ours), placements(base, theirs)))
    clean = [reading for reading in readings if not clashes(*trees, reading)]
    wanted = combine(*trees, clean[0]) if clean else None
    return Case(
        edits=edits,
        trees=trees,
        texts=(write(base), write(ours), write(theirs)),
        readings=clean,
        wanted=wanted,
        wanted_text=write(wanted) if wanted else None,
        compatible=wanted is not None and clean == readings and not doubtful(*trees, wanted),
    )


def neighbours(note: Node, names: set[str]) -> set[str]:
    """These nodes, their parents and children, and the siblings next to them."""
    near = set(names)
    for parent in note.walk():
        siblings = parent.child_names()
        for index, name in enumerate(siblings):
            if name in names:
                near.update([parent.name], siblings[max(index - 1, 0) : index + 2])
        near.update(siblings if parent.name in names else [])
    return near


def among(names: list[str], *others: list[str] | set[str]) -> list[str]:
    return [name for name in names if all(name in other for other in others)]


def placements(base: Node, side: Node) -> list[set[str]]:
    """Each smallest set of nodes that a side can be said to have inserted or moved.

    The texts do not tell which edit was made: `a b` becomes `b a` by a move of either. So there
    can be several readings, and a result is right if it is right by any of them.
    """
    old = base.nodes()
    readings: list[set[str]] = [set()]
    for parent in side.walk():
        now = parent.child_names()
        before = among(old[parent.name].child_names(), now) if parent.name in old else []
        for size in range(len(before), -1, -1):
            still = [kept for kept in combinations(before, size) if among(now, {*kept}) == [*kept]]
            if still:
                readings = [placed | ({*now} - {*kept}) for placed in readings for kept in still]
                break
    return readings


def merged_fields(base: Node | None, ours: Node, theirs: Node) -> dict[str, str] | None:
    """The fields by the three-way rule, or None if the sides changed one differently."""
    fields = {}
    for key in ours.fields | theirs.fields:
        old = base.fields.get(key) if base else None
        changed = {side.fields.get(key) for side in (ours, theirs)} - {old}
        if len(changed) > 1:
            return None
        if value := changed.pop() if changed else old:
            fields[key] = value
    return fields


def finished_other_words(base: Node, finisher: Node, other: Node) -> bool:
    """Say whether one side finished a task that the other side reworded and left open."""
    was_open, is_done = base.fields.get("state") == "[ ]", finisher.fields.get("state") != "[ ]"
    is_reworded = other.texts() not in (base.texts(), finisher.texts())
    return was_open and is_done and is_reworded and other.fields.get("state") == "[ ]"


def clashes(base: Node, ours: Node, theirs: Node, reading: Reading) -> bool:
    """Whether the rules demand a conflict."""
    old, our_nodes, their_nodes = base.nodes(), ours.nodes(), theirs.nodes()
    # One deleted what the other edited, moved or added to.
    for side, placed, other in ((ours, reading[0], their_nodes), (theirs, reading[1], our_nodes)):
        for node in side.walk():
            deleted = node.name in old and node.name not in other
            if deleted and (
                node.fields != old[node.name].fields or placed & {node.name, *node.child_names()}
            ):
                return True
    # Both changed one field, or moved one node to different parents or places.
    our_parents, their_parents = ours.parents(), theirs.parents()
    by_both, by_one = reading[0] & reading[1], reading[0] ^ reading[1]
    for name in our_nodes.keys() & their_nodes.keys():
        mine, yours = our_nodes[name], their_nodes[name]
        common = ({*mine.child_names()} & {*yours.child_names()}) - by_one
        # What both put right after one sibling has one place, wherever that sibling goes.
        together = {*pairwise(mine.child_names())} & {*pairwise(yours.child_names())}
        common -= {second for first, second in together if second in by_both and first in by_one}
        same_order = among(mine.child_names(), common) == among(yours.child_names(), common)
        if (
            merged_fields(old.get(name), mine, yours) is None
            or (name in old and finished_other_words(old[name], mine, yours))
            or (name in old and finished_other_words(old[name], yours, mine))
            or (name in by_both and our_parents[name].name != their_parents[name].name)
            or not (same_order or mine.kind in MAPPINGS)
        ):
            return True
    # Each moved a node under the other's, so that neither can be reached from the root.
    deleted_names = old.keys() - (our_nodes.keys() & their_nodes.keys())
    kept = (our_nodes.keys() | their_nodes.keys()) - deleted_names
    return kept != combine(base, ours, theirs, reading).nodes().keys()


def combine(base: Node, ours: Node, theirs: Node, reading: Reading) -> Node:
    """One right result: each placed node follows what it followed on its side."""
    old, sides = base.nodes(), (ours.nodes(), theirs.nodes())

    def build(name: str) -> Node:
        versions = [nodes[name] for nodes in sides if name in nodes]
        mine, yours = (nodes[name].child_names() if name in nodes else [] for nodes in sides)
        order = among(mine, {*yours} - (reading[0] ^ reading[1]))
        for names, placed in ((yours, reading[1]), (mine, reading[0])):
            index = 0
            for child in names:
                if child in placed and child not in order:
                    order.insert(index, child)
                if child in order:
                    index = order.index(child) + 1
        children = sorted(map(build, order), key=lambda child: child.kind == "section")
        fields = merged_fields(old.get(name), versions[0], versions[-1])
        return Node(versions[0].kind, name, fields or {}, children)

    return build(base.name)


def runs(side: Node, base: Node, other: Node) -> Iterator[Run]:
    """Yield each stretch of sibling blocks, rows or sections that only this side has."""
    known = base.nodes().keys() | other.nodes().keys()
    for parent in side.walk():
        above = None
        groups = [[*nodes] for _, nodes in groupby(parent.children, lambda n: n.name in known)]
        for nodes, following in pairwise([*groups, []]):
            if nodes[0].name not in known and nodes[0].kind in (*BLOCKS, "row", "section"):
                yield Run(nodes, above, following[0] if following else None)
            above = nodes[-1]


def doubtful(base: Node, ours: Node, theirs: Node, wanted: Node) -> bool:
    """Whether the rules would also allow a conflict."""
    old = base.nodes()
    for side, other in ((ours.nodes(), theirs.nodes()), (theirs.nodes(), ours.nodes())):
        for name in old.keys() & side.keys():
            before, now = {*old[name].child_names()}, {*side[name].child_names()}
            # Taking a child from a node that the other side deleted can count as an edit of it.
            if name not in other and before != now:
                return True
            # One record in the place of another can count as an edit of that one.
            replaced = side[name].kind == "list" and now - before and before - now
            if replaced and any(gone not in other for gone in before - now):
                return True
    # Two runs at one place, and no order leaves both attached.
    for mine, yours in product(runs(ours, base, theirs), runs(theirs, base, ours)):
        if not (mine.may_precede(yours) or yours.may_precede(mine)) and mine.meets(yours, wanted):
            return True
    # Together the sides emptied a mapping or a list, which neither of them chose.
    return any(node.kind in ("mapping", "list") and not node.children for node in wanted.walk())


def judge(merge: Case | Passage) -> Verdict:
    result = merge_text(*merge.texts)
    return (
        judge_conflict(merge, result.text) if result.conflicts else judge_clean(merge, result.text)
    )


def judge_clean(merge: Case | Passage, text: str, read: Callable[[str], Node] = read) -> Verdict:
    if isinstance(merge, Passage):
        fault = next(mismatches(text, merge.right), "")
    else:
        fault = next(differences(merge, text, read), "")
    return Verdict(Outcome.WRONG if fault else Outcome.RIGHT, fault)


def differences(merge: Case, text: str, read: Callable[[str], Node]) -> Iterator[str]:
    if merge.wanted is None:
        yield "the rules demand a conflict"
        return
    try:
        result = read(text)
    except MalformedError as error:
        yield str(error)
        return
    wanted, found = merge.wanted.nodes(), result.nodes()
    yield from (f"{name!r} is lost" for name in wanted if name not in found)
    yield from (f"{name!r} should not be there" for name in found if name not in wanted)
    parents = result.parents()
    for name, parent in merge.wanted.parents().items():
        if name in found and parents[name].name != parent.name:
            yield f"{name!r} is under {parents[name].name!r}, not {parent.name!r}"
        if name in found and found[name].fields != wanted[name].fields:
            yield f"{name!r} has {found[name].fields}, not {wanted[name].fields}"
    if not any(in_order(merge.trees, result, reading) for reading in merge.readings):
        yield "the order is one that neither side gave"
    yield from broken_runs(merge.trees, result)


def broken_runs(trees: Trees, result: Node) -> Iterator[str]:
    """Name each place at which something stands inside a run that one side inserted.

    A run may be parted where its blocks end and its sections begin: any block belongs above those.
    """
    base, ours, theirs = trees
    adjacent = {pair for parent in result.walk() for pair in pairwise(parent.child_names())}
    for run in (*runs(ours, base, theirs), *runs(theirs, base, ours)):
        for one, two in pairwise(run.nodes):
            may_part = one.kind != two.kind == "section"
            if not may_part and (one.name, two.name) not in adjacent:
                yield f"the run is broken between {one.name!r} and {two.name!r}"


def in_order(trees: Trees, result: Node, reading: Reading) -> bool:
    """Whether siblings keep each side's order, but for those that only the other side placed.

    That leaves free the order of what both sides put at one place. So is the order of keys.
    """
    versions = [tree.nodes() for tree in trees]
    for parent in result.walk():
        if parent.kind in MAPPINGS:
            continue
        found = parent.child_names()
        old, mine, yours = (
            among(nodes[parent.name].child_names(), found) if parent.name in nodes else []
            for nodes in versions
        )
        for side, own, other in ((mine, reading[0], reading[1]), (yours, reading[1], reading[0])):
            held = {*side} - (other - own) - carried(side, among(found, side), own, other)
            if among(side, held) != among(found, held):
                return False
        # What both sides swapped is swapped, whichever of the two each is said to have moved.
        for pair in combinations(among(old, mine, yours), 2):
            if among(mine, {*pair}) == among(yours, {*pair}) != [*pair] == among(found, {*pair}):
                return False
    return True


def carried(side: list[str], found: list[str], own: set[str], other: set[str]) -> set[str]:
    """What a side placed beside a sibling that the other side moved, and is still beside it.

    The rules fix only the parent of such an insertion, so it may stay or go along:
      base: a b c    ours: a new b c    theirs: b c a    ->    new b c a,  or  b c a new
    """

    def beside(name: str, order: list[str]) -> set[tuple[str, str]]:
        fixed = [each for each in order if each == name or each not in own]
        return {pair for pair in pairwise(fixed) if name in pair and (other - own) & {*pair}}

    return {name for name in among(side, own) if beside(name, side) & beside(name, found)}


def judge_conflict(merge: Case | Passage, text: str) -> Verdict:
    if not CONFLICT.search(text):
        return Verdict(Outcome.BROKEN, "there are no markers")
    for index, (side, group) in enumerate((("ours", r"\1"), ("theirs", r"\2"))):
        taken = CONFLICT.sub(group, text)
        if isinstance(merge, Passage):
            faults = mismatches(taken, [merge.taken[index], *merge.right])
        else:
            faults = damage(merge, taken)
        if fault := next(faults, ""):
            return Verdict(Outcome.BROKEN, f"taking {side}, {fault}")
    return Verdict(Outcome.CONFLICT)


def damage(merge: Case, text: str) -> Iterator[str]:
    """What is doubled, or lost although both sides kept it. In the body, any place will do."""
    try:
        found = read(text).nodes()
    except MalformedError as error:
        yield str(error)
        return
    body = FRONTMATTER.sub("", text)
    names = Counter(NAME.findall(body))
    yield from (f"{name!r} is doubled" for name, count in names.items() if count > 1)
    kept: Counter[str] = Counter()
    theirs = merge.trees[2].nodes()
    for name, node in merge.trees[1].nodes().items():
        if not name or name not in theirs:
            continue
        agreed = {
            key: old for key, old in node.fields.items() if theirs[name].fields.get(key) == old
        }
        if name.startswith("/"):
            if name not in found or not agreed.items() <= found[name].fields.items():
                yield f"{name!r} is lost"
        elif name not in names:
            yield f"{name!r} is lost"
        else:
            kept.update(value[:3] if key == "state" else value for key, value in agreed.items())
    yield from (f"{part!r} is lost" for part, count in kept.items() if body.count(part) < count)
    yield from (
        f"the edit {edit!r} is lost" for edit in undisputed(*merge.trees) if edit not in body
    )


def undisputed(base: Node, ours: Node, theirs: Node) -> Iterator[str]:
    """Yield each sentence, cell or code line that one side alone changed in a block both edited."""
    versions = base.nodes(), ours.nodes(), theirs.nodes()
    for name in among([*versions[0]], {*versions[1]}, {*versions[2]}):
        old, mine, yours = (nodes[name].texts() for nodes in versions)
        if old not in (mine, yours):
            for was, *now in zip(old, mine, yours, strict=True):
                yield from {*now} - {was} if was in now else ()
