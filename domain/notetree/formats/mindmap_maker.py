"""Make an MNote mind map from a note or an outline, and an outline from a map."""

from collections.abc import Iterator
from typing import Any

from notetree.errors import NotetreeError
from notetree.formats.json_writer import dumped
from notetree.limits import check_tree_depth
from notetree.markdown.model import Note, Section
from notetree.markdown.title import title_of

# `{"text": …, "children": […]}`
Outline = dict[str, Any]


def outline_of(note: Note) -> Outline:
    """Its headings. A lone top heading is the root; otherwise the note's title is."""

    def node(section: Section) -> Outline:
        return {"text": section.heading, "children": [*map(node, section.children)]}

    tops = [*map(node, note.sections)]
    is_lone = len(tops) == 1 and note.sections[0].level == 1
    return tops[0] if is_lone else {"text": title_of(note, by_heading=False), "children": tops}


def envelope(outline: object) -> dict[str, Any]:
    state = {"scale": 1, "sx": 0, "sy": 0, "x": 0, "y": 0}
    transform = {"a": 1, "b": 0, "c": 0, "d": 1, "e": 0, "f": 0}
    return {"data": _node(outline, ()), "view": {"state": state, "transform": transform}}


def envelope_text(outline: object) -> str:
    return dumped(envelope(outline), indent="  ", colon=": ") + "\n"


def summary_lines(section: Section, depth: int = 0) -> Iterator[str]:
    """A map's nodes as a Markdown list."""
    for child in section.children:
        yield f"{'  ' * depth}- {child.heading}"
        yield from summary_lines(child, depth + 1)


def _node(outline: object, place: tuple[int, ...]) -> dict[str, Any]:
    uid = "_".join(map(str, ("node", *place))) if place else "root"
    check_tree_depth(len(place) + 1)
    if not (
        isinstance(outline, dict)
        and isinstance(outline.get("text"), str)
        and isinstance(outline.get("children"), list | None)
        and outline.keys() <= {"text", "children"}
    ):
        raise NotetreeError(
            f"the outline's {uid} must have a text, may have a list of children, and nothing else"
        )
    children = [
        _node(child, (*place, number))
        for number, child in enumerate(outline.get("children") or (), 1)
    ]
    return {
        "children": children,
        "data": {"expand": True, "isActive": False, "text": outline["text"], "uid": uid},
    }
