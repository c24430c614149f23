"""The format of Obsidian's `.canvas` files: a flat list of cards, and edges between them.

A card's text counts as private body text, so output names a card by its id.
"""

from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256
from typing import Any

from notetree.errors import InputError
from notetree.formats.format import File, Finding, LintContext, Scan, Severity, conflict_finding
from notetree.formats.json_format import (
    CONFLICT_KEY,
    JsonFormat,
    NodeView,
    display_text,
    in_order_of,
)
from notetree.markdown.dialects import Dialect
from notetree.markdown.links import LinkRole, WrittenLink
from notetree.markdown.model import Link, LinkKind
from notetree.markdown.parse import parse_note
from notetree.markdown.retargeting import Retarget, retargeted
from notetree.markdown.scan import NoteScan
from notetree.merge.records import WHOLE_NODE, MergedItems
from notetree.records.json_text import Number, dumped, number
from notetree.records.merge import ByKey, Clash, Members, Simple
from notetree.text.encoding import BOM
from notetree.threeway import REASONS, Reason, Sides, merged_order
from notetree.tree.node import HeadingPath, Identity, Node, Traits, Trust

Record = dict[str, Any]

_ENDS = ("fromNode", "toNode")
# Keys that merge as one value, so that a card never gets one side's x and the other's y. The
# leading space keeps a group apart from a real key of that name, which a plugin may have added.
_GROUPS = {" position": ("x", "y"), " size": ("width", "height")}
_CARD = ByKey({"text": Simple.TEXT, **dict.fromkeys(_GROUPS, Simple.PREFERRED)}, is_record=True)
_EDGE = ByKey(dict.fromkeys(("fromSide", "toSide"), Simple.PREFERRED), is_record=True)
_FILE = ByKey({"edges": Members(lambda edge: edge["id"], _EDGE)}, others=ByKey())
# The size in pixels and the colour (Obsidian's red) of a card that reports a conflict.
_NOTICE = {"width": number(400), "height": number(200), "color": "1"}


def fits(file: File) -> bool:
    """Return whether `file` looks like an Obsidian canvas.

    A file named `.canvas` counts if it is blank, is broken JSON with a `{`, or is an object that is
    empty or has `nodes`, `edges` or `metadata`. Under any other name, the first of its `nodes` must
    have an id, a type, a position and a size.
    """
    is_named = file.path.lower().endswith(".canvas")
    try:
        document = file.json
    except InputError:
        # The file is broken, or it is blank, as a new canvas can be.
        return is_named and (not file.text.strip(BOM + " \t\r\n") or "{" in file.text)
    if not isinstance(document, dict):
        return False
    if is_named:
        return not document or not document.keys().isdisjoint(("nodes", "edges", "metadata"))
    cards = document.get("nodes")
    first = cards[0] if isinstance(cards, list) and cards else None
    return isinstance(first, dict) and first.keys() >= {"id", "type", "x", "y", "width", "height"}


def _by_id(document: Record, name: str) -> dict[str, Record]:
    """Return the records of a canvas's list `name` ("nodes" or "edges"), keyed by id.

    Raise `InputError` unless every record has a unique id.
    """
    found = document.get(name) or []
    members = found if isinstance(found, list) else []
    records = [member for member in members if isinstance(member, dict)]
    by_id = {record["id"]: record for record in records if isinstance(record.get("id"), str)}
    if not isinstance(found, list) or len(by_id) < len(found):
        raise InputError(f"one of the canvas's {name} has no id, or the id of another")
    return by_id


def read(document: Record) -> Node:
    """Convert a canvas's JSON to a tree: a root that holds the edges, with one child for each card.

    Cards are sorted by id, since their order in the file only says which is drawn on top.
    """
    fields = {key: value for key, value in document.items() if key != "nodes"}
    fields["edges"] = [*_by_id(document, "edges").values()]
    cards = [_card(name, card) for name, card in sorted(_by_id(document, "nodes").items())]
    return Node("", Traits(names_parent=True), fields, document, children=cards, level=0)


