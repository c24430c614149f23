"""Collect heading text, links and media from the parser's inline events."""

import re
from dataclasses import dataclass
from typing import Any

from notetree.markdown.events import CLOSE, OPEN, LinkValue, to_text
from notetree.markdown.model import Link, LinkKind, Media, Origin
from notetree.text.words import nfc
from notetree.tree.node import HeadingPath

# Parser events for code and math, in which link syntax is plain text.
LITERAL_EVENTS = frozenset(("CodeBlock", "Code", "InlineMath", "DisplayMath"))
_LINK_KINDS = {
    "Inline": LinkKind.INLINE,
    "WikiLink": LinkKind.WIKI,
    "Autolink": LinkKind.URL,
    "Email": LinkKind.URL,
}
# Links of these kinds display their destination, unless they are given a label.
_SELF_NAMED = (LinkKind.WIKI, LinkKind.EMBED, LinkKind.URL)
ATTACHMENT = re.compile(
    r"(?i)\.(?:avif|bmp|gif|heic|jpe?g|png|svg|tiff?|webp|mkv|mov|mp4|ogv|webm"
    r"|3gp|flac|m4a|mp3|ogg|opus|wav|pdf|epub|docx?|xlsx?|pptx?|zip)$"
)
_URL_OPENING = re.compile(rb"https?://")
# A URL in running text, without the punctuation that follows it.
_BARE_URL = re.compile(rb"https?://[!#-;=?-Z^-{}~]*[\w/]")
# Captures the destination and the label of `[[Note|label]]`.
_WIKILINK = re.compile(r"\[\[([^\[\]|\n]+)(?:\|([^\[\]\n]*))?\]\]")
# Obsidian's size at the end of an image's label, as in `![[a.png|300x200]]`.
_DISPLAY_SIZE = re.compile(r"(?:^|\|)\s*\d+(?:x\d+)?$")
# A next line that is all in italics, such as `*The north bed*` below an image.
_ITALIC_LINE = re.compile(rb"[ \t]*\r?\n[ \t>]*([*_])(?!\1|\s)([^\r\n]+)\1[ \t]*(?:\r?\n|\Z)")
# Few notes hold HTML, so these patterns are compiled only when needed. The first captures the name
# and attributes of a tag such as `<img src="a.png">`, or the text of a `<figcaption>`.
_HTML = (
    r"(?i)<(a|img|video|audio|source|iframe|embed)\s([^<>]*)>"
    r"|<figcaption[^<>]*>((?:[^<]++|<(?!/?fig))*+)"
)
_ATTRIBUTE = r"""(?<![\w-])([\w-]++)\s*=\s*("[^"]*"|'[^']*'|[^\s"']+)"""
_TAG = r"<[^<>]*>"
# Labels are collected only to this depth, since each would repeat the text of all images inside it.
_MAX_LABEL_DEPTH = 4
_MAX_CAPTION = 2000


@dataclass(slots=True, eq=False, repr=False)
class Mention:
    """A link or an image as the parser found it, before its section is known.

    `shown` is true for an image or an embed.
    """

    kind: LinkKind
    destination: str
    label: str = ""
    title: str = ""
    shown: bool = False
    origin: Origin = Origin.AUTHORED
    caption: str = ""
    caption_origin: Origin = Origin.AUTHORED

    def placed(self, heading_path: HeadingPath) -> tuple[Link, Media | None]:
        """Convert this parsed link or image to a `Link` in the section `heading_path`.

        Return (the link, its `Media`). The `Media` is None unless this is an image, or a link to an
        attachment such as a PDF.
        """
        target, _, anchor = self.destination.partition("#")
        target, label = target.strip(), " ".join(self.label.split())
        if self.shown:
            label = _DISPLAY_SIZE.sub("", label)
        link = Link(self.kind, target, anchor.strip(), label, self.title, heading_path, self.origin)
        # `![[Recipe]]` shows a note, not media; `[the plan](plan.pdf)` only links to media.
        is_image = self.shown and self.kind is not LinkKind.EMBED
        if is_image or ATTACHMENT.search(target, len(target) - 6):
            return link, Media(link, self.caption, self.caption_origin, self.shown)
        return link, None


def wikilinks_in(text: str) -> list[Mention]:
    """Return the wikilinks in plain `text` that is not Markdown, such as a frontmatter value."""
    return [Mention(LinkKind.WIKI, *found) for found in _WIKILINK.findall(text)]


