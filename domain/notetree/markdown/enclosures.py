"""Find the signs that may open in one block and close in a later one, as a `%%` comment's do."""

import re
from collections import Counter
from typing import NamedTuple

_CODE = re.compile(r"(?ms)^[ \t>]*(```|~~~).*?(?:^[ \t>]*\1|\Z)|`[^`\n]*`")
# These have the same sign at both ends.
_TOGGLES = {"%%": r"%%", "$$": r"(?m)^[ \t>]*\$\$[ \t]*$", ":::": r"(?m)^[ \t>]*:::"}
_TAG = re.compile(r"(?i)(?<!\\)<(/?)(details|div|figure|section|table|blockquote|center|aside)\b")


class Sign(NamedTuple):
    name: str
    # Both are true if the same sign does either.
    opens: bool
    closes: bool


def unmatched_signs(text: str) -> Counter[Sign]:
    """Count the signs outside code that have no partner in `text`."""
    text = _CODE.sub("", text)
    depths = Counter({"<!--": text.count("<!--") - text.count("-->")})
    for slash, tag in _TAG.findall(text):
        depths[tag.lower()] += -1 if slash else 1
    found = Counter({Sign(name, n > 0, n < 0): abs(n) for name, n in depths.items() if n})
    odd = (name for name, pattern in _TOGGLES.items() if len(re.findall(pattern, text)) % 2)
    return found + Counter(Sign(name, opens=True, closes=True) for name in odd)
