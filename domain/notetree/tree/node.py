"""What the engine needs to know of a tree."""

from collections.abc import Iterator, Sequence
from typing import Generic, Protocol, Self, TypeVar

HeadingPath = tuple[str, ...]


class Node(Protocol):
    """A node of any tree format. Nodes hash by identity."""

    @property
    def heading(self) -> str: ...

    @property
    def body(self) -> str:
        """The node's own text, without its heading or its children."""

    @property
    def level(self) -> int: ...

    @property
    def children(self) -> Sequence[Self]: ...


N = TypeVar("N", bound=Node)


def walk(root: N) -> Iterator[N]:
    """`root` and all below it, each node before its children."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.children))


class Tree(Generic[N]):
    """A tree with the look-ups that its nodes lack."""

    def __init__(self, root: N) -> None:
        self.root = root
        self.nodes = list(walk(root))
        self.position = {node: position for position, node in enumerate(self.nodes)}
        self.parent = {child: node for node in self.nodes for child in node.children}
