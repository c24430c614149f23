"""Find links that are not Markdown syntax: those in Dataview and Bases queries, and Logseq tags."""

import re
from collections.abc import Iterator

from notetree.markdown.events import to_bytes, to_text
from notetree.records.values import texts

# A start and an end offset, in bytes.
Span = tuple[int, int]

# Captures `Books` in `link("Books")` or `link("[[Books]]", …)`. YAML may have escaped the quotes,
# as in `"link(\"Books\")"` and `'link(''Books'')'`.
_LINK_CALL = re.compile(
    rb"""(?<![\w.])link\(\s*+(?:\\?"(?:\[\[)?([^"\\\n\[\]|]++)(?:\]\])?\\?"|"""
    rb"""''?(?:\[\[)?([^'"\\\n\[\]|]++)(?:\]\])?''?)\s*+[,)]"""
)
# Captures `Note` in `[[Note|label]]`, whose bar is escaped in a table. Brackets around a quotation
# mark, as in `"[[" + file.path + "]]"`, are not a link.
_WIKILINK = re.compile(rb'\[\[ *+([^\[\]|"\n]*[^\[\]|"\s\\]) *+(?:\\?\|[^\[\]\n]*+)?\]\]')
# What may follow the `#` of a Logseq tag, such as `compost` or `garden/beds`.
_TAG_NAME = r"""[^\s#,;:!?'"()\[\]`*+][^\s#,;:!?'"()\[\]`*]*(?<!\.)"""
# Punctuation ends a tag only before a space: `#std::vector` is not the tag `std`.
_TAG_END = r"""(?=[.;:!?'")\]*]*+(?![^\s,]))"""
# A wikilink is matched too, so that a `#` inside one is passed over.
_TAG = re.compile(rf"\[\[[^\[\]\n]*+\]\]|(?<![^\s,])#({_TAG_NAME}){_TAG_END}".encode())
_TAGS_PROPERTY = re.compile(rb"(?im)^[ \t]*+(?:- )?tags:: ([^\r\n]*)")
# One member of `tags:: compost, [[leaves, dry]]`. A comma inside a wikilink does not end it.
_TAGS_MEMBER = re.compile(rb"(?=[^,\s])(?:\[\[[^\[\]]*+\]\]|[^,])++")


def link_calls(source: bytes, start: int, end: int) -> Iterator[tuple[Span, str]]:
    """Yield the byte span and text of the name in each `link("name")` in `source[start:end]`.

    A name that starts or ends with a space is skipped: it is code, as in `"link(" + path + ")"`.
    """
    for found in _LINK_CALL.finditer(source, start, end):
        group = found.lastindex or 0
        # In `"link(" + path + ")"` what stands between the quotes is code.
        if (name := to_text(found[group])) == name.strip():
            yield found.span(group), name.replace("''", "'")


def count_base_links(base: str) -> int | None:
    """Count the `link("…")` calls in the YAML of an Obsidian base. Return None if it is invalid.

    This shows whether a rewrite broke a link: a name may hold a character that ends a YAML value,
    as the comma does in `[link("a, b")]`.
    """
    # Imported only now, as PyYAML starts slowly.
    from notetree.records.yaml_reader import InvalidYamlError, read_value

    try:
        return sum(len(_LINK_CALL.findall(to_bytes(text))) for text in texts(read_value(base)))
    except InvalidYamlError:
        return None


def query_language(event: str, value: str) -> str:
    """Return the language of a code fence in lower case, or "dataview" for an inline `=query`.

    `event` and `value` are a parser event's name and value. For any other event, return "".
    """
    if event == "Code":
        return "dataview" if re.match("=(?![=>~])", value) else ""
    return value.strip().lower() if event == "CodeBlock" else ""


def query_links(source: bytes, start: int, end: int, language: str) -> Iterator[tuple[Span, str]]:
    """Yield the byte span and the destination of each link in the code `source[start:end]`.

    Only Obsidian's queries have links: `link("…")` calls if `language` is "base" or "dataview", and
    wikilinks too if it is "dataview".
    """
    if language in ("base", "dataview"):
        yield from link_calls(source, start, end)
    if language != "dataview":
        return
    for found in _WIKILINK.finditer(source, start, end):
        if not source.endswith((b'link("', b"link('"), 0, found.start()):
            yield found.span(1), to_text(found[1])


def logseq_tags(source: bytes) -> Iterator[Span]:
    """Yield the byte span of each page name written as `#tag`, or listed in `tags:: one, other`."""
    yield from (found.span(1) for found in _TAG.finditer(source) if found[1])
    for line in _TAGS_PROPERTY.finditer(source):
        for member in _TAGS_MEMBER.finditer(source, *line.span(1)):
            # A tag or a wikilink is found as such, and what is in quotes is plain text.
            if not re.search(rb'[#"]|\[\[', name := member[0].rstrip()):
                yield member.start(), member.start() + len(name)


def as_tag(page: str) -> str:
    """Return a page name as it is written after a Logseq `#`: `compost`, but `[[leaf mould]]`."""
    return page if re.fullmatch(_TAG_NAME, page) else f"[[{page}]]"
