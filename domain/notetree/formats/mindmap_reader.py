"""Parse a simple-mind-map or MNote mind map into a tree of `Node`s.

A summary is a bracket with a label, drawn over some of a node's children. It is parsed as one more
child of that node. A line is a connector drawn from one node to any other.
"""

import hashlib
import html
import re
from html.parser import HTMLParser
from typing import Any, NamedTuple

from notetree.errors import InputError
from notetree.limits import check_tree_depth
from notetree.merge.records import Ref, Spelled
from notetree.records.json_text import Number, dumped
from notetree.text.words import nfc
from notetree.tree.node import Identity, Node, Traits, Trust, walk

# The kinds of `Node` in a parsed map.
FILE, NODE, SUMMARY = "file", "node", "summary"
# The keys of `data` that make up one field. Any other key is a field by itself.
GROUPS = {
    "text": ("text", "richText"),
    "link": ("hyperlink", "hyperlinkTitle"),
    "attachment": ("attachmentUrl", "attachmentName"),
    "image": ("image", "imageTitle", "imageSize"),
    "position": ("customLeft", "customTop"),
}
# A node's lines are spread over five keys: the list of target uids, two arrays that run parallel to
# that list, and two objects keyed by target uid.
TARGETS = "associativeLineTargets"
ALIGNED = ("associativeLinePoint", "associativeLineTargetControlOffsets")
BY_TARGET = ("associativeLineText", "associativeLineStyle")
# The names of fields that we make up start with one space. A real key that starts with a space gets
# one more. `BESIDE` holds the keys that a node has next to its `data` and `children`.
LINES, BESIDE, TEXT, IMAGE = " lines", " beside", " text", " image"
FRAME = "outerFrame"
# View state, which the editor sets by itself. It recomputes `dir`, a branch's side, after each
# change.
VIEW = ("uid", "expand", "isActive", "resetRichText", "needUpdate", "inserting", "dir")
_POSITIONAL_ID = re.compile(r"node(?:_\d+)+")
_NO_SPAN = range(0)

# An empty paragraph is written `<p><br></p>`, and is one line.
_LAST_BREAK = re.compile(r"<br ?/?>(?=</p>)")


def is_positional(uid: str) -> bool:
    """Return whether a mind map node's `uid` is like `node_1_2`, which only encodes a position.

    When the editor MNote regenerates a mind map, such an id may be given to a different node.
    """
    return bool(_POSITIONAL_ID.fullmatch(uid))


def position_uid(place: tuple[int, ...]) -> str:
    """Return the id that the mind map editor MNote gives to the node at `place`.

    That is "node_1_2" for (1, 2), and "root" for (). `place` has the node's position among its
    siblings, counted from 1, at each level below the root.
    """
    return "_".join(map(str, ("node", *place))) if place else "root"


def _has_uids_in_place(item: Node, place: tuple[int, ...] = ()) -> bool:
    """Return whether each mind map node below `item` has a uid that spells its position.

    The editor MNote gives the second child of the first child the uid `node_1_2`. `place` is the
    position of `item` itself, such as (1,). Summaries (brackets over siblings) are ignored.
    """
    return all(
        child.fields.get("uid") == position_uid((*place, number))
        and _has_uids_in_place(child, (*place, number))
        for number, child in enumerate(item.children, 1)
        if child.traits.kind == NODE
    )


def container_for(path: str) -> str | None:
    """Return the JSON key under which a mind map named `path` should have its root node.

    That is "data" for `*.mindmap.json`, "root" for `*.smm` and any other `*.json`, and else None.
    """
    if path.lower().endswith(".mindmap.json"):
        return "data"
    return "root" if path.lower().endswith((".smm", ".json")) else None


def container_key(document: Any) -> str | None:
    """Return the key of a mind map's JSON `document` that holds its root node: "root" or "data".

    Return None if `document` is the root node itself, with no wrapper.
    """
    if "root" in document:
        return "root"
    data = document.get("data")
    is_node = isinstance(data, dict) and (isinstance(data.get("data"), dict) or "children" in data)
    return "data" if is_node else None


def root_node(document: Any) -> Any:
    """Return the JSON of the root node in a mind map's `document`, without any wrapper object."""
    return document[key] if (key := container_key(document)) else document


def read(document: Any) -> Node:
    """Convert a mind map's JSON `document` to a tree of `Node`s, and return its top node.

    The top node stands for the file, and its only child is the map's central topic. Raise
    `InputError` if a node is malformed.
    """
    top, key = root_node(document), container_key(document)
    root = _node(top, 1, image_store(top["data"]))
    root.traits = root.traits._replace(is_singular=True)
    items = list(walk(root))
    by_name = targets_in(items)
    for item in items:
        if lines := _lines(data_of(item), by_name):
            item.fields = {
                k: v for k, v in item.fields.items() if k not in (TARGETS, *ALIGNED, *BY_TARGET)
            }
            item.fields[LINES] = lines
    extras = {name: value for name, value in document.items() if key and name != key}
    is_generated = "smmVersion" not in top and _has_uids_in_place(root)
    traits = Traits(FILE, names_parent=True, is_generated=is_generated)
    return Node("", traits, extras, document, children=[root], level=0)


