"""Check a mind map for what its editor would drop, skip or strip without a word."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from notetree.formats.format import CONFLICT_KEY, Finding, Severity, left_conflict
from notetree.formats.markdown_lint import markers_in
from notetree.formats.mindmap import (
    ALIGNED,
    SUMMARY,
    TARGETS,
    TEXT,
    data_of,
    has_bad_range,
    read,
)
from notetree.tree.node import Node, heading_paths

_KEEPS_MARKUP = (0, 13)


def check_mindmap(document: Any) -> Iterator[Finding]:
    file = read(document)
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
        yield from markers_in(item.body, path)
        for code, severity, message in _faults(
            item, uids, root.fields.get("imgMap"), version < _KEEPS_MARKUP
        ):
            yield Finding(
                code, severity, message, path, item.traits.identity and item.traits.identity.key
            )


def _faults(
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
