"""Tell an edit from a change of format."""

import re

from notetree.markdown.events import CLOSE, LEAF, events, masked, repaired, to_bytes
from notetree.text.lines import trimmed
from notetree.text.words import chunks, nfc, words

_LIST_NUMBER = re.compile(r"(?m)^[ \t>]*+\d+[.)](?=\s)")
# A callout's title and a Dataview field end with their line; a link definition makes no event.
_WHOLE_LINE = re.compile(r"(?m)^[ \t>]*+(\[![\w-]+\].*|[\w -]++::.*|\[[^\[\]\n]+\]:\s*\S+)")


def same_meaning(one: str, other: str) -> bool:
    """Whether two pieces of Markdown differ only in wrapping, spacing or choice of markers."""
    one, other = nfc(trimmed(one)), nfc(trimmed(other))
    return one == other or (_unparsed(one) == _unparsed(other) and _parsed(one) == _parsed(other))


def markup_of(heading_source: str) -> list[object]:
    """What a heading holds that its plain text does not show, such as a comment or a footnote."""
    hidden = ("InlineHtml", "FootnoteReference")
    return [
        item for item in _parsed(heading_source) if isinstance(item, tuple) and item[0] in hidden
    ]


def _unparsed(text: str) -> list[list[str]]:
    """What the parser passes over, a table's surplus cells among it."""
    return [words(_LIST_NUMBER.sub("", text)), *map(str.split, _WHOLE_LINE.findall(text))]


def _parsed(text: str) -> list[object]:
    source = to_bytes(text + "\n")
    found: list[object] = []
    verbatim = after_paragraph = False
    copy, _ = masked(repaired(source))
    for action, name, start, _, value in events(source, copy, extensions=True):
        if name == "Paragraph":
            # Only a break between paragraphs counts, so that loose and tight lists are alike.
            found += ["¶"] if after_paragraph else []
        elif action != LEAF:
            is_raw = name == "HtmlBlock" and copy.startswith(b"<pre", start)
            verbatim = (name == "CodeBlock" or is_raw) and action != CLOSE
            # The level of a section's own heading is a change of another kind.
            found.append((action, name, value if found or name != "Heading" else None))
        elif verbatim:
            found += [line.rstrip() for line in value.removesuffix("\n").split("\n")]
        elif name in ("Text", "Html"):
            found += chunks(value)
        elif name not in ("SoftBreak", "HardBreak"):
            found.append((name, value.split()))
        after_paragraph = name == "Paragraph" and action == CLOSE
    return found
