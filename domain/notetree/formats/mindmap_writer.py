"""Write a merged mind map. With conflicts it still opens, and shows each as a node."""

from collections import Counter, defaultdict
from itertools import count
from typing import Any

from notetree.formats.format import CONFLICT_KEY, readable
from notetree.formats.json_reader import number
from notetree.formats.mindmap_reader import (
    ALIGNED,
    BESIDE,
    BY_TARGET,
    COVERS,
    GROUPS,
    LINES,
    SUMMARY,
    TARGETS,
    container_key,
    data_of,
    read_data,
)
from notetree.merge.items import NODE, MergedItems
from notetree.merge.model import Reason, Sides, changed
from notetree.merge.summary import REASONS
from notetree.merge.values import Clash
from notetree.tree.items import Item, Ref
from notetree.tree.node import walk


def write(merged: MergedItems, sides: Sides[Item]) -> Any:
    document, root = merged.root.raw, merged.root.children[0]
    node = _Writer(merged, sides).node(root)
    key = changed(*(container_key(side.raw) for side in sides))
    return _in_order_of(document, merged.root.fields | {key: node}) if key else node


class _Writer:
    def __init__(self, merged: MergedItems, sides: Sides[Item]) -> None:
        self._merged = merged
        self._items = list(walk(merged.root.children[0]))
        self._clashes: dict[Item, list[Clash]] = defaultdict(list)
        for item, clash in merged.clashes:
            self._clashes[self._items[0] if item is merged.root else item].append(clash)
        self._part_twins(sides)
        self._restore_images(sides)

    def node(self, item: Item) -> dict[str, Any]:
        children = [child for child in item.children if child.traits.kind != SUMMARY]
        owned = [child for child in item.children if child.traits.kind == SUMMARY]
        data, summaries = self._data(item), [self._summary(one, children) for one in owned]
        was = data.get("generalization")
        if summaries or was:
            data["generalization"] = (
                summaries[0] if isinstance(was, dict) and len(summaries) == 1 else summaries
            )
        # At the end, where they shift no summary's range.
        notices = [
            _notice(one, clash) for one in (item, *owned) for clash in self._clashes.get(one, ())
        ]
        nodes = [*map(self.node, children), *notices]
        below = (
            {"children": nodes or (item.raw["children"] and [])}
            if nodes or "children" in item.raw
            else {}
        )
        return _in_order_of(item.raw, {"data": data, **below, **item.fields.get(BESIDE, {})})

    def _summary(self, summary: Item, children: list[Item]) -> dict[str, Any]:
        data, wanted = self._data(summary), {ref.item for ref in summary.fields.get(COVERS, ())}
        places = [position for position, child in enumerate(children) if child in wanted]
        if wanted:
            data["range"] = [number(places[0]), number(places[-1])] if places else None
            between = children[places[0] : places[-1]] if places else []
            if not places or any(child not in wanted and not child.is_new for child in between):
                names = [ref.key for ref in summary.fields[COVERS]]
                clash = Clash(COVERS, Reason.MOVED_AND_CHANGED, Sides(None, None, names))
                self._merged.clashes.append((summary, clash))
                self._clashes[summary].append(clash)
        return data

    def _data(self, item: Item) -> dict[str, Any]:
        """Its own record, with the fields that differ from that written over it."""
        data = dict(data_of(item))
        had = read_data(data, item.traits.kind)
        if COVERS in item.fields:
            had.pop("range", None)
        has = {
            name: value
            for name, value in item.fields.items()
            if name not in (BESIDE, COVERS, LINES)
        }
        has |= _line_arrays(item.fields.get(LINES, {}))
        for name in {**had, **has}:
            if had.get(name) != has.get(name):
                keys = GROUPS[name[1:]] if name.startswith(" ") and name[1:] in GROUPS else None
                value = getattr(has.get(name), "written", has.get(name))
                new = (value or {}) if keys else {} if value is None else {name: value}
                data = {
                    k: v for k, v in data.items() if k in new or k not in (keys or (name,))
                } | new
        return _in_order_of(data_of(item), data)

    def _part_twins(self, sides: Sides[Item]) -> None:
        """Each side may have given one id to a node of its own."""
        counts = [Counter(_uid(item) for item in walk(side)) for side in sides[1:]]
        taken, seen = {_uid(item) for item in self._items}, Counter[str]()
        for item in sorted(self._items, key=lambda item: item.is_new):
            seen[uid := _uid(item)] += 1
            if uid and seen[uid] > max(side[uid] for side in counts):
                item.fields["uid"] = next(
                    name for n in count(2) if (name := f"{uid}-{n}") not in taken
                )
                taken.add(item.fields["uid"])

    def _restore_images(self, sides: Sides[Item]) -> None:
        stores = (
            side.children[0].fields.get("imgMap") for side in (sides.base, sides.theirs, sides.ours)
        )
        known = {
            key: image
            for store in stores
            if isinstance(store, dict)
            for key, image in store.items()
        }
        used = (item.fields.get(" image", {}).get("image") for item in self._items)
        own = self._items[0].fields.get("imgMap") or {}
        if isinstance(own, dict) and (
            missing := {
                k: known[k] for k in used if isinstance(k, str) and k in known and k not in own
            }
        ):
            self._items[0].fields["imgMap"] = own | missing


def _uid(item: Item) -> str:
    return uid if isinstance(uid := item.fields.get("uid"), str) else ""


def _line_arrays(lines: dict[Ref, dict[str, Any]]) -> dict[str, Any]:
    """The five keys, built from one record for each line. One that would be empty is left out."""
    by_uid = {(ref.item and _uid(ref.item)) or ref.key: line for ref, line in lines.items()}
    found: dict[str, Any] = {TARGETS: list(by_uid)}
    for key in ALIGNED:
        array = [line.get(key) for line in by_uid.values()]
        found[key] = array if any(array) else []
    for key in BY_TARGET:
        found[key] = {uid: line[key] for uid, line in by_uid.items() if key in line}
    return {key: value for key, value in found.items() if value}


def _notice(item: Item, clash: Clash) -> dict[str, Any]:
    subject = "this node" if clash.name == NODE else clash.name.replace(". ", ".").strip()
    whose = f"{item.heading}: " if item.traits.kind == SUMMARY else ""
    text = f"CONFLICT in {whose}{subject}: {REASONS[clash.reason]}"
    _, ours, theirs = map(readable, clash.versions)
    if clash.name == " text":
        text += f". Theirs: {theirs}"
    note = "\n\n".join(
        f"{side}:\n\n    " + shown.replace("\n", "\n    ")
        for side, shown in (("Ours", ours), ("Theirs", theirs))
    )
    data = {
        "text": text,
        **({} if clash.is_marked else {"note": note}),
        CONFLICT_KEY: str(clash.reason),
    }
    return {"data": data, "children": []}


def _in_order_of(model: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """Known keys keep their places. Where they were sorted, new ones are too."""
    if len(model) > 2 and list(model) == sorted(model):
        return dict(sorted(values.items()))
    return {key: values[key] for key in model if key in values} | values
