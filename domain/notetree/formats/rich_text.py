"""A mind map's text, which the editor turns into HTML just by opening the file."""

import html
import re
from html.parser import HTMLParser
from typing import NamedTuple

from notetree.text.words import nfc

# An empty paragraph is written `<p><br></p>`, and is one line.
_LAST_BREAK = re.compile(r"<br ?/?>(?=</p>)")


class NodeText(NamedTuple):
    plain: str
    # With its real formatting alone: wrappers are dropped, and each paragraph is a line.
    # Indents and inner blank lines count, as people write code in nodes.
    normal: str

    def __str__(self) -> str:
        return self.plain if self.normal == html.escape(self.plain, quote=False) else self.normal


def node_text(text: str, is_rich: bool) -> NodeText:
    text = nfc(text)
    if is_rich and ("<" in text or "&" in text):
        reader = _Reader()
        # Python's parser fails on some of SGML's marked sections, so none is taken for one.
        reader.feed(_LAST_BREAK.sub("", text).replace("<![", "&lt;!["))
        reader.close()
        plain, normal = "".join(reader.plain), "".join(reader.normal)
    else:
        plain, normal = text, html.escape(text, quote=False)
    lines = (line.rstrip() for line in re.split(r"\r\n?|\n", normal.replace("\xa0", " ")))
    return NodeText(" ".join(plain.split()), "\n".join(lines).strip("\n"))


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.plain: list[str] = []
        self.normal: list[str] = []
        self._is_kept: dict[str, list[bool]] = {"p": [], "span": []}
        self._is_between_blocks = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in ("p", "br", "li", "div"):
            self._is_between_blocks = False
            self.handle_data("\n")
        if tag in self._is_kept:
            self._is_kept[tag].append(bool(attrs))
        if attrs or tag not in ("p", "span", "br"):
            spelled = (
                f' {name}="{html.escape(value or "")}"' for name, value in sorted(attrs, key=str)
            )
            self.normal.append(f"<{tag}{''.join(spelled)}>")

    def handle_endtag(self, tag: str) -> None:
        opened = self._is_kept.get(tag)
        if tag != "br" and (opened is None or (opened and opened.pop())):
            self.normal.append(f"</{tag}>")
        self._is_between_blocks = tag == "p"

    def handle_data(self, data: str) -> None:
        if self._is_between_blocks:
            data, self._is_between_blocks = "\n" + data if data.strip() else "", False
        self.plain.append(data)
        self.normal.append(html.escape(data, quote=False))
