"""Find the positions of a note's links, anchors and labels, by the rules of one tool.

`parse_note` cuts a note into sections, alike for every tool. This module keeps positions instead,
so that a link can be reported on its line and rewritten in place. Offsets count UTF-8 bytes.
"""

import html
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, chain
from typing import NamedTuple

from notetree.limits import check_note_size
from notetree.markdown.dialects import Dialect, Slugs
from notetree.markdown.events import (
    CLOSE,
    OPEN,
    LinkValue,
    events,
    link_definitions,
    masked,
    repaired,
    to_bytes,
    to_text,
    undefined_references,
    without_conflicts,
)
from notetree.markdown.field_links import field_links
from notetree.markdown.inlines import LITERAL_EVENTS, HeadingCollector
from notetree.markdown.links import PLACEHOLDER, Anchor, LinkRole, WrittenLink, is_outside
from notetree.markdown.model import LinkKind
from notetree.markdown.queries import Span, logseq_tags, query_language, query_links
from notetree.records.frontmatter import split_frontmatter
from notetree.text.encoding import BOM
from notetree.text.words import nfc
from notetree.tree.node import HeadingPath

_CONTAINERS = frozenset(("Item", "BlockQuote", "FootnoteDefinition"))
_READ = _CONTAINERS | LITERAL_EVENTS | {"Heading", "Link", "Image", "HtmlBlock", "InlineHtml"}
_READ |= {"FootnoteReference"}

# A destination without angle brackets. It may hold balanced parentheses: `a_(b).md`.
_BARE = rb"(?:\\.|[^\s()]|\((?:\\.|[^\s()]|\([^\s()]*+\))*+\))*+"
# Captures the destination in `](a.md)`, `](<a b.md>)` or `]: a.md`.
_DESTINATION = re.compile(rb"\][(:][ \t]*+(?:\r?\n[ \t>]*+)?(?:<((?:\\.|[^<>\n])*+)>|(%b))" % _BARE)
# These capture `Note` in `[[Note|label` and in `[[label|Note`.
_WIKILINK = re.compile(rb"!?\[\[\s*+([^|]*+)")
_LABEL_FIRST_WIKILINK = re.compile(rb"!?\[\[(?:[^|]*+\|)?\s*+([^|]*+)")
# Brackets that look like program code: `x[[1]]` or `[[ -f x ]]`.
_NO_WIKILINK = re.compile(rb"(?<=[a-zA-Z0-9)])\[|\[\[ ")
# `[[paper]](address)`, `[[2]][label]` and `[[2]]`, which may be CommonMark links.
_BRACKETED_TEXT = rb'\[\[([^\[\]\n]++)\]\](\(%b(?:\s+"[^"\n]*")?\)|\[[^\[\]\n]++\])?' % _BARE
# An HTML comment, or a `<script>` or `<style>` element.
_HTML_COMMENT = rb"(?s)<!--.*?(?:-->|\Z)|<(script|style)\b.*?(?:</\1|\Z)"
_TAG = re.compile(rb"(?i)<([a-z][\w-]*+)([^<>]*+)>")
# Captures the name and the value of ` src="a"`, ` src='a'` or ` src=a`.
_ATTRIBUTE = re.compile(rb"""\s([\w-]++)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+?)(?=\s|/?\Z))""")
# A quick test for HTML that may hold a link, an id or a heading.
_RELEVANT_HTML = re.compile(rb"(?i)\s(?:id|name|src|href|srcset|poster)\s*=|</h[1-6]")
_LINKING_ATTRIBUTES = (b"href", b"src", b"srcset", b"poster")
_LINKING_TAGS = (b"a", b"img", b"video", b"audio", b"source", b"iframe", b"embed")
# Captures the level and the content of `<h2>Title</h2>`.
_HTML_HEADING = rb"(?is)<h([1-6])\b[^<>]*+>((?:(?!</?h[1-6]).)*+)</h"
# `^a1b2` at the end of a line.
_BLOCK_ID = rb"(?m)\^(?<![^\s\]]\^)[A-Za-z0-9-]++(?=[ \t]*\r?$)"
# Captures `intro` in `{#intro}`, `{: .wide #intro}` or `{id="intro"}`.
EXPLICIT_ID = r"\{(?=[^{}\n]*+\}):?(?:[^{}\n#]*?\s)??(?:#|id=[\"']?)([^\s{}#\"']++)[^{}\n]*+\}"
# MyST's `(name)=`, above what it names.
_TARGET_LINE = rb"(?m)^[ \t]*+\(([^()\n]++)\)=[ \t]*\r?$"
# A Templater script, `<% … %>`, which runs when a template is filled in.
SCRIPT = r"(?s)<%(?:(?!<%|%>).)*+%>"
# Captures `1` in the footnote reference `[^1]`. `[^a-z]` and `[^x]+` are more likely regexes.
_FOOTNOTE = rb"\[\^(?<!\\\[\^)(?!\w-\w(?:\w-\w|[_\]]))([\w\x80-\xff-]++)\](?![(*+{])"
# A comment that turns link checks off or on, such as `<!-- notetree-disable-next-line -->`.
_DIRECTIVE = (
    rb"(?:<!--|%%|\{/\*)\s*notetree-(disable-next-line|disable-line|disable|enable)(?!-\w)\b"
)
# A line that includes other text when a site is built, such as `--8<-- "a.md"`, `::: my.module` or
# `{% include a.md %}`. The headings in that text are unknown to us.
_INCLUDE = (
    rb"(?m)^[ \t]*+(?:-+8<-+|::: +[\w.-]+\s*$|::include\{|\{[%!]-?\s*include|\{!|\{\{ *#include)"
)
# A line `[label]: url "title"`, even where CommonMark would take it for part of a paragraph.
_LATE_DEFINITION = rb"(?m)^\[([^\[\]^\n]++)\]: ++<?([^\s<>]++)>?(?: +\"[^\"\n]*\")?\s*?$"
# Captures the key and the value of `title:: Beds` or `alias: a, b`.
_PAGE_NAMES = r"(?im)^(?:- )?(title|alias)::? +(.+)"


