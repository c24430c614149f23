"""Render a note's body as HTML, with the changes between two versions marked.

Both versions are read as blocks, and each block is drawn from its own version. Without what is
marked as gone the HTML reads as the new note, and without what is marked as new, as the old one.

Only the tags that we name are written, and all else is escaped. So a note's own HTML shows as
source, a link leads nowhere, and an image is a label: nothing can run or load. Words that Markdown
would not show, such as a link's target, are written small, so nothing can hide either.
"""

from collections.abc import Iterator
from html import escape
from typing import NamedTuple

from notetree.diff.encoded import without_encoded_data
from notetree.errors import InputError
from notetree.merge.envelope import without_envelope
from notetree.records.frontmatter import body_of
from notetree.render.display import (
    TICKED,
    UNTICKED,
    Container,
    DisplayBlock,
    display_blocks,
    text_of_runs,
)
from notetree.render.interleave import Clues, Fate, interleaved, move_remarks
from notetree.render.table_html import table_html
from notetree.render.text_html import compared_html, remarks_html, shared_length, text_html

_VERBATIM = ("code", "indented code", "HTML")
_CONTAINER_TAGS = {"Item": "li", "BlockQuote": "blockquote", "FootnoteDefinition": "aside"}
# A note's `#` becomes `<h3>`, since the review page uses the first two levels itself.
_HEADING_SHIFT = 2
_ONLY_LAYOUT = '<p class="remark">only spacing or markers changed</p>'


class RenderedNote(NamedTuple):
    """A note's body as HTML with its changes marked, and the element ids for jumping to them."""

    html: str
    # The id of the first change under each heading.
    anchors: list[str]


def rendered_note(old: str, new: str, id_prefix: str) -> RenderedNote | None:
    """Render the body of the note `new` as HTML, with each change from `old` marked.

    Frontmatter is left out. If `old` is empty, the note is marked as added as a whole, so that it
    is easy to read. Return None if a version cannot be drawn, as when it has far more markup than
    text. Element ids start with `id_prefix`.
    """
    was, now = without_encoded_data(*(body_of(without_envelope(text)) for text in (old, new)))
    try:
        blocks = display_blocks(now)
        writer = _Writer(display_blocks(was) if old else blocks, blocks, escape(id_prefix))
        html = writer.html()
    except InputError:
        return None
    if not old and html:
        html = f'<div class="added whole-note">{html}</div>'
    elif was != now and not writer.anchors:
        html = _ONLY_LAYOUT + html
    return RenderedNote(html, writer.anchors)


