"""Parse the HTML of the review page's Rendered view, and check that it shows both versions of a
note.
"""

import re
from collections import Counter
from html.parser import HTMLParser
from typing import NamedTuple

from notetree.diff.encoded import without_encoded_data
from notetree.merge.envelope import without_envelope
from notetree.records.frontmatter import body_of
from notetree.render.note_html import rendered_note

TEXT_BLOCKS = {"p", "pre", "h3", "h4", "h5", "h6", "th", "td"}
CONTAINERS = {"ul", "ol", "li", "blockquote", "aside"}
INLINE = {"em", "strong", "s", "span", "sup", "small", "code", "ins", "del"}
BLOCKS = {"p", "pre", "h3", "h4", "h5", "h6", "div", "ul", "ol", "blockquote", "aside"}
CHILDREN = {
    **dict.fromkeys(TEXT_BLOCKS | INLINE, INLINE | {"text"}),
    **dict.fromkeys(("article", "li", "blockquote", "aside"), BLOCKS),
    "ul": {"li"},
    "ol": {"li"},
    "table": {"tr"},
    "tr": {"th", "td"},
    "div": BLOCKS | {"table", "hr", "span"},
}
ATTRIBUTES = {"class", "id", "dir", "value", "tabindex", "data-level", "data-label", "data-width"}
GONE, COME = {"del", "removed", "left"}, {"ins", "added", "arrived"}
MARKS = GONE | COME | {"changed"}


class Element(NamedTuple):
    tag: str
    attributes: dict
    children: list

    @property
    def names(self):
        return {self.tag, *self.attributes.get("class", "").split()}


class Parser(HTMLParser):
    """An HTML parser that fails on any tag or attribute that is not ours, and on wrong nesting."""

    def __init__(self, html):
        super().__init__()
        self.open = [Element("article", {}, [])]
        self.feed(html)
        self.close()
        (self.root,) = self.open

    def handle_starttag(self, tag, attrs):
        assert tag in CHILDREN[self.open[-1].tag]
        assert dict(attrs).keys() <= ATTRIBUTES
        self.open[-1].children.append(element := Element(tag, dict(attrs), []))
        self.open += [element] * (tag != "hr")

    def handle_endtag(self, tag):
        closed = self.open.pop()
        assert closed.tag == tag
        assert tag != "table" or len({len(row.children) for row in closed.children}) == 1

    def handle_data(self, data):
        assert "text" in CHILDREN[self.open[-1].tag]
        self.open[-1].children.append(data)


def parsed(old, new):
    """Return the root element of the rendered change from the note `old` to `new`."""
    return Parser(rendered_note(old, new, "c").html).root


def text(element, without=frozenset()):
    """Return the text of `element`, less remarks, syntax and the tags or classes in `without`."""
    if isinstance(element, str):
        return element
    if element.names & {*without, "remark", "syntax"}:
        return ""
    return "".join(text(child, without) for child in element.children)


class Seen(NamedTuple):
    """A block or a table cell as a reader sees it."""

    text: str
    # The kind of block, and the lists and quotes around it.
    shape: tuple
    has_remark: bool
    marks: frozenset


def seen(element, without=frozenset(), around=(), marks=frozenset()):
    """Yield each block and cell that has text, once the marks in `without` are dropped."""
    if element.names & without:
        return
    marks |= element.names & MARKS
    children = [child for child in element.children if not isinstance(child, str)]
    if any("remark" in child.names for child in children if child.tag == "span"):
        marks |= {"remark"}
    if element.tag in TEXT_BLOCKS or element.tag == "hr":
        words = "―" if element.tag == "hr" else " ".join(text(element, without).split())
        shape = (*around, element.tag, element.attributes.get("data-level"))
        yield from [Seen(words, shape, "remark" in marks, marks)] * bool(words)
        return
    for child in children:
        yield from seen(
            child, without, around + (element.tag,) * (element.tag in CONTAINERS), marks
        )


def letters(source):
    return Counter(filter(str.isalpha, source))


def check_both_versions(old, new):
    """Check that the rendered change reads as `new` without its deletions, and as `old` without its
    insertions. Return its root element.
    """
    root = parsed(old, new)
    was, now = without_encoded_data(*(body_of(without_envelope(one)) for one in (old, new)))
    for body, without in ((now, GONE), (was, COME)):
        # The frontmatter keeps a rule at the body's start from being read as frontmatter.
        alone = [*seen(parsed(*[f"---\n---\n{body}"] * 2))]
        shown = [*seen(root, without)]
        assert [one.text for one in shown] == [one.text for one in alone]
        for one, plain in zip(shown, alone, strict=True):
            assert one.shape == plain.shape or (without is COME and one.has_remark), one
        # No letter of the source is left out, but for those that stand for something else.
        source = re.sub(r"<br ?/?>|\[[xX]\]", "", body)
        source = re.sub(r"&#?\w+;", "", source)
        drawn = letters("".join(one.text for one in alone))
        assert not letters(source) - drawn
    return root
