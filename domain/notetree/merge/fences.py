"""Check that the data in a note's code fences is valid: JSON, YAML and Obsidian Bases."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from notetree.errors import InputError
from notetree.records.filters import mixed_groups

# Matches a fence line. Its margin is an indent, a list item's bullet, or the `>` of a callout.
_FENCE = r"(?m)^(?P<margin>[ \t>]*+(?:[-+*] |\d+[.)] )?)(?P<signs>`{3,}+|~{3,}+)(?P<info>[^`\n]*)$"


class DataFence(NamedTuple):
    """A fenced code block that holds JSON, YAML or an Obsidian Bases query (language `base`).

    `data` is the block's content without its indent.
    """

    language: str
    data: str
    # The offsets of its content in the note.
    span: range

    def faults(self) -> list[str]:
        """Parse this code fence's data, and list its filters that mix `and`, `or` and `not`.

        Obsidian rejects such a filter in a Bases query. The list is empty unless the fence's
        language is `base`. Raise InputError if the data does not parse.
        """
        # Imported only now, as few merges blend a fence of data, and PyYAML starts slowly.
        from notetree.records.json_text import load
        from notetree.records.yaml_reader import InvalidYamlError, read_value

        try:
            value = (load if self.language == "json" else read_value)(self.data)
        except InvalidYamlError as error:
            raise InputError(str(error)) from None
        if self.language == "base" and isinstance(value, dict):
            return list(mixed_groups(value))
        return []


def data_fences(note: str) -> Iterator[DataFence]:
    """Yield the code fences of `note` that hold JSON, YAML or an Obsidian Bases query.

    A fence that names no language counts as JSON if it starts with `{` or `[`. Lines must end in
    LF.
    """
    opening = None
    for found in re.finditer(_FENCE, note):
        if opening is None:
            opening = found
        elif found["signs"].startswith(opening["signs"]) and not found["info"].strip():
            span = range(opening.end() + 1, found.start())
            margin = rf"(?m)^[ \t>]{{,{len(opening['margin'])}}}"
            data = re.sub(margin, "", note[span.start : span.stop])
            # A Kanban board's settings are JSON in a fence that names no language.
            unnamed = "json" if data.lstrip().startswith(("{", "[")) else ""
            language = opening["info"].strip().partition(" ")[0].lower() or unnamed
            language = "json" if language in ("jsonc", "json5") else language
            if language in ("json", "yaml", "yml", "base"):
                yield DataFence(language, data, span)
            opening = None


def crosses_a_fence(lines: str) -> bool:
    """Return whether `lines` has an odd number of code fence lines, so that one is unpaired."""
    return len(re.findall(_FENCE, lines)) % 2 == 1


def breaks_data(merged: str, *sides: str) -> bool:
    """Return whether the merge made the JSON or YAML in a code fence of the text `merged` invalid.

    A fence that one of `sides` has verbatim does not count. Nor does a fence that may be the merged
    version of a fence which was already invalid on a side.
    """
    in_merged, *others = (
        {fence._replace(span=range(0)) for fence in data_fences(text)} for text in (merged, *sides)
    )
    broken = sum(map(_is_broken, in_merged.difference(*others)))
    return bool(broken) and all(
        broken > sum(map(_is_broken, other - in_merged)) for other in others
    )


def _is_broken(fence: DataFence) -> bool:
    """Return whether a code fence's JSON or YAML does not parse, or has an invalid Bases filter.

    That is an Obsidian Bases filter group which mixes `and`, `or` and `not` keys.
    """
    try:
        return bool(fence.faults())
    except InputError:
        return True
