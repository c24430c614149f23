"""Find the links that are no Markdown: those in queries, and Logseq's tags."""

import re
from collections.abc import Iterator

from notetree.markdown.events import to_bytes, to_text
from notetree.records.values import texts

Span = tuple[int, int]

# YAML may have escaped the quotes, as in `"link(\"Books\")"` and `'link(''Books'')'`.
_LINK_CALL = re.compile(
    rb"""(?<![\w.])link\(\s*+(?:\\?"(?:\[\[)?([^"\\\n\[\]|]++)(?:\]\])?\\?"|"""
    rb"""''?(?:\[\[)?([^'"\\\n\[\]|]++)(?:\]\])?''?)\s*+[,)]"""
)
# Brackets around a quote are no link: `"[[" + file.path + "]]"`. In a table the bar is escaped.
_WIKILINK = re.compile(rb'\[\[ *+([^\[\]|"\n]*[^\[\]|"\s\\]) *+(?:\\?\|[^\[\]\n]*+)?\]\]')
_TAG_NAME = r"""[^\s#,;:!?'"()\[\]`*+][^\s#,;:!?'"()\[\]`*]*(?<!\.)"""
# Punctuation ends a tag only before a space: `#std::vector` is not the tag `std`.
_TAG_END = r"""(?=[.;:!?'")\]*]*+(?![^\s,]))"""
# A wikilink is matched too, so that a `#` inside one is passed over.
_TAG = re.compile(rf"\[\[[^\[\]\n]*+\]\]|(?<![^\s,])#({_TAG_NAME}){_TAG_END}".encode())
_TAGS_PROPERTY = re.compile(rb"(?im)^[ \t]*+(?:- )?tags:: ([^\r\n]*)")
_TAGS_MEMBER = re.compile(rb"(?=[^,\s])(?:\[\[[^\[\]]*+\]\]|[^,])++")


def link_calls(source: bytes, start: int, end: int) -> Iterator[tuple[Span, str]]:
    """Yield the place and the text of the name in each `link("…")` between two offsets."""
    for found in _LINK_CALL.finditer(source, start, end):
        group = found.lastindex or 0
        # In `"link(" + path + ")"` what stands between the quotes is code.
        if (name := to_text(found[group])) == name.strip():
            yield found.span(group), name.replace("''", "'")


def count_base_links(base: str) -> int | None:
    """Count the `link("…")` in a base as YAML reads it. Return None if it is not valid.

    A name may hold a character that ends a value there, as a comma does in `[link("a, b")]`.
    """
    # Imported only now, as PyYAML starts slowly.
    from notetree.records.yaml_reader import InvalidYamlError, read_value

    try:
        return sum(len(_LINK_CALL.findall(to_bytes(text))) for text in texts(read_value(base)))
    except InvalidYamlError:
        return None


def query_language(event: str, value: str) -> str:
    """Return the language of a fence. To Dataview, a code span that starts with `=` is a query."""
    if event == "Code":
        return "dataview" if re.match("=(?![=>~])", value) else ""
    return value.strip().lower() if event == "CodeBlock" else ""


def query_links(source: bytes, start: int, end: int, language: str) -> Iterator[tuple[Span, str]]:
    """Yield the place and the destination of each link in some code, if that is a query."""
    if language in ("base", "dataview"):
        yield from link_calls(source, start, end)
    if language != "dataview":
        return
    for found in _WIKILINK.finditer(source, start, end):
        if not source.endswith((b'link("', b"link('"), 0, found.start()):
            yield found.span(1), to_text(found[1])


def logseq_tags(source: bytes) -> Iterator[Span]:
    """Yield the place of each page's name in `#tag` and in `tags:: one, other`."""
    yield from (found.span(1) for found in _TAG.finditer(source) if found[1])
    for line in _TAGS_PROPERTY.finditer(source):
        for member in _TAGS_MEMBER.finditer(source, *line.span(1)):
            # A tag or a wikilink is found as such, and what is in quotes is plain text.
            if not re.search(rb'[#"]|\[\[', name := member[0].rstrip()):
                yield member.start(), member.start() + len(name)


def as_tag(page: str) -> str:
    """Return a page's name as a tag must spell it: `compost`, but `[[leaf mould]]`."""
    return page if re.fullmatch(_TAG_NAME, page) else f"[[{page}]]"
