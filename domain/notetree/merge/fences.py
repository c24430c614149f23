"""Tell whether the JSON and YAML in a note's fences parse."""

import re
from collections.abc import Iterator

from notetree.errors import NotetreeError

# With no language, a fence holds JSON if it starts as JSON does, as a board's settings do.
_DATA_FENCE = re.compile(
    r"(?mi)^(?P<margin>[ \t>]*+)(?P<bullet>[-+*] |\d+[.)] )?(?P<signs>`{3,}+|~{3,}+) *+"
    r"(?P<language>[^\s`]*+).*\n(?P<data>(?:.*\n)*?)[ \t>]*+(?P=signs)[`~]*+[ \t]*$"
)


def data_fences(text: str) -> Iterator[tuple[range, str, str]]:
    """Yield each fence of JSON or YAML as the offsets of its content, its language and its data."""
    for found in _DATA_FENCE.finditer(text):
        width = len(found["margin"]) + len(found["bullet"] or "")
        data = re.sub(rf"(?m)^[ \t>]{{,{width}}}", "", found["data"])
        language = found["language"].lower() or ("json" if data.lstrip()[:1] in "{[" else "")
        if language in ("json", "yaml", "yml"):
            yield range(*found.span("data")), language, data


def breaks_data(merged: str, *sides: str) -> bool:
    """Say whether a merge has more fences of its own making that do not parse than either side."""
    own, *others = (
        {(language, data) for _, language, data in data_fences(t)} for t in (merged, *sides)
    )
    broken = _count_unparsable(own.difference(*others))
    return bool(broken) and all(broken > _count_unparsable(other - own) for other in others)


def _count_unparsable(fences: set[tuple[str, str]]) -> int:
    return sum(not _parses(language, data) for language, data in fences)


def _parses(language: str, data: str) -> bool:
    # Imported only now, as few merges blend a fence of data, and PyYAML starts slowly.
    from notetree.records.json_text import load
    from notetree.records.yaml_reader import InvalidYamlError, read_value

    try:
        (load if language == "json" else read_value)(data)
    except (NotetreeError, InvalidYamlError):
        return False
    return True
