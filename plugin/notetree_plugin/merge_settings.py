"""A vault's own `.notetree.yaml`, which says how to merge. The merge driver imports this."""

import os

from notetree.records.rules import FieldRule
from notetree.records.values import NULL, spelled
from notetree_plugin.files import AnyPath, invalid_settings, read_yaml_file


def load_field_rules(root: AnyPath) -> dict[str, FieldRule]:
    """The `fields` of the `.notetree.yaml` in `root`, if there is one."""
    path = os.path.normpath(os.path.join(root, ".notetree.yaml"))
    values = read_yaml_file(path) if os.path.isfile(path) else {}
    fields = values.get("fields", NULL)
    if unknown := sorted(values.keys() - {"fields"}):
        raise invalid_settings(path, f"'{unknown[0]}' is no setting; the only one is 'fields'")
    if fields != NULL and not isinstance(fields, dict):
        raise invalid_settings(path, "'fields' must map each key to its rule")
    rules = {}
    for key, rule in fields.items() if isinstance(fields, dict) else ():
        try:
            rules[key] = FieldRule(spelled(rule))
        except ValueError:
            raise invalid_settings(
                path, f"the rule for '{key}' must be set, latest, earliest or conflict"
            ) from None
    return rules
