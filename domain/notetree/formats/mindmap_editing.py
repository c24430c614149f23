"""Create a mind map from an outline, and edit an existing map node by node."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from notetree.errors import InputError, NotFoundError
from notetree.formats.json_format import in_order_of
from notetree.formats.mindmap import tag_text
from notetree.formats.mindmap_covers import frame_id
from notetree.formats.mindmap_reader import (
    ALIGNED,
    BY_TARGET,
    FRAME,
    LINES,
    SUMMARY,
    TARGETS,
    container_for,
    data_of,
    image_store,
    position_uid,
    read,
    span_of,
)
from notetree.formats.mindmap_writer import line_arrays
from notetree.limits import check_tree_depth
from notetree.markdown.model import Note, Section
from notetree.markdown.parse import title_of
from notetree.records.json_text import dumped, load, number, rewritten
from notetree.tree.node import Node, Tree, walk

# `{"text": …, "children": […], "sourceRefs": […]}`
Outline = dict[str, Any]
# A node's uid, or its position among the children at each level below the root.
Address = str | list[int]
_Place = tuple[int, ...]


def outline_of(note: Note) -> Outline:
    """Return the headings of `note` as a nested outline, from which a mind map can be made.

    If the note has a single top-level section and that is an H1, it is the root. Otherwise the
    note's title is.
    """

    def node(section: Section) -> Outline:
        """Return `section` as an outline node: its heading, with its subsections as children."""
        return {"text": section.heading, "children": [*map(node, section.children)]}

    tops = [*map(node, note.sections)]
    is_lone = len(tops) == 1 and note.sections[0].level == 1
    return tops[0] if is_lone else {"text": title_of(note, by_heading=False), "children": tops}


def given_outline(outline: object, title: object = None, sources: object = None) -> object:
    """Return the outline for a new mind map as one root node, with `sources` as its `sourceRefs`.

    `outline` is either a root node, or a list of branches to go under a root with the text `title`.
    Raise `InputError` if a list comes without a title, a root comes with one, or the root already
    has other `sourceRefs`.
    """
    if isinstance(outline, list) != isinstance(title, str):
        raise InputError("give a title with an outline that is a list, and none with one root")
    root = {"text": title, "children": outline} if isinstance(outline, list) else outline
    if sources and isinstance(root, dict) and root.setdefault("sourceRefs", sources) != sources:
        raise InputError("give the root's sourceRefs once: in it, or beside the outline")
    return root


def map_text(outline: object, path: str = "") -> str:
    """Return the JSON text of a new mind map with the nodes of `outline`.

    If `path` ends in `.smm` or a plain `.json`, the root node is under the key `root`, as the mind
    map editor exports it. Otherwise it is under `data`, as the app MNote stores it.
    """
    root = _node(outline, (), position_uid)
    state = {"scale": 1, "sx": 0, "sy": 0, "x": 0, "y": 0}
    view = {"state": state, "transform": {"a": 1, "b": 0, "c": 0, "d": 1, "e": 0, "f": 0}}
    document: dict[str, Any] = {"data": root, "view": view}
    if container_for(path) == "root":
        theme = {"config": {}, "template": "default"}
        document = {"layout": "logicalStructure", "root": root, "theme": theme, "view": view}
    return dumped(document, indent="  ", colon=": ") + "\n"


def _node(outline: object, place: _Place, uid_at: Callable[[_Place], str]) -> dict[str, Any]:
    """Validate `outline` and convert it, with its descendants, to the JSON of a mind map node.

    `place` is the node's path of positions from the root, such as (1, 2). `uid_at` gives the uid
    for such a path.
    """
    check_tree_depth(len(place) + 1)
    if not (
        isinstance(outline, dict)
        and isinstance(outline.get("text"), str)
        and all(isinstance(outline.get(key), list | None) for key in ("children", "sourceRefs"))
        and outline.keys() <= {"text", "children", "sourceRefs"}
    ):
        raise InputError(
            f"the outline's {position_uid(place)} must have a text, "
            "may have lists of children and sourceRefs, and nothing else"
        )
    sources = {"sourceRefs": outline["sourceRefs"]} if outline.get("sourceRefs") else {}
    data = {"expand": True, "isActive": False, **sources, "text": outline["text"]}
    data["uid"] = uid_at(place)
    children = enumerate(outline.get("children") or (), 1)
    return {"children": [_node(child, (*place, k), uid_at) for k, child in children], "data": data}


class MapEditor:
    """Adds, changes, moves and deletes the nodes of a mind map's JSON. `text()` returns the result.

    A summary (a labelled bracket) or a frame (a box) around several siblings is adjusted to cover
    the same nodes after an edit.
    """

    def __init__(self, text: str, new_uid: Callable[[], str]) -> None:
        self._text, self._new_uid = text, new_uid
        tree = Tree(read(load(text)))
        self._document, self._root = tree.root.raw, tree.root.children[0]
        self._parent, self._deleted = tree.parent, set[Node]()
        self._by_uid: dict[str, list[Node]] = {}
        self._index(self._root)

    def text(self) -> str:
        """Return the edited mind map's JSON, in which everything unedited keeps its bytes.

        Connectors to deleted nodes, and images that only those nodes used, are removed. Raise
        `NotetreeError` if the mind map now exceeds a limit, such as the maximum depth.
        """
        for node in walk(self._root):
            lines = node.fields.get(LINES, {})
            kept = {ref.key: line for ref, line in lines.items() if ref.item not in self._deleted}
            if len(kept) < len(lines):
                emptied = dict.fromkeys((TARGETS, *ALIGNED, *BY_TARGET))
                _update(node, emptied | line_arrays(kept))
        used, freed = (
            {str(data_of(node).get("image")) for node in nodes}
            for nodes in (walk(self._root), self._deleted)
        )
        for key in freed - used:
            image_store(data_of(self._root)).pop(key, None)
        read(self._document)
        return rewritten(self._text, load(self._text), self._document)

    def add(self, parent: Address, index: int | None, outline: Outline) -> str:
        """Add `outline` to the mind map as a child of `parent`, at `index` or, if None, last.

        Return the uid of the new top node.
        """
        record = _node(outline, (), lambda _: self._new_uid())
        (node,) = read(record).children
        self._parent |= Tree(node).parent
        self._index(node)
        with self._keeping_ranges(owner := self._find_branch(parent)):
            self._insert(node, owner, index)
        return str(record["data"]["uid"])

    def change(self, address: Address, values: Mapping[str, Any]) -> None:
        """Set `values` in the JSON `data` of the mind map node at `address`.

        An empty value removes its key. A new `text` is stored as plain text, even if it is empty. A
        tag that stays keeps its style. Raise `InputError` if there are no `values`.
        """
        if not values:
            raise InputError("it changes nothing; to clear a field, give an empty value")
        node = self._find(address)
        new = {key: value if value or key == "text" else None for key, value in values.items()}
        if new.get("tag") and isinstance(tags := data_of(node).get("tag"), list):
            styled = {tag_text(tag): tag for tag in tags}
            new["tag"] = [styled.get(text, text) for text in values["tag"]]
        _update(node, new | ({"richText": None} if "text" in values else {}))

    def move(self, address: Address, parent: Address, index: int | None) -> None:
        """Move the mind map node at `address` under the node at `parent`.

        `index` is its position after the move; None is last. Raise `InputError` if the move is
        impossible, as when the node would go under itself.
        """
        node, owner = self._find_branch(address), self._find_branch(parent)
        if owner in walk(node):
            raise InputError("a node cannot be moved under itself")
        if index is not None and _branches(owner)[index : index + 1] == [node]:
            return
        with self._keeping_ranges(*{self._parent[node], owner}, moved=node):
            self._remove(node)
            self._insert(node, owner, index)

    def delete(self, address: Address) -> None:
        """Delete the mind map node at `address`, its descendants, and the connector lines to them.

        Raise `InputError` for the root.
        """
        if (node := self._find(address)) is self._root:
            raise InputError("the root cannot be deleted")
        with self._keeping_ranges(self._parent[node]):
            self._remove(node)
        self._deleted.update(walk(node))

    def _index(self, top: Node) -> None:
        """Add `top` and its descendants to the lookup table of nodes by uid."""
        for node in walk(top):
            if node.traits.identity:
                self._by_uid.setdefault(node.traits.identity.key, []).append(node)

    def _find(self, address: Address) -> Node:
        """Return the mind map node at `address`, a uid or a path of child positions from the root.

        Raise if there is none, or if several nodes have the uid.
        """
        if isinstance(address, str):
            found = [node for node in self._by_uid.get(address, ()) if node not in self._deleted]
        else:
            found = [self._root]
            for position in address:
                found = found and found[0].children[position : position + 1]
        if len(found) > 1:
            raise InputError("several nodes have that uid; name one by its position")
        if not found:
            raise NotFoundError("the map has no such node")
        return found[0]

    def _find_branch(self, address: Address) -> Node:
        """Return the mind map node at `address`, which must be an ordinary node.

        Raise `InputError` if it is a summary, which is a label on a bracket around sibling nodes.
        """
        if (node := self._find(address)).traits.kind == SUMMARY:
            raise InputError("a summary can only be changed or deleted")
        return node

    def _remove(self, node: Node) -> None:
        """Detach `node` from its parent, both in the parsed tree and in the JSON."""
        owner = self._parent[node]
        owner.children.remove(node)
        if node.traits.kind == SUMMARY:
            summaries = [child.raw for child in owner.children if child.traits.kind == SUMMARY]
            _update(owner, {"generalization": summaries or None})
        else:
            owner.raw["children"] = [child.raw for child in _branches(owner)]

    def _insert(self, node: Node, owner: Node, index: int | None) -> None:
        """Attach the mind map `node` under `owner` at `index`, or last if None, in tree and JSON.

        The node joins a frame (a box around siblings) that it lands inside, and leaves a frame that
        it moves away from. Raise `InputError` if `index` is too large, or if joining a frame would
        lose a frame that only this node has.
        """
        siblings = _branches(owner)
        if (index := len(siblings) if index is None else index) > len(siblings):
            raise InputError(f"the index can be at most {len(siblings)}")
        beside = [frame_id(sibling) for sibling in siblings[max(index - 1, 0) : index + 1]]
        if len(beside) == 2 and beside[0] and beside[0] == beside[1]:
            if node.fields.get(FRAME) and not self._has_peers(node):
                raise InputError("the node has a frame of its own, which would be lost there")
            _set_frame(node, siblings[index].fields[FRAME])
        elif frame_id(node) not in beside and self._has_peers(node):
            _set_frame(node, None)
        owner.children.insert(index, node)
        owner.raw["children"] = [child.raw for child in _branches(owner)]
        self._parent[node] = owner

    def _has_peers(self, node: Node) -> bool:
        """Return whether a moved mind map `node` shares a frame with any of its former siblings.

        A frame is a box that the editor draws around a group of sibling nodes.
        """
        name = frame_id(node)
        return bool(name) and name in map(frame_id, self._parent[node].children)

    @contextmanager
    def _keeping_ranges(self, *owners: Node, moved: Node | None = None) -> Iterator[None]:
        """Keep a mind map's summaries on the same nodes while the `with` block edits `owners`.

        A summary is a label on a range of one owner's children, stored as indexes. The indexes are
        recomputed after the block, since the mind map editor never shifts them, and deletes a
        summary whose range does not fit.

        The node `moved` stays in a range only if it is alone in it, or is still beside the other
        nodes in it. Raise `InputError` if a summary would cover nothing, or the same nodes as
        another.
        """
        covers = []
        for owner in owners:
            children = _branches(owner)
            for summary in owner.children[len(children) :]:
                span = span_of(summary.raw.get("range"))
                if nodes := children[span.start : span.stop]:
                    covers.append((owner, summary, nodes))
        yield
        taken: dict[tuple[Node, int, int], list[Node]] = {}
        for owner, summary, nodes in covers:
            position = {child: k for k, child in enumerate(_branches(owner))}
            places = [position[node] for node in nodes if node in position and node is not moved]
            # The moved node stays covered if it is the only covered node, or is still next to the
            # others.
            at = position.get(moved) if moved in nodes else None
            if at is not None and (not places or min(places) - 1 <= at <= max(places) + 1):
                places.append(at)
            if not places:
                raise InputError("a summary covers only that node; delete the summary first")
            if taken.setdefault((owner, min(places), max(places)), nodes) != nodes:
                raise InputError("two summaries would cover the same nodes; delete one first")
            summary.raw["range"] = [number(min(places)), number(max(places))]


def _branches(owner: Node) -> list[Node]:
    """Return the ordinary children of the mind map node `owner`.

    Its summaries, which are labels on brackets around several children, are left out.
    """
    return [child for child in owner.children if child.traits.kind != SUMMARY]


def _set_frame(node: Node, frame: dict[str, Any] | None) -> None:
    """Put the mind map `node` into `frame`, a box around siblings, or with None into no frame."""
    node.fields[FRAME] = frame
    _update(node, {FRAME: frame})


def _update(node: Node, values: Mapping[str, Any]) -> None:
    """Set `values` in the JSON `data` of a mind map node, in place.

    A value of None removes its key.
    """
    data = data_of(node)
    kept = {k: v for k, v in {**data, **values}.items() if v is not None or k not in values}
    ordered = in_order_of(data, kept)
    data.clear()
    data.update(ordered)