def _card(name: str, card: Record) -> Node:
    """Convert the JSON of a canvas card with the id `name` to a `Node`, with its text as body."""
    fields = dict(card)
    for group, keys in _GROUPS.items():
        fields[group] = {key: fields.pop(key) for key in keys if key in fields}
    body = text if isinstance(text := card.get("text"), str) else ""
    traits = Traits(identity=Identity(name, Trust.SOLE), names_parent=True)
    return Node(name, traits, fields, card, body)


def show(item: Node, heading_path: HeadingPath) -> NodeView:
    """Return the fields and links that a diff compares for `item`, a canvas's card or its root.

    The root's fields are the edges and the file's other top-level keys. A card's links get
    `heading_path` as their location.
    """
    if not item.level:
        edges = {f"edges.{edge['id']}": edge for edge in item.fields["edges"]}
        return NodeView({k: v for k, v in item.fields.items() if k != "edges"} | edges, "")
    card, text = item.raw, parse_note(item.body)
    links = [replace(link, heading_path=heading_path) for link in text.links]
    if shown := _shown_file(card):
        links.append(Link(shown.kind, shown.target, shown.anchor, "", "", heading_path))
    hidden = ("id", "text") if item.body else ("id",)
    fields = {
        key if key.strip() in card else key.strip(): value
        for key, value in item.fields.items()
        if key not in hidden
    }
    return NodeView(fields, f"# {item.heading}", tuple(links))


def _shown_file(card: Record) -> WrittenLink | None:
    """Return a link to the file that a canvas's `card` embeds or has as background, or None."""
    if not isinstance(card.get(_file_key(card)), str):
        return None
    anchor = str(card.get("subpath") or "").removeprefix("#")
    return WrittenLink(LinkKind.EMBED, card[_file_key(card)], anchor, role=LinkRole.CARD)


def _file_key(card: Record) -> str:
    """Return the JSON key under which the Obsidian canvas card `card` names a file.

    That is "background" for a card of the type "group", and "file" for any other.
    """
    return "background" if card.get("type") == "group" else "file"


def scan_links(document: Record, dialect: Dialect) -> Scan:
    """Return a scan of a canvas's links: those in its cards' text, and the embedded files."""
    cards, links = _by_id(document, "nodes"), list[WrittenLink]()
    for section, card in enumerate(cards.values()):
        written = NoteScan(text, dialect).links if isinstance(text := card.get("text"), str) else []
        shown = filter(None, [_shown_file(card)])
        links += (link._replace(line=0, section=section) for link in (*written, *shown))
    return Scan(links=links, heading_paths=[(name,) for name in cards])


def retarget_links(document: Record, dialect: Dialect, retarget: Retarget) -> Record:
    """Return the JSON of an Obsidian canvas with `retarget` applied to each link in its cards.

    `retarget` takes a link and returns its replacement, or None to leave it.
    """

    def updated(card: Record) -> Record:
        """Return the canvas card `card` with the enclosing `retarget` applied to each of its links.

        Those are the links in its text, and the file that it embeds. `retarget` gives a link's new
        target.
        """
        if isinstance(card.get("text"), str):
            card = card | {"text": retargeted(card["text"], dialect, retarget)}
        link = _shown_file(card)
        new = retarget(link) if link else None
        if not new or new == link:
            return card
        card = card | {_file_key(card): new.target}
        if new.anchor:
            card["subpath"] = f"#{new.anchor}"
        else:
            card.pop("subpath", None)
        return card

    cards = _by_id(document, "nodes").values()
    return document | {"nodes": [*map(updated, cards)]} if cards else document


def write(merged: MergedItems) -> Record:
    """Convert the tree of a merged Obsidian canvas back to the canvas's JSON object.

    A conflict in a card's text already shows as markers in that text. For every other conflict, a
    red card is added that reports it.
    """
    root = merged.root
    sides = Sides(*(_by_id(tree.root.raw, "nodes") for tree in merged.trees))
    cards = {item.heading: _record(item) for item in root.children}
    edges = [edge for edge in root.fields["edges"] if _keep_edge(edge, cards, sides, merged)]
    nodes = [cards[name] for name in merged_order(Sides(*map(list, sides))) if name in cards]
    # A conflict in a card's text already shows both sides, between markers inside that card.
    nodes += [_notice(item, clash, cards) for item, clash in merged.clashes if not clash.is_marked]
    lists = {"nodes": nodes, "edges": edges}
    document = {key: value for key, value in lists.items() if value or key in root.raw}
    return in_order_of(root.raw, document | {k: v for k, v in root.fields.items() if k != "edges"})


