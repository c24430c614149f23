"""Write a merged mind map, which opens in its editor even with conflicts."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

from notetree.formats.json_format import CONFLICT_KEY, in_order_of, readable
from notetree.formats.mindmap_reader import (
    ALIGNED,
    BESIDE,
    BY_TARGET,
    GROUPS,
    IMAGE,
    LINES,
    SUMMARY,
    TARGETS,
    TEXT,
    container_key,
    data_of,
    image_store,
    is_positional,
    short,
)
from notetree.merge.records import WHOLE_NODE, MergedItems, Ref, carrier
from notetree.records.json_text import number
from notetree.records.merge import Clash
from notetree.threeway import REASONS, Reason, Sides, changed
from notetree.tree.node import Node, Tree, walk


class _Cover(NamedTuple):
    """One version's range, in merged items. With none written, a summary is about its owner."""

    nodes: list[Node]
    # The owner's children, with their positions.
    children: dict[Node, int]
    written: Any

    def agrees_with(self, other: "_Cover") -> bool:
        """On the children that both have."""
        is_same_kind = bool(self.written) == bool(other.written)
        return is_same_kind and self._among(other) == other._among(self)

    def _among(self, other: "_Cover") -> set[Node]:
        return {node for node in self.nodes if node in other.children}


class Ranges:
    """For the summaries of one owner, whose merged `children` are these."""

    def __init__(self, merged: MergedItems, children: list[Node]) -> None:
        self._merged, self._children = merged, children
        self._children_of: dict[Node, dict[Node, int]] = {}

    def of(self, summary: Node) -> tuple[Any, Clash | None]:
        """The range to write, and why a person must look at it, if one must."""
        versions = zip(self._merged.versions[summary], self._merged.trees, strict=True)
        covers = Sides(*(self._cover(item, tree) if item else None for item, tree in versions))
        sides = [*filter(None, covers[1:])] or [*filter(None, covers)]
        editors = [side for side in sides if not (covers.base and side.agrees_with(covers.base))]
        is_disputed = len(editors) == 2 and not editors[0].agrees_with(editors[1])
        deciders = editors[:1] if is_disputed else editors or sides
        wanted = {node for side in deciders for node in side.nodes}
        if wanted and not is_disputed:
            # What the other side inserted into the range, the editor of the range never saw.
            known = {**(covers.base or deciders[0]).children, **deciders[0].children}
            wanted |= {node for side in sides for node in side.nodes if node not in known}
        written, is_whole = self._written(wanted, deciders)
        if is_whole and not is_disputed:
            return written, None
        reason = Reason.BOTH_CHANGED if is_disputed else Reason.MOVED_AND_CHANGED
        names = Sides(*(cover and [node.heading for node in cover.nodes] for cover in covers))
        return written, Clash("range", reason, names)

    def _written(self, wanted: set[Node], deciders: list[_Cover]) -> tuple[Any, bool]:
        """With whether it covers some of them, and no older child that stands between them."""
        present = {node for node in wanted if node in self._places}
        for side in deciders:
            if not wanted or (present == set(side.nodes) and side.children is self._places):
                return side.written, True
        if not present:
            return None, False
        first, last = (end(self._places[node] for node in present) for end in (min, max))
        between = (child for child in self._children[first:last] if child not in present)
        is_parted = any(self._merged.versions[child].base for child in between)
        return [number(first), number(last)], not is_parted

    @cached_property
    def _places(self) -> dict[Node, int]:
        return {child: position for position, child in enumerate(self._children)}

    def _cover(self, item: Node, tree: Tree[Node]) -> _Cover:
        merged_of, owner = self._merged.merged_of, tree.parent[item]
        if owner not in self._children_of:
            nodes = (child for child in owner.children if child.traits.kind != SUMMARY)
            places = {merged_of[node]: position for position, node in enumerate(nodes)}
            # One object for equal ones, so that each summary need not compare them again.
            self._children_of[owner] = self._places if places == self._places else places
        covered = [merged_of[node] for node in tree.spanned(item)]
        return _Cover(covered, self._children_of[owner], item.raw.get("range"))


def write(merged: MergedItems) -> Any:
    # A map has one root. If the sides left several, the others go under the first.
    root, *strays = sorted(merged.root.children, key=lambda item: not item.traits.is_singular)
    merged.root.children = [root]
    root.children += strays
    if strays and not merged.clashes:
        names = Sides(None, root.heading, strays[0].heading)
        merged.clashes.append((root, Clash("root", Reason.BOTH_CHANGED, names)))
    node = _Writer(merged).node(root)
    key = changed(*(container_key(tree.root.raw) for tree in merged.trees))
    return in_order_of(merged.root.raw, merged.root.fields | {key: node}) if key else node