class WrittenLabel(NamedTuple):
    """One place where the label of a reference link or a footnote is defined or used.

    `key` is the normalised label, and starts with `^` for a footnote.
    """

    key: str
    lines: range
    # The bytes to replace when the label is renamed, and a format string for the new label.
    span: Span
    form: str = "{}"


def label_key(label: str) -> str:
    """Normalise a link or footnote label for comparison: casefolded, and with single spaces."""
    return " ".join(label.casefold().split())


class NoteScan:
    """The links, headings, ids and reference labels found in one note, with their positions.

    `dialect` is the Markdown flavour, such as Obsidian's. `links` has the links into the vault, and
    `spans` the byte range of each one's destination in `source`. `anchors` are the headings and
    ids. `definitions` and `uses` are where link and footnote labels, like `[^1]`, are defined and
    used.
    """

    def __init__(self, text: str, dialect: Dialect) -> None:
        self.source = to_bytes(text)
        check_note_size(len(self.source))
        self.frontmatter, self.body = split_frontmatter(text.removeprefix(BOM), toml=True)
        self.anchors: list[Anchor] = []
        self.heading_paths: list[HeadingPath] = [()]
        # The byte span of each heading's text, by line number.
        self.heading_spans: dict[int, Span] = {}
        self.definitions: dict[str, WrittenLabel] = {}
        self.uses: list[WrittenLabel] = []
        # The YAML in each `base` fence.
        self.bases: list[str] = []
        self._dialect, self._slugs = dialect, Slugs(dialect)
        # The parser sees the body alone. Until they are stored, offsets count from its start.
        body = to_bytes(self.body)
        self._head = len(self.source) - len(body)
        self._body, self._copy = body, self._as_read(body)
        self._found: list[tuple[Span, LinkKind, str, LinkRole]] = []
        self._literal: list[Span] = []
        self._section_lines, self._levels = [0], [0]
        self._script_edges: list[int] = []
        for found in field_links(self.frontmatter):
            self._add(*found, LinkRole.FIELD)
        self._read_events()
        self._read_scripts()
        self._read_definitions()
        self._read_ids()
        self._read_tags()
        self._found = sorted(link for link in self._found if not self._is_in_script(link[0][0]))
        self.anchors.sort(key=lambda anchor: anchor.line)
        self.spans = [(start + self._head, end + self._head) for (start, end), *_ in self._found]
        self.links = [self._link(span[0], *rest) for span, *rest in self._found]  # type: ignore[arg-type]

    @property
    def has_other_anchors(self) -> bool:
        """Return whether the note may have headings or ids to link to that its text does not show.

        That is so for an Excalidraw drawing, and for a page that includes other files when a site
        is built.
        """
        if "excalidraw-plugin" in self.frontmatter.values:
            return True
        if self._dialect.is_editor or not any(sign in self._copy for sign in (b"8<", b"::", b"{")):
            return False
        return any(self._outside_code(_INCLUDE, b"<:{"))

    @property
    def has_own_address(self) -> bool:
        """Return whether a frontmatter field such as `slug` sets the note's URL on a site."""
        return not self.frontmatter.values.keys().isdisjoint(("id", "slug", "permalink", "url"))

    @property
    def titles(self) -> list[str]:
        """Return the `title` and `alias` names of a Logseq page. Other dialects have none."""
        if not self._dialect.has_pages:
            return []
        top = self.frontmatter.source + re.split(r"\n[ \t]*+- |\n#+ ", self.body, maxsplit=1)[0]
        names: list[str] = []
        for key, value in re.findall(_PAGE_NAMES, top):
            names += value.split(",") if key.lower() == "alias" else [value]
        return [name.strip(' \r"[]') for name in names]

    def undefined_labels(self) -> Iterator[tuple[str, int]]:
        """Yield (label, line) for undefined footnotes, and in some dialects `[a][b]` links.

        A footnote's label starts with `^`. Code, comments, templates and `grid[x][y]` are skipped.
        """
        references = undefined_references(self._copy) if self._dialect.needs_definitions else []
        found = [
            (label, start)
            for label, start in references
            # Neither `grid[x][y]` nor the citations `[1][2]` were meant as a link.
            if not re.fullmatch(rb"[\w\])]", self._copy[start - 1 : start])
            if not (re.match(rb"\[[\d ,-]+\]", self._copy[start : start + 20]) or label[:1] == "^")
        ]
        found += [
            (f"^{to_text(match[1])}", match.start())
            for match in self._outside_code(_FOOTNOTE, b"^")
        ]
        for label, start in found:
            is_known = label_key(label) in self.definitions or PLACEHOLDER.search(label)
            is_exempt = self._is_in_script(start) or self._is_silent(start, LinkKind.REFERENCE)
            if not (is_known or is_exempt):
                yield label, self._line(start)

    def starts_in_comment(self, line: int) -> bool:
        """Return whether line number `line` starts inside a `%%` comment.

        `line` may be one past the note's last line.
        """
        offset = self._line_starts[line - 1] - self._head
        return bisect_left(self._comment_edges, offset) % 2 == 1

    def starts_in_script(self, line: int) -> bool:
        """Return whether line number `line` starts inside a Templater script, `<% … %>`."""
        return self._is_in_script(self._line_starts[line - 1] - self._head)

    def section_at(self, line: int) -> int:
        """Return the index of the section that contains line number `line`. The preamble is 0."""
        return bisect_right(self._section_lines, line) - 1

    def _as_read(self, body: bytes) -> bytes:
        """Return a same-length copy of `body` that our parser reads as the dialect's tool would.

        For example, the opening of a MkDocs admonition becomes a bullet, so that the indented text
        below it is not taken for code.
        """
        dialect = self._dialect
        copy, _ = masked(without_conflicts(repaired(body)), keeps_comments=True)
        if dialect.container:
            copy = re.sub(dialect.container, _as_bullet, copy)
        if dialect.code:
            copy = re.sub(dialect.code, lambda code: re.sub(rb"[\[<#]", b"x", code[0]), copy)
        if (
            not dialect.is_editor
            and b"[[" in copy
            and re.search(rb"\](?:\][(\[]|(?<!\]\]):)", copy)
        ):
            labels = set(map(label_key, link_definitions(copy)))

            def as_commonmark(found: re.Match[bytes]) -> bytes:
                """Disguise a matched `[[text]]` from the wikilink parser, if it is a Markdown link.

                It is one if `(url)` or a defined `[label]` follows, or if `text` is a defined
                label. The length stays the same. Any other match is returned unchanged.
                """
                text, rest = found.groups(b"")
                if rest[:1] == b"(" or label_key(to_text(rest[1:-1])) in labels:
                    return b"[(%b)]%b" % (text, rest)
                if label_key(to_text(text)) in labels:
                    return b" [%b] %b" % (text, rest)
                return found[0]

            copy = re.sub(_BRACKETED_TEXT, as_commonmark, copy)
        return copy

    def _read_events(self) -> None:
        """Parse the body, and record its links, headings, footnotes, code ranges and HTML."""
        depth = reach = 0
        heading: HeadingCollector | None = None
        links: list[LinkValue] = []
        for action, name, start, end, value in events(self._body, self._copy, extensions=True):
            if heading and name != "Heading":
                heading.read(action, name, start, end, value)
            if name not in _READ:
                pass
            elif name in ("Link", "Image"):
                if action == OPEN:
                    links.append(value)
                    end = start
                else:
                    self._read_link(links.pop(), start, reach, end)
            elif name in _CONTAINERS:
                depth += 1 if action == OPEN else -1
                if name == "FootnoteDefinition" and action == OPEN:
                    self._define(f"^{value}", start, end)
            elif name == "Heading":
                if heading:
                    self._add_heading(heading, is_nested=depth > 0)
                heading = HeadingCollector(self._body, start, value) if action == OPEN else None
            elif action != CLOSE:
                self._read_leaf(name, start, end, value)
            reach = end

    def _read_leaf(self, name: str, start: int, end: int, value: str) -> None:
        """Record what one footnote reference, piece of code, formula or piece of HTML contains.

        `name` and `value` are the parser's event for the bytes from `start` to `end`. Recorded are
        a footnote label's use, the links in an embedded query or in HTML, and the range to treat as
        code.
        """
        if name == "FootnoteReference":
            self.uses.append(
                WrittenLabel(
                    label_key(f"^{value}"),
                    self._lines(start),
                    (start + self._head + 1, end + self._head - 1),
                )
            )
            return
        if language := query_language(name, value):
            for span, destination in query_links(self._body, start, end, language):
                self._add(span, LinkKind.WIKI, destination, LinkRole.QUERY)
        if language == "base":
            fenced = self._body[start:end].partition(b"\n")[2].rstrip().rstrip(b"`~")
            self.bases.append(to_text(re.sub(rb"(?m)^[ \t>]++", _blanked, fenced)))
        if name not in LITERAL_EVENTS and _RELEVANT_HTML.search(self._copy, start, end):
            self._read_html(start, end)
        # Most HTML blocks do not count as code, so ids and comments in them are still read.
        if name != "HtmlBlock" or self._copy.startswith((b"<pre", b"<!--"), start):
            self._literal.append((start, end))

    def _read_link(self, value: LinkValue, start: int, text_end: int, end: int) -> None:
        """Record a parsed link or image: its destination, or for `[text][label]` the label's use.

        The link spans the offsets `start` to `end`, and its visible text ends at `text_end`.
        """
        style, destination, _, label = value
        if style == "WikiLink":
            pattern = _LABEL_FIRST_WIKILINK if self._dialect.has_label_first else _WIKILINK
            if found := pattern.match(self._body, start, end - 2):
                # In a table, the pipe before the label is escaped.
                name = found[1].removesuffix(b"\\").rstrip()
                span = found.start(1), found.start(1) + len(name)
                kind = LinkKind.EMBED if found[0][:1] == b"!" else LinkKind.WIKI
                # On a web page `x[[1]]` and `[[ -f x ]]` are more likely program code than links.
                is_doubtful = not self._dialect.is_editor and _NO_WIKILINK.match(self._body, start)
                self._add(
                    span,
                    kind,
                    to_text(name),
                    LinkRole.SILENT if is_doubtful else LinkRole.TEXT,
                )
        elif style == "Inline":
            if not is_outside(destination, LinkKind.INLINE):
                self._add_destination(text_end, LinkKind.INLINE, destination)
        elif label:
            # To rename the label, replace the last brackets of `[text][label]` or `[label][]`, and
            # append brackets to `[label]`.
            if style == "Collapsed" and self._copy.startswith(b"[]", end):
                end += 2
            last = end if style == "Shortcut" else self._copy.rfind(b"[", start, end)
            span = last + self._head, end + self._head
            self.uses.append(WrittenLabel(label_key(label), self._lines(start), span, "[{}]"))

    def _read_definitions(self) -> None:
        """Record the label and the destination of each link definition, `[label]: url`.

        The destination of a definition that nothing uses is marked as not to be checked.
        """
        used = {use.key for use in self.uses if use.lines.start not in self._disabled_lines}
        found = link_definitions(self._copy)
        # In Python-Markdown a definition may directly follow a paragraph's last line.
        if self._dialect.site:
            for late in self._outside_code(_LATE_DEFINITION, b"["):
                found.setdefault(to_text(late[1]), (to_text(late[2]), *late.span()))
        for label, (destination, start, end) in found.items():
            self._define(label, start, end)
            role = LinkRole.TEXT if label_key(label) in used else LinkRole.SILENT
            self._add_destination(start, LinkKind.REFERENCE, destination, role)

    def _define(self, label: str, start: int, end: int) -> None:
        """Record that the link or footnote `label` is defined from offset `start` to `end`.

        If it was defined earlier in the note, the first definition stays.
        """
        last = start + len(self._copy[start:end].rstrip()) - 1
        opening = self._copy.find(b"[", start) + 1
        span = opening + self._head, self._copy.find(b"]:", opening) + self._head
        definition = WrittenLabel(label_key(label), self._lines(start, last), span)
        self.definitions.setdefault(definition.key, definition)

    def _add_destination(
        self, start: int, kind: LinkKind, destination: str, role: LinkRole = LinkRole.TEXT
    ) -> None:
        """Record a Markdown link to `destination`, which is written after the next `](` or `]:`.

        The search starts at the offset `start`.
        """
        if not (found := _DESTINATION.search(self._copy, start)):
            return
        begin, end = found.span(found.lastindex or 0)
        # Logseq labels a link to a page as `[text]([[page]])`, and one to a block with `((id))`.
        if self._dialect.has_pages and destination.startswith(("[[", "((")):
            if destination.endswith("]]"):
                self._add((begin + 2, end - 2), LinkKind.WIKI, destination[2:-2], role)
        else:
            self._add((begin, end), kind, destination, role)

    def _read_html(self, start: int, end: int) -> None:
        """Record the links, ids and headings in the HTML between two offsets, skipping comments."""
        markup = self._copy[start:end]
        if b"<!--" in markup or b"<s" in markup:
            markup = re.sub(_HTML_COMMENT, _blanked, markup)
        if b"=" in markup:
            self._read_html_attributes(markup, start)
        if b"</h" in markup.lower():
            self._read_html_headings(markup, start)

    def _read_html_attributes(self, markup: bytes, start: int) -> None:
        """Record the ids and links in the tags of `markup`, which begins at the offset `start`."""
        for tag in _TAG.finditer(markup):
            for found in _ATTRIBUTE.finditer(markup, *tag.span(2)):
                name, (begin, stop) = found[1].lower(), found.span(found.lastindex or 0)
                value = html.unescape(to_text(markup[begin:stop]))
                if name == b"id" or (name == b"name" and tag[1].lower() == b"a"):
                    self.anchors.append(Anchor(self._line(start + begin), 0, value, nfc(value)))
                elif name in _LINKING_ATTRIBUTES and tag[1].lower() in _LINKING_TAGS:
                    self._add_addresses(start + begin, start + stop, is_set=name == b"srcset")

    def _read_html_headings(self, markup: bytes, start: int) -> None:
        """Record an anchor for each `<h1>` to `<h6>` in `markup`, found at the offset `start`."""
        for found in re.finditer(_HTML_HEADING, markup):
            text = html.unescape(re.sub(r"<[^<>]*>", "", to_text(found[2])))
            slug = self._slugs.next(text.strip())
            self.anchors.append(Anchor(self._line(start + found.start()), 0, slug, slug))

    def _add_addresses(self, start: int, end: int, *, is_set: bool) -> None:
        """Record the URL in the HTML attribute value between two offsets as a link.

        With `is_set` the value is a `srcset` such as `a.png 1x, b.png 2x`, and each URL is
        recorded.
        """
        pattern = rb"([^\s,]\S*?)(?:,?\Z|,\s|\s[^,]*+)" if is_set else rb"(?s)(.+)"
        for found in re.compile(pattern).finditer(self._copy, start, end):
            self._add(found.span(1), LinkKind.HTML, html.unescape(to_text(found[1])))

    def _add_heading(self, heading: HeadingCollector, *, is_nested: bool) -> None:
        """Record `heading` as an anchor, and as the start of a section unless it `is_nested`.

        A nested heading is inside a list, a quote or a footnote.
        """
        line, (start, end) = self._line(heading.line_start), heading.span
        source, shown = to_text(self._body[start:end]), "".join(heading.shown)
        # MkDocs gives a heading that has an id no other anchor.
        has_id = self._dialect.site and re.search(rf"\s{EXPLICIT_ID}\Z", source)
        slug = "" if has_id else self._slugs.next(shown)
        self.anchors.append(Anchor(line, heading.level, source, slug))
        self.heading_spans[line] = start + self._head, end + self._head
        if not is_nested:
            while self._levels[-1] >= heading.level:
                self._levels.pop()
            above = self.heading_paths[-1][: len(self._levels) - 1]
            self.heading_paths.append((*above, nfc(" ".join("".join(heading.words).split()))))
            self._levels.append(heading.level)
            self._section_lines.append(line)

    def _read_ids(self) -> None:
        """Record an anchor for each `^block-id`, `{#id}` and MyST `(target)=` outside code."""
        for found in self._outside_code(_BLOCK_ID, b"^"):
            self.anchors.append(Anchor(self._line(found.start()), 0, to_text(found[0]), ""))
        ids = self._outside_code(EXPLICIT_ID.encode(), b"{")
        targets = self._outside_code(_TARGET_LINE, b"=") if b")=" in self._copy else ()
        for found in chain(ids, targets):
            name = to_text(found[1])
            self.anchors.append(Anchor(self._line(found.start()), 0, name, nfc(name)))

    def _read_tags(self) -> None:
        """Record each Logseq tag outside code as a link to its page. Other dialects have none."""
        if not self._dialect.has_pages:
            return
        for start, end in logseq_tags(self._copy):
            if not self._code_around(start):
                self._add((start, end), LinkKind.WIKI, to_text(self._body[start:end]), LinkRole.TAG)

    def _read_scripts(self) -> None:
        """Record the offsets of each Templater script, `<% … %>`, not in backticks or a fence."""
        if b"<%" not in self.source:
            return
        for script in re.finditer(SCRIPT.encode(), self.source):
            start, end = (edge - self._head for edge in script.span())
            # Between backticks `<%` is an example. An indented script only looks like code.
            if not ((code := self._code_around(start)) and self._copy[code[0]] in b"`~"):
                self._script_edges += start, end

    def _is_in_script(self, offset: int) -> bool:
        """Return whether `offset` is inside a Templater script, `<% … %>`."""
        return bisect_right(self._script_edges, offset) % 2 == 1

    def _add(
        self, span: Span, kind: LinkKind, destination: str, role: LinkRole = LinkRole.TEXT
    ) -> None:
        """Record a link, unless `destination` is empty, external or has a template placeholder.

        `span` is where the destination is written. `kind` is the link's syntax, such as a wikilink,
        and `role` its use, such as in text or as a tag.
        """
        is_page = self._dialect.has_pages and kind == LinkKind.WIKI
        is_away = "://" in destination if is_page else is_outside(destination, kind)
        if destination.strip("# ") and not (is_away or PLACEHOLDER.search(destination)):
            self._found.append((span, kind, destination, role))

    def _link(self, start: int, kind: LinkKind, destination: str, role: LinkRole) -> WrittenLink:
        """Build the record of a link to `destination` at offset `start`, with line and section.

        `kind` is the link's syntax and `role` its use. A link in a comment or on a disabled line
        gets the role that exempts it from checks, unless it is a tag.
        """
        is_page = self._dialect.has_pages and kind == LinkKind.WIKI
        target, _, anchor = (destination, "", "") if is_page else destination.partition("#")
        line = self._line(start)
        role = LinkRole.SILENT if role != LinkRole.TAG and self._is_silent(start, kind) else role
        return WrittenLink(kind, target.strip(), anchor.strip(), line, self.section_at(line), role)

    def _is_silent(self, offset: int, kind: LinkKind) -> bool:
        """Return whether the link at `offset` is exempt from link checks.

        It is if a `notetree-disable` comment covers its line, or if it is inside a `%%` comment. In
        Markdown for the web, as opposed to an editor such as Obsidian, `%%` exempts only the
        `kind`s wikilink and embed.
        """
        has_comments = self._dialect.is_editor or kind in (LinkKind.WIKI, LinkKind.EMBED)
        is_comment = has_comments and bisect_right(self._comment_edges, offset) % 2 == 1
        return is_comment or (
            bool(self._disabled_lines) and self._line(offset) in self._disabled_lines
        )

    @cached_property
    def _comment_edges(self) -> list[int]:
        """Return the offset of each `%%` that opens or closes a comment.

        A final unpaired `%%` counts only if it starts its line, and the note is written for an
        editor such as Obsidian and not for the web.
        """
        edges = [found.start() for found in self._outside_code(b"%%", b"%")]
        if len(edges) % 2:
            starts_line = not self._copy[: edges[-1]].rpartition(b"\n")[2].strip()
            return edges if starts_line and self._dialect.is_editor else edges[:-1]
        return edges

    @cached_property
    def _disabled_lines(self) -> set[int]:
        """Return the line numbers on which a `notetree-disable` comment turns checks off."""
        lines: set[int] = set()
        since = None
        if b"notetree-" not in self._copy:
            return lines
        for found in re.finditer(_DIRECTIVE, self._copy):
            line, code = self._line(found.start()), self._code_around(found.start())
            if code and code[0] != found.start():
                continue
            if found[1] == b"disable":
                since = since or line
            elif found[1] == b"enable":
                lines.update(range(since or line + 1, line + 1))
                since = None
            elif found[1] == b"disable-line":
                lines.add(line)
            else:
                gap = re.compile(rb".*\n[\s>]*").match(self._copy, found.end())
                lines.add(self._line(gap.end()) if gap else line)
        if since:
            lines.update(range(since, len(self._line_starts) + 1))
        return lines

    def _outside_code(self, pattern: bytes, signs: bytes) -> Iterator[re.Match[bytes]]:
        """Yield the matches of `pattern` in the body that are outside code and Templater scripts.

        Every match must contain one of the bytes in `signs`. A note without any is not searched.
        """
        matches = re.finditer(pattern, self._copy) if any(s in self._copy for s in signs) else ()
        return (
            found
            for found in matches
            if not (self._code_around(found.start()) or self._is_in_script(found.start()))
        )

    def _code_around(self, offset: int) -> Span | None:
        """Return the span of the code, math or raw HTML that contains `offset`, or None."""
        after = bisect_right(self._literal, (offset, len(self._copy)))
        return self._literal[after - 1] if after and offset < self._literal[after - 1][1] else None

    def _line(self, offset: int) -> int:
        """Return the note's line number, from 1, for a byte `offset` into the body."""
        return bisect_right(self._line_starts, offset + self._head)

    def _lines(self, first: int, last: int | None = None) -> range:
        """Return the numbers of the lines from the body offset `first` to `last`, inclusive.

        Without `last`, that is just the line of `first`.
        """
        return range(self._line(first), self._line(last or first) + 1)

    @cached_property
    def _line_starts(self) -> list[int]:
        """Return the byte offset of the start of each line, and then the note's length."""
        return [*accumulate(map(len, self.source.splitlines(keepends=True)), initial=0)]


def _blanked(found: re.Match[bytes]) -> bytes:
    """Return as many spaces as the match has bytes."""
    return b" " * len(found[0])


def _as_bullet(found: re.Match[bytes]) -> bytes:
    """Return the matched bytes with group 1, at their end, replaced by a `-` bullet.

    The bullet is padded with spaces, so that the length stays the same.
    """
    return found[0].removesuffix(found[1]) + b"-".ljust(len(found[1]))
