"""Read a simple-mind-map or MNote file. A summary is read as one more child of its owner."""

import hashlib
import re
from typing import Any

from notetree.errors import NotetreeError
from notetree.formats.format import Shown
from notetree.formats.json_reader import Number
from notetree.formats.json_writer import dumped
from notetree.formats.rich_text import node_text
from notetree.markdown.model import Link, LinkKind, Media
from notetree.merge.values import ByKey, Members, Simple, significant
from notetree.tree.items import Item, Ref, Spelled
from notetree.tree.node import HeadingPath, Identity, Traits, Trust

FILE, ROOT, NODE, SUMMARY = "file", "root", "node", "summary"
# The keys of `data` that make up one field. Any other key is a field by itself.
GROUPS = {
    "text": ("text", "richText"),
    "link": ("hyperlink", "hyperlinkTitle"),
    "attachment": ("attachmentUrl", "attachmentName"),
    "image": ("image", "imageTitle", "imageSize"),
    "position": ("customLeft", "customTop"),
}
# What a line has in the arrays that are aligned with its targets, and in the mappings by target.
TARGETS = "associativeLineTargets"
ALIGNED = ("associativeLinePoint", "associativeLineTargetControlOffsets")
BY_TARGET = ("associativeLineText", "associativeLineStyle")
# Our names for fields start with a space, so that no key of the file can be one of them.
LINES, COVERS, BESIDE = " lines", " covers", " beside"
_VIEW = ("uid", "expand", "isActive", "resetRichText", "needUpdate", "inserting")
_POSITIONAL_ID = re.compile(r"node(?:_\d+)+")


def tag_text(tag: Any) -> str:
    return str(tag.get("text") if isinstance(tag, dict) else tag)


_NODE_POLICY = ByKey(
    {
        **dict.fromkeys(_VIEW, Simple.QUIET),
        "note": Simple.TEXT,
        "tag": Members(tag_text),
        "icon": Members(dumped),
        # The editor prunes it, and the writer puts back what is in use.
        "imgMap": Simple.QUIET,
        LINES: ByKey(others=ByKey(dict.fromkeys(ALIGNED, Simple.QUIET), is_record=True)),
        COVERS: Members(lambda ref: ref),
        BESIDE: ByKey({"smmVersion": Simple.HIGHEST, "inserting": Simple.QUIET}),
    }
)
_FILE_POLICY = ByKey(
    {"view": Simple.QUIET, "smmVersion": Simple.HIGHEST, "theme": ByKey({"config": ByKey()})}
)


def container_key(document: Any) -> str | None:
    """The key that holds the root node, or None in a bare tree."""
    if "root" in document:
        return "root"
    data = document.get("data")
    return (
        "data"
        if isinstance(data, dict) and (isinstance(data.get("data"), dict) or "children" in data)
        else None
    )


def root_node(document: Any) -> Any:
    return document[key] if (key := container_key(document)) else document


def fits(document: Any) -> bool:
    root = root_node(document) if isinstance(document, dict) else None
    return isinstance(root, dict) and isinstance(data := root.get("data"), dict) and "text" in data


def blank(like: Any) -> Any:
    root = {"data": {"text": ""}}
    return {key: root} if (key := container_key(like)) else root


def policy_of(item: Item) -> ByKey:
    return _FILE_POLICY if item.traits.kind == FILE else _NODE_POLICY


def read(document: Any) -> Item:
    items: list[Item] = []
    root, key = _node(root_node(document), ROOT, items), container_key(document)
    by_uid = {
        item.fields["uid"]: item
        for item in reversed(items)
        if item.traits.identity and "uid" in item.fields
    }
    for item in items:
        if lines := _lines(data_of(item), by_uid):
            item.fields = {
                k: v for k, v in item.fields.items() if k not in (TARGETS, *ALIGNED, *BY_TARGET)
            }
            item.fields[LINES] = lines
    extras = {name: value for name, value in document.items() if key and name != key}
    return Item("", Traits(FILE, names_parent=True), extras, document, children=[root], level=0)


def data_of(item: Item) -> dict[str, Any]:
    data: dict[str, Any] = item.raw if item.traits.kind == SUMMARY else item.raw["data"]
    return data


def summaries_in(data: dict[str, Any]) -> list[Any]:
    found = data.get("generalization") or []
    return found if isinstance(found, list) else [found]


def covered(summary: dict[str, Any], count: int) -> range | None:
    """The positions of the children that a summary covers, if it has a valid range."""
    ends = summary.get("range")
    if not (
        isinstance(ends, list)
        and len(ends) == 2
        and all(isinstance(e, Number) and e.text.isdigit() for e in ends)
    ):
        return None
    first, last = (end.value for end in ends)
    return range(int(first), int(last) + 1) if first <= last < count else None


