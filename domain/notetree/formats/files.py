"""A JSON file as a note, and three of them merged: the steps that all such formats share."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from notetree.errors import NotetreeError, UnknownFormatError
from notetree.formats import graph, mindmap_reader, mindmap_writer
from notetree.formats.format import Format, readable
from notetree.formats.json_reader import Number, load
from notetree.formats.json_writer import rewritten
from notetree.limits import check_note_size
from notetree.markdown.frontmatter import Field
from notetree.markdown.model import Note, Section
from notetree.markdown.parse import parse_note
from notetree.markdown.yaml_values import NULL, Scalar, Value
from notetree.merge.items import merge_items
from notetree.merge.model import Conflict, MergeResult, Resolution, Rule, Sides, changed, is_settled
from notetree.merge.values import Clash
from notetree.tree.items import Item
from notetree.tree.node import HeadingPath, heading_paths

MIND_MAP = Format(
    "mind map",
    mindmap_reader.fits,
    mindmap_reader.read,
    mindmap_reader.policy_of,
    mindmap_reader.show,
    mindmap_writer.write,
    mindmap_reader.blank,
)
GRAPH = Format(
    "graph",
    graph.fits,
    graph.read,
    graph.policy_of,
    graph.show,
    graph.write,
    lambda _: {"nodes": []},
    graph.require_whole,
)


class JsonFile(NamedTuple):
    format: Format
    document: Any


def open_json(text: str) -> JsonFile:
    check_note_size(len(text))
    document = load(text)
    if found := next((one for one in (GRAPH, MIND_MAP) if one.fits(document)), None):
        return JsonFile(found, document)
    raise UnknownFormatError("it is neither a mind map nor an Umtri graph")


def as_note(found: Format, root: Item, text: str, path: str) -> Note:
    def section(item: Item, heading_path: HeadingPath) -> Section:
        shown = found.show(item, heading_path)
        return Section(
            level=item.level,
            heading=item.heading,
            heading_path=heading_path,
            heading_source=shown.heading_source if item.level else "",
            body=item.body,
            blocks=(),
            links=shown.links,
            media=shown.media,
            children=tuple(
                [section(child, (*heading_path, child.heading)) for child in item.children]
            ),
            fields=tuple(Field(key, _value(value), "") for key, value in shown.fields.items()),
            traits=item.traits,
        )

    return replace(parse_note("", path), root=section(root, ()), source=text)


def graph_at(text: str, path: str, moment: datetime) -> Note | None:
    """The nodes that were visible then, or None if the file is no graph."""
    found, document = open_json(text)
    return as_note(found, graph.read_at(document, moment), text, path) if found is GRAPH else None


def merge_json(
    texts: Sides[str], merge_text: Callable[[str, str, str], MergeResult]
) -> MergeResult:
    ours, theirs = map(open_json, texts[1:])
    found = ours.format
    base = (
        open_json(texts.base) if texts.base.strip() else JsonFile(found, found.blank(ours.document))
    )
    for file in (base, ours, theirs):
        if file.format is not found:
            raise NotetreeError("a mind map and a graph cannot be merged with each other")
        found.require_whole(file.document)
    if is_settled(*texts):
        return MergeResult(changed(*texts))
    roots = Sides(*(found.read(file.document) for file in (base, ours, theirs)))
    merged = merge_items(roots, found.policy_of, merge_text)
    text = rewritten(texts.ours, ours.document, document := found.write(merged, roots))
    if load(text) != document:
        raise NotetreeError("the merged JSON failed its check")
    paths = heading_paths(merged.root)
    conflicts = tuple(_conflict(clash, paths[item]) for item, clash in merged.clashes)
    steps = [
        Resolution(rule, paths.get(item, ()), name.strip()) for item, name, rule in merged.rules
    ]
    return MergeResult(
        text, conflicts, tuple(dict.fromkeys(steps)) or (Resolution(Rule.SEPARATE_PARTS),)
    )


def _conflict(clash: Clash, heading_path: HeadingPath) -> Conflict:
    base, ours, theirs = ("" if value is None else readable(value) for value in clash.versions)
    return Conflict(clash.reason, base, ours, theirs, heading_path, clash.name.strip() or None)


def _value(value: Any) -> Value:
    if isinstance(value, dict):
        return {key: _value(member) for key, member in value.items()}
    if isinstance(value, list):
        return [*map(_value, value)]
    if isinstance(value, Number):
        return Scalar("float", value.text.removesuffix(".0"))
    return (
        NULL
        if value is None
        else Scalar("str", value)
        if isinstance(value, str)
        else Scalar("bool", str(value).lower())
    )
