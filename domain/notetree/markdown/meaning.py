"""Tell an edit from a change of format."""

import re

from notetree.markdown.events import CLOSE, LEAF, events, repaired, to_bytes
from notetree.text.lines import trimmed
from notetree.text.words import nfc, tokens, words

_LIST_NUMBER = re.compile(r"(?m)^[ \t>]*+\d+[.)](?=\s)")
_DEFINITION = re.compile(r"(?m)^[ \t>]*+(\[[^\[\]\n]+\]:\s*\S+)")


def same_meaning(one: str, other: str) -> bool:
    """Whether two pieces of Markdown differ only in wrapping, spacing or choice of markers."""
    one, other = nfc(trimmed(one)), nfc(trimmed(other))
    return one == other or (_unparsed(one) == _unparsed(other) and _parsed(one) == _parsed(other))


def _unparsed(text: str) -> tuple[list[str], list[str]]:
    """What the parser can drop unseen: a table's surplus cells, and link definitions."""
    return words(_LIST_NUMBER.sub("", text)), tokens(" ".join(_DEFINITION.findall(text)))


def _parsed(text: str) -> list[object]:
    source = to_bytes(text + "\n")
    found: list[object] = []
    in_code = after_paragraph = False
    for action, name, _, _, value in events(source, repaired(source), extensions=True):
        if name == "Paragraph":
            # Only a break between paragraphs counts, so that loose and tight lists are alike.
            found += ["¶"] * after_paragraph
        elif action != LEAF:
            in_code = name == "CodeBlock" and action != CLOSE
            found.append((action, name, None if name == "Heading" else value))
        elif in_code:
            found += [line.rstrip() for line in value.removesuffix("\n").split("\n")]
        elif name in ("Text", "Html", "InlineHtml"):
            found += tokens(value)
        elif name not in ("SoftBreak", "HardBreak"):
            found.append((name, value.split()))
        after_paragraph = name == "Paragraph" and action == CLOSE
    return found
