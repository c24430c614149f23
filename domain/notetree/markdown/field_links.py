"""Find the links in a note's frontmatter."""

import re
from collections.abc import Iterator
from itertools import chain

from notetree.markdown.events import to_bytes
from notetree.markdown.model import LinkKind
from notetree.markdown.queries import Span
from notetree.records.frontmatter import Frontmatter
from notetree.records.values import Value, texts

_YAML_COMMENT = rb"(?m)^[ \t]*+(?:[\w-]+: +)?# [^\r\n]*|(?<=\]\][\"'] )#[^\r\n]*"
_FIELD_LINK = re.compile(
    r"\[\[\s*+([^\[\]|\n]++)(?:\|[^\[\]\n]*+)?\]\]|\A\[[^\[\]]*\]\(([^\s<>]+)\)\Z"
)

_Found = tuple[Span, LinkKind, str]


def field_links(frontmatter: Frontmatter) -> Iterator[_Found]:
    """Yield the place, kind and destination of each link. Offsets count back from the body."""
    start = -len(to_bytes(frontmatter.text[len(frontmatter.opening + frontmatter.lead) :]))
    for field in frontmatter.fields:
        source = to_bytes(field.text)
        if b"[[" in source or b"](" in source:
            uncommented = re.sub(_YAML_COMMENT, lambda comment: b" " * len(comment[0]), source)
            yield from _placed(field.value, uncommented, start)
        start += len(source)


def _placed(value: Value, source: bytes, start: int) -> Iterator[_Found]:
    """Yield each link in a field's value, with its place in the field's source.

    If YAML spells one in a way that we cannot rewrite, it and all later ones get an empty span.
    """
    position = 0
    for wiki, inline in chain.from_iterable(map(_FIELD_LINK.findall, texts(value))):
        destination = wiki.strip() or inline
        found = re.compile(_quoted_in_any_way(destination)).search(source, position)
        begin, position = found.span(1) if found else (len(source) - 1,) * 2
        kind = LinkKind.WIKI if wiki else LinkKind.INLINE
        yield (start + begin, start + position), kind, destination


def _quoted_in_any_way(destination: str) -> bytes:
    """Return a pattern for a link in YAML, where a quote may be escaped and a line folded."""
    forms = {"'": "''?", '"': r'\\?"', " ": r"\s+"}
    spelled = "".join(forms.get(sign) or re.escape(sign) for sign in destination)
    return to_bytes(rf"(?:\[\[\s*|\]\()({spelled})\s*[|\])]")
