"""Tell whether the data in a note's fences can be used: JSON, YAML, and Obsidian's bases."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from notetree.errors import InputError
from notetree.records.filters import mixed_groups

# The margin is the indent or the bullet of a list's item, or the `>` of a callout.
_FENCE = r"(?m)^(?P<margin>[ \t>]*+(?:[-+*] |\d+[.)] )?)(?P<signs>`{3,}+|~{3,}+)(?P<info>[^`\n]*)$"


class DataFence(NamedTuple):
    language: str
    data: str
    # The offsets of its content in the note.
    span: range

    def faults(self) -> list[str]:
        """Describe what Obsidian would reject in a base. Raise if the data does not parse."""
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
    """Yield the fences of JSON, of YAML and of bases, in a note with LF line ends."""
    opening = None
    for found in re.finditer(_FENCE, note):
        if opening is None:
            opening = found
        elif found["signs"].startswith(opening["signs"]) and not found["info"].strip():
            span = range(opening.end() + 1, found.start())
            margin = rf"(?m)^[ \t>]{{,{len(opening['margin'])}}}"
            data = re.sub(margin, "", note[span.start : span.stop])
            # A board's settings are JSON in a fence that names no language.
            unnamed = "json" if data.lstrip().startswith(("{", "[")) else ""
            language = opening["info"].strip().partition(" ")[0].lower() or unnamed
            language = "json" if language in ("jsonc", "json5") else language
            if language in ("json", "yaml", "yml", "base"):
                yield DataFence(language, data, span)
            opening = None


def crosses_a_fence(lines: str) -> bool:
    """Say whether some lines start inside a fence and end outside one, or the other way round."""
    return len(re.findall(_FENCE, lines)) % 2 == 1


def breaks_data(merged: str, *sides: str) -> bool:
    """Say whether a merge produced more unusable fences of data than either side already had."""
    own, *others = (
        {fence._replace(span=range(0)) for fence in data_fences(text)} for text in (merged, *sides)
    )
    broken = sum(map(_is_broken, own.difference(*others)))
    return bool(broken) and all(broken > sum(map(_is_broken, other - own)) for other in others)


def _is_broken(fence: DataFence) -> bool:
    try:
        return bool(fence.faults())
    except InputError:
        return True
