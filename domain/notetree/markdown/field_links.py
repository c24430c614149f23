"""Find the links in a note's frontmatter."""

import re
from collections.abc import Iterator
from itertools import chain

from notetree.markdown.events import to_bytes
from notetree.markdown.model import LinkKind
from notetree.markdown.queries import Span
from notetree.records.frontmatter import Frontmatter
from notetree.records.values import Value, texts

# A comment that fills a line or a value (`key: # text`), or follows a quoted link (`"[[a]]" # x`).
_YAML_COMMENT = rb"(?m)^[ \t]*+(?:[\w-]+: +)?# [^\r\n]*|(?<=\]\][\"'] )#[^\r\n]*"
# Captures `Note` in `[[Note|label]]`, or `a.md` in a value that is nothing but `[text](a.md)`.
_FIELD_LINK = re.compile(
    r"\[\[\s*+([^\[\]|\n]++)(?:\|[^\[\]\n]*+)?\]\]|\A\[[^\[\]]*\]\(([^\s<>]+)\)\Z"
)

_Found = tuple[Span, LinkKind, str]


def field_links(frontmatter: Frontmatter) -> Iterator[_Found]:
    """Yield the byte span, the kind and the destination of each link in `frontmatter`.

    Offsets are relative to the start of the note's body, so they are negative.
    """
    start = -len(to_bytes(frontmatter.text[len(frontmatter.opening + frontmatter.lead) :]))
    for field in frontmatter.fields:
        source = to_bytes(field.text)
        if b"[[" in source or b"](" in source:
            uncommented = re.sub(_YAML_COMMENT, lambda comment: b" " * len(comment[0]), source)
            yield from _placed(field.value, uncommented, start)
        start += len(source)


def _placed(value: Value, source: bytes, start: int) -> Iterator[_Found]:
    """Yield the byte span, kind and destination of each link in a frontmatter field's `value`.

    `source` is the field's raw text, which begins at the offset `start`. If YAML spells a link in a
    way that cannot be rewritten, that link and all later ones get an empty span.
    """
    position = 0
    for wiki, inline in chain.from_iterable(map(_FIELD_LINK.findall, texts(value))):
        destination = wiki.strip() or inline
        found = re.compile(_quoted_in_any_way(destination)).search(source, position)
        begin, position = found.span(1) if found else (len(source) - 1,) * 2
        kind = LinkKind.WIKI if wiki else LinkKind.INLINE
        yield (start + begin, start + position), kind, destination


def _quoted_in_any_way(destination: str) -> bytes:
    """Return a regex that finds a link to `destination` in raw YAML, and captures the destination.

    It allows for escaped quotes, and for a line break in place of a space.
    """
    forms = {"'": "''?", '"': r'\\?"', " ": r"\s+"}
    spelled = "".join(forms.get(sign) or re.escape(sign) for sign in destination)
    return to_bytes(rf"(?:\[\[\s*|\]\()({spelled})\s*[|\])]")
