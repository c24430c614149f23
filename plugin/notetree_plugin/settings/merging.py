"""Load a vault's merge options from `.notetree.yaml`.

The merge driver imports this module each time it starts, so slow imports are deferred.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from notetree.merge.options import FileRule, MergeOptions, Period
from notetree.records.rules import FieldRule
from notetree.text.words import nfc
from notetree_plugin.disk.files import AnyPath
from notetree_plugin.settings.settings_file import read_settings


class MergeSettings(NamedTuple):
    """The merge rules in `.notetree.yaml`: for frontmatter keys, and for file patterns."""

    fields: dict[str, FieldRule]
    # The patterns are as in `.gitignore`. The last pattern that matches a path decides.
    files: dict[str, FileRule]


def load_merge_settings(root: AnyPath) -> MergeSettings:
    """Load the merge rules from the `.notetree.yaml` in `root`.

    Without that file, there are no rules.
    """
    file = read_settings(root)
    files = file.rules("files", FileRule)
    for pattern in files:
        if not pattern.strip("/ ") or pattern[0] in "!#" or pattern.endswith("\\"):
            place = (*file.find("files")[0], pattern)
            raise file.refusal(place, f"'{pattern}' is no pattern for files, such as '*.pdf'")
    return MergeSettings(file.rules("fields", FieldRule), files)


def load_merge_options(
    root: AnyPath, is_changed: Callable[[str], bool] = lambda _path: False
) -> MergeOptions:
    """Return the `MergeOptions` of the vault `root`: its merge rules and daily-note templates.

    `is_changed` says whether a side of the merge changed a path, since a changed template is not
    used. The options allow links to any file. If the merge repairs links, the caller must restrict
    that by setting `may_link` to `LinkGuard.may_link`.
    """
    settings = load_merge_settings(root)
    options = MergeOptions(
        field_rules=settings.fields, template_for=partial(_template_for, root, is_changed)
    )
    return options._replace(file_rules=_lookup(settings.files)) if settings.files else options


def _template_for(
    root: AnyPath, is_changed: Callable[[str], bool], path: str, period: Period
) -> str:
    """Return the template for the daily, weekly or monthly note at `path`, or "" if it has none.

    Also return "" if `is_changed` says that a side of the merge changed the template's file or its
    settings.
    """
    # Imported only now, as few merges meet a daily note that both sides added.
    from pathlib import Path

    from notetree_plugin.settings.templates import read_template

    return read_template(Path(root), is_changed, path, period)


def _lookup(rules: dict[str, FileRule]) -> Callable[[str], FileRule | None]:
    """Return a function that gives a path's merge rule, or None if no pattern matches the path.

    The keys of `rules` are gitignore-style patterns, and the last one that matches wins.
    """
    # Imported only now, as most vaults have no such rules.
    from pathspec import PathSpec

    specs = [(PathSpec.from_lines("gitignore", [nfc(glob)]), rule) for glob, rule in rules.items()]
    return lambda path: next(
        (rule for spec, rule in specs[::-1] if spec.match_file(nfc(path))), None
    )