def targets_in(items: list[Node]) -> dict[str, Node]:
    """Return the mind map nodes `items`, keyed by the ids that connector lines point to.

    Those are the `uid`, and the `id` that old versions of the editor used. If several nodes share
    an id, the first wins.
    """
    return {
        name: item
        for key in ("id", "uid")
        for item in reversed(items)
        if isinstance(name := item.fields.get(key), str)
    }


def data_of(item: Node) -> dict[str, Any]:
    """Return the original JSON object with the properties of the mind map node `item`.

    That is the node's `data`. A summary (a bracket over siblings) has no `data`, so its whole JSON
    is returned.
    """
    data: dict[str, Any] = item.raw if item.traits.kind == SUMMARY else item.raw["data"]
    return data


def image_store(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the `imgMap` (image key to image data) in the `fields` of a mind map's root, or {}."""
    return store if isinstance(store := fields.get("imgMap"), dict) else {}


def _node(node: Any, depth: int, store: dict[str, Any]) -> Node:
    """Convert a mind map node's JSON to a `Node`, with its children and then its summaries.

    A summary is a labelled bracket over some children. `store` maps image keys to image data. Raise
    an error if the JSON is malformed, or if `depth`, the node's nesting level, is too great.
    """
    check_tree_depth(depth)
    if not (isinstance(node, dict) and isinstance(node.get("data"), dict)):
        raise InputError("a node of the mind map has no data object")
    children, summaries = node.get("children") or [], node["data"].get("generalization") or []
    summaries = summaries if isinstance(summaries, list) else [summaries]
    if not isinstance(children, list) or not all(
        isinstance(summary, dict) for summary in summaries
    ):
        raise InputError(
            "a node of the mind map has children or summaries that are no list of objects"
        )
    item = _item(node["data"], node, NODE, store)
    if beside := {key: value for key, value in node.items() if key not in ("data", "children")}:
        item.fields[BESIDE] = beside
    item.children = [_node(child, depth + 1, store) for child in children]
    for data in summaries:
        # The editor does not shrink a summary's range when a child is deleted, so clip it.
        written = span_of(data.get("range"))
        span = range(written.start, min(written.stop, len(children)))
        item.children.append(_item(data, data, SUMMARY, store, span))
    return item


def _item(
    data: dict[str, Any], raw: Any, kind: str, store: dict[str, Any], span: range = _NO_SPAN
) -> Node:
    """Build a childless `Node` from the JSON properties `data` of a mind map's node or summary.

    `kind` says which of the two it is, and `raw` is its original JSON. A summary is a labelled
    bracket over the siblings at the positions `span`. Related properties are grouped into one
    field. `store` maps image keys to the image data that replaces them.
    """
    fields = {
        f" {key}" if key[:1] == " " else key: value
        for key, value in data.items()
        if not is_empty(value) and (key != "generalization" or kind == SUMMARY)
    }
    for name, keys in GROUPS.items():
        if group := {key: fields.pop(key) for key in keys if key in fields}:
            fields[f" {name}"] = group
    # The editor moves an image into the store just by opening the file.
    image = fields.get(IMAGE, {})
    if (source := str(image.get("image"))) in store:
        fields[IMAGE] = image | {"image": store[source]}
    rest = sorted((k, dumped(v)) for k, v in fields.items() if k not in (*VIEW, TEXT, "imgMap"))
    if image:
        fields[IMAGE] = Spelled(fields[IMAGE], image)
    text = node_text(str(data.get("text") or ""), data.get("richText") is True)
    fields[TEXT] = Spelled(text, {key: data[key] for key in GROUPS["text"] if key in data})
    uid, note = fields.get("uid"), fields.get("note")
    trust = Trust.HINT if is_positional(str(uid)) else Trust.STRONG
    traits = Traits(
        kind,
        Identity(uid, trust) if isinstance(uid, str) else None,
        str(rest) if rest else "",
        names_parent=True,
        span=span,
    )
    heading = f"(summary) {text.plain}" if kind == SUMMARY else text.plain
    return Node(heading, traits, fields, raw, note if isinstance(note, str) else "")


def span_of(ends: Any) -> range:
    """Return the positions of the sibling nodes that a summary bracket covers in a mind map.

    `ends` is the JSON `[first, last]`, both included. The range is empty if that is malformed.
    """
    match ends:
        case [Number(text=first), Number(text=last)] if (first + last).isdigit():
            return range(int(first[:12]), int(last[:12]) + 1)
    return _NO_SPAN


def _lines(data: dict[str, Any], by_name: dict[str, Node]) -> dict[Ref, dict[str, Any]]:
    """Return the connector lines that start at a mind map's node, as properties by target node.

    `data` is the node's JSON, and `by_name` maps ids to nodes. The result is empty if the
    connectors are not in the shape that the editor writes.
    """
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
        Ref(by_name.get(target), target): {
            # This key keeps the record from being empty, which a merge would take for no line at
            # all.
            "to": True,
            **{key: array[n] for key, array in arrays.items() if n < len(array) and array[n]},
            **{key: mapping[target] for key, mapping in mappings.items() if mapping.get(target)},
        }
        for n, target in enumerate(targets)
    }


