"""Convert a merged mind map back to JSON, which its editor can open even with conflicts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from itertools import count
from typing import Any

from notetree.formats.json_format import CONFLICT_KEY, display_text, in_order_of
from notetree.formats.mindmap_covers import Frames, Ranges, frame_id, rival_summaries
from notetree.formats.mindmap_reader import (
    ALIGNED,
    BESIDE,
    BY_TARGET,
    FRAME,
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
    shorten_data_uri,
)
from notetree.merge.records import WHOLE_NODE, MergedItems, Ref, primary_version
from notetree.records.merge import Clash
from notetree.threeway import REASONS, Reason, Sides, changed
from notetree.tree.node import Node, walk


def write(merged: MergedItems) -> Any:
    """Convert a merged mind map tree to JSON, showing each conflict as an extra child node.

    If the merge left several roots, the others become children of the first. Conflicts that are
    only found here, such as that one, are added to `merged`.
    """
    # A map has one root. If the sides left several, the others go under the first.
    root, *strays = sorted(merged.root.children, key=lambda item: not item.traits.is_singular)
    merged.root.children = [root]
    root.children += strays
    if strays and not merged.clashes:
        names = Sides(None, root.heading, strays[0].heading)
        merged.clashes.append((root, Clash("root", Reason.BOTH_CHANGED, names)))
    merged.clashes[:] = _once_for_each_frame(merged.clashes)
    node = _Writer(merged).node(root)
    key = changed(*(container_key(tree.root.raw) for tree in merged.trees))
    return in_order_of(merged.root.raw, merged.root.fields | {key: node}) if key else node


def _once_for_each_frame(clashes: list[tuple[Node, Clash]]) -> list[tuple[Node, Clash]]:
    """Return `clashes` without duplicate conflicts about the same frame, a box drawn around nodes.

    Every node inside a frame stores a copy of the frame's properties, so each reports the same
    conflict.
    """
    unique: dict[Hashable, tuple[Node, Clash]] = {}
    for position, (item, clash) in enumerate(clashes):
        group = clash.name.startswith(FRAME) and frame_id(item)
        unique.setdefault((group, clash.name) if group else position, (item, clash))
    return list(unique.values())


class _Writer:
    """Converts the nodes of a merged mind map to JSON.

    Its constructor first repairs the merged tree: duplicate node ids, the map's table of embedded
    images, and the frames drawn around nodes.
    """

    def __init__(self, merged: MergedItems) -> None:
        self._merged = merged
        self._items = list(walk(merged.root))[1:]
        self._clashes: dict[Node, list[Clash]] = defaultdict(list)
        for item, clash in merged.clashes:
            self._clashes[self._items[0] if item is merged.root else item].append(clash)
        self._make_uids_unique()
        self._store_images()
        self._holders = {_uid(item): item for item in self._items}
        nodes = (node for tree in merged.trees for node in tree.nodes[1:])
        self._targets = {ref.key for node in nodes for ref in node.fields.get(LINES, ())}
        frames = Frames(merged)
        frames.share_changes()
        for item, clash in frames.clashes():
            self._add_clash(item, clash)

    def node(self, item: Node) -> dict[str, Any]:
        """Return the JSON of the merged mind map node `item`, with everything below it.

        That is its children, its summaries (brackets over children), and an extra child for each
        conflict.
        """
        children = [child for child in item.children if child.traits.kind != SUMMARY]
        owned = [child for child in item.children if child.traits.kind == SUMMARY]
        data, (summaries, set_aside) = self._data(item), self._summaries(owned, children)
        was = data.get("generalization")
        if summaries or was:
            is_lone = isinstance(was, dict) and len(summaries) == 1
            data["generalization"] = summaries[0] if is_lone else summaries
        # Conflict notices go after the real children, so that they do not shift any summary's
        # range.
        notices = [
            _notice(subject, clash) | {"children": set_aside.pop(subject, [])}
            for subject in (item, *owned)
            for clash in self._clashes.get(subject, ())
        ]
        nodes = [*map(self.node, children), *notices]
        # If there were and are no children, the key stays as it was: absent, null or an empty list.
        below = {"children": nodes} if nodes or item.raw.get("children") else {}
        record = {key: value for key, value in item.raw.items() if key == "children"} | below
        return in_order_of(item.raw, {"data": data, **record, **item.fields.get(BESIDE, {})})

    def _summaries(
        self, owned: list[Node], children: list[Node]
    ) -> tuple[list[dict[str, Any]], dict[Node, list[dict[str, Any]]]]:
        """Convert a merged mind map node's summaries (labelled brackets over `children`) to JSON.

        `owned` are the summaries. Only one may cover a given range of children, so if both sides
        added one there, theirs is left out and a conflict is recorded.

        Return the JSON of the kept summaries, and a dict for those left out. It maps each to a
        plain node with its content, to be shown below the conflict's notice.
        """
        ranges, written = Ranges(self._merged, children), {}
        for summary in owned:
            written[summary], clash = ranges.of(summary)
            if clash:
                self._add_clash(summary, clash)
        records, set_aside = {summary: self._data(summary) for summary in owned}, {}
        for summary, clash in rival_summaries(self._merged, written):
            self._add_clash(summary, clash)
            if not self._merged.versions[summary].ours:
                data = {key: value for key, value in records.pop(summary).items() if key != "range"}
                set_aside[summary] = [{"data": data, "children": []}]
        return [
            data | {"range": written[summary]} if written[summary] or "range" in data else data
            for summary, data in records.items()
        ], set_aside

    def _add_clash(self, item: Node, clash: Clash) -> None:
        """Record the merge conflict `clash` at the mind map node `item`.

        If the user asked to resolve conflicts by taking one side, record it as resolved instead.
        """
        if self._merged.options.takes_one_side:
            self._merged.record_choice(item, clash.name)
        else:
            self._merged.clashes.append((item, clash))
            self._clashes[item].append(clash)

    def _data(self, item: Node) -> dict[str, Any]:
        """Return the JSON `data` object of the merged mind map node `item`.

        It is the node's original object, in which only the fields that the merge changed are
        rewritten.
        """
        had = _written(primary_version(self._merged.versions[item]).fields, lambda ref: ref.key)
        has = _written(item.fields, self._target)
        data = dict(data_of(item))
        for name in {**had, **has}:
            if had.get(name) != has.get(name):
                old, new = (_keys(name, side.get(name)) for side in (had, has))
                data = {k: v for k, v in data.items() if k in new or k not in old} | new
        return in_order_of(data_of(item), data)

    def _target(self, ref: Ref) -> str:
        """Return the id to write for `ref`, the mind map node to which a connector points.

        That is the node's `uid`, or its old-style `id` if the map's connectors use that. An id may
        be made from a node's position. If the node was deleted and another now has that id,
        "-deleted" is appended, so that the connector does not point to the wrong node.
        """
        uid = (ref.item and _uid(ref.item)) or ref.key
        old_id = ref.item and ref.item.fields.get("id")
        if isinstance(old_id, str) and old_id in self._targets and uid not in self._targets:
            return old_id
        is_taken = is_positional(uid) and self._holders.get(uid, ref.item) is not ref.item
        return f"{uid}-deleted" if is_taken else uid

    def _make_uids_unique(self) -> None:
        """Add a suffix such as "-2" to each node `uid` that merging a mind map has duplicated.

        That happens when both sides gave the same uid to different nodes. A node from the base
        keeps its uid.
        """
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
        """Add the images that a merged mind map uses to `imgMap`, a table in its root node.

        This covers only the embedded images that nodes refer to by a key into that table.
        """
        images = (item.fields[IMAGE] for item in self._items if IMAGE in item.fields)
        if used := {
            image.written["image"]: image.meaning["image"]
            for image in images
            if image.written != image.meaning
        }:
            self._items[0].fields["imgMap"] = image_store(self._items[0].fields) | used


def _written(fields: dict[str, Any], target: Callable[[Ref], str]) -> dict[str, Any]:
    """Return a mind map node's `fields` in a form in which two versions can be compared.

    The connectors drawn from it to other nodes become a list of (target's id, properties), where
    `target` gives the id. The field for JSON keys outside the node's `data` is set to None, so it
    never differs.
    """
    lines = {target(ref): line for ref, line in fields.get(LINES, {}).items()}
    return fields | {BESIDE: None, LINES: list(lines.items())}


def _keys(name: str, value: Any) -> dict[str, Any]:
    """Return the keys and values that store the field `name` in a mind map node's JSON `data`.

    One field may be several keys: the field " link" is stored as `hyperlink` and `hyperlinkTitle`.
    """
    if name == LINES:
        return line_arrays(dict(value))
    if name[:1] == " " and name[1:] in GROUPS:
        return dict(getattr(value, "written", value) or {})
    return {} if value is None else {name.removeprefix(" "): value}


def _uid(item: Node) -> str:
    """Return the `uid` of a mind map node, or "" if it has none."""
    return uid if isinstance(uid := item.fields.get("uid"), str) else ""


def line_arrays(by_uid: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Return the `associativeLine…` JSON keys that store the connectors from a mind map node.

    `by_uid` has each connector's properties, by the id of the node that it points to. A key whose
    value would be empty is left out.
    """
    found: dict[str, Any] = {TARGETS: list(by_uid)}
    for key in ALIGNED:
        array = [line.get(key) for line in by_uid.values()]
        found[key] = array if any(array) else []
    for key in BY_TARGET:
        found[key] = {uid: line[key] for uid, line in by_uid.items() if key in line}
    return {key: value for key, value in found.items() if value}


def _notice(item: Node, clash: Clash) -> dict[str, Any]:
    """Return the JSON of a new mind map node that describes the conflict `clash` at `item`."""
    subject = "this node" if clash.name == WHOLE_NODE else clash.name.replace(". ", ".").strip()
    whose = f"{item.heading}: " if item.traits.kind == SUMMARY else ""
    text = f"CONFLICT in {whose}{subject}: {REASONS[clash.reason]}"
    _, ours, theirs = map(display_text, clash.versions)
    their_image: dict[str, Any] = {}
    if clash.name == TEXT:
        text += f". Theirs: {theirs}"
    elif clash.name == IMAGE:
        images: list[dict[str, Any]] = [
            image.meaning if image else {} for image in clash.versions[1:]
        ]
        ours, theirs = (shorten_data_uri(str(image.get("image", "(none)"))) for image in images)
        their_image = images[1]
    note = "\n\n".join(
        f"{side}:\n\n    " + shown.replace("\n", "\n    ")
        for side, shown in (("Ours", ours), ("Theirs", theirs))
    )
    data: dict[str, Any] = {"text": text}
    if not clash.is_marked:
        data["note"] = note
    data |= their_image
    data[CONFLICT_KEY] = str(clash.reason)
    return {"data": data, "children": []}
