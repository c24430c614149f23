"""A JSON file as a note, and three of them merged: the steps that all such formats share."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from notetree.errors import NotetreeError, UnknownFormatError
from notetree.formats import graph, mindmap, mindmap_writer
from notetree.formats.format import Format, readable
from notetree.formats.registry import is_map_path
from notetree.limits import check_note_size
from notetree.markdown.model import Note, Section
from notetree.markdown.parse import parse_note
from notetree.merge.records import merge_items
from notetree.records.frontmatter import Field, body_of
from notetree.records.json_text import Number, load, rewritten
from notetree.records.merge import Clash
from notetree.records.values import NULL, Scalar, Value
from notetree.text.words import words
from notetree.threeway import Conflict, MergeResult, Resolution, Rule, Sides, changed, is_settled
from notetree.tree.node import HeadingPath, Node, heading_paths, walk

MIND_MAP = Format(
    fits=mindmap.fits,
    read=mindmap.read,
    read_to_merge=mindmap.read,
    policy_of=mindmap.policy_of,
    show=mindmap.show,
    write=mindmap_writer.write,
    blank=mindmap.blank,
)
GRAPH = Format(
    fits=graph.fits,
    read=graph.read,
    read_to_merge=graph.read_to_merge,
    policy_of=graph.policy_of,
    show=graph.show,
    write=graph.write,
    blank=lambda _: {"nodes": []},
)


class JsonFile(NamedTuple):
    format: Format
    document: Any


def open_json(text: str, path: str) -> JsonFile:
    check_note_size(len(text))
    document = load(text)
    is_any_json = path.lower().endswith(".json") and not is_map_path(path)
    if GRAPH.fits(document):
        return JsonFile(GRAPH, document)
    if MIND_MAP.fits(document) and (not is_any_json or mindmap.is_unmistakable(document)):
        return JsonFile(MIND_MAP, document)
    raise UnknownFormatError("it is neither a mind map nor an Umtri graph")


def as_note(found: Format, root: Node, text: str, path: str) -> Note:
    def section(item: Node, heading_path: HeadingPath) -> Section:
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
    found, document = open_json(text, path)
    return as_note(found, graph.read_at(document, moment), text, path) if found is GRAPH else None


def merge_json(
    texts: Sides[str], path: str, merge_text: Callable[[str, str, str], MergeResult]
) -> MergeResult:
    with _naming("our version"):
        found, ours = open_json(texts.ours, path)
        our_root = found.read_to_merge(ours)

    def read(text: str, side: str) -> Node:
        with _naming(side):
            if (file := open_json(text, path)).format is not found:
                raise NotetreeError("a mind map and a graph cannot be merged with each other")
            return found.read_to_merge(file.document)

    base = read(texts.base, "the base") if texts.base.strip() else found.read(found.blank(ours))
    roots = Sides(base, our_root, read(texts.theirs, "their version"))
    if is_settled(*texts):
        return MergeResult(changed(*texts))
    merged = merge_items(roots, found.policy_of, merge_text)
    text = rewritten(texts.ours, ours, document := found.write(merged))
    with _naming("the merged version"):
        if load(text) != document or not (
            merged.clashes or _adds_up(roots, found.read_to_merge(document))
        ):
            raise NotetreeError("it failed its check")
    paths = heading_paths(merged.root)
    conflicts = tuple(_conflict(clash, paths[item]) for item, clash in merged.clashes)
    steps = [
        Resolution(rule, paths.get(item, ()), name.strip()) for item, name, rule in merged.rules
    ]
    return MergeResult(
        text, conflicts, tuple(dict.fromkeys(steps)) or (Resolution(Rule.SEPARATE_PARTS),)
    )


def _adds_up(sides: Sides[Node], result: Node) -> bool:
    """However it was made: no word that must stay is gone, and none that both removed is back."""
    base, ours, theirs, merged = (
        Counter(words("\n".join(f"{item.heading}\n{body_of(item.body)}" for item in walk(root))))
        for root in (*sides, result)
    )
    added = ours + theirs
    return (added - base).keys() <= merged.keys() and not (merged.keys() & base) - added.keys()


@contextmanager
def _naming(version: str) -> Iterator[None]:
    try:
        yield
    except NotetreeError as error:
        raise type(error)(f"{error} ({version})", error.code) from None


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
    if isinstance(value, bool):
        return Scalar("bool", str(value).lower())
    return NULL if value is None else Scalar("str", value)