class _Writer:
    """Writes the old and the new blocks of a note as one HTML document, with the changes marked."""

    def __init__(self, old: list[DisplayBlock], new: list[DisplayBlock], id_prefix: str) -> None:
        self._old, self._new, self._id_prefix = old, new, id_prefix
        self._steps = interleaved([*map(_clues, old)], [*map(_clues, new)])
        self._moves = move_remarks(self._steps, ("up", "down"))
        self.anchors: list[str] = []
        self._has_anchor = False
        self._out: list[str] = []
        self._open: list[Container] = []
        # What each old list, item or quote became. A removed block is drawn inside the new one.
        self._successors: dict[Container, Container] = {}
        for fate, i, j in self._steps:
            if fate is Fate.KEPT and i is not None and j is not None:
                self._record_successors(old[i], new[j])

    def html(self) -> str:
        """Return the HTML of a rendered note that shows the changes between its two versions.

        This also fills `self.anchors` with the HTML ids for jumping to changes. Call it only once.
        """
        for position in range(len(self._steps)):
            self._write_step(position)
        self._close_containers(0)
        return "".join(self._out)

    def _record_successors(self, old: DisplayBlock, new: DisplayBlock) -> None:
        """Record which new list, item or quote each old one around a block became, in a diff.

        `old` and `new` are the block's two versions. Their containers are paired from the
        outermost, if they have the same HTML tag. List items are paired only if the block starts
        both. An earlier pairing stays.
        """
        for was, now in zip(old.containers, new.containers, strict=False):
            is_same_item = old.starts(was) and new.starts(now)
            if _tag(was) == _tag(now) and (was.name != "Item" or is_same_item):
                self._successors.setdefault(was, now)

    def _write_step(self, position: int) -> None:
        """Append the HTML for one block of a rendered diff, with its changes marked.

        `position` is its index in the list that interleaves the blocks of the old and the new note.
        """
        step = self._steps[position]
        old = None if step.old is None else self._old[step.old]
        new = None if step.new is None or step.is_gone else self._new[step.new]
        block = new or old
        assert block, "every step has a version"
        html, is_changed = _content(old, new)
        remarks = [self._moves[position]]
        if old and new:
            remarks += [*_remarks(old, new)] or [self._regrouping(position, old, new)]
        elif block.kind == "rule" and step.fate in (Fate.ADDED, Fate.REMOVED):
            remarks.append(f"rule {step.fate}")
        is_changed |= any(remarks)
        mark = step.css_class(is_changed)
        self._enter_containers(block)
        self._has_anchor &= block.kind != "heading"
        self._out.append(_element(block, mark, self._next_anchor() if mark else "", html, remarks))

    def _regrouping(self, position: int, old: DisplayBlock, new: DisplayBlock) -> str:
        """Return a remark if a list or quote was split, or two were joined, just above a block.

        Otherwise return "". `old` and `new` are the versions of the block at `position`.
        """
        if not position or self._steps[position - 1][1:] != (old.position - 1, new.position - 1):
            return ""
        old_above, new_above = self._old[old.position - 1], self._new[new.position - 1]
        was = shared_length(old_above.containers, old.containers)
        now = shared_length(new_above.containers, new.containers)
        if was == now or _place(old_above) != _place(new_above):
            return ""
        return "joined to the above" if now > was else "split from the above"

    def _next_anchor(self) -> str:
        """Return a new HTML id for the first change under a heading, and "" for later changes."""
        if self._has_anchor:
            return ""
        self._has_anchor = True
        self.anchors.append(f"{self._id_prefix}-{len(self.anchors) + 1}")
        return self.anchors[-1]

    def _enter_containers(self, block: DisplayBlock) -> None:
        """Close and open HTML tags until just the lists, items and quotes of `block` are open."""
        wanted = [self._successors.get(outer, outer) for outer in block.containers]
        self._close_containers(shared := shared_length(self._open, wanted))
        for container in block.containers[shared:]:
            attributes = ' class="callout"' if container.is_callout else ""
            if container.name == "Item" and not block.starts(container):
                # A removed block interrupted the item, which has had its bullet.
                attributes = ' class="continued"'
            elif container.name == "Item" and container.number is not None:
                attributes = f' value="{container.number:d}"'
            # The outermost one takes its direction from its text, and the others follow it.
            if container is block.containers[0]:
                attributes += ' dir="auto"'
            self._out.append(f"<{_tag(container)}{attributes}>")
        self._open = wanted

    def _close_containers(self, depth: int) -> None:
        """Write closing tags for the open lists, items and quotes, until only `depth` are left."""
        while len(self._open) > depth:
            self._out.append(f"</{_tag(self._open.pop())}>")


def _tag(container: Container) -> str:
    """Return the HTML tag name for `container`: ul, ol, li, blockquote, or aside for a footnote."""
    return _CONTAINER_TAGS.get(container.name) or ("ul" if container.number is None else "ol")


def _place(block: DisplayBlock) -> tuple[tuple[str, ...], bool]:
    """Return a block's nesting: the HTML tags around it, and whether it starts a list item."""
    return tuple(map(_tag, block.containers)), _is_item(block)


def _is_item(block: DisplayBlock) -> bool:
    """Return whether `block` is the first block of a list item, and so has a bullet or a number."""
    return any(
        container.name == "Item" and block.starts(container) for container in block.containers
    )