class _Writer:
    def __init__(self, merged: MergedItems) -> None:
        self._merged = merged
        self._items = list(walk(merged.root))[1:]
        self._clashes: dict[Node, list[Clash]] = defaultdict(list)
        for item, clash in merged.clashes:
            self._clashes[self._items[0] if item is merged.root else item].append(clash)
        self._make_uids_unique()
        self._store_images()
        self._holders = {_uid(item): item for item in self._items}

    def node(self, item: Node) -> dict[str, Any]:
        children = [child for child in item.children if child.traits.kind != SUMMARY]
        owned = [child for child in item.children if child.traits.kind == SUMMARY]
        data, ranges = self._data(item), Ranges(self._merged, children)
        summaries, was = [self._summary(one, ranges) for one in owned], data.get("generalization")
        if summaries or was:
            is_lone = isinstance(was, dict) and len(summaries) == 1
            data["generalization"] = summaries[0] if is_lone else summaries
        # At the end, where they shift no summary's range.
        notices = [
            _notice(one, clash) for one in (item, *owned) for clash in self._clashes.get(one, ())
        ]
        nodes = [*map(self.node, children), *notices]
        # With none, the key stays as it was: absent, null or an empty list.
        below = {"children": nodes} if nodes or item.raw.get("children") else {}
        record = {key: value for key, value in item.raw.items() if key == "children"} | below
        return in_order_of(item.raw, {"data": data, **record, **item.fields.get(BESIDE, {})})

    def _summary(self, summary: Node, ranges: Ranges) -> dict[str, Any]:
        data, (written, clash) = self._data(summary), ranges.of(summary)
        if clash and self._merged.options.takes_one_side:
            self._merged.note_taken(summary, clash.name)
        elif clash:
            self._merged.clashes.append((summary, clash))
            self._clashes[summary].append(clash)
        return data | {"range": written} if written or "range" in data else data

    def _data(self, item: Node) -> dict[str, Any]:
        """Its own record, with the fields that differ from that written over it."""
        had = _written(carrier(self._merged.versions[item]).fields, lambda ref: ref.key)
        has = _written(item.fields, self._target)
        data = dict(data_of(item))
        for name in {**had, **has}:
            if had.get(name) != has.get(name):
                old, new = (_keys(name, side.get(name)) for side in (had, has))
                data = {k: v for k, v in data.items() if k in new or k not in old} | new
        return in_order_of(data_of(item), data)

    def _target(self, ref: Ref) -> str:
        """A line to a deleted node must not lead to another that has taken over its uid."""
        uid = (ref.item and _uid(ref.item)) or ref.key
        is_taken = is_positional(uid) and self._holders.get(uid, ref.item) is not ref.item
        return f"{uid}-deleted" if is_taken else uid

    def _make_uids_unique(self) -> None:
        """Each side may have given one id to a node of its own."""
        counts = [Counter(map(_uid, tree.nodes)) for tree in self._merged.trees[1:]]
        taken, seen = {_uid(item) for item in self._items}, Counter[str]()
        for item in sorted(self._items, key=lambda item: not self._merged.versions[item].base):
            seen[uid := _uid(item)] += 1
            if uid and seen[uid] > max(side[uid] for side in counts):
                item.fields["uid"] = next(
                    name for n in count(2) if (name := f"{uid}-{n}") not in taken
                )
                taken.add(item.fields["uid"])

    def _store_images(self) -> None:
        images = (item.fields[IMAGE] for item in self._items if IMAGE in item.fields)
        if used := {
            image.written["image"]: image.meaning["image"]
            for image in images
            if image.written != image.meaning
        }:
            self._items[0].fields["imgMap"] = image_store(self._items[0].fields) | used


def _written(fields: dict[str, Any], target: Callable[[Ref], str]) -> dict[str, Any]:
    lines = {target(ref): line for ref, line in fields.get(LINES, {}).items()}
    return fields | {BESIDE: None, LINES: list(lines.items())}


def _keys(name: str, value: Any) -> dict[str, Any]:
    """What a field is in `data`."""
    if name == LINES:
        return _line_arrays(dict(value))
    if name[:1] == " " and name[1:] in GROUPS:
        return dict(getattr(value, "written", value) or {})
    return {} if value is None else {name.removeprefix(" "): value}


def _uid(item: Node) -> str:
    return uid if isinstance(uid := item.fields.get("uid"), str) else ""


def _line_arrays(by_uid: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The five keys, built from one record for each line. One that would be empty is left out."""
    found: dict[str, Any] = {TARGETS: list(by_uid)}
    for key in ALIGNED:
        array = [line.get(key) for line in by_uid.values()]
        found[key] = array if any(array) else []
    for key in BY_TARGET:
        found[key] = {uid: line[key] for uid, line in by_uid.items() if key in line}
    return {key: value for key, value in found.items() if value}


def _notice(item: Node, clash: Clash) -> dict[str, Any]:
    subject = "this node" if clash.name == WHOLE_NODE else clash.name.replace(". ", ".").strip()
    whose = f"{item.heading}: " if item.traits.kind == SUMMARY else ""
    text = f"CONFLICT in {whose}{subject}: {REASONS[clash.reason]}"
    _, ours, theirs = map(readable, clash.versions)
    their_image: dict[str, Any] = {}
    if clash.name == TEXT:
        text += f". Theirs: {theirs}"
    elif clash.name == IMAGE:
        images: list[dict[str, Any]] = [
            image.meaning if image else {} for image in clash.versions[1:]
        ]
        ours, theirs = (short(str(image.get("image", "(none)"))) for image in images)
        their_image = images[1]
    note = "\n\n".join(
        f"{side}:\n\n    " + shown.replace("\n", "\n    ")
        for side, shown in (("Ours", ours), ("Theirs", theirs))
    )
    data = {
        "text": text,
        **({} if clash.is_marked else {"note": note}),
        **their_image,
        CONFLICT_KEY: str(clash.reason),
    }
    return {"data": data, "children": []}
