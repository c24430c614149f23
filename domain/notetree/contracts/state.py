"""A note as the Knowtation Hub's clients see it, and the id by which they name that state."""

import re
from typing import NamedTuple

from notetree.records.frontmatter import split_frontmatter
from notetree.records.javascript import WHITESPACE, canonical_json, json_of
from notetree.records.yaml_reader import InvalidYamlError, read_value
from notetree.text.encoding import BOM
from notetree.text.lines import with_lf

_HUB_FRONTMATTER = re.compile(r"---\r?\n(.*?)\r?\n---\r?\n", re.DOTALL)


class NoteState(NamedTuple):
    frontmatter: object
    body: str

    @property
    def id(self) -> str:
        return _id(f"{canonical_json(self.frontmatter)}\0{self.body}")


def note_state(text: str) -> NoteState:
    """What we serve. Unlike the Hub, it finds frontmatter after a BOM, for one."""
    frontmatter, body = split_frontmatter(text.removeprefix(BOM))
    return NoteState(json_of(dict(frontmatter.values)), body.rstrip(WHITESPACE))


def state_id(text: str | None) -> str:
    """The id that a client of the Hub itself works out. None is a note that does not exist."""
    if text is None:
        return _id("\0")
    found = _HUB_FRONTMATTER.match(text)
    try:
        values = json_of(read_value(with_lf(found[1]) + "\n")) if found else None
    except InvalidYamlError:
        values = None
    body = text[found.end() if found else 0 :].rstrip(WHITESPACE)
    return NoteState({} if values in (None, "", 0, False) else values, body).id


def served_id(text: str | None) -> str:
    """The id that a client works out from what we serve. It differs only for odd files."""
    return state_id(None) if text is None else note_state(text).id


def names_state(candidate: str, text: str | None) -> bool:
    return candidate == served_id(text) or candidate == state_id(text)


def _id(text: str) -> str:
    """FNV-1a, 64 bits."""
    digest = 0xCBF29CE484222325
    for byte in text.encode(errors="replace"):
        digest = (digest ^ byte) * 0x100000001B3 & 0xFFFFFFFFFFFFFFFF
    return f"kn1_{digest:016x}"
