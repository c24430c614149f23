"""The tree types that matching and merging work on: `Node`, `Tree` and `Matching`.

A node is a section or a block of a note, or a node of a mind map, a canvas or a graph.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

# The headings from the top of a note down to one section.
HeadingPath = tuple[str, ...]
# The indexes of the three versions in a merge.
BASE, OURS, THEIRS = range(3)
SIDES = (OURS, THEIRS)
# For loops that apply a rule in both directions.
SIDE_AND_OTHER = ((OURS, THEIRS), (THEIRS, OURS))


def other_side(side: int) -> int:
    """Return THEIRS for OURS, and OURS for THEIRS."""
    return OURS + THEIRS - side


class Trust(Enum):
    """How reliably a node's id identifies the same node in another version of the file."""

    # The id is derived from a position, so another node may get it when the file is regenerated.
    HINT = auto()
    # The id is never reused, but a node can get a new id.
    STRONG = auto()
    # Nodes with different ids are different nodes.
    SOLE = auto()


class Identity(NamedTuple):
    """A node's id (`key`), and how reliably that id identifies the node (`trust`)."""

    key: str
    trust: Trust


class Line(NamedTuple):
    """A labelled connection from one node, as of a mind map, to the node whose id is `key`."""

    key: str
    # The target's index in the order of `walk`. None if no node has that id.
    position: int | None
    label: str


class Traits(NamedTuple):
    """What a file format tells the matcher about a node besides its text, such as its kind and id.

    A Markdown `Section` has the default values.
    """

    # Only nodes of one kind can be versions of each other.
    kind: str = ""
    identity: Identity | None = None
    # A summary of the node's other content, which tells apart nodes with the same text.
    fingerprint: str = ""
    # True if the file states the node's parent, as a mind map does. In Markdown the parent follows
    # from the node's level and position.
    names_parent: bool = False
    # True for a node of which each tree has one, such as a mind map's centre. The old and the new
    # one are matched, unless an id has matched either with another node.
    is_singular: bool = False
    # True if unrelated text in the node's position is a different node, as with a paragraph. False
    # if it is an edit of the node, as with a code block.
    is_replaceable: bool = False
    # For a mind map's summary or frame, the indexes of the siblings that it covers.
    span: range = range(0)
    # The connections that start at this node.
    lines: tuple[Line, ...] = ()
    # Set on a root if each id in the tree spells its node's position, and no editor has saved the
    # file.
    is_generated: bool = False

    @property
    def trust(self) -> Trust | None:
        """Return how reliable the node's id is, or None if the node has no id."""
        return self.identity.trust if self.identity else None


class NodeLike(Protocol):
    """The attributes that the matcher reads from a node. Both `Node` and `Section` have them."""

    @property
    def heading(self) -> str:
        """Return the text that names the node: a section's heading or a mind map node's title.

        For a block, that is the block's words without white space.
        """

    @property
    def body(self) -> str:
        """Return the node's own text, without its heading or its children."""

    @property
    def level(self) -> int:
        """Return the node's depth: 0 for the root, 1 to 6 for a heading, and more for a block."""

    @property
    def traits(self) -> Traits: ...

    @property
    def children(self) -> Sequence[Self]: ...


N = TypeVar("N", bound=NodeLike)


def walk(root: N) -> Iterator[N]:
    """Yield `root` and all its descendants in document order, each node before its children."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.children))


def heading_paths(root: N) -> dict[N, HeadingPath]:
    """Map each node of a tree to the headings that lead down to it, its own heading included.

    The keys are in document order, and the root's path is empty.
    """
    paths: dict[N, HeadingPath] = {root: ()}
    for node in walk(root):
        paths |= {child: (*paths[node], child.heading) for child in node.children}
    return {node: paths[node] for node in walk(root)}


def place(heading_path: HeadingPath) -> str:
    """Format a heading path for people, as in `Plan > Costs`. The empty path gives `(preamble)`."""
    return " > ".join(heading or "(empty heading)" for heading in heading_path) or "(preamble)"


class Tree(Generic[N]):
    """An index over a tree: its nodes in document order, and each node's position and parent."""

    def __init__(self, root: N) -> None:
        self.root = root
        self.nodes = list(walk(root))
        self.position = {node: position for position, node in enumerate(self.nodes)}
        self.parent = {child: node for node in self.nodes for child in node.children}

    def after(self, node: N) -> N | None:
        """Return the node that follows `node` in document order, or None if `node` is the last."""
        position = self.position[node] + 1
        return self.nodes[position] if position < len(self.nodes) else None

    def spanned(self, node: N) -> list[N]:
        """Return the siblings that `node` covers, if it is a mind map's summary or frame."""
        return [self.parent[node].children[position] for position in node.traits.span]


class Matching(Generic[N]):
    """A one-to-one record of which node of a new tree is a version of which node of an old tree.

    `new_of` maps old nodes to new nodes, and `old_of` is its inverse. The roots are always matched.
    """

    def __init__(self, old: Tree[N], new: Tree[N]) -> None:
        self.old, self.new = old, new
        self.new_of: dict[N, N] = {old.root: new.root}
        self.old_of: dict[N, N] = {new.root: old.root}
        # New blocks whose match is uncertain, because their text changed much or occurs more than
        # once.
        self.doubtful: set[N] = set()
        # For a mind map: groups of unmatched old nodes, each with the unmatched new nodes that
        # might still be versions of them.
        self.lookalikes: list[tuple[list[N], list[N]]] = []


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """A mutable tree node that is compared and hashed by identity.

    `raw` is the file format's own record of the node. In a mind map or a JSON project graph,
    `fields` holds all the values that a person can change.
    """

    heading: str
    traits: Traits
    fields: dict[str, Any] = field(default_factory=dict)
    raw: Any = None
    body: str = ""
    children: list[Self] = field(default_factory=list)
    # In a map or a graph the parent gives the depth, so every node but the root has level 1.
    level: int = 1
