"""Find unbalanced delimiters that can span several blocks: `%%`, `$$`, `:::`, `<!--`, `<div>`."""

import re
from collections import Counter
from typing import NamedTuple

# A code fence or a code span.
_CODE = re.compile(r"(?ms)^[ \t>]*(```|~~~).*?(?:^[ \t>]*\1|\Z)|`[^`\n]*`")
# Delimiters that are the same at both ends, each with its pattern.
_TOGGLES = {"%%": r"%%", "$$": r"(?m)^[ \t>]*\$\$[ \t]*$", ":::": r"(?m)^[ \t>]*:::"}
_TAG = re.compile(r"(?i)(?<!\\)<(/?)(details|div|figure|section|table|blockquote|center|aside)\b")


class Sign(NamedTuple):
    """A delimiter that opens or closes a region of text, such as `%%`, `<!--` or a `div` tag."""

    name: str
    # Both are true for a delimiter such as `%%`, which can do either.
    opens: bool
    closes: bool


def unmatched_signs(text: str) -> Counter[Sign]:
    """Count the delimiters in `text`, such as `%%` or `<div>`, that lack their other half.

    Delimiters inside code are ignored.
    """
    text = _CODE.sub("", text)
    depths = Counter({"<!--": text.count("<!--") - text.count("-->")})
    for slash, tag in _TAG.findall(text):
        depths[tag.lower()] += -1 if slash else 1
    found = Counter({Sign(name, n > 0, n < 0): abs(n) for name, n in depths.items() if n})
    odd = (name for name, pattern in _TOGGLES.items() if len(re.findall(pattern, text)) % 2)
    return found + Counter(Sign(name, opens=True, closes=True) for name in odd)
