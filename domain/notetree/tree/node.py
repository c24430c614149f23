"""The node that sections, blocks and the nodes of maps and graphs are matched and merged as."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

HeadingPath = tuple[str, ...]
# The three versions in a merge.
BASE, OURS, THEIRS = range(3)
SIDES = (OURS, THEIRS)
SIDE_AND_OTHER = ((OURS, THEIRS), (THEIRS, OURS))


def other_side(side: int) -> int:
    return OURS + THEIRS - side


class Trust(Enum):
    """How far an id can be believed."""

    # It counts position, so it goes to another node when the file is made again.
    HINT = auto()
    # It is never reused, but a node can get a new one.
    STRONG = auto()
    # Nodes with different ids are different nodes.
    SOLE = auto()


class Identity(NamedTuple):
    key: str
    trust: Trust


class Line(NamedTuple):
    """A line from one node to another, which it names by `key`."""

    key: str
    # Where the other comes in `walk`. None if no node has that key.
    position: int | None
    label: str


class Traits(NamedTuple):
    """What a format knows of a node besides its text. A Markdown section has none of it."""

    # Only nodes of one kind can be versions of each other.
    kind: str = ""
    identity: Identity | None = None
    # Stands for its other content, which tells apart nodes of the same text.
    fingerprint: str = ""
    # Its parent is written down, and does not follow from its level and its place.
    names_parent: bool = False
    # Each tree has one such. Unless an id says otherwise, those are versions of each other.
    is_singular: bool = False
    # Wholly other text in its place is another node, as with prose, and not an edit of it.
    is_replaceable: bool = False
    # The positions of the siblings that it is about.
    span: range = range(0)
    lines: tuple[Line, ...] = ()
    # Of a root: each id below it says where its node stands, and no editor has saved the file.
    is_generated: bool = False

    @property
    def trust(self) -> Trust | None:
        return self.identity.trust if self.identity else None


class NodeLike(Protocol):
    """What the matcher reads of a `Node`. The public, frozen `Section` has the same attributes."""

    @property
    def heading(self) -> str: ...

    @property
    def body(self) -> str:
        """The node's own text, without its heading or its children."""

    @property
    def level(self) -> int: ...

    @property
    def traits(self) -> Traits: ...

    @property
    def children(self) -> Sequence[Self]: ...


N = TypeVar("N", bound=NodeLike)


def walk(root: N) -> Iterator[N]:
    """`root` and all below it, each node before its children."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.children))


def heading_paths(root: N) -> dict[N, HeadingPath]:
    """In the order of `walk`. The root's is empty."""
    paths: dict[N, HeadingPath] = {root: ()}
    for node in walk(root):
        paths |= {child: (*paths[node], child.heading) for child in node.children}
    return {node: paths[node] for node in walk(root)}


def place(heading_path: HeadingPath) -> str:
    """A heading path for people to read."""
    return " > ".join(heading or "(empty heading)" for heading in heading_path) or "(preamble)"


class Tree(Generic[N]):
    """A tree with the look-ups that its nodes lack."""

    def __init__(self, root: N) -> None:
        self.root = root
        self.nodes = list(walk(root))
        self.position = {node: position for position, node in enumerate(self.nodes)}
        self.parent = {child: node for node in self.nodes for child in node.children}

    def after(self, node: N) -> N | None:
        """Return the node that follows another in the order of the text."""
        position = self.position[node] + 1
        return self.nodes[position] if position < len(self.nodes) else None

    def spanned(self, node: N) -> list[N]:
        return [self.parent[node].children[position] for position in node.traits.span]


class Matching(Generic[N]):
    """Pairs of nodes, one to one. The roots are always a pair."""

    def __init__(self, old: Tree[N], new: Tree[N]) -> None:
        self.old, self.new = old, new
        self.new_of: dict[N, N] = {old.root: new.root}
        self.old_of: dict[N, N] = {new.root: old.root}
        # New blocks whose text alone would not prove the pair: it changed much, or is common.
        self.doubtful: set[N] = set()
        # Old nodes of a map that have no pair, with new ones that might yet be versions of them.
        self.lookalikes: list[tuple[list[N], list[N]]] = []


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """Nodes hash by identity. `raw` is the format's own record of one.

    In a map or a graph, `fields` hold all that a person can change.
    """

    heading: str
    traits: Traits
    fields: dict[str, Any] = field(default_factory=dict)
    raw: Any = None
    body: str = ""
    children: list[Self] = field(default_factory=list)
    # In a map or a graph depth says nothing that the parent does not, so all have this level.
    level: int = 1
