"""The format of simple-mind-map and MNote mind maps: how to recognize, diff, lint and merge them.

"The editor" is simple-mind-map. MNote is a notes app that stores the same tree in its own wrapper.
`mindmap_reader.py` parses a map, and `mindmap_writer.py` writes a merged map.
"""

import re
from collections import Counter
from collections.abc import Container, Iterator
from typing import Any

from notetree.formats.format import File, Finding, LintContext, Severity, conflict_finding
from notetree.formats.json_format import CONFLICT_KEY, JsonFormat, NodeView, display_text
from notetree.formats.mindmap_reader import (
    ALIGNED,
    BESIDE,
    BY_TARGET,
    FILE,
    FRAME,
    GROUPS,
    IMAGE,
    LINES,
    SUMMARY,
    TARGETS,
    TEXT,
    VIEW,
    container_for,
    container_key,
    data_of,
    is_empty,
    read,
    root_node,
    shorten_data_uri,
    span_of,
    targets_in,
)
from notetree.formats.mindmap_writer import write
from notetree.markdown.model import Link, LinkKind, Media
from notetree.records.json_text import dumped
from notetree.records.merge import ByKey, ByValue, Members, Simple, significant
from notetree.threeway import Sides
from notetree.tree.node import HeadingPath, Node, heading_paths

# The first version of the editor that keeps a node's formatting.
_KEEPS_MARKUP = (0, 13)


def fits(file: File) -> bool:
    """Return whether the JSON of `file` is a mind map: its root node has `data.text`.

    Under a plain `.json` name, the root node must also have a `uid` or a list of `children`, or be
    under the key `root`.
    """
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
    """Return the JSON of an empty mind map, with its root under the same key as in `like`."""
    root = {"data": {"text": ""}}
    return {key: root} if (key := container_key(like)) else root


def tag_text(tag: Any) -> str:
    """Return the text of a mind map node's tag, which is a string or an object with a `text`."""
    return str(tag.get("text") if isinstance(tag, dict) else tag)


def _icon_policy(versions: Sides[Any]) -> Members:
    """Return how to merge a mind map node's icons: as a set with one icon per group.

    An icon's group is its name up to the `_`, so `priority_1` and `priority_2` are two values of
    one thing, as in the editor. If a side in `versions` does have two icons of a group, those are
    told apart by their full names.
    """

    def group(icon: Any) -> str:
        """Return the part of a mind map icon's name before the `_`: "priority" for `priority_1`."""
        return str(icon).partition("_")[0]

    counts = (Counter(map(group, icons)) for icons in versions[1:] if isinstance(icons, list))
    doubled = {name for count in counts for name in count if count[name] > 1}
    return Members(lambda icon: dumped(icon) if group(icon) in doubled else group(icon))


# In a file that is just the root node, these keys are next to the root's `data`. `svgData` is a
# plugin's picture of the map.
_STAMPS = {"smmVersion": Simple.HIGHEST, "svgData": Simple.QUIET}
_NODE_POLICY = ByKey(
    {
        **dict.fromkeys(VIEW, Simple.QUIET),
        "note": Simple.TEXT,
        "tag": Members(tag_text),
        "icon": ByValue(_icon_policy),
        "sourceRefs": Members(dumped),
        FRAME: ByKey({"groupId": Simple.DEFERRED}, is_record=True),
        # The editor prunes this image store, and our writer puts back the images that are in use.
        "imgMap": Simple.QUIET,
        LINES: ByKey(others=ByKey(dict.fromkeys(ALIGNED, Simple.QUIET), is_record=True)),
        "range": Simple.DEFERRED,
        BESIDE: ByKey({**_STAMPS, "inserting": Simple.QUIET}),
    }
)
_FILE_POLICY = ByKey({**_STAMPS, "view": Simple.QUIET, "theme": ByKey({"config": ByKey()})})


def policy_of(item: Node) -> ByKey:
    """Return the rules for merging each field of `item`, a mind map's node or the file's root."""
    return _FILE_POLICY if item.traits.kind == FILE else _NODE_POLICY


