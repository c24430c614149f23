"""The mind maps of simple-mind-map and MNote: how one is known, merged, shown, checked and made."""

import re
from collections import Counter
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from notetree.errors import NotetreeError
from notetree.formats.format import File, Finding, LintContext, Severity, left_conflict
from notetree.formats.json_format import CONFLICT_KEY, JsonFormat, Shown
from notetree.formats.mindmap_reader import (
    ALIGNED,
    BESIDE,
    FILE,
    GROUPS,
    IMAGE,
    LINES,
    SUMMARY,
    TARGETS,
    TEXT,
    VIEW,
    container_key,
    data_of,
    is_empty,
    read,
    root_node,
    short,
    span_of,
)
from notetree.formats.mindmap_writer import write
from notetree.limits import check_tree_depth
from notetree.markdown.model import Link, LinkKind, Media, Note, Section
from notetree.markdown.parse import title_of
from notetree.records.json_text import dumped
from notetree.records.merge import ByKey, Members, Simple, significant
from notetree.tree.node import HeadingPath, Node, heading_paths

# `{"text": …, "children": […]}`
Outline = dict[str, Any]

# The first version of the editor that keeps a node's formatting.
_KEEPS_MARKUP = (0, 13)


def fits(file: File) -> bool:
    root = root_node(file.json) if isinstance(file.json, dict) else None
    if not (
        isinstance(root, dict) and isinstance(root.get("data"), dict) and "text" in root["data"]
    ):
        return False
    # Much other JSON has a `data` with a `text` too.
    has_uid = isinstance(root["data"].get("uid"), str)
    is_certain = has_uid or "root" in file.json or isinstance(root.get("children"), list)
    return is_certain or not file.has_shared_suffix


def blank(like: Any) -> Any:
    root = {"data": {"text": ""}}
    return {key: root} if (key := container_key(like)) else root


def tag_text(tag: Any) -> str:
    return str(tag.get("text") if isinstance(tag, dict) else tag)


_NODE_POLICY = ByKey(
    {
        **dict.fromkeys(VIEW, Simple.QUIET),
        "note": Simple.TEXT,
        "tag": Members(tag_text),
        "icon": Members(dumped),
        # The editor prunes it, and the writer puts back what is in use.
        "imgMap": Simple.QUIET,
        LINES: ByKey(others=ByKey(dict.fromkeys(ALIGNED, Simple.QUIET), is_record=True)),
        "range": Simple.DEFERRED,
        BESIDE: ByKey({"smmVersion": Simple.HIGHEST, "inserting": Simple.QUIET}),
    }
)
_FILE_POLICY = ByKey(
    {"view": Simple.QUIET, "smmVersion": Simple.HIGHEST, "theme": ByKey({"config": ByKey()})}
)


def policy_of(item: Node) -> ByKey:
    return _FILE_POLICY if item.traits.kind == FILE else _NODE_POLICY


def show(item: Node, heading_path: HeadingPath) -> Shown:
    fields = significant(item.fields, policy_of(item))
    if item.traits.kind == FILE:
        return Shown(fields, "")
    text, links, media = fields.pop(TEXT).meaning.normal, [], []
    if IMAGE in fields:
        fields[IMAGE] = fields[IMAGE].meaning
    if item.traits.kind == SUMMARY and not has_bad_range(item):
        fields.pop("range", None)
    for group in ("link", "attachment", "image"):
        target, label, *rest = (fields.get(f" {group}", {}).get(key) for key in GROUPS[group])
        if isinstance(target, str):
            del fields[f" {group}"]
            links.append(
                Link(LinkKind.INLINE, short(target), "", str(label or ""), "", heading_path)
            )
            media += [Media(links[-1])] if group != "link" else []
            fields |= {"imageSize": rest[0]} if rest and rest[0] else {}
    if isinstance(tags := fields.pop("tag", None), list):
        fields["tags"] = [*map(tag_text, tags)]
        tags = [tag for tag in tags if isinstance(tag, dict) and tag.get("style")]
    fields |= {"tag styles": tags, "note": None if item.body else fields.get("note")}
    lines = fields.get(LINES, {}).items()
    fields |= fields.pop(BESIDE, {})
    fields[LINES] = sorted((line | {"to": ref.key} for ref, line in lines), key=itemgetter("to"))
    named = {name.strip(): value for name, value in fields.items() if not is_empty(value)}
    return Shown(named, "# " + text.replace("\n", "<br>"), tuple(links), tuple(media))


def has_bad_range(summary: Node) -> bool:
    """Whether it has one that is malformed, or runs past the last child."""
    written = summary.fields.get("range")
    return bool(written) and not (summary.traits.span and summary.traits.span == span_of(written))


def check(document: Any, file: Node, _: LintContext) -> Iterator[Finding]:
    """What its editor would drop, skip or strip without a word."""
    root, paths = file.children[0], heading_paths(file)
    del paths[file]
    uids = Counter(item.traits.identity.key for item in paths if item.traits.identity)
    version = tuple(
        int(part[:9]) for part in re.findall(r"\d+", str(root.raw.get("smmVersion", "")))
    )
    view = document.get("view")
    if view and not (isinstance(view, dict) and view.get("state")):
        yield Finding(
            "view-without-state", Severity.ERROR, "the view has no state, so the map will not load"
        )
    for item, path in paths.items():
        if CONFLICT_KEY in item.fields:
            yield left_conflict(path[:-1])
        for code, severity, message in _problems(
            item, uids, root.fields.get("imgMap"), version < _KEEPS_MARKUP
        ):
            yield Finding(
                code, severity, message, path, item.traits.identity and item.traits.identity.key
            )


def _problems(
    item: Node, uids: Counter[str], images: Any, strips_markup: bool
) -> Iterator[tuple[str, Severity, str]]:
    data = data_of(item)
    if item.traits.identity and uids[item.traits.identity.key] > 1:
        yield "duplicate-uid", Severity.ERROR, "another node has this uid"
    targets = found if isinstance(found := data.get(TARGETS), list) else []
    if any(not isinstance(target, str) or target not in uids for target in targets):
        yield "dangling-target", Severity.WARNING, "a line from here leads to a node that is gone"
    if any(
        isinstance(array := data.get(key), list) and len(array) not in (0, len(targets))
        for key in ALIGNED
    ):
        yield "misaligned-lines", Severity.WARNING, "its lines and their points differ in number"
    if item.traits.kind == SUMMARY and has_bad_range(item):
        yield (
            "bad-range",
            Severity.ERROR,
            "its range fits no children, so the editor will delete it",
        )
    image = data.get("image")
    if (
        isinstance(image, str)
        and image.startswith("smm_img_key_")
        and not (isinstance(images, dict) and image in images)
    ):
        yield "missing-image", Severity.ERROR, "its image is not in the root's imgMap"
    if strips_markup and "<" in item.fields[TEXT].meaning.normal:
        yield (
            "markup-without-version",
            Severity.WARNING,
            "without an smmVersion of 0.13.0 or later, the editor strips its formatting",
        )


FORMAT = JsonFormat(
    noun="a mind map",
    fits=fits,
    signs=(r'"data"\s*:\s*\{(?s:.{0,2000}?)"text"\s*:', r'"children"\s*:\s*\['),
    to_tree=read,
    to_full_tree=read,
    show=show,
    policy_of=policy_of,
    blank=blank,
    write=write,
    check=check,
    codes=(
        *("duplicate-uid", "bad-range", "missing-image", "view-without-state", "dangling-target"),
        *("misaligned-lines", "markup-without-version"),
    ),
)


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
