"""Read and join the `key:: value` lines that open a Logseq page and describe all of it."""

import re
from collections.abc import Iterator, Mapping
from itertools import dropwhile
from typing import NamedTuple

from notetree.editing.sections import NoteLines, SourceLine
from notetree.text.lines import split_lines

# Captures the bullet or indent, the key and the value of `- key:: value`.
_PROPERTY = re.compile(r"(- |  )?([^\s:]+)::(?:[ \t]+(.*?))?\s*")
# A comma inside a wikilink does not end a member.
_MEMBER = re.compile(r"(?=[^,\s])(?:\[\[[^\[\]]*+\]\]|[^,])++")
# The properties whose values are lists, which are combined when two pages are joined.
LIST_KEYS = ("tags", "alias")


class Property(NamedTuple):
    """The value of a Logseq page property, `key:: value`, and the line on which it is written."""

    value: str
    line: SourceLine


def page_properties(note: NoteLines) -> dict[str, Property]:
    """Return the `key:: value` properties at the top of a Logseq page, by lower-case key.

    Other dialects have none. If the first list item has text below its properties, they belong to
    that item and not to the page, and the result is empty.
    """
    if not note.dialect.has_pages:
        return {}
    found: dict[str, Property] = {}
    body = note.lines[len(split_lines(note.scan.frontmatter.text)) :]
    for line in dropwhile(lambda line: not line.text.strip(), body):
        match = _PROPERTY.fullmatch(line.text)
        if not match and _is_item(found) and re.match(r"  (?!\s*(?:-\s|-?\Z))", line.text):
            return {}
        if not match or (found and match[1] == "- ") or match[2].lower() in found:
            break
        found[match[2].lower()] = Property(match[3] or "", line)
    return found


def joined_properties(
    added: Mapping[str, Property], own: Mapping[str, Property], newline: str
) -> Iterator[SourceLine]:
    """Yield a Logseq page's `key:: value` lines, with the properties `added` merged into its `own`.

    New keys go last, and `tags` and `alias` gain the new members. For any other key that both have,
    the value in `own` stays.
    """
    for key, (value, line) in own.items():
        text = line.text.rstrip("\r\n")
        if key in LIST_KEYS and key in added:
            names = {*map(_page_name, _MEMBER.findall(value))}
            new = [
                m.strip() for m in _MEMBER.findall(added[key].value) if _page_name(m) not in names
            ]
            text = text.rstrip()
            if new:
                text += (", " if value else " ") + ", ".join(new)
        yield line._replace(text=text + newline)
    for key, (value, line) in added.items():
        if key not in own:
            indent = "  " if _is_item(own) else ""
            yield line._replace(text=f"{indent}{key}:: {value}{newline}")


def _is_item(properties: Mapping[str, Property]) -> bool:
    """Return whether a Logseq page's `key:: value` properties are written as a `- ` list item."""
    return any(prop.line.text.startswith("- ") for prop in properties.values())


def _page_name(member: str) -> str:
    """Normalise a `member` of `tags::` or `alias::`, so that `#Garden` equals `[[garden]]`."""
    return member.strip(" #[]").casefold()