def show(item: Item, heading_path: HeadingPath) -> Shown:
    fields = significant(item.fields, policy_of(item))
    if item.traits.kind == FILE:
        return Shown(fields, "")
    text, links, media = fields.pop(" text").meaning.normal, [], []
    for group in ("link", "attachment", "image"):
        target, label, *rest = (fields.get(f" {group}", {}).get(key) for key in GROUPS[group])
        if isinstance(target, str):
            del fields[f" {group}"]
            links.append(
                Link(LinkKind.INLINE, _short(target), "", str(label or ""), "", heading_path)
            )
            media += [Media(links[-1])] if group != "link" else []
            fields |= {"imageSize": rest[0]} if rest and rest[0] else {}
    if isinstance(tags := fields.pop("tag", None), list):
        fields["tags"] = [*map(tag_text, tags)]
        tags = [tag for tag in tags if isinstance(tag, dict) and tag.get("style")]
    fields |= {"tag styles": tags, "note": None if item.body else fields.get("note")}
    fields |= fields.pop(BESIDE, {}) | {
        LINES: {ref.key: line for ref, line in fields.get(LINES, {}).items()}
    }
    fields[COVERS] = [ref.key for ref in fields.get(COVERS, ())]
    named = {name.strip(): value for name, value in fields.items() if not _is_empty(value)}
    return Shown(named, "# " + text.replace("\n", "<br>"), tuple(links), tuple(media))


def _node(node: Any, kind: str, items: list[Item]) -> Item:
    if not (isinstance(node, dict) and isinstance(node.get("data"), dict)):
        raise NotetreeError("a node of the mind map has no data object")
    children, summaries = node.get("children") or [], summaries_in(node["data"])
    if not isinstance(children, list) or not all(isinstance(one, dict) for one in summaries):
        raise NotetreeError(
            "a node of the mind map has children or summaries that are no list of objects"
        )
    items.append(item := _item(node["data"], node, kind))
    if beside := {key: value for key, value in node.items() if key not in ("data", "children")}:
        item.fields[BESIDE] = beside
    item.children = [_node(child, NODE, items) for child in children]
    for data in summaries:
        items.append(summary := _item(data, data, SUMMARY))
        if span := covered(data, len(children)):
            del summary.fields["range"]
            summary.fields[COVERS] = [Ref(item.children[n], item.children[n].heading) for n in span]
        item.children.append(summary)
    return item


def read_data(data: dict[str, Any], kind: str) -> dict[str, Any]:
    """The fields that a record has by itself, with no other node known."""
    fields = {key: value for key, value in data.items() if not _is_empty(value)}
    if kind != SUMMARY:
        fields.pop("generalization", None)
    for name, keys in GROUPS.items():
        if group := {key: fields.pop(key) for key in keys if key in fields}:
            fields[f" {name}"] = group
    text = node_text(str(data.get("text") or ""), data.get("richText") is True)
    return fields | {
        " text": Spelled(text, {key: data[key] for key in GROUPS["text"] if key in data})
    }


def _item(data: dict[str, Any], raw: Any, kind: str) -> Item:
    fields = read_data(data, kind)
    text = fields[" text"].meaning
    uid, note = fields.get("uid"), fields.get("note")
    identity = (
        Identity(uid, Trust.HINT if _POSITIONAL_ID.fullmatch(uid) else Trust.STRONG)
        if isinstance(uid, str)
        else None
    )
    rest = sorted(
        (k, dumped(v)) for k, v in fields.items() if k not in (*_VIEW, " text", "imgMap", "range")
    )
    traits = Traits(kind, identity, str(rest) if rest else "", names_parent=True)
    heading = f"(summary) {text.plain}" if kind == SUMMARY else text.plain
    return Item(heading, traits, fields, raw, note if isinstance(note, str) else "")


def _lines(data: dict[str, Any], by_uid: dict[str, Item]) -> dict[Ref, dict[str, Any]]:
    """One record for each target. Empty if they are not in the shape that the editor writes."""
    targets = data.get(TARGETS)
    if not (isinstance(targets, list) and all(isinstance(target, str) for target in targets)):
        return {}
    arrays = {key: data.get(key) or [] for key in ALIGNED}
    mappings = {key: data.get(key) or {} for key in BY_TARGET}
    if not (
        all(isinstance(a, list) for a in arrays.values())
        and all(isinstance(m, dict) for m in mappings.values())
    ):
        return {}
    return {
        Ref(by_uid.get(target), target): {
            "is_drawn": True,
            **{key: array[n] for key, array in arrays.items() if n < len(array) and array[n]},
            **{key: mapping[target] for key, mapping in mappings.items() if mapping.get(target)},
        }
        for n, target in enumerate(targets)
    }


def _is_empty(value: object) -> bool:
    """Clearing a field may leave any of these behind."""
    return value is None or (isinstance(value, str | list | dict) and not value)


def _short(target: str) -> str:
    if not target.startswith("data:"):
        return target
    digest = hashlib.sha256(target.encode(errors="replace")).hexdigest()
    return f"{target.partition(',')[0][:40]},{digest[:8]}"
