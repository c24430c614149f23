"""The strict reader of all YAML settings.

Letter case is ignored, and unknown keys and values are errors. The merge driver and every quick
command import this module, so it avoids pydantic.
"""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple, TypeVar

from notetree.errors import NotetreeError
from notetree.records.values import NULL, Value, spelled
from notetree.text.encoding import BOM, decode_note
from notetree_plugin.disk.files import AnyPath, invalid_settings, read_note_bytes, read_yaml_file

SETTINGS_FILE = ".notetree.yaml"
# `fields` and `files` say how to merge, `dialect` how to read links, `rules` what `check` reports.
KEYS = ("fields", "files", "dialect", "rules")

# The keys and list indexes that lead from the top of a file to a value, such as ("ignore", 2).
KeyPath = tuple[str | int, ...]
R = TypeVar("R", bound=StrEnum)


class SettingsFile(NamedTuple):
    """A parsed YAML settings file. Lookups ignore case, and errors name the file and the line."""

    path: AnyPath
    values: dict[str, Value]

    def find(self, *names: str) -> tuple[KeyPath, Value]:
        """Look up the nested keys `names`, ignoring letter case. Return (keys as written, value).

        `names` must be in lower case. The value is `NULL` if a key is missing. Raise
        `SettingsError` if the file has a key twice.
        """
        place: KeyPath = ()
        value: Value = self.values
        for name in names:
            members = value if isinstance(value, dict) else {}
            key, *others = [key for key in members if key.lower() == name] or [name]
            if others:
                raise self.refusal((*place, others[0]), f"'{name}' is given twice; keep one")
            place, value = (*place, key), members.get(key, NULL)
        return place, value

    def mapping(self, *names: str, keys: Collection[str] = ()) -> tuple[KeyPath, dict[str, Value]]:
        """Look up the nested keys `names`, and return (keys as written, the mapping under them).

        A missing mapping is {}. Raise `SettingsError` if the value is not a mapping, or if `keys`
        is given and the mapping has any other key.
        """
        place, value = self.find(*names)
        if value != NULL and not isinstance(value, dict):
            raise self.refusal(place, f"'{names[-1]}' must map each key to its value")
        members = value if isinstance(value, dict) else {}
        for key in members:
            if keys and key.lower() not in keys:
                advice = did_you_mean(key, keys) or f"; there are {', '.join(keys)}"
                raise self.refusal((*place, key), f"'{key}' is no setting{advice}")
        return place, members

    def rules(self, name: str, kind: type[R]) -> dict[str, R]:
        """Return the mapping under the key `name`, with its values converted to the enum `kind`.

        Raise `SettingsError` for any other value.
        """
        place, given = self.mapping(name)
        *first, last = kind
        for key, rule in given.items():
            if (word := spelled(rule).lower()) not in (*first, last):
                problem = f"the rule for '{key}' must be {', '.join(first)} or {last}"
                raise self.refusal((*place, key), problem + did_you_mean(word, [*kind]))
        return {key: kind(spelled(rule).lower()) for key, rule in given.items()}

    def refusal(self, place: KeyPath, problem: str) -> NotetreeError:
        """Return a `SettingsError` that reports `problem` at the line of the key `place`."""
        return invalid_settings(self.path, f"line {line_of(self.path, place)}: {problem}")


def read_settings(root: AnyPath) -> SettingsFile:
    """Read the `.notetree.yaml` in `root`, and reject unknown top-level keys.

    A missing file has no values.
    """
    path = os.path.normpath(os.path.join(root, SETTINGS_FILE))
    file = SettingsFile(path, read_yaml_file(path) if os.path.isfile(path) else {})
    if (place := file.find("ignore")[0])[0] in file.values:
        raise file.refusal(place, "'ignore' closes nothing here; move it to config/local.yaml")
    file.mapping(keys=KEYS)
    return file


def did_you_mean(word: str, choices: Collection[str]) -> str:
    """Return "; did you mean 'X'?" with the choice closest to the mistyped `word`.

    Return "" if none is close.
    """
    # Imported only now, as only a mistake needs it.
    from difflib import get_close_matches

    nearest = get_close_matches(word.lower(), choices, n=1, cutoff=0.65)
    return f"; did you mean '{nearest[0]}'?" if nearest and nearest[0] != word else ""


def line_of(path: AnyPath, place: KeyPath) -> int:
    """Return the number of the line that has the nested key `place` in a YAML or JSON file.

    If the key is missing or comes from a YAML alias, use the nearest enclosing key. Return 1 if the
    file cannot be read.
    """
    from notetree.records.yaml_reader import InvalidYamlError, read_spans

    with suppress(InvalidYamlError, NotetreeError):
        source = re.sub(r"\r\n?", "\n", decode_note(read_note_bytes(path)).removeprefix(BOM))
        # JSON may be indented with tabs, and YAML may not.
        span = read_spans(source.replace("\t", " "))
        for step in place:
            members = [member for at, member in enumerate(span.members) if step in (at, member.key)]
            if members:
                span = members[-1]
        return source.count("\n", 0, span.start) + 1
    return 1
