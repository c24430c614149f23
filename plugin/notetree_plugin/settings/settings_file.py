"""Read a vault's own `.notetree.yaml`. The merge driver imports this."""

import os
from enum import StrEnum
from typing import TypeVar

from notetree.records.values import NULL, Value, spelled
from notetree_plugin.disk.files import AnyPath, invalid_settings, read_yaml_file

SETTINGS_FILE = ".notetree.yaml"
# `fields` and `files` say how to merge, `dialect` how to read links, `rules` what `check` reports.
KEYS = ("fields", "files", "dialect", "rules")

R = TypeVar("R", bound=StrEnum)


def read_settings(root: AnyPath) -> tuple[str, dict[str, Value]]:
    """Return the path of the settings file in `root`, and its values. A missing file has none."""
    path = os.path.normpath(os.path.join(root, SETTINGS_FILE))
    return path, read_yaml_file(path) if os.path.isfile(path) else {}


def read_rules(path: str, key: str, given: Value, kind: type[R]) -> dict[str, R]:
    """Return `given`, the value of `key` in the file `path`, as rules of one `kind` by name."""
    if given != NULL and not isinstance(given, dict):
        raise invalid_settings(path, f"'{key}' must map each key to its rule")
    rules = {}
    for name, rule in given.items() if isinstance(given, dict) else ():
        try:
            rules[name] = kind(spelled(rule))
        except ValueError:
            *first, last = kind
            raise invalid_settings(
                path, f"the rule for '{name}' must be {', '.join(first)} or {last}"
            ) from None
    return rules
