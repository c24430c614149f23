"""Read and join the `key:: value` lines that open a Logseq page and describe all of it."""

import re
from collections.abc import Iterator, Mapping
from itertools import dropwhile
from typing import NamedTuple

from notetree.editing.sections import NoteLines, SourceLine
from notetree.text.lines import split_lines

_PROPERTY = re.compile(r"(- |  )?([^\s:]+)::(?:[ \t]+(.*?))?\s*")
# A comma inside a wikilink does not end a member.
_MEMBER = re.compile(r"(?=[^,\s])(?:\[\[[^\[\]]*+\]\]|[^,])++")
LIST_KEYS = ("tags", "alias")


class Property(NamedTuple):
    value: str
    line: SourceLine


def page_properties(note: NoteLines) -> dict[str, Property]:
    """Return the properties of a page by their keys in lower case. Only Logseq has any.

    If the first block has text below its properties, they are that block's and not the page's.
    """
    if not note.dialect.has_pages:
        return {}
    found: dict[str, Property] = {}
    body = note.lines[len(split_lines(note.scan.frontmatter.text)) :]
    for line in dropwhile(lambda one: not one.text.strip(), body):
        one = _PROPERTY.fullmatch(line.text)
        if not one and _is_item(found) and re.match(r"  (?!\s*(?:-\s|-?\Z))", line.text):
            return {}
        if not one or (found and one[1] == "- ") or one[2].lower() in found:
            break
        found[one[2].lower()] = Property(one[3] or "", line)
    return found


def joined_properties(
    added: Mapping[str, Property], own: Mapping[str, Property], newline: str
) -> Iterator[SourceLine]:
    """Yield the lines of a page's `own` properties with the `added` ones. Lists are joined."""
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
    return any(one.line.text.startswith("- ") for one in properties.values())


def _page_name(member: str) -> str:
    return member.strip(" #[]").casefold()