def is_empty(value: object) -> bool:
    """Return whether `value` is None, or an empty string, list or dict."""
    return value is None or (isinstance(value, str | list | dict) and not value)


def shorten_data_uri(target: str) -> str:
    """Return a `data:` URI as its media type and a short hash, and other targets unchanged."""
    if not target.startswith("data:"):
        return target
    digest = hashlib.sha256(target.encode(errors="replace")).hexdigest()
    return f"{target.partition(',')[0][:40]},{digest[:8]}"


class NodeText(NamedTuple):
    """The label of a mind map node in two forms: plain text, and normalized HTML for comparing."""

    plain: str
    # HTML with only real formatting: bare wrapper tags are dropped, and each paragraph is a line.
    # Indents and inner blank lines are kept, as people write code in nodes.
    normal: str

    def __str__(self) -> str:
        """Return a mind map node's label: plain text if unformatted, else normalized HTML."""
        return self.plain if self.normal == html.escape(self.plain, quote=False) else self.normal


def node_text(text: str, is_rich: bool) -> NodeText:
    """Convert a mind map node's label, HTML if `is_rich`, to plain text and normalized HTML."""
    text = nfc(text)
    if is_rich and ("<" in text or "&" in text):
        reader = _Reader()
        # Python's parser fails on some SGML marked sections (`<![…`), so they are escaped.
        reader.feed(_LAST_BREAK.sub("", text).replace("<![", "&lt;!["))
        reader.close()
        plain, normal = "".join(reader.plain), "".join(reader.normal)
    else:
        plain, normal = text, html.escape(text, quote=False)
    lines = (line.rstrip() for line in re.split(r"\r\n?|\n", normal.replace("\xa0", " ")))
    return NodeText(" ".join(plain.split()), "\n".join(lines).strip("\n"))


class _Reader(HTMLParser):
    """An HTML parser that turns a mind map node's label into plain text and normalized HTML."""

    def __init__(self) -> None:
        super().__init__()
        self.plain: list[str] = []
        self.normal: list[str] = []
        # For each open `p` and `span`: whether it has attributes, and so is kept in `normal`.
        self._is_kept: dict[str, list[bool]] = {"p": [], "span": []}
        self._is_between_blocks = False
        # How many spans are open in a formula. They hold its rendering, which is left out.
        self._formula_depth = 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        """Add an opening HTML tag of a mind map's label to its plain and normalized versions.

        A formula's `span` is replaced by its LaTeX, and `p`, `br`, `li` and `div` start a new line.
        A `p`, `span` or `br` without attributes is left out of the normalized HTML.
        """
        if self._formula_depth:
            self._formula_depth += tag == "span"
            return
        if tag == "span" and (source := _formula_source(dict(attrs))):
            self.plain.append(f"${source}$")
            self.normal.append(rf"\({html.escape(source, quote=False)}\)")
            self._formula_depth = 1
            return
        if tag in ("p", "br", "li", "div"):
            self._is_between_blocks = False
            self.handle_data("\n")
        if tag in self._is_kept:
            self._is_kept[tag].append(bool(attrs))
        if attrs or tag not in ("p", "span", "br"):
            spelled = (
                f' {name}="{html.escape(value or "")}"' for name, value in sorted(attrs, key=str)
            )
            self.normal.append(f"<{tag}{''.join(spelled)}>")

    def handle_endtag(self, tag: str) -> None:
        """Add a closing tag of a mind map node's label to the label's normalized HTML.

        It is skipped if its opening tag was left out, or if it is part of a rendered formula.
        """
        if self._formula_depth:
            self._formula_depth -= tag == "span"
            return
        opened = self._is_kept.get(tag)
        if tag != "br" and (opened is None or (opened and opened.pop())):
            self.normal.append(f"</{tag}>")
        self._is_between_blocks = tag == "p"

    def handle_data(self, data: str) -> None:
        """Append the text `data` from a mind map label's HTML to its plain and normalized versions.

        Text inside a rendered formula, and white space between paragraphs, is skipped.
        """
        if self._formula_depth:
            return
        if self._is_between_blocks:
            data = "\n" + data if data.strip() else ""
            self._is_between_blocks = False
        self.plain.append(data)
        self.normal.append(html.escape(data, quote=False))


def _formula_source(attributes: dict[str, str | None]) -> str:
    """Return the LaTeX source of a formula's `<span>` in a mind map, given the span's attributes.

    Return "" for any other span. The mind map editor HTML-escapes the source twice, and the extra
    escaping is undone here.
    """
    is_formula = "ql-formula" in (attributes.get("class") or "").split()
    source = attributes.get("data-value") if is_formula else ""
    return re.sub("&(?:lt|gt|amp);", lambda entity: html.unescape(entity[0]), source or "")