def show(item: Node, heading_path: HeadingPath) -> NodeView:
    """Return the text, fields, links, images and connectors of a mind map node, for a diff.

    View state, such as whether the node is expanded, is left out. `heading_path` is recorded as the
    place of each link.
    """
    fields = significant(item.fields, policy_of(item))
    if item.traits.kind == FILE:
        return NodeView(fields, "")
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
                Link(
                    LinkKind.INLINE,
                    shorten_data_uri(target),
                    "",
                    str(label or ""),
                    "",
                    heading_path,
                )
            )
            if group != "link":
                media.append(Media(links[-1], is_shown=group == "image"))
            if rest and rest[0]:
                fields["imageSize"] = rest[0]
    if isinstance(tags := fields.pop("tag", None), list):
        fields["tags"] = [*map(tag_text, tags)]
        tags = [tag for tag in tags if isinstance(tag, dict) and tag.get("style")]
    fields |= {"tag styles": tags, "note": None if item.body else fields.get("note")}
    lines = tuple((ref, _line_label(line)) for ref, line in fields.pop(LINES, {}).items())
    fields |= fields.pop(BESIDE, {})
    named = {name.strip(): value for name, value in fields.items() if not is_empty(value)}
    return NodeView(named, "# " + text.replace("\n", "<br>"), tuple(links), tuple(media), lines)


def _line_label(line: dict[str, Any]) -> str:
    """Return the text and style of a connector between mind map nodes, as ": TEXT: STYLE".

    A part that the connector lacks is omitted.
    """
    return "".join(f": {display_text(line[key])}" for key in BY_TARGET if key in line)


def has_bad_range(summary: Node) -> bool:
    """Return whether a mind map's `summary` has a malformed or out-of-bounds `range`.

    A summary is a bracket over several sibling nodes, and its range says which. Having no range is
    fine.
    """
    written = summary.fields.get("range")
    return bool(written) and not (summary.traits.span and summary.traits.span == span_of(written))


def check(file: Node, file_path: str, _: LintContext) -> Iterator[Finding]:
    """Yield a mind map's lint findings: leftover conflicts, and what its editor would drop.

    `file` is the root of the parsed tree.
    """
    root, paths = file.children[0], heading_paths(file)
    del paths[file]
    uids = Counter(item.traits.identity.key for item in paths if item.traits.identity)
    version = tuple(
        int(part[:9]) for part in re.findall(r"\d+", str(root.raw.get("smmVersion", "")))
    )
    yield from _container_problems(container_key(file.raw), file_path)
    targets, view = targets_in([*paths]), file.raw.get("view")
    if view and not (isinstance(view, dict) and view.get("state")):
        yield Finding(
            "view-without-state", Severity.ERROR, "the view has no state, so the map will not load"
        )
    for item, path in paths.items():
        if CONFLICT_KEY in item.fields:
            yield conflict_finding(path[:-1])
        for code, severity, message in _problems(
            item, uids, targets, root.fields.get("imgMap"), version < _KEEPS_MARKUP
        ):
            yield Finding(
                code, severity, message, path, item.traits.identity and item.traits.identity.key
            )


def _container_problems(key: str | None, path: str) -> Iterator[Finding]:
    """Yield a finding if a mind map's file name `path` is wrong for the layout of its JSON.

    `key` is the JSON key that holds the root node. The app MNote uses "data" and expects
    `.mindmap.json`, while the mind map editor cannot open that layout from a `.smm` file.
    """
    if path.lower().endswith(".smm") and key == "data":
        message = "it is an MNote envelope, which the editor cannot open; name it .mindmap.json"
        yield Finding("wrong-container", Severity.ERROR, message)
    if container_for(path) == "data" != key:
        message = "MNote expects its envelope under this name; for the editor, name it .smm"
        yield Finding("wrong-container", Severity.WARNING, message)


def _problems(
    item: Node, uids: Counter[str], known: Container[str], images: Any, strips_markup: bool
) -> Iterator[tuple[str, Severity, str]]:
    """Yield (code, severity, message) for each lint problem of the mind map node `item`.

    `uids` counts the uids in the map, `known` has the ids that a connector may point to, and
    `images` is the map's image store. `strips_markup` is true if the editor will remove text
    formatting.
    """
    data = data_of(item)
    if item.traits.identity and uids[item.traits.identity.key] > 1:
        yield "duplicate-uid", Severity.ERROR, "another node has this uid"
    targets = found if isinstance(found := data.get(TARGETS), list) else []
    if any(not isinstance(target, str) or target not in known for target in targets):
        yield "dangling-target", Severity.WARNING, "this node has a line to one that is gone"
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
        *("misaligned-lines", "markup-without-version", "wrong-container"),
    ),
)
