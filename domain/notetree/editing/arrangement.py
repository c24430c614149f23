"""Work out the shape of a tree of sections or blocks when only some changes are applied to it."""

from collections import defaultdict
from collections.abc import Container, Iterator
from typing import Generic

from notetree.errors import InputError
from notetree.tree.node import Matching, N

INSEPARABLE = "the chosen changes do not fit the headings or blocks beside them; choose more"


class Arrangement(Generic[N]):
    """The shape of a tree after applying only some of the changes between its old and new version.

    `placed` holds every node that the new version added or moved. `made` holds the nodes whose
    addition, move or removal is to be applied. `parent` and `children` describe the result, using
    each node's new version if it has one. The constructor raises InputError if the chosen changes
    give no tree.
    """

    def __init__(self, matching: Matching[N], placed: Container[N], made: Container[N]) -> None:
        self.matching, self.placed, self.made = matching, placed, made
        # Maps each surviving node's new version, and each removed node, to its old version. It is
        # in the old order.
        self.old = {matching.new_of.get(node, node): node for node in matching.old.nodes}
        self._kept = {
            *(node for node in self.old if node in matching.new.position or node not in made),
            *(node for node in matching.new.nodes if node in made),
        }
        self.parent = {node: self._parent(node) for node in self._kept - {matching.new.root}}
        self.children: dict[N, list[N]] = defaultdict(list)
        self._order_children()
        if sum(1 for _ in self.below(matching.new.root)) != len(self.parent):
            raise InputError(INSEPARABLE)

    def below(self, top: N) -> Iterator[tuple[N, int]]:
        """Yield (node, depth) for each descendant of `top`, once a diff's chosen changes are made.

        The nodes come in the order of the text, and the children of `top` have depth 1.
        """
        pending = [(child, 1) for child in reversed(self.children[top])]
        while pending:
            node, depth = pending.pop()
            yield node, depth
            pending += ((child, depth + 1) for child in reversed(self.children[node]))

    def _parent(self, node: N) -> N:
        """Return the parent that `node` has once only the chosen changes of a diff are applied.

        That is its parent in either the diff's new tree or its old tree. Raise InputError if that
        parent is not in the resulting tree.
        """
        new, old = self.matching.new.parent.get(node), self._old_parent(node)
        if node in self.placed:
            is_under_new = node in self.made
        else:
            # An unmoved node changes parent if one above it is added, removed or changes level.
            is_under_new = new in self._kept and (new in self.made or old in self.made)
        parent = new if is_under_new else old
        if parent is None or parent not in self._kept:
            raise InputError(INSEPARABLE)
        return parent

    def _old_parent(self, node: N) -> N | None:
        """Return the parent that `node` had in a diff's old tree, or None if it had none or is new.

        If that parent is also in the diff's new tree, its node in the new tree is returned.
        """
        parent = self.matching.old.parent.get(self.old[node]) if node in self.old else None
        return parent and self.matching.new_of.get(parent, parent)

    def _arrives(self, node: N) -> bool:
        """Return whether applying a diff's chosen changes adds, moves or reparents `node`."""
        is_put = node in self.placed and node in self.made
        return is_put or self.parent[node] is not self._old_parent(node)

    def _order_children(self) -> None:
        """Fill `self.children` with each node's ordered children, for a partly applied diff.

        Only some of the changes from the diff's old tree to its new tree are applied. Unmoved nodes
        keep their order. An added or moved node goes before its next unmoved sibling in the new
        tree, or else last:

            old: a b d      new: a c d      adding c, and not removing b: a b c d
        """
        arriving: dict[tuple[N, N | None], list[N]] = defaultdict(list)
        for parent in self.matching.new.nodes:
            precedes = None
            for node in reversed(parent.children):
                if self.parent.get(node) is parent and self._arrives(node):
                    arriving[parent, precedes].append(node)
                elif self.parent.get(node) is parent and node not in self.placed:
                    precedes = node
        for node in self.old:
            if node in self.parent and not self._arrives(node):
                parent = self.parent[node]
                self.children[parent] += [*reversed(arriving.pop((parent, node), [])), node]
        for (parent, _), last in arriving.items():
            self.children[parent] += reversed(last)