def _clues(block: DisplayBlock) -> Clues:
    """Return the features by which a rendered diff pairs `block` with its old or new version.

    They include its text, its first line, its kind, and whether it is a heading.
    """
    lines = [" | ".join(map(text_of_runs, row)) for row in block.rows] or [text_of_runs(block.runs)]
    text = "\n".join(lines)
    family = block.kind
    if block.kind in ("paragraph", "heading"):
        family = "prose"
    elif block.kind in _VERBATIM:
        family = "code"
    content = block.kind, block.level, _place(block), text
    return Clues(content, lines[0], text, family, is_landmark=block.kind == "heading")


def _content(old: DisplayBlock | None, new: DisplayBlock | None) -> tuple[str, bool]:
    """Return the inner HTML for a block with its changes marked, and whether any are marked.

    `old` is None for an added block, and `new` is None for a removed one.
    """
    if (old and old.rows) or (new and new.rows):
        return table_html(old, new)
    if old and new:
        return compared_html(old.runs, new.runs, is_verbatim=new.kind in _VERBATIM)
    if old:
        return text_html(old.runs, "del"), True
    return text_html(new.runs if new else [], "ins"), True


def _element(block: DisplayBlock, mark: str, anchor: str, html: str, remarks: list[str]) -> str:
    """Wrap `html` in the element for `block`, with the CSS class `mark` and the id `anchor`.

    `remarks` are added as small labels.
    """
    attributes = f' class="{mark}"' if mark else ""
    if anchor:
        attributes += f' id="{anchor}"'
    labels = remarks_html(remarks)
    if block.kind == "table":
        return f'<div{attributes}>{labels}<div class="wide" tabindex="0">{html}</div></div>'
    if block.kind == "rule":
        return f"<div{attributes}>{labels}<hr></div>"
    tag = "pre" if block.kind in _VERBATIM else "p"
    if block.kind == "heading":
        tag = f"h{min(block.level + _HEADING_SHIFT, 6)}"
        attributes += f' data-level="{block.level}"'
    return f"<{tag}{attributes}>{html}{labels}</{tag}>"


def _remarks(old: DisplayBlock, new: DisplayBlock) -> Iterator[str]:
    """Yield a label, such as "ticked" or "was heading 2", for each non-text change to a block."""
    boxes = tuple(block.runs[0].text if block.runs else "" for block in (old, new))
    if boxes in ((UNTICKED, TICKED), (TICKED, UNTICKED)):
        yield "ticked" if boxes[1] == TICKED else "unticked"
    if (old.kind, old.level) != (new.kind, new.level):
        yield f"was heading {old.level}" if old.level else f"was {old.kind}"
    if old.containers or new.containers:
        if nesting := [*_nesting_remarks(old, new)]:
            yield from nesting
        elif _place(old) != _place(new):
            yield "nested anew"


def _nesting_remarks(old: DisplayBlock, new: DisplayBlock) -> Iterator[str]:
    """Yield a label, such as "indented" or "quoted", for each change in what encloses a block."""

    def named(block: DisplayBlock, name: str) -> list[Container]:
        """Return the containers around `block` that are of the kind `name`, such as "List"."""
        return [container for container in block.containers if container.name == name]

    for name, more, fewer in (
        ("BlockQuote", "quoted", "unquoted"),
        ("FootnoteDefinition", "now in a footnote", "was in a footnote"),
    ):
        if change := len(named(new, name)) - len(named(old, name)):
            yield more if change > 0 else fewer
    was, now = named(old, "List"), named(new, "List")
    if _is_item(old) != _is_item(new):
        yield "now a list item" if _is_item(new) else "was a list item"
    elif len(was) != len(now):
        yield "indented" if len(now) > len(was) else "outdented"
    elif _is_item(new) and was[-1].number != now[-1].number:
        number = named(old, "Item")[-1].number
        yield "was a bullet" if number is None else f"was number {number}"
