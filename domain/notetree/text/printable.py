"""Make untrusted text safe to show."""

from notetree.text.patterns import pattern

# Controls can drive a terminal, and invisible characters can make text read as other text.
_UNSAFE = pattern(
    "[\0-\x08\n-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)


def printable(text: str) -> str:
    """`text` on one line, with each unsafe character spelled out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)
