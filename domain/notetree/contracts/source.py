"""Read a note as Knowtation does: its fields, its headings, and the id that identifies its content.

Knowtation parses plain CommonMark, and uses JavaScript's definition of white space.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from notetree.errors import LimitError
from notetree.limits import check_note_size
from notetree.markdown.events import CLOSE, LEAF, OPEN, events, repaired, to_bytes
from notetree.records import javascript
from notetree.records.frontmatter import split_frontmatter
from notetree.records.values import Value
from notetree.records.yaml_reader import InvalidYamlError, read_value
from notetree.text.encoding import BOM
from notetree.text.lines import with_lf
from notetree.text.words import nfc

MAX_BODY_LENGTH = 1_000_000

# To JavaScript an emoji is two surrogates, which count as letters beside `*` and `_`.
_ASTRAL = rb"[\xf0-\xf4][\x80-\xbf]{3}"
_ASTRAL_BY_EMPHASIS = re.compile(rb"(?<=[*_])" + _ASTRAL + rb"|" + _ASTRAL + rb"(?=[*_])")
_LETTER_LIKE = "\U000f0000".encode()
_HUB_FRONTMATTER = re.compile(r"---\r?\n(.*?)\r?\n---\r?\n", re.DOTALL)


@dataclass(slots=True)
class Heading:
    """A Markdown heading: its level, offset and plain text, and whether it has content below it.

    It is read in the same way as by Knowtation, the notes server whose API ours follows.
    """

    level: int
    # The heading's offset in the body, in bytes.
    start: int
    text: str = ""
    has_body: bool = False


def split_note(markdown: str) -> tuple[Mapping[str, Value], str]:
    """Return a note's frontmatter fields and its body, or raise if the note is too large.

    Invalid YAML gives no fields.
    """
    check_note_size(len(to_bytes(markdown)))
    frontmatter, body = split_frontmatter(markdown.removeprefix(BOM))
    return frontmatter.values, body


def read_headings(body: str) -> list[Heading]:
    """Return every heading in a note's `body`, including those inside quotes and lists.

    Raise `LimitError` if the body is longer than `MAX_BODY_LENGTH` characters.
    """
    body = body.rstrip(javascript.WHITESPACE)
    if javascript.length(body) > MAX_BODY_LENGTH:
        raise LimitError(
            f"the note's body is longer than the limit of {MAX_BODY_LENGTH:,} characters; "
            "split it into smaller notes"
        )
    source = to_bytes(body.removeprefix(BOM).replace("\0", "\ufffd"))
    copy = _ASTRAL_BY_EMPHASIS.sub(_LETTER_LIKE, repaired(source))

    headings: list[Heading] = []
    ancestors: list[Heading] = []
    # The headings that get a body if the top-level block being read turns out to have content.
    waiting: list[Heading] = []
    pieces: list[str] | None = None
    depth = images = 0
    for action, name, start, _, value in events(source, copy, extensions=False):
        if not depth:
            waiting = [] if name == "Heading" else list(ancestors)
        depth += {OPEN: 1, CLOSE: -1, LEAF: 0}[action]
        if action == LEAF and waiting and (name == "Rule" or javascript.trim(value)):
            while waiting:
                waiting.pop().has_body = True
        if name == "Heading" and action == OPEN:
            headings.append(Heading(value, start))
            ancestors = [*(above for above in ancestors if above.level < value), headings[-1]]
            pieces = []
        elif pieces is None:
            continue
        elif name == "Heading":
            headings[-1].text = javascript.collapse(nfc("".join(pieces)))
            pieces = None
        else:
            if name == "Image" and action == CLOSE:
                images -= 1
            text = value if action == LEAF else ""
            if name == "Text" and source.startswith(b"&#", start):
                text = _entity_text(value)
            pieces.append(text if name == "Text" else _set_apart(name, text, images > 0))
            if name == "Image" and action == OPEN:
                images += 1
    return headings


def _set_apart(name: str, text: str, in_image: bool) -> str:
    """Return the `text` of an inline element, such as code, with a space added on each side.

    This builds a heading's plain text as the Knowtation notes server does. Inside an image's alt
    text (`in_image`), no spaces are added, and an element whose `name` is "SoftBreak" gives one
    space.
    """
    if in_image:
        return " " if name == "SoftBreak" else text
    return f" {text} "


def _entity_text(text: str) -> str:
    """Return `text`, decoded from an entity such as `&#1;`, or U+FFFD if it is not allowed.

    Unicode noncharacters are not allowed, nor are control characters other than tab, line feed,
    form feed and carriage return.
    """
    code = ord(text) if len(text) == 1 else 0x20
    is_control = (code < 0x20 and text not in "\t\n\f\r") or 0x7F <= code <= 0x9F
    is_noncharacter = 0xFDD0 <= code <= 0xFDEF or code & 0xFFFE == 0xFFFE
    return "\ufffd" if is_control or is_noncharacter else text


class NoteState(NamedTuple):
    """A note's frontmatter, as JSON values, and its body. Their hash identifies its version."""

    frontmatter: object
    body: str

    @property
    def id(self) -> str:
        """Return a hash of this frontmatter and body, `kn1_…`, which identifies a note's version.

        It is computed as in Knowtation, the notes server whose API ours follows.
        """
        return _id(f"{javascript.canonical_json(self.frontmatter)}\0{self.body}")


def note_state(text: str) -> NoteState:
    """Return the frontmatter and the body of a note's `text`, as our server sends them to clients.

    The body loses its trailing white space. Knowtation's server, whose API ours follows, splits a
    few unusual files differently: it finds no frontmatter after a BOM, for example.
    """
    frontmatter, body = split_frontmatter(text.removeprefix(BOM))
    return NoteState(
        javascript.json_of(dict(frontmatter.values)), body.rstrip(javascript.WHITESPACE)
    )


def state_id(text: str | None) -> str:
    """Return the hash by which clients of Knowtation, a notes server, identify a note's version.

    It covers the parsed frontmatter, and the body without trailing white space. `text` is the whole
    note, or None for a note that does not exist.
    """
    if text is None:
        return _id("\0")
    found = _HUB_FRONTMATTER.match(text)
    try:
        values = javascript.json_of(read_value(with_lf(found[1]) + "\n")) if found else None
    except InvalidYamlError:
        values = None
    body = text[found.end() if found else 0 :].rstrip(javascript.WHITESPACE)
    return NoteState({} if values in (None, "", 0, False) else values, body).id


def served_id(text: str | None) -> str:
    """Return the version hash that a client computes for the note `text` as our server sends it.

    It covers the frontmatter and the body. It differs from `state_id`, the hash of the Knowtation
    server, only for unusual files, such as one with a BOM. `text` is None for a note that does not
    exist.
    """
    return state_id(None) if text is None else note_state(text).id


def matches_state_id(candidate: str, text: str | None) -> bool:
    """Return whether `candidate` is the state id (a hash of the content) of the note `text`.

    Our server and Knowtation, another notes server, hash a few unusual notes differently, and
    either hash is accepted. `text` is None if the note does not exist.
    """
    return candidate == served_id(text) or candidate == state_id(text)


def _id(text: str) -> str:
    """Return `kn1_` and the 64-bit FNV-1a hash of `text`, in hexadecimal."""
    digest = 0xCBF29CE484222325
    for byte in text.encode(errors="replace"):
        digest = (digest ^ byte) * 0x100000001B3 & 0xFFFFFFFFFFFFFFFF
    return f"kn1_{digest:016x}"