def _record(item: Node) -> Record:
    """Convert a card of a merged Obsidian canvas back to JSON, keeping its keys' order."""
    fields = dict(item.fields)
    for group in _GROUPS:
        fields |= fields.pop(group)
    return in_order_of(item.raw, fields)


def _keep_edge(
    edge: Record, cards: Record, sides: Sides[dict[str, Record]], merged: MergedItems
) -> bool:
    """Return whether to keep `edge` in a merged canvas, restoring to `cards` any card it needs.

    `sides` has each version's cards by id. If one side deleted a card and the other added or
    changed an edge to it, the card is restored and a conflict is added to `merged`. If the user has
    chosen a side, that side decides instead. Any other edge to a missing card is dropped.
    """
    for name in (str(edge.get(end)) for end in _ENDS):
        if name in cards:
            continue
        card = sides.ours.get(name) or sides.theirs.get(name)
        # The edge was dangling already, or the side that deleted the card just left the edge
        # behind.
        if card is None or edge in merged.trees.base.root.fields["edges"]:
            return False
        if merged.options.take:
            merged.record_choice(merged.root, f"edges.{edge['id']}")
            if merged.options.takes_one_side and name not in sides.ours:
                return False
        else:
            acts = ("gave it an edge" if name in side else "deleted" for side in sides[1:])
            clash = Clash(WHOLE_NODE, Reason.DELETED_AND_CHANGED, Sides(None, *acts))
            base_card = next(node for node in merged.versions if node.heading == name)
            merged.clashes.append((base_card, clash))
        cards[name] = card
    return True


def _notice(item: Node, clash: Clash, cards: Record) -> Record:
    """Return the JSON of a new red canvas card that describes the merge conflict `clash`.

    It is placed above the card `item`, which is looked up in `cards`, the canvas's cards by id.
    """
    card: Record = cards.get(item.heading) or next(iter(cards.values()), {})
    x, y = (int(at.value) if isinstance(at := card.get(key), Number) else 0 for key in "xy")
    _, ours, theirs = map(display_text, clash.versions)
    subject = clash.name or "the card below"
    text = f"CONFLICT in {subject}: {REASONS[clash.reason]}\n\nOurs: {ours}\n\nTheirs: {theirs}"
    name = sha256(dumped([item.heading, text, [*cards]]).encode()).hexdigest()[:16]
    place = {"x": number(x), "y": number(y - 220)}
    return {
        "id": name,
        "type": "text",
        "text": text,
        **place,
        **_NOTICE,
        CONFLICT_KEY: str(clash.reason),
    }


def check(root: Node, _path: str, _: LintContext) -> Iterator[Finding]:
    """Yield a lint finding for each conflict notice in a canvas, and each edge to a missing card.

    A conflict notice is a card that a merge added to report a conflict.
    """
    names = {card.heading for card in root.children}
    yield from (
        conflict_finding((card.heading,)) for card in root.children if CONFLICT_KEY in card.raw
    )
    for edge in root.fields["edges"]:
        if not names.issuperset(str(edge.get(end)) for end in _ENDS):
            yield Finding(
                "dangling-link", Severity.ERROR, "an edge leads to no card", (), edge["id"]
            )


FORMAT = JsonFormat(
    noun="a canvas",
    fits=fits,
    signs=(),
    to_tree=read,
    to_full_tree=read,
    show=show,
    policy_of=lambda item: _CARD if item.level else _FILE,
    blank=lambda _: {},
    write=write,
    check=check,
    codes=("dangling-link",),
    scan_links=scan_links,
    retarget=retarget_links,
)