class Inlines:
    """Consumes the parser's inline events to collect links, images and the text of headings.

    Each link or image is appended to the list `mentions`.
    """

    def __init__(self, source: bytes, mentions: list[Mention]) -> None:
        self.mentions = mentions
        # The number of open headings and links, whose text is wanted.
        self.collecting = 0
        self._source = source
        self._url_end = 0
        self._pieces: list[str] = []
        self._open: list[tuple[Mention, int]] = []

    def start_heading(self) -> None:
        """Start collecting the plain text of a heading."""
        self.collecting += 1

    def end_heading(self) -> str:
        """Stop collecting a heading's text, and return it without markup or surplus white space."""
        return nfc(" ".join(self._text_from(0).split()))

    def read(self, action: int, name: str, start: int, end: int, value: Any) -> None:
        """Record any link, image or heading text in one inline event of the Markdown parser.

        `action` says whether the element `name`, such as "Link" or "Text", opens or closes. `start`
        and `end` are its byte offsets, and `value` is its text or a link's details.
        """
        if name == "Text" and self._open:
            self._pieces.append(value)
        elif name in ("Link", "Image"):
            if action == OPEN:
                self._open_link(value, shown=name == "Image")
            elif action == CLOSE:
                self._close_link(start, end)
        elif name == "InlineHtml":
            # A caption's text comes as later events, so it is read from the source.
            closing = (
                self._source.find(b"</figcaption", start, start + _MAX_CAPTION)
                if "<figcaption" in value
                else -1
            )
            self.read_html(value if closing < 0 else to_text(self._source[start:closing]))
        elif name in ("SoftBreak", "HardBreak"):
            self._collect(" ")
        elif name in ("InlineMath", "DisplayMath"):
            self._collect(to_text(self._source[start:end]))
        elif name in ("Text", "Code"):
            self._collect(value)
            if name == "Text" and not self._open and "://" in value:
                self._read_bare_urls(start, end)

    def read_html(self, html: str) -> None:
        """Record the links and media in raw `html`.

        A `<figcaption>` captions the latest recorded item, if that is an image or other media.
        """
        for tag, attributes, caption in re.findall(_HTML, html):
            if tag:
                found = {
                    key.lower(): raw.strip("\"'") for key, raw in re.findall(_ATTRIBUTE, attributes)
                }
                if destination := found.get("src") or found.get("href"):
                    alt, title = found.get("alt", ""), found.get("title", "")
                    shown = tag.lower() != "a"
                    self.mentions.append(Mention(LinkKind.HTML, destination, alt, title, shown))
            elif self.mentions and self.mentions[-1].shown:
                self.mentions[-1].caption = " ".join(re.sub(_TAG, "", caption).split())

    def _read_bare_urls(self, start: int, end: int) -> None:
        """Record each plain `http://` or `https://` URL that starts between two byte offsets.

        URLs are read from the source, because the parser splits text at each `_` and `&`.
        """
        position = max(start, self._url_end)
        while opening := _URL_OPENING.search(self._source, position, end):
            url = _BARE_URL.match(self._source, opening.start())
            position = self._url_end = url.end() if url else opening.end()
            if url:
                self.mentions.append(Mention(LinkKind.URL, to_text(url[0]), origin=Origin.INFERRED))

    def _open_link(self, value: LinkValue, *, shown: bool) -> None:
        """Record a link or image that the parser has just opened, and begin collecting its label.

        `value` has its style, destination and title. `shown` is true for an image or an embed.
        """
        style, destination, title, _ = value
        kind = _LINK_KINDS.get(style, LinkKind.REFERENCE)
        if kind is LinkKind.WIKI:
            # In a table, the pipe before the label is escaped.
            kind, destination = LinkKind.EMBED if shown else kind, destination.removesuffix("\\")
        elif style == "Email":
            destination = f"mailto:{destination}"
        mention = Mention(kind, destination, "", title, shown)
        self.mentions.append(mention)
        self._open.append((mention, len(self._pieces)))
        self.collecting += 1

    def _close_link(self, start: int, end: int) -> None:
        """Finish the innermost open link or image, which spans the bytes from `start` to `end`.

        The text collected in it becomes its label, except for a bare URL or a wikilink without `|`.
        If the line below an image is in italics, that line becomes the image's caption.
        """
        mention, first_piece = self._open.pop()
        too_deep = len(self._open) >= _MAX_LABEL_DEPTH
        label = self._text_from(len(self._pieces) if too_deep else first_piece)
        if mention.kind not in _SELF_NAMED or (
            mention.kind is not LinkKind.URL and b"|" in self._source[start:end]
        ):
            mention.label = label
        if mention.shown and (line := _ITALIC_LINE.match(self._source, end)):
            mention.caption, mention.caption_origin = to_text(line[2]), Origin.INFERRED

    def _collect(self, text: str) -> None:
        """Append `text` to the heading or link label that is being parsed, if there is one."""
        if self.collecting:
            self._pieces.append(text)

    def _text_from(self, first_piece: int) -> str:
        """Stop collecting the text of a heading or link label, and return that text.

        `first_piece` is the index, in the list of collected strings, at which it began.
        """
        text = "".join(self._pieces[first_piece:])
        self.collecting -= 1
        if not self.collecting:
            self._pieces.clear()
        return text


class HeadingCollector:
    """Collects the position and the text of one heading from the parser's events.

    `words` is the text by which its section is named. `shown` is the text from which a web page
    makes its slug, with wikilinks left as written and without the alt text of images.
    """

    def __init__(self, body: bytes, start: int, level: int) -> None:
        self.line_start, self.level, self.span = start, level, (start, start)
        self.words: list[str] = []
        self.shown: list[str] = []
        self._body = body
        # Up to here the text is an image's or a wikilink's, which a page does not show as such.
        self._hidden_until = 0

    def read(self, action: int, name: str, start: int, end: int, value: LinkValue | str) -> None:
        """Extend a heading's collected text and byte range by one event of the Markdown parser.

        `action` says whether the inline element `name`, such as "Link" or "Text", opens there.
        `start` and `end` are its byte offsets, and `value` is its text or a link's details.
        """
        # The parser leaves the backslash out of an escaped first character.
        first = start - (self._body[start - 1 : start] == b"\\")
        low, high = self.span
        self.span = (first if low == high else low), max(end, high)
        if action == OPEN and name in ("Link", "Image") and start >= self._hidden_until:
            if value[0] == "WikiLink":
                self.shown.append(to_text(self._body[start:end]))
            if value[0] == "WikiLink" or name == "Image":
                self._hidden_until = end
        elif name in LITERAL_EVENTS or name in ("Text", "SoftBreak", "HardBreak"):
            text = to_text(self._body[start:end]) if "Math" in name else str(value or " ")
            self.words.append(text)
            if start >= self._hidden_until:
                self.shown.append(text)
