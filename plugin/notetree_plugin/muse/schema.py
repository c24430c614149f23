"""The description of the `knowtation` domain that is given to Muse and published to MuseHub."""

import json
from typing import Any

from notetree import __version__
from notetree_plugin.muse.store import DOMAIN

_DESCRIPTION = "Markdown notes, compared and merged by section, field, link and sentence."
_TREE = {"kind": "tree", "node_type": "section", "diff_algorithm": "gumtree"}
_BLOCKS = {
    "kind": "sequence",
    "element_type": "block",
    "identity": "by_content",
    "diff_algorithm": "lcs",
    "alphabet": None,
}


def _set_of(element: str) -> dict[str, Any]:
    """Return the dict that declares an unordered set of `element` items to Muse version control."""
    return {"kind": "set", "element_type": element, "identity": "by_content"}


def _map_of(key: str, value: dict[str, Any]) -> dict[str, Any]:
    """Return the dict that declares a key-value map to the Muse version control system.

    `key` is the type of the keys, and `value` is the schema of the values.
    """
    return {"kind": "map", "key_type": key, "value_schema": value, "identity": "by_key"}


# Name, description, schema, and whether one side's version can be taken while the rest is merged.
_DIMENSIONS = (
    ("tree", "The headings of a note: their names, levels and order.", _TREE, False),
    ("sections", "The text under each heading.", _BLOCKS, True),
    ("frontmatter", "The YAML fields, tags among them.", _map_of("field", _set_of("value")), True),
    ("links", "Links and embeds, with their targets and labels.", _set_of("link"), False),
    ("entities", "The people and things that a note is about.", _set_of("entity"), False),
    ("attachments", "Files that are not notes, each as a whole.", _set_of("file"), True),
)


def schema() -> dict[str, Any]:
    """Return the dict that describes notetree, as a plugin, to the Muse version control system.

    It has the plugin's name, its version, and the aspects of a note that can be merged.
    """
    return {
        "domain": DOMAIN,
        "description": _DESCRIPTION,
        "schema_version": __version__,
        "merge_mode": "three_way",
        "top_level": _map_of("path", _TREE),
        "dimensions": [
            {"name": name, "description": text, "schema": shape, "independent_merge": independent}
            for name, text, shape, independent in _DIMENSIONS
        ],
    }


def publish_defaults() -> list[str]:
    """Return the default arguments for `muse domains publish`: name, version, capabilities.

    That command publishes notetree as a plugin (a "domain") of the Muse version control system. The
    user's arguments follow, and override them.
    """
    capabilities = {
        "dimensions": [{"name": name, "description": text} for name, text, *_ in _DIMENSIONS],
        "artifact_types": ["text/markdown"],
        "merge_semantics": "three_way",
        "supported_commands": ["commit", "diff", "merge", "log", "status", "cherry-pick", "rebase"],
    }
    return [
        *("--slug", DOMAIN, "--name", "Knowtation notes", "--description", _DESCRIPTION),
        *("--viewer-type", "generic", "--version", __version__),
        *("--capabilities", json.dumps(capabilities)),
    ]
